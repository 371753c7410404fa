"""A long search for the fixed throw that wins the most layouts of a set.

The argument is standard (the default), hard or a file.
Its random throws are not those that the shipped sets were hardened against. Target: at most half.
"""

import sys

import numpy as np

import curling
from curling.sets.audit import rank_fixed_throws
from curling.sets.hardening import EXPOSED
from curling.sets.solver import aimed_throws

THROWS, SEARCHES = 131_072, 8  # Each search starts from that many, and tries as many again near the best.


def main(name: str = "standard") -> None:
    layouts, rules, rng = curling.load_layouts(name), curling.Rules(), np.random.default_rng(1)
    for group, config in curling.GROUPS.items():
        starts = (
            aimed_throws(rng.random((THROWS, 3)), rules) for _ in range(SEARCHES if config in EXPOSED else 1)
        )
        found = [rank_fixed_throws(layouts, config, shots) for shots in starts]
        shots, wins = max(found, key=lambda ranked: ranked[1][0])
        each = ", ".join(str(ranked[1][0]) for ranked in found)
        print(
            f"{group}: {wins[0]} of {len(layouts)} by {shots[0].tolist()} (each search: {each})", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
