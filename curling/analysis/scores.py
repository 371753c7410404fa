"""The leaderboard and its parts, in points out of 100, with 95% intervals over layouts."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from curling.analysis.grid import (
    FLIP,
    MEAN,
    PARTS,
    SCORE,
    SLICES,
    TIERS,
    Array,
    Grid,
    Row,
    flag,
    known_mean,
    layout_values,
    named,
    numbers,
    paired_groups,
    points,
    restricted,
    switch_change,
    table,
    with_interval,
)
from curling.game.rules import DEFAULT_RULES, GROUPS, SWITCHES
from curling.harness.results import PLAYED
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX
from labkit.stats import LEVEL, Estimate, Z, holm, mean_interval, rank_correlation, rate_interval

SPENDING = ("cost", "reasoning_tokens", "output_tokens", "seconds")
BEATEN_BY = 0.01  # A chance of winning is known to about this, so a smaller lead over the best is no lead.
_NUMERIC_RULES = {name: value for name, value in DEFAULT_RULES if isinstance(value, float)}


def leaderboard(results: pd.DataFrame, *, mean: bool = False) -> pd.DataFrame:
    """Score each model and variant. Only first attempts count.

    Args:
        results: The table from `run` or `load_results`.
        mean: Whether to add the "mean of models" as the last row, and the column `models` to say of how
            many. Baselines enter it only if there is no model. Other layouts, rules or prompts get a mean
            of their own.

    Returns:
        A row per model and variant, best first, with these columns:

        - `score`, `low`, `high`: the score and its interval, or NaN if a whole group has no result.
        - `T0` to `T3`: the rate in each tier.
        - `layouts`, `groups`, `cases`: how many have a result.
        - `missing`, `incomplete`: how many cases have none, and a note such as "65 of 480 cases" if any.
        - `if_lost`, `if_won`: the score if every missing case were lost, and if every one were won.
        - `no_throw`: the number of replies with no legal throw, which are losses.
        - `cost`, `served_by`, `baseline`: the price of these replies, the versions that gave them, and
          whether the model is a script.
        - `ceiling`: the score of the best known throws, or NaN if one is unknown.
        - `beat_best`: the number of throws in `beaten_certificates`.

    Example:
        >>> leaderboard(load_results("runs/first"), mean=True)[["model", "score", "low", "high"]]
    """
    grid = Grid(results)
    score = layout_values(grid.rate, SCORE)
    parts = {name: layout_values(grid.rate, weights) for name, weights in TIERS.items()}
    parts |= {"if_lost": layout_values(grid.least, SCORE), "if_won": layout_values(grid.most, SCORE)}
    parts["ceiling"] = layout_values(best_cells(grid), SCORE)
    rows = []
    for entry in grid.entries(mean):
        own, answered = grid.answered_rows(entry), grid.answered[entry.members].sum(axis=0)
        facts = own.reindex(columns=["status", "served_by"])
        scored = entry.having(score)  # The tiers of a mean are those of the models in its score.
        rows.append(
            {
                **grid.head(entry),
                **points(rate_interval(entry.pool(score)), "score"),
                **{name: (scored if scored.members else entry).mean(part) for name, part in parts.items()},
                "layouts": int(answered.any(axis=1).sum()),
                "groups": int(answered.any(axis=0).sum()),
                "cases": len(own),
                "no_throw": int((~facts["status"].dropna().isin(PLAYED)).sum()),
                "cost": numbers(own, "cost").sum() / len(entry.members),
                "served_by": ""
                if entry.model == MEAN
                else " + ".join(sorted({*facts["served_by"].dropna()})),
                "baseline": all(grid.players[n][0].startswith(BASELINE_PREFIX) for n in entry.members),
                "beat_best": int(_beats_best(own).sum()),
                "models": len(scored.members),
            }
        )
    players = len(grid.players)
    rows[:players] = sorted(rows[:players], key=lambda row: -np.nan_to_num(row["score"], nan=-1))
    columns = "model variant score low high T0 T1 T2 T3 layouts groups cases missing if_lost if_won no_throw"
    columns += " cost served_by baseline ceiling beat_best" + " models" * mean
    return table(rows, columns, "score low high T0 T1 T2 T3 if_lost if_won ceiling")


def breakdown(results: pd.DataFrame, by: str, *, mean: bool = False) -> pd.DataFrame:
    """Give each model's win rate in each part of the benchmark.

    Args:
        results: The table from `run` or `load_results`.
        by: "group", "tier", "slice" or "family". A tier or slice that lacks one of its groups has no rate.
            A family's rate is the score on its layouts, over the groups that the model ran.
        mean: Whether to add rows for the "mean of models", as in `leaderboard`.

    Returns:
        The columns model, variant, the name given as `by`, rate, low, high, layouts, missing (the cases of
        this part that have no result) and incomplete.

    Example:
        >>> breakdown(results, "tier", mean=True)
    """
    if by not in (*PARTS, "family"):
        raise InputError(f"by must be 'group', 'tier', 'slice' or 'family', not {by!r}")
    grid = Grid(results)
    unanswered = grid.planned - grid.answered
    parts = (
        list(_families(grid))
        if by == "family"
        else [(name, layout_values(grid.rate, weights), weights > 0) for name, weights in PARTS[by].items()]
    )
    rows = []
    for entry in grid.entries(mean):
        head = grid.head(entry)
        for name, values, cells in parts:
            if by == "family" and not (grid.planned[entry.members] * cells).any():
                continue
            estimate = rate_interval(entry.pool(values))
            counts = {
                "layouts": estimate.n,
                "missing": int((unanswered[entry.members] * cells).sum()),
                "models": len(entry.having(values).members),
            }
            rows.append({**head, by: name, **points(estimate, "rate"), **counts})
    return table(
        rows, f"model variant {by} rate low high layouts missing" + " models" * mean, "rate low high"
    )


def score_against(results: pd.DataFrame, x: str) -> pd.DataFrame:
    """Set each score beside what it cost, or beside a rule that was changed between runs.

    Args:
        results: The table from `run` or `load_results`, usually with several models or variants.
        x: "cost", "reasoning_tokens", "output_tokens" or "seconds", for the mean per answered case that
            reports it. Or a numeric field of `Rules`, such as "wall_period" or "friction".

    Returns:
        The columns model, variant, series, the name given as `x`, score, low, high, layouts, groups, missing
        and incomplete. `series` is the variant without the rule `x`, so the rows of one model and series form
        a curve. Scores are over the groups that every model ran, with the score's weights scaled to them.

    Example:
        >>> for period in (3, 5, 8):
        ...     run("baseline/blind", "runs/period", groups="G6", rules=Rules(wall_period=period))
        >>> score_against(load_results("runs/period"), "wall_period")
    """
    if x not in (*SPENDING, *_NUMERIC_RULES):
        raise InputError(f"x must be {', '.join(SPENDING)} or a numeric field of Rules, not {x!r:.40}")
    grid = Grid(results)
    shared = grid.planned.max(axis=1).min(axis=0) > 0
    if not shared.any():
        raise InputError("no group was run by every model and variant, so their scores cannot be compared")
    score, rows = layout_values(grid.rate, restricted(SCORE, shared)), []
    for entry, rules in zip(grid.entries(), grid.rules(), strict=True):
        if x in SPENDING:
            own = grid.answered_rows(entry)
            place = float(known_mean(numbers(own, x)))
        else:
            place = rules.get(x, _NUMERIC_RULES[x])
        series = ", ".join(part for part in entry.variant.split(", ") if not part.startswith(f"{x}="))
        estimate = rate_interval(entry.pool(score))
        about = {"series": series or "default", x: place, "layouts": estimate.n, "groups": int(shared.sum())}
        rows.append({**grid.head(entry), **points(estimate, "score"), **about})
    frame = table(rows, f"model variant series {x} score low high layouts groups", "score low high")
    return frame.sort_values(
        [x] if x in SPENDING else ["model", "series", x], kind="stable", ignore_index=True
    )


def swept_rules(results: pd.DataFrame) -> list[str]:
    """The numeric fields of `Rules` that have more than one value in the table."""
    changed = Grid(results).rules()
    return [name for name, usual in _NUMERIC_RULES.items() if len({c.get(name, usual) for c in changed}) > 1]


def layout_difficulty(results: pd.DataFrame) -> pd.DataFrame:
    """Give each model's win rate on each layout, over the groups that it answered.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        The columns model, variant, layout_set, layout, rate, groups, missing and incomplete.
    """
    grid = Grid(results)
    heads, rates = [grid.head(entry) for entry in grid.entries()], 100 * known_mean(grid.rate)
    places = grid.rows[["layout_set", "layout"]].assign(player=grid.player_of, number=grid.layout_of)
    places = places.drop_duplicates(["player", "number"]).sort_values("player", kind="stable")
    rows = (
        heads[player]
        | {"layout_set": name, "layout": layout, "rate": rates[player, number]}
        | {"groups": np.count_nonzero(grid.answered[player, number])}
        for name, layout, player, number in places.itertuples(False, None)
    )
    return table(rows, "model variant layout_set layout rate groups", "rate")


def beaten_certificates(results: pd.DataFrame) -> pd.DataFrame:
    """List the first attempts whose chance of winning is more than one point above the best known.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        The columns model, variant, layout, group, repeat, x, vx, vz, chance and best_chance (both in points),
        missing and incomplete. Usually there is no row.
    """
    grid = Grid(results)
    heads, beats = [grid.head(entry) for entry in grid.entries()], _beats_best(grid.rows)
    found = grid.rows[beats].to_dict("records")
    rows = (
        {**row, **heads[player], "chance": 100 * row["value"], "best_chance": 100 * row["best_chance"]}
        for row, player in zip(found, grid.player_of[beats], strict=True)
    )
    return table(rows, "model variant layout group repeat x vx vz chance best_chance", "chance best_chance")


def best_cells(grid: Grid) -> Array:
    """The best known chance in each answered cell. A player has none at all if one of its cells lacks it."""
    best = grid.means(numbers(grid.rows, "best_chance"))
    best[(np.isnan(best) & (grid.answered > 0)).any(axis=(1, 2))] = np.nan
    return best


def _beats_best(rows: pd.DataFrame) -> np.ndarray:
    return numbers(rows, "value") > numbers(rows, "best_chance") + BEATEN_BY


def _families(grid: Grid) -> Iterator[tuple[str, Array, np.ndarray]]:
    """Each family's name, each player's score on each of its layouts, and which cells are its own."""
    families = np.array([family or "no family" for family in grid.by_layout("family")])
    weights = [restricted(SCORE, planned.any(axis=0)) for planned in grid.planned]
    for name in sorted(set(families.tolist())):
        cells = (families == name)[:, None]
        rates = np.where(cells, grid.rate, np.nan)
        yield name, np.array([layout_values(*own) for own in zip(rates, weights, strict=True)]), cells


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


_MOST_LAYOUTS = 100_000


def sample_size(
    results: pd.DataFrame, difference: float, *, power: float = 0.8, repeats: Sequence[int] = (1, 2, 4, 8)
) -> pd.DataFrame:
    """Estimate how many layouts it takes to detect a difference at 5%, if they vary as they did in this run.

    A run near the ceiling or the floor hardly varies, but one with a real difference would. The advice then
    assumes the costliest case, in which the difference comes from a few layouts that flip entirely.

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
    if not 0 < difference <= 100 or not 0.5 <= power < 1 or min(repeats, default=0) < 1:
        raise InputError(
            "difference must be above 0 and at most 100 points, power from 0.5 to below 1, repeats 1 or more"
        )
    grid, size, rows = Grid(results), difference / 100, []
    entries = grid.entries()
    counts = np.where(grid.answered > 1, grid.answered, np.nan)
    # The variance between the repeats of a cell, which is luck and not the layout.
    luck = (grid.means(grid.value**2) - grid.rate**2) * counts / (counts - 1)
    for players, contrast, values, weights in _contrasts(grid):
        values = values[~np.isnan(values)]
        repeated = bool((grid.answered[players] > 1).any(axis=(1, 2)).all())
        single, as_run = (
            repeated * np.nansum(known_mean(part[players], axis=1) * weights**2)
            for part in (luck, luck / counts)
        )
        head = grid.head(entries[players[0]]) | flag([grid.counts(entries[n]) for n in players])
        for count in repeats if repeated else (1,):
            needed, note = math.nan, "the run has fewer than two layouts"
            if len(values) > 1:
                variance = max(values.var(ddof=1) - as_run, 0) + single / count
                needed, note = _advice(values, variance, size, power)
            rows.append(
                {**head, "contrast": contrast, "repeats": count, "layouts_needed": needed, "note": note}
            )
    frame = table(rows, "model variant contrast repeats layouts_needed note")
    return frame.astype({"layouts_needed": "Int64"})


