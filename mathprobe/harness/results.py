"""Pairs from wherever answers are kept: a run folder, result files, or the figures that ship with the kit."""

import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from labkit.errors import InputError
from labkit.files import StrPath, data_path, read_json
from labkit.models import Json, digest
from labkit.replies import warn_of_mixed_versions
from labkit.runlog import RunLog
from mathprobe.harness.asking import outcome
from mathprobe.harness.experiment import STUDY, folder_pairs, job_pairs, jobs_by_item, who
from mathprobe.harness.outcomes import Outcome, served_by
from mathprobe.harness.pair_files import merged, read_pairs
from mathprobe.harness.pairs import MODEL, pairs_table
from mathprobe.harness.result_lines import line_outcome, log_folder, outcome_line, read_lines
from mathprobe.problems.items import Source, load_items
from mathprobe.problems.questions import CHOICE, make_sample, noul_name

PUBLISHED = "published, original wording"
RECORDED = "runs/smollm2-135m-instruct.zip"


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

        - Who answered: `model`, `variant`, `method`, `repeat`, `served_by`, `host`, `time`.
        - What was asked: `item`, `question`, `option`, `text`, `position`, `correct`, `slip`, `cluster`,
          `language`, `form`, `wording`, `base`, `origin`, and the metadata's other scalars, such as `level`.
        - What came back: `status`, `error`, `p_choice`, `p_noul` (that the option is right, however the noul
          was phrased), `chosen`, `confidence`, `choice_mass`, `noul_mass`.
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
        raise InputError(
            f"{len(paths)} result files and {len(datasets)} data sets: give one for all, or one each"
        )
    pairs = merged([_load(Path(one), items) for one, items in zip(paths, datasets, strict=True)])
    warn_of_mixed_versions(pairs, MODEL)
    return pairs


def published_results() -> pd.DataFrame:
    """The readings of Jev 1.13 that the what-the-jev project published for its five problems.

    They answer the original Chinese wording, not the wording of the shipped "five" and "five-zh".

    Returns:
        The pairs, as `load_results` describes them. `attrs["credit"]` names their source.
    """
    published = read_json(data_path("published/jev.json"))
    names = {"model": published["model"], "variant": PUBLISHED, "method": "decision", "repeat": 1}
    results = []
    for problem in published["problems"]:
        metadata = {
            "language": published["language"],
            "topic": problem["topic"],
            "problem": problem["problem"],
        }
        sample = make_sample(problem["id"], None, problem["options"], problem["answer"], metadata)
        answers = {CHOICE: {"probabilities": problem["choice"], "confidence": problem["confidence"]}}
        answers |= {noul_name(key): {"noul": p} for key, p in problem["noul"].items()}
        usage = {name: problem[name] for name in ("input_tokens", "output_tokens")}
        usage["cost"] = (
            sum(usage[name] * price for name, price in published["dollars_a_million"].items()) / 1e6
        )
        response = {"model": published["served_by"], "answers": answers, "usage": usage}
        results.append((names, sample, line_outcome(sample, {"response": response, "error": None})))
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
        shutil.unpack_archive(data_path(RECORDED), folder)
        return folder_pairs(folder)


def _load(path: Path, dataset: Source | None) -> pd.DataFrame:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        if dataset is not None:
            raise InputError(f"{path}: a run folder holds its own questions, and takes no data set")
        return folder_pairs(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        if dataset is not None:
            raise InputError(f"{path}: a table of pairs holds its own answers, and takes no data set")
        return read_pairs(path)
    log = RunLog(log_folder(path), STUDY)
    plans = log.plans(required=False)
    planned = {job.case["id"]: job for job in plans[-1]} if plans else {}
    if dataset is None:
        if not planned:
            raise InputError(
                f"{path}: a result file needs the data set that it answers (dataset=, or --dataset)"
            )
        return job_pairs(log, planned.values())
    samples, lines = {sample["id"]: sample for sample in load_items(dataset)["samples"]}, read_lines(path)
    if not planned and not lines.keys() & samples.keys():
        cause = (
            "no id of its lines is in the data set. Is it the right data set?" if lines else "it has no lines"
        )
        raise InputError(f"{path}: {cause}")
    outcomes = {id: line_outcome(sample, lines.get(id)) for id, sample in samples.items()}
    edited, history = [], jobs_by_item(plans)
    for id in (id for id in samples if id in lines and id in planned):
        logged = outcome(planned[id].case, log.replies(planned[id].id))
        ours = outcome_line(id, logged) == lines[id]
        # An old file put back, by git for one, holds answers from before the edit that the log has seen.
        from_before = not ours and len(history[id]) > 1
        if from_before or digest(planned[id].case["input"]) != digest(samples[id]["input"]):
            edited.append(id)
            outcomes[id] = Outcome("missing")
        elif ours:
            outcomes[id] = logged  # It knows the time and the cost as well.
    invalid = [id for id, one in outcomes.items() if one.status == "invalid" and lines[id]["error"] is None]
    for ids, fault in [
        ([id for id in lines if id not in samples], "are not in the data set"),
        (edited, "may be another model's, or answer a question that has since been edited"),
        (invalid, "hold an invalid answer (the `error` column says why)"),
    ]:
        if ids:
            warnings.warn(
                f"{path}: left out {len(ids)} lines, such as {ids[0]!r}, that {fault}.", stacklevel=3
            )
    names = who(next(iter(planned.values()))) if planned else _who_wrote(path, lines)
    return pairs_table((names, sample, outcomes[id]) for id, sample in samples.items())


def _who_wrote(path: Path, lines: dict[str, Json]) -> Json:
    """With no log, the lines name the model, less the date of its version, and the file name the repeat."""
    responses = [line["response"] for line in lines.values() if isinstance(line["response"], dict)]
    models = {re.sub(r"-\d{8}$", "", name) for response in responses if (name := served_by(response))}
    methods = {str(response.get("method", "decision")) for response in responses if "answers" in response}
    numbered = re.search(r"_([0-9]{1,3})$", path.stem)
    return {
        "model": " + ".join(sorted(models)) or "unknown",
        "variant": "default",
        "method": " + ".join(sorted(methods)) or "decision",
        "repeat": int(numbered[1]) if numbered else 1,
    }
