"""Everything a write-up needs, as files: figures, tables and a methods paragraph."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from labkit import export
from labkit.files import StrPath, write_atomic
from labkit.models import BASELINE_PREFIX
from labkit.runlog import package_versions
from mathprobe.analysis import agreement, calibration, effects
from mathprobe.analysis.grouping import MIN_CLUSTERS, MODEL, RUN, answered
from mathprobe.analysis.rescaling import recalibration
from mathprobe.harness.pairs import model_versions
from mathprobe.harness.results import PUBLISHED

SPLITS = ("slip", "topic", "working")
MAX_FIGURE_ROWS = 40  # More would not fit a page; the table has them all.
_HOW = {
    "decision": "as a decision model, with all of a problem's questions in one request",
    "logprobs": "by the logprobs of its first token, one question a request, with spellings of a label "
    "summed, a label outside the 20 likeliest tokens taken as 0, and the labels scaled to sum to 1",
    "stated": "by the probabilities that it stated, one question a request",
    "function": "as a Python function",
}


def write_report(pairs: pd.DataFrame, out: StrPath, *, seed: int = 0) -> Path:
    """Write `figures/` (PDF, SVG, PNG), `tables/` (CSV, Markdown, LaTeX), `methods.md` and `pairs.csv`.

    The same pairs give the same files. What the pairs cannot fill is left out. Returns `out`.
    """
    tables = _tables(pairs, seed)
    sections = [export.Section(name, name, "", table=table) for name, table in tables.items()]
    sections += [
        export.Section(name, name, "", figures={name: f}) for name, f in _figures(pairs, seed).items()
    ]
    folder = export.write_report(out, sections, title="Maths probe", methods=_methods(pairs, tables, seed))
    write_atomic(folder / "pairs.csv", export.to_csv(pairs))
    return folder


def _tables(pairs: pd.DataFrame, seed: int) -> dict[str, pd.DataFrame]:
    tables = {
        "findings": agreement.findings(pairs).drop(columns="summary"),
        "usage": agreement.usage(pairs),
        "accuracy": agreement.accuracy(pairs),
        "lift": agreement.lift(pairs),
        "noul-sums": agreement.noul_sums(pairs),
        "reliability": calibration.reliability(pairs),
        "calibration": calibration.calibration_scores(pairs, seed=seed),
        "calibration-top": calibration.calibration_scores(pairs, top=True, seed=seed),
        "recalibration": recalibration(pairs, seed=seed),
        "abstention": calibration.abstention(pairs),
        "position-effects": effects.position_effects(pairs),
        "form-effects": effects.form_effects(pairs),
    }
    for split in _splits(pairs):
        tables[f"lift-by-{split}"] = agreement.lift(pairs, by=split)
        if split != "slip":
            tables[f"accuracy-by-{split}"] = agreement.accuracy(pairs, by=split)
    return {name: table.dropna(axis="columns", how="all") for name, table in tables.items() if len(table)}


def _splits(pairs: pd.DataFrame) -> list[str]:
    return [split for split in SPLITS if split in pairs and pairs[split].nunique() > 1]


def _figures(pairs: pd.DataFrame, seed: int) -> dict[str, Any]:
    from mathprobe import plots

    # The other forms have a figure of their own, and would crowd these.
    plain = answered(pairs[pairs["form"] == "plain"])
    main = plain if len(plain) else answered(pairs)
    draw: dict[str, Callable[[pd.DataFrame], Any]] = {
        "readings": plots.readings,
        "choice-against-noul": plots.choice_against_noul,
        "accuracy": plots.accuracy,
        "lift": plots.lift,
        "noul-sums": plots.noul_sums,
        "calibration-error": functools.partial(plots.calibration_error, seed=seed),
        "abstention": plots.abstention,
        "form-effects": lambda _: plots.form_effects(pairs),
    }
    for reading in calibration.READINGS:
        draw[f"reliability-{reading.replace(' ', '-')}"] = functools.partial(
            plots.reliability, reading=reading
        )
    for split in _splits(main):
        if len(main[[*RUN, split]].drop_duplicates()) <= MAX_FIGURE_ROWS:
            draw[f"lift-by-{split}"] = functools.partial(plots.lift, by=split)
    figures = {}
    for name, plot in draw.items():
        with contextlib.suppress(plots.figures.CannotDrawError):
            figures[name] = plot(main).figure
    return figures


def _methods(pairs: pd.DataFrame, tables: dict[str, pd.DataFrame], seed: int) -> str:
    def listed(column: str) -> str:
        return ", ".join(sorted({str(value).removesuffix(".0") for value in pairs[column].dropna()}))

    counts = f"{pairs['base'].nunique()} problems from {pairs['cluster'].nunique()} templates"
    generated = f"; generator seed {listed('seed')}" if "seed" in pairs else ""
    sentences = [
        f"We used {counts} (language {listed('language')}; form {listed('form')}{generated}).",
        "A problem is put as a choice among its options, and as a yes-or-no question (a noul) on each.",
        *(_model_sentence(run) for _, run in pairs.groupby(MODEL)),
        "Items without a valid answer to every question are left out, not counted as wrong. Intervals are "
        "95%, with the template as the unit (Wilson on the effective sample size for rates, cluster-robust t "
        "for means), and are not corrected for multiple comparisons; a problem with no template is its own.",
        "Brier score, log loss and calibration error (10 equal bins) are means over the same pairs "
        f"of problem and option for every reading. Probabilities are held {calibration.FLOOR} from 0 and 1 "
        f"before any logarithm. The noise floor takes {calibration.DRAWS:,} draws from the model's "
        f"own probabilities, and the error's interval as many resamples of templates (seed {seed}).",
    ]
    if "temperature" in tables.get("recalibration", ()):
        sentences.append("Recalibration is cross-validated over 10 folds that keep each template whole.")
    sizes = answered(pairs).groupby(RUN)[["item", "cluster"]].nunique()
    thin = (sizes["item"] < calibration.MIN_PROBLEMS) | (sizes["cluster"] < MIN_CLUSTERS)
    if thin.any():
        which = "There are" if thin.all() else "In the rows that carry a note there are"
        sentences.append(
            f"{which} too few problems to show calibration, which takes at least "
            f"{calibration.MIN_PROBLEMS} from {MIN_CLUSTERS} templates."
        )
    if pairs["form"].nunique() > 1 and (pairs["form"] == "plain").any():
        sentences.append("The figures show the plain form, except that of the variants' effects.")
    versions = ", ".join(
        f"{name} {version}" for name, version in package_versions().items() if name != "numba"
    )
    sentences += [
        "A choice sees every option and a noul only its own, so a lift is not in itself miscalibration.",
        f"Analysed with {versions}.",
    ]
    return export.printable(" ".join(sentences))


def _model_sentence(run: pd.DataFrame) -> str:
    model, variant, method = run[MODEL].iloc[0]
    used = agreement.usage(run)
    versions = model_versions(run)
    days = sorted({time[:10] for time in run["time"].dropna()})
    facts = [] if variant == "default" else [variant]
    facts += ["a baseline, not a language model"] * model.startswith(BASELINE_PREFIX)
    facts += [f"served by {'a mix of ' * (len(versions) > 1)}{' and '.join(versions)}"] * bool(versions)
    facts += [" to ".join(dict.fromkeys([days[0], days[-1]]))] if days else []
    facts += [f"{run['repeat'].nunique()} repeats"] * (run["repeat"].nunique() > 1)
    total = used[["asked", "answered", "unreadable", "failed", "missing"]].sum()
    sentence = f"{model}{' (' + '; '.join(facts) + ')' if facts else ''} answered "
    sentence += f"{total['answered']} of {total['asked']} items {_HOW.get(method, f'by {method}')}"
    lost = [f"{total[name]} {name}" for name in ("unreadable", "failed", "missing") if total[name]]
    sentence += f" ({', '.join(lost)})." if lost else "."
    if run["noul_mass"].notna().any():
        sentence += (
            f" On average {run['choice_mass'].mean():.0%} of its probability fell on the labels of a choice, "
            f"and {run['noul_mass'].mean():.0%} on those of a noul."
        )
    if variant == PUBLISHED:
        sentence += " These are the figures that the what-the-jev project published for its own wording."
    return sentence
