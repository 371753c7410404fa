"""The ipywidgets that the playground and the run browser are built from."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import ipywidgets as w

from curling.game.rules import Rules

TICKS_A_SECOND = 10
TICK_MS = 30  # So a throw plays at about three times life speed.

# A field of `Rules`: its label, and its slider's low, high and step.
PHYSICS = {
    "friction": ("friction", 0.002, 0.02, 0.0001),
    "restitution": ("stone bounce", 0, 1, 0.01),
    "stone_radius": ("stone radius", 0.05, 0.3, 0.001),
    "stone_mass": ("nominal mass", 1, 60, 0.1),
    "low_wall_max_speed": ("low wall: up to", 0, 4.5, 0.01),
    "low_wall_restitution": ("low wall bounce", 0.01, 1, 0.01),
    "wall_z": ("wall z", -20, -6, 0.01),
    "wall_amplitude": ("wall swing", 0, 2.4, 0.01),
    "wall_period": ("wall period", 0.5, 15, 0.01),
    "wall_length": ("wall length", 0, 4, 0.01),
    "wall_restitution": ("wall bounce", 0, 1, 0.01),
    "second_delay": ("second stone at", 0.2, 4, 0.01),
}


class Slider(w.FloatSlider):
    """A slider that calls `on_move` when it is moved, and not when `show` sets it."""

    value: float
    min: float
    max: float

    def __init__(self, label: str, step: float, on_move: Callable[[float], None], *, hint: str = "") -> None:
        decimals = round(-math.log10(step))
        super().__init__(description=label, step=step, readout_format=f".{decimals}f", tooltip=hint)
        self._shown: deque[float] = deque(maxlen=32)
        self._quiet = False
        self._on_move = on_move
        self.observe(self._moved, "value")

    def _moved(self, change: dict[str, Any]) -> None:
        if not self._quiet:
            self._on_move(round(change["new"], 9))

    def show(self, value: float, low: float, high: float) -> None:
        """Set the value and the range, which widens if it must to hold the value."""
        low = round(math.floor(min(low, value) / self.step + 1e-6) * self.step, 9)
        high = max(high, value, low + self.step)
        if abs(value - self.value) > 1e-9:
            self._shown.append(value)
        elif (low, high) == (self.min, self.max):
            return
        self._quiet = True
        # One message each. Sent together, the browser would clamp the value to its old range, and report
        # that as a move, which undoes any that the user has just made.
        self.min, self.max = min(low, self.min), max(high, self.max)
        self.value, self.min, self.max = value, low, high
        self._quiet = False

    def dim(self, dimmed: bool) -> None:
        """Mark the slider as having no effect under the present switches."""
        self._dom_classes = ("curling-dim",) if dimmed else ()

    def set_state(self, sync_data: dict[str, Any]) -> None:
        # The browser snaps any value it is sent to a notch, and reports that as a move. Taken as one,
        # it would round a model's throw, or arrive late and pull back a stone that is being dragged.
        value = sync_data.get("value")
        # A change in the last digit is no move either, but it is harmless, and the browser awaits its echo.
        self._quiet = value is not None and abs(value - self.value) < 1e-9
        if value is not None and not self._quiet:
            for age, shown in enumerate([*self._shown, self.value], 1):
                if 0 < abs(value - shown) <= self.step * 0.500001:
                    self._shown = deque(list(self._shown)[age:], maxlen=self._shown.maxlen)
                    return
            self._shown.clear()
        super().set_state(sync_data)
        self._quiet = False


class Clock(w.HBox):
    """Plays and scrubs a throw. `time` is in seconds, or None at the end, where the result is shown."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.time: float | None = None
        self._on_change, self._end = on_change, 1
        self.play = w.Play(interval=TICK_MS, show_repeat=False)
        self.slider = Slider("time", 0.01, self._scrubbed, hint="Seconds since the release")
        super().__init__([self.play, self.slider], _dom_classes=["curling-clock"])
        self.play.observe(self._ticked, "value")

    def fit(self, duration: float) -> None:
        """Span a throw of this length, keeping the moment shown."""
        self._end = max(math.ceil(duration), 1)
        if self.time is not None and self.time >= self._end:
            self._scrubbed(self._end)
        else:
            self._follow(play=True)

    def _scrubbed(self, time: float, *, play: bool = True) -> None:
        self.time = time if time < self._end else None
        self._follow(play=play)
        self._on_change()

    def _ticked(self, change: dict[str, Any]) -> None:
        self._scrubbed(change["new"] / TICKS_A_SECOND, play=False)

    def _follow(self, *, play: bool) -> None:
        time = self._end if self.time is None else self.time
        self.slider.show(time, 0, self._end)
        if play:
            self.play.unobserve(self._ticked, "value")
            with self.play.hold_sync():
                self.play.max, self.play.value = self._end * TICKS_A_SECOND, round(time * TICKS_A_SECOND)
            self.play.observe(self._ticked, "value")


def physics_sliders(on_move: Callable[[str, float], None]) -> dict[str, Slider]:
    """A slider for each field in `PHYSICS`, with the field's description as its tooltip."""

    def slider(name: str, label: str, step: float) -> Slider:
        hint = f"{name}: {Rules.model_fields[name].description}"
        return Slider(label, step, lambda value: on_move(name, value), hint=hint)

    return {name: slider(name, label, step) for name, (label, _, _, step) in PHYSICS.items()}


def button(label: str, action: Callable[[], object], hint: str = "") -> w.Button:
    """A button as wide as its label."""
    made = w.Button(description=label, tooltip=hint)
    made.on_click(lambda _: action())
    return made


def box(name: str, *children: w.Widget) -> w.Box:
    """A container that widgets.css arranges, by the class `curling-<name>`."""
    return w.Box(children, _dom_classes=[f"curling-{name}"])


def offer(menu: w.Dropdown, options: tuple[Any, ...], value: Any) -> None:
    """Set a menu's entries and its choice in one step."""
    with menu.hold_sync():
        if menu.options != options:
            menu.options = options
        menu.value = value
