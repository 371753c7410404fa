"""The one rule for what may be written down: a value is hidden unless it is plainly no secret.

A credential only lets a request in, so it is left out, and a new key is the same model. Other hidden text
may shape the reply, so its digest stands in for it, and two values stay two variants.
"""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

BLANK = "[redacted]"
_KINDS = r"api|access|secret|private|subscription|auth|session|security|identity|bearer|refresh|(\b|_)(ad|hf)"
_ACCESS = "key_id|secret|password|credentials|auth|authorization|cookie"
_CREDENTIAL = re.compile(
    rf"(^keys?|^token|({_KINDS})[-_]?(key|token)s?|({_ACCESS}|passwd|passphrase|credential|\bpin)s?)$", re.I
)
_NEVER_SHOWN = re.compile(rf"(key|token|headers|{_ACCESS})$", re.I)  # Such as eos_token.
_ALWAYS_SHOWN = re.compile(r"(^|_)(version|models?|region_name|location|stop|order|type)$")
# Only under these names are words and long numbers shown. Anywhere else they could be a password.
_READABLE_NAMES = """
    budget category choice collection content ctx description device dtype effort enum format ignore include
    inputs instructions label length level limit message method modalities mode name only path predict prompt
    provider quantizations reasoning required role seed seqs sequences size sort summary system template text
    think thinking threshold tier title tokens verbosity
"""
_READABLE = re.compile(rf"(^|_|(?<=[a-z])(?=[A-Z]))(?i:{'|'.join(_READABLE_NAMES.split())})$")
# What is shown under any other name, and in an endpoint's path. It includes what is hidden already.
_HARMLESS = re.compile(
    r".{,3}|([^\W\d]|[ ,-]){,5}|v\d(alpha|beta)\d?|openai|anthropic|deployments|~[0-9a-f]{8}|\[redacted\]"
)
_LONG_NUMBER = 100_000
_SHORTEST_KEY = 8  # Shorter keys are placeholders such as "none", which ordinary text holds too.
# It has a digit or is long, unlike "Bearer securities".
_KEY_SHAPED = re.compile(r"(?<![\w-])(sk-|Bearer )(?=[\w-]*[0-9]|[\w-]{16})[\w.+/=-]{8,}")
_PIECE = re.compile(rf"[!-~]{{{_SHORTEST_KEY},}}")
_WORD = re.compile(r"\W*([A-Za-z][a-z]{,12}|[\w.'-]{,7}|(?<=~)[0-9a-f]{8})\W*")  # Or a digest.
# What problems and answers are made of: numbers, names, punctuation, prose and the tags around thinking.
_ORDINARY = re.compile(r"""(?s).{,5}|[\d.eE+%-]+|[A-Za-z_]{,20}|.*[\s"':,{}\[\]<>\x80-\U0010ffff].*""")


def public_settings(value: Any, name: str = "", keys: Collection[str] = ()) -> Any:
    """Settings of any depth as they may be written. Giving it its own result changes nothing."""
    is_never_shown = _NEVER_SHOWN.search(name)
    if isinstance(value, Mapping):
        left_out = _NEVER_SHOWN if is_never_shown else _CREDENTIAL
        pairs = [(n, v) for n, v in value.items() if not (left_out.search(str(n)) or v in list(keys))]
        if is_never_shown and pairs:
            return _digest(sorted(pairs))
        shown = {n: public_settings(v, str(n), keys) for n, v in pairs}
        return {n: v for n, v in shown.items() if v != {}}
    if is_never_shown:
        return value if re.fullmatch("[0-9a-f]{8}", str(value)) else _digest(value)
    if isinstance(value, list | tuple):
        return [public_settings(item, name, keys) for item in value]
    if isinstance(value, str):
        return _public_text(without(keys, value), name)
    is_long = isinstance(value, int | float) and abs(value) >= _LONG_NUMBER and value % 1 == 0
    return f"~{_digest(int(value))}" if is_long and not _READABLE.search(name) else value


