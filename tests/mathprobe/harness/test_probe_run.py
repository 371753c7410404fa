import math
import re
import subprocess
import sys

import loopback
import pandas as pd
import pytest

import mathprobe

JEV = "openrouter/typesafe/jev-1.13"
CHOICE = {"type": "choice", "instructions": "Which?", "criteria": {"A": "1", "B": "2"}}
NOUL = {"type": "noul", "instructions": "Is it 1?", "criteria": {"true": "It is.", "false": "It is not."}}


@pytest.fixture
def run(server, tmp_path):
    def run(items="five", models="hosted_vllm/decider", **options):
        return mathprobe.run(items, models, tmp_path, api_base=server.url, progress=False, **options)

    return run


def logprobs(shares):
    top = [{"token": token, "logprob": math.log(p), "bytes": None} for token, p in shares.items()]
    return loopback.chat(top[0]["token"], logprobs={"content": [top[0] | {"top_logprobs": top}]})


def test_the_public_names():
    released = (
        "InputError Model abstention accuracy calibration_scores estimate_cost findings form_effects "
        "generate_items lift load_items load_results noul_sums options per_problem position_effects "
        "published_results recalibration recorded_results reliability run run_config save_items usage vary "
        "write_report"
    )
    added = "headlines level_effects model_differences reliability_curve score_errors verdicts"
    functions = f"{released} {added}".split()
    assert sorted(mathprobe.__all__) == sorted([*functions, "plots"])
    assert all(callable(getattr(mathprobe, name)) for name in functions)


def test_importing_loads_nothing_heavy():
    heavy = "{'litellm', 'matplotlib', 'sympy', 'sklearn', 'curling'}"
    subprocess.run(
        [sys.executable, "-c", f"import sys, mathprobe; assert not {heavy} & {{*sys.modules}}"], check=True
    )


