"""Short, seeded versions of the simulations in benchmarks/interval_coverage.py."""

import runpy
from pathlib import Path

import pytest

SIMULATION = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/interval_coverage.py"))


@pytest.mark.parametrize("world", SIMULATION["WORLDS"])
def test_intervals_cover_and_no_power_is_lost(world):
    found = SIMULATION["coverage"](world, 400)
    assert all(found[name] >= 92 for name in ("score", "group", "effect", "mean of models", "difference"))
    assert found["power"] >= found["power before"]
    if world == "no effect":
        assert found["power"] < 8


def test_time_outs_do_not_separate_equal_models():
    found = SIMULATION["time_outs"](400)
    assert found["called different"] < 6 < 60 < found["called different on the answered cases"]


def test_independent_switches_interact_in_points_but_not_as_a_ratio():
    found = SIMULATION["interaction"](400, 2, 1)
    assert found["found as a ratio"] < 6 < 60 < found["found in points"]
    assert SIMULATION["interaction"](400, 2, 0.3)["found as a ratio"] > 35


def test_the_advice_for_a_perfect_model_has_its_power():
    found = SIMULATION["advice_at_the_ceiling"](400)
    assert found["power"] >= 80 and found["layouts"] < 200


def test_care_is_not_taken_for_planning():
    found = SIMULATION["replays"](1)
    assert (found["careful: adapted"], found["careful: specific"], found["planner: specific"]) == (
        100,
        0,
        100,
    )
    assert found["blamed on the wall, and wins without it"] == 100
