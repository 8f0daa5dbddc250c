"""A call as it crossed the wire, before any decoding. Every capture format yields these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from wirewitness.basics.headers import Headers
from wirewitness.basics.jsonio import Json

# "complete" is HTTP's view. Whether the reply is whole is for its dialect to say.
type Ending = Literal[
    "complete", "client closed", "server closed", "timeout", "recorder stopped", "damaged"
]


STAND_IN = "stand-in"  # The mode in which a script or a recording plays the provider.


class Read(NamedTuple):
    time: float  # Seconds since the epoch.
    data: bytes


@dataclass(frozen=True, slots=True)
class Exchange:
    """One request and its response. Bodies keep their content encoding."""

    method: str
    url: str
    started: float
    request_headers: Headers = ()
    request: bytes = b""
    status: int | None = None
    response_headers: Headers = ()
    reads: Sequence[Read] = ()  # On a WebSocket, one per message.
    ended: float | None = None
    ending: Ending | None = None  # None while the call is in flight.
    websocket: bool = False
    masked: bool = False  # A credential was masked in one of the bodies.
    decoded: bool = False  # The source, such as a HAR file, has removed the content encoding.
    interrupt: Read | None = None  # The WebSocket message in which the client stopped the reply.

    @property
    def interrupted(self) -> bool:
        """Did the client ask the server to end this reply early?"""
        return self.interrupt is not None


class Traffic(NamedTuple):
    """What went to one host and was not stored."""

    requests: int
    size: int


@dataclass(frozen=True, slots=True)
class About:
    """What a capture knows of the run that it recorded."""

    started: float | None = None
    ended: float | None = None
    mode: str | None = None  # "forward", "reverse", "replay", …
    command: tuple[str, ...] = ()
    cwd: str | None = None
    exit_status: int | None = None
    transcripts: tuple[str, ...] = ()  # What the run found, relative to the capture or absolute.
    extents: tuple[Json, ...] = ()  # Which turns the run added to transcripts without times.
    live: bool = False  # A recorder is still writing it.
    gaps: tuple[str, ...] = ()  # Why traffic may be missing: damage, a full disk, a kill.
    hosts: Mapping[str, Traffic] = field(default_factory=dict)
    # How many requests to each URL looked like a model's, and were in no API that we can read.
    unread: Mapping[str, int] = field(default_factory=dict)
    # Why the tunnel to each of these hosts was passed on unopened, though it may serve a model.
    unopened: Mapping[str, str] = field(default_factory=dict)
    # The length of each credential that the recorder knew, and whether a body held such a one.
    credential_lengths: Mapping[str, bool] = field(default_factory=dict)

    @property
    def started_the_agent(self) -> bool:
        """Whether the run began with the recording. Only then do we know its working folder."""
        return self.cwd is not None
