"""Every notebook, as it is committed, with a reader's own model, and on runs that it was not written with."""

import os
import re
from pathlib import Path

import loopback
import nbformat
import pandas as pd
import pytest
from awkward_runs import AWKWARD_RUNS, awkward_run
from jupyter_client import KernelManager
from nbclient import NotebookClient

import mathprobe

NOTEBOOKS = {path.name[:2]: path for path in sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))}
# With so many libraries loaded, searching them for garbage would take much of the time.
RESET = """%reset -f
import gc; gc.freeze(); gc.set_threshold(100_000, 20, 100); del gc"""


def outputs(notebook):
    return [output for cell in notebook.cells if cell.cell_type == "code" for output in cell.outputs]


def check(notebook):
    """Return what the last cell printed, having checked that nothing warned and no table is raw."""
    for output in outputs(notebook):
        assert output.output_type != "error"  # A display that fails does not fail its cell.
        assert not re.search(r"\wWarning: ", output.get("text", ""))
        assert not re.search(
            r">(NaN|nan|&lt;NA&gt;)<|127\.0\.0\.1", output.get("data", {}).get("text/html", "")
        )
    assert notebook.cells[-1].cell_type == "code"
    return "".join(output.get("text", "") for output in notebook.cells[-1].outputs)


@pytest.fixture(scope="module")
def execute(tmp_path_factory):
    """Run a notebook as in a fresh checkout, with other values for names that its first cell sets.

    Cells that match `skip` are left out, and the code `instead` is added to the first cell.
    The notebooks share a kernel, since starting one takes longer than most of their cells.
    """
    folder = tmp_path_factory.mktemp("checkout") / "notebooks"
    folder.mkdir()
    kernel = KernelManager()
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND")
        for name in [name for name in os.environ if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL"))]:
            patch.delenv(name)
        kernel.start_kernel(cwd=folder)

    def run(number, *, skip=None, instead="", **settings):
        notebook = nbformat.read(NOTEBOOKS[number], as_version=4)
        cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        for name, value in settings.items():
            assigned = rf"(?m)^{name} = (\[\n[^\0]*?\n\]|.*)"
            cells[0].source, changed = re.subn(assigned, f"{name} = {value}", cells[0].source)
            assert changed == 1
        cells[0].source += f"\n{instead}"
        cells = [cell for cell in cells if not (skip and re.search(skip, cell.source))]
        notebook.cells = [nbformat.v4.new_code_cell(RESET), *cells]
        client = NotebookClient(notebook, km=kernel, timeout=600, store_widget_state=False)
        try:
            return check(client.execute())
        finally:
            client.kc.stop_channels()

    yield run
    kernel.shutdown_kernel(now=True)


@pytest.mark.parametrize("number", NOTEBOOKS)
def test_a_notebook_asks_a_question_and_ends_on_what_was_found_without_a_key(number, execute):
    committed = nbformat.read(NOTEBOOKS[number], as_version=4)
    code = [cell for cell in committed.cells if cell.cell_type == "code"]
    assert committed.cells[0].source.splitlines()[0].endswith("?")
    assert len(code) <= 10 and all(cell.execution_count for cell in code)
    assert any("image/png" in output.get("data", {}) for output in outputs(committed))
    assert execute(number) == check(committed) != ""


@pytest.mark.parametrize("kind", AWKWARD_RUNS)
def test_the_analysis_notebooks_work_on_an_awkward_run_and_leave_it_alone(kind, tmp_path, execute):
    folder = awkward_run(kind, tmp_path)
    replies = (folder / "replies.jsonl").read_bytes()
    skip = None if kind == "partial" else "report"  # The report's own tests cover the other kinds.
    found = [execute(number, skip=skip, RUN=f"Path({str(folder)!r})") for number in ("04", "09", "10")]
    assert all(found) and "scripted" in found[1] and "baseline/" not in "".join(found)
    assert ("Incomplete" in found[1]) == (kind == "partial")
    assert (folder / "replies.jsonl").read_bytes() == replies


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


def nothing_readable(folder):
    mathprobe.run("five", mathprobe.Model("mute", function=lambda _: {}), folder, progress=False)


@pytest.mark.parametrize(
    "make", [two_levels_and_a_model_that_fails, one_choice_with_no_reference, nothing_readable]
)
def test_the_probes_notebooks_work_on_an_awkward_run(make, tmp_path, execute):
    make(tmp_path)
    for number in ("07", "08"):
        found = execute(number, RUN=f"Path({str(tmp_path)!r})")
        assert found and not re.search("(?i)jev|smol", found)


def reply(request):
    if "## Your reply" in (text := loopback.text_of(request)):
        return loopback.chat('{"x": 0, "vx": 0, "vz": 1.9}')
    return loopback.chat('{"yes": 0.8}' if '"yes"' in text else '{"A": 0.7, "B": 0.1, "C": 0.1, "D": 0.1}')


SMALL = {
    "02": {"instead": "mine = [curling.Layout('guarded', [curling.Stone('yellow', 0.1, 0)])]"},
    "03": {"plan": '{"layouts": "standard", "only": "L01", "prompt": curling.Prompt()}'},
    "06": {"layouts": "curling.load_layouts()[:2]", "groups": '["G0"]'},
    "11": {"CASES": '{"groups": "G0", "only": "L01,L02"}'},
    "12": {"CASES": '{"layouts": curling.load_layouts()[:2], "groups": "G0", "attempts": 2}'},
}


@pytest.mark.parametrize("number", ["02", "03", "06", "07", "08", "11", "12"])
def test_a_notebook_takes_a_model_with_its_endpoint_and_price(number, server, tmp_path, execute):
    server.respond = reply
    study = "mathprobe" if number in ("07", "08") else "curling"
    price = (100, 0) if number == "08" else (1, 0)
    model = f"{study}.Model('openai/loop', api_base={server.url!r}, price={price})"
    given = {"MODEL": model} if number in ("07", "08", "11") else {"MODELS": f"[{model}]"}
    skip = r"FAMILIES, strict|contact_sheet\(|certify\(|browse|def tap"  # These cells ask no model.
    found = execute(number, skip=skip, RUN=f"Path({str(tmp_path)!r})", **given, **SMALL.get(number, {}))
    if number == "08":  # A reply costs $0.10, and the cap is $1.
        assert found and 0 < len(server.requests) <= 11
    else:
        assert "openai/loop" in found and server.requests
