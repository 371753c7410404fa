"""How a record can gain a field without changing the key of any job that does not use it.

A record that is part of a job's key lists its original fields in `FORMAT_1`, and that list never changes.
A later field enters the key only when it is not at its default. One that does not shape the reply is
declared with `compare=False`, and never enters it.
"""

import dataclasses
from typing import Any

from pydantic import BaseModel


def later_fields(record: Any) -> dict[str, Any]:
    """The fields that were added after format 1 and are not at their default."""
    if isinstance(record, BaseModel):
        return record.model_dump(mode="json", exclude=set(type(record).FORMAT_1), exclude_defaults=True)  # type: ignore[attr-defined]
    return {
        field.name: value
        for field in dataclasses.fields(record)
        if field.name not in record.FORMAT_1
        and field.compare
        and (value := getattr(record, field.name))
        != (field.default if field.default_factory is dataclasses.MISSING else field.default_factory())
    }


def keyed_fields(record: Any) -> dict[str, Any]:
    """The fields that enter a job's key: all those of format 1 in their order, then `later_fields`."""
    values = record.model_dump(mode="json") if isinstance(record, BaseModel) else vars(record)
    return {name: values[name] for name in record.FORMAT_1} | later_fields(record)


def stable_repr(record: Any) -> str:
    """A dataclass's repr with only its keyed fields, since a function player's fingerprint holds reprs."""
    shown = {field.name for field in dataclasses.fields(record) if field.repr}
    values = (f"{name}={value!r}" for name, value in keyed_fields(record).items() if name in shown)
    return f"{type(record).__qualname__}({', '.join(values)})"
