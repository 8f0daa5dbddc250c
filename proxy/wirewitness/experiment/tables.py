"""The terminal, results.md and the viewer share these tables. ">" marks a column of numbers."""

from statistics import median
from typing import NamedTuple

from wirewitness.basics.units import MISSING
from wirewitness.experiment import wording
from wirewitness.experiment.results import CellResult, Comparison, Results
from wirewitness.experiment.trial import MEASURES

_HEADINGS = {
    "thinking_chars": "thinking",
    "reasoning_tokens": "reasoning tokens",
    "answer_chars": "answer",
    "tool_calls": "tool calls",
    "latency_ms": "ms",
}


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def cells(results: Results) -> Table:
    """Tabulate the chosen measure in full, and the mean of each other that some trial has."""
    taken = [name for name in MEASURES if any(cell.values(name) for cell in results.cells)]
    others = [name for name in taken if name != results.measure]
    noun, unit = MEASURES[results.measure]
    headings = ["config", ">trials", ">mean", ">median", ">range"]
    headings += [f">{_HEADINGS[name]}" for name in others]
    rows = []
    for cell in results.cells:
        means = [_number(cell.mean(name)) for name in others]
        rows.append([results.label(cell.name), *_spread(cell, results.measure), *means])
    return Table(f"{noun.capitalize()} in {unit}, and the means of the rest", headings, rows)


def _spread(cell: CellResult, measure: str) -> list[str]:
    values = cell.values(measure)
    trials = f"{len(values)}" + (f", and {len(cell.failed)} that failed" if cell.failed else "")
    if not values:
        return [trials, MISSING, MISSING, MISSING]
    return [
        trials,
        _number(cell.mean(measure)),
        _number(median(values)),
        f"{min(values):,}–{max(values):,}",
    ]


def _number(value: float | None) -> str:
    return MISSING if value is None else wording.amount(value)


def comparisons(results: Results) -> Table:
    headings = ["a", "b", ">change", ">95% interval", ">p", ">adjusted p", "established"]
    rows = [[*map(results.label, it.names), *_figures(it)] for it in results.comparisons]
    return Table("Comparisons", headings, rows)


def _figures(it: Comparison) -> list[str]:
    ps = (MISSING if p is None else wording.p_value(p) for p in (it.p, it.p_adjusted))
    change = MISSING if it.change is None else wording.percent(it.change)
    no = "no: same request" if it.same_request else "no"
    if it.p is not None and it.change != 0 and not it.same_request:
        no += f": needs {wording.needed(it)} trials"
    return [change, wording.interval(it) or MISSING, *ps, "yes" if it.established else no]
