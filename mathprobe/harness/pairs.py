"""The one table that all analysis starts from: a row per option of each item, and per score question."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from labkit import scanner
from labkit.models import Json
from labkit.replies import storable
from mathprobe.harness.linking import Result, linked
from mathprobe.harness.outcomes import Outcome, amount, listed, reported, served_by
from mathprobe.problems.items import level_of, options, reference_of
from mathprobe.problems.questions import CHINESE, Sample, has_standard_wording

# The columns that identify who answered, one run of theirs, and one problem in that run.
MODEL = ["model", "variant", "method"]
RUN = [*MODEL, "language", "form"]
PROBLEM = [*RUN, "repeat", "item", "question"]
COLUMNS = {
    **dict.fromkeys(["model", "variant", "method"], "text"),
    "repeat": "int64",
    **dict.fromkeys(["item", "option", "text"], "text"),
    "correct": "boolean",
    **dict.fromkeys(["p_choice", "p_noul"], "float64"),
    "chosen": "boolean",
    **dict.fromkeys(["status", "error", "question"], "text"),
    "position": "int64",
    **dict.fromkeys(["slip", "origin", "base", "cluster", "language", "form", "wording"], "text"),
    **dict.fromkeys(["confidence", "choice_mass", "noul_mass"], "float64"),
    **dict.fromkeys(["served_by", "time"], "text"),
    **dict.fromkeys(["input_tokens", "output_tokens", "cost", "reasoning_tokens"], "float64"),
    "reused": "int64",
    **dict.fromkeys(["thinking", "host"], "text"),
    **dict.fromkeys(["stated_score", "reference_score", "score_levels"], "float64"),
}
_FROM_METADATA = ("base", "cluster", "language", "form")


def language_of(sample: Sample) -> str:
    """The language in the metadata, or else "zh" if the questions have Chinese in them, or else "en"."""
    if isinstance(language := (sample.get("metadata") or {}).get("language"), str):
        return language
    return "zh" if CHINESE.search(json.dumps(sample["input"]["questions"], ensure_ascii=False)) else "en"


def names_in(pairs: pd.DataFrame, column: str) -> str:
    """The distinct names in `served_by` or `host`, with commas between them."""
    return listed(pairs[column].dropna().unique()) if column in pairs else ""


def pairs_table(results: Iterable[Result]) -> pd.DataFrame:
    """Build the table from `(who, sample, outcome)` triples. `who` has model, variant, method and repeat."""
    items = linked((result, language_of(result[1])) for result in results)
    return typed(
        pd.DataFrame([who | row for who, sample, outcome in items for row in _rows(sample, outcome)])
    )


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """The table with all of `COLUMNS`, in their order and types, followed by those of the metadata."""
    table = table.reindex(columns=[*COLUMNS, *(name for name in table if name not in COLUMNS)])
    table = table.fillna({"reused": 0}).astype(
        {name: kind for name, kind in COLUMNS.items() if kind != "text"}
    )
    # Plain booleans where every reference is known: numpy and scikit-learn take those as they are.
    return table if table["correct"].isna().any() else table.astype({"correct": bool})


def _rows(sample: Sample, outcome: Outcome) -> Iterator[Json]:
    metadata = {
        name: _storable(value)
        for name, value in (sample.get("metadata") or {}).items()
        if not isinstance(value, dict | list)
    }
    if "level" not in metadata and (level := level_of(sample)) is not None:
        metadata["level"] = level
    given = {name: str(metadata[name]) for name in _FROM_METADATA if metadata.get(name) is not None}
    base = given.get("base", sample["id"])
    # Problems that were made from one template, or as a pair, are not independent of each other.
    names = [metadata.get("template") or None, metadata.get("pair_id"), base]
    template = next(name for name in names if name not in (None, ""))
    shared = {
        f"metadata_{name}" if name in COLUMNS else name: value
        for name, value in metadata.items()
        if name not in _FROM_METADATA
    } | {
        "item": sample["id"],
        "base": base,
        "cluster": given.get("cluster", str(template)),
        "language": language_of(sample),
        "form": given.get("form", "plain"),
        "wording": "standard" if has_standard_wording(sample) else "own",
        "status": outcome.status,
        "error": _storable(outcome.error),
        "served_by": served_by(outcome.response),
        "host": outcome.host,
        "time": outcome.time,
    }
    # On an item's first row only, so that a column's sum is the total.
    spent = {
        "input_tokens": reported(outcome.response, "input_tokens"),
        "output_tokens": reported(outcome.response, "output_tokens"),
        "cost": outcome.cost,
        "reasoning_tokens": outcome.reasoning_tokens,
        "reused": outcome.reused,
        "thinking": outcome.thinking,
    }
    positions: Counter[str | None] = Counter()
    for option in options(sample):
        positions[option.choice] += 1
        choice, noul = (outcome.answers.get(name or "", {}) for name in (option.choice, option.noul))
        p_noul = noul.get("noul")
        yield {
            **shared,
            **spent,
            "question": option.choice,
            "option": option.key,
            "text": _storable(option.text),
            "position": positions[option.choice],
            "origin": option.origin,
            "correct": option.correct,
            "slip": option.slip,
            "p_choice": choice.get("probabilities", {}).get(option.key),
            "p_noul": round(1 - p_noul, 12) if option.negated and p_noul is not None else p_noul,
            "chosen": _chosen(choice, option.key),
            "confidence": choice.get("confidence"),
            "choice_mass": amount(choice, "mass"),
            "noul_mass": amount(noul, "mass"),
        }
        spent = {}
    for name, question in sample["input"]["questions"].items():
        if question["type"] == "score":
            positions[None] += 1
            yield shared | spent | {"position": positions[None]} | _score_row(sample, name, outcome)
            spent = {}


def _score_row(sample: Sample, name: str, outcome: Outcome) -> Json:
    question, answer = sample["input"]["questions"][name], outcome.answers.get(name, {})
    levels, reference = list(question["criteria"]), reference_of(sample, name)
    if isinstance(reference, str):  # It may name its level instead of giving the level's index.
        reference = levels.index(reference) if reference in levels else scanner.number(reference)
    text = question.get("instructions") or name
    return {
        "option": name,
        "origin": name,
        "text": _storable(text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)),
        "stated_score": answer.get("score"),
        "reference_score": reference if type(reference) in (int, float) else None,
        "score_levels": len(levels),
        "confidence": amount(answer, "confidence"),
    }


def _storable(value: Any) -> Any:
    return storable(value) if isinstance(value, str) else value


def _chosen(choice: Json, key: str) -> bool | None:
    """Whether the model named this option, or if it named none, whether no other option is likelier."""
    if not choice:
        return None
    if choice.get("choice") is not None:
        return choice["choice"] == key
    return choice["probabilities"][key] == max(choice["probabilities"].values())
