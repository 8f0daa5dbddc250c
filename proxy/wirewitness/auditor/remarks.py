"""What is no loss, said plainly: retries, failures, and why there is little or no thinking."""

import re
from collections.abc import Iterator
from dataclasses import replace

from wirewitness import jsonio
from wirewitness.auditor.conversation import Step
from wirewitness.auditor.marks import has_content
from wirewitness.auditor.result import Finding, Severity
from wirewitness.model import Opaque, Thinking, thinking_of
from wirewitness.text import count, one_line

_NO_REASONING = re.compile(r"gpt-(3|4)|claude-3-(5|haiku|opus|sonnet)|gemini-(1|2\.0-flash$)")


def remarks(step: Step) -> Iterator[Finding]:
    def say(severity: Severity, part: str, summary: str, detail: str = "") -> Finding:
        message = f"{summary[0].upper()}{summary[1:]}{detail}."
        return Finding(step.number, severity, part, "disk", message, explanation=summary)

    if step.side:
        return
    if step.dropped:
        summary = "the provider kept earlier thinking in this request from the model"
        yield replace(
            say("note", "thinking", f"{summary} ({', '.join(step.dropped)})"), where="next_request"
        )
    if step.retried_by:
        detail = f": {failure(step)}, and call {step.retried_by.number} repeats it"
        yield say("benign", "reply", "a failed attempt that was retried", detail)
    elif not step.whole and step.outcome != "in_flight":
        yield say("note", "reply", failure(step))
    elif step.whole:
        if step.reply.out_of_tokens:
            yield say("note", "reply", "the provider stopped at the token limit")
        if not has_content(step.parts):
            yield say("note", "reply", "the model sent an empty reply")
        elif reason := _about_thinking(step):
            yield say("note", "thinking", reason)


def failure(step: Step) -> str:
    status, ending = step.exchange.status or 0, step.exchange.ending
    if status >= 400:
        return f"the provider answered {status}"
    if step.reply.error:
        return f"the provider sent an error ({one_line(step.reply.error, 60)})"
    if step.outcome == "complete":
        return "the reply has nothing that the agent can use"
    if ending == "client closed":
        return "the agent hung up before the reply ended"
    if ending in ("recorder stopped", "damaged", "timeout"):
        return f"the recording of the reply ends early ({ending})"
    return "the provider cut the stream" if status else "the provider never answered"


def _about_thinking(step: Step) -> str | None:
    thoughts = [part for part in step.parts if isinstance(part, Thinking) and part.text]
    if thoughts:
        summarised = all(part.summary for part in thoughts)
        return "the provider sends only a summary of the reasoning" if summarised else None
    if any(isinstance(part, Opaque) for part in step.parts):
        return "the reasoning is encrypted, so the wire has no text of it either"
    if step.reply.usage.reasoning:
        return "the provider bills reasoning tokens and sends no text of them"
    if any(part.kind == "unknown" for part in step.parts):
        return None
    if step.prompt.thinking_mode == "off":
        return "thinking was off in the request, and the model sent none"
    if _NO_REASONING.search(step.model):
        return f"{one_line(step.model)} is not a reasoning model, and sent no thinking"
    return "the model sent no thinking"


def request_facts(step: Step) -> str:
    """What shapes the length of the thinking, for the call where it is worth asking why."""
    prompt = step.prompt
    system = (
        f"a {len(prompt.system):,}-character system prompt" if prompt.system else "no system prompt"
    )
    switches = ", ".join(
        f"{name}={jsonio.dumps(value).decode()}" for name, value in prompt.thinking.items()
    )
    return (
        f"Call {step.number} got {count(len(thinking_of(step.parts)), 'character')} of thinking. "
        f"Its request has {system}, {count(len(prompt.tools), 'tool')} "
        f"and {one_line(switches, 200) or 'no thinking switch'}."
    )
