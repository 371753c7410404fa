import json
import shutil
import sys
import warnings
from dataclasses import replace

import pytest
from loopback import chat, error, text_of
from small_runs import estimate, lines_of, nouls, row_of, run

import curling
import mathprobe
from curling import InputError, Model


@pytest.fixture
def model(server):
    return Model("openai/loop", api_base=server.url, retries=2)


@pytest.mark.parametrize(("cut", "asked_again"), [(1, 0), (40, 1)])
def test_a_torn_last_line_costs_at_most_that_reply(server, model, tmp_path, cut, asked_again, recwarn):
    run(model, tmp_path)
    path = tmp_path / "replies.jsonl"
    path.write_bytes(path.read_bytes()[:-cut])
    assert not any(row.error for row in run(model, tmp_path, 4))
    assert len(server.requests) == 4 + asked_again
    assert not [warning for warning in recwarn if "damaged" in str(warning.message)]


def test_a_damaged_line_is_named_and_the_rest_are_kept(model, tmp_path):
    run(model, tmp_path)
    path = tmp_path / "replies.jsonl"
    path.write_bytes(b"garbage" + path.read_bytes()[1:].replace(b"\n", b"\n\0\0\0", 1))
    with pytest.warns(UserWarning, match="line 1 is damaged"):
        assert answered(tmp_path) == 2


def test_a_newer_format_or_another_study_is_refused(model, tmp_path):
    run(model, tmp_path, 1)
    with pytest.raises(InputError, match="holds a curling run"):
        mathprobe.run(nouls(1), model, tmp_path)
    (tmp_path / "replies.jsonl").write_text(json.dumps({"format": 3}) + "\n")
    with pytest.raises(InputError, match="line 1: format 3"):
        curling.load_results(tmp_path)


def planned(folder):
    return list(curling.load_results(folder).model)


def script(name, function=lambda turn: turn.text):
    return Model(name, function=function, version="1")


@pytest.fixture
def two(tmp_path):
    """Two folders, each with two replies of its own model."""
    for name in "ab":
        run(script(name), tmp_path / name, 2)
    return tmp_path / "a", tmp_path / "b"


def as_first_released(folder):
    return next(folder.glob("plans/*.json")).rename(folder / "plans/0001.json")


def join_logs(a, b):
    (a / "replies.jsonl").write_bytes((a / "replies.jsonl").read_bytes() + (b / "replies.jsonl").read_bytes())


def answered(folder):
    return curling.load_results(folder).win.count()


@pytest.mark.filterwarnings("error")
def test_plans_do_not_clash_when_folders_are_copied_together(two):
    a, b = two
    shutil.copytree(b / "plans", a / "plans", dirs_exist_ok=True)
    join_logs(a, b)
    assert answered(a) == 4


@pytest.mark.filterwarnings("error")
def test_a_merge_that_hides_a_second_answer_is_announced(server, model, tmp_path):
    server.respond = lambda _: chat(str(len(server.requests)))
    a, b = tmp_path / "a", tmp_path / "b"
    for folder in (a, b):
        run(model, folder, 2)
    join_logs(a, a)
    assert answered(a) == 2  # Copies of one reply hide nothing.
    join_logs(a, b)
    with pytest.warns(UserWarning, match="2 cases were answered twice"):
        answered(a)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("copy", ["0001 (2).json", "0001 copy.json", "0001.json~theirs"])
def test_numbered_plans_and_logs_that_were_both_kept_are_read(two, copy):
    a, b = two
    as_first_released(a)
    as_first_released(b).rename(a / "plans" / copy)
    (b / "replies.jsonl").rename(a / "replies (2).jsonl")
    assert answered(a) == 4


@pytest.mark.filterwarnings("error")
def test_a_folder_with_the_conflict_markers_of_git_is_read(two):
    a, b = two
    as_first_released(a), as_first_released(b)
    for name in ("plans/0001.json", "replies.jsonl"):
        ours, theirs = ((folder / name).read_text().strip() for folder in two)
        (a / name).write_text(f"<<<<<<< HEAD\n{ours}\n=======\n{theirs}\n>>>>>>> b\n")
    assert answered(a) == 4


def test_replies_whose_plan_was_overwritten_are_announced_and_come_back_unpaid(two):
    a, b = two
    as_first_released(a)
    join_logs(a, b)
    with pytest.warns(UserWarning, match="2 replies of 'b' belong to no plan"):
        assert planned(a) == ["a", "a"]
    run(script("b", lambda _: 1 / 0), a, 2)
    assert planned(a) == ["a", "a", "b", "b"]
    assert len(lines_of(a)) == 4


