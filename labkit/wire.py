"""The HTTP exchange under a litellm call: asked for as a stream, and handed to litellm as a whole response.

litellm words the request and reads the response. Its own streams are not used, since they invent the usage
that a server leaves out, and lose logprobs, a router's host and reasoning that only the total counts.
"""

import contextlib
import functools
import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import httpx

from labkit.errors import InputError
from labkit.models import load_litellm
from labkit.replies import Json, finish_of

# The ways to ask, best first. A server that refuses to report a stream's usage still reports it unstreamed.
WAYS = ("stream with usage", "whole", "stream")
MOST_EVENTS = 500_000  # More than any model's limit in tokens, so only a server that never stops meets it.
# The texts and lists that arrive in pieces. Any other field, such as the usage, keeps its last value.
_TEXTS = "(reasoning_)?content|text|response|refusal|arguments|partial_json|reasoning|thinking|summary"
_LISTS = r"choices|\w*[cC]andidates|parts|tool_calls|annotations|reasoning_details|thinking_blocks"
_in_pieces = functools.lru_cache(re.compile(f"{_TEXTS}|signature|{_LISTS}").fullmatch)
_PROGRESS = re.compile(rf'"({_TEXTS})"\s*:\s*"[^"]|"output_index"'.encode())
# These routes would make a handler of their own. The routes on OpenAI's client fail if they are given one.
_TAKES_HANDLER = re.compile(r"anthropic|(azure_ai/)?claude|gemini|vertex_ai|bedrock|openai_like")
_PROMPT_FIELDS = {"messages", "message", "contents", "input", "inputs", "prompt", "questions"}
_PICTURE = re.compile(rb"[A-Za-z0-9+/]{80}")
_ABOUT_STREAMING = re.compile(r"(?<![a-z])stream|include_usage", re.IGNORECASE)
# Not a context variable, since litellm copies those to the threads that run a user's callbacks.
_this_thread = threading.local()
_lending = threading.Lock()

Send = Callable[[httpx.Request], httpx.Response]
Join = Callable[[Json, Json], bool]  # Adds an event to the body, and says whether the model is done.


class _Tap(httpx.Client):
    """A client that gives this thread's model request to its exchange, and passes on any other."""

    def __init__(self, inner: httpx.Client, replaces: httpx.Client | None) -> None:
        vars(self).update(vars(inner))
        self.inner, self.replaces, self.borrowers = inner, replaces, 0

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        exchange = getattr(_this_thread, "exchange", None)
        if exchange is None or not exchange.takes(request):
            return self.inner.send(request, **options)
        options["stream"] = True
        client = self.inner if self.inner is exchange.users_client else _own_client(exchange.ssl_verify)
        return exchange.carry(request, lambda worded: client.send(worded, **options))


def _own_client(ssl_verify: Any) -> httpx.Client:
    """A client for this thread alone, since one that litellm shares allows only 100 connections."""
    handlers = vars(_this_thread).setdefault("handlers", {})
    if ssl_verify not in handlers:
        handlers[ssl_verify] = load_litellm().HTTPHandler(ssl_verify=ssl_verify)
    return handlers[ssl_verify].client


@contextlib.contextmanager
def _tapped(owner: Any, name: str, default: Any = None) -> Iterator[_Tap]:
    """Tap one of litellm's settable clients, and put it back when no call needs it."""
    with _lending:
        tap = getattr(owner, name)
        if not isinstance(tap, _Tap):
            tap = _Tap(tap or default, replaces=tap)
            setattr(owner, name, tap)
        tap.borrowers += 1
    try:
        yield tap
    finally:
        with _lending:
            tap.borrowers -= 1
            if not tap.borrowers and getattr(owner, name) is tap:
                setattr(owner, name, tap.replaces)


