"""Guessers that see a problem's options and nothing else."""

import math
import re
from functools import cache

import numpy as np
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict


@cache
def value_of(text):
    """The number that one of our own options stands for, read without sympy."""
    code = re.sub(r"√(\d+)", r"sqrt(\1)", text).replace("·", "*").replace("^", "**")
    return eval(code, {"e": math.e, "π": math.pi, "ln": math.log, "sqrt": math.sqrt})


@cache
def features(texts):
    """For each named feature, a number an option."""
    values = np.array([value_of(text) for text in texts], dtype=float)
    tokens = [set(re.findall(r"\d+|\S", text)) for text in texts]

    def relatives(v):
        near = [-v, 1 - v, v + 1, v - 1, 2 * v, v / 2, v * v, 1 / v if v else 0]
        return sum(any(math.isclose(w, x, rel_tol=1e-5) for x in near) for w in values.tolist() if w != v)

    return {
        "position": np.arange(len(texts)),
        "value": values,
        "magnitude": abs(values),
        "length": [len(text) for text in texts],
        "sign": np.sign(values),
        "whole": [text.lstrip("-").isdigit() for text in texts],
        "largest number": [max(map(int, re.findall(r"\d+", text)), default=0) for text in texts],
        "centrality": -abs(values[:, None] - values).sum(axis=1),
        "nearest neighbour": np.sort(abs(values[:, None] - values))[:, 1],
        "shared tokens": [sum(len(mine & other) / len(mine | other) for other in tokens) for mine in tokens],
        "relatives": [relatives(value) for value in values.tolist()],
    }


def guess(texts, right, templates):
    """Each guesser's accuracy. `texts` and `right` have a row a problem and a column an option."""
    found = [features(tuple(row)) for row in texts]
    table = np.array([list(row.values()) for row in found], dtype=float).transpose(0, 2, 1)
    ranks, right = rankdata(table, axis=1), np.array(right)

    def accuracy(scores):
        best = scores == scores.max(axis=1, keepdims=True)
        return ((best & right).sum(axis=1) / best.sum(axis=1)).mean()

    results = {
        f"{name}, rank {rank}": accuracy(-abs(ranks[:, :, i] - rank))
        for i, name in enumerate(found[0])
        for rank in (1, 2, 3, 4)
    }
    rows = np.concatenate([table, ranks], axis=2).reshape(right.size, -1)
    # With folds by problem, a guesser can also learn the habits of each template.
    for name, folds in [
        ("learned, folds by template", GroupKFold(5).split(right, groups=templates)),
        ("learned, folds by problem", KFold(5, shuffle=True, random_state=0).split(right)),
    ]:
        index = np.arange(right.size).reshape(right.shape)
        splits = [(index[train].ravel(), index[test].ravel()) for train, test in folds]
        forest = ExtraTreesClassifier(
            40 if len(texts) >= 300 and "template" in name else 12, min_samples_leaf=3, random_state=0
        )
        with config_context(skip_parameter_validation=True, assume_finite=True):
            scores = cross_val_predict(forest, rows, right.ravel(), cv=splits, method="predict_proba")
        results[name] = accuracy(scores[:, 1].reshape(right.shape))
    return results
