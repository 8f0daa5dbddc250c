"""Length caps: a text cut at a size, measured in the three units that programs count in."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

_MARKER = 100  # The longest note, such as "[truncated]", that a cap may leave.


class Size(NamedTuple):
    number: int
    unit: str

    @property
    def round(self) -> bool:
        n = self.number
        return n % 50 == 0 or (n >= 32 and n.bit_count() == 1) or n in (255, 65535)


def sizes(wire: str, kept: str) -> list[Size]:
    """Every cap that makes `kept` of `wire`: a head, perhaps a marker, perhaps a tail."""
    shared = Prefix.similarity(wire, kept)
    tail = Postfix.similarity(wire[shared:], kept[shared:])
    marker = kept[shared : len(kept) - tail]
    whole_tail = tail >= 10 and bool(marker.strip())
    if not shared or len(marker) > _MARKER or shared + tail >= len(wire):
        return []
    if whole_tail:
        head, rest = wire[:shared], wire[-tail:]
        return [*_measures(head + rest), *_measures(head), *_measures(kept)]
    marker = kept[shared:]
    if marker and not _is_marker(marker):
        return []
    found = _measures(wire[:shared], following=wire[shared])
    if marker:  # Its first characters may by chance be those that the text goes on with.
        chance = shared - len(wire[:shared].rstrip(" .\n"))
        found += [size for n in range(1, chance + 1) for size in _measures(wire[: shared - n])]
        found += _measures(kept)
    elif wire[shared].isspace():  # The cut text was trimmed afterwards.
        found += _measures(wire[: shared + 1])
    if "\ud800" <= marker[:1] <= "\udbff":
        return [Size(found[1].number + 1, "UTF-16 units")]
    return found


def _is_marker(text: str) -> bool:
    signs = ("…", "...", "[", "(", "<", "\ufffd")
    return len(text) <= _MARKER and (any(sign in text for sign in signs) or not text.isprintable())


def _measures(text: str, following: str = "x") -> list[Size]:
    """A cut inside the following character drops that character too."""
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
    """The sizes at which two different texts were cut."""
    seen = Counter(size for wire, kept in set(pairs) for size in set(sizes(wire, kept)))
    return frozenset(size for size, times in seen.items() if times > 1)
