"""Putting a data set to models, and reading a run folder back."""

import functools
import warnings
from collections.abc import Iterable, Mapping

import pandas as pd

from labkit.errors import InputError, check_count
from labkit.files import StrPath
from labkit.models import Json, ModelLike, as_models, digest, variant_label
from labkit.models import Model as Model
from labkit.replies import warn_of_mixed_versions
from labkit.runlog import Job, PlannedJob, RunLog
from labkit.runner import Play, estimate_jobs, run_jobs
from mathprobe.harness.asking import make_job, method_for, outcome, play, sample_of
from mathprobe.harness.pairs import MODEL, language_of, pairs_table
from mathprobe.harness.sharing import SharedReplies
from mathprobe.problems.items import Source, load_items

STUDY = "mathprobe"
MAX_REPEATS = 1000
Models = ModelLike | Iterable[ModelLike]
Method = str | Mapping[str, str] | None


def run(
    items: Source,
    models: Models,
    out: StrPath,
    *,
    method: Method = None,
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
        max_cost: The most that this call may spend, in dollars. It is passed by at most one reply.
        progress: Whether to show the estimate and a progress bar.

    Returns:
        The pairs of these items and models. `load_results` describes the columns.

    Example:
        >>> pairs = mathprobe.run("bank", "openai/gpt-5.5", "runs/probe", max_cost=10)
        >>> mathprobe.accuracy(pairs)
    """
    jobs, log = _jobs(items, models, method, repeats, api_base), RunLog(out, STUDY)
    shared, play_once = _sharing(jobs, log)
    run_jobs(jobs, play_once, log, concurrency=concurrency, max_cost=max_cost, progress=progress)
    pairs = job_pairs(log, map(_planned, jobs), shared)
    warn_of_mixed_versions(pairs, MODEL)
    return pairs


def estimate_cost(
    items: Source,
    models: Models,
    out: StrPath | None = None,
    *,
    method: Method = None,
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
    jobs, log = _jobs(items, models, method, repeats, api_base), None if out is None else RunLog(out, STUDY)
    return estimate_jobs(jobs, _sharing(jobs, log)[1], log)


def folder_pairs(folder: StrPath) -> pd.DataFrame:
    """The pairs of every run in a folder. If an item was edited, only a model's last version counts."""
    log = RunLog(folder, STUDY)
    current: dict[tuple[str, ...], dict[int, PlannedJob]] = {}
    notes: dict[str, Json] = {}
    latest: dict[tuple[str, str], str] = {}
    for plan in (plans := log.plans()):
        for job in plan:
            repeats = current.setdefault((digest(job.model), job.case["method"], *_item(job)), {})
            if repeats and digest(next(iter(repeats.values())).case) != digest(job.case):
                repeats.clear()
            repeats[job.repeat] = job
            notes[_question(job)] = job.notes
            latest[_item(job)] = _question(job)
    jobs = [job for repeats in current.values() for job in repeats.values()]
    if stale := [job for job in jobs if _question(job) != latest[_item(job)]]:
        warnings.warn(
            f"{folder}: {len(stale)} answers, such as that of {stale[0].model['name']!r} to "
            f"{stale[0].case['id']!r}, are to another wording than the one last run. "
            "Run every model on the same items before comparing them.",
            stacklevel=4,
        )
    if hidden := _displaced(plans, jobs, log):
        warnings.warn(
            f"{folder}: {len(hidden)} answers, such as that to {hidden[0].case['id']!r}, are left out "
            "because a later run gave their ids to other problems. Give each data set its own folder or ids. "
            "Running the earlier one again returns its answers, and asks for none of them.",
            stacklevel=4,
        )
    # A corrected reference holds for every model that saw the same question.
    corrected = [PlannedJob(j.id, j.model, j.case, j.repeat, notes[_question(j)]) for j in jobs]
    return job_pairs(log, corrected, SharedReplies((job for plan in plans for job in plan), log))


def job_pairs(log: RunLog, jobs: Iterable[PlannedJob], shared: SharedReplies | None = None) -> pd.DataFrame:
    """The pairs of some of a log's jobs, with the replies that they take from `shared`."""
    return pairs_table(
        (
            who(job),
            sample_of(job.case, job.notes),
            outcome(job.case, log.replies(job.id), shared.borrowed(job) if shared else None),
        )
        for job in jobs
    )


def who(job: PlannedJob) -> Json:
    """The columns that say whose answer a row holds."""
    names = {"model": job.model["name"], "variant": variant_label(job.model)}
    return names | {"method": job.case["method"], "repeat": job.repeat}


def jobs_by_item(plans: Iterable[list[PlannedJob]]) -> dict[str, set[str]]:
    """The jobs that each item id has ever stood for: several, once its question or the model has changed."""
    found: dict[str, set[str]] = {}
    for plan in plans:
        for job in plan:
            found.setdefault(job.case["id"], set()).add(job.id)
    return found


def _displaced(plans: list[list[PlannedJob]], current: list[PlannedJob], log: RunLog) -> list[PlannedJob]:
    """The answered jobs whose id now stands for a problem with another text and other options.

    Tables without ids all number their problems from 1, so a second one in a folder hides the first.
    """
    now = {(digest(job.model), *_item(job)): job.case["input"] for job in current}
    kept = {job.id for job in current}
    replaced = {job.id: job for plan in plans for job in plan if job.id not in kept}

    def unrelated(job: PlannedJob) -> bool:
        before, after = job.case["input"], now[digest(job.model), *_item(job)]
        return before["state"] != after["state"] and before["questions"] != after["questions"]

    return [job for job in replaced.values() if unrelated(job) and log.replies(job.id)]


def _planned(job: Job) -> PlannedJob:
    return PlannedJob(job.id, job.model.identity, job.case, job.repeat, job.notes)


def _sharing(jobs: list[Job], log: RunLog | None) -> tuple[SharedReplies, Play]:
    """The replies that these jobs can share, and the way to play them that sends no message twice."""
    earlier = [job for plan in log.plans(required=False) for job in plan] if log else []
    shared = SharedReplies([*earlier, *map(_planned, jobs)], log)
    skip = shared.needless(job.id for job in jobs)
    # A first token is the same whatever limit was put on the rest, and the recorded run had another limit.
    for job in (job for job in jobs if job.case["method"] == "logprobs"):
        replies = log.replies(job.id) if log else {}
        skip |= {(job.id, name) for name, reply in replies.items() if not reply.error}
    return shared, functools.partial(play, skip=skip)


def _item(job: PlannedJob) -> tuple[str, str]:
    return language_of(sample_of(job.case, job.notes)), job.case["id"]


def _question(job: PlannedJob) -> str:
    return digest([job.case["id"], job.case["input"]])


def _jobs(items: Source, models: Models, method: Method, repeats: int, api_base: str | None) -> list[Job]:
    check_count("repeats", repeats, MAX_REPEATS)
    samples, found = load_items(items)["samples"], as_models(models, api_base=api_base)
    methods = method if isinstance(method, Mapping) else {model.name: method for model in found}
    if strangers := set(methods) - {model.name for model in found}:
        raise InputError(f"method names {min(strangers)!r}, which is not among the models")
    asked = [(model, method_for(model, methods.get(model.name))) for model in found]
    # Item by item, so that a run that stops early has the same items for every model.
    jobs = (
        make_job(model, how, sample, repeat)
        for repeat in range(1, repeats + 1)
        for sample in samples
        for model, how in asked
    )
    return list({job.id: job for job in jobs}.values())
