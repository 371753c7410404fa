"""The methods section of a report. It describes only what the run did and what the report holds."""

import re
from collections.abc import Iterator, Mapping

import pandas as pd

from labkit.models import BASELINE_PREFIX
from labkit.runlog import package_versions
from labkit.stats import METHODS
from labkit.tables import counted
from mathprobe.analysis import calibration as noise
from mathprobe.analysis.agreement import usage
from mathprobe.analysis.calibration import CORP_FOLDS, MIN_PROBLEMS
from mathprobe.analysis.grouping import FLOOR, LOSSES, MIN_CLUSTERS, answered
from mathprobe.harness import chat
from mathprobe.harness.pairs import MODEL, PROBLEM, names_in
from mathprobe.harness.results import PUBLISHED
from mathprobe.plots.parts import part_name
from mathprobe.problems.questions import WORDINGS

_HOW = {
    "decision": "as a decision model, with all of an item's questions in one request",
    "logprobs": "by the logprobs of its first token, with one question per request. Spellings of a label "
    f"were summed, a label outside the {chat.TOP_LOGPROBS} likeliest tokens counted as 0, and the labels "
    f"were scaled to sum to 1. A reply needed {chat.MIN_MASS:.0%} of its probability on the labels",
    "stated": "by the probabilities that it stated outside its thinking, with one question per request",
    "function": "as a Python function",
    "player": "through a Python function that wrote its messages and read its replies",
}


def methods(pairs: pd.DataFrame, tables: Mapping[str, pd.DataFrame], seed: int) -> str:
    """The paragraphs on the data, the models and the statistics of a report with these tables."""
    libraries = [f"{name} {version}" for name, version in package_versions().items() if name != "numba"]
    paragraphs = [
        [*_data(pairs), *_questions(answered(pairs))],
        *(_model(run) for _, run in pairs.groupby(MODEL)),
        _intervals(pairs, tables),
        _calibration(tables, seed),
        [f"The analysis used {', '.join(libraries)}."],
    ]
    return "\n\n".join(" ".join(sentences) for sentences in paragraphs)


def prompts(pairs: pd.DataFrame) -> dict[str, str]:
    """The wording that this run is known to have sent, by caption."""
    found, rows = {}, answered(pairs)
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
        lines = (wording.space.join([wording.guard, ask.replace("{}", "…")]) for ask in asks)
        found[f"The instructions in the standard wording ({language}):"] = "\n".join(lines)
    for (language, method, kind), text in chat.REQUESTS.items():
        sent = (rows["method"] == method) & ((rows["language"] == "zh") == (language == "zh"))
        if rows.loc[sent, f"p_{kind}"].notna().any():
            form = '{"yes": p}' if kind == "noul" else '{"A": p, "B": p, …}'
            found[f"The end of each message for a {kind} ({method}, {language}):"] = text.format(
                labels="A, B, …", form=form
            )
    return found


def _data(pairs: pd.DataFrame) -> Iterator[str]:
    def named(noun: str, values: pd.Series) -> str:
        names = sorted({part_name(value).replace("_", " ") for value in values.dropna().unique()})
        return f"{noun}{'s' * (len(names) > 1)} {', '.join(names)}" if names else ""

    problems, clusters = pairs["base"].nunique(), pairs["cluster"].nunique()
    notes = pairs.reindex(columns=["seed", "working", "level", "shuffle_seed", "wording"])
    generated = notes.dropna(subset=["seed", "working", "level"])
    facts = [
        named("language", pairs["language"]),
        named("form", pairs["form"]) if (pairs["form"] != "plain").any() else "",
        named("level", notes["level"]),
        named("generator seed", generated["seed"]),
        named("options shuffled with seed", notes["shuffle_seed"]),
    ]
    source = f" from {counted(clusters, 'template')}" if clusters < problems else ""
    yield f"We used {counted(problems, 'problem')}{source} ({'; '.join(filter(None, facts))})."
    if own := pairs.loc[notes["wording"] == "own", "base"].nunique():
        yield f"{counted(own, 'problem')} kept the data set's own instructions."


def _questions(rows: pd.DataFrame) -> Iterator[str]:
    """What was asked, as far as the answers show it."""
    of_choice = rows.dropna(subset="question").groupby(PROBLEM)["p_noul"].agg(["size", "count"]).reset_index()
    noul = "a yes-or-no question (a noul)"
    kinds = {
        f"and as {noul} on each option": of_choice["count"] == of_choice["size"],
        f"and as {noul} on only some of them": of_choice["count"].between(1, of_choice["size"] - 1),
        "": of_choice["count"] == 0,
    }
    for also, chosen in kinds.items():
        if len(part := of_choice[chosen]):
            sizes = " to ".join(map(str, dict.fromkeys([part["size"].min(), part["size"].max()])))
            asked = f"as a choice among {sizes} options{', ' * bool(also)}{also}"
            yield f"{_were(rows[rows['item'].isin(part['item'])])} put {asked}."
    lone = rows[rows["question"].isna() & rows["p_noul"].notna()]
    if len(lone):
        yield f"{_were(lone)} put as {noul} that belongs to no list of options."
    if "stated_score" in rows and len(scores := rows.dropna(subset="stated_score")):
        yield f"{_were(scores)} put as a score question, which is answered on a scale of ordered levels."
    if "noul_items" in rows and rows["noul_items"].notna().any():
        yield "A choice and a noul that the data set keeps apart were joined by their pair id into one item."
    if len(rows) and rows.reindex(columns=["correct", "reference_score"]).isna().all(axis=None):
        yield "The data set gives no right answers, so nothing is scored against them."


