"""Recalibration: how much a reading gains from a rescaling that was fitted on other templates."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from labkit.errors import check_count
from mathprobe.analysis.calibration import MIN_PROBLEMS
from mathprobe.analysis.grouping import By, Row, mean, summarise, support, whole_problems
from mathprobe.analysis.metrics import FLOOR, MAX_LOG_LOSS, binned, calibration_error, log_loss, squared_error
from mathprobe.analysis.readings import Reading, normalised, readings

MAX_SLOPE = 20.0


def recalibration(pairs: pd.DataFrame, *, by: By = (), folds: int = 10, seed: int = 0) -> pd.DataFrame:
    """Fit a rescaling of each reading on some templates, and score it on the others.

    Nothing is fitted to fewer than 100 problems or 10 templates.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by. They must not differ between the options of a problem.
        folds: The number of folds. Each keeps its templates whole.
        seed: Seeds the folds.

    Returns:
        A row per `reading`. Its `temperature` is above 1 if it is overconfident, and infinite if its
        probabilities carry no signal. `temperature_low` and `temperature_high` come from a jackknife over
        the folds. A raw noul also gets a `bias`, in log odds. `log_loss`, `brier` and `calibration_error`
        each come `_before` and `_after`. `gain` is the fall in log loss, between `low` and `high`.
    """
    check_count("folds", folds, least=2)

    def rows(run: pd.DataFrame) -> Iterator[Row]:
        for reading in readings(run):
            row = {"reading": reading.name, **support(reading.pairs, MIN_PROBLEMS)}
            if not row["note"] and reading.correct.std() == 0:
                row["note"] = "nothing to fit: the options are all right or all wrong"
            yield row if row["note"] else row | _cross_validate(reading, min(folds, row["clusters"]), seed)

    columns = ["reading", "temperature", "temperature_low", "temperature_high", "bias", "gain", "low", "high"]
    for metric in ("log_loss", "brier", "calibration_error"):
        columns += [f"{metric}_before", f"{metric}_after"]
    return summarise(whole_problems(pairs, by), by, rows, columns, asked=pairs)


def _cross_validate(reading: Reading, folds: int, seed: int) -> Row:
    from scipy.stats import t
    from sklearn.model_selection import GroupKFold

    clusters, correct = reading.pairs["cluster"], reading.correct
    after, slopes = np.empty_like(reading.p), []
    splitter = GroupKFold(folds, shuffle=True, random_state=seed)
    for train, test in splitter.split(reading.p, groups=pd.factorize(clusters)[0]):
        slope, bias = _fit(reading, train)
        after[test] = _rescaled(reading, slope, bias)[test]
        slopes.append(slope)
    slope, bias = _fit(reading, np.arange(len(correct)))
    margin = t.ppf(0.975, folds - 1) * np.sqrt((folds - 1) * np.var(slopes))
    ends = {"temperature": slope, "temperature_low": slope + margin, "temperature_high": slope - margin}
    row = {name: 1 / end if end > 1e-3 else np.inf for name, end in ends.items()}
    for when, p in [("before", reading.p), ("after", after)]:
        row[f"log_loss_{when}"] = log_loss(p, correct).mean()
        row[f"brier_{when}"] = squared_error(p, correct).mean()
        row[f"calibration_error_{when}"] = calibration_error(p, correct, binned(p, 10))
    gains = log_loss(reading.p, correct) - log_loss(after, correct)
    bounds = (-MAX_LOG_LOSS, MAX_LOG_LOSS)
    return row | mean(gains, clusters, "gain", bounds) | ({"bias": bias} if reading.is_noul else {})


def _rescaled(reading: Reading, slope: float, bias: float) -> np.ndarray:
    if reading.is_noul:
        p = reading.p.clip(FLOOR, 1 - FLOOR)
        return 1 / (1 + np.exp(-bias) * ((1 - p) / p) ** slope)
    return normalised(np.maximum(reading.p, FLOOR) ** slope, reading.problem)


def _fit(reading: Reading, rows: np.ndarray) -> tuple[float, float]:
    """The likeliest slope (1 over the temperature) and bias. The slope is never negative."""
    from scipy.optimize import minimize

    right = reading.correct[rows] == 1

    def surprise(parameters: np.ndarray) -> float:
        p = _rescaled(reading, *parameters)[rows]
        # A distribution is judged by what it gave the right option, and a noul on every option.
        likelihood = np.where(right, p, 1 - p if reading.is_noul else 1)
        return -np.log(np.maximum(likelihood, 1e-300)).mean()

    slope, bias = minimize(surprise, [1.0, 0.0], bounds=[(0, MAX_SLOPE), (-MAX_SLOPE, MAX_SLOPE)]).x
    return slope, bias
