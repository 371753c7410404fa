import base64
import io
import math
import pickle
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor
from scipy import ndimage

from curling import GROUPS, Case, Config, InputError, Layout, Prompt, Rules, Stone

STONES = (
    Stone("yellow", 0.123456789012, -0.2, 24.5),
    Stone("red", -1.25, 0.875, 11.25),
    Stone("yellow", 1.5, -5.5),
)
LAYOUT = Layout("secret-id", STONES, 1.23456789, "secret-family")
ALL_ON = GROUPS["G15"]
# The colours of the pictures, which must not change, since published scores rest on them.
OUTER_RING, RED_STONE, OSCILLATING_WALL, LOW_WALL = "#b7d3ee", "#b91c2c", "#3b2a66", "#8a5a2b"


def pixels(png):
    return np.array(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def painted(png, colour):
    return np.abs(pixels(png) - ImageColor.getrgb(colour)).max(axis=2) < 8


def test_the_text_gives_the_position_without_rounding():
    text = Prompt().text(LAYOUT, ALL_ON)
    listed = re.findall(r"^- \w+: (\w+), x = (\S+), z = (\S+), mass (\S+)$", text, re.MULTILINE)
    assert tuple(Stone(team, *map(float, numbers)) for team, *numbers in listed) == STONES
    assert "phase = 1.23456789 " in text


@pytest.mark.parametrize("name", Rules.model_fields)
def test_every_rule_reaches_the_text_in_full(name):
    usual = getattr(Rules(), name)
    value = (0.2, 1.87654321) if name == "ring_radii" else usual * 1.0123456789
    text = Prompt().text(LAYOUT, ALL_ON, Rules(**{name: value}))
    assert repr(value[-1] if name == "ring_radii" else value) in text


@pytest.mark.parametrize("group", GROUPS)
def test_only_the_switches_that_are_on_are_mentioned(group):
    config = GROUPS[group]
    text = Prompt().text(LAYOUT, config).lower()
    assert ("24.5" in text) == config.mass
    assert ("low wall" in text) == config.low_wall
    assert ("oscillating" in text) == ("phase" in text) == config.oscillating_wall
    assert ("wall" in text) == (config.low_wall or config.oscillating_wall)
    assert ("second re" in text) == config.double
    assert "secret" not in text


def test_what_is_switched_off_changes_nothing_that_is_sent():
    other = Layout("other", tuple(replace(stone, mass=30) for stone in STONES), 4.0)
    rules = Rules(wall_period=3, wall_amplitude=0.5, low_wall_restitution=0.2, second_delay=1)
    assert Case(LAYOUT, Config()).messages == Case(other, Config(), rules).messages


def test_the_messages_are_the_pictures_and_the_text():
    case = Case(LAYOUT, ALL_ON)
    [message] = case.messages
    *images, words = message["content"]
    assert [base64.b64decode(part["image_url"]["url"].partition(",")[2]) for part in images] == case.pictures
    assert (message["role"], len(images), words) == ("user", 2, {"type": "text", "text": case.text})


def test_text_only_neither_sends_nor_mentions_pictures():
    case = Case(LAYOUT, ALL_ON, prompt=Prompt(inputs="text"))
    assert case.messages == [{"role": "user", "content": case.text}]
    assert "picture" not in case.text


def test_pictures_only_withholds_coordinates_even_from_another_template():
    text = Prompt(inputs="pictures").text(LAYOUT, ALL_ON)
    assert "Y1: yellow, mass 24.5" in text
    assert not re.search(r"0\.1234|-1\.25|0\.875|-5\.5", text)
    with pytest.raises(InputError, match=r"line 2: stones.* no x"):
        Prompt("Look:\n{{ stones[0].x }}", "pictures").text(LAYOUT, ALL_ON)
    assert "0.1234" not in Prompt("Look: {{ stones }}", "pictures").text(LAYOUT, ALL_ON)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("Throw.\n{% if %}", "line 2: .*expression"),
        ("Throw.\n\n{{ stonez }}", "line 3: 'stonez' is undefined"),
        ("Throw {{ rules.fricton }}", "fricton"),
        ("Throw {{ wall_phase }}", "wall_phase.* off"),
        ("Throw {{ 1 / 0 }}", "division by zero"),
        ("Throw {{ rules.__class__ }}", "unsafe"),
        ("{# nothing at all #}", "gives no text"),
        ("mine.jinja", "from_file"),
        ("my prompts/mine.jinja", "from_file"),
        pytest.param("word " * 30_000, "100,?000", id="long"),
        pytest.param("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "nested too deeply", id="brackets"),
        pytest.param("{% if ask %}" * 2000 + "{% endif %}" * 2000, "nested too deeply", id="ifs"),
        pytest.param("{% for s in stones %}" * 30 + "{% endfor %}" * 30, "nested too deeply", id="loops"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "recursion"),
    ],
)
def test_a_bad_template_is_explained(template, cause):
    with pytest.raises(InputError, match=cause):
        Prompt(template).text(LAYOUT, Config())


