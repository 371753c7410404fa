"""Why each loss happened, and how far the throw was from a win."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from curling.analysis.grid import Grid, valued
from curling.analysis.groups import known_mean
from curling.analysis.nearest import REPAIRS, repairs
from curling.analysis.tables import points, table
from curling.analysis.throws import Throws, check_replayable
from curling.game.physics import EndlessError, Outcome, simulate, sweep
from curling.harness.results import case_of
from labkit.stats import rate_interval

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
