import json
import os
import re
import shutil
import signal
import sys

import loopback
import pytest

import mathprobe
from mathprobe.cli import main
from mathprobe.harness.jev import read_config

IDS = [sample["id"] for sample in mathprobe.load_items("five")["samples"]]


class Experiment:
    """A folder laid out as the original experiment's."""

    def __init__(self, folder, server):
        self.data, self.output = folder / "data/dataset.json", folder / "result/responses.jsonl"
        self.path = folder / "config.yaml"
        self.fields = {
            "model": "typesafe/jev-1.13",
            "endpoint": f"{server.root}/api/alpha/decisions",
            "data": "data/dataset.json",
            "output": "result/responses.jsonl",
        }
        mathprobe.save_items("five", self.data)
        self.output.parent.mkdir()

    def config(self, **fields):
        self.path.write_text("".join(f"{name}: {value}\n" for name, value in (self.fields | fields).items()))
        return self.path

    def fill(self, **fields):
        return mathprobe.run_config(self.config(**fields), progress=False)

    def run(self, *flags, **fields):
        return main(["run", str(self.config(**fields)), *flags])

    def lines(self):
        return [json.loads(line) for line in self.output.read_text().splitlines()]

    def write(self, *lines):
        self.output.write_text("".join(json.dumps(line) + "\n" for line in lines))

    def edit(self):
        items = mathprobe.load_items(self.data)
        items["samples"][0]["input"]["state"] += " Take care."
        mathprobe.save_items(items, self.data)

    def load(self):
        return mathprobe.load_results(self.output, dataset=self.data)


