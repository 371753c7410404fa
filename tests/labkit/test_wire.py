"""Each API through real litellm: streamed, whole, refused and cut off."""

import importlib
import itertools
import json
import threading
from dataclasses import replace

import httpx
import pytest
from loopback import Response, chat, chunks, error, events
from small_runs import lines_of, nouls, row_of, run

import mathprobe
from curling import InputError, Model
from labkit.models import load_litellm

pytestmark = pytest.mark.usefixtures("quick_retries")

CLAUDE = "anthropic/claude-sonnet-4-5"
AWS = {"aws_region_name": "us-east-1", "aws_access_key_id": "a", "aws_secret_access_key": "b"}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "iVBORw0KGgoA" * 40}}


def route(server, name, **more):
    base = server.root if name.startswith(("anthropic", "ollama")) else server.url
    return Model(name, api_base=base, api_key="k", **{"retries": 1, **more})


def anthropic(stop="end_turn", tokens=100):
    """The same reply as a stream and whole."""
    head = {"id": "m", "type": "message", "role": "assistant", "model": "served-1", "stop_sequence": None}
    blocks = [{"type": "thinking", "thinking": "hm", "signature": "sig"}, {"type": "text", "text": "hi"}]
    deltas = [
        (0, "thinking", "h"),
        (0, "thinking", "m"),
        (0, "signature", "sig"),
        (1, "text", "h"),
        (1, "text", "i"),
    ]
    stream = events(
        {
            "type": "message_start",
            "message": head | {"content": [], "usage": {"input_tokens": 1000, "output_tokens": 1}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        {"type": "ping"},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": i, "delta": {"type": f"{k}_delta", k: v}}
            for i, k, v in deltas
        ),
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": tokens}},
    )
    usage = {"input_tokens": 1000, "output_tokens": tokens}
    return [b"event: e\n" + e for e in stream], head | {
        "content": blocks,
        "stop_reason": stop,
        "usage": usage,
    }


def gemini():
    def body(*parts, **more):
        return {
            "candidates": [{"content": {"role": "model", "parts": list(parts)}, **more}],
            "modelVersion": "served-1",
        }

    usage = {
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100}
    }
    thought = {"text": "hm", "thought": True}
    stream = events(body(thought), body({"text": "h"}), body({"text": "i"}, finishReason="STOP") | usage)
    return stream, body(thought, {"text": "hi"}, finishReason="STOP") | usage


