import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from loopback import THROW, chat, error
from made_up import DRAW, JAMMED, OPEN

import curling
from curling import InputError, Prompt

A, B, C = (replace(OPEN, id=name) for name in "abc")


@pytest.fixture
def run(server, tmp_path):
    def call(folder, model="openai/loop", **options):
        usual = {"layouts": OPEN, "groups": "G0", "prompt": Prompt(inputs="text"), "progress": False}
        return curling.run(model, tmp_path / folder, api_base=server.url, **usual | options)

    return call


def saved(results, path):
    results.to_csv(path, index=False)
    return path


def test_a_reply_that_is_in_several_places_counts_once(run, tmp_path):
    results = run("a", ["openai/loop", "baseline/draw"], groups="G0,G1")
    copy, csv = shutil.copytree(tmp_path / "a", tmp_path / "copy"), saved(results, tmp_path / "a.csv")
    run("baseline", "baseline/draw")
    joined = curling.load_results([tmp_path / "a", copy, csv, str(tmp_path / "baseline")])
    pd.testing.assert_frame_equal(joined, results)


def test_one_folder_fills_the_gaps_of_another(run, server, tmp_path):
    server.respond = lambda request: error(400) if "second red" in str(request) else chat()
    run("a", groups="G0,G1")
    server.respond = lambda request: chat()
    run("b", groups="G1,G2")
    for order in ("ab", "ba"):
        joined = curling.load_results([tmp_path / name for name in order])
        assert sorted(joined.group) == ["G0", "G1", "G2"] and joined.win.notna().all()


def test_different_replies_to_one_case_become_repeats(run, server, tmp_path):
    run("a", repeats=2)
    server.respond = lambda request: chat("No idea.")
    run("b")
    with pytest.warns(UserWarning, match="further repeats"):
        joined = curling.load_results([tmp_path / name for name in "abb"])
    assert list(zip(joined.repeat, joined.status, strict=True)) == [(1, "win"), (2, "win"), (3, "unreadable")]


def test_two_files_with_the_same_throw_in_other_words_are_both_kept(tmp_path):
    files = [write(tmp_path / f"{word}.jsonl", [{"reply": f"{word}: {THROW}"}]) for word in ("So", "Thus")]
    with pytest.warns(UserWarning, match="further repeats"):
        assert curling.load_results(files, layouts=OPEN).repeat.tolist() == [1, 2]


def test_unrelated_custom_sets_stay_apart_in_folders_and_in_files(run, tmp_path):
    a, b = run("a", "baseline/draw", layouts=A), run("b", "baseline/draw", layouts=B)
    run("a", "baseline/draw", layouts=C)
    assert curling.load_results(tmp_path / "a").layout_set.tolist() == ["custom", "custom 2"]
    files = [saved(a, tmp_path / "a.csv"), saved(b, tmp_path / "b.csv")]
    for paths in (files, [files[0], tmp_path / "b"]):
        variants = curling.load_results(paths).variant.tolist()
        assert variants == ["inputs=text, layouts=custom", "inputs=text, layouts=custom 2"]


def test_parts_of_one_custom_set_are_pooled(run, tmp_path):
    for name in "ab":
        run("picked", "baseline/draw", layouts=[A, B], only=name)
    for layouts in (A, B, [A, B, C]):
        run("bridged", "baseline/draw", layouts=layouts)
    assert curling.load_results(tmp_path / "picked").layout_set.tolist() == ["custom"] * 2
    assert curling.load_results(tmp_path / "bridged").layout_set.tolist() == ["custom"] * 3


