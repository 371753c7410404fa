import math
import threading

import pytest
from loopback import Response, chat, chunks, error, events
from plain_jobs import jobs_for, once, reply_of, run, twice

import curling
from labkit.errors import InputError
from labkit.models import Model
from labkit.runlog import RunLog
from labkit.runner import estimate_jobs, run_jobs

pytestmark = pytest.mark.usefixtures("quick_retries")


def used(tokens_out, text="hi", **more):
    usage = {"prompt_tokens": 10, "completion_tokens": tokens_out, "total_tokens": 10 + tokens_out}
    return chat(text) | {"usage": usage | more}


def spent(replies):
    return sum(reply.cost or 0 for job in replies for reply in job.values())


DEAR = used(20_000, cost=0.6)


@pytest.fixture
def model(server):
    return Model("openai/loop", api_base=server.url, retries=2)


def test_the_cap_holds_with_many_requests_in_flight(server, tmp_path, capsys):
    server.respond = lambda request: Response(chat(), delay=0.05)
    model = Model("openai/loop", api_base=server.url, price=(10, 100))  # $0.02 a reply
    replies = run(jobs_for(model, 30), tmp_path, concurrency=16, max_cost=0.11)
    assert [r["only"].cost for r in replies if r] == [pytest.approx(0.02)] * 5
    assert len(server.requests) == 5
    assert "spending cap" in capsys.readouterr().err


def test_a_cap_without_a_price_or_a_reported_cost_is_refused_after_one_reply(server, model, tmp_path):
    with pytest.raises(InputError, match="openai/loop has no known price"):
        run(jobs_for(model, 9), tmp_path, max_cost=1)
    assert len(server.requests) == 1 and not reply_of(model, tmp_path).error and len(server.requests) == 1


def test_the_first_reported_cost_prices_the_rest(server, tmp_path):
    server.respond = lambda _: Response(
        used(100, cost=0.003) if len(server.requests) == 1 else DEAR, delay=0.02
    )
    model = Model("openrouter/openai/gpt-5.5", api_base=server.url, api_key="k")
    assert spent(run(jobs_for(model, 20), tmp_path, max_cost=1)) == pytest.approx(1.203)


def test_a_tiered_price_is_a_price(server, tmp_path):
    model = Model("dashscope/qwen-plus-latest", api_base=server.url, api_key="k")
    assert reply_of(model, tmp_path, max_cost=1).cost == pytest.approx(1000 * 0.4e-6 + 100 * 1.2e-6)


@pytest.mark.parametrize(
    ("name", "settings", "first"),
    [
        ("dashscope/qwen3.8-max", {"max_tokens": 2000}, 100),
        ("xai/unlisted", {"max_tokens": 2000}, 100),
        ("openai/unlisted", {"max_tokens": 2000}, 3000),
        ("openai/unlisted", {}, 100),
    ],
)
def test_the_cap_holds_where_nothing_bounds_the_thinking(server, tmp_path, name, settings, first):
    server.respond = lambda _: Response(used(first if len(server.requests) == 1 else 128_000), delay=0.05)
    model = Model(name, api_base=server.url, api_key="k", price=(0, 10), settings=settings)
    assert 3 < spent(run(jobs_for(model, 12), tmp_path, max_cost=3)) <= 3 + 1.28


def test_the_estimate_counts_only_what_is_missing(server, model, tmp_path):
    priced = Model("openai/gpt-4o", api_base=server.url)
    server.respond = lambda request: chat(model="gpt-4o-2024-08-06")
    [replies] = run(jobs_for(priced, 1), tmp_path, twice)
    assert replies["first"].cost == pytest.approx(0.0035)
    table = estimate_jobs(jobs_for(priced) + jobs_for(model), twice, RunLog(tmp_path, "test"))
    assert list(table.requests) == [3, 4]  # The second requests are all alike.
    assert table.cost[0] > 0 and math.isnan(table.cost[1])


def test_reasoning_that_is_counted_only_in_the_total_is_paid_for(server, tmp_path):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 9100}
    server.respond = lambda request: chat() | {"usage": usage}
    [replies] = run(jobs_for(Model("openai/loop", api_base=server.url, price=(1, 10)), 1), tmp_path)
    assert (replies["only"].output_tokens, replies["only"].cost) == (8100, pytest.approx(0.082))


@pytest.mark.parametrize("settings", [{"max_tokens": 10_000}, {}])
def test_a_cheap_first_reply_does_not_open_the_gates(server, tmp_path, capsys, settings):
    server.respond = lambda _: Response(used(1 if len(server.requests) == 1 else 10_000), delay=0.1)
    model = Model("openai/loop", api_base=server.url, price=(0, 30), settings=settings)  # $0.30 at most
    total = spent(run(jobs_for(model, 40), tmp_path, concurrency=32, max_cost=1))
    assert 1 <= total <= 1.3
    assert capsys.readouterr().err.count("Slowing down") == 1


