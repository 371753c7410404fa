"""Ask whether a throw wins. The questions are a data set in the probe's schema, as plain data."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd

from curling.analysis.diagnosis import loss_cause
from curling.analysis.grid import PLAYER, first_attempts
from curling.game.layouts import MAX_NAME_LENGTH, Layout, Layouts, as_layouts
from curling.game.physics import simulate
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot, as_configs
from curling.harness.prompts import Case, Prompt, describe
from curling.harness.results import case_of, position_json, prompt_of, rules_json
from curling.harness.variants import hidden_facts
from curling.prediction.twins import find_twins, surface_cues
from curling.solver import NUDGE, RANDOM_THROWS, legal, survey_throws, winning
from labkit.console import track
from labkit.errors import InputError, Whole, checked
from labkit.models import BASELINE_PREFIX, Model, digest
from labkit.replies import Json

MARGINS = {"easy": 6, "medium": 3, "hard": 1}  # How many nudges a miss may be given and still lose.
OPTIONS = "ABCD"
MAX_CASES = 20_000
_BASELINES = ("random", "first", "central", "draw", "solver", "blind", "rough")
_ROUGH_ERROR, _ROUGH_TRIES = 10, 5


@checked
def prediction_items(
    layouts: "Layouts" = "standard",
    *,
    groups: "str | Iterable[str] | None" = None,
    seed: Whole = 0,
    difficulty: Literal["easy", "medium", "hard"] = "medium",
    twins: bool = True,
    rules: Rules = DEFAULT_RULES,
    prompt: Prompt | None = None,
    progress: bool = True,
) -> Json:
    """Make a data set for `mathprobe.run` that asks which of four throws wins, and whether each one does.

    Each case gives four items with the same throws and different winners: the case itself and three
    rearranged positions, its twins. A case's items do not depend on which other cases are asked for.

    Args:
        layouts: A shipped set's name, a file, or layouts. The points that a layout needs are honoured. One
            with a release error is refused, because there a throw has a chance and no verdict.
        groups: The groups to ask about, as a list or as "G0,G6". By default, all 16.
        seed: Another seed gives other throws.
        difficulty: How near the misses are to winning: "easy", "medium" or "hard".
        twins: Whether to include the three rearranged positions.
        rules: The physics and the bounds.
        prompt: Its `told` and `withhold` apply to the items. The right answers follow the true rules.
        progress: Whether to show a progress bar.

    Returns:
        The data set as plain data. docs/prediction.md lists each item's metadata.

    Example:
        >>> items = prediction_items(load_layouts()[:3], groups="G0,G6")
        >>> mathprobe.run(items, prediction_baseline("rough"), "runs/pick")
    """
    positions, configs = as_layouts(layouts, rules), as_configs(groups)
    if (count := len(positions) * len(configs)) > MAX_CASES:
        raise InputError(f"{count:,} cases; the limit for one data set is {MAX_CASES:,}")
    for layout in positions:
        _check_exact(layout, "Ask about exact throws with dataclasses.replace(layout, release_error=None).")
    cases = track(product(positions, configs), count, "case", show=progress)
    samples = [
        sample
        for layout, config in cases
        for sample in _samples(Case(layout, config, rules, prompt or Prompt()), difficulty, seed)
        if twins or not sample["metadata"]["twin"]
    ]
    return {"schema_version": 1, "samples": samples}


def own_throw_items(results: pd.DataFrame, model: str | None = None) -> Json:
    """Make a data set that asks, of each throw that a model made, whether it wins.

    Each item is one noul, `wins`, worded as in `prediction_items`. It does not say whose throw it is.
    What the run's prompt misstated or withheld, the item does too.

    Args:
        results: The table from `run` or `load_results`. Only first attempts with a legal throw give an item.
            A run with a release error is refused: `confidence` answers the same question there.
        model: Whose throws to ask about. It may be left out if the table holds one model and variant.

    Returns:
        The data set as plain data. Its metadata adds `thrower`, `thrower_variant` and the `cause` of a loss.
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
        _check_exact(layout, "Use curling.confidence(results) to see whether the model knows its chances.")
        case = Case(layout, config, rules, prompt_of(row))
        outcome = simulate(layout, config, shot, rules=rules)
        name = f"{layout.id}.{config.group}.own{row.repeat}-{digest([row.model, row.variant])[:6]}"
        thrower = {"thrower": row.model, "thrower_variant": row.variant, "cause": loss_cause(outcome)}
        sample = {
            "id": name if position_json(layout) == row.position else f"{name}.phase{layout.wall_phase:g}",
            "input": {"state": describe(case), "questions": {"wins": _noul(shot, layout.needs)}},
            "reference": {"wins": {"noul": int(outcome.win)}},
            "metadata": {**_about(case), "throws": {"wins": list(shot)}, **thrower},
        }
        samples.append(sample)
    if not samples:
        raise InputError(f"{chosen['model'].iloc[0]} played no legal throw to ask about")
    return {"schema_version": 1, "samples": samples}


def case_key(case: Case) -> str:
    """A key that a row of results and an item share only if their truth, and what they tell, are equal."""
    facts = [position_json(case.layout), case.config.group, rules_json(case.rules)]
    return digest([*facts, told] if (told := _told(case.prompt)) else facts)


