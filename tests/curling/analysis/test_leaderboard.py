import numpy as np
import pandas as pd
import pytest
from made_up import DRAW, OPEN, having, results_of
from scipy import stats

import curling
from curling import InputError

TIER = np.array([config.tier for config in curling.GROUPS.values()])


def board(wins):
    return curling.leaderboard(results_of(wins)).iloc[0]


@pytest.mark.parametrize(("tier", "score"), [(0, 10), (1, 20), (2, 30), (3, 40)])
def test_tiers_carry_their_weights(tier, score):
    row = board(np.tile(tier == TIER, (30, 1)))
    assert (row.score, row[f"T{tier}"]) == (score, pytest.approx(100))


def test_no_wins_and_all_wins_are_not_certain():
    none, every = board(np.zeros((30, 16))), board(np.ones((30, 16)))
    assert (none.low, none.high) == (0, pytest.approx(14.14, abs=0.01))
    assert (every.low, every.high) == (pytest.approx(85.86, abs=0.01), 100)
    nearly = np.ones((30, 16))
    nearly[0, 0] = 0
    assert board(nearly).low < every.low


def test_repeating_the_same_answers_does_not_narrow_the_interval():
    wins = np.random.default_rng(0).random((30, 16)) < 0.5
    once, often = board(wins), board(np.stack([wins] * 5, axis=2))
    assert (once.low, once.high, 5 * once.cases) == (often.low, often.high, often.cases)


def test_missing_cases_are_bounded_not_lost_whether_null_or_left_out():
    wins = np.ones((30, 16))
    wins[:3, 15] = np.nan
    results = results_of(wins)
    for table in (results, results.dropna()):
        row = curling.leaderboard(table).iloc[0]
        assert (row.score, row.missing, row.if_lost, row.if_won) == (100, 3, 98, 100)
    assert curling.breakdown(results, "tier").missing.tolist() == [0, 0, 0, 3]


def test_a_layout_that_only_another_model_ran_is_missing():
    results = pd.concat([results_of(np.ones((30, 16)), "all"), results_of(np.ones((27, 16)), "most")])
    row = curling.leaderboard(results).set_index("model").loc["most"]
    assert (row.missing, row.if_lost) == (48, 90)


def test_a_run_that_lacks_a_group_has_no_score():
    row = curling.leaderboard(results_of(np.ones((30, 16))).query("group != 'G7'")).iloc[0]
    assert np.isnan([row.score, row.low, row.T1]).all()
    assert (row.T0, row.groups, row.missing) == (100, 15, 0)


def test_slices_overlap():
    rates = curling.breakdown(results_of(np.tile(~having("oscillating_wall"), (30, 1))), "slice")
    assert dict(zip(rates["slice"], rates.rate, strict=True)) == {
        "basic planning": 100,
        "momentum": 50,
        "boundary risk": 50,
        "dynamic timing": 0,
        "cascade": 50,
    }


def test_variants_are_never_pooled_and_two_runs_are_not_merged():
    good, bad = results_of(np.ones((5, 16))), results_of(np.zeros((5, 16)), variant="inputs=text")
    assert curling.leaderboard(pd.concat([bad, good])).score.tolist() == [100, 0]
    with pytest.raises(InputError, match="from two runs"):
        curling.leaderboard(pd.concat([good, good]))


def test_rows_without_the_optional_columns_are_not_dropped(baseline_results):
    bare = results_of(np.ones((30, 16)), "bare")[["model", "layout", "group", "win"]]
    assert curling.leaderboard(pd.concat([baseline_results, bare])).cases.tolist() == [480] * 4
    with pytest.raises(InputError, match="load_results"):
        curling.adaptation(bare)


def test_the_mean_of_models_leaves_out_baselines_and_never_pools_prompts():
    def scoring(layouts, name, **differences):
        return results_of(np.tile(np.arange(30)[:, None] < layouts, 16), name, **differences)

    baseline = scoring(30, "baseline/solver")
    results = pd.concat([baseline, scoring(6, "a"), scoring(18, "b", seed=1), scoring(3, "a", inputs="text")])
    means = curling.leaderboard(results, mean=True)[4:]
    assert means[["model", "variant", "score", "T3", "models"]].to_numpy().tolist() == [
        ["mean of models", "default", 40, 40, 2],
        ["mean of models", "inputs=text", 10, 10, 1],
    ]
    tiers = curling.breakdown(results, "tier", mean=True).query("model == 'mean of models'")
    assert tiers.rate.tolist() == [40] * 4 + [10] * 4
    assert curling.leaderboard(baseline, mean=True).score.tolist() == [100, 100]


