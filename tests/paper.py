"""Compile LaTeX tables as a paper would, for the tests of both studies' reports."""

import re
import shutil
import subprocess

import pytest

PREAMBLE = r"\documentclass{article}\setlength{\textwidth}{5.5in}"


def compile_tables(tables, folder, *, packages=r"\usepackage{booktabs}"):
    """Set the .tex files on a page 5.5 inches wide, and return pdflatex's complaints about overfull boxes.

    The result is `folder / "paper.pdf"`. Without pdflatex, the test is skipped.
    """
    if not shutil.which("pdflatex"):
        pytest.skip("compiling the tables needs pdflatex and booktabs")
    body = [
        f"\\typeout{{TABLE {path.stem}}}\n{path.read_text('utf-8')}\n\\clearpage" for path in sorted(tables)
    ]
    assert body
    source = "\n".join([PREAMBLE, packages, r"\begin{document}", *body, r"\end{document}"])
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
