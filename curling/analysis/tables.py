"""How estimates become the columns of a table, in points out of 100."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from curling.analysis.groups import Array
from labkit.stats import holm, mean_interval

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
