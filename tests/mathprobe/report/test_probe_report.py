import re

import numpy as np
import pandas as pd
import pytest
from made_up import HOSTILE
from paper import LONG, compile_tables, opening
from probe_models import simulated

import mathprobe

pytestmark = pytest.mark.usefixtures("unsaved")


@pytest.fixture(autouse=True)
def few_draws(draws):
    draws(20)


@pytest.mark.filterwarnings("ignore:No installed font")
def test_a_handful_of_problems_opens_on_the_three_tables(tmp_path):
    pairs = mathprobe.published_results().assign(model=HOSTILE, text="=1+1")
    out = mathprobe.write_report(pairs, tmp_path)
    files = {path.relative_to(out).as_posix(): path.read_bytes() for path in out.rglob("*.*")}
    assert "figures/accuracy.pdf" in files and "tables/levels.csv" not in files
    page = opening(out)
    assert re.findall(r"tables/(.*).csv", page) == ["verdicts", "option-readings", "usage"]
    assert re.findall(r"figures/([\w-]+)", page) == ["readings"] and "16 of 20" in page
    assert b"'=1+1" in files["pairs.csv"] and b"\n'=<" in files["tables/accuracy.csv"]
    for name in ("tables/accuracy.md", "tables/accuracy.tex", "methods.md", "report.html"):
        assert b"<script" not in files[name].replace(b"\\<", b"")
    assert files["report.html"].count(b'src="data:image/png') == sum(n.endswith(".png") for n in files)


@pytest.mark.usefixtures("undrawn")
def test_a_report_is_the_same_twice(tmp_path):
    pairs = simulated(0, problems=13).assign(p_noul=np.nan)
    first, second = (mathprobe.write_report(pairs, tmp_path / name) for name in "ab")
    names = [path.relative_to(first) for path in first.rglob("*.*")]
    assert len(names) > 20 and all((first / n).read_bytes() == (second / n).read_bytes() for n in names)


def test_a_run_with_no_answers_still_has_a_report(tmp_path):
    mathprobe.write_report(mathprobe.published_results().assign(status="provider_error"), tmp_path)
    methods = (tmp_path / "methods.md").read_text()
    assert "0 of 5 items" in methods and "interval" not in methods
    assert "0 of 5 items" in opening(tmp_path)


def test_long_names_fit_a_column_and_other_languages_are_only_compared_in_pairs(tmp_path):
    pairs = pd.concat(simulated(n, problems=14).assign(model=LONG.format(n)) for n in range(2))
    lost = (pairs.model == LONG.format(1)) & (pairs.cluster == "0")
    pairs = pairs.assign(
        differences='{"endpoint": "http://10.0.0.7"}', status=np.where(lost, "missing", "answered")
    )
    pairs = pd.concat([pairs, pairs[:12].assign(language="zh", item=pairs["item"][:12] + "z")])
    out = mathprobe.write_report(pairs, tmp_path / "report", labels={LONG.format(1): "Short"}, width=3.25)
    tables = {path.stem: path.read_text("utf-8") for path in out.glob("tables/*.md")}
    assert {name for name, text in tables.items() if "zh" in text} == {"usage", "form-effects"}
    assert {name for name, text in tables.items() if "13 of 14 items" not in text} == {"form-effects"}
    assert "Short†" in tables["accuracy"] and re.search(
        r"0\.\d{3} \[0\.\d{3}, 0\.\d{3}\]", tables["accuracy"]
    )
    assert "zh" in set(pd.read_csv(out / "tables/accuracy.csv").language)
    assert "10.0.0.7" not in (out / "report.html").read_text("utf-8")
    assert opening(out).count("<img") == 5 and "accuracy is" in opening(out)
    assert compile_tables(out.glob("tables/*.tex"), tmp_path, width=3.25) == []


@pytest.mark.parametrize(
    ("kind", "said", "unsaid"),
    [
        (
            "choice",
            "choice.* 2 options",
            "noul|yes-or-no|score question|lift|template|Holm|left out",
        ),
        ("noul", "yes-or-no", "choice|score question|lift|template|Recalibration"),
        ("score", "score question", "choice|noul|Brier|calibration|AUROC|lift"),
    ],
)
@pytest.mark.usefixtures("undrawn")
def test_the_methods_say_only_what_the_run_did(tmp_path, kind, said, unsaid):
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
    assert re.search(said, methods) and "3 of 3 items" in methods and not re.search(unsaid, methods)
    assert re.search("3 problems.* own instructions", methods) and "standard wording" not in methods


@pytest.mark.usefixtures("undrawn")
def test_a_report_on_a_users_table_gives_its_wording_its_shuffle_and_its_pairs(tmp_path):
    table = [{"question": "求 1 + 1 的值", "correct_answer": "2", "incorrect_answers": ["3"]}]
    items = mathprobe.vary(mathprobe.load_items(table, seed=7), "plain", "options_shown")
    model = mathprobe.Model("fixed", function=lambda _: {"answer": {"A": 1, "B": 0}, "is_A": 1, "is_B": 0})
    pairs = mathprobe.run(items, model, tmp_path, progress=False)
    methods = (mathprobe.write_report(pairs, tmp_path / "report") / "methods.md").read_text("utf-8")
    assert mathprobe.load_results(tmp_path / "report/pairs.csv").to_csv() == pairs.to_csv()
    assert re.search("shuffled.* seed 7", methods) and "own instructions" not in methods
    for question in items["samples"][1]["input"]["questions"].values():
        assert re.sub("[23]; [23]|[23]", "…", question["instructions"]) in methods


def test_a_report_on_no_pairs_is_refused(tmp_path):
    with pytest.raises(mathprobe.InputError, match="no rows"):
        mathprobe.write_report(mathprobe.published_results()[:0], tmp_path)
