"""Measure whether a set of layouts makes a good benchmark: no cheap trick wins, and every switch matters."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from curling.baselines import THROWS, blind
from curling.game.layouts import Layout
from curling.game.physics import score_layout, simulate, win_chance
from curling.game.rules import DEFAULT_RULES, GROUP_WEIGHTS, GROUPS, Config, Rules, Shot
from curling.solver import NUDGE, QUICK, Search, Shots, aimed_throws, legal, map_with, neighbours, winning
from labkit.errors import InputError, Whole, check

Route = tuple[str, ...]  # The labels of the first two stones that a throw sets moving.
_Throws = Annotated[Whole, Field(ge=4)]

PHASES = 120
SCRIPTS = ("draw", "clear-draw", "takeout")  # The baselines that look for one simple shot.
SCRIPT_LIMIT, FIXED_LIMIT = 5, 15  # The highest scores that those and a fixed throw may have under pressure.
TEAM_LIMIT = 8
LOST = 0.25  # A throw with a lower chance counts as a loss. Any certified throw is clearly better.
_DRAWS = 256  # Enough release errors to judge a baseline by.
_SLACK = 0.01  # Metres. No legal line strays further than this from the nearest one that is tried.
_SURVEY, _CLIMB = 0.5, 0.05  # Efforts: one survey finds the routes, and each gets a short climb.
_SORTED, _CLIMBED = 128, 6  # How many wins are sorted into routes, and how many routes are climbed.


def unmet_aims(
    layouts: Sequence[Layout],
    *,
    throws: int = 16_384,
    rules: Rules = DEFAULT_RULES,
    executor: Executor | None = None,
) -> list[str]:
    """Check a set against the aims of its kind, scaled to its number of layouts.

    If every layout has a release error, the aims are those of the pressure set. Otherwise they are those
    of the standard set. Whether each layout can be won is for `certify` to say.

    Args:
        layouts: The set.
        throws: The length of the search for a fixed throw, as for `best_fixed_throws`.
        rules: The physics and the bounds.
        executor: Any `concurrent.futures` executor to share the work. It never changes the result.

    Returns:
        A phrase for each aim that the set misses.
    """
    audit = audit_layouts(layouts, rules=rules, executor=executor).drop(columns=["layout", "family"])
    fixed = best_fixed_throws(layouts, throws=throws, rules=rules, executor=executor).set_index("group").wins
    per_30 = audit.sum() * 30 / len(layouts)
    if all(layout.release_error for layout in layouts):
        teams = [Counter(stone.team for stone in layout.stones) for layout in layouts]
        largest = max(max(team["red"] + 2, team["yellow"]) for team in teams)  # Red may throw two more.
        aims = {
            "a team has more than eight stones": largest <= TEAM_LIMIT,
            "a layout needs only one point": min(layout.needs for layout in layouts) >= 2,
            **{
                f"baseline/{name} scores above {SCRIPT_LIMIT}": audit[_column(name)].mean() <= SCRIPT_LIMIT
                for name in SCRIPTS
            },
            f"a fixed throw scores above {FIXED_LIMIT}": score(dict(fixed / len(layouts))) <= FIXED_LIMIT,
            "mass matters too little": per_30.blind_G2 >= 10,
            "the low wall matters too little": per_30.blind_G4 >= 5,
            "the oscillating wall matters too little": per_30.blind_G6 >= 10,
        }
    else:
        luck = abs(per_30.blind_G6 - per_30.blind_G6_any_phase)
        aims = {
            "fewer than half need a stone moved": per_30.needs_contact >= 15,
            "a fixed throw wins more than half": fixed.max() <= len(layouts) / 2,
            "baseline/draw scores above 20": per_30.draw_score / 30 <= 20,
            "mass matters too little": per_30.blind_G2 >= 8,
            "the low wall matters too little": per_30.blind_G4 >= 5,
            "the oscillating wall's phases are untypical": luck <= 2,
        }
    return [failure for failure, met in aims.items() if not met]


def audit_layouts(
    layouts: Sequence[Layout], *, rules: Rules = DEFAULT_RULES, executor: Executor | None = None
) -> pd.DataFrame:
    """Measure how each layout stands up to the baselines.

    Args:
        layouts: The set.
        rules: The physics and the bounds.
        executor: Any `concurrent.futures` executor to share the work. It never changes the result.

    Returns:
        One row per layout, with these columns:

        - `layout`, `family` and `needs_contact`.
        - `draw_score`: the score of `baseline/draw` on this layout. The mean is its score on the set.
        - `blind_G2`, `blind_G4`, `blind_G6` and `blind_G7`: whether `baseline/blind` loses in that group.
          With a release error, a chance below 0.25 counts as a loss.
        - `blind_G6_any_phase` and `blind_G7_any_phase`: the share of the oscillating wall's phases at
          which it would lose.
        - Only for a layout with a release error: `clear_draw_score` and `takeout_score`; `routes`, the
          number of routes found to win in G0; and `safest_route` and `second_route`, the best two chances.
    """
    if not len(layouts):
        raise InputError("there are no layouts to audit")
    return pd.DataFrame(map_with(executor, partial(_audit, rules=rules), layouts))


def best_fixed_throws(
    layouts: Sequence[Layout],
    *,
    throws: int = 16_384,
    seed: int = 0,
    rules: Rules = DEFAULT_RULES,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """For each group, search for the one throw that wins the most layouts.

    Args:
        layouts: The set.
        throws: How many random throws at the house to try. As many again are tried near the best.
        seed: Another seed gives an independent search.
        rules: The physics and the bounds.
        executor: Any `concurrent.futures` executor to share the work. It never changes the result.

    Returns:
        One row per group, with `group`, `wins` and the throw's `x`, `vx` and `vz`. With a release error,
        `wins` is the sum of the throw's chances.
    """
    rng = np.random.default_rng(seed)
    throws = check(_Throws, throws, "throws")
    starts = [aimed_throws(rng.random((throws, 3)), rules) for _ in GROUPS]
    found = map_with(executor, partial(best_fixed_throw, layouts, rules=rules), GROUPS.values(), starts)
    rows = [(group, wins, *shot) for group, (wins, shot) in zip(GROUPS, found, strict=True)]
    return pd.DataFrame(rows, columns=["group", "wins", "x", "vx", "vz"])


def best_fixed_throw(
    layouts: Sequence[Layout], config: Config, starts: Shots, rules: Rules
) -> tuple[float, Shot]:
    """Search one group from these starting throws. Return the layouts won, and the throw that wins them."""
    shots, wins = rank_fixed_throws(layouts, config, starts, rules)
    if not any(layout.release_error for layout in layouts):
        return int(wins[0]), Shot(*shots[0])
    effort = QUICK * len(starts) / 32_768
    shot, chance = Search(layouts, config, rules).climb(shots[: len(starts) // 32 + 1], effort)
    return chance * len(layouts), Shot(*shot)


def rank_fixed_throws(
    layouts: Sequence[Layout], config: Config, shots: Shots, rules: Rules = DEFAULT_RULES
) -> tuple[Shots, np.ndarray]:
    """These throws and as many again near the best, by the layouts that each wins if made exactly."""

    def count_wins(shots: Shots) -> np.ndarray:
        return np.sum([winning(layout, config, shots, rules) for layout in layouts], axis=0)

    throws, wins = len(shots), count_wins(shots)
    for size in (8, 4, 2, 1):  # Look ever more closely.
        order = np.argsort(-wins, kind="stable")[:throws]
        # One throw from each small cell, or the broadest peak would draw all of the effort.
        _, firsts = np.unique((shots[order] / NUDGE / 5).round(), axis=0, return_index=True)
        best = shots[order[np.sort(firsts)[: throws // 128 + 1]]]
        near = legal(neighbours(best, size, throws // 4), rules)
        shots = np.vstack([shots, near])
        wins = np.append(wins, count_wins(near))
    order = np.argsort(-wins, kind="stable")
    return shots[order], wins[order]


def needs_contact(layout: Layout, *, rules: Rules = DEFAULT_RULES) -> bool:
    """Find whether it is certain that red, who is behind, cannot win in G0 without moving a stone.

    Such a win must stop nearer the button than yellow's best. Every line is tried, on a grid, with the
    stones shrunk and the target grown by more than the grid's error.

    Args:
        layout: The position.
        rules: The physics and the bounds.

    Returns:
        True if no such win exists. A close call gives False.
    """
    if layout.needs > 1 and not score_layout(layout, rules=rules)[0]:
        return True  # Only the thrown stone could score.
    distances = [stone.distance for stone in layout.stones if stone.team == "yellow"]
    target = min([*distances, rules.house_reach]) + _SLACK
    run_up = -rules.release_line
    count = int(2 * rules.x_max * -rules.hog_line / run_up / _SLACK) + 2
    releases = np.linspace(-rules.x_max, rules.x_max, count)
    widest = target * math.hypot(1, (rules.x_max + target) / (run_up - target))
    aims = np.linspace(-widest, widest, int(4 * widest / _SLACK) + 2)
    x, aim = np.meshgrid(releases, aims)
    ux, uz = np.array([aim - x, np.full_like(x, run_up)]) / np.hypot(aim - x, run_up)

    def distance_to(centre_x: float, centre_z: float, radius: float) -> np.ndarray:
        """How far each line runs before it enters a disc."""
        dx, dz = centre_x - x, centre_z + run_up
        chord = radius**2 - (dx * uz - dz * ux) ** 2
        return np.where(chord > 0, dx * ux + dz * uz - np.sqrt(abs(chord)), np.inf)

    to_target = distance_to(0, 0, target)
    reached = np.isfinite(to_target)
    for stone in layout.stones:
        reached &= to_target <= distance_to(stone.x, stone.z, 2 * rules.stone_radius - _SLACK)
    return not reached.any()


def route_chances(layout: Layout, *, rules: Rules = DEFAULT_RULES) -> dict[Route, float]:
    """The best chance of each of the commonest routes that win in G0, highest first."""

    def route(shot: Shots) -> Route:
        events = simulate(layout, Config(), Shot(*shot), rules=rules).events
        touched = [i for event in events if event.other is not None for i in (event.stone, event.other)]
        return tuple(dict.fromkeys(layout.labels[i] for i in touched if i < len(layout.stones)))[:2]

    search, starts = Search([layout], Config(), rules), defaultdict(list)
    for shot in search.survey(_SURVEY)[:_SORTED]:
        starts[route(shot)].append(shot)
    commonest = sorted(starts.values(), key=len, reverse=True)[:_CLIMBED]
    chances: dict[Route, float] = {}
    for shot, chance in sorted((search.climb(np.array(s), _CLIMB) for s in commonest), key=lambda c: -c[1]):
        chances.setdefault(route(shot), chance)  # A climb may have crossed over to another route.
    return chances


def score(chances: Mapping[str, float]) -> float:
    """Return the benchmark's score, from 0 to 100, for a chance of winning in each group."""
    return 100 * math.fsum(weight * chances[group] for group, weight in GROUP_WEIGHTS.items())


