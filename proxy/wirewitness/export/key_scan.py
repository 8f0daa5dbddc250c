"""Scanning recorded bytes for what may be keys.

The patterns read only some ten megabytes a second. So the calls of a long capture are sent to a
second process, which runs this module, while the first goes on reading.
"""

import pickle
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple, Self

from wirewitness.basics.errors import UserError
from wirewitness.secrets import credentials


class CallTexts(NamedTuple):
    number: int
    request: bytes  # Only what no earlier request had.
    response: bytes
    decoded: list[bytes]  # The reply with its streamed pieces joined.


# For each call that may bring a new key: the strings whose shape or name suggests one. The set is
# empty if only the name of a JSON field does, which cannot be judged without the whole call.
type Suspects = dict[int, set[str]]


class KeyScan:
    def __init__(self) -> None:
        self._suspects: Suspects = {}
        self._seen: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def add(self, call: CallTexts) -> None:
        # No key holds a quote, and most of what stands between a stream's quotes is repeated.
        response = b'" "'.join(dict.fromkeys(call.response.split(b'"')))
        texts = [text.decode("latin-1") for text in (call.request, response, *call.decoded)]
        new = {key for text in texts for key in credentials.in_text(text)} - self._seen
        self._seen |= new
        if new or any(map(credentials.in_body, (call.request, *call.decoded))):
            self._suspects[call.number] = new

    def finish(self) -> Suspects:
        return self._suspects


class KeyScanApart(KeyScan):
    """The same scan in a process of its own, which ends when its input does."""

    def __init__(self) -> None:
        pipe, command = subprocess.PIPE, [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # Leaving it closes the pipes, and waits.
            pass

    def add(self, call: CallTexts) -> None:
        assert self._process.stdin
        with suppress(OSError):  # If the process has died, `finish` says so.
            self._process.stdin.write(pickle.dumps(tuple(call)))

    def finish(self) -> Suspects:
        answer, errors = self._process.communicate()
        if self._process.returncode:
            reason = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"The search for keys failed: {reason or 'its process was ended'}.")
        suspects: Suspects = pickle.loads(answer)
        return suspects


def _scan_standard_input() -> None:
    scan = KeyScan()
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        scan.add(CallTexts(*pickle.load(sys.stdin.buffer)))
    pickle.dump(scan.finish(), sys.stdout.buffer)


if __name__ == "__main__":
    _scan_standard_input()
