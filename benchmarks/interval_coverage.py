"""Check the statistics on simulated runs of 30 layouts by 16 groups, where the truth is known.

It first compares published intervals for wins, each with the layout as the unit. The kit's are the narrowest
that hold the truth in at least 93% of runs in every scenario. Chances are resampled, a layout at a time, from
the recorded run, and must reach 92%. Run: python benchmarks/interval_coverage.py [runs]
"""

import sys
import tempfile
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from scipy import special, stats

import curling
from curling.analysis.effects import switch_change
from curling.analysis.grid import ALL, SWITCHED_ON, TIERS, Array, Grid, known_mean, layout_values, weights
from curling.solver import NUDGE, best_throw, legal
from labkit.stats import Estimate, Z, mean_interval, paired_interval, rate_interval

LAYOUTS, POPULATION = 30, 200_000
WALL, MASS, SCORE = SWITCHED_ON["oscillating_wall"], SWITCHED_ON["mass"], weights(ALL)
Random = np.random.Generator
World = Callable[[Random, tuple[int, ...]], Array]  # Gives each group's chance, for layouts in some shape.
Method = Callable[[Array], Estimate]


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


# Each world of wins, its repeats, and its share of cases missing at random.
WORLDS: dict[str, tuple[World, int, float]] = {
    "middling": (logistic(0.5, 1), 1, 0),
    "layouts differ widely": (logistic(0.5, 3), 1, 0),
    "small effect": (logistic(0.5, 1, -0.4), 1, 0),
    "no effect": (logistic(0.5, 1, 0), 1, 0),
    "score near 0": (logistic(-4, 1.5), 1, 0),
    "score near 100": (logistic(5, 1.5), 1, 0),
    **{f"wall ruins {share}% of layouts": (sparse(0.99, share / 100), 1, 0) for share in (5, 8, 12, 15)},
    "wall harms 25% of layouts": (sparse(1, 0.25, (0, 1)), 1, 0),
    "wall ruins 92% of layouts": (sparse(1, 0.92), 1, 0),
    "3 repeats": (logistic(0.5, 1.5), 3, 0),
    "20% missing": (logistic(0.5, 1.5), 1, 0.2),
}
T = stats.t.ppf(0.975, LAYOUTS - 1)


def wilson(values: Array, n: float = LAYOUTS) -> Estimate:
    mean, share = values.mean(), Z**2 / n
    centre, half = mean + share / 2, np.sqrt(max(mean * (1 - mean), 0) * share + share**2 / 4)
    return Estimate(mean, (centre - half) / (1 + share), (centre + half) / (1 + share))


def effective_wilson(values: Array) -> Estimate:
    """Wilson's interval on the size of a binomial sample with the same standard error."""
    size = values.mean() * (1 - values.mean()) / max(values.var(ddof=1) / LAYOUTS, 1e-12)
    return wilson(values, np.clip(size, LAYOUTS, 16 * LAYOUTS))


def agresti_min(values: Array) -> Estimate:
    """Half a layout is added to each cell of the paired table."""
    total, n = values.sum(), LAYOUTS + 2
    half = T * np.sqrt(np.sum(values**2) + 1 - total**2 / n)
    return Estimate(values.mean(), (total - half) / n, (total + half) / n)


def tango(values: Array) -> Estimate:
    """The score interval, with each layout as a part of a pair gained or lost."""
    gained, lost, means = values[values > 0].sum(), -values[values < 0].sum(), np.linspace(-1, 1, 1001)
    b = (2 * LAYOUTS - gained + lost) * means - gained - lost
    rate = (np.sqrt(np.maximum(b**2 + 8 * LAYOUTS * lost * means * (1 - means), 0)) - b) / (4 * LAYOUTS)
    kept = means[(gained - lost - LAYOUTS * means) ** 2 <= Z**2 * LAYOUTS * (2 * rate + means * (1 - means))]
    return Estimate(values.mean(), kept.min(), kept.max())


