"""Figures and tables for a write-up.

A figure takes the pairs, or the table that it draws, so that you can select its rows or put in intervals of
your own. It returns its axis, or raises `CannotDrawError` if the data lack what it shows. Runs that share a
figure are cut to the problems that all of them answered. Intervals are at 95% by template, and a dagger marks
an incomplete run. Every figure has these options:

- `labels`: short names, as {model: name} or {(model, variant): name}.
- `colors`: colours that matplotlib knows, by the same keys. Otherwise a model's follows from its name.
- `width`: the width in inches. The default is 3.5, or more if the figure would be taller than a page.
- `ax`: the axis to draw on. The default is a new figure.
"""

import re
import tomllib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from labkit.errors import check
from labkit.figures import GUIDE, SMALL, Analysis, CannotDrawError, Chart, Look, needed, plain, signed
from labkit.tables import Columns, Labels, PaperTable, counted, named, own_columns, paper_table, player_names
from mathprobe.analysis import agreement, calibration
from mathprobe.analysis.calibration import READINGS, check_reading
from mathprobe.analysis.grouping import checked_pairs, in_order, replied, shared_problems
from mathprobe.harness.pairs import RUN

__all__ = [
    "abstention",
    "accuracy",
    "auroc",
    "calibration_error",
    "choice_against_noul",
    "form_effects",
    "levels",
    "lift",
    "noul_sums",
    "readings",
    "reliability",
    "reliability_curve",
    "table",
]

WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8"))
_ALSO = ("method", "language", "form")
_UNIT = (-0.03, 1.03)


def table(
    frame: pd.DataFrame,
    columns: Columns | None = None,
    *,
    labels: Labels | None = None,
    across: tuple[str, str] | None = None,
) -> PaperTable:
    """Show any table of the analysis as a paper would, with readable headings and `value [low, high]` cells.

    Args:
        frame: The table, such as that of `accuracy`, or one of your own.
        columns: The columns to show after the model, as a list or as {column: heading}. An interval joins
            its value, and a column with nothing in it is left out. The default is all of them.
        labels: Short names, as {model: name}.
        across: Two columns, such as ("measure", "value"). The second gets a column per value of the first.

    Returns:
        A table that a notebook shows as HTML. Its text is in the DataFrame `cells`.

    Example:
        >>> mathprobe.plots.table(mathprobe.lift(mathprobe.published_results()), ["role", "lift"])
    """
    frame = pd.DataFrame(frame).reset_index(drop=not any(frame.index.names))
    frame = named(frame, labels, also=_ALSO) if "model" in frame else frame
    if columns is None:
        columns = [name for name in own_columns(frame) if name not in (*_ALSO, "other_method")]
    for name in frame.filter(["measure", "metric", "role"]):
        spelt = {word: str(word).replace("_", " ").capitalize() for word in frame[name]}
        frame[name] = frame[name].map(spelt | WORDING["measures"])
    if "left_out" in frame:
        bounds = frame.filter(["left_out", "if_wrong", "if_right"])
        frame = frame.assign(**bounds.where(frame["left_out"] > 0, axis=0))
    paper = paper_table(frame, columns, WORDING["headings"], {}, across)
    return PaperTable(paper.cells, f"{paper.note} {_too_few(frame)}".strip())


def readings(pairs: pd.DataFrame, **look: Unpack[Look]) -> Axes:
    """Draw each option of a few problems, with a line from its choice to its noul.

    Args:
        pairs: The pairs of one model, form and repeat, on at most 12 problems.
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    both = needed(agreement.lifts(pairs), ["lift"], "no problem has both readings")
    if len(both[[*RUN, "repeat"]].drop_duplicates()) > 1 or both["item"].nunique() > agreement.HANDFUL:
        raise CannotDrawError(f"select one model, form and repeat, and at most {agreement.HANDFUL} problems")
    chart = Chart(both, **look)
    y = np.arange(len(both)) + pd.factorize(both["item"])[0] * 1.2
    ax, color = chart.axis(0.3 + 0.125 * y[-1]), chart.table["color"][0]
    ax.hlines(y, both["p_choice"], both["p_noul"], color=color, linewidth=1)
    for name, marker, face, size in ("noul", "s", "white", 5), ("choice", "o", color, 3.5):
        [chart.keys[name]] = ax.plot(both[f"p_{name}"], y, marker, color=color, mfc=face, markersize=size)
    texts = both["text"].map(lambda text: re.sub(r"(?s)\n.*", "…", plain(text, 22)))
    ax.set_yticks(y, texts.mask(both["role"] == "right", "✓ " + texts))
    for item, row in zip(both["item"].unique(), y[~both["item"].duplicated()], strict=True):
        ax.text(0, row - 0.65, plain(item[:40]), size=SMALL, color="0.35")
    chart.title = chart.table["Model"][0]
    return chart.finish("Probability of being right (✓ it is)", xlim=_UNIT, ylim=(y[-1] + 1, -1.6))


def choice_against_noul(pairs: pd.DataFrame, **look: Unpack[Look]) -> Axes:
    """Draw every pair as a point. Above the diagonal, an option is believed more when asked about alone.

    Args:
        pairs: The table that `run` or `load_results` returns.
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    chart = _chart(pairs, look, agreement.lifts, ["role", "lift"], "both readings")
    ax = chart.keyed_axis(2.8)
    for (name, right), rows in chart.table.groupby(["Model", chart.table["role"] == "right"]):
        # With many points a PDF is slow to open, so they become a picture.
        style: dict[str, Any] = chart.styles[name] | {"linestyle": "", "rasterized": len(chart.table) > 5000}
        faint = {"markersize": 2.5, "alpha": 0.35, "markeredgewidth": 0, "markerfacecolor": style["color"]}
        outlined = {"markersize": 3.5, "markeredgewidth": 0.3, "markeredgecolor": "black", "zorder": 3}
        style |= outlined if right else faint
        ax.plot(rows["p_choice"], rows["p_noul"], **style)
    return _finish_square(chart, "Choice (outlined: the right option)", "Noul")


