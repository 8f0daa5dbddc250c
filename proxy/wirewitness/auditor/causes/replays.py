"""This module replays known bugs in the handling of a stream on the recorded deltas."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise, product

from wirewitness.auditor.causes import caps
from wirewitness.auditor.causes.wire import WireReply
from wirewitness.auditor.compare import unmasked
from wirewitness.auditor.facts import Cause
from wirewitness.basics import jsonio
from wirewitness.basics.text import join
from wirewitness.model import Delta
from wirewitness.secrets.comparing import could_be, differ_only_by_masks, hide_in_both
from wirewitness.secrets.masks import MASK, has_mask

type Replay = tuple[Cause, str]  # A bug, and the text that it leaves.

_JAVASCRIPT_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_LINE_BREAKS = re.compile(b"\xe2\x80[\xa8\xa9]|\xc2\x85")
_WINDOWS_1252 = {n: bytes([n]).decode("cp1252", "ignore") or chr(n) for n in range(0x80, 0xA0)}
_MISREADINGS: list[tuple[Cause, Callable[[bytes], str]]] = [
    (Cause("utf-8-split"), lambda read: read.decode(errors="replace")),
    (Cause("mojibake", value="Latin-1"), lambda read: read.decode("latin-1")),
    (Cause("mojibake", value="Windows-1252"), lambda read: read.decode("cp1252", "replace")),
    (
        Cause("mojibake", value="Windows-1252"),
        lambda read: read.decode("latin-1").translate(_WINDOWS_1252),
    ),
]


def fitting(
    wire: WireReply, indexes: Sequence[int], saved: str, equal: Callable[[str], bool] | None = None
) -> Iterator[Cause]:
    """Yield the bugs that turn the parts at these indexes into `saved`.

    Each bug is applied to the deltas, and fits if it leaves `saved` or a text that `equal` accepts.
    A masked key hides how its characters were spread over the deltas, so then two spreads are
    tried. Split characters, caps and an early stop are recognised from `saved` itself.
    """
    deltas = wire.deltas(indexes)
    if not deltas:
        return
    whole = join(delta.text for delta in deltas)
    restored = unmasked(whole, saved)
    if has_mask(whole) and could_be(whole, saved):
        return  # The change lies wholly inside a masked key, and could be any bug's.
    if has_mask(whole) and restored[0].strip() in restored[1]:
        # Nothing is missing, though a lone mask that a bug would leave could pass for any word.
        replays = _adding(wire, wire.with_masked_shares(deltas, ends=False), saved)
        yield from (cause for cause, text in replays if text != whole and _is_same(text, saved))
        return
    for ends in (True, False) if has_mask(whole) else (False,):
        shared = wire.with_masked_shares(deltas, ends=ends)
        for cause, text in _replays(wire, indexes, shared, saved):
            if text != whole and (_is_same(text, saved) or (equal and equal(text))):
                yield cause
    if "\ufffd" in saved and _has_split_characters(*restored, wire.call.response_body):
        yield Cause("utf-8-split", "inferred")
    for size in sorted(caps.sizes(*restored), key=lambda size: not size.round):
        if size.round or size in wire.shared_caps:
            yield Cause("length-cap", value=f"{size.number:,} {size.unit}")
    pieces = [delta.text for delta in wire.with_masked_shares(deltas, ends=True)]
    if left_out := _left_out(pieces, saved):
        yield Cause("stopped-early", "last" if left_out == 1 else "several")


def _is_same(replayed: str, saved: str) -> bool:
    if has_mask(replayed) or has_mask(saved):
        return could_be(replayed, saved) or differ_only_by_masks(replayed, saved)
    return saved in (replayed, replayed.strip())


def _replays(
    wire: WireReply, indexes: Sequence[int], deltas: list[Delta], saved: str
) -> Iterator[Replay]:
    yield from _dropping(wire, deltas)
    yield from _tidying([delta.text for delta in deltas])
    yield from _adding(wire, deltas, saved)
    if not (saved.isascii() or all(delta.text.isascii() for delta in deltas)):
        recorded = join(delta.text for delta in wire.deltas(indexes))
        for cause, decode in _MISREADINGS:
            if (text := wire.misread(decode, indexes)) != recorded:
                yield cause, text


def _dropping(wire: WireReply, deltas: list[Delta]) -> Iterator[Replay]:
    pieces, frames = [delta.text for delta in deltas], wire.stream.frames

    def without(lost: set[int]) -> str:
        return join(delta.text for delta in deltas if delta.frame not in lost)

    broken = {delta.frame for delta in deltas if _LINE_BREAKS.search(frames[delta.frame].data)}
    yield Cause("unicode-line-split"), without(broken)
    if len(frames) > 1:
        yield Cause("mixed-chunk"), without(wire.mixed)
    if len(pieces) < 2:
        return
    yield Cause("first-or-last-delta-only", "first"), pieces[0]
    yield Cause("first-or-last-delta-only", "last"), pieces[-1]
    yield Cause("opening-piece-dropped"), join(pieces[1:])
    if wire.closes(deltas[-1].frame):
        yield Cause("closing-piece-dropped"), join(pieces[:-1])
    yield Cause("event-split-across-reads"), without(wire.straddling)


def _tidying(pieces: list[str]) -> Iterator[Replay]:
    yield Cause("blank-deltas-dropped"), join(piece for piece in pieces if not piece.isspace())
    for strip, space in product((str.strip, str.lstrip, str.rstrip), (None, _JAVASCRIPT_SPACE)):
        yield Cause("each-delta-trimmed"), join(strip(piece, space) for piece in pieces)
    yield Cause("repeats-removed"), join(piece for piece, _ in groupby(pieces))


def _adding(wire: WireReply, deltas: list[Delta], saved: str) -> Iterator[Replay]:
    pieces = [delta.text for delta in deltas]
    mirrored = wire.stream.frames[deltas[0].frame].data.count(jsonio.dumps(pieces[0])) > 1
    doubled = join(piece * 2 for piece in pieces)
    yield Cause("deltas-doubled", "mirrored" if mirrored else ""), doubled
    yield Cause("snapshot-appended", "finished"), join(pieces) * 2
    if sum(accumulate(map(len, pieces))) <= 2 * len(saved):  # This text can be enormous.
        yield Cause("snapshot-appended", "running"), join(accumulate(pieces))
    if separator := _separator(pieces, saved):
        yield Cause("separator-inserted", value=repr(separator)), separator.join(pieces)


def _separator(pieces: list[str], saved: str) -> str:
    """Guess what was put between the deltas, from the extra length of `saved`.

    Masks change lengths, so with one we search between two deltas that have none.
    """
    if any(map(has_mask, pieces)):
        a, b = next((pair for pair in pairwise(pieces) if not has_mask("".join(pair))), ("", ""))
        found = re.search(f"{re.escape(a)}(.{{0,16}}?){re.escape(b)}", saved, re.DOTALL)
        return found[1] if found else ""
    extra = len(saved) - sum(map(len, pieces))
    if extra <= 0 or len(pieces) < 2:
        return ""
    return saved[len(pieces[0]) :][: math.ceil(extra / (len(pieces) - 1))]


def _left_out(pieces: list[str], saved: str) -> int:
    """Count the last deltas that `saved` lacks, if it is exactly the ones before them."""
    whole, saved = join(pieces), saved.strip()
    indent = len(whole) - len(whole.lstrip())
    size = len(hide_in_both(whole, saved)[1] if has_mask(whole) else saved)
    about = bisect_right(list(accumulate(map(len, pieces))), indent + size)
    near = range(max(1, about - 2), min(about + 3, len(pieces))) if saved else ()
    ends = (n for n in near if not pieces[n].startswith(MASK))  # Inside a key, any cut would fit.
    return next((len(pieces) - n for n in ends if _is_same(join(pieces[:n]), saved)), 0)


def _has_split_characters(wire: str, saved: str, body: bytes) -> bool:
    """Tell whether `saved` has two to four U+FFFD for some characters that were sent unescaped.

    That is what decoding each network read alone does to a character that spans two reads. We go
    through the wire's characters, and keep in `reached` every offset of `saved` that they can lead
    to.
    """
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
