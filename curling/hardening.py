"""Rework a set of layouts until no fixed throw wins many of them.

Two stones down the middle win most positions, and with the low wall the second can glance off the first
and reach the button from behind any guard. Few generated layouts withstand all of that, so picking among
them is not enough. Here each layout is changed, one stone at a time, to defeat the throws that win most of
the others.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from curling.audit import rank_fixed_throws
from curling.briefs import Brief as Brief
from curling.families import Rng, defender
from curling.game.layouts import Layout
from curling.game.rules import GROUPS, Config, Rules, Shot
from curling.generator import front_to_back, random_phase, stone_at
from curling.solver import Shots, aimed_throws, screen, winning
from curling.work import map_with
from labkit.errors import InputError

# With one stone, or with the oscillating wall, a fixed throw wins far less than in these groups.
EXPOSED = tuple(GROUPS[group] for group in ("G1", "G3", "G5", "G9"))
SAFE_SHARE = 0.42  # Below the aim of a half, because a longer search finds a slightly better throw.
_PLAIN, _PEAKS, _SAMPLED = 8192, 512, 160  # Throws per group: two counts for a round, and one for a step.
_STEPS, _VARIANTS, _FINALISTS, _GLANCE = 10, 28, 4, 96
_BATCHES = 5  # The layouts of one batch are reworked side by side, against the same threats.
_REPAIRS = 200

Threats = dict[Config, Shots]


def harden(
    layouts: Sequence[Layout],
    briefs: Sequence[Brief],
    rng: Rng,
    *,
    executor: Executor | None = None,
    done: Callable[[], object] = lambda: None,
) -> Iterator[list[Layout]]:
    """Rework a set in rounds, until no throw is found to win more than `SAFE_SHARE` of it.

    Args:
        layouts: Layouts that meet their briefs. They still do after each round, but are not certified.
        briefs: A brief for each layout, all with the same rules.
        rng: The source of the changes.
        executor: Any `concurrent.futures` executor to share the work. It never changes the result.
        done: Called each time a layout has been reworked.

    Returns:
        An iterator over the set as it stands after each round. For a very small set it may never end.
    """
    layouts, rules = list(layouts), briefs[0].rules
    peaks = {config: np.empty((0, 3)) for config in EXPOSED}
    while True:
        # Defeating only this round's best throws would open the way for others, their mirror images first.
        # So the threats are also those of every earlier round, and a plain sample of all throws.
        plain = aimed_throws(rng.random((_PLAIN, 3)), rules)
        starts = [(config, np.vstack([known, plain])) for config, known in peaks.items()]
        found = map_with(executor, partial(_peaks, layouts=layouts, rules=rules), starts)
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
            reworked = map_with(executor, _rework, tasks, done)
            won[batch] = map_with(executor, wins, reworked)
            for place, layout in zip(batch, reworked, strict=True):
                layouts[place] = layout
        yield list(layouts)


def certified(layout: Layout, brief: Brief, rng: Rng) -> tuple[Layout, float]:
    """Change a layout's phase, or a stone, until `certify` would pass it. Return it with its `chance`."""
    for _ in range(_REPAIRS):
        failed, chance = screen(layout, brief.rules)
        if failed is None:
            return layout, chance
        if not failed.oscillating_wall or rng.random() < 0.5:
            variants = (_vary(layout, rng, brief.rules) for _ in range(_REPAIRS))
            layout = next((v for v in variants if brief.looks_right(v) and brief.solved(v)), layout)
        layout = replace(layout, wall_phase=random_phase(rng))
    raise InputError(f"no {brief.family} layout could be certified: these rules may not allow one")


def _peaks(task: tuple[Config, Shots], layouts: Sequence[Layout], rules: Rules) -> tuple[Shots, int]:
    """A selection of the fixed throws that win most, densest at the top, and the most that any wins."""
    ranked, wins = rank_fixed_throws(layouts, *task, rules)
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


def _rework(task: tuple[Layout, Brief, list[Threats], Rng]) -> Layout:
    """Climb towards a layout that the dangerous throws lose."""
    layout, brief, samples, rng = task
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
    rules, worst = brief.rules, max(sample, key=lambda config: len(sample[config]))

    def glance(option: Layout) -> float:
        return float(winning(option, worst, sample[worst][:_GLANCE], rules).mean())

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
    elif change != "remove":
        stones += [stone_at(rng, defender(rng), rules), *[stone] * (change == "add")]
    return replace(layout, stones=front_to_back(stones))
