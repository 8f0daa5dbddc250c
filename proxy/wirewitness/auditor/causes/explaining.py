"""This module tries on a difference the known bugs that can affect its kind of part."""

import re
from collections.abc import Iterator, Sequence

from wirewitness.auditor import arguments, harmless
from wirewitness.auditor.causes import caps
from wirewitness.auditor.causes.replays import fitting
from wirewitness.auditor.causes.wire import WireReply
from wirewitness.auditor.compare import Difference, content
from wirewitness.auditor.facts import Cause
from wirewitness.basics import jsonio
from wirewitness.basics.text import join
from wirewitness.conversation.signs import tool_calls
from wirewitness.model import Opaque, Part, Text, Thinking, ToolCall, text_of, thinking_of
from wirewitness.secrets.masks import is_masked_form

_BLOCKS = "blocks-merged-moved-or-filtered"
_TAGS = re.compile(r"</?(?:think|thinking|thought|reasoning)>")
_PLACEHOLDER = re.compile(r"[A-Za-z]?[a-z_ -]+|[A-Z_]+")


def explain(found: Difference, kept: Sequence[Part], wire: WireReply) -> list[Cause]:
    """List every known bug that fits, the most particular first."""
    first: dict[str, Cause] = {}
    for cause in _causes(found, kept, wire):
        first.setdefault(cause.name, cause)
    return list(first.values())


def _causes(found: Difference, kept: Sequence[Part], wire: WireReply) -> Iterator[Cause]:
    match found.nature, found.wire:
        case "moved", _:
            yield Cause(_BLOCKS, "moved")
        case "unlabelled", ToolCall():
            yield Cause("label-dropped", "id")
        case "unlabelled", _:
            yield Cause("label-dropped", "phase")
        case "missing", Opaque() as payload:
            yield from _payload_dropped(payload, wire.parts, kept)
        case _, Opaque() as payload:
            yield from _payload_altered(payload, content(found.kept), wire.parts)
        case _, ToolCall() as call:
            yield from _calls_merged(call, kept, wire)
            if found.kept is None and len(tool_calls(kept)) == 1 and _is_first_or_last(kept, wire):
                yield Cause(_BLOCKS, "one-call")
            if isinstance(found.kept, ToolCall) and found.kept.name == call.name:
                yield from _arguments_changed(call, found.kept, found.indexes, wire)
        case _:
            yield from _text_causes(found, kept, wire)


def _text_causes(found: Difference, kept: Sequence[Part], wire: WireReply) -> Iterator[Cause]:
    thinking, text = thinking_of(wire.parts), text_of(wire.parts)
    if thinking and harmless.regrouped([thinking, text], _TAGS.split(text_of(kept))):
        yield Cause("thinking-leaks-into-text")
    if found.nature == "missing" and (field := _only_field(found, wire)):
        yield Cause("field-ignored", value=field)
    sent = {index: text for index in found.indexes if (text := content(wire.parts[index]))}
    saved = [text for part in kept if part.kind == found.wire.kind and (text := content(part))]
    whole = [text for text in sent.values() if text.strip() in content(found.kept)]
    if found.nature == "missing" and _is_between_thinking(found, wire.parts):
        yield Cause(_BLOCKS, "left-out")
    if len(sent) > 1 and found.kept and (harmless.regrouped(whole, saved) or {*whole} == {*saved}):
        yield Cause(_BLOCKS, "left-out")
    yield from fitting(wire, found.indexes, content(found.kept))
    if len(sent) == len(saved) > 1:
        yield from _in_each_block(sent, saved, wire)


def _is_between_thinking(found: Difference, parts: Sequence[Part]) -> bool:
    """Tell whether thinking follows a text. Some agents keep only what comes after it."""
    later = parts[found.indexes[-1] + 1 :]
    return isinstance(found.wire, Text) and any(isinstance(part, Thinking) for part in later)


def _only_field(found: Difference, wire: WireReply) -> str | None:
    """Return the one field that carried all of a part. Nobody ignores the answer's own field."""
    names = {getattr(wire.parts[i], "field", None) or found.wire.kind for i in found.indexes}
    if len(names) > 1 or isinstance(found.wire, Text):
        return None
    name, event = names.pop(), wire.stream.frames[wire.deltas(found.indexes)[0].frame].data
    return f"delta.{name}" if b'"delta"' in event and f'"{name}"'.encode() in event else name


