"""Reads the plaintext of a connection after it was forwarded, and reports it to Taps."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Any, Literal, Protocol

import httptools

from wirewitness.basics.headers import Headers, as_headers, header, is_websocket
from wirewitness.capture.exchange import Ending
from wirewitness.recorder import hosts
from wirewitness.recorder.relay.frames import Http2, Unreadable, WebSocket
from wirewitness.recorder.routes import Origin
from wirewitness.recorder.storing.backlog import Work
from wirewitness.recorder.storing.ledger import Ledger
from wirewitness.recorder.storing.stored import Head
from wirewitness.recorder.storing.taps import Tap, open_tap

type CarriedProtocol = Literal["http/1.1", "h2", "opaque"]  # What a connection speaks at its start.


class Observer(Protocol):
    def from_client(self, time: float, data: bytes) -> None: ...

    def from_server(self, time: float, data: bytes) -> None: ...

    def end(self, time: float, ending: Ending) -> None: ...


class ConnectionObserver:
    """Hands each read to the observer of the protocol that the connection speaks at present."""

    observer: Observer

    def __init__(
        self, ledger: Ledger, origin: Origin, carried: CarriedProtocol = "http/1.1"
    ) -> None:
        self.ledger, self.address, self.scheme = ledger, origin.address, origin.scheme
        self.understood = False
        match carried:
            case "http/1.1":
                self.observer = Http1(self)
            case "h2":
                self.observer = Http2(self.open)
            case "opaque":
                self.observer = Unobserved(self)

    def open(self, time: float, method: str, host: str, target: str, headers: Headers) -> Tap:
        self.understood = True
        url = hosts.request_url(self.scheme, host, self.address, target)
        return open_tap(self.ledger, Head(time, method, url, headers))

    def from_client(self, time: float, data: bytes) -> None:
        try:
            self.observer.from_client(time, data)
        except Unreadable:
            self._give_up(time, data)

    def from_server(self, time: float, data: bytes) -> None:
        try:
            self.observer.from_server(time, data)
        except Unreadable:
            self._give_up(time, data)

    def server_finished(self, time: float, _: None) -> None:
        """The server has ended in order, which a reset is not."""
        if isinstance(self.observer, Http1):
            self.observer.responses.at_eof(time)

    def closed(self, time: float, ending: Ending) -> None:
        self.observer.end(time, ending)

    def _give_up(self, time: float, data: bytes) -> None:
        """Bytes that were not parsed may hold a key, so they are only counted."""
        self.observer.end(time, "damaged")
        self.observer = Unobserved(self, gap=self.understood)
        self.observer.from_server(time, data)


class Unobserved:
    """A tunnel that we did not open, or a protocol that is not HTTP."""

    def __init__(self, connection: ConnectionObserver, gap: bool = False) -> None:
        self.ledger, self.host = connection.ledger, hosts.name(connection.address)
        self.gap = gap
        self.requests = 0 if connection.understood else 1  # A tunnel counts as one request.

    def from_client(self, time: float, data: bytes) -> None:
        if self.gap:
            self.ledger.gap(f"a connection to {self.host} went on after breaking the rules of HTTP")
        self.from_server(time, data)

    def from_server(self, time: float, data: bytes) -> None:
        self.ledger.count(self.host, self.requests, len(data))
        self.requests = 0

    def end(self, time: float, ending: Ending) -> None:
        pass


class Http1:
    def __init__(self, connection: ConnectionObserver) -> None:
        self.waiting: deque[Tap] = deque()  # Requests whose responses have not ended.
        self.requests = _Requests(connection, self.waiting)
        self.responses = _Responses(connection, self.waiting)
        self.from_client, self.from_server = self.requests.feed, self.responses.feed

    def end(self, time: float, ending: Ending) -> None:
        while self.waiting:
            self.waiting.popleft().end(time, ending)


class _Messages(ABC):
    """One direction. httptools calls the methods whose names start with `on_`."""

    kind: Any

    def __init__(self, connection: ConnectionObserver, waiting: deque[Tap]) -> None:
        self.connection, self.waiting = connection, waiting
        self.fields: list[tuple[bytes, bytes]] = []
        self.body: list[bytes] = []  # What the present read holds of it.
        self.on_body = self.body.append
        self.deliver: Work | None = None  # It takes the body, unless no request waits for that.
        self.time, self.target = 0.0, b""
        self.restart()

    def restart(self) -> None:
        self.parser = self.kind(self)
        # It is for the two ends to refuse what they dislike; we only follow.
        self.parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_keep_alive=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def feed(self, time: float, data: bytes) -> None:
        self.time = time
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self.upgraded(data[upgrade.args[0] :])
        except httptools.HttpParserCallbackError as error:
            raise error.__context__ or error from None
        except httptools.HttpParserError as error:
            raise Unreadable from error
        finally:
            self.pass_body()

    def on_message_begin(self) -> None:
        self.fields, self.target = [], b""

    def on_header(self, name: bytes, value: bytes) -> None:
        self.fields.append((name, value.rstrip()))

    def pass_body(self) -> None:
        if self.body and self.deliver:
            self.deliver(self.time, b"".join(self.body))
        self.body.clear()

    @abstractmethod
    def upgraded(self, rest: bytes) -> None: ...


class _Requests(_Messages):
    kind = httptools.HttpRequestParser
    tap: Tap

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_headers_complete(self) -> None:
        method, headers = self.parser.get_method().decode(), as_headers(self.fields)
        host, target = header(headers, "host") or "", self.target.decode("latin-1")
        self.tap = self.connection.open(self.time, method, host, target, headers)
        self.deliver = self.tap.sent
        self.waiting.append(self.tap)

    def on_message_complete(self) -> None:
        self.pass_body()
        self.tap.sent_all(self.time)

    def upgraded(self, rest: bytes) -> None:
        """It is only a wish so far."""
        if rest:
            self.feed(self.time, rest)


class _Responses(_Messages):
    kind = httptools.HttpResponseParser
    tap: Tap | None = None
    headers: Headers = ()

    def on_headers_complete(self) -> None:
        status, self.headers = self.parser.get_status_code(), as_headers(self.fields)
        if not self.waiting or (status < 200 and status != 101):
            return
        self.tap = self.waiting[0]
        self.deliver = self.tap.received
        self.tap.answered(self.time, (status, self.headers))
        if self.tap.head.method == "HEAD":  # The parser would wait for a body.
            self.on_message_complete()
            self.restart()

    def on_message_complete(self) -> None:
        self.pass_body()
        if self.tap and self.parser.get_status_code() != 101:
            self.tap = self.deliver = None
            self.waiting.popleft().end(self.time, "complete")

    def at_eof(self, time: float) -> None:
        """A body with no stated length ends when its connection does."""
        framed = header(self.headers, "content-length") or header(self.headers, "transfer-encoding")
        if self.waiting and not framed:
            self.time = time
            self.on_message_complete()

    def upgraded(self, rest: bytes) -> None:
        if self.tap and is_websocket(self.headers):
            self.connection.observer = WebSocket(self.tap)
        else:
            self.connection.observer = Unobserved(self.connection)
        self.connection.from_server(self.time, rest)
