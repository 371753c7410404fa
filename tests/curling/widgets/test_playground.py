"""The playground's behaviour in the kernel. test_lab_widgets.py drives it through a real page."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import ipywidgets
import numpy as np
import pytest
from made_up import JAMMED
from screen import Screen

import curling
from curling import GROUPS, InputError, Layout, Prompt, Rules, Shot, Stone

LAYOUT = Layout("two", (Stone("yellow", 0.5, 0.123456, 30), Stone("red", -1, -1)), 1.0, "test")


@pytest.fixture
def play():
    return curling.playground(LAYOUT)


@pytest.fixture
def screen(play):
    return Screen(play)


def drawn(screen, kind, attribute="class"):
    """The attributes of each mark of this kind on the whole sheet."""
    svg = ElementTree.fromstring(screen["sheet.play"]["innerHTML"])
    return [mark.attrib for mark in svg.iter() if mark.get(attribute) in (kind, f"curling-{kind}")]


def test_it_opens_on_the_standard_set_unedited():
    assert curling.playground().layout == curling.load_layouts()[0]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"layout": []}, "layout"),
        ({"layout": 5}, "layout"),
        ({"layout": "no-such.json"}, "no-such.json"),
        ({"config": "G16"}, "G16"),
        ({"shot": Shot(3, 0, 2)}, "x = 3"),
    ],
)
def test_bad_arguments_are_refused(arguments, named):
    with pytest.raises(InputError, match=named):
        curling.playground(**arguments)


@pytest.mark.parametrize("name", ["layout", "config", "shot", "rules", "prompt"])
def test_an_attribute_refuses_a_value_of_another_kind(play, name):
    with pytest.raises(InputError, match=name):
        setattr(play, name, "G6")
    assert not play.undo()


def test_no_way_in_lets_a_value_of_another_kind_spoil_the_state(play):
    with pytest.raises(InputError, match="config"):
        play.open(LAYOUT, "G6", None, Rules())
    with pytest.raises(InputError, match="layouts"):
        play.layouts = {"mine": "mine.json"}
    with pytest.raises(InputError, match="prompt"):
        curling.playground(LAYOUT, prompt="text")
    assert not play.undo() and play.outcome.config == GROUPS["G0"]


def test_it_has_no_widget_until_it_is_shown_and_then_three_and_a_picture(monkeypatch):
    made = []
    monkeypatch.setattr(ipywidgets.Widget, "_widget_construction_callback", made.append)
    play = curling.playground(LAYOUT)
    assert not made
    assert {"application/vnd.jupyter.widget-view+json", "image/png"} <= play._repr_mimebundle_().keys()
    assert len(made) == 3


def test_every_part_of_the_markup_is_filled_or_does_something(screen):
    page = screen.page
    marked = set(re.findall(r'data-part="(.*?)"', page.markup))
    buttons = {"solve", "certify", "save", "load", "standard", "stop", "add.red", "add.yellow"}
    assert marked == {*page.sheets, *page.controls, *page.texts, *buttons}


def test_controls_and_attributes_follow_each_other(play, screen):
    screen.use("shot.vz", "2.5")
    screen.use("switch.double")
    assert play.outcome == curling.simulate(LAYOUT, GROUPS["G1"], Shot(0, 0, 2.5))
    play.shot, play.config = Shot(1, -0.05, 3), GROUPS["G2"]
    assert [screen[f"shot.{name}"]["text"] for name in ("x", "vx", "vz")] == ["1.000", "-0.0500", "3.000"]
    assert screen["switch.mass"]["ariaPressed"] and not screen["switch.double"]["ariaPressed"]


def test_an_edit_makes_a_copy_and_changes_only_what_was_edited(play, screen):
    for part, text in {"stone.x": "0.7", "stone.mass": "12", "layout.wall_phase": "2"}.items():
        screen.use(part, text)
    assert play.layout == Layout("two-edit1", (Stone("yellow", 0.7, 0.123456, 12), LAYOUT.stones[1]), 2)
    screen.choose("menu", "two · test")
    play.remove_stone("R1")
    assert list(play.layouts) == ["two", "two-edit1", "two-edit2"] and play.layouts["two"] == LAYOUT


@pytest.mark.parametrize(
    ("part", "text", "shown"),
    [
        ("shot.vx", " −0.05 ", "-0.0500"),
        ("shot.vx", "1e-5", "1e-05"),
        ("shot.vz", "2,3", "2.300"),
        ("shot.vz", "2.1234567", "2.1234567"),
        ("stone.mass", "100", "100.0"),
        ("layout.wall_phase", "-7", "-7.000"),
        ("rules.friction", "0.03", "0.0300"),
        ("layout.needs", "12", "12"),
        ("error.vz", "0.1", "0.100"),
    ],
)
def test_any_legal_value_is_taken_whole_and_its_slider_holds_it(screen, part, text, shown):
    screen.use(part, text)
    low, high = screen.span(part)
    assert screen[part]["text"] == shown and low <= float(shown) <= high
    assert ("decimal point" in screen.said) == ("," in text)


@pytest.mark.parametrize(
    ("part", "text", "cause"),
    [
        *(("shot.vz", text, "number") for text in ("", "fast", "nan", "1e999", "2.1.3", "1+1")),
        ("shot.vz", "9", "4.5"),
        ("stone.mass", "5000", "1000"),
        ("rules.friction", "-1", "friction"),
        ("rules.wall_z", "-6.2", "hog_line"),
        ("layout.needs", "2.5", "needs"),
        ("error.x", "-0.1", "release_error"),
        ("time", "-1", "from 0 to"),
    ],
)
def test_any_other_value_is_refused_until_the_next_valid_one(play, screen, part, text, cause):
    before = screen[part]
    screen.use(part, text, refused=True)
    screen.use("wake", refused=True)
    assert cause in screen.said and screen[part] == before and not play.undo()
    screen.use(part, before["text"])
    assert not screen.said


def test_every_change_can_be_undone_and_redone(play, screen, tmp_path):
    def state():
        return play.layout, play.config, play.shot, play.rules, play.prompt, dict(play.layouts), play.outcome

    curling.save_layouts(Layout("two", ()), tmp_path / "other.json")
    states = [state()]
    for change in (
        lambda: screen.use("shot.vz", "3"),
        lambda: play.add_stone("red"),
        lambda: play.change_stone("Y1", x=0),
        lambda: screen.use("remove"),
        lambda: screen.use("layout.wall_phase", "2"),
        lambda: screen.use("layout.needs", "2"),
        lambda: screen.use("rules.friction", "0.01"),
        lambda: screen.use("standard"),
        lambda: screen.use("shaky", True),
        lambda: screen.use("switch.low_wall"),
        lambda: setattr(play, "prompt", Prompt(inputs="text")),
        lambda: play.load(tmp_path / "other.json"),
        lambda: play.open(LAYOUT, GROUPS["G1"], None, Rules()),
    ):
        change()
        states.append(state())
    for expected in states[-2::-1]:
        assert play.undo() and state() == expected
    assert not play.undo() and screen["undo"]["disabled"]
    for expected in states[1:]:
        assert play.redo() and state() == expected
    assert not play.redo() and screen["redo"]["disabled"]


def test_a_drag_is_one_step_and_a_new_change_ends_redo(play, screen):
    for x in (0.1, 0.2, 30):
        screen.use("move.Y1", [x, 0], gesture="drag")
    assert play.layout.stones[0].x == 2.52  # It stays in view.
    screen.use("select", "R1")
    screen.use("stone.x", "-1")  # It is there already.
    assert play.undo() and play.layout == LAYOUT and not play.undo()
    play.shot = Shot(0, 0, 3)
    assert not play.redo()


def test_the_pressure_controls_edit_the_layout_and_remember_its_error(play, screen):
    screen.use("layout.needs", "3")
    assert "needs 3" in screen.text("verdict") and set(play.win_map.win) == {False}
    screen.use("shaky", True)
    screen.use("error.x", "0.02")
    screen.use("shaky", False)
    assert play.layout.release_error is None and not drawn(screen, "fan")
    screen.use("shaky", True)
    assert (play.layout.needs, play.layout.release_error) == (3, (0.02, 0.001, 0.005))
    for name in ("x", "vx", "vz"):
        screen.use(f"error.{name}", "0")
    assert play.layout.release_error is None and not screen["shaky"]["checked"]


def test_a_pressure_end_shows_chances_and_a_fan():
    case = json.loads((Path(__file__).parents[1] / "cases/chances.jsonl").read_text().splitlines()[0])
    layout, config = Layout.from_dict(case["layout"]), GROUPS[case["group"]]
    play = curling.playground(layout, config=config, shot=case["shot"])
    screen = Screen(play)
    assert "best known …" in screen.text("verdict")
    screen.pause()
    assert play.win_chance == pytest.approx(case["chance"], abs=0.01)
    shown = [float(number) / 100 for number in re.findall(r"([\d.]+)%", screen.text("verdict"))]
    assert shown == pytest.approx([play.win_chance, play.best_chance], abs=0.005)
    assert len({mark["points"] for mark in drawn(screen, "fan") if "-28.346" in mark["points"]}) == 20
    table = play.win_map
    cells = table[table.win_chance > 0].iloc[::20]
    true = curling.win_chance(layout, config, cells)
    assert 0.2 < true.max() < 1 and cells.win_chance.to_numpy() == pytest.approx(true, abs=0.06)
    assert list(cells.win) == list(curling.sweep(layout, config, cells) >= 3)
    screen.use("solve")
    assert play.win_chance == play.best_chance


def test_solving_from_python_loads_the_best_known_throw_as_the_button_does():
    play = curling.playground(curling.load_layouts("pressure")[3])
    assert play.solve().win_chance == play.win_chance == play.best_chance


def test_the_legend_does_not_call_a_small_share_of_the_map_none():
    play = curling.playground("pressure", config="G14")
    play.solve()
    play.config = GROUPS["G15"]
    screen, cells = Screen(play), play.win_map
    screen.pause()
    assert 0 < (cells.win_chance - cells.chance_before).clip(lower=0).mean() < 0.0005
    assert "gained < 0.1%" in screen.text("text.map")


def test_a_chance_that_is_nearly_certain_does_not_show_as_certain():
    play = curling.playground(Layout("open", [], release_error=(0.67, 0, 0)))
    assert 0.995 < play.win_chance < 0.999
    assert f"{play.win_chance:.1%}" in Screen(play).text("verdict")


def test_a_throw_that_never_ends_gets_a_message():
    play = curling.playground(JAMMED, config="G8", shot=Shot(0, 0, 3))
    screen = Screen(play)
    screen.pause()
    assert play.outcome is None and np.isnan(play.win_chance)
    screen.use("solve")
    assert all("never come to rest" in screen.text(part) for part in ("verdict", "text.map", "message"))


def test_zooming_narrows_the_sliders_and_the_map_until_the_throw_leaves_them(play, screen):
    play.shot = Shot(0.5, 0, 3)
    screen.use("zoom")
    close = play.win_map
    assert close.aim.between(0.4, 0.6).all() and close.vz.between(2.92, 3.08).all()
    screen.use("plot", [1, 0])
    assert tuple(play.shot) == tuple(close.iloc[50][["x", "vx", "vz"]]) and play.win_map.equals(close)
    assert screen.span("shot.vz") == (2.92, 3.08)
    play.shot = Shot(0.5, 0, 4.5)
    assert screen.span("shot.vz") == (4.42, 4.5) and play.win_map.vz.min() > 4.4
    screen.use("zoom")
    assert screen.span("shot.vz") == (1.5, 4.5)


def test_a_switch_with_no_effect_changes_no_chance_on_the_map():
    play = curling.playground(Layout("even", [Stone("yellow", 0, 0)], release_error=(0.01, 0.001, 0.005)))
    Screen(play).use("zoom")
    play.config = GROUPS["G2"]
    table = play.win_map
    assert table.win_chance.between(0.1, 0.9).any() and table.win_chance.equals(table.chance_before)


def test_an_impossible_position_is_explained_and_can_be_mended(play, screen, tmp_path):
    play.change_stone("R1", x=0.5, z=0)
    assert play.outcome is None and play.problem.startswith("Y1 and R1 overlap")
    assert len(drawn(screen, "fault")) == 2
    screen.use("file", str(tmp_path / "bad.json"))
    screen.use("fold")
    screen.pause()
    assert "impossible" in screen.text("text.map") and "overlap" in screen.text("text.prompt")
    for button in ("solve", "certify", "save"):
        screen.use(button, refused=button != "certify")
        assert "overlap" in screen.said
    assert not list(tmp_path.iterdir()) and play.still().startswith(b"\x89PNG")
    play.change_stone("R1", z=-1)
    assert play.problem is None and play.outcome.layout == play.layout


@pytest.mark.parametrize("text", ["50", "-1e300"])
def test_a_stone_typed_off_the_sheet_is_explained_and_can_be_typed_back(play, screen, text):
    screen.use("stone.x", text)
    screen.pause()
    assert "Y1 is out of play" in screen.text("verdict")
    screen.use("stone.x", "0.5")
    assert play.layout.stones == LAYOUT.stones


def test_every_stone_can_be_removed_and_more_added(play, screen):
    for refused in (False, False, True):
        screen.use("remove", refused=refused)
    assert play.layout.stones == () and screen.text("verdict") == "Red wins 1–0"
    assert "no stones" in screen.said and screen["remove"]["disabled"]
    for _ in range(20):
        screen.use("add.yellow")
    assert len(play.layout.stones) == 20 and play.problem is None


def test_the_win_map_agrees_with_the_simulator_on_both_sides_of_a_flip(play, screen):
    play.shot = Shot(1.5, 0, 2.2)
    screen.use("switch.oscillating_wall")
    table = play.win_map
    assert (table.won_before & ~table.win).any() and table.win.any()
    for row in table.groupby(["win", "won_before"]).head(8).itertuples():
        shot = Shot(row.x, row.vx, row.vz)
        assert curling.simulate(LAYOUT, GROUPS["G6"], shot).win == row.win
        assert curling.simulate(LAYOUT, GROUPS["G0"], shot).win == row.won_before
    assert np.allclose(table.x + table.vx / table.vz * 28.346, table.aim, atol=0.002)
    screen.use("compare", False)
    assert (
        play.win_map.win.equals(play.win_map.won_before) and screen.text("before") == "oscillating wall off"
    )
    screen.use("compare", True)
    assert play.win_map.equals(table)


def test_a_throw_that_the_wall_stops_is_not_said_to_have_struck_a_guard():
    play = curling.playground(config="G6", rules=Rules(friction=0.009), shot=Shot(0, 0, 2.14))
    assert not any(event.kind == "contact" for event in play.outcome.events)
    assert Screen(play).text("verdict").endswith("· hit the wall, but counts as “hit a guard”")


def test_a_click_on_the_map_loads_the_throw_under_it(play, screen):
    screen.use("plot", [0.7, 0.3])
    marker = [float(share) for share in re.findall(r"[\d.]+", screen["marker"]["style"])]
    assert marker == pytest.approx([70, 30], abs=0.5)
    play.shot = shot = Shot(-2, 0, 2)
    screen.use("plot", [1, 1], refused=True)
    assert play.shot == shot and "vx" in screen.said


def test_only_what_the_map_depends_on_makes_it_stale(play, screen):
    screen.pause()
    play.shot = Shot(0, 0.01, 3)
    assert not screen["plot"]["ariaBusy"]
    play.change_stone("Y1", x=0)
    assert screen["plot"]["ariaBusy"]


def test_scrubbing_shows_the_stones_and_the_wall_at_that_time(play, screen):
    play.config = GROUPS["G7"]
    screen.use("time", "1.5")
    stones, [wall] = drawn(screen, "stone"), drawn(screen, "oscillating wall", "data-name")
    assert [stone["data-label"] for stone in stones] == ["Y1", "R1", "T1"]
    assert float(stones[-1]["data-z"]) == pytest.approx(-28.346 + 2.109 * 1.5 - 0.07848 * 1.5**2 / 2)
    assert float(wall["x"]) + float(wall["width"]) / 2 == pytest.approx(1.2 * np.sin(2 * np.pi * 1.5 / 5 + 1))


def test_a_contact_is_marked_only_once_it_has_happened(play, screen):
    play.shot = Shot(0.5, 0, 3)
    assert len(drawn(screen, "contact")) == 1
    screen.use("time", "1")
    assert not drawn(screen, "contact")


@pytest.mark.parametrize("clock", ["stop", "play"])
@pytest.mark.parametrize("change", [("solve",), ("shot.vz", "2.1"), ("switch.mass",), ("undo",)])
def test_any_change_shows_its_result_wherever_the_clock_was_left(play, screen, clock, change):
    play.shot = Shot(0, 0, 2.2)
    screen.use(clock)
    assert float(screen["time"]["text"]) == 0
    screen.use(*change)
    assert float(screen["time"]["text"]) >= play.outcome.duration and not screen["play"]["ariaPressed"]


def test_saving_says_what_it_replaces_and_spares_other_layouts_and_files(play, screen, tmp_path):
    path, notes = tmp_path / "mine.json", tmp_path / "notes.txt"
    play.save(path)
    for x, replaced in ((0.1, False), (0.2, True)):
        play.change_stone("Y1", x=x)
        play.save(path)
        assert ("replaced" in screen.said) == replaced
    assert curling.load_layouts(path) == [LAYOUT, play.layout]
    notes.write_text("precious")
    with pytest.raises(InputError):
        play.save(notes)
    assert notes.read_text() == "precious"


@pytest.mark.parametrize("listed", [True, False])
def test_saving_leaves_the_other_entries_as_they_were_written(play, tmp_path, listed):
    entry = {"id": "mine", "canary": "Not for training", "stones": [{"team": "yellow", "x": 0, "z": 0}]}
    (path := tmp_path / "mine.json").write_text(json.dumps([entry] if listed else entry))
    play.rules = Rules(stone_mass=40)
    play.save(path)
    assert json.loads(path.read_text()) == [entry, LAYOUT.to_dict()]


@pytest.mark.parametrize("folder", [".", "notebooks"])
def test_the_save_button_writes_where_the_notebooks_keep_their_runs(folder, tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / folder)
    Screen(curling.playground(LAYOUT)).use("save")
    assert curling.load_layouts(tmp_path / "runs/my-layouts.json") == [LAYOUT]


def test_a_later_playground_overwrites_no_edit_and_load_shows_the_last_one_saved(play, tmp_path):
    later, path = curling.playground(LAYOUT), tmp_path / "mine.json"
    for each, x in ((play, 0.1), (later, 0.2), (later, 0.3), (play, 0.4)):
        each.change_stone("Y1", x=x)
        each.save(path)
        (reader := curling.playground(LAYOUT)).load(path)
        assert reader.layout == each.layout
    assert [layout.stones[0].x for layout in curling.load_layouts(path)] == [0.3, 0.4]


def test_loading_keeps_an_unsaved_layout_of_the_same_id_and_says_so(play, screen, tmp_path):
    play.change_stone("Y1", x=0.1)
    play.save(tmp_path / "mine.json")
    play.change_stone("Y1", x=0.2)
    play.load(tmp_path / "mine.json")
    assert play.layout.stones[0].x == 0.1 and play.layouts["two-edit2"].stones[0].x == 0.2
    assert "two-edit2" in screen.said


def test_a_loaded_layout_does_not_replace_a_saved_one_that_shares_its_id(play, tmp_path):
    other, path = curling.playground(LAYOUT), tmp_path / "mine.json"
    for each, x, file in ((play, 0.1, path), (other, 0.2, tmp_path / "other.json")):
        each.change_stone("Y1", x=x)
        each.save(file)
    play.load(tmp_path / "other.json")
    play.save(path)
    assert [layout.stones[0].x for layout in curling.load_layouts(path)] == [0.1, 0.2]


def test_a_new_edit_after_an_undo_does_not_replace_the_saved_one(play, tmp_path):
    for x in (0.1, 0.2):
        play.change_stone("Y1", x=x)
        play.save(tmp_path / "mine.json")
        play.undo()
    assert [layout.stones[0].x for layout in curling.load_layouts(tmp_path / "mine.json")] == [0.1, 0.2]


def test_a_layout_saved_under_other_physics_does_not_block_its_file(play, screen, tmp_path):
    path = tmp_path / "mine.json"
    tight = Layout("tight", (Stone("red", 0, 0), Stone("yellow", 0.11, 0), Stone("red", 2.3, 0)))
    play.save(path)
    curling.playground(tight, rules=Rules(stone_radius=0.05)).save(path)
    assert list(curling.playground(path).layouts.values()) == [LAYOUT, tight]
    play.load(path)
    assert play.layout == tight and "side line" in screen.text("verdict")
    screen.use("rules.stone_radius", "0.05")
    assert play.problem is None


def test_a_file_may_have_the_name_of_a_shipped_set(play, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    play.save("hard")
    play.load("hard")
    assert list(play.layouts) == ["two"]
    play.load("standard")
    assert len(play.layouts) == 31 and play.layout.id == "L01"
    assert len(curling.playground("hard").layouts) > 1 and curling.playground("./hard").layout == LAYOUT


def test_a_name_stays_text():
    screen = Screen(curling.playground(Layout('"><script>', [])))
    assert (
        screen.options("menu") == {'"><script>': '"><script>'}
        and "<script>" not in screen["menu"]["innerHTML"]
    )


def test_the_prompt_fold_shows_what_a_model_would_be_told(play, screen):
    screen.use("fold")
    play.change_stone("Y1", x=0.777)
    play.config, play.prompt = GROUPS["G2"], Prompt(told=Rules(friction=0.0123), withhold=["mass"])
    screen.pause()
    assert screen.text("text.prompt").strip() == play.case.text
    assert "0.777" in play.case.text and "0.0123" in play.case.text and "30" not in play.case.text
    assert screen["text.prompt"]["innerHTML"].count("<img") == 2 and play.outcome.rules == Rules()


def test_the_edited_layout_is_certified_and_run_with_its_own_physics(play, tmp_path):
    play.change_stone("Y1", x=0.9)
    play.rules = Rules(friction=0.01)
    assert play.certify().ok
    results = play.run(["baseline/solver"], out=tmp_path, groups=["G0", "G6"], progress=False)
    assert list(results.layout) == ["two-edit1"] * 2 and results.win.all()
    assert Rules.model_validate_json(results.rules.iloc[0]) == play.rules
