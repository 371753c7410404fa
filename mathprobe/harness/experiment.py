"""Putting a data set to models, and reading a run folder back."""

import warnings
from collections.abc import Iterable, Mapping

import pandas as pd

from labkit.errors import InputError, check_count
from labkit.files import StrPath
from labkit.models import Json, ModelLike, as_models, digest, variant_label
from labkit.models import Model as Model
from labkit.runlog import Job, PlannedJob, RunLog
from labkit.runner import estimate_jobs, run_jobs
from mathprobe.harness.asking import make_job, method_for, outcome, play, sample_of
from mathprobe.harness.pairs import language_of, pairs_table, warn_of_mixed_versions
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
    """Ask every model every item that the folder `out` has no answer to, and return this run's pairs.

    `items` is anything that `load_items` reads. A model is a litellm id, a `Model`, or a function from a
    sample to its answers, such as `{"answer": {"A": 0.9, "B": 0.1}, "is_A": 0.8, "is_B": 0.3}`.
    `method` is "decision", "logprobs" or "stated", for all models or in a dict by name. The default is
    "decision" for decision models and "stated" for the rest. `max_cost` caps this call, in dollars.
    `load_results` describes the columns.
    """
    jobs, log = _jobs(items, models, method, repeats, api_base), RunLog(out, STUDY)
    run_jobs(jobs, play, log, concurrency=concurrency, max_cost=max_cost, progress=progress)
    return warn_of_mixed_versions(
        job_pairs(log, [PlannedJob(j.id, j.model.identity, j.case, j.repeat, j.notes) for j in jobs])
    )


def estimate_cost(
    items: Source,
    models: Models,
    out: StrPath | None = None,
    *,
    method: Method = None,
    repeats: int = 1,
    api_base: str | None = None,
) -> pd.DataFrame:
    """What `run` would still have to ask, roughly, without asking anything.

    Columns: `model`, `variant`, `requests`, `input_tokens`, `output_tokens`, and `cost` if it is known.
    """
    log = None if out is None else RunLog(out, STUDY)
    return estimate_jobs(_jobs(items, models, method, repeats, api_base), play, log)


def folder_pairs(folder: StrPath) -> pd.DataFrame:
    """The pairs of every run in a folder. Of an item that was edited, a model's last version alone counts."""
    log = RunLog(folder, STUDY)
    current: dict[tuple[str, ...], dict[int, PlannedJob]] = {}
    notes: dict[str, Json] = {}
    latest: dict[tuple[str, str], str] = {}
    for plan in log.plans():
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
    # A corrected reference holds for every model that saw the same question.
    return job_pairs(log, [PlannedJob(j.id, j.model, j.case, j.repeat, notes[_question(j)]) for j in jobs])


def job_pairs(log: RunLog, jobs: Iterable[PlannedJob]) -> pd.DataFrame:
    """The pairs of some of a log's jobs."""
    return pairs_table(
        (who(job), sample_of(job.case, job.notes), outcome(job.case, log.replies(job.id))) for job in jobs
    )


def who(job: PlannedJob) -> Json:
    """The columns that say whose answer a row holds."""
    names = {"model": job.model["name"], "variant": variant_label(job.model)}
    return names | {"method": job.case["method"], "repeat": job.repeat}


def past_plans(log: RunLog) -> list[list[PlannedJob]]:
    """A log's plans, oldest first, or none if nothing has been run there."""
    return log.plans() if any(log.folder.glob("plans/*.json")) else []


def jobs_by_item(plans: Iterable[list[PlannedJob]]) -> dict[str, set[str]]:
    """The jobs that each item id has ever stood for: several, once its question or the model has changed."""
    found: dict[str, set[str]] = {}
    for plan in plans:
        for job in plan:
            found.setdefault(job.case["id"], set()).add(job.id)
    return found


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
