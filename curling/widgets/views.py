"""The sheet as a widget, and how a widget is shown so that a saved notebook keeps a picture of it."""

import math
from itertools import groupby
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as w
import numpy as np
import traitlets
from IPython.display import display

from curling.drawing import scene
from curling.game.layouts import Layout
from curling.game.physics import REMOVALS, Outcome, wall_centre
from curling.game.rules import TOLERANCE, Config, Rules
from curling.harness.prompts import data_url

# Without its kernel, JupyterLab puts an error where a widget was, even if the output holds a picture too.
# This copy stays hidden unless the output before it has neither a live widget nor a picture.
_STAND_IN = (
    "<style>.jp-OutputArea-child:not(:has(.curling-app, img)) + .jp-OutputArea-child .curling-still"
    "{{display:block !important}}"
    ".jp-OutputArea-child:has(+ .jp-OutputArea-child .curling-still):not(:has(.curling-app, img))"
    "{{display:none}}</style>"
    '<img class="curling-still" style="display:none" src="{url}" alt="Run this cell for the live view">'
)


def asset(name: str) -> str:
    """The text of a script or style sheet that lies beside this module."""
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


class Shown:
    """Displays as `widget`, or as `still()` wherever widgets do not run."""

    widget: w.Widget

    def still(self) -> bytes:
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        still = data_url(self.still()).partition(",")[2]
        return {**self.widget._repr_mimebundle_(**options), "image/png": still, "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        bundle = self._repr_mimebundle_()
        display(bundle, raw=True)
        display({"text/html": _STAND_IN.format(url=f"data:image/png;base64,{bundle['image/png']}")}, raw=True)


class SheetView(anywidget.AnyWidget):
    """The score, the whole sheet and the house. sheet.js draws what `show` works out."""

    _esm = asset("sheet.js")
    _css = asset("widgets.css")

    ice = traitlets.Dict().tag(sync=True)
    scene = traitlets.Dict().tag(sync=True)
    editable = traitlets.Bool(False).tag(sync=True)
    drag = traitlets.Dict().tag(sync=True, echo_update=False)

    def show(
        self,
        layout: Layout,
        config: Config,
        rules: Rules,
        outcome: Outcome | None,
        *,
        time: float | None = None,
        note: str = "",
        selected: int | None = None,
    ) -> None:
        """Draw a throw at `time`, or at rest if that is None. With no outcome, `note` says why."""
        shapes = scene.markings(rules, low_wall=config.low_wall, oscillating_wall=config.oscillating_wall)
        drawn = _stones(layout, config, rules, outcome, time, selected) | _trails(outcome, time)
        drawn |= {"radius": rules.stone_radius, "bar": None, "verdict": scene.verdict(outcome, note)}
        drawn["state"] = "problem" if outcome is None else "win" if outcome.win else "loss"
        if config.oscillating_wall:
            at = time if time is not None else scene.arrival_time(outcome) if outcome else 0
            bar = scene.bar(rules, float(wall_centre(layout, at, rules)))
            drawn["bar"] = {**bar._asdict(), "note": f"wall at {at:.1f} s"}
        with self.hold_sync():
            self.ice = {
                "windows": {name: window._asdict() for name, window in scene.windows(rules).items()},
                "shapes": [shape._asdict() for shape in shapes],
            }
            self.scene = drawn


def _stones(
    layout: Layout,
    config: Config,
    rules: Rules,
    outcome: Outcome | None,
    time: float | None,
    selected: int | None,
) -> dict[str, Any]:
    """Stones where they are, ghosts where they began, rings to mark some, and handles to drag them by."""
    starts = [(stone.x, stone.z) for stone in layout.stones]
    places: list[Any] = list(outcome.final if outcome else starts)
    if outcome and time is not None:
        places = [None if math.isnan(x) else (x, z) for x, z in outcome.positions(time).tolist()]
    parts: dict[str, Any] = {"stones": [], "ghosts": [], "handles": [], "rings": []}
    for index, (label, place) in enumerate(zip((outcome or layout).labels, places, strict=True)):
        team = scene.team_of(label)
        look = {"label": label, "fill": scene.FILL[team], "ink": scene.LABEL[team]}
        start = starts[index] if index < len(starts) else None
        if place:
            note = scene.mass_note(layout.stones[index].mass) if config.mass and start else ""
            parts["stones"].append({**look, "x": place[0], "z": place[1], "note": note})
        if start:
            if place != start:
                parts["ghosts"].append({**look, "x": start[0], "z": start[1], "ink": scene.INK})
            for x, z in {start, place or start}:
                parts["handles"].append({"index": index, "x": x, "z": z, "start": start})
            if outcome is None and _is_misplaced(layout, index, rules):
                parts["rings"].append({"x": start[0], "z": start[1], "kind": "fault"})
            elif index == selected:
                parts["rings"].append({"x": start[0], "z": start[1], "kind": "selected"})
    return parts


def _is_misplaced(layout: Layout, index: int, rules: Rules) -> bool:
    stone = layout.stones[index]
    others = layout.stones[:index] + layout.stones[index + 1 :]
    try:
        Layout(layout.id, (stone,)).check(rules)
    except ValueError:
        return True
    reach = 2 * rules.stone_radius - TOLERANCE
    return any(math.hypot(stone.x - other.x, stone.z - other.z) < reach for other in others)


def _trails(outcome: Outcome | None, time: float | None) -> dict[str, Any]:
    """The paths, contacts and removals up to `time`."""
    if outcome is None:
        return {"paths": [], "contacts": [], "exits": []}
    until = outcome.duration if time is None else time
    events = [event for event in outcome.events if event.time <= until]
    corners: Any = outcome.paths
    if time is not None:
        # Just before each event too: at its removal, a stone is already off the sheet.
        times = np.sort([event.time - lead for event in events for lead in (1e-9, 0)] + [until])
        corners = outcome.positions(times).swapaxes(0, 1)
    paths = []
    for label, path in zip(outcome.labels, corners, strict=True):
        points = [point for point, _ in groupby(path[~np.isnan(path[:, 0])].round(3).tolist())]
        if len(points) > 1:
            paths.append({"colour": scene.TRAIL[scene.team_of(label)], "points": points})
    exits = [(event.x, event.z) for event in events if event.kind in REMOVALS]
    return {"paths": paths, "contacts": scene.contact_points(outcome, until), "exits": exits}
