"""How the 16 groups are weighted into tiers, slices and the score, and how they pair up across a switch."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from curling.game.rules import GROUPS, SWITCHES, TIER_WEIGHTS
from labkit.errors import InputError

Array = NDArray[np.float64]
Indices = NDArray[np.intp]


def _having(name: str, value: object) -> Array:
    """Equal weights on the groups whose attribute `name` has this value."""
    chosen = np.array([getattr(config, name) == value for config in GROUPS.values()])
    return chosen / chosen.sum()


TIERS = {f"T{tier}": _having("tier", tier) for tier in range(len(TIER_WEIGHTS))}
SLICES = {
    "basic planning": TIERS["T0"],
    **{switch.slice: _having(name, True) for name, switch in SWITCHES.items()},
}
SCORE: Array = np.array(TIER_WEIGHTS) @ np.array(list(TIERS.values()))
PARTS = {"group": {name: _having("group", name) for name in GROUPS}, "tier": TIERS, "slice": SLICES}


@cache
def paired_groups(switch: str) -> tuple[Indices, Indices]:
    """The numbers of the eight groups that have the switch off, and of the same eight with it on."""
    if switch not in SWITCHES:
        raise InputError(f"{switch!r} is not a switch; they are {', '.join(SWITCHES)}")
    configs = list(GROUPS.values())
    off = [number for number, config in enumerate(configs) if not getattr(config, switch)]
    return np.array(off), np.array([configs.index(replace(configs[n], **{switch: True})) for n in off])


def switch_change(cells: Array, switch: str) -> Array:
    """On minus off for each of the eight pairs, from an array whose last axis is the 16 groups."""
    off, on = paired_groups(switch)
    return cells[..., on] - cells[..., off]


def restricted(weights: Array, present: NDArray[np.bool_]) -> Array:
    """The weights of the groups that are present, scaled to sum to 1. All are zero if there is none."""
    kept = weights * present
    return kept / (kept.sum() or 1)


def known_mean(values: Array, axis: int = -1, *, keepdims: bool = False) -> Array:
    """`np.nanmean`, without its warning where every value is NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis, keepdims=keepdims) / (~np.isnan(values)).sum(axis, keepdims=keepdims)


def layout_values(cells: Array, weights: Array) -> Array:
    """Reduce an array of (..., layouts, groups) to one value per layout.

    With no case missing, that is the layout's weighted score. In general, the mean of the values is the
    weighted mean of the groups' rates, and their spread gives its standard error. A layout with no result
    has NaN, and so has every layout if a weighted group has no result.
    """
    cells, weights = cells[..., weights > 0], weights[weights > 0]
    known = ~np.isnan(cells)
    present, means = known.max(axis=-1, keepdims=True, initial=False), known_mean(cells, -2, keepdims=True)
    scale = present.sum(axis=-2, keepdims=True) / np.maximum(known.sum(axis=-2, keepdims=True), 1)
    return np.where(present[..., 0], (means + np.where(known, cells - means, 0) * scale) @ weights, np.nan)
