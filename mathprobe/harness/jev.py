"""The result files and configs of what-the-jev, the original experiment. A result file exports a run log."""

import functools
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

import pandas as pd
import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints

from labkit.console import say
from labkit.errors import InputError, checking
from labkit.files import StrPath, read_jsonl, read_text, unique_keys, write_atomic
from labkit.models import Model, Request, digest
from labkit.replies import Json, Reply, listed, warn_of_mixed_versions
from labkit.runlog import Job, PlannedJob, RunLog
from labkit.runner import MAX_CONCURRENCY, Ask, claim_jobs, estimate_jobs, run_jobs
from mathprobe.harness import ask
from mathprobe.harness.pairs import MAX_BYTES, MODEL, REPLIED, Outcome, Result, merged, pairs_table, spending
from mathprobe.problems.items import Sample, Source, load_items

_DATE = re.compile(r"[-@:_]20[0-9]{2}-?[01][0-9]-?[0-3][0-9]$")
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Path = Annotated[_Text, AfterValidator(lambda name: name.replace("\\", "/"))]
_Paths = Annotated[
    list[_Path], BeforeValidator(lambda v: [v] if isinstance(v, str) else v), Field(min_length=1)
]
_UNQUOTED = BeforeValidator(lambda v: int(v) if isinstance(v, str) and v.isdecimal() else v)


# Result files


class ResultFile:
    """The original experiment's file of lines `{id, response, error}`, and the run log beside it."""

    def __init__(self, path: Path) -> None:
        self.path, self.log = path, RunLog(path.with_suffix(".run"), ask.STUDY)

    def lines(self) -> dict[str, Json]:
        """Each id's line. A success outranks a failure, and a last line that a crash cut is passed over."""
        if not self.path.exists():
            return {}
        records = read_jsonl(self.path, max_bytes=MAX_BYTES)
        lines = dict[str, Json]()
        end = read_text(self.path, max_bytes=MAX_BYTES).rpartition("\n")[2].strip()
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
        exports = (_result_line(job, self.log) for job in jobs)
        return any(ours and ours["response"] == line["response"] for ours in exports)

    def strangers(self, lines: dict[str, Json], model: Json, also: str | None = None) -> str:
        """Who wrote the answers that are neither in the log nor under this model's name, dated or not."""
        logs = (self.log.replies(job.id) for job in self.log.jobs() if job.model == model)
        known = {also} | {reply.served_by for replies in logs for reply in replies.values()}

        def is_ours(name: str) -> bool:
            endings = f"/{name}".lower(), f"/{_DATE.sub('', name)}".lower()
            return name in known or f"/{model['name']}".lower().endswith(endings)

        history = self.history()
        others = {id: name for id, name in _authors(lines).items() if not is_ours(name)}
        return listed(name for id, name in others.items() if not self.is_logged(lines[id], history[id]))

    def pairs(self, dataset: Source | None) -> pd.DataFrame:
        """The log's last run or, with a data set, the file's own lines checked against the log."""
        last = [job for plan in self.log.plans(required=False)[-1:] for job in plan]
        logged = {result.sample["id"]: result for result in ask.results_of([(job, self.log) for job in last])}
        if dataset is None:
            if not last:
                raise InputError(f"{self.path}: a result file needs its data set (dataset=, or --dataset)")
            return pairs_table(logged.values())
        samples = {sample["id"]: sample for sample in load_items(dataset)["samples"]}
        lines = self.lines()
        if last and self.strangers(lines, last[0].model):
            last = []  # The file is another model's, so the log says nothing about it.
        if not last and not lines.keys() & samples.keys():
            raise InputError(f"{self.path}: it has no lines whose id is in the data set")
        outcomes = {id: _line_outcome(samples[id], line) for id, line in lines.items() if id in samples}
        history, edited = self.history(), []
        for id, job in {job.case["id"]: job for job in last if job.case["id"] in outcomes}.items():
            ours = self.is_logged(lines[id], [job])
            # An old file put back, by git for one, holds answers from before the edit that the log has seen.
            put_back = not ours and len(history[id]) > 1
            # The plan's copy may have had a key blanked, but the job's id is of what was sent.
            case = job.case | {"input": samples[id]["input"]}
            if put_back or job.id != digest([job.model, case, job.repeat]):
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


