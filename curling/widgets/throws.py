"""What both widgets work out about one throw: its outcome, its chance, its fan of paths and its banner."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from curling.analysis.diagnosis import loss_cause
from curling.drawing import scene
from curling.drawing.sheet import draw_house, draw_sheet
from curling.game.layouts import Layout, has_error
from curling.game.physics import EndlessError, Outcome, play_out, release_errors, simulate, win_chance
from curling.game.rules import Config, Rules, Shot
from labkit.errors import InputError

FAN_THROWS = 20
ENDLESS = (
    "The stones never come to rest, so this throw has no result. "
    "Make the masses less uneven, or raise the stone bounce."
)

Path = list[list[float]]


def flip(config: Config, switch: str) -> Config:
    """Return the switches with one of them flipped."""
    return replace(config, **{switch: not getattr(config, switch)})


@lru_cache(maxsize=16)
def play(layout: Layout, config: Config, shot: Shot, rules: Rules) -> tuple[Outcome | None, str]:
    """Return a throw's outcome with the cause if it lost, or None with the reason why it has no outcome."""
    try:
        outcome = simulate(layout, config, shot, rules=rules)
    except InputError as error:
        return None, str(error).removeprefix(f"layout {layout.id}: ")
    except EndlessError:
        return None, ENDLESS
    cause = loss_cause(outcome) or ""
    # The wall is not blamed for a throw that loses without it too, but the picture shows it being hit.
    if cause not in ("", "hit the wall") and any(event.kind == "bar" for event in outcome.events):
        cause += " (it also hit the wall)"
    return outcome, cause


@lru_cache(maxsize=16)
def chance(outcome: Outcome) -> float:
    """Return the throw's chance of winning, or NaN if one of its release errors leaves it with no result."""
    try:
        return float(win_chance(outcome.layout, outcome.config, [outcome.shot], rules=outcome.rules)[0])
    except EndlessError:
        return math.nan


@lru_cache(maxsize=16)
def fan(outcome: Outcome) -> dict[str, list[Path]]:
    """Return, by colour, the paths of the stones that move under the first few release errors."""
    paths: dict[str, list[Path]] = {}
    for error in release_errors(outcome.layout, FAN_THROWS) if has_error(outcome.layout) else ():
        try:
            disturbed = play_out(outcome.layout, outcome.config, outcome.shot, outcome.rules, error)
        except EndlessError:  # The banner says so, and each further one would cost a million events.
            break
        for label, path in zip(outcome.labels, disturbed.paths, strict=True):
            if len(path) > 1:
                paths.setdefault(scene.TRAIL[scene.team_of(label)], []).append(corners(path))
    return paths


def corners(path: NDArray[np.float64]) -> Path:
    """Return a path's points to the millimetre, without repeats or the times when it is off the sheet."""
    return [point for point, _ in groupby(path.round(3).tolist()) if not math.isnan(point[0])]


def numbers(shot: Shot) -> str:
    """Return a throw as text, with every digit, so that typing it back gives the same throw."""
    return f"x = {shot.x!r}, vx = {shot.vx!r}, vz = {shot.vz!r}"


def unsolved(best_chance: float) -> str:
    """Return the reason why the solver has no throw, which the best known chance of its case tells."""
    if math.isnan(best_chance):
        return "The solver gave up, because after some throws the stones never come to rest."
    return "The solver found no winning throw."


def banner(outcome: Outcome | None, note: str, best: float | None = math.nan) -> tuple[str, str]:
    """Put a throw's result into words.

    Args:
        outcome: The throw as it was named, or None if there is none.
        note: The cause of a loss, or the reason why there is no outcome.
        best: The best known chance. It is None during the search, and NaN to leave it out.

    Returns:
        The words, and the kind of result: "win", "loss", "chance" or "problem".
    """
    verdict = scene.verdict(outcome, note)
    if outcome is None:
        return verdict, "problem"
    if not has_error(outcome.layout):
        return verdict, "win" if outcome.win else "loss"
    if math.isnan(value := chance(outcome)):
        return (
            f"No chance can be given: under some errors the stones never rest. If exact: {verdict}",
            "problem",
        )
    if best is None or math.isnan(best):
        beside = ", best known …" if best is None else ""
    else:
        beside = f", {'above the ' if round(value, 2) > round(best, 2) else ''}best known {best:.0%}"
    goal = "winning:" if outcome.layout.needs == 1 else f"scoring {outcome.layout.needs} or more:"
    return f"Chance of {goal} {value:.0%}{beside}. If exact: {verdict}", "chance"


def draw(
    sheet: Axes, house: Axes, layout: Layout, config: Config, rules: Rules, outcome: Outcome | None
) -> None:
    """Draw the whole sheet and the house with matplotlib, for a widget's still picture."""
    draw_sheet(layout, config, outcome=outcome, rules=rules, ax=sheet)
    draw_house(layout, config, outcome=outcome, rules=rules, ax=house, guards=False)
    for colour, paths in (fan(outcome) if outcome else {}).items():
        for ax, order in ((sheet, -1), (house, 1)):
            lines = [np.array(path)[:, ::order] for path in paths]
            ax.add_collection(LineCollection(lines, colors=colour, linewidths=0.5, alpha=0.25), autolim=False)
