"""A model's turn at a case, and what it is told between attempts."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from curling.game.physics import EndlessError, Outcome, simulate, wall_centre
from curling.game.rules import Shot
from curling.harness.prompts import Case, Prompt
from curling.harness.replies import Reading, read_reply, written
from curling.harness.results import chance_of
from labkit.replies import Json, Reply

ARMS = ("feedback", "control")
_MOST_EVENTS = 12
_WALL_MOTION = {"wall_phase", "wall_period", "wall_amplitude"}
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
    """An attempt that lost.

    Attributes:
        reply: What the model wrote.
        shot: The throw that was played, if there was one.
        told: What the model was told about it.
        outcome: What the throw did. It is None in the control.
        thinking: The fields of the model's message that hold its thinking, which a provider may want back.
    """

    reply: str
    shot: Shot | None
    told: str
    outcome: Outcome | None
    thinking: Json = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True)
class Turn(Case):
    """What a function or an agent is called with. It is a `Case`, with the attempts so far.

    Args:
        layout: The position.
        config: The switches that are on.
        rules: The physics and the bounds.
        prompt: How the case is put to a model.
        repeat: Which repeat of the case this is, counted from 1.
        history: The attempts that have lost, oldest first. Each has `reply`, `shot`, `told` and `outcome`.
    """

    repeat: int = 1
    history: tuple[Attempt, ...] = ()

    @property
    def dialogue(self) -> list[dict[str, Any]]:
        """The messages after the first, as plain text."""
        turns = [
            (("assistant", past.reply.strip() or "(no reply)"), ("user", past.told)) for past in self.history
        ]
        return [{"role": role, "content": text} for pair in turns for role, text in pair]

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The chat messages that are sent: those of the case, then the dialogue with the model's thinking."""
        dialogue = self.dialogue
        for message, past in zip(dialogue[::2], self.history, strict=True):
            message.update(past.thinking)
        return super().messages + dialogue


def lost_of(turn: Turn, arm: str, reply: Reply) -> Attempt | None:
    """The attempt that a reply made, or None if the model does not try again."""
    reading, outcome = read_reply(reply, turn.rules), None
    try:
        if reading.shot and not reading.status:
            outcome = simulate(turn.layout, turn.config, reading.shot, rules=turn.rules)
            if outcome.win:
                return None
            if turn.layout.release_error:  # One of the errors may leave the case without a result.
                chance_of(turn.layout, turn.config, reading.shot, turn.rules)
    except EndlessError:
        return None
    # A reply that was read from its thinking has no text, so its throw stands for it.
    said = json.dumps(asdict(reading.shot)) if reading.shot and not written(reply).strip() else written(reply)
    # Tool calls go back as text, since a provider refuses a call that has no result after it.
    thinking = {k: v for k, v in reply.message.items() if k not in ("role", "content", "tool_calls")}
    return replace(_attempt(turn, arm, said, reading, outcome), thinking=thinking)


def _attempt(case: Case, arm: str, reply: str, reading: Reading, outcome: Outcome | None) -> Attempt:
    """An attempt that lost, with what the model is told about it in this arm."""
    shot = outcome.shot if outcome else None
    if arm == "control":
        return Attempt(reply, shot, f"That did not win. {_AGAIN}", None)
    if outcome is None:
        return Attempt(
            reply, None, f"That did not win. No throw was played: {reading.reason}. {_AGAIN}", None
        )
    story = _story(outcome, case.prompt)
    if case.layout.needs > 1:
        story += f" Red needs at least {case.layout.needs} points."
    if case.layout.release_error:
        chance = chance_of(case.layout, case.config, outcome.shot, case.rules)
        story += (
            "\nThat is the throw made exactly as you named it. "
            f"With the release error, its chance of winning is {chance:.2f}."
        )
    return Attempt(reply, shot, f"That did not win. What happened:\n{story}\n{_AGAIN}", outcome)


def _story(outcome: Outcome, prompt: Prompt) -> str:
    """Each kind of contact once per stone, as the wall can push one hundreds of times, then the endings."""
    labels, thrown = outcome.labels, len(outcome.layout.stones)
    events = [
        (e.time, e.stone, _PHRASES[e.kind] if e.other is None else f"hit {labels[e.other]}", e.x, e.z)
        for e in outcome.events
        if e.kind != "release"
    ]
    # A model that was not told how the oscillating wall moves is told what an onlooker would see of it.
    hidden = {*prompt.withhold, *dict(prompt.misstated)}
    if watched := outcome.config.oscillating_wall and bool(hidden & _WALL_MOTION):
        events = sorted([*events, *_passings(outcome)], key=lambda event: event[0])
    contacts: dict[tuple[int, str], str] = {}
    endings: dict[int, str] = {}
    for time, stone, phrase, x, z in events:
        line = f"- t = {time:.2f} s: {labels[stone]} {phrase}"
        if prompt.inputs != "pictures" or stone >= thrown:
            line += f" at x = {x:z.3f}, z = {z:z.3f}"
        if watched and phrase.endswith("the oscillating wall"):
            now, later = wall_centre(outcome.layout, [time, time + 1e-6], outcome.rules)
            way = "moving right" if later > now else "moving left" if later < now else "at rest"
            line += f". The wall's centre was at x = {now:z.3f}, {way}"
        if phrase.startswith(("hit", "rebounded", "passed")):
            contacts.setdefault((stone, phrase), f"{line}.")
        else:
            endings.pop(stone, None)
            endings[stone] = f"{line}."
    lines = list(contacts.values())
    if len(lines) > _MOST_EVENTS:
        lines[_MOST_EVENTS:] = ["- More contacts followed."]
    names = "T1 and T2 are your stones" if outcome.config.double else "T1 is your stone"
    score = f"Score: red {outcome.red}, yellow {outcome.yellow}."
    key = f"({names}. Each place is the centre of the stone named first.)"
    return "\n".join([key, *lines, *endings.values(), score])


def _passings(outcome: Outcome) -> Iterator[tuple[float, int, str, float, float]]:
    """When and where each stone crossed the oscillating wall's track on its way to the house."""
    times, track = np.linspace(0, outcome.duration, 4000), outcome.rules.wall_z
    z = outcome.positions(times)[..., 1]
    for step, stone in np.argwhere((z[:-1] < track) & (z[1:] >= track)):
        time = float(np.interp(track, z[step : step + 2, stone], times[step : step + 2]))
        yield time, stone, "passed the oscillating wall", outcome.positions(time)[stone, 0], track
