"""The playground: a position, a throw and the physics, which the controls and Python both change."""

import html
import math
import os
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from curling.drawing import scene
from curling.game.layouts import SHIPPED, Layout, Stone, Team, load_layouts, write_entries
from curling.game.physics import EndlessError, Outcome
from curling.game.rules import DEFAULT_RULES, GROUPS, SWITCHES, Config, Rules, Shot, group_named
from curling.harness.prompts import Case, Prompt
from curling.harness.run import run
from curling.solver import NUDGE, Certificate, Solution, best_known, certify, known_solution, legal, rounded
from curling.widgets.page import MARKUP, App, Background, Parts, menu, slider
from curling.widgets.sheet import SWITCH_LABELS, Replay, numbers, switch_state, unsolved
from curling.widgets.winmap import WinMap
from labkit.errors import InputError, check, checked
from labkit.files import StrPath, read_json

MAX_STEM = 88  # A copy's id has room for its suffix.

# A part of the throw: its step, how far a zoomed slider reaches to each side, and the top of its error's.
THROW = {"x": (0.001, 0.08, 0.05), "vx": (0.0001, 0.008, 0.005), "vz": (0.001, 0.08, 0.025)}
# A field of `Rules`: its label, its slider's ends and step, and the switch without which it does nothing.
PHYSICS = {
    "friction": ("friction", 0.002, 0.02, 0.0001, None),
    "restitution": ("stone bounce", 0, 1, 0.01, None),
    "stone_radius": ("stone radius", 0.05, 0.3, 0.001, None),
    "stone_mass": ("nominal mass", 1, 60, 0.1, "mass"),
    "low_wall_max_speed": ("low wall: up to", 0, 4.5, 0.01, "low_wall"),
    "low_wall_restitution": ("low wall bounce", 0.01, 1, 0.01, "low_wall"),
    "wall_z": ("wall z", -20, -6, 0.01, "oscillating_wall"),
    "wall_amplitude": ("wall swing", 0, 2.4, 0.01, "oscillating_wall"),
    "wall_period": ("wall period", 0.5, 15, 0.01, "oscillating_wall"),
    "wall_length": ("wall length", 0, 4, 0.01, "oscillating_wall"),
    "wall_restitution": ("wall bounce", 0, 1, 0.01, "oscillating_wall"),
    "second_delay": ("second stone at", 0.2, 4, 0.01, "double"),
}
# A layout file holds no physics, so it is read under rules that any saved position fits: the smallest stones
# on the largest sheet. The banner then explains a layout that the playground's own rules do not allow.
ROOMIEST = Rules(
    stone_radius=0.001, side_line=1000, back_line=1000, hog_line=-900, wall_z=-901, release_line=-1000
)


def playground(
    layout: Layout | Iterable[Layout] | StrPath = "standard",
    *,
    config: Config | str = "G0",
    shot: Shot | None = None,
    rules: Rules = DEFAULT_RULES,
    prompt: Prompt | None = None,
) -> "Playground":
    """Open a sheet with stones to drag, sliders for the throw and a map of the throws that win.

    Args:
        layout: A layout, several layouts, a layout file, or "standard", "hard" or "pressure".
        config: The switches that are on at first, as a `Config` or the name of a group.
        shot: The first throw. By default it is a draw to the button.
        rules: The physics at first.
        prompt: How the case is put to a model. By default it is `Prompt()`.

    Returns:
        The playground, which a notebook displays. Its `layout`, `config`, `shot`, `rules` and `prompt`
        follow the controls and can be assigned, and `undo()` takes back any change.

    Example:
        >>> play = playground("pressure", config="G6")
        >>> play.solve()
        >>> play.win_chance
    """
    if isinstance(layout, str | os.PathLike):
        layout = _read(layout, rules)
    elif isinstance(layout, Layout):
        layout = [layout]
    layouts = check(Annotated[list[Layout], Field(min_length=1)], layout, "layout")
    config = config if isinstance(config, Config) else GROUPS[group_named(config, "config")]
    shelf, _ = _shelve({}, layouts)
    case = shelf[layouts[0].id], config, rules, prompt or Prompt()
    return Playground(State(*case, shot=_opening(shot, rules), layouts=shelf))


