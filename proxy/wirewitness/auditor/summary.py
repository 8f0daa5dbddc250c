"""This module gives each call its status, and the run its verdict.

Any loss that is not accepted makes the verdict "loss". It is "intact" if some reply was checked,
none is left unchecked or pending, and the capture has no gap. All else is "inconclusive". An audit
of the wire alone may leave replies unchecked, since the last one is never sent back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wirewitness.agents import FoundFiles
from wirewitness.auditor.facts import Aside, Fact
from wirewitness.auditor.result import Basis, Status, Verdict
from wirewitness.auditor.views.replies import Judgement
from wirewitness.auditor.views.saved_run import SavedRun
from wirewitness.capture import Capture
from wirewitness.conversation import Step
from wirewitness.model import text_of, thinking_of
from wirewitness.secrets.comparing import hide_in_both, hide_unsent
from wirewitness.secrets.masks import has_mask

_QUOTED_AT_MOST = 4096  # A report shows only how a prompt begins.


@dataclass(frozen=True, slots=True)
class CallSummary:
    """This says what became of one call."""

    step: Step
    status: Status
    aside: Aside | None
    basis: Basis | None
    thinking_kept: int | None
    prompt: str | None  # The user's words, where this call is the first with them.


@dataclass(frozen=True)
class Summary:
    """This is all that an audit has found, ready to be worded."""

    capture: Capture
    outcomes: Sequence[CallSummary]
    facts: Sequence[Fact]
    runs: Sequence[SavedRun]  # The copies that hold something of this run.
    agent: str | None
    named: Sequence[Path]  # The transcripts that the user named.
    search: FoundFiles | None  # Where we looked for one, if none was named.
    wire_only: bool

    @cached_property
    def losses(self) -> list[Fact]:
        return [fact for fact in self.facts if fact.severity == "loss" and not fact.accepted]

    @cached_property
    def checked(self) -> list[CallSummary]:
        return [each for each in self.outcomes if each.status in ("intact", "loss")]

    @cached_property
    def open(self) -> list[CallSummary]:
        return [each for each in self.outcomes if each.status in ("unchecked", "pending")]

    @property
    def verdict(self) -> Verdict:
        if self.losses:
            return "loss"
        all_checked = self.wire_only or not self.open
        sure = self.checked and all_checked and not self.capture.about.gaps
        return "intact" if sure else "inconclusive"


def outcomes_of(
    steps: Sequence[Step],
    judgements: Mapping[Step, Judgement],
    facts: Sequence[Fact],
    unjudged: Aside | None,
) -> list[CallSummary]:
    """Give each call its status. A loss outranks any reason to set the call aside.

    `unjudged` is the reason for a reply with no judgement, or None if only the wire is audited.
    """
    losses = [fact for fact in facts if fact.severity == "loss"]
    lossy = {fact.step for fact in losses}
    kept_thinking = {
        fact.step: len(getattr(fact.comparison and fact.comparison.difference.kept, "text", ""))
        for fact in facts
        if fact.severity == "loss" or fact.topic == "saved-until-cut"
        if fact.part in ("thinking", "reply") and fact.where in ("disk", "events")
    }
    outcomes = []
    for step in steps:
        judgement = judgements.get(step)
        aside = _set_aside(step) or _doubt(step, judgement, unjudged)
        pair = judgement.run.pairing.pairs.get(step) if judgement else None
        compared = judgement and (pair or not judgement.aside)
        status = aside.status if aside else "intact"
        outcomes.append(
            CallSummary(
                step=step,
                status="loss" if step in lossy else status,
                aside=aside,
                basis=pair.basis if pair else None,
                thinking_kept=kept_thinking.get(step, len(thinking_of(step.parts)))
                if compared
                else None,
                prompt=_prompt(step, pair.records[0].asked if pair else None),
            )
        )
    return outcomes


def _set_aside(step: Step) -> Aside | None:
    """Return the reason, if the wire alone shows that a call has no reply to look for."""
    if step.exchange.ending == "damaged":
        return Aside("unchecked", "capture-damaged")
    if step.serves:
        return Aside("side", "far-side")
    if step.side:
        return Aside("side", "side", {"kind": step.side})
    if step.retried_by:
        return Aside("retried", "failure")
    if step.outcome == "in_flight":
        return Aside("pending", "in-flight")
    if step.undecoded:
        return Aside("unchecked", "undecoded")
    if not step.whole and step.exchange.ending == "recorder stopped":
        return Aside("unchecked", "recorder-stopped")
    if step.should_be_saved:
        return None
    if step.stopped_by_client:
        return Aside("cancelled", "cancelled")
    return Aside("failed", "empty-reply" if step.whole else "failure")


def _doubt(step: Step, judgement: Judgement | None, unjudged: Aside | None) -> Aside | None:
    """Return the reason, if a reply that should be kept was not fully checked."""
    if judgement:
        return judgement.aside
    if unjudged:
        return unjudged
    return None if step.followers or step.upstream else Aside("unchecked", "not-sent-back")


def _without_keys(saved: str, sent: str) -> str:
    """Return the saved words without the keys that the recorder has masked in the sent ones."""
    if has_mask(sent):
        sent, saved = hide_in_both(sent, saved)
    return hide_unsent(saved[:_QUOTED_AT_MOST], sent)


def _prompt(step: Step, saved: str | None) -> str | None:
    """Return the user's words, if this call is the first with them.

    Without a saved question, we take the last text that is no reminder in tags.
    """
    if step.side or step.serves or step.subagent or step.is_retry:
        return None
    if saved or (saved is not None and step.follows and step.follows.whole):
        return _without_keys(saved, step.asked) if saved else None
    messages = [message for message in step.prompt.messages if message.role == "user"]
    texts = [text_of([part]).strip() for message in messages for part in message.parts]
    return next((text for text in reversed(texts) if text and not text.startswith("<")), None)
