"""The pieces that the probe's figures are made of: named runs, keys, and rows of dots."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from labkit.errors import InputError
from labkit.figures import (
    COLUMN_WIDTH,
    FONT_SIZE,
    Labels,
    axis,
    model_labels,
    model_styles,
    plain,
    with_fonts,
)
from mathprobe.analysis.grouping import MIN_CLUSTERS, answered
from mathprobe.harness.pairs import RUN
from mathprobe.harness.results import PUBLISHED

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.7, "linestyle": ":", "zorder": 0}
FLAG = "†"
PAGE_HEIGHT = 8.8  # inches
# A figure takes the first of these that fits a page: its width in inches, and the letters per line of a name.
_ROW_FORMS = ((COLUMN_WIDTH, 26), (5.5, 48), (7.0, 84))
_KEY_FORMS = ((COLUMN_WIDTH, 52), (5.5, 92))
_LINE = 0.11  # The height of a line of text, in inches.
_SERIES = [("o", True), ("s", False), ("^", True), ("o", False), ("s", True)]


class CannotDrawError(InputError):
    """The pairs do not hold what this figure shows."""


class Runs:
    """The name and the look of each run in a table of pairs, which all its figures and tables share.

    Attributes:
        names: Each run's model, with whatever sets it apart, and a dagger if it is incomplete.
        styles: Each run's colour and marker.
        footnote: What the dagger means, or "" if there is none.
    """

    def __init__(self, pairs: pd.DataFrame, labels: Labels | None) -> None:
        answered(pairs)  # Refuses any other kind of table.
        items = pairs.drop_duplicates([*RUN, "repeat", "item"])
        lost = items.assign(lost=items["status"] != "answered").groupby(RUN)["lost"].agg(["sum", "size"])
        runs = lost.index.to_frame(index=False).astype(object)
        names = model_labels(runs, labels)
        unmarked = (runs["variant"] == PUBLISHED) & ~names.str.contains("published")
        names = names.mask(unmarked, names + " (published)")
        methods = runs.groupby(["model", "variant"])["method"].transform("nunique")
        names += (", " + runs["method"]).where(methods > 1, "")
        for column in (name for name in ("language", "form") if runs[name].nunique() > 1):
            names += ", " + runs[column].str.replace("_", " ")
        flags = [f" {FLAG}" if count else "" for count in lost["sum"]]
        self.names = dict(zip(lost.index, names + flags, strict=True))
        self.styles = model_styles(self.names)
        left_out, asked = lost[lost["sum"] > 0].sum()
        self.footnote = f"{FLAG} Incomplete: {left_out:,} of {asked:,} items left out" if left_out else ""

    def of(self, table: pd.DataFrame, columns: Sequence[str] = RUN) -> pd.Series:
        """The name of the run that each row of a table belongs to."""
        runs = table[list(columns)].itertuples(index=False, name=None)
        return pd.Series([self.names[run] for run in runs], table.index, dtype=object)

    def each(self, table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
        """Each run's rows of a table, and its style for `Axes.plot`."""
        for run, rows in table.groupby(RUN):
            yield rows, self.styles[run] | {"markersize": 3.5, "linewidth": 1, "markeredgewidth": 0.7}


def needed(table: pd.DataFrame, what: str) -> pd.DataFrame:
    """The table, unless it is empty. Then `CannotDrawError` says what no problem has."""
    if table.empty:
        raise CannotDrawError(f"nothing to draw: no answered problem has {what}")
    return table.reset_index(drop=True)


def keyed_axis(
    ax: Axes | None, runs: Runs, table: pd.DataFrame, *, height: float, square: bool = False
) -> Axes:
    """An axis under a key to the runs in a table. A `square` one goes from 0 to 1, and has a diagonal."""
    notes = _notes(runs, table)
    for width, letters in _KEY_FORMS:  # noqa: B007
        labels = [plain(runs.names[run], width=letters) for run, _ in table.groupby(RUN)]
        key_height = sum(0.02 + _LINE * (text.count("\n") + 1) for text in [*labels, *notes])
        if height + key_height <= PAGE_HEIGHT:
            break
    ax = axis(ax, width=width, height=height + key_height)
    if square:
        ax.axline((0, 0), (1, 1), **GUIDE)
        ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return add_key(ax, [Line2D([], [], **style) for _, style in runs.each(table)], labels, notes)


