"""A model's stated chance of winning, set against the true one."""

import numpy as np
import pandas as pd

from curling.analysis.effects import FLIP
from curling.analysis.grid import Grid, numbers
from curling.analysis.groups import Array, switch_change
from curling.analysis.tables import named, points, table, with_interval
from curling.game.rules import SWITCHES
from curling.harness.results import PLAYED
from labkit.stats import Estimate, mean_interval, rank_correlation, rate_interval

_CORRELATION = with_interval("correlation")


def confidence(results: pd.DataFrame) -> pd.DataFrame:
    """Compare the chance that each model stated for its throws with their true chance.

    The simulator knows each throw's chance, so nothing is binned. Only first attempts with a legal throw and
    a usable `p_win` count, and repeats are averaged within a case. Intervals take the layout as the unit.

    Args:
        results: The table from `run` or `load_results`, for a run on pressure ends.

    Returns:
        A row per model and variant that played under a release error or stated a chance. All but the
        correlation and the counts are in points:

        - `stated`, `true`: the mean chances.
        - `bias`, `low`, `high`: stated minus true. Above zero, the model is overconfident.
        - `error`, `error_low`, `error_high`: the mean size of that difference, case by case.
        - `correlation`, `correlation_low`, `correlation_high`: Spearman's, from -1 to 1. It is NaN if either
          chance never varies.
        - `worse_pairs`: the number of pairs in which a switch cut the true chance by at least 5 points.
        - `true_change`, `stated_change`, `stated_change_low`, `stated_change_high`: on minus off in those
          pairs. A model that notices has a stated change below zero.
        - `layouts`, `cases`: how many were counted.
        - `unstated`: the throws whose `p_win` was absent or not a probability. It is never guessed.
        - `missing`, `incomplete`: as in `leaderboard`.

    Example:
        >>> confidence(run("baseline/blind", "runs/pressure", layouts="pressure"))
    """
    grid = Grid(results)
    status = grid.rows.reindex(columns=["status"])["status"]
    thrown = (status.isin(PLAYED) | status.isna()).to_numpy() & ~np.isnan(grid.value)
    said = numbers(grid.rows, "stated_chance")
    usable = thrown & (said >= 0) & (said <= 1)
    said, truth = np.where(usable, said, np.nan), np.where(usable, grid.value, np.nan)
    stated, true, error = grid.means(said), grid.means(truth), grid.means(abs(said - truth))
    rows = []
    for player, entry in enumerate(grid.entries()):
        own = grid.player_of == player
        if not (own & (usable | grid.rows["uncertain"].to_numpy())).any():
            continue
        counted = own & usable
        bias = mean_interval(*_by_layout(stated[player] - true[player]), bound=1)
        correlation = rank_correlation(said[counted], truth[counted], grid.layout_of[counted])
        worse, true_change, stated_change = _when_worse(true[player], stated[player])
        rows.append(
            {
                **grid.head(entry),
                "stated": 100 * mean_interval(stated[player].ravel()).value,
                "true": 100 * mean_interval(true[player].ravel()).value,
                **points(bias, "bias"),
                **named(rate_interval(*_by_layout(error[player])), "error"),
                **dict(zip(_CORRELATION.split(), correlation, strict=False)),
                "worse_pairs": worse,
                "true_change": 100 * true_change.value,
                **named(stated_change, "stated_change"),
                "layouts": bias.n,
                "cases": int(counted.sum()),
                "unstated": int((own & thrown & ~usable).sum()),
            }
        )
    main = f"stated true bias low high {with_interval('error')}"
    changes = f"true_change {with_interval('stated_change')}"
    columns = f"model variant {main} {_CORRELATION} worse_pairs {changes} layouts cases unstated"
    return table(rows, columns, f"{main} {changes}")


def _by_layout(cells: Array) -> tuple[Array, np.ndarray]:
    """An array with a row per layout, as a flat list of values and the layout of each."""
    return cells.ravel(), np.indices(cells.shape)[0].ravel()


def _when_worse(true: Array, stated: Array) -> tuple[int, Estimate, Estimate]:
    """The number of pairs that a switch made worse, and the true and the stated change in them."""
    changes = [np.hstack([switch_change(cells, switch) for switch in SWITCHES]) for cells in (true, stated)]
    worse = changes[0] <= 1e-9 - FLIP
    fell, said = (mean_interval(*_by_layout(np.where(worse, change, np.nan)), bound=1) for change in changes)
    return int(worse.sum()), fell, said
