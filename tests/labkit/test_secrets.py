"""No secret is written, whatever it is called, and no answer is changed to hide one."""

import json

import pytest
from loopback import chat, error
from plain_jobs import jobs_for, reply_of, run

from labkit.models import Model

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
    run(jobs_for(model), tmp_path, concurrency=1, progress=True)
    seen = capsys.readouterr().err + repr(model) + "".join(p.read_text() for p in tmp_path.rglob("*.json*"))
    assert "[redacted]" in seen and KEY not in seen


@pytest.mark.parametrize("place", CREDENTIALS | UNLISTED)
def test_a_new_credential_is_the_same_model_and_any_other_value_is_another(place):
    old, new = (Model("a/b", settings=(CREDENTIALS | UNLISTED)[place](key)).identity for key in (KEY, OTHER))
    assert (old == new) == (place in CREDENTIALS)


def test_a_new_key_in_the_path_is_the_same_model_and_another_deployment_is_not():
    def endpoint(part, key):
        return Model("a/b", api_base=f"http://127.0.0.1/{part}/v1", api_key=key).identity["endpoint"]

    assert endpoint(KEY, KEY) == endpoint(OTHER, OTHER)
    assert endpoint("gpt-4o-first", KEY) != endpoint("gpt-4o-second", KEY)


@pytest.mark.parametrize("password", ["swordfish", "hunter2", 48151623, "4815162342", "open sesame please"])
def test_a_password_of_plain_words_or_digits_is_hidden_under_any_name(server, tmp_path, capsys, password):
    model = Model("openai/loop", api_base=server.url, settings={"extra_body": {"zugang": [password]}})
    server.respond = lambda _: error(401, f"{password} is wrong")
    run(jobs_for(model, 1), tmp_path, progress=True)
    seen = capsys.readouterr().err + "".join(path.read_text() for path in tmp_path.rglob("*.json*"))
    assert "[redacted] is wrong" in seen and str(password) not in seen
    assert (
        Model("a/b", settings=model.identity["settings"]).identity["settings"] == model.identity["settings"]
    )


def test_a_new_key_from_the_environment_is_the_same_model_under_any_name(monkeypatch):
    def identity(key):
        monkeypatch.setenv("GATEWAY_KEY", key)
        return Model("a/b", settings={"extra_headers": {"X-Tenant": key}}).identity

    assert identity(KEY) == identity(OTHER)


def test_ordinary_settings_stay_readable():
    settings = {
        "temperature": 0.5,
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
    assert Model("a/b", settings=settings).identity["settings"] == settings


@pytest.mark.parametrize(
    "key", ["00000000", "0.00000000", "win_chance", "assistant", "</think>", "finish_reason"]
)
def test_a_placeholder_key_never_alters_a_reply(server, tmp_path, key):
    text = 'Hm.</think> {"vx": 0.00000000, "win_chance": 1, "by": "assistant"}'
    server.respond = lambda _: chat(text)
    assert reply_of(Model("openai/loop", api_base=server.url, api_key=key), tmp_path).text == text


def test_what_is_hidden_is_still_sent(server, tmp_path):
    settings = UNLISTED["name"](KEY) | CREDENTIALS["header"](OTHER)
    reply_of(Model("openai/loop", api_base=server.url, settings=settings), tmp_path)
    assert KEY in json.dumps(server.requests) and server.headers[0]["X-Auth"] == f"Bearer {OTHER}"