def _model(run: pd.DataFrame) -> Iterator[str]:
    (model, variant, method), used = run[MODEL].iloc[0], usage(run)
    versions, hosts = names_in(run, "served_by"), names_in(run, "host")
    days = sorted({time[:10] for time in run["time"].dropna().unique()})
    repeats = run["repeat"].nunique()
    facts = [
        # An address says nothing to a reader, and may be private.
        "" if variant == "default" else re.sub(r"endpoint=[^ ,]+", "own endpoint", variant),
        "a baseline, not a language model" * model.startswith(BASELINE_PREFIX),
        versions and f"served as {'a mix of ' * (', ' in versions)}{versions}",
        hosts and f"hosted by {hosts}",
        " to ".join(dict.fromkeys(days[:1] + days[-1:])),
        f"{repeats} repeats" * (repeats > 1),
    ]
    total, details = used[["asked", "answered", *LOSSES]].sum(), "; ".join(filter(None, facts))
    yield f"{model}{details and f' ({details})'} answered {total['answered']} of {total['asked']} items"
    yield f"{_HOW.get(method, f'by {method}')}."
    if lost := [f"{total[name]} {name}" for name in LOSSES if total[name]]:
        yield f"The run is incomplete: {', '.join(lost)}."
    if "reused" in run and (reused := int(run["reused"].sum())):
        yield f"{counted(reused, 'question')} took the reply to the same message in another form."
    for kind in ("choice", "noul"):
        if pd.notna(mass := run[f"{kind}_mass"].mean()):
            yield f"On average, {mass:.0%} of its probability fell on the labels of a {kind}."
    if variant == PUBLISHED:
        yield "These are the figures that the what-the-jev project published for its own wording."


def _intervals(pairs: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    if (pairs["status"] != "answered").any():
        yield "Items without a valid answer to every question are left out, not counted as wrong."
    if any("low" in table for table in tables.values()):
        shared = pairs["cluster"].nunique() < pairs["base"].nunique()
        yield f"The cluster for every interval is the {'template' if shared else 'problem'}."
        exact = "score-errors" in tables and (tables["score-errors"]["measure"] == "exact").any()
        if exact or "accuracy" in tables:
            yield METHODS["rates"]
        yield METHODS["means"].replace("Other means", "Means")
        yield "No interval is corrected for multiple comparisons."
    if "model-differences" in tables:
        yield (
            "Models are compared on the problems that both answered, and Holm's (1979) method corrects the "
            "p-values of each reading and metric. Differences in anything but accuracy have a "
            "cluster-robust t test."
        )
    if tables.keys() & {"model-differences", "form-effects"}:
        yield METHODS["differences"].replace("Paired differences", "Paired differences in accuracy")
    if "slope" in tables.get("levels", ()):
        yield "Trends over levels are least-squares slopes with cluster-robust standard errors."
    if "lift" in tables:
        yield "A choice sees every option and a noul only its own, so a lift is not in itself miscalibration."
    if pairs["form"].nunique() > 1 and (answered(pairs)["form"] == "plain").any():
        yield "The figures show the plain form, except for the figure of the variants' effects."


def _calibration(tables: Mapping[str, pd.DataFrame], seed: int) -> Iterator[str]:
    if (scores := tables.get("calibration")) is None:
        return
    yield (
        "Brier score, log loss and calibration error (10 bins of equal width) are means over all the "
        f"probabilities of a reading. Probabilities are held {FLOOR} from 0 and 1 before any logarithm."
    )
    if "auroc" in tables:
        yield "AUROC has a t interval in log odds, with the clustered variance of Obuchowski (1997)."
    yield (
        "The Brier score is split into miscalibration, discrimination and uncertainty by isotonic regression "
        "(CORP; Dimitriadis, Gneiting and Jordan, 2021). The lower limits of the first two come from "
        f"up to {CORP_FOLDS} folds that keep each cluster whole. Noise floors and consistency bands take "
        f"{noise.DRAWS:,} sets of outcomes drawn from the model's own probabilities, widened by the "
        "clusters' design effect. The calibration error's interval takes as many resamples of clusters "
        f"(seed {seed})."
    )
    if "temperature" in tables.get("recalibration", ()):
        yield "Recalibration is cross-validated over 10 folds that keep each cluster whole."
    if (thin := (scores["problems"] < MIN_PROBLEMS) | (scores["clusters"] < MIN_CLUSTERS)).any():
        yield (
            f"{'There are' if thin.all() else 'Some rows have'} too few problems to show calibration, which "
            f"takes at least {MIN_PROBLEMS} in {MIN_CLUSTERS} clusters."
        )


def _were(rows: pd.DataFrame) -> str:
    count = rows["base"].nunique()
    return f"{counted(count, 'answered problem')} {'was' if count == 1 else 'were'}"
