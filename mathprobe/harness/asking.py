"""One item for one model: the job, the requests that it makes, and what its replies come to."""

import copy
import functools
import re
from collections.abc import Mapping
from typing import Any

from labkit import providers
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX, Json, Model, Reply, Request, digest
from labkit.runlog import Job
from labkit.runner import Ask
from mathprobe.harness import chat
from mathprobe.harness.answers import AnswerError, Answers, checked_answers
from mathprobe.harness.pairs import Outcome, language_of
from mathprobe.problems.questions import Sample

METHODS = ("decision", "logprobs", "stated")
WHOLE = "all"  # The part of a request that holds every question.
_DECISION_NAME = re.compile(r"^hosted_vllm/|typesafe|\bjev\b|decid|decision", re.IGNORECASE)
# Logprobs need only the first token, but ollama holds back a part of a character, which has up to 4.
_TOKENS_PER_ANSWER = {"decision": 25, "logprobs": 4, "stated": 400}


def method_for(model: Model, method: str | None) -> str:
    """The method asked for, or else one settled by the model's name before any request is made."""
    if model.function is not None:
        return "function"
    if model.name.startswith(BASELINE_PREFIX):
        raise InputError(f"{model.name} is only a name here: pass the baseline itself, as a Model")
    if method is None:
        decides = _DECISION_NAME.search(model.name) or _listed_as_deciding(model.name)
        return "decision" if decides else "stated"
    if method not in METHODS:
        raise InputError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
    return method


def _listed_as_deciding(name: str) -> bool:
    return providers.load_litellm().model_cost.get(name, {}).get("mode") in ("decisions", "evaluation")


def make_job(model: Model, method: str, sample: Sample, repeat: int) -> Job:
    """A job keyed by all that the model sees, so a corrected reference costs no new request."""
    case = {"id": sample["id"], "method": method, "input": sample["input"]}
    notes: Json = {name: sample[name] for name in ("reference", "metadata") if name in sample}
    if method == "function":
        case["also_sees"] = digest(notes)
    elif method != "decision":
        chat.check_askable(sample, method)
        case["prompts"] = digest(_prompts(sample, method))
    return Job(model, case, repeat, notes)


def sample_of(case: Json, notes: Json) -> Sample:
    """The sample that a job was made from."""
    return {"id": case["id"], "input": case["input"], **notes}


def play(job: Job, ask: Ask) -> None:
    """Ask a decision model or a function everything at once, and a chat model one question a request."""
    method, sample = job.case["method"], sample_of(job.case, job.notes)
    if method in ("decision", "function"):
        ask(whole_request(job))
        return
    logprobs = {
        "logprobs": True,
        "top_logprobs": chat.TOP_LOGPROBS,
        "max_tokens": _TOKENS_PER_ANSWER["logprobs"],
    }
    extra, check = (logprobs, _require_logprobs) if method == "logprobs" else ({}, None)
    for name, text in _prompts(sample, method).items():
        content = {"messages": [{"role": "user", "content": text}], **extra}
        ask(Request(name, content, check=check, output_tokens=_TOKENS_PER_ANSWER[method]))


def whole_request(job: Job) -> Request:
    """The single request of a decision model's job, or a function's."""
    state, questions = job.case["input"]["state"], job.case["input"]["questions"]
    return Request(
        WHOLE,
        {"state": state, "questions": questions},
        kind="decision",
        subject=copy.deepcopy(sample_of(job.case, job.notes)) if job.model.function else None,
        check=lambda reply: checked_answers(questions, _response(job.case, reply)),
        output_tokens=_TOKENS_PER_ANSWER["decision"] * len(questions),
    )


def outcome(case: Json, replies: Mapping[str, Reply]) -> Outcome:
    """What a job's logged replies come to. They are read afresh each time."""
    if not replies:
        return Outcome("missing")
    if case["method"] not in ("decision", "function"):
        return _chat_outcome(case, replies)
    reply = replies[WHOLE]
    response = _response(case, reply)
    result = functools.partial(Outcome, response=response, cost=reply.cost, time=reply.time)
    if reply.error:
        return result("provider_error" if reply.body is None else "invalid", error=reply.error)
    try:
        return result("answered", answers=checked_answers(case["input"]["questions"], response))
    except AnswerError as error:
        return result("invalid", error=str(error))


def _chat_outcome(case: Json, replies: Mapping[str, Reply]) -> Outcome:
    questions, method = case["input"]["questions"], case["method"]
    answers: Answers = {}
    errors: list[str] = []
    status = "answered"
    for name, question in questions.items():
        if (reply := replies.get(name)) is None or reply.error:
            status, errors = ("provider_error", [f"{name}: {reply.error}"]) if reply else ("missing", [])
            break
        try:
            answers[name] = {"type": question["type"], **_read(question, method, reply)}
        except AnswerError as error:
            status = "unreadable"
            errors.append(f"{name}: {error}")
    paid = [reply for reply in replies.values() if reply.body is not None]

    def total(name: str) -> Any:
        values = [getattr(reply, name) for reply in paid]
        return sum(values) if values and None not in values else None

    response = {
        "model": ", ".join(sorted({reply.served_by for reply in paid if reply.served_by})),
        "method": method,
        "answers": answers,
        "usage": {name: total(name) for name in ("input_tokens", "output_tokens", "cost")},
    }
    time = max((reply.time for reply in replies.values() if reply.time), default=None)
    return Outcome(status, response, answers, "; ".join(errors) or None, total("cost"), time)


def _read(question: Json, method: str, reply: Reply) -> Json:
    if reply.refused:
        raise AnswerError("the model refused")
    if method == "logprobs":
        return chat.read_logprobs(question, reply.body)
    if reply.truncated:
        raise AnswerError("the reply was cut off at the token limit")
    return chat.read_stated(question, reply.text)


def _prompts(sample: Sample, method: str) -> dict[str, str]:
    state, questions = sample["input"]["state"], sample["input"]["questions"]
    language = language_of(sample)
    return {name: chat.prompt(state, question, method, language) for name, question in questions.items()}


def _require_logprobs(reply: Reply) -> None:
    if chat.first_token(reply.body) or reply.refused:
        return
    advice = "Use the method 'stated' instead."
    if reply.text:
        raise providers.FatalError(f"it returns no logprobs. {advice}", reply=reply)
    # One empty reply may be chance. The runner stops a model that sends nothing else.
    raise AnswerError(f"no token and no logprobs, as a reasoning model would send. {advice}")


def _response(case: Json, reply: Reply) -> Any:
    """The body, or a function's value in that shape. A function may give bare probabilities."""
    if case["method"] != "function" or reply.body is None:
        return reply.body
    value, questions = reply.body["value"], case["input"]["questions"]
    if not isinstance(value, dict) or ("answers" in value and "answers" not in questions):
        return value

    def spelled_out(kind: str, answer: Any) -> Any:
        if kind != "choice":
            return answer if isinstance(answer, dict) else {kind: answer}
        in_full = isinstance(answer, dict) and isinstance(answer.get("probabilities"), dict)
        return answer if in_full else {"probabilities": answer}

    return {"answers": {n: spelled_out(q["type"], value[n]) for n, q in questions.items() if n in value}}
