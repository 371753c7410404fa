"""The leaderboard and its parts, in points out of 100, with 95% intervals over layouts."""

import numpy as np
import pandas as pd

from curling.analysis.grid import PARTS, SCORE, TIERS, Grid, Player, grids, layout_values, points, table
from curling.harness.results import PLAYED
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX
from labkit.stats import rate_interval


def leaderboard(results: pd.DataFrame) -> pd.DataFrame:
    """A row a model and variant, best first. Only first attempts count.

    Columns: model, variant; score, low, high (NaN if a whole group is lacking); T0 to T3; layouts and
    groups with a result; cases answered; missing; if_lost and if_won (the score if every missing case
    were); no_throw (replies with no legal throw, which are losses); cost of these replies; served_by;
    baseline.
    """
    rows = []
    for (model, variant), grid in _padded(results).items():
        own, missing = grid.rows, grid.planned - grid.answered
        wins = grid.rate.fillna(0) * grid.answered
        answered = own[own["win"].notna()].reindex(columns=["status", "cost", "served_by"])
        rows.append(
            {
                "model": model,
                "variant": variant,
                **points(rate_interval(layout_values(grid.rate, SCORE)), "score"),
                **{
                    name: 100 * rate_interval(layout_values(grid.rate, tier)).value
                    for name, tier in TIERS.items()
                },
                "layouts": int(grid.answered.any(axis=1).sum()),
                "groups": int(grid.answered.any().sum()),
                "cases": len(answered),
                "missing": int(missing.sum().sum()),
                "if_lost": round(100 * (wins / grid.planned).mean().to_numpy() @ SCORE, 10),
                "if_won": round(100 * ((wins + missing) / grid.planned).mean().to_numpy() @ SCORE, 10),
                "no_throw": int((~answered["status"].dropna().isin(PLAYED)).sum()),
                "cost": answered["cost"].sum(skipna=False),
                "served_by": " + ".join(sorted(answered["served_by"].dropna().unique())),
                "baseline": model.startswith(BASELINE_PREFIX),
            }
        )
    board = table(rows, " ".join(rows[0]), "score low high T0 T1 T2 T3 if_lost if_won")
    return board.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def breakdown(results: pd.DataFrame, by: str) -> pd.DataFrame:
    """Win rates by "group", "tier" or "slice". A tier or slice that lacks one of its groups has none.

    Columns: model, variant, the name given as `by`, rate, low, high, layouts, missing.
    """
    if by not in PARTS:
        raise InputError(f"by must be 'group', 'tier' or 'slice', not {by!r}")
    rows = []
    for (model, variant), grid in _padded(results).items():
        missing = (grid.planned - grid.answered).sum().to_numpy()
        for name, weights in PARTS[by].items():
            estimate = rate_interval(layout_values(grid.rate, weights))
            counts = {"layouts": estimate.n, "missing": int(missing[weights > 0].sum())}
            rows.append({"model": model, "variant": variant, by: name, **points(estimate, "rate"), **counts})
    return table(rows, f"model variant {by} rate low high layouts missing", "rate low high")


def layout_difficulty(results: pd.DataFrame) -> pd.DataFrame:
    """Each model's win rate on each layout, over the groups that it answered.

    Columns: model, variant, layout_set, layout, rate, groups.
    """
    rows = []
    for (model, variant), grid in grids(results).items():
        for row in grid.rows.drop_duplicates("position").itertuples():
            rates = grid.rate.loc[row.position]
            place = {"model": model, "variant": variant, "layout_set": row.layout_set, "layout": row.layout}
            rows.append({**place, "rate": 100 * rates.mean(), "groups": rates.count()})
    return table(rows, "model variant layout_set layout rate groups", "rate")


def _padded(results: pd.DataFrame) -> dict[Player, Grid]:
    """Grids in which a case with no row is missing too, so that leaving rows out cannot hide a gap.

    That is any case in a group that the model ran, on a layout that any model ran from the same set.
    """
    found = grids(results)
    positions: dict[str, dict[str, str]] = {}
    for grid in found.values():
        for name, layout, position in (
            grid.rows[["layout_set", "layout", "position"]].drop_duplicates().to_numpy()
        ):
            positions.setdefault(name, {})[layout] = position
    padded = {}
    for player, grid in found.items():
        others = {k: v for name in grid.rows["layout_set"].unique() for k, v in positions[name].items()}
        index = sorted((others | dict(zip(grid.rows["layout"], grid.rows["position"], strict=True))).values())
        planned = np.maximum(grid.planned.reindex(index, fill_value=0), grid.planned.any().to_numpy(float))
        padded[player] = Grid(
            grid.rate.reindex(index), grid.answered.reindex(index, fill_value=0), planned, grid.rows
        )
    return padded
