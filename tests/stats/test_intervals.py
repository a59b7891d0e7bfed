import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from rollscope.stats.intervals import Interval, mean_interval, wilson_band, wilson_interval


@pytest.mark.parametrize(("n", "confidence"), [(2, 0.95), (10, 0.8), (500, 0.999)])
def test_mean_interval_matches_scipy(n, confidence):
    values = np.random.default_rng(n).normal(200, 30, n)
    ours = mean_interval(values, confidence)
    assert (ours.low, ours.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(confidence)
    )


def test_mean_interval_at_the_edges():
    assert mean_interval([]) is None and mean_interval([3.0]) is None
    assert mean_interval([0.1] * 7) == Interval(0.1, 0.1)
    assert mean_interval([1e200, 3e200]).high == pytest.approx(mean_interval([1, 3]).high * 1e200)
    with pytest.raises(ValueError, match="finite"):
        mean_interval([1, np.nan])
    with pytest.raises(ValueError, match="confidence"):
        mean_interval([1, 2], 95)


@pytest.mark.parametrize("trials", [1, 7, 100])
def test_wilson_matches_statsmodels(trials):
    counts = np.arange(trials + 1)
    expected = proportion_confint(counts, trials, alpha=0.1, method="wilson")
    np.testing.assert_allclose(wilson_band(counts, trials, 0.9), expected, atol=1e-12)
    assert all(count / trials in wilson_interval(count, trials) for count in counts)


def test_wilson_without_trials_or_with_too_many_successes():
    assert wilson_interval(0, 0) is None
    assert wilson_band(0, 0) == (0, 1)
    with pytest.raises(ValueError, match="between 0 and"):
        wilson_interval(3, 2)


def test_summaries_do_not_import_scipy_stats():
    code = (
        "import sys; from rollscope.stats import intervals; assert 'scipy' not in sys.modules;"
        "intervals.mean_interval([1, 2]); assert 'scipy.stats' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
