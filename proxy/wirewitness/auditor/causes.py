"""Fingerprints. A cause is named only when replaying that bug on the wire gives the kept text."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

from wirewitness import jsonio
from wirewitness.auditor import arguments, caps, harmless
from wirewitness.auditor.compare import Difference, content
from wirewitness.auditor.marks import tool_calls
from wirewitness.capture import Call
from wirewitness.model import (
    Delta,
    Opaque,
    Part,
    Stream,
    Text,
    Thinking,
    ToolCall,
    text_of,
    thinking_of,
)
from wirewitness.text import count, join

NAMES = (
    "field-ignored", "first-or-last-delta-only", "opening-piece-dropped", "closing-piece-dropped",
    "mixed-chunk", "deltas-doubled", "snapshot-appended", "repeats-removed", "separator-inserted",
    "blank-deltas-dropped", "each-delta-trimmed", "utf-8-split", "mojibake", "unicode-line-split",
    "event-split-across-reads", "length-cap", "stopped-early", "parallel-calls-merged",
    "arguments-emptied", "numbers-rounded", "signature-dropped", "signature-altered",
    "blocks-merged-moved-or-filtered", "thinking-leaks-into-text", "label-dropped",
    "turn-never-saved", "interrupted",
)  # fmt: skip

_JAVASCRIPT_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_LINE_BREAKS = re.compile(b"\xe2\x80[\xa8\xa9]|\xc2\x85")
_CLOSING = re.compile(rb'"(?:finish_reason|finishReason|done_reason)": ?"|"usage": ?\{')
_TAGS = re.compile(r"</?(?:think|thinking|thought|reasoning)>")
_WINDOWS_1252 = {n: bytes([n]).decode("cp1252", "ignore") or chr(n) for n in range(0x80, 0xA0)}


class Cause(NamedTuple):
    name: str
    explanation: str


@dataclass
class Wire:
    """One call's reply with the evidence of how it arrived."""

    call: Call

    @cached_property
    def stream(self) -> Stream:
        return self.call.stream()

    @cached_property
    def mixed(self) -> set[int]:
        """The frames that carry more than one kind of part."""
        frames = groupby(self.stream.deltas, lambda delta: delta.frame)
        return {frame for frame, deltas in frames if len({d.kind for d in deltas}) > 1}

    @cached_property
    def straddling(self) -> set[int]:
        """The frames whose line is split between two reads."""
        ends = list(accumulate(len(read.data) for read in self.call.body_reads()))
        body, found = self.call.response_body, set()
        for index, frame in enumerate(() if self.call.head.websocket else self.stream.frames):
            line = body[frame.start : frame.end].rstrip()
            start = frame.start + line.rfind(b"\n") + 1
            if bisect_right(ends, start) != bisect_right(ends, frame.start + len(line) - 1):
                found.add(index)
        return found

    def closes(self, index: int) -> bool:
        """Whether a frame also ends the reply, or is a last one with no blank line after it."""
        frame = self.stream.frames[index]
        unterminated = not self.call.response_body[: frame.end].endswith((b"\n\n", b"\n\r\n"))
        last = index == len(self.stream.frames) - 1
        return bool(_CLOSING.search(frame.data)) or (last and unterminated)

    def deltas(self, indexes: Sequence[int]) -> list[Delta]:
        return [delta for delta in self.stream.deltas if delta.part in indexes and delta.text]

    def misread(self, decode: Callable[[bytes], str], indexes: Sequence[int]) -> str:
        """These parts' text, were each read turned into characters in this way."""
        reader = self.call.reply_reader()
        assert reader
        for read in self.call.body_reads():
            reader.feed(decode(read.data).encode())
        reader.finish()
        parts = reader.reply().parts
        return "".join(content(parts[index]) for index in indexes if index < len(parts))


def explain(
    found: Difference, kept: Sequence[Part], wire: Wire, known_caps: frozenset[caps.Size]
) -> list[Cause]:
    """Every fingerprint that fits, the most particular first."""
    if found.nature == "moved":
        return [Cause("blocks-merged-moved-or-filtered", "blocks are kept in another order")]
    if found.nature == "unlabelled":
        return [Cause("label-dropped", "the text is kept without its `phase`")]
    parts = wire.stream.reply.parts
    if isinstance(found.wire, Opaque):
        causes = list(_payload_causes(found.wire, found.kept, parts, kept))
    elif isinstance(found.wire, ToolCall):
        causes = list(_call_causes(found, found.wire, kept, wire, known_caps))
    else:
        causes = list(_text_causes(found, kept, wire, known_caps))
    return list({cause.name: cause for cause in reversed(causes)}.values())[::-1]


