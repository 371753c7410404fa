"""The figures of a run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from curling.analysis import diagnosis, replay, scores
from curling.analysis.effects import paired_effects
from curling.analysis.grid import TIERS, first_attempts
from curling.drawing.sheet import caption, draw_house, draw_sheet
from curling.game.physics import simulate
from curling.game.rules import GROUPS, SWITCHES
from curling.harness.results import case_of
from labkit.errors import InputError
from labkit.files import data_path, read_json
from labkit.models import BASELINE_PREFIX
from labkit.style import FONT_SIZE, PALETTE, axis, model_color, model_labels, model_marker, plain

_SMALL = FONT_SIZE - 1
_NAME_WIDTH = 26
_PUBLISHED = "Published: different layouts and physics"


def leaderboard(results: pd.DataFrame, *, published: bool = False, ax: Axes | None = None) -> Axes:
    """Scores, best first. A pale band spans what missing cases could make of a score."""
    board = scores.leaderboard(results)
    ax = _dots(board, "score", _published("scores") if published else {}, ax)
    for y, row in enumerate(board.itertuples()):
        if np.isnan(row.score):
            ax.text(50, y, f"no score: {row.groups} of 16 groups", fontsize=_SMALL, ha="center", va="center")
        elif row.missing:
            ax.barh(y, row.if_won - row.if_lost, 0.7, row.if_lost, color=model_color(row.model), alpha=0.2)
    band = (
        "\nPale band: missing cases all lost to all won"
        if board.dropna(subset="score")["missing"].any()
        else ""
    )
    ax.set(xlim=(-3, 103), xticks=range(0, 101, 25), xlabel=f"Score, with 95% interval{band}")
    return ax


def paired_drops(
    results: pd.DataFrame,
    *,
    switch: str = "oscillating_wall",
    published: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The effect of one switch on each model's win rate."""
    effects = _of_switch(results, paired_effects(results), switch)
    ax = _dots(effects, "effect", _published("effects").get(switch, {}) if published else {}, ax)
    ax.axvline(0, color="black", linewidth=0.6, zorder=1)
    ax.set_xlabel(f"Effect of {SWITCHES[switch].label}\n(points, on minus off, 95% interval)")
    return ax


def adaptation_split(
    results: pd.DataFrame, *, switch: str = "oscillating_wall", ax: Axes | None = None
) -> Axes:
    """What ignoring a switch would have cost each model, what it won back, and their sum."""
    split = _of_switch(results, replay.adaptation(results, switches=[switch]), switch)
    ax, y = _rows(_names(split), ax, extra=0.3), np.arange(len(split))
    parts = (
        ("ignored", "If ignored", -0.18, PALETTE[4], "//////"),
        ("adapted", "Won back", 0.18, PALETTE[6], None),
    )
    for name, label, shift, color, hatch in parts:
        spread = abs(split[[f"{name}_low", f"{name}_high"]].to_numpy().T - split[name].to_numpy())
        style: dict[str, Any] = {"color": color, "hatch": hatch, "edgecolor": "white", "linewidth": 0}
        ax.barh(y + shift, split[name], 0.36, xerr=spread, error_kw={"linewidth": 0.6}, label=label, **style)
    ax.plot(split["effect"], y, "D", color="black", markersize=3, label="Net")
    ax.axvline(0, color="black", linewidth=0.6)
    handles, labels = ax.get_legend_handles_labels()
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 3, "columnspacing": 0.8}
    ax.legend(
        handles[1:] + handles[:1],
        labels[1:] + labels[:1],
        fontsize=_SMALL,
        frameon=False,
        borderpad=0,
        handlelength=1.2,
        handletextpad=0.4,
        **place,
    )
    ax.set_xlabel(f"Effect of {SWITCHES[switch].label}\n(points, 95% intervals)")
    return ax


