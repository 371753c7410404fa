"""The spending cap of one run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class CapReachedError(Exception):
    """The next request could take the run past its cap."""


class Budget:
    """Lets a request start only if the cap covers it and all those in flight.

    A request is reckoned at the dearest reply that its model has given, so a model's first request
    goes alone. Only a reply dearer than all before it can take the total past the cap.
    """

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spent = 0.0
        self.unpriced = 0
        self._dearest: dict[str, float] = {}
        self._in_flight: list[tuple[str, float]] = []
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, model: str, guess: float) -> Iterator[None]:
        with self._changed:
            while self.cap is not None:
                guess = self._dearest.get(model, guess)
                if self.spent + guess > self.cap:
                    raise CapReachedError
                untried = model not in self._dearest and any(name == model for name, _ in self._in_flight)
                if not untried and self.spent + guess + sum(held for _, held in self._in_flight) <= self.cap:
                    break
                self._changed.wait()
            self._in_flight.append((model, guess))
        try:
            yield
        finally:
            with self._changed:
                self._in_flight.remove((model, guess))
                self._changed.notify_all()

    def charge(self, model: str, cost: float | None, guess: float) -> None:
        """Count a reply. One that names no cost counts as guessed, so that it cannot slip under the cap."""
        with self._changed:
            self.unpriced += cost is None
            cost = guess if cost is None else cost
            self.spent += cost
            self._dearest[model] = max(cost, self._dearest.get(model, 0.0))

    def __str__(self) -> str:
        if self.unpriced and not self.spent:
            return "cost unknown"
        return f"${self.spent:.4f} spent" + (f", {self.unpriced} replies unpriced" if self.unpriced else "")
