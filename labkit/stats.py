"""Intervals and tests that take the cluster (a layout, a template) as the unit, not the case.

The design picks the method: `mean_interval` for chances, and `rate_interval` or `paired_interval` for wins.
Each takes values, of which NaN is left out, and the cluster of each; by default every value is a cluster.
One cluster gives no interval. docs/analysis.md has the sources, and the coverage in simulation.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

Clusters = ArrayLike | None
Limits = tuple[float, float]

LEVEL = 0.95
Z = float(special.ndtri((1 + LEVEL) / 2))
_ROUNDING = 1e-12  # A smaller difference is an error of arithmetic.
_MOST_FOLDS = 100

# How a paper can name each method.
METHODS = {
    "means": (
        "Chances, and figures computed from them, have 95% t intervals over clusters (Miller, 2024), kept "
        "within the possible range. Where the clusters do not vary, there is no interval and no p."
    ),
    "rates": (
        "Rates of success have the 95% interval of Agresti and Coull (1998), with the cluster as the unit "
        "and a t quantile."
    ),
    "differences": (
        "Paired differences in success have the 95% interval of Bonett and Price (2012), with the cluster as "
        "the unit and a t quantile. Their p comes from the same statistic."
    ),
    "holm": "Corrected p-values follow Holm (1979); intervals are not corrected.",
}


class Estimate(NamedTuple):
    """A figure with its 95% interval, the two-sided p of no effect, and the number of clusters."""

    value: float
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan
    n: int = 0


def mean_interval(
    values: ArrayLike, clusters: Clusters = None, *, within: Limits = (-math.inf, math.inf)
) -> Estimate:
    """The t interval of a mean, kept `within` what is possible. Clusters that are all alike give none."""
    return _interval(values, clusters, within, added=())


def rate_interval(values: ArrayLike, clusters: Clusters = None) -> Estimate:
    """Agresti and Coull's interval of a rate of wins, which adds two lost clusters and two won."""
    return _interval(values, clusters, (0, 1), added=(0, 0, 1, 1))._replace(p=math.nan)


def paired_interval(differences: ArrayLike, clusters: Clusters = None, *, bound: float = 1) -> Estimate:
    """Bonett and Price's interval of a paired difference of wins, which adds one cluster at each bound."""
    return _interval(differences, clusters, (-bound, bound), added=(-bound, bound))


def _interval(values: ArrayLike, clusters: Clusters, within: Limits, added: Sequence[float]) -> Estimate:
    data = np.asarray(values, dtype=float)
    known = ~np.isnan(data)
    if not known.any():
        return Estimate(math.nan)
    data = data[known]
    mean = float(data.mean())
    if clusters is not None:  # Each cluster becomes one value, which pulls on the mean as all its values do.
        codes, names = pd.factorize(np.asarray(clusters, dtype=object)[known], use_na_sentinel=False)
        data = mean + np.bincount(codes, data - mean) * len(names) / len(data)
    n, sample = len(data), np.append(data, added)
    if n < 2 or np.ptp(sample) < _ROUNDING:
        return Estimate(mean, n=n)
    centre = float(sample.mean())
    error = float(sample.std(ddof=0 if added else 1)) / math.sqrt(len(sample))  # Each as it was published.
    half = float(special.stdtrit(n - 1, (1 + LEVEL) / 2)) * error
    p = float(2 * special.stdtr(n - 1, -abs(centre) / error))
    low, high = max(centre - half, within[0]), min(centre + half, within[1])
    return Estimate(mean, min(low, mean), max(high, mean), p, n)


def ratio_interval(rates: ArrayLike, powers: ArrayLike, *, wins: bool = True) -> Estimate:
    """The product of the means of columns, each to a power of 1 or -1, by the delta method on its logarithm.

    A row is a cluster. With `wins`, half a cluster of them is added to each column, as in Haldane's
    correction of an odds ratio, or a rate of 0 or 1 would pass for certain.
    """
    table, signs = np.asarray(rates, dtype=float), np.asarray(powers, dtype=float)
    table = table[~np.isnan(table).any(axis=1)]
    n, totals = len(table), table.sum(axis=0)
    ratio = float(np.prod(totals**signs)) if totals[signs < 0].all() else math.nan
    if wins:
        table = np.vstack([table, np.eye(len(signs)) / 2])
    means = table.sum(axis=0) / max(len(table), 1)
    if n < 2 or math.isnan(ratio) or not means.all():
        return Estimate(ratio, n=n)
    log = mean_interval((np.log(means) + table / means - 1) @ signs)
    return Estimate(ratio, min(math.exp(log.low), ratio), max(math.exp(log.high), ratio), log.p, n)


def rank_correlation(x: ArrayLike, y: ArrayLike, clusters: ArrayLike) -> Estimate:
    """Spearman's correlation, with a jackknife on Fisher's z that leaves out a cluster at a time."""
    both = pd.DataFrame({"x": np.asarray(x, dtype=float), "y": np.asarray(y, dtype=float)})
    codes, names = pd.factorize(np.asarray(clusters, dtype=object), use_na_sentinel=False)
    folds = min(len(names), _MOST_FOLDS)
    subsets = [both, *(both[codes % folds != fold] for fold in range(folds))]
    correlations = np.round([subset.corr("spearman").to_numpy()[0, 1] for subset in subsets], 12)
    if folds < 3 or np.isnan(correlations).any():
        return Estimate(float(correlations[0]), n=len(names))
    z = np.arctanh(correlations * (1 - _ROUNDING))
    _, low, high, p, _ = mean_interval(z[0] + (folds - 1) * (z[1:].mean() - z[1:]))
    return Estimate(float(correlations[0]), math.tanh(low), math.tanh(high), p, len(names))


def holm(p: ArrayLike) -> NDArray[np.float64]:
    """The p-values after Holm's correction, in the same order. NaN is not a comparison, and stays."""
    raw = np.asarray(p, dtype=float)
    order = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]
    adjusted = np.full(raw.shape, np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)))
    return adjusted