def responses(answers=True):
    items = [{"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "hm"}]}]
    text = {"type": "output_text", "text": "hi", "annotations": []}
    items += [
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    ] * answers
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    whole = {"id": "r", "object": "response", "created_at": 1, "model": "served-1", "status": "completed"}
    whole |= {"output": items, "usage": usage | {"output_tokens_details": {"reasoning_tokens": 90}}}
    begun = {
        "type": "response.created",
        "response": whole | {"status": "in_progress", "output": [], "usage": None},
    }
    return events(begun, {"type": "response.completed", "response": whole}), whole


def ollama(chat_route, reason="stop"):
    def body(text, thinking, **more):
        said = {"message": {"role": "assistant", "content": text, "thinking": thinking}}
        return {
            "model": "served-1",
            **(said if chat_route else {"response": text, "thinking": thinking}),
            **more,
        }

    end = {"done": True, "done_reason": reason, "prompt_eval_count": 1000, "eval_count": 100}
    lines = [body("", "hm", done=False), body("h", "", done=False), body("i", "", **end)]
    return [json.dumps(line).encode() + b"\n" for line in lines], body("hi", "hm", **end)


def openai():
    whole = chat("hi", reasoning_content="hm", model="served-1")
    return chunks(whole), whole


ROUTES = {
    "openai/loop": openai(),
    "deepseek/loop": openai(),
    "openrouter/loop": openai(),
    "azure/loop": openai(),
    CLAUDE: anthropic(),
    "gemini/gemini-2.5-flash": gemini(),
    "openai/responses/gpt-5": responses(),
    "azure/responses/gpt-5": responses(),
    "ollama_chat/loop": ollama(True),
    "ollama/loop": ollama(False),
}


def cut_at(tokens):
    usage = {"prompt_tokens": 9, "completion_tokens": tokens, "total_tokens": 9 + tokens}
    return chat("The wall first", finish_reason="length") | {"usage": usage}


def asks_for_stream(server):
    return bool(server.requests[-1].get("stream") or "streamGenerateContent" in server.paths[-1])


def facts(row):
    return row.error, row.reply, row.thinking, row.input_tokens, row.output_tokens, row.cost, row.served_by


def serve(server, respond):
    """litellm also asks Ollama about the model, which is no request for a reply."""

    def for_replies(request):
        if server.paths[-1].endswith("/api/show"):
            server.requests.pop()
            return {}
        return respond(request)

    server.respond = for_replies


@pytest.mark.parametrize("name", ROUTES)
def test_a_stream_gives_the_same_reply_as_a_server_that_ignores_or_is_not_asked_for_one(
    server, tmp_path, name
):
    (stream, whole), model = ROUTES[name], route(server, name, price=(1, 10))
    serve(server, lambda _: Response(pieces=stream) if asks_for_stream(server) else error(400, "no"))
    streamed = row_of(model, tmp_path / "streamed")
    serve(server, lambda _: Response(whole, stream=False))
    ignored = row_of(model, tmp_path / "ignored")
    plain = row_of(replace(model, stream=False), tmp_path / "plain")
    assert not asks_for_stream(server) and len(server.requests) == 3
    assert facts(streamed) == facts(ignored) == facts(plain)
    assert facts(streamed)[:6] == (None, "hi", "hm", 1000, 100, pytest.approx(0.002))


@pytest.mark.parametrize("name", ROUTES)
def test_a_stream_that_is_cut_off_is_logged_as_a_failure_and_asked_again(server, tmp_path, name):
    stream, _ = ROUTES[name]
    cut = stream[: 2 if len(stream) > 2 else 1]
    serve(server, lambda _: Response(pieces=cut if len(server.requests) == 1 else stream))
    assert row_of(route(server, name), tmp_path).reply == "hi" and len(server.requests) == 2
    assert "broke off" in lines_of(tmp_path)[0]["reply"]["error"]


@pytest.mark.parametrize(
    "after",
    [
        b'data: {"usa',
        *events({"error": {"code": 500, "message": "usage lookup failed"}}),
        *events({"choices": [{"delta": {}, "finish_reason": "error"}]}),
    ],
)
def test_a_finished_reply_stands_whatever_follows_it(server, tmp_path, after):
    server.respond = lambda _: Response(pieces=[*chunks(chat("hi"))[:3], after])
    row = row_of(route(server, "openai/loop"), tmp_path)
    assert (row.reply, row.error, len(server.requests)) == ("hi", None, 1)


def test_an_error_inside_a_stream_is_no_answer(server, tmp_path):
    broken = [
        *chunks(chat("hi"))[:2],
        *events({"error": {"code": 502, "message": "host fell over"}}, "[DONE]"),
    ]
    server.respond = lambda _: Response(pieces=broken)
    assert "host fell over" in row_of(route(server, "openrouter/loop"), tmp_path).error
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("refuses", "words", "refusals"),
    [
        (lambda request: request.get("stream"), "You must be verified to stream this model", 1),
        (lambda request: "stream_options" in request, "Unknown field: stream_options", 1),
        (lambda request: not request.get("stream"), "This model only supports stream mode", 0),
        (lambda request: "stream_options" in request or not request.get("stream"), "Bad stream setting", 2),
    ],
)
def test_a_server_that_refuses_one_way_of_asking_is_asked_another_way_from_then_on(
    server, tmp_path, refuses, words, refusals
):
    server.respond = lambda request: error(400, words) if refuses(request) else chat("hi")
    rows = run(route(server, "openai/loop", retries=0), tmp_path, concurrency=1)
    assert [row.reply for row in rows] == ["hi"] * 3 and len(server.requests) == 3 + refusals


def test_a_server_whose_streams_hold_no_usage_gets_no_invented_one_and_is_then_asked_whole(server, tmp_path):
    server.respond = lambda r: Response(pieces=chunks(chat(), usage=False)) if r.get("stream") else chat()
    rows = run(route(server, "openai/gpt-4o"), tmp_path, 2, concurrency=1)
    assert [(r.input_tokens, bool(r.cost)) for r in rows] == [(None, False), (1000, True)]
    assert rows[0].cost is None


@pytest.mark.parametrize("piece", [b": still here\n\n", b" ", chunks(chat(""))[1], *events({"type": "ping"})])
def test_a_trickle_meets_the_timeout(server, tmp_path, piece):
    server.respond = lambda _: Response(pieces=itertools.repeat(piece), gap=0.02)
    assert "Timeout" in row_of(route(server, "openai/loop", timeout=0.1, retries=0), tmp_path).error


@pytest.mark.parametrize("name", ["openai/loop", CLAUDE, "gemini/gemini-2.5-flash", "ollama_chat/loop"])
def test_a_stream_that_keeps_delivering_outlasts_the_timeout(server, tmp_path, name):
    stream, _ = ROUTES[name]
    at = 4 if name == CLAUDE else 0
    serve(server, lambda _: Response(pieces=stream[:at] + stream[at : at + 1] * 20 + stream[at:], gap=0.02))
    assert not row_of(route(server, name, timeout=0.3), tmp_path).error and len(server.requests) == 1


def test_a_server_that_never_stops_is_given_up(server, tmp_path, monkeypatch):
    monkeypatch.setattr("labkit.wire.MOST_EVENTS", 50)
    server.respond = lambda _: Response(pieces=itertools.repeat(chunks(chat("on and on"))[1]))
    assert "Timeout" in row_of(route(server, "openai/loop", retries=0), tmp_path).error


def test_a_trickle_of_a_decision_meets_the_timeout(server, tmp_path):
    server.respond = lambda _: Response(pieces=itertools.repeat(b" "), gap=0.02)
    model = route(server, "hosted_vllm/loop", timeout=0.1, retries=0)
    assert "Timeout" in mathprobe.run(nouls(1), model, tmp_path, progress=False).error[0]


def test_pieces_of_logprobs_tool_calls_and_characters_are_joined(server, tmp_path):
    def piece(delta, token=None, **more):
        logprobs = token and {"content": [{"token": token, "logprob": -1, "bytes": None, "top_logprobs": []}]}
        return {
            "id": "c",
            "model": "m",
            "choices": [{"index": 0, "delta": delta, "logprobs": logprobs, **more}],
        }

    def call(index, arguments, **more):
        function = {"arguments": arguments} | ({"name": "f"} if more else {})
        return piece({"tool_calls": [{"index": index, "function": function, **more}]})

    stream = events(
        *[piece({"role": "assistant", "content": "the same "}, "a")] * 150,
        json.dumps(piece({"content": "壶\u2028"}, "b"), ensure_ascii=False),
        *(call(0, '{"x"', id="1", type="function"), call(1, "{}", id="2", type="function"), call(0, ": 1}")),
        piece({}, finish_reason="length"),
    )
    sent = b"".join(stream).replace(b"\n", b"\r\n")
    middle = sent.index("壶".encode()) + 1
    server.respond = lambda _: Response(pieces=[sent[:middle], sent[middle:]], gap=0.05)
    row = row_of(route(server, "openai/loop", settings={"max_tokens": 151}), tmp_path)
    assert row.reply == "the same " * 150 + '壶\u2028\n{"x": 1}\n{}' and row.status == "truncated"
    [choice] = lines_of(tmp_path)[0]["reply"]["body"]["choices"]
    assert [token["token"] for token in choice["logprobs"]["content"]] == ["a"] * 150 + ["b"]


@pytest.mark.parametrize("name", ["openai/loop", "openrouter/loop", "zai/loop"])
@pytest.mark.parametrize("reason", ["network_error", "insufficient_system_resource", "a_word_of_its_own"])
def test_a_providers_fault_is_no_answer(server, tmp_path, name, reason):
    server.respond = lambda _: chat("half", finish_reason=reason)
    row = row_of(route(server, name, retries=0, price=(1, 10)), tmp_path)
    assert reason in row.error and row.cost == pytest.approx(0.002)


@pytest.mark.parametrize("name", ["ollama/loop", "ollama_chat/loop"])
def test_ollama_keeps_its_token_limit(server, tmp_path, name):
    serve(server, lambda _: Response(pieces=ollama("chat" in name, "length")[0]))
    row = row_of(route(server, name, settings={"max_tokens": 100}), tmp_path)
    assert row.status == "truncated"


def test_a_response_that_holds_only_reasoning_is_truncated_and_paid_for_once(server, tmp_path):
    server.respond = lambda _: Response(pieces=responses(answers=False)[0])
    row = row_of(route(server, "openai/responses/gpt-5"), tmp_path)
    assert (row.status, row.thinking, row.reasoning_tokens) == ("truncated", "hm", 90)
    assert row.cost > 0 and len(server.requests) == 1


def test_openrouters_host_thinking_and_reasoning_tokens_are_kept(server, tmp_path):
    details = [{"type": "reasoning.text", "text": "hm", "signature": "sig", "index": 0}]
    body = chat("hi", reasoning="hm", reasoning_details=details) | {"provider": "Novita"}
    body["usage"]["completion_tokens_details"] = {"reasoning_tokens": 90}
    server.respond = lambda _: body
    row = row_of(route(server, "openrouter/loop"), tmp_path, attempts=2, control=False)
    assert (row.host, row.thinking, row.reasoning_tokens) == ("Novita", "hm", 90)
    assert server.requests[1]["messages"][1]["reasoning_details"] == details


def with_picture(turn, ask):
    return ask([{"role": "user", "content": [{"type": "text", "text": turn.text}, PICTURE]}])


def test_a_model_whose_pictures_would_be_dropped_is_refused_before_it_is_asked(server, tmp_path):
    with pytest.raises(InputError, match=r'deepseek/deepseek-chat.*inputs="text"'):
        run(route(server, "deepseek/deepseek-chat", player=with_picture), tmp_path)
    assert not server.requests
    assert not row_of(route(server, "openai/loop", player=with_picture), tmp_path).error


def test_a_thinking_claude_keeps_its_own_limit_and_gets_its_thinking_back(server, tmp_path):
    server.respond = lambda _: Response(pieces=anthropic()[0])
    run(route(server, CLAUDE, settings={"reasoning_effort": "high"}), tmp_path, 1, attempts=2, control=False)
    assert server.requests[0]["max_tokens"] == 64_000
    assert server.requests[1]["messages"][1]["content"] == anthropic()[1]["content"]


def test_a_limit_that_litellm_chose_is_not_the_models_own_truncation(server, tmp_path):
    server.respond = lambda request: Response(pieces=anthropic("max_tokens", request["max_tokens"])[0])
    assert "Set max_tokens" in row_of(route(server, "anthropic/unlisted"), tmp_path).error
    chosen = row_of(route(server, "anthropic/unlisted", settings={"max_tokens": 50}), tmp_path)
    assert chosen.status == "truncated"


@pytest.mark.parametrize(
    ("name", "limit"), [("deepseek/deepseek-flash", 393_216), ("openai/unlisted", 64_000)]
)
def test_a_providers_default_limit_is_raised_once_and_is_no_loss(server, tmp_path, name, limit):
    server.respond = lambda request: chat("hi") if "max_tokens" in request else cut_at(4096)
    rows = run(route(server, name, retries=0), tmp_path, concurrency=1)
    assert [(row.reply, row.error) for row in rows] == [("hi", None)] * 3
    assert [request.get("max_tokens") for request in server.requests] == [None, limit, limit, limit]


@pytest.mark.parametrize("again", [cut_at(4096), error(400, "too many")])
def test_a_default_limit_that_cannot_be_raised_stops_the_model(server, tmp_path, capsys, again):
    server.respond = lambda request: again if "max_tokens" in request else cut_at(4096)
    rows = run(route(server, "openai/unlisted"), tmp_path, concurrency=1)
    assert all(row.error for row in rows) and len(server.requests) == 2
    assert "Set max_tokens" in capsys.readouterr().err


@pytest.mark.parametrize(("limit", "status"), [(4096, "truncated"), (32_000, "provider_error")])
def test_only_the_users_own_limit_makes_a_loss(server, tmp_path, limit, status):
    server.respond = lambda _: cut_at(4096)
    row = row_of(route(server, "openai/unlisted", settings={"max_tokens": limit}), tmp_path)
    assert (row.status, len(server.requests)) == (status, 1)


def test_a_reply_that_meets_the_models_own_limit_is_its_own_loss(server, tmp_path):
    server.respond = lambda _: cut_at(16_384)
    row = row_of(route(server, "openai/gpt-4o"), tmp_path)
    assert (row.status, len(server.requests)) == ("truncated", 1)


def test_bedrock_is_asked_for_the_models_own_limit(server, tmp_path):
    said = {"message": {"role": "assistant", "content": [{"text": "hi"}]}}
    usage = {"inputTokens": 9, "outputTokens": 9, "totalTokens": 18}
    server.respond = lambda _: {"output": said, "stopReason": "end_turn", "usage": usage}
    model = route(server, "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", settings=AWS)
    assert row_of(model, tmp_path).reply == "hi"
    assert server.requests[0]["inferenceConfig"]["maxTokens"] == 64_000


@pytest.mark.parametrize("reason", ["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "OTHER"])
def test_the_draft_before_geminis_own_fault_is_no_answer(server, tmp_path, reason):
    server.respond = lambda _: Response(pieces=[e.replace(b"STOP", reason.encode()) for e in gemini()[0]])
    assert reason in row_of(route(server, "gemini/gemini-2.5-flash", retries=0), tmp_path).error


def test_usage_that_every_chunk_repeats_is_counted_once(server, tmp_path):
    details = [{"modality": "TEXT", "tokenCount": 800}, {"modality": "IMAGE", "tokenCount": 200}]
    stream, whole = gemini()
    whole["usageMetadata"]["promptTokensDetails"] = details
    repeated = events(*[{"usageMetadata": whole["usageMetadata"]}] * 30)
    server.respond = lambda _: Response(pieces=repeated + stream) if asks_for_stream(server) else whole
    models = [route(server, "gemini/gemini-2.5-flash", stream=stream) for stream in (True, False)]
    costs = [row_of(model, tmp_path / str(model.stream)).cost for model in models]
    assert costs == [pytest.approx(1000 * 0.3e-6 + 100 * 2.5e-6)] * 2


@pytest.mark.parametrize("name", ["openai/loop", "dashscope/loop", CLAUDE])
def test_a_users_callbacks_and_client_are_left_alone(server, tmp_path, monkeypatch, name):
    litellm, posted, failed, seen = load_litellm(), threading.Event(), [], []
    own = httpx.Client(event_hooks={"request": [seen.append]})

    def notify(*_):
        own.post(server.root + "/events", json={"message": "a reply arrived"})
        posted.set()

    monkeypatch.setattr(litellm, "client_session", own)
    monkeypatch.setattr(litellm, "success_callback", [notify])
    monkeypatch.setattr(litellm, "failure_callback", [lambda *call: failed.append(call)])
    server.respond = lambda r: Response(pieces=ROUTES.get(name, openai())[0]) if r.get("stream") else {}
    assert row_of(route(server, name), tmp_path).reply == "hi" and posted.wait(30)
    assert server.requests[1:] == [{"message": "a reply arrived"}] and not failed
    assert litellm.client_session is own and len(seen) == (1 if name == CLAUDE else 2)


@pytest.mark.parametrize("name", ["openai/mine", "openrouter/mine"])
def test_a_users_own_call_during_a_run_and_after_it_is_left_alone(server, tmp_path, name):
    litellm, texts = load_litellm(), []

    def own_call():
        messages = [{"role": "user", "content": "mine"}]
        response = litellm.completion(name, messages, api_base=server.url, api_key="k")
        texts.append(response.choices[0].message.content)

    def after_own_call():
        own_call()
        yield from chunks(chat("ours"))

    server.respond = lambda r: Response(pieces=after_own_call()) if r.get("stream") else chat("theirs")
    assert row_of(route(server, "openai/loop"), tmp_path).reply == "ours"
    own_call()
    assert texts == ["theirs", "theirs"] and litellm.client_session is None


def test_a_reload_breaks_nothing(server, tmp_path):
    send, model = httpx.Client.send, route(server, "openai/loop")
    row_of(model, tmp_path / "before")
    importlib.reload(importlib.import_module("labkit.wire"))
    assert not row_of(model, tmp_path / "after").error and asks_for_stream(server)
    assert httpx.Client.send is send and send.__module__.startswith("httpx")


def test_thinking_is_left_out_for_a_provider_that_refuses_it(server, tmp_path):
    messages = [
        {"role": "assistant", "content": "a", "reasoning_content": "hm"},
        {"role": "user", "content": "?"},
    ]
    refusal = error(400, "property 'reasoning_content' is unsupported")
    server.respond = lambda request: refusal if "reasoning_content" in request["messages"][0] else chat("hi")
    model = route(server, "openai/loop", retries=0, player=lambda turn, ask: ask(messages))
    assert row_of(model, tmp_path).reply == "hi"


def test_a_stream_that_closes_with_no_sign_of_finishing_is_asked_again_whole(server, tmp_path):
    unfinished = [*chunks(chat("hi"))[:1], *events("[DONE]")]
    server.respond = lambda request: Response(pieces=unfinished) if request.get("stream") else chat("hi")
    assert row_of(route(server, "openai/loop"), tmp_path).reply == "hi" and len(server.requests) == 2


def test_a_whole_completion_sent_as_one_event_is_read(server, tmp_path):
    server.respond = lambda _: Response(pieces=events(chat("hi"), "[DONE]"))
    assert row_of(route(server, "openai/loop"), tmp_path).reply == "hi" and len(server.requests) == 1
