"""Pairs from wherever answers are kept: run folders, result files, a report's CSV, or the kit's own data."""

import json
import os
import re
import shutil
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import pydantic

from labkit import files
from labkit.errors import InputError, check
from labkit.files import StrPath
from labkit.models import digest, variant_label, variant_labels
from labkit.replies import Json, Reply, warn_of_mixed_versions
from labkit.runlog import PlannedJob, RunLog
from mathprobe.harness.ask import WHOLE, Probability, line_outcome, result_line
from mathprobe.harness.pairs import (
    COLUMNS,
    MODEL,
    PUBLISHED,
    REPLIED,
    RUN,
    STATUSES,
    Outcome,
    Result,
    listed,
    pairs_table,
    typed,
)
from mathprobe.harness.run import STUDY, folder_pairs, results_of
from mathprobe.problems.items import CHOICE, Source, load_items, make_sample, noul_name

MAX_BYTES = 500_000_000
_DATE = re.compile(r"[-@:_]20[0-9]{2}-?[01][0-9]-?[0-3][0-9]$")
_SLOT = [*RUN, "item", "repeat"]
_ANSWER = ["p_choice", "p_noul", "stated_score"]
_NEVER_BLANK = [*_SLOT, "option", "status", "position", "cluster"]
# What a cell of a CSV may hold, by its column's name or else its type.
_CELLS: dict[str, Any] = {"p_choice": Probability, "p_noul": Probability, "status": Literal[STATUSES]}
_CELLS |= {"boolean": bool, "int64": Annotated[int, pydantic.Field(ge=0, lt=10**9)], "float64": float}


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
    tables = [_load(Path(one), items) for one, items in zip(paths, datasets, strict=True)]
    pairs = _merged(tables) if len(tables) > 1 else tables[0]
    warn_of_mixed_versions(pairs, MODEL)
    return pairs


def published_results() -> pd.DataFrame:
    """The readings of Jev 1.13 that the what-the-jev project published for its five problems.

    They answer the original Chinese wording, not the wording of the shipped "five" and "five-zh".

    Returns:
        The pairs, as `load_results` describes them. `attrs["credit"]` names their source.
    """
    published, results = files.read_json(files.data_path("published/jev.json")), []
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
        return folder_pairs(folder)


def _load(path: Path, dataset: Source | None) -> pd.DataFrame:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path}: this is a config. Give the result file that it names as its output.")
    if not path.is_dir() and path.suffix.lower() not in (".csv", ".tsv"):
        return ResultFile(path).pairs(dataset)
    if dataset is not None:
        raise InputError(f"{path}: it holds its own questions, and takes no data set")
    return folder_pairs(path) if path.is_dir() else _read_pairs(path)


