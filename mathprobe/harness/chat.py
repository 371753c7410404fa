"""Putting a question to a chat model, and reading its answer from logprobs or stated probabilities."""

import json
import math
import re
import string
from collections.abc import Mapping
from typing import Any

from labkit import scanner
from labkit.errors import InputError
from labkit.replies import Reply
from mathprobe.harness.answers import AnswerError, distribution

TOP_LOGPROBS = 20  # The most that providers return.
# Below this, the labels' shares describe the far tail of a model that is about to say something else.
MIN_MASS = 0.01
_YES_NO = {"yes": "Yes", "no": "No", "是": "Yes", "否": "No"}
_PRONOUN = re.compile(r"\W*I(?:['’][a-z]| (?!is\b)[a-z])")
_DECORATED_LABEL = re.compile(r"(?:(?:option|选项) ?|p_|p(?=\())?\(?(.+?)[).]?", re.IGNORECASE)
_ANSWER_KEY = re.compile("final|answer|probabilit")
# The closing sentence of each message, by language, method and type of question.
REQUESTS = {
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
    request = REQUESTS["zh" if language == "zh" else "en", method, question["type"]]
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


def read_logprobs(question: Mapping[str, Any], reply: Reply) -> dict[str, Any]:
    """An answer from the first token, with the `mass` of probability that fell on the labels at all."""
    if reply.thinking and not reply.text.strip():
        raise AnswerError("the first token is the model's thinking. Use the method 'stated' instead")
    noul = question["type"] == "noul"
    labels = {"Yes": "Yes", "No": "No"} if noul else _labels(question, "logprobs")
    weights = dict.fromkeys(labels.values(), 0.0)
    if "I" in labels and _PRONOUN.match(reply.text):
        raise AnswerError('the reply opens with the word "I", which cannot be told from the label I')
    for entry in first_token(reply.body):
        token = entry["token"].strip(string.whitespace + "*_`\"'([.):Ġ▁")
        # Case counts for letters, since "a" is a word.
        label = _YES_NO.get(token.lower()) if noul else token
        if label in labels and entry["logprob"] is not None:
            weights[labels[label]] += math.exp(min(entry["logprob"], 0))
    if not (mass := sum(weights.values())) >= MIN_MASS:
        raise AnswerError(
            f"the labels have only {mass:.2g} of the first token's probability, in {reply.text!r:.20}"
        )
    shares = {key: weight / mass for key, weight in weights.items()}
    return ({"noul": shares["Yes"]} if noul else {"probabilities": shares}) | {"mass": min(mass, 1.0)}


def read_stated(question: Mapping[str, Any], reply: Reply | str) -> dict[str, Any]:
    """An answer from the reply's last object of probabilities. Nothing is completed or rescaled."""
    noul = question["type"] == "noul"
    keys = ["Yes", "No"] if noul else list(question["criteria"])
    spellings = _YES_NO if noul else {key.lower(): key for key in keys} | {key: key for key in keys}
    # JSON may escape a Chinese key, and the scanner gives that without its first backslash.
    spellings = {json.dumps(spelling).strip('"\\'): key for spelling, key in spellings.items()} | spellings

    def labelled(found: scanner.Found) -> list[tuple[str, str | None]]:
        members = ((_label(written, spellings), value) for written, value in found.members)
        return [(label, value) for label, value in members if label is not None]

    def is_answer(found: scanner.Found) -> bool:
        members = labelled(found)
        if all(value == "p" or (value or "").startswith(("<", "...")) for _, value in members):
            return False  # It has no label, or it repeats the blank form in the prompt.
        # Mathematics has braces too, as in \sum_{i=1} or {a=1, b=2}, so bare keys must look like labels.
        exact = [value for written, value in found.members if written in keys]
        stated = len(exact) > 1 or any(scanner.probability(value) is not None for value in exact)
        return noul or stated or bool(found.quoted) or len(members) >= len(keys)

    try:
        group = scanner.find_answer(reply, is_answer, spellings, wanted="probabilities")
    except scanner.ReplyError as error:
        raise AnswerError(str(error)) from None
    # Among nested objects, the one that is called the answer wins, and then one that holds numbers.
    ranked: dict[tuple[bool, bool], list[list[tuple[str, str | None]]]] = {}
    for found in filter(is_answer, group):
        numeric = all(scanner.probability(value) is not None for _, value in labelled(found))
        ranked.setdefault((bool(_ANSWER_KEY.search(found.under)), numeric), []).append(labelled(found))
    members, *others = ranked[max(ranked)]
    if any(dict(other) != dict(members) for other in others):
        raise AnswerError("the reply offers several sets of probabilities and picks none")
    stated = {label: _probability(value) for label, value in members}
    if len(stated) < len(members):
        raise AnswerError("a label is given twice")
    if noul and list(stated) == ["Yes"]:
        return {"noul": stated["Yes"]}
    shares = distribution(stated, keys)
    return {"noul": shares["Yes"]} if noul else {"probabilities": shares}


def _label(written: str, spellings: Mapping[str, str]) -> str | None:
    """The label that a key stands for, as in "A", "a", "(A)", "Option A" or "p_yes"."""
    bare = match[1] if (match := _DECORATED_LABEL.fullmatch(written)) else written
    tries = (written, written.lower(), bare, bare.lower())
    return next((spellings[spelling] for spelling in tries if spelling in spellings), None)


def _probability(value: str | None) -> float:
    if (found := scanner.probability(value)) is None:
        raise AnswerError(f"{value or 'a value'!r:.40} is not a probability")
    return found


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
