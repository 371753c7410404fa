"""The playground and the run browser in real JupyterLab: use the mouse, and check what the page shows."""

import json
import random
import re
import time
from itertools import combinations

import pytest
from lab_page import NO_BROWSER, PATIENCE_MS, find_chromium, jupyterlab
from playwright.sync_api import expect

expect.set_options(timeout=PATIENCE_MS)

SET_UP = """
import json
import curling
from curling.drawing.scene import verdict
stones = curling.Stone("yellow", 0.5, 0.5123456), curling.Stone("red", -1, -1)
layout = curling.Layout("two", stones, 1.0)
play = curling.playground(layout)
play
"""
RESET = """
play._clock.time, play._fine.value = None, False
play.open(layout, curling.Config(), None, curling.Rules())
play._change(selected=0)
"""
BROWSE = """
def talker(turn):
    return '{"x": 0.5, "vx": 0, "vz": 2.6, "reasoning": "Hit <img src=x id=injected> it"}'
curling.run(talker, "run", layouts=[layout], groups=["G0", "G6"], progress=False)
curling.browse("run", group="G6")
"""
# Each field of the random test, with its tab and the number that it stands for.
NUMBERS = {
    **{name: (None, f"play.shot.{name}") for name in ("x", "vx", "vz")},
    **{f"stone {n}": ("Stones", f"play.layout.stones[play._state.selected].{n}") for n in ("x", "z", "mass")},
    "phase": ("Stones", "play.layout.wall_phase"),
    "points needed": ("Pressure", "play.layout.needs"),
    "error in vz": ("Pressure", "(play.layout.release_error or (0, 0, 0))[2]"),
    "friction": ("Physics", "play.rules.friction"),
    "wall period": ("Physics", "play.rules.wall_period"),
}
KERNEL_STATE = f"""[
    [float(number) for number in ({", ".join(code for _, code in NUMBERS.values())})],
    list(vars(play.config).values()),
    play.layout.labels[play._state.selected],
    play.problem or verdict(curling.simulate(play.layout, play.config, play.shot, rules=play.rules)),
]"""
PAGE_STATE = """(app) => {
    const all = (selector) => [...app.querySelectorAll(selector)];
    const follows = (slider) => {
        const [handle, field] = slider.querySelectorAll("input");
        return Math.abs(handle.value - field.value) <= handle.step;
    };
    return {
        calm: !all(".curling-unsettled, .curling-map-stale").length
            && all(".curling-slider").every(follows),
        fields: Object.fromEntries(all(".curling-field").map((field) => [field.ariaLabel, field.value])),
        rest: [
            all(".widget-toggle-button").slice(0, 4).map((button) => button.classList.contains("mod-active")),
            app.querySelector(".curling-controls select").value,
            app.querySelector(".curling-verdict").textContent.split("If exact: ").pop().split(" · ")[0],
        ],
    };
}"""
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
    assert lab.python(RESET) == ""
    app = lab.page.locator(".curling-app").first
    tab(app, "Stones")
    app.evaluate("app => app.scrollIntoView()")
    expect(verdict(app)).to_have_text("Red wins 1–0")
    expect(app.locator(".curling-map-stale")).to_have_count(0)
    return app


def verdict(app):
    return app.locator(".curling-verdict")


def stone(app, label):
    return app.locator(f".curling-house .curling-stone[data-label={label}]")


def field(app, name):
    return app.get_by_role("spinbutton", name=name, exact=True)


def handle(app, name):
    return app.get_by_role("slider", name=name, exact=True)


def type_in(app, name, text, *, then="Enter"):
    field(app, name).click()
    app.page.keyboard.type(text)
    if then:
        app.page.keyboard.press(then)


def press(app, label):
    app.get_by_role("button", name=label, exact=True).click()


def tab(app, title):
    app.locator(".lm-TabBar-tab", has_text=title).click()


def until(lab, code, expected):
    """Wait until the kernel prints what is expected, which may be a function that reads the page."""
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while (printed := lab.python(code)) != (wanted := expected() if callable(expected) else expected):
        assert time.monotonic() < deadline, f"the kernel has {printed}, not {wanted}"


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
    assert app.evaluate("app => app.scrollWidth <= app.clientWidth") and app.bounding_box()["height"] < 600
    expect(lab.page.locator(".curling-still").first).to_be_hidden()


def test_the_banner_stays_in_sight_of_every_physics_slider(app):
    tab(app, "Physics")
    type_in(app, "second stone at", "9")
    expect(app.locator(".curling-refusal")).to_contain_text("second_delay")
    for part in (verdict(app), app.locator(".curling-refusal"), field(app, "second stone at")):
        expect(part).to_be_in_viewport(ratio=0.95)
    expect(field(app, "second stone at")).to_have_value("2.00")


