"""Results from a run folder, or from a CSV of throws made elsewhere."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from curling.game.layouts import SHIPPED, Layout, load_layouts
from curling.game.rules import DEFAULT_RULES, GROUPS, Rules, Shot
from curling.harness.benchmark import Layouts, as_layouts
from curling.harness.replies import NOTES, NUMBERS, Reading, read_shot
from curling.harness.results import (
    PLAYED,
    STATUSES,
    LayoutSets,
    as_results,
    group_named,
    position_json,
    rules_json,
    score_reading,
    score_run,
    shipped_positions,
)
from labkit.errors import InputError, explain
from labkit.files import StrPath, parse_number, read_table
from labkit.models import Json, Model, variant_label
from labkit.runlog import RunLog

CSV_VERSION = 1
MAX_CSV_BYTES = 500_000_000
_REQUIRED = ("model", "layout", "group", *NUMBERS)
_IDENTITY = ("model", "variant", "layout", "group", "repeat", "arm", "attempt")


def load_results(
    path: StrPath, *, layouts: Layouts | None = None, rules: Rules | None = None
) -> pd.DataFrame:
    """Score a run folder, or a CSV with the columns model, layout, group, x, vx, vz. A row a case.

    A row is identified by model, variant, layout, group, repeat, and arm and attempt. It has the throw
    (x, vx, vz), its status, `win` (null if the provider gave no answer), the points, the raw reply with
    its tokens and cost, and its own `position` and `rules` as JSON. docs/running.md lists every column.
    `layouts` and `rules` are for a CSV that does not use the shipped ones; a folder holds its own.
    """
    if Path(path).is_dir():
        if layouts is not None or rules is not None:
            raise InputError(f"{path}: a run folder is scored with the layouts and rules that it holds")
        return score_run(RunLog(path, "curling"))
    shipped = (layout for name in SHIPPED for layout in load_layouts(name))
    known = {
        layout.id: layout
        for layout in (shipped if layouts is None else as_layouts(layouts, rules or DEFAULT_RULES))
    }
    table = read_table(path, _REQUIRED, max_bytes=MAX_CSV_BYTES)
    if table.empty:
        raise InputError(f"{path}: there are no throws")
    rows: dict[tuple[object, ...], Json] = {}
    for line, cells in zip(table.index, table.to_dict("records"), strict=True):
        try:
            row = _row(cells, known, rules, own_layouts=layouts is not None)
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{path}, line {line}: {cause}") from None
        first = rows.setdefault(tuple(row[name] for name in _IDENTITY), {**row, "line": line})
        if first["line"] != line:
            raise InputError(
                f"{path}, line {line}: the same model, layout and group as line {first['line']}. "
                "Number such throws in a column named repeat."
            )
    results, sets = as_results(rows.values()), LayoutSets()
    for _, throws in results[results.layout_set == ""].groupby(["model", "variant"], sort=False):
        hard = throws.position.isin(shipped_positions("hard"))
        for _, part in throws.groupby(hard):
            results.loc[part.index, "layout_set"] = sets.name(part.position)
    for (rules_text, name), part in results[results.variant == ""].groupby(["rules", "layout_set"]):
        differences = {**json.loads(rules_text), "layouts": None if name == "standard" else name}
        results.loc[part.index, "variant"] = variant_label(Model("any").identity, **differences)
    return results


def _row(cells: dict[str, str], known: dict[str, Layout], given: Rules | None, *, own_layouts: bool) -> Json:
    if _count(cells, "schema_version") != CSV_VERSION:
        raise InputError(f"schema_version is {cells['schema_version']}; upgrade to read it")
    if not cells["model"]:
        raise InputError("the model is blank")
    rules = Rules.model_validate_json(cells["rules"]) if cells.get("rules") else given or DEFAULT_RULES
    if given not in (None, rules):
        raise InputError("its rules are not the ones given; drop that column to score under other rules")
    if cells.get("position"):
        layout = replace(
            Layout.from_dict(json.loads(cells["position"]), rules=rules), family=cells.get("family") or None
        )
        named = _layout_named(layout.id, known) if own_layouts else layout
        if layout.id != cells["layout"] or position_json(named) != position_json(layout):
            raise InputError(
                f"its position is not layout {cells['layout'][:40]!r}; drop that column to go by name"
            )
    else:
        layout = _layout_named(cells["layout"], known)
    config = GROUPS[group_named(cells["group"], "group")]
    attempt = _count(cells, "attempt")
    return {
        **{name: cells.get(name) or None for name in ("reply", "served_by", "time")},
        **{name: parse_number(cells[name], name) for name in ("seconds", "cost") if cells.get(name)},
        **{name: _count(cells, name) for name in ("input_tokens", "output_tokens") if cells.get(name)},
        **score_reading(position_json(layout), config, rules_json(rules), _reading(cells, rules)),
        "model": cells["model"],
        "variant": cells.get("variant", ""),
        "repeat": _count(cells, "repeat"),
        "attempt": attempt,
        "arm": "first" if attempt == 1 else cells.get("arm") or "feedback",
        "family": layout.family,
        "layout_set": cells.get("layout_set", ""),
    }


def _layout_named(name: str, known: dict[str, Layout]) -> Layout:
    matches = [known[name]] if name in known else [v for k, v in known.items() if k.lower() == name.lower()]
    if len(matches) != 1:
        raise InputError(f"there is no layout {name[:40]!r}; give the file of layouts if they are your own")
    return matches[0]


def _count(cells: dict[str, str], name: str) -> int:
    """A whole number, 1 if blank. Attempts start from 1; how repeats are numbered is the user's choice."""
    whole = re.fullmatch(r"([0-9]{1,9})(?:[.,]0{1,2})?", cells.get(name) or "1")
    if not whole or (name == "attempt" and int(whole[1]) < 1):
        raise InputError(f"{name}: {cells[name][:40]!r} is not a whole number (attempts count from 1)")
    return int(whole[1])


def _reading(cells: dict[str, str], rules: Rules) -> Reading:
    """Numbers are always played afresh: a status in the file counts only where there are none."""
    notes = {name: cells[name] for name in NOTES if cells.get(name)}
    status = cells.get("status", "").lower()
    unplayed = status in STATUSES and status not in PLAYED
    if not any(cells[name] for name in NUMBERS):
        if not unplayed:
            raise InputError(
                "x, vx and vz are blank. Say why in a column named status: "
                "unreadable, truncated or refused for a loss, or provider_error for a missing case."
            )
        return Reading(None, status, cells.get("error") or None, notes)
    if unplayed and status != "out_of_bounds":
        raise InputError(f"the status is {status}, but the row has a throw; clear one of the two")
    return read_shot(Shot(*(parse_number(cells[name], name) for name in NUMBERS)), rules, notes)
