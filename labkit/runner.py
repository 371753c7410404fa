"""Runs jobs concurrently, paying only for what the log lacks.

A study supplies `play(job, ask)`. `ask(request)` returns the logged reply or calls the model, so a job
of several requests resumes by being played again from its start.
"""

import contextlib
import functools
import math
import signal
import threading
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Annotated

import pandas as pd
from pydantic import Field

from labkit.agents import play_agent
from labkit.call import Caller, CallError, StoppedError
from labkit.console import progress_bar, say
from labkit.cost import Budget, Size, Spending, dollars, listing, price_of, size_of
from labkit.errors import Count, Number, check
from labkit.models import Model, Request, differences, digest, variant_labels
from labkit.replies import Reply
from labkit.runlog import Interrupted, Job, RunLog

Ask = Callable[[Request], Reply]
Play = Callable[[Job, Ask], object]

MAX_CONCURRENCY = 256
_Concurrency = Annotated[Count, Field(le=MAX_CONCURRENCY)]
_Cap = Annotated[Number, Field(ge=0)] | None
_BLANK = Reply({})  # It loses, so that a job which may stop early is counted at its longest.
_MOST_BLANKS = 20  # In one turn of an agent.
_TICK = 0.05
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def run_jobs(
    jobs: Sequence[Job],
    play: Play,
    log: RunLog,
    *,
    concurrency: int = 8,
    max_cost: float | None = None,
    progress: bool = True,
) -> float:
    """Record the plan, play every unfinished job, and return the dollars counted against the cap."""
    check(_Concurrency, concurrency, "concurrency")
    check(_Cap, max_cost, "max_cost")
    with log.writing():
        remainders = [left for left in _remainders(jobs, play, log, call_agents=False) if left.jobs]
        if progress:
            _announce([left for left in remainders if not left.model.function], max_cost)
        unfinished = set().union(*(left.jobs for left in remainders))
        queue = list({job.id: job for job in jobs if job.id in unfinished}.values())
        # Jobs that failed before go last, so that they cannot stop a model short of the rest.
        queue.sort(key=lambda job: any(reply.error for reply in log.replies(job.id).values()))
        run = _Run(play, log, remainders, concurrency, Budget(max_cost))
        try:
            log.add_plan(jobs)
            if queue:
                log.check_room()
                run.finish(queue, progress)
        except OSError as error:
            message = f"cannot write to {log.folder} ({error.strerror}); logged replies are safe"
            raise OSError(error.errno, message) from error
        finally:
            run.say_spending(even_if_free=progress or not all(job.model.function for job in jobs))
        return run.budget.spent


def estimate_jobs(jobs: Sequence[Job], play: Play, log: RunLog) -> pd.DataFrame:
    """What a run would still have to ask: a row for each model, with its requests, tokens and cost."""
    remainders = _remainders(jobs, play, log, call_agents=True)
    rows = [(left.model.name, left.variant, round(left.requests), *left.estimate()) for left in remainders]
    columns = ["model", "variant", "requests", "input_tokens", "output_tokens", "cost"]
    return pd.DataFrame(rows, columns=columns)


def claim_jobs(jobs: Sequence[Job], play: Play, log: RunLog) -> None:
    """Have the log take up what an older format holds for these jobs. A run or an estimate does so itself."""
    log.claim(jobs, functools.partial(_rehearse, play, log, call_agent=True))


# Before anything is sent


def _rehearse(play: Play, log: RunLog, job: Job, *, call_agent: bool) -> tuple[list[Request], list[Request]]:
    """Play a job against the log alone: the study's requests with no answer, and all that would be sent."""
    unanswered: list[Request] = []
    missing: list[Request] = []
    sent: Counter[str] = Counter()

    def look_up(request: Request) -> Reply:
        if reply := log.find(job.planned, request):
            return reply
        if job.model.player and sum(other.step == request.step for other in missing) >= _MOST_BLANKS:
            raise CallError("the agent may be waiting for a reply that it can read")
        missing.append(request)
        return _BLANK

    def ask(request: Request) -> Reply:
        if reply := log.own(job.id, request):
            return reply
        unanswered.append(request)
        if not (job.model.function or job.model.player):
            return look_up(request)
        if job.model.player and call_agent:
            with contextlib.suppress(CallError):
                return play_agent(job.model, request, look_up, sent)
            return _BLANK
        is_answered = log.is_answered(job.id, request.part)
        if job.model.function or not is_answered:
            missing.append(request)
        return log.replies(job.id)[request.part] if is_answered else _BLANK

    play(job, ask)
    return unanswered, missing


