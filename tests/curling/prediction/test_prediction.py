import json
import re
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from loopback import chat, text_of
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

import curling
import mathprobe
from curling import GROUPS, InputError, Layout, Rules, Shot, Stone

SLIPS = {"too light", "too heavy", "off line", "wrong timing at the wall"}
NUDGES = np.array(list(product((-1, 0, 1), repeat=3))) * (0.01, 0.001, 0.005)
OPEN = Layout("open", [Stone("yellow", 0.4, 0.1), Stone("red", -0.9, 0.6)])
LAYOUTS = curling.load_layouts()[::3] + curling.load_layouts("hard")[::5]


@pytest.fixture(scope="module")
def items():
    """Sixteen shipped layouts, one in each group."""
    sets = [curling.prediction_items(layout, groups=f"G{n}") for n, layout in enumerate(LAYOUTS)]
    samples = [sample for one in sets for sample in one["samples"]]
    assert len(samples) == 16 * 4
    return {"schema_version": 1, "samples": samples}


@pytest.fixture(scope="module")
def small():
    items = curling.prediction_items(OPEN, groups=["G0", "G6"])
    assert len(items["samples"]) == 2 * 4
    return items


def written(text):
    return [float(n) for n in re.search(r"x = (\S+), vx = (\S+), vz = ([0-9.]*[0-9])", text).groups()]


def read(sample):
    """The case, the throws as the model reads them, and the right option."""
    about = sample["metadata"]
    throws = {key: written(text) for key, text in sample["input"]["questions"]["answer"]["criteria"].items()}
    return (
        Layout.from_dict(about["layout"]),
        GROUPS[about["group"]],
        throws,
        sample["reference"]["answer"]["choice"],
    )


def wins(layout, config, shots):
    return curling.sweep(layout, config, np.clip(shots, *np.array(Rules().bounds).T)) > 0


def test_exactly_one_throw_wins_as_written_and_nudges_change_nothing(items):
    for sample in mathprobe.load_items(items)["samples"]:
        layout, config, throws, answer = read(sample)
        assert throws == sample["metadata"]["throws"]
        text = curling.Prompt(inputs="text").text(layout, config)
        assert sample["input"]["state"] == text.partition("## Your reply")[0].strip()
        for option, throw in throws.items():
            Rules().check_shot(Shot(*throw))
            assert (wins(layout, config, throw + NUDGES) == (option == answer)).all()
            assert written(sample["input"]["questions"][f"is_{option}"]["instructions"]) == throw
            assert sample["reference"][f"is_{option}"]["noul"] == (option == answer)


def test_undoing_the_slip_makes_a_miss_win(items):
    sizes, seen = 2 * 1.2 ** np.arange(29)[:, None], set()
    for sample in items["samples"]:
        (layout, config, throws, answer), about = read(sample), sample["metadata"]
        assert set(about["slips"]) == set(about["causes"]) == set(throws) - {answer}
        for option, slip in about["slips"].items():
            throw = np.array(throws[option])
            weight, line = sizes * (0, throw[1] / throw[2], 1) * 0.005, sizes * (0, 0.001, 0)
            fixes = {"too light": weight, "too heavy": -weight, "off line": np.vstack([line, -line])}
            if slip in fixes:
                assert wins(layout, config, throw + fixes[slip]).any()
            else:
                assert "bar" in [event.kind for event in curling.simulate(layout, config, throw).events]
                phases = layout.wall_phase + np.arange(1, 4) * np.pi / 2
                assert any(wins(replace(layout, wall_phase=p), config, [throw]) for p in phases)
            seen.add(slip)
    assert seen == SLIPS


def test_the_cause_of_a_miss_is_the_one_that_a_diagnosis_gives(small, tmp_path):
    for sample in small["samples"][::4]:
        (layout, config, throws, _), causes = read(sample), sample["metadata"]["causes"]
        players = [curling.Model(key, function=lambda _, throw=throws[key]: throw) for key in causes]
        results = curling.run(players, tmp_path, layouts=layout, groups=config.group, progress=False)
        assert curling.diagnose(results).set_index("model").cause.to_dict() == causes


def test_twins_share_their_questions_and_cluster_and_each_option_wins_once(items):
    for index, layout in enumerate(LAYOUTS):
        four = items["samples"][4 * index : 4 * index + 4]
        assert read(four[0])[0] == layout
        assert all(sample["input"]["questions"] == four[0]["input"]["questions"] for sample in four)
        assert {sample["metadata"]["cluster"] for sample in four} == {layout.id}
        assert len({sample["metadata"]["layout"]["id"] for sample in four}) == 4
        assert sorted(read(sample)[3] for sample in four) == list("ABCD")


