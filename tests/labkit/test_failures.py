"""What each kind of failure leads to."""

import time
from email.utils import formatdate

import pytest
from loopback import Response, chat, error, text_of
from small_runs import nouls, row_of, run

import mathprobe
from curling import Model
from labkit.replies import finish_of

pytestmark = pytest.mark.usefixtures("quick_retries")

QUOTA = "You exceeded your current quota, please check your plan and billing details. "
GEMINI_LIMIT = {
    "code": 429,
    "message": QUOTA + "x " * 400,
    "details": [{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}],
}
DAILY = [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}, {"retryDelay": "36s"}]


@pytest.fixture
def model(server):
    return Model("openai/loop", api_base=server.url, retries=2)


@pytest.mark.parametrize(
    "limit",
    [
        lambda: error(429, Retry_After="0.15"),
        lambda: error(429, Retry_After=formatdate(time.time() + 1.15, usegmt=True)),
        lambda: error(429, "Please retry in 0.15s."),
        lambda: error(429, "try again in 0m150ms"),
        lambda: Response({"error": {"message": QUOTA, "details": [{"retryDelay": "0.15s"}]}}, 429),
    ],
)
def test_a_wait_that_the_provider_names_is_kept(server, model, tmp_path, limit):
    server.respond = lambda _: limit() if len(server.requests) == 1 else chat()
    assert not row_of(model, tmp_path).error and server.times[1] - server.times[0] >= 0.14


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (error(401), "API key"),
        (error(400, "API key not valid"), "API key"),
        (error(404), "unknown"),
        (error(400, "loop is not a valid model ID"), "unknown"),
        (error(402), "credit"),
        (error(429, QUOTA), "credit"),
        (error(429, Retry_After="86400"), "86400"),
        (error(429, "try again in 10m30s"), "630"),
        (Response({"error": GEMINI_LIMIT | {"details": DAILY}}, 429), "daily quota"),
    ],
)
def test_a_hopeless_model_stops_at_once_and_others_go_on(server, model, tmp_path, capsys, response, cause):
    server.respond = lambda request: response if request["model"] == "loop" else chat()
    rows = run([model, Model("openai/good", api_base=server.url)], tmp_path, 4, concurrency=2)
    assert sum(request["model"] == "loop" for request in server.requests) <= 2
    assert [bool(row.error) for row in rows] == [True] * 4 + [False] * 4
    message, _spending = capsys.readouterr().err.splitlines()
    assert "openai/loop" in message and cause in message


@pytest.mark.parametrize("status", [400, 429])
def test_spent_credit_in_any_words_stops_the_model(server, model, tmp_path, capsys, monkeypatch, status):
    monkeypatch.setattr("labkit.call.PATIENCE_PER_RETRY", 0.02)
    server.respond = lambda _: error(status, "余额不足或无可用资源包,请充值。")
    run(model, tmp_path, 16, concurrency=2)
    assert len(set(map(text_of, server.requests))) <= (2 if status == 429 else 14)
    message, _spending = capsys.readouterr().err.splitlines()
    assert "Stopped openai/loop" in message and "余额不足" in message


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, GEMINI_LIMIT),
        (429, {"code": "insufficient_quota", "message": QUOTA + "See help.aliyun.com"}),
        (402, {"code": 402, "message": "This would exceed your credits given your in-flight requests."}),
    ],
)
def test_a_passing_limit_is_waited_out_beyond_the_retries(server, model, tmp_path, status, body):
    server.respond = lambda _: Response({"error": body}, status) if len(server.requests) <= 4 else chat()
    assert not row_of(model, tmp_path).error


def test_a_limit_is_waited_out_for_as_long_as_a_slow_reply_takes(server, model, tmp_path, monkeypatch):
    def one_at_a_time(_):
        if len(server.requests) == 1:
            return Response(chat(), delay=0.35)
        return error(429) if time.monotonic() < server.times[0] + 0.3 else chat()

    monkeypatch.setattr("labkit.call.PATIENCE_PER_RETRY", 0.07)
    server.respond = one_at_a_time
    assert [row.error for row in run(model, tmp_path)] == [None] * 3