def test_jev_gets_one_request_an_item_with_the_input_as_given(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-a-secret-key")
    pairs = mathprobe.run("five", [JEV], out=tmp_path, api_base=server.root, concurrency=1, progress=False)
    inputs = [sample["input"] for sample in mathprobe.load_items("five")["samples"]]
    assert server.requests == [{"model": "typesafe/jev-1.13", **given} for given in inputs]
    assert set(server.paths) == {"/alpha/decisions"}
    assert len(pairs) == 20 and set(pairs.method) == {"decision"} and set(pairs.served_by) == {"loop-1"}
    assert list(pairs.p_choice[:4]) == pytest.approx([0.7, 0.1, 0.1, 0.1]) and set(pairs.p_noul) == {0.25}
    assert (pairs.input_tokens.sum(), pairs.correct.sum()) == (3500, 5)
    pd.testing.assert_frame_equal(mathprobe.load_results(tmp_path), pairs)
    assert "a-secret-key" not in (tmp_path / "replies.jsonl").read_text()


@pytest.mark.parametrize(
    ("name", "answer", "cause"),
    [
        ("is_A", None, "no answer"),
        ("is_A", {"type": "noul", "noul": 1.7}, "equal to 1"),
        ("is_A", {"noul": True}, "valid number"),
        ("is_A", {"noul": math.nan}, "noul"),
        ("is_A", {"noul": "0.5"}, "valid number"),
        ("is_A", {"type": "score", "noul": 0.5}, "type"),
        ("answer", {"probabilities": {"A": 1}}, "no probability.* 'B'"),
        ("answer", {"probabilities": {"A": 1, "B": 0, "Z": 0}}, "'Z'.* not an option"),
        ("answer", {"probabilities": {"A": 0.5, "B": 0.3}}, "sum to 0.8"),
        ("answer", {"probabilities": {"A": 1, "B": 0}, "choice": "Z"}, "choice 'Z'"),
    ],
)
def test_a_functions_bad_answer_is_unreadable_by_cause_and_its_other_answer_stands(
    tmp_path, name, answer, cause
):
    good = {"answer": {"probabilities": {"B": 0.5, "A": 0.49}, "choice": "A"}, "is_A": {"noul": 0}}
    given = {"state": "", "questions": {"answer": CHOICE, "is_A": NOUL}}
    items = {"schema_version": 1, "samples": [{"id": "x", "input": given}]}
    row = mathprobe.run(items, lambda _: {"answers": good | {name: answer}}, tmp_path, progress=False).iloc[0]
    assert row.status == "unreadable" and row.error.startswith(name) and re.search(cause, row.error)
    assert list(row[["p_choice", "p_noul"]].isna()) == [name == "answer", name == "is_A"]


@pytest.mark.parametrize(("total", "accuracy", "sums"), [(0.95, 0.6, {0.95, 1}), (0.5, 0.4, {1})])
def test_the_problems_on_which_a_player_is_unsure_are_not_dropped(tmp_path, total, accuracy, sums):
    def player(sample):
        options, number = mathprobe.options(sample), int(sample["id"][-1])
        pick = next(option for option in options if option.correct == (number <= 3))
        choice = {option.key: (1 if number <= 2 else total) * (option == pick) for option in options}
        return {"answer": choice} | {option.noul: float(option.correct) for option in options}

    pairs = mathprobe.run("five", player, tmp_path, progress=False)
    table = mathprobe.accuracy(pairs)
    assert list(table.value[:2]) == [accuracy, 1] and set(table.problems) == {5}
    assert set(pairs.choice_sum.dropna()) == sums and set(pairs.p_choice.dropna()) == {0, 1}


@pytest.mark.parametrize("shrug", [None, "Hard to say.", {"A": 1}, {"answers": {}}])
def test_a_player_that_gives_no_answer_when_unsure_is_wrong_there(tmp_path, shrug):
    def player(sample):
        choice = {option.key: float(option.correct) for option in mathprobe.options(sample)}
        return shrug if sample["id"] > "five-3" else {"answer": choice}

    row = mathprobe.accuracy(mathprobe.run("five", player, tmp_path, progress=False)).iloc[0]
    assert (row.value, row.problems) == (0.6, 5)


@pytest.mark.parametrize(("model", "requests"), [("openai/chat", 3), ("hosted_vllm/decider", 1)])
def test_an_inserted_row_is_all_that_is_paid_for(run, server, tmp_path, recwarn, model, requests):
    def respond(request):
        p = len(server.requests) / 100
        body = loopback.decision(request) if "questions" in request else None
        if body:
            body["answers"]["is_A"]["noul"] = p
        return body or loopback.chat(f'{{"A": 0.5, "B": 0.5, "yes": {p}}}')

    server.respond = respond
    rows = [
        {"problem": f"{n} + 1?", "A": str(n + 1), "B": str(n + 2), "answer": "AB"[n % 2]} for n in range(4)
    ]
    before = run(rows[1:], model)
    after = run(rows, model)
    assert after.p_noul.count() == 8
    assert len(server.requests) == 4 * requests and list(after.p_noul[2:]) == list(before.p_noul)
    assert list(mathprobe.load_results(tmp_path).p_noul) == list(after.p_noul)
    assert not [warning for warning in recwarn if warning.category is UserWarning]
    run(rows, model, repeats=2)
    assert len(server.requests) == 8 * requests


def test_settings_are_columns_and_a_label_shows_an_endpoint_only_where_it_must(server, tmp_path):
    def run(folder, *settings, url=server.url):
        models = [mathprobe.Model("hosted_vllm/d", settings=one, api_base=url) for one in settings]
        return mathprobe.run("five", models, tmp_path / folder, progress=False)

    pairs = run("a", {"temperature": 0}, {"temperature": 0.5, "topic": "a, b"})
    assert list(pairs.variant.unique()) == ["temperature=0", "temperature=0.5, topic=a, b"]
    assert list(mathprobe.noul_sums(pairs, by="temperature").temperature) == [0, 0.5]
    assert set(pairs.setting_topic) == {"default", "a, b"} and "probability" in set(pairs.topic)
    run("b", {"temperature": 0}, url=server.root + "/other")
    variants = mathprobe.load_results([tmp_path / "a", tmp_path / "b"]).variant.unique()
    assert ["endpoint" in variant for variant in variants] == [True, False, True]


def test_an_invalid_answer_is_logged_left_out_and_asked_again(run, server, tmp_path):
    def once_invalid(request):
        body = loopback.decision(request)
        body["answers"]["is_B"]["noul"] = 1.7 if len(server.requests) == 1 else 0.2
        return body

    server.respond = once_invalid
    failed = run().query("status == 'invalid'")
    assert len(failed) == 4 and failed.p_choice.isna().all() and "is_B" in failed.error.iloc[0]
    assert set(run().status) == {"answered"} and len(server.requests) == 6
    assert '"noul": 1.7' in (tmp_path / "replies.jsonl").read_text()


def test_an_edited_question_is_asked_again_and_its_old_repeats_are_dropped(run, server, tmp_path):
    items = mathprobe.load_items("five")
    run(items, repeats=2)
    items["samples"][0]["input"]["state"] += " Take care."
    run(items)
    assert len(server.requests) == 11
    repeats = mathprobe.load_results(tmp_path).groupby("item")["repeat"].nunique()
    assert list(repeats) == [1, 2, 2, 2, 2]


def test_a_corrected_reference_is_free_and_holds_for_every_model(run, server, tmp_path):
    problems = pd.DataFrame({"problem": ["1 + 1"], "A": ["2"], "B": ["3"], "C": ["4"], "answer": ["B"]})
    run(problems, ["hosted_vllm/one", "hosted_vllm/two"])
    run(problems.assign(answer="A"), "hosted_vllm/one")
    assert len(server.requests) == 2
    assert list(mathprobe.load_results(tmp_path).query("correct").option) == ["A", "A"]


def test_the_estimate_counts_what_is_left(run, server, tmp_path):
    run()
    left = mathprobe.estimate_cost(
        "five", ["hosted_vllm/decider", "openai/chat"], tmp_path, api_base=server.url
    )
    assert list(left.requests) == [0, 25] and len(server.requests) == 5


def test_logprobs_sum_spellings_and_record_the_mass_on_the_labels(run, server):
    def respond(request):
        assert request["logprobs"] is True
        if "Yes or No" in loopback.text_of(request):
            return logprobs({"The": 0.9, "Yes": 0.01, " yes": 0.02, "No": 0.01})
        return logprobs({"A": 0.2, " A": 0.1, "a": 0.3, "B": 0.1, "C": 0.1})

    server.respond = respond
    pairs = run(models="openai/chat", method="logprobs")
    assert list(pairs.p_choice[:4]) == pytest.approx([0.6, 0.2, 0.2, 0])
    assert list(pairs.iloc[0][["p_noul", "choice_mass", "noul_mass"]]) == pytest.approx([0.75, 0.5, 0.04])
    assert set(pairs.tokens_listed) == {5}
    assert set(pairs.method) == {"logprobs"} and len(server.requests) == 25 and pairs.input_tokens[0] == 5000


def test_a_provider_that_allows_fewer_logprobs_is_asked_for_fewer(run, server):
    good = logprobs({"A": 0.4, "Yes": 0.2, "No": 0.2, "B": 0.1, "C": 0.1})
    server.respond = lambda request: good if request["top_logprobs"] <= 5 else loopback.error(400, "范围")
    pairs = run(models="openai/chat", method="logprobs", concurrency=1)
    assert set(pairs.status) == {"answered"} and set(pairs.tokens_listed) == {5}
    sent = len(server.requests)
    assert run(models="openai/chat", method="logprobs").equals(pairs) and len(server.requests) == sent <= 28


def test_a_chat_noul_sees_no_other_option(run, server):
    problems = pd.DataFrame({"problem": ["Name a fruit."], "options": [{"x1": "fig", "x2": "oak"}]})
    server.respond = lambda _: logprobs({"B": 0.5, "Yes": 0.5})
    pairs = run(problems, "openai/chat", method="logprobs")
    seen = [("fig" in text, "oak" in text) for text in map(loopback.text_of, server.requests)]
    assert seen == [(True, True), (True, False), (False, True)]
    assert list(pairs.p_choice) == [0, 1] and pairs.correct.isna().all()


def test_a_model_without_logprobs_stops_and_is_never_switched(run, server, capsys):
    pairs = run(models="openai/chat", method="logprobs", concurrency=1)
    assert len(server.requests) == 1 and "no logprobs" in capsys.readouterr().err
    assert set(pairs.method) == {"logprobs"} and pairs.p_choice.isna().all()


def test_one_empty_reply_does_not_stop_a_logprob_run(run, server):
    good = logprobs({"A": 0.5, "Yes": 0.5})
    server.respond = lambda _: (
        loopback.chat("", finish_reason="length") if len(server.requests) == 1 else good
    )
    pairs = run(models="openai/chat", method="logprobs", concurrency=1)
    assert list(pairs.status[::4]) == ["provider_error"] + ["answered"] * 4


def test_stated_probabilities_are_the_default_for_chat_and_an_unreadable_reply_is_final(run, server):
    def respond(request):
        text = loopback.text_of(request)
        if "equal to e?" in text:
            return loopback.chat("Hard to say.")
        return loopback.chat('{"yes": 0.4}' if '"yes"' in text else '{"A": 0.4, "B": 0.4, "C": 0.2, "D": 0}')

    server.respond = respond
    pairs = run(models="openai/chat")
    assert set(pairs.method) == {"stated"} and "logprobs" not in server.requests[0]
    assert list(pairs.groupby("item").status.first()) == ["unreadable"] + ["answered"] * 4
    assert list(mathprobe.per_problem(pairs).iloc[0][["choice_accuracy", "noul_accuracy"]]) == [0.5, 0]
    assert list(pairs.chosen[4:8]) == [True, True, False, False]
    assert run(models="openai/chat").equals(pairs) and len(server.requests) == 25


def test_a_function_is_a_model_and_scalar_metadata_becomes_columns(tmp_path):
    def guess(sample):
        p = sample["metadata"]["throws"]["A"]
        return {"answer": {"A": p, "B": 1 - p}, "is_A": {"type": "noul", "noul": 0.3}}

    metadata = {"throws": {"A": 0.8}, "group": "G6", "cluster": 7, "status": "mine"}
    sample = {
        "id": "x",
        "input": {"state": {}, "questions": {"answer": CHOICE, "is_A": NOUL}},
        "metadata": metadata,
    }
    items = {"schema_version": 1, "samples": [sample]}
    row = mathprobe.run(items, guess, tmp_path, progress=False).iloc[0]
    assert list(row[["model", "method", "p_choice", "p_noul"]]) == ["guess", "function", 0.8, 0.3]
    assert list(row[["group", "cluster", "status", "metadata_status"]]) == ["G6", "7", "answered", "mine"]
    assert "throws" not in row
    metadata["throws"]["A"] = 0.6
    assert mathprobe.run(items, guess, tmp_path, progress=False).p_choice[0] == 0.6


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "guess"}, "method: .*stated"),
        ({"method": {"other": "stated"}}, "'other'.* models"),
        ({"repeats": 0}, "repeats"),
        ({"max_cost": -1}, "max_cost"),
        ({"models": "baseline/first"}, "baseline/first"),
        (
            {"items": pd.DataFrame({"problem": ["?"], "options": [list(range(21))]}), "method": "logprobs"},
            "at most 20 options",
        ),
    ],
)
def test_a_bad_run_is_refused_before_anything_is_asked(run, server, options, cause):
    with pytest.raises(mathprobe.InputError, match=cause):
        run(**options)
    assert not server.requests


def test_a_run_that_mixes_versions_says_so(run, server):
    server.respond = lambda request: loopback.decision(request, model=f"v{len(server.requests) % 2}")
    with pytest.warns(UserWarning, match=r"mix model versions.*v0.*v1"):
        run()


def test_a_folder_says_when_its_models_saw_different_wordings(run, tmp_path, recwarn):
    items = mathprobe.load_items("five")
    run(items, "hosted_vllm/first")
    items["samples"][0]["input"]["state"] += " Take care."
    run(items, "hosted_vllm/second")
    with pytest.warns(UserWarning, match=r"1 answer.* 'hosted_vllm/first'"):
        mathprobe.load_results(tmp_path)
    run(items, "hosted_vllm/first")
    recwarn.clear()
    mathprobe.load_results(tmp_path)
    assert not recwarn


def test_a_template_column_is_the_unit_of_the_intervals(run):
    table = pd.DataFrame(
        {"problem": list("wxyz"), "A": 1, "B": 2, "answer": list("ABAB"), "template": list("sstt")}
    )
    assert set(mathprobe.accuracy(run(table)).clusters) == {2}
