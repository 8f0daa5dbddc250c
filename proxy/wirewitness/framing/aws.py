"""An AWS event has two lengths, their CRC, headers, a payload, and a CRC of it all."""

import struct
from functools import lru_cache
from zlib import crc32

from wirewitness.model import Frame

_PRELUDE = struct.Struct(">III")
_OVERHEAD = _PRELUDE.size + 4
_STRING = 7
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # Types 6 and 7 give their own.
_DAMAGED = b"the AWS event stream fails its checksum"


class AwsEvents:
    """This splits AWS events. A frame is named by its `:event-type`, or "error" if it is one."""

    def __init__(self, offset: int) -> None:
        self._offset = offset
        self._held = bytearray()
        self._damaged = False

    def feed(self, data: bytes, time: float) -> list[Frame]:
        if self._damaged:
            return []
        self._held += data
        frames = []
        try:
            while message := self._next_message():
                frames.append(
                    Frame(*_parse(message), self._offset, self._offset + len(message), time)
                )
                self._offset += len(message)
        except (ValueError, IndexError):
            self._damaged = True
            frames.append(Frame("error", _DAMAGED, self._offset, self._offset, time))
        return frames

    def finish(self, time: float) -> list[Frame]:
        return []

    def _next_message(self) -> bytes | None:
        if len(self._held) < _PRELUDE.size:
            return None
        size, headers, checksum = _PRELUDE.unpack_from(self._held)
        if checksum != crc32(self._held[:8]) or size < headers + _OVERHEAD:
            raise ValueError
        if len(self._held) < size:
            return None
        message = bytes(self._held[:size])
        del self._held[:size]
        if crc32(message[:-4]) != int.from_bytes(message[-4:]):
            raise ValueError
        return message


def _parse(message: bytes) -> tuple[str, bytes]:
    end = _PRELUDE.size + int.from_bytes(message[4:8])
    headers, payload = _headers(message[_PRELUDE.size : end]), message[end:-4]
    if headers.get(b":message-type", b"event") == b"event":
        return headers.get(b":event-type", b"").decode(errors="replace"), payload
    said = payload or headers.get(b":error-message")
    return "error", said or headers.get(b":exception-type", b"")


@lru_cache(64)  # A stream has a few kinds of event, and repeats their headers.
def _headers(block: bytes) -> dict[bytes, bytes]:
    headers, at = {}, 0
    while at < len(block):
        name = block[at + 1 : at + 1 + block[at]]
        at += len(name) + 2
        if (size := _VALUE_SIZES.get(block[at - 1])) is None:
            size, at = int.from_bytes(block[at : at + 2]), at + 2
        headers[name] = block[at : at + size]
        at += size
    return headers


def encode(payload: bytes, name: str) -> bytes:
    """Write one event, or one failure if the name is that of an exception."""
    kind = "exception" if name.endswith("Exception") else "event"
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", _STRING, len(value)) + value.encode()
        for key, value in fields.items()
    )
    return _message(headers, payload)


def with_payload(message: bytes, payload: bytes) -> bytes:
    """Give an event another payload, and the lengths and checksums that go with it."""
    return _message(message[_PRELUDE.size :][: int.from_bytes(message[4:8])], payload)


def _message(headers: bytes, payload: bytes) -> bytes:
    lengths = struct.pack(">II", len(headers) + len(payload) + _OVERHEAD, len(headers))
    message = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return message + crc32(message).to_bytes(4)
