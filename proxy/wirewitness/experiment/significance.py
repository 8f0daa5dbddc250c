"""Effects are judged by Welch's test on log sizes, with Holm's correction.

Lengths vary by factors rather than by amounts, so they are compared as log(1 + size).
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from math import comb, exp, expm1, lgamma, log, log1p, pi, sqrt
from statistics import NormalDist, fmean, variance

ALPHA = 0.05
POWER = 0.8
MOST_TRIALS = 1000
_PRECISION = 1e-12

type Measurements = Sequence[float]


@dataclass(frozen=True, slots=True)
class Contrast:
    """A contrast is a weighted sum of mean logs."""

    value: float
    interval: tuple[float, float] | None  # None where no sample varies.
    p: float


def contrast(weights: Sequence[int], samples: Sequence[Measurements]) -> Contrast | None:
    """Test that a weighted sum of mean logs is 0, by Welch. Each sample needs two trials."""
    if min(map(len, samples)) < 2:
        return None
    logs = [_logs(sample) for sample in samples]
    value = sum(weight * fmean(each) for weight, each in zip(weights, logs, strict=True))
    shares = [w * w * variance(each) / len(each) for w, each in zip(weights, logs, strict=True)]
    sizes = [len(each) for each in logs]
    if not (error := sqrt(sum(shares))):
        return Contrast(value, None, _p_by_chance(*sorted(sizes)[:2]) if abs(value) > 1e-9 else 1.0)
    freedom = _freedom(shares, sizes)
    margin = t_beyond(ALPHA / 2, freedom) * error
    p = 2 * t_tail(abs(value) / error, freedom)
    return Contrast(value, (value - margin, value + margin), p)


def _logs(sample: Measurements) -> list[float]:
    return [log1p(size) for size in sample]


def _freedom(shares: Sequence[float], sizes: Sequence[int]) -> float:
    """Return the degrees of freedom, by Welch and Satterthwaite."""
    return sum(shares) ** 2 / sum(s * s / (n - 1) for s, n in zip(shares, sizes, strict=True))


def _p_by_chance(constant: int, other: int, equal: int = 0) -> float:
    """Return Fisher's exact p that `constant` trials have one value, as `equal` of `other` do.

    A t-test takes a sample without variance for certain knowledge, even after two trials. But a
    model that thinks half the time gives three zeros in a row one time in eight.
    """
    return min(1.0, 2 * comb(constant + equal, constant) / comb(constant + other, constant))


def _floor(a: Measurements, b: Measurements, trials: int | None = None) -> float:
    """Return the least p that we believe for samples like these, of their size or of `trials`."""
    for constant, other in ((a, b), (b, a)):
        if len(set(constant)) == 1:
            equal = other.count(constant[0]) * (trials or len(other)) // len(other)
            return _p_by_chance(trials or len(constant), trials or len(other), equal)
    return 0.0


@dataclass(frozen=True, slots=True)
class Effect:
    change: float | None  # mean(b) / mean(a) - 1; None where a is empty or all zero, or b empty.
    interval: tuple[float, float] | None
    p: float | None  # None with fewer than two trials on a side.
    consistent: bool = False  # The means and the mean logs point the same way.


def difference(a: Measurements, b: Measurements) -> Effect:
    """Compare two samples. The test's interval is widened to hold the change of the means."""
    change = fmean(b) / fmean(a) - 1 if b and any(a) else None
    if (found := contrast((-1, 1), (a, b))) is None:
        return Effect(change, None, None)
    floor, interval = _floor(a, b), None
    if found.interval and change is not None and not floor:
        low, high = (expm1(min(end, 700)) for end in found.interval)
        interval = min(low, change), max(high, change)
    consistent = found.value * (fmean(b) - fmean(a)) > 0
    return Effect(change, interval, max(found.p, floor), consistent)


def holm(ps: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values by Holm's method. A comparison that could not be tested still counts."""
    adjusted: list[float | None] = [None] * len(ps)
    floor = 0.0
    for rank, (p, at) in enumerate(sorted((p, at) for at, p in enumerate(ps) if p is not None)):
        adjusted[at] = floor = min(1.0, max(floor, p * (len(ps) - rank)))
    return adjusted


def trials_needed(a: Measurements, b: Measurements, comparisons: int = 1) -> int | None:
    """Count the trials on each side that would establish the effect seen four times in five.

    None where it takes more than MOST_TRIALS, or the samples are too small to tell.
    """
    if min(len(a), len(b)) < 2:
        return None
    level, logs = ALPHA / comparisons, (_logs(a), _logs(b))
    effect, variances = abs(fmean(logs[1]) - fmean(logs[0])), [variance(each) for each in logs]

    def enough(trials: int) -> bool:
        if (floor := _floor(a, b, trials)) >= level or not any(variances):
            return floor < level
        freedom = _freedom(variances, (trials, trials))
        # Four experiments in five would show at least this t.
        t = effect / sqrt(sum(variances) / trials) - t_beyond(1 - POWER, freedom)
        return t > 0 and 2 * t_tail(t, freedom) <= level

    more = range(min(len(a), len(b)) + 1, MOST_TRIALS + 1)
    found = bisect_left(more, True, key=enough)
    return more[found] if effect and found < len(more) else None


def t_tail(t: float, freedom: float) -> float:
    """Return the chance that Student's t exceeds `t`, which is not negative.

    It is half the regularised incomplete beta function I(x; freedom / 2, 1 / 2), at
    x = freedom / (freedom + t²). That has a continued fraction which converges quickly for small
    x, and I(x; a, b) = 1 - I(1 - x; b, a) serves for the rest.
    """
    a, b = freedom / 2, 0.5
    x, rest = freedom / (freedom + t * t), t * t / (freedom + t * t)
    if rest == 0:
        return 0.5
    front = exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log(rest))
    if x < (a + 1) / (a + b + 2):
        return front / (a * _beta_fraction(x, a, b)) / 2
    return (1 - front / (b * _beta_fraction(rest, b, a))) / 2


def _beta_fraction(x: float, a: float, b: float) -> float:
    """Evaluate 1 + d1 / (1 + d2 / (1 + …)) of DLMF 8.17.22 from the front, by Lentz's method."""
    value, numerators, denominators = 1.0, 1.0, 0.0  # The last two are ratios of successive ones.
    for index in count(1):
        m = index // 2
        top = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        term = x * top / ((a + index - 1) * (a + index))
        numerators = 1 + term / numerators
        denominators = 1 / (1 + term * denominators)
        value *= numerators * denominators
        if index % 2 and abs(numerators * denominators - 1) < _PRECISION:
            break
    return value


def t_beyond(tail: float, freedom: float) -> float:
    """Return the value that Student's t exceeds with a chance of `tail`, which is under a half.

    Newton's method starts from the normal distribution's value, which is always smaller. The tail
    is convex, so no step overshoots.
    """
    peak = exp(lgamma((freedom + 1) / 2) - lgamma(freedom / 2)) / sqrt(freedom * pi)
    t = step = -NormalDist().inv_cdf(tail)
    while step > t * sqrt(_PRECISION):  # The error left after a step is about its square.
        density = peak * (1 + t * t / freedom) ** (-(freedom + 1) / 2)
        step = (t_tail(t, freedom) - tail) / density
        t += step
    return t
