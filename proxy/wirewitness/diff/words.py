"""The difference between two texts, word by word."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from wirewitness.basics.text import printable
from wirewitness.diff.align import runs

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"[^\W\u3000-\u9fff]+|\s+|.", re.DOTALL)
_CHANCE = 6  # Characters that two changed passages may share by chance.
# Spaces other than the ordinary one, and characters of no width.
_INVISIBLE = re.compile("[\xa0\xad\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")


class WordRun(NamedTuple):
    kind: Literal["same", "removed", "added"]
    text: str


@lru_cache(maxsize=32)  # Every call of a conversation repeats its system prompt.
def word_diff(a: str, b: str) -> tuple[WordRun, ...]:
    """Return runs that spell `a` without the added ones, and `b` without the removed."""
    pairs = [
        pair
        for old, new in _stretches(a, b, _LINE)
        for pair in (_stretches(old, new, _WORD) if old and new and old != new else [(old, new)])
    ]
    return tuple(span for span in _spans(_joined(pairs)) if span.text)


def _stretches(a: str, b: str, unit: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    old, new = unit.findall(a), unit.findall(b)
    return (("".join(old[left]), "".join(new[right])) for _, left, right in runs(old, new))


def _joined(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Join neighbours, so that stretches which agree and stretches which don't take turns."""
    groups = (list(group) for _, group in groupby(pairs, lambda pair: pair[0] == pair[1]))
    return [("".join(old for old, _ in it), "".join(new for _, new in it)) for it in groups]


def _spans(pairs: list[tuple[str, str]]) -> Iterator[WordRun]:
    """A space or a short word that two longer changes share by chance goes with them."""

    def stays(at: int) -> bool:
        old, new = pairs[at]
        if old != new or not 0 < at < len(pairs) - 1:
            return old == new
        sizes = (len(max(pairs[near], key=len)) for near in (at - 1, at + 1))
        return len(old) > min(_CHANCE, *sizes)

    for same, group in groupby(range(len(pairs)), key=stays):
        stretch = [pairs[at] for at in group]
        old, new = "".join(old for old, _ in stretch), "".join(new for _, new in stretch)
        yield from (
            [WordRun("same", old)] if same else [WordRun("removed", old), WordRun("added", new)]
        )


def spelt_out(text: str) -> str:
    """Return one printable line in which no character can pass for another, or for none."""
    line = printable(text).replace("\n", "↵").replace("\t", "⇥")
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], line)