def accuracy(pairs: pd.DataFrame, *, by: str | None = None, **look: Unpack[Look]) -> Axes:
    """Draw how often the choice and the largest noul are right. The dotted line is chance.

    Args:
        pairs: The pairs, or the table of `accuracy`.
        by: A column that splits each model into rows, such as "topic".
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    kinds = ["choice", "noul", "lone noul"]
    analysis = partial(agreement.accuracy, by=by or ())
    chart = _chart(pairs, look, analysis, ["value"], "a known answer", measure=kinds)
    ylabel = _dots(chart, "value", "measure", kinds, by)
    for chance in chart.table["chance"].round(2).unique() if "chance" in chart.table else ():
        chart.ax.axvline(chance, **GUIDE)
    return chart.finish("Accuracy (dotted: chance)", ylabel, xlim=_UNIT)


def lift(pairs: pd.DataFrame, *, by: str | None = None, **look: Unpack[Look]) -> Axes:
    """Draw noul minus choice, for right options and for distractors.

    Args:
        pairs: The pairs, or the table of `lift`.
        by: A column that splits each model into rows, such as "slip", "topic" or "working".
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    chart = _chart(pairs, look, partial(agreement.lift, by=by or ()), ["role", "lift"], "both readings")
    ylabel = _dots(chart, "lift", "role", ["right", "distractor", "unknown"], by)
    chart.ax.axvline(0, **GUIDE)
    return chart.finish("Noul minus choice", ylabel)


def noul_sums(pairs: pd.DataFrame, **look: Unpack[Look]) -> Axes:
    """Draw how the sums of a problem's nouls are spread. A coherent model's are all 1.

    Args:
        pairs: The pairs, or the table of `per_problem`. That of `noul_sums` gives the means instead.
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    chart = _chart(pairs, look, agreement.per_problem, ["noul_sum"], "a noul for every option")
    limits, ylabel = (0, max(2, chart.table["noul_sum"].max() * 1.05)), ""
    if "item" in chart.table:
        sums = chart.table.groupby("Model")["noul_sum"]
        chart.table = chart.table.assign(share=sums.rank(method="first", pct=True)).sort_values("share")
        chart.keyed_axis(1.9).set_ylim(-0.02, 1.02)
        chart.lines("noul_sum", "share", drawstyle="steps-post")
        ylabel = "Share of problems at or below"
    else:
        _dots(chart, "noul_sum")
    chart.ax.axvline(1, **GUIDE)
    return chart.finish("Sum of a problem's nouls", ylabel, xlim=limits)


def form_effects(pairs: pd.DataFrame, **look: Unpack[Look]) -> Axes:
    """Draw what each variant changes against its own plain problems: the choice's accuracy, and the nouls.

    Args:
        pairs: The pairs, or the table of `form_effects`.
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    kinds = {name: WORDING["measures"][name] for name in ("choice_accuracy", "noul_right", "noul_wrong")}
    rows = agreement.form_effects(pairs) if _is_pairs(pairs) else pairs
    rows = needed(rows, ["change", "measure", "effect"], "no answered problem has a variant")
    rows = by_change(rows).assign(measure=rows["measure"].map(kinds))
    chart = _chart(rows.dropna(subset="measure"), look, agreement.form_effects, ["effect"], "a variant")
    _dots(chart, "effect", "measure", list(kinds.values()), "change")
    chart.ax.axvline(0, **GUIDE)
    return chart.finish("Variant minus plain problem")


