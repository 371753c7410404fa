"""Render a figure as PNG, PDF and SVG. This is most of the time that a report takes, so it is tuned."""

import atexit
import gc
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
from fontTools import subset
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.text import Text

from labkit.style import with_fonts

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
