"""Results as one array of players by layouts by groups, from which every table is built.

A *player* is a model in one variant. Its repeats and phases of a case are averaged in one *cell*. Each
analysis reduces the cells to one value per layout, so a layout counts once however often it was asked.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from curling.game.rules import GROUP_WEIGHTS, GROUPS, SWITCHES
from curling.harness.results import COLUMNS, PLAYED
from curling.harness.variants import TASK
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX, variant_label
from labkit.stats import Clusters, Estimate, holm, mean_interval, paired_interval, rate_interval
from labkit.tables import counted

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Row = dict[str, Any]
Player = tuple[str, str]

PLAYER = ["model", "variant"]
MEAN = "mean of models"
FLIP = 0.05  # Under a release error, a pair counts as lost or gained if its chance changes by this much.

# Each part of the benchmark is a mask over the 16 groups.
_CONFIGS = pd.DataFrame([{**vars(config), "tier": config.tier} for config in GROUPS.values()])
ALL = np.ones(len(GROUPS), bool)
TIERS = {f"T{tier}": np.array(_CONFIGS["tier"] == tier) for tier in _CONFIGS["tier"].unique()}
SWITCHED_ON = {name: np.array(_CONFIGS[name]) for name in SWITCHES}
SLICES = {"basic planning": TIERS["T0"]} | {SWITCHES[name].slice: on for name, on in SWITCHED_ON.items()}
PARTS = {"group": dict(zip(GROUPS, np.diag(ALL), strict=True)), "tier": TIERS, "slice": SLICES}
_SCORE = np.array(list(GROUP_WEIGHTS.values()))

# What a null stands for, since a table that was put together by hand may leave these columns out.
_USUAL = {"variant": "default", "repeat": 1, "attempt": 1, "layout_set": "", "phase": np.nan}
_USUAL |= {"rules": "{}", "differences": "{}"}
_LONG_TEXTS = ["reply", "thinking", "reasoning"]  # No analysis reads them, and each step would copy them.


def weights(groups: Mask) -> Array:
    """The score's weights if all 16 groups are there, and otherwise those of the plain mean."""
    return _SCORE if groups.all() else groups / max(groups.sum(), 1)


def measure(groups: Mask) -> str:
    """What a figure with those `weights` is called."""
    return "score" if groups.all() else f"mean of {counted(int(groups.sum()), 'group')}"


def known_mean(values: Array, axis: int = -1, *, keepdims: bool = False) -> Array:
    """`np.nanmean`, without its warning where every value is NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis, keepdims=keepdims) / (~np.isnan(values)).sum(axis, keepdims=keepdims)


def layout_values(cells: Array, weights: Array) -> Array:
    """Each layout's weighted sum over the last axis. It is NaN throughout if a weighted column is empty."""
    cells, weights = cells[..., weights != 0], weights[weights != 0]
    known = ~np.isnan(cells)
    present = known.sum(axis=-1, keepdims=True) > 0
    means = known_mean(cells, -2, keepdims=True)
    # A missing cell takes its column's mean, and the other cells spread further to make up for it. So the
    # values average to the weighted sum of the columns' means, and their spread gives its standard error.
    scale = present.sum(axis=-2, keepdims=True) / np.maximum(known.sum(axis=-2, keepdims=True), 1)
    filled = means + np.where(known, cells - means, 0) * scale
    return np.where(present[..., 0], filled @ weights, np.nan)


def rate_of(values: ArrayLike, chances: bool, layouts: Clusters = None) -> Estimate:
    """The mean of chances or of wins, in points."""
    found = mean_interval(values, layouts, within=(0, 1)) if chances else rate_interval(values, layouts)
    return _in_points(found)


def change_of(values: ArrayLike, chances: bool, layouts: Clusters = None, bound: float = 1) -> Estimate:
    """The mean of paired differences of chances or of wins, none larger than `bound`, in points."""
    if chances:
        return _in_points(mean_interval(values, layouts, within=(-bound, bound)))
    return _in_points(paired_interval(values, layouts, bound=bound))


def _in_points(estimate: Estimate) -> Estimate:
    """The estimate times 100, without the errors of arithmetic or a minus before zero."""
    value, low, high = (round(100 * number, 10) + 0.0 for number in estimate[:3])
    return estimate._replace(value=value, low=low, high=high)


