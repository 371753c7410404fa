import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar

from labkit.stats import mean_interval, rank_correlation, ratio_interval


def flips(lost, gained, n=30):
    return np.repeat([-1.0, 1.0, 0.0], [lost, gained, n - lost - gained])


def test_one_pair_per_cluster_gives_mcnemars_test_and_bonett_and_prices_interval():
    found = mean_interval(flips(6, 2), bound=1)
    assert found.p == pytest.approx(mcnemar([[0, 6], [2, 0]], exact=False, correction=False).pvalue)
    lost, gained = 7 / 32, 3 / 32
    half = stats.t.ppf(0.975, 29) * np.sqrt((lost + gained - (lost - gained) ** 2) / 32)
    assert (found.low, found.high) == pytest.approx((gained - lost - half, gained - lost + half))


def test_one_small_flip_leaves_as_much_room_as_none():
    none, one = mean_interval(flips(0, 0), bound=1), mean_interval(flips(1, 0) / 8, bound=1)
    assert one.high - one.low >= none.high - none.low


def test_the_interval_leaves_out_zero_just_when_the_test_rejects():
    rng = np.random.default_rng(0)
    for n in rng.integers(2, 60, 2000):
        values = rng.choice([-1, 0, 1], n, p=rng.dirichlet([1, 2, 1])) * rng.uniform(rng.random(), 1, n)
        found = mean_interval(values, bound=1)
        assert found.low <= found.value <= found.high
        assert (found.p < 0.05) == (found.low > 0 or found.high < 0)


def test_a_ratio_with_a_zero_above_is_uncertain_and_with_a_zero_below_undefined():
    rates = np.tile([0.0, 0.5], (30, 1))
    found = ratio_interval(rates, [1, -1])
    assert found.value == found.low == 0 < found.high < 1
    assert np.isnan(ratio_interval(rates, [-1, 1]).value)


def test_copies_within_a_cluster_do_not_narrow_a_correlation():
    x, noise = np.random.default_rng(0).normal(size=(2, 30))
    once = rank_correlation(x, x + noise, range(30))
    assert once.value == pytest.approx(stats.spearmanr(x, x + noise).statistic)
    assert rank_correlation(*np.tile([x, x + noise, range(30)], 5)) == pytest.approx(once)
