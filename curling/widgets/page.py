"""What the playground and the run browser share: a page that shows the kernel's state, and a clock.

page.jinja has the markup, in which each part has a name. The kernel says what every part shows, and page.js
reports only what the user does, so a value that is shown can never come back as if the user had chosen it.
"""

import math
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Generic, TypeVar

import anywidget
import ipywidgets
import jinja2
import traitlets
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from curling.drawing.sheet import to_png
from labkit.errors import InputError
from labkit.files import parse_number

Parts = dict[str, dict[str, Any]]  # By the name of a part, the properties of its element.
Result = TypeVar("Result")

_FOLDER = Path(__file__).parent
MARKUP: Any = jinja2.Template((_FOLDER / "page.jinja").read_text("utf-8"), autoescape=True).module
SPEED = 3  # How many times as fast as life a throw is played.
FRAME_MS, PAUSE_MS = 20, 120
PATIENCE = 0.05  # Seconds. Work that takes longer is collected when the page next asks.
NOT_LIVE = "This is a still picture. Run the cell for the live view."
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_WORKER = ThreadPoolExecutor(1)


def slider(value: float, low: float, high: float, step: float, *, dim: bool = False) -> dict[str, Any]:
    """A slider that shows every digit of `value`, and widens if it must to hold it."""
    text = f"{value:.{round(-math.log10(step))}f}"
    first_notch = round(math.ceil(min(low, value) / step - 1e-6) * step, 9)
    handle = {"min": first_notch, "max": max(high, value), "step": step, "value": value}
    return {"text": text if float(text) == value else repr(value), "handle": handle, "dim": dim}


def menu(options: Iterable[tuple[object, object]], chosen: object) -> dict[str, Any]:
    """A menu of (value, label) pairs."""
    markup = MARKUP.options(options).strip()
    return {"innerHTML": markup, "value": str(chosen), "disabled": not markup}


class Background(Generic[Result]):
    """Work that is too slow for a slider. A thread does it, for the arguments that were last wanted."""

    def __init__(self, function: Callable[..., Result]) -> None:
        self.result: Result | None = None  # While `stale`, it is that of earlier arguments.
        self.stale = False
        self._function = function
        self._arguments: tuple[Any, ...] = ()
        self._future: Future[Result] | None = None

    def want(self, *arguments: Any) -> None:
        if arguments != self._arguments:
            if self._future:
                self._future.cancel()
            self._arguments, self._future, self.stale = arguments, None, True

    def collect(self, patience: float | None = None) -> None:
        """Start the work, and take its result if it is ready within `patience` seconds."""
        self._future = future = self._future or _WORKER.submit(self._function, *self._arguments)
        if wait([future], patience).done and future is self._future:
            self.result, self.stale = future.result(), False


