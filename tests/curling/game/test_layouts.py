import json
from dataclasses import replace

import numpy as np
import pytest

from curling import Config, InputError, Layout, Rules, Shot, Stone, load_layouts, save_layouts, simulate

YELLOW = {"team": "yellow", "x": 0.1, "z": -0.2}
PLAIN = {"id": "A", "stones": [YELLOW]}


def test_optional_fields_have_defaults():
    assert Layout.from_dict(PLAIN) == Layout("A", [Stone("yellow", 0.1, -0.2, 19)], 0)
    assert Layout.from_dict(PLAIN, rules=Rules(stone_mass=20)).stones[0].mass == 20


def test_a_file_round_trips(tmp_path):
    layouts = [Layout("é/1", [Stone("red", 1 / 3, 0, 9.5)], 1.25, "draw"), Layout("empty", [])]
    save_layouts(layouts, tmp_path / "a.json")
    assert load_layouts(tmp_path / "a.json") == layouts
    assert len(set(layouts + load_layouts(str(tmp_path / "a.json")))) == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    text = '{"ID": "A",\r\n"family": null, "Stones": [{"Team": " Yellow", "X": 0.1, "z": -0.2}]}'
    (tmp_path / "a.json").write_bytes(text.encode(encoding))
    assert load_layouts(tmp_path / "a.json") == [Layout.from_dict(PLAIN)]


def test_a_pressure_end_round_trips_and_an_exact_one_is_written_without_its_keys(tmp_path):
    layout = Layout.from_dict({**PLAIN, "Needs": 2.0, "release_error": {"vz": 0.005, "x": 0.01, "vx": 0}})
    assert (layout.needs, layout.release_error) == (2, (0.01, 0, 0.005))
    save_layouts(layout, tmp_path / "a.json")
    assert load_layouts(tmp_path / "a.json") == [layout]
    assert list(Layout.from_dict(PLAIN).to_dict()) == ["schema_version", "id", "wall_phase", "stones"]


def test_the_constructors_name_the_field_too():
    with pytest.raises(InputError, match=r"^team: "):
        Stone("blue", 0, 0)
    with pytest.raises(InputError, match=r"^release_error.*2.* 1"):
        Layout("A", [], 0, None, 2, (0, 0, 5))
    with pytest.raises(InputError, match=r"^release_error.*order"):
        Layout("A", [], release_error={0.01, 0.001, 0.005})


def test_a_release_error_of_zeros_is_none():
    exact = Layout.from_dict(PLAIN)
    assert Layout.from_dict({**PLAIN, "release_error": [0, 0, 0]}) == exact
    assert replace(exact, release_error=np.zeros(3)).release_error is None


def test_labels_count_within_a_team():
    teams = ["yellow", "red", "yellow"]
    assert Layout("A", [Stone(team, x, 0) for x, team in enumerate(teams)]).labels == ("Y1", "R1", "Y2")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stones": [YELLOW, {**YELLOW, "x": 0.389}]}, "Y1 and Y2 overlap"),
        ({"stones": [{**YELLOW, "x": -2.23}]}, "Y1 .* side line"),
        ({"stones": [{**YELLOW, "z": 1.974}]}, "Y1 .* back line"),
        ({"stones": [{**YELLOW, "z": -6.256}]}, "Y1 .* hog line"),
        ({"stones": [{**YELLOW, "x": float("nan")}]}, r"stones\[0\].x: .*finite"),
        ({"stones": [{**YELLOW, "x": None}]}, r"stones\[0\].x: .*number"),
        ({"stones": [{**YELLOW, "mass": True}]}, "mass: .*number"),
        ({"stones": [{**YELLOW, "mass": 0.5}]}, "mass: .* 1"),
        ({"stones": [{**YELLOW, "team": "blue"}]}, "team: .*yellow"),
        ({"stones": [{**YELLOW, "X": 1}]}, "twice"),
        ({"stones": [{**YELLOW, "weight": 1}]}, r"stones\[0\].weight"),
        ({"stones": [{"team": "red", "x": 0}]}, r"stones\[0\].z: .*required"),
        ({"stones": [YELLOW] * 61}, "stones: .*60"),
        ({"stones": "none"}, "stones: "),
        ({"stones": YELLOW}, "stones: "),
        ({"stones": [YELLOW, 3]}, r"stones\[1\]: "),
        ({"wall_phaze": 1}, "wall_phaze"),
        ({"wall_phase": float("inf")}, "wall_phase: .*finite"),
        ({"wall_phase": None}, "wall_phase: .*number"),
        ({"needs": 0}, "needs: .* 1"),
        ({"needs": 63}, "needs: .* 62"),
        ({"needs": 1.5}, "needs: .*integer"),
        ({"needs": True}, "needs: .*number"),
        ({"release_error": 0.01}, "release_error: "),
        ({"release_error": [0.01, 0.001]}, r"release_error\[2\]: .*required"),
        ({"release_error": [0.01, -0.001, 0]}, r"release_error\[1\]: .* 0"),
        ({"release_error": [0.01, "0", 0]}, r"release_error\[1\]: .*number"),
        ({"id": " "}, "id: "),
        ({"id": "two\nlines"}, "id: "),
        ({"schema_version": 2, "curl": 1}, "schema_version is 2.*upgrade"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_cause(tmp_path, change, message):
    (tmp_path / "bad.json").write_text(json.dumps([{**PLAIN, "id": "fine"}, {**PLAIN, **change}]))
    with pytest.raises(InputError, match=f"(?s)bad.json, entry 2: .*{message}"):
        load_layouts(tmp_path / "bad.json")


@pytest.mark.parametrize(("count", "message"), [(0, "no layouts"), (2, "2 layouts.* id 'A'")])
def test_a_set_needs_layouts_with_their_own_ids(tmp_path, count, message):
    (tmp_path / "a.json").write_text(before := json.dumps([PLAIN] * count))
    with pytest.raises(InputError, match=message):
        load_layouts(tmp_path / "a.json")
    with pytest.raises(InputError, match=message):
        save_layouts([Layout.from_dict(PLAIN)] * count, tmp_path / "a.json")
    assert (tmp_path / "a.json").read_text() == before


def test_touching_is_fine_but_depends_on_the_rules():
    layout = Layout.from_dict({**PLAIN, "stones": [YELLOW, {**YELLOW, "x": 0.39}]})
    with pytest.raises(InputError, match="overlap"):
        simulate(layout, Config(), Shot(0, 0, 2), rules=Rules(stone_radius=0.15))


def test_the_most_stones_allowed_all_take_part():
    stones = [Stone("red", i % 10 * 0.3 - 1.35, 0.75 - i // 10 * 0.3) for i in range(60)]
    assert simulate(Layout("full", stones), Config(double=True), Shot(2, 0, 4)).red == 60
    assert simulate(Layout("full", stones), Config(double=True), Shot(1.3, 0, 3)).events[2].other == 59
