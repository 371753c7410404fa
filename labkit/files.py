"""Reading the files that people bring, and writing ours so that a crash leaves no half."""

import csv
import io
import json
import os
import re
import uuid
from collections import Counter
from collections.abc import Collection, Iterable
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
_HEADER_SEARCH_ROWS = 20
_TOO_DEEP = f"a value is nested more than {MAX_DEPTH} levels deep"


def data_path(name: str) -> Path:
    """The path of a file or folder that ships under `data/`."""
    return Path(str(resources.files("labkit.data"))) / name


def read_text(path: StrPath, *, max_bytes: int = MAX_BYTES) -> str:
    """A UTF-8, -16 or -32 file, with or without a BOM, as text with `\\n` line ends."""
    try:
        with open(path, "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > max_bytes
            raw = b"" if too_large else file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if too_large:
        raise InputError(f"{path}: larger than the limit of {max_bytes / 1e6:g} MB")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: StrPath, *, max_bytes: int = MAX_BYTES) -> Any:
    """A JSON file. A key given twice is refused, since one of its values would be lost."""
    text = read_text(path, max_bytes=max_bytes)
    try:
        return json.loads(text, object_pairs_hook=unique_keys)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}, column {error.colno}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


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
        if not text.strip():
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
        # By identity, so that a value that contains itself cannot multiply.
        nested = {id(item): item for item in layer if isinstance(item, dict | list | tuple)}.values()
        if not nested:
            return
        layer = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
    raise InputError(_TOO_DEEP)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that refuses a key given twice."""
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is given twice in one object")
    return found


def read_table(path: StrPath, required: Collection[str], *, max_bytes: int = MAX_BYTES) -> "pd.DataFrame":
    """A CSV as a spreadsheet saves it: trimmed strings, lower-case column names, indexed by line number.

    The header is the first row that holds all `required` names, and settles the delimiter.
    Rows above it, blank rows and repeats of the header are passed over.
    """
    import pandas as pd  # Here, so that simulating a throw does not wait for it.

    text = read_text(path, max_bytes=max_bytes)
    delimiter, header_line, header = _find_header(path, text, required)
    lines = io.StringIO(text).readlines()[header_line:]
    csv.field_size_limit(max(csv.field_size_limit(), max_bytes))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: dict[int, list[str]] = {}
    line = header_line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
            if any(cells[len(header) :]):
                raise csv.Error(f"{len(row)} cells under {len(header)} column names")
            if any(cells) and _names(cells) != header:
                rows[line] = [_unguard(cell) for cell in cells[: len(header)]]
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the row's quotes and delimiters.") from None
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=object)
    return table.loc[:, table.columns != ""].rename_axis("line")


def _find_header(path: StrPath, text: str, required: Collection[str]) -> tuple[str, int, list[str]]:
    missing = list(required)
    for line, content in enumerate(text.split("\n", _HEADER_SEARCH_ROWS)[:_HEADER_SEARCH_ROWS], 1):
        for delimiter in ",;\t|":
            names = _names(next(csv.reader([content[:100_000]], delimiter=delimiter, skipinitialspace=True)))
            absent = [name for name in required if name not in names]
            if not absent:
                if twice := [name for name, count in Counter(names).items() if name and count > 1]:
                    raise InputError(f"{path}, line {line}: the column {twice[0]!r} is named twice")
                return delimiter, line, names
            missing = min(missing, absent, key=len)
    raise InputError(f"{path}: the header row needs {', '.join(required)}; missing: {', '.join(missing)}")


def _names(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().split()) for cell in cells]


def _unguard(cell: str) -> str:
    """Undo the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("' ").startswith(FORMULA_STARTS) else cell


def parse_number(cell: str, where: str) -> float:
    """A finite number from a cell. A comma is a decimal comma, so use this only for values below 1,000."""
    text = cell.replace("−", "-").replace(",", ".")
    if not _NUMBER.fullmatch(text) or abs(number := float(text)) == float("inf"):
        raise InputError(f"{where}: {cell[:40]!r} is not a finite number")
    return number


def write_atomic(path: StrPath, content: str | bytes | Iterable[str]) -> None:
    """Replace a file in one step: a reader sees the old content or the new, never a part."""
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
