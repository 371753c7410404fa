"""How to ask each kind of API for a stream, and how to join the stream into that API's ordinary response."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from labkit.replies import Json

# The fields whose text arrives in pieces. Any other field keeps the last value that was sent.
_IN_PIECES = {
    *("content", "text", "response", "refusal", "arguments", "partial_json"),
    *("reasoning", "reasoning_content", "thinking", "summary", "signature"),
}


@dataclass
class Stream:
    """A response as far as it has arrived.

    Attributes:
        body: The events so far, joined.
        events: How many events that is.
        finished: Whether the provider has said that the model is done.
        closed: Whether it has also said that nothing more will follow.
        error: The error that the provider sent in place of the rest.
        other: The bytes that were no part of a stream. A server that ignores `stream` sends only these.
    """

    body: Json = field(default_factory=dict)
    events: int = 0
    finished: bool = False
    closed: bool = False
    error: Any = None
    other: bytearray = field(default_factory=bytearray)

    def read(self, chunks: Iterable[bytes], api: "Api") -> None:
        """Join events until the stream ends. Raises ValueError for one that is garbled."""
        pending = b""
        for line in _lines(chunks):
            if not line.startswith(api.prefix):
                if pending.startswith(b"{"):
                    raise ValueError("an event is not JSON")
                pending = b""
                if not self.events and not line.startswith(b":"):  # A colon starts a keep-alive comment.
                    self.other += line + b"\n"
                continue
            pending += line.removeprefix(api.prefix).strip()
            if pending == b"[DONE]":
                self.closed = True
                self.finished |= bool(self.body.get("usage"))  # Some servers name no reason for finishing.
                return
            try:
                event = json.loads(pending.decode(errors="replace"))
            except ValueError:  # An event may take several lines.
                continue
            pending = b""
            if isinstance(event, dict):
                self.error = event.pop("error", None) or (event if event.get("type") == "error" else None)
                self.finished |= api.join(self.body, event)
                if self.error:
                    return
                self.events += 1


@dataclass(frozen=True)
class Api:
    """A wire format. `join(body, event)` adds an event to the body, and says whether the model is done."""

    join: Callable[[Json, Json], bool]
    prefix: bytes = b"data:"


def api_at(path: str) -> Api | None:
    """The format that is spoken at a URL's path, if it is one that can be streamed."""
    return next((api for ending, api in _APIS.items() if path.endswith(ending)), None)


def _join_chat(body: Json, event: Json) -> bool:
    choices = event.get("choices") or []
    for choice in choices:
        choice["index"] = choice.get("index") or 0
        choice["message"] = choice.pop("delta", choice.get("message")) or {}
    _merge(body, event | {"object": "chat.completion"})
    return any(choice.get("finish_reason") for choice in choices)


def _join_responses(body: Json, event: Json) -> bool:
    kind = event.get("type")
    if kind == "response.output_item.done":
        body.setdefault("output", []).append(event["item"])
    elif response := event.get("response"):
        body |= response | {"output": response.get("output") or body.get("output", [])}
    return kind in ("response.completed", "response.incomplete", "response.failed")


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
    candidates = event.get("candidates") or []
    for candidate in candidates:
        candidate.setdefault("index", 0)
    _merge(body, event)
    return any(c.get("finishReason") for c in candidates) or "blockReason" in body.get("promptFeedback", {})


def _join_ollama(body: Json, event: Json) -> bool:
    _merge(body, event)
    return bool(event.get("done") or event.get("done_reason"))


CHAT, GEMINI = Api(_join_chat), Api(_join_gemini)
_APIS = {
    "/chat/completions": CHAT,
    "/responses": Api(_join_responses),
    "/messages": Api(_join_anthropic),
    ":generateContent": GEMINI,
    "/api/chat": Api(_join_ollama, prefix=b""),
    "/api/generate": Api(_join_ollama, prefix=b""),
}


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Split as bytes: text would also be split at separators that JSON allows inside a string."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
    yield rest


def _merge(whole: Json, piece: Json) -> None:
    for key, new in piece.items():
        old = whole.get(key)
        if key == "content" and {type(old), type(new)} == {str, list}:  # Mistral sends thinking as parts.
            old, new = (v if isinstance(v, list) else [{"type": "text", "text": v}] for v in (old, new))
            whole[key] = old
        if isinstance(old, dict) and isinstance(new, dict):
            _merge(old, new)
        elif isinstance(old, list) and isinstance(new, list):
            for item in new:
                if (begun := _continued_by(item, old)) is None:
                    old.append(item)
                else:
                    _merge(begun, item)
        elif isinstance(old, str) and isinstance(new, str) and key in _IN_PIECES:
            whole[key] = old + new
        elif old is None or new not in (None, ""):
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
