"""Who is asked (`Model`), what is asked (`Request`) and what comes back (`Reply`), as plain records."""

import dis
import functools
import hashlib
import inspect
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import urlsplit

from labkit.files import InputError

Json = dict[str, Any]
BASELINE_PREFIX = "baseline/"
_SECRET_NAME = re.compile(r"(key|key_id|token|secret|password|credentials|headers)$", re.IGNORECASE)
_NOT_SETTINGS = {"model", "messages", "state", "questions", "stream", "api_base", "base_url", "timeout"}


def digest(value: Any) -> str:
    """A name for plain data. The order of keys counts: options in another order are another question."""
    return hashlib.sha256(json.dumps(value, separators=(",", ":")).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Model:
    """A litellm model id with its endpoint and settings, or a Python function under a name.

    `settings` go to litellm as they are, for example `{"reasoning_effort": "high"}`; nothing else is sent.
    `price` is dollars a million tokens, in and out, for a model that litellm cannot price.
    `version` is any label: change it to have everything asked afresh. A function's default is a
    digest of its code, so that an edited function does not inherit the old one's replies.
    """

    name: str
    _: KW_ONLY
    api_base: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    function: Callable[[Any], Any] | None = field(default=None, repr=False)
    price: tuple[float, float] | None = None
    version: str | None = None
    timeout: float = 600.0
    retries: int = 6

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"a model needs a name, not {self.name!r}")
        if reserved := sorted(_NOT_SETTINGS & set(self.settings)):
            raise InputError(f"{self.name}: {reserved[0]!r} cannot be given as a setting")
        if self.price is not None and not (
            len(self.price) == 2 and all(0 <= p < math.inf for p in self.price)
        ):
            raise InputError(f"{self.name}: price must be two numbers, dollars a million tokens in and out")
        if self.api_base is not None and not re.match(r"https?://[^/]", self.api_base):
            raise InputError(f"{self.name}: api_base must start with http:// or https://")

    @functools.cached_property
    def identity(self) -> Json:
        """All that shapes this model's replies, and no secret."""
        settings = {name: value for name, value in self.settings.items() if not _SECRET_NAME.search(name)}
        try:
            settings = json.loads(json.dumps(settings, sort_keys=True))
        except TypeError as error:
            raise InputError(f"{self.name}: settings must be plain data ({error})") from None
        url = urlsplit(self.api_base or "")
        endpoint = url._replace(netloc=url.netloc.rpartition("@")[2], query="").geturl().rstrip("/")
        version = self.version or (self.function and _fingerprint(self.function))
        return {"name": self.name, "endpoint": endpoint or None, "settings": settings, "version": version}

    def redact(self, text: str) -> str:
        """The text without any key of this model or of the environment: providers echo them in errors."""
        url = urlsplit(self.api_base or "")
        secrets = [self.api_key, url.password, url.query]
        for name, value in [*os.environ.items(), *self.settings.items()]:
            if _SECRET_NAME.search(name):
                secrets += value.values() if isinstance(value, Mapping) else [value]
        for secret in secrets:
            # Short values are placeholders such as "none", which ordinary text holds too.
            if isinstance(secret, str) and len(secret := secret.removeprefix("Bearer ").strip()) >= 8:
                text = text.replace(secret, "[redacted]")
        return text


ModelLike = str | Model | Callable[[Any], Any]


def as_models(models: ModelLike | Iterable[ModelLike], *, api_base: str | None = None) -> list[Model]:
    """Models from names, functions or `Model`s. `api_base` goes to those that have no endpoint yet."""
    found = []
    for model in models if isinstance(models, Iterable) and not isinstance(models, str) else [models]:
        if callable(model):
            model = Model(getattr(model, "__name__", type(model).__name__), function=model)
        elif not isinstance(model, Model):
            model = Model(model)
        if model.name.startswith(BASELINE_PREFIX):
            model = replace(model, price=(0.0, 0.0))
        elif model.function is None and model.api_base is None:
            # litellm would read these variables itself, and the endpoint would escape the model's identity.
            provider = model.name.partition("/")[0].upper() if "/" in model.name else "OPENAI"
            from_environment = os.getenv(f"{provider}_BASE_URL") or os.getenv(f"{provider}_API_BASE")
            model = replace(model, api_base=api_base or from_environment or None)
        found.append(model)
    if not found:
        raise InputError("no model was given")
    return found


