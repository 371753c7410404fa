import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from labkit.stats import holm, mean_interval, paired_interval, rank_correlation, rate_interval, ratio_interval


def flips(lost, gained, n=30):
    return np.repeat([-1.0, 1.0, 0.0], [lost, gained, n - lost - gained])


def test_chances_get_the_t_interval_within_what_is_possible():
    chances = [0.99, 0.98, 0.7, 1.0]
    expected, found = stats.ttest_1samp(chances, 0), mean_interval([*chances, np.nan], within=(0, 1))
    assert found == pytest.approx(
        (np.mean(chances), expected.confidence_interval().low, 1, expected.pvalue, 4)
    )


def test_clustered_means_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    clusters = rng.integers(12, size=100)
    values = rng.normal(size=12)[clusters] + rng.normal(size=100)
    fit = sm.OLS(values, np.ones(100)).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    found = mean_interval(values, clusters)
    assert (found.low, found.high, found.p) == pytest.approx((*fit.conf_int()[0], fit.pvalues[0]))


@pytest.mark.parametrize("values", [[0.0] * 5, [0.3, 0.1 + 0.2, 0.3], [0.4]])
def test_chances_that_do_not_vary_give_no_interval_and_no_p(values):
    found = mean_interval(values)
    assert found.value == pytest.approx(values[0]) and np.isnan(found[1:4]).all()


@pytest.mark.parametrize("wins", [0, 1, 100, 299, 300])
def test_one_win_per_cluster_gives_agresti_and_coulls_interval(wins):
    found = rate_interval(np.arange(300) < wins)
    expected = proportion_confint(wins, 300, method="agresti_coull")
    assert (found.low, found.high) == pytest.approx(expected, abs=0.0005)


def test_copies_within_a_cluster_do_not_narrow_a_rate():
    wins = np.arange(30) < 25
    assert rate_interval(np.tile(wins, 8), np.tile(range(30), 8))[:3] == pytest.approx(
        rate_interval(wins)[:3]
    )


def test_one_pair_per_cluster_gives_bonett_and_prices_interval():
    found, lost, gained = paired_interval(flips(6, 2)), 7 / 32, 3 / 32
    half = stats.t.ppf(0.975, 29) * np.sqrt((lost + gained - (lost - gained) ** 2) / 32)
    assert (found.low, found.high) == pytest.approx((gained - lost - half, gained - lost + half))


def test_no_flips_is_not_certainty():
    found = paired_interval(np.zeros(30))
    assert found.p == 1 and 0.08 < found.high == -found.low < 0.12


@pytest.mark.parametrize("n", [4, 5, 10, 30, 1000])
@pytest.mark.parametrize("size", [1, 1 / 8])
def test_four_flips_are_not_significant(n, size):
    found = paired_interval(flips(4, 0, n) * size)
    assert found.p > 0.05 and found.high > 0


def test_one_more_flip_moves_a_limit_by_about_one_flip():
    highs = [paired_interval(flips(lost, 0)).high for lost in range(25)]
    assert (np.diff(highs) < 0).all() and np.diff(highs).min() > -1.3 / 30
    assert highs[5] > 0 > highs[6]  # As in the exact test.


@pytest.mark.parametrize("interval", [paired_interval, mean_interval])
def test_the_interval_leaves_out_zero_just_when_the_test_rejects(interval):
    rng = np.random.default_rng(0)
    for n in rng.integers(2, 60, 300):
        values = rng.choice([-1, 0, 1], n, p=rng.dirichlet([1, 2, 1])) * rng.uniform(rng.random(), 1, n)
        found = interval(values)
        assert (found.p < 0.05) == (found.low > 0 or found.high < 0)


def test_a_ratio_of_wins_with_a_zero_above_is_uncertain_and_with_a_zero_below_undefined():
    rates = np.tile([0.0, 0.5], (30, 1))
    found = ratio_interval(rates, [1, -1])
    assert found.value == found.low == 0 < found.high < 1
    assert np.isnan(ratio_interval(rates, [-1, 1]).value)


def test_copies_within_a_cluster_do_not_narrow_a_correlation():
    x, noise = np.random.default_rng(0).normal(size=(2, 30))
    once = rank_correlation(x, x + noise, range(30))
    assert once.value == pytest.approx(stats.spearmanr(x, x + noise).statistic)
    assert once.low < once.value < once.high
    assert rank_correlation(*np.tile([x, x + noise, range(30)], 5)) == pytest.approx(once)


def test_holm_agrees_with_statsmodels_and_passes_over_nan():
    p = [0.04, 0.001, 0.03, 0.5]
    np.testing.assert_allclose(holm([np.nan, *p]), [np.nan, *multipletests(p, method="holm")[1]])
