"""The spending cap of one run."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from labkit.prices import Quote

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
