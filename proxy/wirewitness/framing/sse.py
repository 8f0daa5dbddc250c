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
    """These whole events were read in bulk. Their frames are made only when asked for."""

    __slots__ = ("_data", "_offset", "_time", "count")

    def __init__(self, data: bytes, count: int, offset: int, time: float) -> None:
        """`offset` is where `data` starts in the body."""
        self._data, self.count, self._offset, self._time = data, count, offset, time

    def __iter__(self) -> Iterator[Frame]:
        return ServerEvents(self._offset).draw(self._data, self._time)


class ServerEvents:
    """This splits server-sent events. A comment makes no frame.

    A frame spans an event's lines, without the end of the last.

    `draw` splits frames off one by one. In between, a reader may look at the bytes
    that are `waiting`, and `take` those of them that it has read in a quicker way.
    """

    def __init__(self, offset: int) -> None:
        self._offset = offset  # Of the buffer's start.
        self._buffer = b""
        self._at = 0  # The buffer is used up to here.
        self._drawn_at = 0  # Where the event that was last drawn starts.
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
            return self._buffer[self._drawn_at : self._at]
        return b""

    def waiting(self, limit: int) -> bytes:
        """Return the next bytes that have not been drawn, up to so many."""
        return self._buffer[self._at : self._at + limit]

    def take(self, data: bytes, count: int) -> RepeatedEvents:
        """Pass over the next `count` events, whose bytes are `data`."""
        offset = self._offset + self._at
        self._at += len(data)
        return RepeatedEvents(data, count, offset, self._time)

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
