"""Decoding a large capture's replies in a second process, while this one reads the requests.

The second process reads the same log with the same code, and sends the replies through a pipe. If
it cannot start or stops early, the remaining calls decode their own replies as usual.

It is a program of its own, since `multiprocessing` would run the caller's main script again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import repeat
from pathlib import Path

from wirewitness.capture.base import Capture
from wirewitness.capture.call import Call
from wirewitness.model import Reply

FEWEST_CALLS = 1000  # Fewer replies are decoded in the time that Python takes to start.
OWN_CALLS = 300  # The first calls decode their own replies, while the second process starts.

_PROGRAM = "from wirewitness.capture.folder import decoder; decoder.main()"

type DecodedReply = tuple[Reply, tuple[float | None, float | None] | None]  # With its times.


def is_worthwhile(calls: int) -> bool:
    return calls >= FEWEST_CALLS and (os.cpu_count() or 1) > 1


def with_replies(capture: Capture, timed: bool) -> Iterator[Call]:
    with closing(_replies(capture.path, timed)) as replies:
        for call in capture:
            if decoded := next(replies, None):
                call.reply_by_path, times = decoded
                if times:
                    call.first_token, call.duration = times
            yield call


def _replies(path: Path, timed: bool) -> Generator[DecodedReply | None]:
    # With -P, a folder named like one of our modules cannot stand in for it.
    arguments = str(path), str(OWN_CALLS), "timed" if timed else "plain"
    command = [sys.executable, "-P", "-c", _PROGRAM, *arguments]
    nothing = subprocess.DEVNULL
    with (
        suppress(OSError, EOFError, pickle.UnpicklingError),
        subprocess.Popen(command, stdin=nothing, stdout=subprocess.PIPE, stderr=nothing) as process,
    ):
        assert process.stdout
        try:
            yield from repeat(None, OWN_CALLS)
            while True:
                yield from pickle.load(process.stdout)
        finally:
            process.kill()
