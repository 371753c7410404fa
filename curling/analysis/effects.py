"""What each switch does to a model, from pairs of cases that differ in that switch alone.

If either case of a pair is missing, the pair is left out. The layout is the unit of every interval and test.
"""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from itertools import combinations

import numpy as np
import pandas as pd

from curling.analysis.grid import (
    FLIP,
    Array,
    Grid,
    known_mean,
    named,
    paired_groups,
    switch_change,
    table,
    tested,
    valued,
    with_interval,
)
from curling.analysis.scores import best_cells
from curling.game.layouts import Layout
from curling.game.physics import DRAWS, EndlessError, win_chance
from curling.game.rules import GROUPS, SWITCHES, Config, Rules
from curling.harness.results import PLAYED, case_of
from curling.solver import NUDGE, legal
from labkit.errors import InputError, check_count
from labkit.stats import holm, mean_interval, ratio_interval

Play = Callable[[Layout, Config, Rules, Array], Array]
_CASE, _SHOT = ["position", "rules", "group"], ["x", "vx", "vz"]


def check_replayable(results: pd.DataFrame) -> pd.DataFrame:
    """The results, if every row has what it takes to play it again and its value is what that gives."""
    if "exact_win" in results:
        raise InputError("this needs the exact results, not those from rescore_with_noise")
    if results.reindex(columns=["status", "position", "rules"]).isna().any(axis=None):
        raise InputError("this needs each row's throw and position; load them with curling.load_results")
    return results


class Throws:
    """The legal throws in some `valued` rows. A throw that several rows share is played once."""

    def __init__(self, rows: pd.DataFrame) -> None:
        answered = rows["value"].notna().to_numpy()
        self._unplayed = np.where(answered, 0.0, np.nan)
        self._played = rows["status"].isin(PLAYED).to_numpy() & answered
        played = rows.loc[self._played, [*_CASE, *_SHOT, "status"]]
        self._throw_of = played.groupby([*_CASE, *_SHOT], sort=False).ngroup().to_numpy()
        distinct = played.drop_duplicates([*_CASE, *_SHOT])
        self._shots = distinct[_SHOT].to_numpy(float)
        listed = list(distinct.itertuples())
        self._cases = [
            (case_of(listed[numbers[0]])[:3], numbers)
            for numbers in distinct.groupby(_CASE, sort=False, observed=True).indices.values()
        ]
        # Threads pay only where the simulator, which runs without the interpreter's lock, takes the time.
        self._long = bool(rows["uncertain"].any())

    def replay(self, play: Play, *, width: int = 0) -> Array:
        """Call `play` with the throws of each case, and return what it gives for each row.

        Args:
            play: Gives one number per throw, or with `width` a row of that many.
            width: How many numbers `play` gives per throw, if more than one.

        Returns:
            The numbers in the order of the rows. A reply with no legal throw has 0. A missing case has NaN,
            and so has a throw whose replay never ends.
        """
        found = np.full((len(self._shots), width or 1), np.nan)

        def fill(case: tuple[Layout, Config, Rules], numbers: np.ndarray) -> None:
            try:
                found[numbers] = play(*case, self._shots[numbers]).reshape(len(numbers), -1)
            except EndlessError:
                for alone in numbers[:, None] if len(numbers) > 1 else ():
                    fill(case, alone)

        with ThreadPoolExecutor(os.cpu_count() if self._long else 1) as pool:
            list(pool.map(lambda batch: fill(*batch), self._cases))
        values = np.repeat(self._unplayed[:, None], width or 1, axis=1)
        values[self._played] = found[self._throw_of]
        return values if width else values[:, 0]


def paired_effects(results: pd.DataFrame, *, mean: bool = False) -> pd.DataFrame:
    """Measure each switch's effect: the win rate with it on minus that with it off, in points.

    Args:
        results: The table from `run` or `load_results`.
        mean: Whether to add rows for the "mean of models", as in `leaderboard`.

    Returns:
        A row per model, variant and switch that has a pair, with these columns:

        - `effect`, `low`, `high`, `p`: the effect, its interval and its test.
        - `p_holm`: p after Holm's correction. The rows of the mean are corrected apart from the others.
        - `layouts`, `pairs`, `lost`, `gained`: how many there are, and how many pairs changed each way.
        - `if_lost`, `if_won`: the least and the most that the effect could be, given the missing cases.
        - `no_throw_effect`: the part of the effect that comes from pairs in which a reply was truncated,
          unreadable, refused or out of bounds. It says nothing about the physics.
        - `best_effect`: the effect on the best known throw, or NaN if that is unknown.
        - `own_effect`, `own_low`, `own_high`: what the model adds to that.
        - `missing`, `incomplete`: as in `leaderboard`.

    Example:
        >>> paired_effects(results, mean=True).query("switch == 'oscillating_wall'")
    """
    grid = Grid(results)
    entries, best, rows = grid.entries(mean), best_cells(grid), []
    for switch in SWITCHES:
        (off, on), change = paired_groups(switch), switch_change(grid.rate, switch)
        flips = _flips(grid, switch)
        effect, best_effect = known_mean(change), known_mean(switch_change(best, switch))
        parts = {
            "if_lost": known_mean(grid.least[..., on] - grid.most[..., off]),
            "if_won": known_mean(grid.most[..., on] - grid.least[..., off]),
            "no_throw_effect": no_throw_effect(grid, switch),
            "best_effect": best_effect,
        }
        for number, whole in enumerate(entries):
            if (entry := whole.having(effect)).members:
                split = len(entry.having(best_effect).members) == len(entry.members)
                own = mean_interval(entry.pool(effect - best_effect) if split else [], bound=1)
                rows.append(
                    {
                        **grid.head(whole),
                        **tested(entry.pool(effect), "effect"),
                        **{name: entry.mean(values) for name, values in parts.items()},
                        **named(own, "own"),
                        **({} if split else {"best_effect": np.nan}),
                        "switch": switch,
                        "pairs": np.count_nonzero(~np.isnan(change[entry.members])),
                        "lost": np.count_nonzero(flips[entry.members] < 0),
                        "gained": np.count_nonzero(flips[entry.members] > 0),
                        "models": len(entry.members),
                        "entry": number,
                    }
                )
    rows.sort(key=lambda row: row["entry"])
    added = "if_lost if_won no_throw_effect best_effect own own_low own_high"
    columns = f"model variant switch effect low high p p_holm layouts pairs lost gained {added}"
    frame = table(rows, columns + " models" * mean, f"effect low high {added} own_effect")
    if mean:  # Asking for the mean must not change what is said of any one model.
        is_mean = np.array([row["entry"] >= len(grid.players) for row in rows], bool)
        frame["p_holm"] = frame["p"].groupby(is_mean).transform(holm)
    return frame.rename(columns={"own": "own_effect"})


