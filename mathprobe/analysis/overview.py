"""A run at a glance: what was asked, what it cost, and the counts that the original experiment reports."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mathprobe.analysis.agreement import DIRECTIONS, directions, lifts, per_problem
from mathprobe.analysis.grouping import LOSSES, Row, answered, summarise, tally
from mathprobe.harness.pairs import names_in

SPENT = ["input_tokens", "output_tokens", "cost"]


def usage(pairs: pd.DataFrame) -> pd.DataFrame:
    """What was asked, and what it took. An item counts once per repeat.

    Args:
        pairs: The table that `run` or `load_results` returns.

    Returns:
        A row per run. It counts the items `asked`, and of those the `answered`, `unreadable`, `failed` and
        `missing`. `input_tokens`, `output_tokens` and `cost` (in dollars) are totals, and are missing unless
        every reply gives one. `reasoning_tokens` adds up those that were reported. `choice_mass` and
        `noul_mass` are the mean probability that logprobs put on the labels. `served_by` lists the model's
        versions, and `host` the companies that served them.
    """
    totals = [*SPENT, "reasoning_tokens"]

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        items = (
            group.reindex(columns=["item", "repeat", "status", *totals]).groupby(["item", "repeat"]).first()
        )
        replied = items["status"].isin(["answered", "unreadable"])
        yield {
            **tally(items["status"]),
            **items[SPENT].sum(min_count=1).where(items[SPENT][replied].notna().all()),
            "reasoning_tokens": items["reasoning_tokens"].sum(min_count=1),
            **group[["choice_mass", "noul_mass"]].mean(),
            **{name: names_in(group, name) for name in ("served_by", "host")},
        }

    answered(pairs)  # Refuses tables that overlap, whose costs would be counted once.
    counts = ["asked", "answered", *LOSSES, "input_tokens", "output_tokens"]
    columns = [*counts, "cost", "choice_mass", "noul_mass", "served_by", "reasoning_tokens", "host"]
    return summarise(pairs, (), rows, columns).astype(dict.fromkeys([*counts, "reasoning_tokens"], "Int64"))


def findings(pairs: pd.DataFrame) -> pd.DataFrame:
    """The counts that the original experiment reports.

    Args:
        pairs: The table that `run` or `load_results` returns.

    Returns:
        A row per run. The choice was `right` in so many of the `scored` problems. Of the `pairs`, it counts
        those whose noul is `above`, `equal` to or `below` the choice, and those lifted `from_zero`. The
        `largest_lift` comes with its `largest_item` and `largest_option`. `input_tokens`, `output_tokens` and
        `cost` are totals, and `summary` says it all in words.

    Example:
        >>> print(mathprobe.findings(mathprobe.published_results()).summary[0])
    """

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        scored = per_problem(group)["choice_accuracy"].dropna()
        both, spent = lifts(group), usage(group).iloc[0]
        row = {"right": scored.sum(), "scored": len(scored), **directions(both)}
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

    columns = ["right", "scored", *DIRECTIONS, "largest_lift", "largest_item", "largest_option"]
    return summarise(pairs, (), rows, [*columns, *SPENT, "summary"])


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
