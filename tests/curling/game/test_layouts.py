import json

import pytest

from curling import Config, Layout, Rules, Shot, Stone, load_layouts, save_layouts, simulate
from curling.game.layouts import MAX_STONES
from labkit.errors import InputError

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


def test_a_pressure_end_round_trips_and_an_exact_one_is_written_as_in_format_1(tmp_path):
    layout = Layout.from_dict({**PLAIN, "Needs": 2.0, "release_error": {"vz": 0.005, "x": 0.01, "vx": 0}})
    assert (layout.needs, layout.release_error) == (2, (0.01, 0, 0.005))
    save_layouts(layout, tmp_path / "a.json")
    assert load_layouts(tmp_path / "a.json") == [layout]
    assert list(Layout.from_dict(PLAIN).to_dict()) == ["schema_version", "id", "wall_phase", "stones"]


def test_the_constructors_name_the_field_too():
    with pytest.raises(InputError, match=r"^team must be 'red' or 'yellow', not 'blue'$"):
        Stone("blue", 0, 0)
    with pytest.raises(InputError, match=r"^release_error must be from 0 to 1"):
        Layout("A", [], 0, None, 2, (0, 0, 5))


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
        ({"stones": [{**YELLOW, "x": float("nan")}]}, r"stones\[0\]: x .* NaN"),
        ({"stones": [{**YELLOW, "x": None}]}, r"stones\[0\]: x must be a number"),
        ({"stones": [{**YELLOW, "mass": True}]}, "mass .* boolean"),
        ({"stones": [{**YELLOW, "mass": 0.5}]}, "mass must be from 1 to 1000"),
        ({"stones": [{**YELLOW, "team": "blue"}]}, "team must be"),
        ({"stones": [{**YELLOW, "X": 1}]}, "given twice"),
        ({"stones": [{"team": "red", "x": 0}]}, "z is missing"),
        ({"stones": [YELLOW] * (MAX_STONES + 1)}, "the limit is 60"),
        ({"stones": "none"}, "stones must be a list"),
        ({"wall_phaze": 1}, "unknown key 'wall_phaze'"),
        ({"wall_phase": float("inf")}, "wall_phase .* infinity"),
        ({"wall_phase": None}, "wall_phase must be a number"),
        ({"needs": 0}, "needs must be a whole number from 1 to 62, not 0"),
        ({"needs": 1.5}, "needs must be a whole number"),
        ({"needs": True}, "needs must be a whole number"),
        ({"release_error": 0.01}, "release_error must be the standard deviations of x, vx and vz"),
        ({"release_error": [0.01, 0.001]}, "release_error must be the standard deviations"),
        ({"release_error": [0.01, -0.001, 0]}, "release_error must be from 0 to 1"),
        ({"release_error": [0.01, "0", 0]}, "release_error must be a number"),
        ({"stones": [YELLOW, 3]}, "must be an object"),
        ({"id": " "}, "id must be"),
        ({"schema_version": 2, "curl": 1}, "schema_version is 2.*upgrade"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_cause(tmp_path, change, message):
    (tmp_path / "bad.json").write_text(json.dumps([{**PLAIN, "id": "fine"}, {**PLAIN, **change}]))
    with pytest.raises(InputError, match=f"bad.json, entry 2: .*{message}"):
        load_layouts(tmp_path / "bad.json")


@pytest.mark.parametrize(("count", "message"), [(0, "no layouts"), (2, "2 layouts have the id 'A'")])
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
    stones = [Stone("red", i % 10 * 0.3 - 1.35, 0.75 - i // 10 * 0.3) for i in range(MAX_STONES)]
    assert simulate(Layout("full", stones), Config(double=True), Shot(2, 0, 4)).red == MAX_STONES
    assert simulate(Layout("full", stones), Config(double=True), Shot(1.3, 0, 3)).events[2].other == 59
