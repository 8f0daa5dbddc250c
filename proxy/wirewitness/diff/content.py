"""The differences between two lists of tools, and between two histories."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.diff.align import align
from wirewitness.diff.meaning import common_schema
from wirewitness.diff.values import ChangeKind, ValueChange, canonical, changes
from wirewitness.diff.words import WordRun, word_diff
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
    """A tool that both moves and changes has one of these for each."""

    name: str
    kind: ChangeKind | Literal["moved"]
    description: tuple[WordRun, ...] = ()  # Empty where it is the same.
    schema: tuple[ValueChange, ...] = ()
    options: tuple[ValueChange, ...] = ()  # The definition's other fields, such as `strict`.


def tool_changes(
    a: Sequence[Tool], b: Sequence[Tool], *, one_dialect: bool = True
) -> tuple[ToolChange, ...]:
    """Tools are matched by name. Their order counts too: a model and a cache both see it."""
    old, new = _by_name(a), _by_name(b)
    in_place = {left for left, right in align([*old], [*new], str) if left == right}
    found = [_whole_tool(tool, "removed") for key, tool in old.items() if key not in new]
    for key, tool in new.items():
        if key not in old:
            found.append(_whole_tool(tool, "added"))
            continue
        if key not in in_place:
            found.append(ToolChange(tool.name, "moved"))
        if change := _tool_change(old[key], tool, one_dialect):
            found.append(change)
    return tuple(found)


def _by_name(tools: Sequence[Tool]) -> dict[tuple[str, int], Tool]:
    """The number tells apart tools that share a name."""
    times, named = Counter[str](), {}
    for tool in tools:
        times[tool.name] += 1
        named[tool.name, times[tool.name]] = tool
    return named


def _whole_tool(tool: Tool, kind: Literal["added", "removed"]) -> ToolChange:
    def whole(path: str, value: Json) -> ValueChange:
        return (
            ValueChange(path, kind, b=value)
            if kind == "added"
            else ValueChange(path, kind, a=value)
        )

    return ToolChange(
        tool.name,
        kind,
        (WordRun(kind, tool.description),) if tool.description else (),
        (whole("schema", tool.schema),) if tool.schema is not None else (),
        tuple(whole(name, value) for name, value in tool.options.items()),
    )


def _tool_change(a: Tool, b: Tool, one_dialect: bool) -> ToolChange | None:
    if tool_content(a) == tool_content(b):
        return None
    words = word_diff(a.description, b.description) if a.description != b.description else ()
    old, new = common_schema(a.schema or {}), common_schema(b.schema or {})
    schema = (*changes(old, new), *_order_changes(old, new))
    options = changes(a.options, b.options)
    if not one_dialect:  # One API's clients write `strict: false` where another's leave it out.
        options = tuple(change for change in options if change.a or change.b)
    return (
        ToolChange(b.name, "changed", words, schema, options)
        if words or schema or options
        else None
    )


def _order_changes(a: Json, b: Json, path: str = "") -> Iterator[ValueChange]:
    """A model writes arguments in the order of a schema's properties, so that order counts."""
    if isinstance(a, list) and isinstance(b, list):
        for index, (old, new) in enumerate(zip(a, b, strict=False)):
            yield from _order_changes(old, new, f"{path}[{index}]")
    elif isinstance(a, dict) and isinstance(b, dict):
        before, after = [key for key in a if key in b], [key for key in b if key in a]
        if before != after and path.rpartition(".")[2] == "properties":
            yield ValueChange(f"order of {path}", "changed", before, after)
        for key in before:
            yield from _order_changes(a[key], b[key], f"{path}.{key}" if path else key)


def tool_content(tool: Tool) -> tuple[str, str, bytes]:
    return tool.name, tool.description, jsonio.dumps([tool.schema, dict(tool.options)])


@dataclass(frozen=True, slots=True)
class MessageChange:
    """This is the change to one part of one message."""

    kind: ChangeKind
    role: str
    part: str  # The part's kind.
    a: int | None  # Indexes into Prompt.messages.
    b: int | None
    text: tuple[WordRun, ...]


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


def message_content(message: Message) -> tuple[object, ...]:
    """Return all that `message_changes` sees of a message."""
    return tuple(entry[1:] for entry in _entries([message], 0))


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
        whole = WordRun("removed", a.text), WordRun("added", b.text)
        spans = whole if a.kind in ("opaque", "media") else word_diff(a.text, b.text)
        return MessageChange("changed", a.role, a.kind, a.message, b.message, spans)
    if a:
        return MessageChange(
            "removed", a.role, a.kind, a.message, None, (WordRun("removed", a.text),)
        )
    return b and MessageChange(
        "added", b.role, b.kind, None, b.message, (WordRun("added", b.text),)
    )


def content_of(part: Part) -> str:
    """Return what a part says, without its id or the field that carried it."""
    match part:
        case Thinking() | Text() | Refusal():
            return part.text
        case ToolResult():
            text = part.text or "(empty)"
            return f"(error) {text}" if part.error else text
        case Opaque() | Media():
            return part.data
        case ToolCall():
            arguments = part.raw if part.arguments is None else canonical(part.arguments)
            return f"{part.name} {arguments}"
    return canonical(part.raw)
