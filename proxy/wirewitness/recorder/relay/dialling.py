"""Connections to servers. No request is ever sent over TLS that was not verified."""

import asyncio
import os
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import aiohappyeyeballs

from wirewitness.recorder import hosts
from wirewitness.recorder.relay.ends import End, OnData, TlsSession
from wirewitness.recorder.relay.heads import Rejection, read_head
from wirewitness.recorder.routes import NextProxy, Origin

if TYPE_CHECKING:
    from wirewitness.recorder.relay.certificates import Certificates

KEEPALIVE = 60  # Seconds between TCP probes, which keep routers from forgetting a silent reply.
HANDSHAKE_TIMEOUT = 120
NEXT_ADDRESS_DELAY = 0.25  # After so many seconds a host's next address is tried too (RFC 8305).


class Dialler:
    """Every method raises OSError if the server cannot be reached or verified."""

    def __init__(self, certificates: Callable[[], Awaitable["Certificates"]]) -> None:
        self.certificates = certificates

    async def tunnel(self, address: hosts.HostPort, proxy: NextProxy | None) -> End:
        """Return a connection that carries bytes to the address as they are."""
        if not proxy:
            return await _connect(address)
        server = await self.origin(proxy.origin, None)
        try:
            await _ask_for_tunnel(server, address, proxy)
        except BaseException:
            server.close()
            raise
        return server

    async def origin(self, origin: Origin, proxy: NextProxy | None) -> End:
        """Return a connection that is ready for an HTTP/1.1 request."""
        server = await self.tunnel(origin.address, proxy)
        if origin.secure:
            await self.secure(server, origin.address[0], ["http/1.1"])
        return server

    async def secure(
        self,
        server: End,
        name: str,
        protocols: Sequence[str],
        roots: Sequence[str] = (),
        check: OnData | None = None,
    ) -> None:
        """Make the handshake with a server that must prove to be `name`, or close it."""
        try:
            context = (await self.certificates()).outward(roots)
            context.set_alpn_protocols(protocols)  # A session copies these when it is made.
            session = TlsSession(context, server.write, name.rstrip("."))
            async with asyncio.timeout(HANDSHAKE_TIMEOUT):
                await server.start_tls(session, check)
        except BaseException:
            server.close()
            raise


def describe(error: OSError) -> str:
    """Return why a server could not be used, in a few words."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return error.verify_message.rstrip(".")
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake failed ({error.reason})"
    if isinstance(error, socket.gaierror):
        return "no such host"
    if isinstance(error, ConnectionRefusedError):  # Windows has no words for its number.
        return "connection refused"
    if error.errno:
        return os.strerror(error.errno).lower()
    return str(error) or "it did not answer"


async def _connect(address: hosts.HostPort) -> End:
    loop, (host, port) = asyncio.get_running_loop(), address
    if hosts.is_localhost(host):  # Clients such as curl resolve these names themselves.
        host = "localhost"
    try:
        found = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise socket.gaierror from None
    sock = await aiohappyeyeballs.start_connection(found, happy_eyeballs_delay=NEXT_ADDRESS_DELAY)
    with suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        idle = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", 0)
        sock.setsockopt(socket.IPPROTO_TCP, idle, KEEPALIVE)
    _, server = await loop.create_connection(End, sock=sock)
    return server


async def _ask_for_tunnel(server: End, address: hosts.HostPort, proxy: NextProxy) -> None:
    target = hosts.authority(*address)
    head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if proxy.authorization:
        head += f"Proxy-Authorization: {proxy.authorization}\r\n"
    server.write(f"{head}\r\n".encode("latin-1"))
    try:
        status = (await read_head(server)).partition(b" ")[2][:3]
    except Rejection:
        status = b""
    if not status.startswith(b"2"):
        answer = status.decode() if status.isdigit() else "no HTTP"
        raise ConnectionError(f"the next proxy answered with {answer}")
