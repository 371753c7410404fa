"""The leaderboard and its parts, in points out of 100, with 95% intervals over layouts."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from curling.analysis.grid import MEAN, Grid, numbers
from curling.analysis.groups import PARTS, SCORE, TIERS, Array, known_mean, layout_values, restricted
from curling.analysis.tables import points, table
from curling.game.rules import DEFAULT_RULES
from curling.harness.results import PLAYED
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX
from labkit.stats import rate_interval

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
