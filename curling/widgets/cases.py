"""The rows that the run browser moves through: who played them, their pairs, and which pass its filters."""

from typing import Any

import pandas as pd

from curling.analysis.diagnosis import causes_of
from curling.analysis.grid import FLIP, valued
from curling.game.rules import GROUPS, SWITCHES
from curling.widgets.throws import flip
from labkit.errors import InputError

# How a pair can flip, with the signs that its value with the switch on minus its value with it off may have.
FLIPS = {"flipped": (-1, 1), "worse with it on": (-1,), "better with it on": (1,)}
_IDENTITY = ("model", "variant", "layout", "group", "repeat", "attempt", "arm")
_NEEDED = (*_IDENTITY, "x", "vx", "vz", "status", "position", "rules")


class Cases:
    """A results table. A case is known by the number of its row in `rows`.

    `players` and `positions` give each row a number, because names are not enough: a run can hold several
    variants of one model, and several versions of one layout.
    """

    def __init__(self, results: pd.DataFrame) -> None:
        if missing := [column for column in _NEEDED if column not in results]:
            raise InputError(
                f"the results have no column {', '.join(missing)}; pass whole rows of load_results"
            )
        if results.empty:
            raise InputError("the results hold no cases")
        self.rows = rows = results.reset_index(drop=True)
        self.players = rows.groupby(["model", "variant"], sort=False, dropna=False).ngroup()
        self.positions = rows.groupby(["layout", "position"], sort=False, dropna=False).ngroup()
        # The browser replays the throws, so it goes by their status even if `win` has been rescored.
        win = (rows.status == "win").astype(float).where(rows.status != "provider_error")
        self._played = valued(rows.filter([*_NEEDED, "win_chance"]).assign(win=win))
        self._values = self._played.value.tolist()
        self.lost = (win == 0) | (self._played.value < 0.5)
        columns = self.players, self.positions, rows["repeat"], rows.group, rows.arm, rows.attempt
        self._keys = list(zip(*columns, strict=True))
        self._numbers = {key: number for number, key in enumerate(self._keys)}
        self._causes: dict[int, pd.Series] = {}

    def pair_of(self, number: int, switch: str) -> int | None:
        """Return the same player's case with `switch` flipped, or None if the run does not have it.

        It is the same attempt, or the last one if the paired case was won sooner.
        """
        *case, group, arm, attempt = self._keys[number]
        other = flip(GROUPS[group], switch).group
        keys = ((*case, other, arm if each > 1 else "first", each) for each in range(attempt, 0, -1))
        return next((self._numbers[key] for key in keys if key in self._numbers), None)

    def matching(
        self, player: int, switch: str, *, status: str | None, cause: str | None, flipped: str | None
    ) -> pd.Index:
        """Return a player's cases that pass the filters. `flipped` is a key of `FLIPS`; None passes all."""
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
        """Return the case in `among` that is at `position` if any is, and shares the most with `number`."""
        likeness = 16 * (self.positions[among] == position)
        for weight, column in ((8, "group"), (4, "repeat"), (2, "attempt"), (1, "arm")):
            likeness += weight * (self.rows[column][among] == self.rows[column][number])
        return int(likeness.idxmax())

    def usual_switch(self) -> str:
        """Return a switch that the run has both on and off, and the oscillating wall if it is one."""
        configs = {GROUPS[group] for group in self.rows.group.unique()}
        paired = [name for name in SWITCHES if any(flip(config, name) in configs for config in configs)]
        return "oscillating_wall" if "oscillating_wall" in paired or not paired else paired[0]

    def _direction(self, number: int, switch: str) -> int:
        """The sign of the change in a pair's value as the switch goes on, or 0 if the pair did not flip."""
        if (other := self.pair_of(number, switch)) is None:
            return 0
        on, off = (number, other) if getattr(GROUPS[self._keys[number][3]], switch) else (other, number)
        change = self._values[on] - self._values[off]
        return (change >= FLIP) - (change <= -FLIP)


def named(names: pd.Series, keys: pd.Series, details: pd.Series | None = None) -> tuple[tuple[str, Any], ...]:
    """Return a menu entry for each key. A shared name is followed by its detail, or by the key."""
    keys = keys.drop_duplicates()
    shared = names[keys.index].duplicated(keep=False)
    details = keys if details is None else details
    return tuple(
        (f"{names[i]} ({details[i]})" if shared[i] else str(names[i]), key) for i, key in keys.items()
    )


def described(cases: pd.DataFrame) -> tuple[tuple[str, Any], ...]:
    """Return a menu entry for each case of one layout."""
    varied = [column for column in ("repeat", "attempt", "arm") if cases[column].nunique() > 1]
    return tuple(
        (" · ".join([row.group, *(f"{column} {row[column]}" for column in varied), row.status]), number)
        for number, row in cases.iterrows()
    )
