"""One item for one model: the requests that it takes, and what their replies come to.

A chat model gets one question per request, so that a noul shows no other option. Any other gets them all.
"""

import copy
import functools
import json
import math
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from labkit import scanner
from labkit.call import FatalError
from labkit.errors import Count, InputError, Number, check
from labkit.models import BASELINE_PREFIX, Model, Request, differences, load_litellm, variant_labels
from labkit.replies import Json, Reply
from labkit.runlog import Job, PlannedJob, RunLog
from labkit.runner import Ask
from mathprobe.harness.pairs import Outcome, Probability, Result
from mathprobe.problems.items import Sample, as_text, language_of

STUDY = "mathprobe"
Repeats = Annotated[Count, Field(le=1000)]
Method = Literal["decision", "logprobs", "stated"]
CHAT_METHODS = ("logprobs", "stated")
WHOLE = "all"  # The part of a request that holds every question.
SUM_TOLERANCE = 0.1  # A choice whose sum is this near to 1 is scaled.
_DECISION_NAME = re.compile(r"^hosted_vllm/|typesafe|\bjev\b|decid|decision", re.IGNORECASE)
# Logprobs need only the first token, but ollama holds back a part of a character, which has up to 4.
_TOKENS_PER_ANSWER = {"decision": 25, "logprobs": 4, "stated": 400}
TOP_LOGPROBS = 20  # The most that any provider returns. One that allows fewer is asked for fewer.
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
_Shares = dict[str, Probability]


class _Answer(BaseModel):
    """What any answer may hold. litellm lets a missing option or a noul of 1.7 through."""

    confidence: Probability | None = None
    mass: Probability | None = None


class _Choice(_Answer):
    type: Literal["choice"] = "choice"
    probabilities: _Shares
    choice: str | None = None


class _Noul(_Answer):
    type: Literal["noul"] = "noul"
    noul: Probability


class _Score(_Answer):
    type: Literal["score"] = "score"
    score: Number


def method_for(model: Model, method: str | None) -> str:
    """The method asked for, or else one settled by the model's name before any request is made."""
    if model.function or model.player:
        return "player" if model.player else "function"
    if model.name.startswith(BASELINE_PREFIX):
        raise InputError(f"{model.name} is only a name here: pass the baseline itself, as a Model")
    if method is not None:
        return check(Method, method, "method")
    decides = load_litellm().model_cost.get(model.name, {}).get("mode") in ("decisions", "evaluation")
    return "decision" if decides or _DECISION_NAME.search(model.name) else "stated"


def make_job(model: Model, method: str, sample: Sample, repeat: int) -> Job:
    """A job whose reference is only a note, so that correcting it costs no new request."""
    for name, question in sample["input"]["questions"].items():
        where = f"problem {sample['id']!r}, question {name!r}"
        if method in CHAT_METHODS and question["type"] == "score":
            raise InputError(f"{where}: a score question needs a decision model")
        if method == "logprobs" and len(question.get("criteria") or ()) > TOP_LOGPROBS:
            raise InputError(f"{where}: logprobs cover at most {TOP_LOGPROBS} options; use 'stated'")
    notes: Json = {name: sample[name] for name in ("reference", "metadata") if name in sample}
    return Job(model, {"id": sample["id"], "method": method, "input": sample["input"]}, repeat, notes)


def sample_of(job: PlannedJob) -> Sample:
    """The sample that a job was made from."""
    return {"id": job.case["id"], "input": job.case["input"], **job.notes}


def play(log: RunLog, job: Job, ask: Ask) -> None:
    """Make a job's requests."""
    logged = log.replies(job.id).get(WHOLE) if job.case["method"] == "decision" else None
    # A decision that a stricter reader once marked as failed is not bought again.
    if not (logged and logged.error and whole_outcome(job.case, logged).status == "answered"):
        for request in requests(job.planned):
            ask(request)


