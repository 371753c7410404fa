"""Runs jobs concurrently, asking only for what the log lacks.

A study supplies `play(job, ask)`. `ask(request)` returns the logged reply or calls the model, so a job
of several requests resumes by being played again from its start.
"""

import contextlib
import dataclasses
import functools
import math
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence

import pandas as pd
import tenacity
from tqdm import tqdm  # Not tqdm.auto: its widget would leave a dead output in a saved notebook.

from labkit import providers
from labkit.budget import Budget, CapReachedError
from labkit.errors import InputError, check_count
from labkit.export import printable
from labkit.models import Model, Reply, Request, digest, variant_label
from labkit.providers import CallError, FatalError, TransientError
from labkit.runlog import Job, RunLog

Ask = Callable[[Request], Reply]
Play = Callable[[Job, Ask], object]

MAX_CONCURRENCY = 256
_LONGEST_RETRY_AFTER = 600.0
_FAILURES_BEFORE_STOP = 10
_GRACE_SECONDS = 15.0
_BACKOFF = tenacity.wait_exponential(multiplier=0.25, max=30) + tenacity.wait_random(0, 0.25)


class _UnansweredError(Exception):
    """Ends a job whose request got no answer; a rerun takes it up again."""


def estimate_jobs(jobs: Sequence[Job], play: Play, log: RunLog | None = None) -> pd.DataFrame:
    """A row a model: requests still to make, input_tokens, output_tokens, and cost (NaN if unknown).

    Jobs are played against blank replies, so one that may stop early is counted at its longest.
    """
    return _estimate([(job, _missing(job, play, log)) for job in jobs])


def run_jobs(
    jobs: Sequence[Job],
    play: Play,
    log: RunLog,
    *,
    concurrency: int = 8,
    max_cost: float | None = None,
    progress: bool = True,
) -> float:
    """Record the plan, play every unfinished job, and return the dollars spent.

    A model that has to stop says why, once, on stderr.
    """
    check_count("concurrency", concurrency, MAX_CONCURRENCY)
    if max_cost is not None:
        if not 0 <= max_cost < math.inf:
            raise InputError(f"max_cost must be a number of dollars, not {max_cost!r}")
        for job in jobs:
            if providers.price_of(job.model) is None:
                raise InputError(
                    f"{job.model.name} has no known price, so a spending cap cannot be kept. "
                    "Give its price (dollars a million tokens, in and out), or run without a cap."
                )
    with log.writing():
        log.add_plan(jobs)
        unique = {job.id: job for job in jobs}.values()
        pending = [(job, missing) for job in unique if (missing := _missing(job, play, log))]
        if not pending:
            return 0.0
        if progress:
            for row in _estimate(pending).itertuples():
                cost = "price unknown" if math.isnan(row.cost) else f"about ${row.cost:.2f}"
                _say(f"{row.model}: {row.requests} requests to make, {cost if row.cost else 'free'}")
        # Jobs that failed before go last, so that they cannot stop a model short of the rest.
        queue = sorted(
            (job for job, _ in pending), key=lambda j: any(r.error for r in log.replies(j.id).values())
        )
        _Run(queue, play, log, budget := Budget(max_cost), concurrency, progress).finish()
        return budget.spent


def _missing(job: Job, play: Play, log: RunLog | None) -> list[tuple[int, int]]:
    """The expected tokens of each request that the log does not answer."""
    missing = []

    def ask(request: Request) -> Reply:
        if log and (reply := log.answer(job, request)):
            return reply
        missing.append(providers.expected_tokens(job.model, request))
        return Reply({})

    play(job, ask)
    return missing


def _estimate(pending: Sequence[tuple[Job, list[tuple[int, int]]]]) -> pd.DataFrame:
    by_model: dict[str, tuple[Model, list[tuple[int, int]]]] = {}
    for job, missing in pending:
        by_model.setdefault(digest(job.model.identity), (job.model, []))[1].extend(missing)
    rows = []
    for model, missing in by_model.values():
        tokens = sum(pair[0] for pair in missing), sum(pair[1] for pair in missing)
        cost = providers.cost_of(model, *tokens)
        rows.append((model.name, variant_label(model.identity), len(missing), *tokens, cost))
    columns = ["model", "variant", "requests", "input_tokens", "output_tokens", "cost"]
    return pd.DataFrame(rows, columns=columns).astype({"cost": float})


def _say(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)


