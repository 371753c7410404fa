"""The one table that all analysis starts from: a row per option of each item, and per score question."""

import json
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pydantic

from labkit import files, scanner
from labkit.errors import InputError, check
from labkit.models import variant_label, variant_labels
from labkit.replies import Json, Reply, listed, storable, totals
from mathprobe.problems import items
from mathprobe.problems.items import Option, Sample, as_text, language_of, noul_name, options, reference_of

# From the worst to the best. An item that takes several requests has the worst of their statuses.
STATUSES = ("provider_error", "invalid", "missing", "unreadable", "answered")
REPLIED = ("answered", "unreadable")  # A rerun keeps these, and asks again for the rest.
PUBLISHED = "published, original wording"
# The columns that identify who answered, one run of theirs, and one problem in that run.
MODEL = ["model", "variant", "method"]
RUN = [*MODEL, "language", "form"]
PROBLEM = [*RUN, "repeat", "item", "question"]
COLUMNS = {
    **dict.fromkeys(MODEL, "text"),
    "repeat": "int64",
    **dict.fromkeys(["item", "option", "text"], "text"),
    "correct": "boolean",
    **dict.fromkeys(["p_choice", "p_noul"], "float64"),
    "chosen": "boolean",
    **dict.fromkeys(["status", "error", "question"], "text"),
    "position": "int64",
    **dict.fromkeys(["slip", "origin", "base", "cluster", "language", "form", "wording"], "text"),
    "has_noul": "boolean",
    **dict.fromkeys(["confidence", "choice_sum", "choice_mass", "noul_mass", "tokens_listed"], "float64"),
    **dict.fromkeys(["served_by", "time"], "text"),
    **dict.fromkeys(["input_tokens", "output_tokens", "cost", "reasoning_tokens"], "float64"),
    "reused": "int64",
    **dict.fromkeys(["thinking", "host", "differences"], "text"),
    **dict.fromkeys(["stated_score", "reference_score", "score_levels"], "float64"),
}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[-+]?[0-9]+)?")
_FROM_METADATA = ("base", "cluster", "language", "form")
MAX_BYTES = 500_000_000
Probability = Annotated[float, pydantic.Field(strict=True, ge=0, le=1)]
_SLOT = [*RUN, "item", "repeat"]
_ANSWER = ["p_choice", "p_noul", "stated_score"]
_NEVER_BLANK = [*_SLOT, "option", "status", "position", "cluster"]
# What a cell of a CSV may hold, by its column. The other columns hold text.
_TYPES = {"boolean": bool, "int64": Annotated[int, pydantic.Field(ge=0, lt=10**9)], "float64": float}
_CELLS: dict[str, Any] = {name: _TYPES[kind] for name, kind in COLUMNS.items() if kind != "text"}
_CELLS |= {"p_choice": Probability, "p_noul": Probability, "status": Literal[STATUSES]}


class Outcome(NamedTuple):
    """What became of one item: its readable answers by question, and the replies that they came in."""

    status: str
    answers: Mapping[str, Json] = {}
    replies: Mapping[str, Reply] = {}
    error: str | None = None


class Result(NamedTuple):
    """One item of one run. `who` has the model, variant, method, repeat and differences."""

    who: Json
    sample: Sample
    outcome: Outcome


def names_in(pairs: pd.DataFrame, column: str) -> str:
    """The distinct names in `served_by` or `host`."""
    return listed(pairs[column].dropna().unique()) if column in pairs else ""


def spending(replies: Iterable[Reply]) -> Json:
    """The tokens and dollars of an item's replies, each None if unknown. A reused reply adds nothing."""
    found = totals(came, paid_only=True) if (came := [x for x in replies if x.body is not None]) else {}
    return {name: found.get(name) for name in ("input_tokens", "output_tokens", "cost", "reasoning_tokens")}


