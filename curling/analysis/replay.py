"""Play a model's throws again under other conditions, to see what its results owe to planning."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from curling.analysis.comparisons import tested
from curling.analysis.grid import Array, check_replayable, first_attempts, grids, table, twin_groups
from curling.game.layouts import Layout
from curling.game.physics import sweep
from curling.game.rules import SWITCHES, Config, Rules
from curling.harness.results import PLAYED, case_of
from curling.sets.solver import NUDGE
from labkit.errors import InputError, check_count

SAMPLES = 200
PHASES = 12

Play = Callable[[Layout, Config, Rules, Array], Array]


def adaptation(results: pd.DataFrame, *, switches: Sequence[str] = tuple(SWITCHES)) -> pd.DataFrame:
    """Split each switch's effect by replaying the model's switch-off throws with the switch on.

    `ignored` is what that replay gains or loses: the fate of a planner that never looked at the switch.
    `adapted` is the model's own switch-on result minus the replay: what it won back. They sum to `effect`.
    Both are over all pairs, since a noisy player also loses throws that the replay would have won.

    Columns: model, variant, switch, effect, ignored, ignored_low, ignored_high, adapted, adapted_low,
    adapted_high, layouts.
    """
    rows = []
    first = first_attempts(check_replayable(results))
    for switch in [switches] if isinstance(switches, str) else switches:
        off, on = twin_groups(switch)
        before = first[first["group"].isin(off)]
        moved = before.assign(group=before["group"].map(dict(zip(off, on, strict=True))))
        replayed = grids(moved.assign(win=replay(moved, _wins))) if len(moved) else {}
        for player, grid in grids(first).items():
            if player not in replayed:
                continue
            was = grid.rate[off].set_axis(on, axis=1)
            now, blind = grid.rate[on].where(was.notna()), replayed[player].rate[on]
            blind = blind.reindex(now.index).where(now.notna())
            if now.count().any():
                parts = _part(blind - was, "ignored") | _part(now - blind, "adapted")
                head = {"model": player[0], "variant": player[1], "switch": switch}
                rows.append({**head, **tested((now - was).mean(axis=1), "effect"), **parts})
    in_points = "effect ignored ignored_low ignored_high adapted adapted_low adapted_high"
    frame = table(rows, f"model variant switch {in_points} layouts", in_points)
    return frame.sort_values(["model", "variant"], kind="stable", ignore_index=True)


def wall_timing(results: pd.DataFrame, *, phases: int = PHASES) -> pd.DataFrame:
    """Rescore wall-on throws with the bar at other phases, evenly spaced around its swing.

    `timing` is the win rate at the true phase minus that at the others: above zero if the model timed the
    bar. `steering` is how much better its wall-on throws do at the other phases than its wall-off throws:
    above zero if it chose lanes that the bar seldom reaches (NaN with no wall-off twin).

    Columns: model, variant, true_phase, other_phases, timing, timing_low, timing_high, steering,
    steering_low, steering_high, layouts.
    """
    check_count("phases", phases, 360)
    shifts = 2 * math.pi * np.arange(1, phases + 1) / (phases + 1)

    def elsewhen(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
        shifted = (replace(layout, wall_phase=(layout.wall_phase + shift) % math.tau) for shift in shifts)
        config = replace(config, oscillating_wall=True)
        return np.mean([_wins(other, config, rules, shots) for other in shifted], axis=0)

    first = first_attempts(check_replayable(results))
    others = grids(first.assign(win=replay(first, elsewhen)))
    off, on = twin_groups("oscillating_wall")
    rows = []
    for player, grid in grids(first).items():
        true, other = grid.rate[on], others[player].rate
        if true.count().any():
            rates = {"true_phase": true.mean(axis=1), "other_phases": other[on].mean(axis=1)}
            parts = _part(true - other[on], "timing") | _part(
                other[on] - other[off].set_axis(on, axis=1), "steering"
            )
            means = {name: 100 * values.mean() for name, values in rates.items()}
            rows.append(
                {
                    "model": player[0],
                    "variant": player[1],
                    **means,
                    **parts,
                    "layouts": rates["true_phase"].count(),
                }
            )
    in_points = "true_phase other_phases timing timing_low timing_high steering steering_low steering_high"
    return table(rows, f"model variant {in_points} layouts", in_points)


def rescore_with_noise(
    results: pd.DataFrame, *, noise: Sequence[float] = NUDGE, samples: int = SAMPLES, seed: int = 0
) -> pd.DataFrame:
    """The results with `win` as the chance of winning when the throw is made imperfectly.

    `noise` is the standard deviations in x, vx and vz. Every throw gets the same seeded errors, and a
    disturbed throw is kept within the bounds. `exact_win` keeps the original. A lucky win has a low chance.
    Pass the table to `leaderboard` or `paired_effects` like any other.
    """
    check_count("samples", samples, 100_000)
    if len(noise) != 3 or not all(0 <= size < math.inf for size in noise):
        raise InputError(f"noise must be three standard deviations, for x, vx and vz, not {noise!r}")
    errors = np.random.default_rng(seed).normal(0, noise, (samples, 3))

    def shaken(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
        disturbed = np.clip(shots[:, None] + errors, *np.array(rules.bounds).T).reshape(-1, 3)
        return _wins(layout, config, rules, disturbed).reshape(-1, samples).mean(axis=1)

    return results.assign(exact_win=results["win"], win=replay(check_replayable(results), shaken))


def replay(rows: pd.DataFrame, play: Play) -> Array:
    """`play` for each row's throw, a case at a time. No legal throw gives 0, and no answer NaN."""
    values = np.where(rows["win"].isna(), np.nan, 0.0)
    played = rows.reset_index(drop=True)
    for _, same in played[played["status"].isin(PLAYED)].groupby(["position", "rules", "group"], sort=False):
        layout, config, rules, _ = case_of(same.iloc[0])
        values[same.index] = play(layout, config, rules, same[["x", "vx", "vz"]].to_numpy(float))
    return values


def _wins(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
    return (sweep(layout, config, shots, rules=rules) > 0).astype(float)


def _part(change: pd.DataFrame, name: str) -> dict[str, float]:
    estimate = tested(change.mean(axis=1), name)
    return {name: estimate[name], f"{name}_low": estimate["low"], f"{name}_high": estimate["high"]}
