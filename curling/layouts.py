"""Positions to throw at, and the files that hold them."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any, Literal

from curling.rules import DEFAULT_RULES, MAX_MASS, MIN_MASS, TOLERANCE, Rules, finite
from labkit.files import InputError, StrPath, data_path, read_json, write_atomic

SCHEMA_VERSION = 1
SHIPPED = ("standard", "hard")
MAX_STONES = 60  # With the thrown ones, they must fit the kernel's 64-bit masks.
MAX_NAME_LENGTH = 100
MAX_FILE_BYTES = 20_000_000

Team = Literal["red", "yellow"]


@dataclass(frozen=True)
class Stone:
    """A resting stone. Its mass counts only when the `mass` switch is on."""

    team: Team
    x: float
    z: float
    mass: float = DEFAULT_RULES.stone_mass

    def __post_init__(self) -> None:
        if self.team not in ("red", "yellow"):
            raise InputError(f"team must be 'red' or 'yellow', not {self.team!r:.40}")
        for name in ("x", "z", "mass"):
            object.__setattr__(self, name, finite(getattr(self, name), name))
        if not MIN_MASS <= self.mass <= MAX_MASS:
            raise InputError(f"mass must be from {MIN_MASS:g} to {MAX_MASS:g} kg, not {self.mass:g}")


@dataclass(frozen=True)
class Layout:
    """The stones before red's last throw, and the bar's phase at release, in radians.

    Whether the stones fit on the sheet depends on the rules: `check` says, and `simulate` asks it.
    """

    id: str
    stones: tuple[Stone, ...]
    wall_phase: float = 0.0
    family: str | None = None

    def __post_init__(self) -> None:
        _check_name(self.id, "id")
        if self.family is not None:
            _check_name(self.family, "family")
        object.__setattr__(self, "stones", tuple(self.stones))
        object.__setattr__(self, "wall_phase", finite(self.wall_phase, "wall_phase"))
        if abs(self.wall_phase) > 1000:
            raise InputError(f"wall_phase must be from -1000 to 1000 radians, not {self.wall_phase:g}")
        if not all(isinstance(stone, Stone) for stone in self.stones):
            raise InputError("stones must be Stone objects; Layout.from_dict reads plain data")

    @property
    def labels(self) -> tuple[str, ...]:
        """A name for each stone, numbered within its team: "Y1", "R1", "Y2"…"""
        teams = [stone.team for stone in self.stones]
        return tuple(f"{team[0].upper()}{teams[: i + 1].count(team)}" for i, team in enumerate(teams))

    def check(self, rules: Rules = DEFAULT_RULES) -> None:
        """Raise `InputError`, naming the stone, unless all are in play and none overlap."""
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
                    f"their centres are {apart:.9g} m apart and must be at least {2 * radius:g}"
                )

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], *, rules: Rules = DEFAULT_RULES) -> "Layout":
        """A checked layout from plain data. A stone with no mass gets the nominal one."""
        fields = _fields(data, ("id", "stones"), ("wall_phase", "family", "schema_version"))
        fields.pop("schema_version", None)
        if type(fields["id"]) is int:
            fields["id"] = str(fields["id"])
        _check_name(fields["id"], "id")
        try:
            layout = cls(**{**fields, "stones": _read_stones(fields["stones"], rules)})
        except InputError as error:
            raise InputError(f"layout {fields['id']}: {error}") from None
        layout.check(rules)
        return layout

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as a layout file holds it."""
        return {
            "schema_version": SCHEMA_VERSION,
            "id": self.id,
            **({"family": self.family} if self.family else {}),
            "wall_phase": self.wall_phase,
            "stones": [asdict(stone) for stone in self.stones],
        }

    def _repr_png_(self) -> bytes:
        from curling.drawing import layout_png

        return layout_png(self)


def load_layouts(source: StrPath = "standard", *, rules: Rules = DEFAULT_RULES) -> list[Layout]:
    """The "standard" or the "hard" set, or the layouts in a JSON file that holds one or a list."""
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
    """Write one layout or several as a file that `load_layouts` reads."""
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


def _check_name(value: Any, field: str) -> None:
    if not (
        isinstance(value, str) and value.strip() and value.isprintable() and len(value) <= MAX_NAME_LENGTH
    ):
        raise InputError(f"{field} must be a line of 1 to {MAX_NAME_LENGTH} characters, not {value!r:.40}")


def _read_stones(entries: Any, rules: Rules) -> list[Stone]:
    if not isinstance(entries, list | tuple):
        raise InputError(f"stones must be a list, not {entries!r:.40}")
    if len(entries) > MAX_STONES:
        raise InputError(f"{len(entries)} stones; the limit is {MAX_STONES}")
    stones = []
    for index, entry in enumerate(entries):
        try:
            fields = {"mass": rules.stone_mass, **_fields(entry, ("team", "x", "z"), ("mass",))}
            if isinstance(fields["team"], str):
                fields["team"] = fields["team"].strip().lower()
            stones.append(Stone(**fields))
        except InputError as error:
            raise InputError(f"stones[{index}]: {error}") from None
    return stones


def _fields(data: Any, required: tuple[str, ...], optional: tuple[str, ...]) -> dict[str, Any]:
    """An object's values by lower-case key. A misspelt key is refused, or its default would pass unseen."""
    if not isinstance(data, Mapping):
        raise InputError(f"expected an object with {', '.join(required)}, not {data!r:.40}")
    fields = {str(key).strip().lower(): value for key, value in data.items()}
    if len(fields) < len(data):
        raise InputError("a key is given twice, in different letter case or spacing")
    # First, because a newer format may well have other keys.
    version = fields.get("schema_version", SCHEMA_VERSION)
    if finite(version, "schema_version") != SCHEMA_VERSION:
        raise InputError(
            f"schema_version is {version}, and this release reads only {SCHEMA_VERSION}. "
            "If a newer release wrote the file, upgrade."
        )
    if unknown := [key for key in fields if key not in required + optional]:
        raise InputError(f"unknown key {unknown[0]!r:.40}; the keys are {', '.join(required + optional)}")
    if missing := [key for key in required if key not in fields]:
        raise InputError(f"{missing[0]} is missing")
    return fields
