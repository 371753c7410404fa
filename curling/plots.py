"""Figures and tables for a write-up.

A figure takes the results, or the table that it draws, so that you can select its rows or put in intervals
of your own. It returns its axis. Rows are in the leaderboard's order, or in that of your table. Baselines are
grey, intervals are at 95% over layouts, and a dagger marks an incomplete run. Every figure has these options:

- `labels`: short names, as {model: name} or {(model, variant): name}.
- `colors`: colours that matplotlib knows, by the same keys. Otherwise a model's follows from its name.
- `width`: the width in inches. The default is 3.5, or more if the figure would be taller than a page.
- `ax`: the axis to draw on. The default is a new figure.
"""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

import curling
from curling.analysis.diagnosis import loss_cause
from curling.analysis.grid import PLAYER, first_attempts
from curling.analysis.scores import SPENDING
from curling.drawing.sheet import caption, draw_house, draw_sheet
from curling.game.physics import simulate
from curling.game.rules import GROUPS, SWITCHES, Shot
from curling.harness.results import case_of
from curling.prediction.items import MARGINS, case_in
from labkit.errors import InputError
from labkit.figures import FONT_SIZE, GUIDE, SMALL, Analysis, Chart, Look, needed, plain, signed, with_fonts
from labkit.files import data_path, read_json
from labkit.models import BASELINE_PREFIX, Json
from labkit.tables import Columns, Labels, PaperTable, named, own_columns, paper_table, player_names

__all__ = [
    "adaptation_split",
    "attempt_curves",
    "candidate_throws",
    "case_paths",
    "confidence",
    "drop_split",
    "failure_causes",
    "families",
    "group_heatmap",
    "layout_difficulty",
    "leaderboard",
    "paired_drops",
    "recognition_gap",
    "score_against",
    "shortfall",
    "slices",
    "table",
    "tier_decline",
]

WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8"))
_PUBLISHED = "Published: different layouts and physics."
_LOSSES = {
    "aim": ("Lost by imperfect aim", "#FBE09A"),
    "choice": ("Lost by going for the wrong stone", "#F6B49B"),
    "unusable": ("Lost by unusable replies", "0.85"),
}
_JUDGES = ("probe_variant", "method", "difficulty")
# Not "T1", which is also the name of a thrown stone.
_TIERS = {f"T{number}": f"Tier {number}" for number in range(4)}
_SWITCHES = {name: switch.label.removeprefix("the ").capitalize() for name, switch in SWITCHES.items()}


def table(
    frame: pd.DataFrame,
    columns: Columns | None = None,
    *,
    labels: Labels | None = None,
    across: tuple[str, str] | None = None,
) -> PaperTable:
    """Show any table of the analysis as a paper would, with readable headings and `value [low, high]` cells.

    Args:
        frame: The table, such as that of `paired_effects`, or one of your own.
        columns: The columns to show after the model, as a list or as {column: heading}. An interval joins
            its value, and a column with nothing in it is left out. The default is all of them.
        labels: Short names, as {model: name}.
        across: Two columns, such as ("switch", "effect"). The second gets a column per value of the first.

    Returns:
        A table that a notebook shows as HTML. Its text is in the DataFrame `cells`.

    Example:
        >>> curling.plots.table(curling.paired_effects(results), ["switch", "effect", "p_holm"])
    """
    frame = pd.DataFrame(frame).reset_index(drop=not any(frame.index.names))
    frame = named(frame, labels, also=_JUDGES) if "model" in frame else frame
    frame = frame.replace({"switch": _SWITCHES, "other": _SWITCHES, "tier": _TIERS})
    if columns is None:
        hidden = ["chances", "baseline", "sampled", "series", "measure", *_JUDGES]
        columns = [name for name in own_columns(frame) if name not in hidden]
    columns = dict(columns) if isinstance(columns, Mapping) else dict.fromkeys(columns, "")
    measure = _measure(frame)
    headings = {"rate": _rate(frame), "score": measure, "difference": f"Difference in {measure.lower()}"}
    if {"score", "rate", "measure"} <= set(frame):  # On the leaderboard, a run with no score has its mean.
        partial = frame["score"].isna()
        frame["rate"] = frame["rate"].where(partial)
        frame["measure"] = frame["measure"].where(partial)
        headings |= {"score": "Score", "rate": _measure(frame)}
        columns = {"score": "", "rate": ""} | columns if "score" in columns else columns
    elif "cause" in frame:
        headings["rate"] = "Lost (% of answered cases)"
    elif "family" in frame:
        headings["rate"] = measure
    if "measure" in frame and frame["measure"].nunique() > 1 and not {"group", "tier", "slice"} & set(frame):
        columns = {"measure": "Figures are the"} | columns
    if "missing" in frame:
        frame = frame.assign(**frame.filter(["if_lost", "if_won"]).where(frame["missing"] > 0, axis=0))
    # A table of the user's own may hold shares under these names, which one decimal would not show.
    points = frame.filter(WORDING["points"]).select_dtypes("number")
    decimals = {name: 1 for name in points if "chances" in frame or points[name].abs().max() > 1}
    headings = WORDING["points"] | WORDING["headings"] | headings
    return paper_table(frame, columns, headings, decimals | {"correlation": 2, "ratio": 2}, across)


