"""A table with one problem per row, read into each problem's text, options and right key.

Whatever one row cannot settle is decided once for the table: which column holds what, whether the options
have prefixes, how the answers are read, and whether to shuffle.
"""

import ast
import contextlib
import datetime
import hashlib
import io
import json
import random
import re
import statistics
import string
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook

from labkit import files
from labkit.errors import InputError, checking
from labkit.files import column_names

Columns = Mapping[str, str | int | Sequence[str | int] | None]
Shape = dict[str, list[str]]  # The columns of each role, and under "reading" how the answers are read.
MAX_ROWS = 500_000
MAX_EMPTY_CELLS = 2_000_000

# Each is a `columns` argument. The first whose columns are all there applies, but its way of reading the
# answers holds only if the rows agree with it. AQuA needs no more than the usual names.
PRESETS = {
    "MMLU-Pro": {"answer_index": "answer_index", "topic": "category"},
    "MMLU": {"options": "choices", "answer_index": "answer", "topic": "subject"},
    "AGIEval": {"passage": "passage", "options": "options", "answer": "label"},
    "ARC": {"options": "choices", "answer_key": "answerkey"},
    "GPQA": {"answer": "correct_answer", "topic": "high-level_domain"},
}
READINGS = {
    "answer_index": "a position that counts from 0",
    "answer_number": "a position that counts from 1",
    "answer_key": "an option's key",
    "answer_text": "an option's text",
}
NOTES = ("id", "cluster", "topic", "level", "language", "pair_id")
ROLES = ("problem", "passage", "options", "wrong", "answer", *READINGS, *NOTES)
# Any other role goes to the first of these names that the table has. A dot reaches into a nested field.
USUAL = {
    "problem": ["problem", "question.stem", "question", "question_stem"],
    "passage": ["passage"],
    "options": ["options", "question.choices", "choices", "choices.text"],
    "answer": [
        *("answer_index", "answer", "correct", "correct_answer", "correct_option"),
        *("answer_number", "answer_key", "answerkey", "label", "target", "gold", "answer_text"),
    ],
}

_TEXT_TABLES = (".csv", ".tsv", ".txt")
_LISTS = (list, tuple, np.ndarray)
_FIRST_POSITION = {"answer_index": 0, "answer_number": 1}
_RESERVED = ("base", "form", "origins", "slips", "translations")
_WRONG = re.compile(r"((incorrect|wrong)_?answers?|distractors?)_?\d*")
_ANSWER_LIKE = re.compile(r"(^|[_.])(ans|answers?|correct|gold|key|labels?|solution|truth)($|[_.])|答案")
# Names of a second column of answers. Those that only may be one are also used for other things.
_ANSWER_AGAIN = ("answer", "answerkey", "correct_answer", "correct_option", "gold", *READINGS)
_MAYBE_ANSWER = re.compile(
    r"((correct|gold|ground|right|true)_?(choice|label|option|truth)|gt|key|solution|(正确)?答案"
    r"|((best|correct|expected|final|gold|reference|right|true)_?)?ans(wers?)?(_?(idx|label|letter|value))?)"
    r"[._]?[12]?"
)
_SEPARATOR = re.compile(r"[;|\n；，、]|,(?!\d{3}\b)| / |/\w+/")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# What a spreadsheet leaves of 1/2 or -e + 1 when the column is not formatted as text.
_MANGLED = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d|\d\d?月\d\d?日|#(name\?|value!|ref!|div/0!)", re.I)
# LaTeX with single backslashes, where a list's escapes would take the f from \frac.
_TYPED_LATEX = re.compile(r"(?<!\\)\\([abfv][a-z]|times|theta|tan|text|rho|right|neq)")
_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
# A point that touches a digit is a decimal point, unless nothing else ends the prefix, as in "A.25".
_BRACKETED = re.compile(r"[(（\[]?([A-Za-z])\s?[)）\]](?::|\.(?!\d|\.\.))?\s*")
_PREFIX = re.compile(rf"{_BRACKETED.pattern}|([A-Z])(?! \.\d)\s?[.．、：]\s*|([A-Za-z])\s?[.:]\s+")
_PADDING = "N/A"
_NO_ANSWERS = "To load the problems without answers, pass columns={'answer': None}."


