import io
import math
import re
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import Circle, PathPatch
from PIL import Image

from curling import GROUPS, Case, Config, InputError, Layout, Shot, Stone, simulate
from curling.drawing import caption, contact_sheet, draw_house, draw_sheet, to_png

LAYOUT = Layout(r"$\broken{$", (Stone("yellow", 0, 0, 30), Stone("red", 1, -5)), family="50% <b>")
TAKEOUT = simulate(LAYOUT, Config(), Shot(0, 0, 3))


def solid_stones(ax):
    return [tuple(p.center) for p in ax.patches if isinstance(p, Circle) and p.get_facecolor()[3] == 1]


def test_the_house_reaches_down_to_the_furthest_guard():
    assert solid_stones(draw_house(LAYOUT)) == [(0, 0), (1, -5)]
    assert solid_stones(draw_house(LAYOUT, guards=False)) == [(0, 0)]


def test_an_outcome_is_drawn_at_rest_with_its_paths_on_the_given_axis():
    ax = Figure().add_subplot()
    assert draw_sheet(LAYOUT, outcome=TAKEOUT, ax=ax) is ax
    assert solid_stones(ax) == [place for place in TAKEOUT.final if place]
    assert any(np.array_equal(line.get_xydata(), TAKEOUT.paths[2]) for line in ax.lines)


def test_an_outcome_of_another_layout_is_refused():
    with pytest.raises(InputError, match="another layout"):
        draw_house(Layout("empty", ()), outcome=TAKEOUT)


def test_contacts_are_marked_where_things_touch():
    def marked(group, shot):
        ax = draw_sheet(LAYOUT, outcome=simulate(LAYOUT, GROUPS[group], shot))
        [dots] = [line.get_xydata().tolist() for line in ax.lines if line.get_marker() == "o"]
        return dots

    assert marked("G0", Shot(0, 0, 3)) == [[0, pytest.approx(-0.145, abs=0.006)]]
    assert marked("G4", Shot(-1, 0, 2.3)) == [[-1, 2.12]]
    assert marked("G6", Shot(0, 0, 3))[0] == [0, -8.05]


def test_layouts_and_outcomes_display_with_names_as_text_and_leave_the_style_alone():
    before = matplotlib.rcParams.copy()
    for png in (LAYOUT._repr_png_(), TAKEOUT._repr_png_(), to_png(contact_sheet([LAYOUT] * 7))):
        assert len(Image.open(io.BytesIO(png)).getcolors(10**6)) > 50
    assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_the_teams_differ_in_grey():
    discs = [patch for patch in draw_house(LAYOUT).patches if isinstance(patch, Circle)]
    yellow, red = (np.dot(disc.get_facecolor()[:3], (0.299, 0.587, 0.114)) for disc in discs)
    assert yellow - red > 0.47


def test_notes_avoid_their_neighbours():
    centres = [(0, 0), (0, -0.3), (0.3, 0)]
    ax = draw_house(Layout("close", [Stone("red", *centre) for centre in centres]), Config(mass=True))
    texts = [patch for patch in ax.patches if isinstance(patch, PathPatch)]
    boxes = [text.get_path().get_extents(text.get_transform() - ax.transData) for text in texts]
    notes = [box.get_points().mean(axis=0) for box in boxes[3:]]  # The stones' labels come first.
    assert len(notes) == 3
    assert min(math.dist(note, centre) for note in notes for centre in centres) > 0.2


def test_a_pressure_end_states_its_stakes_under_the_same_pictures():
    pressure = replace(LAYOUT, needs=3, release_error=(0.01, 0.001, 0.005))
    exact = Case(LAYOUT, GROUPS["G15"]).picture_inputs
    assert Case(replace(LAYOUT, release_error=(0, 0, 0)), GROUPS["G15"]).picture_inputs == exact
    assert not re.search("needs|error", str(exact))
    stated = str(Case(pressure, GROUPS["G15"]).picture_inputs)
    assert re.search(r"needs 3.*error.* x 0\.01 m, vx 0\.001 m/s, vz 0\.005 m/s", stated)
    pictures = (Case(layout, GROUPS["G15"]).pictures for layout in (LAYOUT, pressure))
    for files, size in zip(zip(*pictures, strict=True), [(768, 1190), (768, 860)], strict=True):
        plain, pressed = (np.array(Image.open(io.BytesIO(file)).convert("L")) for file in files)
        assert plain.shape[::-1] == size
        assert (pressed[: len(plain)] == plain).all() and pressed[len(plain) :].min() < 100


def test_a_caption_says_when_red_scores_too_few_and_gives_the_chance():
    pressure = replace(LAYOUT, needs=2, release_error=(0.01, 0.001, 0.005))
    lines = caption(simulate(pressure, Config(), Shot(0, 0, 3))).splitlines()
    assert re.search("Red.* 1 .*needs 2", lines[0]) and re.search("chance.* 0%", lines[2])
    assert "Red wins 1–0" in caption(TAKEOUT) and "chance" not in caption(TAKEOUT)
    assert contact_sheet([pressure]).axes[0].get_title().endswith(" · needs 2")
