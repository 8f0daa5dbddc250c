"""This module recognises a text that was cut at a size in characters, UTF-16 units or bytes."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

_TAIL = 10  # A shorter common ending is chance.
_LONGEST_MARKER = 100  # A longer text in place of the rest is a rewrite, and no mark of a cap.
_MARKER = re.compile(  # The note that a cap may leave, such as "[truncated]".
    r"…|\.{3}|\ufffd|\b(?:trunc|omitted|snip|elided|clipped)|^\s*[\[(<].*[\])>]\s*$", re.IGNORECASE
)


class Size(NamedTuple):
    number: int
    unit: str

    @property
    def round(self) -> bool:
        """Tell whether a programmer would choose this number as a limit."""
        n = self.number
        return n % 50 == 0 or (n >= 32 and n.bit_count() == 1) or n in (80, 120, 255, 65535)


def sizes(wire: str, kept: str) -> list[Size]:
    """List every cap that makes `kept` of `wire`.

    A capped text is the original's head, then perhaps a marker such as "[truncated]", then perhaps
    its tail. The limit may count the head alone, the head and the tail, or all that is kept, so
    each of those is measured.
    """
    head = Prefix.similarity(wire, kept)
    tail = Postfix.similarity(wire[head:], kept[head:])
    if not head or head + tail >= len(wire):
        return []
    if tail < _TAIL:
        tail = 0
    marker = kept[head : len(kept) - tail]
    if "\ud800" <= marker[:1] <= "\udbff":
        return [Size(len(_encode(wire[:head], "utf-16-le")) // 2 + 1, "UTF-16 units")]
    if not marker:
        trimmed = _measures(wire[: head + 1]) if wire[head].isspace() else []
        return [] if tail else [*_measures(wire[:head], following=wire[head]), *trimmed]
    if len(marker) > _LONGEST_MARKER or not _MARKER.search(marker):
        return []
    # A marker's first characters may by chance be those that the text goes on with.
    heads = range(head, max(len(wire[:head].rstrip(" .\n")), head - 3) - 1, -1)
    found = [size for end in heads for size in _measures(wire[:end], following=wire[end])]
    return [*found, *_measures(kept), *_measures(wire[:head] + wire[len(wire) - tail :])]


def _measures(text: str, following: str = "x") -> list[Size]:
    """List the limits, in each unit, at which a cut leaves exactly this text.

    A cut inside the following character drops that character too, so several limits may fit.
    """
    units, size = len(_encode(text, "utf-16-le")) // 2, len(_encode(text, "utf-8"))
    return [
        Size(len(text), "characters"),
        *(
            Size(units + n, "UTF-16 units")
            for n in range(len(_encode(following, "utf-16-le")) // 2)
        ),
        *(Size(size + n, "bytes") for n in range(len(_encode(following, "utf-8")))),
    ]


def _encode(text: str, encoding: str) -> bytes:
    return text.encode(encoding, "surrogatepass")


def shared(pairs: Iterable[tuple[str, str]]) -> frozenset[Size]:
    """Return the sizes at which two different texts were cut."""
    seen = Counter(size for wire, kept in set(pairs) for size in set(sizes(wire, kept)))
    return frozenset(size for size, times in seen.items() if times > 1)
