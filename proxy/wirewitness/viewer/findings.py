"""An audit's findings as cards, each with its sides next to each other.

Every text in a column is the audit's evidence, or a part as a file or a request holds it.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from operator import attrgetter
from typing import NamedTuple

from wirewitness.auditor import Audit, Evidence, Finding
from wirewitness.auditor.report import Group, sections
from wirewitness.basics.jsonio import compact
from wirewitness.conversation import Step
from wirewitness.conversation.signs import tool_calls
from wirewitness.diff import word_diff
from wirewitness.diff.content import content_of
from wirewitness.diff.values import changes
from wirewitness.model import Part, ToolCall
from wirewitness.secrets.comparing import hide_in_both, hide_unsent

OTHERS = 20  # A card shows so many of the further findings of its kind.
_TITLES = {
    "disk": "On disk",
    "events": "In the agent's events",
    "gateway": "Past the gateway",
    "next_request": "In the next request",
}
_HEADINGS = ("Losses", "Not checked", "Notes", "Harmless")  # Of the report's sections.
_AS_A_WHOLE = ("thinking", "text", "refusal")  # The audit judges other parts one by one.
_GIVEN = ("input", "tool_result", "history")  # What goes to the model.


class Highlight(NamedTuple):
    text: str
    marked: bool = False  # With text: the other side lacks this. Without: this is where it belongs.


@dataclass(frozen=True, slots=True)
class Column:
    title: str
    state: str  # "wire", "same", "loss", "differs" or "unknown".
    spans: tuple[Highlight, ...] = ()
    remark: str = ""  # Stands in for the text.
    call: int | None = None

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


@dataclass(frozen=True, slots=True)
class Card:
    """A card holds what the audit says of one part in one call."""

    findings: tuple[Finding, ...]
    columns: tuple[Column, ...] = ()

    @property
    def frames(self) -> list[int]:
        return sorted(frames_of(self.findings))


@dataclass(frozen=True, slots=True)
class ReportEntry:
    """An entry of the report holds the findings of one kind."""

    heading: str
    calls: str  # Such as "call 2" and "calls 1-50".
    summary: str
    cards: tuple[Card, ...]
    more: int  # How many findings have no card.


def of_call(audit: Audit, call: int) -> Sequence[Finding]:
    """Return one call's findings. An audit has them in the order of their calls."""
    start = bisect_left(audit.findings, call, key=attrgetter("call"))
    return audit.findings[start : bisect_right(audit.findings, call, key=attrgetter("call"))]


def frames_of(findings: Sequence[Finding]) -> set[int]:
    return {frame for each in findings if each.evidence for frame in each.evidence.frames}


def never_reached(audit: Audit) -> list[tuple[Finding, str]]:
    """Return each loss on the way to the model, with the lost text where that is known."""
    lost = []
    for finding in audit.losses:
        if _is_on_the_way_in(finding):
            evidence = finding.evidence or Evidence("", "", 0)
            lost.append((finding, " … ".join(evidence.kept[a:b] for a, b in evidence.missing)))
    return lost


def _is_on_the_way_in(finding: Finding) -> bool:
    return finding.where == "request" or (finding.where == "gateway" and finding.part in _GIVEN)


def _subject(finding: Finding) -> object:
    """Return a key that is equal for the findings about one part of one reply."""
    if finding.index is None and not (finding.part == "reply" and finding.evidence):
        return id(finding)
    return finding.call, finding.index, finding.part


