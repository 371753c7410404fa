"""Figures of a table of pairs. Each draws on `ax` or a new axis, returns it, and changes no global state.

A model keeps its colour and marker from figure to figure. Bars and bands are 95% intervals by template.
"""

from mathprobe.plots.figures import (
    abstention,
    accuracy,
    calibration_error,
    choice_against_noul,
    form_effects,
    lift,
    noul_sums,
    readings,
    reliability,
)

__all__ = [
    "abstention",
    "accuracy",
    "calibration_error",
    "choice_against_noul",
    "form_effects",
    "lift",
    "noul_sums",
    "readings",
    "reliability",
]
