"""Figures of what a switch does to a model's results, and of why its throws lose."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from curling.analysis import diagnosis
from curling.analysis import effects as replay
from curling.analysis.effects import paired_effects
from curling.drawing.sheet import caption, draw_house, draw_sheet
from curling.game.physics import simulate
from curling.game.rules import SWITCHES
from curling.harness.results import case_of
from curling.plots import parts
from curling.plots.parts import SMALL, finish
from curling.plots.summary import Results, Summary
from labkit.errors import InputError
from labkit.figures import (
    COLUMN_WIDTH,
    PALETTE,
    Labels,
    NotebookAxes,
    NotebookFigure,
    axis,
    plain,
    with_fonts,
)

_BARS: tuple[dict[str, Any], ...] = (
    {"color": PALETTE[4], "hatch": "//////"},
    {"color": PALETTE[6]},
    {"color": PALETTE[0]},
)


def paired_drops(
    results: Results,
    *,
    switch: str = "oscillating_wall",
    published: bool = False,
    mean: bool = False,
    labels: Labels | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the effect of one switch on each model's win rate.

    Args:
        results: The results table. It must hold a pair of cases that differ only in the switch.
        switch: "mass", "low_wall", "oscillating_wall" or "double".
        published: Add the published effect, if there is one. It comes from other layouts and physics.
        mean: Add the mean over models.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.

    Example:
        >>> curling.plots.paired_drops(results, switch="mass", mean=True)
    """
    run = Summary.of(results, labels, mean)
    effects = _of_switch(run, run.table(paired_effects), switch)
    others = parts.published_figures("effects").get(switch, {}) if published else {}
    ax = parts.dot_rows(run, effects, "effect", others, ax)
    ax.axvline(0, color="black", linewidth=0.6, zorder=1)
    ax.set_xlabel(f"Effect of {SWITCHES[switch].label}\n(points, on minus off, 95% interval)")
    return finish(ax, run.note)


