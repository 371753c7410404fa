"""Compare producing a winning throw with recognising one, and with trying again.

Figures are in points out of 100. Intervals are 95%, and their unit is the layout with all its rearrangements.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Literal

import numpy as np
import pandas as pd

from curling.analysis.grid import (
    PLAYER,
    Array,
    Entry,
    Grid,
    Mask,
    Row,
    change_of,
    first_attempts,
    known_mean,
    numbers,
    rate_of,
    row_of,
    table,
    valued,
)
from curling.game.rules import SWITCHES
from curling.harness.attempts import ARMS
from curling.harness.prompts import Case
from curling.harness.results import case_of, prompt_of
from curling.prediction.items import OPTIONS, case_key
from labkit.errors import InputError, checked
from labkit.stats import Estimate

_GUESS = 1 / len(OPTIONS)
_JUDGE = ["model", "probe_variant", "method"]
_CASE = ["layout", "group", "repeat"]
_DIALOGUE = [*_CASE, "phase"]


@checked
def recognise_vs_produce(
    results: pd.DataFrame, pairs: pd.DataFrame, *, reading: Literal["choice", "noul"] = "choice"
) -> pd.DataFrame:
    """Compare how well each model picks the winning throw with how well it makes one, on the same cases.

    An unreadable throw is a loss, and an unreadable pick is wrong.

    Args:
        results: The model's own throws, as the table from `curling.run`.
        pairs: Its picks, as the table that `mathprobe.run` gives for `prediction_items`.
        reading: "choice" takes the answer to the four-way question, and "noul" the largest of the four nouls.

    Returns:
        A row per model, variant, probe_variant, method, difficulty and `part`, which is "all" or a switch
        followed by "on" or "off". The other columns are:

        - `picked`, `won`, `random_win`: the rates of right picks, winning throws and winning random throws.
        - `recognise`, `produce`: the first two rescaled so that chance is 0 and perfect play is 100, each
          with a `_low` and a `_high`.
        - `gap`, `low`, `high`, `p`, `p_holm`: `recognise` minus `produce`, with its interval and test.
        - `layouts`, `cases`: how many were answered both ways.
        - `missing`, `incomplete`: how many cases lack one answer, and a note if any does.

    Example:
        >>> pairs = mathprobe.run(prediction_items(groups="G0"), prediction_baseline("blind"), "runs/pick")
        >>> recognise_vs_produce(run("baseline/blind", "runs/throw", groups="G0"), pairs)
    """
    played = first_attempts(results)
    played["case"] = [case_key(Case(*case_of(row)[:3], prompt_of(row))) for row in played.itertuples()]
    won = played.groupby([*PLAYER, "differences", "case"], as_index=False).agg(won=("value", "mean"))
    cases, rows = won.merge(_picks(pairs, reading)), []
    if cases.empty:
        raise InputError("no model has a case in both tables, with the same layout, group, rules and prompt")
    keys = [*PLAYER, "probe_variant", "method", "difficulty"]
    for _, every in cases.groupby(keys):
        first, parts = every.iloc[0], {"all": every}
        for switch in SWITCHES:
            parts |= {f"{switch} {'on' if on else 'off'}": part for on, part in every.groupby(switch)}
        for name, asked in parts.items():
            both = asked.dropna(subset=["picked", "won"])
            entry = Entry(first.model, first.variant, first.differences, False, len(both), len(asked))
            rows.append(row_of(entry, **first[keys], **_skills(both), part=name, cases=len(both)))
    figures = "picked won random_win recognise* produce* gap low high p p_holm"
    return table(rows, f"{' '.join(keys)} part {figures} layouts cases")


def _picks(pairs: pd.DataFrame, reading: str) -> pd.DataFrame:
    """How often each model picked the winner in each case and difficulty; NaN if it never replied."""
    about = ["difficulty", "case", "cluster", "random_win", *SWITCHES]
    if absent := [name for name in ("method", "p_choice", *about) if name not in pairs]:
        raise InputError(f"pairs must be mathprobe's table for prediction_items; it has no {absent[0]!r}")
    rows = pairs.dropna(subset=about).rename(columns={"variant": "probe_variant"}).reset_index(drop=True)
    rows = rows.reindex(columns=rows.columns.union(["chosen", "p_noul", "has_noul"]))
    item = rows.groupby([*_JUDGE, "repeat", "item", "case"]).ngroup()
    if (item.value_counts() != len(OPTIONS)).any():
        raise InputError("pairs must hold each option once for a model, variant, method, item and repeat")
    said = pd.Series(numbers(rows, "chosen" if reading == "choice" else "p_noul"))
    top = (said == said.groupby(item).transform("max")) & said.notna().groupby(item).transform("all")
    picked = top / top.groupby(item).transform("sum")  # A tie shares the credit.
    asked = (numbers(rows, "has_noul") != 0) | (reading == "choice")
    unreadable = (rows["status"] == "unreadable") & asked
    rows["picked"] = picked.where(rows["status"] == "answered").mask(unreadable, picked.fillna(0))
    return rows[rows["correct"].astype(bool)].groupby([*_JUDGE, *about], as_index=False)["picked"].mean()


def _skills(cases: pd.DataFrame) -> Row:
    layouts, luck = cases["cluster"], cases["random_win"].mean()
    row = {name: 100 * cases[name].mean() for name in ("picked", "won", "random_win")}
    for name, raw, chance in (("recognise", "picked", _GUESS), ("produce", "won", luck)):
        rate = np.array(rate_of(cases[raw], False, layouts)[:3])
        row[name] = Estimate(*(rate - 100 * chance) / (1 - chance))
    gaps = (cases["picked"] - _GUESS) / (1 - _GUESS) - (cases["won"] - luck) / (1 - luck)
    return row | {"gap": change_of(gaps, False, layouts, bound=1 / (1 - max(_GUESS, luck)))}


def wins_within(results: pd.DataFrame) -> pd.DataFrame:
    """Give the share of cases won within one attempt, two and so on, with feedback and in the control.

    Every case counts alike, so this is not the weighted score. A case whose later reply is missing is taken
    to fare like the others that got as far (the Kaplan-Meier estimate), since dropping it would favour early
    wins. Under a release error, a case counts for the chance of its latest throw.

    Args:
        results: The table from `run` with `attempts` above 1.

    Returns:
        A row per model, variant and number of `attempts`, with these columns:

        - `feedback`, `control`: the share won in each arm, each with a `_low` and a `_high`.
        - `gain`, `low`, `high`, `p`, `p_holm`: feedback minus control, paired by case.
        - `layouts`, `cases`: how many have a first reply.
        - `missing`, `incomplete`: how many cases have an unanswered attempt so far, and a note if any has.

    Example:
        >>> wins_within(run("baseline/adjust", "runs/again", groups="G6", attempts=4))
    """
    grid, rows = Grid(results), []
    later = valued(results).query("attempt > 1").fillna({"phase": 0})
    most = int(max(later["attempt"], default=1))
    for number, player in enumerate(grid.players):
        first = grid.rows[grid.player_of == number].fillna({"phase": 0})
        retries = later[(later["model"] == player.model) & (later["variant"] == player.variant)]
        curves = [_within(first, retries[retries["arm"] == arm], most) for arm in ARMS]
        counts = {"layouts": first["layout"][first["value"].notna()].nunique(), "cases": player.answered}
        for attempts, arms in enumerate(zip_longest(*curves, fillvalue=(np.nan, False)), 1):
            values, unanswered = zip(*arms, strict=True)
            by_phase = first[_CASE].assign(**dict(zip(ARMS, values, strict=True)))
            won = by_phase.groupby(_CASE, as_index=False).mean()
            answered = int(np.sum(~np.logical_or(*unanswered)))
            row = row_of(replace(player, answered=answered, planned=len(first)))
            row |= {arm: rate_of(won[arm], player.chances, won["layout"]) for arm in ARMS}
            if attempts > 1:  # The arms share their first attempt, so there is nothing to test in it.
                row["gain"] = change_of(won["feedback"] - won["control"], player.chances, won["layout"])
            rows.append({**row, "attempts": attempts, **counts})
    return table(rows, "model variant attempts feedback* control* gain low high p p_holm layouts cases")


def _within(first: pd.DataFrame, retries: pd.DataFrame, most: int) -> Iterator[tuple[Array, Mask]]:
    """For each attempt of one arm: each case's value by then, and whether the case has gone unanswered."""
    # With replies missing, a value is no longer that case's own. The mean of the values is the Kaplan-Meier
    # estimate, and their spread gives its standard error.
    cases = pd.MultiIndex.from_frame(first[_DIALOGUE])
    won, value = numbers(first, "win"), numbers(first, "value")
    settled, unwon, missing = won * value, 1 - won, np.isnan(value)
    yield value, missing
    for attempt in range(2, most + 1):
        due = won == 0
        made = retries[retries["attempt"] == attempt].set_index(_DIALOGUE)
        if due.any() and made.empty:
            return
        if made.index.has_duplicates or not (cases.isin(made.index) == due).all():
            raise InputError(
                f"{first['model'].iloc[0]}: not every case that lost attempt {attempt - 1} has one attempt "
                f"{attempt}. Select the rows of cases that were run with the same number of attempts."
            )
        won, value = (numbers(made.reindex(cases), name) for name in ("win", "value"))
        missing = missing | (due & np.isnan(value))
        if not due.any():
            yield settled + 0 * unwon, missing
            continue
        yield settled + _spread(unwon, value), missing
        settled = settled + _spread(unwon, won * value)
        unwon = _spread(unwon, 1 - won)


def _spread(unwon: Array, seen: Array) -> Array:
    """Each case's share of the cases not yet won, times what the answered ones among them got."""
    mean = known_mean(seen)
    return unwon * mean + np.nansum(unwon) / max(np.sum(~np.isnan(seen)), 1) * np.nan_to_num(seen - mean)