@dataclass
class Row:
    """A row of a table, or a sample of a data set, and what has been read from it so far."""

    place: str
    cells: Any
    fault: str = ""
    text: str = ""
    given: dict[str, str] = field(default_factory=dict)  # The options as written, empty ones included.
    options: dict[str, str] = field(default_factory=dict)  # The same without prefixes.
    key: str | None = None
    notes: dict[str, Any] = field(default_factory=dict)


def each(rows: list[Row], step: Callable[..., None], *more: Any) -> list[Row]:
    """Take each usable row one step further, note any fault in it, and return those still usable."""
    for row in rows:
        try:
            if not row.fault:
                step(row, *more)
        except InputError as error:
            row.fault = str(error)
    return [row for row in rows if not row.fault]


def read_problems(rows: list[Row], named: Shape, shuffle: bool | None, seed: int) -> list[Row]:
    """Read every row that is not blank, each into a problem or a fault."""
    if len(rows) > MAX_ROWS:
        raise InputError(f"more than the limit of {MAX_ROWS:,} rows")
    usable = [row for row in each(rows, _flatten) if row.cells]
    rows = [row for row in rows if row.fault or row.cells]
    if not rows:
        raise InputError("no problems were found")
    if not usable:
        return rows
    shape = _shape(usable, named)
    _check_option_columns(usable, shape)
    usable = each(usable, _read_options, shape)
    prefixed = 2 * sum(_is_prefixed(row.given) for row in usable) >= len(usable)
    usable = _read_answers(each(usable, _read_problem, shape, prefixed), shape, named, prefixed)
    usable = each(usable, _drop_padding, shape)
    firsts = [row.key == next(iter(row.options)) for row in usable if row.key]
    if shuffle is None and not shape["wrong"] and len(firsts) >= 3 and all(firsts):
        warnings.warn(
            "The right answer always comes first, so the options were shuffled. "
            "To keep their order, pass shuffle=False to load_items.",
            stacklevel=4,
        )
        shuffle = True
    if shuffle or (shuffle is None and shape["wrong"]):
        each(usable, _shuffle, seed)
    levelled = [row.notes for row in usable if "level" in row.notes]
    if all(re.fullmatch(r"-?\d{1,9}([.,]\d{1,2})?", notes["level"]) for notes in levelled):
        for notes in levelled:
            level = float(notes["level"].replace(",", "."))
            notes["level"] = int(level) if level.is_integer() else level
    return rows


# Files


def read_file(path: Path, named: Shape) -> list[Row] | dict[str, Any]:
    """The rows of a file in the format that its suffix names, or the one object of a JSON file."""
    suffix = path.suffix.lower()
    if suffix in (*_TEXT_TABLES, ".xlsx", ".xlsm", ".xls", ".ods"):
        return _grid_rows(path, named.get("problem") or USUAL["problem"])
    if suffix == ".numbers":
        raise InputError(f"{path}: a Numbers file cannot be read. Export the sheet as .xlsx or CSV.")
    if suffix in (".parquet", ".pq"):
        return table_rows(_decoded(path, pd.read_parquet), path)
    # The suffix alone cannot tell: AQuA's files are JSONL under the name .json.
    text = files.read_text(path).lstrip()
    if re.match(r"\{.*\}\s*\n\s*\{", text) or (suffix in (".jsonl", ".ndjson") and text[:1] != "["):
        return [Row(f"line {line}", record) for line, record in files.read_jsonl(path).items()]
    value = files.read_json(path)
    return value if isinstance(value, dict) else table_rows(value if isinstance(value, list) else [], path)


def table_rows(table: Any, where: object) -> list[Row]:
    """The rows of a list of dicts, a DataFrame, or anything with a `to_pandas` method."""
    if isinstance(table, list):
        return [Row(f"row {number}", record) for number, record in enumerate(table)]
    frame = table if isinstance(table, pd.DataFrame) else table.to_pandas()
    frame = frame.head(MAX_ROWS + 1).copy()  # One row too many is enough to refuse it.
    features = {} if isinstance(table, pd.DataFrame) else getattr(table, "features", {})
    for name, feature in features.items():
        # A Dataset stores a class label as its number, and knows which letter each number stands for.
        if (labels := getattr(feature, "names", None)) and not any(map(str.isdigit, labels)):
            frame[name] = frame[name].map(dict(enumerate(labels)))
    if frame.index.name == "id" and "id" not in frame:
        frame = frame.reset_index()
    with checking(where):
        names = files.unique_keys([(name, None) for name in column_names(frame.columns)])
    rows = frame.astype(object).itertuples(name=None)
    return [Row(f"row {label}", dict(zip(names, cells, strict=True))) for label, *cells in rows]


