"""Results from run folders, and from files of throws or replies that were made elsewhere."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from curling.game.rules import DEFAULT_RULES, Rules
from curling.harness.benchmark import Layouts, as_layouts
from curling.harness.folders import folder_batches
from curling.harness.records import CSV_VERSION as CSV_VERSION
from curling.harness.records import REQUIRED, VARIANT_START, record_batches
from curling.harness.replies import NUMBERS
from curling.harness.results import as_results
from curling.harness.variants import PromptNames
from labkit.errors import InputError
from labkit.files import StrPath, read_jsonl, read_table
from labkit.runlog import RunLog

MAX_FILE_BYTES = 500_000_000


def load_results(
    path: StrPath | Iterable[StrPath], *, layouts: Layouts | None = None, rules: Rules | None = None
) -> pd.DataFrame:
    """Score stored replies or throws. No model is called.

    Args:
        path: A run folder, a CSV or JSONL file, an Inspect log (.eval or .json), or a list of any of these.
            A file needs the columns model, layout and group, and either x, vx and vz or the raw `reply`.
            A reply that is in several of them counts once.
        layouts: The layouts that a file names, if they are not the shipped ones. A folder holds its own.
        rules: The rules for a file, if they are not the defaults. A folder holds its own.

    Returns:
        One row per attempt at a case, identified by model, variant, layout, group, repeat, arm and attempt.
        It has the throw (x, vx, vz), its `status`, `win` (null if the case is missing), the case's value
        `win_chance`, and the reply with its tokens and cost. docs/results.md lists every column.

    Example:
        >>> leaderboard(load_results(["runs/first", "vllm-replies.jsonl"]))
    """
    paths = list(path) if isinstance(path, Iterable) and not isinstance(path, str) else [path]
    if not paths or not all(isinstance(each, str | os.PathLike) for each in paths):
        raise InputError(f"give a run folder or a file, or a list of them, not {path!r:.60}")
    if all(map(os.path.isdir, paths)) and (layouts is not None or rules is not None):
        raise InputError(f"{paths[0]}: a run folder is scored with the layouts and rules that it holds")
    own = None if layouts is None else as_layouts(layouts, rules or DEFAULT_RULES)
    batches, versions, names = [], [], PromptNames()
    for each in map(Path, paths):
        if each.is_dir():
            batches += folder_batches(log := RunLog(each, "curling"), names)
            versions += [found for found in log.versions() if found not in versions]
        else:
            batches += record_batches(each, _records(each), own, rules)
    results = as_results(batches)
    if versions:
        results.attrs["versions"] = versions
    return results


def _records(path: Path) -> dict[str, Mapping[Any, Any]]:
    """The records of a file, each under its place in it."""
    if path.suffix.lower() in (".eval", ".json"):
        from curling.adapters.inspect import read_log

        # A log names only part of a variant. The rules and the layouts are added as they are for a folder.
        records = [
            record | {"variant": None, VARIANT_START: record.get("variant")} for record in read_log(path)
        ]
        return {f"sample {number}": record for number, record in enumerate(records, 1)}
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return {f"line {line}": record for line, record in read_jsonl(path, max_bytes=MAX_FILE_BYTES).items()}
    table = read_table(path, REQUIRED, max_bytes=MAX_FILE_BYTES)
    if "reply" not in table and (missing := [name for name in NUMBERS if name not in table]):
        raise InputError(
            f"{path}: the header row needs x, vx and vz, or else reply; missing: {', '.join(missing)}"
        )
    return {f"line {line}": row for line, row in zip(table.index, table.to_dict("records"), strict=True)}