def leaderboard(
    results: pd.DataFrame, *, published: bool = False, mean: bool = False, **look: Unpack[Look]
) -> Axes:
    """Draw the scores, best first, with the range that missing cases leave open, and any ceiling.

    A run that lacks a group has no score. If no run has one, their plain means are drawn under that heading.

    Args:
        results: The results, or the table of `leaderboard`.
        published: Add the published scores, which come from other layouts and physics.
        mean: Add the mean over models.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.

    Example:
        >>> ax = curling.plots.leaderboard(results, mean=True, labels={"openai/gpt-5.5": "GPT 5.5"})
        >>> ax.figure.savefig("leaderboard.pdf")
    """
    board = _table(results, look, curling.leaderboard, mean=mean)
    partial = "rate" in board and "measure" in board and not board["score"].count()
    value, heading = ("rate", _measure(board)) if partial else ("score", "Score")
    board = needed(board, [value])
    board = board if partial else board.drop(columns="measure", errors="ignore")
    chart = _chart(board, look, score=_published("scores") if published and not partial else {})
    rows, ax = chart.dots(value), chart.ax
    chart.print_values(rows["y"], rows[value], 1)
    rows = rows.reindex(columns=list({*rows, "missing", "if_lost", "if_won", "ceiling"}))
    for row in rows[rows[value].isna()].itertuples():
        ax.text(50, row.y, "no score: it lacks a group", size=SMALL, ha="center", va="center")
    if len(gaps := rows[rows["score"].notna() & (rows["missing"] > 0)]):
        ax.barh(gaps["y"], gaps["if_won"] - gaps["if_lost"], 0.6, gaps["if_lost"], color="0.85")
        chart.key("Missing cases all lost to all won", marker="s", color="0.85", markersize=6)
    if len(capped := rows[rows[value].notna() & (rows["ceiling"] < 99.95)]):
        ax.plot(capped["ceiling"], capped["y"], "k|", markersize=9)
        chart.key("Best known throws", marker="|", markersize=7)
    return chart.finish(heading + _interval(rows), xlim=(-3, 103), xticks=range(0, 101, 25))


def shortfall(results: pd.DataFrame, **look: Unpack[Look]) -> Axes:
    """Draw each model's score, and what it loses on the way to the best known throws: by aim, and by choice.

    Args:
        results: The results, or the table of `shortfall`, which saves its search.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.

    Example:
        >>> curling.plots.shortfall(curling.recorded_results())
    """
    found = _table(results, look, curling.shortfall)
    found = needed(found, ["score", "choice", "aim"], "no case has a best known throw")
    chart = _chart(found.dropna(subset="aim"), look)
    rows = chart.table
    y = chart.rows(rows["Model"], height=0.36, extra=0.12)
    ax, end = chart.ax, rows["score"]
    bars = ax.barh(y, end, 0.6, color=rows["color"])
    texts = [f"wins {score:.0f}%" if score > 35 else f"{score:.0f}" if score > 6 else "" for score in end]
    ax.bar_label(bars, texts, label_type="center", color="white", size=FONT_SIZE, weight="bold")
    for name, (text, color) in _LOSSES.items():
        if name in rows and rows[name].any():
            bars = ax.barh(y, rows[name], 0.6, end, color=color, edgecolor="white", linewidth=0.4)
            texts = [f"{lost:.0f}" if lost > 5 else "" for lost in rows[name]]
            ax.bar_label(bars, texts, label_type="center", size=FONT_SIZE)
            chart.key(text, marker="s", color=color, markersize=6)
            end = end + rows[name]
    ax.vlines(end, y - 0.38, y + 0.38, color="black", linewidth=1.2)
    ceiling = f"the best known throws win {end[0]:.0f}%"
    ax.text(end[0] + 1, -0.42, ceiling, size=SMALL, ha="right", va="bottom")
    limits = rows.reindex(columns=["shortfall_high", "shortfall_low"]).rsub(end, axis=0)
    if limits.count().any():
        ax.hlines(y + 0.38, limits.iloc[:, 0], limits.iloc[:, 1], color="0.3", linewidth=0.7)
        chart.key("95% interval of what is lost", linestyle="-", linewidth=0.7)
    xlabel = f"{_rate(rows)}, {_measure(rows).lower().replace('score', 'weighted by tier')}"
    return chart.finish(xlabel, xlim=(0, 101), xticks=range(0, 101, 25), ylim=(len(y) - 0.5, -0.8))