class ResultFile:
    """The original experiment's file of lines `{id, response, error}`, and the run log beside it."""

    def __init__(self, path: Path) -> None:
        self.path, self.log = path, RunLog(path.with_suffix(".run"), STUDY)

    def lines(self) -> dict[str, Json]:
        """Each id's line. A success outranks a failure, and a last line that a crash cut is passed over."""
        if not self.path.exists():
            return {}
        records, lines = files.read_jsonl(self.path, max_bytes=MAX_BYTES), dict[str, Json]()
        end = files.read_text(self.path, max_bytes=MAX_BYTES).rpartition("\n")[2].strip()
        for number, record in records.items():
            where = f"{self.path}, line {number}"
            if isinstance(record, InputError):
                if number < max(records) or not end.startswith("{") or end.count("{") <= end.count("}"):
                    raise InputError(f"{where}: {record}")
                warnings.warn(f"{where} is cut short and was passed over.", stacklevel=2)
                continue
            line = {name: record.get(name) for name in ("id", "response", "error")}
            if not isinstance(line["id"], str) or not ("response" in record or line["error"]):
                raise InputError(f'{where}: a result line has "id" (a string), "response" and "error"')
            earlier = lines.setdefault(line["id"], line)
            if earlier["error"] is not None:
                lines[line["id"]] = line
            elif line["error"] is None and line != earlier:
                raise InputError(f"{where}: a second answer to {line['id']!r}. Give each repeat a file.")
        return lines

    def history(self) -> dict[str, list[PlannedJob]]:
        """The jobs that each id has ever stood for: several, once its question or the model has changed."""
        found = defaultdict(list)
        for job in self.log.jobs():
            found[job.case["id"]].append(job)
        return found

    def is_logged(self, line: Json, jobs: Sequence[PlannedJob]) -> bool:
        """Whether the log holds this line's answer, under one of these jobs."""
        exports = (result_line(job, self.log) for job in jobs)
        return any(ours and ours["response"] == line["response"] for ours in exports)

    def strangers(self, lines: dict[str, Json], model: Json, also: str | None = None) -> str:
        """Who wrote the answers that are neither in the log nor under this model's name, dated or not."""
        logs = (self.log.replies(job.id) for job in self.log.jobs() if job.model == model)
        known = {also} | {reply.served_by for replies in logs for reply in replies.values()}
        history, authors, own = self.history(), _authors(lines), f"/{model['name']}".lower()
        for name in set(authors.values()) - known:
            if own.endswith((f"/{name}".lower(), f"/{_DATE.sub('', name)}".lower())):
                known.add(name)
        others = [id for id, name in authors.items() if name not in known]
        return listed(authors[id] for id in others if not self.is_logged(lines[id], history[id]))

    def pairs(self, dataset: Source | None) -> pd.DataFrame:
        """The log's last run or, with a data set, the file's own lines checked against the log."""
        last = [job for plan in self.log.plans(required=False)[-1:] for job in plan]
        logged = {result.sample["id"]: result for result in results_of([(job, self.log) for job in last])}
        if dataset is None:
            if not last:
                raise InputError(f"{self.path}: a result file needs its data set (dataset=, or --dataset)")
            return pairs_table(logged.values())
        samples, lines = {sample["id"]: sample for sample in load_items(dataset)["samples"]}, self.lines()
        if last and self.strangers(lines, last[0].model):
            last = []  # The file is another model's, so the log says nothing about it.
        if not last and not lines.keys() & samples.keys():
            raise InputError(f"{self.path}: it has no lines whose id is in the data set")
        outcomes = {id: line_outcome(samples[id], line) for id, line in lines.items() if id in samples}
        history, edited = self.history(), []
        for job in (job for job in last if job.case["id"] in outcomes):
            ours = self.is_logged(lines[id := job.case["id"]], [job])
            # An old file put back, by git for one, holds answers from before the edit that the log has seen.
            put_back = not ours and len(history[id]) > 1
            if put_back or digest(job.case["input"]) != digest(samples[id]["input"]):
                edited.append(id)
                del outcomes[id]
            elif ours:
                outcomes[id] = logged[id].outcome  # It knows the time and the cost as well.
        invalid = [id for id, one in outcomes.items() if one.status == "invalid" and not lines[id]["error"]]
        for ids, fault in [
            ([id for id in lines if id not in samples], "are not in the data set"),
            (edited, "may be another model's, or answer a question that has since been edited"),
            (invalid, "hold an invalid answer (the `error` column says why)"),
        ]:
            if ids:
                message = f"{self.path}: left out {len(ids)} lines, such as {ids[0]!r}, that {fault}."
                warnings.warn(message, stacklevel=4)
        who = logged[last[0].case["id"]].who if last else self._who_wrote(lines)
        return pairs_table(Result(who, samples[id], outcomes.get(id, Outcome("missing"))) for id in samples)

    def _who_wrote(self, lines: dict[str, Json]) -> Json:
        """With no log, the lines name the model, less its version's date, and the file's name the repeat."""
        authors = _authors(lines)
        models = {_DATE.sub("", name) for name in authors.values()} - {"unknown"}
        methods = {str(lines[id]["response"].get("method", "decision")) for id in authors}
        numbered = re.search(r"_([0-9]{1,3})$", self.path.stem)
        who = {"model": " + ".join(sorted(models)) or "unknown", "variant": "default"}
        who["method"] = " + ".join(sorted(methods)) or "decision"
        return who | {"repeat": int(numbered[1]) if numbered else 1}


def _authors(lines: dict[str, Json]) -> dict[str, str]:
    """The model that each line with answers names."""
    bodies = {id: line["response"] for id, line in lines.items() if isinstance(line["response"], dict)}
    return {id: Reply(body).served_by or "unknown" for id, body in bodies.items() if body.get("answers")}


def _read_pairs(path: Path) -> pd.DataFrame:
    """The `pairs.csv` of a report, as it was written or as a spreadsheet saved it again."""
    required = [*_NEVER_BLANK, "question", "text", "correct", "p_choice", "p_noul", "chosen"]
    table = files.read_table(path, required, max_bytes=MAX_BYTES)
    if table.empty:
        raise InputError(f"{path}: there are no pairs")
    for name in table.columns:
        distinct = table[name].drop_duplicates().items()
        values = {cell: _cell(name, cell, f"{path}, line {line}, {name}") for line, cell in distinct}
        table[name] = table[name].map(values).infer_objects()
    table = typed(table)
    for rows, fault in [
        (table.duplicated([*_SLOT, "question", "option"]), "the same option is on an earlier line"),
        (table[_ANSWER].isna().all(axis=1) & (table["status"] == "answered"), "answered, but with no answer"),
    ]:
        if rows.any():
            raise InputError(f"{path}, line {rows.idxmax()}: {fault}")
    return table.fillna({"base": table["item"], "origin": table["option"], "text": ""}).reset_index(drop=True)


