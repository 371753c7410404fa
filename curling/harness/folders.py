"""Score the replies in a run folder."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from curling.game.rules import Config
from curling.harness.attempts import Turn, lost_of
from curling.harness.replies import read_reply, written
from curling.harness.results import TOKENS, Batch, PromptNames, rules_json, rules_of, score_reading
from labkit.models import Request, variant_label
from labkit.replies import Json, Reply, storable
from labkit.runlog import PlannedJob, RunLog
from labkit.runner import Ask

_FACTS = ("served_by", "host", "time", "seconds", "cost", *TOKENS)
_NOT_ASKED = Reply(None, error="not asked yet", time=None)


def folder_batches(log: RunLog, names: PromptNames, *, last_only: bool = False) -> list[Batch]:
    """Score a folder, with one batch for each call of `run` that wrote to it.

    With `last_only`, only the last batch has rows. The others still count in naming its prompt and layouts.
    """
    plans = log.plans()
    prompts: dict[int, Json] = {}
    planned: dict[str, list[PlannedJob]] = defaultdict(list)
    for plan in plans:
        for job in plan:
            if id(job.case) not in prompts:  # The jobs of a plan share each case's dict.
                prompts[id(job.case)] = names.differences(job.case, job.notes.get("template"))
            if not last_only or plan is plans[-1]:
                planned[job.id].append(job)

    def score(jobs: list[PlannedJob]) -> list[Json]:
        return list(_rows(jobs, prompts[id(jobs[0].case)], log.replies(jobs[0].id)))

    # A chance takes thousands of throws, during which other threads can run. Exact cases gain nothing.
    slow = any("release_error" in jobs[0].case["layout"] for jobs in planned.values())
    with ThreadPoolExecutor() as pool:
        rows = dict(zip(planned, (pool.map if slow else map)(score, planned.values()), strict=True))
    return [
        Batch(
            {json.dumps(case["layout"]) for case in {id(job.case): job.case for job in plan}.values()},
            [row for job in plan for row in rows[job.id]] if not last_only or plan is plans[-1] else [],
            plan[0].notes.get("source"),
        )
        for plan in plans
        if plan
    ]


def _rows(jobs: list[PlannedJob], prompt: Json, replies: dict[str, Reply]) -> Iterator[Json]:
    """The rows of one job, given as each plan has it."""
    job, depths = jobs[-1], dict[str, int]()
    # A later run with fewer attempts, or without the control, must not hide replies that were paid for.
    for notes in (each.notes for each in jobs):
        depths |= {arm: max(depths.get(arm, 1), notes["attempts"]) for arm in notes["arms"]}
    best = next((each.notes["best_chance"] for each in jobs if "best_chance" in each.notes), None)
    rules = rules_json(rules_of(json.dumps(job.case["rules"])))
    case = json.dumps(job.case["layout"]), Config(**job.case["config"]), rules
    head = {"model": storable(job.model["name"]), "repeat": job.repeat, "family": job.notes["family"]}
    head["prompt"] = job.case["prompt"]
    head["differences"] = variant_label(job.model, **prompt, **json.loads(rules))

    def row(arm: str, attempt: int) -> Json:
        reply = replies.get(part_name(arm, attempt), _NOT_ASKED)
        said = {"attempt": attempt, "arm": arm, "reply": written(reply), "thinking": reply.thinking or None}
        facts = {name: getattr(reply, name) for name in _FACTS}
        return head | said | facts | score_reading(*case, read_reply(reply, rules_of(rules)), best)

    yield (first := row("first", 1))
    for arm, depth in depths.items():
        last = first
        while last["win"] is False and last["attempt"] < depth:
            yield (last := row(arm, last["attempt"] + 1))


def part_name(arm: str, attempt: int) -> str:
    """The name of an attempt in the run log. Both arms, and a run of one attempt, share the first reply."""
    return "throw" if attempt == 1 else f"{arm} {attempt}"


def play_case(first: Turn, arms: Sequence[str], attempts: int, ask: Ask, logged: Mapping[str, Reply]) -> None:
    """In each arm, ask for throws until one wins as named, or has no result, or the attempts are used up.

    Args:
        first: The case, before any attempt.
        arms: "feedback", and perhaps "control".
        attempts: The most throws in one arm. The arms share the first.
        ask: The runner's way to get a reply.
        logged: The replies that the folder has for this job, by part.
    """
    system = {"system": first.prompt.system} if first.prompt.system else {}
    text, pictures = first.text, 0 if first.prompt.inputs == "text" else 2

    def request(part: str, turn: Turn) -> Request:
        # The case stands for the pictures' pixels, so redrawing them bills nobody again.
        content = {"text": text, "pictures": pictures, "dialogue": turn.dialogue, **system}
        return Request(part, content, render=partial(_payload, turn), subject=turn, pictures=pictures)

    first_reply = ask(request(part_name("first", 1), first))
    for arm in arms:
        turn, reply = first, first_reply
        for attempt in range(2, attempts + 1):
            if not (lost := lost_of(turn, arm, reply)):
                break
            turn, part = replace(turn, history=(*turn.history, lost)), part_name(arm, attempt)
            # A better reader may word the feedback differently, which is no reason to pay again.
            # But an attempt that is older than the reply before it followed some other reply.
            paid = logged.get(part)
            stands = paid and not paid.error and (paid.time or "") >= (reply.time or "")
            reply = paid if paid and stands else ask(request(part, turn))


def _payload(turn: Turn) -> Json:
    return {"messages": turn.messages}