def accuracy(items, names, out):
    pairs = mathprobe.run(items, map(curling.prediction_baseline, names), out, progress=False)
    return mathprobe.accuracy(pairs).query("measure == 'choice'").set_index("model")["value"].tolist()


def test_guessers_by_centrality_draw_weight_and_letter_are_at_chance(items, tmp_path):
    assert accuracy(items, ["central", "draw", "first", "solver"], tmp_path) == pytest.approx(
        [0.25] * 3 + [1]
    )


def test_guessers_are_near_chance_without_the_twins_too(items, tmp_path):
    alone = items | {"samples": items["samples"][::4]}
    assert max(accuracy(alone, ["central", "draw", "first"], tmp_path)) < 0.25 + 3 * (0.25 * 0.75 / 16) ** 0.5


def learned(throws, answers, clusters):
    offsets = throws - throws.mean(axis=1, keepdims=True)
    features = np.concatenate([throws, abs(offsets), offsets], axis=-1).reshape(-1, 9)
    right = (np.arange(4) == answers[:, None]).ravel()
    forest, folds = RandomForestClassifier(30, random_state=0), GroupKFold(3)
    p = cross_val_predict(
        forest, features, right, groups=clusters.repeat(4), cv=folds, method="predict_proba"
    )
    return (p[:, 1].reshape(-1, 4).argmax(axis=1) == answers).mean()


def test_a_guesser_that_learns_from_the_throws_is_at_chance_though_it_sees_through_nudged_winners(items):
    samples = [read(sample) for sample in items["samples"]]
    throws = np.array([list(sample[2].values()) for sample in samples])
    answers, clusters = (
        np.array(["ABCD".index(sample[3]) for sample in samples]),
        np.arange(len(samples)) // 4,
    )
    assert learned(throws, answers, clusters) == 0.25
    noise = np.random.default_rng(0).normal(size=throws.shape) * (np.arange(4) != answers[:, None])[..., None]
    assert learned(throws[:, :1] + noise * (0.1, 0.01, 0.05), answers, clusters) > 0.4


def test_harder_items_have_nearer_misses():
    def near(difficulty):
        samples = curling.prediction_items(OPEN, groups="G0", difficulty=difficulty)["samples"]
        return [
            any(wins(layout, config, throw + NUDGES * size).any() for size in range(1, 7))
            for layout, config, throws, answer in map(read, samples)
            for option, throw in throws.items()
            if option != answer
        ]

    assert sum(near("hard")) > sum(near("medium")) > sum(near("easy")) == 0


def test_items_depend_on_the_seed_and_not_on_the_other_cases(small):
    assert curling.prediction_items([OPEN], groups="g6")["samples"] == small["samples"][4:]
    assert curling.prediction_items(OPEN, groups="G6", twins=False)["samples"] == small["samples"][4:5]
    [other] = curling.prediction_items(OPEN, groups="G6", twins=False, seed=1)["samples"]
    assert other["input"] != small["samples"][4]["input"] and other["id"] != small["samples"][4]["id"]


