"""Four throws and four positions, such that each throw wins in one position and misses in the others.

Whoever sees only the throws must give all four positions the same answer, and so is right exactly once.
The first position is the case itself. Its twins have its stones in other places.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from curling.game.layouts import Layout, Stone
from curling.game.physics import EndlessError, score_layout
from curling.game.rules import Config, Rules
from curling.solver import NUDGE, NUDGES, Shots, best_throw, survey_throws, winning
from labkit.errors import InputError

SLIPS = ("too light", "too heavy", "off line", "wrong timing at the wall")
_NO_SLIP = -1
_FIXES = 2 * 1.2 ** np.arange(29)  # The corrections tried on a miss, in nudges.
_SURVEYED, _ROUNDS = 8192, 200
# What one round looks at.
_POSITIONS, _CLOUD, _WINNERS, _MISSES, _SETS = 72, 400, 20, 70, 5000

Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Twin:
    """A position, which of the four throws wins in it, and the slip of each of the others."""

    layout: Layout
    winner: int
    slips: dict[int, str]


def find_twins(
    layout: Layout, config: Config, rules: Rules, margin: int, rng: np.random.Generator
) -> tuple[Shots, list[Twin]]:
    """Four throws in random order, and the case with its three twins. A miss loses up to `margin` nudges."""
    search = _Search(config, rules, margin, rng)
    anchors = search.winners(layout, survey_throws(rules)[-_SURVEYED:], _ROUNDS)
    if not len(anchors) and (solved := best_throw(layout, config, rules)):
        anchors = search.winners(layout, np.array([tuple(solved)]), 1)
    if len(anchors) and not search.unwalled.wins(layout, anchors).any():
        search = replace(search, needs_bounce=True)
    # The case is often scored without its twins, so its winner should not stand out either:
    # it is to rank on each cue as one of four random throws does. Each failure relaxes that a little.
    wanted = _ranks(rng.uniform((-1, -0.1, 3), (1, 0.1, 4), (4, 3)), rules)[0]
    for number in range(_ROUNDS if len(anchors) else 0):
        if number % 4 == 0:
            # Three twins must turn up at once, so a stubborn case gains more from positions than from rounds.
            count = _POSITIONS * min(1 + number // 8, 12)
            positions = list(search.rearranged(layout, number % 20 / 16, count))
        # Where wins are broad, throws that are close together win or lose together.
        reach = (0.3 + 0.08 * margin) * (1 + 0.4 * (number % 4))
        pool = search.around(rng.choice(anchors), reach)
        if found := search.among(layout, positions, pool, wanted, slack=number // 2):
            return found
    cause = "no three near misses; try another seed or difficulty" if len(anchors) else "no robust win"
    raise InputError(f"layout {layout.id}, {config.group}: the search found {cause}")


def _ranks(fours: Shots, rules: Rules) -> Indices:
    return surface_cues(fours, rules).argsort(axis=-2).argsort(axis=-2)


def surface_cues(shots: Shots, rules: Rules) -> NDArray[np.float64]:
    """How far each of four throws is from their mean, draw weight, their mean line and the button's line."""
    x, vx, vz = np.moveaxis(shots, -1, 0)
    aim = x - rules.release_line * vx / vz
    scaled = (shots - shots.mean(axis=-2, keepdims=True)) / (shots.std(axis=-2, keepdims=True) + 1e-9)
    cues = (
        np.linalg.norm(scaled, axis=-1),
        vz - rules.draw_weight,
        aim - aim.mean(axis=-1, keepdims=True),
        aim,
    )
    return abs(np.stack(cues, axis=-1))


