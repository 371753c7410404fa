"""Reading a chat model's replies, as today's reasoning models write them."""

import json
import math
from pathlib import Path

import loopback
import pandas as pd
import pytest

import mathprobe

CASES = Path(__file__).parents[1] / "cases"
STATED = [json.loads(line) for line in (CASES / "stated-replies.jsonl").read_text("utf-8").splitlines()]
NOUL = {"type": "noul"}
ONE = pd.DataFrame({"problem": ["1 + 1"], "A": ["2"], "B": ["3"], "answer": ["A"]})


def choice(keys):
    return {"type": "choice", "criteria": dict.fromkeys(keys)}


def first_token(text, shares, **message):
    top = [{"token": token, "logprob": math.log(p), "bytes": None} for token, p in shares.items()]
    return loopback.chat(text, logprobs={"content": [top[0] | {"top_logprobs": top}]}, **message)


def even(request):
    return '{"yes": 0.5}' if '"yes"' in loopback.text_of(request) else '{"A": 0.5, "B": 0.5}'


@pytest.fixture(scope="module")
def shared_server():
    with loopback.Server() as server:
        yield server


@pytest.fixture
def read(shared_server, tmp_path):
    """What a chat model's reply to one question is read as, or None if it is unreadable."""

    def read(question, reply, method="stated"):
        shared_server.respond = lambda _: loopback.chat(reply) if isinstance(reply, str) else reply
        sample = {
            "id": "x",
            "input": {"state": str(len(shared_server.requests)), "questions": {"q": question}},
        }
        items, options = {"schema_version": 1, "samples": [sample]}, {"method": method, "progress": False}
        pairs = mathprobe.run(
            items, "openai/chat", tmp_path / sample["input"]["state"], api_base=shared_server.url, **options
        )
        if pairs.status[0] == "unreadable":
            return None
        return pairs.p_noul[0] if question == NOUL else dict(zip(pairs.option, pairs.p_choice, strict=True))

    return read


@pytest.mark.parametrize("case", STATED, ids=lambda case: case["kind"])
def test_the_kinds_of_stated_reply(read, case):
    assert read(choice("ABCD"), case["reply"]) == case["probabilities"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('So \\frac{1}{2}.\n```json\n{"A": 0.7, "B": 0.3}\n```', 0.7),
        ('{"A": 0.1, "B": 0.9} No, wait: {"a": "70%", "b": "0.3"} \\boxed{A}', 0.7),
        ('<think>{"A": 0, "B": 1}</think>{"probabilities": {"A": 1, "B": 0}}', 1),
        ('{"(A)": 0.7, "Option B": 0.3, "confidence": 0.9}', 0.7),
        ('{"A": 0.7, "B": 0.3}, since \\sum_{a=1}^n a grows. The form was {"A": p, "B": p}.', 0.7),
        ('{"p": {"A": 0.7, "B": 0.3}, "options": {"A": "pi", "B": "e"}}', 0.7),
        ('{"final": {"A": 0.7, "B": 0.3}, "draft": {"A": 0, "B": 1}}', 0.7),
        ('{"one": {"A": 0.7, "B": 0.3}, "two": {"A": 0, "B": 1}}', None),
        ('{"A": 0.1, "B": 0.9} No, wait: {"A": 1/2, "B": 1/2}', None),
        ('{"A": 0.1, "B": 0.9} No, wait: {"A": 1}', None),
        ('{"A": 0.1, "B": 0.9} No, wait: {A: 1}', None),
        ('{"A": 70, "B": 30}', None),
        ('{"A": 0.7, "B": 0.7}', None),
        ('{"A": 0.45, "B": 0.45}', 0.5),
        ('{"A": 0.55, "B": 0.55}', 0.5),
        ('{"A": 0.44, "B": 0.45}', None),
        ('{"A": 0.7, "A": 0.3, "B": 0.7}', None),
        ('{"A": NaN, "B": 1}', None),
        ('{"A": 0.7, "B": 0.', None),
        ('<think>{"A": 0, "B": 1}', None),
        ('◁think▷{"A": 0, "B": 1}◁/think▷I cannot tell.', None),
        pytest.param("{" * 20_000, None, id="braces"),
    ],
)
def test_only_a_whole_and_final_set_of_probabilities_is_read(read, text, expected):
    assert (read(choice("AB"), text) or {}).get("A") == expected


@pytest.mark.parametrize("keys", [["33", "1.5", "-2"], ["in_time", "intime", "x"], ["a", "A", "甲"]])
def test_options_may_have_any_keys(read, keys):
    stated = dict(zip(keys, [0.5, 0.3, 0.2], strict=True))
    assert read(choice(keys), json.dumps(stated, ensure_ascii=False)) == stated
    assert read(choice(keys), json.dumps(stated)) == stated


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"Yes": 0.2, "No": 0.8}', 0.2),
        ("{yes: 20%, why: 'a guess'}", 0.2),
        ("{“是”：0.2}", 0.2),
        ('{"p_yes": 0.2}', 0.2),
        ('{"yes": 0.2, "no": 0.2}', None),
        ('{"yes": 0.48, "no": 0.48}', 0.5),
        ('{"yes": 0.2} or rather {"yes": true}', None),
    ],
)
def test_a_stated_noul(read, text, expected):
    assert read(NOUL, text) == expected