def test_the_picture_follows_a_slider_before_it_is_released_and_one_undo_takes_it_back(app):
    mouse, (u, v) = app.page.mouse, centre(handle(app, "vz"))
    mouse.move(u, v)
    mouse.down()
    mouse.move(u + 50, v, steps=10)
    expect(verdict(app)).to_have_text("Yellow wins 1–0 · through the house")
    expect(app.locator(".curling-house .curling-exit")).to_have_count(1)
    expect(stone(app, "T1")).to_have_count(0)
    mouse.up()
    press(app, "Undo")
    expect(field(app, "vz")).to_have_value("2.109")
    expect(handle(app, "vz")).to_have_value("2.109")


def test_typing_replaces_a_number_and_arrow_keys_step_it(app):
    type_in(app, "vz", "3")
    type_in(app, "vz", "2,1")
    rest = 2.1**2 / (2 * 0.008 * 9.81) - 28.346
    expect(stone(app, "T1")).to_have_attribute("data-z", re.compile(f"^{str(rest)[:8]}"))
    expect(handle(app, "vz")).to_have_value("2.1")
    handle(app, "vz").press("ArrowRight")
    expect(field(app, "vz")).to_have_value("2.101")
    field(app, "vz").press("ArrowUp")
    expect(handle(app, "vz")).to_have_value("2.102")
    type_in(app, "vz", "4", then="Escape")
    expect(field(app, "vz")).to_have_value("2.102")


def test_a_negative_number_can_be_edited_in_place(lab, app):
    type_in(app, "vx", "-0.01")
    expect(field(app, "vx")).to_have_value("-0.0100")
    for key in ("End", "Backspace", "7", "Tab"):
        app.page.keyboard.press(key)
    until(lab, "print(play.shot.vx)", "-0.0107")


def test_a_typed_value_goes_to_the_stone_that_it_was_typed_for(lab, app):
    type_in(app, "stone mass", "100", then=None)
    app.page.mouse.click(*centre(stone(app, "R1")))
    expect(field(app, "stone x")).to_have_value("-1.000")
    until(lab, "print([stone.mass for stone in play.layout.stones])", "[100.0, 19.0]")


def test_a_burst_of_moves_leaves_no_backlog(lab, app):
    lab.python("seen = []; play._sliders.throw['vz'].observe(seen.append, 'move')")
    burst = """(handle) => {
        for (let i = 1; i <= 500; i++) {
            handle.value = 2.5 + i / 1000;
            handle.dispatchEvent(new Event("input"));
        }
        handle.dispatchEvent(new Event("change"));
    }"""
    handle(app, "vz").evaluate(burst)
    until(lab, "print(play.shot.vz)", "3.0")
    assert int(lab.python("print(len(seen))")) < 10


@pytest.mark.parametrize("seed", [0, 1])
def test_after_random_use_every_readout_is_what_the_kernel_simulates(lab, app, seed):
    rng, mouse = random.Random(seed), app.page.mouse
    noted = {}

    def somewhere(locator):
        box = locator.bounding_box()
        return box["x"] + rng.uniform(0.1, 0.9) * box["width"], box["y"] + rng.uniform(0.2, 0.8) * box[
            "height"
        ]

    def any_number():
        name = rng.choice(list(NUMBERS))
        if title := NUMBERS[name][0]:
            tab(app, title)
        field(app, name).scroll_into_view_if_needed()
        return name

    def slide():
        slider = handle(app, any_number())
        drag(app, somewhere(slider), somewhere(slider))

    def retype():
        """Type a value that was on the screen earlier, which is what an echo filter would lose."""
        name = any_number()
        type_in(app, name, text := rng.choice(noted[name]))
        return name, text

    def compare():
        until(lab, f"print(json.dumps({KERNEL_STATE}, ensure_ascii=False))", read)
        for name, text in app.evaluate(PAGE_STATE)["fields"].items():
            noted.setdefault(name, []).append(text)

    def read():
        page = app.evaluate(PAGE_STATE)
        if not page["calm"]:
            return f"a page that is not at rest: {page}"
        numbers = [float(page["fields"][name]) for name in NUMBERS]
        return json.dumps([numbers, *page["rest"]], ensure_ascii=False)

    actions = [
        slide,
        slide,
        retype,
        lambda: type_in(
            app, any_number(), rng.choice(["x", "-9999", "0,5", "2.123456", "-0.01", "1"]), then="Tab"
        ),
        lambda: drag(app, somewhere(app.locator("canvas")), somewhere(app.locator("canvas"))),
        lambda: drag(app, on_ice(app, 0.5, 0.5), somewhere(app.locator(".curling-house"))),
        lambda: mouse.click(*on_ice(app, -1, -1)),
        lambda: press(app, rng.choice(["Fine", "low wall", "oscillating wall", "second stone"])),
        lambda: mouse.click(*centre(app.get_by_role("button", name=rng.choice(["Undo", "Redo"])))),
    ]
    lab.python("play._past.clear()")  # So that Undo cannot reach the layouts of other tests.
    compare()
    for _ in range(6):
        for action in rng.choices(actions, k=4):  # With no pause, so that reports and updates cross.
            action()
        compare()
        name, text = retype()
        until(lab, f"print(float({NUMBERS[name][1]}))", str(float(text)))
        compare()


