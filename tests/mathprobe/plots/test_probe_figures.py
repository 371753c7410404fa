import warnings

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from probe_models import simulated

import mathprobe
from labkit.figures import model_color
from mathprobe import plots
from mathprobe.analysis import calibration as noise

HOSTILE = "=_<script>$\\frac$ 5% ../x 模型"


@pytest.fixture(scope="module")
def one_run():
    plain = simulated(0, problems=10).assign(level=2)
    return pd.concat([plain, plain.assign(form="negated", item=plain["item"] + "n")])


@pytest.mark.parametrize("name", plots.__all__)
def test_a_figure_uses_the_given_axis_and_the_models_colour_and_no_global_state(name, one_run):
    before, ax = dict(matplotlib.rcParams), Figure().add_subplot()
    pairs = one_run if name == "form_effects" else one_run.query("form == 'plain'")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "No installed font")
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


def test_a_split_figure_says_what_its_rows_are():
    pairs = mathprobe.published_results().assign(working="some")
    assert plots.lift(pairs, by="working").get_ylabel() == "Working needed"
    assert plots.accuracy(pairs, by="topic").get_ylabel() == "Topic"


def test_a_role_has_the_same_marker_however_the_lift_is_split():
    pairs = simulated(0, problems=10)
    pairs["slip"] = pairs.correct.map({True: None, False: "sign"})

    def markers(ax):
        key = ax.get_legend()
        return {
            text.get_text(): line.get_marker()
            for text, line in zip(key.texts, key.legend_handles, strict=True)
        }

    assert (
        markers(plots.lift(pairs))
        == markers(plots.lift(pairs, by="slip"))
        == {"right": "o", "distractor": "s"}
    )


@pytest.mark.parametrize("name", ["accuracy", "noul_sums"])
def test_forty_models_fit_a_page_and_can_be_told_apart(name):
    one = simulated(0, problems=3)
    names = [f"openrouter/some-provider/a-long-model-name-{number}-preview-2026" for number in range(40)]
    ax = getattr(plots, name)(pd.concat(one.assign(model=model) for model in names))
    assert ax.figure.get_figheight() <= 9 and ax.figure.get_figwidth() <= 7
    if name == "noul_sums":
        assert len({(line.get_color(), line.get_marker()) for line in ax.get_legend().legend_handles}) == 40


@pytest.mark.parametrize("name", plots.__all__)
def test_a_figure_flags_an_incomplete_run_under_its_short_label(name, one_run, monkeypatch):
    monkeypatch.setattr(noise, "DRAWS", 20)
    pairs = one_run if name == "form_effects" else one_run.query("form == 'plain'")
    pairs = pairs.assign(status=pairs.status.mask(pairs["item"] == "p00000", "unreadable"))
    texts = " ".join(
        text.get_text() for text in getattr(plots, name)(pairs, labels={"simulated": "S"}).findobj(Text)
    )
    assert "S †" in texts and "† Incomplete: 1 of" in texts and "simulated" not in texts


def test_chinese_is_drawn_with_a_font_that_has_it_or_the_font_is_named():
    pairs = mathprobe.published_results().assign(topic="微积分")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ax = plots.lift(pairs, by="topic")
        ax.figure.draw_without_rendering()
    label, said = ax.get_yticklabels()[0].get_text(), {str(warning.message)[:17] for warning in caught}
    assert (label == "微积分" and not said) or (label.startswith("U+") and said == {"No installed font"})
