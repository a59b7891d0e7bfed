import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestIndPower, TTestPower

from rollscope.stats.differences import Tally, paired_return_difference, tally, unpaired_return_difference
from rollscope.stats.intervals import Interval
from rollscope.stats.multiplicity import adjusted_p_values, corrected_confidence

both = pytest.mark.parametrize("difference", [paired_return_difference, unpaired_return_difference])


@pytest.mark.parametrize("n", [2, 10, 300])
def test_t_tests_match_scipy(n):
    generator = np.random.default_rng(n)
    a, b, other = generator.normal(5, 2, n), generator.normal(4, 1, n), generator.normal(4, 6, n + 7)
    for ours, theirs, gap in [
        (paired_return_difference(a, b, 0.9), stats.ttest_rel(a, b), a.mean() - b.mean()),
        (
            unpaired_return_difference(a, other, 0.9),
            stats.ttest_ind(a, other, equal_var=False),
            a.mean() - other.mean(),
        ),
    ]:
        assert (ours.estimate, ours.p_value) == pytest.approx((gap, theirs.pvalue))
        assert (ours.interval.low, ours.interval.high) == pytest.approx(theirs.confidence_interval(0.9))


@both
def test_one_episode_decides_nothing(difference):
    result = difference([500], [9])
    assert (result.estimate, result.interval, result.p_value, result.decided) == (491, None, None, False)
    assert "One episode" in result.caveat


@both
def test_policies_that_always_score_the_same(difference):
    result = difference([500] * 20, [500] * 20)
    assert (result.estimate, result.interval, result.p_value) == (0, Interval(0, 0), 1)
    assert not result.decided and result.episodes_needed is None and "same difference" in result.caveat
    assert not difference([0.1 + 0.2] * 20, [0.3] * 20).decided


def test_a_constant_gap_takes_an_exact_test():
    b = np.random.default_rng(0).normal(size=6)
    few, enough = paired_return_difference(b[:3] + 0.1, b[:3]), paired_return_difference(b + 0.1, b)
    assert (few.p_value, few.interval, few.episodes_needed) == (stats.binomtest(3, 3).pvalue, None, 6)
    assert enough.decided and enough.p_value == stats.binomtest(6, 6).pvalue
    apart = unpaired_return_difference([2] * 3, [1] * 3)
    exact = stats.permutation_test(([2] * 3, [1] * 3), lambda a, b: np.mean(a) - np.mean(b))
    assert (apart.p_value, apart.episodes_needed) == (pytest.approx(exact.pvalue), 4)
    assert unpaired_return_difference([2] * 4, [1] * 4).decided


def test_bad_samples_are_the_callers_error():
    for a, b in [([], []), ([1, 2], [1]), ([1, np.inf], [1, 2])]:
        with pytest.raises(ValueError):
            paired_return_difference(a, b)


def test_tally():
    assert tally([3, 1, 0.1 + 0.2, 5], [2, 2, 0.3, 4]) == Tally(wins=2, ties=1, losses=1)
    assert tally([True, False], [False, False]) == Tally(wins=1, ties=1, losses=0)


@both
@pytest.mark.parametrize("n", [10, 100])
def test_identical_policies_are_called_different_one_time_in_twenty(difference, n):
    """Returns have two modes, as where some episodes crash."""
    generator = np.random.default_rng(0)
    returns = generator.normal(250, 30, (1500, 2, n)) - 300 * (generator.random((1500, 2, n)) < 0.3)
    assert 0.03 < np.mean([difference(a, b).decided for a, b in returns]) < 0.07


@pytest.mark.parametrize("effect", [0.05, 0.3])
def test_episodes_needed_match_statsmodels(effect):
    noise = stats.zscore(np.arange(10.0), ddof=1)
    for ours, power in [
        (paired_return_difference(noise + effect, np.zeros(10)), TTestPower()),
        (unpaired_return_difference(noise + effect, noise), TTestIndPower()),
    ]:
        exact = power.solve_power(effect, alpha=0.05, power=0.8)
        assert exact - 1 <= ours.episodes_needed <= 1.1 * exact
    assert paired_return_difference(noise, np.zeros(10)).episodes_needed is None
    assert paired_return_difference(noise + 5, np.zeros(10)).episodes_needed is None


def test_correction_matches_statsmodels():
    p_values = [0.001, 0.02, 0.4]
    assert adjusted_p_values(p_values) == pytest.approx(multipletests(p_values, method="bonferroni")[1])
    assert adjusted_p_values([None, 0.1]) == (None, 0.2)
    assert corrected_confidence(1) == 0.95 and corrected_confidence(10) == pytest.approx(0.995)


def test_correction_holds_false_alarms_among_five_policies_to_one_in_twenty():
    pairs, confidence = list(zip(*np.triu_indices(5, 1), strict=True)), corrected_confidence(10)
    alarms = [
        any(paired_return_difference(runs[i], runs[j], confidence).decided for i, j in pairs)
        for runs in np.random.default_rng(0).normal(size=(500, 5, 20))
    ]
    assert 0.015 < np.mean(alarms) < 0.065


returns = st.floats(-1e200, 1e200) | st.sampled_from([0.0, 1.0, 500.0])


@both
@settings(derandomize=True, database=None, deadline=None)
@given(pairs=st.lists(st.tuples(returns, returns), min_size=1, max_size=12))
def test_any_returns_give_a_consistent_answer(difference, pairs):
    a, b = zip(*pairs, strict=True)
    result, mirrored = difference(a, b), difference(b, a)
    assert math.isfinite(result.estimate) and result.estimate == -mirrored.estimate
    assert result.p_value is None or (
        0 <= result.p_value <= 1 and result.p_value == pytest.approx(mirrored.p_value)
    )
    assert result.decided == (result.interval is not None and 0 not in result.interval)
    assert result.interval is None or result.estimate in result.interval
    assert result.episodes_needed is None or result.episodes_needed > len(a)
