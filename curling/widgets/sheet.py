"""One throw as both widgets show it: its banner, and the sheet and the house at any moment."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from curling.analysis.diagnosis import loss_cause
from curling.drawing import scene
from curling.drawing.sheet import draw_house, draw_sheet
from curling.game import physics
from curling.game.layouts import Layout
from curling.game.physics import EndlessError, Outcome
from curling.game.rules import SWITCHES, TOLERANCE, Config, Rules, Shot
from curling.harness.prompts import Prompt
from curling.widgets.page import MARKUP
from labkit.errors import InputError

FAN_THROWS = 20
SWITCH_LABELS = {name: switch.label.removeprefix("the ") for name, switch in SWITCHES.items()}
ENDLESS = "The stones never come to rest. Make the masses less uneven, or raise the stone bounce."
# One character of a mass, as shares of the house view's width. page.css sets the font to match.
CHARACTER_WIDTH, CHARACTER_HEIGHT = 6.8 / 340, 13 / 340

Trail = tuple[str, list[list[float]]]  # A colour, and the corners of a path.


@dataclass(frozen=True)
class Replay:
    """A throw in its case. If there is no `shot`, `absence` says why.

    In the run browser it has a `title`, and the model's `words` in brief, whole `reply` and `thinking`.
    """

    layout: Layout
    config: Config
    rules: Rules = field(repr=False)
    prompt: Prompt = field(repr=False)
    shot: Shot | None
    absence: str = field(default="", repr=False)
    title: str = ""
    words: str = field(default="", repr=False)
    reply: str = field(default="", repr=False)
    thinking: str = field(default="", repr=False)
    selected: int | None = field(default=None, repr=False, compare=False)  # The stone with a ring on it.

    @cached_property
    def _played(self) -> Outcome | str:
        if self.shot is None:
            return self.absence
        try:
            return physics.simulate(self.layout, self.config, self.shot, rules=self.rules)
        except InputError as error:
            return str(error).removeprefix(f"layout {self.layout.id}: ")
        except EndlessError:
            return ENDLESS

    @property
    def outcome(self) -> Outcome | None:
        """The throw made exactly, or None if it has no result."""
        return None if isinstance(self._played, str) else self._played

    @cached_property
    def note(self) -> str:
        """The cause of a loss, or the reason why there is no outcome."""
        if isinstance(self._played, str):
            return self._played
        cause = loss_cause(self._played) or ""
        # The wall is not blamed for a throw that loses without it too, but the picture shows it being hit.
        if cause not in ("", "hit the wall") and any(event.kind == "bar" for event in self._played.events):
            cause = f"hit the wall, but counts as “{cause}”"
        return cause

    @cached_property
    def chance(self) -> float:
        """The chance of winning, or NaN if the throw has no result under one of its release errors."""
        with suppress(EndlessError):
            if self.outcome:
                return float(physics.win_chance(self.layout, self.config, [self.shot], rules=self.rules)[0])
        return math.nan

    def banner(self, best: float | None = math.nan) -> dict[str, str]:
        """The result in words, beside the `best` known chance. That is None during the search."""
        text, kind = scene.verdict(self.outcome, self.note), "problem"
        if self.outcome and not self.layout.release_error:
            kind = "win" if self.outcome.win else "loss"
        elif self.outcome and math.isnan(self.chance):
            text = f"No chance can be given: under some errors the stones never rest. If exact: {text}"
        elif self.outcome:
            goal = "winning" if self.layout.needs == 1 else f"scoring {self.layout.needs} or more"
            chance = scene.percent(self.chance)
            if best is None:
                chance += ", best known …"
            elif not math.isnan(best):
                above = self.chance > best and chance != scene.percent(best)
                chance += f", {'above the ' if above else ''}best known {scene.percent(best)}"
            text, kind = f"Chance of {goal}: {chance}. If exact: {text}", "chance"
        return {"textContent": text, "title": text, "className": f"curling-verdict curling-{kind}"}

    def panes(self, time: float | None) -> list[dict[str, str]]:
        """The sheet and the house as SVG, at `time` or else at rest."""
        config, rules, outcome = self.config, self.rules, self.outcome
        marks: dict[str, Any] = {
            "ice": scene.markings(config, rules),
            "radius": rules.stone_radius,
            "stones": self._stones(time),
            "fan": self._fan if time is None else [],
        }
        if outcome:
            marks |= _trails(outcome, outcome.duration if time is None else time)
        if config.mass:
            marks["masses"] = self._masses(marks["stones"])
        if config.oscillating_wall:
            at = scene.arrival_time(outcome) if time is None else time
            marks["wall"] = scene.wall_at(self.layout, at, rules), at
        windows = scene.windows(rules)
        return [{"innerHTML": MARKUP.pane(name, windows[name], marks)} for name in ("sheet", "house")]

    def draw(self, sheet: Axes, house: Axes) -> None:
        """Draw the whole sheet and the house with matplotlib."""
        draw_sheet(self.layout, self.config, outcome=self.outcome, rules=self.rules, ax=sheet)
        draw_house(self.layout, self.config, outcome=self.outcome, rules=self.rules, ax=house, guards=False)
        for colour, corners in self._fan:
            x, z = zip(*corners, strict=True)
            for ax, line in ((sheet, (z, x)), (house, (x, z))):
                ax.plot(*line, color=colour, linewidth=0.5, alpha=0.25, scalex=False, scaley=False)

    @cached_property
    def _fan(self) -> list[Trail]:
        """The paths of the stones that move under the first few release errors."""
        fan: list[Trail] = []
        if self.outcome and self.layout.release_error:
            with suppress(EndlessError):  # The banner says so.
                for error in physics.release_errors(self.layout, FAN_THROWS):
                    thrown = physics.play_out(self.layout, self.config, self.outcome.shot, self.rules, error)
                    fan += _paths(thrown.labels, thrown.paths)
        return fan

    def _stones(self, time: float | None) -> list[dict[str, Any]]:
        """Each stone's `place`, its `start` if it is a resting one, and any `ring` around that."""
        outcome = self.outcome
        starts = [(stone.x, stone.z) for stone in self.layout.stones]
        places: list[Any] = list(outcome.final if outcome else starts)
        if outcome and time is not None:
            places = [None if math.isnan(x) else (x, z) for x, z in outcome.positions(time).tolist()]
        stones = []
        for index, (label, place) in enumerate(zip((outcome or self.layout).labels, places, strict=True)):
            team = scene.team_of(label)
            stone = {"label": label, "fill": scene.FILL[team], "ink": scene.LABEL[team], "place": place}
            if index < len(starts):
                stone |= {"start": starts[index], "mass": self.layout.stones[index].mass}
            if not outcome and self._is_misplaced(index):
                stone["ring"] = "fault"
            elif index == self.selected and starts:
                stone["ring"] = "selected"
            stones.append(stone)
        return stones

    def _is_misplaced(self, index: int) -> bool:
        others = list(self.layout.stones)
        stone = others.pop(index)
        reach = 2 * self.rules.stone_radius - TOLERANCE
        try:
            replace(self.layout, stones=(stone,)).check(self.rules)
        except InputError:
            return True
        return any(math.hypot(stone.x - other.x, stone.z - other.z) < reach for other in others)

    def _masses(self, stones: list[dict[str, Any]]) -> list[tuple[scene.Point, str]]:
        """The mass of each stone in the house view, placed where it covers no other if there is room."""
        window = scene.windows(self.rules)["house"]
        shown = [stone for stone in stones if stone["place"] and window.holds(*stone["place"])]
        texts = [f"{stone.get('mass', self.rules.stone_mass):.4g}" for stone in shown]
        width = window.right - window.left
        size = width * CHARACTER_WIDTH * max(map(len, texts), default=0), width * CHARACTER_HEIGHT
        spots = scene.place_notes([stone["place"] for stone in shown], self.rules.stone_radius, size, window)
        return list(zip(spots, texts, strict=True))


