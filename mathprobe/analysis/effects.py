"""What changes with the way that a problem is put (order, phrasing, language), and with its level."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from labkit.stats import mean_interval
from mathprobe.analysis.agreement import lifts, per_problem
from mathprobe.analysis.grouping import By, Row, answered, mean, rate, summarise, support, whole_problems
from mathprobe.harness.pairs import MODEL

MEASURES = ("choice_accuracy", "noul_accuracy", "top_choice", "noul_right", "noul_wrong", "noul_sum")
LEVEL_MEASURES = ("accuracy", "confidence", "lift_right", "lift_distractor", "gap")


def form_effects(pairs: pd.DataFrame, *, by: By = (), language: str = "en") -> pd.DataFrame:
    """Each variant minus the problem that it was made from, matched on `base` and `repeat`.

    Args:
        pairs: The table of a run on a data set from `vary`, which must include the plain form.
        by: Further columns to split by.
        language: The language that plain problems in other languages are compared with. Any other form is
            compared with the plain form in its own language.

    Returns:
        A row per `change`, which names the form or the language, and `measure`. Most measures are columns of
        `per_problem`, with their means `before` and `after`, and the `effect` between `low` and `high`. For
        "choice_changed", the effect is the share of problems in which another option is picked.
    """
    problems = per_problem(pairs)
    plain = problems["form"] == "plain"
    changed = problems.assign(
        change=problems["form"].where(~plain, problems["language"]),
        compared_in=problems["language"].where(~plain, language),
    )[~plain | (problems["language"] != language)]
    keys = [*MODEL, "repeat", "base", "question", "compared_in"]
    bases = problems[plain].assign(compared_in=problems["language"])[[*keys, "choice", *MEASURES]]
    matched = changed.merge(bases, on=keys, suffixes=("", "_before"))

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        change = group["change"].iloc[0]
        for measure in MEASURES:
            if len(both := group.dropna(subset=[measure, f"{measure}_before"])):
                before, after = both[f"{measure}_before"], both[measure]
                bound = 1 if measure.endswith("accuracy") else None
                effect = mean_interval(after - before, both["cluster"], bound=bound)
                row = {"change": change, "measure": measure, "before": before.mean(), "after": after.mean()}
                yield row | {"effect": effect.value, "low": effect.low, "high": effect.high} | support(both)
        if change != "answer_absent":
            moved = rate(group["choice"] != group["choice_before"], group["cluster"], "effect")
            yield {"change": change, "measure": "choice_changed", **moved, **support(group)}

    columns = ["change", "measure", "before", "after", "effect", "low", "high"]
    return summarise(matched, by, rows, columns, asked=pairs)


def position_effects(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Whether the choice favours a place in the list of options.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by.

    Returns:
        A row per `position`, counted from 1. It has the mean `p_choice` there, the share of the options there
        that are `right`, and the `excess` of the first over the second, between `low` and `high`.
    """

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        for position, part in group.groupby("position"):
            right = part["correct"].to_numpy(float)
            yield {
                "position": position,
                "p_choice": part["p_choice"].mean(),
                "right": np.mean(right),
                **mean(part["p_choice"] - right, part["cluster"], "excess", bounds=(-1, 1)),
                **support(part),
            }

    known = answered(pairs).dropna(subset=["p_choice", "correct"])
    columns = ["position", "p_choice", "right", "excess", "low", "high"]
    return summarise(known[known["form"] != "answer_absent"], by, rows, columns, asked=pairs)


def level_effects(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Accuracy, confidence and the noul's lift at each level of difficulty, and their trends.

    Args:
        pairs: The table that `run` or `load_results` returns. Problems with no `level` are left out.
        by: Further columns to split by. They must not differ between the options of a problem.

    Returns:
        A row per `measure` and `level`, with its `value`, `low` and `high`. "accuracy" is the choice's, and
        "confidence" is the largest probability in the choice. "lift_right" and "lift_distractor" are noul
        minus choice, and "gap" is the size of that difference over all options. If the levels are numbers,
        `slope` is the measure's least-squares change per level, between `slope_low` and `slope_high`.

    Example:
        >>> pairs = mathprobe.run("bank-hard", "openrouter/typesafe/jev-1.13", "runs/hard")
        >>> mathprobe.level_effects(pairs).query("measure == 'gap'")
    """

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        problems, both = per_problem(group), lifts(group)
        tables = [
            problems.assign(value=problems["choice_accuracy"]),
            problems.assign(value=problems["top_choice"]),
            *(
                both.assign(value=both["lift"].where(both["role"] == role))
                for role in ("right", "distractor")
            ),
            both.assign(value=both["lift"].abs()),
        ]
        for measure, table in zip(LEVEL_MEASURES, tables, strict=True):
            trend = _trend(known := table.dropna(subset="value"))
            for level, part in known.groupby("level"):
                values, bounds = (part["value"], part["cluster"]), (-1 if "lift" in measure else 0, 1)
                estimate = rate(*values, "value") if measure == "accuracy" else mean(*values, "value", bounds)
                yield {"measure": measure, "level": level, **estimate, **trend, **support(part)}

    table = whole_problems(pairs, by)
    table = table.dropna(subset="level") if "level" in table else table[:0]
    columns = ["measure", "level", "value", "low", "high", "slope", "slope_low", "slope_high"]
    return summarise(table, by, rows, columns, asked=pairs)


def _trend(table: pd.DataFrame) -> Row:
    """The slope of `value` on `level`. Each row's influence on it gives the cluster-robust interval."""
    level = pd.to_numeric(table["level"], errors="coerce").astype(float)
    if level.isna().any() or level.nunique() < 2:
        return {}
    x, y = level - level.mean(), table["value"] - table["value"].mean()
    slope = (x * y).sum() / (x**2).sum()
    estimate = mean_interval(slope + x * (y - slope * x) / (x**2).mean(), table["cluster"])
    return {"slope": slope, "slope_low": estimate.low, "slope_high": estimate.high}
