"""One call to one model, through litellm or a Python function, and what a failure calls for."""

import dataclasses
import json
import os
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

from labkit.models import Json, Model, Reply, Request, load_litellm

_BYTES_PER_TOKEN = 3
_TOKENS_PER_PICTURE = 1100
_BAD_KEY = re.compile(r"missing credentials|api[ _]key[ _](client option|not valid|invalid)", re.I)
_NO_CREDIT = re.compile(r"insufficient[ _](quota|credit|balance|funds)|current quota|credit balance", re.I)
_NO_MODEL = re.compile(
    r"provider not provided|not a valid model|(invalid|unknown) model|model_not_found"
    r"|model\b.{0,100}(not found|does not exist)",
    re.I,
)
_MODERATED = re.compile(r"moderation|flagged", re.I)


class CallError(Exception):
    """A call that brought no answer, and that asking again at once would not mend."""

    def __init__(self, message: str, *, reply: Reply | None = None, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.reply = reply
        self.retry_after = retry_after


class TransientError(CallError):
    """Worth asking again after a wait."""


class FatalError(CallError):
    """Every other request to this model would fail the same way."""


def price_of(model: Model) -> tuple[float, float] | None:
    """Dollars a million tokens, in and out. litellm's $0 means that it does not know."""
    if model.price is not None or model.function is not None:
        return model.price
    prices = load_litellm().model_cost
    provider, _, bare = model.name.partition("/")
    entry = prices.get(model.name) or prices.get(bare, {})
    if model.name not in prices and not entry.get("litellm_provider", "").startswith(provider):
        return None
    price = (1e6 * (entry.get("input_cost_per_token") or 0), 1e6 * (entry.get("output_cost_per_token") or 0))
    return price if any(price) else None


def expected_tokens(model: Model, request: Request) -> tuple[int, int]:
    """A rough count, in and out. A reasoning model can write many times more."""
    size = len(json.dumps(request.content, ensure_ascii=False).encode(errors="replace"))
    limit = model.settings.get("max_tokens") or model.settings.get("max_completion_tokens")
    return size // _BYTES_PER_TOKEN + request.pictures * _TOKENS_PER_PICTURE, limit or request.output_tokens


def cost_of(model: Model, tokens_in: int, tokens_out: int) -> float | None:
    price = price_of(model)
    return None if price is None else (price[0] * tokens_in + price[1] * tokens_out) / 1e6


def call(model: Model, request: Request) -> Reply:
    """Ask once. Raises a `CallError`, whose message holds no key."""
    payload = request.render() if request.render and not model.function else request.content
    start = time.monotonic()
    try:
        if model.function:
            body, cost = (
                {"value": json.loads(json.dumps(model.function(request.subject), default=_plain))},
                None,
            )
        else:
            body, cost = _call_litellm(model, request, payload)
    except Exception as error:
        message = model.redact(" ".join(f"{type(error).__name__}: {error}".split()))[:500]
        raise (CallError(message) if model.function else _classify(error, message)) from None
    reply = Reply(json.loads(model.redact(json.dumps(body))), seconds=round(time.monotonic() - start, 3))
    if model.price == (0, 0):
        cost = 0.0
    elif reply.input_tokens and (model.price or not cost):
        cost = cost_of(model, reply.input_tokens, reply.output_tokens or 0)
    reply = dataclasses.replace(reply, cost=cost)
    if request.kind == "chat" and not model.function and (reply.error or _is_blank(reply)):
        raise TransientError(reply.error or "the provider sent no completion", reply=reply)
    if request.check:
        try:
            request.check(reply)
        except ValueError as error:
            raise CallError(f"invalid answer: {error}", reply=reply) from None
    return reply


def _is_blank(reply: Reply) -> bool:
    """No completion at all. A model that spent tokens and said nothing has answered, badly."""
    said = reply.text or reply.output_tokens or reply.refused or reply.truncated
    return not (reply.choice and said)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _call_litellm(model: Model, request: Request, payload: Json) -> tuple[Json, float | None]:
    litellm = load_litellm()
    options: Json = {"api_base": model.api_base, "api_key": model.api_key, "timeout": model.timeout}
    if model.api_base and model.name.startswith("openai/") and not os.getenv("OPENAI_API_KEY"):
        options["api_key"] = model.api_key or "none"  # A local server wants no key, but the client does.
    options = {**options, **payload, **model.settings}
    if request.kind == "decision":
        response = litellm.systemone(model=model.name, **options)
    else:
        seen: list[Any] = []
        options |= {"num_retries": 0, "max_retries": 0}
        options["logger_fn"] = lambda details: seen.append(details.get("original_response"))
        try:
            response = litellm.completion(model=model.name, **options)
        except Exception:
            if body := next(filter(None, map(_completion_in, seen)), None):
                return body, None
            raise
    body = response.model_dump(mode="json", exclude_none=True, warnings=False)
    return body, response._hidden_params.get("response_cost") or (body.get("usage") or {}).get("cost")


def _completion_in(original: Any) -> Json | None:
    """A paid reply that arrived whole, though litellm could not fit it to its own types."""
    try:
        body = json.loads(original) if isinstance(original, str) else original
        return json.loads(json.dumps(body)) if body["choices"][0]["message"]["content"] else None
    except (ValueError, LookupError, TypeError):
        return None


def _classify(error: Exception, message: str) -> CallError:
    status = getattr(error, "status_code", None)
    retry_after = _retry_after(error)
    # Some providers word a per-minute limit like spent credit, but then say when to come back.
    per_minute = status == 429 and re.search(r"retry ?(in|delay)|per ?minute", message, re.I)
    if status == 402 or (_NO_CREDIT.search(message) and not per_minute):
        return FatalError(f"the account is out of credit. {message}")
    if status == 403 and _MODERATED.search(message):  # This request is barred, not the key.
        return CallError(message)
    if status in (401, 403) or _BAD_KEY.search(message):
        return FatalError(f"the API key is missing or was refused. {message}")
    if status == 404 or (status == 400 and _NO_MODEL.search(message)):
        return FatalError(f"the model or endpoint is unknown. {message}")
    if status is None or isinstance(error, load_litellm().UnsupportedParamsError):
        return FatalError(f"the request could not be made. {message}")
    if status in (200, 408, 429) or status >= 500:
        return TransientError(message, retry_after=retry_after)
    return CallError(message)


def _retry_after(error: Exception) -> float:
    """Seconds to wait, from a header that holds either seconds or a date."""
    headers = getattr(error, "litellm_response_headers", None)
    headers = headers or getattr(getattr(error, "response", None), "headers", {})
    value = {name.lower(): value for name, value in headers.items()}.get("retry-after", "0")
    try:
        return (
            float(value)
            if re.fullmatch(r"[0-9.]+", value)
            else parsedate_to_datetime(value).timestamp() - time.time()
        )
    except ValueError:
        return 0.0
