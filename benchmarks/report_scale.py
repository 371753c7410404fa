"""Time `write_report` on 5,280 cases: against another version of the kit, and at ten times the size.

    python benchmarks/report_scale.py [--against PYTHON] [--quick]

PYTHON is the interpreter of an environment with commit 86af7f6 installed. Eleven scripted players throw the
solver's throw with seeded errors, so that every throw differs and about half lose, each with 2 kB of
reasoning. Each figure is from a new process, includes the import of the plotting code, and is the better of
two (one with --quick, which also skips the largest run).

Targets: against 86af7f6, no slower on the standard set and at most twice as long on pressure ends; pressure
ends in at most twice the time of the standard set; and linear growth to 52,800 cases, in under 1 GB.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

import curling
from curling.solver import best_throw

MODELS = 11


def player(number: int, turn: curling.Turn) -> str:
    rng = np.random.default_rng([number, int(turn.layout.id[1:]), int(turn.config.group[1:]), turn.repeat])
    aim = best_throw(turn.layout, turn.config, turn.rules) or ()
    x, vx, vz = rng.normal(tuple(aim), np.array([0.01, 0.001, 0.005]) * (2 + number))
    return json.dumps({"reasoning": rng.bytes(1000).hex(), "x": x, "vx": vx, "vz": vz, "p_win": rng.random()})


def make(folder: str, layouts: str, repeats: str) -> None:
    players = [curling.Model(f"baseline/noisy-{n}", function=partial(player, n)) for n in range(MODELS)]
    curling.run(players, folder, layouts=layouts, repeats=int(repeats), progress=False, concurrency=2)


def measure(folder: str) -> None:
    marks = [(time.perf_counter(), time.process_time())]
    results = curling.load_results(folder)
    marks.append((time.perf_counter(), time.process_time()))
    with tempfile.TemporaryDirectory() as out:
        curling.write_report(results, out)
        marks.append((time.perf_counter(), time.process_time()))
    (load, _), (report, cpu) = np.diff(marks, axis=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(json.dumps({"cases": len(results), "load": load, "report": report, "cpu": cpu, "peak": peak}))


def main(against: str | None, quick: bool) -> None:
    def child(python: str, *arguments: object) -> bytes:
        # Making a run has its own process too, since on Linux a child starts from its parent's peak memory.
        return subprocess.check_output([python, __file__, *map(str, arguments)])

    def timed(title: str, folder: str, python: str = sys.executable) -> np.ndarray:
        tries = [json.loads(child(python, "measure", folder)) for _ in range(1 if quick else 2)]
        best = min(tries, key=lambda figures: figures["report"])
        line = "{cases:,} cases: load {load:.1f} s, report {report:.1f} s (CPU {cpu:.1f} s), {peak:.0f} MB"
        print(f"{title}, {line.format(**best)}", flush=True)
        return np.array([best["report"], best["cpu"]])

    def say(what: str, ratios: np.ndarray, target: str) -> None:
        print(f"  {what}: {ratios[0]:.2f} by the clock, {ratios[1]:.2f} in CPU time (target: {target})")

    with tempfile.TemporaryDirectory() as root:
        times = {}
        for layouts, target in ("standard", "at most 1"), ("pressure", "at most 2"):
            child(sys.executable, "make", f"{root}/{layouts}", layouts, 1)
            times[layouts] = timed(layouts, f"{root}/{layouts}")
            if against:
                child(against, "make", f"{root}/other-{layouts}", layouts, 1)
                say(
                    "over the other",
                    times[layouts] / timed("other", f"{root}/other-{layouts}", against),
                    target,
                )
        say("pressure over standard", times["pressure"] / times["standard"], "at most 2")
        if not quick:
            child(sys.executable, "make", f"{root}/standard", "standard", 10)
            say(
                "growth for 10 times the cases",
                timed("standard", f"{root}/standard") / times["standard"],
                "at most 10",
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["make"]:
        make(*sys.argv[2:])
    elif sys.argv[1:2] == ["measure"]:
        measure(sys.argv[2])
    else:
        parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
        parser.add_argument("--against", metavar="PYTHON")
        parser.add_argument("--quick", action="store_true")
        main(**vars(parser.parse_args()))
