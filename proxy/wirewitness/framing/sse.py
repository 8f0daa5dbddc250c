"""Server-sent events. A line ends at CR, LF or CRLF, and never at U+2028 or U+0085."""

import re

from wirewitness.model import Frame

FIELDS = (b"data:", b"event:", b"id:", b"retry:", b"error:", b":")

# Whatever the line ends are, a blank line shows as one of these pairs.
_BLANK = re.compile(rb"\n\n|\r\r|\n\r")
_new = tuple.__new__  # Twice as fast as calling a NamedTuple.


class ServerEvents:
    """A frame spans an event's lines, without the last line's end. Comments make no frame."""

    def __init__(self, offset: int) -> None:
        self._offset = offset
        self._held = bytearray()

    def feed(self, data: bytes, time: float) -> list[Frame]:
        if held := self._held:
            held += data
            if not _BLANK.search(held, len(held) - len(data) - 1):
                return []
            data = bytes(held)
        blocks = _BLANK.split(data) if data.find(b"\r") >= 0 else data.split(b"\n\n")
        self._held = bytearray(blocks.pop())
        return self._frames(blocks, time)

    def finish(self, time: float) -> list[Frame]:
        tail, self._held = bytes(self._held), bytearray()
        return self._frames([tail], time)

    def _frames(self, blocks: list[bytes], time: float) -> list[Frame]:
        frames = []
        start = self._offset
        for block in blocks:
            end = start + len(block)
            head, _, data = block.partition(b"data: ")
            if data and 10 not in data and 13 not in data and (name := _USUAL[head]) is not None:
                frames.append(_new(Frame, (name, data, start, end, time)))
            elif frame := _parse(block, start, time):
                frames.append(frame)
            start = end + 2
        self._offset = start
        return frames


class _Names(dict[bytes, str | None]):
    """The event's name by what stands before `data: `, where that is at most an `event:` line."""

    def __missing__(self, head: bytes) -> str | None:
        usual = re.fullmatch(rb"(?:event: ([\w.]{1,80})\n)?", head)
        if usual and len(self) < 1000:
            self[head] = (usual[1] or b"").decode()
        return self.get(head)


_USUAL = _Names()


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
