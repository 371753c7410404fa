"""The solver on pressure ends, and on a case that has no result."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path

import pytest

from curling import GROUPS, Config, InputError, Layout, Shot, Stone, certify, simulate, solve, win_chance
from curling.audit import route_chances
from curling.solver import best_alike, best_known, first_struck

ERROR = (0.01, 0.001, 0.005)
REFERENCE = {
    row["group"]: row
    for row in map(json.loads, (Path(__file__).parents[1] / "cases/chances.jsonl").read_text().splitlines())
}
# Red scores two only by taking out the yellow and staying in the house.
TWO = Layout("two", [Stone("yellow", 0.1, 0), Stone("red", -1, 0.5)], 1.0, needs=2, release_error=ERROR)
ENDLESS = Layout(
    "endless", [Stone("yellow", 0, *z_mass) for z_mass in ((1.97, 1000), (1.68, 1), (1.39, 1000))]
)


@pytest.mark.parametrize("group", ["G7", "G10"])
def test_the_solver_does_as_well_as_a_reference_throw_and_states_its_true_chance(group):
    layout, config = Layout.from_dict(REFERENCE[group]["layout"]), GROUPS[group]
    solution = solve(layout, config)
    assert solution.win_chance >= REFERENCE[group]["chance"] - 0.03
    assert solution.win_chance == win_chance(layout, config, [solution.shot])[0]
    assert [round(number, 3) for number in solution.shot] == list(solution.shot)


def test_a_quick_search_is_repeatable_and_never_beats_a_longer_one():
    layout = Layout.from_dict(REFERENCE["G6"]["layout"])
    quick, again, usual = (solve(layout, GROUPS["G6"], effort=effort) for effort in (0.2, 0.2, 1))
    assert quick == again and 0 < quick.win_chance <= usual.win_chance


@pytest.mark.parametrize("error", [None, (0.05, 0.005, 0.02)])
def test_the_solver_scores_what_is_needed(error):
    layout = replace(TWO, release_error=error)
    solution = solve(layout, Config())
    assert simulate(layout, Config(), solution.shot).red == 2
    assert solution.win_chance == win_chance(layout, Config(), [solution.shot])[0] > 0.5
    assert best_known(replace(layout, needs=3), Config()) == (None, 0)


def test_a_certificate_asks_for_a_chance_of_winning():
    [reason] = certify(replace(TWO, release_error=(1, 0.1, 0.5)), effort=0.02).reasons
    assert re.search(r"chance.* 0\.4 .*G0, G1,", reason)


@pytest.mark.parametrize("effort", [0, -1, 101, math.nan, "1", True])
def test_a_bad_effort_is_refused(effort):
    with pytest.raises(InputError, match=r"^effort: "):
        solve(TWO, Config(), effort=effort)


def test_an_endless_case_has_no_result_and_says_why():
    solution = solve(ENDLESS, GROUPS["G8"])
    assert solution.shot is None and math.isnan(solution.win_chance)
    assert "layout endless, G8" in solution.reason and "no result" in solution.reason
    assert math.isnan(best_known(ENDLESS, GROUPS["G8"]).chance)
    assert math.isnan(best_alike(ENDLESS, GROUPS["G8"], Shot(0, 0, 3)).chance)


def test_routes_are_named_by_the_stones_that_they_move():
    routes = route_chances(TWO)
    assert next(iter(routes.items())) == (("Y1",), pytest.approx(1, abs=0.01))
    assert list(routes.values()) == sorted(routes.values(), reverse=True)


# The yellow can be knocked out, or beaten by a draw. The red stone is in the way of neither.
OPEN = Layout("open", [Stone("yellow", 0.5, 0), Stone("red", -1.5, -4)])


@pytest.mark.parametrize("error", [None, ERROR])
@pytest.mark.parametrize(
    ("shot", "stone"), [(Shot(0.75, 0, 4.5), 0), (Shot(0, 0, 1.6), None), (Shot(-1.5, 0, 4.5), 1)]
)
def test_the_best_throw_alike_strikes_the_same_stone_first(error, shot, stone):
    layout = replace(OPEN, release_error=error)
    best = best_alike(layout, Config(), shot, effort=0.2)
    assert first_struck(layout, Config(), shot) == first_struck(layout, Config(), best.shot) == stone
    own, chance = win_chance(layout, Config(), [shot, best.shot])
    assert own < 0.1 < 0.5 < chance == best.chance


def test_where_no_throw_alike_does_better_the_throw_itself_is_the_best():
    winner, hopeless = Shot(0, 0, 2.109), Shot(0, 0, 1.6)
    assert best_alike(OPEN, Config(), winner) == (winner, 1)
    assert best_alike(TWO, Config(), hopeless, effort=0.2) == (hopeless, 0)


def test_one_thrown_stone_striking_the_other_is_not_a_resting_stone_struck():
    draw = Shot(0, 0, 2.109)
    assert "contact" in [event.kind for event in simulate(OPEN, GROUPS["G1"], draw).events]
    assert first_struck(OPEN, GROUPS["G1"], draw) is None
