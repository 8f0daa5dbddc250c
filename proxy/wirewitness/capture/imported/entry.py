"""One request in another tool's file, before we know whether it is a model call."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from wirewitness.capture.exchange import Ending, Exchange, Read

_FAR_FUTURE = 1e10


class ImportedCall(NamedTuple):
    exchange: Exchange
    messages: tuple[tuple[bool, Read], ...] = ()  # On a WebSocket; True where the client sent it.
    exported: bool = False  # By us: it is one call, exactly as it was recorded.

    @property
    def size(self) -> int:
        reads = (*self.exchange.reads, *(message for _, message in self.messages))
        return len(self.exchange.request) + sum(len(read.data) for read in reads)


@dataclass(slots=True)
class Omissions:
    """What a file lacks, gathered while it is read. The fields are those of About."""

    gaps: list[str] = field(default_factory=list)
    unread: Counter[str] = field(default_factory=Counter)
    unopened: dict[str, str] = field(default_factory=dict)


def sane_time(seconds: float) -> float:
    """Some tools write the year 1 for a time that they don't know."""
    return seconds if 0 <= seconds < _FAR_FUTURE else 0.0


def ending_of(error: str) -> Ending:
    """Read an error in the words of mitmproxy ("Client disconnected.") or of a browser."""
    words = error.lower()
    if "timeout" in words or "timed" in words:
        return "timeout"
    by_client = "client" in words or "err_aborted" in words or "binding_aborted" in words
    return "client closed" if by_client else "server closed"
