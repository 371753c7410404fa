"""Rework a set of layouts until no fixed throw wins many of them.

Two stones down the middle win most positions, and with the low wall the second can glance off the first
and reach the button from behind any guard. Few generated layouts withstand all of that, so picking among
them is not enough. Here each layout in turn is changed, a stone at a time, to defeat the throws that win
most of the others.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from curling.game.layouts import Layout
from curling.game.physics import simulate
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Shot
from curling.sets.audit import needs_contact, rank_fixed_throws
from curling.sets.families import Rng, bystander, calls_for
from curling.sets.generator import MAX_SKETCHES, front_to_back, is_plausible, sketch, stone_at
from curling.sets.solver import Shots, aimed_throws, certify, solve, survey_throws, winning

# One stone, or the bar, leaves a fixed throw far fewer wins than these groups do.
EXPOSED = tuple(GROUPS[group] for group in ("G1", "G3", "G5", "G9"))
STONES = range(4, 11)
_DANGER = 1.6  # A throw that wins one more layout matters this many times more.
_PLAIN, _PEAKS, _SAMPLED = 49_152, 2048, 384  # Throws a group: two counts a round, and one a step.
_STEPS, _VARIANTS, _SOLVED = 8, 48, 3

Threats = dict[Config, Shots]


@dataclass(frozen=True)
class Brief:
    """What a layout must remain while it is reworked."""

    family: str
    chance: tuple[float, float]  # The range to aim for in G0.
    closed: bool = False  # No win in G0 without moving a stone.
    mass_matters: bool = False  # The solver's G0 throw loses in G2.

    def first_layout(self, rng: Rng) -> Layout:
        """A certified layout that meets the brief, but perhaps not its `chance`."""
        for _ in range(10 * MAX_SKETCHES):
            layout = sketch(rng, "draft", self.family)
            if self.looks_right(layout) and self.solved(layout) and certify(layout).ok:
                return layout
        raise RuntimeError(f"no layout meets {self}")

    def looks_right(self, layout: Layout) -> bool:
        """The checks that need no search."""
        plausible = len(layout.stones) in STONES and is_plausible(layout)
        return plausible and (not self.closed or needs_contact(layout))

    def suits(self, layout: Layout, shot: Shot) -> bool:
        """Whether this throw is the one that the brief asks for."""
        return calls_for(layout, shot) and not (
            self.mass_matters and simulate(layout, GROUPS["G2"], shot).win
        )

    def solved(self, layout: Layout) -> Shot | None:
        """The solver's G0 throw, if it suits the brief and has room to spare."""
        best = solve(layout, Config())
        return best.shot if best.shot and best.room >= 1.5 and self.suits(layout, best.shot) else None

    def strain(self, layout: Layout) -> float:
        """The log of the factor by which the layout's chance lies outside the range."""
        chance = max(winning(layout, Config(), survey_throws(DEFAULT_RULES)[:4096]).mean(), 1e-4)
        return abs(math.log(chance / np.clip(chance, *self.chance)))


def harden(layouts: Sequence[Layout], briefs: Sequence[Brief], rng: Rng) -> Iterator[list[Layout]]:
    """The set after each round, without end. Every layout stays certified and true to its brief."""
    layouts = list(layouts)
    peaks = {config: np.empty((0, 3)) for config in EXPOSED}
    while True:
        # Defeating only today's best throws would open the way for others, their mirror images first.
        # So the threats are also those of every earlier round, and a plain sample of all throws.
        threats = {}
        for config, known in peaks.items():
            plain = aimed_throws(rng.random((_PLAIN, 3)), DEFAULT_RULES)
            ranked, _ = rank_fixed_throws(layouts, config, np.vstack([known, plain]))
            best = ranked[(np.linspace(0, 1, _PEAKS) ** 2 * _PLAIN / 2).astype(int)]
            peaks[config] = np.vstack([known, best, best * (-1, -1, 1)])
            threats[config] = np.vstack([peaks[config], plain])
        won = np.array([_wins(layout, threats) for layout in layouts])  # By layout, group and throw.
        for place in rng.permutation(len(layouts)):
            danger = _DANGER ** (won.sum(axis=0) - won[place])
            layouts[place] = _rework(layouts[place], briefs[place], threats, danger, rng)
            won[place] = _wins(layouts[place], threats)
        yield list(layouts)


def _rework(layout: Layout, brief: Brief, threats: Threats, danger: np.ndarray, rng: Rng) -> Layout:
    """Climb towards a layout that the dangerous throws lose."""
    trail, shot = [layout], brief.solved(layout)
    for _ in range(_STEPS):
        # A new sample each step, so that the climb cannot fit itself to one.
        drawn = rng.choice(danger.size, _SAMPLED * len(threats), p=danger.ravel() / danger.sum())
        groups, rows = np.unravel_index(drawn, danger.shape)
        sample = {config: shots[rows[groups == n]] for n, (config, shots) in enumerate(threats.items())}
        variants = [_vary(trail[-1], rng) for _ in range(_VARIANTS)]
        options = [v for v in variants if brief.looks_right(v) and shot and brief.suits(v, shot)]
        # Bigger leaps, which need a throw of their own.
        leaps = [_mirror(trail[-1]), *(sketch(rng, layout.id, brief.family) for _ in range(_VARIANTS // 4))]
        options += filter(brief.looks_right, leaps)
        cost = {option: _cost(option, brief, sample) for option in [trail[-1], *options]}
        for option in sorted(options, key=cost.__getitem__)[:_SOLVED]:
            if cost[option] < cost[trail[-1]] and (found := brief.solved(option)):
                trail, shot = [*trail, option], found
                break
    # Certifying is the dearest step, so on a failure go back two at a time.
    return next((option for option in trail[:0:-2] if certify(option).ok), layout)


def _cost(layout: Layout, brief: Brief, sample: Threats) -> float:
    """The share of the sample that wins, with a charge for straying from the brief and for clutter."""
    exposure = np.concatenate([winning(layout, config, shots) for config, shots in sample.items()]).mean()
    return float(exposure + brief.strain(layout) + 0.01 * len(layout.stones))


def _wins(layout: Layout, threats: Threats) -> np.ndarray:
    return np.array([winning(layout, config, shots) for config, shots in threats.items()])


def _vary(layout: Layout, rng: Rng) -> Layout:
    """The layout with one stone moved, weighed anew, replaced, added or taken away."""
    stones = list(layout.stones)
    stone = stones.pop(rng.integers(len(stones)))
    dx, dz = rng.normal(0, rng.choice([0.05, 0.15, 0.4]), 2)
    moved = replace(stone, x=round(stone.x + dx, 3), z=round(stone.z + dz, 3))
    weighed, new = stone_at(rng, (stone.team, stone.x, stone.z)), stone_at(rng, bystander(rng))
    changes = [[moved], [weighed], [new], [stone, new], []]
    change = changes[rng.choice(len(changes), p=[0.55, 0.1, 0.1, 0.2, 0.05])]
    return replace(layout, stones=front_to_back(stones + change))


def _mirror(layout: Layout) -> Layout:
    return replace(layout, stones=tuple(replace(stone, x=-stone.x) for stone in layout.stones))
