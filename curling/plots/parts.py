"""The pieces that the figures are made of: rows of models, keys, heat maps and footnotes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from curling.analysis.grid import Player
from curling.plots.summary import Summary, players
from labkit.errors import InputError
from labkit.figures import COLUMN_WIDTH, FONT_SIZE, axis, plain, with_fonts
from labkit.files import data_path, read_json

SMALL = FONT_SIZE - 1
GRID: dict[str, Any] = {"color": "#E2E2E2", "linewidth": 0.5}
PUBLISHED = "Published: different layouts and physics"
_LETTER = 0.68  # The width of a digit, with a little to spare, as a share of the size of the type.
_PAGE_HEIGHT = 8.8  # inches
# A figure takes the first of these that fits a page: its width, a name's letters per line, and their size.
_ROW_FORMS = ((COLUMN_WIDTH, 26, 6.5), (5.5, 44, 6.0), (5.5, 72, 5.5), (7.0, 100, 5.5))
_KEY_FORMS = ((COLUMN_WIDTH, 52), (5.5, 96))


def published_figures(part: str) -> dict[str, Any]:
    """Return the published "scores", "tiers" or "effects"."""
    return read_json(data_path("published/curling.json"))[part]


def row_axis(names: Sequence[str], ax: Axes | None, *, extra: float = 0, row: float = 0.22) -> Axes:
    """Return an axis with a named row per model.

    A new figure is one column wide if its rows, `row` inches high, and `extra` inches more fit a page.
    Otherwise it is wider, so that the names take fewer lines.
    """
    room = _PAGE_HEIGHT - 0.8 - extra
    for width, letters, size in _ROW_FORMS:  # noqa: B007
        labels = [plain(name, width=letters) for name in names]
        least = 0.05 + size / 65 * max(label.count("\n") + 1 for label in labels)
        if least * len(names) <= room:
            break
    rows = max(least * len(names), min(row * len(names), room), 0.45)
    ax = axis(ax, width=width, height=0.8 + extra + rows)
    for other in ax.get_shared_y_axes().get_siblings(ax):
        shown = other.yaxis.get_major_formatter().format_ticks
        if other is not ax and other.has_data() and shown(other.get_yticks()) != labels:
            raise InputError("this axis shares its y axis with one that has other rows; turn sharey off")
    ax.tick_params(axis="y", length=0, labelsize=size)
    ax.set_yticks(range(len(names)), labels, linespacing=0.95)
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def dot_rows(
    run: Summary,
    table: pd.DataFrame,
    value: str,
    published: Mapping[str, float],
    ax: Axes | None,
    **size: float,
) -> Axes:
    """Draw each row's value with its interval, print it at the right, and put published values below."""
    ax = row_axis([*table["name"], *(["", *published] if published else [])], ax, **size)
    for y, (player, row) in enumerate(zip(players(table), table.to_dict("records"), strict=True)):
        ax.plot([row["low"], row["high"]], [y, y], color=run.styles[player]["color"], linewidth=1.2)
        ax.plot(row[value], y, **run.styles[player])
    if published:
        ax.axhspan(len(table) - 0.4, len(table) + len(published) + 0.5, color="#F0F0F0", zorder=0)
        place: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "center", "in_layout": False}
        ax.text(0.03, len(table) + 0.15, PUBLISHED.replace(": ", ":\n"), fontsize=SMALL, **place)
        ax.plot(list(published.values()), len(table) + 1 + np.arange(len(published)), "*", color="black")
    print_values(ax, [*table[value], np.nan, *published.values()])
    ax.grid(axis="x", **GRID)
    return ax


def print_values(ax: Axes, values: Sequence[float]) -> None:
    """Print a value per row in the right margin."""
    texts = {y: f"{value:z.1f}".replace("-", "−") for y, value in enumerate(values) if not np.isnan(value)}
    place: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    for y, text in texts.items():
        margin = 3 + 4 * max(map(len, texts.values()))
        ax.annotate(text, (1, y), (margin, 0), fontsize=SMALL, ha="right", va="center", **place)