@dataclass
class Exchange:
    """What one call sent and received. It stays empty on a route that uses none of litellm's clients."""

    timeout: float
    ways: list[str]  # Shared by a model's calls. A way that fails is moved last.
    pictures: bool
    url: httpx.URL | None = None
    sent: Json = field(default_factory=dict)
    response: httpx.Response | None = None
    received: Json = field(default_factory=dict)  # The body of a success, as far as it came.
    failure: Exception | None = None  # litellm would report it as something else.
    ssl_verify: Any = None
    users_client: httpx.Client | None = None  # Their `litellm.client_session`, if they have set one.

    def ask(self, options: Json, *, decision: bool) -> Any:
        """litellm's response. Its routes use `client=`, a handler that they share, or `client_session`."""
        litellm = load_litellm()
        shared = litellm.llms.custom_httpx.http_handler.get_httpx_client
        self.ssl_verify = options.get("ssl_verify")
        handler = shared(None if decision else {"ssl_verify": self.ssl_verify})
        if not decision and _TAKES_HANDLER.match(options.get("custom_llm_provider") or options["model"]):
            options = options | {"client": handler}
        with _tapped(handler, "client"), _tapped(litellm, "client_session", shared().client) as session:
            self.users_client = session.replaces
            _this_thread.exchange = self
            try:
                return (litellm.systemone if decision else litellm.completion)(**options)
            finally:
                _this_thread.exchange = None

    def takes(self, request: httpx.Request) -> bool:
        """Whether this asks the model. litellm also fetches access tokens and facts about models."""
        body = _json(request.read()) if self.url in (None, request.url) else {}
        if asks := bool(body.keys() & _PROMPT_FIELDS):
            self.url, self.sent = request.url, body
        return asks

    def carry(self, request: httpx.Request, send: Send) -> httpx.Response:
        """Send a request of litellm's, and return the whole response."""
        if self.pictures and not _PICTURE.search(request.content):
            self.failure = InputError(
                "litellm leaves the pictures out of its requests to this model. "
                'Run it with Prompt(inputs="text"), or --inputs text.'
            )
        if self.failure:  # Also keeps litellm from sending again, unseen, what may have been billed.
            raise self.failure
        try:
            self.response = self._negotiate(request, send)
        except Exception as error:
            self.failure = error
            raise
        return self.response

    def _negotiate(self, request: httpx.Request, send: Send) -> httpx.Response:
        join = next((join for end, join in _FORMATS.items() if request.url.path.endswith(end)), None)
        if join is None or request.headers.get("authorization", "").startswith(("AWS4", "Signature")):
            return self._receive(request, send, _Stream(None))
        refusals = []
        for way in list(self.ways):
            stream = _Stream(None if way == "whole" else join)
            worded = _streaming(request, self.sent, join, way) if stream.join else request
            try:
                response = self._receive(worded, send, stream)
            finally:
                if stream.closed and join is _join_chat and not stream.body.get("usage") and way != "stream":
                    self._demote(way)
            if stream.events or not _refuses_way(response, other_path=worded.url != request.url):
                return response
            self._demote(way)
            refusals.append(response)
        return refusals[0]

    def _demote(self, way: str) -> None:
        self.ways[:] = sorted(self.ways, key=lambda other: other == way)

    def _receive(self, request: httpx.Request, send: Send, stream: "_Stream") -> httpx.Response:
        self.received = stream.body
        with contextlib.closing(send(request)) as head:
            try:
                stream.read(head, self.timeout)
            except Exception:
                if not stream.finished:  # Otherwise the reply is whole, and only its usage may be lost.
                    raise
        status, content = head.status_code, bytes(stream.rest)
        if stream.error:
            status, content = _status_of(stream.error), json.dumps({"error": stream.error}).encode()
        elif stream.events:
            content = json.dumps(stream.body).encode()
        if not stream.events:
            self.received = _json(content) if status < 300 else {}
        headers = [pair for pair in head.headers.raw if not re.match(b"(?i)content-|transfer-", pair[0])]
        headers.append((b"content-type", b"application/json"))
        response = httpx.Response(status, headers=headers, content=content, request=request)
        response.elapsed = timedelta(0)
        return response


