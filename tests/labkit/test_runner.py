import copy
import os
import pickle
import re
import signal
import threading
import time
from email.utils import formatdate

import pytest
from loopback import Response, chat, error, text_of
from plain_jobs import jobs_for, once, reply_of, run, twice

from labkit.errors import InputError
from labkit.failures import classify
from labkit.models import Model, as_models
from labkit.runlog import Job
from labkit.runner import estimate_jobs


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
    assert set(server.requests[0]) == {"model", "messages", "stream", "stream_options"}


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
    ]
    with pytest.warns(UserWarning, match="counts as another model"):
        run(changed, tmp_path)
    assert len(server.requests) == 7
    assert sum("temperature" in request for request in server.requests) == 1


def test_an_endpoint_from_the_environment_is_part_of_the_identity(monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", "http://user:hunter2hunter2@127.0.0.1:1/v1?key=abc")
    assert as_models("openai/x")[0].identity["endpoint"] == "http://127.0.0.1:1/v1"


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


def test_one_request_barred_by_moderation_does_not_stop_the_model(server, model, tmp_path):
    barred = error(403, "Your input was flagged by moderation")
    server.respond = lambda request: barred if text_of(request) == "case 0" else chat()
    replies = run(jobs_for(model), tmp_path, concurrency=1)
    assert [bool(reply["only"].error) for reply in replies] == [True, False, False]


GEMINI_LIMIT = {
    "code": 429,
    "message": "You exceeded your current quota, please check your plan and billing details. " + "x " * 400,
    "details": [{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}, {"retryDelay": "1s"}],
}
DASHSCOPE_LIMIT = {
    "code": "insufficient_quota",
    "message": "You exceeded your current quota. See https://help.aliyun.com/zh/error-code#token-limit",
}
CREDIT_IN_FLIGHT = {"code": 402, "message": "This would exceed your credits given your in-flight requests."}


@pytest.mark.parametrize(
    ("status", "body"), [(429, GEMINI_LIMIT), (429, DASHSCOPE_LIMIT), (402, CREDIT_IN_FLIGHT)]
)
def test_a_passing_limit_is_waited_out_beyond_the_retries(server, tmp_path, status, body):
    limit = Response({"error": body}, status)
    server.respond = lambda request: limit if len(server.requests) <= 2 else chat()
    assert not reply_of(Model("openai/loop", api_base=server.url, retries=1), tmp_path).error
    assert body is not GEMINI_LIMIT or server.times[1] - server.times[0] >= 0.95


def test_a_limit_that_never_passes_is_given_up(server, model, tmp_path, monkeypatch):
    monkeypatch.setattr("labkit.caller._PATIENCE_PER_RETRY", 0.1)
    server.respond = lambda request: error(429, "slow down")
    assert "slow down" in reply_of(model, tmp_path).error


def test_a_daily_quota_stops_the_model(server, model, tmp_path, capsys):
    details = [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}, {"retryDelay": "36s"}]
    server.respond = lambda request: Response({"error": GEMINI_LIMIT | {"details": details}}, 429)
    run(jobs_for(model), tmp_path, concurrency=1)
    assert len(server.requests) == 1 and "daily quota" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "seconds"),
    [("Please retry in 36.5s.", 36.5), ("try again in 1m30s", 90), ("again in 20ms", 0.02)],
)
def test_a_wait_is_read_from_the_words_of_an_error(words, seconds):
    assert classify(429, words, {}, words).retry_after == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("setting", "advice"),
    [("system", r"Prompt\(system="), ("num_retries", "retries="), ("max_token", "max_tokens")],
)
def test_a_setting_that_would_be_ignored_is_refused_with_the_right_way(setting, advice):
    with pytest.raises(InputError, match=advice):
        Model("openai/m", settings={setting: 2})
    assert Model("mine", function=len, settings={setting: 1}).settings


def test_other_work_is_done_once_while_the_run_waits(tmp_path):
    done = threading.Semaphore(0)
    model = Model("mine", function=lambda text: text == "case 0" or done.acquire(timeout=60), version="1")
    replies = run(jobs_for(model), tmp_path, concurrency=1, meanwhile=lambda: done.release(2))
    assert [reply["only"].text for reply in replies] == ["true"] * 3 and not done.acquire(blocking=False)


def test_identical_requests_in_flight_are_sent_and_costed_once(server, tmp_path):
    server.respond = lambda _: Response(chat(str(len(server.requests))), delay=0.05)
    model = Model("openai/loop", api_base=server.url, price=(10, 100))
    jobs = [Job(model, {"text": "same", "id": n}, repeat) for n in range(4) for repeat in (1, 2)]
    assert estimate_jobs(jobs, once).requests[0] == 2
    replies = [each["only"] for each in run(jobs, tmp_path)]
    assert len(server.requests) == 2 and sum(reply.cost for reply in replies) == pytest.approx(0.04)
    assert [reply.text for reply in replies] == [replies[0].text, replies[1].text] * 4
    assert replies[0].text != replies[1].text


def test_a_run_ends_by_saying_what_it_and_the_folder_have_spent(server, tmp_path, capsys):
    model = Model("openai/loop", api_base=server.url, price=(10, 100))
    server.respond = lambda _: chat(finish_reason="error") if len(server.requests) == 1 else chat()
    run(jobs_for(model, 1), tmp_path)
    assert re.findall(r"\$[0-9.]+", capsys.readouterr().err) == ["$0.0400", "$0.0400"]

    def interrupted(job, ask):
        once(job, ask)
        if len(server.requests) == 3:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.1)

    with pytest.raises(KeyboardInterrupt):
        run(jobs_for(model, 2), tmp_path, interrupted)
    assert re.findall(r"\$[0-9.]+", capsys.readouterr().err) == ["$0.0200", "$0.0600"]


def test_a_model_is_what_it_was_when_it_was_made():
    model = Model("a/b", settings=(settings := {"extra_body": {"top_k": 1}}))
    settings["extra_body"]["top_k"] = 2
    with pytest.raises(TypeError):
        model.settings["temperature"] = 1
    assert model.identity["settings"] == {"extra_body": {"top_k": 1}}
    assert pickle.loads(pickle.dumps(model)) == copy.deepcopy(model) == model
