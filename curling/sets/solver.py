"""Search for the winning throw with the most room for error, and certify that a layout is fair."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from curling.game.layouts import SHIPPED, Layout, load_layouts
from curling.game.physics import score_layout, sweep
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot
from labkit.errors import InputError
from labkit.files import StrPath, data_path, read_json, write_atomic

Shots = NDArray[np.float64]  # Rows of x, vx, vz.

NUDGE = (0.01, 0.001, 0.005)  # The unit of room, in x, vx and vz.
ROOMS = (0.25, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)
RANDOM_THROWS = 32_768
_AIMED_THROWS = 65_536
_RANKED, _POOL, _ENOUGH, _OFFSPRING, _TRIES = 4000, 200, 12, 512, 4

# The 27 ways to nudge a throw, likeliest to lose first: corners with x and vx erring alike. No nudge is last.
_SIGNS = sorted(product((-1, 0, 1), repeat=3), key=lambda s: (-np.abs(s).sum(), -abs(s[0] + s[1])))
NUDGES = np.array(_SIGNS) * NUDGE


@dataclass(frozen=True)
class Solution:
    """The best throw found, to three decimals, or None.

    `room` is in multiples of `NUDGE`: the throw stays legal and wins in all 27 combinations of
    nudges of that size, and of each smaller size in `ROOMS`. `chance` is the share of legal throws that win.
    """

    shot: Shot | None
    room: float
    chance: float


@dataclass(frozen=True)
class Certificate:
    """Whether a layout is fit for the benchmark, the reasons if not, and a solution for each group."""

    layout: Layout
    reasons: tuple[str, ...]
    solutions: dict[str, Solution]

    @property
    def ok(self) -> bool:
        """Whether the layout is valid, yellow is ahead, and every group has a win with room 1 or more."""
        return not self.reasons

    @property
    def chance(self) -> float:
        """The chance that a random legal throw wins, averaged over the groups. Lower is harder."""
        return sum(solution.chance for solution in self.solutions.values()) / len(GROUPS)

    @property
    def throws(self) -> dict[str, Shot | None]:
        """The solver's throw, by group."""
        return {group: solution.shot for group, solution in self.solutions.items()}


def solve(layout: Layout, config: Config, *, rules: Rules = DEFAULT_RULES) -> Solution:
    """The winning throw with the most room for error that a fixed search finds. It is not a proof."""
    shots = survey_throws(rules)
    won = sweep(layout, config, shots, rules=rules, threads=1) > 0
    chance = float(won[:RANDOM_THROWS].mean())
    if not won.any():
        return Solution(None, 0.0, chance)
    search = _Search(layout, config, rules)
    pool, room = search.most_promising(shots[won][::-1][:_RANKED]), 0.0
    for level, size in enumerate(ROOMS):
        held = search.holding(pool, [size])
        for attempt in range(_TRIES):
            if len(held) < _ENOUGH:
                # Look for a better-centred neighbour. It must also pass every smaller size, and win itself.
                near = neighbours(held if len(held) else pool, size * 2.0 ** (1 - attempt), _OFFSPRING)
                near = search.holding(search.holding(near, [size])[: 2 * _ENOUGH], [0, *ROOMS[:level]])
                held = np.vstack([held, near])
        if not len(held):
            break
        pool, room = held, size
    wins_beyond = search.wins(pool[:, None] + NUDGES[:-1] * size * 1.25).sum(axis=1)
    return Solution(Shot(*pool[wins_beyond.argmax()]), float(room), chance)


def certify(layout: Layout, *, rules: Rules = DEFAULT_RULES) -> Certificate:
    """Check that a layout is physically valid, has yellow ahead, and can be won robustly in all 16 groups."""
    try:
        red, yellow = score_layout(layout, rules=rules)
    except InputError as error:
        return Certificate(layout, (str(error),), {})
    reasons = [] if yellow > red else [f"yellow is not ahead: as the stones lie, red has {red} and yellow 0"]
    solutions = {group: solve(layout, config, rules=rules) for group, config in GROUPS.items()}
    if lost := [group for group, solution in solutions.items() if solution.shot is None]:
        reasons.append(f"no winning throw was found in {', '.join(lost)}")
    if tight := [group for group, solution in solutions.items() if solution.shot and solution.room < 1]:
        reasons.append(f"no winning throw that survives every nudge was found in {', '.join(tight)}")
    return Certificate(layout, tuple(reasons), solutions)


