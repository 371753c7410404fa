"""Look at figures, tables and reports as a paper would, for the tests of both studies."""

import itertools
import re
import shutil
import subprocess

import pytest
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from matplotlib.text import Text

LONG = "openrouter/some-laboratory/a-long-model-name-{}-$2026_$-preview"


def compile_tables(tables, folder, *, width=5.5, packages=r"\usepackage{booktabs}"):
    """Set the .tex files on a page so many inches wide, and return pdflatex's complaints of overfull boxes.

    The result is `folder / "paper.pdf"`. Without pdflatex, the test is skipped.
    """
    if not shutil.which("pdflatex"):
        pytest.skip("compiling the tables needs pdflatex and booktabs")
    body = [
        f"\\typeout{{TABLE {path.stem}}}\n{path.read_text('utf-8')}\n\\clearpage" for path in sorted(tables)
    ]
    assert body
    preamble = rf"\documentclass{{article}}\setlength{{\textwidth}}{{{width}in}}"
    source = "\n".join([preamble, packages, r"\begin{document}", *body, r"\end{document}"])
    (folder / "paper.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    assert done.returncode == 0, done.stdout[-2000:]
    parts = re.split(r"^TABLE (.*)", done.stdout, flags=re.MULTILINE)[1:]
    return [
        f"{name}: {complaint}"
        for name, log in zip(parts[::2], parts[1::2], strict=True)
        for complaint in re.findall(r"Overfull .*", log)
    ]


def texts(ax):
    """Every text of a figure, each on one line."""
    return [text.get_text().replace("\n", " ") for text in ax.figure.findobj(Text) if text.get_visible()]


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def dots(ax):
    """The value and the colour of each dot, from the top down."""
    marks = [
        (y, x, to_hex(color))
        for part in ax.findobj(PathCollection)
        for (x, y), color in zip(part.get_offsets().tolist(), part.get_edgecolors(), strict=True)
    ]
    return [mark[1:] for mark in sorted(marks)]


def assert_legible(ax):
    """Nothing is cut off, the data have room, and no two names overlap."""
    ax.figure.draw_without_rendering()
    page, key = ax.figure.bbox.padded(1), ax.get_legend()
    for part in ax.get_tightbbox(), ax.xaxis.label.get_window_extent():
        assert page.contains(*part.min) and page.contains(*part.max)
    assert ax.get_position().width > 0.3
    boxes = [text.get_window_extent() for text in [*ax.get_yticklabels(), *(key.get_texts() if key else [])]]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def opening(report):
    """The part of a report's page that shows before anything is unfolded."""
    return re.sub(r"(?s)<details.*?</details>", "", (report / "report.html").read_text("utf-8"))
