"""Score a run folder into the one table that all analysis reads. Scoring never calls a model."""

import json
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import cache, lru_cache
from typing import Any

import pandas as pd

from curling.game.layouts import SHIPPED, Layout, load_layouts
from curling.game.physics import EndlessError, simulate, win_chance
from curling.game.rules import DEFAULT_RULES, GROUPS, SWITCHES, Config, Rules, Shot
from curling.harness.attempts import part_name
from curling.harness.prompts import KEYED_TEMPLATE
from curling.harness.replies import NOTES, Reading, read_reply
from curling.sets import solver
from labkit.errors import InputError
from labkit.models import Json, Reply, digest, variant_label
from labkit.runlog import PlannedJob, RunLog

STATUSES = ("win", "miss", "unreadable", "truncated", "refused", "out_of_bounds", "provider_error")
PLAYED = ("win", "miss")
COLUMNS = (
    *("model", "variant", "layout", "group", "repeat", "attempt", "arm", "x", "vx", "vz", "status", "win"),
    *("red", "yellow", "tier", *SWITCHES, "family", "layout_set", *NOTES, "reply", "error", "served_by"),
    *("time", "seconds", "input_tokens", "output_tokens", "cost", "position", "rules"),
    *("win_chance", "stated_chance", "best_chance", "thinking", "reasoning_tokens", "host"),
)
_TYPES = {
    **dict.fromkeys(
        ("x", "vx", "vz", "seconds", "cost", "win_chance", "stated_chance", "best_chance"), "float64"
    ),
    **dict.fromkeys(("red", "yellow", "input_tokens", "output_tokens", "reasoning_tokens"), "Int64"),
    "win": "boolean",
}
_REPLY_FIELDS = (
    "served_by",
    "time",
    "seconds",
    "input_tokens",
    "output_tokens",
    "cost",
    "thinking",
    "reasoning_tokens",
    "host",
)
_NOT_ASKED = Reply(None, error="not asked yet", time=None)


def score_run(log: RunLog, *, last_only: bool = False) -> pd.DataFrame:
    """The rows of every run in a folder, or of the last alone."""
    plans, sets = log.plans(), LayoutSets()
    jobs: dict[tuple[str, str], PlannedJob] = {}
    for plan in plans:
        cases = {id(job.case): job.case for job in plan}.values()
        layout_set = sets.name(json.dumps(case["layout"]) for case in cases)
        if last_only:
            jobs.clear()
        for job in plan:
            # A later run with fewer attempts must not hide the ones already paid for.
            if known := jobs.get((job.id, layout_set)):
                job = replace(job, notes=max(job.notes, known.notes, key=_reach))
            jobs[job.id, layout_set] = job
    results = as_results(
        row for (_, name), job in jobs.items() for row in _rows(job, name, log.replies(job.id))
    )
    for (model, _), served in results.groupby(["model", "variant"])["served_by"]:
        if served.nunique() > 1:
            counts = ", ".join(f"{version!r} ({n})" for version, n in served.value_counts().items())
            warnings.warn(f"The replies of {model!r} mix model versions: {counts}.", stacklevel=3)
    results.attrs["versions"] = log.versions()
    return results


def _reach(notes: Json) -> tuple[int, int]:
    return notes["attempts"], len(notes["arms"])


def _rows(job: PlannedJob, layout_set: str, replies: dict[str, Reply]) -> Iterator[Json]:
    rules_text = rules_json(_rules(json.dumps(job.case["rules"])))
    template, inputs = job.case["prompt"]["template"], job.case["prompt"]["inputs"]
    variant = variant_label(
        job.model,
        template=None if template == KEYED_TEMPLATE else digest(template)[:8],
        inputs=None if inputs == "both" else inputs,
        **json.loads(rules_text),
        layouts=None if layout_set == "standard" else layout_set,
    )
    head = {"model": job.model["name"], "variant": variant, "repeat": job.repeat, "layout_set": layout_set}
    case = json.dumps(job.case["layout"]), Config(**job.case["config"]), rules_text

    def row(arm: str, attempt: int) -> Json:
        reply = replies.get(part_name(arm, attempt), _NOT_ASKED)
        failed = Reading(status="provider_error", reason=reply.error)
        scored = score_reading(*case, failed if reply.error else read_reply(reply, _rules(rules_text)))
        facts = {name: getattr(reply, name, None) for name in _REPLY_FIELDS}
        more = {"attempt": attempt, "arm": arm, "family": job.notes["family"], "reply": reply.text}
        return {**head, **more, **scored, **facts}

    yield (first := row("first", 1))
    for arm in job.notes["arms"]:
        last = first
        while last["win"] is False and last["attempt"] < job.notes["attempts"]:
            yield (last := row(arm, last["attempt"] + 1))


