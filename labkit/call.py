"""Asking one model: every try is logged and counted against the cap, and a failure says what to do next."""

import math
import os
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from threading import Event, Lock, Semaphore

import httpx

from labkit.console import say
from labkit.cost import USUAL_LIMIT, Account, Budget, CapReachedError, output_limit, priced, size_of
from labkit.errors import InputError
from labkit.models import Model, Request, load_litellm
from labkit.replies import THINKING_FIELDS, Json, Reply, plain
from labkit.secrets import Secrets
from labkit.wire import WAYS, Exchange

PATIENCE_PER_RETRY = 20.0  # Seconds, so that the default of six retries outlasts a per-minute limit.
FIRST_WAIT = 0.25
_LONGEST_WAIT = 600.0
_FAILURES_BEFORE_STOP = 10
_MOST_TIMEOUTS = 3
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
    """A request that brought no answer, and that asking again at once would not mend."""

    message: str
    reply: Reply | None = None  # Whatever did come back, if the try may have been billed.
    wait: float = 0.0  # The seconds that the provider asks for.
    text: str = field(default="", repr=False)  # All that the provider said, which may hold a secret.

    def __str__(self) -> str:
        return self.message


class FatalError(CallError):
    """Every other request to this model would fail in the same way."""


class _RefusedError(CallError):
    """The provider objects to something in the request."""


class _PassingError(CallError):
    """A fault that is worth asking again after a short wait."""


class _TimedOutError(_PassingError):
    """The reply made no progress. The provider may bill for it all the same."""


class _RateLimitedError(_PassingError):
    """A limit on the account, which usually passes within a minute."""


class _CutShortError(CallError):
    """The reply met a limit that nobody here chose, so the model's own is asked for."""


class UnansweredError(Exception):
    """Ends a job whose request got no answer. A rerun takes it up again."""


def check(request: Request, reply: Reply) -> None:
    """Raise `CallError` if the study finds that a reply answers nothing."""
    try:
        if request.check:
            request.check(reply)
    except ValueError as error:
        raise CallError(f"invalid answer: {error}", reply) from None


