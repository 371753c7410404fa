"""What came back from one request, read from the body that the run log keeps."""

import dataclasses
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pandas as pd

Json = dict[str, Any]

Finish = Literal["stop", "limit", "refusal", "fault"]
# Only a finish that is known to be the model's own is scored. Cohere's words begin with ERROR even for those.
_FINISHES: dict[Finish, str] = {
    "limit": r".*(length|max_(\w+_)?tokens|token_limit|error_limit).*",
    "refusal": r"content_filter|refusal",
    "stop": r"(stop|end|eo[gst]|tool_call|tool_use|function_call|complete|finished|done|normal).*|none|null|",
}
_BLAMES_PROVIDER = re.compile(r"other|.*(error(?!_toxic|_limit)|abort|fail).*")
# JSON can carry NUL and half a surrogate pair, which CSV readers, Arrow and notebooks cannot.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Where providers put the thinking that they want back: DeepSeek, Anthropic, OpenAI and OpenRouter.
THINKING_FIELDS = ("reasoning_content", "thinking_blocks", "reasoning_items", "reasoning_details")


def storable(text: str, mark: str = "?") -> str:
    """The text with a mark for each NUL and each lone surrogate."""
    return text.replace("\0", mark) if text.isascii() else _UNSTORABLE.sub(mark, text)


def finish_of(*reasons: str | None) -> Finish:
    """How a reply ended, from all the words for it: a provider's, litellm's or Inspect's."""
    words = [reason.strip().lower() for reason in reasons if reason]
    if any(map(_BLAMES_PROVIDER.fullmatch, words)):
        return "fault"
    kinds = {next((k for k, p in _FINISHES.items() if re.fullmatch(p, word)), "fault") for word in words}
    # litellm calls a word that it does not know "stop", so that says the least.
    order: list[Finish] = ["limit", "refusal", "fault"]
    return next((kind for kind in order if kind in kinds), "stop")


def as_data(value: Any) -> Any:
    """What a player returned, as data that the log can hold."""

    def convert(inner: Any) -> Any:
        if dataclasses.is_dataclass(inner) and not isinstance(inner, type):
            return dataclasses.asdict(inner)
        if hasattr(inner, "to_dict"):
            return inner.to_dict()
        return inner.tolist() if hasattr(inner, "tolist") else str(inner)

    return json.loads(json.dumps(value, default=convert))


