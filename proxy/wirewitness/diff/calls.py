"""The difference between two calls."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import unquote

from wirewitness import cache
from wirewitness.basics.jsonio import Json
from wirewitness.capture import Call
from wirewitness.diff import meaning
from wirewitness.diff.content import MessageChange, message_changes, tool_changes
from wirewitness.diff.prefix import HELD, cached_prefix
from wirewitness.diff.sections import RequestSections, RequestSide
from wirewitness.diff.spelling import spelling_changes
from wirewitness.diff.summary import summary
from wirewitness.diff.values import ValueChange, changes
from wirewitness.diff.words import word_diff
from wirewitness.model import to_json


@dataclass(frozen=True, slots=True)
class Diff(RequestSections):
    """A diff has the sections, with their summary and their JSON."""

    @property
    def summary(self) -> str:
        """Return the whole diff in a sentence that is safe to print."""
        return summary(self)

    @property
    def notes(self) -> list[str]:
        """Say what became of the cache, and what limits the comparison."""
        notes = []
        if self.cache:
            notes.append(cache.describe(self.cache))
        elif self.prefix:
            notes.append(self.prefix.sentence)
        if any(self.continues) and HELD not in notes:
            notes.append(HELD)
        return notes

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
    """With `successive`, B was sent after A, and the Diff says what became of the cache."""
    old, new = cache.comparable_prompts(a, b)
    first, second = RequestSide.of(a, old), RequestSide.of(b, new)
    if not successive:
        return compare(first, second)
    if b.prompt.continues:  # The server has all of A's messages, and B adds its own to them.
        first = replace(first, known=len(old.messages))
    return replace(
        compare(first, second),
        prefix=cached_prefix(old, new, b.dialect),
        cache=cache.explain(a, b),
    )


def compare(a: RequestSide, b: RequestSide) -> Diff:
    def differences(read: Callable[[RequestSide], Json]) -> tuple[ValueChange, ...]:
        return changes(read(a), read(b))

    a, b = _with_held_setup(a, b), _with_held_setup(b, a)
    one_dialect = a.dialect == b.dialect
    sampling = dict if one_dialect else meaning.common_sampling
    systems = meaning.system_of(a.prompt), meaning.system_of(b.prompt)
    messages = message_changes(a.prompt.messages, b.prompt.messages, (a.known, b.known))
    spelling = spelling_changes(a, b, messages) if one_dialect else []
    labels = differences(lambda side: meaning.labels_of(side.prompt, side.headers))
    return Diff(
        endpoint=differences(lambda side: {"dialect": side.dialect, "url": _url(side)}),
        model=differences(lambda side: {"model": side.prompt.model}),
        thinking=differences(lambda side: side.prompt.thinking),
        sampling=differences(lambda side: sampling(side.prompt.sampling)),
        fields=differences(lambda side: meaning.fields_of(side.prompt)),
        headers=differences(lambda side: meaning.headers_of(side.headers)),
        system=word_diff(*systems) if systems[0] != systems[1] else (),
        tools=tool_changes(a.prompt.tools, b.prompt.tools, one_dialect=one_dialect),
        messages=tuple(change for change in messages if not _may_be_held(change, a, b)),
        labels=labels + tuple(change for change in spelling if meaning.is_id(change.path)),
        replies=(a.reply, b.reply),
        continues=(a.prompt.continues, b.prompt.continues),
        spelling=tuple(change for change in spelling if not meaning.is_id(change.path)),
    )


def _with_held_setup(side: RequestSide, other: RequestSide) -> RequestSide:
    """A request that goes on at the server has not dropped what it leaves out."""
    own = side.prompt
    if not own.continues:
        return side
    system, tools = own.system or other.prompt.system, own.tools or other.prompt.tools
    return replace(side, prompt=replace(own, system=system, tools=tools))


def _may_be_held(change: MessageChange, a: RequestSide, b: RequestSide) -> bool:
    """Is it a message of a whole history, which the other side leaves to the server?"""
    if a.known or bool(a.prompt.continues) == bool(b.prompt.continues):
        return False
    return change.kind == ("added" if a.prompt.continues else "removed")


def _url(side: RequestSide) -> str:
    """A model that the path names is reported as the model."""
    model = re.escape(side.prompt.model or "{model}")
    return re.sub(rf"(?<=[^/]/){model}(?=[:/])", "{model}", unquote(side.url))
