"""Any number of checked problems from a seed."""

import hashlib
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from pydantic import Field

from labkit.errors import Count, check, checked
from mathprobe.problems.items import Items, Language, Sample, Seed, data_set, make_sample, variant
from mathprobe.problems.templates import LEVELS, TOPICS
from mathprobe.problems.templates.parts import Draw, Problem, Template, UnusableDraw, show

Topics = Annotated[list[Literal["calculus", "linear algebra", "probability"]], Field(min_length=1)]
Levels = Annotated[list[Annotated[Count, Field(le=4)]], Field(min_length=1)]
Setting = tuple[bool, bool]
SETTINGS = [(False, False), (False, True), (True, False), (True, True)]
KEYS = "ABCD"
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
    return data_set([variant(sample, language) for sample in samples])


def _samples(template: Template, topic: str, level: int, seed: int) -> Iterator[Sample]:
    rng = random.Random(f"{seed}/{template.name}")
    for family in families(template, rng, close=level > 1):
        # Independent draws: balancing them would let other problems' answers hint at this one's.
        right = rng.choice(SETTINGS)
        order = rng.sample(SETTINGS, len(SETTINGS))
        settings = dict(zip(KEYS, order, strict=True))
        problem = family[right]
        texts = {key: show(family[setting].exact) for key, setting in settings.items()}
        # The id follows the content, so that it never names two problems, whatever the seed.
        digest = hashlib.sha256("\n".join([problem.en, *texts.values()]).encode()).hexdigest()
        id = f"{template.name}-{digest[:10]}"
        metadata = {
            "cluster": template.name,
            "topic": topic,
            "working": template.working,
            "slips": {
                key: _slip(template, right, other) for key, other in settings.items() if other != right
            },
            "translations": {"zh": problem.zh},
            "seed": seed,
        }
        if level > 1:
            metadata["level"] = level
        yield make_sample(id, problem.en, texts, KEYS[order.index(right)], metadata)


def families(template: Template, rng: random.Random, close: bool = False) -> Iterator[dict[Setting, Problem]]:
    """Endless families of four sibling problems with different answers, of one sign and size if `close`."""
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
        texts = [problem.en for problem in family.values()]
        if seen.isdisjoint(texts):
            seen.update(texts)
            repeats = 0
            yield family
        else:
            repeats += 1
            if repeats % REPEATS_BEFORE_STRETCH == 0:
                stretch += 1


def _checked_value(problem: Problem) -> float:
    value = float(problem.exact)
    if not math.isclose(value, problem.numeric, rel_tol=CHECK_TOLERANCE, abs_tol=0 if value else 1e-8):
        raise ArithmeticError(f"{problem.en} sympy gives {value}, the numerical check {problem.numeric}")
    return value


def _slip(template: Template, right: Setting, other: Setting) -> str:
    """The slip that leads from one sibling's problem to another's answer."""
    steps = zip(template.switches, right, other, strict=True)
    made = [switch.when_on if on else switch.when_off for switch, on, there in steps if on != there]
    return made[0] if len(made) == 1 else "two slips"
