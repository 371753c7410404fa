"""Results from run folders, and from files of throws or replies that were made elsewhere."""

import json
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from curling.game.layouts import SHIPPED, Layout, Layouts, as_layouts, load_layouts
from curling.game.rules import DEFAULT_RULES, GROUPS, Rules, Shot
from curling.harness.folders import folder_batches
from curling.harness.replies import NOTES, NUMBERS, Reading, read_reply, read_shot, written
from curling.harness.results import (
    PLAYED,
    STATUSES,
    TOKENS,
    Batch,
    PromptNames,
    as_results,
    group_named,
    position_json,
    rules_json,
    score_reading,
    shipped_set,
    source_of,
)
from labkit.console import track
from labkit.errors import InputError, explain
from labkit.files import StrPath, check_depth, data_path, parse_number, read_jsonl, read_table, unguard
from labkit.models import Model, variant_label
from labkit.replies import Json, Reply, storable
from labkit.runlog import RunLog

CSV_VERSION = 1
REQUIRED = ("model", "layout", "group")
VARIANT_START = "start of variant"
_IDENTITY = ("model", "variant", "differences", "layout", "group", "repeat", "arm", "attempt")
_FINISH_REASONS = {"truncated": "length", "refused": "content_filter"}
_PLAIN_MODEL = Model("any").identity

Cells = dict[str, str]


def record_batches(
    path: object, records: Mapping[str, Mapping[str, Any]], layouts: list[Layout] | None, rules: Rules | None
) -> list[Batch]:
    """Score the records of one file.

    Args:
        path: The file, for messages.
        records: Each record under its place in the file, such as "line 3".
        layouts: The layouts that the records name, if they are not the shipped ones.
        rules: The rules, for records that do not bring their own.

    Returns:
        A batch for each model, variant and set of layouts.
    """
    if not records:
        raise InputError(f"{path}: there are no throws")
    known = {layout.id: layout for layout in layouts or (x for name in SHIPPED for x in load_layouts(name))}
    places: dict[tuple[object, ...], str] = {}
    parts: dict[tuple[str, ...], list[Json]] = defaultdict(list)
    blank, searching = [], any(x.release_error for x in layouts or ())
    for place, record in track(records.items(), len(records), "row", show=searching):
        try:
            if isinstance(record, InputError):
                raise record
            row = _row(cells := _cells(record), record, known, rules, own_layouts=layouts is not None)
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{path}, {place}: {cause}") from None
        if (first := places.setdefault(tuple(row[name] for name in _IDENTITY), place)) != place:
            raise InputError(
                f"{path}, {place}: the same model, layout and group as {first}. "
                "Number such throws in a column named repeat."
            )
        if row["status"] == "unreadable" and not (row["reply"] or row["thinking"] or cells.get("status")):
            blank.append(place)
        # A set of the user's own may include standard layouts, so those are not split off.
        shipped = shipped_set({row["position"]}) or "standard"
        given = cells.get("layout_set", "")
        parts[given, "" if given else shipped, row["model"], row["variant"] or row["differences"]].append(row)
    if blank:
        warnings.warn(
            f"{path}: {len(blank):,} replies are blank, the first at {blank[0]}, and count as losses. "
            "If a request failed, give its row the status provider_error.",
            stacklevel=4,
        )
    source = source_of(layouts) if layouts else str(path)
    return [
        Batch({row["position"] for row in rows}, rows, f"{source} {name}".strip(), name)
        for (name, *_), rows in parts.items()
    ]


def _cells(record: Mapping[str, Any]) -> Cells:
    """A record as a CSV would hold it: all text, under lower-case names, and blank where there is none."""

    def text(value: Any) -> str:
        if value is None or value != value:
            return ""
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return {name.strip().lower(): storable(text(value)).strip() for name, value in record.items()}


