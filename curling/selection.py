"""How sets are picked from the pool. `python -m curling.selection FOLDER` rebuilds the shipped ones."""

import sys
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from curling.audit import rank_fixed_throws
from curling.drawing import contact_sheet
from curling.families import FAMILIES
from curling.generator import certify_layouts, map_with
from curling.layouts import Layout, save_layouts
from curling.physics import sweep
from curling.pool import SEED, pool_layout
from curling.rules import GROUPS, Config
from curling.solver import Certificate, certify, save_certificates

# The shipped sets, as numbers in the pool, from easy to hard. They come from the searches below; the
# standard set then had single layouts swapped to blunt the best fixed throws of a longer search.
PICKS = {
    "standard": (
        813, 809, 599, 764, 962, 549, 952, 324, 641, 533, 873, 653, 342, 871, 899,
        665, 725, 830, 850, 955, 846, 681, 905, 939, 844, 977, 736, 928, 837, 877,
    ),
    "hard": (
        345, 476, 460, 411, 587, 86, 926, 924, 856, 652, 553, 122, 644, 514, 720,
        902, 486, 649, 958, 903, 973, 410, 858, 660, 847, 654, 640, 739, 639, 691,
    ),
}  # fmt: skip

SIZE = 30
STEPS, MAX_ROUNDS = 1500, 100
CHANCE_BANDS = (0, 0.015, 0.03, 0.05, 1)

Condition = tuple[pd.Series, float, float]  # A value a layout, and the least and most that 30 may sum to.


def pick_standard(pool: pd.DataFrame) -> pd.DataFrame:
    """30 rows of `measure_pool`, of every family and difficulty, where no fixed throw found wins over 15."""
    pool = pool.query("room >= 1.5 and stones >= 4 and (exposure < 0.36 or blind_G4)")
    bands = pd.cut(pool.chance, CHANCE_BANDS, labels=False)
    conditions = [
        *_shared_conditions(pool),
        (pool.needs_contact, 15, SIZE),
        *((pool.family == name, 1, 6) for name in FAMILIES),
        *((bands == band, 2, 14) for band in range(len(CHANCE_BANDS) - 1)),
    ]
    return _pick(pool, pool.exposure, conditions, 15)


def pick_hard(pool: pd.DataFrame) -> pd.DataFrame:
    """30 rows of `measure_pool` that no draw can win, with little chance and little room."""
    pool = pool.query("room >= 1.5 and stones >= 4 and needs_contact")
    quotas = [(pool.family == name, 1, 6) for name in FAMILIES if name != "draw"]
    ease = np.log(pool.chance * pool.room**0.5) / 3
    return _pick(pool, ease + pool.exposure, [*_shared_conditions(pool), *quotas], 20)


def _shared_conditions(pool: pd.DataFrame) -> list[Condition]:
    return [
        (pool.draw_score / SIZE, 0, 15),
        (pool.blind_G2, 8, SIZE),
        (pool.blind_G4, 5, SIZE),
        (pool.blind_G6 - pool.blind_G6_any_phase, -1.5, 1.5),
        (pool.blind_G7 - pool.blind_G7_any_phase, -3, 3),
    ]


def _pick(pool: pd.DataFrame, cost: pd.Series, conditions: list[Condition], most_wins: int) -> pd.DataFrame:
    """A cheap set that meets the conditions, by simulated annealing. Only finalists are certified."""
    columns, lows, highs = zip(*conditions, strict=True)
    values, costs = np.array(columns, dtype=float).T, cost.to_numpy(float, copy=True)
    fixed_wins = np.zeros((0, len(pool)), bool)  # A row a known throw, a column a layout.
    rng, chosen = np.random.default_rng(SEED), np.arange(SIZE)

    def shortfall(sums: np.ndarray) -> np.ndarray:
        return abs(sums - np.clip(sums, lows, highs)).sum(axis=-1)

    for turn in range(MAX_ROUNDS):
        wins = fixed_wins[:, chosen].sum(axis=1)
        # Change gets dearer, so that the throws found against one trial set still describe the next.
        change = 0.1 * min(turn, 10) * ~np.isin(np.arange(len(pool)), chosen)
        for step, heat in enumerate(np.geomspace(0.02 + 0.3 * 0.7**turn, 0.02, STEPS)):
            others = np.delete(chosen, step % SIZE)
            wins -= fixed_wins[:, chosen[step % SIZE]]
            # Each win nearer the limit costs eight times more, which leaves slack for throws not yet found.
            near = np.flatnonzero(wins >= most_wins - 2)
            risk = 8.0 ** (wins[near] - most_wins) @ fixed_wins[near]
            energy = costs + change + 30 * shortfall(values[others].sum(axis=0) + values) + risk
            energy[others] = np.inf
            chosen[step % SIZE] = np.argmin(energy + heat * np.log(-np.log(rng.random(len(pool)))))
            wins += fixed_wins[:, chosen[step % SIZE]]
        if threats := _threats(list(pool.position.iloc[chosen]), most_wins):
            found = [[sweep(layout, *threat) > 0 for threat in threats] for layout in pool.position]
            fixed_wins = np.vstack([fixed_wins, np.column_stack([np.concatenate(won) for won in found])])
        elif failed := [row for row in chosen if not _certified(pool.position.iloc[row]).ok]:
            costs[failed] = np.inf
        elif shortfall(values[chosen].sum(axis=0)) == 0:
            return pool.iloc[chosen]
    raise RuntimeError(f"found no {SIZE} layouts in the pool that meet the conditions")


def _threats(layouts: list[Layout], most_wins: int) -> list[tuple[Config, np.ndarray]]:
    """The best fixed throws by group, if any wins too often. Quick looks come first."""
    doubles = [GROUPS[group] for group in ("G1", "G3", "G5", "G9")]
    for configs, throws in ((doubles, 32_768), (list(GROUPS.values()), 16_384)):
        ranked = {config: rank_fixed_throws(layouts, config, throws) for config in configs}
        if any(wins[0] > most_wins for _, wins in ranked.values()):
            return [(config, shots[wins >= most_wins - 3][:800]) for config, (shots, wins) in ranked.items()]
    return []


@cache
def _certified(layout: Layout) -> Certificate:
    return certify(layout)


def rebuild(folder: Path, *, executor: Executor | None = None) -> None:
    """Generate and certify the shipped sets anew, and write their layouts, certificates and pictures."""
    for name, letter in (("standard", "L"), ("hard", "H")):
        made = map_with(executor, pool_layout, PICKS[name])
        layouts = [replace(layout, id=f"{letter}{place:02}") for place, layout in enumerate(made, 1)]
        save_layouts(layouts, folder / f"{name}.json")
        save_certificates(certify_layouts(layouts, executor=executor), folder / f"{name}-certificates.json")
        contact_sheet(layouts).savefig(folder / f"{name}.png")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with ProcessPoolExecutor() as workers:
        rebuild(Path(sys.argv[1]), executor=workers)
