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
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from labkit import cost as prices
from labkit.agents import play_agent
from labkit.call import Caller, CallError, UnansweredError
from labkit.call import check as check_reply
from labkit.console import progress_bar, say
from labkit.errors import Count, InputError, Number, check
from labkit.models import Model, Request, differences, digest, variant_labels
from labkit.replies import Reply
from labkit.runlog import Interrupted, Job, RunLog

Ask = Callable[[Request], Reply]
Play = Callable[[Job, Ask], object]

MAX_CONCURRENCY = 256
_Concurrency = Annotated[Count, Field(le=MAX_CONCURRENCY)]
_Cap = Annotated[Number, Field(ge=0)] | None
_MOST_TRIAL_ASKS = 20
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
    meanwhile: Callable[[], object] | None = None,  # Work to do while replies are awaited.
) -> float:
    """Record the plan, play every unfinished job, and return the dollars counted against the cap."""
    check(_Concurrency, concurrency, "concurrency")
    check(_Cap, max_cost, "max_cost")
    with log.writing():
        unfinished = [left for left in _remainders(jobs, play, log, replay=False) if left.jobs]
        if progress:
            _announce(unfinished, max_cost)
        ids = set().union(*(left.jobs for left in unfinished))
        pending = {job.id: job for job in jobs if job.id in ids}.values()
        # Jobs that failed before go last, so that they cannot stop a model short of the rest.
        queue = sorted(pending, key=lambda job: any(reply.error for reply in log.replies(job.id).values()))
        run = _Run(queue, unfinished, play, log, concurrency, max_cost)
        try:
            log.add_plan(jobs)
            if queue:
                log.check_room()
                run.finish(progress, meanwhile)
        except OSError as error:
            message = f"cannot write to {log.folder} ({error.strerror}); logged replies are safe"
            raise OSError(error.errno, message) from error
        finally:
            run.say_spending(even_if_free=progress or not all(job.model.function for job in jobs))
        run.warn_if_mixed()
        return run.budget.spent


def estimate_jobs(jobs: Sequence[Job], play: Play, log: RunLog | None = None) -> pd.DataFrame:
    """What a run would still have to ask: a row for each model, with its requests, tokens and cost."""
    lefts = _remainders(jobs, play, log or RunLog(None, ""), replay=True)
    rows = [(left.model.name, left.variant, *left.estimate()) for left in lefts]
    columns = ["model", "variant", "requests", "input_tokens", "output_tokens", "cost"]
    return pd.DataFrame(rows, columns=columns).astype({"cost": float})


def _announce(unfinished: list["_Remainder"], cap: float | None) -> None:
    """Say what each language model still has to be asked, and what that may cost."""
    asked = [left for left in unfinished if not left.model.function]
    for left in asked:
        say(str(left))
    if cap is not None and np.nansum([left.estimate()[-1] for left in asked]) > cap:
        say(f"That is more than the cap of ${cap:g}, so the run may stop early. A rerun resumes it.")