def _public_text(text: str, name: str) -> str:
    if _ALWAYS_SHOWN.search(name) and "://" not in text:
        return text
    if _READABLE.search(name):
        return _PIECE.sub(lambda run: run[0] if _WORD.fullmatch(run[0]) else f"~{_digest(run[0])}", text)
    return text if _HARMLESS.fullmatch(text) else f"~{_digest(text)}"


def public_url(url: str | None, keys: Collection[str] = ()) -> str | None:
    """An endpoint without a login or a secret in its path, such as `keys`."""
    parts = urlsplit(without_login(url or "") or "")
    path = "/".join(public_settings(_blanked(parts.path, keys).split("/")))
    return parts._replace(path=path).geturl() or None


def without_login(url: str) -> str | None:
    """An endpoint without its user or its query, but for a version."""
    parts = urlsplit(url)
    query = urlencode([pair for pair in parse_qsl(parts.query) if "version" in pair[0]])
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=host, path=parts.path.rstrip("/"), query=query).geturl() or None


def without(secrets: Iterable[str], data: Any) -> Any:
    """Messages or replies without secrets, but for a placeholder that they could hold, such as 00000000."""
    return _blanked(data, [secret for secret in secrets if not _ORDINARY.fullmatch(secret)])


def credentials(settings: Any) -> list[str]:
    """What settings hold under a credential's name or in a key's shape, also without a word like "Bearer"."""
    found = []
    for names, text in _leaves(settings):
        if any(map(_CREDENTIAL.search, names)) or _KEY_SHAPED.fullmatch(str(text)):
            found += [str(text), *str(text).split()[1:2]]
    return found


class Secrets:
    """Blanks what a provider may echo: the `keys` of a model and of the environment, and all hidden text."""

    def __init__(self, settings: Any = None, *, api_key: str | None = None, api_base: str | None = None):
        url = urlsplit(api_base or "")
        keys = [api_key or "", url.password or "", unquote(url.password or ""), *credentials(settings)]
        keys += [value for name, value in parse_qsl(url.query) if "version" not in name]
        keys += [v for name, v in os.environ.items() if _CREDENTIAL.search(name) or _NEVER_SHOWN.search(name)]
        self.keys = {key.strip() for key in keys if len(key.strip()) >= _SHORTEST_KEY}
        values = _leaves([settings, url.path.split("/")])
        hidden = [str(value) for names, value in values if public_settings(value, names[-1]) != value]
        pieces = _PIECE.findall(" ".join(hidden)) + re.findall(r"[\w-]{16,}", " ".join(hidden))  # As in URLs.
        hidden += [piece for piece in pieces if not _WORD.fullmatch(piece)]
        self._all = self.keys | {text for text in hidden if len(text) > 3}

    def blank(self, text: str) -> str:
        """A message without any secret."""
        return _blanked(text, self._all)

    def describe(self, error: BaseException) -> str:
        """An exception as one short line that holds no secret."""
        return " ".join(self.blank(f"{type(error).__name__}: {error}").split())[:500]

    def blank_reply(self, body: dict[str, Any]) -> dict[str, Any]:
        """A reply without any secret. The served model's name stays, though it is often in the endpoint."""
        served = {"model": without(self.keys, body["model"])} if "model" in body else {}
        return without(self._all, body) | served


def _leaves(value: Any, names: tuple[str, ...] = ("",)) -> Iterator[tuple[tuple[str, ...], str | int]]:
    """Each text and whole number in nested settings, with the names that it lies under."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves(inner, (*names, str(name)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, names)
    elif isinstance(value, str | int):
        yield names, value


def _blanked(data: Any, secrets: Collection[str]) -> Any:
    if isinstance(data, dict):
        return {name: _blanked(inner, secrets) for name, inner in data.items()}
    if isinstance(data, list):
        return [_blanked(item, secrets) for item in data]
    if not isinstance(data, str):
        return data
    for secret in sorted(secrets, key=len, reverse=True):
        data = data.replace(secret, BLANK)
    return _KEY_SHAPED.sub(BLANK, data)


def _digest(value: Any) -> str:
    """Stored runs are found by these digests, so they must never change."""
    return hashlib.sha256(json.dumps(value, separators=(",", ":"), default=str).encode()).hexdigest()[:8]