@lru_cache(maxsize=4096)
def best_throw(layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> Shot | None:
    """`solve(...).shot`, remembered, and read from the certificate if the case is a shipped one."""
    if rules == DEFAULT_RULES and (certificate := _shipped().get((layout.stones, layout.wall_phase))):
        return certificate.solutions[config.group].shot
    return solve(layout, config, rules=rules).shot


def load_certificates(name: str = "standard") -> list[Certificate]:
    """The certificates of the "standard" or the "hard" set, in the order of its layouts."""
    if name not in SHIPPED:
        raise InputError(f"certificates ship for {' and '.join(SHIPPED)}, not {name!r}; use certify(layout)")
    stored = read_json(data_path(f"layouts/{name}-certificates.json"))["layouts"]
    return [
        Certificate(
            layout, (), {g: Solution(Shot(*row[:3]), *row[3:]) for g, row in stored[layout.id].items()}
        )
        for layout in load_layouts(name)
    ]


def save_certificates(certificates: Iterable[Certificate], path: StrPath) -> None:
    """Write passed certificates, a line a layout: for each group, x, vx, vz, room and chance."""
    lines = []
    for certificate in certificates:
        if not certificate.ok:
            raise InputError(f"layout {certificate.layout.id} failed: {'; '.join(certificate.reasons)}")
        rows = {group: [*(s.shot or ()), s.room, s.chance] for group, s in certificate.solutions.items()}
        lines.append(f"{json.dumps(certificate.layout.id)}: {json.dumps(rows)}")
    head = '{"schema_version": 1, "columns": ["x", "vx", "vz", "room", "chance"], "layouts": {\n'
    write_atomic(path, head + ",\n".join(lines) + "\n}}\n")


@cache
def _shipped() -> dict[object, Certificate]:
    return {(c.layout.stones, c.layout.wall_phase): c for name in SHIPPED for c in load_certificates(name)}


@lru_cache(maxsize=4)
def survey_throws(rules: Rules) -> Shots:
    """Where every search starts: `RANDOM_THROWS` spread evenly over the bounds, then throws at the house."""
    low, high = np.array(rules.bounds).T
    points = _even_points(RANDOM_THROWS + _AIMED_THROWS)
    spread = np.clip((low + points[:RANDOM_THROWS] * (high - low)).round(3), low, high)
    return np.vstack([spread, aimed_throws(points[RANDOM_THROWS:], rules)])


def aimed_throws(points: NDArray[np.float64], rules: Rules) -> Shots:
    """A legal throw at the house, to three decimals, for each point of the unit cube."""
    low, high = np.array(rules.bounds).T
    across, aim, weight = points.T
    x = (2 * across - 1) * rules.x_max
    # Lines are densest at the button, and half of the weights would stop in or near the house.
    target = (2 * aim - 1) * (1 + (2 * aim - 1) ** 2) / 2 * rules.side_line
    stop = np.interp(weight, [0, 0.5], [-rules.house_radius, 3 * rules.house_radius])
    draw = np.sqrt(2 * rules.deceleration * np.maximum(stop - rules.release_line, 0))
    vz = np.clip(draw + np.maximum(2 * weight - 1, 0) ** 1.5 * (rules.vz_max - draw), low[2], high[2])
    return np.clip(np.column_stack([x, (target - x) / -rules.release_line * vz, vz]).round(3), low, high)


def winning(layout: Layout, config: Config, shots: Shots, rules: Rules = DEFAULT_RULES) -> NDArray[np.bool_]:
    """Which throws win, for any shape (..., 3). An illegal throw loses."""
    low, high = np.array(rules.bounds).T
    legal = np.clip(shots, low, high)
    margins = sweep(layout, config, legal.reshape(-1, 3), rules=rules, threads=1)
    return (margins.reshape(shots.shape[:-1]) > 0) & (legal == shots).all(axis=-1)


def neighbours(shots: Shots, size: float, count: int) -> Shots:
    """`count` throws near `shots`, to three decimals: within `size` nudges, or further along the same aim."""
    offsets = (2 * _even_points(count) - 1) * NUDGE * max(size, 1)
    # Moving the release and turning to compensate changes the outcome little, so wins lie along this line.
    swing = np.cos(np.arange(count) * 2.4)[:, None] ** 3 * np.array([1, -0.09, 0]) * 0.05 * max(size, 1)
    return (shots[np.arange(count) % len(shots)] + offsets + swing).round(3)


def _even_points(count: int) -> NDArray[np.float64]:
    """Points that fill the unit cube evenly (Roberts' additive sequence), the same on every machine."""
    steps = np.array([0.8191725133961645, 0.6710436067037893, 0.5497004779019703])
    return (0.5 + np.arange(count)[:, None] * steps) % 1


@dataclass(frozen=True)
class _Search:
    layout: Layout
    config: Config
    rules: Rules

    def wins(self, shots: Shots) -> NDArray[np.bool_]:
        return winning(self.layout, self.config, shots, self.rules)

    def holding(self, shots: Shots, sizes: Sequence[float]) -> Shots:
        """The throws that win under every nudge of each size."""
        # In two steps, since most throws that fail do so on the first few nudges.
        for nudges in (NUDGES[:4], NUDGES[4:-1]):
            if len(shots):
                offsets = np.vstack([nudges * size for size in sizes])
                shots = shots[self.wins(shots[:, None] + offsets).all(axis=1)]
        return shots

    def most_promising(self, winners: Shots) -> Shots:
        """The winners that last longest under ever larger nudges, trying just two of each size."""
        lasted, alive = np.zeros(len(winners)), np.arange(len(winners))
        for level, size in enumerate(ROOMS[2:]):
            pair = NUDGES[level % 2] * [[size], [-size]]
            alive = alive[self.wins(winners[alive, None] + pair).all(axis=1)]
            lasted[alive] += 1
        return winners[np.argsort(-lasted, kind="stable")[:_POOL]]
