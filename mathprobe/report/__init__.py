"""Everything that a write-up needs, as files: a web page, figures, tables and a methods section."""

import contextlib
from pathlib import Path

import pandas as pd

from labkit import report as export
from labkit.figures import Labels
from labkit.files import StrPath, write_atomic
from labkit.tables import paper_table
from mathprobe import plots
from mathprobe.analysis import agreement as comparison
from mathprobe.analysis.grouping import answered
from mathprobe.plots.parts import Runs, part_name
from mathprobe.report import methods
from mathprobe.report.sections import Part, contents


def write_report(pairs: pd.DataFrame, out: StrPath, *, seed: int = 0, labels: Labels | None = None) -> Path:
    """Write `report.html`, `methods.md`, `pairs.csv`, and each figure and table as files of their own.

    Figures come as PDF, SVG and PNG. Tables come as CSV with every column, and as Markdown and LaTeX that
    fit a page. What the pairs cannot fill is left out, and the same pairs give the same files.

    Args:
        pairs: The table that `run` or `load_results` returns.
        out: The folder to write to.
        seed: Seeds the noise floors, the resampling and the folds.
        labels: Short names for the models, by their full names.

    Returns:
        The folder.

    Example:
        >>> mathprobe.write_report(pairs, "runs/probe/report", labels={"openai/gpt-5.5": "GPT-5.5"})
    """
    runs, parts = Runs(pairs, labels), [part for part in contents(pairs, seed) if len(part.table)]
    # The other forms have a figure of their own, and would crowd the rest.
    plain = pairs[pairs["form"] == "plain"]
    shown = plain if len(answered(plain)) else pairs
    sections = []
    for part in parts:
        figures = {}
        for name, plot in part.figures.items():
            with contextlib.suppress(plots.CannotDrawError):
                figures[name] = plot(pairs if name == "form-effects" else shown, labels=labels).figure
        table, paper = part.table.dropna(axis="columns", how="all"), _paper(part, runs)
        sections.append(
            export.Section(*part[:3], table=table, paper=paper, figures=figures, note=_note(part, runs))
        )
    folder = export.write_report(
        out,
        sections,
        title="Maths probe report",
        methods=methods.methods(
            pairs, {one.name: one.table for one in sections if one.table is not None}, seed
        ),
        warning=runs.footnote
        and f"{runs.footnote}. The first table says why. They are not counted as wrong.",
        listings=methods.prompts(pairs),
    )
    write_atomic(folder / "pairs.csv", export.csv_pieces(pairs))
    return folder


def _paper(part: Part, runs: Runs) -> pd.DataFrame:
    """The table as a paper prints it: named rows, readable headings, and each value with its interval."""
    table = part.table.assign(label=runs.of(part.table))
    # Rounded here, or a limit close to 0 would be printed with an exponent.
    table = table.round({name: 3 for name in table if name not in ("cost", "p_holm")})
    if "scored" in table:  # A count, but for the ties that share their credit.
        table["right"] = table["right"].map(part_name)
    if "other" in table:
        table["versus"] = runs.of(table, [*comparison.OTHER, "language", "form"])
    for name in {"measure", "metric", "level"}.intersection(table) - {part.spread}:
        table[name] = (
            table[name].map(part_name).str.replace("_", " ").replace({"auroc": "AUROC", "brier": "Brier"})
        )
    columns = {"Model": "label", **part.columns}
    if not part.spread:
        return paper_table(table, columns | {"Problems": "problems"})
    names = {heading: name for heading, name in columns.items() if ": " not in name}
    row = table.groupby(list(names.values()), dropna=False, sort=False).ngroup()
    table = table.set_axis(row).assign(problems=lambda rows: rows.groupby(level=0)["problems"].max())
    first = table[~table.index.duplicated()]
    blocks = [paper_table(first, names)]
    for heading, name in columns.items():
        if heading not in names:
            key, values = name.split(": ")
            blocks.append(paper_table(table[table[part.spread] == key], {heading: values}))
    blocks.append(paper_table(first, {"Problems": "problems"}))
    return pd.concat(blocks, axis="columns").fillna("")


def _note(part: Part, runs: Runs) -> str:
    notes = [f"{runs.footnote}."] if runs.footnote else []
    if "note" in part.table:
        notes.append("Brackets hold 95% intervals.")
        if (thin := part.table["note"].str.startswith("too few")).any():
            notes.append(f"{'All' if thin.all() else 'Some'} rows rest on too few problems or templates.")
    return " ".join(notes)