@pytest.fixture
def experiment(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-a-secret-key")
    return Experiment(tmp_path, server)


def old_line(index, **changes):
    given = mathprobe.load_items("five")["samples"][index]["input"]
    response = loopback.decision(given, model="typesafe/jev-1.13-20260917") | {"provider": "earlier"}
    response["usage"]["cost"] = 0.001
    return {"id": IDS[index], "response": response, "error": None} | changes


def test_a_config_runs_and_a_rerun_asks_nothing(experiment, server):
    assert experiment.run() == 0
    assert (
        set(server.paths) == {"/api/alpha/decisions"} and server.requests[0]["model"] == "typesafe/jev-1.13"
    )
    assert server.headers[0]["Authorization"] == "Bearer sk-or-a-secret-key"
    lines = experiment.lines()
    assert lines == [
        {"id": sample["id"], "response": loopback.decision(sample["input"]), "error": None}
        for sample in mathprobe.load_items("five")["samples"]
    ]
    experiment.output.unlink()
    assert experiment.run() == 0 and len(server.requests) == 5 and experiment.lines() == lines


def test_lists_and_repeats_name_their_outputs_as_the_original_does(experiment, server):
    mathprobe.save_items("five-zh", experiment.data.with_name("zh.json"))
    config = experiment.config(
        data="[data/dataset.json, data/zh.json]", output="[en.jsonl, zh.jsonl]", repeat=2
    )
    pairs = mathprobe.run_config(config, progress=False)
    names = sorted(path.name for path in config.parent.glob("*.jsonl"))
    assert names == ["en_1.jsonl", "en_2.jsonl", "zh_1.jsonl", "zh_2.jsonl"] and len(server.requests) == 20
    assert list(pairs.groupby(["language", "repeat"]).size()) == [20] * 4
    both = mathprobe.load_results([config.parent / name for name in names[:2]], dataset=experiment.data)
    assert set(both.repeat) == {1, 2}


def test_good_lines_are_adopted_once_and_failures_are_asked_again(experiment, server, capsys):
    invalid = old_line(2)
    invalid["response"]["answers"]["is_A"]["noul"] = 1.7
    failure = old_line(1, response=None, error={"type": "network", "message": "timed out"})
    stranger = old_line(0, id="not-in-the-data-set")
    experiment.write(old_line(0), failure, invalid, stranger)
    before = experiment.output.read_bytes()
    assert experiment.run("--estimate") == 0 and capsys.readouterr().out.splitlines()[1].split()[2] == "4"
    assert experiment.run() == experiment.run() == 0
    assert len(server.requests) == 4 and capsys.readouterr().err.count("adopted 1 ") == 1
    lines = experiment.lines()
    assert [line["id"] for line in lines] == [*IDS, stranger["id"]] and lines[0] == old_line(0)
    [kept] = experiment.output.with_suffix(".run").glob("found/*")
    assert kept.read_bytes() == before


def test_an_edited_question_does_not_keep_its_adopted_answer(experiment, server):
    experiment.write(*map(old_line, range(5)))
    experiment.fill()
    experiment.edit()
    with pytest.warns(UserWarning, match="edited"):
        assert list(experiment.load().status[3:5]) == ["missing", "answered"]
    server.respond = lambda _: loopback.error(400)
    assert experiment.run() == 1
    assert experiment.lines()[0]["response"] is None
    assert experiment.lines()[0]["error"].keys() == {"type", "message"}
    experiment.write(*map(old_line, range(5)))  # As a checkout of the old file would.
    server.respond = loopback.normal
    assert experiment.run() == 0 and len(server.requests) == 2
    assert ["provider" in line["response"] for line in experiment.lines()] == [False] + [True] * 4


def test_equal_questions_adopt_their_own_lines(experiment, server):
    [sample, *_] = mathprobe.load_items("five")["samples"]
    mathprobe.save_items({"schema_version": 1, "samples": [sample]}, experiment.data)
    experiment.write(first := old_line(0))
    experiment.fill()
    mathprobe.save_items({"schema_version": 1, "samples": [sample, sample | {"id": "b"}]}, experiment.data)
    second = old_line(0, id="b")
    second["response"]["answers"]["is_A"]["noul"] = 0.9
    experiment.write(first, second)
    assert list(experiment.fill().p_noul[::4]) == [0.25, 0.9] and not server.requests


def test_another_model_inherits_no_line(experiment, server):
    experiment.fill()
    experiment.fill(model="typesafe/jev-1.14")
    assert len(server.requests) == 10
    assert set(experiment.load().model) == set(mathprobe.load_results(experiment.output).model)
    assert set(experiment.load().model) == {"openrouter/typesafe/jev-1.14"}


def test_a_bad_key_is_reported_once_for_all_outputs(experiment, server, capsys):
    server.respond = lambda _: loopback.error(401, "bad key")
    assert experiment.run(repeat=3, concurrency=1) == 1
    assert len(server.requests) == 1 and capsys.readouterr().err.count("API key") == 1


def test_the_cap_covers_all_outputs(experiment, server):
    assert experiment.run("--max-cost", "5.5", repeat=3, price="[1000, 0]", concurrency=1) == 1
    assert len(server.requests) == 7  # At $0.70 each.


def test_a_chat_model_writes_lines_of_the_same_shape(experiment, server):
    def respond(request):
        noul = '"yes"' in loopback.text_of(request)
        return loopback.chat('{"yes": 0.4}' if noul else '{"A": 0.1, "B": 0.7, "C": 0.2, "D": 0}')

    server.respond = respond
    assert experiment.run(model="openai/gpt-4o", method="stated") == 0
    assert set(server.paths) == {"/api/v1/chat/completions"}
    answers = experiment.lines()[0]["response"]["answers"]
    assert answers["answer"]["choice"] == "B" and answers["is_A"] == {"type": "noul", "noul": 0.4}
    copy = experiment.output.rename(experiment.output.with_name("elsewhere.jsonl"))
    assert set(mathprobe.load_results(copy, dataset="five").method) == {"stated"}


@pytest.mark.parametrize(
    ("model", "endpoint", "expected"),
    [
        ("typesafe/jev-1.13", "https://openrouter.ai/api/alpha/decisions", "openrouter/ /api decision"),
        ("openai/gpt-5.5", "https://openrouter.ai/api", "openrouter/ /api/v1 stated"),
        ("typesafe/jev-1.13", "https://openrouter.ai/api", "openrouter/ /api decision"),
        ("jev-latest", "https://api.typesafe.ai/v1/systemone", "typesafe/ .ai decision"),
        ("nano", "http://127.0.0.1:8000/v1/systemone/", "hosted_vllm/ :8000 decision"),
        ("smol", "http://127.0.0.1:8000/v1/chat/completions", "openai/ :8000/v1 stated"),
    ],
)
def test_the_endpoint_settles_the_route(experiment, model, endpoint, expected):
    _, [task] = read_config(experiment.config(model=model, endpoint=endpoint))
    job, (prefix, ending, method) = task.jobs[0], expected.split()
    assert (job.model.name, job.case["method"]) == (prefix + model, method)
    assert job.model.api_base.endswith(ending)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"repeats": 2}, "repeats: Extra inputs"),
        ({"repeat": "true"}, "repeat: .*integer"),
        ({"concurrency": 0}, "concurrency"),
        ({"model": ""}, "model: Field required"),
        ({"model": "a\nmodel: b"}, "'model' is given twice"),
        ({"model": "[a"}, "line 2"),
        ({"endpoint": "openrouter.ai"}, "endpoint: "),
        ({"output": "[a.jsonl, b.jsonl]"}, "data.* 1 .*output.* 2"),
        ({"output": "data/dataset.json"}, "must end in .jsonl"),
        ({"data": "[a.json, b.json]", "output": "[a.jsonl, ./a.jsonl]"}, "named twice"),
        ({"data": "[data/dataset.json, b.json]", "output": "[a.jsonl, b.jsonl]"}, "b.json: No such file"),
    ],
)
def test_a_bad_config_is_refused_before_anything_is_asked(experiment, server, capsys, fields, cause):
    assert experiment.run(**fields) == 2
    assert re.search(cause, capsys.readouterr().err) and not server.requests


