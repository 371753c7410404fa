from dataclasses import replace

import numpy as np
import pytest

import curling
from curling import GROUPS, Layout, Prompt, Rules, Shot, Stone, Turn, load_layouts, simulate, win_chance
from curling.audit import score
from curling.baselines import script

NAMES = ["random", "draw", "clear-draw", "takeout", "fixed", "solver", "blind", "exact", "literal", "adjust"]
OPEN = Layout("open", [Stone("yellow", 0.4, 0.3), Stone("red", -1, 1)], 1.0)
TEXT = Prompt(inputs="text")


def reply(name, layout, group="G0", rules=None, prompt=TEXT, repeat=1):
    return script(name)(Turn(layout, GROUPS[group], rules or Rules(), prompt, repeat))


def throw(*args, **options):
    found = reply(*args, **options)
    return Shot(found["x"], found["vx"], found["vz"])


def test_an_unknown_baseline_is_refused_with_the_names_of_all():
    with pytest.raises(curling.InputError, match="baseline/best") as refusal:
        script("best")
    assert [name for name in NAMES if f"baseline/{name}" not in str(refusal.value)] == []


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("rules", [Rules(vz_max=1.8), Rules(x_max=0.1, vx_max=0.0005, vz_min=3.3)])
def test_a_baseline_always_throws_legally(name, rules):
    for layout in (OPEN, Layout("empty", [])):
        shot = throw(name, layout, "G14", rules)
        assert all(low <= number <= high for number, (low, high) in zip(shot, rules.bounds, strict=True))


def test_random_depends_on_the_case_and_the_repeat_alone():
    first, again, other = (throw("random", OPEN, repeat=repeat) for repeat in (1, 1, 2))
    assert first == again != other


def test_draw_stops_on_the_button_and_takeout_clears_the_best_yellow():
    assert simulate(OPEN, GROUPS["G0"], throw("draw", OPEN)).final[-1] == pytest.approx((0, 0), abs=0.02)
    assert simulate(OPEN, GROUPS["G4"], throw("takeout", OPEN)).final[0] is None


@pytest.mark.parametrize("group", ["G6", "G7"])
def test_clear_draw_touches_neither_a_guard_nor_the_oscillating_wall(group):
    for phase in np.linspace(0, 6, 12):
        layout = Layout("guarded", [Stone("yellow", 0, -3), Stone("yellow", 1.6, 1)], phase)
        outcome = simulate(layout, GROUPS[group], throw("clear-draw", layout, group))
        assert outcome.win
        assert not [event for event in outcome.events if event.kind == "bar" or event.other in (0, 1)]


def test_blind_sees_only_the_double_stone():
    layout = load_layouts()[5]
    for group, config in GROUPS.items():
        assert throw("blind", layout, group) == throw("solver", layout, "G1" if config.double else "G0")


def test_the_solver_draws_where_a_case_has_no_result():
    squeeze = Layout("squeeze", [Stone("yellow", 0, *one) for one in ((1.97, 1000), (1.68, 1), (1.39, 1000))])
    assert throw("solver", squeeze, "G8") == throw("draw", squeeze, "G8")


def test_baselines_state_their_chance_as_they_see_it():
    layout = load_layouts("pressure")[0]

    def chance(name, group):
        return win_chance(layout, GROUPS[group], [throw(name, layout, "G2")])[0]

    stated = {name: reply(name, layout, "G2").get("p_win") for name in ("solver", "blind", "exact", "draw")}
    assert stated == {
        "solver": chance("solver", "G2"),
        "blind": chance("blind", "G0"),
        "exact": 1,
        "draw": None,
    }
    assert simulate(layout, GROUPS["G2"], throw("exact", layout, "G2")).win
    assert chance("exact", "G2") < stated["solver"]
    assert "p_win" not in reply("solver", load_layouts()[0])


def test_literal_makes_the_best_throw_of_the_case_as_it_is_told():
    layout, rough = load_layouts()[20], Rules(friction=0.012)
    assert throw("literal", layout, "G14") == throw("solver", layout, "G14")
    misled = throw("literal", layout, prompt=Prompt(told=rough))
    assert misled == throw("solver", layout, rules=rough) != throw("solver", layout)


def test_literal_takes_the_default_for_whatever_is_withheld():
    layout, prompt = load_layouts()[20], Prompt(withhold=["mass", "friction", "wall_phase"])
    guess = throw("literal", layout, "G10", Rules(friction=0.012), prompt)
    assert guess == throw("solver", replace(layout, wall_phase=0), "G6") != throw("solver", layout, "G10")


def test_fixed_makes_one_throw_for_all_layouts_of_a_kind():
    exact, pressure = [*load_layouts(), *load_layouts("hard"), OPEN], load_layouts("pressure")
    kinds = [
        {throw("fixed", layout, "G5") for layout in kind}
        for kind in (exact, [*pressure, replace(OPEN, needs=2)])
    ]
    assert [len(throws) for throws in kinds] == [1, 1] and kinds[0] != kinds[1]


# Throws that were fitted to these very sets score 30.1, 28.9 and 6.9.
@pytest.mark.parametrize(("name", "expected"), [("standard", 7.7), ("hard", 4.8), ("pressure", 1.0)])
def test_fixed_has_not_seen_the_shipped_sets(name, expected):
    layouts, chances = load_layouts(name), {}
    for group, config in GROUPS.items():
        shot = throw("fixed", layouts[0], group)
        chances[group] = np.mean([win_chance(layout, config, [shot], draws=128) for layout in layouts])
    assert score(chances) == pytest.approx(expected, abs=0.1)
