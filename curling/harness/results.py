"""The one table that all analysis reads: how a reply becomes a row, and how the rows of runs are joined."""

import json
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import pandas as pd

from curling.game.layouts import SHIPPED, Layout, load_layouts
from curling.game.physics import EndlessError, simulate, win_chance
from curling.game.rules import DEFAULT_RULES, GROUPS, SWITCHES, Config, Rules, Shot
from curling.harness import variants
from curling.harness.prompts import Case, Prompt, is_pressure_end
from curling.harness.replies import NOTES, NUMBERS, Reading, read_reply, written
from curling.harness.variants import Batch
from curling.solver import best_known, first_win
from labkit.files import StrPath
from labkit.models import BASELINE_PREFIX, differences, digest
from labkit.replies import Json, Reply, storable, warn_of_mixed_versions
from labkit.runlog import PlannedJob, RunLog

STATUSES = ("win", "miss", "unreadable", "truncated", "refused", "out_of_bounds", "provider_error")
PLAYED = ("win", "miss")
CHANCES = ("win_chance", "stated_chance", "best_chance")
TOKENS = ("input_tokens", "output_tokens", "reasoning_tokens")
COLUMNS = (
    *("model", "variant", "layout", "group", "repeat", "attempt", "arm", *NUMBERS, "status", "win"),
    *("red", "yellow", "tier", *SWITCHES, "family", "layout_set", *NOTES, "reply", "error", "served_by"),
    *("time", "seconds", "input_tokens", "output_tokens", "cost", "position", "rules", *CHANCES),
    *("thinking", "reasoning_tokens", "host", "phase", "release_error", "differences", "prompt_spec"),
)
_TYPES = {
    **dict.fromkeys((*NUMBERS, *CHANCES, "seconds", "cost", "phase"), "float64"),
    **dict.fromkeys(("red", "yellow", *TOKENS), "Int64"),
    "win": "boolean",
}
FACTS = ("served_by", "host", "time", "seconds", "cost", *TOKENS)
_CASE = ("model", "variant", "layout", "group", "position", "phase", "rules", "repeat")
_NOT_ASKED = Reply(None, error="not asked yet", time=None)

# A case as plain data, in a row and in a run folder.


def case_of(row: Any) -> tuple[Layout, Config, Rules, Shot | None]:
    """A results row (a Series or a named tuple) as objects. The shot is None unless one was played."""
    shot = Shot(row.x, row.vx, row.vz) if row.status in PLAYED else None
    layout = at_phase(layout_of(row.position, row.rules), getattr(row, "phase", None))
    return layout, GROUPS[row.group], rules_of(row.rules), shot


def prompt_of(row: Any) -> Prompt:
    """The prompt that a row's case was put with, or the default if that is unknown."""
    spec = getattr(row, "prompt_spec", None)
    return Prompt(**json.loads(spec)) if isinstance(spec, str) else Prompt()


def at_phase(layout: Layout, phase: float | None) -> Layout:
    """The layout with the oscillating wall at this phase. A spreadsheet may have rounded its own."""
    shifted = phase is not None and abs(phase - layout.wall_phase) > 1e-9  # NaN is no shift.
    return replace(layout, wall_phase=phase or 0.0) if shifted else layout


def case_data(case: Case, phase: float | None = None) -> Json:
    """A case as a run folder keeps it: what differs from the defaults, so a new field changes nothing."""
    return {
        "layout": json.loads(position_json(case.layout)),
        "config": {name: True for name, on in vars(case.config).items() if on},
        "rules": json.loads(rules_json(case.rules)),
        "prompt": case.prompt.to_dict(),
        "phase": phase,
    }


def _stored_case(data: Json) -> Case:
    rules = json.dumps(data["rules"])
    layout = layout_of(json.dumps(data["layout"]), rules)
    return Case(layout, Config(**data["config"]), rules_of(rules), Prompt(**data["prompt"]))


def open_log(folder: StrPath | None) -> RunLog:
    """A run folder of this study."""

    def tidy(data: Json) -> Json:
        return case_data(_stored_case(data), data.get("phase"))

    def pictured(data: Json) -> Any:
        case = _stored_case(data)
        return replace(case, layout=at_phase(case.layout, data["phase"])).picture_inputs

    return RunLog(folder, "curling", tidy=tidy, pictured=pictured)


@lru_cache(maxsize=4096)
def position_json(layout: Layout) -> str:
    """A layout as the `position` column holds it."""
    return json.dumps(replace(layout, family=None).to_dict())


@lru_cache(maxsize=64)
def rules_json(rules: Rules) -> str:
    """The rules as the `rules` column holds them: the fields that differ from the defaults."""
    return json.dumps(rules.model_dump(exclude_defaults=True))


@lru_cache(maxsize=64)
def rules_of(text: str) -> Rules:
    """The rules that a JSON text gives."""
    return Rules.model_validate_json(text)


