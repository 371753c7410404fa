"""What each switch does to a model, from pairs of cases that differ in that switch alone.

If either case of a pair is missing, the pair is left out. The layout is the unit of every interval and test.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from curling.analysis.grid import Grid
from curling.analysis.groups import Array, known_mean, paired_groups, switch_change
from curling.analysis.scores import best_cells
from curling.analysis.tables import named, table, tested
from curling.game.rules import GROUPS, SWITCHES
from curling.harness.results import PLAYED
from labkit.stats import holm, mean_interval, ratio_interval

FLIP = 0.05  # Under a release error, a pair counts as lost or gained if its chance changes by this much.


def paired_effects(results: pd.DataFrame, *, mean: bool = False) -> pd.DataFrame:
    """Measure each switch's effect: the win rate with it on minus that with it off, in points.

    Args:
        results: The table from `run` or `load_results`.
        mean: Whether to add rows for the "mean of models", as in `leaderboard`.

    Returns:
        A row per model, variant and switch that has a pair, with these columns:

        - `effect`, `low`, `high`, `p`: the effect, its interval and its test.
        - `p_holm`: p after Holm's correction. The rows of the mean are corrected apart from the others.
        - `layouts`, `pairs`, `lost`, `gained`: how many there are, and how many pairs changed each way.
        - `if_lost`, `if_won`: the least and the most that the effect could be, given the missing cases.
        - `no_throw_effect`: the part of the effect that comes from pairs in which a reply was truncated,
          unreadable, refused or out of bounds. It says nothing about the physics.
        - `best_effect`: the effect on the best known throw, or NaN if that is unknown.
        - `own_effect`, `own_low`, `own_high`: what the model adds to that.
        - `missing`, `incomplete`: as in `leaderboard`.

    Example:
        >>> paired_effects(results, mean=True).query("switch == 'oscillating_wall'")
    """
    grid = Grid(results)
    entries, best, rows = grid.entries(mean), best_cells(grid), []
    for switch in SWITCHES:
        (off, on), change = paired_groups(switch), switch_change(grid.rate, switch)
        flips = _flips(grid, switch)
        effect, best_effect = known_mean(change), known_mean(switch_change(best, switch))
        parts = {
            "if_lost": known_mean(grid.least[..., on] - grid.most[..., off]),
            "if_won": known_mean(grid.most[..., on] - grid.least[..., off]),
            "no_throw_effect": no_throw_effect(grid, switch),
            "best_effect": best_effect,
        }
        for number, whole in enumerate(entries):
            if (entry := whole.having(effect)).members:
                split = len(entry.having(best_effect).members) == len(entry.members)
                own = mean_interval(entry.pool(effect - best_effect) if split else [], bound=1)
                rows.append(
                    {
                        **grid.head(whole),
                        **tested(entry.pool(effect), "effect"),
                        **{name: entry.mean(values) for name, values in parts.items()},
                        **named(own, "own"),
                        **({} if split else {"best_effect": np.nan}),
                        "switch": switch,
                        "pairs": np.count_nonzero(~np.isnan(change[entry.members])),
                        "lost": np.count_nonzero(flips[entry.members] < 0),
                        "gained": np.count_nonzero(flips[entry.members] > 0),
                        "models": len(entry.members),
                        "entry": number,
                    }
                )
    rows.sort(key=lambda row: row["entry"])
    added = "if_lost if_won no_throw_effect best_effect own own_low own_high"
    columns = f"model variant switch effect low high p p_holm layouts pairs lost gained {added}"
    frame = table(rows, columns + " models" * mean, f"effect low high {added} own_effect")
    if mean:  # Asking for the mean must not change what is said of any one model.
        is_mean = np.array([row["entry"] >= len(grid.players) for row in rows], bool)
        frame["p_holm"] = frame["p"].groupby(is_mean).transform(holm)
    return frame.rename(columns={"own": "own_effect"})


def no_throw_effect(grid: Grid, switch: str) -> Array:
    """For each player and layout, the part of the effect from pairs in which a reply had no legal throw."""
    status = grid.rows.reindex(columns=["status"])["status"]
    thrown = grid.means((status.isin(PLAYED) | status.isna()).to_numpy(float))
    off, on = paired_groups(switch)
    # A pair changes by the whole value of one throw if its other reply has none.
    gained, lost = grid.rate[..., on] * (1 - thrown[..., off]), grid.rate[..., off] * (1 - thrown[..., on])
    return known_mean(gained - lost)


def flipped_cases(results: pd.DataFrame, switch: str) -> pd.DataFrame:
    """List the pairs whose result changed with a switch.

    Args:
        results: The table from `run` or `load_results`.
        switch: "mass", "low_wall", "oscillating_wall" or "double".

    Returns:
        The columns model, variant, layout, group_off, group_on, change ("lost" or "gained"), off, on, missing
        and incomplete. `off` and `on` are from 0 to 1: the share of repeats won, or the chance of winning.
        Under a release error, only a change of at least 0.05 is listed.
    """
    grid = Grid(results)
    (off, on), flips = paired_groups(switch), _flips(grid, switch)
    heads, ids, names = [grid.head(e) for e in grid.entries()], grid.by_layout("layout"), list(GROUPS)
    rows = (
        {
            **heads[player],
            "layout": ids[layout],
            "group_off": names[off[pair]],
            "group_on": names[on[pair]],
            "change": "lost" if flips[player, layout, pair] < 0 else "gained",
            "off": grid.rate[player, layout, off[pair]],
            "on": grid.rate[player, layout, on[pair]],
        }
        for player, pair, layout in np.argwhere(flips.swapaxes(1, 2))
    )
    return table(rows, "model variant layout group_off group_on change off on")


def interactions(results: pd.DataFrame) -> pd.DataFrame:
    """Test whether two switches cost more together than each does alone.

    Read `ratio` first. Two switches that each keep half of the wins leave a quarter, which is a ratio of 1
    but an interaction of +25 points, since the second has fewer wins left to take.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        A row per model, variant, `switch` and `other` switch that were run in all four combinations, with:

        - `ratio`, `ratio_low`, `ratio_high`, `ratio_p`, `ratio_p_holm`: the share of wins that `switch` keeps
          with `other` on, divided by the share that it keeps with `other` off. Below 1, they are worse
          together. It is NaN if either switch alone leaves no win.
        - `interaction`, `low`, `high`, `p`, `p_holm`: the difference between the two effects, in points.
        - `layouts`, `missing`, `incomplete`: as in `leaderboard`.
    """
    grid, rows = Grid(results), []
    for entry, rate in zip(grid.entries(), grid.rate, strict=True):
        for switch, other in combinations(SWITCHES, 2):
            if not np.isnan(corners := corner_rates(rate, switch, other)).all():
                ratio = ratio_interval(corners, CORNER_SIGNS)
                rows.append(
                    {
                        **grid.head(entry),
                        **dict(zip(("ratio", "ratio_low", "ratio_high", "ratio_p"), ratio, strict=False)),
                        **tested(corners @ CORNER_SIGNS, "interaction", bound=2),
                        "switch": switch,
                        "other": other,
                    }
                )
    columns = "model variant switch other ratio ratio_low ratio_high ratio_p ratio_p_holm"
    return table(rows, f"{columns} interaction low high p p_holm layouts", "interaction low high")


CORNER_SIGNS = np.array([1.0, -1.0, -1.0, 1.0])


def corner_rates(cells: Array, switch: str, other: str) -> Array:
    """Each layout's rate with neither switch, with `switch`, with `other` and with both, on matched cases."""
    first, second = paired_groups(switch), paired_groups(other)
    groups = [np.intersect1d(a, b) for b in second for a in first]
    corners = np.stack([cells[..., numbers] for numbers in groups], axis=-2)
    return known_mean(np.where(np.isnan(corners).any(axis=-2, keepdims=True), np.nan, corners))


def _flips(grid: Grid, switch: str) -> Array:
    """For each pair, -1 if it was lost, 1 if it was gained, and otherwise 0."""
    change = np.nan_to_num(switch_change(grid.rate, switch))
    uncertain = grid.totals(grid.rows["uncertain"]).any(axis=-1, keepdims=True)
    return np.sign(change) * (abs(change) >= np.where(uncertain, FLIP - 1e-9, 1e-9))
