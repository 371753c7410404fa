"""What a model is sent: text from one template, and two pictures."""

import base64
import html
import re
import traceback
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import lru_cache
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import jinja2
import jinja2.meta
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import Field

from curling.drawing import pictures, scene
from curling.game.layouts import Layout
from curling.game.rules import DEFAULT_RULES, TOLERANCE, Config, Rules
from labkit.errors import InputError, checked, checking
from labkit.files import StrPath, read_text

Inputs = Literal["both", "text", "pictures"]
DEFAULT_TEMPLATE = resources.files(__package__).joinpath("prompt.jinja").read_text(encoding="utf-8")
MAX_TEMPLATE_LENGTH = 100_000
_Text = Annotated[str, Field(max_length=MAX_TEMPLATE_LENGTH)]
_FILE_NAME = re.compile(r"[^\n{]{0,300}\.(jinja2?|j2|txt|md)", re.IGNORECASE)

# A reply is judged by the bounds, so they are always stated truly. Pictures cannot leave out the sheet.
_BOUNDS = ("x_max", "vx_max", "vz_min", "vz_max")
_SHEET = ("side_line", "release_line", "hog_line", "back_line", "ring_radii", "stone_radius")
WITHHOLDABLE = ("mass", "wall_phase", *(name for name in Rules.model_fields if name not in _BOUNDS + _SHEET))


@checked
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
        told: Rules to state in place of the true ones. Only the fields that it sets are misstated, and the
            bounds of a throw cannot be. The simulator keeps the truth.
        withhold: Facts to give as unknown: "mass" (of the resting stones), "wall_phase", or any field of
            `Rules` but the bounds of a throw and the dimensions of the sheet and the stones.

    Example:
        >>> Prompt(inputs="text", system="You are a careful physicist.")
        >>> Prompt(told=Rules(friction=0.01), withhold=["mass", "wall_phase"])
    """

    template: _Text = field(default=DEFAULT_TEMPLATE, repr=False)
    inputs: Inputs = "both"
    _: KW_ONLY
    system: _Text | None = None
    name: _Text | None = field(default=None, compare=False)
    told: Rules | None = field(default=None, compare=False, repr=False)
    withhold: tuple[str, ...] | list[str] | str = ()
    # Equal rules can set different fields, so prompts are compared by the fields that `told` sets.
    misstated: tuple[tuple[str, Any], ...] = field(init=False, default=())

    def __post_init__(self) -> None:
        if _FILE_NAME.fullmatch(self.template):  # It would be sent, and paid for, as the whole prompt.
            raise InputError(f"template {self.template!r:.60} is a file's name; use Prompt.from_file")
        if self.system is not None and not self.system.strip():
            object.__setattr__(self, "system", None)  # Some providers refuse a blank message.
        _compile(self.template)
        misstated = self.told.model_dump(exclude_unset=True) if self.told else {}
        listed = self.withhold.split(",") if isinstance(self.withhold, str) else self.withhold
        withheld = tuple(sorted({name.strip() for name in listed}))
        for name in (*misstated, *withheld):
            if name in _BOUNDS:
                raise InputError(f"{name} is a bound of the throw, which cannot be misstated or withheld")
            if name in misstated and name in withheld:
                raise InputError(f"{name} cannot be both told and withheld")
            if name in withheld and name not in WITHHOLDABLE:
                raise InputError(f"{name!r:.40} cannot be withheld; these can: {', '.join(WITHHOLDABLE)}")
        object.__setattr__(self, "misstated", tuple(misstated.items()))
        object.__setattr__(self, "withhold", withheld)

    def to_dict(self) -> dict[str, Any]:
        """Return what is sent differently from `Prompt()`, as plain data that `Prompt(**data)` reads."""
        data = {
            "template": self.template if self.template != DEFAULT_TEMPLATE else None,
            "inputs": self.inputs if self.inputs != "both" else None,
            "system": self.system,
            "told": self.told and self.told.model_dump(mode="json", exclude_unset=True),
            "withhold": list(self.withhold),
        }
        return {name: value for name, value in data.items() if value}

    @classmethod
    def from_file(cls, path: StrPath, **options: Any) -> "Prompt":
        """Read a prompt's template from a file.

        Args:
            path: The file. Its name becomes the template's name.
            **options: `inputs`, `system`, `told` and `withhold`, as `Prompt` takes them.

        Returns:
            The prompt.
        """
        template = read_text(path, max_bytes=4 * MAX_TEMPLATE_LENGTH)
        if not template.strip():
            raise InputError(f"{path}: the file holds no template")
        with checking(path):
            return cls(template, name=Path(path).name, **options)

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
        facts = {"needs": layout.needs > 1, "release_error": layout.release_error}
        if unstated := [name for name, applies in facts.items() if applies and name not in stated]:
            raise InputError(
                f"{self.name or 'the template'} does not use `{'` or `'.join(unstated)}`, so a model would "
                f"be scored on layout {layout.id} by a rule that it was not told. See how Prompt().template "
                f"states it. To withhold it on purpose, add {{% set withheld = [{', '.join(unstated)}] %}}."
            )
        return _render(Case(layout, config, rules, self), ask=True)

    def pictures(self, layout: Layout, config: Config, rules: Rules = DEFAULT_RULES) -> list[bytes]:
        """Draw the pictures of a case.

        Args:
            layout: The position.
            config: The switches that are on.
            rules: The physics and the bounds.

        Returns:
            The whole sheet and the house as PNG files, or none if `inputs` is "text".
        """
        return Case(layout, config, rules, self).pictures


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
        return [] if self.prompt.inputs == "text" else pictures.paint(self._still())

    @property
    def picture_inputs(self) -> list[Any] | None:
        """What the pictures show, as plain data that stands for their pixels. None if none are sent."""
        return None if self.prompt.inputs == "text" else self._still().to_list()

    @property
    def believed(self) -> "Case":
        """The case as the prompt gives it: with the told rules, and the default of whatever is withheld.

        All that is sent is made from this, so nothing in it can give the truth away.
        """
        layout, rules = self.layout, self.rules
        withheld = set(self.prompt.withhold)
        if withheld or self.prompt.misstated:
            with checking("the rules as told"):
                rules = Rules(**rules.model_dump(exclude=withheld) | dict(self.prompt.misstated))
        if "mass" in withheld:
            layout = replace(layout, stones=tuple(replace(s, mass=rules.stone_mass) for s in layout.stones))
        if "wall_phase" in withheld:
            layout = replace(layout, wall_phase=0.0)
        layout.check(rules)
        return Case(layout, self.config, rules, self.prompt)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The chat messages that are sent: any system message, then the pictures and the text."""
        return self.messages_with(map(data_url, self.pictures))

    def messages_with(self, urls: Iterable[str]) -> list[dict[str, Any]]:
        """Return the case's messages with `urls` for its pictures. The run log names them in this way."""
        parts: list[dict[str, Any]] = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        # A plain string when there are no pictures: some text-only servers refuse a list of parts.
        content = [*parts, {"type": "text", "text": self.text}] if parts else self.text
        system = [{"role": "system", "content": self.prompt.system}] if self.prompt.system else []
        return [*system, {"role": "user", "content": content}]

    def _still(self) -> scene.Still:
        case = self.believed
        return scene.still(case.layout, case.config, case.rules, self.prompt.withhold)

    def _repr_html_(self) -> str:
        images = "".join(
            f'<img src="{data_url(png)}" alt="{name}" style="max-width:48%;vertical-align:top"> '
            for png, name in zip(self.pictures, ("The whole sheet", "The house"), strict=False)
        )
        block = '<pre style="white-space:pre-wrap;word-break:normal">{}</pre>'.format
        system = block(html.escape(f"System: {self.prompt.system}")) if self.prompt.system else ""
        return f"<div>{system}{images}{block(html.escape(self.text))}</div>"


