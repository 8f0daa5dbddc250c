"""What a running recorder tells its owner."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from wirewitness.capture.exchange import Ending

_KINDS = 1000


class EndedCall(NamedTuple):
    """A call that has just ended. Sizes are those of the bodies on the wire."""

    number: int
    url: str
    status: int | None
    sent: int
    received: int
    seconds: float
    ending: Ending


class Tally(Counter[str]):
    def note(self, what: str) -> bool:
        """Count it, unless there are too many kinds already, and say whether it is a new kind."""
        if what in self or len(self) < _KINDS:
            self[what] += 1
        return self[what] == 1


@dataclass(slots=True)
class Diagnosis:
    """What it takes to explain a capture that is empty or short. Only the Ledger's thread adds."""

    calls: int = 0
    connected: bool = False  # Some client has reached the proxy.
    refused: Tally = field(default_factory=Tally)  # Hosts whose client broke off our handshake.
    unrecognised: Tally = field(default_factory=Tally)  # URLs of POSTs that were not stored.
    unread: Counter[str] = field(default_factory=Counter)  # Those that look like model calls.
    failures: Tally = field(default_factory=Tally)  # Unreachable servers: "host (reason)".
    unverified: Tally = field(default_factory=Tally)  # The same for unverifiable ones.
    unopened: dict[str, str] = field(default_factory=dict)  # Why a host's tunnels were passed on.
    stopped: str | None = None  # Why recording stopped while traffic flowed on.