def keyed_axis(
    run: Summary,
    names: Mapping[Player, str],
    ax: Axes | None,
    *,
    height: float = 2.4,
    more: Sequence[Line2D] = (),
) -> Axes:
    """Return an axis under a key to the models and to `more`. A new figure grows to hold the key."""
    for width, letters in _KEY_FORMS:  # noqa: B007
        labels = [plain(name, width=letters) for name in names.values()] + [
            str(key.get_label()) for key in more
        ]
        key_height = sum(0.025 + 0.1 * (label.count("\n") + 1) for label in labels)
        if height + key_height <= _PAGE_HEIGHT:
            break
    ax = axis(ax, width=width, height=height + key_height)
    keys = [Line2D([], [], linewidth=0, **run.styles[player]) for player in names]
    add_key(ax, [*keys, *more], labels, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def add_key(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], **place: Any) -> None:
    """Put a key above the axis, by default at its right."""
    tight = {
        "borderpad": 0,
        "handlelength": 1.5,
        "handletextpad": 0.4,
        "columnspacing": 0.8,
        "labelspacing": 0.3,
    }
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), **tight, **place}
    # matplotlib hides a label that starts with an underscore, so the texts are set afterwards.
    key = ax.legend(handles, ["-"] * len(labels), fontsize=SMALL, frameon=False, **place)
    for text, label in zip(key.get_texts(), labels, strict=True):
        text.set_text(label)


def heatmap(
    run: Summary,
    table: pd.DataFrame,
    column: str,
    ax: Axes | None,
    *,
    extra: float,
    colors: str = "YlGnBu",
    most: float = 100,
) -> tuple[Axes, list[str]]:
    """Draw `rate` with a row per model and a column per value of `column`, and return those values too.

    A cell shows the table's `text`, or its first line if there is no room for both. A cross marks no result.
    """
    parts, table = list(table[column].unique()), run.ranked(table)
    rows, names = pd.factorize(table["name"])
    columns = pd.Index(parts).get_indexer(pd.Index(table[column]))
    rates = np.full((len(names), len(parts)), np.nan)
    rates[rows, columns] = table["rate"]
    ax = row_axis(list(names), ax, extra=extra, row=0.26)
    edges = np.arange(len(parts) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
    ax.pcolormesh(*edges, rates, cmap=colormaps[colors], vmin=0, vmax=most, edgecolor="white", linewidth=0.3)
    # In points, and a guess, since the figure has not been laid out yet.
    points = 72 / ax.figure.dpi
    wide, high = 0.75 * points * ax.bbox.width / len(parts), points * ax.bbox.height / len(names)
    texts = list(table["text"])
    longest = max(len(line) for text in texts for line in text.split("\n"))
    if high < 13 or wide < _LETTER * 5 * longest:
        texts = [text.partition("\n")[0] for text in texts]
    for y, x, rate, text in zip(rows, columns, table["rate"], texts, strict=True):
        size = min(SMALL - 0.5 * ("\n" in text), wide / _LETTER / max(2, len(text.partition("\n")[0])))
        if text and not np.isnan(rate):
            ink = "white" if rate > 0.55 * most else "black"
            ax.text(x, y, text, ha="center", va="center", in_layout=False, c=ink, size=size, linespacing=1)
    gaps = np.argwhere(np.isnan(rates))
    ax.plot(gaps[:, 1], gaps[:, 0], "x", color="#999999", markersize=3, markeredgewidth=0.6)
    ax.set(xlim=(-0.5, len(parts) - 0.5), ylim=(len(names) - 0.5, -0.5))
    ax.tick_params(axis="x", length=0, labelsize=SMALL)
    ax.spines[:].set_visible(False)
    return ax, parts


def say_empty(ax: Axes, text: str) -> None:
    """Say in the middle of an axis why it shows nothing."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, fontsize=SMALL, ha="center", va="center")


def finish(ax: Axes, *notes: str) -> Axes:
    """Print any notes under the axis, such as that the run is incomplete, and return the axis."""
    if text := "\n".join(plain(note, width=56) for note in notes if note):
        place: dict[str, Any] = {"xycoords": ("axes fraction", ax.xaxis.label), "textcoords": "offset points"}
        ax.annotate(text, (1, 0), (0, -3), fontsize=SMALL, color="#A02000", ha="right", va="top", **place)
    return with_fonts(ax)
