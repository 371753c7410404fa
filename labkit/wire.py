"""The HTTP exchange underneath one litellm call: streamed, held to a deadline, and kept as it came.

litellm is asked for an ordinary response, and the streaming is done here. Its own streams rename the model
that served the reply, invent the usage that a server leaves out, report a model that repeats itself as a
server error, and lose the reply of a server that ignores `stream`.

No one option of litellm reaches the HTTP clients of all its routes, so `httpx.Client.send` is wrapped. The
wrapper does nothing outside `Wire.attached()`.
"""

import contextlib
import json
import queue
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

import httpx

from labkit.errors import InputError
from labkit.failures import TimedOutError, TransientError
from labkit.replies import Json
from labkit.streams import CHAT, GEMINI, Api, Stream, api_at

# The ways to ask, best first. A server that refuses to report a stream's usage still reports it unstreamed.
WAYS = ("stream with usage", "whole", "stream")
_PROMPT_FIELDS = {"messages", "message", "contents", "input", "inputs", "prompt"}
_PICTURE = re.compile(rb"[A-Za-z0-9+/]{80}")
_ABOUT_STREAMING = re.compile(r"(?<![a-z])stream|include_usage", re.IGNORECASE)
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_current: ContextVar["Wire | None"] = ContextVar("wire", default=None)

Send = Callable[[httpx.Request], httpx.Response]


class Wire:
    """One call's exchange with the provider.

    Args:
        timeout: Seconds from sending a request to its last byte.
        ways: The ways to ask, in order. It is shared by a model's calls, and a way that fails is moved last.
        pictures: Whether the request must carry a picture.

    Attributes:
        sent: The JSON that litellm made of the request.
        response: The provider's response, with a stream joined into one body.
        partial: What a stream held when it broke off.
        failure: What went wrong here. litellm would report it as something else.
    """

    def __init__(self, timeout: float, ways: list[str], *, pictures: bool) -> None:
        self.timeout, self.ways, self.pictures = timeout, ways, pictures
        self.sent: Json = {}
        self.response: httpx.Response | None = None
        self.partial: Json | None = None
        self.failure: Exception | None = None

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        """Carry this thread's model requests."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @property
    def received(self) -> Json:
        """The body of a successful response, or an empty dict."""
        return _json(self.response.content) if self.response and self.response.is_success else {}

    def carry(self, request: httpx.Request, send: Send) -> httpx.Response:
        """Send a request of litellm's, and return the whole response."""
        if self.failure:  # litellm must not send again, unseen, what may have been billed.
            raise self.failure
        body = _json(request.read())
        if not body.keys() & {*_PROMPT_FIELDS, "questions"}:  # Such as a request for an access token.
            return _whole(response := send(request), response.read(), request)
        self.sent = body
        try:
            if self.pictures and not _PICTURE.search(request.content):
                raise InputError(
                    "litellm leaves the pictures out of its requests to this model. "
                    'Run it with Prompt(inputs="text"), or --inputs text.'
                )
            self.response = self._negotiate(request, send)
        except (InputError, TransientError) as error:
            self.failure = error
            raise
        return self.response

    def _negotiate(self, request: httpx.Request, send: Send) -> httpx.Response:
        signed = request.headers.get("authorization", "").startswith(("AWS4", "Signature"))
        api = None if signed or self.sent.get("stream") else api_at(request.url.path)
        if api is None:
            return self._exchange(request, send, None, Stream())
        refusals: list[httpx.Response] = []
        for way in list(self.ways):
            stream, streaming = Stream(), way != "whole"
            worded = _streaming(request, self.sent, api, way) if streaming else request
            try:
                response = self._exchange(worded, send, api if streaming else None, stream)
            finally:
                if stream.closed and way == WAYS[0] and not stream.body.get("usage"):
                    self._demote(way)  # The server leaves the usage out of its streams.
            if stream.events or not _refuses_way(response, other_path=worded.url != request.url):
                return response
            self._demote(way)
            refusals.append(response)
        return refusals[0]

    def _demote(self, way: str) -> None:
        self.ways[:] = sorted(self.ways, key=lambda other: other == way)

    def _exchange(
        self, request: httpx.Request, send: Send, api: Api | None, stream: Stream
    ) -> httpx.Response:
        arrivals = _arrivals(request, send, time.monotonic() + self.timeout)
        try:
            head = next(arrivals)
            if api is None or not head.is_success:
                return _whole(head, b"".join(arrivals), request)
            stream.read(arrivals, api)
            if not (stream.finished or stream.error or (stream.other.strip() and not stream.events)):
                raise ValueError("it ended before the model had finished")
        except _NOT_SENT as error:
            raise TransientError(f"cannot connect to {request.url.host} ({error})") from None
        except (httpx.RequestError, ValueError, LookupError, TypeError, AttributeError) as error:
            if not stream.finished:  # Otherwise the reply is whole, and only its usage may be lost.
                self.partial = stream.body or None
                if isinstance(error, httpx.TimeoutException):
                    raise TimedOutError(f"Timeout: no whole reply in {self.timeout:g} s") from None
                raise TransientError(f"the connection broke off ({error})", may_be_billed=True) from None
        finally:
            arrivals.close()
        if stream.error:
            self.partial = stream.body if stream.events else None
            head.status_code = _status_of(stream.error)
            return _whole(head, json.dumps({"error": stream.error}).encode(), request)
        return _whole(head, json.dumps(stream.body).encode() if stream.events else stream.other, request)