@checked
@dataclass(frozen=True, kw_only=True)
class State(Replay):
    """One step of the history. A change to the last four fields alone is not a step."""

    shot: Shot
    layouts: dict[str, Layout]
    copies: frozenset[str] = field(default=frozenset(), compare=False)  # The ids that edits may overwrite.
    selected: int = field(default=0, compare=False)
    flipped: str | None = field(default=None, compare=False)  # The switch that was flipped last.
    comparing: bool = field(default=True, compare=False)  # Whether the map compares across that switch.


class Survey(NamedTuple):
    """What is worked out when the user pauses. `best` is the best known chance, and the rest is HTML."""

    case: tuple[Layout, Config, Rules]
    best: float
    map: str
    prompt: str


def _attribute(name: str, doc: str) -> Any:
    """A field of the state, whose assignment is a change that can be undone."""

    def assign(play: "Playground", value: Any) -> None:
        play._change(**{name: value})

    return property(lambda play: getattr(play._state, name), assign, doc=doc)


class Playground(App):
    """What `playground()` returns. Assign to an attribute, and the view follows."""

    layout: Layout = _attribute("layout", "The position as it is shown, with every edit.")
    config: Config = _attribute("config", "The four switches.")
    shot: Shot = _attribute("shot", "The throw.")
    rules: Rules = _attribute("rules", "The physics. New bounds pull the throw inside them.")
    prompt: Prompt = _attribute("prompt", "How `case` and `run` put the position to a model.")
    layouts: dict[str, Layout] = _attribute("layouts", "The layouts in the menu, by id.")

    def __init__(self, state: State) -> None:
        physics = {name: (row[0], Rules.model_fields[name].description) for name, row in PHYSICS.items()}
        super().__init__(MARKUP.playground(SWITCH_LABELS, physics), Background(_survey))
        self._past: list[State] = []
        self._future: list[State] = []
        self._step_gesture: str | None = None  # The drag that made the present step.
        self._saved: set[Layout] = set()
        self._centre: Shot | None = None  # The throw that the sliders and the map are zoomed in on.
        self._error = NUDGE  # The release error that was last in use.
        self._prompt_open = False
        # The notebooks keep their runs beside their own folder.
        self._file = f"{'../' if Path.cwd().name == 'notebooks' else ''}runs/my-layouts.json"
        self._show(state)

    def __repr__(self) -> str:
        return f"<playground: {self.layout.id}, {self.config.group}, {self.shot}>"

    @property
    def outcome(self) -> Outcome | None:
        """The throw made exactly, or None if it has no result."""
        return self._state.outcome

    @property
    def problem(self) -> str | None:
        """The reason why there is no outcome, or None."""
        return None if self.outcome else self._state.note

    @property
    def case(self) -> Case:
        """What a model would be sent for this position, through `prompt`."""
        return Case(self.layout, self.config, self.rules, self.prompt)

    @property
    def win_chance(self) -> float:
        """The throw's chance of winning. It is 0 or 1 without a release error, and NaN without a result."""
        return self._state.chance

    @property
    def best_chance(self) -> float:
        """The highest chance of winning that the solver knows of for this case."""
        return best_known(self.layout, self.config, self.rules).chance

    @property
    def win_map(self) -> pd.DataFrame:
        """The win map, with the `aim`, `x`, `vx` and `vz` of each legal cell.

        `win` says whether the throw wins if it is made exactly, and `win_chance` how often it wins under the
        release error. `won_before` and `chance_before` say the same of the time before the last flip.
        """
        return self._map().table()

    def open(
        self, layout: Layout, config: Config, shot: Shot | None, rules: Rules, *, prompt: Prompt | None = None
    ) -> None:
        """Show another case.

        Args:
            layout: The position. It joins the menu.
            config: The switches that are on.
            shot: The throw, or None for a draw to the button.
            rules: The physics.
            prompt: How the case is put to a model. By default the present prompt stays.
        """
        case = {"config": config, "shot": _opening(shot, rules), "rules": rules, "flipped": None}
        self._adopt([layout], layout, f"Opened {layout.id}.", prompt=prompt or self.prompt, **case)

    def add_stone(self, team: Team, *, at: tuple[float, float] | None = None) -> None:
        """Add a stone of the nominal mass.

        Args:
            team: "red" or "yellow".
            at: Its (x, z). By default it goes on a free spot in front of the button.
        """
        stones, gap = self.layout.stones, 2.5 * self.rules.stone_radius
        spots = np.round([(gap * i, -gap * j) for j in range(3, 17) for i in (0, 1, -1, 2, -2, 3, -3)], 3)
        free = (spot for spot in spots if all(math.dist(spot, (each.x, each.z)) >= gap for each in stones))
        x, z = next(free, spots[0]) if at is None else at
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

    def undo(self) -> bool:
        """Take back the last change, whether a control or Python made it. A whole drag is one change.

        Returns:
            Whether there was a change to take back.
        """
        return self._step(self._past, self._future)

    def redo(self) -> bool:
        """Make the change that was last undone again. Any new change ends the chance to do so.

        Returns:
            Whether there was a change to make again.
        """
        return self._step(self._future, self._past)

    def solve(self) -> Solution:
        """Ask the solver, and load its throw if it finds one.

        Returns:
            The solution in a shipped case's certificate, or else what `curling.solve` finds.
        """
        solution = known_solution(self.layout, self.config, self.rules)
        self.shot = solution.shot or self.shot
        return solution

    def certify(self) -> Certificate:
        """Check that the layout is fit for a benchmark under these rules.

        Returns:
            What `curling.certify` finds for this layout.
        """
        return certify(self.layout, rules=self.rules)

    def save(self, path: StrPath) -> None:
        """Add the layout to the end of a layout file, in place of any version that this playground saved.

        Nothing else in the file is replaced. If the layout's id is taken, it gets another.

        Args:
            path: The file, which is created if it does not exist.
        """
        (layout := self.layout).check(self.rules)
        file = Path(path).expanduser()  # As a Path, "hard" names a file and not the shipped set.
        data = read_json(file) if file.exists() else []
        held = {each.id: each for each in _read(file, self.rules)} if data != [] else {}
        remark = ""
        if held.get(layout.id, layout) not in (layout, *self._saved):
            remark = f" The file has another layout named {layout.id}."
            layout = replace(layout, id=self._new_id(held))
        elif held.get(layout.id, layout) != layout:
            remark = f" It replaced the {layout.id} that you saved before."
        # The others go back as they were written. Reading fills in masses from the present rules.
        entries = zip(held, data if isinstance(data, list) else [data], strict=True)
        kept = [entry for name, entry in entries if name != layout.id]
        write_entries([*kept, layout.to_dict()], file)
        self._saved.add(layout)
        if layout != self.layout:  # The new id is no step, so that undo still takes back the last edit.
            shelf, copies = self.layouts | {layout.id: layout}, self._state.copies | {layout.id}
            self._show(replace(self._state, layout=layout, layouts=shelf, copies=copies))
        self.say(f"Saved {layout.id} in {path}.{remark}")

    def load(self, source: StrPath) -> None:
        """Add layouts to the menu, and show the one that was saved last.

        A different layout in the menu that has one of their ids is kept under a new id.

        Args:
            source: A layout file or, if there is no file of that name, a shipped set such as "hard".
        """
        file = Path(source).expanduser()
        shipped = source in SHIPPED and not file.is_file()
        loaded = _read(source if shipped else file, self.rules)
        message = f"Loaded the {'shipped set' if shipped else 'file'} {source}."
        self._adopt(loaded, loaded[0 if shipped else -1], message)

    def run(self, models: Any, *, out: StrPath, **options: Any) -> pd.DataFrame:
        """Run models on this layout alone, with these rules and this prompt.

        Args:
            models: The players, as for `curling.run`.
            out: The run folder.
            **options: Any other arguments of `curling.run`.

        Returns:
            The results table.
        """
        options = {"rules": self.rules, "prompt": self.prompt, **options}
        return run(models, out=out, layouts=[self.layout], **options)

    # The state and its history.

    def _change(self, **changes: Any) -> None:
        old, new = self._state, replace(self._state, **changes)
        if "shot" in changes:
            new.rules.check_shot(new.shot)
        if "config" in changes and "flipped" not in changes:
            flipped = next((name for name in SWITCHES if old.config.flipped(name) == new.config), None)
            new = replace(new, flipped=flipped, comparing=True)
        shot = Shot(*legal(np.array(tuple(new.shot)), new.rules))
        selected = max(min(new.selected, len(new.layout.stones) - 1), 0)
        new = replace(new, shot=shot, selected=selected, layouts=new.layouts | {new.layout.id: new.layout})
        if new != old:
            if self._gesture is None or self._gesture != self._step_gesture:
                self._past.append(old)
            self._future, self._step_gesture = [], self._gesture
        if changes.keys() - {"selected", "comparing"}:  # Even the same throw, asked for again, is to be seen.
            self._show_result()
        self._show(new)

    def _step(self, source: list[State], target: list[State]) -> bool:
        if not source:
            return False
        target.append(self._state)
        self._step_gesture = None
        self._show_result()
        self._show(source.pop())
        return True

    def _show(self, state: State) -> None:
        self._state = state
        if self._centre and not self._map().place(self.shot):
            self._centre = self.shot
        self._error = state.layout.release_error or self._error
        self._work.want(self._map(), self.case if self._prompt_open else None)
        if self._gesture is None:  # A control's change is shown with the answer to its report.
            self.say("")

    def _edit(self, selected: int | None = None, **changes: Any) -> None:
        """Edit a copy with an id of its own, so that no result is ever credited to the original."""
        edited, copies = replace(self.layout, **changes), self._state.copies
        if edited != self.layout:
            edited = replace(edited, id=edited.id if edited.id in copies else self._new_id(), family=None)
            copies |= {edited.id}
        selected = self._state.selected if selected is None else selected
        self._change(layout=edited, copies=copies, selected=selected)

    def _adopt(self, layouts: list[Layout], shown: Layout, message: str, **changes: Any) -> None:
        """Add layouts to the menu, and tell the user which others made way."""
        shelf, renamed = _shelve(self.layouts, layouts)
        ids = {layout.id for layout in layouts}
        self._change(layout=shown, layouts=shelf, copies=self._state.copies - ids, **changes)
        # A newcomer is no later version of what was saved under its id, so it must not replace that.
        self._saved = {each for each in self._saved if each in layouts or each.id not in ids}
        self.say(" ".join([message, *(f"Your {old} is kept as {new}." for old, new in renamed.items())]))

    def _new_id(self, also_taken: Iterable[str] = ()) -> str:
        # Undo can take a saved copy off the menu. A new copy with its id would replace it in the file.
        return _copy_id(self.layout.id, {*self.layouts, *also_taken, *(layout.id for layout in self._saved)})

    def _index(self, label: str) -> int:
        if label not in (labels := self.layout.labels):
            raise InputError(f"there is no stone {label!r:.40}; there are {', '.join(labels) or 'no stones'}")
        return labels.index(label)

    def _selected(self) -> str:
        return self.layout.labels[self._state.selected] if self.layout.stones else ""

    def _map(self) -> WinMap:
        flipped = self._state.flipped if self._state.comparing else None
        return WinMap(self.layout, self.config, self.rules, self.shot.x, self._centre, flipped)

    # What the controls do.

    def _act(self, name: str, value: Any) -> None:
        owner, _, part = name.partition(".")
        actions: dict[str, Callable[[], object]] = {
            "undo": self.undo,
            "redo": self.redo,
            "solve": self._ask_solver,
            "certify": self._certify,
            "file": lambda: setattr(self, "_file", value.strip() or self._file),
            "save": lambda: self.save(self._file),
            "load": lambda: self.load(self._file),
            "menu": lambda: self._change(layout=self.layouts.get(value, self.layout)),
            "switch": lambda: self._change(config=self.config.flipped(part)),
            "compare": lambda: self._change(comparing=value),
            "zoom": lambda: setattr(self, "_centre", None if self._centre else self.shot),
            "fold": lambda: setattr(self, "_prompt_open", not self._prompt_open),
            "select": lambda: self._change(selected=self._index(value)),
            "add": lambda: self.add_stone(check(Team, part), at=value and self._in_view(*value)),
            "remove": lambda: self.remove_stone(value or self._selected()),
            "move": lambda: self.change_stone(part, **dict(zip("xz", self._in_view(*value), strict=True))),
            "shaky": lambda: self._edit(release_error=self._error if value else None),
            "standard": lambda: self._change(rules=DEFAULT_RULES),
            "plot": lambda: self._change(shot=self._map().shot_at(*value)),
        }
        actions.get(owner, lambda: self._set(owner, part, self._number(value, part)))()
        self._show(self._state)

    def _set(self, owner: str, name: str, value: Any) -> None:
        match owner:
            case "shot":
                self.shot = replace(self.shot, **{name: value})
            case "rules":
                self.rules = self.rules.model_copy(update={name: value})
            case "layout":
                self._edit(**{name: value})
            case "error":
                self._edit(release_error=self._deviations() | {name: value})
            case "stone":
                self.change_stone(self._selected(), **{name: value})

    def _in_view(self, x: float, z: float) -> tuple[float, float]:
        """The nearest place on the sheet, from which a stone can always be dragged back."""
        left, right, near, far = scene.windows(self.rules)["sheet"]
        return round(min(max(x, left), right), 3), round(min(max(z, near), far), 3)

    def _certify(self) -> None:
        self.say("Solving all 16 groups…")
        reasons = "; ".join(self.certify().reasons)
        self.say(f"Not certified: {reasons}." if reasons else "Certified: all 16 groups can be won robustly.")

    def _ask_solver(self) -> None:
        self.layout.check(self.rules)
        self.say("Searching…")
        found = self.solve()
        if not found.shot:
            self.say(unsolved(found.win_chance))
        elif self.layout.release_error:
            self.say("This is the best known throw.")
        else:
            room = "x ±{:g}, vx ±{:g}, vz ±{:g}".format(*(found.room * unit for unit in NUDGE))
            self.say(f"Room for error: {room}. Of random throws, {found.chance:.2%} win.")

    # What the page shows.

    def _panels(self) -> dict[str, Replay]:
        return {"play": self._state}

    def _parts(self) -> Parts:
        layout, config, state = self.layout, self.config, self._state
        names = {name: " · ".join(filter(None, (name, each.family))) for name, each in self.layouts.items()}
        before = state.flipped and switch_state(config.flipped(state.flipped), state.flipped)
        place, survey = self._map().place(self.shot), self._work.result
        return self._sliders() | {
            "verdict": self._state.banner(self._best()),
            "menu": menu(names.items(), layout.id),
            **{f"switch.{name}": {"ariaPressed": getattr(config, name)} for name in SWITCHES},
            "group": {"textContent": config.group},
            "compare": {"checked": state.comparing},
            "before": {"textContent": before},
            "plot": {"ariaBusy": self._work.stale},
            "marker": {"style": "left: {:%}; bottom: {:%}".format(*place) if place else "display: none"},
            "zoom": {"ariaPressed": bool(self._centre)},
            "select": menu(zip(layout.labels, layout.labels, strict=True), self._selected()),
            "remove": {"disabled": not layout.stones},
            "shaky": {"checked": bool(layout.release_error)},
            "undo": {"disabled": not self._past},
            "redo": {"disabled": not self._future},
            "file": {"value": self._file},
            "fold": {"ariaExpanded": self._prompt_open},
            "text.map": {"innerHTML": survey and survey.map},
            "text.prompt": {"innerHTML": survey and survey.prompt},
        }

    def _sliders(self) -> Parts:
        layout, config, rules = self.layout, self.config, self.rules
        parts = {
            "layout.wall_phase": slider(layout.wall_phase, 0, 6.283, 0.001, dim=not config.oscillating_wall),
            "layout.needs": slider(layout.needs, 1, 8, 1),
        }
        for (name, (step, reach, top)), (low, high) in zip(THROW.items(), rules.bounds, strict=True):
            if self._centre:
                middle = getattr(self._centre, name)
                low, high = max(low, middle - reach), min(high, middle + reach)
            parts[f"shot.{name}"] = slider(getattr(self.shot, name), low, high, step)
            parts[f"error.{name}"] = slider(self._deviations()[name], 0, top, step)
        for name, (_, low, high, step, switch) in PHYSICS.items():
            idle = switch is not None and not getattr(config, switch)
            parts[f"rules.{name}"] = slider(getattr(rules, name), low, high, step, dim=idle)
        if not layout.stones:
            return parts | {f"stone.{name}": {"dim": True} for name in ("x", "z", "mass")}
        stone = layout.stones[self._state.selected]
        return parts | {
            "stone.x": slider(stone.x, -rules.side_line, rules.side_line, 0.001),
            "stone.z": slider(stone.z, rules.hog_line, scene.windows(rules)["house"].far, 0.001),
            "stone.mass": slider(stone.mass, 1, 60, 0.1, dim=not config.mass),
        }

    def _deviations(self) -> dict[str, float]:
        return dict(zip(THROW, self.layout.release_error or (0.0, 0.0, 0.0), strict=True))

    def _best(self) -> float | None:
        survey = self._work.result
        return survey.best if survey and survey.case == (self.layout, self.config, self.rules) else None

    def _figure(self) -> Figure:
        figure = Figure(figsize=(9, 5.6), layout="constrained")
        axes = figure.subplot_mosaic([["sheet", "sheet"], ["house", "map"]], height_ratios=(1, 2.7))
        self._state.draw(axes["sheet"], axes["house"])
        banner = self._state.banner(self._best())["textContent"]
        title = f"{self.layout.id}, {self.config.group}, {numbers(self.shot)}\n{banner}"
        axes["sheet"].set_title(title, fontsize=10, parse_math=False, usetex=False)
        try:
            self._map().draw(axes["map"], self.shot)
        except (InputError, EndlessError):
            axes["map"].set_axis_off()
        return figure


