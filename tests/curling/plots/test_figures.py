import matplotlib
import numpy as np
import pandas as pd
import pytest
from made_up import results_of
from matplotlib.figure import Figure
from paper import LONG, assert_legible, dots, row_names, texts

import curling
from curling import plots

pytestmark = pytest.mark.filterwarnings("error:Glyph", "error:constrained_layout")
TABLES = {
    "leaderboard": curling.leaderboard,
    "group_heatmap": lambda results: curling.breakdown(results, "group"),
    "slices": lambda results: curling.breakdown(results, "slice"),
    "families": lambda results: curling.breakdown(results, "family"),
    "tier_decline": lambda results: curling.breakdown(results, "tier"),
    "layout_difficulty": curling.layout_difficulty,
    "paired_drops": curling.paired_effects,
    "drop_split": curling.paired_effects,
    "adaptation_split": curling.adaptation,
    "failure_causes": curling.loss_causes,
}
CROWDED = ("leaderboard", "slices", "tier_decline")
SPLIT = {"score": 60.0, "aim": 10.0, "choice": 20.0, "shortfall_low": 25.0, "shortfall_high": 35.0}


@pytest.fixture(scope="module")
def few(baseline_results):
    return baseline_results.query("layout <= 'L03' and model == 'baseline/blind'")


def many(table, count):
    return pd.concat([table.assign(model=LONG.format(n)) for n in range(count)])


@pytest.mark.parametrize("name", TABLES)
def test_a_figure_draws_the_same_from_its_table_and_fits_a_column(few, name):
    before, plot, table = dict(matplotlib.rcParams), getattr(plots, name), TABLES[name](few[:-1])
    mine = Figure().add_subplot()
    assert plot(few[:-1], ax=mine, width=3.25) is mine
    ax = plot(table, width=3.25)
    assert np.isfinite(mine.dataLim.bounds).all()
    assert (ax.dataLim.bounds, row_names(ax)) == (mine.dataLim.bounds, row_names(mine))
    if name in CROWDED:
        ax = plot(many(table, 11), width=3.25)
    assert_legible(ax)
    assert dict(matplotlib.rcParams) == before and ax.figure.get_figwidth() == 3.25
    assert any("47 of 48 cases" in text for text in texts(ax))


@pytest.mark.parametrize("name", ["leaderboard", "tier_decline"])
def test_forty_models_fit_a_page(few, name):
    ax = getattr(plots, name)(many(TABLES[name](few), 40))
    assert_legible(ax)
    assert ax.figure.get_figheight() <= 9 and ax.figure.get_figwidth() == 5.5
    if name == "leaderboard":
        assert len(set(row_names(ax))) == len(dots(ax)) == 40
    else:
        assert len({(line.get_color(), line.get_marker()) for line in ax.get_legend().get_lines()}) == 40


def test_the_dots_and_printed_values_are_the_tables_numbers(baseline_results):
    results = baseline_results.replace({"model": {"baseline/blind": "mine"}})
    ax = plots.paired_drops(results, published=True, mean=True, labels={"mine": "Mine"})
    drawn = {name.replace("\n", " "): x for name, (x, _) in zip(row_names(ax), dots(ax), strict=True)}
    table = curling.paired_effects(results, mean=True).query("switch == 'oscillating_wall'")
    expected = dict(zip(table.model.replace("mine", "Mine"), table.effect, strict=True))
    assert drawn == expected | {"mean of 11 models (published)": -33.75} and len(drawn) == 5
    assert {f"{value:z.1f}".replace("-", "−") for value in drawn.values()} <= set(texts(ax))
    assert any("different layouts" in text for text in texts(ax))


def test_a_figure_draws_your_own_intervals_and_claims_none_where_there_is_none():
    own = pd.DataFrame({"model": ["b", "a"], "score": [40, 60], "low": [35, np.nan], "high": [47, np.nan]})
    ax = plots.leaderboard(own)
    assert row_names(ax) == ["b", "a"] and "interval" in ax.get_xlabel()
    assert [part[:, 0].tolist() for part in ax.collections[0].get_segments() if len(part)] == [[35, 47]]
    assert "interval" not in plots.leaderboard(own[1:]).get_xlabel()
    with pytest.raises(curling.InputError, match="'score'"):
        plots.leaderboard(own.drop(columns="score"))


def test_heat_map_cells_are_the_group_rates(few):
    ax, rates = plots.group_heatmap(few), curling.breakdown(few, "group").rate
    np.testing.assert_allclose(ax.collections[0].get_array().ravel(), rates)
    assert [text.get_text() for text in ax.texts[:16]] == [f"{rate:.0f}" for rate in rates]


def test_every_line_of_the_tier_figure_is_data():
    wins = np.tile([1, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0], (3, 1))
    ax = plots.tier_decline(results_of(wins))
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], [[100, 50, 100 / 6, 0]])
    assert "m: 100 → 0" in texts(ax) and "Tier 1" in texts(ax)


def test_the_arrow_runs_from_ignoring_the_switch_to_its_effect():
    ax = plots.adaptation_split(pd.DataFrame({"model": ["m"], "ignored": -44.0, "effect": -3.0}))
    assert [(text.xyann[0], text.xy[0]) for text in ax.texts if text.arrow_patch] == [(-44, -3)]


