import re
from pathlib import Path

import nbformat
import pytest
from awkward_runs import AWKWARD_RUNS, awkward_run
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def outputs(notebook):
    return [output for cell in notebook.cells if cell.cell_type == "code" for output in cell.outputs]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_without_a_key_and_is_committed_with_its_pictures(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    committed = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in committed.cells if cell.cell_type == "code")
    assert any("image/png" in output.get("data", {}) for output in outputs(committed))
    execute(nbformat.read(path, as_version=4), tmp_path)
    assert not warnings_in(committed)


def execute(notebook, root):
    """Run a notebook as in a fresh checkout, whose runs/ is beside its notebooks/."""
    (root / "notebooks").mkdir()
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": root / "notebooks"}}).execute()
    assert not warnings_in(notebook)


def warnings_in(notebook):
    return [output.text for output in outputs(notebook) if re.search(r"\wWarning: ", output.get("text", ""))]


@pytest.mark.parametrize("kind", AWKWARD_RUNS)
def test_the_analysis_notebooks_work_on_an_awkward_run_and_leave_it_alone(kind, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    folder = awkward_run(kind, tmp_path / "runs/mine")
    replies = (folder / "replies.jsonl").read_bytes()
    cells = []  # The two share a kernel, since starting one takes as long as their cells.
    for path in (path for path in NOTEBOOKS if path.name.startswith(("04", "09"))):
        code = [cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
        code[0], changed = re.subn(r'(?m)^RUN = Path\("../runs/.*', 'RUN = Path("../runs/mine")', code[0])
        assert changed == 1
        cells += [nbformat.v4.new_code_cell(source) for source in code if "mathprobe" not in source]
    execute(nbformat.v4.new_notebook(cells=cells), tmp_path)
    assert (folder / "replies.jsonl").read_bytes() == replies
    assert "baseline/" not in (folder / "report/report.html").read_text("utf-8")