def test_prompts_are_named_in_words_and_never_alike(run, tmp_path):
    default, path = Prompt().template, tmp_path / "mine.jinja"
    prompts = [
        Prompt(default.replace("last throw of", "hammer in")),
        Prompt(default.replace("## Physics\n", "")),
    ]
    for ending in ("softly", "hard"):
        path.write_text(f"Throw a stone {ending}.")
        prompts.append(Prompt.from_file(path))
    long = "You are a careful physicist who checks every sum"
    prompts += [Prompt(system=f"{long} {times}.") for times in ("once", "twice")]
    prompts += [Prompt("Throw a stone softly."), Prompt("a\nb"), Prompt("a\n\nb")]
    names = [run("a", "baseline/draw", prompt=prompt).variant[0] for prompt in prompts]
    assert [name.removesuffix(", layouts=custom") for name in names] == [
        'template="...hammer in the end."',
        'template=without "## Physics"',
        "template=mine.jinja",
        'template=mine.jinja "...hard."',
        'system="You are a careful physicist who..."',
        'system="You are a careful physicist who..." "...twice."',
        "template=mine.jinja",
        'template="a"',
        'template="a" rearranged',
    ]
    assert curling.load_results(tmp_path / "a").variant.tolist() == list(dict.fromkeys(names))


@pytest.mark.filterwarnings("ignore:No winning throw")
def test_a_throw_with_no_result_is_missing_and_is_not_asked_again(run, server, tmp_path):
    server.respond = lambda request: chat('{"x": 0, "vx": 0, "vz": 3}')
    for _ in range(2):
        results = run("a", layouts=JAMMED, groups="G8", attempts=2)
    [row] = results.itertuples()
    assert (row.status, row.vz, len(server.requests)) == ("provider_error", 3, 1)
    assert pd.isna(row.win) and pd.isna(row.win_chance) and "stones still move" in row.error
    pd.testing.assert_frame_equal(curling.load_results(saved(results, tmp_path / "a.csv")), results)


def test_half_a_surrogate_and_nul_never_reach_the_table(run, server, tmp_path):
    note = json.dumps({"strategy": "a\0b\ud83d", **vars(DRAW)})
    server.respond = lambda request: (
        error(400, "\0\ud83d") if "second red" in str(request) else chat(note + "\0")
    )
    results = run("a", groups="G0,G1")
    assert results.strategy[0] == "a?b?" and b"\0" not in results.to_csv().encode()


RAW = [
    ({"reply": f'<think>{{"x": 1, "vx": 0, "vz": 3}}</think>\n{THROW}'}, "win"),
    ({"reply": "I pass."}, "unreadable"),
    ({"reply": f"{THROW} But wait", "finish_reason": "length"}, "truncated"),
    ({"reply": f"{THROW} But wait", "status": "truncated"}, "truncated"),
    ({"reply": THROW, "status": "truncated"}, "win"),
    ({"reply": "", "thinking": f"So: {THROW}"}, "win"),
    ({"reply": "", "finish_reason": "content_filter"}, "refused"),
    ({"reply": THROW, "finish_reason": "abort"}, "provider_error"),
    ({"reply": "", "error": "rate limit"}, "provider_error"),
    ({"reply": "", "status": "provider_error"}, "provider_error"),
]


def write(path, records):
    head = {"model": "m", "layout": "open", "group": "G0"}
    records = [head | {"repeat": n} | record for n, record in enumerate(records, 1)]
    lines = "\n".join(map(json.dumps, records))
    path.write_text(lines if path.suffix == ".jsonl" else pd.DataFrame(records).to_csv(index=False))
    return path


@pytest.mark.parametrize("name", ["replies.csv", "replies.jsonl"])
def test_raw_replies_are_read_as_a_run_reads_them(tmp_path, name):
    results = curling.load_results(write(tmp_path / name, [record for record, _ in RAW]), layouts=OPEN)
    assert results.status.tolist() == [status for _, status in RAW]
    assert (results.strategy[0], results.reply[0], results.best_chance[1]) == ("draw", RAW[0][0]["reply"], 1)


def test_jsonl_may_hold_messages_objects_numbers_and_nulls(tmp_path):
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": {"arguments": THROW}}]}
    replies = [call, [{"role": "user", "content": "Throw."}, call], vars(DRAW), [vars(DRAW)]]
    records = [*({"reply": reply} for reply in replies), vars(DRAW), {"reply": None}]
    results = curling.load_results(write(tmp_path / "r.jsonl", records), layouts=OPEN)
    assert results.status.tolist() == ["win"] * 5 + ["provider_error"]


