import pandas as pd
import pytest
from made_up import DRAW, HOSTILE, OPEN

import curling
from curling import InputError

HEAD = "model,layout,group,x,vx,vz"


def load(tmp_path, text, **options):
    (path := tmp_path / "throws.csv").write_bytes(text.encode())
    return curling.load_results(path, **options)


def test_throws_made_elsewhere_score_like_the_run(baseline_results, tmp_path):
    results = load(tmp_path, baseline_results[HEAD.split(",")].to_csv(index=False))
    columns = ["model", "variant", "score", "low", "high", "cases"]
    board = curling.leaderboard(results)[columns]
    pd.testing.assert_frame_equal(board, curling.leaderboard(baseline_results)[columns])
    assert board.score.count() == 3
    assert set(results.layout_set) == {"standard"}


@pytest.mark.usefixtures("undrawn")
def test_saved_results_come_back_with_their_own_layouts_rules_and_gaps(tmp_path):
    def player(turn):
        return [DRAW, "no idea", (0, 0, 9)][turn.repeat - 1]  # The fourth repeat fails.

    model, rules = curling.Model(HOSTILE, function=player), curling.Rules(friction=0.0081)
    results = curling.run(
        model, tmp_path / "r", layouts=OPEN, groups="G1", repeats=4, rules=rules, progress=False
    )
    assert list(results.status) == ["win", "unreadable", "out_of_bounds", "provider_error"]
    results.to_csv(tmp_path / "by-pandas.csv")
    report = curling.write_report(results, tmp_path / "report")
    for path in (tmp_path / "by-pandas.csv", report / "cases.csv"):
        saved = curling.load_results(path)
        pd.testing.assert_frame_equal(saved.drop(columns="reply"), results.drop(columns="reply"))


def test_a_spreadsheets_file_reads_like_a_clean_one(tmp_path):
    clean = load(tmp_path, f"{HEAD}\nm,open,G0,0,-0.001,2.11\n", layouts=OPEN)
    saved = "\ufeffMy throws;;\r\n\r\nModel; Layout;GROUP;X;VX;VZ;\r\nm;OPEN ;g0;0;−0,001;2,11;\r\n;;;;;;\r\n"
    pd.testing.assert_frame_equal(load(tmp_path, saved, layouts=OPEN), clean)
    assert clean.status[0] == "win"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("m,L99,G0,0,0,2", "no layout 'L99'"),
        ("m,L02,G77,0,0,2", "not a group"),
        ("m,L02,G0,nan,0,2", "x: .*finite"),
        ("m,L02,G0,0,TRUE,2", "vx: .*number"),
        ("m,L02,G0,0,0,=1+1", "vz: .*number"),
        ("m,L02,G0,0,0,2,15", "7 cells"),
        ("m,L02,G0,,,", "column named status"),
        (",L02,G0,0,0,2", "model: "),
        ("m,L01,G0,0,0,3", "as line 2"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=f"throws.csv, line 3: .*{message}"):
        load(tmp_path, f"{HEAD}\nm,L01,G0,0,0,2\n{row}\n")


def test_an_apostrophe_in_a_users_file_stays(tmp_path):
    assert load(tmp_path, f"{HEAD}\n'+'net,L01,G0,0,0,2\n").model[0] == "'+'net"


def test_a_newer_csv_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 2: schema_version"):
        load(tmp_path, f"{HEAD},schema_version\nm,L01,G0,0,0,2,2\n")


def test_other_rules_and_layout_sets_are_variants(tmp_path):
    results = load(tmp_path, f"{HEAD}\nm,L01,G0,0,0,2\nm,H01,G0,0,0,2\n", rules=curling.Rules(friction=0.01))
    assert results.variant.tolist() == ["friction=0.01", "friction=0.01, layouts=hard"]
    with pytest.raises(InputError, match=r"line 2: .*rules.* given"):
        load(tmp_path, results.to_csv(), rules=curling.Rules())
    with pytest.raises(InputError, match="not layout 'L09'"):
        load(tmp_path, results.assign(layout="L09").to_csv())


def test_a_table_that_is_scored_under_other_rules_is_labelled_with_those(tmp_path):
    results = load(tmp_path, f"{HEAD}\nm,L01,G0,0,0,2\n", rules=curling.Rules(friction=0.01))
    again = load(tmp_path, results.drop(columns="rules").to_csv(), rules=curling.Rules())
    assert again.variant.tolist() == ["default"] and "friction" not in again
