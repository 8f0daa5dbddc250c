"""A CONNECT tunnel, and the choice whether to open the TLS inside it.

Nearly any host may serve a model, so a tunnel is opened unless its client would see a change.
The server goes first. If we cannot verify it, or it wants the client's own certificate, we dial it
again and pass the client's hello on untouched, so that the client's own settings decide.
"""

import asyncio
import ssl
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from wirewitness import providers
from wirewitness.recorder import hosts, tools
from wirewitness.recorder.relay import heads
from wirewitness.recorder.relay.dialling import describe
from wirewitness.recorder.relay.ends import End, TlsSession
from wirewitness.recorder.relay.heads import Rejection, RequestHead
from wirewitness.recorder.relay.link import Link
from wirewitness.recorder.relay.observers import CarriedProtocol, ConnectionObserver
from wirewitness.recorder.relay.plain import PlainClient
from wirewitness.recorder.relay.refusals import CERTAIN, DOUBTFUL, ClientIdentity
from wirewitness.recorder.relay.state import ProxyState
from wirewitness.recorder.routes import Origin

FIRST_WORD_WAIT = 1.0  # Seconds after which a silent client is taken to wait for its server.

_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_HTTP_PROTOCOLS = {"h2", "http/1.1", "http/1.0"}
_HELLO_LIMIT = 1 << 16
_HANDSHAKE, _ENCRYPTED = 22, 23  # Kinds of TLS record.
_TLS_START = b"\x16\x03"  # A handshake record, in any version of TLS.
_CERTIFICATE = b"\x0b"  # A kind of handshake message.


class Hello(NamedTuple):
    name: str  # The server that the client expects.
    client: ClientIdentity


class CannotOpen(Exception):
    """Its message says why, as a clause about the server."""


class Tunnel:
    def __init__(self, state: ProxyState, client: End, head: RequestHead) -> None:
        self.state, self.client, self.user_agent = state, client, head.get("user-agent")
        try:
            self.address = hosts.address_of(f"https://{head.target}")
        except ValueError:
            raise Rejection(400, "CONNECT needs a host and a port") from None
        self.host = hosts.name(self.address)
        self.proxy = state.routes.next_proxy(Origin(True, self.address))
        self.server: End | None = None

    async def serve(self) -> None:
        settings = self.state.settings
        if settings.stand_in is not None or self.state.routes.is_ourselves(self.address):
            await self._serve_without_server()
            return
        try:
            await self._serve_with_server()
        finally:
            if self.server:
                self.server.close()

    async def _serve_without_server(self) -> None:
        self.client.write(_ESTABLISHED)
        hello = await self._peek_hello()
        if hello and not await self._accept(hello, "http/1.1"):
            return
        requests = PlainClient(self.state, self.client, Origin(bool(hello), self.address))
        await requests.serve(await heads.read_request(self.client))

    async def _serve_with_server(self) -> None:
        is_excluded = hosts.matches(self.state.settings.exclude, self.address)
        serves_packages = tools.is_package_host(self.address[0]) and not self._is_included()
        if is_excluded or serves_packages or tools.is_tool(self.user_agent):
            await self._establish()
            await self._relay("opaque")
            return
        looking = self.state.look_up(self.client)  # It is answered while we dial.
        start = await self._establish()
        if not start.startswith(_TLS_START[:1]):
            await self._relay(_protocol_of(start))
        elif (await looking).is_tool or not (hello := await self._peek_hello()):
            await self._relay("opaque")
        else:
            await self._serve_tls(hello, await looking)

    async def _establish(self) -> bytes:
        """Dial and answer the CONNECT. Return the client's first bytes, if it speaks first.

        The server is dialled first, so that a closed port fails the CONNECT. That cannot be where
        TLS and plain HTTP go through different proxies: there the first bytes choose the way.
        """
        for_plain = self.state.routes.next_proxy(Origin(False, self.address))
        if for_plain != self.proxy:
            self.client.write(_ESTABLISHED)
            with suppress(TimeoutError):
                async with asyncio.timeout(FIRST_WORD_WAIT):
                    await self.client.wait()
            if self.client.waiting[:1].isupper():
                self.proxy = for_plain
            server = await self._dial()
        else:
            try:
                server = await self._dial()
            except OSError as error:
                raise Rejection(502, f"cannot reach {self.host}: {describe(error)}") from None
            self.client.write(_ESTABLISHED)
        await _wait_for_either(self.client, server)
        return self.client.waiting

    async def _dial(self) -> End:
        dial = partial(self.state.dialler.tunnel, self.address, self.proxy)
        try:
            self.server = await self.state.dial_for(self.client, dial)
        except OSError as error:
            self.state.note_failure(self.address, error)
            raise
        return self.server

    async def _peek_hello(self) -> Hello | None:
        """Parse the client's hello and leave it unread. None means no TLS, or none for HTTP."""
        data = await self.client.read_more()
        while (message := _first_message(data)) is None and len(data) < _HELLO_LIMIT:
            data += await self.client.read_more()
        self.client.unread(data)
        if not message or not (parsed := (await self.state.certificates()).parse_hello(message)):
            return None
        offered = [each.decode("latin-1") for each in parsed.alpn_protocols]
        protocols = tuple(each for each in offered if each in _HTTP_PROTOCOLS)
        if offered and not protocols:
            return None
        ciphers = frozenset(each for each in parsed.cipher_suites if not _is_grease(each))
        client = ClientIdentity(self.address, self.user_agent, ciphers, protocols)
        return Hello(parsed.sni or self.address[0], client)

    async def _serve_tls(self, hello: Hello, quirks: tools.ClientQuirks) -> None:
        assert self.server
        if quirks.distrusts_us:
            await self._pass_on("its client names the certificates that it trusts")
            return
        is_wanted = self._is_provider() or self._is_included()
        if tools.may_ignore_our_ca(self.user_agent) and not is_wanted:
            await self._pass_on("its client may not trust our CA (--include HOST opens it)")
            return
        if hello.client in self.state.refusals:
            await self._pass_on("an earlier TLS handshake between its client and us failed")
            return
        try:
            protocol = await self._verify_server(hello, quirks.roots)
            accepted = await self._accept(hello, protocol)
        except CannotOpen as reason:
            self.server.close()
            await self._dial()
            await self._pass_on(str(reason))
            return
        if accepted:
            await self._relay("h2" if protocol == "h2" else "http/1.1", hello)

    async def _pass_on(self, reason: str) -> None:
        """Relay a tunnel unopened, though it may carry a model call."""
        self.state.backlog.later(self.state.ledger.note_unopened, self.host, reason)
        await self._relay("opaque")

    async def _verify_server(self, hello: Hello, roots: Sequence[str]) -> str | None:
        """Make our own handshake with the server, and return the protocol that it chose."""
        assert self.server
        # Some providers ask every client for a certificate, and serve those that have none.
        check = None if self._is_provider() else _refuse_to_identify
        try:
            protocols = hello.client.protocols
            await self.state.dialler.secure(self.server, hello.name, protocols, roots, check)
        except ssl.SSLCertVerificationError as error:
            self.state.note_failure(self.address, error)
            raise CannotOpen(f"we could not verify its certificate ({describe(error)})") from None
        except (ssl.SSLError, ValueError):
            raise CannotOpen("our own TLS handshake with it failed") from None
        except OSError as error:
            self.state.note_failure(self.address, error)
            raise
        assert self.server.session
        return self.server.session.tls.selected_alpn_protocol()

    def _is_included(self) -> bool:
        patterns = map(hosts.host_of_pattern, self.state.settings.include)
        return hosts.matches(patterns, self.address)

    def _is_provider(self) -> bool:
        """Return whether the host is a known provider's. One for mutual TLS does not count."""
        return bool(providers.of_url(f"https://{self.host}")) and "mtls" not in self.host

    async def _accept(self, hello: Hello, protocol: str | None) -> bool:
        """Make the handshake with the client, and return whether it got that far."""
        certificates = await self.state.certificates()
        url = self.state.revocations_url(self.client)
        try:
            context = await certificates.inward(hello.name, protocol, url)
        except (OSError, ValueError):
            raise CannotOpen("we could not make a certificate for it") from None
        if self.client.ended:  # It has left without seeing our certificate.
            return False
        try:
            await self.client.start_tls(TlsSession(context, self.client.write, None))
        except ssl.SSLError:
            weight = CERTAIN
        except OSError:  # This is how Node refuses.
            weight = DOUBTFUL if self._is_provider() else CERTAIN
        else:
            return True
        self.state.refusals.note_failure(hello.client, weight)
        self.state.backlog.later(self.state.ledger.note_refusal, self.address)
        return False

    async def _relay(self, carried: CarriedProtocol, opened: Hello | None = None) -> None:
        assert self.server
        seen = ConnectionObserver(self.state.ledger, Origin(bool(opened), self.address), carried)
        link = Link(self.client, self.server, seen, self.state.backlog)
        try:
            if opened:
                await self._judge_trust(opened, link)
            await link.run()
        finally:
            link.close(self.state.forced_ending)

    async def _judge_trust(self, hello: Hello, link: Link) -> None:
        """Some clients check a certificate after the handshake, so only a request shows trust."""
        await self.client.wait()
        if self.client.waiting:
            self.state.refusals.note_trust(hello.client)
        elif not link.server.ended:
            self.state.refusals.note_failure(hello.client, DOUBTFUL)


