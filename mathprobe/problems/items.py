"""Data sets: plain data in the probe's schema, read from wherever people keep their problems."""

import json
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import pandas as pd

from labkit.errors import InputError, check_count
from labkit.files import StrPath, check_depth, data_path, read_json, write_atomic
from mathprobe.problems.questions import CHOICE, Sample, check_language, noul_name
from mathprobe.problems.schema import checked_sample
from mathprobe.problems.shapes import PROBLEM, Columns, checked_columns
from mathprobe.problems.sources import Row, frame_rows, list_rows, read_file
from mathprobe.problems.tables import each, table_samples

SCHEMA_VERSION = 1
SHIPPED = ("five", "five-zh", "bank", "bank-zh", "bank-hard", "bank-hard-zh")


class _Dataset(Protocol):
    def to_pandas(self) -> Any: ...


Items = dict[str, Any]
Source: TypeAlias = StrPath | Items | pd.DataFrame | list[dict[str, Any]] | _Dataset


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


def load_items(
    source: Source,
    *,
    columns: Columns | None = None,
    skip_bad: bool = False,
    language: str | None = None,
    shuffle: bool | None = None,
    seed: int = 0,
) -> Items:
    """Read and check a data set, or make one from a table of problems.

    Tables in the shapes of MMLU, MMLU-Pro, AGIEval, AQuA, ARC and GPQA are recognised.
    docs/problems.md describes every format.

    Args:
        source: A shipped name ("five", "bank" or "bank-hard", each also with "-zh"); the path of a CSV,
            JSON, JSONL, parquet or .xlsx file; a DataFrame, a Hugging Face `Dataset` or a list of rows;
            or a data set in a dict, which is copied.
        columns: For a table of another shape, the column that plays each role. The main roles are
            "problem", "options" (one column that lists them, or a list of columns) and "answer". To say how
            the answers are read, name their column as "answer_index" (from 0), "answer_number" (from 1),
            "answer_key" or "answer_text" instead.
        skip_bad: Leave out the rows that cannot be used, with a warning. Otherwise one `InputError`
            lists them all.
        language: "en" or "zh", for the questions about a table's problems. The default is the language of
            most of the problems.
        shuffle: Whether to shuffle a table's options. By default they are shuffled only if the right
            answer always comes first.
        seed: The seed of that shuffle.

    Returns:
        `{"schema_version": 1, "samples": [...]}`. If rows were left out, "skipped" lists each with its cause.

    Example:
        >>> table = pd.DataFrame({"stem": ["What is 1 + 1?"], "opts": [["1", "2", "0"]], "gold": [1]})
        >>> items = load_items(table, columns={"problem": "stem", "options": "opts", "answer_index": "gold"})
        >>> items["samples"][0]["reference"]["answer"]
        {'choice': 'B'}
    """
    named = checked_columns(columns)
    check_count("seed", seed, least=0)
    if language is not None:
        check_language(language)
    where, found = _read(source, named)
    try:
        if isinstance(found, list):
            items = data_set([])
            rows = table_samples(found, named, language=language, shuffle=shuffle, seed=seed)
        elif named or language or shuffle:
            raise InputError("columns, language and shuffle apply to a table, and this is a data set already")
        else:
            items, rows = found, _sample_rows(found)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return items | _usable(rows, where, skip_bad)


def save_items(items: Source, path: StrPath) -> None:
    """Write a data set as JSON, replacing the file in one step.

    Args:
        items: Anything that `load_items` reads.
        path: The file to write. Its name must end in .json.
    """
    if Path(path).suffix.lower() != ".json":
        raise InputError(f"{path}: a data set is saved as JSON, so its name must end in .json")
    write_atomic(path, json.dumps(load_items(items), ensure_ascii=False, indent=1) + "\n")


def data_set(samples: list[Sample]) -> Items:
    """Wrap samples as a data set, without checking them.

    Args:
        samples: The problems.

    Returns:
        The data set that holds them.
    """
    return {"schema_version": SCHEMA_VERSION, "samples": samples}


