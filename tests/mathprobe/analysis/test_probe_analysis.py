import itertools
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from probe_models import (
    fewer_draws,  # noqa: F401
    pairs_of,
    simulated,
)
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

import mathprobe

TABLES = [
    mathprobe.accuracy,
    mathprobe.lift,
    mathprobe.noul_sums,
    mathprobe.reliability,
    mathprobe.reliability_curve,
    mathprobe.calibration_scores,
    mathprobe.recalibration,
    mathprobe.abstention,
    mathprobe.position_effects,
]
OTHER_TABLES = [
    mathprobe.form_effects,
    mathprobe.level_effects,
    mathprobe.score_errors,
    mathprobe.model_differences,
    mathprobe.headlines,
    mathprobe.verdicts,
]


def scores(pairs, **options):
    return mathprobe.calibration_scores(pairs, **options).set_index(["reading", "metric"])


def test_the_published_readings_give_the_published_findings():
    pairs = mathprobe.published_results()
    row = mathprobe.findings(pairs).iloc[0]
    assert list(row[["right", "scored", "above", "equal", "below", "from_zero"]]) == [5, 5, 16, 1, 3, 7]
    assert (row.largest_item, row.largest_option, row.largest_lift) == ("published-3", "D", 0.37)
    assert (row.input_tokens, row.output_tokens, row.cost) == (3563, 570, pytest.approx(0.000149646))
    below = pairs[pairs.p_noul < pairs.p_choice]
    assert list(below["item"].str[-1]) == ["2", "4", "5"] and below.correct.all()
    assert "original wording" in row.variant and "what-the-jev" in pairs.attrs["credit"]


def test_the_published_options_are_those_of_the_shipped_five():
    ours = [o for sample in mathprobe.load_items("five")["samples"] for o in mathprobe.options(sample)]
    assert [o.correct for o in ours] == list(mathprobe.published_results().correct)


@pytest.mark.parametrize("table", TABLES)
def test_five_problems_are_too_few(table):
    assert set(table(mathprobe.published_results()).note.str[:7]) == {"too few"}


def test_nothing_is_fitted_to_five_problems():
    assert list(mathprobe.recalibration(mathprobe.published_results()).temperature.isna()) == [True] * 3


def test_a_run_with_no_answer_gives_empty_tables():
    pairs = mathprobe.published_results().assign(status="missing")
    assert [table.__name__ for table in [*TABLES, *OTHER_TABLES] if len(table(pairs))] == []


def test_accuracy_takes_the_stated_choice_and_shares_a_tie():
    pairs = pairs_of([[0.6, 0.4], [0.1, 0.9]], [[0.5, 0.5], [0.8, 0.2]], [1, 1])
    pairs["chosen"] = [False, True, False, True]
    assert list(mathprobe.accuracy(pairs).value) == [1, 0.25, 0.25]
    assert list(mathprobe.per_problem(pairs).noul_sum) == [1, 1]


def test_a_failed_item_is_left_out_and_counted():
    pairs = mathprobe.published_results()
    pairs.loc[pairs["item"] == "published-1", ["status", "p_choice", "p_noul"]] = ["invalid", np.nan, np.nan]
    assert list(mathprobe.accuracy(pairs).iloc[0][["value", "problems", "incomplete"]]) == [
        1,
        4,
        "4 of 5 items",
    ]
    assert re.search("5 asked.* 0 unreadable.* 1 failed", mathprobe.findings(pairs).summary[0])


def test_one_unpriced_reply_makes_the_cost_unknown():
    pairs = mathprobe.published_results()
    assert mathprobe.usage(pairs).cost[0] > 0
    pairs.loc[0, "cost"] = np.nan
    assert np.isnan(mathprobe.usage(pairs).cost[0])


def test_variants_are_not_pooled_and_doubled_rows_are_refused():
    pairs = mathprobe.published_results()
    assert len(mathprobe.noul_sums(pd.concat([pairs, pairs.assign(variant="other")]))) == 2
    with pytest.raises(ValueError, match="twice"):
        mathprobe.accuracy(pd.concat([pairs, pairs]))
    with pytest.raises(ValueError, match=r"split.* 'colour'"):
        mathprobe.lift(pairs, by="colour")


