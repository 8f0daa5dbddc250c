"""What became of each call. What could not be checked is counted and named, never passed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from wirewitness.auditor.remarks import failure
from wirewitness.auditor.result import Check, Finding, Status
from wirewitness.auditor.saved import View
from wirewitness.auditor.steps import Step
from wirewitness.model import thinking_of

NOT_CHECKED = "Not checked: "


@dataclass(frozen=True)
class Checker:
    steps: Sequence[Step]
    legs: dict[Step, Step]
    views: Sequence[View]
    no_transcript: str | None  # Why no view has a call; None where only the wire is judged.

    def checks(self, findings: Sequence[Finding]) -> Iterator[Check]:
        lossy = {finding.call for finding in findings if finding.severity == "loss"}
        for step in self.steps:
            status, reason = self._set_aside(step) or self._compared(step)
            kept = [view.thinking[step] for view in self.views if step in view.thinking]
            yield Check(
                step.number,
                "loss" if step.number in lossy else status,
                step.model,
                reason,
                step.subagent,
                step.follows.number if step.follows else None,
                len(thinking_of(step.parts)),
                min(kept, default=None),
            )

    def _set_aside(self, step: Step) -> tuple[Status, str] | None:
        if step.exchange.ending == "damaged":
            return "unchecked", "the capture is damaged there"
        if step in self.legs:
            return "side", f"the gateway's own call for call {self.legs[step].number}"
        if step.side:
            return "side", step.side
        if step.retried_by:
            return "retried", failure(step)
        if step.outcome == "in_flight":
            return "pending", "the reply is still arriving"
        if step.undecoded:
            return "unchecked", "we could not decode the reply"
        if not step.whole and step.exchange.ending == "recorder stopped":
            return "unchecked", "the recorder stopped before the reply ended"
        if not step.owed:
            return "failed", "the reply is empty" if step.whole else failure(step)
        return None

    def _compared(self, step: Step) -> tuple[Status, str | None]:
        if self.no_transcript is None:
            seen = step in self._seen_again
            return ("intact", None) if seen else ("unchecked", "no later request sends it back")
        views = [view for view in self.views if step in view.owed]
        views = [view for view in views if view.where == "disk"] or views
        if any(step not in view.open for view in views):
            return "intact", None
        return views[0].open[step] if views else ("unchecked", self.no_transcript)

    @cached_property
    def _seen_again(self) -> set[Step]:
        """The replies that came through a gateway, or that a later request goes on from."""
        returned = {each.source for step in self.steps if not step.side for each in step.returns}
        return returned | {step for step in self.steps if step.followers} | {*self.legs.values()}


def unchecked(checks: Sequence[Check]) -> Iterator[Finding]:
    for check in checks:
        if check.status in ("unchecked", "pending"):
            message = f"{NOT_CHECKED}{check.reason}."
            yield Finding(check.call, "note", "reply", "disk", message, explanation=check.reason)
