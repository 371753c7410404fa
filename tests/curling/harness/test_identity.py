"""When a reply is reused, and how the table tells apart the players that it holds."""

import json
import math
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from loopback import chat, text_of
from made_up import OPEN

import curling
from curling import InputError, Model, Prompt, Rules

TEXT = Prompt(inputs="text")
PNG = b"\x89PNG\r\n\x1a\n" * 20  # Stands for a picture, which is slow to draw.
pytestmark = pytest.mark.filterwarnings("error:.*not rerun")


@pytest.fixture
def run(server, tmp_path):
    def call(models="openai/loop", **options):
        options = {"only": "L01", "groups": "G0", "prompt": TEXT, "api_base": server.url} | options
        return curling.run(models, tmp_path / "run", progress=False, **options)

    return call


@pytest.fixture
def load(tmp_path):
    return lambda: curling.load_results(tmp_path / "run")


def test_a_function_is_called_on_every_run_unless_it_has_a_version(run, load, tmp_path):
    speed = {"vz": 2.1}

    def player(turn):
        return 0, 0, speed["vz"]

    models = [player, Model("kept", function=player, version="1")]
    run(models), run(models)
    speed["vz"] = 3.0
    assert list(run(models).vz) == list(load().vz) == [3.0, 2.1]
    assert len((tmp_path / "run/replies.jsonl").read_text().splitlines()) == 3


def test_a_partial_rerun_that_changes_answers_warns_and_drops_the_attempts_that_followed(run, load):
    speed = {"vz": 1.5}
    model = Model("mine", function=lambda turn: (0, 0, speed["vz"]))
    run(model, groups="G0,G1", attempts=2, control=False)
    run(model)
    speed["vz"] = 1.6
    with pytest.warns(UserWarning, match=r"mine changed.* 1 case.* 1 .*not rerun"):
        run(model)
    assert load().vz.fillna(0).tolist() == [1.6, 0, 1.5, 1.5]


def test_players_of_one_name_keep_their_own_rows_and_labels(run, load):
    players = [lambda turn, vz=vz: (0, 0, vz) for vz in (2.1, 2.2, 2.3)]
    results = run([*players, players[0]])
    assert list(results.vz) == list(load().vz) == [2.1, 2.2, 2.3] and results.variant.is_unique
    with pytest.raises(InputError, match="one version"):
        run([Model("same", function=player, version="1") for player in players])


def test_variants_that_read_alike_are_never_pooled(run, load):
    run([Model("openai/loop", settings={"seed": seed}) for seed in (1, "1")])
    for system in ("Be brief, and aim well.", "Be brief, but gamble.", "x" * 50 + "a", "x" * 50 + "b"):
        last = run(prompt=Prompt(inputs="text", system=system))
    run(Model("openai/loop", function=lambda turn: "", settings={"inputs": "text"}), prompt=Prompt())
    assert list(curling.leaderboard(load()).cases) == [1] * 7
    assert last.variant[0] == load().variant[5]


def test_a_label_shows_an_endpoint_only_where_nothing_else_differs(run, load, server):
    elsewhere = server.root + "/v2"
    run(["openai/loop", Model("openai/loop", api_base=elsewhere, settings={"temperature": 0})])
    assert list(load().variant) == ["inputs=text", "temperature=0, inputs=text"]
    with pytest.warns(UserWarning, match="same_as"):
        run(api_base=elsewhere)
    assert [
        url in label for url, label in zip([server.url, elsewhere, elsewhere], load().variant, strict=True)
    ] == [
        True,
        False,
        True,
    ]


def test_an_unchanged_agent_pays_nothing_even_if_the_pictures_are_redrawn(run, server, monkeypatch):
    def timed(turn, ask):
        started.append(time.time())
        return ask([*turn.messages, ask(turn.messages), {"role": "user", "content": "Sure?"}])

    started, models = [], ["openai/loop", Model("openai/loop", player=timed, price=(1, 10))]
    for pixels in ([b"first", b"second"], [b"other", b"pixels"]):
        monkeypatch.setattr(curling.Case, "pictures", [PNG + each for each in pixels])
        assert run(models, prompt=Prompt()).win.count() == 2
    assert (len(server.requests), len(started)) == (2, 2)


