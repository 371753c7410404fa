"""Named physical cases, each with an answer that can be worked out by hand."""

import math

import numpy as np
import pytest
from made_up import JAMMED, points_as_they_lie, wall_centre

from curling import GROUPS, Config, Layout, Rules, Shot, Stone, simulate, sweep, win_chance

RULES = Rules()
A, R, RUN_UP = 0.008 * 9.81, 0.145, 28.346


def layout(*places, phase=0.0):
    return Layout("test", [Stone(*place) for place in places], phase)


def arriving(speed, z, x=0.0):
    """The straight throw that passes z at this speed."""
    return Shot(x, 0, math.sqrt(speed**2 + 2 * A * (z + RUN_UP)))


def kinds(outcome):
    return [event.kind for event in outcome.events]


def contacts(outcome):
    return [(event.stone, event.other) for event in outcome.events if event.kind == "contact"]


def test_a_draw_stops_where_friction_says():
    shot = arriving(0, 0.5, x=0.3)
    outcome = simulate(layout(), Config(), shot)
    assert outcome.final[0] == pytest.approx((0.3, 0.5))
    assert outcome.duration == pytest.approx(shot.vz / A)
    assert (kinds(outcome), outcome.red, outcome.win) == (["release", "rest"], 1, True)


@pytest.mark.parametrize(
    ("shot", "group", "kind", "place"),
    [
        (Shot(2, 0.4, 2), "G0", "out_side", (2.23, -RUN_UP + 1.15)),
        (Shot(0, 0, 3), "G0", "out_back", (0, 1.974)),
        (arriving(2.001, 1.974), "G4", "out_over", (0, 1.974)),
        (arriving(0, -6.256), "G0", "out_short", (0, -6.256)),
    ],
)
def test_each_way_to_leave_play(shot, group, kind, place):
    outcome = simulate(layout(), GROUPS[group], shot)
    last = outcome.events[-1]
    assert (last.kind, outcome.final) == (kind, (None,))
    assert (last.x, last.z) == pytest.approx(place)


def test_just_past_the_hog_line_stays():
    assert simulate(layout(), Config(), arriving(0, -6.2559)).final[0] is not None


def test_the_low_wall_returns_a_slow_stone():
    outcome = simulate(layout(), Config(low_wall=True), arriving(1.999, 1.974))
    assert kinds(outcome) == ["release", "rebound", "rest"]
    assert outcome.final[0][1] == pytest.approx(1.974 - (0.45 * 1.999) ** 2 / (2 * A))


@pytest.mark.parametrize(("switch", "share"), [(False, 0.95), (True, 1.9 / 3)])
def test_mass_counts_only_when_switched_on(switch, share):
    outcome = simulate(layout(("yellow", 0, -1, 38)), Config(mass=switch), arriving(0.4, -1 - 2 * R))
    assert outcome.final[0][1] == pytest.approx(-1 + (0.4 * share) ** 2 / (2 * A))


def test_an_exact_graze_does_nothing_and_a_hair_closer_does():
    stones = layout(("yellow", 0.3, -1))
    assert contacts(simulate(stones, Config(), Shot(0.01, 0, 2.2))) == []
    assert contacts(simulate(stones, Config(), Shot(0.010001, 0, 2.2))) == [(1, 0)]


def test_touching_stones_stay_put_until_struck():
    pair = layout(("yellow", 0, 0), ("red", 2 * R, 0))
    assert simulate(pair, Config(), Shot(-1.5, 0, 2.1)).final[:2] == ((0, 0), (2 * R, 0))
    # Driven straight on, the first only slides past its neighbour.
    assert contacts(simulate(pair, Config(), Shot(0, 0, 2.3))) == [(2, 0)]


def test_a_cradle_passes_the_blow_to_its_last_stone():
    row = layout(*[("yellow", 0, -2 + 2 * R * place) for place in range(4)])
    outcome = simulate(row, Config(), arriving(0.5, -2 - 2 * R), rules=Rules(restitution=1))
    assert contacts(outcome) == [(4, 0), (0, 1), (1, 2), (2, 3)]
    assert len({event.time for event in outcome.events if event.kind == "contact"}) == 1
    assert [place[1] for place in outcome.final] == pytest.approx(
        [-2, -2 + 2 * R, -2 + 4 * R, -2 + 6 * R + 0.25 / (2 * A), -2 - 2 * R]
    )


@pytest.mark.parametrize("side", [1, -1])
def test_simultaneous_hits_go_by_index(side):
    outcome = simulate(
        layout(("yellow", 0.2 * side, -1), ("yellow", -0.2 * side, -1)), Config(), Shot(0, 0, 2.14)
    )
    first, second = (event for event in outcome.events if event.kind == "contact")
    assert (first.other, second.other, first.time) == (0, 1, second.time)
    assert math.dist(outcome.final[0], (0.2 * side, -1)) > math.dist(outcome.final[1], (-0.2 * side, -1))