@pytest.mark.parametrize("status", ["", "failed", "timeout", "win"])
def test_a_blank_reply_is_a_loss_and_the_user_is_told(tmp_path, status):
    path = write(tmp_path / "r.csv", [{"reply": "", "status": status}])
    with pytest.warns(UserWarning, match=r"r\.csv: 1 repl.* blank.* line 2"):
        results = curling.load_results(path, layouts=OPEN)
    assert results.status[0] == "unreadable"


@pytest.mark.parametrize(
    ("name", "record", "message"),
    [
        ("r.csv", {"answer": THROW}, "r.csv, line 2: .* x, vx.* vz.* reply"),
        ("r.jsonl", {"answer": THROW}, "line 1: .*no reply"),
        ("r.jsonl", {"reply": THROW, "group": None}, "line 1: group"),
        ("r.jsonl", {"reply": THROW, "attempt": 2, "arm": "B"}, "line 1: arm: .*control"),
        ("r.csv", {"reply": THROW, "position": "[" * 100_000}, "line 2: position: .*recursion"),
        ("r.csv", {"reply": THROW, "rules": "[" * 100_000}, "line 2: .*recursion"),
        ("r.csv", {"reply": THROW, "prompt_spec": '{"tolld": 1}'}, "line 2: prompt_spec: tolld"),
        ("r.csv", {"reply": THROW, "input_tokens": "1,000"}, "line 2: input_tokens"),
        ("r.csv", {"x": 0, "vx": None, "vz": 2}, "line 2: vx"),
        ("r.csv", {**vars(DRAW), "status": "provider_error"}, "line 2: .*provider_error.*throw"),
    ],
)
def test_a_bad_record_is_named(tmp_path, name, record, message):
    with pytest.raises(InputError, match=message):
        curling.load_results(write(tmp_path / name, [record]), layouts=OPEN)


@pytest.mark.parametrize("paths", [[], None, [3]])
def test_something_that_is_no_path_is_refused(paths):
    with pytest.raises(InputError, match=r"run folder.*file"):
        curling.load_results(paths)


def replies_file(folder, *records):
    head = {"model": "m", "layout": "L01", "group": "G0"}
    lines = [json.dumps(head | {"repeat": n} | record) for n, record in enumerate(records)]
    (folder / "replies.jsonl").write_text("\n".join(lines))
    return folder / "replies.jsonl"


def test_a_reply_may_be_as_a_batch_api_returns_it(tmp_path):
    parts = [{"type": "text", "text": f"{THROW} or else"}]
    whole = [{"reply": chat()}, {"reply": parts}, {"reply": "", "reasoning_content": THROW}]
    cut = [chat(f"{THROW} or else", finish_reason="length"), {"content": parts, "stop_reason": "max_tokens"}]
    results = curling.load_results(replies_file(tmp_path, *whole, *({"reply": reply} for reply in cut)))
    assert list(results.vz[:3]) == [2.11] * 3 and list(results.status[3:]) == ["truncated"] * 2


@pytest.mark.parametrize(
    "reply",
    [
        {"status_code": 200, "body": chat()},
        {"custom_id": "1", "response": {"body": chat()}, "error": None},
        {"error": {"message": "rate limit"}},
        {"message": {"role": "assistant", "content": THROW}, "done": True},
        chat()["choices"],
        chat() | {"choices": chat()["choices"] * 2},
        [THROW, THROW],
        {},
        [{"role": "user", "content": "Throw."}],
    ],
)
def test_what_is_not_one_reply_is_refused_and_not_scored(tmp_path, reply):
    with pytest.raises(InputError, match=r"line 1: reply: .*text"):
        curling.load_results(replies_file(tmp_path, {"reply": reply}))


