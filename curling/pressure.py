"""Make pressure ends: crowded houses in which red needs several points and every throw has an error.

The safest throw of G0 is always lost to the masses and to the oscillating wall. Few layouts lose it to the
low wall too, and few have one clearly safest route. Asking for both takes ten times as long as for either.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from curling import families, solver
from curling.audit import SCRIPT_LIMIT, SCRIPTS, TEAM_LIMIT, baseline_score, loses, route_chances
from curling.families import Place, Rng, in_ring, out_front, stone_at
from curling.game.layouts import Layout
from curling.game.physics import sweep
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot
from curling.solver import LEAST_CHANCE, NUDGE, QUICK, Done, Search, safest_throw, survey_throws, winning
from labkit.errors import InputError

LEAST_NEEDS, LEAST_ROUTES = 3, 3
RUNNER_UP, LEAST_LEAD = 0.15, 0.1  # The second route must be a real choice, and clearly a worse one.
_AIMED, _RARE = 8192, 0.002  # Red needs a score that under this share of so many aimed throws reach.
_SKETCHES = 100_000  # The rarest kind takes about 4,000 on average.
_REDRAWS = 12
# Masses and phase make no difference to the steady groups. In each list, those that fail most come first.
_STEADY = ("G4", "G5", "G1")
_REDRAWN = ("G12", "G14", "G6", "G8", "G10", "G2", "G13", "G15", "G11", "G9", "G7", "G3")


def pressure_ends(
    n: int, rng: Rng, rules: Rules, executor: Executor | None, done: Done, *, shipped: bool
) -> list[Layout]:
    """Pressure ends that `certify` passes and on which the simple baselines fail, from easy to hard."""
    make = partial(_pressure_end, rules=rules, shipped=shipped)
    made = solver.map_with(executor, make, range(n), rng.spawn(n), done=done)
    return [layout for layout, _ in sorted(made, key=lambda end: -end[1])]


def _pressure_end(number: int, rng: Rng, rules: Rules, shipped: bool) -> tuple[Layout, float]:
    """A layout, and the mean over the groups of the best chance that a quick search finds."""
    # Only the shipped set is given the time to find layouts with both of the rare qualities.
    low_wall_matters = number % (2 if shipped else 3) == 0
    for _ in range(_SKETCHES):
        # The cheapest checks come first.
        if not (layout := _promising(_sketch(rng, rules), low_wall_matters, rules)):
            continue
        throw, chance = safest_throw(layout, Config(), rules, QUICK)
        if throw is None or chance < LEAST_CHANCE:
            continue
        if low_wall_matters and not loses(layout, "G4", Shot(*throw), rules):
            continue
        if (shipped or not low_wall_matters) and not _has_one_safest_route(layout, rules):
            continue
        steady = _safe_chances(layout, _STEADY, rules)
        if steady and (found := _perturbed(layout, Shot(*throw), rng, rules)):
            layout, chances = found
            return layout, float(np.mean([chance, *steady, *chances]))
    raise InputError(f"no pressure end in {_SKETCHES:,} tries: these rules may not allow one")


def _sketch(rng: Rng, rules: Rules) -> Layout:
    """Yellow lies nearest with eight stones. Red has six, so that its double makes eight too."""
    red, yellow = rng.integers(4, 6, size=2)  # In the house, beside yellow's best. The others are guards.
    places: list[Place] = [in_ring(rng, "yellow", 0.05, 0.5)]
    while len(places) < 14:
        number = len(places)
        if number <= 6:
            place = in_ring(rng, "red", 0.55, 1.5) if number <= red else out_front(rng, "red")
        else:
            place = in_ring(rng, "yellow", 0.55, 1.9) if number <= 6 + yellow else out_front(rng, "yellow")
        if all(math.dist(place[1:], other[1:]) > 2.1 * DEFAULT_RULES.stone_radius for other in places):
            places.append(place)
    scale = rules.house_radius / DEFAULT_RULES.house_radius
    stones = families.front_to_back(
        stone_at(rng, (team, x * scale, z * scale), rules) for team, x, z in places
    )
    return Layout("draft", stones, families.random_phase(rng), release_error=NUDGE)


def _promising(layout: Layout, low_wall_matters: bool, rules: Rules) -> Layout | None:
    """The layout with the lowest need that is rarely met, unless a glance at its wins rules it out."""
    if not families.is_plausible(layout, rules, most=TEAM_LIMIT):
        return None
    shots = survey_throws(rules)[-_AIMED:]
    margins = sweep(layout, Config(), shots, rules=rules, threads=1)
    layout = replace(layout, needs=next(n for n in count(LEAST_NEEDS) if (margins >= n).mean() < _RARE))
    winners = shots[margins >= layout.needs]
    if len(winners) < _AIMED * _RARE / 3:
        return None
    if low_wall_matters and winning(layout, GROUPS["G4"], winners, rules).mean() > 0.6:
        return None
    throw, chance = Search([layout], Config(), rules).climb(winners, QUICK / 10)
    spoilt = not low_wall_matters or loses(layout, "G4", Shot(*throw), rules)
    return layout if chance > 0.3 and spoilt else None


def _has_one_safest_route(layout: Layout, rules: Rules) -> bool:
    chances = list(route_chances(layout, rules=rules).values())
    return len(chances) >= LEAST_ROUTES and RUNNER_UP <= chances[1] <= chances[0] - LEAST_LEAD


def _perturbed(layout: Layout, shot: Shot, rng: Rng, rules: Rules) -> tuple[Layout, list[float]] | None:
    """Draw masses and a phase that spoil G0's throw and leave every other group a safe one."""
    for _ in range(_REDRAWS):
        stones = tuple(stone_at(rng, (stone.team, stone.x, stone.z), rules) for stone in layout.stones)
        layout = replace(layout, stones=stones, wall_phase=families.random_phase(rng))
        if not (loses(layout, "G2", shot, rules) and loses(layout, "G6", shot, rules)):
            continue
        if chances := _safe_chances(layout, _REDRAWN, rules):
            fair = all(baseline_score(name, layout, rules) <= SCRIPT_LIMIT for name in SCRIPTS)
            return (layout, chances) if fair else None
    return None


def _safe_chances(layout: Layout, groups: Sequence[str], rules: Rules) -> list[float] | None:
    """The best chance in each group, or None as soon as one is too low."""
    chances = []
    for group in groups:
        chances.append(safest_throw(layout, GROUPS[group], rules, QUICK)[1])
        if chances[-1] < LEAST_CHANCE:
            return None
    return chances
