"""Work that goes on in a second process, while the export reads and writes in the first."""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Self

from wirewitness.basics.errors import UserError

FEW_CALLS = 100  # For a capture of no more calls, a process would not pay for its start.

# Waking the other process for each item is costly. So items go in portions of this many bytes,
# which fit into a pipe without waiting.
_BUFFER = 50_000
BACKLOG = 32 << 20  # A deferred job lets so many bytes of items wait.


class SideJob[Item, Result]:
    """This applies a module's function to the items that are sent to it.

    Sending waits while the other process is behind, so items don't pile up in memory. That process
    ends when it has worked through its input, and so does not linger after this one.

    A `deferred` job leaves the cores to other work until it is closed, or its backlog is full.
    """

    def __init__(
        self, function: Callable[[Iterable[Item]], Result], calls: int, *, deferred: bool = False
    ) -> None:
        self._function, self._items, self._process = function, list[Item](), None
        if calls > FEW_CALLS:
            program = f"import {__name__} as it; it.serve({BACKLOG if deferred else 0})"
            pipe, command = subprocess.PIPE, [sys.executable, "-P", "-c", program]
            self._process = subprocess.Popen(
                command, bufsize=_BUFFER, stdin=pipe, stdout=pipe, stderr=pipe
            )
            self._write(function, flush=True)  # Its module may be imported before items come.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._process:
            with suppress(OSError), self._process:  # Leaving it closes the pipes, and waits.
                self._process.kill()

    def send(self, items: list[Item]) -> None:
        if self._process:
            self._write(items)
        else:
            self._items += items

    def _write(self, value: object, *, flush: bool = False) -> None:
        assert self._process
        assert self._process.stdin
        with suppress(OSError):  # If the process has died, `result` says so.
            # The outer pickle marks where the inner one ends, which can then wait unread.
            self._process.stdin.write(pickle.dumps(pickle.dumps(value)))
            if flush:
                self._process.stdin.flush()

    def close(self) -> None:
        """Say that no more items will come, so that the work can end before its result is asked."""
        if self._process and self._process.stdin:
            with suppress(OSError):
                self._process.stdin.close()
            self._process.stdin = None  # Else `communicate` would try to flush it.

    def result(self) -> Result:
        if not self._process:
            return self._function(self._items)
        answer, errors = self._process.communicate()
        if self._process.returncode:
            reason = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"The export's second process failed: {reason or 'it was ended'}.")
        result: Result = pickle.loads(answer)
        return result


def serve(backlog: int) -> None:
    """Be the second process: read a function and its items, and write its result."""
    values = map(pickle.loads, _held_back(_received(), backlog))
    function = next(values)
    pickle.dump(function(chain.from_iterable(values)), sys.stdout.buffer)
    sys.stdout.buffer.flush()
    os._exit(0)  # The export is waiting, and need not wait for each object to be freed.


def _received() -> Iterator[bytes]:
    with suppress(EOFError):
        while True:
            yield pickle.load(sys.stdin.buffer)


def _held_back(pickles: Iterable[bytes], backlog: int) -> Iterator[bytes]:
    """Yield them in order, but keep the last `backlog` bytes until no more come."""
    held, size = deque[bytes](), 0
    for each in pickles:
        held.append(each)
        size += len(each)
        while size > backlog:
            size -= len(held[0])
            yield held.popleft()
    yield from held
