"""From an agent's run to the result of its check. The audit says what was lost."""

from wirewitness.auditor import Finding
from wirewitness.probe import wording
from wirewitness.probe.player import CALL_LIMIT
from wirewitness.probe.result import CheckOutcome, Result
from wirewitness.probe.target import Target
from wirewitness.probe.trial import CheckRun

INCONCLUSIVE = "the audit is inconclusive"


def judge(trial: CheckRun, plain: CheckRun, target: Target) -> Result:
    """`plain` is the run with a plain answer, which shows how the agent usually behaves."""
    ended, context = trial.ended, trial.player.context
    crashed = _crashed(trial, plain)
    losses = () if crashed else _losses(trial, plain, target)
    if crashed:
        outcome: CheckOutcome = "crash"
        reason = f"it exited with status {ended.status}"
    else:
        outcome, reason = _outcome(trial, losses, target)
    failed = 0 < ended.status < 128 or crashed
    return Result(
        trial.player.check,
        outcome,
        reason,
        trial.audit.capture,
        losses,
        views=_views(trial),
        error=wording.last_words(ended.stderr, ended.stdout) if failed else None,
        tool=context.tool if context else None,
    )


def _was_stopped(trial: CheckRun) -> bool:
    return trial.ended.timed_out or trial.player.looped


def _crashed(trial: CheckRun, plain: CheckRun) -> bool:
    """Whether a valid reply made it end with an error. What it then lacks is no loss of data."""
    usual = plain.ended.status if plain.audit.verdict == "intact" else 0
    if trial.player.check.may_fail or _was_stopped(trial) or not trial.outcomes:
        return False
    return trial.ended.status not in (0, usual)


def _losses(trial: CheckRun, plain: CheckRun, target: Target) -> tuple[Finding, ...]:
    findings = [*trial.audit.findings, *_unsaved(trial, plain)]
    losses = trial.player.check.losses_in(findings, target.accept)
    if _was_stopped(trial):  # A reply that is missing may have been about to be saved.
        return tuple(loss for loss in losses if loss.part != "reply")
    return tuple(losses)


def _unsaved(trial: CheckRun, plain: CheckRun) -> list[Finding]:
    """A reply of which no file has a trace leaves an audit in doubt. We know the plain run too."""
    unchecked = [each.call for each in trial.audit.checks if each.status == "unchecked"]
    calls = [call for call in unchecked if call in trial.outcomes]
    if not calls or trial.left_trace or not (plain.left_trace and plain.audit.transcripts):
        return []
    if trial.outcomes[calls[0]] == "complete":
        cause, explanation = "turn-never-saved", "the turn is never saved"
    else:
        cause, explanation = "interrupted", "a cut reply is not saved"
    message = "The agent saved nothing of this reply, though it saves a plain one."
    return [Finding(calls[0], "loss", "reply", "disk", message, cause, explanation)]


def _outcome(
    trial: CheckRun, losses: tuple[Finding, ...], target: Target
) -> tuple[CheckOutcome, str]:
    audit, context = trial.audit, trial.player.context
    if losses:
        return "fail", wording.summary(losses)
    if trial.ended.timed_out and audit.verdict != "intact":
        return "skipped", f"the agent did not end within {target.timeout:g} s"
    if trial.player.looped and audit.verdict != "intact":
        return "skipped", f"the agent was stopped after {CALL_LIMIT} calls"
    if context is None:
        return "skipped", "the agent called no model"
    if context.unmet:
        return "skipped", context.unmet
    if "complete" not in trial.outcomes.values():
        return "skipped", "the reply never reached the agent"
    if audit.verdict != "intact":
        return "skipped", INCONCLUSIVE
    return "pass", wording.reservation(audit)


def _views(trial: CheckRun) -> tuple[str, ...]:
    """Where the check's reply was looked for. Without a further request, that is the disk alone."""
    views = []
    if trial.audit.transcripts:
        views.append("disk")
    if any(each.follows in trial.outcomes for each in trial.audit.checks):
        views.append("next_request")
    elif trial.player.check.prompt:
        views.append("request")
    return tuple(views)
