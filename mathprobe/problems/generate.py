"""Any number of checked problems from a seed, and paired variants of any problems."""

import hashlib
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from labkit.errors import Count, InputError, check, checked
from mathprobe.problems.items import (
    WORDINGS,
    Items,
    Language,
    Sample,
    Seed,
    Source,
    data_set,
    load_items,
    make_sample,
    options,
    standard_language,
)

if TYPE_CHECKING:
    from mathprobe.problems.templates.parts import Problem, Template

Form = Literal["plain", "rotated", "negated", "options_shown", "answer_absent", Language]
Topics = Annotated[list[Literal["calculus", "linear algebra", "probability"]], Field(min_length=1)]
Levels = Annotated[list[Annotated[Count, Field(le=4)]], Field(min_length=1)]
Setting = tuple[bool, bool]
SETTINGS: tuple[Setting, ...] = ((False, False), (False, True), (True, False), (True, True))
KEYS = "ABCD"
TWO_SLIPS = "two slips"
# Options lie much further apart than the check's tolerance, so the check can tell any two apart.
CHECK_TOLERANCE = 1e-7
SMALLEST_GAP = 1e-4
# Above level 1, the options share their sign, and the largest is at most this many times the smallest.
WIDEST_RATIO = 3
REPEATS_BEFORE_STRETCH = 8


@checked
def generate_items(
    n: Count,
    *,
    seed: Seed = 0,
    language: Language = "en",
    topics: "str | Iterable[str] | None" = None,
    level: "int | Iterable[int]" = 1,
) -> Items:
    """Generate different problems with four options each, taking the templates in turn.

    Args:
        n: The number of problems. A larger number extends a smaller one with the same seed.
        seed: The seed of the numbers drawn.
        language: "en" or "zh". It changes only the wording.
        topics: One or more of "calculus", "linear algebra" and "probability". The default is all three.
        level: From 1 (first-year routine) to 4 (multi-step problems of a third-year course), or several
            levels to take in turn.

    Returns:
        A data set, in which every answer is exact and has passed a numerical check.

    Example:
        >>> [sample["metadata"]["level"] for sample in generate_items(3, level=[2, 3, 4])["samples"]]
        [2, 3, 4]
    """
    from mathprobe.problems.templates import LEVELS, TOPICS  # This loads sympy, which nothing else needs.

    levels = check(Levels, level if isinstance(level, Iterable) else [level], "level")
    topics = [topics] if isinstance(topics, str) else topics
    wanted = TOPICS if topics is None else check(Topics, topics, "topics")
    groups = [
        [_samples(template, topic, one, seed) for template in LEVELS[one][topic]]
        for topic, one in itertools.product(TOPICS, LEVELS)
        if topic in wanted and one in levels
    ]
    streams = [stream for turn in itertools.zip_longest(*groups) for stream in turn if stream]
    samples = map(next, itertools.islice(itertools.cycle(streams), n))
    return data_set([sample if language == "en" else _translated(sample, language) for sample in samples])


def _samples(template: "Template", topic: str, level: int, seed: int) -> Iterator[Sample]:
    from mathprobe.problems.templates.parts import show

    rng = random.Random(f"{seed}/{template.name}")
    for family in families(template, rng, close=level > 1):
        # Independent draws: balancing them would let other problems' answers hint at this one's.
        right, order = rng.choice(SETTINGS), rng.sample(SETTINGS, len(SETTINGS))
        settings, problem = dict(zip(KEYS, order, strict=True)), family[right]
        texts = {key: show(family[setting].exact) for key, setting in settings.items()}
        # The id follows the content, so that it never names two problems, whatever the seed.
        digest = hashlib.sha256("\n".join([problem.en, *texts.values()]).encode()).hexdigest()
        id = f"{template.name}-{digest[:10]}"
        slips = {key: _slips(template, right, setting) for key, setting in settings.items()}
        metadata = {
            "cluster": template.name,
            "topic": topic,
            "working": template.working,
            "slips": {key: made[0] if len(made) == 1 else TWO_SLIPS for key, made in slips.items() if made},
            "translations": {"zh": problem.zh},
            "seed": seed,
            **({"level": level} if level > 1 else {}),
        }
        yield make_sample(id, problem.en, texts, KEYS[order.index(right)], metadata)


def families(
    template: "Template", rng: random.Random, *, close: bool = False
) -> Iterator[dict[Setting, "Problem"]]:
    """Endless families of four sibling problems with different answers, of one sign and size if `close`."""
    from mathprobe.problems.templates.parts import Draw, UnusableDraw

    seen: set[str] = set()
    stretch = repeats = 0
    while True:
        seed = rng.getrandbits(64)
        try:
            family = {setting: template.make(Draw(seed, stretch), *setting) for setting in SETTINGS}
        except UnusableDraw:
            continue
        # A family is kept or dropped whole, since favouring one sibling would leak the answer.
        values = [_checked_value(problem) for problem in family.values()]
        if any(math.isclose(*pair, rel_tol=SMALLEST_GAP) for pair in itertools.combinations(values, 2)):
            continue
        if close and not all(0 < a * b <= WIDEST_RATIO * b * b for a, b in itertools.permutations(values, 2)):
            continue
        if seen.isdisjoint(texts := [problem.en for problem in family.values()]):
            seen.update(texts)
            repeats = 0
            yield family
        elif (repeats := repeats + 1) % REPEATS_BEFORE_STRETCH == 0:
            stretch += 1


