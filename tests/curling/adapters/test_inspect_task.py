"""Real Inspect against the loopback server, beside `curling.run` against the same server."""

from importlib.metadata import entry_points

import inspect_ai
import numpy as np
import pytest
from inspect_ai.agent import react
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.solver import solver
from loopback import THROW, Response, chat, error, text_of

import curling
from curling import InputError, Layout, Prompt, Rules, Stone
from curling.adapters.inspect import curling_task

LAYOUTS = [
    Layout(name, [Stone("yellow", x, 0.0)]) for name, x in (("far", 1.5), ("mid", 0.9), ("near", 0.05))
]
VERDICT = [
    "layout",
    "group",
    "repeat",
    "status",
    "win",
    "win_chance",
    "stated_chance",
    "vz",
    "position",
    "rules",
]
KEY = "sk-loopback-0123456789"


@pytest.fixture
def evaluate(server, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOP_API_KEY", KEY)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    # Or Inspect lists every installed file in each run, only to note our version in its log.
    monkeypatch.setattr("inspect_ai._util.package.packages_distributions", dict, raising=False)

    def run(task, **options):
        options |= {"model": "openai-api/loop/m", "model_base_url": server.url, "max_retries": 0}
        return inspect_ai.eval(task, log_dir=str(tmp_path / "logs"), display="none", **options)[0]

    return run


def by_kit(server, out, **options):
    model = curling.Model("openai/m", api_base=server.url, api_key=KEY, retries=0)
    return curling.run(model, out, progress=False, **options)


def test_the_messages_and_the_verdicts_are_those_of_a_run(evaluate, server, tmp_path):
    shaky = Layout("shaky", [Stone("red", 1, 0)], needs=2, release_error=(0, 0, 0.05))
    options = {"layouts": [LAYOUTS[0], shaky], "groups": "G0,G7", "rules": Rules(friction=0.0081)}
    server.respond = lambda request: chat(THROW[:-1] + ', "p_win": 0.6}')
    log = evaluate(curling_task(**options))
    ours, theirs = by_kit(server, tmp_path / "run", **options), curling.load_results(log.location)

    def sent(requests):
        return sorted(
            [part.get("text") or part["image_url"]["url"] for m in r["messages"] for part in m["content"]]
            for r in requests
        )

    assert sent(server.requests[:4]) == sent(server.requests[4:]) and len(sent(server.requests)[0]) == 3
    assert theirs[VERDICT].equals(ours[VERDICT]) and 0 < theirs.win_chance[2] < 1
    assert [sample.scores["curling_scorer"].value for sample in log.samples] == ours.win_chance.tolist()
    assert set(theirs.variant) == {"friction=0.0081, layouts=custom"} and set(theirs.output_tokens) == {100}


def test_the_error_is_clustered_by_layout_and_the_score_is_the_leaderboards(evaluate):
    log = evaluate(curling_task(LAYOUTS[::2], inputs="text"))
    results, metrics = curling.load_results(log.location), log.results.scores[0].metrics
    assert metrics["stderr"].value == pytest.approx(results.groupby("layout").win_chance.mean().sem())
    assert metrics["stderr"].value != pytest.approx(results.win_chance.sem(), rel=0.1)
    assert 100 * metrics["tier_weighted"].value == pytest.approx(curling.leaderboard(results).score[0])
    assert len(curling.paired_effects(results)) == 4


def test_a_providers_fault_is_missing_and_a_models_is_a_loss(evaluate, server):
    answers = [
        chat("I pass."),
        chat(THROW + " But wait", finish_reason="length"),
        chat("", finish_reason="content_filter"),
        chat("Let me", finish_reason="network_error"),
        chat(THROW, finish_reason="MALFORMED_FUNCTION_CALL"),
        error(400, f"bad key {KEY}"),
        Response({"error": {"message": "The prompt is too long.", "code": "context_length_exceeded"}}, 400),
        chat(f"Done. {THROW}", reasoning_content='Perhaps {"x": 1, "vx": 0, "vz": 4}'),
    ]
    server.respond = lambda request: answers.pop(0)
    log = evaluate(curling_task(LAYOUTS[0], "G0", "text"), epochs=8, max_samples=1, fail_on_error=False)
    results = curling.load_results(log.location)
    assert results.status.tolist() == ["unreadable", "truncated", "refused", *["provider_error"] * 4, "win"]
    assert results.thinking[7].startswith("Perhaps") and KEY not in results.to_csv()
    assert log.results.scores[0].metrics["mean"].value == pytest.approx(1 / 4)


def test_any_prompt_is_sent_and_labelled_as_in_a_run(evaluate, server, tmp_path):
    given = {"inputs": "text", "system": "Be brief.", "told": {"friction": 0.01}, "withhold": ["mass"]}
    theirs = curling.load_results(evaluate(curling_task(LAYOUTS[0], "G1", prompt=given)).location)
    ours = by_kit(server, tmp_path / "run", layouts=LAYOUTS[0], groups="G1", prompt=Prompt(**given))
    assert server.requests[0]["messages"] == server.requests[1]["messages"]
    columns = [*VERDICT, "variant", "told_friction", "withhold", "prompt_spec"]
    assert theirs[columns].equals(ours[columns]) and theirs.told_friction.tolist() == [0.01]


def test_no_secret_of_a_solver_reaches_the_results(evaluate, server):
    @solver
    def searching(**arguments):
        async def solve(state, generate):
            return await generate(state)

        return solve

    secrets = ["tvly-Zq81mXw07Lp3", "Hq7c2Vb9xK41pTz6", "Rr5n8Yd3Gs60uJw2"]
    arguments = {"search_api_key": secrets[0], "pool": [{"x": secrets[1]}], "url": f"http://h/{secrets[2]}"}
    server.respond = lambda request: error(400, f"Unknown: {arguments}")
    task = curling_task(LAYOUTS[0], "G0", "text")
    log = evaluate(task, solver=searching(depth=3, **arguments), fail_on_error=False)
    results = curling.load_results(log.location)
    assert '"depth": 3' in results.variant[0] and "Unknown" in results.error[0]
    assert [secret for secret in secrets if secret in results.to_csv()] == []


def test_a_log_cut_short_shows_its_missing_cases(evaluate, tmp_path):
    log = read_eval_log(evaluate(curling_task(LAYOUTS, "G0", "text"), log_format="json").location)
    log.samples, log.status = log.samples[:1], "cancelled"
    write_eval_log(log, str(tmp_path / "cut.eval"))
    assert curling.load_results(tmp_path / "cut.eval").win.isna().tolist() == [False, True, True]
    assert curling.load_results(tmp_path.glob("logs/*.json")).win.notna().tolist() == [True] * 3


def test_an_agents_answer_is_scored_and_kept_apart_from_the_plain_run(evaluate, server):
    task = curling_task(LAYOUTS[0], "G0", "text")
    plain = evaluate(task, temperature=0.5, max_connections=3)
    call = {"id": "1", "type": "function", "function": {"name": "submit", "arguments": ""}}
    call["function"]["arguments"] = f'{{"answer": "{THROW.replace(chr(34), chr(92) + chr(34))}"}}'
    replies = [chat("Thinking."), chat(None, finish_reason="tool_calls", tool_calls=[call])]
    server.respond = lambda request: replies.pop(0)
    results = curling.load_results([plain.location, evaluate(task, solver=react()).location])
    assert results.variant.str.partition(",")[0].tolist() == ["temperature=0.5", "solver=react"]
    assert results.win.all() and results.output_tokens.tolist() == [100, 200]


def test_inspect_finds_the_task_by_its_name(evaluate, server):
    assert entry_points(group="inspect_ai")["curling"].load().curling_task is curling_task
    log = evaluate("curling/curling_task", task_args={"groups": ["G0", "G6"], "inputs": "text"}, limit=4)
    results = curling.load_results(log.location)
    assert np.array_equal(results.layout + results.group, ["L01G0", "L01G6", "L02G0", "L02G6"])
    case = curling.Case(curling.load_layouts()[0], curling.GROUPS["G6"], prompt=curling.Prompt(inputs="text"))
    assert case.text in map(text_of, server.requests) and set(results.variant) == {"inputs=text"}


@pytest.mark.parametrize("name", ["a.eval", "a.json"])
def test_another_file_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_text('[{"id": "L01"}]')
    with pytest.raises(InputError, match=f"{name}: .*Inspect log"):
        curling.load_results(tmp_path / name)


@pytest.mark.parametrize(("given", "status"), [({}, "provider_error"), ({"max_tokens": 50}, "truncated")])
def test_a_reply_is_a_loss_only_if_it_is_cut_at_the_users_own_limit(
    given, status, server, evaluate, monkeypatch
):
    # Inspect has a default limit for some providers, such as Bedrock.
    monkeypatch.setattr(inspect_ai.model.ModelAPI, "max_tokens", lambda self: 2048)
    server.respond = lambda request: chat('{"x": 0, "vx"', finish_reason="length")
    log = evaluate(curling_task(layouts=LAYOUTS[:1], groups="G0", inputs="text"), **given)
    assert curling.load_results(log.location)["status"].tolist() == [status]