async def _wait_for_either(*ends: End) -> None:
    waits = [asyncio.create_task(end.wait()) for end in ends]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


def _protocol_of(start: bytes) -> CarriedProtocol:
    """Return what a tunnel without TLS speaks. A server that speaks first is no HTTP server."""
    if start.startswith(b"PRI * HTTP/2"):
        return "h2"
    return "http/1.1" if start else "opaque"


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the kind and the content of each TLS record, as far as it has come."""
    start = 0
    while start < len(data):
        end = start + 5 + int.from_bytes(data[start + 3 : start + 5])
        yield data[start], data[start + 5 : end]
        start = end


def _first_message(data: bytes) -> bytes | None:
    """Return the first handshake message.

    It is empty if this is no TLS, and None if more must come.
    """
    if not _TLS_START.startswith(data[:2]):
        return b""
    content = b"".join(each for kind, each in _records(data) if kind == _HANDSHAKE)
    size = 4 + int.from_bytes(content[1:4])
    return content[:size] if len(content) >= size else None


def _is_grease(cipher: int) -> bool:
    """Browsers offer a made-up cipher that changes with every hello (RFC 8701)."""
    return cipher & 0x0F0F == 0x0A0A


def _refuse_to_identify(answer: bytes) -> None:
    """Raise if this answer of ours to a server holds a Certificate message.

    The ssl module does not say whether a server asked for a certificate, but it answers with an
    empty one. In TLS 1.2 that message opens the answer in the clear. In TLS 1.3 it is an encrypted
    record before the one that holds Finished.
    """
    records = list(_records(answer))
    in_the_clear = any(kind == _HANDSHAKE and it[:1] == _CERTIFICATE for kind, it in records[:1])
    if in_the_clear or sum(kind == _ENCRYPTED for kind, _ in records) > 1:
        raise CannotOpen("it asks for a client certificate")
