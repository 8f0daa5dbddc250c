"""In server-sent events a line ends at CR, LF or CRLF, and never at U+2028 or U+0085."""

import re
from collections.abc import Iterator

from wirewitness.model import Frame

FIELDS = (b"data:", b"event:", b"id:", b"retry:", b"error:", b":")

# Whatever the line ends are, a blank line shows as one of these pairs.
_BLANK = re.compile(rb"\n\n|\r\r|\n\r")
_CR, _LF = b"\r\n"
_new = tuple.__new__  # Twice as fast as calling a NamedTuple.


class RepeatedEvents:
    """These events are laid out like an earlier one. Their frames are made when asked for."""

    __slots__ = ("_like", "_offset", "_time", "matches")

    def __init__(
        self, matches: list[re.Match[bytes]], like: bytes, offset: int, time: float
    ) -> None:
        """Each match spans one event, in a buffer that starts at `offset` in the body."""
        self.matches, self._like, self._offset, self._time = matches, like, offset, time

    def __iter__(self) -> Iterator[Frame]:
        like, time, offset = self._like, self._time, self._offset
        name, data, before, end, _ = _frame(like[:-2], 0, time) or Frame("", b"", 0, 0, time)
        after, within = len(like) - end, slice(end - len(data), end - len(like))
        for match in self.matches:
            start, stop = offset + match.start() + before, offset + match.end() - after
            yield _new(Frame, (name, match[0][within], start, stop, time))


class ServerEvents:
    """This splits server-sent events. A comment makes no frame.

    A frame spans an event's lines, without the end of the last.

    `draw` splits frames off one by one. In between, a reader may `search` the bytes
    that wait, and `take` those of them that it has read in a quicker way.
    """

    def __init__(self, offset: int) -> None:
        self._offset = offset  # Of the buffer's start.
        self._buffer = b""
        self._at = 0  # The buffer is used up to here.
        self._drawn_at = 0  # Where the event that was last drawn starts.
        self._like = b""  # The event that `latest` last gave.
        self._pieces: list[bytes] = []  # They follow the buffer, and complete no event.
        self._time = 0.0

    def feed(self, data: bytes, time: float) -> list[Frame]:
        return list(self.draw(data, time))

    def draw(self, data: bytes, time: float) -> Iterator[Frame]:
        self._time = time
        earlier = self._pieces[-1] if self._pieces else self._buffer
        if data:
            self._pieces.append(data)
        has_blank_line = data.find(b"\n\n") >= 0 or (_CR in data and _BLANK.search(data))
        if has_blank_line or _BLANK.match(earlier[-1:] + data[:1]):
            self._gather()
            return self._frames()
        return iter(())

    def finish(self, time: float) -> list[Frame]:
        if self._at == len(self._buffer) and not self._pieces:
            return []
        self._gather()
        tail, self._buffer = self._buffer, b""
        return [frame] if (frame := _frame(tail, self._offset, time)) else []

    def latest(self, frame: Frame) -> bytes:
        """Return the event just drawn, with its blank line; or nothing if its data is not last."""
        if self._buffer.endswith(frame.data, self._drawn_at, frame.end - self._offset):
            self._like = self._buffer[self._drawn_at : self._at]
            return self._like
        return b""

    def search(self, pattern: re.Pattern[bytes]) -> list[re.Match[bytes]]:
        return list(pattern.finditer(self._buffer, self._at))

    def take(self, matches: list[re.Match[bytes]]) -> RepeatedEvents:
        """Pass over the next events, which are these and are laid out like the latest."""
        self._at = matches[-1].end()
        return RepeatedEvents(matches, self._like, self._offset, self._time)

    def _gather(self) -> None:
        self._buffer = b"".join([self._buffer[self._at :], *self._pieces])
        self._offset, self._at, self._pieces = self._offset + self._at, 0, []

    def _frames(self) -> Iterator[Frame]:
        buffer, offset, time = self._buffer, self._offset, self._time
        has_cr = _CR in buffer
        while True:
            start = self._at
            end = _find_any_blank_line(buffer, start) if has_cr else buffer.find(b"\n\n", start)
            if end < 0:
                return
            self._drawn_at, self._at = start, end + 2
            if frame := _frame(buffer[start:end], offset + start, time):
                yield frame


def _find_any_blank_line(data: bytes, start: int) -> int:
    found = _BLANK.search(data, start)
    return found.start() if found else -1


def _frame(block: bytes, offset: int, time: float) -> Frame | None:
    """Make an event's frame. One `data:` line, perhaps after an `event:` line, is not parsed."""
    head, _, data = block.partition(b"data: ")
    if data and _LF not in data and _CR not in data and (name := _USUAL[head]) is not None:
        return _new(Frame, (name, data, offset, offset + len(block), time))
    return _parse(block, offset, time)


class _EventNames(dict[bytes, str | None]):
    """This gives an event's name by what precedes `data: `, if that is just an `event:` line."""

    def __missing__(self, head: bytes) -> str | None:
        usual = re.fullmatch(rb"(?:event: ([\w.-]{1,80})\n)?", head)
        if usual and len(self) < 1000:
            self[head] = (usual[1] or b"").decode()
        return self.get(head)


_USUAL = _EventNames()


def _parse(block: bytes, offset: int, time: float) -> Frame | None:
    name, data, stray = b"", [], []
    for line in block.splitlines():
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"error":  # llama.cpp's way to fail.
            name, data = field, [value.strip()]
        elif field == b"event":
            name = value.strip()
        elif line and not line.startswith(FIELDS):
            stray.append(line)  # Gemini reports a failure in mid-stream as bare JSON.
    if not (payload := b"\n".join(data or stray)):
        return None
    start = offset + len(block) - len(block.lstrip(b"\r\n"))
    end = offset + len(block.rstrip(b"\r\n"))
    return Frame(name.decode(errors="replace"), payload, start, end, time)


def encode(data: bytes, name: str = "", newline: bytes = b"\n") -> bytes:
    head = b"event: " + name.encode() + newline if name else b""
    return head + b"data: " + data + newline * 2
