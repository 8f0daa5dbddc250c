"""An audit's findings as cards: one part of one reply, as each view has it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import NamedTuple

from wirewitness.auditor import Audit, Evidence, Finding
from wirewitness.auditor.compare import compare, content
from wirewitness.model import Part
from wirewitness.viewer.rounds import Round

_TITLES = {
    "disk": "On disk",
    "events": "In the agent's events",
    "gateway": "Past the gateway",
    "next_request": "In the next request",
}
_RANKS = {"loss": 0, "benign": 1, "note": 2}


class Span(NamedTuple):
    text: str
    marked: bool = False  # On the wire: this is missing. Elsewhere: this is where it belongs.


@dataclass(frozen=True, slots=True)
class Column:
    title: str
    state: str  # "wire", "same", "loss", "differs" or "unknown".
    spans: tuple[Span, ...] = ()
    remark: str = ""  # Stands in for the text.
    call: int | None = None

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


@dataclass(frozen=True, slots=True)
class Card:
    findings: tuple[Finding, ...]  # The gravest first.
    calls: str  # Such as "call 2" and "calls 1-50".
    columns: tuple[Column, ...] = ()

    @property
    def call(self) -> int:
        return self.findings[0].call

    @property
    def frames(self) -> list[int]:
        return sorted(frames_of(self.findings))


def frames_of(findings: Sequence[Finding]) -> set[int]:
    return {frame for each in findings if each.evidence for frame in each.evidence.frames}


def cards(audit: Audit, call: int | None = None) -> list[Card]:
    """Losses first. What is no loss gets one card for all the calls in which it happens."""
    from wirewitness.auditor.report.groups import grouped  # The reports are slow to import.

    found: dict[object, list[Finding]] = {}
    for finding in sorted(audit.findings, key=lambda each: _RANKS[each.severity]):
        if call in (None, finding.call):
            found.setdefault((finding.call, finding.index, finding.part), []).append(finding)
    groups = [tuple(group) for group in found.values()]
    harmless = grouped(group[0] for group in groups if group[0].severity != "loss")
    spread = {id(group.first): group.where for group in harmless}
    return [
        Card(group, spread.get(id(group[0]), f"call {group[0].call}"))
        for group in groups
        if group[0].severity == "loss" or id(group[0]) in spread
    ]


def with_views(card: Card, rounds: Sequence[Round], audit: Audit) -> Card:
    findings, source = card.findings, rounds[card.call - 1]
    evidence = next((each.evidence for each in findings if each.evidence), None)
    parts = (source.parts[index] for index in _indexes(findings[0], source.parts))
    if not (wire := evidence.wire if evidence else "".join(map(content, parts))):
        return card
    views: dict[str, Finding] = {each.where: each for each in reversed(findings)}
    columns = [_kept(views[name]) for name in list(_TITLES)[:-1] if name in views]
    columns = columns or [_unremarked(wire, source.number, audit)]
    if findings[0].part != "request":
        columns.append(_sent_back(wire, views.get("next_request"), findings[0], source))
    return replace(card, columns=(Column("On the wire", "wire", _cut(wire, evidence)), *columns))


def _indexes(finding: Finding, parts: Sequence[Part]) -> list[int]:
    """Thinking, text and refusals are each judged as a whole, and other parts one by one."""
    if finding.part in ("thinking", "text", "refusal"):
        return [at for at, part in enumerate(parts) if part.kind == finding.part]
    return [finding.index] if finding.index is not None and finding.index < len(parts) else []


def _cut(wire: str, evidence: Evidence | None) -> tuple[Span, ...]:
    bounds = (0, *chain.from_iterable(evidence.missing if evidence else ()), len(wire))
    return tuple(Span(wire[a:b], at % 2 == 1) for at, (a, b) in enumerate(pairwise(bounds)))


def _kept(finding: Finding) -> Column:
    state = "loss" if finding.severity == "loss" else "differs"
    column, evidence = Column(_TITLES[finding.where], state), finding.evidence
    if not evidence:
        return replace(column, remark=finding.explanation or finding.message)
    gaps = [Span("", marked=True) if it.marked else it for it in _cut(evidence.wire, evidence)]
    kept, offset = evidence.kept, evidence.offset
    if "".join(span.text for span in gaps) != kept:
        gaps = [Span(kept[:offset]), Span("", marked=True), Span(kept[offset:])]
    return replace(column, spans=tuple(gaps))


def _unremarked(wire: str, call: int, audit: Audit) -> Column:
    """The disk's column, where the audit has nothing to say of this part."""
    check = next(each for each in audit.checks if each.call == call)
    if check.thinking_kept is None:
        return Column(_TITLES["disk"], "unknown", remark="No saved turn was checked for this call.")
    if any(each.call == call and each.part == "reply" for each in audit.losses):
        return Column(_TITLES["disk"], "loss")
    return Column(_TITLES["disk"], "same", (Span(wire),))


def _sent_back(wire: str, own: Finding | None, about: Finding, source: Round) -> Column:
    title = _TITLES["next_request"]
    if own and own.evidence:
        return replace(_kept(own), call=own.next_call)
    if not source.returned:
        return Column(title, "unknown", remark="No later request carries this reply.")
    number, parts = source.returned
    if about.part == "reply":
        same = not compare(source.parts, parts)
        text = wire if same else "\n".join(map(content, parts))
        return Column(title, "same" if same else "differs", (Span(text),), call=number)
    for difference in compare(source.parts, parts):
        if about.index in difference.indexes:
            return Column(title, "differs", (Span(content(difference.kept)),), call=number)
    return Column(title, "same", (Span(wire),), call=number)
