"""A user's agent, `agent(turn, ask)`: many requests to a model that come to one reply.

Each `ask` is a request of its own in the run log, so an agent resumes by being called again.
"""

import copy
import functools
import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from labkit.call import CallError
from labkit.errors import InputError
from labkit.models import Model, Request, digest
from labkit.replies import Json, Reply, as_data, totals
from labkit.scanner import ReplyError

_PICTURE = re.compile(r'"data:[\w/.+-]+;base64,[^"]*"')


class _StopAgent(BaseException):
    """Unwinds an agent whose request got no answer. An `except Exception` in the agent lets it pass."""


def play_agent(model: Model, request: Request, send: Callable[[Request], Reply], sent: Counter[str]) -> Reply:
    """An agent's answer with the totals of its requests. Raises what `send` does, or else `CallError`."""
    assert model.player
    replies: list[Reply] = []
    failures: list[BaseException] = []
    times_asked: Counter[str] = Counter()  # In this turn, where `sent` counts over the whole job.
    lock = threading.Lock()  # An agent may ask from several threads.

    @functools.cache
    def case_pictures() -> list[str]:
        return _PICTURE.findall(json.dumps(request.render())) if request.pictures and request.render else []

    def ask(messages: str | Sequence[Mapping[str, Any]], **settings: Any) -> Json:
        replace(model, settings=settings)  # Refuses what could not be a model's settings either.
        own = replace(
            _request(messages, case_pictures), settings=settings, output_tokens=request.output_tokens
        )
        with lock:
            times_asked[own.asked] += 1
            sent[own.asked] += 1
            part = f"{request.part}/{own.asked[:12]}-{times_asked[own.asked]}"
            own = replace(own, part=part, nth=sent[own.asked])
        try:
            if failures:
                raise _StopAgent
            replies.append(reply := send(own))
        except BaseException as error:
            failures.append(error)
            raise _StopAgent from None
        return copy.deepcopy(reply.message)

    try:
        answer = _body(_answer(model.player, request.subject, ask), replies, request.kind)
    except (Exception, _StopAgent) as error:
        if not failures:
            message = f"the agent raised {model.secrets.describe(error)}"
            raise CallError(message, reply=_summed(model, {}, replies)) from None
    if failures:  # Also if the agent caught it: an answer made without a reply is not the agent's answer.
        raise failures[0]
    return _summed(model, answer, replies)


def _answer(agent: Callable[[Any, Any], Any], subject: Any, ask: Callable[..., Json]) -> Any:
    try:
        return as_data(agent(subject, ask))
    except ReplyError as error:
        if error.text is None:
            raise
        return error.text  # The model is at fault. Were the case left missing, its score would be too high.


def _request(messages: Any, case_pictures: Callable[[], list[str]]) -> Request:
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list | tuple) or not all(isinstance(m, Mapping) for m in messages):
        raise InputError("ask takes a list of messages, each a dict with a role and content")
    text = json.dumps({"messages": [dict(message) for message in messages]})

    def named(known: list[str]) -> Json:
        def name(found: re.Match[str]) -> str:
            return f'"picture {known.index(found[0]) + 1 if found[0] in known else digest(found[0])}"'

        return json.loads(_PICTURE.sub(name, text))

    pictures = len(_PICTURE.findall(text))
    keyed = named(case_pictures()) if pictures else None
    return Request("", named([]), render=lambda: json.loads(text), pictures=pictures, keyed=keyed)


def _body(answer: Any, replies: list[Reply], kind: str) -> Json:
    """A reply that the agent passes on keeps its thinking, and the news that it was cut off or refused."""
    if kind == "chat":
        for reply in reversed(replies):
            if answer == reply.message or answer == reply.text:
                return {"choices": [reply.choice]}
        if isinstance(answer, dict) and answer.keys() & {"role", "content", "tool_calls"}:
            return {"choices": [{"finish_reason": "stop", "message": answer}]}
    return {"value": answer}


def _summed(model: Model, body: Json, replies: list[Reply]) -> Reply:
    usage = totals(replies)
    names = {"model": usage.pop("served_by"), "provider": usage.pop("host")}
    cost, seconds = usage.pop("cost"), usage.pop("seconds")
    body = model.secrets.blank_reply(body) | names | {"usage": usage, "asks": len(replies)}
    # Rounded, so that the order in which an agent's threads were answered changes nothing.
    return Reply(body, cost=cost and round(cost, 12), seconds=seconds and round(seconds, 3))
