"""The recipes of the shipped sets. `python -m curling.selection standard FOLDER` makes one anew."""

import argparse
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from curling.game.layouts import Layout, save_layouts
from curling.sets.audit import audit_layouts, unmet_aims
from curling.sets.families import Rng
from curling.sets.generator import certify_layouts
from curling.sets.hardening import Brief, harden
from curling.sets.solver import Certificate, certify, save_certificates

SEED = 2026
ROUNDS = 8
_REDRAWS = 1000

# Ranges of the chance that a random throw wins in G0. Reworking makes a layout as hard as it may be.
EASY, FAIR, TIGHT, SLIM = (0.05, 1), (0.025, 1), (0.008, 1), (0.002, 0.008)

# Soft takeouts are the layouts that `baseline/blind` loses in G4.
BRIEFS = {
    "standard": [
        Brief("draw", (0.02, 1)),
        Brief("draw", (0.012, 1)),
        Brief("draw", TIGHT),
        Brief("takeout", EASY),
        Brief("takeout", EASY, closed=True),
        Brief("takeout", FAIR, closed=True),
        *[Brief("soft-takeout", EASY)] * 2,
        *[Brief("soft-takeout", FAIR)] * 3,
        Brief("double-takeout", EASY),
        Brief("double-takeout", FAIR, closed=True),
        Brief("double-takeout", TIGHT, closed=True, mass_matters=True),
        Brief("raise", (0.015, 1), mass_matters=True),
        Brief("raise", TIGHT, mass_matters=True),
        Brief("raise", TIGHT, closed=True, mass_matters=True),
        Brief("runback", FAIR, closed=True),
        *[Brief("runback", TIGHT, closed=True)] * 2,
        Brief("port", FAIR),
        *[Brief("port", TIGHT, closed=True)] * 2,
        Brief("tap-back", FAIR),
        Brief("tap-back", TIGHT, closed=True),
        Brief("tap-back", TIGHT, closed=True, mass_matters=True),
        *[Brief("in-off", FAIR, closed=True, mass_matters=True)] * 2,
        *[Brief("in-off", TIGHT, closed=True, mass_matters=True)] * 2,
    ],
    "hard": [
        *[Brief("soft-takeout", (0.002, 0.04), closed=True)] * 5,
        *[Brief(name, SLIM, closed=True) for name in ("takeout", "double-takeout", "runback", "port")] * 3,
        *[Brief("tap-back", SLIM, closed=True)] * 4,
        *[Brief("raise", SLIM, closed=True, mass_matters=True)] * 5,
        *[Brief("in-off", SLIM, closed=True, mass_matters=True)] * 4,
    ],
}
_LETTERS = {"standard": "L", "hard": "H"}


def select(briefs: Sequence[Brief], letter: str, rounds: int = ROUNDS) -> list[Certificate]:
    """A certified layout for each brief, hardened as a set, and numbered from easy to hard."""
    rng = np.random.default_rng([SEED, ord(letter)])
    layouts = [brief.first_layout(rng) for brief in briefs]
    hardened = harden(layouts, briefs, rng)
    for number in range(1, rounds + 1):
        layouts = next(hardened)
        print(f"Round {number} of {rounds} is done.", flush=True)
    ranked = sorted(certify_layouts(with_typical_phases(layouts, rng)), key=lambda c: -c.chance)
    return [replace(c, layout=replace(c.layout, id=f"{letter}{n:02}")) for n, c in enumerate(ranked, 1)]


def with_typical_phases(layouts: Sequence[Layout], rng: Rng) -> list[Layout]:
    """Redraw phases until the bar costs `baseline/blind` within one layout of its mean over all phases."""
    layouts = list(layouts)
    luck = np.array([_luck(layout) for layout in layouts])
    for _ in range(_REDRAWS):
        if abs(total := luck.sum(axis=0)).max() <= 1:
            break
        place = int(rng.integers(len(layouts)))
        turned = replace(layouts[place], wall_phase=round(rng.uniform(0, math.tau), 2))
        new = _luck(turned)
        if abs(total - luck[place] + new).sum() < abs(total).sum() and certify(turned).ok:
            layouts[place], luck[place] = turned, new
    return layouts


def _luck(layout: Layout) -> list[float]:
    row = audit_layouts([layout]).iloc[0]
    return [row[f"blind_{group}"] - row[f"blind_{group}_any_phase"] for group in ("G6", "G7")]


def write_set(certificates: Sequence[Certificate], name: str, folder: Path) -> None:
    """Write the layouts, their certificates and a contact sheet."""
    from curling.drawing.sheet import contact_sheet

    layouts = [certificate.layout for certificate in certificates]
    save_layouts(layouts, folder / f"{name}.json")
    save_certificates(certificates, folder / f"{name}-certificates.json")
    contact_sheet(layouts).savefig(folder / f"{name}.png")


def main() -> None:
    """Make one of the shipped sets, as the command line asks."""
    parser = argparse.ArgumentParser(prog="python -m curling.selection", description=__doc__)
    parser.add_argument("name", choices=BRIEFS)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)  # A bad path should fail before the long search.
    chosen = select(BRIEFS[options.name], _LETTERS[options.name])
    write_set(chosen, options.name, options.folder)
    if unmet := unmet_aims([certificate.layout for certificate in chosen], throws=65_536):
        sys.exit(f"The set is written, but {'; '.join(unmet)}.")
