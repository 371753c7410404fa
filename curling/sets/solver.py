"""Find the best throw of a case, and certify that a layout is fit for the benchmark."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

from curling.game.layouts import SHIPPED, Layout, load_layouts
from curling.game.physics import EndlessError, score_layout
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot, finite
from curling.sets.roomiest import ROOMS as ROOMS
from curling.sets.roomiest import room_of, roomiest_throw
from curling.sets.safest import safest_throw
from curling.sets.throws import NUDGE as NUDGE
from curling.sets.throws import NUDGES as NUDGES
from curling.sets.throws import RANDOM_THROWS as RANDOM_THROWS
from curling.sets.throws import Shots as Shots
from curling.sets.throws import aimed_throws as aimed_throws
from curling.sets.throws import neighbours as neighbours
from curling.sets.throws import survey_throws as survey_throws
from curling.sets.throws import winning as winning
from labkit.errors import InputError
from labkit.files import StrPath, data_path, read_json, write_atomic

LEAST_CHANCE = 0.4  # A certified pressure end has a throw with this chance of winning in every group.
MAX_EFFORT = 100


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

    def __post_init__(self) -> None:
        if self.shot is None:
            object.__setattr__(self, "win_chance", math.nan if self.reason else 0.0)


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
    if not 0 < finite(effort, "effort") <= MAX_EFFORT:
        raise InputError(f"effort must be above 0 and at most {MAX_EFFORT}, not {effort:g}")
    try:
        return _solve(layout, config, rules, effort)
    except EndlessError as error:
        return Solution(None, 0.0, math.nan, reason=str(error))


def _solve(layout: Layout, config: Config, rules: Rules, effort: float) -> Solution:
    wins, shots = partial(winning, layout, config, rules=rules), survey_throws(rules)
    won = wins(shots[:RANDOM_THROWS] if has_error(layout) else shots)
    chance = float(won[:RANDOM_THROWS].mean())
    if has_error(layout):
        shot, safety = safest_throw(layout, config, rules, effort)
        if shot is not None:
            return Solution(Shot(*shot), room_of(wins, shot), chance, safety)
    elif won.any():
        shot, room = roomiest_throw(wins, shots[won])
        return Solution(Shot(*shot), room, chance)
    return Solution(None, 0.0, chance)


def has_error(layout: Layout) -> bool:
    """Return whether throws at this layout are made with a release error."""
    return any(layout.release_error or ())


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


@lru_cache(maxsize=256)
def screen(layout: Layout, rules: Rules) -> tuple[Config | None, float]:
    """Find whether `certify` would pass an exact layout, by the same searches, stopped as soon as that shows.

    Args:
        layout: A valid position with yellow ahead, and no release error.
        rules: The physics and the bounds.

    Returns:
        A group that fails and NaN, or else None and the certificate's `chance`.
    """
    chances, shots = [], survey_throws(rules)
    # Groups with one stone and the oscillating wall fail most often, so they come first.
    for config in sorted(GROUPS.values(), key=lambda c: (c.double, not c.oscillating_wall, -c.tier)):
        wins = partial(winning, layout, config, rules=rules)
        try:
            if not (won := wins(shots)).any() or roomiest_throw(wins, shots[won], enough=1)[1] < 1:
                return config, math.nan
        except EndlessError:
            return config, math.nan
        chances.append(won[:RANDOM_THROWS].mean())
    return None, float(sum(chances) / len(chances))


def _fault(layout: Layout, solution: Solution) -> str:
    if solution.shot is None:
        return "no winning throw"
    if has_error(layout):
        return f"no throw with a chance of {LEAST_CHANCE} or more" * (solution.win_chance < LEAST_CHANCE)
    return "no winning throw that survives every nudge" * (solution.room < 1)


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
    solution = _known(layout, config, rules)
    return BestKnown(solution.shot, solution.win_chance)


def best_throw(layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> Shot | None:
    """Return the throw of `best_known`, without its chance."""
    return best_known(layout, config, rules).shot


@lru_cache(maxsize=2**14)
def _known(layout: Layout, config: Config, rules: Rules) -> Solution:
    if rules == DEFAULT_RULES and (name := shipped_set(layout)):
        return _shipped(name)[_position(layout)].solutions[config.group]
    return solve(layout, config, rules=rules)


def shipped_set(layout: Layout) -> str | None:
    """Return the name of the shipped set that holds this position under any id, or None."""
    position = _position(layout)
    return next((name for name in SHIPPED if position in _shipped(name)), None)


def _position(layout: Layout) -> Layout:
    return replace(layout, id="unnamed", family=None)


@cache
def _shipped(name: str) -> dict[Layout, Certificate]:
    return {_position(c.layout): c for c in load_certificates(name)}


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
    return [
        Certificate(
            layout, (), {g: Solution(Shot(*row[:3]), *row[3:]) for g, row in stored[layout.id].items()}
        )
        for layout in load_layouts(name)
    ]


def save_certificates(certificates: Iterable[Certificate], path: StrPath) -> None:
    """Write certificates to a JSON file, with one line per layout.

    Each group has its x, vx, vz, room and chance. If any layout has a release error, win_chance follows.

    Args:
        certificates: Certificates that are `ok`. One that is not raises `InputError`.
        path: The file to write. An existing file is replaced.
    """
    certificates, lines = list(certificates), []
    extra = ["win_chance"] if any(has_error(certificate.layout) for certificate in certificates) else []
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
