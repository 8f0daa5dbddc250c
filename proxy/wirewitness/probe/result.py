"""What a probe gives: a result for each check."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from wirewitness.auditor import Finding
from wirewitness.auditor.report.groups import Group, grouped
from wirewitness.jsonio import Json
from wirewitness.probe.checks import Check
from wirewitness.probe.subject import Subject
from wirewitness.text import count

type Outcome = Literal["pass", "fail", "skipped"]


@dataclass(frozen=True, slots=True)
class Result:
    check: Check
    outcome: Outcome
    reason: str = ""
    capture: Path | None = None  # None where the agent was not run.
    losses: tuple[Finding, ...] = ()
    tool: str | None = None  # The tool that the reply called.

    @property
    def cause(self) -> str | None:
        return next((loss.cause for loss in self.losses if loss.cause), None)

    @property
    def groups(self) -> list[Group]:
        return grouped(self.losses)


@dataclass(frozen=True, slots=True)
class Scorecard:
    subject: Subject
    folder: Path  # It holds a capture for each check that ran.
    agent: str
    dialect: str | None
    model: str | None
    results: tuple[Result, ...]
    advice: tuple[str, ...] = ()

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(result.outcome for result in self.results)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.outcome == "fail"]

    @property
    def exit_status(self) -> int:
        return 1 if self.counts["fail"] else 0 if self.counts["pass"] else 3

    @property
    def headline(self) -> str:
        passed, failed, skipped = (self.counts[each] for each in ("pass", "fail", "skipped"))
        judged = count(passed + failed, "check")
        if not passed + failed:
            return f"No check of {self.agent} could be judged."
        score = f"failed {failed} of {judged}" if failed else f"passed {passed} of {judged}"
        return f"{self.agent} {score}{f'; {skipped} skipped' * bool(skipped)}."

    def repeat(self, result: Result) -> str:
        """The command that repeats just this check."""
        return self.subject.command_line("--check", result.check.name)

    def to_json(self) -> Json:
        return {
            "agent": self.agent,
            "dialect": self.dialect,
            "model": self.model,
            "headline": self.headline,
            "command": self.subject.command_line(),
            "folder": str(self.folder),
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
            "tool": result.tool,
            "capture": str(result.capture) if result.capture else None,
            "repeat": self.repeat(result),
            "losses": [{key: getattr(loss, key) for key in keys} for loss in result.losses],
        }
