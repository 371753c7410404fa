"""Any number of checked problems, from a seed. `templates` explains why the options cannot leak."""

from __future__ import annotations

import hashlib
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from labkit.errors import InputError, check_count
from mathprobe.problems.items import Items, data_set
from mathprobe.problems.questions import WORDINGS, Sample, make_sample
from mathprobe.problems.variants import translated

if TYPE_CHECKING:
    from mathprobe.problems.templates.parts import Problem, Template

Setting = tuple[bool, bool]
SETTINGS: tuple[Setting, ...] = ((False, False), (False, True), (True, False), (True, True))
KEYS = "ABCD"
TWO_SLIPS = "two slips"
# Options lie much further apart than the check's tolerance, so the check can tell any two apart.
CHECK_TOLERANCE = 1e-7
SMALLEST_GAP = 1e-4
REPEATS_BEFORE_STRETCH = 8


def generate_items(
    n: int, *, seed: int = 0, language: str = "en", topics: str | Iterable[str] | None = None
) -> Items:
    """A data set of `n` different problems with four options each, taking the templates in turn.

    `language` is "en" or "zh", and changes only the wording. `topics` picks among "calculus",
    "linear algebra" and "probability". A larger `n` extends a smaller one with the same seed.
    """
    from mathprobe.problems.templates import TOPICS  # Loads sympy, which nothing else needs.

    check_count("n", n)
    check_count("seed", seed, least=0)
    if language not in WORDINGS:
        raise InputError(f"language must be {' or '.join(map(repr, WORDINGS))}, not {language!r}")
    wanted = [*TOPICS] if topics is None else [topics] if isinstance(topics, str) else [*topics]
    if not wanted or any(topic not in TOPICS for topic in wanted):
        raise InputError(f"topics must be among {', '.join(map(repr, TOPICS))}, not {wanted!r}")
    by_topic = [[_samples(t, topic, seed) for t in TOPICS[topic]] for topic in TOPICS if topic in wanted]
    streams = [stream for turn in itertools.zip_longest(*by_topic) for stream in turn if stream]
    samples = map(next, itertools.islice(itertools.cycle(streams), n))
    return data_set([sample if language == "en" else translated(sample, language) for sample in samples])


def _samples(template: Template, topic: str, seed: int) -> Iterator[Sample]:
    from mathprobe.problems.templates.parts import show

    rng = random.Random(f"{seed}/{template.name}")
    for family in families(template, rng):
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
            "seed": int(seed),
        }
        yield make_sample(id, problem.en, texts, KEYS[order.index(right)], metadata)


def families(template: Template, rng: random.Random) -> Iterator[dict[Setting, Problem]]:
    """Endless sets of four sibling problems, each checked, with four different answers, and none repeated.

    A family is kept or dropped whole, before the sibling to ask is chosen: anything else could
    favour one sibling, and so leak the answer.
    """
    from mathprobe.problems.templates.parts import Draw

    seen: set[str] = set()
    stretch = repeats = 0
    while True:
        seed = rng.getrandbits(64)
        family = {setting: template.make(Draw(seed, stretch), *setting) for setting in SETTINGS}
        values = [_checked_value(problem) for problem in family.values()]
        if any(math.isclose(*pair, rel_tol=SMALLEST_GAP) for pair in itertools.combinations(values, 2)):
            continue
        if seen.isdisjoint(texts := [problem.en for problem in family.values()]):
            seen.update(texts)
            repeats = 0
            yield family
        elif (repeats := repeats + 1) % REPEATS_BEFORE_STRETCH == 0:
            stretch += 1


def _checked_value(problem: Problem) -> float:
    value = float(problem.exact)
    if not math.isclose(value, problem.numeric, rel_tol=CHECK_TOLERANCE, abs_tol=0 if value else 1e-8):
        raise ArithmeticError(
            f"{problem.en} sympy gives {problem.exact}, the numerical check {problem.numeric}"
        )
    return value


def _slips(template: Template, right: Setting, other: Setting) -> list[str]:
    """The slips that lead from one sibling's problem to another's answer."""
    steps = zip(template.switches, right, other, strict=True)
    return [switch.when_on if on else switch.when_off for switch, on, there in steps if on != there]
