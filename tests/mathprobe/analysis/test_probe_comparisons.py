"""Model against model, level against level, and what an incomplete run leaves out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from probe_models import simulated

import mathprobe


def lose(pairs, items, status="unreadable"):
    lost = pairs["item"].isin(items)
    return pairs.assign(status=pairs.status.mask(lost, status), p_choice=pairs.p_choice.mask(lost))


@pytest.mark.parametrize(
    "name", ["accuracy", "lift", "noul_sums", "reliability", "abstention", "recalibration"]
)
def test_every_row_says_what_was_left_out(name):
    whole = simulated(0, problems=20)
    short = lose(lose(whole, ["p00000", "p00001"]), ["p00002"], "missing").assign(model="short")
    table = getattr(mathprobe, name)(pd.concat([whole, short]))
    flagged = table.note.str.endswith("left out, of 20 asked: 2 unreadable, 1 missing")
    assert flagged.equals(table.model == "short")
    assert list(table.left_out) == pytest.approx(list(0.15 * flagged))


def test_accuracy_is_bounded_by_what_the_unread_replies_could_have_been():
    pairs = lose(mathprobe.published_results(), ["published-1"])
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
    assert (
        (table.difference == 0).all() and (table.p_holm == 1).all() and set(table.unmatched) == {len(wrong)}
    )


def test_problems_that_share_only_their_ids_are_not_compared():
    pairs = simulated(3, problems=20)
    assert mathprobe.model_differences(pd.concat([pairs, pairs.assign(model="b", text="other")])).empty
    three = pd.concat(simulated(3, problems=20, temperature=t).assign(model=f"t{t}") for t in (1, 2, 4))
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
