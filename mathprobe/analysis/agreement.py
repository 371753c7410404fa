"""What the answers say: accuracy, the lift of nouls over choices, the nouls' sums, and scores."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from labkit.stats import holm, mean_interval
from mathprobe.analysis.calibration import MEANS
from mathprobe.analysis.grouping import (
    LOSSES,
    SUPPORT,
    TIE,
    By,
    Reading,
    Row,
    answered,
    as_list,
    at_top,
    mean,
    rate,
    readings,
    summarise,
    support,
    tally,
    whole_problems,
)
from mathprobe.harness.pairs import MODEL, PROBLEM, names_in

DIRECTIONS = ["pairs", "above", "equal", "below", "from_zero"]


def per_problem(pairs: pd.DataFrame) -> pd.DataFrame:
    """Sum up each answered choice question in one row, for an analysis of your own.

    Args:
        pairs: The table that `run` or `load_results` returns.

    Returns:
        The columns of `pairs` that describe the problem, and these:

        - `choice_accuracy` and `noul_accuracy` are 1 if the stated choice, or the largest noul, is right. A
          tie shares the credit. They are missing if no option is known to be right.
        - `agreement` is the chance that the two pick the same option.
        - `choice` is the option picked, by its `origin`. Those in a tie are listed, as in "A, C".
        - `top_choice` and `top_noul` are the largest probabilities.
        - `noul_sum` is the nouls' sum. `noul_right` and `noul_wrong` are their means over the right option
          and over the distractors.
        - `chance` is 1 over the number of options.
    """
    pairs = answered(pairs).dropna(subset="question")
    problem = pairs.groupby(PROBLEM, dropna=False, sort=False).ngroup()
    correct = pairs["correct"].astype(float)
    # Without a noul for every option there is neither a largest nor a sum.
    noul = pairs["p_noul"].where(pairs["p_noul"].notna().groupby(problem).transform("all"))
    top = (noul >= noul.groupby(problem).transform("max") - TIE).astype(float).where(noul.notna())
    chosen = pairs["chosen"].astype(float)
    by_choice, by_noul = (picks / picks.groupby(problem).transform("sum") for picks in (chosen, top))

    def total(values: pd.Series) -> pd.Series:
        return values.groupby(problem).sum(min_count=1).round(12)

    has_answer = total(correct) > 0
    picked = pairs["origin"][chosen > 0].sort_values().astype(object) + ", "
    measures = {
        "choice": picked.groupby(problem).sum().astype(str).str[:-2],
        "choice_accuracy": total(by_choice * correct).where(has_answer),
        "noul_accuracy": total(by_noul * correct).where(has_answer),
        "agreement": total(by_choice * by_noul),
        "top_choice": pairs["p_choice"].groupby(problem).max(),
        "top_noul": noul.groupby(problem).max(),
        "noul_sum": total(noul),
        "noul_right": noul.where(correct == 1).groupby(problem).mean(),
        "noul_wrong": noul.where(correct == 0).groupby(problem).mean(),
        "chance": 1 / problem.groupby(problem).size(),
    }
    of_option = ["option", "origin", "position", "text", "correct", "slip", "chosen", "p_choice", "p_noul"]
    of_score = ["stated_score", "reference_score", "score_levels"]
    first = pairs[~problem.duplicated()].set_axis(problem.drop_duplicates())
    table = first.drop(columns=[*of_option, *of_score, "noul_mass"], errors="ignore").assign(**measures)
    return table.reset_index(drop=True)


def accuracy(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """How often each reading is right, and how often the two agree, among the answered problems.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by, such as "topic" or "level".

    Returns:
        A row per `measure`: "choice", "noul" (the largest of a problem's nouls), "agreement", and "lone noul"
        (nouls that are not part of a full set, which are right if on the right side of 1/2). Each has its
        `value`, `low` and `high`, and the `chance` that guessing gives. Items with an unreadable or missing
        reply are not in `value`. `left_out` is their share, and `if_wrong` and `if_right` are what the value
        would be if all of them had been wrong, or right.

    Example:
        >>> mathprobe.accuracy(mathprobe.published_results())
    """
    columns = {"choice": "choice_accuracy", "noul": "noul_accuracy", "agreement": "agreement"}
    columns["lone noul"] = "lone_accuracy"
    problems = per_problem(pairs).assign(lone_accuracy=np.nan)
    if len(lone := _lone_nouls(pairs)):
        problems = pd.concat([problems, lone.filter(problems.columns)], ignore_index=True)

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        for measure, column in columns.items():
            if len(known := group.dropna(subset=column)):
                estimate = rate(known[column], known["cluster"], "value")
                yield {"measure": measure, **estimate, "chance": known["chance"].mean(), **support(known)}

    table = summarise(problems, by, rows, ["measure", "value", "low", "high", "chance"], asked=pairs)
    if_wrong = table["value"] * (1 - table["left_out"])
    return table.assign(if_wrong=if_wrong, if_right=if_wrong + table["left_out"])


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

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        for role in ("right", "distractor", "unknown"):
            if len(part := group[group["role"] == role]):
                yield {
                    "role": role,
                    **mean(part["lift"], part["cluster"], "lift", bounds=(-1, 1)),
                    **part[["p_choice", "p_noul"]].mean(),
                    **directions(part),
                    **support(part),
                }

    columns = ["role", "lift", "low", "high", "p_choice", "p_noul", *DIRECTIONS]
    return summarise(lifts(pairs), by, rows, columns, asked=pairs)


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
        yield {
            **mean(sums, problems["cluster"], "noul_sum", bounds=(0, np.inf)),
            "smallest": sums.min(),
            "largest": sums.max(),
            "above_one": (sums > 1 + TIE).mean(),
            **support(problems),
        }

    columns = ["noul_sum", "low", "high", "smallest", "largest", "above_one"]
    return summarise(per_problem(pairs).dropna(subset="noul_sum"), by, rows, columns, asked=pairs)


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

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        for scale, part in group.groupby("option"):
            stated = mean(part["stated_score"], part["cluster"], "value", (-np.inf, np.inf))
            yield {"scale": scale, "measure": "stated", **stated, **support(part)}
            if len(known := part.dropna(subset="reference_score")):
                error, clusters = (
                    (known["stated_score"] - known["reference_score"]).round(12),
                    known["cluster"],
                )
                for measure, estimate in {
                    "bias": mean(error, clusters, "value", (-np.inf, np.inf)),
                    "absolute_error": mean(error.abs(), clusters, "value", (0, np.inf)),
                    "exact": rate(np.heaviside(0.5 - error.abs(), 0.5), clusters, "value"),
                }.items():
                    yield {"scale": scale, "measure": measure, **estimate, **support(known)}

    scores = answered(pairs)
    scores = scores.dropna(subset="stated_score") if "stated_score" in scores else scores[:0]
    return summarise(scores, by, rows, ["scale", "measure", "value", "low", "high"], asked=pairs)


def lifts(pairs: pd.DataFrame) -> pd.DataFrame:
    """The answered rows that have both readings, with their `lift` and `role`."""
    both = answered(pairs).dropna(subset=["p_choice", "p_noul"])
    role = both["correct"].astype(float).map({1: "right", 0: "distractor"}).fillna("unknown")
    # Rounded, or 1 - 0.7 from a negated noul would count as above 0.3.
    return both.assign(lift=(both["p_noul"] - both["p_choice"]).round(12), role=role)


def directions(both: pd.DataFrame) -> Row:
    """The counts named in `DIRECTIONS`, for rows of `lifts`."""
    above = both["lift"] > 0
    return {
        "pairs": len(both),
        "above": int(above.sum()),
        "equal": int((both["lift"] == 0).sum()),
        "below": int((both["lift"] < 0).sum()),
        "from_zero": int((above & (both["p_choice"] == 0)).sum()),
    }


def _lone_nouls(pairs: pd.DataFrame) -> pd.DataFrame:
    """The answered nouls that have a reference and are not one of a full set, with their accuracy."""
    rows = answered(pairs)
    problem = rows.groupby(PROBLEM, dropna=False).ngroup()
    in_full_set = rows["question"].notna() & rows["p_noul"].notna().groupby(problem).transform("all")
    lone = rows[~in_full_set].dropna(subset=["p_noul", "correct"])
    says_yes = np.heaviside((lone["p_noul"] - 0.5).round(9), 0.5)
    return lone.assign(lone_accuracy=1 - (says_yes - lone["correct"].astype(float)).abs(), chance=0.5)


OTHER = ["other", "other_variant", "other_method"]
_SHARED = ["language", "form"]


def model_differences(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Compare every two models on the problems that both answered.

    Pairing takes out the problems' difficulty, so it can separate models whose own intervals overlap. It also
    keeps a model from looking better for having left the hard problems unanswered. Problems match if they
    have the same id and the same options. Repeats are averaged.

    Args:
        pairs: The table that `run` or `load_results` returns, with at least two models or variants.
        by: Further columns to split by. They must not differ between the options of a problem.

    Returns:
        A row per two models, `reading` and `metric` ("accuracy", "brier", "log_loss" or "auroc"). `model`,
        `variant` and `method` name the first, and `other`, `other_variant` and `other_method` the second.
        `difference` is `value` minus `other_value`, between `low` and `high`. `p` tests it against 0, and
        `p_holm` corrects for the number of comparisons of that reading and metric. `unmatched` counts the
        problems that only one of the two answered.

    Example:
        >>> pairs = mathprobe.load_results(["runs/first", "runs/second"])
        >>> mathprobe.model_differences(pairs).query("reading == 'choice'")
    """
    table = whole_problems(pairs, by)
    # Unrelated data sets often number their problems alike, so a problem is known by its options as well.
    option = pd.util.hash_pandas_object(
        table[["item", "question", "option", "text"]].astype(str), index=False
    )
    problem = option.groupby(table.groupby(PROBLEM, dropna=False).ngroup()).transform("sum")
    table = table.assign(_option=pd.factorize(option)[0], _problem=pd.factorize(problem)[0])

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        runs = [(who, {one.name: _Side(one) for one in readings(run)}) for who, run in group.groupby(MODEL)]
        for (first, ours), (second, theirs) in itertools.combinations(runs, 2):
            names = dict(zip([*MODEL, *OTHER], [*first, *second], strict=True))
            for name in (name for name in ours if name in theirs):
                yield from (names | {"reading": name} | row for row in _compare(ours[name], theirs[name]))

    columns = ["reading", "metric", "value", "other_value", "difference", "low", "high", "p", "p_holm"]
    found = summarise(table, by, rows, [*MODEL, *OTHER, *columns, *SUPPORT, "unmatched"], per=_SHARED)
    families = found.groupby([*_SHARED, *as_list(by), "reading", "metric"], dropna=False)
    found["p_holm"] = families["p"].transform(holm)
    return found[[*MODEL, *OTHER, *found.columns.drop([*MODEL, *OTHER])]]


class _Side:
    """One model's reading. It remembers its last terms, since most comparisons cover the same problems."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.problem = reading.pairs["_problem"].to_numpy()
        self.terms = functools.lru_cache(1)(self._terms)

    def _terms(self, problems: bytes) -> dict[str, pd.DataFrame]:
        """For each metric, its terms and their templates on these problems, averaged over repeats."""
        reading, kept = self.reading, np.isin(self.problem, np.frombuffer(problems, self.problem.dtype))
        rows, p, y = reading.pairs[kept], reading.p[kept], reading.correct[kept]

        def averaged(terms: np.ndarray, unit: str) -> pd.DataFrame:
            groups = rows[[unit, "cluster"]].assign(term=terms).groupby(unit)
            return groups.agg(term=("term", "mean"), cluster=("cluster", "first"))

        found = {}
        if reading.name != "normalised noul":  # It picks what the noul picks.
            right = _accuracy(reading)[reading.problem][kept]
            found["accuracy"] = averaged(right, "_option" if reading.alone else "_problem")
        found |= {metric: averaged(terms_of(p, y), "_option") for metric, (terms_of, _) in MEANS.items()}
        return {metric: terms.dropna(subset="term") for metric, terms in found.items()}


def _accuracy(reading: Reading) -> np.ndarray:
    """Each problem's accuracy as `accuracy` counts it: by the stated choice, and NaN with no right option."""
    if reading.alone:
        return at_top(reading)(reading.correct)
    picks = reading if reading.is_noul else reading._replace(p=reading.pairs["chosen"].to_numpy(float))
    return np.where(np.bincount(reading.problem, reading.correct) > 0, at_top(picks)(reading.correct), np.nan)


def _compare(ours: _Side, theirs: _Side) -> Iterator[Row]:
    if not len(common := np.intersect1d(ours.problem, theirs.problem)):
        return
    counts = support(ours.reading.pairs.loc[np.isin(ours.problem, common), ["item", "cluster"]])
    if unmatched := len(np.setxor1d(ours.problem, theirs.problem)):
        lost = f"left out: {unmatched} that only one model answered"
        counts["note"] = "; ".join(filter(None, [counts["note"], lost]))
    others = theirs.terms(common.tobytes())
    for metric, terms in ours.terms(common.tobytes()).items():
        first, second = terms.align(others[metric], join="inner", axis="index")
        if len(first):
            bound = 1 if metric == "accuracy" else None
            gap = mean_interval(first["term"] - second["term"], first["cluster"], bound=bound)
            row = {"metric": metric, "value": first["term"].mean(), "other_value": second["term"].mean()}
            row |= {"difference": gap.value, "low": gap.low, "high": gap.high, "p": gap.p}
            yield row | counts | {"unmatched": unmatched}


MEASURES = ("choice_accuracy", "noul_accuracy", "top_choice", "noul_right", "noul_wrong", "noul_sum")
LEVEL_MEASURES = ("accuracy", "confidence", "lift_right", "lift_distractor", "gap")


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
    problems = per_problem(pairs)
    plain = problems["form"] == "plain"
    changed = problems.assign(
        change=problems["form"].where(~plain, problems["language"]),
        compared_in=problems["language"].where(~plain, language),
    )[~plain | (problems["language"] != language)]
    keys = [*MODEL, "repeat", "base", "question", "compared_in"]
    bases = problems[plain].assign(compared_in=problems["language"])[[*keys, "choice", *MEASURES]]
    matched = changed.merge(bases, on=keys, suffixes=("", "_before"))

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        change = group["change"].iloc[0]
        for measure in MEASURES:
            if len(both := group.dropna(subset=[measure, f"{measure}_before"])):
                before, after = both[f"{measure}_before"], both[measure]
                bound = 1 if measure.endswith("accuracy") else None
                effect = mean_interval(after - before, both["cluster"], bound=bound)
                row = {"change": change, "measure": measure, "before": before.mean(), "after": after.mean()}
                yield row | {"effect": effect.value, "low": effect.low, "high": effect.high} | support(both)
        if change != "answer_absent":
            moved = rate(group["choice"] != group["choice_before"], group["cluster"], "effect")
            yield {"change": change, "measure": "choice_changed", **moved, **support(group)}

    columns = ["change", "measure", "before", "after", "effect", "low", "high"]
    return summarise(matched, by, rows, columns, asked=pairs)


def position_effects(pairs: pd.DataFrame, *, by: By = ()) -> pd.DataFrame:
    """Whether the choice favours a place in the list of options.

    Args:
        pairs: The table that `run` or `load_results` returns.
        by: Further columns to split by.

    Returns:
        A row per `position`, counted from 1. It has the mean `p_choice` there, the share of the options there
        that are `right`, and the `excess` of the first over the second, between `low` and `high`.
    """

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        for position, part in group.groupby("position"):
            right = part["correct"].to_numpy(float)
            yield {
                "position": position,
                "p_choice": part["p_choice"].mean(),
                "right": np.mean(right),
                **mean(part["p_choice"] - right, part["cluster"], "excess", bounds=(-1, 1)),
                **support(part),
            }

    known = answered(pairs).dropna(subset=["p_choice", "correct"])
    columns = ["position", "p_choice", "right", "excess", "low", "high"]
    return summarise(known[known["form"] != "answer_absent"], by, rows, columns, asked=pairs)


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
        problems, both = per_problem(group), lifts(group)
        tables = [
            problems.assign(value=problems["choice_accuracy"]),
            problems.assign(value=problems["top_choice"]),
            *(
                both.assign(value=both["lift"].where(both["role"] == role))
                for role in ("right", "distractor")
            ),
            both.assign(value=both["lift"].abs()),
        ]
        for measure, table in zip(LEVEL_MEASURES, tables, strict=True):
            trend = _trend(known := table.dropna(subset="value"))
            for level, part in known.groupby("level"):
                values, bounds = (part["value"], part["cluster"]), (-1 if "lift" in measure else 0, 1)
                estimate = rate(*values, "value") if measure == "accuracy" else mean(*values, "value", bounds)
                yield {"measure": measure, "level": level, **estimate, **trend, **support(part)}

    table = whole_problems(pairs, by)
    table = table.dropna(subset="level") if "level" in table else table[:0]
    columns = ["measure", "level", "value", "low", "high", "slope", "slope_low", "slope_high"]
    return summarise(table, by, rows, columns, asked=pairs)


def _trend(table: pd.DataFrame) -> Row:
    """The slope of `value` on `level`. Each row's influence on it gives the cluster-robust interval."""
    level = pd.to_numeric(table["level"], errors="coerce").astype(float)
    if level.isna().any() or level.nunique() < 2:
        return {}
    x, y = level - level.mean(), table["value"] - table["value"].mean()
    slope = (x * y).sum() / (x**2).sum()
    estimate = mean_interval(slope + x * (y - slope * x) / (x**2).mean(), table["cluster"])
    return {"slope": slope, "slope_low": estimate.low, "slope_high": estimate.high}


SPENT = ["input_tokens", "output_tokens", "cost"]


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

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        items = (
            group.reindex(columns=["item", "repeat", "status", *totals]).groupby(["item", "repeat"]).first()
        )
        replied = items["status"].isin(["answered", "unreadable"])
        yield {
            **tally(items["status"]),
            **items[SPENT].sum(min_count=1).where(items[SPENT][replied].notna().all()),
            "reasoning_tokens": items["reasoning_tokens"].sum(min_count=1),
            **group[["choice_mass", "noul_mass"]].mean(),
            **{name: names_in(group, name) for name in ("served_by", "host")},
        }

    answered(pairs)  # Refuses tables that overlap, whose costs would be counted once.
    counts = ["asked", "answered", *LOSSES, "input_tokens", "output_tokens"]
    columns = [*counts, "cost", "choice_mass", "noul_mass", "served_by", "reasoning_tokens", "host"]
    return summarise(pairs, (), rows, columns).astype(dict.fromkeys([*counts, "reasoning_tokens"], "Int64"))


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

    def rows(group: pd.DataFrame) -> Iterator[Row]:
        scored = per_problem(group)["choice_accuracy"].dropna()
        both, spent = lifts(group), usage(group).iloc[0]
        row = {"right": scored.sum(), "scored": len(scored), **directions(both)}
        row |= {name: spent[name] for name in SPENT}
        repeats = group["repeat"].nunique()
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
        yield row | {"summary": " ".join(words + _spending(spent))}

    columns = ["right", "scored", *DIRECTIONS, "largest_lift", "largest_item", "largest_option"]
    return summarise(pairs, (), rows, [*columns, *SPENT, "summary"])


def _spending(spent: pd.Series) -> list[str]:
    words = []
    if pd.notna(spent["input_tokens"]) and pd.notna(spent["output_tokens"]):
        dollars = np.format_float_positional(round(spent["cost"], 9), trim="-")
        cost = "at an unknown cost" if pd.isna(spent["cost"]) else f"costing ${dollars}"
        words.append(
            f"It took {spent['input_tokens']:,} tokens in and {spent['output_tokens']:,} out, {cost}."
        )
    if spent["answered"] < spent["asked"]:
        words.append(
            "Left out, of {asked} asked: {unreadable} unreadable, {failed} failed, {missing} missing.".format(
                **spent
            )
        )
    if ", " in spent["served_by"]:
        words.append(f"The replies mix model versions: {spent['served_by']}.")
    return words
