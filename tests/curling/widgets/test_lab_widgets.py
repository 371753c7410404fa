"""Notebook 05 in real JupyterLab: use the mouse, and check what the page shows. The tests share one page."""

import json
import random
import re
import shutil
import time
from itertools import combinations
from pathlib import Path

import pytest
from lab_page import NO_BROWSER, PATIENCE_MS, find_chromium, jupyterlab
from playwright.sync_api import expect

expect.set_options(timeout=PATIENCE_MS)

NOTEBOOK = Path(__file__).parents[3] / "notebooks/05-playground.ipynb"
RESET = """
import json, ipywidgets
page = ipywidgets.widget_serialization["from_json"]("IPY_MODEL_%s", None)
selected = lambda: play.layout.labels.index(page.controls["select"]["value"])
stones = curling.Stone("yellow", 0.5, 0.5123456), curling.Stone("red", -1, -1)
play.open(curling.Layout("two", stones, 1.0), curling.Config(), None, curling.Rules())
play.change_stone("Y1")
"""
MODELS = "import ipywidgets; print(len(ipywidgets.Widget.get_manager_state()['state']))"
# Each field of the random test, with its tab and the number that it stands for.
NUMBERS = {
    **{name: (None, f"play.shot.{name}") for name in ("x", "vx", "vz")},
    **{f"stone {n}": ("Stones", f"play.layout.stones[selected()].{n}") for n in ("x", "mass")},
    "points needed": ("Pressure", "play.layout.needs"),
    "wall period": ("Physics", "play.rules.wall_period"),
}
KERNEL_STATE = f"""print(json.dumps([
    [float(number) for number in ({", ".join(code for _, code in NUMBERS.values())})],
    list(vars(play.config).values()),
    play.outcome and [place and place[0] for place in play.outcome.final if place],
]))"""
PAGE_STATE = """(app) => {
    const all = (selector) => [...app.querySelectorAll(selector)];
    const follows = (slider) => {
        const [handle, field] = slider.querySelectorAll("input");
        return Math.abs(handle.value - field.value) <= handle.step;
    };
    return {
        calm: !all(".curling-unsettled").length && all(".curling-slider").every(follows),
        fields: Object.fromEntries(all(".curling-field").map((field) => [field.ariaLabel, field.value])),
        switches: all("[data-part^=switch]").map((button) => button.ariaPressed === "true"),
        stones: all(".curling-problem").length
            ? null
            : all(".curling-house .curling-stone").map((stone) => stone.dataset.x),
    };
}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if not (chromium := find_chromium()):
        pytest.skip(NO_BROWSER)
    folder = tmp_path_factory.mktemp("lab") / "notebooks"
    folder.mkdir()
    shutil.copy(NOTEBOOK, folder)
    with jupyterlab(folder, chromium) as lab:
        lab.open(NOTEBOOK.stem)
        lab.command("notebook:run-all-cells")
        expect(lab.page.locator(".curling-app")).to_have_count(2)
        yield lab


@pytest.fixture
def app(lab):
    """The notebook's playground, on a layout of two stones."""
    assert lab.python(RESET % lab.page.locator(".curling-still").first.get_attribute("data-link")) == ""
    app = lab.page.locator(".curling-app").first
    app.evaluate("app => { app.scrollIntoView(); app.querySelector('[role=tab]').click(); }")
    expect(verdict(app)).to_have_text("Red wins 1–0")
    return app


def verdict(app):
    return app.locator(".curling-verdict")


def stone(app, label):
    return app.locator(f".curling-house .curling-stone[data-label={label}] circle")


def field(app, name):
    return app.locator(f".curling-field[aria-label='{name}']")


def handle(app, name):
    return app.locator(f".curling-handle[aria-label='{name}']")


def type_in(app, name, text, *, then="Enter"):
    field(app, name).click()
    app.page.keyboard.type(text)
    if then:
        app.page.keyboard.press(then)


def press(app, label):
    app.locator(f"button:text-is('{label}')").first.click()


def until(lab, code, expected):
    """Wait until the kernel prints what is expected, which may be a function that reads the page."""
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while (printed := lab.python(code)) != (wanted := expected() if callable(expected) else expected):
        assert time.monotonic() < deadline, f"the kernel has {printed}, not {wanted}"