def test_lift_by_topic_can_be_checked_by_hand():
    table = mathprobe.lift(mathprobe.published_results(), by="topic").set_index(["topic", "role"])
    assert table.lift["probability", "right"] == pytest.approx(0.71 - 0.97)
    assert table.lift["probability", "distractor"] == pytest.approx((0.14 + 0.02 + 0.05) / 3)


def test_the_lifts_interval_is_statsmodels_cluster_robust_one():
    pairs = simulated(0, temperature=0.7, noul_bias=0.5)
    wrong = pairs[~pairs.correct]
    fit = sm.OLS((wrong.p_noul - wrong.p_choice).to_numpy(), np.ones(len(wrong))).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(wrong.cluster)[0]}, use_t=True
    )
    row = mathprobe.lift(pairs).set_index("role").loc["distractor"]
    assert [row.low, row.high] == pytest.approx(fit.conf_int()[0])


def test_repeats_of_the_same_answers_add_no_certainty():
    once = simulated(1, problems=60).assign(p_noul=np.nan)
    thrice = pd.concat([once.assign(repeat=repeat) for repeat in (1, 2, 3)])
    for table, columns in [(mathprobe.accuracy, ["low", "high"]), (scores, ["low", "high", "floor"])]:
        expected = table(once)[columns]
        assert expected.count().all()
        pd.testing.assert_frame_equal(table(thrice)[columns], expected)


def test_the_metrics_agree_with_scikit_learn():
    pairs = simulated(2, temperature=2, noul_bias=0.5).round({"p_choice": 2, "p_noul": 2})
    assert (pairs.p_choice == 0).any()
    normalised = pairs.p_noul / pairs.groupby("item").p_noul.transform("sum")
    ours, curves = scores(pairs).value, mathprobe.reliability(pairs)
    for reading, p in [("choice", pairs.p_choice), ("noul", pairs.p_noul), ("normalised noul", normalised)]:
        assert ours[reading, "brier"] == pytest.approx(metrics.brier_score_loss(pairs.correct, p))
        assert ours[reading, "log_loss"] == pytest.approx(
            metrics.log_loss(pairs.correct, p.clip(0.005, 0.995))
        )
        observed, stated = calibration_curve(pairs.correct, p.round(12), n_bins=10)
        curve = curves[curves.reading == reading]
        assert list(curve.observed) == pytest.approx(observed)
        assert list(curve.stated) == pytest.approx(stated)
        error = np.average(abs(observed - stated), weights=curve.pairs)
        assert ours[reading, "calibration_error"] == pytest.approx(error)


def test_every_reading_is_scored_on_the_same_pairs():
    pairs = simulated(3, problems=40)
    pairs.loc[0, "p_noul"] = np.nan
    table = scores(pairs, metrics="brier")
    problems = table.problems.groupby("reading").max().to_dict()
    assert problems == {"choice": 39, "noul": 39, "normalised noul": 39, "lone choice": 1, "lone noul": 1}
    assert table.value["choice", "brier"] == scores(pairs[4:], metrics="brier").value["choice", "brier"]


def test_top_scores_the_largest_probability():
    pairs = mathprobe.published_results()
    assert scores(pairs, top=True, metrics="brier").value["choice", "brier"] == pytest.approx(
        (0.35**2 + 0.37**2 + 0.03**2) / 5
    )


def errors_of(runs, **options):
    pairs = pd.concat(
        simulated(seed, **options).assign(model=str(seed), p_noul=np.nan) for seed in range(runs)
    )
    return mathprobe.calibration_scores(pairs, metrics="calibration_error")


def test_a_perfect_model_sits_at_its_noise_floor():
    errors = errors_of(16, problems=100)
    assert errors.floor.mean() > 0.03
    assert errors.value.mean() == pytest.approx(errors.floor.mean(), rel=0.1)
    assert (errors.value <= errors.floor_high).mean() >= 0.85 and (errors.low == 0).mean() >= 0.9


