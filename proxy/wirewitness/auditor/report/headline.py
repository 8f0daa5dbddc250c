"""This module puts the verdict into a sentence, and says what to do next."""

import shlex
from collections import Counter
from collections.abc import Iterator

from wirewitness.auditor.facts import NOTES, Fact
from wirewitness.auditor.report import phrases
from wirewitness.auditor.report.sentences import NOUNS
from wirewitness.auditor.summary import Summary
from wirewitness.auditor.views.inputs import count_inputs
from wirewitness.basics.text import count, listed
from wirewitness.capture import locate
from wirewitness.conversation import Step
from wirewitness.model import thinking_of

SHORT_THINKING = 500  # Characters for each reply. Below this, people tend to suspect a loss.
_OTHER_TROUBLE = set(NOTES) - {"rewritten"}


def headline(summary: Summary) -> str:
    if summary.losses:
        sentence = _loss(summary)
    else:
        sentence = _intact(summary) if summary.verdict == "intact" else _doubt(summary)
    if summary.verdict == "intact" and summary.runs:
        sentence += _arrived(summary)
    if summary.verdict == "intact":
        sentence += _passed_on(summary)
    if refused := [fact.step for fact in summary.facts if fact.topic == "refused"]:
        calls = f"call {refused[0].number}" if len(refused) == 1 else count(len(refused), "call")
        error = phrases.quoted(refused[0].reply.error or "", 120)
        sentence += f' The provider refused {calls}: "{error}"'
    return sentence


def _arrived(summary: Summary) -> str:
    """Say which inputs reached the model, where there was more than a single question."""
    prompts, results = count_inputs(summary.runs[0])
    if (prompts < 2 and not results) or any(fact.accepted for fact in summary.facts):
        return ""
    kinds = [(prompts, "prompt"), (results, "tool result")]
    return f" {listed([count(*kind) for kind in kinds if kind[0]])} reached the model."


def _passed_on(summary: Summary) -> str:
    """Say that a gateway's two sides were compared, where the capture has both."""
    served = sum(bool(each.step.upstream) for each in summary.outcomes)
    if not served or any(fact.accepted for fact in summary.facts):
        return ""
    return f" The gateway lost nothing in {count(served, 'call')}."


def _loss(summary: Summary) -> str:
    def who(fact: Fact) -> str:
        if fact.where == "gateway":
            return "the gateway"
        return phrases.agent_name(summary.agent)

    culprits = listed(sorted({who(fact) for fact in summary.losses}))
    parts = listed(list(dict.fromkeys(NOUNS[fact.part] for fact in summary.losses)))
    # A client's call and the gateway's call that serves it count as one.
    calls = len({fact.step.serves or fact.step for fact in summary.losses})
    total = sum(not each.step.serves for each in summary.outcomes)
    return f"{culprits} lost {parts} in {calls:,} of {count(total, 'call')}."


def _intact(summary: Summary) -> str:
    checked = summary.checked
    replies = count(len(checked), "reply", "replies")
    if accepted := sum(fact.accepted for fact in summary.facts):
        known = count(accepted, "known loss", "known losses")
        return f"nothing new was lost in {replies}; {known} accepted."
    if summary.wire_only:
        return f"nothing was lost on the wire: {replies} went on as the provider asks."
    holder = phrases.holder(summary.agent, summary.runs[0].copy.where)
    # Of a reply that the user stopped, the agent may keep less, and that is no loss.
    whole = [each for each in checked if each.step.whole and each.thinking_kept is not None]
    if sent := sum(len(thinking_of(each.step.parts)) for each in whole):
        return f"the model sent {count(sent, 'character')} of thinking; {holder} all {sent:,}."
    kept = "the reply" if len(checked) == 1 else f"all of its {replies}"
    if any(thinking_of(each.step.parts) for each in checked):
        return f"{holder} {kept}, as far as the model got."
    return f"the model sent no readable thinking; {holder} {kept}."


