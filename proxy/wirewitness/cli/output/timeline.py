"""A capture's calls as a table, with the user's prompts and what happened between its rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from wirewitness import auditor
from wirewitness.auditor import Audit
from wirewitness.auditor.report import safe
from wirewitness.basics import units
from wirewitness.basics.text import one_line
from wirewitness.capture import Call, Capture
from wirewitness.cli import output
from wirewitness.cli.output.capture_text import OUTCOME_COLOURS, status
from wirewitness.conversation import Step
from wirewitness.model import Opaque, ToolCall, text_of, thinking_of

_HEADINGS = (
    ">call", "time", "model", "effort", "status", ">thinking", ">text",
    ">in", ">cached", ">out", ">first", ">took", "tools",
)  # fmt: skip
_LEGEND = "Thinking and text in characters; in and out in tokens; first: time to first token."
# What changed the request stands above its row, and what came of the call below it.
_ABOVE = ("context-edited", "cache-broken", "input-repeated")
_BELOW = ("provider-error", "prompt-cut", "model-differs", "setting-ignored", "token-limit")


def lines(capture: Capture) -> Iterator[str]:
    """Only the wire is read, so that the table is the same wherever the transcript is."""
    audit = auditor.audit(capture, wire_only=True)
    steps = {step.number: step for step in audit.steps}
    above, below = _marks(audit)
    heading, *rows = output.table(
        _HEADINGS, (_row(each, steps.get(each.number)) for each in capture)
    )
    yield heading
    for number, row in enumerate(rows, 1):
        yield from above[number]
        yield row
        yield from below[number]
    yield output.styled(_LEGEND, dim=True)


def _marks(audit: Audit) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    above: dict[int, list[str]] = defaultdict(list)
    below: dict[int, list[str]] = defaultdict(list)
    for check in audit.checks:
        if check.prompt:
            above[check.call].append(output.styled(f"    > {safe(check.prompt)}", fg="cyan"))
    other_models = set()  # Each is marked once, since every row names its model.
    for finding in audit.findings:
        if finding.cause == "model-differs" and finding.where == "gateway":
            if finding.explanation in other_models:
                continue
            other_models.add(finding.explanation)
        if finding.severity == "loss":
            mark = output.styled(f"    ! {safe(finding.message)}", fg="red")
            below[finding.next_call or finding.call].append(mark)
        elif finding.cause in (*_ABOVE, *_BELOW):
            marks = above if finding.cause in _ABOVE else below
            marks[finding.call].append(output.styled(f"    - {safe(finding.message)}", fg="yellow"))
    return above, below


def _row(call: Call, step: Step | None) -> list[str]:
    if step:
        call.dialect, call.reply = step.dialect, step.reply  # It is decoded already.
    parts, usage = call.reply.parts, call.reply.usage
    thinking = len(thinking_of(parts))
    hidden = not thinking and any(isinstance(part, Opaque) for part in parts)
    return [
        str(call.number),
        units.moment(call.head.started, "%H:%M:%S"),
        one_line(_subject(call, step), 40),
        _effort(step),
        output.styled(status(call), fg=OUTCOME_COLOURS[call.outcome]),
        "encrypted" if hidden else units.number(thinking),
        units.number(len(text_of(parts))),
        units.number(usage.prompt_tokens),
        _cached(usage.cache_read, usage.prompt_tokens),
        units.number(usage.output_tokens),
        units.seconds(call.first_token),
        units.seconds(call.duration or None),
        _work(step),
    ]


def _subject(call: Call, step: Step | None) -> str:
    if step:
        return step.reply.model or step.model or units.MISSING
    place = call.url.partition("://")[2].partition("?")[0]
    return f"{call.head.method} {place}".strip() or units.MISSING


def _effort(step: Step | None) -> str:
    if step and step.prompt.effort:
        return one_line(step.prompt.effort, 10)
    if step and step.prompt.thinking_mode != "default":
        return step.prompt.thinking_mode
    return units.MISSING


def _cached(read: int | None, total: int | None) -> str:
    return f"{read / total:.0%}" if read is not None and total else units.MISSING


def _work(step: Step | None) -> str:
    """The tools that a reply calls, after what kind of call it is if that is no ordinary one."""
    if not step:
        return ""
    tools = Counter(part.name for part in step.parts if isinstance(part, ToolCall))
    called = ", ".join(name if times == 1 else f"{name} ×{times}" for name, times in tools.items())
    kind = _kind(step)
    label = f"({one_line(kind, 30)})" if kind else ""
    return f"{label} {one_line(called, 40)}".strip()


def _kind(step: Step) -> str | None:
    if step.serves:
        return f"gateway for {step.serves.number}"
    if step.side:
        return step.side
    if step.subagent:
        return "sub-agent"
    return "retry" if step.is_retry else None
