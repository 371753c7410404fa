import re
import shutil
from pathlib import Path

import nbformat
import pytest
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
    fresh = nbformat.read(shutil.copy(path, tmp_path), as_version=4)
    NotebookClient(fresh, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    for notebook in (committed, fresh):
        assert not [
            output.text for output in outputs(notebook) if re.search(r"\wWarning: ", output.get("text", ""))
        ]
