"""The playground's behaviour in the kernel. test_lab_widgets.py drives it through a real page."""

import ipywidgets as w
import numpy as np
import pytest

import curling
from curling import GROUPS, Layout, Rules, Shot, Stone
from labkit.errors import InputError

LAYOUT = Layout("two", (Stone("yellow", 0.5, 0.123456, 30), Stone("red", -1, -1)), 1.0, "test")


@pytest.fixture
def play():
    return curling.playground(LAYOUT)


def controls(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from controls(child)


def control(play, label, nth=0):
    return [each for each in controls(play.widget) if getattr(each, "description", "") == label][nth]


def said(play):
    return play._message.value


def test_it_opens_on_the_standard_set_unedited():
    assert curling.playground().layout == curling.load_layouts()[0]


@pytest.mark.parametrize(
    "arguments",
    [{"layout": []}, {"layout": 5}, {"layout": "no-such.json"}, {"config": "G16"}, {"shot": Shot(3, 0, 2)}],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        curling.playground(**arguments)


def test_it_opens_on_an_impossible_position_too():
    play = curling.playground(Layout("off", (Stone("red", 3, 0),)))
    assert "side line" in play.problem and play._map_view.map["legend"] == []


def test_controls_and_attributes_follow_each_other(play):
    control(play, "vz").value = 2.5
    control(play, "double").value = True
    assert play.outcome == curling.simulate(LAYOUT, GROUPS["G1"], Shot(0, 0, 2.5))
    play.shot, play.config = Shot(1, -0.05, 3), GROUPS["G2"]
    assert [control(play, name).value for name in ("x", "vx", "vz", "mass", "double")] == [
        1,
        -0.05,
        3,
        True,
        False,
    ]


def test_an_edit_makes_a_copy_and_changes_only_what_was_edited(play):
    control(play, "x", 1).value = 0.7
    control(play, "mass", 1).value = 12
    control(play, "phase").value = 2
    assert play.layout == Layout("two-edit1", (Stone("yellow", 0.7, 0.123456, 12), LAYOUT.stones[1]), 2)
    play._menu.value = "two"
    play.remove_stone("R1")
    assert list(play.layouts) == ["two", "two-edit1", "two-edit2"] and play.layouts["two"] == LAYOUT


def test_the_browser_snapping_a_value_is_not_a_move_even_when_it_comes_late(play):
    slider = control(play, "z")
    slider.set_state({"value": 0.123})
    assert play.layout == LAYOUT
    for z in (0.3, 0.4):
        play.change_stone("Y1", z=z)
    slider.set_state({"value": 0.30000000000000004})
    assert play.layout.stones[0].z == 0.4
    slider.set_state({"value": 0.30000000000000004})
    assert play.layout.stones[0].z == 0.3


def test_fine_narrows_the_sliders_and_follows_a_loaded_throw(play):
    vz = control(play, "vz")
    control(play, "Fine").value = True
    narrow = vz.min, vz.max
    assert vz.max - vz.min == pytest.approx(0.16, abs=0.002)
    vz.value = 2.15
    assert (vz.min, vz.max) == narrow
    play.shot = Shot(0, 0, 4.5)
    assert (vz.min, vz.value, vz.max) == (4.42, 4.5, 4.5)
    control(play, "Fine").value = False
    assert (vz.min, vz.max, play.shot.vz) == (1.5, 4.5, 4.5)


def test_an_impossible_position_is_explained_and_can_be_mended(play, tmp_path):
    play.change_stone("R1", x=0.5, z=0)
    assert play.outcome is None and play.problem.startswith("Y1 and R1 overlap")
    assert [ring["kind"] for ring in play._sheet.scene["rings"]] == ["fault", "fault"]
    play._path.value = str(tmp_path / "bad.json")
    play._folds.selected_index = 1
    for label in ("Ask the solver", "Certify", "Save"):
        control(play, label).click()
        assert "overlap" in said(play)
    assert not list(tmp_path.iterdir()) and play.still().startswith(b"\x89PNG")
    play.change_stone("R1", z=-1)
    assert play.problem is None and play.outcome.layout == play.layout


def test_impossible_physics_is_explained_and_the_slider_goes_back(play):
    control(play, "friction").value = 0.01
    control(play, "wall z").value = -6.2
    assert "wholly before hog_line" in said(play)
    assert control(play, "wall z").value == -8 and play.outcome.rules == Rules(friction=0.01)


def test_every_stone_can_be_removed_and_more_added(play):
    for _ in range(3):
        control(play, "Remove").click()
    assert play.layout.stones == () and play._sheet.scene["verdict"] == "Red wins 1–0"
    for _ in range(20):
        control(play, "+ yellow").click()
    assert len(play.layout.stones) == 20 and play.problem is None


def test_the_win_map_agrees_with_the_simulator_on_both_sides_of_a_flip(play):
    play.shot = Shot(1.5, 0, 2.2)
    control(play, "oscillating wall").value = True
    table = play.win_map
    sample = table.groupby(["win", "won_before"]).head(8)
    assert (table.won_before & ~table.win).any() and table.win.any()
    for row in sample.itertuples():
        shot = Shot(row.x, row.vx, row.vz)
        assert curling.simulate(LAYOUT, GROUPS["G6"], shot).win == row.win
        assert curling.simulate(LAYOUT, GROUPS["G0"], shot).win == row.won_before
    assert np.allclose(table.x + table.vx / table.vz * 28.346, table.aim, atol=0.002)
    control(play, "map the last flip").value = False
    assert play.win_map.win.equals(play.win_map.won_before)


def test_a_click_on_the_map_loads_the_throw_under_it(play):
    play._map_view.picked = {"across": 0.7, "up": 0.3}
    assert play._map_view.marker == pytest.approx([0.7, 0.3], abs=0.005)
    play.shot = shot = Shot(-2, 0, 2)
    play._map_view.picked = {"across": 1, "up": 1}
    assert play.shot == shot and "beyond ±0.4" in said(play)


def test_only_what_the_map_depends_on_makes_it_stale(play):
    revision = play._map_view.revision
    play.shot = Shot(0, 0.01, 3)
    assert play._map_view.revision == revision
    play.change_stone("Y1", x=0)
    assert play._map_view.revision > revision


def test_scrubbing_shows_the_stones_and_the_wall_at_that_time(play):
    play.config = GROUPS["G7"]
    control(play, "time").value = 1.5
    scene = play._sheet.scene
    assert [stone["label"] for stone in scene["stones"]] == ["Y1", "R1", "T1"]
    assert scene["stones"][-1]["z"] == pytest.approx(-28.346 + 2.109 * 1.5 - 0.07848 * 1.5**2 / 2)
    assert scene["bar"]["x"] == pytest.approx(1.2 * np.sin(2 * np.pi * 1.5 / 5 + 1))
    next(each for each in controls(play.widget) if isinstance(each, w.Play)).value = 30
    assert control(play, "time").value == 3 and play._sheet.scene["stones"][-1]["label"] == "T2"


def test_saving_keeps_the_other_layouts_in_the_file_and_spares_other_files(play, tmp_path):
    path, notes = tmp_path / "mine.json", tmp_path / "notes.txt"
    play.save(path)
    for x in (0.1, 0.2):
        play.change_stone("Y1", x=x)
        play.save(path)
    assert curling.load_layouts(path) == [LAYOUT, play.layout]
    notes.write_text("precious")
    with pytest.raises(InputError):
        play.save(notes)
    assert notes.read_text() == "precious"


def test_a_later_playground_does_not_overwrite_an_earlier_edit(play, tmp_path):
    later = curling.playground(LAYOUT)
    for each, x in ((play, 0.1), (later, 0.2), (later, 0.3)):
        each.change_stone("Y1", x=x)
        each.save(tmp_path / "mine.json")
    later.load(tmp_path / "mine.json")
    assert [layout.stones[0].x for layout in curling.load_layouts(tmp_path / "mine.json")] == [0.1, 0.3]
    assert later.layout == play.layout


def test_a_message_stays_text(play):
    play._path.value = "<script>.json"
    control(play, "Load").click()
    assert "&lt;script&gt;.json: No such file" in said(play)


def test_the_prompt_fold_shows_what_a_model_would_get(play):
    play.change_stone("Y1", x=0.777)
    play._folds.selected_index = 1
    assert "Y1: yellow, x = 0.777" in play._sent.value and play._sent.value.count("<img") == 2


def test_the_edited_layout_is_certified_and_run_with_its_own_physics(play, tmp_path):
    play.change_stone("Y1", x=0.9)
    play.rules = Rules(friction=0.01)
    assert play.certify().ok
    results = play.run(["baseline/solver"], out=tmp_path, groups=["G0", "G6"])
    assert list(results.layout) == ["two-edit1"] * 2 and results.win.all()
    assert Rules.model_validate_json(results.rules.iloc[0]) == play.rules


def test_its_output_holds_a_picture_beside_the_widget(play):
    assert {"application/vnd.jupyter.widget-view+json", "image/png"} <= play._repr_mimebundle_().keys()
