"""The sheet as a widget. The kernel works out the shapes, and sheet.js draws them."""

import math
from typing import Any

import numpy as np
import traitlets

from curling.drawing import scene
from curling.game.layouts import Layout
from curling.game.physics import REMOVALS, Outcome, wall_centre
from curling.game.rules import TOLERANCE, Config, Rules
from curling.widgets import throws
from curling.widgets.base import GestureWidget, asset
from curling.widgets.shelf import fits

# One character of a mass label, as shares of the house view's width. widgets.css sets the font to match.
CHARACTER_WIDTH, CHARACTER_HEIGHT = 6.8 / 340, 13 / 340


class SheetView(GestureWidget):
    """The banner, the whole sheet and the house. `banner` holds the result of `throws.banner`."""

    _esm = asset("gestures.js", "sheet.js")
    _css = asset("widgets.css")

    ice = traitlets.Dict().tag(sync=True)
    scene = traitlets.Dict().tag(sync=True)
    banner = traitlets.Tuple(default_value=("", "problem")).tag(sync=True)
    editable = traitlets.Bool(False).tag(sync=True)

    def show(
        self,
        layout: Layout,
        config: Config,
        rules: Rules,
        outcome: Outcome | None,
        *,
        time: float | None = None,
        selected: int | None = None,
    ) -> None:
        """Draw a throw at `time`, or at rest if that is None, with a ring on the `selected` stone."""
        shapes = scene.markings(rules, low_wall=config.low_wall, oscillating_wall=config.oscillating_wall)
        drawn = _stones(layout, rules, outcome, time, selected) | _trails(outcome, time)
        drawn["masses"] = _masses(layout, rules, drawn["stones"]) if config.mass else []
        drawn["fan"] = throws.fan(outcome) if outcome and time is None else {}
        drawn |= {"radius": rules.stone_radius, "wall": None}
        if config.oscillating_wall:
            at = time if time is not None else scene.arrival_time(outcome) if outcome else 0
            wall = scene.bar(rules, float(wall_centre(layout, at, rules)))
            drawn["wall"] = {**wall._asdict(), "name": "oscillating wall", "note": f"wall at {at:.1f} s"}
        with self.hold_sync():
            self.ice = {
                "windows": {name: window._asdict() for name, window in scene.windows(rules).items()},
                "shapes": [shape._asdict() for shape in shapes],
            }
            self.scene = drawn


def _stones(
    layout: Layout, rules: Rules, outcome: Outcome | None, time: float | None, selected: int | None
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
            parts["stones"].append({**look, "x": place[0], "z": place[1]})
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


def _masses(layout: Layout, rules: Rules, stones: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The mass of each stone in the house view, placed where it covers no other if there is room."""
    window = scene.windows(rules)["house"]
    masses = {label: stone.mass for label, stone in zip(layout.labels, layout.stones, strict=True)}
    shown = [stone for stone in stones if window.holds(stone["x"], stone["z"])]
    texts = [f"{masses.get(stone['label'], rules.stone_mass):.4g}" for stone in shown]
    width = window.right - window.left
    size = width * CHARACTER_WIDTH * max(map(len, texts), default=0), width * CHARACTER_HEIGHT
    spots = scene.place_notes([(stone["x"], stone["z"]) for stone in shown], rules.stone_radius, size, window)
    return [{"x": x, "z": z, "text": text} for (x, z), text in zip(spots, texts, strict=True)]


def _is_misplaced(layout: Layout, index: int, rules: Rules) -> bool:
    stone = layout.stones[index]
    others = layout.stones[:index] + layout.stones[index + 1 :]
    if not fits(Layout(layout.id, (stone,)), rules):
        return True
    reach = 2 * rules.stone_radius - TOLERANCE
    return any(math.hypot(stone.x - other.x, stone.z - other.z) < reach for other in others)


def _trails(outcome: Outcome | None, time: float | None) -> dict[str, Any]:
    """The paths, contacts and removals up to `time`."""
    if outcome is None:
        return {"paths": [], "contacts": [], "exits": []}
    until = outcome.duration if time is None else time
    events = [event for event in outcome.events if event.time <= until]
    tracks: Any = outcome.paths
    if time is not None:
        # The moment before each event counts too, because at its removal a stone is already off the sheet.
        times = np.sort([event.time - lead for event in events for lead in (1e-9, 0)] + [until])
        tracks = outcome.positions(times).swapaxes(0, 1)
    paths = [
        {"colour": scene.TRAIL[scene.team_of(label)], "points": points}
        for label, points in zip(outcome.labels, map(throws.corners, tracks), strict=True)
        if len(points) > 1
    ]
    exits = [(event.x, event.z) for event in events if event.kind in REMOVALS]
    return {"paths": paths, "contacts": scene.contact_points(outcome, until), "exits": exits}