RATES: dict[str, Method] = {
    "t": mean_interval,
    "Wilson, effective size": effective_wilson,
    "Wilson": wilson,
    "Agresti and Coull": rate_interval,
}
PAIRS: dict[str, Method] = {
    "t": mean_interval,
    "Agresti and Min": agresti_min,
    "Tango": tango,
    "Bonett and Price": paired_interval,
}


def percent(flags: Iterable[object]) -> float:
    return 100 * float(np.mean([bool(flag) for flag in flags]))


def judged(method: Method, runs: Array, truth: float) -> dict[str, float]:
    """How often the interval holds the truth, its mean width, and how often it lies below zero."""
    # A run with no interval counts as one that claims certainty.
    low, high = np.transpose([np.nan_to_num(e[1:3], nan=e.value) for e in map(method, runs)])
    covered = percent((low <= truth + 1e-9) & (truth - 1e-9 <= high))
    return {"covered": covered, "width": 100 * np.mean(high - low), "found": percent(high < 0)}


def figures(world: str, runs: int) -> dict[str, tuple[Array, float]]:
    """For each figure, its values by run and layout, and its truth. Three models keep 100%, 80% and 60%."""
    (chances, repeats, missing), rng = WORLDS[world], np.random.default_rng(0)
    truth, chance = chances(rng, (POPULATION,)).mean(axis=0), chances(rng, (runs, LAYOUTS))
    models = rng.binomial(repeats, np.multiply.outer((1, 0.8, 0.6), chance)) / repeats
    models[rng.random(models.shape) < missing] = np.nan
    effect = switch_change(truth, "oscillating_wall").mean()
    changes = known_mean(switch_change(models, "oscillating_wall"))
    return {
        "score": (layout_values(models[0], SCORE), truth @ SCORE),
        "group": (models[0, ..., 6], truth[6]),
        "effect": (changes[0], effect),
        "mean effect": (known_mean(changes, 0), 0.8 * effect),
        "difference": (layout_values(models[0] - models[1], SCORE), 0.2 * truth @ SCORE),
    }


def wins(world: str, runs: int) -> dict[str, float]:
    """The coverage of the kit's interval for each figure."""
    return {
        name: judged(rate_interval if name in ("score", "group") else paired_interval, *figure)["covered"]
        for name, figure in figures(world, runs).items()
    }


def candidates(runs: int) -> pd.DataFrame:
    """Each candidate's worst coverage and mean width over the worlds, and how often it finds an effect."""
    rows, four = [], np.repeat([-1.0, 0], [4, LAYOUTS - 4])
    for world in WORLDS:
        simulated = figures(world, runs)
        for figure, methods in ("score", RATES), ("effect", PAIRS):
            values, truth = simulated[figure]
            for name, method in methods.items():
                found = judged(method, values[~np.isnan(values).any(axis=1)], truth)
                rows.append({"figure": figure, "method": name, "world": world, **found})
    every = pd.DataFrame(rows).set_index(["figure", "method"])
    table = every.groupby(["figure", "method"], sort=False).agg({"covered": "min", "width": "mean"})
    for world in "middling", "small effect":
        table[f"finds: {world}"] = every.query("world == @world and figure == 'effect'")["found"]
    table["finds four flips"] = pd.Series({("effect", name): PAIRS[name](four).high < 0 for name in PAIRS})
    return table


def chances(recorded: pd.DataFrame, runs: int, layouts: int = LAYOUTS) -> dict[str, float]:
    """The coverage of the t interval, on layouts drawn with replacement from a real run's."""
    grid = Grid(recorded)
    rate, stated = grid.rate[0], grid.means(grid.rows["stated_chance"].to_numpy())[0]
    values = {"score": rate @ SCORE, "shortfall": (grid.best()[0] - rate) @ SCORE}
    values |= {
        "bias": known_mean(stated - rate),
        "tiers": rate @ (weights(TIERS["T3"]) - weights(TIERS["T0"])),
    }
    values |= {switch: known_mean(switch_change(rate, switch)) for switch in SWITCHED_ON}
    drawn = np.random.default_rng(0).integers(len(rate), size=(runs, layouts))
    found = {name: judged(mean_interval, own[drawn], own.mean())["covered"] for name, own in values.items()}
    groups = [judged(mean_interval, own[drawn], own.mean())["covered"] for own in rate.T]
    return found | {"worst group": min(groups)}


