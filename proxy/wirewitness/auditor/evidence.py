"""The evidence of a difference is one value from each side, with keys masked."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from rapidfuzz.distance import Indel, Postfix, Prefix

from wirewitness.agents.transcript import Place
from wirewitness.auditor import arguments
from wirewitness.auditor.causes import WireReply
from wirewitness.auditor.compare import Difference, content
from wirewitness.auditor.facts import Mismatch
from wirewitness.auditor.result import Evidence
from wirewitness.basics import jsonio
from wirewitness.model import Delta, Opaque, ToolCall
from wirewitness.secrets.comparing import hide_in_both, hide_unsent

type Spans = tuple[tuple[int, int], ...]

_LONGEST_ALIGNED = 20_000  # Aligning takes the square of this. A longer difference is one span.


def evidence_of(comparison: Mismatch, wire: WireReply) -> tuple[Evidence, Place | None]:
    """Return the evidence, and the place of the saved value that it quotes."""
    difference = comparison.difference
    deltas = sorted(wire.deltas(difference.indexes), key=lambda delta: delta.part)
    if isinstance(difference.wire, ToolCall | Opaque):
        at = next((i for i, part in enumerate(comparison.kept) if part is difference.kept), None)
        evidence = _of_value(comparison, deltas)
    else:
        evidence, at = _of_text(comparison, wire, deltas)
    return evidence, comparison.places[at] if comparison.places and at is not None else None


def edits(difference: Difference) -> list[arguments.ArgumentChange]:
    """List the arguments that a call has lost or changed, where both sides are objects."""
    wire, kept = difference.wire, difference.kept
    if not (isinstance(wire, ToolCall) and isinstance(kept, ToolCall) and kept.arguments):
        return []
    changes = arguments.changes(wire.arguments, kept.arguments)
    return [change for change in changes if change.path and change.wire is not None]


def _of_value(comparison: Mismatch, deltas: Sequence[Delta]) -> Evidence:
    """Make the evidence for a signature or a tool call.

    Of a tool call it shows the first argument that differs, as order and spelling don't matter.
    """
    difference = comparison.difference
    sent, kept = content(difference.wire), content(difference.kept)
    if changed := edits(difference):
        _, was, now = changed[0]
        spell = jsonio.compact if type(was) is type(now) else lambda v: jsonio.dumps(v).decode()
        sent, kept = spell(was), "" if now is None else spell(now)
    if not isinstance(difference.wire, Opaque):
        sent, kept = _without_keys(comparison, sent, kept)
    offset = Prefix.similarity(sent, kept)
    frames = tuple(dict.fromkeys(delta.frame for delta in deltas))
    return Evidence(sent, kept, offset, _missing(sent, kept, offset), frames)


def _of_text(
    comparison: Mismatch, wire: WireReply, deltas: Sequence[Delta]
) -> tuple[Evidence, int | None]:
    """Make the evidence for a text, and return it with the index of the kept part that it quotes.

    A kind of text is compared as a whole. Of several blocks, the one that differs is shown.
    """
    difference = comparison.difference
    kind = difference.kept.kind if difference.kept else None
    saved = {at: content(part) for at, part in enumerate(comparison.kept) if part.kind == kind}
    sent, kept = _without_keys(comparison, content(difference.wire), content(difference.kept))
    offset = Prefix.similarity(sent, kept)
    missing = _missing(sent, kept, offset)
    frames = _frames(deltas, missing)
    if len(saved) < 2 or len(kept) != sum(map(len, saved.values())):
        return Evidence(sent, kept, offset, missing, frames), next(iter(saved), None)
    block, start, kept_end = _block_at(offset, saved.values())
    *_, end = _block_at(offset, (content(wire.parts[index]) for index in difference.indexes))
    spans = tuple((a - start, min(b, end) - start) for a, b in missing if a < end)
    evidence = Evidence(sent[start:end], kept[start:kept_end], offset - start, spans, frames)
    return evidence, list(saved)[block]


def _without_keys(comparison: Mismatch, sent: str, kept: str) -> tuple[str, str]:
    sent, kept = hide_in_both(sent, kept)
    return sent, hide_unsent(kept, sent) if comparison.places else kept


def _block_at(offset: int, blocks: Iterable[str]) -> tuple[int, int, int]:
    """Return the number, start and end of the block that holds an offset of their joined text."""
    ends = list(accumulate(map(len, blocks)))
    number = next((number for number, end in enumerate(ends) if end > offset), len(ends) - 1)
    return number, ends[number - 1] if number else 0, ends[number]


def _frames(deltas: Sequence[Delta], missing: Spans) -> tuple[int, ...]:
    """Return the indexes of the streamed events that carried the missing spans."""
    frames, at, spans = dict[int, None](), 0, list(reversed(missing))
    for delta in deltas:
        while spans and spans[-1][1] <= at:
            spans.pop()
        at += len(delta.text)
        if spans and spans[-1][0] < at:
            frames[delta.frame] = None
    return tuple(frames)


def _missing(sent: str, kept: str, offset: int) -> Spans:
    """Return the spans of `sent` that `kept` lacks, joined across letters that agree by chance."""
    if kept and sent.endswith(kept) and len(kept) < len(sent):
        return ((0, len(sent) - len(kept)),)
    tail = Postfix.similarity(sent[offset:], kept[offset:])
    left, right = sent[offset : len(sent) - tail], kept[offset : len(kept) - tail]
    if not right or max(len(left), len(right)) > _LONGEST_ALIGNED:
        return ((offset, offset + len(left)),) if left else ()
    spans: list[tuple[int, int]] = []
    for edit in Indel.opcodes(left, right):
        if edit.tag == "delete":
            start, end = offset + edit.src_start, offset + edit.src_end
            if spans and start - spans[-1][1] <= 2 and not sent[start:end].isspace():
                start = spans.pop()[0]
            spans.append((start, end))
    return tuple(spans)
