"""What the two readings say: accuracy, agreement, lift, the sum of the nouls, and what it all cost.

Every table has a row for each `model`, `variant`, `method`, `language` and `form`, which are never pooled,
and for each value of the columns in `by`. `low` and `high` bound a 95% interval whose unit is the template.
`problems` and `clusters` count what a row rests on, and `note` says when that is too little.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mathprobe.analysis.grouping import PROBLEM, By, Row, answered, mean, rate, summarise, support
from mathprobe.harness.pairs import model_versions

TIE = 1e-9
SPENT = ["input_tokens", "output_tokens", "cost"]


def per_problem(pairs: pd.DataFrame) -> pd.DataFrame:
    """A row for each answered choice question, with the columns of `pairs` that describe the problem.

    `choice_accuracy`, `noul_accuracy`: 1 if the stated choice, or the largest noul, is right. A tie shares
    the credit, and a problem with no right option has none. `agreement`: the chance that the two pick the
    same option. `choice`: the option picked, by its `origin`, or those in a tie as "A, C". `top_choice`,
    `top_noul`: the largest probabilities. `noul_sum`, `noul_right`, `noul_wrong`: the nouls' sum, and their
    means over the right option and the distractors. `chance`: 1 over the number of options.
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
    measures = {
        "choice": pairs["origin"][chosen > 0].sort_values().groupby(problem).agg(", ".join),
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
    first = pairs[~problem.duplicated()].set_axis(problem.drop_duplicates())
    table = first.drop(columns=[*of_option, "noul_mass"], errors="ignore").assign(**measures)
    return table.reset_index(drop=True)


def accuracy(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """How often each reading is right, and how often they agree, among the answered problems.

    Columns: `measure` ("choice", "noul" or "agreement"), `value`, `low`, `high`, and `chance`, which is
    what guessing gives. `usage` counts the problems that went unanswered.
    """
    columns = {"choice": "choice_accuracy", "noul": "noul_accuracy", "agreement": "agreement"}

    def rows(problems: pd.DataFrame) -> Iterator[Row]:
        for measure, column in columns.items():
            if len(known := problems.dropna(subset=column)):
                estimate = rate(known[column], known["cluster"], "value")
                yield {"measure": measure, **estimate, "chance": known["chance"].mean(), **support(known)}

    return summarise(per_problem(pairs), by, rows, ["measure", "value", "low", "high", "chance"])


def lift(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Noul minus choice, for each `role`: "right", "distractor", or "unknown" where there is no reference.

    Columns: `lift`, `low`, `high`; the means `p_choice` and `p_noul`; the number of `pairs`, and of those
    with the noul `above`, `equal` or `below`; and `from_zero`, those above a choice of exactly 0.
    Try `by="slip"`, `"topic"` or `"working"`. A choice sees every option and a noul only its own, so a
    lift is not in itself miscalibration.
    """

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        for role in ("right", "distractor", "unknown"):
            if len(part := group[group["role"] == role]):
                yield {
                    "role": role,
                    **mean(part["lift"], part["cluster"], "lift", bounds=(-1, 1)),
                    **part[["p_choice", "p_noul"]].mean(),
                    **_directions(part),
                    **support(part),
                }

    columns = ["role", "lift", "low", "high", "p_choice", "p_noul"]
    return summarise(lifts(pairs), by, rows, [*columns, "pairs", "above", "equal", "below", "from_zero"])


def noul_sums(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """The sum of a problem's nouls, which is 1 for a coherent model when exactly one option is right.

    Columns: the mean `noul_sum`, `low`, `high`, the `smallest` and `largest`, and the share `above_one`.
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
    return summarise(per_problem(pairs).dropna(subset="noul_sum"), by, rows, columns)


def usage(pairs: pd.DataFrame) -> pd.DataFrame:
    """What was asked and what it took. An item counts once for each repeat.

    Columns: `asked`, and of those `answered`, `unreadable`, `failed` and `missing`; `input_tokens`,
    `output_tokens` and `cost` in dollars, each missing unless every reply has one; `choice_mass` and
    `noul_mass`, the mean probability that logprobs put on the labels; the versions in `served_by`.
    """

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        items = group.groupby(["item", "repeat"])[["status", *SPENT]].first()
        status = items["status"]
        replied = status.isin(["answered", "unreadable"])
        yield {
            "asked": len(items),
            "answered": (status == "answered").sum(),
            "unreadable": (status == "unreadable").sum(),
            "failed": status.isin(["invalid", "provider_error"]).sum(),
            "missing": (status == "missing").sum(),
            **items[SPENT].sum(min_count=1).where(items[SPENT][replied].notna().all()),
            **group[["choice_mass", "noul_mass"]].mean(),
            "served_by": ", ".join(model_versions(group)),
        }

    answered(pairs)  # Refuses tables that overlap, whose costs would be counted once.
    counts = ["asked", "answered", "unreadable", "failed", "missing", "input_tokens", "output_tokens"]
    columns = [*counts, "cost", "choice_mass", "noul_mass", "served_by"]
    return summarise(pairs, (), rows, columns, supported=False).astype(dict.fromkeys(counts, "Int64"))


def findings(pairs: pd.DataFrame) -> pd.DataFrame:
    """The counts that the original experiment reports, and a `summary` of them in words.

    Columns: `right` of `scored` choices; of the `pairs`, those with the noul `above`, `equal` and `below`
    the choice, and lifted `from_zero`; the `largest_lift`, with its `largest_item` and `largest_option`;
    `input_tokens`, `output_tokens` and `cost`.
    """

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        scored = per_problem(group)["choice_accuracy"].dropna()
        both, spent = lifts(group), usage(group).iloc[0]
        row = {"right": scored.sum(), "scored": len(scored), **_directions(both)}
        row |= {name: spent[name] for name in SPENT}
        repeats = group["repeat"].nunique()
        words = [f"The counts add up {repeats} repeats."] if repeats > 1 else []
        if len(scored):
            words.append(f"The choice is right in {scored.sum():g} of {len(scored)}.")
        if len(both):
            top = both.iloc[both["lift"].argmax()]
            row |= {"largest_lift": top["lift"], "largest_item": top["item"], "largest_option": top["option"]}
            words += [
                "The noul is above the choice in {above} of {pairs} pairs, equal in {equal} and below in "
                "{below}; {from_zero} of the lifts start from exactly 0.".format(**row),
                f"The largest lift is {top['lift']:+.2f}, from {top['p_choice']:.2f} to {top['p_noul']:.2f}, "
                f"for option {top['option']} ({top['text']:.40}) of {top['item']}.",
            ]
        yield row | {"summary": " ".join(words + _spending(spent))}

    columns = ["right", "scored", "pairs", "above", "equal", "below", "from_zero", "largest_lift"]
    columns += ["largest_item", "largest_option", "input_tokens", "output_tokens", "cost", "summary"]
    return summarise(pairs, (), rows, columns, supported=False)


def lifts(pairs: pd.DataFrame) -> pd.DataFrame:
    """The answered rows that have both readings, with their `lift` and `role`."""
    both = answered(pairs).dropna(subset=["p_choice", "p_noul"])
    role = both["correct"].astype(float).map({1: "right", 0: "distractor"}).fillna("unknown")
    # Rounded, or 1 - 0.7 from a negated noul would count as above 0.3.
    return both.assign(lift=(both["p_noul"] - both["p_choice"]).round(12), role=role)


def _directions(both: pd.DataFrame) -> Row:
    above = both["lift"] > 0
    return {
        "pairs": len(both),
        "above": int(above.sum()),
        "equal": int((both["lift"] == 0).sum()),
        "below": int((both["lift"] < 0).sum()),
        "from_zero": int((above & (both["p_choice"] == 0)).sum()),
    }


def _spending(spent: pd.Series) -> list[str]:
    words = []
    if pd.notna(spent["input_tokens"]) and pd.notna(spent["output_tokens"]):
        dollars = np.format_float_positional(round(spent["cost"], 9), trim="-")
        cost = "at an unknown cost" if pd.isna(spent["cost"]) else f"costing ${dollars}"
        words.append(
            f"It took {spent['input_tokens']:,} tokens in and {spent['output_tokens']:,} out, {cost}."
        )
    if spent["answered"] < spent["asked"]:
        words.append(
            "Left out, of {asked} asked: {unreadable} unreadable, {failed} failed, {missing} missing.".format(
                **spent
            )
        )
    if ", " in spent["served_by"]:
        words.append(f"The replies mix model versions: {spent['served_by']}.")
    return words