def requests(job: PlannedJob) -> list[Request]:
    """All that a job sends."""
    method, sample = job.case["method"], sample_of(job)
    state, questions = sample["input"]["state"], sample["input"]["questions"]
    if method in CHAT_METHODS:
        language, tokens = language_of(sample), _TOKENS_PER_ANSWER[method]
        logprobs = {"logprobs": True, "top_logprobs": TOP_LOGPROBS, "max_tokens": tokens}
        extra, require = (logprobs, _require_logprobs) if method == "logprobs" else ({}, None)
        found = []
        for name, question in questions.items():
            messages = [{"role": "user", "content": prompt(state, question, method, language)}]
            found.append(Request(name, {"messages": messages, **extra}, check=require, output_tokens=tokens))
        return found
    # An agent writes to a language model, so it is not shown the reference and cannot pass it on.
    subjects = {"function": sample, "player": {"id": sample["id"], "input": sample["input"]}}
    whole = Request(
        WHOLE,
        {"state": state, "questions": questions},
        kind="decision",
        subject=copy.deepcopy(subjects.get(method)),
        check=functools.partial(_require_answers, job.case),
        output_tokens=_TOKENS_PER_ANSWER["decision"] * len(questions),
    )
    return [whole]


def prompt(state: Any, question: Json, method: str, language: str) -> str:
    """A chat model's message for one question."""
    criteria = question.get("criteria") or {}
    if question["type"] == "choice":
        labels, lines = _labels(question, method), []
        for label, key in labels.items():
            parts = [] if label == key else [key]
            if criteria[key] is not None:
                parts.append(as_text(criteria[key]))
            lines.append(f"{label}. {': '.join(parts)}")
        names = list(labels)
    else:
        sides = {"Yes": criteria.get("true"), "No": criteria.get("false")}
        lines = [f"{label}: {as_text(meaning)}" for label, meaning in sides.items() if meaning]
        names = ["yes"]
    form = "{" + ", ".join(f"{json.dumps(name, ensure_ascii=False)}: p" for name in names) + "}"
    request = REQUESTS["zh" if language == "zh" else "en", method, question["type"]]
    blocks = [state, question.get("instructions"), "\n".join(lines)]
    shown = [as_text(block) for block in blocks if block not in (None, "")]
    return "\n\n".join([*shown, request.format(labels=", ".join(names), form=form)])


def _labels(question: Json, method: str) -> dict[str, str]:
    """The option key of each label. A logprob label must be one token, so other keys get letters."""
    keys = list(question["criteria"])
    if method == "stated" or all(re.fullmatch("[A-Z0-9]", key) for key in keys):
        return {key: key for key in keys}
    return dict(zip(string.ascii_uppercase, keys, strict=False))


def results_of(jobs: Sequence[tuple[PlannedJob, RunLog]]) -> list[Result]:
    """What each job has come to in its log, under labels that tell these jobs' models apart."""
    players = [(job.model["name"], differences(job.model)) for job, _ in jobs]
    charged = {job.id for job, _ in jobs}
    results = []
    for (job, log), (name, differing), label in zip(jobs, players, variant_labels(players), strict=True):
        who = {"model": name, "variant": label, "method": job.case["method"], "repeat": job.repeat}
        who["differences"] = json.dumps(differing)
        results.append(Result(who, sample_of(job), _costed(job, log, charged)))
    return results


def _costed(job: PlannedJob, log: RunLog, charged: set[Any]) -> Outcome:
    """A job's outcome, which bears the cost of a reply that it reuses if no job in the table does yet."""
    found = outcome(job, log)
    replies = dict(found.replies)
    for part in [part for part, reply in replies.items() if reply.reused]:
        [request] = (request for request in requests(job) if request.part == part)
        buyer, reply = log.purchase(job, request)
        if reply and charged.isdisjoint([buyer, id(reply)]):
            charged.add(id(reply))
            replies[part] = reply
    return found._replace(replies=replies)


