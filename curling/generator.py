"""Make any number of certified layouts from a seed."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from curling.families import FAMILIES, either, in_ring
from curling.layouts import Layout, Stone
from curling.physics import score_layout, simulate
from curling.rules import DEFAULT_RULES, MAX_MASS, MIN_MASS, Config, Rules
from curling.solver import Certificate, certify, solve
from labkit.files import InputError

MAX_SKETCHES = 5000
MAX_TEAM = 6  # With the double stone, red then throws its seventh and eighth.

Task = TypeVar("Task")
Result = TypeVar("Result")


def generate_layouts(
    n: int,
    *,
    seed: int = 0,
    families: str | Sequence[str] | None = None,
    rules: Rules = DEFAULT_RULES,
    executor: Executor | None = None,
) -> list[Layout]:
    """`n` certified layouts, taking the `families` (by default all of `FAMILIES`) in turn.

    Each depends only on the seed, its number, its family and the rules: a longer list starts with the
    shorter one, and any `concurrent.futures` executor gives the same layouts, sooner.
    """
    for name, value in (("n", n), ("seed", seed)):
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
            raise InputError(f"{name} must be a whole number from 0 up, not {value!r}")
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
    """`certify` for each layout, in order, on any `concurrent.futures` executor."""
    return map_with(executor, partial(certify, rules=rules), layouts)


def map_with(
    executor: Executor | None, function: Callable[[Task], Result], tasks: Iterable[Task]
) -> list[Result]:
    """The results in order, from the executor if there is one."""
    return list(executor.map(function, tasks) if executor else map(function, tasks))


def candidates(
    seed: int,
    number: int,
    family: str,
    rules: Rules = DEFAULT_RULES,
    *,
    keep: Callable[[Layout], bool] | None = None,
    backed: bool = False,
) -> Iterator[Layout]:
    """Layouts, not yet certified, whose roomiest throw with every switch off is the family's shot.

    `keep` is a further test, made before the costly search. `backed` adds two stones behind the button.
    """
    rng = np.random.default_rng([seed, number])
    for _ in range(MAX_SKETCHES):
        layout = _sketch(rng, f"S{seed}-{number:04}", family, rules, backed)
        if not _is_plausible(layout, rules) or (keep and not keep(layout)):
            continue
        solution = solve(layout, Config(), rules=rules)
        if solution.shot is None or solution.room < 1:
            continue
        if FAMILIES[family].is_shot(simulate(layout, Config(), solution.shot, rules=rules)):
            # Front to back, so that a stone's label gives away nothing of its part in the shot.
            yield replace(layout, stones=tuple(sorted(layout.stones, key=lambda stone: stone.z)))
    raise InputError(f"no {family} layout in {MAX_SKETCHES} tries: these rules may not allow that shot")


def _first_certified(task: tuple[int, int, str], rules: Rules) -> Layout:
    return next(layout for layout in candidates(*task, rules) if certify(layout, rules=rules).ok)


def _sketch(rng: np.random.Generator, name: str, family: str, rules: Rules, backed: bool) -> Layout:
    places = FAMILIES[family].sketch(rng)
    # The leavings of an end: stones in the outer rings, and guards anywhere in front.
    for _ in range(int(rng.uniform(0, 3.5))):
        places.append(in_ring(rng, either(rng), 0.9, 1.9))
    for _ in range(int(rng.uniform(0, 2.5))):
        places.append((either(rng), rng.uniform(-1.6, 1.6), rng.uniform(-5.2, -2.1)))
    for wing in (-1, 1) if backed else ():
        team = "yellow" if rng.random() < 0.5 else either(rng)
        places.append((team, wing * rng.uniform(0.25, 0.8), rng.uniform(0.2, 0.8)))
    scale, side = rules.house_radius / DEFAULT_RULES.house_radius, math.copysign(1, rng.uniform(-1, 1))
    masses = np.clip(rules.stone_mass * 2 ** rng.uniform(-1, 1, len(places)), MIN_MASS, MAX_MASS)
    stones = [
        Stone(team, round(x * scale * side, 3), round(z * scale, 3), round(mass, 1))
        for (team, x, z), mass in zip(places, masses, strict=True)
    ]
    return Layout(name, tuple(stones), round(rng.uniform(0, 2 * math.pi), 2), family)


def _is_plausible(layout: Layout, rules: Rules) -> bool:
    """Valid, with yellow's first stone clearly nearest, and counts that an end could leave."""
    try:
        _, yellow = score_layout(layout, rules=rules)
    except InputError:
        return False
    best, *rest = (math.hypot(stone.x, stone.z) for stone in layout.stones)
    counts = Counter(stone.team for stone in layout.stones)
    fair = len(counts) == 2 and max(counts.values()) <= min(MAX_TEAM, min(counts.values()) + 3)
    return yellow > 0 and best + 0.02 < min(rest) and fair
