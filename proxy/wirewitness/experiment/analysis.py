"""The analysis turns trials into comparisons and findings."""

from collections.abc import Sequence
from dataclasses import replace

from wirewitness.experiment import significance, wording
from wirewitness.experiment.plan import CellName, Family
from wirewitness.experiment.results import CellResult, Comparison, Results


def measure_of(cells: Sequence[CellResult]) -> str:
    """Choose thinking in characters, unless the provider hides it and counts its tokens."""
    readable = any(any(cell.values("thinking_chars")) for cell in cells)
    counted = any(any(cell.values("reasoning_tokens")) for cell in cells)
    return "reasoning_tokens" if counted and not readable else "thinking_chars"


def analysed(results: Results, families: Sequence[Family]) -> Results:
    """Add the comparisons, the headline and the notes to results that hold only their cells."""
    found = tuple(each for family in families for each in _comparisons(results, family))
    results = replace(results, comparisons=found)
    groups = [[results.label(name) for name in group] for group in results.same_requests]
    twins = [wording.one_request(labels) for labels in groups]
    return replace(
        results,
        headline=wording.headline(results),
        findings=(*twins, *results.findings, *wording.audits(results)),
        notes=(*wording.limits(results), *results.notes),
    )


def _comparisons(results: Results, family: Family) -> list[Comparison]:
    samples = [[results.cell(name).values(results.measure) for name in pair] for pair in family]
    differences = [significance.difference(a, b) for a, b in samples]
    adjusted = significance.holm([each.p for each in differences])
    comparisons = []
    for (a, b), (xs, ys), it, p in zip(family, samples, differences, adjusted, strict=True):
        same = _send_the_same(results, a, b)
        established = p is not None and p < significance.ALPHA and it.consistent and not same
        needed = None if established or same else significance.trials_needed(xs, ys, len(family))
        found = Comparison(
            a=a.config,
            b=b.config,
            prompt_a=a.prompt,
            prompt_b=b.prompt,
            change=it.change,
            interval=it.interval,
            p=it.p,
            p_adjusted=p,
            established=established,
            trials_needed=needed,
            same_request=same,
        )
        comparisons.append(replace(found, sentence=wording.sentence(results, found)))
    return comparisons


def _send_the_same(results: Results, a: CellName, b: CellName) -> bool:
    """Tell whether two cells send the same request, so that only chance sets them apart."""
    return any(a in group and b in group for group in results.same_requests)
