"""The baselines as models, and the one baseline that reads what it is told between attempts."""

import math
import re
from dataclasses import asdict

import numpy as np

from curling.baselines import BASELINES, stated_chance, takeout
from curling.game.layouts import Stone
from curling.game.rules import Shot
from curling.harness.attempts import Turn
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX, Model, digest
from labkit.replies import Json

# Raise this when a baseline's throws change, or old run folders would keep the old ones.
_BASELINE_VERSION = "1"
_FAULTS = ("timing", "guard", "weight", "roll")
_ROLL = 0.03  # How far `adjust` moves its aim, in metres.


def with_baseline(model: Model) -> Model:
    """The model, with its script as its function if its name is that of a baseline."""
    if model.function or not model.name.startswith(BASELINE_PREFIX):
        return model
    name = model.name.removeprefix(BASELINE_PREFIX)
    if name not in (names := (*BASELINES, "adjust")):
        known = ", ".join(BASELINE_PREFIX + name for name in names)
        raise InputError(f"there is no {model.name}; the baselines are {known}")

    def throw(turn: Turn) -> Json:
        seed = digest([name, turn.layout.id, turn.config.group, turn.repeat, len(turn.history)])
        rng, case = np.random.default_rng(int(seed, 16)), (turn.layout, turn.config, turn.rules)
        shot = adjust(turn, rng) if name == "adjust" else BASELINES[name](*case, rng)
        reply = {"strategy": name, "reasoning": "A scripted baseline, not a language model.", **asdict(shot)}
        return reply if (p_win := stated_chance(name, *case, shot)) is None else reply | {"p_win": p_win}

    return Model(model.name, function=throw, price=model.price, version=_BASELINE_VERSION)


def adjust(turn: Turn, rng: np.random.Generator) -> Shot:
    """Start with `baseline/takeout`, then correct the last throw by rule of thumb. It simulates nothing.

    It reads only the position and the text it was told. Where that says nothing of use, as in the
    control, it makes one of the same corrections at random.
    """
    last, rules = turn.history[-1] if turn.history else None, turn.rules
    stones = dict(zip(turn.layout.labels, turn.layout.stones, strict=True))
    yellow = {
        label: math.hypot(stone.x, stone.z) for label, stone in stones.items() if stone.team == "yellow"
    }
    if last is None or last.shot is None or not yellow:
        return takeout(turn.layout, turn.config, rules, rng)
    target, (x, vx, vz) = min(yellow, key=yellow.__getitem__), last.shot
    length = stones[target].z - rules.release_line
    aim = x + length * vx / vz
    guess, either = rng.choice(_FAULTS), rng.choice((-1, 1))
    fault, side = _fault(last.told, stones, target, full=abs(aim - stones[target].x) < _ROLL)
    fault, side = fault or guess, side or either
    if fault == "timing":  # Reach the oscillating wall about half a swing sooner or later.
        run_up, slowing = rules.wall_z - rules.release_line, rules.deceleration
        time = (vz - math.sqrt(max(vz**2 - 2 * slowing * run_up, 0))) / slowing
        time += rules.wall_period * rng.uniform(0.35, 0.65) * (1 if vz > 3 else -1)
        vz = run_up / max(time, 1) + slowing * time / 2
    elif fault == "guard":  # Come at the same spot from further to one side.
        x += side * 1.2
    elif fault == "weight":
        vz += side * 0.7
    else:
        aim += side * _ROLL
    low, high = np.array(rules.bounds).T
    x, _, vz = np.clip((x, 0, max(vz, 2.3)), low, high)
    return Shot(*np.clip(np.round((x, (aim - x) / length * vz, vz), 3), low, high) + 0.0)


def _fault(told: str, stones: dict[str, Stone], target: str, *, full: bool) -> tuple[str | None, float]:
    """The correction and side that the feedback calls for, if it says. `full` means aimed square on."""
    if not (hit := re.search(r"T1 hit (the oscillating wall|\w+) at x = (\S+),", told)):
        return None, 0
    if hit[1] == "the oscillating wall":
        return "timing", 0
    if hit[1] != target:
        return ("guard", np.sign(float(hit[2]) - stones[hit[1]].x)) if hit[1] in stones else (None, 0)
    if "T1 rebounded" in told or f"{target} rebounded" in told:
        return "weight", 1
    if full and re.search("T1 (crossed|went over)", told):
        return "weight", -1
    # A stone rolls to the side that it hits, so aim for the side that leads to the centre line.
    end = re.search(r"T1 (?:came|touched|crossed|went).* at x = (\S+),", told)
    return "roll", -np.sign(float(end[1])) if end else 0
