"""Writing a capture. Calls are queued as they come, and `flush` packs and appends them."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from time import time as now
from typing import BinaryIO, Self

from wirewitness import jsonio
from wirewitness.capture.appending import EVENTS, LARGE_REQUESTS, REQUESTS, Appender, Segments
from wirewitness.capture.exchange import About, Ending, Exchange
from wirewitness.capture.index import Index, read_index
from wirewitness.capture.log import LOG, lock
from wirewitness.capture.records import Kind, pack, pack_reads
from wirewitness.errors import UserError
from wirewitness.model import Headers

_PIECE_SIZE = 4 << 20


class Writer:
    """One thread calls it. It stores what it is given, so credentials must be masked already.

    When a write fails, the OSError is raised once. The capture then reads as broken off, and
    whatever follows is discarded.
    """

    def __init__(self, path: Path, about: About) -> None:
        self.path = path
        self._log = Appender(_create(path), Index())
        self._requests = Segments(self._log, REQUESTS)
        self._events = Segments(self._log, EVENTS)
        self._large_call: int | None = None
        self._calls = 0
        self._heads: list[bytes] = []
        self._uploads: dict[int, _Upload] = {}
        self._reads: defaultdict[int, list[tuple[float, bytes]]] = defaultdict(list)
        self._ends: list[bytes] = []
        self._changes = {each.name: getattr(about, each.name) for each in fields(about)}
        self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def begin(
        self,
        time: float,
        method: str,
        url: str,
        headers: Headers,
        *,
        websocket: bool = False,
        decoded: bool = False,
    ) -> int:
        """Open a call and return its number."""
        self._calls += 1
        head = jsonio.dumps([method, url, headers, websocket, decoded])
        self._heads.append(pack(Kind.BEGIN, self._calls, time, head))
        return self._calls

    def sent(self, call: int, time: float, data: bytes) -> None:
        """Add to the request's body. A large one is written as it comes."""
        for start in range(0, len(data), _PIECE_SIZE):
            upload = self._uploads.setdefault(call, _Upload())
            upload.add(time, data[start : start + _PIECE_SIZE])
            if upload.size >= _PIECE_SIZE:
                self._widen_for(call)
                self.flush()

    def _widen_for(self, call: int) -> None:
        """One large request is no reason to hold more memory; a second may repeat it."""
        self._large_call = self._large_call or call
        if call != self._large_call and self._requests.plan is REQUESTS:
            self._requests = Segments(self._log, LARGE_REQUESTS)

    def answered(self, call: int, time: float, status: int, headers: Headers) -> None:
        """Start the response. A second answer replaces the first, and its reads."""
        self._reads.pop(call, None)
        self._heads.append(pack(Kind.ANSWERED, call, time, jsonio.dumps([status, headers])))

    def received(self, call: int, time: float, data: bytes) -> None:
        self._reads[call].append((time, data))

    def masked(self, call: int) -> None:
        """Mark a call in whose bodies a credential was masked."""
        self._heads.append(pack(Kind.MASKED, call, 0.0))

    def end(self, call: int, time: float, ending: Ending) -> None:
        self._ends.append(pack(Kind.END, call, time, jsonio.dumps(ending)))

    def add(self, exchange: Exchange) -> int:
        """Write a whole exchange at once and return its number."""
        it, started = exchange, exchange.started
        head = started, it.method, it.url, it.request_headers
        call = self.begin(*head, websocket=it.websocket, decoded=it.decoded)
        self.sent(call, started, it.request)
        if it.status is not None:
            self.answered(call, started, it.status, it.response_headers)
        for read in it.reads:
            self.received(call, *read)
        if it.masked:
            self.masked(call)
        if it.ending:
            self.end(call, started if it.ended is None else it.ended, it.ending)
        self.flush()
        return call

    def about(self, **changes: object) -> None:
        """Set fields of About; the latest value wins."""
        self._changes |= changes

    def flush(self) -> None:
        """Hand everything so far to the system, where it outlives this process."""
        heads, uploads, reads, ends = self._heads, self._uploads, self._reads, self._ends
        self._heads, self._uploads, self._reads, self._ends = [], {}, defaultdict(list), []
        if self._log.file.closed:
            return
        for call, upload in uploads.items():
            piece = self._requests.write(b"".join(upload.data))
            heads.append(pack(Kind.SENT, call, upload.time, piece.pack()))
        if records := [*heads, *(pack_reads(*each) for each in reads.items()), *ends]:
            piece = self._events.write(b"".join(records), self._calls)
            if piece.batch == piece.segment and len(self._log.index.offsets) % 16 == 0:
                self._log.index.save(self.path)
        if self._changes:
            self._log.write_about(self._changes)
            self._changes = {}

    def close(self) -> None:
        """Finish the capture. Calls that are still open read as "recorder stopped"."""
        if self._log.file.closed:
            return
        self.flush()
        self._log.write_about({"ended": self._log.index.facts["ended"] or now(), "closed": True})
        self._log.index.save(self.path)
        self._log.file.close()


def amend(path: Path, **changes: object) -> None:
    """Set fields of About in a capture whose writer is gone."""
    index = read_index(path, save=False)
    with (path / LOG).open("r+b", buffering=0) as file:
        file.truncate(file.seek(index.end))  # A torn last batch would swallow the new one.
        Appender(file, index).write_about(changes)
    index.save(path)


def _create(path: Path) -> BinaryIO:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise FileExistsError
        file = open(path / LOG, "xb", 0, opener=lambda name, how: os.open(name, how, 0o600))  # noqa: SIM115
    except FileExistsError:
        hint = "A capture needs a new or empty folder."
        raise UserError(f"{path} is already in use.", hint) from None
    except OSError as error:
        raise UserError(f"Cannot write a capture to {path}: {error.strerror}.") from error
    with suppress(OSError):  # Not every file system has modes and locks.
        lock(file, wait=True)
    with suppress(OSError):
        path.chmod(0o700)
    return file


class _Upload:
    """What a request has sent since the last flush."""

    def __init__(self) -> None:
        self.data: list[bytes] = []
        self.size, self.time = 0, 0.0

    def add(self, time: float, data: bytes) -> None:
        self.data.append(data)
        self.size, self.time = self.size + len(data), time
