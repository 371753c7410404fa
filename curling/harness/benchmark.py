"""Put cases to models. What comes back is logged raw; `results.py` scores it."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from curling.game.layouts import Layout, load_layouts
from curling.game.physics import simulate
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules
from curling.harness.attempts import ARMS, Turn, adjust, lost_attempt, part_name
from curling.harness.prompts import Case, Prompt, case_key
from curling.harness.replies import read_reply
from curling.harness.results import group_named, score_run
from curling.sets.baselines import BASELINES
from labkit.errors import InputError, check_count
from labkit.files import StrPath
from labkit.models import BASELINE_PREFIX, Model, ModelLike, Request, as_models, digest
from labkit.runlog import Job, RunLog
from labkit.runner import Ask, Play, estimate_jobs, run_jobs

MAX_REPEATS = 1000
MAX_ATTEMPTS = 20
MAX_CASES = 1_000_000
_BASELINE_VERSION = (
    "1"  # Raise it when a baseline's throws change, or old run folders would keep the old ones.
)
_DEFAULT_PROMPT = Prompt()

Layouts = StrPath | Layout | Iterable[Layout]


def run(
    models: ModelLike | Iterable[ModelLike],
    out: StrPath,
    *,
    layouts: Layouts = "standard",
    groups: str | Iterable[str] | None = None,
    repeats: int = 1,
    attempts: int = 1,
    control: bool = True,
    prompt: Prompt = _DEFAULT_PROMPT,
    rules: Rules = DEFAULT_RULES,
    api_base: str | None = None,
    concurrency: int = 8,
    max_cost: float | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Ask each model for a throw in each case, and return this call's rows as `load_results` gives them.

    A model is a litellm id, a `baseline/…` name, a `Model`, or a function from a `Turn` to a `Shot` or text.
    Replies are kept in the folder `out`, and a rerun asks only for what is missing or failed.
    With `attempts` above 1, a model that loses tries again knowing what its throw did and, unless
    `control` is off, also in a second dialogue knowing only that it lost.
    `max_cost` caps what this call spends, in dollars.
    """
    jobs, play = _prepare(models, layouts, groups, repeats, attempts, control, prompt, rules, api_base)
    with RunLog(out, "curling").writing() as log:
        run_jobs(jobs, play, log, concurrency=concurrency, max_cost=max_cost, progress=progress)
        return score_run(log, last_only=True)


def estimate_cost(
    models: ModelLike | Iterable[ModelLike],
    out: StrPath | None = None,
    *,
    layouts: Layouts = "standard",
    groups: str | Iterable[str] | None = None,
    repeats: int = 1,
    attempts: int = 1,
    control: bool = True,
    prompt: Prompt = _DEFAULT_PROMPT,
    rules: Rules = DEFAULT_RULES,
    api_base: str | None = None,
) -> pd.DataFrame:
    """What `run` would still have to ask, without asking or writing anything.

    Columns: model, variant, requests, input_tokens, output_tokens, cost (dollars; NaN with no known price).
    It assumes 1,000 tokens out, or `max_tokens` if that is set, and that every attempt is needed.
    """
    jobs, play = _prepare(models, layouts, groups, repeats, attempts, control, prompt, rules, api_base)
    return estimate_jobs(jobs, play, None if out is None else RunLog(out, "curling"))


def as_layouts(layouts: Layouts, rules: Rules) -> list[Layout]:
    """A checked list from a set's name, a file, one layout or several."""
    if isinstance(layouts, str | os.PathLike):
        return load_layouts(layouts, rules=rules)
    found = [layouts] if isinstance(layouts, Layout) else list(layouts)
    if not found or not all(isinstance(layout, Layout) for layout in found):
        raise InputError("layouts must be 'standard', 'hard', a file, or one or more Layout objects")
    ids = pd.Index(layout.id for layout in found)
    if ids.has_duplicates:
        raise InputError(f"two layouts have the id {ids[ids.duplicated()][0]!r}; each needs its own")
    for layout in found:
        layout.check(rules)
    return found