def pairs_table(results: Iterable[Result]) -> pd.DataFrame:
    """The table, with a column for each setting that a model was given."""
    rows = [who | row for who, sample, outcome in _linked(results) for row in _rows(sample, outcome)]
    table = typed(pd.DataFrame(rows))
    players = {text: json.loads(text) for text in table["differences"].dropna().unique()}
    for name in sorted({name for player in players.values() for name in player} - {"endpoint"}):
        values = {text: player.get(name) for text, player in players.items()}
        if not all(type(value) in (int, float) or value is None for value in values.values()):
            values = {text: "default" if v is None else storable(as_text(v)) for text, v in values.items()}
        table[f"setting_{name}" if name in table else name] = table["differences"].map(values)
    return table


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """The table with all of `COLUMNS`, in their order and types, followed by any others."""
    table = table.reindex(columns=[*COLUMNS, *(name for name in table if name not in COLUMNS)])
    kinds = {name: kind for name, kind in COLUMNS.items() if kind != "text"}
    table = table.fillna({"reused": 0}).astype(kinds)
    for name in table.columns.drop([*COLUMNS, "pair_id", "version"], errors="ignore"):
        # Metadata that a table held as text, such as a year, sorts as numbers if that loses nothing.
        cells = table[name].dropna().unique()
        if all(isinstance(cell, str) and _NUMBER.fullmatch(cell) for cell in cells):
            numbers = pd.to_numeric(table[name])
            table[name] = numbers if numbers.nunique() == len(cells) else table[name]
    # Plain booleans where every reference is known: numpy and scikit-learn take those as they are.
    return table if table["correct"].isna().any() else table.astype({"correct": bool})


def _rows(sample: Sample, outcome: Outcome) -> Iterator[Json]:
    replies = outcome.replies.values()
    shared = _described(sample) | {
        "status": outcome.status,
        "error": outcome.error and storable(outcome.error),
        "served_by": listed(reply.served_by for reply in replies) or None,
        "host": listed(reply.host for reply in replies) or None,
        "time": max((reply.time for reply in replies if reply.time), default=None),
    }
    thoughts = (f"{name}: {reply.thinking}" for name, reply in outcome.replies.items() if reply.thinking)
    # On an item's first row only, so that a column's sum is the total.
    once = spending(replies) | {"thinking": "\n\n".join(thoughts) or None}
    once["reused"] = sum(reply.reused for reply in replies)
    rows = [_option_row(option, outcome.answers) for option in options(sample)]
    scores = [name for name, question in sample["input"]["questions"].items() if question["type"] == "score"]
    positions: Counter[str | None] = Counter()
    for row in rows + [_score_row(sample, name, outcome.answers.get(name, {})) for name in scores]:
        positions[row.get("question")] += 1
        yield shared | once | row | {"position": positions[row.get("question")]}
        once = {}


def _described(sample: Sample) -> Json:
    scalars = {k: v for k, v in (sample.get("metadata") or {}).items() if not isinstance(v, dict | list)}
    if "level" not in scalars and isinstance(level := items.level_of(sample), int):
        scalars["level"] = level
    scalars = {name: storable(value) if isinstance(value, str) else value for name, value in scalars.items()}
    given = {name: str(value) for name in _FROM_METADATA if (value := scalars.pop(name, None)) is not None}
    # Problems that were made from one template, or as a pair, are not independent of each other.
    names = [scalars.get("template") or None, scalars.get("pair_id"), given.get("base"), sample["id"]]
    return {f"metadata_{name}" if name in COLUMNS else name: value for name, value in scalars.items()} | {
        "item": sample["id"],
        "base": sample["id"],
        "cluster": next(str(name) for name in names if name not in (None, "")),
        "language": language_of(sample),
        "form": "plain",
        "wording": "standard" if items.standard_language(sample) == language_of(sample) else "own",
        **given,
    }


