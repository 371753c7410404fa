"""Play a throw and see all that happened, or play millions and get their scores."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from statistics import NormalDist
from typing import Annotated, Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, InstanceOf

from curling.game import _kernel
from curling.game.layouts import Layout
from curling.game.rules import DEFAULT_RULES, Config, Rules, Shot
from labkit.errors import Count, InputError, Number, check, checking

MAX_EVENTS = 1_000_000
DRAWS = 4096  # The number of release errors behind a chance of winning.
_CHUNK = 32_768  # Throws per call: enough to hide the call's cost, few enough to share out and to interrupt.
_Config = InstanceOf[Config]
_Draws = Annotated[Count, Field(le=DRAWS)]
_Rows = list[tuple[Number, Number, Number]]
_EXACT = np.zeros((1, 3))
_NO_LOG = np.zeros(0, _kernel.EVENT)

# In the order of the kernel's codes.
EventKind = Literal[
    "release", "contact", "bar", "rebound", "rest", "out_side", "out_back", "out_over", "out_short"
]
EVENT_KINDS: tuple[EventKind, ...] = get_args(EventKind)
REMOVALS: tuple[EventKind, ...] = ("out_side", "out_back", "out_over", "out_short")


class EndlessError(RuntimeError):
    """A throw has no result, because stones still move after `MAX_EVENTS` events."""


@dataclass(frozen=True)
class Event:
    """Something that happened to a stone, with its position and its velocity just afterwards.

    `stone` and `other` index `Outcome.labels` and `Outcome.final`. Only a "contact" has an `other`:
    `stone` was moving, and if both were it is the lower index. "bar" is a contact with the oscillating
    wall and "rebound" one with the low wall. A stone is removed at a side line ("out_side"), past the
    back line ("out_back"), over the low wall ("out_over") or at rest short of the hog line ("out_short").
    """

    time: float
    kind: EventKind
    stone: int
    other: int | None
    x: float
    z: float
    vx: float
    vz: float


@dataclass(frozen=True)
class Outcome:
    """A throw that has been played out. A notebook displays it as a picture.

    `red` and `yellow` are the points scored. `final` holds each stone's (x, z), or None if it was removed:
    first the layout's stones in their order, then the thrown ones. `events` lists all that happened.
    """

    layout: Layout = field(repr=False)
    config: Config
    shot: Shot
    rules: Rules = field(repr=False)
    red: int
    yellow: int
    final: tuple[tuple[float, float] | None, ...]
    events: tuple[Event, ...] = field(repr=False)
    _log: NDArray[Any] = field(repr=False, compare=False)

    @property
    def win(self) -> bool:
        """Whether red scored at least the points that the layout needs."""
        return self.red >= self.layout.needs

    @property
    def duration(self) -> float:
        """Seconds from the first release until nothing moves."""
        return self.events[-1].time

    @property
    def labels(self) -> tuple[str, ...]:
        """The layout's labels, then "T1" and, with the double stone, "T2"."""
        return self.layout.labels + (("T1", "T2") if self.config.double else ("T1",))

    @cached_property
    def paths(self) -> tuple[NDArray[np.float64], ...]:
        """For each stone, the corners of its path as rows of (x, z). A stone that never moved has one."""
        paths = [[(stone.x, stone.z)] for stone in self.layout.stones]
        paths += [[] for _ in self.final[len(paths) :]]
        for index, x, z in self._log[["stone", "x", "z"]].tolist():
            if paths[index][-1:] != [(x, z)]:
                paths[index].append((x, z))
        return tuple(np.array(path) for path in paths)

    def positions(self, t: ArrayLike) -> NDArray[np.float64]:
        """Find where the stones are during the throw.

        Args:
            t: One time or an array of times, in seconds after the first release.

        Returns:
            Each stone's (x, z), in the shape (..., stones, 2). A stone that is not on the sheet has NaN.
        """
        times = np.asarray(t, dtype=float)
        if np.isnan(times).any():
            raise InputError("t must be a time in seconds, not NaN")
        places = np.full((*times.shape, len(self.final), 2), np.nan)
        for index, stone in enumerate(self.layout.stones):
            places[..., index, :] = stone.x, stone.z
        for index in np.unique(self._log["stone"]):
            legs = self._log[self._log["stone"] == index]
            leg = legs[np.maximum(np.searchsorted(legs["time"], times, side="right") - 1, 0)]
            speed = np.hypot(leg["vx"], leg["vz"])
            wait = np.clip(times - leg["time"], 0, speed / leg["deceleration"])
            scale = wait - leg["deceleration"] * wait**2 / (2 * np.where(speed > 0, speed, 1))
            here = np.stack([leg["x"] + leg["vx"] * scale, leg["z"] + leg["vz"] * scale], axis=-1)
            if self.final[index] is None:
                here = np.where((times >= legs["time"][-1])[..., None], np.nan, here)
            started = (times >= legs["time"][0])[..., None]
            places[..., index, :] = np.where(started, here, places[..., index, :])
        return places

    def _repr_png_(self) -> bytes:
        from curling.drawing.sheet import outcome_png

        return outcome_png(self)


