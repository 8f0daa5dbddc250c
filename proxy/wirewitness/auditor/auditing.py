"""An audit from start to end."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wirewitness import agents
from wirewitness.agents.transcript import Transcript
from wirewitness.auditor import accepting
from wirewitness.auditor.claims import Claim, settle
from wirewitness.auditor.gateway import check_gateway, find_legs
from wirewitness.auditor.layers import name_layers
from wirewitness.auditor.passback import check_requests
from wirewitness.auditor.remarks import failure, remarks
from wirewitness.auditor.result import Audit, Check, Finding, Status, Where
from wirewitness.auditor.saved import View
from wirewitness.auditor.steps import Step, read_steps
from wirewitness.auditor.verdict import Summary
from wirewitness.capture import Capture
from wirewitness.errors import UserError
from wirewitness.model import thinking_of

_EARLY, _LATE = 2.0, 3.0  # Seconds by which an agent's own times may lie outside its calls.


def audit_run(
    capture: Capture,
    paths: Sequence[Path] = (),
    *,
    agent: str | None = None,
    env: Mapping[str, str] | None = None,
    accept: Iterable[str] = (),
) -> Audit:
    """Audit against these files; without any, against those that the run noted or wrote."""
    if paths:
        return audit(capture, agents.read_transcripts(paths, agent), accept)
    agents.read_transcripts([], agent)  # Refuses a name that we don't know.
    transcripts = []
    for path in _own_transcripts(capture, os.environ if env is None else env):
        with suppress(UserError):  # A file that nobody named may be gone, or another agent's.
            transcripts += agents.read_transcripts([path], agent, since=_period(capture)[0] - 60)
    unique = {transcript.path: transcript for transcript in transcripts}
    return audit(capture, list(unique.values()), accept, found=True)


def _own_transcripts(capture: Capture, env: Mapping[str, str]) -> list[Path]:
    about = capture.about
    if about.transcripts or not len(capture):
        return [capture.path / path for path in about.transcripts]
    since, until = _period(capture)
    return agents.find_transcripts(
        command=about.command,
        cwd=about.cwd,
        env=env,
        since=since,
        until=None if until == math.inf else until,
        headers=capture.call(1).head.request_headers,
    )


def _period(capture: Capture) -> tuple[float, float]:
    """When the run took place: the recorder's own times, or else those of the calls."""
    about = capture.about
    if not len(capture):
        return 0, math.inf
    if about.command and about.started:
        return about.started - 1, about.ended + 1 if about.ended else math.inf
    last = [capture.call(n).head for n in range(max(1, len(capture) - 8), len(capture) + 1)]
    ended = max((head.ended or head.started) for head in last) + _LATE
    return capture.call(1).head.started - _EARLY, math.inf if about.live else max(
        ended, about.ended or 0
    )


def audit(
    capture: Capture,
    transcripts: Sequence[Transcript] = (),
    accept: Iterable[str] = (),
    *,
    wire_only: bool = False,
    found: bool = False,
) -> Audit:
    """`wire_only` asks only what needs no transcript. `found` ones may be of other runs."""
    accepted, about = accepting.parse(accept), capture.about
    known = next(filter(None, (agents.named(each.agent) for each in transcripts)), None)
    steps = read_steps(capture, None if found else known, agents.of_command(about.command) or known)
    legs = find_legs(steps)
    own = [step for step in steps if step not in legs and _trusted(step)]
    views = [
        view
        for where, group in _groups(transcripts)
        if (view := View(own, group, where, _period(capture), about.live)).about_this_run
    ]
    results: list[Claim | Finding] = [
        *(claim for view in views for claim in view.claims),
        *(finding for view in views for finding in view.findings),
        *check_requests(own, {outer: inner for inner, outer in legs.items()}),
        *check_gateway(legs),
        *(remark for step in own for remark in remarks(step)),
    ]
    findings = [result for result in results if isinstance(result, Finding)]
    findings += settle([result for result in results if isinstance(result, Claim)], capture)
    saved = {step for view in views if view.where == "disk" for step in view.thinking}
    findings = [accepting.apply(each, accepted) for each in name_layers(findings, steps, saved)]

    missing = (
        "the transcript is not of this run"
        if transcripts and not found
        else "no transcript of this run was found"
    )
    checks = tuple(_checks(steps, legs, views, findings, None if wire_only else missing))
    findings += _unchecked(checks)
    findings.sort(key=lambda finding: (finding.call, finding.index or 0))
    name = next((view.agent.name for view in views if view.agent), None)
    name = name or (known.name if known and not found else None)
    summary = Summary(
        capture.path, name or "the agent", steps, checks, findings, about.gaps, wire_only
    )
    used = (
        [path for view in views for path in view.paths] if found else [t.path for t in transcripts]
    )
    return Audit(
        summary.verdict,
        summary.headline,
        capture.path,
        name or ("generic" if views else None),
        tuple(used),
        checks,
        tuple(findings),
        tuple(summary.advice(had_transcripts=bool(transcripts) and not found)),
    )


def _trusted(step: Step) -> bool:
    return step.exchange.ending != "damaged"


def _groups(transcripts: Sequence[Transcript]) -> Iterator[tuple[Where, list[Transcript]]]:
    """One view for each agent and kind of record. Files of no known format go with each."""
    plain = [each for each in transcripts if not agents.named(each.agent)]
    groups: dict[tuple[str, Where], list[Transcript]] = {}
    for each in transcripts:
        if agents.named(each.agent):
            groups.setdefault((each.agent, each.view), []).append(each)
    for (_, where), group in groups.items():
        yield where, [*group, *plain]
    if plain and not any(each.turns for each in transcripts):
        yield "disk", plain


def _checks(
    steps: Sequence[Step],
    legs: dict[Step, Step],
    views: Sequence[View],
    findings: Sequence[Finding],
    missing: str | None,
) -> Iterator[Check]:
    lossy = {finding.call for finding in findings if finding.severity == "loss"}
    passed_on = {r.source for step in steps if not step.side for r in step.returns} | {*legs}
    for step in steps:
        status, reason = _status(step, legs, views, missing, step in passed_on)
        kept = [view.thinking[step] for view in views if step in view.thinking]
        yield Check(
            step.number,
            "loss" if step.number in lossy else status,
            reason,
            step.subagent,
            step.follows.number if step.follows else None,
            len(thinking_of(step.parts)),
            min(kept, default=None),
        )


def _status(
    step: Step, legs: dict[Step, Step], views: Sequence[View], missing: str | None, passed_on: bool
) -> tuple[Status, str | None]:
    if not _trusted(step):
        return "unchecked", "the capture is damaged there"
    if step in legs:
        status: Status = "intact" if missing is None and step.whole else "side"
        return status, f"the gateway's own call for call {legs[step].number}"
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
    if missing is None:
        return ("intact", None) if passed_on else ("unchecked", "no later request sends it back")
    doubts = [view.open[step] for view in views if step in view.open]
    on_disk = [view.open[step] for view in views if view.where == "disk" and step in view.open]
    if (
        not views
        or len(doubts) == len(views)
        or 0 < len(on_disk) == sum(v.where == "disk" for v in views)
    ):
        return (on_disk or doubts or [("unchecked", missing)])[0]
    return "intact", None


def _unchecked(checks: Sequence[Check]) -> Iterator[Finding]:
    for check in checks:
        if check.status in ("unchecked", "pending"):
            words = f"not checked: {check.reason}"
            yield Finding(
                check.call,
                "note",
                "reply",
                "disk",
                f"Not checked: {check.reason}.",
                explanation=words,
            )
