"""The numbered pool of generated layouts that the shipped sets were picked from."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from curling.audit import audit_layouts, needs_contact, rank_fixed_throws
from curling.families import FAMILIES
from curling.generator import candidates, map_with
from curling.layouts import Layout, Stone
from curling.physics import sweep
from curling.rules import DEFAULT_RULES, GROUPS, Config
from curling.solver import solve
from labkit.files import InputError

SEED = 2026
# Two stones down the middle win most positions, so those that withstand them have to be sought out.
DOWN_THE_MIDDLE = np.array(
    [
        (x, (aim - x) / -DEFAULT_RULES.release_line * vz, vz)
        for x, aim in product((-0.8, -0.4, 0, 0.4, 0.8), (-0.2, -0.1, 0, 0.1, 0.2))
        for vz in (2.105, 2.12, 2.14, 2.16, 2.3, 2.5, 2.7, 2.9)
    ]
)

Keep = Callable[[Layout], bool] | None
Recipe = tuple[str, Keep, bool]  # The family, keep and backed of `candidates`.


def pool_layout(number: int) -> Layout:
    """The pool's layout of this number, from 1."""
    family, keep, backed = _recipes()[number - 1]
    return next(candidates(SEED, number, family, keep=keep, backed=backed))


def measure_pool(*, executor: Executor | None = None) -> pd.DataFrame:
    """A row a layout, indexed by number: the columns of `audit_layouts`, then `position` (the layout),
    `stones`, G0's `chance` and `room`, and `exposure` (how easily a fixed double throw wins).
    """
    rows = map_with(executor, _measure, range(1, len(_recipes()) + 1))
    return pd.DataFrame.from_dict({number: row for number, row in enumerate(rows, 1) if row}, orient="index")


def _measure(number: int) -> dict[str, object]:
    try:
        layout = pool_layout(number)
    except InputError:  # Some recipes are met too rarely; the pool does without.
        return {}
    solution = solve(layout, Config())
    return {
        **audit_layouts([layout]).iloc[0],
        "position": layout,
        "stones": len(layout.stones),
        "chance": solution.chance,
        "exposure": _exposure(layout) + _bank_exposure(layout) / 2,
        "room": solution.room,
    }


def _recipes() -> list[Recipe]:
    def rounds(count: int, keep: Keep, *without: str, backed: bool = False) -> list[Recipe]:
        return [(name, keep, backed) for name in FAMILIES if name not in without] * count

    # Only ever append: a layout's number is its seed.
    return [
        *rounds(50, None),
        *rounds(8, needs_contact, "draw"),
        *rounds(8, _is_guarded, "soft-takeout"),
        *rounds(14, _is_guarded_and_closed, "soft-takeout", "draw"),
        *rounds(16, _is_guarded, "soft-takeout"),
        *[("soft-takeout", _is_partly_guarded, False)] * 20,
        *rounds(10, _is_shielded, "soft-takeout", "draw", backed=True),
        *rounds(12, _is_shielded_and_closed, "soft-takeout", "draw", backed=True),
    ]


def _exposure(layout: Layout) -> float:
    """How often two stones down the middle win."""
    return float(np.mean([sweep(layout, GROUPS[group], DOWN_THE_MIDDLE) > 0 for group in ("G1", "G9")]))


@cache
def _bank_shots() -> np.ndarray:
    """Throws that win from behind: the second stone glances off the first, coming back from the low wall."""
    screen = [Stone("yellow", x, -3) for x in (-0.6, -0.3, 0, 0.3, 0.6)]
    tests = [Layout("test", (Stone("yellow", x, z), *screen)) for x, z in product((-0.15, 0.15), repeat=2)]
    shots, wins = rank_fixed_throws(tests, GROUPS["G5"], 65_536)
    wide = abs(shots[:, 0] - shots[:, 1] / shots[:, 2] * DEFAULT_RULES.release_line) > 0.6
    found = shots[wide & (wins >= 3)]
    return found[:: max(len(found) // 150, 1)]


def _bank_exposure(layout: Layout) -> float:
    return float(np.mean([sweep(layout, GROUPS[group], _bank_shots()) > 0 for group in ("G5", "G9")]))


def _is_shielded(layout: Layout) -> bool:
    return _bank_exposure(layout) < 0.2 and _exposure(layout) < 0.3


def _is_shielded_and_closed(layout: Layout) -> bool:
    return _is_shielded(layout) and needs_contact(layout)


def _is_guarded(layout: Layout) -> bool:
    return _exposure(layout) < 0.25


def _is_partly_guarded(layout: Layout) -> bool:
    return _exposure(layout) < 0.45


def _is_guarded_and_closed(layout: Layout) -> bool:
    return _is_guarded(layout) and needs_contact(layout)
