"""This module runs an audit from start to end. `_audit` names each stage, and runs it once."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wirewitness import agents
from wirewitness.agents.transcript import GENERIC, Transcript
from wirewitness.auditor import accepting
from wirewitness.auditor.explaining import explain
from wirewitness.auditor.facts import Aside, Fact
from wirewitness.auditor.layers import name_layers
from wirewitness.auditor.pairing import pair
from wirewitness.auditor.passback import check_requests
from wirewitness.auditor.report.wording import word
from wirewitness.auditor.result import Audit
from wirewitness.auditor.scope import Before, Copy, scope
from wirewitness.auditor.sources import AuditSources, TranscriptFinder, found_sources, named_sources
from wirewitness.auditor.summary import Summary, outcomes_of
from wirewitness.auditor.views import notes
from wirewitness.auditor.views.cache import check_cache
from wirewitness.auditor.views.copies import agree_on_inputs, agree_on_replies, main_run
from wirewitness.auditor.views.gateway import check_gateways
from wirewitness.auditor.views.history import check_history
from wirewitness.auditor.views.replies import Judgement, judge_replies
from wirewitness.auditor.views.saved_run import SavedRun
from wirewitness.auditor.views.summaries import check_summaries
from wirewitness.basics import garbage
from wirewitness.capture import Capture
from wirewitness.conversation import Step, read_steps
from wirewitness.secrets import comparing, lengths
from wirewitness.secrets.known import Secrets


@garbage.young_objects_only()
def audit(
    capture: Capture,
    transcripts: Sequence[Transcript] = (),
    accept: Iterable[str] = (),
    *,
    wire_only: bool = False,
) -> Audit:
    """Audit against transcripts that are read already. `wire_only` asks only what needs none."""
    steps = read_steps(capture, _known_agent(transcripts))
    return _audit_and_hide_keys(
        capture, steps, None if wire_only else AuditSources(transcripts), accept
    )


@garbage.young_objects_only()
def audit_run(
    capture: Capture,
    paths: Sequence[Path] = (),
    *,
    agent: str | None = None,
    env: Mapping[str, str] | None = None,
    accept: Iterable[str] = (),
    before: Before | None = None,
    steps: Sequence[Step] | None = None,
    find: TranscriptFinder | None = None,
) -> Audit:
    """Audit against these files; without any, against those that the run noted or wrote.

    A caller that has read the capture's `steps` can pass them, to save a second reading. One that
    audits a run again and again can pass a `find` that remembers its search.
    """
    accept = list(accept)
    accepting.parse(accept)
    agents.read_transcripts([], agent)  # This checks the name before any long work.
    if steps is None:
        steps = read_steps(capture, agents.named(agent) if agent else None)
    if paths:
        sources = named_sources(capture, steps, paths, agent)
    else:
        sources = found_sources(capture, steps, agent, os.environ if env is None else env, find)
    known = _known_agent(sources.transcripts)
    if known and steps and not _names_its_agent(capture, steps):
        steps = read_steps(capture, known)  # Only the transcript shows whose side calls these are.
    return _audit_and_hide_keys(capture, steps, sources._replace(before=before), accept)


def _known_agent(transcripts: Sequence[Transcript]) -> agents.Agent | None:
    return next(filter(None, (agents.named(each.agent) for each in transcripts)), None)


def _names_its_agent(capture: Capture, steps: Sequence[Step]) -> bool:
    """Tell whether the capture's command or its first request shows which agent ran."""
    headers = steps[0].exchange.request_headers
    return bool(agents.of_command(capture.about.command) or agents.of_request(headers))


def _audit_and_hide_keys(
    capture: Capture, steps: Sequence[Step], sources: AuditSources | None, accept: Iterable[str]
) -> Audit:
    """Audit, and then mask in every finding's evidence the API keys that the comparisons met."""
    with lengths.in_use(capture.about.credential_lengths), comparing.gathering_keys() as keys_met:
        result = _audit(capture, steps, sources, accept)
    if not keys_met:
        return result
    keys, findings = Secrets(keys_met), []
    for finding in result.findings:
        if evidence := finding.evidence:
            wire, kept = (comparing.starred(text, keys) for text in (evidence.wire, evidence.kept))
            findings.append(replace(finding, evidence=replace(evidence, wire=wire, kept=kept)))
        else:
            findings.append(finding)
    return replace(result, findings=tuple(findings))


