"""Time and peak memory of loading, rescoring and the full report, at 5,280 and 52,800 cases.

Eleven scripted players throw the solver's throw with seeded errors, so that every throw differs and
about half lose, each with 2 kB of reasoning. Each size is measured in a new process, in CPU time.
Targets: linear growth, and under 1 GB.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

import curling
from curling.sets.solver import best_throw


def player(number: int, turn: curling.Turn) -> str:
    rng = np.random.default_rng([number, int(turn.layout.id[1:]), int(turn.config.group[1:]), turn.repeat])
    aim = best_throw(turn.layout, turn.config, turn.rules) or ()
    x, vx, vz = rng.normal(tuple(aim), np.array([0.01, 0.001, 0.005]) * (2 + number))
    return json.dumps({"reasoning": rng.bytes(1000).hex(), "x": x, "vx": vx, "vz": vz})


def measure(folder: str) -> None:
    marks = [time.process_time()]
    results = curling.load_results(folder)
    marks.append(time.process_time())
    curling.write_report(results, f"{folder}/report")
    marks.append(time.process_time())
    load, report = np.diff(marks)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(
        f"{len(results):,} cases, {1 - results['win'].mean():.0%} lost: load and rescore {load:.1f} s, "
        f"report {report:.1f} s, peak {peak:.0f} MB"
    )


def make(folder: str, repeats: int) -> None:
    models = [curling.Model(f"baseline/noisy-{n}", function=partial(player, n)) for n in range(11)]
    curling.run(models, folder, repeats=repeats, progress=False, concurrency=2)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        make(sys.argv[1], int(sys.argv[2]))
    elif len(sys.argv) == 2:
        measure(sys.argv[1])
    else:
        # Making the run has its own process too: on Linux a child starts from its parent's peak memory.
        with tempfile.TemporaryDirectory() as out:
            for count in ("1", "10"):
                subprocess.run([sys.executable, __file__, out, count], check=True)
                subprocess.run([sys.executable, __file__, out], check=True)
