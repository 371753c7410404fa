"""The run browser: a model's throw beside a better one, its paired case and the solver's throw."""

import textwrap
from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from curling.analysis.diagnosis import CAUSES, causes_of
from curling.analysis.grid import FLIP, valued
from curling.drawing.scene import percent
from curling.game.rules import GROUPS, SWITCHES, Shot
from curling.harness.imports import load_results
from curling.harness.results import STATUSES, case_of, prompt_of
from curling.solver import best_alike, best_known, first_struck
from curling.widgets.page import MARKUP, App, Background, Parts, menu
from curling.widgets.playground import Playground, playground
from curling.widgets.sheet import SWITCH_LABELS, Replay, numbers, switch_state, unsolved
from labkit.errors import InputError
from labkit.files import StrPath

PANELS = ("chosen", "better", "paired", "solver")
# How a pair can flip, with the signs that its value with the switch on minus its value with it off may have.
FLIPS = {"flipped": (-1, 1), "worse with it on": (-1,), "better with it on": (1,)}
_CHOICES = {"status": STATUSES, "cause": CAUSES, "flipped": FLIPS}
FILTERS = {name: {"": "all"} | {each: each for each in choices} for name, choices in _CHOICES.items()}
FILTERS["switch"] = SWITCH_LABELS
NO_THROW = {
    "unreadable": "No throw could be read from the reply",
    "truncated": "The reply was cut off",
    "refused": "The model refused",
    "out_of_bounds": "The throw was out of bounds",
    "provider_error": "No reply yet",
}
NEEDED = (
    *("model", "variant", "layout", "group", "repeat", "attempt", "arm"),
    *("x", "vx", "vz", "status", "position", "rules"),
)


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
    """Replay the cases of a run, each with the model's reply, a better throw, its pair and the solver's.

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
        _check_choice(column, value, list(wanted[column].unique()))
        wanted = wanted if value is None else wanted[wanted[column] == value]
    _check_choice("status", status, list(STATUSES))
    _check_choice("cause", cause, list(CAUSES))
    _check_choice("switch", flipped, list(SWITCHES))
    filters = {"status": status or "", "cause": cause or "", "flipped": "flipped" if flipped else ""}
    filters["switch"] = flipped or cases.usual_switch()
    matches: list[int] = []
    for player in cases.players[wanted.index].unique():
        found = cases.matching(player, **filters).intersection(wanted.index)
        if len(losses := found[cases.lost[found]]):
            return RunBrowser(cases, losses[0], filters)
        matches.extend(found)
    # If nothing matches, the browser says so and its filters can be changed.
    return RunBrowser(cases, matches[0] if matches else wanted.index[0], filters)


class Cases:
    """A results table, in which a case is known by the number of its row.

    Players and positions are numbered too, since a run can hold variants of a model and versions of a layout.
    """

    def __init__(self, results: pd.DataFrame) -> None:
        if missing := [column for column in NEEDED if column not in results]:
            raise InputError(f"the results have no column {', '.join(missing)}; pass load_results' own rows")
        if results.empty:
            raise InputError("the results hold no cases")
        self.rows = rows = results.reset_index(drop=True)
        rows["phase"] = rows.reindex(columns=["phase"]).astype(float)  # An earlier release made none.
        self.players = rows.groupby(["model", "variant"], sort=False, dropna=False).ngroup()
        self.positions = rows.groupby(["layout", "position"], sort=False, dropna=False).ngroup()
        # The browser replays the throws, so it goes by their status even if `win` has been rescored.
        win = (rows.status == "win").astype(float).where(rows.status != "provider_error")
        self._played = valued(rows.filter([*NEEDED, "phase", "win_chance"]).assign(win=win))
        self.lost = (win == 0) | (self._played.value < 0.5)
        columns = self.players, self.positions, rows["repeat"], rows.group, rows.arm, rows.attempt
        self._keys = list(zip(*columns, strict=True))
        self._at_each_phase = rows.groupby(list(columns), observed=True).indices
        self._causes: dict[int, pd.Series] = {}

    def pair_of(self, number: int, switch: str) -> int | None:
        """The case with `switch` flipped, at the same phase, and at this attempt or the last before it."""
        *case, group, arm, attempt = self._keys[number]
        other = GROUPS[group].flipped(switch).group
        phases = self.rows.phase
        for each in range(attempt, 0, -1):
            for pair in self._at_each_phase.get((*case, other, arm if each > 1 else "first", each), ()):
                gap = phases[pair] - phases[number]
                if gap == 0 or pd.isna(gap):  # A case without the wall has no phase.
                    return pair
        return None

    def matching(self, player: int, switch: str, status: str, cause: str, flipped: str) -> pd.Index:
        """A player's cases that pass the filters. An empty filter passes all."""
        rows = self.rows[self.players == player]
        if cause:
            # Finding a cause replays the throw, so it waits until it is needed.
            if player not in self._causes:
                self._causes[player] = pd.Series(causes_of(self._played.loc[rows.index]), rows.index)
            rows = rows[self._causes[player] == cause]
        if status:
            rows = rows[rows.status == status]
        kept = [n for n in rows.index if not flipped or self._direction(n, switch) in FLIPS[flipped]]
        return pd.Index(kept, dtype=int)

    def most_like(self, number: int, among: pd.Index, position: int) -> int:
        """The case in `among` that is at `position` if any is, and shares the most with `number`."""
        likeness = (self.positions[among] == position).astype(int)
        for _, column in self.rows[["group", "phase", "repeat", "attempt", "arm"]].items():
            likeness = 2 * likeness + column[among].isin([column[number]])
        return int(likeness.idxmax())

    def usual_switch(self) -> str:
        """A switch that the run has both on and off, and the oscillating wall if it is one."""
        configs = {GROUPS[group] for group in self.rows.group.unique()}
        paired = [name for name in SWITCHES if any(config.flipped(name) in configs for config in configs)]
        return "oscillating_wall" if "oscillating_wall" in paired or not paired else paired[0]

    def _direction(self, number: int, switch: str) -> int:
        """The sign of the change in a pair's value as the switch goes on, or 0 if the pair did not flip."""
        if (other := self.pair_of(number, switch)) is None:
            return 0
        on, off = (number, other) if getattr(GROUPS[self._keys[number][3]], switch) else (other, number)
        change = float(self._played.value[on] - self._played.value[off])
        return (change >= FLIP) - (change <= -FLIP)


