import re
from itertools import product

import numpy as np
import pytest

from curling import GROUPS, Config, Layout, Rules, Stone, certify, load_layouts, solve, sweep
from curling.solver import NUDGE, ROOMS, best_known, load_certificates, screen

OPEN = Layout("open", [Stone("yellow", 0.4, 0.3), Stone("red", -1, 1)], 1.0)
TOO_SLOW = Rules(vz_max=1.8)  # No throw reaches the hog line.


def holds(layout, config, shot, room):
    nudges = np.array(list(product((-1, 0, 1), repeat=3))) * NUDGE * room
    return (sweep(layout, config, np.array(list(shot)) + nudges) > 0).all()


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
    assert re.search("no winning throw.* G0, G1,", certify(OPEN, rules=TOO_SLOW).reasons[0])


def test_a_nudge_out_of_bounds_counts_as_a_loss():
    certificate = certify(OPEN, rules=Rules(vx_max=0.0001, vz_min=2.08, vz_max=2.12))
    assert any(re.search("nudge.* G0", reason) for reason in certificate.reasons)


def test_an_unfit_layout_is_explained():
    overlapping = certify(Layout("A", [Stone("yellow", 0, 0), Stone("red", 0.1, 0)]))
    assert not overlapping.ok and "Y1 and R1 overlap" in overlapping.reasons[0]
    assert "not ahead" in certify(Layout("B", [Stone("red", 0, 0)]), rules=TOO_SLOW).reasons[0]


def test_a_shipped_certificate_is_not_used_under_other_rules():
    layout, rough = load_layouts()[0], Rules(friction=0.012)
    assert best_known(layout, Config(), rough).shot == solve(layout, Config(), rules=rough).shot
    assert best_known(layout, Config(), rough).shot != best_known(layout, Config()).shot
