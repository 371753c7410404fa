"""Asking a chat model each message once, where several forms of a problem would send the same one.

Rotating the options leaves every noul as it was, and negating the nouls leaves the choice. A chat model gets
one question per request, so those requests would be paid for twice. Repeats never share a reply.
"""

from collections.abc import Iterable, Iterator

from labkit.models import Reply, digest
from labkit.runlog import PlannedJob, RunLog
from mathprobe.harness.asking import CHAT_METHODS, prompts, sample_of

Part = tuple[str, str]  # A job's id, and the name of one of its questions.


class SharedReplies:
    """Which questions send the same message, and the replies that they can take from each other.

    Args:
        jobs: Every job that may lend or borrow a reply.
        log: Where the replies are, if anything has been run.
    """

    def __init__(self, jobs: Iterable[PlannedJob], log: RunLog | None) -> None:
        self._log = log
        self._alike: dict[Part, list[Part]] = {}
        families: dict[str, dict[str, PlannedJob]] = {}
        for job in (job for job in jobs if job.case["method"] in CHAT_METHODS):
            base = (job.notes.get("metadata") or {}).get("base", job.case["id"])
            families.setdefault(digest([job.model, job.case["method"], job.repeat, base]), {})[job.id] = job
        for family in families.values():
            if len({job.case["id"] for job in family.values()}) > 1:
                by_message: dict[str, list[Part]] = {}
                for part, message in _messages(family.values()):
                    self._alike[part] = by_message.setdefault(message, [])
                    self._alike[part].append(part)

    def borrowed(self, job: PlannedJob) -> dict[str, Reply]:
        """Other jobs' replies to the questions that this job has no reply of its own to."""
        parts = ((job.id, name) for name in job.case["input"]["questions"])
        lent = {part[1]: self._lent(part) for part in parts if part in self._alike and not self._own(part)}
        return {name: reply for name, reply in lent.items() if reply}

    def needless(self, job_ids: Iterable[str]) -> set[Part]:
        """The questions of these jobs that another job has had answered, or that an earlier one will ask."""
        order = {id: place for place, id in enumerate(job_ids)}

        def asker(part: Part) -> Part:
            return min(self._alike[part], key=lambda other: order.get(other[0], len(order)))

        open_parts = (part for part in self._alike if part[0] in order and not self._own(part))
        return {part for part in open_parts if self._lent(part) or asker(part) != part}

    def _lent(self, part: Part) -> Reply | None:
        return next(filter(None, map(self._own, self._alike[part])), None)

    def _own(self, part: Part) -> Reply | None:
        reply = self._log.replies(part[0]).get(part[1]) if self._log else None
        return None if reply is None or reply.error else reply


def _messages(jobs: Iterable[PlannedJob]) -> Iterator[tuple[Part, str]]:
    for job in jobs:
        messages = prompts(sample_of(job.case, job.notes), job.case["method"])
        if digest(messages) == job.case["prompts"]:  # Otherwise it was asked in another release's wording.
            yield from (((job.id, name), message) for name, message in messages.items())