def test_a_config_reads_alike_however_it_was_typed(experiment):
    clean = experiment.fill(repeat=2)
    text = experiment.config(repeat='"2"', concurrency="").read_text()
    typed = text.replace(": ", ":\xa0").replace("result/", "result\\").replace("\n", "\r\n")
    experiment.path.write_text(typed, encoding="utf-8-sig")
    assert mathprobe.run_config(experiment.path).equals(clean) and len(clean) == 40


def test_report_says_that_it_takes_the_result_file_and_not_the_config(experiment, capsys):
    assert main(["report", str(experiment.config())]) == 2 and "result file" in capsys.readouterr().err


@pytest.mark.parametrize("with_log", [True, False])
def test_raising_or_lowering_repeat_pays_for_nothing_twice(experiment, server, with_log):
    server.respond = lambda request: loopback.decision(request, model=request["model"])
    experiment.fill(price="[1, 0]")
    if not with_log:
        shutil.rmtree(experiment.output.with_suffix(".run"))
    assert set(experiment.fill(repeat=2).status) == {"answered"}
    assert len(server.requests) == 10
    experiment.edit()
    experiment.fill(repeat=2)
    experiment.fill()
    assert len(server.requests) == 12


def test_a_chat_model_keeps_its_first_repeat_too(experiment, server):
    server.respond = even_odds
    for repeat in (1, 2):
        pairs = experiment.fill(method="stated", repeat=repeat, price="[1, 0]")
    assert len(server.requests) == 50 and pairs.cost.sum() == pytest.approx(0.05)


@pytest.mark.parametrize("model", ["typesafe/jev-1.1", "typesafe/jev-1.13-mini", "other/jev-1.13"])
def test_another_models_file_stops_the_run_before_any_file_is_paid_for(experiment, server, model):
    experiment.write(*map(old_line, range(3)))
    before = experiment.output.read_bytes()
    files = {"data": "[data/dataset.json, data/dataset.json]", "output": "[a.jsonl, result/responses.jsonl]"}
    with pytest.warns(UserWarning, match=f"responses.jsonl.*jev-1.13-20260917.*{model}"):
        pairs = experiment.fill(model=model, **files)
    assert set(pairs.status) == {"missing"} and not server.requests
    assert experiment.output.read_bytes() == before and not list(experiment.path.parent.rglob("*.run"))
    with pytest.warns(UserWarning, match="mix model versions"):
        experiment.fill(model=model, served_by="typesafe/jev-1.13-20260917")
    assert len(server.requests) == 2