def test_unknown_inputs_are_refused():
    with pytest.raises(InputError, match="'both', 'text' or 'pictures'"):
        Prompt(inputs="images")


def test_a_template_file_reads_the_same_as_windows_saves_it(tmp_path):
    path = tmp_path / "mine.jinja"
    path.write_bytes(Prompt().template.replace("\n", "\r\n").encode("utf-8-sig"))
    assert Prompt.from_file(path) == Prompt()
    path.write_text("One\n{{ two")
    with pytest.raises(InputError, match=r"mine\.jinja: template, line 2"):
        Prompt.from_file(path)


def test_a_case_displays_its_text_as_text():
    shown = Case(LAYOUT, Config(), prompt=Prompt("Say <script>hi</script>"))._repr_html_()
    assert "&lt;script&gt;" in shown and "<script>" not in shown
    assert shown.count("<img") == 2


def test_providers_have_no_need_to_shrink_the_pictures():
    sheet, house = Prompt().pictures(LAYOUT, ALL_ON)
    for png in (sheet, house):
        size = Image.open(io.BytesIO(png)).size
        assert min(size) <= 768 and max(size) <= 1568 and math.prod(size) < 1_150_000


@pytest.mark.parametrize("rules", [Rules(), Rules(side_line=4, stone_radius=0.3)])
def test_a_stone_is_pictured_at_its_place_and_size(rules):
    house = Prompt().pictures(LAYOUT, Config(), rules)[1]
    # The scale comes from the picture itself, by way of the outer ring.
    ring = painted(house, OUTER_RING)
    ring_rows, ring_columns = np.nonzero(ndimage.binary_opening(ring))
    scale = np.ptp(ring_columns) / (2 * rules.house_radius)
    rows, columns = np.nonzero(painted(house, RED_STONE))

    def middle(values):
        return (values.min() + values.max()) / 2

    assert (middle(columns) - middle(ring_columns)) / scale == pytest.approx(-1.25, abs=0.04)
    assert (middle(ring_rows) - middle(rows)) / scale == pytest.approx(0.875, abs=0.04)
    assert np.ptp(columns) / scale == pytest.approx(2 * rules.stone_radius, abs=0.06)


def test_the_walls_are_pictured_as_they_stand_at_release():
    def bar_column(phase):
        sheet = Prompt().pictures(replace(LAYOUT, wall_phase=phase), GROUPS["G6"])[0]
        bar = painted(sheet, OSCILLATING_WALL)
        return np.median(np.nonzero(bar[bar.sum(axis=1).argmax()]))

    left, middle, right = map(bar_column, (-math.pi / 2, 0, math.pi / 2))
    assert right - middle == pytest.approx(middle - left, abs=3) and right - middle > 100
    for group in ("G0", "G4"):
        house = Prompt().pictures(LAYOUT, GROUPS[group])[1]
        assert (painted(house, LOW_WALL).sum() > 1000) == (group == "G4")


IN_THREADS = """
import pickle, sys
from concurrent.futures import ThreadPoolExecutor
import matplotlib

matplotlib.rcParams.update({"font.size": 30, "figure.facecolor": "black"})
with ThreadPoolExecutor(8) as pool:
    pictures = pool.map(lambda case: case.pictures, pickle.load(sys.stdin.buffer))
    pickle.dump(list(pictures), sys.stdout.buffer)
"""


def test_pictures_depend_on_neither_threads_nor_plot_style():
    cases = [Case(LAYOUT, config) for config in GROUPS.values()]
    # A new process has painted nothing that it could reuse.
    painted_there = subprocess.check_output([sys.executable, "-c", IN_THREADS], input=pickle.dumps(cases))
    alone = [case.pictures for case in cases]
    assert pickle.loads(painted_there) == alone
    assert len({sheet for sheet, _ in alone}) == 8
