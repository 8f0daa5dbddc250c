"""Serving the pages: on loopback, under a secret path, to our own host name alone."""

import os
import secrets
import threading
from collections.abc import Iterable
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIEnvironment
from wsgiref.util import setup_testing_defaults, shift_path_info

from wirewitness.basics.errors import UserError
from wirewitness.viewer.application import application
from wirewitness.viewer.library import Library
from wirewitness.viewer.sources import CaptureSource

HOST, PORT = "127.0.0.1", 8090
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    ("Content-Security-Policy", POLICY),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
]
_OUR_NAMES = (HOST, "localhost")  # On any port: an SSH tunnel may change it.


class _Quiet(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingMixIn, WSGIServer):
    """`with Server(library) as server: server.serve_forever()`; the pages are at `server.url`."""

    daemon_threads = True
    request_queue_size = 64
    allow_reuse_address = os.name != "nt"  # On Windows it would let two servers share a port.

    def __init__(self, library: Library, port: int = PORT) -> None:
        try:
            super().__init__((HOST, port), _Quiet)
        except OSError as error:
            problem = f"Cannot listen on port {port}: {error.strerror}."
            raise UserError(problem, "Choose another with --port.") from error
        self._library, self._pages = library, application(library)
        self._token = secrets.token_hex(16)
        self.url = f"http://{HOST}:{self.server_port}/{self._token}/"
        self.set_app(self._guarded)

    def url_of(self, path: Path, number: int | None) -> str:
        """Return where the browser should begin, which is at a call if CAPTURE:N names one."""
        source = next((each for each in self._library.sources if each.path == path), None)
        if number is None or not isinstance(source, CaptureSource):
            return self.url
        return f"{self.url}{source.key}/calls/{source.dialogue().capture.call(number).number}"

    def prepare(self) -> None:
        """Make the first page once while the browser starts, which reads its calls."""
        environ: WSGIEnvironment = {}
        setup_testing_defaults(environ)  # This is a request for "/".
        arguments = environ, lambda *_: None
        threading.Thread(target=self._pages, args=arguments, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """Browsers drop the connections that they opened in advance."""

    def _guarded(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ.get("HTTP_HOST", "").lower().partition(":")[0] not in _OUR_NAMES:
            return _refuse(start, "This server answers only to 127.0.0.1 and localhost.")
        token = shift_path_info(environ) or ""
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            return _refuse(start, "Open the whole URL that `wirewitness view` printed.")
        return self._pages(environ, lambda status, headers, *_: start(status, headers + _HEADERS))


def _refuse(start: StartResponse, reason: str) -> list[bytes]:
    start("403 Forbidden", [("Content-Type", "text/plain"), *_HEADERS])
    return [reason.encode() + b"\n"]
