"""The families of position: how to sketch each, how to recognise its shot, and layouts made from them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import Annotated

import numpy as np
from pydantic import Field

from curling.game.layouts import Layout, Stone, Team
from curling.game.physics import Outcome, score_layout, simulate
from curling.game.rules import DEFAULT_RULES, MAX_MASS, MIN_MASS, Config, Rules, Shot
from curling.solver import certify, map_with, solve
from labkit.errors import InputError, Whole, check

Place = tuple[Team, float, float]
Rng = np.random.Generator
PORT_REACH = 0.55  # A lane is a port if a stone's centre lies within this on each side.
MAX_SKETCHES = 5000
MAX_TEAM = 6  # With the double stone, red then throws its seventh and eighth.
_Natural = Annotated[Whole, Field(ge=0)]


@dataclass(frozen=True)
class Family:
    """A kind of position, named for the shot that wins it.

    Args:
        description: The shot, in a sentence.
        sketch: Places the stones that matter, for a house of the default size.
        is_shot: Tells whether a throw is that shot. Its layout must list yellow's best stone first.
    """

    description: str
    sketch: Callable[[Rng], list[Place]]
    is_shot: Callable[[Outcome], bool]


def generate_layouts(
    n: int,
    *,
    seed: int = 0,
    families: str | Sequence[str] | None = None,
    rules: Rules = DEFAULT_RULES,
    executor: Executor | None = None,
) -> list[Layout]:
    """Make certified layouts, each on its own. For a set that meets the audit's aims, use `generate_set`.

    A layout depends only on the seed, its number, its family and the rules, so a longer list starts with
    the shorter one.

    Args:
        n: The number of layouts. Each takes a few seconds.
        seed: Another seed gives other layouts.
        families: The kinds of position, which are taken in turn. By default, all of `FAMILIES`.
        rules: The physics and the bounds.
        executor: Any `concurrent.futures` executor to share the work. It never changes the result.

    Returns:
        The layouts, with ids such as "S7-0001" for seed 7.

    Example:
        >>> generate_layouts(3, seed=1, families=["port", "raise"])
    """
    numbers = range(1, check(_Natural, n, "n") + 1)
    given = FAMILIES if families is None else [families] if isinstance(families, str) else families
    if not (names := list(given)) or not set(names) <= set(FAMILIES):
        raise InputError(f"families must be some of {', '.join(FAMILIES)}, not {families!r}")
    make = partial(_first_certified, check(_Natural, seed, "seed"), rules=rules)
    return map_with(executor, make, numbers, islice(cycle(names), n))


def candidates(seed: int, number: int, family: str, rules: Rules = DEFAULT_RULES) -> Iterator[Layout]:
    """Yield uncertified layouts in which the solver's G0 throw is the family's shot."""
    rng = np.random.default_rng([seed, number])
    for _ in range(MAX_SKETCHES):
        layout = sketch(rng, f"S{seed}-{number:04}", family, rules)
        if is_plausible(layout, rules):
            solution = solve(layout, Config(), rules=rules)
            if solution.shot and solution.room >= 1 and calls_for(layout, solution.shot, rules):
                yield layout
    raise InputError(f"no {family} layout in {MAX_SKETCHES} tries: these rules may not allow that shot")


def _first_certified(seed: int, number: int, family: str, rules: Rules) -> Layout:
    return next(one for one in candidates(seed, number, family, rules) if certify(one, rules=rules).ok)


def sketch(rng: Rng, name: str, family: str, rules: Rules = DEFAULT_RULES) -> Layout:
    """Place a family's stones and a few bystanders, mirrored half of the time. Nothing is checked yet."""
    places = FAMILIES[family].sketch(rng) + [bystander(rng) for _ in range(rng.integers(5))]
    scale = rules.house_radius / DEFAULT_RULES.house_radius
    side = math.copysign(1, rng.uniform(-1, 1))
    stones = [stone_at(rng, (team, x * scale * side, z * scale), rules) for team, x, z in places]
    return Layout(name, front_to_back(stones), random_phase(rng), family)


def random_phase(rng: Rng) -> float:
    """Draw a phase for the oscillating wall, to two decimals."""
    return round(rng.uniform(0, math.tau), 2)


def stone_at(rng: Rng, place: Place, rules: Rules = DEFAULT_RULES) -> Stone:
    """Make a stone at this place, to the millimetre, with half to twice the nominal mass."""
    team, x, z = place
    mass = np.clip(rules.stone_mass * 2 ** rng.uniform(-1, 1), MIN_MASS, MAX_MASS)
    return Stone(team, round(x, 3), round(z, 3), round(mass, 1))


def front_to_back(stones: Iterable[Stone]) -> tuple[Stone, ...]:
    """Sort stones by z, so that a stone's label gives away nothing of its part in the shot."""
    return tuple(sorted(stones, key=lambda stone: stone.z))


