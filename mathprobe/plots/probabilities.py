"""Figures of how good a model's probabilities are: calibration, discrimination and abstention."""

import pandas as pd
from matplotlib.axes import Axes

from labkit.figures import Labels
from mathprobe.analysis import calibration
from mathprobe.analysis.grouping import READINGS, check_reading
from mathprobe.plots.parts import GUIDE, Runs, dot_rows, keyed_axis, needed


def reliability(
    pairs: pd.DataFrame,
    *,
    reading: str = "choice",
    bins: int = 10,
    top: bool = False,
    labels: Labels | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw stated probability against the share that were right, by bin. Below the diagonal is too sure.

    Args:
        pairs: The table that `run` or `load_results` returns.
        reading: "choice", "noul", "normalised noul", "lone choice" or "lone noul".
        bins: The number of bins, of equal width.
        top: Count only each problem's likeliest option.
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    table = _of_reading(calibration.reliability(pairs, bins=bins, top=top), reading)
    ax = keyed_axis(ax, runs := Runs(pairs, labels), table, height=3.2, square=True)
    for run, style in runs.each(table):
        ax.vlines(run["stated"], run["low"], run["high"], color=style["color"], linewidth=0.7, alpha=0.6)
        ax.plot(run["stated"], run["observed"], **style)
    ax.set(xlabel=f"Stated probability ({'top ' * top}{reading})", ylabel="Share that were right")
    return ax


def reliability_curve(
    pairs: pd.DataFrame,
    *,
    reading: str = "choice",
    top: bool = False,
    seed: int = 0,
    labels: Labels | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the isotonic (CORP) reliability curve over its consistency band.

    A perfectly calibrated model's curve stays in the band 95% of the time at each point.

    Args:
        pairs: The table that `run` or `load_results` returns.
        reading: "choice", "noul", "normalised noul", "lone choice" or "lone noul".
        top: Count only each problem's likeliest option.
        seed: Seeds the band.
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    table = _of_reading(calibration.reliability_curve(pairs, top=top, seed=seed, reading=reading), reading)
    ax = keyed_axis(ax, runs := Runs(pairs, labels), table, height=3.2, square=True)
    for run, style in runs.each(table):
        # A model that states only one probability has a point for a curve, and a line for a band.
        shade = {"color": style["color"], "alpha": 0.15, "linewidth": 4 if len(run) == 1 else 0}
        ax.fill_between(run["stated"], run["band_low"], run["band_high"], **shade)
        ax.plot(run["stated"], run["observed"], markevery=0.2 if len(run) > 12 else 1, **style)
    ax.set_xlabel(f"Stated probability ({'top ' * top}{reading})")
    ax.set_ylabel("Share that were right (shaded: a perfect model)")
    return ax


def calibration_error(
    pairs: pd.DataFrame, *, seed: int = 0, labels: Labels | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each reading's calibration error, over a bar that a perfect model stays in 95% of the time.

    Args:
        pairs: The table that `run` or `load_results` returns.
        seed: Seeds the noise floor and the intervals.
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    table = needed(
        calibration.calibration_scores(pairs, seed=seed, metrics="calibration_error"), "a known answer"
    )
    ax = dot_rows(ax, Runs(pairs, labels), table, "reading", READINGS, "value", floor="floor_high")
    ax.set_xlim(left=0)
    ax.set_xlabel("Calibration error (grey: noise floor)")
    return ax


def auroc(
    pairs: pd.DataFrame, *, top: bool = False, labels: Labels | None = None, ax: Axes | None = None
) -> Axes:
    """Draw how well each reading tells right options from wrong ones. The dotted line is not at all.

    Args:
        pairs: The table that `run` or `load_results` returns.
        top: Count only each problem's likeliest option: can the model tell when its answer is right?
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    table = calibration.calibration_scores(pairs, top=top, metrics="auroc").dropna(subset="value")
    ax = dot_rows(
        ax, Runs(pairs, labels), needed(table, "both right and wrong options"), "reading", READINGS, "value"
    )
    ax.axvline(0.5, **GUIDE)
    ax.set_xlabel(f"AUROC{' of the top option' * top} (dotted: chance)")
    return ax


def abstention(
    pairs: pd.DataFrame, *, reading: str = "choice", labels: Labels | None = None, ax: Axes | None = None
) -> Axes:
    """Draw accuracy on the problems that a model is surest of. It rises leftwards if being sure helps.

    Args:
        pairs: The table that `run` or `load_results` returns.
        reading: "choice", "noul", "normalised noul", "lone choice" or "lone noul".
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    table = _of_reading(calibration.abstention(pairs), reading)
    ax = keyed_axis(ax, runs := Runs(pairs, labels), table[table["coverage"] == 1], height=2.3)
    for run, style in runs.each(table):
        ax.fill_between(
            run["coverage"], run["low"], run["high"], color=style["color"], alpha=0.12, linewidth=0
        )
        ax.plot(run["coverage"], run["accuracy"], **style)
    ax.set(
        xlim=(0, 1.03), ylim=(0, 1.03), xlabel="Share of problems answered", ylabel=f"Accuracy ({reading})"
    )
    return ax


def _of_reading(table: pd.DataFrame, reading: str) -> pd.DataFrame:
    check_reading(reading)
    return needed(table[table["reading"] == reading], f"a {reading} and a known answer")
