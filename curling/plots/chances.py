"""The figure of stated against true chances on pressure ends."""

from typing import Any

from matplotlib.axes import Axes

from curling.analysis.grid import PLAYER
from curling.analysis.scores import confidence as confidence_table
from curling.plots import parts
from curling.plots.summary import Results, Summary, players
from labkit.errors import InputError
from labkit.figures import Labels


def confidence(results: Results, *, labels: Labels | None = None, ax: Axes | None = None) -> Axes:
    """Draw the chance that each model stated against its throw's true chance, with a dot per case.

    A model that knows its chances lies on the diagonal, and one that is too sure lies above it. The large
    marker is the model's mean, and the line through it is the interval of its bias. Throws with no usable
    `p_win` are left out, as are players that never gave one. Both are counted under the figure.

    Args:
        results: Results on pressure ends, in which at least one reply stated its chance.
        labels: Short names, as {model: name}.
        ax: The axis to draw on. The default is a new figure.

    Returns:
        The axis.

    Example:
        >>> results = curling.run(["baseline/exact"], "runs/pressure", layouts="pressure")
        >>> curling.plots.confidence(results)
    """
    run = Summary.of(results, labels)
    every = run.table(confidence_table)
    table = run.ranked(every.dropna(subset="bias"))
    if table.empty:
        raise InputError("nothing to draw: no reply to a pressure end states a usable p_win")
    rows = dict(zip(players(table), table.itertuples(), strict=True))
    names = {
        player: f"{row.name}: bias {row.bias:+z.1f}".replace("bias -", "bias −")
        for player, row in rows.items()
    }
    ax = parts.keyed_axis(run, names, ax, height=3.4)
    stated = run.first.dropna(subset=["stated_chance", "value", "x"])
    dots: dict[str, Any] = {
        "linestyle": "",
        "markersize": 2,
        "markeredgewidth": 0,
        "rasterized": len(stated) > 2000,
    }
    dots["alpha"] = 0.5 if len(stated) < 1000 else 0.25
    for player, cases in stated.groupby(PLAYER):
        style, row = run.styles[player], rows[player]
        faint = style | dots | {"markerfacecolor": style["color"]}
        ax.plot(100 * cases["value"], 100 * cases["stated_chance"], **faint)
        ax.vlines(row.true, row.true + row.low, row.true + row.high, color="black", linewidth=0.9, zorder=3)
        ax.plot(row.true, row.stated, **style)[0].set(markersize=6, markeredgecolor="black", zorder=4)
    ax.axline((0, 0), (100, 100), color="0.55", linewidth=0.7, linestyle=":", zorder=0)
    ax.set(xlim=(-3, 103), ylim=(-3, 103), ylabel="Stated chance (%)")
    ax.set_xlabel("True chance (%)\nDot: one throw. Large: the mean, with 95% interval")
    left_out = {"Throws": int(table["unstated"].sum()), "Players": len(every) - len(table)}
    notes = [f"{what} left out for no usable p_win: {count:,}." for what, count in left_out.items() if count]
    return parts.finish(ax, run.note, *notes)
