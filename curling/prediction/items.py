"""Ask whether a throw wins. The questions are a data set in the probe's schema, as plain data."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from tqdm import tqdm

from curling.analysis.diagnosis import loss_cause
from curling.analysis.grid import PLAYER, first_attempts
from curling.game.layouts import MAX_NAME_LENGTH, Layout
from curling.game.physics import simulate, sweep
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot
from curling.harness.benchmark import Layouts, as_layouts
from curling.harness.prompts import describe
from curling.harness.results import case_of, group_named, position_json, rules_json
from curling.prediction.twins import find_twins, surface_cues
from curling.sets.solver import NUDGE, RANDOM_THROWS, Shots, survey_throws
from labkit.errors import InputError, check_count
from labkit.models import BASELINE_PREFIX, Json, Model, digest

MARGINS = {"easy": 6, "medium": 3, "hard": 1}  # How many nudges a miss may be given and still lose.
OPTIONS = "ABCD"
MAX_CASES = 20_000
_ROUGH_ERROR, _ROUGH_TRIES = 10, 5


def prediction_items(
    layouts: Layouts = "standard",
    *,
    groups: str | Iterable[str] | None = None,
    seed: int = 0,
    difficulty: str = "medium",
    twins: bool = True,
    rules: Rules = DEFAULT_RULES,
    progress: bool = True,
) -> Json:
    """A data set for `mathprobe.run` that asks which of four throws wins, and whether each one does.

    Each case gives four items with the same throws and different winners: the case itself (`twin` 0)
    and three rearranged positions, which `twins=False` leaves out. `difficulty` is "easy", "medium" or
    "hard". A case's items do not depend on which other cases are asked for.
    Metadata: layout (the position shown), rules, group, tier, the four switches, case, cluster, twin,
    difficulty, seed, random_win, and by option: throws, slips and causes.
    """
    if not isinstance(difficulty, str) or difficulty not in MARGINS:
        raise InputError(f"difficulty must be 'easy', 'medium' or 'hard', not {difficulty!r:.40}")
    check_count("seed", seed, least=-math.inf)
    names = GROUPS if groups is None else groups.split(",") if isinstance(groups, str) else groups
    if not (configs := list(dict.fromkeys(GROUPS[group_named(name, "groups")] for name in names))):
        raise InputError("groups is empty")
    positions = as_layouts(layouts, rules)
    if (count := len(positions) * len(configs)) > MAX_CASES:
        raise InputError(f"{count:,} cases; the limit for one data set is {MAX_CASES:,}")
    cases = tqdm(
        product(positions, configs), total=count, unit="case", delay=2, leave=False, disable=not progress
    )
    samples = [
        sample
        for layout, config in cases
        for sample in _samples(layout, config, rules, difficulty, int(seed))
        if twins or not sample["metadata"]["twin"]
    ]
    return {"schema_version": 1, "samples": samples}


def own_throw_items(results: pd.DataFrame, model: str | None = None) -> Json:
    """A data set that asks, of each first throw that `model` played in `results`, whether it wins.

    Each item is one noul, `wins`, worded as in `prediction_items`; it does not say whose throw it is.
    `model` may be left out if there is only one. Replies with no legal throw give no item.
    Metadata: layout, rules, group, tier, the four switches, case, cluster, throws, thrower,
    thrower_variant, and the cause of a loss.
    """
    rows = first_attempts(results)
    players = rows[PLAYER].drop_duplicates()
    chosen = players if model is None else players[players["model"] == model]
    if len(chosen) != 1:
        found = ", ".join(f"{name} ({variant})" for name, variant in players.to_numpy())
        raise InputError(f"name one model, and select the rows of one of its variants; there are {found}")
    samples = []
    for row in rows.merge(chosen).itertuples():
        layout, config, rules, shot = case_of(row)
        if shot is None:
            continue
        outcome = simulate(layout, config, shot, rules=rules)
        thrower = {"thrower": row.model, "thrower_variant": row.variant, "cause": loss_cause(outcome)}
        samples.append(
            {
                "id": f"{layout.id}.{config.group}.own{row.repeat}-{digest([row.model, row.variant])[:6]}",
                "input": _input(layout, config, rules, {"wins": _noul(shot)}),
                "reference": {"wins": {"noul": int(outcome.win)}},
                "metadata": {**_about(layout, config, rules), "throws": {"wins": list(shot)}, **thrower},
            }
        )
    if not samples:
        raise InputError(f"{chosen['model'].iloc[0]} played no legal throw to ask about")
    return {"schema_version": 1, "samples": samples}


def case_key(layout: Layout, config: Config, rules: Rules) -> str:
    """Equal for a results row and an item only if they have the same stones, switches and physics."""
    return digest([position_json(layout), config.group, rules_json(rules)])


def _samples(layout: Layout, config: Config, rules: Rules, difficulty: str, seed: int) -> Iterator[Json]:
    key = digest([case_key(layout, config, rules), difficulty, seed])
    four, twins = find_twins(layout, config, rules, MARGINS[difficulty], np.random.default_rng(int(key, 16)))
    shots = {option: Shot(*row) for option, row in zip(OPTIONS, four, strict=True)}
    for number, twin in enumerate(twins):
        name = f"{layout.id[: MAX_NAME_LENGTH - 9]}-{key[:6]}-{number}"
        shown, winner = replace(twin.layout, id=name) if number else layout, OPTIONS[twin.winner]
        choice = {
            "type": "choice",
            "instructions": "Exactly one of these throws wins the end for red. Which one?",
            "criteria": {option: _text(shot) for option, shot in shots.items()},
        }
        nouls = {f"is_{option}": _noul(shot) for option, shot in shots.items()}
        slips = {OPTIONS[index]: slip for index, slip in twin.slips.items()}
        lucky = sweep(shown, config, survey_throws(rules)[:RANDOM_THROWS], rules=rules, threads=1) > 0
        yield {
            "id": f"{layout.id}.{config.group}.{difficulty}.s{seed}.t{number}",
            "input": _input(shown, config, rules, {"answer": choice, **nouls}),
            "reference": {
                "answer": {"choice": winner},
                **{f"is_{option}": {"noul": int(option == winner)} for option in OPTIONS},
            },
            "metadata": {
                **_about(shown, config, rules),
                "cluster": layout.id,
                "twin": number,
                "difficulty": difficulty,
                "seed": seed,
                "random_win": float(lucky.mean()),
                "throws": {option: list(shot) for option, shot in shots.items()},
                "slips": slips,
                "causes": {o: loss_cause(simulate(shown, config, shots[o], rules=rules)) for o in slips},
            },
        }


def _text(shot: Shot) -> str:
    return f"x = {shot.x}, vx = {shot.vx}, vz = {shot.vz}"


def _noul(shot: Shot) -> Json:
    return {
        "type": "noul",
        "instructions": f"Red throws with {_text(shot)}. Does this throw win the end for red?",
        "criteria": {"true": "Red scores more points than yellow.", "false": "Red does not."},
    }


def _input(layout: Layout, config: Config, rules: Rules, questions: Json) -> Json:
    return {"state": describe(layout, config, rules, inputs="text"), "questions": questions}


def _about(layout: Layout, config: Config, rules: Rules) -> Json:
    return {
        "layout": layout.to_dict(),
        "rules": rules.model_dump(mode="json", exclude_defaults=True),
        "group": config.group,
        "tier": config.tier,
        **vars(config),
        "case": case_key(layout, config, rules),
        "cluster": layout.id,
        "language": "en",
    }


def prediction_baseline(name: str) -> Model:
    """A scripted answerer of these items for `mathprobe.run`, named "baseline/" + `name`.

    Without the position: "random", "first" (option A), "central" (the throw nearest the mean of the four)
    and "draw" (the nearest to draw weight). With the simulator: "solver" (exact), "blind" (with the three
    perturbations off) and "rough" (the share of five tries that win, each off by about ten nudges).
    """
    if (name := str(name).removeprefix(BASELINE_PREFIX)) not in _JUDGES:
        raise InputError(f"{name!r:.40} is not a prediction baseline; they are {', '.join(_JUDGES)}")

    def answer(sample: Json) -> Json:
        about, questions = sample["metadata"], sample["input"]["questions"]
        rules, throws = Rules(**about["rules"]), about["throws"]
        case = Layout.from_dict(about["layout"], rules=rules), GROUPS[about["group"]], rules
        rng = np.random.default_rng(int(digest(sample["input"]), 16))
        beliefs = _JUDGES[name](np.array(list(throws.values())), *case, rng).astype(float)
        if "answer" not in questions:
            return {"wins": beliefs.item()}
        shares = beliefs / beliefs.sum() if beliefs.any() else np.full(len(throws), 1 / len(throws))
        nouls = {f"is_{option}": belief for option, belief in zip(throws, beliefs.tolist(), strict=True)}
        return {"answer": dict(zip(throws, shares.tolist(), strict=True)), **nouls}

    # Raise the version when an answer changes, or old run folders would keep the old ones.
    return Model(BASELINE_PREFIX + name, function=answer, version="1")


def _exact(shots: Shots, layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shots:
    return (sweep(layout, config, shots, rules=rules) > 0).astype(float)


def _blind(shots: Shots, layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shots:
    return _exact(shots, layout, Config(double=config.double), rules, rng)


def _rough(shots: Shots, layout: Layout, config: Config, rules: Rules, rng: np.random.Generator) -> Shots:
    tries = shots + rng.normal(0, _ROUGH_ERROR, (_ROUGH_TRIES, *shots.shape)) * NUDGE
    tries = np.clip(tries, *np.array(rules.bounds).T).reshape(-1, 3)
    return _exact(tries, layout, config, rules, rng).reshape(_ROUGH_TRIES, -1).mean(axis=0)


def _least(values: Shots) -> Shots:
    return (values == values.min()).astype(float)


_JUDGES: dict[str, Callable[[Shots, Layout, Config, Rules, np.random.Generator], Shots]] = {
    "random": lambda shots, layout, config, rules, rng: rng.random(len(shots)),
    "first": lambda shots, layout, config, rules, rng: _least(np.arange(len(shots), dtype=float)),
    "central": lambda shots, layout, config, rules, rng: _least(surface_cues(shots, rules)[:, 0]),
    "draw": lambda shots, layout, config, rules, rng: _least(surface_cues(shots, rules)[:, 1]),
    "solver": _exact,
    "blind": _blind,
    "rough": _rough,
}
