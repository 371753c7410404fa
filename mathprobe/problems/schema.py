"""What a sample must look like, so that it can be sent to a model and scored."""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from labkit.errors import InputError, explain
from labkit.files import check_depth
from mathprobe.problems.questions import Sample

MAX_OPTIONS = 255
MAX_LEVELS = 10


class _Question(BaseModel):
    type: Literal["choice", "noul", "score"]
    criteria: Any = None

    @model_validator(mode="after")
    def _has_criteria(self) -> Self:
        criteria = self.criteria
        if self.type == "choice" and not (isinstance(criteria, dict) and 0 < len(criteria) <= MAX_OPTIONS):
            raise ValueError(f"a choice needs criteria: an object of 1 to {MAX_OPTIONS} options")
        if self.type == "score" and not (
            isinstance(criteria, list | dict) and 0 < len(criteria) <= MAX_LEVELS
        ):
            raise ValueError(f"a score needs criteria: 1 to {MAX_LEVELS} levels")
        if self.type == "noul" and not isinstance(criteria, dict | None):
            raise ValueError('the criteria of a noul are an object with "true" and "false"')
        return self


class _Input(BaseModel):
    state: Any
    questions: dict[str, _Question] = Field(min_length=1)


class _Sample(BaseModel):
    model_config = ConfigDict(strict=True)

    id: str = Field(min_length=1)
    input: _Input
    reference: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _reference_fits(self) -> Self:
        for name, question in self.input.questions.items():
            entry = (self.reference or {}).get(name)
            if entry is None or question.type == "score":
                continue
            if self.reference and not isinstance(entry, dict):
                is_number = question.type == "choice" and type(entry) is int  # The key "7" may be written 7.
                entry = self.reference[name] = {question.type: str(entry) if is_number else entry}
            if question.type not in entry:
                raise ValueError(f'reference.{name} must be a bare value or an object with "{question.type}"')
            if (value := entry[question.type]) is None:
                continue
            if question.type == "choice" and not (isinstance(value, str) and value in question.criteria):
                raise ValueError(f"reference.{name}: {value!r:.40} is not the key of an option")
            if question.type == "noul" and not (isinstance(value, int | float) and 0 <= value <= 1):
                raise ValueError(f"reference.{name}: {value!r:.40} is not a number from 0 to 1")
        return self


def checked_sample(sample: Any) -> Sample:
    """Check one sample, and raise `InputError` if it cannot be used.

    Args:
        sample: An entry of a data set's `samples`.

    Returns:
        A copy, in which a bare reference to a choice or a noul, such as `true`, reads `{"noul": true}`.
    """
    if not isinstance(sample, dict):
        raise InputError('a sample is an object with "id" and "input"')
    try:
        check_depth(sample)
        # The round trip copies the sample, and refuses now what could not be sent later.
        sample = json.loads(json.dumps(sample, ensure_ascii=False, allow_nan=False).encode())
        reference = _Sample.model_validate(sample).reference
    except ValidationError as error:
        raise InputError(explain(error)) from None
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None
    return sample | {"reference": reference} if reference else sample