def is_plausible(layout: Layout, rules: Rules = DEFAULT_RULES, *, most: int = MAX_TEAM) -> bool:
    """Return whether a layout is valid, has a yellow clearly nearest, and up to `most` stones per team."""
    try:
        _, yellow = score_layout(layout, rules=rules)
    except InputError:
        return False
    counts = Counter(stone.team for stone in layout.stones)
    fair = len(counts) == 2 and max(counts.values()) <= min(most, min(counts.values()) + 3)
    distances = sorted(stone.distance for stone in layout.stones)
    return yellow > 0 and fair and distances[0] + 0.02 < distances[1]


def calls_for(layout: Layout, shot: Shot, rules: Rules = DEFAULT_RULES) -> bool:
    """Whether a throw wins in G0 by the shot that the layout's family is named for."""
    nearest_first = tuple(sorted(layout.stones, key=lambda stone: stone.distance))
    outcome = simulate(replace(layout, stones=nearest_first), Config(), shot, rules=rules)
    return outcome.win and FAMILIES[str(layout.family)].is_shot(outcome)


def bystander(rng: Rng) -> Place:
    """Place a stone that an end has left lying about: in the outer rings, or as a guard."""
    if rng.random() < 0.6:
        return in_ring(rng, _either(rng), 0.8, 1.9)
    return out_front(rng, _either(rng))


def defender(rng: Rng) -> Place:
    """Place a stone where it hinders a throw down the middle: a yellow near the button, or a centre guard."""
    if rng.random() < 0.45:
        return in_ring(rng, "yellow", 0.05, 1.1)
    return _either(rng), rng.normal(0, 0.3), rng.uniform(-5.2, -1.2)


def out_front(rng: Rng, team: Team) -> Place:
    """Place a guard anywhere in front of the house."""
    return team, rng.uniform(-1.6, 1.6), rng.uniform(-5.2, -2.1)


def in_ring(rng: Rng, team: Team, inner: float, outer: float) -> Place:
    """Place a stone between two distances from the button."""
    distance, angle = rng.uniform(inner, outer), rng.uniform(0, 2 * math.pi)
    return team, distance * math.sin(angle), distance * math.cos(angle)


def _either(rng: Rng) -> Team:
    """A team, by the toss of a coin."""
    return "red" if rng.random() < 0.5 else "yellow"


def _guard(rng: Rng, x: float, spread: float = 0.1) -> Place:
    return _either(rng), x + rng.uniform(-spread, spread), rng.uniform(-4.2, -2.1)


def _sketch_draw(rng: Rng) -> list[Place]:
    best = in_ring(rng, "yellow", 0.5, 1.3)
    return [best, in_ring(rng, "yellow", _distance(best), _distance(best) + 0.4), _guard(rng, best[1])]


def _sketch_takeout(rng: Rng) -> list[Place]:
    x = rng.uniform(0, 0.75)
    best: Place = "yellow", x, rng.uniform(-0.3, 0.1)
    # The wider the target, the more cover it takes to close the draw.
    cover = [_guard(rng, x - 0.5 - 0.4 * step) for step in range(1 + int(x / 0.3))]
    return [best, in_ring(rng, "red", _distance(best) + 0.2, 1.5), *cover]


def _sketch_soft_takeout(rng: Rng) -> list[Place]:
    # Red's other stone is too wide to rely on, so the thrown one must stay, and that takes a soft hit.
    best: Place = "yellow", rng.uniform(0, 0.4), rng.uniform(-0.75, 0.2)
    return [best, in_ring(rng, "red", 0.85, 1.4), _guard(rng, best[1] - 0.55, 0.2)]


def _sketch_double_takeout(rng: Rng) -> list[Place]:
    best = in_ring(rng, "yellow", 0.05, 0.35)
    second: Place = "yellow", best[1] + rng.uniform(-0.6, 0.6), best[2] + rng.uniform(-0.6, 0.6)
    return [best, second, in_ring(rng, "red", _distance(second) + 0.1, _distance(second) + 0.7)]


def _sketch_raise(rng: Rng) -> list[Place]:
    best = in_ring(rng, "yellow", 0.35, 0.8)
    front: Place = "red", rng.uniform(-0.35, 0.35), rng.uniform(-2.2, -0.9)
    cover = [_guard(rng, front[1] + side * 0.55) for side in (-1, 1)]
    return [best, in_ring(rng, "yellow", _distance(best), 1.0), front, *cover]


def _sketch_runback(rng: Rng) -> list[Place]:
    best = in_ring(rng, "yellow", 0.05, 0.35)
    front = _either(rng), best[1] + rng.uniform(-0.08, 0.08), best[2] - rng.uniform(0.7, 2.2)
    return [best, front, in_ring(rng, "red", 0.5, 1.2)]


