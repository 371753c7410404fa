import numpy as np
import pytest

import curling
import mathprobe


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("solved")
    cases = {"layouts": curling.load_layouts()[:2], "groups": "G0", "progress": False}
    results = curling.run("baseline/solver", tmp_path / "throws", **cases)
    items = curling.prediction_items(**cases, difficulty="easy", twins=False)
    pairs = mathprobe.run(items, curling.prediction_baseline("solver"), tmp_path / "picks", progress=False)
    return results, pairs


@pytest.mark.parametrize(("spoiled", "kept"), [("choice", "noul"), ("noul", "choice")])
def test_an_unreadable_pick_is_wrong_and_the_other_reading_stands(spoiled, kept, solved):
    results, pairs = solved[0], solved[1].copy()
    first = pairs.item == pairs.item[0]
    pairs.loc[first, "status"] = "unreadable"
    if spoiled == "choice":
        pairs = pairs.assign(p_choice=pairs.p_choice.mask(first), chosen=pairs.chosen.mask(first))
    else:  # One noul, and not the winner's.
        pairs.loc[(first & ~pairs.correct).idxmax(), "p_noul"] = np.nan

    def row(table, reading):
        return (
            curling.recognise_vs_produce(results, table, reading=reading)
            .loc[0, ["picked", "missing"]]
            .tolist()
        )

    assert row(pairs, spoiled) == [50, 0] and row(pairs, kept) == [100, 0]
    assert row(pairs.replace({"status": {"unreadable": "provider_error"}}), kept) == [100, 1]