def group_heatmap(results: pd.DataFrame, *, mean: bool = False, **look: Unpack[Look]) -> Axes:
    """Draw each model's win rate in each group, under a key to the switches. A cross marks no result.

    Args:
        results: The results, or the table of `breakdown` by "group".
        mean: Add the mean over models.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    chart = _rates(results, "group", mean, look)
    groups = chart.heat("group", "rate", [f"{rate:.0f}" for rate in chart.table["rate"]], extra=0.4)
    ax = chart.ax
    ax.set_xticklabels([group[1:] for group in groups], size=SMALL - 1)
    for line, switch in enumerate(reversed(SWITCHES)):
        above = offset_copy(ax.get_xaxis_transform(), ax.figure.figure, y=5 + 7 * line, units="points")
        ax.text(-0.3, 1, _SWITCHES[switch].lower(), transform=above, size=SMALL, ha="right", va="center")
        on = [column + 0.5 for column, group in enumerate(groups) if getattr(GROUPS[group], switch)]
        ax.plot(on, [1] * len(on), "k.", markersize=3, transform=above, clip_on=False, scaley=False)
    return chart.finish(f"{_rate(chart.table)} by group")


def slices(results: pd.DataFrame, *, mean: bool = False, **look: Unpack[Look]) -> Axes:
    """Draw the win rates in the five overlapping slices, each above its interval.

    Args:
        results: The results, or the table of `breakdown` by "slice".
        mean: Add the mean over models.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    chart = _rates(results, "slice", mean, look)
    return _heat_with_intervals(chart, "slice", _rate(chart.table))


def families(results: pd.DataFrame, *, mean: bool = False, **look: Unpack[Look]) -> Axes:
    """Draw the scores by family of layout, such as guarded or crowded houses.

    Args:
        results: The results, or the table of `breakdown` by "family".
        mean: Add the mean over models.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    chart = _rates(results, "family", mean, look)
    return _heat_with_intervals(chart, "family", _measure(chart.table))


def tier_decline(
    results: pd.DataFrame, *, published: bool = False, mean: bool = False, **look: Unpack[Look]
) -> Axes:
    """Draw the win rate against the number of perturbations. The key gives each model's first and last rate.

    Args:
        results: The results, or the table of `breakdown` by "tier".
        published: Add the published rates of tiers 0 and 3, which come from other layouts and physics.
        mean: Add the mean over models. With more than 12 lines, only it has its intervals.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    chart = _rates(results, "tier", mean, look)
    chart.table["x"] = chart.table["tier"].map(list(_TIERS).index)
    spans = chart.table.dropna(subset="rate").groupby("Model")["rate"].agg(_first_to_last)
    ax = chart.keyed_axis(2.1, spans.to_dict())
    chart.lines("x", "rate", dodge=0.3)
    if published:
        chart.notes.append(_PUBLISHED)
        for marker, (name, rates) in zip("1+x", _published("tiers").items(), strict=False):
            ax.plot([0, 3], list(rates.values()), marker, color="black")
            chart.key(f"{name} (published){_first_to_last(rates.values())}", marker=marker, markersize=6)
    ax.set_xticks(range(len(_TIERS)), list(_TIERS.values()))
    ylabel = _rate(chart.table) + _interval(chart.table)
    return chart.finish("The tier is the number of perturbations", ylabel, xlim=(-0.25, 3.25), ylim=(-3, 103))


