"""The playground: controls around a `Workbench`, which holds the state that they show and change."""

import html
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w
from matplotlib.figure import Figure
from pydantic import ValidationError

from curling.drawing import scene
from curling.drawing.sheet import to_png
from curling.game.layouts import SHIPPED, Layout, has_error
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot
from curling.solver import NUDGE, best_known
from curling.widgets import throws
from curling.widgets.base import Report, Shown
from curling.widgets.controls import SWITCH_LABELS, Clock, Entry, Message, box, button, offer
from curling.widgets.grids import close_up
from curling.widgets.mapview import MapView
from curling.widgets.shelf import read_layouts
from curling.widgets.sliders import THROW, Setter, Sliders
from curling.widgets.views import SheetView
from curling.widgets.workbench import Workbench
from labkit.errors import InputError, explain
from labkit.files import StrPath

HELP = "Drag a stone. Double-click to add one (Shift for red) or to remove one. Click a number to type it."


def playground(
    layout: Layout | Iterable[Layout] | StrPath = "standard",
    *,
    config: Config | str = "G0",
    shot: Shot | None = None,
    rules: Rules = DEFAULT_RULES,
) -> "Playground":
    """Open a sheet with stones to drag, sliders for the throw and a map of the throws that win.

    Args:
        layout: A layout, several layouts, a layout file, or "standard", "hard" or "pressure".
        config: The switches that are on at first, as a `Config` or the name of a group.
        shot: The first throw. By default it is a draw to the button.
        rules: The physics at first.

    Returns:
        The playground, which a notebook displays. Its `layout`, `config`, `shot` and `rules` follow the
        controls and can be assigned, and `undo()` takes back any change.

    Example:
        >>> play = playground("pressure", config="G6")
        >>> play.solve()
        >>> play.win_chance
    """
    if isinstance(layout, str | os.PathLike):
        layouts = read_layouts(layout, rules)
    else:
        layouts = list(layout) if isinstance(layout, Iterable) else [layout]
    if not layouts or not all(isinstance(each, Layout) for each in layouts):
        raise InputError(f"layout must be a Layout, a list of them, a file, or one of {', '.join(SHIPPED)}")
    config = GROUPS.get(config.upper(), config) if isinstance(config, str) else config
    if not isinstance(config, Config):
        raise InputError(f"config must be a Config or a group from 'G0' to 'G15', not {config!r:.40}")
    play = Playground(layouts, config, None if shot is None else Shot(*shot), rules)
    if isinstance(layout, str) and layout in SHIPPED and Path(layout).is_file():
        play._say(f"This is the shipped set {layout}. For your file of that name, use Load or './{layout}'.")
    return play


