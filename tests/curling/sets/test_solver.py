from itertools import product

import numpy as np
import pytest

from curling import GROUPS, Config, Layout, Rules, Stone, certify, load_layouts, simulate, solve, sweep
from curling.baselines import BASELINES
from curling.solver import NUDGE, ROOMS, best_throw, load_certificates, screen

OPEN = Layout("open", [Stone("yellow", 0.4, 0.3), Stone("red", -1, 1)], 1.0)
TOO_SLOW = Rules(vz_max=1.8)  # No throw reaches the hog line.


def holds(layout, config, shot, room):
    nudges = np.array(list(product((-1, 0, 1), repeat=3))) * NUDGE * room
    return (sweep(layout, config, np.array(list(shot)) + nudges) > 0).all()


def throw(name, layout, config, rules=Rules(), seed=0):  # noqa: B008
    return BASELINES[name](layout, config, rules, np.random.default_rng(seed))


def test_screening_gives_the_verdict_and_the_chance_of_a_certificate():
    certificate = load_certificates("hard")[-1]
    assert screen(certificate.layout, Rules()) == (None, pytest.approx(certificate.chance))
    narrow = Rules(vz_min=2.109, vz_max=2.111)  # A draw wins, but cannot be nudged within the bounds.
    failed, _ = screen(OPEN, narrow)
    solution = solve(OPEN, failed, rules=narrow)
    assert solution.shot and solution.room < 1


@pytest.mark.parametrize("group", ["G0", "G15"])
def test_the_solution_is_rounded_repeatable_and_has_the_room_it_reports(group):
    solution = solve(OPEN, GROUPS[group])
    assert solution == solve(OPEN, GROUPS[group])
    assert [round(number, 3) for number in solution.shot] == list(solution.shot)
    assert solution.room >= 5
    assert all(
        holds(OPEN, GROUPS[group], solution.shot, room) for room in (0, *ROOMS) if room <= solution.room
    )


def test_on_an_empty_sheet_the_room_is_nearly_that_of_the_whole_house():
    # A nudge moves the resting place 0.134 m along the sheet and 0.037 m across, so 14.2 would just fit.
    assert solve(Layout("empty", []), Config()).room == 12


def test_the_chance_is_that_of_a_random_legal_throw():
    shots = np.random.default_rng(0).uniform(*np.array(Rules().bounds).T, (300_000, 3))
    assert solve(OPEN, Config()).chance == pytest.approx((sweep(OPEN, Config(), shots) > 0).mean(), rel=0.1)


def test_a_lost_position_has_no_solution_and_no_certificate():
    solution = solve(OPEN, Config(), rules=TOO_SLOW)
    assert (solution.shot, solution.room, solution.chance) == (None, 0, 0)
    assert "no winning throw was found in G0, G1," in certify(OPEN, rules=TOO_SLOW).reasons[0]


def test_a_nudge_out_of_bounds_counts_as_a_loss():
    certificate = certify(OPEN, rules=Rules(vx_max=0.0001, vz_min=2.08, vz_max=2.12))
    assert any("survives every nudge was found in G0" in reason for reason in certificate.reasons)


def test_an_unfit_layout_is_explained():
    overlapping = certify(Layout("A", [Stone("yellow", 0, 0), Stone("red", 0.1, 0)]))
    assert not overlapping.ok and "Y1 and R1 overlap" in overlapping.reasons[0]
    assert "yellow is not ahead" in certify(Layout("B", [Stone("red", 0, 0)]), rules=TOO_SLOW).reasons[0]


def test_a_shipped_certificate_is_not_used_under_other_rules():
    layout, rough = load_layouts()[0], Rules(friction=0.012)
    assert best_throw(layout, Config(), rough) == solve(layout, Config(), rules=rough).shot
    assert best_throw(layout, Config(), rough) != best_throw(layout, Config())


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("rules", [Rules(), TOO_SLOW, Rules(x_max=0.1, vx_max=0.0005, vz_min=3.3)])
def test_a_baseline_always_throws_legally(name, rules):
    for layout in (OPEN, Layout("empty", [])):
        shot = throw(name, layout, GROUPS["G15"], rules)
        assert all(low <= number <= high for number, (low, high) in zip(shot, rules.bounds, strict=True))


def test_random_follows_its_generator():
    first, again, other = (throw("random", OPEN, Config(), seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_draw_stops_on_the_button_and_takeout_clears_the_best_yellow():
    rest = simulate(OPEN, Config(), throw("draw", OPEN, Config())).final[-1]
    assert rest == pytest.approx((0, 0), abs=0.02)
    assert simulate(OPEN, GROUPS["G4"], throw("takeout", OPEN, Config())).final[0] is None


@pytest.mark.parametrize("group", ["G6", "G7"])
def test_clear_draw_touches_neither_a_guard_nor_the_bar(group):
    for phase in np.linspace(0, 6, 12):
        layout = Layout("guarded", [Stone("yellow", 0, -3), Stone("yellow", 1.6, 1)], phase)
        outcome = simulate(layout, GROUPS[group], throw("clear-draw", layout, GROUPS[group]))
        assert outcome.win
        assert not [event for event in outcome.events if event.kind == "bar" or event.other in (0, 1)]


def test_blind_sees_only_the_double_stone():
    for config in GROUPS.values():
        assert throw("blind", OPEN, config) == throw("solver", OPEN, Config(double=config.double))
