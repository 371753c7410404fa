"""Positions to throw at, and the files that hold them."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, InstanceOf, with_config

from curling.game.rules import DEFAULT_RULES, TOLERANCE, Bounded, Mass, Rules, Share
from labkit.errors import InputError, Number, check, checked, checking
from labkit.files import StrPath, data_path, read_json, write_atomic

SCHEMA_VERSION = 1
SHIPPED = ("standard", "hard", "pressure")
MAX_STONES = 60  # With the thrown ones, they must fit the kernel's 64-bit masks.
MAX_NAME_LENGTH = 100
MAX_FILE_BYTES = 20_000_000


def _one_line(text: str) -> str:
    if not (text.strip() and text.isprintable()):
        raise ValueError("Input should be one line of text")
    return text


def _in_order(error: Any) -> Any:
    """A release error's three numbers, which may be given by name."""
    if isinstance(error, set):
        raise ValueError("Input should be in the order x, vx, vz, and a set has no order")
    named = isinstance(error, Mapping) and set(error) == {"x", "vx", "vz"}
    return (error["x"], error["vx"], error["vz"]) if named else error


Team = Literal["red", "yellow"]
_Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(_one_line)]
_Points = Annotated[int, Field(ge=1, le=MAX_STONES + 2), BeforeValidator(partial(check, Number))]
_ReleaseError = Annotated[
    tuple[Share, Share, Share] | None,
    BeforeValidator(_in_order),
    AfterValidator(lambda error: error if any(error or ()) else None),
]


@checked
@with_config({"extra": "forbid"})
@dataclass(frozen=True)
class Stone:
    """A stone that rests on the sheet before the throw.

    Args:
        team: "red" or "yellow".
        x: Metres to the thrower's right of the button.
        z: Metres beyond the button, in the direction of travel.
        mass: Kilograms, from 1 to 1,000. It counts only when the `mass` switch is on.
    """

    team: Team
    x: Number
    z: Number
    mass: Mass = DEFAULT_RULES.stone_mass

    @property
    def distance(self) -> float:
        """Metres from the button."""
        return math.hypot(self.x, self.z)


@checked
@with_config({"extra": "forbid"})
@dataclass(frozen=True)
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
            and vz. With None, every throw is made exactly. Three zeros become None.

    Example:
        >>> Layout("mine", [Stone("yellow", 0.1, -0.2)], needs=2, release_error=(0.01, 0.001, 0.005))
    """

    id: _Name
    stones: Annotated[tuple[Stone, ...], Field(max_length=MAX_STONES)]
    wall_phase: Bounded = 0.0
    family: _Name | None = None
    needs: _Points = 1
    release_error: _ReleaseError = None

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A name for each stone, numbered within its team: "Y1", "R1", "Y2"…"""
        teams = [stone.team for stone in self.stones]
        return tuple(f"{team[0].upper()}{teams[: i + 1].count(team)}" for i, team in enumerate(teams))

    @property
    def by_label(self) -> dict[str, Stone]:
        """The stones in their order, each under its label."""
        return dict(zip(self.labels, self.stones, strict=True))

    def check(self, rules: Rules = DEFAULT_RULES) -> None:
        """Raise `InputError`, naming the stone, unless all are in play under `rules` and none overlap."""
        radius = rules.stone_radius
        side, front, back = rules.side_line - radius, rules.hog_line + radius, rules.back_line + radius
        for label, stone in self.by_label.items():
            if abs(stone.x) >= side - TOLERANCE:
                cause = f"it touches or is beyond a side line (|x| must be below {side:g})"
            elif stone.z <= front + TOLERANCE:
                cause = f"it is not wholly past the hog line (z must be above {front:g})"
            elif stone.z >= back - TOLERANCE:
                cause = f"it is wholly past the back line (z must be below {back:g})"
            else:
                continue
            raise InputError(f"layout {self.id}: {label} is out of play: {cause}")
        for (first, a), (second, b) in combinations(self.by_label.items(), 2):
            if (overlap := 2 * radius - math.hypot(a.x - b.x, a.z - b.z)) > TOLERANCE:
                raise InputError(f"layout {self.id}: {first} and {second} overlap by {overlap:.3g} m")

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], *, rules: Rules = DEFAULT_RULES) -> "Layout":
        """Read a layout from plain data, and check it.

        Args:
            data: One entry of a layout file. Keys and teams may be in any letter case.
            rules: The rules that the stones must fit. A stone with no mass gets their nominal mass.

        Returns:
            The layout.
        """
        given = check(dict[str, Any], _tidied(data), "layout")
        given.pop("canary", None)
        # The version is read first, because a newer format may well have other keys.
        version = check(Number, given.pop("schema_version", SCHEMA_VERSION), "schema_version")
        if version != SCHEMA_VERSION:
            raise InputError(f"schema_version is {version:g}, not 1. If a newer release wrote it, upgrade.")
        if type(given.get("id")) is int:
            given["id"] = str(given["id"])
        if isinstance(stones := given.get("stones"), list | tuple):
            given["stones"] = [_tidied(stone, mass=rules.stone_mass) for stone in stones]
        layout: Layout = check(cls, given, f"layout {given.get('id', 'with no id')!s:.100}")
        layout.check(rules)
        return layout

    def to_dict(self) -> dict[str, Any]:
        """Return the layout as plain data, as a layout file holds it."""
        return {
            "schema_version": SCHEMA_VERSION,
            "id": self.id,
            **({"family": self.family} if self.family else {}),
            "wall_phase": self.wall_phase,
            **({"needs": self.needs} if self.needs > 1 else {}),
            **({"release_error": list(self.release_error)} if self.release_error else {}),
            "stones": [asdict(stone) for stone in self.stones],
        }

    def _repr_png_(self) -> bytes:
        from curling.drawing.sheet import layout_png

        return layout_png(self)


