"""The controls that the playground and the run browser are built from."""

import html
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ipywidgets as w
import traitlets

from curling.game.rules import SWITCHES
from curling.widgets.base import GestureWidget, asset
from labkit.errors import InputError
from labkit.files import parse_number

TICKS_PER_SECOND = 10
TICK_MS = 30  # A throw therefore plays at about three times life speed.
SWITCH_LABELS = {name: switch.label.removeprefix("the ") for name, switch in SWITCHES.items()}


@dataclass(frozen=True)
class Entry:
    """The text that a user gave the slider called `name`, by typing it or by moving the handle."""

    name: str
    text: str
    gesture: str | None = None

    @property
    def number(self) -> float:
        """The text as a number. Anything else raises `InputError`."""
        return parse_number(self.text.strip(), self.name)


class Slider(GestureWidget):
    """A slider with a number field. It changes nothing itself: its owner takes an entry and calls `show`.

    Setting `value` from Python counts as an entry.

    Args:
        label: The text beside the slider.
        step: The distance between two notches, which is a power of ten. Typed values are not rounded to it.
        on_entry: Called with each `Entry`.
        name: What messages and screen readers call the slider, if the label is too short for them.
        hint: The tooltip.
    """

    _esm = asset("gestures.js", "slider.js")

    description = traitlets.Unicode().tag(sync=True)
    name = traitlets.Unicode().tag(sync=True)
    hint = traitlets.Unicode().tag(sync=True)
    shown = traitlets.Dict().tag(sync=True)

    def __init__(
        self, label: str, step: float, on_entry: Callable[[Entry], object], *, name: str = "", hint: str = ""
    ) -> None:
        super().__init__(
            lambda report: on_entry(Entry(self.name, report["text"], report["gesture"])),
            description=label,
            name=name or label,
            hint=hint,
        )
        self.step, self.min, self.max, self._on_entry = step, 0.0, 0.0, on_entry
        self.show(0, 0, 0)

    @property
    def value(self) -> float:
        """The number that is shown."""
        return self.shown["value"]

    @value.setter
    def value(self, value: float) -> None:
        self._on_entry(Entry(self.name, str(value)))

    def show(
        self, value: float, low: float, high: float, *, dim: bool = False, disabled: bool = False
    ) -> None:
        """Show `value` in full, on a slider from `low` to `high` that widens if it must to hold the value."""
        # A widened end holds still, or it would close in after every move of the handle.
        low = min(value, self.min) if value < low else low
        high = max(value, self.max) if value > high else high
        self.min, self.max = low, high
        text = f"{value:.{round(-math.log10(self.step))}f}"
        self.shown = {
            "text": "" if disabled else text if float(text) == value else repr(value),
            "value": value,
            "low": round(math.ceil(low / self.step - 1e-6) * self.step, 9),  # The notches count from here.
            "high": high,
            "step": self.step,
            "dim": dim or disabled,
            "disabled": disabled,
        }


class Message(w.HTML):
    """A line of plain text under a widget."""

    def say(self, text: str, *, refusal: bool = False) -> None:
        """Show `text`, in red if it is a refusal."""
        with self.hold_sync():
            self.value = html.escape(text)
            self._dom_classes = ("curling-message", "curling-refusal") if refusal else ("curling-message",)


class Clock(w.HBox):
    """Plays and scrubs a throw. `time` is in seconds, or None at the end, where the result is shown."""

    def __init__(self, on_change: Callable[[], None], message: Message) -> None:
        self.time: float | None = None
        self._on_change, self._message, self._end = on_change, message, 1
        self.play = w.Play(interval=TICK_MS, show_repeat=False)
        self.slider = Slider("time", 0.01, self._entered, hint="Seconds since the release")
        super().__init__([self.play, self.slider], _dom_classes=["curling-clock"])
        self.play.observe(self._ticked, "value")

    def fit(self, duration: float) -> None:
        """Span a throw of this length, and keep the moment that is shown."""
        self._end = max(math.ceil(duration), 1)
        if self.time is not None and self.time >= self._end:
            self._go_to(self._end)
        else:
            self._follow(play=True)

    def _entered(self, entry: Entry) -> None:
        try:
            if not 0 <= entry.number <= self._end:
                raise InputError(f"time must be from 0 to {self._end} s, when the throw is over")
        except InputError as error:
            self._message.say(f"Not done: {error}", refusal=True)
        else:
            self._go_to(entry.number)

    def _ticked(self, change: dict[str, Any]) -> None:
        self._go_to(change["new"] / TICKS_PER_SECOND, play=False)

    def _go_to(self, time: float, *, play: bool = True) -> None:
        self.time = time if time < self._end else None
        self._follow(play=play)
        self._on_change()

    def _follow(self, *, play: bool) -> None:
        time = self._end if self.time is None else self.time
        self.slider.show(time, 0, self._end)
        if play:
            self.play.unobserve(self._ticked, "value")
            with self.play.hold_sync():
                self.play.max, self.play.value = self._end * TICKS_PER_SECOND, round(time * TICKS_PER_SECOND)
            self.play.observe(self._ticked, "value")


def button(label: str, action: Callable[[], object], hint: str = "") -> w.Button:
    """Make a button that calls `action`, with `hint` as its tooltip."""
    made = w.Button(description=label, tooltip=hint)
    made.on_click(lambda _: action())
    return made


def box(name: str, *children: w.Widget) -> w.Box:
    """Make a container that widgets.css arranges, by the class `curling-<name>`."""
    return w.Box(children, _dom_classes=[f"curling-{name}"])


def offer(menu: w.Dropdown, options: tuple[Any, ...], value: Any) -> None:
    """Set a menu's entries and its choice in one step."""
    with menu.hold_sync():
        if menu.options != options:
            menu.options = options
        menu.value = value
        menu.disabled = not options
