"""An audit from start to end."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from wirewitness import agents
from wirewitness.agents.transcript import Transcript
from wirewitness.auditor import accepting
from wirewitness.auditor.checks import Checker, set_aside
from wirewitness.auditor.claims import Claim, settle
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.conversation.steps import StepReader
from wirewitness.auditor.gateway import check_gateway, find_legs
from wirewitness.auditor.layers import name_layers
from wirewitness.auditor.passback import check_requests
from wirewitness.auditor.period import own_transcripts, period_of
from wirewitness.auditor.remarks import remarks
from wirewitness.auditor.result import Aside, Audit, Finding, Where
from wirewitness.auditor.saved import View, reruns
from wirewitness.auditor.saved.records import Records
from wirewitness.auditor.verdict import Summary
from wirewitness.capture import Capture
from wirewitness.capture.exchange import STAND_IN


def audit_run(
    capture: Capture,
    paths: Sequence[Path] = (),
    *,
    agent: str | None = None,
    env: Mapping[str, str] | None = None,
    accept: Iterable[str] = (),
) -> Audit:
    """Audit against these files; without any, against those that the run noted or wrote."""
    named = agents.read_transcripts(paths, agent)  # With no paths, this only checks the name.
    if paths:
        return audit(capture, named, accept)
    found = own_transcripts(capture, agent, os.environ if env is None else env)
    return audit(capture, found, accept, found=True)


def audit(
    capture: Capture,
    transcripts: Sequence[Transcript] = (),
    accept: Iterable[str] = (),
    *,
    wire_only: bool = False,
    found: bool = False,
) -> Audit:
    """`wire_only` asks only what needs no transcript. `found` ones may be of other runs."""
    accepted = accepting.parse(accept)
    known = next(filter(None, (agents.named(each.agent) for each in transcripts)), None)
    reader = StepReader(agents.of_command(capture.about.command) or known)
    steps = [reader.add(call) for call in capture if call.dialect]
    legs = find_legs(steps)
    own = [step for step in steps if step not in legs and step.exchange.ending != "damaged"]
    views = list(_views(capture, own, transcripts))
    saved = {step for view in views if view.records.where == "disk" for step in view.compared}
    named = name_layers(list(_findings(capture, own, legs, views)), steps, saved)
    findings = [accepting.apply(finding, accepted) for finding in named]

    given = [] if found else [t.path for t in sorted(transcripts, key=_rank)]
    absence = "the transcript has nothing of this run" if given else "no transcript of it was found"
    checks = tuple(Checker(steps, legs, views, None if wire_only else absence).checks(findings))
    findings = sorted([*findings, *set_aside(checks)], key=lambda f: (f.call, f.severity != "loss"))
    agent = next(
        (view.records.agent for view in views if view.records.agent), known if given else None
    )
    holder = views[0].records.holder if views else ""
    name = agent.name if agent else "the agent"
    summary = Summary(capture, name, holder, steps, checks, findings, wire_only)
    return Audit(
        summary.verdict,
        summary.headline,
        capture.path,
        agent.name if agent else "generic" if views else None,
        tuple(given or [path for view in views for path in view.records.paths]),
        checks,
        tuple(findings),
        tuple(summary.advice(had_transcripts=bool(given))),
    )


def _views(
    capture: Capture, steps: list[Step], transcripts: Sequence[Transcript]
) -> Iterator[View]:
    """One view for each agent and kind of record that has something of this run.

    Files of no known format are searched for the calls that no other view has: an agent's debug
    log does not excuse what its transcript lacks.
    """
    period, left = period_of(capture), steps
    for (plain, *_), group in groupby(sorted(transcripts, key=_rank), _rank):
        owed = left if plain else steps
        view = View(owed, Records(owed, [*group], period, capture.about.live))
        if plain and capture.about.mode == STAND_IN and not view.lacking:
            last = list(reruns.last_run(owed, view.records.transcripts))
            latest = View(owed, Records(owed, last, period, capture.about.live))
            view.open |= dict.fromkeys(latest.lacking, Aside("unchecked", reruns.DOUBT))
        if view.about_this_run:
            left = [step for step in left if step in view.open]
            yield view


def _rank(transcript: Transcript) -> tuple[bool, Where, str]:
    return not agents.named(transcript.agent), transcript.view, transcript.agent


def _findings(
    capture: Capture, steps: list[Step], legs: dict[Step, Step], views: list[View]
) -> Iterator[Finding]:
    def saved_whole(step: Step, kind: str) -> bool:
        return bool(views) and views[0].has_whole(step, kind)

    results: list[Claim | Finding] = [
        *(result for view in views for result in view.results),
        *check_requests(steps, {outer: inner for inner, outer in legs.items()}, saved_whole),
        *check_gateway(legs),
        *(remark for step in steps for remark in remarks(step)),
    ]
    yield from (result for result in results if isinstance(result, Finding))
    yield from settle([result for result in results if isinstance(result, Claim)], capture)