def test_other_rules_reach_the_text_and_the_answers(tmp_path):
    rules = Rules(friction=0.012)
    items = curling.prediction_items(OPEN, groups="G0", rules=rules)
    for sample in items["samples"]:
        layout, config, throws, answer = read(sample)
        assert "0.012" in sample["input"]["state"]
        assert [key for key in throws if curling.simulate(layout, config, throws[key], rules=rules).win] == [
            answer
        ]
    assert accuracy(items, ["solver"], tmp_path) == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"difficulty": "fiendish"}, "difficulty"),
        ({"seed": 0.5}, "seed"),
        ({"groups": ["G16"]}, "G16"),
        ({"groups": []}, "empty"),
        ({"groups": "G0", "rules": Rules(vz_max=1.6)}, "layout open, G0: .* no robust win"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        curling.prediction_items(OPEN, **options)


def test_a_decision_model_takes_the_items(small, server, tmp_path):
    model = mathprobe.Model("hosted_vllm/loop", api_base=server.url, api_key="none")
    pairs = mathprobe.run(small, model, tmp_path, progress=False)
    assert len(server.requests) == 8 and set(pairs["status"]) == {"answered"}
    assert not re.search("slips|twin|too light|off line", json.dumps(server.requests))
    assert mathprobe.accuracy(pairs).query("measure == 'choice'")["value"].item() == 0.25
    scores = mathprobe.calibration_scores(pairs, by="oscillating_wall")
    assert scores["oscillating_wall"].nunique() == 2 and scores["value"].notna().all()
    assert set() < set(mathprobe.lift(pairs, by="slip")["slip"].dropna()) <= SLIPS


def test_a_chat_model_throws_recognises_and_judges_its_own_throws(small, server, tmp_path):
    def respond(request):
        text = text_of(request)
        if "## Your reply" in text:
            return chat('{"x": 0, "vx": 0, "vz": 1.9}')
        if "Which one?" not in text:
            return chat('{"yes": 0.8}')
        [sample] = [s for s in small["samples"] if text.startswith(s["input"]["state"])]
        return chat(json.dumps({option: float(option == read(sample)[3]) for option in "ABCD"}))

    server.respond = respond
    model = curling.Model("openai/loop", api_base=server.url, api_key="none")
    results = curling.run(model, tmp_path / "throw", layouts=OPEN, groups="G0,G6", progress=False)
    mathprobe.run(small, model, tmp_path / "pick", progress=False)
    pairs = mathprobe.load_results(tmp_path / "pick")
    row = curling.recognise_vs_produce(results, pairs).iloc[0]
    assert row[["method", "part", "picked", "won", "cases"]].tolist() == ["stated", "all", 100, 0, 2]
    assert curling.recognise_vs_produce(results, pairs, reading="noul")["recognise"].iloc[0] == 0

    own = mathprobe.run(curling.own_throw_items(results), model, tmp_path / "own", progress=False)
    assert own["correct"].tolist() == [False, False]
    brier = mathprobe.calibration_scores(own).query("metric == 'brier'")["value"].item()
    assert brier == pytest.approx(0.8**2)


def test_own_throws_are_the_first_played_ones_at_full_precision(tmp_path):
    def player(turn):
        return {"G0": Shot(0.0, 0.0, 2.10912345), "G1": Shot(1.9, 0.0, 1.6)}.get(turn.config.group, "I pass")

    options = {"layouts": OPEN, "groups": "G0,G1,G2", "attempts": 2, "progress": False}
    results = curling.run([player, "baseline/draw"], tmp_path, **options)
    won, lost = curling.own_throw_items(results, "player")["samples"]
    assert written(won["input"]["questions"]["wins"]["instructions"]) == [0, 0, 2.10912345]
    assert (won["reference"], lost["reference"]) == ({"wins": {"noul": 1}}, {"wins": {"noul": 0}})
    with pytest.raises(InputError, match="name one model"):
        curling.own_throw_items(results)


def test_own_throws_at_several_phases_are_distinct_items(tmp_path):
    results = curling.run("baseline/draw", tmp_path, layouts=OPEN, groups="G6", phases=3, progress=False)
    samples = mathprobe.load_items(curling.own_throw_items(results))["samples"]
    assert len({sample["input"]["state"] for sample in samples}) == 3


@pytest.fixture(scope="module")
def both(items, tmp_path_factory):
    """The solver and the blind solver on ten standard layouts, throwing and recognising."""
    out, names = tmp_path_factory.mktemp("both"), ["baseline/blind", "baseline/solver"]
    standard = items | {"samples": items["samples"][:40]}
    pairs = mathprobe.run(standard, map(curling.prediction_baseline, names), out / "pick", progress=False)
    return curling.run(names, out / "throw", layouts=LAYOUTS[:10], progress=False), pairs


def overall(results, pairs):
    return curling.recognise_vs_produce(results, pairs).query("part == 'all' and model == 'baseline/solver'")


def test_the_comparison_by_switch(both):
    table = curling.recognise_vs_produce(*both).set_index(["model", "part"])
    assert table.loc["baseline/solver", ["recognise", "produce"]].to_numpy() == pytest.approx(100)
    assert table.loc["baseline/solver", "gap"].abs().max() < 1e-6
    assert (table.loc["baseline/solver", "high"] > 5).all()  # Ten layouts cannot show that there is none.
    blind = table.loc["baseline/blind"]
    asked = pd.DataFrame({"layout": [lay.id for lay in LAYOUTS[:10]], "group": [f"G{n}" for n in range(10)]})
    walled = both[0].merge(asked).query("model == 'baseline/blind' and oscillating_wall")
    assert blind.loc["oscillating_wall on", "won"] == pytest.approx(100 * walled["win"].mean())
    assert blind.loc[["double on", "double off"], "cases"].sum() == blind.loc["all", "cases"] == 10
    assert blind["recognise"].to_numpy() == pytest.approx((blind["picked"] - 25) / 0.75)
    chance = blind["random_win"]
    assert blind["produce"].to_numpy() == pytest.approx(100 * (blind["won"] - chance) / (100 - chance))
    assert blind["gap"].to_numpy() == pytest.approx(blind["recognise"] - blind["produce"], abs=1e-6)
    assert ((blind["low"] < blind["gap"]) & (blind["gap"] < blind["high"])).all()


def test_a_missing_answer_takes_its_case_out_of_both_sides(both):
    results, pairs = (frame.copy() for frame in both)
    results.loc[results["layout"] == LAYOUTS[0].id, ["status", "win"]] = "provider_error", pd.NA
    pairs.loc[pairs["cluster"] == LAYOUTS[1].id, ["status", "chosen"]] = "missing", pd.NA
    assert overall(results, pairs)[["picked", "won", "cases", "missing"]].to_numpy().tolist() == [
        [100, 100, 8, 2]
    ]


def test_variants_methods_and_difficulties_are_never_pooled(both):
    results, pairs = both
    results = pd.concat([results, results.assign(variant="lost", win=False)])
    others = pairs.assign(method="logprobs"), pairs.assign(variant="other")
    pairs = pd.concat([pairs, *others, pairs.assign(difficulty="easy", item=pairs["item"] + "e")])
    assert Counter(overall(results, pairs)["won"]) == {0: 4, 100: 4}
    with pytest.raises(InputError, match="each option"):
        curling.recognise_vs_produce(results, pd.concat([pairs, pairs]))


def test_cases_match_by_stones_and_rules_and_not_by_name(small, tmp_path):
    pairs = mathprobe.run(small, curling.prediction_baseline("solver"), tmp_path / "pick", progress=False)

    def throws(layouts, **options):
        return curling.run(
            "baseline/solver", tmp_path / "throw", layouts=layouts, groups="G0", progress=False, **options
        )

    assert overall(throws([read(sample)[0] for sample in small["samples"][:4]]), pairs)["cases"].item() == 4
    for results in (throws(replace(OPEN, stones=OPEN.stones[:1])), throws(OPEN, rules=Rules(friction=0.009))):
        with pytest.raises(InputError, match=r"no model.* both"):
            curling.recognise_vs_produce(results, pairs)


def test_figures_draw_on_the_given_axis(both, small):
    left, right = Figure().subplots(1, 2)
    assert curling.plots.recognition_gap(*both, ax=left) is left
    assert [label.get_text() for label in left.get_yticklabels()] == ["baseline/solver", "baseline/blind"]
    assert curling.plots.candidate_throws(small["samples"][4], ax=right) is right
    assert f"{read(small['samples'][4])[3]}: WINS" in right.get_xlabel()


def test_items_honour_the_points_needed():
    layout = Layout(
        "two", [Stone("yellow", 0.4, 0.1), Stone("red", -0.9, 0.6), Stone("red", 1.0, 1.2)], needs=3
    )
    samples = curling.prediction_items(layout, groups="G0")["samples"]
    assert len(samples) == 4
    for sample in samples:
        shown, config, throws, answer = read(sample)
        points = curling.sweep(shown, config, list(throws.values()))
        assert shown.needs == 3 and (points >= 3).tolist() == [option == answer for option in throws]
        assert "at least 3" in sample["input"]["questions"]["is_A"]["criteria"]["true"]
        assert curling.prediction_baseline("solver").function(sample)["answer"][answer] == 1


def test_a_release_error_is_refused_with_what_to_do_instead(tmp_path):
    shaky = replace(OPEN, release_error=(0.01, 0.001, 0.005))
    with pytest.raises(InputError, match="release_error=None"):
        curling.prediction_items(shaky)
    results = curling.run("baseline/draw", tmp_path, layouts=shaky, groups="G0", progress=False)
    with pytest.raises(InputError, match="confidence"):
        curling.own_throw_items(results)


def test_picks_are_matched_with_throws_that_were_told_the_same(tmp_path):
    def pick(sample):  # It is right unless it is told a false friction.
        right = sample["reference"]["answer"]["choice"]
        picked = "BA"[right != "A"] if "told_friction" in sample["metadata"] else right
        return {"answer": {key: float(key == picked) for key in "ABCD"}}

    for prompt in curling.Prompt(), curling.Prompt(told=curling.Rules(friction=0.01)):
        case = {"groups": "G0", "prompt": prompt, "progress": False}
        items = curling.prediction_items(OPEN, twins=False, **case)
        mathprobe.run(items, curling.Model("m", function=pick), tmp_path / "pick", progress=False)
        curling.run(
            curling.Model("m", function=lambda turn: "I pass"), tmp_path / "throw", layouts=OPEN, **case
        )
    tables = curling.load_results(tmp_path / "throw"), mathprobe.load_results(tmp_path / "pick")
    found = curling.recognise_vs_produce(*tables).query("part == 'all'")
    assert found.set_index("variant").picked.filter(like="told").tolist() == [0]
    assert sorted(found.picked) == [0, 100]
