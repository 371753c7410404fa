"""The cells of one row as text, and its options without the marks that a benchmark puts before them."""

import ast
import contextlib
import datetime
import json
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from labkit.errors import InputError
from labkit.files import check_depth, column_names
from mathprobe.problems.shapes import Shape, option_keys

LISTS = (list, tuple, np.ndarray)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# What a spreadsheet leaves of 1/2 or -e + 1 when the column is not formatted as text.
_MANGLED = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d|\d\d?月\d\d?日|#(name\?|value!|ref!|div/0!)", re.I)
_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_BRACKETED = re.compile(r"[(（\[]?([A-Za-z])\s?[)）\]][.:]?\s*")
_PREFIX = re.compile(rf"{_BRACKETED.pattern}|([A-Z])\s?[.．、：]\s*|([A-Za-z])\s?[.:]\s+")


def flattened(record: dict[Any, Any]) -> dict[str, Any]:
    """Give a row lower-case names, and a name such as `question.stem` to each field of a nested object.

    Args:
        record: The row as it was read.

    Returns:
        Its cells by name.
    """
    check_depth(record)
    nested = ((name, value) for name, value in record.items() if isinstance(value, dict))
    inner = {f"{name}.{field}": cell for name, value in nested for field, cell in value.items()}
    cells = dict(zip(column_names(record), record.values(), strict=True))
    if len(cells) < len(record):
        raise InputError("two fields have the same name, but for letter case or spaces")
    return dict(zip(column_names(inner), inner.values(), strict=True)) | cells


def text_of(value: Any) -> str:
    """Write a cell as text.

    Args:
        value: The cell.

    Returns:
        Its trimmed text, which is empty for a missing value.
    """
    if isinstance(value, str):
        return value.strip()
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    # pandas turns a column of whole numbers into floats as soon as one cell is empty.
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value).strip()


def answer_of(value: Any) -> str:
    """Write an answer as text. Some of AGIEval's are lists.

    Args:
        value: The cell.

    Returns:
        The answer, which is empty if it is unknown.
    """
    if isinstance(value, LISTS) and len(value) > 1:
        raise InputError(f"{len(value)} answers are marked right, and a choice has only one")
    return "".join(map(text_of, value)) if isinstance(value, LISTS) else text_of(value)


def options_of(cells: dict[str, Any], shape: Shape) -> dict[str, str]:
    """Collect a row's options, wherever its shape keeps them.

    Args:
        cells: The row, from `flattened`.
        shape: The table's shape.

    Returns:
        Each option's text by key, empty ones included. Where wrong answers have columns of their own,
        the right answer comes first.
    """
    if isinstance(shape.options, str):
        labels = cells.get(shape.options.removesuffix("text") + "label") if "." in shape.options else None
        return _listed(cells.get(shape.options), labels)
    values = [cells.get(name) for name in shape.options.values() or [shape.answer or "", *shape.wrong]]
    if shape.wrong:
        values = [item for value in values for item in (value if isinstance(value, LISTS) else [value])]
    given = dict(zip(shape.options or option_keys(len(values)), values, strict=True))
    for key, value in given.items():
        text = text_of(value)
        if text and (isinstance(value, datetime.date | datetime.time) or _MANGLED.fullmatch(text)):
            raise InputError(
                f"option {key} is {text!r}, which looks like a spreadsheet's reading of a fraction or a "
                "formula. Format the column as text and type it again."
            )
    return {key: text_of(value) for key, value in given.items()}


def _listed(value: Any, labels: Any) -> dict[str, str]:
    value, labels = (_parsed(cell) if isinstance(cell, str) else cell for cell in (value, labels))
    if isinstance(value, dict) and isinstance(value.get("text"), LISTS):
        value, labels = value["text"], value.get("label")
    elif isinstance(value, dict):
        value, labels = list(value.values()), list(value)
    if not isinstance(value, LISTS):
        raise InputError(f"the options must be a list or a dict, not {text_of(value)!r:.40}")
    if any(isinstance(option, dict) for option in value):
        if not all(isinstance(option, dict) and {"label", "text"} <= option.keys() for option in value):
            raise InputError("an option that is an object needs the fields 'label' and 'text'")
        value, labels = ([option[field] for option in value] for field in ("text", "label"))
    keys = list(map(text_of, labels)) if isinstance(labels, LISTS) else option_keys(len(value))
    if not len(value) == len(keys) == len({*keys} - {""}):
        raise InputError(f"the {len(value)} options need a different key each, not {', '.join(keys):.80}")
    return dict(zip(keys, map(text_of, value), strict=True))


def _parsed(cell: str) -> Any:
    """The list or dict that was saved in one cell of a CSV, as JSON or as Python or numpy prints it."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    literal = cell
    if re.fullmatch(r"\[[\s,]*\]", _QUOTED.sub("", cell)):  # numpy leaves the commas out.
        literal = f"[{', '.join(_QUOTED.findall(cell))}]"
    # A warning means an unknown escape, as in '\pi'. Such a cell was typed, and its '\frac' would be misread.
    with contextlib.suppress(SyntaxError, ValueError, TypeError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("error")
        return ast.literal_eval(literal) if literal.startswith(("[", "{")) else cell
    return cell


def is_prefixed(texts: dict[str, str]) -> bool:
    """Tell whether a row's options start with their keys, as in "(A)", "A)" or "A.".

    Args:
        texts: The options by key.

    Returns:
        True if every key marks one option, in whatever order.
    """
    marks = {key.upper(): _mark(text, _PREFIX) for key, text in texts.items() if text}
    return len(marks) > 1 and set(marks.values()) == set(marks)


def without_prefixes(texts: dict[str, str], *, usual: bool) -> dict[str, str]:
    """Take the keys off the front of a row's options. A noul shows one option, where a key means nothing.

    Args:
        texts: The options by key.
        usual: Whether most rows of the table have prefixes. If not, "A. thaliana" may be a name, so only
            brackets count, and only when every option has its own key in them.

    Returns:
        The options by key.
    """
    marks = {key: _mark(text, _PREFIX if usual else _BRACKETED) for key, text in texts.items() if text}
    own = [key for key, mark in marks.items() if mark == key.upper()]
    if not usual and len(own) < len(marks):
        return texts
    if strays := [key for key, mark in marks.items() if key not in own and mark in texts]:
        raise InputError(f"the option in place {strays[0]} is marked {marks[strays[0]]}")
    stripped = texts | {key: _PREFIX.sub("", texts[key], count=1) for key in own}
    # In "(A)" and "(B)", or in "(a) only" and "(b) only", the letters are all that the options say.
    if not any(stripped.values()) or (not usual and len({stripped[key] for key in marks}) < 2):
        return texts
    return without_prefixes(stripped, usual=False) if usual else stripped  # AQuA has some "A)A)".


def _mark(text: str, pattern: re.Pattern[str]) -> str | None:
    return "".join(match.groups("")).upper() if (match := pattern.match(text)) else None
