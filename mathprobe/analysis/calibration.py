"""Calibration and discrimination of choice, noul and normalised noul probabilities."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special
from scipy.special import expit, logit

from labkit.errors import InputError, check_count
from mathprobe.analysis.grouping import (
    FLOOR,
    MAX_LOG_LOSS,
    TIE,
    By,
    Reading,
    Row,
    as_list,
    at_top,
    auroc,
    binned,
    calibration_error,
    check_reading,
    isotonic,
    log_loss,
    mean,
    normalised,
    rate,
    readings,
    scored,
    squared_error,
    summarise,
    support,
    whole_problems,
)

DRAWS = 1000


def perfect_outcomes(reading: Reading, top: bool, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Outcomes for the rows of `scored`, drawn `DRAWS` times from the reading's own probabilities.

    Repeats of a problem share their luck. Problems of one template tend to as well, so each outcome's
    distance from its probability is stretched by the square root of the design effect. Single outcomes can
    then leave the range from 0 to 1, but their means vary as those of the real templates do.
    """
    if reading.is_noul:
        unit, shares, upper = ["item", "question", "option"], reading.p, reading.p
    else:
        unit, shares = ["item", "question"], normalised(reading.p, reading.problem)
        upper = pd.Series(shares).groupby(reading.problem).cumsum().to_numpy()
    index, lower = reading.pairs.groupby(unit, dropna=False).ngroup().to_numpy(), upper - shares
    pick = at_top(reading) if top else np.asarray
    stretch = np.sqrt(design_effect(scored(reading, top)))
    for _ in range(DRAWS):
        luck = rng.random(index.max() + 1)[index]
        yield pick(shares + stretch * (((lower <= luck) & (luck < upper)) - shares))


def design_effect(table: pd.DataFrame) -> float:
    """How many times more the bins' gaps vary between templates than independent problems would make them.

    This is the first-order correction of Rao and Scott, and is never below 1. Each bin's own gap is taken
    out first, so that a model's miscalibration does not pass for noise.
    """
    if table["cluster"].nunique() < 2:
        return 1.0
    bin_of, gaps = binned(table["p"].to_numpy(), 10), table["y"] - table["p"]
    gaps = gaps - gaps.groupby(bin_of).transform("mean")

    def variance(unit: str) -> float:
        count = table[unit].nunique()
        return (gaps.groupby([table[unit], bin_of]).sum() ** 2).sum() * count / max(count - 1, 1)

    independent = variance("item")
    return max(1.0, variance("cluster") / independent) if independent > 1e-12 else 1.0


def error_margin(
    gaps: np.ndarray, bin_of: np.ndarray, cluster: np.ndarray, rng: np.random.Generator
) -> float:
    """How far the calibration error may be from the truth, by resampling templates.

    Percentiles of the resampled error itself would never reach 0, and so would convict a perfect model.
    The error cannot move by more than the bins' gaps move in total, so this is the 95th percentile of that.
    """
    if (count := cluster.max() + 1) < 2:
        return np.nan
    sums = np.zeros((count, bin_of.max() + 1))
    np.add.at(sums, (cluster, bin_of), gaps)
    sizes, observed = np.bincount(cluster), sums.sum(axis=0) / len(gaps)
    resamples = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(DRAWS))
    moves = [np.abs(weights @ sums / (weights @ sizes) - observed).sum() for weights in resamples]
    # Resampling understates the spread of a few templates, as a normal interval does beside Student's.
    widening = np.sqrt(count / (count - 1)) * special.stdtrit(count - 1, 0.975) / special.ndtri(0.975)
    return float(np.quantile(moves, 0.95) * widening)


MIN_PROBLEMS = 100
CORP_FOLDS = 5
CORP = ("miscalibration", "discrimination", "uncertainty")
METRICS = ("brier", "log_loss", "calibration_error", "auroc", *CORP)
# The metrics that are a mean of one term per pair, each with its largest value.
MEANS = {"brier": (squared_error, 1.0), "log_loss": (log_loss, MAX_LOG_LOSS), "auroc": (auroc, 1.0)}


