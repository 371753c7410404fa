"""What the answers say: accuracy, the lift of nouls over choices, the nouls' sums, and scores."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mathprobe.analysis.grouping import TIE, By, Row, answered, mean, rate, summarise, support
from mathprobe.harness.pairs import PROBLEM

DIRECTIONS = ["pairs", "above", "equal", "below", "from_zero"]


def per_problem(pairs: pd.DataFrame) -> pd.DataFrame:
    """Sum up each answered choice question in one row, for an analysis of your own.

    Args:
        pairs: The table that `run` or `load_results` returns.

    Returns:
        The columns of `pairs` that describe the problem, and these:

        - `choice_accuracy` and `noul_accuracy` are 1 if the stated choice, or the largest noul, is right. A
          tie shares the credit. They are missing if no option is known to be right.
        - `agreement` is the chance that the two pick the same option.
        - `choice` is the option picked, by its `origin`. Those in a tie are listed, as in "A, C".
        - `top_choice` and `top_noul` are the largest probabilities.
        - `noul_sum` is the nouls' sum. `noul_right` and `noul_wrong` are their means over the right option
          and over the distractors.
        - `chance` is 1 over the number of options.
    """
    pairs = answered(pairs).dropna(subset="question")
    problem = pairs.groupby(PROBLEM, dropna=False, sort=False).ngroup()
    correct = pairs["correct"].astype(float)
    # Without a noul for every option there is neither a largest nor a sum.
    noul = pairs["p_noul"].where(pairs["p_noul"].notna().groupby(problem).transform("all"))
    top = (noul >= noul.groupby(problem).transform("max") - TIE).astype(float).where(noul.notna())
    chosen = pairs["chosen"].astype(float)
    by_choice, by_noul = (picks / picks.groupby(problem).transform("sum") for picks in (chosen, top))

    def total(values: pd.Series) -> pd.Series:
        return values.groupby(problem).sum(min_count=1).round(12)

    has_answer = total(correct) > 0
    picked = pairs["origin"][chosen > 0].sort_values().astype(object) + ", "
    measures = {
        "choice": picked.groupby(problem).sum().astype(str).str[:-2],
        "choice_accuracy": total(by_choice * correct).where(has_answer),
        "noul_accuracy": total(by_noul * correct).where(has_answer),
        "agreement": total(by_choice * by_noul),
        "top_choice": pairs["p_choice"].groupby(problem).max(),
        "top_noul": noul.groupby(problem).max(),
        "noul_sum": total(noul),
        "noul_right": noul.where(correct == 1).groupby(problem).mean(),
        "noul_wrong": noul.where(correct == 0).groupby(problem).mean(),
        "chance": 1 / problem.groupby(problem).size(),
    }
    of_option = ["option", "origin", "position", "text", "correct", "slip", "chosen", "p_choice", "p_noul"]
    of_score = ["stated_score", "reference_score", "score_levels"]
    first = pairs[~problem.duplicated()].set_axis(problem.drop_duplicates())
    table = first.drop(columns=[*of_option, *of_score, "noul_mass"], errors="ignore").assign(**measures)
    return table.reset_index(drop=True)


def accuracy(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """How often each reading is right, and how often the two agree, among the answered problems.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by, such as "topic" or "level".

    Returns:
        A row per `measure`: "choice", "noul" (the largest of a problem's nouls), "agreement", and "lone noul"
        (nouls that are not part of a full set, which are right if on the right side of 1/2). Each has its
        `value`, `low` and `high`, and the `chance` that guessing gives. Items with an unreadable or missing
        reply are not in `value`. `left_out` is their share, and `if_wrong` and `if_right` are what the value
        would be if all of them had been wrong, or right.

    Example:
        >>> mathprobe.accuracy(mathprobe.published_results())
    """
    columns = {"choice": "choice_accuracy", "noul": "noul_accuracy", "agreement": "agreement"}
    columns["lone noul"] = "lone_accuracy"
    problems = per_problem(pairs).assign(lone_accuracy=np.nan)
    if len(lone := _lone_nouls(pairs)):
        problems = pd.concat([problems, lone.filter(problems.columns)], ignore_index=True)

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        for measure, column in columns.items():
            if len(known := group.dropna(subset=column)):
                estimate = rate(known[column], known["cluster"], "value")
                yield {"measure": measure, **estimate, "chance": known["chance"].mean(), **support(known)}

    table = summarise(problems, by, rows, ["measure", "value", "low", "high", "chance"], asked=pairs)
    if_wrong = table["value"] * (1 - table["left_out"])
    return table.assign(if_wrong=if_wrong, if_right=if_wrong + table["left_out"])


def lift(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Noul minus choice: how much more an option is believed when it is asked about alone.

    A choice sees every option and a noul only its own, so a lift is not in itself miscalibration.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by, such as "slip", "topic", "working" or "level".

    Returns:
        A row per `role`: "right", "distractor", or "unknown" where there is no reference. Each has the mean
        `lift` with `low` and `high`, and the means of `p_choice` and `p_noul`. Of its `pairs`, it counts
        those whose noul is `above`, `equal` to or `below` the choice, and those lifted `from_zero`.

    Example:
        >>> mathprobe.lift(mathprobe.published_results(), by="topic")
    """

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        for role in ("right", "distractor", "unknown"):
            if len(part := group[group["role"] == role]):
                yield {
                    "role": role,
                    **mean(part["lift"], part["cluster"], "lift", bounds=(-1, 1)),
                    **part[["p_choice", "p_noul"]].mean(),
                    **directions(part),
                    **support(part),
                }

    columns = ["role", "lift", "low", "high", "p_choice", "p_noul", *DIRECTIONS]
    return summarise(lifts(pairs), by, rows, columns, asked=pairs)


def noul_sums(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """The sum of a problem's nouls, which is 1 for a coherent model when exactly one option is right.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by.

    Returns:
        The mean `noul_sum` with `low` and `high`, the `smallest` and `largest`, and the share `above_one`.
    """

    def rows(problems: pd.DataFrame) -> Iterator[Row]:
        sums = problems["noul_sum"]
        yield {
            **mean(sums, problems["cluster"], "noul_sum", bounds=(0, np.inf)),
            "smallest": sums.min(),
            "largest": sums.max(),
            "above_one": (sums > 1 + TIE).mean(),
            **support(problems),
        }

    columns = ["noul_sum", "low", "high", "smallest", "largest", "above_one"]
    return summarise(per_problem(pairs).dropna(subset="noul_sum"), by, rows, columns, asked=pairs)


def score_errors(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """How the answers to `score` questions compare with their references, in steps of each one's scale.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by.

    Returns:
        A row per `scale` (the question's name) and `measure`, with its `value`, `low` and `high`. "stated" is
        the mean score. Where there are references, "bias" is stated minus reference, "absolute_error" is the
        mean distance, and "exact" is the share within half a step. Exactly half a step gets half the credit.
    """

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        for scale, part in group.groupby("option"):
            stated = mean(part["stated_score"], part["cluster"], "value", (-np.inf, np.inf))
            yield {"scale": scale, "measure": "stated", **stated, **support(part)}
            if len(known := part.dropna(subset="reference_score")):
                error, clusters = (
                    (known["stated_score"] - known["reference_score"]).round(12),
                    known["cluster"],
                )
                for measure, estimate in {
                    "bias": mean(error, clusters, "value", (-np.inf, np.inf)),
                    "absolute_error": mean(error.abs(), clusters, "value", (0, np.inf)),
                    "exact": rate(np.heaviside(0.5 - error.abs(), 0.5), clusters, "value"),
                }.items():
                    yield {"scale": scale, "measure": measure, **estimate, **support(known)}

    scores = answered(pairs)
    scores = scores.dropna(subset="stated_score") if "stated_score" in scores else scores[:0]
    return summarise(scores, by, rows, ["scale", "measure", "value", "low", "high"], asked=pairs)


def lifts(pairs: pd.DataFrame) -> pd.DataFrame:
    """The answered rows that have both readings, with their `lift` and `role`."""
    both = answered(pairs).dropna(subset=["p_choice", "p_noul"])
    role = both["correct"].astype(float).map({1: "right", 0: "distractor"}).fillna("unknown")
    # Rounded, or 1 - 0.7 from a negated noul would count as above 0.3.
    return both.assign(lift=(both["p_noul"] - both["p_choice"]).round(12), role=role)


def directions(both: pd.DataFrame) -> Row:
    """The counts named in `DIRECTIONS`, for rows of `lifts`."""
    above = both["lift"] > 0
    return {
        "pairs": len(both),
        "above": int(above.sum()),
        "equal": int((both["lift"] == 0).sum()),
        "below": int((both["lift"] < 0).sum()),
        "from_zero": int((above & (both["p_choice"] == 0)).sum()),
    }


def _lone_nouls(pairs: pd.DataFrame) -> pd.DataFrame:
    """The answered nouls that have a reference and are not one of a full set, with their accuracy."""
    rows = answered(pairs)
    problem = rows.groupby(PROBLEM, dropna=False).ngroup()
    in_full_set = rows["question"].notna() & rows["p_noul"].notna().groupby(problem).transform("all")
    lone = rows[~in_full_set].dropna(subset=["p_noul", "correct"])
    says_yes = np.heaviside((lone["p_noul"] - 0.5).round(9), 0.5)
    return lone.assign(lone_accuracy=1 - (says_yes - lone["correct"].astype(float)).abs(), chance=0.5)
