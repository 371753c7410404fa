"""Find the best throw of a case, and certify that a layout is fit for the benchmark.

There are two searches: `roomiest_throw` for an exact case, and `Search` for one with a release error.
Everything from `Solution` on puts them to use.
"""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from itertools import product
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from curling.game.layouts import SHIPPED, Layout, load_layouts
from curling.game.physics import DRAWS, EndlessError, score_layout, struck_stones, sweep, win_chance
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot
from labkit.errors import InputError, Number, check
from labkit.files import StrPath, data_path, read_json, write_atomic

Shots = NDArray[np.float64]  # Each row is the x, vx and vz of one throw.
Chances = NDArray[np.float64]
Wins = Callable[[Shots], NDArray[np.bool_]]  # `winning` for one case.
Done = Callable[[], object]  # It is called to show progress.
Result = TypeVar("Result")

NUDGE = (0.01, 0.001, 0.005)  # The unit of room, in x, vx and vz.
RANDOM_THROWS = 32_768
_AIMED_THROWS = 65_536

# The 27 ways to nudge a throw. Those likeliest to lose come first, and no nudge at all comes last.
_SIGNS = sorted(product((-1, 0, 1), repeat=3), key=lambda s: (-np.abs(s).sum(), -abs(s[0] + s[1])))
NUDGES = np.array(_SIGNS) * NUDGE


def winning(layout: Layout, config: Config, shots: Shots, rules: Rules = DEFAULT_RULES) -> NDArray[np.bool_]:
    """Which throws, in any shape (..., 3), win if they are made exactly. One that is out of bounds loses."""
    allowed = legal(shots, rules)
    margins = sweep(layout, config, allowed.reshape(-1, 3), rules=rules, threads=1)
    return (margins.reshape(shots.shape[:-1]) >= layout.needs) & (allowed == shots).all(axis=-1)