def test_the_error_interval_covers_a_known_miscalibration():
    large = simulated(99, problems=10_000, temperature=2.5)
    truth = (large.correct - large.p_choice).groupby(large.p_choice // 0.1).sum().abs().sum() / len(large)
    errors = errors_of(8, temperature=2.5)
    assert ((errors.low <= truth) & (truth <= errors.high) & (errors.low > 0)).sum() == 8
    assert (errors.value > errors.floor_high).all()


@pytest.mark.parametrize("temperature", [0.5, 1, 1.5])
def test_recalibration_recovers_a_known_temperature_and_bias(temperature):
    pairs = simulated(4, problems=2000, temperature=temperature, noul_bias=1.0, sharpness=4)
    table = mathprobe.recalibration(pairs, folds=5).set_index("reading")
    choice, noul = table.loc["choice"], table.loc["noul"]
    assert choice.temperature_low < temperature < choice.temperature_high < 1.4 * temperature
    assert (choice.low > 0) == (temperature != 1)
    assert (noul.temperature, noul.bias) == pytest.approx((1, -1), abs=0.15)
    assert noul.calibration_error_after < noul.calibration_error_before / 4


def test_recalibration_is_scored_on_held_out_templates():
    pairs = simulated(5, sharpness=4).assign(p_noul=np.nan)
    first, again, other = (mathprobe.recalibration(pairs, seed=seed).gain for seed in (0, 0, 1))
    assert first.equals(again) and not first.equals(other)
    assert first[0] < 0, "a fit scored on its own data could only gain"


def test_abstaining_keeps_equal_probabilities_together():
    choice = [[0.9, 0.1], [0.9, 0.1], [0.6, 0.4], [0.3, 0.7]]
    table = mathprobe.abstention(pairs_of(choice, choice, [0, 0, 1, 0])).query("reading == 'choice'")
    assert list(table.coverage) == [0.5, 0.75, 1]
    assert list(table.accuracy) == pytest.approx([1, 2 / 3, 0.5])


def test_accuracy_intervals_cover_when_templates_differ():
    rng, runs = np.random.default_rng(6), []
    for run in range(30):
        right = rng.random(120) < np.tile(stats.beta(2, 1).rvs(24, random_state=rng), 5)
        sure = np.tile([0.8, 0.2], (120, 1))
        runs.append(pairs_of(sure, sure * np.nan, np.where(right, 0, 1), templates=24).assign(model=str(run)))
    table = mathprobe.accuracy(pd.concat(runs))
    assert ((table.low <= 2 / 3) & (table.high >= 2 / 3)).sum() >= 27


def test_order_and_language_effects_of_models_that_have_them(tmp_path):
    def likes_first(sample):
        keys = [option.key for option in mathprobe.options(sample)]
        return {"answer": {key: float(key == "A") for key in keys}} | {f"is_{key}": 0.5 for key in keys}

    def knows_english(sample):
        answers = likes_first(sample)
        if sample["metadata"]["language"] == "en":
            options = mathprobe.options(sample)
            answers |= {o.noul: 0.9 if o.correct != o.negated else 0.1 for o in options}
            if any(o.correct for o in options):
                answers["answer"] = {o.key: float(o.correct) for o in options}
        return answers

    bank = mathprobe.load_items("bank")
    forms = ["plain", "rotated", "negated", "answer_absent", "zh"]
    items = mathprobe.vary(bank | {"samples": bank["samples"][:12]}, *forms)
    pairs = mathprobe.run(items, [likes_first, knows_english], tmp_path, progress=False)
    table = mathprobe.form_effects(pairs).set_index(["model", "change", "measure"]).sort_index()
    assert table.effect["likes_first", "rotated", "choice_changed"] == 1
    assert table.effect["knows_english", "rotated", "choice_changed"] == 0
    assert table.effect["knows_english", "negated", "noul_right"] == 0
    assert table.effect["knows_english", "answer_absent", "noul_sum"] == pytest.approx(-0.9)
    assert table.high["knows_english", "zh", "choice_accuracy"] < 0
    assert table.effect["likes_first", "zh", "choice_accuracy"] == 0
    positions = mathprobe.position_effects(pairs).query(
        "form == 'plain' and language == 'en' and position == 1"
    )
    assert list(positions.low > 0) == [False, True]


@pytest.mark.parametrize("referenced", [True, False])
def test_data_sets_of_other_shapes_go_through_every_table(tmp_path, referenced):
    choice = {"type": "choice", "instructions": "Which?", "criteria": {"red": None, "blue": "Blue"}}
    noul = {"type": "noul", "instructions": "Is it?"}
    score = {"type": "score", "instructions": "How much?", "criteria": ["little", "much"]}
    questions = {"pick": choice, "is_red": noul, "again": choice, "urgent": noul, "level": score}
    answers = {"choice": {"red": 0.8, "blue": 0.2}, "noul": 0.6, "score": 0.5}
    reference = {"pick": {"choice": "red"}, "urgent": {"noul": 1}} if referenced else None
    shapes = {"a choice": ["pick"], "a noul": ["urgent"], "mixed": list(questions)}
    samples = []
    for (shape, names), id in itertools.product(shapes.items(), "abc"):
        given = {"state": "x", "questions": {name: questions[name] for name in names}}
        # Each form is analysed apart, as a data set of its own.
        samples.append(
            {"id": shape + id, "input": given, "reference": reference, "metadata": {"form": shape}}
        )
    model = mathprobe.Model("fixed", function=lambda _: {n: answers[q["type"]] for n, q in questions.items()})
    pairs = mathprobe.run({"schema_version": 1, "samples": samples}, model, tmp_path, progress=False)
    assert set(pairs.status) == {"answered"} and mathprobe.findings(pairs).summary.count() == 3
    tables = {table.__name__: table(pairs) for table in [*TABLES, *OTHER_TABLES]}
    filled = {"lift", "score_errors", "verdicts"}
    if referenced:
        filled |= {table.__name__ for table in TABLES} - {"noul_sums"} | {"headlines"}
    assert {name for name, table in tables.items() if len(table)} == filled
    if referenced:
        brier = tables["calibration_scores"].groupby("form").value.first()
        assert list(brier) == pytest.approx([0.2**2, 0.4**2, 0.2**2])


def test_a_tie_is_the_same_choice_after_rotation():
    plain = pairs_of([[0.25] * 4], [[0.5] * 4], [0]).assign(chosen=True)
    rotated = plain.assign(form="rotated", item="turned", origin=list("DABC"))
    effects = mathprobe.form_effects(pd.concat([plain, rotated])).set_index("measure")
    assert effects.effect["choice_changed"] == 0


def test_a_tie_for_the_top_counts_as_one_problem():
    rows = [[0.25] * 4, [1, 0, 0, 0]]
    pairs = pairs_of(rows, rows, [2, 1])
    top = scores(pairs, top=True).value["choice"]
    assert top["calibration_error"] == pytest.approx((0 + 1) / 2)
    assert top["brier"] == pytest.approx((0.1875 + 1) / 2)
    assert top["log_loss"] == pytest.approx((stats.entropy([0.25, 0.75]) - np.log(0.005)) / 2)
    assert set(mathprobe.reliability(pairs, top=True).pairs) == {1}


@pytest.mark.parametrize("name", ["reliability", "calibration_scores", "recalibration", "abstention"])
def test_calibration_is_not_split_between_the_options_of_a_problem(name):
    with pytest.raises(mathprobe.InputError, match=r"'position'.* options"):
        getattr(mathprobe, name)(mathprobe.published_results(), by="position")


def test_usage_gives_no_total_that_would_be_too_low():
    pairs = mathprobe.published_results()
    with pytest.raises(mathprobe.InputError, match="twice"):
        mathprobe.usage(pd.concat([pairs, pairs]))
    pairs.loc[0, "input_tokens"] = np.nan
    used = mathprobe.usage(pairs).iloc[0]
    assert pd.isna(used.input_tokens) and used.output_tokens == 570


def test_the_findings_say_when_they_count_repeats():
    pairs = mathprobe.published_results()
    summary = mathprobe.findings(pd.concat([pairs, pairs.assign(repeat=2)])).summary[0]
    assert "2 repeats" in summary and "10 of 10" in summary
