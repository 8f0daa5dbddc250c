"""A client's connection speaks HTTP/1.1 with keep-alive, and may turn into a WebSocket."""

import socket
from collections.abc import Callable, Iterator
from dataclasses import replace
from http.client import responses

import h11
import wsproto
from wsproto import events

from wirewitness.basics.headers import Headers, as_headers, is_websocket
from wirewitness.capture.compression import Decompressor
from wirewitness.playback.script import Request, Response

READ_SIZE = 1 << 16


class Cut(ConnectionError):
    """The script wants the connection dropped."""


class Connection:
    def __init__(
        self,
        sock: socket.socket,
        answer: Callable[[Request], Response],
        origin: Callable[[str], str],
        websocket: bool,
    ) -> None:
        self._socket = sock
        self._answer = answer
        self._origin = origin
        self._websocket = websocket
        self._http = h11.Connection(h11.SERVER)

    def serve(self) -> None:
        while request := self._read():
            if not is_websocket(request.headers):
                self._respond(request, self._answer(request))
            elif self._websocket:
                self._converse(request)
            else:
                self._respond(request, Response([b"{}"], 426))
            if self._http.our_state is not h11.DONE:
                return
            self._http.start_next_cycle()

    def _event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            if self._http.they_are_waiting_for_100_continue:
                self._send(h11.InformationalResponse(status_code=100, headers=[]))
            self._http.receive_data(self._socket.recv(READ_SIZE))
        return event

    def _send(self, event: h11.Event) -> None:
        self._socket.sendall(self._http.send(event) or b"")

    def _read(self) -> Request | None:
        if not isinstance(head := self._event(), h11.Request):
            return None
        body = bytearray()
        while isinstance(event := self._event(), h11.Data):
            body += event.data
        headers = as_headers(head.headers)
        named = dict(headers)
        url = head.target.decode("latin-1")
        if url.startswith("/"):
            url = self._origin(named.get("host", "")) + url
        plain = Decompressor(named.get("content-encoding")).feed(bytes(body))
        return Request(head.method.decode(), url, headers, plain)

    def _respond(self, request: Request, response: Response) -> None:
        reason = responses.get(response.status, "")
        headers = _framed(response)
        self._send(h11.Response(status_code=response.status, headers=headers, reason=reason))
        if request.method != "HEAD":
            for chunk in response.chunks:
                self._send(h11.Data(chunk))
        if response.cut:
            raise Cut
        self._send(h11.EndOfMessage())

    def _converse(self, upgrade: Request) -> None:
        peer = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
        peer.initiate_upgrade_connection(_raw(upgrade.headers), "/")
        self._socket.sendall(peer.send(events.AcceptConnection()))
        for message in self._messages(peer):
            response = self._answer(replace(upgrade, body=message, websocket=True))
            for chunk in response.chunks:
                self._socket.sendall(peer.send(events.TextMessage(chunk.decode(errors="replace"))))
            if response.cut:
                raise Cut

    def _messages(self, peer: wsproto.WSConnection) -> Iterator[bytes]:
        message = bytearray()
        while data := self._socket.recv(READ_SIZE):
            peer.receive_data(data)
            for event in peer.events():
                if isinstance(event, events.Ping | events.CloseConnection):
                    self._socket.sendall(peer.send(event.response()))
                if isinstance(event, events.CloseConnection):
                    return
                if isinstance(event, events.Message):
                    message += event.data.encode() if isinstance(event.data, str) else event.data
                    if event.message_finished:
                        yield bytes(message)
                        message.clear()


def _framed(response: Response) -> list[tuple[bytes, bytes]]:
    """A body that is known to be one piece gets a length; any other is sent chunked."""
    headers = _raw(response.headers)
    framing = {b"content-length", b"transfer-encoding"} & {name.lower() for name, _ in headers}
    match response.chunks:
        case [bytes(whole)] if not framing and not response.cut:
            headers.append((b"content-length", b"%d" % len(whole)))
    return headers


def _raw(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode("utf-8", "surrogateescape")) for name, value in headers]
