from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import HOSTILE, results_of
from matplotlib import font_manager
from paper import LONG, compile_tables, dots, row_names, texts

import curling
import mathprobe
from curling import plots
from labkit.report import to_latex  # A report sets only its own tables, and these tests need worse ones.


def scores(*models, **more):
    return pd.DataFrame({"model": models, "score": 50.0, **more})


@pytest.mark.usefixtures("undrawn")
def test_a_long_csv_is_written_whole_with_formulas_as_text_and_nothing_that_stops_a_reader(tmp_path):
    five = mathprobe.published_results().assign(status="missing")
    pairs = pd.concat([five.assign(repeat=n + 1) for n in range(125)], ignore_index=True)
    pairs = pairs.assign(text=["=1+1", "-3", "@a", "'=x", "plain"] * 500, number=-1.5, n=range(2500))
    pairs["a\0"] = pd.Series(["x\0y", "\ud83d!", None], dtype=object)
    path = mathprobe.write_report(pairs, tmp_path) / "pairs.csv"
    written = pd.read_csv(path, dtype={"number": str})
    assert path.read_bytes().startswith("\ufeff".encode()) and written.n.tolist() == list(range(2500))
    assert written.text[:5].tolist() == ["'=1+1", "'-3", "'@a", "''=x", "plain"]
    assert set(written.number) == {"-1.5"}
    assert written["a\ufffd"][:3].fillna("").tolist() == ["x\ufffdy", "\ufffd!", ""]
    assert mathprobe.load_results(path).text.tolist() == pairs.text.tolist()


def test_a_table_joins_intervals_bounds_small_p_values_and_shows_no_gaps():
    frame = pd.DataFrame({"score": [47.94, -0.01], "low": [38.1, np.nan], "high": 57.9, "p": [2e-7, 0.04]})
    paper = plots.table(frame.assign(cost=np.nan))
    assert paper.cells.to_numpy().tolist() == [["47.9 [38.1, 57.9]", "< 0.001"], ["0.0", "0.040"]]
    assert r"47.9 [38.1, 57.9] & $<$ 0.001 \\" in to_latex(paper, 5.5)
    assert "&lt; 0.001" in paper._repr_html_() and "nan" not in paper._repr_html_().lower()


def test_an_interval_never_joins_a_column_that_it_is_not_of():
    frame = pd.DataFrame({"score": [50.0], "ceiling": 90.0, "low": 40.0, "high": 60.0})
    assert plots.table(frame).cells.iloc[0].tolist() == ["50.0", "90.0", "40", "60"]


def test_a_table_of_your_own_keeps_its_index_and_its_small_numbers():
    shares = pd.Series([-0.027, 0.5], pd.Index([0.0085, 0.01], name="friction"), name="effect")
    assert plots.table(shares).cells.to_numpy().tolist() == [["0.0085", "-0.027"], ["0.0100", "0.500"]]
    with pytest.raises(curling.InputError, match="no column 'efect'"):
        plots.table(shares, ["efect"])


def test_a_table_keeps_text_as_text():
    assert "<script" not in plots.table(scores(HOSTILE, **{HOSTILE: HOSTILE}))._repr_html_()


@pytest.mark.parametrize(("width", "packages"), [(5.5, ""), (3.25, r"\usepackage{booktabs}")])
def test_any_table_fits_the_page(tmp_path, width, packages):
    intervals = {f"Heading number {n}": "-100.0 [-100.0, -100.0]" for n in range(12)}
    tables = {
        "wide": pd.DataFrame({"Model": [LONG] * 11, **intervals}),
        "tall": pd.DataFrame({"Model": [LONG] * 90, "Other": LONG, "p": "< 0.001"}),
        "odd": pd.DataFrame({HOSTILE: [HOSTILE, "[1]", "*", "W" * 150, "é…—"], "n": "1", "last": LONG}),
        "words": pd.DataFrame({f"text {n}": [LONG] for n in range(7)}),
    }
    for name, cells in tables.items():
        paper = replace(plots.table(scores("m")), cells=cells, note=LONG * 2)
        (tmp_path / f"t-{name}.tex").write_text(to_latex(paper, width), "utf-8")
    (tmp_path / "t-raw.tex").write_text(r"\mbox{" + "word " * 40 + "}")
    [complaint] = compile_tables(tmp_path.glob("t-*.tex"), tmp_path, width=width, packages=packages)
    assert complaint.startswith("t-raw: Overfull")


def test_a_model_keeps_its_colour_whoever_is_beside_it_unless_it_is_given_one():
    crowd = scores(*(f"m{n}" for n in range(12)))
    colors = [color for _, color in dots(plots.leaderboard(crowd))]
    assert len(set(colors)) == 12
    assert [color for _, color in dots(plots.leaderboard(crowd[::-3]))] == colors[::-3]
    assert dots(plots.leaderboard(crowd[:2], colors={"m0": "tab:red"})) == [(50, "#d62728"), (50, colors[1])]


@pytest.mark.parametrize("bad", [{"colors": {"m": "reddish"}}, {"width": 0}, {"labels": ["m"]}])
def test_a_bad_option_is_named(bad):
    with pytest.raises(curling.InputError, match=next(iter(bad))):
        plots.leaderboard(scores("m"), **bad)


def test_names_say_what_differs_and_print_no_address_or_hash():
    players = [
        ("a", {"endpoint": "http://a", "system": "Be brief, and aim well."}),
        ("a", {"endpoint": "http://b", "system": "Be brief, but gamble."}),
        ("b", {"endpoint": "http://a"}),
        ("b", {"endpoint": "http://b"}),
        ("c", {"version": "0123abcd"}),
        ("c", {"version": "20250514"}),
    ]
    runs = [results_of(np.ones((1, 16)), name, **own) for name, own in players]
    board = curling.leaderboard(pd.concat(runs))
    names = ["a (system=Be brief, and aim well.)", "a (system=Be brief, but gamble.)"]
    names += ["b (endpoint 1)", "b (endpoint 2)", "c (version 1)", "c (version=20250514)"]
    assert plots.table(board).cells["Model"].tolist() == names
    short = plots.table(board, labels={"b": "B", ("b", "endpoint=http://b"): "Remote", "absent": "X"})
    assert short.cells["Model"].tolist()[2:4] == ["B (endpoint 1)", "Remote"]
    with pytest.raises(curling.InputError, match="both be labelled"):
        plots.table(board, labels={("c", "version=0123abcd"): "b (endpoint 1)"})


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_is_drawn_in_an_installed_font():
    if not any("Hei" in name or "CJK" in name or "wqy" in name for name in font_manager.findSystemFonts()):
        pytest.skip("no Chinese font is installed")
    ax = plots.leaderboard(scores("模型"))
    ax.figure.draw_without_rendering()
    assert row_names(ax) == ["模型"]


def test_without_a_font_the_warning_names_one():
    with pytest.warns(UserWarning, match="fonts-noto-cjk"):  # No common font has this rare character.
        assert "aU+3134A" in texts(plots.leaderboard(scores("a\U0003134a")))
