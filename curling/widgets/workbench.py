"""The playground's state and all that can be done to it. widgets.py gives it its controls."""

import math
import re
from collections.abc import Container, Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from curling.game.layouts import MAX_NAME_LENGTH, MAX_STONES, Layout, Stone, Team, load_layouts, save_layouts
from curling.game.physics import Outcome, simulate
from curling.game.rules import SWITCHES, Config, Rules, Shot
from curling.harness.prompts import Case, Prompt
from curling.sets.solver import Certificate, Solution, certify, solve
from curling.widgets.winmap import WinMap
from labkit.errors import InputError
from labkit.files import StrPath


class Workbench:
    """A layout, switches, a throw and rules, any of which may be assigned, and what comes of them.

    While the position is impossible, `outcome` is None and `problem` says why.
    """

    outcome: Outcome | None
    problem: str | None

    def __init__(self, layouts: Iterable[Layout], config: Config, shot: Shot | None, rules: Rules) -> None:
        self.layouts = {layout.id: layout for layout in layouts}
        self._prompt = Prompt()
        self._edits: set[str] = set()
        self._saved: set[Layout] = set()
        self._selected = 0
        self.open(next(iter(self.layouts.values())), config, shot, rules)

    def open(self, layout: Layout, config: Config, shot: Shot | None, rules: Rules) -> None:
        """Show another case. With no `shot`, the throw is a draw to the button."""
        draw_weight = round(math.sqrt(-2 * rules.deceleration * rules.release_line), 3)
        rules.check_shot(shot := shot or _nearest_legal(Shot(0, 0, draw_weight), rules))
        self._config, self._shot, self._rules = config, shot, rules
        self._flipped: str | None = None
        self.layout = layout

    @property
    def layout(self) -> Layout:
        """The position as it is shown, with every edit."""
        return self._layout

    @layout.setter
    def layout(self, layout: Layout) -> None:
        self.layouts[_expect(layout, Layout).id] = self._layout = layout
        self._play()

    @property
    def config(self) -> Config:
        """The four switches."""
        return self._config

    @config.setter
    def config(self, config: Config) -> None:
        _expect(config, Config)
        flipped = [name for name in SWITCHES if getattr(config, name) != getattr(self._config, name)]
        self._config, self._flipped = config, flipped[0] if len(flipped) == 1 else None
        self._play()

    @property
    def shot(self) -> Shot:
        """The throw."""
        return self._shot

    @shot.setter
    def shot(self, shot: Shot) -> None:
        self._rules.check_shot(_expect(shot, Shot))
        self._shot = shot
        self._play()

    @property
    def rules(self) -> Rules:
        """The physics. New bounds pull the throw inside them."""
        return self._rules

    @rules.setter
    def rules(self, rules: Rules) -> None:
        self._shot, self._rules = _nearest_legal(self._shot, _expect(rules, Rules)), rules
        self._play()

    @property
    def prompt(self) -> Prompt:
        """The template and inputs for `case` and `run`."""
        return self._prompt

    @prompt.setter
    def prompt(self, prompt: Prompt) -> None:
        self._prompt = _expect(prompt, Prompt)
        self._play()

    @property
    def case(self) -> Case:
        """What a model would be sent for this position, through `prompt`."""
        return Case(self._layout, self._config, self._rules, self.prompt)

    @property
    def win_map(self) -> pd.DataFrame:
        """The win map, a row a throw: aim, x, vx, vz, win, and won_before the last switch was flipped."""
        return self._map().table()

    def add_stone(self, team: Team, *, at: tuple[float, float] | None = None) -> None:
        """Add a stone at (x, z), or on a free spot in front of the button."""
        if len(self._layout.stones) >= MAX_STONES:
            raise InputError(f"a layout holds at most {MAX_STONES} stones")
        stone = Stone(team, *(at or self._free_spot()), self._rules.stone_mass)
        self._selected = len(self._layout.stones)
        self._edit(stones=(*self._layout.stones, stone))

    def change_stone(self, label: str, **changes: Any) -> None:
        """Change a stone's x, z, mass or team, as in `change_stone("Y1", x=0.3)`."""
        stones = list(self._layout.stones)
        self._selected = index = self._index(label)
        stones[index] = replace(stones[index], **changes)
        self._edit(stones=tuple(stones))

    def remove_stone(self, label: str) -> None:
        """Remove a stone. Later stones of its team are renumbered."""
        index, stones = self._index(label), self._layout.stones
        self._edit(stones=stones[:index] + stones[index + 1 :])

    def solve(self) -> Solution:
        """Ask the solver, and load its throw if it finds one."""
        solution = solve(self._layout, self._config, rules=self._rules)
        if solution.shot:
            self.shot = solution.shot
        return solution

    def certify(self) -> Certificate:
        """Check that the layout is fit for a benchmark under these rules."""
        return certify(self._layout, rules=self._rules)

    def save(self, path: StrPath) -> None:
        """Add the layout to a layout file, or update it if it was saved there from here.

        Nothing else in the file is replaced: if its id is taken, the layout gets another.
        """
        self._layout.check(self._rules)
        # A Path, so that a file named "hard" is not taken for the shipped set.
        stored = load_layouts(Path(path), rules=self._rules) if Path(path).exists() else []
        held = {layout.id: layout for layout in stored}
        if held.get(self._layout.id, self._layout) not in (self._layout, *self._saved):
            self.layout = replace(self._layout, id=self._new_id(held))
        save_layouts((held | {self._layout.id: self._layout}).values(), path)
        self._saved.add(self._layout)

    def load(self, source: StrPath) -> None:
        """Add the layouts of a file, or of the "standard" or "hard" set, to the menu, and show the first."""
        loaded = {layout.id: layout for layout in load_layouts(source, rules=self._rules)}
        self.layouts |= loaded
        self._edits -= loaded.keys()
        self.layout = next(iter(loaded.values()))

    def run(self, models: Any, *, out: StrPath, **options: Any) -> pd.DataFrame:
        """`curling.run` on this layout alone, with these rules and this prompt."""
        from curling.harness.benchmark import run

        self._layout.check(self._rules)
        options = {"rules": self._rules, "prompt": self.prompt, **options}
        return run(models, out=out, layouts=[self._layout], **options)

    def _play(self) -> None:
        self._selected = max(min(self._selected, len(self._layout.stones) - 1), 0)
        try:
            self.outcome = simulate(self._layout, self._config, self._shot, rules=self._rules)
            self.problem = None
        except (InputError, RuntimeError) as error:
            self.outcome, self.problem = None, str(error).removeprefix(f"layout {self._layout.id}: ")

    def _map(self) -> WinMap:
        return WinMap(self._layout, self._config, self._rules, self._shot.x, self._flipped)

    def _edit(self, **changes: Any) -> None:
        """Edit a copy with an id of its own, so that no result is ever credited to the original."""
        name = self._layout.id if self._layout.id in self._edits else self._new_id()
        self.layout = replace(self._layout, id=name, family=None, **changes)

    def _new_id(self, taken: Container[str] = ()) -> str:
        stem = re.sub(r"-edit[0-9]+$", "", self._layout.id)[: MAX_NAME_LENGTH - 12]
        names = (f"{stem}-edit{number}" for number in count(1))
        self._edits.add(
            name := next(name for name in names if name not in self.layouts and name not in taken)
        )
        return name

    def _index(self, label: str) -> int:
        if label not in (labels := self._layout.labels):
            raise InputError(f"there is no stone {label!r:.40}; the stones are {', '.join(labels) or 'none'}")
        return labels.index(label)

    def _free_spot(self) -> tuple[float, float]:
        gap = 2.5 * self._rules.stone_radius
        spots = [
            (round(gap * i, 3), round(-gap * j, 3)) for j in range(3, 17) for i in (0, 1, -1, 2, -2, 3, -3)
        ]
        stones = self._layout.stones
        return next((p for p in spots if all(math.dist(p, (s.x, s.z)) >= gap for s in stones)), spots[0])


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"expected a curling.{kind.__name__}, not {value!r:.40}")
    return value


def _nearest_legal(shot: Shot, rules: Rules) -> Shot:
    return Shot(*np.clip(tuple(shot), *np.array(rules.bounds).T))