def test_another_models_file_beside_a_log_is_not_named_after_the_log(experiment):
    experiment.fill(model="mine")
    experiment.write(*map(old_line, range(5)))
    assert set(experiment.load().model) == {"typesafe/jev-1.13"}


def test_a_result_file_with_its_log_reads_as_the_run_did(experiment):
    pairs = experiment.fill(price="[1, 0]")
    assert experiment.load().equals(pairs) and pairs.cost.sum() == pytest.approx(0.0035)


def test_an_invalid_line_is_left_out_with_a_warning(experiment):
    experiment.write(old_line(0), old_line(1, response={"answers": {}}))
    with pytest.warns(UserWarning, match="invalid answer"):
        assert list(experiment.load().status[3:5]) == ["answered", "invalid"]


def test_result_lines_read_alike_however_they_were_saved(experiment):
    lines = [old_line(index) for index in range(5)]
    experiment.write(*lines)
    clean = experiment.load()
    assert set(clean.model) == {"typesafe/jev-1.13"} and clean.cost.sum() == pytest.approx(0.005)
    messy = [old_line(1, error="timed out"), *lines[::-1], lines[0], old_line(3, error="timed out")]
    experiment.output.write_text("\r\n\r\n".join(map(json.dumps, messy)), encoding="utf-8-sig")
    assert experiment.load().equals(clean)


def test_a_torn_last_line_is_missing_and_a_damaged_line_is_refused(experiment, server):
    whole, torn = json.dumps(old_line(0)), json.dumps(old_line(1))[:-30]
    experiment.output.write_text(f"{whole}\n{torn}")
    with pytest.warns(UserWarning, match=r"line 2.* cut short"):
        assert list(experiment.load().status[3:5]) == ["answered", "missing"]
    experiment.output.write_text(f"{torn}\n{whole}\n")
    with pytest.raises(mathprobe.InputError, match="line 1: not valid JSON"):
        experiment.load()
    assert experiment.run() == 2 and experiment.output.read_text() == f"{torn}\n{whole}\n"
    assert not server.requests


def test_lines_that_do_not_fit_are_refused(experiment):
    experiment.write(old_line(0), old_line(0, response={}))
    with pytest.raises(mathprobe.InputError, match=r"line 2: .*second answer"):
        experiment.load()
    experiment.write(old_line(0, id="other"))
    with pytest.raises(mathprobe.InputError, match=r"responses\.jsonl.* data set"):
        experiment.load()
    experiment.write()
    with pytest.raises(mathprobe.InputError, match="no lines"):
        experiment.load()
    with pytest.raises(mathprobe.InputError, match=r"responses\.jsonl.*dataset"):
        mathprobe.load_results(experiment.output)


def test_report_prints_the_published_findings_from_result_lines(experiment, capsys, monkeypatch):
    reports = []
    monkeypatch.setitem(
        vars(mathprobe), "write_report", lambda *given, **more: reports.append((*given, more))
    )
    lines = []
    for id, (_, rows) in zip(IDS, mathprobe.published_results().groupby("item"), strict=True):
        rows = rows.set_index("option")
        answers = {f"is_{key}": {"type": "noul", "noul": p} for key, p in rows.p_noul.items()}
        answers["answer"] = {"type": "choice", "probabilities": rows.p_choice.to_dict()}
        usage = {"input_tokens": rows.input_tokens["A"], "output_tokens": 114, "cost": rows.cost["A"]}
        lines.append({"id": id, "response": {"answers": answers, "usage": usage}, "error": None})
    experiment.write(*lines)
    assert main(["report", str(experiment.output), "--dataset", str(experiment.data), "--width", "3"]) == 0
    printed = capsys.readouterr().out
    for finding in ["5 of 5", "16 of 20", "equal in 1", "below in 3", "0.13 to 0.50", "$0.000149646"]:
        assert finding in printed
    [(pairs, out, options)] = reports
    assert (len(pairs), out, options) == (20, "responses-report", {"width": 3})


