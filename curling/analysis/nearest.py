"""Search for the winning throw that is nearest to each of some lost ones."""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from curling.analysis.groups import Array, Indices
from curling.game.layouts import Layout
from curling.game.physics import sweep
from curling.game.rules import DEFAULT_RULES, Config, Rules
from curling.harness.variants import position_json, shipped_set
from curling.sets.solver import best_throw
from curling.sets.throws import NUDGE, first_win

REPAIRS = ("distance", "nearest_x", "nearest_vx", "nearest_vz", "weight_fixes", "line_fixes")
_STEP = np.array(NUDGE)
_CLOUD, _BALL, _POLISH = 1200, 400, 80  # The most throws in each stage, for each lost throw.
_NEAREST, _FARTHEST = 0.5, 300  # The reach of the cloud, in steps.
_CLOSE = 60  # How many throws of a line are tried before the rest.


def repairs(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
    """For each lost throw of one case, the values of `REPAIRS`. The first four are NaN if nothing wins.

    Each stage skips the throws that could not improve on what has been found. What is found for one lost
    throw does not depend on the others.
    """
    search = _Search(layout, config, rules, shots)
    by_weight = search.scan(2, shots / shots[:, 2:] * (0, 1, 1))
    by_line = search.scan(1, np.broadcast_to((0.0, 1.0, 0.0), shots.shape))
    # A shipped case has its best throw on file. Solving any other would take longer than all the rest.
    shipped = rules == DEFAULT_RULES and shipped_set({position_json(layout)})
    known = (best_throw if shipped else first_win)(layout, config, rules)
    if known:  # Wins often begin on the way to it.
        way = np.linspace(0, 1, 20, endpoint=False)[:, None]
        search.try_nearer(tuple(known) + (shots[:, None] - tuple(known)) * way)
    radii, cloud, ball = _scatter()
    for start, stop in pairwise(range(0, _CLOUD + 1, _CLOUD // 3)):
        throw, trial = np.nonzero(radii[start:stop] < search.distance[:, None])
        search.play(throw, shots.take(throw, 0) + cloud.take(start + trial, 0))
    # First anywhere nearer than the best so far, then ever closer to it.
    for half in np.split(ball, 2):
        search.try_nearer(shots[:, None] + half * search.radius())
    for width in (0.5, 0.2, 0.05):
        search.try_nearer(search.best[:, None] + ball[:_POLISH] * (search.radius() * width))
    nearest = np.column_stack([search.distance, search.best])
    return np.column_stack([np.where(np.isinf(nearest[:, :1]), np.nan, nearest), by_weight, by_line])


class _Search:
    """The nearest win so far for each lost throw, and its distance in steps."""

    def __init__(self, layout: Layout, config: Config, rules: Rules, shots: Array) -> None:
        self.layout, self.config, self.rules, self.shots = layout, config, rules, shots
        self.distance, self.best = np.full(len(shots), np.inf), shots.copy()

    def radius(self) -> Array:
        """The distances in a shape to scale offsets by, with 0 where no win is known."""
        return np.where(np.isinf(self.distance), 0, self.distance)[:, None, None]

    def scan(self, axis: int, directions: Array) -> NDArray[np.bool_]:
        """Try every step of one number, along each throw's direction, and say for which throws one wins."""
        low, high = self.rules.bounds[axis]
        changes = np.arange(low, high + 1e-9, _STEP[axis]) - self.shots[:, axis, None]
        close = abs(changes) < _CLOSE / 2 * _STEP[axis]
        fixed = np.zeros(len(self.shots), bool)
        for part in close, ~close:
            wanted = part & ~fixed[:, None]
            throw = np.nonzero(wanted)[0]
            moves = changes[wanted][:, None] * directions.take(throw, 0)
            fixed[self.play(throw, self.shots.take(throw, 0) + moves)] = True
        return fixed

    def try_nearer(self, trials: Array) -> None:
        """Play those of an array (lost throws, trials, 3) that are nearer than the best so far."""
        nearer = _length(trials - self.shots[:, None]) < self.distance[:, None]
        self.play(np.nonzero(nearer)[0], trials.reshape(-1, 3).compress(nearer.ravel(), 0))

    def play(self, throw: Indices, trials: Array) -> Indices:
        """Play trials, each for the lost throw of that number. Keep any nearer win, and say whose won."""
        x, vx, vz = trials.T
        rules = self.rules
        legal = (
            (abs(x) <= rules.x_max) & (abs(vx) <= rules.vx_max) & (rules.vz_min <= vz) & (vz <= rules.vz_max)
        )
        if not legal.any():
            return throw[:0]
        margins = sweep(self.layout, self.config, trials.compress(legal, 0), rules=rules, threads=1)
        won = np.flatnonzero(legal)[margins >= self.layout.needs]
        throw, trials = throw[won], trials.take(won, 0)
        distances = _length(trials - self.shots.take(throw, 0))
        np.minimum.at(self.distance, throw, distances)
        nearest = distances == self.distance[throw]
        self.best[throw[nearest]] = trials[nearest]
        return throw


def _length(offsets: Array) -> Array:
    """The length in steps of each row of x, vx and vz."""
    x, vx, vz = (offsets[..., axis] / step for axis, step in enumerate(NUDGE))
    return np.sqrt(x * x + vx * vx + vz * vz)


@cache
def _scatter() -> tuple[Array, Array, Array]:
    """Fixed offsets, so that a diagnosis never changes: a cloud's radii, the cloud, and a unit ball."""
    rng = np.random.default_rng(0)
    # A step in x or vx moves the aim by a centimetre and often decides a throw, and one in vz seldom does.
    directions = rng.normal(size=(_CLOUD, 3)) * (1, 1, 0.5)
    directions *= _STEP / np.linalg.norm(directions, axis=1, keepdims=True)
    radii = np.geomspace(_NEAREST, _FARTHEST, _CLOUD)
    ball = rng.permutation(directions)[:_BALL] * rng.random((_BALL, 1)) ** (1 / 3)
    return radii, directions * radii[:, None], ball
