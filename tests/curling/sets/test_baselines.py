import tempfile
from dataclasses import replace

import numpy as np
import pytest
from made_up import JAMMED

import curling
from curling import GROUPS, Layout, Prompt, Rules, Shot, Stone, load_layouts, simulate, win_chance
from curling.audit import score

NAMES = ["random", "draw", "clear-draw", "takeout", "fixed", "solver", "blind", "exact", "literal", "adjust"]
OPEN = Layout("open", [Stone("yellow", 0.4, 0.3), Stone("red", -1, 1)], 1.0)

pytestmark = pytest.mark.filterwarnings("ignore:No winning throw")


def play(names, layouts, groups="G0", **options):
    models = [f"baseline/{name}" for name in names.split()]
    with tempfile.TemporaryDirectory() as out:
        return curling.run(models, out, layouts=layouts, groups=groups, progress=False, **options)


def throws(*args, **options):
    return [Shot(row.x, row.vx, row.vz) for row in play(*args, **options).itertuples()]


def throw(*args, **options):
    [shot] = throws(*args, **options)
    return shot


def test_an_unknown_baseline_is_refused_with_the_names_of_all():
    with pytest.raises(curling.InputError, match="baseline/best") as refusal:
        play("best", OPEN)
    assert [name for name in NAMES if f"baseline/{name}" not in str(refusal.value)] == []


@pytest.mark.parametrize("rules", [Rules(vz_max=1.8), Rules(x_max=0.1, vx_max=0.0005, vz_min=3.3)])
def test_a_baseline_always_throws_legally(rules):
    results = play(" ".join(NAMES), [OPEN, Layout("empty", [])], "G14", rules=rules)
    assert len(results) == 2 * len(NAMES)
    for name, bounds in zip(("x", "vx", "vz"), rules.bounds, strict=True):
        assert results.model[~results[name].between(*bounds)].tolist() == []


def test_random_depends_on_the_case_and_the_repeat_alone():
    first, other = throws("random", OPEN, repeats=2)
    assert first == throw("random", OPEN) != other


def test_draw_stops_on_the_button_and_takeout_clears_the_best_yellow():
    assert simulate(OPEN, GROUPS["G0"], throw("draw", OPEN)).final[-1] == pytest.approx((0, 0), abs=0.02)
    assert simulate(OPEN, GROUPS["G4"], throw("takeout", OPEN)).final[0] is None


@pytest.mark.parametrize("group", ["G6", "G7"])
def test_clear_draw_touches_neither_a_guard_nor_the_oscillating_wall(group):
    stones = [Stone("yellow", 0, -3), Stone("yellow", 1.6, 1)]
    layouts = [Layout(f"phase {phase}", stones, phase) for phase in np.linspace(0, 6, 12)]
    for layout, shot in zip(layouts, throws("clear-draw", layouts, group), strict=True):
        outcome = simulate(layout, GROUPS[group], shot)
        assert outcome.win
        assert not [event for event in outcome.events if event.kind == "bar" or event.other in (0, 1)]


def test_blind_sees_only_the_double_stone():
    layout = load_layouts()[5]
    single, double = throws("solver", layout, "G0,G1")
    assert throws("blind", layout, list(GROUPS)) == [single, double] * 8


def test_the_solver_draws_where_a_case_has_no_result():
    solver, draw = throws("solver draw", JAMMED, "G8")
    assert solver == draw


def test_baselines_state_their_chance_as_they_see_it():
    layout = load_layouts("pressure")[0]
    solver, blind, exact, draw = play("solver blind exact draw", layout, "G2").itertuples()
    assert solver.stated_chance == win_chance(layout, GROUPS["G2"], [(solver.x, solver.vx, solver.vz)])[0]
    assert blind.stated_chance == win_chance(layout, GROUPS["G0"], [(blind.x, blind.vx, blind.vz)])[0]
    assert exact.stated_chance == 1 and exact.win and exact.win_chance < solver.win_chance
    assert "p_win" not in draw.reply + play("solver", load_layouts()[0]).reply[0]


def test_literal_makes_the_best_throw_of_the_case_as_it_is_told():
    layout, rough = load_layouts()[20], Rules(friction=0.012)
    assert throw("literal", layout, "G14") == throw("solver", layout, "G14")
    misled = throw("literal", layout, prompt=Prompt(told=rough))
    assert misled == throw("solver", layout, rules=rough) != throw("solver", layout)


def test_literal_takes_the_default_for_whatever_is_withheld():
    layout, prompt = load_layouts()[20], Prompt(withhold=["mass", "friction", "wall_phase"])
    guess = throw("literal", layout, "G10", rules=Rules(friction=0.012), prompt=prompt)
    assert guess == throw("solver", replace(layout, wall_phase=0), "G6") != throw("solver", layout, "G10")


def test_fixed_makes_one_throw_for_all_layouts_of_a_kind():
    exact, pressure = [*load_layouts(), *load_layouts("hard"), OPEN], load_layouts("pressure")
    kinds = [set(throws("fixed", kind, "G5")) for kind in (exact, [*pressure, replace(OPEN, needs=2)])]
    assert [len(kind) for kind in kinds] == [1, 1] and kinds[0] != kinds[1]


# Throws that were fitted to these very sets score 30.1, 28.9 and 6.9.
@pytest.mark.parametrize(("name", "expected"), [("standard", 7.7), ("hard", 4.8), ("pressure", 1.0)])
def test_fixed_has_not_seen_the_shipped_sets(name, expected):
    layouts, chances = load_layouts(name), {}
    for (group, config), shot in zip(GROUPS.items(), throws("fixed", layouts[0], list(GROUPS)), strict=True):
        chances[group] = np.mean([win_chance(layout, config, [shot], draws=128) for layout in layouts])
    assert score(chances) == pytest.approx(expected, abs=0.1)
