"""What each layout of an exact set is to be, and how a set is reworked until no fixed throw wins much of it.

Two stones down the middle win most positions, and with the low wall the second can glance off the first
and reach the button from behind any guard. Few generated layouts withstand all of that, so picking among
them is not enough. Here each layout is changed, one stone at a time, to defeat the throws that win most of
the others.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice

import numpy as np

from curling import families, solver
from curling.audit import needs_contact, rank_fixed_throws
from curling.families import Rng, calls_for, defender, front_to_back, random_phase, stone_at
from curling.game.layouts import Layout
from curling.game.physics import simulate
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot
from curling.solver import Done, Shots, map_with, winning
from labkit.errors import InputError

STONES = range(4, 11)
_GLANCE = 4096  # The number of throws behind a rough look at a layout.
# With one stone, or with the oscillating wall, a fixed throw wins far less than in these groups.
EXPOSED = tuple(GROUPS[group] for group in ("G1", "G3", "G5", "G9"))
SAFE_SHARE = 0.42  # Below the aim of a half, because a longer search finds a slightly better throw.
_PLAIN, _PEAKS, _SAMPLED = 8192, 512, 160  # Throws per group: two counts for a round, and one for a step.
_STEPS, _VARIANTS, _FINALISTS, _FIRST_LOOK = 10, 28, 4, 96
_BATCHES = 5  # The layouts of one batch are reworked side by side, against the same threats.
_REPAIRS = 200

Threats = dict[Config, Shots]
_solve = lru_cache(maxsize=1024)(solver.solve)


@dataclass(frozen=True)
class Brief:
    """What a layout must be, and must remain while it is reworked.

    Args:
        family: The shot that the solver's G0 throw must be, as `FAMILIES` names it.
        chance: The range to aim for in the share of random throws that win in G0.
        closed: Whether it must be impossible to win in G0 without moving a stone.
        mass_matters: Whether the solver's G0 throw must lose in G2.
        rules: The physics and the bounds.
    """

    family: str
    chance: tuple[float, float]
    closed: bool = False
    mass_matters: bool = False
    rules: Rules = DEFAULT_RULES

    def first_layout(self, rng: Rng) -> Layout:
        """Sketch layouts until one meets the brief, though perhaps not its `chance`."""
        for _ in range(10 * families.MAX_SKETCHES):
            layout = families.sketch(rng, "draft", self.family, self.rules)
            likely = self.is_plausible(layout) and self._may_suit(layout)
            if likely and self.looks_right(layout) and self.solved(layout):
                return layout
        raise InputError(f"no {self.family} layout was found: these rules may not allow that shot")

    def looks_right(self, layout: Layout) -> bool:
        """Return whether the layout passes the checks that need no search."""
        return self.is_plausible(layout) and (not self.closed or needs_contact(layout, rules=self.rules))

    def suits(self, layout: Layout, shot: Shot) -> bool:
        """Return whether this throw is the one that the brief asks for."""
        return calls_for(layout, shot, self.rules) and not (
            self.mass_matters and simulate(layout, GROUPS["G2"], shot, rules=self.rules).win
        )

    def solved(self, layout: Layout) -> Shot | None:
        """Return the solver's G0 throw, if it suits the brief and has room to spare."""
        best = _solve(layout, Config(), rules=self.rules)
        return best.shot if best.shot and best.room >= 1.5 and self.suits(layout, best.shot) else None

    def strain(self, layout: Layout) -> float:
        """Return the log of the factor by which the layout's chance lies outside the range."""
        won = winning(layout, Config(), solver.survey_throws(self.rules)[:_GLANCE], self.rules)
        chance = max(won.mean(), 1e-4)
        return abs(math.log(chance / np.clip(chance, *self.chance)))

    def is_plausible(self, layout: Layout) -> bool:
        """Return whether the layout is one that an end could leave, with 4 to 10 stones."""
        return len(layout.stones) in STONES and families.is_plausible(layout, self.rules)

    def _may_suit(self, layout: Layout) -> bool:
        """A guess at `solved` that is many times quicker."""
        wins = partial(winning, layout, Config(), rules=self.rules)
        shots = solver.survey_throws(self.rules)[-_GLANCE:]
        best = solver.most_promising(wins, shots[wins(shots)])
        return len(best) > 0 and self.suits(layout, Shot(*best[0]))


