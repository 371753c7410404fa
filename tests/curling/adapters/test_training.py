import json
from dataclasses import asdict

import pytest
from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st

import curling
from curling import GROUPS, Case, InputError, Layout, Prompt, Rules, Stone, case_table, reward

OPEN = Layout("open", [Stone("yellow", 1.5, 0.0)])
DRAW, THROUGH = '{"x": 0, "vx": 0, "vz": 2.11}', '{"x": 0, "vx": 0, "vz": 4}'
CASE = case_table(OPEN, "G0")["case"].tolist()


@pytest.mark.parametrize("inputs", ["text", "both"])
def test_a_data_set_takes_the_table_whose_prompts_are_those_of_a_run(inputs):
    prompt = Prompt(inputs=inputs, system="Be brief.")
    data = Dataset.from_pandas(table := case_table(OPEN, groups="G0,G6", prompt=prompt))
    assert data.column_names == ["layout", "group", "prompt", "case"] and list(data["group"]) == ["G0", "G6"]
    assert table.prompt[1][-1] == Case(OPEN, GROUPS["G6"], prompt=prompt).messages[-1]
    assert [message["role"] for message in data[0]["prompt"]] == ["system", "user"]
    assert reward([DRAW, THROUGH], case=data["case"], prompts=data["prompt"], trainer_state=None) == [1, 0]


def test_a_plain_prompt_is_the_text_alone():
    assert case_table(OPEN, "G0", chat=False).prompt[0] == Prompt(inputs="text").text(OPEN, GROUPS["G0"])
    with pytest.raises(InputError, match="pictures"):
        case_table(OPEN, "G0", chat=False, prompt=Prompt())


def test_the_reward_is_the_value_that_a_run_gives(tmp_path):
    shaky = Layout(
        "shaky", [Stone("red", 1, 0), Stone("yellow", -1.2, 0)], needs=2, release_error=(0, 0, 0.05)
    )
    options = {"layouts": [OPEN, shaky], "groups": "G0,G7", "rules": Rules(friction=0.0081)}
    results = curling.run(lambda turn: DRAW, tmp_path, progress=False, **options)
    rewards = reward([DRAW] * 4, case=case_table(**options)["case"])
    assert rewards == results.win_chance.tolist() and 0.1 < rewards[2] < 0.9
    assert {type(value) for value in rewards} == {float}


@pytest.mark.parametrize(
    ("completion", "value"),
    [
        ([{"role": "assistant", "content": DRAW}], 1),
        ({"role": "assistant", "content": [{"type": "text", "text": DRAW}]}, 1),
        (
            [
                {
                    "role": "assistant",
                    "tool_calls": [{"function": {"name": "t", "arguments": json.loads(DRAW)}}],
                }
            ],
            1,
        ),
        ([{"role": "assistant", "content": THROUGH}, {"role": "tool", "content": DRAW}], 0),
        (f"<think>{DRAW}</think>{THROUGH}", 0),
        (DRAW[:-2], 0),
        ('{"x": 9, "vx": 0, "vz": 2.11}', 0),
        ('{"x": NaN, "vx": 1e999, "vz": 2}', 0),
        pytest.param("{" * 100_000, 0, id="deep"),
        ([{"role": "assistant", "content": None}], 0),
        ([], 0),
        (None, 0),
    ],
)
def test_a_completion_is_read_as_a_reply(completion, value):
    assert reward([completion], case=CASE) == [value]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*'{}[]":,\\\0\ud800', "x", "vz", "-1e9", "<think>", DRAW])).map("".join))
def test_no_text_makes_the_reward_raise(text):
    assert reward([text, [{"role": "assistant", "content": text}]], case=CASE * 2) in ([0, 0], [1, 1])


def test_a_throw_with_no_result_earns_nothing():
    stones = [Stone("yellow", 0, z, mass) for z, mass in ((1.97, 1000), (1.68, 1), (1.39, 1000))]
    throw = json.dumps(asdict(curling.Shot(0, 0, 3)))
    assert reward([throw], case=case_table(Layout("squeeze", stones), "G8")["case"]) == [0]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (CASE * 2, "1 completion.* 2 cases"),
        (CASE[0], "lists"),
        (["L01"], "`case` cell"),
        ([json.dumps(json.loads(CASE[0]) | {"schema_version": 2})], "schema_version"),
    ],
)
def test_a_mistake_in_the_cases_is_refused_and_not_scored_as_a_loss(case, message):
    with pytest.raises(InputError, match=message):
        reward([DRAW], case=case)
