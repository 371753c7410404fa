"""Results as a layouts-by-groups grid for each model: the shape that every interval is computed from.

Repeats are averaged within a cell, so a layout counts once however often it was asked.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from curling.game.rules import GROUPS, SWITCHES, TIER_WEIGHTS, Config
from labkit.errors import InputError

Array = NDArray[np.float64]
Player = tuple[str, str]  # model, variant
PLAYER = ["model", "variant"]


def _equal_weights(groups: Iterable[str]) -> Array:
    chosen = np.isin(list(GROUPS), list(groups))
    return chosen / chosen.sum()


def _having(**switches: int) -> list[str]:
    return [name for name, on in GROUPS.items() if all(getattr(on, k) == v for k, v in switches.items())]


TIERS = {f"T{tier}": _equal_weights(_having(tier=tier)) for tier in range(4)}
SLICES = {
    "basic planning": TIERS["T0"],
    **{switch.slice: _equal_weights(_having(**{name: True})) for name, switch in SWITCHES.items()},
}
SCORE: Array = np.array(TIER_WEIGHTS) @ np.array(list(TIERS.values()))
PARTS = {"group": {name: _equal_weights([name]) for name in GROUPS}, "tier": TIERS, "slice": SLICES}


def switched(group: str, switch: str, on: bool) -> str:
    """The group that differs from this one at most in one switch."""
    if switch not in SWITCHES:
        raise InputError(f"{switch!r} is not a switch; they are {', '.join(SWITCHES)}")
    return Config(**{**vars(GROUPS[group]), switch: on}).group


def twin_groups(switch: str) -> tuple[list[str], list[str]]:
    """The eight groups with the switch off, and their twins with it on."""
    off = [name for name in GROUPS if switched(name, switch, False) == name]
    return off, [switched(name, switch, True) for name in off]


@dataclass(frozen=True)
class Grid:
    """Tables indexed by position, with a column for each of the 16 groups."""

    rate: pd.DataFrame  # NaN where nothing was answered
    answered: pd.DataFrame
    planned: pd.DataFrame
    rows: pd.DataFrame


def first_attempts(results: pd.DataFrame) -> pd.DataFrame:
    """The rows that count for the benchmark, once it is clear that none would be counted twice."""
    if missing := [name for name in ("model", "layout", "group", "win") if name not in results]:
        raise InputError(f"results need the column {missing[0]!r}; load them with curling.load_results")
    defaults = {
        "variant": "default",
        "repeat": 1,
        "attempt": 1,
        "layout_set": "",
        "position": results["layout"].to_numpy(),
    }
    rows = results.reset_index(drop=True)
    for name, value in defaults.items():
        default = pd.Series(value, rows.index)
        rows[name] = rows[name].where(rows[name].notna(), default) if name in rows else default
    rows = rows[rows["attempt"] == 1].reset_index(drop=True)
    if rows.empty:
        raise InputError("there are no results to analyse")
    twice = rows.duplicated([*PLAYER, "layout", "group", "repeat"])
    changed = rows.groupby([*PLAYER, "layout"])["position"].transform("nunique") > 1
    if "rules" in rows:
        changed |= rows.groupby(PLAYER)["rules"].transform("nunique") > 1
    if (twice | changed).any():
        row = rows[twice | changed].iloc[0]
        raise InputError(
            f"{row['model']} has rows from two runs under one variant (see {row['layout']}). "
            "Give each run its own variant, or use curling.compare_runs."
        )
    return rows


def check_replayable(results: pd.DataFrame) -> pd.DataFrame:
    """The results, if every row has what it takes to play it again and `win` is what that gives."""
    if "exact_win" in results:
        raise InputError("this needs the exact results, not those from rescore_with_noise")
    if results.reindex(columns=["status", "position", "rules"]).isna().any(axis=None):
        raise InputError("this needs each row's throw and position; load them with curling.load_results")
    return results


def grids(results: pd.DataFrame, value: str = "win") -> dict[Player, Grid]:
    found = {}
    rows = first_attempts(results)
    rows[value] = rows[value].astype("Float64").astype(float)
    for player, own in rows.groupby(PLAYER):
        cells = own.groupby(["position", "group"])[value].agg(["mean", "count", "size"])
        rate, answered, planned = (cells[name].unstack().reindex(columns=list(GROUPS)) for name in cells)
        found[player] = Grid(rate, answered.fillna(0), planned.fillna(0), own)
    return found


def layout_values(rate: pd.DataFrame, weights: Array) -> Array:
    """A value a layout, whose mean is the weighted mean of the groups' rates and whose spread is its error.

    With no case missing, this is simply each layout's own weighted score. Empty if a group has no result.
    """
    cells, weights = rate.to_numpy(float)[:, weights > 0], weights[weights > 0]
    cells = cells[~np.isnan(cells).all(axis=1)]
    counts = (~np.isnan(cells)).sum(axis=0)
    if not counts.all():
        return np.empty(0)
    means = np.nanmean(cells, axis=0)
    return means @ weights + np.nan_to_num(cells - means) @ (weights * len(cells) / counts)


def points(estimate: Any, name: str) -> dict[str, float]:
    """An estimate as the columns `name`, low and high, in points out of 100."""
    value, low, high = (round(100 * number, 10) + 0.0 for number in estimate[:3])
    return {name: value, "low": low, "high": high}


def table(rows: Iterable[Mapping[str, Any]], columns: str, in_points: str) -> pd.DataFrame:
    """A table that has its columns even when it has no rows, and that exports `in_points` to one decimal."""
    frame = pd.DataFrame(list(rows), columns=columns.split())
    frame.attrs["points"] = in_points.split()
    return frame
