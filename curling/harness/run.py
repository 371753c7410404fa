"""Put cases to models. What comes back is logged raw, and scored from the log."""

import inspect
import math
import os
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, NamedTuple

import pandas as pd
from pydantic import Field

from curling.baselines import script
from curling.game.layouts import Layout, Layouts, as_layouts
from curling.game.physics import simulate
from curling.game.rules import DEFAULT_RULES, Config, Rules, Shot, as_configs
from curling.harness import results
from curling.harness.attempts import ARMS, Turn, lost_of
from curling.harness.prompts import Case, Prompt, is_pressure_end
from labkit.console import say, track
from labkit.errors import Count, InputError, checked
from labkit.files import StrPath
from labkit.models import BASELINE_PREFIX, Model, ModelLike, Request, as_models, digest
from labkit.replies import Json
from labkit.runlog import Job, RunLog
from labkit.runner import Ask, estimate_jobs, run_jobs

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
    phases: int = 1,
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
        phases: At how many evenly spaced phases each case with the oscillating wall is asked, at most 100.
            The first is the layout's own. Other cases are asked once.
        attempts: How many throws a model gets in a case, at most 20. After a loss it is told what its
            throw did, and tries again.
        control: Whether a model that loses also tries again in a second dialogue, told only that it lost.
        prompt: How each case is put to the models.
        rules: The physics and the bounds.
        api_base: The endpoint of every model that has none of its own.
        concurrency: How many requests may be in flight at once.
        max_cost: A cap on what this call spends, in dollars.
        progress: Whether to show the estimate and a progress bar. Money that was spent is always told.

    Returns:
        The rows of this call's cases, as `load_results` gives them.

    Example:
        >>> results = run(["openai/gpt-5.5", "baseline/draw"], "runs/first", only="L01", max_cost=5)
    """
    plan = _Plan(**locals())
    with results.open_log(out).writing() as log:
        plan.find_best_chances(log, progress=progress)
        run_jobs(plan.jobs, plan.play, log, concurrency=concurrency, max_cost=max_cost, progress=progress)
        table = results.as_results(results.folder_batches(log, last_only=True))
        table.attrs["versions"] = log.versions()
        return table


def estimate_cost(
    models: ModelLike | Iterable[ModelLike], out: StrPath | None = None, **options: Any
) -> pd.DataFrame:
    """Price what `run` would still have to ask, without asking or writing anything.

    It assumes that every attempt is needed. docs/running.md says how the tokens are reckoned.

    Args:
        models: The models, as `run` takes them.
        out: The run folder, whose replies need not be asked again. With None, everything is priced.
        **options: Any options of `run`, such as `layouts`, `only`, `repeats`, `phases` or `prompt`.

    Returns:
        One row per model, with the columns model, variant, requests, input_tokens, output_tokens and
        cost. The cost is in dollars, and NaN if the model has no known price.

    Example:
        >>> estimate_cost("openai/gpt-5.5", "runs/first", prompt=Prompt(inputs="text"))
    """
    given = inspect.signature(run).bind(models, out, **options)
    given.apply_defaults()
    plan = _Plan(**given.arguments)
    log = results.open_log(out)
    plan.find_best_chances(log, progress=False, exact_only=True)  # This gives the run's warning early.
    return estimate_jobs(plan.jobs, plan.play, log)


class _Asked(NamedTuple):
    """A case, with what all its jobs share."""

    case: Case
    opening: list[Json]  # Its messages with names for the pictures, which are drawn only if they are sent.
    data: Json
    notes: Json


class _Plan:
    """The jobs that `run`'s arguments stand for, and the way to play each."""

    @checked
    def __init__(
        self,
        models: Any,
        layouts: Any,
        only: Any,
        groups: Any,
        repeats: Annotated[Count, Field(le=1000)],
        phases: Annotated[Count, Field(le=100)],
        attempts: Annotated[Count, Field(le=20)],
        control: bool,
        prompt: Prompt,
        rules: Rules,
        api_base: str | None,
        **_: Any,
    ) -> None:
        players = [_with_script(model) for model in as_models(models, api_base=api_base)]
        offered = {layout.id: layout for layout in as_layouts(layouts, rules)}
        chosen = _chosen(offered, only)
        steps = {config: range(phases if config.oscillating_wall else 1) for config in as_configs(groups)}
        if (count := len(players) * len(chosen) * sum(map(len, steps.values())) * repeats) > MAX_CASES:
            raise InputError(f"{count:,} cases; the limit for one run is {MAX_CASES:,}")
        notes = {"attempts": attempts, "arms": list(ARMS if control else ARMS[:1])}
        notes |= {"template": prompt.name} if prompt.name else {}
        notes |= {"source": results.source_of(offered.values())} if only is not None else {}
        self.asked: dict[int, _Asked] = {}  # By the id of their data, which is all that a job has of them.
        for layout, config in product(chosen, steps):
            for step in steps[config]:
                phase = round((layout.wall_phase + math.tau * step / phases) % math.tau, 9) if step else None
                data = results.case_data(Case(layout, config, rules, prompt), phase)
                case = Case(results.at_phase(layout, phase), config, rules, prompt)
                opening = case.messages_with(_picture_names(prompt))
                self.asked[id(data)] = _Asked(case, opening, data, {"family": layout.family, **notes})
        pressed = [one for one in self.asked.values() if is_pressure_end(one.case.layout)]
        if any("p_win" not in str(one.opening) for one in pressed):
            message = "The template does not ask for p_win, so no stated chance will be measured."
            warnings.warn(message, stacklevel=4)
        # Models take turns, so that a run cut short by the cap leaves them on the same cases.
        self.jobs = [
            Job(model, asked.data, repeat, asked.notes)
            for repeat, asked, model in product(range(1, repeats + 1), self.asked.values(), players)
        ]

    def play(self, job: Job, ask: Ask) -> None:
        """In each arm, ask for throws until one wins as named or has no result, or the attempts run out."""
        case, opening, _, _ = self.asked[id(job.case)]
        first = Turn(**vars(case), repeat=job.repeat)
        first_reply = ask(_request(first, opening, "first"))
        if first_reply.body and job is self.jobs[len(self.jobs) // 2]:
            # The first throw loads the compiled simulator, which is best done while replies are awaited.
            simulate(Layout("empty", ()), Config(), Shot(0, 0, 2))
        for arm in job.notes["arms"]:
            turn, reply = first, first_reply
            for _ in range(job.notes["attempts"] - 1):
                lost = None if reply.error else lost_of(turn, arm, reply)
                if not lost:
                    break
                turn = replace(turn, history=(*turn.history, lost))
                reply = ask(_request(turn, opening, arm))

    def find_best_chances(self, log: RunLog, *, progress: bool, exact_only: bool = False) -> None:
        """Note the best chance of each case that no certificate covers, so that the plan keeps it."""

        def position(data: Json) -> str:
            return digest(data | {"prompt": None})

        def search(asked: _Asked) -> None:
            case = asked.case
            best = stored.get(position(asked.data))
            if best is None:
                best = results.best_chance(case.layout, case.config, case.rules)
            asked.notes["best_chance"] = best if best > 0 else 0.0  # A case with no result has NaN.

        own = [one for one in self.asked.values() if not results.is_shipped(one.case.layout, one.case.rules)]
        own = [one for one in own if not (exact_only and one.case.layout.release_error)]
        if not own:
            return
        noted = [job for job in log.jobs() if "best_chance" in job.notes]
        stored = {position(job.case): job.notes["best_chance"] for job in noted}
        slow = [one for one in own if one.case.layout.release_error and position(one.data) not in stored]
        if slow and progress:
            say(f"Searching for the best throw in {len(slow):,} cases. The folder keeps what is found.")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(track(pool.map(search, own), len(own), "case", show=bool(slow and progress)))
        unwon = [one.case for one in own if not one.notes["best_chance"]]
        lost = [f"{case.layout.id} in {case.config.group}" for case in unwon]
        if lost:
            warnings.warn(
                f"No winning throw is known for {len(lost):,} of this run's cases, so every model "
                f"may lose them: {', '.join(lost[:5])}{' and more' if len(lost) > 5 else ''}.",
                stacklevel=3,
            )


def _chosen(offered: dict[str, Layout], only: Names) -> list[Layout]:
    """The layouts that `only` names, in the order in which they are offered."""
    if only is None:
        return list(offered.values())
    listed = only.split(",") if isinstance(only, str) else only
    wanted = {name if name in offered else str(name).strip() for name in listed}
    if not wanted:
        raise InputError("only is empty")
    if unknown := wanted - set(offered):
        raise InputError(f"only: there is no layout {min(unknown)!r:.40} among the layouts given")
    return [layout for name, layout in offered.items() if name in wanted]


def _picture_names(prompt: Prompt) -> list[str]:
    return [] if prompt.inputs == "text" else ["picture 1", "picture 2"]


def _request(turn: Turn, opening: list[Json], arm: str) -> Request:
    return Request(
        results.part_name(arm, len(turn.history) + 1),
        {"messages": opening + turn.dialogue},
        render=lambda: {"messages": turn.messages},
        subject=turn,
        pictures=len(_picture_names(turn.prompt)),
        after=results.part_name(arm, len(turn.history)) if turn.history else None,
    )


def _with_script(model: Model) -> Model:
    """A baseline gets its script as its function, and a version, since some take a search to answer."""
    if model.function or not model.name.startswith(BASELINE_PREFIX):
        return model
    function = script(model.name.removeprefix(BASELINE_PREFIX))
    return Model(model.name, function=function, price=(0, 0), version="1")
