"""What the answers say: accuracy, how the two readings differ, what changes them, and the findings."""

import functools
import itertools
import warnings
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from labkit.models import BASELINE_PREFIX
from labkit.stats import Estimate, holm, mean_interval, paired_interval, rate_interval
from labkit.tables import Labels, counted, player_names
from mathprobe.analysis.calibration import MEANS, MIN_PROBLEMS, READINGS, calibration_scores, readings
from mathprobe.analysis.grouping import (
    OF_RUN,
    SUPPORT,
    TIE,
    By,
    Row,
    as_list,
    by_run,
    checked_pairs,
    has_noul,
    in_order,
    joined,
    main_form,
    named,
    problem_numbers,
    replied,
    shared_problems,
    summarise,
    support,
    tally,
    throughout,
)
from mathprobe.harness.pairs import MODEL, REPLIED, RUN, STATUSES, names_in

HANDFUL = 12  # A report on at most this many problems shows each of them.
DIRECTIONS = "pairs above equal below from_zero"
SPENT = ["input_tokens", "output_tokens", "cost"]
OTHER = ["other", "other_variant", "other_method"]
MEASURES = ("choice_accuracy", "noul_accuracy", "top_choice", "noul_right", "noul_wrong", "noul_sum")
LEVEL_MEASURES = ("accuracy", "confidence", "lift_right", "lift_distractor", "gap")


def per_problem(pairs: pd.DataFrame) -> pd.DataFrame:
    """Sum up each choice question that has a reply in one row, for an analysis of your own.

    Args:
        pairs: The table that `run` or `load_results` returns.

    Returns:
        The columns of `pairs` that describe the problem, and these:

        - `choice_accuracy` and `noul_accuracy` are 1 if the stated choice, or the largest noul, is right. A
          tie shares the credit, and an unreadable reading is wrong. They are missing if no option is known
          to be right.
        - `agreement` is the chance that the two pick the same option, and 0 if either is unreadable.
        - `choice` is the option picked, by its `origin`. Those in a tie are listed, as in "A, C".
        - `top_choice` and `top_noul` are the largest probabilities.
        - `noul_sum` is the nouls' sum. `noul_right` and `noul_wrong` are their means over the right option
          and over the distractors.
        - `chance` is 1 over the number of options.
    """
    return _problems(replied(pairs))


def _problems(pairs: pd.DataFrame) -> pd.DataFrame:
    """The rows of `per_problem`, and those of the problems with no reply."""
    pairs = pairs.dropna(subset="question")
    problem = problem_numbers(pairs)
    correct = pairs["correct"].astype(float)
    # Without a noul for every option there is neither a largest nor a sum.
    noul = pairs["p_noul"].where(throughout(pairs["p_noul"].notna(), problem))
    top = noul >= noul.groupby(problem).transform("max") - TIE
    chosen = (pairs["chosen"].astype(float) > 0) & pairs["p_choice"].notna()
    # An unreadable reading picks nothing.
    by_choice, by_noul = (picks / picks.groupby(problem).transform("sum").clip(1) for picks in (chosen, top))

    def total(values: pd.Series) -> pd.Series:
        return values.groupby(problem).sum(min_count=1).round(12)

    has_answer = total(correct) > 0
    has_nouls = has_noul(pairs).groupby(problem).all()
    measures = {
        "choice": pairs["origin"][chosen].sort_values().groupby(problem).agg(", ".join),
        "choice_accuracy": total(by_choice * correct).where(has_answer),
        "noul_accuracy": total(by_noul * correct).where(has_answer & has_nouls),
        "agreement": total(by_choice * by_noul).where(has_nouls),
        "top_choice": pairs["p_choice"].groupby(problem).max(),
        "top_noul": noul.groupby(problem).max(),
        "noul_sum": total(noul),
        "noul_right": noul.where(correct == 1).groupby(problem).mean(),
        "noul_wrong": noul.where(correct == 0).groupby(problem).mean(),
        "chance": 1 / problem.groupby(problem).size(),
    }
    of_option = ["option", "origin", "position", "text", "correct", "slip", "chosen", "p_choice", "p_noul"]
    of_option += ["has_noul", "noul_mass", "stated_score", "reference_score", "score_levels"]
    first = pairs[~problem.duplicated()].set_axis(problem.drop_duplicates())
    return first.drop(columns=of_option, errors="ignore").assign(**measures).reset_index(drop=True)


