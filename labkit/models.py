"""Who is asked (`Model`) and what is asked (`Request`), as plain records."""

import functools
import gc
import hashlib
import inspect
import json
import math
import os
import re
import warnings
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
# Settings that a provider would ignore or that would be overridden, by the right way to do the same.
_INSTEAD = {
    "Give it to the prompt, as in curling.Prompt(system=...), or in an agent's messages": (
        "system system_prompt system_message system_instruction instructions developer"
    ),
    "Give it to the prompt, as in curling.Prompt(template=..., inputs=...)": "prompt template inputs",
    "Use Model(..., stream=False) to turn streaming off": "stream stream_options",
    "Use Model(..., retries=...)": "retries num_retries max_retries",
    "Use Model(..., api_base=...)": "api_base base_url endpoint",
    "Use Model(..., {name}=...)": "timeout price version player same_as",
    "Use run(..., {name}=...)": "max_cost concurrency repeats attempts",
    "Use the setting max_tokens": "max_token",
    "Only the first reply would be read. Use run(..., repeats=...), or have an agent ask once for each": "n",
}


def digest(value: Any) -> str:
    """A name for plain data. The order of keys counts: options in another order are another question."""
    return hashlib.sha256(json.dumps(value, separators=(",", ":")).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Model:
    """A language model with its endpoint and settings, or a Python function under a name.

    Args:
        name: A litellm model id such as "openai/gpt-5.5", or any name for a function.
        api_base: The endpoint, for a local or self-hosted server.
        api_key: The key, if it is not in the provider's usual environment variable.
        settings: What litellm is given besides the messages, such as `{"reasoning_effort": "high"}`.
        function: A Python function that answers in place of a language model.
        price: Dollars per million tokens, in and out. A cost that the provider reports wins over it.
        version: Any label. Change it to have everything asked afresh. For a function or an agent the
            default is a digest of its code, so that an edited one does not inherit the old one's replies.
        timeout: Seconds that one reply may take, from the request to its last byte.
        retries: How many times a request is sent again after a passing fault.
        player: An agent, `agent(turn, ask)`, which returns the answer. `ask(messages, **settings)` puts
            messages to this model and returns the assistant's message as a dict.
        same_as: The endpoint that this model had in earlier runs, so that their replies are kept after
            its server has moved. "default" stands for the provider's own endpoint.
        stream: Whether to ask for replies as streams, where the provider's API allows it.

    Example:
        >>> def think_twice(turn, ask):
        ...     first = ask(turn.messages)
        ...     return ask([*turn.messages, first, {"role": "user", "content": "Check, then answer again."}])
        >>> model = Model("openai/gpt-5.5", settings={"reasoning_effort": "low"}, player=think_twice)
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
    stream: bool = field(default=True, repr=False, compare=False)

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
        self._check_settings()
        if self.price is not None and not (
            len(self.price) == 2 and all(0 <= p < math.inf for p in self.price)
        ):
            raise InputError(f"{self.name}: price must be two numbers, dollars per million tokens in and out")
        for name, url in {"api_base": self.api_base, "same_as": self.same_as}.items():
            if url is not None and not _URL.fullmatch(url) and (name, url) != ("same_as", "default"):
                raise InputError(f"{self.name}: {name} must be a URL that starts with http:// or https://")
        if not self.timeout > 0 or self.retries < 0:
            raise InputError(f"{self.name}: timeout must be above 0, and retries 0 or more")
        if self.player is not None and (self.function or self.name.startswith(BASELINE_PREFIX)):
            raise InputError(
                f"{self.name}: a player needs a language model to ask, not a function or baseline"
            )
        if self.player is not None and not callable(self.player):
            raise InputError(f"{self.name}: player must be a function, agent(turn, ask)")
        if inspect.iscoroutinefunction(self.function or self.player):
            raise InputError(f"{self.name}: give a plain function, not an async one; it is run in threads")

    def _check_settings(self) -> None:
        for name, value in self.settings.items():
            advice = "".join(f". {way}" for way, names in _INSTEAD.items() if name in names.split())
            # A function is sent nothing, so its settings are only labels.
            ignored = advice and not self.function and (name, value) != ("n", 1)
            if name in _NOT_SETTINGS or ignored:
                raise InputError(
                    f"{self.name}: {name!r} cannot be given as a setting{advice.format(name=name)}"
                )
            if name in ("max_tokens", "max_completion_tokens"):
                check_count(f"{self.name}: {name}", value, least=-math.inf)
            if name == "extra_body" and not isinstance(value, Mapping | None):
                raise InputError(f"{self.name}: extra_body must be a dict")

    @functools.cached_property
    def identity(self) -> Json:
        """All that shapes this model's replies, and no secret."""
        try:
            text = json.dumps(_public(self.settings), sort_keys=True)
        except TypeError as error:
            raise InputError(f"{self.name}: settings must be plain data ({error})") from None
        # A temperature of 0.0 is a temperature of 0.
        settings = json.loads(text, parse_float=lambda n: float(n) if float(n) % 1 else int(float(n)))
        url = urlsplit("" if self.same_as == "default" else self.same_as or self.api_base or "")
        query = urlencode([pair for pair in parse_qsl(url.query) if "version" in pair[0]])
        url = url._replace(netloc=url.netloc.rpartition("@")[2], path=url.path.rstrip("/"), query=query)
        code = self.function or self.player
        version = self.version or (code and digest(fingerprint.describe(code))[:8])
        first = {
            "name": self.name,
            "endpoint": url.geturl() or None,
            "settings": settings,
            "version": version,
        }
        return (
            first | ({"player": _name_of(self.player)} if self.player else {}) | _public(later_fields(self))
        )

    def redact(self, text: str) -> str:
        """The text without any key of this model or of the environment: providers echo them in errors."""
        url = urlsplit(self.api_base or "")
        in_url = [url.password, *(value for name, value in parse_qsl(url.query) if "version" not in name)]
        for secret in [self.api_key, *in_url, *secret_values(os.environ), *secret_values(self.settings)]:
            # Short values are placeholders such as "none", which ordinary text holds too.
            if secret and len(secret) >= 8:
                text = text.replace(secret, "[redacted]")
        return text

    def describe(self, error: BaseException) -> str:
        """An exception as one short line that holds no key."""
        return self.redact(" ".join(f"{type(error).__name__}: {error}".split()))[:500]


ModelLike = str | Model | Callable[[Any], Any]


def as_models(models: ModelLike | Iterable[ModelLike], *, api_base: str | None = None) -> list[Model]:
    """The distinct models that a user's argument stands for.

    Args:
        models: One or more litellm ids, functions or `Model`s.
        api_base: The endpoint of any language model that has none of its own.

    Returns:
        Each model once, in the order given.
    """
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
        first = found.setdefault(digest(model.identity), model)
        if first.function != model.function:
            raise InputError(f"two functions named {model.name!r} cannot be told apart: use Model(name, ...)")
        if first.player != model.player:
            raise InputError(f"two agents of {model.name!r} cannot be told apart: use Model(..., version=)")
    if not found:
        raise InputError("no model was given")
    return list(found.values())


def _name_of(agent: Any) -> str:
    agent = agent.func if isinstance(agent, functools.partial) else agent
    return getattr(agent, "__name__", type(agent).__name__)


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
    # Its many objects live as long as the process. Searching them for garbage would cost seconds.
    gc.disable()
    try:
        import litellm

        gc.freeze()
    finally:
        if collecting:
            gc.enable()
    litellm.suppress_debug_info = True
    warnings.filterwarnings("ignore", message=".*`ReadOnly` qualifier")  # About litellm's own types.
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
    """One call that a job makes.

    Args:
        part: Tells a job's requests apart.
        content: What is logged and keyed. litellm is given the same, unless there is a `render`.
        kind: The protocol.
        render: Makes what litellm is given, when that holds more than `content`, such as pictures.
        subject: What a function or an agent is called with.
        check: Raises ValueError for a reply that answers nothing. That reply stays in the log, marked as
            failed, and a rerun asks again.
        pictures: How many pictures the model must be shown.
        output_tokens: How long a reply is expected to be, for the estimate.
        settings: An agent's settings for this request, which override the model's.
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
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
