"""What an audit can tell from the lengths of the credentials that the recorder knew.

A capture keeps nothing else of them, since even a digest would let a password be guessed. A length
gives away no more than the Content-Length of a masked request does. It is enough to see that an
agent has cut a key where the wire has a mask, and that its files may hold a key which we lack.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import product

from wirewitness.secrets import known
from wirewitness.secrets.known import LONG_PIECE, Secrets
from wirewitness.secrets.masks import MASK
from wirewitness.secrets.signs import looks_random
from wirewitness.secrets.spelling import unescaped

# Each length, in decimal digits, and whether a credential of that length was masked in a body.
type LengthTable = Mapping[str, bool]

_current: ContextVar[LengthTable | None] = ContextVar("lengths", default=None)

_TOKEN = re.compile(r"\S{8,}")
_LONGEST_PREAMBLE = 256  # So much may stand before a copy whose keys are placed by their lengths.
_BESIDE = re.compile(r"[^\w+/=-]")  # A character that is more likely beside a key than in it.
_WORD = re.compile(r"""[^\s"'`=:,;]{8,}""")


def table_of(secrets: Secrets) -> dict[str, bool]:
    table = dict.fromkeys(map(str, _lengths_of(secrets.values)), False)
    return table | dict.fromkeys(map(str, _lengths_of(secrets.found)), True)


def _lengths_of(values: Iterable[str]) -> set[int]:
    return {length for value in values for length in (len(value), _length(value))}


@contextmanager
def in_use(table: LengthTable) -> Iterator[None]:
    """Compare and show texts, within the block, as those of the capture that has this table."""
    token = _current.set(table)
    try:
        yield
    finally:
        _current.reset(token)


def _length(text: str) -> int:
    """Return a length that does not depend on how the text is escaped."""
    return len("".join(unescaped(text).split()))


def masked() -> list[int]:
    """Return the lengths that a whole mask may stand for, the longest first."""
    table = _current.get() or {}
    return sorted((int(length) for length, in_body in table.items() if in_body), reverse=True)


def places(text: str, copy: str) -> list[tuple[int, int]] | None:
    """Return where a copy has a key for each of the text's masks, or None if it is no such copy.

    The copy may have more before and after. A key may hold the very characters that follow it, so
    every length is tried for every mask, and each offset in the copy that fits so far is kept.
    """
    lengths, (first, *rest) = masked(), text.split(MASK)
    starts = range(min(len(copy), _LONGEST_PREAMBLE)) if lengths else ()
    fitting: list[dict[int, int]] = [{}]  # For each mask, where what follows it ends and it starts.
    for start in starts:
        if copy.startswith(first, start) and (first or _is_edge(copy, start - 1)):
            fitting[0][start + len(first)] = start
    for after in rest:
        reached: dict[int, int] = {}
        for start, length in product(fitting[-1], lengths):
            key = copy[start : start + length]
            if key.split() == [key] and copy.startswith(after, start + length):
                reached.setdefault(start + length + len(after), start)
        fitting.append(reached)
    ends = [end for end in fitting[-1] if end <= len(copy) and (rest[-1] or _is_edge(copy, end))]
    if not ends:
        return None
    end, spans = max(ends), []
    for after, reached in zip(reversed(rest), reversed(fitting), strict=False):
        spans.append((reached[end], end - len(after)))
        end = reached[end]
    return spans[::-1]


def _is_edge(text: str, at: int) -> bool:
    return not 0 <= at < len(text) or bool(_BESIDE.match(text[at]))


def lacking(word: str) -> int:
    """Return how many characters the word lacks to be what a whole mask stands for.

    A word may also be a shorter credential with something else beside it, such as a closing tag.
    """
    lengths, size = masked(), _length(word)
    for length in lengths:
        if length == size or (length < size and _BESIDE.search(word[length] + word[-length - 1])):
            return 0
    return min((length - size for length in lengths if length > size), default=0)


def lookalikes(text: str) -> Iterator[re.Match[str]]:
    """Yield the words that may be, or hold much of, a credential that only the recorder knew."""
    ours = _lengths_of(known.of_this_process())
    unknown = {int(length) for length in _current.get() or {}} - ours
    if not unknown:
        return
    for word in _WORD.finditer(text):
        if len(word[0]) in unknown and re.search(r"\d", word[0]) and not word[0].isdigit():
            yield word
    if max(unknown) >= LONG_PIECE:
        yield from (token for token in _TOKEN.finditer(text) if looks_random(token[0]))
