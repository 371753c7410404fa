"""Briefs, hardening and the recipes of the shipped sets."""

import json
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from curling import (
    GROUPS,
    Config,
    InputError,
    Layout,
    Rules,
    Stone,
    certify,
    generate_set,
    hardening,
    load_layouts,
    selection,
    solve,
    solver,
    sweep,
)
from curling.audit import audit_layouts, best_fixed_throws, needs_contact, unmet_aims
from curling.families import FAMILIES, sketch
from curling.hardening import Brief, harden
from curling.selection import BRIEFS
from curling.solver import aimed_throws
from labkit.files import CANARY

OPEN = Layout("open", [Stone("yellow", 0.9, 0), Stone("yellow", -1.3, 0.4), Stone("red", 1.5, -3)], 0, "draw")


def test_the_search_finds_the_throw_that_wins_every_open_layout():
    layouts = [replace(OPEN, stones=(Stone("yellow", x, 0.5),)) for x in (-0.6, -0.3, 0.3, 0.6)]
    best = best_fixed_throws(layouts, throws=1024).set_index("group")
    assert best.wins["G0"] == 4
    for group, row in best.iterrows():
        shot = [[row.x, row.vx, row.vz]]
        assert sum(sweep(layout, GROUPS[group], shot)[0] > 0 for layout in layouts) == row.wins


def test_an_open_house_misses_the_aims():
    bare = replace(OPEN, stones=(Stone("yellow", 1.5, 1),))
    unmet = unmet_aims([bare], throws=512)
    for aim in ("half.* stone moved", "fixed throw.* half", "baseline/draw.* 20", "mass"):
        assert re.search(aim, "\n".join(unmet)), aim


def test_a_brief_refuses_what_it_did_not_ask_for():
    layout = replace(OPEN, stones=(*OPEN.stones, Stone("red", -1.5, -4)))
    draw = solve(replace(layout, stones=(Stone("yellow", 2, -5),)), Config()).shot
    brief = Brief("draw", (0.001, 1))
    assert brief.looks_right(layout) and brief.suits(layout, draw) and brief.strain(layout) == 0
    assert not brief.looks_right(OPEN)  # Too few stones.
    assert not replace(brief, closed=True).looks_right(layout)
    assert not replace(brief, mass_matters=True).suits(layout, draw)
    assert not brief.suits(replace(layout, family="takeout"), draw)
    assert replace(brief, chance=(0.5, 1)).strain(layout) > 1


@pytest.mark.parametrize("kind", BRIEFS)
def test_the_first_briefs_have_their_share_of_each_kind_for_any_size_of_set(kind):
    for n in range(4, 61):
        briefs = (BRIEFS[kind] * 2)[:n]
        assert 30 * sum(brief.closed for brief in briefs) >= 15 * n
        assert 30 * sum(brief.mass_matters for brief in briefs) >= 8 * n
        assert 30 * sum(brief.family == "soft-takeout" for brief in briefs) >= 5 * n


@pytest.fixture
def quick(monkeypatch):
    """The same searches, with a fraction of the throws and phases."""
    shots = solver.survey_throws(Rules())
    monkeypatch.setattr(solver, "RANDOM_THROWS", 4096)
    monkeypatch.setattr(solver, "survey_throws", lambda _: np.vstack([shots[:4096], shots[-8192:]]))
    monkeypatch.setattr("curling.audit.PHASES", 20)
    monkeypatch.setattr(selection, "unmet_aims", lambda layouts, **_: unmet_aims(layouts, throws=256))
    for name, value in {"_PLAIN": 2048, "_PEAKS": 64, "_STEPS": 5}.items():
        monkeypatch.setattr(hardening, name, value)
    monkeypatch.setattr(selection, "ROUNDS", 1)


def test_hardening_blunts_fixed_throws_and_keeps_to_the_brief(quick):
    briefs, rng = [Brief("takeout", (0.01, 1), closed=True)] * 2, np.random.default_rng(0)
    before = [brief.first_layout(rng) for brief in briefs]
    after = next(harden(before, briefs, rng))
    shots = aimed_throws(np.random.default_rng(1).random((8192, 3)), Rules())

    def win_both(layouts):
        return np.all([sweep(layout, GROUPS["G5"], shots) > 0 for layout in layouts], axis=0).sum()

    assert len(after) == 2 and win_both(after) < 0.7 * win_both(before)
    assert all(needs_contact(layout) and briefs[0].solved(layout) for layout in after)