class App:
    """A state with controls. It has a page in each cell that displays it, and no widget until then."""

    def __init__(self, markup: str, work: Background[Any]) -> None:
        self._markup, self._work = markup, work
        self._pages: list[Page] = []
        self._message, self._refused = "", False
        self._time: float | None = None  # It is None at the end of the throw, where the result is shown.
        self._released: float | None = None  # While the throw plays, when it began.
        self._gesture: str | None = None  # The drag or click that is being handled.
        self._lock = threading.RLock()  # JupyterLab can deliver a report while a cell runs.

    @property
    def widget(self) -> ipywidgets.Widget:
        """The live view as a widget, for a box of your own. A rerun of the present cell closes it."""
        cell = _present_cell()
        return next((page.view for page in self._pages if page.cell == cell), None) or Page(self, cell).view

    def still(self) -> bytes:
        """Draw the present view with matplotlib.

        Returns:
            A PNG file.
        """
        self._work.collect()
        return to_png(self._figure())

    def say(self, message: str) -> None:
        """Show `message` in the line of text beside the buttons."""
        self._message, self._refused = message, False
        self._refresh()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        self._work.collect()
        figure = self._figure()
        figure.supxlabel(NOT_LIVE, fontsize=10, color="#b91c2c")
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        return {WIDGET_VIEW: view, "image/png": b64encode(to_png(figure)).decode(), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        display(bundle := self._repr_mimebundle_(), raw=True)
        display({"text/html": MARKUP.stand_in(bundle["image/png"], self.widget.link, NOT_LIVE)}, raw=True)

    # Each app supplies these: its throws by name, its other parts, what its controls do, and its picture.
    _panels: Callable[..., dict[str, Any]]
    _parts: Callable[..., Parts]
    _act: Callable[..., None]
    _figure: Callable[..., Figure]

    def _handle(self, name: str, value: Any, gesture: str | None) -> None:
        """Do what a control asks. A refusal is explained in place, and the control goes back."""
        if name != "wake":
            self._message, self._refused, self._gesture = "", False, gesture
        try:
            (self._move_clock if name in ("wake", "play", "stop", "time") else self._act)(name, value)
        except Exception as error:  # Otherwise it would go only to JupyterLab's log.
            self._message, self._refused = f"Not done: {error}", True
        finally:
            self._gesture = None

    def _number(self, text: str, name: str) -> float:
        number = parse_number(text.strip(), name)
        if "," in text:
            self._message = f"The comma in {text} was read as a decimal point: {number}."
        return number

    def _end(self) -> int:
        durations = [replay.outcome.duration for replay in self._panels().values() if replay.outcome]
        return math.ceil(max([1, *durations]))

    def _move_clock(self, name: str, value: Any) -> None:
        now = time.monotonic()
        match name:
            case "play":
                self._released = None if self._released else now - (self._time or 0) / SPEED
            case "stop":
                self._time, self._released = 0, None
            case "time":
                if not 0 <= (moment := self._number(value, name)) <= self._end():
                    raise InputError(f"time must be from 0 to {self._end()} s, when the throw is over")
                self._time, self._released = moment, None
            case "wake":
                self._work.collect(0 if self._released else PATIENCE)
        if self._released:
            self._time = round((now - self._released) * SPEED, 2)
        if (self._time or 0) >= self._end():
            self._show_result()

    def _show_result(self) -> None:
        self._time = self._released = None

    def _refresh(self, report: str = "") -> None:
        """Bring every page up to date. The sheets go first, so that the picture waits for nothing else."""
        with self._lock:
            if not self._pages:
                return
            sheets: Parts = {}
            for name, replay in self._panels().items():
                sheets[f"sheet.{name}"], sheets[f"house.{name}"] = replay.panes(self._time)
            for page in self._pages:
                page.sheets = sheets
            parts, end = self._parts(), self._end()
            parts["time"] = slider(end if self._time is None else self._time, 0, end, 0.01)
            parts["play"] = {"ariaPressed": bool(self._released)}
            parts["message"] = {"textContent": self._message, "role": "alert" if self._refused else "status"}
            texts = {name: parts.pop(name) for name in list(parts) if name.startswith("text.")}
            for page in self._pages:
                with page.hold_sync():
                    page.controls = parts | {"back": {"hidden": page.home is self}}
                    page.texts, page.markup = texts, self._markup
                    page.wake = FRAME_MS if self._released else PAUSE_MS if self._work.stale else 0
                    page.answered = report or page.answered

    def _visit(self, other: "App") -> None:
        """Show another app in this one's pages, until the user goes back."""
        for page in list(self._pages):
            page.show(other)


class View(anywidget.AnyWidget):
    """The script that draws the `Page` whose model id is `link`."""

    _esm = (_FOLDER / "page.js").read_text("utf-8")
    _css = (_FOLDER / "page.css").read_text("utf-8")
    link = traitlets.Unicode().tag(sync=True)


class Page(ipywidgets.Widget):
    """What one cell shows. It is no anywidget, since one that takes over 2 s to start ignores all updates."""

    markup = traitlets.Unicode().tag(sync=True)
    sheets = traitlets.Dict().tag(sync=True)
    controls = traitlets.Dict().tag(sync=True)
    texts = traitlets.Dict().tag(sync=True)  # The parts named "text.…" are long, and seldom change.
    wake = traitlets.Int().tag(sync=True)  # The page reports "wake" after this many ms of rest, unless 0.
    answered = traitlets.Unicode().tag(sync=True)  # The id of the last report.

    def __init__(self, app: App, cell: str | None) -> None:
        super().__init__()
        self.home, self.app, self.cell = app, app, cell
        app._pages.append(self)
        app._refresh()
        self.view = View(link=self.model_id)
        self.on_msg(self._receive)
        if cell:
            get_ipython().events.register("pre_run_cell", self._close_if_rerun)

    def show(self, app: App) -> None:
        self.app._pages.remove(self)
        app._pages.append(self)
        self.app = app
        app._refresh()

    def _receive(self, _: object, report: dict[str, Any], buffers: object) -> None:
        if report["name"] == "back":
            self.show(self.home)
        else:
            self.app._handle(report["name"], report.get("value"), report["gesture"])
        self.app._refresh(report["id"])

    def _close_if_rerun(self, info: object) -> None:
        if _present_cell() == self.cell:
            get_ipython().events.unregister("pre_run_cell", self._close_if_rerun)
            self.app._pages.remove(self)
            for widget in (self.view, self.view.layout, self):
                widget.close()


def _present_cell() -> str | None:
    """The id of the cell that is running or, if the front end gives none, its code."""
    if not (kernel := getattr(get_ipython(), "kernel", None)):
        return None
    request = kernel.get_parent()
    return request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")
