import re

import numpy as np
import pandas as pd
import pytest
from made_up import HOSTILE, OPEN
from paper import compile_tables

import curling
from curling.cli import main
from curling.solver import best_throw
from labkit import figures as rendering

pytestmark = pytest.mark.filterwarnings("error:Glyph", "error:constrained_layout")
SWITCHES = ("mass", "low_wall", "oscillating_wall", "double")
RELEASED_TABLES = """leaderboard groups tiers slices paired_effects interactions model_differences rank_ranges
adaptation wall_timing loss_causes leaderboard_with_noise"""
RELEASED_FIGURES = ["leaderboard", "groups", "failure_causes", "layout_difficulty", "case", "tiers", "slices"]
RELEASED_FIGURES += [f"{kind}_{switch}" for kind in ("drop", "adaptation") for switch in SWITCHES]


@pytest.fixture
def unsaved(monkeypatch):
    """Figures are made but not rendered, which is most of a report's time."""
    monkeypatch.setattr(rendering, "render", lambda figure: {"png": b""})


def read(folder, name):
    return (folder / name).read_text("utf-8")


@pytest.mark.filterwarnings("ignore:No installed font")
def test_a_report_is_the_same_twice_and_keeps_text_as_text(tmp_path):
    def player(turn):
        return {"x": 0, "vx": 0, "vz": 2.11, "reasoning": HOSTILE}

    models = [curling.Model(HOSTILE, function=player), "baseline/solver"]
    curling.run(models, tmp_path / "run", layouts=curling.load_layouts()[:2], groups="G0,G6", progress=False)
    assert main(["report", str(tmp_path / "run")]) == 0
    again = curling.write_report(tmp_path / "run", tmp_path / "again")
    first, second = (
        {p.relative_to(out).as_posix(): p.read_bytes() for p in out.rglob("*.*")}
        for out in (tmp_path / "run/report", again)
    )
    assert first == second
    assert {f"figures/drop_oscillating_wall.{kind}" for kind in ("pdf", "svg", "png")} <= set(first)
    marked_up = [content for name, content in first.items() if name.endswith((".svg", ".md", ".html"))]
    assert not any(b"<script" in content.replace(b"\\<", b"") for content in marked_up)
    assert not pd.read_csv(again / "cases.csv").map(lambda cell: str(cell).startswith("=")).any().any()
    assert curling.load_results(again / "cases.csv").reasoning[0] == HOSTILE
    assert {path.name for path in tmp_path.iterdir()} == {"run", "again"}
    methods = read(again, "methods.md")
    assert all(words in methods for words in ("scripted baseline", "numba", "(L01, L02)", "(G0 and G6)"))
    assert not re.search("weights tiers|ratio|release error|mean over|After a loss", methods)
    assert not re.search("Repeats|Rescoring|separate ranks|red needed|version=", methods)
    assert "our own Python code" in methods
    for empty in ("tiers", "slices", "rank_ranges", "leaderboard_with_noise"):
        assert f"tables/{empty}.tex" not in first and f"tables/{empty}.csv" in first
    assert pd.read_csv(again / "tables/case.csv").model.str.endswith(HOSTILE).all()
    assert compile_tables(again.glob("tables/*.tex"), tmp_path) == []


def test_eleven_long_names_fit_a_paper_and_every_table_flags_the_gap(baseline_results, tmp_path, unsaved):
    few = baseline_results.query("layout <= 'L04' and model == 'baseline/blind'")
    names = [f"openrouter/some-laboratory/a-long-model-name-{n}-2026-preview" for n in range(11)]
    variant = "endpoint=http://10.1.2.3:8000/v1, temperature=0.5"
    results = pd.concat([few.assign(model=name, variant=variant, cost=0.25) for name in names])[:-1]
    out = curling.write_report(results, tmp_path / "report", labels={names[0]: "Short"})
    assert set(RELEASED_TABLES.split()) <= {path.stem for path in out.glob("tables/*.tex")}
    assert set(RELEASED_FIGURES) <= {path.stem for path in out.glob("figures/*")}
    for path in [out / "report.html", *out.glob("tables/*.tex"), *out.glob("tables/*.md")]:
        assert "63 of 64 cases" in path.read_text("utf-8") and "10.1.2.3" not in path.read_text("utf-8")
    assert all("incomplete" in pd.read_csv(path) for path in out.glob("tables/*.csv"))
    board = curling.leaderboard(results)
    assert pd.read_csv(out / "tables/leaderboard.csv").columns.tolist() == board.columns.tolist()
    assert pd.read_csv(out / "tables/leaderboard.csv").model.tolist() == board.model.tolist()
    effects = pd.read_csv(out / "tables/paired_effects.csv")
    np.testing.assert_allclose(effects.p_holm, curling.paired_effects(results).p_holm)
    cell = "{score:.1f} [{low:.1f}, {high:.1f}]"
    row = board.set_index("model").loc[names[0]]
    assert re.search(rf"\| Short +\| +{re.escape(cell.format(**row))} \|", read(out, "tables/leaderboard.md"))
    assert cell.format(**curling.leaderboard(results, mean=True).iloc[-1]) in read(
        out, "tables/mean_of_models.tex"
    )
    assert f'{names[0]} ("Short" in the figures) ran with a custom endpoint, temp' in read(out, "methods.md")
    assert compile_tables(out.glob("tables/*.tex"), tmp_path) == []