def _line_outcome(sample: Sample, line: Json) -> Outcome:
    """What a line of the original experiment's result file comes to, checked as a fresh reply would be."""
    body = line["response"] if isinstance(line["response"], dict) else {}
    error = line["error"]
    reply = Reply(body, time=None)
    chat = body.get("method") in ask.CHAT_METHODS
    message = str(error.get("message", error) if isinstance(error, dict) else error)
    if error is not None and not (isinstance(error, dict) and error.get("type") == "invalid_json"):
        return Outcome("provider_error", {}, {ask.WHOLE: reply}, message)
    found = ask.whole_outcome({"method": "stated" if chat else "decision", "input": sample["input"]}, reply)
    if chat:  # It names no choice. Its line has one added, which would settle every tie for the first.
        found = found._replace(answers={name: one | {"choice": None} for name, one in found.answers.items()})
    return found._replace(error=message) if error and found.error else found


def _result_line(job: PlannedJob, log: RunLog) -> Json | None:
    """A job as such a line, if it has been asked. The original's schema allows three types of error."""
    method = job.case["method"]
    status, answers, replies, message = ask.outcome(job, log)
    if status == "missing":
        return None
    if method in ask.CHAT_METHODS:
        usage = spending(replies.values())
        served_by = listed(one.served_by for one in replies.values())
        del usage["reasoning_tokens"]
        answers = {name: {k: v for k, v in one.items() if k != "listed"} for name, one in answers.items()}
        response: Any = {"model": served_by, "method": method, "answers": answers, "usage": usage}
    else:  # The original's reader refuses NaN, which an invalid answer may hold.
        response = json.loads(json.dumps(replies[ask.WHOLE].body), parse_constant=lambda _: None)
    for name, answer in answers.items():
        if status == "answered" and answer["type"] == "choice":
            shares = answer["probabilities"]
            response["answers"][name].setdefault("choice", max(shares, key=shares.__getitem__))
    kind = "invalid_json"
    if status == "provider_error":
        kind = "network" if re.search("timeout|connection", message or "", re.IGNORECASE) else "http"
    error = {"type": kind, "message": message} if message else None
    return {"id": job.case["id"], "response": response, "error": error}


# Configs


class _Config(BaseModel, strict=True, extra="forbid"):
    model: _Text
    endpoint: Annotated[_Text, Field(pattern="^https?://")]
    data: _Paths
    output: _Paths
    concurrency: Annotated[int, Field(ge=1, le=MAX_CONCURRENCY), _UNQUOTED] = 4
    repeat: Annotated[ask.Repeats, _UNQUOTED] = 1
    # The original experiment does not have the keys below.
    method: ask.Method | None = None
    settings: dict[str, Any] = {}
    price: tuple[float, float] | None = Field(None, strict=False)
    same_as: _Text | None = None
    served_by: _Text | None = None
    stream: bool = True
    columns: dict[str, Any] | None = None
    skip_bad: bool = False
    language: _Text | None = None
    shuffle: bool | None = None
    seed: Annotated[int, _UNQUOTED] = 0


class _Task(NamedTuple):
    """One result file to fill. `twin` is what a first repeat is called under another `repeat`."""

    file: ResultFile
    jobs: list[Job]
    twin: ResultFile | None
    served_by: str | None


def run_config(path: StrPath, *, max_cost: float | None = None, progress: bool = True) -> pd.DataFrame:
    """Fill the result files that a what-the-jev `config.yaml` names.

    Only what is missing, failed or edited is asked. Good lines that are already there are adopted, if they
    bear the model's name. If they bear another's, it warns, asks nothing and leaves every file as it is.

    Args:
        path: The config file. docs/mathprobe.md lists its keys.
        max_cost: The cap on what this call spends over all the files, in dollars.
        progress: Whether to show the estimate and a progress bar.

    Returns:
        The pairs of all the result files. `load_results` describes the columns.

    Example:
        >>> pairs = mathprobe.run_config("university-math/config.yaml", max_cost=1)
    """
    config, tasks = read_config(Path(path))
    if not _hold_anothers(tasks):
        _fill(tasks, config.concurrency, max_cost, progress)
    # Each file is a source of its own, since two data sets may number their problems alike.
    results = [ask.results_of([(job.planned, task.file.log) for job in task.jobs]) for task in tasks]
    pairs = merged([pairs_table(own) for own in results])
    warn_of_mixed_versions(pairs, MODEL)
    return pairs


