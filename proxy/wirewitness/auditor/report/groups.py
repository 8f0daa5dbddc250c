"""This module gathers findings with one cause into one entry, as every report shows them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from string import ascii_letters
from typing import NamedTuple

from wirewitness.auditor.facts import NOT_CHECKED, NOTES
from wirewitness.auditor.result import Audit, Evidence, Finding
from wirewitness.basics.text import count, printable
from wirewitness.basics.units import moment
from wirewitness.secrets.by_pattern import mask_text

_BEFORE, _AFTER = 30, 56  # Characters shown around the place where two texts part.
_PLACES = {
    "disk": "on disk",
    "next_request": "in the next request",
    "request": "on the way to the model",
    "events": "in the event stream",
    "gateway": "at the gateway",
}
_KEPT = {"disk": "saved", "next_request": "sent", "events": "event", "gateway": "gateway"}
_PARTS = {
    "opaque": "signature or encrypted reasoning",
    "input": "the user's input",
    "request": "part of the request",
}
_EDITS_LISTED = 5  # Up to so many edits of the context have a line each; more are gathered by kind.
_GIVEN = ("input", "tool_result", "history")


@dataclass(frozen=True, slots=True)
class Group:
    """A group is the findings that a report shows as one entry, by the first of them."""

    findings: tuple[Finding, ...]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def calls(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(finding.call for finding in self.findings))

    @property
    def title(self) -> str:
        """Return a heading such as "calls 1-50: thinking lost on disk"."""
        title = f"{self.where}: {self._part} lost {_PLACES[self.first.where]}"
        return f"{title} (accepted)" if self.first.accepted else title

    @property
    def where(self) -> str:
        calls = self.calls
        runs = groupby(enumerate(calls), lambda pair: pair[1] - pair[0])
        spans = [[call for _, call in run] for _, run in runs]
        words = [f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans]
        if len(words) > 6:
            return f"{len(calls):,} calls ({', '.join(words[:5])}, …)"
        return f"{'calls' if len(calls) > 1 else 'call'} {', '.join(words)}"

    @property
    def when(self) -> str:
        """Return a time and a prompt, such as `14:02:11, after "Fix the rate"`."""
        time = moment(self.first.time, "%H:%M:%S")
        return safe(f'{time}, after "{self.first.prompt}"') if self.first.prompt else time

    @property
    def message(self) -> str:
        if len(self.calls) == 1:
            return safe(self.first.message)
        return safe(f"In call {self.first.call}, {_clause(self.first.message)}.")

    @property
    def summary(self) -> str:
        """Return the single line by which a note or a harmless difference is shown."""
        first, alone = self.first, len(self.findings) == 1
        if first.cause == "unread-calls":  # It concerns no one call.
            return safe(" ".join(finding.message for finding in self.findings))
        if first.index is not None:
            about = f"{self.where}, {self._part} {_PLACES[first.where]}"
            gists = dict.fromkeys(gist for each in self.findings for gist in _gists(each))
            words = _clause(first.message) if alone else "; ".join(gists)
            if not alone and first.where == "next_request" and first.severity == "note":
                words = f"left out or changed; {words}"
            return safe(f"{about}: {words or _clause(first.message)}")
        by_example = first.cause in _SHOWN_BY_EXAMPLE and not self._is_gateways_model
        if by_example or (alone and first.cause != NOT_CHECKED):
            words = _clause(first.message).removeprefix(f"call {first.call} ")
            if not alone:
                words = f"in call {first.call}, {words}{self._total}"
            return safe(f"{self.where}: {words}")
        return safe(f"{self.where}: {first.explanation or _clause(first.message)}")

    @property
    def _is_gateways_model(self) -> bool:
        """Tell whether a gateway changed the model. That note names both, and needs no example."""
        return (self.first.cause, self.first.where) == ("model-differs", "gateway")

    @property
    def _total(self) -> str:
        tokens = sum(finding.tokens or 0 for finding in self.findings)
        cost = sum(finding.cost or 0 for finding in self.findings)
        if not tokens:
            return ""
        price = f", ${cost:,.2f}" if cost >= 0.005 else ""
        return f". In all, {count(tokens, 'token')}{price}"

    @property
    def _part(self) -> str:
        return _PARTS.get(self.first.part, self.first.part.replace("_", " "))

    def facts(self) -> Iterator[tuple[str, str]]:
        first = self.first
        if first.cause:
            others = f"; {', '.join(first.other_causes)} would do the same"
            named = f"{first.cause}{others if first.other_causes else ''}"
            yield "cause", safe(f"{first.explanation} ({named})")
        if first.layer:
            yield "look in", first.layer
        if first.rule:
            yield "rule", first.rule

    def excerpts(self) -> Iterator[tuple[str, str, str]]:
        """Yield each view's name, the text that both share, and its text from where they part.

        The view that has the whole text comes first.
        """
        first, evidence = self.first, self.first.evidence
        if not evidence:
            return
        sides = [("wire", evidence.wire), (_KEPT.get(first.where, ""), evidence.kept)]
        if first.where == "request":
            sides = [("saved" if first.place else "before", evidence.kept), ("sent", evidence.wire)]
        elif first.where == "gateway" and first.part in _GIVEN:
            sides = [("client", evidence.kept), ("sent", evidence.wire)]
        for name, text in sides:
            if text:
                yield name, *_excerpt(evidence, text)


# These notes have figures of their own in each call, so the first stands as an example.
_SHOWN_BY_EXAMPLE = set(NOTES) - {"cancelled", "rewritten"}


def _gists(finding: Finding) -> list[str]:
    return finding.explanation.split("; ") if finding.explanation else []


def _clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:].removesuffix(".")


def _excerpt(evidence: Evidence, text: str) -> tuple[str, str]:
    """Return a little of the text on each side of the word in which the two part."""
    at = evidence.offset
    if evidence.wire[at : at + 1].isalpha() and evidence.kept[at : at + 1].isalpha():
        before = evidence.wire[max(0, at - 12) : at]
        at -= len(before) - len(before.rstrip(ascii_letters))
    start = max(0, at - _BEFORE)
    opening = "…" if start else ""
    closing = "…" if len(text) > at + _AFTER else ""
    return _spelt(opening + text[start:at]), _spelt(text[at : at + _AFTER] + closing)


def _spelt(text: str) -> str:
    """Spell out invisible characters, which are often the whole difference."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def safe(text: str) -> str:
    """Make a text fit for one line of a report, with keys masked and no control characters."""
    return printable(mask_text(text)[0]).replace("\n", " ")


