"""The playground's behaviour in the kernel. test_lab_widgets.py drives it through a real page."""

import json
import uuid
from pathlib import Path

import ipywidgets as w
import numpy as np
import pytest

import curling
from curling import GROUPS, Layout, Rules, Shot, Stone
from labkit.errors import InputError

LAYOUT = Layout("two", (Stone("yellow", 0.5, 0.123456, 30), Stone("red", -1, -1)), 1.0, "test")
# A light stone is caught between two heavy ones and the low wall, so a straight throw in G8 never ends.
JAMMED = Layout("jam", [Stone("yellow", 0, z, mass) for z, mass in ((1.97, 1000), (1.68, 1), (1.39, 1000))])


@pytest.fixture
def play():
    return curling.playground(LAYOUT)


def controls(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from controls(child)


def control(play, label, nth=0):
    return [each for each in controls(play.widget) if getattr(each, "description", "") == label][nth]


def named(play, name):
    return next(each for each in controls(play.widget) if getattr(each, "name", "") == name)


def enter(slider, text, gesture=None):
    """Type into a slider's field, as the page reports it."""
    slider._handle_custom_msg({"text": str(text), "gesture": gesture or uuid.uuid4().hex}, [])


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
    control(play, "second stone").value = True
    assert play.outcome == curling.simulate(LAYOUT, GROUPS["G1"], Shot(0, 0, 2.5))
    play.shot, play.config = Shot(1, -0.05, 3), GROUPS["G2"]
    assert [control(play, name).value for name in ("x", "vx", "vz", "uneven masses", "second stone")] == [
        1,
        -0.05,
        3,
        True,
        False,
    ]


def test_an_edit_makes_a_copy_and_changes_only_what_was_edited(play):
    control(play, "x", 1).value = 0.7
    control(play, "mass").value = 12
    control(play, "phase").value = 2
    assert play.layout == Layout("two-edit1", (Stone("yellow", 0.7, 0.123456, 12), LAYOUT.stones[1]), 2)
    play._menu.value = "two"
    play.remove_stone("R1")
    assert list(play.layouts) == ["two", "two-edit1", "two-edit2"] and play.layouts["two"] == LAYOUT


def test_a_value_that_was_shown_before_can_be_entered_again(play):
    solved = play.solve().shot
    play.shot = Shot(1, 0.1, 4)
    for name, value in zip(("x", "vx", "vz"), solved, strict=True):
        enter(control(play, name), value)
    assert play.shot == solved


def test_a_move_that_arrives_after_the_end_of_its_drag_is_dropped(play):
    vz = control(play, "vz")
    enter(vz, 3, gesture="drag")
    play.shot = Shot(0, 0, 2)
    vz.set_state({"move": {"text": "2.9", "gesture": "drag"}})
    assert play.shot.vz == vz.value == 2


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("vx", " −0.05 ", "-0.0500"),
        ("vx", "1e-5", "1e-05"),
        ("vz", "2,3", "2.300"),
        ("vz", "2.1234567", "2.1234567"),
        ("stone mass", "100", "100.0"),
        ("phase", "-7", "-7.000"),
        ("friction", "0.03", "0.0300"),
        ("points needed", "12", "12"),
        ("error in vz", "0.1", "0.100"),
    ],
)
def test_any_legal_value_is_taken_whole_and_its_slider_holds_it(play, name, text, shown):
    slider = named(play, name)
    enter(slider, text)
    assert slider.shown["text"] == shown and slider.min <= slider.value == float(shown) <= slider.max
    assert ("decimal point" in said(play)) == ("," in text) and "Not done" not in said(play)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        *(("vz", text, "not a finite number") for text in ("", "fast", "nan", "1e999", "2.1.3", "1+1")),
        ("vz", "9", "from 1.5 to 4.5"),
        ("stone mass", "5000", "from 1 to 1000 kg"),
        ("stone x", "50", "off the sheet"),
        ("friction", "-1", "friction"),
        ("points needed", "2.5", "whole number"),
        ("error in x", "-0.1", "from 0 to 1"),
        ("time", "-1", "from 0 to"),
    ],
)
def test_any_other_value_gets_a_message_and_changes_nothing(play, name, text, cause):
    slider = named(play, name)
    before = slider.shown
    enter(slider, text)
    assert cause in said(play) and slider.shown == before and not play.undo()


def test_a_widened_slider_holds_still_until_its_value_is_usual_again(play):
    mass, tops = named(play, "stone mass"), []
    for value in (100, 80, 20):
        mass.value = value
        tops.append(mass.max)
    assert tops == [100, 100, 60]


