import json
import re

import numpy as np
import pandas as pd
import pytest
from loopback import chat, error
from statsmodels.duration.survfunc import SurvfuncRight

import curling
from curling import InputError, Layout, Prompt, Stone
from curling.harness import attempts

# Yellow lies a metre from the button, out of the way of a draw.
OPEN = Layout("open", [Stone("yellow", 1.0, 0.0)])
LIGHT, HEAVY, DRAW = (json.dumps({"x": 0, "vx": 0, "vz": vz}) for vz in (1.95, 3.0, 2.11))


def play(server, out, **options):
    model = curling.Model("openai/loop", api_base=server.url, api_key="none", retries=0)
    settings = {"layouts": OPEN, "groups": "G0", "prompt": Prompt(inputs="text"), "progress": False}
    return curling.run(model, out, **settings | options)


def learner(request):
    """Light, then heavy, and then right only if it was told that the stone went through."""
    if "back line" in request["messages"][-1]["content"] and len(request["messages"]) > 1:
        return chat(DRAW)
    return chat(LIGHT if len(request["messages"]) == 1 else HEAVY)


def story(results):
    return list(zip(results["arm"], results["attempt"], results["status"], strict=True))


def test_one_attempt_is_the_default(server, tmp_path):
    server.respond = learner
    assert story(play(server, tmp_path)) == [("first", 1, "miss")]
    assert len(server.requests) == 1


def test_both_arms_share_the_first_throw_and_stop_at_a_win(server, tmp_path):
    server.respond = learner
    results = play(server, tmp_path, attempts=4)
    control = [("control", n, "miss") for n in (2, 3, 4)]
    assert story(results) == [("first", 1, "miss"), ("feedback", 2, "miss"), ("feedback", 3, "win"), *control]
    assert len(server.requests) == 6
    table = curling.wins_within(results)
    assert table["feedback"].tolist() == [0, 0, 100, 100]
    assert table["control"].tolist() == [0, 0, 0, 0]


def test_feedback_says_where_the_stone_stopped(server, tmp_path):
    server.respond = learner
    play(server, tmp_path, attempts=2, control=False)
    told = server.requests[1]["messages"][-1]["content"]
    z = float(re.search(r"T1 .*rest.* x = 0.000, z = (\S+)\.", told)[1])
    assert z == pytest.approx(-28.346 + 1.95**2 / (2 * 0.008 * 9.81), abs=1e-3)
    assert "red 0, yellow 1" in told


