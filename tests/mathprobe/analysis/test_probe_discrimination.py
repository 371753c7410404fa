"""AUROC, the CORP split, the isotonic curve, and noise floors for problems that share templates."""

import numpy as np
import pandas as pd
import pytest
from model_diagnostics.scoring import SquaredError, decompose
from probe_models import (
    fewer_draws,  # noqa: F401
    pairs_of,
    simulated,
)
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score

import mathprobe


def scores(pairs, **options):
    return mathprobe.calibration_scores(pairs, **options).set_index(["reading", "metric"]).sort_index()


@pytest.mark.parametrize(("options", "top"), [(4, False), (5, True), (10, False)])
def test_an_even_guess_is_calibrated_and_is_seen_to_know_nothing(options, top):
    even = np.full((120, options), 1 / options)
    pairs = pairs_of(even, even * np.nan, np.arange(120) % options)
    value, spread = scores(pairs, top=top).value["choice"], (options - 1) / options**2
    assert dict(value.drop("log_loss")) == pytest.approx(
        {"calibration_error": 0, "miscalibration": 0, "discrimination": 0, "auroc": 0.5}
        | {"brier": spread, "uncertainty": spread}
    )
    assert mathprobe.accuracy(pairs).chance[0] == pytest.approx(1 / options)


def test_the_split_and_the_auroc_are_those_of_other_libraries():
    pairs = simulated(2, temperature=2, noul_bias=0.5).round({"p_choice": 2, "p_noul": 2})
    table, curves = scores(pairs), mathprobe.reliability_curve(pairs)
    # Every problem has one right option of four, so uncertainty does not vary and has no interval.
    held = (table.low <= table.value + 1e-12) & (table.value <= table.high + 1e-12)
    assert list(held.index[~held].get_level_values("metric")) == ["uncertainty"] * 3
    for reading in ("choice", "noul"):
        p, y, ours = pairs[f"p_{reading}"].to_numpy(), pairs.correct.to_numpy(float), table.value[reading]
        theirs = decompose(y, p, scoring_function=SquaredError()).row(0, named=True)
        theirs |= {"brier": theirs.pop("score"), "auroc": roc_auc_score(y, p)}
        assert {name: ours[name] for name in theirs} == pytest.approx(theirs)
        curve, fitted = curves[curves.reading == reading], IsotonicRegression().fit(p, y).predict(p)
        assert np.interp(p, curve.stated, curve.observed) == pytest.approx(fitted)


def test_the_aurocs_interval_is_as_wide_as_a_jackknifes():
    pairs = simulated(0, problems=120)
    rests = (pairs[pairs.cluster != cluster] for cluster in pairs.cluster.unique())
    error = np.sqrt(29 * np.var([roc_auc_score(rest.correct, rest.p_choice) for rest in rests]))
    row = scores(pairs, metrics="auroc").loc["choice", "auroc"]
    assert row.high - row.low == pytest.approx(2 * 2.045 * error, rel=0.03)


def test_a_model_that_is_always_right_has_no_auroc_for_its_top_answer():
    row = scores(mathprobe.published_results(), top=True, metrics="auroc").loc["choice", "auroc"]
    assert np.isnan(row.value) and "all right" in row.note
    with pytest.raises(mathprobe.InputError, match=r"metrics: .*auroc"):
        scores(mathprobe.published_results(), metrics="auc")


def copies(seed, times, **options):
    """A perfect model on 30 templates whose problems are so alike that they are right or wrong together."""
    pairs = simulated(seed, problems=30, **options).assign(p_noul=np.nan)
    return pd.concat(pairs.assign(item=pairs["item"] + f"-{copy}") for copy in range(times))


def test_copies_of_a_problem_do_not_lower_the_noise_floor_and_miscalibration_does_not_raise_it():
    def floor(pairs):
        return scores(pairs, metrics="calibration_error").floor["choice", "calibration_error"]

    assert floor(copies(0, 8)) == pytest.approx(floor(copies(0, 1)), rel=0.1)
    bold = simulated(0, temperature=4)
    assert floor(bold) == pytest.approx(floor(bold.assign(cluster=bold["item"])), rel=0.1)


def test_shared_templates_do_not_convict_a_perfect_model():
    wanted = ["calibration_error", "miscalibration"]
    runs = pd.concat(scores(copies(seed, 8), metrics=wanted) for seed in range(7))
    assert (runs.value <= runs.floor_high).mean() >= 0.85
    assert (runs.low == 0).mean() >= 0.9


def test_the_band_holds_a_perfect_curve_and_not_an_overconfident_one():
    def inside(temperature):
        pairs = simulated(3, problems=600, temperature=temperature)
        curve = mathprobe.reliability_curve(pairs, reading="choice")
        return curve.observed.between(curve.band_low, curve.band_high).mean()

    assert inside(1) > 0.85 and inside(3) < 0.4


def test_nouls_asked_alone_are_scored_beside_the_pairs():
    paired = simulated(4, problems=20)
    lone = paired[:3].assign(
        question=None, p_choice=np.nan, p_noul=[0.9, 0.2, 0.4], correct=[True, False, True]
    )
    pairs = pd.concat([paired, lone.assign(option=["x", "y", "z"])])
    table = scores(pairs, metrics="brier")
    assert table.value["lone noul", "brier"] == pytest.approx((0.01 + 0.04 + 0.36) / 3)
    assert table.versus_choice["lone noul"].isna().all()
    pd.testing.assert_frame_equal(table.drop("lone noul"), scores(paired, metrics="brier"))
    assert mathprobe.accuracy(pairs).set_index("measure").value["lone noul"] == pytest.approx(2 / 3)
    # A confident no is a confident answer.
    curve = mathprobe.abstention(pairs).query("reading == 'lone noul'")
    assert list(curve.threshold) == [0.9, 0.8, 0.6] and list(curve.accuracy) == pytest.approx([1, 1, 2 / 3])
