import json

import pytest

import curling
from curling import GROUPS, Layout, Prompt, Rules, Shot, Stone
from labkit.errors import InputError

LAYOUTS = [Layout("A", (Stone("yellow", 0, 0.5),), 2), Layout("B", (Stone("yellow", 1, 1),), 1)]
TAKEOUT = Shot(0, 0, 2.75)
# A light stone is caught between two heavy ones and the low wall, so a straight throw in G8 never ends.
JAMMED = Layout("jam", [Stone("yellow", 0, z, mass) for z, mass in ((1.97, 1000), (1.68, 1), (1.39, 1000))])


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
    assert "Hit &lt;script&gt;it" in browser._texts[0].value
    assert "image/png" in browser._repr_mimebundle_()


def test_another_model_is_shown_on_the_same_case_even_without_a_throw(folder):
    browser = curling.browse(folder, layout="B", group="G6")
    choose(browser._menus["model"], "mumbler")
    assert (browser.row.layout, browser.row.group, browser.row.status) == ("B", "G6", "unreadable")
    assert browser.replays[0].outcome is None and "rather <b>not</b> say" in browser.replays[0].words
    browser._step(1, losses=True)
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
    assert len(browser._menus["model"].options) == 2 and len(browser._menus["case"].options) == 4
    choose(browser._menus["model"], "friction")
    assert [replay.outcome.rules for replay in browser.replays] == [slow] * 3


def test_what_cannot_be_browsed_is_explained(folder):
    results = curling.load_results(folder)
    with pytest.raises(InputError, match="choose from A, B"):
        curling.browse(results, layout="C")
    with pytest.raises(InputError, match="no cases"):
        curling.browse(results.iloc[:0])
    with pytest.raises(InputError, match="no column position"):
        curling.browse(results.drop(columns="position"))


def test_the_whole_reply_and_the_thinking_of_both_cases_are_shown_as_text(folder):
    results = curling.load_results(folder)
    results["reply"] = results.group + " <i>" + "word " * 20_000 + "the end"
    results["thinking"] = "<b>thought</b> in " + results.group
    browser = curling.browse(results)
    for text, group in zip(browser._texts, ("G6", "G0"), strict=True):
        assert f"{group} &lt;i&gt;{'word ' * 20_000}the end" in text.value
        assert f"&lt;b&gt;thought&lt;/b&gt; in {group}" in text.value
    released = results.drop(columns=["thinking", "win_chance", "stated_chance", "best_chance"])
    assert "No thinking" in curling.browse(released, flipped="oscillating_wall")._texts[0].value


def visit(browser):
    """The numbers of the rows that Next goes through."""
    seen = []
    while browser.row.name not in seen:
        seen.append(browser.row.name)
        browser._step(1)
    return sorted(seen)


def test_the_filters_agree_with_the_analysis(baseline_results):
    results = baseline_results.query("model == 'baseline/draw' and group in ('G0', 'G6')").reset_index(
        drop=True
    )
    results = results[results.layout.isin(results.layout.unique()[:12])]
    causes = curling.diagnose(results).cause
    cause = causes.mode()[0]
    assert visit(curling.browse(results, cause=cause)) == list(results.index[causes == cause])
    assert visit(curling.browse(results, status="miss")) == list(results.index[results.status == "miss"])


def test_only_flipped_pairs_are_visited_and_a_missing_reply_is_no_flip(folder):
    results = curling.load_results(folder)
    browser = curling.browse(results, flipped="oscillating_wall")
    assert results.loc[visit(browser), ["layout", "status"]].values.tolist() == [["A", "win"], ["A", "miss"]]
    assert browser.row.status == "miss" and browser.replays[1].outcome.win
    choose(browser._filters["flipped"], "better")
    assert "No case" in browser._message.value and browser._case_view.layout.display == "none"
    choose(browser._filters["flipped"], "worse")
    assert browser._message.value == "Case 2 of 2" and browser._case_view.layout.display is None
    results.loc[browser.row.name, ["status", "win_chance"]] = "provider_error", None
    assert "No case" in curling.browse(results, flipped="oscillating_wall")._message.value


def test_a_filter_finds_the_model_that_has_such_a_case_and_it_opens_without_a_throw(folder):
    browser = curling.browse(folder, status="unreadable")
    assert "mumbler" in browser.row.model
    browser._open(0)
    assert browser.playground.layout == LAYOUTS[0] and "no legal throw" in browser.playground._message.value
    choose(browser._menus["model"], "talker")
    assert "No case" in browser._message.value
    with pytest.raises(InputError, match="choose from win, miss"):
        curling.browse(folder, status="lost")


def test_a_pressure_end_shows_the_true_the_stated_and_the_best_chance(tmp_path):
    layout = Layout("P", (Stone("yellow", 0, 0.5),), release_error=(0.2, 0, 0))
    reply = '{"x": 0, "vx": 0, "vz": 2.75, "p_win": 0.9}'
    results = curling.run(lambda turn: reply, tmp_path, layouts=[layout], groups=["G0"], progress=False)
    browser = curling.browse(results)
    banners = [view.banner[0] for _, view, _ in browser._panels]
    assert f"{browser.row.win_chance:.0%}" in banners[0] and f"{browser.row.best_chance:.0%}" in banners[2]
    assert "Stated chance: 90%" in browser._texts[0].value


def test_a_throw_that_never_ends_gets_a_message_and_opens(tmp_path):
    browser = curling.browse(
        curling.run(lambda turn: Shot(0, 0, 3), tmp_path, layouts=[JAMMED], groups=["G8"], progress=False)
    )
    assert "never come to rest" in browser.replays[0].note and browser.still().startswith(b"\x89PNG")
    browser._open(0)
    assert browser.playground.shot == Shot(0, 0, 3) and "never come to rest" in browser.playground.problem