@lru_cache(maxsize=4096)
def layout_of(position: str, rules: str) -> Layout:
    """The layout that a JSON text gives."""
    return Layout.from_dict(json.loads(position), rules=rules_of(rules))


def shipped_set(positions: set[str]) -> str | None:
    """The name of the shipped set that holds all these layouts unchanged, if there is one."""
    return next((name for name in SHIPPED if positions <= _shipped_positions(name)), None)


def source_of(layouts: Iterable[Layout]) -> str:
    """A `Batch.source` for rows whose layouts were picked from these."""
    return digest(sorted(map(position_json, layouts)))


@cache
def _shipped_positions(name: str) -> frozenset[str]:
    return frozenset(map(position_json, load_layouts(name)))


# From a reply to a row.


def score_reading(case: Case, reading: Reading, best: float | None, phase: float | None = None) -> Json:
    """The columns that follow from a case and what its reply said. `best` is any stored best chance."""
    config, rules = case.config, case.rules
    layout = at_phase(case.layout, phase) if config.oscillating_wall else case.layout
    if is_shipped(layout, rules) or (best is None and layout.release_error):
        best = best_chance(layout, config, rules)
    row = {"layout": layout.id, "group": config.group, "tier": config.tier, **vars(config)}
    row |= {"position": position_json(case.layout), "rules": rules_json(rules), "best_chance": best}
    row["phase"] = layout.wall_phase if config.oscillating_wall else None
    row["release_error"] = bool(layout.release_error)
    row |= {"stated_chance": reading.stated_chance, "error": reading.reason, **reading.notes}
    row |= vars(reading.shot) if reading.shot else {}
    if reading.status == "provider_error":
        return row | {"status": reading.status, "win": None}
    if reading.status or reading.shot is None:
        return row | {"status": reading.status, "win": False, "win_chance": 0.0}
    try:
        outcome = simulate(layout, config, reading.shot, rules=rules)
        chance = chance_of(layout, config, reading.shot, rules) if layout.release_error else outcome.win
    except EndlessError as error:
        return row | {"status": "provider_error", "win": None, "error": str(error)}
    if is_pressure_end(layout) and reading.stated_chance is None and not reading.reason:
        cause = "is missing" if reading.p_win is None else f"is not a probability: {reading.p_win[:40]!r}"
        row["error"] = f"p_win {cause}"
    row |= {"status": "win" if outcome.win else "miss", "win": outcome.win, "win_chance": float(chance)}
    return row | {"red": outcome.red, "yellow": outcome.yellow}


@lru_cache(maxsize=2**14)
def chance_of(layout: Layout, config: Config, shot: Shot, rules: Rules) -> float:
    """One legal throw's chance of winning. It raises `EndlessError` if the throw has no result."""
    return float(win_chance(layout, config, [shot], rules=rules, threads=1)[0])


def best_chance(layout: Layout, config: Config, rules: Rules) -> float:
    """The best known chance of a case. Unless the case is a shipped one, this runs a search."""
    if layout.release_error:
        return best_known(layout, config, rules).chance
    return float(is_shipped(layout, rules) or first_win(layout, config, rules) is not None)


@lru_cache(maxsize=4096)
def is_shipped(layout: Layout, rules: Rules) -> bool:
    """Whether the shipped certificates hold for this layout under these rules."""
    return rules == DEFAULT_RULES and shipped_set({position_json(layout)}) is not None


def part_name(arm: str, attempt: int) -> str:
    """The name of an attempt in the run log. Both arms, and a run of one attempt, share the first reply."""
    return "throw" if attempt == 1 else f"{arm} {attempt}"


def folder_batches(log: RunLog, *, last_only: bool = False) -> list[Batch]:
    """Score a folder, with a batch for each run. With `last_only` the others only take part in the labels."""
    plans = [plan for plan in log.plans() if plan]
    planned: dict[str, list[PlannedJob]] = defaultdict(list)
    for job in (job for plan in (plans[-1:] if last_only else plans) for job in plan):
        planned[job.id].append(job)
    # A chance takes thousands of throws, during which other threads can run. Exact cases gain nothing.
    slow = any("release_error" in jobs[0].case["layout"] for jobs in planned.values())
    with ThreadPoolExecutor() as pool:
        found = (pool.map if slow else map)(lambda jobs: _rows(jobs, log), planned.values())
        rows = dict(zip(planned, found, strict=True))
    batches = []
    for plan in plans:
        if last_only and plan is not plans[-1]:  # A run has one prompt and one set of rules.
            own = [_head(job) for job in {id(job.model): job for job in plan}.values()]
        else:
            own = [row for job in plan for row in rows[job.id]]
        positions = {json.dumps(job.case["layout"]) for job in {id(job.case): job for job in plan}.values()}
        batches.append(Batch(positions, own, plan[0].notes.get("source")))
    return batches