def sparse_chances(runs: int) -> dict[str, float]:
    """Where t covers less: the wall takes half or more of the chance in a tenth of the layouts."""
    rng, world = np.random.default_rng(0), sparse(0.9, 0.1, (0, 0.5))
    truth, chance = switch_change(world(rng, (POPULATION,)), "oscillating_wall"), world(rng, (runs, LAYOUTS))
    seen = switch_change(rng.beta(4 * chance + 1e-9, 4 * (1 - chance)), "oscillating_wall")
    return {"covered": judged(mean_interval, seen.mean(axis=-1), truth.mean())["covered"]}


def as_results(**columns: Array) -> pd.DataFrame:
    """Arrays of runs by layouts by groups as a results table, in which each run is a model."""
    run, layout, group = np.indices(next(iter(columns.values())).shape).reshape(3, -1)
    names = {"model": run.astype(str), "layout": layout, "group": np.array(list(curling.GROUPS))[group]}
    return pd.DataFrame(names | {name: values.ravel() for name, values in columns.items()})


def time_outs(runs: int) -> dict[str, float]:
    """Two equal models, one of which times out on half of the cases that it would lose."""
    rng = np.random.default_rng(0)
    pairs = (rng.random((runs, 2, LAYOUTS, 16)) < logistic(1, 1)(rng, (runs, 1, LAYOUTS))).astype(float)
    first, second = pairs[:, 0], pairs[:, 1]
    first[(first == 0) & (rng.random(first.shape) < 0.5)] = np.nan
    seen = layout_values(first - second, SCORE)
    return {
        "called different on the answered cases": percent(paired_interval(run).p < 0.05 for run in seen),
        "called different": percent(
            curling.model_differences(as_results(win=pair))["p"][0] < 0.05 for pair in pairs
        ),
    }


def interaction(runs: int, skill: float, ratio: float) -> dict[str, float]:
    """Two switches that each keep 40% of the wins, and together `ratio` times what that predicts."""
    rng = np.random.default_rng(0)
    chance = logistic(skill, 1, 0)(rng, (runs, LAYOUTS)) * 0.4**WALL * 0.4**MASS * ratio ** (WALL & MASS)
    found = curling.interactions(as_results(win=rng.binomial(1, chance).astype(float)))
    found = found.query("switch == 'mass' and other == 'oscillating_wall'")
    return {
        "ratio covered": percent(~((found["ratio_low"] > ratio) | (found["ratio_high"] < ratio))),
        "found as a ratio": percent(found["ratio_p"] < 0.05),
        "found in points": percent(found["p"] < 0.05),
    }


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
    return {"layouts": needed, "power": percent(paired_interval(row).p < 0.05 for row in changes)}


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
    return found


def main(runs: int) -> None:
    print(candidates(runs).round(1).reset_index().to_markdown(index=False), end="\n\n")
    table = pd.DataFrame({world: wins(world, runs) for world in WORLDS}).T
    print(table.round(1).to_markdown(), end="\n\n")
    recorded = curling.recorded_results()
    resampled = chances(recorded, runs)
    checks = {
        "Chances": resampled,
        "Chances on ten layouts": chances(recorded, runs, 10),
        "Chances with a sparse effect": sparse_chances(runs),
        "Stated chances": stated_chances(runs // 4),
        "Time-outs": time_outs(runs // 4),
        "Independent switches": interaction(runs // 4, 2, 1),
        "Independent switches, weak model": interaction(runs // 4, -1, 1),
        "Switches with a ratio of 0.3": interaction(runs // 4, 2, 0.3),
        "Sample size at the ceiling": advice_at_the_ceiling(runs),
        "Credited by replays": replays(max(runs // 100, 1)),
    }
    for title, found in checks.items():
        print(f"{title}: " + "; ".join(f"{name} {value:.1f}" for name, value in found.items()))
    if table.min(axis=None) < 93 or min(resampled[name] for name in resampled if name != "worst group") < 92:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4000)