def _prepare(
    models: ModelLike | Iterable[ModelLike],
    layouts: Layouts,
    groups: str | Iterable[str] | None,
    repeats: int,
    attempts: int,
    control: bool,
    prompt: Prompt,
    rules: Rules,
    api_base: str | None,
) -> tuple[list[Job], Play]:
    check_count("repeats", repeats, MAX_REPEATS)
    check_count("attempts", attempts, MAX_ATTEMPTS)
    players = [_with_baseline(model) for model in as_models(models, api_base=api_base)]
    names = GROUPS if groups is None else groups.split(",") if isinstance(groups, str) else groups
    configs = list(dict.fromkeys(GROUPS[group_named(name, "groups")] for name in names))
    if not configs:
        raise InputError("groups is empty")
    positions = {layout.id: layout for layout in as_layouts(layouts, rules)}
    if (count := len(players) * len(positions) * len(configs) * repeats) > MAX_CASES:
        raise InputError(f"{count:,} cases; the limit for one run is {MAX_CASES:,}")
    arms = list(ARMS if control else ARMS[:1])
    cases = [
        (
            case_key(Case(layout, config, rules, prompt)),
            {"family": layout.family, "attempts": int(attempts), "arms": arms},
        )
        for layout in positions.values()
        for config in configs
    ]
    # Models take turns, so that a run cut short by the cap leaves them on the same cases.
    jobs = [
        Job(model, case, repeat, notes)
        for repeat in range(1, repeats + 1)
        for case, notes in cases
        for model in players
    ]

    def play(job: Job, ask: Ask) -> None:
        layout, config = positions[job.case["layout"]["id"]], Config(**job.case["config"])
        first = Turn(layout, config, rules, prompt, job.repeat)
        for arm in arms[: 1 if attempts == 1 else None]:
            _play_arm(first, arm, attempts, ask)

    return jobs, play


def _play_arm(turn: Turn, arm: str, attempts: int, ask: Ask) -> None:
    text, pictures = turn.text, 0 if turn.prompt.inputs == "text" else 2
    for attempt in range(1, attempts + 1):
        # The case stands for the pictures' pixels, so redrawing them bills nobody again.
        content = {"text": text, "pictures": pictures, "dialogue": turn.dialogue}
        render = partial(_payload, turn)
        reply = ask(Request(part_name(arm, attempt), content, render=render, subject=turn, pictures=pictures))
        if attempt == attempts:
            return
        reading, outcome = read_reply(reply, turn.rules), None
        if reading.shot and not reading.status:
            outcome = simulate(turn.layout, turn.config, reading.shot, rules=turn.rules)
            if outcome.win:
                return
        turn = replace(turn, history=(*turn.history, lost_attempt(turn, arm, reply.text, reading, outcome)))


def _payload(turn: Turn) -> dict[str, Any]:
    return {"messages": turn.messages}


def _with_baseline(model: Model) -> Model:
    if model.function or not model.name.startswith(BASELINE_PREFIX):
        return model
    name = model.name.removeprefix(BASELINE_PREFIX)
    if name not in (names := (*BASELINES, "adjust")):
        known = ", ".join(BASELINE_PREFIX + name for name in names)
        raise InputError(f"there is no {model.name}; the baselines are {known}")

    def throw(turn: Turn) -> dict[str, Any]:
        seed = digest([name, turn.layout.id, turn.config.group, turn.repeat, len(turn.history)])
        rng, case = np.random.default_rng(int(seed, 16)), (turn.layout, turn.config, turn.rules)
        shot = adjust(turn, rng) if name == "adjust" else BASELINES[name](*case, rng)
        return {"strategy": name, "reasoning": "A scripted baseline, not a language model.", **asdict(shot)}

    return Model(model.name, function=throw, price=model.price, version=_BASELINE_VERSION)
