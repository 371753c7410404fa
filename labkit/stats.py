"""Intervals and tests that take the cluster (a layout, a template) as the unit, not the case.

All are closed-form, so the same data always gives the same figures.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

LEVEL = 0.95
_Z = float(special.ndtri((1 + LEVEL) / 2))


class Estimate(NamedTuple):
    """A mean with its 95% interval, the two-sided p of its being zero, and the number of clusters."""

    value: float
    low: float
    high: float
    p: float
    n: int


def rate_interval(values: ArrayLike, clusters: ArrayLike | None = None) -> Estimate:
    """The mean of values in [0, 1], with a Wilson interval on the effective sample size.

    With no `clusters`, each value is a cluster's own mean. The effective size is that of a binomial
    sample with the same standard error. However alike n clusters are, they leave room for a share
    of others that are all lost or all won (11% at n = 30), so the interval always allows for that.
    """
    mean, residuals = _cluster_residuals(values, clusters)
    n = len(residuals)
    if n < 2:
        return Estimate(mean, *((0.0, 1.0) if n else (math.nan, math.nan)), math.nan, n)
    z2 = special.stdtrit(n - 1, (1 + LEVEL) / 2) ** 2
    spread = mean * (1 - mean)
    share = z2 * np.sum(residuals**2) / (n * (n - 1) * spread) if spread > 1e-12 else 0.0  # z² over the size
    centre = (mean + share / 2) / (1 + share)
    half = math.sqrt(max(spread, 0) * share + share**2 / 4) / (1 + share)
    unmet = _Z**2 / (n + _Z**2)
    low, high = min(centre - half, mean * (1 - unmet)), max(centre + half, mean + (1 - mean) * unmet)
    return Estimate(mean, max(0.0, float(low)), min(1.0, float(high)), math.nan, n)


def mean_interval(
    values: ArrayLike, clusters: ArrayLike | None = None, *, bound: float | None = None
) -> Estimate:
    """A mean with a cluster-robust t interval and test. With one cluster there is neither.

    For differences of rates, give the largest size that one can have as `bound`. Half a cluster is then
    added at each of plus and minus the largest difference seen (the bound, if none is), as Agresti and
    Min do for matched pairs: otherwise a sample with few flips claims far too much.
    """
    mean, residuals = _cluster_residuals(values, clusters)
    n = len(residuals)
    if n < 2:
        return Estimate(mean, math.nan, math.nan, math.nan, n)
    squares = float(np.sum(residuals**2))
    if bound is None:
        error = math.sqrt(squares / (n * (n - 1)))
    else:
        largest = float(np.abs(residuals + mean).max())
        error = math.sqrt((squares + (largest**2 if largest > 1e-12 else 2 * bound**2)) / (n * n))
    half = float(special.stdtrit(n - 1, (1 + LEVEL) / 2)) * error
    p = float(2 * special.stdtr(n - 1, -abs(mean) / error)) if error else float(mean == 0)
    limit = math.inf if bound is None else bound
    return Estimate(mean, max(-limit, mean - half), min(limit, mean + half), p, n)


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


def holm(p: ArrayLike) -> NDArray[np.float64]:
    """Holm's correction for multiple comparisons. NaN is not a comparison, and stays NaN."""
    raw = np.asarray(p, dtype=float)
    order = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]
    adjusted = np.full(raw.shape, np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)))
    return adjusted
