"""Positions to throw at, and the files that hold them."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from functools import wraps
from itertools import combinations
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError, ValidationInfo
from pydantic.dataclasses import dataclass

from curling.game.rules import DEFAULT_RULES, MAX_MASS, MIN_MASS, TOLERANCE, Rules, finite
from labkit.errors import InputError, check_count
from labkit.files import StrPath, data_path, read_json, write_atomic
from labkit.identity import later_fields, stable_repr

SCHEMA_VERSION = 1
SHIPPED = ("standard", "hard", "pressure")
MAX_STONES = 60  # With the thrown ones, they must fit the kernel's 64-bit masks.
MAX_NAME_LENGTH = 100
MAX_RELEASE_ERROR = 1.0
MAX_FILE_BYTES = 20_000_000

Team = Literal["red", "yellow"]
_Record = TypeVar("_Record", bound=type)


def _number(low: float = -math.inf, high: float = math.inf, unit: str = "") -> BeforeValidator:
    def check(value: Any, info: ValidationInfo) -> float:
        if not low <= (number := finite(value, str(info.field_name))) <= high:
            raise InputError(f"{info.field_name} must be from {low:g} to {high:g} {unit}, not {number:g}")
        return number

    return BeforeValidator(check)


def _name(text: Any, info: ValidationInfo) -> str:
    if isinstance(text, str) and text.strip() and text.isprintable() and len(text) <= MAX_NAME_LENGTH:
        return text
    raise InputError(
        f"{info.field_name} must be a line of 1 to {MAX_NAME_LENGTH} characters, not {text!r:.40}"
    )


def _points(value: Any) -> int:
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    check_count("needs", value, MAX_STONES + 2)
    return int(value)


def _three(value: Any) -> Any:
    if isinstance(value, Mapping) and set(value) == {"x", "vx", "vz"}:
        return value["x"], value["vx"], value["vz"]
    if (
        isinstance(value, Iterable)
        and not isinstance(value, str | Mapping | set)
        and len(row := [*value]) == 3
    ):
        return row
    raise InputError(f"release_error must be the standard deviations of x, vx and vz, not {value!r:.40}")


_Name = Annotated[str, BeforeValidator(_name)]
_Deviation = Annotated[float, _number(0, MAX_RELEASE_ERROR, "(m or m/s)")]


def _complaint(error: ValidationError) -> InputError:
    """Pydantic's first complaint as a sentence. A misspelt key comes before the one it leaves missing."""
    item = min(error.errors(), key=lambda item: item["type"] != "unexpected_keyword_argument")
    *place, name = item["loc"]
    keys = ", ".join(field.name for field in fields(Stone if place else Layout))
    cause = {
        "missing": f"{name} is missing",
        "unexpected_keyword_argument": f"unknown key {name!r:.40}; the keys are {keys}",
        "tuple_type": f"{name} must be a list, not {item['input']!r:.40}",
        "dataclass_type": f"stones[{name}] must be an object with {keys}, not {item['input']!r:.40}",
        "value_error": item["msg"].removeprefix("Value error, "),
    }.get(item["type"], f"{item['msg'].replace('Input should', f'{name} must')}, not {item['input']!r:.40}")
    return InputError(f"stones[{place[1]}]: {cause}" if place[1:] else cause)


def _raising_input_errors(record: _Record) -> _Record:
    """Make the constructor of a pydantic dataclass raise `InputError`, as the rest of the package does."""
    validate, names = vars(record)["__init__"], [field.name for field in fields(record)]

    @wraps(validate)
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        try:  # By name, so that a complaint names the field and not its position.
            validate(self, **dict(zip(names[: len(args)], args, strict=True)), **kwargs)
        except ValidationError as error:
            raise _complaint(error) from None

    record.__init__ = construct  # type: ignore[misc]
    return record


@_raising_input_errors
@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Stone:
    """A stone that rests on the sheet before the throw.

    Args:
        team: "red" or "yellow".
        x: Metres to the thrower's right of the button.
        z: Metres beyond the button, in the direction of travel.
        mass: Kilograms, from 1 to 1,000. It counts only when the `mass` switch is on.
    """

    team: Team
    x: Annotated[float, _number()]
    z: Annotated[float, _number()]
    mass: Annotated[float, _number(MIN_MASS, MAX_MASS, "kg")] = DEFAULT_RULES.stone_mass


