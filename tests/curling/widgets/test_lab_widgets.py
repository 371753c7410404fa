"""The playground and the run browser in real JupyterLab: use the mouse, and check what the page shows."""

import re

import pytest
from lab_page import NO_BROWSER, PATIENCE_MS, find_chromium, jupyterlab
from playwright.sync_api import expect

expect.set_options(timeout=PATIENCE_MS)

SET_UP = """
import curling
stones = curling.Stone("yellow", 0.5, 0.5123456), curling.Stone("red", -1, -1)
layout = curling.Layout("two", stones, 1.0)
play = curling.playground(layout)
play
"""
BROWSE = """
def talker(turn):
    return '{"x": 0.5, "vx": 0, "vz": 2.6, "reasoning": "Hit <img src=x id=injected> it"}'
curling.run(talker, "run", layouts=[layout], groups=["G0", "G6"], progress=False)
curling.browse("run", group="G6")
"""
GREEN, ORANGE = [0, 90, 70], [240, 150, 20]
# The middle of a 3 by 3 patch of one colour on the map, as shares of its size; null if there is none.
FIND_PATCH = """([canvas, colour]) => {
    const {data, width, height} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const matches = (at) => colour.every((value, channel) => data[4 * at + channel] === value);
    for (let at = 0; at < width * height; at++) {
        if ([-width, 0, width].every((row) => [-1, 0, 1].every((column) => matches(at + row + column))))
            return [(at % width + 0.5) / width, (Math.floor(at / width) + 0.5) / height];
    }
    return null;
}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if not (chromium := find_chromium()):
        pytest.skip(NO_BROWSER)
    with jupyterlab(tmp_path_factory.mktemp("lab"), chromium) as lab:
        lab.run("play", SET_UP, BROWSE)
        expect(lab.page.locator(".curling-replays .curling-house")).to_have_count(3)
        yield lab


@pytest.fixture
def app(lab):
    """The playground as it first opened."""
    lab.settle()
    reset = (
        "play.open(layout, curling.Config(), None, curling.Rules()); play._clock.time = None; play._select(0)"
    )
    assert lab.python(reset) == ""
    app = lab.page.locator(".curling-app").first
    app.evaluate("app => app.scrollIntoView()")
    expect(verdict(app)).to_have_text("Red wins 1–0")
    expect(app.locator(".curling-map-stale")).to_have_count(0)
    return app


def verdict(app):
    return app.locator(".curling-verdict")


def stone(app, label):
    return app.locator(f".curling-house .curling-stone[data-label={label}]")


def slider(app, label, nth=0):
    name = app.page.locator(".widget-label", has_text=re.compile(f"^{label}$"))
    return app.locator(".widget-slider").filter(has=name).nth(nth)


def type_in(slider, text):
    # In one step: an update from the kernel between the text and Enter would replace the text.
    enter = """(box, text) => {
        box.textContent = text;
        box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", keyCode: 13, bubbles: true}));
    }"""
    slider.locator(".widget-readout").evaluate(enter, text)


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def on_ice(app, x, z):
    """The page's pixel for a point of the house, measured from its outer ring."""
    ring = app.locator(".curling-house rect[data-name=ring]").first
    (u, v), scale = centre(ring), (ring.bounding_box()["width"] - 1) / (2 * 1.829)
    return u + x * scale, v - z * scale


def drag(app, start, end):
    mouse = app.page.mouse
    mouse.move(*start)
    mouse.down()
    mouse.move(*end, steps=12)
    mouse.up()


def patch(app, colour):
    canvas = app.locator("canvas")
    across, down = app.page.wait_for_function(FIND_PATCH, arg=[canvas.element_handle(), colour]).json_value()
    box = canvas.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def test_showing_the_playground_edits_nothing_and_fits_a_laptop(lab, app):
    assert lab.python("print(list(play.layouts), play.layout == layout, play.rules == curling.Rules())") == (
        "['two'] True True"
    )
    assert app.evaluate("app => app.scrollWidth <= app.clientWidth") and app.bounding_box()["height"] < 650
    expect(lab.page.locator(".curling-still").first).to_be_hidden()


