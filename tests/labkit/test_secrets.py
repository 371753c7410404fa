"""No secret is written, whatever it is called, and no answer is changed to hide one."""

import json

import pytest
from loopback import chat, error
from small_runs import estimate, nouls, row_of, run

import curling
import mathprobe
from curling import Model

KEY, OTHER = "made-up-credential-for-a-test", "another-made-up-credential"
CREDENTIALS = {
    "list": lambda key: {"extra_body": {"tools": [{"headers": {"Authorization": f"Bearer {key}"}}]}},
    "plural": lambda key: {"extra_body": {"api_keys": {"openai": key}}},
    "header": lambda key: {"extra_headers": {"X-Auth": f"Bearer {key}"}},
    "bearer": lambda key: {"extra_headers": {"X-Gate": f"Bearer {key}", "beta": "on"}},
    "shape": lambda key: {"extra_body": {"helicone": f"sk-{key}"}},
    **{name: lambda key, name=name: {name: key} for name in ("aws_session_token", "azure_ad_token", "token")},
}
UNLISTED = {
    "name": lambda key: {"extra_body": {"zugang": key}},
    "pairs": lambda key: {"extra_body": {"options": [["zugang", key]]}},
    "prose": lambda key: {"extra_body": {"note": f"Log in with {key} first."}},
    "address": lambda key: {"extra_body": {"hook": f"http://127.0.0.1/?k={key}"}},
    "digested": lambda key: {"extra_body": {"eos_token": key}},
    "other header": lambda key: {"extra_headers": {"X-Tenant": key}},
}


def written(folder):
    return "".join(path.read_text() for path in folder.rglob("*.json*"))


def variants(*options):
    """The labels of some models, in which two that are the same stand once."""
    return list(estimate([Model("openai/loop", **each) for each in options]).variant)


@pytest.mark.parametrize("place", [*CREDENTIALS, *UNLISTED, "path", "key", "environment"])
def test_a_secret_reaches_neither_folder_nor_screen(server, tmp_path, capsys, monkeypatch, place):
    if place == "environment":
        monkeypatch.setenv("OTHER_API_KEY", KEY)
    model = Model(
        "openai/loop",
        api_base=f"{server.root}/{KEY}/v1" if place == "path" else server.url,
        api_key=KEY if place == "key" else None,
        settings=(CREDENTIALS | UNLISTED).get(place, lambda _: {})(KEY),
    )
    echo = f"sk-{KEY}" if place == "shape" else f"?k={KEY}&" if place == "address" else KEY
    server.respond = lambda _: chat(f"I got {echo}") if len(server.requests) == 1 else error(401, echo)
    run(model, tmp_path, 2, concurrency=1, progress=True)
    seen = capsys.readouterr().err + repr(model) + written(tmp_path)
    assert "[redacted]" in seen and KEY not in seen


@pytest.mark.parametrize("place", CREDENTIALS | UNLISTED)
def test_a_new_credential_is_the_same_model_and_any_other_value_is_another(place):
    found = variants(*({"settings": (CREDENTIALS | UNLISTED)[place](key)} for key in (KEY, OTHER)))
    assert len(found) == (1 if place in CREDENTIALS else 2)


def test_a_new_key_in_the_path_is_the_same_model_and_another_deployment_is_not():
    def at(part, key):
        return {"api_base": f"http://127.0.0.1/{part}/v1", "api_key": key}

    assert len(variants(at(KEY, KEY), at(OTHER, OTHER))) == 1
    assert len(variants(at("gpt-4o-first", KEY), at("gpt-4o-second", KEY))) == 2


