"""Calibration and discrimination of choice, noul and normalised noul probabilities.

Each reading is scored wherever it is readable, whatever became of the item's other readings.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import special

from labkit.errors import Count, check
from labkit.stats import mean_interval, rate_interval
from mathprobe.analysis.grouping import (
    SUPPORT,
    TIE,
    By,
    Row,
    as_list,
    by_run,
    checked_pairs,
    has_noul,
    joined,
    left_out,
    named,
    problem_numbers,
    summarise,
    support,
    throughout,
)
from mathprobe.harness.pairs import REPLIED, STATUSES

READINGS = ("choice", "noul", "normalised noul", "lone choice", "lone noul")
CORP = ("miscalibration", "discrimination", "uncertainty")
METRICS = ("brier", "log_loss", "calibration_error", "auroc", *CORP)
# Half a step of the grid that decision models answer on. The floor alone can more than double a temperature.
FLOOR = 0.005
MAX_LOG_LOSS = float(-np.log(FLOOR))
MAX_SLOPE = 20.0
MIN_PROBLEMS = 100
CORP_FOLDS = 5
DRAWS = 1000

Array = np.ndarray


class Reading(NamedTuple):
    """One reading of one run. The arrays run along `pairs`, in which a problem's rows are together."""

    name: str
    pairs: pd.DataFrame
    p: Array
    correct: Array
    problem: Array  # Numbers the problems from 0.
    alone: bool  # Each row is a yes-or-no question of its own, not one option among others.

    @property
    def is_noul(self) -> bool:
        """Whether each probability stands for itself, rather than as a share of its problem's total."""
        return self.name in ("noul", "lone noul")


_Rows = Callable[[Reading], Iterable[Row]]


def readings(run: pd.DataFrame) -> Iterator[Reading]:
    """Each reading that one run's replies allow. Rows with no reference are in none."""
    run = run[run["status"].isin(REPLIED)].sort_values(["item", "repeat", "question", "position"])
    problem, known = problem_numbers(run), run["correct"].notna()
    is_option = known & run["question"].notna()
    has_choice = throughout(is_option & run["p_choice"].notna(), problem)
    has_nouls = throughout(is_option & run["p_noul"].notna(), problem)
    # These were asked both ways, though either reading may be unreadable.
    paired = throughout(is_option & has_noul(run), problem) & (has_choice | (run["status"] == "unreadable"))

    def of(name: str, rows: pd.DataFrame, column: str, alone: bool = False) -> Reading:
        numbers = np.arange(len(rows)) if alone else pd.factorize(problem[rows.index])[0]
        p = rows[column].to_numpy(float)
        correct = rows["correct"].to_numpy(float)
        return Reading(name, rows, p, correct, numbers, alone)

    if len(rows := run[paired & has_choice]):
        yield of("choice", rows, "p_choice")
    if len(rows := run[paired & has_nouls]):
        yield (noul := of("noul", rows, "p_noul"))
        yield noul._replace(name="normalised noul", p=_normalised(noul.p, noul.problem))
    prefix = "lone " if paired.any() else ""
    if len(rows := run[has_choice & ~paired]):
        yield of(f"{prefix}choice", rows, "p_choice")
    if len(rows := run[known & run["p_noul"].notna() & ~paired]):
        yield of(f"{prefix}noul", rows, "p_noul", alone=not has_nouls[rows.index].all())


def check_reading(name: str | None) -> None:
    """Refuse a name that is not one of `READINGS`."""
    check(Literal[READINGS] | None, name, "reading")


def _by_reading(pairs: pd.DataFrame, by: By, rows: _Rows, columns: str) -> pd.DataFrame:
    def each(run: pd.DataFrame) -> Iterator[Row]:
        for reading in readings(run):
            share, lost = left_out(run, reading.pairs)
            common = {"reading": reading.name, "left_out": share, **support(reading.pairs, MIN_PROBLEMS)}
            for row in rows(reading):
                yield common | row | {"note": joined(row.get("note", common["note"]), lost)}

    columns = f"reading {columns} {SUPPORT}"
    return summarise(checked_pairs(pairs, by), by_run(by), each, columns, statuses=STATUSES)


