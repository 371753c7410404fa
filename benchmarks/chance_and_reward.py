"""What `win_chance` costs against `sweep`, and `reward` against `parse_reply` plus the simulation alone.

The throws are the solver's, on the first ten layouts of a set. `sweep` is given the same perturbed throws
that `win_chance` plays, clipped to the bounds, and the simulation alone is one call per case. Times are CPU
time on one thread, the best of 7 interleaved rounds. Targets: at most 1.2 times, and at most 1.5 times.
"""

import json
import time
from collections.abc import Callable

import numpy as np

import curling
from curling.game.physics import release_errors

ROUNDS, GENERATIONS, GROUPS = 7, 8, ("G0", "G15")


def ratio(ours: Callable[[], object], floor: Callable[[], object]) -> float:
    def timed(job: Callable[[], object]) -> float:
        start = time.process_time()
        job()
        return time.process_time() - start

    first, second = np.min([(timed(ours), timed(floor)) for _ in range(ROUNDS)], axis=0)
    return first / second


def measure(name: str) -> None:
    layouts = curling.load_layouts(name)[:10]
    cases = [(layout, curling.GROUPS[group]) for layout in layouts for group in GROUPS]
    shots = [np.array([tuple(curling.solve(*case).shot or ())] * GENERATIONS) for case in cases]
    prose = "The guard covers the button, so I come in from the side. " * 10
    replies = [prose + json.dumps(vars(curling.Shot(*shot))) for batch in shots for shot in batch]
    cells = curling.case_table(layouts, GROUPS)["case"].repeat(GENERATIONS).tolist()

    def chances() -> object:
        return [curling.win_chance(*case, batch, threads=1) for case, batch in zip(cases, shots, strict=True)]

    if layouts[0].release_error:
        errors, (low, high) = release_errors(layouts[0]), np.array(curling.Rules().bounds).T
        throws = [(batch[:, None] + errors).reshape(-1, 3).clip(low, high) for batch in shots]
        cost = ratio(
            chances, lambda: [curling.sweep(*c, t, threads=1) for c, t in zip(cases, throws, strict=True)]
        )
        print(f"{name}: win_chance costs {cost:.2f} times sweep")
    cost = ratio(
        lambda: curling.reward(replies, cells), lambda: ([*map(curling.parse_reply, replies)], chances())
    )
    print(f"{name}: reward costs {cost:.2f} times parsing and simulating, for {len(replies)} completions")


if __name__ == "__main__":
    print(__doc__)
    for name in ("standard", "pressure"):
        measure(name)