def _survey(win_map: WinMap, sent: Case | None) -> Survey:
    case = win_map.layout, win_map.config, win_map.rules
    try:
        prompt = sent._repr_html_() if sent else ""
    except InputError as error:
        prompt = html.escape(str(error))
    try:
        drawn = win_map.html()
        return Survey(case, best_known(*case).chance if case[0].release_error else math.nan, drawn, prompt)
    except (InputError, EndlessError) as error:
        return Survey(case, math.nan, MARKUP.no_map(isinstance(error, EndlessError)), prompt)


def _opening(shot: Shot | None, rules: Rules) -> Shot:
    """The throw after a check of its bounds or, if there is none, a draw to the button."""
    if shot is None:
        return rounded(0, 0, rules.draw_weight, rules=rules)
    rules.check_shot(shot := Shot(*shot))
    return shot


def _read(source: StrPath, rules: Rules) -> list[Layout]:
    """What `load_layouts` would give, including the layouts whose stones do not fit the rules."""
    return load_layouts(source, rules=ROOMIEST.model_copy(update={"stone_mass": rules.stone_mass}))


def _copy_id(original: str, taken: Container[str]) -> str:
    """The first id such as "L01-edit1" that is not taken."""
    stem = re.sub(r"-edit[0-9]+$", "", original)[:MAX_STEM]
    return next(name for number in count(1) if (name := f"{stem}-edit{number}") not in taken)


def _shelve(shelf: dict[str, Layout], layouts: list[Layout]) -> tuple[dict[str, Layout], dict[str, str]]:
    """A menu with more layouts, and the new id of each different layout that had one of their ids."""
    shelf, renamed = dict(shelf), {}
    for layout in layouts:
        if (held := shelf.get(layout.id, layout)) != layout:
            renamed[held.id] = name = _copy_id(held.id, {*shelf, *(each.id for each in layouts)})
            shelf[name] = replace(held, id=name)
        shelf[layout.id] = layout
    return shelf, renamed
