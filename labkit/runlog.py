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
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from secrets import randbelow
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from labkit import secrets
from labkit.console import say
from labkit.cost import Spending
from labkit.errors import InputError
from labkit.files import StrPath, write_atomic
from labkit.migration import Format1, Rehearse
from labkit.models import Model, Request, canonical, digest
from labkit.replies import Json, Reply

FORMAT = 2
_TORN = b" <torn>"
# An object starts a line, unless two logs were joined and the first ended in a torn line.
_OBJECT_START = re.compile(r'\{((?<=^\{)|(?="format": [0-9]+, "job": "))', re.MULTILINE)
# A line that is blank, a conflict marker of git's, marked as torn, or still unfinished.
_NO_RECORD = re.compile(rb"(?s)\s*|[<=>|]{7}.*|.* <torn>\s*|[^\n]*")
_JOB_AND_STEP = re.compile(rb'"job": "(\w+)", "part": "([\w ]*)["/]')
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
    def id(self) -> str:
        """The job's name in the log."""
        return digest([self.model.identity, self.case, self.repeat])

    @functools.cached_property
    def planned(self) -> PlannedJob:
        """The job as plain data."""
        return PlannedJob(self.id, self.model.identity, self.case, self.repeat, self.notes)


class _Line(NamedTuple):
    step: str
    model: str
    asked: str | None  # None for the answer of code that every run calls again.
    after: str | None
    fields: str
    reply: Reply
    settled: bool  # It is not to be asked again.