def harden(
    layouts: Sequence[Layout],
    briefs: Sequence[Brief],
    rng: Rng,
    *,
    executor: Executor | None = None,
    done: Done = lambda: None,
) -> Iterator[list[Layout]]:
    """Yield the set after each round, until no throw is found to win more than `SAFE_SHARE` of it."""
    layouts, rules = list(layouts), briefs[0].rules
    peaks = {config: np.empty((0, 3)) for config in EXPOSED}
    while True:
        # Defeating only this round's best throws would open the way for others, their mirror images first.
        # So the threats are also those of every earlier round, and a plain sample of all throws.
        plain = solver.aimed_throws(rng.random((_PLAIN, 3)), rules)
        starts = [np.vstack([known, plain]) for known in peaks.values()]
        found = map_with(executor, partial(_peaks, layouts, rules=rules), EXPOSED, starts)
        if max(most for _, most in found) <= SAFE_SHARE * len(layouts):
            return
        for config, (best, _) in zip(EXPOSED, found, strict=True):
            peaks[config] = np.vstack([peaks[config], best, best * (-1, -1, 1)])
        threats = {config: np.vstack([known, plain[: _PLAIN // 2]]) for config, known in peaks.items()}
        wins = partial(_wins, threats=threats, rules=rules)
        won = np.array(map_with(executor, wins, layouts))  # By layout, group and throw.
        for batch in np.array_split(rng.permutation(len(layouts)), min(_BATCHES, len(layouts))):
            total, tasks = won.sum(axis=0), []
            for place in batch:
                danger = _danger((total - won[place]) / len(layouts))
                samples = [_sample(threats, danger, rng) for _ in range(_STEPS)]
                tasks.append((layouts[place], briefs[place], samples, rng.spawn(1)[0]))
            reworked = map_with(executor, _rework, *zip(*tasks, strict=True), done=done)
            won[batch] = map_with(executor, wins, reworked)
            for place, layout in zip(batch, reworked, strict=True):
                layouts[place] = layout
        yield list(layouts)


def certified(layout: Layout, brief: Brief, rng: Rng) -> tuple[Layout, float]:
    """Change a layout's phase, or a stone, until `certify` would pass it. Return it with its `chance`."""
    for _ in range(_REPAIRS):
        failed, chance = solver.screen(layout, brief.rules)
        if failed is None:
            return layout, chance
        if not failed.oscillating_wall or rng.random() < 0.5:
            variants = (_vary(layout, rng, brief.rules) for _ in range(_REPAIRS))
            layout = next((v for v in variants if brief.looks_right(v) and brief.solved(v)), layout)
        layout = replace(layout, wall_phase=random_phase(rng))
    raise InputError(f"no {brief.family} layout could be certified: these rules may not allow one")


def _peaks(layouts: Sequence[Layout], config: Config, starts: Shots, rules: Rules) -> tuple[Shots, int]:
    """A selection of the fixed throws that win most, densest at the top, and the most that any wins."""
    ranked, wins = rank_fixed_throws(layouts, config, starts, rules)
    return ranked[(np.linspace(0, 1, _PEAKS) ** 2 * _PLAIN / 2).astype(int)], int(wins[0])


def _wins(layout: Layout, threats: Threats, rules: Rules) -> np.ndarray:
    return np.array([winning(layout, config, shots, rules) for config, shots in threats.items()])


def _danger(share: np.ndarray) -> np.ndarray:
    """How much a throw matters that wins this share of the other layouts."""
    # It grows slowly beyond the safe share, or the few worst throws would draw all of the effort.
    return 1.6 ** (30 * np.minimum(share, SAFE_SHARE)) * 1.2 ** (30 * np.maximum(share - SAFE_SHARE, 0))


def _sample(threats: Threats, danger: np.ndarray, rng: Rng) -> Threats:
    drawn = rng.choice(danger.size, _SAMPLED * len(threats), p=danger.ravel() / danger.sum())
    groups, rows = np.unravel_index(drawn, danger.shape)
    return {config: shots[rows[groups == n]] for n, (config, shots) in enumerate(threats.items())}


def _rework(layout: Layout, brief: Brief, samples: list[Threats], rng: Rng) -> Layout:
    """Climb towards a layout that the dangerous throws lose."""
    shot = brief.solved(layout)
    trail = [layout]
    for number, sample in enumerate(samples, 1):  # A new one each step, so the climb cannot fit itself to it.
        if shot and (better := _step(trail[-1], shot, brief, sample, rng)):
            trail.append(better)
        if number % 5 and number < len(samples):
            continue
        # Solving is the dearest check, so it waits for several steps, which are undone if it fails.
        while len(trail) > 1 and not (found := brief.solved(trail[-1])):
            del trail[(len(trail) + 1) // 2 :]
        if len(trail) > 1:
            trail, shot = trail[-1:], found
    return trail[-1]


def _step(layout: Layout, shot: Shot, brief: Brief, sample: Threats, rng: Rng) -> Layout | None:
    """The best of some variants at which this throw still suits the brief, if it beats the layout."""
    rules = brief.rules
    worst = max(sample, key=lambda config: len(sample[config]))

    def glance(option: Layout) -> float:
        return float(winning(option, worst, sample[worst][:_FIRST_LOOK], rules).mean())

    def cost(option: Layout) -> float:
        """The share of the sample that wins, with a charge for straying from the brief and for clutter."""
        exposure = np.concatenate([winning(option, *threats, rules) for threats in sample.items()]).mean()
        return float(exposure + 0.2 * brief.strain(option) + 0.005 * len(option.stones))

    variants = [v for v in (_vary(layout, rng, rules) for _ in range(_VARIANTS)) if brief.is_plausible(v)]
    finalists = list(islice((v for v in sorted(variants, key=glance) if brief.suits(v, shot)), _FINALISTS))
    ranked = sorted([layout, *finalists], key=cost)
    return next(filter(brief.looks_right, ranked[: ranked.index(layout)]), None)


def _vary(layout: Layout, rng: Rng, rules: Rules) -> Layout:
    """The layout with one stone moved, weighed anew, replaced, added or taken away."""
    stones = list(layout.stones)
    stone = stones.pop(rng.integers(len(stones)))
    change = rng.choice(["move", "weigh", "replace", "add", "remove"], p=[0.35, 0.1, 0.25, 0.27, 0.03])
    if change == "move":
        dx, dz = rng.normal(0, rng.choice([0.08, 0.2, 0.4]), 2)
        stones.append(replace(stone, x=round(stone.x + dx, 3), z=round(stone.z + dz, 3)))
    elif change == "weigh":
        stones.append(stone_at(rng, (stone.team, stone.x, stone.z), rules))
    elif change == "replace":
        stones.append(stone_at(rng, defender(rng), rules))
    elif change == "add":
        stones += [stone_at(rng, defender(rng), rules), stone]
    return replace(layout, stones=front_to_back(stones))