def first_win(layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> Shot | None:
    """Return the first of `survey_throws`, aimed ones first, that wins if made exactly, or None."""
    with suppress(EndlessError):
        for shots in np.split(survey_throws(rules)[::-1], 96):
            if (won := winning(layout, config, shots, rules)).any():
                return Shot(*shots[won.argmax()])
    return None


def legal(shots: Shots, rules: Rules) -> Shots:
    """Return the nearest throws that are within the bounds."""
    low, high = np.array(rules.bounds).T
    return np.clip(shots, low, high)


def rounded(*numbers: float, rules: Rules) -> Shot:
    """Return the nearest legal throw to x, vx and vz, to three decimals as a model would write it."""
    return Shot(*legal(np.round(numbers, 3), rules) + 0.0)  # Adding zero turns -0.0 into 0.0.


@lru_cache(maxsize=4)
def survey_throws(rules: Rules) -> Shots:
    """Return the throws that a search starts from: `RANDOM_THROWS` over all bounds, then aimed ones."""
    points = even_points(RANDOM_THROWS + _AIMED_THROWS)
    spread, aimed = points[:RANDOM_THROWS], points[RANDOM_THROWS:]
    return np.vstack([spread_throws(spread, rules), aimed_throws(aimed, rules)])


def spread_throws(points: NDArray[np.float64], rules: Rules) -> Shots:
    """Stretch points of the unit cube over the bounds, as throws to three decimals."""
    low, high = np.array(rules.bounds).T
    return legal((low + points * (high - low)).round(3), rules)


def aimed_throws(points: NDArray[np.float64], rules: Rules) -> Shots:
    """Turn points of the unit cube into legal throws at the house, to three decimals."""
    across, aim, weight = points.T
    x = (2 * across - 1) * rules.x_max
    # Lines are densest at the button, and half of the weights would stop in or near the house.
    target = (2 * aim - 1) * (1 + (2 * aim - 1) ** 2) / 2 * rules.side_line
    stop = np.interp(weight, [0, 0.5], [-rules.house_radius, 3 * rules.house_radius])
    draw = np.sqrt(2 * rules.deceleration * np.maximum(stop - rules.release_line, 0))
    vz = np.clip(draw + np.maximum(2 * weight - 1, 0) ** 1.5 * (rules.vz_max - draw), *rules.bounds[2])
    return legal(np.column_stack([x, (target - x) / -rules.release_line * vz, vz]).round(3), rules)


def neighbours(shots: Shots, size: float, count: int) -> Shots:
    """Return `count` throws near `shots`: within `size` nudges, or released elsewhere with the same aim."""
    offsets = (2 * even_points(count) - 1) * NUDGE * max(size, 1)
    # Moving the release and turning to compensate changes the outcome little, so wins lie along this line.
    swing = np.cos(np.arange(count) * 2.4)[:, None] ** 3 * np.array([1, -0.09, 0]) * 0.05 * max(size, 1)
    return (shots[np.arange(count) % len(shots)] + offsets + swing).round(3)


def even_points(count: int, start: int = 0) -> NDArray[np.float64]:
    """Return points that fill the unit cube evenly (Roberts' sequence), the same on every machine."""
    steps = np.array([0.8191725133961645, 0.6710436067037893, 0.5497004779019703])
    return (0.5 + np.arange(start, start + count)[:, None] * steps) % 1


ROOMS = (0.25, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)
_RANKED, _POOL, _ENOUGH, _OFFSPRING, _TRIES = 4000, 200, 12, 512, 4


def roomiest_throw(wins: Wins, winners: Shots, enough: float = ROOMS[-1]) -> tuple[Shots, float]:
    """Take wins up the steps of `ROOMS`, as far as `enough`. Return the best throw and its room."""
    # Of thousands of wins only the last are used, which are the aimed ones.
    pool, room = most_promising(wins, winners[::-1][:_RANKED]), 0.0
    for level, size in enumerate(ROOMS):
        held = _holding(wins, pool, [size])
        for attempt in range(_TRIES):
            if len(held) < _ENOUGH:
                # Look for a better-centred neighbour. It must also pass every smaller size, and win itself.
                near = neighbours(held if len(held) else pool, size * 2.0 ** (1 - attempt), _OFFSPRING)
                near = _holding(wins, _holding(wins, near, [size])[: 2 * _ENOUGH], [0, *ROOMS[:level]])
                held = np.vstack([held, near])
        if not len(held):
            break
        pool, room = held, size
        if room >= enough:
            break
    wins_beyond = wins(pool[:, None] + NUDGES[:-1] * size * 1.25).sum(axis=1)
    return pool[wins_beyond.argmax()], float(room)


def room_of(wins: Wins, shot: Shots) -> float:
    """Return the largest step of `ROOMS` up to which a throw wins under every nudge, or 0."""
    held = wins(shot + np.multiply.outer(ROOMS, NUDGES)).all(axis=1)
    return float((0, *ROOMS)[held.cumprod().sum()])


def _holding(wins: Wins, shots: Shots, sizes: Sequence[float]) -> Shots:
    """The throws that win under every nudge of each size."""
    # In two steps, since most throws that fail do so on the first few nudges.
    for nudges in (NUDGES[:4], NUDGES[4:-1]):
        if len(shots):
            offsets = np.vstack([nudges * size for size in sizes])
            shots = shots[wins(shots[:, None] + offsets).all(axis=1)]
    return shots


def most_promising(wins: Wins, winners: Shots) -> Shots:
    """Return the winners that last longest under ever larger nudges, trying just two of each size."""
    lasted, alive = np.zeros(len(winners)), np.arange(len(winners))
    for level, size in enumerate(ROOMS[2:]):
        pair = NUDGES[level % 2] * [[size], [-size]]
        alive = alive[wins(winners[alive, None] + pair).all(axis=1)]
        lasted[alive] += 1
    return winners[np.argsort(-lasted, kind="stable")[:_POOL]]


QUICK = 0.2  # An effort that is good enough to screen layouts, or for a person who is waiting.
_SURE = 0.995  # With a chance like this, a longer search has nothing to gain.
# At effort 1, the survey plays batches of throws until it has enough wins or has played them all.
_BATCH, _BATCHES, _ENOUGH_SAFEST = 16_384, 8, 1024
# For each step: how many climbs take it, how many throws each tries, and the draws that judge the best.
_STEPS = (
    (128, 24, 8),
    (48, 32, 16),
    (20, 48, 32),
    (10, 48, 48),
    (6, 48, 64),
    (4, 48, 96),
    (3, 48, 128),
    (2, 48, 192),
    (1, 48, 384),
)
_CELL = (0.5, 0.08, 0.25)  # Climbs that are this close in release, aim and speed count as one.
_KEPT = 5  # A climb keeps this many of its best throws. Their spread shows which way its ridge runs.


def safest_throw(
    layout: Layout, config: Config, rules: Rules, effort: float, *, seed: int = 0
) -> tuple[Shots | None, float]:
    """The throw with the highest chance that a search finds, and that chance; or None and 0."""
    found: list[tuple[Shots | None, float]] = []
    # The quick and the usual search are made too, so that neither can beat a longer one.
    for number, length in enumerate(sorted({min(QUICK, effort), min(1, effort), effort})):
        search = Search([layout], config, rules, np.random.default_rng([seed, number]))
        if len(winners := search.survey(length)):
            found.append(search.climb(winners, length))
            if found[-1][1] >= _SURE:
                break
    return max(found, key=lambda best: best[1], default=(None, 0.0))


@dataclass(frozen=True)
class Search:
    """A seeded search for the throw with the highest mean chance over `layouts`, usually just one."""

    layouts: Sequence[Layout]
    config: Config
    rules: Rules = DEFAULT_RULES
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    stone: int | None = None  # If given, only throws that strike this stone first count. -1 is no stone.

    def survey(self, effort: float) -> Shots:
        """Return throws that win if they are made exactly."""
        size = math.ceil(_BATCH * min(effort, 1))
        start = int(self.rng.integers(2**24))
        winners = np.empty((0, 3))
        for batch in range(math.ceil(_BATCHES * max(effort, 1))):
            # A quarter go anywhere, since a bounce off the oscillating wall may be aimed far from the house.
            spread, aimed = np.split(even_points(size, start + batch * size), [size // 4])
            shots = np.vstack([spread_throws(spread, self.rules), self._aimed(aimed)])
            winners = np.vstack([winners, shots[self.wins(shots) > 0]])
            if len(winners) >= _ENOUGH_SAFEST * effort:
                break
        return winners[: math.ceil(2 * _ENOUGH_SAFEST * effort)]

    def climb(self, starts: Shots, effort: float) -> tuple[Shots, float]:
        """Return the best throw that climbs from these throws reach, and its chance."""
        climbs, chances = starts[:, None], self._chances(starts, 8)
        for count, tries, draws in _STEPS:
            climbs = self._distinct(climbs, chances)[: math.ceil(count * effort)]
            climbs, chances = self._step(climbs, tries, draws)
            if count * effort < 1 or (draws >= 192 and chances.max() == 1):
                break
        shots = self._distinct(climbs, chances)[: math.ceil(effort)].reshape(-1, 3)
        rough = self._chances(shots, math.ceil(DRAWS / 4 * min(effort, 1)))
        shots = shots[np.argsort(-rough, kind="stable")[: math.ceil(effort)]]
        chances = self._chances(shots, DRAWS)
        return shots[chances.argmax()], float(chances.max())

    def _step(self, climbs: Shots, tries: int, draws: int) -> tuple[Shots, Chances]:
        """Each climb's best throws after trying more, best first, and the chance of its very best."""
        near = self._near(climbs, tries)
        # Most tries fall off the ridge, which one exact throw or a few draws are enough to show.
        near = _top(near, self.wins(near), tries // 2)
        near = _top(near, self._chances(near, draws // 4), tries // 6)
        near = np.concatenate([near, climbs[:, :3]], axis=1)
        chances = self._chances(near, draws)
        return _top(near, chances, _KEPT), chances.max(axis=1)

    def _near(self, climbs: Shots, tries: int) -> Shots:
        """Legal throws at all distances along each climb's ridge, in the shape (climbs, tries, 3)."""
        rules, shape, kept = self.rules, (len(climbs), tries), climbs.shape[1]
        lines = climbs.copy()
        lines[..., 1] /= lines[..., 2]  # Ridges are straighter in the slope vx / vz than in vx.
        # Half of the tries follow the spread of the climb's best throws, and the others leap at random.
        follows = (self.rng.random(shape) < 0.5) & (kept > 1)
        blend = self.rng.normal(size=(*shape, kept)) * follows[..., None] * 1.5 / math.sqrt(kept)
        x, slope, vz = np.moveaxis(lines[:, :1] + blend @ (lines - lines.mean(axis=1, keepdims=True)), -1, 0)

        def leap(least: float, most: float) -> NDArray[np.float64]:
            size = least * (most / least) ** self.rng.random(shape)
            return self.rng.normal(size=shape) * size * np.where(follows, 0.15, 1)

        # The outcome changes least if the line turns about the place where it first touches something.
        run = self.rng.uniform(rules.wall_z / 2, rules.back_line, shape) - rules.release_line
        if self.config.oscillating_wall:
            run[:, ::4] = rules.wall_z - rules.release_line
        aim = x + slope * run + leap(0.003, 0.03)
        x = np.clip(x + leap(0.04, 1), *rules.bounds[0])
        vz = np.clip((vz + leap(0.005, 0.4)).round(3), *rules.bounds[2])
        vx = np.clip(((aim - x) / run * vz).round(3), *rules.bounds[1])
        # Three decimals of vx are coarse, so the release makes up for the rounding.
        return legal(np.stack([aim - vx / vz * run, vx, vz], axis=-1).round(3), rules)

    def _distinct(self, climbs: Shots, chances: Chances) -> Shots:
        """The best climb in each cell, best first, so that no one route takes all of the effort."""
        climbs = climbs[np.argsort(-chances, kind="stable")]
        x, vx, vz = climbs[:, 0].T
        cells = np.column_stack([x, x - vx / vz * self.rules.release_line, vz]) // _CELL
        return climbs[np.sort(np.unique(cells, axis=0, return_index=True)[1])]

    def _aimed(self, points: NDArray[np.float64]) -> Shots:
        """Throws at the house or, if a stone must be struck, at that stone."""
        shots, rules = aimed_throws(points, self.rules), self.rules
        if self.stone is not None and self.stone >= 0:
            target, (x, _, vz) = self.layouts[0].stones[self.stone], shots.T
            aim = target.x + (2 * points[:, 1] - 1) * 2 * rules.stone_radius
            shots[:, 1] = ((aim - x) / (target.z - rules.release_line) * vz).round(3)
        return legal(shots, rules)

    def wins(self, shots: Shots) -> Chances:
        """The share of the layouts that each throw wins if it is made exactly."""
        won = [winning(layout, self.config, shots, self.rules) for layout in self.layouts]
        return self._counted(shots, np.mean(won, axis=0))

    def _counted(self, shots: Shots, chances: Chances) -> Chances:
        """The chances, with 0 for each throw that does not strike the right stone first."""
        if self.stone is not None:
            struck = struck_stones(self.layouts[0], self.config, shots[chances > 0], self.rules)
            chances[chances > 0] *= struck == self.stone
        return chances

    def _chances(self, shots: Shots, draws: int) -> Chances:
        rows = shots.reshape(-1, 3)
        found = [
            win_chance(layout, self.config, rows, rules=self.rules, threads=1, draws=draws)
            for layout in self.layouts
        ]
        return self._counted(shots, np.mean(found, axis=0).reshape(shots.shape[:-1]))


def _top(shots: Shots, scores: Chances, count: int) -> Shots:
    """The `count` throws with the highest scores in each row."""
    return np.take_along_axis(shots, np.argsort(-scores, axis=1, kind="stable")[:, :count, None], axis=1)


LEAST_CHANCE = 0.4  # A certified pressure end has a throw with this chance of winning in every group.
_Effort = Annotated[Number, Field(gt=0, le=100)]


@dataclass(frozen=True)
class Solution:
    """The best throw that the solver found for one case.

    Args:
        shot: The throw, to three decimals, or None if no throw was found to win.
        room: How far the throw may be off, in multiples of `NUDGE`. It stays legal and wins in all 27
            combinations of nudges of this size, and of each smaller size in `ROOMS`.
        chance: The share of all legal throws that win if they are made exactly.
        win_chance: The chance that `shot` wins, given the layout's release error. It is 1 on an exact
            case, and 0 if there is no `shot`.
        reason: Why the case has no result, if a throw that the search tried never ends. Both chances
            are then NaN.
    """

    shot: Shot | None
    room: float
    chance: float
    win_chance: float = 1.0
    reason: str = ""


@dataclass(frozen=True)
class Certificate:
    """Whether a layout is fit for the benchmark.

    Args:
        layout: The layout that was checked.
        reasons: Why it is not fit. There are none if it is.
        solutions: The solver's result for each group.
    """

    layout: Layout
    reasons: tuple[str, ...]
    solutions: dict[str, Solution]

    @property
    def ok(self) -> bool:
        """Whether the layout is valid, yellow is ahead, and every group has a safe enough win."""
        return not self.reasons

    @property
    def chance(self) -> float:
        """The chance that a random legal throw wins, averaged over the groups. Lower is harder."""
        return sum(solution.chance for solution in self.solutions.values()) / len(GROUPS)

    @property
    def throws(self) -> dict[str, Shot | None]:
        """The solver's throw, by group."""
        return {group: solution.shot for group, solution in self.solutions.items()}


class BestKnown(NamedTuple):
    """The best throw known for a case, and its chance of winning: a lower bound on what is possible."""

    shot: Shot | None
    chance: float


def solve(layout: Layout, config: Config, *, rules: Rules = DEFAULT_RULES, effort: float = 1) -> Solution:
    """Search for the best throw of a case. The search is repeatable, but it is not a proof.

    On an exact case, the best throw is the win with the most room for error. If the layout has a release
    error, it is the throw with the highest chance of winning.

    Args:
        layout: The position.
        config: The switches that are on.
        rules: The physics and the bounds.
        effort: The length of the search on a layout with a release error, as a multiple of the usual one,
            up to 100. The search on an exact case is always the same.

    Returns:
        The throw, its room and its chance of winning.

    Example:
        >>> solve(load_layouts("pressure")[0], GROUPS["G6"]).win_chance
    """
    return _solve(layout, config, rules, effort=check(_Effort, effort, "effort"))


def _solve(
    layout: Layout, config: Config, rules: Rules, effort: float = 1, enough: float = ROOMS[-1]
) -> Solution:
    wins = partial(winning, layout, config, rules=rules)
    shots = survey_throws(rules)
    try:
        won = wins(shots[:RANDOM_THROWS] if layout.release_error else shots)
        chance = float(won[:RANDOM_THROWS].mean())
        if layout.release_error:
            shot, safety = safest_throw(layout, config, rules, effort)
            if shot is not None:
                return Solution(Shot(*shot), room_of(wins, shot), chance, safety)
        elif won.any():
            shot, room = roomiest_throw(wins, shots[won], enough)
            return Solution(Shot(*shot), room, chance)
    except EndlessError as error:
        return Solution(None, 0.0, math.nan, math.nan, reason=str(error))
    return Solution(None, 0.0, chance, 0.0)


def certify(layout: Layout, *, rules: Rules = DEFAULT_RULES, effort: float = 1) -> Certificate:
    """Check that a layout is valid, has yellow ahead, and can be won safely in all 16 groups.

    On an exact case, a win is safe if it has room 1 or more. If the layout has a release error, a win is
    safe if its chance is at least 0.4.

    Args:
        layout: The position.
        rules: The physics and the bounds.
        effort: The length of each search, as for `solve`.

    Returns:
        The verdict, the reasons if the layout failed, and a solution for each group.

    Example:
        >>> certify(Layout("mine", [Stone("yellow", 0.4, 0.3)])).ok
    """
    try:
        red, yellow = score_layout(layout, rules=rules)
    except InputError as error:
        return Certificate(layout, (str(error),), {})
    reasons = [] if yellow > red else [f"yellow is not ahead: as the stones lie, red has {red} and yellow 0"]
    solutions = {group: solve(layout, config, rules=rules, effort=effort) for group, config in GROUPS.items()}
    faults: dict[str, list[str]] = {}
    for group, solution in solutions.items():
        if solution.reason:
            reasons.append(solution.reason)
        elif fault := _fault(layout, solution):
            faults.setdefault(fault, []).append(group)
    reasons += [f"{fault} was found in {', '.join(groups)}" for fault, groups in sorted(faults.items())]
    return Certificate(layout, tuple(reasons), solutions)


def certify_layouts(
    layouts: Iterable[Layout], *, rules: Rules = DEFAULT_RULES, executor: Executor | None = None
) -> list[Certificate]:
    """Call `certify` on each of many layouts.

    Args:
        layouts: The layouts.
        rules: The physics and the bounds.
        executor: Any `concurrent.futures` executor to share the work. It never changes the result.

    Returns:
        A certificate for each layout, in the same order.
    """
    return map_with(executor, partial(certify, rules=rules), layouts)


def map_with(
    executor: Executor | None,
    function: Callable[..., Result],
    *arguments: Iterable[Any],
    done: Done = lambda: None,
) -> list[Result]:
    """`map` as a list, on the executor if there is one. `done` is called as each result arrives."""
    results, lists = [], [list(one) for one in arguments]  # Dask needs their lengths.
    for result in executor.map(function, *lists) if executor else map(function, *lists):
        results.append(result)
        done()
    return results


@lru_cache(maxsize=256)
def screen(layout: Layout, rules: Rules) -> tuple[Config | None, float]:
    """`certify` for an exact layout, cut short: a group that fails and NaN, or else None and the `chance`."""
    chances = []
    # Groups with one stone and the oscillating wall fail most often, so they come first.
    for config in sorted(GROUPS.values(), key=lambda c: (c.double, not c.oscillating_wall, -c.tier)):
        if _fault(layout, solution := _solve(layout, config, rules, enough=1)):
            return config, math.nan
        chances.append(solution.chance)
    return None, sum(chances) / len(chances)


def _fault(layout: Layout, solution: Solution) -> str | None:
    if solution.shot is None:
        return "no winning throw"
    if layout.release_error and solution.win_chance < LEAST_CHANCE:
        return f"no throw with a chance of {LEAST_CHANCE} or more"
    if not layout.release_error and solution.room < 1:
        return "no winning throw that survives every nudge"
    return None


def best_known(layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> BestKnown:
    """Look up the best throw of a shipped case in its certificate, or solve any other case once.

    Args:
        layout: The position. Its id and family make no difference.
        config: The switches that are on.
        rules: The physics and the bounds. The certificates hold for the default rules only.

    Returns:
        The throw and its chance of winning. Without a throw, the chance is 0 if none was found to win, and
        NaN if the case has no result.
    """
    solution = known_solution(layout, config, rules)
    return BestKnown(solution.shot, solution.win_chance)


@lru_cache(maxsize=2**14)
def known_solution(layout: Layout, config: Config, rules: Rules) -> Solution:
    """The whole solution behind `best_known`."""
    certificate = _shipped().get(_position(layout)) if rules == DEFAULT_RULES else None
    return certificate.solutions[config.group] if certificate else solve(layout, config, rules=rules)


@cache
def _shipped() -> dict[Layout, Certificate]:
    return {_position(c.layout): c for name in SHIPPED for c in load_certificates(name)}


def _position(layout: Layout) -> Layout:
    return replace(layout, id="unnamed", family=None)


def best_throw(layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> Shot | None:
    """Return the throw of `best_known`, without its chance."""
    return best_known(layout, config, rules).shot


def first_struck(layout: Layout, config: Config, shot: Shot, rules: Rules = DEFAULT_RULES) -> int | None:
    """The index of the layout's stone that a throw strikes first if it is made exactly, or None."""
    [stone] = struck_stones(layout, config, [shot], rules).tolist()
    return stone if stone >= 0 else None


def best_alike(
    layout: Layout, config: Config, shot: Shot, rules: Rules = DEFAULT_RULES, *, effort: float = 1
) -> BestKnown:
    """Search for the best throw that strikes the same resting stone first as a given one, or none likewise.

    Args:
        layout: The position.
        config: The switches that are on.
        shot: A legal throw. What it strikes is judged without the release error.
        rules: The physics and the bounds.
        effort: The length of the search, as a multiple of the usual one. Each search is remembered.

    Returns:
        The throw and its chance of winning. It is `shot` itself if no better one was found. The chance is
        NaN if the case has no result.
    """
    check(_Effort, effort, "effort")
    try:
        own = BestKnown(shot, float(win_chance(layout, config, [shot], rules=rules, threads=1)[0]))
        if own.chance == 1:
            return own
        [stone] = struck_stones(layout, config, [shot], rules).tolist()
        return max(own, _best_striking(layout, config, rules, stone, effort), key=lambda best: best.chance)
    except EndlessError:
        return BestKnown(None, math.nan)


@lru_cache(maxsize=2**14)
def _best_striking(layout: Layout, config: Config, rules: Rules, stone: int, effort: float) -> BestKnown:
    best = best_known(layout, config, rules)
    if best.shot and struck_stones(layout, config, [best.shot], rules)[0] == stone:
        return best
    search = Search([layout], config, rules, stone=stone)
    # Throws that are aimed at one stone find its wins sooner, so an exact case needs only half a survey.
    if not len(winners := search.survey(effort if layout.release_error else effort / 2)):
        return BestKnown(None, 0.0)
    if layout.release_error:
        shot, chance = search.climb(winners, effort)
        return BestKnown(Shot(*shot), chance)
    return BestKnown(Shot(*roomiest_throw(lambda shots: search.wins(shots) > 0, winners)[0]), 1.0)


def load_certificates(name: str = "standard") -> list[Certificate]:
    """Load the certificates of a shipped set.

    Args:
        name: "standard", "hard" or "pressure".

    Returns:
        A certificate for each layout, in the order of the set.
    """
    if name not in SHIPPED:
        raise InputError(f"certificates ship for {', '.join(SHIPPED)}, not {name!r}; use certify(layout)")
    stored = read_json(data_path(f"layouts/{name}-certificates.json"))["layouts"]
    certificates = []
    for layout in load_layouts(name):
        solutions = {group: Solution(Shot(*row[:3]), *row[3:]) for group, row in stored[layout.id].items()}
        certificates.append(Certificate(layout, (), solutions))
    return certificates


def save_certificates(certificates: Iterable[Certificate], path: StrPath) -> None:
    """Write certificates to a JSON file, with one line per layout.

    Each group has its x, vx, vz, room and chance. If any layout has a release error, win_chance follows.

    Args:
        certificates: Certificates that are `ok`. One that is not raises `InputError`.
        path: The file to write. An existing file is replaced.
    """
    certificates, lines = list(certificates), []
    extra = ["win_chance"] if any(certificate.layout.release_error for certificate in certificates) else []
    for certificate in certificates:
        if not certificate.ok:
            raise InputError(f"layout {certificate.layout.id} failed: {'; '.join(certificate.reasons)}")
        rows = {
            group: [*(s.shot or ()), s.room, s.chance, *(getattr(s, name) for name in extra)]
            for group, s in certificate.solutions.items()
        }
        lines.append(f"{json.dumps(certificate.layout.id)}: {json.dumps(rows)}")
    columns = json.dumps(["x", "vx", "vz", "room", "chance", *extra])
    head = f'{{"schema_version": 1, "columns": {columns}, "layouts": {{\n'
    write_atomic(path, head + ",\n".join(lines) + "\n}}\n")
