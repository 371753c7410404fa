"""One call to one model, through litellm or a Python function."""

import dataclasses
import json
import math
import os
import re
import time
from typing import Any

from labkit import cost as prices
from labkit.errors import InputError
from labkit.failures import CallError, FatalError, TimedOutError, TransientError, classify
from labkit.models import Model, Request, load_litellm
from labkit.replies import THINKING_FIELDS, Json, Reply, plain
from labkit.wire import Wire

_NAMES_THINKING = re.compile("|".join(THINKING_FIELDS))


def call(model: Model, request: Request, payload: Json, ways: list[str]) -> Reply:
    """Ask once.

    Args:
        model: Who is asked.
        request: What is asked.
        payload: The request as litellm takes it.
        ways: The model's ways to ask, as `Wire` takes them.

    Returns:
        The reply, with its cost and duration.

    Raises:
        CallError: If there is no answer.
        InputError: If the model cannot be given this request as it stands.
    """
    start = time.monotonic()
    reply = _call_function(model, request) if model.function else _call_litellm(model, request, payload, ways)
    reply = dataclasses.replace(reply, seconds=round(time.monotonic() - start, 3))
    if request.kind == "chat" and not model.function and (reply.error or _is_blank(reply)):
        raise TransientError(reply.error or "the provider sent no completion", reply=reply)
    check(request, reply)
    return reply


def check(request: Request, reply: Reply) -> None:
    """Raise `CallError` if the study finds that a reply answers nothing."""
    if request.check:
        try:
            request.check(reply)
        except ValueError as error:
            raise CallError(f"invalid answer: {error}", reply=reply) from None


def _is_blank(reply: Reply) -> bool:
    """No completion at all. A model that spent tokens and said nothing has answered, badly."""
    said = reply.text or reply.thinking or reply.tool_calls
    return not (reply.choice and (said or reply.output_tokens or reply.refused or reply.truncated))


def _call_function(model: Model, request: Request) -> Reply:
    assert model.function
    try:
        return _reply(model, {"value": plain(model.function(request.subject))})
    except Exception as error:
        raise CallError(model.describe(error)) from None


def _call_litellm(model: Model, request: Request, payload: Json, ways: list[str]) -> Reply:
    litellm, options = load_litellm(), _options(model, request, payload)
    wire = Wire(model.timeout, ways, pictures=request.pictures > 0)
    try:
        with wire.attached():
            route = litellm.systemone if request.kind == "decision" else litellm.completion
            response = route(model=model.name, **options)
        body = response.model_dump(mode="json", exclude_none=True, warnings=False)
        listed_cost = response._hidden_params.get("response_cost")
    except Exception as error:
        body, listed_cost = _completion_in(wire.received), None
        if body is None:
            if (bare := _without_refused_thinking(payload, wire)) != payload:
                return _call_litellm(model, request, bare, ways)
            raise _failure(model, error, wire) from None
    reply = _reply(model, _restored(body, wire.received), listed_cost)
    limit = None if prices.output_limit(options) else prices.output_limit(wire.sent)
    imposed = limit and limit < prices.listing(model).get("max_output_tokens", math.inf)
    if limit and imposed and reply.truncated and (reply.output_tokens or limit) >= limit:
        raise FatalError(
            f"the reply was cut off at {limit:,} tokens, a limit that litellm chose. Set max_tokens.",
            reply=reply,
        )
    return reply


def _options(model: Model, request: Request, payload: Json) -> Json:
    options: Json = {"api_base": model.api_base, "api_key": model.api_key, "timeout": model.timeout}
    if model.api_base and model.name.startswith("openai/") and not os.getenv("OPENAI_API_KEY"):
        options["api_key"] = model.api_key or "none"  # A local server wants no key, but the client does.
    options |= {**payload, **model.settings, **request.settings}
    if request.kind == "decision":
        return options
    # Left to itself, litellm gives a thinking Claude only 4,096 tokens beyond its thinking budget.
    thinking = options.keys() & {"reasoning_effort", "thinking"} and not prices.output_limit(options)
    claude = "claude" in model.name and not model.name.startswith(("openai/", "openrouter/"))
    if thinking and claude and (most := prices.listing(model).get("max_output_tokens")):
        options["max_tokens"] = most
    return options | {"num_retries": 0, "max_retries": 0}


