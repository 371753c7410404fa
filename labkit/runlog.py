"""A run folder: `plans/` says what was to be asked, and `replies.jsonl` what came back.

Both are only ever added to, so that no crash can undo a paid reply.
"""

import dataclasses
import functools
import json
import os
import re
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from secrets import randbelow
from typing import Any

from filelock import FileLock, Timeout

from labkit.console import say
from labkit.cost import Spending
from labkit.errors import InputError
from labkit.files import StrPath, write_atomic
from labkit.migration import Format1, request_of, was_answer
from labkit.models import Model, Request, canonical, digest
from labkit.replies import Json, Reply

FORMAT = 2
_TORN = b" <torn>"
_RECORD_START = re.compile(rb'(?=\{"format": [0-9]+, "job": ")')
_JOB_AND_PART = re.compile(rb'"job": "(\w+)", "part": "([^"]*)"')
_GIT_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")
_DAMAGED = (ValueError, KeyError, TypeError, AttributeError, RecursionError)
_A_YEAR = 365 * 86400


class Interrupted(KeyboardInterrupt):
    """A run that was stopped on purpose. A notebook shows one line for it, in place of a traceback."""

    def __init__(self, message: str = "The replies so far are saved, and a rerun resumes.") -> None:
        super().__init__(message)

    def _render_traceback_(self) -> list[str]:
        return [f"Interrupted. {self}"]


@dataclass(frozen=True)
class PlannedJob:
    """A job as a folder remembers it: `model` is the model's identity."""

    id: str
    model: Json
    case: Json
    repeat: int
    notes: Json


@dataclass(frozen=True)
class Job:
    """One case for one model. `case` says what is asked, and `notes` hold what only scoring needs."""

    model: Model
    case: Json
    repeat: int = 1
    notes: Json = field(default_factory=dict)

    @functools.cached_property
    def planned(self) -> PlannedJob:
        """The job as plain data."""
        return _planned(self.model.identity, self.case, self.repeat, self.notes)

    @property
    def id(self) -> str:
        """The job's name in the log."""
        return self.planned.id


def _planned(model: Json, case: Json, repeat: int, notes: Json) -> PlannedJob:
    return PlannedJob(digest([model, case, repeat]), model, case, repeat, notes)


@dataclass(frozen=True, slots=True)
class _Line:
    job: str
    step: str
    model: str
    asked: str | None  # None for the answer of code that every run calls again.
    after: str | None
    fields: str
    reply: Reply
    settled: bool  # It is an answer, or one of format 1 that is now a fault.


def package_versions() -> dict[str, str]:
    """The versions that a methods section should name."""
    names = ["curling-mathprobe", "litellm", "numba", "numpy", "pandas", "scipy"]
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