def options(sample: Sample) -> list[Option]:
    """List the options of a sample, with the questions that ask about each.

    The noul `is_<key>` goes with the option `<key>`: that of the question `answer` if it has one, or
    else of the first choice question that does. A noul that stands alone has its own name as its key.
    `score` questions have no options.

    Args:
        sample: One entry of a data set's `samples`.

    Returns:
        Every option of every choice question, in order, and then every noul that belongs to no option.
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


def _read(source: Any, named: dict[str, list[str]]) -> tuple[str, Items | list[Row]]:
    """What to call a source in a message, and the data set or the rows that it holds."""
    kind = type(source).__name__
    if isinstance(source, pd.DataFrame) or hasattr(source, "to_pandas"):
        return kind, frame_rows(source, kind)
    if isinstance(source, list):
        return kind, list_rows(source)
    if isinstance(source, dict):
        if splits := [name for name, split in source.items() if hasattr(split, "to_pandas")]:
            raise InputError(f"{kind}: pass one split, such as dataset[{splits[0]!r}]")
        return "data set", source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"problems come as a path, a name, a dict, a DataFrame or a Dataset, not {kind}")
    if source in SHIPPED:
        return str(source), data_set(read_json(data_path(f"problems/{source}.json"))["samples"])
    path = Path(source)
    if not path.suffix and not os.path.exists(path):
        raise InputError(f"{path}: neither a file nor a shipped data set ({', '.join(SHIPPED)})")
    return str(path), read_file(path, named.get("problem") or PROBLEM)


def _sample_rows(items: Items) -> list[Row]:
    if "schema_version" not in items:
        raise InputError(
            'a data set is an object with "schema_version" and "samples"; a table is a list of rows'
        )
    check_depth({name: value for name, value in items.items() if name != "samples"})
    if (version := items["schema_version"]) != SCHEMA_VERSION or version is True:
        raise InputError(
            f"schema_version is {version!r:.40}; this release reads only the number {SCHEMA_VERSION}"
        )
    if not isinstance(items.get("samples"), list) or not items["samples"]:
        raise InputError('"samples" must be a list of at least one problem')
    ids = (sample.get("id") if isinstance(sample, dict) else None for sample in items["samples"])
    places = (
        f"samples[{i}]" + (f" (id {id!r:.60})" if isinstance(id, str) else "") for i, id in enumerate(ids)
    )
    return list(map(Row, places, items["samples"]))


def _usable(rows: list[Row], where: str, skip_bad: bool) -> Items:
    """The checked samples and, if the user allows any to be left out, the list of those that were."""
    samples: dict[str, Sample] = {}

    def keep(given: Any) -> None:
        options(sample := checked_sample(given))  # It refuses references that contradict each other.
        if samples.setdefault(sample["id"], sample) is not sample:
            raise InputError(f"the id {sample['id']!r:.60} is used twice")

    bad = [(place, str(fault)) for place, fault in each(rows, keep) if fault]
    skipped = {"skipped": [f"{place}: {cause}" for place, cause in bad]} if bad else {}
    if bad:
        places: dict[str, list[str]] = {}
        for place, cause in bad:
            places.setdefault(cause, []).append(place)
        lines = [f"{', '.join(these)}: {cause}" for cause, these in places.items()]
        report = f"{where}, {lines[0]}" if len(bad) == 1 else "\n  ".join([f"{where}:", *lines])
        if not samples:
            raise InputError(report)
        if not skip_bad:
            advice = f"To load the other {len(samples)} problems, pass skip_bad=True to load_items."
            raise InputError(f"{report}\n{advice}")
        warnings.warn(f"Skipped {len(bad)} of {len(rows)} problems in {report}", stacklevel=3)
    referred = [sample for sample in samples.values() if sample.get("reference")]
    if referred and not any(one["reference"].keys() & one["input"]["questions"].keys() for one in referred):
        warnings.warn(f"{where}: no reference bears the name of a question, so none is used.", stacklevel=3)
    return {"samples": list(samples.values()), **skipped}