def score_against(results: pd.DataFrame, x: str = "cost", **look: Unpack[Look]) -> Axes:
    """Draw the score against what a model used, or against anything that was varied between its runs.

    Args:
        results: The results, or the table of `score_against`.
        x: "cost", "reasoning_tokens", "output_tokens" or "seconds". Or a rule such as "wall_period", a told
            rule such as "told_friction", or a setting such as "temperature". Runs that differ only in that
            are joined by a line.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.

    Example:
        >>> curling.plots.score_against(curling.load_results(["runs/slow", "runs/fast"]), "wall_period")
    """
    given = look.copy()
    every = needed(_table(results, look, curling.score_against, x=x), [x, "score"])
    rows = needed(every.dropna(subset=[x, "score"]), [x], f"no model has both a score and a known {x}")
    if x not in SPENDING and "series" in rows:  # A line is named by what its runs have in common.
        differences = rows.get("differences", ["{}"] * len(rows))
        shared = [json.dumps({**json.loads(text), x: "default"}) for text in differences]
        rows = rows.assign(variant=rows["series"], differences=shared)
        look = given
    numeric = pd.api.types.is_numeric_dtype(rows[x]) and not pd.api.types.is_bool_dtype(rows[x])
    numbers, values = pd.factorize(rows[x] if numeric else rows[x].astype(str))
    rows = rows.assign(place=rows[x] if numeric else numbers).sort_values("place", kind="stable")
    chart = _chart(rows, look)
    ax = chart.keyed_axis(2.1)
    chart.lines("place", "score", dodge=0 if numeric else 0.1)
    if numeric and rows[x].max() > 20 * rows[x].min() > 0:
        ax.set_xscale("log")
    else:
        ax.locator_params(axis="x", nbins=5)
    if numeric:
        ax.xaxis.set_major_formatter("{x:,g}")
    else:
        ax.set_xticks(range(len(values)), [plain(value, 50 / len(values)) for value in values])
    if len(rows) < len(every):
        chart.notes.append(f"Not shown, for want of a value: {len(every) - len(rows)} of {len(every)} runs.")
    xlabel = WORDING["spending"].get(x, x.replace("_", " ").capitalize())
    return chart.finish(xlabel, _measure(rows) + _interval(rows), ylim=(-3, 103))


def layout_difficulty(results: pd.DataFrame, **look: Unpack[Look]) -> Axes:
    """Draw the layouts from easiest to hardest, with a dot per model and a bar for their mean.

    Baselines count only if the run has no other model. Beyond 70 layouts, their names are left out.

    Args:
        results: The results, or the table of `layout_difficulty`.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    rates = needed(_table(results, look, curling.layout_difficulty), ["layout", "rate"])
    chart = _chart(counted_layouts(rates), look)
    means = chart.table.groupby("layout")["rate"].mean().sort_values(ascending=False, kind="stable")
    ax = chart.keyed_axis(0.3 + 0.11 * min(len(means), 55))
    ax.barh(range(len(means)), means, color="0.88")
    for name, rows in chart.table.groupby("Model"):
        y = means.index.get_indexer(rows["layout"])
        ax.plot(rows["rate"], y, linestyle="", alpha=0.8, **chart.styles[name])
    shown = means if len(means) <= 70 else means[:0]
    ax.set_yticks(range(len(shown)), [plain(name[:40]) for name in shown.index], size=SMALL)
    chart.print_values(range(len(shown)), shown, 1)
    xlabel = f"{_rate(rates)}. The bar is the mean"
    return chart.finish(xlabel, "Layout", xlim=(-2, 102), ylim=(len(means) - 0.4, -0.6))


def paired_drops(
    results: pd.DataFrame,
    *,
    switch: str = "oscillating_wall",
    published: bool = False,
    mean: bool = False,
    **look: Unpack[Look],
) -> Axes:
    """Draw the effect of one switch on each model's win rate.

    Args:
        results: The results, or the table of `paired_effects`.
        switch: "mass", "low_wall", "oscillating_wall" or "double".
        published: Add the published effect, if there is one. It comes from other layouts and physics.
        mean: Add the mean over models.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.

    Example:
        >>> curling.plots.paired_drops(results, switch="mass", mean=True)
    """
    effects = _of_switch(_table(results, look, curling.paired_effects, mean=mean), switch)
    chart = _chart(effects, look, effect=_published("effects").get(switch, {}) if published else {})
    rows = chart.dots("effect")
    chart.print_values(rows["y"], rows["effect"], 1)
    return _finish_effect(chart, switch)


def adaptation_split(
    results: pd.DataFrame, *, switch: str = "oscillating_wall", **look: Unpack[Look]
) -> Axes:
    """Draw an arrow from what a switch would cost a model that ignored it to what it really cost.

    Args:
        results: The results, or the table of `adaptation`.
        switch: "mass", "low_wall", "oscillating_wall" or "double".
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    found = _table(results, look, curling.adaptation, switches=[switch])
    chart = _chart(_of_switch(found, switch, "ignored"), look)
    return _arrows(chart, switch, "ignored", "If it had ignored it", "What really happened")


