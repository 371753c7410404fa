"""The ways in which a request can fail, sorted by what the runner should do next."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from labkit.replies import Reply

LONGEST_WAIT = 600.0
_BAD_KEY = re.compile(r"missing credentials|api[ _]key[ _](client option|not valid|invalid)", re.I)
_NO_CREDIT = re.compile(r"insufficient[ _](quota|credit|balance|funds)|current quota|credit balance", re.I)
# Gemini and DashScope word a per-minute limit as OpenAI words spent credit. These words tell them apart.
_PASSING = re.compile(
    r"per[ _-]?min|\b[rt]pm\b|token-limit|rate-limits|allocated quota|throttling|resource_exhausted"
    r"|dashscope|aliyun|alibabacloud",
    re.I,
)
_IN_FLIGHT = re.compile(r"in[ _-]?flight", re.I)
_NO_MODEL = re.compile(
    r"provider not provided|not a valid model|(invalid|unknown) model|model_not_found"
    r"|model\b.{0,100}(not found|does not exist)",
    re.I,
)
_MODERATED = re.compile(r"moderation|flagged", re.I)
_DELAY = re.compile(r"(?:(?:retry|again) (?:in|after)|retry_?delay)\W+((?:[0-9.]+ ?(?:ms|h|m|s))+)", re.I)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class CallError(Exception):
    """A request that brought no answer, and that asking again at once would not mend.

    Args:
        message: What happened. It holds no key.
        reply: Whatever did come back, which is logged and paid for.
        retry_after: The seconds that the provider asks us to wait.
        may_be_billed: Whether the model may have run to its limit unseen.
    """

    def __init__(
        self, message: str, *, reply: Reply | None = None, retry_after: float = 0, may_be_billed: bool = False
    ) -> None:
        super().__init__(message)
        self.reply = reply
        self.retry_after = retry_after
        self.may_be_billed = may_be_billed


class TransientError(CallError):
    """A fault that is worth asking again after a short wait."""


class TimedOutError(TransientError):
    """The reply took too long. The provider may bill for it all the same."""

    def __init__(self, message: str) -> None:
        super().__init__(message, may_be_billed=True)


class RateLimitedError(TransientError):
    """A limit on the account that passes by itself, usually within a minute."""


class FatalError(CallError):
    """Every other request to this model would fail in the same way."""


def classify(status: int | None, text: str, headers: Mapping[str, str], message: str) -> CallError:
    """Sort a provider's error.

    Args:
        status: The HTTP status, or None if no request could be made.
        text: All that is known of the error, however long.
        headers: The response's headers, by lower-case name.
        message: The short form to show and log.

    Returns:
        An error of the class that says what to do.
    """
    wait = _retry_after(headers, text)
    if wait > LONGEST_WAIT:
        return FatalError(f"the provider asks for a wait of {wait:.0f} s. {message}")
    if status == 429 and "PerDay" in text:  # Gemini names a wait of seconds even for a daily quota.
        return FatalError(f"the daily quota is used up. {message}")
    passing = _IN_FLIGHT.search(text) if status == 402 else status == 429 and (wait or _PASSING.search(text))
    if (status == 402 or _NO_CREDIT.search(text)) and not passing:
        return FatalError(f"the account is out of credit. {message}")
    if status in (402, 429):
        never_fits = "request too large" in text.lower()
        return CallError(message) if never_fits else RateLimitedError(message, retry_after=wait)
    if status == 403 and _MODERATED.search(text):  # This request is barred, not the key.
        return CallError(message)
    if status in (401, 403) or _BAD_KEY.search(text):
        return FatalError(f"the API key is missing or was refused. {message}")
    if status == 404 or (status == 400 and _NO_MODEL.search(message)):
        return FatalError(f"the model or endpoint is unknown. {message}")
    if status is None:
        return FatalError(f"the request could not be made. {message}")
    if status in (504, 524):  # A gateway gave up on a model that was still writing.
        return TransientError(message, retry_after=wait, may_be_billed=True)
    return (
        TransientError(message, retry_after=wait)
        if status in (200, 408) or status >= 500
        else CallError(message)
    )


def _retry_after(headers: Mapping[str, str], text: str) -> float:
    """Seconds to wait, from the header (seconds or a date) or else from words such as "retry in 1m30s"."""
    try:
        if value := headers.get("retry-after"):
            is_number = re.fullmatch(r"[0-9.]+", value)
            return float(value) if is_number else parsedate_to_datetime(value).timestamp() - time.time()
        parts = re.findall(r"([0-9.]+) ?([a-z]+)", said[1].lower()) if (said := _DELAY.search(text)) else []
        return sum(float(number) * _SECONDS[unit] for number, unit in parts)
    except ValueError:
        return 0.0