def test_a_new_key_from_the_environment_is_the_same_model_under_any_name(monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    monkeypatch.setenv("NEXT_GATEWAY_KEY", OTHER)
    assert len(variants(*({"settings": {"extra_headers": {"X-Tenant": key}}} for key in (KEY, OTHER)))) == 1


@pytest.mark.parametrize("password", ["swordfish", "hunter2", 48151623, "4815162342", "open sesame please"])
def test_a_password_of_plain_words_or_digits_is_hidden_under_any_name(server, tmp_path, capsys, password):
    model = Model("openai/loop", api_base=server.url, settings={"extra_body": {"zugang": [password]}})
    server.respond = lambda _: error(401, f"{password} is wrong")
    row = row_of(model, tmp_path, progress=True)
    seen = capsys.readouterr().err + written(tmp_path) + str(row)
    assert "[redacted] is wrong" in seen and str(password) not in seen


def test_what_was_written_in_place_of_a_secret_names_the_same_model(server, tmp_path):
    settings = {"extra_body": {"zugang": ["swordfish", 48151623], "eos_token": "end"}}
    row = row_of(Model("openai/loop", api_base=f"{server.root}/{KEY}/v1", settings=settings), tmp_path)
    shown = json.loads(row.differences)
    again = {"same_as": shown["endpoint"], "settings": {"extra_body": shown["extra_body"]}}
    assert row_of(Model("openai/loop", api_base=server.url, **again), tmp_path) == row


def test_ordinary_settings_and_endpoints_stay_readable(tmp_path):
    settings = {
        "temperature": 0.7,
        "max_tokens": 1_000_000_000,
        "reasoning_effort": "high",
        "api_version": "2025-04-01-preview",
        "stop": ["</answer>"],
        "response_format": {"type": "json_object"},
        "extra_body": {"provider": {"order": ["deepinfra/fp8"]}, "system": "Be brief, and aim carefully."},
        "thinking": {"type": "enabled", "budget_tokens": 100_000},
        "generationConfig": {"thinkingLevel": "medium", "top_k": 40, "knob": "high", "weight": 0.123456789},
        "seed": 20250101,
    }
    row = row_of(Model("mine", function=str, settings=settings), tmp_path)
    assert settings.items() <= json.loads(row.differences).items()
    endpoints = [f"http://127.0.0.1/{path}" for path in ("v1", "api/v1", "openai/v1", "v1beta/openai")]
    assert variants(*({"api_base": url} for url in endpoints)) == [f"endpoint={url}" for url in endpoints]


@pytest.mark.parametrize("source", ["model", "environment", "ask", "shape"])
def test_a_key_in_an_agents_messages_is_sent_but_not_written(server, tmp_path, monkeypatch, source):
    key = f"sk-{KEY}" if source == "shape" else KEY
    monkeypatch.setenv("TOOL_API_KEY", key if source == "environment" else "")

    def agent(turn, ask):
        return ask(f"Call the tool with\n{key}", **({"api_key": key} if source == "ask" else {}))

    server.respond = lambda _: chat(f"I used {key}")
    model = Model("openai/loop", api_base=server.url, api_key=key if source == "model" else "k", player=agent)
    assert row_of(model, tmp_path) == row_of(model, tmp_path)
    [request] = server.requests
    assert key in str(request) and KEY not in written(tmp_path) and "Call the tool" in written(tmp_path)


@pytest.mark.parametrize("key", [KEY, f"sk-{OTHER}"])
def test_a_key_in_a_prompt_is_sent_but_not_written(server, tmp_path, key):
    models = [Model("openai/a", api_base=server.url, api_key=KEY), Model("openai/b", api_base=server.url)]
    prompt = curling.Prompt(f"{key} throws", inputs="text", system=f"{key} is your key")
    items = nouls(1)
    items["samples"][0]["input"]["state"] = f"Spell {key}"
    for _ in range(2):
        assert not any(row.error for row in run(models, tmp_path / "throws", 1, prompt=prompt))
        mathprobe.run(items, models, tmp_path / "probe", progress=False)
    results, pairs = curling.load_results(tmp_path / "throws"), mathprobe.load_results(tmp_path / "probe")
    assert len(results) == len(pairs) == 2 and [key in str(x) for x in server.requests] == [True] * 4
    assert "made-up" not in written(tmp_path) + results.to_csv() + pairs.to_csv()


def test_text_that_only_resembles_a_key_is_kept(server, tmp_path):
    text = "Bearer securities, a risk-adjusted-return-12345678 and sk-learn-pipeline"
    server.respond = lambda _: chat(text)
    prompt = curling.Prompt(text, inputs="text")
    row = row_of(Model("openai/loop", api_base=server.url), tmp_path, prompt=prompt)
    assert row.reply == json.loads(row.prompt_spec)["template"] == text


@pytest.mark.parametrize(
    "key", ["00000000", "0.00000000", "win_chance", "assistant", "</think>", "finish_reason"]
)
def test_a_placeholder_key_never_alters_a_reply(server, tmp_path, key):
    text = 'Hm.</think> {"vx": 0.00000000, "win_chance": 1, "by": "assistant"}'
    server.respond = lambda _: chat(text)
    assert row_of(Model("openai/loop", api_base=server.url, api_key=key), tmp_path).reply == text


def test_what_is_hidden_is_still_sent(server, tmp_path):
    settings = UNLISTED["name"](KEY) | CREDENTIALS["header"](OTHER)
    row_of(Model("openai/loop", api_base=server.url, settings=settings), tmp_path)
    assert KEY in json.dumps(server.requests) and server.headers[0]["X-Auth"] == f"Bearer {OTHER}"


def test_ids_and_mathematics_that_merely_start_like_a_key_stay_as_they_are(server, tmp_path):
    items = mathprobe.load_items("five")
    for number, sample in enumerate(items["samples"]):
        sample["id"] = f"sk-maturita-2024-uloha-{number}"
    mathprobe.run(items, Model("hosted_vllm/m", api_base=server.url), tmp_path / "probe", progress=False)
    assert mathprobe.load_results(tmp_path / "probe")["item"].nunique() == 5
    server.respond = lambda request: chat("So sk=sk-1+2k+1/2.")
    assert row_of(Model("openai/m", api_base=server.url), tmp_path / "run").reply == "So sk=sk-1+2k+1/2."


def test_a_result_file_loads_whole_if_a_problem_holds_a_key(server, tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", key := "made-up-credential-for-a-test")
    items = nouls(1)
    items["samples"][0]["input"]["state"] = f"Use {key}."
    mathprobe.save_items(items, tmp_path / "d.json")
    config = f"model: loop-1\nendpoint: {server.root}/v1/systemone\ndata: d.json\noutput: r.jsonl"
    (tmp_path / "c.yaml").write_text(config)
    mathprobe.run_config(tmp_path / "c.yaml", progress=False)
    assert mathprobe.load_results(tmp_path / "r.jsonl", dataset=items).status.tolist() == ["answered"]
