import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import chat

from curling import ReplyError, Rules, Shot, load_results, parse_reply

CASES = [
    json.loads(line)
    for name in ("replies", "reasoning-replies")
    for line in (Path(__file__).parents[1] / f"cases/{name}.jsonl").read_text("utf-8").splitlines()
]
FIELDS = '"x": 0.25, "vx": -0.012, "vz": 2.15'
THROW, SHOT = "{" + FIELDS + "}", Shot(0.25, -0.012, 2.15)
DRAFT = '{"x": 1, "vx": 0, "vz": 3}'
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def verdict(text):
    try:
        return parse_reply(text)
    except ReplyError as error:
        assert str(error)
        return error.status


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_the_kinds_of_reply(case):
    assert verdict(case["reply"]) == (Shot(**case["shot"]) if case["shot"] else case["status"])


@pytest.mark.parametrize(
    "text",
    [
        '{"target": {"x": 1, "z": 0}, ' + FIELDS + "}",
        THROW + ' It ends near {"x": 0.1, "z": 0.2}.',
        "{" + FIELDS + ', "alternatives": [' + DRAFT + "]}",
        '{"shot": ' + THROW + ', "at_impact": {"vx": 0, "vz": 0.4}}',
        '{"reasoning": "hit the "Y1" stone, it\'s “open”", ' + FIELDS + "}",
        "{" + FIELDS + ', "reasoning": ' + json.dumps("not " + DRAFT) + "}",
        '{"x": 1, "vx": ... no, that is blocked.\n' + THROW,
        '{"x": 0.25\n"vx": -0.012\n"vz": 2.15}',
        "{x: 0.25, vx: -0.012, vz: 2.15}",
        "{ // the throw\n" + FIELDS + " /* m/s */ }",
        r"The set \{x : x > 0\} is open. \boxed{" + THROW + "}",
        "[" + THROW + "]",
        THROW + " since {a: b",
        r"$\boxed{\{" + FIELDS + r"\}}$",
        '{"throw": ' + THROW + ', "rejected": [' + DRAFT + "]}",
        DRAFT + ' Final: {"x": 0.25, "v_x": ‑0.012, "v_z": 2.15}',
        DRAFT + " Final: {x = 0.25, vx = -0.012, vz = 2.15}",
        DRAFT + " Final: " + THROW.replace('"', '\\"'),
        THROW + r' Check: print(f"{vz:.3f}"), \text{vz: }, {"x": <number>, "vx": <number>, "vz": <number>}',
        "{" + FIELDS + ', "reasoning": "avoid the "guard", x: 0.3, z: -3"}',
        r"$$\left\{ \text{x}: 0.25,\; v_{x}: -0.012,\quad \mathrm{vz}: 2.15 \right\}$$",
        r'\boxed{\{ &\texttt{"x"}: 0.25, \\ &"\text{vx}": -0.012,\, "v\_z": 2.15\}}',
        "<tool_call>" + json.dumps({"name": "throw", "arguments": THROW}) + "</tool_call>",
        THROW + "<|end|>",
        THROW + "\n[Reasoning]\nThe lane is open.",
        THROW + "\n<reasoning>Not " + DRAFT + "</reasoning>",
        "<think>a</think>" + THROW + "</think> Good luck!",
        "{" + FIELDS + ', "reasoning": "after </think> I chose"}',
        "{'reasoning': 'no [THINK] here', " + FIELDS + "}",
        THROW + " I needed no `<think>` block.",
        '<think>{"reasoning": "hit </think>' + THROW,
        "[Analysis]\nThe lane is open.\n```json\n" + THROW + "\n```",
        "<reasoning>The lane is open.<answer>" + THROW + "</answer>",
        "Analysis of the lane: " + THROW + " Good luck!",
        "[Analysis]\nThe lane is open.\n[Answer]\n" + THROW + "\nThat wins.",
        "```json\n" + THROW + "\n```\n</think>",
        THROW + "\nNo <think> was needed.",
        '{"notes": ["<think> is not needed"], ' + FIELDS + "}",
        "<analysis_result>" + THROW + "</analysis_result>",
        r'\boxed{\lbrace \text{"x"}: 0.25,~\text{"vx"}:\: -0.012,~\text{"vz"}: 2.15 \rbrace}',
    ],
)
def test_more_ways_to_write_a_throw(text):
    assert verdict(text) == SHOT


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (DRAFT + ' Better: {"x": 0.25, "vx": 0, "vz": 2.1', "truncated"),
        (DRAFT + ' Better: {"strat', "truncated"),
        ('{"shot": ' + THROW, "truncated"),
        ("[THINK]" + DRAFT, "truncated"),
        ('{"one": ' + THROW + ', "other": ' + DRAFT + "}", "unreadable"),
        ('{"x": 0, "vx": 0, "vz": 2 = 2.15}', "unreadable"),
        (DRAFT + ' Better: {"x": 0.25, "vz": 2.1}', "unreadable"),
        ('{"x": 0, "vx": 0, "vz": 2,15}', "unreadable"),
        ('{"x": 0, "vx": 0, "vz": 2\n+ 0.15}', "unreadable"),
        ('{"x": 0, "vx": 0, "vz": 43/20}', "unreadable"),
        ('{"x": 0, "vx": 0, "vz": [2.1, 2.2]}', "unreadable"),
        ('{"x": 0, "vx": 0, "vz": 1e999}', "unreadable"),
        ("<think>" + DRAFT + "</think>", "unreadable"),
        ("Perhaps " + DRAFT + "</think>", "unreadable"),
        (DRAFT + "</think>No throw wins.", "unreadable"),
        ('{"x": 0, "vx": 0, "vz":~2.15}', "unreadable"),
        (DRAFT + '{"x": ' + "[" * 100, "unreadable"),
        (THROW + " " * 2**20, "unreadable"),
    ],
    ids=lambda value: value[:50],
)
def test_no_throw_is_invented(text, status):
    assert verdict(text) == status


