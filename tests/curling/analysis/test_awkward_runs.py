"""Every table makes sense of a run that is small, lost, cut short or has a throw that never ends."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import curling
from curling import Layout, Shot, Stone

TABLES = {
    **{
        name: getattr(curling, name)
        for name in """layout_difficulty interactions model_differences rank_ranges adaptation
        loss_causes confidence beaten_certificates wins_within findings""".split()  # noqa: SIM905
    },
    "leaderboard": partial(curling.leaderboard, mean=True),
    "paired_effects": partial(curling.paired_effects, mean=True),
    **{by: partial(curling.breakdown, by=by, mean=True) for by in ("group", "tier", "slice", "family")},
    "flipped_cases": partial(curling.flipped_cases, switch="oscillating_wall"),
    "sample_size": partial(curling.sample_size, difference=5),
    "score_against": partial(curling.score_against, x="cost"),
    "shortfall": partial(curling.shortfall, sample=2, progress=False),
    "wall_timing": partial(curling.wall_timing, phases=2),
    "with noise": lambda results: curling.leaderboard(curling.rescore_with_noise(results, samples=3)),
}


def unanswered(results, rows, status="provider_error"):
    results, value = results.copy(), None if status == "provider_error" else False
    results.loc[rows, ["status", "win"]] = status, value
    results.loc[rows, ["x", "vx", "vz", "win_chance"]] = (
        np.nan,
        np.nan,
        np.nan,
        np.nan if value is None else 0,
    )
    return results


RUNS = {
    "two groups": lambda results: results.query("group in ['G0', 'G6']"),
    "one layout": lambda results: results.query("layout == 'L01'"),
    "one case": lambda results: results[:1],
    "never wins": lambda results: unanswered(results, results.status == "win", "unreadable"),
    "never throws": lambda results: unanswered(results, results.index, "truncated"),
    "cut short": lambda results: unanswered(results, results.groupby("model").cumcount() >= 21),
    "one model silent": lambda results: unanswered(results, results.model == "baseline/blind"),
    "nothing answered": lambda results: unanswered(results, results.index),
}


# The tables that have no row in each run. All the others must have some.
PAIRED = {"paired_effects", "flipped_cases", "adaptation", "interactions"}
EMPTY = {
    "two groups": {"interactions"},
    "one case": {*PAIRED, "model_differences", "wall_timing", "sample_size"},
    "never wins": {"flipped_cases"},
    "never throws": {"flipped_cases"},
    "one model silent": {"flipped_cases", "model_differences"},
    "nothing answered": {*PAIRED, "model_differences", "wall_timing", "sample_size", "findings"},
}
NO_INTERVALS = {"one layout", "one case", "nothing answered"}


def check(name, table, results):
    """Check that a table has no nonsense and flags each gap, and return how many intervals it has."""
    gaps, intervals = set(results.model[results.win.isna()]), 0
    assert not np.isinf(table.select_dtypes("float")).any(axis=None), name
    for low in table.columns[table.columns.str.endswith("low")]:
        widths = (table[low.replace("low", "high")] - table[low]).dropna()
        assert (widths >= 0).all(), name
        intervals += len(widths)
    assert (table.incomplete[table.model.isin(gaps)] != "").all(), name
    assert gaps or ((table.incomplete == "") & (table.missing == 0)).all(), name
    return intervals


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("run", RUNS)
def test_every_table_is_sensible_and_flags_what_is_missing(run, baseline_results):
    results = RUNS[run](baseline_results.query("layout <= 'L02' and model != 'baseline/draw'"))
    intervals = {}
    for name, function in TABLES.items():
        table = function(results)
        assert table.empty == (name in {"confidence", "beaten_certificates", *EMPTY.get(run, ())}), name
        intervals[name] = check(name, table, results)
    for name in ("leaderboard", "group", "paired_effects", "loss_causes", "findings"):
        assert bool(intervals[name]) == (run not in NO_INTERVALS), name
    assert not curling.findings(results).finding.astype(str).str.contains("nan").any()
    assert curling.diagnose(results).cause.notna().tolist() == results.win.eq(False).fillna(False).tolist()


@pytest.fixture(scope="module")
def pressure_results():
    """Two layouts of the recorded run, with certificates so poor that its throws beat them."""
    results = curling.recorded_results()
    return results[results.layout.isin(results.layout.unique()[:2])].assign(best_chance=0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("run", ["two groups", "one case", "cut short"])
def test_the_tables_that_only_pressure_ends_have_are_sensible_too(run, pressure_results):
    results = RUNS[run](pressure_results)
    confidence, beaten = curling.confidence(results), curling.beaten_certificates(results)
    assert confidence.bias.count() == 1 and len(beaten) == (results.win_chance > 0.12).sum() > 0
    assert bool(check("confidence", confidence, results)) == (run not in NO_INTERVALS)
    check("beaten_certificates", beaten, results)


def test_a_throw_that_never_ends_is_left_out_of_a_replay(tmp_path):
    stones = [Stone("yellow", 0, z, mass) for z, mass in ((1.97, 1000), (1.68, 1), (1.39, 1000))]
    options = {"layouts": Layout("endless", stones), "groups": "G0,G2,G4,G8", "progress": False}
    results = curling.run(lambda turn: Shot(0, 0, 3), tmp_path, **options)
    assert results.win.isna().tolist() == [False, False, False, True]
    assert curling.leaderboard(results).incomplete.tolist() == ["3 of 4 cases"]
    assert curling.adaptation(results).switch.tolist() == ["mass", "low_wall"]
    assert curling.diagnose(results).cause[3:].isna().all()
    assert pd.isna(curling.rescore_with_noise(results, samples=2).win[3])
    # A legal throw elsewhere in that case, whose search for a win meets the endless one.
    wide = curling.run(lambda turn: Shot(0, 0, 1.9), tmp_path / "wide", **options)
    assert curling.diagnose(wide).cause.tolist() == ["short"] * 4
