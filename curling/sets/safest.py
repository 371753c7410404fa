"""The search for a pressure end's best throw: the one most likely to win despite the release error.

Each win that a survey finds starts a climb. After every step only the better climbs go on, and their
chances are measured more finely, so little effort is spent on routes that lead nowhere. The search knows
nothing of curling shots, which is why it also finds those that nobody would think of.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from curling.game.layouts import Layout
from curling.game.physics import DRAWS, win_chance
from curling.game.rules import DEFAULT_RULES, Config, Rules
from curling.sets.throws import Shots, aimed_throws, even_points, legal, spread_throws, winning

Chances = NDArray[np.float64]

QUICK = 0.2  # An effort that is good enough to screen layouts, or for a person who is waiting.
_SURE = 0.995  # With a chance like this, a longer search has nothing to gain.
# At effort 1, the survey plays batches of throws until it has enough wins or has played them all.
_BATCH, _BATCHES, _ENOUGH = 16_384, 8, 1024
# For each step: how many climbs take it, how many throws each tries, and the draws that judge the best.
_STEPS = (
    (128, 24, 8),
    (48, 32, 16),
    (20, 48, 32),
    (10, 48, 48),
    (6, 48, 64),
    (4, 48, 96),
    (3, 48, 128),
    (2, 48, 192),
    (1, 48, 384),
)
_CELL = (0.5, 0.08, 0.25)  # Climbs that are this close in release, aim and speed count as one.
_KEPT = 5  # A climb keeps this many of its best throws. Their spread shows which way its ridge runs.


def safest_throw(
    layout: Layout, config: Config, rules: Rules, effort: float, *, seed: int = 0
) -> tuple[Shots | None, float]:
    """Search for the throw with the highest chance of winning.

    Args:
        layout: A position with a release error.
        config: The switches that are on.
        rules: The physics and the bounds.
        effort: The length of the search, as a multiple of the usual one. The `QUICK` search and the usual
            one are made as well if they are shorter, so that neither can beat a longer one.
        seed: Another seed gives an independent search.

    Returns:
        The throw as an array of x, vx and vz, to three decimals, and its chance. If no throw was found to
        win, they are None and 0.
    """
    found: list[tuple[Shots | None, float]] = []
    for number, length in enumerate(sorted({min(QUICK, effort), min(1, effort), effort})):
        search = Search([layout], config, rules, np.random.default_rng([seed, number]))
        if len(winners := search.survey(length)):
            found.append(search.climb(winners, length))
            if found[-1][1] >= _SURE:
                break
    return max(found, key=lambda best: best[1], default=(None, 0.0))


@dataclass(frozen=True)
class Search:
    """A seeded search for the throw with the highest mean chance over `layouts`, usually just one."""

    layouts: Sequence[Layout]
    config: Config
    rules: Rules = DEFAULT_RULES
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def survey(self, effort: float) -> Shots:
        """Return throws that win if they are made exactly."""
        size, start = math.ceil(_BATCH * min(effort, 1)), int(self.rng.integers(2**24))
        winners = np.empty((0, 3))
        for batch in range(math.ceil(_BATCHES * max(effort, 1))):
            # A quarter go anywhere, since a bounce off the oscillating wall may be aimed far from the house.
            spread, aimed = np.split(even_points(size, start + batch * size), [size // 4])
            shots = np.vstack([spread_throws(spread, self.rules), aimed_throws(aimed, self.rules)])
            winners = np.vstack([winners, shots[self._wins(shots) > 0]])
            if len(winners) >= _ENOUGH * effort:
                break
        return winners[: math.ceil(2 * _ENOUGH * effort)]

    def climb(self, starts: Shots, effort: float) -> tuple[Shots, float]:
        """Return the best throw that climbs from these throws reach, and its chance."""
        climbs, chances = starts[:, None], self._chances(starts, 8)
        for count, tries, draws in _STEPS:
            climbs = self._distinct(climbs, chances)[: math.ceil(count * effort)]
            climbs, chances = self._step(climbs, tries, draws)
            if count * effort < 1 or (draws >= 192 and chances.max() == 1):
                break
        shots = self._distinct(climbs, chances)[: math.ceil(effort)].reshape(-1, 3)
        rough = self._chances(shots, math.ceil(DRAWS / 4 * min(effort, 1)))
        shots = shots[np.argsort(-rough, kind="stable")[: math.ceil(effort)]]
        chances = self._chances(shots, DRAWS)
        return shots[chances.argmax()], float(chances.max())

    def _step(self, climbs: Shots, tries: int, draws: int) -> tuple[Shots, Chances]:
        """Each climb's best throws after trying more, best first, and the chance of its very best."""
        near = self._near(climbs, tries)
        # Most tries fall off the ridge, which one exact throw or a few draws are enough to show.
        near = _top(near, self._wins(near), tries // 2)
        near = _top(near, self._chances(near, draws // 4), tries // 6)
        near = np.concatenate([near, climbs[:, :3]], axis=1)
        chances = self._chances(near, draws)
        return _top(near, chances, _KEPT), chances.max(axis=1)

    def _near(self, climbs: Shots, tries: int) -> Shots:
        """Legal throws at all distances along each climb's ridge, in the shape (climbs, tries, 3)."""
        rules, shape, kept = self.rules, (len(climbs), tries), climbs.shape[1]
        lines = climbs.copy()
        lines[..., 1] /= lines[..., 2]  # Ridges are straighter in the slope vx / vz than in vx.
        # Half of the tries follow the spread of the climb's best throws, and the others leap at random.
        follows = (self.rng.random(shape) < 0.5) & (kept > 1)
        blend = self.rng.normal(size=(*shape, kept)) * follows[..., None] * 1.5 / math.sqrt(kept)
        x, slope, vz = np.moveaxis(lines[:, :1] + blend @ (lines - lines.mean(axis=1, keepdims=True)), -1, 0)

        def leap(least: float, most: float) -> NDArray[np.float64]:
            size = least * (most / least) ** self.rng.random(shape)
            return self.rng.normal(size=shape) * size * np.where(follows, 0.15, 1)

        # The outcome changes least if the line turns about the place where it first touches something.
        run = self.rng.uniform(rules.wall_z / 2, rules.back_line, shape) - rules.release_line
        if self.config.oscillating_wall:
            run[:, ::4] = rules.wall_z - rules.release_line
        aim = x + slope * run + leap(0.003, 0.03)
        x = np.clip(x + leap(0.04, 1), *rules.bounds[0])
        vz = np.clip((vz + leap(0.005, 0.4)).round(3), *rules.bounds[2])
        vx = np.clip(((aim - x) / run * vz).round(3), *rules.bounds[1])
        # Three decimals of vx are coarse, so the release makes up for the rounding.
        return legal(np.stack([aim - vx / vz * run, vx, vz], axis=-1).round(3), rules)

    def _distinct(self, climbs: Shots, chances: Chances) -> Shots:
        """The best climb in each cell, best first, so that no one route takes all of the effort."""
        climbs = climbs[np.argsort(-chances, kind="stable")]
        x, vx, vz = climbs[:, 0].T
        cells = np.column_stack([x, x - vx / vz * self.rules.release_line, vz]) // _CELL
        return climbs[np.sort(np.unique(cells, axis=0, return_index=True)[1])]

    def _wins(self, shots: Shots) -> Chances:
        return np.mean([winning(layout, self.config, shots, self.rules) for layout in self.layouts], axis=0)

    def _chances(self, shots: Shots, draws: int) -> Chances:
        rows = shots.reshape(-1, 3)
        found = [
            win_chance(layout, self.config, rows, rules=self.rules, threads=1, draws=draws)
            for layout in self.layouts
        ]
        return np.mean(found, axis=0).reshape(shots.shape[:-1])


def _top(shots: Shots, scores: Chances, count: int) -> Shots:
    """The `count` throws with the highest scores in each row."""
    return np.take_along_axis(shots, np.argsort(-scores, axis=1, kind="stable")[:, :count, None], axis=1)
