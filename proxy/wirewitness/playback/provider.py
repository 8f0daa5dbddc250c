"""The built-in provider is a loopback server that answers any dialect from a script."""

import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import h11
from wsproto.utilities import ProtocolError

from wirewitness.basics.errors import UserError
from wirewitness.model import Reply
from wirewitness.playback import routine
from wirewitness.playback.connection import Connection
from wirewitness.playback.script import Request, Response, Script, encoded, failure

HOST = "127.0.0.1"


class Provider:
    """It serves a script for the length of a `with` block, with a thread for each connection.

    Only requests for a model's reply reach the script, unless `routine` is off: token counts,
    warm-ups and lists of models get a valid answer, and the rest 404. With `websocket` off an
    upgrade gets 426. If the script raises, the client gets 500 and leaving the block raises too.
    """

    def __init__(
        self,
        script: Script,
        *,
        tls: bool = False,
        port: int = 0,
        routine: bool = True,
        websocket: bool = True,
    ) -> None:
        self.port = port
        self.ca_file: Path | None = None
        self.requests: list[Request] = []  # Those that reached the script.
        self._script, self._tls, self._routine, self._websocket = script, tls, routine, websocket
        self._context: ssl.SSLContext | None = None
        self._lock = threading.Lock()
        self._clients: set[socket.socket] = set()
        self._errors: list[Exception] = []
        self._stopped = False
        self._cleanup = ExitStack()

    @property
    def url(self) -> str:
        return f"{'https' if self._tls else 'http'}://{HOST}:{self.port}"

    def __enter__(self) -> Self:
        try:
            listener = socket.create_server((HOST, self.port), backlog=socket.SOMAXCONN)
        except OSError as error:
            problem = f"Cannot listen on port {self.port}: {error.strerror}."
            raise UserError(problem, "Choose another with --port.") from error
        self._cleanup.enter_context(listener)
        self.port = listener.getsockname()[1]
        if self._tls:
            from wirewitness.playback.tls import server_context

            self.ca_file = Path(self._cleanup.enter_context(TemporaryDirectory()), "ca.pem")
            self._context = server_context(self.ca_file)
        self._acceptor = threading.Thread(target=self._accept, args=[listener], daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped = True
        socket.create_connection((HOST, self.port)).close()  # Only this wakes accept() everywhere.
        self._acceptor.join()
        for client in self._clients.copy():
            with suppress(OSError):
                socket.socket.shutdown(client, socket.SHUT_RDWR)
        self._cleanup.close()
        if self._errors:
            raise self._errors[0]

    def _accept(self, listener: socket.socket) -> None:
        while not self._stopped:
            with suppress(OSError):
                client, _ = listener.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._context:
                    client = self._context.wrap_socket(
                        client, server_side=True, do_handshake_on_connect=False
                    )
                self._clients.add(client)
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        try:
            with client, suppress(OSError, h11.RemoteProtocolError, ProtocolError):
                Connection(client, self._answer, self._origin, self._websocket).serve()
        except Exception as error:
            self._errors.append(error)
        self._clients.discard(client)

    def _origin(self, host: str) -> str:
        """A request for another host was diverted here by the proxy, which took off its TLS."""
        plain = not self._tls and host.endswith(f":{self.port}")
        return f"{'http' if plain else 'https'}://{host}"

    def _answer(self, request: Request) -> Response:
        if self._routine and (response := routine.answer(request)):
            return response
        with self._lock:
            request = replace(request, number=len(self.requests) + 1)
            self.requests.append(request)
        try:
            answer = self._script(request)
            return encoded(request, answer) if isinstance(answer, Reply) else answer
        except Exception as error:
            self._errors.append(error)
            return failure(request, 500, f"The provider's script failed: {error!r}")
