"""The search for an exact case's best throw: the win that survives the largest nudges."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from curling.sets.throws import NUDGES, Shots, neighbours

Wins = Callable[[Shots], NDArray[np.bool_]]  # `throws.winning` for one case.

ROOMS = (0.25, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)
_RANKED, _POOL, _ENOUGH, _OFFSPRING, _TRIES = 4000, 200, 12, 512, 4


def roomiest_throw(wins: Wins, winners: Shots, enough: float = ROOMS[-1]) -> tuple[Shots, float]:
    """Take winning throws up the steps of `ROOMS`, trying their neighbours whenever few survive.

    Args:
        wins: The test of which throws win.
        winners: At least one winning throw. If there are thousands, only the last are used.
        enough: The room at which to stop.

    Returns:
        The best throw as an array of x, vx and vz, and its room.
    """
    pool, room = most_promising(wins, winners[::-1][:_RANKED]), 0.0
    for level, size in enumerate(ROOMS):
        held = _holding(wins, pool, [size])
        for attempt in range(_TRIES):
            if len(held) < _ENOUGH:
                # Look for a better-centred neighbour. It must also pass every smaller size, and win itself.
                near = neighbours(held if len(held) else pool, size * 2.0 ** (1 - attempt), _OFFSPRING)
                near = _holding(wins, _holding(wins, near, [size])[: 2 * _ENOUGH], [0, *ROOMS[:level]])
                held = np.vstack([held, near])
        if not len(held):
            break
        pool, room = held, size
        if room >= enough:
            break
    wins_beyond = wins(pool[:, None] + NUDGES[:-1] * size * 1.25).sum(axis=1)
    return pool[wins_beyond.argmax()], float(room)


def room_of(wins: Wins, shot: Shots) -> float:
    """Return the largest step of `ROOMS` up to which a throw wins under every nudge, or 0."""
    held = wins(shot + np.multiply.outer(ROOMS, NUDGES)).all(axis=1)
    return float((0, *ROOMS)[held.cumprod().sum()])


def _holding(wins: Wins, shots: Shots, sizes: Sequence[float]) -> Shots:
    """The throws that win under every nudge of each size."""
    # In two steps, since most throws that fail do so on the first few nudges.
    for nudges in (NUDGES[:4], NUDGES[4:-1]):
        if len(shots):
            offsets = np.vstack([nudges * size for size in sizes])
            shots = shots[wins(shots[:, None] + offsets).all(axis=1)]
    return shots


def most_promising(wins: Wins, winners: Shots) -> Shots:
    """Return the winners that last longest under ever larger nudges, trying just two of each size."""
    lasted, alive = np.zeros(len(winners)), np.arange(len(winners))
    for level, size in enumerate(ROOMS[2:]):
        pair = NUDGES[level % 2] * [[size], [-size]]
        alive = alive[wins(winners[alive, None] + pair).all(axis=1)]
        lasted[alive] += 1
    return winners[np.argsort(-lasted, kind="stable")[:_POOL]]