def _grid_rows(path: Path, problem_names: list[str]) -> list[Row]:
    """Name the cells of a CSV or a sheet by its header or, if it has none, by their numbers from 0."""
    numbered = problem_names[0].isdigit()

    def is_header(cells: list[Any]) -> bool:
        return not numbered and not set(problem_names).isdisjoint(column_names(cells))

    def opens(cells: list[Any]) -> bool:
        return len(_trimmed(cells)) > 1 if numbered else is_header(cells) or _ends_in_a_key(cells)

    is_text = path.suffix.lower() in _TEXT_TABLES
    unit, grid = ("line", files.read_grid(path, opens)) if is_text else ("row", _sheet(path, opens))
    start = next((line for line, cells in grid.items() if opens(cells)), 0)
    if start and is_header(grid[start]):
        with checking(f"{path}, {unit} {start}"):
            return [Row(f"{unit} {line}", cells) for line, cells in files.under_header(grid, start).items()]
    # More than a title above the first problem is a header whose names are unknown.
    if not start or any(len(_trimmed(cells)) > 1 for line, cells in grid.items() if line < start):
        raise InputError(
            f"{path}: the header row needs a column of problems; missing: {problem_names[0]}. "
            "Name the columns with columns=, or number them from 0 if the file has no header."
        )
    rows = [Row(f"{unit} {line}", dict(enumerate(_trimmed(grid[line])))) for line in grid if line >= start]
    width = statistics.mode(len(row.cells) for row in rows)
    for row in rows:
        if len(row.cells) != width:
            row.fault = f"{len(row.cells)} cells, where most rows have {width}"
    return rows


def _sheet(path: Path, opens: Callable[[list[Any]], bool]) -> files.Grid:
    """The one sheet that holds problems. pandas would read "None" and "N/A" as empty, and TRUE as 1."""

    def read(file: io.BytesIO) -> dict[str, Any]:
        if zipfile.is_zipfile(file):
            _check_extent(zipfile.ZipFile(file))
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.getvalue()))
        return {name: book.get_sheet_by_name(name).to_python(False) for name in book.sheet_names}

    sheets = _decoded(path, read)
    found = [name for name, rows in sheets.items() if any(map(opens, rows[: files.TITLE_ROWS]))]
    if len(found) > 1:
        raise InputError(f"{path}: the sheets {found[0]!r} and {found[1]!r} both hold problems. Keep one.")
    rows = sheets[found[0]] if found else []
    return {line: cells for line, cells in enumerate(rows, 1) if any(map(_text, cells))}


def _check_extent(book: zipfile.ZipFile) -> None:
    """Refuse a stray cell far from its table, since the reader allocates every cell between them."""
    if sum(part.file_size for part in book.infolist()) > 10 * files.MAX_BYTES:
        raise InputError("it unpacks to more than the limit of 1,000 MB")
    for name in book.namelist():
        for sheet in book.read(name).split(b"<table:table "):  # An .ods has all its sheets in one part.
            cells = [*_xlsx_cells(sheet), *_ods_cells(sheet)]
            height, width = np.max([(0, 0), *cells], axis=0).tolist()
            if height * width - len(cells) > MAX_EMPTY_CELLS:
                raise InputError(f"stray cells stretch a sheet to row {height}, column {width}. Delete them.")