def _doubt(summary: Summary) -> str:
    if not summary.outcomes:
        return "the capture holds no model call."
    if summary.open:
        reason = Counter(map(phrases.reason, summary.open)).most_common(1)[0][0]
        total = count(len(summary.open) + len(summary.checked), "reply", "replies")
        return f"{len(summary.open):,} of {total} could not be checked: {reason}."
    if gaps := summary.capture.about.gaps:
        return f"the capture is incomplete: {gaps[0].rstrip('.')}."
    return "no call of a conversation got a reply, so there is nothing to check."


def advice(summary: Summary) -> Iterator[str]:
    name = locate.name_of(summary.capture.path)
    capture = shlex.quote(name)
    for gap in summary.capture.about.gaps:
        yield f"The capture is incomplete, so record the run again: {gap}"
    topics = {each.aside.topic for each in summary.open if each.aside}
    if not summary.outcomes:
        yield "Record a run with: wirewitness run -- YOUR_AGENT"
    elif any(each.status == "pending" for each in summary.open):
        yield f"Audit again once the agent has exited: wirewitness audit {capture}"
    elif "perhaps-rewritten" in topics:
        yield "If the agent makes that change on purpose, list it under `rewrites` in a profile."
    elif "copies-disagree" in topics:
        yield f"Name the one file that the agent resumes from: wirewitness audit {capture} FILE"
    elif topics & {"no-transcript", "nothing-of-this-run", "no-conversation", "no-subagent"}:
        for noted in summary.capture.about.transcripts:
            if not summary.named and not (summary.capture.path / noted).exists():
                yield f"The run saved to {noted}, which is no longer there."
        if summary.search and summary.search.looked:
            folders = listed([str(folder) for folder in summary.search.looked])
            limit = "" if summary.search.complete else ", but there were too many to see them all"
            yield f"We looked among the files that changed in {folders}{limit}."
        which = "this run's file or folder" if summary.named else "what the agent saved"
        yield f"Name {which}: wirewitness audit {capture} TRANSCRIPT"
    elif not summary.checked and not summary.open:
        yield f"See the calls: wirewitness show {capture}"
    if step := _short_thinker(summary):
        yield _request_facts(step)
        call = shlex.quote(f"{name}:{step.number}")
        yield f"To see whether its context shortens it: wirewitness ablate {call}"


def _short_thinker(summary: Summary) -> Step | None:
    """Return the first call of a faultless run that asked for thinking and got little."""
    causes = {cause.name for fact in summary.facts for cause in fact.causes}
    has_known_losses = any(fact.accepted for fact in summary.facts)
    if summary.verdict != "intact" or has_known_losses or causes & _OTHER_TROUBLE:
        return None
    hidden = {"thinking-summary", "thinking-signed", "thinking-encrypted", "thinking-billed"}
    if any(fact.topic in hidden for fact in summary.facts):
        return None  # The wire doesn't show how long it was.
    steps = [each.step for each in summary.checked if each.step.whole]
    asked = [step for step in steps if step.prompt.thinking_mode == "on"]
    if sum(len(thinking_of(step.parts)) for step in asked) > SHORT_THINKING * len(asked):
        return None
    if len({step.first for step in asked}) < sum(bool(each.prompt) for each in summary.checked):
        return None  # A session of many prompts is work, and no question about one reply.
    return next((step for step in asked if step.prompt.system or step.prompt.tools), None)


def _request_facts(step: Step) -> str:
    """Describe the parts of a request that shape the length of the thinking."""
    prompt = step.prompt
    system = f"a {len(prompt.system):,}-character" if prompt.system else "no"
    return (
        f"Call {step.number} got {count(len(thinking_of(step.parts)), 'character')} of thinking. "
        f"Its request has {system} system prompt, {count(len(prompt.tools), 'tool')} "
        f"and {phrases.switches(prompt.thinking)}."
    )
