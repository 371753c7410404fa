"""The one table that all analysis starts from: a row per option of each item, and per score question."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from labkit import scanner
from labkit.replies import Json, Reply, storable
from mathprobe.problems import items
from mathprobe.problems.items import Option, Sample, noul_name, options, reference_of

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


def language_of(sample: Sample) -> str:
    """The language in the metadata, or else "zh" if the questions have Chinese in them, or else "en"."""
    if isinstance(language := (sample.get("metadata") or {}).get("language"), str):
        return language
    return "zh" if items.CHINESE.search(as_text(sample["input"]["questions"])) else "en"


def as_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def listed(names: Iterable[str | None]) -> str:
    """The distinct names in order, with commas between them."""
    return ", ".join(sorted({name for cell in names if cell for name in cell.split(", ")}))


def names_in(pairs: pd.DataFrame, column: str) -> str:
    """The distinct names in `served_by` or `host`."""
    return listed(pairs[column].dropna().unique()) if column in pairs else ""


def spending(replies: Collection[Reply]) -> Json:
    """The tokens and dollars of an item's replies, each None if unknown. A reused reply adds nothing."""
    totals = {}
    for name in ("input_tokens", "output_tokens", "cost", "reasoning_tokens"):
        amounts = [(getattr(reply, name), reply.reused) for reply in replies if reply.body is not None]
        known = [0 if reused else amount for amount, reused in amounts if amount is not None]
        # A provider may leave out a count of zero reasoning tokens. Any other gap leaves the sum unknown.
        whole = known and (len(known) == len(amounts) or name == "reasoning_tokens")
        totals[name] = sum(known) if whole else None
    return totals


def pairs_table(results: Iterable[Result]) -> pd.DataFrame:
    """The table, with a column for each setting that a model was given."""
    table = typed(pd.DataFrame([one.who | row for one in _linked(results) for row in _rows(*one[1:])]))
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
        "wording": "standard" if items.has_standard_wording(sample) else "own",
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
    levels, reference = list(question["criteria"]), reference_of(sample, name)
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


def _linked(results: Iterable[Result]) -> Iterable[Result]:
    """The results, with each sample of nouls joined to the one choice that has the same `pair_id`."""
    kept, groups = dict(enumerate(results)), defaultdict[tuple, dict[int, list[str]]](dict)
    for place, (who, sample, _) in kept.items():
        if (pair_id := (sample.get("metadata") or {}).get("pair_id")) not in (None, ""):
            kinds = [question["type"] for question in sample["input"]["questions"].values()]
            groups[*who.values(), language_of(sample), str(pair_id)][place] = kinds
    for group in groups.values():
        choices = [place for place, kinds in group.items() for kind in kinds if kind == "choice"]
        for place in (place for place, kinds in group.items() if set(kinds) == {"noul"}):
            if len(choices) == 1 and (joined := _joined(kept[choices[0]], kept[place])):
                kept[choices[0]] = joined
                del kept[place]
    return kept.values()


def _joined(choice: Result, nouls: Result) -> Result | None:
    (who, sample, first), (_, other, second) = choice, nouls
    offered, asked = [option for option in options(sample) if option.choice], other["input"]["questions"]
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