def _fill(tasks: list[_Task], concurrency: int, max_cost: float | None, progress: bool) -> None:
    stopped = False
    for task in tasks:
        log = task.file.log
        with log.writing():
            _take_over(task)
            _export(task)  # Now too, so that even a kill leaves no answer to an edited question.
            if stopped:
                continue
            try:
                play = functools.partial(ask.play, log)
                spent = run_jobs(
                    task.jobs, play, log, concurrency=concurrency, max_cost=max_cost, progress=progress
                )
            finally:
                _export(task)
        max_cost = None if max_cost is None else max(0.0, max_cost - spent)
        # A bad key or a spent cap would stop the next file as well, with the same message.
        statuses = {ask.outcome(job.planned, log).status for job in task.jobs}
        stopped = "missing" in statuses or statuses == {"provider_error"}


def estimate_config(path: StrPath) -> pd.DataFrame:
    """What `run_config` would ask, as `estimate_cost` gives it, with a row per `output`."""
    _, tasks = read_config(Path(path))
    _hold_anothers(tasks)

    def estimate(task: _Task) -> pd.DataFrame:
        log, held = task.file.log, {job.id for job, _, _ in _adoptable(task)}

        def play(job: Job, send: Ask) -> None:
            if job.id not in held:
                ask.play(log, job, send)

        return estimate_jobs(task.jobs, play, log).assign(output=task.file.path.name)

    return pd.concat(map(estimate, tasks), ignore_index=True)


def read_config(path: Path) -> tuple[_Config, list[_Task]]:
    """Every data set is read here, so that a fault in the last is found before the first is paid for."""
    # A config copied from a web page has no-break spaces, which YAML takes for letters.
    text = read_text(path, max_bytes=100_000).replace("\xa0", " ")
    try:
        node, fields = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"{path}{line}: not YAML ({getattr(error, 'problem', error)})") from None
    with checking(path):
        if node is None or not isinstance(fields, dict):
            raise InputError("a config has the lines model, endpoint, data and output, each as `name: value`")
        unique_keys([(str(key.value), None) for key, _ in node.value])  # PyYAML would keep the last of two.
        config = _Config.model_validate({key: value for key, value in fields.items() if value is not None})
        name, api_base, method = _route(config, config.endpoint)
        same_as = config.same_as and _route(config, config.same_as)[1]
        given = config.model_dump(include={"settings", "price", "stream"})
        model = Model(name, api_base=api_base, same_as=same_as, **given)
        method = ask.method_for(model, method)
        files = [path.parent / name for name in config.output]
        if len(config.data) != len(files):
            raise InputError(f"data names {len(config.data)} files and output {len(files)}; each needs one")
        if len({file.resolve() for file in files if file.suffix.lower() == ".jsonl"}) < len(files):
            raise InputError("output: each file must end in .jsonl, and none may be named twice")
    reading = config.model_dump(include={"columns", "skip_bad", "language", "shuffle", "seed"})
    tasks = []
    data_sets = [load_items(path.parent / name, **reading)["samples"] for name in config.data]
    for repeat in range(1, config.repeat + 1):
        for file, samples in zip(files, data_sets, strict=True):
            numbered = file.with_stem(f"{file.stem}_{repeat}")
            output, other = (numbered, file) if config.repeat > 1 else (file, numbered)
            twin = ResultFile(other) if repeat == 1 and numbered not in files else None
            jobs = [ask.make_job(model, method, sample, repeat) for sample in samples]
            tasks.append(_Task(ResultFile(output), jobs, twin, config.served_by))
            log = tasks[-1].file.log
            claim_jobs(jobs, functools.partial(ask.play, log), log)
    return config, tasks


