"""Figures of predicting and trying again. Each takes an optional axis and returns it, as in `plots`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from curling.drawing.sheet import draw_house
from curling.game.layouts import Layout
from curling.game.physics import simulate
from curling.game.rules import GROUPS, Rules, Shot
from curling.prediction import planning
from curling.prediction.items import MARGINS
from labkit.errors import InputError
from labkit.models import Json
from labkit.style import FONT_SIZE, axis, model_color, model_labels, model_marker, plain

__all__ = ["attempt_curves", "candidate_throws", "recognition_gap"]

_SMALL = FONT_SIZE - 1


def candidate_throws(sample: Json, *, ax: Axes | None = None) -> Axes:
    """One of `prediction_items`: the position before the throw, and the first stone's path for each option.

    The winner's path is solid. The others are dashed, and their slips are listed under the sheet.
    """
    about = sample["metadata"]
    rules, config, slips = Rules(**about["rules"]), GROUPS[about["group"]], about.get("slips")
    if slips is None:
        raise InputError("sample must be one of the samples of prediction_items")
    layout = Layout.from_dict(about["layout"], rules=rules)
    ax = draw_house(layout, config, rules=rules, ax=ax)
    near, far = ax.get_ylim()
    # Down to the bar, where a badly timed throw turns back.
    ax.set_ylim(near := min(near, rules.wall_z - 2.2) if config.oscillating_wall else near, far)
    notes = []
    for index, (option, throw) in enumerate(about["throws"].items()):
        path = simulate(layout, config, Shot(*throw), rules=rules).paths[len(layout.stones)]
        style: dict[str, Any] = (
            {"linestyle": "--", "linewidth": 0.7} if option in slips else {"linewidth": 1.5}
        )
        ax.plot(*path.T, color="black", zorder=5, scalex=False, scaley=False, **style)
        z = near + (far - near) * (0.025 + 0.035 * index)
        place = throw[0] + (z - rules.release_line) * throw[1] / throw[2], z
        box = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "linewidth": 0.5}
        ax.annotate(option, place, fontsize=_SMALL, ha="center", va="center", bbox=box, zorder=6)
        notes.append(f"{option}: {slips.get(option, 'WINS')}")
    ax.set_title(f"Twin {about['twin']}" if about["twin"] else plain(layout.id), fontsize=FONT_SIZE + 1)
    ax.set_xlabel("\n".join(notes), fontsize=FONT_SIZE, multialignment="left")
    return ax


def recognition_gap(
    results: pd.DataFrame,
    pairs: pd.DataFrame,
    *,
    part: str = "all",
    reading: str = "choice",
    ax: Axes | None = None,
) -> Axes:
    """Recognising and producing a winning throw, with chance at 0, in one part of `recognise_vs_produce`."""
    table = planning.recognise_vs_produce(results, pairs, reading=reading)
    if part not in set(table["part"]):
        raise InputError(f"part must be one of {', '.join(table['part'].unique())}, not {part!r:.40}")
    table = table[table["part"] == part].sort_values(
        ["model", "variant", "probe_variant", "method", "difficulty"],
        key=lambda column: -column.map(MARGINS) if column.name == "difficulty" else column,
    )
    names = model_labels(table)
    for column in ("probe_variant", "method", "difficulty"):
        names = names.where(
            table.groupby("model")[column].transform("nunique") == 1, names + ", " + table[column]
        )
    labels = [plain(name, width=26) for name in names]
    lines = max(2, *(label.count("\n") + 1 for label in labels))
    ax = axis(ax, height=0.9 + (0.06 + 0.11 * lines) * len(table))
    ax.set_yticks(range(len(table)), labels, fontsize=_SMALL + 0.5, linespacing=0.95)
    ax.set_ylim(len(table) - 0.5, -0.5)
    skills: dict[str, dict[str, Any]] = {
        "recognise": {"marker": "o", "markerfacecolor": "white", "markersize": 4},
        "produce": {"marker": "s", "markersize": 3.5},
    }
    for y, row in enumerate(table.to_dict("records")):
        for shift, (name, style) in zip((-0.17, 0.17), skills.items(), strict=True):
            color = model_color(row["model"])
            ax.plot([row[f"{name}_low"], row[f"{name}_high"]], [y + shift] * 2, color=color, linewidth=1.2)
            ax.plot(row[name], y + shift, color=color, **style)
    ax.axvline(0, color="black", linewidth=0.6, zorder=1)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color="#E2E2E2", linewidth=0.5)
    keys = [Line2D([], [], color="black", linewidth=0, label=n.capitalize(), **s) for n, s in skills.items()]
    ax.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, fontsize=_SMALL, frameon=False)
    where = "" if part == "all" else f"\nwith {part.replace('_', ' ')}"
    ax.set(xlim=(None, 104), xlabel=f"Above chance (%), with 95% interval{where}")
    return ax


def attempt_curves(results: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Cases won within each number of attempts: solid with feedback, dashed in the control."""
    table = planning.wins_within(results)
    players = table.groupby(model_labels(table), sort=False)
    ax = axis(ax, height=2.3 + 0.13 * len(players))
    keys = [Line2D([], [], color="black", linewidth=1, label="With feedback")]
    keys.append(Line2D([], [], color="black", linewidth=1, linestyle="--", label="Told only that it lost"))
    for index, (name, rows) in enumerate(players):
        model = rows["model"].iloc[0]
        style: dict[str, Any] = {
            "color": model_color(model),
            "marker": model_marker(model),
            "markersize": 3.5,
        }
        for side, arm, line in ((0.25, "feedback", "-"), (0.75, "control", "--")):
            x = rows["attempts"] + 0.3 * ((index + side) / len(players) - 0.5)
            face = "white" if arm == "control" else style["color"]
            ax.vlines(x, rows[f"{arm}_low"], rows[f"{arm}_high"], style["color"], linewidth=0.6, alpha=0.5)
            ax.plot(x, rows[arm], linestyle=line, linewidth=1, markerfacecolor=face, **style)
        keys.append(Line2D([], [], linewidth=0, label=plain(name, width=45), **style))
    ax.legend(handles=keys, loc="lower left", bbox_to_anchor=(0, 1), fontsize=_SMALL, frameon=False)
    ax.grid(axis="y", color="#E2E2E2", linewidth=0.5)
    ax.set(ylim=(-3, 103), xticks=np.unique(table["attempts"]), xlabel="Attempts allowed")
    ax.set_ylabel("Cases won (%), with 95% interval")
    return ax
