"""Pydantic's complaints become an InputError with the place and the cause, and without the input."""

import json
import traceback
from dataclasses import replace

import numpy as np
import pytest

import curling
from curling import InputError, Layout, Stone


def test_a_complaint_names_the_file_and_the_place_but_not_the_input(tmp_path):
    stones = [{"team": "red", "x": 1, "z": 0}, {"team": "red", "x": "sk-secret", "z": 0}]
    (tmp_path / "mine.json").write_text(json.dumps({"id": "A", "stones": stones}))
    with pytest.raises(InputError, match=r"mine.json.*stones\[1\].x: .*number") as caught:
        curling.load_layouts(tmp_path / "mine.json")
    assert "sk-secret" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("repeats", [0, True, "2", 2.5, np.True_])
def test_a_bad_argument_is_named(repeats):
    with pytest.raises(InputError, match=r"^repeats: "):
        curling.estimate_cost("baseline/draw", repeats=repeats)


def test_good_arguments_pass_and_a_wrong_call_is_a_type_error():
    assert Stone("red", np.float32(2), 0) == Stone("red", 2, 0)
    assert curling.estimate_cost("baseline/draw", only="L01", repeats=np.int64(5)).requests[0] == 80
    with pytest.raises(TypeError):
        curling.generate_layouts()


def test_a_dataclass_is_checked_when_made_or_copied():
    layout = Layout("A", [{"team": "red", "x": 1, "z": 0}])
    assert layout.stones == (Stone("red", 1, 0),)
    with pytest.raises(InputError, match=r"^needs: "):
        replace(layout, needs=0)