@pytest.mark.parametrize("content", [b"", b"\0" * 50, b'{"format": 1, "stu', b"\xff\xfe\xfd", b"{}"])
def test_an_empty_or_damaged_plan_does_not_block_the_folder(two, content):
    a, _ = two
    (a / "plans" / f"{10**25}.json").write_bytes(content)
    assert answered(a) == 2
    run(script("c"), a, 1)
    assert planned(a) == ["a", "a", "c"]


def test_a_folder_whose_only_plan_is_empty_says_how_to_get_its_replies_back(two):
    as_first_released(two[0]).write_text("")
    with pytest.raises(InputError, match=r"2 replies of .a. belong to no plan"):
        planned(two[0])


def test_a_log_joined_to_a_torn_one_keeps_its_first_reply(two):
    a, b = two
    (a / "replies.jsonl").write_bytes((a / "replies.jsonl").read_bytes()[:-30])
    shutil.copytree(b / "plans", a / "plans", dirs_exist_ok=True)
    join_logs(a, b)
    assert answered(a) == 3


@pytest.mark.parametrize("kept", [5, 120])
def test_the_warning_of_a_damaged_line_ends_once_it_has_been_asked_again(two, kept):
    path = two[0] / "replies.jsonl"
    first, second = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(first[:kept] + b"\n" + second)
    with pytest.warns(UserWarning, match="line 1 is damaged"):
        answered(two[0])
    with warnings.catch_warnings(action="ignore"):
        run(script("a"), two[0], 2)
    with warnings.catch_warnings(action="error"):
        assert answered(two[0]) == 2


def test_a_moved_endpoint_is_announced_before_asking_and_its_replies_can_be_kept(server, model, tmp_path):
    run(model, tmp_path)
    moved = replace(model, api_base=server.url.replace("127.0.0.1", "localhost"))
    with warnings.catch_warnings(action="error"):
        with pytest.raises(UserWarning, match=f"same_as='{server.url}'"):
            run(moved, tmp_path)
        with pytest.raises(UserWarning, match="3 cases"):
            estimate(moved, tmp_path)
        assert len(server.requests) == 3
        assert not any(row.error for row in run(replace(moved, same_as=server.url), tmp_path, 4))
    assert [headers["Host"].split(":")[0] for headers in server.headers[3:]] == ["localhost"]


def test_a_fault_that_was_logged_as_an_answer_is_missing_and_asked_again(server, model, tmp_path):
    run(model, tmp_path, 1)
    [record] = lines_of(tmp_path)
    record["reply"]["body"]["choices"][0]["provider_specific_fields"] = {
        "native_finish_reason": "network_error"
    }
    (tmp_path / "replies.jsonl").write_text(json.dumps(record) + "\n")
    assert "network_error" in curling.load_results(tmp_path).error[0]
    assert not row_of(model, tmp_path).error and len(server.requests) == 2


def test_nul_and_lone_surrogates_never_leave_a_reply(server, model, tmp_path):
    odd = "a\0b\ud83d"
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": odd}}
    body = chat(odd, reasoning_content=odd, tool_calls=[call], model=odd) | {"provider": odd}
    server.respond = lambda request: body if text_of(request) == "case G0" else error(400, odd)
    good, bad = run(model, tmp_path, 2)
    assert [*good.reply.split("\n"), good.thinking, good.served_by, good.host] == ["a?b?"] * 5
    assert bad.error.isprintable()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_run_that_cannot_write_sends_nothing(server, model, tmp_path):
    import resource

    server.respond = lambda _: chat("long " * 4000)
    run(model, tmp_path, 1)
    log, usual = (tmp_path / "replies.jsonl").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(log) + 10_000, usual[1]))
    try:
        with pytest.raises(OSError, match="cannot write to"):
            run(model, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert len(server.requests) == 1 and (tmp_path / "replies.jsonl").read_bytes() == log


def test_a_line_with_a_damaged_byte_is_missing_and_not_a_loss(server, tmp_path):
    run(Model("openai/loop", api_base=server.url), tmp_path, 1)
    log = tmp_path / "replies.jsonl"
    log.write_bytes(log.read_bytes().replace(b"2.11}", b"2.\xb11}"))
    with pytest.warns(UserWarning, match="line 1"):
        assert curling.load_results(tmp_path).status.tolist() == ["provider_error"]
