"""What a request may cost, what a reply did cost, and the spending cap of one run."""

import json
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from labkit.console import say
from labkit.models import Model, Request, load_litellm
from labkit.replies import Json, Reply

# The output limits that are assumed for a model that litellm does not list. The usual one holds only
# once a pilot's worth of replies have all stayed under half of it.
HIGH_LIMIT, USUAL_LIMIT, _PILOT = 131_072, 64_000, 16
_BYTES_PER_TOKEN = 3
_MOST_LETTERS_PER_TOKEN = 16
_PICTURE_TOKENS = 1100
_ROUNDING = 1e-9
_LIMIT_NAME = re.compile(r"max_?(completion|output|new)?_?tokens|num_predict", re.IGNORECASE)
# Where `max_tokens` is known to bound the thinking too, and the models for which it does not even there.
_BOUNDS_THINKING = ("open", "azure", "anthropic", "gemini", "vertex", "bedrock", "deepseek", "hosted_vllm")
_THINKS_FREELY = re.compile(r"qwen|dashscope|grok|\bx\.ai", re.IGNORECASE)


class Size(NamedTuple):
    """A rough count of a request's tokens."""

    tokens_in: int
    expected: int  # Of output. A reasoning model can write many times more.
    limit: int  # On output, or 0 if there is none.


def listing(model: Model) -> Json:
    """The model's entry in litellm's list, or an empty dict."""
    if model.function is not None:
        return {}
    listed = load_litellm().model_cost
    provider, _, bare = model.name.partition("/")
    entry = listed.get(re.sub("^(responses|converse)/", "", bare), {})
    return listed.get(model.name) or (entry if entry.get("litellm_provider", "").startswith(provider) else {})


def price_of(model: Model, *, dearest: bool = False) -> tuple[float, float] | None:
    """Dollars per million tokens, in and out, in the first tier or the dearest. None if it is unknown."""
    if model.price is not None:
        return model.price
    tiers = listing(model).get("tiered_pricing") or [listing(model)]

    def rate(*names: str) -> float:
        return 1e6 * max(tier.get(name) or 0 for tier in tiers[: None if dearest else 1] for name in names)

    price = rate("input_cost_per_token"), rate("output_cost_per_token", "output_cost_per_reasoning_token")
    return price if any(price) else None  # litellm lists an unknown price as $0.


def dollars(price: tuple[float, float], tokens_in: int, tokens_out: int) -> float:
    """What so many tokens cost."""
    return (price[0] * tokens_in + price[1] * tokens_out) / 1e6


def output_limit(settings: Json) -> int | None:
    """The limit on output tokens that settings give at any depth. Some servers take -1 for no limit."""
    limits = [output_limit(value) for value in settings.values() if isinstance(value, dict)]
    limits += [value for name, value in settings.items() if _LIMIT_NAME.fullmatch(str(name))]
    return max((limit for limit in limits if isinstance(limit, int)), default=None)


def size_of(model: Model, request: Request) -> Size:
    """A request's size, in which a decision model does not write at length."""
    text = json.dumps([request.content, request.settings], ensure_ascii=False, default=str)
    tokens_in = len(text.encode(errors="replace")) // _BYTES_PER_TOKEN + request.pictures * _PICTURE_TOKENS
    limit = max(output_limit({**request.content, **model.settings, **request.settings}) or 0, 0)
    brief = 10 * request.output_tokens if request.kind == "decision" else 0
    return Size(tokens_in, limit or request.output_tokens, limit or brief)


def priced(model: Model, reply: Reply, listed_cost: float | None = None) -> Reply:
    """A reply with its cost: the provider's own figure, else by the user's price, else by litellm's."""
    if reply.cost is not None or model.price == (0, 0):
        return replace(reply, cost=reply.cost or 0.0)
    tokens_out = reply.output_tokens or 0
    letters = len("".join((reply.text + reply.thinking + str(reply.tool_calls or "")).split()))
    possible = letters <= (_MOST_LETTERS_PER_TOKEN * tokens_out + 1000 if tokens_out else 0)
    if not (reply.input_tokens and possible):
        return reply
    # litellm leaves out reasoning that only the total counts.
    stated = (reply.body or {})["usage"].get("completion_tokens", tokens_out)
    if model.price or not listed_cost or stated != tokens_out:
        price = price_of(model)
        listed_cost = dollars(price, reply.input_tokens, tokens_out) if price else None
    return replace(reply, cost=listed_cost)


