"""Why each loss happened, and how far the throw was from a win."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from curling.analysis.grid import Array, check_replayable, first_attempts, grids, points, table
from curling.game.layouts import Layout
from curling.game.physics import Outcome, simulate, sweep
from curling.game.rules import Config, Rules, Shot
from curling.harness.results import case_of
from curling.sets.solver import NUDGE, best_throw
from labkit.stats import rate_interval

CAUSES = (
    "hit the wall",
    "hit a guard",
    "short",
    "through the house",
    "off the side",
    "undone by a rebound",
    "spoiled by the second stone",
    "outcounted",
    "no usable reply",
)
_STEP = np.array(NUDGE)
_REPAIRS = ("distance", "nearest_x", "nearest_vx", "nearest_vz", "weight_fixes", "line_fixes")


def loss_cause(outcome: Outcome) -> str | None:
    """The first of the rules below that applies to a lost throw, or None for a win."""
    if outcome.win:
        return None
    layout, config, rules = outcome.layout, outcome.config, outcome.rules
    thrown = len(layout.stones)
    reach = rules.house_radius + rules.stone_radius

    def wins_without(switch: str) -> bool:
        return simulate(layout, replace(config, **{switch: False}), outcome.shot, rules=rules).win

    barred = {event.stone for event in outcome.events if event.kind == "bar"}
    if config.double and wins_without("double"):
        return "spoiled by the second stone"
    if thrown in barred or (barred and wins_without("oscillating_wall")):
        return "hit the wall"
    if any(event.kind == "rebound" for event in outcome.events) and wins_without("low_wall"):
        return "undone by a rebound"
    struck = [
        min(e.stone, e.other)
        for e in outcome.events
        if e.other is not None and min(e.stone, e.other) < thrown
    ]
    if struck:
        first = layout.stones[struck[0]]
        return "hit a guard" if first.z < 0 and math.hypot(first.x, first.z) > reach else "outcounted"
    # No resting stone was touched, so the first thrown stone's own path tells the story.
    path = [event for event in outcome.events if event.stone == thrown]
    end = path[-1]
    if any(place and math.hypot(*place) <= reach for place in outcome.final[thrown:]):
        return "through the house" if any(event.kind == "rebound" for event in path) else "outcounted"
    if end.kind == "out_side" or (end.z > -reach and abs(end.x) > reach):
        return "off the side"
    return (
        "short" if end.z < 0 and not any(event.kind == "rebound" for event in path) else "through the house"
    )


def loss_causes(results: pd.DataFrame) -> pd.DataFrame:
    """The share of answered cases lost to each cause.

    Columns: model, variant, cause, cases, rate, low, high.
    """
    first = first_attempts(results)
    first["cause"] = _causes(first)
    rows = []
    for cause in CAUSES:
        marked = first.assign(win=(first["cause"] == cause).astype(float).where(first["win"].notna()))
        for (model, variant), grid in grids(marked).items():
            share = points(rate_interval(grid.rate.mean(axis=1)), "rate")
            rows.append(
                {
                    "model": model,
                    "variant": variant,
                    "cause": cause,
                    "cases": int(grid.rows["win"].sum()),
                    **share,
                }
            )
    frame = table(rows, "model variant cause cases rate low high", "rate low high")
    return frame.sort_values(["model", "variant"], kind="stable", ignore_index=True)


def diagnose(results: pd.DataFrame) -> pd.DataFrame:
    """The results with more columns, which are null except for losses.

    cause; nearest_x, nearest_vx, nearest_vz: the nearest winning throw found; distance to it, in steps of
    0.01 m in x, 0.001 m/s in vx and 0.005 m/s in vz (an upper bound, as it comes from a search);
    weight_fixes: another speed along the same line wins; line_fixes: another vx alone wins.
    """
    causes = _causes(results)
    repairs = np.full((len(results), len(_REPAIRS)), np.nan)
    known: dict[object, tuple[float, ...]] = {}
    for index, row in enumerate(results.itertuples()):
        if row.status == "miss":
            layout, config, rules, shot = case = case_of(row)
            if case not in known and shot:
                known[case] = _repair(layout, config, rules, shot)
            repairs[index] = known[case]
    diagnosed = results.assign(cause=causes, **dict(zip(_REPAIRS, repairs.T, strict=True)))
    return diagnosed.astype({"weight_fixes": "boolean", "line_fixes": "boolean"})


def _causes(results: pd.DataFrame) -> list[str | None]:
    causes: list[str | None] = []
    for row in check_replayable(results).itertuples():
        layout, config, rules, shot = case_of(row)
        if row.status in ("win", "provider_error"):
            causes.append(None)
        else:
            causes.append(
                loss_cause(simulate(layout, config, shot, rules=rules)) if shot else "no usable reply"
            )
    return causes


def _repair(layout: Layout, config: Config, rules: Rules, shot: Shot) -> tuple[float, ...]:
    low, high = np.array(rules.bounds).T
    start = np.array(tuple(shot))

    def winners(shots: Array) -> Array:
        legal = shots[((low <= shots) & (shots <= high)).all(axis=1)]
        return legal[sweep(layout, config, legal, rules=rules, threads=1) > 0]

    def distances(shots: Array) -> Array:
        return np.linalg.norm((shots - start) / _STEP, axis=1)

    vz = np.arange(low[2], high[2] + 1e-9, _STEP[2])
    vx = np.arange(low[1], high[1] + 1e-9, _STEP[1])
    by_weight = winners(np.column_stack([np.full_like(vz, shot.x), vz * shot.vx / shot.vz, vz]))
    by_line = winners(np.column_stack([np.full_like(vx, shot.x), vx, np.full_like(vx, shot.vz)]))
    solved = best_throw(layout, config, rules)
    directions, fractions = _scatter()
    cloud = winners(start + directions * _STEP * 0.5 * 600**fractions)
    found = np.vstack([by_weight, by_line, cloud, *([tuple(solved)] if solved else [])])
    if not len(found):
        return (math.nan,) * 4 + (False, False)
    best = found[distances(found).argmin()]
    for width in (
        None,
        0.5,
        0.2,
        0.05,
    ):  # First anywhere nearer than the best so far, then ever closer to it.
        radius = distances(best[None])[0]
        centre, spread, count = (start, radius, 1500) if width is None else (best, radius * width, 200)
        trials = centre + (directions * fractions ** (1 / 3))[:count] * _STEP * spread
        found = np.vstack([best, winners(trials[distances(trials) < radius])])
        best = found[distances(found).argmin()]
    return (distances(best[None])[0], *best, len(by_weight) > 0, len(by_line) > 0)


@cache
def _scatter() -> tuple[Array, Array]:
    """Fixed unit vectors and numbers from 0 to 1, so that a diagnosis never changes."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(1500, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True), rng.random((1500, 1))
