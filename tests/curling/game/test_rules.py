import math
import pickle

import numpy as np
import pytest

from curling import GROUPS, Config, InputError, Layout, Rules, Shot, Stone, simulate


def test_the_groups_are_the_sixteen_combinations_in_order():
    assert list(GROUPS) == [f"G{number}" for number in range(16)]
    assert [config.group for config in GROUPS.values()] == list(GROUPS)
    assert [config.tier for config in GROUPS.values()] == [0] * 2 + [1] * 6 + [2] * 6 + [3] * 2
    assert GROUPS["G13"] == Config(low_wall=True, oscillating_wall=True, double=True)
    assert GROUPS["G10"] == Config(mass=True, oscillating_wall=True)
    assert (GROUPS["G2"], GROUPS["G4"]) == (Config(mass=True), Config(low_wall=True))


def test_a_switch_is_a_boolean():
    assert Config(mass=np.True_).group == "G2"
    with pytest.raises(InputError, match=r"low_wall: .*boolean"):
        Config(low_wall="no")


@pytest.mark.parametrize(
    ("value", "cause"),
    [(math.nan, "finite"), (-math.inf, "finite"), (10**400, "number"), (np.True_, "number"), ("2", "number")],
)
def test_what_is_not_a_finite_number_is_refused_by_name(value, cause):
    with pytest.raises(InputError, match=f"vx: .*{cause}"):
        Shot(0, value, 2)
    with pytest.raises(InputError, match=f"z: .*{cause}"):
        Stone("red", 0, value)
    for name in Rules.model_fields:
        with pytest.raises(InputError, match=f"^{name}"):
            Rules(**{name: [value] if name == "ring_radii" else value})


def test_the_ends_of_the_bounds_are_legal_and_nothing_beyond():
    for corner in zip(*Rules().bounds, strict=True):
        assert simulate(Layout("empty", []), Config(), Shot(*corner)).final == (None,)
    with pytest.raises(InputError, match=r"vz = 4.5001 .* 1.5 to 4.5"):
        simulate(Layout("empty", []), Config(), Shot(0, 0, 4.5001))


@pytest.mark.parametrize(
    "change",
    [
        {"second_delay": 0.19},
        {"second_delay": 4.1},
        {"parting_speed": 0},
        {"wall_z": -6.44},
        {"wall_z": -28.3},
        {"second_delay": 0.6, "wall_z": -27.5, "vz_max": 1.6, "wall_period": 0.3},
        {"friction": 0},
        {"restitution": 1.01},
        {"stone_mass": 0.5},
        {"x_max": 2.3},
        {"vz_min": 5},
        {"vz_min": 0.1},
        {"vz_max": 30},
        {"ring_radii": (2, 1)},
        {"fiction": 0.01},
    ],
    ids=str,
)
def test_impossible_rules_are_refused_by_name(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        Rules(**change)
    with pytest.raises(ValueError, match=next(iter(change))):
        Rules().model_copy(update=change)


def test_rules_are_frozen_values():
    changed = Rules(friction=np.float32(0.015625), second_delay=4, ring_radii=[1, 2])
    assert Rules(**changed.model_dump(mode="json")) == changed == pickle.loads(pickle.dumps(changed))
    assert len({changed, changed.model_copy(), Rules(), Rules(second_delay=0.2)}) == 3
    with pytest.raises(ValueError, match="frozen"):
        changed.friction = 0.1


def test_a_copy_remembers_which_fields_were_set():
    assert Rules(friction=0.008).model_copy(update={"wall_period": 4}).model_fields_set == {
        "friction",
        "wall_period",
    }


def test_the_simulator_reads_the_rules():
    outcome = simulate(Layout("empty", []), Config(), Shot(0, 0, 3), rules=Rules(friction=0.016))
    assert outcome.final[0][1] == pytest.approx(9 / (2 * 0.016 * 9.81) - 28.346)