def test_families_are_scored_on_their_own_layouts():
    results = results_of(np.tile(np.arange(30)[:, None] < 5, 16)).query("group in ['G0', 'G6']")
    families = curling.breakdown(
        results.assign(family=np.where(results.layout < "P10", "raise", None)), "family"
    )
    assert families[["family", "rate", "layouts"]].to_numpy().tolist() == [
        ["no family", 0, 20],
        ["raise", 50, 10],
    ]


def test_a_score_is_set_against_its_cost():
    dear = results_of(np.ones((30, 16)), "dear").assign(cost=0.5)
    cheap = results_of(np.tile(TIER == 0, (30, 1)), "cheap").assign(cost=0.01)
    table = curling.score_against(pd.concat([dear, cheap, dear.assign(model="free", cost=np.nan)]), "cost")
    assert table.score.tolist() == [10, 100, 100]
    assert table.cost.tolist() == pytest.approx([0.01, 0.5, np.nan], nan_ok=True)
    with pytest.raises(InputError, match="price"):
        curling.score_against(dear, "price")


def test_a_score_is_set_against_a_swept_rule(tmp_path):
    for friction in (0.012, 0.008):
        rules = curling.Rules(friction=friction)
        curling.run(lambda turn: DRAW, tmp_path, layouts=OPEN, groups="G0", rules=rules, progress=False)
    results = curling.load_results(tmp_path)
    table = curling.score_against(results, "friction")
    assert table[["friction", "score"]].to_numpy().tolist() == [[0.008, 100], [0.012, 0]]
    assert table.series.nunique() == 1 and table.slope.tolist() == pytest.approx([-25_000] * 2)


def test_editing_win_changes_an_exact_score(baseline_results):
    assert curling.leaderboard(baseline_results.assign(win=False)).score.tolist() == [0] * 3


def test_a_slope_is_paired_by_layout_within_each_series():
    rng = np.random.default_rng(0)
    base, slopes = rng.uniform(0.3, 0.7, (12, 1)), rng.normal(-0.1, 0.02, (12, 1))
    runs = [
        results_of(np.ones((12, 16)), temperature=temperature, inputs=inputs).assign(
            win_chance=np.repeat(base + sign * slopes * temperature, 16)
        )
        for temperature in (0, 0.5, 2)
        for inputs, sign in (("text", 1), ("pictures", -1))
    ]
    table = curling.score_against(pd.concat(runs), "temperature")
    assert table.series.tolist() == ["inputs=pictures"] * 3 + ["inputs=text"] * 3
    expected = 100 * slopes.mean(), *stats.ttest_1samp(100 * slopes.ravel(), 0).confidence_interval()
    assert table.loc[5, ["slope", "slope_low", "slope_high"]].tolist() == pytest.approx(expected)
    assert table.slope[0] == pytest.approx(-expected[0])
    by_words = curling.score_against(pd.concat(runs), "inputs")
    assert by_words.inputs.tolist() == ["pictures", "text"] * 3 and by_words.slope.isna().all()


def test_a_told_rule_is_a_factor_whose_default_is_the_truth(tmp_path):
    def believer(turn):
        return (0, 0, 2.6) if "0.012" in turn.text else DRAW

    for told in (None, curling.Rules(friction=0.012)):
        prompt = curling.Prompt(told=told, inputs="text")
        curling.run(believer, tmp_path, layouts=OPEN, groups="G0", prompt=prompt, progress=False)
    table = curling.score_against(curling.load_results(tmp_path), "told_friction")
    assert table[["told_friction", "score"]].to_numpy().tolist() == [[0.008, 100], [0.012, 0]]
    assert table.slope.tolist() == pytest.approx([-25_000] * 2)
