"""The gateway's process is started once, and serves every check."""

import signal
import socket
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

from wirewitness.basics import files
from wirewitness.basics.errors import UserError
from wirewitness.launch import Child, child, program
from wirewitness.launch.child import Exit
from wirewitness.launch.survivors import ProxyUsers
from wirewitness.probe import wording
from wirewitness.probe.workspace import Workspace
from wirewitness.recorder.hosts import address_of

LIFETIME = 24 * 60 * 60  # Seconds. The probe ends it long before.


class Gateway:
    def __init__(self, url: str, ended: Future[Exit], out: Path) -> None:
        self._url, self._ended, self._out = url, ended, out

    @property
    def exit(self) -> Exit | None:
        """Return how the gateway ended, or None while it runs."""
        return self._ended.result() if self._ended.done() else None

    def await_start(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not answers(self._url):
            if ended := self.exit:
                said = wording.error_in(ended.stderr, ended.stdout) or "nothing"
                raise UserError(
                    f"The gateway exited with status {ended.status}. It said: {said}",
                    f"(Its output is in {self._out}. It has to stay in the foreground, and its"
                    " home is empty but for --copy.)",
                )
            if time.monotonic() > deadline:
                hint = "Check its port, or raise --timeout."
                raise UserError(f"Nothing answered at {self._url} within {seconds:g} s.", hint)
            time.sleep(0.1)


def answers(url: str) -> bool:
    with suppress(OSError), socket.create_connection(address_of(url), timeout=1):
        return True
    return False


@contextmanager
def running(
    space: Workspace, variables: Mapping[str, str], users: ProxyUsers, out: Path
) -> Iterator[Gateway]:
    """Start the gateway with these variables too. What it prints is kept in `out`."""
    url = space.target.gateway or ""
    if answers(url):
        hint = "Stop that server or choose another port: the probe starts the gateway itself."
        raise UserError(f"Something already answers at {url}.", hint)
    env, cwd = space.env | dict(variables), str(space.folder)
    argv = program.resolve(space.words(space.target.command), env, cwd)
    started: Future[Child] = Future()
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(child.unattended, argv, env, cwd, LIFETIME, started.set_result)
        try:
            yield Gateway(url, ended, out)
        finally:
            while not (started.done() or ended.done()):
                time.sleep(0.02)
            if not ended.done():
                started.result().signal(signal.SIGTERM)
                if wait([ended], child.GRACE).not_done:
                    started.result().kill()
            users.end()
            files.write_private(out / "stdout", ended.result().stdout)
            files.write_private(out / "stderr", ended.result().stderr)
