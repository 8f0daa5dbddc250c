"""An audit gives a verdict, findings, and what became of each call."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Literal, Self

from wirewitness.agents.transcript import Place, Turn
from wirewitness.basics.jsonio import Json
from wirewitness.conversation import Step

type Verdict = Literal["intact", "loss", "inconclusive"]
type Severity = Literal["loss", "benign", "note"]
type Where = Literal["disk", "next_request", "request", "events", "gateway"]
type Status = Literal[
    "intact", "loss", "unchecked", "pending", "side", "retried", "cancelled", "failed"
]
type Basis = Literal["id", "content", "position"]

EXIT_STATUS: dict[Verdict, int] = {"intact": 0, "loss": 1, "inconclusive": 3}

# All that a finding can be about: a reply or one of its parts, then what the model is given.
PARTS = (
    "reply", "thinking", "opaque", "text", "refusal", "tool_call",
    "server_tool", "citation", "media",
    "input", "tool_result", "history", "request",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Evidence:
    """This is one value as the wire and another view have it, unchanged but for masked keys."""

    wire: str
    kept: str
    offset: int  # Where the two first differ.
    # What the later of the two lacks: spans of `wire`, or of `kept` for what a request lacks.
    missing: tuple[tuple[int, int], ...] = ()
    frames: tuple[int, ...] = ()  # The events that carried those spans: indexes of Stream.frames.

    @classmethod
    def of_missing(cls, wire: str) -> Self:
        return cls(wire, "", 0, ((0, len(wire)),))


@dataclass(frozen=True, slots=True)
class Finding:
    """A finding is a loss, a note or a harmless difference, in words."""

    call: int
    severity: Severity
    part: str  # One of PARTS.
    where: Where
    message: str
    cause: str | None = None
    explanation: str | None = None  # The cause in words; findings that share it are one entry.
    other_causes: tuple[str, ...] = ()  # Fingerprints that give the same text.
    layer: str | None = None  # Where in the agent to look.
    index: int | None = None  # Which of the reply's parts.
    evidence: Evidence | None = None
    place: Place | None = None
    next_call: int | None = None
    rule: str | None = None  # The provider's rule, with its date and source.
    accepted: bool = False
    time: float | None = None  # When the call began, in seconds since the epoch.
    prompt: str | None = None  # How the user's last prompt before the call begins.
    tokens: int | None = None  # What went from the context, or was paid for again.
    cost: float | None = None  # In US dollars, where prices are installed.


@dataclass(frozen=True, slots=True)
class CallCheck:
    """This says what became of one call."""

    call: int
    status: Status
    model: str
    reason: str | None = None  # For a side call its kind, such as "title".
    subagent: bool = False
    follows: int | None = None  # The call whose reply this one's request continues.
    thinking_sent: int = 0
    thinking_kept: int | None = None
    basis: Basis | None = None  # What shows that a saved turn is this call's.
    serves: int | None = None  # For a gateway's own call, the client's call that it passes on.
    prompt: str | None = None  # How the user's words begin, where this call is the first with them.


@dataclass(frozen=True, slots=True)
class Audit:
    verdict: Verdict
    headline: str  # The verdict in a sentence.
    capture: Path
    agent: str | None
    transcripts: tuple[Path, ...]
    checks: tuple[CallCheck, ...]
    findings: tuple[Finding, ...]
    advice: tuple[str, ...] = ()  # Facts about the request, and what to do next.

    # The rest is for our own pages and commands, and no part of the JSON.
    steps: tuple[Step, ...] = field(default=(), repr=False, compare=False)
    saved: Mapping[int, tuple[Turn, ...]] = field(default_factory=dict, repr=False, compare=False)
    extents: tuple[Json, ...] = field(default=(), repr=False, compare=False)  # See scope.py.

    @property
    def calls(self) -> int:
        return len(self.checks)

    @property
    def losses(self) -> tuple[Finding, ...]:
        """Return the findings that make the verdict "loss"."""
        return tuple(f for f in self.findings if f.severity == "loss" and not f.accepted)

    @property
    def notes(self) -> tuple[Finding, ...]:
        """Return the findings that are worth knowing, and never change the verdict."""
        return tuple(finding for finding in self.findings if finding.severity == "note")

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    def to_json(self) -> Json:
        return _plain(self) | {"calls": self.calls}


def _plain(value: object) -> Json:
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value) if each.repr}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value