def _xlsx_cells(sheet: bytes) -> Iterator[tuple[int, int]]:
    for letters, row in re.findall(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)[^>]*(?<!/)>""", sheet):
        yield int(row), sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _ods_cells(sheet: bytes) -> Iterator[tuple[int, int]]:
    row = column = 0
    for tag in re.findall(rb"<table:table-(?:row|cell)\b(?!-)[^>]*", sheet):
        times = int(repeated[1]) if (repeated := re.search(rb'repeated="(\d+)', tag)) else 1
        row, column = (row + times, 0) if tag.startswith(b"<table:table-row") else (row, column + times)
        if b"value-type" in tag:
            yield row, column


def _decoded(path: Path, read: Callable[[io.BytesIO], Any]) -> Any:
    content = io.BytesIO(files.read_bytes(path))
    try:
        return read(content)
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(f"{path}: cannot be read: {error!s:.200}") from None


def _trimmed(cells: Iterable[Any]) -> list[Any]:
    cells = list(cells)
    while cells and isinstance(cells[-1], str) and not cells[-1].strip():
        cells.pop()
    return cells


def _ends_in_a_key(cells: Iterable[Any]) -> bool:
    """Whether a row is as in MMLU's CSV files: a problem, its options, and the letter of one of them."""
    cells = _trimmed(cells)
    if len(cells) < 4 or not isinstance(cells[-1], str):
        return False
    # MMLU has six cells. In a row of another width, a single word at the start is likely to be an id.
    starts_with_id = len(cells) != 6 and re.fullmatch(r"[\w.-]+", str(cells[0]), re.ASCII)
    return not starts_with_id and cells[-1].upper() in list(string.ascii_uppercase[: len(cells) - 2])


# Columns


def as_shape(columns: Columns) -> Shape:
    """Check a `columns` argument, and list the columns of each of its roles."""
    shape = {}
    for role, value in columns.items():
        role = {"question": "problem", "choices": "options"}.get(role, role)
        names = column_names([] if value is None else [value] if isinstance(value, str | int) else value)
        if role not in ROLES:
            raise InputError(f"columns: {role!r:.40} is not a role. The roles are {', '.join(ROLES)}.")
        if role in READINGS:
            shape["reading"], role = [role], "answer"
        if role in shape or (len(names) > 1 and role not in ("options", "wrong")):
            raise InputError(f"columns: give only one column for the {role}")
        shape[role] = names
    return shape


def _shape(rows: list[Row], named: Shape) -> Shape:
    """Complete what the user named from a preset, and then from the usual names."""
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    filled = {name for row in rows for name, value in row.cells.items() if _text(value)}
    free = [name for name in names if name not in _columns(named)]
    listing = f"The columns are {', '.join(names):.300}."
    if absent := [name for name in _columns(named) if name not in names]:
        raise InputError(f"columns names {absent[0]!r}, which is not there. {listing}")
    if reserved := [name for name in _RESERVED if name in names]:
        raise InputError(f"the column name {reserved[0]!r} is reserved. Rename the column.")

    shape = {role: [name for name in usual if name in free][:1] for role, usual in USUAL.items()}
    keyed = {} if "options" in free or "options" in named else _option_columns(free)
    options = named.get("options", [] if "wrong" in named else list(keyed.values()) or shape["options"])
    wrong = [] if options else list(filter(_WRONG.fullmatch, free))
    usual = ["correct_answer", *USUAL["answer"]] if wrong or "wrong" in named else USUAL["answer"]
    answers = named.get("answer", [name for name in usual if name in free and name in filled])
    shape |= {"options": options, "keys": list(keyed), "wrong": wrong}
    shape["answer"] = answers[:1] or shape["answer"]
    for preset in map(as_shape, PRESETS.values()):
        fits = preset.get("options", options) == options and preset["answer"][0] in answers
        if fits and set(_columns(preset)) <= set(names):
            shape |= preset
            break
    numbered = names == list(map(str, range(len(names)))) and not named.keys() & {"problem", "options"}
    if numbered and 2 * sum(_ends_in_a_key(row.cells.values()) for row in rows) > len(rows):  # MMLU's CSV
        shape |= as_shape({"problem": names[0], "options": names[1:-1], "answer_key": names[-1]})
    shape |= {note: [note] for note in NOTES if note in free} | named

    if not shape["problem"] or not (shape["options"] or shape["wrong"]):
        raise InputError(
            "a table needs the column 'problem', and options in one column 'options' or in A, B, C… without "
            f"a gap. {listing} Name yours with columns=, or read a CSV that has no header with header=None."
        )
    return shape


def _columns(shape: Shape) -> list[str]:
    return [name for role in ROLES for name in shape.get(role, [])]