class Caller:
    """Asks one model for all the worker threads. `slots` bounds the requests in flight, over all models."""

    def __init__(
        self, model: Model, name: str, budget: Budget, slots: Semaphore, concurrency: int, halted: Event
    ) -> None:
        self.model, self.name, self.budget, self.slots, self.halted = model, name, budget, slots, halted
        self.stopped = self._said_limited = self._asks_own_limit = False
        self.answered = self._failures_in_a_row = 0
        self.failures: list[str] = []
        self._most_failures = concurrency + _FAILURES_BEFORE_STOP
        self._account = Account(model)
        self._ways = list(WAYS) if model.stream else ["whole"]
        self._starts: list[float] = []  # Of the requests in flight.
        self._most_logprobs = self._limited_since = math.inf
        self._resume_at = 0.0
        self._lock = Lock()

    @property
    def in_flight(self) -> int:
        return len(self._starts)

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Around one case's answer: stops the model if a failure says so. Raises `UnansweredError`."""
        self._check_going()
        try:
            yield
        except CapReachedError:
            self._stop(f"it has reached the spending cap ({self.budget}). A rerun resumes.")
        except CallError as error:
            with self._lock:
                self.failures.append(f"{self.name}: {error}")
                self._failures_in_a_row += 1
            if isinstance(error, FatalError):
                self._stop(str(error))
            elif self._failures_in_a_row >= self._most_failures:
                self._stop(f"{self._failures_in_a_row} requests in a row failed. The last: {error}")
        else:
            self._failures_in_a_row = 0
            return
        raise UnansweredError

    def answer(self, request: Request, record: Callable[[Reply], None]) -> Reply:
        """Send a request that is a case's whole answer."""
        with self.answering():
            return self.send(request, record)

    def send(self, request: Request, record: Callable[[Reply], None]) -> Reply:
        """Ask the model, with retries. `record` is given each try that may be billed, and the last."""
        payload = dict(request.render() if request.render and not self.model.function else request.content)
        logprobs = payload.pop("top_logprobs", 0)
        if logprobs and "top_logprobs" not in self.model.settings:
            payload["top_logprobs"] = min(logprobs, self._most_logprobs)
        failed: Counter[type] = Counter()
        while True:
            try:
                reply = self._try(request, payload, record)
                break
            except CallError as error:
                failed[type(error)] += 1
                if isinstance(error, _RefusedError) and (milder := _milder(payload, error)):
                    payload = milder
                elif not self._waited_out(error, failed):
                    if error.reply is None:
                        record(Reply(None, error=str(error), cost=0.0))
                    raise
        with self._lock:
            self.answered, self._limited_since = self.answered + 1, math.inf
            self._most_logprobs = min(self._most_logprobs, payload.get("top_logprobs", math.inf))
        return reply

    def _waited_out(self, error: CallError, failed: Counter[type]) -> bool:
        """Wait if another try is due. A rate limit uses up no retries while other requests get through."""
        retries, now = self.model.retries, time.monotonic()
        if isinstance(error, _RateLimitedError) and retries:
            one_got_through = min(self._starts, default=now) < now - PATIENCE_PER_RETRY
            if not one_got_through and now - self._limited_since > PATIENCE_PER_RETRY * retries:
                self._stop(f"its rate limit does not pass, so its credit may be spent. {error}")
                return False
        elif isinstance(error, _PassingError):
            faults = failed[_PassingError] + failed[_TimedOutError]
            if not retries or faults > retries or failed[_TimedOutError] >= _MOST_TIMEOUTS:
                return False
        else:
            if isinstance(error, _RefusedError) and failed[_CutShortError]:
                self._stop(f"it cuts replies short, and refuses a higher limit. Set max_tokens. {error}")
            return isinstance(error, _CutShortError)
        self.halted.wait(min(FIRST_WAIT * (2 ** min(failed.total() - 1, 6) + random.random()), 10))
        return True

    def _try(self, request: Request, payload: Json, record: Callable[[Reply], None]) -> Reply:
        size, failure = size_of(self.model, request), None
        # A function sends nothing through the runner, so the cap concerns it only if it was given a price.
        is_free = self.model.function and not any(self.model.price or ())
        room = nullcontext() if is_free else self.budget.reserve(self._account, size)
        with self.slots, room:
            # A provider's wait speaks for the whole account, so every worker keeps it.
            while (pause := self._resume_at - time.monotonic()) > 0 and not self.halted.wait(pause):
                pass
            self._check_going()
            start = time.monotonic()
            self._starts.append(start)
            try:
                reply = self._call_function(request) if self.model.function else self._ask(request, payload)
                check(request, reply)
            except CallError as error:
                failure = error
                self._learn_from(error)  # At once, before this request's slot goes to another.
                if error.reply is None:
                    raise
                reply = replace(error.reply, error=str(error))
            finally:
                self._starts.remove(start)
            reply = replace(reply, seconds=round(time.monotonic() - start, 3))
            if not is_free:
                reply = self.budget.charge(self._account, size, reply)
            record(reply)
            if self.budget.cap is not None and not (is_free or self._account.is_priced):
                self.stopped = True
                raise InputError(
                    f"{self.name} has no known price and reported no cost, so a spending cap cannot be "
                    "kept. Give its price (dollars per million tokens, in and out), or run without a cap."
                )
        if failure:
            raise failure
        return reply

    def _learn_from(self, error: CallError) -> None:
        if isinstance(error, FatalError):
            self._stop(str(error))
        with self._lock:
            self._resume_at = max(self._resume_at, time.monotonic() + error.wait)
            if isinstance(error, _RateLimitedError):
                self._limited_since = min(self._limited_since, time.monotonic())
                if self._resume_at - self._limited_since > 5 and not self._said_limited:
                    self._said_limited = True
                    say(f"{self.name} has met a rate limit; waiting it out.")

    def _call_function(self, request: Request) -> Reply:
        assert self.model.function
        try:
            value = plain(self.model.function(request.subject))
        except Exception as error:
            raise CallError(self.model.secrets.describe(error)) from None
        return priced(self.model, Reply(self.model.secrets.blank_reply({"value": value})))

    def _ask(self, request: Request, payload: Json) -> Reply:
        model, is_chat, own_limit = self.model, request.kind == "chat", self._account.own_limit
        options = _options(model, request, payload)
        limit = output_limit(options)
        if is_chat and limit is None and (self._asks_own_limit or (own_limit and _cuts_early(options))):
            options["max_tokens"] = own_limit or USUAL_LIMIT
        exchange = Exchange(model.timeout, self._ways, request.pictures > 0)
        reply = _reply(model, request, options, exchange)
        if is_chat and (reply.error or reply.is_blank):
            raise _PassingError(reply.error or "the provider sent no completion", reply)
        if not reply.truncated or exchange.received.get("status") == "completed":
            return reply
        # Only the user's limit or the model's own makes a loss of a reply that is cut off.
        sent = output_limit(exchange.sent)
        tokens = reply.output_tokens or sent or 0
        if tokens >= 0.9 * (own_limit or (math.inf if sent else USUAL_LIMIT)):
            return reply
        if limit is not None and not _SMALLEST_CLAMP <= tokens < 0.9 * limit:
            return reply
        cut = f"the reply was cut off at {tokens:,} tokens, a limit that you did not set."
        if output_limit(options):
            raise FatalError(f"{cut} Set max_tokens to accept it, or raise the server's own limit.", reply)
        self._asks_own_limit = True
        raise _CutShortError(cut, reply)

    def _check_going(self) -> None:
        if self.halted.is_set() or self.stopped:
            raise UnansweredError

    def _stop(self, reason: str) -> None:
        with self._lock:
            if not self.stopped:
                self.stopped = True
                say(f"Stopped {self.name}: {reason}")


