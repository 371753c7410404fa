import math
import threading

import pytest
from loopback import Response, chat, chunks, error, events
from small_runs import estimate, lines_of, row_of, run, sums_in

from curling import InputError, Model

pytestmark = pytest.mark.usefixtures("quick_retries")


def used(tokens_out, text="hi", **more):
    usage = {"prompt_tokens": 10, "completion_tokens": tokens_out, "total_tokens": 10 + tokens_out}
    return chat(text) | {"usage": usage | more}


def spent(rows):
    return sum(row.cost or 0 for row in rows)


@pytest.fixture
def model(server):
    return lambda name="openai/loop", **options: Model(name, api_base=server.url, api_key="k", **options)


def test_the_cap_holds_with_many_requests_in_flight(server, model, tmp_path, capsys):
    server.respond = lambda request: Response(chat(), delay=0.02)
    rows = run(model(price=(10, 100)), tmp_path, 16, concurrency=16, max_cost=0.11)
    assert [row.cost for row in rows if not row.error] == [pytest.approx(0.02)] * 5
    assert len(server.requests) == 5
    assert "spending cap" in capsys.readouterr().err


def test_a_cap_without_a_price_or_a_reported_cost_is_refused_after_one_reply(server, model, tmp_path):
    with pytest.raises(InputError, match=r"openai/loop.*price"):
        run(model(), tmp_path, 9, max_cost=1)
    assert len(server.requests) == 1 and estimate(model(), tmp_path, 9).requests[0] == 8


def test_the_first_reported_cost_prices_the_rest(server, model, tmp_path):
    cheap, dear = used(100, cost=0.003), used(20_000, cost=0.6)
    server.respond = lambda _: Response(cheap if len(server.requests) == 1 else dear, delay=0.02)
    assert spent(run(model("openrouter/openai/gpt-5.5"), tmp_path, 9, max_cost=1)) == pytest.approx(1.203)


def test_a_tiered_price_is_a_price(model, tmp_path):
    row = row_of(model("dashscope/qwen-plus-latest"), tmp_path, max_cost=1)
    assert row.cost == pytest.approx(1000 * 0.4e-6 + 100 * 1.2e-6)


@pytest.mark.parametrize(
    ("name", "settings", "first"),
    [
        ("dashscope/qwen3.8-max", {"max_tokens": 2000}, 100),
        ("xai/unlisted", {"max_tokens": 2000}, 100),
        ("openai/unlisted", {"max_tokens": 2000}, 3000),
        ("openai/unlisted", {}, 100),
    ],
)
def test_the_cap_holds_where_nothing_bounds_the_thinking(server, model, tmp_path, name, settings, first):
    server.respond = lambda _: Response(used(first if len(server.requests) == 1 else 128_000), delay=0.02)
    assert 3 < spent(run(model(name, price=(0, 10), settings=settings), tmp_path, 12, max_cost=3)) <= 3 + 1.28


def test_the_estimate_counts_only_what_is_missing(server, model, tmp_path):
    server.respond = lambda request: chat("no throw", model="gpt-4o-2024-08-06")
    twice = {"attempts": 2, "control": False}
    assert row_of(model("openai/gpt-4o"), tmp_path, **twice).cost == pytest.approx(0.0035)
    table = estimate([model("openai/gpt-4o"), model()], tmp_path, **twice)
    assert list(table.requests) == [4, 6]
    assert table.cost[0] == pytest.approx(4 * 0.0035) and math.isnan(table.cost[1])


def test_reasoning_that_is_counted_only_in_the_total_is_paid_for(server, model, tmp_path):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 9100}
    server.respond = lambda request: chat() | {"usage": usage}
    row = row_of(model(price=(1, 10)), tmp_path)
    assert (row.output_tokens, row.cost) == (8100, pytest.approx(0.082))


@pytest.mark.parametrize("settings", [{"max_tokens": 10_000}, {}])
def test_a_cheap_first_reply_does_not_open_the_gates(server, model, tmp_path, capsys, settings):
    server.respond = lambda _: Response(used(1 if len(server.requests) == 1 else 10_000), delay=0.02)
    dear = model(price=(0, 30), settings=settings)  # $0.30 at most
    assert 1 <= spent(run(dear, tmp_path, 16, concurrency=16, max_cost=1)) <= 1.3
    assert capsys.readouterr().err.count("Slowing") == 1


