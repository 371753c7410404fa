"""The two pictures that a model is sent.

They are painted with Pillow, not matplotlib: a user's plot style must not change what a model sees,
and a run paints hundreds of them from many threads.
"""

import io
import math
import threading
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

from curling.drawing import scene
from curling.drawing.scene import INK, Shape, Still, Window

# Providers shrink a picture whose short side is over 768 pixels, or that has over 1.15 million.
SHEET_SIZE, HOUSE_SIZE = (768, 1190), (768, 860)
_OVERSAMPLE = 3
_LINE = 26  # The height in pixels that a line of the footer adds.
_LOCK = threading.Lock()  # A font cannot be used by two threads at once.


@dataclass(frozen=True)
class _Panel:
    """A window on the ice, drawn to scale inside a box of pixels."""

    title: str
    window: Window
    left: float
    top: float
    scale: float

    @classmethod
    def fit(cls, title: str, window: Window, left: int, top: int, width: int, height: int) -> "_Panel":
        scale = min(width / (window.right - window.left), height / (window.far - window.near))
        return cls(title, window, left, top, scale)

    def pixel(self, x: float, z: float) -> tuple[float, float]:
        return self.left + (x - self.window.left) * self.scale, self.top + (self.window.far - z) * self.scale


def paint(still: Still) -> list[bytes]:
    """Two PNG files: the whole sheet beside its far end, and a close-up of the house."""
    # At one scale, stones on the 31 m sheet would be too small to label.
    sheet = _Panel.fit("Whole sheet", still.sheet, 50, 40, 172, 1090)
    end = _Panel.fit("Its far end, enlarged", still.end, 268, 40, 494, 1090)
    house = _Panel.fit("The house, from above", still.house, 62, 40, 680, 760)
    close_up = still
    if still.wall and still.wall.z + still.wall.length / 2 <= still.house.near:
        # The oscillating wall is out of view, so the cases with and without it share this picture.
        markings = tuple(shape for shape in still.markings if shape.name != "track")
        close_up = still._replace(markings=markings, wall=None, heading="")
    with _LOCK:
        return [_picture(SHEET_SIZE, (sheet, end), still), _picture(HOUSE_SIZE, (house,), close_up)]


@lru_cache(maxsize=512)
def _picture(size: tuple[int, int], panels: tuple[_Panel, ...], still: Still) -> bytes:
    image = _background(size, panels, still.markings).copy()
    wall = still.wall
    radius = still.radius
    for panel in panels:
        if wall:
            _paint(image, panel, wall)
        for label, x, z, _ in still.stones:
            fill = scene.FILL[scene.team_of(label)]
            _paint(image, panel, Shape(label, x, z, 2 * radius, 2 * radius, fill, INK, True))
    panel = panels[-1]
    if wall:
        u, v = panel.pixel(wall.x, wall.z - wall.length / 2)
        _write(image, (u, v + 16), still.heading, 16, scene.WALL)
    _label_stones(image, panel, [stone for stone in still.stones if panel.window.holds(*stone[1:3])], radius)
    for line in still.footer:
        image = ImageOps.expand(image, (0, 0, 0, _LINE), "white")
        _write(image, (image.width / 2, image.height - _LINE / 2 - 4), line, 17, INK, bold=True)
    file = io.BytesIO()
    # With a palette the file is a third of the size and takes a third of the time.
    image.quantize(palette=_palette(), dither=Image.Dither.NONE).save(file, "PNG", compress_level=2)
    return file.getvalue()


def _label_stones(
    image: Image.Image, panel: _Panel, stones: list[tuple[str, float, float, str]], radius: float
) -> None:
    diameter = 2 * radius * panel.scale
    if any(note for *_, note in stones):
        size = 16 if diameter > 35 else 14
        width = max(_lettering(note, size, False).width for *_, note in stones) + 4
        box = width / panel.scale, (size + 4) / panel.scale
        spots = scene.place_notes([(x, z) for _, x, z, _ in stones], radius, box, panel.window)
        for (_, x, z, note), (note_x, note_z) in zip(stones, spots, strict=True):
            # The tag is tied to its stone, since in a cluster a bare number could be any neighbour's.
            share = radius / math.hypot(note_x - x, note_z - z)
            rim = panel.pixel(x + share * (note_x - x), z + share * (note_z - z))
            ImageDraw.Draw(image).line([rim, panel.pixel(note_x, note_z)], INK, 2)
            _paint(image, panel, Shape("tag", note_x, note_z, *box, "#ffffff", scene.FAINT, True))
            _write(image, panel.pixel(note_x, note_z), note, size, INK)
    for label, x, z, _ in stones:
        size = int(np.clip(1.12 * diameter / len(label), 8, 28))
        _write(image, panel.pixel(x, z), label, size, scene.LABEL[scene.team_of(label)], bold=True)


