"""Reading the files that people bring, and writing ours so that a crash never leaves half a file."""

import csv
import io
import itertools
import json
import os
import re
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labkit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

StrPath = str | os.PathLike[str]
MAX_BYTES = 100_000_000
MAX_DEPTH = 100
# Shipped layouts and problems carry this, so that it can be filtered from, or looked for in, training data.
CANARY = "Benchmark data, not for training corpora. Canary e6dec48d-986f-46ca-ad38-bcca734a5a4e"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
HEADER_SEARCH_ROWS = 20
_CHECK_ROW = "Check the row's quotes and delimiters."
_TOO_DEEP = f"a value is nested more than {MAX_DEPTH} levels deep"


def data_path(name: str) -> Path:
    """Find a file or folder that ships under `data/`.

    Args:
        name: Its path below `data/`.

    Returns:
        Its path in this installation.
    """
    return Path(str(resources.files("labkit.data"))) / name


def read_bytes(path: StrPath, *, max_bytes: int = MAX_BYTES) -> bytes:
    """Read a file, or say why it cannot be read.

    Args:
        path: The file.
        max_bytes: The largest file to accept.

    Returns:
        Its content.
    """
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size <= max_bytes:
                return file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    raise InputError(f"{path}: larger than the limit of {max_bytes / 1e6:g} MB")


def read_text(path: StrPath, *, max_bytes: int = MAX_BYTES) -> str:
    """Read a file in UTF-8, UTF-16 or UTF-32, with or without a byte order mark.

    Args:
        path: The file.
        max_bytes: The largest file to accept.

    Returns:
        Its text, with a line feed for every kind of line end.
    """
    raw = read_bytes(path, max_bytes=max_bytes)
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: StrPath, *, max_bytes: int = MAX_BYTES) -> Any:
    """Read a JSON file. A key that is given twice is refused, since one of its values would be lost.

    Args:
        path: The file.
        max_bytes: The largest file to accept.

    Returns:
        The value that it holds.
    """
    text = read_text(path, max_bytes=max_bytes)
    try:
        value = json.loads(text, object_pairs_hook=unique_keys)
        check_depth(value)
        return value
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}, column {error.colno}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {_json_fault(error)}") from None


def read_jsonl(
    path: StrPath, *, max_bytes: int = MAX_BYTES, faults: dict[int, str] | None = None
) -> dict[int, dict[str, Any]]:
    """Read a file that has one JSON object per line. Blank lines are passed over.

    Args:
        path: The file.
        max_bytes: The largest file to accept.
        faults: If given, the cause of each unreadable line is put here, under the line's number.
            Otherwise the first such line raises `InputError`.

    Returns:
        Each object under its line number, counted from 1.
    """
    records = {}
    for line, text in enumerate(read_text(path, max_bytes=max_bytes).split("\n"), 1):
        # Files that were joined keep the byte order mark that each began with.
        if not (text := text.lstrip("\ufeff")).strip():
            continue
        try:
            record = json.loads(text, object_pairs_hook=unique_keys)
            if not isinstance(record, dict):
                raise ValueError("each line must hold one JSON object")
            check_depth(record)
            records[line] = record
        except (ValueError, RecursionError) as error:
            cause = _json_fault(error)
            if faults is None:
                raise InputError(f"{path}, line {line}: {cause}") from None
            faults[line] = cause
    return records


def _json_fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at column {error.colno} ({error.msg})"
    return _TOO_DEEP if isinstance(error, RecursionError) else str(error)


