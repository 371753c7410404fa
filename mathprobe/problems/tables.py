"""A table with one problem per row, turned into samples in the standard wording.

Whatever one row cannot settle is decided once for the table: how its answers are read, whether its options
have prefixes, its language, and whether to shuffle.
"""

import hashlib
import math
import random
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from labkit.errors import InputError
from mathprobe.problems import cells as read
from mathprobe.problems.answer_keys import Answer, choose_reading
from mathprobe.problems.questions import CHINESE, WORDINGS, Sample, make_sample
from mathprobe.problems.shapes import NOTES, Shape, find_shape
from mathprobe.problems.sources import MAX_ROWS, Row

FEWEST_TO_SHUFFLE = 3
_LANGUAGES = {"english": "en", "chinese": "zh", "中文": "zh"}
_ENGLISH = re.compile(r"(?<![\\\w])[A-Za-z]{2,} [A-Za-z]{2,}")
_ANSWER_LIKE = re.compile(r"(^|[_.])(ans|answers?|correct|gold|key|labels?|solution|truth)($|[_.])|答案")
_PADDING = "N/A"


class _Problem(NamedTuple):
    text: str
    answer: Answer
    notes: dict[str, str]  # The row's other cells.
    key: str | None = None  # The right option, once the table's answers have been read.


def table_samples(
    rows: list[Row], named: dict[str, list[str]], *, language: str | None, shuffle: bool | None, seed: int
) -> list[Row]:
    """Turn each row of a table into a sample, or into the reason why it cannot be one.

    Args:
        rows: The table.
        named: The columns that the user named, from `checked_columns`.
        language: The language of the questions, or None to go by the problems.
        shuffle: Whether to shuffle the options, or None to do so if the right one always comes first.
        seed: The seed of the shuffle.

    Returns:
        A sample or an `InputError` in the place of each row that is not blank.
    """
    if len(rows) > MAX_ROWS:
        raise InputError(f"more than the limit of {MAX_ROWS:,} rows")
    rows = [row for row in each(rows, _cells) if row.content]
    if not rows:
        raise InputError("no problems were found")
    if not (table := _good(rows)):
        return rows
    filled = {name for cells in table for name, value in cells.items() if not _is_empty(value)}
    shape = find_shape(table, filled, named)
    _warn_of_lost_options(rows, shape)
    given = _good(each(rows, lambda cells: read.options_of(cells, shape)))
    prefixed = 2 * sum(map(read.is_prefixed, given)) >= len(given)
    rows = each(rows, lambda cells: _problem(cells, shape, prefixed))
    if not (problems := _good(rows)):
        return rows
    reading = "key" if shape.wrong else shape.reading
    answers = [problem.answer for problem in problems if problem.answer.cell]
    reading = reading or choose_reading(answers, shape.answer or "", shape.expected or "key" * prefixed)
    rows = each(rows, lambda problem: _answered(problem, reading, shape))
    if named.get("answer") != []:
        _check_for_answers(rows, shape)
    if shuffle is None:
        shuffle = bool(shape.wrong) or _always_first(_good(rows))
    if shuffle:
        rows = each(rows, lambda problem: _shuffled(problem, seed))
    for number, row in enumerate(rows, 1):  # Bad rows count, so that mending one changes no other id.
        if isinstance(row.content, _Problem):
            row.content.notes.setdefault("id", f"problem-{number}")
    usual = _usual_language([problem.text for problem in problems])
    return each(rows, lambda problem: _sample(problem, language or problem.notes.get("language", usual)))


def each(rows: list[Row], step: Callable[[Any], Any]) -> list[Row]:
    """Take every good row one step further.

    Args:
        rows: Rows, of which some may already hold an `InputError`.
        step: Makes a row's next content, or raises `InputError`.

    Returns:
        The rows with their new content, or with the error that stopped them.
    """
    done = []
    for place, content in rows:
        try:
            done.append(Row(place, content if isinstance(content, InputError) else step(content)))
        except (InputError, RecursionError) as error:
            done.append(Row(place, InputError(str(error))))
    return done


def _good(rows: list[Row]) -> list[Any]:
    return [row.content for row in rows if not isinstance(row.content, InputError)]


def _is_empty(value: Any) -> bool:
    return len(value) == 0 if isinstance(value, (dict, *read.LISTS)) else not read.text_of(value)


def _cells(record: dict[Any, Any]) -> dict[str, Any]:
    cells = read.flattened(record)
    return {} if all(map(_is_empty, cells.values())) else cells


def _warn_of_lost_options(rows: list[Row], shape: Shape) -> None:
    """Point out missing cells among the options, where nearly every row has them all.

    pandas reads the options "None" and "N/A" as missing, and the problem would be asked without them.
    """
    columns = shape.wrong if isinstance(shape.options, str) else shape.options.values() or shape.wrong
    places = [
        place
        for place, cells in rows
        if isinstance(cells, dict) and any(_is_nan(cells.get(name)) for name in columns)
    ]
    if 0 < 2 * len(places) < len(rows):
        warnings.warn(
            f"An option is missing in {len(places)} of {len(rows)} rows, first in {places[0]}. If pandas "
            "read the file, it may have been None or N/A: pass the path, or read with keep_default_na=False.",
            stacklevel=4,
        )


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _problem(cells: dict[str, Any], shape: Shape, prefixed: bool) -> _Problem:
    if isinstance(cells.get(shape.problem), (dict, *read.LISTS)):
        raise InputError(
            "the problem must be text. Name a field inside it, as in columns={'problem': 'a.b'}."
        )
    if not (text := read.text_of(cells.get(shape.problem))):
        raise InputError("the problem is empty")
    given = read.options_of(cells, shape)
    answer = read.answer_of(cells.get(shape.answer or ""))
    if shape.wrong:
        if not answer:
            raise InputError("the right answer is empty")
        answer = next(iter(given))
    listed = (
        [shape.options.removesuffix(".text")] if isinstance(shape.options, str) else shape.options.values()
    )
    used = {shape.problem, shape.passage, shape.answer, *shape.wrong, *listed}
    notes = {
        name: note
        for name, value in (cells | {name: cells.get(column) for name, column in shape.notes.items()}).items()
        if name not in used or name in shape.notes
        if name.rpartition(".")[0] not in used and not isinstance(value, dict)
        if (note := read.text_of(value))
    }
    if passage := read.text_of(cells.get(shape.passage or "")):
        text = f"{passage}\n\n{text}"
        # Problems about one passage are not independent.
        digest = hashlib.sha256(passage.encode(errors="replace")).hexdigest()
        notes.setdefault("cluster", notes.get("template", f"passage-{digest[:10]}"))
    return _Problem(text, Answer(answer, read.without_prefixes(given, usual=prefixed), given), notes)