class RunLog:
    """Reads a run folder at any time, and adds to it inside `writing()`. With no folder it is empty."""

    def __init__(
        self,
        folder: StrPath | None,
        study: str,
        *,
        tidy: Callable[[Json], Json] = dict,  # Writes a stored case as the study would write it today.
        pictured: Callable[[Json], Any] = str,  # What a case's pictures show.
    ) -> None:
        self.folder = Path(os.devnull if folder is None else folder)
        self.study, self._tidy, self._pictured = study, tidy, pictured
        self._path = self.folder / "replies.jsonl"
        self._folder_lock = FileLock(self.folder / ".lock", thread_local=False)
        self._append_lock = threading.Lock()
        self._pictures: dict[int, tuple[str, Json]] = {}
        self.old = Format1(self.is_answered, self.replies)
        self._read()

    # What a job has been answered.

    def replies(self, job_id: str) -> dict[str, Reply]:
        """A job's replies by part: the latest answer, or else the last failure."""
        return {part: line.reply for part, line in self._lines.get(job_id, {}).copy().items()}

    def own(self, job: PlannedJob, request: Request) -> Reply | None:
        """A job's own answer. One that followed an earlier reply stands for as long as that reply does."""
        line = self._lines.get(job.id, {}).get(request.part)
        if line and line.asked and line.settled and (line.asked == request.asked or line.after):
            return line.reply
        return None

    def find(self, job: PlannedJob, request: Request) -> Reply | None:
        """A job's own answer to a request, or else another job's to the same one, which costs it nothing."""
        forebear = self.old.forebear(job.id)
        if forebear and (inherited := self.own(self._jobs[forebear], request)):
            return _reused(inherited)
        if own := self.own(job, request):
            return own
        for line in self._bought.get(request.key(job.model, job.repeat), []):
            asks_again = line.job == job.id and line.step != request.step  # That calls for a new reply.
            if not asks_again and self.shown(self._jobs[line.job], request) == self.shown(job, request):
                return _reused(line.reply)
        return None

    def shown(self, job: PlannedJob, request: Request) -> str | None:
        """What stands for the pixels of a request's pictures."""
        if not request.pictures:
            return None
        if id(job.case) not in self._pictures:  # Jobs share a case, which is kept here.
            self._pictures[id(job.case)] = digest(self._pictured(job.case)), job.case
        return self._pictures[id(job.case)][0]

    def answers_like(self, model: Model, request: Request) -> list[Reply]:
        """A model's answers, in any run, to a study's requests with the same fields as this one."""
        fields = ",".join(request.content)
        return [
            line.reply
            for job in self.jobs()
            if job.model == model.identity
            for part, line in self._lines.get(job.id, {}).items()
            if part == line.step and line.fields == fields and not line.reply.error
        ]

    def is_answered(self, job_id: str, part: str | None = None) -> bool:
        """Whether a job has an answer to this part, or to any that its study asks."""
        lines = self._lines.get(job_id, {}).copy().items()
        return any(line.settled for name, line in lines if name == (part or line.step))

    # The plans.

    def plans(self, *, required: bool = True) -> list[list[PlannedJob]]:
        """Every run's jobs, oldest first. Warns of paid replies that are left out."""
        lines = (line for id, parts in self._lines.items() if id not in self._jobs for line in parts.values())
        unowned = Counter(line.model for line in lines if not line.reply.error)
        lost = (
            f"{unowned.total()} replies of {', '.join(map(repr, unowned))} belong to no plan, and are left "
            f"out. Repeat the run that made them to get them back at no cost."
        )
        if required and not self._jobs:
            raise InputError(f"{self.folder}: {lost if unowned else 'not a run folder (it has no plan)'}")
        if unowned:
            warnings.warn(f"{self.folder}: {lost}", stacklevel=2)
        if self._answered_twice:
            warnings.warn(
                f"{self.folder}: {len(self._answered_twice)} cases were answered twice, as when two runs are "
                "merged, and only one answer counts. To use both, load the runs as separate folders.",
                stacklevel=2,
            )
        return list(self._plans)

    def jobs(self) -> list[PlannedJob]:
        """Each job of any plan, once."""
        return list({job.id: job for job in self._jobs.values()}.values())

    def versions(self) -> list[Json]:
        """The distinct sets of package versions that the runs were made with."""
        return list(self._versions.values())

    def add_plan(self, jobs: Sequence[Job]) -> None:
        """Record what is about to be asked, so that a case with no reply shows as missing."""
        planned, shared = [job.planned for job in jobs], {}

        def share(value: Json) -> str:
            shared[name := digest(value)] = value
            return name

        rows = [[job.id, share(job.model), share(job.case), job.repeat, share(job.notes)] for job in planned]
        if rows != self._last_rows:
            plan = {"format": FORMAT, "study": self.study, "versions": package_versions()}
            plan |= {"renamed": self.old.renamed, "jobs": rows, "shared": shared}
            # The time and then random digits, so that folders can be merged and still keep their order.
            latest = max((_number(path) // 10**10 for path in self._files()[0]), default=0)
            stamp = max(int(f"{datetime.now(UTC):%Y%m%d%H%M%S}"), latest + 1)
            write_atomic(self.folder / f"plans/{stamp}{randbelow(10**10):010}.json", json.dumps(plan))
            self._take_plan(plan, shared)

    def _take_plan(self, plan: Json, shared: Json) -> None:
        jobs = [_planned(shared[m], shared[c], repeat, shared[n]) for _, m, c, repeat, n in plan["jobs"]]
        for (stored_id, *_), job in zip(plan["jobs"], jobs, strict=True):
            self._jobs[stored_id] = self._jobs[job.id] = job
        self._plans.append(jobs)
        self._versions[digest(plan.get("versions"))] = plan.get("versions", {})
        self._last_rows = plan["jobs"]

    # Writing.

    @contextmanager
    def writing(self) -> Iterator["RunLog"]:
        """Hold the folder, after any other run on it has ended. May be nested."""
        try:
            with self._acquire():
                if self._folder_lock.lock_counter == 1 and self._sizes != _sizes(*self._files()):
                    self._read()
                yield self
        except KeyboardInterrupt as interrupt:
            raise Interrupted(*interrupt.args) from None

    def _acquire(self) -> AbstractContextManager[object]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            return self._folder_lock.acquire(timeout=0)
        except Timeout:
            say(f"Another run is writing to {self.folder}; waiting for it to end.")
            return self._folder_lock.acquire(timeout=_A_YEAR)  # With none, filelock suspects a deadlock.
        except OSError as error:
            raise InputError(f"{self.folder}: cannot be used as a run folder ({error.strerror})") from None

    def check_room(self) -> None:
        """Raise OSError unless the log can take one more line as long as its longest."""
        self._path.touch()
        size = self._path.stat().st_size
        try:
            with open(self._path, "ab") as file:
                file.write(b" " * self._longest_line)
                file.flush()
                os.fsync(file.fileno())
        finally:
            os.truncate(self._path, size)

    def append(self, job: PlannedJob, request: Request, reply: Reply, *, stands: bool = True) -> None:
        """Put a reply on the disk itself, unless it is free and the job's last line says the same."""
        record = _record(job, request, stands)
        last = self._lines.get(job.id, {}).get(request.part)
        is_same = last and last.settled and (last.asked, last.reply.body) == (record["asked"], reply.body)
        if is_same and not (_is_bought(reply) or reply.error):
            return
        kept = {one.name: getattr(reply, one.name) for one in dataclasses.fields(reply) if one.init}
        text = json.dumps(record | {"reply": kept}, ensure_ascii=False)
        line = text.encode(errors="backslashreplace") + b"\n"
        with self._append_lock, open(self._path, "a+b") as file:
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A kill or a full disk cut the last line short.
                    line = _TORN + b"\n" + line
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
            self._remember(record, reply, settled=not reply.error)

    def _remember(self, record: Json, reply: Reply, *, settled: bool) -> None:
        job = self._jobs[record["job"]].id if record["job"] in self._jobs else record["job"]
        part, asked, after = record["part"], record["asked"], record.get("after")
        step, fields = part.partition("/")[0], ",".join(record["request"])
        line = _Line(job, step, record["model"], asked, after, fields, reply, settled)
        parts = self._lines.setdefault(job, {})
        last = parts.get(part)
        is_same = last and last.reply.body == reply.body
        repeated = last and asked and asked == last.asked and not last.reply.error
        if repeated and (reply.error or is_same):
            return  # A copy, as when folders are merged.
        if repeated and "value" not in (reply.body or {}):
            self._answered_twice.add(job)
        else:
            if not is_same:
                _forget(parts, part)
            parts[part] = line
        if _is_bought(reply) and (reply.body or reply.presumed):
            self.spending.add(reply)
            if not reply.error and job in self._jobs:
                self._bought[record["key"]].append(line)

    # Reading.

    def recognise(self, model: Model) -> None:
        """Make sure that the folder knows a model's jobs by the ids that they have today."""
        if self.old.recognise(model):
            self._read()

    def _read(self) -> None:
        """Read the whole folder afresh."""
        self.spending = Spending()
        self._plans: list[list[PlannedJob]] = []
        self._versions: dict[str, Json] = {}
        self._jobs: dict[str, PlannedJob] = {}  # By their ids, both as stored and as they are today.
        self._lines: dict[str, dict[str, _Line]] = {}  # By job and part.
        self._bought: dict[str, list[_Line]] = defaultdict(list)  # By key.
        self._answered_twice: set[str] = set()
        self._last_rows, self._longest_line = None, 8192
        plans, logs = self._files()
        self._sizes = _sizes(plans, logs)
        self._read_plans(plans)
        damaged: dict[str, bytes] = {}
        for path in logs:
            with open(path, "rb") as file:
                for number, line in enumerate(file, 1):
                    self._longest_line = max(self._longest_line, len(line))
                    sound = self._read_line(line, where := f"{path}, line {number}")
                    if not sound and line.endswith(b"\n") and _TORN not in line[-10:] and path == self._path:
                        damaged[where] = line
        for where in (where for where, line in damaged.items() if self._may_be_missed(line)):
            warnings.warn(f"{where} is damaged and was skipped; a rerun asks again.", stacklevel=2)

    def _files(self) -> tuple[list[Path], list[Path]]:
        """The plans and the logs in order, with copies under names such as "replies (2).jsonl"."""
        plans = sorted(self.folder.glob("plans/[0-9]*.json*"), key=lambda path: (_number(path), path.name))
        logs = sorted(self.folder.glob("replies*.jsonl"), key=lambda path: (path != self._path, path))
        return list(filter(Path.is_file, plans)), list(filter(Path.is_file, logs))

    def _read_plans(self, paths: list[Path]) -> None:
        plans = [plan for path in paths for plan in _plans_in(path)]
        for plan in plans:
            _check_format(plan["format"], self.folder)
            self.old.renamed |= plan.get("renamed", {})
            if plan["study"] != self.study:
                raise InputError(f"{self.folder}: holds a {plan['study']} run, not a {self.study} run")
        for plan in plans:
            with suppress(*_DAMAGED):
                if plan["format"] == FORMAT:
                    cases = {
                        name: self._tidy(plan["shared"][name]) for name in {row[2] for row in plan["jobs"]}
                    }
                    self._take_plan(plan, plan["shared"] | cases)
                else:
                    self._take_plan(plan, self.old.plan(plan, self._tidy))

    def _read_line(self, line: bytes, where: str) -> bool:
        """Remember a line's reply, and say whether the line was sound."""
        if not line.strip() or line.startswith(_GIT_MARKERS):
            return True
        try:
            record = json.loads(line.rstrip().removesuffix(_TORN))
            _check_format(record["format"], where)
            if record["format"] == FORMAT:
                reply = Reply(**record["reply"])
                self._remember(record, reply, settled=not reply.error)
            else:
                self._remember_old(record)
        except InputError:
            raise
        except _DAMAGED:
            # Joining two logs glues the second's first line to the end of a torn one.
            pieces = [piece for piece in _RECORD_START.split(line) if piece]
            if len(pieces) < 2 or not line.startswith(b"{"):
                return False
            for piece in pieces[:-1]:
                self._read_line(piece, where)
            return self._read_line(pieces[-1], where)
        return True

    def _remember_old(self, record: Json) -> None:
        reply, request = self.old.reply(record), request_of(record)
        settled = was_answer(record, reply)
        if record["job"] in self._jobs:
            record = _record(self._jobs[record["job"]], request, stands=True)
        elif settled:
            self.old.unplanned.add((record["model"], request.asked))
        self._remember(record, reply, settled=settled)

    def _may_be_missed(self, line: bytes) -> bool:
        """Whether a damaged line may have held a reply that has not been asked for again since."""
        if (named := _JOB_AND_PART.search(line)) and (job := self._jobs.get(named[1].decode())):
            return not self.is_answered(job.id, named[2].decode(errors="replace").partition("/")[0])
        return not all(self.is_answered(job.id) for job in self._jobs.values())


def _record(job: PlannedJob, request: Request, stands: bool) -> Json:
    return {
        "format": FORMAT,
        "job": job.id,
        "part": request.part,
        "model": job.model["name"],
        "asked": request.asked if stands else None,
        "key": request.key(job.model, job.repeat),
        "after": request.after,
        "request": request.content | canonical(request.settings),
    }


def _forget(parts: dict[str, _Line], part: str) -> None:
    """Drop a part and all that followed from it, since that does not follow from a new reply."""
    parts.pop(part, None)
    for later in [name for name, line in parts.items() if line.after == part]:
        _forget(parts, later)


def _reused(reply: Reply) -> Reply:
    return dataclasses.replace(reply, cost=0.0, presumed=None, reused=True)


def _is_bought(reply: Reply) -> bool:
    """Whether a provider sent it for this line: it is not reused, a function's value or an agent's sum."""
    return not (reply.reused or (reply.body or {}).keys() & {"value", "asks"})


def _check_format(version: Any, where: object) -> None:
    if version not in (1, FORMAT):
        raise InputError(f"{where}: format {version!r} is later than this release reads; upgrade it")


def _plans_in(path: Path) -> Iterator[Json]:
    """The plans in a file: one, or none if it is empty or damaged, or several if git merged it."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    for start in re.finditer(r"^\{", text, re.MULTILINE):
        with suppress(*_DAMAGED):
            if {"format", "study"} <= (plan := json.JSONDecoder().raw_decode(text, start.start())[0]).keys():
                yield plan


def _sizes(plans: list[Path], logs: list[Path]) -> dict[Path, int]:
    return {path: path.stat().st_size for path in plans + logs}


def _number(path: Path) -> int:
    return int(re.split("[^0-9]", path.name)[0])
