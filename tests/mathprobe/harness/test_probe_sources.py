"""Pairs from several sources, from samples that share a pair id, and from replies that variants share."""

import json
import shutil
from pathlib import Path

import loopback
import pandas as pd
import pytest

import mathprobe

FORMS = ["plain", "rotated", "negated", "options_shown", "answer_absent"]


def first(count, name="five"):
    items = mathprobe.load_items(name)
    return items | {"samples": items["samples"][:count]}


def saying(p):
    def answer(sample):
        first, *rest = options = mathprobe.options(sample)
        shares = {first.key: p} | {option.key: (1 - p) / len(rest) for option in rest}
        return {"answer": shares} | {option.noul: 0.5 for option in options if option.noul}

    return mathprobe.Model("same", function=answer, version="1")


def test_a_copied_folder_counts_once_and_a_second_run_is_a_repeat(tmp_path):
    early = mathprobe.run(first(3), saying(0.4), tmp_path / "a", progress=False)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    whole = mathprobe.run("five", saying(0.4), tmp_path / "b", progress=False)
    pd.testing.assert_frame_equal(mathprobe.load_results([tmp_path / "a", tmp_path / "b"]), whole)
    mathprobe.run(first(3), saying(0.7), tmp_path / "c", progress=False)
    with pytest.warns(UserWarning, match=r"3 items .* repeats"):
        both = mathprobe.load_results([tmp_path / "a", tmp_path / "c"])
    assert list(both.repeat) == [1] * len(early) + [2] * len(early) and both.p_choice[len(early)] == 0.7


def test_a_reply_in_one_source_fills_a_gap_in_another(tmp_path):
    whole = mathprobe.run("five", saying(0.4), tmp_path / "a", progress=False)
    whole.assign(status="missing", p_choice=None).to_csv(tmp_path / "gaps.csv", index=False)
    assert list(mathprobe.load_results([tmp_path / "gaps.csv", tmp_path / "a"]).status) == ["answered"] * 20


def test_unrelated_sets_with_the_same_ids_stay_apart(tmp_path):
    for name, right in [("a", "2"), ("b", "two")]:
        problem = pd.DataFrame({"id": ["q"], "problem": ["1 + 1"], "A": [right], "B": ["3"], "answer": ["A"]})
        mathprobe.run(problem, saying(0.6), tmp_path / name, progress=False)
    with pytest.warns(UserWarning, match="kept apart"):
        pairs = mathprobe.load_results([tmp_path / "a", tmp_path / "b"])
    assert list(mathprobe.accuracy(pairs).iloc[0][["problems", "clusters"]]) == [2, 2]


def test_a_csv_of_pairs_reads_back_as_it_was(tmp_path):
    pairs = mathprobe.run(first(3, "bank"), saying(0.4), tmp_path, progress=False)
    pairs.to_csv(path := tmp_path / "pairs.csv", index=False)
    assert mathprobe.load_results(path).to_csv() == pairs.to_csv() and set(pairs.level) == {1}
    lifts = mathprobe.lift(mathprobe.load_results(path))
    pd.testing.assert_frame_equal(lifts, mathprobe.lift(pairs))
    assert lifts.lift.count() == 2
    assert len(mathprobe.load_results([path, tmp_path])) == len(pairs)
    for bad, cause in [
        (pairs.assign(p_noul=70), "line 2, p_noul: .*equal to 1"),
        (pairs.assign(correct="maybe"), "line 2, correct: .*boolean"),
        (pd.concat([pairs, pairs]), "line 14: .*same option"),
        (pairs.drop(columns="status"), "missing: status"),
    ]:
        bad.to_csv(path, index=False)
        with pytest.raises(mathprobe.InputError, match=cause):
            mathprobe.load_results(path)


def test_numbers_in_a_tables_other_columns_sort_as_numbers(tmp_path):
    (path := tmp_path / "t.csv").write_text("problem,A,B,answer,year,code\nx,1,2,A,10,01\ny,1,2,B,9,02\n")
    pairs = mathprobe.run(path, saying(0.4), tmp_path / "run", progress=False)
    assert list(mathprobe.noul_sums(pairs, by="year").year) == [9, 10] and pairs.code[0] == "01"