def simulate(layout: Layout, config: Config, shot: Shot, *, rules: Rules = DEFAULT_RULES) -> Outcome:
    """Play one throw exactly as it is named, without the layout's release error.

    Args:
        layout: The position.
        config: The switches that are on, such as `GROUPS["G6"]`.
        shot: The throw. One that is out of bounds raises `InputError`.
        rules: The physics and the bounds.

    Returns:
        The points, whether red won, where the stones ended, and every event on the way.

    Example:
        >>> simulate(load_layouts()[0], GROUPS["G0"], Shot(x=0, vx=0, vz=2.11)).win
    """
    return play_out(layout, config, shot if isinstance(shot, Shot) else Shot(*shot), rules)


def play_out(layout: Layout, config: Config, shot: Shot, rules: Rules, error: Any = _EXACT) -> Outcome:
    """`simulate`, with one row of `release_errors` added to the throw."""
    start, sheet = _set_up(layout, config, rules, _kernel.MARGIN)
    shots, errors = np.array([tuple(shot)]), np.array(error, np.float64, ndmin=2)
    # The kernel fills these three. If the log proves too short, the throw is played again.
    stones = start.copy()
    margins = np.empty(1, np.int64)
    log = np.zeros(64, _kernel.EVENT)
    while True:
        status, rows = _kernel.play(start, stones, sheet, shots, errors, margins, log)
        if status == _kernel.ILLEGAL:
            rules.check_shot(shot)  # Raises, naming the bound.
        if status == _kernel.ENDLESS:
            raise _endless(layout, config, shot)
        if rows <= len(log):
            break
        log = np.zeros(rows, _kernel.EVENT)
    events = tuple(
        Event(time, EVENT_KINDS[kind], stone, other if other >= 0 else None, x, z, vx, vz)
        for time, x, z, vx, vz, _, kind, stone, other in log[:rows].tolist()
        if kind != _kernel.LEG
    )
    removed = {event.stone for event in events if event.kind in REMOVALS}
    final = tuple(None if i in removed else place for i, place in enumerate(stones[["x", "z"]].tolist()))
    return Outcome(layout, config, shot, rules, *_points(margins[0]), final, events, log[:rows])


def sweep(
    layout: Layout, config: Config, shots: Any, *, rules: Rules = DEFAULT_RULES, threads: int | None = None
) -> NDArray[np.int64]:
    """Play many throws exactly as they are named, and keep only their scores.

    Args:
        layout: The position.
        config: The switches that are on.
        shots: An (n, 3) array of x, vx and vz, a list of `Shot`, or a DataFrame with those columns.
            One throw that is out of bounds raises `InputError`.
        rules: The physics and the bounds.
        threads: How many cores a long sweep may use; by default, all. It never changes the result.

    Returns:
        Red's points minus yellow's for each throw. A throw wins if that is at least `layout.needs`.
    """
    return _play_all(layout, config, shots, rules, threads, _EXACT, _kernel.MARGIN)


def win_chance(
    layout: Layout,
    config: Config,
    shots: Any,
    *,
    rules: Rules = DEFAULT_RULES,
    threads: int | None = None,
    draws: int = DRAWS,
) -> NDArray[np.float64]:
    """Compute the chance that each throw wins, given the layout's release error.

    Every throw is played with the same fixed set of errors, so the answer never varies.

    Args:
        layout: The position, with the points that red needs and the release error.
        config: The switches that are on.
        shots: The throws as they are named, in any form that `sweep` takes. They must be within the
            bounds, but the errors may carry them beyond.
        rules: The physics and the bounds.
        threads: How many cores may be used; by default, all. It never changes the result.
        draws: How many of the fixed errors to use. All 4,096 give a chance to within about 0.01.
            Fewer are quicker and rougher, which suits a map or the first pass of a search.

    Returns:
        A probability for each throw. It is 0 or 1 if the layout has no release error.

    Example:
        >>> win_chance(load_layouts("pressure")[0], GROUPS["G0"], [(0, 0, 2.11), (0.1, 0, 3)])
    """
    errors = release_errors(layout, check(_Draws, draws, "draws"))
    return _play_all(layout, config, shots, rules, threads, errors, _kernel.WINS) / len(errors)


def struck_stones(layout: Layout, config: Config, shots: Any, rules: Rules) -> NDArray[np.int64]:
    """For each throw made exactly, the index of the layout's stone that is struck first, or -1 if none is."""
    return _play_all(layout, config, shots, rules, 1, _EXACT, _kernel.FIRST_STRUCK)


def release_errors(layout: Layout, draws: int = DRAWS) -> NDArray[np.float64]:
    """The layout's first `draws` fixed errors as rows of (x, vx, vz), or one row of zeros if it has none."""
    return _normals()[:draws] * layout.release_error if layout.release_error else _EXACT


