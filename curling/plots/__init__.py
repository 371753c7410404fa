"""Figures for a write-up. Each takes results and an optional axis, and returns the axis.

Without an axis, a figure is one column (3.5 in) wide and grows with the number of models.
Rows are in the leaderboard's order. Baselines are grey and hollow; bars are 95% intervals over layouts.
"""

from curling.plots.figures import (
    adaptation_split,
    case_paths,
    failure_causes,
    group_heatmap,
    layout_difficulty,
    leaderboard,
    paired_drops,
    slices,
    tier_decline,
)
from curling.plots.planning import attempt_curves, candidate_throws, recognition_gap

__all__ = [
    "adaptation_split",
    "attempt_curves",
    "candidate_throws",
    "case_paths",
    "failure_causes",
    "group_heatmap",
    "layout_difficulty",
    "leaderboard",
    "paired_drops",
    "recognition_gap",
    "slices",
    "tier_decline",
]