def test_every_change_can_be_undone_and_redone(play, tmp_path):
    def state():
        return play.layout, play.config, play.shot, play.rules, play.prompt, dict(play.layouts), play.outcome

    curling.save_layouts(Layout("two", ()), tmp_path / "other.json")
    states = [state()]
    for change in (
        lambda: enter(named(play, "vz"), 3),
        lambda: play.add_stone("red"),
        lambda: play.change_stone("Y1", x=0),
        lambda: control(play, "Remove").click(),
        lambda: enter(named(play, "phase"), 2),
        lambda: enter(named(play, "points needed"), 2),
        lambda: enter(named(play, "friction"), 0.01),
        lambda: control(play, "Standard physics").click(),
        lambda: setattr(control(play, "release error"), "value", True),
        lambda: setattr(control(play, "low wall"), "value", True),
        lambda: setattr(play, "prompt", curling.Prompt(inputs="text")),
        lambda: play.load(tmp_path / "other.json"),
        lambda: play.open(LAYOUT, GROUPS["G1"], None, Rules()),
    ):
        change()
        states.append(state())
    for expected in states[-2::-1]:
        assert play.undo() and state() == expected
    assert not play.undo() and control(play, "Undo").disabled
    for expected in states[1:]:
        assert play.redo() and state() == expected
    assert not play.redo() and control(play, "Redo").disabled


def test_a_drag_is_one_step_and_a_new_change_ends_redo(play):
    for x in (0.1, 0.2, 0.3):
        play._sheet.set_state({"move": {"index": 0, "x": x, "z": 0, "gesture": "drag"}})
    play._stone_menu.value = "R1"
    enter(named(play, "stone x"), -1)  # It is there already.
    assert play.undo() and play.layout == LAYOUT and not play.undo()
    play.shot = Shot(0, 0, 3)
    assert not play.redo()


def test_the_pressure_controls_edit_the_layout(play):
    enter(named(play, "points needed"), 3)
    assert play._sheet.banner[0].startswith("Red scores 1 but needs 3") and not play.win_map.win.any()
    control(play, "release error").value = True
    enter(named(play, "error in x"), 0.02)
    assert (play.layout.needs, play.layout.release_error) == (3, (0.02, 0.001, 0.005))
    for name in ("x", "vx", "vz"):
        enter(named(play, f"error in {name}"), 0)
    assert play.layout.release_error is None and not control(play, "release error").value
    assert play._sheet.scene["fan"] == {}


def test_a_pressure_end_shows_chances_and_a_fan():
    case = json.loads((Path(__file__).parents[1] / "cases/chances.jsonl").read_text().splitlines()[0])
    layout, config = Layout.from_dict(case["layout"]), GROUPS[case["group"]]
    play = curling.playground(layout, config=config, shot=case["shot"])
    assert play.win_chance == pytest.approx(case["chance"], abs=0.01)
    for part in (f"3 or more: {play.win_chance:.0%}", f"best known {play.best_chance:.0%}"):
        assert part in play._sheet.banner[0]
    thrown = [path for path in play._sheet.scene["fan"]["#b91c2c"] if path[0][1] == -28.346]
    assert len({str(path) for path in thrown}) == 20
    table = play.win_map
    cells = table[table.win_chance > 0].iloc[::10]
    true = curling.win_chance(layout, config, cells)
    assert 0.2 < true.max() < 1 and cells.win_chance.to_numpy() == pytest.approx(true, abs=0.06)
    assert list(cells.win) == list(curling.sweep(layout, config, cells) >= 3)
    control(play, "Ask the solver").click()
    assert play.win_chance == play.best_chance
    play.remove_stone("Y1")
    assert "best known …" in play._sheet.banner[0]
    play._map_view.catch_up(None)
    assert f"best known {play.best_chance:.0%}" in play._sheet.banner[0]


def test_a_throw_that_never_ends_gets_a_message():
    play = curling.playground(JAMMED, config="G8", shot=Shot(0, 0, 3))
    assert play.outcome is None and "never come to rest" in play._sheet.banner[0]
    assert play.still().startswith(b"\x89PNG") and np.isnan(play.win_chance)
    assert "never come to rest" in play._map_view.map["problem"]
    control(play, "Ask the solver").click()
    assert "never come to rest" in said(play)


def test_fine_narrows_the_sliders_and_follows_a_loaded_throw(play):
    vz = control(play, "vz")
    control(play, "Fine").value = True
    narrow = vz.min, vz.max
    assert vz.max - vz.min == pytest.approx(0.16, abs=0.002)
    vz.value = 2.15
    assert (vz.min, vz.max) == narrow
    play.shot = Shot(0, 0, 4.5)
    assert (vz.min, vz.value, vz.max) == (4.42, 4.5, 4.5)
    enter(vz, "3.0")
    assert (vz.min, play.shot.vz, vz.max) == (2.92, 3, 3.08)
    control(play, "Fine").value = False
    assert (vz.min, vz.max, play.shot.vz) == (1.5, 4.5, 3)