@dataclass(frozen=True, slots=True)
class Reply:
    """The provider's answer to one request, or why there is none. Any text that it gives is safe to store."""

    body: Json | None  # A chat completion as it came. A function's value is in `body["value"]`.
    _: KW_ONLY
    error: str | None = None  # Why this is no answer. It is filled in if the body shows a provider's fault.
    cost: float | None = None  # Dollars, or None if unknown. A cost that the body reports takes its place.
    presumed: float | None = None  # The most that it can have cost, if it may have been billed unseen.
    reused: bool = False  # It is another job's reply to the same request, and is paid for there.
    seconds: float | None = None
    time: str | None = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    # The first choice of a chat completion, or an empty dict.
    choice: Json = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "choice", next(iter(_dicts(_at(self.body, "choices"))), {}))
        reasons = self._finish_reasons
        fault = self.choice.get("error") or (finish_of(*reasons) == "fault" and reasons[-1])
        if error := self.error or (fault and f"the provider broke off its reply ({fault!s:.300})"):
            object.__setattr__(self, "error", storable(error))
        if not self.reused and (reported := self.reported_cost) is not None:
            object.__setattr__(self, "cost", reported)

    @property
    def text(self) -> str:
        """What the model wrote, without the thinking that the provider sent apart from it."""
        content = self._said("content")
        if isinstance(content, list):
            content = "".join(str(part.get("text", "")) for part in _dicts(content) if not _is_thought(part))
        value = (self.body or {}).get("value", content)
        return storable(value if isinstance(value, str) else "" if value is None else json.dumps(value))

    @property
    def thinking(self) -> str:
        """The thinking that the provider sent apart from the text, or "" if it sent none."""
        sources = [said for name in ("reasoning", *THINKING_FIELDS) if (said := self._said(name))]
        sources.append([part for part in _dicts(self._said("content")) if _is_thought(part)])
        return storable(next(filter(None, map(_words, sources)), ""))

    @property
    def tool_calls(self) -> list[Json]:
        """The tool calls, each as `{"id", "type", "function": {"name", "arguments"}}`, arguments as text."""
        calls = _dicts(self._said("tool_calls"))
        if not calls and (function := self._said("function_call")):
            calls = [{"id": "call", "type": "function", "function": function}]

        def spelled_out(function: Any) -> Json:
            arguments = _at(function, "arguments") or ""
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            return {"name": _at(function, "name"), "arguments": storable(text)}

        # The index only orders the pieces of a stream, and some providers refuse it.
        kept = ({name: value for name, value in call.items() if name != "index"} for call in calls)
        return [call | {"function": spelled_out(call.get("function"))} for call in kept]

    @property
    def message(self) -> Json:
        """The message to send back in a later turn, with its tool calls and the provider's thinking."""
        extras = {name: self._said(name) for name in THINKING_FIELDS} | {"tool_calls": self.tool_calls}
        if signatures := self._said("thought_signatures"):  # Gemini's, where litellm looks for them.
            extras["provider_specific_fields"] = {"thought_signatures": signatures}
        if isinstance(thinking := extras["reasoning_content"], str):
            extras["reasoning_content"] = storable(thinking)
        return {"role": "assistant", "content": self.text} | {k: v for k, v in extras.items() if v}

    @property
    def truncated(self) -> bool:
        """Whether the reply stopped at a token limit."""
        return finish_of(*self._finish_reasons) == "limit"

    @property
    def refused(self) -> bool:
        """Whether the provider marked the reply as a refusal."""
        return bool(self._said("refusal")) or finish_of(*self._finish_reasons) == "refusal"

    @property
    def is_blank(self) -> bool:
        """Whether there is no completion at all. A model that spent tokens on nothing has answered, badly."""
        said = self.text or self.thinking or self.tool_calls
        return not (self.choice and (said or self.output_tokens or self.refused or self.truncated))

    @property
    def served_by(self) -> str | None:
        """The model version that the provider names."""
        return self._name("model")

    @property
    def host(self) -> str | None:
        """The company that served the reply, where a router such as OpenRouter names it."""
        return self._name("provider")

    @property
    def input_tokens(self) -> int | None:
        """Tokens read."""
        return self._usage("prompt_tokens") or self._usage("input_tokens")

    @property
    def output_tokens(self) -> int | None:
        """Tokens written, reasoning included."""
        stated = self._usage("completion_tokens") or self._usage("output_tokens")
        # Some providers bill reasoning as output, but count it only in the total.
        rest = (self._usage("total_tokens") or 0) - self.input_tokens if self.input_tokens else 0
        return rest if rest > (stated or 0) else stated

    @property
    def reasoning_tokens(self) -> int | None:
        """How many of the output tokens were reasoning, or None if the provider does not say."""
        places = [("completion_tokens_details",), ("output_tokens_details",), ()]
        counts = (self._usage(*place, "reasoning_tokens") for place in places)
        return next((count for count in counts if count is not None), None)

    @property
    def reported_cost(self) -> float | None:
        """The dollars that the provider says it charged, if it does."""
        if not isinstance(usage := _at(self.body, "usage"), dict) or "cost" not in "".join(usage):
            return None
        if (ticks := _amount(_at(usage, "cost_in_usd_ticks"))) is not None:  # xAI
            return ticks / 1e10
        places = [("cost",), ("cost", "total_cost"), ("estimated_cost",)]
        cost = next((found for place in places if (found := _amount(_at(usage, *place))) is not None), None)
        # With the user's own key, OpenRouter's cost is only its fee. Otherwise it includes the upstream cost.
        upstream = _amount(_at(usage, "cost_details", "upstream_inference_cost"))
        own_key = usage.get("is_byok")
        if own_key or (own_key is None and upstream and upstream > (cost or 0)):
            return None if upstream is None else (cost or 0) + upstream
        return cost

    @property
    def asks(self) -> int:
        """How many requests this reply took: one, unless it is an agent's."""
        return count if isinstance(count := _at(self.body, "asks"), int) else 1

    @property
    def _finish_reasons(self) -> list[str]:
        """litellm turns a reason that OpenAI lacks into "stop", and keeps the provider's word beside it."""
        places = [self.choice, self.choice.get("provider_specific_fields")]
        reasons = [self.choice.get("finish_reason"), *(_at(p, "native_finish_reason") for p in places)]
        return [reason for reason in reasons if isinstance(reason, str)]

    def _said(self, name: str) -> Any:
        if not isinstance(message := self.choice.get("message"), dict):
            return None
        return message.get(name) or _at(message.get("provider_specific_fields"), name)

    def _name(self, key: str) -> str | None:
        return storable(name) if isinstance(name := _at(self.body, key), str) else None

    def _usage(self, *path: str) -> int | None:
        count = _amount(_at(self.body, "usage", *path))
        return None if count is None else int(count)


def listed(names: Iterable[str | None]) -> str:
    """The distinct names in order, with commas between them."""
    return ", ".join(sorted({name for cell in names if cell for name in cell.split(", ")}))


def totals(replies: Collection[Reply], *, paid_only: bool = False) -> Json:
    """Who served some replies, and their sums, each None if unknown. `paid_only` counts a reused one as 0."""
    found: Json = {name: listed(getattr(x, name) for x in replies) or None for name in ("served_by", "host")}
    for name in ("input_tokens", "output_tokens", "reasoning_tokens", "cost", "seconds"):
        known = [reply for reply in replies if getattr(reply, name) is not None]
        total = sum(getattr(reply, name) for reply in known if not (paid_only and reply.reused))
        # A provider may leave out a count of zero reasoning tokens. Any other gap leaves the sum unknown.
        is_whole = len(known) == len(replies) or (known and name == "reasoning_tokens")
        found[name] = total if is_whole else None
    return found


def warn_of_mixed_versions(table: "pd.DataFrame", by: Sequence[str]) -> None:
    """Warn of each model that more than one version served. `by` tells models apart, the name first."""
    for (model, *_), served in table.groupby(list(by))["served_by"]:
        counts = Counter(version for cell in served.dropna() for version in cell.split(", ") if version)
        if len(counts) > 1:
            versions = ", ".join(f"{version!r} ({n})" for version, n in sorted(counts.items()))
            warnings.warn(f"The replies of {model!r} mix model versions: {versions}.", stacklevel=4)


def _at(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def _amount(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e18 else None


def _dicts(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _is_thought(part: Json) -> bool:
    return bool(part.get("thought") or re.search("thinking|reasoning", str(part.get("type"))))


def _words(value: Any) -> str:
    """The readable text of thinking, which may be a string, a block or a list of blocks."""
    if isinstance(value, dict):
        return _words(value.get("thinking") or value.get("text") or value.get("summary"))
    return "".join(map(_words, value)) if isinstance(value, list) else value if isinstance(value, str) else ""
