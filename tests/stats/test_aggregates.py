import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rollscope.stats.aggregates import aggregate, performance_profile, probability_of_improvement
from rollscope.stats.bootstrap import Bootstrap
from rollscope.stats.intervals import Interval
from rollscope.stats.normalisation import Scale, normalise

PLAIN = Bootstrap(resamples=20_000, widen=False)


def by_task(matrix):
    return {f"task{place}": runs for place, runs in enumerate(np.transpose(matrix))}


def ends(interval):
    return interval.low, interval.high


def test_agrees_with_rliable():
    """The literals are rliable 1.2.0's answers for the same two matrices of runs × tasks."""
    generator = np.random.RandomState(0)
    a, b = (by_task(np.round(generator.gamma(2, scale, (10, 5)) + np.arange(5), 2)) for scale in (1, 0.8))
    ours = aggregate(a, PLAIN)
    assert (ours.iqm.value, ours.mean.value, ours.median.value) == pytest.approx((3.96423077, 3.9962, 3.874))
    assert ends(ours.iqm.interval) == pytest.approx((3.539, 4.398), abs=0.02)
    assert ends(ours.mean.interval) == pytest.approx((3.601, 4.422), abs=0.02)
    assert ends(ours.median.interval) == pytest.approx((3.101, 4.745), abs=0.04)
    improvement = probability_of_improvement(a, b, PLAIN)
    assert improvement.probability == pytest.approx(0.533)
    assert ends(improvement.interval) == pytest.approx((0.419, 0.652), abs=0.01)
    profile = performance_profile(a, [2, 4, 6], PLAIN)
    np.testing.assert_allclose(profile.fractions, [0.86, 0.46, 0.12])
    np.testing.assert_allclose(
        [profile.low, profile.high], [[0.78, 0.36, 0.04], [0.94, 0.58, 0.2]], atol=0.021
    )


@pytest.mark.parametrize("runs", [1, 2, 5, 8, 11])
def test_one_task_matches_scipy(runs):
    a, b = np.random.default_rng(runs).integers(0, 6, (2, runs))
    ours = aggregate({"task": a})
    expected = stats.trim_mean(a, 0.25), a.mean(), np.median(a)
    assert (ours.iqm.value, ours.mean.value, ours.median.value) == pytest.approx(expected)
    wins = stats.mannwhitneyu(a, b).statistic / runs**2
    assert probability_of_improvement({"task": a}, {"task": b}).probability == pytest.approx(wins)


def test_the_widened_interval_of_a_mean_is_close_to_students():
    runs = [1.0, 2.1, 2.9, 4.2, 5.0, 3.3]
    expected = stats.ttest_1samp(runs, 0).confidence_interval()
    assert ends(aggregate({"task": runs}).mean.interval) == pytest.approx(expected, abs=0.12)


def test_a_task_with_more_runs_counts_no_more():
    even = {"a": [0, 1, 2, 7], "b": [3, 4, 5, 20]}
    uneven = {"a": even["a"] * 3, "b": even["b"]}
    assert aggregate(uneven).iqm.value == pytest.approx(stats.trim_mean(even["a"] + even["b"], 0.25))
    assert aggregate(uneven).mean.value == pytest.approx(5.25)
    assert performance_profile(uneven, [2.5]).fractions == pytest.approx([5 / 8])
    assert probability_of_improvement(uneven, even).probability == 0.5


def test_too_few_runs_are_said_to_be_too_few():
    many = {"a": range(9), "b": range(9)}
    single = {"a": range(9), "b": [1]}
    assert aggregate(single).iqm.interval is None and "no honest interval" in aggregate(single).caveat
    assert aggregate({"a": [1, 2]}).mean.interval is None
    assert probability_of_improvement(many, single).interval is None
    assert performance_profile(single, [0]).low is None
    assert "rough" in aggregate({"a": [1, 2, 4]}).caveat
    assert aggregate(many).caveat is None


def test_a_clean_sweep_of_a_few_runs_is_not_certainty():
    assert not probability_of_improvement({"t": [4, 5, 6]}, {"t": [1, 2, 3]}).decided
    sweep = probability_of_improvement({"t": range(5, 10)}, {"t": range(5)})
    assert sweep.probability == 1 and sweep.decided and sweep.interval.low < 0.7
    assert performance_profile({"t": range(5)}, [-1]).low[0] < 0.6


