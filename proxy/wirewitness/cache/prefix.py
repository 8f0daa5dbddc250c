"""The first place at which a request stops repeating an earlier one.

A provider parses a request and renders it as one text: the tools, then the system prompt, then the
history. Its cache ends where that text changes. So the spelling of the envelope does not count,
nor do cache markers, which move on with every call. The order of keys does count in a tool's
schema and in a tool call's arguments, because those are rendered as they were written.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal, NamedTuple

from rapidfuzz.distance import Prefix

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.capture import Call
from wirewitness.dialects.caching import BILLING_LINE, Caching
from wirewitness.dialects.shapes import as_object, dig
from wirewitness.model import Message, Part, Prompt, Tool, ToolCall, text_of, to_json
from wirewitness.secrets.comparing import hide, hide_in_both
from wirewitness.secrets.masks import MASK

type PromptSection = Literal["model", "key", "tools", "system", "setting", "messages"]
type PrefixEdit = Literal["added", "removed", "changed", "moved", "reordered"]

_BEFORE, _AFTER = 24, 36  # Characters quoted around the first one that differs.
_ABSENT = object()


@dataclass(frozen=True, slots=True)
class PrefixChange:
    place: PromptSection
    kind: PrefixEdit  # "moved" is said of a tool, and "reordered" of an object's keys.
    name: str = ""  # Of the tool, or the kind of the message's part.
    index: int | None = None  # Of the tool or the message.
    path: str = ""  # Of the field, in the settings or within the tool or the part.
    offset: int | None = None  # Of the first character that differs, where a text changed.
    old: str = ""  # The value as JSON, or the text around the offset.
    new: str = ""


def comparable_prompts(a: Call, b: Call) -> tuple[Prompt, Prompt]:
    """Where the server holds the history, system items are messages that are added to it."""
    if a.prompt.continues or b.prompt.continues:
        return _with_system_items(a), _with_system_items(b)
    return a.prompt, b.prompt


def _with_system_items(call: Call) -> Prompt:
    if not (dialect := call.dialect):
        return call.prompt
    item = dialect.system_item(dialect.inner(as_object(call.request)))
    system = text_of(dialect.message(item).parts) if item else ""
    messages = tuple(map(dialect.message, dialect.items(call.request)))
    return replace(call.prompt, system=system, messages=messages)


def first_change(a: Prompt, b: Prompt, caching: Caching) -> PrefixChange | None:
    """None where `b` begins with all of `a`, as far as the two requests show."""
    if a.model != b.model:
        return PrefixChange("model", "changed", old=a.model or "", new=b.model or "")
    held = bool(a.continues or b.continues)
    if held:  # What such a request leaves out, the server supplies.
        b = replace(b, tools=b.tools or a.tools, system=b.system or a.system)
        a = replace(a, tools=a.tools or b.tools, system=a.system or b.system)
    return (
        _value_change("key", fields_at(a, caching.keys), fields_at(b, caching.keys))
        or _tool_change(a.tools, b.tools)
        or system_change(a.system, b.system, skip_billing_line=bool(caching.skips_billing_line))
        or _value_change("setting", _settings(a, caching), _settings(b, caching))
        or (None if held else _history_change(a.messages, b.messages))
    )


def fields_at(prompt: Prompt, paths: Sequence[str]) -> dict[str, Json]:
    """Return the request's values at those of the dotted paths that it has."""
    values = {path: dig(prompt.other, *path.split(".")) for path in paths}
    return {path: value for path, value in values.items() if value is not None}


def _settings(prompt: Prompt, caching: Caching) -> dict[str, Json]:
    return {**fields_at(prompt, caching.settings), **prompt.thinking}


def _tool_change(a: Sequence[Tool], b: Sequence[Tool]) -> PrefixChange | None:
    if a is b:
        return None
    for index, (old, new) in enumerate(zip_longest(a, b)):
        if new and all(tool.name != new.name for tool in a):
            return PrefixChange("tools", "added", new.name, index)
        if old and all(tool.name != old.name for tool in b):
            return PrefixChange("tools", "removed", old.name, index)
        if not (old and new and old.name == new.name):
            return PrefixChange("tools", "moved", (new or old).name, index)
        change = (
            _value_change("tools", old.description, new.description, "description")
            or _value_change("tools", old.schema, new.schema, "schema", ordered=True)
            or _value_change("tools", old.options, new.options)
        )
        if change:
            return replace(change, name=new.name, index=index)
    return None


