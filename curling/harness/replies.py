"""Find the throw in what a model wrote. Nothing is evaluated, completed or clamped."""

import contextlib
import json
import re
from dataclasses import dataclass, field, replace

from curling.game.rules import DEFAULT_RULES, Rules, Shot
from labkit.errors import InputError
from labkit.replies import Reply, storable
from labkit.scanner import PUNCTUATION, Found, find_answer, number, probability, tool_arguments
from labkit.scanner import ReplyError as ReplyError

NUMBERS = ("x", "vx", "vz")
NOTES = ("strategy", "target", "reasoning")

_ANSWER_KEY = re.compile("^(shot|throw|answer)$|final|chosen|best")


@dataclass(frozen=True)
class Reading:
    """What a reply says.

    Attributes:
        shot: The throw as it was written, even if it is out of bounds.
        status: None if `shot` is a legal throw, and otherwise the status of the case.
        reason: Why there is no legal throw.
        notes: The model's strategy, target and reasoning.
        p_win: The model's chance of winning as it was written, or None if it gave none.
    """

    shot: Shot | None = None
    status: str | None = None
    reason: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    p_win: str | None = None

    @property
    def stated_chance(self) -> float | None:
        """`p_win` as a number, if it is a probability."""
        return probability(self.p_win)


def parse_reply(text: str, *, rules: Rules = DEFAULT_RULES) -> Shot:
    """Read the throw in a reply, as a run does.

    Args:
        text: What the model wrote. The last throw outside its thinking counts.
        rules: The bounds of a legal throw.

    Returns:
        The throw.

    Raises:
        ReplyError: The reply has no whole, legal throw. The error's `status` says which kind of loss it is.

    Example:
        >>> parse_reply('I will draw. {"x": 0, "vx": 0, "vz": 2.11}')
        Shot(x=0.0, vx=0.0, vz=2.11)
    """
    reading = read_reply(text, rules)
    if reading.status or reading.shot is None:
        raise ReplyError(str(reading.reason), str(reading.status), text if isinstance(text, str) else None)
    return reading.shot


def read_reply(reply: Reply | str, rules: Rules) -> Reading:
    """Read a logged reply, or the text of one. It never raises, whatever the model wrote."""
    if isinstance(reply, Reply):
        if reply.error:
            return Reading(status="provider_error", reason=reply.error)
        if reply.refused:
            return Reading(status="refused", reason="the model or its provider refused")
        value = (reply.body or {}).get("value")
        if isinstance(value, list) and len(value) == 3:  # A function may return (x, vx, vz).
            reply = str(dict(zip(NUMBERS, value, strict=True)))
    try:
        group = find_answer(reply, _is_throw, (*NUMBERS, *NOTES, "p_win"), wanted="x, vx and vz")
    except ReplyError as error:
        return Reading(status=error.status, reason=str(error))
    notes = {name: _unescape(note) for found in group for name in NOTES if (note := found.values.get(name))}
    if (throw := _meant(group)) is None:
        return Reading(None, "unreadable", "the reply offers several throws and picks none", notes)
    numbers = []
    for name in NUMBERS:
        if (value := number(throw.get(name))) is None:
            given = (throw.get(name) or "").translate(PUNCTUATION).strip()
            cause = f"is not a plain number: {given[:40]!r}" if name in throw else "is missing"
            return Reading(None, "unreadable", f"{name} {cause}", notes)
        numbers.append(value)
    return replace(read_shot(Shot(*numbers), rules, notes), p_win=_p_win(group, throw))


def written(reply: Reply) -> str:
    """All that a reply says outside its thinking field: its text, then the arguments of its tool calls."""
    return "\n".join(filter(None, (reply.text, tool_arguments(reply))))


def read_shot(shot: Shot, rules: Rules, notes: dict[str, str]) -> Reading:
    """Read three numbers as a legal throw, or as one that is out of bounds."""
    try:
        rules.check_shot(shot)
    except InputError as error:
        return Reading(shot, "out_of_bounds", str(error), notes)
    return Reading(shot, notes=notes)


def _is_throw(found: Found) -> bool:
    """A broken throw is a throw. A point's x and z, an f-string's {vz:.3f} and the blank form are not."""
    given = [found.values[name] or "" for name in NUMBERS if name in found.values]
    blank = all(value.startswith(("<", "...")) for value in given)
    return not blank and (len(given) > 1 or bool(found.quoted & {"vx", "vz"}))


def _meant(group: list[Found]) -> dict[str, str | None] | None:
    """Pick the most complete throw in an object, then the outermost or the one called the answer."""

    def rank(found: Found) -> tuple[int, bool, bool]:
        return len(found.values.keys() & NUMBERS), found is group[-1], bool(_ANSWER_KEY.search(found.under))

    top = max(map(rank, group))
    best = [found.values for found in group if rank(found) == top]
    return best[0] if len({tuple(map(values.get, NUMBERS)) for values in best}) == 1 else None


def _p_win(group: list[Found], throw: dict[str, str | None]) -> str | None:
    """The chance that is stated with the throw or in the object around it, never that of an alternative."""
    around = [found.values for found in group if _ANSWER_KEY.search(found.under) and not _is_throw(found)]
    holders = (values for values in (throw, group[-1].values, *around) if "pwin" in values)
    return next((values["pwin"] or "" for values in holders), None)


def _unescape(note: str) -> str:
    """Undo JSON's escapes, unless the backslashes are LaTeX's."""
    with contextlib.suppress(ValueError):
        note = json.loads(f'"{note}"', strict=False)
    return storable(note).strip()
