import io
import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from made_up import results_of
from matplotlib.figure import Figure
from matplotlib.text import Text

import curling
from curling import plots

pytestmark = pytest.mark.filterwarnings("error:Glyph", "error:constrained_layout")
ROWS = [
    "leaderboard",
    "group_heatmap",
    "slices",
    "families",
    "paired_drops",
    "adaptation_split",
    "drop_split",
]
FIGURES = [*ROWS, "failure_causes", "tier_decline", "layout_difficulty"]


@pytest.fixture(scope="module")
def few(baseline_results):
    return baseline_results.query("layout <= 'L03' and model == 'baseline/blind'")


def many(few, count):
    names = [f"openrouter/some-laboratory/a-long-model-name-{n}-$2026_$-preview" for n in range(count)]
    return pd.concat([few.assign(model=name) for name in names])


def texts(ax):
    return [text.get_text() for text in ax.figure.findobj(Text) if text.get_visible()]


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def assert_legible(ax):
    ax.figure.savefig(io.BytesIO())
    page, drawn = ax.figure.bbox, ax.get_tightbbox()
    assert drawn.x0 >= 0 and drawn.x1 <= page.x1 + 1 and drawn.y0 >= 0 and drawn.y1 <= page.y1 + 1
    assert ax.get_position().width > 0.3
    labels = [*ax.get_yticklabels(), *(ax.get_legend().get_texts() if ax.get_legend() else [])]
    boxes = [label.get_window_extent() for label in labels]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_fits_one_column_with_eleven_long_names_and_flags_a_gap(few, name):
    before = dict(matplotlib.rcParams)
    ax = getattr(plots, name)(many(few, 11)[:-1])
    assert_legible(ax)
    assert dict(matplotlib.rcParams) == before and ax.figure.get_figwidth() == 3.5
    assert any("Incomplete run: 47 of 48 cases" in text for text in texts(ax))
    mine = Figure().add_subplot()
    assert getattr(plots, name)(few, ax=mine) is mine
    assert not any("†" in text for text in texts(mine))


@pytest.mark.parametrize("name", ["leaderboard", "slices", "tier_decline"])
def test_forty_models_fit_a_page(few, name):
    ax = getattr(plots, name)(many(few, 40), mean=True)
    assert_legible(ax)
    assert ax.figure.get_figheight() <= 9 and ax.figure.get_figwidth() == 5.5
    if key := ax.get_legend():
        assert len({(line.get_color(), line.get_marker()) for line in key.get_lines()}) == 41


def test_the_dots_and_printed_values_are_the_tables_numbers(baseline_results):
    results = baseline_results.replace({"model": {"baseline/blind": "mine"}})
    ax = plots.paired_drops(results, published=True, mean=True, labels={"mine": "Mine"})
    dots = {names(ax)[int(line.get_ydata()[0])]: line for line in ax.lines if len(line.get_xdata()) == 1}
    for row in curling.paired_effects(results, mean=True).query("switch == 'oscillating_wall'").itertuples():
        assert dots[row.model.replace("mine", "Mine")].get_xdata()[0] == row.effect
        assert f"{row.effect:z.1f}".replace("-", "−") in texts(ax)
    assert dots["Mine"].get_markerfacecolor() != dots["baseline/draw"].get_markerfacecolor() == "white"
    assert dots["mean of 11 models"].get_xdata()[0] == -33.75
    assert any("different layouts" in text for text in texts(ax))


def test_heat_map_cells_are_the_group_rates(baseline_results):
    ax = plots.group_heatmap(baseline_results)
    row = names(ax).index("baseline/blind")
    rates = curling.breakdown(baseline_results, "group").query("model == 'baseline/blind'").rate
    np.testing.assert_allclose(ax.collections[0].get_array()[row], rates)
    printed = [text.get_text() for text in ax.texts if text.get_position()[1] == row]
    assert printed == [f"{rate:.0f}" for rate in rates]


def test_every_line_of_the_tier_figure_is_data():
    wins = np.tile([1, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0], (3, 1))
    ax = plots.tier_decline(results_of(wins))
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], [[100, 50, 100 / 6, 0]])
    assert "m: 100 → 0" in texts(ax) and "Tier 1" in texts(ax) and not ax.texts


def test_panels_that_share_an_axis_never_swap_names(baseline_results):
    left, middle, right = Figure().subplots(1, 3, sharey=True)
    plots.paired_drops(baseline_results, ax=left)
    plots.paired_drops(baseline_results, switch="mass", ax=middle)
    with pytest.raises(ValueError, match="sharey"):
        plots.paired_drops(baseline_results.query("model != 'baseline/solver'"), ax=right)


def test_score_against_cost_leaves_out_an_unknown_cost_and_says_so(few):
    costs = {"cheap": 0.01, "dear": 0.5, "unpriced": np.nan}
    ax = plots.score_against(pd.concat([few.assign(model=name, cost=cost) for name, cost in costs.items()]))
    np.testing.assert_allclose([line.get_xdata()[0] for line in ax.lines], [0.01, 0.5])
    assert any("1 of 3 runs" in text for text in texts(ax))


def test_score_against_a_rule_joins_the_runs_of_one_model(few):
    runs = [few.assign(variant=f"wall_period={p}", rules=f'{{"wall_period": {p}}}') for p in (8.0, 3.0)]
    ax = plots.score_against(pd.concat([few, *runs]), "wall_period")
    assert [list(line.get_xdata()) for line in ax.lines] == [[3, 5, 8]]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["baseline/blind"]


def test_the_title_of_a_pressure_case_fits_and_gives_its_chance_once(tmp_path):
    model = curling.Model("a-long-name/" * 9, function=lambda turn: {"x": 0, "vx": 0, "vz": 1.5})
    layout = curling.load_layouts("pressure")[0]
    results = curling.run(model, tmp_path, layouts=layout, groups="G0", progress=False)
    ax = plots.case_paths(results, model=model.name, layout=layout.id, group="G0")
    assert_legible(ax)
    assert ax.get_title().count("0%") == 1


def test_a_dated_version_is_named_and_a_hash_is_numbered(few):
    versions = ("20250514", "9882d741")
    ax = plots.leaderboard(pd.concat([few.assign(model="m", variant=f"version={v}") for v in versions]))
    assert names(ax) == ["m (version=20250514)", "m (version 1)"]


def test_a_player_that_states_no_chance_is_not_counted_against_the_others(tmp_path):
    players = ["baseline/solver", "baseline/fixed"]
    results = curling.run(players, tmp_path, layouts="pressure", groups="G0", progress=False)
    notes = " ".join(text.get_text() for text in plots.confidence(results).texts)
    assert "Players left out for no usable p_win: 1." in notes and "Throws" not in notes


def test_confidence_needs_a_stated_chance(few):
    with pytest.raises(curling.InputError, match="p_win"):
        plots.confidence(few)
