import json
import math
import os
import signal
import time
from email.utils import formatdate

import pytest
from loopback import Response, chat, error, text_of

from labkit.errors import InputError
from labkit.models import Model, Request, as_models
from labkit.runlog import Job, RunLog
from labkit.runner import estimate_jobs, run_jobs


def say(part, text):
    return Request(part, {"messages": [{"role": "user", "content": text}]}, subject=text, output_tokens=100)


def once(job, ask):
    ask(say("only", job.case["text"]))


def twice(job, ask):
    first = ask(say("first", job.case["text"]))
    ask(say("second", f"You said {first.text}"))


def jobs_for(model, n=3, repeat=1):
    return [Job(model, {"text": f"case {i}"}, repeat) for i in range(n)]


def run(jobs, folder, play=once, **options):
    run_jobs(jobs, play, RunLog(folder, "test"), **{"progress": False, **options})
    log = RunLog(folder, "test")
    return [log.replies(job.id) for job in jobs]


@pytest.fixture
def model(server):
    return Model("openai/loop", api_base=server.url, retries=2)


def test_a_reply_is_logged_with_its_time_and_version_and_not_asked_again(server, model, tmp_path):
    replies = run(jobs_for(model), tmp_path)
    assert replies == run(jobs_for(model), tmp_path)
    assert len(server.requests) == 3
    reply = replies[0]["only"]
    assert (reply.served_by, reply.input_tokens, reply.cost) == ("loop-1", 1000, None)
    assert reply.time.endswith("+00:00")
    assert set(server.requests[0]) == {"model", "messages"}


def test_a_job_of_two_requests_resumes_at_the_second(server, model, tmp_path):
    server.respond = lambda request: error(400) if "You said" in text_of(request) else chat("one")
    [replies] = run(jobs_for(model, 1), tmp_path, twice)
    assert replies["second"].error
    server.respond = lambda request: chat("two")
    [replies] = run(jobs_for(model, 1), tmp_path, twice)
    assert [reply.text for reply in replies.values()] == ["one", "two"]
    assert [text_of(request) for request in server.requests] == ["case 0", "You said one", "You said one"]


def test_any_change_of_identity_asks_afresh_but_a_new_key_does_not(server, model, tmp_path):
    run(jobs_for(model, 1), tmp_path)
    run(jobs_for(Model("openai/loop", api_base=server.url + "/", api_key="other", timeout=9), 1), tmp_path)
    assert len(server.requests) == 1
    changed = [
        *jobs_for(Model("openai/other", api_base=server.url), 1),
        *jobs_for(Model("openai/loop", api_base=server.root + "/v2"), 1),
        *jobs_for(Model("openai/loop", api_base=server.url, settings={"temperature": 0.5}), 1),
        *jobs_for(Model("openai/loop", api_base=server.url, version="june"), 1),
        *jobs_for(Model("openai/loop", api_base=server.url, settings={"extra_headers": {"beta": "1"}}), 1),
        *jobs_for(model, 1, repeat=2),
        Job(model, {"text": "case 0", "physics": 2}),
    ]
    run(changed, tmp_path)
    assert len(server.requests) == 8
    assert sum("temperature" in request for request in server.requests) == 1


def test_an_endpoint_from_the_environment_is_part_of_the_identity(monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", "http://user:hunter2hunter2@127.0.0.1:1/v1?key=abc")
    assert as_models("openai/x")[0].identity["endpoint"] == "http://127.0.0.1:1/v1"


def test_a_function_is_known_by_its_code_and_constants_but_not_by_its_counters():
    def player(weight):
        calls = 0

        def play(case):
            nonlocal calls
            calls += 1
            return weight

        return play

    def version(function):
        return as_models(function)[0].identity["version"]

    used = player(2.1)
    used(None)
    assert version(used) == version(player(2.1)) != version(player(2.2))
    first, second = (lambda case: 1), (lambda case: 2)
    assert version(first) != version(second)


def test_a_function_that_raises_is_a_failure_to_ask_again(tmp_path, capsys):
    model = Model("mine", function=lambda text: 1 / int(text[-1]))
    replies = run(jobs_for(model), tmp_path)
    assert [r["only"].text for r in replies] == ["", "1.0", "0.5"]
    assert "ZeroDivisionError" in replies[0]["only"].error
    assert "1 requests failed" in capsys.readouterr().err


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(server, model, tmp_path, as_date):
    def respond(request):
        wait = formatdate(time.time() + 2.5, usegmt=True) if as_date else "1.5"
        return error(429, Retry_After=wait) if len(server.requests) == 1 else chat()

    server.respond = respond
    [replies] = run(jobs_for(model, 1), tmp_path)
    assert not replies["only"].error
    assert server.times[1] - server.times[0] >= 1.45


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (error(401), "API key"),
        (error(404), "unknown"),
        (error(400, "loop is not a valid model ID"), "unknown"),
        (error(402), "credit"),
        (error(429, "You exceeded your current quota"), "credit"),
        (error(429, Retry_After="86400"), "wait of 86400"),
    ],
)
def test_a_hopeless_model_stops_at_once_and_others_go_on(server, model, tmp_path, capsys, response, cause):
    server.respond = lambda request: response if request["model"] == "loop" else chat()
    good = jobs_for(Model("openai/good", api_base=server.url), 4)
    replies = run(jobs_for(model, 40) + good, tmp_path, concurrency=2)
    assert sum(request["model"] == "loop" for request in server.requests) <= 2
    assert all(not r["only"].error for r in replies[40:])
    [message] = capsys.readouterr().err.splitlines()
    assert "openai/loop" in message and cause in message


