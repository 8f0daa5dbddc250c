import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.support import corpus
from wirewitness.experiment.significance import (
    contrast,
    difference,
    holm,
    t_beyond,
    t_tail,
    trials_needed,
)

SIZES = st.lists(st.integers(0, 100_000), max_size=8)


@pytest.mark.parametrize("name", ["context", "prompts", "switch", "levels"])
def test_the_published_trials_are_reproduced(name):
    table = json.loads(corpus("background/thinking-trials.json").read_text())[name]
    for expected in table["comparisons"]:
        found = difference(*(table["thinking_chars"][expected[side]] for side in "ab"))
        assert (round(found.change, 4), round(found.p, 5)) == (expected["change"], expected["p"])
        assert (found.interval[0] < 0 < found.interval[1]) == (found.p > 0.05)


def test_p_and_interval_are_those_of_scipy():
    a, b = [900, 1400, 1100, 2000], [300, 90, 450, 280, 700, 150]
    expected = stats.ttest_ind(*([math.log1p(x) for x in s] for s in (b, a)), equal_var=False)
    found = difference(a, b)
    assert found.p == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx([math.expm1(x) for x in expected.confidence_interval()])


FREEDOM = st.floats(1, 10) | st.floats(1, 40_000)


@settings(max_examples=1000)
@given(st.floats(1e-4, 6) | st.floats(1e-4, 1e9), FREEDOM)
def test_the_tail_of_t_is_that_of_scipy(t, freedom):
    assert t_tail(t, freedom) == pytest.approx(stats.t.sf(t, freedom), rel=1e-8, abs=1e-300)
    assert t_tail(0, freedom) == 0.5


@settings(max_examples=500)
@given(st.floats(1e-6, 0.4), FREEDOM)
def test_the_quantiles_of_t_are_those_of_scipy(tail, freedom):
    assert t_beyond(tail, freedom) == pytest.approx(stats.t.isf(tail, freedom), rel=1e-8)


CASES = {
    "all zero": ([0, 0, 0], [0, 0, 0], None, 1.0),
    "one constant": ([70, 70], [70, 70, 70], 0.0, 1.0),
    "two constants, three trials": ([100] * 3, [50] * 3, -0.5, 0.1),
    "two constants, five trials": ([100] * 5, [0] * 5, -1.0, 2 / 252),
    "three zeros": ([306, 350, 294], [0, 0, 0], -1.0, 0.1),
    "zeros on both sides": ([0, 300, 310, 320, 330], [0] * 5, -1.0, 12 / 252),
    "one trial": ([2000], [10, 20], -0.9925, None),
    "no trial": ([], [10, 20], None, None),
}


@pytest.mark.parametrize(("a", "b", "change", "p"), CASES.values(), ids=list(CASES))
def test_samples_without_spread_claim_no_certainty(a, b, change, p):
    found = difference(a, b)
    assert (found.change, found.p, found.interval) == (
        pytest.approx(change),
        pytest.approx(p),
        None,
    )


@given(SIZES, SIZES)
def test_any_samples_give_finite_figures_that_agree(a, b):
    found = difference(a, b)
    assert found.p is None or 0 <= found.p <= 1
    assert found.p == pytest.approx(difference(b, a).p)
    if found.interval:
        assert -1 <= found.interval[0] <= found.change <= found.interval[1] < math.inf


def test_holm_steps_down_and_never_lets_a_larger_p_overtake():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert holm([0.02, None, 0.9]) == [pytest.approx(0.06), None, 1.0]


def test_the_trials_needed_have_the_promised_power():
    a, b = [300, 500, 420], [380, 800, 560]
    needed, logs = trials_needed(a, b), [[math.log1p(x) for x in s] for s in (a, b)]
    draws = [
        stats.norm.rvs(stats.tmean(it), stats.tstd(it), (4000, needed), random_state=seed)
        for seed, it in enumerate(logs)
    ]
    power = (stats.ttest_ind(*draws, axis=1, equal_var=False).pvalue < 0.05).mean()
    assert 0.77 < power < 0.88
    assert trials_needed(a, b, comparisons=5) > needed
    assert trials_needed([100] * 3, [50] * 3) == 4
    assert trials_needed(a, a) is None


def test_factors_that_multiply_do_not_interact():
    bare = [1800, 2000, 2300]
    system, tools, full = ([x * factor for x in bare] for factor in (0.5, 0.2, 0.1))
    assert contrast((1, -1, -1, 1), (full, system, tools, bare)).p > 0.9
    assert contrast((1, -1, -1, 1), (tools, system, tools, bare)).p < 0.01
