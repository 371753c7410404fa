import runpy
from pathlib import Path

import pytest

SIMULATION = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/interval_coverage.py"))


@pytest.mark.parametrize("world", SIMULATION["WORLDS"])
def test_intervals_cover_about_95_percent(world):
    covered = SIMULATION["coverage"](world, 500)
    assert all(92 <= percent <= 99.5 for percent in covered.values()), covered
