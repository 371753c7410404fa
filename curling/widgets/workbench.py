"""All that can be done to the playground's state from Python. panel.py gives it its controls."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from curling.game.layouts import MAX_STONES, SHIPPED, Layout, Stone, Team, save_layouts
from curling.game.rules import Config, Rules, Shot
from curling.harness.prompts import Case, Prompt
from curling.solver import Certificate, Solution, best_known, certify, solve
from curling.widgets import throws
from curling.widgets.grids import Grid, whole_grid
from curling.widgets.shelf import copy_id, fits, read_layouts, shelve
from curling.widgets.state import History, State, nearest_legal
from curling.widgets.winmap import WinMap
from labkit.errors import InputError
from labkit.files import StrPath


class Workbench(History):
    """The playground without its controls. It takes the arguments of `open`, but with several layouts."""

    def __init__(self, layouts: Iterable[Layout], config: Config, shot: Shot | None, rules: Rules) -> None:
        menu, _ = shelve({}, layouts)
        super().__init__(
            State(next(iter(menu.values())), config, _opening(shot, rules), rules, Prompt(), menu)
        )
        self._saved: set[Layout] = set()
        self._close_up: Grid | None = None
        self._play()

    @property
    def case(self) -> Case:
        """What a model would be sent for this position, through `prompt`."""
        return Case(self.layout, self.config, self.rules, self.prompt)

    @property
    def win_chance(self) -> float:
        """The throw's chance of winning. It is 0 or 1 without a release error, and NaN without a result."""
        return throws.chance(self.outcome) if self.outcome else math.nan

    @property
    def best_chance(self) -> float:
        """The highest chance of winning that the solver knows of for this case."""
        return best_known(self.layout, self.config, self.rules).chance

    @property
    def win_map(self) -> pd.DataFrame:
        """The win map, with one row per legal throw. `WinMap.table` explains the columns."""
        return self._map().table()

    def open(self, layout: Layout, config: Config, shot: Shot | None, rules: Rules) -> None:
        """Show another case.

        Args:
            layout: The position. It joins the menu.
            config: The switches that are on.
            shot: The throw, or None for a draw to the button.
            rules: The physics.
        """
        case = {"config": config, "shot": _opening(shot, rules), "rules": rules, "flipped": None}
        self._adopt([layout], f"Opened {layout.id}.", **case)

    def add_stone(self, team: Team, *, at: tuple[float, float] | None = None) -> None:
        """Add a stone of the nominal mass.

        Args:
            team: "red" or "yellow".
            at: Its (x, z). By default it goes on a free spot in front of the button.
        """
        if len(stones := self.layout.stones) >= MAX_STONES:
            raise InputError(f"a layout holds at most {MAX_STONES} stones")
        x, z = self._free_spot() if at is None else at
        self._edit(len(stones), stones=(*stones, Stone(team, x, z, self.rules.stone_mass)))

    def change_stone(self, label: str, **changes: Any) -> None:
        """Change a stone, as in `change_stone("Y1", x=0.3)`.

        Args:
            label: The name that the sheet shows on the stone.
            **changes: New values for any of x, z, mass and team.
        """
        index, stones = self._index(label), list(self.layout.stones)
        stones[index] = replace(stones[index], **changes)
        self._edit(index, stones=tuple(stones))

    def remove_stone(self, label: str) -> None:
        """Remove a stone. The later stones of its team are renumbered.

        Args:
            label: The name that the sheet shows on the stone.
        """
        index, stones = self._index(label), self.layout.stones
        self._edit(stones=stones[:index] + stones[index + 1 :])

    def solve(self) -> Solution:
        """Ask the solver, and load its throw if it finds one.

        Returns:
            What `curling.solve` finds for this case.
        """
        solution = solve(self.layout, self.config, rules=self.rules)
        if solution.shot:
            self.shot = solution.shot
        return solution

    def certify(self) -> Certificate:
        """Check that the layout is fit for a benchmark under these rules.

        Returns:
            What `curling.certify` finds for this layout.
        """
        return certify(self.layout, rules=self.rules)

    def save(self, path: StrPath) -> None:
        """Add the layout to a layout file, or update it there if this playground saved it before.

        Nothing else in the file is replaced. If the layout's id is taken, it gets another.

        Args:
            path: The file, which is created if it does not exist.
        """
        (layout := self.layout).check(self.rules)
        file = Path(path).expanduser()  # As a Path, "hard" names a file and not the shipped set.
        held = {each.id: each for each in read_layouts(file)} if file.exists() else {}
        if held.get(layout.id, layout) not in (layout, *self._saved):
            layout = replace(layout, id=self._new_id(held))
        save_layouts((held | {layout.id: layout}).values(), file)
        self._saved.add(layout)
        message = f"Saved {layout.id} in {path}."
        if layout != self.layout:
            message += f" The file has another layout named {self.layout.id}."
            # The new id is not a step of its own, so that undo still takes back the last edit.
            self._state = replace(self._state, **self._as_copy(layout))
            self._play()
        self._say(message)

    def load(self, source: StrPath) -> None:
        """Add layouts to the menu, and show the first of them.

        A different layout in the menu that has one of their ids is kept under a new id.

        Args:
            source: A layout file or, if there is no file of that name, a shipped set such as "hard".
        """
        file = Path(source).expanduser()
        shipped = source in SHIPPED and not file.is_file()
        loaded = read_layouts(source if shipped else file, self.rules)
        what = loaded[0].id if len(loaded) == 1 else f"{len(loaded)} layouts"
        message = f"Loaded {what} from the {'shipped set' if shipped else 'file'} {source}."
        if misfit := next((layout for layout in loaded if not fits(layout, self.rules)), None):
            message += f" {misfit.id} is impossible under the present physics, which a file does not hold."
        self._adopt(loaded, message)

    def run(self, models: Any, *, out: StrPath, **options: Any) -> pd.DataFrame:
        """Run models on this layout alone, with these rules and this prompt.

        Args:
            models: The players, as for `curling.run`.
            out: The run folder.
            **options: Any other arguments of `curling.run`.

        Returns:
            The results table.
        """
        from curling.harness.run import run

        self.layout.check(self.rules)
        options = {"rules": self.rules, "prompt": self.prompt, **options}
        return run(models, out=out, layouts=[self.layout], **options)

    def _say(self, message: str) -> None:
        """Tell the user what was done. Only the controls have a place to show it."""

    def _map(self) -> WinMap:
        flipped = self._state.flipped if self._state.comparing else None
        return WinMap(
            self.layout, self.config, self._close_up or whole_grid(self.rules), self.shot.x, flipped
        )

    def _adopt(self, layouts: list[Layout], message: str, **changes: Any) -> None:
        """Add layouts to the menu, show the first, and tell the user which others made way."""
        menu, renamed = shelve(self.layouts, layouts)
        copies = self._state.copies - {layout.id for layout in layouts}
        self._change(layout=layouts[0], layouts=menu, copies=copies, **changes)
        self._say(" ".join([message, *(f"Your {old} is kept as {new}." for old, new in renamed.items())]))

    def _edit(self, selected: int | None = None, **changes: Any) -> None:
        """Edit a copy with an id of its own, so that no result is ever credited to the original."""
        selected = self._state.selected if selected is None else selected
        if (edited := replace(self.layout, **changes)) == self.layout:
            self._change(selected=selected)
            return
        name = edited.id if edited.id in self._state.copies else self._new_id()
        self._change(selected=selected, **self._as_copy(replace(edited, id=name, family=None)))

    def _as_copy(self, layout: Layout) -> dict[str, Any]:
        copies = self._state.copies | {layout.id}
        return {"layout": layout, "layouts": self.layouts | {layout.id: layout}, "copies": copies}

    def _new_id(self, also_taken: Iterable[str] = ()) -> str:
        # Undo can take a saved copy off the menu. A new copy with its id would replace it in the file.
        return copy_id(self.layout.id, {*self.layouts, *also_taken, *(layout.id for layout in self._saved)})

    def _index(self, label: str) -> int:
        if not (labels := self.layout.labels):
            raise InputError("the layout has no stones")
        if label not in labels:
            raise InputError(f"there is no stone {label!r:.40}; the stones are {', '.join(labels)}")
        return labels.index(label)

    def _free_spot(self) -> tuple[float, float]:
        gap = 2.5 * self.rules.stone_radius
        spots = [
            (round(gap * i, 3), round(-gap * j, 3)) for j in range(3, 17) for i in (0, 1, -1, 2, -2, 3, -3)
        ]
        stones = self.layout.stones
        return next((p for p in spots if all(math.dist(p, (s.x, s.z)) >= gap for s in stones)), spots[0])


def _opening(shot: Shot | None, rules: Rules) -> Shot:
    """The throw after a check of its bounds or, if there is none, a draw to the button."""
    draw_weight = round(math.sqrt(-2 * rules.deceleration * rules.release_line), 3)
    rules.check_shot(shot := shot or nearest_legal(Shot(0, 0, draw_weight), rules))
    return shot
