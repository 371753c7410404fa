"""Results from run folders, and from files of throws or replies that were made elsewhere."""

import json
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pandas as pd
import pydantic
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat

from curling.game.layouts import SHIPPED, Layout, Layouts, as_layouts, load_layouts
from curling.game.rules import DEFAULT_RULES, GROUPS, Rules, Shot, group_named
from curling.harness import results
from curling.harness.attempts import ARMS
from curling.harness.prompts import Case, Prompt
from curling.harness.replies import NOTES, NUMBERS, Reading, read_reply, read_shot, written
from curling.harness.results import FACTS, PLAYED, STATUSES, position_json
from curling.harness.variants import Batch
from labkit import files
from labkit.console import track
from labkit.errors import InputError, check, checking
from labkit.files import StrPath
from labkit.migration import saved_model
from labkit.replies import Json, Reply, storable
from labkit.secrets import Secrets, public_settings, public_url

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample
    from inspect_ai.model import ModelOutput

CSV_VERSION = 1
MAX_BYTES = 500_000_000
_FINISH_REASONS = {"truncated": "length", "refused": "content_filter"}
_IDENTITY = ("model", "variant", "differences", "prompt_spec", "rules", "layout", "group", "phase")
# Inspect's settings that change how a request travels, and not what the model says.
_TRANSPORT = "max_connections adaptive_connections max_retries timeout attempt_timeout batch cache"
# Inspect runs these providers' models in its own process, and gives every reply the finish "unknown".
_IN_PROCESS = ("hf/", "nnterp/", "transformer_lens/")


def _whole(cell: str) -> str:
    """A spreadsheet may write 2 as 2,00. With three zeros, the mark may be one of thousands."""
    if not (found := re.fullmatch(r"([0-9]{1,9})([.,]00?)?", cell)):
        raise ValueError(f"{cell!r:.40} is not a whole number")
    return found[1]


_Whole = Annotated[int, BeforeValidator(_whole)]
_Number = Annotated[FiniteFloat, BeforeValidator(lambda cell: cell.replace("−", "-").replace(",", "."))]
_PromptSpec = dict[Literal["template", "inputs", "system", "told", "withhold"], Any]


class _Record(BaseModel):
    """A row of a file, from the text of its cells that are not blank."""

    schema_version: _Whole = Field(CSV_VERSION, ge=1, le=CSV_VERSION)
    model: str
    layout: str
    group: str
    repeat: _Whole = 1
    attempt: _Whole = Field(1, ge=1)
    x: _Number | None = None
    vx: _Number | None = None
    vz: _Number | None = None
    phase: _Number | None = None
    best_chance: _Number | None = Field(None, ge=0, le=1)
    p_win: str = Field("", validation_alias=AliasChoices("stated_chance", "p_win"))
    seconds: _Number | None = None
    cost: _Number | None = None
    input_tokens: _Whole | None = None
    output_tokens: _Whole | None = None
    reasoning_tokens: _Whole | None = None
    position: pydantic.Json[Json] | None = None
    rules: pydantic.Json[Rules] | None = None
    differences: pydantic.Json[Json] | None = None