def outcome(job: PlannedJob, log: RunLog) -> Outcome:
    """What a job's logged replies come to. They are read afresh each time."""
    method = job.case["method"]
    questions = job.case["input"]["questions"]
    own = log.replies(job.id)
    if method not in CHAT_METHODS:
        # An agent that was stopped between two of its own requests has at most a failure.
        reply = own.get(WHOLE) or next((Reply(None, error=r.error) for r in own.values() if r.error), None)
        return whole_outcome(job.case, reply) if reply else Outcome("missing")
    if any(name not in own or own[name].error for name in questions):  # Another job may have asked the same.
        own |= {request.part: reply for request in requests(job) if (reply := log.find(job, request))}
    replies = {name: own[name] for name in questions if name in own}
    answers: dict[str, Json] = {}
    errors = []
    for name, question in questions.items():
        if name not in replies:
            return Outcome("missing", answers, replies)
        if error := replies[name].error:
            return Outcome("provider_error", answers, replies, f"{name}: {error}")
        try:
            if replies[name].refused:
                raise InputError("the model refused")
            read = _read_logprobs if method == "logprobs" else _read_stated
            answers[name] = {"type": question["type"], **read(question, replies[name])}
        except (InputError, scanner.ReplyError) as fault:
            errors.append(f"{name}: {fault}")
    return Outcome("unreadable" if errors else "answered", answers, replies, "; ".join(errors) or None)


def whole_outcome(case: Json, reply: Reply) -> Outcome:
    """What one reply to all of an item's questions comes to."""
    questions, own_code = case["input"]["questions"], case["method"] in ("function", "player")
    if reply.body is None or (own_code and "value" not in reply.body):
        return Outcome("provider_error", {}, {WHOLE: reply}, reply.error)
    response = reply.body["value"] if own_code else reply.body
    response = response if isinstance(response, dict) else {}
    if own_code and ("answers" in questions or "answers" not in response):
        given = {name: _in_full(one["type"], response.get(name)) for name, one in questions.items()}
    else:
        given = response["answers"] if isinstance(response.get("answers"), dict) else {}
        if case["method"] == "function":  # It passes on a provider's response, which has the usage.
            reply = replace(reply, body=response)
    if not given and case["method"] == "decision":
        return Outcome("invalid", {}, {WHOLE: reply}, reply.error or "the response holds no answers")
    answers, errors = {}, []
    for name, question in questions.items():
        try:
            answers[name] = _checked_answer(question, given.get(name))
        except InputError as fault:
            errors.append(f"{name}: {fault}")
    if errors and case["method"] == "decision":  # A service that breaks its own protocol is asked again.
        return Outcome("invalid", {}, {WHOLE: reply}, errors[0])
    return Outcome("unreadable" if errors else "answered", answers, {WHOLE: reply}, "; ".join(errors) or None)


def _in_full(kind: str, answer: Any) -> Any:
    """An answer in a decision model's shape, where a function may have given bare probabilities."""
    if answer is None:
        return None
    if kind != "choice":
        return answer if isinstance(answer, dict) else {kind: answer}
    spelled_out = isinstance(answer, dict) and isinstance(answer.get("probabilities"), dict)
    return answer if spelled_out else {"probabilities": answer}


def _checked_answer(question: Json, given: Any) -> Json:
    if not isinstance(given, dict):
        raise InputError("no answer")
    answer = check({"choice": _Choice, "noul": _Noul, "score": _Score}[question["type"]], given)
    if question["type"] == "choice":
        _checked_sum(answer.probabilities, list(question["criteria"]))
        if answer.choice not in (None, *question["criteria"]):
            raise InputError(f"the choice {answer.choice!r:.40} is not an option")
    return dict(answer)


def _checked_sum(shares: Mapping[str, float], keys: list[str]) -> float:
    if missing := [key for key in keys if key not in shares]:
        raise InputError(f"no probability for the option {missing[0]!r:.40}")
    if unknown := [key for key in shares if key not in keys]:
        raise InputError(f"{unknown[0]!r:.40} is not an option")
    total = round(sum(shares.values()), 12)
    # With many options, rounding each to 0.01 can alone move the sum further.
    if not total or abs(total - 1) > max(SUM_TOLERANCE, 0.005 * len(keys)) + 1e-9:
        raise InputError(f"the probabilities sum to {total:.3g}")
    return total