def point(locator, across=0.5, down=0.5):
    box = None
    while not box:  # A mark has none if it was redrawn just now.
        box = locator.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def on_ice(app, x, z):
    """The page's pixel for a point of the house, which shows x within ±2.52 and z from -3.2922 to 2.409."""
    return point(app.locator(".curling-house svg"), (x + 2.52) / 5.04, (2.409 - z) / 5.7012)


def drag(app, start, end):
    mouse = app.page.mouse
    mouse.move(*start)
    mouse.down()
    mouse.move(*end, steps=4)
    mouse.up()


def test_the_notebook_is_a_few_models_that_fit_a_laptop(lab, app):
    assert int(lab.python(MODELS)) < 20
    assert app.evaluate("app => app.scrollWidth <= app.clientWidth") and app.bounding_box()["height"] < 600
    expect(lab.page.locator(".curling-still")).to_have_count(2)
    expect(lab.page.locator(".curling-still:visible")).to_have_count(0)


def test_a_refusal_and_the_banner_stay_in_sight_of_every_physics_slider(app):
    press(app, "Physics")
    type_in(app, "second stone at", "9")
    refusal = app.locator("[role=alert]")
    expect(refusal).to_contain_text("second_delay")
    for part in (verdict(app), refusal, field(app, "second stone at")):
        expect(part).to_be_in_viewport(ratio=0.95)
    expect(field(app, "second stone at")).to_have_value("2.00")


def test_the_picture_follows_a_slider_before_it_is_released_and_ctrl_z_takes_it_back(app):
    mouse, (u, v) = app.page.mouse, point(handle(app, "vz"))
    mouse.move(u, v)
    mouse.down()
    mouse.move(u + 50, v, steps=4)
    expect(verdict(app)).to_have_text("Yellow wins 1–0 · through the house")
    expect(app.locator(".curling-house .curling-exit")).to_have_count(1)
    mouse.up()
    app.page.keyboard.press("Control+z")
    expect(field(app, "vz")).to_have_value("2.109")
    expect(handle(app, "vz")).to_have_value("2.109")


def test_typing_replaces_a_number_even_after_escape_and_arrow_keys_step_it(lab, app):
    type_in(app, "vz", "4", then="Escape")
    expect(field(app, "vz")).to_have_value("2.109")
    type_in(app, "vz", "2,1")
    expect(handle(app, "vz")).to_have_value("2.1")
    handle(app, "vz").press("ArrowRight")
    expect(field(app, "vz")).to_have_value("2.101")
    field(app, "vz").press("ArrowUp")
    expect(handle(app, "vz")).to_have_value("2.102")
    type_in(app, "vx", "-0.01")
    expect(field(app, "vx")).to_have_value("-0.0100")
    for key in ("End", "Backspace", "7", "Tab"):
        app.page.keyboard.press(key)
    until(lab, "print(tuple(play.shot))", "(0.0, -0.0107, 2.102)")


def test_a_number_that_is_being_typed_survives_an_update_and_goes_to_its_own_stone(lab, app):
    type_in(app, "stone mass", "10", then=None)
    lab.python("play.shot = curling.Shot(0.25, 0, 4)")
    expect(field(app, "x")).to_have_value("0.250")
    app.page.keyboard.type("0")
    app.page.mouse.click(*on_ice(app, -1, -1))
    expect(field(app, "stone x")).to_have_value("-1.000")
    until(lab, "print([stone.mass for stone in play.layout.stones])", "[100.0, 19.0]")


def test_a_burst_of_moves_leaves_no_backlog(lab, app):
    lab.python("seen = []; page.on_msg(lambda *report: seen.append(report))")
    burst = """(handle) => {
        for (let i = 1; i <= 500; i++) {
            handle.value = 2.5 + i / 1000;
            handle.dispatchEvent(new Event("input"));
        }
        handle.dispatchEvent(new Event("change"));
    }"""
    handle(app, "vz").evaluate(burst)
    until(lab, "print(play.shot.vz)", "3.0")
    assert 0 < int(lab.python("print(sum(report[1]['name'] == 'shot.vz' for report in seen))")) < 4


