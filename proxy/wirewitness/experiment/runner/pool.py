"""A pool's threads work through a queue, and Ctrl-C can leave them behind."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

PATIENCE = 10.0  # After Ctrl-C, the seconds of silence for which we wait for what is paid for.


class WorkerPool[T]:
    """This uses daemon threads, because an executor would hold the process for a stalled call."""

    def __init__(self, items: Iterable[T], work: Callable[[T], object], threads: int) -> None:
        self._queue, self._work = deque(items), work
        self._idle = [threading.Event() for _ in range(min(threads, len(self._queue)))]
        self._errors: list[Exception] = []

    def run(self, interrupted: Callable[[], object], last_heard: Callable[[], float]) -> None:
        """Do the work. After Ctrl-C, wait for calls that show life, until a second Ctrl-C."""
        try:
            for idle in self._idle:
                threading.Thread(target=self._serve, args=[idle], daemon=True).start()
            self._wait(lambda: True)
        except KeyboardInterrupt:
            self._queue.clear()
            since = time.monotonic()
            with suppress(KeyboardInterrupt):
                interrupted()
                self._wait(lambda: time.monotonic() - max(since, last_heard()) < PATIENCE)
        if self._errors:
            raise self._errors[0]

    def _serve(self, idle: threading.Event) -> None:
        try:
            while (item := self._take()) is not None:
                self._work(item)
        except Exception as error:
            self._errors.append(error)
            self._queue.clear()
        idle.set()

    def _take(self) -> T | None:
        with suppress(IndexError):
            return self._queue.popleft()
        return None

    def _wait(self, patient: Callable[[], bool]) -> None:
        """Wait for the threads in short steps, because Windows delivers no Ctrl-C in a wait."""
        for idle in self._idle:
            while patient() and not idle.wait(0.1):
                pass
