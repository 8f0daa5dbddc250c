"""Pairing the items of two sequences, keeping their order."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby

from rapidfuzz.distance import Indel, Postfix, Prefix

# The longest common subsequence takes a bit for each pair of items.
PAIRS_LIMIT = 1 << 29


def runs(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[bool, slice, slice]]:
    """Yield stretches that agree (True) and stretches that don't, in turn."""
    numbers: dict[Hashable, int] = {}
    left, right = ([numbers.setdefault(item, len(numbers)) for item in side] for side in (a, b))
    for same, group in groupby(_opcodes(left, right), key=lambda code: code[0] == "equal"):
        codes = list(group)
        yield same, slice(codes[0][1], codes[-1][2]), slice(codes[0][3], codes[-1][4])


def _opcodes(a: list[int], b: list[int]) -> list[tuple[str, int, int, int, int]]:
    """Past the limit, all that lies between the common ends counts as replaced."""
    head = Prefix.similarity(a, b)
    tail = Postfix.similarity(a[head:], b[head:])
    a_end, b_end = len(a) - tail, len(b) - tail
    if (a_end - head) * (b_end - head) <= PAIRS_LIMIT:
        return Indel.opcodes(a, b).as_list()
    middle = ("replace", head, a_end, head, b_end)
    return [("equal", 0, head, 0, head), middle, ("equal", a_end, len(a), b_end, len(b))]


def align[T](
    a: Sequence[T], b: Sequence[T], *keys: Callable[[T], Hashable]
) -> Iterator[tuple[T | None, T | None]]:
    """Pair items that agree in the first key, then in the gaps those that agree in the next."""
    if not (keys and a and b):
        yield from ((item, None) for item in a)
        yield from ((None, item) for item in b)
        return
    for same, left, right in runs([*map(keys[0], a)], [*map(keys[0], b)]):
        if same:
            yield from zip(a[left], b[right], strict=True)
        else:
            yield from align(a[left], b[right], *keys[1:])
