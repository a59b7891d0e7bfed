"""Small seeded simulations. measure_stopping.py runs the large ones."""

import numpy as np
import pytest
from scipy import stats

from rollscope.stats.intervals import Interval
from rollscope.stats.returns import RATE, return_interval, share_unseen
from rollscope.stats.sequential import (
    _crossing,
    cannot_be_best,
    running_difference,
    running_interval,
    running_return_interval,
)
from rollscope.stats.verdicts import Look, return_difference, success_difference

CARTPOLE, PLANNED, ANYTIME = Interval(1, 500), Look(0.96, is_planned=True), Look(0.995)


def symmetric(seed, size):
    half = np.random.default_rng(seed).normal(size=size // 2)
    return np.concatenate([half, -half])


def test_symmetric_returns_get_the_t_interval():
    values = 3 + symmetric(0, 20)
    reference = stats.ttest_1samp(values, 0).confidence_interval()
    assert list(return_interval(values, Interval(-100, 100))) == pytest.approx(list(reference))


@pytest.mark.parametrize("failures", [0, 1])
def test_returns_at_the_cap_get_clopper_and_pearsons_lower_bound(failures):
    exact = stats.binomtest(100 - failures, 100).proportion_ci().low
    found = return_interval([500] * (100 - failures) + [1] * failures, CARTPOLE)
    assert found.low == pytest.approx(1 + 499 * exact, abs=0.02) and found.high <= 500


@pytest.mark.parametrize(("episodes", "rate"), [(10, 0.05), (100, 0.01)])
@pytest.mark.parametrize("latest", [12, 500])
def test_rare_failures_on_cartpole_are_covered(episodes, rate, latest):
    generator, shape = np.random.default_rng(1), (400, episodes)
    samples = np.where(generator.random(shape) < rate, generator.uniform(8, latest, shape), 500)
    truth = 500 - rate * (500 - (8 + latest) / 2)
    assert np.mean([truth in return_interval(one, CARTPOLE) for one in samples]) >= 0.93


def test_ten_skewed_returns_are_covered():
    samples = np.random.default_rng(2).exponential(size=(1500, 10))
    assert 0.93 <= np.mean([1 in return_interval(one) for one in samples]) <= 0.97


def test_equal_returns_without_a_true_range_have_no_interval():
    assert return_interval([7] * 10) is return_interval([700] * 10, CARTPOLE) is None
    assert share_unseen(10) == pytest.approx(stats.binomtest(0, 10).proportion_ci().high)


def test_the_crossing_chance_is_pococks():
    # Pocock, Biometrika 64 (1977), table 1: five looks at 2.413 have an error of 5%.
    assert _crossing(np.arange(1.0, 6), np.full(5, 2.413)) == pytest.approx(0.05, abs=2e-4)


@pytest.mark.parametrize(("budget", "least"), [(200, 0.025), (None, 0.005)])
def test_an_interval_holds_at_all_looks_together(budget, least):
    samples, looks = np.random.default_rng(3).normal(size=(1000, 200)), range(25, 201, 25)
    plain = np.array([stats.ttest_1samp(samples[:, :n], 0, axis=1).pvalue < 0.05 for n in looks]).any(axis=0)
    wrong = [
        any(0 not in running_interval(one[:n], budget=budget, step=25) for n in looks)
        for one in samples[plain]
    ]
    assert plain.mean() > 0.15 and least <= sum(wrong) / len(samples) <= 0.05


@pytest.mark.parametrize("paired", [True, False])
def test_a_planned_test_of_symmetric_returns_is_scipys(paired):
    a, b = 0.4 + symmetric(4, 40), 2 * symmetric(5, 40)
    reference = stats.ttest_rel(a, b) if paired else stats.ttest_ind(a, b, equal_var=False)
    found = return_difference(a, b, PLANNED, paired=paired)
    assert list(found.interval) == pytest.approx(list(reference.confidence_interval(0.96)))
    assert found.p_value == pytest.approx(reference.pvalue)


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("look", [PLANNED, ANYTIME])
def test_a_verdict_agrees_with_its_interval(look, paired):
    generator, verdicts = np.random.default_rng(6), set()
    for shift in np.linspace(0, 3, 12):
        a, b = shift + generator.exponential(size=30), generator.exponential(size=30)
        for found in (
            return_difference(a, b, look, paired=paired),
            success_difference(a > 2, b > 2, look, paired=paired),
        ):
            assert found.decided == (0 not in found.interval)
            assert found.decided or not found.estimate or found.episodes_needed > 30
            verdicts.add(found.decided)
    assert verdicts == {True, False}


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("look", [PLANNED, ANYTIME])
def test_a_difference_that_never_varies_has_no_interval_of_zero_width(look, paired):
    unknown = return_difference([500] * 30, [499] * 30, look, paired=paired)
    assert unknown.decided and unknown.interval is None and "could still differ" in unknown.caveat
    # One early failure in 500 episodes would undo that lead.
    known = return_difference([500] * 30, [499] * 30, look, CARTPOLE, paired=paired)
    assert not known.decided and known.interval.low < -10 and known.episodes_needed > 1000
    assert not return_difference([5] * 30, [5] * 30, look, paired=paired).decided


def test_an_early_gate_allows_for_a_fall_that_has_not_happened():
    steady = 3000 + 100 * symmetric(9, 100)
    # One fall in twenty would bring the mean to 2,850, and 30 episodes miss it one time in five.
    assert running_return_interval(steady[35:65]).low < 2850 < running_interval(steady[35:65]).low
    assert running_return_interval(steady) == running_interval(steady)


def test_a_steady_policy_can_be_told_from_one_that_varies():
    assert running_difference([10] * 20, symmetric(7, 20)).low > 8


def test_only_what_is_clearly_behind_cannot_be_best():
    scores = np.random.default_rng(8).random((4, 100)) < [[0.1], [0.85], [0.9], [0.5]]
    assert cannot_be_best(scores, bounds=RATE, budget=200, step=25) == [True, False, False, True]
    assert cannot_be_best([[1] * 30, [2] * 30, []]) == [True, False, False]
