"""Who is asked (`Model`), what is asked (`Request`) and what comes back (`Reply`), as plain records."""

import functools
import gc
import hashlib
import inspect
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

from labkit import fingerprint
from labkit.errors import InputError, check_count
from labkit.identity import later_fields, stable_repr
from labkit.replies import Json, Reply
from labkit.secrets import CREDENTIAL, SECRET_NAME, secret_values

BASELINE_PREFIX = "baseline/"
_URL = re.compile(r"https?://([^/\s\[\]]*@)?([^/\s\[\]]+|\[[0-9a-fA-F:]+\](:\d+)?)(/\S*)?")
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
    player: Callable[[Any, Any], Any] | None = field(default=None, repr=False, compare=False)
    same_as: str | None = field(default=None, repr=False, compare=False)

    FORMAT_1: ClassVar = (
        "name",
        "api_base",
        "api_key",
        "settings",
        "function",
        "price",
        "version",
        "timeout",
        "retries",
    )
    __repr__ = stable_repr

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"a model needs a name, not {self.name!r}")
        if reserved := sorted(_NOT_SETTINGS & set(self.settings)):
            raise InputError(f"{self.name}: {reserved[0]!r} cannot be given as a setting")
        if self.price is not None and not (
            len(self.price) == 2 and all(0 <= p < math.inf for p in self.price)
        ):
            raise InputError(f"{self.name}: price must be two numbers, dollars a million tokens in and out")
        if self.api_base is not None and not _URL.fullmatch(self.api_base):
            raise InputError(f"{self.name}: api_base must be a URL that starts with http:// or https://")
        if not self.timeout > 0 or self.retries < 0:
            raise InputError(f"{self.name}: timeout must be above 0, and retries 0 or more")
        for name in ("max_tokens", "max_completion_tokens"):
            check_count(f"{self.name}: {name}", self.settings.get(name, 1), least=-math.inf)
        if inspect.iscoroutinefunction(self.function):
            raise InputError(f"{self.name}: give a plain function, not an async one; it is run in threads")

    @functools.cached_property
    def identity(self) -> Json:
        """All that shapes this model's replies, and no secret."""
        try:
            text = json.dumps(_public(self.settings), sort_keys=True)
        except TypeError as error:
            raise InputError(f"{self.name}: settings must be plain data ({error})") from None
        # A temperature of 0.0 is a temperature of 0.
        settings = json.loads(text, parse_float=lambda n: float(n) if float(n) % 1 else int(float(n)))
        url = urlsplit(self.same_as or self.api_base or "")
        query = urlencode([pair for pair in parse_qsl(url.query) if "version" in pair[0]])
        url = url._replace(netloc=url.netloc.rpartition("@")[2], path=url.path.rstrip("/"), query=query)
        version = self.version or (self.function and digest(fingerprint.describe(self.function))[:8])
        first = {
            "name": self.name,
            "endpoint": url.geturl() or None,
            "settings": settings,
            "version": version,
        }
        return first | _public(later_fields(self))

    def redact(self, text: str) -> str:
        """The text without any key of this model or of the environment: providers echo them in errors."""
        url = urlsplit(self.api_base or "")
        in_url = [url.password, *(value for name, value in parse_qsl(url.query) if "version" not in name)]
        for secret in [self.api_key, *in_url, *secret_values(os.environ), *secret_values(self.settings)]:
            # Short values are placeholders such as "none", which ordinary text holds too.
            if secret and len(secret) >= 8:
                text = text.replace(secret, "[redacted]")
        return text


ModelLike = str | Model | Callable[[Any], Any]


def as_models(models: ModelLike | Iterable[ModelLike], *, api_base: str | None = None) -> list[Model]:
    """Distinct models from names, functions or `Model`s. `api_base` goes to those with no endpoint yet."""
    found: dict[str, Model] = {}
    for model in models if isinstance(models, Iterable) and not isinstance(models, str) else [models]:
        if callable(model):
            model = Model(getattr(model, "__name__", type(model).__name__), function=model)
        elif not isinstance(model, Model):
            model = Model(model)
        if model.name.startswith(BASELINE_PREFIX):
            model = replace(model, price=(0.0, 0.0))
        elif model.function is None and model.api_base is None:
            model = replace(model, api_base=api_base or _endpoint_from_environment(model.name))
        if found.setdefault(digest(model.identity), model).function != model.function:
            raise InputError(f"two functions named {model.name!r} cannot be told apart: use Model(name, ...)")
    if not found:
        raise InputError("no model was given")
    return list(found.values())


def _endpoint_from_environment(name: str) -> str | None:
    """litellm would read these variables itself, and the endpoint would escape the model's identity."""
    litellm = load_litellm()  # First, since importing it loads any .env file.
    try:
        provider = (name.partition("/")[0] if "/" in name else litellm.get_llm_provider(name)[1]).upper()
    except litellm.BadRequestError:
        return None
    return os.getenv(f"{provider}_BASE_URL") or os.getenv(f"{provider}_API_BASE") or None


@functools.cache
def load_litellm() -> Any:
    """litellm takes seconds to import, and by default fetches files from the network as it goes."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    collecting = gc.isenabled()
    gc.disable()  # Collecting garbage during this import finds none, and slows it.
    try:
        import litellm
    finally:
        if collecting:
            gc.enable()
    litellm.suppress_debug_info = True
    return litellm


def variant_label(identity: Json, **more: Any) -> str:
    """What sets a row apart from others of the same model name, in words; `more` adds a study's own."""
    version = (
        None
        if identity["name"].startswith(BASELINE_PREFIX) and identity["version"] == "1"
        else identity["version"]
    )
    later = {name: value for name, value in identity.items() if name not in ("name", "settings")}
    parts = {**identity["settings"], **later, "version": version, **more}
    return ", ".join(f"{name}={value}" for name, value in parts.items() if value is not None) or "default"


def _public(value: Any, *, headers: bool = False) -> Any:
    """Settings without their credentials. Headers, and whatever else may be secret, are kept as a digest."""
    if not isinstance(value, Mapping):
        return value
    kept = {
        name: _public(inner, headers=str(name).endswith("headers"))
        for name, inner in value.items()
        if not (SECRET_NAME if headers else CREDENTIAL).search(str(name))
    }
    for name in [name for name in kept if SECRET_NAME.search(str(name))]:
        kept[name] = digest(kept[name])[:8]
    for name in [name for name in kept if str(name).endswith("headers")]:
        kept[name] = digest(sorted(kept[name].items()))[:8] if kept[name] else {}
    return {name: inner for name, inner in kept.items() if inner != {}}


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
    check: Callable[[Reply], object] | None = None
    pictures: int = 0
    output_tokens: int = 1000
