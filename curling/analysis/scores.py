"""The leaderboard and its parts, in points out of 100, with 95% intervals over layouts."""

import json
import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import combinations, product
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import special

from curling.analysis.effects import paired_groups, switch_change
from curling.analysis.grid import (
    ALL,
    FLIP,
    MEAN,
    PARTS,
    TIERS,
    Array,
    Entry,
    Grid,
    Mask,
    change_of,
    known_mean,
    layout_values,
    measure,
    numbers,
    rate_of,
    row_of,
    table,
    weights,
)
from curling.game.rules import DEFAULT_RULES, GROUPS, SWITCHES
from curling.harness.results import COLUMNS
from labkit.errors import Count, InputError, Number, checked
from labkit.models import variant_labels
from labkit.stats import LEVEL, Estimate, rank_correlation

SPENDING = ("cost", "reasoning_tokens", "output_tokens", "seconds")
BEATEN_BY = 0.01  # A chance of winning is known to about this, so a smaller lead over the best is no lead.
_MOST_LAYOUTS = 100_000


def leaderboard(results: pd.DataFrame, *, mean: bool = False) -> pd.DataFrame:
    """Score each model and variant. Only first attempts count.

    Args:
        results: The table from `run` or `load_results`.
        mean: Whether to add the "mean of models" as the last row, and the column `models` to say of how
            many. Baselines enter it only if there is no model, and a model with no score only if none has
            one. Other layouts, rules or prompts get a mean of their own.

    Returns:
        A row per model and variant, best first, with these columns:

        - `score`, `low`, `high`: the score and its interval, or NaN unless all 16 groups have a result.
        - `T0` to `T3`: the rate in each tier.
        - `layouts`, `groups`, `cases`: how many have a result.
        - `missing`, `incomplete`: how many cases have none, and a note such as "65 of 480 cases" if any.
        - `if_lost`, `if_won`: the score if every missing case were lost, and if every one were won.
        - `no_throw`: the number of replies with no legal throw, which are losses.
        - `cost`, `served_by`, `baseline`: the price of these replies, the versions that gave them, and
          whether the model is a script.
        - `rate`, `rate_low`, `rate_high`: the score or, where there is none, the plain mean over the groups
          that have a result. `measure` says which.
        - `ceiling`: that measure of the best known throws, or NaN if one is unknown.
        - `beat_best`: the number of throws in `beaten_certificates`.
        - `chances`: whether the cases are worth their chance of winning, and not 1 or 0.
        - `differences`: as in the results.

    Example:
        >>> leaderboard(load_results("runs/first"), mean=True)[["model", "score", "low", "high"]]
    """
    grid, rows = Grid(results), []
    best = grid.best()
    for entry in grid.entries(mean):
        own, (scored, groups) = grid.answered_rows(entry), grid.overall(entry)
        row = row_of(
            entry,
            score=scored.rate(grid.rate, ALL),
            **{name: scored.rate(grid.rate, tier).value for name, tier in TIERS.items()},
            layouts=own["position"].nunique(),
            groups=own["group"].nunique(),
            cases=len(own),
            if_lost=scored.rate(grid.least, ALL).value,
            if_won=scored.rate(grid.most, ALL).value,
            no_throw=int((~own["thrown"]).sum()),
            cost=numbers(own, "cost").sum() / len(entry.members),
            served_by="" if entry.model == MEAN else " + ".join(sorted(set(own["served_by"].dropna()))),
            baseline=all(grid.players[number].baseline for number in entry.members),
            ceiling=scored.rate(best, groups).value,
            beat_best=int(_beats_best(own).sum()),
            rate=scored.rate(grid.rate, groups),
            measure=measure(groups),
            models=len(scored.members) if groups.any() else 0,
        )
        rows.append(row)
    columns = "model variant score low high T0 T1 T2 T3 layouts groups cases missing if_lost if_won no_throw"
    board = table(rows, f"{columns} cost served_by baseline ceiling beat_best rate* measure", mean=mean)
    players = len(grid.players)
    ranked = board[:players].sort_values(["score", "rate"], ascending=False)
    return board.loc[[*ranked.index, *board.index[players:]]].reset_index(drop=True)


