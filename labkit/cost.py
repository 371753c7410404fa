"""What a request may cost, and the spending cap of one run."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from labkit.models import Model, Request, load_litellm
from labkit.replies import Json, Reply

# The output limit that a cap assumes for a model that has no `max_tokens` and that litellm does not list.
ASSUMED_LIMIT = 64_000
_BYTES_PER_TOKEN = 3
_TOKENS_PER_PICTURE = 1100
_INPUT_MARGIN = 3  # No token is shorter than a byte.


@dataclass(frozen=True)
class Quote:
    """Dollars for one request: if the model writes nothing, and if it writes up to its limit."""

    least: float
    worst: float


def listing(model: Model) -> Json:
    """The model's entry in litellm's list, or an empty dict."""
    if model.function is not None:
        return {}
    listed = load_litellm().model_cost
    provider, _, bare = model.name.partition("/")
    entry = listed.get(bare.removeprefix("responses/"), {})
    return listed.get(model.name) or (entry if entry.get("litellm_provider", "").startswith(provider) else {})


def price_of(model: Model) -> tuple[float, float] | None:
    """Dollars per million tokens, in and out, or None if unknown. litellm lists an unknown price as $0."""
    if model.price is not None:
        return model.price
    price_in, price_out = (listing(model).get(f"{way}_cost_per_token") or 0 for way in ("input", "output"))
    return (1e6 * price_in, 1e6 * price_out) if price_in or price_out else None


def cost_of(model: Model, tokens_in: float, tokens_out: float) -> float | None:
    """Dollars for so many tokens, or None if the price is unknown."""
    price = price_of(model)
    return None if price is None else (price[0] * tokens_in + price[1] * tokens_out) / 1e6


def settings_for(model: Model, request: Request) -> Json:
    """All that goes with a request: the study's settings, overridden by the model's, then an agent's."""
    return {**request.content, **model.settings, **request.settings}


def output_limit(settings: Json) -> int | None:
    """The limit on output tokens that settings give, if any."""
    places = (settings, settings.get("extra_body") or {})
    limits = [place.get(name) for place in places for name in ("max_tokens", "max_completion_tokens")]
    return max((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)


def expected_tokens(model: Model, request: Request) -> tuple[int, int]:
    """A rough count of tokens, in and out. A reasoning model can write many times more."""
    tokens_in = _tokens_in(request.content) + request.pictures * _TOKENS_PER_PICTURE
    return tokens_in, output_limit(settings_for(model, request)) or request.output_tokens


def quote(model: Model, request: Request) -> Quote:
    """The least and the most that a request can cost at the known price, or zeros if there is none."""
    tokens_in, tokens_out = expected_tokens(model, request)
    if model.function is None:
        limit = output_limit(settings_for(model, request))
        tokens_out = limit or listing(model).get("max_output_tokens") or ASSUMED_LIMIT
    least, worst = cost_of(model, tokens_in, 0), cost_of(model, tokens_in * _INPUT_MARGIN, tokens_out)
    return Quote(least or 0.0, worst or 0.0)


def cost_by_length(model: Model, request: Request, reply: Reply) -> float:
    """A stand-in for the cost of a reply that came with no count of its tokens."""
    tokens_in, _ = expected_tokens(model, request)
    return cost_of(model, tokens_in, max(request.output_tokens, _tokens_in(reply.body))) or 0.0


def _tokens_in(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace")) // _BYTES_PER_TOKEN


_ROUNDING = 1e-9


class CapReachedError(Exception):
    """The cap has no room left for even the cheapest reply of a model."""


class Budget:
    """Keeps a run from passing its cap by more than one reply.

    A request starts only if the cap would still not be reached were every request in flight to cost its
    worst. So only the last one to start can pass the cap, and near the cap requests go one at a time.

    A price may be wrong, even a price of zero. A model's first request therefore goes alone, and its later
    ones are reckoned higher by as much as any of its bills has exceeded its price.

    Args:
        cap: Dollars, or None for no cap.
        on_slowed: Called once, with a request's worst cost, when the cap first holds a request back.
    """

    def __init__(self, cap: float | None, on_slowed: Callable[[float], None]) -> None:
        self.cap = cap
        self.paid = 0.0
        self.presumed = 0.0
        self.unpriced = 0
        self._on_slowed: Callable[[float], None] | None = on_slowed
        self._bills: dict[str, tuple[float, float, float]] = {}  # The cheapest, the dearest, the mark-up.
        self._in_flight: Counter[tuple[str, float]] = Counter()
        self._changed = threading.Condition()

    @property
    def spent(self) -> float:
        """Dollars counted against the cap, whether billed for certain or presumed."""
        return self.paid + self.presumed

    @contextmanager
    def reserve(self, model: str, quote: Quote) -> Iterator[None]:
        """Wait until the cap has room for a request, and hold that room. Raises `CapReachedError`."""
        with self._changed:
            while self.cap is not None:
                worst, room = self.worst(model, quote.worst), self.cap - self.spent
                least = self._bills[model][0] if model in self._bills else quote.least
                if worst and (room <= _ROUNDING or least > room + _ROUNDING):
                    raise CapReachedError
                held = sum(self.worst(*request) for request in self._in_flight.elements())
                untried = model not in self._bills and any(name == model for name, _ in self._in_flight)
                if not untried and (not worst or not held or held + least < room):
                    break
                if not untried and self._on_slowed:
                    self._on_slowed(worst)
                    self._on_slowed = None
                self._changed.wait()
            self._in_flight[model, quote.worst] += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= Counter([(model, quote.worst)])
                self._changed.notify_all()

    def worst(self, model: str, quoted: float) -> float:
        """The most that a request may cost, in view of the model's bills so far."""
        _, dearest, mark_up = self._bills.get(model, (0.0, 0.0, 1.0))
        return max(quoted * mark_up, dearest)

    def charge(self, model: str, cost: float, at_price: float | None) -> None:
        """Count a reply's cost. `at_price` is what its tokens come to at the known price."""
        with self._changed:
            self.paid += cost
            self._note(model, cost, cost / at_price if at_price else 1.0)

    def presume(self, model: str, cost: float, *, answered: bool) -> None:
        """Count a request whose cost is unknown, so that it cannot slip under the cap."""
        with self._changed:
            self.presumed += cost
            self.unpriced += 1
            if answered:
                self._note(model, cost, 1.0)

    def _note(self, model: str, cost: float, mark_up: float) -> None:
        cheapest, dearest, known = self._bills.get(model, (cost, cost, 1.0))
        self._bills[model] = min(cheapest, cost), max(dearest, cost), max(known, mark_up)

    def __str__(self) -> str:
        if self.unpriced and not self.spent:
            return "cost unknown"
        text = f"${self.paid:.4f} spent" + ("" if self.cap is None else f" of ${self.cap:g}")
        presumed = f", counted as ${self.presumed:.4f}" if self.presumed else ""
        return text + (f"; {self.unpriced} more of unknown cost{presumed}" if self.unpriced else "")