def test_the_picture_follows_a_slider_before_it_is_released(app):
    mouse, (u, v) = app.page.mouse, centre(slider(app, "vz").locator(".noUi-handle"))
    mouse.move(u, v)
    mouse.down()
    mouse.move(u + 80, v, steps=10)
    expect(verdict(app)).to_have_text("Yellow wins 1–0 · through the house")
    expect(app.locator(".curling-house .curling-exit")).to_have_count(1)
    expect(stone(app, "T1")).to_have_count(0)
    mouse.up()


def test_a_slider_takes_a_typed_value_and_arrow_keys(lab, app):
    type_in(slider(app, "vz"), "2.1")
    rest = 2.1**2 / (2 * 0.008 * 9.81) - 28.346
    expect(stone(app, "T1")).to_have_attribute("data-z", re.compile(f"^{str(rest)[:8]}"))
    slider(app, "vz").locator(".noUi-handle").press("ArrowRight")
    expect(slider(app, "vz").locator(".widget-readout")).to_have_text("2.101")
    expect(stone(app, "T1")).to_have_attribute("data-z", re.compile(r"^-0\.22"))


def test_a_burst_of_moves_leaves_no_backlog(lab, app):
    lab.python("seen = []; play._throw['vz'].observe(seen.append, 'value')")
    burst = "(e) => { for (let i = 1; i <= 500; i++) e.noUiSlider.set(2.5 + i / 1000); }"
    slider(app, "vz").locator(".noUi-target").evaluate(burst)
    lab.page.wait_for_function("() => document.querySelector('.curling-house .curling-exit')")
    while lab.python("print(play.shot.vz)") != "3.0":
        assert int(lab.python("print(len(seen))")) < 10
    assert int(lab.python("print(len(seen))")) < 10


def test_dragging_a_stone_moves_it_and_redraws_the_map(lab, app):
    wins = app.locator(".curling-map-legend").text_content()
    drag(app, centre(stone(app, "Y1")), on_ice(app, 1.3, -0.4))
    expect(slider(app, "x", 1).locator(".widget-readout")).to_have_text(re.compile(r"^1\.(2[89]|3[01])"))
    expect(app.locator(".curling-map-legend")).not_to_have_text(wins)
    expect(app.locator(".curling-map-stale")).to_have_count(0)
    assert centre(stone(app, "Y1")) == pytest.approx(on_ice(app, 1.3, -0.4), abs=2)
    assert float(lab.python("print(play.layout.stones[0].z)")) == pytest.approx(-0.4, abs=0.03)


def test_an_overlap_is_explained_and_can_be_dragged_apart(app):
    drag(app, centre(stone(app, "Y1")), on_ice(app, -0.85, -1))
    expect(slider(app, "x", 1).locator(".widget-readout")).to_have_text(re.compile(r"^−0\.8[3-6]"))
    expect(verdict(app)).to_contain_text("Y1 and R1 overlap")
    expect(app.locator(".curling-house .curling-fault")).to_have_count(2)
    drag(app, on_ice(app, -0.85, -1), on_ice(app, 1.5, 0))
    expect(verdict(app)).to_have_text("Red wins 2–0")


def test_a_double_click_adds_and_removes_a_stone(app):
    app.page.mouse.dblclick(*on_ice(app, -1, 1))
    expect(stone(app, "Y2")).to_be_visible()
    app.page.mouse.dblclick(*on_ice(app, -1, -1))
    expect(stone(app, "R1")).to_have_count(0)


