"""Data sets: plain data in the probe's schema, read from wherever people keep their problems."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from labkit.errors import InputError, explain
from labkit.files import StrPath, data_path, read_json, write_atomic
from mathprobe.problems.questions import CHOICE, Sample, noul_name
from mathprobe.problems.spreadsheet import samples_from_csv, samples_from_frame

Items = dict[str, Any]
Source: TypeAlias = StrPath | Items | pd.DataFrame
SCHEMA_VERSION = 1
SHIPPED = ("five", "five-zh", "bank", "bank-zh")
MAX_OPTIONS = 255
MAX_LEVELS = 10


class Option(NamedTuple):
    """One option of a sample, and the questions that ask about it."""

    key: str
    text: str
    choice: str | None  # The choice question's name; None for a noul that stands alone.
    noul: str | None  # The noul's name, if there is one.
    correct: bool | None  # Whether the option is right, however its noul is phrased; None if unknown.
    slip: str | None  # The mistake that leads to it.
    origin: str  # Its key in the base problem: the same in every rotation and language.
    negated: bool  # Its noul asks whether the answer differs, so P(right) is 1 - noul.


def load_items(source: Source) -> Items:
    """A checked data set, `{"schema_version": 1, "samples": [...]}`, with every `input` as given.

    `source` is a shipped name ("five", "five-zh", "bank", "bank-zh"), a JSON data set, a CSV or
    DataFrame of problems, or a data set in a dict, which is copied. docs/problems.md has the formats.
    """
    if isinstance(source, pd.DataFrame):
        return _checked(data_set(samples_from_frame(source)), "DataFrame")
    if isinstance(source, dict):
        return _checked(source, "data set")
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"problems come as a path, a name, a dict or a DataFrame, not {type(source).__name__}"
        )
    path = data_path(f"problems/{source}.json") if source in SHIPPED else Path(source)
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        return _checked(data_set(samples_from_csv(path)), str(path))
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: a workbook cannot be read. Save the sheet as CSV (UTF-8).")
    if not suffix and not os.path.exists(path):
        raise InputError(f"{path}: neither a file nor a shipped data set ({', '.join(SHIPPED)})")
    return _checked(read_json(path), str(path))


def save_items(items: Source, path: StrPath) -> None:
    """Write anything that `load_items` reads as a JSON data set, replacing the file in one step."""
    if Path(path).suffix.lower() != ".json":
        raise InputError(f"{path}: a data set is saved as JSON, so its name must end in .json")
    write_atomic(path, json.dumps(load_items(items), ensure_ascii=False, indent=1) + "\n")


def data_set(samples: list[Sample]) -> Items:
    """The data set that holds `samples`."""
    return {"schema_version": SCHEMA_VERSION, "samples": samples}


def options(sample: Sample) -> list[Option]:
    """Every option of every choice question, in order, and then every noul that belongs to no option.

    The noul `is_<key>` goes with the option `<key>`: that of the question `answer` if it has one, or
    else of the first choice question that does. A noul that stands alone has its own name as its key.
    `score` questions have no options.
    """
    questions, metadata = sample["input"]["questions"], sample.get("metadata") or {}
    negated = metadata.get("form") == "negated"
    unpaired = {name: question for name, question in questions.items() if question["type"] == "noul"}

    def option(key: str, text: Any, choice: str | None, noul: str | None) -> Option:
        by_choice, by_noul = reference_of(sample, choice), reference_of(sample, noul)
        correct = bool(by_noul) != negated if by_noul in (0, 1) else None
        if by_choice is not None:
            if correct not in (None, key == by_choice):
                raise InputError(f"the reference of {noul!r} contradicts that of {choice!r}")
            correct = key == by_choice
        text = text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)
        slip, origin = _note(metadata, "slips", key), _note(metadata, "origins", key) or key
        return Option(key, text, choice, noul, correct, slip, origin, negated and noul is not None)

    found = []
    for name in sorted(questions, key=lambda name: name != CHOICE):
        if questions[name]["type"] == "choice":
            for key, text in questions[name]["criteria"].items():
                noul = noul_name(key) if unpaired.pop(noul_name(key), None) else None
                found.append(option(key, key if text is None else text, name, noul))
    return found + [option(name, q.get("instructions") or name, None, name) for name, q in unpaired.items()]


def reference_of(sample: Sample, name: str | None) -> Any:
    """Look up the right answer to one question, whether it is written bare or under the question's type.

    Args:
        sample: One entry of a data set's `samples`.
        name: The question's name.

    Returns:
        A choice's key, a noul's number or a score's level, or None if the sample gives none.
    """
    entry = (sample.get("reference") or {}).get(name)
    return entry.get(sample["input"]["questions"][name]["type"]) if isinstance(entry, dict) else entry


def level_of(sample: Sample) -> Any:
    """Look up how hard a problem is.

    Args:
        sample: One entry of a data set's `samples`.

    Returns:
        The `level` in its metadata, 1 for a generated problem that has none, and otherwise None.
    """
    metadata = sample.get("metadata") or {}
    # Level 1 does not record its level, because that would change the keys of stored runs.
    return metadata.get("level", 1 if {"seed", "working", "translations"} <= metadata.keys() else None)


def _note(metadata: dict[str, Any], field: str, key: str) -> str | None:
    # Metadata is free-form, so someone else's field of the same name may have any shape.
    notes = metadata.get(field)
    return notes[key] if isinstance(notes, dict) and isinstance(notes.get(key), str) else None


class _Question(BaseModel):
    type: Literal["choice", "noul", "score"]
    criteria: Any = None

    @model_validator(mode="after")
    def _has_criteria(self) -> Self:
        criteria = self.criteria
        if self.type == "choice" and not (isinstance(criteria, dict) and 0 < len(criteria) <= MAX_OPTIONS):
            raise ValueError(f"a choice needs criteria: an object of 1 to {MAX_OPTIONS} options")
        if self.type == "score" and not (
            isinstance(criteria, list | dict) and 0 < len(criteria) <= MAX_LEVELS
        ):
            raise ValueError(f"a score needs criteria: 1 to {MAX_LEVELS} levels")
        if self.type == "noul" and not isinstance(criteria, dict | None):
            raise ValueError('the criteria of a noul are an object with "true" and "false"')
        return self


class _Input(BaseModel):
    state: Any
    questions: dict[str, _Question] = Field(min_length=1)


class _Sample(BaseModel):
    model_config = ConfigDict(strict=True)

    id: str = Field(min_length=1)
    input: _Input
    reference: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _reference_fits(self) -> Self:
        for name, question in self.input.questions.items():
            entry = (self.reference or {}).get(name)
            if entry is None or question.type == "score":
                continue
            if not isinstance(entry, dict) or question.type not in entry:
                raise ValueError(f'reference.{name} must be an object with "{question.type}"')
            if (value := entry[question.type]) is None:
                continue
            if question.type == "choice" and not (isinstance(value, str) and value in question.criteria):
                raise ValueError(f"reference.{name}: {value!r:.40} is not the key of an option")
            if question.type == "noul" and not (isinstance(value, int | float) and 0 <= value <= 1):
                raise ValueError(f"reference.{name}: {value!r:.40} is not a number from 0 to 1")
        return self


def _checked(items: Any, where: str) -> Items:
    if not isinstance(items, dict) or "schema_version" not in items:
        raise InputError(f'{where}: a data set is an object with "schema_version" and "samples"')
    if (version := items["schema_version"]) != SCHEMA_VERSION or version is True:
        raise InputError(
            f"{where}: schema_version is {version!r:.40}; this release reads only the number {SCHEMA_VERSION}"
        )
    if not isinstance(items.get("samples"), list) or not items["samples"]:
        raise InputError(f'{where}: "samples" must be a list of at least one problem')
    samples = [_checked_sample(sample, f"{where}, samples[{i}]") for i, sample in enumerate(items["samples"])]
    [(id, count)] = Counter(sample["id"] for sample in samples).most_common(1)
    if count > 1:
        raise InputError(f"{where}: {count} samples have the id {id!r}")
    return items | {"samples": samples}


def _checked_sample(sample: Any, where: str) -> Sample:
    if not isinstance(sample, dict):
        raise InputError(f'{where}: a sample is an object with "id" and "input"')
    if "id" in sample:
        where += f" (id {sample['id']!r:.60})"
    try:
        # The round trip copies the sample, and refuses now what could not be sent later.
        sample = json.loads(json.dumps(sample, ensure_ascii=False, allow_nan=False).encode())
        _Sample.model_validate(sample)
        options(sample)
    except ValidationError as error:
        raise InputError(f"{where}: {explain(error)}") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{where}: {error}") from None
    return sample
