"""Folders of format 1 open whole, each row with its own reply, and nothing in them is asked again."""

import io
import json
import shutil
from importlib import resources

import pandas as pd
import pytest
from probe_format_1 import ARCHIVE, FORMS, NAMES, Programs

import mathprobe

ROW = ["model", "method", "repeat", "language", "item", "option", "text", "correct", "form", "cluster"]
REPLY = ["status", "p_choice", "p_noul", "chosen", "confidence", "choice_mass", "noul_mass", "thinking"]
SPENT = ["input_tokens", "output_tokens", "cost", "reused", "served_by", "time"]


@pytest.fixture
def programs(tmp_path, server):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    return lambda name: Programs(tmp_path / name, server.root, (tmp_path / "root.txt").read_text())


def assert_kept(pairs, path, spent=SPENT):
    now, then = pd.read_csv(io.StringIO(pairs.to_csv(index=False))), pd.read_csv(path)
    assert then.p_noul.nunique() >= 3 and now.variant.nunique() == then.variant.nunique()
    # The release gave no tokens for an agent or a function.
    columns = ROW + REPLY + [name for name in spent if then[name].notna().any()]
    pd.testing.assert_frame_equal(now[columns], then[columns])


@pytest.mark.parametrize("name", [name for name in NAMES if name != "agent"])
def test_each_row_keeps_its_reply_and_the_program_asks_nothing(programs, server, name):
    old = programs(name)
    paid = {path: path.read_bytes() for path in old.folder.rglob("replies.jsonl")}
    assert_kept(old.load(), old.folder / "loaded.csv")
    assert_kept(getattr(old, name)(), old.folder / "returned.csv")
    assert_kept(old.load(), old.folder / "loaded.csv")
    assert not server.requests
    assert paid and all(path.read_bytes().startswith(lines) for path, lines in paid.items())


def test_an_agent_without_a_version_runs_over_its_old_replies_and_its_old_rows_stay(programs, server):
    old = programs("agent")
    [variant] = old.load().variant.unique()
    assert_kept(old.agent(), old.folder / "returned.csv", spent=[])
    assert_kept(old.load().query("variant == @variant"), old.folder / "loaded.csv")
    assert "version=" in variant and not server.requests


def test_a_choice_that_was_refused_for_its_sum_is_scaled_and_not_bought_again(programs, server):
    old = programs("unsure")
    assert set(pd.read_csv(old.folder / "loaded.csv").status) == {"invalid"}
    for pairs in (old.load(), old.unsure()):
        assert set(pairs.choice_sum) == {0.95} and pairs.p_choice[0] == pytest.approx(0.65 / 0.95)
    assert not server.requests


@pytest.mark.parametrize("name", ["stated", "decision"])
def test_a_saved_table_joins_its_folder_with_each_reply_once(programs, name):
    old = programs(name)
    assert_kept(
        mathprobe.load_results([old.folder / "loaded.csv", old.folder / "run"]), old.folder / "loaded.csv"
    )


def test_the_recorded_runs_equal_requests_keep_their_own_replies(tmp_path):
    shutil.unpack_archive(resources.files("labkit.data") / "runs/smollm2-135m-instruct.zip", tmp_path)
    log = pd.read_json(tmp_path / "replies.jsonl", lines=True)
    assert (len(log), log.asked.nunique()) == (1321, 1051)
    pairs = mathprobe.recorded_results()
    assert list(mathprobe.usage(pairs).answered) == [30, 30, 30, 120, 30, 30]
    assert set(pairs.served_by) == {"smollm2-135m-instruct"} and set(pairs.variant) == {"default"}
    assert pairs.reused.sum() == 0 and pairs.input_tokens.sum() == 171_356
    columns = ["item", "option", "p_choice", "p_noul", "choice_mass", "noul_mass", "time"]
    then = pd.read_csv(ARCHIVE.with_name("recorded-format-1.csv.gz"))
    pd.testing.assert_frame_equal(pairs[columns], then, check_dtype=False)
    bank = mathprobe.load_items("bank")
    forms = mathprobe.vary(bank | {"samples": bank["samples"][:30]}, *FORMS)
    endpoint = json.loads(pairs.differences[0])["endpoint"]
    left = mathprobe.estimate_cost(forms, pairs.model[0], tmp_path, method="logprobs", api_base=endpoint)
    assert list(left.requests) == [0]
