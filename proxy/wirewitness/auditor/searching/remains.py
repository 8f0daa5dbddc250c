"""What a file of unknown format has of a text that is not there as one string."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from rapidfuzz import fuzz, process

from wirewitness.auditor import harmless
from wirewitness.auditor.marks import PROOF, SAMPLE
from wirewitness.auditor.searching.haystack import Haystack, Span, String, spellings
from wirewitness.text import join

_ALIKE = 60  # Per cent.
_BETWEEN_DELTAS = 60  # So many other strings may stand between two deltas of one text.
_HOLE = 40  # Characters that may be missing between two deltas.
_LEAST = 5  # A shorter end of a text may be in a file by chance.
_SPACE = re.compile(r"\s*")
_MARGIN = re.compile(r"\\\n\s*(?:\\(?= ))?|^[ \t>|]+", re.MULTILINE)  # YAML's folds, and quoting.


class Remains(NamedTuple):
    text: str
    spans: Sequence[Span]  # Where it stands: at least one, though that may be empty.


def in_pieces(text: str, haystack: Haystack, near: Sequence[Span]) -> Remains | None:
    """All of a text, in deltas or in the layout of a text file."""
    found = assembled(text, _free_strings(haystack, near))
    if found and found.text.strip() == text.strip():
        return found
    shown = (span for span, page in _pages(haystack, near) if page.shows(text))
    span = next(shown, None) if len(text) >= PROOF else None
    return Remains(text, lines_of(text, haystack, span)) if span else None


def remains(text: str, haystack: Haystack, near: Sequence[Span]) -> Remains | None:
    """The longest thing that is left of a text."""
    free = _free_strings(haystack, near)
    found = [_most_alike(text, free), assembled(text, free)]
    found += (_ends(text, page, span) for span, page in _pages(haystack, near))
    return max(filter(None, found), key=lambda each: len(each.text.strip()), default=None)


def lines_of(text: str, haystack: Haystack, within: Span) -> list[Span]:
    """Where the lines of a text stand, as far as they are unbroken."""
    spans, at = [], within.start
    for line in filter(str.strip, text.split("\n")):
        if not (span := haystack.find(line, Span(at, within.end))):
            break
        spans.append(span)
        at = span.end
    return spans or [Span(at, at)]


def _free_strings(haystack: Haystack, near: Sequence[Span]) -> list[String]:
    strings = (string for span in near for string in haystack.within(span))
    return [string for string in strings if not string.is_file and haystack.is_free(string.span)]


def _pages(haystack: Haystack, near: Sequence[Span]) -> Iterator[tuple[Span, "Page"]]:
    for span in near:
        if any(string.is_file for string in haystack.within(span)):
            yield span, Page(haystack.free_text(span))


def assembled(text: str, strings: Sequence[String]) -> Remains | None:
    """As much of the text as stands there in deltas, or lines, that are saved one by one."""
    best, text = Remains("", ()), text.strip()
    for index, string in enumerate(strings):
        if (piece := string.text.strip()) and text.startswith(piece):
            found = _assemble(text, strings, index)
            if found.text.strip() == text:
                return found
            best = max(best, found, key=lambda each: len(each.text))
    return best if len(best.text) >= PROOF else None


def _assemble(text: str, strings: Sequence[String], first: int) -> Remains:
    pieces, spans, at, last = list[str](), list[Span](), 0, first
    for index in range(first, len(strings)):
        string = strings[index]
        if at >= len(text) or index - last > _BETWEEN_DELTAS:
            break
        piece = string.text if at else string.text.lstrip()
        alike = len(string.record.strings) == len(strings[last].record.strings)
        start = _continues(text, at, piece, _HOLE if alike else 0)
        if start is not None:
            gap = text[at:start]  # A format may keep lines or paragraphs as strings of their own.
            pieces += gap if gap.isspace() and ("\n" in gap or len(piece) >= PROOF) else "", piece
            spans.append(string.span)
            at, last = start + len(piece), index
    return Remains(join(pieces), spans)


def _continues(text: str, at: int, piece: str, hole: int) -> int | None:
    """Where a piece goes on with the text: at once, after white space, or after a lost delta."""
    space = _SPACE.match(text, at)
    for start in (at, space.end() if space else at):
        if text.startswith(piece, start) or text[start : start + len(piece)] == piece.rstrip():
            return start
    found = text.find(piece, at, at + hole + len(piece)) if len(piece.strip()) > 3 else -1
    return found if found >= 0 else None


def _most_alike(text: str, strings: Sequence[String]) -> Remains | None:
    samples = [string.text[:SAMPLE] for string in strings]
    forms = text[:SAMPLE], text.encode(errors="replace")[:SAMPLE].decode("latin-1")  # Or mojibake.
    matches = (
        process.extractOne(f, samples, scorer=fuzz.ratio, score_cutoff=_ALIKE) for f in forms
    )
    alike = next(filter(None, matches), None)
    fragments = (string for string in strings if _is_fragment(string.text.strip(), text.strip()))
    best = strings[alike[2]] if alike else max(fragments, key=lambda s: len(s.text), default=None)
    return Remains(best.text, [best.span]) if best else None


def _is_fragment(piece: str, text: str) -> bool:
    at_an_end = len(piece) > 2 and (text.startswith(piece[: 2 * PROOF]) or text.endswith(piece))
    return at_an_end or (len(piece) >= PROOF and piece in text)


def _ends(text: str, page: "Page", span: Span) -> Remains | None:
    """As much of the beginning and of the end of a text as a page shows."""
    text = text.strip()
    head = _longest(len(text) - 1, lambda size: page.shows(text[:size]))
    tail = _longest(len(text) - head - 1, lambda size: page.shows(text[-size:]))
    if head + tail >= min(PROOF, len(text) * _ALIKE / 100):
        return Remains(text[:head] + text[len(text) - tail :], [Span(span.start, span.start)])
    return None


def _longest(most: int, shown: Callable[[int], bool]) -> int:
    sizes = range(_LEAST, most + 1 if shown(_LEAST) else 0)
    count = bisect_left(sizes, True, key=lambda size: not shown(size))
    return sizes[count - 1] if count else 0


class Page:
    """Running text, in which lines may be broken anywhere and begin with a margin."""

    def __init__(self, text: str) -> None:
        self._text, words = text, _words(text)
        self._packed, self._ends = "".join(words), list(accumulate(map(len, words)))

    def shows(self, text: str) -> bool:
        lines = text.strip().split("\n")  # A log may put its own words before each line.
        in_lines = len(lines) > 1 and harmless.surrounded(lines, self._text)
        return in_lines or any(map(self._has_words, map(_words, spellings(text))))

    def _has_words(self, words: list[str]) -> bool:
        """Wrapping may split a word, but never runs two together."""
        start = self._packed.find(packed := "".join(words))
        breaks = bisect_left(self._ends, start + len(packed)) - bisect_left(self._ends, start + 1)
        return start >= 0 and breaks >= len(words) - 1


def _words(text: str) -> list[str]:
    return _MARGIN.sub(" ", text).split()
