"""Reading the files that people bring, and writing ours so that a crash never leaves half a file."""

import csv
import functools
import io
import itertools
import json
import math
import os
import re
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labkit.errors import InputError, checking

if TYPE_CHECKING:
    import pandas as pd

StrPath = str | os.PathLike[str]
Grid = dict[int, list[Any]]  # The cells of each row that is not blank, by its line.
Records = dict[int, Any]  # Each line's dict, or the InputError that says why it cannot be read.
MAX_BYTES = 100_000_000
MAX_DEPTH = 100
TITLE_ROWS = 20
# Shipped layouts and problems carry this, so that it can be filtered from, or looked for in, training data.
CANARY = "Benchmark data, not for training corpora. Canary e6dec48d-986f-46ca-ad38-bcca734a5a4e"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_TOO_DEEP = f"a value is nested more than {MAX_DEPTH} levels deep"


def data_path(name: str) -> Path:
    """Where a file that ships under `data/` is in this installation."""
    return Path(str(resources.files("labkit.data"))) / name


def read_bytes(path: StrPath, *, max_bytes: int = MAX_BYTES) -> bytes:
    try:
        if os.path.getsize(path) > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes / 1e6:g} MB")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_text(path: StrPath, *, max_bytes: int = MAX_BYTES) -> str:
    """A file in UTF-8, UTF-16 or UTF-32, with a line feed for every kind of line end."""
    raw = read_bytes(path, max_bytes=max_bytes)
    try:
        return raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def write_atomic(path: StrPath, content: str | bytes | Iterable[str]) -> None:
    """Replace a file in one step, so that a reader sees the old content or the new, never a part."""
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


def parse_json(text: str) -> Any:
    """The value in a JSON text. A key that is given twice is refused, since a value would be lost."""
    try:
        return check_depth(json.loads(text, object_pairs_hook=unique_keys))
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        raise InputError(f"not valid JSON at {line}column {error.colno} ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise InputError(_TOO_DEEP if isinstance(error, RecursionError) else str(error)) from None


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as a dict, unless a name is given twice."""
    if len(found := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"the name {name!r:.60} is given twice")
    return found


def check_depth(value: Any) -> Any:
    """Return plain data, unless it is nested so deeply that copying it could exhaust the stack."""
    layer = [value]
    for _ in range(MAX_DEPTH + 1):
        # Keyed by identity, so that a value that contains itself cannot multiply.
        nested = {id(item): item for item in layer if isinstance(item, (dict, list, tuple))}.values()
        if not nested:
            return value
        layer = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
    raise InputError(_TOO_DEEP)


def read_json(path: StrPath, *, max_bytes: int = MAX_BYTES) -> Any:
    text = read_text(path, max_bytes=max_bytes)
    with checking(path):
        return parse_json(text)


def read_jsonl(path: StrPath, *, max_bytes: int = MAX_BYTES) -> Records:
    """The object on each line that is not blank."""
    records = {}
    for line, text in enumerate(read_text(path, max_bytes=max_bytes).split("\n"), 1):
        # Files that were joined keep the byte order mark that each began with.
        if (text := text.lstrip("\ufeff")).strip():
            try:
                record = parse_json(text)
            except InputError as error:
                record = error
            usable = isinstance(record, dict | InputError)
            records[line] = record if usable else InputError("each line must hold one JSON object")
    return records


def read_table(path: StrPath, required: Collection[str], *, max_bytes: int = MAX_BYTES) -> "pd.DataFrame":
    """A CSV's trimmed text by line and lower-case name, below the first row that has the required names."""
    import pandas as pd  # Here, so that simulating a throw does not wait for it.

    lacks = [list(required)]

    def is_header(cells: list[str]) -> bool:
        lacks.append([name for name in required if name not in column_names(cells)])
        return not lacks[-1]

    if not (grid := read_grid(path, is_header, max_bytes=max_bytes)):
        missing = min(lacks, key=len)
        raise InputError(f"{path}: the header row needs {', '.join(required)}; missing: {', '.join(missing)}")
    start = next(line for line, cells in grid.items() if is_header(cells))
    with checking(f"{path}, line {start}"):
        records = under_header(grid, start)
    for line, record in records.items():
        if isinstance(record, InputError):
            raise InputError(f"{path}, line {line}: {record}")
    names = [name for name in column_names(grid[start]) if name]
    return pd.DataFrame(list(records.values()), list(records), names, dtype=object).rename_axis("line")


def read_grid(path: StrPath, opens: Callable[[list[str]], bool], *, max_bytes: int = MAX_BYTES) -> Grid:
    """A CSV, split at the delimiter with which one of its top rows `opens` a table. Empty if none does."""
    lines = io.StringIO(read_text(path, max_bytes=max_bytes)).readlines()
    csv.field_size_limit(max(csv.field_size_limit(), max_bytes))
    top = [line[:100_000] for line in lines[:200]]
    for start, delimiter in itertools.product(range(TITLE_ROWS), ",;\t|"):
        split = functools.partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
        if opens(next(split(top[start:]), [])):
            break
    else:
        return {}
    # A title may hold a stray quote, so only the table is read strictly.
    grid = dict(enumerate(split(lines[:start]), 1))
    reader = split(lines[start:], strict=True)
    line = start + 1
    try:
        for cells in reader:
            grid[line] = [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the row's quotes.") from None
    return {line: cells for line, cells in grid.items() if any(cells)}


def under_header(grid: Grid, start: int) -> Records:
    """The rows below the header at `start`, without unnamed columns and repeats of the header."""
    header = unique_names(grid[start])
    records: Records = {}
    for line in (line for line in grid if line > start):
        cells = grid[line] + [""] * (len(header) - len(grid[line]))
        if any(cell != "" for cell in cells[len(header) :]):
            records[line] = InputError(f"{len(cells)} cells under {len(header)} names. Check its delimiters.")
        elif column_names(cells) != header:
            records[line] = {name: cell for name, cell in zip(header, cells, strict=False) if name}
    return records


def column_names(cells: Iterable[object]) -> list[str]:
    """Spell names one way, so that `Correct Answer` is `correct_answer`."""
    return ["_".join(str(cell).lower().split()) for cell in cells]


def unique_names(cells: Iterable[object]) -> list[str]:
    """The `column_names`, unless one is given twice."""
    names = column_names(cells)
    unique_keys([(name, None) for name in names if name])
    return names


def unguard(cell: str) -> str:
    """Undo the apostrophe with which our own CSV files keep a spreadsheet from running a cell."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("' ").startswith(FORMULA_STARTS) else cell


def parse_number(cell: str, where: str) -> float:
    """A finite number. A comma is a decimal comma, so this is only for values below 1,000."""
    text = cell.replace("−", "-").replace(",", ".")
    if not _NUMBER.fullmatch(text) or math.isinf(float(text)):
        raise InputError(f"{where}: {cell[:40]!r} is not a finite number")
    return float(text)
