"""What the figures of both studies share. Nothing here changes matplotlib's settings."""

import atexit
import contextlib
import gc
import hashlib
import io
import re
import tempfile
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar

import matplotlib
import pandas as pd
from fontTools import subset
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.text import Text

from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX
from labkit.tables import printable

COLUMN_WIDTH = 3.5  # inches: one column of a two-column paper
FONT_SIZE = 7
# From the Okabe-Ito and Tol schemes, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#332288", "#56B4E9", "#882255", "#999933")
BASELINE_GREY = "#6E6E6E"
_GREYS = (BASELINE_GREY, "#3A3A3A", "#9A9A9A", "#545454")
_MARKERS = "osD^vPX"
_MORE_MARKERS = "<>phd"
# An address or a hash. A date such as 20250514 is neither.
_OPAQUE = re.compile(r"endpoint=.*|(version|template|system|player|\w*headers)=(?!20\d{6}$)[0-9a-f]{8,}")

Labels = Mapping[Any, str]
_Run = TypeVar("_Run", bound=tuple[Any, ...])
_Artist = TypeVar("_Artist", bound=Artist)


class NotebookFigure(Figure):
    """A figure that pyplot does not know of, and that still shows in a notebook."""

    def _repr_png_(self) -> bytes:
        with_fonts(self).savefig(buffer := BytesIO(), format="png", dpi=170)
        return buffer.getvalue()


class NotebookAxes(Axes):
    """Shows its figure when it ends a cell."""

    def _repr_png_(self) -> bytes | None:
        return self.figure._repr_png_() if isinstance(self.figure, NotebookFigure) else None


def axis(ax: Axes | None, *, width: float = COLUMN_WIDTH, height: float = 2.6) -> Axes:
    """Return the caller's axis in the kit's style, or a new one whose figure has this size in inches."""
    if ax is None:
        ax = NotebookFigure(figsize=(width, height), layout="constrained").add_subplot(
            axes_class=NotebookAxes
        )
    ax.tick_params(labelsize=FONT_SIZE, length=2)
    for label in (ax.xaxis.label, ax.yaxis.label):
        label.set_fontsize(FONT_SIZE)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def model_color(model: str) -> str:
    """Return the colour that a model has unless another in the figure has it too. Baselines are grey."""
    return BASELINE_GREY if model.startswith(BASELINE_PREFIX) else PALETTE[_number(model) % len(PALETTE)]


def model_marker(model: str) -> str:
    """Return the marker that a model has unless another in the figure has it too."""
    return _MARKERS[_number(model) // len(PALETTE) % len(_MARKERS)]


def model_styles(runs: Iterable[_Run]) -> dict[_Run, dict[str, Any]]:
    """Give each run in a figure a colour and a marker, so that no two share both.

    A run gets the colour and marker that follow from its model's name, or else the least used. The same
    runs therefore look the same in every figure, in whatever order they come. Baselines are grey and hollow.

    Args:
        runs: Tuples that start with the model's name, such as (model, variant). They may repeat.

    Returns:
        For each run, the `color`, `marker` and `markerfacecolor` to pass to `Axes.plot`.
    """
    styles: dict[_Run, dict[str, Any]] = {}
    used: Counter[Any] = Counter()
    for run in sorted(set(runs), key=str):
        baseline = run[0].startswith(BASELINE_PREFIX)
        color = min([model_color(run[0]), *(_GREYS if baseline else PALETTE)], key=used.__getitem__)
        star = (5 + used[color], 1, 0)  # A new shape, for when the named markers run out.
        free = [
            marker for marker in model_marker(run[0]) + _MARKERS + _MORE_MARKERS if not used[color, marker]
        ]
        marker = min(free, key=used.__getitem__) if free else star
        used.update([color, marker, (color, marker)])
        styles[run] = {"color": color, "marker": marker, "markerfacecolor": "white" if baseline else color}
    return styles


def _number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:4])


def model_labels(table: pd.DataFrame, labels: Labels | None = None) -> pd.Series:
    """Name each row by its model and the parts of its variant that set it apart from the other rows.

    An endpoint or a version is named only if it differs between rows of the same model. An address or a
    hash is never printed: those are numbered, as in "endpoint 2".

    Args:
        table: Any table with the columns model and variant.
        labels: Short names. A key is a model's name, which keeps the note on its variant, or a
            (model, variant) pair, which does not. Keys that match no row are ignored.

    Returns:
        A name for each row.
    """
    if not isinstance(labels := {} if labels is None else labels, Mapping):
        raise InputError(f"labels must map each model's name to a short one, not {labels!r:.60}")
    rows = list(zip(table["model"].tolist(), table["variant"].tolist(), strict=True))
    parts = {run: re.split(r", (?=\w+=)", run[1]) for run in sorted(set(rows))}
    numbered: dict[str, list[str]] = {}

    def worded(part: str) -> str:
        name, _, value = part.partition("=")
        if not _OPAQUE.fullmatch(part):
            return part
        seen = numbered.setdefault(name, [])
        seen += [value] * (value not in seen)
        return f"{name} {seen.index(value) + 1}"

    def label(model: str, variant: str) -> str:
        def telling(part: str) -> bool:
            own = part.startswith(("endpoint=", "version=", "default"))
            return any(part not in others for (name, _), others in parts.items() if name == model or not own)

        shown = ", ".join(map(worded, filter(telling, parts[model, variant])))
        name = labels.get(model, model)
        return str(labels.get((model, variant), f"{name} ({shown})" if shown else name))

    names = {run: label(*run) for run in parts}
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"two models would both be labelled {twice[0]!r}; give each its own label")
    return pd.Series([names[row] for row in rows], table.index, dtype=object)


