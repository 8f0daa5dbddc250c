"""The fast route: a tunnel's two sockets, spliced past mitmproxy's layers.

mitmproxy answers CONNECT and makes both handshakes. Then two Pumps take its sockets and its TLS
sessions over. They forward first, and leave the parsing to observers in the backlog's thread.
This is the one module that reaches into mitmproxy's connections.
"""

import asyncio
from contextlib import suppress
from typing import Any

from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer, layers, server
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HTTPMode
from mitmproxy.proxy.layers.tls import TLSLayer
from mitmproxy.proxy.tunnel import TunnelLayer
from OpenSSL import SSL

from wirewitness.recorder.addon import Recorder
from wirewitness.recorder.backlog import Work
from wirewitness.recorder.observers import Tunnel

RECORD_SIZE = 1 << 14  # The most plaintext that a TLS record holds.
_APPLICATION_DATA = 0x1703030000  # A record's header, less its length.


class Relay(layer.Layer):
    """Relays through mitmproxy's commands until nothing is in flight, then installs the Pumps."""

    def __init__(
        self,
        context: Context,
        handler: server.ConnectionHandler,
        recorder: Recorder,
        seen: Tunnel,
        is_http: bool,
    ) -> None:
        super().__init__(context)
        self.handler, self.recorder, self.seen, self.is_http = handler, recorder, seen, is_http
        self.defer = recorder.backlog.defer
        self.ends: tuple[Connection, Connection] = context.client, context.server
        self.settled = False

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.Start):
            yield from self._connect(event)
        elif isinstance(event, events.DataReceived):
            from_client = event.connection == self.context.client
            yield commands.SendData(self.ends[from_client], event.data)
            work = self.seen.from_client if from_client else self.seen.from_server
            self.defer(work, event.data, len(event.data))
            asyncio.get_running_loop().call_soon(self._splice)
        elif isinstance(event, events.ConnectionClosed):
            self.close(from_client=event.connection == self.context.client)
            for end in self.ends:
                yield commands.CloseConnection(end)

    def _connect(self, start: events.Start) -> layer.CommandGenerator[None]:
        """If the server is out of reach, mitmproxy's HTTP layer tells the client so."""
        upstream = self.context.server
        if not upstream.connected and not self.context.client.tls:
            error: Any = yield commands.OpenConnection(upstream)
            if error and upstream.via:
                self.recorder.failed(upstream, error)
        if upstream.connected and not upstream.error:
            return
        if self.is_http:
            fallback = layers.HttpLayer(self.context, HTTPMode.transparent)
            self._handle_event = fallback.handle_event  # type: ignore[method-assign]
            yield from fallback.handle_event(start)
        else:
            yield commands.CloseConnection(self.context.client)

    def close(self, from_client: bool) -> None:
        self.settled = True
        self.defer(self.seen.closed, "client closed" if from_client else "server closed")

    def _splice(self) -> None:
        if self.settled:
            return
        client, upstream = map(self._idle, self.ends)
        if client and upstream:
            self.settled = True
            inward, outward = Pump(self, *client, True), Pump(self, *upstream, False)
            inward.peer, outward.peer = outward, inward

    def _idle(self, end: Connection) -> tuple[asyncio.Transport, SSL.Connection | None] | None:
        """An end's socket and TLS session, if mitmproxy holds no bytes for it in either way."""
        sessions = []
        for each in reversed(self.context.layers):
            if isinstance(each, TunnelLayer) and each.conn == end:
                sessions += [each.tls] if isinstance(each, TLSLayer) else []
                end = each.tunnel_connection
        stream: Any = self.handler.transports.get(end)
        if not stream or len(sessions) > 1:  # TLS inside a proxy's TLS stays with mitmproxy.
            return None
        transport = stream.writer.transport
        if stream.reader._buffer or transport.get_write_buffer_size() or transport.is_closing():
            return None
        return transport, next(iter(sessions), None)


class Pump(asyncio.Protocol):
    """The hot path: decrypt, encrypt, write, and only then queue the plaintext."""

    peer: "Pump"

    def __init__(
        self, relay: Relay, transport: asyncio.Transport, tls: SSL.Connection | None, client: bool
    ) -> None:
        self.relay, self.transport, self.tls, self.client = relay, transport, tls, client
        self.work: Work = relay.seen.from_client if client else relay.seen.from_server
        self.defer, self.watchdog = relay.defer, relay.handler.timeout_watchdog
        self.finished = False  # The other party has ended its TLS session.
        self.replaced = transport.get_protocol()
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        if self.tls:
            data = self._decrypt(self.tls, data)
        if data:
            self.peer.send(data)
            self.defer(self.work, data, len(data))
            self.watchdog.register_activity()
        if self.finished:
            self.eof_received()

    def _decrypt(self, tls: SSL.Connection, data: bytes) -> bytes:
        tls.bio_write(data)
        parts = []
        try:
            # Exactly one record, the usual case, needs no second read and so no exception.
            if int.from_bytes(data[:5]) == _APPLICATION_DATA + len(data) - 5:
                return tls.recv(RECORD_SIZE)
            while True:
                parts.append(tls.recv(RECORD_SIZE))
        except SSL.WantReadError:
            pass
        except SSL.Error:  # close_notify, or an alert.
            self.finished = True
        return b"".join(parts)

    def send(self, data: bytes) -> None:
        if self.transport.is_closing():
            return
        if self.tls:
            self.tls.sendall(data)
            data = self.tls.bio_read(len(data) + len(data) // 8 + 4096)
        self.transport.write(data)

    def eof_received(self) -> None:
        """A clean close is passed on as one; a cut never is."""
        self.relay.close(self.client)
        tls, peer = self.peer.tls, self.peer.transport
        if tls and self.tls and self.tls.get_shutdown() and not peer.is_closing():
            with suppress(SSL.Error):
                tls.shutdown()
                peer.write(tls.bio_read(4096))
        self.transport.close()
        peer.close()

    def pause_writing(self) -> None:
        self.peer.transport.pause_reading()

    def resume_writing(self) -> None:
        self.peer.transport.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        if error:
            self.defer(self.relay.seen.broke, (self.client, isinstance(error, TimeoutError)))
        self.peer.transport.close()
        self.replaced.connection_lost(error)  # mitmproxy cleans up as it always does.
