import math
from dataclasses import replace

import numpy as np
import pytest
from made_up import DRAW, OPEN

import curling
from curling import GROUPS, Layout, Shot, Stone
from curling.solver import NUDGE, best_throw

PERTURBATIONS = ("mass", "low_wall", "oscillating_wall")
BUTTON = Layout("button", (Stone("yellow", 0.0, 0.0),))
# The oscillating wall is at the centre line when a draw reaches it, 12.6 s after release.
BARRED = replace(OPEN, wall_phase=-2 * math.pi * 12.6 / 5)


def run(player, tmp_path, **options):
    return curling.run(player, tmp_path, progress=False, **options)


def test_blind_never_adapts_and_the_solver_always_does(baseline_results):
    split = curling.adaptation(baseline_results, switches=PERTURBATIONS).set_index("model")
    blind, solver = split.loc["baseline/blind"], split.loc["baseline/solver"]
    assert (blind.adapted == 0).all() and (blind.ignored < 0).all()
    assert (solver.adapted == -solver.ignored).all() and (solver.adapted > 0).all()
    effects = curling.paired_effects(baseline_results).query("switch != 'double'")
    assert (split.ignored + split.adapted).tolist() == pytest.approx(effects.effect.tolist())


def test_luck_is_not_taken_for_adaptation(tmp_path):
    def noisy_blind(turn):
        rng = np.random.default_rng([int(turn.layout.id[1:]), int(turn.config.group[1:])])
        shot = best_throw(turn.layout, curling.Config(double=turn.config.double), turn.rules)
        return np.clip(rng.normal(tuple(shot), 4 * np.array(NUDGE)), *np.array(turn.rules.bounds).T)

    results = run(noisy_blind, tmp_path, groups="G0,G2,G4,G6,G8,G10,G12,G14")
    assert curling.paired_effects(results).gained.sum() > 0
    split = curling.adaptation(results, switches=PERTURBATIONS)
    assert split.switch.tolist() == list(PERTURBATIONS)
    assert ((split.adapted_low < 0) & (split.adapted_high > 0) & (split.adapted.abs() < 5)).all()


def test_timing_tells_the_solver_from_blind(baseline_results):
    timing = curling.wall_timing(baseline_results.query("group in ['G0', 'G6']")).set_index("model")
    assert timing.timing_low["baseline/solver"] > 0
    assert timing.timing_low["baseline/blind"] < 0 < timing.timing_high["baseline/blind"]
    assert timing.steering["baseline/blind"] == 0


def test_steering_wide_is_not_timing(tmp_path):
    def wide(turn):
        return Shot(2, 0, 2.11) if turn.config.oscillating_wall else DRAW

    rules = curling.Rules(wall_amplitude=0.5, ring_radii=(2.2,))
    layout = Layout("far", (Stone("yellow", -2.1, 0.0),))
    row = curling.wall_timing(run(wide, tmp_path, layouts=layout, groups="G0,G6", rules=rules)).iloc[0]
    assert (row.true_phase, row.other_phases, row.timing, row.steering) == (100, 100, 0, 100)


@pytest.mark.parametrize(
    ("cause", "layout", "group", "shot"),
    [
        (None, OPEN, "G0", DRAW),
        ("hit the wall", BARRED, "G6", DRAW),
        ("outcounted", replace(BARRED, stones=BUTTON.stones), "G6", Shot(0, 0, 2.09)),
        ("misjudged the masses", Layout("heavy", (Stone("yellow", 0.0, 0.0, 200),)), "G2", Shot(0, 0, 3)),
        ("scored too few", replace(OPEN, needs=2), "G0", DRAW),
        ("hit a guard", Layout("g", (*OPEN.stones, Stone("yellow", 0.0, -5.0))), "G0", DRAW),
        ("short", OPEN, "G0", Shot(0, 0, 1.5)),
        ("short", OPEN, "G0", Shot(0, 0, 2.0)),
        ("through the house", OPEN, "G0", Shot(0, 0, 3)),
        ("through the house", BUTTON, "G4", Shot(1, 0, 2.5)),
        ("off the side", OPEN, "G0", Shot(2, 0.4, 3)),
        ("off the side", OPEN, "G0", Shot(-2, -0.005, 2.11)),
        ("outcounted", BUTTON, "G0", Shot(1, 0, 2.11)),
        ("undone by a rebound", BUTTON, "G4", Shot(0, 0, 2.56)),
        ("spoiled by the second stone", BUTTON, "G1", Shot(0.06, 0, 2.3)),
    ],
)
def test_causes(cause, layout, group, shot, tmp_path):
    causes = curling.loss_causes(run(lambda turn: shot, tmp_path, layouts=layout, groups=group))
    assert len(causes) > 5 and causes.query("cases > 0").cause.tolist() == ([cause] if cause else [])


