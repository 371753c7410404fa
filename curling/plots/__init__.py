"""Figures for a write-up. Each takes the results and an optional axis, and returns the axis.

Without an axis, a figure is one column (3.5 in) wide and grows taller with the number of models. It gets
wider only when it would no longer fit a page. Rows are in the leaderboard's order, baselines are grey and
hollow, intervals are at 95% over layouts, and a dagger marks an incomplete run.
"""

from curling.plots.chances import confidence
from curling.plots.effects import adaptation_split, case_paths, drop_split, failure_causes, paired_drops
from curling.plots.planning import attempt_curves, candidate_throws, recognition_gap
from curling.plots.rates import (
    families,
    group_heatmap,
    layout_difficulty,
    leaderboard,
    score_against,
    slices,
    tier_decline,
)

__all__ = [
    "adaptation_split",
    "attempt_curves",
    "candidate_throws",
    "case_paths",
    "confidence",
    "drop_split",
    "failure_causes",
    "families",
    "group_heatmap",
    "layout_difficulty",
    "leaderboard",
    "paired_drops",
    "recognition_gap",
    "score_against",
    "slices",
    "tier_decline",
]
