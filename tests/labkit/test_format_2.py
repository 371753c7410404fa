"""Run folders from the first code that wrote format 2: they open whole, and their programs pay nothing."""

import io
import json
import shutil

import format_2
import pandas as pd
import pytest

import curling
import mathprobe

KEPT = ["model", "variant", "repeat", "status", "cost", "x", "reply", "phase", "p_choice", "p_noul"]


@pytest.fixture
def frozen(tmp_path):
    shutil.unpack_archive(format_2.ARCHIVE, tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("program", format_2.PROGRAMS)
def test_each_row_keeps_its_reply_and_nothing_is_sent(server, frozen, program):
    folder, study = frozen / program.__name__, mathprobe if program is format_2.probe else curling
    then = pd.read_csv(folder.with_suffix(".csv")).filter(KEPT)
    for table in (study.load_results(folder), program(server.url, folder), study.load_results(folder)):
        now = pd.read_csv(io.StringIO(table.to_csv(index=False))).filter(KEPT)
        pd.testing.assert_frame_equal(*(t.sort_values(list(t), ignore_index=True) for t in (now, then)))
    assert len(then) >= 12 and not server.requests


@pytest.mark.parametrize("field", ["jobs", "shared"])
def test_a_plan_that_cannot_be_read_is_an_error_and_not_an_empty_table(frozen, field):
    [path] = frozen.glob("settings/plans/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {field: None}))
    with pytest.raises(curling.InputError, match="no plan"):
        curling.load_results(frozen / "settings")
