"""What became of one item, whoever answered it and wherever the answer was kept."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from labkit.replies import storable
from mathprobe.harness.answers import Answers

# From the worst to the best. An item that takes several requests has the worst of their statuses.
STATUSES = ("provider_error", "invalid", "missing", "unreadable", "answered")
REPLIED = ("answered", "unreadable")  # A rerun keeps these, and asks again for the rest.


@dataclass(frozen=True)
class Outcome:
    """An item's status and answers. `response` has the shape of a decision model's, whoever answered."""

    status: str
    response: Any = None
    answers: Answers = field(default_factory=dict)
    error: str | None = None
    cost: float | None = None
    time: str | None = None
    thinking: str | None = None
    reasoning_tokens: int | None = None
    host: str | None = None
    reused: int = 0  # How many of its questions took the reply to another form of the problem.


def reported(response: Any, name: str) -> float | None:
    """A number from a response's `usage`, if it has a sound one."""
    return amount(response.get("usage") if isinstance(response, dict) else None, name)


def amount(record: Any, name: str) -> float | None:
    """The number under `name` in a dict from a provider, if it is one and is not negative or absurd."""
    value = record.get(name) if isinstance(record, dict) else None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e15:
        return None
    return value


def served_by(response: Any) -> str | None:
    """The model version that a response names."""
    name = response.get("model") if isinstance(response, dict) else None
    return storable(name) if isinstance(name, str) and name else None


def total(values: Iterable[Any]) -> Any:
    """The sum, or None if there is nothing to add or a value is unknown."""
    values = list(values)
    return sum(values) if values and None not in values else None


def listed(names: Iterable[str | None]) -> str:
    """The distinct names in order, with commas between them."""
    return ", ".join(sorted({name for cell in names if cell for name in cell.split(", ")}))