def test_variants_send_no_message_twice(server, tmp_path):
    def respond(request):
        keys = json.loads(loopback.text_of(request).rpartition(": {")[2].replace(": p", ": 0").join("{ "))
        return loopback.chat(json.dumps(dict.fromkeys(keys, 1 / max(2, len(keys)))))

    def run(*forms, **options):
        items = mathprobe.vary(first(2), *forms)
        return mathprobe.run(items, model, tmp_path, progress=False, **options)

    server.respond, model = respond, mathprobe.Model("openai/chat", api_base=server.url, price=(1, 0))
    assert mathprobe.estimate_cost(mathprobe.vary(first(2), *FORMS), model).requests[0] == 2 * (24 - 9)
    pairs = run(*FORMS)
    assert len(server.requests) == len(set(map(loopback.text_of, server.requests))) == 30
    assert set(pairs.status) == {"answered"} and pairs.reused.sum() == 18
    assert pairs.cost.sum() == pytest.approx(30 * 0.001)
    pd.testing.assert_frame_equal(mathprobe.load_results(tmp_path), pairs)
    assert set(run("rotated").status) == {"answered"} and len(server.requests) == 30
    assert run("rotated", repeats=2).query("repeat == 2").reused.sum() == 0 and len(server.requests) == 40


def split_samples(pair_id, statement, true):
    options = {"A": "York", "B": "New York", "C": "Paris", "unknown": "Cannot tell"}
    parts = {
        "choice": ("Where was it signed?", {"choice": "C"}, options),
        "noul": (statement, true, {"true": "It is so.", "false": "It is not."}),
    }
    return [
        {
            "id": f"{pair_id}-{kind}",
            "input": {"state": state, "questions": {"answer": {"type": kind, "criteria": criteria}}},
            "reference": {"answer": reference},
            "metadata": {"pair_id": pair_id},
        }
        for kind, (state, reference, criteria) in parts.items()
    ]


def test_a_noul_finds_its_option_through_the_pair_id(server, tmp_path):
    statements = {
        "true": ("It was signed in Paris.", True),
        "reworded": ("It was signed in the capital of France.", True),
        "longer": ("It was signed in New York.", False),
        "shorter": ("It was signed in York.", False),
        "negated": ("It was not signed in York.", True),
        "neither": ("It was signed in Yorkshire.", False),
    }
    samples = [sample for id, statement in statements.items() for sample in split_samples(id, *statement)]
    items = {"schema_version": 1, "samples": samples[::-1]}
    pairs = mathprobe.run(items, "hosted_vllm/decider", tmp_path, api_base=server.url, progress=False)
    both = pairs.dropna(subset=["p_choice", "p_noul"])
    assert dict(zip(both.cluster, both.option, strict=True)) == {
        "true": "C",
        "reworded": "C",
        "longer": "B",
        "shorter": "A",
    }
    assert set(pairs["item"][pairs.question.isna()]) == {"negated-noul", "neither-noul"}
    assert pairs.reused.sum() == 5, "the six choices are one request"
    assert pairs.input_tokens.sum() == 7 * 700 and pairs.p_noul.count() == 6
    assert list(mathprobe.lift(pairs).lift) == pytest.approx([0.15, (0.15 - 0.45) / 2])
    assert set(mathprobe.calibration_scores(pairs, metrics="brier").clusters) == {6}


def test_a_second_table_under_the_same_ids_does_not_hide_the_first_unannounced(server, tmp_path):
    def run(problem, options):
        table = [{"problem": problem, "options": options, "answer": "B"}]
        return mathprobe.run(table, "hosted_vllm/decider", tmp_path, api_base=server.url, progress=False)

    run("What is 1 + 1?", ["1", "2"])
    run("What is 1 plus 1?", ["1", "2"])  # An edit, which is meant to replace the first.
    assert list(mathprobe.load_results(tmp_path).text) == ["1", "2"]
    run("Which is a prime?", ["9", "7"])
    with pytest.warns(UserWarning, match=r"2 answers.* 'problem-1'.* left out"):
        assert list(mathprobe.load_results(tmp_path).text) == ["9", "7"]
    assert list(run("What is 1 + 1?", ["1", "2"]).text) == ["1", "2"] and len(server.requests) == 3


