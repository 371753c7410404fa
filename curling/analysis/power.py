"""How many layouts and repeats a study needs."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from curling.analysis.grid import Grid, flag
from curling.analysis.groups import (
    SCORE,
    Array,
    known_mean,
    layout_values,
    paired_groups,
    restricted,
    switch_change,
)
from curling.analysis.tables import table
from curling.game.rules import GROUPS, SWITCHES
from labkit.errors import InputError
from labkit.stats import Z

_MOST_LAYOUTS = 100_000


def sample_size(
    results: pd.DataFrame, difference: float, *, power: float = 0.8, repeats: Sequence[int] = (1, 2, 4, 8)
) -> pd.DataFrame:
    """Estimate how many layouts it takes to detect a difference at 5%, if they vary as they did in this run.

    A run near the ceiling or the floor hardly varies, but one with a real difference would. The advice then
    assumes the costliest case, in which the difference comes from a few layouts that flip entirely.

    Args:
        results: A pilot run, as the table from `run` or `load_results`.
        difference: The size of the difference, in points.
        power: The chance of detecting it, without any correction for multiple comparisons.
        repeats: The numbers of repeats to advise on. Only a run that has repeats can tell what they save, so
            any other run gets advice for one.

    Returns:
        The columns model, variant, contrast (a switch, or "vs" and another model), repeats, layouts_needed,
        note, missing and incomplete. The note says when the advice rests on that assumption, or why there
        is none.

    Example:
        >>> sample_size(results, difference=5)
    """
    if not 0 < difference <= 100 or not 0.5 <= power < 1 or min(repeats, default=0) < 1:
        raise InputError(
            "difference must be above 0 and at most 100 points, power from 0.5 to below 1, repeats 1 or more"
        )
    grid, size, rows = Grid(results), difference / 100, []
    entries = grid.entries()
    counts = np.where(grid.answered > 1, grid.answered, np.nan)
    # The variance between the repeats of a cell, which is luck and not the layout.
    luck = (grid.means(grid.value**2) - grid.rate**2) * counts / (counts - 1)
    for players, contrast, values, weights in _contrasts(grid):
        values = values[~np.isnan(values)]
        repeated = bool((grid.answered[players] > 1).any(axis=(1, 2)).all())
        single, as_run = (
            repeated * np.nansum(known_mean(part[players], axis=1) * weights**2)
            for part in (luck, luck / counts)
        )
        head = grid.head(entries[players[0]]) | flag([grid.counts(entries[n]) for n in players])
        for count in repeats if repeated else (1,):
            needed, note = math.nan, "the run has fewer than two layouts"
            if len(values) > 1:
                variance = max(values.var(ddof=1) - as_run, 0) + single / count
                needed, note = _advice(values, variance, size, power)
            rows.append(
                {**head, "contrast": contrast, "repeats": count, "layouts_needed": needed, "note": note}
            )
    frame = table(rows, "model variant contrast repeats layouts_needed note")
    return frame.astype({"layouts_needed": "Int64"})


def _advice(values: Array, variance: float, size: float, power: float) -> tuple[float, str]:
    """The layouts that the clustered McNemar test needs, by the normal approximation, and a note."""
    # Layouts that change by about `step` cannot average `size` with less variance than this. One layout that
    # flips entirely is added to those seen, and decides the step where next to nothing changed.
    step = (np.sum(values**2) + 1) / (np.sum(abs(values)) + 1)
    least = size * (step - size)
    assumed = least > variance and np.sum(abs(values)) < 1
    variance = max(variance, least)
    needed = math.ceil(
        ((Z * math.sqrt(variance + size**2) + special.ndtri(power) * variance**0.5) / size) ** 2
    )
    if needed > _MOST_LAYOUTS:
        return math.nan, f"more than {_MOST_LAYOUTS:,} layouts"
    return needed, "hardly a pair differed, so this assumes that whole layouts flip" if assumed else ""


def _contrasts(grid: Grid) -> Iterator[tuple[list[int], str, Array, Array]]:
    """For each contrast: its players, its name, one value per layout, and the weight of each group."""
    for player, rate in enumerate(grid.rate):
        for switch in SWITCHES:
            change = switch_change(rate, switch)
            if (used := ~np.isnan(change).all(axis=0)).any():
                weights = np.isin(range(len(GROUPS)), np.array(paired_groups(switch))[:, used]) / used.sum()
                yield [player], switch, known_mean(change), weights
    for (a, first), (b, second) in combinations(enumerate(grid.players), 2):
        change = grid.rate[a] - grid.rate[b]
        if (weights := restricted(SCORE, ~np.isnan(change).all(axis=0))).any():
            name = second[0] if second[1] == first[1] else f"{second[0]} ({second[1]})"
            yield [a, b], f"vs {name}", layout_values(change, weights), weights
