"""A long search for the fixed throw that does best on a set, in each group.

Its random throws are not those that any set was hardened against. Targets: no throw wins more than half of
an exact set, and the score on the pressure set is at most 15 (`--throws 65536 --searches 2`).

With `--train`, it instead fits the throws of `baseline/fixed` to a fresh set of that kind, which no model is
scored on, and prints them as data/layouts/KIND-fixed-throws.json holds them. That takes about seven minutes.
"""

import argparse
import json
from typing import Literal

import numpy as np

import curling
from curling.audit import best_fixed_throw, best_fixed_throws, score
from curling.hardening import EXPOSED
from curling.solver import aimed_throws

TRAINING_SEED = 2**64 - 1  # The last that `generate_set` takes, so that nobody picks it by chance.


def train(kind: Literal["standard", "pressure"]) -> None:
    layouts = curling.generate_set(30, seed=TRAINING_SEED, kind=kind)
    best = best_fixed_throws(layouts, throws=32_768)
    throws = {row.group: [row.x, row.vx, row.vz] for row in best.itertuples()}
    print(json.dumps({"schema_version": 1, "throws": throws}))


def audit(name: str, throws: int, searches: int) -> None:
    layouts, rules, rng = curling.load_layouts(name), curling.Rules(), np.random.default_rng(1)
    shares = {}
    for group, config in curling.GROUPS.items():
        found = [
            best_fixed_throw(layouts, config, aimed_throws(rng.random((throws, 3)), rules), rules)
            for _ in range(searches if config in EXPOSED else 1)
        ]
        wins, shot = max(found, key=lambda best: best[0])
        shares[group] = wins / len(layouts)
        each = ", ".join(f"{wins:.3g}" for wins, _ in found)
        print(f"{group}: {wins:.3g} of {len(layouts)} by {list(shot)} (each search: {each})", flush=True)
    print(f"Score: {score(shares):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="standard", help="standard, hard, pressure or a file")
    parser.add_argument("--throws", type=int, default=131_072, help="random throws that a search starts from")
    parser.add_argument("--searches", type=int, default=8, help="in G1, G3, G5 and G9; other groups get one")
    parser.add_argument("--train", action="store_true", help="fit baseline/fixed for standard or pressure")
    options = parser.parse_args()
    if options.train:
        train(options.set)
    else:
        audit(options.set, options.throws, options.searches)


if __name__ == "__main__":
    main()
