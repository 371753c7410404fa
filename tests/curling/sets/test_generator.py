import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from curling import Config, Rules, certify_layouts, families, generate_layouts, simulate, solve
from curling.families import FAMILIES, candidates
from labkit.errors import InputError


def test_generated_layouts_are_certified_and_the_same_in_other_processes():
    [alone] = generate_layouts(1, seed=3, families="port")
    # Spawned workers share nothing with this process, like those of a cluster.
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        layouts = generate_layouts(2, seed=3, families=["port", "draw"], executor=pool)
        certificates = certify_layouts(layouts, executor=pool)
    assert layouts[0] == alone
    assert [(layout.id, layout.family) for layout in layouts] == [("S3-0001", "port"), ("S3-0002", "draw")]
    assert [(c.layout, c.ok, len(c.throws)) for c in certificates] == [(one, True, 16) for one in layouts]


def test_a_local_dask_cluster_gives_the_same_layouts_and_certificates():
    distributed = pytest.importorskip("distributed")
    [alone] = generate_layouts(1, seed=3, families="port")
    quiet = {"dashboard_address": None, "host": "127.0.0.1", "scheduler_port": 0}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **quiet) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert generate_layouts(1, seed=3, families="port", executor=client.get_executor()) == [alone]
        assert certify_layouts([alone], executor=client.get_executor()) == certify_layouts([alone])


def test_the_seed_and_the_number_both_matter():
    assert len({next(candidates(*key, "takeout")).stones for key in [(0, 1), (0, 2), (1, 1), (0, 1)]}) == 3


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_calls_for_its_shot(family):
    layout = next(candidates(0, 1, family))
    outcome = simulate(layout, Config(), (shot := solve(layout, Config()).shot))
    hits = [(event.stone, event.other) for event in outcome.events if event.kind == "contact"]
    best = int(np.argmin([np.hypot(stone.x, stone.z) for stone in layout.stones]))
    out = [
        index
        for index, (stone, end) in enumerate(zip(layout.stones, outcome.final, strict=False))
        if stone.team == "yellow" and np.hypot(stone.x, stone.z) < 1.974 < np.hypot(*end or (9, 9))
    ]
    thrown, struck = len(layout.stones), hits[0][1] if hits else None
    passes = [s.x - shot.x - shot.vx / shot.vz * (s.z + 28.346) for s in layout.stones if s.z < -2]
    expected = {
        "draw": not hits,
        "takeout": struck == best and out == [best],
        "soft-takeout": out == [best] and not simulate(layout, Config(low_wall=True), shot).win,
        "double-takeout": len(out) >= 2,
        "raise": hits and layout.stones[struck].team == "red" and not out,
        "runback": (struck, best) in hits and best in out,
        "port": any(0 < gap < 0.55 for gap in passes) and any(0 > gap > -0.55 for gap in passes),
        "tap-back": struck == best and not out,
        "in-off": struck != best and (thrown, best) in hits,
    }
    assert outcome.win and expected[family]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": -1}, "^n: "),
        ({"n": 1, "seed": 0.5}, "^seed: "),
        ({"n": 1, "families": ["curl"]}, "draw, takeout"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        generate_layouts(**options)


def test_rules_that_allow_no_layout_end_in_an_error(monkeypatch):
    monkeypatch.setattr(families, "MAX_SKETCHES", 10)
    with pytest.raises(InputError, match="no draw layout in 10 tries"):
        generate_layouts(1, rules=Rules(vz_max=1.8))
