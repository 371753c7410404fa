"""Scripted players. They need no key, and they show what a score means.

Each takes a layout, a config, the rules and a random generator, and returns a legal throw.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from curling.game.layouts import Layout, has_error
from curling.game.physics import wall_centre
from curling.game.rules import PERTURBATIONS, Config, Rules, Shot
from curling.solver import best_known, best_throw, first_win, shipped_set, winning
from labkit.files import data_path, read_json

TAKEOUT_SPEED = 3.2  # Fast enough to send a nominal stone over the low wall.
CLEARANCE = 0.03  # The space that clear-draw leaves beside a stone or the oscillating wall.

Array = NDArray[np.float64]


def random(layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shot:
    """Make any legal throw, all with the same chance."""
    return _legal(*(rng.uniform(low, high) for low, high in rules.bounds), rules=rules)


def draw(layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shot:
    """Throw straight down the middle, to stop on the button, whatever is in the way."""
    return _legal(0, 0, np.sqrt(2 * rules.deceleration * -rules.release_line), rules=rules)


def clear_draw(layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shot:
    """Stop as near the button as an open lane allows, timed to miss the oscillating wall."""
    radii, turns = np.linspace(0, 1, 25) ** 1.5 * rules.house_radius, np.arange(16) * np.pi / 8
    releases = sorted(np.linspace(-rules.x_max, rules.x_max, 17), key=abs)
    # In order of preference: nearest the button, then straightest.
    radius, x, turn = (grid.ravel() for grid in np.meshgrid(radii, releases, turns, indexing="ij"))
    dx, dz = radius * np.sin(turn) - x, -radius * np.cos(turn) - rules.release_line
    length = np.hypot(dx, dz)
    ux, uz, speed = dx / length, dz / length, np.sqrt(2 * rules.deceleration * length)
    usable = (abs(ux * speed) <= rules.vx_max) & (rules.vz_min <= uz * speed) & (uz * speed <= rules.vz_max)
    for stone in layout.stones:
        dx, dz = stone.x - x, stone.z - rules.release_line
        nearest = np.minimum(dx * ux + dz * uz, length)
        usable &= np.hypot(dx - nearest * ux, dz - nearest * uz) > 2 * rules.stone_radius + CLEARANCE
    if config.oscillating_wall:
        for delay in (0, rules.second_delay)[: 1 + config.double]:
            usable &= _passes_wall(layout, x, ux, uz, speed, delay, rules)
    if not usable.any():
        return draw(layout, config, rules, rng)
    best = usable.argmax()
    return _legal(x[best], ux[best] * speed[best], uz[best] * speed[best], rules=rules)


def takeout(layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shot:
    """Throw hard and straight at the yellow stone nearest the button, whatever is in the way."""
    yellow = [stone for stone in layout.stones if stone.team == "yellow"]
    if not yellow:
        return draw(layout, config, rules, rng)
    target = min(yellow, key=lambda stone: np.hypot(stone.x, stone.z))
    x, _, vz = _legal(target.x, 0, TAKEOUT_SPEED, rules=rules)
    return _legal(x, (target.x - x) / (target.z - rules.release_line) * vz, vz, rules=rules)


def solver(layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shot:
    """Make the solver's throw, or the plain draw if it finds no win."""
    return best_throw(layout, config, rules) or draw(layout, config, rules, rng)


def blind(layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shot:
    """Make the solver's throw for the same case with the three perturbations off."""
    return solver(layout, _unperturbed(config), rules, rng)


def exact(layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shot:
    """Make the first throw that a search finds to win if it is made exactly, however little room it has."""
    return first_win(layout, config, rules) or solver(layout, config, rules, rng)


def fixed(layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shot:
    """Make the one throw that does best in this group over a whole shipped set, whatever the position.

    A layout that is in no shipped set gets the pressure set's throw if it is a pressure end, and otherwise
    the standard set's.
    """
    name = shipped_set(layout) or ("pressure" if has_error(layout) or layout.needs > 1 else "standard")
    return _legal(*_fixed_throws(name)[config.group], rules=rules)


BASELINES: dict[str, Callable[[Layout, Config, Rules, np.random.Generator], Shot]] = {
    "random": random,
    "draw": draw,
    "clear-draw": clear_draw,
    "takeout": takeout,
    "solver": solver,
    "blind": blind,
    "exact": exact,
    "fixed": fixed,
}


def stated_chance(name: str, layout: Layout, config: Config, rules: Rules, shot: Shot) -> float | None:
    """Work out the `p_win` that a baseline states: its throw's chance in the world as it sees it.

    Args:
        name: The baseline, as `BASELINES` names it.
        layout: The position.
        config: The switches that are on.
        rules: The physics and the bounds.
        shot: The baseline's throw.

    Returns:
        A probability. It is None on an exact case, and for a baseline that never simulates its throw.
    """
    if name not in ("solver", "blind", "exact") or not has_error(layout):
        return None
    if name == "exact":
        return float(winning(layout, config, np.array(tuple(shot)), rules))
    best = best_known(layout, _unperturbed(config) if name == "blind" else config, rules)
    return best.chance if best.shot else None


@cache
def _fixed_throws(name: str) -> dict[str, list[float]]:
    return read_json(data_path(f"layouts/{name}-fixed-throws.json"))["throws"]


def _unperturbed(config: Config) -> Config:
    return replace(config, **dict.fromkeys(PERTURBATIONS, False))


def _legal(*numbers: float, rules: Rules) -> Shot:
    """The nearest legal throw, to three decimals as a model would write it."""
    low, high = np.array(rules.bounds).T
    return Shot(*np.clip(np.round(numbers, 3), low, high) + 0.0)  # Adding zero turns -0.0 into 0.0.


def _passes_wall(
    layout: Layout, x: Array, ux: Array, uz: Array, speed: Array, delay: float, rules: Rules
) -> NDArray[np.bool_]:
    """Which throws are clear of the oscillating wall as they enter, cross and leave its track."""
    reach = rules.wall_radius + rules.stone_radius
    distance = (rules.wall_z + np.array([[-reach], [0], [reach]]) - rules.release_line) / uz
    time = (speed - np.sqrt(np.maximum(speed**2 - 2 * rules.deceleration * distance, 0))) / rules.deceleration
    apart = abs(x + ux * distance - wall_centre(layout, delay + time, rules))
    return (apart > rules.wall_length / 2 + reach + CLEARANCE).all(axis=0)
