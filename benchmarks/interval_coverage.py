"""Check the statistics on simulated runs of 30 layouts by 16 groups, where the truth is known.

Targets: every 95% interval holds the truth in at least 93% of runs, and the test of a switch has no less
power than the padded t test of the first release. Run: python benchmarks/interval_coverage.py [runs]
"""

import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special, stats

import curling
from curling.analysis.effects import CORNER_SIGNS, corner_rates
from curling.analysis.grid import SCORE, Array, Entry, known_mean, layout_values, switch_change
from curling.analysis.scores import difference
from curling.harness.results import case_of
from curling.solver import NUDGE, best_throw, legal
from labkit.stats import Estimate, mean_interval, rate_interval, ratio_interval

LAYOUTS, POPULATION = 30, 200_000
WALL, MASS = (
    np.array([vars(c)[name] for c in curling.GROUPS.values()]) for name in ("oscillating_wall", "mass")
)
Random = np.random.Generator
World = Callable[[Random, tuple[int, ...]], Array]  # Gives each group's chance, for layouts in some shape.


def logistic(mean: float, spread: float, effect: float = -1) -> World:
    """Each layout has its own difficulty and its own sensitivity to the wall, normal on the logit scale."""
    return lambda rng, shape: special.expit(
        rng.normal(mean, spread, (*shape, 1)) + WALL * effect * rng.normal(1, spread / 2, (*shape, 1))
    )


def sparse(usual: float, share: float, kept: tuple[float, float] = (0, 0)) -> World:
    """The wall matters on a small share of layouts only, where it keeps a part of the wins in some range."""
    return lambda rng, shape: (
        usual * np.where(WALL & (rng.random((*shape, 1)) < share), rng.uniform(*kept, (*shape, 1)), 1)
    )


# Each world, its repeats (0 for chances in place of wins), and its share of cases missing at random.
WORLDS: dict[str, tuple[World, int, float]] = {
    "middling": (logistic(0.5, 1), 1, 0),
    "layouts differ widely": (logistic(0.5, 3), 1, 0),
    "small effect": (logistic(0.5, 1, -0.4), 1, 0),
    "no effect": (logistic(0.5, 1, 0), 1, 0),
    "score near 0": (logistic(-4, 1.5), 1, 0),
    "score near 100": (logistic(5, 1.5), 1, 0),
    "wall ruins 5% of layouts": (sparse(0.99, 0.05), 1, 0),
    "wall ruins 15% of layouts": (sparse(0.99, 0.15), 1, 0),
    "wall harms 25% of layouts": (sparse(1, 0.25, (0, 1)), 1, 0),
    "wall ruins 92% of layouts": (sparse(1, 0.92), 1, 0),
    "3 repeats": (logistic(0.5, 1.5), 3, 0),
    "20% missing": (logistic(0.5, 1.5), 1, 0.2),
    "chances": (logistic(0.5, 1.5, -0.4), 0, 0),
    "chances, sparse effect": (sparse(0.9, 0.1, (0, 0.5)), 0, 0),
}


def percent(flags: Iterable[object]) -> float:
    return 100 * float(np.mean([bool(flag) for flag in flags]))


def covered(estimates: Iterable[Estimate], truth: float) -> float:
    return percent(
        low - 1e-9 <= truth <= high + 1e-9 for _, low, high, _, _ in estimates if not np.isnan(low)
    )


def padded_t(values: Array) -> list[Estimate]:
    """The first release's interval and test for each row, to compare with."""
    mean, largest = values.mean(axis=1), abs(values).max(axis=1)
    error = np.sqrt(LAYOUTS * values.var(axis=1) + np.where(largest > 1e-12, largest**2, 2)) / LAYOUTS
    half, p = stats.t.ppf(0.975, LAYOUTS - 1) * error, 2 * stats.t.sf(abs(mean) / error, LAYOUTS - 1)
    return [Estimate(*row, LAYOUTS) for row in zip(mean, mean - half, mean + half, p, strict=True)]


def bounded(rate: Array) -> Array:
    """The rates as `difference` takes them: as seen, with the missing cases lost, and with them won."""
    return np.stack([rate, np.nan_to_num(rate, nan=0), np.nan_to_num(rate, nan=1)], axis=-3)