@pytest.mark.parametrize(
    "body",
    [
        first_token("<think>", {"<think>": 0.9999, "A": 1e-7}),
        first_token("", {"A": 0.4, "We": 0.6}, reasoning_content="A matrix is"),
        first_token("I think that", {"I": 0.9, "B": 0.1}),
    ],
    ids=["tag", "thinking", "pronoun"],
)
def test_a_first_token_that_is_no_answer_gives_no_reading(read, body):
    assert read(choice("ABCDEFGHIJ"), body, "logprobs") is None


@pytest.mark.parametrize("options", [5, 10])
@pytest.mark.parametrize("method", ["logprobs", "stated"])
def test_more_than_four_options_are_asked_and_read(server, tmp_path, options, method):
    items = pd.DataFrame({"problem": ["2 + 2"], "options": [list(map(str, range(options)))], "answer": ["E"]})
    shares = dict.fromkeys("ABCDEFGHIJ"[: options - 1], 0.4 / (options - 1)) | {
        "ABCDEFGHIJ"[options - 1]: 0.6
    }

    def respond(request):
        noul = "Yes" in loopback.text_of(request)
        stated = {"Yes": 0.3, "No": 0.7} if noul else shares
        return first_token("I", stated) if method == "logprobs" else loopback.chat(json.dumps(stated))

    server.respond = respond
    pairs = mathprobe.run(items, "openai/chat", tmp_path, method=method, api_base=server.url, progress=False)
    assert (
        list(pairs.p_choice) == pytest.approx(list(shares.values())) and len(server.requests) == options + 1
    )
    assert mathprobe.noul_sums(pairs).noul_sum[0] == pytest.approx(0.3 * options)


def test_thinking_is_kept_and_a_reply_may_be_in_it_or_in_a_tool_call(server, tmp_path):
    def respond(request):
        if "equal to 2" in loopback.text_of(request):
            call = {"id": "1", "type": "function", "function": {"name": "say", "arguments": '{"yes": 0.9}'}}
            body = loopback.chat(None, tool_calls=[call], reasoning_content='Perhaps {"yes": 0.1}')
        else:
            body = loopback.chat("", reasoning_content=f"Odd \0 text. {even(request)}")
        body["usage"]["completion_tokens_details"] = {"reasoning_tokens": 60}
        return body | {"provider": "SomeHost"}

    server.respond = respond
    pairs = mathprobe.run(ONE, "openai/chat", tmp_path, api_base=server.url, progress=False)
    assert list(pairs.p_choice) == [0.5, 0.5] and list(pairs.p_noul) == [0.9, 0.5]
    assert pairs.thinking[0].startswith("answer: Odd ? text.") and "\n\nis_A: Perhaps" in pairs.thinking[0]
    assert list(mathprobe.usage(pairs).iloc[0][["reasoning_tokens", "host"]]) == [180, "SomeHost"]


def test_a_providers_fault_is_missing_and_is_asked_again(server, tmp_path):
    model = mathprobe.Model("openai/chat", api_base=server.url, retries=0)
    server.respond = lambda request: loopback.chat(even(request), finish_reason="network_error")
    assert set(mathprobe.run(ONE, model, tmp_path, progress=False).status) == {"provider_error"}
    server.respond = lambda request: loopback.chat(even(request))
    assert set(mathprobe.run(ONE, model, tmp_path, progress=False).status) == {"answered"}


def test_text_that_no_file_can_hold_does_not_reach_the_table(tmp_path):
    lines = [{"id": "x", "response": {"model": "m\ud83d"}, "error": {"message": "bad \ud83d and \0"}}]
    (tmp_path / "responses.jsonl").write_text("\n".join(map(json.dumps, lines)))
    pairs = mathprobe.load_results(tmp_path / "responses.jsonl", dataset=ONE.assign(id="x"))
    assert pairs.error[0] == "bad ? and ?" and b"\0" not in pairs.to_csv().encode()


def test_a_player_writes_its_own_messages_and_never_sees_the_answer(server, tmp_path):
    def agent(sample, ask):
        assert sample.keys() == {"id", "input"}
        p = float(ask([{"role": "user", "content": sample["input"]["state"]}])["content"])
        return {"answer": {"A": p, "B": 1 - p}, "is_A": p, "is_B": 0.5}

    server.respond = lambda _: loopback.chat("0.75")
    model = mathprobe.Model("openai/chat", api_base=server.url, player=agent)
    for _ in range(2):
        pairs = mathprobe.run(ONE, model, tmp_path, progress=False)
    assert (
        list(pairs.p_choice) == [0.75, 0.25] and set(pairs.method) == {"player"} and len(server.requests) == 1
    )
