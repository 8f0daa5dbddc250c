"""Recorded text, made whole and made safe to show."""

import re
from collections.abc import Iterable, Sequence

# Control characters but tab and newline, marks that reorder or end a line, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)


def join(pieces: Iterable[str]) -> str:
    """Join streamed pieces, uniting the halves of a surrogate pair that arrived apart."""
    text = "".join(pieces)
    try:
        text.encode()
    except UnicodeEncodeError:  # Only a surrogate makes it fail.
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    return text


def printable(text: str) -> str:
    """Spell out every character that could drive a terminal or fail to encode."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, limit: int = 80) -> str:
    """A printable preview of at most about `limit` characters."""
    line = text[: limit * 4].strip()
    if "  " in line or not line.isprintable():  # Other white space is not printable.
        line = " ".join(line.split())
    cut = len(line) > limit or len(text) > limit * 4
    return printable(line[: limit - 1] + "…" if cut else line)


def count(number: int, noun: str, plural: str = "") -> str:
    """Write a number with its noun, such as "1 call" and "1,259 characters"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(things: Sequence[str]) -> str:
    """Join things as a sentence would: "a, b and c"."""
    return " and ".join(filter(None, (", ".join(things[:-1]), things[-1])))


def words(text: str) -> list[str]:
    """Cut a text before each word, much as a tokenizer does."""
    return re.findall(r"\s*\S+|\s+", text)
