"""Run folders that the release of format 1 wrote: they open whole, and their programs pay for nothing."""

import json
import shutil
from pathlib import Path

import format_1
import pandas as pd
import pytest
from format_1 import FEW, KEY, TEXT, model

import curling

CASES = Path(__file__).parent / "cases"
KEPT = ["layout", "group", "repeat", "attempt", "arm", "status", "reply", "thinking", "win_chance", "cost"]
pytestmark = pytest.mark.filterwarnings("ignore:The template does not ask")


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    shutil.unpack_archive(CASES / "format-1.tar.xz", root := tmp_path_factory.mktemp("frozen"), filter="data")
    return root


@pytest.fixture
def opened(frozen, tmp_path):
    return lambda name: shutil.copytree(frozen / name, tmp_path / name)


def label_today(old):
    """A label no longer shows an endpoint that tells nothing apart."""
    return ", ".join(part for part in old.split(", ") if not part.startswith("endpoint=")) or "default"


@pytest.mark.parametrize("program", format_1.PROGRAMS)
def test_each_row_keeps_its_reply_label_and_verdict_and_nothing_is_sent(program, frozen, opened, server):
    name = program.__name__
    then, folder = pd.read_csv(frozen / f"{name}.csv"), opened(name)
    lines = (folder / "replies.jsonl").read_bytes()
    then["model"] = then["model"].replace("baseline/fixed", "baseline/fixed-fitted")
    program(server.url, folder)
    assert not server.requests and (folder / "replies.jsonl").read_bytes().startswith(lines)
    for now in (curling.load_results(frozen / name), curling.load_results(folder)):
        if name in ("agents", "scripts"):  # Code with no version is now a variant beside its old digest.
            now = now.head(len(then))
        assert len(then) >= 4
        pd.testing.assert_frame_equal(
            *(t[["model", *KEPT]].astype(object).fillna(0) for t in (now, then)), check_dtype=False
        )
        secret = then["variant"].str.contains("tools=|api_keys")
        assert list(now["variant"][~secret]) == list(then["variant"][~secret].map(label_today))
        assert KEY not in now.to_csv()


def test_the_frozen_folders_hold_the_hard_cases(frozen):
    table = pd.read_csv(frozen / "pictures.csv")
    lines = (frozen / "pictures/replies.jsonl").read_text().splitlines()
    assert len({json.loads(line)["request"]["text"] for line in lines}) == 472
    assert table["reply"].nunique() == 480 and {"truncated", "unreadable", "win"} <= set(table["status"])


def test_an_agent_with_no_version_gets_its_own_old_replies_and_their_cost_counts_once(opened, server):
    before = curling.load_results(folder := opened("agents"))
    format_1.agents(server.url, folder)
    after = curling.load_results(folder)
    old = before[before["version"].str.fullmatch("[0-9a-f]{8}")]
    assert list(after["reply"][len(before) :]) == list(old["reply"]) != []
    assert after["cost"].sum() == pytest.approx(before["cost"].sum())


def test_an_agent_that_now_wants_other_messages_stops_and_its_digest_keeps_its_answers(opened, server):
    def vote(turn, ask):
        return ask("Something new")

    before = curling.load_results(folder := opened("agents")).query("player == 'vote'")
    version, options = before["version"].iloc[0], {"repeats": 2, "prompt": TEXT, **FEW}
    with pytest.raises(curling.InputError, match=f"version='{version}'"):
        curling.run([model(server.url, "openai/new"), model(server.url, player=vote)], folder, **options)
    kept = curling.run(model(server.url, player=vote, version=version), folder, **options)
    assert not server.requests and list(kept["reply"]) == list(before["reply"])
    curling.run(model(server.url, player=vote, version="2"), folder, **options)
    assert server.requests


def test_an_old_reply_with_pictures_answers_another_jobs_identical_request(opened, server):
    def relay(turn, ask):
        return ask(turn.messages)

    old = curling.load_results(folder := opened("attempts")).iloc[0]
    new = curling.run(model(server.url, player=relay), folder, only="L01", groups="G0", progress=False)
    assert not server.requests and (new["reply"][0], new["cost"][0]) == (old["reply"], 0)


@pytest.mark.parametrize("name", ["attempts", "templates", "own_layouts", "scripts"])
def test_a_table_that_the_release_saved_joins_its_folder(frozen, name):
    alone = curling.load_results(frozen / name)
    joined = curling.load_results([frozen / name, frozen / f"{name}.csv"])
    assert list(joined["variant"]) == list(alone["variant"]) != []


def edit_log(folder, edit):
    records = [json.loads(line) for line in (folder / "replies.jsonl").read_text().splitlines()]
    for record in records:
        edit(record)
    (folder / "replies.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.parametrize("program", [format_1.attempts, format_1.agents])
def test_a_reply_that_is_now_a_fault_keeps_its_row_and_is_not_bought_again(program, opened, server):
    def spoil(record):
        if record["part"].partition("/")[0] == "throw":
            record["reply"]["body"]["choices"][0]["native_finish_reason"] = "MALFORMED_FUNCTION_CALL"
            record["reply"]["body"]["choices"][0]["finish_reason"] = "stop"

    then = curling.load_results(folder := opened(program.__name__))
    edit_log(folder, spoil if program is format_1.attempts else lambda r: "/" in r["part"] and spoil(r))
    program(server.url, folder)
    now = curling.load_results(folder)
    assert not server.requests and now.reply.head(len(then)).equals(then.reply)
    assert (now.status == "provider_error").sum() >= 2


def test_variants_that_differed_only_in_a_key_keep_their_own_rows(opened, server):
    then = curling.load_results(folder := opened("settings"))
    [path] = folder.glob("plans/*.json")
    plan, log = path.read_text().replace(KEY, "another-made-up-key"), (folder / "replies.jsonl").read_text()
    for job, *_ in json.loads(plan)["jobs"]:
        plan, log = plan.replace(job, job[::-1]), log.replace(job, job[::-1])
    path.with_stem(path.stem + "0").write_text(plan)
    (folder / "replies (2).jsonl").write_text(log)
    format_1.settings(server.url, folder)
    now = curling.load_results(folder)
    assert not server.requests and now.variant.str.contains("number=2").sum() == 4
    assert len(now) == len(then) + 8


@pytest.mark.parametrize(("stored", "cost"), [(0.015, 0.00525), (0.002, 0.002)])
def test_a_gemini_stream_that_was_costed_by_its_chunks_is_costed_once(opened, stored, cost):
    def as_gemini(record):
        """As format 1 logged four chunks. The lower cost is by a user's own price, which was right."""
        usage = {"completion_tokens": 400, "prompt_tokens": 1000, "total_tokens": 1400}
        usage |= {"completion_tokens_details": {"text_tokens": 1000}}
        usage |= {"prompt_tokens_details": {"text_tokens": 4000}}
        record["model"], record["reply"]["cost"] = "gemini/gemini-2.5-pro", stored
        record["reply"]["body"]["usage"] = usage

    edit_log(folder := opened("repeats"), as_gemini)
    assert curling.load_results(folder).cost.tolist() == pytest.approx([cost] * 12)
