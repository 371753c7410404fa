"""Asking one model: every try is logged and counted against the cap, and a failure says what to do next."""

import math
import os
import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from threading import Event, Lock, Semaphore

import httpx

from labkit.console import say
from labkit.cost import USUAL_LIMIT, Account, Budget, output_limit, priced, size_of
from labkit.errors import InputError
from labkit.models import Model, Request, load_litellm
from labkit.replies import THINKING_FIELDS, Json, Reply, as_data
from labkit.secrets import Secrets
from labkit.wire import WAYS, Exchange

PATIENCE_PER_RETRY = 20.0  # Seconds, so that the default of six retries outlasts a per-minute limit.
FIRST_WAIT = 0.25
_LONGEST_WAIT = 600.0
_FAILURES_BEFORE_STOP = 10
_RETRIES_AFTER_TIMEOUT = 2  # Each may be billed.
_SMALLEST_CLAMP = 1024  # No server lowers a user's limit below this.
_FEWER_LOGPROBS = (10, 8, 5)
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
# A cause, with its statuses and words. These only save time: any failure that lasts stops its model.
_HOPELESS = [
    ("the credit is spent", [402], r"insufficient.(quota|credit|balance|funds)|current quota|credit balance"),
    ("the API key is missing or bad", [401, 403], r"missing credentials|api.key.(client|not valid|invalid)"),
    ("the model or endpoint is unknown", [404], r"provider not provided|(valid|unknown) model|model_not"),
]
# Gemini, DashScope and OpenRouter word a limit that passes as others word spent credit.
_PASSING = r"per.?min|[rt]pm\b|resource_exhausted|dashscope|aliyun|alibaba|in.?flight"
_DELAY = re.compile(r"(?:(?:retry|again) (?:in|after)|retry_?delay)\W+((?:[0-9.]+ ?(?:ms|h|m|s))+)", re.I)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


@dataclass(eq=False)
class CallError(Exception):
    """A try that brought no answer, and what may mend that."""

    message: str
    reply: Reply | None = None  # Whatever did come back, if the try may have been billed.
    retries: float = 0  # How often such a fault is worth asking again, where the model's retries allow.
    wait: float = 0.0  # The seconds that the provider asks for.
    is_rate_limit: bool = False
    objection: str = field(default="", repr=False)  # What a provider said in refusing. It may hold a secret.

    def __str__(self) -> str:
        return self.message


class FatalError(CallError):
    """Every other request to this model would fail in the same way."""


class StoppedError(CallError):
    """The model or the whole run has stopped, so the request was not sent."""


class _CutShortError(CallError):
    """The reply met a limit that nobody here chose, so the model's own is asked for."""