class Account:
    """The most that one model's requests can cost, going by its price and by its bills so far."""

    def __init__(self, model: Model) -> None:
        price, listed = price_of(model, dearest=True), listing(model)
        self.own_limit: int | None = listed.get("max_output_tokens")
        self.is_priced = price is not None  # Or else there is a bill to go by.
        self.replies = self._longest = 0
        self._cheapest, self._dearest = math.inf, 0.0
        # With no price to go by, all of a bill is put down to its output, which errs on the high side.
        self._rates = price if price and any(price) else (0.0, 1.0)
        self._mark_up = 1.0 if self._rates == price else 0.0
        known = listed.get("litellm_provider", model.name).startswith(_BOUNDS_THINKING)
        bounds_thinking = known and not _THINKS_FREELY.search(f"{model.name} {model.api_base}")
        self._bounded = bounds_thinking or (listed and not listed.get("supports_reasoning"))

    def worst(self, size: Size) -> float:
        """The most that a request can cost, which is infinite until there is a price or a bill."""
        if not self.is_priced:
            return math.inf
        limit = size.limit
        if not (limit and self._bounded):
            usual = self.replies >= _PILOT and self._longest < USUAL_LIMIT / 2
            limit += self.own_limit or (USUAL_LIMIT if usual else HIGH_LIMIT)
        at_price = dollars(self._rates, size.tokens_in * _BYTES_PER_TOKEN, limit)
        return max(at_price * self._mark_up, self._dearest)

    def least(self, size: Size) -> float:
        """The cheapest bill so far, or else the price of the input alone."""
        return self._cheapest if self._cheapest < math.inf else dollars(self._rates, size.tokens_in, 0)

    def note(self, size: Size, reply: Reply) -> None:
        """Learn from a reply, since a price may be wrong and a limit may not hold."""
        tokens_out = reply.output_tokens or 0
        self.replies += 1
        self._longest = max(self._longest, tokens_out)
        self._bounded = self._bounded and tokens_out <= (size.limit or math.inf)
        if reply.cost is not None:
            self.is_priced = True
            self._cheapest, self._dearest = min(self._cheapest, reply.cost), max(self._dearest, reply.cost)
            if at_price := dollars(self._rates, reply.input_tokens or size.tokens_in, max(tokens_out, 1)):
                self._mark_up = max(self._mark_up, reply.cost / at_price)


@dataclass
class Spending:
    """What some tries have cost: those of one run, or those of a whole folder."""

    paid: float = 0.0
    unpriced: int = 0  # The tries whose cost is unknown.
    presumed: float = 0.0  # The most that those can have cost, where there is a price.

    def add(self, reply: Reply) -> None:
        """Count a try."""
        self.paid += reply.cost or 0.0
        self.unpriced += reply.cost is None
        self.presumed += reply.presumed or 0.0

    def __str__(self) -> str:
        if not self.unpriced:
            return f"${self.paid:.4f}"
        unknown = f"{self.unpriced} {'try' if self.unpriced == 1 else 'tries'} of unknown cost"
        if self.presumed:
            unknown += f" (counted as ${self.presumed:.4f})"
        return f"${self.paid:.4f} and {unknown}" if self.paid else unknown


class Budget:
    """Keeps a run from passing its cap, in dollars, by more than one reply.

    A request starts only if the cap would still not be reached were every request in flight to cost its
    worst, so only the last one to start can pass it. A model's first goes alone, as its price may be wrong.
    """

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spending = Spending()
        self._said_slowed = False
        self._in_flight: list[tuple[Account, Size]] = []
        self._changed = threading.Condition()

    @property
    def spent(self) -> float:
        """Dollars counted against the cap, whether billed for certain or presumed."""
        return self.spending.paid + self.spending.presumed

    @contextmanager
    def reserve(self, account: Account, size: Size) -> Iterator[bool]:
        """Wait for a request's turn and hold its room. Gives False if the cap has none left for it."""
        with self._changed:
            has_room: bool | None = True
            if self.cap is not None:
                while (has_room := self._has_room(account, size, self.cap)) is None:
                    self._changed.wait()
            self._in_flight.append((account, size))
        try:
            yield bool(has_room)
        finally:
            with self._changed:
                self._in_flight.remove((account, size))
                self._changed.notify_all()

    def _has_room(self, account: Account, size: Size, cap: float) -> bool | None:
        """Whether a request may start, or None if that depends on the requests in flight."""
        worst, least, room = account.worst(size), account.least(size), cap - self.spent
        if worst and (room <= _ROUNDING or least > room + _ROUNDING):
            return False
        if not account.replies and any(other is account for other, _ in self._in_flight):
            return None
        held = sum(other.worst(its_size) for other, its_size in self._in_flight)
        if not worst or not held or held + least < room:
            return True
        if not self._said_slowed and held + worst < math.inf:
            self._said_slowed = True
            say(
                f"Slowing down to keep the cap of ${cap:g}: a request may cost up to ${worst:.2f}, so fewer "
                "go at once, down to one at a time. Raise the cap or set max_tokens to go faster."
            )
        return None

    def charge(self, account: Account, size: Size, reply: Reply) -> Reply:
        """Count a try that may have been billed, at its worst if its cost is unknown, and note that in it."""
        with self._changed:
            if reply.cost is not None or not reply.error:
                account.note(size, reply)
            if reply.cost is None and account.is_priced:
                reply = replace(reply, presumed=account.worst(size))
            self.spending.add(reply)
            return reply

    def __str__(self) -> str:
        return str(self.spending) if self.cap is None else f"{self.spending}, with a cap of ${self.cap:g}"
