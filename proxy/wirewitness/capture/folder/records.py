"""The records of the events lane: how each is packed, and how they add up to an exchange."""

import io
import struct
from collections.abc import Container, Iterator, Sequence
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import accumulate, chain, repeat
from operator import sub, truediv
from typing import Any, NamedTuple

from wirewitness.basics import jsonio
from wirewitness.basics.headers import Headers
from wirewitness.capture.compression import BODY_LIMIT
from wirewitness.capture.exchange import Ending, Exchange, Read

_RECORD = struct.Struct("<BIqI")  # Kind, call, microseconds since the epoch, size.
_PIECE = struct.Struct("<QQ")


class RecordKind(IntEnum):
    BEGIN = 1
    SENT = 2
    ANSWERED = 3
    RECEIVED = 4
    MASKED = 5
    END = 6
    INTERRUPT = 7


class LogRecord(NamedTuple):
    kind: int
    call: int
    microseconds: int
    data: bytes


class BodyExtent(NamedTuple):
    """Where part of a request body lies: the offsets of its segment and of its batch."""

    segment: int
    batch: int

    def pack(self) -> bytes:
        return _PIECE.pack(*self)


def pack(kind: RecordKind, call: int, time: float, data: bytes = b"") -> bytes:
    return _RECORD.pack(kind, call, round(time * 1e6), len(data)) + data


def pack_reads(call: int, reads: Sequence[tuple[float, bytes]]) -> bytes:
    """Times, sizes and data stand in columns, which zstd packs far better than rows."""
    times, data = zip(*reads, strict=True)
    ticks = [round(time * 1e6) for time in times]
    steps = map(sub, ticks[1:], ticks)
    columns = _columns(len(reads)).pack(len(reads), *steps, *map(len, data))
    return pack(RecordKind.RECEIVED, call, times[0], b"".join((columns, *data)))


@lru_cache(256)
def _columns(count: int) -> struct.Struct:
    return struct.Struct(f"<I{count - 1}q{count}I")


def _read_count(record: LogRecord) -> int:
    """How many reads a record has. A record too short for their columns is damage."""
    count = int.from_bytes(record.data[:4], "little")
    if not 0 < _columns_size(count) <= len(record.data):
        raise ValueError("a record lacks the reads that it counts")
    return count


def _columns_size(count: int) -> int:
    return 12 * count - 4


def _times_and_sizes(record: LogRecord) -> tuple[Iterator[float], list[int]]:
    count, *values = _columns(_read_count(record)).unpack_from(record.data)
    times = map(truediv, accumulate(values[: count - 1], initial=record.microseconds), repeat(1e6))
    return times, values[count - 1 :]


def _unpack_reads(record: LogRecord) -> Iterator[Read]:
    """A capture has a read for every token, so no Python code runs for each."""
    times, sizes = _times_and_sizes(record)
    data = io.BytesIO(record.data)
    data.seek(_columns_size(len(sizes)))
    pairs = zip(times, map(data.read, sizes), strict=True)
    return map(tuple.__new__, repeat(Read), pairs)


class PackedReads(Sequence[Read]):
    """A response's reads as they are stored. Most readers want only the body, and not each read."""

    def __init__(self, records: Sequence[LogRecord], size: int) -> None:
        self._records, self._size = tuple(records), size

    def joined(self) -> bytes:
        return b"".join([each.data[_columns_size(_read_count(each)) :] for each in self._records])

    @property
    def last_time(self) -> float:
        times, _ = _times_and_sizes(self._records[-1])
        return list(times)[-1]

    @cached_property
    def _reads(self) -> tuple[Read, ...]:
        return tuple(self)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Read]:
        return chain.from_iterable(map(_unpack_reads, self._records))

    def __getitem__(self, index: Any) -> Any:
        return self._reads[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | PackedReads) and self._reads == tuple(other)

    def __hash__(self) -> int:
        return hash(self._reads)

    def __repr__(self) -> str:
        return repr(self._reads)


def unpack(content: bytes, calls: Container[int]) -> Iterator[LogRecord]:
    at = 0
    while at < len(content):
        kind, call, microseconds, size = _RECORD.unpack_from(content, at)
        at += _RECORD.size + size
        if call in calls:
            yield LogRecord(kind, call, microseconds, content[at - size : at])


def _headers(pairs: jsonio.Json) -> Headers:
    return tuple((name, value) for name, value in pairs)


class Assembly:
    """An exchange as far as its records go. Its request body stays in the log."""

    def __init__(self) -> None:
        self.pieces: list[BodyExtent] = []
        self._fields: dict[str, Any] = {"method": "", "url": "", "started": 0.0}
        self._received: list[LogRecord] = []
        self._read_count = 0
        self._size = 0

    @property
    def ended(self) -> bool:
        return "ending" in self._fields

    def add(self, record: LogRecord) -> None:
        update, time = self._fields.update, record.microseconds / 1e6
        match record.kind:
            case RecordKind.RECEIVED:
                self._size += len(record.data)
                if self._size <= BODY_LIMIT:
                    self._read_count += _read_count(record)
                    self._received.append(record)
            case RecordKind.SENT:
                self.pieces.append(BodyExtent(*_PIECE.unpack(record.data)))
            case RecordKind.BEGIN:
                method, url, headers, websocket, decoded = jsonio.loads(record.data)
                update(method=method, url=url, started=time, request_headers=_headers(headers))
                update(websocket=websocket, decoded=decoded)
            case RecordKind.ANSWERED:
                status, headers = jsonio.loads(record.data)
                update(status=status, response_headers=_headers(headers))
                self._received, self._read_count = [], 0
            case RecordKind.MASKED:
                update(masked=True)
            case RecordKind.INTERRUPT:
                update(interrupt=Read(time, record.data))
            case RecordKind.END:
                update(ended=time, ending=jsonio.loads(record.data))

    def exchange(self, otherwise: Ending | None = None) -> Exchange:
        """The exchange without its request. `otherwise` is its ending where none is recorded."""
        fields: dict[str, Any] = {"ending": otherwise, **self._fields}
        if self._size > BODY_LIMIT and fields["ending"]:
            fields["ending"] = "damaged"
        return Exchange(**fields, reads=PackedReads(self._received, self._read_count))
