import html
import re

import numpy as np
import pandas as pd
import pytest
from made_up import HOSTILE, OPEN
from markdown_it import MarkdownIt
from paper import LONG, compile_tables, opening, texts
from PIL import Image

import curling
from curling.cli import main
from curling.solver import best_throw

pytestmark = pytest.mark.filterwarnings("error:Glyph", "error:constrained_layout", "ignore:No installed font")
without_pictures = pytest.mark.usefixtures("unsaved")
SWITCHES = ("mass", "low_wall", "oscillating_wall", "double")
RELEASED_TABLES = """leaderboard groups tiers slices paired_effects interactions model_differences rank_ranges
adaptation wall_timing loss_causes leaderboard_with_noise mean_of_models layout_difficulty score_by_cost
case"""
RELEASED_FIGURES = ["leaderboard", "groups", "failure_causes", "layout_difficulty", "case", "tiers", "slices"]
RELEASED_FIGURES += [f"{kind}_{switch}" for kind in ("drop", "adaptation") for switch in SWITCHES]
SHORT = curling.Model("short", function=lambda turn: {"x": 0, "vx": 0, "vz": 1.5})


def read(folder, name):
    return (folder / name).read_text("utf-8")


def absent(text, *words):
    return [phrase for phrase in words if phrase not in text]


def test_a_report_is_the_same_twice_and_keeps_text_as_text(tmp_path):
    name = f"{HOSTILE} [a](b) _e_ *f* `g` &amp; ~~h~~"
    model = curling.Model(name, function=lambda turn: {"x": 0, "vx": 0, "vz": 2.11, "reasoning": HOSTILE})
    curling.run(model, tmp_path / "run", layouts=curling.load_layouts()[:1], groups="G0", progress=False)
    assert main(["report", str(tmp_path / "run")]) == 0
    again = curling.write_report(tmp_path / "run", tmp_path / "again")
    first, second = (
        {p.relative_to(out).as_posix(): p.read_bytes() for p in out.rglob("*.*")}
        for out in (tmp_path / "run/report", again)
    )
    assert first == second and {f"figures/groups.{kind}" for kind in ("pdf", "svg", "png")} <= set(first)
    assert Image.open(again / "figures/groups.png").width == 3.5 * 300
    marked_up = [content for name, content in first.items() if name.endswith((".svg", ".md", ".html"))]
    assert not any(b"<script" in content.replace(b"\\<", b"") for content in marked_up)
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(read(again, "tables/groups.md"))
    assert [("text", name)] in [[(c.type, c.content) for c in token.children or ()] for token in tokens]
    assert {link[:5] for link in re.findall(r'(?:src|href)="(.*?)"', read(again, "report.html"))} == {"data:"}
    assert not pd.read_csv(again / "cases.csv").map(lambda cell: str(cell).startswith("=")).any().any()
    assert curling.load_results(again / "cases.csv").reasoning[0] == HOSTILE
    methods = read(again, "methods.md")
    assert absent(methods, "numba", "(L01)", "(G0)", "plain mean") == []
    assert not re.search("weights tiers|ratio|release error|After a loss|Repeats|Rescoring|Holm", methods)
    for empty in ("tiers", "slices", "rank_ranges", "leaderboard_with_noise"):
        assert f"tables/{empty}.tex" not in first and f"tables/{empty}.csv" in first
    assert compile_tables(again.glob("tables/*.tex"), tmp_path) == []


@without_pictures
def test_long_names_fit_a_column_and_every_table_flags_the_gap(baseline_results, tmp_path):
    few = baseline_results.query("layout <= 'L02' and model == 'baseline/blind'")
    own = {"cost": 0.25, "differences": '{"endpoint": "http://10.1.2.3:8000/v1", "temperature": 0.5}'}
    results = pd.concat([few.assign(model=LONG.format(n), **own) for n in range(2)])[1:]
    out = curling.write_report(results, tmp_path / "report", labels={LONG.format(1): "Short"}, width=3.25)
    assert set(RELEASED_TABLES.split()) <= {path.stem for path in out.glob("tables/*.tex")}
    assert set(RELEASED_FIGURES) <= {path.stem for path in out.glob("figures/*")}
    for path in [out / "report.html", *out.glob("tables/*.tex"), *out.glob("tables/*.md")]:
        assert "10.1.2.3" not in path.read_text("utf-8")
        assert "Incomplete" in path.read_text("utf-8") or path.stem == "case"
    assert all("incomplete" in pd.read_csv(path) for path in out.glob("tables/*.csv"))
    board, saved = curling.leaderboard(results), pd.read_csv(out / "tables/leaderboard.csv")
    assert saved.columns.tolist() == board.columns.tolist() and saved.model.tolist() == board.model.tolist()
    cell = "{score:.1f} [{low:.1f}, {high:.1f}]"
    row = cell.format(**board.set_index("model").loc[LONG.format(1)])
    assert re.search(rf"\| Short +\| +{re.escape(row)} \|", read(out, "tables/leaderboard.md"))
    mean = curling.leaderboard(results, mean=True).iloc[-1]
    assert cell.format(**mean) in read(out, "tables/mean_of_models.md")
    headings = read(out, "tables/paired_effects.md").splitlines()[0]
    assert absent(headings, "uncorrected", "Holm") == []
    assert re.search('"Short".* custom endpoint.* temperature=0.5', read(out, "methods.md"))
    assert compile_tables(out.glob("tables/*.tex"), tmp_path, width=3.25) == []


