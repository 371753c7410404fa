"""Make a whole set of layouts that meets the aims of its kind.

An exact set follows its briefs, and is then hardened. A pressure set is screened from crowded random houses.
"""

import argparse
import json
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from tqdm import tqdm

from curling import audit, families, solver
from curling.audit import loses, losing_phases, unmet_aims
from curling.baselines import blind
from curling.families import Place, Rng, in_ring, out_front, random_phase, stone_at
from curling.game.layouts import Layout
from curling.game.physics import sweep
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot
from curling.hardening import Brief, certified, harden
from curling.solver import LEAST_CHANCE, NUDGE, QUICK, certify, map_with, save_certificates, screen
from labkit.console import progress_bar
from labkit.errors import Count, InputError, Whole, check, checked
from labkit.files import CANARY, data_path, read_json, write_atomic

SEED, SIZE = 2026, 30  # Of the shipped sets.
ROUNDS = 8  # The most rounds of hardening.
CERTIFICATE_EFFORT = 3  # Of the search behind a pressure set's written certificates.
LETTERS = {"standard": "L", "hard": "H", "pressure": "P"}
_REDRAWS = 30  # Of the phase, per layout of the set.

# A set of n layouts takes the first n briefs, over and over, so each kind of brief is spread evenly.
# Every sixth is a soft takeout, because those are the layouts that `baseline/blind` loses in G4.
_RECIPES = read_json(data_path("layouts/briefs.json"))
BRIEFS = {kind: check(list[Brief], _RECIPES[kind]) for kind in ("standard", "hard")}

# For pressure ends.
LEAST_NEEDS, LEAST_ROUTES = 3, 3
RUNNER_UP, LEAST_LEAD = 0.15, 0.1  # The second route must be a real choice, and clearly a worse one.
_AIMED, _RARE = 8192, 0.002  # Red needs a score that under this share of so many aimed throws reach.
_SKETCHES = 100_000  # The rarest kind takes about 4,000 on average.
_PERTURBINGS = 12  # Draws of the masses and the phase for one position.
# Masses and phase make no difference to the steady groups. In each list, those that fail most come first.
_STEADY = ("G4", "G5", "G1")
_REDRAWN = ("G12", "G14", "G6", "G8", "G10", "G2", "G13", "G15", "G11", "G9", "G7", "G3")


@checked
def generate_set(
    n: Annotated[Count, Field(le=10_000)],
    *,
    seed: Annotated[Whole, Field(ge=0, lt=2**64)] = 0,
    kind: Literal["standard", "hard", "pressure"] = "standard",
    rules: Rules = DEFAULT_RULES,
    executor: "Executor | None" = None,
    progress: bool = True,
) -> list[Layout]:
    """Make a fresh set of layouts, which no model can have seen, to the aims of a shipped set.

    Every layout passes `certify`. If the set misses an aim, a warning says which. A set of fewer than
    about 15 usually does, because one fixed throw can win too many of so few.

    Args:
        n: The number of layouts, from 1 to 10,000. Each takes about 10 s of one core.
        seed: The same seed and arguments give the same set. No seed gives a shipped layout.
        kind: "standard", "hard" or "pressure".
        rules: The physics and the bounds.
        executor: Any `concurrent.futures` executor to share the work. It never changes the result.
        progress: Whether to show a progress bar.

    Returns:
        The layouts from easy to hard, with ids such as "P7-001" for a pressure set from seed 7.

    Example:
        >>> save_layouts(generate_set(30, seed=7, kind="pressure"), "mine.json")
    """
    with progress_bar(None, "step", show=progress) as bar:
        made = _make(kind, n, seed, rules, executor, bar, shipped=False)
        layouts = [replace(layout, id=f"{LETTERS[kind]}{seed}-{i:03}") for i, layout in enumerate(made, 1)]
        throws = 4096 if kind == "pressure" else 16_384
        unmet = unmet_aims(layouts, throws=throws, rules=rules, executor=executor)
    if unmet:
        warnings.warn(f"This {kind} set misses some of its aims: {'; '.join(unmet)}.", stacklevel=3)
    return layouts


def _make(
    kind: str, n: int, seed: int, rules: Rules, executor: Executor | None, bar: tqdm, *, shipped: bool
) -> list[Layout]:
    """Certified layouts from easy to hard, not yet named."""
    # The last word of the key keeps a user's seed, whatever it is, from making a shipped set.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(ord(LETTERS[kind]), int(shipped))))
    bar.reset(n if kind == "pressure" else n * (ROUNDS + 2))  # Hardening may need fewer rounds.
    if kind == "pressure":
        make = partial(_pressure_end, rules=rules, shipped=shipped)
        made = map_with(executor, make, range(n), rng.spawn(n), done=bar.update)
        return [layout for layout, _ in sorted(made, key=lambda end: -end[1])]
    briefs = [replace(brief, rules=rules) for brief in islice(cycle(BRIEFS[kind]), n)]
    layouts = map_with(executor, Brief.first_layout, briefs, rng.spawn(n), done=bar.update)
    for hardened in islice(harden(layouts, briefs, rng, executor=executor, done=bar.update), ROUNDS):
        layouts = hardened
    passed = map_with(executor, certified, layouts, briefs, rng.spawn(n), done=bar.update)
    chances = dict(passed)
    turned = with_typical_phases([layout for layout, _ in passed], rng, rules=rules)
    return sorted(turned, key=lambda layout: -(chances.get(layout) or screen(layout, rules)[1]))


