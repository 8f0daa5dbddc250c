"""The lists that have an item for each call or each event, which a template would be slow to make.

Templates know this module as `lists`. Most are written as plain strings, in which all that is not
a number or an address of our own passes through `escaped`.
"""

from collections.abc import Container, Iterable, Sequence

from markupsafe import Markup

from wirewitness.auditor import CallCheck
from wirewitness.basics.text import count, one_line
from wirewitness.model import Delta
from wirewitness.viewer import markup
from wirewitness.viewer.breakdown import EventRow
from wirewitness.viewer.context import PromptFilling
from wirewitness.viewer.elements import escaped, joined, tag, trusted
from wirewitness.viewer.links import Linker, in_conversation, to_call

STATUSES = {"loss": "with a loss", "unchecked": "not checked", "side": "side call"}


def call_marks(checks: Iterable[CallCheck], chosen: int | None, link: Linker) -> Markup:
    """Return a square for each call, in the colour of what the audit found."""
    marks = []
    for check in checks:
        call, status = check.call, check.status
        words = [
            STATUSES.get(status, status),
            check.reason,
            "sub-agent" if check.subagent else None,
        ]
        marks.append(
            tag(
                f"a.mark.{status}.chosen" if call == chosen else f"a.mark.{status}",
                str(call),
                href=link("audit", call=call) if status == "loss" else to_call(link, call),
                title=f"Call {call}: {', '.join(filter(None, words))}",
            )
        )
    return joined(marks)


def thinking_bars(checks: Iterable[CallCheck], most: int, link: Linker) -> Markup:
    """Return a bar for each call's thinking, whose top is red as far as it was not saved."""
    bars = []
    for at, check in enumerate(checks):
        sent, kept = check.thinking_sent, check.thinking_kept
        lost = 0 if kept is None else max(sent - kept, 0)
        style, saved = (
            ("not-compared", "not compared") if kept is None else ("kept", f"{kept:,} saved")
        )
        place = f'x="{at}" width="0.8"'
        bars.append(
            f'<a href="{to_call(link, check.call)}" tabindex="-1">'
            f"<title>Call {check.call}: {sent:,} sent, {saved}</title>"
            f'<rect class="{style}" {place} y="{most - sent + lost}" height="{sent - lost}"/>'
        )
        if lost:
            bars.append(f'<rect class="loss" {place} y="{most - sent}" height="{lost}"/>')
        bars.append("</a>")
    return trusted("".join(bars))


def prompt_bars(fillings: Iterable[PromptFilling], link: Linker) -> Markup:
    """Return a clear bar over each call of the Context chart, with its link and its figures."""
    bars = []
    for at, filling in enumerate(fillings):
        style = "bar-of-call" if filling.counted else "bar-of-call uncounted"
        total = count(filling.tokens, "token") + ("" if filling.counted else ", estimated")
        shares = "".join([f"\n{name}: {tokens:,}" for name, tokens in filling.shares.items()])
        bars.append(
            f'<a href="{in_conversation(link, filling.call)}" tabindex="-1">'
            f'<rect class="{style}" x="{10 * at}" width="10" height="1000"/>'
            f"<title>Call {filling.call}: {total}{shares}</title></a>"
        )
    return trusted("".join(bars))


def events(rows: Sequence[EventRow], call: int, lost: Container[int]) -> Markup:
    """`lost` has the indexes of the events that carried something that is missing."""
    return trusted("".join(_event(row, call, row.number - 1 in lost) for row in rows))


def _event(row: EventRow, call: int, missing: bool) -> str:
    time = "" if row.time is None else f"{row.time:.3f} s"
    name = f"<u>{escaped(row.name)}</u> " if row.name else ""
    return (
        f'<div class="event{" missing" if missing else ""}" id="event-{call}-{row.number}"'
        f' data-at="{row.number}" data-stop><small>{row.number}</small><small>{time}</small>'
        f'<span class="kinds">{"".join(map(_delta, row.deltas))}</span>'
        f'<pre class="json">{name}{markup.coloured(row.data)}</pre></div>'
    )


def _delta(delta: Delta) -> str:
    kind, text = escaped(delta.kind), escaped(one_line(delta.text, 40))
    return f'<span class="label {kind}">{kind.replace("_", " ")} <code>{text}</code></span>'
