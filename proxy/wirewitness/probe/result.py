"""A probe gives a result for each check, and the bugs that the results show."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from wirewitness.auditor import Finding
from wirewitness.basics.jsonio import Json
from wirewitness.basics.text import count
from wirewitness.probe.checks import Check
from wirewitness.probe.target import Target

type CheckOutcome = Literal["pass", "fail", "crash", "skipped"]


@dataclass(frozen=True, slots=True)
class Result:
    check: Check
    outcome: CheckOutcome
    reason: str = ""
    capture: Path | None = None  # None where nothing was run.
    losses: tuple[Finding, ...] = ()
    views: tuple[str, ...] = ()  # Where the audit looked for the check's reply: as in `where`.
    error: str | None = None  # The program's own words, if it ended with an error.
    tool: str | None = None  # The tool that the reply called.

    @property
    def cause(self) -> str | None:
        return next((loss.cause for loss in self.losses if loss.cause), None)


@dataclass(slots=True)
class Bug:
    """A bug is a crash or a loss, with every result that shows it. The first is its example."""

    results: list[Result] = field(default_factory=list)
    losses: list[Finding] = field(default_factory=list)  # Those of the example.
    places: dict[str, None] = field(default_factory=dict)  # Every `where`, in order.

    @property
    def example(self) -> Result:
        return self.results[0]

    @property
    def names(self) -> list[str]:
        return [result.check.name for result in self.results]

    def add(self, result: Result, loss: Finding | None = None) -> None:
        if result not in self.results:
            self.results.append(result)
        if loss:
            self.places[loss.where] = None
        if loss and result is self.example:
            self.losses.append(loss)


def _identity(result: Result, loss: Finding) -> tuple[str | None, ...]:
    """Two losses are one bug if one cause damages the same kind of part, or all of it vanishes.

    Damage with no known cause could be anything, so it is a bug of its check alone. That bug also
    takes in what else the check lost of that kind of part, as when two signatures become one.
    """
    if any(other.part == loss.part and _is_unexplained(other) for other in result.losses):
        return loss.part, None, result.check.name
    return loss.part, loss.cause


def _is_unexplained(loss: Finding) -> bool:
    vanished = loss.evidence is not None and not loss.evidence.kept
    return not (loss.cause or vanished)


@dataclass(frozen=True, slots=True)
class Scorecard:
    target: Target
    folder: Path  # It holds a capture for each check that ran.
    agent: str
    dialect: str | None  # The one in which we played the provider.
    model: str | None
    host: str | None  # The provider whose shapes were sent. None means the dialect's whole range.
    results: tuple[Result, ...]
    advice: tuple[str, ...] = ()

    @property
    def counts(self) -> Counter[CheckOutcome]:
        return Counter(result.outcome for result in self.results)

    @property
    def bugs(self) -> list[Bug]:
        bugs: dict[object, Bug] = {}
        for result in self.results:
            if result.outcome == "crash":
                bugs.setdefault((result.reason, result.error), Bug()).add(result)
            for loss in result.losses:
                bugs.setdefault(_identity(result, loss), Bug()).add(result, loss)
        return list(bugs.values())

    @property
    def exit_status(self) -> int:
        if self.bugs:
            return 1
        return 0 if self.counts["pass"] else 3

    @property
    def headline(self) -> str:
        """Sum the probe up, as in `pi failed 2 of 21 checks (1 bug); 11 skipped.`"""
        counts = self.counts
        judged = len(self.results) - counts["skipped"]
        if not judged:
            return f"No check of {self.agent} could be judged."
        verbs = {"failed": counts["fail"], "crashed in": counts["crash"]}
        bad = " and ".join(f"{verb} {number}" for verb, number in verbs.items() if number)
        subject = self.agent.capitalize() if self.agent.startswith("the ") else self.agent
        line = f"{subject} {bad or f'passed {judged}'} of {count(judged, 'check')}"
        if self.bugs:
            line += f" ({count(len(self.bugs), 'bug')})"
        if counts["skipped"]:
            line += f"; {counts['skipped']} skipped"
        return f"{line}."

    def repeat(self, result: Result) -> str:
        """Return the command that repeats just this check."""
        return self.target.command_line("--check", result.check.name)

    def to_json(self) -> Json:
        return {
            "agent": self.agent,
            "dialect": self.dialect,
            "model": self.model,
            "host": self.host,
            "headline": self.headline,
            "command": self.target.command_line(),
            "folder": str(self.folder),
            "bugs": [_bug_json(bug) for bug in self.bugs],
            "checks": [self._check_json(result) for result in self.results],
            "advice": list(self.advice),
        }

    def _check_json(self, result: Result) -> Json:
        keys = ("call", "part", "where", "cause", "message")
        return {
            "name": result.check.name,
            "result": result.outcome,
            "about": result.check.about,
            "reason": result.reason or None,
            "cause": result.cause,
            "views": list(result.views),
            "error": result.error,
            "tool": result.tool,
            "capture": str(result.capture) if result.capture else None,
            "repeat": self.repeat(result),
            "losses": [{key: getattr(loss, key) for key in keys} for loss in result.losses],
        }


def _bug_json(bug: Bug) -> Json:
    loss = bug.losses[0] if bug.losses else None
    return {
        "result": bug.example.outcome,
        "part": loss.part if loss else None,
        "cause": loss.cause if loss else None,
        "where": list(bug.places),
        "checks": bug.names,
    }