def _tidied(data: Any, **defaults: float) -> Any:
    """An object with its keys and its team in lower case. Anything else is left for pydantic to refuse."""
    if not isinstance(data, Mapping):
        return data
    given = {str(key).strip().lower(): value for key, value in data.items()}
    if len(given) < len(data):
        raise InputError("a key is given twice, in different letter case or spacing")
    if isinstance(given.get("team"), str):
        given["team"] = given["team"].strip().lower()
    return defaults | given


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
        with checking(f"{path}, entry {number}"):
            layouts.append(Layout.from_dict(entry, rules=rules))
    return _as_set(layouts, path)


def save_layouts(layouts: Layout | Iterable[Layout], path: StrPath) -> None:
    """Write layouts to a JSON file that `load_layouts` reads.

    Args:
        layouts: One layout or several, each with its own id.
        path: The file to write. An existing file is replaced.
    """
    write_entries([layout.to_dict() for layout in _as_set(layouts, path)], path)


def write_entries(entries: list[dict[str, Any]], path: StrPath) -> None:
    """Write a layout file from plain data, with a layout on each line."""
    lines = [json.dumps(entry, ensure_ascii=False) for entry in entries]
    write_atomic(path, "[\n" + ",\n".join(lines) + "\n]\n")


Layouts = StrPath | Layout | Iterable[Layout]
_Set = list[InstanceOf[Layout]]


def as_layouts(layouts: Layouts, rules: Rules) -> list[Layout]:
    """A checked list of layouts from the name of a set, a file, one layout or several."""
    if isinstance(layouts, str | os.PathLike):
        return load_layouts(layouts, rules=rules)
    found = _as_set(layouts, "layouts")
    for layout in found:
        layout.check(rules)
    return found


def _as_set(layouts: Layout | Iterable[Layout], where: object) -> list[Layout]:
    found = [layouts] if isinstance(layouts, Layout) else check(_Set, layouts, where)
    if not found:
        raise InputError(f"{where}: there are no layouts")
    [(name, count)] = Counter(layout.id for layout in found).most_common(1)
    if count > 1:
        raise InputError(f"{where}: {count} layouts have the id {name!r}; each needs its own")
    return found
