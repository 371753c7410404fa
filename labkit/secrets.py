"""The one rule for what may be written down: text is hidden unless it is plainly no secret.

A credential only lets a request in, so it is left out, and a new key is the same model. Other hidden text
may shape the reply, so its digest stands in for it, and two values stay two variants.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

BLANK = "[redacted]"
_SHORTEST = 8  # Shorter keys are placeholders such as "none", which ordinary text holds too.
_KINDS = r"api|access|secret|private|subscription|auth|session|security|identity|bearer|refresh|(\b|_)(ad|hf)"
_CREDENTIAL = re.compile(
    rf"(^key|^token|({_KINDS})[-_]?(key|token)s?|^keys|key_id|auth|authorization"
    r"|(secret|password|passwd|passphrase|credential|cookie)s?)$",
    re.IGNORECASE,
)
_NEVER_SHOWN = re.compile(r"(key|token|header)s?$", re.IGNORECASE)  # Such as eos_token.
_ALWAYS_SHOWN = re.compile(r"(^|_)(version|models?|region|location|stop|order|type|name)$")
_KEY_SHAPED = re.compile(r"\bBearer [!-~]{8,}|\bsk-[\w-]{8,}")
_PIECE = re.compile(rf"[!-~]{{{_SHORTEST},}}")
_DIGEST = re.compile(r"~[0-9a-f]{8}")
_PLAIN = re.compile(rf"\W*([A-Za-z][a-z]{{,12}}|[\w.'-]{{,7}}|{_DIGEST.pattern})\W*")
# What an answer is made of: numbers, names of fields, punctuation and the tags around thinking.
_IN_ANSWERS = re.compile(r"""[\d.eE+%-]+|[A-Za-z_]{,20}|.*[\s"':,{}\[\]<>].*""", re.DOTALL)


class Secrets:
    """The secrets of the environment, and of a model's settings, key and endpoint."""

    def __init__(self, settings: Any = None, *, api_key: str | None = None, api_base: str | None = None):
        url = urlsplit(api_base or "")
        keys = [api_key, url.password, unquote(url.password or "")]
        keys += [value for name, value in parse_qsl(url.query) if "version" not in name]
        keys += [value for name, value in os.environ.items() if _is_secret_variable(name)]
        others = [part for part in url.path.split("/") if not _PLAIN.fullmatch(part)]
        for names, text in _texts(settings):
            if any(map(_CREDENTIAL.search, names)):
                keys += [text, *text.split()[1:2]]  # Also without a scheme such as "Bearer".
            elif not (names and _ALWAYS_SHOWN.search(names[-1])):
                others += [piece for piece in _PIECE.findall(text) if not _PLAIN.fullmatch(piece)]
        self._keys, self._all = _longest_first(keys), _longest_first(keys + others)

    def public(self, value: Any, name: str = "", *, hidden: bool = False) -> Any:
        """Settings of any depth as they may be written. Giving it its own result changes nothing."""
        hidden = hidden or bool(_NEVER_SHOWN.search(name))
        if isinstance(value, Mapping):
            kept = {
                inner: self.public(value[inner], str(inner), hidden=hidden)
                for inner in value
                if not _CREDENTIAL.search(str(inner))
            }
            return {inner: shown for inner, shown in kept.items() if shown != {}}
        if isinstance(value, list | tuple):
            return [self.public(item, name, hidden=hidden) for item in value]
        if not isinstance(value, str):
            return value
        text = _KEY_SHAPED.sub(BLANK, _replaced(value, self._keys))
        if hidden:
            return text if text == BLANK or _DIGEST.fullmatch(text) else _digest(text)
        if _ALWAYS_SHOWN.search(name) and "://" not in text:
            return text
        return _PIECE.sub(lambda piece: piece[0] if _PLAIN.fullmatch(piece[0]) else _digest(piece[0]), text)

    def public_url(self, url: str) -> str:
        """An endpoint without its user, its query (but for a version) or any secret in its path."""
        parts = urlsplit(url)
        path = "/".join(self.public(part) for part in parts.path.rstrip("/").split("/"))
        query = urlencode([pair for pair in parse_qsl(parts.query) if "version" in pair[0]])
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], path=path, query=query).geturl()

    def blank(self, text: str) -> str:
        """A message without any secret: providers echo them in errors."""
        return _KEY_SHAPED.sub(BLANK, _replaced(text, self._all))

    def describe(self, error: BaseException) -> str:
        """An exception as one short line that holds no secret."""
        return " ".join(self.blank(f"{type(error).__name__}: {error}").split())[:500]

    def blank_reply(self, body: dict[str, Any]) -> dict[str, Any]:
        """A reply without any secret, but for a placeholder that an answer could hold, such as 00000000."""
        secrets = [secret for secret in self._all if not _IN_ANSWERS.fullmatch(secret)]

        def blanked(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: blanked(inner) for name, inner in value.items()}
            if isinstance(value, list):
                return list(map(blanked, value))
            return _replaced(value, secrets) if isinstance(value, str) else value

        # A model's name is often a part of its endpoint's path.
        served = {"model": _replaced(body["model"], self._keys)} if isinstance(body.get("model"), str) else {}
        return blanked(body) | served


def _is_secret_variable(name: str) -> bool:
    return bool(_CREDENTIAL.search(name) or _NEVER_SHOWN.search(name))


def _texts(value: Any, names: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each text in nested settings, with the names that it lies under."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _texts(inner, (*names, str(name)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, names)
    elif isinstance(value, str):
        yield names, value


def _longest_first(secrets: list[Any]) -> list[str]:
    stripped = {secret.strip() for secret in secrets if secret}
    return sorted((s for s in stripped if len(s) >= _SHORTEST), key=lambda s: (-len(s), s))


def _replaced(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, BLANK)
    return text


def _digest(text: str) -> str:
    return "~" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


_ALWAYS = "key_id|secret|password|credentials|auth|authorization|cookie"
# A name whose value may be secret, and so is never shown.
SECRET_NAME = re.compile(rf"(key|token|{_ALWAYS})$", re.IGNORECASE)
# Of those names, the ones that only let a request in. The others, such as eos_token, may shape the reply.
CREDENTIAL = re.compile(rf"((^|{_KINDS})[-_]?(key|token)|{_ALWAYS})$", re.IGNORECASE)
# What providers' keys look like: a known prefix, or a long run of letters and digits.
_OLD_SHAPE = re.compile(r"(sk|hf|gsk|xai)[-_]\S+|(?=\S*[0-9])[\w.+/=-]{20,}")


def is_api_key(name: str, value: object) -> bool:
    """Whether a variable holds an API key. A bare `key` is often a loop variable, so its value decides."""
    if not isinstance(value, str) or "key" not in name.lower():
        return False
    return bool(_OLD_SHAPE.fullmatch(value) or (name != "key" and CREDENTIAL.search(name)))


def secret_values(values: Mapping[str, Any], *, all_of_them: bool = False) -> Iterator[str]:
    """The text under every secret name in nested settings, and every header's value."""
    for name, value in values.items():
        secret = all_of_them or bool(SECRET_NAME.search(str(name)))
        if isinstance(value, Mapping):
            yield from secret_values(value, all_of_them=secret or str(name).endswith("headers"))
        elif secret and isinstance(value, str):
            yield value.removeprefix("Bearer ").strip()
