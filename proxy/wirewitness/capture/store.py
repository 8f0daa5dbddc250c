"""Writing a capture. Calls are queued as they come, and `flush` packs and appends them."""

from collections import Counter, defaultdict
from dataclasses import fields
from pathlib import Path
from time import time as now
from typing import Self

from wirewitness.basics import jsonio
from wirewitness.basics.headers import Headers
from wirewitness.capture.compression import BODY_LIMIT
from wirewitness.capture.exchange import About, Ending, Exchange
from wirewitness.capture.folder.appending import (
    EVENTS,
    LARGE_REQUESTS,
    REQUESTS,
    Appender,
    Segments,
)
from wirewitness.capture.folder.index import Index, merge_facts
from wirewitness.capture.folder.records import RecordKind, pack, pack_reads
from wirewitness.capture.locate import is_capture

_PIECE_SIZE = 4 << 20


class Writer:
    """One thread calls it. It stores what it is given, so credentials must be masked already.

    When a write fails, the OSError is raised once. The capture then reads as broken off, and
    whatever follows is discarded.
    """

    def __init__(self, path: Path, about: About, *, resume: bool = False) -> None:
        """With `resume`, a capture that is there already goes on, and keeps its own About."""
        self.path = path
        if resume and is_capture(path):
            self._log = Appender.reopen(path)
            self._changes = _resuming(self._log.index)
        else:
            self._log = Appender.create(path)
            self._changes = {each.name: getattr(about, each.name) for each in fields(about)}
        self._requests = Segments(self._log, REQUESTS)
        self._events = Segments(self._log, EVENTS)
        self._large_call: int | None = None
        self._calls = self._log.index.calls
        self._heads: list[bytes] = []
        self._uploads: dict[int, _Upload] = {}
        self._reads: defaultdict[int, list[tuple[float, bytes]]] = defaultdict(list)
        self._ends: list[bytes] = []
        self._request_sizes: Counter[int] = Counter()  # Of the calls that are open.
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
        self._heads.append(pack(RecordKind.BEGIN, self._calls, time, head))
        return self._calls

    def sent(self, call: int, time: float, data: bytes) -> None:
        """Add to the request's body. A large one is written as it comes."""
        self._count(call, len(data))
        for start in range(0, len(data), _PIECE_SIZE):
            upload = self._uploads.setdefault(call, _Upload())
            upload.add(time, data[start : start + _PIECE_SIZE])
            if upload.size >= _PIECE_SIZE:
                self._widen_for(call)
                self.flush()

    def _count(self, call: int, size: int) -> None:
        """Note a gap when a request passes the limit. It is stored, but reads as damaged."""
        sizes = self._request_sizes
        if sizes[call] <= BODY_LIMIT < sizes[call] + size:
            self.gap(f"Call {call} has a request of more than {BODY_LIMIT >> 20} MiB, the limit.")
        sizes[call] += size

    def gap(self, reason: str) -> None:
        """Add to the reasons why traffic may be missing."""
        gaps = (self._log.index.facts | self._changes).get("gaps", ())
        self.about(gaps=(*gaps, reason))

    def _widen_for(self, call: int) -> None:
        """One large request is no reason to hold more memory; a second may repeat it."""
        self._large_call = self._large_call or call
        if call != self._large_call and self._requests.plan is REQUESTS:
            self._requests = Segments(self._log, LARGE_REQUESTS)

    def answered(self, call: int, time: float, status: int, headers: Headers) -> None:
        """Start the response. A second answer replaces the first, and its reads."""
        self._reads.pop(call, None)
        self._heads.append(pack(RecordKind.ANSWERED, call, time, jsonio.dumps([status, headers])))

    def received(self, call: int, *reads: tuple[float, bytes]) -> None:
        """Add reads to the response. Each is a time and the data that came then."""
        if reads:
            self._reads[call] += reads

    def interrupted(self, call: int, time: float, message: bytes) -> None:
        """Keep the message in which the client asked the server to end the reply early."""
        self._heads.append(pack(RecordKind.INTERRUPT, call, time, message))

    def masked(self, call: int) -> None:
        """Mark a call in whose bodies a credential was masked."""
        self._heads.append(pack(RecordKind.MASKED, call, 0.0))

    def end(self, call: int, time: float, ending: Ending) -> None:
        self._request_sizes.pop(call, None)
        self._ends.append(pack(RecordKind.END, call, time, jsonio.dumps(ending)))

    def add(self, exchange: Exchange) -> int:
        """Write a whole exchange at once and return its number."""
        it, started = exchange, exchange.started
        head = started, it.method, it.url, it.request_headers
        call = self.begin(*head, websocket=it.websocket, decoded=it.decoded)
        self.sent(call, started, it.request)
        if it.status is not None:
            self.answered(call, started, it.status, it.response_headers)
        self.received(call, *it.reads)
        if it.interrupt:
            self.interrupted(call, *it.interrupt)
        if it.masked:
            self.masked(call)
        if it.ending:
            self.end(call, started if it.ended is None else it.ended, it.ending)
        self.flush()
        return call

    def about(self, **changes: object) -> None:
        """Set fields of About. Of a table, give the rows that have changed."""
        merge_facts(self._changes, changes)

    def flush(self) -> None:
        """Hand everything so far to the system, where it outlives this process."""
        heads, uploads, reads, ends = self._heads, self._uploads, self._reads, self._ends
        self._heads, self._uploads, self._reads, self._ends = [], {}, defaultdict(list), []
        if self._log.file.closed:
            return
        for call, upload in uploads.items():
            piece = self._requests.write(b"".join(upload.data))
            heads.append(pack(RecordKind.SENT, call, upload.time, piece.pack()))
        if records := [*heads, *(pack_reads(*each) for each in reads.items()), *ends]:
            self._events.write(b"".join(records), self._calls)
        if self._changes:
            self._log.write_about(self._changes)
            self._changes = {}

    def close(self) -> None:
        """Finish the capture. Calls that are still open read as "recorder stopped"."""
        if self._log.file.closed:
            return
        self.flush()
        self._log.write_about({"ended": self._log.index.facts["ended"] or now(), "closed": True})
        self._log.close()


def amend(path: Path, **changes: object) -> None:
    """Set fields of About in a capture whose writer is gone."""
    log = Appender.reopen(path)
    log.write_about(changes)
    log.close()


def _resuming(index: Index) -> dict[str, jsonio.Json]:
    """That the last writer broke off stays on record."""
    return {"closed": False, "ended": None, "gaps": index.about(live=False).gaps}


class _Upload:
    """What a request has sent since the last flush."""

    def __init__(self) -> None:
        self.data: list[bytes] = []
        self.size, self.time = 0, 0.0

    def add(self, time: float, data: bytes) -> None:
        self.data.append(data)
        self.size, self.time = self.size + len(data), time
