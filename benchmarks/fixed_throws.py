"""A long search for the fixed throw that does best on a set, in each group.

Its random throws are not those that any set was hardened against. Targets: no throw wins more than half of
an exact set, and the score on the pressure set is at most 15.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import curling
from curling.audit import best_fixed_throw, score
from curling.hardening import EXPOSED
from curling.solver import aimed_throws


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="standard", help="standard, hard, pressure or a file")
    parser.add_argument("--throws", type=int, default=131_072, help="random throws that a search starts from")
    parser.add_argument("--searches", type=int, default=8, help="in G1, G3, G5 and G9; other groups get one")
    parser.add_argument("--out", type=Path, help="write the throws here, as baseline/fixed reads them")
    options = parser.parse_args()
    layouts, rules, rng = curling.load_layouts(options.set), curling.Rules(), np.random.default_rng(1)
    throws, shares = {}, {}
    for group, config in curling.GROUPS.items():
        found = [
            best_fixed_throw(layouts, config, aimed_throws(rng.random((options.throws, 3)), rules), rules)
            for _ in range(options.searches if config in EXPOSED else 1)
        ]
        wins, shot = max(found, key=lambda best: best[0])
        throws[group], shares[group] = list(shot), wins / len(layouts)
        each = ", ".join(f"{wins:.3g}" for wins, _ in found)
        print(f"{group}: {wins:.3g} of {len(layouts)} by {throws[group]} (each search: {each})", flush=True)
    print(f"Score: {score(shares):.1f}")
    if options.out:
        options.out.write_text(json.dumps({"schema_version": 1, "throws": throws}) + "\n")


if __name__ == "__main__":
    main()
