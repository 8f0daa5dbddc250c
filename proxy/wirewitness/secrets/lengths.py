"""What an audit can tell from the lengths of the credentials that the recorder knew.

A capture keeps nothing else of them, since even a digest would let a password be guessed. A length
gives away no more than the Content-Length of a masked request does. It is enough to see that an
agent has cut a key where the wire has a mask, and that its files may hold a key which we lack.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from wirewitness.secrets import known
from wirewitness.secrets.credentials import looks_random
from wirewitness.secrets.known import LONG_PIECE, Secrets
from wirewitness.secrets.spelling import unescaped

# Each length, in decimal digits, and whether a credential of that length was masked in a body.
type LengthTable = Mapping[str, bool]

_current: ContextVar[LengthTable | None] = ContextVar("lengths", default=None)

_TOKEN = re.compile(r"[\w+/.~-]{8,}=*", re.ASCII)
_BESIDE = re.compile(r"[^\w+/=-]")  # A character that is more likely beside a key than in it.
_WORD = re.compile(r"""[^\s"'`=:,;]{8,}""")


def table_of(secrets: Secrets) -> dict[str, bool]:
    table = {str(_length(value)): False for value in secrets.values}
    return table | {str(_length(value)): True for value in secrets.found}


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
    ours = {_length(value) for value in known.of_this_process()}
    unknown = {int(length) for length in _current.get() or {}} - ours
    if not unknown:
        return
    for word in _WORD.finditer(text):
        if len(word[0]) in unknown and re.search(r"\d", word[0]) and not word[0].isdigit():
            yield word
    if max(unknown) >= LONG_PIECE:
        yield from (token for token in _TOKEN.finditer(text) if looks_random(token[0]))
