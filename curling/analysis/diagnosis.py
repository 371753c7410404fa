"""Why each loss happened, and how far the throw was from a win."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from curling.analysis.effects import Throws, check_replayable
from curling.analysis.grid import Array, Grid, Indices, known_mean, points, table, valued
from curling.game.layouts import Layout
from curling.game.physics import EndlessError, Outcome, simulate, sweep
from curling.game.rules import DEFAULT_RULES, Config, Rules
from curling.harness.results import case_of, position_json, shipped_set
from curling.solver import NUDGE, best_throw, first_win
from labkit.stats import rate_interval

REPAIRS = ("distance", "nearest_x", "nearest_vx", "nearest_vz", "weight_fixes", "line_fixes")
_STEP = np.array(NUDGE)
_CLOUD, _BALL, _POLISH = 1200, 400, 80  # The most throws in each stage, for each lost throw.
_NEAREST, _FARTHEST = 0.5, 300  # The reach of the cloud, in steps.
_CLOSE = 60  # How many throws of a line are tried before the rest.


def repairs(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
    """For each lost throw of one case, the values of `REPAIRS`. The first four are NaN if nothing wins.

    Each stage skips the throws that could not improve on what has been found. What is found for one lost
    throw does not depend on the others.
    """
    search = _Search(layout, config, rules, shots)
    by_weight = search.scan(2, shots / shots[:, 2:] * (0, 1, 1))
    by_line = search.scan(1, np.broadcast_to((0.0, 1.0, 0.0), shots.shape))
    # A shipped case has its best throw on file. Solving any other would take longer than all the rest.
    shipped = rules == DEFAULT_RULES and shipped_set({position_json(layout)})
    known = (best_throw if shipped else first_win)(layout, config, rules)
    if known:  # Wins often begin on the way to it.
        way = np.linspace(0, 1, 20, endpoint=False)[:, None]
        search.try_nearer(tuple(known) + (shots[:, None] - tuple(known)) * way)
    radii, cloud, ball = _scatter()
    for start, stop in pairwise(range(0, _CLOUD + 1, _CLOUD // 3)):
        throw, trial = np.nonzero(radii[start:stop] < search.distance[:, None])
        search.play(throw, shots.take(throw, 0) + cloud.take(start + trial, 0))
    # First anywhere nearer than the best so far, then ever closer to it.
    for half in np.split(ball, 2):
        search.try_nearer(shots[:, None] + half * search.radius())
    for width in (0.5, 0.2, 0.05):
        search.try_nearer(search.best[:, None] + ball[:_POLISH] * (search.radius() * width))
    nearest = np.column_stack([search.distance, search.best])
    return np.column_stack([np.where(np.isinf(nearest[:, :1]), np.nan, nearest), by_weight, by_line])


class _Search:
    """The nearest win so far for each lost throw, and its distance in steps."""

    def __init__(self, layout: Layout, config: Config, rules: Rules, shots: Array) -> None:
        self.layout, self.config, self.rules, self.shots = layout, config, rules, shots
        self.distance, self.best = np.full(len(shots), np.inf), shots.copy()

    def radius(self) -> Array:
        """The distances in a shape to scale offsets by, with 0 where no win is known."""
        return np.where(np.isinf(self.distance), 0, self.distance)[:, None, None]

    def scan(self, axis: int, directions: Array) -> NDArray[np.bool_]:
        """Try every step of one number, along each throw's direction, and say for which throws one wins."""
        low, high = self.rules.bounds[axis]
        changes = np.arange(low, high + 1e-9, _STEP[axis]) - self.shots[:, axis, None]
        close = abs(changes) < _CLOSE / 2 * _STEP[axis]
        fixed = np.zeros(len(self.shots), bool)
        for part in close, ~close:
            wanted = part & ~fixed[:, None]
            throw = np.nonzero(wanted)[0]
            moves = changes[wanted][:, None] * directions.take(throw, 0)
            fixed[self.play(throw, self.shots.take(throw, 0) + moves)] = True
        return fixed

    def try_nearer(self, trials: Array) -> None:
        """Play those of an array (lost throws, trials, 3) that are nearer than the best so far."""
        nearer = _length(trials - self.shots[:, None]) < self.distance[:, None]
        self.play(np.nonzero(nearer)[0], trials.reshape(-1, 3).compress(nearer.ravel(), 0))

    def play(self, throw: Indices, trials: Array) -> Indices:
        """Play trials, each for the lost throw of that number. Keep any nearer win, and say whose won."""
        x, vx, vz = trials.T
        rules = self.rules
        legal = (
            (abs(x) <= rules.x_max) & (abs(vx) <= rules.vx_max) & (rules.vz_min <= vz) & (vz <= rules.vz_max)
        )
        if not legal.any():
            return throw[:0]
        margins = sweep(self.layout, self.config, trials.compress(legal, 0), rules=rules, threads=1)
        won = np.flatnonzero(legal)[margins >= self.layout.needs]
        throw, trials = throw[won], trials.take(won, 0)
        distances = _length(trials - self.shots.take(throw, 0))
        np.minimum.at(self.distance, throw, distances)
        nearest = distances == self.distance[throw]
        self.best[throw[nearest]] = trials[nearest]
        return throw


