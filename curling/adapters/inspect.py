"""The benchmark as an Inspect task. It needs the extra `inspect`."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from curling.adapters.training import case_table
from curling.game.layouts import Layouts
from curling.game.rules import DEFAULT_RULES, GROUP_WEIGHTS, Rules
from curling.harness.imports import read_case, reply_of
from curling.harness.prompts import Inputs, Prompt
from curling.harness.replies import read_reply
from curling.harness.results import score_reading
from labkit.errors import check
from labkit.replies import Json

try:
    from inspect_ai import Task, task
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ContentImage, ContentText
    from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, mean, metric, scorer, stderr
    from inspect_ai.solver import TaskState, generate
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. In the checkout, run: pip install '.[inspect]'") from None


@task
def curling_task(
    layouts: Layouts = "standard",
    groups: str | Iterable[str] | None = None,
    inputs: Inputs | None = None,
    *,
    rules: Rules | Mapping[str, Any] = DEFAULT_RULES,
    prompt: Prompt | Mapping[str, Any] | None = None,
) -> Task:
    """Build an Inspect task that sends the messages of `curling.run` and gives its verdicts.

    Args:
        layouts: The name of a shipped set, a file, or one or more layouts.
        groups: The groups, such as "G0,G6". By default, all 16.
        inputs: "both", "text" or "pictures", in place of the prompt's own.
        rules: The physics and the bounds, or the fields that differ from the defaults.
        prompt: How a case is put: a `Prompt`, or its arguments. The default is `Prompt()`.

    Returns:
        The task. A sample's score is the win, or the chance of winning on a pressure end.

    Example:
        $ inspect eval curling/curling_task --model openai/gpt-5.5 -T groups=G0,G6
    """
    asked = prompt if isinstance(prompt, Prompt) else Prompt(**prompt or {})
    asked = replace(asked, inputs=inputs or asked.inputs)
    samples = [
        Sample(
            id=f"{row.layout}-{row.group}",
            input=[_message(**message) for message in row.prompt],
            metadata={"layout": row.layout, "group": row.group, "case": row.case},
        )
        for row in case_table(layouts, groups, prompt=asked, rules=check(Rules, rules, "rules")).itertuples()
    ]
    # With this, a log that was cut short still says which cases are missing.
    planned = {"cases": {sample.id: sample.metadata for sample in samples}}
    return Task(samples, solver=generate(), scorer=curling_scorer(), version=1, metadata=planned)


# Inspect puts the package's name in front only in a wheel. This gives an editable install the same name.
task(name="curling/curling_task")(curling_task.__wrapped__)  # type: ignore[attr-defined]


def _message(role: str, content: str | list[Json]) -> Any:
    kind = ChatMessageSystem if role == "system" else ChatMessageUser
    if isinstance(content, str):
        return kind(content=content)
    *pictures, text = content
    images = [ContentImage(image=part["image_url"]["url"]) for part in pictures]
    return kind(content=[*images, ContentText(text=text["text"])] if images else text["text"])


@metric
def tier_weighted() -> Metric:
    """The benchmark's score as a share of 1. It needs all 16 groups."""

    def compute(scores: list[SampleScore]) -> float:
        groups = [(sample.sample_metadata or {})["group"] for sample in scores]
        by_group = pd.Series([sample.score.as_float() for sample in scores]).groupby(groups).mean()
        return float(sum(weight * by_group.get(group, math.nan) for group, weight in GROUP_WEIGHTS.items()))

    return compute


@scorer(metrics=[mean(), stderr(cluster="layout"), tier_weighted()])
def curling_scorer() -> Scorer:
    """Read the last output as `curling.run` reads a reply, and play its throw."""

    async def score(state: TaskState, target: Target) -> Score:
        case = read_case(state.metadata["case"])
        reading = read_reply(reply_of(state.output, str(state.model)), case.rules)
        # Any best chance will do here, and giving one spares the search for it.
        row = score_reading(case, reading, math.nan)
        facts = {name: row.get(name) for name in ("status", "red", "yellow", "stated_chance")}
        if row["win"] is None:
            return Score.unscored(explanation=row["error"], metadata=facts)
        answer = json.dumps(vars(reading.shot)) if reading.shot else None
        explanation = row["error"] or f"Red {row['red']}, yellow {row['yellow']}."
        return Score(value=row["win_chance"], answer=answer, explanation=explanation, metadata=facts)

    return score
