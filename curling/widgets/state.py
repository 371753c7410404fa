"""What the playground shows, and the history that undo and redo move through."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from curling.game.layouts import Layout
from curling.game.physics import Outcome
from curling.game.rules import SWITCHES, Config, Rules, Shot
from curling.harness.prompts import Prompt
from curling.widgets import throws
from labkit.errors import InputError

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class State:
    """One step of the history. A change to the last four fields alone is not a step."""

    layout: Layout
    config: Config
    shot: Shot
    rules: Rules
    prompt: Prompt
    layouts: dict[str, Layout]  # The menu. Steps share it until one of them changes a layout.
    copies: frozenset[str] = field(default=frozenset(), compare=False)  # The ids that edits may overwrite.
    selected: int = field(default=0, compare=False)
    flipped: str | None = field(default=None, compare=False)  # The switch that was flipped last.
    comparing: bool = field(default=True, compare=False)  # Whether the map compares across that switch.


class History:
    """A layout, switches, a throw, rules and a prompt. Each can be assigned, and each change undone.

    While the throw has no result, `outcome` is None and `problem` says why.
    """

    outcome: Outcome | None
    problem: str | None

    def __init__(self, state: State) -> None:
        self._state = state
        self._past: list[State] = []
        self._future: list[State] = []
        self._gesture: str | None = None  # The drag that is being handled, if any.
        self._last_gesture: str | None = None  # The drag that made the present step, if any.

    @property
    def layouts(self) -> dict[str, Layout]:
        """The layouts in the menu, by id."""
        return self._state.layouts

    @layouts.setter
    def layouts(self, layouts: dict[str, Layout]) -> None:
        self._change(layouts={**layouts, self.layout.id: self.layout})

    @property
    def layout(self) -> Layout:
        """The position as it is shown, with every edit."""
        return self._state.layout

    @layout.setter
    def layout(self, layout: Layout) -> None:
        self._change(layout=layout, layouts=self.layouts | {_expect(layout, Layout).id: layout})

    @property
    def config(self) -> Config:
        """The four switches."""
        return self._state.config

    @config.setter
    def config(self, config: Config) -> None:
        _expect(config, Config)
        flipped = [name for name in SWITCHES if getattr(config, name) != getattr(self.config, name)]
        self._change(config=config, flipped=flipped[0] if len(flipped) == 1 else None, comparing=True)

    @property
    def shot(self) -> Shot:
        """The throw."""
        return self._state.shot

    @shot.setter
    def shot(self, shot: Shot) -> None:
        self.rules.check_shot(_expect(shot, Shot))
        self._change(shot=shot)

    @property
    def rules(self) -> Rules:
        """The physics. New bounds pull the throw inside them."""
        return self._state.rules

    @rules.setter
    def rules(self, rules: Rules) -> None:
        self._change(rules=rules, shot=nearest_legal(self.shot, _expect(rules, Rules)))

    @property
    def prompt(self) -> Prompt:
        """The template and the inputs that `case` and `run` use."""
        return self._state.prompt

    @prompt.setter
    def prompt(self, prompt: Prompt) -> None:
        self._change(prompt=_expect(prompt, Prompt))

    def undo(self) -> bool:
        """Take back the last change, whether a control or Python made it. A whole drag is one change.

        Returns:
            Whether there was a change to take back.

        Example:
            >>> play.remove_stone("Y1")
            >>> play.undo()
        """
        return self._step(self._past, self._future)

    def redo(self) -> bool:
        """Make the change that was last undone again. Any new change ends the chance to do so.

        Returns:
            Whether there was a change to make again.
        """
        return self._step(self._future, self._past)

    def _step(self, source: list[State], target: list[State]) -> bool:
        if not source:
            return False
        target.append(self._state)
        self._state, self._last_gesture = source.pop(), None
        self._play()
        return True

    def _change(self, **changes: Any) -> None:
        if (state := replace(self._state, **changes)) != self._state:
            if self._gesture is None or self._gesture != self._last_gesture:
                self._past.append(self._state)
            self._future.clear()
            self._last_gesture = self._gesture
        self._state = replace(state, selected=max(min(state.selected, len(state.layout.stones) - 1), 0))
        self._play()

    def _play(self) -> None:
        self.outcome, self._note = throws.play(self.layout, self.config, self.shot, self.rules)
        self.problem = None if self.outcome else self._note


def nearest_legal(shot: Shot, rules: Rules) -> Shot:
    """Return the throw with each of its parts pulled inside the bounds."""
    return Shot(*np.clip(tuple(shot), *np.array(rules.bounds).T))


def _expect(value: object, kind: type[_Value]) -> _Value:
    if not isinstance(value, kind):
        raise InputError(f"expected a curling.{kind.__name__}, not {value!r:.40}")
    return value
