"""160 throws computed by another event-driven program and confirmed by a small-step integrator."""

import json
from pathlib import Path

import pytest

from curling import Config, Layout, Shot, simulate, sweep

THROWS = [
    json.loads(line) for line in (Path(__file__).parents[1] / "cases/throws.jsonl").read_text().splitlines()
]


@pytest.mark.parametrize("case", THROWS, ids=lambda case: case["layout"]["id"])
def test_reference_throw(case):
    layout, config, shot = Layout.from_dict(case["layout"]), Config(**case["config"]), Shot(**case["shot"])
    outcome = simulate(layout, config, shot)
    assert (outcome.red, outcome.yellow) == (case["red"], case["yellow"])
    for found, expected in zip(outcome.final, case["final"], strict=True):
        assert found == (expected and pytest.approx(expected, abs=1e-5))
    assert sweep(layout, config, [shot]).tolist() == [case["red"] - case["yellow"]]
