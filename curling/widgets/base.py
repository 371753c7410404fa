"""What the widgets share: how the page reports a gesture, and how a saved notebook keeps a picture."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as w
import traitlets
from IPython.display import display

from curling.harness.prompts import data_url

Report = dict[str, Any]

# Without its kernel, JupyterLab puts an error where a widget was, even if the output holds a picture too.
# This copy stays hidden unless the output before it has neither a live widget nor a picture.
_STAND_IN = (
    "<style>.jp-OutputArea-child:not(:has(.curling-app, img)) + .jp-OutputArea-child .curling-still"
    "{{display:block !important}}"
    ".jp-OutputArea-child:has(+ .jp-OutputArea-child .curling-still):not(:has(.curling-app, img))"
    "{{display:none}}</style>"
    '<img class="curling-still" style="display:none" src="{url}" alt="Run this cell for the live view">'
)


def asset(*names: str) -> str:
    """Return the joined text of scripts or style sheets that lie beside this module."""
    return "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)


class GestureWidget(anywidget.AnyWidget):
    """A widget whose page reports drags, clicks and typed entries through gestures.js.

    No trait is written by both sides. The kernel alone says what is shown and the page alone says what the
    user did, so a value that is shown can never come back as if the user had chosen it.

    Args:
        on_report: Called with each report. Its "gesture" is the same throughout one drag.
    """

    move = traitlets.Dict().tag(sync=True, echo_update=False)
    answered = traitlets.Unicode().tag(sync=True)

    def __init__(self, on_report: Callable[[Report], object] = lambda _: None, **traits: Any) -> None:
        super().__init__(**traits)
        self._on_report = on_report
        self._ended: deque[str] = deque(maxlen=100)
        self.observe(lambda change: self._moved(change["new"]), "move")
        self.on_msg(lambda _, report, __: self._finished(report))

    def _moved(self, report: Report) -> None:
        # A move that was held back while the kernel was busy can arrive after the end of its gesture.
        if report["gesture"] not in self._ended:
            self._on_report(report)

    def _finished(self, report: Report) -> None:
        self._ended.append(report["gesture"])
        try:
            self._on_report(report)
        finally:
            self.answered = report["gesture"]


class Shown:
    """Displays as `widget`, or as `still()` wherever widgets do not run."""

    widget: w.Widget

    def still(self) -> bytes:
        """Return the present view as a PNG file."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        still = data_url(self.still()).partition(",")[2]
        return {**self.widget._repr_mimebundle_(**options), "image/png": still, "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        bundle = self._repr_mimebundle_()
        display(bundle, raw=True)
        display({"text/html": _STAND_IN.format(url=f"data:image/png;base64,{bundle['image/png']}")}, raw=True)
