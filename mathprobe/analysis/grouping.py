"""How every table of the analysis is cut into rows and given its intervals."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from labkit.errors import InputError
from labkit.stats import mean_interval, rate_interval

By = str | Sequence[str]
Row = dict[str, Any]
MODEL = ["model", "variant", "method"]
RUN = [*MODEL, "language", "form"]
PROBLEM = [*RUN, "repeat", "item", "question"]
MIN_CLUSTERS = 10
WORKING = ["none", "some", "much"]


def answered(pairs: pd.DataFrame) -> pd.DataFrame:
    """The rows of items that have a valid answer to every question."""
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


def summarise(
    table: pd.DataFrame,
    by: By,
    rows: Callable[[pd.DataFrame], Iterable[Row]],
    columns: Sequence[str],
    *,
    supported: bool = True,
) -> pd.DataFrame:
    """The `rows` of each group, after the columns that name the group."""
    keys = list(dict.fromkeys([*RUN, *([by] if isinstance(by, str) else by)]))
    columns = [*columns, *(["problems", "clusters", "note"] if supported else [])]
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
    return pd.DataFrame(found, columns=[*keys, *columns])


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
    """A share, as `name`, with its interval."""
    estimate = rate_interval(values, clusters)
    return {name: estimate.value, "low": estimate.low, "high": estimate.high}


def mean(values: ArrayLike, clusters: ArrayLike, name: str, bounds: tuple[float, float]) -> Row:
    """A mean, as `name`, with its interval cut to what is possible."""
    estimate = mean_interval(values, clusters)
    low, high = np.clip([estimate.low, estimate.high], *bounds)
    return {name: estimate.value, "low": low, "high": high}