def _option_row(option: Option, answers: Mapping[str, Json]) -> Json:
    choice, noul = (answers.get(name or "", {}) for name in (option.choice, option.noul))
    row: Json = {"question": option.choice, "option": option.key, "text": storable(option.text)}
    row |= {"origin": option.origin, "correct": option.correct, "slip": option.slip}
    if noul:
        p = round(1 - noul["noul"], 12) if option.negated else noul["noul"]
        row |= {"p_noul": p, "noul_mass": noul.get("mass"), "tokens_listed": noul.get("listed")}
    if choice:
        shares, named = choice["probabilities"], choice.get("choice")
        p, total = shares[option.key], round(sum(shares.values()), 12)
        row |= {"p_choice": p / total, "choice_sum": total, "confidence": choice.get("confidence")}
        row |= {"choice_mass": choice.get("mass"), "tokens_listed": choice.get("listed")}
        row["chosen"] = p == max(shares.values()) if named is None else named == option.key
    return row | {"has_noul": option.noul is not None}


def _score_row(sample: Sample, name: str, answer: Json) -> Json:
    question = sample["input"]["questions"][name]
    levels = list(question["criteria"])
    reference = reference_of(sample, name)
    if isinstance(reference, str):  # It may name its level instead of giving the level's index.
        reference = levels.index(reference) if reference in levels else scanner.number(reference)
    return {
        "option": name,
        "origin": name,
        "text": storable(as_text(question.get("instructions") or name)),
        "stated_score": answer.get("score"),
        "reference_score": reference if type(reference) in (int, float) else None,
        "score_levels": len(levels),
        "confidence": answer.get("confidence"),
        "has_noul": False,
    }


# Samples that share a pair id


def _linked(results: Iterable[Result]) -> Iterable[Result]:
    """The results, with each sample of nouls joined to the one choice that has the same `pair_id`."""
    kept, groups = dict(enumerate(results)), defaultdict(list)
    for place, (who, sample, _) in kept.items():
        if (pair_id := (sample.get("metadata") or {}).get("pair_id")) not in (None, ""):
            groups[str(who), language_of(sample), str(pair_id)].append(place)
    for places in groups.values():
        asked = {place: kept[place].sample["input"]["questions"].values() for place in places}
        choices = [place for place in places for question in asked[place] if question["type"] == "choice"]
        for place in places:
            only_nouls = all(question["type"] == "noul" for question in asked[place])
            if len(choices) == 1 and only_nouls and (joined := _joined(kept[choices[0]], kept[place])):
                kept[choices[0]] = joined
                del kept[place]
    return kept.values()


def _joined(choice: Result, nouls: Result) -> Result | None:
    (who, sample, first), (_, other, second) = choice, nouls
    offered = [option for option in options(sample) if option.choice]
    asked = other["input"]["questions"]
    keys = {name: _option_meant(sample, offered, other, name) for name in asked}
    if len({option.key for option in offered if option.noul is None} & set(keys.values())) < len(keys):
        return None
    names = {name: noul_name(str(key)) for name, key in keys.items()}
    questions = sample["input"]["questions"] | {names[name]: asked[name] for name in names}
    reference = (sample.get("reference") or {}) | {names[name]: reference_of(other, name) for name in names}
    noul_items = {"noul_items": listed([sample["metadata"].get("noul_items"), other["id"]])}
    sample = sample | {"input": sample["input"] | {"questions": questions}, "reference": reference}
    outcome = Outcome(
        min(first.status, second.status, key=STATUSES.index),
        {**first.answers, **{names[name]: answer for name, answer in second.answers.items()}},
        {**first.replies, **{f"{other['id']}, {name}": reply for name, reply in second.replies.items()}},
        "; ".join(filter(None, [first.error, second.error and f"{other['id']}: {second.error}"])) or None,
    )
    return Result(who, sample | {"metadata": sample["metadata"] | noul_items}, outcome)


