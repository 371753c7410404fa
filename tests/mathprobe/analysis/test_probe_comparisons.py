"""Model against model, level against level, and what an incomplete run leaves out."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from paper import row_names, texts
from probe_models import (
    fewer_draws,  # noqa: F401
    pairs_of,
    simulated,
)

import mathprobe


def lose(pairs, items, status="unreadable"):
    lost = pairs["item"].isin(items)
    return pairs.assign(status=pairs.status.mask(lost, status), p_choice=pairs.p_choice.mask(lost))


@pytest.mark.parametrize("name", ["lift", "position_effects", "reliability", "abstention", "recalibration"])
def test_every_row_says_what_was_left_out(name):
    whole = simulated(0, problems=20)
    short = lose(lose(whole, ["p00000", "p00001"]), ["p00002"], "missing").assign(model="short")
    short["p_noul"] = short.p_noul.where(short.p_choice.notna())
    table = getattr(mathprobe, name)(pd.concat([whole, short]))
    flagged = table.note.str.contains("left out.* 20 .* 2 unreadable.* 1 missing")
    assert flagged.any() and flagged.equals(table.model == "short")
    assert list(table.left_out) == pytest.approx(list(0.15 * flagged))


def test_accuracy_is_bounded_by_what_the_missing_replies_could_have_been():
    pairs = lose(mathprobe.published_results(), ["published-1"], "missing")
    row = mathprobe.accuracy(pairs).iloc[0]
    assert list(row[["value", "if_wrong", "if_right"]]) == pytest.approx([1, 0.8, 1])
    by_topic = mathprobe.accuracy(pairs, by="topic").query("measure == 'choice'")
    assert list(by_topic.left_out) == [0.5, 0, 0]


def test_differences_are_those_of_each_models_own_tables():
    first, second = simulated(1).assign(model="a"), simulated(1, temperature=3, noul_bias=1).assign(model="b")
    second["chosen"] = second.position == 1
    pairs = pd.concat([first, second, second.assign(repeat=2)])
    table = mathprobe.model_differences(pairs).set_index(["reading", "metric"])
    own = mathprobe.calibration_scores(pairs, metrics=["brier", "log_loss", "auroc"])
    own = own.pivot(index=["reading", "metric"], columns="model", values="value")
    assert list(table.difference[own.index]) == pytest.approx(list(own.a - own.b))
    right = mathprobe.accuracy(pairs).query("measure == 'choice'").value.to_numpy()
    assert table.difference["choice", "accuracy"] == pytest.approx(right[0] - right[1])
    gaps = ((first.p_choice - first.correct) ** 2 - (second.p_choice - second.correct) ** 2).to_numpy(float)
    fit = sm.OLS(gaps, np.ones(len(gaps))).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(first.cluster)[0]}, use_t=True
    )
    row = table.loc["choice", "brier"]
    assert [row.low, row.high, row.p] == pytest.approx([*fit.conf_int()[0], fit.pvalues[0]])
    assert (row.model, row.other, row.problems, row.unmatched) == ("a", "b", 300, 0)


def test_leaving_the_hard_problems_unanswered_wins_no_comparison():
    whole = simulated(2, problems=120)
    wrong = whole["item"][whole.chosen & ~whole.correct]
    pairs = pd.concat([whole, lose(whole, wrong, "provider_error").assign(model="timid")])
    table = mathprobe.model_differences(pairs)
    assert set(table.difference) == {0} and set(table.unmatched) == {len(wrong)}
    assert list(table.p_holm.dropna()) == [1, 1], "only the accuracies have a test where nothing varies"


def test_an_unreadable_reading_is_wrong_and_the_items_other_readings_stand():
    whole = pairs_of([[0.9, 0.1]] * 4, [[0.8, 0.3]] * 4, [0] * 4)
    pairs = lose(whole, ["p00000", "p00001"]).assign(model="unsure")
    pairs.loc[5, "p_noul"], pairs.loc[4:5, "status"] = np.nan, "unreadable"
    table = mathprobe.accuracy(pairs)
    assert (
        list(table.value) == [0.5, 0.75, 0.25] and set(table.problems) == {4} and set(table.left_out) == {0}
    )
    assert list(mathprobe.noul_sums(pairs).iloc[0][["problems", "left_out"]]) == [3, 0.25]
    assert list(mathprobe.lift(pairs).pairs) == [2, 1] and mathprobe.findings(pairs).right[0] == 2
    gaps = mathprobe.model_differences(pd.concat([whole, pairs])).set_index(["reading", "metric"])
    assert list(gaps.difference.xs("accuracy", level="metric")) == [0.5, 0.25]
    assert list(gaps.loc["choice", "brier"][["difference", "problems", "unmatched"]]) == [0, 2, 2]
    brier = mathprobe.calibration_scores(pairs, metrics="brier").set_index("reading")
    assert list(brier.problems) == [2, 3, 3] and list(brier.left_out) == [0.5, 0.25, 0.25]
    assert list(brier.loc["noul", ["value", "versus_choice"]]) == pytest.approx([0.065, 0.055])


def test_four_flipped_templates_are_not_significant():
    sure = np.tile([0.9, 0.1], (30, 1))
    first, second = pairs_of(sure, sure, [0] * 30), pairs_of(np.r_[1 - sure[:4], sure[4:]], sure, [0] * 30)
    row = mathprobe.model_differences(pd.concat([first, second.assign(model="worse")])).iloc[0]
    assert row.metric == "accuracy" and row.p > 0.05 and row.low < 0 < row.difference


def test_baselines_change_no_comparison_between_models():
    names = ["a", "b", "baseline/c", "baseline/d"]
    runs = [
        simulated(3, problems=30, temperature=t).assign(model=name, p_noul=np.nan)
        for t, name in enumerate(names, 1)
    ]
    alone, mixed = (mathprobe.model_differences(pd.concat(some)) for some in (runs[:2], runs))
    pd.testing.assert_frame_equal(mixed.query("other == 'b'"), alone)
    assert alone.p_holm.count() and mixed.p_holm.count() == alone.p_holm.count()
    assert mathprobe.model_differences(pd.concat(runs[2:])).p_holm.count() == alone.p_holm.count()


def test_a_figure_shows_shared_problems_and_a_headline_each_models_largest_run():
    english = simulated(0, problems=20)
    chinese, unrelated = english[:20].assign(language="zh"), english[:8].assign(model="other", base="x")
    pairs = pd.concat([chinese, english, unrelated])
    ax = mathprobe.plots.accuracy(pairs)
    assert [name.replace("\n", " ") for name in row_names(ax)] == ["simulated, en", "simulated, zh"]
    assert re.search(r"\b5 problems", " ".join(texts(ax)))
    found = mathprobe.headlines(pairs).query("about == 'accuracy'").drop_duplicates(["model", "language"])
    counts = found.finding.str.extract(r"(\d+) problems", expand=False)
    runs = set(zip(found.model, found.language, counts, strict=True))
    assert runs == {("other", "en", "2"), ("simulated", "en", "20")}


def test_a_finding_claims_no_more_than_its_interval_allows():
    good = simulated(5, noul_bias=1).assign(model="good")
    guess = good.assign(model="guess", chosen=good.position == 1, p_noul=good.p_choice)
    found = mathprobe.headlines(pd.concat([good, guess])).groupby(["model", "about"]).first().finding
    assert "over guess" in found["good", "leader"] and found["good", "leader"].endswith("above 0.")
    assert found["good", "accuracy"].endswith("above chance.") and "above 0" in found["good", "lift"]
    assert "not clearly" in found["guess", "accuracy"] and "not clearly" in found["good", "calibration"]
    assert "no interval" in found["guess", "lift"]
    first = good[:160].assign(p_noul=np.nan)
    twins = mathprobe.headlines(pd.concat([first, first.assign(model="twin")])).query("about == 'leader'")
    assert list(twins.finding.str.contains("not clearly")) == [True]
    few = mathprobe.headlines(mathprobe.published_results()).finding
    assert list(few.str.contains("too few")) == [True] + [False] * 4 and not few.str.contains("above").any()


def test_the_verdicts_name_what_was_chosen():
    pairs = lose(pairs_of([[0.3, 0.7], [0.6, 0.4], [1, 0]], np.ones((3, 2)), [0, 0, 0]), ["p00002"])
    table = mathprobe.verdicts(pairs.assign(chosen=pairs.chosen.where(pairs.p_choice.notna())))
    assert list(table.choice.fillna("")) == ["B", "A", ""] and set(table.answer) == {"A"}
    assert list(table.right) == [0, 1, 0] and list(table.p_choice[:2]) == [0.7, 0.6]


def test_problems_that_share_only_their_ids_are_not_compared():
    pairs = simulated(3, problems=20)
    assert mathprobe.model_differences(pd.concat([pairs, pairs.assign(model="b", text="other")])).empty
    three = pd.concat(
        simulated(3, problems=20, temperature=t).assign(model=f"t{t}", p_noul=np.nan) for t in (1, 2, 4)
    )
    brier = mathprobe.model_differences(three).query("reading == 'choice' and metric == 'brier'")
    assert len(brier) == 3 and brier.p_holm.min() == pytest.approx(min(1, 3 * brier.p.min()))


def test_a_lift_that_grows_with_the_level_has_its_slope():
    pairs = simulated(4, problems=120)
    level = pairs.cluster.astype(int) % 3 + 2
    jitter = np.random.default_rng(0).normal(0, 0.02, len(pairs))
    pairs = pairs.assign(level=level, p_noul=pairs.p_choice + (0.05 * level + jitter) * ~pairs.correct)
    table = mathprobe.level_effects(pairs).set_index(["measure", "level"])
    assert list(table.value["lift_distractor"]) == pytest.approx([0.1, 0.15, 0.2], abs=0.01)
    assert list(table.value["lift_right"]) == [0, 0, 0]
    tops = pairs.groupby(["level", "item"]).p_choice.max().groupby("level").mean()
    assert list(table.value["confidence"]) == pytest.approx(list(tops))
    wrong = pairs[~pairs.correct]
    fit = sm.OLS(wrong.p_noul - wrong.p_choice, sm.add_constant(wrong.level)).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(wrong.cluster)[0]}, use_t=True
    )
    row = table.loc["lift_distractor", 2]
    assert row.slope == pytest.approx(fit.params["level"])
    assert [row.slope_low, row.slope_high] == pytest.approx(list(fit.conf_int().loc["level"]), abs=1e-4)
    named = mathprobe.level_effects(pairs.assign(level=level.map({2: "easy", 3: "fair", 4: "hard"})))
    assert len(named) == 15 and named.slope.isna().all()


def test_names_with_numbers_in_them_sort_by_the_numbers():
    pairs = simulated(0, problems=3)
    pairs["level"] = pairs.cluster.map({"0": "Level 10", "1": "Level 2", "2": "Level 1"})
    for table in (mathprobe.level_effects(pairs), mathprobe.accuracy(pairs, by="level")):
        assert list(table.level.unique()) == ["Level 1", "Level 2", "Level 10"]


def test_score_questions_are_rows_with_a_table_of_their_own(tmp_path):
    question = {"type": "score", "instructions": "How urgent?", "criteria": ["later", "soon", "now"]}
    cases = [(0.25, 0), (1.5, {"score": 1}), (1, "now"), (2, None)]
    samples = [
        {
            "id": str(n),
            "input": {"state": stated, "questions": {"urgency": question}},
            "reference": {"urgency": true},
        }
        for n, (stated, true) in enumerate(cases)
    ]
    model = mathprobe.Model("echo", function=lambda sample: {"urgency": sample["input"]["state"]})
    pairs = mathprobe.run({"schema_version": 1, "samples": samples}, model, tmp_path, progress=False)
    assert mathprobe.usage(pairs).answered[0] == 4
    table = mathprobe.score_errors(pairs).set_index("measure")
    expected = {"stated": 4.75 / 4, "bias": -0.25 / 3, "absolute_error": 1.75 / 3, "exact": 0.5}
    assert dict(table.value) == pytest.approx(expected) and list(table.problems) == [4, 3, 3, 3]


def test_the_headline_on_calibration_keeps_problems_with_an_unreadable_noul():
    pairs = simulated(0, problems=200, temperature=3).assign(has_noul=True)
    unread = pairs.item.isin(pairs.item[pairs.chosen & ~pairs.correct])
    pairs = pairs.assign(p_noul=pairs.p_noul.mask(unread), status=pairs.status.mask(unread, "unreadable"))
    scores = mathprobe.calibration_scores(pairs, metrics="calibration_error").set_index("reading")
    [headline] = mathprobe.headlines(pairs).query("about == 'calibration'").itertuples()
    assert headline.value == scores.value["choice"] and "200 problems" in headline.finding


def test_the_headlines_give_a_forms_effect_on_both_readings_and_use_the_labels():
    plain = simulated(0, problems=60)
    negated = plain.assign(form="negated", item=plain.item + ".negated", p_noul=1 - plain.p_noul)
    rival = plain.assign(model="rival", chosen=plain.position == 1)
    found = mathprobe.headlines(pd.concat([plain, negated, rival]), labels={"rival": "R"})
    choice, noul = found.query("about == 'form'").itertuples()
    assert choice.value == 0 and noul.high < 0 and "noul" in noul.finding
    assert "over R " in found.query("about == 'leader'").finding.item()


def test_a_comparison_notes_the_losses_of_its_own_two_sides_and_no_others():
    whole = simulated(0, problems=40)
    failed = whole.item < "p00010"
    flaky = whole.assign(status=whole.status.mask(failed, "provider_error"))
    flaky.loc[failed, ["p_choice", "p_noul"]] = np.nan
    found = mathprobe.model_differences(pd.concat([whole, whole.assign(model="b"), flaky.assign(model="c")]))
    assert set(found.query("model == 'b' and other == 'simulated'").note) == {""}
    negated = whole.assign(form="negated", item=whole.item + ".negated")
    assert set(mathprobe.form_effects(pd.concat([flaky, negated])).left_out) == {0.25}
