"""Who is asked (`Model`), what is asked (`Request`), and the labels that tell players apart."""

import copy
import functools
import gc
import hashlib
import inspect
import json
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from types import MappingProxyType
from typing import Annotated, Any, Literal

from pydantic import Field

from labkit.errors import InputError, Number, Whole, check, checked
from labkit.replies import Json, Reply, storable
from labkit.secrets import Secrets, public_settings, public_url, without_keys

BASELINE_PREFIX = "baseline/"
_URL = re.compile(r"https?://([^/\s\[\]]*@)?([^/\s\[\]]+|\[[0-9a-fA-F:]+\](:\d+)?)(/\S*)?")
_Dollars = Annotated[Number, Field(ge=0)]
# Settings that a provider would ignore or that would be overridden, by the right way to do the same.
_INSTEAD = {
    "Give it to the prompt, as in curling.Prompt(system=...), or in an agent's messages": (
        "system system_prompt system_message system_instruction instructions developer"
    ),
    "Give it to the prompt, as in curling.Prompt(template=..., inputs=...)": "prompt template inputs",
    "The study supplies it": "model messages state questions",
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


def canonical(settings: Mapping[str, Any]) -> Json:
    """Settings without their secrets, in one spelling: sorted by name, with 0 for 0.0."""
    text = json.dumps(public_settings(settings), sort_keys=True)
    return json.loads(text, parse_float=lambda n: float(n) if float(n) % 1 else int(float(n)))


@checked
@dataclass(frozen=True)
class Model:
    """A language model with its endpoint and settings, or a Python function under a name.

    Args:
        name: A litellm model id such as "openai/gpt-5.5", or any name for a function.
        api_base: The endpoint, for a local or self-hosted server.
        api_key: The key, if it is not in the provider's usual environment variable.
        settings: What litellm is given besides the messages, such as `{"reasoning_effort": "high"}`.
            The model keeps a copy, which cannot be changed.
        function: A Python function that answers in place of a language model.
        price: Dollars per million tokens, in and out. A cost that the provider reports wins over it.
        version: Any label. Change it to have everything asked afresh. A function or an agent is called
            again on every run, unless it has a version: then its finished answers stand.
        timeout: Seconds that a reply may go without progress.
        retries: How many times a request is sent again after a passing fault.
        player: An agent, `agent(turn, ask)`, which returns the answer. `ask(messages, **settings)` puts
            messages to this model and returns the assistant's message as a dict.
        same_as: The endpoint that this model had in earlier runs, so that their replies are kept after
            its server has moved. "default" stands for the provider's own endpoint.
        stream: Whether to ask for replies as streams, where the provider's API allows it.
        number: Tells apart functions or agents of one name. A run numbers them by itself, in order.

    Example:
        >>> def think_twice(turn, ask):
        ...     first = ask(turn.messages)
        ...     return ask([*turn.messages, first, {"role": "user", "content": "Check, then answer again."}])
        >>> model = Model("openai/gpt-5.5", settings={"reasoning_effort": "low"}, player=think_twice)
    """

    name: Annotated[str, Field(pattern=r"\S")]
    _: KW_ONLY
    api_base: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    function: Callable[..., Any] | None = field(default=None, repr=False)
    price: tuple[_Dollars, _Dollars] | None = None
    version: str | Whole | None = None
    timeout: Annotated[float, Field(gt=0)] = 600.0
    retries: Annotated[Whole, Field(ge=0)] = 6
    player: Callable[..., Any] | None = field(default=None, repr=False)
    same_as: str | None = field(default=None, repr=False)
    stream: bool = field(default=True, repr=False)
    number: Whole = field(default=1, repr=False)

    def __post_init__(self) -> None:
        for name, url in {"api_base": self.api_base, "same_as": self.same_as}.items():
            if url is not None and not _URL.fullmatch(url) and (name, url) != ("same_as", "default"):
                raise InputError(f"{self.name}: {name} must be a URL that starts with http:// or https://")
        if self.player and (self.function or self.name.startswith(BASELINE_PREFIX)):
            raise InputError(f"{self.name}: a player needs a language model, not a function or baseline")
        if inspect.iscoroutinefunction(self.function or self.player):
            raise InputError(f"{self.name}: give a plain function, not an async one; it is run in threads")
        if not self.function:  # A function is sent nothing, so its settings are only labels.
            self._check_settings()
        try:
            canonical(self.settings)
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{self.name}: settings must be plain data ({error})") from None
        object.__setattr__(self, "settings", MappingProxyType(copy.deepcopy(dict(self.settings))))

    def __reduce__(self) -> tuple[Any, ...]:
        given = {one.name: getattr(self, one.name) for one in fields(self)}
        given["settings"] = dict(self.settings)
        return functools.partial(Model, **given), ()  # A read-only mapping cannot be pickled or copied.

    def _check_settings(self) -> None:
        for name, value in self.settings.items():
            way = next((way for way, names in _INSTEAD.items() if name in names.split()), None)
            if way and (name, value) != ("n", 1):
                raise InputError(f"{self.name}: {name!r} cannot be a setting. {way.format(name=name)}")
            if name in ("max_tokens", "max_completion_tokens", "extra_body"):
                check(dict | None if name == "extra_body" else Whole, value, f"{self.name}: {name}")

    @functools.cached_property
    def secrets(self) -> Secrets:
        """What must not be written down."""
        return Secrets(self.settings, api_key=self.api_key, api_base=self.api_base)

    @property
    def endpoint(self) -> str:
        """The endpoint that the model is known by, or "" for the provider's own."""
        return "" if self.same_as == "default" else self.same_as or self.api_base or ""

    @functools.cached_property
    def identity(self) -> Json:
        """Who plays, as plain data that holds no secret."""
        identity = {
            "name": self.name,
            "endpoint": public_url(self.endpoint, self.secrets.keys),
            "settings": canonical(without_keys(self.settings, self.secrets.keys)),
            "version": self.version or None,
        }
        if self.player:
            agent = self.player.func if isinstance(self.player, functools.partial) else self.player
            identity["player"] = _name_of(agent)
        return identity | ({"number": self.number} if self.number > 1 else {})

    @functools.cached_property
    def id(self) -> str:
        """A name for the identity."""
        return digest(self.identity)

    @property
    def plays_again(self) -> bool:
        """Whether this is code that every run calls afresh, since nothing tells whether it was edited."""
        return bool(self.function or self.player) and not self.version


ModelLike = str | Model | Callable[[Any], Any]


def as_models(models: ModelLike | Iterable[ModelLike], *, api_base: str | None = None) -> list[Model]:
    """Each distinct model once, as a fresh copy. `api_base` is for those that have no endpoint."""
    found: dict[str, Model] = {}
    for given in models if isinstance(models, Iterable) and not isinstance(models, str) else [models]:
        if callable(given):
            given = Model(_name_of(given), function=given)
        model = replace(given) if isinstance(given, Model) else Model(given)
        if model.name.startswith(BASELINE_PREFIX):
            model = replace(model, price=(0.0, 0.0))
        elif model.function is None and model.api_base is None:
            model = replace(model, api_base=api_base or _endpoint_from_environment(model.name))
        while True:
            first = found.setdefault(model.id, model)
            if (first.function, first.player) == (model.function, model.player):
                break
            if model.version:
                raise InputError(f"two players named {model.name!r} have one version: give each its own")
            model = replace(model, number=model.number + 1)
    if not found:
        raise InputError("no model was given")
    return list(found.values())


def _name_of(code: Any) -> str:
    return getattr(code, "__name__", type(code).__name__)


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


def differences(identity: Json, *, reserved: Collection[str] = ()) -> Json:
    """What sets a player apart from others of its name. A setting gives way to a `reserved` name."""
    rest = {name: identity.get(name) for name in ("endpoint", "version", "player", "number")}
    if identity["name"].startswith(BASELINE_PREFIX) and rest["version"] == "1":
        rest["version"] = None
    settings = {
        f"setting_{name}" if name in rest or name in reserved else name: value
        for name, value in identity["settings"].items()
    }
    return settings | {name: value for name, value in rest.items() if value is not None}


def variant_label(differing: Json) -> str:
    """Differences from the defaults, in words."""
    parts = [f"{name}={value}" for name, value in differing.items() if value is not None]
    return storable(", ".join(parts)) or "default"


def variant_labels(players: Sequence[tuple[str, Json]]) -> list[str]:
    """Label each (model name, differences) apart from the others, with no needless endpoint."""
    keys = [(name, json.dumps(differing, sort_keys=True)) for name, differing in players]
    distinct = dict(zip(keys, players, strict=True))
    endpoints = defaultdict(set)
    for name, differing in distinct.values():
        endpoints[name, variant_label(differing | {"endpoint": None})].add(differing.get("endpoint"))
    labels = {}
    taken: Counter[tuple[str, str]] = Counter()
    for key, (name, differing) in distinct.items():
        label = variant_label(differing | {"endpoint": None})
        if len(endpoints[name, label]) > 1:
            label = variant_label(differing)
        taken[name, label] += 1
        labels[key] = f"{label} ({taken[name, label]})" if taken[name, label] > 1 else label
    return [labels[key] for key in keys]


@dataclass(frozen=True)
class Request:
    """One call that a job makes."""

    part: str  # Tells a job's requests apart. An agent's own are named "PART/…".
    content: Json  # What is logged. litellm is given the same, unless there is a `render`.
    _: KW_ONLY
    kind: Literal["chat", "decision"] = "chat"
    render: Callable[[], Json] | None = None  # Makes what litellm is given, with the pictures.
    subject: Any = None  # What a function or an agent is called with.
    check: Callable[[Reply], object] | None = None  # Raises ValueError for a reply that answers nothing.
    pictures: int = 0
    output_tokens: int = 1000  # How long a reply is expected to be, for the estimate.
    after: str | None = None  # The part whose reply this one follows from.
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)  # An agent's, over the model's.
    keyed: Json | None = None  # The content with "picture 1" and so on for the case's own, if that differs.
    nth: int = 1  # How many times the job has asked this, counting this time.

    @functools.cached_property
    def asked(self) -> str:
        """The name by which a job knows its own request."""
        return digest([_without_limits(self.content), canonical(self.settings)])

    @property
    def step(self) -> str:
        """The part that an agent's request belongs to, or else its own."""
        return self.part.partition("/")[0]

    def key(self, identity: Json, repeat: int) -> str:
        """The name of all that is sent, but for what the case's pictures show."""
        settings = sorted((identity["settings"] | canonical(self.settings)).items())
        who = [identity["name"], identity["endpoint"], identity["version"], settings]
        return digest([who, _without_limits(self.keyed or self.content), repeat, self.nth])


def _without_limits(content: Json) -> Json:
    """Limits that the kit supplies can change between releases, which is no reason to pay again."""
    return {name: value for name, value in content.items() if name not in ("max_tokens", "top_logprobs")}
