"""A model's turn at a case, and what it is told between attempts."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from curling.game.physics import EndlessError, Event, Outcome, simulate, wall_centre
from curling.game.rules import Shot
from curling.harness.prompts import Case, Prompt
from curling.harness.replies import read_reply, written
from curling.harness.results import chance_of
from labkit.replies import Json, Reply

ARMS = ("feedback", "control")
_MOST_EVENTS = 12
_WALL_MOTION = {"wall_phase", "wall_period", "wall_amplitude"}
_AGAIN = "The stones are put back and the clock restarts. Try again, and reply in the same JSON format."
_PASSING: Any = "passing"  # A kind of event that only an onlooker notes, and not the simulator.
_CONTACTS = {
    "bar": "hit the oscillating wall",
    _PASSING: "passed the oscillating wall",
    "rebound": "rebounded from the low wall",
}
_ENDINGS = {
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
        messages = []
        for past in self.history:
            messages.append({"role": "assistant", "content": past.reply.strip() or "(no reply)"})
            messages.append({"role": "user", "content": past.told})
        return messages

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The chat messages that are sent: those of the case, then the dialogue with the model's thinking."""
        dialogue = self.dialogue
        for message, past in zip(dialogue[::2], self.history, strict=True):
            message.update(past.thinking)
        return super().messages + dialogue


def lost_of(turn: Turn, arm: str, reply: Reply) -> Attempt | None:
    """The attempt that a reply made, with what this arm is told of it. None if it won or has no result."""
    reading = read_reply(reply, turn.rules)
    shot = None if reading.status else reading.shot
    outcome, feedback = None, f"No throw was played: {reading.reason}. "
    if shot:
        try:
            outcome = simulate(turn.layout, turn.config, shot, rules=turn.rules)
            if outcome.win:
                return None
            feedback = f"What happened:\n{_story(outcome, turn.prompt)}{_stakes(outcome)}\n"
        except EndlessError:
            return None
    if arm == "control":
        outcome, feedback = None, ""
    said = written(reply)
    if reading.shot and not said.strip():  # It was read from its thinking, so its throw stands for it.
        said = json.dumps(asdict(reading.shot))
    # Tool calls go back as text, since a provider refuses a call that has no result after it.
    thinking = {k: v for k, v in reply.message.items() if k not in ("role", "content", "tool_calls")}
    return Attempt(said, shot, f"That did not win. {feedback}{_AGAIN}", outcome, thinking)


def _stakes(outcome: Outcome) -> str:
    """What the feedback adds on a pressure end."""
    layout = outcome.layout
    text = f" Red needs at least {layout.needs} points." if layout.needs > 1 else ""
    if layout.release_error:
        chance = chance_of(layout, outcome.config, outcome.shot, outcome.rules)
        text += "\nThat is the throw made exactly as you named it. "
        text += f"With the release error, its chance of winning is {chance:.2f}."
    return text


def _story(outcome: Outcome, prompt: Prompt) -> str:
    """Each kind of contact once per stone, as the wall can push one hundreds of times, then the endings."""
    events = [event for event in outcome.events if event.kind != "release"]
    # A model that was not told how the oscillating wall moves is told what an onlooker would see of it.
    watched = outcome.config.oscillating_wall and _WALL_MOTION & {*prompt.withhold, *dict(prompt.misstated)}
    if watched:
        events = sorted([*events, *_passings(outcome)], key=lambda event: event.time)
    contacts: dict[tuple[int, str], str] = {}
    endings: dict[int, str] = {}
    for event in events:
        stone, kind = event.stone, event.kind
        phrase = (_CONTACTS | _ENDINGS)[kind] if event.other is None else f"hit {outcome.labels[event.other]}"
        line = f"- t = {event.time:.2f} s: {outcome.labels[stone]} {phrase}"
        if prompt.inputs != "pictures" or stone >= len(outcome.layout.stones):
            line += f" at x = {event.x:z.3f}, z = {event.z:z.3f}"
        if watched and kind in ("bar", _PASSING):
            now, later = wall_centre(outcome.layout, [event.time, event.time + 1e-6], outcome.rules)
            way = "moving right" if later > now else "moving left" if later < now else "at rest"
            line += f". The wall's centre was at x = {now:z.3f}, {way}"
        if kind in _ENDINGS:
            endings.pop(stone, None)
            endings[stone] = f"{line}."
        else:
            contacts.setdefault((stone, phrase), f"{line}.")
    lines = list(contacts.values())
    if len(lines) > _MOST_EVENTS:
        lines[_MOST_EVENTS:] = ["- More contacts followed."]
    names = "T1 and T2 are your stones" if outcome.config.double else "T1 is your stone"
    key = f"({names}. Each place is the centre of the stone named first.)"
    return "\n".join([key, *lines, *endings.values(), f"Score: red {outcome.red}, yellow {outcome.yellow}."])


def _passings(outcome: Outcome) -> Iterator[Event]:
    """When and where each stone crossed the oscillating wall's track on its way to the house."""
    times = np.linspace(0, outcome.duration, 4000)
    track = outcome.rules.wall_z
    z = outcome.positions(times)[..., 1]
    for step, stone in np.argwhere((z[:-1] < track) & (z[1:] >= track)):
        time = float(np.interp(track, z[step : step + 2, stone], times[step : step + 2]))
        yield Event(time, _PASSING, stone, None, outcome.positions(time)[stone, 0], track, np.nan, np.nan)
