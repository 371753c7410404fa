"""A user's agent, `agent(turn, ask)`: many requests to a model that come to one reply.

Each `ask` is a request of its own in the run log, so an agent resumes by being called again.
"""

import copy
import dataclasses
import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from labkit.errors import InputError
from labkit.failures import CallError
from labkit.models import Model, Request, digest
from labkit.replies import Json, Reply, plain
from labkit.scanner import ReplyError

_PICTURE = re.compile(r'"data:[\w/.+-]+;base64,[^"]*"')


class _StopAgent(BaseException):
    """Unwinds an agent whose request got no answer. An `except Exception` in the agent lets it pass."""


def play_agent(model: Model, request: Request, send: Callable[[Request], Reply]) -> Reply:
    """Have a model's agent answer a request.

    Args:
        model: A model with a `player`.
        request: The study's request. The agent is called with its `subject`.
        send: Gets the reply to one of the agent's own requests. Whatever it raises is raised again here.

    Returns:
        The agent's answer, with the tokens, cost and seconds of all its requests summed.

    Raises:
        CallError: If the agent itself raised.
    """
    assert model.player
    replies: list[Reply] = []
    failures: list[BaseException] = []
    times_asked: Counter[str] = Counter()
    lock = threading.Lock()  # An agent may ask from several threads.

    def ask(messages: str | Sequence[Mapping[str, Any]], **settings: Any) -> Json:
        own = _request(model, request, messages, settings)
        with lock:
            times_asked[own.part] += 1
            own = dataclasses.replace(own, part=f"{own.part}-{times_asked[own.part]}")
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
            keep = f" To keep its paid replies after editing it, give version={model.identity['version']!r}."
            message = f"the agent raised {model.describe(error)}." + (keep if replies else "")
            raise CallError(message, reply=_summed(model, {}, replies) if replies else None) from None
    if failures:  # Also if the agent caught it: an answer made without a reply is not the agent's answer.
        raise failures[0]
    return _summed(model, answer, replies)


def _answer(agent: Callable[[Any, Any], Any], subject: Any, ask: Callable[..., Json]) -> Any:
    try:
        return plain(agent(subject, ask))
    except ReplyError as error:
        if error.text is None:
            raise
        return error.text  # The model is at fault. Were the case left missing, its score would be too high.


def _request(model: Model, parent: Request, messages: Any, settings: Json) -> Request:
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list | tuple) or not all(isinstance(m, Mapping) for m in messages):
        raise InputError("ask takes a list of messages, each a dict with a role and content")
    shown = dataclasses.replace(model, settings=settings, player=None).identity["settings"]
    text = json.dumps([dict(message) for message in messages])
    logged, pictures = _PICTURE.subn(lambda picture: f'"picture {digest(picture[0])}"', text)
    content = {"messages": json.loads(logged), **shown}
    return Request(
        f"{parent.part}/{digest(content)[:12]}",
        content,
        render=lambda: {"messages": json.loads(text)},
        settings=settings,
        pictures=pictures,
        output_tokens=parent.output_tokens,
    )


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
    def total(name: str) -> Any:
        values = [getattr(reply, name) for reply in replies]
        known = [value for value in values if value is not None]
        # A provider may leave out a count of zero reasoning tokens. Any other gap leaves the sum unknown.
        return sum(known) if len(known) == len(values) or (known and name == "reasoning_tokens") else None

    def joined(names: Iterable[str | None]) -> str | None:
        return ", ".join(sorted({name for name in names if name})) or None

    body = json.loads(model.redact(json.dumps(body))) | {
        "model": joined(reply.served_by for reply in replies),
        "provider": joined(reply.host for reply in replies),
        "usage": {name: total(name) for name in ("input_tokens", "output_tokens", "reasoning_tokens")},
        "asks": len(replies),
    }
    return Reply(body, cost=total("cost"), seconds=total("seconds"))