@_raising_input_errors
@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Layout:
    """The position before red's last throw.

    Whether the stones fit on the sheet depends on the rules, so `simulate` calls `check` to find out.

    Args:
        id: The layout's name, such as "L01".
        stones: The resting stones, at most 60.
        wall_phase: The phase of the oscillating wall at the release, in radians.
        family: The kind of position, for breakdowns. A model is never told it.
        needs: The number of points that red must score to win.
        release_error: The standard deviations of the normal errors that are added to a throw's x, vx
            and vz. With None, every throw is made exactly.

    Example:
        >>> Layout("mine", [Stone("yellow", 0.1, -0.2)], needs=2, release_error=(0.01, 0.001, 0.005))
    """

    id: _Name
    stones: tuple[Stone, ...]
    wall_phase: Annotated[float, _number(-1000, 1000, "radians")] = 0.0
    family: _Name | None = None
    needs: Annotated[int, BeforeValidator(_points)] = 1
    release_error: Annotated[tuple[_Deviation, _Deviation, _Deviation], BeforeValidator(_three)] | None = None

    FORMAT_1: ClassVar = ("id", "stones", "wall_phase", "family")
    __repr__ = stable_repr

    @property
    def labels(self) -> tuple[str, ...]:
        """A name for each stone, numbered within its team: "Y1", "R1", "Y2"…"""
        teams = [stone.team for stone in self.stones]
        return tuple(f"{team[0].upper()}{teams[: i + 1].count(team)}" for i, team in enumerate(teams))

    def check(self, rules: Rules = DEFAULT_RULES) -> None:
        """Raise `InputError`, naming the stone, unless all are in play under `rules` and none overlap."""
        if len(self.stones) > MAX_STONES:
            raise InputError(f"layout {self.id}: {len(self.stones)} stones; the limit is {MAX_STONES}")
        radius = rules.stone_radius
        side, front, back = rules.side_line - radius, rules.hog_line + radius, rules.back_line + radius
        named = list(zip(self.labels, self.stones, strict=True))
        for label, stone in named:
            if abs(stone.x) >= side - TOLERANCE:
                cause = f"it touches or is beyond a side line (|x| must be below {side:g})"
            elif stone.z <= front + TOLERANCE:
                cause = f"it is not wholly past the hog line (z must be above {front:g})"
            elif stone.z >= back - TOLERANCE:
                cause = f"it is wholly past the back line (z must be below {back:g})"
            else:
                continue
            raise InputError(
                f"layout {self.id}: {label} at ({stone.x:g}, {stone.z:g}) is out of play: {cause}"
            )
        for (first, a), (second, b) in combinations(named, 2):
            if (apart := math.hypot(a.x - b.x, a.z - b.z)) < 2 * radius - TOLERANCE:
                raise InputError(
                    f"layout {self.id}: {first} and {second} overlap: "
                    f"their centres are {math.floor(apart * 1e4 + 1e-6) / 1e4:g} m apart "
                    f"and must be at least {2 * radius:g}"
                )

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], *, rules: Rules = DEFAULT_RULES) -> "Layout":
        """Read a layout from plain data, and check it.

        Args:
            data: One entry of a layout file. Keys and teams may be in any letter case.
            rules: The rules that the stones must fit. A stone with no mass gets their nominal mass.

        Returns:
            The layout.
        """
        given = _tidied(data)
        given.pop("canary", None)
        # The version is read first, because a newer format may well have other keys.
        if finite(version := given.pop("schema_version", SCHEMA_VERSION), "schema_version") != SCHEMA_VERSION:
            raise InputError(
                f"schema_version is {version}, and this release reads only {SCHEMA_VERSION}. "
                "If a newer release wrote the file, upgrade."
            )
        if type(given.get("id")) is int:
            given["id"] = str(given["id"])
        try:
            if isinstance(stones := given.get("stones", ()), Mapping):
                raise InputError(f"stones must be a list, not {stones!r:.40}")
            if isinstance(stones, list | tuple) and stones:
                if len(stones) > MAX_STONES:
                    raise InputError(f"{len(stones)} stones; the limit is {MAX_STONES}")
                given["stones"] = [{"mass": rules.stone_mass, **_tidied(stone)} for stone in stones]
            layout = _LAYOUT.validate_python(given)
        except (InputError, ValidationError) as error:
            cause = _complaint(error) if isinstance(error, ValidationError) else error
            raise InputError(f"layout {given['id']!s:.100}: {cause}" if "id" in given else cause) from None
        layout.check(rules)
        return layout

    def to_dict(self) -> dict[str, Any]:
        """Return the layout as plain data, as a layout file holds it."""
        later = {name: list(v) if isinstance(v, tuple) else v for name, v in later_fields(self).items()}
        return {
            "schema_version": SCHEMA_VERSION,
            "id": self.id,
            **({"family": self.family} if self.family else {}),
            "wall_phase": self.wall_phase,
            **later,
            "stones": [asdict(stone) for stone in self.stones],
        }

    def _repr_png_(self) -> bytes:
        from curling.drawing.sheet import layout_png

        return layout_png(self)