def _options(model: Model, request: Request, payload: Json) -> Json:
    # litellm keeps a client for each timeout. This one is ours alone, so that client is made with our tap.
    options: Json = {"model": model.name, "api_base": model.api_base, "timeout": model.timeout + 1e-3}
    is_local = model.api_base and model.name.startswith("openai/") and not os.getenv("OPENAI_API_KEY")
    options["api_key"] = model.api_key or ("none" if is_local else None)  # OpenAI's client wants one.
    options |= {**payload, **model.settings, **request.settings}
    return options | ({"num_retries": 0, "max_retries": 0} if request.kind == "chat" else {})


def _cuts_early(options: Json) -> bool:
    """Bedrock stops a Claude at 4,096 tokens, and litellm gives one only so many beyond its thinking."""
    name, thinks = options["model"], bool(options.keys() & {"reasoning_effort", "thinking"})
    return "claude" in name and not name.startswith("open") and (thinks or name.startswith("bedrock/"))


def _milder(payload: Json, refusal: CallError) -> Json | None:
    """The request without what only some providers take: earlier thinking, or as many logprobs."""
    messages = payload.get("messages", [])
    bare = [{name: message[name] for name in message if name not in THINKING_FIELDS} for message in messages]
    if bare != messages and any(name in refusal.text for name in THINKING_FIELDS):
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
    litellm, response, broken = load_litellm(), exchange.response, exchange.failure
    message, status = secrets.describe(broken or error), getattr(error, "status_code", 0)
    part = Reply(secrets.blank_reply(exchange.received) or None, cost=0.0 if model.price == (0, 0) else None)
    if isinstance(broken, InputError):
        return InputError(f"{model.name}: {broken}")
    if isinstance(broken, _NOT_SENT):
        return _PassingError(f"cannot connect to {exchange.url and exchange.url.host} ({message})")
    if isinstance(broken, httpx.TimeoutException) or (isinstance(error, litellm.Timeout) and not response):
        return _TimedOutError(f"Timeout: the reply made no progress for {model.timeout:g} s", part)
    if broken:
        return _PassingError(f"the connection broke off ({message})", part)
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
        return _RateLimitedError(message, wait=wait)
    if status in (200, 408) or status >= 500:
        return _PassingError(message, wait=wait)
    return _RefusedError(message, text=text) if status in (400, 422) else CallError(message)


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