def is_pressure_end(layout: Layout) -> bool:
    """Whether red needs more than one point or throws with an error. The model is then asked for `p_win`."""
    return layout.needs > 1 or layout.release_error is not None


def describe(case: Case) -> str:
    """The position, the physics and the scoring in our own words, without pictures or a request."""
    prompt = Prompt(inputs="text", told=case.prompt.told, withhold=case.prompt.withhold)
    return _render(replace(case, prompt=prompt), ask=False)


def data_url(png: bytes) -> str:
    """A PNG file as a URL that holds it."""
    return "data:image/png;base64," + base64.b64encode(png).decode()


class _Unknown:
    """Stands in a template for a withheld number, and for any number that is worked out from it."""

    def __repr__(self) -> str:
        return "(unknown)"

    def __format__(self, _: str) -> str:
        return repr(self)

    def _same(self, *_: object) -> "_Unknown":
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _same
    __pow__ = __neg__ = __round__ = _same


@lru_cache(maxsize=32)
def _compile(template: str) -> tuple[jinja2.Template, set[str]]:
    """A template that is ready to render, and the names of the variables that it uses."""
    environment = ImmutableSandboxedEnvironment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    # Drops the float noise from a sum such as 1.829 + 0.145, far below the simulator's tolerance.
    environment.filters["tidy"] = lambda n: n if isinstance(n, _Unknown) else float(f"{n:.14g}")
    try:
        tree = environment.parse(template)
        variables = jinja2.meta.find_undeclared_variables(tree)
        return environment.from_string(template), variables
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"template, line {error.lineno}: {error.message}") from None
    except (RecursionError, SyntaxError, MemoryError):  # The limits of Jinja and of Python's compiler.
        raise InputError("template: it is nested too deeply") from None


def _render(true_case: Case, *, ask: bool) -> str:
    case = true_case.believed
    layout, config, prompt = case.layout, case.config, case.prompt
    coordinates = prompt.inputs != "pictures"
    unknown: dict[str, Any] = dict.fromkeys(prompt.withhold, _Unknown())
    rules = Rules.model_construct(**vars(case.rules) | unknown)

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
            "mass": unknown.get("mass", stone.mass) if config.mass else rules.stone_mass,
        }
        for label, stone in layout.by_label.items()
    ]
    phase = unknown.get("wall_phase", layout.wall_phase)
    no_wall = "there is no wall_phase when the wall is off; test `config.oscillating_wall` first"
    errors = layout.release_error and dict(zip(("x", "vx", "vz"), layout.release_error, strict=True))
    try:
        text = _compile(prompt.template)[0].render(
            stones=stones,
            config=config,
            rules=rules,
            wall_phase=only_if(config.oscillating_wall, phase, no_wall),
            needs=layout.needs,
            release_error=errors,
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
