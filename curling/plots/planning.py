"""Figures of predicting a throw's result, and of trying again."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from curling.drawing.sheet import draw_house
from curling.game.layouts import Layout
from curling.game.physics import simulate
from curling.game.rules import GROUPS, Rules, Shot
from curling.plots import parts
from curling.plots.parts import GRID, SMALL
from curling.plots.summary import FLAG, Results, Summary, players
from curling.prediction import planning
from curling.prediction.items import MARGINS
from labkit.errors import InputError
from labkit.figures import FONT_SIZE, Labels, model_labels, model_styles, plain, with_fonts
from labkit.models import Json


def candidate_throws(sample: Json, *, ax: Axes | None = None) -> Axes:
    """Draw a prediction item: the position before the throw, and the first stone's path for each option.

    The winner's path is solid. The others are dashed, and their slips are listed under the sheet.

    Args:
        sample: One of the samples of `prediction_items`.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    about = sample["metadata"]
    rules, config, slips = Rules(**about["rules"]), GROUPS[about["group"]], about.get("slips")
    if slips is None:
        raise InputError("sample must be one of the samples of prediction_items")
    layout = Layout.from_dict(about["layout"], rules=rules)
    ax = draw_house(layout, config, rules=rules, ax=ax)
    near, far = ax.get_ylim()
    # The view reaches down to the oscillating wall, where a badly timed throw turns back.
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
        ax.annotate(option, place, fontsize=SMALL, ha="center", va="center", bbox=box, zorder=6)
        notes.append(f"{option}: {slips.get(option, 'WINS')}")
    ax.set_title(f"Twin {about['twin']}" if about["twin"] else plain(layout.id), fontsize=FONT_SIZE + 1)
    ax.set_xlabel("\n".join(notes), fontsize=FONT_SIZE, multialignment="left")
    return with_fonts(ax)


def recognition_gap(
    results: pd.DataFrame,
    pairs: pd.DataFrame,
    *,
    part: str = "all",
    reading: str = "choice",
    labels: Labels | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how well each model recognises a winning throw and how well it produces one, with chance at 0.

    Args:
        results: The results table.
        pairs: The probe's table for `prediction_items`.
        part: Which part of `recognise_vs_produce` to draw, such as "all" or "mass on".
        reading: "choice", or "noul" to take the largest noul as the model's pick.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    table = planning.recognise_vs_produce(results, pairs, reading=reading)
    if part not in set(table["part"]):
        raise InputError(f"part must be one of {', '.join(table['part'].unique())}, not {part!r:.40}")
    table = table[table["part"] == part].sort_values(
        ["model", "variant", "probe_variant", "method", "difficulty"],
        key=lambda column: -column.map(MARGINS) if column.name == "difficulty" else column,
    )
    names = model_labels(table, labels)
    for column in ("probe_variant", "method", "difficulty"):
        names = names.where(
            table.groupby("model")[column].transform("nunique") == 1, names + ", " + table[column]
        )
    names = names.where(table["missing"] == 0, names + FLAG)
    ax, styles = parts.row_axis(list(names), ax, extra=0.15, row=0.28), model_styles(players(table))
    skills: dict[str, dict[str, Any]] = {
        "recognise": {"marker": "o", "markerfacecolor": "white", "markersize": 4},
        "produce": {"marker": "s", "markersize": 3.5},
    }
    for y, row in enumerate(table.to_dict("records")):
        for shift, (name, style) in zip((-0.17, 0.17), skills.items(), strict=True):
            color = styles[row["model"], row["variant"]]["color"]
            ax.plot([row[f"{name}_low"], row[f"{name}_high"]], [y + shift] * 2, color=color, linewidth=1.2)
            ax.plot(row[name], y + shift, color=color, **style)
    ax.axvline(0, color="black", linewidth=0.6, zorder=1)
    ax.grid(axis="x", **GRID)
    keys = [Line2D([], [], color="black", linewidth=0, **style) for style in skills.values()]
    parts.add_key(ax, keys, [name.capitalize() for name in skills], ncols=2)
    where = "" if part == "all" else f"\nwith {part.replace('_', ' ')}"
    ax.set(xlim=(None, 104), xlabel=f"Above chance (%), with 95% interval{where}")
    missing = table["missing"].sum()
    return parts.finish(
        ax, f"{FLAG}Incomplete run: cases left out for no answer: {missing:,}." * bool(missing)
    )


def attempt_curves(results: Results, *, labels: Labels | None = None, ax: Axes | None = None) -> Axes:
    """Draw the share of cases won within each number of attempts: solid with feedback, dashed in the control.

    Args:
        results: The results of a run with `attempts` above 1.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    run = Summary.of(results, labels)
    table = run.ranked(planning.wins_within(run.results))
    curves = {players(rows)[0]: rows for _, rows in table.groupby("name", sort=False)}
    arms: dict[str, tuple[str, Any, float]] = {
        "feedback": ("With feedback", "-", 0.25),
        "control": ("Told only that it lost", "--", 0.75),
    }
    arms = {arm: look for arm, look in arms.items() if table[arm].count()}
    keys = [
        Line2D([], [], color="black", linewidth=1, linestyle=line, label=text)
        for text, line, _ in arms.values()
    ]
    ax = parts.keyed_axis(run, {player: run.names[player] for player in curves}, ax, more=keys)
    for index, (player, rows) in enumerate(curves.items()):
        for arm, (_, line, side) in arms.items():
            hollow: dict[str, Any] = {"markerfacecolor": "white"} if arm == "control" else {}
            style = run.styles[player] | hollow
            x = rows["attempts"] + 0.3 * ((index + side) / len(curves) - 0.5)
            ax.vlines(x, rows[f"{arm}_low"], rows[f"{arm}_high"], style["color"], linewidth=0.6, alpha=0.5)
            ax.plot(x, rows[arm], linestyle=line, linewidth=1, **style)
    ax.grid(axis="y", **GRID)
    ax.set(ylim=(-3, 103), xticks=np.unique(table["attempts"]), xlabel="Attempts allowed")
    ax.set_ylabel("Cases won (%), with 95% interval")
    return parts.finish(ax, run.note, unanswered_note(table))


def unanswered_note(within: pd.DataFrame) -> str:
    """Return the footnote for a table from `wins_within` in which some attempt has no answer, or ""."""
    cases = int(within.groupby(["model", "variant"])["missing"].max().sum())
    return f"Incomplete run: cases with an unanswered attempt: {cases:,}." if cases else ""
