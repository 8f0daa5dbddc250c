"""Bugs in the handling of a stream, each replayed on the recorded deltas."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby, product

from wirewitness import jsonio
from wirewitness.auditor.causes import caps
from wirewitness.auditor.causes.wire import Cause, Wire
from wirewitness.model import Delta
from wirewitness.text import join

type Replay = tuple[str, str, str]  # A bug's name, the bug in words, and the text that it leaves.

_JAVASCRIPT_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_LINE_BREAKS = re.compile(b"\xe2\x80[\xa8\xa9]|\xc2\x85")
_WINDOWS_1252 = {n: bytes([n]).decode("cp1252", "ignore") or chr(n) for n in range(0x80, 0xA0)}
_MISREADINGS: list[tuple[str, str, Callable[[bytes], str]]] = [
    ("utf-8-split", "each read is decoded on its own", lambda b: b.decode(errors="replace")),
    ("mojibake", "UTF-8 is read as Latin-1", lambda b: b.decode("latin-1")),
    ("mojibake", "UTF-8 is read as Windows-1252", lambda b: b.decode("cp1252", "replace")),
    (
        "mojibake",
        "UTF-8 is read as Windows-1252",
        lambda b: b.decode("latin-1").translate(_WINDOWS_1252),
    ),
]


def fitting(
    wire: Wire, indexes: Sequence[int], saved: str, equal: Callable[[str], bool] | None = None
) -> Iterator[Cause]:
    """The bugs that make `saved` of these parts, or else a text that `equal` takes for it."""
    deltas = wire.deltas(indexes)
    pieces = [delta.text for delta in deltas]
    whole = join(pieces)
    for name, words, text in _replays(wire, indexes, deltas, saved) if deltas else ():
        if text != whole and (equal(text) if equal else saved in (text, text.strip())):
            yield Cause(name, words)
    if "\ufffd" in saved and _cut_characters(whole, saved, wire.call.response_body):
        yield Cause("utf-8-split", "characters are cut between the agent's own reads (inferred)")
    for size in sorted(caps.sizes(whole, saved), key=lambda size: not size.round):
        if size.round or size in wire.shared_caps:
            yield Cause("length-cap", f"cut at {size.number:,} {size.unit}")
    if left_out := _left_out(pieces, saved):
        words = "the last delta is missing" if left_out == 1 else "it stops before the stream does"
        yield Cause("stopped-early", words)


def _replays(
    wire: Wire, indexes: Sequence[int], deltas: list[Delta], saved: str
) -> Iterator[Replay]:
    yield from _dropping(wire, deltas)
    yield from _tidying([delta.text for delta in deltas])
    yield from _adding(wire, deltas, saved)
    plain = saved.isascii() or all(delta.text.isascii() for delta in deltas)
    for name, words, decode in () if plain else _MISREADINGS:
        yield name, words, wire.misread(decode, indexes)


def _dropping(wire: Wire, deltas: list[Delta]) -> Iterator[Replay]:
    pieces, frames = [delta.text for delta in deltas], wire.stream.frames

    def without(lost: set[int]) -> str:
        return join(delta.text for delta in deltas if delta.frame not in lost)

    broken = {delta.frame for delta in deltas if _LINE_BREAKS.search(frames[delta.frame].data)}
    words = "events that hold U+2028, U+2029 or U+0085 are lost, as with `splitlines`"
    yield "unicode-line-split", words, without(broken)
    if len(frames) > 1:
        words = "of an event that carries two kinds, only one is read"
        yield "mixed-chunk", words, without(wire.mixed)
    if len(pieces) < 2:
        return
    yield "first-or-last-delta-only", "only the first delta is kept", pieces[0]
    yield "first-or-last-delta-only", "only the last delta is kept", pieces[-1]
    yield "opening-piece-dropped", "the first delta is missing", join(pieces[1:])
    if wire.closes(deltas[-1].frame):
        words = "the last delta, which comes with the end of the reply, is missing"
        yield "closing-piece-dropped", words, join(pieces[:-1])
    words = "events that are split between two reads are lost"
    yield "event-split-across-reads", words, without(wire.straddling)


def _tidying(pieces: list[str]) -> Iterator[Replay]:
    filled = join(piece for piece in pieces if not piece.isspace())
    yield "blank-deltas-dropped", "blank deltas are dropped", filled
    for strip, space in product((str.strip, str.lstrip, str.rstrip), (None, _JAVASCRIPT_SPACE)):
        yield "each-delta-trimmed", "each delta is trimmed", join(strip(p, space) for p in pieces)
    words = "a delta that equals the one before it is dropped"
    yield "repeats-removed", words, join(piece for piece, _ in groupby(pieces))


def _adding(wire: Wire, deltas: list[Delta], saved: str) -> Iterator[Replay]:
    pieces = [delta.text for delta in deltas]
    mirrored = wire.stream.frames[deltas[0].frame].data.count(jsonio.dumps(pieces[0])) > 1
    words = "every delta is taken twice" + (": the wire has it in two fields" if mirrored else "")
    yield "deltas-doubled", words, join(piece * 2 for piece in pieces)
    yield "snapshot-appended", "the finished text is added to its deltas", join(pieces) * 2
    if sum(accumulate(map(len, pieces))) <= 2 * len(saved):  # This text can be enormous.
        yield "snapshot-appended", "every running total is added", join(accumulate(pieces))
    if (extra := len(saved) - sum(map(len, pieces))) > 0 and len(pieces) > 1:
        separator = saved[len(pieces[0]) :][: math.ceil(extra / (len(pieces) - 1))]
        words = f"the deltas are joined with {separator!r}"
        yield "separator-inserted", words, separator.join(pieces)


def _left_out(pieces: list[str], saved: str) -> int:
    """How many of the last deltas `saved` lacks, if it is exactly the ones before them."""
    whole, saved = join(pieces), saved.strip()
    indent = len(whole) - len(whole.lstrip())
    about = bisect_right(list(accumulate(map(len, pieces))), indent + len(saved))
    near = range(max(1, about - 2), min(about + 3, len(pieces))) if saved else ()
    return next((len(pieces) - n for n in near if join(pieces[:n]).strip() == saved), 0)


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