def no_throw_effect(grid: Grid, switch: str) -> Array:
    """For each player and layout, the part of the effect from pairs in which a reply had no legal throw."""
    status = grid.rows.reindex(columns=["status"])["status"]
    thrown = grid.means((status.isin(PLAYED) | status.isna()).to_numpy(float))
    off, on = paired_groups(switch)
    # A pair changes by the whole value of one throw if its other reply has none.
    gained, lost = grid.rate[..., on] * (1 - thrown[..., off]), grid.rate[..., off] * (1 - thrown[..., on])
    return known_mean(gained - lost)


def flipped_cases(results: pd.DataFrame, switch: str) -> pd.DataFrame:
    """List the pairs whose result changed with a switch.

    Args:
        results: The table from `run` or `load_results`.
        switch: "mass", "low_wall", "oscillating_wall" or "double".

    Returns:
        The columns model, variant, layout, group_off, group_on, change ("lost" or "gained"), off, on, missing
        and incomplete. `off` and `on` are from 0 to 1: the share of repeats won, or the chance of winning.
        Under a release error, only a change of at least 0.05 is listed.
    """
    grid = Grid(results)
    (off, on), flips = paired_groups(switch), _flips(grid, switch)
    heads, ids, names = [grid.head(e) for e in grid.entries()], grid.by_layout("layout"), list(GROUPS)
    rows = (
        {
            **heads[player],
            "layout": ids[layout],
            "group_off": names[off[pair]],
            "group_on": names[on[pair]],
            "change": "lost" if flips[player, layout, pair] < 0 else "gained",
            "off": grid.rate[player, layout, off[pair]],
            "on": grid.rate[player, layout, on[pair]],
        }
        for player, pair, layout in np.argwhere(flips.swapaxes(1, 2))
    )
    return table(rows, "model variant layout group_off group_on change off on")


def interactions(results: pd.DataFrame) -> pd.DataFrame:
    """Test whether two switches cost more together than each does alone.

    Read `ratio` first. Two switches that each keep half of the wins leave a quarter, which is a ratio of 1
    but an interaction of +25 points, since the second has fewer wins left to take.

    Args:
        results: The table from `run` or `load_results`.

    Returns:
        A row per model, variant, `switch` and `other` switch that were run in all four combinations, with:

        - `ratio`, `ratio_low`, `ratio_high`, `ratio_p`, `ratio_p_holm`: the share of wins that `switch` keeps
          with `other` on, divided by the share that it keeps with `other` off. Below 1, they are worse
          together. It is NaN if either switch alone leaves no win.
        - `interaction`, `low`, `high`, `p`, `p_holm`: the difference between the two effects, in points.
        - `layouts`, `missing`, `incomplete`: as in `leaderboard`.
    """
    grid, rows = Grid(results), []
    for entry, rate in zip(grid.entries(), grid.rate, strict=True):
        for switch, other in combinations(SWITCHES, 2):
            if not np.isnan(corners := corner_rates(rate, switch, other)).all():
                ratio = ratio_interval(corners, CORNER_SIGNS)
                rows.append(
                    {
                        **grid.head(entry),
                        **dict(zip(("ratio", "ratio_low", "ratio_high", "ratio_p"), ratio, strict=False)),
                        **tested(corners @ CORNER_SIGNS, "interaction", bound=2),
                        "switch": switch,
                        "other": other,
                    }
                )
    columns = "model variant switch other ratio ratio_low ratio_high ratio_p ratio_p_holm"
    return table(rows, f"{columns} interaction low high p p_holm layouts", "interaction low high")


CORNER_SIGNS = np.array([1.0, -1.0, -1.0, 1.0])


def corner_rates(cells: Array, switch: str, other: str) -> Array:
    """Each layout's rate with neither switch, with `switch`, with `other` and with both, on matched cases."""
    first, second = paired_groups(switch), paired_groups(other)
    groups = [np.intersect1d(a, b) for b in second for a in first]
    corners = np.stack([cells[..., numbers] for numbers in groups], axis=-2)
    return known_mean(np.where(np.isnan(corners).any(axis=-2, keepdims=True), np.nan, corners))


def _flips(grid: Grid, switch: str) -> Array:
    """For each pair, -1 if it was lost, 1 if it was gained, and otherwise 0."""
    change = np.nan_to_num(switch_change(grid.rate, switch))
    uncertain = grid.totals(grid.rows["uncertain"]).any(axis=-1, keepdims=True)
    return np.sign(change) * (abs(change) >= np.where(uncertain, FLIP - 1e-9, 1e-9))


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
