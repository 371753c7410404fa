"""The generated problems are right, different, reproducible, and what the bank holds."""

import itertools
import random
import re
import subprocess
import sys
from collections import Counter

import pytest
import sympy as sp
from option_guessers import value_of

from mathprobe import InputError, generate_items, load_items, options, vary
from mathprobe.problems.generate import SETTINGS, families
from mathprobe.problems.templates import LEVELS, calculus, linear_algebra, probability
from mathprobe.problems.templates.parts import show

TEMPLATES = [template for topics in LEVELS.values() for group in topics.values() for template in group]
BANK = load_items("bank")["samples"]
CHINESE = load_items("bank-zh")["samples"]


def test_the_bank_is_seed_zero_in_both_languages():
    assert generate_items(90)["samples"] == BANK[:90]
    assert vary("bank", "zh")["samples"] == CHINESE
    assert generate_items(3, language="zh")["samples"] == CHINESE[:3]


def test_the_bank_is_balanced_and_never_repeats_a_problem():
    def counts(*fields):
        return Counter(tuple(sample["metadata"][field] for field in fields) for sample in BANK)

    assert list(counts("cluster").values()) == [10] * 30
    assert list(counts("topic").values()) == [100] * 3
    assert len(counts("topic", "working")) == 9
    assert len({sample["input"]["state"] for sample in BANK + CHINESE}) == 600


def test_one_option_is_right_and_each_other_is_a_named_slip_of_another_value():
    for sample in BANK + load_items("bank-hard")["samples"]:
        found = options(sample)
        assert sorted(option.correct for option in found) == [False, False, False, True]
        assert all((option.slip is None) == option.correct for option in found)
        assert len({f"{value_of(option.text):.5g}" for option in found}) == 4


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda template: template.name)
def test_a_templates_siblings_share_their_draws_and_print_their_numerical_answers_in_both_languages(template):
    next_draws = []

    def make(draw, *switches):
        problem = template.make(draw, *switches)
        next_draws.append(draw.number(0, 10**9))
        return problem

    family = next(families(template._replace(make=make), random.Random(1)))
    assert len(set(next_draws[-4:])) == 1
    assert len({problem.zh for problem in family.values()}) == 4
    for problem in family.values():
        assert value_of(show(problem.exact)) == pytest.approx(problem.numeric, rel=1e-6, abs=1e-8)
        assert set(re.findall(r"-?\d+", problem.en)) == set(re.findall(r"-?\d+", problem.zh))
        assert re.search("[\u4e00-\u9fff]", problem.zh)


class Given:
    """Stands in for `Draw`, with numbers chosen so that the problem can be worked by hand."""

    def __init__(self, *values):
        self.values = list(values)

    def number(self, *_):
        return self.values.pop(0)

    signed = pick = matrix = number


@pytest.mark.parametrize(
    ("template", "numbers", "wording", "answer", "slip", "slipped"),
    [
        (calculus.by_parts, [1, 0, 1], "x·e^x with respect to x from 0 to 1", "1", "by parts", "e"),
        (calculus.chain_rule, [1, 2, 3, 1, 5], "5·x + 2·(2·x - 1)^3", "17", "inner derivative", "11"),
        (probability.memoryless_wait, [1, 1, 1], "P(X > 2 | X > 1)", "e^(-1)", "unconditional", "e^(-2)"),
        (probability.conditional_count, [3, 1, 2, 4], "Given that", "3/4", "unconditional", "1/2"),
        (probability.two_draws, [2, 2], "without replacement", "1/6", "independence", "1/4"),
        (linear_algebra.determinant_2, [[[1, 2], [3, 4]]], "[[1, 2], [3, 4]]", "-2", "sign", "10"),
    ],
)
def test_a_slip_made_by_hand_gives_the_siblings_answer(template, numbers, wording, answer, slip, slipped):
    problem = template.make(Given(*numbers), False, False)
    assert wording in problem.en
    assert show(problem.exact) == answer
    assert slip in template.switches[0].when_off
    assert show(template.make(Given(*numbers), True, False).exact) == slipped


def test_slips_are_named_from_the_side_of_the_problem_asked():
    for sample in (sample for sample in BANK if sample["metadata"]["cluster"] == "conditional_count"):
        slip = "unconditional probability" if "Given" in sample["input"]["state"] else "extra conditioning"
        assert set(sample["metadata"]["slips"].values()) == {slip, "complement", "two slips"}


def test_an_answer_that_fails_the_numerical_check_stops_the_generator():
    def wrong(draw, first, second):
        problem = linear_algebra.determinant_2.make(draw, first, second)
        return problem._replace(exact=problem.exact + sp.Rational(1, 1000))

    with pytest.raises(ArithmeticError, match="numerical check"):
        next(families(linear_algebra.determinant_2._replace(make=wrong), random.Random(0)))


def test_a_template_that_runs_out_of_small_numbers_takes_larger_ones():
    # Its first ranges allow only 108 families.
    made = itertools.islice(families(linear_algebra.scaled_determinant, random.Random(0)), 400)
    assert len({family[setting].en for family in made for setting in SETTINGS}) == 1600


def test_seed_and_topics():
    chosen = generate_items(4, topics="probability")["samples"]
    assert chosen == [sample for sample in BANK if sample["metadata"]["topic"] == "probability"][:4]
    other = generate_items(4, seed=1, topics=["probability"])["samples"]
    assert not {sample["id"] for sample in chosen} & {sample["id"] for sample in other}


@pytest.mark.parametrize(
    "bad",
    [{"n": 0}, {"n": 2.5}, {"n": True}, {"seed": None}, {"language": "fr"}, {"topics": ["art"]}]
    + [{"level": level} for level in (0, 5, "2", 2.5, True, None, [], [2, 7])],
)
def test_bad_arguments_are_refused_by_name(bad):
    with pytest.raises(InputError, match=f"^{next(iter(bad))}: "):
        generate_items(**{"n": 1, **bad})


def test_sympy_loads_only_to_generate():
    code = "import sys, mathprobe as m; m.vary('five', 'zh'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "mathprobe.problems.items" in loaded.split()
    assert "sympy" not in loaded.split()