@checked
def breakdown(
    results: pd.DataFrame, by: Literal["group", "tier", "slice", "family"], *, mean: bool = False
) -> pd.DataFrame:
    """Give each model's win rate in each part of the benchmark.

    Args:
        results: The table from `run` or `load_results`.
        by: "group", "tier", "slice" or "family". A tier or slice that lacks one of its groups has no rate.
            A family's rate is the score on its layouts or, with fewer than 16 groups, their plain mean.
        mean: Whether to add rows for the "mean of models", as in `leaderboard`.

    Returns:
        The columns model, variant, the name given as `by`, rate, low, high, layouts, missing (the cases of
        this part that have no result), measure and incomplete.

    Example:
        >>> breakdown(results, "tier", mean=True)
    """
    grid, rows = Grid(results), []
    families = grid.rows["family"].groupby(grid.layout_of).first().fillna("no family").to_numpy(str)
    parts = PARTS.get(by) or {name: (families == name)[:, None] for name in sorted(set(families.tolist()))}
    for entry, (name, cells) in product(grid.entries(mean), parts.items()):
        members = list(entry.members)
        if by == "family" and not (grid.planned[members] * cells).any():
            continue
        rates = np.where(cells, grid.rate, np.nan)
        scored, groups = grid.overall(entry, cells) if by == "family" else (entry, cells)
        row = row_of(entry, **{by: name}, rate=scored.rate(rates, groups), measure=measure(groups))
        row["missing"] = int(((grid.planned - grid.answered)[members] * cells).sum())
        row["models"] = len(scored.having(layout_values(rates, weights(groups))).members)
        rows.append(row)
    return table(rows, f"model variant {by} rate low high layouts missing measure", mean=mean)


def score_against(results: pd.DataFrame, x: str) -> pd.DataFrame:
    """Set each score beside what it cost, or beside something that was changed between runs.

    Args:
        results: The table from `run` or `load_results`, usually with several models or variants.
        x: "cost", "reasoning_tokens", "output_tokens" or "seconds", for the mean per answered case that
            reports it. Or a rule such as "wall_period", a told rule such as "told_friction", or a setting
            such as "temperature".

    Returns:
        A row per model and variant, with these columns:

        - `series`, and the name given as `x`: the variant without `x`, and the value of `x`. The rows of one
          model and series form a curve.
        - `score`, `low`, `high`: the figure over the groups that every model with a value of `x` ran.
          `measure` says what it is: the score if those are all 16, and otherwise their plain mean.
        - `slope`, `slope_low`, `slope_high`: the curve's slope in points per unit of `x`, fitted within each
          layout. It is NaN unless the curve has two numbers or more.
        - `layouts`, `groups`, `missing`, `incomplete`: as in `leaderboard`.

    Example:
        >>> for period in (3, 5, 8):
        ...     run("baseline/blind", "runs/period", groups="G6", phases=8, rules=Rules(wall_period=period))
        >>> score_against(load_results("runs/period"), "wall_period")
    """
    grid = Grid(results)
    points = grid.first_rows[["model"]].reset_index(drop=True)
    points = points.assign(place=_places(grid, x).to_numpy(), series=_series(grid, x))
    models = [model.number for model in grid.models]
    placed = points.loc[models, "place"].dropna().index
    shared = grid.planned[placed if len(placed) else models].sum(axis=1).min(axis=0) > 0
    if not shared.any():
        raise InputError("no group was run by every model and variant, so their scores cannot be compared")
    scores, rows = layout_values(grid.rate, weights(shared)), []
    for _, curve in points.groupby(["model", "series"]):
        slope = _slope(curve["place"], scores[curve.index], grid.players[curve.index[0]].chances)
        for number, _, place, series in curve.itertuples():
            player = grid.players[number]
            row = row_of(player, series=series, score=player.rate(scores), slope=slope)
            rows.append(row | {x: place, "groups": int(shared.sum()), "measure": measure(shared)})
    frame = table(rows, f"model variant series {x} score low high layouts groups slope* measure")
    return frame.sort_values([x] if x in SPENDING else ["model", "series", x], ignore_index=True)


def factors(results: pd.DataFrame) -> list[str]:
    """The rules, told rules and settings that are numbers, and differ between the variants of one model."""
    grid = Grid(results)
    names = dict.fromkeys(name for player in grid.players for name in json.loads(player.differences))
    varied = grid.first_rows.filter(list(names)).select_dtypes("number").groupby(grid.first_rows["model"])
    return [name for name, count in varied.nunique().max().items() if count > 1]


def _places(grid: Grid, x: str) -> pd.Series:
    """Each player's value of `x`."""
    if x in SPENDING:
        return pd.Series([known_mean(numbers(grid.answered_rows(player), x)) for player in grid.players])
    if x in grid.rows and x not in COLUMNS and grid.rows[x].groupby(grid.player_of).nunique().max() <= 1:
        return grid.first_rows[x]
    usual = dict(DEFAULT_RULES)
    if (rule := x.removeprefix("told_")) in usual:  # No variant changed it, so it has no column.
        return pd.Series([json.loads(rules).get(rule, usual[rule]) for rules in grid.first_rows["rules"]])
    raise InputError(f"x must be {', '.join(SPENDING)}, a rule, a told rule or a setting, not {x!r:.40}")