def _length(offsets: Array) -> Array:
    """The length in steps of each row of x, vx and vz."""
    x, vx, vz = (offsets[..., axis] / step for axis, step in enumerate(NUDGE))
    return np.sqrt(x * x + vx * vx + vz * vz)


@cache
def _scatter() -> tuple[Array, Array, Array]:
    """Fixed offsets, so that a diagnosis never changes: a cloud's radii, the cloud, and a unit ball."""
    rng = np.random.default_rng(0)
    # A step in x or vx moves the aim by a centimetre and often decides a throw, and one in vz seldom does.
    directions = rng.normal(size=(_CLOUD, 3)) * (1, 1, 0.5)
    directions *= _STEP / np.linalg.norm(directions, axis=1, keepdims=True)
    radii = np.geomspace(_NEAREST, _FARTHEST, _CLOUD)
    ball = rng.permutation(directions)[:_BALL] * rng.random((_BALL, 1)) ** (1 / 3)
    return radii, directions * radii[:, None], ball


_TOO_FEW, _RELEASE, _NO_REPLY = "scored too few", "release error", "no usable reply"
CAUSES = (
    "hit the wall",
    "hit a guard",
    "short",
    "through the house",
    "off the side",
    "undone by a rebound",
    "spoiled by the second stone",
    "misjudged the masses",
    "outcounted",
    _TOO_FEW,
    _RELEASE,
    _NO_REPLY,
)
# Each switch's cause, and an event without which the switch cannot have mattered. They are tried in order.
_BLAME = {
    "double": ("spoiled by the second stone", "release"),
    "oscillating_wall": ("hit the wall", "bar"),
    "low_wall": ("undone by a rebound", "rebound"),
    "mass": ("misjudged the masses", "contact"),
}


def loss_cause(outcome: Outcome) -> str | None:
    """Name the cause of one lost throw.

    A switch is blamed only if the same throw wins with that switch off. A throw that hit the oscillating wall
    and loses without it too is described by what it does without the wall.

    Args:
        outcome: A throw that has been played out.

    Returns:
        One of `CAUSES`, or None for a win.
    """
    if outcome.win:
        return None
    layout, config, rules, shot = outcome.layout, outcome.config, outcome.rules, outcome.shot
    happened = {event.kind for event in outcome.events}
    for switch, (cause, event) in _BLAME.items():
        if getattr(config, switch) and event in happened:
            with suppress(EndlessError):  # A throw with no result is no win.
                without = replace(config, **{switch: False})
                if sweep(layout, without, np.array([tuple(shot)]), rules=rules, threads=1)[0] >= layout.needs:
                    return cause
    if "bar" in happened:
        with suppress(EndlessError):
            outcome = simulate(layout, replace(config, oscillating_wall=False), shot, rules=rules)
    return _what_happened(outcome)


