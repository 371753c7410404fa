"""A run folder: `plans/` says what was to be asked, and `replies.jsonl` what came back.

Both are only ever added to, so that no crash can undo a paid reply.
"""

import dataclasses
import functools
import json
import os
import random
import re
import threading
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from labkit.console import say
from labkit.errors import InputError
from labkit.files import StrPath, read_text, write_atomic
from labkit.interrupts import Interrupted
from labkit.models import Model, Request, digest
from labkit.replies import Json, Reply

FORMAT = 1
_MAX_BYTES = 1_000_000_000
_RANDOM_DIGITS = 10


@dataclass(frozen=True, slots=True)
class PlannedJob:
    """A job as a folder remembers it: `model` is the model's identity."""

    id: str
    model: Json
    case: Json
    repeat: int
    notes: Json


@dataclass(frozen=True)
class Plan:
    """One run's jobs, and the package versions that it was made with."""

    jobs: list[PlannedJob]
    versions: dict[str, str]


def package_versions() -> dict[str, str]:
    """The versions that a methods section should name."""
    names = ["curling-mathprobe", "litellm", "numba", "numpy", "pandas", "scipy"]
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


def check_format(version: Any, where: str) -> None:
    """Refuse a plan or a reply that a later release wrote."""
    if version != FORMAT:
        raise InputError(
            f"{where}: format {version!r} is not the {FORMAT} that this release reads; upgrade it"
        )


def plan_paths(folder: Path) -> list[Path]:
    """The plan files, oldest first, with any copy that was kept under a name such as `0001 (2).json`."""
    return sorted(folder.glob("plans/[0-9]*.json*"), key=lambda path: (_number(path), path.name))


def read_plans(path: Path, study: str) -> Iterator[Plan]:
    """The plans in a file: one, or none if it is empty or damaged, or several if git merged it."""
    try:
        text = read_text(path, max_bytes=_MAX_BYTES)
    except InputError:
        return
    for start in re.finditer(r"^\{", text, re.MULTILINE):
        try:
            plan, _ = json.JSONDecoder().raw_decode(text, start.start())
            check_format(plan["format"], str(path))
            if plan["study"] != study:
                raise InputError(f"{path.parents[1]}: holds a {plan['study']} run, not a {study} run")
            shared = plan["shared"]
            jobs = [PlannedJob(i, shared[m], shared[c], r, shared[n]) for i, m, c, r, n in plan["jobs"]]
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError):
            continue
        yield Plan(jobs, plan.get("versions", {}))


