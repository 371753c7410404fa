"""The pieces that the probe's figures are made of."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from labkit.style import FONT_SIZE, axis, model_color, model_marker, plain
from mathprobe.analysis.grouping import MODEL, RUN
from mathprobe.harness.results import PUBLISHED

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.7, "linestyle": ":", "zorder": 0}
_SERIES = [("o", True), ("s", False), ("^", True), ("D", False)]
_DASHES = ["-", "--", "-.", ":"]


def safe(text: object, width: int | None = None) -> str:
    """Text as it is, but with code points for scripts that matplotlib's own font would draw as boxes."""
    shown = "".join(char if ord(char) < 0x2C00 else f"U+{ord(char):X} " for char in str(text))
    return plain(shown, width=width)


def _run_names(table: pd.DataFrame) -> pd.Series:
    """Each row's model, with whatever sets it apart from the table's other runs."""
    names = table["model"].astype(object)
    names = names.where(table["variant"] != PUBLISHED, names + " (published)")
    for column in RUN[1:]:
        values = table.groupby("model")[column] if column in MODEL else table[column]
        differs = values.transform("nunique") > 1 if column in MODEL else values.nunique() > 1
        names = names + (", " + table[column].astype(object)).where(differs & (table[column] != ""), "")
    return names


def styled_runs(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Each run's label, rows and line style. Runs that would look alike differ in dashes and marker."""
    used: list[tuple[str, str]] = []
    for name, run in table.groupby(_run_names(table)):
        model = run["model"].iloc[0]
        color = model_color(model)
        markers = [marker for marker in model_marker(model) + "osD^vPX" if (color, marker) not in used]
        dashes = _DASHES[sum(color == taken for taken, _ in used) % len(_DASHES)]
        used.append((color, marker := markers[0] if markers else "*"))
        style = {"color": color, "marker": marker, "linestyle": dashes, "markersize": 3.5, "linewidth": 1}
        yield safe(name, 52), run, style


def legend_height(table: pd.DataFrame) -> float:
    return sum(0.05 + 0.11 * (label.count("\n") + 1) for label, _, _ in styled_runs(table))


def unit_square(ax: Axes | None, table: pd.DataFrame) -> Axes:
    ax = axis(ax, height=3.2 + legend_height(table))
    ax.axline((0, 0), (1, 1), **GUIDE)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return ax


def thin_warning(table: pd.DataFrame) -> str | None:
    return "Too few problems to conclude much" if (table["note"] != "").any() else None


def add_legend(ax: Axes, handles: list[Any], title: str | None = None, columns: int = 1) -> Axes:
    # matplotlib hides a label that starts with an underscore, so the texts are set afterwards.
    legend = ax.legend(
        handles,
        ["-"] * len(handles),
        title=title,
        ncols=columns,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=FONT_SIZE,
        title_fontsize=FONT_SIZE,
        alignment="right",
        borderaxespad=0,
        labelspacing=0.3,
        columnspacing=0.8,
        handletextpad=0.3,
    )
    legend.get_title().set_multialignment("right")
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())
    return ax


def dot_rows(
    ax: Axes | None,
    table: pd.DataFrame,
    by: str | None,
    series: str,
    value: str,
    *,
    floor: str | None = None,
    order: list[str] | None = None,
) -> Axes:
    """A row for each run and value of `by`, and in it a marker with its interval for each of `series`."""
    names = runs = _run_names(table)
    if by:
        levels = table[by].astype(object).map(lambda level: f"no {by}" if pd.isna(level) else str(level))
        names = levels.str.replace("_", " ") if by == "change" else levels
        names = names if runs.nunique() == 1 else runs + ": " + names
    rows, labels = pd.factorize(names)
    labels = [safe(label, 26) for label in labels]
    kinds = [kind for kind in order or table[series].unique() if kind in set(table[series])]
    lines = max(label.count("\n") + 1 for label in labels)
    crowd = pd.Series(rows).value_counts().max()
    ax = axis(ax, height=1.05 + len(labels) * max(0.08 + 0.11 * lines, 0.06 + 0.09 * crowd))
    looks: dict[str, dict[str, Any]] = {
        kind: {"marker": marker, "markersize": 4, "linestyle": ""}
        | ({} if full else {"markerfacecolor": "w"})
        for kind, (marker, full) in zip(kinds, _SERIES, strict=False)
    }
    for row, group in table.groupby(rows):
        for place, point in enumerate(group.to_dict("records")):
            y, color = row + (place - (len(group) - 1) / 2) * 0.7 / crowd, model_color(point["model"])
            if floor:
                ax.barh(y, point[floor], height=0.6 / crowd, color="0.85")
            ax.plot([point["low"], point["high"]], [y, y], color=color, linewidth=1)
            ax.plot(point[value], y, color=color, clip_on=False, **looks[point[series]])
    ax.set_yticks(range(len(labels)), labels)
    if by and by != "change":
        ax.set_ylabel("Working needed" if by == "working" else safe(by.capitalize(), 26))
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", nbins=5)
    handles = [Line2D([], [], color="0.2", label=kind, **look) for kind, look in looks.items()]
    thin = thin_warning(table)
    if thin and by and table["problems"].max() >= 10:
        thin = "Some rows rest on few templates"
    one_run = safe(runs.iloc[0], 44) if by and runs.nunique() == 1 else None
    title = "\n".join(filter(None, [one_run, thin]))
    return add_legend(ax, handles, title or None, columns=len(handles))
