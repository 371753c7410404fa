import shutil
from pathlib import Path

import numpy as np
import pytest

import curling
from labkit.errors import InputError
from labkit.models import as_models


def test_a_function_is_known_by_its_code_and_constants_but_not_by_its_counters():
    def player(weight):
        calls = 0

        def play(case):
            nonlocal calls
            calls += 1
            return weight

        return play

    def version(function):
        return as_models(function)[0].identity["version"]

    used = player(2.1)
    used(None)
    assert version(used) == version(player(2.1)) != version(player(2.2))
    first, second = (lambda case: 1), (lambda case: 2)
    assert version(first) != version(second)


def test_an_object_is_known_by_its_attributes_and_look_alikes_are_refused():
    class Player:
        def __init__(self, weight):
            self.weight, self.calls = weight, 0

        def __call__(self, case):
            self.calls += 1
            return self.weight

    used = Player(2.0)
    used(None)
    assert as_models(used)[0].identity == as_models(Player(2.0))[0].identity
    assert len(as_models([Player(2.0), Player(3.0)])) == 2
    with pytest.raises(InputError, match="cannot be told apart"):
        as_models([Player([2.0]), Player([3.0])])


def version(function):
    return as_models(function)[0].identity["version"]


def at_speed(speed):
    def player(turn):
        return (0, 0, speed)

    return player


@pytest.mark.parametrize("kind", [np.int64, np.float32, np.float64, np.array])
def test_numpy_values_tell_players_apart(kind):
    assert version(at_speed(kind(2))) == version(at_speed(kind(2))) != version(at_speed(kind(3)))


def test_rules_tell_players_apart_unless_they_are_the_defaults():
    usual, other = (version(at_speed(curling.Rules(**more))) for more in ({}, {"friction": 0.01}))
    assert usual == version(at_speed(None)) != other


def test_a_name_that_contains_key_counts_unless_it_holds_an_api_key():
    def make(key, monkey_speed, api_key):
        return lambda turn: (key, monkey_speed, api_key)

    usual = version(make("draw", 2, "sk-first"))
    assert usual == version(make("draw", 2, "sk-second"))
    assert len({usual, version(make("hit", 2, "sk-first")), version(make("draw", 3, "sk-first"))}) == 3


def test_a_released_folder_of_a_player_with_plain_numbers_asks_nothing(tmp_path):
    """The folder was written by the first release, with `at_speed` as it stands above."""
    folder = shutil.copytree(Path(__file__).parent / "cases/function-run-format-1", tmp_path / "run")
    before = (folder / "replies.jsonl").read_bytes()
    players, layouts = [at_speed(2), at_speed(2.11)], curling.load_layouts()[:1]
    results = curling.run(players, folder, layouts=layouts, groups="G0", progress=False)
    assert list(results.vz) == [2, 2.11] and (folder / "replies.jsonl").read_bytes() == before
