"""Layouts and throws as matplotlib figures. Nothing here touches pyplot or the global style."""

import io
import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, PathPatch, Polygon, Rectangle
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from curling.drawing import scene
from curling.drawing.scene import INK, Point, Shape
from curling.game.layouts import Layout
from curling.game.physics import EndlessError, Outcome, win_chance
from curling.game.rules import DEFAULT_RULES, Config, Rules
from labkit.errors import InputError
from labkit.figures import NotebookAxes, NotebookFigure

MAX_CONTACT_SHEET = 200
_ALL_OFF = Config()


def draw_house(
    layout: Layout,
    config: Config = _ALL_OFF,
    *,
    outcome: Outcome | None = None,
    rules: Rules = DEFAULT_RULES,
    ax: Axes | None = None,
    guards: bool = True,
) -> Axes:
    """Draw the house from above, with the throw going up the page.

    Args:
        layout: The position.
        config: The switches that are on. Masses and walls are drawn only with their switch.
        outcome: A throw at this layout. Its switches and rules then apply, and the stones are drawn where
            they came to rest. A dashed ring marks a start, a dot a contact, and a cross a removal.
        rules: The dimensions of the sheet.
        ax: The axes to draw on. By default, those of a new figure.
        guards: Whether the view reaches down to the furthest guard, or stays on the house.

    Returns:
        The axes.

    Example:
        >>> draw_house(load_layouts()[0], GROUPS["G2"])
    """
    ax = ax or _new_axes(3.6, 4.6)
    config, rules = _settings(layout, config, outcome, rules)
    _Painter(ax, scene.with_guards([layout] if guards else [], rules), rules).draw(layout, config, outcome)
    return ax


def draw_sheet(
    layout: Layout,
    config: Config = _ALL_OFF,
    *,
    outcome: Outcome | None = None,
    rules: Rules = DEFAULT_RULES,
    ax: Axes | None = None,
) -> Axes:
    """Draw the whole sheet on its side, with the throw going from left to right.

    The oscillating wall stands as it does at the release or, with an `outcome`, as the first stone found it.

    Args:
        layout: The position.
        config: The switches that are on.
        outcome: A throw at this layout, drawn as `draw_house` draws it.
        rules: The dimensions of the sheet.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.
    """
    ax = ax or _new_axes(9, 2)
    config, rules = _settings(layout, config, outcome, rules)
    _Painter(ax, scene.windows(rules)["sheet"], rules, sideways=True).draw(layout, config, outcome)
    return ax


def contact_sheet(layouts: Iterable[Layout], *, columns: int = 6, rules: Rules = DEFAULT_RULES) -> Figure:
    """Draw many layouts at one scale, with their masses, each under its id, family and points needed.

    Args:
        layouts: From 1 to 200 layouts.
        columns: The number of layouts per row.
        rules: The dimensions of the sheet.

    Returns:
        The figure.
    """
    layouts = list(layouts)
    if not 1 <= len(layouts) <= MAX_CONTACT_SHEET or columns < 1:
        raise InputError(f"a contact sheet takes 1 to {MAX_CONTACT_SHEET} layouts and at least one column")
    window = scene.with_guards(layouts, rules)
    columns = min(columns, len(layouts))
    rows = math.ceil(len(layouts) / columns)
    height = 2.3 * (window.far - window.near) / (window.right - window.left) + 0.35
    figure = NotebookFigure(figsize=(2.4 * columns, height * rows))
    for index, layout in enumerate(layouts):
        row, column = divmod(index, columns)
        bottom, tall = (rows - row - 1 + 0.05 / height) / rows, (1 - 0.35 / height) / rows
        ax = figure.add_axes((column / columns, bottom, 1 / columns, tall))
        _Painter(ax, window, rules).draw(layout, Config(mass=True), None)
        ax.set_axis_off()
        ax.set_title(_name(layout), fontsize=9, pad=3, parse_math=False, usetex=False)
    return figure