def calibration_scores(
    pairs: pd.DataFrame,
    *,
    by: By = (),
    bins: int = 10,
    top: bool = False,
    seed: int = 0,
    metrics: By = METRICS,
) -> pd.DataFrame:
    """Score each reading's probabilities against the right answers.

    "brier", "log_loss" and "calibration_error" are better when lower. A model that says 1/4 to everything
    has no calibration error, so read it beside "auroc": the chance that a right option gets a higher
    probability than a wrong one, which is 0.5 for that model. The CORP split (Dimitriadis, Gneiting and
    Jordan, 2021) needs no bins: brier = "miscalibration" - "discrimination" + "uncertainty".

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by. They must not differ between the options of a problem.
        bins: The number of bins, of equal width, for the calibration error.
        top: Score only each problem's likeliest option. AUROC then says how well a model's confidence tells
            its right answers from its wrong ones.
        seed: Seeds the noise floors, the resampling and the folds.
        metrics: The metric or metrics to compute. The default is all seven.

    Returns:
        A row per `reading` and `metric`, with its `value`, `low` and `high`. For calibration error and
        miscalibration, `floor` is the mean that a perfectly calibrated model with these probabilities would
        show, and `floor_high` is its 95th percentile. For Brier score, log loss and AUROC, `versus_choice`,
        `versus_low` and `versus_high` give this reading minus the choice on the same pairs, unless `top`.

    Example:
        >>> scores = mathprobe.calibration_scores(mathprobe.recorded_results())
        >>> scores.query("metric == 'auroc' and form == 'plain'")
    """
    wanted = as_list(metrics)
    if unknown := [name for name in wanted if name not in METRICS]:
        raise InputError(f"the metric must be one of {', '.join(METRICS)}, not {unknown[0]!r}")

    def rows(run: pd.DataFrame) -> Iterator[Row]:
        choice = None
        for reading in readings(run):
            table = scored(reading, top)
            paired = choice is not None and not top and table.index.equals(choice.index)
            found = {
                name: _mean_of(name, table, choice if paired else None) for name in MEANS.keys() & wanted
            }
            if "calibration_error" in wanted:
                found["calibration_error"] = _binned_error(reading, top, bins, seed)
            if set(CORP) & set(wanted):
                found |= _corp(reading, top, seed)
            common = {"reading": reading.name, **support(table, MIN_PROBLEMS)}
            yield from (common | {"metric": name} | found[name] for name in wanted)
            choice = table if reading.name == "choice" else choice

    columns = ["reading", "metric", "value", "low", "high", "floor", "floor_high"]
    columns += ["versus_choice", "versus_low", "versus_high"]
    return summarise(whole_problems(pairs, by), by, rows, columns, asked=pairs)


def reliability(pairs: pd.DataFrame, *, by: By = (), bins: int = 10, top: bool = False) -> pd.DataFrame:
    """The points of a binned reliability diagram.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by. They must not differ between the options of a problem.
        bins: The number of bins, of equal width.
        top: Count only each problem's likeliest option.

    Returns:
        A row per `reading` and occupied `bin`, with the mean `stated` probability, the `observed` share of
        right options between `low` and `high`, and the number of `pairs`.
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
    return summarise(whole_problems(pairs, by), by, rows, columns, asked=pairs)


def reliability_curve(
    pairs: pd.DataFrame, *, by: By = (), top: bool = False, seed: int = 0, reading: str | None = None
) -> pd.DataFrame:
    """The isotonic (CORP) reliability curve, which needs no choice of bins, and its consistency band.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by. They must not differ between the options of a problem.
        top: Count only each problem's likeliest option.
        seed: Seeds the band.
        reading: The one reading to compute. The default is all of them.

    Returns:
        Rows per `reading`, in order of `stated` probability: both ends of each step of the curve, and up to
        100 points spread over its range. `observed` is the fitted share of right options. A perfectly
        calibrated model's curve lies between `band_low` and `band_high` 95% of the time at each point.
    """
    if reading is not None:
        check_reading(reading)

    def rows(run: pd.DataFrame) -> Iterator[Row]:
        for one in (one for one in readings(run) if reading in (None, one.name)):
            table = scored(one, top)
            fit, (stated, first) = isotonic(table["p"].to_numpy()), np.unique(table["p"], return_index=True)
            observed = fit(table["y"].to_numpy())[first]
            steps = np.flatnonzero(np.diff(observed))
            spread = np.searchsorted(stated, np.linspace(stated[0], stated[-1], 100))
            kept = np.unique(np.r_[steps, steps + 1, spread])
            perfect = [fit(y)[first[kept]] for y in perfect_outcomes(one, top, np.random.default_rng(seed))]
            band = np.quantile(perfect, [0.025, 0.975], axis=0).clip(0, 1)
            common = {"reading": one.name, **support(table, MIN_PROBLEMS)}
            for values in zip(stated[kept], observed[kept], *band, strict=True):
                yield common | dict(zip(columns[1:], values, strict=True))

    columns = ["reading", "stated", "observed", "band_low", "band_high"]
    return summarise(whole_problems(pairs, by), by, rows, columns, asked=pairs)


def abstention(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Accuracy when a model answers only the problems that it is surest of.

    Problems with equal probabilities are kept or dropped together, and a tie for the top shares the credit.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by. They must not differ between the options of a problem.

    Returns:
        About ten rows per `reading`. Each has the `threshold` that a problem's largest probability must
        reach, the share of problems that do (`coverage`), and their `accuracy` between `low` and `high`.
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
    return summarise(whole_problems(pairs, by), by, rows, columns, asked=pairs)


def _mean_of(metric: str, table: pd.DataFrame, choice: pd.DataFrame | None) -> Row:
    """One of `MEANS`, and its difference from the choice's if that is given."""
    (terms_of, most), y, clusters = MEANS[metric], table["y"].to_numpy(), table["cluster"]
    terms = terms_of(table["p"].to_numpy(), y)
    if np.isnan(terms).any():
        return {"note": "no AUROC: the outcomes are all right or all wrong"}
    row = mean(terms, clusters, "value", (-np.inf, np.inf) if metric == "auroc" else (0, most))
    if metric == "auroc":
        row = _in_log_odds(row) if TIE < row["value"] < 1 - TIE else rate(terms, clusters, "value")
    if choice is not None:
        gap = mean(terms - terms_of(choice["p"].to_numpy(), y), clusters, "gap", (-most, most))
        row |= {"versus_choice": gap["gap"], "versus_low": gap["low"], "versus_high": gap["high"]}
    return row