def test_a_chat_completion_gives_its_tokens_cost_and_version_unless_the_row_does(tmp_path):
    body = chat() | {"usage": {"prompt_tokens": 30, "completion_tokens": 4, "cost": 0.5}}
    results = curling.load_results(replies_file(tmp_path, {"reply": body}, {"reply": body, "cost": 0}))
    assert (results.cost.tolist(), results.output_tokens.tolist()) == ([0.5, 0], [4, 4])
    assert set(results.served_by) == {"loop-1"} and results.time.isna().all()


def test_replies_to_different_prompts_of_a_case_table_are_different_variants(tmp_path):
    prompts = [Prompt(inputs="text"), Prompt(inputs="text", told={"friction": 0.01}, withhold="mass")]
    table = pd.concat(curling.case_table(OPEN, "G0", prompt=prompt) for prompt in prompts)
    results = curling.load_results(saved(table.assign(model="m", reply=THROW), tmp_path / "batch.csv"))
    assert results.variant.nunique() == 2 and results.win.all()
    assert results.told_friction.tolist() == [curling.Rules().friction, 0.01]


def test_a_saved_table_keeps_its_phases_factors_and_prompts(run, tmp_path):
    prompt = Prompt(inputs="text", system="Be brief, and aim well.", told={"friction": 0.01})
    results = run(
        "a",
        curling.Model("openai/loop", settings={"temperature": 0.5}),
        prompt=prompt,
        groups="G0,G6",
        phases=2,
    )
    assert results.phase.nunique() == 2 and set(results.temperature) == {0.5}
    pd.testing.assert_frame_equal(curling.load_results(saved(results, tmp_path / "a.csv")), results)


def test_the_phase_of_a_study_is_not_taken_for_the_walls(tmp_path):
    records = [{"reply": THROW, "group": "G6", "phase": phase} for phase in ("pilot", 2, 2.5)]
    results = curling.load_results(write(tmp_path / "r.csv", records), layouts=OPEN)
    assert results.phase.tolist() == [OPEN.wall_phase, OPEN.wall_phase, 2.5]


def test_a_saved_case_table_is_scored_on_the_layout_and_rules_that_were_sent(tmp_path):
    table = curling.case_table(OPEN, "G0", rules=curling.Rules(friction=0.02)).assign(model="m", reply=THROW)
    table.to_csv(tmp_path / "batch.csv")
    [row] = curling.load_results(tmp_path / "batch.csv").itertuples()
    assert (row.layout, row.rules, row.status) == (OPEN.id, '{"friction": 0.02}', "miss")
    with pytest.raises(InputError, match=r"line 1: .*asked in G0"):
        curling.load_results(
            replies_file(tmp_path, {"reply": THROW, "case": table["case"][0], "group": "G6"})
        )
    with pytest.raises(InputError, match="line 1: case: "):
        curling.load_results(replies_file(tmp_path, {"reply": THROW, "case": table["case"][0][:50]}))


def test_a_table_that_was_saved_with_fewer_digits_is_still_a_copy_of_its_folder(run, server, tmp_path):
    server.respond = lambda request: chat(json.dumps({"x": 1 / 30, "vx": -1 / 700, "vz": 19 / 9}))
    results = run("a")
    results.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    results.to_csv(tmp_path / "a.csv", float_format="%.10g")
    joined = curling.load_results([tmp_path / name for name in ("a", "a.jsonl", "a.csv")])
    pd.testing.assert_frame_equal(joined, results)


def test_a_label_of_the_users_own_never_pools_different_sets_prompts_or_rules(tmp_path):
    tasks = [{}, {"layout": "H01"}, {"prompt_spec": {"withhold": ["mass"]}}, {"rules": {"friction": 0.01}}]
    records = [{"variant": "cot", "reply": THROW, "repeat": 1} | task for task in tasks]
    results = curling.load_results(path := replies_file(tmp_path, *records))
    labels = ["cot", "cot, layouts=hard", "cot, withhold=mass", "cot, friction=0.01"]
    assert results.variant.tolist() == labels
    assert curling.load_results([saved(results, tmp_path / "a.csv"), path]).variant.tolist() == labels
    assert curling.load_results(replies_file(tmp_path, records[1])).variant.tolist() == ["cot"]