def _name(job: Job, request: Request, log: RunLog) -> object:
    """What identical requests have in common."""
    return request.key(job.model.identity, job.repeat), log.shown(job.planned, request)


@dataclass
class _Remainder:
    """One model's share of a run: what the log does not answer, and the replies to go by."""

    model: Model
    variant: str
    jobs: set[str] = field(default_factory=set)  # The unfinished ones.
    requests: float = 0.0
    sizes: list[Size] = field(default_factory=list)  # Their mean counts where there are no answers.
    answers: list[Reply] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.model.name if self.variant == "default" else f"{self.model.name} ({self.variant})"

    def estimate(self) -> tuple[int, int, float]:
        """The input tokens, output tokens and dollars (NaN if unknown) that remain."""
        if not self.sizes:
            return 0, 0, 0.0
        replies = [reply for reply in self.answers if reply.asks and not reply.reused]
        usage = [(x.input_tokens, x.output_tokens or 0, x.asks) for x in replies if x.input_tokens]
        usage = usage or [(size.tokens_in, size.expected, 1) for size in self.sizes]
        all_in, all_out, asks = map(sum, zip(*usage, strict=True))
        tokens_in, tokens_out = round(all_in * self.requests / asks), round(all_out * self.requests / asks)
        bills = [reply.cost / reply.asks for reply in replies if reply.cost is not None]
        # The bills show what the price leaves out, such as a discount or a provider's own figure.
        if bills and (self.model.price is None or any(x.reported_cost is not None for x in replies)):
            return tokens_in, tokens_out, fmean(bills) * self.requests
        price = price_of(self.model)
        return tokens_in, tokens_out, dollars(price, tokens_in, tokens_out) if price else math.nan

    def __str__(self) -> str:
        cost = self.estimate()[-1]
        price = f"about ${cost:.2f}" if cost else "free"
        if math.isnan(cost):
            price = "price unknown"
        if self.model.player:
            price += ", and more if the agent sends more"
        elif cost > 0 and not self.answers and listing(self.model).get("supports_reasoning"):
            price += " (reasoning can cost many times more)"
        return f"{self.name}: {self.requests:.0f} requests to make, {price}"


def _remainders(jobs: Sequence[Job], play: Play, log: RunLog, *, call_agents: bool) -> list[_Remainder]:
    """What remains for each model. A request that several jobs make is counted once."""
    rehearse = functools.partial(_rehearse, play, log)
    claim_jobs(jobs, play, log)
    models = {job.model.id: job.model for job in jobs}.values()
    variants = variant_labels([(model.name, differences(model.identity)) for model in models])
    remainders = [_Remainder(model, variant) for model, variant in zip(models, variants, strict=True)]
    askers: dict[object, Job] = {}  # The first job to make each request.
    for left in remainders:
        model = left.model
        turns = []  # A job for each turn of an agent that is not replayed, and may ask any number of times.
        own = {job.id: job for job in jobs if job.model.id == model.id}
        for job in own.values():
            replay = bool(log.forebear(job.id) or (call_agents and log.replies(job.id)))
            unanswered, missing = rehearse(job, call_agent=replay)
            if unanswered:
                left.jobs.add(job.id)
                example = unanswered[0]
            if model.player and not replay:
                turns += [job] * len(missing)
                continue
            if not model.function:
                missing = [x for x in missing if askers.setdefault(_name(job, x, log), job) is job]
            left.sizes += [size_of(model, request) for request in missing]
        if not left.jobs:
            continue
        _warn_if_moved(left, log)
        earlier = (job.id for job in log.jobs() if job.model == model.identity)
        left.answers = log.answers_like(example, own) or log.answers_like(example, earlier)
        asks = fmean([reply.asks for reply in left.answers] or [1])
        typical = [example]
        if turns and call_agents and not left.answers:  # The agent is tried on one case.
            unanswered, missing = rehearse(turns[0], call_agent=True)
            typical = missing or unanswered
            asks = len(typical) / len(unanswered)
        left.requests = len(left.sizes) + len(turns) * asks
        left.sizes += [size_of(model, request) for request in typical] * len(turns)
    return remainders


