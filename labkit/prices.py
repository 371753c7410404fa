"""What a request may cost, from the user's price or from litellm's list of models."""

import json
from dataclasses import dataclass

from labkit.models import Model, Request, load_litellm
from labkit.replies import Json, Reply

# The output limit that a cap assumes for a model that has no `max_tokens` and that litellm does not list.
ASSUMED_LIMIT = 64_000
_BYTES_PER_TOKEN = 3
_TOKENS_PER_PICTURE = 1100
_INPUT_MARGIN = 3  # No token is shorter than a byte.


@dataclass(frozen=True)
class Quote:
    """Dollars for one request: if the model writes nothing, and if it writes up to its limit."""

    least: float
    worst: float


def listing(model: Model) -> Json:
    """The model's entry in litellm's list, or an empty dict."""
    if model.function is not None:
        return {}
    listed = load_litellm().model_cost
    provider, _, bare = model.name.partition("/")
    entry = listed.get(bare.removeprefix("responses/"), {})
    return listed.get(model.name) or (entry if entry.get("litellm_provider", "").startswith(provider) else {})


def price_of(model: Model) -> tuple[float, float] | None:
    """Dollars per million tokens, in and out, or None if unknown. litellm lists an unknown price as $0."""
    if model.price is not None:
        return model.price
    price_in, price_out = (listing(model).get(f"{way}_cost_per_token") or 0 for way in ("input", "output"))
    return (1e6 * price_in, 1e6 * price_out) if price_in or price_out else None


def cost_of(model: Model, tokens_in: float, tokens_out: float) -> float | None:
    """Dollars for so many tokens, or None if the price is unknown."""
    price = price_of(model)
    return None if price is None else (price[0] * tokens_in + price[1] * tokens_out) / 1e6


def settings_for(model: Model, request: Request) -> Json:
    """All that goes with a request: the study's settings, overridden by the model's, then an agent's."""
    return {**request.content, **model.settings, **request.settings}


def output_limit(settings: Json) -> int | None:
    """The limit on output tokens that settings give, if any."""
    places = (settings, settings.get("extra_body") or {})
    limits = [place.get(name) for place in places for name in ("max_tokens", "max_completion_tokens")]
    return max((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)


def expected_tokens(model: Model, request: Request) -> tuple[int, int]:
    """A rough count of tokens, in and out. A reasoning model can write many times more."""
    tokens_in = _tokens_in(request.content) + request.pictures * _TOKENS_PER_PICTURE
    return tokens_in, output_limit(settings_for(model, request)) or request.output_tokens


def quote(model: Model, request: Request) -> Quote:
    """The least and the most that a request can cost at the known price, or zeros if there is none."""
    tokens_in, tokens_out = expected_tokens(model, request)
    if model.function is None:
        limit = output_limit(settings_for(model, request))
        tokens_out = limit or listing(model).get("max_output_tokens") or ASSUMED_LIMIT
    least, worst = cost_of(model, tokens_in, 0), cost_of(model, tokens_in * _INPUT_MARGIN, tokens_out)
    return Quote(least or 0.0, worst or 0.0)


def cost_by_length(model: Model, request: Request, reply: Reply) -> float:
    """A stand-in for the cost of a reply that came with no count of its tokens."""
    tokens_in, _ = expected_tokens(model, request)
    return cost_of(model, tokens_in, max(request.output_tokens, _tokens_in(reply.body))) or 0.0


def _tokens_in(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace")) // _BYTES_PER_TOKEN
