"""Make any number of certified layouts from a seed."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np

from curling.families import FAMILIES, Place, Rng, bystander, calls_for
from curling.game.layouts import Layout, Stone
from curling.game.physics import score_layout
from curling.game.rules import DEFAULT_RULES, MAX_MASS, MIN_MASS, Config, Rules
from curling.solver import Certificate, certify, solve
from curling.work import map_with
from labkit.errors import InputError, check_count

MAX_SKETCHES = 5000
MAX_TEAM = 6  # With the double stone, red then throws its seventh and eighth.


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
    check_count("n", n, least=0)
    check_count("seed", seed, least=0)
    names = (
        list(FAMILIES) if families is None else [families] if isinstance(families, str) else list(families)
    )
    if not names or not set(names) <= set(FAMILIES):
        raise InputError(f"families must be some of {', '.join(FAMILIES)}, not {families!r}")
    tasks = [(int(seed), number, names[(number - 1) % len(names)]) for number in range(1, n + 1)]
    return map_with(executor, partial(_first_certified, rules=rules), tasks)


def certify_layouts(
    layouts: Iterable[Layout], *, rules: Rules = DEFAULT_RULES, executor: Executor | None = None
) -> list[Certificate]:
    """Call `certify` on each of many layouts.

    Args:
        layouts: The layouts.
        rules: The physics and the bounds.
        executor: Any `concurrent.futures` executor to share the work. It never changes the result.

    Returns:
        A certificate for each layout, in the same order.
    """
    return map_with(executor, partial(certify, rules=rules), layouts)


def sketch(rng: Rng, name: str, family: str, rules: Rules = DEFAULT_RULES) -> Layout:
    """Place a family's stones and a few bystanders, mirrored half of the time. Nothing is checked yet."""
    places = FAMILIES[family].sketch(rng) + [bystander(rng) for _ in range(rng.integers(5))]
    scale, side = rules.house_radius / DEFAULT_RULES.house_radius, math.copysign(1, rng.uniform(-1, 1))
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
    distances = sorted(math.hypot(stone.x, stone.z) for stone in layout.stones)
    return yellow > 0 and fair and distances[0] + 0.02 < distances[1]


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


def _first_certified(task: tuple[int, int, str], rules: Rules) -> Layout:
    return next(layout for layout in candidates(*task, rules) if certify(layout, rules=rules).ok)
