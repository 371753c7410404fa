"""Under a release error, every table reads the chance of winning."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import OPEN, chances_of, having, results_of
from scipy import stats

import curling
from curling import GROUPS, Shot
from curling.solver import best_throw

WALL = having("oscillating_wall")
SHAKY = replace(OPEN, release_error=(0.01, 0.001, 0.005), wall_phase=3.7)
NARROW, SAFE = Shot(0, 0, 2.054), Shot(0, 0, 2.11)


@pytest.fixture
def true():
    return np.linspace(0.5, 0.7, 30)[:, None] - 0.3 * WALL


def test_the_score_the_ceiling_and_the_split_of_a_drop(true):
    results = chances_of(true, best_chance=0.9 - 0.1 * WALL)
    board = curling.leaderboard(results).iloc[0]
    walled = 0.2 / 3 + 0.3 * 2 / 3 + 0.4  # The score's weight on the groups with the wall.
    assert (board.score, board.ceiling) == pytest.approx((60 - 30 * walled, 90 - 10 * walled))
    row = curling.paired_effects(results).set_index("switch").loc["oscillating_wall"]
    assert (row.effect, row.best_effect, row.own_effect) == pytest.approx((-30, -10, -20))
    assert np.isnan([row.low, row.high, row.p, row.own_low]).all()  # The drop is the same in every layout.


def test_a_model_that_beats_a_certificate_is_named(true):
    results = chances_of(true, best_chance=0.7).assign(x=0.0, vx=0.0, vz=2.0)
    results.loc[[0, 1], "win_chance"] = 0.8, 0.705
    assert curling.leaderboard(results).beat_best.tolist() == [1]
    beaten = curling.beaten_certificates(results)
    assert beaten[["layout", "group", "chance", "best_chance"]].to_numpy().tolist() == [["P00", "G0", 80, 70]]


def test_a_small_change_of_chance_is_no_flip(true):
    true[:, having("mass")] -= 0.01
    assert curling.flipped_cases(chances_of(true), "mass").empty
    assert len(curling.flipped_cases(chances_of(true), "oscillating_wall")) == 240


def test_confidence_tells_a_model_that_notices_the_wall_from_one_that_does_not(true):
    aware = chances_of(true, stated_chance=true + 0.1).assign(model="aware")
    unaware = chances_of(true, stated_chance=true + 0.3 * WALL).assign(model="unaware")
    table = curling.confidence(pd.concat([aware, unaware]))
    assert table.bias.tolist() == table.error.tolist() == [10, 15]
    assert table.worse_pairs.tolist() == [240, 240]
    assert table.true_change.tolist() == pytest.approx([-30, -30])
    assert table.stated_change.tolist() == [-30, 0]
    expected = stats.spearmanr(unaware.stated_chance, unaware.win_chance).statistic
    assert table.correlation.tolist() == pytest.approx([1, expected])


def test_a_chance_that_was_not_stated_is_counted_and_never_guessed(true):
    results = chances_of(true, stated_chance=true).assign(status="win")
    results.loc[:2, "stated_chance"] = np.nan, 70, -1
    results.loc[3, ["status", "win_chance", "stated_chance"]] = "unreadable", 0, 0.9
    row = curling.confidence(results).iloc[0]
    assert (row.unstated, row.cases, row.error) == (3, 476, 0)
    silent = curling.confidence(results.assign(stated_chance=np.nan)).iloc[0]
    assert silent.unstated == 479 and np.isnan([silent.bias, silent.correlation]).all()
    assert curling.confidence(results_of(np.ones((3, 16)))).empty


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    def player(turn):
        return SAFE if turn.config.oscillating_wall else NARROW

    return curling.run(
        player, tmp_path_factory.mktemp("shaky"), layouts=SHAKY, groups="G0,G6", progress=False
    )


def test_replays_use_the_chance(played):
    (off, reverse), (ignored, on) = (
        100 * curling.win_chance(SHAKY, GROUPS[group], [NARROW, SAFE]) for group in ("G0", "G6")
    )
    assert 50 < off < 90
    row = curling.adaptation(played).iloc[0]
    assert (row.effect, row.ignored + row.adapted) == pytest.approx((on - off,) * 2)
    assert (row.ignored, row.reverse) == pytest.approx((ignored - off, reverse - off), abs=1.5)
    assert curling.wall_timing(played).true_phase[0] == pytest.approx(on)


def test_the_causes_account_for_every_lost_point(played):
    causes = curling.loss_causes(played).set_index("cause").rate
    assert causes.sum() == pytest.approx(100 * (1 - played.win_chance.mean())) and causes["release error"] > 5


def test_noise_adds_to_the_release_error(played):
    assert curling.rescore_with_noise(played, noise=(0, 0, 0)).win.tolist() == played.win_chance.tolist()
    noisy = curling.rescore_with_noise(played, noise=(0, 0, 0.012), samples=4096)
    shakier = replace(SHAKY, release_error=(0.01, 0.001, 0.013))
    expected = 100 * curling.win_chance(shakier, GROUPS["G0"], [NARROW])[0]
    assert curling.breakdown(noisy, "group").rate[0] == pytest.approx(expected)


def test_trying_again_counts_the_chance_of_the_latest_throw(tmp_path):
    def player(turn):
        return NARROW if turn.history else Shot(0, 0, 2.05)

    results = curling.run(player, tmp_path, layouts=SHAKY, groups="G0", attempts=3, progress=False)
    first, second = 100 * curling.win_chance(SHAKY, GROUPS["G0"], [(0, 0, 2.05), NARROW])
    assert 0 < first < 50 and curling.wins_within(results).feedback.tolist() == pytest.approx([first, second])


def test_chances_that_are_all_0_or_1_are_still_chances():
    sure = np.tile(np.arange(30)[:, None] < 29, 16)
    row = curling.leaderboard(chances_of(1.0 * sure, release_error=True)).iloc[0]
    expected = stats.ttest_1samp(100.0 * sure[:, 0], 0).confidence_interval()
    assert row.chances and (row.low, row.high) == (pytest.approx(expected.low), 100)


@pytest.fixture(scope="module")
def recorded():
    return curling.recorded_results()


def test_the_recorded_run_has_its_published_figures(recorded):
    found = curling.findings(recorded).set_index("topic")
    published = {
        "score": [69.9, 59.2, 80.6],
        "oscillating_wall": [-2.7, -7.7, 2.3],
        "bias": [-5.5, -7.5, -3.6],
        "shortfall": [21.5, 10.8, 32.3],
    }
    assert found.loc[list(published), ["value", "low", "high"]].round(1).T.to_dict("list") == published
    assert "−2.7" in found.finding["oscillating_wall"] and "not clearly" in found.finding["oscillating_wall"]
    assert curling.leaderboard(recorded).ceiling[0] == pytest.approx(91.4, abs=0.06)
    assert curling.confidence(recorded).loc[0, ["bias", "low"]].round(1).tolist() == [-5.5, -7.5]
    wall = curling.adaptation(recorded, switches=["oscillating_wall"]).iloc[0]
    assert (wall.ignored, wall.adapted) == pytest.approx((-43.7, 41.0), abs=0.06)


def test_a_sample_estimates_the_split_and_leaves_the_shortfall_exact(recorded):
    row = curling.shortfall(recorded, sample=30, progress=False).iloc[0]
    assert row.sampled and (row.shortfall, row.shortfall_low) == pytest.approx((21.5, 10.8), abs=0.06)
    assert (row.choice, row.aim) == pytest.approx((13, 9), abs=1.5)
    assert row.choice + row.aim == pytest.approx(row.shortfall)


def test_a_shortfall_tells_choice_from_aim_and_from_no_throw(tmp_path):
    layout = curling.load_layouts("pressure")[0]
    best = best_throw(layout, GROUPS["G0"])
    throws = {
        "best": best,
        "loose": (best.x, best.vx + 0.001, best.vz),
        "hogged": (0, 0, 1.5),
        "mute": "pass",
    }
    models = [curling.Model(name, function=lambda turn, throw=throw: throw) for name, throw in throws.items()]
    results = curling.run(models, tmp_path, layouts=layout, groups="G0", progress=False)
    table = curling.shortfall(results, progress=False).set_index("model")
    parts = table[["choice", "aim", "unusable"]]
    assert (parts > 1e-6).T.to_dict("list") == {
        "best": [False, False, False],
        "hogged": [True, False, False],
        "loose": [False, True, False],
        "mute": [False, False, True],
    }
    board = curling.leaderboard(results).set_index("model").loc[table.index]
    assert parts.sum(axis=1).tolist() == pytest.approx((board.ceiling - board.rate).tolist(), abs=1e-6)
    assert set(table.measure) == {"mean of 1 group"} and not table.sampled.any()
