"""Which names hold a secret. Identities, error messages and fingerprints all go by these patterns."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_ALWAYS = "key_id|secret|password|credentials|auth|authorization|cookie"
_KINDS = r"api|access|secret|private|subscription|auth|session|security|identity|bearer|refresh|(\b|_)(ad|hf)"
# A name whose value may be secret, and so is never shown.
SECRET_NAME = re.compile(rf"(key|token|{_ALWAYS})$", re.IGNORECASE)
# Of those names, the ones that only let a request in. The others, such as eos_token, may shape the reply.
CREDENTIAL = re.compile(rf"((^|{_KINDS})[-_]?(key|token)|{_ALWAYS})$", re.IGNORECASE)
# What providers' keys look like: a known prefix, or a long run of letters and digits.
_KEY_SHAPED = re.compile(r"(sk|hf|gsk|xai)[-_]\S+|(?=\S*[0-9])[\w.+/=-]{20,}")


def is_api_key(name: str, value: object) -> bool:
    """Whether a variable holds an API key. A bare `key` is often a loop variable, so its value decides."""
    if not isinstance(value, str) or "key" not in name.lower():
        return False
    return bool(_KEY_SHAPED.fullmatch(value) or (name != "key" and CREDENTIAL.search(name)))


def secret_values(values: Mapping[str, Any], *, all_of_them: bool = False) -> Iterator[str]:
    """The text under every secret name in nested settings, and every header's value."""
    for name, value in values.items():
        secret = all_of_them or bool(SECRET_NAME.search(str(name)))
        if isinstance(value, Mapping):
            yield from secret_values(value, all_of_them=secret or str(name).endswith("headers"))
        elif secret and isinstance(value, str):
            yield value.removeprefix("Bearer ").strip()
