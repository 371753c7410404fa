"""Find the throw in what a model wrote. Nothing is evaluated, completed or clamped."""

import contextlib
import json
import math
import re
from dataclasses import dataclass, field, replace

from curling.game.rules import DEFAULT_RULES, Rules, Shot
from labkit.errors import InputError
from labkit.models import Reply
from labkit.scanner import PUNCTUATION, Found, objects

MAX_LENGTH = 1 << 20
NUMBERS = ("x", "vx", "vz")
NOTES = ("strategy", "target", "reasoning")

_THINKING = re.compile(r"<(/?)(?:think|thinking|thought)>|\[(/?)think\]", re.IGNORECASE)
_ANSWER_KEY = re.compile("^(shot|throw|answer)$|final|chosen|best")
_NUMBER = re.compile(r"[+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")


class ReplyError(ValueError):
    """A reply with no legal throw. `status` is "unreadable", "truncated" or "out_of_bounds"."""

    def __init__(self, message: str, status: str = "unreadable") -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Reading:
    """What a reply says. With no `status`, `shot` is a legal throw; one out of bounds is kept as written."""

    shot: Shot | None = None
    status: str | None = None
    reason: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    stated_chance: float | None = None


def parse_reply(text: str, *, rules: Rules = DEFAULT_RULES) -> Shot:
    """The last throw in the text, after any thinking. Raises `ReplyError` if it is not whole and legal."""
    reading = _read_text(text, rules)
    if reading.status or reading.shot is None:
        raise ReplyError(str(reading.reason), str(reading.status))
    return reading.shot


def read_reply(reply: Reply, rules: Rules) -> Reading:
    """Like `parse_reply`, but for a logged reply, which also says whether it was refused or cut off."""
    if reply.refused:
        return Reading(status="refused", reason="the model or its provider refused")
    text, value = reply.text, (reply.body or {}).get("value")
    if isinstance(value, list) and len(value) == 3:  # A function may return (x, vx, vz).
        text = str(dict(zip(NUMBERS, value, strict=True)))
    return _read_text(text, rules, cut_off=reply.truncated)


def read_shot(shot: Shot, rules: Rules, notes: dict[str, str]) -> Reading:
    """Three numbers as a legal throw, or as one out of bounds."""
    try:
        rules.check_shot(shot)
    except InputError as error:
        return Reading(shot, "out_of_bounds", str(error), notes)
    return Reading(shot, notes=notes)


def _read_text(text: str, rules: Rules, *, cut_off: bool = False) -> Reading:
    if not isinstance(text, str):
        return Reading(status="unreadable", reason=f"the reply is {type(text).__name__}, not text")
    if len(text) > MAX_LENGTH:
        return Reading(status="unreadable", reason=f"the reply is longer than {MAX_LENGTH:,} characters")
    if tags := list(_THINKING.finditer(text)):
        if "/" not in tags[-1][0]:
            return Reading(status="truncated", reason="the thinking never ends")
        text = text[tags[-1].end() :]
    last: list[Found] = []
    last_end = 0
    for group, end in objects(text):
        if end is None and (not last or any(found.values.keys() & {*NUMBERS, *NOTES, ""} for found in group)):
            return Reading(status="truncated", reason="the reply ends inside an object")
        if end and any(map(_is_throw, group)):
            last, last_end = group, end
    # A throw in the middle of a reply that ran out of tokens may be only a draft.
    if cut_off and (not last or text[last_end:].strip("` \r\n")):
        return Reading(status="truncated", reason="the reply reached its token limit")
    if not last:
        return Reading(status="unreadable", reason="the reply has no object with x, vx and vz")
    notes = {name: _unescape(note) for found in last for name in NOTES if (note := found.values.get(name))}
    if (throw := _meant(last)) is None:
        return Reading(None, "unreadable", "the reply offers several throws and picks none", notes)
    numbers = []
    for name in NUMBERS:
        written = (throw.get(name) or "").translate(PUNCTUATION).strip()
        if not _NUMBER.fullmatch(written) or math.isinf(number := float(written)):
            cause = f"is not a plain number: {written[:40]!r}" if name in throw else "is missing"
            return Reading(None, "unreadable", f"{name} {cause}", notes)
        numbers.append(number)
    stated = (throw.get("pwin") or last[-1].values.get("pwin") or "").strip()
    chance = float(stated) if _NUMBER.fullmatch(stated) and 0 <= float(stated) <= 1 else None
    return replace(read_shot(Shot(*numbers), rules, notes), stated_chance=chance)


def _is_throw(found: Found) -> bool:
    """Even a broken one, but not a point's x and z, an f-string's {vz:.3f}, or the prompt's blank form."""
    given = [found.values[name] or "" for name in NUMBERS if name in found.values]
    blank = all(value.startswith(("<", "...")) for value in given)
    return not blank and (len(given) > 1 or bool(found.quoted & {"vx", "vz"}))


def _meant(group: list[Found]) -> dict[str, str | None] | None:
    """Of the throws in one object: the most complete, then the outermost or the one called the answer."""

    def rank(found: Found) -> tuple[int, bool, bool]:
        return len(found.values.keys() & NUMBERS), found is group[-1], bool(_ANSWER_KEY.search(found.under))

    top = max(map(rank, group))
    best = [found.values for found in group if rank(found) == top]
    return best[0] if len({tuple(map(values.get, NUMBERS)) for values in best}) == 1 else None


def _unescape(note: str) -> str:
    """Undo JSON's escapes, unless the backslashes are LaTeX's."""
    with contextlib.suppress(ValueError):
        note = json.loads(f'"{note}"', strict=False)
    return note.encode(errors="replace").decode().strip()
