"""Takes clients, checks their password, and hands each to the code that serves its request."""

import asyncio
import base64
import hmac
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wirewitness.recorder import trust
from wirewitness.recorder.relay import heads
from wirewitness.recorder.relay.ends import End
from wirewitness.recorder.relay.heads import Rejection, RequestHead
from wirewitness.recorder.relay.plain import PlainClient
from wirewitness.recorder.relay.state import ProxyState
from wirewitness.recorder.relay.tunnels import CannotOpen, Tunnel
from wirewitness.recorder.routes import Routes
from wirewitness.recorder.storing.ledger import Ledger, log

GRACE = 0.1  # Seconds in which clients that have just left are seen to close.
LINGER = 2.0  # Seconds for which a refused client may go on sending before it reads why.


def serve(
    listener: socket.socket,
    routes: Routes,
    ledger: Ledger,
    ca_file: Path,
    roots: list[str],
    stop: threading.Event,
) -> None:
    """Relay until `stop` is set, and then finish the capture."""

    async def main() -> None:
        await RelayServer(ProxyState(routes, ledger, ca_file, roots)).serve(listener, stop)

    asyncio.run(main(), loop_factory=_new_loop)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":  # The default loop there ends a connection in order before a reset.
        return asyncio.SelectorEventLoop()
    import uvloop

    return uvloop.new_event_loop()


async def _repeat_until(event: threading.Event, action: Callable[[], None], seconds: float) -> None:
    """A thread keeps the time, since a timer in the event loop makes each of its waits cost more.

    It is a daemon, so that a proxy that is never stopped holds no exit up.
    """
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def wait() -> None:
        while not event.wait(seconds):
            loop.call_soon_threadsafe(action)
        loop.call_soon_threadsafe(done.set)

    threading.Thread(target=wait, daemon=True).start()
    await done.wait()


class RelayServer:
    def __init__(self, state: ProxyState) -> None:
        self.state = state
        self.clients: dict[asyncio.Task[None], End] = {}

    async def serve(self, listener: socket.socket, stop: threading.Event) -> None:
        listening = await asyncio.get_running_loop().create_server(
            lambda: End(self._welcome), sock=listener, backlog=socket.SOMAXCONN
        )
        await _repeat_until(stop, self._drop_idle_clients, self.state.settings.idle_timeout / 4)
        listening.close()
        if self.clients:
            await asyncio.wait(self.clients, timeout=GRACE)
        self.state.stopping = True
        for task in self.clients:
            task.cancel()
        await asyncio.gather(*self.clients, return_exceptions=True)
        self.state.close()

    def _welcome(self, client: End) -> None:
        client.active = time.time()
        self.state.backlog.later(self.state.ledger.note_client)
        task = asyncio.create_task(self._attend(client))
        self.clients[task] = client
        task.add_done_callback(self.clients.pop)

    async def _attend(self, client: End) -> None:
        try:
            await self._serve_requests(client)
        except Rejection as refusal:
            await _refuse(client, refusal)
        except (OSError, CannotOpen):
            client.reset()
        except asyncio.CancelledError:
            client.reset()
            client.transport.abort()
        except Exception as error:  # Only its kind is shown, since its message may quote a key.
            client.reset()
            reason = f"a connection failed on a bug in wirewitness ({type(error).__name__})"
            self.state.backlog.later(self.state.ledger.gap, reason)
            log.debug("The bug was here.", exc_info=error)
        finally:
            client.close()

    async def _serve_requests(self, client: End) -> None:
        """The password is checked once, since a connection has one client."""
        if not (head := await heads.read_request(client)):
            return
        if head.method == "GET" and head.target == trust.REVOCATIONS_PATH:
            await PlainClient(self.state, client).serve(head)  # The system has no password.
            return
        self._check_password(head)
        if connect := await PlainClient(self.state, client).serve(head):
            await Tunnel(self.state, client, connect).serve()

    def _check_password(self, head: RequestHead) -> None:
        password = self.state.settings.password
        given = _password_in(head.get("proxy-authorization"))
        if password and not hmac.compare_digest(given, password.encode()):
            raise Rejection(407, "this proxy needs its password")

    def _drop_idle_clients(self) -> None:
        for task, client in self.clients.items():
            if time.time() - client.active >= self.state.settings.idle_timeout:
                task.cancel()


async def _refuse(client: End, refusal: Rejection) -> None:
    """Closing with bytes unread would reset the connection, and the answer could be lost."""
    client.write(refusal.response)
    client.finish(notify=True)
    with suppress(OSError):
        async with asyncio.timeout(LINGER):
            while await client.read():
                pass


def _password_in(authorization: str) -> bytes:
    try:
        return base64.b64decode(authorization.partition(" ")[2]).partition(b":")[2]
    except ValueError:
        return b""