@dataclass
class _Stream:
    """A response as far as it has arrived."""

    join: Join | None
    body: Json = field(default_factory=dict)
    rest: bytearray = field(default_factory=bytearray)  # All that a server sends if it ignores `stream`.
    events: int = 0
    finished: bool = False  # The provider has said that the model is done.
    closed: bool = False  # Nothing more will follow.
    error: Any = None  # What the provider sent in place of the end.
    progressed: float = field(default_factory=time.monotonic)

    def read(self, head: httpx.Response, timeout: float) -> None:
        join = self.join if head.is_success else None
        prefix = b"" if join is _join_ollama else b"data:"
        pending = b""
        for line in self._lines(head, timeout):
            if join and line.startswith(prefix):
                pending = self._add(join, pending + line.removeprefix(prefix).strip())
            elif pending.startswith(b"{"):
                raise ValueError("an event is not JSON")
            elif not line.startswith(b":"):  # A colon starts a comment that keeps the connection alive.
                pending = b""
                self.rest += b"" if self.events else line + b"\n"
            if self.closed or self.error:
                break
        self.closed |= self.finished  # It ended in good order, if without a closing mark.
        if join and not (self.finished or self.error) and (self.events or not self.rest.strip()):
            raise ValueError("it ended before the model had finished")

    def _lines(self, head: httpx.Response, timeout: float) -> Iterator[bytes]:
        """httpx times each read alone, so it never gives up on a server that only keeps the line open."""
        begun, is_stream = b"", "event-stream" in head.headers.get("content-type", "")
        for chunk in head.iter_bytes():
            *lines, begun = (begun + chunk).split(b"\n")
            yield from lines
            if chunk.strip() and not (is_stream or self.events or chunk.startswith(b":")):
                self.progressed = time.monotonic()
            if time.monotonic() - self.progressed > timeout or self.events > MOST_EVENTS:
                raise httpx.ReadTimeout("no progress")
        yield begun

    def _add(self, join: Join, data: bytes) -> bytes:
        """Join an event to the body, or give it back if it is not whole yet: it may take several lines."""
        if data == b"[DONE]":
            self.closed = True
            self.finished |= bool(self.body.get("usage"))  # Some servers name no reason for finishing.
            return b""
        try:
            event = json.loads(data.decode(errors="replace"))
        except ValueError:
            return data
        if isinstance(event, dict):
            error = event.pop("error", None) or (event if event.get("type") == "error" else None)
            if error and self.finished:
                raise ValueError("an error followed the reply")
            self.finished |= join(self.body, event)
            self.error = error
            self.events += not error
            if time.monotonic() - self.progressed > 0.01 and _PROGRESS.search(data):  # Searching is slow.
                self.progressed = time.monotonic()
        return b""


def _join_chat(body: Json, event: Json) -> bool:
    choices = event.get("choices") or []
    finished = any(choice.get("finish_reason") for choice in body.get("choices") or [])
    for choice in choices:
        choice["index"] = choice.get("index") or 0
        choice["message"] = choice.pop("delta", choice.get("message")) or {}
        if finished and (choice.get("error") or finish_of(choice.get("finish_reason")) == "fault"):
            raise ValueError("an error followed the reply")
    _merge(body, event | {"object": "chat.completion"})
    return any(choice.get("finish_reason") for choice in choices)


def _join_responses(body: Json, event: Json) -> bool:
    if event.get("type") == "response.output_item.done":
        body.setdefault("output", []).append(event["item"])
    elif response := event.get("response"):
        body |= response | {"output": response.get("output") or body.get("output", [])}
    return event.get("type") in ("response.completed", "response.incomplete", "response.failed")


def _join_anthropic(body: Json, event: Json) -> bool:
    match event.get("type"):
        case "message_start":
            body |= event["message"] | {"content": []}
        case "content_block_start":
            body["content"].append(event["content_block"])
        case "content_block_delta":
            block = body["content"][event["index"]]
            _merge(block, event["delta"] | {"type": block["type"]})
        case "message_delta":
            _merge(body, event["delta"] | {"usage": event.get("usage")})
            for block in body["content"]:
                with contextlib.suppress(ValueError):  # A tool's input may be absent, or cut by the limit.
                    block["input"] = json.loads(block.pop("partial_json", ""))
    return bool(body.get("stop_reason"))


