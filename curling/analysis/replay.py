"""Play a model's throws again under other conditions, to see what its results owe to planning.

Under a release error, a replay uses only the first few of the fixed errors. It is compared with the model's
own throw under those same errors, and what is left of their noise averages out over the cases.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pandas as pd

from curling.analysis.effects import no_throw_effect
from curling.analysis.grid import Grid, valued
from curling.analysis.groups import Array, known_mean, paired_groups, switch_change
from curling.analysis.tables import named, table, with_interval
from curling.analysis.throws import Throws, check_replayable
from curling.game.layouts import Layout
from curling.game.physics import DRAWS, win_chance
from curling.game.rules import GROUPS, SWITCHES, Config, Rules
from curling.sets.throws import NUDGE, legal
from labkit.errors import InputError, check_count
from labkit.stats import mean_interval

SAMPLES = 200
PHASES = 12
SWITCH_DRAWS, PHASE_DRAWS = 256, 64  # The release errors behind each replay.


def adaptation(results: pd.DataFrame, *, switches: Sequence[str] = tuple(SWITCHES)) -> pd.DataFrame:
    """Split each switch's effect into what ignoring the switch would cost and what the model won back.

    Each throw is replayed with the switch the other way. Every part is a mean over all pairs, since a noisy
    player also loses throws that the replay would have won.

    Args:
        results: The table from `run` or `load_results`.
        switches: The switches to split.

    Returns:
        A row per model, variant and switch. These columns are in points, and the middle four also have a
        `_low` and a `_high`:

        - `effect`: as in `paired_effects`. It is `ignored` plus `adapted`.
        - `ignored`: what the switch-off throws gain or lose when they are replayed with the switch on.
        - `adapted`: how much better the switch-on throws do than that replay.
        - `reverse`: how much better the switch-on throws do than the switch-off ones when both are played
          with the switch off. Above zero, the model simply threw better when the switch was on.
        - `specific`: `adapted`, less any gain in `reverse`. Above zero, the model planned for the switch.
        - `no_throw_effect`: as in `paired_effects`. A reply with no legal throw loses in every replay.

        The other columns are layouts, missing and incomplete.

    Example:
        >>> adaptation(results, switches=["oscillating_wall"])[["model", "ignored", "adapted", "specific"]]
    """
    grid = Grid(check_replayable(results))
    throws, own, rows = Throws(grid.rows), _own_cells(grid, SWITCH_DRAWS), []
    for switch in [switches] if isinstance(switches, str) else switches:
        off, on = paired_groups(switch)
        flipped = grid.means(throws.replay(partial(_flipped, switch)))
        changes = np.array(
            [
                switch_change(grid.rate, switch),
                own[..., on] - flipped[..., off],
                flipped[..., on] - own[..., off],
            ]
        )
        effect, adapted, reverse = known_mean(np.where(np.isnan(changes).any(axis=0), np.nan, changes))
        unthrown = no_throw_effect(grid, switch)
        for entry in grid.entries():
            if entry.having(effect).members:
                parts = {"ignored": effect - adapted, "adapted": adapted, "reverse": reverse}
                found = {name: mean_interval(entry.pool(values), bound=1) for name, values in parts.items()}
                # The lesser of two figures is above zero only if both are, so it takes the lesser limits.
                net = mean_interval(entry.pool(adapted - reverse), bound=2)
                row = grid.head(entry) | named(np.minimum(found["adapted"], net), "specific")
                for name, estimate in found.items():
                    row |= named(estimate, name)
                means = {"effect": entry.mean(effect), "no_throw_effect": entry.mean(unthrown)}
                rows.append({**row, **means, "switch": switch, "layouts": net.n})
    split, added = with_interval("ignored", "adapted"), with_interval("reverse", "specific")
    columns = f"model variant switch effect {split} layouts {added} no_throw_effect"
    frame = table(rows, columns, f"effect {split} {added} no_throw_effect")
    return frame.sort_values(["model", "variant"], kind="stable", ignore_index=True)


def wall_timing(results: pd.DataFrame, *, phases: int = PHASES) -> pd.DataFrame:
    """Tell timing the oscillating wall from steering around it, by replaying throws at other phases.

    Args:
        results: The table from `run` or `load_results`.
        phases: How many other phases to try, evenly spaced around the wall's swing.

    Returns:
        A row per model and variant that played with the wall on, with these columns in points:

        - `true_phase`, `other_phases`: the win rate of the wall-on throws as played, and at the other phases.
        - `timing`, `timing_low`, `timing_high`: their difference. Above zero, the model timed the wall.
        - `steering`, `steering_low`, `steering_high`: how much better the wall-on throws do at the other
          phases than the wall-off throws do there. Above zero, the model chose lanes that the wall seldom
          reaches. It is NaN if there are no pairs.

        The other columns are layouts, missing and incomplete.
    """
    check_count("phases", phases, 360)

    def elsewhen(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
        return np.mean(
            [_chances(PHASE_DRAWS, other, config, rules, shots) for other in _shifted(layout, phases)], 0
        )

    grid = Grid(check_replayable(results))
    (off, on), names = paired_groups("oscillating_wall"), np.array(list(GROUPS))
    walled = grid.rows.assign(group=grid.rows["group"].replace(dict(zip(names[off], names[on], strict=True))))
    others = grid.means(Throws(walled).replay(elsewhen))
    gain = (_own_cells(grid, PHASE_DRAWS) - others)[..., on]
    true, timing = known_mean(np.where(np.isnan(gain), np.nan, grid.rate[..., on])), known_mean(gain)
    steering = known_mean(switch_change(others, "oscillating_wall"))
    rows = [
        {
            **grid.head(entry),
            **named(mean_interval(entry.pool(timing), bound=1), "timing"),
            **named(mean_interval(entry.pool(steering), bound=1), "steering"),
            "true_phase": entry.mean(true),
            "other_phases": max(entry.mean(true - timing), 0.0),
            "layouts": np.count_nonzero(~np.isnan(entry.pool(true))),
        }
        for entry in grid.entries()
        if entry.having(true).members
    ]
    in_points = f"true_phase other_phases {with_interval('timing', 'steering')}"
    return table(rows, f"model variant {in_points} layouts", in_points)


def rescore_with_noise(
    results: pd.DataFrame, *, noise: Sequence[float] = NUDGE, samples: int = SAMPLES, seed: int = 0
) -> pd.DataFrame:
    """Replace each result by the chance that the throw wins when it is made imperfectly.

    Every throw gets the same errors, and a disturbed throw is kept within the bounds. On a layout with a
    release error, the noise is added to that error and follows its rules: the fixed errors, and no bounds.

    Args:
        results: The table from `run` or `load_results`.
        noise: The standard deviations of x, vx and vz.
        samples: How many times each throw is played. Under a release error, at most 4,096 are used.
        seed: The seed of the errors.

    Returns:
        The results with that chance as `win` and `win_chance`, the original `win` as `exact_win`, and no
        `best_chance` or `stated_chance`, since those were for another game. A lucky win has a low chance.

    Example:
        >>> leaderboard(rescore_with_noise(results))
    """
    check_count("samples", samples, 100_000)
    if len(noise) != 3 or not all(0 <= size < math.inf for size in noise):
        raise InputError(f"noise must be three standard deviations, for x, vx and vz, not {noise!r}")
    errors = np.random.default_rng(seed).normal(0, noise, (samples, 3))

    def shaken(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
        if layout.release_error:
            shakier = replace(layout, release_error=tuple(np.hypot(layout.release_error, noise).tolist()))
            return _chances(min(samples, DRAWS) if any(noise) else DRAWS, shakier, config, rules, shots)
        disturbed = legal(shots[:, None] + errors, rules).reshape(-1, 3)
        return _chances(1, layout, config, rules, disturbed).reshape(-1, samples).mean(axis=1)

    chance = Throws(valued(check_replayable(results))).replay(shaken)
    return results.assign(
        exact_win=results["win"], win=chance, win_chance=chance, best_chance=np.nan, stated_chance=np.nan
    )


def _chances(draws: int, layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
    return win_chance(layout, config, shots, rules=rules, threads=1, draws=draws)


def _flipped(switch: str, layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
    return _chances(
        SWITCH_DRAWS, layout, replace(config, **{switch: not getattr(config, switch)}), rules, shots
    )


@lru_cache(maxsize=256)
def _shifted(layout: Layout, phases: int) -> list[Layout]:
    shifts = math.tau * np.arange(1, phases + 1) / (phases + 1)
    return [replace(layout, wall_phase=(layout.wall_phase + shift) % math.tau) for shift in shifts]


def _own_cells(grid: Grid, draws: int) -> Array:
    """The grid's rates, with every chance recomputed from as many errors as a replay has."""
    values, uncertain = grid.value.copy(), grid.rows["uncertain"].to_numpy()
    if uncertain.any():
        values[uncertain] = Throws(grid.rows[uncertain]).replay(partial(_chances, draws))
    return grid.means(values)
