"""Paired comparisons: a switch on against off, one model against another, and one run against the next.

Both sides of a pair are the same layout. If either case is missing, the pair is left out.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from curling.analysis.grid import (
    ALL,
    FLIP,
    SLICES,
    SWITCHED_ON,
    Array,
    Entry,
    Grid,
    Mask,
    Row,
    bounds,
    change_of,
    known_mean,
    layout_values,
    measure,
    row_of,
    table,
    weights,
)
from curling.game.rules import GROUPS, SWITCHES
from labkit.errors import InputError
from labkit.stats import LEVEL, Estimate, holm, ratio_interval

_DIFFERENCE = "difference low high p p_holm layouts groups if_lost if_won measure"
_CORNER_SIGNS = np.array([1.0, -1.0, -1.0, 1.0])  # Neither switch, the first, the second, and both.


@cache
def paired_groups(switch: str) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The numbers of the eight groups that have the switch off, and of the same eight with it on."""
    if switch not in SWITCHES:
        raise InputError(f"{switch!r} is not a switch; they are {', '.join(SWITCHES)}")
    configs = list(GROUPS.values())
    off = np.flatnonzero(~SWITCHED_ON[switch])
    return off, np.array([configs.index(configs[number].flipped(switch)) for number in off])


def switch_change(cells: Array, switch: str) -> Array:
    """On minus off for each of the eight pairs, from an array whose last axis is the 16 groups."""
    off, on = paired_groups(switch)
    return cells[..., on] - cells[..., off]


def paired_effects(results: pd.DataFrame, *, mean: bool = False) -> pd.DataFrame:
    """Measure each switch's effect: the win rate with it on minus that with it off, in points.

    Args:
        results: The table from `run` or `load_results`.
        mean: Whether to add rows for the "mean of models", as in `leaderboard`.

    Returns:
        A row per model, variant and switch that has a pair, with these columns:

        - `effect`, `low`, `high`, `p`: the effect, its interval and its test.
        - `p_holm`: p after Holm's correction. Models, baselines and means are each corrected apart.
        - `layouts`, `pairs`, `lost`, `gained`: how many there are, and how many pairs changed each way.
        - `if_lost`, `if_won`: the range from the least to the most that the missing cases could make of
          the effect. It is stretched, if need be, to hold the effect of the answered pairs.
        - `no_throw_effect`: the part of the effect that comes from pairs in which a reply was truncated,
          unreadable, refused or out of bounds. It says nothing about the physics.
        - `best_effect`: the effect on the best known throw, or NaN if that is unknown.
        - `own_effect`, `own_low`, `own_high`: what the model adds to that.
        - `missing`, `incomplete`: as in `leaderboard`.

    Example:
        >>> paired_effects(results, mean=True).query("switch == 'oscillating_wall'")
    """
    grid = Grid(results)
    by_switch = [_effects(grid, switch, grid.entries(mean)) for switch in SWITCHES]
    rows = [row for own in zip(*by_switch, strict=True) for row in own if row]
    columns = "model variant switch effect low high p p_holm layouts pairs lost gained if_lost if_won"
    return table(rows, f"{columns} no_throw_effect best_effect own_effect own_low own_high", mean=mean)


def _effects(grid: Grid, switch: str, entries: list[Entry]) -> Iterator[Row]:
    """Each entry's row of `paired_effects` for one switch, which is empty if the entry has no pair."""
    off, on = paired_groups(switch)
    change = switch_change(grid.rate, switch)
    # Each of these has a value per player and layout.
    effect = known_mean(change)
    best = known_mean(switch_change(grid.best(), switch))
    least = known_mean(grid.least[..., on] - grid.most[..., off])
    most = known_mean(grid.most[..., on] - grid.least[..., off])
    flips = _flips(grid, switch)
    unthrown = no_throw_effect(grid, switch)
    for whole in entries:
        entry = whole.having(effect)
        if not (members := list(entry.members)):
            yield {}
            continue
        row = row_of(whole, switch=switch, effect=entry.change(effect), models=len(members))
        row["pairs"] = np.count_nonzero(~np.isnan(change[members]))
        row["lost"] = np.count_nonzero(flips[members] < 0)
        row["gained"] = np.count_nonzero(flips[members] > 0)
        row["no_throw_effect"] = entry.change(unthrown).value
        if entry.having(best) == entry:
            own = entry.change(effect - best)
            row |= {"best_effect": entry.change(best).value, "own_effect": own.value, "own": own}
        yield row | bounds(row["effect"], entry.change(least), entry.change(most))


