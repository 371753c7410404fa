"""Figures of what a model answered: accuracy, the two readings, and what changes them."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from labkit.errors import InputError
from labkit.figures import FONT_SIZE, Labels, axis, plain, with_fonts
from mathprobe.analysis import agreement
from mathprobe.analysis import agreement as effects
from mathprobe.harness.pairs import RUN
from mathprobe.plots.parts import (
    GUIDE,
    CannotDrawError,
    Runs,
    add_key,
    dot_rows,
    keyed_axis,
    needed,
    part_name,
)

MAX_PROBLEMS_SHOWN = 12
_MAX_VECTOR_POINTS = 5000  # With more points than this, a PDF is slow to open, so they become a picture.
_LEVEL_AXES = {
    "accuracy": "Accuracy of the choice",
    "confidence": "Confidence (largest probability in the choice)",
    "lift_right": "Noul minus choice, right option",
    "lift_distractor": "Noul minus choice, distractors",
    "gap": "Distance between noul and choice",
}


def readings(pairs: pd.DataFrame, *, labels: Labels | None = None, ax: Axes | None = None) -> Axes:
    """Draw each option of a few problems, with a line from its choice to its noul.

    It takes one model, form and repeat, and at most 12 problems. Shorten longer tables first.

    Args:
        pairs: The table that `run` or `load_results` returns.
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    both, runs = needed(agreement.lifts(pairs), "both readings"), Runs(pairs, labels)
    if len(both[[*RUN, "repeat"]].drop_duplicates()) > 1 or both["item"].nunique() > MAX_PROBLEMS_SHOWN:
        raise CannotDrawError(f"select one model, form and repeat, and at most {MAX_PROBLEMS_SHOWN} problems")
    y = np.arange(len(both)) + pd.factorize(both["item"])[0] * 1.2
    ax, color = axis(ax, height=0.9 + 0.135 * y[-1]), next(runs.each(both))[1]["color"]
    ax.hlines(y, both["p_choice"], both["p_noul"], color=color, linewidth=1)
    [noul] = ax.plot(both["p_noul"], y, "s", color=color, markerfacecolor="white", markersize=5)
    [choice] = ax.plot(both["p_choice"], y, "o", color=color, markersize=3.5)
    texts = [plain(text, width=24).split("\n") for text in both["text"]]
    marks = both["role"].map({"right": "✓ "}).fillna("")
    ax.set_yticks(
        y, [mark + first + "…" * bool(rest) for mark, (first, *rest) in zip(marks, texts, strict=True)]
    )
    for item, row in zip(both["item"].unique(), y[~both["item"].duplicated()], strict=True):
        ax.text(0, row - 0.65, plain(item[:50]), fontsize=FONT_SIZE - 1, color="0.35")
    ax.set(
        xlim=(-0.03, 1.03), ylim=(y[-1] + 1, -1.6), xlabel="Probability that the option is right (✓ it is)"
    )
    notes = [plain(runs.of(both).iloc[0], width=44), *filter(None, [runs.footnote])]
    return add_key(ax, [choice, noul], ["choice", "noul"], notes, columns=2)


def choice_against_noul(pairs: pd.DataFrame, *, labels: Labels | None = None, ax: Axes | None = None) -> Axes:
    """Draw every pair as a point. Above the diagonal, an option is believed more when asked about alone.

    Args:
        pairs: The table that `run` or `load_results` returns.
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    both, runs = needed(agreement.lifts(pairs), "both readings"), Runs(pairs, labels)
    ax = keyed_axis(ax, runs, both, height=3.2, square=True)
    for run, style in runs.each(both):
        right, rest = run[run["role"] == "right"], run[run["role"] != "right"]
        look: dict[str, Any] = style | {"linestyle": "", "rasterized": len(both) > _MAX_VECTOR_POINTS}
        faint = {"markersize": 2.5, "alpha": 0.35, "markeredgewidth": 0, "markerfacecolor": style["color"]}
        outlined: dict[str, Any] = {"markeredgewidth": 0.3, "markeredgecolor": "black", "zorder": 3}
        ax.plot(rest["p_choice"], rest["p_noul"], **look | faint)
        ax.plot(right["p_choice"], right["p_noul"], **look | outlined)
    ax.set(xlabel="Choice (outlined: the right option)", ylabel="Noul")
    return ax


def accuracy(
    pairs: pd.DataFrame, *, by: str | None = None, labels: Labels | None = None, ax: Axes | None = None
) -> Axes:
    """Draw how often the choice and the largest noul are right. The dotted line is chance.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: A column that splits each model into rows, such as "topic".
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    table = agreement.accuracy(pairs, by=by or ())
    table = needed(table[table["measure"] != "agreement"], "a known answer")
    ax = dot_rows(ax, Runs(pairs, labels), table, "measure", ["choice", "noul", "lone noul"], "value", by=by)
    for chance in table["chance"].round(2).unique():
        ax.axvline(chance, **GUIDE)
    ax.set(xlim=(-0.03, 1.03), xlabel="Accuracy (dotted: chance)")
    return ax


