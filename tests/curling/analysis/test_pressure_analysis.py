"""Under a release error, every table reads the chance of winning."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import OPEN, having, results_of
from scipy import stats

import curling
from curling import GROUPS, Shot

WALL = having("oscillating_wall")
SHAKY = replace(OPEN, release_error=(0.01, 0.001, 0.005), wall_phase=3.7)
NARROW, SAFE = Shot(0, 0, 2.054), Shot(0, 0, 2.11)


def chances(true, **more):
    columns = {name: np.broadcast_to(values, true.shape).ravel() for name, values in more.items()}
    return results_of(np.ones(true.shape)).assign(win_chance=true.ravel(), **columns)


@pytest.fixture
def true():
    return np.linspace(0.5, 0.7, 30)[:, None] - 0.3 * WALL


def test_the_score_the_ceiling_and_the_split_of_a_drop(true):
    results = chances(true, best_chance=0.9 - 0.1 * WALL)
    board = curling.leaderboard(results).iloc[0]
    walled = 0.2 / 3 + 0.3 * 2 / 3 + 0.4  # The score's weight on the groups with the wall.
    assert (board.score, board.ceiling) == pytest.approx((60 - 30 * walled, 90 - 10 * walled))
    row = curling.paired_effects(results).set_index("switch").loc["oscillating_wall"]
    assert (row.effect, row.best_effect, row.own_effect) == pytest.approx((-30, -10, -20))
    assert row.own_low < -20 < row.own_high < 0


def test_a_model_that_beats_a_certificate_is_named(true):
    results = chances(true, best_chance=0.7).assign(x=0.0, vx=0.0, vz=2.0)
    results.loc[[0, 1], "win_chance"] = 0.8, 0.705
    assert curling.leaderboard(results).beat_best.tolist() == [1]
    beaten = curling.beaten_certificates(results)
    assert beaten[["layout", "group", "chance", "best_chance"]].to_numpy().tolist() == [["P00", "G0", 80, 70]]


def test_a_small_change_of_chance_is_no_flip(true):
    true[:, having("mass")] -= 0.01
    assert curling.flipped_cases(chances(true), "mass").empty
    assert len(curling.flipped_cases(chances(true), "oscillating_wall")) == 240


def test_confidence_tells_a_model_that_notices_the_wall_from_one_that_does_not(true):
    aware = chances(true, stated_chance=true + 0.1).assign(model="aware")
    unaware = chances(true, stated_chance=true + 0.3 * WALL).assign(model="unaware")
    table = curling.confidence(pd.concat([aware, unaware]))
    assert table.bias.tolist() == table.error.tolist() == [10, 15]
    assert (table.low > 0).all() and table.worse_pairs.tolist() == [240, 240]
    assert table.true_change.tolist() == pytest.approx([-30, -30])
    assert table.stated_change.tolist() == [-30, 0]
    expected = stats.spearmanr(unaware.stated_chance, unaware.win_chance).statistic
    assert table.correlation.tolist() == pytest.approx([1, expected])


def test_a_chance_that_was_not_stated_is_counted_and_never_guessed(true):
    results = chances(true, stated_chance=true).assign(status="win")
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
