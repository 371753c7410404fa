"""Files and tables of problems, read into rows of named cells."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from labkit import files
from labkit.errors import InputError

TEXT_TABLES = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_ROWS = 500_000
Opens = Callable[[Sequence[Any]], bool]


class Row(NamedTuple):
    """One row of a table, or one sample of a data set, and where it stands."""

    place: str  # Such as "line 7".
    content: Any  # A dict, or the InputError that says why the row cannot be used.


def read_file(path: Path, problem_names: Sequence[str]) -> list[Row] | dict[str, Any]:
    """Read a file in the format that its suffix names.

    Args:
        path: A CSV, a workbook, or a parquet, JSONL or JSON file.
        problem_names: The names that the column of problems may have. They show which row is the header.
            A number, such as "0", says that there is no header.

    Returns:
        The rows of a table, or the object that a JSON file holds.
    """

    def opens(cells: Sequence[Any]) -> bool:
        if problem_names[0].isdigit():
            return len(_trimmed(cells)) > 1
        return not set(problem_names).isdisjoint(files.column_names(cells)) or ends_in_a_key(cells)

    suffix = path.suffix.lower()
    if suffix in TEXT_TABLES:
        return _grid_rows(files.read_rows(path, opens), opens, problem_names, path, "line")
    if suffix in WORKBOOKS:
        return _grid_rows(_sheet(path, opens), opens, problem_names, path, "row")
    if suffix == ".numbers":
        raise InputError(f"{path}: a Numbers file cannot be read. Export the sheet as .xlsx or CSV.")
    if suffix in (".parquet", ".pq"):
        return frame_rows(_decoded(path, "a parquet file", pd.read_parquet), str(path))
    if _has_an_object_per_line(path):
        faults: dict[int, str] = {}
        return _numbered("line", files.read_jsonl(path, faults=faults), faults)
    value = files.read_json(path)
    return value if isinstance(value, dict) else list_rows(value if isinstance(value, list) else [])


def list_rows(records: list[Any]) -> list[Row]:
    """Take a list of dicts as a table.

    Args:
        records: One dict per problem.

    Returns:
        The rows, counted from 0.
    """
    wrong = InputError("a row must be an object with named fields")
    return [Row(f"row {i}", row if isinstance(row, dict) else wrong) for i, row in enumerate(records)]


def frame_rows(table: Any, source: str) -> list[Row]:
    """Take the rows of a DataFrame, or of anything with a `to_pandas` method.

    Args:
        table: A DataFrame, a Hugging Face `Dataset` or the like.
        source: What to call it in a message.

    Returns:
        The rows, each placed by its label in the index.
    """
    frame = table if isinstance(table, pd.DataFrame) else table.to_pandas()
    if len(frame) > MAX_ROWS:
        raise InputError(f"{source}: more than the limit of {MAX_ROWS:,} rows")
    features = getattr(table, "features", None)
    for name, feature in features.items() if isinstance(features, dict) else ():
        # A Dataset stores a class label as its number, and knows which letter each number stands for.
        if (labels := getattr(feature, "names", None)) and not any(map(str.isdigit, labels)):
            frame[name] = frame[name].map(dict(enumerate(labels)))
    if frame.index.name == "id" and "id" not in frame:
        frame = frame.reset_index()
    names = files.column_names(frame.columns)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source}: the column {twice[0]!r} is named twice")
    rows = frame.astype(object).itertuples(name=None)
    return [Row(f"row {label}", dict(zip(names, cells, strict=True))) for label, *cells in rows]


def ends_in_a_key(cells: Iterable[Any]) -> bool:
    """Tell whether a row is laid out as in MMLU's CSV files, which have no header.

    Args:
        cells: The row's cells.

    Returns:
        True for a problem, then its options, and last the letter of one of them.
    """
    cells = _trimmed(cells)
    if len(cells) < 4 or not isinstance(cells[-1], str) or not re.fullmatch("[A-Za-z]", cells[-1]):
        return False
    # MMLU has six cells. In a row of another width, a single word at the start is likely to be an id.
    starts_with_id = len(cells) != 6 and re.fullmatch(r"[\w.-]+", str(cells[0]), re.ASCII)
    return not starts_with_id and ord(cells[-1].upper()) - ord("A") < len(cells) - 2


def _trimmed(cells: Iterable[Any]) -> list[Any]:
    cells = list(cells)
    while cells and isinstance(cells[-1], str) and not cells[-1]:
        cells.pop()
    return cells


def _grid_rows(
    grid: Mapping[int, Sequence[Any]], opens: Opens, problem_names: Sequence[str], path: Path, unit: str
) -> list[Row]:
    """Name the cells of a CSV or a sheet by its header or, if it has none, by their numbers from 0."""
    start = next((number for number, cells in grid.items() if opens(cells)), 0)
    faults: dict[int, str] = {}
    if start and not problem_names[0].isdigit() and {*problem_names} & {*files.column_names(grid[start])}:
        return _numbered(unit, files.under_header(grid, start, f"{path}, {unit}", faults=faults), faults)
    rows = {number: _trimmed(cells) for number, cells in grid.items()}
    # More than a title above the first problem is a header whose names are unknown.
    if not start or any(len(cells) > 1 for number, cells in rows.items() if number < start):
        raise InputError(
            f"{path}: the header row needs a column of problems; missing: {problem_names[0]}. "
            "Name the columns with columns={'problem': ..., 'options': ..., 'answer': ...}, "
            "or number them from 0 if the file has no header."
        )
    rows = {number: cells for number, cells in rows.items() if number >= start}
    [(width, _)] = Counter(map(len, rows.values())).most_common(1)
    for number, cells in rows.items():
        if len(cells) != width:
            faults[number] = f"{len(cells)} cells, where most rows have {width}"
    return _numbered(unit, {number: dict(enumerate(cells)) for number, cells in rows.items()}, faults)


def _numbered(unit: str, records: Mapping[int, Any], faults: Mapping[int, str]) -> list[Row]:
    contents = {**records, **{number: InputError(cause) for number, cause in faults.items()}}
    return [Row(f"{unit} {number}", contents[number]) for number in sorted(contents)]


def _sheet(path: Path, opens: Opens) -> dict[int, list[Any]]:
    """The rows of the one sheet that holds problems, by the numbers that a spreadsheet shows."""
    # Not through pandas, which would read the options "None" and "N/A" as empty, and TRUE as 1.
    from python_calamine import CalamineWorkbook

    def read(file: io.BytesIO) -> dict[str, Any]:
        book = CalamineWorkbook.from_filelike(file)
        return {name: book.get_sheet_by_name(name).to_python(False) for name in book.sheet_names}

    sheets = _decoded(path, "a workbook", read)
    found = [name for name, rows in sheets.items() if any(map(opens, rows[: files.HEADER_SEARCH_ROWS]))]
    if len(found) > 1:
        raise InputError(
            f"{path}: the sheets {found[0]!r} and {found[1]!r} both hold problems. Keep one in the file, "
            "or pass pandas.read_excel(path, sheet_name=..., keep_default_na=False)."
        )
    return {number: row for name in found for number, row in enumerate(sheets[name], 1) if _trimmed(row)}


def _decoded(path: Path, kind: str, read: Callable[[io.BytesIO], Any]) -> Any:
    content = io.BytesIO(files.read_bytes(path))
    try:
        return read(content)
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(f"{path}: cannot be read as {kind} ({error!s:.200})") from None


def _has_an_object_per_line(path: Path) -> bool:
    """The suffix alone cannot tell: AQuA's files are JSONL under the name .json."""
    first, _, rest = files.read_text(path).lstrip().partition("\n")
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return not first.startswith("[")
    try:
        return rest.lstrip().startswith("{") and isinstance(json.loads(first), dict)
    except (ValueError, RecursionError):
        return False