def test_bare_references_are_scored(server, tmp_path):
    path = Path(__file__).parents[1] / "cases/problem-files/bare-references.json"
    pairs = mathprobe.run(path, "hosted_vllm/decider", tmp_path, api_base=server.url, progress=False)
    assert dict(mathprobe.accuracy(pairs).set_index("measure").value) == pytest.approx(
        {"choice": 1 / 3, "lone noul": 2 / 3}
    )
    brier = mathprobe.calibration_scores(pairs, metrics="brier").set_index("reading").value
    assert brier["noul"] == pytest.approx((2 * 0.25**2 + 0.75**2) / 3)


# Tables with no ids of their own, whose problems are numbered by their rows.


def sums(start, count=12, text="What is {} + 7?", turn=0):
    rows = []
    for number in range(start, start + count):
        shown = [number + 7 + 10 * ((place + number + turn) % 4) for place in range(4)]
        answer = "ABCD"[shown.index(number + 7)]
        rows.append(
            {"problem": text.format(number), **dict(zip("ABCD", shown, strict=True)), "answer": answer}
        )
    return rows


def right_on_whats(sample):
    """It ignores the order of the options."""
    options = mathprobe.options(sample)
    picked = (min if "What" in sample["input"]["state"] else max)(options, key=lambda one: int(one.text))
    return {"answer": {one.key: float(one is picked) for one in options}} | {one.noul: 0.5 for one in options}


def test_a_variant_stays_with_its_own_problem_when_ids_are_renamed(tmp_path):
    for name, rows in ("a", sums(0)), ("b", sums(100, text="Compute {} + 7.")):
        mathprobe.run(
            mathprobe.vary(rows, "plain", "rotated"), right_on_whats, tmp_path / name, progress=False
        )
    with pytest.warns(UserWarning, match="ids"):
        effects = mathprobe.form_effects(mathprobe.load_results([tmp_path / "a", tmp_path / "b"]))
    assert effects.set_index("measure").loc["choice_accuracy", ["effect", "problems"]].tolist() == [0, 24]


def test_unrelated_tables_in_two_languages_are_not_compared_as_translations(tmp_path):
    tables = sums(0), sums(100, text="请计算 {} + 7。", turn=1)
    pairs = pd.concat(mathprobe.run(rows, right_on_whats, tmp_path, progress=False) for rows in tables)
    with pytest.warns(UserWarning, match="'zh'"):
        assert mathprobe.form_effects(pairs).empty


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize(("rows", "paid"), [(sums(-1, 13), 13), (sums(4, 8), 8)], ids=["inserted", "deleted"])
def test_rows_that_move_to_other_ids_are_counted_and_costed_once(server, tmp_path, rows, paid):
    model = mathprobe.Model("hosted_vllm/jev", api_base=server.root, price=(1, 0))
    whole = mathprobe.run(sums(0), model, tmp_path, progress=False)
    for pairs in mathprobe.run(rows, model, tmp_path, progress=False), mathprobe.load_results(tmp_path):
        assert pairs.item.nunique() == len(rows)
        assert pairs.cost.sum() == pytest.approx(paid * whole.cost.sum() / 12)
    assert len(server.requests) == max(paid, 12)


@pytest.mark.filterwarnings("ignore:.*(repeats|new ids)")
def test_a_joined_table_can_be_joined_again(tmp_path):
    for name, start, p in ("a", 0, 0.4), ("again", 0, 0.7), ("b", 100, 0.4), ("c", 200, 0.4):
        mathprobe.run(sums(start, 3), saying(p), tmp_path / name, progress=False)
    mathprobe.load_results([tmp_path / name for name in ("a", "again", "b")]).to_csv(tmp_path / "all.csv")
    pairs = mathprobe.load_results([tmp_path / name for name in ("all.csv", "again", "c")])
    assert pairs.item.nunique() == 9 and mathprobe.usage(pairs).asked.tolist() == [12]


def test_a_config_may_name_two_tables_that_number_their_problems_alike(server, tmp_path):
    for name, start in ("a", 0), ("b", 100):
        pd.DataFrame(sums(start, 3)).to_csv(tmp_path / f"{name}.csv", index=False)
    config = f"model: loop-1\nendpoint: {server.root}/v1/systemone\n"
    config += "data: [a.csv, b.csv]\noutput: [a.jsonl, b.jsonl]"
    (tmp_path / "config.yaml").write_text(config)
    with pytest.warns(UserWarning, match="new ids"):
        pairs = mathprobe.run_config(tmp_path / "config.yaml", progress=False)
    assert mathprobe.usage(pairs).answered.tolist() == [6]