def test_a_small_set_says_which_aims_it_missed_and_is_the_same_on_an_executor(quick, monkeypatch):
    monkeypatch.setitem(BRIEFS, "standard", [Brief("draw", (0, 0.01)), Brief("takeout", (0.05, 1))])
    with pytest.warns(UserWarning, match=r"aims: .*fixed throw.* half"):
        layouts = generate_set(2, seed=5)
    with ThreadPoolExecutor(2) as pool, pytest.warns(UserWarning):
        assert generate_set(2, seed=5, executor=pool, progress=False) == layouts
    assert [layout.id for layout in layouts] == ["L5-001", "L5-002"]
    first, second = map(certify, layouts)
    assert first.ok and second.ok and first.chance > second.chance


def test_a_fresh_pressure_end_is_certified_and_is_not_a_shipped_one():
    # Most seeds need a thousand sketches or more, and this one needs 13.
    with pytest.warns(UserWarning, match=r"aims: [^;]*fixed throw[^;]* 15\W*$"):
        [layout] = generate_set(1, seed=11, kind="pressure")
    assert (layout.id, layout.release_error) == ("P11-001", (0.01, 0.001, 0.005))
    assert certify(layout, effort=0.2).ok and layout.needs >= 3
    places = {(stone.x, stone.z) for shipped in load_layouts("pressure") for stone in shipped.stones}
    assert not places & {(stone.x, stone.z) for stone in layout.stones}


@pytest.mark.parametrize(("name", "number"), [("standard", ord("L")), ("hard", ord("H"))])
def test_no_seed_gives_a_shipped_layout(name, number):
    # The exact sets were drafted from the numbers that generate_layouts gives this layout of this seed.
    shipped = {layout.stones for layout in load_layouts(name)}
    for family in FAMILIES:
        rng = np.random.default_rng([selection.SEED, number])
        assert not shipped & {sketch(rng, "draft", family).stones for _ in range(200)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "^n: "),
        ({"n": 10**6}, "^n: "),
        ({"n": 1, "seed": -1}, "^seed: "),
        ({"n": 1, "kind": "easy"}, "standard.*hard.*pressure"),
        ({"n": 1, "kind": ["hard"]}, "^kind: "),
    ],
)
def test_bad_arguments_for_a_set_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        generate_set(**options)


def test_the_command_writes_a_set_as_it_ships_and_fails_if_an_aim_is_missed(tmp_path, quick, monkeypatch):
    monkeypatch.setitem(BRIEFS, "hard", [Brief("takeout", (0.05, 1))])
    monkeypatch.setattr(selection, "SIZE", 1)
    monkeypatch.setattr(sys, "argv", ["selection", "hard", str(tmp_path)])
    with pytest.raises(SystemExit, match=r"fixed throw.* half"):
        selection.main()
    [layout] = load_layouts(tmp_path / "hard.json")
    stored = json.loads((tmp_path / "hard-certificates.json").read_text())["layouts"]["H01"]
    assert all(sweep(layout, config, [stored[group][:3]])[0] > 0 for group, config in GROUPS.items())
    assert CANARY in (tmp_path / "hard.json").read_text()
    assert (tmp_path / "hard.png").read_bytes().startswith(b"\x89PNG")
    with pytest.warns(UserWarning, match="aims"):  # Even the recipe's own seed gives a user another layout.
        [mine] = generate_set(1, seed=selection.SEED, kind="hard", progress=False)
    assert not {(stone.x, stone.z) for stone in mine.stones} & {(stone.x, stone.z) for stone in layout.stones}


def test_unlucky_phases_are_redrawn(quick):
    def luck(layouts):
        audit = audit_layouts(layouts)
        return audit.blind_G6 - audit.blind_G6_any_phase

    standard = load_layouts()[::2]
    unlucky = [standard[place] for place in luck(standard).nlargest(3).index]
    turned = selection.with_typical_phases(unlucky, np.random.default_rng(0))
    assert luck(unlucky).sum() > 1 >= abs(luck(turned).sum())
    assert [layout.stones for layout in turned] == [layout.stones for layout in unlucky]


@pytest.mark.parametrize("name", selection.BRIEFS)
def test_a_shipped_set_has_the_families_of_its_recipe_and_each_layout_calls_for_its_shot(name):
    layouts = load_layouts(name)
    assert sorted(layout.family for layout in layouts) == sorted(b.family for b in selection.BRIEFS[name])
    assert all(Brief(layout.family, (0, 1)).solved(layout) for layout in layouts)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_released_command_still_runs(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["selection", "--help"])
    with pytest.raises(SystemExit):
        runpy.run_module("curling.selection", run_name="__main__")  # As `python -m` does.
    assert "{standard,hard,pressure} folder" in capsys.readouterr().out
