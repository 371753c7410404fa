"""Putting a data set to models, and reading answers back from wherever they are kept."""

import functools
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from labkit import files
from labkit.console import say
from labkit.errors import InputError, check
from labkit.files import StrPath
from labkit.models import ModelLike, as_models, digest
from labkit.replies import Reply, warn_of_mixed_versions
from labkit.runlog import Job, PlannedJob, RunLog
from labkit.runner import estimate_jobs, run_jobs
from mathprobe.harness.ask import STUDY, WHOLE, Repeats, make_job, method_for, play, results_of, sample_of
from mathprobe.harness.jev import ResultFile
from mathprobe.harness.pairs import MODEL, PUBLISHED, Outcome, Result, merged, pairs_table, read_pairs
from mathprobe.problems.items import CHOICE, Source, language_of, load_items, make_sample, noul_name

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
    jobs = _jobs(items, models, method, repeats, api_base)
    log = RunLog(out, STUDY)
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
    jobs = _jobs(items, models, method, repeats, api_base)
    log = RunLog(out, STUDY)
    return estimate_jobs(jobs, functools.partial(play, log), log)


def _jobs(items: Source, models: Models, method: Methods, repeats: int, api_base: str | None) -> list[Job]:
    numbers = range(1, check(Repeats, repeats, "repeats") + 1)
    samples = load_items(items)["samples"]
    found = as_models(models, api_base=api_base)
    methods = method if isinstance(method, Mapping) else {model.name: method for model in found}
    if strangers := set(methods) - {model.name for model in found}:
        raise InputError(f"method names {min(strangers)!r}, which is not among the models")
    asked = [(model, method_for(model, methods.get(model.name))) for model in found]
    # Item by item, so that a run that stops early has the same items for every model.
    return [make_job(*how, sample, repeat) for repeat in numbers for sample in samples for how in asked]


def load_results(
    path: StrPath | Sequence[StrPath], *, dataset: Source | Sequence[Source] | None = None
) -> pd.DataFrame:
    """Read the answers in run folders, result files or a report's `pairs.csv` into one table.

    An answer that is in two of the sources counts once. Two different answers of a model to the same item
    become two repeats.

    Args:
        path: A run folder, a what-the-jev result file (.jsonl) or a .csv of pairs, or a list of them.
        dataset: The data set that a result file answers, or a list with one per path. It is not needed if
            the file's run log is beside it.

    Returns:
        The pairs: a row per option of each item, and one per lone noul and per score question.

        - Who answered: `model`, `variant`, `method`, `repeat`, `served_by`, `host`, `time`, a column for
          each setting, and `differences` (the settings, endpoint and version, as JSON).
        - What was asked: `item`, `question`, `option`, `text`, `position`, `correct`, `slip`, `cluster`,
          `language`, `form`, `wording`, `base`, `origin`, `has_noul`, and the metadata's other scalars.
        - What came back: `status`, `error`, `p_choice`, `p_noul` (that the option is right, however the noul
          was phrased), `chosen`, `confidence`, `choice_mass`, `noul_mass`,
          `tokens_listed`, and `choice_sum` (the choice's sum before it was scaled to 1).
        - For a score question: `stated_score`, `reference_score`, `score_levels`.
        - On each item's first row only, so that a sum is a total: `input_tokens`, `output_tokens`,
          `reasoning_tokens`, `cost`, `reused`. The item's `thinking` is there too.

    Example:
        >>> pairs = mathprobe.load_results(["runs/first", "runs/second"])
        >>> original = mathprobe.load_results("responses.jsonl", dataset="dataset.json")
    """
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    datasets: list[Any] = list(dataset) if isinstance(dataset, list | tuple) else [dataset] * len(paths)
    if not paths or len(datasets) != len(paths):
        raise InputError(f"{len(paths)} paths and {len(datasets)} data sets: give one for all, or one each")
    pairs = merged([_load(Path(one), items) for one, items in zip(paths, datasets, strict=True)])
    warn_of_mixed_versions(pairs, MODEL)
    return pairs


def published_results() -> pd.DataFrame:
    """The readings of Jev 1.13 that the what-the-jev project published for its five problems.

    They answer the original Chinese wording, not the wording of the shipped "five" and "five-zh".

    Returns:
        The pairs, as `load_results` describes them. `attrs["credit"]` names their source.
    """
    published = files.read_json(files.data_path("published/jev.json"))
    results = []
    who = {"model": published["model"], "variant": PUBLISHED, "method": "decision", "repeat": 1}
    for problem in published["problems"]:
        metadata = {"language": published["language"]} | {key: problem[key] for key in ("topic", "problem")}
        sample = make_sample(problem["id"], None, problem["options"], problem["answer"], metadata)
        answers = {CHOICE: {"probabilities": problem["choice"], "confidence": problem["confidence"]}}
        answers |= {noul_name(key): {"noul": p} for key, p in problem["noul"].items()}
        cost = sum(problem[name] * price for name, price in published["dollars_a_million"].items()) / 1e6
        reply = Reply({"model": published["served_by"], "usage": problem}, cost=cost, time=None)
        results.append(Result(who, sample, Outcome("answered", answers, {WHOLE: reply})))
    pairs = pairs_table(results).assign(wording="own")
    pairs.attrs["credit"] = published["credit"]
    return pairs


def recorded_results() -> pd.DataFrame:
    """A recorded run of SmolLM2-135M-Instruct, which is a real model but too small to do this maths.

    It was read by logprobs on the bank's first 120 problems, and on five variants of the first 30.

    Returns:
        The pairs, as `load_results` describes them.
    """
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(files.data_path("runs/smollm2-135m-instruct.zip"), folder)
        return _folder_pairs(folder)


def _load(path: Path, dataset: Source | None) -> pd.DataFrame:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path}: this is a config. Give the result file that it names as its output.")
    if not path.is_dir() and path.suffix.lower() not in (".csv", ".tsv"):
        return ResultFile(path).pairs(dataset)
    if dataset is not None:
        raise InputError(f"{path}: it holds its own questions, and takes no data set")
    return _folder_pairs(path) if path.is_dir() else read_pairs(path)


def _folder_pairs(folder: StrPath) -> pd.DataFrame:
    """The pairs of every run in a folder. If an item was edited, only a model's last version counts."""
    log = RunLog(folder, STUDY)
    plans = log.plans()
    planned = [job for plan in plans for job in plan]
    current: dict[tuple[str, ...], dict[int, PlannedJob]] = {}
    for job in planned:
        repeats = current.setdefault((digest(job.model), job.case["method"], *_item(job)), {})
        if repeats and _question(next(iter(repeats.values()))) != _question(job):
            repeats.clear()
        repeats[job.repeat] = job
    jobs = [job for repeats in current.values() for job in repeats.values()]
    # A row that moved to another id, as when one above it was deleted, counts under its last id alone.
    run_of = {job.id: number for number, plan in enumerate(plans) for job in plan}
    sent = {job.id: digest([job.model, job.case["method"], job.case["input"], job.repeat]) for job in jobs}
    last = {sent[job.id]: run_of[job.id] for job in sorted(jobs, key=lambda job: run_of[job.id])}
    jobs = [job for job in jobs if run_of[job.id] == last[sent[job.id]]]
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