def _option_columns(names: list[str]) -> dict[str, str]:
    """The columns that hold one option each, by key: option_A…, or else A, B…, or else choice_A…"""

    def keyed(pattern: str) -> list[tuple[str, str]]:
        return [
            (match[1].lstrip("_").upper(), name) for name in names if (match := re.fullmatch(pattern, name))
        ]

    options, choices = keyed(r"option(_.+|[a-z]|\d+)"), keyed(r"choice_?([a-r]|\d+)")
    letters = sorted(keyed("([a-z])"))
    in_order = len(letters) > 1 and list(dict(letters)) == _keys(len(letters))
    return files.unique_keys(options or (letters if in_order else choices))


def _keys(count: int) -> list[str]:
    return list(string.ascii_uppercase[:count] if count <= 26 else map(str, range(1, count + 1)))


def _check_option_columns(rows: list[Row], shape: Shape) -> None:
    """Refuse wrong answers that are joined in one cell, and point out options that pandas may have lost."""
    filled = [name for name in shape["wrong"] if any(_text(row.cells.get(name)) for row in rows)]
    if len(filled) == 1:
        [column] = filled
        # Under a singular name, the separators that the right answer has too are part of one option.
        plural = column.endswith("s")
        joined = [
            row
            for row in rows
            if _separators(row, column) > (0 if plural else _separators(row, *shape["answer"]))
        ]
        if len(joined) > (0 if plural else len(rows) / 2):
            raise InputError(
                f"the column {column!r} seems to join several options in one cell, first in "
                f"{joined[0].place}. Give each a column, or make the cell a list."
            )
    columns = shape["wrong"] or shape["options"]
    lost = [row for row in rows if any(_is_nan(row.cells.get(name)) for name in columns)]
    if 0 < 2 * len(lost) < len(rows):
        warnings.warn(
            f"An option is missing in {len(lost)} of {len(rows)} rows, first in {lost[0].place}. If pandas "
            "read the file, it may have been None or N/A: pass the path, or read with keep_default_na=False.",
            stacklevel=5,
        )


def _separators(row: Row, column: str = "") -> int:
    cell = _parsed(row.cells.get(column))
    return len(_SEPARATOR.findall(cell)) if isinstance(cell, str) else 0


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and bool(np.isnan(value))


# Cells


def _flatten(row: Row) -> None:
    """Give a row lower-case names, and a name such as `question.stem` to each field of a nested object."""
    if not isinstance(row.cells, dict):
        raise row.cells if isinstance(row.cells, InputError) else InputError("a row needs named fields")
    files.check_depth(row.cells)
    nested = [(name, value) for name, value in row.cells.items() if isinstance(value, dict)]
    inner = {f"{name}.{part}": cell for name, value in nested for part, cell in value.items()}
    cells = files.unique_keys(list(zip(column_names(row.cells), row.cells.values(), strict=True)))
    cells = dict(zip(column_names(inner), inner.values(), strict=True)) | cells
    row.cells = cells if any(map(_text, cells.values())) else {}


def _cell(row: Row, shape: Shape, role: str) -> Any:
    return row.cells.get(shape[role][0]) if shape[role] else None


def _text(value: Any) -> str:
    """A cell as trimmed text, which is empty for a missing value."""
    if isinstance(value, str):
        return value.strip()
    missing = not len(value) if isinstance(value, (dict, *_LISTS)) else pd.isna(value) is True
    if missing:
        return ""
    # pandas turns a column of whole numbers into floats as soon as one cell is empty.
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value).strip()


def _single(value: Any, what: str) -> str:
    """The text of a cell that is to be shown to a model, and so must not be printed as code."""
    if isinstance(value, (dict, set, bytes, *_LISTS)) and len(value):
        raise InputError(f"{what} is nested, and must be plain text")
    return _text(value)


def _answer(value: Any) -> str:
    """The text of an answer. Some of AGIEval's are lists."""
    if isinstance(value, _LISTS) and len(value) > 1:
        raise InputError(f"{len(value)} answers are marked right, and a choice has only one")
    return _single(value[0] if isinstance(value, _LISTS) and len(value) else value, "the answer")


def _parsed(cell: Any) -> Any:
    """The list or dict that was saved in one cell of a CSV, as JSON or as Python or numpy prints it."""
    if not isinstance(cell, str) or _TYPED_LATEX.search(cell):
        return cell
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    literal = cell
    if re.fullmatch(r"\[[\s,]*\]", _QUOTED.sub("", cell)):  # numpy leaves the commas out.
        literal = f"[{', '.join(_QUOTED.findall(cell))}]"
    failures = (SyntaxError, ValueError, TypeError, MemoryError, RecursionError)
    with contextlib.suppress(*failures), warnings.catch_warnings(action="error"):
        return ast.literal_eval(literal) if literal.startswith(("[", "{")) else cell
    return cell