@dataclass
class _Remainder:
    """One model's share of a run: what the log does not answer, and the replies to go by."""

    model: Model
    variant: str
    log: RunLog
    replay: bool  # Whether to call an agent, to count what it would ask beyond its logged replies.
    counted: set[object]  # The requests that this or another model's share has counted already.
    jobs: set[str] = field(default_factory=set)
    # Requests, and their tokens in and out by the rule of thumb. An agent's turn may take several.
    missing: Any = field(default_factory=lambda: np.zeros(3))
    turns: Any = field(default_factory=lambda: np.zeros(3))
    answered: list[Reply] = field(default_factory=list)
    example: tuple[Job, Request] | None = None

    @property
    def name(self) -> str:
        return self.model.name if self.variant == "default" else f"{self.model.name} ({self.variant})"

    def ask(self, job: Job, sent: Counter[str], request: Request) -> Reply:
        """The logged reply, or else a blank one, so that a job that may stop early counts at its longest."""
        model, log = self.model, self.log
        last = log.replies(job.id)[request.part] if log.is_answered(job.id, request.part) else None
        if last:
            self.answered.append(last)
        if last and not model.plays_again and log.own(job.planned, request):
            return last
        self.jobs.add(job.id)
        self.example = self.example or (job, request)
        if model.function:
            self.missing += self.size(request)
        elif not model.player:
            return self.look_up(job, request) or Reply({})
        elif log.old.forebear(job.id) or (self.replay and log.replies(job.id)):
            return self.try_agent(job, request, sent)
        elif not last:
            self.turns += self.size(request)
        return last or Reply({})

    def size(self, request: Request) -> tuple[int, int, int]:
        return 1, *prices.expected_tokens(self.model, request)

    def look_up(self, job: Job, request: Request) -> Reply | None:
        reply, name = _find(job, request, self.log), _name(job, request, self.log)
        if not reply and name not in self.counted:
            self.counted.add(name)
            self.missing += self.size(request)
        return reply

    def try_agent(self, job: Job, request: Request, sent: Counter[str]) -> Reply:
        most = self.missing[0] + _MOST_TRIAL_ASKS

        def send(own: Request) -> Reply:
            if self.missing[0] >= most:
                raise CallError("the agent may be waiting for a reply that it can read")
            return self.look_up(job, own) or Reply({})

        try:
            return play_agent(self.model, request, send, sent)
        except CallError:
            return Reply({})
        except InputError:
            if self.log.old.pass_over(job.id):
                return self.try_agent(job, request, sent)
            raise

    def estimate(self) -> tuple[int, int, int, float]:
        """The requests, input tokens, output tokens and dollars (NaN if unknown) that remain."""
        replies = [reply for reply in self.answered if reply.asks and not reply.reused]
        asks = fmean([reply.asks for reply in replies] or [1])
        count, *tokens = self.missing + asks * self.turns
        usage = [(reply.input_tokens, reply.output_tokens or 0) for reply in replies if reply.input_tokens]
        if usage:
            tokens = list(np.mean(usage, axis=0) * count / asks)
        cost = prices.cost_of(self.model, *tokens)
        bills = [reply.cost for reply in replies if reply.cost is not None]
        # The bills show what the price leaves out, such as a discount or a provider's own figure.
        if bills and (self.model.price is None or any(reply.reported_cost is not None for reply in replies)):
            cost = fmean(bills) * count / asks
        return round(count), round(tokens[0]), round(tokens[1]), math.nan if cost is None else cost

    def __str__(self) -> str:
        requests, _, _, cost = self.estimate()
        price = f"about ${cost:.2f}" if cost else "free"
        if math.isnan(cost):
            price = "price unknown"
        if self.model.player:
            price += ", and more if the agent sends more"
        elif cost > 0 and not self.answered and prices.listing(self.model).get("supports_reasoning"):
            price += " (reasoning can cost many times more)"
        return f"{self.name}: {requests} requests to make, {price}"

    def warn_if_moved(self) -> None:
        """Warn if the folder has replies of the same model only at another endpoint."""
        here = self.model.identity
        ignored = {"endpoint": here["endpoint"]} | ({"version": None} if self.model.plays_again else {})
        alike = (job for job in self.log.jobs() if job.model | ignored == here)
        answered = Counter(job.model["endpoint"] for job in alike if self.log.is_answered(job.id))
        if answered and here["endpoint"] not in answered:
            [(old, count)] = answered.most_common(1)
            warnings.warn(
                f"{self.log.folder} has replies to {count} cases from {self.model.name} at the endpoint "
                f"{old or 'default'}. At {here['endpoint'] or 'its default endpoint'} it counts as another "
                f"model, and all {len(self.jobs)} cases are asked afresh. If it is the same model, stop now, "
                f"and keep its replies with Model(..., same_as={old or 'default'!r}) or --same-as.",
                stacklevel=2,
            )