_LAYOUT = TypeAdapter(Layout)


def load_layouts(source: StrPath = "standard", *, rules: Rules = DEFAULT_RULES) -> list[Layout]:
    """Load a shipped set of layouts, or your own.

    Args:
        source: "standard", "hard" or "pressure", or the path of a JSON file that holds one layout or a
            list of them. To read a file that has the name of a shipped set, write "./hard".
        rules: The rules that the stones must fit.

    Returns:
        The layouts, in the order of the file.
    """
    path = data_path(f"layouts/{source}.json") if source in SHIPPED else source
    data = read_json(path, max_bytes=MAX_FILE_BYTES)
    layouts = []
    for number, entry in enumerate(data if isinstance(data, list) else [data], 1):
        try:
            layouts.append(Layout.from_dict(entry, rules=rules))
        except InputError as error:
            raise InputError(f"{path}, entry {number}: {error}") from None
    _check_set(layouts, path)
    return layouts


def save_layouts(layouts: Layout | Iterable[Layout], path: StrPath) -> None:
    """Write layouts to a JSON file that `load_layouts` reads.

    Args:
        layouts: One layout or several, each with its own id.
        path: The file to write. An existing file is replaced.
    """
    layouts = [layouts] if isinstance(layouts, Layout) else list(layouts)
    _check_set(layouts, path)
    lines = [json.dumps(layout.to_dict(), ensure_ascii=False) for layout in layouts]
    write_atomic(path, "[\n" + ",\n".join(lines) + "\n]\n")


def _check_set(layouts: list[Layout], path: StrPath) -> None:
    if not layouts:
        raise InputError(f"{path}: there are no layouts")
    [(name, count)] = Counter(layout.id for layout in layouts).most_common(1)
    if count > 1:
        raise InputError(f"{path}: {count} layouts have the id {name!r}; each needs its own")


def _tidied(data: Any) -> dict[str, Any]:
    """An object's values by their lower-case keys, with its team in lower case too."""
    if not isinstance(data, Mapping):
        raise InputError(f"a layout and each of its stones must be an object in braces, not {data!r:.40}")
    given = {str(key).strip().lower(): value for key, value in data.items()}
    if len(given) < len(data):
        raise InputError("a key is given twice, in different letter case or spacing")
    if isinstance(given.get("team"), str):
        given["team"] = given["team"].strip().lower()
    return given


Layouts = StrPath | Layout | Iterable[Layout]


def as_layouts(layouts: Layouts, rules: Rules) -> list[Layout]:
    """A checked list of layouts from the name of a set, a file, one layout or several."""
    if isinstance(layouts, str | os.PathLike):
        return load_layouts(layouts, rules=rules)
    found = [layouts] if isinstance(layouts, Layout) else list(layouts)
    if not found or not all(isinstance(layout, Layout) for layout in found):
        raise InputError(
            f"layouts must be {', '.join(map(repr, SHIPPED))}, a file, or one or more Layout objects"
        )
    name, count = Counter(layout.id for layout in found).most_common(1)[0]
    if count > 1:
        raise InputError(f"two layouts have the id {name!r}; each needs its own")
    for layout in found:
        layout.check(rules)
    return found


def has_error(layout: Layout) -> bool:
    """Return whether throws at this layout are made with a release error."""
    return any(layout.release_error or ())
