"""The streams of a real server, which speaks five of the formats."""

import pytest
from live_servers import chat_server
from plain_jobs import reply_of

from labkit.models import Model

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
    for stream in (True, False):
        model = Model(f"{route}/{name}", api_base=base, api_key="none", settings=settings, stream=stream)
        reply = reply_of(model, tmp_path / str(stream))
        tokens = [token["token"] for token in (reply.choice.get("logprobs") or {}).get("content", [])]
        facts.append((reply.text, reply.truncated, reply.input_tokens, reply.output_tokens, tokens))
        assert reply.text and not reply.error and bool(tokens) == (route == "openai")
    assert facts[0] == facts[1]
