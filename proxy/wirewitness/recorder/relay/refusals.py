"""Remembers which clients do not accept our certificate, so that their next tunnel stays closed.

A client is known only by its TLS library, as its hello shows it, and by the server that it asks
for. Some clients refuse with an alert, and others just hang up, as one that is cancelled does too.
Since a closed tunnel is a call that we miss, a hang-up counts for less than an alert, and nothing
counts against a client that has sent us a request.
"""

from collections import Counter
from typing import NamedTuple

from wirewitness.recorder import hosts

CERTAIN, DOUBTFUL = 2, 1  # How much one failed handshake counts. Two doubtful ones are certain.
_LIMIT = 10_000


class ClientIdentity(NamedTuple):
    address: hosts.HostPort
    user_agent: str
    ciphers: frozenset[int]
    protocols: tuple[str, ...]


class Refusals:
    def __init__(self) -> None:
        self._counts: Counter[ClientIdentity] = Counter()
        self._trusting: set[ClientIdentity] = set()

    def __contains__(self, client: ClientIdentity) -> bool:
        return self._counts[client] >= CERTAIN and client not in self._trusting

    def note_trust(self, client: ClientIdentity) -> None:
        if len(self._trusting) < _LIMIT:
            self._trusting.add(client)

    def note_failure(self, client: ClientIdentity, weight: int) -> None:
        if len(self._counts) < _LIMIT:
            self._counts[client] += weight