def _announce(remainders: list[_Remainder], cap: float | None) -> None:
    for left in remainders:
        say(str(left))
    costs = [left.estimate()[-1] for left in remainders]
    if cap is not None and sum(cost for cost in costs if not math.isnan(cost)) > cap:
        say(f"That is more than the cap of ${cap:g}, so the run may stop early. A rerun resumes it.")


def _warn_if_moved(left: _Remainder, log: RunLog) -> None:
    """Warn if the folder has replies of the same model only at another endpoint."""
    here = left.model.identity
    ignored = {"endpoint": here["endpoint"]} | ({"version": None} if left.model.plays_again else {})
    alike = (job for job in log.jobs() if job.model | ignored == here)
    answered = Counter(job.model["endpoint"] for job in alike if log.is_answered(job.id))
    if answered and here["endpoint"] not in answered:
        [(old, count)] = answered.most_common(1)
        warnings.warn(
            f"{log.folder} has replies to {count} cases from {here['name']} at the endpoint "
            f"{old or 'default'}. At {here['endpoint'] or 'its default endpoint'} it counts as another "
            f"model, and all {len(left.jobs)} cases are asked afresh. If it is the same model, stop now, "
            f"and keep its replies with Model(..., same_as={old or 'default'!r}) or --same-as.",
            stacklevel=2,
        )


# The run


