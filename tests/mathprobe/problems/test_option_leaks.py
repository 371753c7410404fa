"""A guesser who sees only the options stays at chance. Run with `-s` for the figures."""

import functools
import random

import pytest
from option_guessers import guess
from scipy.stats import norm

from mathprobe import generate_items, load_items, options


def margin(n):
    """The two-sided 5% bound around chance, shared among the 46 guessers on each of 6 sets."""
    return norm.isf(0.025 / (46 * 6)) * (0.25 * 0.75 / n) ** 0.5


def report(label, results):
    rules = [accuracy for name, accuracy in results.items() if not name.startswith("learned")]
    learned = [f"{name} {accuracy:.1%}" for name, accuracy in results.items() if name.startswith("learned")]
    print(f"\n{label}: {len(rules)} rules {min(rules):.1%} to {max(rules):.1%};", "; ".join(learned))


@functools.cache
def problems(name):
    kind, _, number = name.partition(" ")
    if kind == "seed":
        return generate_items(120, seed=int(number))["samples"]
    if kind == "level":
        return [one for one in problems("bank-hard") if one["metadata"]["level"] == int(number)]
    return load_items(name)["samples"]


@pytest.mark.parametrize("name", ["bank", "seed 1", "bank-hard", "level 2", "level 3", "level 4"])
def test_every_guesser_stays_at_chance(name):
    samples = problems(name)
    results = guess(
        [[option.text for option in options(sample)] for sample in samples],
        [[option.correct for option in options(sample)] for sample in samples],
        [sample["metadata"]["cluster"] for sample in samples],
    )
    report(name, results)
    assert {rule: value for rule, value in results.items() if abs(value - 0.25) > margin(len(samples))} == {}


def test_the_guessers_catch_distractors_made_by_changing_the_answer():
    rng = random.Random(0)
    answers = [rng.randint(3, 99) for _ in range(300)]
    rows = [rng.sample([answer, -answer, answer + 1, 2 * answer], 4) for answer in answers]
    results = guess(
        [list(map(str, row)) for row in rows],
        [[value == answer for value in row] for row, answer in zip(rows, answers, strict=True)],
        [i % 30 for i in range(300)],
    )
    report("control", results)
    for name in ("value, rank 2", "relatives, rank 4", "shared tokens, rank 4", "learned, folds by template"):
        assert results[name] > 0.25 + margin(300)
