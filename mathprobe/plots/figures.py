"""The figures of a run."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from labkit.errors import InputError
from labkit.style import FONT_SIZE, axis, model_color
from mathprobe.analysis import agreement, calibration, effects
from mathprobe.analysis.grouping import RUN
from mathprobe.plots.parts import (
    GUIDE,
    add_legend,
    dot_rows,
    legend_height,
    safe,
    styled_runs,
    thin_warning,
    unit_square,
)

MAX_PROBLEMS_SHOWN = 12


class CannotDrawError(InputError):
    """The pairs do not suit this figure."""


def readings(pairs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each option of a few problems, with a line from its choice to its noul."""
    both = _needed(agreement.lifts(pairs), "both readings")
    if len(both[[*RUN, "repeat"]].drop_duplicates()) > 1 or both["item"].nunique() > MAX_PROBLEMS_SHOWN:
        raise CannotDrawError(f"select one model, form and repeat, and at most {MAX_PROBLEMS_SHOWN} problems")
    y = np.arange(len(both)) + pd.factorize(both["item"])[0] * 1.2
    ax, color = axis(ax, height=0.9 + 0.135 * y[-1]), model_color(both["model"].iloc[0])
    ax.hlines(y, both["p_choice"], both["p_noul"], color=color, linewidth=1)
    ax.plot(both["p_noul"], y, "s", color=color, markerfacecolor="white", markersize=5, label="noul")
    ax.plot(both["p_choice"], y, "o", color=color, markersize=3.5, label="choice")
    texts = [text if len(text) <= 24 else f"{text[:23]}…" for text in both["text"]]
    marks = both["role"].map({"right": "✓ "}).fillna("")
    ax.set_yticks(y, [safe(mark + text) for mark, text in zip(marks, texts, strict=True)])
    for item, row in zip(both["item"].unique(), y[~both["item"].duplicated()], strict=True):
        ax.text(0, row - 0.65, safe(item[:50]), fontsize=FONT_SIZE - 1, color="0.35")
    ax.set(
        xlim=(-0.03, 1.03), ylim=(y[-1] + 1, -1.6), xlabel="Probability that the option is right (✓ it is)"
    )
    return add_legend(ax, ax.get_lines()[::-1], next(styled_runs(both))[0], columns=2)