@pytest.mark.parametrize(("before", "cap"), [(1, 10), (16, 5)])
def test_an_ample_cap_leaves_every_request_in_flight_at_once(server, model, tmp_path, capsys, before, cap):
    together = threading.Barrier(8, timeout=60)

    def after_the_others():
        together.wait()
        yield from chunks(used(10))

    server.respond = lambda _: (
        used(10) if len(server.requests) <= before else Response(pieces=after_the_others())
    )
    rows = run(model(price=(1, 10), retries=0), tmp_path, before + 8, max_cost=cap)
    assert spent(rows) == pytest.approx((before + 8) * 110e-6)
    assert before > 1 or "Slowing" not in capsys.readouterr().err


@pytest.mark.parametrize("price", [1e-4, 0])
def test_the_cap_holds_when_the_price_given_is_far_too_low(server, model, tmp_path, price):
    server.respond = lambda _: Response(used(100, cost=0.3), delay=0.02)
    rows = run(model("openrouter/loop", price=(price, price)), tmp_path, 9, max_cost=1)
    assert spent(rows) == pytest.approx(0.9)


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
def test_a_request_whose_cost_is_unknown_counts_at_its_worst(server, model, tmp_path, capsys, fault):
    server.respond = lambda _: fault
    run(model(price=(0, 60), settings={"max_tokens": 10_000}, timeout=0.2), tmp_path, 5, max_cost=1)
    last = capsys.readouterr().err.splitlines()[-1]
    assert len(server.requests) == 2 and sums_in(last) == [1.2, 1, 1.2]
    assert last.count("2 tries of unknown cost") == 2


@pytest.mark.parametrize("refusal", [error(500), Response(pieces=events({"error": {"code": 429}}))])
def test_a_request_that_was_turned_away_costs_nothing(server, model, tmp_path, capsys, refusal):
    server.respond = lambda _: refusal if len(server.requests) < 3 else used(100)
    run(model(price=(0, 10)), tmp_path, 1, max_cost=50)
    assert sums_in(capsys.readouterr().err) == [0.001, 50, 0.001]


def test_a_request_that_times_out_is_sent_three_times_at_most(server, model, tmp_path):
    server.respond = lambda _: Response(chat(), delay=60)
    assert "Timeout" in row_of(model(timeout=0.05), tmp_path).error
    assert len(lines_of(tmp_path)) == 3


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
def test_a_reported_cost_wins_over_the_price(server, model, tmp_path, bill, cost, stream):
    server.respond = lambda _: used(100, **bill)
    assert row_of(model("openrouter/loop", price=(1, 10), stream=stream), tmp_path).cost == pytest.approx(
        cost
    )


@pytest.mark.parametrize("pilot", ["G0,G1", "G14,G15"], ids=["among the cases", "on other cases"])
@pytest.mark.parametrize(("price", "bill", "each"), [((0, 10), {}, 0.2), (None, {"cost": 0.7}, 0.7)])
def test_the_estimate_goes_by_the_logged_replies(server, model, tmp_path, pilot, price, bill, each):
    server.respond = lambda _: used(20_000, **bill)
    run(model(price=price), tmp_path, groups=pilot)
    [row] = estimate(model(price=price), tmp_path, 12 if pilot == "G0,G1" else 10).itertuples()
    assert (row.requests, row.input_tokens, row.output_tokens) == (10, 100, 200_000)
    assert row.cost == pytest.approx(10 * each)


def test_a_function_with_a_price_is_held_to_the_cap(tmp_path):
    calls = []
    model = Model("wraps an API", function=lambda turn: calls.append(1) or "no", price=(20_000, 0))
    rows = run(model, tmp_path, 16, max_cost=5)
    assert 0 < len(calls) == sum(not row.error for row in rows) < 6


@pytest.mark.parametrize(("cap", "is_told"), [(0.11, True), (5, False)])
def test_a_run_says_first_if_its_estimate_is_above_the_cap(model, tmp_path, capsys, cap, is_told):
    run(model(price=(10, 100)), tmp_path, max_cost=cap, progress=True)
    assert ("may stop early" in capsys.readouterr().err) == is_told