def _advice(values: Array, variance: float, size: float, power: float) -> tuple[float, str]:
    """The layouts that the clustered McNemar test needs, by the normal approximation, and a note."""
    # Layouts that change by about `step` cannot average `size` with less variance than this. One layout that
    # flips entirely is added to those seen, and decides the step where next to nothing changed.
    step = (np.sum(values**2) + 1) / (np.sum(abs(values)) + 1)
    least = size * (step - size)
    assumed = least > variance and np.sum(abs(values)) < 1
    variance = max(variance, least)
    needed = math.ceil(
        ((Z * math.sqrt(variance + size**2) + special.ndtri(power) * variance**0.5) / size) ** 2
    )
    if needed > _MOST_LAYOUTS:
        return math.nan, f"more than {_MOST_LAYOUTS:,} layouts"
    return needed, "hardly a pair differed, so this assumes that whole layouts flip" if assumed else ""


def _contrasts(grid: Grid) -> Iterator[tuple[list[int], str, Array, Array]]:
    """For each contrast: its players, its name, one value per layout, and the weight of each group."""
    for player, rate in enumerate(grid.rate):
        for switch in SWITCHES:
            change = switch_change(rate, switch)
            if (used := ~np.isnan(change).all(axis=0)).any():
                weights = np.isin(range(len(GROUPS)), np.array(paired_groups(switch))[:, used]) / used.sum()
                yield [player], switch, known_mean(change), weights
    for (a, first), (b, second) in combinations(enumerate(grid.players), 2):
        change = grid.rate[a] - grid.rate[b]
        if (weights := restricted(SCORE, ~np.isnan(change).all(axis=0))).any():
            name = second[0] if second[1] == first[1] else f"{second[0]} ({second[1]})"
            yield [a, b], f"vs {name}", layout_values(change, weights), weights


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
