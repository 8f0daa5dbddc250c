"""Walking a JSON document that may be too large for memory, one value at a time.

The values are parsed by the standard library. Streaming parsers such as ijson refuse or alter half
a surrogate pair, which is how mitmproxy writes every byte that is not UTF-8.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator

from wirewitness.basics.jsonio import Json

VALUE_LIMIT = 512 << 20  # In characters.
_STEP = 1 << 20
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class JsonStream:
    """A position in the document. What is not JSON raises ValueError."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        start = read(4)
        self._read = read
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(start))("surrogatepass")
        self._text, self._at = self._decoder.decode(start), 0
        self._passed = 0  # How many characters came before `_text`.
        self._last_size = 0

    def peek(self) -> str:
        """Return the first character of what comes next, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._fill(_STEP):
                return self._text[self._at : self._at + 1]

    def value(self) -> Json:
        """Parse the next value whole."""
        self.peek()
        if len(self._text) - self._at < 2 * self._last_size:  # A parse that runs out is wasted.
            self._fill(max(_STEP, min(4 * self._last_size, 8 * _STEP)))
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                ran_out = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if not (ran_out and self._fill_more()):
                    raise self._error(error.msg.removesuffix(" at"), error.pos) from None
            else:
                if end < len(self._text) - 2 or not self._fill_more():  # A number might go on.
                    self._last_size, self._at = end - self._at, end
                    return value

    def names(self) -> Iterator[str]:
        """Yield the names of the next object. The caller takes each value before the next name."""
        for _ in self._members("{", "}"):
            name = self.value()
            self._expect(":")
            yield name

    def items(self) -> Iterator[Json]:
        """Yield the items of the next array."""
        for _ in self._members("[", "]"):
            yield self.value()

    def finish(self) -> None:
        if self.peek():
            raise self._error("Extra data", self._at)

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._error(f"Expecting {character!r}", self._at)
        self._at += 1

    def _error(self, problem: str, at: int) -> ValueError:
        return ValueError(f"{problem} at character {self._passed + at:,}")

    def _fill_more(self) -> bool:
        size = len(self._text) - self._at
        if size > VALUE_LIMIT:
            raise self._error(f"A value is over the limit of {VALUE_LIMIT >> 20} MiB", self._at)
        return self._fill(max(_STEP, size))

    def _fill(self, size: int) -> bool:
        """Read more, and return whether there was any."""
        data = self._read(size)
        if data:
            self._passed += self._at
            self._text, self._at = self._text[self._at :] + self._decoder.decode(data), 0
        return bool(data)
