import numpy as np
import pandas as pd
import pytest
from made_up import having, results_of

import curling

WALL, DOUBLE = having("oscillating_wall"), having("double")
LAYOUT = np.arange(30)[:, None]


def found(*runs, **options):
    return curling.findings(pd.concat(runs), **options).set_index("topic")


@pytest.fixture(scope="module")
def models():
    """The wall hurts all three. The second stone helps one and hurts one."""
    return [
        results_of(~(WALL & (LAYOUT < 12)), "strong"),
        results_of(~(WALL & (LAYOUT < 24)) & (DOUBLE | (LAYOUT < 10)), "helped"),
        results_of(~(WALL & (LAYOUT < 24)) & (~DOUBLE | (LAYOUT < 8)), "hurt"),
    ]


def test_the_headlines_have_the_figures_of_the_tables(models):
    table, results = found(*models, labels={"strong": "S {0}"}), pd.concat(models)
    board, lead = curling.leaderboard(results, mean=True), curling.model_differences(results)
    lead = lead.query("model == 'strong' and other == 'helped'").iloc[0]
    wall = curling.paired_effects(results, mean=True).iloc[-2]
    figures = table[["value", "low", "high"]]
    assert figures.loc["score"].tolist() == board.loc[0, ["score", "low", "high"]].tolist()
    assert figures.loc["margin"].tolist() == [lead.difference, lead.low, lead.high]
    assert figures.loc["oscillating_wall"].tolist() == [wall.effect, wall.low, wall.high]
    assert table.value["tiers"] == pytest.approx(board.T3[3] - board.T0[3])
    assert "S {0} leads helped" in table.finding["margin"]
    assert "dynamic timing" in table.finding["slice"] and "shortfall" not in table.index
    assert table.loc[["oscillating_wall", "double", "mass"], ["hurt", "helped"]].to_numpy().tolist() == [
        [3, 0],
        [1, 1],
        [0, 0],
    ]
    for row in table.itertuples():
        assert f"{abs(row.value):.1f}" in row.finding


def test_a_sentence_claims_a_change_only_if_its_interval_leaves_out_zero(models):
    close = results_of(~(WALL & (LAYOUT < 14)), "close")
    table = found(models[0], close)
    for topic in ("margin", "tiers", "mass", "oscillating_wall"):
        assert ("not clearly" in table.finding[topic]) == (table.low[topic] <= 0 <= table.high[topic])
    assert table.low["margin"] < 0 < table.value["margin"] and table.high["oscillating_wall"] < 0


def test_a_partial_run_has_no_score_and_says_what_is_missing(models):
    table = found(models[0].query("group in ['G0', 'G6']")[1:])
    assert table.index.tolist() == ["score", "group", "oscillating_wall"]
    assert "mean of 2 groups" in table.finding["score"]
    assert table.finding.str.contains("59 of 60").all()


def test_baselines_alone_are_called_scripts(baseline_results):
    table = found(baseline_results)
    assert table.model["score"] == "baseline/solver" and table.finding.str.contains("script").all()


def test_models_that_were_asked_different_things_are_not_compared(models):
    table = found(models[0], results_of(np.zeros((30, 16)), "strong", inputs="text"))
    assert "margin" not in table.index
    assert table.finding["score"].str.contains("inputs=text").tolist() == [False, True]


def test_a_pilot_on_two_groups_moves_no_mean_of_whole_runs(models):
    pilot = results_of(~(WALL & (LAYOUT < 30)), "pilot").query("group in ('G0', 'G6') and layout == 'P00'")
    pd.testing.assert_frame_equal(found(*models, pilot).drop("margin"), found(*models).drop("margin"))
    means = curling.paired_effects(pd.concat([*models, pilot]), mean=True).query("model == 'mean of models'")
    assert means.models.tolist() == [3] * 4 and not means.incomplete.any()


def test_a_lead_and_a_rank_are_clear_only_if_the_table_of_differences_says_so():
    ahead, behind = results_of(np.tile(LAYOUT < 20, 16), "a"), results_of(np.tile(LAYOUT < 14, 16), "b")
    pilot = results_of(np.tile(LAYOUT < 17, 16), "pilot").query("group in ('G0', 'G6')")
    for runs, is_clear in ([ahead, behind], True), ([ahead, behind, pilot], False):
        [p] = curling.model_differences(pd.concat(runs)).query("model == 'a' and other == 'b'").p_holm
        assert (p < 0.05) == is_clear == ("a leads b" in found(*runs).finding["margin"])
        assert curling.rank_ranges(pd.concat(runs)).worst_rank[0] == (1 if is_clear else 2)


def test_a_finding_names_its_task_if_there_are_several():
    runs = (
        results_of(WALL & (LAYOUT < 9), "a", inputs="text"),
        results_of(WALL | (LAYOUT < 9), "b", friction=0.01),
    )
    first, second = found(*runs).finding["score"]
    assert "b (friction=0.01)" in first and "a (inputs=text)" in second


def test_a_run_with_no_value_of_a_factor_does_not_cut_the_groups_of_a_sweep():
    sweep = [
        results_of(np.ones((30, 16)), temperature=0),
        results_of(np.tile(DOUBLE, (30, 1)), temperature=1),
    ]
    pilot = results_of(np.ones((30, 16)), "pilot").query("group == 'G0'")
    curve = curling.score_against(pd.concat([*sweep, pilot]), "temperature").query("model == 'm'")
    assert curve.score.tolist() == [100, 50] and curve.slope.tolist() == [-50, -50]
