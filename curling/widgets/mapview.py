"""The win map as a widget. It also finds the best known chance, since both are too slow for a slider."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import traitlets

from curling.game.layouts import has_error
from curling.game.physics import EndlessError
from curling.game.rules import Shot
from curling.solver import best_known
from curling.widgets.base import GestureWidget, Report, asset
from curling.widgets.winmap import ILLEGAL, WinMap
from labkit.errors import InputError

PATIENCE = 0.05  # Seconds. A map that takes longer is collected when the page next asks.
_WORKER = ThreadPoolExecutor(1)


class MapView(GestureWidget):
    """winmap.js paints `map`. While `revision` is ahead of it, the page sets `asked` at each pause.

    A thread computes the map, so that the sliders stay quick meanwhile. It never touches a widget.

    Args:
        on_pick: Called with the place of a click or a drag on the map.
        on_caught_up: Called whenever a new map has been shown.
    """

    _esm = asset("gestures.js", "winmap.js")

    map = traitlets.Dict().tag(sync=True)
    revision = traitlets.Int(0).tag(sync=True)
    marker = traitlets.List([0.5, 0.5]).tag(sync=True)
    asked = traitlets.Int(0).tag(sync=True, echo_update=False)

    def __init__(self, on_pick: Callable[[Report], None], on_caught_up: Callable[[], None]) -> None:
        super().__init__(on_pick)
        self.best_chance: float | None = None  # It is None until the search is over.
        self.problem: str | None = None  # Why there is no map.
        self._on_caught_up = on_caught_up
        self._wanted: tuple[Any, ...] = ()
        self._work: Future[tuple[float, str | None]] | None = None
        self.observe(lambda _: self.catch_up(), "asked")

    def follow(self, win_map: WinMap, shot: Shot, prompt: object) -> None:
        """Move the ring to `shot`, and ask for a catch-up if the map or the prompt has changed."""
        with self.hold_sync():
            self.marker = list(win_map.grid.place(shot))
            if (win_map, prompt) == self._wanted:
                return
            if not self._wanted or self._wanted[0].case != win_map.case:
                self.best_chance = None
            if self._work:
                self._work.cancel()
            self._wanted, self._work = (win_map, prompt), None
            self.revision += 1

    def catch_up(self, patience: float | None = PATIENCE) -> None:
        """Start on the map that is wanted, and show it if it is ready within `patience` seconds."""
        if self.map.get("revision") == self.revision:
            return
        win_map = self._wanted[0]
        self._work = self._work or _WORKER.submit(_survey, win_map)
        if not wait([self._work], patience).done:
            return
        self.best_chance, self.problem = self._work.result()
        grid = win_map.grid
        aims, weights = grid.ticks()
        blank = np.full((grid.rows, grid.columns, 3), ILLEGAL, np.uint8)
        self.map = {
            "revision": self.revision,
            "pixels": (blank if self.problem else win_map.pixels())[::-1].tobytes(),
            "rows": grid.rows,
            "columns": grid.columns,
            "title": "No map" if self.problem else win_map.title(),
            "problem": self.problem or "",
            "legend": [] if self.problem else win_map.legend(),
            "aim_ticks": aims,
            "weight_ticks": weights,
        }
        self._on_caught_up()


def _survey(win_map: WinMap) -> tuple[float, str | None]:
    """Simulate the map into its cache. Return the best known chance, and the reason if there is no map."""
    try:
        win_map.chances()
        return best_known(*win_map.case).chance if has_error(win_map.layout) else math.nan, None
    except InputError:
        return math.nan, "The position is impossible."
    except EndlessError:
        return math.nan, "After some of these throws, the stones never come to rest."
