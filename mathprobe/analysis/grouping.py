"""How every table of the analysis is cut into rows and given its intervals."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from labkit.errors import InputError, check_count
from labkit.stats import mean_interval, rate_interval
from mathprobe.harness.answers import GRID
from mathprobe.harness.pairs import PROBLEM, RUN

# Half a step of the grid that decision models answer on. The floor alone can more than double a temperature.
FLOOR = GRID / 2
MAX_LOG_LOSS = float(-np.log(FLOOR))


def squared_error(p: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The terms of the Brier score."""
    return y * (1 - p) ** 2 + (1 - y) * p**2


def log_loss(p: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The terms of the log loss, in nats, with probabilities held `FLOOR` away from 0 and 1."""
    p = p.clip(FLOOR, 1 - FLOOR)
    return -y * np.log(p) - (1 - y) * np.log(1 - p)


def auroc(p: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The terms of the area under the ROC curve, or NaN if the outcomes are all right or all wrong.

    A term is the area plus the pair's influence on it. Their spread between templates gives the variance
    of DeLong and others (1988), in the form that Obuchowski (1997) gave it for clustered data.
    """
    from sklearn.metrics import auc, roc_curve

    if not 0 < (share := y.mean()) < 1:
        return np.full(len(p), np.nan)
    # Each pair enters as a right option with the weight y, and as a wrong one with the rest.
    wrong, right, thresholds = roc_curve(
        np.repeat([1, 0], len(p)), np.tile(p, 2), sample_weight=np.r_[y, 1 - y], drop_intermediate=False
    )
    area, step = auc(wrong, right), np.searchsorted(-thresholds, -p)
    wrong_below, right_above = 1 - (wrong[step] + wrong[step - 1]) / 2, (right[step] + right[step - 1]) / 2
    return area + y * (wrong_below - area) / share + (1 - y) * (right_above - area) / (1 - share)


def isotonic(p: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function that fits outcomes by the best curve of `p` that never falls, and gives each pair's fit."""
    from scipy.optimize import isotonic_regression

    _, index, counts = np.unique(p, return_inverse=True, return_counts=True)
    return lambda y: isotonic_regression(np.bincount(index, y) / counts, weights=counts).x[index]


def binned(p: np.ndarray, bins: int) -> np.ndarray:
    """The index of each probability's bin, among `bins` of equal width. A bin holds its upper edge."""
    check_count("bins", bins, 1000)
    return np.searchsorted(np.arange(1, bins) / bins, p.round(12))


def calibration_error(p: np.ndarray, y: np.ndarray, bin_of: np.ndarray) -> float:
    """The gap between stated and observed in each bin, averaged over pairs."""
    return float(np.abs(np.bincount(bin_of, y - p)).sum() / len(p))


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


READINGS = ("choice", "noul", "normalised noul", "lone choice", "lone noul")


class Reading(NamedTuple):
    """One reading of one run. The arrays run along `pairs`, in which a problem's rows are together."""

    name: str
    pairs: pd.DataFrame
    p: np.ndarray
    correct: np.ndarray
    problem: np.ndarray  # Numbers the problems from 0.
    alone: bool = False  # Each row is a yes-or-no question of its own, not one option among others.

    @property
    def is_noul(self) -> bool:
        """Whether each probability stands for itself, rather than as a share of its problem's total."""
        return self.name in ("noul", "lone noul")


def readings(run: pd.DataFrame) -> Iterator[Reading]:
    """Each reading that the answered rows of one run allow. Rows with no reference are in none."""
    run = run.sort_values(["item", "repeat", "question", "position"])
    problem = run.groupby(["item", "repeat", "question"], dropna=False).ngroup()
    known = run[["p_choice", "p_noul", "question"]].notna().mul(run["correct"].notna(), axis="index")
    complete = known.groupby(problem).transform("all")
    has_choice, has_nouls = complete["p_choice"], complete["p_noul"] & complete["question"]
    paired = has_choice & has_nouls

    def of(name: str, rows: pd.DataFrame, column: str, *, alone: bool = False) -> Reading:
        numbers = np.arange(len(rows)) if alone else pd.factorize(problem[rows.index])[0]
        return Reading(
            name, rows, rows[column].to_numpy(float), rows["correct"].to_numpy(float), numbers, alone
        )

    if paired.any():
        yield of("choice", rows := run[paired], "p_choice")
        yield (noul := of("noul", rows, "p_noul"))
        yield noul._replace(name="normalised noul", p=normalised(noul.p, noul.problem))
    prefix = "lone " if paired.any() else ""
    if len(rows := run[has_choice & ~paired]):
        yield of(f"{prefix}choice", rows, "p_choice")
    if len(rows := run[known["p_noul"] & ~paired]):
        yield of(f"{prefix}noul", rows, "p_noul", alone=not has_nouls[rows.index].all())


def check_reading(name: str) -> None:
    """Raise `InputError` unless `name` is one of `READINGS`."""
    if name not in READINGS:
        raise InputError(f"the reading must be one of {', '.join(READINGS)}, not {name!r}")


def at_top(reading: Reading) -> Callable[[np.ndarray], np.ndarray]:
    """A function that turns one value per pair into one per problem: that of the likeliest option.

    Options in a tie give their mean. A noul asked alone has two options, yes and no.
    """
    if reading.alone:
        side = np.sign((reading.p - 0.5).round(9))
        return lambda values: 0.5 + side * (values - 0.5)
    top = reading.p >= pd.Series(reading.p).groupby(reading.problem).transform("max").to_numpy() - TIE
    ties = np.bincount(reading.problem, top)
    return lambda values: np.bincount(reading.problem, values * top) / ties


def scored(reading: Reading, top: bool) -> pd.DataFrame:
    """What is scored: `item`, `cluster`, the probability `p` and the outcome `y`.

    There is a row per pair, or with `top` a row per problem, where `y` is a fraction if options tie.
    """
    rows = reading.pairs[["item", "cluster"]]
    if not top:
        return rows.assign(p=reading.p.round(12), y=reading.correct)
    pick = at_top(reading)
    return rows.groupby(reading.problem).first().assign(p=pick(reading.p).round(12), y=pick(reading.correct))


def normalised(p: np.ndarray, problem: np.ndarray) -> np.ndarray:
    """Each problem's probabilities scaled to sum to 1. If they are all 0, they become equal shares."""
    p = np.where(np.bincount(problem, p)[problem] > 0, p, 1.0)
    return p / np.bincount(problem, p)[problem]
