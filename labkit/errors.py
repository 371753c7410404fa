"""The error for input that cannot be used, and the checks that both studies raise it from."""

import math
from numbers import Integral

from pydantic import ValidationError


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the place and the cause."""


def check_count(name: str, value: object, most: float = math.inf, *, least: float = 1) -> None:
    """Raise `InputError` unless `value` is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f" from {least} to {most}" if most < math.inf else f" from {least} up"
        raise InputError(
            f"{name} must be a whole number{span if least > -math.inf else ''}, not {value!r:.40}"
        )


def explain(error: ValidationError) -> str:
    """Pydantic's first few complaints on one line, each as `stones[2].x: cause`."""
    complaints = []
    for item in error.errors()[:3]:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in item["loc"])
        cause = item["msg"].removeprefix("Value error, ")
        complaints.append(f"{place.lstrip('.')}: {cause}" if place else cause)
    return "; ".join(complaints)
