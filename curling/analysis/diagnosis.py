"""Why a model fell short, from playing its throws again: with a switch reversed, or a little differently."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from curling.analysis.effects import no_throw_effect, paired_groups, switch_change
from curling.analysis.grid import (
    PLAYER,
    SWITCHED_ON,
    Array,
    Grid,
    Mask,
    known_mean,
    measure,
    numbers,
    rate_of,
    row_of,
    table,
    valued,
    weights,
)
from curling.game.layouts import Layout
from curling.game.physics import DRAWS, EndlessError, Outcome, simulate, sweep, win_chance
from curling.game.rules import GROUPS, SWITCHES, Config, Rules, Shot
from curling.harness.results import case_of, is_shipped
from curling.solver import NUDGE, QUICK, best_alike, best_known, best_throw, first_win, legal
from labkit.console import track
from labkit.errors import Count, InputError, Number, checked
from labkit.stats import Estimate

SAMPLES = 200
PHASES = 12
SWITCH_DRAWS, PHASE_DRAWS = 256, 64  # The release errors behind each replay.

_WALL = "oscillating_wall"
_CASE, _SHOT = ["position", "rules", "group", "phase"], ["x", "vx", "vz"]
_THROW = [*_CASE, *_SHOT, "status", "value", "uncertain", "thrown"]
_Play = Callable[[Layout, Config, Rules, Array], Array]
_Deviation = Annotated[Number, Field(ge=0)]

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

_REPAIRS = ("distance", "nearest_x", "nearest_vx", "nearest_vz", "weight_fixes", "line_fixes")
_STEP = np.array(NUDGE)
_CLOUD, _BALL, _POLISH = 1200, 400, 80  # The most throws in each stage, for each lost throw.
_NEAREST, _FARTHEST = 0.5, 300  # The reach of the cloud, in steps.
_CLOSE = 60  # How many throws of a line are tried before the rest.


@checked
def _replayable(results: pd.DataFrame) -> pd.DataFrame:
    """The results, if every row has what it takes to play it again and its value is what that gives."""
    if "exact_win" in results:
        raise InputError("this needs the exact results, not those from rescore_with_noise")
    if results.reindex(columns=["status", "position", "rules"]).isna().any(axis=None):
        raise InputError("this needs each row's throw and position; load them with curling.load_results")
    return results


def _replay(rows: pd.DataFrame, play: _Play, *, width: int = 1, progress: bool = False) -> Array:
    """What `play` gives for each row's throw: 0 with no legal throw, and NaN if it is missing or endless."""
    thrown = rows["thrown"].to_numpy()
    throws = rows.loc[thrown, [*_CASE, *_SHOT, "status"]]
    distinct = throws.drop_duplicates([*_CASE, *_SHOT])  # A throw that several rows share is played once.
    shots = distinct[_SHOT].to_numpy(float)
    listed = list(distinct.itertuples())
    played = np.full((len(distinct), width), np.nan)

    def fill(case: NDArray[np.intp]) -> None:
        try:
            played[case] = play(*case_of(listed[case[0]])[:3], shots[case]).reshape(-1, width)
        except EndlessError:
            if len(case) > 1:
                for alone in case[:, None]:
                    fill(alone)

    cases = distinct.fillna({"phase": 0}).groupby(_CASE, sort=False, observed=True).indices.values()
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # The simulator runs without the interpreter's lock.
        list(track(pool.map(fill, cases), len(cases), "case", show=progress))
    found = np.where(rows["value"].isna(), np.nan, np.zeros((width, len(rows)))).T
    found[thrown] = played[throws.groupby([*_CASE, *_SHOT], sort=False, dropna=False).ngroup()]
    return found if width > 1 else found[:, 0]


