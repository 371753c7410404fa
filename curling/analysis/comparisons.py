"""Paired differences in points: between switches, between models and between runs.

A pair is two answered cells on the same layout; a cell with no answer takes its twin out with it.
Layouts are the unit of every interval and test, and `p_holm` corrects `p` over all rows of a table.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from curling.analysis.grid import (
    SCORE,
    SLICES,
    Array,
    Grid,
    grids,
    layout_values,
    points,
    switched,
    table,
    twin_groups,
)
from curling.game.rules import SWITCHES
from labkit.errors import InputError
from labkit.stats import LEVEL, holm, mean_interval

_MOST_LAYOUTS = 100_000


def paired_effects(results: pd.DataFrame) -> pd.DataFrame:
    """Each switch on minus off, over matched layouts and otherwise equal groups.

    Columns: model, variant, switch, effect, low, high, p, p_holm, layouts, pairs, and how many pairs
    were lost and gained with the switch on. A switch with no pair has no row.
    """
    rows = []
    for (model, variant), grid in grids(results).items():
        for switch in SWITCHES:
            change = switch_change(grid.rate, switch)
            if pairs := int(change.count().sum()):
                flips = {
                    "pairs": pairs,
                    "lost": int((change < 0).sum().sum()),
                    "gained": int((change > 0).sum().sum()),
                }
                head = {"model": model, "variant": variant, "switch": switch}
                rows.append({**head, **tested(change.mean(axis=1), "effect"), **flips})
    return _corrected(
        rows, "model variant switch effect low high p p_holm layouts pairs lost gained", "effect"
    )


def flipped_cases(results: pd.DataFrame, switch: str) -> pd.DataFrame:
    """The pairs whose result changed with the switch.

    Columns: model, variant, layout, group_off, group_on, change ("lost" or "gained"), and off and on:
    the share of repeats won.
    """
    rows = []
    for (model, variant), grid in grids(results).items():
        names = dict(zip(grid.rows["position"], grid.rows["layout"], strict=True))
        for off, on in zip(*twin_groups(switch), strict=True):
            for position, before, after in grid.rate[[off, on]].dropna().itertuples():
                if before != after:
                    change = "lost" if after < before else "gained"
                    rows.append((model, variant, names[position], off, on, change, before, after))
    return pd.DataFrame(
        rows, columns=["model", "variant", "layout", "group_off", "group_on", "change", "off", "on"]
    )


def interactions(results: pd.DataFrame) -> pd.DataFrame:
    """How the effect of `switch` changes when `other` is on. Below zero, together they cost more than apart.

    Columns: model, variant, switch, other, interaction, low, high, p, p_holm, layouts.
    """
    rows = []
    for (model, variant), grid in grids(results).items():
        for switch, other in combinations(SWITCHES, 2):
            change = switch_change(grid.rate, switch)
            without = [group for group in change if switched(group, other, False) == group]
            together = change[[switched(group, other, True) for group in without]].set_axis(without, axis=1)
            values = (together - change[without]).mean(axis=1)
            if values.count():
                head = {"model": model, "variant": variant, "switch": switch, "other": other}
                rows.append({**head, **tested(values, "interaction", bound=2)})
    return _corrected(rows, "model variant switch other interaction low high p p_holm layouts", "interaction")


def model_differences(results: pd.DataFrame) -> pd.DataFrame:
    """Every two models or variants, on the cases that both answered: `model` minus `other`, ahead first.

    Columns: model, variant, other, other_variant, difference, low, high, p, p_holm, layouts, groups.
    Groups have the score's weights, scaled to those that both ran: with all 16 it is the gap in score.
    """
    rows = []
    for (first, a), (second, b) in combinations(grids(results).items(), 2):
        values, groups = _difference(a.rate - b.rate, SCORE)
        if groups:
            if values.mean() < 0:
                first, second, values = second, first, -values
            head = dict(zip(("model", "variant", "other", "other_variant"), (*first, *second), strict=True))
            rows.append({**head, **tested(values, "difference"), "groups": groups})
    columns = "model variant other other_variant difference low high p p_holm layouts groups"
    return _corrected(rows, columns, "difference")


def rank_ranges(results: pd.DataFrame) -> pd.DataFrame:
    """The ranks that the data leave open. Columns: model, variant, best_rank, worst_rank.

    One model is above another only if their paired difference stands at 5% after Holm's correction.
    """
    players = list(grids(results))
    clear = model_differences(results).query("p_holm < 0.05")
    above = list(zip(clear["model"], clear["variant"], strict=True))
    below = list(zip(clear["other"], clear["other_variant"], strict=True))
    rows = [(*player, 1 + below.count(player), len(players) - above.count(player)) for player in players]
    ranks = pd.DataFrame(rows, columns=["model", "variant", "best_rank", "worst_rank"])
    return ranks.sort_values(["best_rank", "worst_rank"], kind="stable", ignore_index=True)


def compare_runs(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """`after` minus `before` for each model in both, overall and by slice, on the cases that both answered.

    Columns: model, variant_before, variant_after, part, difference, low, high, p, p_holm, layouts, groups.
    If each run holds just one model, their names may differ. Layouts match only if their stones do.
    """
    old, new = grids(before), grids(after)
    matches = [(a, b) for a in old for b in new if a[0] == b[0] or len(old) == len(new) == 1]
    rows = []
    for a, b in matches:
        model = a[0] if a[0] == b[0] else f"{a[0]} to {b[0]}"
        for part, weights in {"overall": SCORE, **SLICES}.items():
            values, groups = _difference(new[b].rate - old[a].rate, weights)
            if groups:
                head = {"model": model, "variant_before": a[1], "variant_after": b[1], "part": part}
                rows.append({**head, **tested(values, "difference"), "groups": groups})
    if not rows:
        raise InputError("the two runs have no model that answered the same layout and group in both")
    columns = "model variant_before variant_after part difference low high p p_holm layouts groups"
    return _corrected(rows, columns, "difference")


def sample_size(
    results: pd.DataFrame, difference: float, *, power: float = 0.8, repeats: Sequence[int] = (1, 2, 4, 8)
) -> pd.DataFrame:
    """Layouts needed to detect `difference` points at 5%, uncorrected, if they vary as in this run.

    Columns: model, variant, contrast (a switch, or "vs" another model), repeats, layouts_needed.
    What more repeats would save can be told only from a run that has repeats; other runs get one row a
    contrast. layouts_needed is null with fewer than two layouts, or if it is above 100,000.
    """
    if not 0 < difference <= 100 or not 0.5 <= power < 1 or min(repeats) < 1:
        raise InputError(
            "difference must be above 0 and at most 100 points, power from 0.5 to below 1, repeats 1 or more"
        )
    n = np.unique(np.geomspace(2, _MOST_LAYOUTS, 5000).round())
    errors = special.stdtrit(n - 1, (1 + LEVEL) / 2) + special.stdtrit(n - 1, power)
    rows = []
    for player, contrast, values, cells in _contrasts(results):
        values = values[~np.isnan(values)]
        # The part of the variance that is luck between repeats, as run and with a single repeat.
        now, single, repeated = 0.0, 0.0, True
        for grid, weights in cells:
            counts = grid.answered.where(grid.answered > 1)
            luck = grid.rate * (1 - grid.rate) * counts / (counts - 1)
            repeated &= bool(counts.count().any())
            now += (luck / counts).mean().fillna(0) @ weights**2
            single += luck.mean().fillna(0) @ weights**2
        for count in repeats if repeated else (1,):
            needed = math.nan
            if len(values) > 1:
                variance = (
                    max(values.var(ddof=1) - now, 0) + single / count if repeated else values.var(ddof=1)
                )
                # The same allowance for unseen flips as the interval makes.
                largest = max(np.abs(values).max(), math.sqrt(difference / 100))
                enough = n[errors * np.sqrt((n - 1) * variance + largest**2) / n <= difference / 100]
                needed = enough[0] if len(enough) else math.nan
            rows.append((*player, contrast, count, needed))
    columns = ["model", "variant", "contrast", "repeats", "layouts_needed"]
    return pd.DataFrame(rows, columns=columns).astype({"layouts_needed": "Int64"})


def _contrasts(
    results: pd.DataFrame,
) -> Iterator[tuple[tuple[str, str], str, Array, list[tuple[Grid, Array]]]]:
    """Each contrast's value a layout, and the weight that it puts on each grid's groups."""
    found = grids(results)
    for player, grid in found.items():
        for switch in SWITCHES:
            change = switch_change(grid.rate, switch).dropna(axis=1, how="all")
            if not change.empty:
                used = [*change, *(switched(group, switch, True) for group in change)]
                weights = grid.rate.columns.isin(used) / change.shape[1]
                yield player, switch, change.mean(axis=1).to_numpy(), [(grid, weights)]
    for (first, a), (second, b) in combinations(found.items(), 2):
        change = a.rate - b.rate
        if change.count().any():
            weights = _shared_weights(change, SCORE)
            name = second[0] if second[1] == first[1] else f"{second[0]} ({second[1]})"
            yield first, f"vs {name}", layout_values(change, weights), [(a, weights), (b, weights)]


def switch_change(rate: pd.DataFrame, switch: str) -> pd.DataFrame:
    """On minus off, in a column for each group that has the switch off."""
    off, on = twin_groups(switch)
    return rate[on].set_axis(off, axis=1) - rate[off]


def tested(values: Any, name: str, *, bound: float = 1) -> dict[str, float]:
    """The columns `name`, low, high, p and layouts, from one difference a layout."""
    estimate = mean_interval(values, bound=bound)
    return {**points(estimate, name), "p": estimate.p, "layouts": estimate.n}


def _shared_weights(change: pd.DataFrame, weights: Array) -> Array:
    shared = weights * change.notna().any().to_numpy()
    return shared / (shared.sum() or 1)


def _difference(change: pd.DataFrame, weights: Array) -> tuple[Array, int]:
    shared = _shared_weights(change, weights)
    return layout_values(change, shared), int(np.count_nonzero(shared))


def _corrected(rows: list[dict[str, Any]], columns: str, name: str) -> pd.DataFrame:
    frame = table(rows, columns, f"{name} low high")
    frame["p_holm"] = holm(frame["p"])
    return frame