class ReportEntries:
    """This orders the report's entries, and makes columns only for those that are shown."""

    def __init__(self, audit: Audit, call: int | None = None) -> None:
        self._audit, self._steps = audit, {step.number: step for step in audit.steps}
        self._about = defaultdict[object, list[Finding]](list)
        for finding in audit.findings:
            self._about[_subject(finding)].append(finding)
        self.groups = list(self._groups(call))

    def _groups(self, call: int | None) -> Iterator[tuple[str, Group]]:
        """A part that is lost on disk and again in the next request has one entry."""
        shown: set[object] = set()
        for heading, groups in zip(_HEADINGS, sections(self._audit), strict=True):
            for group in groups:
                own = [it for it in group.findings if call in (None, it.call)]
                if fresh := tuple(it for it in own if _subject(it) not in shown):
                    shown.update(map(_subject, fresh))
                    yield heading, Group(fresh)

    def of(self, groups: Iterable[tuple[str, Group]]) -> list[ReportEntry]:
        return [
            ReportEntry(
                heading,
                group.where,
                group.message if heading == "Losses" else group.summary.partition(": ")[2],
                tuple(map(self._card, group.findings[: OTHERS + 1])),
                len(group.findings[OTHERS + 1 :]),
            )
            for heading, group in groups
        ]

    def _card(self, first: Finding) -> Card:
        findings = (first, *(it for it in self._about[_subject(first)] if it is not first))
        evidence = next((each.evidence for each in findings if each.evidence), None)
        if not evidence:
            pair = self._saved_call(first) if first.cause == "rewritten" else None
            return Card(findings, _rewritten_argument(*pair)) if pair else Card(findings)
        if _is_on_the_way_in(first):
            return Card(findings, _sides_of_input(first, evidence))
        if first.part in _GIVEN:  # The model was given it, and the agent did not save it.
            wire = Column("In the request", "wire", (Highlight(evidence.wire, marked=True),))
            return Card(findings, (wire, _kept_column(first, evidence)))
        if first.where == "disk" and not evidence.kept and (pair := self._saved_call(first)):
            return Card(findings, _whole_calls(*pair, first))
        views: dict[str, Column] = {
            it.where: _kept_column(it, it.evidence) for it in reversed(findings) if it.evidence
        }
        step = self._steps[first.call]
        if _judged(first, step.parts) and first.where != "gateway":
            if turns := self._audit.saved.get(step.number):
                saved = [part for turn in turns for part in turn.parts]
                views.setdefault("disk", _unjudged_column("disk", first, step, saved))
            views.setdefault("next_request", _sent_back(first, step))
        wire = Column("On the wire", "wire", _cut(evidence.wire, evidence))
        return Card(findings, (wire, *(views[name] for name in _TITLES if name in views)))

    def _saved_call(self, finding: Finding) -> tuple[ToolCall, ToolCall] | None:
        """Return a finding's tool call as it was sent, and the call that was saved under its id."""
        if finding.part != "tool_call":
            return None
        turns = self._audit.saved.get(finding.call, ())
        saved = {it.id: it for turn in turns for it in tool_calls(turn.parts) if it.id}
        for sent in tool_calls(_judged(finding, self._steps[finding.call].parts)):
            if sent.id in saved:
                return sent, saved[sent.id]
        return None


def _whole_calls(sent: ToolCall, saved: ToolCall, finding: Finding) -> tuple[Column, Column]:
    """Show both calls whole, since the value that is lost has no counterpart to stand beside."""
    wire, kept = _marked_differences(_as_sent(sent), _as_sent(saved))
    return (
        Column(f"On the wire: {sent.name}", "wire", wire),
        Column(f"{_TITLES['disk']}: {saved.name}", _state_of(finding), kept),
    )


def _rewritten_argument(sent: ToolCall, saved: ToolCall) -> tuple[Column, ...]:
    """Show the first argument whose text the agent changed."""
    for change in changes(sent.arguments, saved.arguments):
        if isinstance(change.a, str) and isinstance(change.b, str):
            wire, kept = _marked_differences(change.a, change.b)
            return (
                Column(f"On the wire: {change.path}", "wire", wire),
                Column(_TITLES["disk"], "differs", kept),
            )
    return ()