def _option_meant(sample: Sample, offered: list[Option], other: Sample, name: str) -> str | None:
    """The key of the option that a noul asks about, from its name, its reference and its words."""
    truth = reference_of(other, name)
    possible = [option for option in offered if truth not in (0, 1) or option.correct in (None, truth)]
    if named := [option for option in offered if noul_name(option.key) == name]:
        return named[0].key if named[0] in possible else None
    parts = [other["input"]["state"], other["input"]["questions"][name].get("instructions")]
    quoted = [option for option in offered if any(_occurs(option.text, as_text(part)) for part in parts)]
    # "York" is not meant where "New York" is, nor is an option that the problem itself already mentions.
    quoted = [a for a in quoted if not any(a.text != b.text and _occurs(a.text, b.text) for b in quoted)]
    quoted = [a for a in quoted if not _occurs(a.text, as_text(sample["input"]["state"]))] or quoted
    if not quoted and truth == 1:  # A true statement may put the right option in other words.
        quoted = [option for option in offered if option.correct]
    meant = [option for option in quoted if option in possible]
    return meant[0].key if len(meant) == 1 else None


def _occurs(text: str, within: str) -> bool:
    """Whether the text stands whole in another, and not as part of a longer word or number."""
    pattern = rf"(?<![a-z0-9])(?<![0-9][.,/]){re.escape(text.lower())}(?![a-z0-9]|[.,/][0-9])"
    return bool(text) and text.lower() in within.lower() and bool(re.search(pattern, within.lower()))


# Saved tables, and several tables as one


def read_pairs(path: Path) -> pd.DataFrame:
    """The `pairs.csv` of a report, as it was written or as a spreadsheet saved it again."""
    required = [*_NEVER_BLANK, "question", "text", "correct", "p_choice", "p_noul", "chosen"]
    table = files.read_table(path, required, max_bytes=MAX_BYTES)
    if table.empty:
        raise InputError(f"{path}: there are no pairs")
    for name in table.columns:
        distinct = table[name].drop_duplicates().items()
        values = {cell: _cell(name, cell, f"{path}, line {line}, {name}") for line, cell in distinct}
        table[name] = table[name].map(values).infer_objects()
    table = typed(table)
    for rows, fault in [
        (table.duplicated([*_SLOT, "question", "option"]), "the same option is on an earlier line"),
        (table[_ANSWER].isna().all(axis=1) & (table["status"] == "answered"), "answered, but with no answer"),
    ]:
        if rows.any():
            raise InputError(f"{path}, line {rows.idxmax()}: {fault}")
    return table.fillna({"base": table["item"], "origin": table["option"], "text": ""}).reset_index(drop=True)


def _cell(name: str, cell: str, where: str) -> Any:
    text, kind = files.unguard(cell), _CELLS.get(name)
    if not text and name in _NEVER_BLANK:
        raise InputError(f"{where}: the cell is blank")
    if text and name == "differences":
        check(pydantic.Json[Json], text, where)
    if not text or kind is None:
        return text or None
    if name == "status" or kind is bool:
        return check(kind, text.lower().removesuffix(".0"), where)
    if name.endswith("_tokens") and re.search(",[0-9]{3}$", text):
        raise InputError(f"{where}: {text[:40]!r} has a thousands separator; save the numbers without one")
    return check(kind, files.parse_number(text, where), where)


