"""Observers of the two framed protocols, HTTP/2 and WebSocket. They read and never answer."""

from collections.abc import Callable
from typing import Any

import hpack
from h2.exceptions import ProtocolError
from h2.frame_buffer import FrameBuffer
from hyperframe import frame as h2
from wsproto.extensions import Extension, PerMessageDeflate
from wsproto.frame_protocol import FrameProtocol, Opcode, ParseFailed

from wirewitness.capture.encoding import BODY_LIMIT
from wirewitness.capture.exchange import Ending
from wirewitness.model import Headers
from wirewitness.recorder.stored import as_headers
from wirewitness.recorder.taps import Tap

_HEADER_LIMIT = 1 << 24


class Unreadable(Exception):
    """The bytes break the rules of their protocol."""


class Http2:
    def __init__(self, open_tap: Callable[[float, str, str, str, Headers], Tap]) -> None:
        self.open_tap = open_tap
        self.streams: dict[int, Tap] = {}
        self.latest = 0
        self.requests, self.responses = _Frames(from_client=True), _Frames(from_client=False)

    def from_client(self, time: float, data: bytes) -> None:
        for frame, headers in self.requests.feed(data):
            if isinstance(frame, h2.HeadersFrame) and frame.stream_id > self.latest:
                self.latest, named = frame.stream_id, dict(headers)
                method, host, path = (
                    named.get(f":{n}", "") for n in ("method", "authority", "path")
                )
                self.streams[self.latest] = self.open_tap(
                    time, method, host, path, _regular(headers)
                )
            if not (tap := self.streams.get(frame.stream_id)):
                continue
            if isinstance(frame, h2.DataFrame) and frame.data:
                tap.sent(time, frame.data)
            if isinstance(frame, h2.RstStreamFrame):
                self.streams.pop(frame.stream_id).end(time, "client closed")
            elif "END_STREAM" in frame.flags:
                tap.sent_all(time)

    def from_server(self, time: float, data: bytes) -> None:
        for frame, headers in self.responses.feed(data):
            if not (tap := self.streams.get(frame.stream_id)):
                continue
            if isinstance(frame, h2.DataFrame):
                if frame.data:
                    tap.received(time, frame.data)
            elif (status := dict(headers).get(":status", "")).isdecimal() and int(status) >= 200:
                tap.answered(time, (int(status), _regular(headers)))
            if isinstance(frame, h2.RstStreamFrame):
                self.streams.pop(frame.stream_id).end(time, "server closed")
            elif "END_STREAM" in frame.flags:
                self.streams.pop(frame.stream_id).end(time, "complete")

    def end(self, time: float, ending: Ending) -> None:
        for tap in self.streams.values():
            tap.end(time, ending)
        self.streams.clear()


def _regular(headers: Headers) -> Headers:
    return tuple(each for each in headers if not each[0].startswith(":"))


class _Frames:
    """One direction of HTTP/2. The two ends agree on limits, so ours are the protocol's own."""

    def __init__(self, from_client: bool) -> None:
        self.buffer = FrameBuffer(server=from_client)
        self.table = hpack.Decoder(max_header_list_size=_HEADER_LIMIT)
        self.buffer.max_frame_size = self.table.max_allowed_table_size = _HEADER_LIMIT

    def feed(self, data: bytes) -> list[tuple[h2.Frame, Headers]]:
        try:
            self.buffer.add_data(data)
            return [(frame, self._headers(frame)) for frame in self.buffer]
        except (ProtocolError, hpack.HPACKError) as error:
            raise Unreadable from error

    def _headers(self, frame: h2.Frame) -> Headers:
        if not isinstance(frame, (h2.HeadersFrame, h2.PushPromiseFrame)):
            return ()
        fields: Any = self.table.decode(frame.data, raw=True)
        return as_headers(fields)


class WebSocket:
    def __init__(self, tap: Tap, extensions: str) -> None:
        self.tap, self.end = tap, tap.end
        self.from_client = _Messages(tap, extensions, from_client=True).feed
        self.from_server = _Messages(tap, extensions, from_client=False).feed


class _Messages:
    """One direction of a WebSocket."""

    def __init__(self, tap: Tap, extensions: str, from_client: bool) -> None:
        agreed: list[Extension] = []
        for each in extensions.split(","):
            if each.strip().startswith(PerMessageDeflate.name):
                agreed.append(deflate := PerMessageDeflate())
                deflate.finalize(each)
        self.frames = FrameProtocol(client=not from_client, extensions=agreed)
        self.deliver, self.end = tap.sent if from_client else tap.received, tap.end
        self.ending: Ending = "client closed" if from_client else "server closed"
        self.parts: list[bytes] = []
        self.size = 0

    def feed(self, time: float, data: bytes) -> None:
        self.frames.receive_bytes(data)
        try:
            for frame in self.frames.received_frames():
                if frame.opcode is Opcode.CLOSE:
                    self.end(time, self.ending)
                elif not frame.opcode.iscontrol():
                    self._add(time, frame.payload, frame.message_finished)
        except ParseFailed as error:
            raise Unreadable from error

    def _add(self, time: float, part: Any, last: bool) -> None:
        self.parts.append(part.encode() if isinstance(part, str) else bytes(part))
        self.size += len(part)
        if self.size > BODY_LIMIT:
            raise Unreadable
        if last:
            message, self.parts, self.size = b"".join(self.parts), [], 0
            self.deliver(time, message)
