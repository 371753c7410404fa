"""Write every table and figure of a run as files, with a web page and the methods that go with them."""

from pathlib import Path

import pandas as pd

from curling.analysis.diagnosis import diagnose
from curling.harness.imports import CSV_VERSION, load_results
from curling.plots.summary import Summary
from curling.report.methods import methods, prompts
from curling.report.sections import sections
from labkit import report as export
from labkit.errors import InputError
from labkit.figures import Labels
from labkit.files import StrPath, write_atomic
from labkit.models import BASELINE_PREFIX

_OPTIONAL = ["variant", "attempt", "arm", "family", "served_by", "host", "time", "cost", "reasoning_tokens"]


def write_report(
    results: pd.DataFrame | StrPath, out: StrPath, *, published: bool = False, labels: Labels | None = None
) -> Path:
    """Write `report.html`, `methods.md`, `figures/`, `tables/` and `cases.csv` (every row, diagnosed).

    A table or figure that the run has no cases for is left out. With two or more language models, the
    figures show their mean too. The same run and package versions give the same bytes.

    Args:
        results: The results table, a run folder or a CSV of throws.
        out: The folder to write to.
        published: Show the published headline figures beside the run's.
        labels: Short names for the figures and paper tables, as {model: name} or {(model, variant): name}.
            The CSVs and the methods keep the full names.

    Returns:
        The folder `out`.

    Example:
        >>> curling.write_report("runs/first", "runs/first/report", labels={"openai/gpt-5.5": "GPT 5.5"})
    """
    results = results if isinstance(results, pd.DataFrame) else load_results(results)
    _check_labels(Summary(results, labels))
    facts, cases = results.attrs, diagnose(results)
    # The report reads no reply, and each step of the analysis would copy them.
    rows = cases.drop(columns=["reply", "thinking", "reasoning"], errors="ignore")
    # A table that the user put together may lack these.
    rows = rows.assign(**{name: None for name in _OPTIONAL if name not in rows}).fillna(
        {"variant": "default", "attempt": 1}
    )
    rows.attrs = {}
    models = {model for model in rows["model"].dropna() if not model.startswith(BASELINE_PREFIX)}
    run = Summary(rows, labels, mean=len(models) > 1)
    contents = list(sections(run, published))
    names = {section.name for section in contents if section.paper is not None and len(section.paper)}
    scripts = "Every baseline/ player is a script, not a language model." * bool(run.board["baseline"].any())
    export.write_report(
        out,
        contents,
        title="Curling benchmark report",
        warning=f"{run.note} {scripts}".strip(),
        methods=methods(run, names, facts, published),
        listings=prompts(run, facts),
    )
    cases = cases.drop(columns=["reply", "thinking"], errors="ignore").assign(schema_version=CSV_VERSION)
    write_atomic(Path(out) / "cases.csv", export.csv_pieces(cases))
    return Path(out)


def _check_labels(run: Summary) -> None:
    """Refuse a mistyped name before the slow work begins."""
    known = {key for player in run.names for key in (player, player[0])}
    if unknown := [key for key in run.labels or () if key not in known]:
        models = ", ".join(sorted({model for model, _ in run.names}))
        raise InputError(f"labels: the results have no model {unknown[0]!r}; they have {models:.300}")