# Options


def _read_options(row: Row, shape: Shape) -> None:
    """Collect a row's options. Where wrong answers have columns of their own, the right one comes first."""
    values, keys = [row.cells.get(name) for name in shape["wrong"] or shape["options"]], shape["keys"]
    if shape["wrong"]:
        if not (right := _answer(_cell(row, shape, "answer"))):
            raise InputError("the right answer is empty")
        # A list in a CSV's cell holds the wrong answers, unless the right one is a list too, like a vector.
        if len(values) == 1 and not isinstance(_parsed(right), list) and isinstance(_parsed(values[0]), list):
            values = [_parsed(values[0])]
        values = [_cell(row, shape, "answer"), *values]
        values = [item for value in values for item in (value if isinstance(value, _LISTS) else [value])]
    if listed := len(values) == 1 and not shape["wrong"]:
        values, keys = _listed(row.cells, shape["options"][0].removesuffix(".text"))
    keys = list(map(_text, keys)) or _keys(len(values))
    if not len(values) == len(keys) == len({*keys} - {""}):
        raise InputError(f"the {len(values)} options need a different key each, not {', '.join(keys):.80}")
    for key, value in zip(keys, values, strict=True):
        text = row.given[key] = _single(value, "an option")
        mangled = isinstance(value, datetime.date | datetime.time) or _MANGLED.fullmatch(text)
        if text and mangled and not listed:
            raise InputError(
                f"option {key} is {text!r}, which looks like a spreadsheet's reading of a fraction or a "
                "formula. Format the column as text and type it again."
            )


def _listed(cells: dict[str, Any], column: str) -> tuple[list[Any], list[Any]]:
    """The options in one column, and their keys if they have any. ARC keeps `text` and `label` apart."""
    value = _parsed(cells.get(f"{column}.text", cells.get(column)))
    labels = _parsed(cells.get(f"{column}.label"))
    if isinstance(value, dict) and isinstance(value.get("text"), _LISTS):
        value, labels = value["text"], value.get("label")
    if isinstance(value, dict):
        return list(value.values()), list(value)
    if not isinstance(value, _LISTS):
        raise InputError(
            'the options must be a list or a dict, such as ["1", "2"], with each backslash doubled, '
            "and not joined in one text"
        )
    if all(isinstance(option, dict) and {"label", "text"} <= option.keys() for option in value):
        return [option["text"] for option in value], [option["label"] for option in value]
    return list(value), list(labels) if isinstance(labels, _LISTS) else []


def _mark(text: str, pattern: re.Pattern[str]) -> str | None:
    return "".join(match.groups("")).upper() if (match := pattern.match(text)) else None


def _is_prefixed(texts: dict[str, str]) -> bool:
    """Whether every key marks one option, as in "(A)", "A)" or "A.", in whatever order."""
    marks = {key.upper(): _mark(text, _PREFIX) for key, text in texts.items() if text}
    return len(marks) > 1 and set(marks.values()) == set(marks)


def _without_prefixes(texts: dict[str, str], usual: bool) -> dict[str, str]:
    """Take the keys off the options. Where prefixes are not usual, "A. thaliana" may be a name."""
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
    return _without_prefixes(stripped, False) if usual else stripped  # AQuA has some "A)A)".


def _read_problem(row: Row, shape: Shape, prefixed: bool) -> None:
    """Read a row's text and options, and keep its other cells as notes."""
    if not (text := _single(_cell(row, shape, "problem"), "the problem")):
        raise InputError("the problem is empty")
    row.text, row.options = text, _without_prefixes(row.given, prefixed)
    roles = ("problem", "passage", "options", "wrong", "answer")
    used = {name for role in roles for name in shape[role]}
    nests = [name.removesuffix(".text") for name in shape["options"]]  # ARC's labels are used with its texts.
    cells = {
        name: cell
        for name, cell in row.cells.items()
        if name not in used and name.rpartition(".")[0] not in nests
    }
    cells |= {note: _cell(row, shape, note) for note in NOTES if shape.get(note)}
    for name, cell in cells.items():
        if not isinstance(cell, dict) and (note := _text(cell)):
            row.notes[name] = note
    if passage := _single(_cell(row, shape, "passage"), "the passage"):
        row.text = f"{passage}\n\n{text}"
        # Problems about one passage are not independent.
        digest = hashlib.sha256(passage.encode(errors="replace")).hexdigest()
        row.notes.setdefault("cluster", row.notes.get("template", f"passage-{digest[:10]}"))


