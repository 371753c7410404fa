"""Briefs, hardening and the recipes of the shipped sets."""

from dataclasses import replace

import numpy as np
import pytest

from curling import GROUPS, Config, Layout, Stone, load_layouts, solve, sweep
from curling.game.rules import DEFAULT_RULES
from curling.sets import hardening, selection
from curling.sets.audit import audit_layouts, best_fixed_throws, needs_contact, unmet_aims
from curling.sets.hardening import Brief, harden
from curling.sets.solver import aimed_throws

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
    assert unmet_aims([bare], throws=512)[:4] == [
        "fewer than half need a stone moved",
        "a fixed throw wins more than half",
        "baseline/draw scores above 20",
        "mass matters too little",
    ]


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


@pytest.fixture
def quick(monkeypatch):
    for name, value in {"_PLAIN": 2048, "_PEAKS": 64, "_SAMPLED": 128, "_STEPS": 4}.items():
        monkeypatch.setattr(hardening, name, value)


def test_hardening_blunts_fixed_throws_and_keeps_to_the_brief(quick):
    briefs, rng = [Brief("takeout", (0.01, 1), closed=True)] * 2, np.random.default_rng(0)
    before = [brief.first_layout(rng) for brief in briefs]
    after = next(harden(before, briefs, rng))
    shots = aimed_throws(np.random.default_rng(1).random((8192, 3)), DEFAULT_RULES)

    def win_both(layouts):
        return np.all([sweep(layout, GROUPS["G5"], shots) > 0 for layout in layouts], axis=0).sum()

    assert win_both(after) < 0.7 * win_both(before)
    assert all(needs_contact(layout) and briefs[0].solved(layout) for layout in after)


def test_a_selected_set_is_numbered_from_easy_to_hard_and_can_be_written(quick, tmp_path):
    certificates = selection.select([Brief("draw", (0, 0.01)), Brief("takeout", (0.05, 1))], "T", rounds=0)
    assert [(c.layout.id, c.ok) for c in certificates] == [("T01", True), ("T02", True)]
    assert certificates[0].chance > certificates[1].chance
    selection.write_set(certificates, "two", tmp_path)
    assert load_layouts(tmp_path / "two.json") == [c.layout for c in certificates]


def test_unlucky_phases_are_redrawn():
    def luck(layouts):
        audit = audit_layouts(layouts)
        return audit.blind_G6 - audit.blind_G6_any_phase

    standard = load_layouts()
    unlucky = [standard[place] for place in luck(standard).nlargest(3).index]
    turned = selection.with_typical_phases(unlucky, np.random.default_rng(0))
    assert luck(unlucky).sum() > 1 >= abs(luck(turned).sum())
    assert [layout.stones for layout in turned] == [layout.stones for layout in unlucky]


@pytest.mark.parametrize("name", selection.BRIEFS)
def test_a_shipped_set_has_the_families_of_its_recipe_and_each_layout_calls_for_its_shot(name):
    layouts = load_layouts(name)
    assert sorted(layout.family for layout in layouts) == sorted(b.family for b in selection.BRIEFS[name])
    assert all(Brief(layout.family, (0, 1)).solved(layout) for layout in layouts)