def test_the_control_sees_its_throws_and_is_told_the_same_whatever_they_did(server, tmp_path):
    replies = [LIGHT, HEAVY, "no throw", '{"x": 9, "vx": 0, "vz": 2}', LIGHT]
    server.respond = lambda request: chat(replies[len(request["messages"]) // 2])
    play(server, tmp_path, attempts=5)
    dialogue = [message["content"] for message in server.requests[-1]["messages"][1:]]
    assert dialogue[::2] == replies[:4]
    [told] = set(dialogue[1::2])
    assert "not win" in told and not re.search(r"\d", told)


def test_a_function_in_the_control_gets_no_outcome(tmp_path):
    seen = []

    def player(turn):
        seen.extend(turn.history)
        return LIGHT

    curling.run(player, tmp_path, layouts=OPEN, groups="G0", attempts=2, progress=False)
    assert [past.outcome is None for past in seen] == [False, True]


def test_a_run_resumes_in_the_middle_of_a_case(server, tmp_path):
    server.respond = lambda request: error(500) if len(request["messages"]) == 5 else learner(request)
    broken = play(server, tmp_path / "run", attempts=3)
    assert ("feedback", 3, "provider_error") in story(broken)
    last = curling.wins_within(broken).iloc[-1]
    assert np.isnan(last["feedback"]) and last["missing"] == 1

    answered = [request for request in server.requests if len(request["messages"]) < 5]
    server.requests.clear()
    server.respond = learner
    resumed = play(server, tmp_path / "run", attempts=3)
    assert len(answered) + len(server.requests) == 5
    assert not [request for request in server.requests if request in answered]
    assert story(resumed) == story(play(server, tmp_path / "clean", attempts=3))


def test_more_attempts_build_on_a_finished_run_and_leave_its_leaderboard_alone(server, tmp_path):
    server.respond = lambda request: chat(LIGHT if len(request["messages"]) == 1 else DRAW)
    once = play(server, tmp_path, groups=None)
    server.requests.clear()
    again = play(server, tmp_path, groups=None, attempts=2)
    assert {len(request["messages"]) for request in server.requests} == {3}
    assert again["win"].any()
    pd.testing.assert_frame_equal(curling.leaderboard(again), curling.leaderboard(once))
    assert curling.leaderboard(again)["score"].item() == 0


def test_adjust_wins_more_with_feedback(tmp_path):
    guarded = [
        Layout(str(n), [Stone("yellow", x, 0.0), Stone("red", x + 0.2, -4.0), Stone("red", 0.0, 1.5)], n)
        for n, x in enumerate(np.linspace(-0.6, 0.6, 20))
    ]
    options = {"layouts": guarded, "groups": "G0,G6", "repeats": 3, "attempts": 2, "progress": False}
    results = curling.run("baseline/adjust", tmp_path, **options)
    assert curling.wins_within(results)["low"].iloc[-1] > 0


def test_adjust_moves_away_from_a_guard_that_it_is_told_it_hit(tmp_path):
    guarded = Layout("guarded", [Stone("yellow", 0.0, 0.0), Stone("red", 0.05, -4.0)])
    options = {"layouts": guarded, "groups": "G0", "repeats": 10, "attempts": 2, "progress": False}
    second = curling.run("baseline/adjust", tmp_path, **options).groupby("arm")["x"].max()
    assert second["feedback"] < -0.5 < second["control"]


def table_of(cases):
    """Results from a (layout, feedback, control) a case. In an arm, W is a win, L a loss and ? missing."""
    rows = []
    for repeat, (layout, *arms) in enumerate(cases):
        case = {"model": "m", "variant": "default", "layout": layout, "group": "G0", "repeat": repeat}
        for arm, marks in zip(("feedback", "control"), arms, strict=True):
            for attempt, mark in enumerate(marks, 1):
                if attempt > 1 or arm == "feedback":
                    win = {"W": True, "L": False, "?": None}[mark]
                    rows.append(
                        case | {"attempt": attempt, "arm": arm if attempt > 1 else "first", "win": win}
                    )
    return pd.DataFrame(rows).astype({"win": "boolean"})


def test_wins_within_by_hand():
    cases = [("a", "W", "W"), ("b", "LW", "LLL"), ("c", "LLW", "LLL"), ("d", "LLL", "LW"), ("e", "?", "?")]
    table = curling.wins_within(table_of(cases))
    assert table["feedback"].tolist() == [25, 50, 75]
    assert table["control"].tolist() == [25, 50, 50]
    assert table["gain"].tolist()[1:] == [0, 25]
    assert table[["layouts", "cases", "missing"]].iloc[-1].tolist() == [4, 4, 1]


def test_a_missing_retry_is_neither_won_nor_lost_and_does_not_favour_early_wins():
    marks = ["W"] * 5 + ["LW"] * 2 + ["L?"] * 6 + ["LLW", "LL?", "LL?", "LLL", "LLL", "LLL"]
    table = curling.wins_within(table_of([(str(n), mark, mark) for n, mark in enumerate(marks)]))
    reference = SurvfuncRight([len(m.rstrip("?")) for m in marks], [m.endswith("W") for m in marks])
    assert table["feedback"].to_numpy() == pytest.approx(100 * (1 - reference.surv_prob))
    assert table["missing"].tolist() == [0, 6, 8]


def test_more_cases_of_the_same_layouts_do_not_narrow_the_interval():
    cases = [(str(n), "LW", "LL" if n % 2 else "LW") for n in range(12)]
    few, many = (curling.wins_within(table_of(cases * times)).iloc[-1] for times in (1, 8))
    assert many[["gain", "low", "high"]].tolist() == pytest.approx(few[["gain", "low", "high"]].tolist())


def test_variants_are_kept_apart_and_a_run_without_a_control_has_no_gain():
    with_control, without = (
        table_of([("a", "LW", "LL")]),
        table_of([("a", "LL", "L")]).assign(variant="other"),
    )
    results = pd.concat([with_control, without])
    last = curling.wins_within(results).query("attempts == 2")
    assert last["feedback"].tolist() == [100, 0]
    assert last["gain"].isna().tolist() == [False, True]
    assert len(curling.plots.attempt_curves(results).lines) == 4


def test_cases_run_with_different_numbers_of_attempts_are_refused():
    with pytest.raises(InputError, match="number of attempts"):
        curling.wins_within(table_of([("a", "LW", "LL"), ("b", "L", "L")]))


@pytest.mark.parametrize("more", [2, 3, 4])
def test_a_rerun_without_the_control_hides_none_of_its_replies(server, tmp_path, more):
    server.respond = lambda request: chat(LIGHT)
    play(server, tmp_path, attempts=3)
    play(server, tmp_path, attempts=more, control=False)
    results = curling.load_results(tmp_path)
    assert len(results) == len(server.requests) == 2 + max(more, 3)
    assert results["arm"].tolist().count("control") == 2
    assert curling.wins_within(results)["control"].tolist()[:3] == [0, 0, 0]


def test_a_later_attempt_sends_the_thinking_back_and_keeps_it_out_of_the_key(server, tmp_path):
    blocks = [{"type": "thinking", "thinking": "Go light.", "signature": "signed"}]
    call = {"id": "1", "type": "function", "function": {"name": "throw", "arguments": LIGHT}}
    server.respond = lambda request: chat(None, thinking_blocks=blocks, tool_calls=[call])
    results = play(server, tmp_path, attempts=2, control=False)
    assert server.requests[1]["messages"][1] == {
        "role": "assistant",
        "content": LIGHT,
        "thinking_blocks": blocks,
    }
    assert (results["thinking"][0], results["reply"][0]) == ("Go light.", LIGHT)
    logged = json.loads((tmp_path / "replies.jsonl").read_text().splitlines()[1])
    assert logged["request"]["messages"][1] == {"role": "assistant", "content": LIGHT}


def test_reworded_feedback_does_not_pay_for_an_attempt_again(server, tmp_path, monkeypatch):
    server.respond = lambda request: chat(LIGHT)
    play(server, tmp_path, attempts=3)
    monkeypatch.setattr(attempts, "_AGAIN", "Once more.")
    play(server, tmp_path, attempts=3)
    assert len(server.requests) == 5


def test_the_estimate_counts_the_shared_first_attempt_once():
    assert curling.estimate_cost("baseline/draw", layouts=OPEN, groups="G0", attempts=4).requests[0] == 7
