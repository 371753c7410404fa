"""The run browser: a model's throw beside its paired case and the solver's throw."""

import html
import textwrap
from collections.abc import Collection
from functools import partial
from typing import Any

import ipywidgets as w
import pandas as pd
from matplotlib.figure import Figure

from curling.analysis.diagnosis import CAUSES
from curling.drawing.sheet import to_png
from curling.game.rules import SWITCHES
from curling.harness.imports import load_results
from curling.harness.results import STATUSES
from curling.widgets import throws
from curling.widgets.base import Shown
from curling.widgets.cases import FLIPS, Cases, described, named
from curling.widgets.controls import SWITCH_LABELS, Clock, Message, box, button, offer
from curling.widgets.playground import Playground
from curling.widgets.replays import Replay, replay_row, replay_solver
from curling.widgets.views import SheetView
from labkit.errors import InputError
from labkit.files import StrPath


def browse(
    results: pd.DataFrame | StrPath,
    *,
    model: str | None = None,
    layout: str | None = None,
    group: str | None = None,
    status: str | None = None,
    cause: str | None = None,
    flipped: str | None = None,
) -> "RunBrowser":
    """Replay the cases of a run, each with the model's reply and thinking, its pair and the solver's throw.

    The browser opens on the first loss that matches all the arguments. The last three also set its filters.

    Args:
        results: A table from `run` or `load_results`, or a path that `load_results` reads.
        model: The name of the model to open on.
        layout: The id of the layout to open on.
        group: The group to open on, such as "G6".
        status: Show only the cases with this status, such as "unreadable".
        cause: Show only the cases that `diagnose` gives this cause, such as "hit the wall".
        flipped: Show only the pairs whose result changes with this switch, such as "oscillating_wall".

    Returns:
        The browser, which a notebook displays. Its `row` is the chosen row of the results.

    Example:
        >>> browse("runs/first", flipped="oscillating_wall")
    """
    cases = Cases(results if isinstance(results, pd.DataFrame) else load_results(results))
    wanted = cases.rows
    for column, value in {"model": model, "layout": layout, "group": group}.items():
        if value is not None:
            _check_choice(column, value, list(wanted[column].unique()))
            wanted = wanted[wanted[column] == value]
    for name, value, choices in (
        ("status", status, STATUSES),
        ("cause", cause, CAUSES),
        ("switch", flipped, SWITCHES),
    ):
        if value is not None:
            _check_choice(name, value, list(choices))
    switch = flipped or cases.usual_switch()
    filters = {"status": status, "cause": cause, "flipped": "flipped" if flipped else None}
    first = None
    for player in cases.players[wanted.index].unique():
        found = cases.matching(player, switch, **filters).intersection(wanted.index)
        if len(losses := found[cases.lost[found]]):
            return RunBrowser(cases, losses[0], switch, filters)
        if first is None and len(found):
            first = found[0]
    # If nothing matches, the browser says so and its filters can be changed.
    return RunBrowser(cases, wanted.index[0] if first is None else first, switch, filters)


