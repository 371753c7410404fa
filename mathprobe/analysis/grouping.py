"""How every table of the analysis is cut into rows and given its intervals."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from labkit.errors import InputError
from labkit.stats import mean_interval, rate_interval
from mathprobe.harness.pairs import PROBLEM, RUN

By = str | Sequence[str]
Row = dict[str, Any]
MIN_CLUSTERS = 10
TIE = 1e-9  # Probabilities that are closer than this count as equal.
WORKING = ["none", "some", "much"]
SUPPORT = ["problems", "clusters", "note"]
LOSSES = ["unreadable", "failed", "missing"]


def answered(pairs: pd.DataFrame) -> pd.DataFrame:
    """The rows of the items that have a valid answer to every question."""
    key = [*PROBLEM, "option"]
    if absent := [name for name in [*key, "status"] if name not in getattr(pairs, "columns", ())]:
        raise InputError(f"expected the table that run or load_results returns; it has no {absent[0]!r}")
    rows = pairs[pairs["status"] == "answered"].reset_index(drop=True)
    if len(twice := rows[rows.duplicated(key)]):
        raise InputError(
            f"{twice['model'].iloc[0]} answers {twice['item'].iloc[0]!r} twice. "
            "Give the tables that were joined a different `repeat` or `variant` each."
        )
    return rows


def whole_problems(pairs: pd.DataFrame, by: By) -> pd.DataFrame:
    """The answered rows, for a table that ranks or scales a problem's options and so cannot part them."""
    rows = answered(pairs)
    problems = rows.dropna(subset="question").groupby(PROBLEM, dropna=False)
    for key in as_list(by):
        if key in rows and (problems[key].nunique(dropna=False) > 1).any():
            raise InputError(
                f"cannot split this table by {key!r}, which differs between the options of one problem. "
                "lift can be split that way."
            )
    return rows


def summarise(
    table: pd.DataFrame,
    by: By,
    rows: Callable[[pd.DataFrame], Iterable[Row]],
    columns: Sequence[str],
    *,
    asked: pd.DataFrame | None = None,
    per: Sequence[str] = RUN,
) -> pd.DataFrame:
    """Cut a table into groups, and collect the rows of statistics that each group gives.

    Args:
        table: What the statistics are computed from.
        by: The user's own columns to group by.
        rows: Computes the rows of one group.
        columns: The names in those rows, in order.
        asked: All the pairs, answered or not. If given, each row also gets the columns of `support`, and
            says what its group left out.
        per: The columns that are always grouped by.

    Returns:
        The rows, each led by the columns that name its group.
    """
    keys = list(dict.fromkeys([*per, *as_list(by)]))
    columns = [*columns, *([] if asked is None else [*SUPPORT, "left_out"])]
    for key in keys:
        if key not in table or key in columns:
            usable = ", ".join(name for name in table.columns if name not in columns)
            raise InputError(f"cannot split this table by {key!r}; the columns are {usable}")
    if "working" in keys and table["working"].isin(WORKING).all():
        table = table.assign(working=pd.Categorical(table["working"], WORKING))
    found = [
        dict(zip(keys, values, strict=True)) | row
        for values, group in table.groupby(keys, dropna=False, observed=True)
        for row in rows(group)
    ]
    if asked is not None:
        _add_losses(found, asked, [key for key in keys if key in asked])
    return pd.DataFrame(found, columns=[*keys, *columns])


def _add_losses(rows: list[Row], asked: pd.DataFrame, keys: list[str]) -> None:
    # Groups are looked up by their text, because a missing value is not equal to itself.
    def name(values: Iterable[Any]) -> tuple[str, ...]:
        return tuple("" if pd.isna(value) else str(value) for value in values)

    items = asked[list(dict.fromkeys([*keys, "item", "repeat", "status"]))].drop_duplicates()
    counts = {name(values): tally(group["status"]) for values, group in items.groupby(keys, dropna=False)}
    for row in rows:
        count = counts[name(row[key] for key in keys)]
        row["left_out"] = 1 - count["answered"] / count["asked"]
        if row["left_out"]:
            lost = ", ".join(f"{count[kind]} {kind}" for kind in LOSSES if count[kind])
            row["note"] = "; ".join(
                filter(None, [row["note"], f"left out, of {count['asked']} asked: {lost}"])
            )


def tally(status: pd.Series) -> dict[str, int]:
    """How many items were asked, and what became of them, from one status per item."""
    return {
        "asked": len(status),
        "answered": int((status == "answered").sum()),
        "unreadable": int((status == "unreadable").sum()),
        "failed": int(status.isin(["invalid", "provider_error"]).sum()),
        "missing": int((status == "missing").sum()),
    }


def support(table: pd.DataFrame, min_problems: int = 0) -> Row:
    """How many problems and templates a figure rests on, and a note if that is too few."""
    problems, clusters = table["item"].nunique(), table["cluster"].nunique()
    note = ""
    if problems < min_problems:
        note = f"too few problems: {problems}, where {min_problems} are needed"
    elif clusters < MIN_CLUSTERS:
        note = f"too few templates: {clusters}, where {MIN_CLUSTERS} are needed"
    return {"problems": problems, "clusters": clusters, "note": note}


def rate(values: ArrayLike, clusters: ArrayLike, name: str) -> Row:
    """A share under the key `name`, with `low` and `high`."""
    estimate = rate_interval(values, clusters)
    return {name: estimate.value, "low": estimate.low, "high": estimate.high}


def mean(values: ArrayLike, clusters: ArrayLike, name: str, bounds: tuple[float, float]) -> Row:
    """A mean under the key `name`, with `low` and `high` kept within `bounds`."""
    estimate = mean_interval(values, clusters)
    low, high = np.clip([estimate.low, estimate.high], *bounds)
    return {name: estimate.value, "low": low, "high": high}


def as_list(by: By) -> list[str]:
    """One column name or several, as a list."""
    return [by] if isinstance(by, str) else list(by)
