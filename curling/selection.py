"""Make a whole set of layouts that meets the aims of its kind."""

import argparse
import json
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from tqdm import tqdm

from curling.audit import loses, losing_phases, unmet_aims
from curling.baselines import blind
from curling.families import Rng, random_phase
from curling.game.layouts import Layout
from curling.game.rules import DEFAULT_RULES, GROUPS, Rules
from curling.hardening import Brief, certified, harden
from curling.pressure import pressure_ends
from curling.solver import certify, map_with, save_certificates, screen
from labkit.console import progress_bar
from labkit.errors import Count, Whole, check
from labkit.files import CANARY, data_path, read_json, write_atomic

SEED, SIZE = 2026, 30  # Of the shipped sets.
ROUNDS = 8  # The most rounds of hardening.
CERTIFICATE_EFFORT = 3  # Of the search behind a pressure set's written certificates.
LETTERS = {"standard": "L", "hard": "H", "pressure": "P"}
_REDRAWS = 30  # Of the phase, per layout of the set.
_Size = Annotated[Count, Field(le=10_000)]
_Seed = Annotated[Whole, Field(ge=0, lt=2**64)]

# A set of n layouts takes the first n briefs, over and over, so each kind of brief is spread evenly.
# Every sixth is a soft takeout, because those are the layouts that `baseline/blind` loses in G4.
_RECIPES = read_json(data_path("layouts/briefs.json"))
BRIEFS = {kind: check(list[Brief], _RECIPES[kind]) for kind in ("standard", "hard")}


def generate_set(
    n: int,
    *,
    seed: int = 0,
    kind: str = "standard",
    rules: Rules = DEFAULT_RULES,
    executor: Executor | None = None,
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
    n = check(_Size, n, "n")
    seed = check(_Seed, seed, "seed")
    check(Literal["standard", "hard", "pressure"], kind, "kind")
    with progress_bar(None, "step", show=progress) as bar:
        made = _make(kind, n, seed, rules, executor, bar, shipped=False)
        layouts = [replace(layout, id=f"{LETTERS[kind]}{seed}-{i:03}") for i, layout in enumerate(made, 1)]
        throws = 4096 if kind == "pressure" else 16_384
        unmet = unmet_aims(layouts, throws=throws, rules=rules, executor=executor)
    if unmet:
        warnings.warn(f"This {kind} set misses some of its aims: {'; '.join(unmet)}.", stacklevel=2)
    return layouts


def _make(
    kind: str, n: int, seed: int, rules: Rules, executor: Executor | None, bar: tqdm, *, shipped: bool
) -> list[Layout]:
    """Certified layouts from easy to hard, not yet named."""
    # The last word of the key keeps a user's seed, whatever it is, from making a shipped set.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(ord(LETTERS[kind]), int(shipped))))
    bar.reset(n if kind == "pressure" else n * (ROUNDS + 2))  # Hardening may need fewer rounds.
    if kind == "pressure":
        return pressure_ends(n, rng, rules, executor, bar.update, shipped=shipped)
    briefs = [replace(brief, rules=rules) for brief in islice(cycle(BRIEFS[kind]), n)]
    layouts = map_with(executor, Brief.first_layout, briefs, rng.spawn(n), done=bar.update)
    for hardened in islice(harden(layouts, briefs, rng, executor=executor, done=bar.update), ROUNDS):
        layouts = hardened
    passed = map_with(executor, certified, layouts, briefs, rng.spawn(n), done=bar.update)
    chances, turned = dict(passed), with_typical_phases([layout for layout, _ in passed], rng, rules=rules)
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
