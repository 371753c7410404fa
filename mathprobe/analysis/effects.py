"""What changes when the same problem is asked in another way: order, phrasing and language."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from labkit.stats import mean_interval
from mathprobe.analysis.agreement import per_problem
from mathprobe.analysis.grouping import MODEL, By, Row, answered, mean, rate, summarise, support

MEASURES = ("choice_accuracy", "noul_accuracy", "top_choice", "noul_right", "noul_wrong", "noul_sum")


def form_effects(pairs: pd.DataFrame, *, by: By = (), language: str = "en") -> pd.DataFrame:
    """Each variant minus the problem that it was made from, matched on `base` and `repeat`.

    A form is compared with the plain form in its own language, and a plain problem with that in `language`.
    `change` names what differs. `measure` is a column of `per_problem`, with its means `before` and `after`
    and the `effect` between `low` and `high`; or "choice_changed", the share of problems where another
    option is picked, which a model's own noise keeps above 0.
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

    return summarise(matched, by, rows, ["change", "measure", "before", "after", "effect", "low", "high"])


def position_effects(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Whether the choice favours a `position` in the list of options, counted from 1.

    Columns: the mean `p_choice` there, the share of options there that are `right`, and the `excess` of the
    first over the second, between `low` and `high`.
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
    return summarise(known[known["form"] != "answer_absent"], by, rows, columns)
