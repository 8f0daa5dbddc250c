"""The append-only log: checksummed batches, each the next piece of one lane's zstd segment."""

import struct
import zlib
from collections import deque
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wirewitness.basics.errors import UserError
from wirewitness.basics.zstd import zstd
from wirewitness.capture.compression import BODY_LIMIT

LOG = "log"
VERSION = 1

_MAGIC = b"\x89WW"
_FIELDS = struct.Struct("<3sBB?III")  # Magic, version, lane, first, calls, size, checksum.
_HEADER_SIZE = _FIELDS.size + 4
_SEARCH_STEP = 1 << 16
_FETCH_STEP = 1 << 16
_DISCARD_STEP = 1 << 15


class Lane(IntEnum):
    GARBAGE = 0  # Never written: it stands for bytes that are no batch.
    ABOUT = 1
    EVENTS = 2
    REQUESTS = 3


class Batch(NamedTuple):
    offset: int
    end: int
    lane: int
    first: bool = False  # It opens a segment.
    calls: int = 0  # How many calls have begun, this batch included.
    checksum: int = 0  # Of the segment's payloads so far, so that a missing batch shows too.

    @classmethod
    def of(
        cls, payload: bytes, offset: int, lane: Lane, calls: int, after: "Batch | None" = None
    ) -> "Batch":
        """The batch that holds `payload`, following `after` in its segment or opening one."""
        checksum = zlib.crc32(payload, after.checksum if after else 0)
        return cls(offset, offset + _HEADER_SIZE + len(payload), lane, not after, calls, checksum)

    @property
    def size(self) -> int:
        return self.end - self.offset - _HEADER_SIZE

    def header(self) -> bytes:
        values = self.lane, self.first, self.calls, self.size, self.checksum
        fields = _FIELDS.pack(_MAGIC, VERSION, *values)
        return fields + zlib.crc32(fields).to_bytes(4, "little")

    def payload(self, file: BinaryIO, after: "Batch | None" = None) -> bytes | None:
        """What the batch holds; None if it, or its segment before it, is damaged."""
        payload = self.unchecked_payload(file)
        return payload if self.is_sound(payload, after) else None

    def unchecked_payload(self, file: BinaryIO) -> bytes:
        file.seek(self.offset + _HEADER_SIZE)
        return file.read(self.size)

    def is_sound(self, payload: bytes, after: "Batch | None" = None) -> bool:
        if not (self.first or after):
            return False
        start = after.checksum if after and not self.first else 0
        return zlib.crc32(payload, start) == self.checksum


def batches(file: BinaryIO, offset: int, end: int) -> Iterator[Batch]:
    """Walk the headers from `offset`. A last batch that is only partly there is left out."""
    while offset + _HEADER_SIZE <= end:
        batch = _batch_at(file, offset) or Batch(offset, _resume(file, offset, end), Lane.GARBAGE)
        if batch.end > end:
            return
        yield batch
        offset = batch.end


def _batch_at(file: BinaryIO, offset: int) -> Batch | None:
    file.seek(offset)
    header = file.read(_HEADER_SIZE)
    fields, checksum = header[: _FIELDS.size], header[_FIELDS.size :]
    if zlib.crc32(fields).to_bytes(4, "little") != checksum or not fields.startswith(_MAGIC):
        return None
    _, version, lane, first, calls, size, running = _FIELDS.unpack(fields)
    if version != VERSION:
        problem = f"{file.name} has capture format {version}, and this release reads {VERSION}."
        raise UserError(problem, "Upgrade wirewitness.")
    return Batch(offset, offset + _HEADER_SIZE + size, lane, first, calls, running)


def _resume(file: BinaryIO, offset: int, end: int) -> int:
    """The offset of the next sound header, or `end`."""
    for start in range(offset, end, _SEARCH_STEP):
        file.seek(start)
        block, at = file.read(_SEARCH_STEP + len(_MAGIC)), 0
        while (at := block.find(_MAGIC, at + 1)) > 0:
            if _batch_at(file, start + at):
                return start + at
    return end


def first_damage(path: Path, end: int) -> int | None:
    """The offset of the first batch that fails its checksum. Nothing is unpacked."""
    latest: dict[int, Batch] = {}
    with path.open("rb") as file:
        for batch in batches(file, 0, end):
            if batch.payload(file, latest.get(batch.lane)) is None:
                return batch.offset
            latest[batch.lane] = batch
    return None


class Cursor:
    """Unpacks one lane, from the start of a segment onwards."""

    def __init__(self, path: Path, lane: Lane, offset: int, wanted_from: int = 0) -> None:
        """Batches before `wanted_from` only fill the window, and read as empty."""
        self.path, self.lane, self.offset, self._wanted_from = path, lane, offset, wanted_from
        self._latest: Batch | None = None
        self._fetched: deque[tuple[Batch, bytes]] = deque()
        self._zstd = zstd.ZstdDecompressor()

    def read(self, end: int) -> Iterator[tuple[Batch, bytes | None]]:
        """The lane's batches up to `end`, with their content, or None where it is lost."""
        while self._fetched or self._fetch(end):
            batch, payload = self._fetched.popleft()
            self.offset = batch.end
            if batch.lane == Lane.GARBAGE:
                yield batch, None
                continue
            sound = batch.is_sound(payload, self._latest)
            content = self._unpack(batch, payload) if sound else None
            self._latest = None if content is None else batch
            yield batch, content

    def _fetch(self, end: int) -> bool:
        """Take several batches from the file, still packed, to save opening it for each."""
        with self.path.open("rb") as file:
            for batch in batches(file, self.offset, end):
                if batch.lane == Lane.GARBAGE:
                    self._fetched.append((batch, b""))
                elif batch.lane == self.lane:
                    self._fetched.append((batch, batch.unchecked_payload(file)))
                if self._fetched and batch.end > self.offset + _FETCH_STEP:
                    break
                if not self._fetched:
                    self.offset = batch.end
        return bool(self._fetched)

    def _unpack(self, batch: Batch, payload: bytes) -> bytes | None:
        if batch.first:
            self._zstd = zstd.ZstdDecompressor()
        try:
            if batch.offset < self._wanted_from:
                return self._discard(payload)
            content = self._zstd.decompress(payload, BODY_LIMIT)
        except (zstd.ZstdError, EOFError):
            return None
        return content if len(content) < BODY_LIMIT else None

    def _discard(self, payload: bytes) -> bytes | None:
        """Small pieces stay in the processor's cache, which more than halves the time."""
        for _ in range(BODY_LIMIT // _DISCARD_STEP):
            if not self._zstd.decompress(payload, _DISCARD_STEP):
                return b""
            payload = b""
        return None


def starts_as_log(path: Path) -> bool:
    """Many a file is named "log"."""
    try:
        with path.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False