class Caller:
    """Asks one model for all the worker threads. `slots` bounds the requests in flight, over all models."""

    def __init__(
        self, model: Model, name: str, budget: Budget, slots: Semaphore, concurrency: int, halted: Event
    ) -> None:
        self.model, self.name = model, name
        # A function sends nothing through the runner, so the cap concerns it only if it was given a price.
        self._budget = Budget(None) if model.function and not any(model.price or ()) else budget
        self._slots, self._halted = slots, halted
        self.stopped = self._said_limited = self._asks_own_limit = False
        self.answered = self.failures_in_a_row = 0
        self.failures: list[str] = []
        self.starts: list[float] = []  # Of the requests in flight.
        self._most_failures = concurrency + _FAILURES_BEFORE_STOP
        self._account = Account(model)
        self._ways = list(WAYS) if model.stream else ["whole"]
        self._most_logprobs = self._limited_since = math.inf
        self._resume_at = 0.0
        self._lock = Lock()

    def check_going(self) -> None:
        """Raise `StoppedError` if nothing more is to be asked."""
        if self._halted.is_set() or self.stopped:
            raise StoppedError("the run stopped before this was finished")

    def note_failure(self, error: CallError) -> None:
        """Count a case that got no answer, and stop the model after too many in a row."""
        if isinstance(error, StoppedError):
            return
        self.failures.append(f"{self.name}: {error}")
        self.failures_in_a_row += 1
        if self.failures_in_a_row >= self._most_failures:
            self._stop(f"{self.failures_in_a_row} requests in a row failed. The last: {error}")

    def _stop(self, reason: str) -> None:
        with self._lock:
            if not self.stopped:
                self.stopped = True
                say(f"Stopped {self.name}: {reason}")

    def send(self, request: Request, record: Callable[[Reply], None]) -> Reply:
        """Ask the model, with retries. `record` is given each try that may be billed, and the last."""
        self.check_going()
        payload = dict(request.render() if request.render and not self.model.function else request.content)
        logprobs = payload.pop("top_logprobs", 0)
        if logprobs and "top_logprobs" not in self.model.settings:
            payload["top_logprobs"] = min(logprobs, self._most_logprobs)
        failed: list[CallError] = []
        while isinstance(outcome := self._try(request, payload, record), CallError):
            failed.append(outcome)
            if outcome.objection and (milder := _milder(payload, outcome.objection)):
                payload = milder
            elif self._is_worth_retrying(failed):
                self._halted.wait(min(FIRST_WAIT * (2 ** min(len(failed) - 1, 6) + random.random()), 10))
            else:
                if outcome.reply is None:
                    record(Reply(None, error=str(outcome), cost=0.0))
                raise replace(outcome, reply=None)  # The reply is logged, with its cost.
        with self._lock:
            self.answered += 1
            self._limited_since = math.inf
            self._most_logprobs = min(self._most_logprobs, payload.get("top_logprobs", math.inf))
        return outcome

    def _is_worth_retrying(self, failed: list[CallError]) -> bool:
        """Whether another try is due. A rate limit uses up no retries while other requests get through."""
        error, retries = failed[-1], self.model.retries
        if error.is_rate_limit and retries:
            now = time.monotonic()
            one_got_through = min(self.starts, default=now) < now - PATIENCE_PER_RETRY
            if not one_got_through and now - self._limited_since > PATIENCE_PER_RETRY * retries:
                self._stop(f"its rate limit does not pass, so its credit may be spent. {error}")
            return not self.stopped
        if error.objection and any(isinstance(earlier, _CutShortError) for earlier in failed):
            self._stop(f"it cuts replies short, and refuses a higher limit. Set max_tokens. {error}")
        faults = sum(earlier.retries > 0 for earlier in failed)
        alike = sum(earlier.retries == error.retries for earlier in failed)  # Timeouts have their own count.
        return isinstance(error, _CutShortError) or (faults <= retries and alike <= error.retries)

    def _try(self, request: Request, payload: Json, record: Callable[[Reply], None]) -> Reply | CallError:
        """Send a request once, and log it if it may have been billed."""
        size = size_of(self.model, request)
        with self._slots, self._budget.reserve(self._account, size) as has_room:
            if not has_room:
                self._stop(f"it has reached the spending cap. Spent: {self._budget}. A rerun resumes.")
            # A provider's wait speaks for the whole account, so every worker keeps it.
            while (pause := self._resume_at - time.monotonic()) > 0 and not self._halted.wait(pause):
                pass
            self.check_going()
            failure, start = None, time.monotonic()
            self.starts.append(start)
            try:
                reply = self._call_function(request) if self.model.function else self._ask(request, payload)
            except CallError as error:
                self._learn_from(error)  # At once, before this request's slot goes to another.
                if error.reply is None:
                    return error
                failure, reply = error, replace(error.reply, error=str(error))
            finally:
                self.starts.remove(start)
            reply = replace(reply, seconds=round(time.monotonic() - start, 3))
            reply = self._budget.charge(self._account, size, reply)
            record(reply)
            if self._budget.cap is not None and not self._account.is_priced:
                self.stopped = True
                raise InputError(
                    f"{self.name} has no known price and reported no cost, so a spending cap cannot be "
                    "kept. Give its price (dollars per million tokens, in and out), or run without a cap."
                )
        return failure or reply

    def _learn_from(self, error: CallError) -> None:
        if isinstance(error, FatalError):
            self._stop(str(error))
        now = time.monotonic()
        with self._lock:
            self._resume_at = max(self._resume_at, now + error.wait)
            if error.is_rate_limit:
                self._limited_since = min(self._limited_since, now)
            if self._resume_at - self._limited_since > 5 and not self._said_limited:
                self._said_limited = True
                say(f"{self.name} has met a rate limit; waiting it out.")

    def _call_function(self, request: Request) -> Reply:
        assert self.model.function
        try:
            value = as_data(self.model.function(request.subject))
        except Exception as error:
            raise CallError(self.model.secrets.describe(error)) from None
        return priced(self.model, Reply(self.model.secrets.blank_reply({"value": value})))

    def _ask(self, request: Request, payload: Json) -> Reply:
        model, own_limit = self.model, self._account.own_limit
        is_chat = request.kind == "chat"
        options = _options(model, request, payload)
        limit = output_limit(options)
        if is_chat and limit is None and (self._asks_own_limit or (own_limit and _cuts_early(options))):
            options["max_tokens"] = own_limit or USUAL_LIMIT
        exchange = Exchange(model.timeout, self._ways, request.pictures > 0)
        reply = _reply(model, request, options, exchange)
        if is_chat and (reply.error or reply.is_blank):
            raise CallError(reply.error or "the provider sent no completion", reply, retries=math.inf)
        sent = output_limit(exchange.sent)
        tokens = reply.output_tokens or sent or 0
        # Only the user's limit or the model's own makes a loss of a reply that is cut off.
        met_own = tokens >= 0.9 * (own_limit or (math.inf if sent else USUAL_LIMIT))
        met_users = limit is not None and not _SMALLEST_CLAMP <= tokens < 0.9 * limit
        if reply.truncated and not (met_own or met_users or exchange.received.get("status") == "completed"):
            cut = f"the reply was cut off at {tokens:,} tokens, a limit that you did not set."
            if output_limit(options):
                advice = "Set max_tokens to accept it, or raise the server's own limit."
                raise FatalError(f"{cut} {advice}", reply)
            self._asks_own_limit = True
            raise _CutShortError(cut, reply)
        try:
            if request.check:
                request.check(reply)
        except ValueError as error:
            raise CallError(f"invalid answer: {error}", reply) from None
        return reply


