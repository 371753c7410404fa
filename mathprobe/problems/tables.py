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
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase
from typing import Any
from zipfile import ZipFile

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

_LISTS = (list, tuple, np.ndarray)
_DATES = (datetime.date, datetime.time, datetime.timedelta)
_FIRST_POSITION = {"answer_index": 0, "answer_number": 1}
_RESERVED = {"base", "form", "origins", "slips", "translations"}
_WRONG = re.compile(r"((incorrect|wrong)_?answers?|distractors?)_?\d*")
_ANSWER_LIKE = re.compile(r"(^|[_.])(ans|answers?|correct|gold|key|labels?|solution|truth)($|[_.])|答案")
# Names of a second column of answers. Those that only may be one are also used for other things.
_ANSWER_AGAIN = ("answer", "answerkey", "correct_answer", "correct_option", "gold", *READINGS)
_MAYBE_ANSWER = re.compile(
    r"((((best|correct|expected|final|gold|reference|right|true)_?)?ans(wers?)?|correct|gold|ground|right|true)"
    r"(_?\(?(choice|idx|index|key|label|letter|number|option|text|truth|value)\)?)?"
    r"|gt|key|label|solution|target|(正确)?答案)[._?]?[12]?"
)
_NO_ANSWERS = "To load the problems without answers, pass columns={'answer': None}."

