import copy
import json
import os
import pickle
import re
import signal
import threading
import time
from dataclasses import replace

import pytest
from loopback import Response, chat, chunks, error
from small_runs import estimate, row_of, run, sums_in

import curling
from curling import InputError, Model


@pytest.fixture
def model(server):
    return Model("openai/loop", api_base=server.url, retries=2)


def test_a_reply_is_logged_with_its_time_and_version_and_not_asked_again(server, model, tmp_path):
    rows = run(model, tmp_path)
    assert rows == run(model, tmp_path) and len(server.requests) == 3
    assert (rows[0].served_by, rows[0].input_tokens, rows[0].cost) == ("loop-1", 1000, None)
    assert rows[0].time.endswith("+00:00")
    assert set(server.requests[0]) == {"model", "messages", "stream", "stream_options"}


def test_a_case_of_two_requests_resumes_at_the_second(server, model, tmp_path):
    server.respond = lambda request: error(400) if len(request["messages"]) > 1 else chat("one")
    assert run(model, tmp_path, 1, attempts=2, control=False)[1].error
    server.respond = lambda request: chat("two")
    assert [row.reply for row in run(model, tmp_path, 1, attempts=2, control=False)] == ["one", "two"]
    assert [len(request["messages"]) for request in server.requests] == [1, 3, 3]


def test_any_change_of_identity_asks_afresh_but_a_new_key_does_not(server, model, tmp_path):
    run(model, tmp_path, 1)
    run(Model("openai/loop", api_base=server.url + "/", api_key="other", timeout=9), tmp_path, 1)
    assert len(server.requests) == 1
    changes = [
        {"name": "openai/other"},
        {"api_base": server.root + "/v2"},
        {"settings": {"temperature": 0.5}},
        {"version": "june"},
        {"settings": {"extra_headers": {"beta": "1"}}},
    ]
    with pytest.warns(UserWarning, match="same_as"):
        run([replace(model, **change) for change in changes], tmp_path, 1)
    run(model, tmp_path, 1, repeats=2)
    assert len(server.requests) == 7
    assert sum("temperature" in request for request in server.requests) == 1


def test_an_endpoint_from_the_environment_is_part_of_the_identity(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", server.url.replace("//", "//user:hunter2hunter2@") + "?key=abc")
    assert json.loads(row_of("openai/x", tmp_path).differences)["endpoint"] == server.url


def test_a_bare_name_gets_its_own_providers_endpoint(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    names = ["gpt-4o", "claude-sonnet-5"]
    table = estimate([*names, *(Model(name, api_base=server.url) for name in names)])
    assert list(table.model) == ["gpt-4o", "claude-sonnet-5", "claude-sonnet-5"]


def test_a_function_that_raises_is_a_failure_to_ask_again(tmp_path, capsys):
    rows = run(lambda turn: 1 / int(turn.text[-1]), tmp_path)
    assert [row.reply for row in rows[1:]] == ["1.0", "0.5"]
    assert "ZeroDivisionError" in rows[0].error and "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("setting", "advice"),
    [("system", r"Prompt\(system="), ("num_retries", "retries="), ("max_token", "max_tokens")],
)
def test_a_setting_that_would_be_ignored_is_refused_with_the_right_way(setting, advice):
    with pytest.raises(InputError, match=advice):
        Model("openai/m", settings={setting: 2})
    assert Model("mine", function=len, settings={setting: 1}).settings


def test_identical_requests_in_flight_are_sent_and_costed_once(server, model, tmp_path):
    server.respond = lambda _: Response(chat(str(len(server.requests))), delay=0.05)
    model = replace(model, price=(10, 100))
    options = {"cases": 4, "repeats": 2, "prompt": curling.Prompt("the same", inputs="text")}
    assert estimate(model, **options).requests[0] == 2
    rows = run(model, tmp_path, **options)
    assert len(server.requests) == 2 and sum(row.cost for row in rows) == pytest.approx(0.04)
    assert len({(row.repeat, row.reply) for row in rows}) == len({row.reply for row in rows}) == 2


@pytest.mark.usefixtures("quick_retries")
def test_a_run_ends_by_saying_what_it_and_the_folder_have_spent(server, model, tmp_path, capsys):
    def respond(_):
        if len(server.requests) == 3:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.1)
        return chat(finish_reason="error") if len(server.requests) == 1 else chat()

    server.respond, model = respond, replace(model, price=(10, 100))
    run(model, tmp_path, 1)
    assert sums_in(capsys.readouterr().err) == [0.04, 0.04]
    with pytest.raises(KeyboardInterrupt):
        run(model, tmp_path, 2)
    assert sums_in(capsys.readouterr().err) == [0.02, 0.06]
    run(model, tmp_path, 2)
    assert sums_in(capsys.readouterr().err) == [0, 0.06]


def test_replies_with_no_price_are_told_as_unknown_and_never_as_free(model, tmp_path, capsys):
    run(model, tmp_path)
    said = capsys.readouterr().err
    assert said.count("3 tries of unknown cost") == 2 and not sums_in(said)


def test_a_run_names_each_variant_and_says_little_of_what_is_free(model, tmp_path, capsys):
    run([replace(model, settings={"seed": seed}) for seed in (1, 2)], tmp_path / "paid", 1, progress=True)
    assert re.findall(r"seed=(.)", capsys.readouterr().err) == ["1", "2"]
    run(str, tmp_path / "free")
    assert not capsys.readouterr().err
    run(str, tmp_path / "free", progress=True)
    assert not re.search(r"\$|unknown", capsys.readouterr().err)


def test_a_function_plays_beside_a_model_under_a_cap(server, model, tmp_path):
    rows = run([str, replace(model, price=(10, 100))], tmp_path, max_cost=0.03)
    assert sum(not row.error for row in rows) == 4 and len(server.requests) == 1


def test_more_than_a_hundred_requests_can_be_in_flight(server, model, tmp_path):
    together = threading.Barrier(101, timeout=60)

    def after_the_others():
        together.wait()
        yield from chunks(chat("hi"))

    server.respond = lambda _: Response(pieces=after_the_others())
    assert not any(row.error for row in run(replace(model, retries=0), tmp_path, 101, concurrency=101))


def test_a_model_is_what_it_was_when_it_was_made():
    model = Model("a/b", settings=(settings := {"extra_body": {"top_k": 1}}))
    settings["extra_body"]["top_k"] = 2
    with pytest.raises(TypeError):
        model.settings["temperature"] = 1
    assert model.settings == {"extra_body": {"top_k": 1}}
    assert pickle.loads(pickle.dumps(model)) == copy.deepcopy(model) == model