def _reply(model: Model, body: Json, listed_cost: float | None = None) -> Reply:
    """The cost is the provider's own if it reports one, else by the user's price, else by litellm's."""
    reply = Reply(json.loads(model.redact(json.dumps(body))))
    if reply.cost is not None:
        return reply
    if model.price == (0, 0):
        listed_cost = 0.0
    elif reply.input_tokens and (model.price or not listed_cost):
        listed_cost = prices.cost_of(model, reply.input_tokens, reply.output_tokens or 0)
    elif not reply.input_tokens:
        listed_cost = listed_cost or None
    return dataclasses.replace(reply, cost=listed_cost)


def _completion_in(received: Json) -> Json | None:
    """A paid reply that arrived whole, though litellm could not fit it to its own types."""
    reply = Reply(received)
    if reply.choice and (reply.error or not _is_blank(reply)):
        return received
    # OpenAI's Responses API, when the model stopped before it had finished thinking.
    items = received.get("output") if received.get("status") in ("completed", "incomplete") else None
    if (
        items is not None
        and (items or reply.output_tokens)
        and all(item.get("type") == "reasoning" for item in items)
    ):
        choice = {"finish_reason": "length", "message": {"role": "assistant", "reasoning_items": items}}
        return {name: received.get(name) for name in ("id", "model", "usage")} | {"choices": [choice]}
    return None


def _restored(body: Json, received: Json) -> Json:
    """litellm's body, with what it leaves out of the provider's: the host, the bill and Ollama's reason."""
    if isinstance(received.get("provider"), str):
        body["provider"] = received["provider"]
    if isinstance(usage := received.get("usage"), dict):
        bill = {name: value for name, value in usage.items() if "cost" in name or name == "is_byok"}
        body["usage"] = (body.get("usage") or {}) | bill
    if received.get("done_reason") == "length":
        body["choices"][0]["finish_reason"] = "length"
    return body


def _without_refused_thinking(payload: Json, wire: Wire) -> Json:
    """Some providers require a model's earlier thinking to be sent back, and others refuse it."""
    refused = wire.response and wire.response.status_code in (400, 422)
    if not (refused and wire.response and _NAMES_THINKING.search(wire.response.text)):
        return payload
    messages = payload.get("messages", [])
    return payload | {
        "messages": [{k: v for k, v in m.items() if k not in THINKING_FIELDS} for m in messages]
    }


def _failure(model: Model, error: Exception, wire: Wire) -> Exception:
    if isinstance(wire.failure, InputError):
        return InputError(f"{model.name}: {wire.failure}")
    status: Any = getattr(error, "status_code", None)
    if isinstance(wire.failure, CallError):
        failure = wire.failure
        failure.args = (model.redact(str(failure)),)
    elif isinstance(error, load_litellm().Timeout) and wire.response is None:
        failure = TimedOutError(model.describe(error))
    elif wire.response is None:
        unsupported = isinstance(error, load_litellm().UnsupportedParamsError)
        failure = classify(None if unsupported else status, str(error), {}, model.describe(error))
    else:
        # The response itself is trusted over litellm, which rewords some errors and renumbers others.
        status = (status or 200) if wire.received.get("error") else wire.response.status_code
        text = f"{model.name} {error} {wire.response.text[:100_000]}"
        failure = classify(status, text, wire.response.headers, model.describe(error))
    if paid := wire.partial or (wire.received.get("usage") and wire.received):
        reply = _reply(model, paid)
        # Anthropic counts its output only at the end, so the usage of a broken stream gives no cost.
        counted = not wire.partial or "completion_tokens" in (paid.get("usage") or {})
        failure.reply = reply if counted else dataclasses.replace(reply, cost=None)
    return failure
