"""What each kind of failure leads to."""

import time
from email.utils import formatdate

import pytest
from loopback import Response, chat, error, text_of
from plain_jobs import jobs_for, reply_of, run

from labkit.models import Model, Request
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
        lambda: error(429, Retry_After="0.3"),
        lambda: error(429, Retry_After=formatdate(time.time() + 1.3, usegmt=True)),
        lambda: error(429, "Please retry in 0.3s."),
        lambda: error(429, "try again in 0m300ms"),
        lambda: Response({"error": {"message": QUOTA, "details": [{"retryDelay": "0.3s"}]}}, 429),
    ],
)
def test_a_wait_that_the_provider_names_is_kept(server, model, tmp_path, limit):
    server.respond = lambda _: limit() if len(server.requests) == 1 else chat()
    assert not reply_of(model, tmp_path).error and server.times[1] - server.times[0] >= 0.29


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
    good = jobs_for(Model("openai/good", api_base=server.url), 2)
    replies = run(jobs_for(model, 10) + good, tmp_path, concurrency=2)
    assert sum(request["model"] == "loop" for request in server.requests) <= 2
    assert all(not r["only"].error for r in replies[10:])
    message, _spending = capsys.readouterr().err.splitlines()
    assert "openai/loop" in message and cause in message


@pytest.mark.parametrize("status", [400, 429])
def test_spent_credit_in_any_words_stops_the_model(server, model, tmp_path, capsys, monkeypatch, status):
    monkeypatch.setattr("labkit.call.PATIENCE_PER_RETRY", 0.05)
    server.respond = lambda _: error(status, "余额不足或无可用资源包,请充值。")
    run(jobs_for(model, 50), tmp_path, concurrency=2)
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
    assert not reply_of(model, tmp_path).error


def test_a_limit_is_waited_out_for_as_long_as_a_slow_reply_takes(server, model, tmp_path, monkeypatch):
    def one_at_a_time(_):
        if len(server.requests) == 1:
            return Response(chat(), delay=0.6)
        return error(429) if time.monotonic() < server.times[0] + 0.5 else chat()

    monkeypatch.setattr("labkit.call.PATIENCE_PER_RETRY", 0.1)
    server.respond = one_at_a_time
    assert [reply["only"].error for reply in run(jobs_for(model), tmp_path)] == [None] * 3


@pytest.mark.parametrize("barred", [error(403, "flagged by moderation"), error(429, "Request too large")])
def test_one_request_that_is_barred_does_not_stop_the_model(server, model, tmp_path, barred):
    server.respond = lambda request: barred if text_of(request) == "case 0" else chat()
    replies = run(jobs_for(model), tmp_path, concurrency=1)
    assert [bool(reply["only"].error) for reply in replies] == [True, False, False]
    assert len(server.requests) == 3


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_a_reply_that_litellm_cannot_parse_is_kept_and_paid_for_once(server, model, tmp_path):
    server.respond = lambda _: chat([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "hi"}])
    reply = reply_of(model, tmp_path)
    assert (reply.text, reply.error, len(server.requests)) == ("hi", None, 1)


def test_a_generation_that_the_server_broke_off_is_asked_again(server, model, tmp_path):
    answers = iter([chat("ha", finish_reason="abort"), chat("whole")])
    server.respond = lambda _: next(answers)
    assert reply_of(model, tmp_path).text == "whole"


@pytest.mark.parametrize(("tokens", "asked"), [(0, 2), (5, 1)])
def test_an_empty_reply_is_asked_again_unless_the_model_spent_tokens(server, model, tmp_path, tokens, asked):
    usage = {"prompt_tokens": 9, "completion_tokens": tokens, "total_tokens": 9 + tokens}
    answers = iter([chat(None, finish_reason=None) | {"usage": usage}, chat("late")])
    server.respond = lambda _: next(answers)
    assert (reply_of(model, tmp_path).text, len(server.requests)) == ("" if tokens else "late", asked)


def with_logprobs(job, ask):
    messages = [{"role": "user", "content": job.case["text"]}]
    ask(Request("only", {"messages": messages, "logprobs": True, "top_logprobs": 20}))


@pytest.mark.parametrize(
    ("refuses", "settings", "asked"),
    [
        (lambda request: request["top_logprobs"] > 8, {}, [20, 10, 8, 8]),
        (lambda request: text_of(request) == "case 0", {}, [20, 10, 8, 5, 20]),
        (lambda request: request["top_logprobs"] > 8, {"top_logprobs": 9}, [9, 9]),
    ],
)
def test_fewer_logprobs_are_asked_for_only_where_that_helps(server, tmp_path, refuses, settings, asked):
    server.respond = lambda request: error(400, "参数超出范围") if refuses(request) else chat()
    jobs = jobs_for(Model("openai/loop", api_base=server.url, settings=settings), 2)
    run(jobs, tmp_path, with_logprobs, concurrency=1)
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