def test_bounds_and_equal_scores():
    assert aggregate({"t": [0.03, 1, 0.1, 1, 1]}, bounds=(0, 1)).iqm.interval == Interval(0, 1)
    assert aggregate({"t": [0.1] * 7}).iqm.interval == Interval(0.1, 0.1)


def test_only_the_seed_changes_an_interval():
    scores = by_task(np.random.default_rng(0).normal(size=(6, 3)))
    shuffled = {task: runs[::-1] for task, runs in reversed(scores.items())}
    assert aggregate(scores) == aggregate(shuffled) != aggregate(scores, Bootstrap(seed=1))


@pytest.mark.parametrize(("runs", "tasks"), [(5, 1), (3, 5), (10, 5)])
def test_intervals_cover_known_truths(runs, tasks):
    generator, bootstrap = np.random.default_rng(0), Bootstrap(resamples=1000)
    covered = []
    for a, b in generator.normal(size=(400, 2, runs, tasks)) + np.arange(tasks) - (tasks - 1) / 2:
        ours = aggregate(by_task(a), bootstrap)
        improvement = probability_of_improvement(by_task(a), by_task(b), bootstrap)
        covered.append((0 in ours.iqm.interval, 0 in ours.mean.interval, not improvement.decided))
    iqm, mean, no_improvement = np.mean(covered, axis=0)
    assert (iqm, mean) == pytest.approx((0.95, 0.95), abs=0.035)
    assert no_improvement >= 0.94


def test_a_real_improvement_is_found():
    a, b = np.random.default_rng(0).normal(size=(2, 10, 5))
    improvement = probability_of_improvement(by_task(a + 1), by_task(b))
    assert improvement.decided and stats.norm.cdf(0.5**0.5) in improvement.interval


def test_ten_methods_seeds_and_tasks_take_under_a_second():
    methods = [by_task(scores) for scores in np.random.default_rng(0).normal(size=(10, 10, 10))]
    aggregate(methods[0])
    start = time.thread_time()
    for place, scores in enumerate(methods):
        aggregate(scores)
        performance_profile(scores, np.linspace(-3, 3, 81))
        for other in methods[:place]:
            probability_of_improvement(scores, other)
    assert time.thread_time() - start < 1


@settings(derandomize=True, database=None, deadline=None)
@given(st.dictionaries(st.sampled_from("abc"), st.lists(st.floats(-1e100, 1e100), min_size=1), min_size=1))
def test_any_scores_give_finite_ordered_answers(scores):
    bootstrap, everything = Bootstrap(resamples=50), np.concatenate(list(scores.values()))
    ours = aggregate(scores, bootstrap)
    for estimate in (ours.iqm, ours.mean, ours.median):
        assert everything.min() <= estimate.value <= everything.max()
        assert estimate.interval is None or estimate.value in estimate.interval
    against_itself = probability_of_improvement(scores, scores, bootstrap)
    assert against_itself.probability == 0.5 and not against_itself.decided
    profile = performance_profile(scores, np.sort(everything), bootstrap)
    assert (np.diff(profile.fractions) <= 0).all() and profile.fractions[-1] == 0
    assert (
        profile.low is None
        or ((profile.low <= profile.fractions) & (profile.fractions <= profile.high)).all()
    )


def test_normalisation_says_what_it_did():
    methods = {"ppo": {"Hopper": [100, 300], "Pole": [500]}, "sac": {"Hopper": [500], "Pole": [500]}}
    observed = normalise(methods)
    assert observed.scores["ppo"]["Hopper"].tolist() == [0, 0.5]
    assert observed.scores["sac"]["Pole"].tolist() == [0.5]
    assert "worst training run" in observed.statement and "same on Pole" in observed.statement
    referred = normalise(methods, {"Hopper": Scale(0, 200), "Pole": Scale(20, 500)})
    assert referred.scores["ppo"]["Hopper"].tolist() == [0.5, 1.5]
    assert "Hopper: 0 and 200" in referred.statement and "worst" not in referred.statement
    alone = normalise({"ppo": {"Hopper": [100, 300]}})
    assert alone.scores["ppo"]["Hopper"].tolist() == [100, 300] and "not normalised" in alone.statement