def group_heatmap(results: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each model's win rate in each group, under a key to the switches. A cross marks no result."""
    rates = _wide(results, scores.breakdown(results, "group"), "group", "rate")
    ax = _heatmap(rates, None, "Win rate (%)", ax, extra=1)
    ax.set_xticks(np.arange(16) + 0.5, [group[1:] for group in rates], fontsize=_SMALL - 0.5, rotation=0)
    ax.set_xlabel("Group")
    key: dict[str, Any] = {"textcoords": "offset points", "fontsize": _SMALL, "va": "center"}
    for line, switch in enumerate(reversed(SWITCHES)):
        height, name = 5 + 7 * line, switch.replace("_", " ")
        ax.annotate(name, (0, 0), (-3, height), ha="right", style="italic", annotation_clip=False, **key)
        for column, config in enumerate(GROUPS.values()):
            mark = "•" if getattr(config, switch) else ""
            ax.annotate(mark, (column + 0.5, 0), (0, height), ha="center", annotation_clip=False, **key)
    return ax


def slices(results: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Win rates in the five overlapping slices, each above its interval."""
    table = scores.breakdown(results, "slice")
    table["text"] = [f"{row.rate:.0f}\n{row.low:.0f}–{row.high:.0f}" for row in table.itertuples()]
    rates, text = (_wide(results, table, "slice", name) for name in ("rate", "text"))
    ax = _heatmap(rates, text, None, ax, extra=0.2)
    ax.set_xticklabels([name.replace(" ", "\n") for name in rates], fontsize=_SMALL, rotation=90)
    ax.set_xlabel("Win rate (%), with 95% interval")
    return ax


def failure_causes(results: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The share of each model's answered cases that it lost to each cause."""
    rates = _wide(results, diagnosis.loss_causes(results), "cause", "rate")
    text = rates.map(lambda rate: "" if not rate else "<1" if rate < 1 else f"{rate:.0f}")
    ax = _heatmap(rates, text, None, ax, extra=0.6, cmap="rocket_r", vmax=max(1, rates.max().max()))
    ax.set_xticklabels(
        [plain(cause, width=17) for cause in rates], fontsize=_SMALL, rotation=90, linespacing=0.9
    )
    ax.set_xlabel("Cause of loss (% of all cases)")
    return ax


def tier_decline(results: pd.DataFrame, *, published: bool = False, ax: Axes | None = None) -> Axes:
    """Win rate against the number of perturbations, each line named at its end."""
    table = scores.breakdown(results, "tier")
    lines = list(table.assign(name=_names(table), x=table["tier"].map(list(TIERS).index)).groupby("name"))
    others = _published("tiers") if published else {}
    ax = axis(ax, height=max(2.4, 0.6 + 0.3 * (len(lines) + len(others))))
    ends = []
    for number, (name, line) in enumerate(lines):
        model, x = line["model"].iloc[0], line["x"] + 0.3 * ((number + 0.5) / len(lines) - 0.5)
        ax.vlines(x, line["low"], line["high"], color=model_color(model), linewidth=0.5, alpha=0.45)
        dashes = "--" if model.startswith(BASELINE_PREFIX) else "-"
        ax.plot(x, line["rate"], linestyle=dashes, linewidth=1, **_marker(model))
        if (last := line["rate"].last_valid_index()) is not None:
            ends.append((line["rate"][last], x[last], name, model_color(model)))
    for name, rates in others.items():
        ax.plot([0, 3], [rates["T0"], rates["T3"]], "*:", color="black", linewidth=0.5, markersize=5)
        ends.append((rates["T3"], 3, f"{name}\n(published)", "black"))
    for slot, (rate, x, name, color) in enumerate(sorted(ends)):
        leader = {"arrowstyle": "-", "color": color, "linewidth": 0.4, "relpos": (0, 0.5), "shrinkA": 1}
        place = (1.13, (slot + 0.5) / len(ends))
        if x < 2.5:  # A long leader would pass for results in the tiers that were not run.
            ax.annotate(name, (x, rate), (4, 0), textcoords="offset points", fontsize=_SMALL, va="center")
            continue
        ax.annotate(
            name,
            (x, rate),
            place,
            textcoords="axes fraction",
            fontsize=_SMALL,
            va="center",
            arrowprops=leader,
        )
    ax.set_xticks(range(4), list(TIERS))
    note = f"\n{_PUBLISHED}" if published else ""
    ax.set(
        xlim=(-0.25, 3.2),
        ylim=(-2, 103),
        xlabel=f"Tier (number of perturbations){note}",
        ylabel="Win rate (%), with 95% interval",
    )
    return ax


def layout_difficulty(results: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Layouts from easiest to hardest: a dot a model, a bar their mean. Baselines count only if all are."""
    table = scores.layout_difficulty(results).dropna(subset="rate")
    is_baseline = table["model"].str.startswith(BASELINE_PREFIX)
    table = table if is_baseline.all() else table[~is_baseline]
    sets = " (" + table["layout_set"] + ")" if table["layout_set"].nunique() > 1 else ""
    table = table.assign(name=(table["layout"] + sets).map(plain))
    order = table.groupby("name")["rate"].mean().sort_values(ascending=False, kind="stable").index
    ax = axis(ax, height=0.6 + 0.115 * min(len(order), 100))
    sns.barplot(table, x="rate", y="name", order=order, errorbar=None, color="#DDDDDD", ax=ax)
    sns.stripplot(
        table, x="rate", y="name", order=order, jitter=False, color="black", alpha=0.5, size=2.5, ax=ax
    )
    ax.tick_params(axis="y", labelsize=_SMALL, labelleft=len(order) <= 100)
    who = "baseline" if is_baseline.all() else "model"
    ax.set(
        xlim=(-2, 102),
        ylim=(len(order) - 0.4, -0.6),
        xlabel=f"Win rate (%): a dot a {who}, a bar their mean",
        ylabel="Layout",
    )
    return ax


def case_paths(
    results: pd.DataFrame,
    *,
    model: str,
    layout: str,
    group: str,
    repeat: int | None = None,
    variant: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One case with the paths of the stones. Give `repeat` or `variant` if the run has several."""
    rows = first_attempts(results)
    wanted = {"model": model, "layout": layout, "group": group, "repeat": repeat, "variant": variant}
    for name, value in wanted.items():
        rows = rows if value is None else rows[rows[name] == value]
    if len(rows) != 1:
        advice = "; give repeat or variant" if len(rows) else ""
        raise InputError(
            f"{len(rows)} rows have model {model!r}, layout {layout!r} and group {group!r}{advice}"
        )
    position, config, rules, shot = case_of(row := rows.iloc[0])
    outcome = simulate(position, config, shot, rules=rules) if shot else None
    ax = draw_house(position, config, outcome=outcome, rules=rules, ax=axis(ax, height=5.3), guards=False)
    # A throw that is stopped by the bar or a guard shows only on the whole sheet.
    draw_sheet(position, config, outcome=outcome, rules=rules, ax=axis(ax.inset_axes((0, -0.36, 1, 0.22))))
    ax.set_anchor("N")
    told = caption(outcome) if outcome else f"{layout}, {group}. No throw: {row['status']}"
    cause = diagnosis.loss_cause(outcome) if outcome else None
    lines = [plain(model, width=50), *map(plain, told.splitlines()), *([f"Cause: {cause}"] if cause else [])]
    ax.set_title("\n".join(lines), fontsize=FONT_SIZE)
    return ax


def _published(part: str) -> dict[str, Any]:
    return read_json(data_path("published/curling.json"))[part]


def _of_switch(results: pd.DataFrame, table: pd.DataFrame, switch: str) -> pd.DataFrame:
    """The rows of one switch, in the leaderboard's order."""
    if not (table["switch"] == switch).any():
        raise InputError(
            f"no layout was answered with {switch!r} both off and on (switches: {', '.join(SWITCHES)})"
        )
    return scores.leaderboard(results)[["model", "variant"]].merge(table[table["switch"] == switch])


def _names(table: pd.DataFrame) -> list[str]:
    return [plain(name, width=_NAME_WIDTH) for name in model_labels(table)]


def _marker(model: str) -> dict[str, Any]:
    face = "white" if model.startswith(BASELINE_PREFIX) else model_color(model)
    style = {"marker": model_marker(model), "markersize": 4, "markeredgewidth": 0.8}
    return {"color": model_color(model), "markerfacecolor": face, **style}


def _rows(names: list[str], ax: Axes | None, *, extra: float = 0) -> Axes:
    """An axis with a named row a model, each as tall as the longest name needs."""
    lines = max(2, *(name.count("\n") + 1 for name in names))
    ax = axis(ax, height=0.65 + extra + (0.04 + 0.11 * lines) * len(names))
    for other in ax.get_shared_y_axes().get_siblings(ax):
        if (
            other is not ax
            and other.has_data()
            and other.yaxis.get_major_formatter().format_ticks(other.get_yticks()) != names
        ):
            raise InputError("this axis shares its y axis with one that has other rows; turn sharey off")
    ax.set_yticks(range(len(names)), names, fontsize=_SMALL + 0.5, linespacing=0.95)
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def _dots(table: pd.DataFrame, name: str, published: Mapping[str, float], ax: Axes | None) -> Axes:
    ax = _rows(_names(table) + (["", *published] if published else []), ax)
    for y, row in enumerate(table.to_dict("records")):
        ax.plot([row["low"], row["high"]], [y, y], color=model_color(row["model"]), linewidth=1.2)
        ax.plot(row[name], y, **_marker(row["model"]))
    if published:
        ax.axhspan(len(table) - 0.4, len(table) + len(published) + 0.5, color="#F0F0F0", zorder=0)
        note = _PUBLISHED.replace(": ", ":\n")
        ax.text(
            0.03,
            len(table) + 0.15,
            note,
            transform=ax.get_yaxis_transform(),
            fontsize=_SMALL,
            style="italic",
            va="center",
        )
        ax.plot(list(published.values()), len(table) + 1 + np.arange(len(published)), "*", color="black")
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color="#E2E2E2", linewidth=0.5)
    return ax


def _wide(results: pd.DataFrame, table: pd.DataFrame, column: str, value: str) -> pd.DataFrame:
    """A row a model, in the leaderboard's order."""
    board = scores.leaderboard(results)
    wide = table.pivot(index=["model", "variant"], columns=column, values=value)
    wide = wide.reindex(
        index=pd.MultiIndex.from_frame(board[["model", "variant"]]), columns=table[column].unique()
    )
    return wide.set_axis(_names(board))


def _heatmap(
    rates: pd.DataFrame,
    text: pd.DataFrame | None,
    scale: str | None,
    ax: Axes | None,
    *,
    extra: float,
    **style: Any,
) -> Axes:
    ax = _rows(list(rates.index), ax, extra=extra)
    sns.heatmap(
        rates,
        **{"cmap": "mako_r", "vmin": 0, "vmax": 100, "linewidths": 0.5, **style},
        annot=text,
        fmt="",
        annot_kws={"fontsize": _SMALL, "linespacing": 1},
        cbar=False,
        xticklabels=True,
        yticklabels=True,
        ax=ax,
    )
    gaps = np.argwhere(rates.isna().to_numpy()) + 0.5
    ax.plot(gaps[:, 1], gaps[:, 0], "x", color="#999999", markersize=3, markeredgewidth=0.6)
    ax.tick_params(length=0)
    ax.tick_params(axis="y", labelsize=_SMALL + 0.5, labelrotation=0)
    if scale:
        bar = ax.figure.colorbar(ax.collections[0], ax=ax, location="bottom", aspect=30, pad=0.02)
        bar.set_label(scale, fontsize=FONT_SIZE)
        bar.ax.tick_params(labelsize=_SMALL, length=2)
    return ax