def drop_split(results: pd.DataFrame, *, switch: str = "oscillating_wall", **look: Unpack[Look]) -> Axes:
    """Draw an arrow from a switch's effect on the best known throw to its effect on the model.

    This is for pressure ends. On the standard set every case can be won, so the arrow starts at zero.

    Args:
        results: The results, or the table of `paired_effects`.
        switch: "mass", "low_wall", "oscillating_wall" or "double".
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    effects = _of_switch(_table(results, look, curling.paired_effects), switch)
    chart = _chart(needed(effects, ["best_effect"], "these results have no best_chance"), look)
    return _arrows(chart, switch, "best_effect", "On the best known throw", "On the model")


def confidence(results: pd.DataFrame, **look: Unpack[Look]) -> Axes:
    """Draw the chance that each model stated against its throw's true chance. Above the diagonal is too sure.

    The large marker is a model's mean, with the interval of its bias. Throws with no usable `p_win` are left
    out, as are players that never gave one. Both are counted under the figure.

    Args:
        results: Results on pressure ends, for a dot per throw, or the table of `confidence`, for the means.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.

    Example:
        >>> curling.plots.confidence(curling.recorded_results())
    """
    every = _table(results, look, curling.confidence)
    needed(every, ["true", "stated", "bias"], "no reply to a pressure end states a usable p_win")
    chart = _chart(every.dropna(subset="bias"), look)
    rows = chart.table
    ax = chart.keyed_axis(2.8, {row.Model: f": bias {signed(row.bias, 1)}" for row in rows.itertuples()})
    if _is_results(results):
        throws = first_attempts(results).query("thrown").dropna(subset="stated_chance")
        throws = throws[[*PLAYER, "value", "stated_chance"]].merge(rows[[*PLAYER, "color"]])
        faint: Json = {"alpha": 0.5 if len(throws) < 1000 else 0.25, "rasterized": len(throws) > 2000}
        for color, own in throws.groupby("color"):
            ax.plot(100 * own["value"], 100 * own["stated_chance"], "o", color=color, ms=2.2, mew=0, **faint)
    chart.table = rows.assign(**rows.filter(["low", "high"]).add(rows["true"], axis=0))
    chart.lines("true", "stated", markersize=6, markeredgecolor="black", zorder=4)
    ax.axline((0, 0), (100, 100), **GUIDE)
    left_out = {"Throws": rows.get("unstated", rows["bias"] * 0).sum(), "Players": len(every) - len(rows)}
    chart.notes += [f"{what} left out for no usable p_win: {n:,.0f}." for what, n in left_out.items() if n]
    xlabel = f"True chance (%). Large marker: the mean{_interval(rows)}"
    return chart.finish(xlabel, "Stated chance (%)", xlim=(-3, 103), ylim=(-3, 103))


def failure_causes(results: pd.DataFrame, **look: Unpack[Look]) -> Axes:
    """Draw the share of each model's answered cases that it lost to each cause.

    Args:
        results: The results, or the table of `loss_causes`.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    causes = needed(_table(results, look, curling.loss_causes), ["cause", "rate"])
    texts = ["" if not rate else "<1" if rate < 1 else f"{rate:.0f}" for rate in causes["rate"]]
    chart = _chart(causes, look)
    chart.heat("cause", "rate", texts, extra=1.1, cmap="OrRd", vmax=max(1, causes["rate"].max()))
    chart.ax.tick_params(axis="x", rotation=90)
    return chart.finish("Cause of loss (% of answered cases)")