def _row(
    cells: Cells,
    record: Mapping[str, Any],
    known: dict[str, Layout],
    given: Rules | None,
    *,
    own_layouts: bool,
) -> Json:
    if _count(cells, "schema_version") != CSV_VERSION:
        raise InputError(f"schema_version is {cells['schema_version']}; upgrade to read it")
    if blank := [name for name in REQUIRED if not cells.get(name)]:
        raise InputError(f"the {blank[0]} is blank")
    cells = _with_case(cells)
    rules = Rules.model_validate_json(cells["rules"]) if cells.get("rules") else given or DEFAULT_RULES
    if given not in (None, rules):
        raise InputError("its rules are not the ones given; drop that column to score under other rules")
    layout, config = _layout(cells, known, rules, own_layouts), GROUPS[group_named(cells["group"], "group")]
    attempt, status = _count(cells, "attempt"), cells.get("status", "").lower()
    reply = _reply(cells, record, status)
    reading = _reading(cells, reply, status, rules)
    # A stored best chance belongs to the position and the rules that were stored with it.
    best = _chance(cells, "best_chance") if cells.get("position") and cells.get("rules") else None
    scored = score_reading(position_json(layout), config, rules_json(rules), reading, best)
    # A throw can have the status provider_error, but only because it has no result.
    if (
        _has_throw(cells)
        and status in STATUSES
        and status not in (*PLAYED, "out_of_bounds", scored["status"])
    ):
        raise InputError(f"the status is {status}, but the row has a throw; clear one of the two")
    differences = cells.get(VARIANT_START), variant_label(_PLAIN_MODEL, **json.loads(scored["rules"]))
    return {
        **{name: cells.get(name) or None for name in ("served_by", "host", "time")},
        **{name: parse_number(cells[name], name) for name in ("seconds", "cost") if cells.get(name)},
        **{name: _count(cells, name) for name in TOKENS if cells.get(name)},
        **scored,
        "reply": written(reply) or None,
        "thinking": reply.thinking or None,
        "model": cells["model"],
        "variant": cells.get("variant", ""),
        "differences": ", ".join(part for part in differences if part not in (None, "", "default"))
        or "default",
        "repeat": _count(cells, "repeat"),
        "attempt": attempt,
        "arm": "first" if attempt == 1 else cells.get("arm") or "feedback",
        "family": layout.family,
    }


def _with_case(cells: Cells) -> Cells:
    """A row that keeps its `case` from `case_table` is scored on the layout and rules that were sent."""
    if not cells.get("case", "").startswith('{"schema_version"'):
        return cells
    try:
        facts = json.loads(cells["case"])
        sent = {"position": json.dumps(facts["layout"]), "rules": str(facts["rules"])}
    except (ValueError, KeyError, RecursionError):
        raise InputError("case: it is not a whole `case` cell from case_table") from None
    return cells | {name: text for name, text in sent.items() if not cells.get(name)}


