"""The one table that all analysis starts from: a row for each option of each item."""

import json
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from labkit.models import Json
from mathprobe.analysis.grouping import MODEL
from mathprobe.harness.answers import Answers
from mathprobe.problems.items import options
from mathprobe.problems.questions import CHINESE, Sample

COLUMNS = {
    **dict.fromkeys(["model", "variant", "method"], "text"),
    "repeat": "int64",
    **dict.fromkeys(["item", "option", "text"], "text"),
    "correct": "boolean",
    **dict.fromkeys(["p_choice", "p_noul"], "float64"),
    "chosen": "boolean",
    **dict.fromkeys(["status", "error", "question"], "text"),
    "position": "int64",
    **dict.fromkeys(["slip", "origin", "base", "cluster", "language", "form"], "text"),
    **dict.fromkeys(["confidence", "choice_mass", "noul_mass"], "float64"),
    **dict.fromkeys(["served_by", "time"], "text"),
    **dict.fromkeys(["input_tokens", "output_tokens", "cost"], "float64"),
}
_FROM_METADATA = ("base", "cluster", "language", "form")


@dataclass(frozen=True)
class Outcome:
    """What became of one item. `response` has the shape of a decision model's, whoever answered."""

    status: str  # answered, unreadable, invalid, provider_error or missing
    response: Any = None
    answers: Answers = field(default_factory=dict)
    error: str | None = None
    cost: float | None = None
    time: str | None = None


def language_of(sample: Sample) -> str:
    """The language in the metadata. Failing that, "zh" if the questions have Chinese in them, else "en"."""
    if isinstance(language := (sample.get("metadata") or {}).get("language"), str):
        return language
    return "zh" if CHINESE.search(json.dumps(sample["input"]["questions"], ensure_ascii=False)) else "en"


def reported(response: Any, name: str) -> float | None:
    """A number from a response's `usage`, if it has a sound one."""
    return _amount(response.get("usage") if isinstance(response, dict) else None, name)


def _amount(record: Any, name: str) -> float | None:
    value = record.get(name) if isinstance(record, dict) else None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e15:
        return None
    return value


def served_by(response: Any) -> str | None:
    """The model version that a response names."""
    name = response.get("model") if isinstance(response, dict) else None
    return name if isinstance(name, str) and name else None


def model_versions(pairs: pd.DataFrame) -> list[str]:
    """The versions that served these rows. The requests of one chat item can name several."""
    return sorted({name for names in pairs["served_by"].dropna().unique() for name in names.split(", ")})


def warn_of_mixed_versions(pairs: pd.DataFrame) -> pd.DataFrame:
    """`pairs`, with a warning for each model whose rows the analysis would pool or compare over versions."""
    for (model, *_), run in pairs.groupby(MODEL):
        if len(versions := model_versions(run)) > 1:
            warnings.warn(f"The replies of {model!r} mix model versions: {versions}.", stacklevel=3)
    return pairs


def pairs_table(results: Iterable[tuple[Json, Sample, Outcome]]) -> pd.DataFrame:
    """The table of `(who, sample, outcome)`s, where `who` has model, variant, method and repeat."""
    table = pd.DataFrame([who | row for who, sample, outcome in results for row in _rows(sample, outcome)])
    table = table.reindex(columns=[*COLUMNS, *(name for name in table if name not in COLUMNS)])
    table = table.astype({name: kind for name, kind in COLUMNS.items() if kind != "text"})
    # Plain booleans where every reference is known: numpy and scikit-learn take those as they are.
    return table if table["correct"].isna().any() else table.astype({"correct": bool})


def _rows(sample: Sample, outcome: Outcome) -> Iterator[Json]:
    metadata = {
        name: value
        for name, value in (sample.get("metadata") or {}).items()
        if not isinstance(value, dict | list)
    }
    given = {name: str(metadata[name]) for name in _FROM_METADATA if metadata.get(name) is not None}
    base = given.get("base", sample["id"])
    shared = {
        f"metadata_{name}" if name in COLUMNS else name: value
        for name, value in metadata.items()
        if name not in _FROM_METADATA
    } | {
        "item": sample["id"],
        "base": base,
        "cluster": given.get("cluster", str(metadata.get("template") or base)),
        "language": language_of(sample),
        "form": given.get("form", "plain"),
        "status": outcome.status,
        "error": outcome.error,
        "served_by": served_by(outcome.response),
        "time": outcome.time,
    }
    # On an item's first row only, so that a column's sum is the total.
    spent = {
        "input_tokens": reported(outcome.response, "input_tokens"),
        "output_tokens": reported(outcome.response, "output_tokens"),
        "cost": outcome.cost,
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
            "text": option.text,
            "position": positions[option.choice],
            "origin": option.origin,
            "correct": option.correct,
            "slip": option.slip,
            "p_choice": choice.get("probabilities", {}).get(option.key),
            "p_noul": round(1 - p_noul, 12) if option.negated and p_noul is not None else p_noul,
            "chosen": _chosen(choice, option.key),
            "confidence": choice.get("confidence"),
            "choice_mass": _amount(choice, "mass"),
            "noul_mass": _amount(noul, "mass"),
        }
        spent = {}


def _chosen(choice: Json, key: str) -> bool | None:
    """Whether the model named this option. If it named none, whether none is likelier."""
    if not choice:
        return None
    if choice.get("choice") is not None:
        return choice["choice"] == key
    return choice["probabilities"][key] == max(choice["probabilities"].values())
