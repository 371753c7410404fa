import shutil
from dataclasses import replace

import pandas as pd
import pytest
from loopback import THROW, chat, error, text_of
from made_up import DRAW, HOSTILE, OPEN

import curling
from curling import InputError, Model, Prompt, Rules, Stone

MOVED = replace(OPEN, stones=(Stone("yellow", 0.0, -4.0), Stone("yellow", 1.5, 0.0)))


@pytest.fixture
def run(server, tmp_path):
    def call(models="openai/loop", **options):
        options = {"layouts": OPEN, "groups": "G0", "progress": False, "api_base": server.url, **options}
        options.setdefault("prompt", Prompt(inputs="text"))  # Drawing the pictures takes most of the time.
        return curling.run(models, tmp_path / "run", **options)

    return call


def test_the_solver_wins_all_480_cases(baseline_results):
    board = curling.leaderboard(baseline_results).set_index("model")
    assert tuple(board.loc["baseline/solver", ["score", "cases", "missing", "baseline"]]) == (
        100,
        480,
        0,
        True,
    )
    assert board.loc["baseline/draw", "score"] <= 20


def test_what_is_sent_is_what_the_case_shows(run, server):
    row = run(prompt=Prompt()).iloc[0]
    assert server.requests == [
        {"model": "loop", "messages": curling.Case(OPEN, curling.GROUPS["G0"]).messages}
        | {"stream": True, "stream_options": {"include_usage": True}}
    ]
    assert (row.status, row.vz, row.strategy, row.reply, row.served_by) == (
        "win",
        2.11,
        "draw",
        THROW,
        "loop-1",
    )


def test_every_status(run, server):
    answers = {
        "win": chat(),
        "miss": chat('{"x": 0, "vx": 0, "vz": 1.5}'),
        "unreadable": chat("A gentle draw."),
        "truncated": chat(None, finish_reason="length"),
        "refused": chat(None, refusal="No."),
        "out_of_bounds": chat('{"x": 0, "vx": 0, "vz": 9}'),
        "provider_error": error(400),
    }
    server.respond = lambda request: answers[request["model"]]
    results = run(models := [Model(f"openai/{status}", settings={"max_tokens": 100}) for status in answers])
    assert list(results.status) == list(answers)
    assert results.win.tolist() == [True, False, False, False, False, False, pd.NA]
    run(models)
    assert [request["model"] for request in server.requests[7:]] == ["provider_error"]


@pytest.mark.parametrize(
    ("change", "label"),
    [
        ({"layouts": MOVED}, "layouts=custom 2"),
        ({"rules": Rules(friction=0.009)}, "friction=0.009"),
        ({"prompt": Prompt(inputs="pictures")}, "inputs=pictures"),
        ({"prompt": Prompt("Throw a stone.", "text")}, "template="),
        ({"models": Model("openai/loop", settings={"temperature": 0})}, "temperature=0"),
    ],
)
def test_a_change_neither_inherits_a_reply_nor_is_averaged_with_it(run, server, tmp_path, change, label):
    run()
    changed = run(**change)
    assert len(server.requests) == 2
    assert len(changed) == 1 and label in changed.variant[0]
    assert list(curling.leaderboard(curling.load_results(tmp_path / "run")).cases) == [1, 1]
    run()
    assert len(server.requests) == 2


def test_editing_one_layout_keeps_the_replies_of_the_rest(run, server, tmp_path):
    other = replace(OPEN, id="other", stones=(Stone("yellow", -1.5, 0.0),))
    run(layouts=[OPEN, other])
    run(layouts=[MOVED, other])
    assert len(server.requests) == 3
    results = curling.load_results(tmp_path / "run")
    assert results.groupby("layout_set").win.agg(list).to_dict() == {
        "custom": [True, True],
        "custom 2": [False, True],
    }


def test_subsets_add_up_but_the_hard_set_stays_apart(run, tmp_path):
    standard = curling.load_layouts()
    for layouts in (standard[:2], standard[2:5], curling.load_layouts("hard")[:3]):
        run("baseline/draw", layouts=layouts, prompt=Prompt())
    board = curling.leaderboard(curling.load_results(tmp_path / "run"))
    assert dict(zip(board.variant, board.cases, strict=True)) == {"default": 5, "layouts=hard": 3}


def test_a_folder_rescores_anywhere_with_its_own_layouts_and_rules(run, tmp_path):
    results = run(layouts=[MOVED], groups=["g0", "G15"], repeats=2, rules=Rules(friction=0.0081))
    shutil.move(tmp_path / "run", tmp_path / "elsewhere")
    pd.testing.assert_frame_equal(curling.load_results(tmp_path / "elsewhere"), results)
    assert list(results.repeat) == [1, 1, 2, 2]