def test_clicking_the_win_map_loads_a_win_and_a_flip_shows_losses(app):
    type_in(slider(app, "vz"), "1.6")
    expect(verdict(app)).to_have_text("Yellow wins 1–0 · short")
    app.page.mouse.click(*patch(app, GREEN))
    expect(verdict(app)).to_contain_text("Red wins")
    app.get_by_role("button", name="oscillating wall").click()
    expect(app.locator(".curling-map-legend")).to_contain_text("lost")
    app.page.mouse.click(*patch(app, ORANGE))
    expect(verdict(app)).to_contain_text("hit the wall")
    app.get_by_role("button", name="Ask the solver").click()
    expect(verdict(app)).to_contain_text("Red wins")


def test_the_throw_plays_and_scrubs_with_the_wall_moving(app):
    app.get_by_role("button", name="oscillating wall").click()
    bar, thrown = (
        app.locator(".curling-sheet rect[data-name=bar]"),
        app.locator(".curling-sheet [data-label=T1]"),
    )
    expect(app.locator(".curling-sheet")).to_contain_text("wall at")
    places = []
    for time in ("1.0", "2.0"):
        type_in(slider(app, "time"), time)
        expect(app.locator(".curling-sheet")).to_contain_text(f"wall at {time} s", timeout=5000)
        places.append((centre(thrown)[0], centre(bar)[1]))
    assert places[1][0] > places[0][0] + 30 and places[1][1] < places[0][1] - 20
    play = app.locator(".widget-play button").first
    play.click()
    expect(slider(app, "time").locator(".widget-readout")).to_have_text(re.compile(r"^([4-9]|\d\d)\."))
    app.locator(".widget-play button").nth(1).click()
    expect(app.locator(".curling-sheet")).to_contain_text("wall at 0.0 s")


@pytest.mark.parametrize("vz", [2.15, 1.7])
def test_a_time_typed_while_a_flip_lengthens_the_throw_is_kept(lab, app, vz):
    lab.python(f"play.shot = curling.Shot(-0.3, 0, {vz})")
    expect(slider(app, "vz").locator(".widget-readout")).to_have_text(f"{vz:.3f}")
    # In one step, so that the kernel's new range arrives after the typing.
    flip_and_type = """(box) => {
        const buttons = [...box.closest(".curling-app").querySelectorAll("button")];
        buttons.find((button) => button.innerText == "double").click();
        box.textContent = "1.0";
        box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", keyCode: 13, bubbles: true}));
    }"""
    readout = slider(app, "time").locator(".widget-readout")
    app.page.wait_for_timeout(500)
    readout.evaluate(flip_and_type)
    app.page.wait_for_timeout(1500)  # For a late report from the browser, which must not come.
    assert lab.python("print(play.config.double, play._clock.time)") == "True 1.0"
    expect(readout).to_have_text("1.00")


def test_the_run_browser_shows_three_throws_and_opens_one(lab):
    browser = lab.page.locator(".curling-app").nth(1)
    expect(verdict(browser)).to_have_text([re.compile("hit the wall"), re.compile("Red"), re.compile("Red")])
    expect(browser).to_contain_text("Hit <img src=x id=injected> it")
    expect(lab.page.locator("#injected")).to_have_count(0)
    browser.get_by_role("button", name="Open in the playground").first.click()
    opened = browser.locator(".curling-app")
    expect(verdict(opened)).to_contain_text("hit the wall")
    expect(slider(opened, "vz").locator(".widget-readout")).to_have_text("2.600")
    browser.get_by_role("button", name="Back to the run").click()
    expect(verdict(browser)).to_have_count(3)


def test_a_saved_notebook_shows_pictures_once_its_kernel_is_gone(lab):
    lab.command("docmanager:save")
    lab.page.evaluate("() => window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    lab.open("play")
    expect(lab.page.locator(".jp-OutputArea img:visible")).to_have_count(2)
    expect(lab.page.locator(".curling-app")).to_have_count(0)
    expect(lab.page.get_by_text("Error displaying widget").filter(visible=True)).to_have_count(0)


def test_nothing_was_loaded_from_the_network(lab):
    assert (
        lab.requests
        and [url for url in lab.requests if not url.startswith((lab.url, "blob:", "data:"))] == []
    )