def test_the_shortfall_stacks_its_parts_up_to_the_ceiling():
    ax = plots.shortfall(pd.DataFrame([{"model": "m", **SPLIT}]))
    assert [(bar.get_x(), bar.get_width()) for bar in ax.patches] == [(0, 60), (60, 10), (70, 20)]
    assert any("90" in text for text in texts(ax))
    assert_legible(plots.shortfall(many(pd.DataFrame([SPLIT]), 11), width=3.25))


def test_a_plain_mean_is_never_headed_as_a_score(few):
    part = few.query("group in ['G0', 'G6']").assign(model="part", cost=1.0)
    for ax in plots.leaderboard(part), plots.families(part), plots.score_against(part):
        assert "Mean of 2 groups" in " ".join(texts(ax)) and "Score" not in " ".join(texts(ax))
    both = curling.leaderboard(pd.concat([few, part]))
    assert len(dots(plots.leaderboard(both))) == 1
    cells = plots.table(both, ["score"]).cells.set_index("Model")
    assert (cells != "").to_dict() == {
        "Score": {"baseline/blind": True, "part": False},
        "Mean of 2 groups": {"baseline/blind": False, "part": True},
    }


def test_a_complete_model_does_not_carry_anothers_flag(few):
    other = few.query("group == 'G0'")[:-1].assign(model="other")
    results = pd.concat([few.assign(model="whole"), other])
    assert "†" in " ".join(texts(plots.leaderboard(results)))
    assert "†" not in " ".join(texts(plots.paired_drops(results)))


def test_panels_that_share_an_axis_never_swap_names(baseline_results):
    effects = curling.paired_effects(baseline_results)
    left, middle, right = Figure().subplots(1, 3, sharey=True)
    plots.paired_drops(effects, ax=left)
    plots.paired_drops(effects, switch="mass", ax=middle)
    with pytest.raises(curling.InputError, match="sharey"):
        plots.paired_drops(effects.query("model != 'baseline/solver'"), ax=right)


def test_score_against_cost_leaves_out_an_unknown_cost_and_says_so(few):
    costs = {"cheap": 0.01, "dear": 0.5, "unpriced": np.nan}
    ax = plots.score_against(pd.concat([few.assign(model=name, cost=cost) for name, cost in costs.items()]))
    np.testing.assert_allclose([line.get_xdata()[0] for line in ax.lines], [0.01, 0.5])
    assert any("1 of 3 runs" in text for text in texts(ax))


@pytest.mark.parametrize(
    ("x", "values", "places"),
    [("temperature", [1.0, 0.0, 0.5], [0, 0.5, 1]), ("reasoning_effort", ["low", "high"], [0, 1])],
)
def test_score_against_a_factor_joins_the_runs_of_one_model(x, values, places):
    runs = [results_of(np.ones((2, 16)), "m", f"{x}={value}", **{x: value}) for value in values]
    ax = plots.score_against(pd.concat(run.assign(**{x: v}) for run, v in zip(runs, values, strict=True)), x)
    assert [list(line.get_xdata()) for line in ax.lines] == [places]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["m"]


def test_attempt_curves_tell_variants_apart_and_call_chances_chances():
    curve = pd.DataFrame({"model": "m", "attempts": [1, 2], "feedback": [40.0, 70.0], "chances": True})
    ax = plots.attempt_curves(pd.concat(curve.assign(variant=name) for name in ("default", "withhold=mass")))
    assert len({line.get_color() for line in ax.lines}) == 2 and "Chance" in ax.get_ylabel()
    assert "m (withhold=mass)" in texts(ax) and not any("Told only" in text for text in texts(ax))


def test_the_title_of_a_pressure_case_fits_and_gives_its_chance_once(tmp_path):
    model = curling.Model("a-long-name/" * 9, function=lambda turn: {"x": 0, "vx": 0, "vz": 1.5})
    layout = curling.load_layouts("pressure")[0]
    results = curling.run(model, tmp_path, layouts=layout, groups="G0", progress=False)
    ax = plots.case_paths(results, model=model.name, layout=layout.id, group="G0", width=3.25)
    assert_legible(ax)
    assert ax.get_title().count("0%") == 1


def test_a_player_that_states_no_chance_is_not_counted_against_the_others(few):
    table = pd.DataFrame({"model": ["a", "b"], "true": 50.0, "stated": [60, None], "bias": [10, None]})
    notes = " ".join(texts(plots.confidence(table.assign(unstated=[0, 30]))))
    assert "Players left out" in notes and "Throws" not in notes
    with pytest.raises(curling.InputError, match="p_win"):
        plots.confidence(few)


def test_the_confidence_figure_has_a_dot_only_for_the_throws_that_its_table_counts():
    results = curling.recorded_results().query("layout <= 'P02'").reset_index()
    results.loc[:4, ["status", "win", "win_chance"]] = "out_of_bounds", False, 0.0
    dots = max(len(line.get_xdata()) for line in curling.plots.confidence(results).lines)
    assert dots == curling.confidence(results).cases.item() == 27