def case_paths(
    results: pd.DataFrame,
    *,
    model: str,
    layout: str,
    group: str,
    repeat: int | None = None,
    variant: str | None = None,
    phase: float | None = None,
    **look: Unpack[Look],
) -> Axes:
    """Draw the first attempt at one case, with the paths of the stones.

    Args:
        results: The results.
        model: The model's name.
        layout: The layout's id, such as "L01".
        group: The group, such as "G6".
        repeat: Which repeat, if the run has several.
        variant: Which variant, if the model has several.
        phase: Which phase of the oscillating wall, if the run has several.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    rows = first_attempts(results)
    look["labels"] = player_names(rows, look.get("labels"))
    rows = rows[(rows["model"] == model) & (rows["layout"] == layout) & (rows["group"] == group)]
    for name, value in {"repeat": repeat, "variant": variant, "phase": phase}.items():
        rows = rows if pd.isna(value) else rows[rows[name] == value]
    if len(rows) != 1:
        advice = "; give repeat, variant or phase" if len(rows) else ""
        raise InputError(f"{len(rows)} rows have model {model!r}, layout {layout!r}, group {group!r}{advice}")
    chart = Chart(rows, **look)
    position, config, rules, shot = case_of(row := rows.iloc[0])
    outcome = simulate(position, config, shot, rules=rules) if shot else None
    told = caption(outcome) if outcome else f"{layout}, {group}. No throw: {row['status']}"
    lines = [chart.table["Model"][0], *told.splitlines()]
    if outcome and (cause := loss_cause(outcome)):
        lines.append(f"Cause: {cause}")
    title = "\n".join(plain(line, 14 * chart.width) for line in lines)
    below, above = 0.32 * chart.width + 0.5, 0.15 + 0.11 * len(title.splitlines())  # In inches.
    ax = chart.axis(below + chart.width + above - 0.3)
    if not look.get("ax"):  # A layout engine would cut off the sheet, which hangs below the axis.
        ax.figure.figure.set_layout_engine("none")
        height = ax.figure.figure.get_figheight()
        ax.set_position((0.14, below / height, 0.83, chart.width / height))
    draw_house(position, config, outcome=outcome, rules=rules, ax=ax, guards=False)
    ax.set_title(title, size=SMALL + 0.5)
    # A throw that is stopped by the oscillating wall or a guard shows only on the whole sheet.
    sheet = draw_sheet(position, config, outcome=outcome, rules=rules, ax=ax.inset_axes((0, -0.3, 1, 0.2)))
    thrown = "T1 and T2 are the thrown stones." if config.double else "T1 is the thrown stone."
    sheet.set_xlabel(f"z (m)\n{thrown}" if outcome else "z (m)")
    for part in ax, sheet:
        part.tick_params(labelsize=SMALL, length=2)
        part.xaxis.label.set_fontsize(FONT_SIZE)
        part.yaxis.label.set_fontsize(FONT_SIZE)
    return with_fonts(ax)


def candidate_throws(sample: Json, **look: Unpack[Look]) -> Axes:
    """Draw a prediction item: the position before the throw, and the first stone's path for each option.

    The winner's path is solid. The others are dashed, and their slips are listed under the sheet.

    Args:
        sample: One of the samples of `prediction_items`.
        **look: `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    about = sample.get("metadata", {})
    if (slips := about.get("slips")) is None:
        raise InputError("sample must be one of the samples of prediction_items")
    layout, config, rules, throws = case_in(sample)
    ax = draw_house(layout, config, rules=rules, ax=look.get("ax"))
    if (width := look.get("width")) and not look.get("ax"):
        ax.figure.figure.set_figwidth(width)
    near, far = ax.get_ylim()
    # The view reaches down to the oscillating wall, where a badly timed throw turns back.
    ax.set_ylim(near := min(near, rules.wall_z - 2.2) if config.oscillating_wall else near, far)
    for index, (option, throw) in enumerate(throws.items()):
        path = simulate(layout, config, Shot(*throw), rules=rules).paths[len(layout.stones)]
        dashes, weight = ("k--", 0.7) if option in slips else ("k-", 1.5)
        ax.plot(*path.T, dashes, linewidth=weight, zorder=5, scalex=False, scaley=False)
        z = near + (far - near) * (0.025 + 0.035 * index)
        place = throw[0] + (z - rules.release_line) * throw[1] / throw[2], z
        box = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "linewidth": 0.5}
        ax.annotate(option, place, size=SMALL, ha="center", va="center", bbox=box, zorder=6)
    ax.set_title(f"Twin {about['twin']}" if about["twin"] else plain(layout.id), size=FONT_SIZE + 1)
    notes = [f"{option}: {slips.get(option, 'WINS')}" for option in throws]
    ax.set_xlabel("\n".join(notes), size=FONT_SIZE, multialignment="left")
    return with_fonts(ax)


def recognition_gap(
    results: pd.DataFrame,
    pairs: pd.DataFrame | None = None,
    *,
    part: str = "all",
    reading: str = "choice",
    **look: Unpack[Look],
) -> Axes:
    """Draw how well each model recognises a winning throw and how well it produces one, with chance at 0.

    Args:
        results: The results, or the table of `recognise_vs_produce`.
        pairs: With the results, the probe's table for `prediction_items`.
        part: Which part of `recognise_vs_produce` to draw, such as "all" or "mass on".
        reading: "choice", or "noul" to take the largest noul as the model's pick.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    found = _table(results, look, curling.recognise_vs_produce, pairs=pairs, reading=reading)
    found = needed(found, ["part", "recognise", "produce"], "no case was answered both ways")
    if part not in set(found["part"]):
        raise InputError(f"part must be one of {', '.join(found['part'].unique())}, not {part!r:.40}")
    found = found[found["part"] == part]
    if "difficulty" in found:
        found = found.sort_values("difficulty", key=lambda names: -names.map(MARGINS), kind="stable")
    chart = _chart(pd.concat([_as_value(found, "recognise"), _as_value(found, "produce")]), look)
    rows = chart.dots("value", kind="kind", kinds=["Recognise", "Produce"])
    chart.print_values(rows["y"], rows["value"], 0)
    chart.ax.axvline(0, **GUIDE)
    where = "" if part == "all" else f" with {part.replace('_', ' ')}"
    return chart.finish(f"From chance (0) to perfect (100){where}{_interval(rows)}", xlim=(None, 104))


def attempt_curves(results: pd.DataFrame, **look: Unpack[Look]) -> Axes:
    """Draw the share of cases won within each number of attempts: solid with feedback, dashed in the control.

    On pressure ends it is the chance of winning with the latest throw. Each variant has a line of its own.

    Args:
        results: The results of a run with `attempts` above 1, or the table of `wins_within`.
        **look: `labels`, `colors`, `width` and `ax`, as `help(curling.plots)` explains.

    Returns:
        The axis.
    """
    chart = _chart(needed(_table(results, look, curling.wins_within), ["attempts"]), look)
    chart.keyed_axis(2.1)
    rows = chart.table.drop(columns=["low", "high"], errors="ignore")  # These are of the gain.
    arms = {"feedback": ("With feedback", "-"), "control": ("Told only that it lost", "--")}
    # The arms share their first attempt, so an arm that was not run has that one alone.
    run = [arm for arm in arms if arm in rows and rows.loc[rows["attempts"] > 1, arm].count()] or ["feedback"]
    for number, arm in enumerate(run):
        text, dashes = arms[arm]
        chart.table = rows.assign(place=rows["attempts"] + 0.04 * number)
        hollow: dict[str, Any] = {"markerfacecolor": "white"} if arm == "control" else {}
        chart.lines("place", arm, dodge=0.25, linestyle=dashes, **hollow)
        chart.key(text, linestyle=dashes, linewidth=1)
    ylabel = _rate(rows) + _interval(rows, f"{run[0]}_low")
    return chart.finish("Attempts allowed", ylabel, ylim=(-3, 103), xticks=rows["attempts"].unique())


def counted_layouts(difficulty: pd.DataFrame) -> pd.DataFrame:
    """The rows of `layout_difficulty` that count: those of models, or of baselines if there is no model."""
    rows = difficulty.dropna(subset="rate")
    baseline = rows["model"].str.startswith(BASELINE_PREFIX)
    rows = rows if baseline.all() else rows[~baseline]
    if "layout_set" in rows and rows["layout_set"].nunique() > 1:
        return rows.assign(layout=rows["layout"] + " (" + rows["layout_set"] + ")")
    return rows


def places(players: pd.DataFrame, board: pd.DataFrame) -> np.ndarray:
    """Where each model and variant stands on the leaderboard. One that is not on it comes last."""
    found = pd.MultiIndex.from_frame(board[PLAYER]).get_indexer(pd.MultiIndex.from_frame(players))
    return np.where(found < 0, len(board), found)


def ranked(frame: pd.DataFrame, board: pd.DataFrame) -> pd.DataFrame:
    """The rows of a table in the order of the leaderboard."""
    return frame.iloc[places(frame[PLAYER], board).argsort(kind="stable")].reset_index(drop=True)


def _is_results(frame: pd.DataFrame) -> bool:
    return not isinstance(frame, pd.DataFrame) or "win" in frame or "win_chance" in frame


def _table(results: pd.DataFrame, look: Look, analysis: Analysis, **options: Any) -> pd.DataFrame:
    """The figure's table, unless it was given that. Puts the full run's names in `look`."""
    if not _is_results(results):
        return results
    board, labels = curling.leaderboard(results), look.get("labels") or {}
    look["labels"] = {**labels, **player_names(board, labels)}
    return ranked(analysis(results, **options), board)


def _chart(rows: pd.DataFrame, look: Look, **published: Mapping[str, float]) -> Chart:
    """A chart of the rows, followed by any `published` figures, which are given by column and model."""
    others = pd.DataFrame(published).rename(index="{} (published)".format)
    if len(others):
        # They have no variant, and must not make the variants of the other rows seem to differ.
        names = {(name, "default"): name for name in others.index}
        look["labels"] = player_names(rows, look.get("labels")) | names
        look["colors"] = {**dict.fromkeys(others.index, "black"), **(look.get("colors") or {})}
        rows = pd.concat([rows, others.reset_index(names="model")])
    chart = Chart(rows, also=[*_JUDGES, "measure"], **look)
    chart.notes.append(_PUBLISHED if len(others) else "")
    return chart


def _published(part: str) -> dict[str, Any]:
    return read_json(data_path("published/curling.json"))[part]


def _rate(rows: pd.DataFrame) -> str:
    """What a mean of the cases' values is called."""
    return "Chance of winning (%)" if "chances" in rows and rows["chances"].any() else "Win rate (%)"


def _measure(rows: pd.DataFrame) -> str:
    """What the rows' overall figure is called. Only one over all 16 groups is a score."""
    measures = rows["measure"].dropna().unique() if "measure" in rows else ["score"]
    return measures[0].capitalize() if len(measures) == 1 else "Mean of the groups run"


def _interval(rows: pd.DataFrame, low: str = "low") -> str:
    return ", with 95% interval" if low in rows and rows[low].count() else ""


def _first_to_last(rates: Any) -> str:
    first, *later = (f"{rate:.0f}" for rate in rates)
    return ": " + " → ".join([first, *later[-1:]])


def _rates(results: pd.DataFrame, by: str, mean: bool, look: Look) -> Chart:
    rates = _table(results, look, curling.breakdown, by=by, mean=mean)
    rates = rates.drop(columns=[] if by == "family" else "measure", errors="ignore")
    return _chart(needed(rates, [by, "rate"], f"no {by} has results in all of its groups"), look)


def _heat_with_intervals(chart: Chart, by: str, heading: str) -> Axes:
    cells = chart.table.reindex(columns=["rate", "low", "high"]).to_numpy(float)
    texts = [f"{rate:.0f}" + (f"\n{low:.0f}–{high:.0f}" if low <= high else "") for rate, low, high in cells]
    chart.heat(by, "rate", texts, extra=0.7)
    chart.ax.tick_params(axis="x", rotation=90)
    has_intervals = any("\n" in text.get_text() for text in chart.ax.texts)
    return chart.finish(f"{heading}, with 95% interval" if has_intervals else heading)


def _of_switch(effects: pd.DataFrame, switch: str, *more: str) -> pd.DataFrame:
    if switch not in SWITCHES:
        raise InputError(f"{switch!r} is not a switch; they are {', '.join(SWITCHES)}")
    rows = effects[effects["switch"] == switch] if "switch" in effects else effects
    return needed(rows, [*more, "effect"], f"no layout was answered with {switch!r} both off and on")


def _arrows(chart: Chart, switch: str, start: str, before: str, after: str) -> Axes:
    rows, ax = chart.dots("effect", below=0.22), chart.ax
    arrow = {"arrowstyle": "-|>", "linewidth": 1.5, "shrinkA": 0, "shrinkB": 2, "mutation_scale": 9}
    label: Json = {"textcoords": "offset points", "ha": "center", "size": SMALL, "in_layout": False}
    label["bbox"] = {"color": "white", "pad": 0.5}
    for row in rows.dropna(subset=start).to_dict("records"):
        first, last, y = row[start], row["effect"], row["y"]
        ax.annotate("", (last, y), (first, y), arrowprops=arrow | {"color": row["color"]}, in_layout=False)
        ax.plot(first, y, "x", color=row["color"], markersize=4.5)
        ax.annotate(f"{signed(first, 0)} → {signed(last, 0)}", ((first + last) / 2, y), (0, 5), **label)
    chart.key(before, marker="x")
    chart.key(after, marker="o")
    ax.margins(x=0.12)
    return _finish_effect(chart, switch)


def _finish_effect(chart: Chart, switch: str) -> Axes:
    chart.ax.axvline(0, color="black", linewidth=0.6, zorder=1)
    return chart.finish(f"Effect of {SWITCHES[switch].label}, in points{_interval(chart.table)}")


def _as_value(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows with one column as `value`, its interval as `low` and `high`, and its name as `kind`."""
    low, high = rows.get(f"{name}_low"), rows.get(f"{name}_high")
    return rows.assign(kind=name.capitalize(), value=rows[name], low=low, high=high)