@functools.cache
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
        tidy: Callable[[Json], Json] = dict,  # Writes an older format's case as the study would today.
        pictured: Callable[[Json], Any] = str,  # What a case's pictures show.
    ) -> None:
        self.folder = Path(os.devnull if folder is None else folder)
        self.study = study
        self._path = self.folder / "replies.jsonl"
        self._folder_lock = FileLock(self.folder / ".lock", thread_local=False)
        self._append_lock = threading.Lock()
        self._pictured = pictured
        self._pictures: dict[int, tuple[str, Json]] = {}
        self._keys: set[str] = set()  # Those of the run's models, which a prompt may hold.
        self._old = Format1(tidy)
        self._read()

    # What a job has been answered.

    def replies(self, job_id: str) -> dict[str, Reply]:
        """A job's replies by part: the latest answer, or else the last failure."""
        return {part: line.reply for part, line in self._parts(job_id).items()}

    def is_answered(self, job_id: str, part: str | None = None) -> bool:
        """Whether a job has an answer to this part, or to any that its study asks."""
        return any(line.settled for name, line in self._parts(job_id).items() if name == (part or line.step))

    def own(self, job_id: str, request: Request) -> Reply | None:
        """A job's own answer. One that followed an earlier reply stands for as long as that reply does."""
        line = self._parts(job_id).get(request.part)
        if line and line.asked and line.settled and (line.asked == request.asked or line.after):
            return line.reply
        return None

    def find(self, job: PlannedJob, request: Request) -> Reply | None:
        """A job's own answer to a request, or else another job's to the same one, which costs it nothing."""
        if inherited := self.own(self.forebear(job.id), request):
            return _reused(inherited)
        if own := self.own(job.id, request):
            return own
        for buyer, line in self._bought.get(request.key(job.model, job.repeat), []):
            asks_again = buyer.id == job.id and line.step != request.step  # That calls for a new reply.
            if not asks_again and self.shown(buyer, request) == self.shown(job, request):
                return _reused(line.reply)
        return None

    def purchase(self, job: PlannedJob, request: Request) -> tuple[str, Reply | None]:
        """The id of the job that first paid for this request, and the reply that it got, if one did."""
        bought = self._bought.get(request.key(job.model, job.repeat), [])
        return next(((buyer.id, line.reply) for buyer, line in bought), ("", None))

    def forebear(self, job_id: str) -> str:
        """The job of an older format whose replies this agent's job takes over, or ""."""
        return self._old.forebear(job_id)

    def shown(self, job: PlannedJob, request: Request) -> str | None:
        """What stands for the pixels of a request's pictures."""
        if not request.pictures:
            return None
        if id(job.case) not in self._pictures:  # Jobs share a case, which is kept here.
            self._pictures[id(job.case)] = digest(self._pictured(job.case)), job.case
        return self._pictures[id(job.case)][0]

    def answers_like(self, request: Request, job_ids: Iterable[str]) -> list[Reply]:
        """These jobs' answers to a study's requests with the same fields as this one."""
        lines = (line for id in job_ids for part, line in self._parts(id).items() if part == line.step)
        return [x.reply for x in lines if x.fields == ",".join(request.content) and not x.reply.error]

    def _parts(self, job_id: str) -> dict[str, _Line]:
        return self._lines.get(job_id, {}).copy()  # Another thread may be adding to it.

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
        shared = {}

        def share(value: Json) -> str:
            shared[name := digest(value)] = value
            return name

        rows = [
            [job.id, share(job.model.identity), share(job.case), job.repeat, share(job.notes)] for job in jobs
        ]
        self._keys = set().union(*(job.model.secrets.keys for job in jobs))
        for case in {str(row[2]) for row in rows}:
            names = {name: value for name, value in shared[case].items() if name in ("id", "layout")}
            shared[case] = secrets.blanked(shared[case], self._keys) | names  # Rows are told apart by them.
        plan = {"format": FORMAT, "study": self.study, "versions": package_versions()}
        plan |= self._old.learnt() | {"jobs": rows, "shared": shared}
        if (rows, plan["formerly"]) != self._last_plan:
            # The time and then random digits, so that folders can be merged and still keep their order.
            latest = max((_number(path) // 10**10 for path in self._plan_paths()), default=0)
            stamp = max(int(f"{datetime.now(UTC):%Y%m%d%H%M%S}"), latest + 1)
            write_atomic(self.folder / f"plans/{stamp}{randbelow(10**10):010}.json", json.dumps(plan))
            was_lost = any(job.id in self._lines and job.id not in self._jobs for job in jobs)
            self._take_plan(plan)
            if was_lost:  # Its replies can now be shared with other jobs again.
                self._read()

    def _take_plan(self, plan: Json) -> None:
        shared, formerly, versions = plan["shared"], plan.get("formerly", {}), plan.get("versions", {})
        jobs = [PlannedJob(id, shared[m], shared[c], r, shared[n]) for id, m, c, r, n in plan["jobs"]]
        known = {job.id: job for job in jobs}
        # Nothing is kept until all of it has been read, so that a damaged plan owns no replies.
        self._jobs |= known | {old: known[new] for old, new in formerly.items() if new in known}
        self._plans.append(jobs)
        self._versions[digest(versions)] = versions
        self._last_plan = plan["jobs"], formerly

    # Writing.

    @contextmanager
    def writing(self) -> Iterator["RunLog"]:
        """Hold the folder, after any other run on it has ended. May be nested."""
        try:
            with self._acquire():
                if self._folder_lock.lock_counter == 1 and self._sizes_read != self._sizes():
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
            self._write(b" " * self._longest_line)
        finally:
            os.truncate(self._path, size)

    def append(self, job: PlannedJob, request: Request, reply: Reply, *, stands: bool = True) -> None:
        """Put a reply on the disk itself, unless it is free and the job's last line says the same."""
        asked = request.asked if stands else None
        last = self._parts(job.id).get(request.part)
        is_same = last and last.settled and (last.asked, last.reply.body) == (asked, reply.body)
        if is_same and not (_is_bought(reply) or reply.error):
            return
        keys = self._keys.union(secrets.credentials(request.settings))
        record = {
            "format": FORMAT,
            "job": job.id,
            "part": request.part,
            "model": job.model["name"],
            "asked": asked,
            "key": request.key(job.model, job.repeat),
            "after": request.after,
            "request": secrets.blanked(request.content | canonical(request.settings), keys),
            "reply": {one.name: getattr(reply, one.name) for one in dataclasses.fields(reply) if one.init},
        }
        line = json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace")
        with self._append_lock:
            self._write(line + b"\n")
            self._remember(record)

    def _write(self, line: bytes) -> None:
        with open(self._path, "a+b") as file:
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A kill or a full disk cut the last line short.
                    line = _TORN + b"\n" + line
            file.write(line)
            file.flush()
            os.fsync(file.fileno())

    def _remember(self, record: Json) -> None:
        part, reply = record["part"], Reply(**record["reply"])
        step = part.partition("/")[0]
        settled = record.get("settled", not reply.error)
        fields = ",".join(record["request"])
        line = _Line(step, record["model"], record["asked"], record["after"], fields, reply, settled)
        parts = self._lines.setdefault(record["job"], {})
        last = parts.get(part)
        is_same = last and last.reply.body == reply.body
        repeated = last and line.asked and line.asked == last.asked and not last.reply.error
        if repeated and (reply.error or is_same):
            return  # A copy, as when folders are merged.
        if repeated and "value" not in (reply.body or {}):
            self._answered_twice.add(record["job"])
        else:
            if not is_same:
                _forget(parts, part)
            parts[part] = line
        if _is_bought(reply) and (reply.body or reply.presumed):
            self.spending.add(reply)
            if not reply.error and record["job"] in self._jobs:
                self._bought[record["key"]].append((self._jobs[record["job"]], line))

    # Reading.

    def claim(self, jobs: Sequence[Job], rehearse: Rehearse) -> None:
        """Take up all that an older format holds for these jobs, and refuse to buy any of it again."""
        if self._old.learn(jobs, rehearse):
            self._read()
        for job in jobs:
            self._old.check_unpaid(job, rehearse)

    def _read(self) -> None:
        """Read the whole folder afresh."""
        self.spending = Spending()
        self._plans: list[list[PlannedJob]] = []
        self._versions: dict[str, Json] = {}
        self._jobs: dict[str, PlannedJob] = {}  # By their ids, and by any that they had in an older format.
        self._lines: dict[str, dict[str, _Line]] = {}  # By job and part.
        self._bought: dict[str, list[tuple[PlannedJob, _Line]]] = defaultdict(list)  # By key.
        self._answered_twice: set[str] = set()
        self._last_plan = None, None
        self._longest_line = 8192
        self._sizes_read = self._sizes()
        self._read_plans()
        damaged = [found for path in self._log_paths() for found in self._read_log(path)]
        for where, line in damaged:
            if self._may_be_missed(line):
                warnings.warn(f"{where} is damaged and was skipped; a rerun asks again.", stacklevel=2)

    def _read_plans(self) -> None:
        plans = [plan for path in self._plan_paths() for plan in _objects(path.read_bytes(), path)]
        self._old.start(plans)
        for plan in plans:
            if plan.get("study", self.study) != self.study:
                raise InputError(f"{self.folder}: holds a {plan['study']} run, not a {self.study} run")
            with suppress(*_DAMAGED):
                self._take_plan(plan if plan["format"] == FORMAT else self._old.plan(plan))
        for old_id, job in self._old.found.items():
            self._jobs[old_id] = self._jobs[job.id] = job

    def _read_log(self, path: Path) -> Iterator[tuple[str, bytes]]:
        """Remember a file's replies, and give each damaged line with its place."""
        with open(path, "rb") as file:
            for number, line in enumerate(file, 1):
                self._longest_line = max(self._longest_line, len(line))
                where, is_sound = f"{path}, line {number}", False
                for record in _objects(line, where):
                    with suppress(*_DAMAGED):
                        job = self._jobs.get(record["job"])
                        self._remember(record if record["format"] == FORMAT else self._old.line(record, job))
                        is_sound = True
                if not (is_sound or _NO_RECORD.fullmatch(line)):
                    yield where, line

    def _may_be_missed(self, line: bytes) -> bool:
        """Whether a damaged line may have held a reply that has not been asked for again since."""
        if (named := _JOB_AND_STEP.search(line)) and (job := self._jobs.get(named[1].decode())):
            return not self.is_answered(job.id, named[2].decode())
        return not all(self.is_answered(job.id) for job in self._jobs.values())

    def _plan_paths(self) -> list[Path]:
        paths = filter(Path.is_file, self.folder.glob("plans/[0-9]*.json*"))
        return sorted(paths, key=lambda path: (_number(path), path.name))

    def _log_paths(self) -> list[Path]:
        """The log, and then any copies under names such as "replies (2).jsonl"."""
        paths = filter(Path.is_file, self.folder.glob("replies*.jsonl"))
        return sorted(paths, key=lambda path: (path != self._path, path))

    def _sizes(self) -> dict[Path, int]:
        return {path: path.stat().st_size for path in self._plan_paths() + self._log_paths()}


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


def _objects(data: bytes, where: object) -> Iterator[Json]:
    """The whole plans in a file, or the whole records in a line, whatever lies between them."""
    text = data.decode("utf-8-sig", errors="surrogateescape")
    for start in _OBJECT_START.finditer(text):
        try:
            found, end = json.JSONDecoder().raw_decode(text, start.start())
            text[start.start() : end].encode()  # Fails if a byte of it was not UTF-8.
        except _DAMAGED:
            continue
        if found.get("format", FORMAT) not in (1, FORMAT):
            raise InputError(f"{where}: format {found['format']!r} is later than this release reads; upgrade")
        yield found


def _number(path: Path) -> int:
    return int(re.split("[^0-9]", path.name)[0])