_JOINED = "seems to join several options in one cell. Give each a column, or a place in a list"
_SEPARATOR = r"[;|\n；，、]|,(?!\d{3}\b)| / |/\w+/"
# A key before an option's text, wherever it stands. "(A) and (B)" and "E. coli" have none.
_MARK = re.compile(r"(?<!\S)[(（]?([A-J](?=[)）:、])|[A-D](?=\.)).(?!$| and| n?or| ?[A-Z]\.)")
_BRACKETS = re.compile(r"\([^()]{2,}\)")  # The B in (A ∪ B) is no key.
_ITEM = r"[^;；|\n,，()\[\]{}=]{1,20}(?<!\byes)(?<!\bno)"
_BARE_LIST = re.compile(
    rf"{_ITEM}(([;；\n]| \| ){_ITEM})+|\w+(\|\w+)+"  # 2; 3
    rf"|{_ITEM}((,(?!\d\d\d\b)|，){_ITEM}){{2,}}"  # 2, 3, 4
    r"|(?!-?\d+( \d\d\d)+$|-?\d+ \d+/\d+$)-?[\d./]+(\s+-?[\d.][\d./]*)+"  # 2 3, but not 2 000 or 2 1/3
    r"|(\w\))?([^()\[\]]+(?<!and)(?<!or)\s[B-J2-9]\))+[^()]+"  # 2 C) 3
    r"""|\[['"].*\]""",  # ['2', '3']
    re.I,
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# What a spreadsheet leaves of 1/2 or -e + 1 when the column is not formatted as text.
_MANGLED = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d|\d\d?月\d\d?日|#(n/a|name\?|[a-z/0]+!)", re.I)
_SHEET_START = re.compile(rb"PK\x03\x04|\x09\x08\x10\0|<table:table ")  # In an .xlsx, an .xls and an .ods.
# A formula that failed or never ran, which calamine reads as empty. Among the options, it must not be.
_FAILED_CELL = re.compile(rb'<c (r="\w+")(?: s="\d+")?(?: t="e"[^>/]*>.*?|><f>[^<]*</f><v ?(?:/>|></v>))</c>')
# LaTeX with single backslashes, where a list's escapes would take the f from \frac.
_TYPED_LATEX = re.compile(r"(?<!\\)\\([abfv][a-z]|times|theta|tan|text|rho|right|neq)")
_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
# A point that touches a digit is a decimal point, unless nothing else ends the prefix, as in "A.25".
_BRACKETED = re.compile(r"[(（\[]?([A-Za-z])\s?[)）\]](?::|\.(?!\d|\.\.))?\s*")
_PREFIX = re.compile(rf"{_BRACKETED.pattern}|([A-Z])(?! \.\d)\s?[.．、：]\s*|([A-Za-z])\s?[.:]\s+")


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
    notes: dict[str, Any] = field(default_factory=dict)  # The text of each filled cell that has no role yet.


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
    usable = [row for row in each(rows, _flatten) if row.notes]
    rows = [row for row in rows if row.fault or row.notes]
    if not rows:
        raise InputError("no problems were found")
    if not usable:
        return rows
    shape = _shape(usable, named)
    _check_option_columns(usable, shape)
    usable = each(usable, _read_options, shape)
    prefixed = 2 * sum(_is_prefixed(row.given) for row in usable) >= len(usable)
    usable = each(usable, _read_problem, shape, prefixed)
    _read_answers(usable, shape, named, prefixed)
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
    problem_names = named.get("problem") or USUAL["problem"]
    if suffix in (".csv", ".tsv", ".txt"):
        return _grid_rows(path, files.read_grid, "line", problem_names)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _grid_rows(path, _read_sheet, "row", problem_names)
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
    frame = table
    if not isinstance(table, pd.DataFrame):
        frame = table.to_pandas()
        for name, feature in getattr(table, "features", {}).items():
            # A Dataset stores a class label as its number, and knows which letter each number stands for.
            labels = getattr(feature, "names", None)
            if labels and not any(map(str.isdigit, labels)):
                frame[name] = frame[name].map(dict(enumerate(labels)))
    if frame.index.name == "id" and "id" not in frame:
        frame = frame.reset_index()
    with checking(where):
        names = files.unique_names(frame.columns)
    rows = frame.head(MAX_ROWS + 1).astype(object).itertuples(name=None)  # One too many is enough to refuse.
    return [Row(f"row {label}", dict(zip(names, cells, strict=True))) for label, *cells in rows]


def _grid_rows(path: Path, read: Callable[..., files.Grid], unit: str, problem_names: list[str]) -> list[Row]:
    """Name the cells of a CSV or a sheet by its header or, if it has none, by their numbers from 0."""
    numbered = problem_names[0].isdigit()

    def is_header(cells: list[Any]) -> bool:
        return not numbered and not set(problem_names).isdisjoint(column_names(cells))

    def opens(cells: list[Any]) -> bool:
        return len(_trimmed(cells)) > 1 if numbered else is_header(cells) or _ends_in_a_key(cells)

    grid = read(path, opens)
    start = next((line for line in grid if opens(grid[line])), 0)
    if start and is_header(grid[start]):
        with checking(f"{path}, {unit} {start}"):
            return [Row(f"{unit} {line}", cells) for line, cells in files.under_header(grid, start).items()]
    # More than a title above the first problem is a header whose names are unknown.
    if not start or any(len(_trimmed(grid[line])) > 1 for line in grid if line < start):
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


def _read_sheet(path: Path, opens: Callable[[list[Any]], bool]) -> files.Grid:
    """The one sheet that holds problems. pandas would read "None" and "N/A" as empty, and TRUE as 1."""
    sheets = _decoded(path, _sheets)
    found = [name for name, rows in sheets.items() if any(map(opens, rows[: files.TITLE_ROWS]))]
    if len(found) > 1:
        raise InputError(f"{path}: the sheets {found[0]!r} and {found[1]!r} both hold problems. Keep one.")
    return {line: cells for name in found for line, cells in enumerate(sheets[name], 1) if _trimmed(cells)}


def _sheets(file: io.BytesIO) -> dict[str, list[list[Any]]]:
    if file.getvalue().startswith(b"PK"):  # All but .xls are zip files.
        parts = ZipFile(file)
        if sum(part.file_size for part in parts.infolist()) > 10 * files.MAX_BYTES:
            raise InputError("it unpacks to more than the limit of 1,000 MB")
        file = io.BytesIO()
        with ZipFile(file, "w") as marked:
            for name in parts.namelist():
                part = _FAILED_CELL.sub(rb'<c \1 t="str"><v>#FORMULA!</v></c>', parts.read(name))
                marked.writestr(name, part)
    # calamine allocates every cell up to the last before it can tell where that is.
    for sheet in _SHEET_START.split(file.getvalue()):
        cells = list(_filled_cells(sheet))
        height, width = np.max([(0, 0), *cells], axis=0).tolist()
        if height * width - len(cells) > MAX_EMPTY_CELLS:
            raise InputError(f"stray cells stretch a sheet to row {height}, column {width}. Delete them.")
    book = CalamineWorkbook.from_filelike(io.BytesIO(file.getvalue()))
    return {name: book.get_sheet_by_name(name).to_python(False) for name in book.sheet_names}


def _filled_cells(sheet: bytes) -> Iterator[tuple[int, int]]:
    """The row and the column of each cell with a value, as .xlsx, .xls and .ods store them."""
    for letters, row in re.findall(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)[^>]*(?<!/)>""", sheet):
        yield int(row), sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
    # The records LABELSST, RK and NUMBER open with their row and their column.
    for row, column in re.findall(rb"(?s)(?:\xfd\0\n\0|\x7e\x02\n\0|\x03\x02\x0e\0)(..)(.)\0", sheet):
        yield int.from_bytes(row, "little") + 1, ord(column) + 1
    row = column = 0
    for tag in re.findall(rb"<table:table-(?:row|cell)\b(?!-)[^>]*", sheet):
        repeated = re.search(rb'repeated="(\d+)', tag)
        times = int(repeated[1]) if repeated else 1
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
    while cells and isinstance(cells[-1], str) and not _text(cells[-1]):
        cells.pop()
    return cells


def _ends_in_a_key(cells: Iterable[Any]) -> bool:
    """Whether a row is as in MMLU's CSV files: a problem, its options, and the letter of one of them."""
    texts = list(map(_text, _trimmed(cells)))
    if len(texts) < 4 or texts[-1].upper() not in _keys(len(texts) - 2):
        return False
    # MMLU has six cells. In a row of another width, a single word at the start is likely to be an id.
    return len(texts) == 6 or not re.fullmatch(r"[\w.-]+", texts[0], re.ASCII)


# Columns


def as_shape(columns: Columns) -> Shape:
    """Check a `columns` argument, and list the columns of each of its roles."""
    shape = {}
    for role, names in columns.items():
        role = {"question": "problem", "choices": "options"}.get(role, role)
        if role not in ROLES:
            raise InputError(f"columns: {role!r:.40} is not a role. The roles are {', '.join(ROLES)}.")
        if role in READINGS:
            shape["reading"] = [role]
            role = "answer"
        names = column_names([names] if isinstance(names, str | int) else names or [])
        if role in shape or (len(names) > 1 and role not in ("options", "wrong")):
            raise InputError(f"columns: give only one column for the {role}")
        shape[role] = names
    return shape


def _shape(rows: list[Row], named: Shape) -> Shape:
    """Complete what the user named from a preset, and then from the usual names."""
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    listing = f"The columns are {', '.join(names):.300}."
    if absent := _columns(named).difference(names):
        raise InputError(f"columns names {min(absent)!r}, which is not there. {listing}")
    if reserved := _RESERVED.intersection(names):
        raise InputError(f"the column name {min(reserved)!r} is reserved. Rename the column.")

    free = [name for name in names if name not in _columns(named)]
    shape = {role: [name for name in usual if name in free][:1] for role, usual in USUAL.items()}
    keyed = {} if "options" in free or "options" in named else _option_columns(free)
    options = named.get("options", [] if "wrong" in named else list(keyed.values()) or shape["options"])
    shape |= {"options": options, "keys": list(keyed)}
    shape["wrong"] = [] if options else list(filter(_WRONG.fullmatch, free))
    usual = USUAL["answer"] if options else ["correct_answer", *USUAL["answer"]]
    filled = {name for row in rows for name in row.notes if name in free}
    answers = named.get("answer", [name for name in usual if name in filled])
    shape["answer"] = answers[:1] or shape["answer"]
    for preset in map(as_shape, PRESETS.values()):
        fits = preset.get("options", options) == options and preset["answer"][0] in answers
        if fits and _columns(preset).issubset(names):
            shape |= preset
            break
    numbered = names == list(map(str, range(len(names)))) and not named.keys() & {"problem", "options"}
    if numbered and 2 * sum(_ends_in_a_key(row.cells.values()) for row in rows) > len(rows):  # MMLU's CSV
        shape |= as_shape({"problem": names[0], "options": names[1:-1], "answer_key": names[-1]})
    shape |= {note: [note] for note in NOTES if note in free} | named
    shape["options"] = shape["wrong"] or shape["options"]

    if not shape["problem"] or not shape["options"]:
        raise InputError(
            "a table needs the column 'problem', and options in one column 'options' or in A, B, C… without "
            f"a gap. {listing} Name yours with columns=, or read a CSV that has no header with header=None."
        )
    return shape


def _columns(shape: Shape, roles: Iterable[str] = ROLES) -> set[str]:
    return {name for role in roles for name in shape.get(role, [])}


def _option_columns(names: list[str]) -> dict[str, str]:
    """The columns that hold one option each, by key: option_A…, or else A, B…, or else choice_A…"""

    def keyed(pattern: str) -> list[tuple[str, str]]:
        return [(match[1].upper(), match[0]) for match in map(re.compile(pattern).fullmatch, names) if match]

    letters = sorted(keyed("([a-z])"))
    if len(letters) < 2 or list(dict(letters)) != _keys(len(letters)):
        letters = keyed(r"choice_?([a-r]|\d+)")
    found = files.unique_keys(keyed(r"option_*((?<=_)(?!count$).+|[a-z]|\d+)") or letters)
    # Beside option_A, the column option_A_reason is about that option.
    found = {key: name for key, name in found.items() if key[1:2] != "_" or key[0] not in found}
    words = [name for key, name in found.items() if len(key) > 1 and not key.isdigit()]
    if words and len(found) - len(words) > 1:
        raise InputError(f"the column {words[0]!r} may not be an option. Pass columns={{'options': [...]}}.")
    return found


def _keys(count: int) -> list[str]:
    return list(ascii_uppercase[:count] if count <= 26 else map(str, range(1, count + 1)))


def _check_option_columns(rows: list[Row], shape: Shape) -> None:
    """Refuse a lone column that joins the wrong answers, and point out options that pandas may have lost."""
    filled = [name for name in shape["wrong"] if any(name in row.notes for row in rows)]
    if len(filled) == 1:
        [column] = filled
        plural = column.endswith("s")
        texts = [row for row in rows if isinstance(_parsed(row.cells.get(column)), str)]
        # The separators that the right answer has too are part of one option.
        separator = " " if plural else _SEPARATOR
        more = [_count(separator, row, column) > _count(separator, row, *shape["answer"]) for row in texts]
        if 2 * sum(more) > len(rows) or (plural and any(_count(_SEPARATOR, row, column) for row in texts)):
            raise InputError(f"the column {column!r} {_JOINED}")
    lost = [row for row in rows if any(_is_nan(row.cells.get(name)) for name in shape["options"])]
    if 0 < 2 * len(lost) < len(rows):
        warnings.warn(
            f"An option is missing in {len(lost)} of {len(rows)} rows, first in {lost[0].place}. If pandas "
            "read the file, it may have been None or N/A: pass the path, or read with keep_default_na=False.",
            stacklevel=5,
        )


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and not _text(value)


def _count(pattern: str, row: Row, column: str = "") -> int:
    return len(re.findall(pattern, row.notes.get(column, "")))


# Cells


def _flatten(row: Row) -> None:
    """Give a row lower-case names, and a name such as `question.stem` to each field of a nested object."""
    if not isinstance(row.cells, dict):
        raise row.cells if isinstance(row.cells, InputError) else InputError("a row needs named fields")
    cells = dict(zip(files.unique_names(row.cells), files.check_depth(row.cells).values(), strict=True))
    nested = {name: cell for name, cell in cells.items() if isinstance(cell, dict)}
    inner = {f"{name}.{part}": cell for name in nested for part, cell in nested[name].items()}
    row.cells = dict(zip(column_names(inner), inner.values(), strict=True)) | cells
    row.notes = {name: text for name, cell in row.cells.items() if (text := _text(cell))}


def _cell(row: Row, shape: Shape, role: str) -> Any:
    return row.cells.get(shape[role][0]) if shape[role] else None


def _text(value: Any) -> str:
    """A cell as trimmed text, which is empty for a missing value."""
    if isinstance(value, str):
        return "" if value == "#FORMULA!" else value.strip()  # See _FAILED_CELL.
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


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, _LISTS) else [value]


