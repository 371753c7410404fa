"""Batches of throws for a search to try, and the one test of which of them win."""

from contextlib import suppress
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from curling.game.layouts import Layout
from curling.game.physics import EndlessError, sweep
from curling.game.rules import DEFAULT_RULES, Config, Rules, Shot

Shots = NDArray[np.float64]  # Each row is the x, vx and vz of one throw.

NUDGE = (0.01, 0.001, 0.005)  # The unit of room, in x, vx and vz.
RANDOM_THROWS = 32_768
_AIMED_THROWS = 65_536

# The 27 ways to nudge a throw. Those likeliest to lose come first, and no nudge at all comes last.
_SIGNS = sorted(product((-1, 0, 1), repeat=3), key=lambda s: (-np.abs(s).sum(), -abs(s[0] + s[1])))
NUDGES = np.array(_SIGNS) * NUDGE


def winning(layout: Layout, config: Config, shots: Shots, rules: Rules = DEFAULT_RULES) -> NDArray[np.bool_]:
    """Find which throws win if they are made exactly.

    Args:
        layout: The position, with the points that red needs.
        config: The switches that are on.
        shots: Throws in any shape (..., 3). One that is out of bounds loses.
        rules: The physics and the bounds.

    Returns:
        True or False for each throw, in the shape (...).
    """
    allowed = legal(shots, rules)
    margins = sweep(layout, config, allowed.reshape(-1, 3), rules=rules, threads=1)
    return (margins.reshape(shots.shape[:-1]) >= layout.needs) & (allowed == shots).all(axis=-1)


def first_win(layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> Shot | None:
    """Return the first of `survey_throws`, aimed ones first, that wins if made exactly, or None."""
    with suppress(EndlessError):
        for shots in np.split(survey_throws(rules)[::-1], 96):
            if (won := winning(layout, config, shots, rules)).any():
                return Shot(*shots[won.argmax()])
    return None


def legal(shots: Shots, rules: Rules) -> Shots:
    """Return the nearest throws that are within the bounds."""
    low, high = np.array(rules.bounds).T
    return np.clip(shots, low, high)


@lru_cache(maxsize=4)
def survey_throws(rules: Rules) -> Shots:
    """Return the throws that a search starts from: `RANDOM_THROWS` over all bounds, then aimed ones."""
    points = even_points(RANDOM_THROWS + _AIMED_THROWS)
    spread, aimed = points[:RANDOM_THROWS], points[RANDOM_THROWS:]
    return np.vstack([spread_throws(spread, rules), aimed_throws(aimed, rules)])


def spread_throws(points: NDArray[np.float64], rules: Rules) -> Shots:
    """Stretch points of the unit cube over the bounds, as throws to three decimals."""
    low, high = np.array(rules.bounds).T
    return legal((low + points * (high - low)).round(3), rules)


def aimed_throws(points: NDArray[np.float64], rules: Rules) -> Shots:
    """Turn points of the unit cube into legal throws at the house, to three decimals."""
    across, aim, weight = points.T
    x = (2 * across - 1) * rules.x_max
    # Lines are densest at the button, and half of the weights would stop in or near the house.
    target = (2 * aim - 1) * (1 + (2 * aim - 1) ** 2) / 2 * rules.side_line
    stop = np.interp(weight, [0, 0.5], [-rules.house_radius, 3 * rules.house_radius])
    draw = np.sqrt(2 * rules.deceleration * np.maximum(stop - rules.release_line, 0))
    vz = np.clip(draw + np.maximum(2 * weight - 1, 0) ** 1.5 * (rules.vz_max - draw), *rules.bounds[2])
    return legal(np.column_stack([x, (target - x) / -rules.release_line * vz, vz]).round(3), rules)


def neighbours(shots: Shots, size: float, count: int) -> Shots:
    """Return `count` throws near `shots`: within `size` nudges, or released elsewhere with the same aim."""
    offsets = (2 * even_points(count) - 1) * NUDGE * max(size, 1)
    # Moving the release and turning to compensate changes the outcome little, so wins lie along this line.
    swing = np.cos(np.arange(count) * 2.4)[:, None] ** 3 * np.array([1, -0.09, 0]) * 0.05 * max(size, 1)
    return (shots[np.arange(count) % len(shots)] + offsets + swing).round(3)


def even_points(count: int, start: int = 0) -> NDArray[np.float64]:
    """Return points that fill the unit cube evenly (Roberts' sequence), the same on every machine."""
    steps = np.array([0.8191725133961645, 0.6710436067037893, 0.5497004779019703])
    return (0.5 + np.arange(start, start + count)[:, None] * steps) % 1
