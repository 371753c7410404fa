"""Which pairs a table of the analysis rests on, and the one way in which it is cut into rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from labkit.errors import InputError
from labkit.stats import Estimate
from mathprobe.harness.pairs import MODEL, PROBLEM, REPLIED, RUN

By = str | Sequence[str]
Row = dict[str, Any]
MIN_CLUSTERS = 10
TIE = 1e-9  # Probabilities that are closer than this count as equal.
WORKING = ["none", "some", "much"]
SUPPORT = "problems clusters note left_out"
OF_RUN = ["incomplete", "differences"]  # These end every table, so that a table alone can name its runs.
LOSSES = ["unreadable", "failed", "missing"]


def checked_pairs(pairs: pd.DataFrame, whole_by: By = ()) -> pd.DataFrame:
    """The pairs, with a note on each `incomplete` run. The columns `whole_by` must not part a problem."""
    key = [*PROBLEM, "option"]
    if absent := [name for name in [*key, "status"] if name not in getattr(pairs, "columns", ())]:
        raise InputError(f"expected the table that run or load_results returns; it has no {absent[0]!r}")
    pairs = pairs.reset_index(drop=True)
    replies = pairs.loc[pairs["status"].isin(REPLIED), key]
    if len(twice := replies[replies.duplicated()]):
        raise InputError(
            f"{twice['model'].iloc[0]} answers {twice['item'].iloc[0]!r} twice. "
            "Give the tables that were joined a different `repeat` or `variant` each."
        )
    for name in as_list(whole_by):
        problems = pairs.dropna(subset="question").groupby(PROBLEM, dropna=False)
        if name in pairs and (problems[name].nunique(dropna=False) > 1).any():
            raise InputError(
                f"cannot split this table by {name!r}, which differs between the options of one problem. "
                "lift can be split that way."
            )
    got = pairs["status"].isin(REPLIED)
    if got.all():
        return pairs.assign(incomplete="")
    run = pairs.groupby(RUN).ngroup()
    is_item = ~pairs.duplicated([*RUN, "repeat", "item"])
    got = (got & is_item).groupby(run).sum()
    asked = is_item.groupby(run).sum()
    notes = got.map("{:,} of ".format) + asked.map("{:,} items".format)
    return pairs.assign(incomplete=run.map(notes.where(got < asked, "")))


def replied(pairs: pd.DataFrame) -> pd.DataFrame:
    """The rows of the items to which the model replied in full, readably or not."""
    pairs = checked_pairs(pairs)
    return pairs[pairs["status"].isin(REPLIED)].reset_index(drop=True)


def problem_numbers(pairs: pd.DataFrame) -> pd.Series:
    """For each pair, the number of its problem in its run."""
    return pairs.groupby([*PROBLEM, "status"], dropna=False, sort=False).ngroup()


def throughout(flags: pd.Series, problem: pd.Series) -> pd.Series:
    """For each pair, whether all the pairs of its problem have the flag."""
    return flags.groupby(problem).transform("all")


def has_noul(pairs: pd.DataFrame) -> pd.Series:
    """For each pair, whether it was asked as a noul. A table that does not say is taken to ask them all."""
    stated = pairs.reindex(columns=["has_noul"])["has_noul"].astype("boolean")
    asked = stated.fillna(bool(pairs["p_noul"].notna().any())).astype(bool)
    return pairs["p_noul"].notna() | (asked & (pairs["status"] != "answered"))


def main_form(pairs: pd.DataFrame) -> pd.DataFrame:
    """One run of each model: the plain form if it has one, in the language that has the most problems."""
    runs = replied(pairs)[[*RUN, "item"]]
    runs["size"] = runs.groupby(["language", "form"])["item"].transform("nunique")
    runs = runs.assign(plain=runs["form"] == "plain", english=runs["language"] == "en")
    first = runs.sort_values(["plain", "size", "english"], ascending=False).drop_duplicates(MODEL)
    return pairs.merge(first[RUN])


def shared_problems(pairs: pd.DataFrame, statuses: Sequence[str] = REPLIED) -> pd.DataFrame:
    """The pairs of the problems that every run has a reply to. A run that would leave none is dropped."""
    runs = pairs.groupby(RUN).ngroup().to_numpy()
    bases = pairs["base"].where(pairs["status"].isin(statuses)).groupby(runs)
    problems = {run: set(own.dropna()) for run, own in bases}
    shared, kept = set(pairs["base"]), []
    for run in sorted(problems, key=lambda run: -len(problems[run])):
        if shared & problems[run]:
            shared &= problems[run]
            kept.append(run)
    return pairs[np.isin(runs, kept) & pairs["base"].isin(shared)]


def by_run(by: By = (), *more: str) -> list[str]:
    """The keys of a table that has rows for each run, split by the user's columns and then by `more`."""
    return [*RUN, *as_list(by), *more]


