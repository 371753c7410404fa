"""A run folder: `plans/N.json` say what was to be asked, and `replies.jsonl` what came back.

Both are only ever added to, so that no crash can undo a paid reply.
"""

import dataclasses
import functools
import json
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from labkit.errors import InputError
from labkit.files import StrPath, read_json, write_atomic
from labkit.models import Json, Model, Reply, Request, digest

FORMAT = 1
_TORN = b" <torn>\n"
_A_YEAR = 365 * 86400
_MAX_PLAN_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Job:
    """One case for one model. `case` holds all that shapes its requests; `notes` what only scoring needs."""

    model: Model
    case: Json
    repeat: int = 1
    notes: Json = field(default_factory=dict)

    @functools.cached_property
    def id(self) -> str:
        return digest([self.model.identity, self.case, self.repeat])


@dataclass(frozen=True, slots=True)
class PlannedJob:
    """A job as a folder remembers it: `model` is the model's identity."""

    id: str
    model: Json
    case: Json
    repeat: int
    notes: Json


def package_versions() -> dict[str, str]:
    """The versions that a methods section should name."""
    names = ["curling-mathprobe", "litellm", "numba", "numpy", "pandas", "scipy"]
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


class RunLog:
    """Reads a run folder at any time, and adds to it inside `writing()`."""

    def __init__(self, folder: StrPath, study: str) -> None:
        self.folder = Path(folder)
        self.study = study
        self._path = self.folder / "replies.jsonl"
        self._folder_lock = FileLock(self.folder / ".lock", thread_local=False)
        self._append_lock = threading.Lock()
        self._replies: dict[str, dict[str, Reply]] = {}
        self._asked: dict[tuple[str, str], str] = {}
        self._bytes_read = self._lines_read = 0
        self._read_new_lines()

    @contextmanager
    def writing(self) -> Iterator["RunLog"]:
        """Hold the folder, after any other run on it has ended. May be nested."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._folder_lock.acquire(timeout=0)
        except Timeout:
            print(f"Another run is writing to {self.folder}; waiting for it to end.", file=sys.stderr)
            self._folder_lock.acquire(timeout=_A_YEAR)  # With none, filelock takes the wait for a deadlock.
        except OSError as error:
            raise InputError(f"{self.folder}: cannot be used as a run folder ({error.strerror})") from None
        try:
            with self._append_lock:
                self._read_new_lines()
            yield self
        finally:
            self._folder_lock.release()

    def replies(self, job_id: str) -> dict[str, Reply]:
        """A job's replies by part: the answer if there is one, else the last failure."""
        return self._replies.get(job_id, {})

    def answer(self, job: Job, request: Request) -> Reply | None:
        """The logged answer to exactly this request."""
        reply = self.replies(job.id).get(request.part)
        if reply and not reply.error and self._asked[job.id, request.part] == digest(request.content):
            return reply
        return None

    def append(self, job: Job, request: Request, reply: Reply) -> None:
        """Put a reply on the disk itself before returning."""
        head = {"format": FORMAT, "job": job.id, "part": request.part, "model": job.model.name}
        asked = digest(request.content)
        record = {**head, "asked": asked, "request": request.content, "reply": dataclasses.asdict(reply)}
        line = json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
        with self._append_lock, open(self._path, "a+b") as file:
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A kill or a full disk cut the last line short.
                    line = _TORN + line
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
            self._remember(job.id, request.part, asked, reply)

    def _remember(self, job_id: str, part: str, asked: str, reply: Reply) -> None:
        known = self.replies(job_id).get(part)
        if known is None or known.error or self._asked[job_id, part] != asked:
            self._replies.setdefault(job_id, {})[part] = reply
            self._asked[job_id, part] = asked

    def _read_new_lines(self) -> None:
        if not self._path.is_file():
            return
        with open(self._path, "rb") as file:
            file.seek(self._bytes_read)
            for line in file:
                where = f"{self._path}, line {self._lines_read + 1}"
                whole = line.endswith(b"\n")
                try:
                    record = json.loads(line.removesuffix(_TORN))
                    _check_format(record["format"], where)
                    self._remember(record["job"], record["part"], record["asked"], Reply(**record["reply"]))
                except InputError:
                    raise
                except (ValueError, KeyError, TypeError):
                    if whole and line.strip() and not line.endswith(_TORN):
                        warnings.warn(
                            f"{where} is damaged and was skipped; a rerun asks again.", stacklevel=2
                        )
                if whole:
                    self._bytes_read += len(line)
                    self._lines_read += 1

    def add_plan(self, jobs: Sequence[Job]) -> None:
        """Record what is about to be asked, so that a case with no reply shows as missing."""
        shared: dict[str, Json] = {}

        def share(value: Json) -> str:
            shared[name := digest(value)] = value
            return name

        rows = [
            [job.id, share(job.model.identity), share(job.case), job.repeat, share(job.notes)] for job in jobs
        ]
        plan = {
            "format": FORMAT,
            "study": self.study,
            "versions": package_versions(),
            "jobs": rows,
            "shared": shared,
        }
        paths = self._plan_paths()
        if not paths or self._read_plan(paths[-1])["jobs"] != rows:
            number = int(paths[-1].stem) + 1 if paths else 1
            write_atomic(self.folder / "plans" / f"{number:04}.json", json.dumps(plan, ensure_ascii=False))

    def plans(self) -> list[list[PlannedJob]]:
        """Every run's jobs, oldest first."""
        paths = self._plan_paths()
        if not paths:
            raise InputError(f"{self.folder}: not a run folder (it has no plans/)")
        plans = []
        for path in paths:
            plan = self._read_plan(path)
            try:
                shared = plan["shared"]
                plans.append(
                    [PlannedJob(i, shared[m], shared[c], r, shared[n]) for i, m, c, r, n in plan["jobs"]]
                )
            except (KeyError, TypeError, ValueError):
                raise InputError(f"{path}: its list of jobs is damaged") from None
        return plans

    def versions(self) -> list[dict[str, str]]:
        """The distinct sets of package versions that the runs were made with."""
        found = (self._read_plan(path).get("versions", {}) for path in self._plan_paths())
        return list({digest(versions): versions for versions in found}.values())

    def _plan_paths(self) -> list[Path]:
        numbered = (path for path in self.folder.glob("plans/*.json") if path.stem.isdecimal())
        return sorted(numbered, key=lambda path: int(path.stem))

    def _read_plan(self, path: Path) -> Json:
        plan = read_json(path, max_bytes=_MAX_PLAN_BYTES)
        if not isinstance(plan, dict) or not {"format", "study", "jobs"} <= set(plan):
            raise InputError(f"{path}: not a run plan")
        _check_format(plan["format"], str(path))
        if plan["study"] != self.study:
            raise InputError(f"{self.folder}: holds a {plan['study']} run, not a {self.study} run")
        return plan


def _check_format(version: Any, where: str) -> None:
    if version != FORMAT:
        raise InputError(
            f"{where}: format {version!r} is not the {FORMAT} that this release reads; upgrade it"
        )
