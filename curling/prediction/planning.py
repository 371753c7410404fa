"""Producing a winning throw, beside recognising one and beside trying again.

Figures are in points out of 100. Intervals are 95%, and their unit is the layout with all its twins.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from curling.analysis.grid import PLAYER, Array, first_attempts, points, table
from curling.game.rules import SWITCHES
from curling.harness.attempts import ARMS
from curling.harness.results import case_of
from curling.prediction.items import OPTIONS, case_key
from labkit.errors import InputError
from labkit.stats import Estimate, holm, mean_interval, rate_interval

_GUESS = 1 / len(OPTIONS)
_JUDGE = ["model", "probe_variant", "method"]
_CASE = ["layout", "group", "repeat"]


def recognise_vs_produce(
    results: pd.DataFrame, pairs: pd.DataFrame, *, reading: str = "choice"
) -> pd.DataFrame:
    """For each model in both tables, picking the winning throw against making one, on the same cases.

    `pairs` is `mathprobe.run` of `prediction_items`; `reading` is "choice", or "noul" for the largest noul.
    Columns: model, variant, probe_variant, method, difficulty; part ("all", or a switch "on" or "off");
    the raw rates picked and won; random_win (a random throw's); recognise and produce, where chance is 0
    and perfect 100, each with _low and _high; gap (recognise minus produce), low, high, p, p_holm;
    layouts; cases; and missing, the cases left out because one side has no answer.
    """
    if reading not in ("choice", "noul"):
        raise InputError(f"reading must be 'choice' or 'noul', not {reading!r:.40}")
    played = first_attempts(results)
    played["case"] = [case_key(*case_of(row)[:3]) for row in played.itertuples()]
    played["won"] = played["win"].astype("Float64").astype(float)
    cases = played.groupby([*PLAYER, "case"], as_index=False)["won"].mean().merge(_picks(pairs, reading))
    if cases.empty:
        raise InputError("no model has a case in both tables: the name, layout, group and rules must match")
    keys, rows = [*PLAYER, *_JUDGE[1:], "difficulty"], []
    for names, own in cases.groupby(keys):
        for part, asked in _parts(own):
            both = asked.dropna(subset=["picked", "won"])
            counts = {"cases": len(both), "missing": len(asked) - len(both)}
            rows.append({**dict(zip(keys, names, strict=True)), "part": part, **_skills(both), **counts})
    figures = "picked won random_win recognise recognise_low recognise_high produce produce_low produce_high"
    figures += " gap low high"
    frame = table(rows, f"{' '.join(keys)} part {figures} p p_holm layouts cases missing", figures)
    frame["p_holm"] = holm(frame["p"])
    return frame


def wins_within(results: pd.DataFrame) -> pd.DataFrame:
    """The share of cases won within 1, 2… attempts, with feedback and in the control.

    Columns: model, variant, attempts; feedback and control, each with _low and _high; gain (feedback
    minus control, paired by case), low, high, p, p_holm; layouts; cases; and missing, the cases with an
    unanswered attempt so far. Such a case is taken to fare like the others that got as far (Kaplan-Meier):
    dropping it would favour early wins. Every case counts alike, so this is not the weighted score.
    """
    first = first_attempts(results)
    later = results[results["attempt"] > 1] if "attempt" in results else first[:0].assign(arm="")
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
                row |= _named(rate_interval(won[arm], layouts), arm)
                missing |= unanswered
            gain = mean_interval(won["feedback"] - won["control"], layouts, bound=1)
            if index:  # The arms share their first attempt, so there is nothing to test in it.
                row |= {**points(gain, "gain"), "p": gain.p}
            answered = own[own["win"].notna()]
            counts = {"layouts": answered["layout"].nunique(), "cases": len(answered)}
            rows.append({**row, **counts, "missing": int(missing.sum())})
    figures = "feedback feedback_low feedback_high control control_low control_high gain low high"
    frame = table(rows, f"model variant attempts {figures} p p_holm layouts cases missing", figures)
    frame["p_holm"] = holm(frame["p"])
    return frame


def _within(first: pd.DataFrame, retries: pd.DataFrame, most: int) -> Iterator[tuple[Array, Any]]:
    """For each attempt of one arm: whether each case is won by then, and whether it has gone unanswered.

    With replies missing, the values are no longer 0 and 1: their mean is the Kaplan-Meier estimate and
    their spread is its error.
    """
    cases, won = (
        pd.MultiIndex.from_frame(first[_CASE]),
        first["win"].astype("Float64").to_numpy(float, na_value=np.nan),
    )
    unwon, missing = 1 - won, np.isnan(won)
    yield won, missing
    started = ~missing
    for attempt in range(2, most + 1):
        due = won == 0
        made = retries[retries["attempt"] == attempt].set_index(_CASE)["win"]
        if due.any() and made.empty:
            return
        if made.index.has_duplicates or not (cases.isin(made.index) == due).all():
            raise InputError(
                f"{first['model'].iloc[0]}: not every case that lost attempt {attempt - 1} has one attempt "
                f"{attempt}. Select the rows of cases that were run with the same number of attempts."
            )
        won = made.astype("Float64").reindex(cases).to_numpy(float, na_value=np.nan)
        missing = missing | (due & np.isnan(won))
        if answered := np.count_nonzero(~np.isnan(won)):
            rate = np.nanmean(won)
            unwon = unwon * (1 - rate) - unwon[started].sum() / answered * np.nan_to_num(won - rate)
        elif due.any():
            unwon = np.full(len(first), np.nan)
        yield 1 - unwon, missing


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
        row |= _named((np.array(rate_interval(cases[raw], layouts)) - chance) / (1 - chance), name)
    gaps = (cases["picked"] - _GUESS) / (1 - _GUESS) - (cases["won"] - luck) / (1 - luck)
    gap = mean_interval(gaps, layouts, bound=1 / (1 - max(_GUESS, luck)))
    return {**row, **points(gap, "gap"), "p": gap.p, "layouts": gap.n}


def _named(estimate: Estimate | Array, name: str) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), points(estimate, name).values(), strict=True))