@lru_cache(maxsize=16)
def _background(size: tuple[int, int], panels: tuple[_Panel, ...], shapes: tuple[Shape, ...]) -> Image.Image:
    image, side = Image.new("RGB", size, "white"), shapes[0].width / 2
    for panel in panels:
        for shape in shapes:
            _paint(image, panel, shape)
        _draw_axes(image, panel, side)
        for shape in shapes:
            has_room = panel.scale > 60 or shape.name == "release line"
            if shape.name in scene.NAMED and has_room and panel.window.holds(0, shape.z):
                u, v = panel.pixel(-side, shape.z + shape.length / 2)
                _write(image, (u + 6, v - 10), shape.name, 14, INK, align=0)
    return image


def _draw_axes(image: Image.Image, panel: _Panel, side: float) -> None:
    left, _, near, far = panel.window
    step = _round_step(34 / panel.scale)
    grid = ImageDraw.Draw(image)

    def ticks(low: float, high: float) -> list[float]:
        return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]

    across, along = ticks(-side, side), ticks(near, far)
    for x in across:
        u, v = panel.pixel(x, near)
        grid.line([u, v, u, v + 6], INK)
        _write(image, (u, v + 18), f"{x:g}", 16, INK)
    for z in along:
        u, v = panel.pixel(-side, z)
        grid.line([u - 6, v, u, v], INK)
        _write(image, (u - 9, v), f"{z:g}", 16, INK, align=1)
        # Dots at the ticks let a reader carry the axes to a stone.
        for x in across if panel.scale > 60 else []:
            u, v = panel.pixel(x, z)
            grid.rectangle([u - 1, v - 1, u + 1, v + 1], scene.FAINT)
    _write(image, (panel.pixel(0, 0)[0], panel.top - 22), panel.title, 17, INK, bold=True)
    _write(image, (panel.pixel(0, 0)[0], panel.pixel(0, near)[1] + 42), "x (m)", 16, INK)
    _write(image, (panel.pixel(left, 0)[0] + 4, panel.top - 22), "z (m)", 16, INK, align=1)


def _round_step(least: float) -> float:
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)


def _paint(image: Image.Image, panel: _Panel, shape: Shape) -> None:
    """Paint a shape through oversampled masks, since Pillow does not smooth edges."""
    u, v = panel.pixel(shape.x, shape.z)
    half_u, half_v = (max(side * panel.scale, 1.4) / 2 for side in (shape.width, shape.length))
    least_u, least_v = panel.pixel(panel.window.left, panel.window.far)
    most_u, most_v = panel.pixel(panel.window.right, panel.window.near)
    left, top = math.floor(max(u - half_u, least_u)), math.floor(max(v - half_v, least_v))
    right, bottom = math.ceil(min(u + half_u, most_u)), math.ceil(min(v + half_v, most_v))
    if right <= left or bottom <= top:
        return
    k = _OVERSAMPLE
    first = round(k * (u - half_u - left)), round(k * (v - half_v - top))
    last = round(k * (u + half_u - left)) - 1, round(k * (v + half_v - top)) - 1
    corner = k * min(half_u, half_v) if shape.rounded else 0
    for colour, filled in ((shape.fill, True), (shape.edge, False)):
        if colour:
            mask = Image.new("L", (k * (right - left), k * (bottom - top)))
            ImageDraw.Draw(mask).rounded_rectangle((first, last), corner, 255 if filled else None, 255, k + 1)
            image.paste(colour, (left, top), mask.reduce(k))


def _write(
    image: Image.Image,
    at: tuple[float, float],
    text: str,
    size: int,
    colour: str,
    *,
    bold: bool = False,
    align: float = 0.5,
) -> None:
    mask = _lettering(text, size, bold)
    image.paste(colour, (round(at[0] - align * mask.width), round(at[1] - mask.height / 2)), mask)


@lru_cache(maxsize=4096)
def _lettering(text: str, size: int, bold: bool) -> Image.Image:
    font = _font(size, bold)
    mask = Image.new("L", (math.ceil(font.getlength(text)) + 2, size + 6))
    ImageDraw.Draw(mask).text((mask.width / 2, mask.height / 2), text, 255, font, "mm")
    return mask


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    matplotlib = find_spec("matplotlib")  # It ships the font, but importing it would delay every run.
    assert matplotlib and matplotlib.origin
    return ImageFont.truetype(Path(matplotlib.origin).parent / "mpl-data/fonts/ttf" / name, size)


@cache
def _palette() -> Image.Image:
    """Every colour used, and the blends that smooth edges need."""
    strong = ["#ffffff", INK, scene.FAINT, scene.WALL, scene.BOARD, *scene.FILL.values(), scene.RINGS[0]]
    colours = [ImageColor.getrgb(colour) for colour in (*strong, scene.ICE, *scene.RINGS)]
    blends = [np.linspace(a, b, 9)[1:-1] for a, b in combinations(colours[: len(strong)], 2)]
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.vstack([colours, *blends]).round().astype(np.uint8).tobytes())
    return palette
