"""One item for one model: the job, the requests that it makes, and what its replies come to."""

import copy
import functools
import re
from collections.abc import Collection, Mapping
from typing import Any

from labkit import call as providers
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX, Json, Model, Reply, Request, digest
from labkit.runlog import Job
from labkit.runner import Ask
from mathprobe.harness import chat
from mathprobe.harness.answers import AnswerError, Answers, checked_answers
from mathprobe.harness.outcomes import Outcome, listed, total
from mathprobe.harness.pairs import language_of
from mathprobe.problems.questions import Sample

CHAT_METHODS = ("logprobs", "stated")  # These take one request per question, and the others one per item.
METHODS = ("decision", *CHAT_METHODS)
WHOLE = "all"  # The part of a request that holds every question.
_DECISION_NAME = re.compile(r"^hosted_vllm/|typesafe|\bjev\b|decid|decision", re.IGNORECASE)
# Logprobs need only the first token, but ollama holds back a part of a character, which has up to 4.
_TOKENS_PER_ANSWER = {"decision": 25, "logprobs": 4, "stated": 400}


def method_for(model: Model, method: str | None) -> str:
    """The method asked for, or else one settled by the model's name before any request is made."""
    if model.function is not None:
        return "function"
    if model.player is not None:
        return "player"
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
    elif method in CHAT_METHODS:
        chat.check_askable(sample, method)
        case["prompts"] = digest(prompts(sample, method))
    return Job(model, case, repeat, notes)


def sample_of(case: Json, notes: Json) -> Sample:
    """The sample that a job was made from."""
    return {"id": case["id"], "input": case["input"], **notes}


def play(job: Job, ask: Ask, skip: Collection[tuple[str, str]] = ()) -> None:
    """Ask a chat model one question per request, and any other everything at once.

    `skip` lists the questions, each as (job id, name), whose reply comes from another job.
    """
    method, sample = job.case["method"], sample_of(job.case, job.notes)
    if method not in CHAT_METHODS:
        ask(whole_request(job))
        return
    logprobs = {
        "logprobs": True,
        "top_logprobs": chat.TOP_LOGPROBS,
        "max_tokens": _TOKENS_PER_ANSWER["logprobs"],
    }
    extra, check = (logprobs, _require_logprobs) if method == "logprobs" else ({}, None)
    for name, text in prompts(sample, method).items():
        content = {"messages": [{"role": "user", "content": text}], **extra}
        if (job.id, name) not in skip:
            ask(Request(name, content, check=check, output_tokens=_TOKENS_PER_ANSWER[method]))


def whole_request(job: Job) -> Request:
    """The single request of a job for a decision model, a function or a player."""
    # A player writes to a language model, so it is not shown the reference and cannot pass it on.
    sample = sample_of(job.case, job.notes if job.model.function else {})
    state, questions = job.case["input"]["state"], job.case["input"]["questions"]
    return Request(
        WHOLE,
        {"state": state, "questions": questions},
        kind="decision",
        subject=None if job.case["method"] == "decision" else copy.deepcopy(sample),
        check=lambda reply: checked_answers(questions, _response(job.case, reply)),
        output_tokens=_TOKENS_PER_ANSWER["decision"] * len(questions),
    )


def outcome(case: Json, replies: Mapping[str, Reply], borrowed: Mapping[str, Reply] | None = None) -> Outcome:
    """What a job's logged replies come to. They are read afresh each time.

    `borrowed` holds the replies that it takes from other jobs, whose cost is counted there.
    """
    if not replies and not borrowed:
        return Outcome("missing")
    if case["method"] in CHAT_METHODS:
        return _chat_outcome(case, replies, borrowed or {})
    if (reply := replies.get(WHOLE)) is None:  # A player was stopped between two of its own requests.
        error = next((reply.error for reply in replies.values() if reply.error), None)
        return Outcome("provider_error" if error else "missing", error=error)
    response = _response(case, reply)
    result = functools.partial(
        Outcome,
        response=response,
        cost=reply.cost,
        time=reply.time,
        thinking=reply.thinking or None,
        reasoning_tokens=reply.reasoning_tokens,
        host=reply.host,
    )
    if reply.error:
        return result("provider_error" if reply.body is None else "invalid", error=reply.error)
    try:
        return result("answered", answers=checked_answers(case["input"]["questions"], response))
    except AnswerError as error:
        return result("invalid", error=str(error))


def _chat_outcome(case: Json, own: Mapping[str, Reply], borrowed: Mapping[str, Reply]) -> Outcome:
    questions, method, replies = case["input"]["questions"], case["method"], {**own, **borrowed}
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
    paid = [reply for reply in own.values() if reply.body is not None]

    def spent(name: str) -> Any:
        if not paid and borrowed:
            return 0 if total(getattr(reply, name) for reply in borrowed.values()) is not None else None
        counts = [getattr(reply, name) for reply in paid]
        # A provider may leave out a count of zero reasoning tokens. Any other gap leaves the sum unknown.
        return total(count for count in counts if count is not None or name != "reasoning_tokens")

    response = {
        "model": listed(reply.served_by for reply in replies.values()),
        "method": method,
        "answers": answers,
        "usage": {name: spent(name) for name in ("input_tokens", "output_tokens", "cost")},
    }
    thoughts = ((name, replies[name].thinking) for name in questions if name in replies)
    return Outcome(
        status,
        response,
        answers,
        error="; ".join(errors) or None,
        cost=spent("cost"),
        time=max((reply.time for reply in replies.values() if reply.time), default=None),
        thinking="\n\n".join(f"{name}: {text}" for name, text in thoughts if text) or None,
        reasoning_tokens=spent("reasoning_tokens"),
        host=listed(reply.host for reply in replies.values()) or None,
        reused=len(borrowed),
    )


def _read(question: Json, method: str, reply: Reply) -> Json:
    if reply.refused:
        raise AnswerError("the model refused")
    return (chat.read_logprobs if method == "logprobs" else chat.read_stated)(question, reply)


def prompts(sample: Sample, method: str) -> dict[str, str]:
    """The message that a chat model is sent for each of a sample's questions."""
    state, questions = sample["input"]["state"], sample["input"]["questions"]
    language = language_of(sample)
    return {name: chat.prompt(state, question, method, language) for name, question in questions.items()}


def _require_logprobs(reply: Reply) -> None:
    if chat.first_token(reply.body) or reply.refused:
        return
    advice = "Use the method 'stated' instead."
    if reply.text:
        raise providers.FatalError(
            f"it returns no logprobs. {advice} Or try Model(stream=False).", reply=reply
        )
    # One empty reply may be chance. The runner stops a model that sends nothing else.
    raise AnswerError(f"no token and no logprobs, as a reasoning model would send. {advice}")


def _response(case: Json, reply: Reply) -> Any:
    """A decision model's body, or the value of a function or a player in that shape."""
    if case["method"] == "decision" or reply.body is None:
        return reply.body
    value, questions = reply.body.get("value"), case["input"]["questions"]
    if not isinstance(value, dict) or ("answers" in value and "answers" not in questions):
        return value

    def spelled_out(kind: str, answer: Any) -> Any:
        """A function may give bare probabilities."""
        if kind != "choice":
            return answer if isinstance(answer, dict) else {kind: answer}
        in_full = isinstance(answer, dict) and isinstance(answer.get("probabilities"), dict)
        return answer if in_full else {"probabilities": answer}

    return {"answers": {n: spelled_out(q["type"], value[n]) for n, q in questions.items() if n in value}}