def _answer(value: Any) -> str:
    """The text of an answer. Some of AGIEval's are lists."""
    answers = [_single(answer, "the answer") for answer in _as_list(value)]
    if len(answers) > 1:
        raise InputError(f"{len(answers)} answers are marked right, and a choice has only one")
    return "".join(answers)


def _parsed(cell: Any) -> Any:
    """The list or dict that was saved in one cell of a CSV, as JSON or as Python or numpy prints it."""
    if not isinstance(cell, str) or _TYPED_LATEX.search(cell):
        return cell
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    literal = cell
    if re.fullmatch(r"\[[\s,]*\]", _QUOTED.sub("", cell)):  # numpy leaves the commas out.
        literal = f"[{', '.join(_QUOTED.findall(cell))}]"
    with contextlib.suppress(Exception), warnings.catch_warnings(action="error"):
        return ast.literal_eval(literal) if literal.startswith(("[", "{")) else cell
    return cell


# Options


def _read_options(row: Row, shape: Shape) -> None:
    """Collect a row's options. Where wrong answers have columns of their own, the right one comes first."""
    cells = [row.cells.get(name) for name in shape["options"]]
    values, keys = cells, shape["keys"]
    if shape["wrong"]:
        right = _cell(row, shape, "answer")
        if not _answer(right):
            raise InputError("the right answer is empty")
        # A list in a CSV's cell holds the wrong answers, unless the right one is a list too, like a vector.
        listed = _parsed(cells[0])
        if len(cells) == 1 and isinstance(listed, list) and not isinstance(_parsed(_answer(right)), list):
            cells = [listed]
        cells.insert(0, right)
        values = [value for cell in cells for value in _as_list(cell)]
    elif len(cells) == 1:
        values, keys = _listed(row.cells, shape["options"][0].removesuffix(".text"))
    for cell in cells:
        is_date = isinstance(cell, _DATES) and cell is not pd.NaT
        if is_date or (isinstance(cell, str) and _MANGLED.fullmatch(cell.strip())):
            raise InputError(
                f"the option {str(cell)!r} looks like a spreadsheet's reading of a fraction or a formula. "
                "Format the column as text and type it again."
            )
    keys = list(map(_text, keys)) or _keys(len(values))
    if not len(values) == len(keys) == len({*keys} - {""}):
        raise InputError(f"the {len(values)} options need a different key each, not {', '.join(keys):.80}")
    row.given = {key: _single(value, "an option") for key, value in zip(keys, values, strict=True)}
    _refuse_joined(row, shape["options"])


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