def _drop_padding(row: Row, shape: Shape) -> None:
    """Keep only the options that are to be asked. MMLU-Pro pads its lists to one length."""
    padded = shape["answer"] == ["answer_index"] or [*row.options.values()].count(_PADDING) > 1
    empty = ("", _PADDING) if padded else ("",)
    row.options = {key: text for key, text in row.options.items() if key == row.key or text not in empty}
    seen: dict[str, str] = {}
    for key, text in row.options.items():
        if seen.setdefault(text, key) != key:
            raise InputError(f"options {seen[text]} and {key} are both {text!r:.40}")
    if len(seen) < 2:
        raise InputError(f"a problem needs at least 2 options; found {len(seen)}")


def _shuffle(row: Row, seed: int) -> None:
    # Seeded by its own content, so that a problem is asked the same way in every subset of the table.
    content = repr((seed, row.text, *row.options.values())).encode(errors="replace")
    order = random.Random(content).sample(list(row.options), len(row.options))
    # A letter or a number names a place, and stays there. A key such as "up" moves with its option.
    keys = row.options if all(len(key) == 1 or key.isdigit() for key in row.options) else order
    moved = dict(zip(order, keys, strict=True))
    slips = {f"slip_{old.lower()}": f"slip_{new.lower()}" for old, new in moved.items()}
    row.options, row.key = {new: row.options[old] for old, new in moved.items()}, moved.get(row.key or "")
    row.notes = {slips.get(name, name): note for name, note in row.notes.items()}
    row.notes["shuffle_seed"] = str(seed)


# Answers


def _read_answers(rows: list[Row], shape: Shape, named: Shape, prefixed: bool) -> list[Row]:
    """Give each row its right key, and refuse a table that seems to have answers if none was read."""
    column = next(iter(shape["answer"]), "")
    noted = dict.fromkeys(name for row in rows for name in row.notes)
    others = [name for name in noted if name not in (*NOTES, *_columns(shape))]
    if shape["wrong"]:
        for row in rows:
            row.key = next(iter(row.options))
    elif column:
        [reading] = named.get("reading") or [_reading(rows, column, _expected(rows, shape, prefixed))]
        each(rows, _read_key, column, reading)
    for other in others:
        is_second = other in USUAL["answer"] or _MAYBE_ANSWER.fullmatch(other)
        if column and is_second and "answer" not in named:
            _check_second_answers([row for row in rows if other in row.notes], column, other, shape)
    usable = [row for row in rows if not row.fault]
    if not usable or any(row.key for row in usable) or named.get("answer") == []:
        return usable
    if column:
        fault = next((f" ({row.place}: {row.fault})" for row in rows if row.fault), "")
        raise InputError(f"the column {column!r} holds no answer that can be used{fault}. {_NO_ANSWERS}")
    for other in others:
        if _ANSWER_LIKE.search(other) or all(_matches(row, other, "answer") for row in usable):
            advice = f"To use it, pass columns={{'answer': {other!r}}}."
            raise InputError(f"the column {other!r} seems to hold the answers. {advice} {_NO_ANSWERS}")
    return usable


def _matches(row: Row, column: str, reading: str) -> list[str]:
    """The keys of the options that a cell may name. The reading "answer" takes a key or a text."""
    value = row.cells.get(column)
    cell = _text(value[0] if isinstance(value, _LISTS) and len(value) == 1 else value)
    keys, found = list(row.options), []
    if reading in _FIRST_POSITION and (whole := re.fullmatch(r"([0-9]{1,3})(\.0)?", cell)):
        found += [key for place, key in enumerate(keys, _FIRST_POSITION[reading]) if place == int(whole[1])]
    if reading in ("answer_key", "answer"):
        name = re.sub("^option[ _]?", "", cell.lower()).lstrip("(（").rstrip(")）.")
        found += [cell] if cell in keys else [key for key in keys if key.lower() == name]
    if reading in ("answer_text", "answer"):
        found += [key for key in keys if cell in (row.options[key], row.given[key])]
    return sorted({key for key in found if row.options[key]})


