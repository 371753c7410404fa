"""Pydantic's complaints become an InputError with the place and the cause, and without the input."""

import traceback
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field

from labkit.errors import Count, InputError, Number, check, checked, checking


class Stone(BaseModel):
    x: Number


@checked
def ask(table: pd.DataFrame, n: Annotated[Count, Field(le=5)] = 1, *, how: Literal["a"] = "a", **rest: int):
    return n, rest


@checked
@dataclass(frozen=True)
class Options:
    repeats: Count = 1
    stones: list[Stone] = field(default_factory=list)


def test_a_complaint_names_the_file_and_the_place_but_not_the_input():
    given = [{"x": 1}, {"x": "sk-secret"}]
    with pytest.raises(InputError, match=r"mine.json: \[1\].x: .*number") as caught:
        check(list[Stone], given, "mine.json")
    assert "sk-secret" not in "".join(traceback.format_exception(caught.value))
    with pytest.raises(InputError, match=r"mine\.json: x: .*required"), checking("mine.json"):
        Stone()
    assert check(Stone, {"x": np.float32(2)}) == Stone(x=2)


@pytest.mark.parametrize("n", [0, 6, True, "2", 2.5, np.True_])
def test_a_bad_argument_is_named(n):
    with pytest.raises(InputError, match=r"^n: "):
        ask(pd.DataFrame(), n)


def test_good_arguments_pass_and_a_wrong_call_is_a_type_error():
    assert ask(pd.DataFrame(), np.int64(5), more=2) == (5, {"more": 2})
    with pytest.raises(TypeError):
        ask()


def test_a_dataclass_is_checked_when_made_or_copied():
    assert Options(stones=[{"x": 1}]).stones == [Stone(x=1)]
    with pytest.raises(InputError, match=r"^repeats: "):
        replace(Options(), repeats=0)
