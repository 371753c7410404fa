"""The constants of the game, its four switches, and a throw. Metres, seconds and kilograms throughout."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from numbers import Real
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from labkit.errors import InputError as InputError
from labkit.identity import stable_repr


class Switch(NamedTuple):
    """A field of `Config`, the words for it in a sentence, and the slice of the groups that have it on."""

    name: str
    label: str
    slice: str
    perturbation: bool


SWITCHES = {
    switch.name: switch
    for switch in (
        Switch("mass", "uneven masses", "momentum", True),
        Switch("low_wall", "the low wall", "boundary risk", True),
        Switch("oscillating_wall", "the oscillating wall", "dynamic timing", True),
        Switch("double", "the second stone", "cascade", False),
    )
}
PERTURBATIONS = tuple(name for name, switch in SWITCHES.items() if switch.perturbation)
TIER_WEIGHTS = (0.1, 0.2, 0.3, 0.4)
MIN_MASS, MAX_MASS = 1.0, 1000.0
TOLERANCE = 1e-9  # Distances closer than this are equal.


def finite(value: Any, name: str = "the value") -> float:
    """`value` as a float. Booleans, text, NaN and infinities are refused by name."""
    if isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be a number, not the boolean {value}")
    if not isinstance(value, Real):
        raise InputError(f"{name} must be a number, not {value!r:.40}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise InputError(f"{name} must be a finite number, not {'NaN' if math.isnan(number) else 'infinity'}")
    return number


@dataclass(frozen=True)
class Shot:
    """A throw.

    Args:
        x: Where on the release line the stone starts, in metres to the right of the centre line.
        vx: Its velocity across the sheet, in m/s.
        vz: Its velocity along the sheet, in m/s.
    """

    x: float
    vx: float
    vz: float

    def __post_init__(self) -> None:
        for name in ("x", "vx", "vz"):
            object.__setattr__(self, name, finite(getattr(self, name), name))

    def __iter__(self) -> Iterator[float]:
        return iter((self.x, self.vx, self.vz))


@dataclass(frozen=True)
class Config:
    """Which switches are on. The first three are the perturbations. `GROUPS` names all 16 combinations.

    Args:
        mass: Resting stones have the layout's masses instead of the nominal one.
        low_wall: A low wall at the back returns slow stones to play.
        oscillating_wall: A wall slides from side to side in front of the hog line.
        double: A second stone follows the first, with the same throw.
    """

    mass: bool = False
    low_wall: bool = False
    oscillating_wall: bool = False
    double: bool = False

    FORMAT_1: ClassVar = ("mass", "low_wall", "oscillating_wall", "double")
    __repr__ = stable_repr

    def __post_init__(self) -> None:
        for name in SWITCHES:
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"the switch {name} must be True or False, not {value!r:.40}")
            object.__setattr__(self, name, bool(value))

    @property
    def group(self) -> str:
        """The name of this combination of switches, from "G0" to "G15"."""
        return _GROUP_NAMES[tuple(getattr(self, name) for name in SWITCHES)]

    @property
    def tier(self) -> int:
        """How many perturbations are on."""
        return sum(getattr(self, name) for name in PERTURBATIONS)


# Groups are numbered by tier, and each is followed by the same one with the second stone.
_COMBINATIONS = [
    (*on, *second)
    for tier in range(len(PERTURBATIONS) + 1)
    for on in combinations(PERTURBATIONS, tier)
    for second in ((), ("double",))
]
GROUPS = {f"G{number}": Config(**dict.fromkeys(on, True)) for number, on in enumerate(_COMBINATIONS)}
_GROUP_NAMES = {
    tuple(name in on for name in SWITCHES): group for group, on in zip(GROUPS, _COMBINATIONS, strict=True)
}

# Beyond a kilometre, rounding would approach TOLERANCE.
_Number = Annotated[float, Field(ge=-1000, le=1000), BeforeValidator(lambda value: finite(value))]
_Positive = Annotated[_Number, Field(gt=0)]
_Size = Annotated[_Number, Field(ge=0)]
_Share = Annotated[_Number, Field(ge=0, le=1)]


class Rules(BaseModel):
    """The sheet, the physics and the bounds of a throw, as in `Rules(friction=0.01)`.

    The origin is the button, +z the direction of travel and +x the thrower's right.
    Fields that start with `wall_` describe the oscillating wall. The docs list every field with its limits.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    side_line: _Positive = 2.375
    """The side lines are at x = ± this (m)."""
    release_line: _Number = -28.346
    """The z at which a stone is released (m)."""
    hog_line: _Number = -6.401
    """The z that a stone must be wholly past to stay in play (m)."""
    back_line: _Positive = 1.829
    """The z that a stone leaves play by wholly passing (m)."""
    ring_radii: tuple[_Positive, ...] = Field(default=(0.152, 0.610, 1.219, 1.829), min_length=1)
    """The rings, from the button outwards; the last is the house (m)."""

    stone_radius: Annotated[_Number, Field(ge=0.001)] = 0.145
    """The radius of every stone (m)."""
    stone_mass: Annotated[_Number, Field(ge=MIN_MASS, le=MAX_MASS)] = 19.0
    """The nominal mass (kg)."""
    friction: Annotated[_Number, Field(ge=1e-4)] = 0.008
    """The coefficient of friction of the ice."""
    gravity: Annotated[_Number, Field(ge=1)] = 9.81
    """The acceleration of gravity (m/s²)."""
    restitution: _Share = 0.9
    """Parting speed over closing speed, stone on stone."""
    parting_speed: Annotated[_Number, Field(ge=1e-6, le=0.1)] = 0.001
    """The least speed at which a stone parts from a stone or the oscillating wall (m/s)."""

    x_max: _Size = 2.0
    """A throw's x lies within ± this (m)."""
    vx_max: _Size = 0.4
    """A throw's vx lies within ± this (m/s)."""
    vz_min: _Positive = 1.5
    """The least vz of a throw (m/s)."""
    vz_max: _Positive = 4.5
    """The greatest vz of a throw (m/s)."""

    low_wall_max_speed: _Size = 2.0
    """A stone whose vz is above this goes over the low wall (m/s)."""
    low_wall_restitution: Annotated[_Share, Field(gt=0)] = 0.45
    """The share of vz that the low wall returns."""

    wall_z: _Number = -8.0
    """The z along which the oscillating wall slides (m)."""
    wall_amplitude: _Size = 1.2
    """How far the oscillating wall's centre swings to each side (m)."""
    wall_period: Annotated[_Number, Field(ge=0.1)] = 5.0
    """The time of one full swing (s)."""
    wall_length: _Size = 1.2
    """The length of the segment at the oscillating wall's core (m)."""
    wall_radius: _Size = 0.05
    """The oscillating wall is every point within this of its segment (m)."""
    wall_restitution: _Share = 0.5
    """Parting speed over closing speed, relative to the oscillating wall."""

    second_delay: Annotated[_Number, Field(ge=0.2, le=4)] = 2.0
    """The time from the first release to the second (s)."""

    FORMAT_1: ClassVar = (
        *("side_line", "release_line", "hog_line", "back_line", "ring_radii"),
        *("stone_radius", "stone_mass", "friction", "gravity", "restitution", "parting_speed"),
        *("x_max", "vx_max", "vz_min", "vz_max"),
        *("low_wall_max_speed", "low_wall_restitution"),
        *("wall_z", "wall_amplitude", "wall_period", "wall_length", "wall_radius", "wall_restitution"),
        *("second_delay",),
    )

    @model_validator(mode="after")
    def _is_playable(self) -> Self:
        radius = self.stone_radius
        run_up = self.wall_z - self.wall_radius - radius - self.release_line
        sliding = min(self.second_delay, self.vz_min / self.deceleration)
        head_start = self.vz_min * sliding - self.deceleration * sliding**2 / 2
        fastest = math.hypot(self.vx_max, self.vz_max)
        fastest_back = fastest + 2 * self.wall_amplitude * math.tau / self.wall_period
        needs = {
            "ring_radii must increase": list(self.ring_radii) == sorted(set(self.ring_radii)),
            "vz_min must not be above vz_max": self.vz_min <= self.vz_max,
            "hog_line must be before the button (below 0)": self.hog_line < 0,
            "x_max + stone_radius must be below side_line, or a stone is released out of play": (
                self.x_max + radius < self.side_line
            ),
            "the oscillating wall (wall_z + wall_radius) must be wholly before hog_line": (
                self.wall_z + self.wall_radius < self.hog_line
            ),
            "the oscillating wall (wall_z) must be clear of a stone on release_line": run_up > 0,
            "a stone thrown at vz_min must slide clear of the second one within second_delay": (
                head_start >= 2 * radius
            ),
            "a stone thrown at vz_max must not return from the oscillating wall within second_delay": (
                self.second_delay < run_up / fastest + (run_up - 2 * radius) / fastest_back
            ),
        }
        if broken := [need for need, met in needs.items() if not met]:
            raise ValueError("; ".join(broken))
        return self

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy with some fields changed. Unlike pydantic's own, it is validated."""
        return self.model_validate({**self.model_dump(), **(update or {})})

    @property
    def deceleration(self) -> float:
        """How fast every moving stone slows (m/s²)."""
        return self.friction * self.gravity

    @property
    def house_radius(self) -> float:
        """The radius of the outer ring (m)."""
        return self.ring_radii[-1]

    @property
    def bounds(self) -> tuple[tuple[float, float], tuple[float, float], tuple[float, float]]:
        """The (low, high) of a legal x, vx and vz. The ends are legal."""
        return (-self.x_max, self.x_max), (-self.vx_max, self.vx_max), (self.vz_min, self.vz_max)

    def check_shot(self, shot: Shot) -> None:
        """Raise `InputError`, naming the bound, if the throw is not legal."""
        for name, value, (low, high) in zip(("x", "vx", "vz"), shot, self.bounds, strict=True):
            if not low <= value <= high:
                raise InputError(f"{name} = {value} is out of bounds: it must be from {low:g} to {high:g}")


DEFAULT_RULES = Rules()