def _remainders(jobs: Sequence[Job], play: Play, log: RunLog, *, replay: bool) -> list[_Remainder]:
    """Play the jobs against the log alone."""
    counted: set[object] = set()
    models = {job.model.id: job.model for job in jobs}.values()
    variants = variant_labels([(model.name, differences(model.identity)) for model in models])
    lefts = {}
    for model, variant in zip(models, variants, strict=True):
        log.recognise(model)
        lefts[model.id] = _Remainder(model, variant, log, replay, counted)
    for job in {job.id: job for job in jobs}.values():
        play(job, functools.partial(lefts[job.model.id].ask, job, Counter()))
    for left in lefts.values():
        if left.example:
            left.warn_if_moved()
            # A pilot on other cases is the next best guide, and after that a trial of the agent on one case.
            left.answered = left.answered or log.answers_like(left.model, left.example[1])
        if left.example and replay and left.turns[0] and not left.answered:
            trial = _Remainder(left.model, left.variant, log, replay, set())
            trial.try_agent(*left.example, Counter())
            left.turns = trial.missing * left.turns[0] if trial.missing[0] else left.turns
    return list(lefts.values())


def _find(job: Job, request: Request, log: RunLog) -> Reply | None:
    if not (reply := log.find(job.planned, request)):
        log.old.check_unpaid(job.id, job.model.identity, request)
    return reply


def _name(job: Job, request: Request, log: RunLog) -> tuple[str, str | None]:
    return request.key(job.model.identity, job.repeat), log.shown(job.planned, request)


