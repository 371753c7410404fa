"""Everything that a write-up needs, as files: a web page, figures, tables and the methods."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from labkit.figures import Colors, Look
from labkit.files import StrPath, write_atomic
from labkit.models import BASELINE_PREFIX
from labkit.report import Figures, Report, provenance, software
from labkit.tables import Labels, counted, csv_pieces, footnote, named
from mathprobe import plots
from mathprobe.analysis import agreement, calibration
from mathprobe.analysis.grouping import LOSSES, MIN_CLUSTERS, checked_pairs, main_form, replied
from mathprobe.harness import ask
from mathprobe.harness.pairs import MODEL, PROBLEM, PUBLISHED, RUN
from mathprobe.problems.items import WORDINGS

_LEAD = ("accuracy", "lift", "calibration", "auroc", "findings", "score-errors")
_LEAD_OF_FEW = ("verdicts", "option-readings", "usage", "readings", "score-errors")
_MOST_FIGURE_ROWS = 40  # More would not fit a page. The table has them all.


def write_report(
    pairs: pd.DataFrame,
    out: StrPath,
    *,
    seed: int = 0,
    labels: Labels | None = None,
    colors: Colors | None = None,
    width: float | None = None,
) -> Path:
    """Write `report.html`, `methods.md`, `pairs.csv`, and each figure and table as files of their own.

    The page opens on the findings and a few figures, or for a handful of problems on the original
    experiment's tables. What the pairs cannot fill is left out, and the same pairs give the same files.

    Args:
        pairs: The table that `run` or `load_results` returns.
        out: The folder to write to.
        seed: Seeds the noise floors, the resampling and the folds.
        labels: Short names for the figures and paper tables, as {model: name} or {(model, variant): name}.
        colors: Colours that matplotlib knows, by the same keys.
        width: The width in inches of every figure, and the most that a LaTeX table takes.

    Returns:
        The folder.

    Example:
        >>> mathprobe.write_report(pairs, "runs/probe/report", labels={"openai/gpt-5.5": "GPT-5.5"})
    """
    run = _Run(checked_pairs(pairs), seed, Look(labels=labels, colors=colors, width=width))
    if few := run.pairs["base"].nunique() <= agreement.HANDFUL:
        _each_problem(run)
    for sections in _answers, _probabilities, _splits:
        sections(run)
    # A handful of problems bears no interval, so it gets the counts that the original experiment reports.
    labels = run.look["labels"]
    found = agreement.findings(run.main) if few else agreement.headlines(run.pairs, labels=labels)
    found = named(found.rename(columns={"summary": "finding"}), labels, also=["method"])
    # One player has a line for each finding, and several have a line each.
    lines = found["Model"] if found["Model"].nunique() > 1 else found.index
    findings = [f"{own['Model'].iloc[0]}: {' '.join(own['finding'])}" for _, own in found.groupby(lines)]
    page = {"warning": footnote(named(run.pairs.drop_duplicates(RUN))), "findings": findings}
    run.write(out, _LEAD_OF_FEW if few else _LEAD, _methods(run), _prompts(replied(run.pairs)), **page)
    write_atomic(Path(out) / "pairs.csv", csv_pieces(pairs))
    return Path(out)


class _Run(Report):
    """A report that shows one run of each model, since other forms and languages have other problems."""

    def __init__(self, pairs: pd.DataFrame, seed: int, look: Look) -> None:
        unit = "template" if pairs["cluster"].nunique() < pairs["base"].nunique() else "problem"
        facts = {"seed": seed, "unit": unit, "MIN_CLUSTERS": MIN_CLUSTERS}
        super().__init__(pairs, plots, vars(calibration) | facts, look)
        self.pairs, self.main, self.seed = pairs, main_form(pairs), seed

    def section(
        self, key: str, table: pd.DataFrame, figures: Figures | None = None, shown: Any = None, **more: Any
    ) -> None:
        """Add a section. Its CSV has every run, and its paper table is from `shown`, or else from `table`."""
        shown = (table if shown is None else shown).merge(self.main[RUN].drop_duplicates())
        shown = shown.drop(columns="repeat" if self.pairs["repeat"].nunique() == 1 else [], errors="ignore")
        drawn = {file: partial(plot, self.main) for file, plot in (figures or {}).items() if len(table)}
        self.add(key, table.dropna(axis="columns", how="all"), shown, drawn, **more)


def _each_problem(run: _Run) -> None:
    table = agreement.verdicts(run.pairs)
    verdicts = table["right"].dropna().map(lambda right: {1: "right", 0: "wrong"}.get(right, "tied"))
    run.section("verdicts", table, shown=table.assign(verdict=verdicts))
    kept = ["repeat", "item", "option", "text", "role", "p_choice", "p_noul", "lift", "incomplete"]
    run.section("option-readings", agreement.lifts(run.pairs).filter([*RUN, *kept]))
    firsts = run.main[run.main["repeat"] == run.main["repeat"].min()]
    for count, (_, own) in enumerate(firsts.groupby(MODEL), 1):
        number = f"-{count}" if count > 1 else ""
        figures = {f"readings{number}": partial(plots.readings, own)}
        run.add("readings{number}", pd.DataFrame(), pd.DataFrame(), figures, number=number)


def _answers(run: _Run) -> None:
    pairs = run.pairs
    run.add("usage", usage := agreement.usage(pairs), usage, {})
    run.section("accuracy", agreement.accuracy(pairs), {"accuracy": plots.accuracy})
    table = agreement.model_differences(pairs)
    flags = usage.set_index(RUN)["incomplete"]
    sides = [flags[table.set_index([*who, "language", "form"]).index] for who in (MODEL, agreement.OTHER)]
    table["incomplete"] = [" and ".join(filter(None, both)) for both in zip(*sides, strict=True)]
    # Baselines push no comparison between models out of the paper table.
    models = table[~table[["model", "other"]].map(lambda name: name.startswith(BASELINE_PREFIX)).any(axis=1)]
    run.section("model-differences", table, shown=models if len(models) else table)
    table = agreement.findings(pairs).drop(columns="summary")
    run.section("findings", table, {"choice-against-noul": plots.choice_against_noul})
    run.section("lift", agreement.lift(pairs), {"lift": plots.lift})
    if (table := agreement.level_effects(pairs))["level"].nunique() > 1:
        measures = {f"level-{name.replace('_', '-')}": name for name in agreement.LEVEL_MEASURES}
        figures = {file: partial(plots.levels, measure=name) for file, name in measures.items()}
        run.section("levels", table, figures)
    run.section("noul-sums", agreement.noul_sums(pairs), {"noul-sums": plots.noul_sums})
    run.section("score-errors", agreement.score_errors(pairs))
    run.section("position-effects", agreement.position_effects(pairs))
    table = agreement.form_effects(pairs)
    figures = {"form-effects": partial(plots.form_effects, table)}
    run.add("form-effects", table, plots.by_change(table), figures)


def _probabilities(run: _Run) -> None:
    def of(table: pd.DataFrame, *metrics: str) -> pd.DataFrame:
        return table[table["metric"].isin(metrics)]

    def per_reading(name: str, plot: Any, **options: Any) -> Figures:
        return {f"{name}-{one.replace(' ', '-')}": partial(plot, reading=one, **options) for one in readings}

    pairs, seed = run.pairs, run.seed
    scores = calibration.calibration_scores(pairs, seed=seed)
    readings = [name for name in calibration.READINGS if name in set(scores["reading"])]
    figures: Figures = {"calibration-error": partial(plots.calibration_error, seed=seed)}
    run.section("calibration", scores, figures, of(scores, "brier", "log_loss", "calibration_error"))
    if scores["note"].str.startswith("too few").any():
        run.methods += run.said(few=True)
    run.section("auroc", of(scores, "auroc").dropna(subset="value"), {"auroc": plots.auroc})
    figures = per_reading("isotonic", plots.reliability_curve, seed=seed)
    run.section("corp", of(scores, *calibration.CORP), figures)
    run.section("reliability", calibration.reliability(pairs), per_reading("reliability", plots.reliability))
    top = calibration.calibration_scores(pairs, top=True, seed=seed)
    run.section("calibration-top", top, shown=of(top, "brier", "auroc", "calibration_error"))
    table = calibration.recalibration(pairs, seed=seed)
    run.section("recalibration", table, shown=table.dropna(subset="temperature"))
    figures = {"abstention": partial(plots.abstention, reading=[*readings, "choice"][0])}
    run.section("abstention", calibration.abstention(pairs), figures)


def _splits(run: _Run) -> None:
    for split in ("slip", "topic", "working"):
        if split in run.pairs and run.pairs[split].nunique() > 1:
            fits = len(run.main[[*RUN, split]].drop_duplicates()) <= _MOST_FIGURE_ROWS
            figures = {f"lift-by-{split}": partial(plots.lift, by=split)} if fits else {}
            run.section("lift-by-{split}", agreement.lift(run.pairs, by=split), figures, split=split)
            if split != "slip":  # A slip belongs to one option, and accuracy to a whole problem.
                run.section("accuracy-by-{split}", agreement.accuracy(run.pairs, by=split), split=split)


def _methods(run: _Run) -> list[Iterable[str]]:
    """The paragraphs on the data, the models and the statistics. They describe only what the run did."""
    pairs, done = run.pairs, run.sections.keys()
    statistics = run.said(
        missing=pairs["incomplete"].any(),
        unreadable=(pairs["status"] == "unreadable").any(),
        main=len(run.main) < len(pairs) and len(run.main),
        cluster=done & {"accuracy", "lift", "score-errors"},
        rates=done & {"accuracy", "score-errors"},
        means=done & {"calibration", "lift", "score-errors"},
        differences=done & {"model-differences", "form-effects"},
        holm="model-differences" in done,
    )
    models = (_model(run, own) for _, own in pairs.groupby(MODEL))
    return [[*_data(pairs), *_questions(run, replied(pairs))], *models, statistics + run.methods, software()]


def _data(pairs: pd.DataFrame) -> Iterator[str]:
    notes = pairs.reindex(columns=["seed", "working", "level", "shuffle_seed", "wording"])
    facts = {
        "language": pairs["language"],
        "form": pairs["form"].where((pairs["form"] != "plain").any() | pairs["form"].isna()),
        "level": notes["level"],
        "generator seed": notes.dropna(subset=["working", "level"])["seed"],
        "options shuffled with seed": notes["shuffle_seed"],
    }
    told = []
    for noun, values in facts.items():
        if names := sorted({plots.part_name(value).replace("_", " ") for value in values.dropna().unique()}):
            told.append(f"{noun}{'s' if names[1:] else ''} {', '.join(names)}")
    problems, clusters = pairs["base"].nunique(), pairs["cluster"].nunique()
    source = f" from {counted(clusters, 'template')}" if clusters < problems else ""
    yield f"We used {counted(problems, 'problem')}{source} ({'; '.join(told)})."
    if own := pairs.loc[notes["wording"] == "own", "base"].nunique():
        yield f"{counted(own, 'problem')} kept the data set's own instructions."


def _questions(run: _Run, rows: pd.DataFrame) -> Iterator[str]:
    """What was asked, as far as the answers show it."""
    in_choice, has_noul = rows["question"].notna(), rows["p_noul"].notna()
    known = rows.reindex(columns=["stated_score", "noul_items", "correct", "reference_score"]).notna()
    sizes = rows[in_choice].groupby(PROBLEM).size()
    among = " to ".join(dict.fromkeys([str(sizes.min()), str(sizes.max())]))
    asked = {
        f"as a choice among {among} options": in_choice,
        "as a yes-or-no question (a noul) on each of some or all options": in_choice & has_noul,
        "as a yes-or-no question (a noul) with no list of options": ~in_choice & has_noul,
        "as a score question, on a scale of ordered levels": known["stated_score"],
    }
    for how, part in asked.items():
        if count := rows.loc[part, "base"].nunique():
            yield f"{counted(count, 'answered problem')} {'was' if count == 1 else 'were'} put {how}."
    scored = (known["correct"] | known["reference_score"]).any()
    yield from run.said(linked=known["noul_items"].any(), unscored=len(rows) and not scored)


def _model(run: _Run, rows: pd.DataFrame) -> Iterator[str]:
    model, variant, method = rows[MODEL].iloc[0]
    total = agreement.usage(rows)[["asked", "answered", *LOSSES]].sum()
    extras = rows.reindex(columns=["tokens_listed", "choice_sum", "reused"])
    yield model
    yield from provenance(rows)
    if (repeats := rows["repeat"].nunique()) > 1:
        yield f"It was run for {repeats} repeats."
    yield f"It answered {total['answered']} of {total['asked']} items"
    tokens = extras["tokens_listed"].max() if extras["tokens_listed"].count() else ask.TOP_LOGPROBS
    yield plots.WORDING["how"].get(method, "").format(listed=tokens, mass=ask.MIN_MASS) + "."
    if lost := [f"{total[name]} {name}" for name in LOSSES if total[name]]:
        yield f"The others are {', '.join(lost)}."
    if reused := int(extras["reused"].sum()):
        yield f"{counted(reused, 'question')} took the reply to the same message in another form."
    for kind in ("choice", "noul"):
        if pd.notna(mass := rows[f"{kind}_mass"].mean()):
            yield f"On average, {mass:.0%} of its probability fell on the labels of a {kind}."
    scaled = method != "logprobs" and ((extras["choice_sum"] - 1).abs() > 1e-6).any()
    yield from run.said(scaled=scaled, published=variant == PUBLISHED)


def _prompts(rows: pd.DataFrame) -> dict[str, str]:
    """The wording that this run is known to have sent, by caption."""
    found = {}
    standard = rows[rows["wording"] == "standard"] if "wording" in rows else rows[:0]
    for language, part in standard.groupby("language"):
        wording, forms = WORDINGS[language], set(part["form"])
        asks = [wording.choose]
        if forms - {"negated", "options_shown"}:
            asks.append(wording.ask_equal)
        if "negated" in forms:
            asks.append(wording.ask_different)
        if "options_shown" in forms:
            asks.append(wording.space.join([wording.shown, wording.ask_equal]))
        lines = (wording.space.join([wording.guard, text.replace("{}", "…")]) for text in asks)
        found[f"The instructions in the standard wording ({language}):"] = "\n".join(lines)
    for (language, method, kind), text in ask.REQUESTS.items():
        sent = (rows["method"] == method) & ((rows["language"] == "zh") == (language == "zh"))
        if rows.loc[sent, f"p_{kind}"].notna().any():
            form = '{"yes": p}' if kind == "noul" else '{"A": p, "B": p, …}'
            caption = f"The end of each message for a {kind} ({method}, {language}):"
            found[caption] = text.format(labels="A, B, …", form=form)
    return found
