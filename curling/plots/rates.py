"""Figures of scores and win rates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from curling.analysis import scores
from curling.analysis.grid import MEAN, PLAYER, TIERS
from curling.game.rules import GROUPS, SWITCHES
from curling.plots import parts
from curling.plots.parts import GRID, SMALL, finish
from curling.plots.summary import Results, Summary, players
from labkit.errors import InputError
from labkit.figures import Labels, axis, model_labels, plain
from labkit.models import BASELINE_PREFIX

USAGE = {
    "cost": "Cost per case ($)",
    "reasoning_tokens": "Reasoning tokens per case",
    "output_tokens": "Output tokens per case",
    "seconds": "Seconds per case",
}
_MOST_INTERVALS = 12  # The intervals of more lines than this would hide the lines.


def leaderboard(
    results: Results,
    *,
    published: bool = False,
    mean: bool = False,
    labels: Labels | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the scores, best first.

    A pale band spans what missing cases could make of a score. Where the best known throws score less
    than 100, as on pressure ends, an upright stroke marks that ceiling.

    Args:
        results: The results table.
        published: Add the published scores, which come from other layouts and physics.
        mean: Add the mean over models.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.

    Example:
        >>> ax = curling.plots.leaderboard(results, mean=True, labels={"openai/gpt-5.5": "GPT 5.5"})
        >>> ax.figure.savefig("leaderboard.pdf")
    """
    run = Summary.of(results, labels, mean)
    board = run.ranked(run.board)
    scored = board.dropna(subset="score")
    capped, gaps = scored[scored["ceiling"] < 99.95], scored[scored["missing"] > 0]
    keys = ["Stroke: the best known throws"] * bool(len(capped))
    keys += ["Band: missing cases all lost to all won"] * bool(len(gaps))
    others = parts.published_figures("scores") if published else {}
    ax = parts.dot_rows(run, board, "score", others, ax, extra=0.12 * len(keys))
    for y, groups in board.loc[board["score"].isna(), "groups"].items():
        ax.text(50, y, f"no score: {groups} of 16 groups", fontsize=SMALL, ha="center", va="center")
    colors = [run.styles[player]["color"] for player in players(gaps)]
    ax.barh(gaps.index, gaps["if_won"] - gaps["if_lost"], 0.7, gaps["if_lost"], color=colors, alpha=0.2)
    ax.vlines(capped["ceiling"], capped.index - 0.4, capped.index + 0.4, color="black", linewidth=0.9)
    ax.set(xlim=(-3, 103), xticks=range(0, 101, 25), xlabel="\n".join(["Score, with 95% interval", *keys]))
    return finish(ax, run.note)


def group_heatmap(
    results: Results, *, mean: bool = False, labels: Labels | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each model's win rate in each group, under a key to the switches. A cross marks no result.

    Args:
        results: The results table.
        mean: Add the mean over models.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    run = Summary.of(results, labels, mean)
    table = run.table(scores.breakdown, "group")
    table = table.assign(text=[f"{rate:.0f}" for rate in table["rate"]])
    ax, groups = parts.heatmap(run, table, "group", ax, extra=0.35)
    ax.set_xticks(range(len(groups)), [group[1:] for group in groups], fontsize=SMALL - 0.5)
    ax.set_xlabel(f"{run.rate} (%) by group")
    place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "center"}
    for line, switch in enumerate(reversed(SWITCHES)):
        height = 5 + 7 * line
        name = SWITCHES[switch].label.removeprefix("the ")
        ax.annotate(name, (0, 1), (-3, height), ha="right", fontsize=SMALL, **place)
        on = [column for column, group in enumerate(groups) if getattr(GROUPS[group], switch)]
        above = offset_copy(ax.get_xaxis_transform(), ax.figure.figure, y=height, units="points")
        ax.plot(on, [1] * len(on), "k.", markersize=3, transform=above, clip_on=False, scaley=False)
    return finish(ax, run.note)