def test_a_mistyped_label_is_refused(baseline_results, tmp_path):
    with pytest.raises(curling.InputError, match="no model 'blind'"):
        curling.write_report(baseline_results, tmp_path, labels={"blind": "Blind"})


def test_the_methods_hold_the_prompt_the_counts_and_the_later_attempts(tmp_path, unsaved):
    def player(turn):
        return "no idea" if not turn.history and turn.config.double else {"x": 0, "vx": 0, "vz": 2.11}

    prompt = curling.Prompt("Throw on {{ 1 + 1 }} sheets.", "text", system="Be brief.")
    model = curling.Model("mine", function=player)
    curling.run(
        model, tmp_path / "run", layouts=OPEN, groups="G0,G1", attempts=2, prompt=prompt, progress=False
    )
    out = curling.write_report(tmp_path / "run", tmp_path / "report")
    told = (
        "1 unreadable",
        "0 missing",
        "until it won, which took at most 2 throws",
        "Kaplan-Meier",
        "no pictures",
        "    Be brief.",
        "    Throw on {{ 1",
    )
    assert [words for words in told if words not in read(out, "methods.md")] == []
    assert pd.read_csv(out / "tables/attempts.csv").feedback.tolist() == [50, 100]
    assert 'id="attempts"' in read(out, "report.html") and (out / "figures/attempts.png").exists()
    assert pd.read_csv(out / "tables/no_throw_effects.csv").no_throw_effect.tolist() == [-100]


def test_the_methods_give_the_limit_on_attempts_the_repeats_and_each_changed_rule(tmp_path, unsaved):
    short = curling.Model("short", function=lambda turn: {"x": 0, "vx": 0, "vz": 1.5})
    for period in (5, 8, 3):
        options = {"groups": "G6", "attempts": 3, "repeats": 2, "rules": curling.Rules(wall_period=period)}
        curling.run(short, tmp_path / "run", layouts=OPEN, progress=False, **options)
    out = curling.write_report(tmp_path / "run", tmp_path / "report")
    told = ("up to 3 throws", "Repeats are averaged", "wall_period = 8.0 in place of 5.0")
    assert [words for words in told if words not in read(out, "methods.md")] == []
    assert re.findall(r"\| +(\d) \| +0.0 \[", read(out, "tables/score_by_wall_period.md")) == ["3", "5", "8"]


def test_a_report_on_pressure_ends_shows_the_ceiling_and_the_confidence(tmp_path, unsaved):
    def player(turn):
        x, vx, vz = best_throw(turn.layout, turn.config, turn.rules)
        return {"x": x, "vx": vx, "vz": vz, "p_win": "likely" if turn.config.group == "G3" else 1}

    layouts = curling.load_layouts("pressure")[:2]
    results = curling.run(
        curling.Model("sure", function=player), tmp_path / "run", layouts=layouts, progress=False
    )
    results.loc[0, "best_chance"] -= 0.2
    out = curling.write_report(results, tmp_path / "report")
    assert "Ceiling" in read(out, "tables/leaderboard.md")
    told = ("no usable p_win for 2 throws", "red needed at least", "m/s in vz", "the bias as a paired")
    assert [words for words in told if words not in read(out, "methods.md")] == []
    assert not re.search("layouts=|escoring", read(out, "methods.md"))
    stated = results.dropna(subset="stated_chance")
    ax = curling.plots.confidence(results)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), 100 * stated[["win_chance", "stated_chance"]])
    assert any("no usable p_win: 2" in text.get_text() for text in ax.texts)
    assert pd.read_csv(out / "tables/beaten_certificates.csv").group.tolist() == ["G0"]
    assert {"confidence", "drop_split_mass"} <= {path.stem for path in out.glob("figures/*")}
    stroke = curling.plots.leaderboard(results).collections[0].get_segments()[0]
    assert stroke[0, 0] == curling.leaderboard(results).ceiling[0] < 100
    assert compile_tables(out.glob("tables/*.tex"), tmp_path) == []
