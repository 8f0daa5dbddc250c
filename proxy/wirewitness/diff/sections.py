"""The values that a comparison takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json
from wirewitness.cache import CacheBreak
from wirewitness.capture import Call
from wirewitness.diff.content import MessageChange, ToolChange
from wirewitness.diff.prefix import Prefix
from wirewitness.diff.values import ValueChange
from wirewitness.diff.words import WordRun
from wirewitness.model import Prompt, ToolCall, text_of, thinking_of


@dataclass(frozen=True, slots=True)
class ReplySizes:
    """This measures a reply in characters and in the provider's tokens."""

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
        return cls(
            outcome=call.outcome,
            thinking=len(thinking_of(parts)),
            answer=len(text_of(parts)),
            tool_calls=sum(isinstance(part, ToolCall) for part in parts),
            reasoning_tokens=usage.reasoning,
            input_tokens=usage.prompt_tokens,
            cached_tokens=usage.cache_read,
            output_tokens=usage.output,
        )


@dataclass(frozen=True, slots=True)
class RequestSide:
    """This is one of the two things compared: a recorded call, or a request not yet sent."""

    dialect: str | None
    url: str
    prompt: Prompt
    headers: Headers = ()
    body: Callable[[], Json] = lambda: None  # The request's JSON, parsed only if it is needed.
    reply: ReplySizes | None = None
    known: int = 0  # How many messages an earlier comparison has covered.

    @classmethod
    def of(cls, call: Call, prompt: Prompt | None = None, reply: ReplySizes | None = None) -> Self:
        def body() -> Json:
            return call.request or call.request_body.decode(errors="replace")

        dialect, headers = call.dialect.name if call.dialect else None, call.head.request_headers
        return cls(
            dialect, call.url, prompt or call.prompt, headers, body, reply or ReplySizes.of(call)
        )


@dataclass(frozen=True, slots=True)
class RequestSections:
    """This says how request B differs from request A. A section is empty where they agree."""

    endpoint: tuple[ValueChange, ...]  # The dialect and the URL.
    model: tuple[ValueChange, ...]
    thinking: tuple[ValueChange, ...]
    sampling: tuple[ValueChange, ...]
    fields: tuple[ValueChange, ...]  # Every other setting.
    headers: tuple[ValueChange, ...]  # Those that switch features or choose a model.
    system: tuple[WordRun, ...]
    tools: tuple[ToolChange, ...]
    messages: tuple[MessageChange, ...]
    labels: tuple[ValueChange, ...]  # Ids and client details: these make no difference.
    replies: tuple[ReplySizes | None, ReplySizes | None]
    continues: tuple[str | None, str | None]  # Where a side's history is held by the server.
    spelling: tuple[ValueChange, ...] = ()  # Differences in the JSON that no other section shows.
    inherited: bool = False  # The known messages, which `messages` leaves out, differ.
    prefix: Prefix | None = None  # This and the next are only for successive calls.
    cache: CacheBreak | None = None

    @property
    def same(self) -> bool:
        """Are the requests the same? Replies may differ by chance, so they don't count."""
        settings = self.endpoint, self.model, self.thinking, self.sampling, self.fields
        content = self.headers, self.system, self.tools, self.messages, self.spelling
        return not (any(settings) or any(content) or self.inherited)
