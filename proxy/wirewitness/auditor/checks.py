"""What became of each call. What could not be checked is counted and named, never passed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from wirewitness.auditor.conversation import Step
from wirewitness.auditor.remarks import failure
from wirewitness.auditor.result import Check, Finding, Status
from wirewitness.auditor.saved import View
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
        left = {
            finding.call: len(finding.evidence.kept)
            for finding in findings
            if finding.severity == "loss" and finding.evidence
            if finding.part in ("thinking", "reply") and finding.where in ("disk", "events")
        }
        for step in self.steps:
            status, reason = self._set_aside(step) or self._compared(step)
            sent = len(thinking_of(step.parts))
            compared = any(step in view.compared for view in self.views)
            yield Check(
                step.number,
                "loss" if step.number in lossy else status,
                step.model,
                reason,
                step.subagent,
                step.follows.number if step.follows else None,
                sent,
                left.get(step.number, sent) if compared else None,
            )

    def _set_aside(self, step: Step) -> tuple[Status, str] | None:
        if step.exchange.ending == "damaged":
            return "unchecked", "the capture is damaged there"
        if step in self.legs:
            return "side", "the far leg of a gateway"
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
        views = [view for view in self.views if step in view.compared or step in view.open]
        views = [view for view in views if view.records.where == "disk"] or views
        if any(step not in view.open for view in views):
            return "intact", None
        return views[0].open[step] if views else ("unchecked", self.no_transcript)

    @cached_property
    def _seen_again(self) -> set[Step]:
        """The replies that came through a gateway, or that a later request goes on from."""
        returned = {each.source for step in self.steps if not step.side for each in step.returns}
        return returned | {step for step in self.steps if step.followers} | {*self.legs.values()}


def set_aside(checks: Sequence[Check]) -> Iterator[Finding]:
    for check in checks:
        if check.status == "side":
            words = f"a side call ({check.reason}), no turn of the conversation"
            message = f"A side call ({check.reason}), no turn of the conversation."
            yield Finding(check.call, "benign", "reply", "disk", message, explanation=words)
        elif check.status in ("unchecked", "pending"):
            message = f"{NOT_CHECKED}{check.reason}."
            yield Finding(check.call, "note", "reply", "disk", message, explanation=check.reason)
