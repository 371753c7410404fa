"""Putting a data set to models, and reading a run folder back."""

import functools
import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated

import pandas as pd
from pydantic import Field

from labkit.console import say
from labkit.errors import Count, InputError, check
from labkit.files import StrPath
from labkit.models import ModelLike, as_models, differences, digest, variant_labels
from labkit.replies import warn_of_mixed_versions
from labkit.runlog import Job, PlannedJob, RunLog
from labkit.runner import estimate_jobs, run_jobs
from mathprobe.harness.ask import make_job, method_for, outcome, play, sample_of
from mathprobe.harness.pairs import MODEL, Result, language_of, pairs_table
from mathprobe.problems.items import Source, load_items

STUDY = "mathprobe"
Repeats = Annotated[Count, Field(le=1000)]
Models = ModelLike | Iterable[ModelLike]
Methods = str | Mapping[str, str] | None


def run(
    items: Source,
    models: Models,
    out: StrPath,
    *,
    method: Methods = None,
    repeats: int = 1,
    api_base: str | None = None,
    concurrency: int = 8,
    max_cost: float | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Ask every model each item that the run folder has no answer to.

    A run that was interrupted, or that reached its cap, goes on when it is called again.

    Args:
        items: The name of a shipped data set, such as "bank", or anything else that `load_items` reads.
        models: One model or several. Each is a litellm id, a `Model`, or a function from a sample to its
            answers, such as `{"answer": {"A": 0.9, "B": 0.1}, "is_A": 0.8, "is_B": 0.3}`.
        out: The run folder, which keeps every request and reply.
        method: "decision", "logprobs" or "stated", for all models or in a dict by model name. The default is
            "decision" for decision models and "stated" for the rest.
        repeats: How many times to ask each item.
        api_base: The endpoint of the models that name none.
        concurrency: The most requests in flight at once.
        max_cost: The cap on what this call spends, in dollars. docs/running.md states its promise.
        progress: Whether to show the estimate and a progress bar.

    Returns:
        The pairs of these items and models. `load_results` describes the columns.

    Example:
        >>> pairs = mathprobe.run("bank", "openai/gpt-5.5", "runs/probe", max_cost=10)
        >>> mathprobe.accuracy(pairs)
    """
    jobs, log = _jobs(items, models, method, repeats, api_base), RunLog(out, STUDY)
    play_job = functools.partial(play, log)
    run_jobs(jobs, play_job, log, concurrency=concurrency, max_cost=max_cost, progress=progress)
    pairs = pairs_table(results_of([(job.planned, log) for job in jobs]))
    if progress and len(causes := pairs.loc[pairs["status"] == "unreadable", "error"]):
        say(f"Some readings are unreadable, and count as wrong. The first: {causes.iloc[0]}")
    warn_of_mixed_versions(pairs, MODEL)
    return pairs


def estimate_cost(
    items: Source,
    models: Models,
    out: StrPath | None = None,
    *,
    method: Methods = None,
    repeats: int = 1,
    api_base: str | None = None,
) -> pd.DataFrame:
    """Estimate what `run` would still have to ask, without asking anything.

    Args:
        items: The data set, as for `run`.
        models: The models, as for `run`.
        out: The run folder, if its replies are to be taken into account.
        method: How the models are asked, as for `run`.
        repeats: How many times each item is asked.
        api_base: The endpoint of the models that name none.

    Returns:
        A row per `model` and `variant`, with its `requests`, `input_tokens`, `output_tokens`, and `cost` in
        dollars if its price is known.

    Example:
        >>> mathprobe.estimate_cost("bank-hard", "openai/gpt-5.5", "runs/probe")
    """
    jobs, log = _jobs(items, models, method, repeats, api_base), RunLog(out, STUDY)
    return estimate_jobs(jobs, functools.partial(play, log), log)


def _jobs(items: Source, models: Models, method: Methods, repeats: int, api_base: str | None) -> list[Job]:
    numbers = range(1, check(Repeats, repeats, "repeats") + 1)
    samples, found = load_items(items)["samples"], as_models(models, api_base=api_base)
    methods = method if isinstance(method, Mapping) else {model.name: method for model in found}
    if strangers := set(methods) - {model.name for model in found}:
        raise InputError(f"method names {min(strangers)!r}, which is not among the models")
    asked = [(model, method_for(model, methods.get(model.name))) for model in found]
    # Item by item, so that a run that stops early has the same items for every model.
    return [make_job(*how, sample, repeat) for repeat in numbers for sample in samples for how in asked]


def results_of(jobs: Sequence[tuple[PlannedJob, RunLog]]) -> list[Result]:
    """What each job has come to in its log, under labels that tell these jobs' models apart."""
    players = [(job.model["name"], differences(job.model)) for job, _ in jobs]
    results = []
    for (job, log), (name, differing), label in zip(jobs, players, variant_labels(players), strict=True):
        who = {"model": name, "variant": label, "method": job.case["method"], "repeat": job.repeat}
        who["differences"] = json.dumps(differing)
        results.append(Result(who, sample_of(job), outcome(job, log)))
    return results


def folder_pairs(folder: StrPath) -> pd.DataFrame:
    """The pairs of every run in a folder. If an item was edited, only a model's last version counts."""
    log = RunLog(folder, STUDY)
    planned = [job for plan in log.plans() for job in plan]
    current: dict[tuple[str, ...], dict[int, PlannedJob]] = {}
    for job in planned:
        repeats = current.setdefault((digest(job.model), job.case["method"], *_item(job)), {})
        if repeats and _question(next(iter(repeats.values()))) != _question(job):
            repeats.clear()
        repeats[job.repeat] = job
    jobs = [job for repeats in current.values() for job in repeats.values()]
    latest = {_item(job): job for job in planned}
    if stale := [job for job in jobs if _question(job) != _question(latest[_item(job)])]:
        warnings.warn(
            f"{folder}: {len(stale)} answers, such as that of {stale[0].model['name']!r} to "
            f"{stale[0].case['id']!r}, are to another wording than the one last run. "
            "Run every model on the same items before comparing them.",
            stacklevel=4,
        )
    if hidden := _displaced(log, jobs):
        warnings.warn(
            f"{folder}: {len(hidden)} answers, such as that to {hidden[0].case['id']!r}, are left out "
            "because a later run gave their ids to other problems. Give each data set its own folder or ids. "
            "Running the earlier one again returns its answers, and asks for none of them.",
            stacklevel=4,
        )
    # A corrected reference holds for every model that saw the same question.
    notes = {_question(job): job.notes for job in planned}
    return pairs_table(results_of([(replace(job, notes=notes[_question(job)]), log) for job in jobs]))


def _displaced(log: RunLog, current: list[PlannedJob]) -> list[PlannedJob]:
    """The answered jobs that no id stands for now, and whose id went to another text with other options."""
    now = {(digest(job.model), *_item(job)): job.case["input"] for job in current}
    kept = {digest([job.model, job.case["input"]]) for job in current}

    def unrelated(job: PlannedJob) -> bool:
        before = job.case["input"]
        after = now.get((digest(job.model), *_item(job))) or before
        differs = before["state"] != after["state"] and before["questions"] != after["questions"]
        return differs and digest([job.model, before]) not in kept

    return [job for job in log.jobs() if unrelated(job) and log.replies(job.id)]


def _item(job: PlannedJob) -> tuple[str, str]:
    return language_of(sample_of(job)), job.case["id"]


def _question(job: PlannedJob) -> str:
    return digest([job.case["id"], job.case["input"]])