def layout_png(layout: Layout) -> bytes:
    """Draw a layout as a notebook shows it.

    Args:
        layout: The position. Its masses are noted if any is not nominal.

    Returns:
        A PNG file.
    """
    uneven = any(stone.mass != DEFAULT_RULES.stone_mass for stone in layout.stones)
    figure = Figure(figsize=(3.8, 5), layout="constrained")
    ax = draw_house(layout, Config(mass=uneven), ax=figure.add_subplot())
    ax.set_title(_name(layout), fontsize=10, parse_math=False, usetex=False)
    if layout.release_error:
        figure.supxlabel(scene.stakes(layout)[-1], fontsize=8)
    return to_png(figure)


def outcome_png(outcome: Outcome) -> bytes:
    """Draw an outcome as a notebook shows it: the house and the score, above the whole sheet.

    Args:
        outcome: The throw, as `simulate` returns it.

    Returns:
        A PNG file.
    """
    figure = Figure(figsize=(7.5, 6), layout="constrained")
    house, sheet = figure.subplots(2, height_ratios=(3.4, 1))
    draw_house(outcome.layout, outcome=outcome, ax=house, guards=False)
    draw_sheet(outcome.layout, outcome=outcome, ax=sheet)
    house.set_title(caption(outcome), fontsize=10, parse_math=False, usetex=False)
    return to_png(figure)


def caption(outcome: Outcome) -> str:
    """Describe an outcome in words.

    Args:
        outcome: The throw, as `simulate` returns it.

    Returns:
        A line with the case and the score, and one with the throw. If the layout has a release error, a
        third line gives the throw's chance of winning.
    """
    x, vx, vz = outcome.shot
    layout, config = outcome.layout, outcome.config
    text = f"{layout.id}, {config.group}. {scene.verdict(outcome)}\nx = {x:.4g}, vx = {vx:.4g}, vz = {vz:.4g}"
    if layout.release_error:
        with suppress(EndlessError):
            [chance] = win_chance(layout, config, [outcome.shot], rules=outcome.rules)
            text += "\nDrawn without the release error. "
            text += f"With it, the chance of winning is {scene.percent(chance)}"
    return text


def to_png(figure: Figure, *, dpi: int = 100) -> bytes:
    """Save a figure on white, so that it can be read in a dark theme too.

    Args:
        figure: The figure.
        dpi: Pixels per inch.

    Returns:
        A PNG file.
    """
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=dpi, facecolor="white")
    return file.getvalue()


def _new_axes(width: float, height: float) -> Axes:
    return NotebookFigure(figsize=(width, height), layout="constrained").add_subplot(axes_class=NotebookAxes)


def _name(layout: Layout) -> str:
    needs = f"needs {layout.needs}" if layout.needs > 1 else ""
    return " · ".join(filter(None, [layout.id, layout.family, needs]))


def _settings(layout: Layout, config: Config, outcome: Outcome | None, rules: Rules) -> tuple[Config, Rules]:
    if outcome is None:
        return config, rules
    if outcome.layout != layout:
        raise InputError(f"the outcome is of another layout than {layout.id}; pass outcome.layout")
    return outcome.config, outcome.rules


