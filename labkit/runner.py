"""Runs jobs concurrently, asking only for what the log lacks.

A study supplies `play(job, ask)`. `ask(request)` returns the logged reply or calls the model, so a job
of several requests resumes by being played again from its start.
"""

import contextlib
import dataclasses
import functools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from labkit import cost as prices
from labkit.agents import play_agent
from labkit.call import check
from labkit.caller import Caller, UnansweredError
from labkit.console import progress_bar, say
from labkit.cost import Budget
from labkit.errors import InputError, check_count
from labkit.estimates import Ask, Play, estimate_jobs, remainders
from labkit.failures import CallError
from labkit.interrupts import Interrupted, noting_signals
from labkit.models import Request, digest
from labkit.replies import Reply
from labkit.runlog import Job, RunLog

__all__ = ["MAX_CONCURRENCY", "Ask", "Play", "estimate_jobs", "run_jobs"]

MAX_CONCURRENCY = 256
_TICK = 0.05


def run_jobs(
    jobs: Sequence[Job],
    play: Play,
    log: RunLog,
    *,
    concurrency: int = 8,
    max_cost: float | None = None,
    progress: bool = True,
    meanwhile: Callable[[], object] | None = None,
) -> float:
    """Record the plan and play every unfinished job. A model that has to stop says why, once.

    Args:
        jobs: The run's jobs, in the order to play them.
        play: The study's function that makes a job's requests.
        log: The run folder.
        concurrency: The most requests in flight at once, over all models.
        max_cost: A cap on the dollars that this call spends. It is passed by at most one reply.
        progress: Whether to show the estimate, a progress bar and the total.
        meanwhile: Work to do while the run waits for replies, such as loading what scoring will need.

    Returns:
        The dollars counted against the cap.
    """
    check_count("concurrency", concurrency, MAX_CONCURRENCY)
    if max_cost is not None:
        if not 0 <= max_cost < math.inf:
            raise InputError(f"max_cost must be a number of dollars, not {max_cost!r}")
        for model in {id(job.model): job.model for job in jobs}.values():
            if prices.price_of(model) is None:
                raise InputError(
                    f"{model.name} has no known price, so a spending cap cannot be kept. "
                    "Give its price (dollars per million tokens, in and out), or run without a cap."
                )
    with log.writing():
        unfinished = [left for left in remainders(jobs, play, log) if left.jobs]
        for left in unfinished:
            log.warn_if_moved(left.model, left.jobs)
            if progress:
                say(str(left))
        log.add_plan(jobs)
        if not unfinished:
            return 0.0
        if progress and max_cost is not None and sum(left.estimate()[3] for left in unfinished) > max_cost:
            say(f"That is more than the cap of ${max_cost:g}, so the run may stop early. A rerun resumes it.")
        ids = set().union(*(left.jobs for left in unfinished))
        pending = {job.id: job for job in jobs if job.id in ids}.values()
        # Jobs that failed before go last, so that they cannot stop a model short of the rest.
        queue = sorted(pending, key=lambda job: any(reply.error for reply in log.replies(job.id).values()))
        run = _Run(queue, play, log, concurrency, max_cost)
        run.finish(progress, meanwhile)
        return run.budget.spent


