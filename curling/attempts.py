"""A model's turn at a case, what it is told between attempts, and a baseline that reads what it is told."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from curling.baselines import takeout
from curling.physics import Outcome
from curling.prompts import Case
from curling.replies import Reading
from curling.rules import Shot

ARMS = ("feedback", "control")
_MOST_EVENTS = 12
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
    return "\n".join([f"({names}.)", *lines, *endings.values(), score])


def adjust(turn: Turn, rng: np.random.Generator) -> Shot:
    """Start with `baseline/takeout`, then correct the last throw by rule of thumb. It simulates nothing.

    It reads only the position and the text it was told. Where that says nothing of use, as in the
    control, it makes one of the same corrections at random.
    """
    last, rules = turn.history[-1] if turn.history else None, turn.rules
    yellow = {n: s for n, s in zip(turn.layout.labels, turn.layout.stones, strict=True) if s.team == "yellow"}
    if last is None or last.shot is None or not yellow:
        return takeout(turn.layout, turn.config, rules, rng)
    name = min(yellow, key=lambda name: math.hypot(yellow[name].x, yellow[name].z))
    target, (x, vx, vz) = yellow[name], last.shot
    length = target.z - rules.release_line
    aim = x + length * vx / vz

    side = rng.choice((-1, 1))
    fault = rng.choice(("timing", "guard", "weight", "roll"))
    stones = dict(zip(turn.layout.labels, turn.layout.stones, strict=True))
    if hit := re.search(r"T1 hit (the oscillating wall|\w+) at x = (\S+), z = (\S+)\.", last.told):
        if hit[1] not in stones:
            fault = "timing"
        elif hit[1] != name:
            fault, side = "guard", np.sign(float(hit[2]) - stones[hit[1]].x) or side
        elif "T1 rebounded" in last.told or f"{name} rebounded" in last.told:
            fault, side = "weight", 1
        elif re.search("T1 (crossed|went over)", last.told) and abs(aim - target.x) < 0.03:
            fault, side = "weight", -1
        else:
            fault = "roll"
            end = re.search(r"T1 (?:came|touched|crossed|went).* at x = (\S+),", last.told)
            side = (np.sign(-float(end[1])) if end else 0) or side
    if fault == "timing":
        vz = rng.uniform(2.4, 4.4)
    elif fault == "guard":
        x += side * 1.2
    elif fault == "weight":
        vz += side * 0.7
    else:
        aim += side * 0.03
    x, vz = np.clip(x, *rules.bounds[0]), np.clip(vz, 2.3, rules.vz_max)
    return Shot(*np.clip(np.round((x, (aim - x) / length * vz, vz), 3), *np.array(rules.bounds).T) + 0.0)
