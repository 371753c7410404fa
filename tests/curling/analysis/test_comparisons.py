import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from made_up import having, results_of

import curling
from curling import InputError

WALL, MASS = having("oscillating_wall"), having("mass")


def wall_effect(results):
    return curling.paired_effects(results).set_index("switch").loc["oscillating_wall"]


@pytest.fixture
def wins():
    """The wall costs 12 of 30 layouts, in every group."""
    table = np.ones((30, 16))
    table[:12, WALL] = 0
    return table


def test_an_effect_is_on_minus_off_with_the_layout_as_unit(wins):
    effects = curling.paired_effects(results_of(wins))
    assert effects.effect.tolist() == [0, 0, -40, 0]
    row = wall_effect(results_of(wins))
    assert (row.layouts, row.pairs, row.lost, row.gained) == (30, 240, 96, 0)
    assert 36 < row.high - row.low < 42  # It would be 12 if the 240 pairs were independent.
    assert row.p_holm == pytest.approx(4 * row.p)
    flips = curling.flipped_cases(results_of(wins), "oscillating_wall")
    assert len(flips) == 96 and tuple(flips.iloc[0])[2:6] == ("P00", "G0", "G6", "lost")


def test_a_missing_case_takes_its_twin_out():
    wins = np.ones((30, 16))
    wins[:15] = 0
    wins[:15, WALL] = np.nan  # Unpaired, this would look like a gain of 50.
    row = wall_effect(results_of(wins))
    assert (row.effect, row.layouts) == (0, 15)


def test_extra_repeats_of_a_layout_give_it_no_extra_weight(wins):
    extra = results_of(np.stack([wins] * 4, axis=2)).query("repeat == 1 or layout == 'P00'")
    pd.testing.assert_series_equal(wall_effect(extra), wall_effect(results_of(wins)))
    assert wall_effect(extra).effect == -40


def test_only_switches_with_pairs_have_rows(wins):
    results = results_of(wins)
    assert curling.paired_effects(results.query("group in ['G0', 'G6']")).switch.tolist() == [
        "oscillating_wall"
    ]
    assert curling.paired_effects(results.query("group == 'G0'")).empty


def test_an_interaction_is_a_difference_of_effects():
    table = curling.interactions(results_of(np.tile(~(WALL & MASS), (30, 1)))).set_index(["switch", "other"])
    assert table.interaction.pop(("mass", "oscillating_wall")) == -100
    assert (table.interaction != 0).sum() == 1


def test_ranks_separate_only_what_the_data_can(wins):
    close = wins.copy()
    close[20, 0] = 0
    results = pd.concat([results_of(close, "a"), results_of(wins, "b"), results_of(wins * 0, "c")])
    first = curling.model_differences(results).iloc[0]
    assert (first.model, first.other, first.difference) == ("b", "a", pytest.approx(5 / 30))
    ranks = curling.rank_ranges(results)
    assert ranks[["model", "best_rank", "worst_rank"]].to_numpy().tolist() == [
        ["a", 1, 2],
        ["b", 1, 2],
        ["c", 3, 3],
    ]


def test_two_runs_compare_on_the_same_positions_only(wins):
    before, after = results_of(np.ones((30, 16))), results_of(wins, variant="inputs=text")
    table = curling.compare_runs(before, after).set_index("part")
    assert (table.difference["dynamic timing"], table.difference["basic planning"]) == (-40, 0)
    assert table.difference["overall"] == pytest.approx(curling.leaderboard(after).score[0] - 100)
    with pytest.raises(InputError, match="same layout"):
        curling.compare_runs(before, after.assign(position=after.layout + " moved"))


def test_the_advised_number_of_layouts_gives_about_the_power_asked_for():
    rng = np.random.default_rng(0)

    def run(layouts, repeats=1):
        chance = np.where(WALL, 0.5 - 0.1 + rng.uniform(-0.3, 0.3, (layouts, 1)), 0.5)
        return results_of(rng.random((layouts, 16, repeats)) < chance[..., None])

    advice = curling.sample_size(run(100, repeats=3), 10).query("contrast == 'oscillating_wall'")
    needed = dict(zip(advice.repeats, advice.layouts_needed, strict=True))
    assert needed[1] > needed[2] > needed[8] > 20
    runs = pd.concat(run(needed[1]).assign(model=f"m{number}") for number in range(60))
    assert 0.7 < (curling.paired_effects(runs).query("switch == 'oscillating_wall'").p < 0.05).mean() < 0.95
    assert set(curling.sample_size(run(30), 10).repeats) == {1}


def test_independent_switches_have_a_ratio_of_one():
    layout = np.arange(32)[:, None]
    wins = ~(WALL & (layout % 2 == 0)) & ~(MASS & (layout < 16))
    row = (
        curling.interactions(results_of(wins)).set_index(["switch", "other"]).loc["mass", "oscillating_wall"]
    )
    assert (row.ratio, row.interaction) == (pytest.approx(1), 25)
    assert row.ratio_low < 1 < row.ratio_high and row.ratio_p > 0.5 > 0.05 > row.p


