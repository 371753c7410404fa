"""Made-up models whose miscalibration is known, as tables of pairs."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import mathprobe

COLUMNS = mathprobe.published_results().columns.drop(["topic", "problem"])  # Those two are its own metadata.


@pytest.fixture(autouse=True)
def fewer_draws(draws):
    """Import this to have noise floors from 100 draws."""
    draws(100)


def pairs_of(choice, noul, answers, templates=30):
    """Pairs from a row of probabilities for each problem, and the index of each right option."""
    choice, noul = np.asarray(choice), np.asarray(noul)
    problem, option = np.indices(choice.shape).reshape(2, -1)
    items, keys = [f"p{number:05}" for number in problem], np.array(list("ABCDEFGHIJ"))[option]
    table = pd.DataFrame({"item": items, "base": items, "option": keys, "origin": keys, "text": keys})
    table = table.assign(
        model="simulated",
        variant="default",
        method="function",
        repeat=1,
        language="en",
        form="plain",
        status="answered",
        question="answer",
        position=option + 1,
        cluster=(problem % templates).astype(str),
        correct=option == np.asarray(answers)[problem],
        p_choice=choice.ravel(),
        p_noul=noul.ravel(),
        chosen=option == choice.argmax(axis=1)[problem],
    )
    return table.reindex(columns=COLUMNS)


def simulated(seed, *, problems=300, temperature=1.0, noul_bias=0.0, sharpness=1.0):
    """A model whose choice needs `temperature` to be right, and whose nouls are `noul_bias` too high."""
    rng = np.random.default_rng(seed)
    truth = rng.dirichlet([sharpness] * 4, problems)
    answers = (rng.random((problems, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    choice = special.softmax(np.log(truth) * temperature, axis=1)
    return pairs_of(choice, special.expit(special.logit(truth) + noul_bias), answers)