@pytest.mark.parametrize("barred", [error(403, "flagged by moderation"), error(429, "Request too large")])
def test_one_request_that_is_barred_does_not_stop_the_model(server, model, tmp_path, barred):
    server.respond = lambda request: barred if text_of(request) == "case G0" else chat()
    rows = run(model, tmp_path, concurrency=1)
    assert [bool(row.error) for row in rows] == [True, False, False]
    assert len(server.requests) == 3


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_a_reply_that_litellm_cannot_parse_is_kept_and_paid_for_once(server, model, tmp_path):
    server.respond = lambda _: chat([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "hi"}])
    row = row_of(model, tmp_path)
    assert (row.reply, row.error, len(server.requests)) == ("hi", None, 1)


def test_a_generation_that_the_server_broke_off_is_asked_again(server, model, tmp_path):
    answers = iter([chat("ha", finish_reason="abort"), chat("whole")])
    server.respond = lambda _: next(answers)
    assert row_of(model, tmp_path).reply == "whole"


@pytest.mark.parametrize(("tokens", "asked"), [(0, 2), (5, 1)])
def test_an_empty_reply_is_asked_again_unless_the_model_spent_tokens(server, model, tmp_path, tokens, asked):
    usage = {"prompt_tokens": 9, "completion_tokens": tokens, "total_tokens": 9 + tokens}
    answers = iter([chat(None, finish_reason=None) | {"usage": usage}, chat("late")])
    server.respond = lambda _: next(answers)
    assert (row_of(model, tmp_path).reply or "", len(server.requests)) == ("" if tokens else "late", asked)


@pytest.mark.parametrize(
    ("refuses", "settings", "asked"),
    [
        (lambda request: request["top_logprobs"] > 8, {}, [20, 10, 8, 8]),
        (lambda request: "problem 0" in text_of(request), {}, [20, 10, 8, 5, 20]),
        (lambda request: request["top_logprobs"] > 8, {"top_logprobs": 9}, [9, 9]),
    ],
)
def test_fewer_logprobs_are_asked_for_only_where_that_helps(server, tmp_path, refuses, settings, asked):
    token = {"token": "Yes", "logprob": 0, "bytes": None}
    answer = chat("Yes", logprobs={"content": [token | {"top_logprobs": [token]}]})
    server.respond = lambda request: error(400, "参数超出范围") if refuses(request) else answer
    model = Model("openai/loop", api_base=server.url, settings=settings)
    mathprobe.run(nouls(2), model, tmp_path, method="logprobs", concurrency=1, progress=False)
    assert [request["top_logprobs"] for request in server.requests] == asked


@pytest.mark.parametrize(
    ("words", "finish"),
    [
        ([None], "stop"),
        (["stop", "end_turn"], "stop"),
        (["tool_calls", "STOP"], "stop"),
        (["stop", "eos_token"], "stop"),
        (["stop", "completed"], "stop"),
        (["max_tokens"], "limit"),
        (["stop", "ERROR_LIMIT"], "limit"),
        (["length", "pause_turn"], "limit"),
        (["content_filter", "ERROR_TOXIC"], "refusal"),
        (["length", "network_error"], "fault"),
        (["stop", "FINISH_REASON_UNSPECIFIED"], "fault"),
        (["unknown"], "fault"),
    ],
)
def test_only_a_finish_that_is_the_models_own_is_scored(words, finish):
    assert finish_of(*words) == finish


def test_earlier_faults_leave_a_timeout_its_own_tries(server, tmp_path):
    turns = iter([error(500), error(500), Response(chat(), delay=1), chat()])
    server.respond = lambda request: next(turns)
    assert row_of(Model("openai/loop", api_base=server.url, timeout=0.3), tmp_path).error is None
