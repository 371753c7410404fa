"""The win map: which aims and weights win from one release position, and how often."""

import io
import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import imsave
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from curling.game.layouts import Layout
from curling.game.physics import DRAWS, win_chance
from curling.game.rules import Config, Rules, Shot
from curling.harness.prompts import data_url
from curling.widgets.page import MARKUP
from curling.widgets.sheet import switch_state

MISS, ILLEGAL = (247, 251, 255), (215, 220, 226)
COLOURS = {"kept": (0, 90, 70), "gained": (86, 180, 233), "lost": (240, 150, 20)}
CLOSE_AIM, CLOSE_WEIGHT = 0.1, 0.08  # How far a close-up reaches to each side, in m and m/s.
# Under a release error, the cells share a budget of throws, but each gets at least `LEAST_DRAWS` errors. On a
# large grid, only the cells that win under one of the first few errors take part, with their neighbours.
FIRST_DRAWS, LEAST_DRAWS, THROW_BUDGET = 8, 64, 300_000

Array = NDArray[Any]
Ticks = list[tuple[float, str]]  # Shares of an axis, with their labels.


@dataclass(frozen=True)
class WinMap:
    """Throws from `x`: every aim across and every weight up, or a close-up around the throw `centre`.

    An aim is the x at which a throw's line would cross the tee line. `flipped` is a switch to compare across.
    """

    layout: Layout
    config: Config
    rules: Rules
    x: float
    centre: Shot | None
    flipped: str | None

    @property
    def aims(self) -> tuple[float, float]:
        if self.centre:
            return self._aim(self.centre) - CLOSE_AIM, self._aim(self.centre) + CLOSE_AIM
        return -self.rules.side_line, self.rules.side_line

    @property
    def weights(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Some weights and their heights, as shares of the axis. It is linear between them."""
        rules, (low, high) = self.rules, self.rules.bounds[2]
        if self.centre:
            return (max(self.centre.vz - CLOSE_WEIGHT, low), min(self.centre.vz + CLOSE_WEIGHT, high)), (0, 1)
        stops = rules.hog_line, 4 * rules.house_radius
        light, heavy = (math.sqrt(2 * rules.deceleration * (stop - rules.release_line)) for stop in stops)
        # Draw weights are a sliver of the legal range and hold most of the detail, so they get half the axis.
        if low < light < heavy < high:
            return (low, light, heavy, high), (0, 0.06, 0.52, 1)
        return (low, high), (0, 1)

    def place(self, shot: Shot) -> tuple[float, float] | None:
        """Where a throw lies, as shares of the width and the height, or None if it is off the map."""
        left, right = self.aims
        across = (self._aim(shot) - left) / (right - left)
        up = float(np.interp(shot.vz, *self.weights, left=-1, right=2))
        return (across, up) if 0 <= across <= 1 and 0 <= up <= 1 else None

    def cells(self) -> tuple[Array, Array, Array]:
        """Each cell's aim, its throw on the sliders' notches, and its legality, from light to heavy."""
        rows, columns = (41, 51) if self.centre else (200, 161)  # One column is on the centre line.
        weights, heights = self.weights
        up = np.interp((np.arange(rows) + 0.5) / rows, heights, weights).round(3).clip(*self.rules.bounds[2])
        aims, vz = np.meshgrid(np.interp((np.arange(columns) + 0.5) / columns, (0, 1), self.aims), up)
        vx = ((aims - self.x) / -self.rules.release_line * vz).round(4) + 0.0  # This turns -0.0 into 0.0.
        return aims, np.stack([np.full_like(vx, self.x), vx, vz], axis=-1), np.abs(vx) <= self.rules.vx_max

    def shot_at(self, across: float, up: float) -> Shot:
        """The very throw of the cell at these shares of the width and the height."""
        _, shots, legal = self.cells()
        row, column = (np.clip((up, across), 0, 1 - 1e-9) * legal.shape).astype(int)
        return Shot(*shots[row, column])

    def table(self) -> pd.DataFrame:
        """One row per legal throw."""
        aims, shots, legal = self.cells()
        win, won = _chances(replace(self, layout=replace(self.layout, release_error=None)))
        now, before = _chances(self)
        columns = {"aim": aims, "x": shots[..., 0], "vx": shots[..., 1], "vz": shots[..., 2]}
        columns |= {"win": win > 0, "won_before": won > 0, "win_chance": now, "chance_before": before}
        return pd.DataFrame({name: values[legal] for name, values in columns.items()})

    def html(self) -> str:
        """The map for the page."""
        pixels, legend = self._paint()
        imsave(file := io.BytesIO(), pixels, origin="lower", format="png")
        return MARKUP.map(self._title(), data_url(file.getvalue()), *self._ticks(), legend)

    def draw(self, ax: Axes, shot: Shot) -> None:
        """Draw the map with matplotlib, with a ring on `shot`."""
        pixels, legend = self._paint()
        ax.imshow(pixels, origin="lower", extent=(0, 1, 0, 1), aspect="auto", interpolation="nearest")
        if place := self.place(shot):
            ax.plot(*place, marker="o", mfc="none", color="#b91c2c", scalex=False, scaley=False)
        for axis, ticks in zip((ax.xaxis, ax.yaxis), self._ticks(), strict=True):
            axis.set_ticks([at for at, _ in ticks], [text for _, text in ticks])
        ax.set(xlabel="aim: x at the tee line (m)", ylabel="weight: vz (m/s)")
        ax.set_title(self._title(), fontsize=10)
        ax.grid(False)
        keys = [Patch(color=colour, label=text) for text, colour in legend.items()]
        ax.legend(handles=keys, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    def _aim(self, shot: Shot) -> float:
        return shot.x - self.rules.release_line * shot.vx / shot.vz

    def _title(self) -> str:
        title = f"{'Chances' if self.layout.release_error else 'Wins'} from x = {self.x:g}"
        return f"{title}, {switch_state(self.config, self.flipped)}" if self.flipped else title

    def _ticks(self) -> tuple[Ticks, Ticks]:
        (left, right), (weights, heights) = self.aims, self.weights
        across = [((aim - left) / (right - left), f"{aim:g}") for aim in _round_numbers(left, right, 5)]
        up: Ticks = []
        for most in (6, 30) if len(weights) > 2 else (5,):  # A stretched part has room for more.
            for weight in _round_numbers(weights[0], weights[-1], most):
                at = float(np.interp(weight, weights, heights))
                if all(abs(at - other) > 0.06 for other, _ in up):
                    up.append((at, str(weight)))
        return across, up

    def _paint(self) -> tuple[Array, dict[str, str]]:
        """Each cell's colour, and a legend: a scale of chances, or else shares of the legal cells."""
        legal, (now, before) = self.cells()[2], _chances(self)
        kept = np.minimum(now, before)
        shares = np.stack([kept, now - kept, before - kept], axis=-1)
        means = shares.sum(axis=(0, 1)) / max(legal.sum(), 1)
        texts = ["< 0.1%" if 0 < mean < 0.001 else f"{mean:.1%}" for mean in means]
        legend: dict[str, Any] = {f"wins {texts[0]}": COLOURS["kept"]}
        if self.flipped:
            legend = {f"{name} {text}": COLOURS[name] for name, text in zip(COLOURS, texts, strict=True)}
        elif self.layout.release_error:
            legend = {f"{chance:.0%}": _mix(np.array([chance, 0, 0])) for chance in (0.1, 0.25, 0.5, 1)}
        if not legal.all():
            legend["illegal"] = ILLEGAL
        pixels = np.where(legal[..., None], _mix(shares), ILLEGAL).astype(np.uint8)
        return pixels, {text: f"#{bytes(colour).hex()}" for text, colour in legend.items()}


def _mix(shares: Array) -> Array:
    """Blend the colours by their shares. The depth is the root of their sum, so that small chances show."""
    depth = np.maximum(np.sqrt(shares.sum(axis=-1, keepdims=True)), 1e-9)
    return (MISS + shares / depth @ np.subtract([*COLOURS.values()], MISS)).round().astype(np.uint8)


def _round_numbers(low: float, high: float, most: int) -> list[float]:
    numbers = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [number for each in numbers if low <= (number := round(float(each), 9) + 0.0) <= high]


@lru_cache(maxsize=32)
def _chances(win_map: WinMap) -> tuple[Array, Array]:
    """Each cell's chance now and before the flip. Both use the same errors, so only the switch parts them."""
    layout = win_map.layout
    rules = win_map.rules
    _, shots, legal = win_map.cells()
    configs = [win_map.config]
    if win_map.flipped:
        configs.append(win_map.config.flipped(win_map.flipped))
    chances = np.zeros((len(configs), *legal.shape))

    def fill(chosen: Array, draws: int) -> None:
        for layer, config in zip(chances, configs, strict=True):
            # One thread leaves the other cores to the sliders and the browser.
            layer[chosen] = win_chance(layout, config, shots[chosen], rules=rules, threads=1, draws=draws)

    near = legal
    if legal.sum() * LEAST_DRAWS > THROW_BUDGET or not layout.release_error:
        fill(legal, FIRST_DRAWS)
        near = sliding_window_view(np.pad(chances.any(axis=0), 1), (3, 3)).any(axis=(2, 3)) & legal
    if layout.release_error and near.any():
        fill(near, int(np.clip(THROW_BUDGET // near.sum(), LEAST_DRAWS, DRAWS)))
    return chances[0], chances[-1]