def _options(model: Model, request: Request, payload: Json) -> Json:
    # litellm keeps a client for each timeout. This one is ours alone, so that client is made with our tap.
    options: Json = {"model": model.name, "api_base": model.api_base, "timeout": model.timeout + 1e-3}
    is_local = model.api_base and model.name.startswith("openai/") and not os.getenv("OPENAI_API_KEY")
    options["api_key"] = model.api_key or ("none" if is_local else None)  # OpenAI's client wants one.
    options |= {**payload, **model.settings, **request.settings}
    return options | ({"num_retries": 0, "max_retries": 0} if request.kind == "chat" else {})


def _cuts_early(options: Json) -> bool:
    """Bedrock stops a Claude at 4,096 tokens, and litellm gives one only so many beyond its thinking."""
    name = options["model"]
    thinks = "reasoning_effort" in options or "thinking" in options
    return "claude" in name and not name.startswith("open") and (thinks or name.startswith("bedrock/"))


def _milder(payload: Json, objection: str) -> Json | None:
    """The request without what only some providers take: earlier thinking, or as many logprobs."""
    messages = payload.get("messages", [])
    bare = [{name: message[name] for name in message if name not in THINKING_FIELDS} for message in messages]
    if bare != messages and any(name in objection for name in THINKING_FIELDS):
        return payload | {"messages": bare}
    fewer = [count for count in _FEWER_LOGPROBS if count < payload.get("top_logprobs", 0)]
    return payload | {"top_logprobs": fewer[0]} if fewer else None


def _reply(model: Model, request: Request, options: Json, exchange: Exchange) -> Reply:
    secrets = model.secrets
    if request.settings:
        secrets = Secrets([model.settings, request.settings], api_key=model.api_key, api_base=model.api_base)
    try:
        response = exchange.ask(options, decision=request.kind == "decision")
        body = response.model_dump(mode="json", exclude_none=True, warnings=False)
        listed_cost = response._hidden_params.get("response_cost")
    except Exception as error:
        body, listed_cost = _completion_in(exchange), None
        if body is None:
            raise _failure(model, error, exchange, secrets) from None
    # litellm leaves out a router's host, its bill, and Ollama's reason for finishing.
    received = exchange.received
    if isinstance(received.get("provider"), str):
        body["provider"] = received["provider"]
    if isinstance(usage := received.get("usage"), dict):
        bill = {name: value for name, value in usage.items() if "cost" in name or name == "is_byok"}
        body["usage"] = (body.get("usage") or {}) | bill
    if received.get("done_reason") == "length":
        body["choices"][0]["finish_reason"] = "length"
    return priced(model, Reply(secrets.blank_reply(body)), listed_cost)