def system_change(a: str, b: str, *, skip_billing_line: bool) -> PrefixChange | None:
    old, new = a, b
    if skip_billing_line:
        old, new = BILLING_LINE.sub("", a), BILLING_LINE.sub("", b)
    if old == new:
        return None
    if not (old and new):
        return PrefixChange("system", "added" if new else "removed")
    return _text_change("system", old, new, skipped=len(b) - len(new))


class _Block(NamedTuple):
    message: int
    side: str  # The role, where a tool's result counts as the user's: one message may hold both.
    part: Part


def _history_change(a: Sequence[Message], b: Sequence[Message]) -> PrefixChange | None:
    """Histories are compared block by block, so a block that is appended changes nothing."""
    pairs = enumerate(zip(a, b, strict=False))
    start = next((at for at, (old, new) in pairs if old is not new), min(len(a), len(b)))
    later = _blocks(b, start)
    for old in _blocks(a, start):
        new = next(later, None)
        if new is None:
            return PrefixChange("messages", "removed", index=old.message)
        if change := _block_change(old, new):
            return change
    return None


def _blocks(messages: Sequence[Message], start: int) -> Iterator[_Block]:
    for index, message in enumerate(messages[start:], start):
        side = "user" if message.role == "tool" else message.role
        yield from (_Block(index, side, part) for part in message.parts)


def _block_change(old: _Block, new: _Block) -> PrefixChange | None:
    was, now = old.part, new.part
    if old.side != new.side or was.kind != now.kind:
        if new.message < old.message:
            return PrefixChange("messages", "added", now.kind, new.message)
        if new.message > old.message:
            return PrefixChange("messages", "removed", was.kind, old.message)
        return PrefixChange("messages", "changed", was.kind, old.message, new=now.kind)
    if was == now and not isinstance(was, ToolCall):
        return None
    change = _value_change("messages", _content(was), _content(now), ordered=True)
    return change and replace(change, name=was.kind, index=old.message)


def _content(part: Part) -> Json:
    """A part's fields, with its text first: that says more than an id which changed with it."""
    fields = to_json(part)
    return ({"text": fields["text"]} if "text" in fields else {}) | fields


def _value_change(
    place: PromptSection, a: Json, b: Json, path: str = "", *, ordered: bool = False
) -> PrefixChange | None:
    """The first difference between two JSON values. With `ordered`, keys count in their order."""
    if a is _ABSENT:
        return PrefixChange(place, "added", path=path, new=_json(b))
    if b is _ABSENT:
        return PrefixChange(place, "removed", path=path, old=_json(a))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        if ordered and a.keys() == b.keys() and list(a) != list(b):
            return PrefixChange(place, "reordered", path=path, old=", ".join(a), new=", ".join(b))
        for key in {**a, **b}:
            below = f"{path}.{key}" if path else key
            old, new = a.get(key, _ABSENT), b.get(key, _ABSENT)
            if change := _value_change(place, old, new, below, ordered=ordered):
                return change
        return None
    if isinstance(a, list) and isinstance(b, list):
        for index, (old, new) in enumerate(zip_longest(a, b, fillvalue=_ABSENT)):
            if change := _value_change(place, old, new, f"{path}[{index}]", ordered=ordered):
                return change
        return None
    if a == b and type(a) is type(b):
        return None
    if isinstance(a, str) and isinstance(b, str) and max(len(a), len(b)) > _BEFORE + _AFTER:
        return replace(_text_change(place, a, b), path=path)
    return PrefixChange(place, "changed", path=path, old=_json(a), new=_json(b))


def _text_change(place: PromptSection, a: str, b: str, skipped: int = 0) -> PrefixChange:
    """Keys are masked before the texts are cut, as half a key would pass a later mask."""
    offset = skipped + Prefix.similarity(a, b)
    old, new = hide_in_both(a, b)
    if old == new:
        return PrefixChange(place, "changed", offset=offset, old=MASK, new=MASK)
    shared = Prefix.similarity(old, new)
    around = slice(max(shared - _BEFORE, 0), shared + _AFTER)
    return PrefixChange(place, "changed", offset=offset, old=old[around], new=new[around])


def _json(value: Json) -> str:
    return hide(jsonio.dumps(value).decode())
