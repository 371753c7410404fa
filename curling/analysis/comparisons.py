"""Paired differences between models and between runs, in points.

A provider may fail on just the cases that a model would lose. So every interval and test here must hold both
if the missing cases all went one way and if they all went the other.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from curling.analysis.grid import Grid, flag
from curling.analysis.groups import SCORE, SLICES, Array, known_mean, layout_values, restricted
from curling.analysis.tables import Row, points, table
from labkit.errors import InputError
from labkit.stats import LEVEL, holm, mean_interval

_COLUMNS = "difference low high p p_holm layouts groups if_lost if_won"
_POINTS = "difference low high if_lost if_won"


def model_differences(results: pd.DataFrame) -> pd.DataFrame:
    """Compare every two models or variants that answered a case in common.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        A row per two models, with the one that is ahead as `model` and `variant`, the one behind as `other`
        and `other_variant`, and these columns:

        - `difference`: the lead on the cases that both answered. Groups have the score's weights, scaled to
          those that both ran, so in a whole run this is the gap in score.
        - `if_lost`: the lead if `model` lost its missing cases and `other` won its own. `if_won` is the
          reverse.
        - `low`, `high`, `p`, `p_holm`: an interval and a test that hold at both of these bounds.
        - `layouts`, `groups`: how many both answered.
        - `missing`, `incomplete`: as in `leaderboard`, for the two together.

    Example:
        >>> model_differences(results).query("p_holm < 0.05")
    """
    return table(_differences(Grid(results)), f"model variant other other_variant {_COLUMNS}", _POINTS)


def rank_ranges(results: pd.DataFrame) -> pd.DataFrame:
    """Give the ranks that the data leave open for each model.

    One model is above another only if their difference stands at 5% after Holm's correction, whatever the
    missing cases were. A model with no score has no rank, and does not affect the ranks of the others.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        The columns model, variant, best_rank, worst_rank, missing and incomplete.
    """
    grid = Grid(results)
    scores = known_mean(layout_values(grid.rate, SCORE))
    ranked = {player for player, score in zip(grid.players, scores, strict=True) if not np.isnan(score)}
    pairs = [row for row in _differences(grid) if {row["ahead"], row["behind"]} <= ranked]
    clear = [row for row, p in zip(pairs, holm([row["p"] for row in pairs]), strict=True) if p < 1 - LEVEL]
    rows = [grid.head(entry) for entry in grid.entries()]
    for row, player in zip(rows, grid.players, strict=True):
        if player in ranked:
            row["best_rank"] = 1 + sum(pair["behind"] == player for pair in clear)
            row["worst_rank"] = len(ranked) - sum(pair["ahead"] == player for pair in clear)
    ranks = table(rows, "model variant best_rank worst_rank")
    ranks = ranks.astype({"best_rank": "Int64", "worst_rank": "Int64"})
    return ranks.sort_values(["best_rank", "worst_rank"], kind="stable", ignore_index=True)


def compare_runs(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Measure what changed between two runs of the same models, overall and in each slice.

    Only the layouts and groups that are in both runs count, and two layouts match only if their stones do.

    Args:
        before: The results of one run.
        after: The results of another. If each run holds just one model, their names may differ.

    Returns:
        The columns model, variant_before, variant_after and part, then those of `model_differences` from
        `difference` on. The difference is `after` minus `before`.
    """
    old, new = Grid(before), Grid(after)
    shared = old.positions.intersection(new.positions)
    old_layouts, new_layouts = old.positions.get_indexer(shared), new.positions.get_indexer(shared)
    rows = []
    for a, was in enumerate(old.entries()):
        for b, now in enumerate(new.entries()):
            if was.model != now.model and len(old.players) + len(new.players) > 2:
                continue
            head = {
                "model": was.model if was.model == now.model else f"{was.model} to {now.model}",
                "variant_before": was.variant,
                "variant_after": now.variant,
                **flag([old.counts(was), new.counts(now)]),
            }
            cells = _bounded(new, b)[:, new_layouts], _bounded(old, a)[:, old_layouts]
            for part, weights in {"overall": SCORE, **SLICES}.items():
                if found := difference(*cells, weights):
                    rows.append({**head, "part": part, **found})
    if not rows:
        raise InputError("the two runs have no model that answered the same layout and group in both")
    return table(rows, f"model variant_before variant_after part {_COLUMNS}", _POINTS)


def difference(first: Array, second: Array, weights: Array) -> Row:
    """The columns of one player minus another, or none if they share no case.

    Each player is given as three arrays of layouts by groups: its `rate`, `least` and `most` in a `Grid`.
    """
    changes = first - second[[0, 2, 1]]
    weights = restricted(weights, ~np.isnan(changes[0]).all(axis=0))
    if not weights.any():
        return {}
    seen, worst, best = (mean_interval(values, bound=1) for values in layout_values(changes, weights))
    low, high = np.fmin(seen.low, worst.low), np.fmax(seen.high, best.high)
    one_way = len({np.sign(estimate.value) for estimate in (seen, worst, best)}) == 1
    p = np.max([seen.p, worst.p, best.p, 0 if one_way else 1])
    bounds = points((seen.value, worst.value, best.value), "difference")
    return {
        **points((seen.value, low, high), "difference"),
        "p": float(p),
        "layouts": seen.n,
        "groups": np.count_nonzero(weights),
        "if_lost": bounds["low"],
        "if_won": bounds["high"],
    }


def _bounded(grid: Grid, player: int) -> Array:
    return np.array([grid.rate[player], grid.least[player], grid.most[player]])


def _differences(grid: Grid) -> list[Row]:
    rows, counts = [], [grid.counts(entry) for entry in grid.entries()]
    for a, b in combinations(range(len(grid.players)), 2):
        found = difference(_bounded(grid, a), _bounded(grid, b), SCORE)
        if found and found["difference"] < 0:
            a, b, found = b, a, difference(_bounded(grid, b), _bounded(grid, a), SCORE)
        if found:
            ahead, behind = grid.players[a], grid.players[b]
            names = dict(zip(("model", "variant", "other", "other_variant"), (*ahead, *behind), strict=True))
            rows.append({**names, **found, **flag([counts[a], counts[b]]), "ahead": ahead, "behind": behind})
    return rows