def adaptation_split(
    results: Results,
    *,
    switch: str = "oscillating_wall",
    labels: Labels | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw what ignoring a switch would have cost each model, what it won back, and their sum.

    A third bar is the part of what it won back that more careful throwing does not explain.

    Args:
        results: The results table. It must hold a pair of cases that differ only in the switch.
        switch: "mass", "low_wall", "oscillating_wall" or "double".
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    run = Summary.of(results, labels)
    bars = {
        "If ignored": "ignored ignored_low ignored_high",
        "Won back": "adapted adapted_low adapted_high",
        "Won back, beyond care": "specific specific_low specific_high",
    }
    return _split(run, _of_switch(run, run.table(replay.adaptation), switch), switch, bars, ax)


def drop_split(
    results: Results,
    *,
    switch: str = "oscillating_wall",
    labels: Labels | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Split a switch's effect into what the best known throw loses too, and what the model adds.

    This is for pressure ends. On the standard set every case can be won, so the first part is zero.

    Args:
        results: The results table. It must hold a pair of cases that differ only in the switch.
        switch: "mass", "low_wall", "oscillating_wall" or "double".
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    run = Summary.of(results, labels)
    effects = _of_switch(run, run.table(paired_effects), switch)
    if not effects["best_effect"].count():
        raise InputError("these results have no best_chance, so their effects cannot be split")
    bars = {"Best known throw": "best_effect", "The model's own": "own_effect own_low own_high"}
    return _split(run, effects, switch, bars, ax)


def _split(run: Summary, table: pd.DataFrame, switch: str, bars: dict[str, str], ax: Axes | None) -> Axes:
    ax = parts.row_axis(list(table["name"]), ax, extra=0.25, row=0.1 + 0.07 * len(bars))
    y, thickness, keys = np.arange(len(table)), 0.78 / len(bars), []
    for number, (columns, look) in enumerate(zip(bars.values(), _BARS, strict=False)):
        value, *ends = (table[name] for name in columns.split())
        place = y + thickness * (number - (len(bars) - 1) / 2)
        keys.append(ax.barh(place, value, thickness, edgecolor="white", linewidth=0, **look)[0])
        if ends:
            ax.hlines(place, *ends, color="black", linewidth=0.5)
    net = ax.plot(table["effect"], y, "D", color="black", markersize=3)
    parts.add_key(ax, [*keys, *net], [*bars, "Net effect (printed)"], ncols=2)
    parts.print_values(ax, list(table["effect"]))
    ax.axvline(0, color="black", linewidth=0.6)
    ax.use_sticky_edges = False
    ax.set_xlabel(f"Effect of {SWITCHES[switch].label}\n(points, 95% intervals)")
    return finish(ax, run.note)


def _of_switch(run: Summary, table: pd.DataFrame, switch: str) -> pd.DataFrame:
    if not (chosen := table["switch"] == switch).any():
        raise InputError(
            f"no layout was answered with {switch!r} both off and on (switches: {', '.join(SWITCHES)})"
        )
    return run.ranked(table[chosen])


def failure_causes(results: Results, *, labels: Labels | None = None, ax: Axes | None = None) -> Axes:
    """Draw the share of each model's answered cases that it lost to each cause.

    Args:
        results: The results table.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    run = Summary.of(results, labels)
    table = run.table(diagnosis.loss_causes)
    texts = ["" if not rate else "<1" if rate < 1 else f"{rate:.0f}" for rate in table["rate"]]
    most = max(1, table["rate"].max())
    ax, causes = parts.heatmap(run, table.assign(text=texts), "cause", ax, extra=1, colors="OrRd", most=most)
    ax.set_xticks(range(len(causes)), causes, rotation=90)
    ax.set_xlabel("Cause of loss (% of answered cases)")
    return finish(ax, run.note)


def case_paths(
    results: Results,
    *,
    model: str,
    layout: str,
    group: str,
    repeat: int | None = None,
    variant: str | None = None,
    labels: Labels | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the first attempt at one case, with the paths of the stones.

    Args:
        results: The results table.
        model: The model's name.
        layout: The layout's id, such as "L01".
        group: The group, such as "G6".
        repeat: Which repeat, if the run has several.
        variant: Which variant, if the model has several.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    run = Summary.of(results, labels)
    rows = run.first
    wanted = {"model": model, "layout": layout, "group": group, "repeat": repeat, "variant": variant}
    for name, value in wanted.items():
        rows = rows if value is None else rows[rows[name] == value]
    if len(rows) != 1:
        advice = "; give repeat or variant" if len(rows) else ""
        raise InputError(
            f"{len(rows)} rows have model {model!r}, layout {layout!r} and group {group!r}{advice}"
        )
    position, config, rules, shot = case_of(row := rows.iloc[0])
    outcome = simulate(position, config, shot, rules=rules) if shot else None
    told = caption(outcome) if outcome else f"{layout}, {group}. No throw: {row['status']}"
    lines = [run.names[model, row["variant"]], *told.splitlines()]
    if outcome and (cause := diagnosis.loss_cause(outcome)):
        lines.append(f"Cause: {cause}")
    title = "\n".join(plain(line, width=54) for line in lines)
    if ax is None:  # A layout engine would cut off the sheet, which hangs below an axis of fixed shape.
        below, house, above = 1.6, 3.5, 0.15 + 0.11 * len(title.splitlines())  # In inches.
        height = below + house + above
        figure = NotebookFigure(figsize=(COLUMN_WIDTH, height))
        ax = figure.add_axes((0.14, below / height, 0.83, house / height), axes_class=NotebookAxes)
    ax = draw_house(position, config, outcome=outcome, rules=rules, ax=axis(ax), guards=False)
    # A throw that is stopped by the oscillating wall or a guard shows only on the whole sheet.
    sheet = axis(ax.inset_axes((0, -0.3, 1, 0.2)))
    draw_sheet(position, config, outcome=outcome, rules=rules, ax=sheet)
    thrown = "T1 and T2 are the thrown stones." if config.double else "T1 is the thrown stone."
    sheet.set_xlabel("z (m)" + f"\n{thrown}" * bool(outcome))
    ax.set_anchor("N")
    ax.set_title(title, fontsize=SMALL + 0.5)
    finish(sheet, run.note)
    return with_fonts(ax)