class RunBrowser(App):
    """What `browse()` returns.

    Attributes:
        replays: Three of the throws that are shown: the chosen case, its paired case and the solver's.
        playground: The playground that a case was last opened in, or None.
    """

    def __init__(self, cases: Cases, first: int, filters: dict[str, str]) -> None:
        super().__init__(MARKUP.browser(PANELS), Background(_better))
        self.playground: Playground | None = None
        self._cases, self._filters, self._player = cases, filters, cases.players[first]
        self._matches = cases.matching(self._player, **filters)
        self._show(first)

    def __repr__(self) -> str:
        return f"<run browser: {self.row.model}, {self.row.layout}, {self.row.group}>"

    @property
    def row(self) -> pd.Series:
        """The chosen case's row of the results."""
        return self._cases.rows.loc[self._row_number]

    @property
    def better(self) -> Replay:
        """The best throw that strikes the same resting stone first, with no `shot` if none is better."""
        self._work.collect()
        return self._panels()["better"]

    def _show(self, number: int) -> None:
        self._row_number, switch = number, self._filters["switch"]
        chosen = _replay(self.row, self.row.model)
        other = chosen.config.flipped(switch)
        title = switch_state(other, switch).capitalize()
        if (pair := self._cases.pair_of(number, switch)) is None:
            paired = _instead(replace(chosen, config=other), title, None, "This case is not in the run")
        else:
            paired = _replay(self._cases.rows.loc[pair], title)
        shot, chance = best_known(chosen.layout, chosen.config, chosen.rules)
        self.replays = chosen, paired, _instead(chosen, "The solver", shot, unsolved(chance))
        self._work.want(chosen)
        self._case_parts = self._describe_case()
        self._show_result()

    def _act(self, name: str, value: Any) -> None:
        cases, number = self._cases, self._row_number
        if name.startswith("open."):
            self._open(self._panels()[name.removeprefix("open.")])
        elif name == "case":
            self._show(int(value))
        elif name in ("previous", "next", "loss"):  # Each wraps around at the end.
            direction = -1 if name == "previous" else 1
            stops = [n for n in self._matches[::direction] if name != "loss" or cases.lost[n]] or [number]
            self._show(next((n for n in stops if (n - number) * direction > 0), stops[0]))
        else:  # Stay on the same case, as far as the new choice has it.
            if name in self._filters:
                self._filters[name] = value
            self._player = int(value) if name == "model" else self._player
            position = int(value) if name == "layout" else cases.positions[number]
            self._matches = cases.matching(self._player, **self._filters)
            self._show(cases.most_like(number, self._matches, position) if len(self._matches) else number)

    def _open(self, replay: Replay) -> None:
        layout, config, shot, rules = replay.layout, replay.config, replay.shot, replay.rules
        if self.playground:
            self.playground.open(layout, config, shot, rules, prompt=replay.prompt)
        else:
            self.playground = playground(layout, config=config, shot=shot, rules=rules, prompt=replay.prompt)
        if shot is None:
            self.playground.say("There is no legal throw to load, so this is a draw to the button.")
        self._visit(self.playground)

    def _panels(self) -> dict[str, Replay]:
        chosen, paired, solver = self.replays
        better = None if self._work.stale else self._work.result
        better = better or _instead(chosen, "A better aim", None, "Searching…")
        return dict(zip(PANELS, (chosen, better, paired, solver), strict=True))

    def _describe_case(self) -> Parts:
        cases, matches, number = self._cases, self._matches, self._row_number
        rows, position = cases.rows, cases.positions[number]
        here = rows.loc[matches[cases.positions[matches] == position]].round({"phase": 2})
        varied = [column for column in ("phase", "repeat", "attempt", "arm") if here[column].nunique() > 1]
        labels = {
            n: " · ".join([row.group, *(f"{k} {v}" for k, v in row[varied].dropna().items()), row.status])
            for n, row in here.iterrows()
        }
        found = number in matches
        count = f"Case {matches.get_loc(number) + 1} of {len(matches)}" if found else ""
        return {
            "model": menu(_named(rows.model, cases.players, rows.variant), self._player),
            "layout": menu(_named(rows.layout[matches], cases.positions[matches], cases.positions), position),
            "case": menu(labels.items(), number),
            **{name: menu(choices.items(), self._filters[name]) for name, choices in FILTERS.items()},
            "previous": {"disabled": not found},
            "next": {"disabled": not found},
            "loss": {"disabled": not cases.lost[matches].any()},
            "count": {"textContent": count or "No case of this model passes the filters."},
            "replays": {"hidden": not found},
            "text.chosen": {"innerHTML": MARKUP.texts(self.replays[0])},
            "text.paired": {"innerHTML": MARKUP.texts(self.replays[1])},
        }

    def _parts(self) -> Parts:
        parts = dict(self._case_parts)
        for name, replay in self._panels().items():
            parts[f"title.{name}"] = {"textContent": replay.title}
            parts[f"verdict.{name}"] = replay.banner()
            parts[f"numbers.{name}"] = {"textContent": numbers(replay.shot) if replay.shot else "No throw"}
        return parts

    def _figure(self) -> Figure:
        figure = Figure(figsize=(11, 4.6), layout="constrained")
        columns = figure.subplots(2, len(PANELS), height_ratios=(1, 6)).T
        for (sheet, house), replay in zip(columns, self._panels().values(), strict=True):
            replay.draw(sheet, house)
            lines = [replay.title[-38:], *textwrap.wrap(replay.banner()["textContent"], 38)]
            sheet.set_title("\n".join(lines), fontsize=9, parse_math=False, usetex=False)
            sheet.set_axis_off()
            house.set_axis_off()
        if not len(self._matches):
            figure.suptitle("No case passes the filters, not even this one.", fontsize=10)
        return figure


