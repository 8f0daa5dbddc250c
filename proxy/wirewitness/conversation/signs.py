"""A sign is a value by which a reply is recognised in a request, a file or another call."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rapidfuzz.distance import Indel

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.model import (
    Message,
    Opaque,
    Part,
    Refusal,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Unknown,
    thinking_of,
)

type Sign = tuple[str, str]  # What kind of value it is, and the value.

# Two unrelated replies often both say "Done." or "OK". They rarely share so many characters.
DISTINCTIVE = 20

_COUNTER = re.compile(r"\D*\d{1,3}")
_SHORTEST_RANDOM_ID = 12  # Providers make longer ones. Shorter ones, such as "call_abc", recur.
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9]+")


def answer_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text | Refusal))


def tool_calls(parts: Iterable[Part]) -> list[ToolCall]:
    return [part for part in parts if isinstance(part, ToolCall)]


def tool_results(parts: Iterable[Part]) -> list[ToolResult]:
    return [part for part in parts if isinstance(part, ToolResult)]


def parts_of(messages: Iterable[Message]) -> tuple[Part, ...]:
    return tuple(part for message in messages for part in message.parts)


def texts_in(part: Part) -> list[str]:
    """Return the texts that a part of a request gives the model to read."""
    if isinstance(part, Unknown):
        return list(leaves(part.raw))
    return [part.text] if isinstance(part, Text | ToolResult) else []


def size_of(messages: Iterable[Message]) -> int:
    """Count the characters that the model reads. Providers leave earlier thinking uncounted."""
    size = 0
    for part in parts_of(messages):
        if isinstance(part, Text | ToolResult):
            size += len(part.text)
        elif isinstance(part, ToolCall):
            size += len(part.raw or jsonio.dumps(part.arguments))
    return size


def has_content(parts: Iterable[Part]) -> bool:
    """Tell whether there is anything but blank text."""
    return any(
        not isinstance(part, Text | Thinking | Refusal) or part.text.strip() for part in parts
    )


def identifiers(parts: Iterable[Part]) -> list[Sign]:
    """Return the signs that a provider makes anew for each reply: tool-call ids and signatures."""
    signs = []
    for part in parts:
        if isinstance(part, ToolCall | ToolResult) and part.id:
            signs.append(("id", part.id))
        elif isinstance(part, Opaque) and part.data:
            signs.append(("opaque", part.data))
    return signs


def contents(parts: Sequence[Part]) -> list[Sign]:
    """Return the signs of what the model said, which another reply may say too."""
    texts = [("thinking", thinking_of(parts).strip()), ("text", answer_of(parts).strip())]
    calls = [("call", _spelling(call)) for call in tool_calls(parts)]
    return [sign for sign in texts if sign[1]] + calls


def _spelling(call: ToolCall) -> str:
    """Spell a tool call so that the order of its arguments makes no difference."""
    if isinstance(call.arguments, dict):
        return f"{call.name} {sorted(call.arguments.items())}"
    return f"{call.name} {call.raw or call.arguments}"


def is_unique(identifier: str) -> bool:
    """Tell whether an id looks random. Some servers count from "call_0" in every reply."""
    return len(identifier) >= _SHORTEST_RANDOM_ID and not _COUNTER.fullmatch(identifier)


def resembles(original: str, copy: str) -> bool:
    """Tell whether a bug that adds no words of its own could have made `copy` of `original`.

    Only ASCII letters and digits are compared, since bugs of encoding and white space leave those
    alone. The copy may be a piece of the original, hold the whole of it, or be the original with
    characters added or removed. Doubling every delta is the most that such a bug adds, and with
    more allowed, any short text could be spelled from the letters of a long one.
    """
    original, copy = _NOT_PLAIN.sub("", original), _NOT_PLAIN.sub("", copy)
    if copy in original or (len(original) >= DISTINCTIVE and original in copy):
        return True
    shorter, longer = sorted((len(original), len(copy)))
    if longer > 2 * shorter:
        return False
    return Indel.distance(original, copy, score_cutoff=longer - shorter) == longer - shorter


def leaves(value: Json) -> Iterator[str]:
    """Yield every string and number in a value, as text."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from leaves(item)
    elif isinstance(value, str):
        yield value
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield jsonio.dumps(value).decode()
