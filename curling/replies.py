"""Find the throw in what a model wrote, in one pass. Nothing is evaluated, completed or clamped.

Models write JSON loosely: comments, single or Chinese quotes, raw newlines, drafts before the answer.
A repair library would also close a reply cut off inside a number, and so invent a throw.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from curling.rules import DEFAULT_RULES, Rules, Shot
from labkit.files import InputError
from labkit.models import Reply

MAX_LENGTH = 1 << 20
NUMBERS = ("x", "vx", "vz")
NOTES = ("strategy", "target", "reasoning")

_PUNCTUATION = str.maketrans("｛｝［］：，＂＇−–－＋．０１２３４５６７８９", "{}[]:,\"'---+.0123456789")
_THINKING = re.compile(r"<(/?)(?:think|thinking|thought)>", re.IGNORECASE)
# A brace opens an object only before a key, or where the text breaks off: LaTeX has braces too.
_OBJECT = re.compile(
    r"""\{\s*+(?:(?://|\#)[^\n{]*+\s*+|/\*[^*{]*+\*/\s*+)*+
    (?: ["'“”‘][^"'“”’{\n]*+(?:["'“”’]\s*+(?::|\Z)|\Z) | \w++\s*+: | \Z)""",
    re.VERBOSE,
)
# A quote closes a string only before punctuation, as models leave inner quotes unescaped.
_CLOSES = r"(?=[ \t]*+(?:[,:}\]\r\n\#]|//|/\*|\Z))"
_TOKEN = re.compile(
    rf"""(?P<skip>\s++ | (?://|\#)[^\n}}]*+ | /\*.*?(?:\*/|\Z))
    | (?P<mark>[{{}}\[\]:,])
    | "(?P<double>(?:\\.?|(?!"{_CLOSES})[^\\])*+)"?
    | '(?P<single>(?:\\.?|(?!'{_CLOSES})[^\\])*+)'?
    | [“”‘](?P<curly>(?:(?![“”’]{_CLOSES}).)*+).?
    | (?P<bare>(?:[^{{}}\[\]:,\n/\#]|/(?![/*]))++)""",
    re.VERBOSE | re.DOTALL,
)
_NUMBER = re.compile(r"[+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_ESCAPE = re.compile(r'\\(u[0-9a-fA-F]{4}|["\'\\/]|n(?![a-z]))')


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
    reading = _read_text(text, rules)
    # A throw in the middle of a reply that ran out of tokens may be only a draft.
    if reply.truncated and not (reading.shot and text.rstrip("` \n").endswith("}")):
        return Reading(status="truncated", reason="the reply reached its token limit")
    return reading


def _read_text(text: str, rules: Rules) -> Reading:
    if not isinstance(text, str):
        return Reading(status="unreadable", reason=f"the reply is {type(text).__name__}, not text")
    if len(text) > MAX_LENGTH:
        return Reading(status="unreadable", reason=f"the reply is longer than {MAX_LENGTH:,} characters")
    if tags := list(_THINKING.finditer(text)):
        if not tags[-1][1]:
            return Reading(status="truncated", reason="the thinking never ends")
        text = text[tags[-1].end() :]
    last: list[dict[str, str | None]] = []
    for objects, closed in _objects(text):
        if not closed and (not last or any(found.keys() & {*NUMBERS, *NOTES, ""} for found in objects)):
            return Reading(status="truncated", reason="the reply ends inside an object")
        if closed and any(found.keys() & {"vx", "vz"} for found in objects):
            last = objects
    if not last:
        return Reading(status="unreadable", reason="the reply has no object with x, vx and vz")
    notes = {name: _unescape(note) for found in last for name in NOTES if (note := found.get(name))}
    throw = max(reversed(last), key=lambda found: len(found.keys() & NUMBERS))
    numbers = []
    for name in NUMBERS:
        written = (throw.get(name) or "").translate(_PUNCTUATION).strip()
        if not _NUMBER.fullmatch(written) or math.isinf(number := float(written)):
            cause = f"is not a plain number: {written[:40]!r}" if name in throw else "is missing"
            return Reading(None, "unreadable", f"{name} {cause}", notes)
        numbers.append(number)
    shot = Shot(*numbers)
    try:
        rules.check_shot(shot)
    except InputError as error:
        return Reading(shot, "out_of_bounds", str(error), notes)
    return Reading(shot, notes=notes)


@dataclass
class _Open:
    """An object or list being read. A value is None if it is anything but one string or bare word."""

    is_list: bool
    values: dict[str, str | None] = field(default_factory=dict)
    key: str | None = None
    words: list[str | None] = field(default_factory=list)

    def end_member(self) -> None:
        if self.key is not None:
            self.values.pop(self.key, None)
            self.values[self.key] = self.words[0] if len(self.words) == 1 else None
        elif self.words and self.values and (self.words[0] or "")[:1].isdigit():
            self.values[next(reversed(self.values))] = None  # "vz": 2,15 does not say 2.
        self.key, self.words = None, []

    def colon(self) -> None:
        if self.key is not None and len(self.words) != 2:
            self.words.append(None)
            return
        key = self.words.pop() if self.words else None
        self.end_member()  # The member before, if its comma was left out.
        self.key = (key or "?").strip().lower()


def _objects(text: str) -> Iterator[tuple[list[dict[str, str | None]], bool]]:
    """For each outermost object: it and those inside it, in order of closing, and whether it closed."""
    plain = text.translate(_PUNCTUATION)
    position = 0
    while start := _OBJECT.search(plain, position):
        stack = [_Open(is_list=False)]
        found = []
        for token in _TOKEN.finditer(plain, start.start() + 1):
            top, position = stack[-1], token.end()
            if token.lastgroup == "skip":
                continue
            if token.lastgroup != "mark":
                top.words.append(text[slice(*token.span(token.lastgroup or 0))])
            elif token[0] == ":":
                top.colon()
            elif token[0] == ",":
                top.end_member()
            elif token[0] in "{[":
                as_value = not top.words and (top.is_list or top.key is not None)
                if not as_value and _OBJECT.match(plain, token.start()):
                    position = token.start()  # The draft was abandoned, and the answer starts here.
                    break
                top.words.append(None)
                stack.append(_Open(is_list=token[0] == "["))
            else:
                top.end_member()
                found.append(stack.pop().values)
                if not stack:
                    yield found, True
                    break
        else:
            # The key "" stands for an object that broke off before it said what it was.
            yield [*found, *({**part.values, part.key or "": None} for part in stack)], False
            return


def _unescape(note: str) -> str:
    """Undo JSON's common escapes, and leave LaTeX's backslashes."""

    def plain(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else code.replace("n", "\n")

    return _ESCAPE.sub(plain, note).encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
