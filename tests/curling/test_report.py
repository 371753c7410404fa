import io
import itertools
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest
from loopback import error
from made_up import HOSTILE, OPEN
from matplotlib.figure import Figure

import curling
from curling import plots
from curling.cli import main
from labkit.style import model_color, model_labels

SUMMARIES = [
    name
    for name in plots.__all__
    if getattr(plots, name).__module__ == plots.__name__ and name != "case_paths"
]


@pytest.fixture(scope="module")
def eleven(baseline_results):
    few = baseline_results.query("layout <= 'L04' and model == 'baseline/blind'")
    names = [f"openrouter/some-laboratory/a-long-model-name-{n}-$2026_$-preview" for n in range(11)]
    return pd.concat([few.assign(model=name) for name in names])


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_figure_fits_one_column_with_eleven_long_names(eleven, name):
    before = dict(matplotlib.rcParams)
    ax = getattr(plots, name)(eleven)
    ax.figure.savefig(io.BytesIO())
    assert dict(matplotlib.rcParams) == before
    assert ax.figure.get_figwidth() == 3.5 and ax.get_position().width > 0.4
    labels = ax.texts if name == "tier_decline" else ax.get_yticklabels()
    boxes = [matplotlib.text.Text.get_window_extent(label) for label in labels]
    assert all(box.x0 >= 0 and box.x1 <= ax.figure.bbox.x1 for box in boxes)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    mine = Figure().add_subplot()
    assert getattr(plots, name)(eleven.head(64), ax=mine) is mine


def test_the_dots_are_the_tables_numbers_under_the_right_names(baseline_results):
    results = baseline_results.replace({"model": {"baseline/blind": "mine"}})
    ax = plots.paired_drops(results, published=True)
    names = [label.get_text() for label in ax.get_yticklabels()]
    dots = {names[int(line.get_ydata()[0])]: line for line in ax.lines if len(line.get_xdata()) == 1}
    for row in curling.paired_effects(results).query("switch == 'oscillating_wall'").itertuples():
        assert dots[row.model].get_xdata()[0] == row.effect
    assert dots["mine"].get_color() == model_color("mine") != dots["baseline/draw"].get_color()
    assert dots["mean of 11 models"].get_xdata()[0] == -33.75
    assert any("different layouts" in text.get_text() for text in ax.texts)


def test_heat_map_cells_are_the_group_rates(baseline_results):
    ax = plots.group_heatmap(baseline_results)
    row = [label.get_text() for label in ax.get_yticklabels()].index("baseline/blind")
    rates = curling.breakdown(baseline_results, "group").query("model == 'baseline/blind'").rate
    np.testing.assert_allclose(ax.collections[0].get_array()[row], rates)


@pytest.mark.filterwarnings("ignore:Glyph", "error:constrained_layout")
def test_a_report_is_the_same_twice_and_keeps_text_as_text(tmp_path, capsys):
    def player(turn):
        return {"x": 0, "vx": 0, "vz": 2.11, "reasoning": HOSTILE}

    models = [curling.Model(HOSTILE, function=player), "baseline/solver"]
    curling.run(
        models, tmp_path / "run", layouts=curling.load_layouts()[:3], groups="G0,G1,G6", progress=False
    )
    assert main(["report", str(tmp_path / "run")]) == 0
    again = curling.write_report(tmp_path / "run", tmp_path / "again")
    first, second = (
        {p.relative_to(out).as_posix(): p.read_bytes() for p in out.rglob("*.*")}
        for out in (tmp_path / "run/report", again)
    )
    assert first == second
    assert {f"figures/drop_oscillating_wall.{kind}" for kind in ("pdf", "svg", "png")} <= set(first)
    assert not any(
        b"<script" in content.replace(b"\\<", b"")
        for name, content in first.items()
        if name.endswith((".svg", ".md"))
    )
    assert "scripted baseline" in first["methods.md"].decode() and "numba" in first["methods.md"].decode()
    assert not pd.read_csv(again / "cases.csv").map(lambda cell: str(cell).startswith("=")).any().any()
    assert curling.load_results(again / "cases.csv").reasoning[0] == HOSTILE
    assert {path.name for path in tmp_path.iterdir()} == {"run", "again"}
    if not shutil.which("pdflatex"):
        pytest.skip("all passed but compiling the tables, which needs pdflatex")
    body = "\n\n".join(path.read_text("utf-8") for path in again.glob("tables/*.tex"))
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "utf-8"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL
    )


def test_the_command_prints_a_leaderboard(tmp_path, capsys):
    assert (
        main(
            [
                "run",
                "--model",
                "baseline/solver",
                "--model",
                "baseline/draw",
                "--out",
                str(tmp_path),
                "--only",
                "L01,L30",
            ]
        )
        == 0
    )
    assert capsys.readouterr().out.splitlines()[1].split()[:2] == ["baseline/solver", "100.0"]


def test_the_command_sends_settings_and_reports_a_run_with_no_reply(server, tmp_path, capsys):
    curling.save_layouts(OPEN, tmp_path / "one.json")
    server.respond = lambda request: error(401)
    command = [
        "run",
        "--model",
        "openai/loop",
        "--api-base",
        server.url,
        "--layouts",
        str(tmp_path / "one.json"),
    ]
    assert main([*command, "--out", str(tmp_path / "run"), "--set", "temperature=0.5", "--groups", "G0"]) == 1
    assert server.requests[0]["temperature"] == 0.5
    assert "API key" in capsys.readouterr().err
    assert main(["report", str(tmp_path / "run")]) == 0


def test_the_command_names_bad_input(tmp_path, capsys):
    assert main(["report", str(tmp_path / "absent.csv")]) == 2
    assert "absent.csv: No such file" in capsys.readouterr().err


def test_panels_that_share_an_axis_never_swap_names(baseline_results):
    left, middle, right = Figure().subplots(1, 3, sharey=True)
    plots.paired_drops(baseline_results, ax=left)
    plots.paired_drops(baseline_results, switch="mass", ax=middle)
    with pytest.raises(ValueError, match="sharey"):
        plots.paired_drops(baseline_results.query("model != 'baseline/solver'"), ax=right)


def test_labels_name_what_sets_a_row_apart():
    variants = ["endpoint=http://a, inputs=text", "effort=low, version=1a", "effort=low, version=2b"]
    labels = model_labels(pd.DataFrame({"model": ["a", "b", "b"], "variant": variants}))
    assert labels.tolist() == ["a (inputs=text)", "b (effort=low, version=1a)", "b (effort=low, version=2b)"]