def variant_label(identity: Json, **more: Any) -> str:
    """What sets a row apart from others of the same model name, in words; `more` adds a study's own."""
    version = (
        None
        if identity["name"].startswith(BASELINE_PREFIX) and identity["version"] == "1"
        else identity["version"]
    )
    parts = {**identity["settings"], "endpoint": identity["endpoint"], "version": version, **more}
    return ", ".join(f"{name}={value}" for name, value in parts.items() if value is not None) or "default"


def _fingerprint(function: Any) -> str:
    """A digest of a function's source and of the constants it reads; its callees are not followed."""
    if isinstance(function, functools.partial):
        bound = [*function.args, *sorted(function.keywords.items())]
        return digest([_fingerprint(function.func), _constants(bound)])[:8]
    if not inspect.isfunction(function):
        method = getattr(function, "__func__", type(function).__call__)
        if not inspect.isfunction(method):
            raise InputError(f"{function!r} has no Python code to identify it: give Model(..., version=)")
        return _fingerprint(method)
    try:
        source = inspect.getsource(function)
    except OSError:
        source = function.__code__.co_code.hex() + repr(function.__code__.co_names)
    steps = dis.get_instructions(function)
    counters = {step.argval for step in steps if step.opname in ("STORE_DEREF", "STORE_GLOBAL")}
    scope = inspect.getclosurevars(function)
    read = {**scope.globals, **scope.nonlocals, **(function.__kwdefaults__ or {})}
    named = [
        item for item in sorted(read.items()) if item[0] not in counters and not _SECRET_NAME.search(item[0])
    ]
    return digest([source, _constants([*named, function.__defaults__, *function.__code__.co_consts])])[:8]


def _constants(values: Iterable[Any]) -> list[str]:
    def constant(value: Any) -> bool:
        if isinstance(value, tuple):
            return all(map(constant, value))
        frozen = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
        return isinstance(value, str | int | float) or (frozen and " at 0x" not in repr(value))

    return [repr(value) for value in values if constant(value)]


@dataclass(frozen=True)
class Request:
    """One call. `content` is logged and keyed, and is what litellm gets unless `render` makes that.

    `part` tells a job's requests apart. A function model is called with `subject`. `check` raises
    ValueError for a reply that answers nothing: it stays in the log, marked failed, and a rerun asks again.
    `pictures` and `output_tokens` only feed the cost estimate.
    """

    part: str
    content: Json
    _: KW_ONLY
    kind: Literal["chat", "decision"] = "chat"
    render: Callable[[], Json] | None = None
    subject: Any = None
    check: Callable[["Reply"], object] | None = None
    pictures: int = 0
    output_tokens: int = 1000


@dataclass(frozen=True, slots=True)
class Reply:
    """The provider's body, whole, or why there is none. A function's value is in `body["value"]`."""

    body: Json | None
    _: KW_ONLY
    error: str | None = None
    cost: float | None = None
    seconds: float | None = None
    time: str | None = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    @property
    def choice(self) -> Json:
        return ((self.body or {}).get("choices") or [{}])[0]

    @property
    def text(self) -> str:
        value = (self.body or {}).get("value", (self.choice.get("message") or {}).get("content"))
        text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
        # JSON can carry half a surrogate pair, which no file or notebook can.
        return text if text.isascii() else text.encode(errors="replace").decode()

    @property
    def truncated(self) -> bool:
        return self.choice.get("finish_reason") == "length"

    @property
    def refused(self) -> bool:
        message = self.choice.get("message") or {}
        refusal = message.get("refusal") or (message.get("provider_specific_fields") or {}).get("refusal")
        return bool(refusal) or self.choice.get("finish_reason") in ("content_filter", "refusal")

    @property
    def served_by(self) -> str | None:
        return (self.body or {}).get("model")

    @property
    def input_tokens(self) -> int | None:
        return self._usage("prompt_tokens") or self._usage("input_tokens")

    @property
    def output_tokens(self) -> int | None:
        return self._usage("completion_tokens") or self._usage("output_tokens")

    def _usage(self, name: str) -> int | None:
        return ((self.body or {}).get("usage") or {}).get(name)