def test_missing_cases_separate_nobody_unless_the_lead_survives_them():
    half = (np.arange(30)[:, None] + np.arange(16)) % 2.0
    times_out = np.where(half == 1, np.nan, 1)  # It wins what the other loses, and answers nothing else.
    results = pd.concat([results_of(times_out, "a"), results_of(half, "b")])
    row = curling.model_differences(results).iloc[0]
    assert (row.difference, row.if_lost, row.if_won, row.p) == (100, 0, 100, 1)
    assert row.low < 0 and re.findall(r"\d+", row.incomplete) == ["240", "480", "480", "480"]
    assert curling.rank_ranges(results).best_rank.tolist() == [1, 1]
    assert curling.compare_runs(results.query("model == 'b'"), results.query("model == 'a'")).p[0] == 1
    clear = pd.concat([results_of(times_out, "a"), results_of(0 * half, "b")])
    assert curling.rank_ranges(clear).best_rank.tolist() == [1, 2]


def test_a_model_with_no_score_has_no_rank_and_takes_none(wins):
    partial = results_of(np.ones((30, 16)), "partial").query("group != 'G7'")
    ranks = curling.rank_ranges(pd.concat([partial, results_of(wins, "a"), results_of(0 * wins, "b")]))
    assert ranks[["best_rank", "worst_rank"]][:2].to_numpy().tolist() == [[1, 1], [2, 2]]
    assert ranks.model[2] == "partial" and ranks.best_rank.isna()[2]


def test_an_effect_says_how_far_missing_cases_could_move_it(wins):
    wins[27:, WALL] = np.nan
    row = wall_effect(results_of(wins))
    assert (row.effect, row.if_lost, row.if_won) == pytest.approx((-1200 / 27, -50, -40))


def test_truncated_replies_are_told_from_lost_throws(wins):
    results = results_of(wins)
    results["status"] = np.where(results.win, "win", np.where(results.layout < "P03", "truncated", "miss"))
    assert wall_effect(results)[["effect", "no_throw_effect"]].tolist() == [-40, -10]


def test_the_mean_effect_is_over_models_and_leaves_their_own_rows_alone(wins):
    steady = np.ones((20, 16))
    results = pd.concat([results_of(wins, "a"), results_of(steady, "b"), results_of(wins, "baseline/x")])
    table = curling.paired_effects(results, mean=True)
    row = table.query("model == 'mean of models'").set_index("switch").loc["oscillating_wall"]
    assert (row.effect, row.models, row.layouts) == (-20, 2, 30)
    pd.testing.assert_frame_equal(table[:12].drop(columns="models"), curling.paired_effects(results))


def test_copies_of_a_model_do_not_narrow_the_mean(wins):
    table = curling.paired_effects(pd.concat(results_of(wins, name) for name in "abc"), mean=True)
    assert table.query("switch == 'oscillating_wall'").low.round(6).nunique() == 1


def test_a_perfect_model_is_told_what_its_advice_assumes():
    advice = curling.sample_size(results_of(np.ones((30, 16))), 5)
    assert advice.layouts_needed.tolist() == [176] * 4 and (advice.note != "").all()


def test_baselines_change_nothing_that_is_said_of_a_model(wins):
    models = pd.concat(
        [results_of(wins[:20], "a"), results_of(wins[::-1][:20], "b"), results_of(0 * wins[:20], "c")]
    )
    scripts = [results_of(wins, "baseline/x"), results_of(1 + 0 * wins, "baseline/y").query("group == 'G0'")]
    for analysis in (
        partial(curling.leaderboard, mean=True),
        partial(curling.paired_effects, mean=True),
        partial(curling.score_against, x="friction"),
        curling.interactions,
        curling.model_differences,
        curling.rank_ranges,
        curling.findings,
    ):
        alone, beside = analysis(models), analysis(pd.concat([models, *scripts]))
        scripted = (
            beside.filter(["model", "other"]).map(lambda name: name.startswith("baseline/")).any(axis=1)
        )
        assert len(alone) and alone.filter(["low", "best_rank"]).count().all()
        pd.testing.assert_frame_equal(beside[~scripted].reset_index(drop=True), alone)
    ranks = curling.rank_ranges(pd.concat([models, *scripts]))
    assert ranks.best_rank.isna().tolist() == [False] * 3 + [True] * 2
    assert curling.rank_ranges(scripts[0]).best_rank.tolist() == [1]


def test_two_groups_give_their_plain_mean_under_its_own_name():
    before = results_of(np.ones((30, 16))).query("group in ['G0', 'G6']").assign(family="raise")
    after = before.assign(win=(before.group == "G0") | (before.layout >= "P18"))
    overall = curling.compare_runs(before, after).iloc[0]
    between = curling.model_differences(pd.concat([before, after.assign(model="n")])).iloc[0]
    board, family = curling.leaderboard(after).iloc[0], curling.breakdown(after, "family").iloc[0]
    against = curling.score_against(after, "friction").iloc[0]
    assert (overall.part, overall.difference, between.difference) == ("overall", -30, 30)
    assert np.isnan(board.score) and board.rate == family.rate == against.score == 70
    assert {row.measure for row in (overall, between, board, family, against)} == {"mean of 2 groups"}


def test_an_effect_lies_within_its_bounds():
    wins = np.ones((30, 16))
    wins[:5, 6], wins[19:29, 0], wins[29, 6] = 0, np.nan, np.nan
    row = wall_effect(results_of(wins).query("group in ['G0', 'G6']"))
    assert (row.if_lost, row.effect, row.if_won) == pytest.approx((-500 / 19, -500 / 19, 500 / 30))


def test_a_flip_says_whether_both_replies_were_throws(wins):
    results = results_of(wins)
    results["status"] = np.where(results.win, "win", np.where(results.layout < "P03", "truncated", "miss"))
    flips = curling.flipped_cases(results, "oscillating_wall")
    assert flips.thrown.tolist() == (flips.layout >= "P03").tolist() and flips.thrown.sum() == 72
