"""Inspect's outputs as replies, and its logs as records. Inspect itself is loaded only to open a log."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from labkit.errors import InputError
from labkit.replies import Json, Reply
from labkit.secrets import Secrets, public_settings, public_url

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample
    from inspect_ai.model import ModelOutput

# Settings that change how a request travels, and not what the model says.
_TRANSPORT = "max_connections adaptive_connections max_retries timeout attempt_timeout batch cache"
# Inspect runs these providers' models in its own process, and gives every reply the finish "unknown".
_IN_PROCESS = ("hf/", "nnterp/", "transformer_lens/")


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


def read_log(path: Path) -> dict[str, Json]:
    """A record for each planned sample of a log, under its place, in the shape of a file of raw replies."""
    try:
        from inspect_ai.log import read_eval_log

        log = read_eval_log(str(path), resolve_attachments="core", exclude_fields={"events", "messages"})
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}. To read {path}, run: pip install '.[inspect]'") from None
    except Exception as error:  # Its readers of zip files and of JSON each raise their own kinds.
        cause = error.strerror if isinstance(error, OSError) else "it is no Inspect log, or a damaged one"
        raise InputError(f"{path}: {cause}. Replies made elsewhere go in a .csv or .jsonl file.") from None
    samples = {(sample.id, sample.epoch): sample for sample in log.samples or []}
    cases = (log.eval.metadata or {}).get("cases", {}) | {s.id: s.metadata for s in samples.values()}
    names = [name for name in log.eval.dataset.sample_ids or [] if name in cases]
    planned = [(name, epoch + 1) for name in names for epoch in range(log.eval.config.epochs or 1)]
    differences, secrets = _settings(log)
    records = {}
    for name, epoch in dict.fromkeys([*planned, *samples]):
        if "case" not in cases[name]:
            raise InputError(f"{path}, sample {name}: it does not come from curling_task")
        answer = _answer(sample := samples.get((name, epoch)), log.eval.model, secrets)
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

    events = read_eval_log_sample(str(path), sample.id, sample.epoch).events
    return next((event.config.max_tokens for event in reversed(events) if event.event == "model"), None)


def _settings(log: "EvalLog") -> tuple[Json, Secrets]:
    """What sets this run apart from another of the same model, and the secrets that were left out of it."""
    config = log.eval.model_generate_config.merge(log.plan.config)
    given = config.model_dump(mode="json", exclude=set(_TRANSPORT.split())) | log.eval.model_args
    given |= log.eval.config.model_dump(include={"message_limit", "token_limit", "time_limit"})
    settings = public_settings({name: given[name] for name in sorted(given) if given[name] is not None})
    steps = [(step.solver, public_settings(step.params_passed)) for step in log.plan.steps]
    solver = " + ".join(
        f"{name}({json.dumps(args, sort_keys=True)})" if args else name for name, args in steps
    )
    arguments = [given, *(step.params_passed for step in log.plan.steps)]
    secrets = Secrets(arguments, api_base=log.eval.model_base_url)
    settings |= {"solver": solver} if solver != "generate" else {}
    endpoint = public_url(log.eval.model_base_url, secrets.keys)
    return dict(sorted(settings.items())) | ({"endpoint": endpoint} if endpoint else {}), secrets


def _answer(sample: "EvalSample | None", model: str, secrets: Secrets) -> Json:
    if sample is None:
        return {"status": "provider_error", "error": "not asked yet"}
    reply, usage = reply_of(sample.output, model), sample.model_usage.values()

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
