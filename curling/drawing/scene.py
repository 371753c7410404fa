"""What lies on the ice, as plain shapes in metres. Figures, prompts and widgets all draw from here."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from curling.game.layouts import Layout
from curling.game.physics import Outcome, wall_centre
from curling.game.rules import Config, Rules

ICE, INK, FAINT = "#f7fbff", "#1c2530", "#9aa7b4"
WALL, BOARD = "#3b2a66", "#8a5a2b"
RINGS = ("#b7d3ee", "#ffffff", "#c9e4d6", "#ffffff")  # From the outside in; none is a stone's colour.
# Red is dark with a light label, and yellow is light with a dark one, so the teams differ in grey too.
FILL = {"red": "#b91c2c", "yellow": "#ffd633"}
LABEL = {"red": "#ffffff", "yellow": INK}
TRAIL = {"red": "#b91c2c", "yellow": "#b58900"}
NAMED = ("release line", "hog line", "back line", "low wall")  # A model's pictures label these markings.
MAX_MARKED_EVENTS = 200
_WALL_SHAPE = {"wall_z", "wall_amplitude", "wall_length", "wall_radius"}
_HEADINGS = {1: "wall at release, moving →", -1: "wall at release, moving ←", 0: "wall at release"}

Point = tuple[float, float]


class Shape(NamedTuple):
    """A rectangle about (x, z), `width` across the sheet and `length` along it.

    If it is `rounded`, it is a disc or a strip with round ends. With no width or no length, it is a line.
    """

    name: str
    x: float
    z: float
    width: float
    length: float
    fill: str | None
    edge: str | None = None
    rounded: bool = False


class Window(NamedTuple):
    """The part of the ice that a picture shows."""

    left: float
    right: float
    near: float
    far: float

    def holds(self, x: float, z: float) -> bool:
        """Whether the point (x, z) is in view."""
        return self.left <= x <= self.right and self.near <= z <= self.far


class Still(NamedTuple):
    """All that a model's pictures show. Each stone is its label, x, z and the note beside it."""

    sheet: Window
    end: Window
    house: Window
    markings: tuple[Shape, ...]
    wall: Shape | None
    heading: str
    stones: tuple[tuple[str, float, float, str], ...]
    radius: float
    footer: tuple[str, ...]

    def to_list(self) -> list[Any]:
        """Plain data without the colours, and without the last digits, which differ between machines."""
        shapes = [*self.markings, *filter(None, [self.wall])]
        places = [[shape.name, *(f"{size:z.6f}" for size in shape[1:5])] for shape in shapes]
        return [places, f"{self.end.near:z.6f}", self.heading, [*map(list, self.stones)], [*self.footer]]


def still(layout: Layout, config: Config, rules: Rules, unknown: Collection[str] = ()) -> Still:
    """A case at the moment of release, without whatever would show one of the `unknown` facts."""
    track = config.oscillating_wall and _WALL_SHAPE.isdisjoint(unknown)
    wall, heading = None, ""
    if track and "wall_phase" not in unknown:
        wall = wall_at(layout, 0, rules)
        way = round(math.cos(layout.wall_phase), 9) * rules.wall_amplitude
        heading = _HEADINGS[(way > 0) - (way < 0)]
    weighed = config.mass and "mass" not in unknown
    stones = tuple(
        (label, stone.x, stone.z, mass_note(stone.mass) if weighed else "")
        for label, stone in layout.by_label.items()
    )
    return Still(
        **windows(rules),
        markings=tuple(markings(replace(config, oscillating_wall=track), rules)),
        wall=wall,
        heading=heading,
        stones=stones,
        radius=rules.stone_radius,
        footer=tuple(stakes(layout)),
    )


def windows(rules: Rules) -> dict[str, Window]:
    """The three views: the whole "sheet", the far "end" from the oscillating wall on, and the "house"."""
    radius = rules.stone_radius
    side = rules.side_line + radius
    far = max(rules.back_line, rules.house_radius) + 4 * radius
    return {
        "sheet": Window(-side, side, rules.release_line - 4 * radius, far),
        "end": Window(-side, side, rules.wall_z - rules.wall_radius - 4 * radius, far),
        "house": Window(-side, side, -1.8 * rules.house_radius, far),
    }


def with_guards(layouts: Iterable[Layout], rules: Rules) -> Window:
    """The view of the house, stretched down to the furthest guard of these layouts."""
    house = windows(rules)["house"]
    fronts = [stone.z - 3 * rules.stone_radius for layout in layouts for stone in layout.stones]
    return house._replace(near=min([house.near, *fronts]))


def markings(config: Config, rules: Rules) -> list[Shape]:
    """All that never moves, in drawing order: ice, rings, lines, low wall and oscillating wall's track."""
    _, _, near, far = windows(rules)["sheet"]
    middle, length, width = (near + far) / 2, far - near, 2 * rules.side_line
    shapes = [Shape("ice", 0, middle, width, length, ICE)]
    for index, radius in enumerate(reversed(rules.ring_radii)):
        shapes.append(Shape("ring", 0, 0, 2 * radius, 2 * radius, RINGS[index % len(RINGS)], FAINT, True))
    shapes += [
        Shape("centre line", 0, middle, 0, length, FAINT),
        Shape("tee line", 0, 0, width, 0, FAINT),
        Shape("side line", -rules.side_line, middle, 0, length, INK),
        Shape("side line", rules.side_line, middle, 0, length, INK),
        Shape("release line", 0, rules.release_line, width, 0, INK),
        Shape("hog line", 0, rules.hog_line, width, 0, INK),
        Shape("back line", 0, rules.back_line, width, 0, INK),
    ]
    if config.low_wall:
        face, depth = rules.back_line + 2 * rules.stone_radius, 0.6 * rules.stone_radius
        shapes.append(Shape("low wall", 0, face + depth / 2, width, depth, BOARD))
    if config.oscillating_wall:
        thickness = 2 * rules.wall_radius
        swept = rules.wall_length + thickness + 2 * rules.wall_amplitude
        shapes.append(Shape("track", 0, rules.wall_z, swept, thickness, None, FAINT, True))
    return shapes