def slices(
    results: Results, *, mean: bool = False, labels: Labels | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the win rates in the five overlapping slices, each above its interval.

    Args:
        results: The results table.
        mean: Add the mean over models.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    return _rates_by(Summary.of(results, labels, mean), "slice", ax)


def families(
    results: Results, *, mean: bool = False, labels: Labels | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the scores by family of layout, such as guarded or crowded houses.

    Args:
        results: The results table.
        mean: Add the mean over models.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    return _rates_by(Summary.of(results, labels, mean), "family", ax)


def _rates_by(run: Summary, by: str, ax: Axes | None) -> Axes:
    table = run.table(scores.breakdown, by)
    if table.empty:
        raise InputError(f"no layout in these results has a {by}")
    texts = [f"{row.rate:.0f}\n{row.low:.0f}–{row.high:.0f}" for row in table.itertuples()]
    ax, names = parts.heatmap(run, table.assign(text=texts), by, ax, extra=0.35)
    ax.set_xticks(range(len(names)), [plain(name, width=10) for name in names], rotation=90, linespacing=0.9)
    intervals = any("\n" in text.get_text() for text in ax.texts)
    ax.set_xlabel(("Score" if by == "family" else f"{run.rate} (%)") + ", with 95% interval" * intervals)
    return finish(ax, run.note)


def tier_decline(
    results: Results,
    *,
    published: bool = False,
    mean: bool = False,
    labels: Labels | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the win rate against the number of perturbations, with a line per model.

    The key gives each model's first and last rate. With more than 12 lines, only a mean has its intervals.

    Args:
        results: The results table.
        published: Add the published rates of tiers 0 and 3, which come from other layouts and physics.
        mean: Add the mean over models.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    run = Summary.of(results, labels, mean)
    table = run.ranked(run.table(scores.breakdown, "tier"))
    lines = {players(line)[0]: line for _, line in table.groupby("name", sort=False)}

    def keyed(name: str, rates: Any) -> str:
        known = [f"{rate:.0f}" for rate in rates if not np.isnan(rate)]
        return f"{name}: {' → '.join(known[:1] + known[1:][-1:]) or 'no rate'}"

    others = parts.published_figures("tiers") if published else {}
    stars = [
        Line2D([0, 3], list(rates.values()), color="black", linewidth=0, marker=marker, markersize=6)
        for marker, rates in zip("1+x", others.values(), strict=False)
    ]
    for star, (name, rates) in zip(stars, others.items(), strict=True):
        star.set_label(keyed(f"{name} (published)", rates.values()))
    names = {player: keyed(run.names[player], line["rate"]) for player, line in lines.items()}
    ax = parts.keyed_axis(run, names, ax, more=stars)
    for star in stars:
        ax.add_line(star)
    for number, (player, line) in enumerate(lines.items()):
        x = line["tier"].map(list(TIERS).index) + 0.3 * ((number + 0.5) / len(lines) - 0.5)
        _line(ax, run, player, x, line, "rate", len(lines))
    if not table["rate"].count():
        parts.say_empty(ax, "No tier has results in all of its groups")
    # Not "T1", which is also the name of a thrown stone.
    ax.set_xticks(range(len(TIERS)), [f"Tier {number}" for number in range(len(TIERS))])
    ax.set(xlim=(-0.25, 3.25), ylim=(-3, 103), ylabel=f"{run.rate} (%), with 95% interval")
    ax.set_xlabel("The tier is the number of perturbations" + f"\n{parts.PUBLISHED}" * published)
    ax.grid(axis="y", **GRID)
    return finish(ax, run.note)


def score_against(
    results: Results, x: str = "cost", *, labels: Labels | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the score against what a model used, or against a rule that was varied.

    Args:
        results: The results table.
        x: "cost", "reasoning_tokens", "output_tokens", "seconds", or a number in `Rules` such as
            "wall_period". Runs that differ only in that rule are joined by a line.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.

    Example:
        >>> curling.plots.score_against(curling.load_results(["runs/slow", "runs/fast"]), "wall_period")
    """
    run = Summary.of(results, labels)
    every = run.table(scores.score_against, x)
    table = run.ranked(every.dropna(subset=[x, "score"]))
    if table.empty:
        raise InputError(f"no model has both a score and a known value of {x}")
    lines = {
        players(line)[0]: line.sort_values(x) for _, line in table.groupby(["model", "series"], sort=False)
    }
    names = {player: run.names[player] for player in lines}
    if x not in USAGE:
        series = pd.DataFrame([(line["model"].iloc[0], line["series"].iloc[0]) for line in lines.values()])
        names = dict(zip(lines, model_labels(series.set_axis(PLAYER, axis=1), run.labels), strict=True))
    ax = parts.keyed_axis(run, names, ax)
    for player, line in lines.items():
        _line(ax, run, player, line[x], line, "score", len(lines) if x not in USAGE else 1)
    if table[x].min() > 0 and table[x].max() > 20 * table[x].min():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    elif x in USAGE:
        ax.set_xlim(left=-0.03 * (table[x].max() or 1))
    groups = int(table["groups"].min())
    ax.set_xlabel(plain(USAGE.get(x, x.replace("_", " ").capitalize())))
    ax.set(
        ylim=(-3, 103), ylabel="Score" + f" on {groups} of 16 groups" * (groups < 16) + ", with 95% interval"
    )
    ax.grid(axis="y", **GRID)
    unknown = f"Not shown, for want of a value: {len(every) - len(table)} of {len(every)} runs."
    return finish(ax, run.note, unknown * (len(table) < len(every)))


def _line(ax: Axes, run: Summary, player: Any, x: Any, line: pd.DataFrame, value: str, count: int) -> None:
    style, is_mean = run.styles[player], player[0] == MEAN
    if count <= _MOST_INTERVALS or is_mean:
        ax.vlines(x, line["low"], line["high"], color=style["color"], linewidth=0.6, alpha=0.5)
    dashes = "--" if player[0].startswith(BASELINE_PREFIX) else "-"
    ax.plot(x, line[value], linestyle=dashes, linewidth=1.8 if is_mean else 0.9, **style)


def layout_difficulty(results: Results, *, ax: Axes | None = None) -> Axes:
    """Draw the layouts from easiest to hardest, with a dot per model and a bar for their mean.

    Baselines count only if the run has no other model. Beyond 70 layouts, their names are left out.

    Args:
        results: The results table.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.
    """
    run = Summary.of(results)
    table = counted_rates(run.table(scores.layout_difficulty))
    names = table["name"]
    means = table["rate"].groupby(names).mean().sort_values(ascending=False, kind="stable")
    ax = axis(ax, height=0.9 + 0.11 * min(len(means), 70))
    ax.barh(range(len(means)), means, color="#DDDDDD")
    ax.plot(table["rate"], means.index.get_indexer(names), "k.", alpha=0.5, markersize=5, markeredgewidth=0)
    named = means.index if len(means) <= 70 else []
    ax.set_yticks(range(len(named)), [plain(name[:40]) for name in named], fontsize=SMALL)
    parts.print_values(ax, list(means[named]))
    who = "baseline" if table["model"].str.startswith(BASELINE_PREFIX).all() else "model"
    ax.set(xlim=(-2, 102), ylim=(len(means) - 0.4, -0.6), ylabel="Layout")
    ax.set_xlabel(f"{run.rate} (%)\nDot: one {who}. Bar: their mean")
    return finish(ax, run.note)


def counted_rates(difficulty: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `layout_difficulty` that its figure shows, with each layout's label as `name`."""
    table = difficulty.dropna(subset="rate")
    is_baseline = table["model"].str.startswith(BASELINE_PREFIX)
    table = table if is_baseline.all() else table[~is_baseline]
    names = table["layout"] + (" (" + table["layout_set"] + ")" if table["layout_set"].nunique() > 1 else "")
    return table.assign(name=names)
