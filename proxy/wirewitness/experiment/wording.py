"""This puts results into sentences. "Not established" is never worded as "no effect"."""

from collections import Counter
from collections.abc import Iterator
from math import log10

from wirewitness.basics.text import count, listed
from wirewitness.experiment.results import Comparison, Results
from wirewitness.experiment.significance import MOST_TRIALS
from wirewitness.experiment.trial import MEASURES


def percent(change: float, sign: bool = True) -> str:
    """Write a change as a percentage. Only a change to nothing at all reads as 100%."""
    size = abs(change) * 100
    digits = min(3, 1 + int(-log10(100 - size))) if change < 0 and 99 < size < 100 else 0
    text = f"{size:,.{digits}f}%" if size < 1e7 else "over 10,000,000%"
    if not sign or change == 0:
        return text
    return f"−{text}" if change < 0 else f"+{text}"


def interval(comparison: Comparison) -> str | None:
    return comparison.interval and " to ".join(map(percent, comparison.interval))


def p_value(p: float) -> str:
    if p < 0.001:
        return "< 0.001"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def moves(change: float | None, what: str, plural: bool = False) -> str:
    """Word a change, as in "cuts thinking by 94%". A change from nothing has no percentage."""
    verb = "cut" if (change or 0) < 0 else "raise"
    if not plural:
        verb += "s"
    if change is None:
        return f"{verb} {what} from nothing"
    if change == -1:
        return f"{verb} {what} to nothing"
    return f"{verb} {what} by {percent(change, sign=False)}"


def sentence(results: Results, it: Comparison) -> str:
    a, b = (f"`{results.label(name)}`" for name in it.names)
    noun, unit = MEASURES[results.measure]
    samples = [results.cell(name).values(results.measure) for name in it.names]
    if it.same_request:
        return f"{a} and {b} do not differ: they send the same request."
    if it.p_adjusted is None:
        return f"{a} and {b} cannot be compared: that takes two measured trials of each."
    if len({*samples[0], *samples[1]}) == 1:
        return f"{a} and {b} gave {samples[0][0]:,} {unit} in every trial."
    means = " → ".join(amount(results.cell(name).mean(results.measure) or 0) for name in it.names)
    spread = f"95% interval {interval(it)}; " if it.interval else ""
    facts = f"({means} {unit}; {spread}adjusted p {p_value(it.p_adjusted)})"
    if it.established:
        return f"Against {a}, {b} {moves(it.change, noun)} {facts}."
    trials = count(min(map(len, samples)), "trial")
    needs = f"An effect of the size seen would take {needed(it)} trials of each."
    return f"A difference between {a} and {b} is not established by {trials} {facts}. {needs}"


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.1f}"


def needed(it: Comparison) -> str:
    return f"about {it.trials_needed:,}" if it.trials_needed else f"over {MOST_TRIALS:,}"


def headline(results: Results) -> str:
    noun = MEASURES[results.measure].noun
    tested = [it for it in results.comparisons if it.p is not None]
    if not any(cell.values(results.measure) for cell in results.cells):
        return f"No trial measured {noun}."
    if not tested:
        return "No difference can be tested: that takes two configs with two measured trials each."
    if found := sum(it.established for it in tested):
        total = count(len(results.comparisons), "comparison")
        return f"A difference in {noun} is established in {found:,} of {total}."
    names = dict.fromkeys(results.label(name) for it in tested for name in it.names)
    between = listed([f"`{name}`" for name in names])
    if all(it.same_request for it in tested):
        return f"{between} do not differ: each comparison is between equal requests."
    return f"No difference in {noun} is established between {between}."


def one_request(labels: list[str]) -> str:
    names = listed([f"`{label}`" for label in labels])
    return f"{names} send identical requests, so only chance sets them apart."


def audits(results: Results) -> Iterator[str]:
    trials = [(cell, it) for cell in results.cells for it in cell.trials if not it.failure]
    if verdicts := Counter(it.verdict for _, it in trials if it.verdict):
        tally = listed([f"{verdict} in {count(n, 'trial')}" for verdict, n in verdicts.items()])
        doubtful = [it.capture for _, it in trials if it.verdict not in (None, "intact")]
        more = f" `wirewitness audit` on {doubtful[0]} says why." if doubtful else ""
        yield f"The audit of what the agent kept says {tally}.{more}"


def limits(results: Results) -> Iterator[str]:
    """Yield the failed trials, and whatever else a reader needs to weigh the numbers."""
    for cell in results.cells:
        for reason, times in Counter(trial.failure for trial in cell.failed).items():
            label, failed = results.label(cell.name), count(times, "failed trial")
            yield f"`{label}`: {failed}, left out of the figures: {reason}"
    whole = [it for cell in results.cells for it in cell.trials if not it.failure]
    if results.stopped:
        done = f"{len(whole):,} of {count(results.trials * len(results.cells), 'trial')}"
        yield f"The run stopped with {done} measured: {results.stopped.rstrip('.')}."
    if retries := sum(it.retries for cell in results.cells for it in cell.trials):
        yield f"{count(retries, 'call')} had to be repeated."
    if results.measure == "thinking_chars" and whole:
        if any(
            it.hidden_thinking or (it.reasoning_tokens and not it.thinking_chars) for it in whole
        ):
            yield "Some thinking is hidden or summarised. --measure reasoning_tokens counts it all."
        elif not any(it.thinking_chars for it in whole):
            yield "No reply has any thinking. Check the request's thinking switch."
    elif results.measure == "reasoning_tokens" and not any(it.thinking_chars for it in whole):
        yield "No thinking is readable, so the provider's count of reasoning tokens stands for it."