def test_a_model_that_only_fails_is_stopped(server, model, tmp_path, capsys):
    server.respond = lambda request: error(400, "images are not supported")
    run(jobs_for(model, 100), tmp_path, concurrency=2)
    assert len(server.requests) < 15
    assert "images are not supported" in capsys.readouterr().err


def test_keys_reach_neither_log_nor_screen(server, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "sk-from-environment")
    settings = {
        "extra_headers": {"X-Auth": "Bearer sk-in-a-header"},
        "extra_body": {"api_key": "sk-nested-deep"},
    }
    model = Model("openai/loop", api_base=server.url, api_key="sk-given-directly", settings=settings)
    echo = "sk-given-directly sk-from-environment sk-in-a-header sk-nested-deep"
    server.respond = lambda request: chat(echo) if len(server.requests) == 1 else error(401, echo)
    run(jobs_for(model), tmp_path, concurrency=1, progress=True)
    seen = capsys.readouterr().err + repr(model) + "".join(p.read_text() for p in tmp_path.rglob("*.json*"))
    assert "[redacted]" in seen and "sk-" not in seen
    assert server.headers[0]["X-Auth"] == "Bearer sk-in-a-header"


def test_the_cap_holds_with_many_requests_in_flight(server, tmp_path, capsys):
    server.respond = lambda request: Response(chat(), delay=0.05)
    model = Model("openai/loop", api_base=server.url, price=(10, 100))  # $0.02 a reply
    replies = run(jobs_for(model, 30), tmp_path, concurrency=16, max_cost=0.11)
    assert [r["only"].cost for r in replies if r] == [pytest.approx(0.02)] * 5
    assert len(server.requests) == 5
    assert "spending cap" in capsys.readouterr().err


def test_a_cap_without_a_price_is_refused_before_any_request(server, model, tmp_path):
    with pytest.raises(InputError, match="openai/loop has no known price"):
        run(jobs_for(model), tmp_path, max_cost=1)
    assert not server.requests


def test_the_estimate_counts_only_what_is_missing(server, model, tmp_path):
    priced = Model("openai/gpt-4o", api_base=server.url)
    server.respond = lambda request: chat(model="gpt-4o-2024-08-06")
    [replies] = run(jobs_for(priced, 1), tmp_path, twice)
    assert replies["first"].cost == pytest.approx(0.0035)
    table = estimate_jobs(jobs_for(priced) + jobs_for(model), twice, RunLog(tmp_path, "test"))
    assert list(table.requests) == [4, 6]
    assert table.cost[0] > 0 and math.isnan(table.cost[1])


@pytest.mark.parametrize(("cut", "asked_again"), [(1, 0), (40, 1)])
def test_a_torn_last_line_costs_at_most_that_reply(server, model, tmp_path, cut, asked_again, recwarn):
    run(jobs_for(model), tmp_path)
    path = tmp_path / "replies.jsonl"
    path.write_bytes(path.read_bytes()[:-cut])
    assert all(run(jobs_for(model, 4), tmp_path))
    assert len(server.requests) == 4 + asked_again
    assert not [warning for warning in recwarn if "damaged" in str(warning.message)]


def test_a_damaged_line_is_named_and_the_rest_are_kept(model, tmp_path):
    run(jobs := jobs_for(model), tmp_path)
    path = tmp_path / "replies.jsonl"
    path.write_bytes(b"garbage" + path.read_bytes())
    with pytest.warns(UserWarning, match="line 1 is damaged"):
        log = RunLog(tmp_path, "test")
    assert sum(bool(log.replies(job.id)) for job in jobs) == 2


