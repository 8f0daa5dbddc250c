"""Observers of the two framed protocols, HTTP/2 and WebSocket. They read and never answer."""

import struct
import zlib
from collections.abc import Callable
from typing import Any

import hpack
from h2.exceptions import ProtocolError
from h2.frame_buffer import FrameBuffer
from hyperframe import frame as h2
from wsproto.frame_protocol import XorMaskerSimple

from wirewitness.basics.headers import Headers, as_headers
from wirewitness.capture.compression import BODY_LIMIT
from wirewitness.capture.exchange import Ending
from wirewitness.recorder.storing.backlog import Work
from wirewitness.recorder.storing.taps import Tap

_HEADER_LIMIT = 1 << 24
_FRAME_HEAD = struct.Struct(">IBI")  # Of HTTP/2: the size and the kind, the flags, the stream.
_STREAM_BITS = 0x7FFFFFFF
_LAST, _COMPRESSED, _CLOSE = 0x80, 0x40, 0x08  # In the first byte of a WebSocket frame.
_WHOLE_TEXT = _LAST | 0x01  # That byte in a text message of one frame, which is not compressed.
_LENGTH_END = {126: 4, 127: 10}  # These two sizes announce a longer one, which ends at that byte.
_MASK_SIZE = 4


class Unreadable(Exception):
    """The bytes break the rules of their protocol."""


class Http2:
    def __init__(self, open_tap: Callable[[float, str, str, str, Headers], Tap]) -> None:
        self.open_tap = open_tap
        self.streams: dict[int, Tap] = {}
        self.latest = 0
        self.requests, self.responses = _Frames(from_client=True), _Frames(from_client=False)
        self.unsplit = bytearray()  # The start of the server's next frame.

    def from_client(self, time: float, data: bytes) -> None:
        for frame, headers in self.requests.feed(data):
            if isinstance(frame, h2.HeadersFrame) and frame.stream_id > self.latest:
                self.latest = frame.stream_id
                self.streams[self.latest] = self._open(time, headers)
            if not (tap := self.streams.get(frame.stream_id)):
                continue
            if isinstance(frame, h2.DataFrame) and frame.data:
                tap.sent(time, frame.data)
            if isinstance(frame, h2.RstStreamFrame):
                self.streams.pop(frame.stream_id).end(time, "client closed")
            elif "END_STREAM" in frame.flags:
                tap.sent_all(time)

    def _open(self, time: float, headers: Headers) -> Tap:
        named = dict(headers)
        method, path = named.get(":method", ""), named.get(":path", "")
        return self.open_tap(time, method, named.get(":authority", ""), path, _regular(headers))

    def from_server(self, time: float, data: bytes) -> None:
        """Nearly every frame is DATA with no flags. The library would take longer over those."""
        buffer = self.unsplit
        buffer += data
        while len(buffer) >= _FRAME_HEAD.size:
            size_and_kind, flags, stream = _FRAME_HEAD.unpack_from(buffer)
            end = _FRAME_HEAD.size + (size_and_kind >> 8)
            if len(buffer) < end:
                return
            if flags or size_and_kind & 0xFF != h2.DataFrame.type:
                self._read_server_frame(time, bytes(buffer[:end]))
            elif end > _FRAME_HEAD.size and (tap := self.streams.get(stream & _STREAM_BITS)):
                tap.received(time, bytes(buffer[_FRAME_HEAD.size : end]))
            del buffer[:end]

    def _read_server_frame(self, time: float, data: bytes) -> None:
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
    def __init__(self, tap: Tap) -> None:
        self.end = tap.end
        self.from_client = _Messages(tap.sent, tap.end, "client closed").feed
        self.from_server = _Messages(tap.received, tap.end, "server closed").feed


class _Messages:
    """One direction of a WebSocket (RFC 6455 and 7692). wsproto would cost four times as much."""

    def __init__(self, deliver: Work, end: Work, ending: Ending) -> None:
        self.deliver, self.end, self.ending = deliver, end, ending
        self.buffer, self.message = bytearray(), bytearray()
        self.compressed = False
        self.inflater = zlib.decompressobj(-zlib.MAX_WBITS)

    def feed(self, time: float, data: bytes) -> None:
        buffer = self.buffer
        buffer += data
        while len(buffer) >= 2:
            masked, size = buffer[1] >> 7, buffer[1] & 0x7F
            length_end = _LENGTH_END.get(size, 2)
            if length_end > 2:
                size = int.from_bytes(buffer[2:length_end])
            if size + len(self.message) > BODY_LIMIT:
                raise Unreadable
            start = length_end + _MASK_SIZE if masked else length_end
            if len(buffer) < start + size:
                return
            payload = buffer[start : start + size]
            if masked:
                payload = XorMaskerSimple(buffer[length_end:start]).process(payload)
            if buffer[0] == _WHOLE_TEXT:
                self.deliver(time, bytes(payload))
            else:
                self._frame(time, buffer[0], payload)
            del buffer[: start + size]

    def _frame(self, time: float, flags: int, payload: bytearray) -> None:
        opcode = flags & 0x0F
        if opcode == _CLOSE:
            self.end(time, self.ending)
        if opcode >= _CLOSE:
            return
        if opcode:
            self.compressed = bool(flags & _COMPRESSED)
        self.message += payload
        if flags & _LAST:
            self.deliver(time, self._inflated() if self.compressed else bytes(self.message))
            self.message.clear()

    def _inflated(self) -> bytes:
        if self.inflater.eof:
            self.inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        try:
            message = self.inflater.decompress(self.message + b"\0\0\xff\xff", BODY_LIMIT)
        except zlib.error as error:
            raise Unreadable from error
        if len(message) == BODY_LIMIT:
            raise Unreadable
        return message
