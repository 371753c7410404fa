"""How much miscalibration a perfect model would show by chance, on a sample of this size and shape."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from mathprobe.analysis.metrics import binned
from mathprobe.analysis.readings import Reading, at_top, normalised, scored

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
