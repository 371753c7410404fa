"""Which column of a table holds what: in our own shape, in those of the public benchmarks, or as named."""

import re
import string
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from labkit.errors import InputError
from labkit.files import column_names
from mathprobe.problems.sources import ends_in_a_key

Columns = Mapping[str, str | int | Sequence[str | int] | None]
# A dot reaches into a nested field. Within each tuple, the first name that the table has is used.
PROBLEM = ("problem", "question.stem", "question", "question_stem")
_LISTED_OPTIONS = ("options", "question.choices", "choices", "choices.text")
_ANSWER = (
    *("answer_index", "answer", "correct", "correct_answer", "correct_option"),
    *("answer_number", "answer_key", "answerkey", "label", "target", "gold", "answer_text"),
)
# How the cells of an answer column are read, where its name or its role says so.
READINGS = {"answer_index": "index", "answer_number": "number", "answer_key": "key", "answer_text": "text"}
NOTES = ("id", "cluster", "topic", "level", "language", "pair_id")
_ROLES = ("problem", "passage", "options", "wrong", "answer", *READINGS, *NOTES)
_RESERVED = ("base", "form", "origins", "slips", "translations")
_WRONG = re.compile(r"((incorrect|wrong)_?answers?|distractors?)_?\d*")


class Shape(NamedTuple):
    """The columns of a table, by what they hold."""

    problem: str
    passage: str | None
    options: str | dict[str, str]  # One column that lists the options, or each key's own column.
    wrong: list[str]  # Where there are no options, the columns of the wrong answers.
    answer: str | None
    second_answer: bool  # Whether a column `answer` gives the answer again.
    reading: str | None  # How the user said that the answers are to be read.
    expected: str | None  # How answers are read in this shape, provided that the rows agree.
    notes: dict[str, str]  # Metadata, such as the id, that is taken from a column of another name.


def checked_columns(columns: Columns | None) -> dict[str, list[str]]:
    """Check the roles in a `columns` argument.

    Args:
        columns: The argument of `load_items`.

    Returns:
        The names of each role's columns, in lower case. A role that was given None has none.
    """
    if not isinstance(columns, Mapping | None):
        raise InputError("columns must be a dict, such as {'problem': 'stem', 'answer': 'gold'}")
    named = {}
    for role, value in (columns or {}).items():
        role = {"question": "problem", "choices": "options"}.get(role, role)
        if role not in _ROLES:
            raise InputError(
                f"columns maps a role to your column's name, and {role!r:.40} is not a role. "
                f"The roles are {', '.join(_ROLES)}."
            )
        listed = [] if value is None else value if isinstance(value, list | tuple | range) else [value]
        named[role] = column_names(listed)
        if len(listed) > 1 and role not in ("options", "wrong"):
            raise InputError(f"columns: {role!r} is one column, not {len(listed)}")
    if len(named.keys() & {"answer", *READINGS}) > 1:
        raise InputError(f"columns: give only one of answer, {', '.join(READINGS)}")
    return named


