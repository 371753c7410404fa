"""Tell apart the ways in which a pressure end can be won."""

from collections import defaultdict

import numpy as np

from curling.game.layouts import Layout
from curling.game.physics import simulate
from curling.game.rules import DEFAULT_RULES, Config, Rules, Shot
from curling.solver import Search, Shots

Route = tuple[str, ...]  # The labels of the first two stones that a throw sets moving.

_SURVEY, _CLIMB = 0.5, 0.05  # Efforts: one survey finds the routes, and each gets a short climb.
_SORTED, _CLIMBED = 128, 6  # How many wins are sorted into routes, and how many routes are climbed.


def route_chances(layout: Layout, *, rules: Rules = DEFAULT_RULES) -> dict[Route, float]:
    """Find the commonest routes that win in G0, and how safe each can be made.

    Args:
        layout: A position with a release error.
        rules: The physics and the bounds.

    Returns:
        The best chance found for each route, highest first. A route is named by the first two stones that
        the throw sets moving, such as ("R3", "Y5").
    """

    def route(shot: Shots) -> Route:
        outcome = simulate(layout, Config(), Shot(*shot), rules=rules)
        touched = [
            i for event in outcome.events if event.other is not None for i in (event.stone, event.other)
        ]
        return tuple(dict.fromkeys(layout.labels[i] for i in touched if i < len(layout.stones)))[:2]

    search, starts = Search([layout], Config(), rules), defaultdict(list)
    for shot in search.survey(_SURVEY)[:_SORTED]:
        starts[route(shot)].append(shot)
    commonest = sorted(starts.values(), key=len, reverse=True)[:_CLIMBED]
    chances: dict[Route, float] = {}
    for shot, chance in sorted((search.climb(np.array(s), _CLIMB) for s in commonest), key=lambda c: -c[1]):
        chances.setdefault(route(shot), chance)  # A climb may have crossed over to another route.
    return chances
