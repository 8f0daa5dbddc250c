"""The verdict, its sentence, and what to do next. No guess is a verdict."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wirewitness.auditor.conversation import Step
from wirewitness.auditor.remarks import request_facts
from wirewitness.auditor.result import WORDS, Check, Finding, Verdict
from wirewitness.capture import Capture, locate
from wirewitness.model import thinking_of
from wirewitness.text import count, listed

SHORT_THINKING = 500  # Characters. Below this, people tend to suspect a loss.


@dataclass(frozen=True, slots=True)
class Summary:
    capture: Capture
    agent: str
    holder: str  # Such as "pi saved".
    steps: Sequence[Step]
    checks: Sequence[Check]
    findings: Sequence[Finding]
    wire_only: bool

    @property
    def gaps(self) -> Sequence[str]:
        return self.capture.about.gaps

    @property
    def losses(self) -> list[Finding]:
        return [f for f in self.findings if f.severity == "loss" and not f.accepted]

    @property
    def open(self) -> list[Check]:
        return [check for check in self.checks if check.status in ("unchecked", "pending")]

    @property
    def checked(self) -> list[Check]:
        return [check for check in self.checks if check.status in ("intact", "loss")]

    @property
    def verdict(self) -> Verdict:
        if self.losses:
            return "loss"
        sure = self.checked and not self.gaps and (self.wire_only or not self.open)
        return "intact" if sure else "inconclusive"

    @property
    def headline(self) -> str:
        if self.losses:
            return self._loss()
        return self._intact() if self.verdict == "intact" else self._doubt()

    def _loss(self) -> str:
        who = {"the gateway" if f.where == "gateway" else self.agent for f in self.losses}
        parts = dict.fromkeys(WORDS[f.part] for f in self.losses)
        calls = len({finding.call for finding in self.losses})
        total = count(len(self.checks), "call")
        return f"{listed(sorted(who))} lost {listed(list(parts))} in {calls:,} of {total}."

    def _intact(self) -> str:
        checked = self.checked
        replies = count(len(checked), "reply", "replies")
        if accepted := sum(finding.accepted for finding in self.findings):
            known = count(accepted, "known loss", "known losses")
            return f"nothing new was lost in {replies}; {known} accepted."
        if self.wire_only:
            return f"nothing was lost on the wire: {replies} went on as the provider asks."
        sent = sum(check.thinking_sent for check in checked if check.thinking_kept is not None)
        if sent:
            thinking = f"{count(sent, 'character')} of thinking"
            return f"the model sent {thinking}; {self.holder} all {sent:,}."
        kept = "the whole reply" if len(checked) == 1 else f"all of its {replies}"
        return f"the model sent no readable thinking; {self.holder} {kept}."

    def _doubt(self) -> str:
        if not self.checks:
            return "the capture holds no model call."
        if self.open:
            reason = Counter(check.reason for check in self.open).most_common(1)[0][0]
            total = count(len(self.open) + len(self.checked), "reply", "replies")
            return f"{len(self.open):,} of {total} could not be checked: {reason}."
        if self.gaps:
            return f"the capture is incomplete: {self.gaps[0].rstrip('.')}."
        return "no call of a conversation got a reply, so there is nothing to check."

    def advice(self, *, had_transcripts: bool) -> Iterator[str]:
        name = locate.name_of(self.capture.path)
        capture = shlex.quote(name)
        for gap in self.gaps:
            yield f"The capture is incomplete, so record the run again: {gap}"
        if not self.checks:
            yield "Record a run with: wirewitness run -- YOUR_AGENT"
        elif any(check.status == "pending" for check in self.open):
            yield "Audit again once the agent has exited and the recorder has stopped."
        elif self.open and not self.wire_only:
            which = "this run's file or folder" if had_transcripts else "what the agent saved"
            yield f"Name {which}: wirewitness audit {capture} TRANSCRIPT"
        elif not self.checked and not self.wire_only:
            yield f"See how the calls failed: wirewitness show {capture}"
        if self.verdict == "intact" and (step := self._short_thinker()):
            yield request_facts(step)
            call = shlex.quote(f"{name}:{step.number}")
            yield f"Find out which part shortens it: wirewitness ablate {call}"

    def _short_thinker(self) -> Step | None:
        """The first call of a run whose readable thinking is short throughout."""
        numbers = {check.call for check in self.checked}
        steps = [step for step in self.steps if step.number in numbers]
        sizes = [len(thinking_of(step.parts)) for step in steps]
        asked = any(step.prompt.thinking_mode == "on" for step in steps)
        if not (any(sizes) or asked) or sum(sizes) > SHORT_THINKING * len(sizes):
            return None
        return next((step for step in steps if step.prompt.system or step.prompt.tools), None)
