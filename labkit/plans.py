"""The files in a run folder's `plans/`, which say what each run was to ask."""

import json
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from labkit.errors import InputError
from labkit.files import read_text, write_atomic
from labkit.models import digest
from labkit.replies import Json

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