def numbers(rows: pd.DataFrame, name: str) -> Array:
    """A column as floats, with NaN for a null."""
    try:
        return rows[name].to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"the column {name!r} must hold numbers, true or false, or nulls") from None


def valued(results: pd.DataFrame) -> pd.DataFrame:
    """The rows with every column of the results, and with `value`, `uncertain` and `thrown`."""
    given = getattr(results, "columns", ())
    worth = "win_chance" if "win_chance" in given else "win"
    if absent := [name for name in ("model", "layout", "group", worth) if name not in given]:
        raise InputError(f"results need the column {absent[0]!r}; load them with curling.load_results")
    rows = results.drop(columns=_LONG_TEXTS, errors="ignore").reset_index(drop=True)
    rows.attrs = {}
    stand_ins = dict.fromkeys(COLUMNS) | {"win": rows[worth], "win_chance": rows[worth]}
    rows = rows.assign(**{name: column for name, column in stand_ins.items() if name not in given})
    for name, usual in (_USUAL | {"position": rows["layout"]}).items():
        rows[name] = rows[name].where(rows[name].notna(), usual).infer_objects()
    win, chance = numbers(rows, "win"), numbers(rows, "win_chance")
    # A table put together by hand may not say which rows have a release error.
    fractional = pd.Series(chance % 1 > 0).groupby([rows["model"], rows["variant"]]).transform("any")
    stated = numbers(rows, "release_error")
    uncertain = np.where(np.isnan(stated), fractional, stated == 1)
    # An exact case is worth its `win`, so that editing that column works. A missing case has no value.
    value = np.where(uncertain & ~np.isnan(win), chance, win)
    if (wrong := (value < 0) | (value > 1)).any():
        raise InputError(f"win and win_chance must be from 0 to 1, not {value[wrong][0]:g}")
    thrown = (rows["status"].isin(PLAYED) | rows["status"].isna()) & ~np.isnan(value)
    return rows.assign(value=value, uncertain=uncertain, thrown=thrown)


def first_attempts(results: pd.DataFrame) -> pd.DataFrame:
    """The `valued` rows that count for the benchmark, once it is clear that none would be counted twice."""
    rows = valued(results)
    rows = rows[rows["attempt"] == 1].reset_index(drop=True)
    if rows.empty:
        raise InputError("there are no results to analyse")
    if len(unknown := rows["group"][~rows["group"].isin(GROUPS)]):
        raise InputError(f"{unknown.iloc[0]!r:.40} is not a group; they are G0 to G15")
    mixed = rows.duplicated([*PLAYER, "layout", "group", "phase", "repeat"])
    mixed |= rows.groupby([*PLAYER, "layout"])["position"].transform("nunique") > 1
    mixed |= rows.groupby(PLAYER)["rules"].transform("nunique") > 1
    if mixed.any():
        row = rows[mixed].iloc[0]
        raise InputError(
            f"{row['model']} has rows from two runs under one variant (see {row['layout']}). "
            "Give each run its own variant, or use curling.compare_runs."
        )
    return rows


@dataclass(frozen=True)
class Entry:
    """What a row of a table is about: a player or the mean of several, with its counts of cases."""

    model: str
    variant: str
    differences: str
    chances: bool
    answered: int
    planned: int
    members: tuple[int, ...] = ()

    @property
    def baseline(self) -> bool:
        """Whether this is one script."""
        return self.model.startswith(BASELINE_PREFIX)

    @property
    def number(self) -> int:
        """A player's place in the grid."""
        return self.members[0]

    def pool(self, values: Array, groups: Mask | None = None) -> Array:
        """The members' mean in each layout, from players by layouts or, over some `groups`, from cells."""
        own = values[list(self.members)]
        if groups is not None:
            own = layout_values(own, weights(groups))
        own = own[~np.isnan(own).all(axis=1)]
        return layout_values(own.T, np.ones(len(own)) / len(own))

    def rate(self, values: Array, groups: Mask | None = None) -> Estimate:
        """The `rate_of` the pooled values."""
        return rate_of(self.pool(values, groups), self.chances)

    def change(self, values: Array, bound: float = 1) -> Estimate:
        """The `change_of` the pooled values."""
        return change_of(self.pool(values), self.chances, bound=bound)

    def having(self, values: Array) -> "Entry":
        """The same entry without the members that have no value."""
        return replace(self, members=tuple(n for n in self.members if not np.isnan(values[n]).all()))


