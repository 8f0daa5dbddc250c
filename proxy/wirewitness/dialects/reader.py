"""A response's bytes in, deltas and a reply out."""

from contextlib import suppress
from itertools import batched, chain

from wirewitness import framing
from wirewitness.dialects.base import Dialect
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.shapes import MISSHAPEN
from wirewitness.jsonio import Json, loads
from wirewitness.model import Delta, Frame, Reply, Stream


class ReplyReader:
    """Decodes one response, however its bytes are split. No bytes make it raise."""

    def __init__(self, dialect: Dialect, status: int = 200, websocket: bool = False) -> None:
        self._splitter = framing.splitter(websocket=websocket)
        self._fold = Fold()
        self._decoder = dialect.decoder(self._fold)
        self._status = status
        self._frames: list[Frame] = []
        self._time = 0.0

    def feed(self, data: bytes, time: float = 0.0) -> list[Delta]:
        """Take bytes without their content encoding, or one WebSocket message."""
        self._time = time
        return self._read(self._splitter.feed(data, time), last=False)

    def finish(self) -> list[Delta]:
        """Take the end of the body: a last event that lacks its blank line counts if it parses."""
        deltas = self._read(self._splitter.finish(self._time), last=True)
        if self._status >= 400:
            self._fold.fail(f"HTTP {self._status}")
        return deltas

    def reply(self) -> Reply:
        return self._fold.reply()

    def stream(self) -> Stream:
        return Stream(self.reply(), tuple(self._fold.deltas), tuple(self._frames))

    def _read(self, frames: list[Frame], *, last: bool) -> list[Delta]:
        fold, known = self._fold, len(self._fold.deltas)
        event, failed = self._decoder.event, self._status >= 400
        values = chain.from_iterable(map(_objects, batched(frames, 64)))
        for index, (frame, value) in enumerate(zip(frames, values, strict=True), len(self._frames)):
            fold.frame, name = index, frame[0]
            if value is None and (value := self._parse(frame, last=last)) is None:
                continue
            try:
                if failed or name == "error" or value.get("error"):
                    self._read_failure(name, value)
                else:
                    event(name, value)
            except MISSHAPEN:
                fold.unknown(name or "event", value)
        self._frames += frames
        if last or fold.finished:
            fold.flush()
        return fold.deltas[known:]

    def _read_failure(self, name: str, value: Json) -> None:
        self._fold.fail(value)
        if self._status < 400 and not value.keys().isdisjoint(("choices", "output", "candidates")):
            self._decoder.event(name, value)

    def _parse(self, frame: Frame, *, last: bool) -> Json:
        try:
            return loads(frame.data)
        except ValueError:
            self._read_text(frame, torn=last and frame.name != framing.PLAIN)
            return None

    def _read_text(self, frame: Frame, *, torn: bool) -> None:
        text = frame.data.decode(errors="replace")
        if text.strip() == "[DONE]":
            self._decoder.done()
        elif self._status >= 400 or frame.name == "error":
            self._fold.fail(text)
        elif not torn and frame.name not in ("ping", "keepalive"):
            self._fold.unknown(frame.name or "event", text)


def _objects(frames: tuple[Frame, ...]) -> list[Json]:
    """Parse frames as one array, which is much faster. None marks one to be parsed alone."""
    items = [data if data[:1] == b"{" else b"null" for _, data, _, _, _ in frames]
    with suppress(ValueError):
        if len(values := loads(b"[%s]" % b",".join(items))) == len(frames):
            return list(values)
    return [None] * len(frames)