def test_after_random_use_every_readout_is_what_the_kernel_simulates(lab, app):
    rng, mouse, plot = random.Random(1), app.page.mouse, app.locator(".curling-map-plot")

    def somewhere(locator):
        return point(locator, rng.uniform(0.1, 0.9), rng.uniform(0.2, 0.8))

    def any_number():
        name = rng.choice(list(NUMBERS))
        if title := NUMBERS[name][0]:
            press(app, title)
        field(app, name).scroll_into_view_if_needed()
        return name

    def slide():
        slider = handle(app, any_number())
        drag(app, somewhere(slider), somewhere(slider))

    def read():
        page = app.evaluate(PAGE_STATE)
        if not page["calm"]:
            return f"a page that is not at rest: {page}"
        numbers = [float(page["fields"][name]) for name in NUMBERS]
        return json.dumps([numbers, page["switches"], page["stones"] and [*map(float, page["stones"])]])

    actions = [
        slide,
        slide,
        lambda: type_in(app, any_number(), rng.choice(["x", "-9999", "0,5", "2.123456", "1"]), then="Tab"),
        lambda: drag(app, somewhere(plot), somewhere(plot)),
        lambda: drag(app, on_ice(app, 0.5, 0.5), somewhere(app.locator(".curling-house"))),
        lambda: mouse.click(*on_ice(app, -1, -1)),
        lambda: press(app, rng.choice(["low wall", "oscillating wall", "second stone"])),
    ]
    for _ in range(2):
        for action in rng.sample(actions, len(actions)):  # With no pause, so that reports and updates cross.
            action()
        until(lab, KERNEL_STATE, read)
    type_in(app, "vz", "2.109")  # It was shown before, so a filter of echoes would lose it.
    until(lab, "print(play.shot.vz)", "2.109")


def test_stones_are_dragged_together_and_apart_and_ctrl_z_takes_a_drag_back(lab, app):
    drag(app, point(stone(app, "Y1")), on_ice(app, -0.85, -1))
    expect(verdict(app)).to_contain_text("Y1 and R1 overlap")
    expect(app.locator(".curling-house .curling-fault")).to_have_count(2)
    expect(app.locator(".curling-map")).to_contain_text("No map")
    drag(app, on_ice(app, -0.85, -1), on_ice(app, 1.5, 0))
    expect(field(app, "stone x")).to_have_value(re.compile(r"^1\.(4[6-9]|5[0-3])"))
    expect(verdict(app)).to_have_text("Red wins 2–0")
    app.page.keyboard.press("Control+z")
    expect(field(app, "stone x")).to_have_value(re.compile(r"^-0\.8"))


def test_a_double_click_adds_and_removes_a_stone(app):
    app.page.mouse.dblclick(*on_ice(app, -1, 1))
    expect(stone(app, "Y2")).to_be_visible()
    app.page.mouse.dblclick(*on_ice(app, -1, -1))
    expect(stone(app, "R1")).to_have_count(0)


def test_clicking_an_orange_cell_of_the_map_loads_a_throw_that_the_wall_spoils(app):
    orange_patch = """(image) => {
        const [width, height] = [image.naturalWidth, image.naturalHeight];
        const canvas = new OffscreenCanvas(width, height).getContext("2d");
        canvas.drawImage(image, 0, 0);
        const {data} = canvas.getImageData(0, 0, width, height);
        const around = [-width, 0, width].flatMap((row) => [row - 1, row, row + 1]);
        const orange = (at) => around.every((by) => data[4 * (at + by)] === 240);
        const at = [...Array(width * height).keys()].find(orange);
        return [(at % width + 0.5) / width, (Math.floor(at / width) + 0.5) / height];
    }"""
    press(app, "oscillating wall")
    expect(app.locator(".curling-map-legend")).to_contain_text("lost")
    app.page.mouse.click(*point(app.locator("img"), *app.locator("img").evaluate(orange_patch)))
    expect(verdict(app)).to_contain_text("hit the wall")
    press(app, "Ask the solver")
    expect(verdict(app)).to_contain_text("Red wins")


def test_the_throw_plays_and_scrubs_with_the_wall_moving(app):
    press(app, "oscillating wall")
    sheet, places = app.locator(".curling-sheet"), []
    for moment in ("1.0", "2.0"):
        type_in(app, "time", moment)
        expect(sheet).to_contain_text(f"wall at {moment} s")
        thrown, wall = sheet.locator("[data-label=T1]"), sheet.locator("[data-name='oscillating wall']")
        places.append((point(thrown)[0], point(wall)[1]))
    assert places[1][0] > places[0][0] + 30 and places[1][1] < places[0][1] - 20
    press(app, "▶")
    expect(field(app, "time")).to_have_value(re.compile(r"^([3-9]|\d\d)\."))
    press(app, "■")
    expect(sheet).to_contain_text("wall at 0.0 s")


