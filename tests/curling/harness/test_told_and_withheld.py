"""What a model is told, apart from what is true."""

import math
import re
from dataclasses import replace

import pytest

import curling
from curling import GROUPS, Case, InputError, Layout, Prompt, Rules, Shot, Stone

LAYOUT = Layout("mine", (Stone("yellow", 0.3, -0.2, 24.5), Stone("red", -1.25, 0.875, 11.25)), 1.234)
ALL_ON = GROUPS["G15"]
BOUNDS = ["x_max", "vx_max", "vz_min", "vz_max"]
SHEET = ["side_line", "release_line", "hog_line", "back_line", "ring_radii", "stone_radius"]
PHYSICAL = [name for name in Rules.model_fields if name not in BOUNDS + SHEET]


def changed(case, fact):
    """The case with another value of one fact."""
    if fact == "mass":
        stones = tuple(replace(stone, mass=stone.mass + 7) for stone in case.layout.stones)
        return replace(case, layout=replace(case.layout, stones=stones))
    if fact == "wall_phase":
        return replace(case, layout=replace(case.layout, wall_phase=case.layout.wall_phase + 2))
    value = (0.3, 1.7) if fact == "ring_radii" else 1.07 * getattr(case.rules, fact)
    return replace(case, rules=case.rules.model_copy(update={fact: value}))


@pytest.mark.parametrize("fact", ["mass", "wall_phase", *PHYSICAL])
def test_cases_that_differ_only_in_a_withheld_fact_send_the_same_request(fact):
    case = Case(LAYOUT, ALL_ON, prompt=Prompt(withhold=[fact]))
    assert case.messages == changed(case, fact).messages
    assert case.picture_inputs == changed(case, fact).picture_inputs
    assert "(unknown)" in case.text
    assert Case(LAYOUT, ALL_ON).text != changed(Case(LAYOUT, ALL_ON), fact).text


@pytest.mark.parametrize("fact", PHYSICAL + SHEET)
def test_a_told_rule_is_sent_exactly_as_if_it_were_true(fact):
    true = changed(Case(LAYOUT, ALL_ON), fact)
    told = Prompt(told=Rules(**{fact: getattr(true.rules, fact)}))
    assert Case(LAYOUT, ALL_ON, prompt=told).messages == true.messages


def test_only_the_fields_that_are_set_are_misstated_even_at_their_default():
    true = Rules(friction=0.012, restitution=0.7)
    case = Case(LAYOUT, ALL_ON, true, Prompt(told=Rules(friction=0.008)))
    assert case.text == Case(LAYOUT, ALL_ON, Rules(restitution=0.7)).text
    assert case.rules == true and case.prompt != Prompt(told=Rules()) == Prompt()


def test_a_withheld_fact_is_not_replaced_by_its_default():
    prompt = Prompt(withhold="friction, mass,wall_phase")
    case = Case(LAYOUT, ALL_ON, prompt=prompt)
    assert not re.search(r"0\.008|0\.07848|mass 19\.0\n|phase = 0", case.text)
    assert not re.search("kg|at release", str(case.picture_inputs))
    assert re.search("24.5 kg", str(Case(LAYOUT, ALL_ON).picture_inputs))
    own = replace(
        prompt, template="{{ 2 * rules.deceleration }} {{ stones[0].mass }} {{ wall_phase | round }}"
    )
    assert own.text(LAYOUT, ALL_ON) == "(unknown) (unknown) (unknown)"


def test_a_fact_of_a_switch_that_is_off_changes_nothing():
    prompt = Prompt(withhold=["mass", "wall_phase"], told=Rules(wall_period=3))
    assert Case(LAYOUT, GROUPS["G0"], prompt=prompt).messages == Case(LAYOUT, GROUPS["G0"]).messages


def test_pictures_differ_exactly_when_their_inputs_do():
    cases = [Case(LAYOUT, GROUPS[group]) for group in ("G0", "G1", "G2", "G4", "G6")]
    cases += [
        changed(cases[-1], fact) for fact in ("wall_phase", "friction", "wall_z", "stone_radius", "mass")
    ]
    inputs, pixels = [case.picture_inputs for case in cases], [case.pictures for case in cases]
    assert (
        list(map(inputs.index, inputs)) == list(map(pixels.index, pixels)) == [0, 0, 2, 3, 4, 5, 4, 7, 8, 4]
    )


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"withhold": ["fricton"]}, "fricton"),
        ({"withhold": ["vz_max"]}, "vz_max is a bound"),
        ({"withhold": ["hog_line"]}, "hog_line"),
        ({"withhold": [3]}, "withhold"),
        ({"told": Rules(x_max=1)}, "x_max is a bound"),
        ({"told": {"fricton": 0.01}}, "told: fricton"),
        ({"told": Rules(friction=0.01), "withhold": ["friction"]}, "friction"),
    ],
)
def test_a_fact_that_cannot_be_hidden_is_refused_by_name(options, named):
    with pytest.raises(InputError, match=named):
        Prompt(**options)


def test_a_prompt_survives_as_plain_data():
    prompt = Prompt(inputs="text", told=Rules(friction=0.008, ring_radii=(1, 2)), withhold=["mass"])
    assert Prompt(**prompt.to_dict()) == prompt and Prompt().to_dict() == {}


def feedback(prompt, shot, out, **options):
    turns = []

    def player(turn):
        turns.append(turn)
        return shot

    options |= {"layouts": LAYOUT, "groups": "G6", "attempts": 2, "control": False, "progress": False}
    curling.run(player, out, prompt=prompt, **options)
    return turns[-1]


@pytest.mark.parametrize(("shot", "did"), [(Shot(-1.9, 0, 3), "passed"), (Shot(-0.6, 0, 3), "hit")])
def test_feedback_shows_the_wall_only_when_its_timing_is_hidden(shot, did, tmp_path):
    assert "centre was" not in feedback(Prompt(withhold=["friction"]), shot, tmp_path).history[0].told
    for prompt in (Prompt(withhold=["wall_phase"]), Prompt(told=Rules(wall_period=3))):
        turn = feedback(prompt, shot, tmp_path)
        seen = rf"t = (\S+) s: T1 {did} the oscillating wall .* centre was at x = (\S+), moving (\w+)"
        time, centre, way = re.search(seen, turn.history[0].told).groups()
        angle = 2 * math.pi * float(time) / 5 + 1.234
        assert float(time) == pytest.approx((3 - math.sqrt(9 - 2 * 0.07848 * 20.346)) / 0.07848, abs=0.09)
        assert float(centre) == pytest.approx(1.2 * math.sin(angle), abs=0.01)
        assert (way == "right") == (math.cos(angle) > 0)
        assert (turn.rules, turn.layout) == (Rules(), LAYOUT)


def test_prediction_items_state_what_is_told_and_keep_the_true_answers():
    prompt = Prompt(told=Rules(friction=0.011), withhold=["mass"])
    [true], [told] = (
        curling.prediction_items(LAYOUT, groups="G2", twins=False, prompt=each, progress=False)["samples"]
        for each in (None, prompt)
    )
    assert "0.011" in told["input"]["state"] and "24.5" not in told["input"]["state"]
    assert told["reference"] == true["reference"] and told["id"] != true["id"]
    assert (told["metadata"]["told_friction"], told["metadata"]["withhold"]) == (0.011, "mass")
