"""Processes that outlive a run, such as a daemon, an editor or a tmux server.

They have our proxy's address in their environment, and nobody can take it out. If the port closed,
they would lose the network, and they are not ours to end. So every run has a standby: a detached
process that shares the listening socket and sleeps on a pipe. The pipe closes when the run ends,
even if it is killed. The standby then passes traffic on, unopened and unrecorded, for as long as a
process still has the address.
"""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from wirewitness import recorder
from wirewitness.basics.interrupts import like_ctrl_c
from wirewitness.recorder import Settings

POLL = 2.0  # Seconds between the standby's looks at the processes.

# It imports nothing until it is needed, so that a run which leaves nothing behind pays little.
_STANDBY = """import sys; orders = sys.stdin.buffer.read()
from wirewitness.launch.survivors import take_over; take_over(orders)  # wirewitness standby"""


@dataclass(frozen=True, slots=True)
class ProxyUsers:
    """The processes that were started with the address of the proxy on one port."""

    port: int
    older: frozenset[int]  # The ids of the processes that are older than the proxy.

    @classmethod
    def from_now_on(cls, listener: socket.socket) -> "ProxyUsers":
        return cls(listener.getsockname()[1], frozenset(psutil.pids()))

    def running(self) -> list[psutil.Process]:
        return [process for process, env in self._newer() if self._names_proxy(env)]

    def names(self) -> tuple[str, ...]:
        """Return the name and id of each that is running, such as "tmux (4711)"."""
        names = []
        for process in self.running():
            with suppress(psutil.Error):
                names.append(f"{process.name()} ({process.pid})")
        return tuple(sorted(names))

    def unreadable(self) -> list[psutil.Process]:
        """Return the newer processes that have wiped their environment, as some servers do.

        Such a process cannot be told from a stranger's, so it must never be ended.
        """
        return [process for process, env in self._newer() if not env]

    def end(self) -> None:
        """Kill them all, and whatever they start meanwhile."""
        while processes := self.running():
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(0.02)

    def _newer(self) -> Iterator[tuple[psutil.Process, dict[str, str]]]:
        for pid in set(psutil.pids()) - self.older:
            with suppress(psutil.Error, OSError):  # It has ended, or it is another user's.
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE and process.cmdline():
                    yield process, process.environ()

    def _names_proxy(self, env: dict[str, str]) -> bool:
        proxies = (value for name, value in env.items() if name.lower().endswith("_proxy"))
        return any(value.endswith(f":{self.port}") for value in proxies)


@contextmanager
def standby(listener: socket.socket, settings: Settings) -> Iterator[ProxyUsers]:
    """Keep the port alive after the block, if a process that was started in it still needs it."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _STANDBY],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=tempfile.gettempdir(),
        **_detached(listener),
    )
    users = ProxyUsers.from_now_on(listener)
    assert process.stdin
    with process.stdin as pipe:
        pipe.write(pickle.dumps((_handle(listener, process.pid), _unrecorded(settings), users)))
        pipe.flush()
        try:
            yield users
        finally:
            if not (users.running() or users.unreadable()):
                process.kill()
            threading.Thread(target=process.wait, daemon=True).start()


def _detached(listener: socket.socket) -> dict[str, Any]:
    """Return the options with which the standby outlives us, and can be given the listener.

    On Windows a socket is shared with one process id. A virtual environment's python.exe only
    starts the real one, so that is started directly, in the way that multiprocessing has.
    """
    if sys.platform == "win32":
        return {
            "creationflags": subprocess.CREATE_NO_WINDOW,
            "executable": getattr(sys, "_base_executable", sys.executable),
            "env": os.environ | {"__PYVENV_LAUNCHER__": sys.executable},
        }
    return {"start_new_session": True, "pass_fds": [listener.fileno()]}


def _handle(listener: socket.socket, pid: int) -> int | bytes:
    """Return what another process needs in order to open the same socket."""
    if sys.platform == "win32":
        return listener.share(pid)
    return listener.fileno()


def _opened(handle: Any) -> socket.socket:
    if sys.platform == "win32":
        return socket.fromshare(handle)
    return socket.socket(fileno=handle)


def _unrecorded(settings: Settings) -> Settings:
    """Return the same way out to the network, with no tunnel opened and no stand-in."""
    return replace(
        settings,
        exclude=("*",),
        include=(),
        stand_in=None,
        command=(),
        upstream_ca=settings.upstream_ca and settings.upstream_ca.absolute(),
    )


def take_over(orders: bytes) -> None:
    """Do the standby's work, once the run has ended."""
    handle, settings, users = pickle.loads(orders)
    doubtful = users.unreadable()
    with like_ctrl_c("SIGTERM"), tempfile.TemporaryDirectory(prefix="wirewitness-") as scratch:
        settings = replace(settings, out=Path(scratch, "capture"), ca_dir=Path(scratch, "ca"))
        with recorder.Proxy(settings, listener=_opened(handle)):
            looks_in_vain = 0
            while looks_in_vain < 2:  # A single look could fall between a parent and its child.
                time.sleep(POLL)
                needed = users.running() or any(each in doubtful for each in users.unreadable())
                looks_in_vain = 0 if needed else looks_in_vain + 1
