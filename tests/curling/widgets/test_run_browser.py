import json

import pytest

import curling
from curling import GROUPS, Layout, Prompt, Rules, Shot, Stone
from labkit.errors import InputError

LAYOUTS = [Layout("A", (Stone("yellow", 0, 0.5),), 2), Layout("B", (Stone("yellow", 1, 1),), 1)]
TAKEOUT = Shot(0, 0, 2.75)


def talker(turn):
    return json.dumps({"x": 0, "vx": 0, "vz": TAKEOUT.vz, "reasoning": "Hit <script>it</script> for $5"})


def mumbler(turn):
    return "I would rather <b>not</b> say"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    curling.run([talker, mumbler], out, layouts=LAYOUTS, groups=["G0", "G6"], progress=False)
    return out


def choose(menu, text):
    menu.label = next(label for label, _ in menu.options if text in label)


def test_a_loss_is_shown_beside_its_pair_and_the_solver(folder):
    browser = curling.browse(folder)
    chosen, paired, solved = browser.replays
    assert (browser.row.layout, chosen.config, paired.config) == ("A", GROUPS["G6"], GROUPS["G0"])
    assert chosen.note == "hit the wall" and chosen.outcome.shot == TAKEOUT
    assert paired.outcome.win and solved.outcome.win and solved.config == GROUPS["G6"]
    assert "Hit &lt;script&gt;it" in browser._panels[0][2].value
    assert "image/png" in browser._repr_mimebundle_()


def test_another_model_is_shown_on_the_same_case_even_without_a_throw(folder):
    browser = curling.browse(folder, layout="B", group="G6")
    choose(browser._models, "mumbler")
    assert (browser.row.layout, browser.row.group, browser.row.status) == ("B", "G6", "unreadable")
    assert browser.replays[0].outcome is None and "rather <b>not</b> say" in browser.replays[0].words
    browser._next_loss()
    assert (browser.row.layout, browser.row.group) == ("A", "G0")


def test_a_pair_that_was_not_run_is_said_to_be_missing(folder):
    browser = curling.browse(folder)
    browser._switch.value = "mass"
    assert (browser.replays[1].config, browser.replays[1].note) == (
        GROUPS["G10"],
        "This case is not in the run",
    )


def test_each_panel_opens_in_the_playground(folder):
    browser = curling.browse(folder)
    for panel, replay in enumerate(browser.replays):
        browser._open(panel)
        assert browser.playground.outcome == replay.outcome


def test_variants_are_kept_apart_and_replayed_under_their_own_rules(tmp_path):
    slow = Rules(friction=0.012)
    for options in ({}, {"rules": slow, "prompt": Prompt(inputs="text")}):
        curling.run(
            talker, tmp_path, layouts=LAYOUTS, groups=["G0", "G2"], repeats=2, progress=False, **options
        )
    browser = curling.browse(tmp_path)
    assert len(browser._models.options) == 2 and len(browser._cases.options) == 4
    choose(browser._models, "friction")
    assert [replay.outcome.rules for replay in browser.replays] == [slow] * 3


def test_what_cannot_be_browsed_is_explained(folder):
    results = curling.load_results(folder)
    with pytest.raises(InputError, match="choose from A, B"):
        curling.browse(results, layout="C")
    with pytest.raises(InputError, match="no cases"):
        curling.browse(results.iloc[:0])
    with pytest.raises(InputError, match="no column position"):
        curling.browse(results.drop(columns="position"))