class Playground(Workbench, Shown):
    """What `playground()` returns. A control only changes the state, and `_play` then shows all of it."""

    def __init__(self, layouts: list[Layout], config: Config, shot: Shot | None, rules: Rules) -> None:
        self._showing = False
        self._build()
        self.widget = self._arrange()
        super().__init__(layouts, config, shot, rules)
        self._map_view.catch_up(patience=None)

    def __repr__(self) -> str:
        return f"<playground: {self.layout.id}, {self.config.group}, {self.shot}>"

    def still(self) -> bytes:
        """Draw the present view with matplotlib.

        Returns:
            A PNG file.
        """
        self._map_view.catch_up(patience=None)
        figure = Figure(figsize=(9, 5.6), layout="constrained")
        axes = figure.subplot_mosaic([["sheet", "sheet"], ["house", "map"]], height_ratios=(1, 2.7))
        throws.draw(axes["sheet"], axes["house"], self.layout, self.config, self.rules, self.outcome)
        title = f"{self.layout.id}, {self.config.group}, {throws.numbers(self.shot)}\n{self._sheet.banner[0]}"
        axes["sheet"].set_title(title, fontsize=10, parse_math=False, usetex=False)
        if self._map_view.problem:
            axes["map"].set_axis_off()
        else:
            self._map().draw(axes["map"], self.shot)
        return to_png(figure)

    def _build(self) -> None:
        def by_gesture(action: Callable[[Report], None]) -> Callable[[Report], None]:
            return lambda report: self._act(action, report, gesture=report["gesture"])

        def watched(control: Any, action: Callable[[Any], object]) -> Any:
            control.observe(lambda change: self._act(action, change["new"]), "value")
            return control

        self._message = Message()
        self._sheet = SheetView(by_gesture(self._touched), editable=True)
        self._map_view = MapView(by_gesture(self._picked), self._caught_up)
        self._clock = Clock(self._draw, self._message)
        self._sliders = Sliders(self, self._entered)
        self._menu = watched(w.Dropdown(), lambda name: setattr(self, "layout", self.layouts[name]))
        self._stone_menu = watched(
            w.Dropdown(tooltip="The selected stone"), lambda label: self._change(selected=self._index(label))
        )
        self._switches = {
            name: watched(w.ToggleButton(description=label), partial(self._switched, name))
            for name, label in SWITCH_LABELS.items()
        }
        self._compare = watched(
            w.Checkbox(description="map the last flip", indent=False), lambda on: self._change(comparing=on)
        )
        self._fine = watched(
            w.ToggleButton(description="Fine", tooltip="Zoom the sliders and the map in on this throw"),
            lambda _: self._play(),
        )
        self._shaky = watched(
            w.Checkbox(description="release error", indent=False),
            lambda on: self._edit(release_error=NUDGE if on else None),
        )
        self._remove = self._button("Remove", lambda: self.remove_stone(self._stone_menu.value))
        self._undo, self._redo = self._button("Undo", self.undo), self._button("Redo", self.redo)
        self._group, self._path = w.Label(), w.Text("runs/my-layouts.json", description="file")
        self._sent = w.HTML()
        self._fold = w.Accordion([self._sent], titles=("The prompt that a model would get",))
        self._fold.observe(lambda _: self._show_prompt(), "selected_index")

    def _arrange(self) -> w.Widget:
        sliders, action = self._sliders, self._button
        adders = (action(f"+ {team}", partial(self.add_stone, team)) for team in ("red", "yellow"))
        stones = box("row", self._stone_menu, *adders, self._remove), *sliders.stone.values(), sliders.phase
        reset = action("Standard physics", partial(setattr, self, "rules", DEFAULT_RULES))
        tabs = {
            "Stones": box("column", *stones),
            "Pressure": box("settings", sliders.needs, self._shaky, *sliders.error.values()),
            "Physics": box("settings", *sliders.physics.values(), box("row", reset)),
        }
        controls = box(
            "controls",
            box("row", w.Label("Throw"), action("Ask the solver", self._ask_solver), self._fine),
            *sliders.throw.values(),
            w.Tab(list(tabs.values()), titles=tuple(tabs)),
        )
        files = (
            action("Save", lambda: self.save(self._file()), "Add this layout to the file"),
            action("Load", lambda: self.load(self._file()), f"A file, or one of {', '.join(SHIPPED)}"),
            action("Certify", self._certify, "Is this layout fit for a benchmark?"),
        )
        return box(
            "app",
            box("row", self._menu, *self._switches.values(), self._group, self._compare),
            box("board", self._sheet, self._map_view, controls),
            box("status", self._undo, self._redo, self._message),
            box("row", self._clock, box("row", self._path, *files)),
            self._fold,
        )

    def _button(self, label: str, action: Callable[[], object], hint: str = "") -> w.Button:
        return button(label, partial(self._act, action), hint)

    def _act(self, action: Callable[..., object], *arguments: Any, gesture: str | None = None) -> None:
        """Do what a control asks. A refusal is explained in place, and the controls go back."""
        if self._showing:
            return
        self._gesture = gesture
        try:
            action(*arguments)
        except (ValueError, OSError, RuntimeError) as error:
            self._play()
            cause = explain(error) if isinstance(error, ValidationError) else error
            self._message.say(f"Not done: {cause}", refusal=True)
        finally:
            self._gesture = None

    def _say(self, message: str) -> None:
        self._message.say(message)

    def _play(self) -> None:
        super()._play()
        self._showing = True
        try:
            self._draw()  # This comes first, so that the picture waits for nothing else.
            self._close_up = close_up(self.shot, self.rules, self._close_up) if self._fine.value else None
            self._map_view.follow(self._map(), self.shot, self.prompt)
            self._show_banner()
            self._clock.fit(self.outcome.duration if self.outcome else 0)
            self._show_controls()
        finally:
            self._showing = False

    def _draw(self) -> None:
        state = self.layout, self.config, self.rules, self.outcome
        self._sheet.show(*state, time=self._clock.time, selected=self._state.selected)

    def _caught_up(self) -> None:
        self._show_banner()
        self._show_prompt()

    def _show_banner(self) -> None:
        self._sheet.banner = throws.banner(self.outcome, self._note, self._map_view.best_chance)

    def _show_prompt(self) -> None:
        try:
            self._sent.value = "" if self._fold.selected_index is None else self.case._repr_html_()
        except InputError as error:
            self._sent.value = html.escape(str(error))

    def _show_controls(self) -> None:
        state, layout = self._state, self.layout
        self._say(HELP)
        self._sliders.show(state.selected, fine=self._fine.value)
        names = {
            f"{name} · {each.family}" if each.family else name: name for name, each in self.layouts.items()
        }
        offer(self._menu, tuple(names.items()), layout.id)
        offer(self._stone_menu, layout.labels, layout.labels[state.selected] if layout.stones else None)
        for name, switch in self._switches.items():
            switch.value = getattr(self.config, name)
        self._group.value = f"{self.config.group}, tier {self.config.tier}"
        self._compare.value, self._compare.disabled = bool(self._map().flipped), not state.flipped
        self._shaky.value, self._remove.disabled = has_error(layout), not layout.stones
        self._undo.disabled, self._redo.disabled = not self._past, not self._future

    def _entered(self, setter: Setter, entry: Entry) -> None:
        def take() -> None:
            setter(entry.number)
            if "," in entry.text:
                self._say(f"The comma in {entry.text} was read as a decimal point: {entry.number}.")

        self._act(take, gesture=entry.gesture)

    def _switched(self, name: str, on: bool) -> None:
        self.config = replace(self.config, **{name: on})

    def _touched(self, report: Report) -> None:
        """Add, remove, move or select a stone, as the pointer on the sheet asks."""
        if "x" in report:
            # A stone is kept in view, so that it can always be dragged back.
            left, right, near, far = scene.windows(self.rules)["sheet"]
            x, z = round(min(max(report["x"], left), right), 3), round(min(max(report["z"], near), far), 3)
        if "team" in report:
            self.add_stone(report["team"], at=(x, z))
        elif report["index"] >= len(self.layout.stones):
            return  # The stone was removed while the report was on its way.
        elif "remove" in report:
            self.remove_stone(self.layout.labels[report["index"]])
        elif "x" in report:
            self.change_stone(self.layout.labels[report["index"]], x=x, z=z)
        else:
            self._change(selected=report["index"])

    def _picked(self, report: Report) -> None:
        if (shot := self._map().shot_at(report["across"], report["up"])) is None:
            raise InputError(f"that aim and weight need a vx beyond ±{self.rules.vx_max:g}")
        self.shot = shot

    def _ask_solver(self) -> None:
        self.layout.check(self.rules)
        self._say("Searching…")
        if has_error(self.layout):
            # This is the throw whose chance the banner gives as the best known.
            shot, won = best_known(self.layout, self.config, self.rules).shot, "This is the best known throw."
            self.shot = shot or self.shot
        else:
            shot = (found := self.solve()).shot
            room = ", ".join(
                f"{name} ±{found.room * unit:g}" for name, unit in zip(THROW, NUDGE, strict=True)
            )
            won = f"Room for error: {room}. Of random throws, {found.chance:.2%} win."
        self._say(won if shot else throws.unsolved(self.best_chance))

    def _certify(self) -> None:
        self._say("Solving all 16 groups…")
        reasons = "; ".join(self.certify().reasons)
        self._say(
            f"Not certified: {reasons}." if reasons else "Certified: all 16 groups can be won robustly."
        )

    def _file(self) -> str:
        if not (name := self._path.value.strip()):
            raise InputError("type the name of a file first")
        return name
