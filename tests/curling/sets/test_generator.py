import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from curling import Config, InputError, Rules, certify_layouts, families, generate_layouts, simulate, solve
from curling.families import FAMILIES, candidates


@pytest.fixture(scope="module")
def layouts():
    return generate_layouts(2, seed=3, families=["takeout", "draw"])


def test_generated_layouts_take_the_families_in_turn_and_are_certified_in_another_process(layouts):
    assert [(one.id, one.family) for one in layouts] == [("S3-0001", "takeout"), ("S3-0002", "draw")]
    # A spawned worker shares nothing with this process, like those of a cluster.
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        [certificate] = certify_layouts(layouts[1:], executor=pool)
    assert (certificate.layout, certificate.ok, len(certificate.throws)) == (layouts[1], True, 16)


def test_a_shorter_list_on_a_dask_cluster_starts_the_same(layouts):
    distributed = pytest.importorskip("distributed")
    quiet = {"dashboard_address": None, "host": "127.0.0.1", "scheduler_port": 0, "protocol": "tcp://"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **quiet) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert generate_layouts(1, seed=3, families="takeout", executor=client.get_executor()) == layouts[:1]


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
    with pytest.raises(InputError, match=r"no draw layout.* 10 "):
        generate_layouts(1, rules=Rules(vz_max=1.8))