def add_key(
    ax: Axes, handles: Sequence[Any], labels: Sequence[str], notes: Sequence[str], columns: int = 1
) -> Axes:
    """Put a key above the axis, under some lines of notes, and give all the text the fonts that it needs."""
    # matplotlib hides a label that starts with an underscore, so the texts are set afterwards.
    legend = ax.legend(
        handles,
        ["-"] * len(handles),
        title="\n".join(notes) or None,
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
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    return with_fonts(ax)


def dot_rows(
    ax: Axes | None,
    runs: Runs,
    table: pd.DataFrame,
    series: str,
    kinds: Sequence[str],
    value: str,
    *,
    by: str | None = None,
    floor: str | None = None,
) -> Axes:
    """Draw a row per run and value of `by`, and in it a marker with its interval for each kind of `series`.

    A kind's marker follows from its place in `kinds`, so it is the same whichever others are drawn.
    """
    names, notes = runs.of(table), _notes(runs, table)
    if by:
        parts = table[by].astype(object).map(lambda part: f"no {by}" if pd.isna(part) else part_name(part))
        notes = [plain(names.iloc[0], width=44), *notes] if names.nunique() == 1 else notes
        names = parts if names.nunique() == 1 else names + ": " + parts
    rows, texts = pd.factorize(names)
    crowd = int(pd.Series(rows).value_counts().max())
    margin = 0.75 + _LINE * sum(note.count("\n") + 1 for note in notes)
    room = (PAGE_HEIGHT - margin) / len(texts)
    for width, letters in _ROW_FORMS:  # noqa: B007
        labels = [plain(text, width=letters) for text in texts]
        if (least := 0.04 + _LINE * max(label.count("\n") + 1 for label in labels)) <= room:
            break
    row_height = max(least, min(0.08 + 0.11 * crowd, room), 0.45 / len(texts))
    ax = axis(ax, width=width, height=margin + row_height * len(texts))
    looks: Mapping[str, dict[str, Any]] = {
        kind: {"marker": marker, "markersize": 4, "linestyle": ""}
        | ({} if full else {"markerfacecolor": "w"})
        for kind, (marker, full) in zip(kinds, _SERIES, strict=False)
        if kind in set(table[series])
    }
    step = 0.8 / crowd
    for row, group in table.groupby(rows):
        for place, point in enumerate(group.to_dict("records")):
            y = row + (place - (len(group) - 1) / 2) * step
            color = runs.styles[tuple(point[name] for name in RUN)]["color"]
            if floor:
                ax.barh(y, point[floor], height=0.85 * step, color="0.85")
            ax.plot([point["low"], point["high"]], [y, y], color=color, linewidth=1)
            ax.plot(point[value], y, color=color, clip_on=False, **looks[point[series]])
            if step * row_height >= 0.08:
                _print_value(ax, point[value], y)
    ax.set_yticks(range(len(labels)), labels)
    if by:
        ax.set_ylabel("Working needed" if by == "working" else plain(by.capitalize(), width=26))
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", nbins=5)
    handles = [Line2D([], [], color="0.2", **look) for look in looks.values()]
    return add_key(ax, handles, list(looks), notes, columns=min(len(handles), 3))


def part_name(value: Any) -> str:
    """A value that a table was split by, as text. A column with gaps holds its whole numbers as 2.0."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _print_value(ax: Axes, value: float, y: float) -> None:
    place: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    text = f"{value:z.3f}".replace("-", "−")
    ax.annotate(text, (1, y), (26, 0), fontsize=FONT_SIZE - 1, ha="right", va="center", **place)


def _notes(runs: Runs, table: pd.DataFrame) -> list[str]:
    """What a reader must know before trusting the figure of this table."""
    notes = [runs.footnote] if runs.footnote else []
    if "note" in table and (thin := table["note"].str.startswith("too few")).any():
        few_problems = table["note"].str.startswith("too few problems") | (table["problems"] < MIN_CLUSTERS)
        what = "problems" if few_problems[thin].all() else "templates"
        notes.append(f"Too few {what} to conclude much" if thin.all() else f"Some points rest on few {what}")
    return notes
