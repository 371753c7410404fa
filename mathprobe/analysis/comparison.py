"""Two models on the same problems."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from labkit.stats import holm, mean_interval
from mathprobe.analysis.calibration import MEANS
from mathprobe.analysis.grouping import SUPPORT, By, Row, as_list, summarise, support, whole_problems
from mathprobe.analysis.readings import Reading, at_top, readings
from mathprobe.harness.pairs import MODEL, PROBLEM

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
