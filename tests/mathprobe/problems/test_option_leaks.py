"""A guesser who sees only the options stays at chance. Run with `-s` for the figures."""

import random

import pytest
from option_guessers import guess

from mathprobe.problems.generator import generate_items
from mathprobe.problems.items import load_items, options
from mathprobe.problems.templates import TOPICS
from mathprobe.problems.templates.parts import Draw


def margin(n):
    """Three standard errors of chance, since 46 guessers each get a try."""
    return 3 * (0.25 * 0.75 / n) ** 0.5


def report(label, results):
    rules = [accuracy for name, accuracy in results.items() if not name.startswith("learned")]
    learned = [f"{name} {accuracy:.1%}" for name, accuracy in results.items() if name.startswith("learned")]
    print(f"\n{label}: {len(rules)} rules {min(rules):.1%} to {max(rules):.1%};", "; ".join(learned))


@pytest.mark.parametrize("seed", [None, 1, 2], ids=["bank", "seed 1", "seed 2"])
def test_every_guesser_stays_at_chance(seed):
    samples = (load_items("bank") if seed is None else generate_items(600, seed=seed))["samples"]
    results = guess(
        [[option.text for option in options(sample)] for sample in samples],
        [[option.correct for option in options(sample)] for sample in samples],
        [sample["metadata"]["cluster"] for sample in samples],
    )
    report("bank" if seed is None else f"seed {seed}", results)
    assert {name: value for name, value in results.items() if abs(value - 0.25) > margin(len(samples))} == {}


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


def test_what_a_template_draws_does_not_depend_on_its_switches():
    for template in (template for templates in TOPICS.values() for template in templates):
        draws = [Draw(7) for _ in range(4)]
        for i, draw in enumerate(draws):
            template.make(draw, i > 1, i % 2 == 1)
        assert len({draw.number(0, 10**9) for draw in draws}) == 1, template.name