def test_no_mass_label_covers_another(lab, app):
    cluster = "[curling.Stone('red', i % 3 * 0.3, i // 3 * 0.3 + 0.5, 20.5 + i) for i in range(6)]"
    lab.python(f"play.layout = curling.Layout('cluster', {cluster}); play.config = curling.Config(mass=True)")
    expect(app.locator(".curling-mass")).to_have_count(7)
    boxes = "app => [...app.querySelectorAll('.curling-mass')].map(mass => mass.getBoundingClientRect())"
    for a, b in combinations(app.evaluate(boxes), 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        assert min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) < 1


def test_the_run_browser_lines_up_its_replies_and_opens_a_throw_in_sight(lab):
    browser = lab.page.locator(".curling-app").nth(1)
    expect(verdict(browser)).to_have_text([re.compile("Chance of scoring")] * 4)
    for name in ("chosen", "paired"):
        house, reply = (browser.locator(f"[data-part='{part}.{name}']") for part in ("house", "text"))
        assert point(house, 0)[0] == point(reply, 0)[0]
    browser.locator("[data-part='text.paired']").evaluate("reply => reply.scrollIntoView({block: 'end'})")
    press(browser, "Open in the playground")
    expect(browser.locator(".curling-board .curling-verdict")).to_be_in_viewport(ratio=0.95)
    until(lab, "print(browser.playground.shot.vz)", lambda: str(float(field(browser, "vz").input_value())))
    press(browser, "← Back to the run")
    browser.locator("[aria-label=status]").select_option("refused")
    expect(verdict(browser).first).to_be_hidden()
    browser.locator("[aria-label=status]").select_option("")
    expect(verdict(browser).first).to_be_visible()


def test_a_rerun_closes_the_view_that_it_replaces(lab, app):
    by_its_code = "print(play.widget.link)"  # This request has no cell's id.
    link, models = lab.python(by_its_code), lab.python(MODELS)
    assert lab.python(by_its_code) != link
    app.evaluate("app => { app.id = 'replaced'; app.focus(); }")
    lab.command("notebook:run-cell")
    expect(lab.page.locator("#replaced")).to_have_count(0)
    expect(lab.page.locator(".curling-app")).to_have_count(2)
    assert lab.python(MODELS) == models


def test_after_ten_reloads_a_throw_can_still_be_edited(lab, app):
    lab.command("docmanager:save")
    for reload in range(10):
        if reload == 9:  # This makes anywidget's limit of 2 s on starting a model run out.
            lab.page.add_init_script("AbortSignal.timeout = ((wait) => () => wait(0))(AbortSignal.timeout)")
        lab.reload()
        expect(lab.page.locator(".curling-app .curling-verdict")).to_have_count(5)
    type_in(app, "vz", "3.3")
    expect(verdict(app)).to_have_text("Yellow wins 1–0 · through the house")
    assert lab.python("print(play.shot.vz, play.outcome.win)") == "3.3 False"


def test_a_view_that_jupyterlab_gave_up_on_is_drawn_all_the_same(lab, app):
    give_up = "app => { app.closest('.jp-OutputArea-output').replaceWith(Object.assign(%s, %s)); }"
    error = {"className": "jupyter-widgets", "textContent": "Error displaying widget: model not found"}
    app.evaluate(give_up % ("document.createElement('div')", json.dumps(error)))
    expect(lab.page.locator(".curling-app")).to_have_count(2)
    type_in(app, "vz", "1.6")
    expect(verdict(app)).to_have_text("Yellow wins 1–0 · short")


def test_without_its_kernel_a_view_says_so_and_a_saved_notebook_shows_pictures(lab, app):
    lab.command("docmanager:save")
    lab.page.evaluate("() => window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    expect(app).to_contain_text("not live")
    lab.reload()
    expect(lab.page.locator(".jp-OutputArea img:visible")).to_have_count(2)
    expect(lab.page.locator(".curling-app")).to_have_count(0)
    expect(lab.page.get_by_text("Error displaying widget").filter(visible=True)).to_have_count(0)


def test_nothing_was_loaded_from_the_network(lab):
    assert lab.requests and all(url.startswith((lab.url, "blob:", "data:")) for url in lab.requests)
