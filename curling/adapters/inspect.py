"""The benchmark as an Inspect task, and the reader of its logs. It needs the extra `inspect`."""

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from curling.adapters.training import case_table, read_case
from curling.game.layouts import Layouts
from curling.game.rules import DEFAULT_RULES, GROUPS, TIER_WEIGHTS, Rules
from curling.harness.prompts import Inputs, Prompt
from curling.harness.replies import read_reply
from curling.harness.results import position_json, rules_json, score_reading
from labkit.errors import InputError
from labkit.models import Model, variant_label
from labkit.replies import Json, Reply

try:
    from inspect_ai import Task, task
    from inspect_ai.dataset import Sample
    from inspect_ai.log import EvalLog, EvalSample, read_eval_log
    from inspect_ai.model import ChatMessageUser, ContentImage, ContentReasoning, ContentText, ModelOutput
    from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, mean, metric, scorer, stderr
    from inspect_ai.solver import TaskState, generate
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. In the checkout, run: pip install '.[inspect]'") from None

_FINISH_REASONS = {"max_tokens": "length", "model_length": "length", "content_filter": "content_filter"}
# Inspect's settings that change how a request travels, and not what the model says.
_TRANSPORT = {
    "max_connections",
    "adaptive_connections",
    "max_retries",
    "timeout",
    "attempt_timeout",
    "batch",
    "cache",
}


@task
def curling_task(
    layouts: Layouts = "standard",
    groups: str | Iterable[str] | None = None,
    inputs: Inputs = "both",
    *,
    rules: Rules | Mapping[str, Any] = DEFAULT_RULES,
) -> Task:
    """Build an Inspect task that sends the messages of `curling.run` and gives its verdicts.

    Args:
        layouts: The name of a shipped set, a file, or one or more layouts.
        groups: The groups, such as "G0,G6". By default, all 16.
        inputs: "both", "text" or "pictures".
        rules: The physics and the bounds, or the fields that differ from the defaults.

    Returns:
        The task. A sample's score is the win, or the chance of winning on a pressure end.

    Example:
        $ inspect eval curling/curling_task --model openai/gpt-5.5 -T groups=G0,G6
    """
    table = case_table(layouts, groups, prompt=Prompt(inputs=inputs), rules=Rules.model_validate(rules))
    samples = [
        Sample(
            id=f"{row.layout}-{row.group}",
            input=[ChatMessageUser(content=_content(row.prompt[-1]["content"]))],
            metadata={"layout": row.layout, "group": row.group, "case": row.case, "inputs": inputs},
        )
        for row in table.itertuples()
    ]
    # With this, a log that was cut short still says which cases are missing.
    planned = {"cases": {sample.id: sample.metadata for sample in samples}}
    return Task(samples, solver=generate(), scorer=curling_scorer(), version=1, metadata=planned)


# Inspect puts the package's name in front only in a wheel. This gives an editable install the same name.
task(name="curling/curling_task")(curling_task.__wrapped__)  # type: ignore[attr-defined]


@metric
def tier_weighted() -> Metric:
    """The benchmark's score as a share of 1. Inspect's mean weights all cases alike, and this does not."""

    def compute(scores: list[SampleScore]) -> float:
        groups = [(sample.sample_metadata or {})["group"] for sample in scores]
        by_group = pd.Series([sample.score.as_float() for sample in scores]).groupby(groups).mean()
        if len(by_group) < len(GROUPS):
            return math.nan
        return float(by_group.groupby(lambda group: GROUPS[group].tier).mean() @ TIER_WEIGHTS)

    return compute


@scorer(metrics=[mean(), stderr(cluster="layout"), tier_weighted()])
def curling_scorer() -> Scorer:
    """Read the last output as `curling.run` reads a reply, and play its throw."""

    async def score(state: TaskState, target: Target) -> Score:
        layout, config, rules = read_case(state.metadata["case"])
        reading = read_reply(_reply(state.output), rules)
        # Any best chance will do here, and giving one spares the search for it.
        row = score_reading(position_json(layout), config, rules_json(rules), reading, best=math.nan)
        facts = {name: row.get(name) for name in ("status", "red", "yellow", "stated_chance")}
        if row["win"] is None:
            return Score.unscored(explanation=row["error"], metadata=facts)
        answer = json.dumps(vars(reading.shot)) if reading.shot else None
        explanation = row["error"] or f"Red {row['red']}, yellow {row['yellow']}."
        return Score(value=row["win_chance"], answer=answer, explanation=explanation, metadata=facts)

    return score


