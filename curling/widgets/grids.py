"""The throws that a win map covers: every aim and weight, or a close-up around one throw."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from curling.game.rules import Rules, Shot

CLOSE_AIM, CLOSE_WEIGHT = 0.1, 0.08  # How far a close-up reaches to each side, in m and m/s.

Ticks = list[tuple[float, str]]


class Cells(NamedTuple):
    """Each cell's aim, its throw, and whether that throw is legal. The lightest row is first."""

    aims: NDArray[np.float64]
    shots: NDArray[np.float64]
    legal: NDArray[Any]


@dataclass(frozen=True)
class Grid:
    """Aims across and weights up. An aim is the x at which a throw's line would cross the tee line.

    The weight axis has the `weights` at the `heights`, which are shares of it, and is linear between them.
    """

    rules: Rules
    aims: tuple[float, float]
    weights: tuple[float, ...]
    heights: tuple[float, ...]
    rows: int
    columns: int  # An odd number, so that one column is on the centre line.

    def place(self, shot: Shot) -> tuple[float, float]:
        """Return where a throw lies, as shares of the width and the height. On the grid they are 0 to 1."""
        left, right = self.aims
        up = np.interp(shot.vz, self.weights, self.heights, left=-1, right=2)
        return (_aim(shot, self.rules) - left) / (right - left), float(up)

    def ticks(self) -> tuple[Ticks, Ticks]:
        """Return the ticks of the aim and of the weight, each as a share of its axis and a label."""
        left, right = self.aims
        aims = [((aim - left) / (right - left), f"{aim:g}") for aim in _round_numbers(left, right, 5)]
        weights: Ticks = []
        for most in (6, 30) if len(self.weights) > 2 else (5,):  # A stretched part has room for more.
            for weight in _round_numbers(self.weights[0], self.weights[-1], most):
                at = float(np.interp(weight, self.weights, self.heights))
                if all(abs(at - other) > 0.06 for other, _ in weights):
                    weights.append((at, str(weight)))
        return aims, weights


def whole_grid(rules: Rules) -> Grid:
    """Return the grid of every aim at the sheet and every legal weight."""
    aims = -rules.side_line, rules.side_line
    stops = rules.hog_line, 4 * rules.house_radius
    light, heavy = (math.sqrt(2 * rules.deceleration * (stop - rules.release_line)) for stop in stops)
    if not rules.vz_min < light < heavy < rules.vz_max:
        return Grid(rules, aims, (rules.vz_min, rules.vz_max), (0, 1), 200, 161)
    # Draw weights are a sliver of the legal range and hold most of the detail, so they get half the axis.
    return Grid(rules, aims, (rules.vz_min, light, heavy, rules.vz_max), (0, 0.06, 0.52, 1), 200, 161)


def close_up(shot: Shot, rules: Rules, present: Grid | None) -> Grid:
    """Return a fine grid around a throw. The `present` close-up is kept for as long as it holds the throw."""
    if present and present.rules == rules and all(0 <= share <= 1 for share in present.place(shot)):
        return present
    aim = _aim(shot, rules)
    weights = max(shot.vz - CLOSE_WEIGHT, rules.vz_min), min(shot.vz + CLOSE_WEIGHT, rules.vz_max)
    return Grid(rules, (aim - CLOSE_AIM, aim + CLOSE_AIM), weights, (0, 1), 41, 51)


@lru_cache(maxsize=4)
def cells(grid: Grid, x: float) -> Cells:
    """Return the grid's throws from `x`. They lie on the sliders' notches, so their numbers are short."""
    rules = grid.rules
    weights = np.interp((np.arange(grid.rows) + 0.5) / grid.rows, grid.heights, grid.weights).round(3)
    across = np.interp((np.arange(grid.columns) + 0.5) / grid.columns, (0, 1), grid.aims)
    aims, vz = np.meshgrid(across, weights.clip(rules.vz_min, rules.vz_max))
    vx = ((aims - x) / -rules.release_line * vz).round(4) + 0.0  # Adding zero turns -0.0 into 0.0.
    return Cells(aims, np.stack([np.full_like(vx, x), vx, vz], axis=-1), np.abs(vx) <= rules.vx_max)


def _aim(shot: Shot, rules: Rules) -> float:
    return shot.x - rules.release_line * shot.vx / shot.vz


def _round_numbers(low: float, high: float, most: int) -> list[float]:
    numbers = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [number for each in numbers if low <= (number := round(float(each), 9) + 0.0) <= high]
