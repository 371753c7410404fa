"""Figures of a table of pairs. Each draws on `ax` or on a new axis, returns it, and changes no global state.

A model keeps its colour and marker from figure to figure. Bars and bands are 95% intervals by template, and
a dagger marks a run in which some items have no valid answer.
"""

from mathprobe.plots.answers import (
    accuracy,
    choice_against_noul,
    form_effects,
    levels,
    lift,
    noul_sums,
    readings,
)
from mathprobe.plots.parts import CannotDrawError as CannotDrawError
from mathprobe.plots.probabilities import abstention, auroc, calibration_error, reliability, reliability_curve

__all__ = [
    "abstention",
    "accuracy",
    "auroc",
    "calibration_error",
    "choice_against_noul",
    "form_effects",
    "levels",
    "lift",
    "noul_sums",
    "readings",
    "reliability",
    "reliability_curve",
]