class _Painter:
    """Draws on one pair of axes, in the sheet's metres, with the sheet upright or on its side."""

    def __init__(self, ax: Axes, window: scene.Window, rules: Rules, *, sideways: bool = False) -> None:
        self.ax, self.window, self.rules, self.sideways = ax, window, rules, sideways
        swap = Affine2D.from_values(0, 1, 1, 0, 0, 0) if sideways else Affine2D()
        self.transform = swap + ax.transData

    def draw(self, layout: Layout, config: Config, outcome: Outcome | None) -> None:
        rules = self.rules
        for shape in scene.markings(config, rules):
            self.shape(shape)
        if config.oscillating_wall:
            self.shape(scene.wall_at(layout, scene.arrival_time(outcome), rules))
        starts = [(stone.x, stone.z) for stone in layout.stones]
        if outcome:
            self.trails(outcome, starts)
        places = outcome.final if outcome else starts
        masses = [stone.mass for stone in layout.stones] + [rules.stone_mass] * 2
        labels = outcome.labels if outcome else layout.labels
        shown = [
            (label, place, mass)
            for label, place, mass in zip(labels, places, masses, strict=False)
            if place and self.window.holds(*place)
        ]
        for label, place, _ in shown:
            team = scene.team_of(label)
            self.disc(place, facecolor=scene.FILL[team], zorder=4)
            self.lettering(label, place, 2.1 * rules.stone_radius / len(label), scene.LABEL[team])
        if config.mass:
            size = 1.05 * rules.stone_radius
            centres = [place for _, place, _ in shown]
            spots = scene.place_notes(centres, rules.stone_radius, (4.2 * size, 1.3 * size), self.window)
            for (*_, mass), spot in zip(shown, spots, strict=True):
                self.lettering(scene.mass_note(mass), spot, size, INK)
        self.frame()

    def trails(self, outcome: Outcome, starts: list[Point]) -> None:
        for index, (label, path) in enumerate(zip(outcome.labels, outcome.paths, strict=True)):
            team = scene.team_of(label)
            colour = scene.TRAIL[team]
            if len(path) > 1:
                self.line(path, color=colour, linewidth=1.1, linestyle="-" if team == "red" else "--")
            if outcome.final[index] is None:
                self.line(path[-1:], color=colour, marker="x", markersize=5, markeredgewidth=1.4)
            if index < len(starts) and outcome.final[index] != starts[index]:
                self.disc(starts[index], facecolor=(scene.FILL[team], 0.2), linestyle=(0, (2, 1.5)), zorder=3)
                self.lettering(label, starts[index], 2.1 * self.rules.stone_radius / len(label), INK, 3)
        if contacts := scene.contact_points(outcome):
            self.line(np.array(contacts), color=INK, marker="o", markersize=2.5, linestyle="none", zorder=6)

    def frame(self) -> None:
        left, right, near, far = self.window
        if self.sideways:
            # Seen from above, a thrower who faces right has their right hand down the page.
            self.ax.set(xlim=(near, far), ylim=(right, left), xlabel="z (m)", ylabel="x (m)")
        else:
            self.ax.set(xlim=(left, right), ylim=(near, far), xlabel="x (m)", ylabel="z (m)")
        self.ax.set_aspect("equal")
        self.ax.grid(False)
        self.ax.spines[:].set_visible(False)

    def shape(self, shape: Shape) -> None:
        _, x, z, width, length, fill, edge, rounded = shape
        if not (width and length):
            ends = np.array([(x - width / 2, z - length / 2), (x + width / 2, z + length / 2)])
            self.line(ends, color=fill, linewidth=0.6, zorder=1)
            return
        patch: Polygon | Rectangle = Rectangle((x - width / 2, z - length / 2), width, length)
        if rounded:
            turn = np.linspace(-np.pi / 2, np.pi / 2, 48)
            end = np.column_stack([width - length + length * np.cos(turn), length * np.sin(turn)]) / 2
            patch = Polygon(np.vstack([end, -end]) + np.array([x, z]))
        patch.set(facecolor=fill or "none", edgecolor=edge or fill, linewidth=0.5, transform=self.transform)
        self.ax.add_artist(patch)

    def disc(self, centre: Point, **style: object) -> None:
        disc = Circle(centre, self.rules.stone_radius, edgecolor=INK, linewidth=0.6, transform=self.transform)
        disc.set(**style)
        self.ax.add_artist(disc)

    def line(self, points: np.ndarray, **style: object) -> None:
        self.ax.plot(*points.T, transform=self.transform, scalex=False, scaley=False)[0].set(**style)

    def lettering(self, text: str, at: Point, size: float, colour: str, zorder: int = 5) -> None:
        """Text as an outline in metres, so that it fits its stone at any size of figure."""
        if self.sideways or not self.window.holds(*at):
            return
        outline = TextPath((0, 0), text, size=1, usetex=False)
        middle = np.max(outline.vertices, axis=0)[0] / 2
        placed = Affine2D().translate(-middle, -0.36).scale(size).translate(*at) + self.transform
        self.ax.add_artist(PathPatch(outline, color=colour, linewidth=0.2, transform=placed, zorder=zorder))