@pytest.mark.parametrize(("before", "cap"), [(1, 10), (16, 5)])
def test_an_ample_cap_leaves_every_request_in_flight_at_once(server, tmp_path, capsys, before, cap):
    together = threading.Barrier(8, timeout=60)

    def after_the_others():
        together.wait()
        yield from chunks(used(10))

    server.respond = lambda _: (
        used(10) if len(server.requests) <= before else Response(pieces=after_the_others())
    )
    model = Model("openai/loop", api_base=server.url, price=(1, 10), retries=0)
    assert spent(run(jobs_for(model, before + 8), tmp_path, max_cost=cap)) == pytest.approx(
        (before + 8) * 110e-6
    )
    assert before > 1 or "Slowing" not in capsys.readouterr().err


@pytest.mark.parametrize("price", [1e-4, 0])
def test_the_cap_holds_when_the_price_given_is_far_too_low(server, tmp_path, price):
    server.respond = lambda _: Response(used(100, cost=0.3), delay=0.05)
    model = Model("openrouter/loop", api_base=server.url, api_key="k", price=(price, price))
    assert spent(run(jobs_for(model, 20), tmp_path, max_cost=1)) == pytest.approx(0.9)


@pytest.mark.parametrize(
    "fault",
    [
        Response(chat(), delay=60),
        Response(drop=True),
        error(504),
        Response(pieces=chunks(chat())[:1] + events({"error": {"code": 502}})),
        Response(pieces=chunks(chat())[:3]),
        used(0),
        used(-5),
        used(3, "word " * 1000),
    ],
)
def test_a_request_whose_cost_is_unknown_counts_at_its_worst(server, tmp_path, fault):
    server.respond = lambda _: fault
    model = Model(
        "openai/loop", api_base=server.url, price=(0, 60), settings={"max_tokens": 10_000}, timeout=0.3
    )
    counted = run_jobs(jobs_for(model, 5), once, RunLog(tmp_path, "test"), max_cost=1, progress=False)
    assert counted == pytest.approx(1.2) and len(server.requests) == 2
    assert RunLog(tmp_path, "test").spending.presumed == pytest.approx(1.2)


@pytest.mark.parametrize("refusal", [error(500), Response(pieces=events({"error": {"code": 429}}))])
def test_a_request_that_was_turned_away_costs_nothing(server, tmp_path, refusal):
    server.respond = lambda _: refusal if len(server.requests) < 3 else used(100)
    model, log = Model("openai/loop", api_base=server.url, price=(0, 10)), RunLog(tmp_path, "test")
    assert run_jobs(jobs_for(model, 1), once, log, max_cost=1, progress=False) == pytest.approx(0.001)


def test_a_request_that_times_out_is_sent_three_times_at_most(server, tmp_path):
    server.respond = lambda _: Response(chat(), delay=60)
    assert "Timeout" in reply_of(Model("openai/loop", api_base=server.url, timeout=0.1), tmp_path).error
    assert len((tmp_path / "replies.jsonl").read_text().splitlines()) == 3


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("bill", "cost"),
    [
        ({}, 0.00101),
        ({"cost": 0.5}, 0.5),
        ({"cost": 0}, 0),
        ({"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 1.0}}, 1.05),
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
    ],
)
def test_a_reported_cost_wins_over_the_price(server, tmp_path, bill, cost, stream):
    server.respond = lambda _: used(100, **bill)
    model = Model("openrouter/loop", api_base=server.url, api_key="k", price=(1, 10), stream=stream)
    assert reply_of(model, tmp_path).cost == pytest.approx(cost)


@pytest.mark.parametrize("pilot_is_among_the_cases", [True, False])
@pytest.mark.parametrize(("price", "bill", "each"), [((0, 10), {}, 0.2), (None, {"cost": 0.7}, 0.7)])
def test_the_estimate_goes_by_the_logged_replies(
    server, tmp_path, pilot_is_among_the_cases, price, bill, each
):
    server.respond = lambda _: used(20_000, **bill)
    jobs = jobs_for(Model("openai/loop", api_base=server.url, price=price), 12)
    run(jobs[:2], tmp_path)
    [row] = estimate_jobs(
        jobs if pilot_is_among_the_cases else jobs[2:], once, RunLog(tmp_path, "test")
    ).itertuples()
    assert (row.requests, row.input_tokens, row.output_tokens) == (10, pytest.approx(100, abs=2), 200_000)
    assert row.cost == pytest.approx(10 * each)


def test_the_total_is_shown_against_the_cap(server, tmp_path, capsys):
    run(
        jobs_for(Model("openai/loop", api_base=server.url, price=(10, 100))),
        tmp_path,
        max_cost=50,
        progress=True,
    )
    assert "3 new replies, $0.0600 spent of $50." in capsys.readouterr().err


def test_a_function_with_a_price_is_held_to_the_cap(tmp_path):
    calls = []
    model = curling.Model("wraps an API", function=lambda turn: calls.append(1) or "no", price=(1000, 0))
    results = curling.run(model, tmp_path, only="L01", max_cost=5, progress=False)
    assert 0 < len(calls) == results["win"].count() < 6