def plain(text: object, *, width: int | None = None) -> str:
    """Prepare text for matplotlib to draw as it is, with no `$` read as mathematics.

    A character that no installed font has becomes its code point, with a warning that names a font to
    install. Text in other scripts, such as Chinese, also needs `with_fonts` once it is on the figure.

    Args:
        text: Any text, such as a model's name.
        width: Wrap the lines at this many characters. A Chinese character counts as two.

    Returns:
        The text to draw.
    """
    shown = printable(text)
    if lacking := {char for char in shown if not char.isascii() and _font_with(char) is None}:
        warnings.warn(
            "No installed font can draw some of the text, so it appears as code points. For Chinese, "
            "install Noto Sans CJK or WenQuanYi Micro Hei (on Debian, fonts-noto-cjk or fonts-wqy-microhei).",
            stacklevel=1,
        )
        shown = "".join(f"U+{ord(char):X} " if char in lacking else char for char in shown)
    if width:
        lines = [""]
        # Model ids have no spaces, so they also break after a slash or a hyphen. Chinese breaks anywhere.
        for piece in re.findall(rf"[^ /\-\u2e80-\uffef]{{0,{width - 1}}}.", shown):
            line = lines[-1] + piece.rstrip()
            if lines[-1] and sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in line) > width:
                lines.append("")
            lines[-1] += piece
        shown = "\n".join(line.strip() for line in lines)
    return shown.replace("$", r"\$")


def with_fonts(artist: _Artist) -> _Artist:
    """Give the text on an axis or a figure the installed fonts that its characters need, and return it."""
    for text in artist.findobj(Text):
        needed = {_font_with(char) for char in text.get_text() if not char.isascii()}
        if extra := sorted(name for name in needed if name and name not in text.get_fontfamily()):
            text.set_fontfamily([*text.get_fontfamily(), *extra])
    return artist


@cache
def _font_with(char: str) -> str | None:
    """The family of an installed font that has the character: "" for matplotlib's own, or None."""
    if font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_char_index(ord(char)):
        return ""
    for name, path in _installed_fonts():
        if font_manager.get_font(path).get_char_index(ord(char)):
            return name
    return None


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


_DPI = 300
_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}
_SETTINGS: dict[Any, Any] = {
    "svg.hashsalt": "labkit",  # Fixed ids, so that the bytes repeat.
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3 fonts.
    "text.hinting": "no_hinting",  # Hinting is slow, and is for screens.
    "figure.constrained_layout.use": False,
    "figure.autolayout": False,
}
_COMMON = {*map(chr, range(32, 127)), *"−–†→×…"}


def render(figure: Figure) -> dict[str, bytes]:
    """Return the figure's file in each format, by suffix. Its layout and fonts are fixed from then on."""
    saved = {}
    with matplotlib.rc_context(_SETTINGS), _no_collection():
        _lighten_fonts(with_fonts(figure))
        figure.set_dpi(_DPI)
        if engine := figure.get_layout_engine():  # Left in place, it would have every format drawn twice.
            engine.execute(figure)
            figure.set_layout_engine(None)
        for suffix, options in _FORMATS.items():
            figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=_DPI, **options)
            saved[suffix] = buffer.getvalue()
    return saved


def _lighten_fonts(figure: Figure) -> None:
    """Draw ordinary text with a small cut of its font, which a PDF embeds much faster than the whole."""
    for text in figure.findobj(Text):
        if text.get_visible() and _COMMON.issuperset(text.get_text().replace("\n", "")):
            font = text.get_fontproperties()
            # findfont keeps its argument as the key of a cache, so it must not get one that then changes.
            if len(font.get_family()) == 1 and (whole := findfont(font.copy())).endswith("DejaVuSans.ttf"):
                font.set_file(_common_cut(whole))


@cache
def _common_cut(font: str) -> Path:
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    cut = Path(folder.name, "common.ttf")
    options = subset.Options(layout_features=["kern", "liga"], glyph_names=True)
    options.drop_tables += ["FFTM", "MATH"]
    with subset.load_font(font, options) as loaded:
        cutter = subset.Subsetter(options)
        cutter.populate(text="".join(_COMMON))
        cutter.subset(loaded)
        subset.save_font(loaded, cut, options)
    return cut


@contextmanager
def _no_collection() -> Iterator[None]:
    """Embedding a font makes so many short-lived objects that collecting them midway doubles its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
