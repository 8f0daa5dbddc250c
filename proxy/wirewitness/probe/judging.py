"""This turns an agent's run into the result of its check. The audit says what was lost."""

from wirewitness.auditor import Finding
from wirewitness.probe import wording
from wirewitness.probe.check_run import CheckRun
from wirewitness.probe.player import CALL_LIMIT
from wirewitness.probe.result import CheckOutcome, Result
from wirewitness.probe.target import Target

INCONCLUSIVE = "the audit is inconclusive"


def judge(run: CheckRun, plain: CheckRun, target: Target) -> Result:
    """Judge a run. `plain` is the run with a plain answer, which shows the agent's habits."""
    ended, context = run.ended, run.player.context
    crashed = _crashed(run, plain)
    losses = () if crashed else _losses(run, plain, target)
    if crashed:
        outcome: CheckOutcome = "crash"
        reason = f"it exited with status {ended.status}"
    else:
        outcome, reason = _outcome(run, losses, target)
    failed = 0 < ended.status < 128 or crashed
    return Result(
        run.player.check,
        outcome,
        reason,
        run.audit.capture,
        losses,
        views=_views(run),
        error=wording.error_in(ended.stderr, ended.stdout) if failed else None,
        tool=context.tool if context else None,
    )


def _was_stopped(run: CheckRun) -> bool:
    return run.ended.timed_out or run.player.looped


def _crashed(run: CheckRun, plain: CheckRun) -> bool:
    """Tell whether a valid reply made the agent end with an error. That is no loss of data."""
    usual = plain.ended.status if plain.audit.verdict == "intact" else 0
    if run.player.check.may_fail or _was_stopped(run) or not run.outcomes:
        return False
    return run.ended.status not in (0, usual)


def _losses(run: CheckRun, plain: CheckRun, target: Target) -> tuple[Finding, ...]:
    findings = [*run.audit.findings, *_unsaved(run, plain)]
    losses = run.player.check.losses_in(findings, target.accept)
    if _was_stopped(run):  # A reply that is missing may have been about to be saved.
        return tuple(loss for loss in losses if loss.part != "reply")
    return tuple(losses)


def _unsaved(run: CheckRun, plain: CheckRun) -> list[Finding]:
    """Report a reply that left no trace in any file, of an agent that saves a plain one.

    The audit cannot tell that from a transcript that was not found. With the plain run, we can.
    """
    unchecked = [each.call for each in run.audit.checks if each.status == "unchecked"]
    calls = [call for call in unchecked if call in run.outcomes]
    if not calls or run.left_trace or not (plain.left_trace and plain.audit.transcripts):
        return []
    if run.outcomes[calls[0]] == "complete":
        cause, explanation = "turn-never-saved", "the turn is never saved"
    else:
        cause, explanation = "interrupted", "a cut reply is not saved"
    message = "The agent saved nothing of this reply, though it saves a plain one."
    return [Finding(calls[0], "loss", "reply", "disk", message, cause, explanation)]


def _outcome(
    run: CheckRun, losses: tuple[Finding, ...], target: Target
) -> tuple[CheckOutcome, str]:
    audit, context = run.audit, run.player.context
    if losses:
        return "fail", wording.summary(losses)
    if run.ended.timed_out and audit.verdict != "intact":
        return "skipped", f"the agent did not end within {target.timeout:g} s"
    if run.player.looped and audit.verdict != "intact":
        return "skipped", f"the agent was stopped after {CALL_LIMIT} calls"
    if context is None:
        return "skipped", "the agent called no model"
    if context.skip_reason:
        return "skipped", context.skip_reason
    if "complete" not in run.outcomes.values():
        return "skipped", "the reply never reached the agent"
    if audit.verdict != "intact":
        return "skipped", INCONCLUSIVE
    return "pass", wording.caveat(audit)


def _views(run: CheckRun) -> tuple[str, ...]:
    """Return where the reply was looked for. With no further request, that is the disk alone."""
    views = []
    if run.audit.transcripts:
        views.append("disk")
    if any(each.follows in run.outcomes for each in run.audit.checks):
        views.append("next_request")
    elif run.player.check.prompt:
        views.append("request")
    return tuple(views)