def _audit(
    capture: Capture, steps: Sequence[Step], sources: AuditSources | None, accept: Iterable[str]
) -> Audit:
    """Find this run's saved turns, pair them with the calls, judge the pairs, and word the result.

    `sources` is None where only the wire is audited.
    """
    accepted = accepting.parse(accept)
    sources_given = sources or AuditSources(())
    # A gateway's calls are left out, since the agent never saw them.
    agent_steps = [step for step in steps if not step.serves and step.exchange.ending != "damaged"]

    # Scope: which saved turns are this run's.
    copies, extents = scope(
        agent_steps, sources_given.transcripts, capture.about, sources_given.before
    )

    # Pair and judge: which turn is which call's, and what each copy holds of each reply.
    runs = [
        SavedRun(agent_steps, copy, pair(agent_steps, copy.threads), capture.about.live)
        for copy in copies
    ]
    judged = {run: judge_replies(run) for run in runs}
    runs = [run for run in runs if _is_about_this_run(run, judged[run])]
    files = [run for run in runs if run.copy.where == "disk"]
    streams = [run for run in runs if run.copy.where == "events"]
    on_disk = agree_on_replies([judged[run] for run in files])
    in_events = agree_on_replies([judged[run] for run in streams])
    facts = [fact for each in (*on_disk.values(), *in_events.values()) for fact in each.facts]

    # Judge the rest: what the model was given, what was sent back, and what else went wrong.
    main = main_run(files)
    inputs, doubts = agree_on_inputs(files)
    facts += [*inputs, *_facts_about_requests(agent_steps, main, on_disk)]
    facts += check_gateways(steps)
    facts += _notes(capture, steps, main, on_disk)

    # Explain: the cause, the evidence and the layer of each difference.
    compared = {step for step, each in on_disk.items() if not each.aside}
    facts = list(name_layers(list(explain(facts, capture)), compared))
    facts = [accepting.apply(fact, accepted) for fact in facts]

    # Summarise and word.
    for step in doubts.keys() & on_disk.keys():
        on_disk[step] = replace(on_disk[step], aside=doubts[step])
    judgements = on_disk or in_events  # An event stream speaks only where there is no file.
    outcomes = outcomes_of(steps, judgements, facts, _why_unjudged(sources))
    named = [each.path for each in sources_given.transcripts if sources_given.named]
    summary = Summary(
        capture=capture,
        outcomes=outcomes,
        facts=facts,
        runs=runs,
        agent=_agent_name(runs, copies if named else ()),
        named=list(dict.fromkeys(named)),
        search=sources_given.search,
        wire_only=sources is None,
    )
    saved = {step.number: tuple(each.run.turns_of(step)) for step, each in judgements.items()}
    return replace(word(summary), steps=tuple(steps), saved=saved, extents=tuple(extents))


def _is_about_this_run(run: SavedRun, judgements: Mapping[Step, Judgement]) -> bool:
    """Tell whether a copy shows anything of this run, or may do so where it cannot be read."""
    unreadable = run.damaged or any(each.unopened for each in run.copy.transcripts)
    return bool(run.pairing.pairs or unreadable or any(j.facts for j in judgements.values()))


def _facts_about_requests(
    steps: Sequence[Step], run: SavedRun | None, on_disk: Mapping[Step, Judgement]
) -> Iterator[Fact]:
    """Yield the facts about what requests carry: earlier replies, summaries and the history."""

    def saved_whole(step: Step, kind: str) -> bool:
        found = on_disk.get(step)
        if not found or found.aside or not found.run.turns_of(step):
            return False
        return all(fact.part != kind for fact in found.facts)

    replies = list(check_requests(steps, run.copy.agent if run else None, saved_whole))
    yield from replies
    if run:
        yield from check_summaries(steps, run)
    # A result whose call is missing, or the reverse, is one fault with what explains it.
    explained = {f.later for f in replies if f.part == "tool_call" and f.severity == "loss"}
    for fact in check_history(steps, run):
        if not (fact.step in explained and fact.severity == "loss"):
            yield fact


def _notes(
    capture: Capture, steps: Sequence[Step], run: SavedRun | None, on_disk: Mapping[Step, Judgement]
) -> Iterator[Fact]:
    asides = {step: found.aside for step, found in on_disk.items() if found.aside}
    turns = [step for step in steps if step not in asides or asides[step].status != "side"]
    unsaved = {step for step, found in on_disk.items() if "reply" in found.lost}
    yield from notes.notes_on_calls(turns, unsaved)
    yield from notes.notes_on_capture(steps, capture.about)
    yield from check_cache(steps, capture)
    if run:
        yield from notes.notes_on_saved(run)


def _why_unjudged(sources: AuditSources | None) -> Aside | None:
    """Give the reason for a reply that no copy judged, or None if only the wire is audited."""
    if sources is None:
        return None
    named = sources.named and sources.transcripts
    return Aside("unchecked", "nothing-of-this-run" if named else "no-transcript")


def _agent_name(runs: Sequence[SavedRun], named: Sequence[Copy]) -> str | None:
    copies = [*(run.copy for run in runs), *named]
    name = next((copy.agent.name for copy in copies if copy.agent), None)
    return name or (GENERIC if runs else None)