def _trails(outcome: Outcome, until: float) -> dict[str, Any]:
    """The paths, contacts and removals up to a time."""
    events = [event for event in outcome.events if event.time <= until]
    tracks = outcome.paths
    if until < outcome.duration:
        # The moment before each event counts too, because at its removal a stone is already off the sheet.
        times = np.sort([event.time - lead for event in events for lead in (1e-9, 0)] + [until])
        tracks = tuple(outcome.positions(times).swapaxes(0, 1))
    return {
        "paths": _paths(outcome.labels, tracks),
        "contacts": scene.contact_points(outcome, until),
        "exits": [(event.x, event.z) for event in events if event.kind in physics.REMOVALS],
    }


def _paths(labels: tuple[str, ...], tracks: tuple[NDArray[np.float64], ...]) -> list[Trail]:
    """The tracks of the stones that move, to the millimetre, and only while they are on the sheet."""
    paths = []
    for label, track in zip(labels, tracks, strict=True):
        corners = [point for point, _ in groupby(track.round(3).tolist()) if not math.isnan(point[0])]
        if len(corners) > 1:
            paths.append((scene.TRAIL[scene.team_of(label)], corners))
    return paths


def switch_state(config: Config, switch: str) -> str:
    """Words such as "low wall on"."""
    return f"{SWITCH_LABELS[switch]} {'on' if getattr(config, switch) else 'off'}"


def numbers(shot: Shot) -> str:
    """A throw with every digit, so that typing it back gives the same throw."""
    return f"x = {shot.x!r}, vx = {shot.vx!r}, vz = {shot.vz!r}"


def unsolved(best_chance: float) -> str:
    """The reason why the solver has no throw, which the best known chance of its case tells."""
    if math.isnan(best_chance):
        return "The solver gave up, because after some throws the stones never come to rest."
    return "The solver found no winning throw."
