"""A recording proxy for the length of a `with` block."""

import errno
import selectors
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote

from wirewitness.basics.errors import UserError
from wirewitness.recorder import hosts, trust
from wirewitness.recorder.routes import Routes
from wirewitness.recorder.settings import Settings
from wirewitness.recorder.status import Diagnosis, EndedCall
from wirewitness.recorder.storing.ledger import Ledger

# Seconds for which the relay waits to load, unless a client comes. Loading would compete for the
# interpreter with the thread that is about to start the agent.
HEAD_START = 0.05
# Seconds for which the relay waits for the interpreter while a batch is stored. Python's own
# 5 ms would hold an event up for the whole batch.
SWITCH_INTERVAL = 0.0001


class Proxy:
    """Runs in a thread of its own. `on_call` is called in the storing thread: keep it short.

    A `listener` from `listen` stays open afterwards, so that another proxy can take over its port.
    """

    port: int
    ca_file: Path
    diagnosis: Diagnosis

    def __init__(
        self,
        settings: Settings,
        on_call: Callable[[EndedCall], None] | None = None,
        listener: socket.socket | None = None,
    ) -> None:
        self.settings, self._on_call, self._listener = settings, on_call, listener

    @property
    def url(self) -> str:
        return proxy_url(self.settings.host, self.port, self.settings.password)

    def __enter__(self) -> Self:
        """Check the settings, listen, and begin the capture.

        The relay loads in its own thread, while any early client waits in the socket's queue.
        """
        settings = self.settings
        self.ca_file = trust.ensure_ca(settings.ca_dir)
        trust.check_key(self.ca_file)
        roots = trust.certificates(settings.upstream_ca) if settings.upstream_ca else []
        with ExitStack() as undo:
            listener = self._listener.dup() if self._listener else listen(settings)
            undo.enter_context(listener)
            self.port = listener.getsockname()[1]
            routes = Routes(settings, self.port)
            ledger = Ledger(settings, self._on_call)
            undo.pop_all()
        self.diagnosis, self._stop = ledger.diagnosis, threading.Event()
        self._thread = threading.Thread(
            target=self._serve,
            args=[listener, routes, ledger, roots],
            name="wirewitness-proxy",
            daemon=True,
        )
        self._thread.start()
        return self

    def _serve(
        self, listener: socket.socket, routes: Routes, ledger: Ledger, roots: list[str]
    ) -> None:
        with listener:
            try:
                _wait_for_client(listener, HEAD_START)
                from wirewitness.recorder.relay.server import serve

                with listener.dup() as own:
                    serve(own, routes, ledger, self.ca_file, roots, self._stop)
            except Exception as error:
                ledger.fail(error, relaying=False)
                self._turn_clients_away(listener)

    def _turn_clients_away(self, listener: socket.socket) -> None:
        """Closing the listener is not enough: another process may hold the port open too."""
        listener.setblocking(False)
        while not self._stop.is_set():
            with suppress(OSError):
                _wait_for_client(listener, 0.1)
                listener.accept()[0].close()

    def __exit__(self, *exception: object) -> None:
        """Store what has crossed so far and finish the capture."""
        self._stop.set()
        self._thread.join()


def put_traffic_first() -> None:
    """Let the relay interrupt other threads sooner. It is for a process that is ours alone."""
    sys.setswitchinterval(SWITCH_INTERVAL)


def _wait_for_client(listener: socket.socket, seconds: float) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        selector.select(seconds)


def proxy_url(host: str, port: int, password: str | None = None) -> str:
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    login = f"wirewitness:{quote(password, safe='')}@" if password else ""
    return f"http://{login}{hosts.authority(host, port)}"


def listen(settings: Settings) -> socket.socket:
    """Open the port that the settings name."""
    host, port = settings.host, settings.port
    if not (hosts.is_loopback(host) or settings.password):
        hint = "Set one in WIREWITNESS_PASSWORD."
        raise UserError(f"Others could reach a proxy on {host}, so it needs a password.", hint)
    _allow_many_sockets()
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        hint = "Choose another with --port." if error.errno == errno.EADDRINUSE else ""
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise UserError(
            f"Cannot listen on {hosts.authority(host, port)}: {reason}.", hint
        ) from None


def _allow_many_sockets() -> None:
    """Each stream takes two, and the usual limit is 1,024 files; on macOS it is 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 10_240 if hard < 0 else min(hard, 10_240)
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
