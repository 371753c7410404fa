"""The error for input that cannot be used, raised in pydantic's words."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
        cause = _explain(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{where}: {cause}" if where else str(cause)) from None


def check(kind: Any, value: object, where: object = "") -> Any:
    """Validate `value` as the type `kind`, and return it as that type."""
    with checking(where):
        return _adapter(kind).validate_python(value)


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # Pydantic takes no config for a bare model or dataclass, so the type is wrapped.
    wrapped: Any = NewType("wrapped", kind)  # type: ignore[misc, valid-newtype]
    return TypeAdapter(wrapped, config={"arbitrary_types_allowed": True})


def _explain(error: ValidationError) -> str:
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
            kind = parameter.annotation
            is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            is_typed = kind is not parameter.empty and not isinstance(kind, str)
            if is_typed and not is_variadic:
                bound.arguments[name] = check(kind, value, name)
        return function(*bound.args, **bound.kwargs)

    return cast(F, call)
