"""Tells one Python function from another, so that an edited player does not inherit old replies."""

import contextlib
import dis
import functools
import inspect
from collections.abc import Iterator
from enum import Enum
from numbers import Number
from types import CodeType
from typing import Any

import numpy as np
from pydantic import BaseModel

from labkit.errors import InputError
from labkit.secrets import is_api_key


def describe(function: Any) -> list[Any]:
    """A function's source and the constants that it reads, as plain data.

    The functions that it calls are not followed. Names that it assigns, and the lists and dicts around it,
    are left out: they are usually counters and logs, which would make every rerun look like a new model.
    API keys are left out too, so that changing one asks nothing again.

    Args:
        function: A function, a method, a `functools.partial` or a callable object.

    Returns:
        A list that is the same for the same player in any process.
    """
    if isinstance(function, functools.partial):
        bound = [*enumerate(function.args), *sorted(function.keywords.items())]
        return [describe(function.func), _constants(bound, (tuple, list, dict))]
    owner = None
    if not inspect.isfunction(function):
        owner = getattr(function, "__self__", function)
        function = getattr(function, "__func__", type(function).__call__)
    if not inspect.isfunction(function):
        raise InputError(f"{owner!r} has no Python code to identify it: give Model(..., version=)")
    steps = list(_steps(function.__code__))
    try:
        source = inspect.getsource(function)
    except OSError:
        source = " ".join(f"{s.opname} {s.argrepr}" for s in steps if not isinstance(s.argval, CodeType))
    scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    read = {s.argval: scope.get(s.argval) for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    read |= {**getattr(owner, "__dict__", {}), **(function.__kwdefaults__ or {})}
    assigned = {s.argval for s in steps if s.opname in ("STORE_DEREF", "STORE_GLOBAL", "STORE_ATTR")}
    named = [item for item in sorted(read.items()) if item[0] not in assigned and not is_api_key(*item)]
    literals = [s.argval for s in steps if s.opname in ("LOAD_CONST", "RETURN_CONST", "LOAD_SMALL_INT")]
    return [source, _constants([*named, *(function.__defaults__ or ()), *literals], (tuple,))]


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _steps(inner)


def _constants(values: list[Any], containers: tuple[type, ...]) -> list[str]:
    """The reprs of the values that are constants, or `containers` of nothing else."""

    def constant(value: Any) -> Any:
        if type(value) in containers:
            return type(value)(map(constant, value.items() if isinstance(value, dict) else value))
        frozen = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
        if isinstance(value, str | int | float) or (frozen and " at 0x" not in repr(value)):
            return value
        if isinstance(value, np.generic | np.ndarray) and value.dtype != object:
            return value.tolist()  # So np.int64(2) is the same player as 2.
        # A record at its defaults, such as `Rules()`, is left out, as it was at format 1.
        record = isinstance(value, BaseModel) and value.model_config.get("frozen")
        if record and (changed := value.model_dump(mode="json", exclude_defaults=True)):
            return changed
        if isinstance(value, Number | Enum):
            return value
        raise TypeError

    found = []
    for value in values:
        with contextlib.suppress(TypeError):
            found.append(repr(constant(value)))
    return found
