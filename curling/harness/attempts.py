"""A model's turn at a case, what it is told between attempts, and a baseline that reads what it is told."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from curling.game.layouts import Stone
from curling.game.physics import Outcome
from curling.game.rules import Shot
from curling.harness.prompts import Case
from curling.harness.replies import Reading
from curling.sets.baselines import takeout

ARMS = ("feedback", "control")
_MOST_EVENTS = 12
_FAULTS = ("timing", "guard", "weight", "roll")
_ROLL = 0.03  # How far `adjust` moves its aim, in metres.
_AGAIN = "The stones are put back and the clock restarts. Try again, and reply in the same JSON format."
_PHRASES = {
    "bar": "hit the oscillating wall",
    "rebound": "rebounded from the low wall",
    "out_side": "touched a side line and was removed",
    "out_back": "crossed the back line and was removed",
    "out_over": "went over the low wall and was removed",
    "out_short": "stopped short of the hog line and was removed",
    "rest": "came to rest",
}


@dataclass(frozen=True)
class Attempt:
    """A lost attempt: what the model wrote and was told. The control gets no `outcome`."""

    reply: str
    shot: Shot | None
    told: str
    outcome: Outcome | None


@dataclass(frozen=True)
class Turn(Case):
    """What a function model is called with: a `Case`, which repeat this is, and the attempts so far."""

    repeat: int = 1
    history: tuple[Attempt, ...] = ()

    @property
    def dialogue(self) -> list[dict[str, Any]]:
        """The messages after the first."""
        turns = [
            (("assistant", past.reply.strip() or "(no reply)"), ("user", past.told)) for past in self.history
        ]
        return [{"role": role, "content": text} for pair in turns for role, text in pair]

    @property
    def messages(self) -> list[dict[str, Any]]:
        return super().messages + self.dialogue


def part_name(arm: str, attempt: int) -> str:
    """Both arms, and a run of one attempt, share the first reply."""
    return "throw" if attempt == 1 else f"{arm} {attempt}"


def lost_attempt(case: Case, arm: str, reply: str, reading: Reading, outcome: Outcome | None) -> Attempt:
    shot = outcome.shot if outcome else None
    if arm == "control":
        return Attempt(reply, shot, f"That did not win. {_AGAIN}", None)
    if outcome is None:
        return Attempt(
            reply, None, f"That did not win. No throw was played: {reading.reason}. {_AGAIN}", None
        )
    story = _story(outcome, coordinates=case.prompt.inputs != "pictures")
    return Attempt(reply, shot, f"That did not win. What happened:\n{story}\n{_AGAIN}", outcome)


def _story(outcome: Outcome, *, coordinates: bool) -> str:
    """Each kind of event once a stone (the bar can push one hundreds of times), then how all ended."""
    labels, thrown = outcome.labels, len(outcome.layout.stones)
    contacts: dict[tuple[int, str], str] = {}
    endings: dict[int, str] = {}
    for event in outcome.events:
        if event.kind == "release":
            continue
        phrase = _PHRASES[event.kind] if event.other is None else f"hit {labels[event.other]}"
        shown = coordinates or event.stone >= thrown
        place = f" at x = {event.x:z.3f}, z = {event.z:z.3f}" if shown else ""
        line = f"- t = {event.time:.2f} s: {labels[event.stone]} {phrase}{place}."
        if event.kind in ("contact", "bar", "rebound"):
            contacts.setdefault((event.stone, phrase), line)
        else:
            endings.pop(event.stone, None)
            endings[event.stone] = line
    lines = list(contacts.values())
    if len(lines) > _MOST_EVENTS:
        lines[_MOST_EVENTS:] = ["- More contacts followed."]
    names = "T1 and T2 are your stones" if outcome.config.double else "T1 is your stone"
    score = f"Score: red {outcome.red}, yellow {outcome.yellow}."
    key = f"({names}. Each place is the centre of the stone named first.)"
    return "\n".join([key, *lines, *endings.values(), score])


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
    if fault == "timing":  # Reach the bar about half a swing sooner or later.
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
