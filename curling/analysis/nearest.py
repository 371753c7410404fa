"""Search for the winning throw that is nearest to each of some lost ones."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from curling.analysis.groups import Array
from curling.game.layouts import Layout
from curling.game.physics import sweep
from curling.game.rules import DEFAULT_RULES, Config, Rules
from curling.harness.variants import position_json, shipped_set
from curling.sets.solver import best_throw
from curling.sets.throws import NUDGE, first_win

REPAIRS = ("distance", "nearest_x", "nearest_vx", "nearest_vz", "weight_fixes", "line_fixes")
_STEP = np.array(NUDGE)
_CLOUD, _BALL, _POLISH = 1200, 500, 100  # The most throws in each stage, for each lost throw.
_NEAREST, _FARTHEST = 0.5, 300  # The reach of the cloud, in steps.


def repairs(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
    """For each lost throw of one case, the values of `REPAIRS`. The first four are NaN if nothing wins.

    Every stage starts near the lost throw, and skips whatever could not improve on what has been found.
    What is found for one throw does not depend on the others.
    """
    search = _Search(layout, config, rules, shots)
    slope = shots[:, 1] / shots[:, 2]
    by_weight = search.scan(2, np.column_stack([0 * slope, slope, np.ones_like(slope)]))
    by_line = search.scan(1, np.tile((0.0, 1.0, 0.0), (len(shots), 1)))
    shipped = rules == DEFAULT_RULES and shipped_set({position_json(layout)})
    if known := (best_throw if shipped else first_win)(layout, config, rules):
        search.improve((tuple(known) - shots[:, None]) / _STEP)
    cloud, ball = _scatter()
    for shell in np.split(cloud, 3):
        reach = np.searchsorted(np.linalg.norm(shell, axis=1), search.distance.max())
        search.improve(np.broadcast_to(shell[:reach], (len(shots), reach, 3)))
    # First anywhere nearer than the best so far, then ever closer to it.
    search.improve(ball * search.radius())
    for width in (0.5, 0.2, 0.05):
        search.improve(search.offset[:, None] + ball[:_POLISH] * search.radius() * width)
    nearest = np.column_stack([search.distance, search.best])
    return np.column_stack([np.where(np.isinf(nearest[:, :1]), np.nan, nearest), by_weight, by_line])


class _Search:
    """The nearest win so far for each lost throw. Offsets from a lost throw are measured in steps."""

    def __init__(self, layout: Layout, config: Config, rules: Rules, shots: Array) -> None:
        self.layout, self.config, self.rules, self.shots = layout, config, rules, shots
        self.low, self.high = np.array(rules.bounds).T
        self.distance, self.offset, self.best = np.full(len(shots), np.inf), 0 * shots, 0 * shots

    def radius(self) -> Array:
        """The distances in a shape to scale offsets by, with 0 where no win is known."""
        return np.where(np.isinf(self.distance), 0, self.distance)[:, None, None]

    def scan(self, axis: int, direction: Array) -> NDArray[np.bool_]:
        """Try every step of one number along a direction, and return for which throws some step wins."""
        steps = np.arange(self.low[axis], self.high[axis] + 1e-9, _STEP[axis]) - self.shots[:, axis, None]
        steps = np.take_along_axis(steps, abs(steps).argsort(axis=1, kind="stable"), axis=1)
        fixed = np.zeros(len(self.shots), bool)
        for part in np.split(steps, [40, 200], axis=1):
            if not fixed.all():
                fixed |= self.improve(
                    part[..., None] * (direction / _STEP)[:, None], whatever_the_distance=~fixed
                )
        return fixed

    def improve(
        self, offsets: Array, whatever_the_distance: NDArray[np.bool_] | None = None
    ) -> NDArray[np.bool_]:
        """Play some offsets (throws, tries, 3), keep any nearer win, and return which throws had a win.

        Only offsets nearer than the best so far are played, unless a mask says which throws to play in full.
        """
        distances = np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))
        if whatever_the_distance is None:
            throw, trial = np.nonzero(distances < self.distance[:, None])
        else:
            throw, trial = np.nonzero(np.broadcast_to(whatever_the_distance[:, None], distances.shape))
        tried = self.shots[throw] + offsets[throw, trial] * _STEP
        inside = (self.low <= tried) & (tried <= self.high)
        legal = np.flatnonzero(inside[:, 0] & inside[:, 1] & inside[:, 2])
        margins = sweep(self.layout, self.config, tried[legal], rules=self.rules, threads=1)
        won = legal[margins >= self.layout.needs]
        lengths = distances[throw[won], trial[won]]
        nearer = np.flatnonzero(lengths < self.distance[throw[won]])
        order = nearer[
            np.argsort(-lengths[nearer], kind="stable")
        ]  # The nearest is assigned last, and stays.
        who, which = throw[won[order]], trial[won[order]]
        self.distance[who], self.offset[who], self.best[who] = (
            lengths[order],
            offsets[who, which],
            tried[won[order]],
        )
        return np.bincount(throw[won], minlength=len(self.shots)) > 0


@cache
def _scatter() -> tuple[Array, Array]:
    """Fixed offsets, so that a diagnosis never changes: a cloud from near to far, and a ball of radius 1."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(_CLOUD, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    cloud = directions * np.geomspace(_NEAREST, _FARTHEST, _CLOUD)[:, None]
    return cloud, rng.permutation(directions)[:_BALL] * rng.random((_BALL, 1)) ** (1 / 3)
