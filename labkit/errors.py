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
    parameters = inspect.signature(function).parameters.values()
    positional = [one.name for one in parameters if one.kind < one.VAR_POSITIONAL]
    fixed = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    kinds = {one.name: one.annotation for one in fixed if one.annotation is not one.empty}

    @functools.cache
    def validator(name: str) -> Callable[[Any], Any] | None:
        kind = kinds.get(name, "")
        return None if isinstance(kind, str) else _adapter(kind).validator.validate_python

    def valid(name: str, value: Any) -> Any:
        try:
            return validate(value) if (validate := validator(name)) else value
        except ValidationError as error:
            raise InputError(f"{name}: {_explain(error)}") from None

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        named = {name: valid(name, value) for name, value in kwargs.items()}
        return function(*map(valid, positional, args), *args[len(positional) :], **named)

    return cast(F, call)
