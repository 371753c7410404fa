"""The run browser: a model's throw beside its paired case and the solver's throw."""

import html
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ipywidgets as w
import pandas as pd
from matplotlib.figure import Figure

from curling.analysis.diagnosis import loss_cause
from curling.drawing import scene
from curling.drawing.sheet import draw_house, draw_sheet, to_png
from curling.game.layouts import Layout
from curling.game.physics import Outcome, simulate
from curling.game.rules import GROUPS, SWITCHES, Config, Rules, Shot
from curling.harness.loading import load_results
from curling.harness.results import case_of
from curling.sets.solver import best_throw
from curling.widgets.controls import Clock, box, button, offer
from curling.widgets.panel import Playground
from curling.widgets.views import SheetView, Shown
from labkit.errors import InputError
from labkit.files import StrPath

MAX_WORDS_SHOWN = 20_000  # Characters. The results table holds the rest.
NO_THROW = {
    "unreadable": "No throw could be read from the reply",
    "truncated": "The reply was cut off",
    "refused": "The model refused",
    "out_of_bounds": "The throw was out of bounds",
    "provider_error": "No reply yet",
}
_IDENTITY = ("model", "variant", "layout", "group", "repeat", "attempt", "arm")
_NEEDED = (*_IDENTITY, "x", "vx", "vz", "status", "position", "rules")


def browse(
    results: pd.DataFrame | StrPath,
    *,
    model: str | None = None,
    layout: str | None = None,
    group: str | None = None,
) -> "RunBrowser":
    """Replay the cases of a run: a table from `run` or `load_results`, or a path that the latter reads.

    It opens on the first loss among the cases that match `model`, `layout` and `group`.
    """
    table = (results if isinstance(results, pd.DataFrame) else load_results(results)).reset_index(drop=True)
    if missing := [column for column in _NEEDED if column not in table]:
        raise InputError(f"the results have no column {', '.join(missing)}; pass whole rows of load_results")
    if table.empty:
        raise InputError("the results hold no cases")
    wanted = table
    for column, value in {"model": model, "layout": layout, "group": group}.items():
        if value is not None:
            if not (found := wanted[column] == value).any():
                choices = ", ".join(map(str, wanted[column].unique()[:30]))
                raise InputError(f"no case has the {column} {value!r}; choose from {choices}")
            wanted = wanted[found]
    return RunBrowser(table, int((wanted.status != "win").idxmax()))


@dataclass(frozen=True)
class Replay:
    """One of the three panels. With no `outcome`, `note` says why; otherwise it is the cause of a loss."""

    title: str
    layout: Layout
    config: Config
    rules: Rules
    outcome: Outcome | None
    note: str
    words: str = ""


class RunBrowser(Shown):
    """What `browse()` returns. `row` is the case shown, and `playground` the one last opened, if any."""

    def __init__(self, results: pd.DataFrame, first: int) -> None:
        self.playground: Playground | None = None
        self._results, self._showing = results, False
        # Never by name alone: a run can hold several variants of a model, and of a layout.
        self._players = results.groupby(["model", "variant"], sort=False, dropna=False).ngroup()
        self._positions = results.groupby(["layout", "position"], sort=False, dropna=False).ngroup()
        self._models, self._layouts = w.Dropdown(description="model"), w.Dropdown(description="layout")
        self._cases = w.Dropdown(description="case")
        switches = [(name.replace("_", " "), name) for name in SWITCHES]
        self._switch = w.Dropdown(options=switches, value=_usual_pairing(results), description="pair by")
        for menu in (self._models, self._layouts, self._cases, self._switch):
            menu.observe(self._chosen, "value")
        self._clock = Clock(self._draw)
        self._panels = [(w.HTML(), SheetView(), w.HTML(_dom_classes=["curling-words"])) for _ in range(3)]
        columns = [
            box(
                "column",
                title,
                view,
                box("row", button("Open in the playground", partial(self._open, i))),
                words,
            )
            for i, (title, view, words) in enumerate(self._panels)
        ]
        menus = self._models, self._layouts, self._cases, self._switch, button("Next loss", self._next_loss)
        self._page = box("row", *menus), self._clock, box("replays", *columns)
        self._back = box(
            "row", button("← Back to the run", lambda: setattr(self.widget, "children", self._page))
        )
        self.widget = box("app", *self._page)
        self._show(first)

    def __repr__(self) -> str:
        return f"<run browser: {self.row.model}, {self.row.layout}, {self.row.group}>"

    @property
    def row(self) -> pd.Series:
        """The chosen case's row of the results."""
        return self._results.loc[self._chosen_row]

    def still(self) -> bytes:
        """The three throws as a PNG file."""
        figure = Figure(figsize=(10, 4.6), layout="constrained")
        for (sheet, house), replay in zip(
            figure.subplots(2, 3, height_ratios=(1, 6)).T, self.replays, strict=True
        ):
            shown: dict[str, Any] = {"outcome": replay.outcome, "rules": replay.rules}
            draw_sheet(replay.layout, replay.config, ax=sheet, **shown).set_axis_off()
            draw_house(replay.layout, replay.config, ax=house, guards=False, **shown).set_axis_off()
            title = f"{replay.title[:48]}\n{scene.verdict(replay.outcome, replay.note)}"
            sheet.set_title(title, fontsize=9, parse_math=False, usetex=False)
        return to_png(figure)

    def _chosen(self, change: dict[str, Any]) -> None:
        if self._showing:
            return
        if change["owner"] in (self._cases, self._switch):
            self._show(self._cases.value)
            return
        # Stay on the same case as far as the new model or layout has it.
        rows = self._results[self._players == self._models.value]
        likeness = 16 * (self._positions[rows.index] == self._layouts.value)
        for weight, column in ((8, "group"), (4, "repeat"), (2, "attempt"), (1, "arm")):
            likeness += weight * (rows[column] == self.row[column])
        self._show(likeness.idxmax())

    def _next_loss(self) -> None:
        mine = self._results[self._players == self._models.value]
        losses = mine.index[~mine.status.isin(("win", "provider_error"))]
        if len(losses):
            self._show(next((index for index in losses if index > self._chosen_row), losses[0]))

    def _show(self, index: int) -> None:
        self._chosen_row, row = index, self._results.loc[index]
        mine = self._players == self._players[index]
        cases = self._results[mine & (self._positions == self._positions[index])]
        self._showing = True
        offer(
            self._models,
            _options(self._results.model, self._players, self._results.variant),
            self._players[index],
        )
        offer(
            self._layouts, _options(self._results.layout[mine], self._positions[mine]), self._positions[index]
        )
        offer(self._cases, _case_options(cases), index)
        self._showing = False

        chosen = _replay(row, row.model)
        switch = self._switch.value
        other = replace(chosen.config, **{switch: not getattr(chosen.config, switch)})
        title = f"{switch.replace('_', ' ').capitalize()} {'on' if getattr(other, switch) else 'off'}"
        # The same attempt, or the last one if the paired case was won sooner.
        pairs = cases[(cases.group == other.group) & (cases["repeat"] == row["repeat"])]
        pairs = pairs[(pairs.attempt <= row.attempt) & ((pairs.attempt == 1) | (pairs.arm == row.arm))]
        if len(pairs):
            paired = _replay(pairs.loc[pairs.attempt.idxmax()], title)
        else:
            note = "This case is not in the run"
            paired = Replay(f"{title}, {other.group}", chosen.layout, other, chosen.rules, None, note)
        self.replays = chosen, paired, _solved(chosen)
        for (heading, _, words), replay in zip(self._panels, self.replays, strict=True):
            heading.value = f"<b>{html.escape(replay.title)}</b>"
            words.value = html.escape(replay.words)
        self._clock.fit(max(replay.outcome.duration if replay.outcome else 0 for replay in self.replays))
        self._draw()

    def _draw(self) -> None:
        for (_, view, _), shown in zip(self._panels, self.replays, strict=True):
            view.show(
                shown.layout, shown.config, shown.rules, shown.outcome, time=self._clock.time, note=shown.note
            )

    def _open(self, panel: int) -> None:
        replay = self.replays[panel]
        shot = replay.outcome.shot if replay.outcome else None
        if self.playground is None:
            self.playground = Playground([replay.layout], replay.config, shot, replay.rules)
        else:
            self.playground.open(replay.layout, replay.config, shot, replay.rules)
        self.widget.children = self._back, self.playground.widget


