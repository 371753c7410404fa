"""The playground: controls around a `Workbench`, which holds the state that they show and change."""

import html
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as w
from matplotlib.figure import Figure
from pydantic import ValidationError

from curling.analysis.diagnosis import loss_cause
from curling.drawing import scene
from curling.drawing.sheet import caption, draw_house, draw_sheet, to_png
from curling.game.layouts import Layout, load_layouts
from curling.game.rules import DEFAULT_RULES, GROUPS, SWITCHES, Config, Rules, Shot
from curling.sets.solver import NUDGE
from curling.widgets import winmap
from curling.widgets.controls import PHYSICS, Clock, Slider, box, button, offer, physics_sliders
from curling.widgets.views import SheetView, Shown
from curling.widgets.workbench import Workbench
from labkit.errors import InputError, explain
from labkit.files import StrPath

# A part of the throw: its slider's step, how far "fine" reaches to each side, and its tooltip.
THROW = {
    "x": (0.001, 0.08, "Where on the release line the stone starts (m)"),
    "vx": (0.0001, 0.008, "Velocity across the sheet (m/s)"),
    "vz": (0.001, 0.08, "Velocity along the sheet (m/s)"),
}
STONE = {
    "x": (0.001, "Across the sheet (m)"),
    "z": (0.001, "Along the sheet (m)"),
    "mass": (0.1, "In kg. It counts only while the mass switch is on"),
}
HELP = "Drag a stone. Double-click to add one (Shift: red) or remove one. Click a number to type it."


def playground(
    layout: Layout | Iterable[Layout] | StrPath = "standard",
    *,
    config: Config | str = "G0",
    shot: Shot | None = None,
    rules: Rules = DEFAULT_RULES,
) -> "Playground":
    """Sliders, a sheet with stones to drag, and a win map, for a notebook cell.

    `layout` is a layout, several, a layout file, or "standard" or "hard". `config` may be a group's name.
    The result's `layout`, `config`, `shot` and `rules` follow the controls, and can be assigned.
    """
    if isinstance(layout, str | os.PathLike):
        layouts = load_layouts(layout, rules=rules)
    else:
        layouts = list(layout) if isinstance(layout, Iterable) else [layout]
    if not layouts or not all(isinstance(each, Layout) for each in layouts):
        raise InputError("layout must be a Layout, a list of them, a file, 'standard' or 'hard'")
    config = GROUPS.get(config.upper(), config) if isinstance(config, str) else config
    if not isinstance(config, Config):
        raise InputError(f"config must be a Config or a group from 'G0' to 'G15', not {config!r:.40}")
    if shot is not None:
        rules.check_shot(shot := Shot(*shot))
    return Playground(layouts, config, shot, rules)


