"""What an audit gives: a verdict, findings, and what became of each call."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

from wirewitness.agents.transcript import Place
from wirewitness.jsonio import Json

type Verdict = Literal["intact", "loss", "inconclusive"]
type Severity = Literal["loss", "benign", "note"]
type Where = Literal["disk", "next_request", "events", "gateway"]
type Status = Literal["intact", "loss", "unchecked", "pending", "side", "retried", "failed"]

EXIT_STATUS: dict[Verdict, int] = {"intact": 0, "loss": 1, "inconclusive": 3}

# Everything that a finding can be about, and what a sentence calls it.
WORDS = {
    "reply": "a whole reply",
    "thinking": "thinking",
    "opaque": "a signature or encrypted reasoning",
    "text": "text",
    "refusal": "a refusal",
    "tool_call": "a tool call",
    "server_tool": "a use of the provider's own tool",
    "citation": "a citation",
    "media": "a file",
    "request": "part of a request",
}


class Aside(NamedTuple):
    """Why a call is not compared, or not wholly."""

    status: Status
    reason: str


@dataclass(frozen=True, slots=True)
class Evidence:
    """One part as the wire and another view have it."""

    wire: str
    kept: str
    offset: int  # Where the two first differ.
    missing: tuple[tuple[int, int], ...] = ()  # The spans of `wire` that `kept` lacks.
    frames: tuple[int, ...] = ()  # The events that carried those spans: indexes of Stream.frames.

    @classmethod
    def of_missing(cls, wire: str) -> Self:
        return cls(wire, "", 0, ((0, len(wire)),))


@dataclass(frozen=True, slots=True)
class Finding:
    call: int
    severity: Severity
    part: str  # A part's kind, or "reply"; at a gateway also "request".
    where: Where
    message: str
    cause: str | None = None
    explanation: str | None = None  # The cause in words; findings that share it are one line.
    other_causes: tuple[str, ...] = ()  # Fingerprints that give the same text.
    layer: str | None = None  # Where in the agent to look.
    index: int | None = None  # Which of the reply's parts.
    evidence: Evidence | None = None
    place: Place | None = None
    next_call: int | None = None
    rule: str | None = None  # The provider's rule, with its date and source.
    accepted: bool = False


@dataclass(frozen=True, slots=True)
class Check:
    """What became of one call."""

    call: int
    status: Status
    model: str
    reason: str | None = None  # For a side call its kind, such as "title".
    subagent: bool = False
    follows: int | None = None  # The call whose reply this one's request continues.
    thinking_sent: int = 0
    thinking_kept: int | None = None


@dataclass(frozen=True, slots=True)
class Audit:
    verdict: Verdict
    headline: str  # The verdict in a sentence.
    capture: Path
    agent: str | None
    transcripts: tuple[Path, ...]
    checks: tuple[Check, ...]
    findings: tuple[Finding, ...]
    advice: tuple[str, ...] = ()  # Facts about the request, and what to do next.

    @property
    def calls(self) -> int:
        return len(self.checks)

    @property
    def losses(self) -> tuple[Finding, ...]:
        """The findings that make the verdict "loss"."""
        return tuple(f for f in self.findings if f.severity == "loss" and not f.accepted)

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    def to_json(self) -> Json:
        def plain(pairs: list[tuple[str, object]]) -> dict[str, object]:
            return {key: str(value) if isinstance(value, Path) else value for key, value in pairs}

        paths = [str(path) for path in self.transcripts]
        return asdict(self, dict_factory=plain) | {"calls": self.calls, "transcripts": paths}