class _CaseCell(BaseModel):
    """The `case` cell of `case_table`, from which a reply can be scored anywhere."""

    schema_version: Literal[1]
    layout: Json
    rules: str
    group: str
    prompt: Json | None = None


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
        One row per attempt at a case, identified by model, variant, layout, group, phase, repeat, arm and
        attempt. It has the throw (x, vx, vz), its `status`, `win` (null if the case is missing), the case's
        value `win_chance`, and the reply with its tokens and cost. docs/results.md lists every column.

    Example:
        >>> leaderboard(load_results(["runs/first", "vllm-replies.jsonl"]))
    """
    paths = list(path) if isinstance(path, Iterable) and not isinstance(path, str) else [path]
    if not paths or not all(isinstance(each, str | os.PathLike) for each in paths):
        raise InputError(f"give a run folder or a file, or a list of them, not {path!r:.60}")
    if all(map(os.path.isdir, paths)) and (layouts is not None or rules is not None):
        raise InputError(f"{paths[0]}: a run folder is scored with the layouts and rules that it holds")
    own = None if layouts is None else as_layouts(layouts, rules or DEFAULT_RULES)
    batches, versions = [], []
    for each in map(Path, paths):
        if each.is_dir():
            batches += results.folder_batches(log := results.open_log(each))
            versions += [found for found in log.versions() if found not in versions]
        else:
            batches += _file_batches(each, own, rules)
    table = results.as_results(batches)
    table.attrs["versions"] = versions
    return table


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
    return load_results(files.data_path("runs/reasoning-model.jsonl"))


@lru_cache(maxsize=2**16)
def read_case(cell: str) -> Case:
    """The layout, the switches and the rules in a `case` cell."""
    with checking("not a whole `case` cell from case_table"):
        facts = _CaseCell.model_validate_json(cell)
        rules = Rules.model_validate_json(facts.rules)
        config = GROUPS[group_named(facts.group, "group")]
        return Case(Layout.from_dict(facts.layout, rules=rules), config, rules)


def _records(path: Path) -> dict[str, Any]:
    """The records of a file, each under its place in it."""
    if path.suffix.lower() in (".eval", ".json"):
        return _inspect_records(path)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        records = files.read_jsonl(path, max_bytes=MAX_BYTES)
    else:
        table = files.read_table(path, ("model", "layout", "group"), max_bytes=MAX_BYTES)
        if "schema_version" in table and "win_chance" in table:  # A report's cases.csv
            table = table.map(files.unguard)
        records = table.to_dict("index")
    return {f"line {line}": record for line, record in records.items()}


def _file_batches(path: Path, layouts: list[Layout] | None, rules: Rules | None) -> list[Batch]:
    """Score a file, into a batch for each model, variant and set of layouts."""
    if not (records := _records(path)):
        raise InputError(f"{path}: there are no throws")
    known = {layout.id: layout for layout in layouts or (x for name in SHIPPED for x in load_layouts(name))}
    places: dict[str, str] = {}
    parts: dict[tuple[str, ...], list[Json]] = defaultdict(list)
    blank = []
    searching = any(layout.release_error for layout in layouts or ())
    for place, record in track(records.items(), len(records), "row", show=searching):
        with checking(f"{path}, {place}"):
            if isinstance(record, InputError):
                raise record
            row = _row({name.strip().lower(): record[name] for name in record}, known, bool(layouts), rules)
            identity = repr([row.get(name) for name in (*_IDENTITY, "repeat", "arm", "attempt")])
            if (first := places.setdefault(identity, place)) != place:
                raise InputError(f"the same case as {first}. Number such throws in a column named repeat.")
        if row.pop("blank"):
            blank.append(place)
        # A set of the user's own may include standard layouts, so those are not split off.
        shipped = "" if row["layout_set"] else results.shipped_set({row["position"]}) or "standard"
        parts[row["layout_set"], shipped, repr([row[name] for name in _IDENTITY[:5]])].append(row)
    if blank:
        warnings.warn(
            f"{path}: {len(blank):,} replies are blank, the first at {blank[0]}, and count as losses. "
            "If a request failed, give its row the status provider_error.",
            stacklevel=3,
        )
    source = results.source_of(layouts) if layouts else str(path)
    return [
        Batch({row["position"] for row in rows}, rows, f"{source} {name}".strip(), name)
        for (name, *_), rows in parts.items()
    ]


def _row(values: Json, known: dict[str, Layout], own_layouts: bool, given: Rules | None) -> Json:
    cells = {name: text for name, value in values.items() if (text := _text(value))}
    if cells.get("case", "").startswith('{"schema_version"'):  # It was sent with these.
        with checking("case"):
            sent = _CaseCell.model_validate_json(cells["case"])
        if cells.get("group", sent.group).upper() != sent.group:
            raise InputError(f"it was asked in {sent.group}; drop the column case to score another group")
        facts = {"position": sent.layout, "rules": sent.rules, "prompt_spec": sent.prompt}
        cells = {name: _text(value) for name, value in facts.items() if value is not None} | cells
    if "differences" not in cells and not re.search(r"\d[.,]\d", cells.get("phase", "")):
        cells.pop("phase", None)  # Such as "pilot" or 2: the phase of a study, not of the wall.
    record = _Record.model_validate(cells)
    rules = record.rules or given or DEFAULT_RULES
    if given not in (None, rules):
        raise InputError("its rules are not the ones given; drop that column to score under other rules")
    layout = _layout(record, known, own_layouts, rules)
    config = GROUPS[group_named(record.group, "group")]
    # A win or a miss is always worked out afresh, and any other word, such as "ok", is the user's own.
    status = word if (word := cells.get("status", "").lower()) in STATUSES and word not in PLAYED else ""
    reply = _reply(cells, values.get("reply", ""), status)
    reading = _reading(record, cells, values, reply, status, rules)
    # A stored best chance belongs to the position and the rules that were stored with it.
    best = record.best_chance if record.position and record.rules else None
    row = results.score_reading(Case(layout, config, rules), reading, best, record.phase)
    # A throw can have the status provider_error, but only because it has no result.
    if record.vz is not None and status not in ("", "out_of_bounds", row["status"]):
        raise InputError(f"the status is {status}, but the row has a throw; clear one of the two")
    arm = (
        "first" if record.attempt == 1 else check(Literal[ARMS], cells.get("arm", "feedback").lower(), "arm")
    )
    is_old_table = record.position and "variant" in values and "differences" not in values
    return row | {
        **{name: cells.get(name) or getattr(reply, name) for name in FACTS},
        **record.model_dump(include={"repeat", "attempt", *FACTS}, exclude_none=True),
        "variant": cells.get("variant"),
        "model": saved_model(record.model) if is_old_table else record.model,
        "differences": record.differences or {},
        "prompt_spec": _checked_prompt(cells["prompt_spec"]) if "prompt_spec" in cells else None,
        "arm": arm,
        "family": (record.position and cells.get("family")) or layout.family,
        "layout_set": cells.get("layout_set", ""),
        "reply": written(reply) or None,
        "thinking": reply.thinking or None,
        "blank": row["status"] == "unreadable" and not (written(reply) or reply.thinking or status),
    }


@lru_cache(maxsize=256)
def _checked_prompt(spec: str) -> str:
    with checking("prompt_spec"):
        Prompt(**check(_PromptSpec, files.parse_json(spec)))
    return spec


def _text(value: Any) -> str:
    """A value as a CSV would hold it."""
    if value is None or value != value:
        return ""
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).strip()


def _layout(record: _Record, known: dict[str, Layout], own_layouts: bool, rules: Rules) -> Layout:
    """The position that a record brings, or else the layout that it names."""
    name = record.layout
    named = [known[name]] if name in known else [known[id] for id in known if id.lower() == name.lower()]
    if len(named) != 1 and (own_layouts or record.position is None):
        raise InputError(f"there is no layout {name!r:.40}; give the file of layouts if they are your own")
    if record.position is None:
        named[0].check(rules)
        return named[0]
    layout = Layout.from_dict(record.position, rules=rules)
    if layout.id != name or (own_layouts and position_json(named[0]) != position_json(layout)):
        raise InputError(f"its position is not layout {name!r:.40}; drop that column to go by name")
    return layout


def _reply(cells: dict[str, str], said: Any, status: str) -> Reply:
    """The record as a run would have logged it, so that the same reader applies."""
    thinking = cells.get("thinking") or cells.get("reasoning_content")
    body = _completion(said)
    [choice] = body["choices"]
    choice["message"] = {"reasoning_content": thinking} | choice["message"]
    if finish_reason := _FINISH_REASONS.get(status) or cells.get("finish_reason"):
        choice["finish_reason"] = finish_reason
    silent = not (cells.get("reply") or thinking or finish_reason or status)
    failed = status == "provider_error" or (silent and (said is None or "error" in cells))
    return Reply(body, error=cells.get("error", "there is no reply") if failed else None, time=None)


def _completion(said: Any) -> Json:
    """A reply as a chat completion. Any other wrapper is refused, since it would be scored as a loss."""
    last = said[-1] if isinstance(said, list) and said and isinstance(said[-1], dict) else {}
    if last.get("role") == "assistant":  # A dialogue, as a trainer gives it.
        said = last
    elif "type" in last and "role" not in last:  # The parts of a message.
        said = {"content": said}
    fields = said if isinstance(said, dict) else {}
    if isinstance(Reply(fields).choice.get("message"), dict) and len(fields["choices"]) == 1:
        return fields
    if not fields.keys() & {"content", "tool_calls"}:
        if isinstance(said, list | dict) and '"vz":' not in _text(said).lower():
            raise InputError("reply: give the model's text, its message or a completion with one choice")
        fields = {"content": _text(said)}
    return {"choices": [{"message": fields, "finish_reason": fields.get("stop_reason")}]}


def _reading(
    record: _Record, cells: dict[str, str], values: Json, reply: Reply, status: str, rules: Rules
) -> Reading:
    """Numbers are always played afresh. Without them a saved verdict stands, or else the reply is read."""
    notes = {name: cells[name] for name in NOTES if name in cells}
    error = cells.get("error")
    if cells.keys() & NUMBERS:
        if missing := [name for name in NUMBERS if name not in cells]:
            raise InputError(f"{missing[0]}: it is blank, but the row has a throw")
        reading = read_shot(Shot(*(getattr(record, name) for name in NUMBERS)), rules, notes)
        if not (record.p_win or reading.status) and str(error).startswith("p_win "):
            return replace(reading, reason=error)
        return replace(reading, p_win=record.p_win.replace(",", ".") or None)
    if status and ("vz" in values or "reply" not in cells):
        return Reading(None, status, error, notes)
    if "reply" not in values and not reply.error:
        raise InputError(
            "give x, vx and vz, or else reply. If there was no reply, say why in a column named status: "
            "unreadable, truncated or refused for a loss, or provider_error for a missing case."
        )
    return read_reply(reply, rules)


# Inspect's outputs as replies, and its logs as records. Inspect itself is loaded only to open a log.


def reply_of(output: "ModelOutput", model: str) -> Reply:
    """An output as a run would have logged it. `completion` is where an agent puts the answer it submits."""
    message: Json = {"content": output.completion}
    finish, error = None, output.error
    if output.choices:
        thoughts = [part for part in output.message.content_list if part.type == "reasoning"]
        words = [(part.summary or "") if part.redacted else part.reasoning for part in thoughts]
        message["reasoning_content"] = "".join(words)
        calls = output.message.tool_calls or []
        message["tool_calls"] = [{"function": {"name": c.function, "arguments": c.arguments}} for c in calls]
        finish = None if model.startswith(_IN_PROCESS) else output.stop_reason
    # Inspect makes up such an output, with no usage, from the message of a request that was turned down.
    if finish in ("model_length", "content_filter") and output.usage is None:
        message, error = {}, error or output.completion or finish
    return Reply({"choices": [{"message": message, "finish_reason": finish}]}, error=error)


def _inspect_records(path: Path) -> dict[str, Json]:
    """A record for each planned sample of a log, under its place, in the shape of a file of raw replies."""
    try:
        from inspect_ai.log import read_eval_log

        log = read_eval_log(path, resolve_attachments="core", exclude_fields={"events", "messages"})
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}. To read {path}, run: pip install '.[inspect]'") from None
    except Exception as error:  # Its readers of zip files and of JSON each raise their own kinds.
        cause = error.strerror if isinstance(error, OSError) else "it is no Inspect log, or a damaged one"
        raise InputError(f"{path}: {cause}. Replies made elsewhere go in a .csv or .jsonl file.") from None
    samples = {(sample.id, sample.epoch): sample for sample in log.samples or []}
    cases = (log.eval.metadata or {}).get("cases", {}) | {s.id: s.metadata for s in samples.values()}
    names = [name for name in log.eval.dataset.sample_ids or [] if name in cases]
    planned = [(name, epoch + 1) for name in names for epoch in range(log.eval.config.epochs or 1)]
    differences, secrets = _inspect_settings(log)
    records = {}
    for name, epoch in dict.fromkeys([*planned, *samples]):
        if "case" not in cases[name]:
            raise InputError(f"{path}, sample {name}: it does not come from curling_task")
        answer = _inspect_answer(sample := samples.get((name, epoch)), log.eval.model, secrets)
        if sample and "max_tokens" not in str(differences) and (limit := _limit_met(path, sample)):
            cause = f"it was cut off at Inspect's default limit of {limit:,} tokens; give --max-tokens"
            answer |= {"status": "provider_error", "error": cause}
        inputs = cases[name].get("inputs", "both")  # It stands here if the `case` cell has no prompt.
        records[f"sample {name}, epoch {epoch}"] = {
            **{field: cases[name].get(field) for field in ("layout", "group", "case")},
            "prompt_spec": {"inputs": inputs} if inputs != "both" else None,
            "model": log.eval.model,
            "differences": differences,
            "repeat": epoch,
            **answer,
        }
    return records


def _limit_met(path: Path, sample: "EvalSample") -> int | None:
    """The token limit that Inspect sent, if it sent one and the sample's last reply stopped there."""
    if not sample.output.choices or sample.output.stop_reason != "max_tokens":
        return None
    from inspect_ai.log import read_eval_log_sample

    events = read_eval_log_sample(path, sample.id, sample.epoch).events
    return next((event.config.max_tokens for event in reversed(events) if event.event == "model"), None)


