"""Measures of probabilities `p` against outcomes `y`, which are 0 or 1, or a fraction for options in a tie.

Most give one term per pair, whose mean is the measure. An interval or a paired difference then needs only
the terms and their templates.
"""

from collections.abc import Callable

import numpy as np

from labkit.errors import check_count
from mathprobe.harness.answers import GRID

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
