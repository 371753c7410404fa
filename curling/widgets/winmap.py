"""The win map: which aims and weights win from one release position."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import anywidget
import numpy as np
import pandas as pd
import traitlets
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import NDArray

from curling.game.layouts import Layout
from curling.game.physics import sweep
from curling.game.rules import Config, Rules, Shot
from curling.widgets.views import asset

ROWS, COLUMNS = 200, 161  # An odd number of columns puts one on the centre line.
MISS, GAINED, LOST, WIN, ILLEGAL = range(5)  # The first four are: wins now + 2 × won before.
COLOURS = [(247, 251, 255), (86, 180, 233), (240, 150, 20), (0, 90, 70), (215, 220, 226)]


@dataclass(frozen=True)
class WinMap:
    """A grid of throws from `x`, lightest row first. `flipped` names a switch to compare across."""

    layout: Layout
    config: Config
    rules: Rules
    x: float
    flipped: str | None = None

    def cells(self) -> NDArray[np.int64]:
        """MISS, GAINED, LOST, WIN or ILLEGAL for each throw."""
        before = self.config
        if self.flipped:
            before = replace(before, **{self.flipped: not getattr(before, self.flipped)})
        now, then = (_wins(self.layout, config, self.rules, self.x) for config in (self.config, before))
        return np.where(_grid(self.rules, self.x)[2], now + 2 * then, ILLEGAL)

    def table(self) -> pd.DataFrame:
        """A row a legal throw: aim, x, vx, vz, win, and won_before (the same unless a switch was flipped)."""
        aims, shots, legal = _grid(self.rules, self.x)
        cells = self.cells()[legal]
        table = pd.DataFrame(shots[legal], columns=["x", "vx", "vz"])
        table.insert(0, "aim", aims[legal])
        return table.assign(win=np.isin(cells, (GAINED, WIN)), won_before=np.isin(cells, (LOST, WIN)))

    def shot_at(self, across: float, up: float) -> Shot | None:
        """The very throw that was simulated for the cell at these shares of the width and the height."""
        _, shots, legal = _grid(self.rules, self.x)
        cell = int(np.clip(up * ROWS, 0, ROWS - 1)), int(np.clip(across * COLUMNS, 0, COLUMNS - 1))
        return Shot(*shots[cell]) if legal[cell] else None

    def legend(self) -> list[tuple[int, str]]:
        """Each kind of cell, with its share of the legal cells."""
        counts = np.bincount(self.cells().ravel(), minlength=5)
        kinds = {WIN: "kept", GAINED: "gained", LOST: "lost"} if self.flipped else {WIN: "wins"}
        legal = max(counts[:ILLEGAL].sum(), 1)
        entries = [(code, f"{name} {counts[code] / legal:.1%}") for code, name in kinds.items()]
        return entries + ([(ILLEGAL, "illegal")] if counts[ILLEGAL] else [])

    def title(self) -> str:
        """Where the throws start, and what was flipped."""
        title = f"Wins from x = {self.x:.3f}"
        if not self.flipped:
            return title
        state = "on" if getattr(self.config, self.flipped) else "off"
        return f"{title}, {self.flipped.replace('_', ' ')} {state}"

    def draw(self, ax: Axes, shot: Shot) -> None:
        """Draw the map with matplotlib, with a ring on `shot`."""
        colours = np.array(COLOURS) / 255
        ax.imshow(colours[self.cells()], origin="lower", extent=(0, 1, 0, 1), aspect="auto")
        ax.plot(*place(shot, self.rules), marker="o", mfc="none", color="#b91c2c", scalex=False, scaley=False)
        aims, weights = _ticks(self.rules)
        ax.set_xticks([at for at, _ in aims], [text for _, text in aims])
        ax.set_yticks([at for at, _ in weights], [text for _, text in weights])
        ax.set(xlabel="aim: x at the tee line (m)", ylabel="weight: vz (m/s)")
        ax.set_title(self.title(), fontsize=10)
        ax.grid(False)
        ax.legend(
            handles=[Patch(color=colours[code], label=text) for code, text in self.legend()], fontsize=8
        )


class WinMapView(anywidget.AnyWidget):
    """winmap.js paints `map`. While `revision` is ahead of it, it waits for a pause and sets `asked`."""

    _esm = asset("winmap.js")

    map = traitlets.Dict().tag(sync=True)
    revision = traitlets.Int(0).tag(sync=True)
    marker = traitlets.List([0.5, 0.5]).tag(sync=True)
    asked = traitlets.Int(0).tag(sync=True, echo_update=False)
    picked = traitlets.Dict().tag(sync=True, echo_update=False)

    def show(self, win_map: WinMap, *, blank: bool = False) -> None:
        """Send a map, or only its axes while the position is impossible."""
        aims, weights = _ticks(win_map.rules)
        cells = np.full((ROWS, COLUMNS), ILLEGAL) if blank else win_map.cells()
        self.map = {
            "revision": self.revision,
            "cells": (cells[::-1] + ord("0")).astype(np.uint8).tobytes().decode(),
            "rows": ROWS,
            "columns": COLUMNS,
            "colours": [(*colour, 255) for colour in COLOURS],
            "title": "No map until the position is possible" if blank else win_map.title(),
            "legend": [] if blank else win_map.legend(),
            "aim_ticks": aims,
            "weight_ticks": weights,
        }


def place(shot: Shot, rules: Rules) -> list[float]:
    """Where a throw lies on the map, as shares of its width and its height."""
    aim = shot.x - rules.release_line * shot.vx / shot.vz
    shares, weights = _weight_scale(rules)
    return [0.5 + aim / (2 * rules.side_line), float(np.interp(shot.vz, weights, shares))]


def _weight_scale(rules: Rules) -> tuple[list[float], list[float]]:
    """Draw weights are a sliver of the legal range and hold most of the detail, so they get half the axis."""
    stops = (rules.hog_line, 4 * rules.house_radius)
    light, heavy = (math.sqrt(2 * rules.deceleration * (stop - rules.release_line)) for stop in stops)
    if not rules.vz_min < light < heavy < rules.vz_max:
        return [0, 1], [rules.vz_min, rules.vz_max]
    return [0, 0.06, 0.52, 1], [rules.vz_min, light, heavy, rules.vz_max]


def _ticks(rules: Rules) -> tuple[list[tuple[float, str]], list[tuple[float, str]]]:
    side = rules.side_line
    step = math.ceil(side / 3)
    aims = [
        (0.5 + aim / (2 * side), f"{aim}") for aim in range(-3 * step, 4 * step, step) if abs(aim) <= side
    ]
    shares, weights = _weight_scale(rules)
    ticks: list[tuple[float, str]] = []
    # Round numbers first; then tenths, wherever there is room.
    for tenths in sorted(
        range(math.ceil(10 * rules.vz_min), int(10 * rules.vz_max) + 1), key=lambda t: t % 5 > 0
    ):
        at = float(np.interp(tenths / 10, weights, shares))
        if all(abs(at - other) > 0.06 for other, _ in ticks):
            ticks.append((at, f"{tenths / 10:.1f}"))
    return aims, ticks


@lru_cache(maxsize=4)
def _grid(rules: Rules, x: float) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Each cell's aim, throw and legality. Throws are on the sliders' notches, so a click loses nothing."""
    weights = np.interp((np.arange(ROWS) + 0.5) / ROWS, *_weight_scale(rules)).round(3)
    across = (2 * (np.arange(COLUMNS) + 0.5) / COLUMNS - 1) * rules.side_line
    aims, vz = np.meshgrid(across, weights.clip(rules.vz_min, rules.vz_max))
    vx = ((aims - x) / -rules.release_line * vz).round(4)
    return aims, np.stack([np.full_like(vx, x), vx, vz], axis=-1), np.abs(vx) <= rules.vx_max


@lru_cache(maxsize=32)
def _wins(layout: Layout, config: Config, rules: Rules, x: float) -> NDArray[np.bool_]:
    _, shots, legal = _grid(rules, x)
    wins = np.zeros_like(legal)
    wins[legal] = sweep(layout, config, shots[legal], rules=rules) > 0
    return wins
