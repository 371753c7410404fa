"""Whether the probabilities mean what they say, for three readings of the same pairs.

The readings are "choice", "noul", and "normalised noul": a problem's nouls scaled to sum to 1.
The tables are laid out as those of `mathprobe.analysis.agreement` are.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from labkit.errors import InputError, check_count
from mathprobe.analysis.agreement import TIE
from mathprobe.analysis.grouping import PROBLEM, By, Row, answered, mean, rate, summarise, support
from mathprobe.harness.answers import GRID

READINGS = ("choice", "noul", "normalised noul")
# Half a step of the grid that decision models answer on. The floor alone can more than double a temperature.
FLOOR = GRID / 2
MIN_PROBLEMS = 100
DRAWS = 1000


class Reading(NamedTuple):
    """One reading of a run's pairs. The arrays run along `pairs`, where a problem's rows are together."""

    name: str
    pairs: pd.DataFrame
    p: np.ndarray
    correct: np.ndarray
    problem: np.ndarray


def at_top(reading: Reading) -> Callable[[np.ndarray], np.ndarray]:
    """Turns a value for each pair into one for each problem: its likeliest option's, or a tie's mean."""
    top = reading.p >= pd.Series(reading.p).groupby(reading.problem).transform("max").to_numpy() - TIE
    return lambda values: np.bincount(reading.problem, values * top) / np.bincount(reading.problem, top)


def scored(reading: Reading, top: bool) -> pd.DataFrame:
    """`item`, `cluster`, the probability `p` and the outcome `y`: of each pair, or of each problem's top."""
    rows = reading.pairs[["item", "cluster"]]
    if not top:
        return rows.assign(p=reading.p, y=reading.correct)
    pick = at_top(reading)
    return rows.groupby(reading.problem).first().assign(p=pick(reading.p).round(12), y=pick(reading.correct))


def whole_problems(pairs: pd.DataFrame, by: By) -> pd.DataFrame:
    """The answered rows, if `by` parts no problem's options: they are scaled and ranked together."""
    rows = answered(pairs)
    problems = rows.dropna(subset="question").groupby(PROBLEM, dropna=False)
    for key in [by] if isinstance(by, str) else by:
        if key in rows and (problems[key].nunique(dropna=False) > 1).any():
            raise InputError(
                f"cannot split this table by {key!r}, which differs between the options of one problem. "
                "lift can be split that way."
            )
    return rows


def readings(run: pd.DataFrame) -> Iterator[Reading]:
    """Each reading that a run has, on the problems that have all of them and a reference."""
    paired = run["question"].notna()
    run = (run[paired] if paired.any() else run).sort_values(["item", "repeat", "question", "position"])
    problem = run.groupby(["item", "repeat", "question"], dropna=False).ngroup()
    complete = run[["p_choice", "p_noul", "correct"]].notna().groupby(problem).transform("all")
    columns = [column for column in ("p_choice", "p_noul") if (complete[column] & complete["correct"]).any()]
    whole = complete[[*columns, "correct"]].all(axis="columns")
    run, problem = run[whole], pd.factorize(problem[whole])[0]
    if run.empty:
        return
    found = {column.removeprefix("p_"): run[column].to_numpy(float) for column in columns}
    if len(found) == 2:
        found["normalised noul"] = normalised(found["noul"], problem)
    for name, p in found.items():
        yield Reading(name, run, p, run["correct"].to_numpy(float), problem)


def reliability(pairs: pd.DataFrame, *, by: By = (), bins: int = 10, top: bool = False) -> pd.DataFrame:
    """The points of a reliability diagram: a row for each `reading` and each occupied `bin` of equal width.

    Columns: the mean `stated` probability, the `observed` share of right options with `low` and `high`,
    and the number of `pairs`. With `top`, only each problem's likeliest option counts.
    """

    def rows(run: pd.DataFrame) -> Iterator[Row]:
        for reading in readings(run):
            table = scored(reading, top)
            note = support(table, MIN_PROBLEMS)["note"]
            for index, part in table.groupby(binned(table["p"].to_numpy(), bins)):
                yield {
                    "reading": reading.name,
                    "bin": index,
                    "stated": part["p"].mean(),
                    **rate(part["y"], part["cluster"], "observed"),
                    "pairs": len(part),
                    **support(part),
                } | ({"note": note} if note else {})

    columns = ["reading", "bin", "stated", "observed", "low", "high", "pairs"]
    return summarise(whole_problems(pairs, by), by, rows, columns)


def calibration_scores(
    pairs: pd.DataFrame, *, by: By = (), bins: int = 10, top: bool = False, seed: int = 0
) -> pd.DataFrame:
    """A row for each `reading` and `metric`: "brier", "log_loss" and "calibration_error", all per pair.

    Columns: `value`, `low`, `high`. For the calibration error, `floor` is the mean that a perfectly
    calibrated model with these probabilities would show, and `floor_high` its 95th percentile. For the
    other two, `versus_choice`, `versus_low` and `versus_high` give this reading minus the choice.
    With `top`, only each problem's likeliest option counts, and there is no `versus_choice`.
    """

    def rows(run: pd.DataFrame) -> Iterator[Row]:
        of_choice = {}
        for reading in readings(run):
            table = scored(reading, top)
            p, y, clusters = table["p"].to_numpy(), table["y"].to_numpy(), table["cluster"]
            common = {"reading": reading.name, **support(reading.pairs, MIN_PROBLEMS)}
            for metric, loss, most in [("brier", squared_error, 1), ("log_loss", log_loss, -np.log(FLOOR))]:
                losses = loss(p, y)
                row = common | {"metric": metric} | mean(losses, clusters, "value", bounds=(0, most))
                if reading.name == "choice":
                    of_choice[metric] = losses
                elif of_choice and not top:
                    gap = mean(losses - of_choice[metric], clusters, "gap", bounds=(-most, most))
                    row |= {"versus_choice": gap["gap"], "versus_low": gap["low"], "versus_high": gap["high"]}
                yield row
            yield common | {"metric": "calibration_error"} | _error_and_floor(reading, top, bins, seed)

    columns = ["reading", "metric", "value", "low", "high", "floor", "floor_high"]
    return summarise(
        whole_problems(pairs, by), by, rows, [*columns, "versus_choice", "versus_low", "versus_high"]
    )


