"""What all the connections of one proxy share."""

import asyncio
import ssl
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from wirewitness.capture.exchange import Ending
from wirewitness.recorder import hosts, trust
from wirewitness.recorder.relay.dialling import Dialler, describe
from wirewitness.recorder.relay.ends import End
from wirewitness.recorder.relay.refusals import Refusals
from wirewitness.recorder.routes import Routes
from wirewitness.recorder.storing.backlog import Backlog
from wirewitness.recorder.storing.ledger import Ledger
from wirewitness.recorder.tools import ClientQuirks, Processes

if TYPE_CHECKING:
    from wirewitness.recorder.relay.certificates import Certificates

REDIAL_INTERVAL = 0.2  # In seconds.


class ProxyState:
    """It is made and used in the event loop. The ledger is reached only through the backlog."""

    def __init__(self, routes: Routes, ledger: Ledger, ca_file: Path, roots: list[str]) -> None:
        self.routes, self.ledger, self.settings = routes, ledger, ledger.settings
        self.backlog = Backlog(ledger.commit, ledger.fail)
        self.dialler, self.refusals = Dialler(self.certificates), Refusals()
        self.stopping = False
        self._processes, self._searcher = Processes(ca_file), ThreadPoolExecutor(1)
        self._loading = asyncio.create_task(asyncio.to_thread(self._load, ca_file, roots))

    async def certificates(self) -> "Certificates":
        return await asyncio.shield(self._loading)

    def _load(self, ca_file: Path, own_roots: list[str]) -> "Certificates":
        from wirewitness.recorder.relay.certificates import Certificates

        if self.settings.stand_in is not None:  # No server is ever dialled.
            return Certificates(ca_file, [])
        return Certificates(ca_file, own_roots + trust.usual_roots(self.settings.environ))

    def look_up(self, client: End) -> asyncio.Future[ClientQuirks]:
        """Start looking for the client's process, in another thread."""
        theirs = client.transport.get_extra_info("peername") or ("", 0)
        loop, search = asyncio.get_running_loop(), self._processes.quirks
        return loop.run_in_executor(self._searcher, search, theirs[1], self.routes.port)

    async def dial_for(self, client: End, dial: Callable[[], Awaitable[End]]) -> End:
        """Dial a server, and wait for a closed port for as long as the client would have.

        No answer of a proxy reads to curl as "connection refused", so it would not try again.
        """
        deadline = None
        while True:
            try:
                return await dial()
            except ConnectionRefusedError:
                if deadline is None:
                    deadline = time.monotonic() + (await self.look_up(client)).patience
                if client.ended or time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(REDIAL_INTERVAL)

    def revocations_url(self, client: End) -> str:
        """Return where this client can fetch our CRL: from us, at the address by which it came."""
        host = client.transport.get_extra_info("sockname")[0]
        return f"http://{hosts.authority(host, self.routes.port)}{trust.REVOCATIONS_PATH}"

    def note_failure(self, address: hosts.HostPort, error: OSError) -> None:
        note = self.ledger.note_unreachable
        if isinstance(error, ssl.SSLCertVerificationError):
            note = self.ledger.note_unverified
        self.backlog.later(note, hosts.name(address), describe(error))

    @property
    def forced_ending(self) -> Ending:
        """Return how the calls end on a connection that we give up, as we stop or it is idle."""
        return "recorder stopped" if self.stopping else "timeout"

    def close(self) -> None:
        self.backlog.close(self.ledger.close)
        self._searcher.shutdown(cancel_futures=True)
