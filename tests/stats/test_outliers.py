import numpy as np
import pytest

from rollscope.stats.outliers import low_return_limit
from tests.stats.measure_explaining import LOW_RETURNS, PLAIN_RETURNS


@pytest.mark.parametrize("n", [30, 1000])
@pytest.mark.parametrize("name", PLAIN_RETURNS)
def test_a_plain_spread_has_no_low_returns(name, n):
    generator = np.random.default_rng(0)
    assert sum(low_return_limit(PLAIN_RETURNS[name](generator, n)) is not None for _ in range(20)) <= 1


@pytest.mark.parametrize("n", [30, 1000])
@pytest.mark.parametrize("name", LOW_RETURNS)
def test_the_limit_takes_the_low_returns_and_spares_the_good(name, n):
    returns, lows = LOW_RETURNS[name](np.random.default_rng(0), n)
    limit = low_return_limit(returns)
    assert limit <= returns[lows:].min()
    assert (returns[:lows] < limit).mean() > 0.6


@pytest.mark.parametrize(
    ("returns", "limit"),
    [
        ([500, 500, 10], 300),
        ([0] * 98 + [1] * 2, 0.5),
        ([0] * 9 + [-50, np.nan], -20),
        ([1e308, 1e308, 1e308, -1e308], 0),
        ([500] * 99 + [499], None),
        ([7] * 10, None),
        ([1, 100], None),
        ([], None),
    ],
)
def test_small_cases(returns, limit):
    assert low_return_limit(returns) == limit
