"""The encoders of all dialects share these values and functions."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.dialects.shapes import as_text
from wirewitness.dialects.think_tags import closing
from wirewitness.model import Opaque, Part, Reply, Text, Thinking, ToolCall

JSON, SSE = "application/json", "text/event-stream"


def _whole(text: str) -> list[str]:
    return [text]


@dataclass(frozen=True, slots=True)
class Style:
    """A style says how a reply is to be sent."""

    stream: bool
    split: Callable[[str], list[str]] = _whole  # Cuts a part's text into deltas.
    mixed: bool = False  # The last thinking delta and the first text delta share an event.
    whole_calls: bool = False  # A chat stream has each tool call in one event, as Mistral's does.
    # A chat stream has its usage in a last event with no choices. A request has to ask for that.
    usage_apart: bool = True
    # As DeepSeek's does, a chat stream ends in one event with an empty text, the reason and usage.
    ends_in_one_event: bool = False
    websocket: bool = False
    ascii: bool = False
    url: str = ""  # The request's. It tells a token count, and which of an API's forms is meant.

    def dumps(self, value: Json) -> bytes:
        data = jsonio.dumps(value)
        if not self.ascii:
            return data
        return re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], data.decode()).encode()

    def pieces(self, text: str) -> list[str]:
        if not text:
            return []
        return self.split(text) if self.stream else [text]

    def whole(self, value: Json) -> "Encoded":
        return Encoded(JSON, [self.dumps(value)])


class Encoded(NamedTuple):
    content_type: str
    frames: list[bytes]


class Sends(NamedTuple):
    """This says what a dialect's providers send besides text, in which fields, and how."""

    thinking: tuple[str, ...] = ()
    summary: tuple[str, ...] = ()
    signature: tuple[str, ...] = ()
    encrypted: tuple[str, ...] = ()
    refusals: bool = False
    phases: bool = False
    tool_calls: bool = True
    interleaved: bool = True  # False where a whole reply has one field for each kind of text.
    signs_next_part: bool = False  # A signature is on the part after the thinking, not on that.
    base64_events: bool = False  # Events travel as base64, so no read ends inside a character.
    escapes_separators: bool = False  # U+2028 and U+2029 never come raw.
    float_numbers: bool = False  # The server holds every number of a tool call as a float.

    def allows(self, part: Part) -> bool:
        match part:
            case Thinking():
                fields = self.summary if part.summary else self.thinking
            case Opaque():
                fields = self.signature if part.signature else self.encrypted
            case Text():
                return self.phases or not part.phase
            case ToolCall():
                return self.tool_calls
            case _:
                return part.kind == "refusal" and self.refusals
        return part.field in fields if part.field else bool(fields)


def new_id(prefix: str) -> str:
    return prefix + os.urandom(12).hex()


def arguments_text(call: ToolCall) -> str:
    return as_text(call.arguments or {}) if call.raw is None else call.raw


def stop_reason(reply: Reply, *, end: str, tools: str, limit: str) -> str:
    """Return the reply's own reason, or else the one of these three words that fits it."""
    if reply.stop_reason:
        return reply.stop_reason
    if reply.out_of_tokens:
        return limit
    return tools if any(isinstance(part, ToolCall) for part in reply.parts) else end


def signed(parts: Iterable[Part]) -> list[tuple[Part, Opaque | None]]:
    """Pair each part with its signature. A signature that follows nothing signs empty thinking."""
    pairs: list[tuple[Part, Opaque | None]] = []
    for part in parts:
        if not (isinstance(part, Opaque) and part.signature):
            pairs.append((part, None))
        elif pairs and not pairs[-1][1] and not isinstance(pairs[-1][0], Opaque):
            pairs[-1] = pairs[-1][0], part
        else:
            pairs.append((Thinking(""), part))
    return pairs


def with_tags(parts: Iterable[Part]) -> Iterator[Part]:
    """Put inline thinking back into the text that it opens."""
    inline = ""
    for part in parts:
        if isinstance(part, Thinking) and part.field and part.inline:
            inline += part.field + part.text + closing(part.field)
            continue
        if inline and isinstance(part, Text):
            part = Text(inline + part.text, part.phase)
        elif inline:
            yield Text(inline)
        inline = ""
        yield part
    if inline:
        yield Text(inline)


def mix(deltas: list[dict[str, Json]], thinking: Iterable[str]) -> list[dict[str, Json]]:
    """Join the first `content` delta to the thinking delta before it."""
    for at in range(1, len(deltas)):
        before, delta = deltas[at - 1 : at + 1]
        if "content" in delta and not before.keys().isdisjoint(thinking):
            return [*deltas[: at - 1], before | delta, *deltas[at + 1 :]]
    return deltas