def write_plan(folder: Path, study: str, jobs: Sequence[PlannedJob]) -> None:
    """Add a plan, unless it is the same as the last one.

    Its name is the time followed by random digits, so folders can be merged and still keep their order.
    """

    def packed(jobs: Sequence[PlannedJob]) -> Json:
        shared: dict[str, Json] = {}

        def share(value: Json) -> str:
            shared[name := digest(value)] = value
            return name

        rows = [[job.id, share(job.model), share(job.case), job.repeat, share(job.notes)] for job in jobs]
        return {"jobs": rows, "shared": shared}

    paths, new = plan_paths(folder), packed(jobs)
    last = [plan for path in paths[-1:] for plan in read_plans(path, study)]
    if last and packed(last[-1].jobs)["jobs"] == new["jobs"]:
        return
    now = int(f"{datetime.now(UTC):%Y%m%d%H%M%S}")
    stamp = max(now, _number(paths[-1]) // 10**_RANDOM_DIGITS + 1) if paths else now
    name = f"{stamp}{random.SystemRandom().randrange(10**_RANDOM_DIGITS):0{_RANDOM_DIGITS}}.json"
    head = {"format": FORMAT, "study": study, "versions": package_versions()}
    write_atomic(folder / "plans" / name, json.dumps(head | new, ensure_ascii=False))


def _number(path: Path) -> int:
    return int(re.split("[^0-9]", path.name)[0])


_TORN = b" <torn>"
_RECORD_START = re.compile(rb'(?=\{"format": [0-9]+, "job": ")')
_JOB_AND_PART = re.compile(rb'"job": "(\w+)", "part": "([^"]*)"')
_GIT_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")
_A_YEAR = 365 * 86400


@dataclass(frozen=True)
class Job:
    """One case for one model. `case` holds all that shapes its requests; `notes` what only scoring needs."""

    model: Model
    case: Json
    repeat: int = 1
    notes: Json = field(default_factory=dict)

    @functools.cached_property
    def id(self) -> str:
        """The job's key in the log."""
        return digest([self.model.identity, self.case, self.repeat])


@dataclass(frozen=True, slots=True)
class _Asked:
    """What is remembered of a logged request: its model's name, its digests and its fields' names."""

    model: str
    digests: list[str]
    fields: str


class RunLog:
    """Reads a run folder at any time, and adds to it inside `writing()`.

    Args:
        folder: The run folder. It need not exist yet.
        study: The study whose runs it holds.
    """

    def __init__(self, folder: StrPath, study: str) -> None:
        self.folder = Path(folder)
        self.study = study
        self._path = self.folder / "replies.jsonl"
        self._folder_lock = FileLock(self.folder / ".lock", thread_local=False)
        self._append_lock = threading.Lock()
        self._replies: dict[str, dict[str, Reply]] = {}
        self._asked: dict[tuple[str, str], _Asked] = {}
        self._answered_twice: set[str] = set()
        self._read_up_to: dict[Path, tuple[int, int]] = {}
        self._plans: dict[Path, list[Plan]] = {}
        self._read_new_lines()

    @contextmanager
    def writing(self) -> Iterator["RunLog"]:
        """Hold the folder, after any other run on it has ended. May be nested."""
        try:
            with self._acquire():
                with self._append_lock:
                    self._read_new_lines()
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

    def replies(self, job_id: str) -> dict[str, Reply]:
        """A job's replies by part: the answer if there is one, else the last failure."""
        return self._replies.get(job_id, {})

    def answer(self, job: Job, request: Request) -> Reply | None:
        """The logged answer to exactly this request."""
        reply = self.replies(job.id).get(request.part)
        if reply and not reply.error and digest(request.content) in self._asked[job.id, request.part].digests:
            return reply
        return None

    def answers_like(self, model: Model, request: Request) -> list[Reply]:
        """A model's logged answers, in any run, to requests with the same fields as this one."""
        ids = {job.id for job in self._planned() if job.model == model.identity}
        alike = (key for key, asked in self._asked.items() if asked.fields == ",".join(request.content))
        replies = (self._replies[job_id][part] for job_id, part in alike if job_id in ids)
        return [reply for reply in replies if not reply.error]

    def append(self, job: Job, request: Request, reply: Reply) -> None:
        """Put a reply on the disk itself before returning."""
        head = {"format": FORMAT, "job": job.id, "part": request.part, "model": job.model.name}
        record = head | {"asked": digest(request.content), "request": request.content}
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
            self._remember(record, reply)

    def add_plan(self, jobs: Sequence[Job]) -> None:
        """Record what is about to be asked, so that a case with no reply shows as missing."""
        self._read_plans()  # A folder of the other study is refused.
        planned = [PlannedJob(job.id, job.model.identity, job.case, job.repeat, job.notes) for job in jobs]
        write_plan(self.folder, self.study, planned)

    def plans(self, *, required: bool = True) -> list[list[PlannedJob]]:
        """Every run's jobs, oldest first. Warns of paid replies that are left out.

        Args:
            required: Whether a folder with no plan is an error.
        """
        owned = {job.id for job in self._planned()}
        unowned = Counter(
            asked.model
            for (job_id, part), asked in self._asked.items()
            if job_id not in owned and not self._replies[job_id][part].error
        )
        unreadable = "".join(f" {path.name} is empty or damaged." for path, p in self._plans.items() if not p)
        lost = (
            f"{unowned.total()} replies of {', '.join(map(repr, unowned))} belong to no plan, and are left "
            f"out.{unreadable} Repeat the run that made them to get them back at no cost."
        )
        if required and not owned:
            raise InputError(f"{self.folder}: {lost if unowned else 'not a run folder (it has no plan)'}")
        if unowned:
            warnings.warn(f"{self.folder}: {lost}", stacklevel=2)
        if self._answered_twice:
            warnings.warn(
                f"{self.folder}: {len(self._answered_twice)} cases were answered twice, as when two runs are "
                "merged, and only one answer counts. To use both, load the runs as separate folders.",
                stacklevel=2,
            )
        return [plan.jobs for plan in self._read_plans()]

    def versions(self) -> list[dict[str, str]]:
        """The distinct sets of package versions that the runs were made with."""
        return list({digest(plan.versions): plan.versions for plan in self._read_plans()}.values())

    def warn_if_moved(self, model: Model, job_ids: Collection[str]) -> None:
        """Warn if the folder has replies of the same model at another endpoint, which would not be reused.

        Args:
            model: The model that is about to be asked.
            job_ids: Its unfinished jobs.
        """
        if any(job.model == model.identity and self._is_answered(job.id) for job in self._planned()):
            return  # It was said when this endpoint was first used.
        elsewhere = Counter(
            job.model["endpoint"]
            for job in {job.id: job for job in self._planned()}.values()
            if job.model | {"endpoint": model.identity["endpoint"]} == model.identity
            and self._is_answered(job.id)
        )
        for old, count in elsewhere.most_common(1):
            warnings.warn(
                f"{self.folder} has replies to {count} cases from {model.name} at the endpoint "
                f"{old or 'default'}. At {model.identity['endpoint'] or 'its default endpoint'} it counts as "
                f"another model, and all {len(job_ids)} cases are asked afresh. If it is the same model, "
                f"stop now, and keep its replies with Model(..., same_as={old or 'default'!r}) or --same-as.",
                stacklevel=2,
            )

    def _is_answered(self, job_id: str, part: str | None = None) -> bool:
        return any(not reply.error for name, reply in self.replies(job_id).items() if part in (None, name))

    def _read_plans(self) -> list[Plan]:
        known = self._plans
        self._plans = {
            path: known.get(path) or list(read_plans(path, self.study)) for path in plan_paths(self.folder)
        }
        return [plan for plans in self._plans.values() for plan in plans]

    def _planned(self) -> Iterator[PlannedJob]:
        return (job for plan in self._read_plans() for job in plan.jobs)

    def _remember(self, record: Json, reply: Reply) -> None:
        key, digests = (record["job"], record["part"]), [record["asked"]]
        if (dialogue := record["request"].get("dialogue")) and "\\u0000" in (text := json.dumps(dialogue)):
            # An earlier reply was once quoted back with its NULs, which `Reply.text` replaces.
            cleaned = json.loads(re.sub(r"(?<!\\)\\u0000", "?", text))
            digests.append(digest(record["request"] | {"dialogue": cleaned}))
        known = self.replies(key[0]).get(key[1])
        if known is None or known.error or record["asked"] not in self._asked[key].digests:
            self._asked[key] = _Asked(record["model"], digests, ",".join(record["request"]))
            self._replies.setdefault(key[0], {})[key[1]] = reply
        elif not reply.error and reply.body != known.body:
            self._answered_twice.add(key[0])

    def _read_new_lines(self) -> None:
        damaged: dict[str, bytes] = {}
        # A file manager keeps the second of two folders' logs under a name such as "replies (2).jsonl".
        copies = set(self.folder.glob("replies*.jsonl")) - {self._path}
        for path in filter(Path.is_file, [self._path, *sorted(copies)]):
            offset, number = self._read_up_to.get(path, (0, 0))
            with open(path, "rb") as file:
                file.seek(offset)
                for line in file:
                    where, whole = f"{path}, line {number + 1}", line.endswith(b"\n")
                    sound = self._read_line(line, where) or line.rstrip().endswith(_TORN)
                    if whole and not sound and path == self._path:
                        damaged[where] = line
                    if whole:
                        offset, number = offset + len(line), number + 1
            self._read_up_to[path] = offset, number
        for where, line in damaged.items():
            if self._may_be_missed(line):
                warnings.warn(f"{where} is damaged and was skipped; a rerun asks again.", stacklevel=2)

    def _read_line(self, line: bytes, where: str) -> bool:
        """Remember a line's reply, and say whether the line was sound."""
        if not line.strip() or line.startswith(_GIT_MARKERS):
            return True
        try:
            record = json.loads(line.rstrip().removesuffix(_TORN))
            check_format(record["format"], where)
            self._remember(record, Reply(**record["reply"]))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            # Joining two logs glues the second's first line to the end of a torn one.
            pieces = [piece for piece in _RECORD_START.split(line) if piece]
            glued = len(pieces) > 1 and line.startswith(b"{")
            return glued and [self._read_line(piece, where) for piece in pieces][-1]
        return True

    def _may_be_missed(self, line: bytes) -> bool:
        """Whether a damaged line may have held a reply that has not been asked for again since."""
        if named := _JOB_AND_PART.search(line):
            return not self._is_answered(named[1].decode(), named[2].decode(errors="replace"))
        return not all(self._is_answered(job.id) for job in self._planned())
