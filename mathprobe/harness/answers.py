"""Checking a decision model's answers. litellm lets a missing option or a noul of 1.7 through."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

Answers = dict[str, dict[str, Any]]
GRID = 0.01


class AnswerError(ValueError):
    """An answer that cannot be used. The message says why."""


def checked_answers(questions: Mapping[str, Any], response: Any) -> Answers:
    """The answers in a response, `{"answers": {name: answer}}`, if every question has a valid one."""
    answers = response.get("answers") if isinstance(response, dict) else None
    if not isinstance(answers, dict):
        raise AnswerError("the response holds no answers")
    for name, question in questions.items():
        try:
            _check(question, answers.get(name))
        except AnswerError as error:
            raise AnswerError(f"{name}: {error}") from None
    return {name: answers[name] for name in questions}


def probability(value: Any) -> float:
    """`value`, if it is a number from 0 to 1."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= value <= 1:  # type: ignore[operator]
        raise AnswerError(f"{value!r:.40} is not a probability")
    return float(value)


def distribution(values: Any, keys: list[str]) -> dict[str, float]:
    """`values` in the order of `keys`, if each has a probability and they sum to 1 but for rounding."""
    if not isinstance(values, dict):
        raise AnswerError("no probabilities")
    if missing := [key for key in keys if key not in values]:
        raise AnswerError(f"no probability for the option {missing[0]!r:.40}")
    if unknown := [key for key in values if key not in keys]:
        raise AnswerError(f"{unknown[0]!r:.40} is not an option")
    checked = {key: probability(values[key]) for key in keys}
    total = sum(checked.values())
    # Each probability may have been rounded by half a step of the grid.
    if total == 0 or abs(total - 1) > max(len(keys), 4) * GRID / 2 + 1e-9:
        raise AnswerError(f"the probabilities sum to {total:.3g}")
    return checked


def _check(question: Mapping[str, Any], answer: Any) -> None:
    kind = question["type"]
    if not isinstance(answer, dict):
        raise AnswerError("no answer")
    if answer.get("type", kind) != kind:
        raise AnswerError(f"the answer's type is {answer['type']!r:.40}, not {kind!r}")
    if kind == "noul":
        probability(answer.get("noul"))
    elif kind == "choice":
        keys = list(question["criteria"])
        distribution(answer.get("probabilities"), keys)
        if answer.get("choice") is not None and answer["choice"] not in keys:
            raise AnswerError(f"the choice {answer['choice']!r:.40} is not an option")
        if answer.get("confidence") is not None:
            probability(answer["confidence"])
    elif type(score := answer.get("score", "nothing")) not in (int, float) or not abs(score) < math.inf:
        raise AnswerError(f"{score!r:.40} is not a score")
