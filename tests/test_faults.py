"""In either study, logged replies survive any fault, are not asked again, and give a clean run's table."""

import functools
import json
import multiprocessing
import os
import random
import resource
import signal
import threading
import time
import zlib
from collections import Counter

import pandas as pd
import pytest
from loopback import Response, Server, chat, decision, error

import curling
import mathprobe
from curling import Model
from labkit.runlog import RunLog

CASES = 16
CONCURRENCY = 4


def run(study, url, out, timeout=30):
    options = {"concurrency": CONCURRENCY, "progress": False}
    if study == "curling":
        model = Model("openai/loop", api_base=url, timeout=timeout)
        prompt = curling.Prompt(inputs="text")
        table = curling.run(
            model,
            out,
            layouts=curling.load_layouts()[: CASES // 2],
            groups="G0,G15",
            prompt=prompt,
            **options,
        )
    else:
        items = mathprobe.load_items("bank")
        model = Model("hosted_vllm/loop", api_base=url, timeout=timeout)
        table = mathprobe.run(
            {**items, "samples": items["samples"][:CASES]}, model, out, method="decision", **options
        )
    return table.drop(columns=["time", "seconds", "differences"], errors="ignore")


def question(request):
    return json.dumps(request["messages"][0]["content"] if "messages" in request else request["state"])


def answer(request):
    """Different for each question, so that a reply filed under the wrong case would show."""
    share = zlib.crc32(question(request).encode()) % 100 / 100
    if "messages" in request:
        return chat(json.dumps({"x": share, "vx": 0, "vz": 2 + share}))
    body = decision(request)
    body["answers"]["is_A"]["noul"] = share
    return body


def slowly(request):
    return Response(answer(request), delay=0.05)


def logged(out):
    """The questions whose answers are whole in the log."""
    path = out / "replies.jsonl"
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    records = [json.loads(line) for line in lines if not line.endswith(b"<torn>")]
    return {question(record["request"]) for record in records if not record["reply"]["error"]}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the run never got that far"
        time.sleep(0.005)


@pytest.fixture(params=["curling", "mathprobe"])
def study(request):
    return request.param


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """Gives a study's table and the size of its log, from a run with no fault."""

    @functools.cache
    def made(study):
        with Server() as server:
            server.respond = answer
            table = run(study, server.url, out := tmp_path_factory.mktemp(study))
        assert len(logged(out)) == CASES
        return table, (out / "replies.jsonl").stat().st_size

    return made


@pytest.fixture
def finish(study, server, tmp_path, monkeypatch, clean):
    """Calling it resumes the faulty run, and checks the three promises."""
    monkeypatch.setattr("labkit.call.FIRST_WAIT", 0.001)
    table, _ = clean(study)

    def resume():
        kept, seen = logged(tmp_path / "run"), len(server.requests)
        server.respond = answer
        pd.testing.assert_frame_equal(run(study, server.url, tmp_path / "run"), table)
        asked = [question(request) for request in server.requests[seen:]]
        assert not kept & set(asked) and len(asked) == CASES - len(kept)

    return resume


def run_apart(arguments, stderr, room):
    os.dup2(stderr.fileno(), 2)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    really = RunLog.append

    def append(*arguments, **options):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))  # Only now, so that the plan is written.
        really(*arguments, **options)

    RunLog.append = append
    run(*arguments)


@pytest.fixture
def start(study, server, tmp_path):
    """Starts the run in a process of its own, in which files have `room` for so many bytes."""
    context, processes = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["litellm", "curling.harness.run", "mathprobe.harness.run"])

    def spawn(room=resource.RLIM_INFINITY):
        reader, writer = context.Pipe(duplex=False)
        arguments = study, server.url, tmp_path / "run"
        process = context.Process(target=run_apart, args=(arguments, writer, room))
        with reader, writer:
            process.start()
            process.stderr = os.fdopen(os.dup(reader.fileno()))
        processes.append(process)
        return process

    yield spawn
    for process in processes:
        process.kill()
        process.stderr.close()


FAULTS = {
    "429 storm": lambda request: error(429, Retry_After="0.02"),
    "5xx": lambda request: error(500 + zlib.crc32(question(request).encode()) % 5),
    "hang": lambda request: Response(answer(request), delay=60),
    "dropped connection": lambda request: Response(drop=True),
    "HTML in a 200": lambda request: Response("<html><body>Sign in to this network</body></html>"),
    "empty choices": lambda request: {**chat(), "choices": []},
}


