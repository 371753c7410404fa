"""The original experiment's `config.yaml`, and the litellm model that it stands for."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from labkit.errors import InputError, explain
from labkit.files import StrPath, read_text
from labkit.models import Model
from labkit.runner import MAX_CONCURRENCY
from mathprobe.harness.asking import method_for
from mathprobe.harness.experiment import MAX_REPEATS

MAX_BYTES = 100_000
_READING = {"columns", "skip_bad", "language", "shuffle", "seed"}
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Paths = Annotated[
    list[_Text], BeforeValidator(lambda v: [v] if isinstance(v, str) else v), Field(min_length=1)
]
_Count = Annotated[int, BeforeValidator(lambda v: int(v) if isinstance(v, str) and v.isdecimal() else v)]


class Task(NamedTuple):
    """One result file to fill."""

    data: Path
    output: Path
    repeat: int


class Config(NamedTuple):
    """What a config file asks for."""

    model: Model
    method: str
    concurrency: int
    tasks: list[Task]
    reading: dict[str, Any]  # The options that `load_items` is given for each data set.


class _Fields(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    model: _Text
    endpoint: _Text
    data: _Paths
    output: _Paths
    concurrency: _Count = Field(4, ge=1, le=MAX_CONCURRENCY)
    repeat: _Count = Field(1, ge=1, le=MAX_REPEATS)
    # The original experiment does not have the keys below.
    method: Literal["decision", "logprobs", "stated"] | None = None
    settings: dict[str, Any] = {}
    price: list[float] | None = Field(None, min_length=2, max_length=2)
    same_as: _Text | None = None
    stream: bool | None = None
    columns: dict[str, Any] | None = None
    skip_bad: bool | None = None
    language: _Text | None = None
    shuffle: bool | None = None
    seed: _Count | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if len(self.data) != len(self.output):
            raise ValueError(
                f"data names {len(self.data)} files and output {len(self.output)}; each needs one"
            )
        if wrong := [name for name in self.output if Path(name).suffix.lower() != ".jsonl"]:
            raise ValueError(f"output: {wrong[0]!r} must end in .jsonl")
        if not self.endpoint.startswith(("http://", "https://")):
            raise ValueError("endpoint: must start with http:// or https://")
        return self


def load_config(path: StrPath) -> Config:
    """A checked config, with its paths resolved against the folder that it is in."""
    path = Path(path)
    try:
        fields = _Fields.model_validate(_read_yaml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    tasks = []
    for repeat in range(1, fields.repeat + 1):
        for names in zip(fields.data, fields.output, strict=True):
            data, output = (path.parent / name.replace("\\", "/") for name in names)
            numbered = output.with_stem(f"{output.stem}_{repeat}")
            tasks.append(Task(data, numbered if fields.repeat > 1 else output, repeat))
    [(output, count)] = Counter(task.output.resolve() for task in tasks).most_common(1)
    if count > 1:
        raise InputError(f"{path}: output: {output.name} is named twice")
    try:
        name, api_base, method = _route(fields.model, fields.endpoint.rstrip("/"), fields.method)
        price = None if fields.price is None else (fields.price[0], fields.price[1])
        given = fields.model_dump(include={"settings", "stream"}, exclude_none=True)
        if fields.same_as:  # It may be written as the old endpoint was, or as the base that a warning quotes.
            given["same_as"] = _route(fields.model, fields.same_as.rstrip("/"), fields.method)[1]
        model = Model(name, api_base=api_base, price=price, **given)
        reading = fields.model_dump(include=_READING, exclude_none=True)
        return Config(model, method_for(model, method), fields.concurrency, tasks, reading)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _read_yaml(path: Path) -> dict[str, Any]:
    # A config copied from a web page has no-break spaces, which YAML takes for letters.
    text = read_text(path, max_bytes=MAX_BYTES).replace("\xa0", " ")
    try:
        node, fields = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not YAML ({error})") from None
    if not isinstance(node, yaml.MappingNode) or not isinstance(fields, dict) or not fields:
        raise InputError(
            f"{path}: a config has the lines model, endpoint, data and output, each as `name: value`"
        )
    # PyYAML would keep the last of two lines without a word.
    [(key, count)] = Counter(str(key.value) for key, _ in node.value).most_common(1)
    if count > 1:
        raise InputError(f"{path}: {key!r} is given twice")
    return {key: value for key, value in fields.items() if value is not None}


def _route(model: str, endpoint: str, method: str | None) -> tuple[str, str, str | None]:
    """The litellm id, base URL and method that send the name `model` to the URL `endpoint`."""

    def through(provider: str) -> str:
        return f"{provider}/{model.removeprefix(provider + '/')}"

    host = urlsplit(endpoint).hostname
    if host == "openrouter.ai" or endpoint.endswith("/alpha/decisions"):
        base = endpoint.removesuffix("/alpha/decisions").removesuffix("/chat/completions").removesuffix("/v1")
        name = through("openrouter")
        if method is None and endpoint.endswith("/alpha/decisions"):
            method = "decision"
        method = method_for(Model(name), method)
        return name, base if method == "decision" else f"{base}/v1", method
    if endpoint.endswith("/v1/systemone"):
        if method not in (None, "decision"):
            raise ValueError(f"the method {method!r} needs a chat endpoint")
        provider = "typesafe" if host == "api.typesafe.ai" else "hosted_vllm"
        return through(provider), endpoint.removesuffix("/v1/systemone"), "decision"
    if endpoint.endswith("/chat/completions"):
        if method == "decision":
            raise ValueError("the method 'decision' needs a decision endpoint")
        return through("openai"), endpoint.removesuffix("/chat/completions"), method or "stated"
    return model, endpoint, method
