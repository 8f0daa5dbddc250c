"""Welch's test on log sizes, Holm's correction, and the trials that an effect would take.

Lengths vary by factors rather than by amounts, so they are compared as log(1 + size).
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, expm1, log1p, sqrt
from statistics import fmean, variance

ALPHA = 0.05
POWER = 0.8
MOST_TRIALS = 1000

type Sample = Sequence[float]


@dataclass(frozen=True, slots=True)
class Estimate:
    """A weighted sum of mean logs."""

    value: float
    interval: tuple[float, float] | None  # None where no sample varies.
    p: float


def contrast(weights: Sequence[int], samples: Sequence[Sample]) -> Estimate | None:
    """Welch's two-sided test that a weighted sum of mean logs is 0. It takes two trials each."""
    if min(map(len, samples)) < 2:
        return None
    from scipy.special import stdtr, stdtrit

    logs = [_logs(sample) for sample in samples]
    value = sum(weight * fmean(each) for weight, each in zip(weights, logs, strict=True))
    shares = [w * w * variance(each) / len(each) for w, each in zip(weights, logs, strict=True)]
    sizes = [len(each) for each in logs]
    if not (error := sqrt(sum(shares))):
        return Estimate(value, None, _p_by_chance(*sorted(sizes)[:2]) if abs(value) > 1e-9 else 1.0)
    freedom = _freedom(shares, sizes)
    margin = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    p = 2 * float(stdtr(freedom, -abs(value) / error))
    return Estimate(value, (value - margin, value + margin), p)


def _logs(sample: Sample) -> list[float]:
    return [log1p(size) for size in sample]


def _freedom(shares: Sequence[float], sizes: Sequence[int]) -> float:
    return sum(shares) ** 2 / sum(s * s / (n - 1) for s, n in zip(shares, sizes, strict=True))


def _p_by_chance(constant: int, other: int, equal: int = 0) -> float:
    """Fisher's exact p for `constant` trials of one value, which `equal` of `other` trials have.

    A t-test takes a sample without variance for certain knowledge, even after two trials. But a
    model that thinks half the time gives three zeros in a row one time in eight.
    """
    return min(1.0, 2 * comb(constant + equal, constant) / comb(constant + other, constant))


def _floor(a: Sample, b: Sample, trials: int | None = None) -> float:
    """The least p that we believe, for samples like these of their own size or of `trials`."""
    for constant, other in ((a, b), (b, a)):
        if len(set(constant)) == 1:
            equal = other.count(constant[0]) * (trials or len(other)) // len(other)
            return _p_by_chance(trials or len(constant), trials or len(other), equal)
    return 0.0


@dataclass(frozen=True, slots=True)
class Difference:
    change: float | None  # mean(b) / mean(a) - 1; None where a is empty or all zero, or b empty.
    interval: tuple[float, float] | None
    p: float | None  # None with fewer than two trials on a side.
    consistent: bool = False  # The means and the mean logs point the same way.


def difference(a: Sample, b: Sample) -> Difference:
    """The interval is the test's, widened where it must be to hold the change of the means."""
    change = fmean(b) / fmean(a) - 1 if b and any(a) else None
    if (found := contrast((-1, 1), (a, b))) is None:
        return Difference(change, None, None)
    floor, interval = _floor(a, b), None
    if found.interval and change is not None and not floor:
        low, high = (expm1(min(end, 700)) for end in found.interval)
        interval = min(low, change), max(high, change)
    consistent = found.value * (fmean(b) - fmean(a)) > 0
    return Difference(change, interval, max(found.p, floor), consistent)


def holm(ps: Sequence[float | None]) -> list[float | None]:
    """Adjusted p-values. A comparison that could not be tested still counts as one."""
    adjusted: list[float | None] = [None] * len(ps)
    floor = 0.0
    for rank, (p, at) in enumerate(sorted((p, at) for at, p in enumerate(ps) if p is not None)):
        adjusted[at] = floor = min(1.0, max(floor, p * (len(ps) - rank)))
    return adjusted


def trials_needed(a: Sample, b: Sample, comparisons: int = 1) -> int | None:
    """Trials on each side that would establish an effect of the size seen four times in five.

    None where it takes more than MOST_TRIALS, or the samples are too small to tell.
    """
    if min(len(a), len(b)) < 2:
        return None
    from scipy.special import stdtrit

    level, logs = ALPHA / comparisons, (_logs(a), _logs(b))
    effect, variances = abs(fmean(logs[1]) - fmean(logs[0])), [variance(each) for each in logs]

    def enough(trials: int) -> bool:
        if (floor := _floor(a, b, trials)) >= level or not any(variances):
            return floor < level
        freedom = _freedom(variances, (trials, trials))
        wanted = float(stdtrit(freedom, 1 - level / 2) + stdtrit(freedom, POWER))
        return effect >= wanted * sqrt(sum(variances) / trials)

    more = range(min(len(a), len(b)) + 1, MOST_TRIALS + 1)
    found = bisect_left(more, True, key=enough)
    return more[found] if effect and found < len(more) else None
