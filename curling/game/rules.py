"""The constants of the game, its four switches, and a throw. Metres, seconds and kilograms throughout."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator

from labkit.errors import InputError, Number, checked, checking

TIER_WEIGHTS = (0.1, 0.2, 0.3, 0.4)
MIN_MASS, MAX_MASS = 1.0, 1000.0
TOLERANCE = 1e-9  # Distances closer than this are equal.

Mass = Annotated[Number, Field(ge=MIN_MASS, le=MAX_MASS)]
Bounded = Annotated[Number, Field(ge=-1000, le=1000)]  # Beyond this, rounding would approach TOLERANCE.
Share = Annotated[Number, Field(ge=0, le=1)]
_Positive = Annotated[Bounded, Field(gt=0)]
_Size = Annotated[Bounded, Field(ge=0)]
_Flag = Annotated[StrictBool, BeforeValidator(lambda on: on.item() if hasattr(on, "item") else on)]


@checked
@dataclass(frozen=True)
class Shot:
    """A throw.

    Args:
        x: Where on the release line the stone starts, in metres to the right of the centre line.
        vx: Its velocity across the sheet, in m/s.
        vz: Its velocity along the sheet, in m/s.
    """

    x: Number
    vx: Number
    vz: Number

    def __iter__(self) -> Iterator[float]:
        return iter((self.x, self.vx, self.vz))


@checked
@dataclass(frozen=True)
class Config:
    """Which switches are on. The first three are the perturbations. `GROUPS` names all 16 combinations.

    Args:
        mass: Resting stones have the layout's masses instead of the nominal one.
        low_wall: A low wall at the back returns slow stones to play.
        oscillating_wall: A wall slides from side to side in front of the hog line.
        double: A second stone follows the first, with the same throw.
    """

    mass: _Flag = False
    low_wall: _Flag = False
    oscillating_wall: _Flag = False
    double: _Flag = False

    @property
    def group(self) -> str:
        """The name of this combination of switches, from "G0" to "G15"."""
        return _GROUP_NAMES[self]

    @property
    def tier(self) -> int:
        """How many perturbations are on."""
        return sum(getattr(self, name) for name in PERTURBATIONS)

    def flipped(self, switch: str) -> "Config":
        """Return the other configuration of a pair, in which the field named `switch` is the other way."""
        return replace(self, **{switch: not getattr(self, switch)})


class Switch(NamedTuple):
    """The words for a switch in a sentence, and the name of the slice of the groups that have it on."""

    label: str
    slice: str


SWITCHES = {
    "mass": Switch("uneven masses", "momentum"),
    "low_wall": Switch("the low wall", "boundary risk"),
    "oscillating_wall": Switch("the oscillating wall", "dynamic timing"),
    "double": Switch("the second stone", "cascade"),
}
PERTURBATIONS = ("mass", "low_wall", "oscillating_wall")

# Groups are numbered by tier, and each is followed by the same one with the second stone.
_CONFIGS = [
    Config(**dict.fromkeys(on, True), double=double)
    for tier in range(len(PERTURBATIONS) + 1)
    for on in combinations(PERTURBATIONS, tier)
    for double in (False, True)
]
GROUPS = {f"G{number}": config for number, config in enumerate(_CONFIGS)}
_TIERS = [config.tier for config in _CONFIGS]
# A group's share of the score. Each tier's weight is split evenly among its groups.
GROUP_WEIGHTS = {group: TIER_WEIGHTS[c.tier] / _TIERS.count(c.tier) for group, c in GROUPS.items()}
_GROUP_NAMES = {config: group for group, config in GROUPS.items()}


def group_named(name: object, where: str) -> str:
    """The name of a group in its usual spelling. `where` names the place in the error for any other text."""
    if (group := str(name).strip().upper()) not in GROUPS:
        raise InputError(f"{where}: {name!r:.40} is not a group; they are G0 to G15")
    return group


def as_configs(groups: str | Iterable[str] | None) -> list[Config]:
    """The distinct configurations that names such as "G0,G6" stand for. None stands for all 16."""
    names = GROUPS if groups is None else groups.split(",") if isinstance(groups, str) else groups
    if not (configs := [GROUPS[group_named(name, "groups")] for name in names]):
        raise InputError("groups is empty")
    return list(dict.fromkeys(configs))


class Rules(BaseModel):
    """The sheet, the physics and the bounds of a throw, as in `Rules(friction=0.01)`.

    The origin is the button, +z the direction of travel and +x the thrower's right.
    Fields that start with `wall_` describe the oscillating wall. The docs list every field with its limits.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    side_line: _Positive = 2.375
    """The side lines are at x = ± this (m)."""
    release_line: Bounded = -28.346
    """The z at which a stone is released (m)."""
    hog_line: Bounded = -6.401
    """The z that a stone must be wholly past to stay in play (m)."""
    back_line: _Positive = 1.829
    """The z that a stone leaves play by wholly passing (m)."""
    ring_radii: tuple[_Positive, ...] = Field(default=(0.152, 0.610, 1.219, 1.829), min_length=1)
    """The rings, from the button outwards; the last is the house (m)."""

    stone_radius: Annotated[Bounded, Field(ge=0.001)] = 0.145
    """The radius of every stone (m)."""
    stone_mass: Mass = 19.0
    """The nominal mass (kg)."""
    friction: Annotated[Bounded, Field(ge=1e-4)] = 0.008
    """The coefficient of friction of the ice."""
    gravity: Annotated[Bounded, Field(ge=1)] = 9.81
    """The acceleration of gravity (m/s²)."""
    restitution: Share = 0.9
    """Parting speed over closing speed, stone on stone."""
    parting_speed: Annotated[Bounded, Field(ge=1e-6, le=0.1)] = 0.001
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
    low_wall_restitution: Annotated[Share, Field(gt=0)] = 0.45
    """The share of vz that the low wall returns."""

    wall_z: Bounded = -8.0
    """The z along which the oscillating wall slides (m)."""
    wall_amplitude: _Size = 1.2
    """How far the oscillating wall's centre swings to each side (m)."""
    wall_period: Annotated[Bounded, Field(ge=0.1)] = 5.0
    """The time of one full swing (s)."""
    wall_length: _Size = 1.2
    """The length of the segment at the oscillating wall's core (m)."""
    wall_radius: _Size = 0.05
    """The oscillating wall is every point within this of its segment (m)."""
    wall_restitution: Share = 0.5
    """Parting speed over closing speed, relative to the oscillating wall."""

    second_delay: Annotated[Bounded, Field(ge=0.2, le=4)] = 2.0
    """The time from the first release to the second (s)."""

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
        return type(self)(**{**self.model_dump(exclude_unset=True), **(update or {})})

    @property
    def deceleration(self) -> float:
        """How fast every moving stone slows (m/s²)."""
        return self.friction * self.gravity

    @property
    def house_radius(self) -> float:
        """The radius of the outer ring (m)."""
        return self.ring_radii[-1]

    @property
    def house_reach(self) -> float:
        """How far from the button the centre of a stone may lie for it to count (m)."""
        return self.house_radius + self.stone_radius

    @property
    def draw_weight(self) -> float:
        """The speed at which a stone stops on the tee line (m/s)."""
        return math.sqrt(2 * self.deceleration * -self.release_line)

    @property
    def bounds(self) -> tuple[tuple[float, float], tuple[float, float], tuple[float, float]]:
        """The (low, high) of a legal x, vx and vz. The ends are legal."""
        return (-self.x_max, self.x_max), (-self.vx_max, self.vx_max), (self.vz_min, self.vz_max)

    def check_shot(self, shot: Shot) -> None:
        """Raise `InputError`, naming the bound, if the throw is not legal."""
        for name, value, (low, high) in zip(("x", "vx", "vz"), shot, self.bounds, strict=True):
            if not low <= value <= high:
                raise InputError(f"{name} = {value} is out of bounds: it must be from {low:g} to {high:g}")


Rules.__init__ = checking()(Rules.__init__)  # type: ignore[method-assign]
DEFAULT_RULES = Rules()
