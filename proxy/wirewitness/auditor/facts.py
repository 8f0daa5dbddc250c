"""The stages of an audit hand on facts, which are data with no sentence. `report/` words them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from wirewitness.agents.transcript import Place
from wirewitness.auditor.compare import Difference
from wirewitness.auditor.result import Evidence, Severity, Status, Where
from wirewitness.auditor.rules import Rule
from wirewitness.conversation import Step
from wirewitness.model import Part

type Layer = Literal["saving", "sending", "parsing", "gateway"]

# The causes of notes, from what costs the user most to what costs least. Reports keep this order.
NOTES = (
    "provider-error", "prompt-cut", "model-differs", "setting-ignored", "token-limit",
    "unread-calls", "damaged-record", "cache-broken", "context-edited", "input-repeated",
    "usage-differs", "cancelled", "rewritten",
)  # fmt: skip
NOT_CHECKED = "not-checked"  # The cause of the note that stands for a call which was not checked.


class Cause(NamedTuple):
    """A cause is a known bug that explains a loss, or the kind of a note."""

    name: str
    variant: str = ""  # Which form of the bug, where it has several.
    value: str = ""  # The field, size or separator that its sentence names.


class Mismatch(NamedTuple):
    """This is a difference, together with all that the other view holds of the reply."""

    difference: Difference
    kept: Sequence[Part]  # All that the other view holds of the reply.
    places: Sequence[Place] = ()  # Where each of those stands, if that is in a file.
    loss_if_caused: bool = False  # A fingerprint would prove that the change is a bug.


@dataclass(frozen=True, slots=True)
class Fact:
    """A fact is a finding before it is worded.

    `topic` is the key of its sentences in `report/sentences.py`, and `values` fill them in.
    """

    step: Step
    severity: Severity
    part: str
    where: Where
    topic: str
    values: Mapping[str, Any] = field(default_factory=dict)
    causes: tuple[Cause, ...] = ()  # The most particular comes first.
    comparison: Mismatch | None = None
    index: int | None = None
    evidence: Evidence | None = None
    place: Place | None = None
    later: Step | None = None  # The request that lacks a part of this step's reply.
    rule: Rule | None = None
    layer: Layer | None = None
    accepted: bool = False


class Aside(NamedTuple):
    """An aside says why a call is set aside: it is not compared, or not wholly."""

    status: Status
    topic: str
    values: Mapping[str, Any] = {}


def note(step: Step, cause: str, part: str, where: Where, topic: str, **values: Any) -> Fact:
    return Fact(step, "note", part, where, topic, values, (Cause(cause),))


def differing(step: Step, where: Where, comparison: Mismatch, topic: str, **values: Any) -> Fact:
    """Make the fact for a difference, with the severity that its nature gives it."""
    difference = comparison.difference
    severity: Severity = "loss" if difference.loses else "note"
    causes = (Cause("rewritten"),) if difference.nature == "rewritten" else ()
    if difference.nature == "harmless":
        severity = "benign"
    part, index = difference.wire.kind, difference.indexes[0]
    return Fact(step, severity, part, where, topic, values, causes, comparison, index)