def test_dragging_a_stone_moves_it_and_redraws_the_map(lab, app):
    wins = app.locator(".curling-map-legend").text_content()
    drag(app, centre(stone(app, "Y1")), on_ice(app, 1.3, -0.4))
    expect(field(app, "stone x")).to_have_value(re.compile(r"^1\.(2[89]|3[01])"))
    expect(app.locator(".curling-map-legend")).not_to_have_text(wins)
    expect(app.locator(".curling-map-stale")).to_have_count(0)
    assert centre(stone(app, "Y1")) == pytest.approx(on_ice(app, 1.3, -0.4), abs=2)
    assert float(lab.python("print(play.layout.stones[0].z)")) == pytest.approx(-0.4, abs=0.03)


def test_an_overlap_is_explained_and_can_be_dragged_apart(app):
    drag(app, centre(stone(app, "Y1")), on_ice(app, -0.85, -1))
    expect(field(app, "stone x")).to_have_value(re.compile(r"^-0\.8[3-6]"))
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
    type_in(app, "vz", "1.6")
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
    wall, thrown = (
        app.locator(".curling-sheet rect[data-name='oscillating wall']"),
        app.locator(".curling-sheet [data-label=T1]"),
    )
    expect(app.locator(".curling-sheet")).to_contain_text("wall at")
    places = []
    for moment in ("1.0", "2.0"):
        type_in(app, "time", moment)
        expect(app.locator(".curling-sheet")).to_contain_text(f"wall at {moment} s")
        places.append((centre(thrown)[0], centre(wall)[1]))
    assert places[1][0] > places[0][0] + 30 and places[1][1] < places[0][1] - 20
    play = app.locator(".widget-play button").first
    play.click()
    expect(field(app, "time")).to_have_value(re.compile(r"^([4-9]|\d\d)\."))
    app.locator(".widget-play button").nth(1).click()
    expect(app.locator(".curling-sheet")).to_contain_text("wall at 0.0 s")


def test_a_number_that_is_being_typed_survives_an_update_from_the_kernel(lab, app):
    type_in(app, "vz", "2.", then=None)
    lab.python("play.shot = curling.Shot(0.25, 0, 4)")
    expect(field(app, "x")).to_have_value("0.250")
    app.page.keyboard.type("5\n")
    until(lab, "print(tuple(play.shot))", "(0.25, 0.0, 2.5)")


def test_a_release_error_brings_chances_and_a_fan(app):
    tab(app, "Pressure")
    app.get_by_role("checkbox", name="release error").click()
    expect(verdict(app)).to_have_text(re.compile(r"Chance of winning: \d+%, best known 100%"))
    expect(app.locator(".curling-sheet .curling-fan")).to_have_count(20)
    expect(app.locator(".curling-map-title")).to_contain_text("Chance of winning")


def test_no_mass_label_covers_another(lab, app):
    cluster = "[curling.Stone('red', i % 3 * 0.3, i // 3 * 0.3 + 0.5, 20.5 + i) for i in range(6)]"
    lab.python(f"play.layout = curling.Layout('cluster', {cluster}); play.config = curling.Config(mass=True)")
    labels = app.locator(".curling-mass")
    expect(labels).to_have_count(7)
    for a, b in combinations(labels.evaluate_all("all => all.map(e => e.getBoundingClientRect())"), 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        assert min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) < 1


def test_the_run_browser_shows_three_throws_and_opens_one(lab):
    browser = lab.page.locator(".curling-app").nth(1)
    expect(verdict(browser)).to_have_text([re.compile("hit the wall"), re.compile("Red"), re.compile("Red")])
    expect(browser).to_contain_text("Hit <img src=x id=injected> it")
    expect(lab.page.locator("#injected")).to_have_count(0)
    browser.get_by_role("button", name="Open in the playground").first.click()
    opened = browser.locator(".curling-app")
    expect(verdict(opened)).to_contain_text("hit the wall")
    expect(field(opened, "vz")).to_have_value("2.600")
    browser.get_by_role("button", name="Back to the run").click()
    expect(verdict(browser)).to_have_count(3)
    browser.get_by_label("status").select_option("refused")
    expect(browser).to_contain_text("No case of this model passes")
    expect(verdict(browser).first).to_be_hidden()
    browser.get_by_label("status").select_option("win")
    expect(verdict(browser).first).to_contain_text("Red wins")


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
