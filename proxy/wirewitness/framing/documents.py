"""JSON objects can come as a whole body, as NDJSON, or as an array sent piece by piece."""

import re

from wirewitness.model import Frame

DOCUMENT = "json"  # The name of a frame that stands alone; an array's items have no name.

_STRING = rb'(?:[^"\\]++|\\.)*+'
_REST_OF_STRING = re.compile(_STRING, re.DOTALL)
# Up to the next bracket, or to the opening quote of a string that has no end yet.
_TO_BRACKET = re.compile(rb'(?:[^"{}]++|"' + _STRING + rb'")*+', re.DOTALL)
_QUOTE, _OPEN, _BACKSLASH = b'"{\\'


class JsonDocuments:
    """This splits JSON objects by counting the braces that stand outside strings.

    It remembers how far it has looked, so its time is linear however the bytes are split.
    """

    def __init__(self, offset: int) -> None:
        self._offset = offset
        self._held = bytearray()
        self._name: str | None = None
        self._position = self._start = self._depth = 0
        self._in_string = False

    def feed(self, data: bytes, time: float) -> list[Frame]:
        if self._name is None:
            self._name = "" if data.startswith(b"[") else DOCUMENT
        self._held += data
        frames = []
        while (brace := self._next_brace()) is not None:
            if brace == _OPEN:
                self._start = self._start if self._depth else self._position - 1
                self._depth += 1
            elif self._depth:
                self._depth -= 1
                if not self._depth:
                    frames.append(self._take(self._position, time))
        return frames

    def finish(self, time: float) -> list[Frame]:
        torn, self._depth = self._depth, 0
        return [self._take(len(self._held), time)] if torn else []

    def _next_brace(self) -> int | None:
        held = self._held
        while found := (_REST_OF_STRING if self._in_string else _TO_BRACKET).match(
            held, self._position
        ):
            self._position = end = found.end()
            if end == len(held) or held[end] == _BACKSLASH:
                break
            self._position += 1
            if held[end] != _QUOTE:
                return held[end]
            self._in_string = not self._in_string
        return None

    def _take(self, end: int, time: float) -> Frame:
        data, offset = bytes(self._held[self._start : end]), self._offset
        del self._held[:end]
        self._offset, self._position = offset + end, 0
        return Frame(self._name or "", data, offset + self._start, offset + end, time)