def _checked_value(problem: "Problem") -> float:
    value = float(problem.exact)
    if not math.isclose(value, problem.numeric, rel_tol=CHECK_TOLERANCE, abs_tol=0 if value else 1e-8):
        raise ArithmeticError(
            f"{problem.en} sympy gives {problem.exact}, the numerical check {problem.numeric}"
        )
    return value


def _slips(template: "Template", right: Setting, other: Setting) -> list[str]:
    """The slips that lead from one sibling's problem to another's answer."""
    steps = zip(template.switches, right, other, strict=True)
    return [switch.when_on if on else switch.when_off for switch, on, there in steps if on != there]


def vary(items: Source, form: str, *more: str) -> Items:
    """Ask every problem again with one thing changed. The forms are:

    - "plain": unchanged, to run beside the others, as in `vary("bank", "plain", "negated")`.
    - "rotated": every option moves to the next key, and the last to the first.
    - "negated": each noul asks whether the answer differs; its reference follows the question as asked.
    - "options_shown": each noul also lists all the options.
    - "answer_absent": the right option is left out, so there is one option fewer.
    - "en", "zh": in that language.

    Args:
        items: Anything that `load_items` reads, in the standard wording.
        form: A form from the list above.
        *more: Further forms.

    Returns:
        A data set with each problem in each form. Every variant has an id of its own. In its metadata,
        `base` is the id of its problem, and `origins` gives each option's key in that problem.

    Example:
        >>> [sample["id"] for sample in vary("five", "plain", "negated")["samples"]][4:6]
        ['five-5', 'five-1.negated']
    """
    forms = [check(Form, name, "form") for name in dict.fromkeys((form, *more))]
    samples = load_items(items)["samples"]
    variants = [_variant(sample, name) for name in forms for sample in samples]
    return load_items(data_set(variants))


def _variant(sample: Sample, form: str) -> Sample:
    if form == "plain":
        return sample
    if form in WORDINGS:
        return _translated(sample, form)
    texts, answer, metadata = _taken_apart(sample)
    keys = list(texts)
    origins = keys[-1:] + keys[:-1] if form == "rotated" else keys
    if form == "answer_absent":
        if answer is None or len(keys) < 3:
            raise InputError(f"{sample['id']}: answer_absent needs a known answer and at least 3 options")
        origins = [key for key in keys if key != answer]
    # The keys close up, since a gap in them would show where the answer was.
    moved = dict(zip(keys, origins, strict=False))
    slips = {option.key: option.slip for option in options(sample)}
    metadata |= {
        "form": form,
        "origins": moved,
        "slips": {key: slips[origin] for key, origin in moved.items() if slips[origin]},
    }
    return make_sample(
        f"{sample['id']}.{form}",
        sample["input"]["state"],
        {key: texts[origin] for key, origin in moved.items()},
        next((key for key, origin in moved.items() if origin == answer), None),
        metadata,
    )


def _translated(sample: Sample, language: str) -> Sample:
    """A plain sample in another language, from the `translations` in its metadata."""
    texts, answer, metadata = _taken_apart(sample)
    if metadata["language"] == language:
        return sample
    known = metadata.get("translations")
    if not isinstance(known, dict) or language not in known:
        raise InputError(f"{sample['id']}: its metadata has no translations.{language}")
    others = {**known, metadata["language"]: sample["input"]["state"]}
    problem = others.pop(language)
    # Translating back restores the base problem, and so its id.
    id = f"{sample['id']}.{language}" if sample["id"] == metadata["base"] else metadata["base"]
    return make_sample(id, problem, texts, answer, metadata | {"language": language, "translations": others})


def _taken_apart(sample: Sample) -> tuple[dict[str, str], str | None, dict[str, Any]]:
    """A sample's option texts, right key and metadata, provided that they rebuild it exactly."""
    found = options(sample)
    texts = {option.key: option.text for option in found}
    answer = next((option.key for option in found if option.correct), None)
    metadata = {"base": sample["id"], "form": "plain", **(sample.get("metadata") or {})}
    if metadata["form"] != "plain":
        raise InputError(f"{sample['id']}: only a plain problem can be varied, not {metadata['form']!r}")
    if not (language := standard_language(sample)):
        raise InputError(
            f"{sample['id']}: its questions have their own wording, so a variant would differ from it in "
            "more than one thing. Load the problems from a table to give them the standard wording."
        )
    return texts, answer, metadata | {"language": language}