def coverage(world: str, runs: int) -> dict[str, float]:
    """The percentage of runs in which each interval holds the truth, and the wall's effect is found."""
    (chances, repeats, missing), rng = WORLDS[world], np.random.default_rng(0)

    def observe(chance: Array) -> Array:
        if repeats:
            rate = rng.binomial(repeats, chance) / repeats
        else:
            rate = rng.beta(4 * chance + 1e-9, 4 * (1 - chance) + 1e-9)
        return np.where(rng.random(chance.shape) < missing, np.nan, rate)

    truth, chance = chances(rng, (POPULATION,)).mean(axis=0), chances(rng, (runs, LAYOUTS))
    true_effect = switch_change(truth, "oscillating_wall").mean()
    models = np.stack([observe(skill * chance) for skill in (1, 0.8, 0.6)], axis=1)
    changes = known_mean(switch_change(models, "oscillating_wall"))
    effects, before = (
        [mean_interval(row, bound=1) for row in changes[:, 0]],
        padded_t(np.nan_to_num(changes[:, 0])),
    )
    gaps = [difference(first, second, SCORE) for first, second, _ in bounded(models)]
    pooled = (mean_interval(Entry("", "", [0, 1, 2]).pool(run), bound=1) for run in changes)
    return {
        "score": covered(map(rate_interval, layout_values(models[:, 0], SCORE)), truth @ SCORE),
        "group": covered(map(rate_interval, models[:, 0, :, 6]), truth[6]),
        "effect": covered(effects, true_effect),
        "mean of models": covered(pooled, 0.8 * true_effect),
        "difference": percent(gap["low"] <= 20 * truth @ SCORE <= gap["high"] for gap in gaps),
        "effect before": covered(before, true_effect),
        "power": percent(estimate.p < 0.05 for estimate in effects),
        "power before": percent(estimate.p < 0.05 for estimate in before),
    }


def time_outs(runs: int) -> dict[str, float]:
    """Two equal models, one of which times out on half of the cases that it would lose."""
    rng = np.random.default_rng(0)
    first, second = (rng.random((2, runs, LAYOUTS, 16)) < logistic(1, 1)(rng, (runs, LAYOUTS))).astype(float)
    first[(first == 0) & (rng.random(first.shape) < 0.5)] = np.nan
    seen = layout_values(first - second, SCORE)
    pairs = zip(bounded(first), bounded(second), strict=True)
    return {
        "called different on the answered cases": percent(
            mean_interval(row, bound=1).p < 0.05 for row in seen
        ),
        "called different": percent(difference(a, b, SCORE)["p"] < 0.05 for a, b in pairs),
    }


def interaction(runs: int, skill: float, ratio: float) -> dict[str, float]:
    """Two switches that each keep 40% of the wins, and together `ratio` times what that predicts."""
    rng = np.random.default_rng(0)
    chance = logistic(skill, 1, 0)(rng, (runs, LAYOUTS)) * 0.4**WALL * 0.4**MASS * ratio ** (WALL & MASS)
    corners = corner_rates(rng.binomial(1, chance).astype(float), "mass", "oscillating_wall")
    ratios = [ratio_interval(run, CORNER_SIGNS) for run in corners]
    return {
        "ratio covered": covered(ratios, ratio),
        "found as a ratio": percent(estimate.p < 0.05 for estimate in ratios),
        "found in points": percent(mean_interval(run, bound=2).p < 0.05 for run in corners @ CORNER_SIGNS),
    }


def as_results(**columns: Array) -> pd.DataFrame:
    """Arrays of runs by layouts by groups as a results table, in which each run is a model."""
    run, layout, group = np.indices(next(iter(columns.values())).shape).reshape(3, -1)
    names = {"model": run.astype(str), "layout": layout, "group": np.array(list(curling.GROUPS))[group]}
    return pd.DataFrame(names | {name: values.ravel() for name, values in columns.items()})


