"""Sending requests, from any number of threads, and recording each as a call of a capture."""

import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import httpx

from wirewitness import credentials
from wirewitness.capture import Call
from wirewitness.capture.encoding import BODY_LIMIT, Decoder
from wirewitness.capture.exchange import About, Ending, Exchange, Read
from wirewitness.capture.store import Writer
from wirewitness.errors import UserError
from wirewitness.recorder.masking import Masker
from wirewitness.replay.keys import Key
from wirewitness.replay.request import Request

CONNECT_TIMEOUT = 30.0


class Sent(NamedTuple):
    call: Call
    problem: str = ""  # What the client saw go wrong, with no key in it.
    unreachable: bool = False  # No connection was made, so nothing was paid for.


class Sender:
    """Adds to the capture in `folder`. A redirect is an answer like any other: none is followed."""

    def __init__(self, folder: Path, mode: str, timeout: float, own_ca: Path | None) -> None:
        self.folder, self.last_read = folder, time.monotonic()
        self._lock = threading.Lock()
        with ExitStack() as stack:
            self._client = stack.enter_context(_client(timeout, own_ca))
            about = About(started=time.time(), mode=mode)
            self._writer = Writer(folder, about, resume=True)
            stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Calls still in flight are kept as far as they came."""
        with self._lock:
            self._writer.close()
        self._client.close()

    @contextmanager
    def _writing(self, *, flush: bool = True) -> Iterator[Writer]:
        with self._lock:
            yield self._writer
            if flush:
                self._writer.flush()

    def send(self, request: Request, key: Key | None) -> Sent:
        encoding, content = request.packed or ("", request.body)
        headers = [*request.headers, *([("content-encoding", encoding)] if encoding else [])]
        headers += key.headers(request, key.value()).items() if key else ()
        secrets = credentials.in_head(request.url, tuple(headers))
        masker = Masker(secrets | credentials.in_body(request.body))
        # A request made apart from the client takes none of its headers and none of its cookies.
        timeout = {"timeout": self._client.timeout.as_dict()}
        outgoing = httpx.Request(
            "POST", request.url, headers=headers, content=content, extensions=timeout
        )
        exchange = Exchange(
            "POST",
            credentials.mask_url(request.url),
            time.time(),
            masker.headers(_pairs(outgoing.headers)),
            masker.whole(request.body),
            decoded=True,
        )
        with self._writing() as writer:
            head = exchange.started, "POST", exchange.url, exchange.request_headers
            number = writer.begin(*head, decoded=True)
            writer.sent(number, exchange.started, exchange.request)
        return self._exchange(_Recording(number, exchange, masker), outgoing)

    def _exchange(self, recording: "_Recording", outgoing: httpx.Request) -> Sent:
        try:
            self._receive(recording, self._client.send(outgoing, stream=True))
        except (httpx.HTTPError, UserError) as error:
            ending: Ending = (
                "timeout" if isinstance(error, httpx.TimeoutException) else "server closed"
            )
            problem = recording.masker.text(str(error) or type(error).__name__)
            unreachable = isinstance(
                error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError
            )
            return Sent(self._end(recording, ending), problem, unreachable)
        return Sent(self._end(recording, "complete"))

    def _receive(self, recording: "_Recording", response: httpx.Response) -> None:
        masker, size = recording.masker, 0
        status, headers = response.status_code, masker.headers(_pairs(response.headers))
        recording.exchange = replace(recording.exchange, status=status, response_headers=headers)
        with self._writing() as writer:
            writer.answered(recording.number, time.time(), status, headers)
        decoder = Decoder(response.headers.get("content-encoding"))
        try:
            for data in response.iter_raw():
                if (size := size + len(data)) > BODY_LIMIT:
                    raise UserError(f"The reply is over {BODY_LIMIT >> 20} MiB, the limit.")
                self._store(recording, masker.feed(decoder.feed(data)))
        finally:
            response.close()
            self._store(recording, masker.held)

    def _store(self, recording: "_Recording", data: bytes) -> None:
        self.last_read = time.monotonic()
        if data:
            recording.reads.append(read := Read(time.time(), data))
            with self._writing(flush=False) as writer:
                writer.received(recording.number, *read)

    def _end(self, recording: "_Recording", ending: Ending) -> Call:
        number, ended = recording.number, time.time()
        with self._writing() as writer:
            if recording.masker.hit:
                writer.masked(number)
            writer.end(number, ended, ending)
        reads = tuple(recording.reads)
        return Call(number, replace(recording.exchange, reads=reads, ended=ended, ending=ending))


class _Recording:
    def __init__(self, number: int, exchange: Exchange, masker: Masker) -> None:
        self.number, self.exchange, self.masker = number, exchange, masker
        self.reads: list[Read] = []


def _pairs(headers: httpx.Headers) -> tuple[tuple[str, str], ...]:
    return tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.raw)


def _client(timeout: float, own_ca: Path | None) -> httpx.Client:
    try:
        return httpx.Client(
            timeout=httpx.Timeout(timeout, connect=CONNECT_TIMEOUT),
            limits=httpx.Limits(max_connections=None),
            verify=ssl.create_default_context(cafile=own_ca) if own_ca else True,
            trust_env=not own_ca,
        )
    except (ssl.SSLError, FileNotFoundError) as error:
        raise UserError(
            f"Cannot load the certificates in SSL_CERT_FILE: {error.strerror}."
        ) from error
    except (ImportError, ValueError, httpx.InvalidURL):
        hint = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY."
        raise UserError("The environment names a proxy that cannot be used.", hint) from None