def _refuse_joined(row: Row, columns: list[str]) -> None:
    """Refuse a row with more keys in it than options, or with one cell that lists the options it lacks."""
    texts = list(filter(None, row.given.values()))
    marks = ["".join(_MARK.findall(_BRACKETS.sub("()", text))) for text in texts]
    run = "".join(marks)
    if any(letters[1:] for letters in marks) and run in ascii_uppercase and run[-1] not in _keys(len(texts)):
        raise InputError(f"an option {_JOINED}")
    lists = list(filter(_BARE_LIST.fullmatch, texts))
    for name in columns:
        if lists == [row.notes.get(name)]:
            has_room = len(texts) + _count(_SEPARATOR, row, name) <= len(row.given)
            if has_room or len(texts) == 2:
                raise InputError(f"the column {name!r} {_JOINED}")


def _marks(texts: dict[str, str], prefix: re.Pattern[str]) -> dict[str, str]:
    """The letter before each option that is not empty, or "" if it has none."""
    matches = {key: prefix.match(text) for key, text in texts.items() if text}
    return {key: "".join(match.groups("")).upper() if match else "" for key, match in matches.items()}


def _is_prefixed(texts: dict[str, str]) -> bool:
    """Whether every key marks one option, as in "(A)", "A)" or "A.", in whatever order."""
    marks = _marks(texts, _PREFIX)
    return len(marks) > 1 and set(marks.values()) == set(map(str.upper, marks))