def baseline_score(name: str, layout: Layout, rules: Rules) -> float:
    """Return the score of one of the baselines' `THROWS` on a single layout."""
    return score({g: _chance(layout, g, THROWS[name](layout, c, rules), rules) for g, c in GROUPS.items()})


def loses(layout: Layout, group: str, shot: Shot, rules: Rules, draws: int = _DRAWS) -> bool:
    """Return whether a throw loses or, with a release error, has a chance below `LOST`."""
    return _chance(layout, group, shot, rules, draws) < LOST


def losing_phases(layout: Layout, group: str, shot: Shot, rules: Rules) -> float:
    """Return the share of the oscillating wall's phases at which a throw loses."""
    turned = (replace(layout, wall_phase=math.tau * step / PHASES) for step in range(PHASES))
    return float(np.mean([loses(other, group, shot, rules, _DRAWS // 8) for other in turned]))


def _audit(layout: Layout, rules: Rules) -> dict[str, object]:
    shots = {group: blind(layout, GROUPS[group], rules) for group in ("G2", "G4", "G6", "G7")}
    row: dict[str, object] = {
        "layout": layout.id,
        "family": layout.family,
        "needs_contact": needs_contact(layout, rules=rules),
        "draw_score": baseline_score("draw", layout, rules),
        **{f"blind_{group}": loses(layout, group, shot, rules) for group, shot in shots.items()},
        **{f"blind_{g}_any_phase": losing_phases(layout, g, shots[g], rules) for g in ("G6", "G7")},
    }
    if layout.release_error:
        row |= {_column(name): baseline_score(name, layout, rules) for name in SCRIPTS[1:]}
        routes = list(route_chances(layout, rules=rules).values())
        first, second, *_ = *routes, 0.0, 0.0
        row |= {"routes": len(routes), "safest_route": first, "second_route": second}
    return row


def _chance(layout: Layout, group: str, shot: Shot, rules: Rules, draws: int = _DRAWS) -> float:
    return float(win_chance(layout, GROUPS[group], [shot], rules=rules, draws=draws)[0])


def _column(script: str) -> str:
    return f"{script.replace('-', '_')}_score"