def _check_exact(layout: Layout, advice: str) -> None:
    if layout.release_error:
        raise InputError(
            f"layout {layout.id} has a release error, so a throw has only a chance of winning, and an item "
            f"needs a yes or a no. {advice}"
        )


def _samples(case: Case, difficulty: str, seed: int) -> Iterator[Json]:
    layout, config, rules = case.layout, case.config, case.rules
    told = f".{digest(facts)[:6]}" if (facts := _told(case.prompt)) else ""
    key = digest([case_key(Case(layout, config, rules)), difficulty, seed])
    four, twins = find_twins(layout, config, rules, MARGINS[difficulty], np.random.default_rng(int(key, 16)))
    shots = {option: Shot(*row) for option, row in zip(OPTIONS, four, strict=True)}
    for number, twin in enumerate(twins):
        name = f"{layout.id[: MAX_NAME_LENGTH - 9]}-{key[:6]}-{number}"
        shown = replace(twin.layout, id=name) if number else layout
        winner = OPTIONS[twin.winner]
        choice = {
            "type": "choice",
            "instructions": "Exactly one of these throws wins the end for red. Which one?",
            "criteria": {option: _text(shot) for option, shot in shots.items()},
        }
        nouls = {f"is_{option}": _noul(shot, layout.needs) for option, shot in shots.items()}
        slips = {OPTIONS[index]: slip for index, slip in twin.slips.items()}
        lucky = winning(shown, config, survey_throws(rules)[:RANDOM_THROWS], rules)
        yield {
            "id": f"{layout.id}.{config.group}.{difficulty}.s{seed}.t{number}{told}",
            "input": {
                "state": describe(replace(case, layout=shown)),
                "questions": {"answer": choice, **nouls},
            },
            "reference": {
                "answer": {"choice": winner},
                **{f"is_{option}": {"noul": int(option == winner)} for option in OPTIONS},
            },
            "metadata": {
                **_about(replace(case, layout=shown)),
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


def _noul(shot: Shot, needs: int) -> Json:
    win = f"Red scores at least {needs} points." if needs > 1 else "Red scores more points than yellow."
    return {
        "type": "noul",
        "instructions": f"Red throws with {_text(shot)}. Does this throw win the end for red?",
        "criteria": {"true": win, "false": "Red does not."},
    }


def _told(prompt: Prompt) -> Json:
    return {name: value for name, value in hidden_facts(prompt.to_dict()).items() if value is not None}


def _about(case: Case) -> Json:
    layout, config, rules = case.layout, case.config, case.rules
    return {
        "layout": layout.to_dict(),
        "rules": rules.model_dump(mode="json", exclude_defaults=True),
        "group": config.group,
        "tier": config.tier,
        **vars(config),
        "case": case_key(case),
        "cluster": layout.id,
        "language": "en",
        **_told(case.prompt),
    }


def prediction_baseline(name: str) -> Model:
    """Make a scripted model that answers prediction items in `mathprobe.run`.

    Args:
        name: One that ignores the position: "random", "first" (option A), "central" (the throw nearest the
            mean of the four) or "draw" (the one nearest to draw weight). Or one that has the simulator:
            "solver" (exact), "blind" (with the three perturbations off) or "rough" (the share of five tries
            that win, each off by about ten nudges).

    Returns:
        A model named "baseline/" and then `name`.
    """
    if (name := str(name).removeprefix(BASELINE_PREFIX)) not in _BASELINES:
        raise InputError(f"{name!r:.40} is not a prediction baseline; they are {', '.join(_BASELINES)}")

    def answer(sample: Json) -> Json:
        throws = sample["metadata"]["throws"]
        beliefs = _beliefs(name, sample).astype(float)
        if "answer" not in sample["input"]["questions"]:
            return {"wins": beliefs.item()}
        shares = beliefs / beliefs.sum() if beliefs.any() else np.full(len(throws), 1 / len(throws))
        nouls = {f"is_{option}": belief for option, belief in zip(throws, beliefs.tolist(), strict=True)}
        return {"answer": dict(zip(throws, shares.tolist(), strict=True)), **nouls}

    # Raise the version when an answer changes, or old run folders would keep the old ones.
    return Model(BASELINE_PREFIX + name, function=answer, version="1")


def _beliefs(name: str, sample: Json) -> np.ndarray:
    """A baseline's belief that each throw of an item wins."""
    layout, config, rules, throws = case_in(sample)
    shots = np.array(list(throws.values()))
    rng = np.random.default_rng(int(digest(sample["input"]), 16))
    match name:
        case "random":
            return rng.random(len(shots))
        case "first":
            return np.arange(len(shots)) == 0
        case "central" | "draw":
            cue = surface_cues(shots, rules)[:, 0 if name == "central" else 1]
            return cue == cue.min()
        case "rough":
            tries = shots + rng.normal(0, _ROUGH_ERROR, (_ROUGH_TRIES, *shots.shape)) * NUDGE
            return winning(layout, config, legal(tries, rules), rules).mean(axis=0)
    return winning(layout, Config(double=config.double) if name == "blind" else config, shots, rules)


def case_in(sample: Json) -> tuple[Layout, Config, Rules, dict[str, list[float]]]:
    """The case that an item asks about, and its throws by option."""
    about = sample["metadata"]
    rules = Rules(**about["rules"])
    return Layout.from_dict(about["layout"], rules=rules), GROUPS[about["group"]], rules, about["throws"]
