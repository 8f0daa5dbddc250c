"""The differences between two lists of tools, and between two histories."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from wirewitness.diff.align import align
from wirewitness.diff.meaning import common_schema
from wirewitness.diff.values import Change, Kind, changes
from wirewitness.diff.words import Span, word_diff
from wirewitness.jsonio import Json
from wirewitness.model import (
    Media,
    Message,
    Opaque,
    Part,
    Refusal,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
)


@dataclass(frozen=True, slots=True)
class ToolChange:
    name: str
    kind: Kind | Literal["moved"]
    description: tuple[Span, ...] = ()  # Empty where it is the same.
    schema: tuple[Change, ...] = ()


def tool_changes(a: Sequence[Tool], b: Sequence[Tool]) -> tuple[ToolChange, ...]:
    """Tools are matched by name. Their order counts too: a model and a cache both see it."""
    if a == b:
        return ()
    old, new = ({tool.name: tool for tool in side} for side in (a, b))
    in_place = {left for left, right in align([*old], [*new], str) if left == right}
    found = [ToolChange(name, "removed") for name in old if name not in new]
    for name, tool in new.items():
        if name not in old:
            found.append(ToolChange(name, "added"))
        elif change := _tool_change(old[name], tool):
            found.append(change)
        elif name not in in_place:
            found.append(ToolChange(name, "moved"))
    return tuple(found)


def _tool_change(a: Tool, b: Tool) -> ToolChange | None:
    words = word_diff(a.description, b.description) if a.description != b.description else ()
    schema = changes(common_schema(a.schema or {}), common_schema(b.schema or {}))
    return ToolChange(b.name, "changed", words, schema) if words or schema else None


@dataclass(frozen=True, slots=True)
class MessageChange:
    """One part of one message."""

    kind: Kind
    role: str
    part: str  # The part's kind.
    a: int | None  # Indexes into Prompt.messages.
    b: int | None
    text: tuple[Span, ...]


class _Entry(NamedTuple):
    message: int
    role: str
    kind: str
    text: str


def message_changes(
    a: Sequence[Message], b: Sequence[Message], known: tuple[int, int] = (0, 0)
) -> tuple[MessageChange, ...]:
    """Histories are compared part by part, because dialects group parts differently.

    The first `known` messages of each side are left out.
    """
    sides = list(_entries(a, known[0])), list(_entries(b, known[1]))
    pairs = align(*sides, lambda entry: entry[1:], lambda entry: entry[1:3])
    return tuple(change for old, new in pairs if (change := _message_change(old, new)))


def _entries(messages: Sequence[Message], start: int) -> Iterator[_Entry]:
    for index, message in enumerate(messages[start:], start):
        for part in message.parts:
            role = "tool" if isinstance(part, ToolResult) else message.role
            if text := content_of(part):
                yield _Entry(index, role, part.kind, text)


def _message_change(a: _Entry | None, b: _Entry | None) -> MessageChange | None:
    if a and b:
        if a.text == b.text:
            return None
        whole = Span("removed", a.text), Span("added", b.text)
        spans = whole if a.kind in ("opaque", "media") else word_diff(a.text, b.text)
        return MessageChange("changed", a.role, a.kind, a.message, b.message, spans)
    if a:
        return MessageChange("removed", a.role, a.kind, a.message, None, (Span("removed", a.text),))
    return b and MessageChange("added", b.role, b.kind, None, b.message, (Span("added", b.text),))


def content_of(part: Part) -> str:
    """What a part says, without its id or the field that carried it."""
    match part:
        case Thinking() | Text() | Refusal():
            return part.text
        case ToolResult():
            return "(error) " * part.error + (part.text or "(empty)")
        case Opaque() | Media():
            return part.data
        case ToolCall():
            return f"{part.name} {part.raw if part.arguments is None else _json(part.arguments)}"
    return _json(part.raw)


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
