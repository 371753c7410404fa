"""Running the original experiment's config. A result file is an export of the log that sits beside it."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from labkit.console import say
from labkit.files import StrPath, read_text, write_atomic
from labkit.models import Json, Reply, digest
from labkit.replies import warn_of_mixed_versions
from labkit.runlog import Job, RunLog
from labkit.runner import estimate_jobs, run_jobs
from mathprobe.harness.asking import make_job, outcome, play, sample_of, whole_request
from mathprobe.harness.experiment import STUDY, job_pairs, jobs_by_item
from mathprobe.harness.outcomes import served_by
from mathprobe.harness.pairs import MODEL
from mathprobe.harness.result_lines import MAX_BYTES, line_outcome, log_folder, outcome_line, read_lines
from mathprobe.jev.config import Config, load_config
from mathprobe.problems.items import load_items


def run_config(path: StrPath, *, max_cost: float | None = None, progress: bool = True) -> pd.DataFrame:
    """Fill the result files that a what-the-jev `config.yaml` names.

    Good lines that are already there are adopted. Only what is missing, failed or edited is asked.

    Args:
        path: The config file. docs/mathprobe.md lists its keys.
        max_cost: The most that this call may spend over all the files, in dollars.
        progress: Whether to show the estimate and a progress bar.

    Returns:
        The pairs of all the result files. `load_results` describes the columns.

    Example:
        >>> pairs = mathprobe.run_config("university-math/config.yaml", max_cost=1)
    """
    config = load_config(path)
    tables, stopped = [], False
    for output, jobs in _jobs_by_output(config).items():
        log = RunLog(log_folder(output), STUDY)
        with log.writing():
            others = _take_over(output, jobs, log)
            try:
                # Export before asking too, so that even a kill leaves no answer to an edited question.
                _export(output, jobs, log, others)
                if not stopped:
                    spent = run_jobs(
                        jobs, play, log, concurrency=config.concurrency, max_cost=max_cost, progress=progress
                    )
                    max_cost = None if max_cost is None else max(0.0, max_cost - spent)
            finally:
                _export(output, jobs, log, others)
            tables.append(table := job_pairs(log, log.plans()[-1]))
        # A bad key or a spent cap would stop the next file as well, with the same message.
        stopped |= (table["status"] == "missing").any() or (table["status"] == "provider_error").all()
    pairs = pd.concat(tables, ignore_index=True)
    warn_of_mixed_versions(pairs, MODEL)
    return pairs


def estimate_config(path: StrPath) -> pd.DataFrame:
    """What `run_config` would ask, as `estimate_cost` gives it, with a row per `output`."""
    tables = []
    for output, jobs in _jobs_by_output(load_config(path)).items():
        log = RunLog(log_folder(output), STUDY)
        adoptable = _adoptable(read_lines(output) if output.exists() else {}, jobs, log)
        table = estimate_jobs([job for job in jobs if job.case["id"] not in adoptable], play, log)
        tables.append(table.assign(output=output.name))
    return pd.concat(tables, ignore_index=True)


def _jobs_by_output(config: Config) -> dict[Path, list[Job]]:
    """Every file is read here, so that a fault in the last is found before the first is paid for."""
    paths = dict.fromkeys(task.data for task in config.tasks)
    samples = {path: load_items(path, **config.reading)["samples"] for path in paths}
    for task in config.tasks:
        if task.output.exists():
            read_lines(task.output)
    return {
        output: [make_job(config.model, config.method, sample, repeat) for sample in samples[data]]
        for data, output, repeat in config.tasks
    }


def _adoptable(lines: dict[str, Json], jobs: Sequence[Job], log: RunLog) -> dict[str, Reply]:
    """The good lines that the log lacks.

    A line does not say what was asked. Once an id has stood for another question or model, its line may
    be the answer to that, and is never taken.
    """
    planned, found = jobs_by_item(log.plans(required=False)), {}
    for job in jobs:
        id = job.case["id"]
        if job.case["method"] != "decision" or planned.get(id, {job.id}) != {job.id}:
            continue
        line = line_outcome(sample_of(job.case, job.notes), lines.get(id))
        usable = line.status == "answered" and line.response.get("method", "decision") == "decision"
        if usable and not log.answer(job, whole_request(job)):
            found[id] = Reply(line.response, cost=line.cost, time=None)
    return found


def _dropped(lines: dict[str, Json], jobs: Sequence[Job], log: RunLog) -> int:
    """How many of these jobs have a successful line that the log would not write again."""
    exports = (outcome_line(job.case["id"], outcome(job.case, log.replies(job.id))) for job in jobs)
    found = (lines[ours["id"]] for ours in exports if lines.get(ours["id"], ours) != ours)
    return sum(line["error"] is None for line in found)


def _take_over(output: Path, jobs: Sequence[Job], log: RunLog) -> list[Json]:
    """Adopt what the result file has, and return its lines for items that were never in the data set."""
    lines = read_lines(output) if output.exists() else {}
    adoptable = _adoptable(lines, jobs, log)
    if lines:
        text, exported = read_text(output, max_bytes=MAX_BYTES), log.folder / "exported"
        if not exported.exists() or exported.read_text() != digest(text):
            write_atomic(copy := log.folder / "found" / f"{digest(text)}.jsonl", output.read_bytes())
            if dropped := _dropped(lines, [job for job in jobs if job.case["id"] not in adoptable], log):
                say(
                    f"{output.name}: {dropped} lines are invalid, or may answer another question, model or "
                    f"method, and are replaced. The file as it was is kept as {copy}."
                )
    log.add_plan(jobs)
    for job in jobs:
        if reply := adoptable.get(job.case["id"]):
            log.append(job, whole_request(job), reply)
    if adoptable:
        versions = ", ".join(sorted({served_by(reply.body) or "no model" for reply in adoptable.values()}))
        say(
            f"{output.name}: adopted {len(adoptable)} lines, served by {versions!r}, as the answers of "
            f"{jobs[0].model.name} to the questions as they now stand."
        )
    planned = jobs_by_item(log.plans())
    return [line for id, line in lines.items() if id not in planned]


def _export(output: Path, jobs: Sequence[Job], log: RunLog, others: list[Json]) -> None:
    outcomes = {job.case["id"]: outcome(job.case, log.replies(job.id)) for job in jobs}
    lines = [outcome_line(id, result) for id, result in outcomes.items() if result.status != "missing"]
    text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines + others)
    write_atomic(output, text)
    write_atomic(log.folder / "exported", digest(text))
