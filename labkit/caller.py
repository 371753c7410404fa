"""One model's requests within a run: each is logged, retried and counted against the cap."""

import dataclasses
import threading
import time
from collections.abc import Callable

import tenacity

from labkit import call as providers
from labkit import cost as prices
from labkit.console import say
from labkit.cost import Budget, CapReachedError
from labkit.failures import CallError, FatalError, RateLimitedError, TimedOutError, TransientError
from labkit.models import Model, Request, digest
from labkit.replies import Json, Reply
from labkit.wire import WAYS

Record = Callable[[Reply], None]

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
        budget: The run's cap.
        slots: One for each request that may be in flight, shared by all models.
        concurrency: How many slots there are.
        halted: Set when no more requests may start.
    """

    def __init__(
        self,
        model: Model,
        budget: Budget,
        slots: threading.Semaphore,
        concurrency: int,
        halted: threading.Event,
    ) -> None:
        self.model, self.budget, self.slots, self.halted = model, budget, slots, halted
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

    def guarded(self, answer: Callable[[], Reply]) -> Reply:
        """Get one case's answer, and stop the model if its failure says so. Raises `UnansweredError`."""
        self._check_going()
        try:
            reply = answer()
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

    def send(self, request: Request, record: Record) -> Reply:
        """Ask the model, with retries. `record` is given each reply and failure as it comes."""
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
            return retrying(self._attempt, record, request, payload)
        except CallError as error:
            if error.reply is None and not error.may_be_billed:  # The others were logged as they came.
                record(Reply(None, error=str(error)))
            raise

    def _hopeless(self, errors: list[BaseException | None]) -> bool:
        """A rate limit uses up no retries: it is waited out for as long as other requests get through."""
        retries, since = self.model.retries, self._limited_since
        if isinstance(errors[-1], RateLimitedError):
            waited = 0.0 if since is None else time.monotonic() - since
            return len(errors) > retries and waited >= _PATIENCE_PER_RETRY * retries
        faults = sum(not isinstance(error, RateLimitedError) for error in errors)
        return faults > retries or sum(isinstance(error, TimedOutError) for error in errors) >= _MOST_TIMEOUTS

    def _attempt(self, record: Record, request: Request, payload: Json) -> Reply:
        quote = prices.quote(self.model, request)
        with self.slots, self.budget.reserve(self._key, quote):
            # A provider's wait speaks for the whole account, so every worker keeps it.
            while (pause := self._resume_at - time.monotonic()) > 0 and not self.halted.wait(pause):
                pass
            self._check_going()
            with self._lock:
                self.in_flight += 1
            try:
                reply = providers.call(self.model, request, payload, self._ways)
            except CallError as error:
                self._note_failure(record, request, quote, error)
                raise
            finally:
                with self._lock:
                    self.in_flight -= 1
            record(reply)
            self._charge(request, reply)
        with self._lock:
            self.answered += 1
            self._limited_since = None
        return reply

    def _note_failure(self, record: Record, request: Request, quote: prices.Quote, error: CallError) -> None:
        if error.reply or error.may_be_billed:
            record(dataclasses.replace(error.reply or Reply(None), error=str(error)))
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
