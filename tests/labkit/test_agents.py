import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from loopback import chat, error
from plain_jobs import jobs_for, once, reply_of, run, twice

from labkit.models import Model, as_models
from labkit.runlog import RunLog
from labkit.runner import estimate_jobs


@pytest.fixture
def playing(server):
    """Makes a model with an agent. Each reply is its request's number, and costs $0.02."""
    server.respond = lambda request: chat(str(len(server.requests)))
    return lambda agent, **more: Model(
        "openai/loop", api_base=server.url, price=(10, 100), player=agent, **more
    )


def best_of_five(text, ask):
    return max((ask([{"role": "user", "content": text}]) for _ in range(5)), key=lambda m: int(m["content"]))


def test_identical_asks_are_separate_requests_and_the_case_is_their_sum(server, playing, tmp_path):
    reply = reply_of(playing(best_of_five), tmp_path)
    assert (reply.text, reply.asks, reply.input_tokens, reply.output_tokens) == ("5", 5, 5000, 500)
    assert (reply.cost, reply.served_by) == (pytest.approx(0.1), "loop-1")
    assert reply_of(playing(best_of_five), tmp_path) == reply and len(server.requests) == 5


def test_an_agent_stopped_by_the_cap_resumes_where_it_was(server, playing, tmp_path):
    [replies] = run(jobs_for(playing(best_of_five), 1), tmp_path, max_cost=0.065)
    assert "only" not in replies and len(server.requests) == 3
    assert reply_of(playing(best_of_five), tmp_path).cost == pytest.approx(0.1) and len(server.requests) == 5


def test_an_agent_that_raises_loses_no_paid_reply_even_when_it_is_mended(server, playing, tmp_path):
    def agent(text, ask):
        return ask(text)["contnet"]

    broken = playing(agent)
    failed = reply_of(broken, tmp_path)
    assert "KeyError" in failed.error
    assert failed.cost == pytest.approx(0.02) and reply_of(broken, tmp_path).error

    def agent(text, ask):
        return ask(text)["content"]

    assert reply_of(playing(agent), tmp_path).text == "1"
    assert len(server.requests) == 1


def test_an_agent_that_always_raises_is_stopped_before_it_has_paid_for_every_case(server, playing, tmp_path):
    run(jobs_for(playing(lambda text, ask: ask(text)["contnet"]), 50), tmp_path, concurrency=1)
    assert len(server.requests) == 11


def test_a_failed_ask_makes_the_case_missing_whatever_the_agent_catches(server, playing, tmp_path):
    def agent(text, ask):
        try:
            return ask(text)
        except BaseException:
            return "a guess"

    server.respond = lambda request: error(400, "no good")
    assert "no good" in reply_of(playing(agent), tmp_path).error


def test_tool_calls_and_settings_pass_through_and_an_ask_is_retried(server, playing, tmp_path):
    call = {"id": "c1", "type": "function", "function": {"name": "throw", "arguments": '{"x": 1}'}}
    answers = iter([error(500), chat(None, tool_calls=[call], finish_reason="tool_calls"), chat("done")])
    server.respond = lambda request: next(answers)

    def agent(text, ask):
        messages = [{"role": "user", "content": text}]
        tools = [{"type": "function", "function": {"name": "throw", "parameters": {"type": "object"}}}]
        messages.append(ask(messages, tools=tools, temperature=1))
        messages.append(
            {"role": "tool", "tool_call_id": messages[-1]["tool_calls"][0]["id"], "content": "won"}
        )
        return ask(messages)

    assert reply_of(playing(agent, settings={"temperature": 0}), tmp_path).text == "done"
    assert [request["temperature"] for request in server.requests] == [1, 1, 0]
    assert server.requests[2]["messages"][1]["tool_calls"] == [call]


@pytest.mark.parametrize("agent", [lambda text, ask: ask(text), lambda text, ask: ask(text)["content"]])
def test_a_reply_that_is_passed_on_is_still_known_to_be_cut_off(server, playing, tmp_path, agent):
    server.respond = lambda request: chat("So the", finish_reason="length", reasoning_content="hm")
    reply = reply_of(playing(agent, settings={"max_tokens": 100}), tmp_path)
    assert reply.truncated and reply.thinking == "hm"


