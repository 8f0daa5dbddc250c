"""The difference between two calls."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self
from urllib.parse import unquote

from wirewitness import dialects
from wirewitness.capture import Call
from wirewitness.dialects.shapes import as_object
from wirewitness.diff import meaning
from wirewitness.diff.content import MessageChange, ToolChange, message_changes, tool_changes
from wirewitness.diff.prefix import Prefix, cached_prefix
from wirewitness.diff.values import Change, changes
from wirewitness.diff.words import Span, word_diff
from wirewitness.jsonio import Json
from wirewitness.model import Headers, Prompt, ToolCall, text_of, thinking_of, to_json


@dataclass(frozen=True, slots=True)
class Sizes:
    """A reply, in characters and in the provider's tokens."""

    outcome: str
    thinking: int
    answer: int
    tool_calls: int
    reasoning_tokens: int | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None

    @classmethod
    def of(cls, call: Call) -> Self:
        parts, usage = call.reply.parts, call.reply.usage
        calls = sum(isinstance(part, ToolCall) for part in parts)
        tokens = usage.reasoning, usage.prompt_tokens, usage.cache_read, usage.output
        return cls(call.outcome, len(thinking_of(parts)), len(text_of(parts)), calls, *tokens)


@dataclass(frozen=True, slots=True)
class Side:
    """One of the two things compared: a recorded call, or a request that has no reply yet."""

    dialect: str | None
    url: str
    prompt: Prompt
    headers: Headers = ()
    body: Callable[[], Json] = lambda: None  # The request's JSON, parsed only if it is needed.
    reply: Sizes | None = None
    known: int = 0  # How many messages an earlier comparison has covered.

    @classmethod
    def of(cls, call: Call, prompt: Prompt | None = None) -> Self:
        def body() -> Json:
            return call.request or call.request_body.decode(errors="replace")

        dialect, headers = call.dialect.name if call.dialect else None, call.head.request_headers
        return cls(dialect, call.url, prompt or call.prompt, headers, body, Sizes.of(call))


@dataclass(frozen=True, slots=True)
class Diff:
    """How request B differs from request A. Each section is empty where they agree."""

    endpoint: tuple[Change, ...]  # The dialect and the URL.
    model: tuple[Change, ...]
    thinking: tuple[Change, ...]
    sampling: tuple[Change, ...]
    fields: tuple[Change, ...]  # Every other setting.
    headers: tuple[Change, ...]  # Those that switch features or choose a model.
    system: tuple[Span, ...]
    tools: tuple[ToolChange, ...]
    messages: tuple[MessageChange, ...]
    labels: tuple[Change, ...]  # Ids and client details: these make no difference.
    replies: tuple[Sizes | None, Sizes | None]
    continues: tuple[str | None, str | None]  # Where a side's history is held by the server.
    spelling: tuple[Change, ...] = ()  # Differences in the JSON that no section shows.
    inherited: bool = False  # The known messages, which `messages` leaves out, differ.
    prefix: Prefix | None = None  # Only for successive calls.

    @property
    def same(self) -> bool:
        """Are the requests the same? Replies may differ by chance, so they don't count."""
        settings = self.endpoint, self.model, self.thinking, self.sampling, self.fields
        content = self.headers, self.system, self.tools, self.messages
        return not any((*settings, *content, self.spelling, self.inherited))

    @property
    def summary(self) -> str:
        """The whole of it in a sentence, safe to print."""
        from wirewitness.diff.summary import summary

        return summary(self)

    def to_json(self) -> Json:
        found: dict[str, Json] = to_json(self)
        found["system"] = [span._asdict() for span in self.system]
        for tool, change in zip(found["tools"], self.tools, strict=True):
            tool["description"] = [span._asdict() for span in change.description]
        for entry, message in zip(found["messages"], self.messages, strict=True):
            entry["text"] = [span._asdict() for span in message.text]
        found["replies"] = dict(zip("ab", found["replies"], strict=True))
        return {"same": self.same, "summary": self.summary} | found


def compare_calls(a: Call, b: Call, *, successive: bool = False) -> Diff:
    """With `successive`, B was sent after A, and the Diff says where the cached prefix breaks."""
    diff = compare(Side.of(a), Side.of(b))
    return replace(diff, prefix=cached_prefix(a.prompt, b.prompt)) if successive else diff


def compare(a: Side, b: Side) -> Diff:
    def differences(read: Callable[[Side], Json]) -> tuple[Change, ...]:
        return changes(read(a), read(b))

    sampling = dict if a.dialect == b.dialect else meaning.common_sampling
    systems = meaning.system_of(a.prompt), meaning.system_of(b.prompt)
    diff = Diff(
        endpoint=differences(lambda side: {"dialect": side.dialect, "url": _url(side)}),
        model=differences(lambda side: {"model": side.prompt.model}),
        thinking=differences(lambda side: side.prompt.thinking),
        sampling=differences(lambda side: sampling(side.prompt.sampling)),
        fields=differences(lambda side: meaning.fields_of(side.prompt)),
        headers=differences(lambda side: meaning.headers_of(side.headers)),
        system=word_diff(*systems) if systems[0] != systems[1] else (),
        tools=tool_changes(a.prompt.tools, b.prompt.tools),
        messages=message_changes(a.prompt.messages, b.prompt.messages, (a.known, b.known)),
        labels=differences(lambda side: meaning.labels_of(side.prompt, side.headers)),
        replies=(a.reply, b.reply),
        continues=(a.prompt.continues, b.prompt.continues),
    )
    return diff if a.known or b.known or a.dialect != b.dialect else _with_spelling(diff, a, b)


def _with_spelling(diff: Diff, a: Side, b: Side) -> Diff:
    """What a Prompt has no place for, such as a tool's `strict`, must not pass for the same."""
    if not diff.same:
        old, new = map(_definitions, (a, b))
        alike = new.keys() - {tool.name for tool in diff.tools if tool.kind != "moved"}
        each = (changes(old[name], new[name], f"tools.{name}") for name in old if name in alike)
        return replace(diff, spelling=tuple(chain.from_iterable(each)))
    bodies = [meaning.without_labels(side.body()) for side in (a, b)]
    found = () if None in bodies else changes(*bodies)
    ids = tuple(change for change in found if meaning.is_id(change.path))
    spelling = tuple(change for change in found if not meaning.is_id(change.path))
    return replace(diff, spelling=spelling, labels=diff.labels + ids)


def _definitions(side: Side) -> dict[str, Json]:
    if not (side.dialect and side.prompt.tools):
        return {}
    dialect = dialects.named(side.dialect)
    sent = dialect.tool_list(dialect.inner(as_object(side.body())))
    return {tool.name: raw for tool, raw in zip(side.prompt.tools, sent, strict=False)}


def _url(side: Side) -> str:
    """A model that the path names is reported as the model."""
    model = re.escape(side.prompt.model or "{model}")
    return re.sub(rf"(?<=[^/]/){model}(?=[:/])", "{model}", unquote(side.url))
