"""A sender sends requests from any number of threads, and records each in a capture."""

import os
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import httpx

from wirewitness.basics.errors import UserError
from wirewitness.basics.headers import as_headers
from wirewitness.capture import Call
from wirewitness.capture.compression import BODY_LIMIT, Decompressor
from wirewitness.capture.exchange import About, Ending, Exchange, Read
from wirewitness.capture.masking import ReplyMasker
from wirewitness.capture.store import Writer
from wirewitness.replay.keys import Key
from wirewitness.replay.request import ReplayRequest
from wirewitness.secrets import by_pattern, credentials
from wirewitness.secrets.known import Secrets

CONNECT_TIMEOUT = 30.0
_FLUSH_INTERVAL = 1.0  # So that `watch` follows a slow reply, and a kill loses little of it.
_UNREACHABLE = httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError


class SendResult(NamedTuple):
    call: Call
    problem: str = ""  # What the client saw go wrong, with no key in it.
    unreachable: bool = False  # No connection was made, so nothing was paid for.


class Sender:
    """This adds to the capture in `folder`. It follows no redirect, and records it as an answer."""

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
        """Close the capture. Calls that are still in flight are kept as far as they came."""
        with self._lock:
            self._writer.close()
        self._client.close()

    def send(self, request: ReplayRequest, key: Key | None) -> SendResult:
        outgoing = self._outgoing(request, key)
        secrets = Secrets(credentials.in_environment(os.environ))
        secrets.learn(credentials.in_head(request.url, as_headers(outgoing.headers.raw)))
        call = _Recording(self._writer, self._lock, secrets, outgoing, request.body)
        try:
            with closing(self._client.send(outgoing, stream=True)) as response:
                call.answered(response)
                for data in _body(response):
                    self.last_read = time.monotonic()
                    call.received(data)
        except (httpx.HTTPError, UserError) as error:
            silent = isinstance(error, httpx.TimeoutException)
            ended = call.end("timeout" if silent else "server closed")
            problem = secrets.mask(str(error) or type(error).__name__)
            return SendResult(ended, problem, isinstance(error, _UNREACHABLE))
        return SendResult(call.end("complete"))

    def _outgoing(self, request: ReplayRequest, key: Key | None) -> httpx.Request:
        """Build the request apart from the client, so that it gets none of the client's cookies."""
        headers, content = list(request.headers), request.body
        if request.packed:
            encoding, content = request.packed
            headers.append(("content-encoding", encoding))
        if key:
            headers += key.headers(request, key.value()).items()
        more = {"timeout": self._client.timeout.as_dict()}
        return httpx.Request("POST", request.url, headers=headers, content=content, extensions=more)


def _body(response: httpx.Response) -> Iterator[bytes]:
    """Yield the body without its content encoding, so that a key in it can be masked."""
    decoder = Decompressor(response.headers.get("content-encoding"))
    for data in response.iter_raw():
        if response.num_bytes_downloaded > BODY_LIMIT:
            raise UserError(f"The reply is over {BODY_LIMIT >> 20} MiB, the limit.")
        yield decoder.feed(data)


class _Recording:
    """This writes one call to the capture as it happens, and keeps it for its sender."""

    def __init__(
        self,
        writer: Writer,
        lock: threading.Lock,
        secrets: Secrets,
        sent: httpx.Request,
        body: bytes,
    ) -> None:
        self._writer, self._lock, self._secrets = writer, lock, secrets
        self._reply = ReplyMasker(secrets)
        self._reads: list[Read] = []
        url = by_pattern.mask_url(str(sent.url))
        headers = secrets.mask_headers(as_headers(sent.headers.raw))
        started, stored = time.time(), secrets.mask_request(body)
        self._masked = stored != body
        self._flushed = 0.0
        self._exchange = Exchange("POST", url, started, headers, stored, decoded=True)
        with lock:
            self._number = writer.begin(started, "POST", url, headers, decoded=True)
            writer.sent(self._number, started, stored)
            writer.flush()

    def answered(self, response: httpx.Response) -> None:
        status = response.status_code
        headers = self._secrets.mask_headers(as_headers(response.headers.raw))
        self._exchange = replace(self._exchange, status=status, response_headers=headers)
        with self._lock:
            self._writer.answered(self._number, time.time(), status, headers)

    def received(self, data: bytes) -> None:
        now = time.time()
        self._keep(self._reply.feed(now, data))
        if now - self._flushed >= _FLUSH_INTERVAL:
            self._flushed = now
            with self._lock:
                self._writer.flush()

    def _keep(self, reads: list[Read]) -> None:
        for read in reads:
            if read.data:
                self._reads.append(read)
                with self._lock:
                    self._writer.received(self._number, read)

    def end(self, ending: Ending) -> Call:
        self._keep(self._reply.finish())
        ended = time.time()
        with self._lock:
            if self._masked or self._reply.changed:
                self._writer.masked(self._number)
            self._writer.end(self._number, ended, ending)
            self._writer.flush()
        whole = replace(self._exchange, reads=tuple(self._reads), ended=ended, ending=ending)
        return Call(self._number, whole)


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
