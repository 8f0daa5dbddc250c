"""Reading through escapes, so that a key is found however it is spelled."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# What may stand for one character: a terminal's colour code, an escape of JSON at any depth of
# quoting, or an escape of a URL. Any other run of backslashes is taken whole, to be read once.
_ESCAPE = re.compile(
    r"""\\\\*+(?:u001[bB]\[[\d;]*m|u(?P<code>[\da-fA-F]{4})|(?P<letter>["/bfnrt]))?"""
    r"|%(?P<byte>[\dA-F]{2})|\x1b\[[\d;]*m"
)
_URL_ESCAPE = re.compile(r"%[\dA-F]{2}")
_LETTERS = {'"': '"', "/": "/"}


class Edit(NamedTuple):
    """The text from `start` to `end` is to be replaced by `new`."""

    start: int
    end: int
    new: str


def unescaped(text: str) -> str:
    """Turn each escape into one character. A key may follow `\\n`, or have `\\/` in it."""
    if "\\" in text:  # The commonest escapes are replaced first, which is ten times as fast.
        while "\\\\" in text:
            text = text.replace("\\\\", "\\")
        text = text.replace("\\n", " ").replace('\\"', '"')
    has_more = "\\" in text or "\x1b" in text or _URL_ESCAPE.search(text)
    return _ESCAPE.sub(_character, text) if has_more else text


def _character(escape: re.Match[str]) -> str:
    if digits := escape["code"] or escape["byte"]:
        return chr(int(digits, 16))
    return _LETTERS.get(escape["letter"], " ")


def as_spelled(text: str, edits: Sequence[Edit]) -> list[Edit]:
    """Move edits of the unescaped text to their places in the text itself."""
    if not edits:
        return []
    places, shifts = [], [0]
    for escape in _ESCAPE.finditer(text):
        places.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(escape[0]) - 1)

    def moved(offset: int) -> int:
        return offset + shifts[bisect_left(places, offset)]

    return [Edit(moved(start), moved(end), new) for start, end, new in edits]


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits that are in order and do not overlap."""
    pieces, at = list[str](), 0
    for start, end, new in edits:
        pieces += text[at:start], new
        at = end
    return "".join([*pieces, text[at:]])