def grouped(findings: Iterable[Finding]) -> list[Group]:
    """Group the findings of one kind, place and explanation. An unexplained loss stands alone."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        alone = finding.severity == "loss" and not (finding.cause or finding.explanation)
        kind = finding.severity, finding.part, finding.where, finding.accepted, finding.cause
        # Notes on one part in one place are one entry, whatever was done to it.
        gist = (
            None
            if finding.severity == "note" and finding.index is not None
            else finding.explanation
        )
        key = kind, gist, finding.call if alone else None
        groups.setdefault(key, []).append(finding)
    return [Group(tuple(each)) for each in groups.values()]


class ReportSections(NamedTuple):
    """These are a report's entries, in its order."""

    losses: list[Group]
    unchecked: list[Group]
    notes: list[Group]  # The costliest kind comes first.
    harmless: list[Group]


def sections(audit: Audit) -> ReportSections:
    groups = grouped(audit.findings)
    losses = [group for group in groups if group.first.severity == "loss"]
    notes = [group for group in groups if group.first.severity == "note"]
    edits = [finding for finding in audit.notes if finding.cause == "context-edited"]
    if len(edits) <= _EDITS_LISTED:
        notes = [group for group in notes if group.first.cause != "context-edited"]
        notes += [Group((finding,)) for finding in edits]
    unchecked = [group for group in notes if group.first.cause == NOT_CHECKED]
    if len(unchecked) == 1 and not any(c.status in ("intact", "loss") for c in audit.checks):
        unchecked = []  # The headline has said it all.
    return ReportSections(
        losses=sorted(losses, key=lambda group: group.first.accepted),
        unchecked=unchecked,
        notes=sorted((group for group in notes if group.first.cause != NOT_CHECKED), key=_rank),
        harmless=[group for group in groups if group.first.severity == "benign"],
    )


def _rank(group: Group) -> int:
    return NOTES.index(group.first.cause) if group.first.cause in NOTES else len(NOTES)