class _Run:
    """The worker threads of one run, and the main thread's watch over them."""

    def __init__(
        self,
        jobs: list[Job],
        lefts: list[_Remainder],
        play: Play,
        log: RunLog,
        concurrency: int,
        cap: float | None,
    ) -> None:
        self.queue, self.play, self.log = deque(jobs), play, log
        self.done: list[Job] = []
        self.budget = prices.Budget(cap)
        self.halted = threading.Event()
        self.crash: BaseException | None = None
        self.asking: dict[object, threading.Lock] = defaultdict(threading.Lock)
        self.changed: dict[str, str] = {}  # The jobs whose answer has changed, with their model's id.
        self.played: set[str] = set()
        slots = threading.Semaphore(concurrency)
        self.callers = {
            left.model.id: Caller(left.model, left.name, self.budget, slots, concurrency, self.halted)
            for left in lefts
        }
        # Spare workers draw the next pictures while all the slots are waiting for the provider.
        spare = 0 if any(left.model.player for left in lefts) else concurrency // 4
        # They are daemons, so that a request that was given up cannot keep the process alive.
        count = min(concurrency + spare, len(jobs))
        self.workers = [threading.Thread(target=self.work, daemon=True) for _ in range(count)]

    def work(self) -> None:
        try:
            while not self.halted.is_set():
                try:
                    job = self.queue.popleft()
                except IndexError:
                    return
                with contextlib.suppress(UnansweredError):
                    self.play(job, functools.partial(self.ask, job, Counter()))
                self.done.append(job)
        except BaseException as error:  # Such as a full disk: paying for more would lose more.
            self.crash = self.crash or error
            self.halted.set()

    def ask(self, job: Job, sent: Counter[str], request: Request) -> Reply:
        """The answer to a study's request. Raises `UnansweredError`."""
        model, caller = job.model, self.callers[job.model.id]
        if not (model.function or model.player):
            return self.fetch(job, request, caller.answer)
        if not model.plays_again and (reply := self.log.own(job.planned, request)):
            return reply
        if model.function:
            return caller.answer(request, functools.partial(self.keep_answer, job, request))
        with caller.answering():
            return self.ask_agent(job, request, caller, sent)

    def ask_agent(self, job: Job, request: Request, caller: Caller, sent: Counter[str]) -> Reply:
        try:
            reply = play_agent(job.model, request, lambda own: self.fetch(job, own, caller.send), sent)
            check_reply(request, reply)
        except CallError as error:
            # Only the agent's own sum is kept here. A failed ask is logged already, with its cost.
            failed = error.reply if error.reply and "asks" in (error.reply.body or {}) else Reply(None)
            self.keep_answer(job, request, replace(failed, error=str(error)))
            raise
        except Exception as error:
            if self.log.is_answered(job.id, request.part):  # Its old answer must not stand in for it.
                cause = str(error) or "the run stopped before the agent finished"
                self.keep_answer(job, request, Reply(None, error=cause))
            raise
        self.keep_answer(job, request, reply)
        return reply

    def fetch(self, job: Job, request: Request, send: Callable[..., Reply]) -> Reply:
        """The logged reply, or else a new one. Of identical requests, one is sent and the others wait."""
        record = functools.partial(self.log.append, job.planned, request)
        with self.asking[_name(job, request, self.log)]:
            reply = _find(job, request, self.log)
            if not reply:
                return send(request, record)
        if request.step == request.part and not self.log.own(job.planned, request):
            record(reply)
        return reply

    def keep_answer(self, job: Job, request: Request, reply: Reply) -> None:
        """Log what a function or an agent answered, and note whether that has changed."""
        last = self.log.replies(job.id).get(request.part)
        answer = reply.text, reply.tool_calls, reply.error
        if last and not last.error and answer != (last.text, last.tool_calls, None):
            self.changed[job.id] = job.model.id
        self.played.add(job.id)
        self.log.append(job.planned, request, reply, stands=not job.model.plays_again)

    def warn_if_mixed(self) -> None:
        players = Counter(self.changed.values())
        others = [job for job in self.log.jobs() if job.id not in self.played] if players else []
        stale = [job for job in others if digest(job.model) in players and self.log.is_answered(job.id)]
        for (name, player), count in Counter((job.model["name"], digest(job.model)) for job in stale).items():
            warnings.warn(
                f"{self.log.folder}: {name} changed its answer in {players[player]} cases, but {count} were "
                "not rerun, so the folder now mixes its old and new answers. Rerun those too, or give each "
                "edit a Model(..., version=) of its own.",
                stacklevel=4,
            )

    def say_spending(self, *, even_if_free: bool) -> None:
        replies = f"{sum(caller.answered for caller in self.callers.values())} new replies"
        if self.budget.spending != prices.Spending() or self.log.spending != prices.Spending():
            whole = f"The whole folder has cost {self.log.spending}, failed tries included."
            say(f"{replies}, {self.budget}. {whole}")
        elif even_if_free:
            say(f"{replies}, with nothing spent.")

    def finish(self, progress: bool, meanwhile: Callable[[], object] | None) -> None:
        with _noting_signals() as signals, progress_bar(len(self.queue), "case", show=progress) as bar:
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
        if self.crash:
            raise self.crash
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

    def in_flight(self) -> str:
        return f"{sum(caller.in_flight for caller in self.callers.values())} replies in flight"

    def wind_down(self, signals: list[int]) -> None:
        """Wait for the replies in flight, unless a second signal comes, and raise `Interrupted`."""
        time.sleep(_TICK)  # A closing terminal sends its one signal twice.
        signals.clear()
        say(f"Interrupted. Waiting for {self.in_flight()}; interrupt again to give them up.")
        while not signals and self.busy():
            pass
        if self.busy():
            # In a notebook, replies that were given up still arrive. A rerun must wait for them.
            held = contextlib.ExitStack()
            held.enter_context(self.log.writing())
            threading.Thread(target=self.release, args=(held,), daemon=True).start()
            raise Interrupted(f"Gave up waiting for {self.in_flight()}. A rerun resumes.")
        if not self.crash:
            self.warn_if_mixed()
            raise Interrupted

    def release(self, held: contextlib.ExitStack) -> None:
        with held:
            for worker in self.workers:
                worker.join()


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Note each signal to stop in a list. One that is ignored, as SIGHUP is under `nohup`, stays so."""
    noted: list[int] = []
    usual = {}
    if threading.current_thread() is threading.main_thread():  # No other thread can handle signals.
        usual = {
            n: signal.getsignal(n) for n in _SIGNALS if signal.getsignal(n) not in (signal.SIG_IGN, None)
        }
    for number in usual:
        signal.signal(number, lambda number, _: noted.append(number))
    try:
        yield noted
    finally:
        for number, how in usual.items():
            signal.signal(number, how)