def _completion_in(exchange: Exchange) -> Json | None:
    """A paid reply that arrived whole, though litellm could not fit it to its own types."""
    received = exchange.received if exchange.response and exchange.response.is_success else {}
    if (reply := Reply(received)).choice and (reply.error or not reply.is_blank):
        return received
    # OpenAI's Responses API, when the model stopped before it had finished thinking.
    items = received.get("output") or []
    stopped = received.get("status") in ("completed", "incomplete") and (items or reply.output_tokens)
    if stopped and all(item.get("type") == "reasoning" for item in items):
        choice = {"finish_reason": "length", "message": {"role": "assistant", "reasoning_items": items}}
        return {name: received.get(name) for name in ("id", "model", "usage")} | {"choices": [choice]}
    return None


def _failure(model: Model, error: Exception, exchange: Exchange, secrets: Secrets) -> Exception:
    """Sort a failure by the exchange, if there was one, as litellm rewords and renumbers some errors."""
    litellm = load_litellm()
    response, broken = exchange.response, exchange.failure
    message, status = secrets.describe(broken or error), getattr(error, "status_code", 0)
    part = Reply(secrets.blank_reply(exchange.received) or None, cost=0.0 if model.price == (0, 0) else None)
    if isinstance(broken, InputError):
        return InputError(f"{model.name}: {broken}")
    if isinstance(broken, _NOT_SENT):
        return CallError(
            f"cannot connect to {exchange.url and exchange.url.host} ({message})", retries=math.inf
        )
    if isinstance(broken, httpx.TimeoutException) or (isinstance(error, litellm.Timeout) and not response):
        message = f"Timeout: the reply made no progress for {model.timeout:g} s"
        return CallError(message, part, retries=_RETRIES_AFTER_TIMEOUT)
    if broken:
        return CallError(f"the connection broke off ({message})", part, retries=math.inf)
    if response is None:
        if not status or isinstance(error, litellm.UnsupportedParamsError):
            return FatalError(f"the request could not be made. {message}")
        return _classified(status, str(error), "", message)
    if not (status and response.is_success and exchange.received.get("error")):
        status = response.status_code
    text = f"{model.name} {error} {response.text[:100_000]}"
    failure = _classified(status, text, response.headers.get("retry-after", ""), message)
    # The model may have run unseen if it had begun, or if a gateway gave up waiting for it.
    turned_away = response.is_success and 400 <= status < 500
    if (exchange.received and not turned_away) or status in (200, 504, 524):
        failure.reply = priced(model, part) if response.is_success else part
    return failure


def _classified(status: int, text: str, retry_after: str, message: str) -> CallError:
    """Sort a provider's error by its status and all its `text`."""
    wait, text = _seconds(retry_after, text), text.lower()
    if wait > _LONGEST_WAIT:
        return FatalError(f"the provider asks for a wait of {wait:.0f} s. {message}")
    if status == 429 and "perday" in text:  # Gemini names a wait of seconds even for a daily quota.
        return FatalError(f"the daily quota is used up. {message}")
    if status in (403, 429) and re.search("moderation|flagged|request too large", text):
        return CallError(message)  # This request is barred, not the key.
    passing = status in (402, 429) and ((wait and status == 429) or re.search(_PASSING, text))
    for cause, statuses, words in _HOPELESS:
        if not passing and (status in statuses or re.search(words, text)):
            return FatalError(f"{cause}. {message}")
    if status in (402, 429):
        return CallError(message, wait=wait, is_rate_limit=True)
    if status in (200, 408) or status >= 500:
        return CallError(message, wait=wait, retries=math.inf)
    return CallError(message, objection=text if status in (400, 422) else "")


def _seconds(retry_after: str, text: str) -> float:
    """The wait that a header names, in seconds or as a date, or else words such as "retry in 1m30s"."""
    try:
        if re.fullmatch(r"[0-9.]+", retry_after):
            return float(retry_after)
        if retry_after:
            return parsedate_to_datetime(retry_after).timestamp() - time.time()
        said = _DELAY.search(text)
        parts = re.findall(r"([0-9.]+) ?([a-z]+)", said[1].lower()) if said else []
        return sum(float(number) * _SECONDS[unit] for number, unit in parts)
    except ValueError:
        return 0.0
