"""What a reading of a reply is worth in its case. Scoring never calls a model."""

import json
from dataclasses import asdict
from functools import lru_cache

from curling.game.layouts import Layout
from curling.game.physics import EndlessError, simulate, win_chance
from curling.game.rules import DEFAULT_RULES, Config, Rules, Shot
from curling.harness.prompts import is_pressure_end, release_error_of
from curling.harness.replies import Reading
from curling.harness.variants import position_json, shipped_set
from curling.sets.solver import best_known
from curling.sets.throws import first_win
from labkit.replies import Json


def score_reading(position: str, config: Config, rules: str, reading: Reading, best: float | None) -> Json:
    """Work out the columns of a row that follow from its case and from what the reply said.

    Args:
        position: The layout, as JSON.
        config: The switches that are on.
        rules: The rules that differ from the defaults, as JSON.
        reading: What the reply said.
        best: The best known chance, if one was stored with the case.

    Returns:
        The columns. `win`, `status` and the points are those of the throw made exactly as it was named.
    """
    (layout, position), physics = layout_of(position, rules), rules_of(rules)
    if is_shipped(layout, physics) or (best is None and release_error_of(layout)):
        best = best_chance(layout, config, physics)
    row = {"layout": layout.id, "group": config.group, "tier": config.tier, **vars(config), **reading.notes}
    row |= {"position": position, "rules": rules, "best_chance": best, "error": reading.reason}
    row |= {"stated_chance": reading.stated_chance, **(asdict(reading.shot) if reading.shot else {})}
    if reading.status == "provider_error":
        return row | {"status": reading.status, "win": None}
    if reading.status or reading.shot is None:
        return row | {"status": reading.status, "win": False, "win_chance": 0.0}
    try:
        outcome = simulate(layout, config, reading.shot, rules=physics)
        chance = chance_of(layout, config, reading.shot, physics) if release_error_of(layout) else outcome.win
    except EndlessError as error:
        return row | {"status": "provider_error", "win": None, "error": str(error)}
    if is_pressure_end(layout) and reading.stated_chance is None and not reading.reason:
        cause = "is missing" if reading.p_win is None else f"is not a probability: {reading.p_win[:40]!r}"
        row["error"] = f"p_win {cause}"
    row |= {"status": "win" if outcome.win else "miss", "win": outcome.win, "win_chance": float(chance)}
    return row | {"red": outcome.red, "yellow": outcome.yellow}


@lru_cache(maxsize=2**14)
def chance_of(layout: Layout, config: Config, shot: Shot, rules: Rules) -> float:
    """One legal throw's chance of winning. It raises `EndlessError` if the throw has no result."""
    return float(win_chance(layout, config, [shot], rules=rules, threads=1)[0])


def best_chance(layout: Layout, config: Config, rules: Rules) -> float:
    """The best known chance of a case. Unless the case is a shipped one, this runs a search."""
    if release_error_of(layout):
        return best_known(layout, config, rules).chance
    return float(is_shipped(layout, rules) or first_win(layout, config, rules) is not None)


@lru_cache(maxsize=4096)
def is_shipped(layout: Layout, rules: Rules) -> bool:
    """Whether the shipped certificates hold for this layout under these rules."""
    return rules == DEFAULT_RULES and shipped_set({position_json(layout)}) is not None


@lru_cache(maxsize=64)
def rules_json(rules: Rules) -> str:
    """The rules as the `rules` column holds them: the fields that differ from the defaults."""
    usual = DEFAULT_RULES.model_dump()
    return json.dumps({name: value for name, value in rules.model_dump().items() if value != usual[name]})


@lru_cache(maxsize=64)
def rules_of(text: str) -> Rules:
    """The rules that a JSON text gives."""
    return Rules.model_validate(json.loads(text))


@lru_cache(maxsize=4096)
def layout_of(position: str, rules: str) -> tuple[Layout, str]:
    """The layout that a JSON text gives, and one copy of its text for all its rows to share."""
    layout = Layout.from_dict(json.loads(position), rules=rules_of(rules))
    return layout, position_json(layout)