def find_shape(rows: list[dict[str, Any]], filled: set[str], named: dict[str, list[str]]) -> Shape:
    """Work out what each column holds.

    Args:
        rows: The table's cells, under lower-case names.
        filled: The columns that are not empty throughout.
        named: What the user said, from `checked_columns`.

    Returns:
        The shape of the table.
    """
    names = list(dict.fromkeys(name for row in rows for name in row))
    listing = f"The columns are {', '.join(names):.300}."
    if absent := [name for given in named.values() for name in given if name not in names]:
        raise InputError(f"columns names {absent[0]!r}, which is not there. {listing}")
    if reserved := [name for name in _RESERVED if name in names]:
        raise InputError(f"the column name {reserved[0]!r} is reserved. Rename the column.")
    expected = None
    if not named.keys() & {"problem", "options"} and _has_no_header(rows, names):
        named = {"problem": names[:1], "options": names[1:-1], "answer": names[-1:]} | named
        expected = "key"
    free = [name for name in names if not any(name in given for given in named.values())]

    def column(role: str, usual: Sequence[str]) -> str | None:
        return next(iter(named.get(role, [name for name in usual if name in free])), None)

    if not (problem := column("problem", PROBLEM)):
        raise InputError(
            f"the column 'problem' is missing. {listing} Name yours with columns={{'problem': ..., "
            "'options': ..., 'answer': ...}, or read a CSV that has no header with header=None."
        )
    options = {} if "wrong" in named else _options(named.get("options"), free, names)
    wrong = [] if options else named.get("wrong") or [name for name in free if _WRONG.fullmatch(name)]
    if not options and not wrong:
        raise InputError(
            "name the option columns A, B, C… without a gap, or option_A, option_B…, or pass "
            f"columns={{'options': ...}}. {listing}"
        )
    role = next((role for role in READINGS if role in named), "answer")
    # GPQA and AGIEval keep the answer under another name even when they have a column `answer`.
    first = ["correct_answer"] if wrong else ["label"] if options == "options" and "passage" in names else []
    answer = column(role, sorted([*first, *_ANSWER], key=lambda name: name not in filled))
    notes = {note: named[note][0] for note in NOTES if named.get(note)}
    if answer == "answer" and options == "choices" and "subject" in names:  # MMLU
        # Its answers are numbers. One in quotes, beside a real list, may be an option's text.
        numbered = any(isinstance(row.get(answer), Real) and row[answer] >= 0 for row in rows)
        all_text = all(isinstance(row.get("choices", ""), str) for row in rows)  # As in a CSV.
        expected, topic = "index" if numbered or all_text else None, "subject"
    else:  # MMLU-Pro and GPQA
        topic = "category" if answer == "answer_index" else "high-level_domain"
    if topic in free and "topic" not in names:
        notes.setdefault("topic", topic)
    expected = expected or READINGS.get("answer_key" if answer == "answerkey" else answer or "")
    passage = column("passage", ["passage"])
    second = role not in named and not wrong
    return Shape(problem, passage, options, wrong, answer, second, READINGS.get(role), expected, notes)


def _has_no_header(rows: list[dict[str, Any]], names: list[str]) -> bool:
    numbered = names == [str(number) for number in range(len(names))]
    return numbered and 2 * sum(ends_in_a_key(row.values()) for row in rows) > len(rows)


def _options(given: list[str] | None, free: list[str], names: list[str]) -> str | dict[str, str]:
    """The column that lists the options, or the column of each key. Empty if there is neither."""
    if given and len(given) > 1:
        return dict(zip(option_keys(len(given)), given, strict=True))
    if not given and "options" not in free:
        found = [re.fullmatch(r"option(?:_(.+)|([a-z]|\d+))|choice_?([a-r]|\d+)", name) for name in free]
        keyed = [((match[1] or match[2]).upper(), match[0]) for match in found if match and not match[3]]
        letters = sorted((name.upper(), name) for name in free if re.fullmatch("[a-z]", name))
        if not keyed and len(letters) > 1 and list(dict(letters)) == option_keys(len(letters)):
            keyed = letters
        keyed = keyed or [(match[3].upper(), match[0]) for match in found if match]
        if len(dict(keyed)) < len(keyed):
            raise InputError("two option columns have the same key")
        if keyed:
            return dict(keyed)
    if listed := given or [name for name in _LISTED_OPTIONS if name in free]:
        # ARC keeps its texts and their keys side by side, in `choices.text` and `choices.label`.
        return f"{listed[0]}.text" if f"{listed[0]}.text" in names else listed[0]
    return {}


def option_keys(count: int) -> list[str]:
    """Make keys for options that come without any.

    Args:
        count: The number of options.

    Returns:
        Letters from A or, for more than 26 options, numbers from 1.
    """
    return list(string.ascii_uppercase[:count] if count <= 26 else map(str, range(1, count + 1)))
