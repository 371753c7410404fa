"""Folders of format 1 open whole, each row with its own reply, and nothing in them is asked again."""

import io
import shutil
from importlib import resources

import pandas as pd
import pytest
from probe_format_1 import ARCHIVE, NAMES, Programs

import mathprobe

ROW = ["model", "method", "repeat", "language", "item", "option", "text", "correct", "form", "cluster"]
REPLY = ["status", "p_choice", "p_noul", "chosen", "confidence", "choice_mass", "noul_mass", "thinking"]
SPENT = ["input_tokens", "output_tokens", "cost", "reused", "served_by", "time"]


@pytest.fixture
def programs(tmp_path, server):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    return lambda name: Programs(tmp_path / name, server.root, (tmp_path / "root.txt").read_text())


def assert_kept(pairs, path):
    now, then = pd.read_csv(io.StringIO(pairs.to_csv(index=False))), pd.read_csv(path)
    assert then.p_noul.nunique() >= 3 and now.variant.nunique() == then.variant.nunique()
    pd.testing.assert_frame_equal(now[ROW + REPLY + SPENT], then[ROW + REPLY + SPENT])


@pytest.mark.parametrize("name", NAMES)
def test_each_row_keeps_its_reply_and_the_program_asks_nothing(programs, server, name):
    old = programs(name)
    paid = {path: path.read_bytes() for path in old.folder.rglob("replies.jsonl")}
    assert_kept(old.load(), old.folder / "loaded.csv")
    for _ in range(2):
        assert_kept(getattr(old, name)(), old.folder / "returned.csv")
        assert_kept(old.load(), old.folder / "loaded.csv")
    assert not server.requests
    assert paid and all(path.read_bytes().startswith(lines) for path, lines in paid.items())


def test_the_recorded_runs_equal_requests_keep_their_own_replies(tmp_path):
    shutil.unpack_archive(resources.files("labkit.data") / "runs/smollm2-135m-instruct.zip", tmp_path)
    log = pd.read_json(tmp_path / "replies.jsonl", lines=True)
    assert (len(log), log.asked.nunique()) == (1321, 1051)
    pairs = mathprobe.recorded_results()
    assert pairs.reused.sum() == 0 and pairs.input_tokens.sum() == 171_356
    columns = ["item", "option", "p_choice", "p_noul", "choice_mass", "noul_mass", "time"]
    then = pd.read_csv(ARCHIVE.with_name("recorded-format-1.csv.gz"))
    pd.testing.assert_frame_equal(pairs[columns], then, check_dtype=False)
