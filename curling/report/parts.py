"""Make a report's section from an analysis table, with the models named and ordered as in the figures."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes

from curling.analysis.grid import MEAN
from curling.game.rules import SWITCHES
from curling.plots.summary import Summary
from labkit.report import Section
from labkit.tables import paper_table

SWITCH_NAMES = {name: switch.label.removeprefix("the ").capitalize() for name, switch in SWITCHES.items()}
INTERVALS = "95% intervals over layouts in brackets."


def section(
    run: Summary,
    name: str,
    title: str,
    reading: str,
    table: pd.DataFrame,
    paper: pd.DataFrame,
    figures: Mapping[str, Axes] | None = None,
    note: str = "",
) -> Section:
    """Return a section whose note also flags an incomplete run. The mean over models has its own table."""
    return Section(
        name,
        title,
        reading,
        table=without_mean(table).drop(columns="models", errors="ignore"),
        paper=paper if len(paper.columns) > 1 else pd.DataFrame(),  # Names alone say nothing.
        figures={file: ax.figure.figure for file, ax in (figures or {}).items()},
        note=f"{note} {run.note}".strip(),
    )


def without_mean(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of single models."""
    return table[table["model"] != MEAN]


def by_model(
    run: Summary, table: pd.DataFrame, columns: Mapping[str, str], decimals: int | None = None
) -> pd.DataFrame:
    """Return a paper table that starts with the model. `columns` is as for `paper_table`."""
    return paper_table(run.ranked(without_mean(table)), {"Model": "name", **columns}, decimals=decimals)


def across(
    run: Summary, table: pd.DataFrame, by: pd.Series, cell: str, decimals: int | None = None
) -> pd.DataFrame:
    """Return a paper table with a row per model, and a column of `cell` for each heading in `by`."""
    long = by_model(run, table.assign(heading=by), {"heading": "heading", "cell": cell}, decimals)
    if "cell" not in long:
        return long.filter(["Model"]).drop_duplicates()
    long = long[long["cell"] != ""]
    wide = long.pivot(index="Model", columns="heading", values="cell")
    wide = wide.reindex(index=long["Model"].unique(), columns=[name for name in by.unique() if name in wide])
    return wide.rename_axis(index=None).reset_index(names="Model", allow_duplicates=True)


def with_bounds(table: pd.DataFrame) -> pd.DataFrame:
    """Add the column `bounds`: what the missing cases could make of a value, in the rows that have some."""
    spans = [
        f"{row.if_lost:z.1f} to {row.if_won:z.1f}" if row.if_won - row.if_lost > 1e-9 else ""
        for row in table.itertuples()
    ]
    return table.assign(bounds=spans)