def _in_log_odds(row: Row) -> Row:
    """Redraw a t interval on the scale of log odds, where an AUROC near 1 is not lopsided."""
    area = row["value"]
    half = (row["high"] - area) / (area * (1 - area))
    return row | {"low": expit(logit(area) - half), "high": expit(logit(area) + half)}


def _binned_error(reading: Reading, top: bool, bins: int, seed: int) -> Row:
    rng, table = np.random.default_rng(seed), scored(reading, top)
    p, y = table["p"].to_numpy(), table["y"].to_numpy()
    bin_of = binned(p, bins)
    error = calibration_error(p, y, bin_of)
    floor = _floor([calibration_error(p, drawn, bin_of) for drawn in perfect_outcomes(reading, top, rng)])
    margin = error_margin(y - p, bin_of, pd.factorize(table["cluster"])[0], rng)
    return {
        "value": error,
        "low": np.maximum(error - margin, 0),
        "high": np.minimum(error + margin, 1),
    } | floor


def _corp(reading: Reading, top: bool, seed: int) -> dict[str, Row]:
    """The three parts of the Brier score.

    Miscalibration and discrimination are what the isotonic curve gains over the stated probabilities and
    over the base rate. The curve flatters itself on the data that it was fitted to, which makes both too
    large. Their lower ends therefore come from curves that were fitted on other templates.
    """
    table = scored(reading, top)
    p, y, clusters = table["p"].to_numpy(), table["y"].to_numpy(), pd.factorize(table["cluster"])[0]
    fit, base_rate = isotonic(p), np.full(len(y), y.mean())
    fitted, held_out = squared_error(fit(y), y), squared_error(_held_out_fit(p, y, clusters, seed), y)
    parts = {"uncertainty": mean(squared_error(base_rate, y), clusters, "value", (0, 0.25))}
    for name, forecast in [("miscalibration", p), ("discrimination", base_rate)]:
        losses = squared_error(forecast, y)
        row = mean(losses - fitted, clusters, "value", (0, 1))
        low = mean(losses - held_out, clusters, "value", (0, 1))["low"]
        parts[name] = row | {"value": max(row["value"], 0.0), "low": np.minimum(low, row["low"])}
    draws = perfect_outcomes(reading, top, np.random.default_rng(seed))
    parts["miscalibration"] |= _floor(
        [np.mean((p - drawn) ** 2 - (fit(drawn) - drawn) ** 2) for drawn in draws]
    )
    return parts


def _held_out_fit(p: np.ndarray, y: np.ndarray, clusters: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.isotonic import IsotonicRegression
    from sklearn.model_selection import GroupKFold, cross_val_predict

    if (count := clusters.max() + 1) < 2:
        return np.full(len(p), np.nan)
    folds = GroupKFold(min(CORP_FOLDS, count), shuffle=True, random_state=seed)
    return cross_val_predict(IsotonicRegression(out_of_bounds="clip"), p, y, groups=clusters, cv=folds)


def _floor(perfect: list[float]) -> Row:
    return {"floor": np.mean(perfect), "floor_high": np.quantile(perfect, 0.95)}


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
