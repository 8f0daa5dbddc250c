"""A client joined to its server. Each sees the other's bytes, and the other's way of ending."""

import asyncio
import time

from wirewitness.capture.exchange import Ending
from wirewitness.recorder.relay.ends import End
from wirewitness.recorder.relay.observers import ConnectionObserver
from wirewitness.recorder.storing.backlog import Backlog

RESET_WAIT = 0.05  # Seconds in which a client that is gone answers our bytes with a reset.


class Link:
    """Forwards each piece, and only then queues it for `seen`.

    A reset is passed on as a reset, and the end of one direction leaves the other open. That makes
    a client's end ambiguous: it has either hung up, or finished sending and waits for the reply.
    The capture must tell these apart, or it would hold a reply that no agent received. So the next
    piece from the server is a test, to which a client that is gone answers with a reset.
    """

    def __init__(
        self, client: End, server: End, seen: ConnectionObserver, backlog: Backlog
    ) -> None:
        self.client, self.server, self.seen, self.defer = client, server, seen, backlog.defer
        self.done = asyncio.Event()
        self.replies = 0  # How many pieces the server has sent.
        self._watching = True
        self._client_left: float | None = None  # When it ended, until it proves to be listening.
        client.peer, server.peer = server, client
        client.active = time.time()
        self.follow_server()

    def follow_server(self) -> None:
        self.server.follow(self.to_client, self._server_ended)

    async def run(self) -> None:
        """Relay all that the client sends from now on, until both have ended."""
        self.client.follow(self.to_server, self._client_ended)
        await self.done.wait()

    def to_client(self, data: bytes) -> None:
        self.client.write(data)
        self.replies += 1
        self.client.active = self.defer(self.seen.from_server, data, len(data))

    def to_server(self, data: bytes, *, seen_as: bytes | None = None) -> None:
        self.server.write(data)
        if self._watching:
            self.client.active = self.defer(self.seen.from_client, seen_as or data, len(data))

    def close(self, ending: Ending | None = None) -> None:
        """Let go of the server. `ending` is that of any call that is still open."""
        if self._client_left is not None:
            self._tell("client closed")
        elif ending:
            self._tell(ending)
        self.server.unfollow()
        self.server.close()
        self.client.peer = self.server.peer = None
        self.done.set()

    def _server_ended(self, error: Exception | None) -> None:
        if error:
            self.client.reset()
            self.close("timeout" if isinstance(error, TimeoutError) else "server closed")
            return
        if self._client_left is None:
            self.defer(self.seen.server_finished, None)
            self._tell("server closed")
        self.client.finish(notify=self.server.notified or not self.server.session)
        if self.client.ended:
            self.close()

    def _client_ended(self, error: Exception | None) -> None:
        if self.done.is_set():
            return
        if error:
            self.server.reset()
            self.close("client closed")
            return
        self.server.finish(notify=self.client.notified or not self.client.session)
        if self.server.ended:
            self.close("client closed")
        else:
            self._client_left = time.time()
            self.server.follow(self._test_client, self._server_ended)

    def _test_client(self, data: bytes) -> None:
        self.server.unfollow()
        self.client.write(data)
        asyncio.get_running_loop().call_later(RESET_WAIT, self._read_test, data)

    def _read_test(self, data: bytes) -> None:
        if error := self.client.pending_error():
            self._client_ended(error)
        if not self.done.is_set():
            self._client_left = None
            self.defer(self.seen.from_server, data, len(data))
            self.follow_server()

    def _tell(self, ending: Ending) -> None:
        if self._watching:
            self._watching, when = False, self._client_left or time.time()
            self.defer(lambda _, how: self.seen.closed(when, how), ending)
