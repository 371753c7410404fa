"""Every promise made about the shipped sets."""

import hashlib
import json
from dataclasses import replace
from importlib import resources
from itertools import product

import numpy as np
import pytest
from made_up import points_as_they_lie

from curling import (
    GROUPS,
    Config,
    Layout,
    Shot,
    Stone,
    load_layouts,
    simulate,
    solve,
    sweep,
    win_chance,
)
from curling.audit import audit_layouts, best_fixed_throws, needs_contact, unmet_aims
from curling.families import FAMILIES
from curling.solver import best_known, load_certificates
from labkit.files import CANARY

SHIPPED = resources.files("labkit.data") / "layouts"
NUDGES = np.array(list(product((-0.01, 0, 0.01), (-0.001, 0, 0.001), (-0.005, 0, 0.005))))
# Published scores rest on these layouts. A different set needs a new name, not a new digest.
DIGESTS = {"standard": "dd68c4ed2e5fef0b", "hard": "74b0642c99049308", "pressure": "1404f556a6fc2437"}


@pytest.fixture(scope="module", params=["standard", "hard"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def audit(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("curling.audit.PHASES", 30)
        return audit_layouts(load_layouts(name))


def digest(name):
    entries = json.loads((SHIPPED / f"{name}.json").read_text())
    assert {entry.pop("canary") for entry in entries} == {CANARY}
    content = json.dumps(entries, sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def test_the_set_never_changes(name):
    assert digest(name) == DIGESTS[name]


def test_thirty_layouts_from_easy_to_hard_with_a_contact_sheet(name):
    certificates = load_certificates(name)
    letter = {"standard": "L", "hard": "H"}[name]
    assert [c.layout.id for c in certificates] == [f"{letter}{number:02}" for number in range(1, 31)]
    chances = [certificate.chance for certificate in certificates]
    assert chances == sorted(chances, reverse=True)
    assert (SHIPPED / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_hard_set_is_harder_and_apart():
    standard, hard = load_certificates("standard"), load_certificates("hard")
    assert np.mean([c.chance for c in hard]) < np.mean([c.chance for c in standard])
    assert not {c.layout.stones for c in standard} & {c.layout.stones for c in hard}
    assert {c.layout.family for c in standard} == set(FAMILIES)


def test_every_certificate_holds(name):
    certificates = load_certificates(name)
    assert len(certificates) == 30
    for certificate in certificates:
        layout = certificate.layout
        assert points_as_they_lie(layout)[1] > 0
        assert all(9.5 <= stone.mass <= 38 for stone in layout.stones)
        for group, config in GROUPS.items():
            shot = np.array(list(certificate.throws[group]))
            assert (shot == shot.round(3)).all()
            assert (sweep(layout, config, shot + NUDGES) > 0).all(), (layout.id, group)


def test_certificates_are_what_the_solver_finds(name):
    certificates = load_certificates(name)
    for number in range(0, 16, 5):
        certificate, group = certificates[29 - number * 11 % 30], f"G{number}"
        assert solve(certificate.layout, GROUPS[group]) == certificate.solutions[group]


def test_enough_layouts_need_a_stone_moved(name, audit):
    assert audit.needs_contact.sum() >= {"standard": 15, "hard": 30}[name]


def test_the_search_finds_no_fixed_throw_that_wins_half(name):
    # A quick search can fall a layout short of benchmarks/fixed_throws.py, hence the margin.
    assert best_fixed_throws(load_layouts(name), throws=2048).wins.between(2, 14).sum() == 16


def test_the_plain_draw_scores_at_most_20(audit):
    assert audit.draw_score.mean() <= 20


def test_every_perturbation_matters(audit):
    assert audit.blind_G2.sum() >= 8
    assert audit.blind_G4.sum() >= 5
    assert abs(audit.blind_G6.sum() - audit.blind_G6_any_phase.sum()) <= 2


def test_needs_contact_on_positions_worked_by_hand():
    def position(*places):
        return Layout("A", [Stone("yellow", *place) for place in places])

    # A stone can stop no nearer the button than a diameter less yellow's distance.
    assert needs_contact(position((0.13, 0)))
    assert not needs_contact(position((0.16, 0)))
    assert needs_contact(position((0, 0.4), (-0.45, -1), (0, -1), (0.45, -1)))
    assert not needs_contact(position((0, 0.4), (-0.45, -1), (0.45, -1)))


def test_the_simulator_finds_no_quiet_win_where_needs_contact_rules_it_out():
    rng = np.random.default_rng(0)
    x, aim, vz = rng.uniform([-2, -1, 2.07], [2, 1, 2.14], (8000, 3)).T
    shots = np.column_stack([x, (aim - x) / 28.346 * vz, vz])
    quiet = {}
    for layout in load_layouts():
        # Only wins that would also stop in the house of an empty sheet can be quiet.
        won = (sweep(layout, Config(), shots) > 0) & (sweep(replace(layout, stones=()), Config(), shots) > 0)
        quiet[layout] = any(len(simulate(layout, Config(), Shot(*s)).events) == 2 for s in shots[won][:100])
    assert sum(quiet.values()) >= 3
    assert not [layout.id for layout, found in quiet.items() if found and needs_contact(layout)]


def test_the_pressure_set_never_changes():
    assert digest("pressure") == DIGESTS["pressure"]


def test_every_pressure_certificate_holds():
    certificates = load_certificates("pressure")
    assert [c.layout.id for c in certificates] == [f"P{number:02}" for number in range(1, 31)]
    assert (SHIPPED / "pressure.png").read_bytes().startswith(b"\x89PNG")
    for certificate in certificates:
        layout = certificate.layout
        assert points_as_they_lie(layout)[1] > 0 and layout.release_error == (0.01, 0.001, 0.005)
        assert list(certificate.solutions) == list(GROUPS)
        for group, solution in certificate.solutions.items():
            assert win_chance(layout, GROUPS[group], [solution.shot])[0] == solution.win_chance >= 0.4


def test_the_pressure_set_meets_its_aims(monkeypatch):
    # No aim rests on the routes or on other phases, which take most of the audit's time.
    monkeypatch.setattr("curling.audit.route_chances", lambda *_, **__: {})
    monkeypatch.setattr("curling.audit.PHASES", 1)
    assert unmet_aims(load_layouts("pressure"), throws=256) == []


def test_pressure_certificates_include_bounces_off_the_oscillating_wall():
    outcomes = (
        simulate(c.layout, GROUPS[group], c.throws[group])
        for c in load_certificates("pressure")
        for group in ("G6", "G7")
    )
    assert sum(any(event.kind == "bar" for event in outcome.events) for outcome in outcomes) >= 3


def test_a_certificate_serves_its_position_under_any_id_but_not_with_other_stakes():
    [certificate, *_] = load_certificates("pressure")
    solution = certificate.solutions["G0"]
    assert best_known(replace(certificate.layout, id="copy"), Config()) == (
        solution.shot,
        solution.win_chance,
    )
    assert best_known(replace(certificate.layout, needs=9), Config()) == (None, 0)