def test_fine_zooms_the_map_in_and_it_holds_still_until_the_throw_leaves_it(play):
    play.shot = Shot(0.5, 0, 3)
    control(play, "Fine").value = True
    close = play.win_map
    assert close.aim.between(0.4, 0.6).all() and close.vz.between(2.92, 3.08).all()
    play._map_view.move = {"across": 1, "up": 0, "gesture": "a"}
    assert tuple(play.shot) == tuple(close.iloc[50][["x", "vx", "vz"]]) and play.win_map.equals(close)
    play.shot = Shot(0.5, 0, 2)
    assert play._map_view.marker == pytest.approx([0.5, 0.5])


def test_a_switch_with_no_effect_changes_no_chance_on_the_map():
    play = curling.playground(Layout("even", [Stone("yellow", 0, 0)], release_error=(0.01, 0.001, 0.005)))
    control(play, "Fine").value = control(play, "uneven masses").value = True
    table = play.win_map
    assert table.win_chance.between(0.1, 0.9).any() and table.win_chance.equals(table.chance_before)


def test_an_impossible_position_is_explained_and_can_be_mended(play, tmp_path):
    play.change_stone("R1", x=0.5, z=0)
    assert play.outcome is None and play.problem.startswith("Y1 and R1 overlap")
    assert [ring["kind"] for ring in play._sheet.scene["rings"]] == ["fault", "fault"]
    play._path.value = str(tmp_path / "bad.json")
    play._fold.selected_index = 0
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
    assert play.layout.stones == () and play._sheet.banner == ("Red wins 1–0", "win")
    assert said(play) == "Not done: the layout has no stones" and control(play, "Remove").disabled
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
    assert play.win_map.win.equals(play.win_map.won_before) and not play._compare.disabled
    control(play, "map the last flip").value = True
    assert play.win_map.equals(table)


def test_a_click_on_the_map_loads_the_throw_under_it(play):
    play._map_view.move = {"across": 0.7, "up": 0.3, "gesture": "a"}
    assert play._map_view.marker == pytest.approx([0.7, 0.3], abs=0.005)
    play.shot = shot = Shot(-2, 0, 2)
    play._map_view.move = {"across": 1, "up": 1, "gesture": "b"}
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
    assert scene["wall"]["x"] == pytest.approx(1.2 * np.sin(2 * np.pi * 1.5 / 5 + 1))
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


def test_loading_keeps_an_unsaved_layout_of_the_same_id_and_says_so(play, tmp_path):
    play.change_stone("Y1", x=0.1)
    play.save(tmp_path / "mine.json")
    play.change_stone("Y1", x=0.2)
    play.load(tmp_path / "mine.json")
    assert play.layout.stones[0].x == 0.1 and play.layouts["two-edit2"].stones[0].x == 0.2
    assert "Loaded two-edit1" in said(play) and "two-edit1 is kept as two-edit2" in said(play)


def test_a_new_edit_after_an_undo_does_not_replace_the_saved_one(play, tmp_path):
    for x in (0.1, 0.2):
        play.change_stone("Y1", x=x)
        play.save(tmp_path / "mine.json")
        play.undo()
    assert [layout.stones[0].x for layout in curling.load_layouts(tmp_path / "mine.json")] == [0.1, 0.2]


def test_a_layout_saved_under_other_physics_does_not_block_its_file(play, tmp_path):
    path = tmp_path / "mine.json"
    tight = Layout("tight", (Stone("red", 0, 0), Stone("yellow", 0.11, 0), Stone("red", 2.3, 0)))
    curling.playground(tight, rules=Rules(stone_radius=0.05)).save(path)
    play.save(path)
    assert list(curling.playground(path).layouts.values()) == [tight, LAYOUT]
    play.load(path)
    assert play.layout == tight and "side line" in play.problem and "tight is impossible" in said(play)
    enter(named(play, "stone radius"), 0.05)
    assert play.problem is None


def test_a_file_may_have_the_name_of_a_shipped_set(play, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    play.save("hard")
    play.load("hard")
    assert list(play.layouts) == ["two"] and "the file hard" in said(play)
    play.load("standard")
    assert len(play.layouts) == 31 and "shipped set" in said(play)
    assert "./hard" in said(curling.playground("hard"))


def test_a_message_stays_text(play):
    play._path.value = "<script>.json"
    control(play, "Load").click()
    assert "&lt;script&gt;.json: No such file" in said(play)


def test_the_prompt_fold_shows_what_a_model_would_get(play):
    play.change_stone("Y1", x=0.777)
    play._fold.selected_index = 0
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