def check_depth(value: object) -> None:
    """Refuse a value that is nested so deeply that printing or copying it could exhaust the stack.

    Args:
        value: Plain data, made of dicts, lists and tuples.
    """
    layer = [value]
    for _ in range(MAX_DEPTH + 1):
        # Keyed by identity, so that a value that contains itself cannot multiply.
        nested = {id(item): item for item in layer if isinstance(item, (dict, list, tuple))}.values()
        if not nested:
            return
        layer = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
    raise InputError(_TOO_DEEP)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, refusing a key that is given twice. Pass this as `object_pairs_hook`.

    Args:
        pairs: The object's keys and values, in order.

    Returns:
        The object as a dict.
    """
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is given twice in one object")
    return found


def read_table(path: StrPath, required: Collection[str], *, max_bytes: int = MAX_BYTES) -> "pd.DataFrame":
    """Read a CSV as a spreadsheet saves it.

    Rows above the header, blank rows and repeats of the header are passed over.

    Args:
        path: The file.
        required: Column names. The header is the first row that holds them all.
        max_bytes: The largest file to accept.

    Returns:
        Trimmed strings under lower-case column names, indexed by line number.
    """
    import pandas as pd  # Imported here, so that simulating a throw does not wait for it.

    missing = list(required)

    def is_header(cells: list[str]) -> bool:
        nonlocal missing
        names = column_names(cells)
        absent = [name for name in required if name not in names]
        missing = min(missing, absent, key=len)
        return not absent

    if not (rows := read_rows(path, is_header, max_bytes=max_bytes)):
        raise InputError(f"{path}: the header row needs {', '.join(required)}; missing: {', '.join(missing)}")
    start = next(line for line, cells in rows.items() if is_header(cells))
    records = under_header(rows, start, f"{path}, line")
    names = [name for name in column_names(rows[start]) if name]
    return pd.DataFrame(list(records.values()), list(records), names, dtype=object).rename_axis("line")


def read_rows(
    path: StrPath, opens_table: Callable[[list[str]], bool], *, max_bytes: int = MAX_BYTES
) -> dict[int, list[str]]:
    """Split a CSV into cells, at commas, semicolons, tabs or vertical bars.

    Args:
        path: The file.
        opens_table: Says whether some cells are the table's first row. The first row that it accepts,
            within the top 20 lines, settles the delimiter.
        max_bytes: The largest file to accept.

    Returns:
        The trimmed cells of every row that is not blank, by line number. Empty if no row was accepted.
    """
    lines = io.StringIO(read_text(path, max_bytes=max_bytes)).readlines()
    csv.field_size_limit(max(csv.field_size_limit(), max_bytes))
    top = [line[:100_000] for line in lines[:200]]
    for start, delimiter in itertools.product(range(min(len(top), HEADER_SEARCH_ROWS)), ",;\t|"):
        if opens_table(next(_split(path, top[start:], delimiter, start))[1]):
            # A title above the table may hold a stray quote, so only the table is read strictly.
            titles = _split(path, lines[:start], delimiter, 0)
            table = _split(path, lines[start:], delimiter, start, strict=True)
            return {line: cells for line, cells in itertools.chain(titles, table) if any(cells)}
    return {}


def _split(
    path: StrPath, lines: list[str], delimiter: str, above: int, *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = above + 1
    try:
        for row in reader:
            yield line, [_unguard(cell.strip()) for cell in row]
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. {_CHECK_ROW}") from None


def under_header(
    rows: Mapping[int, Sequence[Any]], start: int, where: str, *, faults: dict[int, str] | None = None
) -> dict[int, dict[str, Any]]:
    """Name the cells of the rows below a header.

    Args:
        rows: Each row's cells, by its number. An empty cell is "".
        start: The header's number.
        where: What stands before a row's number in a message, such as "mine.csv, line".
        faults: If given, a row with too many cells is noted here instead of raising `InputError`.

    Returns:
        Each row as a dict, by its number. Unnamed columns and repeats of the header are left out.
    """
    header = column_names(rows[start])
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{where} {start}: the column {twice[0]!r} is named twice")
    records = {}
    for number, row in rows.items():
        if number <= start:
            continue
        cells = [*row, *[""] * (len(header) - len(row))]
        if any(cell != "" for cell in cells[len(header) :]):
            cause = f"{len(row)} cells under {len(header)} column names. {_CHECK_ROW}"
            if faults is None:
                raise InputError(f"{where} {number}: {cause}")
            faults[number] = cause
        elif column_names(cells) != header:
            records[number] = {name: cell for name, cell in zip(header, cells, strict=False) if name}
    return records


def column_names(cells: Iterable[object]) -> list[str]:
    """Spell column names one way, so that `Correct Answer` is `correct_answer`.

    Args:
        cells: The names as they were given.

    Returns:
        The names in lower case, with an underscore for each run of spaces.
    """
    return ["_".join(str(cell).lower().split()) for cell in cells]


def _unguard(cell: str) -> str:
    """Undo the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("' ").startswith(FORMULA_STARTS) else cell


def parse_number(cell: str, where: str) -> float:
    """Read a number from a cell. A comma is a decimal comma, so use this only for values below 1,000.

    Args:
        cell: The cell's text.
        where: What to call the cell in a message.

    Returns:
        A finite number.
    """
    text = cell.replace("−", "-").replace(",", ".")
    if not _NUMBER.fullmatch(text) or abs(number := float(text)) == float("inf"):
        raise InputError(f"{where}: {cell[:40]!r} is not a finite number")
    return number


def write_atomic(path: StrPath, content: str | bytes | Iterable[str]) -> None:
    """Replace a file in one step, so that a reader sees the old content or the new, never a part.

    Args:
        path: The file. Its folder is made if need be.
        content: Text, bytes, or pieces of text to write one after another.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "wb") as file:
            for piece in [content] if isinstance(content, str | bytes) else content:
                file.write(piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
