"""Measure whether a set of layouts makes a good benchmark: no cheap trick wins, and every switch matters."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from curling.game.layouts import Layout
from curling.game.physics import sweep
from curling.game.rules import DEFAULT_RULES, GROUPS, TIER_WEIGHTS, Config, Rules, Shot
from curling.sets.baselines import BASELINES
from curling.sets.solver import NUDGE, Shots, aimed_throws, neighbours

PHASES = 120
_SLACK = 0.01  # Metres. No legal line strays further than this from the nearest one that is tried.


def needs_contact(layout: Layout, *, rules: Rules = DEFAULT_RULES) -> bool:
    """Whether it is certain that red, who is behind, cannot win in G0 without moving a stone.

    Such a win must stop nearer the button than yellow's best. Every line is tried, on a grid, with the
    stones shrunk and the target grown by more than the grid's error. So a close call gives False.
    """
    distances = [math.hypot(stone.x, stone.z) for stone in layout.stones if stone.team == "yellow"]
    target = min([*distances, rules.house_radius + rules.stone_radius]) + _SLACK
    run_up = -rules.release_line
    releases = np.linspace(
        -rules.x_max, rules.x_max, int(2 * rules.x_max * -rules.hog_line / run_up / _SLACK) + 2
    )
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


def unmet_aims(layouts: Sequence[Layout], *, throws: int = 16_384, rules: Rules = DEFAULT_RULES) -> list[str]:
    """How these layouts fall short of the aims of the standard set, scaled to their number; [] if not."""
    per_30 = audit_layouts(layouts, rules=rules).drop(columns=["layout", "family"]).sum() * 30 / len(layouts)
    fixed = best_fixed_throws(layouts, throws=throws, rules=rules)
    aims = {
        "fewer than half need a stone moved": per_30.needs_contact >= 15,
        "a fixed throw wins more than half": fixed.wins.max() <= len(layouts) / 2,
        "baseline/draw scores above 20": per_30.draw_score / 30 <= 20,
        "mass matters too little": per_30.blind_G2 >= 8,
        "the low wall matters too little": per_30.blind_G4 >= 5,
        "the bar's phases are untypical": abs(per_30.blind_G6 - per_30.blind_G6_any_phase) <= 2,
    }
    return [failure for failure, met in aims.items() if not met]


def audit_layouts(layouts: Sequence[Layout], *, rules: Rules = DEFAULT_RULES) -> pd.DataFrame:
    """A row a layout, with the columns:

    - `layout`, `family` and `needs_contact`;
    - `draw_score`: the score of `baseline/draw` on this layout alone, so the mean is its score on the set;
    - `blind_G2`, `blind_G4`, `blind_G6`, `blind_G7`: whether `baseline/blind` loses there;
    - `blind_G6_any_phase`, `blind_G7_any_phase`: the share of all the bar's phases at which it would.
    """
    return pd.DataFrame([_audit(layout, rules) for layout in layouts])


def best_fixed_throws(
    layouts: Sequence[Layout], *, throws: int = 16_384, seed: int = 0, rules: Rules = DEFAULT_RULES
) -> pd.DataFrame:
    """For each group, the one throw found to win the most layouts. Columns: group, wins, x, vx, vz.

    The search tries `throws` random throws at the house, then as many again near the best of them.
    """
    rng, rows = np.random.default_rng(seed), []
    for group, config in GROUPS.items():
        shots, wins = rank_fixed_throws(layouts, config, aimed_throws(rng.random((throws, 3)), rules), rules)
        rows.append((group, wins[0], *shots[0]))
    return pd.DataFrame(rows, columns=["group", "wins", "x", "vx", "vz"])


def rank_fixed_throws(
    layouts: Sequence[Layout], config: Config, shots: Shots, rules: Rules = DEFAULT_RULES
) -> tuple[Shots, np.ndarray]:
    """These throws and as many again near the best, with how many layouts each wins, best first."""
    low, high = np.array(rules.bounds).T
    throws, wins = len(shots), _count_wins(layouts, config, shots, rules)
    for size in (8, 4, 2, 1):  # Look ever more closely.
        order = np.argsort(-wins, kind="stable")[:throws]
        # One throw from each small cell, or the broadest peak would draw all of the effort.
        _, firsts = np.unique((shots[order] / NUDGE / 5).round(), axis=0, return_index=True)
        best = shots[order[np.sort(firsts)[: throws // 128 + 1]]]
        near = np.clip(neighbours(best, size, throws // 4), low, high)
        shots, wins = np.vstack([shots, near]), np.append(wins, _count_wins(layouts, config, near, rules))
    order = np.argsort(-wins, kind="stable")
    return shots[order], wins[order]


def _count_wins(layouts: Sequence[Layout], config: Config, shots: Shots, rules: Rules) -> np.ndarray:
    return np.sum([sweep(layout, config, shots, rules=rules) > 0 for layout in layouts], axis=0)


def _audit(layout: Layout, rules: Rules) -> dict[str, object]:
    def throw(player: str, group: str) -> Shot:
        return BASELINES[player](layout, GROUPS[group], rules, np.random.default_rng(0))

    def wins(shot: Shot, group: str, position: Layout = layout) -> bool:
        return bool(sweep(position, GROUPS[group], [shot], rules=rules)[0] > 0)

    draw = throw("draw", "G0")
    by_tier = [[wins(draw, g) for g in GROUPS if GROUPS[g].tier == tier] for tier in range(len(TIER_WEIGHTS))]
    row: dict[str, object] = {
        "layout": layout.id,
        "family": layout.family,
        "needs_contact": needs_contact(layout, rules=rules),
        "draw_score": 100 * float(np.dot(TIER_WEIGHTS, [np.mean(won) for won in by_tier])),
    }
    for group in ("G2", "G4", "G6", "G7"):
        row[f"blind_{group}"] = not wins(throw("blind", group), group)
    turned = [replace(layout, wall_phase=2 * math.pi * step / PHASES) for step in range(PHASES)]
    for group in ("G6", "G7"):
        shot = throw("blind", group)
        row[f"blind_{group}_any_phase"] = float(np.mean([not wins(shot, group, other) for other in turned]))
    return row
