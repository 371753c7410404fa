"""Can the winning throw be guessed without the position? Chance is 25%.

Makes the items of all 480 standard cases (medium, seed 0), and scores guessers that see only the throws:
on the whole data set, and on the cases without their twins. Intervals take the layout as the unit.
Give the argument `hard` for that set.
"""

import sys
import time
from collections import Counter

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

import curling
from curling.prediction.twins import surface_cues
from labkit.models import Json
from labkit.stats import rate_interval

CUES = ("nearest the mean of the four", "nearest draw weight", "nearest the mean line", "aimed at the button")


def score(samples: list[Json]) -> None:
    throws = np.array([list(sample["metadata"]["throws"].values()) for sample in samples])
    winners = np.array(["ABCD".index(sample["reference"]["answer"]["choice"]) for sample in samples])
    layouts = np.array([sample["metadata"]["cluster"] for sample in samples])
    cues, apart = surface_cues(throws, curling.Rules()), throws - throws.mean(axis=1, keepdims=True)
    features = np.concatenate([throws, abs(throws), apart, abs(apart), cues, cues.argsort(1).argsort(1)], -1)
    learned = cross_val_predict(
        HistGradientBoostingClassifier(max_depth=3, max_iter=60, random_state=0),
        features.reshape(4 * len(samples), -1),
        (np.arange(4) == winners[:, None]).ravel(),
        groups=np.repeat(layouts, 4),
        cv=GroupKFold(5),
        method="predict_proba",
    )
    guesses = {"option A": 0 * winners, **dict(zip(CUES, cues.argmin(axis=1).T, strict=True))}
    for name, guess in {**guesses, "learned": learned[:, 1].reshape(-1, 4).argmax(axis=1)}.items():
        right = rate_interval(guess == winners, layouts)
        print(f"  {name:30} {right.value:.1%} ({right.low:.1%} to {right.high:.1%})")


if __name__ == "__main__":
    start = time.process_time()
    items = curling.prediction_items(sys.argv[1] if sys.argv[1:] else "standard", progress=False)["samples"]
    print(f"{len(items)} items, {(time.process_time() - start) / 480:.2f} s of CPU a case")
    print(Counter(slip for item in items for slip in item["metadata"]["slips"].values()))
    print("With twins")
    score(items)
    print("Without")
    score([item for item in items if item["metadata"]["twin"] == 0])