def merged(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables so that each reply counts once. It fills a gap, or else becomes a further repeat."""
    if len(tables) == 1:
        return tables[0]
    table = _relabelled(pd.concat(tables, ignore_index=True))
    source = np.repeat(range(len(tables)), [len(pairs) for pairs in tables])
    entry = table.groupby([source, *(table[name] for name in _SLOT)], sort=False).ngroup()

    def digests(part: pd.DataFrame) -> pd.Series:
        hashes = pd.util.hash_pandas_object(part.astype(object).fillna("").astype(str), index=False)
        return hashes.groupby(entry).transform("sum")

    # A CSV's cells are read without the blank space around them.
    options_asked = table[["question", "option"]].assign(text=table["text"].str.split().str.join(" "))
    table = _with_distinct_ids(table, digests(options_asked), source)
    # A choice is compared scaled, since a CSV from an earlier release has it as it was stated.
    scaled = table["p_choice"] / table["p_choice"].groupby(entry).transform("sum")
    said = digests(table[_ANSWER].assign(p_choice=scaled).round(9).assign(time=table["time"]))
    columns = [*_SLOT, "status", "said", "source", "time"]
    entries = table.assign(said=said, source=source).groupby(entry)[columns].first()
    entries = entries.assign(open=~entries["status"].isin(REPLIED), unasked=entries["status"] == "missing")
    entries = entries.sort_values(["open", "unasked"], kind="stable")
    needless = entries.duplicated([*_SLOT, "said"]) | (entries.duplicated(_SLOT) & entries["open"])
    entries = entries[~needless].sort_index()
    # An earlier join may have made this very reply a further repeat.
    same = [*RUN, "item", "said"]
    entries["nth"] = entries.groupby([*same, "source"]).cumcount()
    entries["rival"] = entries.duplicated(_SLOT, keep=False) & entries["time"].notna()
    entries = entries[~(entries.duplicated([*same, "nth"]) & entries.groupby(same)["rival"].transform("any"))]
    if (again := entries.duplicated(_SLOT)).any():
        last = entries.groupby([*RUN, "item"])["repeat"].transform("max")
        entries.loc[again, "repeat"] = last[again] + entries[again].groupby([*RUN, "item"]).cumcount() + 1
        message = f"{again.sum()} items were answered in more than one source, and count as repeats."
        warnings.warn(message, stacklevel=3)
    kept = table.assign(repeat=entry.map(entries["repeat"])).dropna(subset="repeat")
    return typed(kept.reset_index(drop=True))


def _relabelled(table: pd.DataFrame) -> pd.DataFrame:
    """Write the variants' labels again for the joined table. One that we did not write stays as it is."""
    known = table[["model", "differences"]].dropna().drop_duplicates().itertuples(index=False, name=None)
    players = {(model, text): json.loads(text) for model, text in known}
    labels = variant_labels([(model, differing) for (model, _), differing in players.items()])
    new: dict[tuple, tuple] = {}
    for ((model, text), differing), label in zip(players.items(), labels, strict=True):
        full, short = variant_label(differing), variant_label(differing | {"endpoint": None})
        # A CSV from an earlier release has the full label and no differences.
        new |= dict.fromkeys([(model, full, text), (model, short, text), (model, full, "")], (label, text))
    rows = zip(table["model"], table["variant"], table["differences"].astype(object).fillna(""), strict=True)
    variants, texts = zip(*(new.get(row, row[1:]) for row in rows), strict=True)
    return table.assign(variant=variants, differences=[text or None for text in texts])


def _with_distinct_ids(table: pd.DataFrame, asked: pd.Series, source: np.ndarray) -> pd.DataFrame:
    """Number the problems that share an id but not their options, as those of unrelated data sets may."""
    problems = table[["language", "item"]].assign(asked=asked)
    distinct = problems.drop_duplicates()
    taken: dict[tuple[str, str], int] = {}
    numbers = []
    for language, item, problem in distinct.itertuples(index=False):
        count = 1  # An earlier join may have given out "q7 (2)" already.
        while taken.setdefault((language, f"{item} ({count})" if count > 1 else item), problem) != problem:
            count += 1
        numbers.append(count)
    number = problems.merge(distinct.assign(number=numbers), how="left")["number"]
    renamed = table["item"] + " (" + number.astype(str) + ")"
    clashes = number > 1
    if clashes.any():
        warnings.warn(
            f"{renamed[clashes].nunique()} ids stand for problems with other options in an earlier source. "
            f"They are kept apart under new ids, such as {renamed[clashes].iloc[0]!r}.",
            stacklevel=4,
        )
    of_base = number.groupby([source, table["base"]]).transform("max")  # Variants go with their problem.
    base = table["base"].mask(of_base > 1, table["base"] + " (" + of_base.astype(str) + ")")
    cluster = table["cluster"].mask(table["cluster"] == table["base"], base)
    return table.assign(item=table["item"].mask(clashes, renamed), base=base, cluster=cluster)