def _cell(name: str, cell: str, where: str) -> Any:
    if (text := files.unguard(cell)) and name == "differences":
        check(pydantic.Json[Json], text, where)
    if not text and name in _NEVER_BLANK:
        raise InputError(f"{where}: the cell is blank")
    if not text or (kind := _CELLS.get(name) or _CELLS.get(COLUMNS.get(name, ""))) is None:
        return text or None
    if name == "status" or kind is bool:
        return check(kind, text.lower().removesuffix(".0"), where)
    if name.endswith("_tokens") and re.search(",[0-9]{3}$", text):
        raise InputError(f"{where}: {text[:40]!r} has a thousands separator; save the numbers without one")
    return check(kind, files.parse_number(text, where), where)


def _merged(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables so that each reply counts once. It fills a gap, or else becomes a further repeat."""
    table = _relabelled(pd.concat(tables, ignore_index=True))
    source = np.repeat(range(len(tables)), [len(pairs) for pairs in tables])
    entry = table.groupby([source, *(table[name] for name in _SLOT)], sort=False).ngroup()

    def digests(part: pd.DataFrame) -> pd.Series:
        hashes = pd.util.hash_pandas_object(part.astype(object).fillna("").astype(str), index=False)
        return hashes.groupby(entry).transform("sum")

    table = _with_distinct_ids(table, digests(table[["question", "option", "text"]]))
    # A choice is compared scaled, since a CSV from an earlier release has it as it was stated.
    scaled = table["p_choice"] / table["p_choice"].groupby(entry).transform("sum")
    said = digests(table[_ANSWER].assign(p_choice=scaled).round(9).assign(time=table["time"]))
    entries = table.assign(said=said).groupby(entry)[[*_SLOT, "status", "said"]].first()
    entries = entries.assign(open=~entries["status"].isin(REPLIED), unasked=entries["status"] == "missing")
    entries = entries.sort_values(["open", "unasked"], kind="stable")
    needless = entries.duplicated([*_SLOT, "said"]) | (entries.duplicated(_SLOT) & entries["open"])
    entries = entries[~needless].sort_index()
    if (again := entries.duplicated(_SLOT)).any():
        last = entries.groupby([*RUN, "item"])["repeat"].transform("max")
        entries.loc[again, "repeat"] = last[again] + entries[again].groupby([*RUN, "item"]).cumcount() + 1
        message = f"{again.sum()} items were answered in more than one source, and count as repeats."
        warnings.warn(message, stacklevel=3)
    kept = table.assign(repeat=entry.map(entries["repeat"])).dropna(subset="repeat")
    return typed(kept.reset_index(drop=True))


def _relabelled(table: pd.DataFrame) -> pd.DataFrame:
    """Write the variants' labels again for the joined table. One that we did not write stays as it is."""
    known = table[["model", "differences"]].dropna().drop_duplicates().itertuples(index=False, name=None)
    players = {(model, text): json.loads(text) for model, text in known}
    labels = variant_labels([(model, differing) for (model, _), differing in players.items()])
    new: dict[tuple, tuple] = {}
    for ((model, text), differing), label in zip(players.items(), labels, strict=True):
        full, short = variant_label(differing), variant_label(differing | {"endpoint": None})
        # A CSV from an earlier release has the full label and no differences.
        new |= dict.fromkeys([(model, full, text), (model, short, text), (model, full, "")], (label, text))
    rows = zip(table["model"], table["variant"], table["differences"].astype(object).fillna(""), strict=True)
    variants, texts = zip(*(new.get(row, row[1:]) for row in rows), strict=True)
    return table.assign(variant=variants, differences=[text or None for text in texts])


def _with_distinct_ids(table: pd.DataFrame, asked: pd.Series) -> pd.DataFrame:
    """Number the problems that share an id but not their options, as those of unrelated data sets may."""
    problems = table[["language", "item"]].assign(asked=asked)
    distinct = problems.drop_duplicates()
    distinct = distinct.assign(number=distinct.groupby(["language", "item"]).cumcount() + 1)
    number = problems.merge(distinct, how="left")["number"]
    renamed, clashes = table["item"] + " (" + number.astype(str) + ")", number > 1
    if clashes.any():
        warnings.warn(
            f"{renamed[clashes].nunique()} ids stand for problems with other options in an earlier source. "
            f"They are kept apart under new ids, such as {renamed[clashes].iloc[0]!r}.",
            stacklevel=4,
        )
    for name in ("cluster", "base", "item"):
        table[name] = table[name].mask(clashes & (table[name] == table["item"]), renamed)
    return table