class _Run:
    """The worker threads of one run, and the main thread's watch over them."""

    def __init__(
        self, jobs: Sequence[Job], play: Play, log: RunLog, concurrency: int, cap: float | None
    ) -> None:
        self.queue, self.play, self.log = deque(jobs), play, log
        self.done: list[Job] = []
        self.budget = Budget(cap, self.say_slowed)
        self.halted = threading.Event()
        self.crash: BaseException | None = None
        models = {digest(job.model.identity): job.model for job in jobs}
        slots = threading.Semaphore(concurrency)
        self.callers = {
            key: Caller(model, self.budget, slots, concurrency, self.halted) for key, model in models.items()
        }
        # Spare workers draw the next pictures while all the slots are waiting for the provider.
        spare = 0 if any(model.player for model in models.values()) else concurrency // 4
        # They are daemons, so that a request that was given up cannot keep the process alive.
        count = min(concurrency + spare, len(jobs))
        self.workers = [threading.Thread(target=self.work, daemon=True) for _ in range(count)]

    def finish(self, progress: bool, meanwhile: Callable[[], object] | None) -> None:
        with noting_signals() as signals, progress_bar(len(self.queue), "case", show=progress) as bar:
            try:
                for worker in self.workers:
                    worker.start()
                while not signals and self.busy():
                    # Not at once: the first requests need the processor more.
                    if meanwhile and self.queue and len(self.done) >= len(self.workers):
                        threading.Thread(target=meanwhile).start()
                        meanwhile = None
                    bar.set_postfix_str(str(self.budget), refresh=False)
                    with contextlib.suppress(OSError):  # A closed terminal must not end the run.
                        bar.update(len(self.done) - bar.n)
            finally:
                self.halted.set()
            if signals:
                self.wind_down(signals)
        if isinstance(self.crash, OSError):
            message = f"cannot write to {self.log.folder} ({self.crash.strerror}); logged replies are safe"
            raise OSError(self.crash.errno, message) from self.crash
        if self.crash:
            raise self.crash
        callers = self.callers.values()
        if failures := [failure for caller in callers if not caller.stopped for failure in caller.failures]:
            say(f"{len(failures)} requests failed; a rerun asks them again. The last: {failures[-1]}")
        if progress:
            say(f"{sum(caller.answered for caller in callers)} new replies, {self.budget}.")

    def busy(self) -> bool:
        """Wait a moment for the workers, and say whether any is still at work."""
        if worker := next((worker for worker in self.workers if worker.is_alive()), None):
            worker.join(_TICK)
        return worker is not None

    def in_flight(self) -> int:
        return sum(caller.in_flight for caller in self.callers.values())

    def wind_down(self, signals: list[int]) -> None:
        """Wait for the replies in flight, unless a second signal comes, and raise `Interrupted`."""
        time.sleep(_TICK)  # A closing terminal sends its one signal twice.
        signals.clear()
        say(
            f"Interrupted. Waiting for {self.in_flight()} replies in flight; interrupt again to give them up."
        )
        while not signals and self.busy():
            pass
        if self.busy():
            self.hold_folder()
            raise Interrupted(f"Gave up waiting for {self.in_flight()} replies. A rerun resumes.")
        if not self.crash:
            raise Interrupted

    def hold_folder(self) -> None:
        """In a notebook, replies that were given up still arrive. A rerun must not pay for them again."""
        held = contextlib.ExitStack()
        held.enter_context(self.log.writing())

        def release() -> None:
            with held:
                for worker in self.workers:
                    worker.join()

        threading.Thread(target=release, daemon=True).start()

    def work(self) -> None:
        try:
            while not self.halted.is_set():
                try:
                    job = self.queue.popleft()
                except IndexError:
                    return
                with contextlib.suppress(UnansweredError):
                    self.play(job, functools.partial(self.ask, job))
                self.done.append(job)
        except BaseException as error:  # Such as a full disk: paying for more would lose more.
            self.crash = self.crash or error
            self.halted.set()

    def ask(self, job: Job, request: Request) -> Reply:
        """The logged answer to a study's request, or else a new one. Raises `UnansweredError`."""
        if logged := self.log.answer(job, request):
            return logged
        answer = self.ask_agent if job.model.player else self.send
        return self.callers[digest(job.model.identity)].guarded(lambda: answer(job, request))

    def send(self, job: Job, request: Request) -> Reply:
        caller = self.callers[digest(job.model.identity)]
        return caller.send(request, functools.partial(self.log.append, job, request))

    def ask_agent(self, job: Job, request: Request) -> Reply:
        try:
            reply = play_agent(
                job.model, request, lambda own: self.log.answer(job, own) or self.send(job, own)
            )
            check(request, reply)
        except CallError as error:
            # A failed ask is logged already, with its cost.
            summed = error.reply if error.reply and "asks" in (error.reply.body or {}) else Reply(None)
            self.log.append(job, request, dataclasses.replace(summed, error=str(error)))
            raise
        self.log.append(job, request, reply)
        return reply

    def say_slowed(self, worst: float) -> None:
        say(
            f"Slowing down to keep the cap of ${self.budget.cap:g}: a request may cost up to ${worst:.2f}, "
            "so fewer go at once, down to one at a time. Raise the cap or set max_tokens to go faster."
        )
