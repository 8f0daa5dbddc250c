"""Our embedded mitmproxy: its protocol core with a few addons, and none of its global state."""

import asyncio
import logging
import re
import socket
from pathlib import Path
from typing import Any

from mitmproxy import options
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.proxy import commands, layer, layers, mode_specs, server, server_hooks, tunnel
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HTTPMode
from mitmproxy.proxy.layers.http._upstream_proxy import HttpUpstreamProxy

from wirewitness.recorder import hosts
from wirewitness.recorder.addon import Recorder
from wirewitness.recorder.routing import Gate, Uplink, is_ourselves
from wirewitness.recorder.settings import Settings
from wirewitness.recorder.splice import Relay
from wirewitness.recorder.splice.observers import Tunnel
from wirewitness.recorder.tls import Tls

GRACE = 0.1  # Seconds in which clients that have just left are seen to close.
KEEPALIVE = 60  # Seconds between TCP probes, which keep routers from forgetting a silent reply.

_HTTP = re.compile(rb"[A-Z]{3,} ")
_REGULAR = mode_specs.ProxyMode.parse("regular")
# What the core expects mitmproxy's own Proxyserver addon to have declared.
_CORE_OPTIONS: dict[str, tuple[Any, Any]] = {
    "connection_strategy": (str, "lazy"),  # We dial once the client's first bytes show how.
    "store_streamed_bodies": (bool, False),
    "stream_large_bodies": (str | None, None),
    "body_size_limit": (str | None, None),
    "keep_host_header": (bool, False),
    "normalize_outbound_headers": (bool, True),
    "validate_inbound_headers": (bool, True),
}

log = logging.getLogger("wirewitness.recorder")


class Server:
    """Making one checks the settings. It is also the addon that chooses a connection's layers."""

    recorder: Recorder

    def __init__(self, settings: Settings, listener: socket.socket, ca_file: Path) -> None:
        self.settings, self.listener = settings, listener
        self.port = listener.getsockname()[1]
        self.gate, self.uplink = Gate(settings, self.port), Uplink(settings, self.port)
        self.tls = Tls(settings, ca_file)
        self.handlers: dict[str, Handler] = {}
        self.options = options.Options(tcp_timeout=settings.idle_timeout)
        for name, (kind, default) in _CORE_OPTIONS.items():
            self.options.add_option(name, kind, default, "")

    async def serve(self, recorder: Recorder, stop: asyncio.Event) -> None:
        self.recorder = recorder
        self.addons = self.gate, recorder, self.uplink, self.tls, self
        listening = await asyncio.start_server(
            self._handle, sock=self.listener, backlog=socket.SOMAXCONN
        )
        await stop.wait()
        listening.close()
        if clients := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(clients, timeout=GRACE)
        recorder.done()
        for handler in self.handlers.values():
            for each in handler.transports.values():
                if isinstance(each.writer, asyncio.StreamWriter):
                    each.writer.transport.abort()
        if clients := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(clients, timeout=GRACE)

    async def _handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        handler = Handler(reader, writer, self.options, _REGULAR)
        handler.server, handler.layer = self, layers.modes.HttpProxy(handler.layer.context)
        self.handlers[handler.client.id] = handler
        try:
            await handler.handle_client()
        except asyncio.CancelledError:  # The proxy is stopping.
            writer.close()
        finally:
            del self.handlers[handler.client.id]

    def server_connected(self, data: server_hooks.ServerConnectionHookData) -> None:
        handler = self.handlers.get(data.client.id)
        if handler and (writer := handler.transports[data.server].writer):
            sock = writer.get_extra_info("socket", None)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            idle = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", 0)
            sock.setsockopt(socket.IPPROTO_TCP, idle, KEEPALIVE)

    def next_layer(self, choice: layer.NextLayer) -> None:
        context, data = choice.context, choice.data_client()
        if not context.server.address:
            if b" " not in data[:-1] and len(data) < 32:
                return  # Wait for the start of the request's target.
            if data.partition(b" ")[2].startswith(b"/"):
                self.gate.direct.add(context.client.id)
            choice.layer = layers.HttpLayer(context, HTTPMode.regular)
        else:
            choice.layer = self._in_tunnel(context, data)

    def _in_tunnel(self, context: Context, data: bytes) -> layer.Layer:
        """The client has sent CONNECT and then this data, or has just finished its handshake."""
        assert context.server.address
        address, settings, stack = context.server.address, self.settings, tunnel.LayerStack()
        hello = starts_like_tls_record(data.ljust(3, b"\x03")) and not context.client.tls
        local = settings.stand_in is not None or is_ourselves(address, settings, self.port)
        excluded = hosts.matches(settings.exclude, address) and not local
        is_http = context.client.alpn == b"h2" or _HTTP.match(data)
        if not context.client.tls and not local:
            context.server.via = self.uplink.via(address, secure=not is_http)
            if context.server.via:
                stack /= HttpUpstreamProxy.make(context, True)
        if hello and not excluded:
            stack = stack / layers.ServerTLSLayer(context) / layers.ClientTLSLayer(context)
        elif local or (is_http and not excluded and not settings.splice):
            stack /= layers.HttpLayer(context, HTTPMode.transparent)
        else:
            seen = Tunnel(self.recorder.ledger, context, opaque=excluded)
            handler = self.handlers[context.client.id]
            stack /= Relay(context, handler, self.recorder, seen, bool(is_http and not excluded))
        return stack[0]


class Handler(server.LiveConnectionHandler):
    server: Server

    async def handle_hook(self, hook: commands.StartHook) -> None:
        for addon in self.server.addons:
            if method := getattr(addon, hook.name, None):
                method(*hook.args())

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        """The core's remarks may quote headers, and would draw over an agent's screen."""
        if exc_info:
            log.error("A connection failed inside mitmproxy.", exc_info=exc_info)