def score_reading(position: str, config: Config, rules: str, reading: Reading) -> Json:
    """The columns of a row that follow from its case and from what the reply said."""
    layout, position = _layout(position, rules)
    row = {
        "layout": layout.id,
        "group": config.group,
        "tier": config.tier,
        "position": position,
        "rules": rules,
    }
    row |= {**vars(config), **reading.notes, **(asdict(reading.shot) if reading.shot else {})}
    row |= {"stated_chance": reading.stated_chance, "best_chance": _best_chance(position, config, rules)}
    if reading.status or reading.shot is None:
        win = None if reading.status == "provider_error" else False
        return {**row, "status": reading.status, "win": win, "win_chance": win, "error": reading.reason}
    try:
        outcome = simulate(layout, config, reading.shot, rules=_rules(rules))
        row["win_chance"] = outcome.win
        if layout.release_error:
            row["win_chance"] = win_chance(layout, config, [reading.shot], rules=_rules(rules))[0]
    except EndlessError as error:
        return {**row, "status": "provider_error", "win_chance": None, "error": str(error)}
    status = "win" if outcome.win else "miss"
    return {**row, "status": status, "win": outcome.win, "red": outcome.red, "yellow": outcome.yellow}


@lru_cache(maxsize=4096)
def _best_chance(position: str, config: Config, rules: str) -> float | None:
    layout = _layout(position, rules)[0]
    if layout.release_error and hasattr(solver, "best_known"):
        return solver.best_known(layout, config, _rules(rules)).chance
    shipped = any(position in shipped_positions(name) for name in SHIPPED)
    return 1.0 if shipped and rules == "{}" else None


def as_results(rows: Iterable[Json]) -> pd.DataFrame:
    table = pd.DataFrame([tuple(map(row.get, COLUMNS)) for row in rows], columns=COLUMNS).astype(_TYPES)
    order = table.groupby(["model", "variant"], sort=False).ngroup()
    return table.iloc[order.argsort(kind="stable")].reset_index(drop=True)


def case_of(row: Any) -> tuple[Layout, Config, Rules, Shot | None]:
    """A results row (a Series or a named tuple) as objects. The shot is None unless one was played."""
    shot = Shot(row.x, row.vx, row.vz) if row.status in PLAYED else None
    return _layout(row.position, row.rules)[0], GROUPS[row.group], _rules(row.rules), shot


def group_named(name: object, where: str) -> str:
    if (group := str(name).strip().upper()) not in GROUPS:
        raise InputError(f"{where}: {name!r:.40} is not a group; they are G0 to G15")
    return group


@lru_cache(maxsize=4096)
def position_json(layout: Layout) -> str:
    return json.dumps(replace(layout, family=None).to_dict())


@lru_cache(maxsize=64)
def rules_json(rules: Rules) -> str:
    """The fields that differ from the defaults."""
    usual = DEFAULT_RULES.model_dump()
    return json.dumps({name: value for name, value in rules.model_dump().items() if value != usual[name]})


@lru_cache(maxsize=64)
def _rules(text: str) -> Rules:
    return Rules.model_validate(json.loads(text))


@lru_cache(maxsize=4096)
def _layout(position: str, rules: str) -> tuple[Layout, str]:
    """Also one shared copy of the text, which every row of that layout holds."""
    layout = Layout.from_dict(json.loads(position), rules=_rules(rules))
    return layout, position_json(layout)


class LayoutSets:
    """Names the layouts of each run, so that two versions of a layout are never averaged.

    They are "standard" or "hard" if all come from that set unchanged. Any others are "custom",
    or "custom 2" and so on once an id comes back with other stones.
    """

    def __init__(self) -> None:
        self._custom: list[dict[str, str]] = []

    def name(self, positions: Iterable[str]) -> str:
        distinct = set(positions)
        for name in SHIPPED:
            if distinct <= shipped_positions(name):
                return name
        by_id = {json.loads(position)["id"]: position for position in distinct}
        fits = (
            n for n, known in enumerate(self._custom) if all(known.get(i, p) == p for i, p in by_id.items())
        )
        number = next(fits, len(self._custom))
        if number == len(self._custom):
            self._custom.append({})
        self._custom[number].update(by_id)
        return f"custom {number + 1}" if number else "custom"


@cache
def shipped_positions(name: str) -> frozenset[str]:
    return frozenset(map(position_json, load_layouts(name)))
