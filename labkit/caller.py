"""One model's requests within a run: each is logged, retried and counted against the cap."""

import dataclasses
import threading
import time

import tenacity

from labkit import prices, providers
from labkit.agents import play_agent
from labkit.budget import Budget, CapReachedError
from labkit.failures import CallError, FatalError, RateLimitedError, TimedOutError, TransientError
from labkit.models import Model, Request, digest
from labkit.progress import say
from labkit.replies import Json, Reply
from labkit.runlog import Job, RunLog
from labkit.wire import WAYS

_FAILURES_BEFORE_STOP = 10
_MOST_TIMEOUTS = 3
_PATIENCE_PER_RETRY = 20.0  # Seconds, so that the default of six retries outlasts a per-minute limit.
_BACKOFF = tenacity.wait_exponential(multiplier=0.25, max=10) + tenacity.wait_random(0, 0.25)


class UnansweredError(Exception):
    """Ends a job whose request got no answer. A rerun takes it up again."""


class Caller:
    """Asks one model. All the worker threads share it.

    Args:
        model: The model.
        log: The run folder.
        budget: The run's cap.
        slots: One for each request that may be in flight, shared by all models.
        concurrency: How many slots there are.
        halted: Set when no more requests may start.
    """

    def __init__(
        self,
        model: Model,
        log: RunLog,
        budget: Budget,
        slots: threading.Semaphore,
        concurrency: int,
        halted: threading.Event,
    ) -> None:
        self.model, self.log, self.budget, self.slots, self.halted = model, log, budget, slots, halted
        self.stopped = False
        self.answered = self.in_flight = 0
        self.failures: list[str] = []
        self._key = digest(model.identity)
        self._ways = list(WAYS) if model.stream else ["whole"]
        self._most_failures = concurrency + _FAILURES_BEFORE_STOP
        self._failures_in_a_row = 0
        self._resume_at = 0.0
        self._limited_since: float | None = None
        self._said_limited = False
        self._lock = threading.Lock()

    def ask(self, job: Job, request: Request) -> Reply:
        """The logged answer to a study's request, or else a new one. Raises `UnansweredError`."""
        if logged := self.log.answer(job, request):
            return logged
        self._check_going()
        try:
            reply = self._ask_agent(job, request) if self.model.player else self._send(job, request)
        except CapReachedError:
            self._stop(f"it has reached the spending cap ({self.budget}). A rerun resumes.")
            raise UnansweredError from None
        except CallError as error:
            with self._lock:
                self.failures.append(f"{self.model.name}: {error}")
                self._failures_in_a_row += 1
            if isinstance(error, FatalError):
                self._stop(str(error))
            elif self._failures_in_a_row >= self._most_failures:
                self._stop(f"{self._failures_in_a_row} requests in a row failed. The last: {error}")
            raise UnansweredError from None
        self._failures_in_a_row = 0
        return reply

    def _ask_agent(self, job: Job, request: Request) -> Reply:
        try:
            reply = play_agent(
                self.model, request, lambda own: self.log.answer(job, own) or self._send(job, own)
            )
            providers.check(request, reply)
        except CallError as error:
            # A failed ask is logged already, with its cost.
            summed = error.reply if error.reply and "asks" in (error.reply.body or {}) else Reply(None)
            self.log.append(job, request, dataclasses.replace(summed, error=str(error)))
            raise
        self.log.append(job, request, reply)
        return reply

    def _send(self, job: Job, request: Request) -> Reply:
        payload = request.render() if request.render and not self.model.function else request.content
        errors: list[BaseException | None] = []

        def give_up(state: tenacity.RetryCallState) -> bool:
            errors.append(state.outcome.exception() if state.outcome else None)
            return self._hopeless(errors)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=give_up,
            wait=_BACKOFF,
            sleep=tenacity.sleep_using_event(self.halted),
            reraise=True,
        )
        try:
            return retrying(self._attempt, job, request, payload)
        except CallError as error:
            if error.reply is None and not error.may_be_billed:  # The others were logged as they came.
                self.log.append(job, request, Reply(None, error=str(error)))
            raise

    def _hopeless(self, errors: list[BaseException | None]) -> bool:
        """A rate limit uses up no retries: it is waited out for as long as other requests get through."""
        retries, since = self.model.retries, self._limited_since
        if isinstance(errors[-1], RateLimitedError):
            waited = 0.0 if since is None else time.monotonic() - since
            return len(errors) > retries and waited >= _PATIENCE_PER_RETRY * retries
        faults = sum(not isinstance(error, RateLimitedError) for error in errors)
        return faults > retries or sum(isinstance(error, TimedOutError) for error in errors) >= _MOST_TIMEOUTS

    def _attempt(self, job: Job, request: Request, payload: Json) -> Reply:
        quote = prices.quote(job.model, request)
        with self.slots, self.budget.reserve(self._key, quote):
            # A provider's wait speaks for the whole account, so every worker keeps it.
            while (pause := self._resume_at - time.monotonic()) > 0 and not self.halted.wait(pause):
                pass
            self._check_going()
            with self._lock:
                self.in_flight += 1
            try:
                reply = providers.call(job.model, request, payload, self._ways)
            except CallError as error:
                self._note_failure(job, request, quote, error)
                raise
            finally:
                with self._lock:
                    self.in_flight -= 1
            self.log.append(job, request, reply)
            self._charge(request, reply)
        with self._lock:
            self.answered += 1
            self._limited_since = None
        return reply

    def _note_failure(self, job: Job, request: Request, quote: prices.Quote, error: CallError) -> None:
        if error.reply or error.may_be_billed:
            self.log.append(job, request, dataclasses.replace(error.reply or Reply(None), error=str(error)))
        if error.may_be_billed:
            self.budget.presume(self._key, self.budget.worst(self._key, quote.worst), answered=False)
        elif error.reply:
            self._charge(request, error.reply)
        if isinstance(error, FatalError):  # At once, before this request's slot goes to another.
            self._stop(str(error))
        with self._lock:
            self._resume_at = max(self._resume_at, time.monotonic() + error.retry_after)
            if isinstance(error, RateLimitedError):
                self._limited_since = self._limited_since or time.monotonic()
                if self._resume_at - self._limited_since > 5 and not self._said_limited:
                    self._said_limited = True
                    say(f"{self.model.name} has met a rate limit; waiting it out.")

    def _charge(self, request: Request, reply: Reply) -> None:
        if reply.cost is None:
            self.budget.presume(self._key, prices.cost_by_length(self.model, request, reply), answered=True)
        else:
            at_price = prices.cost_of(self.model, reply.input_tokens or 0, reply.output_tokens or 0)
            self.budget.charge(self._key, reply.cost, at_price)

    def _check_going(self) -> None:
        if self.halted.is_set() or self.stopped:
            raise UnansweredError

    def _stop(self, reason: str) -> None:
        with self._lock:
            if not self.stopped:
                self.stopped = True
                say(f"Stopped {self.model.name}: {reason}")