def _at_top(reading: Reading) -> Callable[[Array], Array]:
    """Turns a value per pair into that of each problem's likeliest option, or the mean of those that tie."""
    if reading.alone:  # Its two options are yes and no.
        side = np.sign((reading.p - 0.5).round(9))
        return lambda values: 0.5 + side * (values - 0.5)
    top = reading.p >= pd.Series(reading.p).groupby(reading.problem).transform("max").to_numpy() - TIE
    ties = np.bincount(reading.problem, top)
    return lambda values: np.bincount(reading.problem, values * top) / ties


def _scored(reading: Reading, top: bool) -> pd.DataFrame:
    """The probability `p` and the outcome `y` of each pair, or with `top` of each problem."""
    rows = reading.pairs[["item", "cluster"]]
    if not top:
        return rows.assign(p=reading.p.round(12), y=reading.correct)
    pick = _at_top(reading)
    return rows.groupby(reading.problem).first().assign(p=pick(reading.p).round(12), y=pick(reading.correct))


def _normalised(p: Array, problem: Array) -> Array:
    """Each problem's probabilities scaled to sum to 1. If they are all 0, they become equal shares."""
    p = np.where(np.bincount(problem, p)[problem] > 0, p, 1.0)
    return p / np.bincount(problem, p)[problem]


def _squared_error(p: Array, y: Array) -> Array:
    return y * (1 - p) ** 2 + (1 - y) * p**2


def _log_loss(p: Array, y: Array) -> Array:
    p = p.clip(FLOOR, 1 - FLOOR)
    return -y * np.log(p) - (1 - y) * np.log(1 - p)


def _auroc(p: Array, y: Array) -> Array:
    """The area under the ROC curve plus each pair's influence on it, whose spread is DeLong's variance."""
    if not 0 < (share := y.mean()) < 1:
        return np.full(len(p), np.nan)
    # A pair counts as a right option with the weight y, and as a wrong one with the rest. Ties count half.
    rank = np.unique(p, return_inverse=True)[1]
    right, wrong = np.bincount(rank, y) / y.sum(), np.bincount(rank, 1 - y) / (1 - y).sum()
    wrong_below, right_above = wrong.cumsum() - wrong / 2, 1 - right.cumsum() + right / 2
    area = right @ wrong_below
    return area + y * (wrong_below[rank] - area) / share + (1 - y) * (right_above[rank] - area) / (1 - share)


# The metrics that are a mean of one term per pair, each with its largest value.
MEANS = {"brier": (_squared_error, 1.0), "log_loss": (_log_loss, MAX_LOG_LOSS), "auroc": (_auroc, 1.0)}


def _isotonic(p: Array) -> Callable[[Array], Array]:
    """Fits outcomes by the best curve of `p` that never falls, and gives each pair's fit."""
    from scipy.optimize import isotonic_regression

    _, index, counts = np.unique(p, return_inverse=True, return_counts=True)
    return lambda y: isotonic_regression(np.bincount(index, y) / counts, weights=counts).x[index]


def _binned(p: Array, bins: int = 10) -> Array:
    """Each probability's bin, among `bins` of equal width. A bin holds its upper edge."""
    check(Annotated[Count, Field(le=1000)], bins, "bins")
    return np.searchsorted(np.arange(1, bins) / bins, p.round(12))


def _calibration_error(p: Array, y: Array, bin_of: Array) -> float:
    return float(np.abs(np.bincount(bin_of, y - p)).sum() / len(p))


