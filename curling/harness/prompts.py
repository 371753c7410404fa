"""What a model is sent: text from one template, and two pictures."""

import base64
import html
import re
import traceback
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

import jinja2
import jinja2.meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from curling.game.layouts import Layout
from curling.game.rules import DEFAULT_RULES, TOLERANCE, Config, Rules
from labkit.errors import InputError
from labkit.files import StrPath, read_text
from labkit.identity import stable_repr

Inputs = Literal["both", "text", "pictures"]
DEFAULT_TEMPLATE = resources.files(__package__).joinpath("prompt.jinja").read_text(encoding="utf-8")
# The default template as it was at format 1. It stands for the default in every job's key: never edit it.
KEYED_TEMPLATE = resources.files(__package__).joinpath("prompt-format-1.jinja").read_text(encoding="utf-8")
MAX_TEMPLATE_LENGTH = 100_000
_FILE_NAME = re.compile(r"[^\n{]{0,300}\.(jinja2?|j2|txt|md)", re.IGNORECASE)


@dataclass(frozen=True)
class Prompt:
    """How a case is put to a model.

    Args:
        template: The text of a Jinja template. `Prompt.from_file` reads one from a file.
        inputs: "both", "text" (no pictures) or "pictures" (the text keeps the physics, but gives no
            stone's coordinates).
        system: A system message to send before each case. It is plain text, not a template.
        name: What to call the template in the `variant` column. It is not sent, and changing it asks
            nothing again. By default the template is called by its first words that differ from ours.

    Example:
        >>> Prompt(inputs="text", system="You are a careful physicist.")
    """

    template: str = field(default=DEFAULT_TEMPLATE, repr=False)
    inputs: Inputs = "both"
    _: KW_ONLY
    system: str | None = None
    name: str | None = field(default=None, compare=False)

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
        for name in ("template", "system", "name"):
            if not isinstance(text := getattr(self, name), str | None):
                raise InputError(f"{name} must be text, not {text!r:.40}")
            if len(text or "") > MAX_TEMPLATE_LENGTH:
                raise InputError(f"{name}: it is longer than the limit of {MAX_TEMPLATE_LENGTH:,} characters")
        if self.system is not None and not self.system.strip():
            object.__setattr__(self, "system", None)  # Some providers refuse a blank message.
        _compile(self.template)

    @classmethod
    def from_file(cls, path: StrPath, *, inputs: Inputs = "both", system: str | None = None) -> "Prompt":
        """Read a prompt's template from a file.

        Args:
            path: The file. Its name becomes the template's name.
            inputs: "both", "text" or "pictures".
            system: A system message to send before each case.

        Returns:
            The prompt.
        """
        template = read_text(path, max_bytes=4 * MAX_TEMPLATE_LENGTH)
        if not template.strip():
            raise InputError(f"{path}: the file holds no template")
        try:
            return cls(template, inputs, system=system, name=Path(path).name)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def text(self, layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> str:
        """Write out the text of a case.

        Args:
            layout: The position. If it is a pressure end, the template must state what makes it one.
            config: The switches that are on.
            rules: The physics and the bounds.

        Returns:
            The text that is sent.
        """
        stated = _compile(self.template)[1]
        facts = {"needs": layout.needs > 1, "release_error": release_error_of(layout)}
        if unstated := [name for name, applies in facts.items() if applies and name not in stated]:
            raise InputError(
                f"{self.name or 'the template'} does not use `{'` or `'.join(unstated)}`, so a model would "
                f"be scored on layout {layout.id} by a rule that it was not told. See how Prompt().template "
                f"states it. To withhold it on purpose, add {{% set withheld = [{', '.join(unstated)}] %}}."
            )
        return _render(self, layout, config, rules, ask=True)

    def pictures(self, layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> list[bytes]:
        """Draw the pictures of a case.

        Args:
            layout: The position.
            config: The switches that are on.
            rules: The physics and the bounds.

        Returns:
            The whole sheet and the house as PNG files, or none if `inputs` is "text".
        """
        if self.inputs == "text":
            return []
        from curling.drawing.pictures import case_pictures

        layout.check(rules)
        return case_pictures(layout, config, rules)


@dataclass(frozen=True)
class Case:
    """A layout under one set of switches, as a model meets it. A notebook displays what is sent.

    Args:
        layout: The position.
        config: The switches that are on.
        rules: The physics and the bounds.
        prompt: How the case is put to a model.

    Example:
        >>> Case(load_layouts()[0], GROUPS["G13"]).messages
    """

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
        """The chat messages that are sent: any system message, then the pictures and the text."""
        parts: list[dict[str, Any]] = [
            {"type": "image_url", "image_url": {"url": data_url(png)}} for png in self.pictures
        ]
        # A plain string when there are no pictures: some text-only servers refuse a list of parts.
        content = [*parts, {"type": "text", "text": self.text}] if parts else self.text
        system = [{"role": "system", "content": self.prompt.system}] if self.prompt.system else []
        return [*system, {"role": "user", "content": content}]

    def _repr_html_(self) -> str:
        pictures = "".join(
            f'<img src="{data_url(png)}" alt="{name}" style="max-width:48%;vertical-align:top"> '
            for png, name in zip(self.pictures, ("The whole sheet", "The house"), strict=False)
        )
        block = '<pre style="white-space:pre-wrap;word-break:normal">{}</pre>'.format
        system = block(html.escape(f"System: {self.prompt.system}")) if self.prompt.system else ""
        return f"<div>{system}{pictures}{block(html.escape(self.text))}</div>"


def release_error_of(layout: Layout) -> dict[str, float] | None:
    """The standard deviations of x, vx and vz by name, or None if every throw is made exactly."""
    deviations = layout.release_error or ()
    return dict(zip(("x", "vx", "vz"), deviations, strict=True)) if any(deviations) else None


def is_pressure_end(layout: Layout) -> bool:
    """Whether red needs more than one point or throws with an error. The model is then asked for `p_win`."""
    return layout.needs > 1 or release_error_of(layout) is not None


def describe(layout: Layout, config: Config, rules: Rules = DEFAULT_RULES, inputs: Inputs = "both") -> str:
    """The position, the physics and the scoring, without the request for a throw."""
    return _render(Prompt(inputs=inputs), layout, config, rules, ask=False)


def data_url(png: bytes) -> str:
    """A PNG file as a URL that holds it."""
    return "data:image/png;base64," + base64.b64encode(png).decode()


@lru_cache(maxsize=32)
def _compile(template: str) -> tuple[jinja2.Template, set[str]]:
    """A template that is ready to render, and the names of the variables that it uses."""
    environment = ImmutableSandboxedEnvironment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    # Drops the float noise from a sum such as 1.829 + 0.145, far below the simulator's tolerance.
    environment.filters["tidy"] = lambda value: float(f"{value:.14g}")
    try:
        return environment.from_string(template), jinja2.meta.find_undeclared_variables(
            environment.parse(template)
        )
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"template, line {error.lineno}: {error.message}") from None
    except (
        RecursionError,
        SyntaxError,
        MemoryError,
    ):  # Jinja's parser and Python's compiler both have limits.
        raise InputError("template: it is nested too deeply") from None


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
        text = _compile(prompt.template)[0].render(
            stones=stones,
            config=config,
            rules=rules,
            wall_phase=only_if(config.oscillating_wall, layout.wall_phase, no_wall),
            needs=layout.needs,
            release_error=release_error_of(layout),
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