MARKS = [
    *[(f"<{tag}>", f"</{tag}>") for tag in ("think", "Thinking", "thought", "reasoning", "analysis")],
    *[(f"<{tag}>", f"</{tag}>") for tag in ("scratchpad", "seed:think", "longcat_think", "inner_monologue")],
    *[(f"<{tag}>", f"</{tag}>") for tag in ("thought_process", "chain-of-thought", "antThinking", "思考")],
    *[(f"<{tag}>", f"</{tag}>") for tag in ("think_never_used_51bce0", "think:6124c78e", "ifm|think")],
    ("< think >", "</ think >"),
    ("<|startofthought|>", "<|endofthought|>"),
    ("<start_working_out>", "<end_working_out>"),
    ("<|im_start|>think\n", "<|im_start|>answer\n"),
    ("Thinking...\n", "\n...done thinking.\n"),
    ("[THINK]", "[/THINK]"),
    ("[REASONING]", "[/REASONING]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|think_start|>", "<|think_end|>"),
    ("<｜begin▁of▁thinking｜>", "<｜end▁of▁thinking｜>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|think|>", "<|end|><|begin|>assistant<|content|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<unused94>thought\n", "<unused95>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>commentary<|message|>"),
    ("analysis", "assistantfinal"),
    ("Here is my thought process:", "Here is my response:"),
    ("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),
]


@pytest.mark.parametrize(("start", "end"), MARKS)
def test_a_draft_in_thinking_is_never_scored(start, end):
    thinking = f"{start}Perhaps {DRAFT}, but the guard"
    assert verdict(thinking) == "truncated"
    assert verdict(f"{thinking}{end}No throw wins.") == verdict(thinking + end) == "unreadable"
    assert verdict(f"{thinking}{end}{THROW} Good luck!") == SHOT


def test_thinking_ends_only_at_its_own_mark():
    assert verdict(f"<think><analysis>a</analysis> Perhaps {DRAFT}") == "truncated"
    assert verdict(f"<think>Here is my response: {DRAFT}") == "truncated"
    assert verdict(f"<think>I end with </think>, after {DRAFT} or so.</think>No throw wins.") == "unreadable"


@pytest.fixture
def read(tmp_path):
    """The row of the results for a reply to a pressure end. The reply is a text or a provider's body."""

    def read(reply):
        record = {"model": "m", "layout": "P01", "group": "G0", "reply": reply}
        (tmp_path / "reply.jsonl").write_text(json.dumps(record))
        return load_results(tmp_path / "reply.jsonl").iloc[0]

    return read


def played(row):
    """The row's throw, or its status if no throw was played."""
    return Shot(row.x, row.vx, row.vz) if row.status in ("win", "miss") else row.status


def call(arguments):
    return [{"id": "1", "type": "function", "function": {"name": "throw", "arguments": arguments}}]


@pytest.mark.parametrize(
    ("text", "more", "expected"),
    [
        (None, {"tool_calls": call(THROW)}, SHOT),
        (f"Not {DRAFT}.", {"tool_calls": call(THROW)}, SHOT),
        (None, {"tool_calls": call(THROW), "reasoning_content": "Hmm."}, SHOT),
        (THROW, {"tool_calls": call('{"query": "curling"}')}, SHOT),
        (DRAFT, {"tool_calls": call(THROW[:-2])}, "truncated"),
        (None, {"reasoning_content": f"Not {DRAFT}. So:\n```json\n{THROW}\n```"}, SHOT),
        ("\n", {"reasoning": f"The answer is {THROW}."}, SHOT),
        (None, {"reasoning_content": f"Perhaps {DRAFT}, but the guard"}, "unreadable"),
        (None, {"reasoning_content": f"Perhaps {DRAFT}", "finish_reason": "length"}, "truncated"),
        ("No throw wins.", {"reasoning_content": DRAFT}, "unreadable"),
        (f"{THROW}\n</think>", {"reasoning_content": "Open."}, SHOT),
    ],
)
def test_tool_calls_and_the_reasoning_field(read, text, more, expected):
    assert played(read(chat(text, **more))) == expected


@pytest.mark.parametrize(
    ("written", "chance"),
    [
        *[("0.7", 0.7), ('"0.7"', 0.7), ("70%", 0.7), ('"70 %"', 0.7), ("0", 0), ("1", 1)],
        *[
            (text, None)
            for text in ("70", "-0.1", "1.01", '"high"', "true", "null", "NaN", "7/10", "0,7", "[0.7]")
        ],
    ],
)
def test_p_win_is_a_probability_or_nothing_and_the_throw_is_played_either_way(read, written, chance):
    row = read("{" + FIELDS + f', "p_win": {written}}}')
    assert played(row) == SHOT
    assert pd.isna(row.stated_chance) if chance is None else row.stated_chance == chance


def test_p_win_belongs_to_the_throw_that_counts(read):
    other = DRAFT[:-1] + ', "p_win": 0.1}'
    assert read(f'{{"shot": {THROW}, "P_WIN": 0.7, "else": {other}}}').stated_chance == 0.7
    for reply in (f'{{"shot": {THROW}, "else": {other}}}', f"{other} No: {THROW}"):
        row = read(reply)
        assert played(row) == SHOT and pd.isna(row.stated_chance) and "missing" in row.error


def test_the_bounds_come_from_the_rules():
    with pytest.raises(ReplyError, match="vz"):
        parse_reply(THROW, rules=Rules(vz_max=2.0))


def test_a_logged_reply_knows_refusals_token_limits_and_notes(read):
    assert read(chat(None, refusal="No.")).status == "refused"
    assert read(chat("", finish_reason="content_filter")).status == "refused"
    assert read(chat(DRAFT + r" But \frac{v}{a}", finish_reason="length")).status == "truncated"
    assert played(read(chat(THROW, finish_reason="length"))) == SHOT
    notes = {"strategy": "绕行，轻推", "reasoning": 'A "soft" one.\nthen 🥌'}
    assert read(chat(json.dumps({**notes, **json.loads(THROW)})))[list(notes)].to_dict() == notes


throws = st.builds(Shot, st.floats(-2, 2), st.floats(-0.4, 0.4), st.floats(1.5, 4.5))
prose = st.text(st.characters(exclude_characters="{｛<["))


@seeded
@given(throws, st.text(st.characters(exclude_characters="＂")), prose, prose, st.booleans(), st.data())
def test_any_valid_json_reads_exactly_and_no_prefix_of_it_does(shot, note, before, after, escape, data):
    text = json.dumps({"reasoning": note, "x": shot.x, "vx": shot.vx, "vz": shot.vz}, ensure_ascii=escape)
    assert verdict(before + text + after) == shot
    assert verdict(text[: data.draw(st.integers(1, len(text) - 1))]) == "truncated"


PIECES = [*"{}[]:,\"'“”\\\n/#* ", "x", '"vx"', '"vz":', "2.1", "<think>", "</think>", "\ud800", THROW]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=40).map("".join))
def test_any_text_gives_a_throw_or_a_reason(text):
    result = verdict(text)
    assert isinstance(result, Shot) or result in ("unreadable", "truncated", "out_of_bounds")


@pytest.mark.parametrize("piece", ["{", '{"a":', '{"a":"', "{//", "{/*", '{a:"  ', "{a:1{", "9", "<think>"])
def test_a_megabyte_of_one_pattern_is_read_without_recursion_or_backtracking(piece):
    assert verdict(piece * (1_000_000 // len(piece))) in ("unreadable", "truncated")
