"""Reading a capture folder. Replies are read without the requests, which are most of the bytes."""

import struct
import threading
import time
from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

from wirewitness.capture.base import Capture
from wirewitness.capture.call import Call
from wirewitness.capture.compression import BODY_LIMIT
from wirewitness.capture.exchange import About, Ending
from wirewitness.capture.folder.index import read_index
from wirewitness.capture.folder.locks import is_locked
from wirewitness.capture.folder.log import LOG, Cursor, Lane, first_damage
from wirewitness.capture.folder.records import Assembly, BodyExtent, RecordKind, unpack

_POLL_SECONDS = 0.04
_RECENT_SIZE = 8 << 20
_NEAR = 16 << 10  # After a jump, the batches within so many bytes of the log are kept too.


class StoredCapture(Capture):
    def __init__(self, path: Path) -> None:
        self.path, self._log = path, path / LOG
        locked = is_locked(self._log)  # Asked first: with no writer left, the index misses nothing.
        self._index = read_index(path, save=not locked)
        self._live = locked and not self._index.closed
        self._requests = _Requests(self._log, self._index.end)

    @property
    def noted(self) -> About:
        """`about` without the search for damage, which reads the whole log."""
        return self._index.about(live=self._live)

    @cached_property
    def about(self) -> About:
        about, offset = self.noted, first_damage(self._log, self._index.end)
        if offset is None:
            return about
        return replace(about, gaps=(*about.gaps, f"The log is damaged at byte {offset:,}."))

    def __len__(self) -> int:
        return self._index.calls

    def __iter__(self) -> Iterator[Call]:
        for before, last in pairwise((0, *self._index.before, len(self))):
            yield from self._calls(range(before + 1, last + 1))

    def decoded(self, *, timed: bool = False) -> Iterator[Call]:
        from wirewitness.capture.folder import ahead  # Listing captures starts sooner without it.

        # Another process would see more of a live capture than this one did.
        if self._live or not ahead.is_worthwhile(len(self)):
            return iter(self)
        return ahead.with_replies(self, timed)

    def _call(self, number: int) -> Call:
        return next(self._calls(range(number, number + 1)))

    def _calls(self, numbers: range) -> Iterator[Call]:
        """Calls that began in one segment. Reading goes on from there until they have ended."""
        segment = bisect_left(self._index.before, numbers.start) - 1
        calls: dict[int, Assembly] = {}
        otherwise: Ending | None = None if self._live else "recorder stopped"
        if numbers and segment >= 0:
            cursor = Cursor(self._log, Lane.EVENTS, self._index.offsets[segment])
            for batch, content in cursor.read(self._index.end):
                if _assemble(content, calls, numbers) is None:
                    otherwise = "damaged"
                    break
                if batch.calls >= numbers[-1] and all(call.ended for call in calls.values()):
                    break
        for number in numbers:
            call = calls.pop(number, None)
            yield self._made(number, call or Assembly(), otherwise if call else "damaged")

    def _made(self, number: int, call: Assembly, otherwise: Ending | None) -> Call:
        request = partial(self._requests.body, tuple(call.pieces))
        return Call(number, call.exchange(otherwise), request)

    def updates(self) -> Iterator[Call]:
        cursor, calls = Cursor(self._log, Lane.EVENTS, 0), dict[int, Assembly]()
        for end in self._growth():
            self._requests.end = end
            for _, content in cursor.read(end):
                touched = _assemble(content, calls, range(1, 1 << 32))
                for number in list(calls) if touched is None else touched:
                    call = self._made(number, calls[number], "damaged" if touched is None else None)
                    if call.head.ending:
                        del calls[number]
                    yield call
        for number, unfinished in calls.items():
            yield self._made(number, unfinished, "recorder stopped")

    def _growth(self) -> Iterator[int]:
        """The log's size, again and again, until its writer is gone."""
        while is_locked(self._log):
            yield self._log.stat().st_size
            time.sleep(_POLL_SECONDS)
        yield self._log.stat().st_size


def _assemble(
    content: bytes | None, calls: dict[int, Assembly], wanted: Container[int]
) -> list[int] | None:
    """Add a batch's records to their calls. Returns the calls that grew, or None for damage."""
    if content is None:
        return None
    touched = set()
    try:
        for record in unpack(content, wanted):
            if record.kind == RecordKind.BEGIN:
                calls[record.call] = Assembly()
            if call := calls.get(record.call):
                call.add(record)
                touched.add(record.call)
    except (struct.error, ValueError, TypeError):
        return None
    return sorted(touched)


class _Requests:
    """The requests lane. Reading in order unpacks each batch once; any thread may ask."""

    def __init__(self, log: Path, end: int) -> None:
        self.end, self._log, self._lock = end, log, threading.Lock()
        self._segment, self._cursor = -1, Cursor(log, Lane.REQUESTS, 0)
        self._recent: dict[int, bytes] = {}  # Calls that overlap, or neighbours, need no restart.
        self._recent_size = 0

    def body(self, pieces: Sequence[BodyExtent]) -> bytes | None:
        """A request's body, or None if any of it is lost or it is over the limit."""
        found, size = [], 0
        with self._lock:
            for piece in pieces:
                if (content := self._recent.get(piece.batch) or self._unpack(piece)) is None:
                    return None
                found.append(content)
                if (size := size + len(content)) > BODY_LIMIT:
                    return None
        return b"".join(found)

    def _unpack(self, piece: BodyExtent) -> bytes | None:
        if piece.segment != self._segment or piece.batch < self._cursor.offset:
            self._segment = piece.segment
            self._cursor = Cursor(self._log, Lane.REQUESTS, piece.segment, piece.batch - _NEAR)
        for batch, content in self._cursor.read(self.end):
            if content:
                self._keep(batch.offset, content)
            if batch.end > piece.batch:
                return content if batch.offset == piece.batch else None
        return None

    def _keep(self, offset: int, content: bytes) -> None:
        if offset not in self._recent:
            self._recent[offset] = content
            self._recent_size += len(content)
        while self._recent_size > _RECENT_SIZE:
            self._recent_size -= len(self._recent.pop(next(iter(self._recent))))
