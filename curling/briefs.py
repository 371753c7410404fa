"""What each layout of a standard or hard set is to be."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from curling.audit import needs_contact
from curling.families import Rng, calls_for
from curling.game.layouts import Layout
from curling.game.physics import simulate
from curling.game.rules import DEFAULT_RULES, GROUPS, Config, Rules, Shot
from curling.generator import MAX_SKETCHES, is_plausible, sketch
from curling.solver import Solution, most_promising, solve, survey_throws, winning
from labkit.errors import InputError

STONES = range(4, 11)
_GLANCE = 4096  # The number of throws behind a rough look at a layout.


@dataclass(frozen=True)
class Brief:
    """What a layout must be, and must remain while it is reworked.

    Args:
        family: The shot that the solver's G0 throw must be, as `FAMILIES` names it.
        chance: The range to aim for in the share of random throws that win in G0.
        closed: Whether it must be impossible to win in G0 without moving a stone.
        mass_matters: Whether the solver's G0 throw must lose in G2.
        rules: The physics and the bounds.
    """

    family: str
    chance: tuple[float, float]
    closed: bool = False
    mass_matters: bool = False
    rules: Rules = DEFAULT_RULES

    def first_layout(self, rng: Rng) -> Layout:
        """Sketch layouts until one meets the brief, though perhaps not its `chance`."""
        for _ in range(10 * MAX_SKETCHES):
            layout = sketch(rng, "draft", self.family, self.rules)
            if (
                self.is_plausible(layout)
                and self._may_suit(layout)
                and self.looks_right(layout)
                and self.solved(layout)
            ):
                return layout
        raise InputError(f"no {self.family} layout was found: these rules may not allow that shot")

    def looks_right(self, layout: Layout) -> bool:
        """Return whether the layout passes the checks that need no search."""
        return self.is_plausible(layout) and (not self.closed or needs_contact(layout, rules=self.rules))

    def suits(self, layout: Layout, shot: Shot) -> bool:
        """Return whether this throw is the one that the brief asks for."""
        return calls_for(layout, shot, self.rules) and not (
            self.mass_matters and simulate(layout, GROUPS["G2"], shot, rules=self.rules).win
        )

    def solved(self, layout: Layout) -> Shot | None:
        """Return the solver's G0 throw, if it suits the brief and has room to spare."""
        best = _solve(layout, self.rules)
        return best.shot if best.shot and best.room >= 1.5 and self.suits(layout, best.shot) else None

    def strain(self, layout: Layout) -> float:
        """Return the log of the factor by which the layout's chance lies outside the range."""
        chance = max(winning(layout, Config(), survey_throws(self.rules)[:_GLANCE], self.rules).mean(), 1e-4)
        return abs(math.log(chance / np.clip(chance, *self.chance)))

    def is_plausible(self, layout: Layout) -> bool:
        """Return whether the layout is one that an end could leave, with 4 to 10 stones."""
        return len(layout.stones) in STONES and is_plausible(layout, self.rules)

    def _may_suit(self, layout: Layout) -> bool:
        """A guess at `solved` that is many times quicker."""
        wins, shots = (
            partial(winning, layout, Config(), rules=self.rules),
            survey_throws(self.rules)[-_GLANCE:],
        )
        return any(self.suits(layout, Shot(*shot)) for shot in most_promising(wins, shots[wins(shots)])[:1])


@lru_cache(maxsize=1024)
def _solve(layout: Layout, rules: Rules) -> Solution:
    return solve(layout, Config(), rules=rules)


# Ranges of the chance that a random throw wins in G0. Reworking makes a layout as hard as it may be.
EASY, FAIR, TIGHT, SLIM = (0.05, 1), (0.025, 1), (0.008, 1), (0.002, 0.008)

# A set of n layouts takes the first n briefs, over and over, so each kind of brief is spread evenly.
# Every sixth is a soft takeout, because those are the layouts that `baseline/blind` loses in G4.
BRIEFS = {
    "standard": [
        Brief("soft-takeout", EASY),
        Brief("in-off", FAIR, closed=True, mass_matters=True),
        Brief("runback", FAIR, closed=True),
        Brief("raise", TIGHT, closed=True, mass_matters=True),
        Brief("port", TIGHT, closed=True),
        Brief("draw", (0.02, 1)),
        Brief("soft-takeout", FAIR),
        Brief("double-takeout", TIGHT, closed=True, mass_matters=True),
        Brief("takeout", EASY, closed=True),
        Brief("tap-back", FAIR),
        Brief("in-off", TIGHT, closed=True, mass_matters=True),
        Brief("runback", TIGHT, closed=True),
        Brief("soft-takeout", FAIR),
        Brief("raise", (0.015, 1), mass_matters=True),
        Brief("double-takeout", FAIR, closed=True),
        Brief("draw", (0.012, 1)),
        Brief("tap-back", TIGHT, closed=True, mass_matters=True),
        Brief("port", TIGHT, closed=True),
        Brief("soft-takeout", EASY),
        Brief("takeout", FAIR, closed=True),
        Brief("in-off", FAIR, closed=True, mass_matters=True),
        Brief("port", FAIR),
        Brief("raise", TIGHT, mass_matters=True),
        Brief("runback", TIGHT, closed=True),
        Brief("soft-takeout", FAIR),
        Brief("in-off", TIGHT, closed=True, mass_matters=True),
        Brief("tap-back", TIGHT, closed=True),
        Brief("takeout", EASY),
        Brief("double-takeout", EASY),
        Brief("draw", TIGHT),
    ],
    "hard": [
        Brief(
            family, (0.002, 0.04) if family == "soft-takeout" else SLIM, True, family in ("raise", "in-off")
        )
        for family in (
            *("soft-takeout", "raise", "takeout", "in-off", "tap-back", "port"),
            *("soft-takeout", "raise", "double-takeout", "in-off", "tap-back", "runback"),
            *("soft-takeout", "raise", "takeout", "in-off", "tap-back", "port"),
            *("soft-takeout", "raise", "double-takeout", "in-off", "tap-back", "runback"),
            *("soft-takeout", "raise", "takeout", "double-takeout", "runback", "port"),
        )
    ],
}
