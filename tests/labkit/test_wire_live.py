"""The streams of a real server, which speaks five of the formats."""

import pytest
from live_servers import chat_server
from small_runs import lines_of, row_of

from curling import Model

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def ollama():
    with chat_server() as (name, base):
        yield name.removeprefix("openai/"), base


@pytest.mark.parametrize("route", ["openai", "openai/responses", "anthropic", "ollama", "ollama_chat"])
def test_a_real_stream_gives_the_same_reply_as_a_whole_response(ollama, tmp_path, route):
    name, base = ollama
    base = base if route.startswith("openai") else base.removesuffix("/v1")
    settings = {"temperature": 0, "max_tokens": 16} | ({"logprobs": True} if route == "openai" else {})
    facts = []
    # The first request fills the server's cache of the prompt, which changes its rounding and so its reply.
    for number, stream in enumerate([False, True, False]):
        model = Model(f"{route}/{name}", api_base=base, api_key="none", settings=settings, stream=stream)
        row = row_of(model, tmp_path / str(number))
        [choice] = lines_of(tmp_path / str(number))[-1]["reply"]["body"]["choices"]
        tokens = [token["token"] for token in (choice.get("logprobs") or {}).get("content", [])]
        facts.append((row.reply, row.status, row.input_tokens, row.output_tokens, tokens))
        assert row.reply and not row.error and bool(tokens) == (route == "openai")
    assert facts[1] == facts[2]
