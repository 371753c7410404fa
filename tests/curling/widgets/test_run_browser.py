import json

import pytest
from made_up import JAMMED
from screen import Screen

import curling
from curling import GROUPS, InputError, Layout, Prompt, Rules, Shot, Stone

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


@pytest.fixture(scope="module")
def results(folder):
    return curling.load_results(folder)


def visit(browser):
    """The numbers of the rows that Next goes through."""
    screen, seen = Screen(browser), []
    while browser.row.name not in seen:
        seen.append(browser.row.name)
        screen.use("next")
    return sorted(seen)


def test_a_loss_is_shown_beside_its_pair_and_the_solver(folder):
    browser = curling.browse(folder)
    chosen, paired, solved = browser.replays
    assert (browser.row.layout, chosen.config, paired.config) == ("A", GROUPS["G6"], GROUPS["G0"])
    assert chosen.note == "hit the wall" and chosen.outcome.shot == TAKEOUT
    assert paired.outcome.win and solved.outcome.win and solved.config == GROUPS["G6"]
    assert "Hit <script>it" in Screen(browser).text("text.chosen")


def test_another_model_is_shown_on_the_same_case_even_without_a_throw(results):
    screen = Screen(browser := curling.browse(results, layout="B", group="G6"))
    screen.choose("model", "mumbler")
    assert (browser.row.layout, browser.row.group, browser.row.status) == ("B", "G6", "unreadable")
    assert browser.replays[0].outcome is None and browser.better.shot is None
    assert "rather <b>not</b> say" in screen.text("text.chosen")
    screen.use("loss")
    assert (browser.row.layout, browser.row.group) == ("A", "G0")
    screen.choose("layout", "B")
    screen.choose("case", "G6")
    screen.use("previous")
    assert (browser.row.layout, browser.row.group) == ("B", "G0")


def test_a_pair_that_was_not_run_is_said_to_be_missing(results):
    screen = Screen(browser := curling.browse(results))
    screen.choose("switch", "masses")
    assert browser.replays[1].config == GROUPS["G10"] and "not in the run" in screen.text("verdict.paired")


def test_each_throw_opens_in_the_playground_with_its_result_showing(results):
    screen = Screen(browser := curling.browse(results))
    for panel, replay in zip(("chosen", "paired", "solver"), browser.replays, strict=True):
        screen.use(f"open.{panel}")
        assert browser.playground.outcome == replay.outcome and not screen["back"]["hidden"]
        assert float(screen["time"]["text"]) >= replay.outcome.duration
        screen.use("stop")
        screen.use("back")
    screen.use("stop")
    screen.use("next")
    assert float(screen["time"]["text"]) >= browser.replays[0].outcome.duration


def test_variants_are_kept_apart_and_open_under_their_own_rules_and_prompt(tmp_path):
    slow, prompt = Rules(friction=0.012), Prompt(inputs="text", system="Be brief.", withhold=["mass"])
    case = {"layouts": LAYOUTS[:1], "groups": ["G0", "G2"], "repeats": 2, "progress": False}
    curling.run(talker, tmp_path, **case)
    curling.run(talker, tmp_path, rules=slow, prompt=prompt, **case)
    screen = Screen(browser := curling.browse(tmp_path))
    assert len(screen.options("model")) == 2 and len(screen.options("case")) == 4
    for label, rules, expected in (("friction", slow, prompt), ("", Rules(), Prompt())):
        screen.choose("model", label)
        assert [replay.outcome.rules for replay in browser.replays] == [rules] * 3
        screen.use("open.solver")
        assert (browser.playground.rules, browser.playground.prompt) == (rules, expected)
        screen.use("back")


def test_a_row_is_shown_at_its_own_phase_and_so_is_its_pair(tmp_path):
    run = curling.run(talker, tmp_path, layouts=LAYOUTS[:1], groups="G0,G6,G7", phases=3, progress=False)
    screen = Screen(browser := curling.browse(run, group="G6"))
    screen.choose("switch", "second stone")
    assert len(screen.options("case")) == 7 and run.query("group == 'G6'").win.nunique() == 2
    for number, row in run.query("group == 'G6'").iterrows():
        screen.use("case", str(number))
        chosen, paired, _ = browser.replays
        assert chosen.outcome.win == row.win and paired.outcome.config == GROUPS["G7"]
        assert chosen.layout.wall_phase == paired.layout.wall_phase == row.phase
    screen.choose("switch", "oscillating")
    assert browser.replays[1].outcome.config == GROUPS["G0"]
    screen.choose("case", "G0")
    assert browser.replays[1].layout == LAYOUTS[0]


