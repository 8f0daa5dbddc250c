"""The records of the events lane: how each is packed, and how they add up to an exchange."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import NamedTuple

from wirewitness import jsonio
from wirewitness.capture.exchange import Ending, Exchange, Read
from wirewitness.model import Headers

_RECORD = struct.Struct("<BIqI")  # Kind, call, microseconds since the epoch, size.
_PIECE = struct.Struct("<QQ")


class Kind(IntEnum):
    BEGIN = 1
    SENT = 2
    ANSWERED = 3
    RECEIVED = 4
    MASKED = 5
    END = 6


class Record(NamedTuple):
    kind: int
    call: int
    microseconds: int
    data: bytes


class Piece(NamedTuple):
    """Where part of a request body lies: the offsets of its segment and of its batch."""

    segment: int
    batch: int

    def pack(self) -> bytes:
        return _PIECE.pack(*self)


def pack(kind: Kind, call: int, time: float, data: bytes = b"") -> bytes:
    return _RECORD.pack(kind, call, round(time * 1e6), len(data)) + data


def pack_reads(call: int, reads: Sequence[tuple[float, bytes]]) -> bytes:
    """Times, sizes and data stand in columns, which zstd packs far better than rows."""
    times, data = zip(*reads, strict=True)
    ticks = [round(time * 1e6) for time in times]
    steps = [later - earlier for earlier, later in pairwise(ticks)]
    columns = _columns(len(reads)).pack(len(reads), *steps, *map(len, data))
    return pack(Kind.RECEIVED, call, times[0], b"".join((columns, *data)))


def _columns(count: int) -> struct.Struct:
    return struct.Struct(f"<I{count - 1}q{count}I")


def _unpack_reads(record: Record) -> list[Read]:
    data = record.data
    columns = _columns(int.from_bytes(data[:4], "little"))
    count, *values = columns.unpack_from(data)
    ticks = accumulate(values[: count - 1], initial=record.microseconds)
    spans = pairwise(accumulate(values[count - 1 :], initial=columns.size))
    return [Read(tick / 1e6, data[a:b]) for tick, (a, b) in zip(ticks, spans, strict=True)]


def unpack(content: bytes) -> Iterator[Record]:
    at = 0
    while at < len(content):
        kind, call, microseconds, size = _RECORD.unpack_from(content, at)
        at += _RECORD.size + size
        yield Record(kind, call, microseconds, content[at - size : at])


def _headers(pairs: jsonio.Json) -> Headers:
    return tuple((name, value) for name, value in pairs)


class Assembly:
    """An exchange as far as its records go. Its request body stays in the log."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._head = Exchange("", "", 0.0)
        self._reads: list[Read] = []

    @property
    def ended(self) -> bool:
        return self._head.ending is not None

    def add(self, record: Record) -> None:
        head, time = self._head, record.microseconds / 1e6
        match record.kind:
            case Kind.RECEIVED:
                self._reads += _unpack_reads(record)
            case Kind.SENT:
                self.pieces.append(Piece(*_PIECE.unpack(record.data)))
            case Kind.BEGIN:
                method, url, headers, websocket, decoded = jsonio.loads(record.data)
                self._head = Exchange(
                    method, url, time, _headers(headers), websocket=websocket, decoded=decoded
                )
            case Kind.ANSWERED:
                status, headers = jsonio.loads(record.data)
                self._head = replace(head, status=status, response_headers=_headers(headers))
                self._reads.clear()
            case Kind.MASKED:
                self._head = replace(head, masked=True)
            case Kind.END:
                self._head = replace(head, ended=time, ending=jsonio.loads(record.data))

    def exchange(self, otherwise: Ending | None = None) -> Exchange:
        """The exchange without its request. `otherwise` is its ending where none is recorded."""
        return replace(self._head, reads=tuple(self._reads), ending=self._head.ending or otherwise)
