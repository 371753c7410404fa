import warnings

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.figure import Figure
from probe_models import simulated

import mathprobe
from labkit.style import model_color
from mathprobe import plots

HOSTILE = "=_<script>$\\frac$ 5% ../x 模型"


@pytest.fixture(scope="module")
def one_run():
    plain = simulated(0, problems=10)
    return pd.concat([plain, plain.assign(form="negated", item=plain["item"] + "n")])


@pytest.mark.parametrize("name", plots.__all__)
def test_a_figure_uses_the_given_axis_and_the_models_colour_and_no_global_state(name, one_run):
    before, ax = dict(matplotlib.rcParams), Figure().add_subplot()
    pairs = one_run if name == "form_effects" else one_run.query("form == 'plain'")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert getattr(plots, name)(pairs.assign(model=HOSTILE, text=HOSTILE), ax=ax) is ax
        ax.figure.draw_without_rendering()
    assert model_color(HOSTILE) in [line.get_color() for line in ax.get_lines()]
    assert dict(matplotlib.rcParams) == before and not plt.get_fignums()


def test_the_reliability_diagram_draws_the_table(one_run):
    pairs = one_run.query("form == 'plain'").assign(model="_hidden")
    ax = plots.reliability(pairs, reading="noul")
    table = mathprobe.reliability(pairs).query("reading == 'noul'")
    assert ax.get_lines()[-1].get_xydata().tolist() == table[["stated", "observed"]].to_numpy().tolist()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_hidden"]


@pytest.mark.parametrize("name", ["accuracy", "reliability"])
def test_eleven_long_names_fit_one_column(name, one_run):
    names = [f"openrouter/some-provider/a-long-model-name-{number}-preview-2026" for number in range(11)]
    pairs = pd.concat(one_run.query("form == 'plain'").assign(model=model) for model in names)
    ax = getattr(plots, name)(pairs)
    ax.figure.draw_without_rendering()
    texts = ax.get_yticklabels() if name == "accuracy" else ax.get_legend().get_texts()
    boxes = [text.get_window_extent() for text in texts]
    assert len(boxes) == 11 and ax.figure.get_figwidth() == 3.5 and ax.get_position().width > 0.45
    assert all(box.count_overlaps(boxes) == 1 and ax.figure.bbox.contains(*box.min) for box in boxes)


def test_a_report_is_the_same_twice_and_hostile_text_stays_text(tmp_path):
    # Choices alone, which keeps the figures few.
    pairs = mathprobe.published_results().assign(model=HOSTILE, text="=1+1", p_noul=float("nan"))
    folders = [mathprobe.write_report(pairs, tmp_path / name) for name in ("a", "b")]
    files = [{p.relative_to(f).as_posix(): p.read_bytes() for p in f.rglob("*.*")} for f in folders]
    assert files[0] == files[1] and "figures/accuracy.pdf" in files[0] and "tables/lift.csv" not in files[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
    assert b"'=1+1" in files[0]["pairs.csv"] and b"\n'=_" in files[0]["tables/accuracy.csv"]
    for name in ("figures/accuracy.svg", "tables/accuracy.md", "tables/accuracy.tex", "methods.md"):
        assert b"<script" not in files[0][name].replace(b"\\<", b"")


def test_a_run_with_no_answers_still_has_a_report(tmp_path):
    mathprobe.write_report(mathprobe.published_results().assign(status="provider_error"), tmp_path)
    assert "answered 0 of 5 items" in (tmp_path / "methods.md").read_text()


def test_a_split_figure_says_what_its_rows_are():
    pairs = mathprobe.published_results().assign(working="some")
    assert plots.lift(pairs, by="working").get_ylabel() == "Working needed"
    assert plots.accuracy(pairs, by="topic").get_ylabel() == "Topic"
