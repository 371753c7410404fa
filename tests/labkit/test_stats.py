"""The intervals and tests behind the tables, against other libraries and the published formulas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from made_up import chances_of, having, results_of
from probe_models import pairs_of
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

import curling
import mathprobe

WALL, MASS = having("oscillating_wall"), having("mass")
FIGURES = ["effect", "low", "high", "p"]


def run_of(values, *, chances=False, model="m"):
    """A run from the win or the chance of each layout in each of some groups."""
    rows = pd.DataFrame(values, dtype=float).rename_axis("layout").reset_index()
    rows = rows.melt("layout", var_name="group", value_name="win_chance")
    return rows.assign(model=model, layout=rows.layout.astype(str), release_error=chances)


def changed_by(changes, **options):
    """A run in which the oscillating wall changes each layout by so much."""
    return run_of({"G0": np.maximum(-changes, 0), "G6": np.maximum(changes, 0)}, **options)


def effect_of(changes, **options):
    return curling.paired_effects(changed_by(np.asarray(changes), **options)).iloc[0]


def flips(lost, gained, n=30):
    return np.repeat([-1.0, 1.0, 0.0], [lost, gained, n - lost - gained])


def test_chances_get_the_t_interval_within_what_is_possible():
    chances = [0.99, 0.98, 0.7, 1.0]
    expected = stats.ttest_1samp(100 * np.array(chances), 0)
    mean, low = 100 * np.mean(chances), expected.confidence_interval().low
    found = effect_of([*chances, np.nan], chances=True)
    assert found[[*FIGURES, "layouts"]].tolist() == pytest.approx([mean, low, 100, expected.pvalue, 4])
    board = curling.leaderboard(chances_of(np.tile(np.c_[chances], 16))).iloc[0]
    assert (board.score, board.low, board.high) == pytest.approx((mean, low, 100))


def test_means_over_clusters_of_unequal_size_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    clusters = rng.integers(12, size=100)
    lifts = 0.05 * (rng.normal(size=12)[clusters] + rng.normal(size=100))
    even = np.full((100, 2), 0.5)
    pairs = pairs_of(even, even + np.c_[lifts], [0] * 100).assign(cluster=clusters.repeat(2).astype(str))
    fit = sm.OLS(lifts, np.ones(100)).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    found = mathprobe.lift(pairs).iloc[0]
    assert [found.low, found.high] == pytest.approx(fit.conf_int()[0])


@pytest.mark.parametrize("changes", [[0.0] * 5, [0.3, 0.1 + 0.2, 0.3], [0.4]])
def test_chances_that_do_not_vary_give_no_interval_and_no_p(changes):
    found = effect_of(changes, chances=True)
    assert found.effect == pytest.approx(100 * changes[0]) and found[["low", "high", "p"]].isna().all()


@pytest.mark.parametrize("wins", [0, 1, 100, 299, 300])
def test_one_win_per_cluster_gives_agresti_and_coulls_interval(wins):
    found = curling.breakdown(run_of({"G0": np.arange(300) < wins}), "group").iloc[0]
    expected = proportion_confint(wins, 300, method="agresti_coull")
    assert (found.low / 100, found.high / 100) == pytest.approx(expected, abs=0.0005)


def test_copies_within_a_cluster_do_not_narrow_a_rate():
    def accuracy(copies):
        sure = np.tile([0.9, 0.1], (30 * copies, 1))
        pairs = pairs_of(sure, sure, np.tile([0] * 25 + [1] * 5, copies), templates=30)
        return mathprobe.accuracy(pairs).loc[0, ["value", "low", "high"]].tolist()

    assert accuracy(8) == pytest.approx(accuracy(1))


def test_one_pair_per_cluster_gives_bonett_and_prices_interval():
    found, lost, gained = effect_of(flips(6, 2)), 7 / 32, 3 / 32
    half = stats.t.ppf(0.975, 29) * np.sqrt((lost + gained - (lost - gained) ** 2) / 32)
    assert (found.low / 100, found.high / 100) == pytest.approx((gained - lost - half, gained - lost + half))


def test_no_flips_is_not_certainty():
    found = effect_of(np.zeros(30))
    assert found.p == 1 and 8 < found.high == -found.low < 12


@pytest.mark.parametrize("n", [4, 5, 10, 30, 1000])
@pytest.mark.parametrize("groups_flipped", [1, 8])
def test_four_flipped_layouts_are_not_significant(n, groups_flipped):
    wins = np.ones((n, 16))
    wins[:4, np.flatnonzero(WALL)[:groups_flipped]] = 0
    found = curling.paired_effects(results_of(wins)).set_index("switch").loc["oscillating_wall"]
    assert found.p > 0.05 and found.low <= found.effect < 0 < found.high


def test_one_more_flip_moves_a_limit_by_about_one_flip():
    runs = pd.concat(changed_by(flips(lost, 0), model=f"m{lost:02}") for lost in range(25))
    highs = curling.paired_effects(runs).high
    assert (np.diff(highs) < 0).all() and np.diff(highs).min() > -130 / 30
    assert highs[5] > 0 > highs[6]  # As in the exact test.


@pytest.mark.parametrize("chances", [False, True])
def test_the_interval_leaves_out_zero_just_when_the_test_rejects(chances):
    rng, runs = np.random.default_rng(0), {}
    for number, n in enumerate(rng.integers(2, 60, 300)):
        changes = rng.choice([-1, 0, 1], n, p=rng.dirichlet([1, 2, 1])) * rng.uniform(rng.random(), 1, n)
        runs[f"m{number}"] = pd.DataFrame({"G0": np.maximum(-changes, 0), "G6": np.maximum(changes, 0)})
    rows = pd.concat(runs, names=["model", "layout"]).rename_axis(columns="group").stack()
    found = curling.paired_effects(rows.reset_index(name="win_chance").assign(release_error=chances))
    assert 50 < (found.p < 0.05).sum() < 250
    assert ((found.p < 0.05) == ((found.low > 0) | (found.high < 0))).all()


def test_a_ratio_of_wins_with_a_zero_above_is_uncertain_and_with_a_zero_below_undefined():
    def ratio(lost):
        table = curling.interactions(results_of(np.tile(~lost, (30, 1))))
        return table.set_index(["switch", "other"]).loc["mass", "oscillating_wall"]

    found = ratio(WALL & MASS)
    assert found.ratio == found.ratio_low == 0 < found.ratio_high < 1
    assert np.isnan(ratio(WALL & ~MASS).ratio)


def test_copies_within_a_cluster_do_not_narrow_a_correlation():
    true, noise = np.random.default_rng(0).uniform(0, 0.5, size=(2, 30, 1))
    results = chances_of(np.tile(true, 16), stated_chance=true + noise)
    columns = ["correlation", "correlation_low", "correlation_high"]
    value, low, high = curling.confidence(results.query("group == 'G0'")).loc[0, columns]
    assert value == pytest.approx(stats.spearmanr(true, true + noise).statistic) and low < value < high
    assert curling.confidence(results).loc[0, columns].tolist() == pytest.approx([value, low, high])


def test_holm_agrees_with_statsmodels_and_passes_over_nan():
    noise = np.random.default_rng(0).normal(0, 0.1, 30)
    changes = [0 * noise, *(noise + shift for shift in (0.045, 0.07, 0.05, 0.02))]
    runs = pd.concat(changed_by(each, chances=True, model=f"m{n}") for n, each in enumerate(changes))
    found = curling.paired_effects(runs)
    assert found.p.count() == 4
    np.testing.assert_allclose(found.p_holm, [np.nan, *multipletests(found.p[1:], method="holm")[1]])
