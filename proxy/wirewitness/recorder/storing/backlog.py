"""Work that waits until the bytes are on their way. It runs in batches, in a thread of its own.

That thread keeps its own time. With a timer in the event loop, every wait for an event costs more.
"""

from collections.abc import Callable
from queue import SimpleQueue
from threading import Event, Thread
from time import monotonic, sleep
from time import time as now
from typing import Any

type Work = Callable[[float, Any], None]
type Job = tuple[Work, float, Any]

INTERVAL = 0.15  # Seconds between batches, and so about the most that a kill can cost.
BULK_SIZE = 1 << 15
BULK_DELAY = 0.004  # An upload is stored just after it ends, while the model has yet to answer.
BATCH_SIZE = 4 << 20
PATIENCE = 10.0  # Seconds for which a full batch, and traffic with it, waits for the disk.


class Backlog:
    """`commit` follows each batch. After any failure `fail` is called once, and no more work.

    Its public methods are for one thread, that of the event loop.
    """

    def __init__(self, commit: Callable[[], None], fail: Callable[[Exception], None]) -> None:
        self._commit, self._fail = commit, fail
        self._queue: SimpleQueue[Job] = SimpleQueue()
        self._size = 0  # How many bytes have come since the last full batch.
        self._error: Exception | None = None
        self._closed = False
        self._hurry = Event()  # The next batch is not to wait for its whole interval.
        self._caught_up = Event()  # The last full batch is done.
        self._caught_up.set()
        self._worker = Thread(target=self._work, name="wirewitness-store", daemon=True)
        self._worker.start()

    def defer(self, work: Work, value: Any, size: int = 0) -> float:
        """Have `work(time, value)` called later, and return that time."""
        self._queue.put((work, time := now(), value))
        self._size += size
        if self._size > BATCH_SIZE:
            self._keep_pace()
        elif size > BULK_SIZE:
            self._hurry.set()
        return time

    def later[*Values](self, work: Callable[[*Values], None], *values: *Values) -> None:
        """Like `defer`, for work that needs no time."""
        self.defer(lambda _, given: work(*given), values)

    def close(self, last: Work) -> None:
        """Do what is left, and then `last`."""
        self.defer(last, None)
        self._end_batch(self._note_closed)
        self._worker.join()

    def stop(self, error: Exception) -> None:
        self._error = self._error or error
        self._end_batch(self._note_closed)

    def _end_batch(self, last: Callable[[], None]) -> None:
        """Have what is queued done now, and then `last`."""
        self.later(last)
        self._hurry.set()

    def _keep_pace(self) -> None:
        """One full batch runs while the next fills, which bounds memory."""
        self._size = 0
        if not (self._error or self._closed or self._caught_up.wait(PATIENCE)):
            self.stop(TimeoutError("the disk does not keep up"))
        if self._error or self._closed:
            self._queue = SimpleQueue()  # Nobody will do what it holds.
        else:
            self._caught_up.clear()
            self._end_batch(self._catch_up)

    # In the backlog's thread

    def _work(self) -> None:
        queue = self._queue
        try:
            while not (self._error or self._closed):
                first = queue.get()
                self._let_fill()
                if not self._error:
                    self._run([first] + [queue.get() for _ in range(queue.qsize())])
        except Exception as error:
            self._error = self._error or error
        self._caught_up.set()
        if self._error:
            self._fail(self._error)

    def _let_fill(self) -> None:
        """Wait for one interval, or less: until an upload has ended, or the batch is full."""
        deadline = monotonic() + INTERVAL
        self._hurry.wait(INTERVAL)
        while self._hurry.is_set():
            self._hurry.clear()
            if not self._caught_up.is_set() or monotonic() > deadline:
                return
            sleep(BULK_DELAY)

    def _run(self, batch: list[Job]) -> None:
        for work, time, value in batch:
            work(time, value)
        self._commit()

    def _catch_up(self) -> None:
        self._commit()
        self._caught_up.set()

    def _note_closed(self) -> None:
        self._closed = True
