"""The route through stock mitmproxy: an addon that copies what the streaming hooks see."""

from typing import Any

from mitmproxy import connection, http, tls

from wirewitness import dialects
from wirewitness.basics.headers import Headers, as_headers
from wirewitness.capture.exchange import Ending
from wirewitness.recorder import hosts
from wirewitness.recorder.storing.backlog import Backlog
from wirewitness.recorder.storing.ledger import Ledger
from wirewitness.recorder.storing.stored import Head
from wirewitness.recorder.storing.taps import Tap, open_tap

WAITING_LIMIT = 8 << 20  # The longest model request that is read before its server is dialled.
MESSAGES_KEPT = 100  # mitmproxy would keep every message of a WebSocket.


class Recorder:
    """Hooks only queue their news, so they neither delay traffic nor fail in its way."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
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
            request.stream = watched.copy_sent

    def request(self, flow: http.HTTPFlow) -> None:
        if watched := self._watched.get(flow.id):
            watched.finish_request(flow.request)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if (watched := self._watched.get(flow.id)) and (response := flow.response):
            watched.answered(response.status_code, as_headers(response.headers.fields))
            response.stream = watched.copy_received

    def response(self, flow: http.HTTPFlow) -> None:
        if (watched := self._watched.get(flow.id)) and flow.response and not flow.websocket:
            watched.finish_response(flow.response)
            self._end(flow, "complete")

    def error(self, flow: http.HTTPFlow) -> None:
        """mitmproxy does not say who reset an HTTP/2 stream, but CANCEL is what clients send."""
        client_open = flow.client_conn.state & connection.ConnectionState.CAN_READ
        by_client = not client_open or "CANCEL" in str(flow.error)
        self._end(flow, "client closed" if by_client else "server closed")

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if (watched := self._watched.get(flow.id)) and flow.websocket:
            message = flow.websocket.messages[-1]
            copy = watched.copy_sent if message.from_client else watched.copy_received
            copy(message.content)
            del flow.websocket.messages[:-MESSAGES_KEPT]

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        by_client = flow.websocket and flow.websocket.closed_by_client
        self._end(flow, "client closed" if by_client else "server closed")

    def _end(self, flow: http.HTTPFlow, ending: Ending) -> None:
        if watched := self._watched.pop(flow.id, None):
            watched.end(ending)

    def tls_failed_client(self, data: tls.TlsData) -> None:
        if address := data.context.server.address:
            self.backlog.later(self.ledger.count, hosts.name(address), 1, 0)


class Watched:
    """A flow's Tap, which is made and used in the backlog's thread."""

    tap: Tap

    def __init__(self, ledger: Ledger, backlog: Backlog) -> None:
        self.ledger, self.defer = ledger, backlog.defer
        self.has_sent = self.has_received = False

    def open(self, time: float, head: tuple[str, str, Any]) -> None:
        method, url, fields = head
        self.tap = open_tap(self.ledger, Head(time, method, url, as_headers(fields)))

    def copy_sent(self, data: bytes) -> bytes:
        if data:
            self.has_sent = True
            self.defer(lambda time, it: self.tap.sent(time, it), data, len(data))
        return data

    def finish_request(self, request: http.Request) -> None:
        if not self.has_sent:  # It was not streamed.
            self.copy_sent(request.raw_content or b"")
        self.defer(lambda time, _: self.tap.sent_all(time), None)

    def answered(self, status: int, headers: Headers) -> None:
        self.defer(lambda time, it: self.tap.answered(time, it), (status, headers))

    def copy_received(self, data: bytes) -> bytes:
        if data:
            self.has_received = True
            self.defer(lambda time, it: self.tap.received(time, it), data, len(data))
        return data

    def finish_response(self, response: http.Response) -> None:
        if not self.has_received:  # Another addon has made it, or kept it from streaming.
            self.copy_received(response.raw_content or b"")

    def end(self, ending: Ending) -> None:
        self.defer(lambda time, it: self.tap.end(time, it), ending)