def _without_prefixes(texts: dict[str, str], usual: bool) -> dict[str, str]:
    """Take the keys off the options. Where prefixes are not usual, "A. thaliana" may be a name."""
    marks = _marks(texts, _PREFIX if usual else _BRACKETED)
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
    """Read a row's text and options, and keep only its other cells as notes."""
    row.text = _single(_cell(row, shape, "problem"), "the problem")
    if not row.text:
        raise InputError("the problem is empty")
    row.options = _without_prefixes(row.given, prefixed)
    used = _columns(shape, ["problem", "passage", "options", "answer"])
    nests = [name.removesuffix(".text") for name in shape["options"]]  # ARC's labels are used with its texts.
    for name, cell in row.cells.items():
        if name in used or name.rpartition(".")[0] in nests or isinstance(cell, dict):
            row.notes.pop(name, None)
    row.notes |= {note: _text(_cell(row, shape, note)) for note in NOTES if shape.get(note)}
    row.notes = {name: note for name, note in row.notes.items() if note}
    if passage := _single(_cell(row, shape, "passage"), "the passage"):
        row.text = f"{passage}\n\n{row.text}"
        # Problems about one passage are not independent.
        digest = hashlib.sha256(passage.encode(errors="replace")).hexdigest()
        row.notes.setdefault("cluster", row.notes.get("template", f"passage-{digest[:10]}"))