def _in_each_block(sent: dict[int, str], saved: list[str], wire: WireReply) -> Iterator[Cause]:
    """Yield the bugs that explain every changed block, each block taken by itself."""
    changed = [
        (index, text) for index, text in zip(sent, saved, strict=True) if sent[index] != text
    ]
    fits = [list(fitting(wire, [index], text)) for index, text in changed]
    return (cause for first in fits[:1] for cause in first if all(cause in each for each in fits))


def _payload_dropped(
    payload: Opaque, sent: Sequence[Part], kept: Sequence[Part]
) -> Iterator[Cause]:
    before, after = (sum(isinstance(p, Thinking) and bool(p.text) for p in x) for x in (sent, kept))
    last = [part for part in sent if isinstance(part, Opaque)][-1]
    if after < before and last.data in map(content, kept):
        yield Cause(_BLOCKS, "last-signature")
    if "redacted" in (payload.field or "").lower():
        yield Cause(_BLOCKS, "redacted")
    if payload.field and payload.field != "signature":
        yield Cause("signature-dropped", "field", payload.field)
    else:
        yield Cause("signature-dropped")


def _payload_altered(payload: Opaque, saved: str, sent: Sequence[Part]) -> Iterator[Cause]:
    if saved in map(content, sent):
        yield Cause("signature-altered", "swapped")
    elif saved in payload.data:
        yield Cause("signature-altered", "piece")
    elif is_masked_form(payload.data, saved):
        yield Cause("signature-altered", "mask")
    elif _PLACEHOLDER.fullmatch(saved):
        yield Cause("signature-altered", "placeholder")


def _calls_merged(call: ToolCall, kept: Sequence[Part], wire: WireReply) -> Iterator[Cause]:
    calls = {index: part for index, part in enumerate(wire.parts) if isinstance(part, ToolCall)}
    namesakes = [index for index, other in calls.items() if other.name == call.name]
    for group in (list(calls), namesakes):
        merged = {join(d.text for d in wire.deltas(group)), join(content(calls[i]) for i in group)}
        if len(group) > 1 and not merged.isdisjoint(map(content, tool_calls(kept))):
            yield Cause("parallel-calls-merged", value=str(len(group)))
    if len(calls) > 1 and _deltas_went_to_last_call(calls, kept, wire):
        yield Cause("parallel-calls-merged", value=str(len(calls)))


def _deltas_went_to_last_call(
    calls: dict[int, ToolCall], kept: Sequence[Part], wire: WireReply
) -> bool:
    """Tell whether adding each delta to the tool call that began last gives the kept calls."""
    pieces: dict[int, list[str]] = {index: [] for index in calls}
    opened = [index for index in calls if index in wire.openings]
    for delta in wire.deltas(list(calls)):
        begun = [index for index in opened if wire.openings[index] <= delta.frame]
        pieces[begun[-1] if begun else delta.part].append(delta.text)
    merged = [join(each) for each in pieces.values()]
    saved = [content(call) for call in tool_calls(kept)]
    changed = merged != [content(call) for call in calls.values()]
    return changed and [text or "{}" for text in merged] == [text or "{}" for text in saved]


def _is_first_or_last(kept: Sequence[Part], wire: WireReply) -> bool:
    calls, (saved,) = tool_calls(wire.parts), tool_calls(kept)
    ends = (calls[0], calls[-1])
    return any((end.name, end.arguments) == (saved.name, saved.arguments) for end in ends)


def _arguments_changed(
    call: ToolCall, saved: ToolCall, indexes: Sequence[int], wire: WireReply
) -> Iterator[Cause]:
    if content(saved).strip() in ("", "{}"):
        yield Cause("arguments-emptied", "invalid" if call.arguments is None else "")
        return
    changes = list(arguments.changes(call.arguments, saved.arguments))
    if changes and all(map(arguments.rounded, changes)):
        yield Cause("numbers-rounded")
    yield from fitting(wire, indexes, content(saved), lambda text: _spells(text, saved))
    match changes:
        case [(_, str() as whole, str() as cut)]:
            for size in (size for size in caps.sizes(whole, cut) if size.round):
                yield Cause("length-cap", "argument", f"{size.number:,} {size.unit}")


def _spells(text: str, call: ToolCall) -> bool:
    """Tell whether a text is the JSON of a call's arguments."""
    try:
        return text == call.raw or not any(arguments.changes(jsonio.loads(text), call.arguments))
    except ValueError:
        return False