def _replay(row: pd.Series, name: str) -> Replay:
    """A row of the results, under a title that starts with `name`."""
    layout, config, rules, shot = case_of(row)
    given = Shot(row.x, row.vx, row.vz) if row[["x", "vx", "vz"]].notna().all() else None
    if row.status == "provider_error":
        shot = given  # A throw after which the stones never rest has this status too.
    texts = {column: text for column, text in row.items() if isinstance(text, str) and text.strip()}
    lines = [numbers(given)] if given and not shot else []
    if pd.notna(stated := row.get("stated_chance")):
        lines.append(f"Stated chance: {percent(stated)}")
    notes = ("strategy", "target", "reasoning", "error")
    lines += [f"{column.capitalize()}: {texts[column]}" for column in notes if column in texts]
    title = f"{name}, {config.group}" + (f", attempt {row.attempt}" if row.attempt > 1 else "")
    said = "\n".join(lines), texts.get("reply", ""), texts.get("thinking", "")
    return Replay(layout, config, rules, prompt_of(row), shot, NO_THROW.get(row.status, ""), title, *said)


def _instead(case: Replay, name: str, shot: Shot | None, absence: str) -> Replay:
    """Another throw in the same case."""
    title = f"{name}, {case.config.group}"
    return Replay(case.layout, case.config, case.rules, case.prompt, shot, absence, title)


def _better(own: Replay) -> Replay:
    if own.outcome is None:
        return _instead(own, "A better aim", None, "There is no throw to improve on")
    throw = own.layout, own.config, own.outcome.shot, own.rules
    stone = "no stone" if (index := first_struck(*throw)) is None else f"{own.layout.labels[index]} first"
    shot, chance = best_alike(*throw)
    absence = f"No better throw was found that strikes {stone}"
    return _instead(own, f"Best that strikes {stone}", shot if chance > own.chance else None, absence)


def _named(names: pd.Series, keys: pd.Series, details: pd.Series) -> list[tuple[int, str]]:
    """A menu entry for each key. A name that two keys share is followed by its detail."""
    keys = keys.drop_duplicates()
    shared = names[keys.index].duplicated(keep=False)
    return [(key, f"{names[n]} ({details[n]})" if shared[n] else names[n]) for n, key in keys.items()]


def _check_choice(name: str, value: object, choices: list[Any]) -> None:
    if value is not None and value not in choices:
        listed = ", ".join(map(str, choices[:30]))
        raise InputError(f"no case has the {name} {value!r:.60}; choose from {listed}")