def _inspect_settings(log: "EvalLog") -> tuple[Json, Secrets]:
    """What sets this run apart from another of the same model, and the secrets that were left out of it."""
    config = log.eval.model_generate_config.merge(log.plan.config)
    given = config.model_dump(mode="json", exclude=set(_TRANSPORT.split())) | log.eval.model_args
    given |= log.eval.config.model_dump(include={"message_limit", "token_limit", "time_limit"})
    settings = public_settings({name: value for name, value in given.items() if value is not None})
    steps = [(step.solver, public_settings(step.params_passed)) for step in log.plan.steps]
    calls = [f"{name}({json.dumps(args, sort_keys=True)})" if args else name for name, args in steps]
    solver = " + ".join(calls)
    arguments = [given, *(step.params_passed for step in log.plan.steps)]
    secrets = Secrets(arguments, api_base=log.eval.model_base_url)
    settings |= {"solver": solver} if solver != "generate" else {}
    endpoint = public_url(log.eval.model_base_url, secrets.keys)
    return dict(sorted(settings.items())) | ({"endpoint": endpoint} if endpoint else {}), secrets


def _inspect_answer(sample: "EvalSample | None", model: str, secrets: Secrets) -> Json:
    if sample is None:
        return {"status": "provider_error", "error": "not asked yet"}
    reply = reply_of(sample.output, model)
    usage = sample.model_usage.values()

    def total(*names: str) -> float | None:
        known = [value for used in usage for name in names if (value := getattr(used, name)) is not None]
        return sum(known) if known else None

    # Inspect's message may begin with the whole request, and end on the cause.
    error = secrets.blank(sample.error.message if sample.error else reply.error or "")[-500:]
    return {
        "reply": secrets.blank_reply(reply.body or {}),
        **({"status": "provider_error", "error": error} if error or sample.error else {}),
        "served_by": sample.output.model if usage else None,
        "time": sample.completed_at,
        "seconds": sample.working_time,
        "input_tokens": total("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write"),
        "output_tokens": total("output_tokens"),
        "reasoning_tokens": total("reasoning_tokens"),
        "cost": total("total_cost"),
    }