class _Run:
    """The state that worker threads share. Models are keyed by the digest of their identity."""

    def __init__(
        self, jobs: Sequence[Job], play: Play, log: RunLog, budget: Budget, concurrency: int, progress: bool
    ) -> None:
        self.queue, self.play, self.log, self.budget = deque(jobs), play, log, budget
        self.concurrency, self.progress = concurrency, progress
        self.bar = tqdm(total=len(jobs), unit="case", disable=not progress, leave=False, mininterval=0.5)
        self.lock = threading.Lock()
        self.halted = threading.Event()
        self.crash: BaseException | None = None
        self.stopped: set[str] = set()
        self.resume_at: dict[str, float] = {}
        self.failures_in_a_row: Counter[str] = Counter()
        self.failures: list[tuple[str, str]] = []
        self.answered = 0

    def finish(self) -> None:
        # Daemon threads: a hung request must not keep the process alive after an interrupt.
        finished = [threading.Event() for _ in range(min(self.concurrency, len(self.queue)))]
        try:
            for done in finished:
                threading.Thread(target=self.work, args=(done,), daemon=True).start()
            for done in finished:
                while not done.wait(0.1):
                    pass
        except KeyboardInterrupt:
            self.halted.set()
            _say(f"Interrupted. Waiting up to {_GRACE_SECONDS:g} s for replies in flight; a rerun resumes.")
            deadline = time.monotonic() + _GRACE_SECONDS
            for done in finished:
                done.wait(max(0.0, deadline - time.monotonic()))
            if not all(done.is_set() for done in finished):
                self.hold_folder_until(finished)
            raise
        finally:
            self.halted.set()
            self.bar.close()
        if isinstance(self.crash, OSError):
            message = f"cannot write to {self.log.folder} ({self.crash.strerror}); logged replies are safe"
            raise OSError(self.crash.errno, message) from self.crash
        if self.crash:
            raise self.crash
        if failures := [message for key, message in self.failures if key not in self.stopped]:
            _say(f"{len(failures)} requests failed; a rerun asks them again. The last: {failures[-1]}")
        if self.progress:
            _say(f"{self.answered} new replies, {self.budget}.")

    def hold_folder_until(self, finished: list[threading.Event]) -> None:
        """In a notebook, slow replies still arrive and are logged. A rerun must not pay for them again."""
        held = contextlib.ExitStack()
        held.enter_context(self.log.writing())

        def release() -> None:
            with held:
                for done in finished:
                    done.wait()

        threading.Thread(target=release, daemon=True).start()

    def work(self, done: threading.Event) -> None:
        try:
            while not self.halted.is_set():
                with self.lock:
                    if not self.queue:
                        return
                    job = self.queue.popleft()
                with contextlib.suppress(_UnansweredError):
                    self.play(job, functools.partial(self.ask, job))
                with self.lock:
                    self.bar.set_postfix_str(str(self.budget), refresh=False)
                    self.bar.update()
        except BaseException as error:  # Such as a full disk: paying for more would lose more.
            self.crash = self.crash or error
            self.halted.set()
        finally:
            done.set()

    def ask(self, job: Job, request: Request) -> Reply:
        if logged := self.log.answer(job, request):
            return logged
        key = digest(job.model.identity)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=tenacity.stop_after_attempt(job.model.retries + 1),
            wait=_BACKOFF,
            sleep=tenacity.sleep_using_event(self.halted),
            reraise=True,
        )
        try:
            reply = retrying(self.attempt, job, request, key)
        except CapReachedError:
            self.stop(key, job, f"the next request could pass the spending cap of ${self.budget.cap:g}")
            raise _UnansweredError from None
        except CallError as error:
            if error.reply is None:
                self.log.append(job, request, Reply(None, error=str(error)))
            with self.lock:
                self.failures.append((key, f"{job.model.name}: {error}"))
                self.failures_in_a_row[key] += 1
            if isinstance(error, FatalError):
                self.stop(key, job, str(error))
            elif self.failures_in_a_row[key] >= self.concurrency + _FAILURES_BEFORE_STOP:
                self.stop(
                    key, job, f"{self.failures_in_a_row[key]} requests in a row failed. The last: {error}"
                )
            raise _UnansweredError from None
        with self.lock:
            self.failures_in_a_row[key] = 0
            self.answered += 1
        return reply

    def attempt(self, job: Job, request: Request, key: str) -> Reply:
        # Retry-After speaks for the whole account, so every worker waits for it.
        while (pause := self.resume_at.get(key, 0.0) - time.monotonic()) > 0 and not self.halted.wait(pause):
            pass
        guess = providers.cost_of(job.model, *providers.expected_tokens(job.model, request)) or 0.0
        with self.budget.reserve(key, guess):
            if self.halted.is_set() or key in self.stopped:
                raise _UnansweredError
            try:
                reply = providers.call(job.model, request)
            except CallError as error:
                if error.reply:  # Useless, but paid for.
                    self.log.append(job, request, dataclasses.replace(error.reply, error=str(error)))
                    self.budget.charge(key, error.reply.cost, guess)
                if error.retry_after > _LONGEST_RETRY_AFTER:
                    raise FatalError(
                        f"the provider asks for a wait of {error.retry_after:.0f} s. {error}"
                    ) from None
                self.resume_at[key] = max(self.resume_at.get(key, 0.0), time.monotonic() + error.retry_after)
                raise
            self.log.append(job, request, reply)
            self.budget.charge(key, reply.cost, guess)
            return reply

    def stop(self, key: str, job: Job, reason: str) -> None:
        with self.lock:
            if key not in self.stopped:
                self.stopped.add(key)
                _say(f"Stopped {job.model.name}: {reason}")