@pytest.mark.usefixtures("undrawn")
def test_baselines_push_no_comparison_between_models_out_and_stale_files_go(baseline_results, tmp_path):
    scripts = baseline_results.query("layout <= 'L03' and group == 'G6'")
    models = [scripts.query("model == 'baseline/blind'").assign(model=name) for name in "abcd"]
    out = curling.write_report(pd.concat([scripts, *models]), tmp_path)
    assert len(re.findall(r"^\| [a-d] +\| [a-d] ", read(out, "tables/model_differences.md"), re.M)) == 6
    assert len(pd.read_csv(out / "tables/model_differences.csv")) == 21
    (out / "tables/mine.csv").touch()
    curling.write_report(models[0], out)
    assert not list(out.glob("tables/model_differences.*")) and (out / "tables/mine.csv").exists()


@pytest.mark.parametrize("option", ["labels", "colors"])
def test_a_mistyped_model_is_refused(baseline_results, tmp_path, option):
    with pytest.raises(curling.InputError, match=f"{option}.*'blind'"):
        curling.write_report(baseline_results, tmp_path, **{option: {"blind": "red"}})


@without_pictures
def test_the_methods_hold_the_prompt_the_counts_and_the_later_attempts(tmp_path):
    def player(turn):
        return "no idea" if not turn.history and turn.config.double else {"x": 0, "vx": 0, "vz": 2.11}

    facts = {"told": curling.Rules(friction=0.01), "withhold": ["mass"]}
    prompt = curling.Prompt("Throw on {{ 1 + 1 }} sheets.", "text", system="Be brief.", **facts)
    options = {"layouts": OPEN, "groups": "G0,G1", "attempts": 2, "prompt": prompt, "progress": False}
    curling.run(curling.Model("mine", function=player), tmp_path / "run", **options)
    out = curling.write_report(tmp_path / "run", tmp_path / "report")
    told = "1 unreadable", "0 missing", "at most 2 throws", "Kaplan-Meier", "no pictures", "withheld mass"
    assert (
        absent(read(out, "methods.md"), *told, "friction = 0.01", "    Be brief.", "    Throw on {{ 1") == []
    )
    assert pd.read_csv(out / "tables/attempts.csv").feedback.tolist() == [50, 100]
    assert "figures/attempts" in opening(out)
    assert pd.read_csv(out / "tables/no_throw_effects.csv").no_throw_effect.tolist() == [-100]


@pytest.mark.usefixtures("undrawn")
def test_the_methods_give_the_limit_on_attempts_the_repeats_the_phases_and_each_changed_rule(tmp_path):
    for period in (5, 8, 3):
        options = {"attempts": 3, "repeats": 2, "phases": 2, "rules": curling.Rules(wall_period=period)}
        curling.run(SHORT, tmp_path / "run", layouts=OPEN, groups="G6", progress=False, **options)
    out = curling.write_report(tmp_path / "run", tmp_path / "report")
    told = "up to 3 throws", "Repeats", "2 evenly spaced phases", "wall_period = 8.0", "5.0"
    assert absent(read(out, "methods.md"), *told) == []
    assert re.findall(r"\| +(\d) \| +0.0", read(out, "tables/score_by_wall_period.md")) == ["3", "5", "8"]


@without_pictures
def test_a_report_on_pressure_ends_opens_on_its_findings_and_five_figures(tmp_path):
    def player(turn):
        x, vx, vz = best_throw(turn.layout, turn.config, turn.rules)
        return {"x": x, "vx": vx, "vz": vz, "p_win": "likely" if turn.config.group == "G3" else 1}

    layout = curling.load_layouts("pressure")[0]
    results = curling.run(
        curling.Model("sure", function=player), tmp_path, layouts=layout, groups="G0,G3,G6", progress=False
    )
    results.loc[0, "best_chance"] -= 0.2
    out = curling.write_report(results, tmp_path / "report")
    page, findings = html.unescape(opening(out)), curling.findings(results).finding
    assert len(findings) > 3 and absent(page, *findings, "figures/shortfall", "figures/confidence") == []
    assert page.count("<img") == 5 and "<table" not in page
    assert "Ceiling" in read(out, "tables/leaderboard.md")
    assert absent(read(out, "methods.md"), "p_win for 1 throw", "red needed", "m/s in vz", "Spearman") == []
    assert not re.search("layouts=|escoring|a sample|Agresti", read(out, "methods.md"))
    assert pd.read_csv(out / "tables/beaten_certificates.csv").group.tolist() == ["G0"]
    assert (out / "figures/drop_split_oscillating_wall.png").exists()
    assert compile_tables(out.glob("tables/*.tex"), tmp_path) == []

    ax, stated = curling.plots.confidence(results), results.dropna(subset="stated_chance")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), 100 * stated[["win_chance", "stated_chance"]])
    assert any("p_win: 1" in text for text in texts(ax))
    stroke = curling.plots.leaderboard(results).lines[0].get_xdata()
    assert list(stroke) == [curling.leaderboard(results).ceiling[0]] and stroke[0] < 100