def wall_at(layout: Layout, time: float, rules: Rules) -> Shape:
    """The oscillating wall, so many seconds after the first release."""
    centre = float(wall_centre(layout, time, rules))
    thickness = 2 * rules.wall_radius
    return Shape("bar", centre, rules.wall_z, rules.wall_length + thickness, thickness, WALL, None, True)


def arrival_time(outcome: Outcome | None) -> float:
    """When the oscillating wall is first hit or, failing that, the first stone passes it or stops short."""
    if outcome is None:
        return 0
    rules, shot = outcome.rules, outcome.shot
    speed = math.hypot(shot.vx, shot.vz)
    distance = (rules.wall_z - rules.release_line) * speed / shot.vz
    arrival = (speed - math.sqrt(max(speed**2 - 2 * rules.deceleration * distance, 0))) / rules.deceleration
    return next((event.time for event in outcome.events if event.kind == "bar"), arrival)


def contact_points(outcome: Outcome, until: float = math.inf) -> list[Point]:
    """Where stones touched each other or a wall, to the centimetre and without repeats."""
    rules, points = outcome.rules, []
    # When the oscillating wall pushes a stone, it touches it hundreds of times.
    for event in outcome.events[:MAX_MARKED_EVENTS]:
        if event.time > until:
            break
        x, z = event.x, event.z
        if event.kind == "contact":
            other_x, other_z = outcome.positions(event.time - 1e-12)[event.other].tolist()
            points.append(((x + other_x) / 2, (z + other_z) / 2))
        elif event.kind == "rebound":
            points.append((x, z + rules.stone_radius))
        elif event.kind == "bar":
            centre = float(wall_centre(outcome.layout, event.time, rules))
            half = rules.wall_length / 2
            core = min(max(x, centre - half), centre + half)
            share = rules.wall_radius / (rules.wall_radius + rules.stone_radius)
            points.append((core + share * (x - core), rules.wall_z + share * (z - rules.wall_z)))
    return list(dict.fromkeys((round(x, 2), round(z, 2)) for x, z in points if not math.isnan(x)))


def team_of(label: str) -> str:
    """The team of a stone named as in `Outcome.labels`. Thrown stones are red."""
    return "yellow" if label.startswith("Y") else "red"


def mass_note(mass: float) -> str:
    """A stone's mass as pictures show it."""
    return f"{mass:g} kg"


def percent(share: float) -> str:
    """A chance as a percentage, with enough decimals that only a certainty shows as 0% or 100%."""
    for decimals in range(4):
        if 0 < round(share, decimals + 2) < 1:
            return f"{share:.{decimals}%}"
    return f"{share:.0%}"


def place_notes(
    centres: Sequence[Point], radius: float, size: tuple[float, float], window: Window
) -> list[Point]:
    """For each stone, the centre of a box of `size` beside it that covers as little else as it can."""
    width, height = size
    taken = [(x, z, 1.8 * radius, 1.8 * radius) for x, z in centres]
    turns = [math.radians(angle) for angle in (270, 90, 0, 180, 315, 225, 45, 135)]

    def cover(spot: Point) -> float:
        x, z = spot
        fits = window.holds(x - width / 2, z - height / 2) and window.holds(x + width / 2, z + height / 2)
        return (not fits) * width * height + sum(
            max((width + w) / 2 - abs(x - u), 0) * max((height + h) / 2 - abs(z - v), 0)
            for u, v, w, h in taken
        )

    across, along = 1.3 * radius + width / 2, 1.3 * radius + height / 2
    spots = []
    for x, z in centres:
        beside = [(x + across * math.cos(turn), z + along * math.sin(turn)) for turn in turns]
        spots.append(min(beside, key=cover))
        taken.append((*spots[-1], width, height))
    return spots


def stakes(layout: Layout) -> list[str]:
    """A line of text for each thing that makes a layout a pressure end. Other layouts have none."""
    lines = [f"Red needs {layout.needs} points"] if layout.needs > 1 else []
    if layout.release_error:
        lines.append("Release error (s.d.): x {:g} m, vx {:g} m/s, vz {:g} m/s".format(*layout.release_error))
    return lines


def verdict(outcome: Outcome | None, note: str = "") -> str:
    """The result of an end in words, followed by the note if there is one."""
    if outcome is None:
        return note
    red, yellow = outcome.red, outcome.yellow
    score = f"Red wins {red}–0" if red else f"Yellow wins {yellow}–0" if yellow else "Nobody scores"
    if red and not outcome.win:
        score = f"Red scores {red} but needs {outcome.layout.needs}"
    return f"{score} · {note}" if note else score