def _perfect_outcomes(reading: Reading, top: bool, rng: np.random.Generator) -> Iterator[Array]:
    """Outcomes for the rows of `_scored`, drawn `DRAWS` times from the reading's own probabilities."""
    if reading.is_noul:
        unit, shares, upper = ["item", "question", "option"], reading.p, reading.p
    else:
        unit = ["item", "question"]
        shares = _normalised(reading.p, reading.problem)
        upper = pd.Series(shares).groupby(reading.problem).cumsum().to_numpy()
    index = reading.pairs.groupby(unit, dropna=False).ngroup().to_numpy()
    lower = upper - shares
    pick = _at_top(reading) if top else np.asarray
    # Repeats share their luck, and a template's problems tend to. Stretched outcomes can leave the range from
    # 0 to 1, but their means vary as those of the real templates do.
    stretch = np.sqrt(_design_effect(_scored(reading, top)))
    for _ in range(DRAWS):
        luck = rng.random(index.max() + 1)[index]
        yield pick(shares + stretch * (((lower <= luck) & (luck < upper)) - shares))


def _design_effect(table: pd.DataFrame) -> float:
    """Rao and Scott's factor: how much more the bins' gaps vary between templates than between problems."""
    bin_of, gaps = _binned(table["p"].to_numpy()), table["y"] - table["p"]
    gaps = gaps - gaps.groupby(bin_of).transform("mean")  # Or miscalibration would pass for noise.

    def variance(unit: str) -> float:
        count = table[unit].nunique()
        return (gaps.groupby([table[unit], bin_of]).sum() ** 2).sum() * count / max(count - 1, 1)

    independent = variance("item")
    return max(1.0, variance("cluster") / independent) if independent > 1e-12 else 1.0


def _noise_floor(perfect: list[float]) -> Row:
    return {"floor": np.mean(perfect), "floor_high": np.quantile(perfect, 0.95)}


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
    wanted = [check(Literal[METRICS], name, "metrics") for name in as_list(metrics)]

    def rows(reading: Reading) -> Iterator[Row]:
        table = _scored(reading, top)
        paired = "noul" in reading.name and not top and not reading.name.startswith("lone")
        choice = reading.pairs["p_choice"].to_numpy(float).round(12) if paired else None
        found = {name: _mean_of(name, table, choice) for name in MEANS if name in wanted}
        if "calibration_error" in wanted:
            found["calibration_error"] = _binned_error(reading, top, bins, seed)
        if set(CORP) & set(wanted):
            found |= _corp(reading, top, seed)
        return ({"metric": name} | found[name] for name in wanted)

    columns = "metric value low high floor floor_high versus_choice versus_low versus_high"
    return _by_reading(pairs, by, rows, columns)


def _mean_of(metric: str, table: pd.DataFrame, choice: Array | None) -> Row:
    """One of `MEANS`, and its difference from the choice's if that is given."""
    terms_of, most = MEANS[metric]
    p, y, clusters = (table[name].to_numpy() for name in ("p", "y", "cluster"))
    terms = terms_of(p, y)
    if np.isnan(terms).any():
        return {"note": "no AUROC: the outcomes are all right or all wrong"}
    row = named(mean_interval(terms, clusters, within=(0, np.inf if metric == "auroc" else most)))
    if metric == "auroc":  # Its t interval is in log odds, where an area near 1 is not lopsided.
        area = np.clip(row["value"], TIE, 1 - TIE)
        half = (row["high"] - area) / (area * (1 - area))
        row["low"], row["high"] = special.expit(special.logit(area) + np.array([-half, half]))
    if choice is not None and (both := ~np.isnan(choice)).any():
        gaps = terms_of(p[both], y[both]) - terms_of(choice[both], y[both])
        row |= named(mean_interval(gaps, clusters[both], within=(-most, most)), "versus_choice", "versus_")
    return row


def _binned_error(reading: Reading, top: bool, bins: int, seed: int) -> Row:
    rng, table = np.random.default_rng(seed), _scored(reading, top)
    p, y = table["p"].to_numpy(), table["y"].to_numpy()
    bin_of = _binned(p, bins)
    error = _calibration_error(p, y, bin_of)
    perfect = [_calibration_error(p, drawn, bin_of) for drawn in _perfect_outcomes(reading, top, rng)]
    margin = _error_margin(y - p, bin_of, pd.factorize(table["cluster"])[0], rng)
    low, high = np.clip([error - margin, error + margin], 0, 1)
    return {"value": error, "low": low, "high": high, **_noise_floor(perfect)}


