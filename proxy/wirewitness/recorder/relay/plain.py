"""Requests that the proxy has to route one by one: plain HTTP, `--reverse`, and a stand-in's.

Only the head is touched. It loses what was meant for a proxy, and its URL becomes a path. The body
and the whole response cross as they are.
"""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from wirewitness import dialects
from wirewitness.recorder import hosts, trust
from wirewitness.recorder.relay import heads
from wirewitness.recorder.relay.ends import End
from wirewitness.recorder.relay.heads import Rejection, RequestHead
from wirewitness.recorder.relay.link import Link
from wirewitness.recorder.relay.observers import ConnectionObserver
from wirewitness.recorder.relay.state import ProxyState
from wirewitness.recorder.routes import NextProxy, Origin, origin_of

BODY_WAIT = 1.0  # Seconds for which we read the body of a request that goes nowhere, to store it.

_ABSOLUTE = re.compile(r"(\w+://[^/?#]*)(.*)")
_PROXY_HEADERS = ("proxy-authorization", "proxy-connection")


class PlainRequest(NamedTuple):
    origin: Origin | None  # None stands for the proxy itself.
    head: RequestHead  # As its server is to see it.


class PlainClient:
    """One client's requests. A connection to a server is kept until the client asks for another."""

    def __init__(self, state: ProxyState, client: End, tunnel: Origin | None = None) -> None:
        """`tunnel` is the server that the client has sent CONNECT for, if it has."""
        self.state, self.client, self.tunnel = state, client, tunnel
        self.link: Link | None = None
        self.origin: Origin | None = None
        self.replies_before = 0  # How many pieces the server had sent before the last request.

    async def serve(self, head: RequestHead | None) -> RequestHead | None:
        """Relay requests, starting with this one. Return the head of a CONNECT, if one comes."""
        try:
            while head and head.method != "CONNECT":
                goes_on = await self._relay(self._route(head))
                head = await self._next_head() if goes_on else None
            if self.link and not head:
                await self.link.run()
        except asyncio.CancelledError:
            if self.link:
                self.link.close(self.state.forced_ending)
            raise
        finally:
            if self.link:
                self.link.close("client closed")
        return head

    async def _next_head(self) -> RequestHead | None:
        try:
            return await heads.read_request(self.client)
        except OSError:
            return None  # The link passes on how the client ended.

    def _route(self, head: RequestHead) -> PlainRequest:
        origin, head = self.tunnel, head.without(*_PROXY_HEADERS)
        if absolute := _ABSOLUTE.fullmatch(head.target):
            try:
                origin = origin_of(absolute[1])
            except ValueError:
                raise Rejection(400, "this proxy relays only http:// and https:// URLs") from None
            head = replace(head, target="/" + absolute[2].removeprefix("/"))
        if origin and not self.state.routes.is_ourselves(origin.address):
            return PlainRequest(origin, head)
        if (base_url := self.state.settings.reverse) and head.target != trust.REVOCATIONS_PATH:
            return PlainRequest(self.state.routes.reverse, _rebased(head, base_url))
        return PlainRequest(None, head)

    async def _relay(self, request: PlainRequest) -> bool:
        """Send one request on. Return whether another head may follow on this connection."""
        origin, head = request
        if not origin:
            await self._answer_ourselves(head)
            return False
        proxy = self.state.routes.next_proxy(origin)
        if self.state.settings.stand_in is not None and not _is_for_a_model(origin, head):
            await self._store_unsent(origin, head)
            raise Rejection(404, "only model calls are answered here, and nothing is sent on")
        if not (link := await self._link_to(origin, proxy)):
            await self._store_unsent(origin, head)
            if head.get("user-agent").startswith("Wget/"):  # After a reset it tries 20 times.
                raise Rejection(502, f"cannot reach {hosts.name(origin.address)}")
            self.client.reset()  # Any response of ours would pass for the server's.
            return False
        sent = _for_proxy(head, origin, proxy) if proxy and not origin.secure else head
        link.to_server(bytes(sent), seen_as=bytes(head))
        self.replies_before = link.replies
        try:
            async for piece in heads.read_body(self.client, head):
                link.to_server(piece)
            return not (head.get("upgrade") and await self._is_upgraded(link))
        except OSError:
            return False

    async def _link_to(self, origin: Origin, proxy: NextProxy | None) -> Link | None:
        if self.link and origin == self.origin:
            return self.link
        if self.link:
            last, self.link = self.link, None
            # No reply can follow an end, and one that overtakes another would pass for it.
            is_usable = not last.server.ended and last.replies > self.replies_before
            last.close("client closed")
            if not is_usable:
                return None
        dialler, stand_in = self.state.dialler, self.state.settings.stand_in
        try:
            if stand_in is not None:
                server = await dialler.tunnel(("127.0.0.1", stand_in), None)
            elif proxy and not origin.secure:
                server = await dialler.origin(proxy.origin, None)
            else:
                dial = partial(dialler.origin, origin, proxy)
                server = await self.state.dial_for(self.client, dial)
        except OSError as error:
            self.state.note_failure(origin.address, error)
            return None
        seen = ConnectionObserver(self.state.ledger, origin)
        self.link, self.origin = Link(self.client, server, seen, self.state.backlog), origin
        return self.link

    async def _is_upgraded(self, link: Link) -> bool:
        """After 101 the connection speaks another protocol, so no more heads may be looked for."""
        link.server.unfollow()
        try:
            start = await link.server.read_more()
            while len(start) < len(b"HTTP/1.1 101"):
                start += await link.server.read_more()
            link.server.unread(start)
        finally:
            link.follow_server()
        return start.partition(b" ")[2].startswith(b"101")

    async def _store_unsent(self, origin: Origin, head: RequestHead) -> None:
        """A call that reached no server is a call all the same."""
        seen, defer = ConnectionObserver(self.state.ledger, origin), self.state.backlog.defer
        defer(seen.from_client, bytes(head))
        with suppress(OSError):
            async with asyncio.timeout(BODY_WAIT):
                async for piece in heads.read_body(self.client, head):
                    defer(seen.from_client, piece, len(piece))
        defer(seen.closed, "server closed")

    async def _answer_ourselves(self, head: RequestHead) -> None:
        if head.target != trust.REVOCATIONS_PATH:
            raise Rejection(
                400, "this is a proxy: set HTTPS_PROXY to it, or start it with --reverse"
            )
        revocations = (await self.state.certificates()).revocations()
        self.client.write(
            heads.response(200, "Content-Type: application/pkix-crl\r\n", revocations)
        )
        self.client.finish(notify=True)


def _is_for_a_model(origin: Origin, head: RequestHead) -> bool:
    return dialects.by_path(hosts.request_url(origin.scheme, "", origin.address, head.target))


def _rebased(head: RequestHead, base_url: str) -> RequestHead:
    base = urlsplit(base_url)
    prefix = base.path.rstrip("/")
    if not head.target.startswith(prefix + "/"):
        head = replace(head, target=prefix + head.target)
    return head.with_header("Host", base.netloc.rpartition("@")[2])


def _for_proxy(head: RequestHead, origin: Origin, proxy: NextProxy) -> RequestHead:
    """Many proxies open tunnels to port 443 only, so plain HTTP is handed over as it came."""
    authority = hosts.authority(*origin.address).removesuffix(":80")
    head = replace(head, target=f"http://{authority}{head.target}")
    if proxy.authorization:
        return head.with_header("Proxy-Authorization", proxy.authorization)
    return head