def _layout(cells: Cells, known: dict[str, Layout], rules: Rules, own_layouts: bool) -> Layout:
    if not cells.get("position"):
        return _layout_named(cells["layout"], known)
    try:
        check_depth(position := json.loads(cells["position"]))
    except RecursionError:
        raise InputError("position: it is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"position: {error}") from None
    layout = Layout.from_dict(position, rules=rules)
    named = _layout_named(layout.id, known) if own_layouts else layout
    if layout.id != cells["layout"] or position_json(named) != position_json(layout):
        raise InputError(
            f"its position is not layout {cells['layout'][:40]!r}; drop that column to go by name"
        )
    return replace(layout, family=cells.get("family") or layout.family)


def _layout_named(name: str, known: dict[str, Layout]) -> Layout:
    matches = [known[name]] if name in known else [v for k, v in known.items() if k.lower() == name.lower()]
    if len(matches) != 1:
        raise InputError(f"there is no layout {name[:40]!r}; give the file of layouts if they are your own")
    return matches[0]


def _count(cells: Cells, name: str) -> int:
    """A whole number, 1 if blank. Attempts start from 1; how repeats are numbered is the user's choice."""
    whole = re.fullmatch(r"([0-9]{1,9})(?:[.,]0{1,2})?", cells.get(name) or "1")
    if not whole or (name == "attempt" and int(whole[1]) < 1):
        raise InputError(f"{name}: {cells[name][:40]!r} is not a whole number (attempts count from 1)")
    return int(whole[1])


def _chance(cells: Cells, name: str) -> float | None:
    if cells.get(name) and not 0 <= parse_number(cells[name], name) <= 1:
        raise InputError(f"{name}: {cells[name][:40]!r} is not from 0 to 1")
    return parse_number(cells[name], name) if cells.get(name) else None


def _has_throw(cells: Cells) -> bool:
    return any(map(cells.get, NUMBERS))


def _reply(cells: Cells, record: Mapping[str, Any], status: str) -> Reply:
    """The record as a run would have logged it, so that the same reader applies."""
    said = next((value for name, value in record.items() if name.strip().lower() == "reply"), "")
    thinking = cells.get("thinking") or cells.get("reasoning_content")
    choice = _choice(said) or {"message": {"content": cells.get("reply")}}
    choice["message"] = {"reasoning_content": thinking} | choice["message"]
    if finish_reason := _FINISH_REASONS.get(status) or cells.get("finish_reason"):
        choice["finish_reason"] = finish_reason
    silent = not (cells.get("reply") or thinking or finish_reason or status in STATUSES)
    failed = status == "provider_error" or (silent and (said is None or cells.get("error")))
    return Reply({"choices": [choice]}, error=(cells.get("error") or "there is no reply") if failed else None)


def _choice(said: Any) -> Json | None:
    """The choice in a chat completion, a message, or a list of messages or of parts. None for the rest."""
    if isinstance(said, list) and said and isinstance(said[-1], dict):
        said = said[-1] if "role" in said[-1] else {"content": said} if "type" in said[-1] else None
    if not isinstance(said, dict):
        return None
    if isinstance((choice := Reply(said).choice).get("message"), dict):
        return dict(choice)
    if said.keys() & {"content", "tool_calls"}:
        return {"message": said, "finish_reason": said.get("stop_reason")}
    if said.keys() & {"choices", "body", "candidates", "status_code", "object", "usage"}:
        raise InputError("reply: give the model's text, its message or the chat completion, not this wrapper")
    return None


def _reading(cells: Cells, reply: Reply, status: str, rules: Rules) -> Reading:
    """Numbers are always played afresh. Without them a saved verdict stands, or else the reply is read."""
    notes = {name: cells[name] for name in NOTES if cells.get(name)}
    if _has_throw(cells):
        shot = Shot(*(parse_number(cells.get(name, ""), name) for name in NUMBERS))
        p_win = (cells.get("stated_chance") or cells.get("p_win") or "").replace(",", ".") or None
        reading = replace(read_shot(shot, rules, notes), p_win=p_win)
        if p_win is None and not reading.status and cells.get("error", "").startswith("p_win "):
            return replace(reading, reason=cells["error"])
        return reading
    if status in STATUSES and status not in PLAYED and ("vz" in cells or not cells.get("reply")):
        return Reading(None, status, cells.get("error") or None, notes)
    if "reply" not in cells and not reply.error:
        raise InputError(
            "there is no reply, and x, vx and vz are blank. Say why in a column named status: "
            "unreadable, truncated or refused for a loss, or provider_error for a missing case."
        )
    return read_reply(reply, rules)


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
    if "schema_version" in table and "win_chance" in table:
        table = table.map(unguard)
    if "reply" not in table and (missing := [name for name in NUMBERS if name not in table]):
        raise InputError(
            f"{path}: the header row needs x, vx and vz, or else reply; missing: {', '.join(missing)}"
        )
    return {f"line {line}": row for line, row in zip(table.index, table.to_dict("records"), strict=True)}


def recorded_results() -> pd.DataFrame:
    """One reasoning model's replies to the pressure ends P01 to P10 in all 16 groups, scored afresh.

    The replies are the model's own, unedited, and each case was asked once, in December 2026, with the text
    of `Prompt(inputs="text")`. They were collected outside the kit, so there are no tokens, costs or
    thinking, and the model's version was not recorded. Ten cases went to each conversation, never two of
    one layout. The model was told to use no code or calculator, and by its own account it used none.

    P01 to P10 are the easy end of the set, not a random sample. This is an example to learn the analysis
    on, not a leaderboard entry.

    Returns:
        160 rows, as `load_results` gives them, with the model "recorded/reasoning-model".

    Example:
        >>> leaderboard(recorded_results())
    """
    return load_results(data_path("runs/reasoning-model.jsonl"), layouts="pressure")
