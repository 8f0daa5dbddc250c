"""The ordinary route: a mitmproxy addon that copies what the streaming hooks see."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mitmproxy import connection, http, tls
from mitmproxy.proxy import server_hooks

from wirewitness import dialects
from wirewitness.capture.exchange import Ending
from wirewitness.headers import as_headers
from wirewitness.recorder import hosts
from wirewitness.recorder.storing.backlog import Backlog
from wirewitness.recorder.storing.ledger import Ledger, log
from wirewitness.recorder.storing.stored import Head
from wirewitness.recorder.storing.taps import Tap, open_tap
from wirewitness.text import printable

WAITING_LIMIT = 8 << 20  # The longest model request that is read before its server is dialled.
MESSAGES_KEPT = 100  # mitmproxy would keep every message of a WebSocket.


class Recorder:
    """Hooks only queue their news, so they neither delay traffic nor fail in its way."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.diagnosis = ledger, ledger.diagnosis
        self.backlog = Backlog(ledger.commit, ledger.fail)
        self._watched: dict[str, Watched] = {}

    def done(self) -> None:
        self.backlog.close(self.ledger.close)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        try:
            if not (flow.response or flow.error):  # Else it was refused before it was sent.
                self._watch(flow, flow.request)
        except Exception as error:
            self.backlog.stop(error)

    def _watch(self, flow: http.HTTPFlow, request: http.Request) -> None:
        address, target = (request.host, request.port), request.data.path.decode("latin-1")
        url = hosts.request_url(request.scheme, request.host_header or "", address, target)
        watched = self._watched[flow.id] = Watched(self.ledger, self.backlog)
        self.backlog.defer(watched.open, (request.method, url, request.headers.fields))
        # mitmproxy drops a streamed body unseen if it cannot connect, and that call counts too.
        length = request.headers.get("content-length", "")
        modest = length.isdecimal() and int(length) <= WAITING_LIMIT
        if flow.server_conn.connected or not (modest and dialects.by_path(url)):
            request.stream = partial(watched.copy, "sent")

    def request(self, flow: http.HTTPFlow) -> None:
        if watched := self._watched.get(flow.id):
            watched.copy_whole("sent", flow.request)
            watched.tell("sent_all", None)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if (watched := self._watched.get(flow.id)) and (response := flow.response):
            watched.tell("answered", (response.status_code, as_headers(response.headers.fields)))
            response.stream = partial(watched.copy, "received")

    def response(self, flow: http.HTTPFlow) -> None:
        if (watched := self._watched.get(flow.id)) and flow.response and not flow.websocket:
            watched.copy_whole("received", flow.response)
            self._end(flow, "complete")

    def error(self, flow: http.HTTPFlow) -> None:
        """mitmproxy does not say who reset an HTTP/2 stream, but CANCEL is what clients send."""
        client_open = flow.client_conn.state & connection.ConnectionState.CAN_READ
        by_client = not client_open or "CANCEL" in str(flow.error)
        upstream = flow.server_conn
        if upstream.via and upstream.address and not (by_client or upstream.timestamp_tls_setup):
            self.failed(upstream, str(flow.error))  # No other hook tells of a refused CONNECT.
        self._end(flow, "client closed" if by_client else "server closed")

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if (watched := self._watched.get(flow.id)) and flow.websocket:
            message = flow.websocket.messages[-1]
            watched.copy("sent" if message.from_client else "received", message.content)
            del flow.websocket.messages[:-MESSAGES_KEPT]

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        by_client = flow.websocket and flow.websocket.closed_by_client
        self._end(flow, "client closed" if by_client else "server closed")

    def _end(self, flow: http.HTTPFlow, ending: Ending) -> None:
        if watched := self._watched.pop(flow.id, None):
            watched.tell("end", ending)

    def client_connected(self, client: connection.Client) -> None:
        self.diagnosis.connected = True

    def tls_failed_client(self, data: tls.TlsData) -> None:
        if not (address := data.context.server.address):
            return
        self.backlog.defer(lambda _, name: self.ledger.count(name, 1, 0), hosts.name(address))
        if self.diagnosis.refused.note(host := data.conn.sni or address[0]):
            log.info("A client of %s broke off the handshake; it may not trust our CA.", host)

    def tls_failed_server(self, data: tls.TlsData) -> None:
        self.failed(data.conn)

    def server_connect_error(self, data: server_hooks.ServerConnectionHookData) -> None:
        if data.client.connected:
            self.failed(data.server)

    def failed(self, server: Any, error: str | None = None) -> None:
        failure = f"{hosts.authority(*server.address[:2])}: {error or server.error}"
        if self.diagnosis.failures.note(failure):
            log.info("Cannot reach %s", printable(failure))


class Watched:
    """A flow's Tap, which is made and used in the backlog's thread."""

    tap: Tap

    def __init__(self, ledger: Ledger, backlog: Backlog) -> None:
        self.ledger, self.defer = ledger, backlog.defer
        self.streamed: set[str] = set()

    def open(self, time: float, head: tuple[str, str, Any]) -> None:
        method, url, fields = head
        self.tap = open_tap(self.ledger, Head(time, method, url, as_headers(fields)))

    def tell(self, what: str, value: Any, size: int = 0) -> None:
        self.defer(self._call, (what, value), size)

    def copy(self, what: str, data: bytes) -> bytes:
        if data:
            self.streamed.add(what)
            self.tell(what, data, len(data))
        return data

    def copy_whole(self, what: str, message: http.Message) -> None:
        """Another addon may have made the message, or kept it from streaming."""
        if what not in self.streamed:
            self.copy(what, message.raw_content or b"")

    def _call(self, time: float, news: tuple[str, Any]) -> None:
        method: Callable[[float, Any], None] = getattr(self.tap, news[0])
        method(time, news[1])
