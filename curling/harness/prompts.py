"""What a model is sent: text from one template, and two pictures."""

import base64
import html
import re
import traceback
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib import resources
from typing import Any, ClassVar, Literal, get_args

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from curling.game.layouts import Layout
from curling.game.rules import DEFAULT_RULES, TOLERANCE, Config, Rules
from labkit.errors import InputError
from labkit.files import StrPath, read_text
from labkit.identity import keyed_fields, stable_repr
from labkit.models import Json, digest

Inputs = Literal["both", "text", "pictures"]
DEFAULT_TEMPLATE = resources.files(__package__).joinpath("prompt.jinja").read_text(encoding="utf-8")
# The default template as it was at format 1. It stands for the default in every job's key: never edit it.
KEYED_TEMPLATE = resources.files(__package__).joinpath("prompt-format-1.jinja").read_text(encoding="utf-8")
MAX_TEMPLATE_LENGTH = 100_000
_FILE_NAME = re.compile(r"[^\n{]{0,300}\.(jinja2?|j2|txt|md)", re.IGNORECASE)


@dataclass(frozen=True)
class Prompt:
    """How a case is put to a model.

    `template` is the text of a Jinja template; `Prompt.from_file` reads one. `inputs` is "both",
    "text" (no pictures) or "pictures" (the text keeps the physics but has no stone coordinates).
    """

    template: str = field(default=DEFAULT_TEMPLATE, repr=False)
    inputs: Inputs = "both"

    FORMAT_1: ClassVar = ("template", "inputs")
    __repr__ = stable_repr

    def __post_init__(self) -> None:
        if self.inputs not in get_args(Inputs):
            raise InputError(f"inputs must be 'both', 'text' or 'pictures', not {self.inputs!r:.40}")
        # A file's name would otherwise be sent, and paid for, as the whole prompt.
        if not isinstance(self.template, str) or _FILE_NAME.fullmatch(self.template):
            raise InputError(
                f"template must be the template's text, not {self.template!r:.60}; "
                "Prompt.from_file(path) reads a file"
            )
        if len(self.template) > MAX_TEMPLATE_LENGTH:
            raise InputError(f"the template is longer than the limit of {MAX_TEMPLATE_LENGTH:,} characters")
        _compile(self.template)

    @classmethod
    def from_file(cls, path: StrPath, *, inputs: Inputs = "both") -> "Prompt":
        """A prompt whose template is the content of a file."""
        template = read_text(path, max_bytes=4 * MAX_TEMPLATE_LENGTH)
        if not template.strip():
            raise InputError(f"{path}: the file holds no template")
        try:
            return cls(template, inputs)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def text(self, layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> str:
        """The text of a case."""
        return _render(self, layout, config, rules, ask=True)

    def pictures(self, layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> list[bytes]:
        """The whole sheet and the house as PNG files, or none if `inputs` is "text"."""
        if self.inputs == "text":
            return []
        from curling.drawing.pictures import case_pictures

        layout.check(rules)
        return case_pictures(layout, config, rules)


@dataclass(frozen=True)
class Case:
    """A layout under one set of switches, as a model meets it. A notebook displays what is sent."""

    layout: Layout
    config: Config
    rules: Rules = field(default=DEFAULT_RULES, repr=False)
    prompt: Prompt = field(default_factory=Prompt)

    @property
    def text(self) -> str:
        """The text that is sent."""
        return self.prompt.text(self.layout, self.config, self.rules)

    @property
    def pictures(self) -> list[bytes]:
        """The PNG files that are sent."""
        return self.prompt.pictures(self.layout, self.config, self.rules)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The chat messages that are sent: one from the user, with the pictures and then the text."""
        parts: list[dict[str, Any]] = [
            {"type": "image_url", "image_url": {"url": data_url(png)}} for png in self.pictures
        ]
        # A plain string when there are no pictures: some text-only servers refuse a list of parts.
        content = [*parts, {"type": "text", "text": self.text}] if parts else self.text
        return [{"role": "user", "content": content}]

    def _repr_html_(self) -> str:
        pictures = "".join(
            f'<img src="{data_url(png)}" alt="{name}" style="max-width:48%;vertical-align:top"> '
            for png, name in zip(self.pictures, ("The whole sheet", "The house"), strict=False)
        )
        text = f'<pre style="white-space:pre-wrap;word-break:normal">{html.escape(self.text)}</pre>'
        return f"<div>{pictures}{text}</div>"


def case_key(case: Case) -> Json:
    """All that shapes a case's requests, as the plain data that its jobs are known by.

    The default template may gain sections. Only a case whose text they change gets a new key.
    """
    prompt = keyed_fields(case.prompt)
    if case.prompt.template == DEFAULT_TEMPLATE:
        prompt["template"] = KEYED_TEMPLATE
        if (text := case.text) != replace(case, prompt=replace(case.prompt, template=KEYED_TEMPLATE)).text:
            prompt["text"] = digest(text)
    return {
        "layout": replace(case.layout, family=None).to_dict(),
        "config": keyed_fields(case.config),
        "rules": keyed_fields(case.rules),
        "prompt": prompt,
    }


def describe(layout: Layout, config: Config, rules: Rules = DEFAULT_RULES, inputs: Inputs = "both") -> str:
    """The position, the physics and the scoring, without the request for a throw."""
    return _render(Prompt(inputs=inputs), layout, config, rules, ask=False)


def data_url(png: bytes) -> str:
    """A PNG file as a URL that holds it."""
    return "data:image/png;base64," + base64.b64encode(png).decode()


@lru_cache(maxsize=32)
def _compile(template: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    # Drops the float noise from a sum such as 1.829 + 0.145, far below the simulator's tolerance.
    environment.filters["tidy"] = lambda value: float(f"{value:.14g}")
    try:
        return environment.from_string(template)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"template, line {error.lineno}: {error.message}") from None


def _render(prompt: Prompt, layout: Layout, config: Config, rules: Rules, *, ask: bool) -> str:
    layout.check(rules)
    coordinates = prompt.inputs != "pictures"

    # Withheld here and not by the template, so that a user's template cannot leak them by accident.
    def only_if(allowed: bool, value: float, reason: str) -> Any:
        return value if allowed else jinja2.StrictUndefined(hint=reason)

    hidden = "stones have no x or z when inputs is 'pictures'; test `coordinates` first"
    stones = [
        {
            "label": label,
            "team": stone.team,
            "x": only_if(coordinates, stone.x, hidden),
            "z": only_if(coordinates, stone.z, hidden),
            "mass": stone.mass if config.mass else rules.stone_mass,
        }
        for label, stone in zip(layout.labels, layout.stones, strict=True)
    ]
    no_wall = "there is no wall_phase when the wall is off; test `config.oscillating_wall` first"
    try:
        text = _compile(prompt.template).render(
            stones=stones,
            config=config,
            rules=rules,
            wall_phase=only_if(config.oscillating_wall, layout.wall_phase, no_wall),
            tolerance=TOLERANCE,
            pictures=prompt.inputs != "text",
            coordinates=coordinates,
            ask=ask,
        )
    except Exception as error:  # A template's expressions can raise anything.
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == "<template>"]
        raise InputError(f"template{f', line {lines[-1]}' if lines else ''}: {error}") from None
    if not text.strip():
        raise InputError(f"template: it gives no text for layout {layout.id} in {config.group}")
    return text.strip()