def no_throw_effect(grid: Grid, switch: str) -> Array:
    """For each player and layout, the part of the effect from pairs in which a reply had no legal throw."""
    off, on = paired_groups(switch)
    unthrown = grid.means(~grid.rows["thrown"])
    # A pair changes by the whole value of one throw if its other reply has none.
    return known_mean(grid.rate[..., on] * unthrown[..., off] - grid.rate[..., off] * unthrown[..., on])


def flipped_cases(results: pd.DataFrame, switch: str) -> pd.DataFrame:
    """List the pairs whose result changed with a switch.

    Args:
        results: The table from `run` or `load_results`.
        switch: "mass", "low_wall", "oscillating_wall" or "double".

    Returns:
        The columns model, variant, layout, group_off, group_on, change ("lost" or "gained"), off, on, thrown
        (whether every reply of the pair was a legal throw), missing and incomplete. `off` and `on` are from
        0 to 1: the share of repeats won, or the chance of winning. Under a release error, only a change of
        at least 0.05 is listed.
    """
    grid, rows = Grid(results), []
    flips = _flips(grid, switch)
    pairs = np.transpose(paired_groups(switch))
    ids = grid.rows["layout"].groupby(grid.layout_of).first()
    thrown = grid.means(grid.rows["thrown"])
    for player, pair, layout in np.argwhere(flips.swapaxes(1, 2)):
        cells = player, layout, pairs[pair]
        row = row_of(grid.players[player], layout=ids[layout], thrown=thrown[cells].min() == 1)
        row["group_off"], row["group_on"] = (f"G{number}" for number in pairs[pair])
        row["off"], row["on"] = grid.rate[cells]
        rows.append(row | {"change": "lost" if row["on"] < row["off"] else "gained"})
    return table(rows, "model variant layout group_off group_on change off on thrown")


def _flips(grid: Grid, switch: str) -> Array:
    """For each pair, -1 if it was lost, 1 if it was gained, and otherwise 0."""
    change = np.nan_to_num(switch_change(grid.rate, switch))
    uncertain = grid.totals(grid.rows["uncertain"]).any(axis=-1, keepdims=True)
    return np.sign(change) * (abs(change) >= np.where(uncertain, FLIP - 1e-9, 1e-9))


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
    for player, (switch, other) in product(grid.players, combinations(SWITCHES, 2)):
        groups = [np.intersect1d(a, b) for b in paired_groups(other) for a in paired_groups(switch)]
        cells = grid.rate[player.number][:, groups]  # Layouts by corners by settings of the other switches.
        corners = known_mean(np.where(np.isnan(cells).any(axis=1, keepdims=True), np.nan, cells))
        if not np.isnan(corners).all():
            ratio = ratio_interval(corners, _CORNER_SIGNS, wins=not player.chances)
            points = change_of(corners @ _CORNER_SIGNS, player.chances, bound=2)
            rows.append(row_of(player, switch=switch, other=other, ratio=ratio, interaction=points))
    columns = "model variant switch other ratio* ratio_p ratio_p_holm interaction low high p p_holm layouts"
    return table(rows, columns)


def model_differences(results: pd.DataFrame) -> pd.DataFrame:
    """Compare every two models or variants that answered a case in common.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        A row per two models, with the one that is ahead as `model` and `variant`, the one behind as `other`
        and `other_variant`, and these columns:

        - `difference`: the lead on the cases that both answered. `measure` says in what: the score if they
          share all 16 groups, and otherwise the plain mean over those that they share.
        - `if_lost`, `if_won`: the lead if `model` lost its missing cases and `other` won its own, and the
          reverse. The range is stretched, if need be, to hold `difference`.
        - `low`, `high`, `p`, `p_holm`: an interval and a test that hold at both of these bounds. The rows
          with a baseline are corrected apart from those between models.
        - `layouts`, `groups`: how many both answered.
        - `missing`, `incomplete`: as in `leaderboard`, for the two together.

    Example:
        >>> model_differences(results).query("p_holm < 0.05")
    """
    grid = Grid(results)
    return table(_pairs(grid, grid.players), f"model variant other other_variant {_DIFFERENCE}")