def _check_for_answers(rows: list[Row], shape: Shape) -> None:
    """Refuse a table that seems to have answers, if none was read."""
    problems = _good(rows)
    if not problems or any(problem.key for problem in problems):
        return
    without = "To load the problems without answers, pass columns={'answer': None}."
    if shape.answer:
        fault = next((f" ({place}: {why})" for place, why in rows if isinstance(why, InputError)), "")
        raise InputError(f"the column {shape.answer!r} holds no answer that can be used{fault}. {without}")
    known = {*NOTES, *shape.notes.values()}
    for name in dict.fromkeys(name for problem in problems for name in problem.notes if name not in known):
        answers = (problem.answer._replace(cell=problem.notes.get(name, "")) for problem in problems)
        if _ANSWER_LIKE.search(name) or all(answer.matches("written") for answer in answers):
            raise InputError(
                f"the column {name!r} seems to hold the answers. To use it, pass "
                f"columns={{'answer': {name!r}}}. {without}"
            )


def _answered(problem: _Problem, reading: str, shape: Shape) -> _Problem:
    """The problem with its right key, and with only the options that are to be asked."""
    answer = problem.answer
    texts = {key: text for key, text in answer.texts.items() if text}
    # MMLU-Pro pads its lists to one length.
    padded = shape.answer == "answer_index" or [*texts.values()].count(_PADDING) > 1
    padding = [key for key, text in texts.items() if padded and text == _PADDING]
    seen: dict[str, str] = {}
    for key, text in texts.items():
        if key not in padding and seen.setdefault(text, key) != key:
            raise InputError(f"options {seen[text]} and {key} are both {text!r:.40}")
    right = answer.key(reading) if answer.cell else None
    # MMLU-Pro and AGIEval have a column `answer` beside the one that is read. The two must agree.
    second = answer._replace(cell=problem.notes.pop("answer", "") if shape.second_answer else "")
    if second.cell != answer.cell and (keys := second.matches("written")):
        if right and right not in keys:
            raise InputError(f"{shape.answer!r} names option {right}, but 'answer' names option {keys[0]}")
        right = right or second.key("written")
    texts = {key: text for key, text in texts.items() if key == right or key not in padding}
    if len(texts) < 2:
        raise InputError(f"a problem needs at least 2 options; found {len(texts)}")
    return problem._replace(answer=answer._replace(texts=texts), key=right)


def _always_first(problems: list[_Problem]) -> bool:
    firsts = [problem.key == next(iter(problem.answer.texts)) for problem in problems if problem.key]
    if found := len(firsts) >= FEWEST_TO_SHUFFLE and all(firsts):
        warnings.warn(
            "The right answer always comes first, so the options were shuffled. "
            "To keep their order, pass shuffle=False to load_items.",
            stacklevel=4,
        )
    return found


def _shuffled(problem: _Problem, seed: int) -> _Problem:
    texts = problem.answer.texts
    # Seeded by its own content, so that a problem is asked the same way in every subset of the table.
    content = repr((int(seed), problem.text, *texts.values())).encode(errors="replace")
    order = random.Random(content).sample(list(texts), len(texts))
    # A letter or a number names a place, and stays there. A key such as "up" moves with its option.
    keys = texts if all(len(key) == 1 or key.isdigit() for key in texts) else order
    moved = dict(zip(order, keys, strict=True))
    renamed = {f"slip_{old.lower()}": f"slip_{new.lower()}" for old, new in moved.items()}
    return _Problem(
        problem.text,
        problem.answer._replace(texts={new: texts[old] for old, new in moved.items()}),
        {renamed.get(name, name): note for name, note in problem.notes.items()} | {"shuffle_seed": str(seed)},
        moved.get(problem.key or ""),
    )


def _usual_language(texts: list[str]) -> str:
    """The language of most problems. A bare formula has none."""
    votes = [1 if CHINESE.search(text) else -1 if _ENGLISH.search(text) else 0 for text in texts]
    return "zh" if sum(votes) > 0 else "en"


def _sample(problem: _Problem, language: str) -> Sample:
    code = _LANGUAGES.get(language.lower(), re.split("[-_]", language.lower())[0])
    if code not in WORDINGS:
        raise InputError(f"the language is {language!r:.40}; it must be {' or '.join(WORDINGS)}")
    notes, texts = dict(problem.notes), problem.answer.texts
    id = notes.pop("id")
    slips = {key: slip for key in texts if (slip := notes.pop(f"slip_{key.lower()}", ""))}
    metadata = {"cluster": notes.get("template", id), **notes, "language": code, "slips": slips}
    return make_sample(id, problem.text, texts, problem.key, metadata)
