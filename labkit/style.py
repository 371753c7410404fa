"""What the figures of both studies share. Nothing here touches matplotlib's global state."""

import hashlib
import re
from io import BytesIO

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from labkit.export import printable
from labkit.models import BASELINE_PREFIX

COLUMN_WIDTH = 3.5  # inches: one column of a two-column paper
FONT_SIZE = 7
# From the Okabe-Ito and Tol schemes, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#332288", "#56B4E9", "#882255", "#999933")
BASELINE_GREY = "#6E6E6E"
_MARKERS = "osD^vPX"


class NotebookFigure(Figure):
    """A figure that pyplot does not know of, and that still shows in a notebook."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := BytesIO(), format="png", dpi=170)
        return buffer.getvalue()


class NotebookAxes(Axes):
    """Shows its figure when it ends a cell."""

    def _repr_png_(self) -> bytes | None:
        return self.figure._repr_png_() if isinstance(self.figure, NotebookFigure) else None


def axis(ax: Axes | None, *, width: float = COLUMN_WIDTH, height: float = 2.6) -> Axes:
    """The caller's axis or a new one, in the kit's style."""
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
    """A colour that depends on the name alone, so it is the same in every figure. Baselines are grey.

    Two models can share one, so figures also name each model or give it `model_marker`.
    """
    return BASELINE_GREY if model.startswith(BASELINE_PREFIX) else PALETTE[_number(model) % len(PALETTE)]


def model_marker(model: str) -> str:
    return _MARKERS[_number(model) // len(PALETTE) % len(_MARKERS)]


def _number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:4])


def plain(text: object, *, width: int | None = None) -> str:
    """Text that matplotlib draws as it is, with no `$` read as mathematics; wrapped if `width` is given."""
    shown = printable(text)
    if width:
        lines = [""]
        # Model ids have no spaces, so they also break after a slash or a hyphen.
        for piece in re.findall(rf"[^ /-]{{0,{width - 1}}}.", shown):
            if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
        shown = "\n".join(line.strip() for line in lines)
    return shown.replace("$", r"\$")


def model_labels(table: pd.DataFrame) -> pd.Series:
    """Each row's model, with the parts of its variant that set it apart from the other rows.

    An endpoint or a version is named only if it differs between rows of the same model.
    """
    players = dict.fromkeys(zip(table["model"], table["variant"], strict=True))
    parts = {player: player[1].split(", ") for player in players}

    def label(model: str, variant: str) -> str:
        def telling(part: str) -> bool:
            own = part.startswith(("endpoint=", "version=", "default"))
            return any(part not in others for (name, _), others in parts.items() if name == model or not own)

        shown = ", ".join(filter(telling, parts[model, variant]))
        return f"{model} ({shown})" if shown else model

    labels = {player: label(*player) for player in players}
    return pd.Series([labels[row] for row in zip(table["model"], table["variant"], strict=True)], table.index)
