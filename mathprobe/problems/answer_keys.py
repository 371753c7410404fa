"""Which option an answer names. It may be a key, a text, or a position that counts from 0 or from 1."""

import re
from typing import NamedTuple

from labkit.errors import InputError
from mathprobe.problems.shapes import READINGS

_FIRST = {"index": 0, "number": 1}
_MEANINGS = {
    "index": "a position that counts from 0",
    "number": "a position that counts from 1",
    "key": "an option's key",
    "text": "an option's text",
}


class Answer(NamedTuple):
    """One row's answer, and the options among which it points."""

    cell: str
    texts: dict[str, str]  # Every option by key, including the empty ones, which still take up a position.
    given: dict[str, str]  # The same, before prefixes such as "(A)" were taken off.

    def matches(self, reading: str) -> list[str]:
        """Find the options that the answer names.

        Args:
            reading: "index", "number", "key", "text", or "written", which takes a key or a text.

        Returns:
            Their keys: none if the answer cannot be read that way, and several if it is ambiguous.
        """
        keys, found = list(self.texts), []
        if reading in _FIRST and (whole := re.fullmatch(r"([0-9]{1,3})(\.0)?", self.cell)):
            position = int(whole[1]) - _FIRST[reading]
            found += keys[position : position + 1] if position >= 0 else []
        if reading in ("key", "written"):
            name = re.sub("^option[ _]?", "", self.cell.lower()).lstrip("(（").rstrip(")）.")
            found += [self.cell] if self.cell in keys else [key for key in keys if key.lower() == name]
        if reading in ("text", "written"):
            found += [key for key in keys if self.cell in (self.texts[key], self.given[key])]
        return sorted({key for key in found if self.texts[key]})

    def key(self, reading: str) -> str:
        """Find the one option that the answer names, or raise `InputError`.

        Args:
            reading: As for `matches`.

        Returns:
            The option's key.
        """
        found, keys = self.matches(reading), ", ".join(key for key, text in self.texts.items() if text)
        if len(found) > 1:
            raise InputError(
                f"the answer {self.cell!r:.40} could be option {' or '.join(found)}, by key or by text. "
                f"Write 'option {found[0]}' or 'option {found[1]}'."
            )
        if not found and reading in ("key", "written"):
            raise InputError(f"the answer {self.cell!r:.40} is neither an option's key ({keys}) nor its text")
        if not found:
            raise InputError(f"the answer {self.cell!r:.40} names no option as {_MEANINGS[reading]}")
        return found[0]


def choose_reading(answers: list[Answer], column: str, expected: str | None) -> str:
    """Settle how a whole column of answers is read, or raise `InputError` if the table leaves it open.

    One row cannot settle it: among the options 1, 2, 3 and 0, the answer 2 has three readings.

    Args:
        answers: The answers of all the rows that have one.
        column: The column's name, for the message.
        expected: The reading that is usual in a table of this shape, if any.

    Returns:
        A reading, as `Answer.matches` takes it.
    """
    found = {reading: [answer.matches(reading) for answer in answers] for reading in (*_MEANINGS, "written")}
    fits = {reading: sum(map(bool, keys)) for reading, keys in found.items()}
    if expected and fits[expected] == max(fits.values()):
        return expected
    by_position = max(fits["index"], fits["number"])
    all_written = fits["written"] == len(answers) > by_position and expected not in _FIRST
    if all_written or fits["key"] >= by_position or fits["written"] > 2 * by_position:
        return "key" if fits["key"] == fits["written"] > fits["text"] else "written"
    # A few faulty rows must not rule the true reading out, so one that fits half as many rows stays in.
    rivals = [
        reading
        for reading in _MEANINGS
        if reading == expected or fits[reading] * (2 if reading == "text" else 1) >= by_position
    ]
    if all(found[reading] == found[rivals[0]] for reading in rivals):
        return rivals[0]
    ways = [
        f"columns={{{role!r}: {column!r}}} for {_MEANINGS[reading]}"
        for role, reading in READINGS.items()
        if reading != "key"
    ]
    raise InputError(
        f"the answers in {column!r}, such as {answers[0].cell!r:.40}, could be "
        f"{' or '.join(_MEANINGS[reading] for reading in rivals)}. Say which: pass {', '.join(ways)}; "
        "or rename the column answer_index, answer_number or answer_text."
    )
