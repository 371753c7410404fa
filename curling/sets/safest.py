"""The search for a pressure end's best throw: the one most likely to win despite the release error.

Every win that a survey finds is the start of a climb. After each step only the better climbs go on, and
their chances are measured more finely, so little effort is spent on routes that lead nowhere.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from curling.game.layouts import Layout
from curling.game.physics import DRAWS, sweep, win_chance
from curling.game.rules import Config, Rules
from curling.sets.throws import Shots, aimed_throws, even_points, legal, spread_throws

Chances = NDArray[np.float64]

_BATCH, _BATCHES, _STARTS = 16_384, 6, 1024
# For each step: how many climbs go on, how many throws each tries, and the draws that first judge those.
_STEPS = (
    (128, 8, 4),
    (64, 16, 4),
    (32, 16, 8),
    (16, 16, 16),
    (8, 16, 32),
    (4, 32, 32),
    (3, 24, 64),
    (2, 16, 128),
)
_CELL = (0.5, 0.08, 0.25)  # Climbs this close in release, aim and speed count as one.
_SURE = 0.995  # There is no use in looking for a better chance than this.


def safest_throws(
    layout: Layout, config: Config, rules: Rules, effort: float = 1, seed: int = 0
) -> tuple[Shots, Chances]:
    """Search for the throws with the highest chance of winning.

    Args:
        layout: A position with a release error.
        config: The switches that are on.
        rules: The physics and the bounds.
        effort: The length of the search, as a multiple of the usual one.
        seed: Another seed gives an independent search.

    Returns:
        A few legal throws to three decimals and their chances, best first. Both are empty if none wins.
    """
    search = _Search(layout, config, rules, np.random.default_rng(seed))
    shots = search.survey(effort)
    chances = search.chances(shots, 8)
    for climbs, tries, draws in _STEPS:
        shots = shots[search.distinct(shots, chances)[: math.ceil(climbs * effort)]]
        shots, chances = search.step(shots, tries, draws)
        if draws >= 32 and chances.max(initial=0) >= _SURE:
            break
    shots = shots[search.distinct(shots, chances)[: math.ceil(2 * effort)]]
    chances = search.chances(shots, DRAWS)
    order = np.argsort(-chances, kind="stable")
    return shots[order], chances[order]


@dataclass(frozen=True)
class _Search:
    layout: Layout
    config: Config
    rules: Rules
    rng: np.random.Generator

    def chances(self, shots: Shots, draws: int) -> Chances:
        rows = shots.reshape(-1, 3)
        found = win_chance(self.layout, self.config, rows, rules=self.rules, threads=1, draws=draws)
        return found.reshape(shots.shape[:-1])

    def survey(self, effort: float) -> Shots:
        """Throws that win if they are made exactly."""
        size, start, winners = math.ceil(_BATCH * min(effort, 1)), self.rng.integers(2**24), np.empty((0, 3))
        for batch in range(math.ceil(_BATCHES * max(effort, 1))):
            points = even_points(size, start + batch * size)
            shots = np.vstack(
                [
                    spread_throws(points[: size // 4], self.rules),
                    aimed_throws(points[size // 4 :], self.rules),
                ]
            )
            margins = sweep(self.layout, self.config, shots, rules=self.rules, threads=1)
            winners = np.vstack([winners, shots[margins >= self.layout.needs]])
            if len(winners) >= _STARTS * effort:
                break
        return winners[: math.ceil(2 * _STARTS * effort)]

    def step(self, shots: Shots, tries: int, draws: int) -> tuple[Shots, Chances]:
        """For each throw, the best of itself and `tries` throws near it, and that one's chance."""
        near, rows = self.near(shots, tries), np.arange(len(shots))
        better = np.argsort(-self.chances(near, draws), axis=1, kind="stable")[:, : tries // 4]
        finalists = np.concatenate([near[rows[:, None], better], shots[:, None]], axis=1)
        chances = self.chances(finalists, 4 * draws)
        return finalists[rows, chances.argmax(axis=1)], chances.max(axis=1)

    def near(self, shots: Shots, tries: int) -> Shots:
        """Throws at all distances along the ridges on which wins lie, in the shape (shots, tries, 3)."""
        rules, shape = self.rules, (len(shots), tries)
        x, vx, vz = shots.T[..., None]

        def leap(least: float, most: float) -> NDArray[np.float64]:
            return self.rng.normal(size=shape) * least * (most / least) ** self.rng.random(shape)

        # A throw changes least if its line turns about the place where it first touches something.
        run = self.rng.uniform(rules.wall_z / 2, rules.back_line, shape) - rules.release_line
        if self.config.oscillating_wall:
            run[:, ::4] = rules.wall_z - rules.release_line
        aim = x + vx / vz * run + leap(0.002, 0.03)
        x = np.clip(x + leap(0.02, 1), *rules.bounds[0])
        vz = np.clip((vz + leap(0.002, 0.3)).round(3), *rules.bounds[2])
        vx = ((aim - x) / run * vz).round(3)
        # Three decimals of vx are coarse, so the release makes up for the rounding.
        return legal(np.stack([aim - vx / vz * run, vx, vz], axis=-1).round(3), rules)

    def distinct(self, shots: Shots, chances: Chances) -> NDArray[np.intp]:
        """The indices of the best throw in each cell, best first, so that no one route takes every climb."""
        order = np.argsort(-chances, kind="stable")
        x, vx, vz = shots[order].T
        cells = np.column_stack([x, x - vx / vz * self.rules.release_line, vz]) // _CELL
        return order[np.sort(np.unique(cells, axis=0, return_index=True)[1])]