def _series(grid: Grid, x: str) -> list[str]:
    """Each player's variant without `x`. One that a file named may differ in more, so it stands alone."""
    whole = [(player.model, json.loads(player.differences)) for player in grid.players]
    rest = [(model, {key: value for key, value in own.items() if key != x}) for model, own in whole]
    labels = zip(grid.first_rows["variant"], variant_labels(whole), variant_labels(rest), strict=True)
    return [series if variant == ours else variant for variant, ours, series in labels]


def _slope(places: pd.Series, scores: Array, chances: bool) -> Estimate:
    """The least-squares slope of the scores, which is a weighted difference within each layout."""
    x = pd.to_numeric(places, errors="coerce").to_numpy(float, na_value=np.nan)
    known = ~np.isnan(x) & ~np.isnan(scores).all(axis=1)
    x, scores = x[known], scores[known]
    if len(set(x)) < 2:
        return Estimate(math.nan)
    contrast = (x - x.mean()) / np.sum((x - x.mean()) ** 2)
    return change_of(contrast @ scores, chances, bound=contrast[contrast > 0].sum())


def layout_difficulty(results: pd.DataFrame) -> pd.DataFrame:
    """Give each model's plain mean on each layout, over the groups that it answered.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        The columns model, variant, layout_set, layout, rate, groups, missing and incomplete.
    """
    grid, rows = Grid(results), []
    rates = 100 * known_mean(grid.rate)
    groups = np.count_nonzero(grid.answered, axis=-1)
    places = grid.rows[["layout_set", "layout"]].groupby([grid.player_of, grid.layout_of]).first()
    for place, layout_set, layout in places.itertuples():
        row = row_of(grid.players[place[0]], layout_set=layout_set, layout=layout)
        rows.append(row | {"rate": rates[place], "groups": groups[place]})
    return table(rows, "model variant layout_set layout rate groups")


def beaten_certificates(results: pd.DataFrame) -> pd.DataFrame:
    """List the first attempts whose chance of winning is more than one point above the best known.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        The columns model, variant, layout, group, repeat, x, vx, vz, chance and best_chance (both in points),
        phase, missing and incomplete. Usually there is no row.
    """
    grid = Grid(results)
    beats = _beats_best(grid.rows)
    throws = grid.rows.assign(chance=100 * grid.value, best_chance=100 * numbers(grid.rows, "best_chance"))
    found = zip(throws[beats].to_dict("records"), grid.player_of[beats], strict=True)
    rows = [throw | row_of(grid.players[player]) for throw, player in found]
    return table(rows, "model variant layout group repeat x vx vz chance best_chance phase")


def _beats_best(rows: pd.DataFrame) -> Mask:
    return numbers(rows, "value") > numbers(rows, "best_chance") + BEATEN_BY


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
        >>> confidence(recorded_results())
    """
    grid, rows = Grid(results), []
    said, truth = stated_and_true(grid)
    stated, true = grid.means(said), grid.means(truth)
    bias, error = case_means(stated - true), case_means(grid.means(abs(said - truth)))
    true_change, stated_change = (
        np.concatenate([switch_change(cells, switch) for switch in SWITCHES], axis=-1)
        for cells in (true, stated)
    )
    worse = true_change <= 1e-9 - FLIP
    for number, player in enumerate(grid.players):
        own = grid.player_of == number
        counted, pairs = own & ~np.isnan(said), worse[number]
        if not counted.any() and not grid.rows["uncertain"][own].any():
            continue
        row = row_of(
            player,
            stated=100 * known_mean(stated[number].ravel()),
            true=100 * known_mean(true[number].ravel()),
            bias=change_of(bias[number], chances=True),
            error=rate_of(error[number], chances=True),
            correlation=rank_correlation(said[counted], truth[counted], grid.layout_of[counted]),
            worse_pairs=int(pairs.sum()),
            true_change=100 * known_mean(true_change[number][pairs]),
            stated_change=change_of(stated_change[number][pairs], True, np.nonzero(pairs)[0]),
            cases=int(counted.sum()),
            unstated=int((own & grid.rows["thrown"] & ~counted).sum()),
        )
        rows.append(row)
    columns = "model variant stated true bias low high error* correlation*"
    return table(rows, f"{columns} worse_pairs true_change stated_change* layouts cases unstated")


def stated_and_true(grid: Grid) -> tuple[Array, Array]:
    """Each row's stated and true chance, or NaN unless it has a legal throw and a usable `p_win`."""
    said = numbers(grid.rows, "stated_chance")
    usable = grid.rows["thrown"] & (said >= 0) & (said <= 1)
    return np.where(usable, said, np.nan), np.where(usable, grid.value, np.nan)