def _text_causes(
    found: Difference, kept: Sequence[Part], wire: Wire, known_caps: frozenset[caps.Size]
) -> Iterator[Cause]:
    parts, saved = wire.stream.reply.parts, content(found.kept)
    thinking = thinking_of(parts)
    if thinking and harmless.regrouped([thinking, text_of(parts)], _TAGS.split(text_of(kept))):
        yield Cause("thinking-leaks-into-text", "the thinking ends up in the answer's text")
    fields = {getattr(parts[index], "field", None) or found.wire.kind for index in found.indexes}
    if found.nature == "missing" and len(fields) == 1 and not isinstance(found.wire, Text):
        name = fields.pop()
        first = wire.stream.frames[wire.deltas(found.indexes)[0].frame].data
        path = f"delta.{name}" if b'"delta"' in first and f'"{name}"'.encode() in first else name
        yield Cause("field-ignored", f"`{path}` is never read")
    blocks = {index: text for index in found.indexes if (text := content(parts[index]))}
    others = [text for part in kept if part.kind == found.wire.kind and (text := content(part))]
    whole = [text for text in blocks.values() if text.strip() in saved]
    if len(blocks) > 1 and saved and (harmless.regrouped(whole, others) or {*whole} == {*others}):
        yield Cause("blocks-merged-moved-or-filtered", "whole blocks are left out or moved")
    yield from _simulate(wire, found.indexes, saved, known_caps)
    if len(blocks) == len(others) > 1:  # The bug may have struck each block, or only some.
        struck = [(i, text) for i, text in zip(blocks, others, strict=True) if blocks[i] != text]
        each = [list(_simulate(wire, [index], text, known_caps)) for index, text in struck]
        yield from (cause for fits in each[:1] for cause in fits if all(cause in e for e in each))


def _simulate(
    wire: Wire,
    indexes: Sequence[int],
    saved: str,
    known_caps: frozenset[caps.Size],
    equal: Callable[[str], bool] | None = None,
) -> Iterator[Cause]:
    deltas = wire.deltas(indexes)
    pieces = [delta.text for delta in deltas]
    whole = join(pieces)
    for cause, text in _replays(wire, indexes, deltas, saved) if deltas else ():
        if text != whole and (equal(text) if equal else saved in (text, text.strip())):
            yield cause
    if "\ufffd" in saved and _cut_characters(whole, saved, wire.call.response_body):
        yield Cause("utf-8-split", "characters are cut between the agent's own reads (inferred)")
    sizes = caps.sizes(whole, saved)
    for size in sorted(sizes, key=lambda size: not size.round):
        if size.round or size in known_caps:
            yield Cause("length-cap", f"cut at {size.number:,} {size.unit}")
    lengths = list(accumulate(map(len, pieces)))
    kept = bisect_right(lengths, len(saved) + len(whole) - len(whole.lstrip()))
    for taken in range(max(1, kept - 2), min(kept + 3, len(pieces))):
        if saved.strip() and join(pieces[:taken]).strip() == saved.strip():
            last = taken == len(pieces) - 1
            words = "the last delta is missing" if last else "it stops before the stream does"
            yield Cause("stopped-early", words)


