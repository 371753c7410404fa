"""Short, seeded versions of the simulations in benchmarks/interval_coverage.py."""

import runpy
from pathlib import Path

import pytest

import curling

SIMULATION = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/interval_coverage.py"))
SIMULATION["figures"].__globals__["POPULATION"] = 20_000


@pytest.mark.parametrize("world", SIMULATION["WORLDS"])
def test_the_intervals_of_wins_cover(world):
    assert min(SIMULATION["wins"](world, 200).values()) >= 92


def test_the_intervals_of_chances_cover():
    found = SIMULATION["chances"](curling.recorded_results(), 200)
    assert min(found["score"], found["bias"], found["oscillating_wall"]) >= 91


def test_time_outs_do_not_separate_equal_models():
    found = SIMULATION["time_outs"](20)
    assert found["called different"] < 6 < found["called different on the answered cases"]


def test_independent_switches_interact_in_points_but_not_as_a_ratio():
    found = SIMULATION["interaction"](50, 2, 1)
    assert found["found as a ratio"] < 7 < 30 < found["found in points"]
    assert SIMULATION["interaction"](50, 2, 0.3)["found as a ratio"] > 25


def test_the_advice_for_a_perfect_model_has_its_power():
    found = SIMULATION["advice_at_the_ceiling"](400)
    assert found["power"] >= 80 and found["layouts"] < 200


def test_care_is_not_taken_for_planning():
    found = SIMULATION["replays"](1)
    assert found["careful: adapted"] == found["planner: specific"] == 100 and found["careful: specific"] == 0