def case_means(cells: Array) -> Array:
    """Values by player and layout whose mean counts every case alike, and whose spread gives its error."""
    counts = (~np.isnan(cells)).sum(axis=-1)
    counts = np.where(counts > 0, counts, np.nan)
    mean = known_mean(cells.reshape(len(cells), -1), keepdims=True)
    return mean + (known_mean(cells) - mean) * counts / known_mean(counts, keepdims=True)


@checked
def sample_size(
    results: pd.DataFrame,
    difference: Annotated[Number, Field(gt=0, le=100)],
    *,
    power: Annotated[Number, Field(ge=0.5, lt=1)] = 0.8,
    repeats: Annotated[tuple[Count, ...], Field(min_length=1)] = (1, 2, 4, 8),
) -> pd.DataFrame:
    """Estimate how many layouts it takes to detect a difference at 5%, if they vary as they did in this run.

    A run that wins or loses nearly every case hardly varies, but one with a real difference would. The advice
    then assumes the costliest case, in which the difference comes from a few layouts that flip entirely.

    Args:
        results: A pilot run, as the table from `run` or `load_results`.
        difference: The size of the difference, in points.
        power: The chance of detecting it, without any correction for multiple comparisons.
        repeats: The numbers of repeats to advise on. Only a run that has repeats can tell what they save, so
            any other run gets advice for one.

    Returns:
        The columns model, variant, contrast (a switch, or "vs" and another model), repeats, layouts_needed,
        note, missing and incomplete. The note says when the advice rests on that assumption, or why there
        is none.

    Example:
        >>> sample_size(results, difference=5)
    """
    grid, rows = Grid(results), []
    # The variance between the repeats of a cell is luck, which more repeats would average away.
    by_cell = grid.rows.groupby(["cell", "repeat"])["value"].mean().groupby("cell")
    luck, counts = (grid.means(grid.rows["cell"].map(column)) for column in (by_cell.var(), by_cell.count()))
    for players, contrast, values, group_weights in _contrasts(grid):
        row = row_of(*players, contrast=contrast)
        members = [player.number for player in players]
        repeated = bool((counts[members] > 1).any(axis=(1, 2)).all())
        single, as_run = (
            np.nansum(known_mean(part[members], axis=1) * group_weights**2) if repeated else 0
            for part in (luck, luck / counts)
        )
        values = values[~np.isnan(values)]
        for count in repeats if repeated else (1,):
            needed, note = math.nan, "the run has fewer than two layouts"
            if len(values) > 1:
                variance = max(values.var(ddof=1) - as_run, 0) + single / count
                needed, note = _advice(values, variance, difference / 100, power, row["chances"])
            rows.append(row | {"repeats": count, "layouts_needed": needed, "note": note})
    frame = table(rows, "model variant contrast repeats layouts_needed note")
    return frame.astype({"layouts_needed": "Int64"})


def _contrasts(grid: Grid) -> Iterator[tuple[tuple[Entry, ...], str, Array, Array]]:
    """For each contrast: its players, its name, one value per layout, and the weight of each group."""
    for player, switch in product(grid.players, SWITCHES):
        change = switch_change(grid.rate[player.number], switch)
        if (used := ~np.isnan(change).all(axis=0)).any():
            groups = np.isin(range(len(GROUPS)), np.array(paired_groups(switch))[:, used])
            yield (player,), switch, known_mean(change), groups / used.sum()
    for first, second in combinations(grid.players, 2):
        change = grid.rate[first.number] - grid.rate[second.number]
        if (shared := weights(~np.isnan(change).all(axis=0))).any():
            name = second.model if second.variant == first.variant else f"{second.model} ({second.variant})"
            yield (first, second), f"vs {name}", layout_values(change, shared), shared


def _advice(values: Array, variance: float, size: float, power: float, chances: bool) -> tuple[float, str]:
    """The layouts that the paired test needs, by the normal approximation, and a note."""
    added, note = 0, ""
    if not chances or variance < 1e-12:
        # Layouts that change by about `step` cannot average `size` with less variance than `least`. One that
        # flips entirely is added to those seen, and decides the step where next to nothing changed.
        step = (np.sum(values**2) + 1) / (np.sum(abs(values)) + 1)
        least = size * (step - size)
        if least > variance and np.sum(abs(values)) < 1:
            note = "hardly a pair differed, so this assumes that whole layouts flip"
        variance, added = max(variance, least), 2  # The test of wins adds one layout at each bound.

    def enough(n: int) -> bool:
        threshold = special.stdtrit(n - 1, (1 + LEVEL) / 2) * math.sqrt(n * variance + added)
        return n * size >= threshold + special.ndtri(power) * math.sqrt(n * variance)

    needed = bisect_left(range(_MOST_LAYOUTS + 1), True, lo=2, key=enough)
    return (needed, note) if needed <= _MOST_LAYOUTS else (math.nan, f"more than {_MOST_LAYOUTS:,} layouts")