@pytest.mark.parametrize(("fault", "study"), list(zip(FAULTS, ["curling", "mathprobe"] * 3, strict=True)))
def test_a_passing_fault_is_ridden_out(study, server, tmp_path, finish, fault):
    server.respond = lambda request: (FAULTS[fault] if 5 < len(server.requests) <= 9 else answer)(request)
    run(study, server.url, tmp_path / "run", timeout=0.3 if fault == "hang" else 30)
    assert len(logged(tmp_path / "run")) == CASES and len(server.requests) >= CASES + 4
    finish()


def test_a_lasting_fault_leaves_cases_for_the_rerun(study, server, tmp_path, finish):
    server.respond = lambda request: answer(request) if len(server.requests) <= 10 else error(402)
    run(study, server.url, tmp_path / "run")
    assert 10 >= len(logged(tmp_path / "run")) > 0
    finish()


def test_kill_at_random_moments(server, tmp_path, start, finish):
    rng = random.Random(0)
    server.respond = slowly
    for _ in range(2):
        kept, seen = logged(tmp_path / "run"), len(server.requests)
        process, target = start(), seen + rng.randint(5, 6)
        wait_for(lambda target=target: len(server.requests) >= target)
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        process.join()
        asked = {question(request) for request in server.requests[seen:]}
        assert kept < logged(tmp_path / "run") and not kept & asked
        assert len(asked - logged(tmp_path / "run")) <= CONCURRENCY
    finish()


def test_an_interrupted_cell_keeps_even_the_replies_in_flight(study, server, tmp_path, finish):
    def respond(request):
        if len(server.requests) == 6:
            os.kill(os.getpid(), signal.SIGINT)  # As Jupyter's stop button does.
        return Response(answer(request), delay=0.2)

    server.respond = respond
    with pytest.raises(KeyboardInterrupt):
        run(study, server.url, tmp_path / "run")
    assert len(logged(tmp_path / "run")) == len(server.requests) < CASES
    finish()


def held_back(request, release):
    """A reply that is sent only once `release` is set."""

    def pieces():
        release.wait(120)
        yield json.dumps(answer(request)).encode()

    return Response(pieces=pieces())


@pytest.mark.parametrize(("study", "name"), [("curling", "SIGTERM"), ("mathprobe", "SIGHUP")])
def test_a_signal_to_stop_waits_for_the_replies_in_flight(server, tmp_path, start, finish, name):
    release = threading.Event()
    server.respond = lambda request: held_back(request, release)
    process = start()
    wait_for(lambda: len(server.requests) == CONCURRENCY)
    os.kill(process.pid, getattr(signal, name))
    assert any(f"Waiting for {CONCURRENCY} replies" in line for line in process.stderr)
    process.stderr.close()  # As when the terminal has gone.
    release.set()
    process.join()
    assert process.exitcode != 0 and len(logged(tmp_path / "run")) == len(server.requests) == CONCURRENCY
    finish()


@pytest.mark.parametrize("study", ["mathprobe"])
def test_a_second_interrupt_gives_up_but_a_notebook_still_logs_what_arrives(
    study, server, tmp_path, finish, monkeypatch
):
    release = threading.Event()

    def respond(request):
        if len(server.requests) == CONCURRENCY:
            os.kill(os.getpid(), signal.SIGINT)
        return held_back(request, release)

    server.respond = respond
    monkeypatch.setattr(
        "labkit.runner.say", lambda said: "Waiting" in said and signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt, match=f"Gave up waiting for {CONCURRENCY}"):
        run(study, server.url, tmp_path / "run")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    server.respond = answer
    threading.Timer(0.2, release.set).start()
    run(study, server.url, tmp_path / "run")
    assert len(server.requests) == CASES


@pytest.mark.parametrize("study", ["mathprobe"])
def test_a_full_disk_stops_the_spending(study, server, tmp_path, clean, start, finish):
    # A limit on file size makes the system refuse a write part of the way through, as a full disk does.
    server.respond = answer
    process = start(clean(study)[1] // 4)
    assert "logged replies are safe" in process.stderr.read()
    assert (
        0
        < len(logged(tmp_path / "run"))
        < len(server.requests)
        <= len(logged(tmp_path / "run")) + 2 * CONCURRENCY
    )
    finish()


@pytest.mark.parametrize("study", ["curling"])
def test_two_processes_on_one_folder_ask_each_case_once(study, server, tmp_path, start, finish, monkeypatch):
    release = threading.Event()
    server.respond = lambda request: held_back(request, release)
    process = start()
    wait_for(lambda: server.requests)
    monkeypatch.setattr("labkit.runlog.say", lambda _: release.set())  # That it is waiting for the other.
    run(study, server.url, tmp_path / "run")
    process.join()
    assert release.is_set() and process.exitcode == 0
    assert set(Counter(map(question, server.requests)).values()) == {1}
    finish()