def test_cases_never_asked_show_as_missing(run, server):
    server.respond = lambda request: error(401)
    board = curling.leaderboard(run(groups=None, concurrency=1))
    assert len(server.requests) == 1
    assert tuple(board.loc[0, ["cases", "missing", "if_lost", "if_won"]]) == (0, 16, 0, 100)
    assert board.score.isna().all()


def test_a_run_that_mixes_versions_says_so(run, server):
    server.respond = lambda request: chat(model=f"loop-{len(server.requests)}")
    with pytest.warns(UserWarning, match="mix model versions"):
        results = run(repeats=2)
    assert curling.leaderboard(results).served_by[0] == "loop-1 + loop-2"


@pytest.mark.parametrize("value", [DRAW, tuple(DRAW), vars(DRAW), THROW])
def test_a_function_may_return_a_shot_numbers_or_text(run, value):
    turns = []
    results = run(Model(HOSTILE, function=lambda turn: turns.append(turn) or value))
    assert (results.model[0], results.status[0], turns[0].layout) == (HOSTILE, "win", OPEN)


def test_the_random_baseline_is_seeded_by_case(tmp_path):
    a, b = (
        curling.run("baseline/random", tmp_path / name, groups="G0", repeats=2, progress=False)
        for name in "ab"
    )
    assert a.vz.equals(b.vz) and a.vz.nunique() > 50


def test_the_estimate_asks_and_writes_nothing(server, tmp_path):
    model = Model("openai/gpt-4o", api_base=server.url)
    both, text = (
        curling.estimate_cost(model, tmp_path / "x", prompt=Prompt(inputs=i)) for i in ("both", "text")
    )
    assert both.requests[0] == 480 and both.cost[0] > text.cost[0] > 0
    assert not server.requests and not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "baseline/best"}, "baseline/solver"),
        ({"groups": "G16"}, "G0 to G15"),
        ({"repeats": 0}, "repeats"),
        ({"concurrency": 0}, "concurrency"),
        ({"layouts": [OPEN, MOVED]}, "id 'open'"),
        ({"max_cost": -1}, "max_cost"),
        ({"phases": 0}, "phases"),
        ({"only": []}, "only"),
    ],
)
def test_bad_arguments_are_refused_before_any_request(run, server, options, message):
    with pytest.raises(InputError, match=message):
        run(**options)
    assert not server.requests


def test_text_only_sends_no_picture(run, server):
    run(prompt=Prompt(inputs="text"))
    assert server.requests[0]["messages"][0]["content"] == text_of(server.requests[0])


def test_a_system_prompt_is_sent_first_and_is_a_variant(run, server):
    run()
    results = run(prompt=Prompt(inputs="text", system="Be brief."))
    assert server.requests[1]["messages"] == [
        {"role": "system", "content": "Be brief."},
        *server.requests[0]["messages"],
    ]
    assert 'system="Be brief."' in results.variant[0]


def test_the_table_keeps_the_thinking_its_tokens_and_the_host(run, server):
    body = chat(reasoning_content="The lane is open.") | {"provider": "SomeHost"}
    body["usage"]["completion_tokens_details"] = {"reasoning_tokens": 60}
    server.respond = lambda request: body
    row = run().iloc[0]
    assert (row.thinking, row.reasoning_tokens, row.host) == ("The lane is open.", 60, "SomeHost")


def test_an_agent_plays_each_attempt_and_its_requests_are_summed(run, server):
    def second_opinion(turn, ask):
        first = ask(turn.messages)
        return ask([*turn.messages, first, {"role": "user", "content": "Are you sure?"}])

    server.respond = lambda request: chat() if len(request["messages"]) > 3 else chat("No idea.")
    model = Model("openai/loop", player=second_opinion, price=(1, 10))
    for _ in range(2):
        results = run(model, attempts=2, control=False)
    assert (results.status.tolist(), len(server.requests)) == (["unreadable", "win"], 4)
    assert results.input_tokens.tolist() == [2000, 2000]
    assert results.cost.tolist() == pytest.approx([0.004, 0.004])


@pytest.mark.parametrize(
    ("text", "status"), [("No idea.", "unreadable"), ('{"x": 9, "vx": 0, "vz": 2}', "out_of_bounds")]
)
def test_a_reply_that_an_agent_cannot_parse_is_a_loss_and_not_missing(server, tmp_path, text, status):
    def agent(turn, ask):
        return curling.parse_reply(ask(turn.messages)["content"])

    server.respond = lambda _: chat(text)
    model = curling.Model("openai/loop", api_base=server.url, player=agent)
    results = curling.run(model, tmp_path, only="L01", groups="G0", progress=False)
    assert results[["status", "win", "reply"]].values.tolist() == [[status, False, text]]