def choice_against_noul(pairs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Every pair as a point. Above the diagonal, an option is believed more when it is asked about alone."""
    both = _needed(agreement.lifts(pairs), "both readings")
    ax, handles = unit_square(ax, both), []
    for label, run, style in styled_runs(both):
        right, rest = run[run["role"] == "right"], run[run["role"] != "right"]
        look: dict[str, Any] = style | {
            "linestyle": "",
            "markeredgewidth": 0.3,
            "markeredgecolor": "black",
            "zorder": 3,
        }
        ax.plot(rest["p_choice"], rest["p_noul"], ".", color=style["color"], alpha=0.35, markeredgewidth=0)
        handles += ax.plot(right["p_choice"], right["p_noul"], label=label, **look)
    ax.set(xlabel="Choice (outlined: the right option)", ylabel="Noul")
    return add_legend(ax, handles)


def accuracy(pairs: pd.DataFrame, *, by: str | None = None, ax: Axes | None = None) -> Axes:
    """How often the choice and the largest noul are right. The dotted line is chance."""
    table = agreement.accuracy(pairs, by=by or ())
    table = _needed(table[table["measure"] != "agreement"], "a known answer")
    ax = dot_rows(ax, table, by, "measure", "value")
    for chance in table["chance"].round(3).unique():
        ax.axvline(chance, **GUIDE)
    ax.set(xlim=(-0.03, 1.03), xlabel="Accuracy (dotted: chance)")
    return ax


def lift(pairs: pd.DataFrame, *, by: str | None = None, ax: Axes | None = None) -> Axes:
    """Noul minus choice, for right options and distractors. Try `by="slip"`, `"topic"` or `"working"`."""
    ax = dot_rows(ax, _needed(agreement.lift(pairs, by=by or ()), "both readings"), by, "role", "lift")
    ax.axvline(0, **GUIDE)
    ax.set_xlabel("Noul minus choice")
    return ax


def noul_sums(pairs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """How the sums of a problem's nouls are spread. A coherent model's are all 1."""
    problems = _needed(agreement.per_problem(pairs).dropna(subset="noul_sum"), "a noul for every option")
    ax = axis(ax, height=2.2 + legend_height(problems))
    for label, run, style in styled_runs(problems):
        look = {"color": style["color"], "linestyle": style["linestyle"], "linewidth": 1.2}
        sns.ecdfplot(x=run["noul_sum"].to_numpy(), ax=ax, label=label, **look)
    handles = ax.get_lines()[:]
    ax.axvline(1, **GUIDE)
    ax.set(xlim=(0, max(2, problems["noul_sum"].max() * 1.05)), ylim=(-0.02, 1.02))
    ax.set(xlabel="Sum of a problem's nouls", ylabel="Share of problems at or below")
    return add_legend(ax, handles)


def reliability(
    pairs: pd.DataFrame, *, reading: str = "choice", bins: int = 10, top: bool = False, ax: Axes | None = None
) -> Axes:
    """Stated probability against how often the option was right. Below the diagonal is too sure."""
    table = _of_reading(calibration.reliability(pairs, bins=bins, top=top), reading)
    ax, handles = unit_square(ax, table), []
    for label, run, style in styled_runs(table):
        ax.vlines(run["stated"], run["low"], run["high"], color=style["color"], linewidth=0.7, alpha=0.6)
        handles += ax.plot(run["stated"], run["observed"], label=label, **style)
    ax.set(xlabel=f"Stated probability ({'top ' * top}{reading})", ylabel="Share that were right")
    thin = table["note"].str.startswith("too few problems")
    return add_legend(ax, handles, "Too few problems to show calibration" if thin.any() else None)


def calibration_error(pairs: pd.DataFrame, *, seed: int = 0, ax: Axes | None = None) -> Axes:
    """Each reading's calibration error, over a grey bar that a perfect model stays within 95% of the time."""
    table = calibration.calibration_scores(pairs, seed=seed)
    table = _needed(table[table["metric"] == "calibration_error"], "a known answer")
    ax = dot_rows(ax, table, None, "reading", "value", floor="floor_high")
    ax.set_xlim(left=0)
    ax.set_xlabel("Calibration error (grey: noise floor)")
    return ax


def abstention(pairs: pd.DataFrame, *, reading: str = "choice", ax: Axes | None = None) -> Axes:
    """Accuracy on the problems that a model is surest of. It rises leftwards if being sure means anything."""
    table = _of_reading(calibration.abstention(pairs), reading)
    ax, handles = axis(ax, height=2.3 + legend_height(table)), []
    for label, run, style in styled_runs(table):
        ax.fill_between(
            run["coverage"], run["low"], run["high"], color=style["color"], alpha=0.12, linewidth=0
        )
        handles += ax.plot(run["coverage"], run["accuracy"], label=label, **style)
    ax.set(
        xlim=(0, 1.03), ylim=(0, 1.03), xlabel="Share of problems answered", ylabel=f"Accuracy ({reading})"
    )
    return add_legend(ax, handles, thin_warning(table[table["coverage"] == 1]))


def form_effects(pairs: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """What each variant changes against the plain problem: the choice's accuracy, and the nouls."""
    names = {
        "choice_accuracy": "choice accuracy",
        "noul_right": "noul, right",
        "noul_wrong": "noul, distractors",
    }
    table = effects.form_effects(pairs)
    table = _needed(table.assign(measure=table["measure"].map(names)).dropna(subset="measure"), "a variant")
    several = table[table["form"] != "plain"]["language"].nunique() > 1
    table = table.assign(form="", language=table["language"] if several else "")
    ax = dot_rows(ax, table, "change", "measure", "effect", order=list(names.values()))
    ax.axvline(0, **GUIDE)
    ax.set_xlabel("Variant minus plain problem")
    return ax


def _needed(table: pd.DataFrame, what: str) -> pd.DataFrame:
    if table.empty:
        raise CannotDrawError(f"nothing to draw: no answered problem has {what}")
    return table.reset_index(drop=True)


def _of_reading(table: pd.DataFrame, reading: str) -> pd.DataFrame:
    if reading not in calibration.READINGS:
        raise InputError(f"the reading must be one of {', '.join(calibration.READINGS)}, not {reading!r}")
    return _needed(table[table["reading"] == reading], f"a {reading} and a known answer")
