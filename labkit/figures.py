"""The figure kit of both studies: dots with intervals, lines, and a heat map. No global setting changes."""

import contextlib
import hashlib
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from io import BytesIO
from typing import Annotated, Any, TypedDict

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from pydantic import Field

from labkit.console import printable
from labkit.errors import InputError, Number, check
from labkit.models import BASELINE_PREFIX
from labkit.tables import MEAN_PREFIX, Labels, footnote, measured, named, wrapped

Width = Annotated[Number, Field(ge=2.75, le=20)]  # In inches.
Colors = Mapping[Any, Any]
Analysis = Callable[..., pd.DataFrame]
FONT_SIZE, SMALL = 7, 6
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.7, "linestyle": ":", "zorder": 1}
_PAGE = 7.6  # The inches of a page that rows or a key may take.
_LINE = 0.105  # The height of a line of text, in inches.
# A figure takes the first of these that fits a page: its width, and a name's digits per line and their size.
_FORMS = ((3.5, 25, 6.5), (5.5, 40, 6.5), (5.5, 70, 5.5), (7.0, 100, 5.5))
_MARKERS = "osD^vPX<>phd"
_KINDS = (("o", True), ("s", False), ("^", True), ("o", False), ("s", True))  # A marker, and if it is filled.
_HEAT = {"cmap": "YlGnBu", "vmin": 0, "vmax": 100, "cbar": False, "linewidths": 0.3}
_KEY: dict[str, Any] = {"fontsize": SMALL, "frameon": False, "borderpad": 0, "labelspacing": 0.3}
_KEY |= {"handletextpad": 0.3, "columnspacing": 0.8}
_MOST_INTERVALS = 12  # The intervals of more lines than this would hide the lines.


class CannotDrawError(InputError):
    """The data do not hold what this figure shows."""


class Look(TypedDict, total=False):
    """The options of every figure."""

    labels: Labels | None
    colors: Colors | None
    width: float | None
    ax: Axes | None


