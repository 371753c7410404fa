"""Small positions and made-up results whose answers can be checked by hand."""

import json

import numpy as np
import pandas as pd

from curling import GROUPS, Layout, Shot, Stone, simulate

# One yellow stone at the edge of the house: a draw to the button wins.
OPEN = Layout("open", (Stone("yellow", 1.5, 0.0),))
DRAW = Shot(0, 0, 2.11)
# A light stone is caught between two heavy ones and the low wall, so a straight throw in G8 never ends.
JAMMED = Layout("jam", [Stone("yellow", 0, z, mass) for z, mass in ((1.97, 1000), (1.68, 1), (1.39, 1000))])
HOSTILE = "=<script>alert(1)</script> $a_b$ 5% ../x|y \\input{z} 模型"


def results_of(wins, model="m", variant="default", **differences):
    """From an array of (layouts, 16 groups) or (layouts, 16 groups, repeats); NaN is a missing case."""
    wins = np.atleast_3d(np.asarray(wins, dtype=float))
    layout, group, repeat = np.indices(wins.shape).reshape(3, -1)
    columns = {
        "layout": [f"P{n:02}" for n in layout],
        "group": np.array(list(GROUPS))[group],
        "repeat": repeat + 1,
    }
    win = pd.array(wins.ravel(), dtype="Float64").astype("boolean")
    if differences:  # As a run would record them.
        variant = ", ".join(f"{name}={value}" for name, value in differences.items())
        columns |= {**differences, "differences": json.dumps(differences), "prompt_spec": "{}"}
    return pd.DataFrame({"model": model, "variant": variant, **columns, "win": win})


def chances_of(true, model="m", **more):
    """From an array of (layouts, 16 groups) of chances, and further columns of that shape."""
    columns = {name: np.broadcast_to(values, true.shape).ravel() for name, values in more.items()}
    return results_of(np.ones(true.shape), model).assign(win_chance=true.ravel(), **columns)


def wall_centre(layout, time):
    """The x of the oscillating wall's centre under the default rules."""
    return 1.2 * np.sin(2 * np.pi * time / 5 + layout.wall_phase)


def points_as_they_lie(layout):
    """Red's and yellow's points after a throw that leaves the sheet at once."""
    outcome = simulate(layout, GROUPS["G0"], Shot(2, 0.4, 2))
    return outcome.red, outcome.yellow


def having(switch):
    return np.array([getattr(config, switch) for config in GROUPS.values()])
