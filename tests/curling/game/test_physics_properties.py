"""What must hold for every throw, on seeded random and tightly packed layouts in all 16 groups."""

import math
from dataclasses import replace

import numpy as np
import pytest
from made_up import wall_centre

from curling import GROUPS, Layout, Rules, Shot, Stone, simulate, sweep

REMOVALS = ("out_side", "out_back", "out_over", "out_short")
RULES = Rules()
A, R = RULES.deceleration, RULES.stone_radius


def random_layout(rng, packed):
    if packed:  # Touching stones on a hexagonal grid, with the extremes of mass.
        cells = [(2 * R * (i + j % 2 / 2), R * math.sqrt(3) * j) for i in range(-2, 2) for j in range(-1, 3)]
        places, spread = rng.permutation(cells)[:10], (1, 1000)
    else:
        places, spread = [], (9.5, 38)
        while len(places) < 8:
            place = rng.uniform([-1.2, -3.5], [1.2, 1.9])
            places += [place] * all(math.dist(place, other) > 2 * R for other in places)
    masses = np.exp(rng.uniform(*np.log(spread), len(places)))
    stones = [Stone(("red", "yellow")[i % 2], *place, masses[i]) for i, place in enumerate(places)]
    return Layout("random", stones, rng.uniform(0, 2 * math.pi))


def aimed(rng, count):
    x, vz = rng.uniform(-2, 2, count), 1.75 + 2.75 * rng.random(count) ** 2
    return np.column_stack([x, np.clip((rng.uniform(-0.9, 0.9, count) - x) / 28.3 * vz, -0.4, 0.4), vz])


@pytest.fixture(scope="module")
def outcomes():
    rng = np.random.default_rng(0)
    cases = [(random_layout(rng, n % 3 == 0), config) for n in range(24) for config in GROUPS.values()]
    found = [simulate(*case, Shot(*aimed(rng, 1)[0])) for case in cases]
    assert sum(event.kind == "contact" for outcome in found for event in outcome.events) > 1000
    return found


def replay(outcome):
    """Each event, with the masses and every stone's velocity just before and just after it."""
    masses = np.full(len(outcome.final), RULES.stone_mass)
    if outcome.config.mass:
        masses[: len(outcome.layout.stones)] = [stone.mass for stone in outcome.layout.stones]
    velocities, now, rows = np.zeros((len(masses), 2)), 0, iter(outcome._log)
    for event in outcome.events:
        speeds = np.hypot(*velocities.T)[:, None]
        before = velocities * np.maximum(1 - A * (event.time - now) / np.maximum(speeds, 1e-300), 0)
        velocities, now = before.copy(), event.time
        for _ in range(1 + (event.kind == "contact")):
            row = next(rows)
            velocities[row["stone"]] = (0, 0) if event.kind in REMOVALS else (row["vx"], row["vz"])
        yield event, masses, before, velocities


def test_nothing_overlaps_tunnels_or_leaves_the_sheet(outcomes):
    for outcome in outcomes:
        # At most 5 cm between samples, from the time a stone can first reach the bar.
        times = np.union1d(np.arange(4, outcome.duration, 0.01), [event.time for event in outcome.events])
        x, z = outcome.positions(times).T
        assert np.isfinite(x[: len(outcome.layout.stones), :1]).all()  # NaN would pass every check below.
        first, second = np.triu_indices(len(x), 1)
        assert not (np.hypot(x[first] - x[second], z[first] - z[second]) < 2 * R - 2e-9).any()
        assert not (abs(x) > 2.23 + 1e-9).any() and not (z > 1.974 + 1e-9).any()
        if outcome.config.oscillating_wall:
            beside = np.maximum(abs(x - wall_centre(outcome.layout, times)) - 0.6, 0)
            assert not (np.hypot(beside, z + 8) < R + 0.05 - 2e-9).any()


def test_a_contact_is_between_touching_stones_keeps_momentum_and_parts_them_by_the_rule(outcomes):
    for outcome in outcomes[::2] + outcomes[1::6]:
        for event, masses, before, after in replay(outcome):
            if event.kind == "contact":
                np.testing.assert_allclose(masses @ after, masses @ before, atol=1e-8)
        for event, _, before, after in list(replay(outcome))[:8]:
            if event.kind == "contact":
                places = outcome.positions(event.time)
                normal = (places[event.other] - places[event.stone]) / (2 * R)
                closing, parting = ((v[event.stone] - v[event.other]) @ normal for v in (before, -after))
                assert math.hypot(*normal) == pytest.approx(1, abs=1e-8)
                assert closing > 0 and parting == pytest.approx(max(0.9 * closing, 0.001), abs=1e-9)


def test_only_the_bar_the_floor_and_a_release_add_energy(outcomes):
    for outcome in outcomes:
        for event, masses, before, after in replay(outcome):
            gain = masses @ (after**2 - before**2).sum(axis=1) / 2
            if event.kind == "contact":
                reduced = 1 / (1 / masses[event.stone] + 1 / masses[event.other])
                assert gain <= reduced * 0.001**2 / 2 + 1e-9
            elif event.kind not in ("release", "bar"):
                assert gain <= 1e-9


def test_a_mirrored_throw_has_the_mirrored_outcome(outcomes):
    for outcome in outcomes:
        layout, shot = outcome.layout, outcome.shot
        stones = [replace(stone, x=-stone.x) for stone in layout.stones]
        mirror = simulate(
            Layout("mirror", stones, layout.wall_phase + math.pi),
            outcome.config,
            Shot(-shot.x, -shot.vx, shot.vz),
        )
        assert (mirror.red, mirror.yellow) == (outcome.red, outcome.yellow)
        for found, place in zip(mirror.final, outcome.final, strict=True):
            assert found == (place and pytest.approx((-place[0], place[1]), abs=1e-6))


def test_the_log_is_in_order_and_accounts_for_every_stone(outcomes):
    for outcome in outcomes:
        times = [event.time for event in outcome.events]
        assert times == sorted(times)
        moved = {index for event in outcome.events for index in (event.stone, event.other)} - {None}
        last = {event.stone: event for event in outcome.events}
        assert moved == set(last)
        for index, event in last.items():
            assert event.kind in ("rest", *REMOVALS)
            assert outcome.final[index] == ((event.x, event.z) if event.kind == "rest" else None)


@pytest.mark.parametrize("rules", [RULES, Rules(restitution=0, wall_restitution=0), Rules(restitution=1)])
def test_every_throw_ends_and_sweep_agrees_with_simulate(rules):
    rng = np.random.default_rng(1)
    for number, config in enumerate(GROUPS.values()):
        packed = number % 3 == 0 and rules.restitution > 0
        layout, shots = random_layout(rng, packed), aimed(rng, 1500)
        margins = sweep(layout, config, shots, rules=rules)
        for row in range(0, len(shots), 150):
            outcome = simulate(layout, config, Shot(*shots[row]), rules=rules)
            assert margins[row] == outcome.red - outcome.yellow