def _chances(draws: int, layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
    return win_chance(layout, config, shots, rules=rules, threads=1, draws=draws)


def _replayed_cells(grid: Grid, tables: Sequence[pd.DataFrame], play: _Play) -> list[Array]:
    """The cells that each table of throws gives. They are played together, so each case is set up once."""
    replayed = _replay(pd.concat([throws[_THROW] for throws in tables]), play)
    parts = np.split(replayed, np.cumsum([len(throws) for throws in tables])[:-1])
    return [grid.means(part, throws) for part, throws in zip(parts, tables, strict=True)]


def _own_cells(grid: Grid, draws: int) -> Array:
    """The grid's rates, with every chance recomputed from as many errors as a replay has."""
    values, uncertain = grid.value.copy(), grid.rows["uncertain"].to_numpy()
    values[uncertain] = _replay(grid.rows[uncertain], partial(_chances, draws))
    return grid.means(values)


def _crossed(grid: Grid, switch: str) -> pd.DataFrame:
    """Each throw as a row of the other case of its pair, where that case was answered."""
    off, on = paired_groups(switch)
    twins = np.empty(len(GROUPS), int)
    twins[off], twins[on] = on, off
    twin = twins[grid.group_of]
    rows = grid.rows[_THROW].assign(group=np.array(list(GROUPS))[twin])
    rows["cell"] = grid.rows["cell"] - grid.group_of + twin
    asked = grid.rows.loc[~np.isnan(grid.value), ["cell", "phase"]].drop_duplicates()
    # A throw made without the wall must meet it at every phase at which the other case was asked.
    return (rows.drop(columns="phase") if switch == _WALL else rows).merge(asked)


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

        - `effect`, `low`, `high`: as in `paired_effects`. It is `ignored` plus `adapted`.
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
    grid, rows = Grid(_replayable(results)), []
    own = _own_cells(grid, SWITCH_DRAWS)
    crossed = {name: _crossed(grid, name) for name in ([switches] if isinstance(switches, str) else switches)}
    replays = _replayed_cells(grid, list(crossed.values()), partial(_chances, SWITCH_DRAWS))
    for switch, replayed in zip(crossed, replays, strict=True):
        (off, on), gain = paired_groups(switch), own - replayed
        changes = np.array([switch_change(grid.rate, switch), gain[..., on], -gain[..., off]])
        effect, adapted, reverse = known_mean(np.where(np.isnan(changes).any(axis=0), np.nan, changes))
        parts = {"effect": effect, "ignored": effect - adapted, "adapted": adapted, "reverse": reverse}
        unthrown = no_throw_effect(grid, switch)
        for player in grid.players:
            if player.having(effect).members:
                row = row_of(player, switch=switch, no_throw_effect=player.change(unthrown).value)
                row |= {name: player.change(values) for name, values in parts.items()}
                # The lesser of two figures is above zero only if both are, so it takes the lesser limits.
                net = player.change(adapted - reverse, bound=2)
                rows.append(row | {"specific": Estimate(*np.minimum(row["adapted"], net))})
    figures = "effect low high ignored* adapted* layouts reverse* specific* no_throw_effect"
    return table(rows, f"model variant switch {figures}").sort_values(PLAYER, ignore_index=True)


@checked
def wall_timing(results: pd.DataFrame, *, phases: Annotated[Count, Field(le=360)] = PHASES) -> pd.DataFrame:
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

    def elsewhen(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
        shifted = _shifted(layout, phases)
        return np.mean([_chances(PHASE_DRAWS, other, config, rules, shots) for other in shifted], axis=0)

    grid, rows = Grid(_replayable(results)), []
    made = grid.rows, _crossed(grid, _WALL)
    walled = [throws[SWITCHED_ON[_WALL][throws["cell"] % len(GROUPS)]] for throws in made]
    others, blind = _replayed_cells(grid, walled, elsewhen)
    gain = _own_cells(grid, PHASE_DRAWS) - others
    true, timing = known_mean(np.where(np.isnan(gain), np.nan, grid.rate)), known_mean(gain)
    steering = known_mean(others - blind)
    for player in grid.players:
        if player.having(true).members:
            played, gained = player.rate(true), player.change(timing)
            row = row_of(player, true_phase=played, other_phases=max(played.value - gained.value, 0.0))
            rows.append(row | {"timing": gained, "steering": player.change(steering)})
    return table(rows, "model variant true_phase other_phases timing* steering* layouts")


@lru_cache(maxsize=256)
def _shifted(layout: Layout, phases: int) -> list[Layout]:
    shifts = math.tau * np.arange(1, phases + 1) / (phases + 1)
    return [replace(layout, wall_phase=(layout.wall_phase + shift) % math.tau) for shift in shifts]


@checked
def rescore_with_noise(
    results: pd.DataFrame,
    *,
    noise: tuple[_Deviation, _Deviation, _Deviation] = NUDGE,
    samples: Annotated[Count, Field(le=100_000)] = SAMPLES,
    seed: int = 0,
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
    errors = np.random.default_rng(seed).normal(0, noise, (samples, 3))

    def shaken(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
        if layout.release_error:
            shakier = replace(layout, release_error=tuple(np.hypot(layout.release_error, noise).tolist()))
            return _chances(min(samples, DRAWS) if any(noise) else DRAWS, shakier, config, rules, shots)
        disturbed = legal(shots[:, None] + errors, rules).reshape(-1, 3)
        return _chances(1, layout, config, rules, disturbed).reshape(-1, samples).mean(axis=1)

    chance = _replay(valued(_replayable(results)), shaken)
    rescored = results.assign(exact_win=results["win"], win=chance, win_chance=chance, release_error=True)
    return rescored.assign(best_chance=np.nan, stated_chance=np.nan)


@checked
def shortfall(results: pd.DataFrame, *, sample: Count | None = None, progress: bool = True) -> pd.DataFrame:
    """Split each model's distance from the best known throws into its choice of stone and its aim.

    For each throw, the solver searches for the best one that strikes the same resting stone first. Striking
    no stone is a choice too. A longer search could find a better one, so `aim` is a lower bound.

    Args:
        results: The table from `run` or `load_results`.
        sample: For a quick estimate, about how many throws to search for, with a shorter search. The models
            share that number, the baselines have as many again, and each gets at least one in every layout.
            Throws are drawn in proportion to the points that they lost.
        progress: Whether to show a progress bar.

    Returns:
        A row per model and variant. These columns are in points, and the first four also have a `_low` and
        a `_high`:

        - `shortfall`: `ceiling` minus `score`. It is the sum of the next three.
        - `choice`: the best known throw, minus the best one that strikes the same stone first as the model's.
        - `aim`: that throw, minus the model's own.
        - `unusable`: what replies with no legal throw lost.
        - `score`, `ceiling`: the figures of the model's throws and of the best known. `measure` says what
          they are: the score or, with fewer than 16 groups, the plain mean.

        The other columns are layouts, cases, sampled (whether `choice` and `aim` come from a sample), missing
        and incomplete.

    Example:
        >>> shortfall(recorded_results())[["model", "shortfall", "choice", "aim"]]
    """

    def alike(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
        search = partial(best_alike, layout, config, rules=rules, effort=QUICK if sample else 1)
        return np.array([search(Shot(*shot)).chance for shot in shots])

    grid, rows = Grid(_replayable(results)), []
    best = numbers(grid.rows, "best_chance").copy()
    unknown = grid.rows[np.isnan(best) & ~np.isnan(grid.value)]
    for row in track(unknown.itertuples(), len(unknown), "case", show=progress and len(unknown) > 0):
        best[row.Index] = best_known(*case_of(row)[:3]).chance
    gap, thrown = best - grid.value, grid.rows["thrown"].to_numpy()
    short = thrown & (gap > 1e-9)
    samples = list(_samples(grid, np.where(short, gap, 0), sample)) if sample else []
    searched, share = short.copy(), np.zeros(len(gap))  # The share of each throw's gap that is its choice.
    for stood_for, drawn in samples:
        searched[stood_for] = np.isin(stood_for, drawn)
    reached = _replay(grid.rows[searched], alike, progress=progress)
    share[searched] = np.clip(np.nan_to_num(best[searched] - reached) / gap[searched], 0, 1)
    for stood_for, drawn in samples:
        share[stood_for] = share[drawn].mean()
    shares = {"shortfall": 1, "choice": share, "aim": thrown - share, "unusable": ~thrown}
    cells = {name: grid.means(gap * part) for name, part in shares.items()} | {"score": grid.rate}
    for number, player in enumerate(grid.players):
        groups = grid.overall(player)[1]
        found = {name: player.rate(part, groups) for name, part in cells.items()}
        row = row_of(player, **found, ceiling=found["score"].value + found["shortfall"].value)
        sampled = (short & ~searched)[grid.player_of == number].any()
        rows.append(row | {"measure": measure(groups), "cases": player.answered, "sampled": sampled})
    figures = "shortfall* choice* aim* unusable* score ceiling"
    return table(rows, f"model variant {figures} measure layouts cases sampled")


def _samples(grid: Grid, gap: Array, sample: int) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """For each layout in which a player has too many throws to search for: their rows, and those drawn."""
    for number, player in enumerate(grid.players):
        own = np.flatnonzero((grid.player_of == number) & (gap > 0))
        most = sample // sum(other.baseline == player.baseline for other in grid.players)
        if len(own) <= most:
            continue
        own = own[np.argsort(grid.group_of[own], kind="stable")]
        cells = weights(grid.overall(player)[1]) / np.maximum(grid.answered[number], 1)
        layouts, rng = np.unique(grid.layout_of[own]), np.random.default_rng(0)
        count = max(most // len(layouts), 1)
        for layout in layouts:
            rows = own[grid.layout_of[own] == layout]
            lost = np.cumsum(gap[rows] * cells[layout, grid.group_of[rows]])
            if len(rows) > count:  # Evenly spaced through the points lost, from a random start.
                yield rows, rows[np.searchsorted(lost, (np.arange(count) + rng.random()) / count * lost[-1])]


def loss_cause(outcome: Outcome) -> str | None:
    """One of `CAUSES`, or None for a win. A switch is blamed only if the same throw wins with it off."""
    if outcome.win:
        return None
    layout, config, rules, shot = outcome.layout, outcome.config, outcome.rules, outcome.shot
    happened = {event.kind for event in outcome.events}
    for switch, (cause, event) in _BLAME.items():
        if getattr(config, switch) and event in happened:
            with suppress(EndlessError):  # A throw with no result is no win.
                without = config.flipped(switch)
                if sweep(layout, without, np.array([tuple(shot)]), rules=rules, threads=1)[0] >= layout.needs:
                    return cause
    if "bar" in happened:  # It loses without the oscillating wall too, so what it does there is the cause.
        with suppress(EndlessError):
            outcome = simulate(layout, replace(config, oscillating_wall=False), shot, rules=rules)
    return _what_happened(outcome)


def _what_happened(outcome: Outcome) -> str:
    layout, reach = outcome.layout, outcome.rules.house_reach
    thrown = len(layout.stones)  # The index of the first thrown stone.
    if outcome.red:
        return _TOO_FEW
    contacts = (min(event.stone, event.other) for event in outcome.events if event.other is not None)
    if struck := next((layout.stones[index] for index in contacts if index < thrown), None):
        return "hit a guard" if struck.z < 0 and struck.distance > reach else "outcounted"
    # No resting stone was touched, so the first thrown stone's own path tells the story.
    path = [event for event in outcome.events if event.stone == thrown]
    end = path[-1]
    rebounded = any(event.kind == "rebound" for event in path)
    if any(place and math.hypot(*place) <= reach for place in outcome.final[thrown:]):
        return "through the house" if rebounded else "outcounted"
    if end.kind == "out_side" or (end.z > -reach and abs(end.x) > reach):
        return "off the side"
    return "short" if end.z < 0 and not rebounded else "through the house"


def causes_of(results: pd.DataFrame) -> list[str | None]:
    """The `cause` column of `diagnose`, without its slower search."""
    causes: list[str | None] = []
    for row in valued(_replayable(results))[_THROW].itertuples():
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
    grid, found = Grid(_replayable(results)), []
    rows = grid.rows
    causes = pd.Series(rows["cause"] if {"cause", *_REPAIRS} <= set(rows) else causes_of(rows), dtype=object)
    causes = causes.mask((rows["status"] == "win") & rows["uncertain"], _RELEASE)
    possible = {
        _RELEASE: rows["uncertain"].any(),
        _TOO_FEW: any(case_of(row)[0].needs > 1 for row in rows.drop_duplicates("position").itertuples()),
    }
    shown = [name for name in CAUSES if possible.get(name, True)]
    lost = pd.DataFrame({name: (1 - grid.value) * (causes == name) for name in shown})
    for number, player in enumerate(grid.players):
        own = lost[grid.player_of == number]
        cases = own.groupby([rows["layout"], rows["group"], rows["repeat"]]).mean()  # Over a case's phases.
        for cause in shown:
            rate = rate_of(cases[cause], player.chances, cases.index.get_level_values("layout"))
            found.append(row_of(player, cause=cause, cases=int((own[cause] > 0).sum()), rate=rate))
    return table(found, "model variant cause cases rate low high")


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
    found = np.full((len(rows), len(_REPAIRS)), np.nan)
    found[missed] = _replay(rows[missed], _repairs, width=len(_REPAIRS))
    diagnosed = results.assign(cause=causes, **dict(zip(_REPAIRS, found.T, strict=True)))
    return diagnosed.astype({"weight_fixes": "boolean", "line_fixes": "boolean"})


def _repairs(layout: Layout, config: Config, rules: Rules, shots: Array) -> Array:
    """For each lost throw of one case, the values of `_REPAIRS`. The first four are NaN if nothing wins."""
    # Each stage skips the throws that could not improve on what it has found, and no throw affects another.
    search = _Search(layout, config, rules, shots)
    by_weight = search.scan(2, shots / shots[:, 2:] * (0, 1, 1))
    by_line = search.scan(1, np.broadcast_to((0.0, 1.0, 0.0), shots.shape))
    # A shipped case has its best throw on file. Solving any other would take longer than all the rest.
    known = (best_throw if is_shipped(layout, rules) else first_win)(layout, config, rules)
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

    def scan(self, axis: int, directions: Array) -> Mask:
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

    def play(self, throw: NDArray[np.intp], trials: Array) -> NDArray[np.intp]:
        """Play trials, each for the lost throw of that number. Keep any nearer win, and say whose won."""
        (x, vx, vz), rules = trials.T, self.rules
        fair = (abs(x) <= rules.x_max) & (abs(vx) <= rules.vx_max)
        fair &= (rules.vz_min <= vz) & (vz <= rules.vz_max)
        margins = sweep(self.layout, self.config, trials.compress(fair, 0), rules=rules, threads=1)
        won = np.flatnonzero(fair)[margins >= self.layout.needs]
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
