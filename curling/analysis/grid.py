"""Results as one array of players by layouts by groups: the shape that every interval is computed from.

A *player* is a model in one variant. Repeats are averaged within a cell, so a layout counts once however
often it was asked.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from curling.game.rules import GROUPS, SWITCHES, TIER_WEIGHTS
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX
from labkit.stats import holm, mean_interval

Array = NDArray[np.float64]
Indices = NDArray[np.intp]


def _having(name: str, value: object) -> Array:
    """Equal weights on the groups whose attribute `name` has this value."""
    chosen = np.array([getattr(config, name) == value for config in GROUPS.values()])
    return chosen / chosen.sum()


TIERS = {f"T{tier}": _having("tier", tier) for tier in range(len(TIER_WEIGHTS))}
SLICES = {
    "basic planning": TIERS["T0"],
    **{switch.slice: _having(name, True) for name, switch in SWITCHES.items()},
}
SCORE: Array = np.array(TIER_WEIGHTS) @ np.array(list(TIERS.values()))
PARTS = {"group": {name: _having("group", name) for name in GROUPS}, "tier": TIERS, "slice": SLICES}


@cache
def paired_groups(switch: str) -> tuple[Indices, Indices]:
    """The numbers of the eight groups that have the switch off, and of the same eight with it on."""
    if switch not in SWITCHES:
        raise InputError(f"{switch!r} is not a switch; they are {', '.join(SWITCHES)}")
    configs = list(GROUPS.values())
    off = [number for number, config in enumerate(configs) if not getattr(config, switch)]
    return np.array(off), np.array([configs.index(replace(configs[n], **{switch: True})) for n in off])


def switch_change(cells: Array, switch: str) -> Array:
    """On minus off for each of the eight pairs, from an array whose last axis is the 16 groups."""
    off, on = paired_groups(switch)
    return cells[..., on] - cells[..., off]


def restricted(weights: Array, present: NDArray[np.bool_]) -> Array:
    """The weights of the groups that are present, scaled to sum to 1. All are zero if there is none."""
    kept = weights * present
    return kept / (kept.sum() or 1)


def known_mean(values: Array, axis: int = -1, *, keepdims: bool = False) -> Array:
    """`np.nanmean`, without its warning where every value is NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis, keepdims=keepdims) / (~np.isnan(values)).sum(axis, keepdims=keepdims)


def layout_values(cells: Array, weights: Array) -> Array:
    """Reduce an array of (..., layouts, groups) to one value per layout.

    With no case missing, that is the layout's weighted score. In general, the mean of the values is the
    weighted mean of the groups' rates, and their spread gives its standard error. A layout with no result
    has NaN, and so has every layout if a weighted group has no result.
    """
    cells, weights = cells[..., weights > 0], weights[weights > 0]
    known = ~np.isnan(cells)
    present, means = known.max(axis=-1, keepdims=True, initial=False), known_mean(cells, -2, keepdims=True)
    scale = present.sum(axis=-2, keepdims=True) / np.maximum(known.sum(axis=-2, keepdims=True), 1)
    return np.where(present[..., 0], (means + np.where(known, cells - means, 0) * scale) @ weights, np.nan)


Player = tuple[str, str]
PLAYER = ["model", "variant"]
MEAN = "mean of models"
_PROMPT_PARTS = ("template=", "inputs=", "system=")  # The parts of a variant that change what is asked.


def numbers(rows: pd.DataFrame, name: str) -> Array:
    """A column as floats, with NaN for a null. A column that the table lacks is all NaN."""
    if name not in rows:
        return np.full(len(rows), np.nan)
    try:
        return rows[name].to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"the column {name!r} must hold numbers, true or false, or nulls") from None


def valued(results: pd.DataFrame) -> pd.DataFrame:
    """The rows with defaults for the optional columns, and with the columns `value` and `uncertain`.

    A row is uncertain if it has a release error, and then its value is `win_chance`. Any other row's value
    is `win`, so that editing that column works. The value is NaN if the case is missing.
    """
    columns = getattr(results, "columns", ())
    for name in ("model", "layout", "group", "win_chance" if "win_chance" in columns else "win"):
        if name not in columns:
            raise InputError(f"results need the column {name!r}; load them with curling.load_results")
    rows = results.reset_index(drop=True)
    defaults = {"variant": "default", "repeat": 1, "attempt": 1, "layout_set": "", "position": rows["layout"]}
    for name, value in defaults.items():
        if name not in rows or rows[name].hasnans:
            default = pd.Series(value, rows.index)
            rows[name] = rows[name].where(rows[name].notna(), default) if name in rows else default
    chance = numbers(rows, "win_chance")
    win = numbers(rows, "win") if "win" in rows else chance
    codes, positions = pd.factorize(rows["position"])
    uncertain = np.array(['"release_error"' in str(position) for position in positions], bool)[codes]
    if (between := pd.Series((chance > 0) & (chance < 1))).any():  # A table need not have positions.
        uncertain |= between.groupby([rows[name] for name in (*PLAYER, "position")]).transform("any")
    value = np.where(uncertain & ("win_chance" in rows) & ~np.isnan(win), chance, win)
    if (wrong := (value < 0) | (value > 1)).any():
        raise InputError(f"win and win_chance must be from 0 to 1, not {value[wrong][0]:g}")
    return rows.assign(value=value, uncertain=uncertain)


