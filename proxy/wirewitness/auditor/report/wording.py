"""This is the last stage of an audit, in which facts become findings in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from wirewitness import cache
from wirewitness.auditor.facts import NOT_CHECKED, Fact
from wirewitness.auditor.report import phrases
from wirewitness.auditor.report.differences import describe, why_harmless
from wirewitness.auditor.report.headline import advice, headline
from wirewitness.auditor.report.sentences import CAUSES, COMPARISONS, LAYERS, SENTENCES, fill
from wirewitness.auditor.result import Audit, CallCheck, Finding, Severity
from wirewitness.auditor.summary import CallSummary, Summary
from wirewitness.conversation import Step
from wirewitness.model import Opaque, Text, thinking_of


def word(summary: Summary) -> Audit:
    prompts = _prompts(summary.outcomes)
    lacking: dict[Step, list[Fact]] = defaultdict(list)
    for fact in summary.facts:
        if fact.severity == "loss" and fact.where in ("request", "next_request", "gateway"):
            request = fact.later or fact.step
            lacking[request.serves or request].append(fact)
    findings = [_finding(fact, prompts[fact.step], lacking[fact.step]) for fact in summary.facts]
    findings += _set_aside(summary.outcomes, prompts)
    proving = [path for run in summary.runs for path in run.paths]
    return Audit(
        verdict=summary.verdict,
        headline=headline(summary),
        capture=summary.capture.path,
        agent=summary.agent,
        transcripts=tuple(dict.fromkeys(proving or summary.named)),
        checks=tuple(map(_check, summary.outcomes)),
        findings=tuple(sorted(findings, key=lambda each: (each.call, each.severity != "loss"))),
        advice=tuple(advice(summary)),
    )


def _prompts(outcomes: Sequence[CallSummary]) -> dict[Step, str | None]:
    """Map each call to the beginning of the last prompt before it."""
    prompts, last = {}, None
    for outcome in outcomes:
        last = phrases.quoted(outcome.prompt, 60) if outcome.prompt else last
        prompts[outcome.step] = last
    return prompts


def _check(outcome: CallSummary) -> CallCheck:
    step = outcome.step
    return CallCheck(
        call=step.number,
        status=outcome.status,
        model=step.model,
        reason=phrases.reason(outcome),
        subagent=step.subagent,
        follows=step.follows.number if step.follows else None,
        thinking_sent=len(thinking_of(step.parts)),
        thinking_kept=outcome.thinking_kept,
        basis=outcome.basis,
        serves=step.serves.number if step.serves else None,
        prompt=phrases.quoted(outcome.prompt, 60) if outcome.prompt else None,
    )


def _set_aside(
    outcomes: Sequence[CallSummary], prompts: dict[Step, str | None]
) -> Iterator[Finding]:
    for outcome in outcomes:
        reason, step = phrases.reason(outcome), outcome.step
        severity: Severity
        if outcome.status == "side" and not step.serves:  # A gateway's call has been compared.
            severity, cause = "benign", None
            message = f"A side call ({reason}), no turn of the conversation."
            reason = f"a side call ({reason}), no turn of the conversation"
        elif outcome.status in ("unchecked", "pending"):
            severity, cause, message = "note", NOT_CHECKED, f"Not checked: {reason}."
        else:
            continue
        yield Finding(
            step.number, severity, "reply", "disk", message, cause, reason,
            time=step.exchange.started, prompt=prompts[step],
        )  # fmt: skip


def _finding(fact: Fact, prompt: str | None, lacking: Sequence[Fact]) -> Finding:
    """Word a fact. `lacking` are the losses in its call's request, which may explain a refusal."""
    values = phrases.Phrases(fact)
    if fact.topic == "refused":
        values["reason"] = _why_refused(fact.step, lacking)
    if fact.comparison:
        holder, remark = (fill(each, values) for each in COMPARISONS[fact.topic])
        if fact.severity == "loss" and fact.topic in ("sent-back-edited", "sent-back-unruled"):
            remark = ""  # A fingerprint has shown it to be a bug.
        message = (
            "; ".join(filter(None, (describe(fact.comparison.difference, holder), remark))) + "."
        )
        gist = why_harmless(fact.comparison.difference) or remark
    elif fact.topic == "cache-broken":
        message, gist = cache.describe(fact.values["found"]), SENTENCES[fact.topic][1]
    else:
        message, gist = (fill(each, values) for each in SENTENCES[fact.topic])
    if dialect := fact.values.get("no_field"):
        message += f" The {dialect} API has no standard field for that."
        gist += f"; the {dialect} API has no standard field for that"
    cause = fact.causes[0] if fact.causes else None
    if cause and (template := CAUSES.get((cause.name, cause.variant))):
        gist = fill(template, phrases.Phrases(fact, value=cause.value, payload=_payload(fact)))
    return Finding(
        call=fact.step.number,
        severity=fact.severity,
        part=fact.part,
        where=fact.where,
        message=message,
        cause=cause.name if cause else None,
        explanation=gist or None,
        other_causes=tuple(other.name for other in fact.causes[1:]),
        layer=LAYERS[fact.layer] if fact.layer else None,
        index=fact.index,
        evidence=fact.evidence,
        place=fact.place,
        next_call=fact.later.number if fact.later else None,
        rule=str(fact.rule) if fact.rule else None,
        accepted=fact.accepted,
        time=fact.step.exchange.started,
        prompt=prompt,
        tokens=fact.values.get("tokens"),
        cost=fact.values.get("cost"),
    )


def _payload(fact: Fact) -> str:
    part = fact.comparison.difference.wire if fact.comparison else None
    return "signature" if isinstance(part, Opaque) and part.signature else "encrypted reasoning"


def _why_refused(step: Step, lacking: Sequence[Fact]) -> str:
    """Say what we can see to be wrong with a request that the provider refused."""
    if lacking:
        fact = lacking[0]
        noun = phrases.Phrases(fact)["noun"]
        source = f" of call {fact.step.number}" if fact.comparison else ""
        return f" That request has lost {noun}{source}."
    for sent in step.sent_back:
        if Text("") in sent.parts and Text("") in sent.source.parts:
            source = f"call {sent.source.number}"
            return f" It has an empty text block, which came from the model in {source}."
    return ""
