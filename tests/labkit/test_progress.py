"""A run in a real Jupyter kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"
RUN = """
import os, signal, time
from small_runs import run

def player(turn):
    if turn.text == "case G3":
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.3)
    return "no throw"

run(player, {folder!r}, {cases}, concurrency=1, progress=True);
"""


def test_a_notebook_gets_a_widget_that_is_not_saved_no_red_text_and_a_short_interrupt(tmp_path):
    shown = []

    class Client(NotebookClient):
        def process_message(self, message, *arguments):
            shown.extend(message["content"].get("data", {}))
            return super().process_message(message, *arguments)

    root = Path(__file__).parents[2]
    sources = [f"import sys; sys.path[:0] = {[str(root), str(root / 'tests')]}"]
    sources += [RUN.format(cases=cases, folder=str(tmp_path)) for cases in (3, 6)]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    Client(notebook, allow_errors=True, store_widget_state=False).execute()
    _, finished, interrupted = (cell.outputs for cell in notebook.cells)
    assert shown.count(WIDGET) == 2 and WIDGET not in nbformat.writes(notebook)
    assert {output.name for output in finished + interrupted if output.output_type == "stream"} == {"stdout"}
    assert "3 new replies" in finished[-1].text
    [line] = interrupted[-1].traceback
    assert line.startswith("Interrupted")
