"""Check the probe's noise floors and intervals on simulated models whose truth is known.

Each run has 30 templates of 10 four-option problems. `alike` is the share of a template's problems that
repeat its first one, probabilities and outcome alike. Usage: probe_coverage.py [RUNS]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import softmax

import mathprobe
from mathprobe.harness.pairs import typed

METRICS = ["calibration_error", "miscalibration", "discrimination", "auroc"]


def simulate(seed: int, alike: float, temperature: float, templates: int = 30) -> pd.DataFrame:
    rng, count = np.random.default_rng(seed), templates * 10
    truth = rng.dirichlet([1] * 4, count)
    answers = (rng.random((count, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    source = np.where(rng.random(count) < alike, np.arange(count) // 10 * 10, np.arange(count))
    problem, option = np.indices(truth.shape).reshape(2, -1)
    names = dict.fromkeys(["model", "variant", "method", "language", "form", "question"], "simulated")
    columns = {
        "item": problem.astype(str),
        "cluster": (problem // 10).astype(str),
        "option": option.astype(str),
        "position": option,
        "correct": option == answers[source][problem],
        "p_choice": softmax(np.log(truth[source]) * temperature, axis=1).ravel(),
    }
    return typed(pd.DataFrame(columns).assign(**names, repeat=1, status="answered"))


def main(runs: int) -> None:
    rows = []
    for temperature in (1, 2):
        large = mathprobe.calibration_scores(simulate(0, 0, temperature, 4000), metrics=METRICS)
        truth = large.set_index("metric")["value"]
        if temperature == 1:
            truth[["calibration_error", "miscalibration"]] = 0
        for alike in (0, 0.5, 1):
            for seed in range(1, runs + 1):
                table = mathprobe.calibration_scores(simulate(seed, alike, temperature), metrics=METRICS)
                true = table["metric"].map(truth)
                table["covered"] = (table["low"] <= true) & (true <= table["high"])
                table["above_floor"] = (table["value"] > table["floor_high"]).where(table["floor"].notna())
                rows.append(table.assign(temperature=temperature, alike=alike))
    shares = pd.concat(rows).astype({"covered": float, "above_floor": float})
    print(
        shares.groupby(["temperature", "metric", "alike"])[["covered", "above_floor"]]
        .mean()
        .unstack()
        .round(2)
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
