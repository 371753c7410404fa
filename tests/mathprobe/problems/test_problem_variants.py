"""Each variant changes one thing, and can be matched to its problem option by option."""

import pandas as pd
import pytest

from mathprobe import InputError, load_items, options, vary

ALL = ("plain", "rotated", "negated", "options_shown", "answer_absent", "zh")


def first(form):
    """A variant of the problem with the options e - 1, 1 (right), e - 2 and e."""
    return vary("five", form)["samples"][0]


def test_every_option_of_every_variant_matches_its_origin():
    bank = load_items("bank")
    del bank["samples"][30:]  # One problem of each template.
    plain = {
        (sample["id"], option.key): (option.text, option.correct, option.slip)
        for sample in bank["samples"]
        for option in options(sample)
    }
    samples = vary(bank, *ALL)["samples"]
    assert len({sample["id"] for sample in samples}) == 180
    for sample in samples:
        for option in options(sample):
            assert plain[sample["metadata"]["base"], option.origin] == (
                option.text,
                option.correct,
                option.slip,
            )


def test_rotated_moves_the_answer_with_its_option():
    assert [option.text for option in options(first("rotated"))] == ["e", "e - 1", "1", "e - 2"]
    assert first("rotated")["reference"]["answer"] == {"choice": "C"}


def test_negated_asks_the_opposite_and_its_reference_follows():
    sample, plain = first("negated"), first("plain")["input"]["questions"]
    questions = sample["input"]["questions"]
    assert "different from 1?" in questions["is_B"]["instructions"]
    assert questions["is_B"]["criteria"]["true"] == plain["is_B"]["criteria"]["false"]
    assert questions["answer"] == plain["answer"]
    assert [sample["reference"][f"is_{key}"]["noul"] for key in "ABCD"] == [1, 0, 1, 1]
    assert all(option.negated for option in options(sample))


def test_only_options_shown_lets_a_noul_see_the_other_options():
    assert "e - 1; 1; e - 2; e" in first("options_shown")["input"]["questions"]["is_B"]["instructions"]
    assert "e - 2" not in str(first("plain")["input"]["questions"]["is_B"])


def test_answer_absent_leaves_no_right_option_and_no_gap():
    sample = first("answer_absent")
    assert sample["input"]["questions"]["answer"]["criteria"] == {"A": "e - 1", "B": "e - 2", "C": "e"}
    assert sample["reference"] == {f"is_{key}": {"noul": 0} for key in "ABC"}


def test_translation_goes_both_ways_and_combines_with_a_form():
    assert vary("five", "zh") == load_items("five-zh")
    assert vary("five-zh", "en") == load_items("five")
    sample = vary("five-zh", "negated")["samples"][0]
    assert (sample["id"], sample["metadata"]["base"]) == ("five-1.zh.negated", "five-1")
    assert "不同" in sample["input"]["questions"]["is_A"]["instructions"]


def test_what_cannot_be_varied_is_refused():
    mine = pd.DataFrame({"problem": ["1 + 1?"], "A": [1], "B": [2], "answer": ["B"]})
    assert vary(mine, "rotated")["samples"][0]["reference"]["answer"] == {"choice": "A"}
    reworded = load_items("five")
    reworded["samples"][0]["input"]["questions"]["is_A"]["instructions"] = "Well?"
    for items, form, message in [
        (mine, "zh", "no translations.zh"),
        (mine, "answer_absent", "at least 3 options"),
        (mine, "upside_down", "^form: "),
        (vary(mine, "rotated"), "negated", "only a plain problem"),
        (reworded, "negated", "their own wording"),
    ]:
        with pytest.raises(InputError, match=message):
            vary(items, form)