def lift(
    pairs: pd.DataFrame, *, by: str | None = None, labels: Labels | None = None, ax: Axes | None = None
) -> Axes:
    """Draw noul minus choice, for right options and for distractors.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: A column that splits each model into rows, such as "slip", "topic" or "working".
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    table = needed(agreement.lift(pairs, by=by or ()), "both readings")
    ax = dot_rows(ax, Runs(pairs, labels), table, "role", ["right", "distractor", "unknown"], "lift", by=by)
    ax.axvline(0, **GUIDE)
    ax.set_xlabel("Noul minus choice")
    return ax


def noul_sums(pairs: pd.DataFrame, *, labels: Labels | None = None, ax: Axes | None = None) -> Axes:
    """Draw how the sums of a problem's nouls are spread. A coherent model's are all 1.

    Args:
        pairs: The table that `run` or `load_results` returns.
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    problems = needed(agreement.per_problem(pairs).dropna(subset="noul_sum"), "a noul for every option")
    ax = keyed_axis(ax, runs := Runs(pairs, labels), problems, height=2.2)
    for run, style in runs.each(problems):
        sns.ecdfplot(x=run["noul_sum"].to_numpy(), ax=ax, markevery=max(1, len(run) // 6), **style)
    ax.axvline(1, **GUIDE)
    ax.set(xlim=(0, max(2, problems["noul_sum"].max() * 1.05)), ylim=(-0.02, 1.02))
    ax.set(xlabel="Sum of a problem's nouls", ylabel="Share of problems at or below")
    return ax


def form_effects(pairs: pd.DataFrame, *, labels: Labels | None = None, ax: Axes | None = None) -> Axes:
    """Draw what each variant changes against the plain problem: the choice's accuracy, and the nouls.

    Args:
        pairs: The table that `run` or `load_results` returns.
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    kinds = {
        "choice_accuracy": "choice accuracy",
        "noul_right": "noul, right",
        "noul_wrong": "noul, distractors",
    }
    table = effects.form_effects(pairs)
    table = needed(table.assign(measure=table["measure"].map(kinds)).dropna(subset="measure"), "a variant")
    # The rows name the change, so the runs that they compare go under one name.
    several = table[table["form"] != "plain"]["language"].nunique() > 1
    joined = {"form": ""} | ({} if several else {"language": ""})
    runs = Runs(pairs.assign(item=pairs["item"] + pairs["form"] + pairs["language"], **joined), labels)
    table = table.assign(change=table["change"].str.replace("_", " "), **joined)
    ax = dot_rows(ax, runs, table, "measure", list(kinds.values()), "effect", by="change")
    ax.axvline(0, **GUIDE)
    ax.set(xlabel="Variant minus plain problem", ylabel="")
    return ax


def levels(
    pairs: pd.DataFrame, *, measure: str = "accuracy", labels: Labels | None = None, ax: Axes | None = None
) -> Axes:
    """Draw accuracy, confidence or the noul's lift against the level of the problems.

    Args:
        pairs: The table that `run` or `load_results` returns.
        measure: "accuracy", "confidence", "lift_right", "lift_distractor" or "gap", as in `level_effects`.
        labels: Short names for the models, by their full names.
        ax: The axis to draw on. The default is a new one.

    Returns:
        The axis.
    """
    if measure not in effects.LEVEL_MEASURES:
        raise InputError(f"the measure must be one of {', '.join(effects.LEVEL_MEASURES)}, not {measure!r}")
    table = effects.level_effects(pairs)
    table = needed(table[table["measure"] == measure], f"a level and a value for {measure}")
    ax = keyed_axis(ax, runs := Runs(pairs, labels), table, height=2.4)
    places, names = pd.factorize(table["level"], sort=True)
    count = table.groupby(RUN).ngroups
    for number, (run, style) in enumerate(runs.each(table)):
        x = places[run.index] + (number - (count - 1) / 2) * min(0.06, 0.5 / count)
        ax.vlines(x, run["low"], run["high"], color=style["color"], linewidth=0.7)
        ax.plot(x, run["value"], **style)
        if count == 1:
            for place, value in zip(x, run["value"], strict=True):
                text = f"{value:z.2f}".replace("-", "−")
                ax.annotate(text, (place, value), (4, 4), textcoords="offset points", fontsize=FONT_SIZE - 1)
    ax.set_xticks(range(len(names)), [plain(part_name(name), width=12) for name in names])
    ax.set(xlim=(-0.5, len(names) - 0.5), xlabel="Level", ylabel=_LEVEL_AXES[measure])
    if measure in ("accuracy", "confidence"):
        ax.set_ylim(-0.03, 1.08)
    else:
        ax.axhline(0, **GUIDE)
    return with_fonts(ax)
