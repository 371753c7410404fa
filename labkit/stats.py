"""Intervals and tests that take the cluster (a layout, a template) as the unit, not the case.

Nothing is resampled at random, so the same data always gives the same figures. docs/analysis.md gives the
formulas, their sources and their coverage in simulation.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

LEVEL = 0.95
Z = float(special.ndtri((1 + LEVEL) / 2))
_ROUNDING = 1e-12  # A smaller difference is an error of arithmetic.
_MOST_FOLDS = 100

# How a paper can name each method.
METHODS = {
    "rates": (
        "Rates have 95% Wilson (1927) intervals on the effective sample size (Korn and Graubard, 1998), "
        "widened where needed to allow for unseen clusters that are all failures or all successes, in the "
        "largest share that Wilson's interval leaves open."
    ),
    "differences": (
        "Paired differences have the clustered McNemar test of Durkalski et al. (2003) and the 95% interval "
        "of Bonett and Price (2012), with the cluster as the unit and a t quantile. Where p < 0.05, the "
        "limit nearer to zero is found by inverting the test."
    ),
    "means": "Other means have 95% t intervals with cluster-robust standard errors.",
    "holm": "P-values are corrected by Holm's (1979) method within each table; intervals are not corrected.",
}


class Estimate(NamedTuple):
    """A figure with its 95% interval, the two-sided p of no effect, and the number of clusters."""

    value: float
    low: float
    high: float
    p: float
    n: int


def rate_interval(values: ArrayLike, clusters: ArrayLike | None = None) -> Estimate:
    """Estimate a rate, with a Wilson interval on the effective sample size.

    The effective size is that of a binomial sample with the same standard error. However alike the clusters
    are, a share of others may be all lost or all won (11% with 30 clusters), and the interval allows for it.

    Args:
        values: Numbers from 0 to 1. NaN is left out.
        clusters: The cluster of each value. By default each value is the mean of a cluster of its own.

    Returns:
        The mean and its interval. There is no test, so `p` is NaN.
    """
    mean, residuals = _cluster_residuals(values, clusters)
    n = len(residuals)
    if n < 2:
        return Estimate(mean, *((0.0, 1.0) if n else (math.nan, math.nan)), math.nan, n)
    spread = mean * (1 - mean)
    # Wilson's formula needs only the squared quantile divided by the sample size.
    share = _t(n) ** 2 * np.sum(residuals**2) / (n * (n - 1) * spread) if spread > _ROUNDING else 0.0
    centre = (mean + share / 2) / (1 + share)
    half = math.sqrt(max(spread, 0) * share + share**2 / 4) / (1 + share)
    unseen = Z**2 / (n + Z**2)
    low, high = min(centre - half, mean * (1 - unseen)), max(centre + half, mean + (1 - mean) * unseen)
    return Estimate(mean, max(0.0, float(low)), min(1.0, float(high)), math.nan, n)


def mean_interval(
    values: ArrayLike, clusters: ArrayLike | None = None, *, bound: float | None = None
) -> Estimate:
    """Estimate a mean, and test whether it is zero.

    Args:
        values: Numbers. NaN is left out.
        clusters: The cluster of each value. By default each value is the mean of a cluster of its own.
        bound: For paired differences of rates, the largest size that one can have. Most such differences
            may be zero, and then a t interval claims far too much, so they get `METHODS["differences"]`.
            Without a bound, the interval and the test are the cluster-robust t.

    Returns:
        The mean, its interval and p. With one cluster there is no interval and no test.
    """
    mean, residuals = _cluster_residuals(values, clusters)
    n = len(residuals)
    if n < 2:
        return Estimate(mean, math.nan, math.nan, math.nan, n)
    if bound is None:
        return _t_interval(mean, math.sqrt(np.sum(residuals**2) / (n * (n - 1))), n)
    total, squares = n * mean, float(np.sum((residuals + mean) ** 2))
    p = float(2 * special.ndtr(-abs(total) / math.sqrt(squares))) if squares > _ROUNDING**2 else 1.0

    def limits(added: float, added_squares: float, quantile: float) -> tuple[float, float]:
        half = quantile * math.sqrt(max(squares + added_squares - total**2 / (n + added), 0))
        return (total - half) / (n + added), (total + half) / (n + added)

    low, high = limits(2, 2 * bound**2, _t(n))  # Bonett and Price add one cluster at each bound.
    if p < 1 - LEVEL:
        # The means that the test does not reject solve a quadratic, whose roots have the same form.
        tested_low, tested_high = limits(Z**2, 0, Z)
        low, high = (tested_low, high) if mean > 0 else (low, tested_high)
    return Estimate(mean, min(max(low, -bound), mean), max(min(high, bound), mean), p, n)


def ratio_interval(rates: ArrayLike, powers: ArrayLike) -> Estimate:
    """Estimate a ratio of rates, and test whether it is 1, by the delta method on its logarithm.

    For the interval and the test, half a cluster of wins is added to each rate, as in Haldane's correction
    of an odds ratio. Otherwise a rate of 0 or 1 would pass for certain.

    Args:
        rates: A row per cluster and a column per rate. A row with a NaN is left out.
        powers: For each column, 1 if its mean is a factor of the numerator and -1 if of the denominator.

    Returns:
        The ratio, its interval and p. All are NaN if the denominator is zero.
    """
    table, signs = np.asarray(rates, dtype=float), np.asarray(powers, dtype=float)
    table = table[~np.isnan(table).any(axis=1)]
    n, totals = len(table), table.sum(axis=0)
    if not totals[signs < 0].all():
        return Estimate(math.nan, math.nan, math.nan, math.nan, n)
    ratio = float(np.prod(totals**signs))
    if n < 2:
        return Estimate(ratio, math.nan, math.nan, math.nan, n)
    padded = np.vstack([table, np.eye(len(signs)) / 2])
    pulls = padded / padded.sum(axis=0) @ signs
    log = _t_interval(np.log(totals + 0.5) @ signs, math.sqrt(np.sum(pulls**2) * n / (n - 1)), n)
    low, high = math.exp(log.low), math.exp(log.high)
    # The added wins draw a ratio towards 1, so the limit further from 1 is measured from the plain ratio.
    width = math.sqrt(high / low)
    low, high = (min(low, ratio / width), high) if ratio < 1 else (low, max(high, ratio * width))
    return Estimate(ratio, min(low, ratio), max(high, ratio), log.p, n)


def rank_correlation(x: ArrayLike, y: ArrayLike, clusters: ArrayLike) -> Estimate:
    """Estimate Spearman's correlation, with a jackknife on Fisher's z that leaves out a cluster at a time.

    Args:
        x: Numbers, with no NaN.
        y: As many numbers again.
        clusters: The cluster of each pair. Above 100 clusters, they are left out in 100 groups.

    Returns:
        The correlation, its interval and p. All are NaN if x or y never varies, and the interval and p are
        if that is so without any one cluster.
    """
    both = pd.DataFrame({"x": np.asarray(x, dtype=float), "y": np.asarray(y, dtype=float)})
    codes, names = pd.factorize(np.asarray(clusters, dtype=object), use_na_sentinel=False)
    folds = min(len(names), _MOST_FOLDS)
    subsets = [both, *(both[codes % folds != fold] for fold in range(folds))]
    correlations = np.array([subset.corr("spearman").to_numpy()[0, 1] for subset in subsets])
    whole = float(correlations[0])
    if folds < 3 or np.isnan(correlations).any():
        return Estimate(whole, math.nan, math.nan, math.nan, len(names))
    z = np.arctanh(correlations * (1 - _ROUNDING))
    _, low, high, p, _ = _t_interval(z[0], math.sqrt((folds - 1) * z[1:].var()), folds)
    return Estimate(whole, min(math.tanh(low), whole), max(math.tanh(high), whole), p, len(names))


def holm(p: ArrayLike) -> NDArray[np.float64]:
    """Correct p-values for multiple comparisons by Holm's method.

    Args:
        p: The p-values. NaN is not a comparison.

    Returns:
        The corrected values in the same order, with NaN where it was.
    """
    raw = np.asarray(p, dtype=float)
    order = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]
    adjusted = np.full(raw.shape, np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)))
    return adjusted


def _t(n: int) -> float:
    return float(special.stdtrit(n - 1, (1 + LEVEL) / 2))


def _t_interval(value: float, error: float, n: int) -> Estimate:
    p = float(2 * special.stdtr(n - 1, -abs(value) / error)) if error else float(value == 0)
    return Estimate(value, value - _t(n) * error, value + _t(n) * error, p, n)


def _cluster_residuals(values: ArrayLike, clusters: ArrayLike | None) -> tuple[float, NDArray[np.float64]]:
    """The mean of the values that are not NaN, and each cluster's pull on it as if all were one size."""
    data = np.asarray(values, dtype=float)
    known = ~np.isnan(data)
    if not known.any():
        return math.nan, np.empty(0)
    mean = float(data[known].mean())
    if clusters is None:
        return mean, data[known] - mean
    codes, names = pd.factorize(np.asarray(clusters, dtype=object)[known], use_na_sentinel=False)
    return mean, np.bincount(codes, data[known] - mean) * (len(names) / known.sum())