def first_attempts(results: pd.DataFrame) -> pd.DataFrame:
    """The `valued` rows that count for the benchmark, once it is clear that none would be counted twice."""
    rows = valued(results)
    if (later := rows["attempt"] != 1).any():
        rows = rows[~later].reset_index(drop=True)
    if rows.empty:
        raise InputError("there are no results to analyse")
    if len(unknown := rows["group"][~rows["group"].isin(GROUPS)]):
        raise InputError(f"{unknown.iloc[0]!r:.40} is not a group; they are G0 to G15")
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


@dataclass(frozen=True)
class Entry:
    """What a row of a table is about: one player, or the mean of several. `members` are their numbers."""

    model: str
    variant: str
    members: list[int]

    def pool(self, values: Array) -> Array:
        """From an array of players by layouts, one value per layout, whose mean is the mean of the members'.

        Each member counts alike, however many layouts it has. A member with none is left out.
        """
        own = values[self.members]
        if len(own) == 1:
            return own[0]
        own = own[~np.isnan(own).all(axis=1)]
        return layout_values(own.T, np.ones(len(own)) / max(len(own), 1))

    def mean(self, values: Array) -> float:
        """The mean of `pool`, in points."""
        return round(100 * float(known_mean(self.pool(values))), 10) + 0.0

    def having(self, values: Array) -> "Entry":
        """The same entry without the members that have no value."""
        members = [member for member in self.members if not np.isnan(values[member]).all()]
        return Entry(self.model, self.variant, members)


class Grid:
    """The first attempts of a results table, as arrays of players by layouts by groups.

    Attributes:
        rows: The rows of `first_attempts`.
        players: Each player's model and variant, sorted.
        positions: What identifies each layout: its stones if the table has them, and otherwise its id.
        rate: The mean value of each cell, or NaN if nothing in it was answered.
        answered: How many of a cell's repeats have a result.
        planned: How many should have. A case with no row counts too, so that leaving rows out cannot hide a
            gap: any case in a group that the player ran, on a layout that anybody ran from the same set.
        least: The rate if every missing case were lost, or NaN if none was planned.
        most: The rate if every missing case were won.
    """

    def __init__(self, results: pd.DataFrame) -> None:
        self.rows = rows = first_attempts(results)
        self.player_of = rows.groupby(PLAYER, observed=True, dropna=False).ngroup().to_numpy()
        self._first_rows = rows.iloc[np.unique(self.player_of, return_index=True)[1]]
        self.players: list[Player] = list(self._first_rows[PLAYER].itertuples(False, None))
        self.layout_of, self.positions = pd.factorize(rows["position"], sort=True)
        self._shape = len(self.players), len(self.positions), len(GROUPS)
        group_of = pd.Index(GROUPS).get_indexer(rows["group"])
        self._cell_of = np.ravel_multi_index((self.player_of, self.layout_of, group_of), self._shape)
        self.value = rows["value"].to_numpy()
        self.rate, self.answered = self.means(self.value), self.totals(~np.isnan(self.value))
        self.planned = self._planned()
        with np.errstate(invalid="ignore"):
            self.least = self.totals(self.value) / self.planned
            self.most = self.least + 1 - self.answered / self.planned

    def totals(self, values: ArrayLike) -> Array:
        """Sum a value per row within each cell. NaN counts as 0."""
        weights = np.nan_to_num(np.asarray(values, dtype=float))
        sums = np.bincount(self._cell_of, weights, int(np.prod(self._shape)))
        return sums.astype(float, copy=False).reshape(self._shape)

    def means(self, values: Array) -> Array:
        """Average a value per row within each cell, over the answered rows where it is not NaN."""
        known = ~np.isnan(values) & ~np.isnan(self.value)
        with np.errstate(invalid="ignore"):
            return self.totals(np.where(known, values, 0)) / self.totals(known)

    def by_layout(self, column: str) -> list[Any]:
        """A column's first value for each layout, or None if it has none."""
        first = self.rows.reindex(columns=[column])[column].groupby(self.layout_of).first()
        return [None if pd.isna(value) else value for value in first]

    def answered_rows(self, entry: Entry) -> pd.DataFrame:
        """The rows of the entry's members that have a result."""
        return self.rows[np.isin(self.player_of, entry.members) & ~np.isnan(self.value)]

    def entries(self, mean: bool = False) -> list[Entry]:
        """An entry per player and, with `mean`, one for each set of players that were asked the same.

        Players were asked the same if their layout set, rules and prompt are. Baselines enter a mean only if
        the table holds no model.
        """
        entries = [Entry(*player, [number]) for number, player in enumerate(self.players)]
        if not mean:
            return entries
        models = [entry for entry in entries if not entry.model.startswith(BASELINE_PREFIX)] or entries
        sets, rules, tasks = self._sets(), self.rules(), dict[str, list[int]]()
        for entry in models:
            (number,) = entry.members
            parts = [part for part in entry.variant.split(", ") if part.startswith(_PROMPT_PARTS)]
            parts += [f"{name}={value}" for name, value in rules[number].items()]
            parts += [f"layouts={name}" for name in sets[number] if name not in ("", "standard")]
            tasks.setdefault(", ".join(parts) or "default", []).append(number)
        return entries + [Entry(MEAN, variant, members) for variant, members in sorted(tasks.items())]

    def rules(self) -> list[dict[str, Any]]:
        """For each player, the rules that differ from the defaults."""
        texts = self._first_rows.reindex(columns=["rules"])["rules"]
        return [json.loads(text) if isinstance(text, str) else {} for text in texts]

    def head(self, entry: Entry) -> dict[str, Any]:
        """The columns that name an entry and say whether its run is whole."""
        return {"model": entry.model, "variant": entry.variant, **flag([self.counts(entry)])}

    def counts(self, entry: Entry) -> tuple[int, int]:
        """How many of the entry's cases were answered, and how many planned."""
        return int(self.answered[entry.members].sum()), int(self.planned[entry.members].sum())

    def _sets(self) -> list[list[str]]:
        return [sorted(names) for names in self.rows["layout_set"].groupby(self.player_of).unique()]

    def _planned(self) -> Array:
        asked = self.totals(np.ones(len(self.rows)))
        places = self.rows[["layout_set", "layout"]].assign(number=self.layout_of).drop_duplicates()
        triples, ids = list(places.itertuples(False, None)), self.by_layout("layout")
        for cells, sets in zip(asked, self._sets(), strict=True):
            expected = {layout: number for name, layout, number in triples if name in sets}
            expected |= {ids[number]: number for number in np.flatnonzero(cells.any(axis=1))}
            chosen = list(expected.values())
            cells[chosen] = np.maximum(cells[chosen], cells.any(axis=0))
        return asked