def levels(pairs: pd.DataFrame, *, measure: str = "accuracy", **look: Unpack[Look]) -> Axes:
    """Draw accuracy, confidence or the noul's lift against the level of the problems.

    Args:
        pairs: The pairs, or the table of `level_effects`.
        measure: "accuracy", "confidence", "lift_right", "lift_distractor" or "gap", as in `level_effects`.
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    check(Literal[agreement.LEVEL_MEASURES], measure, "measure")
    what = f"a level and a value for {measure}"
    chart = _chart(pairs, look, agreement.level_effects, ["level", "value"], what, measure=[measure])
    chart.table["place"], names = pd.factorize(in_order(chart.table["level"]), sort=True)
    ax = chart.keyed_axis(2)
    chart.table = chart.table.sort_values("place", kind="stable")
    chart.lines("place", "value", dodge=0.25)
    for row in chart.table.itertuples() if len(chart.styles) == 1 else ():
        point = row.place, row.value
        ax.annotate(signed(row.value, 2), point, (4, 4), textcoords="offset points", size=SMALL)
    ax.set_xticks(range(len(names)), [plain(part_name(name), 12) for name in names])
    if measure in ("accuracy", "confidence"):
        ax.set_ylim(-0.03, 1.08)
    else:
        ax.axhline(0, **GUIDE)
    return chart.finish("Level", WORDING["level_axes"][measure], xlim=(-0.5, len(names) - 0.5))


def reliability(
    pairs: pd.DataFrame, *, reading: str = "choice", bins: int = 10, top: bool = False, **look: Unpack[Look]
) -> Axes:
    """Draw stated probability against the share that were right, by bin. Below the diagonal is too sure.

    Args:
        pairs: The pairs, or the table of `reliability`.
        reading: "choice", "noul", "normalised noul", "lone choice" or "lone noul".
        bins: The number of bins, of equal width.
        top: Count only each problem's likeliest option.
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    analysis = partial(calibration.reliability, bins=bins, top=top)
    chart = _of_reading(pairs, look, analysis, ["stated", "observed"], reading)
    chart.keyed_axis(2.8)
    chart.lines("stated", "observed")
    return _finish_square(
        chart, f"Stated probability ({'top ' if top else ''}{reading})", "Share that were right"
    )


def reliability_curve(
    pairs: pd.DataFrame, *, reading: str = "choice", top: bool = False, seed: int = 0, **look: Unpack[Look]
) -> Axes:
    """Draw the isotonic (CORP) reliability curve, over a perfect model's 95% band.

    Args:
        pairs: The pairs, or the table of `reliability_curve`.
        reading: "choice", "noul", "normalised noul", "lone choice" or "lone noul".
        top: Count only each problem's likeliest option.
        seed: Seeds the band.
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    analysis = partial(calibration.reliability_curve, top=top, seed=seed, reading=reading)
    chart = _of_reading(pairs, look, analysis, ["stated", "observed"], reading)
    chart.table = chart.table.rename(columns={"band_low": "low", "band_high": "high"})
    chart.keyed_axis(2.8)
    chart.lines("stated", "observed", band=True)
    xlabel = f"Stated probability ({'top ' if top else ''}{reading}). Shaded: a perfect model"
    return _finish_square(chart, xlabel, "Share that were right")


def calibration_error(pairs: pd.DataFrame, *, seed: int = 0, **look: Unpack[Look]) -> Axes:
    """Draw each reading's calibration error, over a bar that a perfect model stays in 95% of the time.

    Args:
        pairs: The pairs, or the table of `calibration_scores`.
        seed: Seeds the noise floor and the intervals.
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    chart = _of_metric(pairs, look, "calibration_error", "a known answer", seed=seed)
    if "floor_high" in (rows := chart.table):
        chart.ax.barh(rows["y"], rows["floor_high"], 0.7 / rows.groupby("Model").size().max(), color="0.85")
    return chart.finish("Calibration error (grey: noise floor)", xlim=(0, None))


