import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from loopback import chat, error
from small_runs import estimate, lines_of, row_of, run, sums_in

import curling
from curling import Model


@pytest.fixture
def playing(server):
    """Makes a model with an agent. Each reply is its request's number, and costs $0.02."""
    server.respond = lambda request: chat(str(len(server.requests)))
    return lambda agent, **more: Model(
        "openai/loop", api_base=server.url, price=(10, 100), player=agent, **more
    )


def best_of_five(turn, ask):
    return max((ask(turn.messages) for _ in range(5)), key=lambda message: int(message["content"]))


def test_identical_asks_are_separate_requests_and_the_case_is_their_sum(server, playing, tmp_path):
    row = row_of(playing(best_of_five), tmp_path)
    assert (row.reply, row.input_tokens, row.output_tokens) == ("5", 5000, 500)
    assert (row.cost, row.served_by) == (pytest.approx(0.1), "loop-1")
    assert row_of(playing(best_of_five), tmp_path) == row and len(server.requests) == 5


def test_an_agent_stopped_by_the_cap_resumes_where_it_was(server, playing, tmp_path):
    assert row_of(playing(best_of_five), tmp_path, max_cost=0.065).error and len(server.requests) == 3
    assert row_of(playing(best_of_five), tmp_path).cost == pytest.approx(0.1) and len(server.requests) == 5


def test_an_agent_that_raises_loses_no_paid_reply_even_when_it_is_mended(server, playing, tmp_path):
    def agent(turn, ask):
        return ask(turn.text)["contnet"]

    broken = playing(agent)
    failed = row_of(broken, tmp_path)
    assert "KeyError" in failed.error
    assert failed.cost == pytest.approx(0.02) and row_of(broken, tmp_path).error

    def agent(turn, ask):
        return ask(turn.text)["content"]

    assert row_of(playing(agent), tmp_path).reply == "1"
    assert len(server.requests) == 1


def test_an_agent_that_always_raises_is_stopped_before_it_has_paid_for_every_case(server, playing, tmp_path):
    run(playing(lambda turn, ask: ask(turn.text)["contnet"]), tmp_path, 16, concurrency=1)
    assert len(server.requests) == 11


def test_a_failed_ask_makes_the_case_missing_whatever_the_agent_catches(server, playing, tmp_path):
    def agent(turn, ask):
        try:
            return ask(turn.text)
        except BaseException:
            return "a guess"

    server.respond = lambda request: error(400, "no good")
    assert "no good" in row_of(playing(agent), tmp_path).error


def test_an_ask_that_fails_after_it_was_billed_is_costed_once(server, playing, tmp_path, capsys):
    server.respond = lambda request: chat("half", finish_reason="error")
    assert row_of(playing(best_of_five, retries=0), tmp_path).error
    assert sums_in(capsys.readouterr().err) == [0.02, 0.02]


@pytest.mark.usefixtures("quick_retries")
def test_tool_calls_and_settings_pass_through_and_an_ask_is_retried(server, playing, tmp_path):
    call = {"id": "c1", "type": "function", "function": {"name": "throw", "arguments": '{"x": 1}'}}
    answers = iter([error(500), chat(None, tool_calls=[call], finish_reason="tool_calls"), chat("done")])
    server.respond = lambda request: next(answers)

    def agent(turn, ask):
        tools = [{"type": "function", "function": {"name": "throw", "parameters": {"type": "object"}}}]
        said = ask(turn.messages, tools=tools, temperature=1)
        result = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "won"}
        return ask([*turn.messages, said, result])

    assert row_of(playing(agent, settings={"temperature": 0}), tmp_path).reply == "done"
    assert [request["temperature"] for request in server.requests] == [1, 1, 0]
    assert server.requests[2]["messages"][1]["tool_calls"] == [call]


@pytest.mark.parametrize("agent", [lambda _, ask: ask("?"), lambda _, ask: ask("?")["content"]])
def test_a_reply_that_is_passed_on_is_still_known_to_be_cut_off(server, playing, tmp_path, agent):
    server.respond = lambda request: chat("So the", finish_reason="length", reasoning_content="hm")
    row = row_of(playing(agent, settings={"max_tokens": 100}), tmp_path)
    assert (row.status, row.thinking) == ("truncated", "hm")