def flag(counts: Sequence[tuple[int, int]]) -> dict[str, Any]:
    """The columns `missing` and `incomplete`, from the answered and planned cases of each run in a row."""
    missing = sum(planned - answered for answered, planned in counts)
    said = " and ".join(f"{answered:,} of {planned:,}" for answered, planned in counts)
    return {"missing": missing, "incomplete": f"{said} cases" if missing else ""}


Row = dict[str, Any]


def points(estimate: Sequence[float] | Array, name: str) -> Row:
    """An estimate as the columns `name`, low and high. This is for the main figure of a table."""
    value, low, high = (round(100 * float(number), 10) + 0.0 for number in estimate[:3])
    return {name: value, "low": low, "high": high}


def named(estimate: Sequence[float] | Array, name: str) -> Row:
    """An estimate as the columns `name`, `name_low` and `name_high`."""
    return dict(zip(with_interval(name).split(), points(estimate, name).values(), strict=True))


def with_interval(*names: str) -> str:
    """The columns that `named` gives for each name."""
    return " ".join(f"{name} {name}_low {name}_high" for name in names)


def tested(values: Array, name: str, *, bound: float = 1) -> Row:
    """The columns `name`, low, high, p and layouts, from one paired difference per layout."""
    estimate = mean_interval(values, bound=bound)
    return {**points(estimate, name), "p": estimate.p, "layouts": estimate.n}


def table(rows: Iterable[Mapping[str, Any]], columns: str, in_points: str = "") -> pd.DataFrame:
    """Build a table that has its columns even when it has no rows.

    Args:
        rows: The rows. Keys that are not columns are ignored.
        columns: The names of the columns, between spaces. `missing` and `incomplete` are added if they are
            not named. A column such as `p_holm` is computed from the one that it is named after.
        in_points: The columns that are exported to one decimal.

    Returns:
        The table, with `in_points` in `attrs["points"]`.
    """
    frame = pd.DataFrame(list(rows), columns=list(dict.fromkeys([*columns.split(), "missing", "incomplete"])))
    for name in frame.columns[frame.columns.str.endswith("p_holm")]:
        frame[name] = holm(frame[name.removesuffix("_holm")])
    frame.attrs["points"] = in_points.split()
    return frame


FLIP = 0.05  # Under a release error, a pair counts as lost or gained if its chance changes by this much.