def _sketch_port(rng: Rng) -> list[Place]:
    best = in_ring(rng, "yellow", 0.05, 0.6)
    middle = best[1] + rng.uniform(-0.25, 0.25)
    half = rng.uniform(0.36, 0.48)
    z = rng.uniform(-4.5, -2.4)
    posts = [(_either(rng), middle + side * half, z + rng.uniform(-0.3, 0.3)) for side in (-1, 1)]
    return [best, *posts, in_ring(rng, _either(rng), 0.7, 1.4)]


def _sketch_tap_back(rng: Rng) -> list[Place]:
    best: Place = "yellow", rng.uniform(-0.3, 0.3), rng.uniform(-0.35, 0.05)
    return [best, in_ring(rng, "yellow", 0.5, 0.9), _guard(rng, best[1] - 0.5, 0.15)]


def _sketch_in_off(rng: Rng) -> list[Place]:
    best = in_ring(rng, "yellow", 0.05, 0.3)
    wing = _either(rng), best[1] + rng.uniform(0.55, 0.9), best[2] - rng.uniform(0.3, 0.9)
    cover = [_guard(rng, best[1] + 0.1), _guard(rng, best[1] - 0.25)]
    return [best, wing, *cover, in_ring(rng, "red", 0.4, 0.9)]


def _is_draw(outcome: Outcome) -> bool:
    return not _contacts(outcome)


def _is_takeout(outcome: Outcome) -> bool:
    return _first_hit(outcome) == 0 and _cleared(outcome) == [0]


def _is_soft_takeout(outcome: Outcome) -> bool:
    walled = outcome.layout, replace(outcome.config, low_wall=True), outcome.shot
    return _is_takeout(outcome) and not simulate(*walled, rules=outcome.rules).win


def _is_double_takeout(outcome: Outcome) -> bool:
    cleared = _cleared(outcome)
    return 0 in cleared and len(cleared) >= 2


def _is_raise(outcome: Outcome) -> bool:
    struck = _first_hit(outcome)
    nearest = min(range(len(outcome.final)), key=lambda index: _final_distance(outcome, index))
    return struck == nearest and not _cleared(outcome)


def _is_runback(outcome: Outcome) -> bool:
    struck = _first_hit(outcome)
    return struck is not None and (struck, 0) in _contacts(outcome) and 0 in _cleared(outcome)


def _is_through_port(outcome: Outcome) -> bool:
    start, end = outcome.paths[-1][:2]
    passed = [stone for stone in outcome.layout.stones if stone.z < end[1] - 1]
    offsets = [stone.x - np.interp(stone.z, [start[1], end[1]], [start[0], end[0]]) for stone in passed]
    return all(any(0 < side * offset < PORT_REACH for offset in offsets) for side in (-1, 1))


def _is_tap_back(outcome: Outcome) -> bool:
    return _first_hit(outcome) == 0 and not _cleared(outcome) and None not in outcome.final


def _is_in_off(outcome: Outcome) -> bool:
    return _first_hit(outcome) != 0 and any({0, len(outcome.final) - 1} == set(c) for c in _contacts(outcome))


FAMILIES = {
    "draw": Family("Stop nearest the button, touching nothing.", _sketch_draw, _is_draw),
    "takeout": Family("Knock yellow's best stone out of the house.", _sketch_takeout, _is_takeout),
    "soft-takeout": Family("A takeout that the low wall would undo.", _sketch_soft_takeout, _is_soft_takeout),
    "double-takeout": Family("Clear two yellow stones.", _sketch_double_takeout, _is_double_takeout),
    "raise": Family("Bump a red stone forward to lie nearest.", _sketch_raise, _is_raise),
    "runback": Family("Drive another stone onto yellow's best.", _sketch_runback, _is_runback),
    "port": Family("Pass through the gap between two guards.", _sketch_port, _is_through_port),
    "tap-back": Family("Nudge yellow's best back, within the house.", _sketch_tap_back, _is_tap_back),
    "in-off": Family("Glance off another stone onto yellow's best.", _sketch_in_off, _is_in_off),
}


def _distance(place: Place) -> float:
    return math.hypot(place[1], place[2])


def _final_distance(outcome: Outcome, index: int) -> float:
    return math.hypot(*(outcome.final[index] or (math.inf,)))


def _contacts(outcome: Outcome) -> list[tuple[int, int | None]]:
    return [(event.stone, event.other) for event in outcome.events if event.kind == "contact"]


def _first_hit(outcome: Outcome) -> int | None:
    return next((other for _, other in _contacts(outcome)), None)


def _cleared(outcome: Outcome) -> list[int]:
    """The yellow stones that were in the house and no longer are."""
    edge = outcome.rules.house_reach
    return [
        index
        for index, stone in enumerate(outcome.layout.stones)
        if stone.team == "yellow" and stone.distance <= edge < _final_distance(outcome, index)
    ]
