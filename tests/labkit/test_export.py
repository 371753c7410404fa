import io
import re

import numpy as np
import pandas as pd
import pytest
from made_up import HOSTILE
from markdown_it import MarkdownIt
from paper import compile_tables

from labkit import figures as style
from labkit import report as export
from labkit.errors import InputError
from labkit.files import read_table, write_atomic
from labkit.latex import to_latex
from labkit.report import Section
from labkit.tables import paper_table, to_markdown

LONG = "openrouter/some-laboratory/a-long-model-name-2026-preview (reasoning_effort=high)"


def report(folder, *sections, **more):
    return export.write_report(folder, sections, **{"title": "T", "methods": "", **more})


def test_formulas_stay_text_and_read_back(tmp_path):
    cells = ["=1+1", "-3", "@a", "'=x", "plain"]
    text = export.to_csv(pd.DataFrame({"text": cells, "number": -1.5}))
    assert text.splitlines()[1] == "'=1+1,-1.5"
    write_atomic(tmp_path / "t.csv", text)
    assert read_table(tmp_path / "t.csv", ["text"]).text.tolist() == cells


def test_nul_and_lone_surrogates_never_reach_a_csv():
    table = pd.DataFrame({"a\0": pd.Series(["x\0y", "\ud83d!", None], dtype=object), "n": [1, 2, 3]})
    assert export.to_csv(table).splitlines() == ["\ufeffa\ufffd,n", "x\ufffdy,1", "\ufffd!,2", ",3"]


def test_a_long_table_is_written_whole_with_one_header(tmp_path):
    write_atomic(tmp_path / "t.csv", export.csv_pieces(pd.DataFrame({"n": range(2500)})))
    assert pd.read_csv(tmp_path / "t.csv").n.tolist() == list(range(2500))


def test_a_paper_table_joins_intervals_and_bounds_small_p_values():
    table = pd.DataFrame({"score": [47.94, -0.01], "low": [38.1, np.nan], "high": 57.9, "p": [2e-7, 0.04]})
    table["cost"], table.attrs["points"] = np.nan, ["score"]
    paper = paper_table(table, {"Score": "score low high", "p": "p", "Cost": "cost", "Other": "absent"})
    assert paper.to_dict("list") == {"Score": ["47.9 [38.1, 57.9]", "0.0"], "p": ["< 0.001", "0.040"]}
    assert "| 47.9 [38.1, 57.9] | < 0.001 |" in to_markdown(paper)
    assert r"47.9 [38.1, 57.9] & $<$ 0.001 \\" in to_latex(paper)


@pytest.mark.parametrize("text", [HOSTILE, "[a](b) ![c](d) _e_ *f* `g` &amp; ~~h~~ a_b <b>"])
def test_markdown_shows_text_as_it_is(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(to_markdown(pd.DataFrame({"h": [text]})))
    _, cell = (token.children for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell] == [("text", text)]


@pytest.mark.parametrize("packages", ["", r"\usepackage{booktabs}"])
def test_any_table_fits_the_page(tmp_path, packages):
    intervals = {f"Heading number {n}": "-100.0 [-100.0, -100.0]" for n in range(12)}
    tables = {
        "wide": pd.DataFrame({"Model": [LONG] * 11, **intervals}),
        "tall": pd.DataFrame({"Model": [LONG] * 90, "Other": LONG, "p": "< 0.001"}),
        "odd": pd.DataFrame({HOSTILE: [HOSTILE, "[1]", "*", "W" * 150, "é…—"], "n": 1, "last": LONG}),
        "words": pd.DataFrame({f"text {n}": [LONG] for n in range(7)}),
    }
    report(tmp_path, *(Section(name, "", "", table=table, note=LONG * 2) for name, table in tables.items()))
    assert compile_tables(tmp_path.glob("tables/*.tex"), tmp_path, packages=packages) == []


def test_the_compile_check_notices_a_wide_table(tmp_path):
    (tmp_path / "raw.tex").write_text(pd.DataFrame({"a": ["word " * 40]}).to_latex())
    assert "raw: Overfull" in compile_tables([tmp_path / "raw.tex"], tmp_path)[0]


def test_the_page_holds_everything_and_keeps_text_as_text(tmp_path):
    figures = {"f": style.axis(None).figure}
    table = pd.DataFrame({HOSTILE: [HOSTILE], "p": "< 0.001"})
    full = Section("s", HOSTILE, "Read it so.", table=table, figures=figures, note=HOSTILE)
    report(tmp_path, full, Section("none", "Empty", ""), methods=HOSTILE, listings={"Prompt": HOSTILE})
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page and "Empty" not in page
    assert "Read it so." in page and "&lt; 0.001" in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^#].*?)"', page)} == {"data:"}


def test_a_new_report_removes_its_own_stale_files_only(tmp_path):
    table = pd.DataFrame({"a": [1]})
    report(tmp_path, Section("old", "", "", table=table))
    (tmp_path / "tables/mine.csv").touch()
    report(tmp_path, Section("new", "", "", table=table))
    assert {path.stem for path in tmp_path.glob("tables/*")} == {"new", "mine"}


@pytest.mark.parametrize("prefix", ["", "baseline/"])
def test_no_two_runs_share_colour_and_marker(prefix):
    runs = [(f"{prefix}m{n // 2}", n % 2) for n in range(130)]
    styles = style.model_styles(runs)
    assert len({(look["color"], look["marker"]) for look in styles.values()}) == 130
    assert styles == style.model_styles(reversed(runs))


def test_labels_name_what_differs_and_print_no_address_or_hash():
    variants = ["endpoint=http://a, inputs=text", "endpoint=http://a", "endpoint=http://b"]
    variants += ["version=0123abcd", "version=4567abcd"]
    table = pd.DataFrame({"model": list("abbcc"), "variant": variants})
    names = ["a (inputs=text)", "b (endpoint 1)", "b (endpoint 2)", "c (version 1)", "c (version 2)"]
    assert style.model_labels(table).tolist() == names
    short = style.model_labels(table, {"a": "A", ("b", "endpoint=http://b"): "Remote", "absent": "X"})
    assert short.tolist()[:3] == ["A (inputs=text)", "b (endpoint 1)", "Remote"]
    with pytest.raises(InputError, match="both be labelled"):
        style.model_labels(table, {"b": "c", ("c", variants[3]): "c (endpoint 1)"})


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_is_drawn_in_an_installed_font(tmp_path):
    if not style._font_with("模"):
        pytest.skip("no Chinese font is installed")
    ax = style.axis(None)
    ax.set_yticks([0], [style.plain("模型模型模型", width=8)])
    style.with_fonts(ax).figure.savefig(io.BytesIO())
    assert ax.get_yticklabels()[0].get_text() == "模型模型\n模型"
    report(tmp_path, Section("s", "", "", figures={"f": ax.figure}))


def test_without_a_font_the_warning_names_one(monkeypatch):
    monkeypatch.setattr(style, "_font_with", lambda char: None)
    with pytest.warns(UserWarning, match="fonts-noto-cjk"):
        assert style.plain("a模") == "aU+6A21 "
