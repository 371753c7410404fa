import pytest

from labkit.scanner import ReplyError, find_answer, number, probability


def members(text):
    return find_answer(text, lambda found: len(found.members) > 1, "AB")[-1].members


def test_members_keep_their_keys_as_written_and_their_repeats():
    text = """{1.5: 0.2, "a_B": 1/2, '甲': [1], "a_B": 70% }"""
    assert members(text) == [("1.5", "0.2"), ("a_B", "1/2"), ("甲", None), ("a_B", "70%")]


def test_an_answer_that_is_cut_off_does_not_fall_back_on_a_draft():
    with pytest.raises(ReplyError) as raised:
        members('{"A": 1, "B": 0} No: {"A": 0.')
    assert raised.value.status == "truncated"


def test_numbers_and_probabilities_are_never_computed():
    assert [number(text) for text in ("−1e-2", "1/2", "1e999", None)] == [-0.01, None, None, None]
    assert [probability(text) for text in (".5", "５０％", "50", "101%")] == [0.5, 0.5, None, None]
