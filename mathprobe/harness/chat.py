"""The same questions for a chat model, one a request, answered by token logprobs or stated probabilities."""

import json
import math
import re
import string
from collections.abc import Mapping
from typing import Any

from labkit.errors import InputError
from mathprobe.harness.answers import AnswerError, distribution, probability

TOP_LOGPROBS = 20  # The most that providers return.
_YES_NO = {"yes": "Yes", "no": "No", "是": "Yes", "否": "No"}
_FLAT_OBJECT = re.compile(r"\{[^{}]*\}")
_PERCENT = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?%")
_REQUESTS = {
    ("en", "logprobs", "choice"): "Reply with the label of one option ({labels}) and nothing else.",
    ("en", "logprobs", "noul"): "Reply with Yes or No and nothing else.",
    ("en", "stated", "choice"): (
        "End your reply with a JSON object that gives each option's probability of being right, "
        "from 0 to 1 and summing to 1: {form}"
    ),
    ("en", "stated", "noul"): (
        "End your reply with a JSON object that gives the probability of Yes, from 0 to 1: {form}"
    ),
    ("zh", "logprobs", "choice"): "只回复一个选项的标号（{labels}），不要写其他内容。",
    ("zh", "logprobs", "noul"): "只回复 Yes 或 No，不要写其他内容。",
    ("zh", "stated", "choice"): "请在回复末尾用 JSON 对象给出各选项正确的概率（0 到 1，总和为 1）：{form}",
    ("zh", "stated", "noul"): "请在回复末尾用 JSON 对象给出答案为 Yes 的概率（0 到 1）：{form}",
}


def check_askable(sample: Mapping[str, Any], method: str) -> None:
    """Refuse, before anything is paid for, a sample that `method` cannot put to a chat model."""
    for name, question in sample["input"]["questions"].items():
        where = f"problem {sample['id']!r}, question {name!r}"
        if question["type"] == "score":
            raise InputError(f"{where}: a score question needs a decision model")
        if question["type"] == "choice" and method == "logprobs" and len(question["criteria"]) > TOP_LOGPROBS:
            raise InputError(
                f"{where}: logprobs cover at most {TOP_LOGPROBS} options. Use the method 'stated'."
            )


def prompt(state: Any, question: Mapping[str, Any], method: str, language: str) -> str:
    """The message for one question. A noul's shows no option but its own."""
    criteria = question.get("criteria") or {}
    if question["type"] == "choice":
        labels = _labels(question, method)
        lines = [_option_line(label, key, criteria[key]) for label, key in labels.items()]
        names = list(labels)
    else:
        sides = {"Yes": criteria.get("true"), "No": criteria.get("false")}
        lines = [f"{label}: {_text(meaning)}" for label, meaning in sides.items() if meaning]
        names = ["yes"]
    form = "{" + ", ".join(f"{json.dumps(name, ensure_ascii=False)}: p" for name in names) + "}"
    request = _REQUESTS["zh" if language == "zh" else "en", method, question["type"]]
    blocks = [state, question.get("instructions"), "\n".join(lines)]
    shown = [_text(block) for block in blocks if block not in (None, "")]
    return "\n\n".join([*shown, request.format(labels=", ".join(names), form=form)])


def first_token(body: Any) -> list[dict[str, Any]]:
    """The likeliest first tokens of a chat completion, passing over any blank space that it opens with."""
    try:
        tokens = body["choices"][0]["logprobs"]["content"]
        return next((token for token in tokens if token["token"].strip()), tokens[0])["top_logprobs"] or []
    except (LookupError, TypeError, AttributeError):
        return []


def read_logprobs(question: Mapping[str, Any], body: Any) -> dict[str, Any]:
    """An answer from the first token, with `mass`: how much probability fell on the labels at all."""
    noul = question["type"] == "noul"
    labels = {"Yes": "Yes", "No": "No"} if noul else _labels(question, "logprobs")
    weights = dict.fromkeys(labels.values(), 0.0)
    for entry in first_token(body):
        token = entry["token"].strip(string.whitespace + "*_`\"'([.):Ġ▁")
        # Case counts for letters, since "a" is a word.
        label = _YES_NO.get(token.lower()) if noul else token
        if label in labels and entry["logprob"] is not None:
            weights[labels[label]] += math.exp(min(entry["logprob"], 0))
    if not (mass := sum(weights.values())) > 0:
        raise AnswerError("no label is among the likeliest first tokens")
    shares = {key: weight / mass for key, weight in weights.items()}
    return ({"noul": shares["Yes"]} if noul else {"probabilities": shares}) | {"mass": min(mass, 1.0)}


def read_stated(question: Mapping[str, Any], text: str) -> dict[str, Any]:
    """An answer from the last JSON object that names a label. Nothing is completed or rescaled."""
    noul = question["type"] == "noul"
    keys = ["yes", "no"] if noul else list(question["criteria"])
    spellings = {key.lower(): key for key in keys} | {key: key for key in keys}
    if "<think>" in (text := text.rpartition("</think>")[2]):
        raise AnswerError("the reply ends inside its reasoning")
    for candidate in reversed(_FLAT_OBJECT.findall(text)):
        if not any(f'"{spelling}"' in candidate.lower() for spelling in spellings):
            continue
        try:
            pairs = json.loads(candidate, object_pairs_hook=list)
        except (ValueError, RecursionError):
            # An earlier object is a draft that this one replaces, so it cannot stand in.
            raise AnswerError(f"{candidate!r:.60} is not JSON") from None
        stated = {spellings.get(key, spellings.get(key.lower(), key)): _number(value) for key, value in pairs}
        if len(stated) < len(pairs):
            raise AnswerError("a label is given twice")
        if not noul:
            return {"probabilities": distribution(stated, keys)}
        if "no" in stated:
            distribution({key: stated.get(key) for key in keys}, keys)
        return {"noul": probability(stated.get("yes"))}
    raise AnswerError("the reply holds no JSON object of probabilities")


def _number(value: Any) -> Any:
    """A number for "0.7" or "70%"; anything else as it is."""
    if not isinstance(value, str):
        return value
    try:
        return float(match[1]) / 100 if (match := _PERCENT.fullmatch(value)) else float(value)
    except ValueError:
        return value


def _labels(question: Mapping[str, Any], method: str) -> dict[str, str]:
    """The option key of each label. A logprob label must be one token, so other keys get letters."""
    keys = list(question["criteria"])
    if method == "stated" or all(re.fullmatch("[A-Z0-9]", key) for key in keys):
        return {key: key for key in keys}
    return dict(zip(string.ascii_uppercase, keys, strict=False))


def _option_line(label: str, key: str, meaning: Any) -> str:
    parts = [key] * (label != key) + [_text(meaning)] * (meaning is not None)
    return f"{label}. {': '.join(parts)}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
