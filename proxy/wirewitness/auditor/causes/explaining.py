"""Which fingerprints fit a difference, by the kind of part."""

import re
from collections.abc import Iterator, Sequence

from wirewitness import jsonio
from wirewitness.auditor import arguments, harmless
from wirewitness.auditor.causes import caps
from wirewitness.auditor.causes.replays import fitting
from wirewitness.auditor.causes.wire import Cause, Wire
from wirewitness.auditor.compare import Difference, content
from wirewitness.auditor.marks import tool_calls
from wirewitness.model import Opaque, Part, Text, Thinking, ToolCall, text_of, thinking_of
from wirewitness.text import count, join

_BLOCKS = "blocks-merged-moved-or-filtered"
_TAGS = re.compile(r"</?(?:think|thinking|thought|reasoning)>")
_MASK = re.compile(r"…|\.{3}|\*{3,}|\[[^\]]*\]|<[^>]*>")
_PLACEHOLDER = re.compile(r"[A-Za-z]?[a-z_ -]+|[A-Z_]+")


def explain(found: Difference, kept: Sequence[Part], wire: Wire) -> list[Cause]:
    """Every fingerprint that fits, the most particular first."""
    first: dict[str, Cause] = {}
    for cause in _causes(found, kept, wire):
        first.setdefault(cause.name, cause)
    return list(first.values())


def _causes(found: Difference, kept: Sequence[Part], wire: Wire) -> Iterator[Cause]:
    match found.nature, found.wire:
        case "moved", _:
            yield Cause(_BLOCKS, "blocks are kept in another order")
        case "unlabelled", ToolCall():
            yield Cause("label-dropped", "a tool call no longer pairs with its result")
        case "unlabelled", _:
            yield Cause("label-dropped", "the text is kept without its `phase`")
        case "missing", Opaque() as payload:
            yield from _payload_dropped(payload, wire.parts, kept)
        case _, Opaque() as payload:
            yield from _payload_altered(payload, content(found.kept), wire.parts)
        case _, ToolCall() as call:
            yield from _calls_merged(call, kept, wire)
            if isinstance(found.kept, ToolCall) and found.kept.name == call.name:
                yield from _arguments_changed(call, found.kept, found.indexes, wire)
        case _:
            yield from _text_causes(found, kept, wire)


def _text_causes(found: Difference, kept: Sequence[Part], wire: Wire) -> Iterator[Cause]:
    thinking, text = thinking_of(wire.parts), text_of(wire.parts)
    if thinking and harmless.regrouped([thinking, text], _TAGS.split(text_of(kept))):
        yield Cause("thinking-leaks-into-text", "the thinking ends up in the answer's text")
    if found.nature == "missing" and (field := _only_field(found, wire)):
        yield Cause("field-ignored", f"`{field}` is never read")
    sent = {index: text for index in found.indexes if (text := content(wire.parts[index]))}
    saved = [text for part in kept if part.kind == found.wire.kind and (text := content(part))]
    whole = [text for text in sent.values() if text.strip() in content(found.kept)]
    if len(sent) > 1 and found.kept and (harmless.regrouped(whole, saved) or {*whole} == {*saved}):
        yield Cause(_BLOCKS, "whole blocks are left out or moved")
    yield from fitting(wire, found.indexes, content(found.kept))
    if len(sent) == len(saved) > 1:
        yield from _in_each_block(sent, saved, wire)


def _only_field(found: Difference, wire: Wire) -> str | None:
    """The one field that carried all of a part. Nobody ignores the field of the answer itself."""
    names = {getattr(wire.parts[i], "field", None) or found.wire.kind for i in found.indexes}
    if len(names) > 1 or isinstance(found.wire, Text):
        return None
    name, event = names.pop(), wire.stream.frames[wire.deltas(found.indexes)[0].frame].data
    return f"delta.{name}" if b'"delta"' in event and f'"{name}"'.encode() in event else name


def _in_each_block(sent: dict[int, str], saved: list[str], wire: Wire) -> Iterator[Cause]:
    """A bug that explains every block that has changed, each taken by itself."""
    changed = [
        (index, text) for index, text in zip(sent, saved, strict=True) if sent[index] != text
    ]
    fits = [list(fitting(wire, [index], text)) for index, text in changed]
    return (cause for first in fits[:1] for cause in first if all(cause in each for each in fits))


def _noun(payload: Opaque) -> str:
    return "signature" if payload.signature else "encrypted reasoning"


def _payload_dropped(
    payload: Opaque, sent: Sequence[Part], kept: Sequence[Part]
) -> Iterator[Cause]:
    before, after = (sum(isinstance(p, Thinking) and bool(p.text) for p in x) for x in (sent, kept))
    last = [part for part in sent if isinstance(part, Opaque)][-1]
    if after < before and last.data in map(content, kept):
        yield Cause(_BLOCKS, "only the last signature is kept")
    if "redacted" in (payload.field or "").lower():
        yield Cause(_BLOCKS, "redacted thinking is filtered out")
    field = "" if payload.field in (None, "signature") else f" in `{payload.field}`"
    yield Cause("signature-dropped", f"the {_noun(payload)}{field} is dropped")


def _payload_altered(payload: Opaque, saved: str, sent: Sequence[Part]) -> Iterator[Cause]:
    head, *masked = _MASK.split(saved)
    if saved in map(content, sent):
        yield Cause("signature-altered", f"a block has another block's {_noun(payload)}")
    elif saved in payload.data:
        yield Cause("signature-altered", f"only a piece of the {_noun(payload)} is kept")
    elif masked and payload.data.startswith(head) and payload.data.endswith(masked[-1]):
        yield Cause("signature-altered", f"a mask replaces some of the {_noun(payload)}")
    elif _PLACEHOLDER.fullmatch(saved):
        yield Cause("signature-altered", f"a placeholder stands for the {_noun(payload)}")


def _calls_merged(call: ToolCall, kept: Sequence[Part], wire: Wire) -> Iterator[Cause]:
    calls = {index: part for index, part in enumerate(wire.parts) if isinstance(part, ToolCall)}
    namesakes = [index for index, other in calls.items() if other.name == call.name]
    for group in (list(calls), namesakes):
        merged = {join(d.text for d in wire.deltas(group)), join(content(calls[i]) for i in group)}
        if len(group) > 1 and not merged.isdisjoint(map(content, tool_calls(kept))):
            words = f"the arguments of {count(len(group), 'parallel call')} run together"
            yield Cause("parallel-calls-merged", words)


def _arguments_changed(
    call: ToolCall, saved: ToolCall, indexes: Sequence[int], wire: Wire
) -> Iterator[Cause]:
    if content(saved).strip() in ("", "{}"):
        upstream = ", which hides that the wire's were not valid JSON" * (call.arguments is None)
        yield Cause("arguments-emptied", f"the arguments are replaced by {{}}{upstream}")
        return
    changes = list(arguments.changes(call.arguments, saved.arguments))
    if changes and all(map(arguments.rounded, changes)):
        yield Cause("numbers-rounded", "numbers pass through a 64-bit float")
    yield from fitting(wire, indexes, content(saved), lambda text: _spells(text, saved))
    match changes:
        case [(_, str() as whole, str() as cut)]:
            for size in (size for size in caps.sizes(whole, cut) if size.round):
                yield Cause("length-cap", f"an argument is cut at {size.number:,} {size.unit}")


def _spells(text: str, call: ToolCall) -> bool:
    try:
        return text == call.raw or not any(arguments.changes(jsonio.loads(text), call.arguments))
    except ValueError:
        return False