class _Run:
    """The worker threads of one run, and the main thread's watch over them."""

    def __init__(
        self, play: Play, log: RunLog, remainders: list[_Remainder], concurrency: int, budget: Budget
    ) -> None:
        self.play, self.log, self.budget = play, log, budget
        self.done: set[str] = set()
        self.halted = threading.Event()
        self.crash: BaseException | None = None
        self.asking: dict[object, threading.Lock] = defaultdict(threading.Lock)
        self.rerun: set[str] = set()  # The jobs that a function or an agent has played.
        self.changed: dict[str, set[str]] = defaultdict(set)  # Those with another answer now, by model.
        slots = threading.Semaphore(concurrency)
        self.callers = {
            left.model.id: Caller(left.model, left.name, budget, slots, concurrency, self.halted)
            for left in remainders
        }
        # Spare workers draw the next pictures while all the slots are waiting for the provider.
        spare = 0 if any(left.model.player for left in remainders) else concurrency // 4
        # They are daemons, so that a request that was given up cannot keep the process alive.
        self.workers = [threading.Thread(target=self.work, daemon=True) for _ in range(concurrency + spare)]

    def work(self) -> None:
        while not self.halted.is_set() and (job := next(self.queue, None)):
            try:
                self.play(job, functools.partial(self.ask, job, Counter()))
            except CallError as error:
                self.callers[job.model.id].note_failure(error)
            except BaseException as error:  # Such as a full disk: paying for more would lose more.
                self.crash = self.crash or error
                self.halted.set()
            self.done.add(job.id)

    def ask(self, job: Job, sent: Counter[str], request: Request) -> Reply:
        """The answer to a study's request. Raises `CallError`, which ends the job."""
        if reply := self.log.own(job.id, request):
            return reply
        caller = self.callers[job.model.id]
        if job.model.function:
            reply = caller.send(request, functools.partial(self.keep_answer, job, request))
        elif job.model.player:
            caller.check_going()
            reply = self.ask_agent(job, request, sent)
        else:
            reply = self.fetch(job, request)
        caller.failures_in_a_row = 0
        return reply

    def ask_agent(self, job: Job, request: Request, sent: Counter[str]) -> Reply:
        try:
            reply = play_agent(job.model, request, functools.partial(self.fetch, job), sent)
        except CallError as error:
            # An agent that was only stopped has not failed, but its old answer must not stand in for it.
            if not isinstance(error, StoppedError) or self.log.is_answered(job.id, request.part):
                self.keep_answer(job, request, replace(error.reply or Reply(None), error=str(error)))
            raise
        except Exception as error:
            if self.log.is_answered(job.id, request.part):
                self.keep_answer(job, request, Reply(None, error=str(error) or "the run stopped"))
            raise
        self.keep_answer(job, request, reply)
        return reply

    def fetch(self, job: Job, request: Request) -> Reply:
        """The logged reply, or else a new one. Of identical requests, one is sent and the others wait."""
        record = functools.partial(self.log.append, job.planned, request)
        with self.asking[_name(job, request, self.log)]:
            if not (reply := self.log.find(job.planned, request)):
                return self.callers[job.model.id].send(request, record)
        if not job.model.player:  # It is another job's reply, and this job's row needs a copy.
            record(reply)
        return reply

    def keep_answer(self, job: Job, request: Request, reply: Reply) -> None:
        """Log what a function or an agent answered, and note whether that has changed."""
        last = self.log.replies(job.id).get(request.part)
        answer = reply.text, reply.tool_calls, reply.error
        if last and not last.error and answer != (last.text, last.tool_calls, None):
            self.changed[job.model.id].add(job.id)
        self.rerun.add(job.id)
        self.log.append(job.planned, request, reply, stands=not job.model.plays_again)

    def finish(self, queue: list[Job], progress: bool) -> None:
        """Play the jobs. Raises `Interrupted`, or whatever stopped a worker."""
        self.queue = iter(queue)
        with _noting_signals() as signals, progress_bar(len(queue), "case", show=progress) as bar:
            try:
                for worker in self.workers:
                    worker.start()
                while not signals and self.busy():
                    bar.set_postfix_str(str(self.budget), refresh=False)
                    with contextlib.suppress(OSError):  # A closed terminal must not end the run.
                        bar.update(len(self.done) - bar.n)
            finally:
                self.halted.set()
            is_interrupted = bool(signals)
            if is_interrupted:
                self.wind_down(signals)
        if self.crash:
            raise self.crash
        self.warn_if_mixed()
        if is_interrupted:
            raise Interrupted
        callers = self.callers.values()
        if failures := [failure for caller in callers if not caller.stopped for failure in caller.failures]:
            say(f"{len(failures)} requests failed; a rerun asks them again. The last: {failures[-1]}")

    def busy(self) -> bool:
        """Wait a moment for the workers, and say whether any is still at work."""
        for worker in self.workers:
            if worker.is_alive():
                worker.join(_TICK)
                return True
        return False

    def wind_down(self, signals: list[int]) -> None:
        """Wait for the replies in flight. A second signal raises `Interrupted`."""

        def in_flight() -> str:
            return f"{sum(len(caller.starts) for caller in self.callers.values())} replies in flight"

        def release() -> None:
            with held:
                for worker in self.workers:
                    worker.join()

        time.sleep(_TICK)  # A closing terminal sends its one signal twice.
        signals.clear()
        say(f"Interrupted. Waiting for {in_flight()}; interrupt again to give them up.")
        while self.busy():
            if signals:
                # In a notebook, replies that were given up still arrive. A rerun must wait for them.
                held = contextlib.ExitStack()
                held.enter_context(self.log.writing())
                threading.Thread(target=release, daemon=True).start()
                raise Interrupted(f"Gave up waiting for {in_flight()}. A rerun resumes.")

    def warn_if_mixed(self) -> None:
        for model_id, changed in self.changed.items():
            others = (job for job in self.log.jobs() if job.id not in self.rerun)
            if stale := sum(digest(job.model) == model_id and self.log.is_answered(job.id) for job in others):
                warnings.warn(
                    f"{self.log.folder}: {self.callers[model_id].name} changed its answer in {len(changed)} "
                    f"cases, but {stale} were not rerun, so the folder now mixes its old and new answers. "
                    "Rerun those too, or give each edit a Model(..., version=) of its own.",
                    stacklevel=5,
                )

    def say_spending(self, *, even_if_free: bool) -> None:
        replies = f"{sum(caller.answered for caller in self.callers.values())} new replies"
        if self.budget.spending != Spending() or self.log.spending != Spending():
            whole = f"In the whole folder, failed tries included: {self.log.spending}."
            say(f"{replies}. Spent in this run: {self.budget}. {whole}")
        elif even_if_free:
            say(f"{replies}, with nothing spent.")


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Note each signal to stop in a list. One that is ignored, as SIGHUP is under `nohup`, stays so."""
    noted: list[int] = []
    with contextlib.ExitStack() as restore:
        # No other thread can handle signals.
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else []:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                usual = signal.signal(number, lambda number, _: noted.append(number))
                restore.callback(signal.signal, number, usual)
        yield noted