def auroc(pairs: pd.DataFrame, *, top: bool = False, **look: Unpack[Look]) -> Axes:
    """Draw how well each reading tells right options from wrong ones. The dotted line is not at all.

    Args:
        pairs: The pairs, or the table of `calibration_scores`.
        top: Count only each problem's likeliest option: can the model tell when its answer is right?
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    chart = _of_metric(pairs, look, "auroc", "both right and wrong options", top=top)
    chart.ax.axvline(0.5, **GUIDE)
    return chart.finish(f"AUROC{' of the top option' if top else ''} (dotted: chance)")


def abstention(pairs: pd.DataFrame, *, reading: str = "choice", **look: Unpack[Look]) -> Axes:
    """Draw accuracy on the problems that a model is surest of. It rises leftwards if being sure helps.

    Args:
        pairs: The pairs, or the table of `abstention`.
        reading: "choice", "noul", "normalised noul", "lone choice" or "lone noul".
        **look: `labels`, `colors`, `width` and `ax`, as `help(mathprobe.plots)` explains.

    Returns:
        The axis.
    """
    chart = _of_reading(pairs, look, calibration.abstention, ["coverage", "accuracy"], reading)
    chart.keyed_axis(2)
    chart.lines("coverage", "accuracy", band=True)
    return chart.finish("Share of problems answered", f"Accuracy ({reading})", xlim=(0, 1.03), ylim=(0, 1.03))


def by_change(effects: pd.DataFrame) -> pd.DataFrame:
    """The table of `form_effects` without the columns that only repeat a row's `change`."""
    several = "form" in effects and effects.loc[effects["form"] != "plain", "language"].nunique() > 1
    effects = effects.replace({"change": {"_": " "}}, regex=True)
    return effects.drop(columns=["form"] if several else ["form", "language"], errors="ignore")


def part_name(value: Any) -> str:
    """A value that a table was split by, as text. A column with gaps holds its whole numbers as 2.0."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _is_pairs(frame: pd.DataFrame) -> bool:
    return not isinstance(frame, pd.DataFrame) or "option" in frame


def _chart(
    pairs: pd.DataFrame, look: Look, analysis: Analysis, columns: list[str], what: str, **kept: Sequence[str]
) -> Chart:
    """A chart of the `kept` rows of an analysis of the shared problems, or of the table that was given."""
    rows, notes = pairs, []
    if _is_pairs(pairs):
        pairs = checked_pairs(pairs)
        look["labels"] = player_names(pairs, look.get("labels"))
        runs = pairs.drop_duplicates(RUN)[[*RUN, "incomplete"]]
        # Calibration skips an unreadable reading, so several runs or readings share only the whole items.
        whole = "metric" in kept or ("reading" in kept and len(runs) > 1)
        shared = shared_problems(pairs, ["answered"]) if whole else shared_problems(pairs)
        # The cut hides what a run lacks, so its flag comes from all its pairs.
        rows = analysis(shared).drop(columns="incomplete", errors="ignore").merge(runs, on=RUN)
        if (count := shared["base"].nunique()) < replied(pairs)["base"].nunique():
            notes.append(f"On the {counted(count, 'problem')} that all of these answered.")
        if dropped := len(runs) - len(shared.drop_duplicates(RUN)):
            notes.append(f"Left out for sharing none of them: {counted(dropped, 'run')}.")
    for name, values in kept.items():
        rows = rows[rows[name].isin(values)] if name in rows else rows.assign(**{name: values[0]})
    rows = needed(rows, columns, f"no answered problem has {what}").dropna(subset=columns[-1])
    chart = Chart(rows, also=_ALSO, **look)
    chart.notes += [*notes, _too_few(rows)]
    return chart


def _of_reading(pairs: pd.DataFrame, look: Look, analysis: Analysis, columns: list[str], name: str) -> Chart:
    check_reading(name)
    return _chart(pairs, look, analysis, columns, f"a {name} and a known answer", reading=[name])


def _of_metric(pairs: pd.DataFrame, look: Look, metric: str, what: str, **options: Any) -> Chart:
    analysis = partial(calibration.calibration_scores, metrics=metric, **options)
    chart = _chart(pairs, look, analysis, ["reading", "value"], what, metric=[metric])
    _dots(chart, "value", "reading", READINGS)
    return chart


def _dots(chart: Chart, value: str, kind: str = "", kinds: Sequence[str] = (), by: str | None = None) -> str:
    """Draw a row per run and value of `by`, and return what the rows are."""
    rows = chart.table["Model"]
    if by:
        parts = needed(chart.table, [by, value])[by].astype(object).fillna(f"no {by}").map(part_name)
        chart.title, rows = (rows[0], parts) if rows.nunique() == 1 else ("", rows + ": " + parts)
    chart.table["row"] = rows
    chart.table = chart.dots(value, row="row", kind=kind, kinds=kinds)
    chart.print_values(chart.table["y"], chart.table[value], 3)
    return "Working needed" if by == "working" else (by or "").capitalize()


def _finish_square(chart: Chart, xlabel: str, ylabel: str) -> Axes:
    chart.ax.axline((0, 0), (1, 1), **GUIDE)
    return chart.finish(xlabel, ylabel, xlim=_UNIT, ylim=_UNIT)


def _too_few(rows: pd.DataFrame) -> str:
    thin = rows["note"].astype(str).str.startswith("too few") if "note" in rows else pd.Series()
    share = "All" if thin.all() else "Some"
    return f"{share} values rest on too few problems or templates." if thin.any() else ""