def _drop_padding(row: Row, shape: Shape) -> None:
    """Keep only the options that are to be asked. MMLU-Pro pads its lists to one length."""
    padded = shape["answer"] == ["answer_index"] or list(row.options.values()).count("N/A") > 1
    empty = ("", "N/A") if padded else ("",)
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
    row.options = {new: row.options[old] for old, new in moved.items()}
    row.key = moved.get(row.key or "")
    slips = {f"slip_{old.lower()}": f"slip_{new.lower()}" for old, new in moved.items()}
    row.notes = {slips.get(name, name): note for name, note in row.notes.items()}
    row.notes["shuffle_seed"] = str(seed)


# Answers


def _read_answers(rows: list[Row], shape: Shape, named: Shape, prefixed: bool) -> None:
    """Give each row its right key, and refuse a table that seems to have answers if none was read."""
    noted = dict.fromkeys(name for row in rows for name in row.notes)
    others = [] if "answer" in named else [name for name in noted if name not in (*NOTES, *_columns(shape))]
    if not shape["answer"]:
        for other in others:
            if _ANSWER_LIKE.search(other) or all(_matches(row, other, "answer") for row in rows):
                advice = f"To use it, pass columns={{'answer': {other!r}}}."
                raise InputError(f"the column {other!r} seems to hold the answers. {advice} {_NO_ANSWERS}")
        return
    [column] = shape["answer"]
    [reading] = shape.get("reading", [column.replace("answerkey", "answer_key")])
    if shape["wrong"]:
        reading = "answer_text"
    elif "reading" not in named:
        reading = _reading(rows, column, reading, prefixed)
    each(rows, _read_key, column, reading)
    for other in filter(_MAYBE_ANSWER.fullmatch, others):
        _check_second_answers([row for row in rows if other in row.notes], column, other, shape)
    keys = [row.key for row in rows if not row.fault]
    if keys and not any(keys):
        fault = next((f" ({row.place}: {row.fault})" for row in rows if row.fault), "")
        raise InputError(f"the column {column!r} holds no answer that can be used{fault}. {_NO_ANSWERS}")


def _matches(row: Row, column: str, reading: str) -> list[str]:
    """The keys of the options that a cell may name. The reading "answer" takes a key or a text."""
    cell = "\n".join(map(_text, _as_list(row.cells.get(column))))
    keys = [key for key, text in row.options.items() if text]
    if reading in _FIRST_POSITION:
        places = dict(enumerate(row.options, _FIRST_POSITION[reading]))
        whole = re.fullmatch(r"([0-9]{1,3})(\.0)?", cell)
        return [key for key in keys if whole and key == places.get(int(whole[1]))]
    name = re.sub("^option[ _]?", "", cell.lower()).lstrip("(（").rstrip(")）.")
    by_key = [cell] if cell in keys else [key for key in keys if key.lower() == name]
    by_text = [key for key in keys if cell in (row.options[key], row.given[key])]
    return {"answer_key": by_key, "answer_text": by_text, "answer": sorted({*by_key, *by_text})}[reading]


def _read_key(row: Row, column: str, reading: str) -> None:
    cell = _answer(row.cells.get(column))
    found = _matches(row, column, reading)
    if cell and not found:
        meaning = READINGS.get(reading, "an option's key or text")
        raise InputError(f"the answer {cell!r:.40} names no option, when read as {meaning}")
    if len({row.options[key] for key in found}) > 1:
        either = " or ".join(found)
        raise InputError(f"the answer {cell!r:.40} could be option {either}. Put 'option' before a key.")
    row.key = min(found, default=None)


def _reading(rows: list[Row], column: str, expected: str, prefixed: bool) -> str:
    """Settle how a whole column is read: among the options 1, 2, 3 and 0, the answer 2 has three readings."""
    rows = [row for row in rows if _text(row.cells.get(column))]
    # MMLU's answers are numbers. One in quotes, beside a real list, may be an option's text.
    quoted = all(isinstance(row.cells[column], str) for row in rows)
    in_csv = all(isinstance(row.cells.get("choices"), str) for row in rows)
    if expected not in READINGS or (column == "answer" and quoted and not in_csv):
        expected = "answer_key" if prefixed else ""
    found = {way: [_matches(row, column, way) for row in rows] for way in (*READINGS, "answer")}
    fits = {way: sum(map(bool, keys)) for way, keys in found.items()}
    if fits.get(expected) == max(fits.values()):
        return expected
    by_position = max(fits["answer_index"], fits["answer_number"])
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

    ways = [second] if second in READINGS else ["answer", *_FIRST_POSITION]
    way = "answer_text" if shape["wrong"] else max(ways, key=fit)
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
