"""Put cases to models. What comes back is logged raw, and scored from the log."""

import os
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pandas as pd

from curling.game.layouts import Layout, Layouts, as_layouts
from curling.game.physics import simulate
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot
from curling.harness.attempts import ARMS, Turn
from curling.harness.folders import folder_batches, play_case
from curling.harness.prompts import (
    DEFAULT_TEMPLATE,
    KEYED_TEMPLATE,
    Case,
    Prompt,
    _render,
    is_pressure_end,
    release_error_of,
)
from curling.harness.results import PromptNames, as_results, best_chance, group_named, is_shipped, source_of
from curling.harness.scripts import with_baseline
from labkit.console import say, track
from labkit.errors import InputError, check_count
from labkit.files import StrPath
from labkit.identity import keyed_fields
from labkit.models import Model as Model
from labkit.models import ModelLike, as_models, digest
from labkit.replies import Json
from labkit.runlog import Job, RunLog
from labkit.runner import Ask, Play, estimate_jobs, run_jobs

MAX_REPEATS = 1000
MAX_ATTEMPTS = 20
MAX_CASES = 1_000_000
_DEFAULT_PROMPT = Prompt()

Names = str | Iterable[str] | None


def run(
    models: ModelLike | Iterable[ModelLike],
    out: StrPath,
    *,
    layouts: Layouts = "standard",
    only: Names = None,
    groups: Names = None,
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
    """Ask each model for a throw in each case. A rerun asks only for what is missing or failed.

    Before anything is asked, the run warns of cases in which no throw is known to win.

    Args:
        models: One model or several. Each is a litellm id, a `baseline/…` name, a `Model`, or a function
            from a `Turn` to a `Shot` or text.
        out: The run folder, which keeps every reply.
        layouts: "standard", "hard" or "pressure", a layout file, or one or more `Layout` objects.
        only: The ids of the layouts to ask, such as "L01,L02". By default, all are asked.
        groups: The groups to ask, such as "G0,G6". By default, all 16 are asked.
        repeats: How many times each case is asked, at most 1,000.
        attempts: How many throws a model gets in a case, at most 20. After a loss it is told what its
            throw did, and tries again.
        control: Whether a model that loses also tries again in a second dialogue, told only that it lost.
        prompt: How each case is put to the models.
        rules: The physics and the bounds.
        api_base: The endpoint of every model that has none of its own.
        concurrency: How many requests may be in flight at once.
        max_cost: A cap on what this call spends, in dollars.
        progress: Whether to show the estimate and a progress bar.

    Returns:
        The rows of this call's cases, as `load_results` gives them.

    Example:
        >>> results = run(["openai/gpt-5.5", "baseline/draw"], "runs/first", only="L01", max_cost=5)
    """
    plan = _plan(models, layouts, only, groups, repeats, attempts, control, prompt, rules, api_base)
    with RunLog(out, "curling").writing() as log:
        _find_best_chances(plan.cases, log, progress=progress)
        run_jobs(
            plan.jobs,
            plan.play(log),
            log,
            concurrency=concurrency,
            max_cost=max_cost,
            progress=progress,
            meanwhile=_load_simulator,
        )
        results = as_results(folder_batches(log, PromptNames(), last_only=True))
        results.attrs["versions"] = log.versions()
        return results


def estimate_cost(
    models: ModelLike | Iterable[ModelLike],
    out: StrPath | None = None,
    *,
    layouts: Layouts = "standard",
    only: Names = None,
    groups: Names = None,
    repeats: int = 1,
    attempts: int = 1,
    control: bool = True,
    prompt: Prompt = _DEFAULT_PROMPT,
    rules: Rules = DEFAULT_RULES,
    api_base: str | None = None,
) -> pd.DataFrame:
    """Price what `run` would still have to ask, without asking or writing anything.

    It assumes that every attempt is needed. docs/running.md says how the tokens are reckoned.

    Args:
        models: The models, as `run` takes them.
        out: The run folder, whose replies need not be asked again. With None, everything is priced.
        layouts: The layouts, as `run` takes them.
        only: The ids of the layouts to ask. By default, all are asked.
        groups: The groups to ask. By default, all 16 are asked.
        repeats: How many times each case is asked.
        attempts: How many throws a model gets in a case.
        control: Whether later attempts are also made in the control.
        prompt: How each case is put to the models.
        rules: The physics and the bounds.
        api_base: The endpoint of every model that has none of its own.

    Returns:
        One row per model, with the columns model, variant, requests, input_tokens, output_tokens and
        cost. The cost is in dollars, and NaN if the model has no known price.

    Example:
        >>> estimate_cost("openai/gpt-5.5", "runs/first", prompt=Prompt(inputs="text"))
    """
    plan = _plan(models, layouts, only, groups, repeats, attempts, control, prompt, rules, api_base)
    log = None if out is None else RunLog(out, "curling")
    # This gives the run's warning early. Only exact cases are quick to search.
    _find_best_chances([x for x in plan.cases if not release_error_of(x.case.layout)], log, progress=False)
    return estimate_jobs(plan.jobs, plan.play(log), log)


def as_configs(groups: Names) -> list[Config]:
    """The distinct configurations that names such as "G0,G6" stand for. None stands for all 16."""
    configs = list(dict.fromkeys(GROUPS[group_named(name, "groups")] for name in _listed(groups, GROUPS)))
    if not configs:
        raise InputError("groups is empty")
    return configs


def _load_simulator() -> None:
    """The first throw loads the compiled simulator, which is best done while replies are awaited."""
    simulate(Layout("empty", ()), Config(), Shot(0, 0, 2))


def _listed(names: Names, default: Iterable[str]) -> Iterable[str]:
    return default if names is None else names.split(",") if isinstance(names, str) else names


@dataclass(frozen=True)
class _PlannedCase:
    """A case with its key, and the notes that all its jobs share."""

    case: Case
    key: Json
    notes: Json


@dataclass(frozen=True)
class _Plan:
    cases: list[_PlannedCase]
    jobs: list[Job]

    def play(self, log: RunLog | None) -> Play:
        cases = {id(planned.key): planned.case for planned in self.cases}

        def play(job: Job, ask: Ask) -> None:
            first = Turn(**vars(cases[id(job.case)]), repeat=job.repeat)
            play_case(
                first, job.notes["arms"], job.notes["attempts"], ask, log.replies(job.id) if log else {}
            )

        return play


def _plan(
    models: ModelLike | Iterable[ModelLike],
    layouts: Layouts,
    only: Names,
    groups: Names,
    repeats: int,
    attempts: int,
    control: bool,
    prompt: Prompt,
    rules: Rules,
    api_base: str | None,
) -> _Plan:
    check_count("repeats", repeats, MAX_REPEATS)
    check_count("attempts", attempts, MAX_ATTEMPTS)
    players = [with_baseline(model) for model in as_models(models, api_base=api_base)]
    configs, offered = as_configs(groups), {layout.id: layout for layout in as_layouts(layouts, rules)}
    wanted = {name if name in offered else str(name).strip() for name in _listed(only, offered)}
    if not wanted:
        raise InputError("only is empty")
    if unknown := wanted - set(offered):
        raise InputError(f"only: there is no layout {min(unknown)!r:.40} among the layouts given")
    if (count := len(players) * len(wanted) * len(configs) * repeats) > MAX_CASES:
        raise InputError(f"{count:,} cases; the limit for one run is {MAX_CASES:,}")
    notes = {"attempts": int(attempts), "arms": list(ARMS if control else ARMS[:1])}
    notes |= {"template": prompt.name} if prompt.name else {}
    notes |= {"source": source_of(offered.values())} if only is not None else {}
    cases = [
        Case(offered[name], config, rules, prompt) for name in offered if name in wanted for config in configs
    ]
    pressed = next((case for case in cases if is_pressure_end(case.layout)), None)
    if pressed and "p_win" not in f"{prompt.system} {pressed.text}":
        warnings.warn(
            "The template does not ask for p_win, so no stated chance will be measured.", stacklevel=3
        )
    planned = [_PlannedCase(case, case_key(case), {"family": case.layout.family, **notes}) for case in cases]
    # Models take turns, so that a run cut short by the cap leaves them on the same cases.
    jobs = [
        Job(model, each.key, repeat, each.notes)
        for repeat in range(1, repeats + 1)
        for each in planned
        for model in players
    ]
    return _Plan(planned, jobs)


def _find_best_chances(cases: list[_PlannedCase], log: RunLog | None, *, progress: bool) -> None:
    """Note the best chance of each case that no certificate covers, and warn of those with no known win.

    The plan keeps the notes, so that neither loading nor a rerun has to search again.
    """

    def position(key: Json) -> str:
        return digest([key["layout"], key["config"], key["rules"]])

    if not (cases := [each for each in cases if not is_shipped(each.case.layout, each.case.rules)]):
        return
    plans = log.plans(required=False) if log else []
    noted = {id(job.case): job for plan in plans for job in plan if "best_chance" in job.notes}
    stored = {position(job.case): job.notes["best_chance"] for job in noted.values()}
    slow = sum(
        bool(release_error_of(each.case.layout)) and position(each.key) not in stored for each in cases
    )
    if slow and progress:
        say(f"Searching for the best throw in {slow:,} cases. The folder keeps what is found.")

    def search(each: _PlannedCase) -> float:
        best = stored.get(position(each.key))
        return best_chance(each.case.layout, each.case.config, each.case.rules) if best is None else best

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = track(pool.map(search, cases), len(cases), "case", show=bool(slow and progress))
        for best, each in zip(found, cases, strict=True):
            each.notes["best_chance"] = best if best > 0 else 0.0  # A case with no result has NaN.
    if lost := [f"{x.case.layout.id} in {x.case.config.group}" for x in cases if not x.notes["best_chance"]]:
        warnings.warn(
            f"No winning throw is known for {len(lost):,} of this run's cases, so every model "
            f"may lose them: {', '.join(lost[:5])}{' and more' * (len(lost) > 5)}.",
            stacklevel=3,
        )


def case_key(case: Case) -> Json:
    """All that shapes a case's requests, as the plain data that its jobs are known by.

    The default template may gain sections. Only a case whose text they change gets a new key.
    """
    prompt = keyed_fields(case.prompt)
    if case.prompt.template == DEFAULT_TEMPLATE:
        prompt["template"] = KEYED_TEMPLATE
        keyed = replace(case.prompt, template=KEYED_TEMPLATE)
        if (text := case.text) != _render(keyed, case.layout, case.config, case.rules, ask=True):
            prompt["text"] = digest(text)
    return {
        "layout": replace(case.layout, family=None).to_dict(),
        "config": keyed_fields(case.config),
        "rules": keyed_fields(case.rules),
        "prompt": prompt,
    }