def rank_ranges(results: pd.DataFrame) -> pd.DataFrame:
    """Give the ranks that the data leave open for each model.

    One model is above another only if their difference stands at 5% after Holm's correction, whatever the
    missing cases were. A model with no score has no rank and takes none, and nor does a baseline unless
    every player is one.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        The columns model, variant, best_rank, worst_rank, missing and incomplete.
    """
    grid = Grid(results)
    ranked = [model for model in grid.models if grid.overall(model)[1].all()]
    clear = [pair for pair in leads(grid) if pair["clear"] and {pair["ahead"], pair["behind"]} <= set(ranked)]
    rows = {player: row_of(player) for player in grid.players}
    for model in ranked:
        rows[model]["best_rank"] = 1 + sum(pair["behind"] == model for pair in clear)
        rows[model]["worst_rank"] = len(ranked) - sum(pair["ahead"] == model for pair in clear)
    ranks = table(rows.values(), "model variant best_rank worst_rank")
    ranks = ranks.astype({"best_rank": "Int64", "worst_rank": "Int64"})
    return ranks.sort_values(["best_rank", "worst_rank"], kind="stable", ignore_index=True)


def leads(grid: Grid) -> list[Row]:
    """The `_pairs` of models. One is `clear` if its `p_holm` in `model_differences` is below 5%."""
    pairs = _pairs(grid, grid.models)
    corrected = holm([pair["difference"].p for pair in pairs])
    return [pair | {"clear": p < 1 - LEVEL} for pair, p in zip(pairs, corrected, strict=True)]


def _pairs(grid: Grid, players: Sequence[Entry]) -> list[Row]:
    """The rows of `model_differences` among these players, with the entries `ahead` and `behind`."""
    rows = []
    for pair in combinations(players, 2):
        for ahead, behind in pair, pair[::-1]:
            row = row_of(ahead, behind, other=behind.model, other_variant=behind.variant)
            found = _difference(_bounded(grid, ahead), _bounded(grid, behind), ALL, row["chances"])
            if found and found["difference"].value >= 0:
                rows.append({**row, **found, "ahead": ahead, "behind": behind})
                break
    return rows


def compare_runs(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Measure what changed between two runs of the same models, overall and in each slice.

    Only the layouts and groups that are in both runs count, and two layouts match only if their stones do.

    Args:
        before: The results of one run.
        after: The results of another. If each run holds just one model, their names may differ.

    Returns:
        The columns model, variant_before, variant_after and part, then those of `model_differences` from
        `difference` on. The difference is `after` minus `before`, in the `measure` that the row names.
    """
    old, new = Grid(before), Grid(after)
    shared = old.positions.intersection(new.positions)
    rows = []
    for was, now in product(old.players, new.players):
        renamed = len(old.models) == len(new.models) == 1 and (was, now) == (*old.models, *new.models)
        if was.model != now.model and not renamed:
            continue
        row = row_of(was, now, variant_before=was.variant, variant_after=now.variant)
        if was.model != now.model:
            row["model"] = f"{was.model} to {now.model}"
        first = _bounded(new, now)[:, new.positions.get_indexer(shared)]
        second = _bounded(old, was)[:, old.positions.get_indexer(shared)]
        for part, groups in {"overall": ALL, **SLICES}.items():
            if found := _difference(first, second, groups, row["chances"]):
                rows.append({**row, **found, "part": part})
    if not rows:
        raise InputError("the two runs have no model that answered the same layout and group in both")
    return table(rows, f"model variant_before variant_after part {_DIFFERENCE}")


def _bounded(grid: Grid, player: Entry) -> Array:
    """A player's cells as they were answered, with the missing cases lost, and with them won."""
    return np.array([cells[player.number] for cells in (grid.rate, grid.least, grid.most)])


def _difference(first: Array, second: Array, groups: Mask, chances: bool) -> Row:
    """The columns of one `_bounded` player minus another, or none if they share no case in these groups."""
    changes = first - second[[0, 2, 1]]
    groups = groups & ~np.isnan(changes[0]).all(axis=0)
    if not groups.any():
        return {}
    seen, worst, best = (change_of(values, chances) for values in layout_values(changes, weights(groups)))
    # A provider may fail on just the cases that a model would lose, so the claim must hold at both bounds.
    values, lows, highs, ps, _ = np.transpose([seen, worst, best])
    p = ps.max() if len(set(np.sign(values))) == 1 else np.maximum(ps.max(), 1)
    return {
        "difference": Estimate(seen.value, lows.min(), highs.max(), p, seen.n),
        "groups": int(groups.sum()),
        "measure": measure(groups),
        **bounds(seen, worst, best),
    }
