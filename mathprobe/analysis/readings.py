"""The ways of reading a run as probabilities that options are right.

"choice", "noul" and "normalised noul" (a problem's nouls scaled to sum to 1) cover the same problems, so that
they can be compared. Where a data set also has choices or nouls that lack their counterpart, those are read
apart, as "lone choice" and "lone noul".
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from labkit.errors import InputError
from mathprobe.analysis.grouping import TIE

READINGS = ("choice", "noul", "normalised noul", "lone choice", "lone noul")


class Reading(NamedTuple):
    """One reading of one run. The arrays run along `pairs`, in which a problem's rows are together."""

    name: str
    pairs: pd.DataFrame
    p: np.ndarray
    correct: np.ndarray
    problem: np.ndarray  # Numbers the problems from 0.
    alone: bool = False  # Each row is a yes-or-no question of its own, not one option among others.

    @property
    def is_noul(self) -> bool:
        """Whether each probability stands for itself, rather than as a share of its problem's total."""
        return self.name in ("noul", "lone noul")


def readings(run: pd.DataFrame) -> Iterator[Reading]:
    """Each reading that the answered rows of one run allow. Rows with no reference are in none."""
    run = run.sort_values(["item", "repeat", "question", "position"])
    problem = run.groupby(["item", "repeat", "question"], dropna=False).ngroup()
    known = run[["p_choice", "p_noul", "question"]].notna().mul(run["correct"].notna(), axis="index")
    complete = known.groupby(problem).transform("all")
    has_choice, has_nouls = complete["p_choice"], complete["p_noul"] & complete["question"]
    paired = has_choice & has_nouls

    def of(name: str, rows: pd.DataFrame, column: str, *, alone: bool = False) -> Reading:
        numbers = np.arange(len(rows)) if alone else pd.factorize(problem[rows.index])[0]
        return Reading(
            name, rows, rows[column].to_numpy(float), rows["correct"].to_numpy(float), numbers, alone
        )

    if paired.any():
        yield of("choice", rows := run[paired], "p_choice")
        yield (noul := of("noul", rows, "p_noul"))
        yield noul._replace(name="normalised noul", p=normalised(noul.p, noul.problem))
    prefix = "lone " if paired.any() else ""
    if len(rows := run[has_choice & ~paired]):
        yield of(f"{prefix}choice", rows, "p_choice")
    if len(rows := run[known["p_noul"] & ~paired]):
        yield of(f"{prefix}noul", rows, "p_noul", alone=not has_nouls[rows.index].all())


def check_reading(name: str) -> None:
    """Raise `InputError` unless `name` is one of `READINGS`."""
    if name not in READINGS:
        raise InputError(f"the reading must be one of {', '.join(READINGS)}, not {name!r}")


def at_top(reading: Reading) -> Callable[[np.ndarray], np.ndarray]:
    """A function that turns one value per pair into one per problem: that of the likeliest option.

    Options in a tie give their mean. A noul asked alone has two options, yes and no.
    """
    if reading.alone:
        side = np.sign((reading.p - 0.5).round(9))
        return lambda values: 0.5 + side * (values - 0.5)
    top = reading.p >= pd.Series(reading.p).groupby(reading.problem).transform("max").to_numpy() - TIE
    ties = np.bincount(reading.problem, top)
    return lambda values: np.bincount(reading.problem, values * top) / ties


def scored(reading: Reading, top: bool) -> pd.DataFrame:
    """What is scored: `item`, `cluster`, the probability `p` and the outcome `y`.

    There is a row per pair, or with `top` a row per problem, where `y` is a fraction if options tie.
    """
    rows = reading.pairs[["item", "cluster"]]
    if not top:
        return rows.assign(p=reading.p.round(12), y=reading.correct)
    pick = at_top(reading)
    return rows.groupby(reading.problem).first().assign(p=pick(reading.p).round(12), y=pick(reading.correct))


def normalised(p: np.ndarray, problem: np.ndarray) -> np.ndarray:
    """Each problem's probabilities scaled to sum to 1. If they are all 0, they become equal shares."""
    p = np.where(np.bincount(problem, p)[problem] > 0, p, 1.0)
    return p / np.bincount(problem, p)[problem]
