"""Printing that can never hold a program up, whatever becomes of whoever reads it."""

import threading
from contextlib import suppress
from queue import Full, Queue
from typing import TextIO

from wirewitness.basics.text import printable

BACKLOG = 10_000  # Lines that may wait. Further ones are dropped.
PATIENCE = 1.0  # Seconds for which closing waits for them.


class Outlet:
    """Writes lines from a thread of its own, and drops them if the stream is full or closed.

    It writes past the stream's buffer, because Python cannot exit while a thread is stuck in one.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self._lines: Queue[str | None] = Queue(BACKLOG)
        self._thread = threading.Thread(target=self._write, args=[stream], daemon=True)
        self._thread.start()

    def say(self, line: str) -> None:
        """Print a line, made printable."""
        with suppress(Full):
            self._lines.put_nowait(printable(line))

    def close(self) -> None:
        with suppress(Full):
            self._lines.put(None, timeout=PATIENCE)
            self._thread.join(PATIENCE)

    def _write(self, stream: TextIO | None) -> None:
        if stream is None:  # It was closed when the program started.
            return
        with suppress(OSError), open(stream.fileno(), "wb", 0, closefd=False) as file:
            while (line := self._lines.get()) is not None:
                file.write(f"{line}\n".encode(stream.encoding, "backslashreplace"))