def _route(config: _Config, endpoint: str) -> tuple[str, str, str | None]:
    """The litellm id, base URL and method that send the config's model to the URL `endpoint`."""
    endpoint, host = endpoint.rstrip("/"), urlsplit(endpoint).hostname
    method: str | None = config.method

    def through(provider: str) -> str:
        return f"{provider}/{config.model.removeprefix(provider + '/')}"

    if host == "openrouter.ai" or endpoint.endswith("/alpha/decisions"):
        base = endpoint.removesuffix("/alpha/decisions").removesuffix("/chat/completions").removesuffix("/v1")
        method = method or ("decision" if endpoint.endswith("/alpha/decisions") else None)
        method = ask.method_for(Model(through("openrouter")), method)
        return through("openrouter"), base if method == "decision" else f"{base}/v1", method
    if endpoint.endswith("/v1/systemone") and method in (None, "decision"):
        provider = "typesafe" if host == "api.typesafe.ai" else "hosted_vllm"
        return through(provider), endpoint.removesuffix("/v1/systemone"), "decision"
    if endpoint.endswith("/chat/completions") and method != "decision":
        return through("openai"), endpoint.removesuffix("/chat/completions"), method or "stated"
    if endpoint.endswith(("/v1/systemone", "/chat/completions")):
        raise InputError(f"this endpoint cannot be asked by the method {method!r}")
    return config.model, endpoint, method


def _hold_anothers(tasks: list[_Task]) -> bool:
    """Whether any result file holds another model's answers, which is then a warning."""
    for file, jobs, _, served_by in tasks:
        if others := file.strangers(file.lines(), jobs[0].model.identity, served_by):
            warnings.warn(
                f"{file.path} holds answers of {others!r}, and the config names {jobs[0].model.name!r}, so "
                "nothing is asked and no file is changed. Give the config another output or, if they are "
                f"one model, the line `served_by: {others}`.",
                stacklevel=3,
            )
            return True
    return False


def _adoptable(task: _Task) -> Iterator[tuple[Job, Request, Reply]]:
    """The replies that the log lacks, and that the twin's log, the result file or the twin has."""
    log, written = task.file.log, _written(task)
    for job in task.jobs:
        if ask.outcome(job.planned, log).status in REPLIED:
            continue
        for request in ask.requests(job.planned):
            reply = (task.twin and task.twin.log.find(job.planned, request)) or written.get(job.case["id"])
            if reply and not log.own(job.id, request):
                yield job, request, reply


def _written(task: _Task) -> dict[str, Reply]:
    """A decision model's own valid lines in the result file and its twin, by id."""
    files = [file for file in (task.twin, task.file) if file]
    ours = {job.id for job in task.jobs}
    found = {}
    # A line does not say what was asked, so none is taken once its id has stood for anything else.
    changed = {job.case["id"] for file in files for job in file.log.jobs() if job.id not in ours}
    decisions = {job.case["id"]: job for job in task.jobs if job.case["method"] == "decision"}
    for file in files:
        lines = file.lines()
        if file.strangers(lines, task.jobs[0].model.identity, task.served_by):
            continue
        for id in (lines.keys() & decisions.keys()) - changed:
            line = _line_outcome(ask.sample_of(decisions[id].planned), lines[id])
            if line.status == "answered" and lines[id]["response"].get("method") not in ask.CHAT_METHODS:
                found[id] = line.replies[ask.WHOLE]
    return found


def _take_over(task: _Task) -> None:
    """Put what can be adopted in the log, and keep a copy of a file that has lines from elsewhere."""
    file = task.file
    adoptable = list(_adoptable(task))
    lines = task.file.lines()
    file.log.add_plan(task.jobs)
    history = file.history()
    copy = file.log.folder / "found" / f"{digest(lines)}.jsonl"
    foreign = [x for id, x in lines.items() if history[id] and not file.is_logged(x, history[id])]
    if foreign:
        write_atomic(copy, file.path.read_bytes())
    for job, request, reply in adoptable:
        file.log.append(job.planned, request, reply)
    if adoptable:
        say(f"{file.path.name}: adopted {len(adoptable)} earlier replies to the questions as they now stand.")
    if dropped := sum(x["error"] is None and not file.is_logged(x, history[x["id"]]) for x in foreign):
        say(
            f"{file.path.name}: {dropped} lines are invalid, or may answer another question or method, and "
            f"are replaced. The file as it was is kept as {copy}."
        )


def _export(task: _Task) -> None:
    """Write the log's answers, and then the file's lines for ids that were never in the data set."""
    history = task.file.history()
    lines = [_result_line(job.planned, task.file.log) for job in task.jobs]
    lines += [line for id, line in task.file.lines().items() if id not in history]
    write_atomic(task.file.path, (json.dumps(line, ensure_ascii=False) + "\n" for line in lines if line))
