"""The one rule for what may be written down: a value is hidden unless it is plainly no secret.

A credential only lets a request in, so it is left out, and a new key is the same model. Other hidden text
may shape the reply, so its digest stands in for it, and two values stay two variants.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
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
_SHORTEST = 8  # Shorter keys are placeholders such as "none", which ordinary text holds too.
_PIECE = re.compile(rf"[!-~]{{{_SHORTEST},}}")
_PLAIN = re.compile(r"\W*([A-Za-z][a-z]{,12}|[\w.'-]{,7}|(?<=~)[0-9a-f]{8})\W*")  # A word, or a digest.
# What an answer is made of: numbers, names of fields, punctuation, prose and the tags around thinking.
_IN_ANSWERS = re.compile(r"""[\d.eE+%-]+|[A-Za-z_]{,20}|.*[\s"':,{}\[\]<>\x80-\U0010ffff].*""", re.DOTALL)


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
        return _PIECE.sub(lambda run: run[0] if _PLAIN.fullmatch(run[0]) else f"~{_digest(run[0])}", text)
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


class Secrets:
    """Blanks what a provider may echo: the `keys` of a model and of the environment, and all hidden text."""

    def __init__(self, settings: Any = None, *, api_key: str | None = None, api_base: str | None = None):
        url = urlsplit(api_base or "")
        keys = [api_key, url.password, unquote(url.password or "")]
        keys += [value for name, value in parse_qsl(url.query) if "version" not in name]
        keys += [v for name, v in os.environ.items() if _CREDENTIAL.search(name) or _NEVER_SHOWN.search(name)]
        hidden, pieces = [], url.path.split("/")
        for names, value in _leaves(settings):
            text = str(value)
            if any(map(_CREDENTIAL.search, names)):
                keys += [text, *text.split()[1:2]]  # Also without a scheme such as "Bearer".
            elif public_settings(value, names[-1]) != value:
                hidden.append(text)
                pieces += _PIECE.findall(text) + re.findall(r"[\w-]{16,}", text)  # Also within a URL.
        hidden += [piece for piece in pieces if not _PLAIN.fullmatch(piece)]
        self.keys = _longest_first(keys, _SHORTEST)
        self._all = _longest_first(self.keys + hidden, _SHORTEST_PASSWORD)

    def blank(self, text: str) -> str:
        """A message without any secret."""
        return _KEY_SHAPED.sub(BLANK, _replaced(text, self._all))

    def describe(self, error: BaseException) -> str:
        """An exception as one short line that holds no secret."""
        return " ".join(self.blank(f"{type(error).__name__}: {error}").split())[:500]

    def blank_reply(self, body: dict[str, Any]) -> dict[str, Any]:
        """A reply without any secret, but for a placeholder that an answer could hold, such as 00000000."""
        secrets = [secret for secret in self._all if not _IN_ANSWERS.fullmatch(secret)]
        # The served model's name is often a part of the endpoint's path.
        served = {"model": body["model"]} if "model" in body and body["model"] not in self.keys else {}

        def blanked(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: blanked(inner) for name, inner in value.items()}
            if isinstance(value, list):
                return list(map(blanked, value))
            return _replaced(value, secrets) if isinstance(value, str) else value

        return blanked(body) | served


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


def _longest_first(secrets: list[Any], shortest: int) -> list[str]:
    stripped = {secret.strip() for secret in secrets if secret}
    return sorted((secret for secret in stripped if len(secret) >= shortest), key=len, reverse=True)


def _replaced(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, BLANK)
    return text


def _digest(value: Any) -> str:
    """Stored runs are found by these digests, so they must never change."""
    return hashlib.sha256(json.dumps(value, separators=(",", ":"), default=str).encode()).hexdigest()[:8]
