"""People's own problems, a row each in a CSV or a DataFrame, turned into samples."""

import re
import string
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from labkit.errors import InputError
from labkit.files import StrPath, read_table
from mathprobe.problems.questions import CHINESE, WORDINGS, Sample, make_sample

_RESERVED = ("base", "form", "origins", "slips", "translations")
_SYNONYMS = {
    "question": "problem",
    "correct": "answer",
    "correct_answer": "answer",
    "correct_option": "answer",
}
_LANGUAGES = {"english": "en", "chinese": "zh", "中文": "zh"}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# What a spreadsheet leaves of 1/2 or -e + 1 when the column is not formatted as text.
_MANGLED = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d|\d\d?月\d\d?日|#(name\?|value!|ref!|div/0!)", re.I)


def samples_from_csv(path: StrPath) -> list[Sample]:
    """A sample for each row of a CSV."""
    try:
        table = read_table(path, ["problem"])
    except InputError as error:
        if "missing: problem" not in str(error):
            raise
        try:
            table = read_table(path, ["question"])
        except InputError as second:
            raise (error if "missing: question" in str(second) else second) from None
    return _samples(table, str(path), "line")


def samples_from_frame(frame: pd.DataFrame) -> list[Sample]:
    """A sample for each row of a DataFrame, whose options may also be a list or dict in `options`."""
    if frame.index.name == "id" and "id" not in frame:
        frame = frame.reset_index()
    names = ["_".join(str(name).lower().split()) for name in frame.columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"DataFrame: the column {twice[0]!r} is named twice")
    return _samples(frame.set_axis(names, axis="columns").astype(object), "DataFrame", "row")


def _samples(table: pd.DataFrame, source: str, unit: str) -> list[Sample]:
    for synonym, name in _SYNONYMS.items():
        if name not in table:
            table = table.rename(columns={synonym: name})
    if "problem" not in table:
        raise InputError(f"{source}: the column 'problem' is missing")
    if table.empty:
        raise InputError(f"{source}: no problems under the header")
    if reserved := [name for name in _RESERVED if name in table]:
        raise InputError(f"{source}: the column name {reserved[0]!r} is reserved. Rename the column.")
    columns = _option_columns(list(table.columns), source)
    samples: dict[str, Sample] = {}
    for number, (label, row) in enumerate(zip(table.index, table.to_dict("records"), strict=True), 1):
        try:
            sample = _sample(row, columns, f"problem-{number}")
            if samples.setdefault(sample["id"], sample) is not sample:
                raise InputError(f"the id {sample['id']!r} is used twice")
        except InputError as error:
            raise InputError(f"{source}, {unit} {label}: {error}") from None
    return list(samples.values())


def _option_columns(names: list[str], source: str) -> dict[str, str]:
    """The column of each option key: `option_<key>` if there are any, or else A, B, C and so on."""
    if "options" in names:
        return {}
    matches = [match for name in names if (match := re.fullmatch(r"option(?:_(.+)|([a-z]|\d+))", name))]
    found = [((match[1] or match[2]).upper(), match[0]) for match in matches]
    if not found:
        found = [(name.upper(), name) for name in names if re.fullmatch("[a-z]", name)]
        if len(found) < 2 or sorted(dict(found)) != list(string.ascii_uppercase[: len(found)]):
            raise InputError(
                f"{source}: name the option columns A, B, C… without a gap, or option_A, option_B…; "
                f"found {', '.join(names):.200}"
            )
        found.sort()
    if len(dict(found)) < len(found):
        raise InputError(f"{source}: two option columns have the same key")
    return dict(found)


def _sample(row: dict[str, Any], columns: dict[str, str], default_id: str) -> Sample:
    given = {key: row.pop(name) for key, name in columns.items()} or _listed(row.pop("options"))
    texts = {key: text for key, value in given.items() if (text := _text(value))}
    cells = {name: text for name, value in row.items() if (text := _text(value))}
    if not (problem := cells.pop("problem", "")):
        raise InputError("the problem is empty")
    _check_options(texts)
    answer = _answer_key(cells.pop("answer"), texts, list(given)) if "answer" in cells else None
    id = cells.pop("id", default_id)
    language = cells.get("language", "zh" if CHINESE.search(problem) else "en").lower()
    language = _LANGUAGES.get(language, re.split("[-_]", language)[0])
    if language not in WORDINGS:
        raise InputError(f"the language is {cells['language']!r:.40}; it must be {' or '.join(WORDINGS)}")
    slips = {key: slip for key in texts if (slip := cells.pop(f"slip_{key.lower()}", ""))}
    metadata = {"cluster": cells.get("template", id), **cells, "language": language, "slips": slips}
    return make_sample(id, problem, texts, answer, metadata)


def _listed(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {str(key): text for key, text in value.items()}
    if not isinstance(value, list | tuple | np.ndarray):
        raise InputError("'options' must hold a list or a dict. In a CSV, give each option its own column.")
    keys = string.ascii_uppercase if len(value) <= 26 else map(str, range(1, len(value) + 1))
    return dict(zip(keys, value, strict=False))


def _text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    # pandas turns a column of whole numbers into floats as soon as one cell is empty.
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _check_options(texts: dict[str, str]) -> None:
    if len(texts) < 2:
        raise InputError(f"a problem needs at least 2 options; found {len(texts)}")
    seen: dict[str, str] = {}
    for key, text in texts.items():
        if _MANGLED.fullmatch(text):
            raise InputError(
                f"option {key} is {text!r}, which looks like a spreadsheet's reading of a fraction or a "
                "formula. Format the column as text and type it again."
            )
        if seen.setdefault(text, key) != key:
            raise InputError(f"options {seen[text]} and {key} are both {text!r:.40}")


def _answer_key(answer: str, texts: dict[str, str], keys: list[str]) -> str:
    """The key of the option that `answer` names, by its key (`B`, `option B`) or by its text."""
    name = re.sub("^option[ _]?", "", answer.lower())
    by_key = [answer] if answer in keys else [key for key in keys if key.lower() == name]
    found = sorted({*by_key, *(key for key, text in texts.items() if text == answer)} & {*texts})
    if len(found) > 1:
        raise InputError(
            f"the answer {answer!r:.40} could be option {' or '.join(found)}, by key or by text. "
            f"Write 'option {found[0]}' or 'option {found[1]}'."
        )
    if not found:
        raise InputError(
            f"the answer {answer!r:.40} is neither an option's key ({', '.join(texts)}) nor its text"
        )
    return found[0]