def _send(client: httpx.Client, request: httpx.Request, **options: Any) -> httpx.Response:
    if (wire := _current.get()) is None or request.method != "POST":
        return _plain_send(client, request, **options)
    options["stream"] = True
    return wire.carry(request, lambda worded: _plain_send(client, worded, **options))


_plain_send = httpx.Client.send
httpx.Client.send = _send  # type: ignore[method-assign, assignment]


def _streaming(request: httpx.Request, body: Json, api: Api, way: str) -> httpx.Request:
    """The same request, asking for a stream."""
    url = request.url
    if api is GEMINI:
        url = url.copy_with(path=url.path.replace(":generateContent", ":streamGenerateContent"))
        url = url.copy_set_param("alt", "sse")
    else:
        body = body | {"stream": True}
    if api is CHAT and way == "stream with usage":
        body = body | {"stream_options": {"include_usage": True}}
    headers = [pair for pair in request.headers.raw if pair[0].lower() != b"content-length"]
    return httpx.Request(
        "POST", url, headers=headers, content=json.dumps(body), extensions=request.extensions
    )


def _refuses_way(response: httpx.Response, *, other_path: bool) -> bool:
    """Whether the server objects to streaming, or to its absence. Such a refusal is not billed."""
    if other_path and response.status_code in (404, 405, 501):
        return True
    if response.is_success or response.status_code in (408, 429):
        return False
    objects = response.is_client_error or re.search("support|implement", response.text, re.IGNORECASE)
    return bool(objects and _ABOUT_STREAMING.search(response.text))


def _arrivals(request: httpx.Request, send: Send, deadline: float) -> Generator[Any, None, None]:
    """The response's head, then its bytes. httpx times each read alone, so a trickle would never time out."""
    arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()
    unwanted = threading.Event()

    def receive() -> None:
        try:
            with contextlib.closing(send(request)) as response:
                arrived.put(response)
                for chunk in response.iter_bytes():
                    if unwanted.is_set():  # Hanging up stops the model, and with it the bill.
                        return
                    arrived.put(chunk)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=receive, daemon=True).start()
    try:
        while (left := deadline - time.monotonic()) > 0:
            with contextlib.suppress(queue.Empty):
                if (item := arrived.get(timeout=min(left, 3600))) is None:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
        raise httpx.ReadTimeout("the deadline has passed")
    finally:
        unwanted.set()


def _whole(head: httpx.Response, content: bytes | bytearray, request: httpx.Request) -> httpx.Response:
    framing = (b"content-length", b"content-encoding", b"transfer-encoding", b"content-type")
    headers = [pair for pair in head.headers.raw if pair[0].lower() not in framing]
    headers.append((b"content-type", b"application/json"))
    response = httpx.Response(head.status_code, headers=headers, content=bytes(content), request=request)
    response.elapsed = timedelta(0)
    return response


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
