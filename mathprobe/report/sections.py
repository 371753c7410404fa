"""The one list of what a report holds."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from mathprobe import plots
from mathprobe.analysis import agreement, calibration
from mathprobe.analysis import agreement as comparison
from mathprobe.analysis import agreement as effects
from mathprobe.analysis import agreement as overview
from mathprobe.analysis.calibration import recalibration
from mathprobe.analysis.grouping import READINGS
from mathprobe.harness.pairs import RUN

SPLITS = ("slip", "topic", "working")
MAX_FIGURE_ROWS = 40  # More would not fit a page. The table has them all.
_VALUE = "value low high"


class Part(NamedTuple):
    """One section of the report.

    Attributes:
        name: The name of the table's files.
        title: The heading.
        reading: How to read the table and the figures.
        table: Every row and column.
        columns: The paper table's headings, as `paper_table` takes them.
        figures: The plots, by the name of their files.
        spread: A column whose values get headings of their own. The entry in `columns` then starts with
            such a value, as in "brier: value low high".
    """

    name: str
    title: str
    reading: str
    table: pd.DataFrame
    columns: Mapping[str, str]
    figures: Mapping[str, Callable[..., Any]] = {}
    spread: str | None = None


def contents(pairs: pd.DataFrame, seed: int) -> Iterator[Part]:
    """Each section that a report can have, in order. Those with an empty table do not apply to the run."""

    def per_reading(name: str, plot: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
        drawn = [reading for reading in READINGS if reading in set(scores["reading"])]
        return {f"{name}-{reading.replace(' ', '-')}": partial(plot, reading=reading) for reading in drawn}

    scores = calibration.calibration_scores(pairs, seed=seed)
    accuracy = {
        "Choice": f"choice: {_VALUE}",
        "Largest noul": f"noul: {_VALUE}",
        "Lone noul": f"lone noul: {_VALUE}",
    }
    accuracy |= {"Agreement": f"agreement: {_VALUE}", "Chance": "choice: chance"}
    if (pairs["status"] != "answered").any():
        accuracy |= {
            "Choice, if left out are wrong": "choice: if_wrong",
            "If they are right": "choice: if_right",
        }
    lift = {"Right option": "right: lift low high", "Distractors": "distractor: lift low high"}
    lift["No reference"] = "unknown: lift low high"
    losses = {"Reading": "reading", "Brier score": f"brier: {_VALUE}", "Log loss": f"log_loss: {_VALUE}"}
    losses |= {
        "Calibration error": f"calibration_error: {_VALUE}",
        "Noise floor": "calibration_error: floor_high",
    }
    auroc = {"Reading": "reading", "AUROC": f"auroc: {_VALUE}"}
    yield Part(
        "usage",
        "What was asked",
        "Only answered items enter the other tables. Unreadable replies are final, and a rerun asks for the "
        "rest.",
        overview.usage(pairs),
        {name.capitalize(): name for name in ("asked", "answered", "unreadable", "failed", "missing")}
        | {
            "Tokens in": "input_tokens",
            "Tokens out": "output_tokens",
            "Of those, reasoning": "reasoning_tokens",
        }
        | {"Cost ($)": "cost"},
    )
    yield Part(
        "accuracy",
        "Accuracy",
        "The share of problems that each reading gets right. A tie shares the credit.",
        agreement.accuracy(pairs),
        accuracy,
        {"accuracy": plots.accuracy},
        "measure",
    )
    yield Part(
        "model-differences",
        "Model against model",
        "The first model minus the second, on the problems that both answered. Lower Brier score and log "
        "loss are better.",
        comparison.model_differences(pairs),
        {"Minus": "versus", "Reading": "reading", "Metric": "metric", "Difference": "difference low high"}
        | {"p (Holm)": "p_holm"},
    )
    yield Part(
        "findings",
        "Findings",
        "The counts that the original experiment reports. An option whose noul is above its choice is "
        "believed more when it is asked about alone.",
        overview.findings(pairs).drop(columns="summary"),
        {"Right": "right", "Of": "scored", "Pairs": "pairs", "Noul above": "above", "Equal": "equal"}
        | {"Below": "below", "Largest lift": "largest_lift"},
        {"choice-against-noul": plots.choice_against_noul, "readings": plots.readings},
    )
    yield Part(
        "lift",
        "The noul's lift",
        "Noul minus choice. An interval that holds 0 is compatible with no lift.",
        agreement.lift(pairs),
        lift,
        {"lift": plots.lift},
        "role",
    )
    levels = effects.level_effects(pairs)
    yield Part(
        "levels",
        "Against the level of the problems",
        "Confidence is the largest probability in the choice, and the gap is the distance between noul and "
        "choice. A positive slope of the gap means that the two readings part as the problems get harder.",
        levels if levels["level"].nunique() > 1 else levels[:0],
        {
            "Measure": "measure",
            "Level": "level",
            "Value": _VALUE,
            "Slope per level": "slope slope_low slope_high",
        },
        {
            f"level-{name.replace('_', '-')}": partial(plots.levels, measure=name)
            for name in effects.LEVEL_MEASURES
        },
    )
    yield Part(
        "noul-sums",
        "The sum of a problem's nouls",
        "When exactly one option is right, a coherent model's nouls sum to 1.",
        agreement.noul_sums(pairs),
        {
            "Mean sum": "noul_sum low high",
            "Smallest": "smallest",
            "Largest": "largest",
            "Share above 1": "above_one",
        },
        {"noul-sums": plots.noul_sums},
    )
    yield Part(
        "calibration",
        "Calibration",
        "Lower is better. A perfect model's calibration error stays under the noise floor 95% of the time, "
        "but so does that of a model that always states the base rate. Read it beside AUROC.",
        scores,
        losses,
        {"calibration-error": partial(plots.calibration_error, seed=seed)},
        "metric",
    )
    yield Part(
        "auroc",
        "Telling right from wrong",
        "AUROC is the chance that something right gets a higher probability than something wrong. Guessing "
        "gives 0.5.",
        scores[scores["metric"] == "auroc"].dropna(subset="value"),
        auroc | {"Minus the choice's": "auroc: versus_choice versus_low versus_high"},
        {"auroc": plots.auroc},
        "metric",
    )
    yield Part(
        "corp",
        "Isotonic reliability, and the parts of the Brier score",
        "Where the curve leaves the shaded band, the probabilities are off by more than chance. The Brier "
        "score is miscalibration, minus discrimination, plus the uncertainty of the data set.",
        scores[scores["metric"].isin(calibration.CORP)],
        {
            "Reading": "reading",
            "Miscalibration": f"miscalibration: {_VALUE}",
            "Noise floor": "miscalibration: floor_high",
        }
        | {"Discrimination": f"discrimination: {_VALUE}", "Uncertainty": "uncertainty: value"},
        per_reading("isotonic", partial(plots.reliability_curve, seed=seed)),
        "metric",
    )
    yield Part(
        "reliability",
        "Reliability by bin",
        "The share that were right among those with a similar probability. Below the diagonal is too sure.",
        calibration.reliability(pairs),
        {"Reading": "reading", "Stated": "stated", "Observed": "observed low high", "Pairs": "pairs"},
        per_reading("reliability", plots.reliability),
    )
    yield Part(
        "calibration-top",
        "Calibration of the top answer",
        "The same scores for each problem's likeliest answer alone. AUROC says whether the model knows when "
        "it errs.",
        calibration.calibration_scores(pairs, top=True, seed=seed),
        {heading: names for heading, names in losses.items() if heading != "Log loss"} | auroc,
        spread="metric",
    )
    yield Part(
        "recalibration",
        "Recalibration",
        "A temperature above 1 softens an overconfident model. The gain is the fall in log loss on held-out "
        "templates.",
        recalibration(pairs, seed=seed),
        {"Reading": "reading", "Temperature": "temperature temperature_low temperature_high", "Bias": "bias"}
        | {"Gain": "gain low high"},
    )
    yield Part(
        "abstention",
        "Abstention",
        "Accuracy on the problems that a model is surest of. It rises as coverage falls if being sure means "
        "anything.",
        calibration.abstention(pairs),
        {
            "Reading": "reading",
            "Threshold": "threshold",
            "Coverage": "coverage",
            "Accuracy": "accuracy low high",
        },
        {
            "abstention": partial(
                plots.abstention, reading=min(scores["reading"], key=READINGS.index, default="choice")
            )
        },
    )
    yield Part(
        "score-errors",
        "Score questions",
        "Scores and their errors are in steps of each question's scale. Exact is the share within half a "
        "step.",
        agreement.score_errors(pairs),
        {"Question": "scale", "Mean score": f"stated: {_VALUE}", "Bias": f"bias: {_VALUE}"}
        | {"Absolute error": f"absolute_error: {_VALUE}", "Exact": f"exact: {_VALUE}"},
        spread="measure",
    )
    yield Part(
        "position-effects",
        "Position",
        "The excess is the probability given to a place in the list, beyond how often the right option is "
        "there.",
        effects.position_effects(pairs),
        {
            "Position": "position",
            "Probability": "p_choice",
            "Share right": "right",
            "Excess": "excess low high",
        },
    )
    yield Part(
        "form-effects",
        "How the question is put",
        "Each variant minus the plain problem that it was made from. An interval that holds 0 shows no "
        "effect.",
        effects.form_effects(pairs),
        {"Measure": "measure", "Plain": "before", "Variant": "after", "Effect": "effect low high"},
        {"form-effects": plots.form_effects},
    )
    for split in (name for name in SPLITS if name in pairs and pairs[name].nunique() > 1):
        fits = len(pairs.loc[pairs["form"] == pairs["form"].iloc[0], [*RUN, split]].drop_duplicates())
        figures = {f"lift-by-{split}": partial(plots.lift, by=split)} if fits <= MAX_FIGURE_ROWS else {}
        table, named = agreement.lift(pairs, by=split), {split.capitalize(): split}
        yield Part(
            f"lift-by-{split}", f"Lift by {split}", "Noul minus choice.", table, named | lift, figures, "role"
        )
        if split != "slip":  # A slip belongs to one option, and accuracy to a whole problem.
            table, reading = agreement.accuracy(pairs, by=split), "The share of problems that are right."
            yield Part(
                f"accuracy-by-{split}",
                f"Accuracy by {split}",
                reading,
                table,
                named | accuracy,
                {},
                "measure",
            )