def summarise(
    table: pd.DataFrame,
    keys: Sequence[str],
    rows: Callable[[pd.DataFrame], Iterable[Row]],
    names: str,
    *,
    needs: Sequence[str] = (),
    statuses: Sequence[str] = REPLIED,
) -> pd.DataFrame:
    """Group by `keys`, and collect the `rows` of what has one of the `statuses` and all that it `needs`."""
    keys, columns = list(dict.fromkeys(keys)), names.split()
    for key in keys:
        if key not in table or key in columns:
            usable = ", ".join(name for name in table.columns if name not in columns)
            raise InputError(f"cannot split this table by {key!r}; the columns are {usable}")
    table = table.assign(**{key: in_order(table[key]) for key in keys if key not in RUN})
    carried = [name for name in OF_RUN if name in table and name not in keys] if "model" in keys else []
    found = []
    for values, asked in table.groupby(keys, dropna=False, observed=True):
        used = asked[asked["status"].isin(statuses)].dropna(subset=list(needs))
        if used.empty:
            continue
        share, lost = left_out(asked, used)
        common = dict(zip(keys, values, strict=True)) | {name: asked[name].iloc[0] for name in carried}
        for row in rows(used):
            found.append({**common, "left_out": share, **row, "note": joined(row.get("note"), lost)})
    return pd.DataFrame(found, columns=[*keys, *columns, *carried])


def in_order(values: pd.Series) -> pd.Series:
    """Text as categories that sort as a reader would, with "Level 2" before "Level 10"."""
    names = values.dropna().unique()
    if isinstance(values.dtype, pd.CategoricalDtype) or not all(isinstance(name, str) for name in names):
        return values
    padded = sorted(names, key=lambda name: re.sub("[0-9]+", lambda number: number[0].zfill(20), name))
    return values.astype(pd.CategoricalDtype(WORKING if set(names) <= set(WORKING) else padded))


def left_out(asked: pd.DataFrame, used: pd.DataFrame) -> tuple[float, str]:
    """The share of the items asked that were lost and are not among those used, and the causes in words."""
    if len(used) == len(asked) or (asked["status"] == "answered").all():
        return 0.0, ""
    count, kept = tally(asked), tally(used)
    lost = {kind: count[kind] - kept[kind] for kind in LOSSES if count[kind] > kept[kind]}
    words = ", ".join(f"{number} {kind}" for kind, number in lost.items())
    return sum(lost.values()) / count["asked"], words and f"left out, of {count['asked']} asked: {words}"


def tally(pairs: pd.DataFrame) -> dict[str, int]:
    """How many items were asked, and what became of them."""
    status = pairs[[*MODEL, "item", "repeat", "status"]].drop_duplicates()["status"]
    counts = status.replace(["invalid", "provider_error"], "failed").value_counts()
    return {"asked": len(status)} | {kind: int(counts.get(kind, 0)) for kind in ["answered", *LOSSES]}


def support(table: pd.DataFrame, min_problems: int = 0) -> Row:
    """How many problems and templates a figure rests on, and a note if that is too few."""
    problems, clusters = table["item"].nunique(), table["cluster"].nunique()
    note = ""
    if problems < min_problems:
        note = f"too few problems: {problems}, where {min_problems} are needed"
    elif clusters < MIN_CLUSTERS:
        note = f"too few templates: {clusters}, where {MIN_CLUSTERS} are needed"
    return {"problems": problems, "clusters": clusters, "note": note}


def named(estimate: Estimate, name: str = "value", prefix: str = "") -> Row:
    """An estimate as three cells of a row."""
    return {name: estimate.value, f"{prefix}low": estimate.low, f"{prefix}high": estimate.high}


def joined(*notes: str | None) -> str:
    """The notes that say something, as one."""
    return "; ".join(filter(None, notes))


def as_list(by: By) -> list[str]:
    """One column name or several, as a list."""
    return [by] if isinstance(by, str) else list(by)