def test_a_newer_format_or_another_study_is_refused(model, tmp_path):
    run(jobs_for(model), tmp_path)
    with pytest.raises(InputError, match="holds a test run"):
        RunLog(tmp_path, "other").plans()
    (tmp_path / "replies.jsonl").write_text(json.dumps({"format": 2}) + "\n")
    with pytest.raises(InputError, match="line 1: format 2"):
        RunLog(tmp_path, "test")


def test_an_object_is_known_by_its_attributes_and_look_alikes_are_refused():
    class Player:
        def __init__(self, weight):
            self.weight, self.calls = weight, 0

        def __call__(self, case):
            self.calls += 1
            return self.weight

    used = Player(2.0)
    used(None)
    assert as_models(used)[0].identity == as_models(Player(2.0))[0].identity
    assert len(as_models([Player(2.0), Player(3.0)])) == 2
    with pytest.raises(InputError, match="cannot be told apart"):
        as_models([Player([2.0]), Player([3.0])])


def test_a_bare_name_gets_its_own_providers_endpoint(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert [model.api_base for model in as_models(["gpt-4o", "claude-sonnet-5"])] == [
        "http://127.0.0.1:1/v1",
        None,
    ]


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_a_reply_that_litellm_cannot_parse_is_kept_and_paid_for_once(server, model, tmp_path):
    server.respond = lambda request: chat(
        [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "hi"}]
    )
    [replies] = run(jobs_for(model, 1), tmp_path)
    assert (replies["only"].text, replies["only"].error, len(server.requests)) == ("hi", None, 1)


def test_a_generation_that_the_server_broke_off_is_asked_again(server, model, tmp_path):
    server.respond = lambda request: (
        chat("ha", finish_reason="abort") if len(server.requests) == 1 else chat("whole")
    )
    [replies] = run(jobs_for(model, 1), tmp_path)
    assert replies["only"].text == "whole"


def test_a_rerun_waits_for_the_slow_replies_of_an_interrupted_cell(server, model, tmp_path, monkeypatch):
    def respond(request):
        if len(server.requests) == 3:
            os.kill(os.getpid(), signal.SIGINT)
        return Response(chat(), delay=1.5)

    server.respond = respond
    monkeypatch.setattr("labkit.runner._GRACE_SECONDS", 0.05)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(jobs_for(model), tmp_path)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert all(run(jobs_for(model), tmp_path)) and len(server.requests) == 3


def test_a_setting_that_only_looks_secret_tells_runs_apart_and_stays_out_of_the_log(server, tmp_path):
    for value in ("first-value", "second-value", "first-value"):
        model = Model("openai/loop", api_base=server.url, settings={"extra_body": {"eos_token": value}})
        run(jobs_for(model, 1), tmp_path)
    assert [request["eos_token"] for request in server.requests] == ["first-value", "second-value"]
    assert not any("first-value" in path.read_text() for path in tmp_path.rglob("*.json*"))


@pytest.mark.parametrize("name", ["aws_secret_access_key", "aws_session_token", "azure_ad_token", "token"])
def test_a_new_credential_is_the_same_model(name):
    assert Model("a/b", settings={name: "old"}).identity == Model("a/b", settings={name: "new"}).identity


@pytest.mark.parametrize(("tokens", "asked"), [(0, 2), (5, 1)])
def test_an_empty_reply_is_asked_again_unless_the_model_spent_tokens(server, model, tmp_path, tokens, asked):
    usage = {"prompt_tokens": 9, "completion_tokens": tokens, "total_tokens": 9 + tokens}
    answers = iter([chat(None, finish_reason=None) | {"usage": usage}, chat("late")])
    server.respond = lambda request: next(answers)
    [replies] = run(jobs_for(model, 1), tmp_path)
    assert (len(server.requests), replies["only"].text) == (asked, "" if tokens else "late")


def test_reasoning_that_is_counted_only_in_the_total_is_paid_for(server, tmp_path):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 9100}
    server.respond = lambda request: chat() | {"usage": usage}
    [replies] = run(jobs_for(Model("openai/loop", api_base=server.url, price=(1, 10)), 1), tmp_path)
    assert (replies["only"].output_tokens, replies["only"].cost) == (8100, pytest.approx(0.082))


def test_one_request_barred_by_moderation_does_not_stop_the_model(server, model, tmp_path):
    barred = error(403, "Your input was flagged by moderation")
    server.respond = lambda request: barred if text_of(request) == "case 0" else chat()
    replies = run(jobs_for(model), tmp_path, concurrency=1)
    assert [bool(reply["only"].error) for reply in replies] == [True, False, False]