def test_an_agent_may_ask_from_several_threads_or_not_at_all(server, playing, tmp_path):
    def agent(turn, ask):
        with ThreadPoolExecutor(4) as pool:
            return "".join(sorted(message["content"] for message in pool.map(ask, [turn.text] * 4)))

    assert row_of(playing(agent), tmp_path).reply == "1234"
    silent = row_of(playing(lambda turn, ask: np.array([0, 0, 2])), tmp_path)
    assert (silent.vz, silent.cost) == (2, 0)


def test_pictures_stay_out_of_the_log(server, playing, tmp_path):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400}}
    assert not row_of(playing(lambda _, ask: ask([{"role": "user", "content": [picture]}])), tmp_path).error
    assert server.requests[0]["messages"][0]["content"] == [picture]
    assert "AAAA" not in str(lines_of(tmp_path))


@pytest.mark.parametrize(("settings", "advice"), [({"system": "x"}, "messages"), ({"n": 5}, "repeats")])
def test_an_ask_with_a_setting_that_would_be_ignored_is_refused(server, playing, tmp_path, settings, advice):
    assert advice in row_of(playing(lambda _, ask: ask("?", **settings)), tmp_path).error
    assert not server.requests


def test_agents_of_one_name_are_numbered(playing):
    def best_of(turn, ask, n):
        return [ask(turn.text) for _ in range(n)]

    agents = [None, best_of_five, functools.partial(best_of, n=2), functools.partial(best_of, n=3)]
    assert list(estimate([playing(agent) for agent in agents]).variant) == [
        "default",
        "player=best_of_five",
        "player=best_of",
        "player=best_of, number=2",
    ]


def test_an_estimate_counts_an_agents_asks(server, playing, tmp_path):
    def endless(turn, ask):
        while not ask(turn.text)["content"]:
            pass

    def five(turn, ask):
        return [ask(turn.text, max_tokens=300) for _ in range(5)][-1]

    table = estimate([playing(five), playing(endless)], cases=4)
    assert list(table.requests) == [4 * 5, 4 * 20] and table.output_tokens[0] == 4 * 5 * 300
    assert not server.requests
    run(playing(five), tmp_path, 1)
    [row] = estimate(playing(five), tmp_path, 4).itertuples()
    assert (row.requests, row.cost) == (15, pytest.approx(0.3))


def test_an_edited_agent_pays_only_for_its_new_messages_and_the_estimate_knows(
    server, playing, tmp_path, capsys
):
    hints = ["soft"]
    model = playing(lambda turn, ask: ask(f"{ask(turn.text)['content']} {hints[0]}"))
    for hint, new in [("soft", 6), ("soft", 0), ("hard", 3), ("soft", 0)]:
        hints[0], before = hint, len(server.requests)
        assert estimate(model, tmp_path).requests[0] == new
        rows = run(model, tmp_path, concurrency=1)
        assert len(server.requests) - before == new
    assert [row.reply for row in rows] == ["2", "4", "6"]
    assert sums_in(capsys.readouterr().err)[-1] == pytest.approx(9 * 0.02)


def test_an_edited_agent_that_cannot_finish_is_missing_and_not_its_old_self(playing, tmp_path):
    hints = ["soft"]
    model = playing(lambda turn, ask: ask(f"{turn.text} {hints[0]}"))
    run(model, tmp_path, 2)
    hints[0] = "hard"
    with pytest.warns(UserWarning, match="1 were not rerun"):
        first, _ = run(model, tmp_path, 2, max_cost=0, concurrency=1)
    assert first.error


def test_an_agent_that_asks_the_same_in_two_attempts_gets_two_replies(playing, tmp_path):
    run(playing(None), tmp_path, 1)
    rows = run(playing(lambda turn, ask: ask(turn.text)), tmp_path, 1, attempts=2, control=False)
    assert [(row.reply, row.cost) for row in rows] == [("1", 0), ("2", 0.02)]


def test_an_edited_agent_that_an_error_stops_does_not_keep_its_old_answer(server, tmp_path):
    model = Model("openai/loop", api_base=server.url, player=lambda turn, ask: ask("old"))
    run(model, tmp_path, 1)
    with pytest.raises(curling.InputError, match="price"):
        run(replace(model, player=lambda turn, ask: ask("new")), tmp_path, 1, max_cost=1)
    assert curling.load_results(tmp_path).status.tolist() == ["provider_error"]