@dataclass(frozen=True)
class _Search:
    config: Config
    rules: Rules
    margin: int
    rng: np.random.Generator
    needs_bounce: bool = False  # Every robust win found comes off the oscillating wall.

    @property
    def unwalled(self) -> "_Search":
        return replace(self, config=replace(self.config, oscillating_wall=False))

    def rearranged(self, layout: Layout, boldness: float, count: int) -> Iterator[Layout]:
        """Valid positions with the house turned and each stone moved. Yellow leads if it does in the case.

        Bolder ones lie further to a side and may lack some stones, which leaves fewer ways to win.
        """
        behind = score_layout(layout, rules=self.rules)[1] > 0
        places = np.array([complex(stone.x, stone.z) for stone in layout.stones])
        in_house = abs(places) <= self.rules.house_reach
        for turn, phase, shift, spread in self.rng.uniform(-1, 1, (count, 4)) * (np.pi, np.pi, 1.5, 0.6):
            moved = np.where(in_house, places * np.exp(1j * turn), places) + shift * (0.3 + 0.7 * boldness)
            moved = (moved + spread * self.rng.normal(0, 1, (len(places), 2)) @ (1, 1j)).round(3) + 0.0
            kept = self.rng.random(len(places)) > boldness - 0.5
            pairs = compress(zip(layout.stones, moved.tolist(), strict=True), kept)
            stones = tuple(Stone(stone.team, place.real, place.imag, stone.mass) for stone, place in pairs)
            twin = Layout(layout.id, stones, round(phase + np.pi, 2), needs=layout.needs)
            try:
                if (score_layout(twin, rules=self.rules)[1] > 0) == behind:
                    yield twin
            except InputError:  # Two stones overlap, or one is out of play.
                continue

    def around(self, anchor: Shots, reach: float) -> Shots:
        """Legal throws like `anchor`, which is the first of them and no more central than any other."""
        offsets = self.rng.uniform(-1, 1, (_CLOUD, 3))
        swing, across, weight = (offsets - offsets[0]).T
        (x, vx, vz), length = anchor, -self.rules.release_line
        # A draw's weight matters to the centimetre, and a takeout's hardly at all.
        spare = abs(vz - self.rules.draw_weight)
        speed = vz + weight * (0.12 * reach + 0.2 * spare)
        slope = vx / vz + (across - swing) * reach / length
        shots = np.column_stack([x + swing * reach, slope * speed, speed]).round(3) + 0.0
        low, high = np.array(self.rules.bounds).T
        return shots[((low <= shots - NUDGE) & (shots + NUDGE <= high)).all(axis=1)]

    def among(
        self, layout: Layout, positions: list[Layout], pool: Shots, wanted: Indices, slack: int
    ) -> tuple[Shots, list[Twin]] | None:
        """A winner and three misses from `pool`, with a twin from `positions` for each miss.

        The winner's ranks on the surface cues differ from those `wanted` by at most `slack` in all.
        """
        winners = self.winners(layout, pool, _WINNERS)
        others = self.losers(layout, pool, _MISSES)
        slips, gaps = self.slips(layout, others)
        near = np.flatnonzero(slips != _NO_SLIP)
        if not len(winners) or len(near) < 3 or len(positions) < 3:
            return None
        shots = np.vstack([others[near], winners])
        sets = self.rng.integers((len(near), 0, 0, 0), (len(shots), *[len(near)] * 3), (_SETS, 4))
        unlike = abs(_ranks(shots[sets], self.rules)[:, 0] - wanted).sum(axis=1)
        sets, unlike = sets[unlike <= slack], unlike[unlike <= slack]
        if not len(sets):
            return None
        verdicts = np.array([self.verdicts(position, shots) for position in positions]).T[sets]
        alone = (verdicts == 1) & (verdicts.sum(axis=1, dtype=np.int8) == 1)[:, None]
        # `alone` says, by set, throw and position, whether that throw wins there and the other three lose.
        whole = alone[:, 1:].any(axis=2).all(axis=1)
        sets, alone = sets[whole], alone[whole]
        misses = near[sets[:, 1:]]
        # Best are sets whose misses are as near as the margin asks, and differ in their slips.
        nearness = abs(np.log(np.minimum(gaps[misses], _FIXES[-1]) / (4 * self.margin))).mean(axis=1)
        kinds = sum((slips[misses] == slip).any(axis=1) for slip in range(len(SLIPS)))
        costs = nearness - 0.3 * kinds + unlike[whole]
        for row in np.argsort(costs, kind="stable")[:30]:
            homes = [[layout], *(list(compress(positions, fitting)) for fitting in alone[row, 1:])]
            if found := self.shuffled(shots[sets[row]], homes):
                return found
        return None

    def shuffled(self, shots: Shots, homes: list[list[Layout]]) -> tuple[Shots, list[Twin]] | None:
        """The four throws in random order, and for each the first of its `homes` that passes."""
        order = self.rng.permutation(4)
        four, twins = shots[order], []
        for winner, positions in zip(order.argsort().tolist(), homes, strict=True):
            if not (twin := next(filter(None, (self.twin(p, four, winner) for p in positions)), None)):
                return None
            twins.append(twin)
        return four, twins

    def twin(self, layout: Layout, four: Shots, winner: int) -> Twin | None:
        """The position with its slips, if it passes every check in full."""
        losers = [index for index in range(4) if index != winner]
        if len(self.losers(layout, four[losers], 3)) < 3:
            return None
        slips, _ = self.slips(layout, four[losers])
        if _NO_SLIP in slips or not self.wins(layout, four[winner] + NUDGES).all():
            return None
        return Twin(layout, winner, {index: SLIPS[slip] for index, slip in zip(losers, slips, strict=True)})

    def slips(self, layout: Layout, lost: Shots) -> tuple[Indices, NDArray[np.float64]]:
        """Name each loser's slip after the smallest single correction that wins, and give that size too."""
        heavier = lost / lost[:, 2:] * (0, NUDGE[2], NUDGE[2])
        aside = np.broadcast_to((0, NUDGE[1], 0), heavier.shape)
        ways = np.stack([heavier, -heavier, aside, -aside], axis=1)
        tries = lost[:, None, None] + ways[:, :, None] * _FIXES[:, None]
        fixed = self.wins(layout, tries)
        if self.config.oscillating_wall and not self.needs_bounce:  # A lucky bounce is no correction.
            fixed[fixed] = self.unwalled.wins(layout, tries[fixed])
        sizes = np.where(fixed, _FIXES, np.inf).min(axis=2)
        slips = np.where(fixed.any(axis=(1, 2)), np.minimum(sizes.argmin(axis=1), 2), _NO_SLIP)
        if self.config.oscillating_wall:
            blocked = self.unwalled.wins(layout, lost)
            slips[blocked] = _NO_SLIP
            for turn in (np.pi, np.pi / 2, -np.pi / 2) if blocked.any() else ():
                later = replace(layout, wall_phase=layout.wall_phase % (2 * np.pi) + turn)
                slips[blocked & self.wins(later, lost)] = SLIPS.index("wrong timing at the wall")
        return slips, sizes.min(axis=1)

    def verdicts(self, layout: Layout, shots: Shots) -> NDArray[np.int8]:
        """Judge each throw quickly, by four nudges: 1 for a sure win, 0 for a sure loss, 2 if in doubt."""
        won = self.wins(layout, shots)
        sizes = np.where(won, 1, self.margin)[:, None, None]
        sure = (self.wins(layout, shots[:, None] + NUDGES[:4] * sizes) == won[:, None]).all(axis=1)
        return np.where(sure, won, 2).astype(np.int8)

    def winners(self, layout: Layout, shots: Shots, most: int) -> Shots:
        """The first few throws that win under every nudge."""
        # In steps, since most throws that fail do so early.
        for nudges in (NUDGES[-1:], NUDGES[:4], NUDGES[4:-1]):
            shots = shots[self.wins(layout, shots[:, None] + nudges).all(axis=1)][: 8 * most]
        return shots[:most]

    def losers(self, layout: Layout, shots: Shots, most: int) -> Shots:
        """The first few throws that lose under every nudge of every size up to the margin."""
        every = np.vstack([NUDGES * size for size in range(1, self.margin + 1)])
        for nudges in (NUDGES[-1:], NUDGES[:4] * self.margin, every):
            shots = shots[~self.wins(layout, shots[:, None] + nudges).any(axis=1)][: 2 * most]
        return shots[:most]

    def wins(self, layout: Layout, shots: Shots) -> Flags:
        try:
            return winning(layout, self.config, shots, self.rules)
        except EndlessError as error:
            raise InputError(f"no items can be made for {error}") from None
