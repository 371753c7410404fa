"""Levels 2 to 4: balanced, right when worked by hand, and with options that are all plausible."""

import hashlib
import json
from collections import Counter

import pytest
from option_guessers import value_of

from labkit.files import CANARY, data_path
from mathprobe import generate_items, load_items, options, vary
from mathprobe.problems.items import level_of

HARD = load_items("bank-hard")["samples"]


def test_level_1_is_as_it_was_released():
    made = json.dumps(generate_items(60, seed=5, level=1))
    assert hashlib.sha256(made.encode()).hexdigest()[:16] == "b3bb6e47574c2f9b"


def test_a_generated_problem_without_a_level_is_of_level_1():
    assert {level_of(sample) for sample in load_items("bank-zh")["samples"]} == {1}
    assert {level_of(sample) for sample in load_items("five")["samples"]} == {None}


def test_the_hard_bank_is_seed_zero_in_both_languages():
    assert generate_items(39, level=[2, 3, 4])["samples"] == HARD[:39]
    assert generate_items(3, level=3)["samples"] == [one for one in HARD if one["metadata"]["level"] == 3][:3]
    assert vary("bank-hard", "zh") == load_items("bank-hard-zh")


def test_the_hard_bank_is_balanced_and_never_repeats_a_problem():
    cells = Counter((sample["metadata"]["level"], sample["metadata"]["topic"]) for sample in HARD)
    assert {level for level, _ in cells} == {2, 3, 4}
    assert list(cells.values()) == [40] * 9
    assert list(Counter(sample["metadata"]["cluster"] for sample in HARD).values()) == [10] * 36
    assert len({sample["input"]["state"] for sample in HARD}) == 360


def test_no_option_can_be_ruled_out_by_its_sign_or_its_range():
    for sample in HARD:
        values, text = [value_of(option.text) for option in options(sample)], sample["input"]["state"]
        assert all(0 < a / b <= 3 + 1e-9 for a in values for b in values), text
        if "Find the probability" in text or "Find P(" in text:
            assert all(0 < value < 1 for value in values), text


@pytest.mark.parametrize(
    ("wording", "answer", "slip", "slipped"),
    [
        ("x = -t^2 + 4·t, y = 2·t^3 - 8·t. Find d²y/dx²", "5/2", "missed inner derivative", "5"),
        ("rates 5, 5, 7 respectively. Find P(max(X, Y) < Z)", "25/102", "independence assumed", "25/144"),
        ("-2·e^(2·x), with y(0) = 6 and y'(0) = 5", "14 - 8·ln(2)", "sign error", "8·ln(2) + 14"),
        (
            "4/9, and otherwise tails (T). It is tossed until the last tosses read HTTHH",
            "62649/1600",
            "overlap ignored",
            "59049/1600",
        ),
        ("(7·x^2 + 2)/((x^2 + 16)^2·(x^2 + 4))", "61·π/2304", "wrong pole doubled", "π/18"),
        ("1/3, 7/18, 1/18, 2/9", "61/11", "joint taken for conditional", "183/44"),
    ],
)
def test_problems_worked_by_hand(wording, answer, slip, slipped):
    [sample] = [sample for sample in HARD if wording in sample["input"]["state"]]
    by_slip = {option.slip: option.text for option in options(sample)}
    assert (by_slip[None], by_slip[slip]) == (answer, slipped)


@pytest.mark.parametrize("name", ["bank", "bank-zh", "bank-hard", "bank-hard-zh"])
def test_our_banks_carry_the_canary_outside_their_samples(name):
    assert CANARY in data_path(f"problems/{name}.json").read_text(encoding="utf-8")
    assert CANARY not in json.dumps(load_items(name))
