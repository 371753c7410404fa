"""The one rule for what may be written down: a value is hidden unless it is plainly no secret.

A credential only lets a request in, so it is left out, and a new key is the same model. Other hidden text
may shape the reply, so its digest stands in for it, and two values stay two variants.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
_SHORTEST_PASSWORD = 6
_DIGEST = re.compile("~?[0-9a-f]{8}")
_KEY_SHAPED = re.compile(r"\bBearer [!-~]{8,}|\bsk-[\w-]{8,}")
# In a prompt or a reply a key must also be long, unlike "sk-1+2k+1/2" and "Bearer securities".
_KEY_IN_TEXT = re.compile(r"(?<![\w-])((sk-|Bearer )(?=[\w-]{16})|Bearer (?=[\w-]*[0-9]))[\w.+/=-]{8,}")
_SHORTEST = 8  # Shorter keys are placeholders such as "none", which ordinary text holds too.
_PIECE = re.compile(rf"[!-~]{{{_SHORTEST},}}")
_WORD = re.compile(r"\W*([A-Za-z][a-z]{,12}|[\w.'-]{,7}|(?<=~)[0-9a-f]{8})\W*")  # A word, or a digest.
# What prompts and answers are made of: numbers, names, punctuation, prose and the tags around thinking.
_ORDINARY = re.compile(r"""[\d.eE+%-]+|[A-Za-z_]{,20}|.*[\s"':,{}\[\]<>\x80-\U0010ffff].*""", re.DOTALL)


def public_settings(value: Any, name: str = "") -> Any:
    """Settings of any depth as they may be written. Giving it its own result changes nothing."""
    if _NEVER_SHOWN.search(name):
        if isinstance(value, Mapping):
            value = sorted(pair for pair in value.items() if not _NEVER_SHOWN.search(pair[0]))
        if value == []:
            return {}
        return value if _DIGEST.fullmatch(str(value)) else _digest(value)
    if isinstance(value, Mapping):
        kept = {n: public_settings(v, str(n)) for n, v in value.items() if not _CREDENTIAL.search(str(n))}
        return {name: inner for name, inner in kept.items() if inner != {}}
    if isinstance(value, list | tuple):
        return [public_settings(item, name) for item in value]
    if isinstance(value, str):
        return _public_text(_KEY_SHAPED.sub(BLANK, value), name)
    is_long = isinstance(value, int | float) and abs(value) >= 10 ** (_SHORTEST_PASSWORD - 1)
    if is_long and value % 1 == 0 and not _READABLE.search(name):
        return f"~{_digest(int(value))}"
    return value


def _public_text(text: str, name: str) -> str:
    if _ALWAYS_SHOWN.search(name) and "://" not in text:
        return text
    if _READABLE.search(name):
        return _PIECE.sub(lambda run: run[0] if _WORD.fullmatch(run[0]) else f"~{_digest(run[0])}", text)
    is_hidden = text == BLANK or (text.startswith("~") and _DIGEST.fullmatch(text))
    return text if is_hidden or len(text) < _SHORTEST_PASSWORD else f"~{_digest(text)}"


def without_keys(settings: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    """Settings without those whose value is surely a key, whatever they are called."""
    kept = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            kept[name] = without_keys(value, keys)
        elif not (isinstance(value, str) and (value in keys or _KEY_SHAPED.fullmatch(value))):
            kept[name] = value
    return kept


def public_url(url: str | None, keys: Sequence[str] = ()) -> str | None:
    """An endpoint without its user, its query (but for a version) or a secret in its path, such as `keys`."""
    parts = urlsplit(url or "")
    path = "/".join(public_settings(_replaced(parts.path, keys).rstrip("/").split("/"), "path"))
    query = urlencode([pair for pair in parse_qsl(parts.query) if "version" in pair[0]])
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], path=path, query=query).geturl() or None


def blanked(data: Any, secrets: Iterable[str]) -> Any:
    """Messages or replies without secrets, but for a placeholder that they could hold, such as 00000000."""
    sure = [
        secret for secret in _longest_first(secrets, _SHORTEST_PASSWORD) if not _ORDINARY.fullmatch(secret)
    ]

    def blank(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: blank(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return list(map(blank, value))
        return _KEY_IN_TEXT.sub(BLANK, _replaced(value, sure)) if isinstance(value, str) else value

    return blank(data)


def credentials(settings: Any) -> list[str]:
    """What stands under a credential's name in settings, also without a scheme such as "Bearer"."""
    texts = [str(value) for names, value in _leaves(settings) if any(map(_CREDENTIAL.search, names))]
    return texts + [word for text in texts for word in text.split()[1:2]]


class Secrets:
    """Blanks what a provider may echo: the `keys` of a model and of the environment, and all hidden text."""

    def __init__(self, settings: Any = None, *, api_key: str | None = None, api_base: str | None = None):
        url = urlsplit(api_base or "")
        keys = [api_key, url.password, unquote(url.password or ""), *credentials(settings)]
        keys += [value for name, value in parse_qsl(url.query) if "version" not in name]
        keys += [v for name, v in os.environ.items() if _CREDENTIAL.search(name) or _NEVER_SHOWN.search(name)]
        hidden = [
            str(value) for names, value in _leaves(settings) if public_settings(value, names[-1]) != value
        ]
        text = " ".join(hidden)
        pieces = url.path.split("/") + _PIECE.findall(text) + re.findall(r"[\w-]{16,}", text)  # As in a URL.
        hidden += [piece for piece in pieces if not _WORD.fullmatch(piece)]
        self.keys = _longest_first(keys, _SHORTEST)
        self._all = _longest_first(self.keys + hidden, _SHORTEST_PASSWORD)

    def blank(self, text: str) -> str:
        """A message without any secret."""
        return _KEY_SHAPED.sub(BLANK, _replaced(text, self._all))

    def describe(self, error: BaseException) -> str:
        """An exception as one short line that holds no secret."""
        return " ".join(self.blank(f"{type(error).__name__}: {error}").split())[:500]

    def blank_reply(self, body: dict[str, Any]) -> dict[str, Any]:
        """A reply without any secret. The served model's name stays, though it is often in the endpoint."""
        served = {"model": blanked(body["model"], self.keys)} if "model" in body else {}
        return blanked(body, self._all) | served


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


def _longest_first(secrets: Iterable[Any], shortest: int) -> list[str]:
    stripped = {secret.strip() for secret in secrets if secret}
    return sorted((secret for secret in stripped if len(secret) >= shortest), key=len, reverse=True)


def _replaced(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, BLANK)
    return text


def _digest(value: Any) -> str:
    """Stored runs are found by these digests, so they must never change."""
    return hashlib.sha256(json.dumps(value, separators=(",", ":"), default=str).encode()).hexdigest()[:8]
