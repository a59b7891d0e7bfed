import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rollscope.stats.series import average_curves, thin


def test_a_short_curve_is_only_sorted_and_its_repeats_averaged():
    np.testing.assert_array_equal(thin([30, 10, 10], [5, 1, 2]), [[10, 30], [1.5, 5]])
    assert thin([], [])[0].size == 0


def test_thinning_averages_as_scipy_bins():
    generator = np.random.default_rng(0)
    steps, values = np.cumsum(generator.integers(1, 500, 20_000)), generator.normal(size=20_000)
    expected = stats.binned_statistic(steps, [steps, values], bins=100).statistic
    np.testing.assert_allclose(thin(steps, values, 100), expected)


def test_the_band_is_students_interval_at_each_step():
    steps, runs = [0, 10, 20], np.random.default_rng(0).normal(size=(5, 3))
    average = average_curves([(steps, values) for values in runs])
    np.testing.assert_array_equal(average.steps, steps)
    np.testing.assert_allclose(average.mean, runs.mean(axis=0))
    np.testing.assert_allclose([average.low, average.high], stats.ttest_1samp(runs, 0).confidence_interval())
    assert (average.runs, average.caveat) == (5, None)


def test_runs_logged_at_other_steps_meet_where_all_have_data():
    dense, sparse = np.arange(0, 10_000.0), np.array([1000.0, 2500, 6000])
    average = average_curves([(dense, 2 * dense), (sparse, 4 * sparse)], points=50)
    assert (average.steps[0], average.steps[-1]) == (1000, 6000)
    np.testing.assert_allclose(average.mean, 3 * average.steps)
    assert "at step 6,000" in average.caveat


def test_one_run_has_no_band_and_disjoint_runs_no_average():
    assert average_curves([([1, 2], [3, 4])]).low is None
    assert average_curves([([1, 2], [0, 0]), ([3, 4], [0, 0])]) is None
    assert average_curves([]) is None


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.lists(st.tuples(st.integers(0, 10**9), st.floats(-1e200, 1e200)), min_size=1), min_size=2))
def test_any_curves_give_a_finite_band(runs):
    average = average_curves([tuple(zip(*run, strict=True)) for run in runs], points=4)
    if average is not None:
        assert 1 <= len(average.steps) <= 4 and (np.diff(average.steps) > 0).all()
        assert ((average.low <= average.mean) & (average.mean <= average.high)).all()