def test_a_diagnosis_says_what_would_have_fixed_the_throw(tmp_path):
    throws = [(0, 0, 2.0), (0, -0.13, 2.11), (0, 0.3, 1.6), "pass", DRAW]
    results = run(lambda turn: throws[turn.repeat - 1], tmp_path, layouts=OPEN, groups="G0", repeats=6)
    found = curling.diagnose(results)
    assert found[["weight_fixes", "line_fixes"]][:3].to_numpy().tolist() == [
        [True, False],
        [False, True],
        [False, False],
    ]
    assert (
        found.cause[3] == "no usable reply"
        and found.cause[4:].isna().all()
        and found.distance[3:].isna().all()
    )
    # A light draw first outcounts yellow when it stops 1.5 m short of the button.
    exact = (math.sqrt(2 * 0.008 * 9.81 * (28.346 - 1.5)) - 2.0) / 0.005
    assert exact <= found.distance[0] < 1.03 * exact
    nearest = found[["nearest_x", "nearest_vx", "nearest_vz"]][:3].to_numpy()
    assert (curling.sweep(OPEN, GROUPS["G0"], nearest) > 0).all()
    assert curling.loss_causes(results).rate.sum() == pytest.approx(80)


def test_noise_tells_a_robust_win_from_a_lucky_one(tmp_path):
    throws = [DRAW, (0, 0, 2.0529), "pass"]
    results = run(lambda turn: throws[turn.repeat - 1], tmp_path, layouts=OPEN, groups="G0", repeats=4)
    noisy = curling.rescore_with_noise(results)
    assert noisy.exact_win[:2].all()
    assert noisy.win.tolist() == pytest.approx([1, 0.5, 0, math.nan], abs=0.1, nan_ok=True)
    assert noisy.win[1] != curling.rescore_with_noise(results, seed=1).win[1]
    assert curling.rescore_with_noise(results, noise=(0, 0, 0)).win[:3].tolist() == [1, 1, 0]
    with pytest.raises(ValueError, match="exact results"):
        curling.adaptation(noisy)


def test_a_switch_is_blamed_only_if_the_throw_wins_without_it(baseline_results):
    found = curling.diagnose(baseline_results.query("layout <= 'L06' and model == 'baseline/blind'"))
    layouts = {layout.id: layout for layout in curling.load_layouts()}
    switches = ("hit the wall", "oscillating_wall"), ("misjudged the masses", "mass")
    for cause, switch in (*switches, ("undone by a rebound", "low_wall")):
        blamed = found[found.cause == cause]
        assert len(blamed)
        for row in blamed.itertuples():
            without = replace(GROUPS[row.group], **{switch: False})
            assert curling.simulate(layouts[row.layout], without, Shot(row.x, row.vx, row.vz)).win
    lost = found.query("status == 'miss'")
    alone = curling.diagnose(baseline_results.loc[lost.index[::10]])
    assert alone.distance.tolist() == lost.distance[::10].tolist()


def test_causes_are_shares_of_the_answered_cases(baseline_results):
    blind = baseline_results.query("model == 'baseline/blind'").sort_values("layout")[:81]
    causes = curling.loss_causes(blind)
    assert causes.cases.sum() > 20 and causes.rate.tolist() == pytest.approx(
        (100 * causes.cases / 81).tolist()
    )


def test_phases_are_averaged_within_a_case_and_each_replay_has_its_own(tmp_path):
    results = run(lambda turn: DRAW, tmp_path, layouts=BARRED, groups="G0,G6", phases=4, attempts=2)
    walled = results.query("group == 'G6' and attempt == 1")
    assert walled.win.tolist() == [False, True, False, True]
    assert curling.leaderboard(results).rate[0] == curling.wins_within(results).feedback[0] == 75
    effect = curling.paired_effects(results).iloc[0]
    assert (effect.effect, effect.pairs, effect.layouts) == (-50, 1, 1)
    split = curling.adaptation(results).iloc[0]
    assert (split.ignored, split.adapted) == (-50, 0)  # It makes one throw whatever the wall does.
    assert curling.wall_timing(results).steering[0] == 0
    assert curling.loss_causes(results).set_index("cause").rate["hit the wall"] == 25
    assert (curling.diagnose(walled).cause == "hit the wall").tolist() == [True, False, True, False]
    assert curling.rescore_with_noise(walled, noise=(0, 0, 0)).win.tolist() == [0, 1, 0, 1]
    assert set(curling.sample_size(results, 5).repeats) == {1}