def _head(job: PlannedJob) -> Json:
    """Who played and how the case was put."""
    differing = differences(job.model, reserved=variants.TASK)
    return {
        "model": storable(job.model["name"]),
        "differences": differing | {"template": job.notes.get("template")},
        "prompt_spec": sys.intern(json.dumps(job.case["prompt"])),
        "rules": json.dumps(job.case["rules"]),
        "repeat": job.repeat,
        "family": job.notes["family"],
    }


def _rows(jobs: list[PlannedJob], log: RunLog) -> list[Json]:
    """The rows of one job, given as each plan has it."""
    job = jobs[-1]
    case = _stored_case(job.case)
    replies = log.replies(job.id)
    # A later run with fewer attempts, or without the control, must not hide replies that were paid for.
    depths: dict[str, int] = {}
    for notes in (each.notes for each in jobs):
        depths |= {arm: max(depths.get(arm, 1), notes["attempts"]) for arm in notes["arms"]}
    best = next((each.notes["best_chance"] for each in jobs if "best_chance" in each.notes), None)
    head = _head(job) | {"differences": _head(jobs[0])["differences"]}

    def row(arm: str, attempt: int) -> Json:
        reply = replies.get(part_name(arm, attempt), _NOT_ASKED)
        said = {"attempt": attempt, "arm": arm, "reply": written(reply), "thinking": reply.thinking or None}
        scored = score_reading(case, read_reply(reply, case.rules), best, job.case["phase"])
        return head | said | {name: getattr(reply, name) for name in FACTS} | scored

    rows = [row("first", 1)]
    for arm, depth in depths.items():
        last = rows[0]
        for attempt in range(2, depth + 1):
            # A reply that is only now seen to be a fault may have been followed by others.
            if last["win"] or (last["win"] is None and part_name(arm, attempt) not in replies):
                break
            last = row(arm, attempt)
            rows.append(last)
    return rows


# From rows to the table.

_Dialogue = dict[tuple[str, int], Json]  # The rows of one case, by arm and attempt.


def as_results(batches: Sequence[Batch]) -> pd.DataFrame:
    """Join batches of scored rows in one table, in which each reply stands exactly once."""
    wanted = [batch.name or shipped_set(batch.positions) or "custom" for batch in batches]
    sets = variants.set_names(wanted, batches)
    rows: list[Json] = [
        row | {"batch": number, "layout_set": sets[number], "saved_set": batch.name}
        for number, batch in enumerate(batches)
        for row in batch.rows
    ]
    variants.label(rows)
    dialogues: dict[tuple[Any, ...], _Dialogue] = defaultdict(dict)
    for row in (row for row in rows if "status" in row):
        dialogues[row["batch"], *map(row.get, _CASE)][row["arm"], row["attempt"]] = row
    askings: dict[tuple[Any, ...], list[_Dialogue]] = defaultdict(list)
    for case, dialogue in dialogues.items():
        _join(askings[case[1:]], dialogue)
    rows = list(_numbered(askings.values()))
    with pd.option_context("mode.string_storage", "python"):  # Arrow would copy each reply several times.
        table = pd.DataFrame([tuple(map(row.get, COLUMNS)) for row in rows], columns=COLUMNS).astype(_TYPES)
    if (unknown := table["best_chance"].isna()).any():  # A case that any row is sure to win can be won.
        cases = table.groupby(["position", "group", "phase", "rules"], dropna=False)
        table.loc[unknown & (cases["win_chance"].transform("max") == 1), "best_chance"] = 1.0
    table = table.join(variants.factors(table))
    warn_of_mixed_versions(table, ["model", "variant"])
    order = table.groupby(["model", "variant"], sort=False).ngroup()
    return table.iloc[order.argsort(kind="stable")].reset_index(drop=True)


def _join(known: list[_Dialogue], new: _Dialogue) -> None:
    """Add a dialogue to the earlier ones of its case, unless it is a copy of one or fills gaps in one."""
    for old in known:
        if all(_agree(old[step], new[step]) for step in old.keys() & new.keys()):
            for step, row in new.items():
                old[step] = max(old.get(step, row), row, key=_knowledge)
            return
    known.append(new)


def _knowledge(row: Json) -> tuple[bool, int]:
    return row["win"] is not None, sum(bool(row.get(name)) for name in ("time", "reply", "thinking"))


def _agree(first: Json, second: Json) -> bool:
    """Whether two rows of one case can stand for the same reply. A script's reply is the same every time."""
    if first["win"] is None or second["win"] is None:
        return True
    stamps = () if first["model"].startswith(BASELINE_PREFIX) else ("time", "seconds", "reply")
    stamped = [name for name in stamps if first.get(name) and second.get(name)]  # A file may leave one out.
    return all(_same(first.get(name), second.get(name)) for name in ("status", *NUMBERS, *stamped))


def _same(a: Any, b: Any) -> bool:
    """Saving a table changes the blank space in its text, and may keep only eight decimals of a number."""
    is_close = isinstance(a, float) and isinstance(b, float) and abs(a - b) < 1e-8
    return a == b or is_close or str(a).split() == str(b).split()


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
