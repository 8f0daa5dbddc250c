"""Marks: the values by which one reply is recognised in another view."""

import re
from collections.abc import Iterable, Sequence

from wirewitness.model import Opaque, Part, Refusal, Text, ToolCall, ToolResult, thinking_of

type Mark = tuple[str, str]

PROOF = 20  # A text of so many characters is not there by chance.
SAMPLE = 2000  # The likeness of two texts is judged on this many characters.
_SHORTEST_ID = 12
_COUNTED = re.compile(r"\D*\d{1,3}")


def answer_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text | Refusal))


def tool_calls(parts: Iterable[Part]) -> list[ToolCall]:
    return [part for part in parts if isinstance(part, ToolCall)]


def identifiers(parts: Iterable[Part]) -> set[Mark]:
    """The values that a provider makes anew for each reply."""
    marks = set()
    for part in parts:
        if isinstance(part, ToolCall | ToolResult) and part.id:
            marks.add(("id", part.id))
        elif isinstance(part, Opaque) and part.data:
            marks.add(("opaque", part.data))
    return marks


def contents(parts: Sequence[Part]) -> set[Mark]:
    """What the model said, which another reply may say too."""
    texts = {("thinking", thinking_of(parts).strip()), ("text", answer_of(parts).strip())}
    calls = {("call", f"{call.name} {_sorted(call.arguments)}") for call in tool_calls(parts)}
    return {mark for mark in texts if mark[1]} | calls


def _sorted(arguments: object) -> object:
    return sorted(arguments.items()) if isinstance(arguments, dict) else arguments


def is_unique(identifier: str) -> bool:
    """Servers that count from "call_0" make ids that prove nothing."""
    return len(identifier) >= _SHORTEST_ID and not _COUNTED.fullmatch(identifier)


def same_id(wire: str, kept: str) -> bool:
    """Agents add a prefix or an item id to a tool call's id, or cut it to a provider's limit."""
    return wire in kept or kept in wire


def has_content(parts: Iterable[Part]) -> bool:
    return any(getattr(part, "text", "content").strip() for part in parts)