def _replay(row: pd.Series, name: str) -> Replay:
    layout, config, rules, shot = case_of(row)
    outcome = simulate(layout, config, shot, rules=rules) if shot else None
    note = (loss_cause(outcome) or "") if outcome else NO_THROW[row.status]
    texts = {column: text for column, text in row.items() if isinstance(text, str) and text.strip()}
    # The raw reply, where there is no tidier account of it.
    columns = ("strategy", "target", "reasoning") if shot and "reasoning" in texts else ("error", "reply")
    lines = [f"{column.capitalize()}: {texts[column]}" for column in columns if column in texts]
    words = "\n".join([_numbers(shot), *lines] if shot else lines)
    words = words if len(words) <= MAX_WORDS_SHOWN else words[:MAX_WORDS_SHOWN] + " […]"
    attempt = f", attempt {row.attempt}" if row.attempt > 1 else ""
    return Replay(f"{name}, {config.group}{attempt}", layout, config, rules, outcome, note, words)


def _solved(case: Replay) -> Replay:
    title = f"The solver, {case.config.group}"
    if (shot := best_throw(case.layout, case.config, case.rules)) is None:
        return replace(case, title=title, outcome=None, note="The solver found no winning throw", words="")
    outcome = simulate(case.layout, case.config, shot, rules=case.rules)
    return replace(case, title=title, outcome=outcome, note="", words=_numbers(shot))


def _numbers(shot: Shot) -> str:
    return f"x = {shot.x:g}, vx = {shot.vx:g}, vz = {shot.vz:g}"


def _usual_pairing(results: pd.DataFrame) -> str:
    """The switch that the run has both ways, the oscillating wall for choice."""
    configs = {GROUPS[group] for group in results.group.unique()}
    paired = [s for s in SWITCHES if any(replace(c, **{s: not getattr(c, s)}) in configs for c in configs)]
    return "oscillating_wall" if "oscillating_wall" in paired or not paired else paired[0]


def _options(names: pd.Series, keys: pd.Series, details: pd.Series | None = None) -> tuple[Any, ...]:
    """A menu entry for each key. A name that several share is followed by its detail, or by the key."""
    keys = keys.drop_duplicates()
    shared = names[keys.index].duplicated(keep=False)
    details = keys if details is None else details
    return tuple(
        (f"{names[i]} ({details[i]})" if shared[i] else str(names[i]), key) for i, key in keys.items()
    )


def _case_options(cases: pd.DataFrame) -> tuple[Any, ...]:
    varied = [column for column in ("repeat", "attempt", "arm") if cases[column].nunique() > 1]
    return tuple(
        (" · ".join([row.group, *(f"{column} {row[column]}" for column in varied), row.status]), index)
        for index, row in cases.iterrows()
    )
