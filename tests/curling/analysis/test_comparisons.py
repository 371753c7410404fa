import numpy as np
import pandas as pd
import pytest
from made_up import having, results_of

import curling
from labkit.errors import InputError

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
    assert 18 < row.high - row.effect < 21  # It would be 6 if the 240 pairs were independent.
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
    assert 0.7 < np.mean([wall_effect(run(needed[1])).p < 0.05 for _ in range(100)]) < 0.93
    assert set(curling.sample_size(run(30), 10).repeats) == {1}
