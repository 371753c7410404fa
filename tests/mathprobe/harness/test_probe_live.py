"""Problems through real servers. The models are at chance, so only the plumbing is checked."""

import json

import pytest
from live_servers import chat_server, decision_server

import mathprobe
from mathprobe.cli import main

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def chat():
    with chat_server() as running:
        yield running


def test_a_config_runs_on_a_real_decision_server(tmp_path):
    mathprobe.save_items(mathprobe.vary("five", "plain", "rotated", "zh"), tmp_path / "data.json")
    with decision_server() as (model, base):
        fields = {
            "model": model,
            "endpoint": f"{base}/v1/systemone",
            "data": "data.json",
            "output": "r.jsonl",
        }
        (tmp_path / "config.yaml").write_text(json.dumps(fields))
        assert main(["run", str(tmp_path / "config.yaml")]) == 0
    assert main(["run", str(tmp_path / "config.yaml")]) == 0, "a finished run needs no server"
    pairs = mathprobe.load_results(tmp_path / "r.jsonl", dataset=tmp_path / "data.json")
    assert len(pairs) == 60 and set(pairs.status) == {"answered"} and pairs.p_noul.nunique() > 10
    assert pairs.served_by.str.startswith("sparrow").all()


@pytest.mark.parametrize("items", ["five", "five-zh"])
def test_a_real_chat_model_answers_by_logprobs(chat, tmp_path, items):
    model, base = chat
    pairs = mathprobe.run(items, model, tmp_path, api_base=base, method="logprobs", concurrency=1)
    assert set(pairs.status) == {"answered"} and pairs.p_noul.nunique() > 10
    assert list(pairs.groupby("item").p_choice.sum()) == pytest.approx([1] * 5)
    assert pairs.choice_mass.between(0, 1, inclusive="neither").all() and pairs.input_tokens.sum() > 1000


def test_a_real_chat_model_is_asked_to_state_probabilities(chat, tmp_path):
    name, base = chat
    five = mathprobe.load_items("five")
    model = mathprobe.Model(name, api_base=base, settings={"max_tokens": 40, "temperature": 0})
    pairs = mathprobe.run(five | {"samples": five["samples"][:1]}, model, tmp_path)
    # A model this small seldom keeps to the format; its replies must arrive and be judged all the same.
    assert set(pairs.status) <= {"answered", "unreadable"} and set(pairs.method) == {"stated"}
    assert pairs.output_tokens.sum() >= 5
