import copy
import os
import pickle
import re
import signal
import threading
import time

import pytest
from loopback import Response, chat, chunks, error, text_of
from plain_jobs import jobs_for, once, run, twice

from labkit.errors import InputError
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


def test_a_bare_name_gets_its_own_providers_endpoint(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert [model.api_base for model in as_models(["gpt-4o", "claude-sonnet-5"])] == [
        "http://127.0.0.1:1/v1",
        None,
    ]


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
    run(jobs_for(model, 2), tmp_path)
    assert re.findall(r"\$[0-9.]+", capsys.readouterr().err) == ["$0.0000", "$0.0600"]


def test_a_run_names_each_variant_and_says_little_of_what_is_free(server, tmp_path, capsys):
    models = [Model("openai/loop", api_base=server.url, settings={"seed": seed}) for seed in (1, 2)]
    run(jobs_for(models[0], 1) + jobs_for(models[1], 1), tmp_path / "paid", progress=True)
    assert re.findall(r"seed=(.)", capsys.readouterr().err) == ["1", "2"]
    run(jobs_for(Model("mine", function=len)), tmp_path / "free")
    assert not capsys.readouterr().err
    run(jobs_for(Model("mine", function=len)), tmp_path / "free", progress=True)
    assert not re.search(r"\$|unknown", capsys.readouterr().err)


def test_a_function_plays_beside_a_model_under_a_cap(server, tmp_path):
    models = Model("mine", function=len), Model("openai/loop", api_base=server.url, price=(10, 100))
    replies = run(jobs_for(models[0]) + jobs_for(models[1]), tmp_path, max_cost=0.03)
    assert [bool(each) for each in replies].count(True) == 4 and len(server.requests) == 1


def test_more_than_a_hundred_requests_can_be_in_flight(server, tmp_path):
    together = threading.Barrier(104, timeout=60)

    def after_the_others():
        together.wait()
        yield from chunks(chat())

    server.respond = lambda _: Response(pieces=after_the_others())
    jobs = jobs_for(Model("openai/loop", api_base=server.url, retries=0), 104)
    assert not any(each["only"].error for each in run(jobs, tmp_path, concurrency=104))


def test_a_model_is_what_it_was_when_it_was_made():
    model = Model("a/b", settings=(settings := {"extra_body": {"top_k": 1}}))
    settings["extra_body"]["top_k"] = 2
    with pytest.raises(TypeError):
        model.settings["temperature"] = 1
    assert model.identity["settings"] == {"extra_body": {"top_k": 1}}
    assert pickle.loads(pickle.dumps(model)) == copy.deepcopy(model) == model
