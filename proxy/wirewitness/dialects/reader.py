"""A reader turns the bytes of a response into deltas and a reply."""

from collections.abc import Iterable
from itertools import chain

from wirewitness import framing
from wirewitness.basics.jsonio import Json, loads
from wirewitness.dialects.base import Dialect
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.repeats import RepeatReader
from wirewitness.dialects.shapes import MISSHAPEN
from wirewitness.framing.sse import ServerEvents
from wirewitness.model import Delta, Frame, Reply, Stream


def read_reply(dialect: Dialect, body: bytes, status: int = 200, *, ended: bool = True) -> Reply:
    """Decode a stored HTTP body. This is quicker than a reader that keeps every delta."""
    reader = ReplyReader(dialect, status, keep_deltas=False)
    reader.feed(body)
    if ended:
        reader.finish()
    return reader.reply()


class ReplyReader:
    """This decodes one response, however its bytes are split. No bytes make it raise."""

    def __init__(
        self,
        dialect: Dialect,
        status: int = 200,
        websocket: bool = False,
        *,
        keep_deltas: bool = True,
        resumed: bool = False,
    ) -> None:
        """A `resumed` stream lacks its beginning, so only its last event counts."""
        self._is_last = dialect.closes if resumed else None
        self._splitter = framing.splitter(websocket=websocket)
        self._fold = Fold()
        self._fold.keeps_deltas = keep_deltas
        self._decoder = dialect.decoder(self._fold)
        self._status = status
        self._repeats = RepeatReader()
        self._frames: list[Iterable[Frame]] = []
        self._count = 0  # Of the frames that have been read.
        self._time = 0.0

    def feed(self, data: bytes, time: float = 0.0) -> list[Delta]:
        """Take bytes without their content encoding, or one WebSocket message."""
        self._time = time
        if isinstance(body := self._splitter, framing.Body):
            frames = body.draw(data, time)
            events = body.splitter if isinstance(body.splitter, ServerEvents) else None
            return self._read(frames, events)
        return self._read(self._splitter.feed(data, time))

    def finish(self) -> list[Delta]:
        """Take the end of the body: a last event that lacks its blank line counts if it parses."""
        deltas = self._read(self._splitter.finish(self._time), last=True)
        if self._status >= 400:
            self._fold.fail(f"HTTP {self._status}")
        return deltas

    def reply(self) -> Reply:
        if self._fold.finished:
            self._fold.flush()
        return self._fold.reply()

    def stream(self) -> Stream:
        return Stream(self.reply(), tuple(self._fold.deltas), tuple(chain(*self._frames)))

    def _read(
        self, frames: Iterable[Frame], events: ServerEvents | None = None, *, last: bool = False
    ) -> list[Delta]:
        """Read frames. If they are drawn from `events`, read repeated deltas from there too."""
        fold, decoder = self._fold, self._decoder
        known = len(fold.deltas)
        if events and decoder.continuation:
            self._read_repeats(events)
        for frame in frames:
            fold.frame, decoder.continuation = self._count, None
            self._read_event(frame, last)
            self._frames.append((frame,))
            self._count += 1
            if events and decoder.continuation:
                self._repeats.start(events.latest(frame), decoder.continuation)
                self._read_repeats(events)
        if last:
            fold.flush()
        return fold.deltas[known:]

    def _read_repeats(self, events: ServerEvents) -> None:
        self._fold.frame = self._count
        if frames := self._repeats.read(events):
            self._frames.append(frames)
            self._count += frames.count

    def _read_event(self, frame: Frame, last: bool) -> None:
        name, failed = frame.name, self._status >= 400
        if self._is_last and not failed and not self._is_last(frame):
            return
        if frame.data == b"[DONE]":  # Failing to parse it would take longer than most events.
            self._decoder.done()
            return
        try:
            value = loads(frame.data)
        except ValueError:
            self._read_text(frame, torn=last and name != framing.PLAIN)
            return
        if value is None:
            return
        try:
            if failed or name == "error" or value.get("error"):
                self._read_failure(name, value)
            else:
                self._decoder.event(name, value)
        except MISSHAPEN:
            self._decoder.continuation = None
            self._fold.unknown(name or "event", value)

    def _read_failure(self, name: str, value: Json) -> None:
        self._fold.fail(value)
        if self._status < 400 and not value.keys().isdisjoint(("choices", "output", "candidates")):
            self._decoder.event(name, value)

    def _read_text(self, frame: Frame, *, torn: bool) -> None:
        text = frame.data.decode(errors="replace")
        if text.strip() == "[DONE]":
            self._decoder.done()
        elif self._status >= 400 or frame.name == "error":
            self._fold.fail(text)
        elif not torn and frame.name not in ("ping", "keepalive"):
            self._fold.unknown(frame.name or "event", text)
