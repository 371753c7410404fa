import re

import numpy as np
import pandas as pd
import pytest
from paper import compile_tables
from probe_models import simulated

import mathprobe
from mathprobe import report
from mathprobe.analysis import calibration as noise

HOSTILE = "=_<script>$\\frac$ 5% ../x 模型"


@pytest.fixture
def without_figures(monkeypatch):
    """Saving the figures takes most of a report's time."""
    contents = report.contents
    monkeypatch.setattr(report, "contents", lambda *given: (p._replace(figures={}) for p in contents(*given)))
    monkeypatch.setattr(noise, "DRAWS", 20)


@pytest.mark.filterwarnings("ignore:No installed font")
def test_a_report_is_the_same_twice_and_hostile_text_stays_text(tmp_path):
    # Choices alone, which keeps the figures few.
    pairs = mathprobe.published_results().assign(model=HOSTILE, text="=1+1", p_noul=float("nan"))
    folders = [mathprobe.write_report(pairs, tmp_path / name) for name in ("a", "b")]
    files = [{p.relative_to(f).as_posix(): p.read_bytes() for p in f.rglob("*.*")} for f in folders]
    assert files[0] == files[1] and "figures/accuracy.pdf" in files[0] and "tables/lift.csv" not in files[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
    assert b"'=1+1" in files[0]["pairs.csv"] and b"\n'=_" in files[0]["tables/accuracy.csv"]
    for name in (
        "figures/accuracy.svg",
        "tables/accuracy.md",
        "tables/accuracy.tex",
        "methods.md",
        "report.html",
    ):
        assert b"<script" not in files[0][name].replace(b"\\<", b"")
    page = files[0]["report.html"].decode()
    assert page.count('src="data:image/png') == sum(name.endswith(".png") for name in files[0]) > 3
    assert not re.search('(src|href)="(?!data:|#)', page)


def test_a_run_with_no_answers_still_has_a_report(tmp_path):
    mathprobe.write_report(mathprobe.published_results().assign(status="provider_error"), tmp_path)
    methods = (tmp_path / "methods.md").read_text()
    assert "answered 0 of 5 items" in methods and "interval" not in methods
    assert "Incomplete: 5 of 5 items" in (tmp_path / "report.html").read_text("utf-8")


def test_tables_of_eleven_long_names_fit_a_page_and_flag_the_incomplete_run(tmp_path, without_figures):
    name = "openrouter/some-provider/a-long-model-name-{}-preview-2026"
    pairs = pd.concat(
        simulated(0, problems=12, temperature=1 + n).assign(model=name.format(n)) for n in range(11)
    )
    pairs = pairs.assign(variant="endpoint=http://10.0.0.7:8000/v1", level=pairs.cluster.astype(int) % 3 + 2)
    pairs = pairs.assign(
        status=np.where((pairs.model == name.format(3)) & (pairs.cluster == "0"), "missing", "answered")
    )
    out = mathprobe.write_report(pairs, tmp_path / "report", labels={name.format(3): "Short"})
    for path in out.glob("tables/*.md"):
        text = path.read_text("utf-8")
        assert "Short †" in text and "† Incomplete: 1 of 12 items left out" in text and "10.0.0.7" not in text
    assert re.search(
        r"\| +0\.\d{3} \[0\.\d{3}, 0\.\d{3}\] \|", (out / "tables/accuracy.md").read_text("utf-8")
    )
    assert "10.0.0.7" in (out / "tables/accuracy.csv").read_text("utf-8")
    assert "10.0.0.7" not in (out / "report.html").read_text("utf-8")
    assert compile_tables(out.glob("tables/*.tex"), tmp_path) == []


@pytest.mark.parametrize(
    ("kind", "said", "unsaid"),
    [
        (
            "choice",
            "as a choice among 2 options.",
            "noul|yes-or-no|score question|lift|template|Holm|left out",
        ),
        ("noul", "as a yes-or-no question", "choice|score question|lift|template|Recalibration"),
        ("score", "as a score question", "choice|noul|Brier|calibration|AUROC|lift"),
    ],
)
def test_the_methods_say_only_what_the_run_did(tmp_path, without_figures, kind, said, unsaid):
    criteria, reference, answer = {
        "choice": ({"A": "1", "B": "2"}, "A", {"A": 0.8, "B": 0.2}),
        "noul": (None, True, 0.6),
        "score": (["low", "high"], 1, 0.7),
    }[kind]
    given = {"state": "x", "questions": {"q": {"type": kind, "criteria": criteria}}}
    samples = [{"id": id, "input": given, "reference": {"q": reference}} for id in "abc"]
    model = mathprobe.Model("fixed", function=lambda _: {"q": answer})
    pairs = mathprobe.run({"schema_version": 1, "samples": samples}, model, tmp_path, progress=False)
    methods = (mathprobe.write_report(pairs, tmp_path / "report") / "methods.md").read_text()
    assert said in methods and "answered 3 of 3 items" in methods and not re.search(unsaid, methods)
    assert "3 problems kept the data set's own instructions" in methods and "standard wording" not in methods


def test_the_methods_give_the_wording_and_the_shuffle_of_a_users_table(tmp_path, without_figures):
    table = [{"question": "求 1 + 1 的值", "correct_answer": "2", "incorrect_answers": ["3"]}]
    items = mathprobe.vary(mathprobe.load_items(table, seed=7), "plain", "options_shown")
    model = mathprobe.Model("fixed", function=lambda _: {"answer": {"A": 1, "B": 0}, "is_A": 1, "is_B": 0})
    pairs = mathprobe.run(items, model, tmp_path, progress=False)
    methods = (mathprobe.write_report(pairs, tmp_path / "report") / "methods.md").read_text("utf-8")
    assert "options shuffled with seed 7" in methods and "own instructions" not in methods
    for question in items["samples"][1]["input"]["questions"].values():
        assert re.sub("[23]; [23]|[23]", "…", question["instructions"]) in methods
