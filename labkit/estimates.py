"""What a run still has to ask, and what that is likely to cost."""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import pandas as pd

from labkit import cost as prices
from labkit.agents import play_agent
from labkit.failures import CallError
from labkit.models import Model, Request, digest, variant_label
from labkit.replies import Reply
from labkit.runlog import Job, RunLog

Ask = Callable[[Request], Reply]
Play = Callable[[Job, Ask], object]

_MOST_TRIAL_ASKS = 20


@dataclass
class Remainder:
    """One model's share of a run: the requests that the log does not answer, and the replies to go by.

    Attributes:
        model: The model.
        jobs: The ids of its unfinished jobs.
        missing: The tokens, in and out, that each missing request would take by the rule of thumb.
        example: One of the missing requests, with its job.
        answered: The logged replies, each with its input tokens by the rule of thumb if that is known.
    """

    model: Model
    jobs: set[str] = field(default_factory=set)
    missing: list[tuple[int, int]] = field(default_factory=list)
    example: tuple[Job, Request] | None = None
    answered: list[tuple[Reply, int | None]] = field(default_factory=list)

    def estimate(self) -> tuple[int, int, int, float]:
        """The requests, input tokens, output tokens and dollars (NaN if unknown) that remain."""
        count = len(self.missing)
        tokens_in, tokens_out = (float(sum(pair[side] for pair in self.missing)) for side in (0, 1))
        if counted := [(reply, guess) for reply, guess in self.answered if reply.input_tokens]:
            mean_in = fmean(reply.input_tokens or 0 for reply, _ in counted)
            mean_out = fmean(reply.output_tokens or 0 for reply, _ in counted)
            guessed = fmean(guess or 0 for _, guess in counted)
            tokens_in = tokens_in * mean_in / guessed if guessed else count * mean_in
            tokens_out = count * mean_out
        cost = prices.cost_of(self.model, tokens_in, tokens_out)
        if bills := [reply.cost for reply, _ in self.answered if reply.cost is not None]:
            # The bills show what the price leaves out, such as a discount or a provider's own figure.
            at_price = prices.cost_of(self.model, mean_in, mean_out) if counted else None
            if self.model.price is None or any(reply.reported_cost is not None for reply, _ in self.answered):
                cost = fmean(bills) * (cost / at_price if cost and at_price else count)
        asks = fmean(reply.asks for reply, _ in self.answered) if self.answered else 1
        return round(count * asks), round(tokens_in), round(tokens_out), math.nan if cost is None else cost

    def try_agent(self, log: RunLog | None) -> None:
        """Count an agent's requests on one case, giving it a blank reply to any that is not logged."""
        assert self.example
        job, request = self.example
        asked: list[tuple[int, int]] = []

        def send(own: Request) -> Reply:
            if len(asked) == _MOST_TRIAL_ASKS:
                raise CallError("the agent may be waiting for a reply that it can read")
            asked.append(prices.expected_tokens(self.model, own))
            return (log and log.answer(job, own)) or Reply({})

        with contextlib.suppress(CallError):
            play_agent(self.model, request, send)
        self.missing = asked * len(self.missing) or self.missing

    def __str__(self) -> str:
        requests, _, _, cost = self.estimate()
        price = "price unknown" if math.isnan(cost) else f"about ${cost:.2f}" if cost else "free"
        count = f"{requests} requests to make"
        if self.answered and cost > 0:
            price += f", going by {len(self.answered)} logged replies"
        elif self.model.player and not self.answered:
            count += " if the agent asks once per case"
        elif cost > 0 and prices.listing(self.model).get("supports_reasoning"):
            price += " (reasoning can cost many times more)"
        return f"{self.model.name}: {count}, {price}"


def remainders(jobs: Iterable[Job], play: Play, log: RunLog | None) -> list[Remainder]:
    """Play the jobs against the log, with a blank reply to any request that it does not answer.

    A job that may stop early is therefore counted at its longest.
    """
    found: dict[str, Remainder] = {}
    for job in {job.id: job for job in jobs}.values():
        left = found.setdefault(digest(job.model.identity), Remainder(job.model))

        def ask(request: Request, job: Job = job, left: Remainder = left) -> Reply:
            tokens = prices.expected_tokens(job.model, request)
            if log and (reply := log.answer(job, request)):
                left.answered.append((reply, tokens[0]))
                return reply
            left.jobs.add(job.id)
            left.missing.append(tokens)
            left.example = left.example or (job, request)
            return Reply({})

        play(job, ask)
    for left in found.values():
        if log and left.example and not left.answered:  # A pilot on other cases is the next best guide.
            left.answered = [(reply, None) for reply in log.answers_like(left.model, left.example[1])]
    return list(found.values())


def estimate_jobs(jobs: Sequence[Job], play: Play, log: RunLog | None = None) -> pd.DataFrame:
    """What a run would still have to ask, without asking anything.

    Args:
        jobs: The run's jobs.
        play: The study's function that makes a job's requests.
        log: The run folder, whose replies are left out of the count and stand in for the rule of thumb.

    Returns:
        One row per model: model, variant, requests, input_tokens, output_tokens and cost (NaN if unknown).
    """
    rows = []
    for left in remainders(jobs, play, log):
        if log and left.missing:
            log.warn_if_moved(left.model, left.jobs)
        if left.model.player and left.missing and not left.answered:
            left.try_agent(log)
        rows.append((left.model.name, variant_label(left.model.identity), *left.estimate()))
    columns = ["model", "variant", "requests", "input_tokens", "output_tokens", "cost"]
    return pd.DataFrame(rows, columns=columns).astype({"cost": float})
