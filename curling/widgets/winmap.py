"""The win map: which aims and weights win from one release position, and how often."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from curling.game.layouts import Layout, has_error
from curling.game.physics import DRAWS, win_chance
from curling.game.rules import Config, Rules, Shot
from curling.widgets.controls import SWITCH_LABELS
from curling.widgets.grids import Grid, cells
from curling.widgets.throws import flip

MISS, ILLEGAL = (247, 251, 255), (215, 220, 226)
COLOURS = {"kept": (0, 90, 70), "gained": (86, 180, 233), "lost": (240, 150, 20)}
# Under a release error, the cells share a budget of throws, but each gets at least `LEAST_DRAWS` errors. On a
# large grid, only the cells that win under one of the first few errors take part, with their neighbours.
FIRST_DRAWS, LEAST_DRAWS, THROW_BUDGET = 8, 64, 300_000

Chances = NDArray[np.float64]


@dataclass(frozen=True)
class WinMap:
    """A grid of throws from `x`. `flipped` names a switch to compare across."""

    layout: Layout
    config: Config
    grid: Grid
    x: float
    flipped: str | None = None

    @property
    def case(self) -> tuple[Layout, Config, Rules]:
        """The layout, the switches and the rules."""
        return self.layout, self.config, self.grid.rules

    def chances(self) -> tuple[Chances, Chances]:
        """Return each cell's chance of winning now, and its chance before the switch was flipped."""
        configs = (self.config, flip(self.config, self.flipped)) if self.flipped else (self.config,)
        chances = _chances(self.layout, configs, self.grid, self.x)
        return chances[0], chances[-1]

    def pixels(self) -> NDArray[np.uint8]:
        """Return each cell's colour, with the lightest row first."""
        legal = cells(self.grid, self.x).legal
        return np.where(legal[..., None], _mix(self._shares()), ILLEGAL).astype(np.uint8)

    def table(self) -> pd.DataFrame:
        """Return one row per legal throw, with its aim, x, vx and vz.

        `win` says whether the throw wins if it is made exactly, and `win_chance` how often it wins under the
        release error. `won_before` and `chance_before` say the same of the time before the last flip.
        """
        aims, shots, legal = cells(self.grid, self.x)
        win, won = replace(self, layout=replace(self.layout, release_error=None)).chances()
        now, before = self.chances()
        columns: dict[str, NDArray[Any]] = {
            "aim": aims,
            "x": shots[..., 0],
            "vx": shots[..., 1],
            "vz": shots[..., 2],
        }
        columns |= {"win": win > 0, "won_before": won > 0, "win_chance": now, "chance_before": before}
        return pd.DataFrame({name: values[legal] for name, values in columns.items()})

    def shot_at(self, across: float, up: float) -> Shot | None:
        """Return the very throw of the cell at these shares of the width and the height, if it is legal."""
        _, shots, legal = cells(self.grid, self.x)
        rows, columns = legal.shape
        cell = int(np.clip(up * rows, 0, rows - 1)), int(np.clip(across * columns, 0, columns - 1))
        return Shot(*shots[cell]) if legal[cell] else None

    def legend(self) -> list[tuple[tuple[int, ...], str]]:
        """Return colours with their labels: a scale of chances, or else shares of the legal cells."""
        legal = cells(self.grid, self.x).legal
        means = self._shares().sum(axis=(0, 1)) / max(legal.sum(), 1)
        entries: list[tuple[tuple[int, ...], str]]
        if self.flipped:
            kinds = zip(COLOURS.items(), means, strict=True)
            entries = [(colour, f"{name} {mean:.1%}") for (name, colour), mean in kinds]
        elif has_error(self.layout):
            scale = 0.1, 0.25, 0.5, 1
            entries = [(tuple(_mix(np.array([chance, 0, 0])).tolist()), f"{chance:.0%}") for chance in scale]
        else:
            entries = [(COLOURS["kept"], f"wins {means[0]:.1%}")]
        return entries if legal.all() else [*entries, (ILLEGAL, "illegal")]

    def title(self) -> str:
        """Return a title that says where the throws start and what was flipped."""
        title = f"{'Chance of winning' if has_error(self.layout) else 'Wins'} from x = {self.x:g}"
        if not self.flipped:
            return title
        state = "on" if getattr(self.config, self.flipped) else "off"
        return f"{title}, {SWITCH_LABELS[self.flipped]} {state}"

    def draw(self, ax: Axes, shot: Shot) -> None:
        """Draw the map with matplotlib, with a ring on `shot`."""
        ax.imshow(self.pixels(), origin="lower", extent=(0, 1, 0, 1), aspect="auto", interpolation="nearest")
        ax.plot(*self.grid.place(shot), marker="o", mfc="none", color="#b91c2c", scalex=False, scaley=False)
        aims, weights = self.grid.ticks()
        ax.set_xticks([at for at, _ in aims], [text for _, text in aims])
        ax.set_yticks([at for at, _ in weights], [text for _, text in weights])
        ax.set(xlabel="aim: x at the tee line (m)", ylabel="weight: vz (m/s)")
        ax.set_title(self.title(), fontsize=10)
        ax.grid(False)
        keys = [Patch(color=f"#{bytes(colour).hex()}", label=text) for colour, text in self.legend()]
        ax.legend(handles=keys, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    def _shares(self) -> Chances:
        """The parts of each cell's chance that were kept, gained and lost, along a last axis."""
        now, before = self.chances()
        kept = np.minimum(now, before)
        return np.stack([kept, now - kept, before - kept], axis=-1)


def _mix(shares: Chances) -> NDArray[np.int64]:
    """Blend the colours by their shares. The depth is the root of their sum, so that small chances show."""
    depth = np.sqrt(shares.sum(axis=-1, keepdims=True))
    return (
        (MISS + shares / np.maximum(depth, 1e-9) @ np.subtract([*COLOURS.values()], MISS)).round().astype(int)
    )


@lru_cache(maxsize=32)
def _chances(layout: Layout, configs: tuple[Config, ...], grid: Grid, x: float) -> Chances:
    """One map per config. All use the same errors, so they differ only where the switch makes them differ."""
    _, shots, legal = cells(grid, x)
    chances = np.zeros((len(configs), *legal.shape))

    def fill(chosen: NDArray[np.bool_], draws: int) -> None:
        for layer, config in zip(chances, configs, strict=True):
            # One thread leaves the other cores to the sliders and the browser.
            layer[chosen] = win_chance(
                layout, config, shots[chosen], rules=grid.rules, threads=1, draws=draws
            )

    near = legal
    if legal.sum() * LEAST_DRAWS > THROW_BUDGET or not has_error(layout):
        fill(legal, FIRST_DRAWS)
        near = sliding_window_view(np.pad(chances.any(axis=0), 1), (3, 3)).any(axis=(2, 3)) & legal
    if has_error(layout) and near.any():
        fill(near, int(np.clip(THROW_BUDGET // near.sum(), LEAST_DRAWS, DRAWS)))
    return chances
