"""How often the 95% intervals hold the truth, on simulated runs of 30 layouts by 16 groups.

Each layout has its own difficulty and its own sensitivity to the oscillating wall, both normal on the
logit scale. The truth is the mean over 400,000 layouts. Run: python benchmarks/interval_coverage.py
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from curling.analysis.comparisons import switch_change
from curling.analysis.grid import SCORE, Array, layout_values
from curling.game.rules import GROUPS
from labkit.export import to_text
from labkit.stats import mean_interval, rate_interval

WALL = np.array([config.oscillating_wall for config in GROUPS.values()])
# The mean and spread of difficulty, the repeats, and the share of cases missing.
WORLDS = {
    "middling": (0.5, 1.0, 1, 0.0),
    "layouts differ widely": (0.5, 3.0, 1, 0.0),
    "weak model": (-2.5, 1.5, 1, 0.0),
    "strong model": (3.0, 1.5, 1, 0.0),
    "3 repeats": (0.5, 1.5, 3, 0.0),
    "20% missing": (0.5, 1.5, 1, 0.2),
}


def coverage(world: str, runs: int) -> dict[str, float]:
    """The percentage of runs in which each kind of interval holds the truth."""
    mean, spread, repeats, missing = WORLDS[world]
    rng = np.random.default_rng(0)

    def chances(layouts: int) -> Array:
        return expit(rng.normal(mean, spread, (layouts, 1)) + WALL * rng.normal(-1, spread / 2, (layouts, 1)))

    def observe(chance: Array) -> pd.DataFrame:
        rates = rng.binomial(repeats, chance) / repeats
        return pd.DataFrame(rates, columns=list(GROUPS)).mask(rng.random(chance.shape) < missing)

    truth = chances(400_000).mean(axis=0)
    truths = [truth @ SCORE, truth[0], truth[WALL].mean() - truth[~WALL].mean(), 0.2 * truth @ SCORE]
    hits = []
    for _ in range(runs):
        rate, weaker = observe(chance := chances(30)), observe(0.8 * chance)
        intervals = [
            rate_interval(layout_values(rate, SCORE)),
            rate_interval(rate["G0"]),
            mean_interval(switch_change(rate, "oscillating_wall").mean(axis=1), bound=1),
            mean_interval(layout_values(rate - weaker, SCORE), bound=1),
        ]
        hits.append([found.low <= true <= found.high for found, true in zip(intervals, truths, strict=True)])
    return dict(zip(("score", "group", "effect", "difference"), 100 * np.mean(hits, axis=0), strict=True))


if __name__ == "__main__":
    table = pd.DataFrame([{"world": world, **coverage(world, 4000)} for world in WORLDS])
    table.attrs["points"] = list(table)
    print(to_text(table))
