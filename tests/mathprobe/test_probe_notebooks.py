"""Notebooks 07 and 08 on runs that are not the ones they were written with."""

import json
from pathlib import Path

import loopback
import matplotlib.pyplot as plt
import pandas as pd
import pytest

import mathprobe
from mathprobe.analysis import calibration as noise

NOTEBOOKS = sorted(Path(__file__).parents[2].glob("notebooks/0[78]-*.ipynb"))


def execute(path, *, until=None, **settings):
    """Run a notebook's cells here, with other values for the names that its first cell sets."""
    cells = json.loads(path.read_text("utf-8"))["cells"]
    first, *rest = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    lines = [line for line in first.split("\n") if line.partition(" = ")[0] not in settings]
    names = dict(settings)
    for source in ["\n".join(lines), *rest]:
        exec(source, names)
        if until in names:
            break
    plt.close("all")
    return names


def leaning(sample):
    options = mathprobe.options(sample)
    shares = {option.key: 0.6 if option is options[0] else 0.4 / (len(options) - 1) for option in options}
    return {"answer": shares} | {option.noul: 0.3 for option in options if option.noul}


def two_levels_and_a_model_that_fails(folder):
    items = mathprobe.load_items("bank-hard")
    failing = mathprobe.Model("failing", function=lambda s: leaning(s) if s["metadata"]["level"] < 4 else {})
    mathprobe.run(items | {"samples": items["samples"][:6]}, [leaning, failing], folder, progress=False)


def one_choice_with_no_reference(folder):
    items = mathprobe.load_items(pd.DataFrame({"problem": ["?"], "options": [list("vwxyz")]}))
    given = items["samples"][0]["input"]
    given["questions"] = {"answer": given["questions"]["answer"]}
    mathprobe.run(items, leaning, folder, progress=False)


def nothing_answered(folder):
    mathprobe.run("five", mathprobe.Model("mute", function=lambda _: {}), folder, progress=False)


@pytest.mark.parametrize(
    "make", [two_levels_and_a_model_that_fails, one_choice_with_no_reference, nothing_answered]
)
def test_the_notebooks_work_on_an_awkward_run(make, tmp_path, monkeypatch):
    monkeypatch.setattr(noise, "DRAWS", 20)
    make(tmp_path)
    for path in NOTEBOOKS:
        pd.testing.assert_frame_equal(execute(path, RUN=tmp_path)["pairs"], mathprobe.load_results(tmp_path))


def test_the_switch_in_notebook_08_stops_at_its_cap(server, tmp_path):
    server.respond = lambda _: loopback.chat('{"yes": 0.5}')
    model = mathprobe.Model("openai/chat", api_base=server.url, price=(100, 0), settings={"max_tokens": 100})
    names = execute(NOTEBOOKS[1], until="pairs", RUN=tmp_path / "run", MODEL=model)
    assert 0 < names["pairs"].cost.sum() <= names["MAX_COST"] + 0.1 and len(server.requests) <= 11
    # Five questions per plain problem, and 15 of the 24 that a problem's variants hold.
    assert mathprobe.estimate_cost(names["items"], model).requests[0] == 660 * 5 + 60 * 15