def test_an_agent_may_ask_from_several_threads_or_not_at_all(server, playing, tmp_path):
    def agent(text, ask):
        with ThreadPoolExecutor(4) as pool:
            return sorted(message["content"] for message in pool.map(ask, [text] * 4))

    assert reply_of(playing(agent), tmp_path).body["value"] == ["1", "2", "3", "4"]
    silent = reply_of(playing(lambda text, ask: np.array([0, 0, 2])), tmp_path)
    assert (silent.body["value"], silent.cost) == ([0, 0, 2], 0)


def test_pictures_and_keys_stay_out_of_the_log(server, playing, tmp_path):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400}}

    def agent(text, ask):
        return ask([{"role": "user", "content": [picture]}], api_key="sk-of-this-ask")

    assert not reply_of(playing(agent), tmp_path).error
    logged = (tmp_path / "replies.jsonl").read_text()
    assert server.requests[0]["messages"][0]["content"] == [picture]
    assert "AAAA" not in logged and "sk-of" not in logged


@pytest.mark.parametrize(
    ("settings", "advice"), [({"system": "x"}, "agent's messages"), ({"n": 5}, "once for each")]
)
def test_an_ask_with_a_setting_that_would_be_ignored_is_refused(server, playing, tmp_path, settings, advice):
    assert advice in reply_of(playing(lambda text, ask: ask(text, **settings)), tmp_path).error
    assert not server.requests


def test_agents_of_one_name_are_numbered(playing):
    def best_of(text, ask, n):
        return [ask(text) for _ in range(n)]

    agents = [None, best_of_five, functools.partial(best_of, n=2), functools.partial(best_of, n=3)]
    models = as_models([playing(agent) for agent in agents])
    assert [model.identity.get("player") for model in models] == [None, "best_of_five", "best_of", "best_of"]
    assert [model.number for model in models] == [1, 1, 1, 2]


def test_an_estimate_counts_an_agents_asks(server, playing, tmp_path):
    def endless(text, ask):
        while not ask(text)["content"]:
            pass

    def five(text, ask):
        return [ask(text) for _ in range(5)][-1]

    jobs = jobs_for(playing(five), 4)
    assert list(estimate_jobs(jobs + jobs_for(playing(endless), 1), once).requests) == [20, 20]
    assert not server.requests
    run(jobs[:1], tmp_path)
    [row] = estimate_jobs(jobs, once, RunLog(tmp_path, "test")).itertuples()
    assert (row.requests, row.cost) == (15, pytest.approx(0.3))


def test_an_edited_agent_pays_only_for_its_new_messages_and_the_estimate_knows(server, playing, tmp_path):
    hints = ["soft"]

    def agent(text, ask):
        return ask(f"{ask(text)['content']} {hints[0]}")

    jobs = jobs_for(playing(agent), 3)
    for hint, new in [("soft", 6), ("soft", 0), ("hard", 3), ("soft", 0)]:
        hints[0], before = hint, len(server.requests)
        assert estimate_jobs(jobs, once, RunLog(tmp_path, "test")).requests[0] == new
        replies = run(jobs, tmp_path, concurrency=1)
        assert len(server.requests) - before == new
    assert [each["only"].text for each in replies] == ["2", "4", "6"]
    assert RunLog(tmp_path, "test").spending.paid == pytest.approx(9 * 0.02)


def test_an_edited_agent_that_cannot_finish_is_missing_and_not_its_old_self(playing, tmp_path):
    hints = ["soft"]
    model = playing(lambda text, ask: ask(f"{text} {hints[0]}"))
    run(jobs_for(model, 2), tmp_path)
    hints[0] = "hard"
    with pytest.warns(UserWarning, match="1 were not rerun"):
        first, _ = run(jobs_for(model, 2), tmp_path, max_cost=0, concurrency=1)
    assert first["only"].error


def test_an_agent_that_asks_the_same_at_two_steps_gets_two_replies(server, playing, tmp_path):
    run(jobs_for(playing(None), 1), tmp_path)
    [replies] = run(jobs_for(playing(lambda text, ask: ask("case 0")), 1), tmp_path, twice)
    assert [(replies[part].text, replies[part].cost) for part in ("first", "second")] == [
        ("1", 0),
        ("2", 0.02),
    ]
