"""The error for input that cannot be used, raised in pydantic's words."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Annotated, Any, NewType, TypeVar, cast

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

F = TypeVar("F", bound=Callable[..., Any])


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the place and the cause."""


def _from_numpy(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else value


# Numbers may be numpy's, but not booleans or text.
Whole = Annotated[int, Field(strict=True), BeforeValidator(_from_numpy)]
Count = Annotated[Whole, Field(ge=1)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False), BeforeValidator(_from_numpy)]


@contextmanager
def checking(where: object = "") -> Iterator[None]:
    """Raise pydantic's complaints, or any `InputError`, as an `InputError` that begins with `where`."""
    try:
        yield
    except (ValidationError, InputError) as error:
        # Pydantic's own message and traceback quote the input, which may be a secret.
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{where}: {cause}" if where else str(cause)) from None


def check(kind: Any, value: object, where: object = "") -> Any:
    """Validate `value` as the type `kind`, and return it as that type."""
    with checking(where):
        return _adapter(kind).validate_python(value)


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # Pydantic takes no config for a bare model or dataclass, so the type is wrapped.
    return TypeAdapter(NewType("Checked", kind), config={"arbitrary_types_allowed": True})


def explain(error: ValidationError) -> str:
    """Pydantic's first few complaints on one line, each as `stones[2].x: cause`."""
    complaints = []
    for item in error.errors()[:3]:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in item["loc"])
        cause = item["msg"].removeprefix("Value error, ")
        complaints.append(f"{place.lstrip('.')}: {cause}" if place else cause)
    return "; ".join(complaints)


def checked(function: F) -> F:
    """Make a function, or a dataclass, validate each argument whose annotation is not in quotes."""
    if isinstance(function, type):
        function.__init__ = checked(function.__init__)  # type: ignore[misc]
        return cast(F, function)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if not (
                variadic or parameter.annotation is parameter.empty or isinstance(parameter.annotation, str)
            ):
                bound.arguments[name] = check(parameter.annotation, value, name)
        return function(*bound.args, **bound.kwargs)

    return cast(F, call)


def check_count(name: str, value: object, most: float = math.inf, *, least: float = 1) -> None:
    """Raise `InputError` unless `value` is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f" from {least} to {most}" if most < math.inf else f" from {least} up"
        raise InputError(
            f"{name} must be a whole number{span if least > -math.inf else ''}, not {value!r:.40}"
        )