class Grid:
    """The first attempts of a results table, as arrays of players by layouts by groups.

    Attributes:
        rows: The rows of `first_attempts`, each with the flat number of its `cell`.
        players: An entry per player, sorted by name.
        models: The players that are corrected, ranked and averaged: no baseline, unless all are baselines.
        positions: What identifies each layout: its stones if the table has them, and otherwise its id.
        rate: The mean value of each cell, or NaN if nothing in it was answered.
        answered: How many of a cell's rows have a result.
        planned: How many should have.
        least: The rate if every missing case were lost, or NaN if none was planned.
        most: The rate if every missing case were won.
    """

    def __init__(self, results: pd.DataFrame) -> None:
        self.rows = rows = first_attempts(results)
        self.player_of = rows.groupby(PLAYER, observed=True, dropna=False).ngroup().to_numpy()
        self.layout_of, self.positions = pd.factorize(rows["position"], sort=True)
        self.group_of = pd.Index(GROUPS).get_indexer(rows["group"])
        self.first_rows = rows.iloc[np.unique(self.player_of, return_index=True)[1]]
        self._shape = len(self.first_rows), len(self.positions), len(GROUPS)
        rows["cell"] = np.ravel_multi_index((self.player_of, self.layout_of, self.group_of), self._shape)
        self.value = rows["value"].to_numpy()
        self.rate = self.means(self.value)
        self.answered = self.totals(~np.isnan(self.value))
        self.planned = self._planned()
        with np.errstate(invalid="ignore"):
            self.least = self.totals(self.value) / self.planned
            self.most = self.least + 1 - self.answered / self.planned
        self._chances = rows["uncertain"].groupby(self.player_of).all().to_numpy()
        names = enumerate(self.first_rows[[*PLAYER, "differences"]].itertuples(index=False))
        self.players = [self._entry([number], *name) for number, name in names]
        self.models = [player for player in self.players if not player.baseline] or self.players

    def totals(self, values: ArrayLike, rows: pd.DataFrame | None = None) -> Array:
        """Sum a value per row within each cell, with NaN as 0. Other `rows` can stand in for the grid's."""
        cells = (self.rows if rows is None else rows)["cell"]
        sums = np.bincount(cells, np.nan_to_num(np.asarray(values, dtype=float)), int(np.prod(self._shape)))
        return sums.astype(float).reshape(self._shape)

    def means(self, values: ArrayLike, rows: pd.DataFrame | None = None) -> Array:
        """Average a value per row within each cell, over the answered rows where it is not NaN."""
        known = pd.notna(values) & (self.rows if rows is None else rows)["value"].notna()
        with np.errstate(invalid="ignore"):
            return self.totals(np.where(known, values, 0), rows) / self.totals(known, rows)

    def best(self) -> Array:
        """The best known chance in each answered cell. A player has none if one of its rows lacks it."""
        best = numbers(self.rows, "best_chance")
        lacking = self.totals(np.isnan(best) & ~np.isnan(self.value)).any(axis=(1, 2), keepdims=True)
        return np.where(lacking, np.nan, self.means(best))

    def answered_rows(self, entry: Entry) -> pd.DataFrame:
        """The rows of the entry's members that have a result."""
        return self.rows[np.isin(self.player_of, entry.members) & ~np.isnan(self.value)]

    def overall(self, entry: Entry, cells: Mask = ALL) -> tuple[Entry, Mask]:
        """Who enters the entry's overall figure (those with a score, if any), and over which groups."""
        run = (self.answered * cells).sum(axis=1) > 0
        members = [n for n in entry.members if run[n].all()] or [n for n in entry.members if run[n].any()]
        members = members or list(entry.members)
        return self._entry(members, entry.model, entry.variant, entry.differences), run[members].all(axis=0)

    def tasks(self) -> list[Entry]:
        """The mean of the models for each task: one prompt, under the same rules, on the same layout set."""
        tasks: dict[tuple[str, str], list[int]] = {}
        for player in self.models:
            task = {key: value for key, value in json.loads(player.differences).items() if key in TASK}
            # The prompt of imported throws is unknown, so only their own variant stands for their task.
            known = self.first_rows["prompt_spec"].notna().iloc[player.number]
            label = variant_label(task) if known else player.variant
            tasks.setdefault((label, json.dumps(task)), []).extend(player.members)
        # All of a task's means are over the same models, so a run of a few groups moves none of them.
        return [self.overall(self._entry(members, MEAN, *task))[0] for task, members in sorted(tasks.items())]

    def entries(self, mean: bool) -> list[Entry]:
        """The players, followed with `mean` by the `tasks`."""
        return self.players + self.tasks() if mean else self.players

    def _entry(self, members: list[int], model: str, variant: str, differences: str) -> Entry:
        answered, planned = int(self.answered[members].sum()), int(self.planned[members].sum())
        chances = bool(self._chances[members].all())
        return Entry(model, variant, differences, chances, answered, planned, tuple(members))

    def _planned(self) -> Array:
        # Leaving rows out must not hide a gap. So a player owes a case in each group that it ran, on its own
        # layouts and on those that a model ran from the same set.
        asked = self.totals(np.ones(len(self.rows)))
        own = self.rows[["model", "layout_set", "layout"]].assign(who=self.player_of, where=self.layout_of)
        own = own.drop_duplicates(["who", "where"])
        scripted = own["model"].str.startswith(BASELINE_PREFIX)
        common = own.loc[~scripted | scripted.all(), ["layout_set", "layout", "where"]].drop_duplicates()
        others = own[["who", "layout_set"]].drop_duplicates().merge(common)
        owed = pd.concat([own, others]).drop_duplicates(["who", "layout"])
        who, where = owed["who"], owed["where"]
        asked[who, where] = np.maximum(asked[who, where], asked.sum(axis=1)[who] > 0)
        return asked