class NotebookFigure(Figure):
    """A figure that pyplot does not know of, and that still shows in a notebook."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := BytesIO(), format="png", dpi=170)
        return buffer.getvalue()


class NotebookAxes(Axes):
    """Shows its figure when it ends a cell."""

    def _repr_png_(self) -> bytes | None:
        return self.figure._repr_png_() if isinstance(self.figure, NotebookFigure) else None


class Chart:
    """One figure of a table with a row per mark: draw with `dots`, `lines` or `heat`, and then `finish`.

    Attributes:
        table: The table, with each row's name in `Model` and its colour in `color`.
        styles: Each name's colour and marker.
        keys: What the key shows, by its text.
        title: A line above the key.
        notes: The lines under the figure.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        *,
        also: Sequence[str] = (),
        labels: Labels | None = None,
        colors: Colors | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> None:
        if table.empty:
            raise CannotDrawError("nothing to draw: the table has no rows")
        table = named(table, labels, also=also)
        self.styles = _styles(table, check(dict[Any, Any], colors or {}, "colors"))
        looks = pd.DataFrame(self.styles).T.loc[table["Model"]]
        self.table = table.assign(color=list(looks["color"]), face=list(looks["markerfacecolor"]))
        self.keys: dict[str, Artist] = {}
        self.title, self.notes = "", [footnote(table)]
        width = check(Width | None, width, "width")
        self._forms = [(width, 7.2 * width, 6.5)] if width else _FORMS[: 1 if ax else None]
        self._given, self._margin, self.width = ax, 0.0, self._forms[0][0]

    def axis(self, height: float, width: float | None = None) -> Axes:
        """The caller's axis in the kit's style, or a new one with so many inches for the data."""
        self.width = width or self.width
        size = self.width, height + 0.3
        ax = self._given or NotebookFigure(size, layout="constrained").add_subplot(axes_class=NotebookAxes)
        ax.tick_params(labelsize=FONT_SIZE, length=2)
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_axisbelow(True)
        self.ax = ax
        return ax

    def rows(self, names: pd.Series, *, height: float, extra: float = 0, first: float = 0) -> np.ndarray:
        """Make an axis with a row for each distinct name, and return the row of each."""
        places, distinct = pd.factorize(names)
        for width, digits, size in self._forms:  # noqa: B007
            texts = [plain(name, digits) for name in distinct]
            least = 0.05 + size / 65 * max(text.count("\n") + 1 for text in texts)
            if least * len(texts) <= _PAGE - extra:
                break
        rows = max(least * len(texts), min(height * len(texts), _PAGE - extra), 0.45)
        ax = self.axis(extra + 0.1 + rows, width)
        ticks = [first + row for row in range(len(texts))]
        for other in ax.get_shared_y_axes().get_siblings(ax):
            shown = list(other.get_yticks()), other.yaxis.get_major_formatter().format_ticks(ticks)
            if other is not ax and other.has_data() and shown != (ticks, texts):
                raise InputError("this axis shares its y axis with one that has other rows; turn sharey off")
        self._margin = size / 115 * max(measured(line) for text in texts for line in text.split("\n"))
        ax.tick_params(axis="y", length=0, labelsize=size)
        ax.set_yticks(ticks, texts, linespacing=0.95)
        ax.set_ylim(len(texts) - 0.5, -0.5)
        return places

    def dots(
        self, value: str, *, row: str = "Model", kind: str = "", kinds: Sequence[str] = (), below: float = 0
    ) -> pd.DataFrame:
        """Draw each value and its interval, with a marker per `kind`. Returns the table with each `y`."""
        table = self._with_ends(value)
        within = table.groupby(row)[row]
        crowd = within.size().max()
        place = self.rows(table[row], height=0.11 + 0.11 * crowd + 0.6 * below)
        table["y"] = place + (within.cumcount() - (within.transform("size") - 1) / 2) * 0.8 / crowd
        self.ax.hlines(table["y"] + below, table["low"], table["high"], list(table["color"]), lw=1, zorder=3)
        known = table.dropna(subset=value)
        for name, (marker, filled) in zip(kinds or [""], _KINDS, strict=False):
            if len(own := known[known[kind] == name] if kind else known):
                style = {"marker": marker, "s": 18, "linewidth": 0.8, "zorder": 4, "clip_on": False}
                # Where markers do not tell kinds apart, a hollow one is a baseline.
                faces = list(own["color" if kind else "face"]) if filled else "white"
                colors = {"edgecolor": list(own["color"]), "facecolor": faces}
                sns.scatterplot(x=own[value].to_numpy(), y=own["y"].to_numpy(), ax=self.ax, **style, **colors)
                if kind:
                    self.key(name, marker=marker, markerfacecolor="0.2" if filled else "white")
        self.ax.grid(axis="x", color="0.9", linewidth=0.5)
        self.ax.locator_params(axis="x", nbins=5)
        self.ax.use_sticky_edges = False
        return table

    def print_values(self, places: Iterable[float], values: Iterable[float], decimals: int) -> None:
        """Print a value per row in the right margin, unless there are too many to read."""
        texts = [signed(value, decimals) if pd.notna(value) else "" for value in values]
        beside = (3 + 4 * max(map(len, texts), default=0), 0), self.ax.get_yaxis_transform(), "offset points"
        for y, text in zip(places, texts, strict=True) if len(texts) <= _PAGE / _LINE else ():
            self.ax.annotate(text, (1, y), *beside, size=SMALL, ha="right", va="center")

    def keyed_axis(self, height: float, texts: Mapping[str, str] | None = None) -> Axes:
        """Make an axis under a key to the players. `texts` says more of each, after its name."""
        names = list(self.table["Model"].unique())
        for width, _, _ in self._forms:
            if height + _LINE * sum(len(wrapped(name, 16 * width)) for name in names) <= _PAGE:
                break
        for name in names:
            self.key(name + (texts or {}).get(name, ""), **self.styles[name])
        return self.axis(height, width)

    def lines(self, x: str, value: str, *, dodge: float = 0, band: bool = False, **style: Any) -> None:
        """Draw a line per player on a keyed axis, with intervals as strokes or as a band."""
        players = list(self._with_ends(value).groupby("Model", sort=False))
        for number, (name, line) in enumerate(players):
            look = self.styles[name] | {"linewidth": 1, "markevery": max(1, len(line) // 8)} | style
            places = line[x].to_numpy(float) + dodge * ((number + 0.5) / len(players) - 0.5)
            ends = places, line["low"], line["high"]
            if band and len(line) > 1:
                self.ax.fill_between(*ends, color=look["color"], alpha=0.13, linewidth=0)
            elif len(players) <= _MOST_INTERVALS or line["model"].iloc[0].startswith(MEAN_PREFIX):
                self.ax.vlines(*ends, color=look["color"], linewidth=0.7, alpha=0.6)
            values = line[value].to_numpy(float)
            sns.lineplot(x=places, y=values, estimator=None, sort=False, ax=self.ax, **look)
        self.ax.grid(axis="y", color="0.9", linewidth=0.5)

    def heat(self, column: str, value: str, texts: Sequence[str], *, extra: float, **style: Any) -> list[str]:
        """Draw a heat map with a row per player, and return its columns. A cross marks no result."""
        table = self.table.assign(text=texts)
        rows = self.rows(table["Model"], height=0.26, extra=extra, first=0.5)
        columns, parts = pd.factorize(table[column])
        values = np.full((rows.max() + 1, len(parts)), np.nan)
        cells = np.full(values.shape, "", object)
        values[rows, columns], cells[rows, columns] = table[value], table["text"]
        room = 72 * (self.width - self._margin - 0.2) / len(parts)  # A cell's width, in points.
        if room < 22 or len(values) > 30:  # There is no room for a second line.
            cells[rows, columns] = table["text"].str.split("\n").str[0]
        names = [label.get_text() for label in self.ax.get_yticklabels()]
        style = _HEAT | style
        sns.heatmap(values, annot=cells, fmt="", xticklabels=False, yticklabels=False, ax=self.ax, **style)
        for text in self.ax.texts:
            longest = max(map(len, ["00", *text.get_text().split()]))
            text.set(size=min(SMALL, room / 0.7 / longest), linespacing=1, in_layout=False)
        self.ax.plot(*(np.argwhere(np.isnan(values)).T[::-1] + 0.5), "x", color="0.6", markersize=3, mew=0.6)
        self.ax.set_yticks(np.arange(len(names)) + 0.5, names, linespacing=0.95)
        self.ax.set_xticks(np.arange(len(parts)) + 0.5, [plain(part, 26) for part in parts], size=SMALL)
        self.ax.tick_params(length=0)
        return list(parts)

    def key(self, text: str, **style: Any) -> None:
        """Add a line or a marker to the key."""
        self.keys[text] = Line2D([], [], color="0.2", linestyle="", markersize=4)
        self.keys[text].update(style)

    def finish(self, xlabel: str, ylabel: str = "", **settings: Any) -> Axes:
        """Add the axes' labels, the key above and the notes below. A new figure grows to hold them."""
        ax, digits = self.ax, 18 * self.width
        room = 16.5 * (self.width - self._margin)
        xlabel = plain(xlabel, room if measured(xlabel) <= room else min(room, 0.62 * measured(xlabel)))
        ax.set_xlabel(xlabel, size=FONT_SIZE)
        ax.set_ylabel(plain(ylabel, 40), size=FONT_SIZE)
        ax.set(**settings)
        texts = [plain(text, digits - 8) for text in self.keys]
        lines = xlabel.count("\n") + 1
        if texts:
            columns = len(texts) if sum(measured(text) + 5 for text in texts) < digits - 4 else 1
            side = {"loc": "lower right", "bbox_to_anchor": (1, 1)} if self._margin else {"loc": (0, 1.02)}
            # matplotlib hides a label that starts with an underscore, so the texts are set afterwards.
            key = ax.legend(self.keys.values(), "-" * len(texts), ncols=columns, **side, **_KEY)
            for shown, text in zip(key.get_texts(), texts, strict=True):
                shown.set_text(text)
            key.set_title(plain(self.title, 0.8 * digits), font_manager.FontProperties(size=FONT_SIZE))
            lines += bool(self.title) + sum(text.count("\n") + 1 for text in texts) // columns
        if note := "\n".join(plain(note, digits) for note in self.notes if note):
            place = (1, 0), (0, -3), ("axes fraction", ax.xaxis.label), "offset points"
            ax.annotate(note, *place, size=SMALL, color="#A02000", ha="right", va="top")
            lines += note.count("\n") + 1
        if not self._given:
            ax.figure.figure.set_figheight(ax.figure.figure.get_figheight() + _LINE * lines)
        return with_fonts(ax)

    def _with_ends(self, value: str) -> pd.DataFrame:
        """The table with this value's interval, if it has one, as `low` and `high`."""
        prefix = f"{value}_" if f"{value}_low" in self.table else ""
        ends = self.table.reindex(columns=[f"{prefix}low", f"{prefix}high"]).astype(float)
        return self.table.astype({value: float}).assign(low=ends.iloc[:, 0], high=ends.iloc[:, 1])


def needed(table: pd.DataFrame, columns: Sequence[str], lack: str = "no case was answered") -> pd.DataFrame:
    """The table, if it has these columns and a value in the last. Otherwise the error says what it lacks."""
    if absent := [name for name in ("model", *columns) if name not in getattr(table, "columns", ())]:
        raise InputError(f"this figure takes the results, or a table with the column {absent[0]!r}")
    if not table[columns[-1]].count():
        raise CannotDrawError(f"nothing to draw: {lack}")
    return table


def _styles(table: pd.DataFrame, colors: Colors) -> dict[str, dict[str, Any]]:
    """A model's colour follows from its name alone, and its further variants are shades of that colour."""
    styles, used = {}, Counter[Any]()
    players = table.drop_duplicates("Model").replace({"variant": {"default": ""}}).sort_values("variant")
    for model, variants in players.groupby("model"):
        hue, light, start = hashlib.sha256(model.encode(errors="replace")).digest()[13:16]
        baseline = model.startswith(BASELINE_PREFIX)
        markers = _MARKERS[start % 4 :] + _MARKERS
        for number, (name, variant) in enumerate(zip(variants["Model"], variants["variant"], strict=True)):
            lightness = 0.28 + (0.14 + 0.2 * light / 256 + 0.48 * number / len(variants)) % 0.48
            own = sns.husl_palette(1, h=hue / 256, s=0 if baseline else 0.75, l=lightness)[0]
            usual = colors.get(model, "k" if model.startswith(MEAN_PREFIX) else own)
            if not is_color_like(color := colors.get((model, variant or "default"), usual)):
                raise InputError(f"colors: {color!r:.40} is not a colour that matplotlib knows")
            color = to_hex(color)
            marker = min(markers, key=lambda marker: (used[color, marker], used[marker]))
            used.update([marker, (color, marker)])
            styles[name] = {"color": color, "marker": marker, "markersize": 4, "markeredgewidth": 0.8}
            styles[name] |= {"markerfacecolor": "white" if baseline else color, "markeredgecolor": color}
    return styles


def signed(value: float, decimals: int) -> str:
    """A number with a true minus sign."""
    return f"{value:z.{decimals}f}".replace("-", "−")


def plain(text: object, width: float = np.inf) -> str:
    """Text for matplotlib to draw as it is, in lines of so many digits. No `$` starts mathematics."""
    shown = printable(text)
    if lacking := {char for char in shown if not char.isascii() and _font_with(char) is None}:
        warnings.warn(
            "No installed font can draw some of the text, so it appears as code points. For Chinese, "
            "install Noto Sans CJK or WenQuanYi Micro Hei (on Debian, fonts-noto-cjk or fonts-wqy-microhei).",
            stacklevel=1,
        )
        shown = "".join(f"U+{ord(char):X} " if char in lacking else char for char in shown)
    return "\n".join(wrapped(shown, width)).replace("$", r"\$")


def with_fonts(ax: Axes) -> Axes:
    """Give the text on an axis the installed fonts that its characters need."""
    for text in ax.findobj(Text):
        fonts = {_font_with(char) for char in text.get_text() if not char.isascii()}
        if extra := sorted(name for name in fonts if name and name not in text.get_fontfamily()):
            text.set_fontfamily([*text.get_fontfamily(), *extra])
    return ax


@cache
def _font_with(char: str) -> str | None:
    """The family of an installed font that has the character: "" for matplotlib's own, or None."""

    def has_it(path: str) -> bool:
        return font_manager.get_font(path).get_char_index(ord(char)) > 0

    if has_it(font_manager.findfont("DejaVu Sans")):
        return ""
    return next((name for name, path in _installed_fonts() if has_it(path)), None)


@cache
def _installed_fonts() -> list[tuple[str, str]]:
    """Each family and its file, with those made for Chinese first, so that one font draws a whole label."""
    manager = font_manager.fontManager
    # matplotlib lists the fonts once and keeps the list on disk, so it misses those installed since.
    for path in sorted(set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}):
        with contextlib.suppress(OSError, RuntimeError):  # Such as a bitmap font, which it cannot use.
            manager.addfont(path)
    upright = [font for font in manager.ttflist if font.style == "normal" and font.weight in (400, "normal")]
    fonts = {font.name: font.fname for font in upright if not re.search("Last ?Resort", font.name)}
    return sorted(fonts.items(), key=lambda font: (not re.search("CJK|Hei|PingFang", font[0]), font[0]))