def test_a_table_with_nullable_columns_is_browsed_alike(results):
    nullable, plain = curling.browse(results.convert_dtypes()), curling.browse(results)
    for browser in (nullable, plain):
        Screen(browser).choose("layout", "B")
    assert nullable.replays == plain.replays


def test_what_cannot_be_browsed_is_explained(results):
    with pytest.raises(InputError, match="A, B"):
        curling.browse(results, layout="C")
    with pytest.raises(InputError, match="win, miss"):
        curling.browse(results, status="lost")
    with pytest.raises(InputError, match="no cases"):
        curling.browse(results.iloc[:0])
    with pytest.raises(InputError, match="position"):
        curling.browse(results.drop(columns="position"))


def test_the_whole_reply_and_the_thinking_of_both_cases_are_shown_as_text(results):
    replies = results.group + " <i>" + "word " * 20_000 + "the end"
    screen = Screen(
        curling.browse(results.assign(reply=replies, thinking="<b>thought</b> in " + results.group))
    )
    for part, group in (("text.chosen", "G6"), ("text.paired", "G0")):
        assert f"{group} <i>{'word ' * 20_000}the end" in screen.text(part)
        assert f"<b>thought</b> in {group}" in screen.text(part)
    bare = results.drop(columns=["thinking", "win_chance", "stated_chance", "best_chance"])
    shown = Screen(curling.browse(bare.assign(reply="<think>Hm.</think>"))).text("text.chosen")
    assert "<think>Hm." in shown and "thinking" not in shown.lower()


def test_the_filters_agree_with_the_analysis(tmp_path):
    run = curling.run("baseline/draw", tmp_path, only="L01,L02,L03,L04,L05", groups="G0,G6", progress=False)
    causes = curling.diagnose(run).cause
    assert causes.nunique() > 1
    assert visit(curling.browse(run, cause=causes.mode()[0])) == list(run.index[causes == causes.mode()[0]])
    assert visit(curling.browse(run, status="miss")) == list(run.index[run.status == "miss"])


def test_only_flipped_pairs_are_visited_and_a_missing_reply_is_no_flip(results):
    screen = Screen(browser := curling.browse(results, flipped="oscillating_wall"))
    assert results.loc[visit(browser), ["layout", "status"]].values.tolist() == [["A", "win"], ["A", "miss"]]
    assert browser.row.status == "miss" and browser.replays[1].outcome.win
    screen.choose("flipped", "better")
    assert "No case" in screen.text("count") and screen["replays"]["hidden"]
    screen.choose("flipped", "worse")
    assert screen.text("count") == "Case 2 of 2" and not screen["replays"]["hidden"]
    gappy = results.copy()
    gappy.loc[browser.row.name, ["status", "win_chance"]] = "provider_error", None
    assert Screen(curling.browse(gappy, flipped="oscillating_wall"))["replays"]["hidden"]


def test_a_filter_finds_the_model_that_has_such_a_case_and_it_opens_without_a_throw(results):
    screen = Screen(browser := curling.browse(results, status="unreadable"))
    assert "mumbler" in browser.row.model
    screen.use("open.chosen")
    assert browser.playground.layout == LAYOUTS[0] and "no legal throw" in screen.said
    screen.use("back")
    screen.choose("model", "talker")
    assert screen["replays"]["hidden"]


def test_a_pressure_end_shows_the_chances_and_a_better_throw_at_the_same_stone(tmp_path):
    layout = Layout("P", (Stone("yellow", 0, 0.5),), release_error=(0.2, 0, 0))
    reply = '{"x": 0.2, "vx": 0, "vz": 2.75, "p_win": 0.9}'
    run = curling.run(lambda turn: reply, tmp_path, layouts=[layout], groups=["G0"], progress=False)
    screen = Screen(browser := curling.browse(run))
    assert f"{browser.row.win_chance:.0%}" in screen.text("verdict.chosen") and "90%" in screen.text(
        "text.chosen"
    )
    assert browser.replays[2].chance == browser.row.best_chance
    screen.pause()
    better = browser.better
    assert better.chance > browser.row.win_chance and "Y1" in screen.text("title.better")
    assert next(event.other for event in better.outcome.events if event.kind == "contact") == 0
    screen.use("open.better")
    assert browser.playground.shot == better.shot


def test_a_throw_that_never_ends_gets_a_message_and_opens(tmp_path):
    run = curling.run(lambda turn: Shot(0, 0, 3), tmp_path, layouts=[JAMMED], groups=["G8"], progress=False)
    browser = curling.browse(run)
    assert "never come to rest" in browser.replays[0].note and browser.still().startswith(b"\x89PNG")
    Screen(browser).use("open.chosen")
    assert browser.playground.shot == Shot(0, 0, 3) and "never come to rest" in browser.playground.problem