def _error_margin(gaps: Array, bin_of: Array, cluster: Array, rng: np.random.Generator) -> float:
    """The 95th percentile of how far the bins' gaps move in total when templates are resampled."""
    # Percentiles of the resampled error itself would never reach 0, and so would convict a perfect model.
    count = cluster.max() + 1
    sums = pd.Series(gaps).groupby([cluster, bin_of]).sum().unstack(fill_value=0).to_numpy()
    sizes, observed = np.bincount(cluster), sums.sum(axis=0) / len(gaps)
    resamples = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(DRAWS))
    move = np.quantile([np.abs(w @ sums / (w @ sizes) - observed).sum() for w in resamples], 0.95)
    if move < TIE:
        return np.nan
    # Resampling understates the spread of a few templates, as a normal interval does beside Student's.
    return move * np.sqrt(count / (count - 1)) * special.stdtrit(count - 1, 0.975) / special.ndtri(0.975)


def _corp(reading: Reading, top: bool, seed: int) -> dict[str, Row]:
    """The three parts of the Brier score."""
    table = _scored(reading, top)
    p = table["p"].to_numpy()
    y = table["y"].to_numpy()
    clusters = pd.factorize(table["cluster"])[0]
    fit, base_rate = _isotonic(p), np.full(len(y), y.mean())
    # The curve flatters itself on its own data, so lower limits come from curves fitted on other templates.
    held_out = np.full(len(p), np.nan)
    for train, test in _folds(clusters, CORP_FOLDS, seed):
        train = train[np.argsort(p[train])]
        held_out[test] = np.interp(p[test], p[train], _isotonic(p[train])(y[train]))
    parts = {"uncertainty": named(mean_interval(_squared_error(base_rate, y), clusters, within=(0, 0.25)))}
    for name, forecast in [("miscalibration", p), ("discrimination", base_rate)]:
        gains = (_squared_error(forecast, y) - _squared_error(curve, y) for curve in (fit(y), held_out))
        own, other = (mean_interval(gain, clusters, within=(0, 1)) for gain in gains)
        low = np.minimum(own.low, other.low).clip(0)
        parts[name] = {"value": max(own.value, 0.0), "low": low, "high": own.high}
    draws = _perfect_outcomes(reading, top, np.random.default_rng(seed))
    parts["miscalibration"] |= _noise_floor([np.mean((p - y) ** 2 - (fit(y) - y) ** 2) for y in draws])
    return parts