def _replays(
    wire: Wire, indexes: Sequence[int], deltas: list[Delta], saved: str
) -> Iterator[tuple[Cause, str]]:
    """Each bug with the text that it would leave."""
    pieces, frames = [delta.text for delta in deltas], wire.stream.frames

    def without(name: str, words: str, test: Callable[[Delta], object]) -> tuple[Cause, str]:
        return Cause(name, words), join(delta.text for delta in deltas if not test(delta))

    yield without(
        "unicode-line-split",
        "events that hold U+2028, U+2029 or U+0085 are lost, as with `splitlines`",
        lambda delta: _LINE_BREAKS.search(frames[delta.frame].data),
    )
    if len(frames) > 1:
        words = "of an event that carries two kinds, only one is read"
        yield without("mixed-chunk", words, lambda delta: delta.frame in wire.mixed)
    if len(pieces) > 1:
        yield Cause("first-or-last-delta-only", "only the first delta is kept"), pieces[0]
        yield Cause("first-or-last-delta-only", "only the last delta is kept"), pieces[-1]
        yield Cause("opening-piece-dropped", "the first delta is missing"), join(pieces[1:])
        if wire.closes(deltas[-1].frame):
            words = "the last delta, which comes with the end of the reply, is missing"
            yield Cause("closing-piece-dropped", words), join(pieces[:-1])
        words = "events that are split between two reads are lost"
        yield without("event-split-across-reads", words, lambda d: d.frame in wire.straddling)
    yield without("blank-deltas-dropped", "blank deltas are dropped", lambda d: d.text.isspace())
    for strip in (str.strip, str.lstrip, str.rstrip):
        for space in (None, _JAVASCRIPT_SPACE):
            trimmed = join(strip(piece, space) for piece in pieces)
            yield Cause("each-delta-trimmed", "each delta is trimmed"), trimmed
    words = "a delta that equals the one before it is dropped"
    yield Cause("repeats-removed", words), join(piece for piece, _ in groupby(pieces))
    mirrored = frames[deltas[0].frame].data.count(jsonio.dumps(pieces[0])) > 1
    words = "every delta is taken twice" + (": the wire has it in two fields" if mirrored else "")
    yield Cause("deltas-doubled", words), join(piece * 2 for piece in pieces)
    yield Cause("snapshot-appended", "the finished text is added to its deltas"), join(pieces) * 2
    if sum(accumulate(map(len, pieces))) <= 2 * len(saved):
        yield Cause("snapshot-appended", "every running total is added"), join(accumulate(pieces))
    if (extra := len(saved) - sum(map(len, pieces))) > 0 and len(pieces) > 1:
        separator = saved[len(pieces[0]) :][: -(-extra // (len(pieces) - 1))]
        words = f"the deltas are joined with {separator!r}"
        yield Cause("separator-inserted", words), separator.join(pieces)
    if not saved.isascii():
        for cause, decode in _MISREADINGS:
            yield cause, wire.misread(decode, indexes)


_MISREADINGS: list[tuple[Cause, Callable[[bytes], str]]] = [
    (Cause("utf-8-split", "each read is decoded on its own"), lambda b: b.decode(errors="replace")),
    (Cause("mojibake", "UTF-8 is read as Latin-1"), lambda b: b.decode("latin-1")),
    (Cause("mojibake", "UTF-8 is read as Windows-1252"), lambda b: b.decode("cp1252", "replace")),
    (
        Cause("mojibake", "UTF-8 is read as Windows-1252"),
        lambda b: b.decode("latin-1").translate(_WINDOWS_1252),
    ),
]


def _cut_characters(wire: str, saved: str, body: bytes) -> bool:
    """Whether `saved` has two to four U+FFFD for some characters that were sent unescaped."""
    wire, saved, reached = wire.strip(), saved.strip(), {0}
    for character in wire:
        raw = character.encode("utf-8", "surrogatepass")
        forms = [character, *("\ufffd" * size for size in range(2, len(raw) + 1))]
        reached = {
            at + len(form)
            for at in reached
            for form in forms
            if saved.startswith(form, at) and (form == character or raw in body)
        }
        if not reached:
            return False
    return len(saved) in reached


def _payload_causes(
    payload: Opaque, other: Part | None, parts: Sequence[Part], kept: Sequence[Part]
) -> Iterator[Cause]:
    what = "signature" if payload.signature else "encrypted reasoning"
    if other is None:
        blocks, saved = (
            [p for p in side if isinstance(p, Thinking) and p.text] for side in (parts, kept)
        )
        last = [part for part in parts if isinstance(part, Opaque)][-1]
        if len(saved) < len(blocks) and last.data in map(content, kept):
            yield Cause("blocks-merged-moved-or-filtered", "only the last signature is kept")
        if "redacted" in (payload.field or "").lower():
            yield Cause("blocks-merged-moved-or-filtered", "redacted thinking is filtered out")
        yield Cause("signature-dropped", f"the {what} in `{payload.field}` is dropped")
        return
    data = content(other)
    head, *masked = re.split(r"…|\.{3}|\*{3,}|\[[^\]]*\]|<[^>]*>", data)
    if data in (content(part) for part in parts):
        yield Cause("signature-altered", f"a block has another block's {what}")
    elif data in payload.data:
        yield Cause("signature-altered", f"only a piece of the {what} is kept")
    elif masked and payload.data.startswith(head) and payload.data.endswith(masked[-1]):
        yield Cause("signature-altered", f"a mask replaces some of the {what}")
    elif re.fullmatch(r"[A-Za-z]?[a-z_ -]+|[A-Z_]+", data):
        yield Cause("signature-altered", f"a placeholder stands for the {what}")


def _call_causes(
    found: Difference,
    call: ToolCall,
    kept: Sequence[Part],
    wire: Wire,
    known_caps: frozenset[caps.Size],
) -> Iterator[Cause]:
    parts, saved = wire.stream.reply.parts, [content(other) for other in tool_calls(kept)]
    every = [index for index, part in enumerate(parts) if isinstance(part, ToolCall)]
    namesakes = [index for index in every if getattr(parts[index], "name", None) == call.name]
    for group in (every, namesakes):
        merged = (join(d.text for d in wire.deltas(group)), join(content(parts[i]) for i in group))
        if len(group) > 1 and not set(merged).isdisjoint(saved):
            words = f"the arguments of {count(len(group), 'parallel call')} run together"
            yield Cause("parallel-calls-merged", words)
    if not isinstance(other := found.kept, ToolCall) or other.name != call.name:
        return
    if content(other).strip() in ("", "{}"):
        upstream = ", which hides that the wire's were not valid JSON" * (call.arguments is None)
        yield Cause("arguments-emptied", f"the arguments are replaced by {{}}{upstream}")
        return
    changes = list(arguments.changes(call.arguments, other.arguments))
    if changes and all(map(arguments.rounded, changes)):
        yield Cause("numbers-rounded", "numbers pass through a 64-bit float")
    yield from _simulate(
        wire, found.indexes, content(other), known_caps, lambda t: _spells(t, other)
    )
    if len(changes) == 1 and isinstance(changes[0].wire, str) and isinstance(changes[0].kept, str):
        for size in caps.sizes(changes[0].wire, changes[0].kept):
            if size.round:
                yield Cause("length-cap", f"an argument is cut at {size.number:,} {size.unit}")


def _spells(text: str, call: ToolCall) -> bool:
    try:
        return text == call.raw or not any(arguments.changes(jsonio.loads(text), call.arguments))
    except ValueError:
        return False