def read_log(path: Path) -> list[Json]:
    """A record for each planned sample of an Inspect log, in the shape of a file of raw replies."""
    try:
        log = read_eval_log(str(path), resolve_attachments="core", exclude_fields={"events", "messages"})
    except Exception as error:  # Its readers of zip files and of JSON each raise their own kinds.
        cause = error.strerror if isinstance(error, OSError) else "it is no Inspect log, or a damaged one"
        raise InputError(f"{path}: {cause}. Replies made elsewhere go in a .csv or .jsonl file.") from None
    samples = {(sample.id, sample.epoch): sample for sample in log.samples or []}
    cases = (log.eval.metadata or {}).get("cases", {}) | {s.id: s.metadata for s in samples.values()}
    epochs = range(1, (log.eval.config.epochs or 1) + 1)
    planned = [
        (name, epoch) for name in log.eval.dataset.sample_ids or [] if name in cases for epoch in epochs
    ]
    settings, records = _settings(log), []
    for name, epoch in dict.fromkeys([*planned, *samples]):
        if "case" not in (facts := cases[name]):
            raise InputError(f"{path}, sample {name}: it does not come from curling_task")
        layout, config, rules = read_case(facts["case"])
        inputs = None if facts["inputs"] == "both" else facts["inputs"]
        variant = variant_label(Model(log.eval.model).identity, **settings, inputs=inputs)
        records.append(
            {"model": log.eval.model, "variant": variant, "layout": layout.id, "group": config.group}
            | {"repeat": epoch, "position": layout.to_dict(), "rules": rules_json(rules)}
            | _answer(samples.get((name, epoch)))
        )
    return records


def _content(content: str | list[Json]) -> Any:
    if isinstance(content, str):
        return content
    return [
        ContentText(text=part["text"]) if "text" in part else ContentImage(image=part["image_url"]["url"])
        for part in content
    ]


def _reply(output: ModelOutput) -> Reply:
    """An output as a run would have logged it. `completion` is where an agent puts the answer it submits."""
    message: Json = {"content": output.completion}
    if output.choices:
        parts = output.message.content_list
        thoughts = [part for part in parts if isinstance(part, ContentReasoning)]
        message["reasoning_content"] = "".join(
            (part.summary or "") if part.redacted else part.reasoning for part in thoughts
        )
        calls = output.message.tool_calls or []
        message["tool_calls"] = [{"function": {"name": c.function, "arguments": c.arguments}} for c in calls]
    stop = output.stop_reason if output.choices else None
    reply = Reply({"choices": [{"message": message, "finish_reason": _FINISH_REASONS.get(stop or "")}]})
    # Inspect turns a provider's fault, such as "network_error", into "unknown", and keeps no other trace.
    if stop == "unknown" and read_reply(reply, DEFAULT_RULES).shot is None:
        return Reply(reply.body, error=output.error or "the reply ended for an unknown reason, with no throw")
    return reply


def _answer(sample: EvalSample | None) -> Json:
    if sample is None:
        return {"status": "provider_error", "error": "not asked yet"}
    reply, usage = _reply(sample.output), list(sample.model_usage.values())

    def total(*names: str) -> float | None:
        known = [value for used in usage for name in names if (value := getattr(used, name)) is not None]
        return sum(known) if known else None

    error = sample.error.message if sample.error else reply.error
    return {
        "reply": reply.choice["message"],
        "finish_reason": reply.choice["finish_reason"],
        **({"status": "provider_error", "error": Model("any").redact(error)[:500]} if error else {}),
        "served_by": sample.output.model if usage else None,
        "time": sample.completed_at,
        "seconds": sample.working_time,
        "input_tokens": total("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write"),
        "output_tokens": total("output_tokens"),
        "reasoning_tokens": total("reasoning_tokens"),
        "cost": total("total_cost"),
    }


def _settings(log: EvalLog) -> Json:
    """What sets this run apart from another of the same model, so that the two are never pooled."""
    config = log.eval.model_generate_config.merge(log.plan.config)
    settings = config.model_dump(mode="json", exclude_none=True, exclude=_TRANSPORT)
    steps = [
        f"{step.solver}({json.dumps(step.params_passed, sort_keys=True)})".replace("({})", "")
        for step in log.plan.steps
    ]
    settings |= log.eval.model_args | {"solver": None if steps == ["generate"] else " + ".join(steps)}
    settings |= {
        name: getattr(log.eval.config, name) for name in ("message_limit", "token_limit", "time_limit")
    }
    # A model's identity leaves out every credential.
    return Model("any", settings={"inspect": settings}).identity["settings"]["inspect"]
