import json
import math
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from scipy import stats

from curling import GROUPS, Config, InputError, Layout, Rules, Shot, Stone, simulate, sweep, win_chance

LINES = (Path(__file__).parents[1] / "cases/chances.jsonl").read_text().splitlines()
REFERENCE = [json.loads(line) for line in LINES]
RULES = Rules()


def case(row):
    return Layout.from_dict(row["layout"]), GROUPS[row["group"]], Shot(*row["shot"])


def speed_to(z):
    return math.sqrt(2 * RULES.deceleration * (z - RULES.release_line))


@pytest.mark.parametrize("row", REFERENCE, ids=lambda row: row["group"])
def test_the_chance_matches_a_separate_simulator(row):
    layout, config, shot = case(row)
    assert win_chance(layout, config, [shot]) == pytest.approx([row["chance"]], abs=0.005)


def test_a_draw_to_an_empty_house_has_the_chance_that_the_normal_curve_gives():
    layout, reach = Layout("empty", [], release_error=(0, 0, 0.05)), 1.829 + 0.145
    speeds = NormalDist(2.15, 0.05)
    expected = speeds.cdf(speed_to(reach)) - speeds.cdf(speed_to(-reach))
    assert win_chance(layout, Config(), [(0, 0, 2.15)]) == pytest.approx([expected], abs=0.001)


def test_an_error_is_not_clipped_at_a_bound_but_the_named_throw_must_be_legal():
    layout, rules = Layout("empty", [], release_error=(0.1, 0, 0)), Rules(x_max=1.974)
    shot = (1.974, 0, speed_to(0))  # It stops on the edge of the house, so half of the errors miss.
    assert win_chance(layout, Config(), [shot], rules=rules) == pytest.approx([0.5], abs=0.001)
    with pytest.raises(InputError, match=r"shots\[1\]: x = 1.98 .*bounds"):
        win_chance(layout, Config(), [shot, (1.98, 0, 2)], rules=rules)


def test_a_stone_released_beyond_a_side_line_is_removed_though_it_heads_inwards():
    layout, shot = Layout("empty", [], release_error=(0.5, 0, 0)), Shot(2, -0.15, 2.1)
    assert simulate(layout, Config(), shot).win
    on_the_sheet = NormalDist(2, 0.5).cdf(RULES.side_line - RULES.stone_radius)
    for config in (Config(), Config(double=True)):
        assert win_chance(layout, config, [shot]) == pytest.approx([on_the_sheet], abs=0.002)


def test_the_chance_is_the_share_of_the_fixed_errors_that_win_however_it_is_asked():
    layout, config, shot = case(REFERENCE[15])
    halton = stats.qmc.Halton(3, scramble=False).random(65)[1:]
    throws = tuple(shot) + stats.norm.ppf(halton) * layout.release_error
    wins = sweep(layout, config, throws, rules=Rules(x_max=2.2, vz_max=4.6)) >= layout.needs
    assert 0 < np.mean(wins) == win_chance(layout, config, [shot], draws=64)[0] < 1
    [alone] = win_chance(layout, config, [shot])
    assert win_chance(layout, config, [shot] * 9, threads=2).tolist() == [alone] * 9
    assert win_chance(layout, config, []).shape == (0,)


def test_red_must_score_what_it_needs():
    layout, draw = Layout("two", [Stone("red", 1, 0)], needs=2), Shot(0, 0, speed_to(0))
    assert simulate(layout, Config(), draw).win
    assert not simulate(replace(layout, needs=3), Config(), draw).win
    assert sweep(layout, Config(), [draw, (0, 0, 4)]).tolist() == [2, 1]
    assert win_chance(layout, Config(), [draw, (0, 0, 4)]).tolist() == [1, 0]