def _stacked(parts: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Tables under one another, each named in `measure`, which groups in the order given."""
    table = pd.concat([part.assign(measure=name) for name, part in parts.items()], ignore_index=True)
    return table.assign(measure=pd.Categorical(table["measure"], list(parts)))


def _marks(pairs: pd.DataFrame) -> pd.DataFrame:
    """A row per problem and `measure` of `accuracy`, with its credit in `value`."""
    problems, asked = _problems(pairs), has_noul(pairs)
    in_full_set = throughout(asked & pairs["question"].notna(), problem_numbers(pairs))
    lone = pairs[asked & ~in_full_set & pairs["correct"].notna()]
    says_yes = np.heaviside((lone["p_noul"] - 0.5).round(9), 0.5)
    right = (1 - (says_yes - lone["correct"].astype(float)).abs()).fillna(0)
    columns = {"choice": "choice_accuracy", "noul": "noul_accuracy", "agreement": "agreement"}
    parts = {name: problems.assign(value=problems[column]) for name, column in columns.items()}
    parts["lone noul"] = lone.filter(problems.columns).assign(value=right, chance=0.5)
    return _stacked(parts).dropna(subset="value")


def accuracy(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """How often each reading is right, and how often the two agree.

    A reading that the model left unreadable is wrong, and the item's other readings stand.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by, such as "topic" or "level".

    Returns:
        A row per `measure`: "choice", "noul" (the largest of a problem's nouls), "agreement", and "lone noul"
        (nouls that are not part of a full set, which are right if on the right side of 1/2). Each has its
        `value`, `low` and `high`, and the `chance` that guessing gives. Items that failed or are missing
        are not in `value`. `left_out` is their share, and `if_wrong` and `if_right` are what the value
        would be if all of them had been wrong, or right.

    Example:
        >>> mathprobe.accuracy(mathprobe.published_results())
    """

    def rows(marks: pd.DataFrame) -> Iterator[Row]:
        row = named(rate_interval(marks["value"], marks["cluster"])) | support(marks)
        if count := tally(marks)["unreadable"]:
            row["note"] = joined(row["note"], f"{count} items have an unreadable reading, which is wrong")
        yield row | {"chance": marks["chance"].mean()}

    marks = _marks(checked_pairs(pairs, by))
    table = summarise(marks, by_run(by, "measure"), rows, f"value low high chance {SUPPORT}")
    if_wrong = table["value"] * (1 - table["left_out"])
    return table.assign(if_wrong=if_wrong, if_right=if_wrong + table["left_out"])


def _with_lift(pairs: pd.DataFrame) -> pd.DataFrame:
    role = pairs["correct"].astype(float).map({1: "right", 0: "distractor"}).fillna("unknown")
    # Rounded, or 1 - 0.7 from a negated noul would count as above 0.3.
    lift = (pairs["p_noul"] - pairs["p_choice"]).round(12)
    return pairs.assign(lift=lift, role=pd.Categorical(role, ["right", "distractor", "unknown"]))


def lifts(pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs that have both readings, with their `lift` and `role`."""
    return _with_lift(replied(pairs)).dropna(subset="lift").astype({"role": str})


def _directions(both: pd.DataFrame) -> Row:
    above = both["lift"] > 0
    kinds = [above, both["lift"] == 0, both["lift"] < 0, above & (both["p_choice"] == 0)]
    return dict(zip(DIRECTIONS.split(), [len(both), *(int(kind.sum()) for kind in kinds)], strict=True))


def lift(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Noul minus choice: how much more an option is believed when it is asked about alone.

    A choice sees every option and a noul only its own, so a lift is not in itself miscalibration.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by, such as "slip", "topic", "working" or "level".

    Returns:
        A row per `role`: "right", "distractor", or "unknown" where there is no reference. Each has the mean
        `lift` with `low` and `high`, and the means of `p_choice` and `p_noul`. Of its `pairs`, it counts
        those whose noul is `above`, `equal` to or `below` the choice, and those lifted `from_zero`.

    Example:
        >>> mathprobe.lift(mathprobe.published_results(), by="topic")
    """

    def rows(both: pd.DataFrame) -> Iterator[Row]:
        estimate = named(mean_interval(both["lift"], both["cluster"], within=(-1, 1)), "lift")
        yield {**estimate, **both[["p_choice", "p_noul"]].mean(), **_directions(both), **support(both)}

    columns = f"lift low high p_choice p_noul {DIRECTIONS} {SUPPORT}"
    return summarise(_with_lift(checked_pairs(pairs)), by_run(by, "role"), rows, columns, needs=["lift"])


def noul_sums(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """The sum of a problem's nouls, which is 1 for a coherent model when exactly one option is right.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by.

    Returns:
        The mean `noul_sum` with `low` and `high`, the `smallest` and `largest`, and the share `above_one`.
    """

    def rows(problems: pd.DataFrame) -> Iterator[Row]:
        sums = problems["noul_sum"]
        row = {"smallest": sums.min(), "largest": sums.max(), "above_one": (sums > 1 + TIE).mean()}
        estimate = mean_interval(sums, problems["cluster"], within=(0, np.inf))
        yield row | named(estimate, "noul_sum") | support(problems)

    columns = f"noul_sum low high smallest largest above_one {SUPPORT}"
    return summarise(_problems(checked_pairs(pairs, by)), by_run(by), rows, columns, needs=["noul_sum"])


def score_errors(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """How the answers to `score` questions compare with their references, in steps of each one's scale.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by.

    Returns:
        A row per `scale` (the question's name) and `measure`, with its `value`, `low` and `high`. "stated" is
        the mean score. Where there are references, "bias" is stated minus reference, "absolute_error" is the
        mean distance, and "exact" is the share within half a step. Exactly half a step gets half the credit.
    """

    def rows(part: pd.DataFrame) -> Iterator[Row]:
        error = (part["stated_score"] - part["reference_score"]).round(12)
        clusters = part["cluster"]
        estimates = {
            "stated": mean_interval(part["stated_score"], clusters),
            "bias": mean_interval(error, clusters),
            "absolute_error": mean_interval(error.abs(), clusters, within=(0, np.inf)),
            "exact": rate_interval(np.heaviside(0.5 - error.abs(), 0.5), clusters),
        }
        for measure, estimate in estimates.items():
            if len(known := part if measure == "stated" else part[error.notna()]):
                yield {"measure": measure, **named(estimate), **support(known)}

    table = checked_pairs(pairs).assign(scale=lambda rows: rows["option"])
    columns = f"measure value low high {SUPPORT}"
    return summarise(table, by_run(by, "scale"), rows, columns, needs=["stated_score"])


def position_effects(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Whether the choice favours a place in the list of options.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by.

    Returns:
        A row per `position`, counted from 1. It has the mean `p_choice` there, the share of the options there
        that are `right`, and the `excess` of the first over the second, between `low` and `high`.
    """

    def rows(part: pd.DataFrame) -> Iterator[Row]:
        right = part["correct"].to_numpy(float)
        excess = named(mean_interval(part["p_choice"] - right, part["cluster"], within=(-1, 1)), "excess")
        yield {"p_choice": part["p_choice"].mean(), "right": right.mean(), **excess, **support(part)}

    table = checked_pairs(pairs).query("form != 'answer_absent'")
    columns = f"p_choice right excess low high {SUPPORT}"
    return summarise(table, by_run(by, "position"), rows, columns, needs=["p_choice", "correct"])


def level_effects(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Accuracy, confidence and the noul's lift at each level of difficulty, and their trends.

    Args:
        pairs: The table that `run` or `load_results` returns. Problems with no `level` are left out.
        by: Further columns to split by. They must not differ between the options of a problem.

    Returns:
        A row per `measure` and `level`, with its `value`, `low` and `high`. "accuracy" is the choice's, and
        "confidence" is the largest probability in the choice. "lift_right" and "lift_distractor" are noul
        minus choice, and "gap" is the size of that difference over all options. If the levels are numbers,
        `slope` is the measure's least-squares change per level, between `slope_low` and `slope_high`.

    Example:
        >>> pairs = mathprobe.run("bank-hard", "openrouter/typesafe/jev-1.13", "runs/hard")
        >>> mathprobe.level_effects(pairs).query("measure == 'gap'")
    """

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        measure, trend = group["measure"].iloc[0], _trend(group)
        mean = functools.partial(mean_interval, within=(-1 if "lift" in measure else 0, 1))
        for level, part in group.groupby(in_order(group["level"]), observed=True):
            estimate = (rate_interval if measure == "accuracy" else mean)(part["value"], part["cluster"])
            yield {"level": level, **named(estimate), **trend, **support(part)}

    pairs = checked_pairs(pairs, by)
    pairs = pairs.dropna(subset="level") if "level" in pairs else pairs[:0]
    problems, both = _problems(pairs), _with_lift(pairs)
    right, wrong = both[both["role"] == "right"], both[both["role"] == "distractor"]
    parts = {
        "accuracy": problems.assign(value=problems["choice_accuracy"]),
        "confidence": problems.assign(value=problems["top_choice"]),
        "lift_right": right.assign(value=right["lift"]),
        "lift_distractor": wrong.assign(value=wrong["lift"]),
        "gap": both.assign(value=both["lift"].abs()),
    }
    columns = f"level value low high slope slope_low slope_high {SUPPORT}"
    return summarise(_stacked(parts), by_run(by, "measure"), rows, columns, needs=["value"])


def _trend(table: pd.DataFrame) -> Row:
    """The slope of `value` on `level`. Each row's influence on it gives the cluster-robust interval."""
    level = pd.to_numeric(table["level"], errors="coerce").astype(float)
    if level.isna().any() or level.nunique() < 2:
        return {}
    x, y = level - level.mean(), table["value"] - table["value"].mean()
    slope = (x * y).sum() / (x**2).sum()
    influence = x * (y - slope * x) / (x**2).mean()
    return named(mean_interval(slope + influence, table["cluster"]), "slope", "slope_")


def form_effects(pairs: pd.DataFrame, *, by: By = (), language: str = "en") -> pd.DataFrame:
    """Each variant minus the problem that it was made from, matched on `base` and `repeat`.

    Args:
        pairs: The table of a run on a data set from `vary`, which must include the plain form.
        by: Further columns to split by.
        language: The language that plain problems in other languages are compared with. Any other form is
            compared with the plain form in its own language.

    Returns:
        A row per `change`, which names the form or the language, and `measure`. Most measures are columns of
        `per_problem`, with their means `before` and `after`, and the `effect` between `low` and `high`. For
        "choice_changed", the effect is the share of problems in which another option is picked.
    """
    pairs = checked_pairs(pairs, by)
    # Unrelated data sets number their problems alike, and a translation may be shuffled on its own.
    right = pairs[(pairs["form"] == "plain") & (pairs["correct"].astype(float) > 0)]
    both = right.merge(right[right["language"] == language], on=[*MODEL, "repeat", "base", "question"])
    unlike = set(both.loc[both["origin_x"] != both["origin_y"], "language_x"]) - {language}
    for name in sorted(unlike):
        message = f"{name!r} is not compared with {language!r}: problems of one id differ in their right key."
        warnings.warn(message, stacklevel=2)
    problems = _problems(pairs)
    plain = problems["form"] == "plain"
    changed = problems.assign(
        change=problems["form"].where(~plain, problems["language"]),
        compared_in=problems["language"].where(~plain, language),
    )[~plain | ~problems["language"].isin({language, *unlike})]
    keys = [*MODEL, "repeat", "base", "question", "compared_in"]
    bases = problems.assign(compared_in=problems["language"])[plain]
    matched = changed.merge(bases[[*keys, "status", "choice", *MEASURES]], on=keys, suffixes=("", "_before"))
    before = matched["status_before"]
    matched["status"] = matched["status"].where(before.isin(REPLIED), before)

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        for measure in MEASURES:
            if len(both := group.dropna(subset=[measure, f"{measure}_before"])):
                before, after = both[f"{measure}_before"], both[measure]
                effect = _difference(measure, after - before, both["cluster"])
                row = {"measure": measure, "before": before.mean(), "after": after.mean()}
                yield row | named(effect, "effect") | support(both)
        if len(both := group.dropna(subset=["choice", "choice_before"]).query("form != 'answer_absent'")):
            moved = rate_interval(both["choice"] != both["choice_before"], both["cluster"])
            yield {"measure": "choice_changed", **named(moved, "effect"), **support(both)}

    return summarise(matched, by_run(by, "change"), rows, f"measure before after effect low high {SUPPORT}")


def _difference(measure: str, gaps: pd.Series, clusters: pd.Series) -> Estimate:
    """A paired difference of right answers, or else of what is computed from probabilities."""
    if measure.endswith("accuracy"):
        return paired_interval(gaps, clusters)
    most = np.inf if measure in ("noul_sum", "log_loss") else 1
    return mean_interval(gaps, clusters, within=(-most, most))


def model_differences(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Compare every two models on the problems that both replied to.

    Pairing takes out the problems' difficulty, so it can separate models whose own intervals overlap. It also
    keeps a model from looking better for having left the hard problems unanswered. Problems match if they
    have the same id and the same options. Repeats are averaged. An unreadable reading is wrong in
    "accuracy", and keeps its problem out of that reading's other metrics.

    Args:
        pairs: The table that `run` or `load_results` returns, with at least two models or variants.
        by: Further columns to split by. They must not differ between the options of a problem.

    Returns:
        A row per two models, `reading` and `metric` ("accuracy", "brier", "log_loss" or "auroc"). `model`,
        `variant` and `method` name the first, and `other`, `other_variant` and `other_method` the second.
        `difference` is `value` minus `other_value`, between `low` and `high`. `p` tests it against 0, and
        `p_holm` corrects for the number of comparisons of that reading and metric between models. One with a
        baseline has no `p_holm`, unless there are only baselines. `unmatched` counts the problems left out.

    Example:
        >>> pairs = mathprobe.load_results(["runs/first", "runs/second"])
        >>> mathprobe.model_differences(pairs).query("reading == 'choice'")
    """
    table = replied(checked_pairs(pairs, by))  # Or every row would note a third model's failures.
    # Unrelated data sets often number their problems alike, so a problem is known by its options as well.
    texts = table[["item", "question", "option", "text"]].astype(str)
    option = pd.util.hash_pandas_object(texts, index=False)
    problem = option.groupby(problem_numbers(table)).transform("sum")
    table = table.assign(option_id=pd.factorize(option)[0], problem_id=pd.factorize(problem)[0])
    keys = ["language", "form", *as_list(by)]
    columns = "reading metric value other_value difference low high p p_holm problems clusters note unmatched"
    found = summarise(table, keys, _comparisons, " ".join([*MODEL, *OTHER, columns]))
    is_baseline = found[["model", "other"]].map(lambda name: name.startswith(BASELINE_PREFIX)).any(axis=1)
    family = found if table["model"].str.startswith(BASELINE_PREFIX).all() else found[~is_baseline]
    found["p_holm"] = family.groupby([*keys, "reading", "metric"], dropna=False)["p"].transform(holm)
    return found[[*MODEL, *OTHER, *found.columns.drop([*MODEL, *OTHER])]]


def _comparisons(group: pd.DataFrame) -> Iterator[Row]:
    runs = {who: _comparable(run) for who, run in group.groupby(MODEL)}
    for first, second in itertools.combinations(runs, 2):
        who = dict(zip([*MODEL, *OTHER], [*first, *second], strict=True))
        for (reading, metric), ours in runs[first].items():
            theirs = runs[second].get((reading, metric), ours[:0])
            unmatched = len(np.setxor1d(ours["problem_id"], theirs["problem_id"]))
            both = ours[ours["option_id"].isin(theirs["option_id"])]
            if both.empty:
                continue
            value = _terms(metric, both)
            other = _terms(metric, theirs[theirs["option_id"].isin(both["option_id"])])
            gap = _difference(metric, value - other, both.groupby("option_id")["cluster"].first())
            row = who | support(both) | named(gap, "difference") | {"reading": reading, "metric": metric}
            row |= {"value": value.mean(), "other_value": other.mean(), "p": gap.p, "unmatched": unmatched}
            if unmatched:
                row["note"] = joined(row["note"], f"left out: {unmatched} that the two did not both answer")
            if gap.n:
                yield row


def _comparable(run: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    """The rows that each reading and metric rests on, with a credit or a probability in `value`."""
    marks = dict(list(_marks(run).groupby("measure", observed=True)))
    if "lone noul" in marks and "noul" not in marks:
        marks["noul"] = marks.pop("lone noul")
    tables = {(name, "accuracy"): part for name, part in marks.items() if name in READINGS}
    for reading in readings(run):
        tables |= {(reading.name, metric): reading.pairs.assign(value=reading.p) for metric in MEANS}
    columns = ["option_id", "problem_id", "item", "cluster", "correct", "value"]
    by_reading = sorted(tables, key=lambda key: READINGS.index(key[0]))
    return {key: tables[key].filter(columns) for key in by_reading}


def _terms(metric: str, rows: pd.DataFrame) -> pd.Series:
    """A metric's term for each option, averaged over repeats."""
    terms = rows["value"].to_numpy()
    if metric in MEANS:
        terms = MEANS[metric][0](terms, rows["correct"].to_numpy(float))
    return pd.Series(terms).groupby(rows["option_id"].to_numpy()).mean()


def usage(pairs: pd.DataFrame) -> pd.DataFrame:
    """What was asked, and what it took. An item counts once per repeat.

    Args:
        pairs: The table that `run` or `load_results` returns.

    Returns:
        A row per run. It counts the items `asked`, and of those the `answered`, `unreadable`, `failed` and
        `missing`. `input_tokens`, `output_tokens` and `cost` (in dollars) are totals, and are missing unless
        every reply gives one. `reasoning_tokens` adds up those that were reported. `choice_mass` and
        `noul_mass` are the mean probability that logprobs put on the labels. `served_by` lists the model's
        versions, and `host` the companies that served them.
    """
    totals = [*SPENT, "reasoning_tokens"]

    def rows(run: pd.DataFrame) -> Iterator[Row]:
        items = run.reindex(columns=["item", "repeat", "status", *totals]).groupby(["item", "repeat"]).first()
        all_known = items.loc[items["status"].isin(REPLIED), SPENT].notna().all()
        yield {
            **tally(run),
            **items[SPENT].sum(min_count=1).where(all_known),
            "reasoning_tokens": items["reasoning_tokens"].sum(min_count=1),
            **run[["choice_mass", "noul_mass"]].mean(),
            **{name: names_in(run, name) for name in ("served_by", "host")},
        }

    counts = "asked answered unreadable failed missing input_tokens output_tokens"
    columns = f"{counts} cost choice_mass noul_mass served_by reasoning_tokens host"
    table = summarise(checked_pairs(pairs), RUN, rows, columns, statuses=STATUSES)
    return table.astype(dict.fromkeys([*counts.split(), "reasoning_tokens"], "Int64"))


def verdicts(pairs: pd.DataFrame) -> pd.DataFrame:
    """The original experiment's first table: what the model chose in each problem.

    Args:
        pairs: The table that `run` or `load_results` returns.

    Returns:
        A row per `item` and `repeat`, with the texts of the right `answer` and of the `choice`, whether that
        is `right`, the largest `p_choice`, and a decision model's own `confidence`.
    """
    rows = replied(pairs).dropna(subset="question")
    problem = problem_numbers(rows)

    def texts(flag: str) -> pd.Series:
        return rows["text"][rows[flag].astype(float) > 0].groupby(problem).agg("; ".join)

    table = _problems(rows).rename(columns={"choice_accuracy": "right", "top_choice": "p_choice"})
    table = table.assign(answer=texts("correct"), choice=texts("chosen"))
    columns = ["repeat", "item", "answer", "choice", "right", "p_choice", "confidence"]
    return table.filter([*RUN, *columns, *OF_RUN])


def findings(pairs: pd.DataFrame) -> pd.DataFrame:
    """The counts that the original experiment reports.

    Args:
        pairs: The table that `run` or `load_results` returns.

    Returns:
        A row per run. The choice was `right` in so many of the `scored` problems. Of the `pairs`, it counts
        those whose noul is `above`, `equal` to or `below` the choice, and those lifted `from_zero`. The
        `largest_lift` comes with its `largest_item` and `largest_option`. `input_tokens`, `output_tokens` and
        `cost` are totals, and `summary` says it all in words.

    Example:
        >>> print(mathprobe.findings(mathprobe.published_results()).summary[0])
    """

    def rows(run: pd.DataFrame) -> Iterator[Row]:
        scored = per_problem(run)["choice_accuracy"].dropna()
        both, spent = lifts(run), usage(run).iloc[0]
        row = {"right": scored.sum(), "scored": len(scored), **_directions(both), **spent[SPENT]}
        repeats = run["repeat"].nunique()
        words = [f"The counts add up {repeats} repeats."] if repeats > 1 else []
        if len(scored):
            words.append(f"The choice is right in {scored.sum():g} of {len(scored)}.")
        if len(both):
            top = both.iloc[both["lift"].argmax()]
            row |= {"largest_lift": top["lift"], "largest_item": top["item"], "largest_option": top["option"]}
            words += [
                "The noul is above the choice in {above} of {pairs} pairs, equal in {equal} and below in "
                "{below}; {from_zero} of the lifts start from exactly 0.".format(**row),
                f"The largest lift is {top['lift']:+.2f}, from {top['p_choice']:.2f} to {top['p_noul']:.2f}, "
                f"for option {top['option']} ({top['text']:.40}) of {top['item']}.",
            ]
        yield row | {"summary": " ".join([*words, *_spending(spent)])}

    columns = f"right scored {DIRECTIONS} largest_lift largest_item largest_option {' '.join(SPENT)} summary"
    return summarise(checked_pairs(pairs), RUN, rows, columns, statuses=STATUSES)


def _spending(spent: pd.Series) -> Iterator[str]:
    if spent[["input_tokens", "output_tokens"]].notna().all():
        dollars = np.format_float_positional(round(spent["cost"], 9), trim="-")
        cost = "at an unknown cost" if pd.isna(spent["cost"]) else f"costing ${dollars}"
        yield f"It took {spent['input_tokens']:,} tokens in and {spent['output_tokens']:,} out, {cost}."
    if spent["answered"] < spent["asked"]:
        counts = "{asked} asked: {unreadable} unreadable, {failed} failed, {missing} missing".format(**spent)
        yield f"Not fully answered, of {counts}. An unreadable reading is wrong, and the rest are left out."
    if ", " in spent["served_by"]:
        yield f"The replies mix model versions: {spent['served_by']}."


def headlines(pairs: pd.DataFrame, *, labels: Labels | None = None) -> pd.DataFrame:
    """What a run found, in sentences that claim no more than their intervals allow.

    They describe each model's plain form, in the language that has the most problems. With under 10 templates
    a sentence gives its figure and compares it with nothing.

    Args:
        pairs: The table that `run` or `load_results` returns.
        labels: Short names for the models that a sentence names, as {model: name}.

    Returns:
        A row per `finding`, with its `value`, `low` and `high`. `about` is "leader", "accuracy", "lift",
        "noul_sum", "calibration" or "form".

    Example:
        >>> print(*mathprobe.headlines(mathprobe.recorded_results()).finding, sep="\\n")
    """
    main = main_form(pairs)
    right = accuracy(main)
    lifted = lift(main).rename(columns={"lift": "value"})
    sums = noul_sums(main).rename(columns={"noul_sum": "value"})
    errors = calibration_scores(main.assign(p_noul=np.nan, has_noul=False), metrics="calibration_error")
    errors = errors[errors["problems"] >= MIN_PROBLEMS]
    forms = form_effects(pairs).rename(columns={"effect": "value"})
    scored = {"choice_accuracy": "choice", "noul_accuracy": "largest noul"}
    forms = forms.assign(reading=forms["measure"].map(scored)).dropna(subset="reading")
    # Each is a table, what its rows are about, their subject, the value that would be no news, and its name.
    claims = [
        (_leader(main, labels), "leader", "The choice's lead in accuracy over {other}", 0, "0"),
        (right.query("measure == 'choice'"), "accuracy", "The choice's accuracy", "chance", "chance"),
        (right.query("measure == 'noul'"), "accuracy", "The largest noul's accuracy", "chance", "chance"),
        (right.query("measure == 'lone noul'"), "accuracy", "The lone nouls' accuracy", "chance", "chance"),
        (lifted.query("role == 'right'"), "lift", "On right options, noul minus choice", 0, "0"),
        (lifted.query("role == 'distractor'"), "lift", "On distractors, noul minus choice", 0, "0"),
        (sums, "noul_sum", "The sum of a problem's nouls", 1, "a coherent model's 1"),
        (errors, "calibration", "The choice's calibration error", 0, "a perfect model's"),
        (forms, "form", "The effect of {change!r} on the {reading}'s accuracy", 0, "0"),
    ]
    rows, said = [], set()
    for table, about, subject, null, name in claims:
        for row in table.to_dict("records"):
            finding = f"{subject.format(**row)} is {row['value']:z.2f}"
            basis = (*(row[column] for column in MODEL), row["problems"], row["clusters"])
            # That a model has too few templates is said once.
            if not (row["note"].startswith("too few") and basis in said):
                finding += _standing(row, row.get(null, null), name)
            said.add(basis)
            rows.append(row | {"about": about, "finding": f"{finding}."})
    return pd.DataFrame(rows, columns=[*RUN, "about", "finding", "value", "low", "high", *OF_RUN])


def _leader(pairs: pd.DataFrame, labels: Labels | None) -> pd.DataFrame:
    """The most accurate model against the one that comes nearest to it, on the problems that all share."""
    models = shared_problems(pairs[~pairs["model"].str.startswith(BASELINE_PREFIX)])
    table = model_differences(models).query("reading == 'choice' and metric == 'accuracy'")
    swapped = table.rename(columns=dict(zip([*MODEL, *OTHER], [*OTHER, *MODEL], strict=True)))
    swapped = swapped.assign(difference=-table["difference"], low=-table["high"], high=-table["low"])
    nearest = pd.concat([table, swapped]).sort_values("difference", kind="stable").drop_duplicates(MODEL)
    leader = nearest.tail(1).assign(value=lambda rows: rows["difference"])
    names = player_names(pairs, labels)
    rivals = [names[row.other, row.other_variant] for row in leader.itertuples()]
    of_run = checked_pairs(pairs).drop_duplicates(RUN).filter([*RUN, *OF_RUN])
    return leader.assign(other=rivals).merge(of_run)


def _standing(row: Row, null: float, name: str) -> str:
    """What a figure rests on, and how it stands to the value that would be no news."""
    problems = counted(row["problems"], "problem")
    if row["note"].startswith("too few"):
        return f" on {problems} from {counted(row['clusters'], 'template')}, too few for any comparison"
    if np.isnan(row["low"]):
        return f" on {problems}, the same on every template, so it has no interval"
    # A lead must also survive the correction for having picked the best, and an error must pass its floor.
    sure = not (row.get("p_holm", 0) >= 0.05 or row["value"] <= row.get("floor_high", -np.inf))
    side = "above" if row["low"] > null else "below" if row["high"] < null else ""
    relation = side if side and sure else "not clearly different from"
    return f" [{row['low']:z.2f}, {row['high']:z.2f}] on {problems}, {relation} {name}"