def _folds(clusters: Array, folds: int, seed: int) -> list[tuple[Array, Array]]:
    """The rows to fit and the rows to test in each fold. A template stays whole, so one gives no folds."""
    from sklearn.model_selection import GroupKFold

    folds = min(folds, clusters.max() + 1)
    if folds < 2:
        return []
    return list(GroupKFold(folds, shuffle=True, random_state=seed).split(clusters, groups=clusters))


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

    def rows(reading: Reading) -> Iterator[Row]:
        table = _scored(reading, top)
        note = support(table, MIN_PROBLEMS)["note"]
        for index, part in table.groupby(_binned(table["p"].to_numpy(), bins)):
            row = {"bin": index, "stated": part["p"].mean(), "pairs": len(part), **support(part)}
            row["note"] = note or row["note"]
            yield row | named(rate_interval(part["y"], part["cluster"]), "observed")

    return _by_reading(pairs, by, rows, "bin stated observed low high pairs")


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
    check_reading(reading)
    columns = "stated observed band_low band_high"

    def rows(one: Reading) -> Iterator[Row]:
        if reading not in (None, one.name):
            return
        table = _scored(one, top)
        fit = _isotonic(table["p"].to_numpy())
        stated, first = np.unique(table["p"], return_index=True)
        observed = fit(table["y"].to_numpy())[first]
        steps = np.flatnonzero(np.diff(observed))
        spread = np.searchsorted(stated, np.linspace(stated[0], stated[-1], 100))
        kept = np.unique(np.r_[steps, steps + 1, spread])
        perfect = [fit(y)[first[kept]] for y in _perfect_outcomes(one, top, np.random.default_rng(seed))]
        band = np.quantile(perfect, [0.025, 0.975], axis=0).clip(0, 1)
        for values in zip(stated[kept], observed[kept], *band, strict=True):
            yield dict(zip(columns.split(), values, strict=True))

    return _by_reading(pairs, by, rows, columns)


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

    def rows(reading: Reading) -> Iterator[Row]:
        problems = _scored(reading, top=True)
        for threshold in np.unique(np.quantile(problems["p"], np.arange(10) / 10, method="higher"))[::-1]:
            kept = problems[problems["p"] >= threshold]
            row = {"threshold": threshold, "coverage": len(kept) / len(problems), **support(kept)}
            yield row | named(rate_interval(kept["y"], kept["cluster"]), "accuracy")

    return _by_reading(pairs, by, rows, "threshold coverage accuracy low high")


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
    check(Annotated[Count, Field(ge=2)], folds, "folds")

    def rows(reading: Reading) -> list[Row]:
        if support(reading.pairs, MIN_PROBLEMS)["note"]:
            return [{}]
        if reading.correct.std() == 0:
            return [{"note": "nothing to fit: the options are all right or all wrong"}]
        return [_cross_validate(reading, folds, seed)]

    columns = "temperature temperature_low temperature_high bias gain low high"
    for metric in ("log_loss", "brier", "calibration_error"):
        columns += f" {metric}_before {metric}_after"
    return _by_reading(pairs, by, rows, columns)


def _cross_validate(reading: Reading, folds: int, seed: int) -> Row:
    clusters = pd.factorize(reading.pairs["cluster"])[0]
    correct = reading.correct
    after, slopes = np.empty_like(reading.p), []
    for train, test in _folds(clusters, folds, seed):
        slope, bias = _fit(reading, train)
        after[test] = _rescaled(reading, slope, bias)[test]
        slopes.append(slope)
    slope, bias = _fit(reading, np.arange(len(correct)))
    jackknife = mean_interval(slope + (len(slopes) - 1) * (np.mean(slopes) - np.array(slopes)))
    ends = {"temperature": slope, "temperature_low": jackknife.high, "temperature_high": jackknife.low}
    row = {name: np.inf if end <= 1e-3 else 1 / end for name, end in ends.items()}
    for when, p in [("before", reading.p), ("after", after)]:
        row[f"log_loss_{when}"] = _log_loss(p, correct).mean()
        row[f"brier_{when}"] = _squared_error(p, correct).mean()
        row[f"calibration_error_{when}"] = _calibration_error(p, correct, _binned(p))
    gains = _log_loss(reading.p, correct) - _log_loss(after, correct)
    gain = mean_interval(gains, clusters, within=(-MAX_LOG_LOSS, MAX_LOG_LOSS))
    return row | named(gain, "gain") | {"bias": bias if reading.is_noul else np.nan}


def _rescaled(reading: Reading, slope: float, bias: float) -> Array:
    if reading.is_noul:
        p = reading.p.clip(FLOOR, 1 - FLOOR)
        return 1 / (1 + np.exp(-bias) * ((1 - p) / p) ** slope)
    return _normalised(np.maximum(reading.p, FLOOR) ** slope, reading.problem)


def _fit(reading: Reading, rows: Array) -> tuple[float, float]:
    """The likeliest slope (1 over the temperature) and bias. The slope is never negative."""
    from scipy.optimize import minimize

    right = reading.correct[rows] == 1

    def surprise(parameters: Array) -> float:
        p = _rescaled(reading, *parameters)[rows]
        # A distribution is judged by what it gave the right option, and a noul on every option.
        likelihood = np.where(right, p, 1 - p if reading.is_noul else 1)
        return -np.log(np.maximum(likelihood, 1e-300)).mean()

    return minimize(surprise, [1.0, 0.0], bounds=[(0, MAX_SLOPE), (-MAX_SLOPE, MAX_SLOPE)]).x
