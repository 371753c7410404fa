"""Tables of pairs that were saved as CSV, and tables from several sources joined into one."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labkit.errors import InputError
from labkit.files import parse_number, read_table
from mathprobe.harness.outcomes import REPLIED, STATUSES
from mathprobe.harness.pairs import COLUMNS, RUN, typed

MAX_BYTES = 500_000_000
_NEVER_BLANK = [*RUN, "repeat", "item", "option", "status", "position", "cluster"]
_REQUIRED = [*_NEVER_BLANK, "question", "text", "correct", "p_choice", "p_noul", "chosen"]
_TRUTHS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
_ITEM = [*RUN, "item"]
_SLOT = [*_ITEM, "repeat"]
_ANSWER = ["p_choice", "p_noul", "stated_score"]


def read_pairs(path: Path) -> pd.DataFrame:
    """Read the `pairs.csv` of a report, as it was written or as a spreadsheet saved it again."""
    cells = read_table(path, _REQUIRED, max_bytes=MAX_BYTES)
    if cells.empty:
        raise InputError(f"{path}: there are no pairs")
    columns = {}
    for name, column in cells.items():
        values = {}
        for line, cell in column.drop_duplicates().items():
            values[cell] = _value(str(name), cell, f"{path}, line {line}, {name}")
        columns[name] = column.map(values).infer_objects()
        if name not in COLUMNS and name != "pair_id":  # Metadata, such as the level, may be numbers.
            numbers = pd.to_numeric(columns[name], errors="coerce")
            columns[name] = numbers if numbers.count() == columns[name].count() else columns[name]
    table = typed(pd.DataFrame(columns))
    answered = table[table["status"] == "answered"]
    for rows, fault in [
        (table.duplicated([*_SLOT, "question", "option"]), "the same option is on an earlier line"),
        (answered[_ANSWER].isna().all(axis="columns"), "the status is answered, but there is no answer"),
    ]:
        if rows.any():
            raise InputError(f"{path}, line {rows.idxmax()}: {fault}")
    filled = table.fillna({"base": table["item"], "origin": table["option"], "text": ""})
    return filled.reset_index(drop=True)


def _value(name: str, cell: str, where: str) -> Any:
    kind = COLUMNS.get(name, "text")
    if not cell:
        if name in _NEVER_BLANK:
            raise InputError(f"{where}: the cell is blank")
        return None
    if name == "status" or kind == "boolean":
        allowed = _TRUTHS if kind == "boolean" else dict(zip(STATUSES, STATUSES, strict=True))
        if cell.lower() not in allowed:
            raise InputError(f"{where}: {cell[:40]!r} is not one of {', '.join(allowed)}")
        return allowed[cell.lower()]
    if kind == "text":
        return cell
    if name.endswith("_tokens") and "," in cell and len(cell.rpartition(",")[2]) == 3:
        raise InputError(f"{where}: {cell[:40]!r} has a thousands separator; save the numbers without one")
    number = parse_number(cell, where)
    if name in ("p_choice", "p_noul") and not 0 <= number <= 1:
        raise InputError(f"{where}: {cell[:40]!r} is not a probability")
    if kind == "int64" and not (number.is_integer() and abs(number) < 1e9):
        raise InputError(f"{where}: {cell[:40]!r} is not a whole number")
    return number


def merged(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables of pairs so that every reply counts exactly once.

    A reply that is in two tables, as in a copied folder, is kept once. An item with no reply gives way to one
    that has a reply. A second, different reply becomes a further repeat.
    """
    table = pd.concat(tables, ignore_index=True)
    if len(tables) == 1:
        return table
    source = np.repeat(range(len(tables)), [len(pairs) for pairs in tables])
    entry = table.groupby([source, *(table[name] for name in _SLOT)], sort=False).ngroup()

    def digests(columns: list[str]) -> pd.Series:
        hashes = pd.util.hash_pandas_object(table[columns].astype(object).fillna("").astype(str), index=False)
        return hashes.groupby(entry).transform("sum")

    table = _with_distinct_ids(table, digests(["question", "option", "text"]))
    entries = (
        table.assign(said=digests([*_ANSWER, "time"])).groupby(entry)[[*_SLOT, "status", "said"]].first()
    )
    entries = entries.assign(open=~entries["status"].isin(REPLIED), unasked=entries["status"] == "missing")
    entries = entries.sort_values(["open", "unasked"], kind="stable")
    needless = entries.duplicated([*_SLOT, "said"]) | (entries.duplicated(_SLOT) & entries["open"])
    entries = entries[~needless].sort_index()
    if (again := entries.duplicated(_SLOT)).any():
        last = entries.groupby(_ITEM)["repeat"].transform("max")
        entries.loc[again, "repeat"] = last[again] + entries[again].groupby(_ITEM).cumcount() + 1
        warnings.warn(
            f"{again.sum()} items were answered in more than one source. The later answers count as repeats.",
            stacklevel=3,
        )
    kept = table.assign(repeat=entry.map(entries["repeat"])).dropna(subset="repeat")
    return typed(kept.reset_index(drop=True))


def _with_distinct_ids(table: pd.DataFrame, asked: pd.Series) -> pd.DataFrame:
    """Number the problems that share an id but not their options, as those of unrelated data sets may."""
    problems = table[["language", "item"]].assign(asked=asked)
    distinct = problems.drop_duplicates()
    distinct = distinct.assign(number=distinct.groupby(["language", "item"]).cumcount() + 1)
    number = problems.merge(distinct, how="left")["number"]
    if not (clashes := number > 1).any():
        return table
    renamed = table["item"] + " (" + number.astype(str) + ")"
    warnings.warn(
        f"{renamed[clashes].nunique()} ids stand for problems with other options in an earlier source. "
        f"They are kept apart under new ids, such as {renamed[clashes].iloc[0]!r}.",
        stacklevel=4,
    )
    ids = ("item", "base", "cluster")
    return table.assign(
        **{name: table[name].mask(clashes & (table[name] == table["item"]), renamed) for name in ids}
    )