class Playground(Workbench, Shown):
    """What `playground()` returns. Every control changes the state, and `_play` then shows all of it."""

    def __init__(self, layouts: list[Layout], config: Config, shot: Shot | None, rules: Rules) -> None:
        self._showing = False
        self._caught_up_to: object = None
        self._build()
        super().__init__(layouts, config, shot, rules)
        self._catch_up()

    def __repr__(self) -> str:
        return f"<playground: {self.layout.id}, {self.config.group}, {self.shot}>"

    def still(self) -> bytes:
        """The present view as a PNG file."""
        figure = Figure(figsize=(9, 5.6), layout="constrained")
        axes = figure.subplot_mosaic([["sheet", "sheet"], ["house", "map"]], height_ratios=(1, 2.7))
        shown: dict[str, Any] = {"outcome": self.outcome, "rules": self.rules}
        draw_sheet(self.layout, self.config, ax=axes["sheet"], **shown)
        draw_house(self.layout, self.config, ax=axes["house"], guards=False, **shown)
        title = caption(self.outcome).replace("\n", ". ") if self.outcome else str(self.problem)
        axes["sheet"].set_title(title, fontsize=10, parse_math=False, usetex=False)
        if self.outcome:
            self._map().draw(axes["map"], self.shot)
        return to_png(figure)

    def _build(self) -> None:
        act = self._act
        self._sheet, self._map_view = SheetView(editable=True), winmap.WinMapView()
        self._sheet.observe(lambda change: act(self._dragged, change["new"]), "drag")
        self._sheet.on_msg(lambda _, content, __: act(self._double_clicked, content))
        self._map_view.observe(lambda change: act(self._picked, change["new"]), "picked")
        self._map_view.observe(lambda _: self._catch_up(), "asked")
        self._clock = Clock(self._draw)

        self._menu, self._stone_menu = w.Dropdown(), w.Dropdown(tooltip="The selected stone")
        self._watch(self._menu, lambda name: setattr(self, "layout", self.layouts[name]))
        self._watch(self._stone_menu, lambda label: self._select(self._index(label)))
        self._switches = {name: w.ToggleButton(description=name.replace("_", " ")) for name in SWITCHES}
        for name, switch in self._switches.items():
            self._watch(switch, partial(self._switched, name))
        self._compare = w.Checkbox(description="map the last flip", indent=False)
        self._watch(self._compare, lambda _: setattr(self, "config", self.config))
        self._fine = w.ToggleButton(description="Fine", tooltip="Narrow the throw's sliders about this throw")
        self._watch(self._fine, lambda _: self._play())
        self._group, self._message = w.Label(), w.HTML(HELP, _dom_classes=["curling-message"])

        self._throw = {
            name: Slider(name, step, partial(act, self._thrown, name), hint=hint)
            for name, (step, _, hint) in THROW.items()
        }
        self._stone = {
            name: Slider(name, step, partial(act, self._stone_moved, name), hint=hint)
            for name, (step, hint) in STONE.items()
        }
        turn = partial(act, lambda phase: self._edit(wall_phase=phase))
        self._phase = Slider("phase", 0.001, turn, hint="The oscillating wall's phase at release (radians)")
        self._physics = physics_sliders(partial(act, self._tuned))
        self._path = w.Text("runs/my-layouts.json", description="file")
        self._sent = w.HTML()
        self.widget = self._arrange()

    def _arrange(self) -> w.Widget:
        def action(label: str, do: Callable[[], object], hint: str = "") -> w.Button:
            return button(label, partial(self._act, do), hint)

        controls = box(
            "column",
            box("row", w.Label("Throw"), action("Ask the solver", self._ask_solver), self._fine),
            box("throw", *self._throw.values()),
            box(
                "row",
                w.Label("Stone"),
                self._stone_menu,
                action("+ red", partial(self.add_stone, "red")),
                action("+ yellow", partial(self.add_stone, "yellow")),
                action("Remove", lambda: self.remove_stone(self._stone_menu.value)),
            ),
            box("stone-sliders", *self._stone.values()),
            self._phase,
            self._message,
        )
        reset = action("Standard physics", partial(setattr, self, "rules", DEFAULT_RULES))
        self._folds = w.Accordion(
            [box("column", box("physics", *self._physics.values()), box("row", reset)), self._sent],
            titles=("Physics", "The prompt that a model would get"),
        )
        self._folds.observe(lambda _: self._catch_up(), "selected_index")
        save = action("Save", self._save, "Add this layout to the file")
        load = action("Load", lambda: self.load(self._path.value.strip()), "A file, standard or hard")
        certify = action("Certify", self._certify, "Is this layout fit for a benchmark?")
        return box(
            "app",
            box("row", self._menu, *self._switches.values(), self._group, self._compare),
            box("board", self._sheet, self._map_view, controls),
            box("row", self._clock, box("row", self._path, save, load, certify)),
            self._folds,
        )

    def _watch(self, control: w.Widget, action: Callable[[Any], object]) -> None:
        control.observe(lambda change: self._act(action, change["new"]), "value")

    def _act(self, action: Callable[..., object], *arguments: Any) -> None:
        """Do what a control asks. A refusal is explained in place, and the controls go back."""
        if self._showing:
            return
        try:
            action(*arguments)
        except (ValueError, OSError, RuntimeError) as error:
            self._play()
            self._say(f"Not done: {explain(error) if isinstance(error, ValidationError) else error}")

    def _say(self, message: str) -> None:
        self._message.value = html.escape(message)

    def _play(self) -> None:
        super()._play()
        self._showing = True
        try:
            self._draw()  # First, so that the picture never waits behind the other messages.
            self._clock.fit(self.outcome.duration if self.outcome else 0)
            self._show_controls()
        finally:
            self._showing = False
        with self._map_view.hold_sync():
            self._map_view.marker = winmap.place(self.shot, self.rules)
            if (self._map(), self.prompt) != self._caught_up_to:
                self._caught_up_to = self._map(), self.prompt
                self._map_view.revision += 1

    def _draw(self) -> None:
        note = loss_cause(self.outcome) if self.outcome else self.problem
        state = self.layout, self.config, self.rules, self.outcome
        self._sheet.show(*state, time=self._clock.time, note=note or "", selected=self._selected)

    def _catch_up(self) -> None:
        """Redraw what is too slow to follow a slider: the win map and, if its fold is open, the prompt."""
        try:
            self._map_view.show(self._map(), blank=self.outcome is None)
            if self._folds.selected_index == 1:
                self._sent.value = self.case._repr_html_()
        except (InputError, RuntimeError) as error:
            self._sent.value = html.escape(str(error))
            self._say(str(error))

    def _show_controls(self) -> None:
        layout, config, rules = self.layout, self.config, self.rules
        self._say(HELP)
        names = {
            f"{name} · {each.family}" if each.family else name: name for name, each in self.layouts.items()
        }
        offer(self._menu, tuple(names.items()), layout.id)
        offer(self._stone_menu, layout.labels, layout.labels[self._selected] if layout.stones else None)
        for name, switch in self._switches.items():
            switch.value = getattr(config, name)
        self._group.value = f"{config.group}, tier {config.tier}"
        self._compare.value, self._compare.disabled = bool(self._flipped), not self._flipped
        for (name, slider), value, (low, high) in zip(
            self._throw.items(), self.shot, rules.bounds, strict=True
        ):
            if self._fine.value:
                reach = THROW[name][1]
                # Once narrowed, the range holds still, or it would run from under the handle.
                held = slider.max - slider.min < 2.1 * reach and slider.min <= value <= slider.max
                narrow = (slider.min, slider.max) if held else (value - reach, value + reach)
                low, high = max(low, narrow[0]), min(high, narrow[1])
            slider.show(value, low, high)
        side = rules.side_line
        spans = {
            "x": (-side, side),
            "z": (rules.hog_line, scene.windows(rules)["house"].far),
            "mass": (1, 60),
        }
        for name, slider in self._stone.items():
            slider.disabled = not layout.stones
            if layout.stones:
                slider.show(getattr(layout.stones[self._selected], name), *spans[name])
        self._phase.show(layout.wall_phase, 0, round(math.tau, 3))
        self._stone["mass"].dim(not config.mass)
        self._phase.dim(not config.oscillating_wall)
        for name, slider in self._physics.items():
            slider.show(getattr(rules, name), *PHYSICS[name][1:3])

    def _thrown(self, name: str, value: float) -> None:
        self.shot = replace(self.shot, **{name: value})

    def _switched(self, name: str, on: bool) -> None:
        self.config = replace(self.config, **{name: on})

    def _tuned(self, name: str, value: float) -> None:
        self.rules = self.rules.model_copy(update={name: value})

    def _stone_moved(self, name: str, value: float) -> None:
        self.change_stone(self._stone_menu.value, **{name: value})

    def _select(self, index: int) -> None:
        self._selected = index
        self._play()

    def _dragged(self, drag: dict[str, Any]) -> None:
        self._selected = drag["index"]
        if "x" not in drag or drag["index"] >= len(self.layout.stones):
            self._play()
            return
        # Kept in view, so that a stone can always be dragged back.
        left, right, near, far = scene.windows(self.rules)["sheet"]
        x, z = min(max(drag["x"], left), right), min(max(drag["z"], near), far)
        self.change_stone(self.layout.labels[drag["index"]], x=round(x, 3), z=round(z, 3))

    def _double_clicked(self, click: dict[str, Any]) -> None:
        if "add" in click:
            at = round(click["add"]["x"], 3), round(click["add"]["z"], 3)
            self.add_stone("red" if click["red"] else "yellow", at=at)
        elif click["remove"] < len(self.layout.stones):
            self.remove_stone(self.layout.labels[click["remove"]])

    def _picked(self, picked: dict[str, Any]) -> None:
        if (shot := self._map().shot_at(picked["across"], picked["up"])) is None:
            raise InputError(f"that aim and weight need a vx beyond ±{self.rules.vx_max:g}")
        self.shot = shot

    def _ask_solver(self) -> None:
        self._say("Searching…")
        found = self.solve()
        room = ", ".join(f"{name} ±{found.room * unit:g}" for name, unit in zip(THROW, NUDGE, strict=True))
        won = f"Room for error: {room}. Of random throws, {found.chance:.2%} win."
        self._say(won if found.shot else "The solver found no winning throw.")

    def _certify(self) -> None:
        self._say("Solving all 16 groups…")
        reasons = "; ".join(self.certify().reasons)
        self._say(
            f"Not certified: {reasons}." if reasons else "Certified: all 16 groups can be won robustly."
        )

    def _save(self) -> None:
        self.save(path := self._path.value.strip())
        self._say(f"Saved {self.layout.id} in {path}.")
