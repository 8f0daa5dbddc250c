"""A thread as the Context page draws it: its chart, its marks and the lives of its messages."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from statistics import median
from typing import NamedTuple

from wirewitness import providers
from wirewitness.auditor import Audit, Finding
from wirewitness.basics.text import listed
from wirewitness.conversation import Step
from wirewitness.model import Part
from wirewitness.viewer.charts import ticks_to
from wirewitness.viewer.context import CATEGORIES, PartLife, PromptFilling, ThreadContext
from wirewitness.viewer.findings import of_call
from wirewitness.viewer.rounds import RoundMessage

LARGEST = 12  # How many messages the page lists for each thread.
_CHOOSABLE = 300  # Up to so many calls, each bar has its own link and figures.
_SHOWN = 40  # Of the pieces that went in one call, a mark shows so many.


@dataclass(frozen=True, slots=True)
class ContextMark:
    call: int
    kind: str  # "compaction", "dropped", "prune", "loss", "cache break" or "refused".
    sentence: str
    cost: float | None = None  # US dollars at list prices.
    other: int | None = None  # The call to compare with.
    went: tuple[RoundMessage, ...] = ()
    replaced: tuple[tuple[Part, Part], ...] = ()
    more: int = 0  # Pieces that are not shown.


class LifeOnChart(NamedTuple):
    life: PartLife
    tokens: int  # Estimated.
    last: int | None  # The last call that had it and succeeded.
    start: int  # Its stretch of the chart, in calls from the left.
    whole_until: int
    end: int


@dataclass(frozen=True, slots=True)
class ThreadPicture:
    first: int
    kind: str  # "Conversation", "Sub-agent" or "Past the gateway".
    model: str
    calls: int
    ticks: list[float]
    peak: PromptFilling
    bands: list[tuple[str, str]]  # Each category with its SVG path.
    fillings: list[PromptFilling]  # Empty where the calls are too many to be chosen one by one.
    axis: list[tuple[int, int]]  # Places in the chart, with their calls.
    marks: list[tuple[int, ContextMark]]  # With their places in the chart.
    lives: list[LifeOnChart]
    all_lives: int


def picture_of(
    thread: ThreadContext, audit: Audit, lives: Sequence[PartLife] | None = None
) -> ThreadPicture:
    """Return what the page draws of a thread. Without `lives`, it lists the largest."""
    first, fillings = thread.steps[0], thread.fillings
    kind = "Sub-agent" if first.subagent else "Conversation"
    numbers = [step.number for step in thread.steps]
    if lives is None:
        largest = nlargest(LARGEST, thread.lives, key=lambda life: life.weight)
        lives = sorted(largest, key=lambda life: life.entered)
    peak = max(fillings, key=lambda filling: filling.tokens)
    ticks = ticks_to(peak.tokens)
    return ThreadPicture(
        first=first.number,
        kind="Past the gateway" if first.serves else kind,
        model=listed(list(dict.fromkeys(step.model for step in thread.steps))),
        calls=len(numbers),
        ticks=ticks,
        peak=peak,
        bands=list(_bands(fillings, ticks[-1])),
        fillings=fillings if len(fillings) <= _CHOOSABLE else [],
        axis=list(enumerate(numbers))[:: len(numbers) // 10 + 1],
        marks=[(bisect_left(numbers, mark.call), mark) for mark in _marks(thread, audit)],
        lives=list(_on_chart(lives, thread)),
        all_lives=len(thread.lives),
    )


def _bands(fillings: Sequence[PromptFilling], top: float) -> Iterator[tuple[str, str]]:
    """A bar is 10 units wide, and the chart 1000 high."""
    floors = [1000.0] * len(fillings)
    width = 8 if len(fillings) <= 150 else 10  # Narrow bars have no room for gaps.
    amounts = [filling.amounts for filling in fillings]
    for index, category in enumerate(CATEGORIES):
        bars = []
        for at, own in enumerate(amounts):
            if height := 1000 * own[index] / top:
                floors[at] -= height
                bars.append(f"M{10 * at + 1} {floors[at]:.0f}h{width}v{height:.1f}h-{width}z")
        if bars:
            yield category, "".join(bars)


def _on_chart(lives: Iterable[PartLife], thread: ThreadContext) -> Iterator[LifeOnChart]:
    """A part's tokens are estimated from the calls that had it, so that it fits into their bars."""
    steps, scales = thread.steps, [filling.scale for filling in thread.fillings]
    numbers = [step.number for step in steps]
    answered = [step.number for step in steps if step.outcome == "complete" or step.parts]
    for life in lives:
        left = life.left or numbers[-1] + 1
        before = bisect_left(answered, left)
        last = answered[before - 1] if before and answered[before - 1] >= life.entered else None
        changed = life.replaced[0][0] if life.replaced else left
        start, whole_until, end = (bisect_left(numbers, it) for it in (life.entered, changed, left))
        tokens = round(life.weight * median(scales[start:whole_until]))
        yield LifeOnChart(life, tokens, last, start, whole_until, end)


def _marks(thread: ThreadContext, audit: Audit) -> Iterator[ContextMark]:
    """Yield the audit's findings on a thread, with the messages that went in each case."""
    for step in thread.steps:
        findings = of_call(audit, step.number)
        edits = [it for it in findings if it.cause == "context-edited" or _never_arrived(it)]
        if edits or step.summary:
            yield _edit(step, edits)
        if step.outcome == "error":
            status = step.exchange.status or 0
            what = f"refused with status {status}" if status >= 400 else "ended by an error"
            yield ContextMark(
                step.number, "refused", f"The request was {what}: {step.reply.error or ''}"
            )
        for finding in findings:
            if finding.cause == "cache-broken" and (earlier := step.last_success):
                yield ContextMark(
                    step.number, "cache break", finding.message, finding.cost, earlier.number
                )


def _never_arrived(finding: Finding) -> bool:
    return finding.severity == "loss" and finding.where == "request"


def _edit(step: Step, findings: Sequence[Finding]) -> ContextMark:
    dropped, rewritten = step.changes.dropped, step.changes.rewritten
    sentences = [finding.message for finding in findings]
    kind, cost = "dropped" if dropped or not rewritten else "prune", None
    if summary := step.summary:
        sentences.append(f"Call {summary.number} wrote the summary.")
        model = summary.reply.model or summary.model
        kind, cost = "compaction", providers.cost(summary.exchange.url, model, summary.reply.usage)
    return ContextMark(
        call=step.number,
        kind="loss" if any(map(_never_arrived, findings)) else kind,
        sentence=" ".join(sentences),
        cost=cost,
        other=step.previous.number if step.previous else None,
        went=tuple(RoundMessage(piece.role, piece.parts) for piece in dropped[:_SHOWN]),
        replaced=rewritten[:_SHOWN],
        more=len(dropped[_SHOWN:]) + len(rewritten[_SHOWN:]),
    )
