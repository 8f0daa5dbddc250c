"""The fast route: a tunnel's two sockets, spliced past mitmproxy's layers.

mitmproxy answers CONNECT and makes both handshakes. Then two Pumps take its sockets and its TLS
sessions over. They forward first, and leave the parsing to observers in the backlog's thread.
This is the one module that reaches into mitmproxy's connections.
"""

import asyncio
import threading
from typing import Any

from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer, layers, server
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HTTPMode
from mitmproxy.proxy.layers.tls import TLSLayer
from mitmproxy.proxy.tunnel import TunnelLayer
from OpenSSL import SSL

from wirewitness.recorder.addon import Recorder
from wirewitness.recorder.splice.observers import Tunnel
from wirewitness.recorder.storing.backlog import Work
from wirewitness.recorder.tls import OPENSSL

_ffi: Any = SSL._ffi  # type: ignore[attr-defined]
_SPACE = 1 << 19  # Twice the most that an event loop reads at once.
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
            self._splice()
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
        """An end's socket and TLS session, unless mitmproxy has bytes to read or waits to write."""
        sessions = []
        for each in reversed(self.context.layers):
            if isinstance(each, TunnelLayer) and each.conn == end:
                sessions += [each.tls] if isinstance(each, TLSLayer) else []
                end = each.tunnel_connection
        stream: Any = self.handler.transports.get(end)
        if not stream or len(sessions) > 1:  # TLS inside a proxy's TLS stays with mitmproxy.
            return None
        transport = stream.writer.transport
        draining = transport.get_write_buffer_size() > transport.get_write_buffer_limits()[0]
        if stream.reader._buffer or draining or transport.is_closing():
            return None
        return transport, next(iter(sessions), None)


class Pump(asyncio.Protocol):
    """The hot path: decrypt, encrypt, write, and only then queue the plaintext."""

    peer: "Pump"

    def __init__(
        self, relay: Relay, transport: asyncio.Transport, tls: SSL.Connection | None, client: bool
    ) -> None:
        self.relay, self.transport, self.client = relay, transport, client
        self.session = Session(tls) if tls else Plain()
        self.work: Work = relay.seen.from_client if client else relay.seen.from_server
        self.defer, self.watchdog = relay.defer, relay.handler.timeout_watchdog
        self.replaced = transport.get_protocol()
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        peer = self.peer
        if (data := self.session.decrypt(data)) and not peer.transport.is_closing():
            peer.transport.write(peer.session.encrypt(data))
            self.watchdog.last_activity = self.defer(self.work, data, len(data))
        if self.session.over:
            self.eof_received()

    def eof_received(self) -> None:
        """A clean close is passed on as one; a cut never is."""
        self.relay.close(self.client)
        if self.session.clean and not self.peer.transport.is_closing():
            self.peer.transport.write(self.peer.session.goodbye())
        self.transport.close()
        self.peer.transport.close()

    def pause_writing(self) -> None:
        self.peer.transport.pause_reading()

    def resume_writing(self) -> None:
        self.peer.transport.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        if error:
            self.defer(self.relay.seen.broke, (self.client, isinstance(error, TimeoutError)))
        self.peer.transport.close()
        self.replaced.connection_lost(error)  # mitmproxy cleans up as it always does.


class Plain:
    over = clean = False  # Has the other party ended the session, and with close_notify?

    def decrypt(self, data: bytes) -> bytes:
        return data

    def encrypt(self, data: bytes) -> bytes:
        return data

    def goodbye(self) -> bytes:
        return b""


class Session(Plain):
    """Calls OpenSSL as pyOpenSSL would, less its checks and copies: a fifth of an event's cost."""

    def __init__(self, tls: Any) -> None:
        self.tls = tls  # It owns the three pointers.
        self.ssl, self.incoming, self.outgoing = tls._ssl, tls._into_ssl, tls._from_ssl
        self.space = _scratch.space
        self.view = _ffi.buffer(self.space)

    def decrypt(self, data: bytes) -> bytes:
        OPENSSL.BIO_write(self.incoming, data, len(data))
        # Exactly one record, the usual case, needs no second read.
        single, size = int.from_bytes(data[:5]) == _APPLICATION_DATA + len(data) - 5, 0
        while (read := OPENSSL.SSL_read(self.ssl, self.space + size, _SPACE - size)) > 0:
            size += read
            if single:
                break
        else:
            state = OPENSSL.SSL_get_error(self.ssl, read)
            self.over = state != OPENSSL.SSL_ERROR_WANT_READ
            self.clean = state == OPENSSL.SSL_ERROR_ZERO_RETURN
            OPENSSL.ERR_clear_error()
        plain: bytes = self.view[:size]
        return plain

    def encrypt(self, data: bytes) -> bytes:
        done = written = OPENSSL.SSL_write(self.ssl, data, len(data))
        while written > 0 and done < len(data):  # It takes a record at a time.
            written = OPENSSL.SSL_write(self.ssl, _ffi.from_buffer(data) + done, len(data) - done)
            done += written
        if written <= 0:
            OPENSSL.ERR_clear_error()
            raise ConnectionError("the TLS session has failed")
        return self._output()

    def goodbye(self) -> bytes:
        OPENSSL.SSL_shutdown(self.ssl)
        OPENSSL.ERR_clear_error()
        return self._output()

    def _output(self) -> bytes:
        output: bytes = self.view[: max(OPENSSL.BIO_read(self.outgoing, self.space, _SPACE), 0)]
        return output


class _Scratch(threading.local):
    """A Session is done with it when it returns, so one proxy needs only one."""

    def __init__(self) -> None:
        self.space = _ffi.new("char[]", _SPACE)


_scratch = _Scratch()