def test_only_what_is_sent_decides_whether_two_cases_share_a_reply(run, server, monkeypatch):
    monkeypatch.setattr(curling.Case, "pictures", [PNG + b"first", PNG + b"second"])
    server.respond = lambda _: chat(str(len(server.requests)))
    moved = replace(OPEN, id="moved", stones=(replace(OPEN.stones[0], x=-1.5),))
    options = {"layouts": [OPEN, replace(OPEN, id="copy"), moved], "only": None}
    options["prompt"] = Prompt(inputs="pictures")
    first = run(**options).reply
    assert len({text_of(request) for request in server.requests}) == 1
    assert first[0] == first[1] != first[2]
    assert run(rules=Rules(second_delay=3), **options).reply.equals(first) and len(server.requests) == 2


def test_a_new_key_in_the_endpoint_is_the_same_model_and_is_never_written(run, server, tmp_path):
    for key in ("made-up-credential-one", "made-up-credential-two"):
        results = run(Model("openai/loop", api_base=f"{server.root}/{key}/v1", api_key=key))
    written = results.to_csv() + "".join(path.read_text() for path in tmp_path.rglob("*.json*"))
    assert len(server.requests) == len(results) == 1 and "made-up" not in written


def test_phases_are_evenly_spaced_and_only_for_the_oscillating_wall(run, load, server, tmp_path):
    layout = curling.load_layouts()[0]
    run(groups="G0,G6")
    options = {"only": "L01", "groups": "G0,G6", "phases": 4, "prompt": TEXT, "api_base": server.url}
    assert curling.estimate_cost("openai/loop", tmp_path / "run", **options).requests[0] == 3
    results = run(**options)
    phases = [(layout.wall_phase + step * math.tau / 4) % math.tau for step in range(4)]
    assert results.phase.tolist() == pytest.approx([math.nan, *phases], nan_ok=True)
    assert results.position.nunique() == results.variant.nunique() == 1 and len(load()) == 5
    for row in results[1:].itertuples():
        assert sum(f"phase = {row.phase} " in text_of(request) for request in server.requests) == 1
        assert curling.browse(results.loc[[row.Index]]).replays[0].layout.wall_phase == row.phase


def test_each_difference_is_a_column_and_survives_a_saved_table(run, load, tmp_path):
    told = Prompt(inputs="text", told=Rules(friction=0.01))
    run(Model("openai/loop", settings={"temperature": 0.5, "user": "me"}), groups="G6", phases=2)
    run(prompt=told)
    run(prompt=Prompt(inputs="text", withhold=["mass", "friction"]))
    run("baseline/draw", rules=Rules(friction=0.0081), prompt=Prompt())
    results = load()
    columns = ["temperature", "user", "friction", "told_friction", "withhold", "inputs"]
    assert results[columns].fillna(-1).values.tolist()[1:] == [
        [0.5, "me", 0.008, 0.008, "none", "text"],
        [-1, "default", 0.008, 0.01, "none", "text"],
        [-1, "default", 0.008, -1, "friction,mass", "text"],
        [-1, "default", 0.0081, 0.0081, "none", "both"],
    ]
    results.to_csv(tmp_path / "saved.csv", index=False)
    saved = curling.load_results(tmp_path / "saved.csv")
    pd.testing.assert_frame_equal(*(table[["variant", "phase", *columns]] for table in (saved, results)))
    assert Prompt(**json.loads(saved.prompt_spec[2])) == told
    assert len(curling.load_results([tmp_path / "saved.csv", tmp_path / "run"])) == len(results)


@pytest.mark.parametrize("name", ["curling/cases/run-format-1", "labkit/cases/function-run-format-1"])
def test_the_folders_of_the_first_commits_still_open(name, tmp_path):
    results = curling.load_results(shutil.copytree(Path(__file__).parents[2] / name, tmp_path / "old"))
    assert len(results) == 2 and results.reply[0] and results.win.notna()[0]
