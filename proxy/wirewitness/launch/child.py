"""The agent's process: at the user's terminal, or unattended with a time limit."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from wirewitness.basics.errors import UserError

GRACE = 2.0  # Seconds for the processes of an unattended run to end before they are killed.


class Exit(NamedTuple):
    status: int  # As a shell gives it: 128 + n for signal n.
    timed_out: bool = False
    stdout: bytes = b""
    stderr: bytes = b""


class Child:
    """A running agent. Any thread may signal it."""

    def __init__(self, process: subprocess.Popen[bytes], *, group: bool) -> None:
        self._process, self._group = process, group

    @property
    def running(self) -> bool:
        return self._process.returncode is None

    def signal(self, number: int) -> None:
        """Send a signal; an unattended agent's own children get it too. Windows can only kill."""
        if sys.platform == "win32":
            kill_tree = ["taskkill", "/T", "/F", "/PID", str(self._process.pid)]
            subprocess.run(kill_tree, capture_output=True, check=False)
        elif self._group or self.running:
            with suppress(ProcessLookupError, PermissionError):
                (os.killpg if self._group else os.kill)(self._process.pid, number)

    def kill(self) -> None:
        self.signal(getattr(signal, "SIGKILL", signal.SIGTERM))


type OnStart = Callable[[Child], object]


def unattended(
    argv: Sequence[str], env: Mapping[str, str], cwd: str, timeout: float, on_start: OnStart
) -> Exit:
    """Run with no input and no terminal. Nothing that it starts outlives the call."""
    # Files, not pipes: a grandchild that kept a pipe open would keep us waiting.
    with TemporaryFile() as out, TemporaryFile() as err:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
        process = _start(argv, env=env, cwd=cwd, start_new_session=True, **streams)
        child = Child(process, group=True)
        try:
            on_start(child)
            if timed_out := not _ends_within(process, timeout):
                child.signal(signal.SIGTERM)
            _await_group(process)
        finally:
            child.kill()
            process.wait()
        return Exit(_status(process.returncode), timed_out, _content(out), _content(err))


def attended(argv: Sequence[str], env: Mapping[str, str], cwd: str, *on_start: OnStart) -> Exit:
    """Run as the shell would have: with our terminal and our open files."""
    process = _start(argv, env=env, cwd=cwd, close_fds=False)
    for hook in on_start:
        hook(Child(process, group=False))
    return Exit(_status(_wait(process)))


def _start(argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(argv, **options)
    except OSError as error:
        raise UserError(f"Cannot run {argv[0]}: {error.strerror}.") from error


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _await_group(process: subprocess.Popen[bytes]) -> None:
    """A launcher may end before the agent behind it has saved its work."""
    if sys.platform == "win32":
        return
    deadline = time.monotonic() + GRACE
    with suppress(ProcessLookupError, PermissionError):
        while time.monotonic() < deadline:
            process.poll()
            os.killpg(process.pid, 0)
            time.sleep(0.02)


def _status(returncode: int) -> int:
    return 128 - returncode if returncode < 0 else returncode


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def _wait(process: subprocess.Popen[bytes]) -> int:
    """Wait for the end. When the child is suspended so are we, which gives the shell its turn."""
    if sys.platform == "win32":
        return process.wait()
    while os.WIFSTOPPED(state := os.waitpid(process.pid, os.WUNTRACED)[1]):
        if in_foreground():
            os.kill(os.getpid(), signal.SIGSTOP)
    process.returncode = os.waitstatus_to_exitcode(state)
    return process.returncode


def in_foreground() -> bool:
    """Return whether what is typed at the terminal, such as Ctrl-C, reaches us and our children."""
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
