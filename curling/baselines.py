"""Scripted players. They need no key, always throw legally, and show what a score means."""

import math
import re
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curling.game.layouts import Layout, Stone
from curling.game.physics import wall_centre
from curling.game.rules import Config, Rules, Shot
from curling.solver import best_known, best_throw, first_win, legal, rounded, winning
from labkit.errors import InputError
from labkit.files import data_path, read_json
from labkit.models import digest

TAKEOUT_SPEED = 3.2  # Fast enough to send a nominal stone over the low wall.
CLEARANCE = 0.03  # The space that clear-draw leaves beside a stone or the oscillating wall.
_FAULTS = ("timing", "guard", "weight", "roll")
_ROLL = 0.03  # How far `adjust` moves its aim, in metres.

Array = NDArray[np.float64]
Turn = Any  # A `curling.Turn`. It belongs to the harness, which imports this module.


def script(name: str) -> Callable[[Turn], dict[str, Any]]:
    """The function player that runs as `baseline/NAME`."""
    if name not in (names := (*THROWS, "literal", "random", "adjust")):
        known = ", ".join(f"baseline/{name}" for name in names)
        raise InputError(f"there is no baseline/{name}; the baselines are {known}")
    return partial(_reply, name)


def _reply(name: str, turn: Turn) -> dict[str, Any]:
    seen = turn.believed if name == "literal" else turn
    layout, config, rules = seen.layout, seen.config, seen.rules
    key = digest([name, layout.id, config.group, turn.repeat, len(turn.history)])
    rng = np.random.default_rng(int(key, 16))
    if name == "random":
        shot = rounded(*(rng.uniform(low, high) for low, high in rules.bounds), rules=rules)
    elif name == "adjust":
        shot = adjust(turn, rng)
    else:
        shot = THROWS["solver" if name == "literal" else name](layout, config, rules)
    reply = {"strategy": name, "reasoning": "A scripted baseline, not a language model.", **asdict(shot)}
    # One that simulates its throw states its chance, in the world as it sees it.
    if layout.release_error and name == "exact":
        reply["p_win"] = float(winning(layout, config, np.array(tuple(shot)), rules))
    elif layout.release_error and name in ("solver", "literal", "blind"):
        best = best_known(layout, Config(double=config.double) if name == "blind" else config, rules)
        reply |= {"p_win": best.chance} if best.shot else {}
    return reply


def draw(layout: Layout, config: Config, rules: Rules) -> Shot:
    """Throw straight down the middle, to stop on the button, whatever is in the way."""
    return rounded(0, 0, rules.draw_weight, rules=rules)


def clear_draw(layout: Layout, config: Config, rules: Rules) -> Shot:
    """Stop as near the button as an open lane allows, timed to miss the oscillating wall."""
    radii, turns = np.linspace(0, 1, 25) ** 1.5 * rules.house_radius, np.arange(16) * np.pi / 8
    releases = sorted(np.linspace(-rules.x_max, rules.x_max, 17), key=abs)
    # In order of preference: nearest the button, then straightest.
    radius, x, turn = (grid.ravel() for grid in np.meshgrid(radii, releases, turns, indexing="ij"))
    dx, dz = radius * np.sin(turn) - x, -radius * np.cos(turn) - rules.release_line
    length = np.hypot(dx, dz)
    ux = dx / length
    uz = dz / length
    speed = np.sqrt(2 * rules.deceleration * length)
    usable = (abs(ux * speed) <= rules.vx_max) & (rules.vz_min <= uz * speed) & (uz * speed <= rules.vz_max)
    for stone in layout.stones:
        dx, dz = stone.x - x, stone.z - rules.release_line
        nearest = np.minimum(dx * ux + dz * uz, length)
        usable &= np.hypot(dx - nearest * ux, dz - nearest * uz) > 2 * rules.stone_radius + CLEARANCE
    if config.oscillating_wall:
        for delay in (0, rules.second_delay)[: 1 + config.double]:
            usable &= _passes_wall(layout, x, ux, uz, speed, delay, rules)
    if not usable.any():
        return draw(layout, config, rules)
    best = usable.argmax()
    return rounded(x[best], ux[best] * speed[best], uz[best] * speed[best], rules=rules)


def takeout(layout: Layout, config: Config, rules: Rules) -> Shot:
    """Throw hard and straight at the yellow stone nearest the button, whatever is in the way."""
    if (label := _best_yellow(layout)) is None:
        return draw(layout, config, rules)
    target = layout.by_label[label]
    x, _, vz = rounded(target.x, 0, TAKEOUT_SPEED, rules=rules)
    return rounded(x, (target.x - x) / (target.z - rules.release_line) * vz, vz, rules=rules)


def solver(layout: Layout, config: Config, rules: Rules) -> Shot:
    """Make the solver's throw, or the plain draw if it finds no win."""
    return best_throw(layout, config, rules) or draw(layout, config, rules)