def test_an_old_file_put_back_does_not_answer_the_edited_question(experiment):
    experiment.write(*map(old_line, range(5)))
    experiment.fill()
    experiment.edit()
    experiment.fill()
    experiment.write(*map(old_line, range(5)))
    with pytest.warns(UserWarning, match="left out 1 lines"):
        assert list(experiment.load().status[3:5]) == ["missing", "answered"]


def test_mixed_versions_are_named_however_the_pairs_are_got(experiment):
    experiment.write(old_line(0))
    with pytest.warns(UserWarning, match=r"mix model versions.*loop-1.*20260917"):
        experiment.fill()
    with pytest.warns(UserWarning, match="mix model versions"):
        experiment.load()


def even_odds(request):
    noul = '"yes"' in loopback.text_of(request)
    return loopback.chat('{"yes": 0.4}' if noul else '{"A": 0.25, "B": 0.25, "C": 0.25, "D": 0.25}')


def test_a_chat_models_tie_is_still_a_tie_in_a_file_without_its_log(experiment, server):
    server.respond = even_odds
    experiment.fill(model="openai/gpt-4o", method="stated")
    copy = experiment.output.rename(experiment.output.with_name("elsewhere.jsonl"))
    assert mathprobe.accuracy(mathprobe.load_results(copy, dataset="five")).value[0] == 0.25


@pytest.mark.parametrize(("said", "noul"), [('{"yes": 0.4}', 0.25), ("Hard to say.", 0)])
def test_an_unreadable_reading_is_still_wrong_in_a_file_without_its_log(experiment, server, said, noul):
    server.respond = lambda request: loopback.chat(said)
    pairs = experiment.fill(method="stated")
    copy = experiment.output.rename(experiment.output.with_name("elsewhere.jsonl"))
    for table in (pairs, mathprobe.load_results(copy, dataset="five")):
        assert list(mathprobe.accuracy(table).value) == [0, noul, 0]


def test_answers_that_cannot_be_adopted_are_not_replaced_in_silence(experiment, server, capsys):
    server.respond = even_odds
    experiment.write(*map(old_line, range(3)))
    experiment.fill(method="stated")
    [kept] = experiment.output.with_suffix(".run").glob("found/*")
    said = capsys.readouterr().err
    assert "3 lines" in said and str(kept) in said


def test_a_moved_server_keeps_its_replies(experiment, server):
    experiment.fill()
    old = experiment.fields["endpoint"]
    assert experiment.run(endpoint=old.replace("127.0.0.1", "localhost"), same_as=old, stream="false") == 0
    assert len(server.requests) == 5


def test_a_config_says_how_to_read_a_table(experiment, server, capsys):
    rows = ["stem,x,y,gold", "1 + 1,2,3,0", "2 + 2,5,4,1", "3 + 3,6,6,0"]
    experiment.data.with_name("mine.csv").write_text("\n".join(rows))
    fields = {"data": "data/mine.csv", "columns": "{problem: stem, options: [x, y], answer_index: gold}"}
    assert experiment.run(**fields) == 2 and "skip_bad" in capsys.readouterr().err
    assert experiment.run(**fields, skip_bad="true") == 0 and len(server.requests) == 2
    assert list(mathprobe.load_results(experiment.output).query("correct").text) == ["2", "4"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot catch SIGTERM")
def test_a_terminated_command_keeps_the_replies_in_flight(experiment, server):
    def terminate(request):
        if len(server.requests) == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return loopback.Response(loopback.decision(request), delay=0.3)

    server.respond = terminate
    assert experiment.run(concurrency=1) == 130 and len(server.requests) < 5
    assert [line["error"] for line in experiment.lines()] == [None] * len(server.requests)