@cache
def _normals() -> NDArray[np.float64]:
    """The Halton sequence as normal deviates, evenly spread in any first part. Stored results rely on it."""
    # scipy has it, but importing scipy.stats takes a second.
    bases = np.array([2, 3, 5])
    places = np.arange(DRAWS.bit_length())[:, None, None]
    digits = np.arange(1, DRAWS + 1)[:, None] // bases**places % bases
    return np.vectorize(NormalDist().inv_cdf)((digits / bases ** (places + 1)).sum(axis=0))


def _play_all(
    layout: Layout, config: Config, shots: Any, rules: Rules, threads: int | None, errors: Any, report: int
) -> NDArray[np.int64]:
    if threads is None:
        threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    check(Count, threads, "threads")
    table = _as_table(shots)
    start, sheet = _set_up(layout, config, rules, report)
    totals = np.empty(len(table), np.int64)
    step = _CHUNK // len(errors)

    def play(first: int) -> None:
        rows = slice(first, first + step)
        # One array type only: each other one would compile the kernel anew.
        chunk = np.require(table[rows], np.float64, ["C", "W", "A"])
        status, row = _kernel.play(start, start.copy(), sheet, chunk, errors, totals[rows], _NO_LOG)
        if status == _kernel.ILLEGAL:
            with checking(f"shots[{first + row}]"):
                rules.check_shot(Shot(*chunk[row]))  # Raises, naming the cause.
        if status == _kernel.ENDLESS:
            raise _endless(layout, config, Shot(*chunk[row]))

    firsts = range(0, len(table), step)
    if threads == 1 or len(firsts) < 2:
        for first in firsts:
            play(first)
    else:
        # A pool of our own each time: a shared one would not survive a fork.
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(play, firsts))
    return totals


def score_layout(layout: Layout, *, rules: Rules = DEFAULT_RULES) -> tuple[int, int]:
    """The points of (red, yellow) if the end finished as the stones lie."""
    start, sheet = _set_up(layout, Config(), rules, _kernel.MARGIN)
    return _points(_kernel.margin(start, 2 ** len(layout.stones) - 1, sheet["house"][0]))


def wall_centre(layout: Layout, t: ArrayLike, rules: Rules = DEFAULT_RULES) -> Any:
    """The x of the oscillating wall's centre at one or more times `t` after the first release."""
    return rules.wall_amplitude * np.sin(2 * np.pi / rules.wall_period * np.asarray(t) + layout.wall_phase)


def _points(margin: int) -> tuple[int, int]:
    return max(int(margin), 0), max(-int(margin), 0)


def _endless(layout: Layout, config: Config, shot: Shot) -> EndlessError:
    return EndlessError(
        f"layout {layout.id}, {config.group}, {shot}: stones still move after {MAX_EVENTS:,} events, so "
        "there is no result. Make the masses less uneven, or raise the parting speed or the restitution."
    )


def _as_table(shots: Any) -> NDArray[Any]:
    if hasattr(shots, "columns"):  # A DataFrame; importing pandas to ask would slow every start.
        shots = (shots[["x", "vx", "vz"]] if {"x", "vx", "vz"} <= set(shots.columns) else shots).to_numpy()
    if np.ma.is_masked(shots):
        raise InputError("shots has masked values; leave those rows out")
    # numpy alone would turn True into 1.0 and "2" into 2.0 without a word.
    if isinstance(shots, list | tuple) or np.asarray(shots).dtype.kind not in "fiu":
        shots = np.reshape(check(_Rows, shots, "shots"), (-1, 3))
    if (table := np.asarray(shots)).shape[1:] != (3,):
        raise InputError(f"shots must have the shape (n, 3), a row of x, vx, vz per throw, not {table.shape}")
    return table


@lru_cache(maxsize=2048)
def _set_up(layout: Layout, config: Config, rules: Rules, report: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """A case as the kernel reads it: the stones, and a sheet with each switch and each number of `rules`."""
    check(_Config, config, "config")
    layout.check(rules)
    stones = np.zeros(len(layout.stones) + 1 + config.double, _kernel.STONE)
    stones["mass"], stones["red"] = rules.stone_mass, True
    for row, stone in zip(stones, layout.stones, strict=False):
        row["x"], row["z"], row["red"] = stone.x, stone.z, stone.team == "red"
        if config.mass:
            row["mass"] = stone.mass
    radius = rules.stone_radius
    numbers = {name: value for name, value in rules if not isinstance(value, tuple)} | {
        "deceleration": rules.deceleration,
        "time_per_speed": 1 / rules.deceleration,
        "wall_phase": layout.wall_phase,
        "wall_rate": math.tau / rules.wall_period,
        # The limits for a stone's centre.
        "side": rules.side_line - radius,
        "back": rules.back_line + radius,
        "hog": rules.hog_line + radius,
        "house": rules.house_reach,
        "diameter": 2 * radius,
        "wall_reach": rules.wall_radius + radius,
    }
    counts = vars(config) | {"needs": layout.needs, "max_events": MAX_EVENTS, "report": report}
    sheet = _kernel.record(" ".join(numbers), " ".join(counts))
    return stones, np.array([(*numbers.values(), *counts.values())], sheet)
