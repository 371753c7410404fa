import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from made_up import HOSTILE
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from paper import LONG, assert_legible, dots, row_names, texts
from probe_models import simulated

import mathprobe
from mathprobe import plots

pytestmark = pytest.mark.filterwarnings("error", "ignore:No installed font")
TABLES = {
    "abstention": mathprobe.abstention,
    "accuracy": mathprobe.accuracy,
    "auroc": mathprobe.calibration_scores,
    "calibration_error": mathprobe.calibration_scores,
    "form_effects": mathprobe.form_effects,
    "levels": mathprobe.level_effects,
    "lift": mathprobe.lift,
    "noul_sums": mathprobe.per_problem,
    "reliability": mathprobe.reliability,
    "reliability_curve": mathprobe.reliability_curve,
}


@pytest.fixture(autouse=True)
def few_draws(draws):
    draws(20)


def pairs_for(name):
    plain = simulated(0, problems=10).assign(level=2)
    negated = plain.assign(form="negated", item=plain["item"] + "n")
    return pd.concat([plain, negated]) if name == "form_effects" else plain


def has_color(artist, color):
    getter = getattr(artist, "get_edgecolor", None) or getattr(artist, "get_color", list)
    return any(tuple(row[:3]) == color for row in to_rgba_array(getter()))


@pytest.mark.parametrize("name", [name for name in plots.__all__ if name != "table"])
def test_a_figure_takes_an_axis_a_label_and_a_colour_and_flags_an_incomplete_run(name):
    before, ax, pairs = dict(matplotlib.rcParams), Figure().add_subplot(), pairs_for(name)
    pairs = pairs.assign(status=pairs.status.mask(pairs.base == "p00000", "missing"), text=HOSTILE)
    assert getattr(plots, name)(pairs, ax=ax, labels={"simulated": "_$S$"}, colors={"simulated": "red"}) is ax
    assert any(has_color(artist, (1, 0, 0)) for artist in [*ax.lines, *ax.collections])
    said = " ".join(texts(ax))
    assert r"_\$S\$†" in said and "9 of 10 items" in said and "simulated" not in said
    assert dict(matplotlib.rcParams) == before and not plt.get_fignums()
    if name in TABLES:  # It draws the same from its table.
        other = getattr(plots, name)(
            TABLES[name](pairs), labels={"simulated": "_$S$"}, colors={"simulated": "red"}
        )
        assert other.dataLim.bounds == ax.dataLim.bounds and dots(other) == dots(ax)
        assert row_names(other) == row_names(ax)


def test_the_reliability_diagram_draws_the_table():
    pairs = pairs_for("reliability")
    table = mathprobe.reliability(pairs).query("reading == 'noul'")
    drawn = plots.reliability(pairs, reading="noul").lines[0].get_xydata()
    assert drawn.tolist() == table[["stated", "observed"]].to_numpy().tolist()


@pytest.mark.parametrize("name", ["accuracy", "noul_sums"])
def test_eleven_long_names_fit_a_column(name):
    table = TABLES[name](simulated(0, problems=3))
    ax = getattr(plots, name)(pd.concat(table.assign(model=LONG.format(n)) for n in range(11)), width=3.25)
    assert_legible(ax)
    assert ax.figure.get_figheight() <= 9 and ax.figure.get_figwidth() == 3.25


def test_rows_that_share_a_figure_share_their_problems():
    english = simulated(0, problems=40)
    easy = english[english.base.isin(english.base[english.chosen & english.correct][:10])]
    pairs = pd.concat([english, easy.assign(language="zh", item=easy["item"] + "z")])
    ax = plots.accuracy(pairs)
    assert [x for x, _ in dots(ax)] == [1, 1, 1, 1] and any("10 problems" in text for text in texts(ax))
    apart = pd.concat([english, easy.assign(model="other", base="elsewhere")])
    assert row_names(ax := plots.accuracy(apart)) == ["simulated"] and any("1 run" in t for t in texts(ax))


def test_a_split_figure_says_what_its_rows_are_and_whose():
    pairs = mathprobe.published_results().assign(working="some")
    assert plots.lift(pairs, by="working").get_ylabel() == "Working needed"
    assert "typesafe/jev-1.13 (published)" in texts(plots.accuracy(pairs, by="topic"))


def test_a_role_has_the_same_marker_however_the_lift_is_split():
    pairs = simulated(0, problems=10)
    pairs["slip"] = pairs.correct.map({True: None, False: "sign"})
    for key in plots.lift(pairs).get_legend(), plots.lift(pairs, by="slip").get_legend():
        markers = zip(key.texts, key.legend_handles, strict=True)
        assert {text.get_text(): line.get_marker() for text, line in markers} == {
            "right": "o",
            "distractor": "s",
        }


def test_a_figure_says_when_the_run_lacks_what_it_shows():
    with pytest.raises(plots.CannotDrawError, match="both readings"):
        plots.lift(simulated(0, problems=3).assign(p_noul=float("nan")))


def test_a_table_can_have_a_column_per_measure():
    paper = plots.table(mathprobe.accuracy(simulated(0, problems=30)), ["value"], across=("measure", "value"))
    assert paper.cells.columns.tolist() == ["Model", "Choice", "Noul", "Agreement"] and len(paper.cells) == 1


def test_an_unreadable_noul_leaves_the_choices_curve_whole_and_levels_are_in_order():
    pairs = simulated(0, problems=20).assign(
        level=lambda rows: rows.base.map(lambda base: f"L{2 + 8 * int(base[-2])}")
    )
    lost = pairs.base < "p00005"
    pairs = pairs.assign(status=pairs.status.mask(lost, "unreadable"), p_noul=pairs.p_noul.mask(lost))
    table = mathprobe.reliability(pairs).query("reading == 'choice'")
    assert plots.reliability(pairs).lines[0].get_ydata().tolist() == table.observed.tolist()
    assert any("15 problems" in text for text in texts(plots.auroc(pairs)))
    assert [label.get_text() for label in plots.levels(pairs).get_xticklabels()] == ["L2", "L10"]
