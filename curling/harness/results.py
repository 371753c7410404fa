"""The one table that all analysis reads, and how the rows of several runs are joined in it."""

import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from curling.game.layouts import Layout
from curling.game.rules import GROUPS, SWITCHES, Config, Rules, Shot
from curling.harness.prompts import KEYED_TEMPLATE
from curling.harness.replies import NOTES, NUMBERS
from curling.harness.scoring import layout_of, rules_of
from curling.harness.scoring import rules_json as rules_json
from curling.harness.variants import Batch, layout_set_names
from curling.harness.variants import position_json as position_json
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX
from labkit.replies import Json, storable, warn_of_mixed_versions

STATUSES = ("win", "miss", "unreadable", "truncated", "refused", "out_of_bounds", "provider_error")
PLAYED = ("win", "miss")
CHANCES = ("win_chance", "stated_chance", "best_chance")
TOKENS = ("input_tokens", "output_tokens", "reasoning_tokens")
COLUMNS = (
    *("model", "variant", "layout", "group", "repeat", "attempt", "arm", *NUMBERS, "status", "win"),
    *("red", "yellow", "tier", *SWITCHES, "family", "layout_set", *NOTES, "reply", "error", "served_by"),
    *("time", "seconds", "input_tokens", "output_tokens", "cost", "position", "rules"),
    *(*CHANCES, "thinking", "reasoning_tokens", "host"),
)
_TYPES = {
    **dict.fromkeys((*NUMBERS, *CHANCES, "seconds", "cost"), "float64"),
    **dict.fromkeys(("red", "yellow", *TOKENS), "Int64"),
    "win": "boolean",
}
_CASE = ("model", "variant", "layout", "group", "position", "rules", "repeat")

# The rows of one case, by arm and attempt.
_Dialogue = dict[tuple[str, int], Json]


def as_results(batches: Sequence[Batch]) -> pd.DataFrame:
    """Join batches of scored rows in one table, in which each reply stands exactly once.

    A row brings either the `variant` that a file gave it, or `differences`: its variant but for the layouts.
    """
    askings: dict[tuple[Any, ...], list[_Dialogue]] = defaultdict(list)
    for batch, layout_set in zip(batches, layout_set_names(batches), strict=True):
        dialogues: dict[tuple[Any, ...], _Dialogue] = defaultdict(dict)
        for row in batch.rows:
            row = row | {"layout_set": layout_set, "variant": _variant(row, batch.name, layout_set)}
            dialogues[tuple(map(row.get, _CASE))][row["arm"], row["attempt"]] = row
        for case, dialogue in dialogues.items():
            _join(askings[case], dialogue)
    rows = list(_numbered(askings.values()))
    with pd.option_context("mode.string_storage", "python"):  # Arrow would copy each reply several times.
        table = pd.DataFrame([tuple(map(row.get, COLUMNS)) for row in rows], columns=COLUMNS).astype(_TYPES)
    if (unknown := table["best_chance"].isna()).any():  # A case that any row is sure to win can be won.
        sure = table.groupby(["position", "group", "rules"])["win_chance"].transform("max") == 1
        table.loc[unknown & sure, "best_chance"] = 1.0
    warn_of_mixed_versions(table, ["model", "variant"])
    order = table.groupby(["model", "variant"], sort=False).ngroup()
    table = table.iloc[order.argsort(kind="stable")].reset_index(drop=True)
    table.attrs["prompts"] = _prompts(rows)
    return table


def _prompts(rows: list[Json]) -> str:
    """The prompt of each model and variant from a run folder. It is JSON, as pandas deep-copies `attrs`."""
    prompts = {(row["model"], row["variant"]): row["prompt"] for row in rows if "prompt" in row}
    return json.dumps(
        [
            {"model": model, "variant": variant, "system": None, **prompt}
            | ({"template": None} if prompt["template"] == KEYED_TEMPLATE else {})
            for (model, variant), prompt in prompts.items()
        ]
    )


def _variant(row: Json, given_set: str, layout_set: str) -> str:
    if variant := row.get("variant"):
        if layout_set == given_set or not (given_set or layout_set.startswith("custom ")):
            return variant
        variant = re.sub(r"(, )?layouts=custom( [0-9]+)?$", "", variant) or "default"
    variant = variant or storable(row["differences"])
    if layout_set == "standard":
        return variant
    return f"layouts={layout_set}" if variant == "default" else f"{variant}, layouts={layout_set}"


def _join(known: list[_Dialogue], new: _Dialogue) -> None:
    """Add a dialogue to the earlier ones of its case, unless it is a copy of one or fills gaps in one."""
    for old in known:
        if all(_agree(old[step], new[step]) for step in old.keys() & new.keys()):
            for step, row in new.items():
                if step not in old or _knowledge(row) > _knowledge(old[step]):
                    old[step] = row
            return
    known.append(new)


def _knowledge(row: Json) -> tuple[bool, int]:
    return row["win"] is not None, sum(bool(row.get(name)) for name in ("time", "reply", "thinking"))


def _agree(first: Json, second: Json) -> bool:
    """Whether two rows of one case can stand for the same reply. A script's reply is the same every time."""
    if first["win"] is None or second["win"] is None:
        return True
    stamps = () if first["model"].startswith(BASELINE_PREFIX) else ("time", "seconds", "reply")
    # A file may leave a stamp out, and saving text in one changes its blank space.
    stamped = [(first[name], second[name]) for name in stamps if first.get(name) and second.get(name)]
    same_throw = all(first.get(name) == second.get(name) for name in ("status", *NUMBERS))
    return same_throw and all(a == b or str(a).split() == str(b).split() for a, b in stamped)


def _numbered(cases: Iterable[list[_Dialogue]]) -> Iterator[Json]:
    """Every row. Where a case was answered again in another folder or file, that is a further repeat."""
    repeats, again = defaultdict(set), []
    for dialogues in cases:
        head = next(iter(dialogues[0].values()))
        repeats[head["model"], head["variant"]].add(head["repeat"])
        yield from dialogues[0].values()
        again += list(enumerate(dialogues))[1:]
    for number, dialogue in again:
        for row in dialogue.values():
            used = repeats[row["model"], row["variant"]]
            yield row | {"repeat": row["repeat"] + number * (max(used) - min(used) + 1)}
    if again:
        warnings.warn(
            f"{len(again):,} cases have different replies from the same model and variant in more than one "
            "place. They are kept as further repeats. If the runs differ in a way that is not recorded, "
            "load them apart and use curling.compare_runs.",
            stacklevel=5,
        )


def case_of(row: Any) -> tuple[Layout, Config, Rules, Shot | None]:
    """A results row (a Series or a named tuple) as objects. The shot is None unless one was played."""
    shot = Shot(row.x, row.vx, row.vz) if row.status in PLAYED else None
    return layout_of(row.position, row.rules)[0], GROUPS[row.group], rules_of(row.rules), shot


def group_named(name: object, where: str) -> str:
    """The name of a group in its usual spelling. `where` names the place in the error for any other text."""
    if (group := str(name).strip().upper()) not in GROUPS:
        raise InputError(f"{where}: {name!r:.40} is not a group; they are G0 to G15")
    return group
