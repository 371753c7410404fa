"""A chat and decision server on loopback, for real litellm to talk to."""

import json
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

THROW = '{"strategy": "draw", "x": 0.0, "vx": 0.0, "vz": 2.11}'


@dataclass
class Response:
    """`body` is JSON unless it is a string. `drop` closes the connection unanswered.

    A chat completion is streamed if the request asks for that, unless `stream` is False. `pieces` are sent
    in place of any body, one by one, `gap` seconds apart.
    """

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0.0
    drop: bool = False
    stream: bool = True
    pieces: object = None
    gap: float = 0.0


def events(*values):
    """Server-sent events."""
    return [f"data: {v if isinstance(v, str) else json.dumps(v)}\n\n".encode() for v in values]


def chunks(body, *, usage=True):
    """A chat completion as the events of a stream, with each text in two halves."""
    head = {name: value for name, value in body.items() if name not in ("choices", "usage")}
    head["object"] = "chat.completion.chunk"
    choice = dict(body["choices"][0])
    first, second = dict(choice.pop("message")), {}
    for name in ("content", "reasoning", "reasoning_content"):
        if isinstance(text := first.get(name), str):
            first[name], second[name] = text[: len(text) // 2], text[len(text) // 2 :]
    if calls := first.get("tool_calls"):
        first["tool_calls"] = [{"index": index, **call} for index, call in enumerate(calls)]
    choices = [{"index": 0, "delta": first}, {"index": 0, "delta": second}, {**choice, "delta": {}}]
    last = [{**head, "choices": [], "usage": body["usage"]}] if usage and "usage" in body else []
    return events(*({**head, "choices": [one]} for one in choices), *last, "[DONE]")


def chat(text=THROW, *, finish_reason="stop", model="loop-1", logprobs=None, **message):
    choice = {"index": 0, "finish_reason": finish_reason, "logprobs": logprobs}
    choice["message"] = {"role": "assistant", "content": text, **message}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [choice],
        "usage": usage,
    }


def decision(request, *, model="loop-1"):
    """A valid answer to every question: 0.7 on a choice's first option, and 0.25 on each noul."""
    answers = {}
    for name, question in request["questions"].items():
        if question["type"] == "noul":
            answers[name] = {"type": "noul", "noul": 0.25}
        else:
            first, *rest = question["criteria"]
            probabilities = {first: 0.7} | {key: 0.3 / len(rest) for key in rest}
            answers[name] = {
                "type": "choice",
                "choice": first,
                "probabilities": probabilities,
                "confidence": 0.6,
            }
    return {"model": model, "answers": answers, "usage": {"input_tokens": 700, "output_tokens": 114}}


def error(status, message="failed", **headers):
    return Response(
        {"error": {"message": message}}, status, {k.replace("_", "-"): v for k, v in headers.items()}
    )


def normal(request):
    return decision(request) if "questions" in request else chat()


def text_of(request):
    """All the text of a chat request."""
    parts = [
        m["content"] if isinstance(m["content"], list) else [{"text": m["content"]}]
        for m in request["messages"]
    ]
    return "\n".join(part.get("text", "") for message in parts for part in message)


class Server(ThreadingHTTPServer):
    """Set `respond` to a function from the request's JSON to a body or a `Response`.

    `requests`, `paths`, `headers` and `times` list what arrived.
    """

    request_queue_size = 256
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond = normal
        self.requests, self.paths, self.headers, self.times = [], [], [], []
        self.lock = threading.Lock()
        self.closing = threading.Event()
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = self.root + "/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Killed clients are part of the tests.
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(raw := self.rfile.read(size)) < size:
            return
        request, server = json.loads(raw), self.server
        with server.lock:
            server.requests.append(request)
            server.paths.append(self.path)
            server.headers.append(self.headers)
            server.times.append(time.monotonic())
            response = server.respond(request)
        response = response if isinstance(response, Response) else Response(response)
        if server.closing.wait(response.delay) or response.drop:
            return
        is_text, pieces = isinstance(response.body, str), response.pieces
        if request.get("stream") and response.stream and not is_text and response.body.get("choices"):
            pieces = chunks(response.body, usage="stream_options" in request)
        if pieces is not None:
            self.send_response(response.status)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece)
                if server.closing.wait(response.gap):
                    break
            return
        body = (response.body if is_text else json.dumps(response.body)).encode()
        self.send_response(response.status)
        kind = "text/html" if is_text else "application/json"
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