class RunBrowser(Shown):
    """What `browse()` returns.

    Attributes:
        replays: The three throws that are shown: the chosen case, its paired case and the solver's.
        playground: The playground that a case was last opened in, or None.
    """

    def __init__(self, cases: Cases, first: int, switch: str, filters: dict[str, str | None]) -> None:
        self.playground: Playground | None = None
        self._cases, self._number, self._showing = cases, first, False
        self._menus = {name: w.Dropdown(description=name) for name in ("model", "layout", "case")}
        models = named(cases.rows.model, cases.players, cases.rows.variant)
        offer(self._menus["model"], models, cases.players[first])
        switches = [(label, name) for name, label in SWITCH_LABELS.items()]
        self._switch = w.Dropdown(options=switches, value=switch, description="pair by")
        choices = {"status": ("status", STATUSES), "cause": ("cause", CAUSES), "flipped": ("pairs", FLIPS)}
        self._filters = {
            name: w.Dropdown(options=[("all", None), *((c, c) for c in options)], description=label)
            for name, (label, options) in choices.items()
        }
        for name, menu in self._filters.items():
            menu.label = filters[name] or "all"
        for menu in (*self._menus.values(), self._switch, *self._filters.values()):
            menu.observe(self._chosen, "value")
        self._message = Message()
        self._clock = Clock(self._draw, self._message)
        self._panels = [(w.HTML(), SheetView(), w.HTML()) for _ in range(3)]
        self._texts = w.HTML(), w.HTML()
        self.widget = self._arrange()
        self._show(first)

    def __repr__(self) -> str:
        return f"<run browser: {self.row.model}, {self.row.layout}, {self.row.group}>"

    @property
    def row(self) -> pd.Series:
        """The chosen case's row of the results."""
        return self._cases.rows.loc[self._number]

    def still(self) -> bytes:
        """Draw the three throws with matplotlib.

        Returns:
            A PNG file.
        """
        figure = Figure(figsize=(10, 4.8), layout="constrained")
        for (sheet, house), replay in zip(
            figure.subplots(2, 3, height_ratios=(1, 6)).T, self.replays, strict=True
        ):
            throws.draw(sheet, house, replay.layout, replay.config, replay.rules, replay.outcome)
            lines = [replay.title[-48:], *textwrap.wrap(throws.banner(replay.outcome, replay.note)[0], 48)]
            sheet.set_title("\n".join(lines), fontsize=9, parse_math=False, usetex=False)
            sheet.set_axis_off()
            house.set_axis_off()
        if not len(self._matches):
            figure.suptitle("No case passes the filters, not even this one.", fontsize=10)
        return to_png(figure)

    def _arrange(self) -> w.Box:
        columns = [
            box(
                "column",
                title,
                view,
                numbers,
                box("row", button("Open in the playground", partial(self._open, i))),
            )
            for i, (title, view, numbers) in enumerate(self._panels)
        ]
        self._steps = (
            button("Previous", partial(self._step, -1)),
            button("Next", partial(self._step, 1)),
            button("Next loss", partial(self._step, 1, losses=True)),
        )
        self._case_view = box("column", box("replays", *columns), box("texts", *self._texts))
        self._page = (
            box("row", *self._menus.values()),
            box("row", *self._filters.values(), self._switch),
            box("status", *self._steps, self._message, self._clock),
            self._case_view,
        )
        self._back = box(
            "row", button("← Back to the run", lambda: setattr(self.widget, "children", self._page))
        )
        return box("app", *self._page)

    def _matching(self) -> pd.Index:
        filters = {name: menu.value for name, menu in self._filters.items()}
        return self._cases.matching(self._menus["model"].value, self._switch.value, **filters)

    def _chosen(self, change: dict[str, Any]) -> None:
        if self._showing:
            return
        menu, position = change["owner"], self._cases.positions[self._number]
        if menu is self._menus["case"]:
            self._show(menu.value)
        elif not len(matches := self._matching()):
            self._show(self._number)
        else:  # Stay on the same case, as far as the new choice has it.
            position = menu.value if menu is self._menus["layout"] else position
            self._show(self._cases.most_like(self._number, matches, position))

    def _step(self, direction: int, *, losses: bool = False) -> None:
        """Go to the next or the previous case that passes the filters, and wrap around at the end."""
        numbers = [n for n in self._matches[::direction] if not losses or self._cases.lost[n]]
        if numbers:
            self._show(next((n for n in numbers if (n - self._number) * direction > 0), numbers[0]))

    def _show(self, number: int) -> None:
        cases, self._number, self._matches = self._cases, number, self._matching()
        self._show_menus()
        chosen, switch = replay_row(self.row, self.row.model), self._switch.value
        other = throws.flip(chosen.config, switch)
        title = f"{SWITCH_LABELS[switch].capitalize()} {'on' if getattr(other, switch) else 'off'}"
        if (pair := cases.pair_of(number, switch)) is None:
            note = "This case is not in the run"
            paired = Replay(f"{title}, {other.group}", chosen.layout, other, chosen.rules, None, note)
        else:
            paired = replay_row(cases.rows.loc[pair], title)
        self.replays = chosen, paired, replay_solver(chosen)
        for (heading, view, numbers), replay in zip(self._panels, self.replays, strict=True):
            heading.value = f"<b>{html.escape(replay.title)}</b>"
            view.banner = throws.banner(replay.outcome, replay.note)
            numbers.value = throws.numbers(replay.shot) if replay.shot else "No throw"
        for text, replay in zip(self._texts, self.replays, strict=False):
            text.value = replay.as_html()
        self._clock.fit(max(replay.outcome.duration if replay.outcome else 0 for replay in self.replays))
        self._draw()

    def _show_menus(self) -> None:
        cases, matches, found = self._cases, self._matches, self._number in self._matches
        position = cases.positions[self._number]
        here = matches[cases.positions[matches] == position]
        self._showing = True
        layouts = named(cases.rows.layout[matches], cases.positions[matches])
        offer(self._menus["layout"], layouts, position if found else None)
        offer(self._menus["case"], described(cases.rows.loc[here]), self._number if found else None)
        self._showing = False
        self._case_view.layout.display = None if found else "none"
        for step, possible in zip(self._steps, (found, found, cases.lost[matches].any()), strict=True):
            step.disabled = not possible
        self._message.say(
            f"Case {matches.get_loc(self._number) + 1} of {len(matches)}"
            if found
            else "No case of this model passes the filters."
        )

    def _draw(self) -> None:
        for (_, view, _), shown in zip(self._panels, self.replays, strict=True):
            view.show(shown.layout, shown.config, shown.rules, shown.outcome, time=self._clock.time)

    def _open(self, panel: int) -> None:
        replay = self.replays[panel]
        if self.playground is None:
            self.playground = Playground([replay.layout], replay.config, replay.shot, replay.rules)
        else:
            self.playground.open(replay.layout, replay.config, replay.shot, replay.rules)
        if replay.shot is None:
            self.playground._say(
                "There is no legal throw to load for this case, so this is a draw to the button."
            )
        self.widget.children = self._back, self.playground.widget


def _check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(
            f"no case has the {name} {value!r:.60}; choose from {', '.join(map(str, [*choices][:30]))}"
        )