def _join_gemini(body: Json, event: Json) -> bool:
    candidates = [{"index": 0} | candidate for candidate in event.get("candidates") or []]
    _merge(body, event | {"candidates": candidates or None})
    return any(c.get("finishReason") for c in candidates) or "blockReason" in body.get("promptFeedback", {})


def _join_ollama(body: Json, event: Json) -> bool:
    _merge(body, event)
    return bool(event.get("done") or event.get("done_reason"))


_FORMATS: dict[str, Join] = {
    "/chat/completions": _join_chat,
    "/responses": _join_responses,
    "/messages": _join_anthropic,
    ":generateContent": _join_gemini,
    "/api/chat": _join_ollama,
    "/api/generate": _join_ollama,
}


def _merge(whole: Json, piece: Json) -> None:
    for key, new in piece.items():
        if new is None:
            continue
        old = whole.get(key)
        if key == "content" and {type(old), type(new)} == {str, list}:  # Mistral sends thinking as parts.
            old, new = (v if isinstance(v, list) else [{"type": "text", "text": v}] for v in (old, new))
            whole[key] = old
        if isinstance(old, dict) and isinstance(new, dict):
            _merge(old, new)
        elif isinstance(old, list) and isinstance(new, list) and _in_pieces(key):
            for item in new:
                if (begun := _continued_by(item, old)) is None:
                    old.append(item)
                else:
                    _merge(begun, item)
        elif isinstance(old, str) and isinstance(new, str) and _in_pieces(key):
            whole[key] = old + new
        elif old is None or new:
            whole[key] = new


def _continued_by(item: Any, earlier: list[Any]) -> Json | None:
    """The earlier item of a list that this one is the next piece of, if any."""
    if not isinstance(item, dict) or not earlier:
        return None
    if "index" in item:
        names = ["index", *(name for name in ("id", "type") if item.get(name))]
        same = (old for old in reversed(earlier) if all(old.get(n) in (None, item[n]) for n in names))
        return next(same, None)
    last = earlier[-1]
    both_text = item.keys() & last.keys() & {"text", "thinking"}
    return last if both_text and item.get("thought") == last.get("thought") else None


def _streaming(request: httpx.Request, body: Json, join: Join, way: str) -> httpx.Request:
    """The same request, asking for a stream."""
    url = request.url
    if join is _join_gemini:
        url = url.copy_with(path=url.path.replace(":generateContent", ":streamGenerateContent"))
        url = url.copy_set_param("alt", "sse")
    else:
        body = body | {"stream": True}
    if join is _join_chat and way == "stream with usage":
        body = body | {"stream_options": {"include_usage": True}}
    headers = [pair for pair in request.headers.raw if pair[0].lower() != b"content-length"]
    content = json.dumps(body)
    return httpx.Request("POST", url, headers=headers, content=content, extensions=request.extensions)


def _refuses_way(response: httpx.Response, *, other_path: bool) -> bool:
    """Whether the server objects to streaming, or to its absence. Such a refusal is not billed."""
    if other_path and response.status_code in (404, 405, 501):
        return True
    if response.is_success or response.status_code in (408, 429):
        return False
    objects = response.is_client_error or re.search("support|implement", response.text, re.IGNORECASE)
    return bool(objects and _ABOUT_STREAMING.search(response.text))


def _status_of(error: Any) -> int:
    """The HTTP status that an error inside a stream stands for."""
    code = str(error.get("code") if isinstance(error, dict) else None)
    if re.fullmatch("[45][0-9][0-9]", code):
        return int(code)
    return 429 if re.search("rate_limit|insufficient_quota", str(error)) else 502


def _json(content: bytes) -> Json:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(content), dict):
            return value
    return {}