def row_of(*entries: Entry, **columns: Any) -> Row:
    """A row that names the first entry, says whether all the entries' runs are whole, and has `columns`."""
    first = entries[0]
    missing = sum(entry.planned - entry.answered for entry in entries)
    counts = " and ".join(f"{entry.answered:,} of {entry.planned:,}" for entry in entries)
    return {
        "model": first.model,
        "variant": first.variant,
        "differences": first.differences,
        "chances": all(entry.chances for entry in entries),
        "missing": missing,
        "incomplete": f"{counts} cases" if missing else "",
        "kind": (any(entry.baseline for entry in entries), first.model == MEAN),
        **columns,
    }


def bounds(figure: Estimate, least: Estimate, most: Estimate) -> Row:
    """`if_lost` and `if_won`. They also span the figure, which leaves out the half-answered pairs."""
    return {"if_lost": min(least.value, figure.value), "if_won": max(most.value, figure.value)}


def table(rows: Iterable[Row], columns: str, *, mean: bool = False) -> pd.DataFrame:
    """Build a table with these columns and those of `row_of`, even when there is no row.

    A name that ends in * stands for three columns: NAME, NAME_low and NAME_high. An `Estimate` fills those
    and NAME_p, or else is the row's main figure and fills NAME, low, high, p and layouts. A table that
    holds a `mean` also says of how many `models`.
    """
    names = []
    for name in columns.split():
        stem = name.removesuffix("*")
        names += [name] if name == stem else [stem, f"{stem}_low", f"{stem}_high"]
    names += ["models"] if mean else []
    names = list(dict.fromkeys([*names, "missing", "incomplete", "chances", "differences"]))
    frame = pd.DataFrame([_spread(row, names) for row in rows], columns=[*names, "kind"])
    # Adding a baseline or a mean must not change what is said of a model, so each kind is corrected apart.
    kinds = frame.pop("kind")
    for name in names:
        if name.endswith("p_holm"):
            frame[name] = frame[name.removesuffix("_holm")].astype(float).groupby(kinds).transform(holm)
    return frame


def _spread(row: Row, names: list[str]) -> Row:
    cells: Row = {}
    for name, cell in row.items():
        if not isinstance(cell, Estimate):
            cells[name] = cell
        elif f"{name}_low" in names:
            cells.update(zip((name, f"{name}_low", f"{name}_high", f"{name}_p"), cell, strict=False))
        else:
            cells.update(zip((name, "low", "high", "p", "layouts"), cell, strict=True))
    return cells
