import json
import re
import shutil
import warnings
from dataclasses import replace

import pandas as pd
import pytest
from loopback import chat, text_of
from made_up import DRAW, OPEN

import curling
from curling import GROUPS, InputError, Layout, Prompt, Rules, Stone

# A draw to the button scores two only if it stops inside the yellow stone, which the error makes doubtful.
TIGHT = Layout(
    "tight", [Stone("red", 0.3, 0.0), Stone("yellow", -0.35, 0.0)], needs=2, release_error=(0.01, 0.002, 0.01)
)
G0 = GROUPS["G0"]


def run(model, out, layouts=TIGHT, **options):
    return curling.run(model, out, layouts=layouts, **{"groups": "G0", "progress": False} | options)


def test_the_prompt_states_the_points_and_the_error_and_asks_for_p_win():
    text = Prompt().text(TIGHT, G0)
    assert "at least 2 points" in text and "more points than yellow" not in text
    assert re.search(r"0\.01 for x.* 0\.002 for vx.* 0\.01 for vz", text) and '"p_win"' in text
    assert "same errors" not in text and "same errors" in Prompt().text(TIGHT, GROUPS["G1"])
    exact = Prompt().text(replace(TIGHT, release_error=(0, 0, 0)), G0)
    assert "at least 2 points" in exact and "p_win" in exact and "error" not in exact


def test_a_template_that_is_silent_on_a_pressure_end_is_refused_before_any_request(server, tmp_path):
    options = {"api_base": server.url, "out": tmp_path}
    with pytest.raises(InputError, match=r"`needs`.*`release_error`") as raised:
        run("openai/loop", prompt=Prompt("Throw."), **options)
    assert not server.requests
    on_purpose = re.search(r"\{.*\}", str(raised.value))[0]
    with pytest.warns(UserWarning, match=r"template.*p_win"):
        run("openai/loop", prompt=Prompt(f"Throw.{on_purpose}", "text"), **options)
    assert text_of(server.requests[0]) == "Throw."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def player(turn):
        throw = vars(DRAW)
        return [throw | {"p_win": 0.9}, throw, throw | {"p_win": 90}, "No idea."][turn.repeat - 1]

    run(player, out := tmp_path_factory.mktemp("pressure"), repeats=5)  # The fifth repeat fails.
    return out


def test_rows_carry_the_true_the_stated_and_the_best_chance(folder):
    results, [chance] = curling.load_results(folder), curling.win_chance(TIGHT, G0, [DRAW])
    assert 0.3 < chance < 0.9
    assert results.status.tolist() == ["win", "win", "win", "unreadable", "provider_error"]
    assert results.win_chance.fillna(-1).tolist() == [chance, chance, chance, 0, -1]
    assert results.stated_chance.fillna(-1).tolist() == [0.9, -1, -1, -1, -1]
    assert re.search("p_win.*missing", results.error[1]) and re.search(
        "p_win.*probability.*90", results.error[2]
    )
    assert results.best_chance.between(chance, 1).all() and results.best_chance.nunique() == 1


def test_a_folder_and_its_csv_keep_the_chances_without_a_search(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    for plan in copy.glob("plans/*.json"):  # A new search would not find this chance.
        plan.write_text(re.sub(r'("best_chance": ?)[\d.]+', r"\g<1>0.987", plan.read_text()))
    results = curling.load_results(copy)
    assert set(results.best_chance) == {0.987}
    results.to_csv(tmp_path / "cases.csv", index=False)
    again = curling.load_results(tmp_path / "cases.csv")
    pd.testing.assert_frame_equal(again.drop(columns="reply"), results.drop(columns="reply"))
    assert run("baseline/draw", copy).best_chance[0] == 0.987


def test_too_few_points_is_a_loss_and_the_feedback_says_why(server, tmp_path):
    short = json.dumps({"x": 0, "vx": 0, "vz": 2.09, "p_win": 0.5})
    server.respond = lambda request: chat(short) if len(request["messages"]) == 1 else chat()
    options = {"attempts": 3, "control": False, "prompt": Prompt(inputs="text"), "api_base": server.url}
    results = run("openai/loop", tmp_path, **options)
    assert list(zip(results.status, results.red, strict=True)) == [("miss", 1), ("win", 2)]
    told = server.requests[1]["messages"][-1]["content"]
    assert "red 1, yellow 0" in told and "at least 2 points" in told
    assert results.win_chance[0] > 0.01 and re.search(f"chance.* {results.win_chance[0]:.2f}", told)


def test_the_solver_states_its_true_chance(tmp_path):
    row = run("baseline/solver", tmp_path).iloc[0]
    assert row.stated_chance == row.win_chance == row.best_chance


def test_an_exact_case_has_a_chance_of_0_or_1(baseline_results):
    assert baseline_results.win_chance.tolist() == baseline_results.win.astype(float).tolist()
    assert (baseline_results.best_chance == 1).all() and baseline_results.stated_chance.isna().all()


def test_rules_that_leave_no_win_are_announced_before_any_request(server, tmp_path):
    options = {"rules": Rules(vz_max=1.8), "api_base": server.url, "layouts": OPEN}
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match=r"No win.* open in G0"):
        run("openai/loop", tmp_path, **options)
    with pytest.warns(UserWarning, match="No winning throw"):
        curling.estimate_cost("openai/loop", groups="G0", **options)
    assert not server.requests
    with pytest.warns(UserWarning, match="No winning throw"):
        assert run("openai/loop", tmp_path, **options).best_chance[0] == 0