def _require_answers(case: Json, reply: Reply) -> None:
    if (found := whole_outcome(case, reply)).status == "invalid":
        raise InputError(found.error)


def _require_logprobs(reply: Reply) -> None:
    if _first_token(reply.body) or reply.refused:
        return
    advice = "Use the method 'stated' instead."
    if reply.text:
        raise FatalError(f"it returns no logprobs. {advice} Or try Model(stream=False).", reply=reply)
    # One empty reply may be chance. The runner stops a model that sends nothing else.
    raise InputError(f"no token and no logprobs, as a reasoning model would send. {advice}")


def _first_token(body: Any) -> list[Json]:
    """The likeliest first tokens of a chat completion, passing over any blank space that it opens with."""
    try:
        tokens = body["choices"][0]["logprobs"]["content"]
        return next((token for token in tokens if token["token"].strip()), tokens[0])["top_logprobs"] or []
    except (LookupError, TypeError, AttributeError):
        return []


def _read_logprobs(question: Json, reply: Reply) -> Json:
    """An answer from the first token, with the `mass` of probability that fell on the labels at all."""
    if reply.thinking and not reply.text.strip():
        raise InputError("the first token is the model's thinking. Use the method 'stated' instead")
    noul = question["type"] == "noul"
    labels = {"Yes": "Yes", "No": "No"} if noul else _labels(question, "logprobs")
    weights = dict.fromkeys(labels.values(), 0.0)
    entries = _first_token(reply.body)
    if "I" in labels and _PRONOUN.match(reply.text):
        raise InputError('the reply opens with the word "I", which cannot be told from the label I')
    for entry in entries:
        token = entry["token"].strip(string.whitespace + "*_`\"'([.):Ġ▁")
        label = _YES_NO.get(token.lower()) if noul else token  # Case counts for letters: "a" is a word.
        if label in labels and entry["logprob"] is not None:
            weights[labels[label]] += math.exp(min(entry["logprob"], 0))
    if not (mass := sum(weights.values())) >= MIN_MASS:
        raise InputError(f"the labels have only {mass:.2g} of the probability, in {reply.text!r:.20}")
    shares = {key: weight / mass for key, weight in weights.items()}
    answer = {"noul": shares["Yes"]} if noul else {"probabilities": shares}
    return answer | {"mass": min(mass, 1.0), "listed": len(entries)}


def _read_stated(question: Json, reply: Reply) -> Json:
    """An answer from the reply's last object of probabilities. Nothing is completed."""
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

    # Among nested objects, the one that is called the answer wins, and then one that holds numbers.
    ranked: dict[tuple[bool, bool], list[list[tuple[str, str | None]]]] = {}
    for found in filter(is_answer, scanner.find_answer(reply, is_answer, spellings, wanted="probabilities")):
        numeric = all(scanner.probability(value) is not None for _, value in labelled(found))
        ranked.setdefault((bool(_ANSWER_KEY.search(found.under)), numeric), []).append(labelled(found))
    members, *others = ranked[max(ranked)]
    if any(dict(other) != dict(members) for other in others):
        raise InputError("the reply offers several sets of probabilities and picks none")
    shares = check(_Shares, {label: scanner.probability(value) for label, value in members})
    if len(shares) < len(members):
        raise InputError("a label is given twice")
    if noul and list(shares) == ["Yes"]:
        return {"noul": shares["Yes"]}
    total = _checked_sum(shares, keys)
    return {"noul": shares["Yes"] / total} if noul else {"probabilities": {key: shares[key] for key in keys}}


def _label(written: str, spellings: Mapping[str, str]) -> str | None:
    """The label that a key stands for, as in "A", "a", "(A)", "Option A" or "p_yes"."""
    bare = match[1] if (match := _DECORATED_LABEL.fullmatch(written)) else written
    tries = (written, written.lower(), bare, bare.lower())
    return next((spellings[spelling] for spelling in tries if spelling in spellings), None)
