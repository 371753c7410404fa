"""Compare producing a winning throw with recognising one, and with trying again.

Figures are in points out of 100. Intervals are 95%, and their unit is the layout with all its rearrangements.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from curling.analysis.grid import (
    PLAYER,
    Array,
    first_attempts,
    flag,
    known_mean,
    named,
    numbers,
    points,
    table,
    valued,
    with_interval,
)
from curling.game.rules import SWITCHES
from curling.harness.attempts import ARMS
from curling.harness.results import case_of
from curling.prediction.items import OPTIONS, case_key
from labkit.errors import InputError
from labkit.stats import mean_interval, rate_interval

_GUESS = 1 / len(OPTIONS)
_JUDGE = ["model", "probe_variant", "method"]
_CASE = ["layout", "group", "repeat"]


def recognise_vs_produce(
    results: pd.DataFrame, pairs: pd.DataFrame, *, reading: str = "choice"
) -> pd.DataFrame:
    """Compare how well each model picks the winning throw with how well it makes one, on the same cases.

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
    if reading not in ("choice", "noul"):
        raise InputError(f"reading must be 'choice' or 'noul', not {reading!r:.40}")
    played = first_attempts(results)
    played["case"] = [case_key(*case_of(row)[:3]) for row in played.itertuples()]
    won = played.groupby([*PLAYER, "case"], as_index=False).agg(won=("value", "mean"))
    cases = won.merge(_picks(pairs, reading))
    if cases.empty:
        raise InputError("no model has a case in both tables: the name, layout, group and rules must match")
    keys, rows = [*PLAYER, *_JUDGE[1:], "difficulty"], []
    for names, own in cases.groupby(keys):
        for part, asked in _parts(own):
            both = asked.dropna(subset=["picked", "won"])
            counts = {"cases": len(both), **flag([(len(both), len(asked))])}
            rows.append({**dict(zip(keys, names, strict=True)), "part": part, **_skills(both), **counts})
    figures = f"picked won random_win {with_interval('recognise', 'produce')} gap low high"
    return table(rows, f"{' '.join(keys)} part {figures} p p_holm layouts cases", figures)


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
    first = first_attempts(results)
    later = (
        valued(results)
        .query("attempt > 1")
        .reindex(columns=[*PLAYER, *_CASE, "attempt", "arm", "win", "value"])
    )
    most, rows = int(later["attempt"].max()) if len(later) else 1, []
    for (model, variant), own in first.groupby(PLAYER):
        retries = later[(later["model"] == model) & (later["variant"] == variant)]
        arms = {arm: list(_within(own, retries[retries["arm"] == arm], most)) for arm in ARMS}
        layouts, nothing = own["layout"].to_numpy(), np.full(len(own), np.nan)
        for index in range(max(map(len, arms.values()))):
            row: dict[str, Any] = {"model": model, "variant": variant, "attempts": index + 1}
            won, missing = {}, np.zeros(len(own), bool)
            for arm, curve in arms.items():
                won[arm], unanswered = curve[index] if index < len(curve) else (nothing, False)
                row |= named(rate_interval(won[arm], layouts), arm)
                missing |= unanswered
            gain = mean_interval(won["feedback"] - won["control"], layouts, bound=1)
            if index:  # The arms share their first attempt, so there is nothing to test in it.
                row |= {**points(gain, "gain"), "p": gain.p}
            answered = own[own["value"].notna()]
            counts = {"layouts": answered["layout"].nunique(), "cases": len(answered)}
            rows.append({**row, **counts, **flag([(int(np.sum(~missing)), len(own))])})
    figures = f"{with_interval(*ARMS)} gain low high"
    return table(rows, f"model variant attempts {figures} p p_holm layouts cases", figures)


def _within(first: pd.DataFrame, retries: pd.DataFrame, most: int) -> Iterator[tuple[Array, Any]]:
    """For each attempt of one arm: each case's value by then, and whether the case has gone unanswered.

    With replies missing, a value is no longer that case's own. The mean of the values is the Kaplan-Meier
    estimate, and their spread gives its standard error.
    """
    cases = pd.MultiIndex.from_frame(first[_CASE])
    won, value = numbers(first, "win"), numbers(first, "value")
    settled, unwon, missing = won * value, 1 - won, np.isnan(value)
    yield value, missing
    for attempt in range(2, most + 1):
        due = won == 0
        made = retries[retries["attempt"] == attempt].set_index(_CASE)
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
        settled, unwon = settled + _spread(unwon, won * value), _spread(unwon, 1 - won)


def _spread(unwon: Array, seen: Array) -> Array:
    """Each case's share of the cases not yet won, times what the answered ones among them got."""
    mean = known_mean(seen)
    return unwon * mean + np.nansum(unwon) / max(np.sum(~np.isnan(seen)), 1) * np.nan_to_num(seen - mean)


def _picks(pairs: pd.DataFrame, reading: str) -> pd.DataFrame:
    """How often each model picked the winner in each case and difficulty; NaN if it never answered."""
    about = ["difficulty", "case", "cluster", "random_win", *SWITCHES]
    if absent := [
        name for name in ("method", "p_choice", *about) if name not in getattr(pairs, "columns", ())
    ]:
        raise InputError(f"pairs must be mathprobe's table for prediction_items; it has no {absent[0]!r}")
    rows = pairs.dropna(subset=about).rename(columns={"variant": "probe_variant"}).reset_index(drop=True)
    asked = [*_JUDGE, "repeat", "item", "case"]
    item = rows.groupby(asked).ngroup()
    if (item.groupby(item).transform("size") != len(OPTIONS)).any():
        raise InputError(
            "pairs must hold each option of an item once for a model, variant, method and repeat"
        )
    top = rows["p_noul"] == rows["p_noul"].groupby(item).transform("max")
    picks = (rows["chosen"] if reading == "choice" else top).astype("Float64").astype(float)
    # A tie shares the credit.
    rows["picked"] = (picks / picks.groupby(item).transform("sum")).where(rows["status"] == "answered")
    return rows[rows["correct"].astype(bool)].groupby([*_JUDGE, *about], as_index=False)["picked"].mean()


def _parts(cases: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "all", cases
    for switch in SWITCHES:
        for state, on in (("off", False), ("on", True)):
            if len(part := cases[cases[switch] == on]):
                yield f"{switch} {state}", part


def _skills(cases: pd.DataFrame) -> dict[str, float]:
    layouts, luck = cases["cluster"], cases["random_win"].mean()
    row = {name: 100 * cases[name].mean() for name in ("picked", "won", "random_win")}
    for name, raw, chance in (("recognise", "picked", _GUESS), ("produce", "won", luck)):
        row |= named((np.array(rate_interval(cases[raw], layouts)) - chance) / (1 - chance), name)
    gaps = (cases["picked"] - _GUESS) / (1 - _GUESS) - (cases["won"] - luck) / (1 - luck)
    gap = mean_interval(gaps, layouts, bound=1 / (1 - max(_GUESS, luck)))
    return {**row, **points(gap, "gap"), "p": gap.p, "layouts": gap.n}