def test_a_dead_contact_parts_at_the_floor():
    outcome = simulate(layout(("yellow", 0, -1)), Config(), arriving(0.4, -1.29), rules=Rules(restitution=0))
    assert outcome.events[1].vz == pytest.approx(0.2 - 0.0005)


def test_the_face_of_the_bar_returns_half_the_speed():
    shot = arriving(2, -8.195)
    phase = -2 * math.pi / 5 * (shot.vz - 2) / A  # The bar is in the middle as the stone arrives.
    outcome = simulate(layout(phase=phase), GROUPS["G6"], shot)
    hit = outcome.events[1]
    assert (hit.kind, kinds(outcome)[-1]) == ("bar", "out_short")
    assert (hit.z, hit.vx, hit.vz) == pytest.approx((-8.195, 0, -1))
    assert wall_centre(outcome.layout, hit.time) == pytest.approx(0, abs=1e-9)


def test_the_bar_pushes_a_slow_stone_without_entering_it():
    # The stone creeps into the bar's path just as the bar turns towards it, and is shoved again and again.
    rules = Rules(wall_restitution=0)
    throws = (
        simulate(layout(phase=phase), GROUPS["G6"], arriving(0, -7.99, x=-0.3), rules=rules)
        for phase in np.linspace(0, 2 * math.pi, 200)
    )
    outcome = max(throws, key=lambda throw: len(throw.events))
    assert kinds(outcome).count("bar") > 20
    assert outcome.final == (None,)
    times = np.linspace(0, outcome.duration, 50_000)[:-1]
    x, z = outcome.positions(times)[:, 0].T
    beside = np.maximum(abs(x - wall_centre(outcome.layout, times)) - 0.6, 0)
    assert np.hypot(beside, z + 8).min() > 0.195 - 1e-8


def test_the_second_stone_taps_the_first():
    outcome = simulate(layout(), Config(double=True), arriving(0, 0))
    assert [event.time for event in outcome.events if event.kind == "release"] == [0, 2]
    assert (outcome.labels, outcome.red) == (("T1", "T2"), 2)
    assert outcome.final[0][1] == pytest.approx(0.27, abs=0.01)


def test_the_second_stone_is_released_after_the_first_has_gone():
    assert kinds(simulate(layout(), Config(double=True), Shot(2, 0.4, 2))) == ["release", "out_side"] * 2


def test_positions_and_paths_follow_the_events():
    outcome = simulate(layout(("yellow", 0.1, 0), ("red", -1, 1)), GROUPS["G1"], Shot(0, 0, 3))
    assert outcome.positions(1.0)[2] == pytest.approx([0, -RUN_UP + 3 - A / 2])
    assert np.isnan(outcome.positions(1.0)[3]).all()
    assert outcome.positions(np.zeros((5, 7))).shape == (5, 7, 4, 2)
    expected = [place or (np.nan, np.nan) for place in outcome.final]
    np.testing.assert_allclose(outcome.positions(outcome.duration), expected)
    np.testing.assert_allclose(outcome.positions(np.inf), expected)
    assert outcome.paths[1].tolist() == [[-1, 1]]
    assert outcome.paths[0][0].tolist() == [0.1, 0]
    assert outcome.paths[2][0].tolist() == [0, -RUN_UP]


@pytest.mark.parametrize(
    ("places", "points"),
    [
        ([], (0, 0)),
        ([("red", 0, -1.975)], (0, 0)),
        ([("red", 0, -1.974)], (1, 0)),
        ([("red", 0.5, 0), ("yellow", -0.5 - 5e-10, 0)], (0, 0)),
        ([("red", 0.5, 0), ("yellow", -0.5 - 5e-9, 0)], (1, 0)),
        ([("yellow", 0, 0), ("yellow", 0.5, 0), ("red", -0.7, 0), ("yellow", 0, 0.7)], (0, 2)),
        ([("red", 0, 0), ("red", 1.5, 0), ("red", 0, -3), ("yellow", 0, -2.5)], (2, 0)),
    ],
)
def test_scoring(places, points):
    assert points_as_they_lie(layout(*places)) == points


def test_play_is_never_cut_short_silently():
    with pytest.raises(RuntimeError, match=r"jam, G8.* 1,000,000 events"):
        simulate(JAMMED, GROUPS["G8"], Shot(0, 0, 3))
    for many in (sweep, win_chance):
        with pytest.raises(RuntimeError, match=r"jam, G8.* no result"):
            many(JAMMED, GROUPS["G8"], [(0, 0, 3)])