def with_typical_phases(layouts: Sequence[Layout], rng: Rng, *, rules: Rules = DEFAULT_RULES) -> list[Layout]:
    """Redraw phases until what the oscillating wall costs `baseline/blind` is near its mean over them."""
    layouts = list(layouts)
    throws = [{group: blind(one, GROUPS[group], rules) for group in ("G6", "G7")} for one in layouts]

    def measure(test: Callable[..., float], layout: Layout, place: int) -> np.ndarray:
        return np.array([test(layout, group, shot, rules) for group, shot in throws[place].items()], float)

    lost = np.array([measure(loses, layout, place) for place, layout in enumerate(layouts)])
    usual = sum(measure(losing_phases, layout, place) for place, layout in enumerate(layouts))
    for place in rng.integers(len(layouts), size=_REDRAWS * len(layouts)):
        if abs(luck := lost.sum(axis=0) - usual).max() <= max(len(layouts) / 30, 0.5):
            break
        turned = replace(layouts[place], wall_phase=random_phase(rng))
        new = measure(loses, turned, place)
        if abs(luck - lost[place] + new).sum() < abs(luck).sum() and screen(turned, rules)[0] is None:
            layouts[place], lost[place] = turned, new
    return layouts


def _pressure_end(number: int, rng: Rng, rules: Rules, shipped: bool) -> tuple[Layout, float]:
    """A layout whose safest G0 throw the perturbations spoil, and the mean of its groups' best chances."""
    # In few layouts does the low wall matter, and few have one clearly safest route. Asking for both takes
    # ten times as long as asking for either, so only the shipped set does.
    low_wall_matters = number % (2 if shipped else 3) == 0
    for _ in range(_SKETCHES):
        # The cheapest checks come first.
        if not (layout := _promising(_sketch(rng, rules), low_wall_matters, rules)):
            continue
        throw, chance = solver.safest_throw(layout, Config(), rules, QUICK)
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
    stones = [stone_at(rng, (team, x * scale, z * scale), rules) for team, x, z in places]
    return Layout("draft", families.front_to_back(stones), random_phase(rng), release_error=NUDGE)


def _promising(layout: Layout, low_wall_matters: bool, rules: Rules) -> Layout | None:
    """The layout with the lowest need that is rarely met, unless a glance at its wins rules it out."""
    if not families.is_plausible(layout, rules, most=audit.TEAM_LIMIT):
        return None
    shots = solver.survey_throws(rules)[-_AIMED:]
    margins = sweep(layout, Config(), shots, rules=rules, threads=1)
    layout = replace(layout, needs=next(n for n in count(LEAST_NEEDS) if (margins >= n).mean() < _RARE))
    winners = shots[margins >= layout.needs]
    if len(winners) < _AIMED * _RARE / 3:
        return None
    if low_wall_matters and solver.winning(layout, GROUPS["G4"], winners, rules).mean() > 0.6:
        return None
    throw, chance = solver.Search([layout], Config(), rules).climb(winners, QUICK / 10)
    spoilt = not low_wall_matters or loses(layout, "G4", Shot(*throw), rules)
    return layout if chance > 0.3 and spoilt else None


def _has_one_safest_route(layout: Layout, rules: Rules) -> bool:
    chances = list(audit.route_chances(layout, rules=rules).values())
    return len(chances) >= LEAST_ROUTES and RUNNER_UP <= chances[1] <= chances[0] - LEAST_LEAD


def _perturbed(layout: Layout, shot: Shot, rng: Rng, rules: Rules) -> tuple[Layout, list[float]] | None:
    """Draw masses and a phase that spoil G0's throw and leave every other group a safe one."""
    for _ in range(_PERTURBINGS):
        stones = tuple(stone_at(rng, (stone.team, stone.x, stone.z), rules) for stone in layout.stones)
        layout = replace(layout, stones=stones, wall_phase=random_phase(rng))
        if not (loses(layout, "G2", shot, rules) and loses(layout, "G6", shot, rules)):
            continue
        if chances := _safe_chances(layout, _REDRAWN, rules):
            scores = (audit.baseline_score(name, layout, rules) for name in audit.SCRIPTS)
            return (layout, chances) if all(score <= audit.SCRIPT_LIMIT for score in scores) else None
    return None


def _safe_chances(layout: Layout, groups: Sequence[str], rules: Rules) -> list[float] | None:
    """The best chance in each group, or None as soon as one is too low."""
    chances = []
    for group in groups:
        chances.append(solver.safest_throw(layout, GROUPS[group], rules, QUICK)[1])
        if chances[-1] < LEAST_CHANCE:
            return None
    return chances


def main() -> None:
    """Follow the recipe of a shipped set, and write its layouts, certificates and contact sheet."""
    from curling.drawing import contact_sheet  # It loads matplotlib, which making a set does not need.

    parser = argparse.ArgumentParser(prog="python -m curling.selection", description=main.__doc__)
    parser.add_argument("name", choices=LETTERS)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    name, folder = options.name, options.folder
    folder.mkdir(parents=True, exist_ok=True)  # A bad path should fail before the long search.
    with progress_bar(None, "step") as bar:
        made = _make(name, SIZE, SEED, DEFAULT_RULES, None, bar, shipped=True)
    layouts = [replace(layout, id=f"{LETTERS[name]}{i:02}") for i, layout in enumerate(made, 1)]
    entries = (json.dumps({**layout.to_dict(), "canary": CANARY}) for layout in layouts)
    write_atomic(folder / f"{name}.json", "[\n" + ",\n".join(entries) + "\n]\n")
    certificates = [certify(layout, effort=CERTIFICATE_EFFORT) for layout in layouts]
    save_certificates(certificates, folder / f"{name}-certificates.json")
    contact_sheet(layouts).savefig(folder / f"{name}.png")
    if unmet := unmet_aims(layouts, throws=65_536):
        sys.exit(f"The set is written, but {'; '.join(unmet)}.")


if __name__ == "__main__":
    main()