def _what_happened(outcome: Outcome) -> str:
    layout, thrown = outcome.layout, len(outcome.layout.stones)
    reach = outcome.rules.house_radius + outcome.rules.stone_radius
    if outcome.red:
        return _TOO_FEW
    contacts = (min(event.stone, event.other) for event in outcome.events if event.other is not None)
    if struck := next((layout.stones[index] for index in contacts if index < thrown), None):
        return "hit a guard" if struck.z < 0 and math.hypot(struck.x, struck.z) > reach else "outcounted"
    # No resting stone was touched, so the first thrown stone's own path tells the story.
    path = [event for event in outcome.events if event.stone == thrown]
    end, rebounded = path[-1], any(event.kind == "rebound" for event in path)
    if any(place and math.hypot(*place) <= reach for place in outcome.final[thrown:]):
        return "through the house" if rebounded else "outcounted"
    if end.kind == "out_side" or (end.z > -reach and abs(end.x) > reach):
        return "off the side"
    return "short" if end.z < 0 and not rebounded else "through the house"


def causes_of(results: pd.DataFrame) -> list[str | None]:
    """The `cause` column of `diagnose`, without its slower search."""
    rows = valued(check_replayable(results))
    causes: list[str | None] = []
    for row in rows[
        ["status", "value", "uncertain", "position", "rules", "group", "x", "vx", "vz"]
    ].itertuples():
        if math.isnan(row.value):
            causes.append(None)
        elif row.status == "win":
            causes.append(_RELEASE if row.uncertain and row.value < 0.5 else None)
        else:
            layout, config, rules, shot = case_of(row)
            causes.append(loss_cause(simulate(layout, config, shot, rules=rules)) if shot else _NO_REPLY)
    return causes


def loss_causes(results: pd.DataFrame) -> pd.DataFrame:
    """Give the share of each model's answered cases that it lost to each cause.

    Under a release error, a case is lost in part: by one minus its chance. That part goes to the cause of the
    throw as it was named, or to "release error" if that throw wins.

    Args:
        results: The table from `run` or `load_results`, or from `diagnose`, whose causes are then reused.

    Returns:
        The columns model, variant, cause, cases (how many lost anything to it), rate, low, high, missing and
        incomplete. A model's rates sum to its share of losses, in points. "scored too few" and "release
        error" have rows only if the run has layouts on which they can happen.
    """
    grid = Grid(check_replayable(results))
    rows, lost = grid.rows, 1 - grid.value
    causes = pd.Series(rows["cause"] if {"cause", *REPAIRS} <= set(rows) else causes_of(rows), dtype=object)
    causes = causes.mask((rows["status"] == "win") & rows["uncertain"], _RELEASE)
    possible = {
        _RELEASE: rows["uncertain"].any(),
        _TOO_FEW: any(case_of(row)[0].needs > 1 for row in rows.drop_duplicates("position").itertuples()),
    }
    shares = {cause: lost * (causes == cause).to_numpy() for cause in CAUSES if possible.get(cause, True)}
    cells = {cause: (known_mean(grid.means(part)), grid.totals(part > 0)) for cause, part in shares.items()}
    found = (
        grid.head(entry)
        | points(rate_interval(entry.pool(rates)), "rate")
        | {"cause": cause, "cases": int(counts[entry.members].sum())}
        for entry in grid.entries()
        for cause, (rates, counts) in cells.items()
    )
    return table(found, "model variant cause cases rate low high", "rate low high")


def diagnose(results: pd.DataFrame) -> pd.DataFrame:
    """Add to each lost case its cause, and the nearest throw that would have won.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        The results with these columns added, which are null where they do not apply:

        - `cause`: one of `CAUSES`. A throw that wins as named but has a chance below one half has the cause
          "release error".
        - `nearest_x`, `nearest_vx`, `nearest_vz`: the nearest throw found that wins if it is made exactly.
        - `distance`: how far away that is, in steps of 0.01 m in x, 0.001 m/s in vx and 0.005 m/s in vz. It
          comes from a search, so it is an upper bound.
        - `weight_fixes`: whether another speed along the same line wins.
        - `line_fixes`: whether another vx alone wins.

    Example:
        >>> diagnose(results).groupby("cause")["distance"].median()
    """
    causes, rows = causes_of(results), valued(results)
    missed = (rows["status"] == "miss").to_numpy()
    found = np.full((len(rows), len(REPAIRS)), np.nan)
    if missed.any():
        found[missed] = Throws(rows[missed]).replay(repairs, width=len(REPAIRS))
    diagnosed = results.assign(cause=causes, **dict(zip(REPAIRS, found.T, strict=True)))
    return diagnosed.astype({"weight_fixes": "boolean", "line_fixes": "boolean"})