def _marked_differences(a: str, b: str) -> tuple[tuple[Highlight, ...], tuple[Highlight, ...]]:
    was, now = hide_in_both(a, b)
    runs = word_diff(was, hide_unsent(now, was))
    return (
        tuple(Highlight(text, kind != "same") for kind, text in runs if kind != "added"),
        tuple(Highlight(text, kind != "same") for kind, text in runs if kind != "removed"),
    )


def _sides_of_input(finding: Finding, evidence: Evidence) -> tuple[Column, Column]:
    had, got = "On disk" if finding.place else "In an earlier request", "In the request"
    if finding.where == "gateway":
        had, got = "Sent to the gateway", _TITLES["gateway"]
    sent = _with_gaps(evidence.wire, evidence.kept, evidence)
    whole = Column(had, "wire", _cut(evidence.kept, evidence))
    return whole, Column(got, _state_of(finding), sent, call=finding.call)


def _state_of(finding: Finding) -> str:
    return "loss" if finding.severity == "loss" else "differs"


def _cut(text: str, evidence: Evidence) -> tuple[Highlight, ...]:
    bounds = (0, *chain.from_iterable(evidence.missing), len(text))
    return tuple(Highlight(text[a:b], at % 2 == 1) for at, (a, b) in enumerate(pairwise(bounds)))


def _with_gaps(text: str, whole: str, evidence: Evidence) -> tuple[Highlight, ...]:
    """Return a text with a mark at each place where it lacks something of the whole."""
    spans = [Highlight("", marked=True) if it.marked else it for it in _cut(whole, evidence)]
    if "".join(span.text for span in spans) == text:
        return tuple(spans)
    return (
        Highlight(text[: evidence.offset]),
        Highlight("", marked=True),
        Highlight(text[evidence.offset :]),
    )


def _kept_column(finding: Finding, evidence: Evidence) -> Column:
    spans = _with_gaps(evidence.kept, evidence.wire, evidence)
    return Column(_TITLES[finding.where], _state_of(finding), spans, call=finding.next_call)


def _sent_back(finding: Finding, step: Step) -> Column:
    title = _TITLES["next_request"]
    if not step.followers:
        return Column(title, "unknown", remark="No later request carries this reply.")
    follower = step.followers[0]
    back = next((each.parts for each in follower.sent_back if each.source is step), ())
    if follower.prompt.continues and not back:
        return Column(title, "unknown", remark="Held by the server.", call=follower.number)
    return replace(_unjudged_column("next_request", finding, step, back), call=follower.number)


def _unjudged_column(where: str, finding: Finding, step: Step, parts: Sequence[Part]) -> Column:
    """Show a finding's part in a view of which the audit has nothing to say."""
    wire = _judged(finding, step.parts)
    kinds, said = {part.kind for part in wire}, "".join(map(content_of, wire))
    alike = [part for part in parts if part.kind in kinds]
    if finding.part not in (*_AS_A_WHOLE, "reply"):
        place = [part.kind for part in step.parts[: finding.index]].count(finding.part)
        alike = [part for part in alike if content_of(part) == said][:1] or alike[place:][:1]
    state = "same" if "".join(map(content_of, alike)) == said else "unknown"
    sent, shown = hide_in_both("".join(map(_as_sent, wire)), "".join(map(_as_sent, alike)))
    if where != "next_request":
        shown = hide_unsent(shown, sent)
    return Column(_TITLES[where], state, (Highlight(shown),))


def _judged(finding: Finding, parts: Sequence[Part]) -> Sequence[Part]:
    if finding.part in _AS_A_WHOLE:
        return [part for part in parts if part.kind == finding.part]
    if finding.part == "reply":
        return [part for part in parts if part.kind in (*_AS_A_WHOLE, "tool_call")]
    return [] if finding.index is None else parts[finding.index :][:1]


def _as_sent(part: Part) -> str:
    if isinstance(part, ToolCall):
        return compact(part.arguments) if part.raw is None else part.raw
    return content_of(part)
