"""Score the replies in a run folder."""

import json
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from curling.game.rules import Config
from curling.harness.attempts import part_name
from curling.harness.replies import read_reply, written
from curling.harness.results import TOKENS
from curling.harness.scoring import rules_json, rules_of, score_reading
from curling.harness.variants import Batch, PromptNames
from labkit.models import variant_label
from labkit.replies import Json, Reply, storable
from labkit.runlog import PlannedJob, RunLog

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