def blind(layout: Layout, config: Config, rules: Rules) -> Shot:
    """Make the solver's throw for the same case with the three perturbations off."""
    return solver(layout, Config(double=config.double), rules)


def exact(layout: Layout, config: Config, rules: Rules) -> Shot:
    """Make the first throw that a search finds to win if it is made exactly, however little room it has."""
    return first_win(layout, config, rules) or solver(layout, config, rules)


def fixed(layout: Layout, config: Config, rules: Rules) -> Shot:
    """Make the one throw that did best in this group on other layouts of the kind, whatever the position."""
    kind = "pressure" if layout.release_error or layout.needs > 1 else "standard"
    return rounded(*_fixed_throws(kind)[config.group], rules=rules)


# The baselines whose throw depends on the case alone.
THROWS = {
    "draw": draw,
    "clear-draw": clear_draw,
    "takeout": takeout,
    "solver": solver,
    "blind": blind,
    "exact": exact,
    "fixed": fixed,
}


def adjust(turn: Turn, rng: np.random.Generator) -> Shot:
    """Start with the takeout, then correct the last throw by rule of thumb, from what it was told."""
    last = turn.history[-1] if turn.history else None
    layout, rules = turn.believed.layout, turn.believed.rules
    stones, target = layout.by_label, _best_yellow(layout)
    if last is None or last.shot is None or target is None:
        return takeout(layout, turn.config, rules)
    x, vx, vz = last.shot
    length = stones[target].z - rules.release_line
    aim = x + length * vx / vz
    # Where the text says nothing of use, as in the control, it makes one of the corrections at random.
    guess, either = rng.choice(_FAULTS), rng.choice((-1, 1))
    fault, side = _fault(last.told, stones, target, full=abs(aim - stones[target].x) < _ROLL)
    fault, side = fault or guess, side or either
    if fault == "timing":  # Reach the oscillating wall about half a swing sooner or later.
        run_up, slowing = rules.wall_z - rules.release_line, rules.deceleration
        time = (vz - math.sqrt(max(vz**2 - 2 * slowing * run_up, 0))) / slowing
        time += rules.wall_period * rng.uniform(0.35, 0.65) * (1 if vz > 3 else -1)
        vz = run_up / max(time, 1) + slowing * time / 2
    elif fault == "guard":  # Come at the same spot from further to one side.
        x += side * 1.2
    elif fault == "weight":
        vz += side * 0.7
    else:
        aim += side * _ROLL
    x, _, vz = legal(np.array([x, 0, max(vz, 2.3)]), rules)
    return rounded(x, (aim - x) / length * vz, vz, rules=rules)


def _fault(told: str, stones: dict[str, Stone], target: str, *, full: bool) -> tuple[str | None, float]:
    """The correction and side that the feedback calls for, if it says. `full` means aimed square on."""
    if not (hit := re.search(r"T1 hit (the oscillating wall|\w+) at x = (\S+),", told)):
        return None, 0
    if hit[1] == "the oscillating wall":
        return "timing", 0
    if hit[1] != target:
        return ("guard", np.sign(float(hit[2]) - stones[hit[1]].x)) if hit[1] in stones else (None, 0)
    if "T1 rebounded" in told or f"{target} rebounded" in told:
        return "weight", 1
    if full and re.search("T1 (crossed|went over)", told):
        return "weight", -1
    # A stone rolls to the side that it hits, so aim for the side that leads to the centre line.
    end = re.search(r"T1 (?:came|touched|crossed|went).* at x = (\S+),", told)
    return "roll", -np.sign(float(end[1])) if end else 0


def _best_yellow(layout: Layout) -> str | None:
    """The label of the yellow stone nearest the button, if there is one."""
    distances = {label: stone.distance for label, stone in layout.by_label.items() if stone.team == "yellow"}
    return min(distances, key=distances.__getitem__, default=None)


@cache
def _fixed_throws(kind: str) -> dict[str, list[float]]:
    return read_json(data_path(f"layouts/{kind}-fixed-throws.json"))["throws"]


def _passes_wall(
    layout: Layout, x: Array, ux: Array, uz: Array, speed: Array, delay: float, rules: Rules
) -> NDArray[np.bool_]:
    """Which throws are clear of the oscillating wall as they enter, cross and leave its track."""
    reach = rules.wall_radius + rules.stone_radius
    distance = (rules.wall_z + np.array([[-reach], [0], [reach]]) - rules.release_line) / uz
    time = (speed - np.sqrt(np.maximum(speed**2 - 2 * rules.deceleration * distance, 0))) / rules.deceleration
    apart = abs(x + ux * distance - wall_centre(layout, delay + time, rules))
    return (apart > rules.wall_length / 2 + reach + CLEARANCE).all(axis=0)