def stated_chances(runs: int) -> dict[str, float]:
    """The coverage of `confidence`, for a model that misjudges each layout and each case."""
    rng = np.random.default_rng(0)

    def draw(*shape: int) -> tuple[Array, Array]:
        logit = special.logit(logistic(0.5, 1)(rng, shape)) + rng.normal(0, 1, (*shape, 16))
        misjudged = 0.5 * logit + rng.normal(0.5, 0.7, (*shape, 1)) + rng.normal(0, 0.5, logit.shape)
        return special.expit(logit), special.expit(misjudged)

    true, said = draw(1, 20_000)
    truth = curling.confidence(as_results(win_chance=true, stated_chance=said)).iloc[0]
    true, said = draw(runs, LAYOUTS)
    found = curling.confidence(as_results(win_chance=true, stated_chance=said))
    found = found.rename(columns={"low": "bias_low", "high": "bias_high"})
    return {
        f"{name} covered": percent(
            (found[f"{name}_low"] <= truth[name]) & (truth[name] <= found[f"{name}_high"])
        )
        for name in ("bias", "error", "correlation", "stated_change")
    }


def advice_at_the_ceiling(runs: int) -> dict[str, float]:
    """The power that `sample_size` buys for a perfect model, if the wall then ruins 5% of layouts."""
    needed = curling.sample_size(as_results(win=np.ones((1, LAYOUTS, 16))), 5)["layouts_needed"][0]
    changes = -1.0 * (np.random.default_rng(0).random((runs, needed)) < 0.05)
    return {"layouts": needed, "power": percent(mean_interval(row, bound=1).p < 0.05 for row in changes)}


def replays(runs: int) -> dict[str, float]:
    """Players on the real simulator, in G0 and G6 with four repeats, whose habits are known."""
    rng, rules, rows = np.random.default_rng(0), curling.Rules(), []
    # Whose best throw a player aims for with the wall on, and its error in nudges with the wall off and on.
    habits = {"careful": ("G0", 12, 1), "planner": ("G6", 2, 2)}
    for layout in curling.load_layouts():
        for habit, (plan, off, on) in habits.items():
            for group, aim, error in ("G0", "G0", off), ("G6", plan, on):
                best = tuple(best_throw(layout, curling.GROUPS[aim]) or ())
                shots = legal(rng.normal(best, np.multiply(NUDGE, error), (4 * runs, 3)), rules)
                rows += [
                    (f"{habit} {n // 4}", layout.id, group, n % 4, *shot) for n, shot in enumerate(shots)
                ]
    with tempfile.TemporaryDirectory() as folder:
        columns = ["model", "layout", "group", "repeat", "x", "vx", "vz"]
        pd.DataFrame(rows, columns=columns).to_csv(f"{folder}/throws.csv", index=False)
        results = curling.load_results(f"{folder}/throws.csv")
    split, found = curling.adaptation(results, switches=["oscillating_wall"]), dict[str, float]()
    for habit in habits:
        own = split[split["model"].str.startswith(habit)]
        found |= {f"{habit}: {part}": percent(own[f"{part}_low"] > 0) for part in ("adapted", "specific")}
    lost = curling.diagnose(results[results["model"] == "careful 0"]).query("cause == 'hit the wall'")
    cases = (case_of(row) for row in lost.itertuples())
    found["blamed on the wall, and wins without it"] = percent(
        shot and curling.simulate(layout, replace(config, oscillating_wall=False), shot).win
        for layout, config, _, shot in cases
    )
    return found


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 4000
    table = pd.DataFrame({world: coverage(world, count) for world in WORLDS}).T
    print(table.round(1).to_markdown())
    checks = {
        "Time-outs": time_outs(count),
        "Independent switches": interaction(count, 2, 1),
        "Independent switches, weak model": interaction(count, -1, 1),
        "Switches with a ratio of 0.3": interaction(count, 2, 0.3),
        "Stated chances": stated_chances(count // 4),
        "Sample size at the ceiling": advice_at_the_ceiling(count),
        "Credited by replays": replays(max(count // 100, 1)),
    }
    for title, figures in checks.items():
        print(f"{title}: " + "; ".join(f"{name} {value:.1f}" for name, value in figures.items()))
    worst = table.loc[:, "score":"difference"].min(axis=None)
    if worst < 93 or (table["power"] < table["power before"]).any():
        sys.exit("A target was missed.")