def abstention(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Accuracy when a `reading` answers only where its largest probability reaches `threshold`.

    Columns: `coverage`, the share of problems answered, in about ten steps; `accuracy`, `low`, `high`.
    Problems with equal probabilities are kept or dropped together, and a tie for the top shares the credit.
    """

    def rows(run: pd.DataFrame) -> Iterator[Row]:
        for reading in readings(run):
            problems = scored(reading, top=True)
            steps = np.quantile(problems["p"], np.arange(10) / 10, method="higher")
            for threshold in np.unique(steps)[::-1]:
                kept = problems[problems["p"] >= threshold]
                yield {
                    "reading": reading.name,
                    "threshold": threshold,
                    "coverage": len(kept) / len(problems),
                    **rate(kept["y"], kept["cluster"], "accuracy"),
                    **support(kept),
                }

    columns = ["reading", "threshold", "coverage", "accuracy", "low", "high"]
    return summarise(whole_problems(pairs, by), by, rows, columns)


def normalised(p: np.ndarray, problem: np.ndarray) -> np.ndarray:
    """Each problem's probabilities scaled to sum to 1. All zeros become equal shares."""
    p = np.where(np.bincount(problem, p)[problem] > 0, p, 1.0)
    return p / np.bincount(problem, p)[problem]


def binned(p: np.ndarray, bins: int) -> np.ndarray:
    """The index of each probability's bin. A bin holds its upper edge."""
    check_count("bins", bins, 1000)
    return np.searchsorted(np.arange(1, bins) / bins, p.round(12))


def squared_error(p: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Each pair's share of the Brier score. `correct` is a fraction for options in a tie."""
    return correct * (1 - p) ** 2 + (1 - correct) * p**2


def log_loss(p: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Each pair's log loss in nats, with probabilities held `FLOOR` away from 0 and 1."""
    p = p.clip(FLOOR, 1 - FLOOR)
    return -correct * np.log(p) - (1 - correct) * np.log(1 - p)


def calibration_error(p: np.ndarray, correct: np.ndarray, bin_of: np.ndarray) -> float:
    """The gap between stated and observed in each bin, averaged over pairs."""
    return float(np.abs(np.bincount(bin_of, correct - p)).sum() / len(p))


def _error_and_floor(reading: Reading, top: bool, bins: int, seed: int) -> Row:
    rng = np.random.default_rng(seed)
    table, pick = scored(reading, top), at_top(reading)
    p, correct = table["p"].to_numpy(), table["y"].to_numpy()
    bin_of = binned(p, bins)
    error = calibration_error(p, correct, bin_of)
    draws = _perfect_outcomes(reading, rng)
    perfect = [calibration_error(p, pick(drawn) if top else drawn, bin_of) for drawn in draws]
    margin = _error_margin(correct - p, bin_of, pd.factorize(table["cluster"])[0], rng)
    return {
        "value": error,
        "low": np.maximum(error - margin, 0),
        "high": np.minimum(error + margin, 1),
        "floor": np.mean(perfect),
        "floor_high": np.quantile(perfect, 0.95),
    }


def _perfect_outcomes(reading: Reading, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Right answers drawn from the reading's own probabilities. Repeats of a problem share their luck."""
    if reading.name == "noul":
        unit, lower, upper = ["item", "question", "option"], np.zeros_like(reading.p), reading.p
    else:
        shares = normalised(reading.p, reading.problem)
        upper = pd.Series(shares).groupby(reading.problem).cumsum().to_numpy()
        unit, lower = ["item", "question"], upper - shares
    index = reading.pairs.groupby(unit, dropna=False).ngroup().to_numpy()
    for _ in range(DRAWS):
        luck = rng.random(index.max() + 1)[index]
        yield (lower <= luck) & (luck < upper)


def _error_margin(
    gaps: np.ndarray, bin_of: np.ndarray, cluster: np.ndarray, rng: np.random.Generator
) -> float:
    """How far the calibration error may be from the truth, by resampling templates.

    Percentiles of the resampled error itself would never reach 0, and so would convict a perfect model.
    The error cannot move by more than the bins' gaps move in total: this is the 95th percentile of that.
    """
    if (count := cluster.max() + 1) < 2:
        return np.nan
    sums = np.zeros((count, bin_of.max() + 1))
    np.add.at(sums, (cluster, bin_of), gaps)
    sizes = np.bincount(cluster)
    resamples = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(DRAWS))
    moves = [np.abs(w @ sums / (w @ sizes) - sums.sum(axis=0) / len(gaps)).sum() for w in resamples]
    # Resampling understates the spread of a few templates, as a normal interval does beside Student's.
    widening = np.sqrt(count / (count - 1)) * special.stdtrit(count - 1, 0.975) / special.ndtri(0.975)
    return float(np.quantile(moves, 0.95) * widening)