def _read_key(row: Row, column: str, reading: str) -> None:
    if not (cell := _answer(row.cells.get(column))):
        return
    found = _matches(row, column, reading)
    if not found:
        meaning = READINGS.get(reading, "an option's key or text")
        raise InputError(f"the answer {cell!r:.40} names no option, when read as {meaning}")
    if len({row.options[key] for key in found}) > 1:
        either = " or ".join(found)
        raise InputError(f"the answer {cell!r:.40} could be option {either}. Put 'option' before a key.")
    row.key = found[0]


def _expected(rows: list[Row], shape: Shape, prefixed: bool) -> str | None:
    """The reading that the table's shape, its column's name or its prefixes suggest."""
    [column] = shape["answer"]
    [expected] = shape.get("reading", [column.replace("answerkey", "answer_key")])
    # MMLU's answers are numbers. One in quotes, beside a real list, may be an option's text.
    quoted = all(isinstance(row.cells.get(column), str | None) for row in rows)
    in_csv = all(isinstance(_cell(row, shape, "options"), str) for row in rows)
    if expected not in READINGS or (column == "answer" and quoted and not in_csv):
        return "answer_key" if prefixed else None
    return expected


def _reading(rows: list[Row], column: str, expected: str | None) -> str:
    """Settle how a whole column is read: among the options 1, 2, 3 and 0, the answer 2 has three readings."""
    rows = [row for row in rows if _text(row.cells.get(column))]
    found = {way: [_matches(row, column, way) for row in rows] for way in (*READINGS, "answer")}
    fits = {way: sum(map(bool, keys)) for way, keys in found.items()}
    if expected and fits[expected] == max(fits.values()):
        return expected
    by_position = max(fits[way] for way in _FIRST_POSITION)
    all_written = fits["answer"] == len(rows) > by_position and expected not in _FIRST_POSITION
    if all_written or fits["answer_key"] >= by_position or fits["answer"] > 2 * by_position:
        return "answer_key" if fits["answer_key"] == fits["answer"] > fits["answer_text"] else "answer"
    # A few faulty rows must not rule the true reading out, so a text that fits half as many rows stays in.
    fits["answer_text"] *= 2
    rivals = [way for way in READINGS if way == expected or fits[way] >= by_position]
    if all(found[way] == found[rivals[0]] for way in rivals):
        return rivals[0]
    ways = ", or ".join(f"columns={{{way!r}: {column!r}}} for {READINGS[way]}" for way in rivals)
    raise InputError(f"the answers in {column!r} could be read in several ways. Say which: pass {ways}.")


def _check_second_answers(rows: list[Row], first: str, second: str, shape: Shape) -> None:
    """Refuse a second answer that is not the first, and let it stand in for one that is blank."""

    def agrees(row: Row, way: str) -> bool:
        text = _PREFIX.sub("", row.notes[second], count=1).lower()
        return row.key in _matches(row, second, way) or text == row.options.get(row.key or "", "").lower()

    def fit(way: str) -> tuple[int, int]:
        return sum(agrees(row, way) for row in rows), sum(bool(_matches(row, second, way)) for row in rows)

    ways = (
        ["answer_text"]
        if shape["wrong"]
        else [second]
        if second in READINGS
        else ["answer", *_FIRST_POSITION]
    )
    way = max(ways, key=fit)
    agreeing, naming = fit(way)
    # A column such as `label` may hold something else, and then few of its cells name an option.
    holds_answers = second in _ANSWER_AGAIN or 2 * agreeing >= len(rows) or naming == len(rows)

    def compare(row: Row) -> None:
        names_one = way not in _FIRST_POSITION and _matches(row, second, way)
        if row.key and not agrees(row, way) and (holds_answers or names_one):
            raise InputError(
                f"the columns {first!r} and {second!r} give different answers. If only one holds the "
                "answers, name it with columns={'answer': ...}"
            )
        if not row.key and (names_one or way == second):
            _read_key(row, second, way)
        row.notes.pop("answer", None)

    each(rows, compare)
