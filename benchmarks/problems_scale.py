"""Time loading and analysing 14,000 problems, which is MMLU's size, against 1,400.

    python benchmarks/problems_scale.py [SMALL]

The problems are made-up sums in MMLU's shape, each its own cluster, and a scripted player answers them with
seeded noise. Each figure is CPU time, after a first pass on 140 problems has loaded the libraries.
Target: linear growth, so that ten times the problems take at most about ten times as long.
"""

import json
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import mathprobe


def table(n: int) -> pd.DataFrame:
    rng, rows = random.Random(0), []
    for i in range(n):
        choices = rng.sample([str(i + k) for k in range(4)], 4)
        row = {"question": f"What is {i} + 2?", "subject": f"subject {i % 57}", "choices": choices}
        rows.append(row | {"answer": choices.index(str(i + 2))})
    return pd.DataFrame(rows)


def player(sample: dict[str, Any]) -> dict[str, Any]:
    rng, right = random.Random(json.dumps(sample["input"])), sample["reference"]["answer"]["choice"]
    beliefs = {key: (rng.random() + 0.4 * (key == right)) / 1.4 for key in "ABCD"}
    choice = {key: belief / sum(beliefs.values()) for key, belief in beliefs.items()}
    return {"answer": choice} | {f"is_{key}": belief for key, belief in beliefs.items()}


def measure(n: int, folder: Path) -> dict[str, float]:
    seconds = {}

    def timed(name: str, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        start = time.process_time()
        result = work(*arguments, **options)
        seconds[name] = time.process_time() - start
        return result

    folder.mkdir()
    problems = table(n)
    problems.to_json(folder / "t.jsonl", orient="records", lines=True)
    problems.to_parquet(folder / "t.parquet")
    timed("load_items, JSONL", mathprobe.load_items, folder / "t.jsonl")
    items = timed("load_items, parquet", mathprobe.load_items, folder / "t.parquet")
    timed("run", mathprobe.run, items, player, folder / "run", progress=False)
    pairs = timed("load_results", mathprobe.load_results, folder / "run")
    for name in ("accuracy", "lift", "calibration_scores", "reliability_curve", "recalibration"):
        timed(name, getattr(mathprobe, name), pairs)
    timed("write_report", mathprobe.write_report, pairs, folder / "report")
    return seconds


def main(small: int = 1400) -> None:
    with tempfile.TemporaryDirectory() as root:
        measure(140, Path(root, "first"))
        times = pd.DataFrame({f"{n:,} (s)": measure(n, Path(root, str(n))) for n in (small, 10 * small)})
    times["ratio"] = times.iloc[:, 1] / times.iloc[:, 0]
    print(times.round(2).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
