"""Tables in LaTeX that fit the text block of a paper.

pandas writes the `tabular`. This module decides where text wraps, since LaTeX's packages for that would
have to be loaded by the reader's document. The tables use booktabs if it is loaded, and need no package.
"""

import math
import re
import unicodedata

import numpy as np
import pandas as pd

from labkit.tables import as_text

WIDTH, HEIGHT = 392, 510  # In points: just inside 5.5 in, and a page of the article class less a caption.
# A table takes the first of these that fits: the type's size, the gap between columns in points, and whether
# intervals stand under their values.
_FORMS = ((9, 10, False), (8, 8, False), (9, 10, True), (8, 8, True), (8, 4, True), (7, 4, True))
_STACK = re.compile(r" (?=[\[(])")
_LEAST_TEXT = 24  # A column of text is not wrapped to less than this many digits' width.
_DIGIT = {9: 4.63, 8: 4.25, 7: 3.99}  # A digit's width in points, by the size of Computer Modern.
_WIDTHS = {  # Upper bounds in digits. Other capitals count as 1.6, and anything else as 1.12.
    **dict.fromkeys("0123456789aceogsz/$–†", 1.0),
    **dict.fromkeys(".,:;[]il!'|", 0.57),
    **dict.fromkeys(" -fj", 0.68),
    **dict.fromkeys("()rt", 0.8),
    **dict.fromkeys("+<>=±×−≤≥&@%#mw", 1.68),
    **dict.fromkeys("MW…—", 2.4),
}
_ESCAPES = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    '"': "''",
    "–": "--",
    "—": "---",
    "’": "'",
    "…": r"\dots{}",
    "†": r"\dag{}",
    "−": "$-$",
    "<": "$<$",
    ">": "$>$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "×": r"$\times$",
    "±": r"$\pm$",
    "π": r"$\pi$",
}
_PLAIN_RULES = "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom"))


def to_latex(table: pd.DataFrame, *, note: str = "") -> str:
    """Write a table for pdflatex, at most 5.5 inches wide.

    Long names and headings wrap. If that is not enough, the type gets smaller and intervals move under
    their values. A table that is still too wide, or is taller than a page, is cut into several.

    Args:
        table: The table, usually from `paper_table`.
        note: A line to print under it.

    Returns:
        LaTeX for `\\input`. Characters that pdflatex cannot set appear as code points, such as (U+6A21).
    """
    headings, rows, numeric = as_text(table, "−")
    cells = np.array([[_settable(cell) for cell in row] for row in [headings, *rows]], dtype=object)
    parts = _tabulars(cells, np.array(numeric, dtype=bool), _settable(note)) if headings else []
    return "\\par\\medskip\n".join(parts)


def _tabulars(cells: np.ndarray, numeric: np.ndarray, note: str) -> list[str]:
    """Set the cells, whose first row is the headings, in as few tabulars as will fit."""
    for size, gap, stacked in _FORMS:
        least, most = np.array([_limits(*column, stacked) for column in zip(cells.T, numeric, strict=True)]).T
        spare = (WIDTH - gap * (len(numeric) - 1)) / _DIGIT[size] - least.sum()
        if spare >= 0:
            break
    else:
        # Each half repeats the columns that name the rows.
        names = min(2, int(np.argmax(numeric)) or 1, len(numeric) - 2)
        halves = [np.r_[:names, half] for half in np.array_split(np.arange(names, len(numeric)), 2)]
        return [part for half in halves for part in _tabulars(cells[:, half], numeric[half], note)]
    widths = least
    for wanting in (~numeric, numeric):  # Spare room goes to long names first, and then to headings.
        wanted = (most - least) * wanting
        given = wanted * min(1, spare / (wanted.sum() or 1))
        widths, spare = widths + given, spare - given.sum()

    def height(row: np.ndarray) -> float:
        parts = max(len(_STACK.split(cell)) for cell in ["", *row[numeric]]) if stacked else 1
        return 3 + (size + 2) * max(parts, *map(_lines, row, widths))

    room = HEIGHT - height(cells[0]) - (size + 2) * (1 + _lines(note, widths.sum()))
    pages: list[list[np.ndarray]] = [[]]
    used = 0.0
    for row in cells[1:]:
        if pages[-1] and used + height(row) > room:
            pages, used = [*pages, []], 0.0
        pages[-1].append(row)
        used += height(row)
    return [_tabular([cells[0], *page], numeric, widths, (size, gap, stacked), note) for page in pages]


def _limits(column: np.ndarray, numeric: bool, stacked: bool) -> tuple[float, float]:
    """The least and the most width that a column can use, in digits."""
    heading, *cells = column
    if numeric and stacked:
        cells = [piece for cell in cells for piece in _STACK.split(cell)]
    body = max(map(_width, cells), default=0)
    word = min(max(map(_width, heading.split()), default=0), _LEAST_TEXT)
    return max(word, min(body, _LEAST_TEXT * (1 + numeric))), max(body, _width(heading))


def _tabular(
    rows: list[np.ndarray], numeric: np.ndarray, widths: np.ndarray, form: tuple[int, int, bool], note: str
) -> str:
    size, gap, stacked = form

    def box(text: str, width: float, right: bool, heading: bool) -> str:
        if _width(text) <= width + 1e-6 and not (stacked and right and _STACK.search(text)):
            # After a row's end, LaTeX would take a bracket or a star as part of that command.
            return "{}" * text.startswith(("[", "*")) + _escape(text)
        wrapped = " ".join(r"\allowbreak{}".join(map(_escape, _pieces(word, width))) for word in text.split())
        wrapped = _STACK.sub(r"\\\\{}", wrapped) if right and not heading else wrapped
        side, align = "left" if right else "right", "b" if heading else "t"
        return rf"\parbox[{align}]{{{width * _DIGIT[size]:.1f}pt}}{{\ragged{side}\strut {wrapped}\strut}}"

    headings, *body = (
        [box(*cell, number == 0) for cell in zip(row, widths, numeric, strict=True)]
        for number, row in enumerate(rows)
    )
    sides = "".join("r" if number else "l" for number in numeric)
    frame = pd.DataFrame(body, columns=headings, dtype=object)
    tabular = frame.to_latex(index=False, escape=False, column_format=f"@{{}}{sides}@{{}}")
    if any(r"\parbox" in cell for row in body for cell in row):  # Rows of several lines need parting.
        tabular = re.sub(r"\\\\\n(?!\\midrule|\\bottomrule)", r"\\\\\\noalign{\\smallskip}\n", tabular)
    if note:
        line = box(note, max(0.95 * widths.sum() + len(widths), _LEAST_TEXT), False, False)
        end = r"\end{tabular}"
        tabular = tabular.replace(end, rf"\multicolumn{{{len(sides)}}}{{@{{}}l@{{}}}}{{{line}}}" + f"\n{end}")
    font = rf"\fontsize{{{size}}}{{{size + 2}}}\selectfont\setlength{{\tabcolsep}}{{{gap // 2}pt}}"
    return f"{{{_PLAIN_RULES}%\n{font}\\noindent\n{tabular.rstrip()}}}%\n"


def _pieces(word: str, width: float) -> list[str]:
    """Cut a word that is wider than its column, after punctuation where it has some."""
    if _width(word) <= width:
        return [word]
    parts = re.findall(r"[^-/_.,:=)]*.", word)
    return [piece for part in parts for piece in ([part] if _width(part) <= width else part)]


def _lines(text: str, width: float) -> int:
    """How many lines the text takes at most, allowing for ragged ends."""
    return 1 if _width(text) <= width + 1e-6 else math.ceil(1.1 * _width(text) / width)


def _width(text: str) -> float:
    return sum(_WIDTHS.get(char, 1.6 if char.isupper() else 1.12) for char in text)


def _settable(text: str) -> str:
    def known(char: str) -> bool:
        return (
            char.isascii()
            or char in _ESCAPES
            or ("À" <= char <= "ÿ" and bool(unicodedata.decomposition(char)))
        )

    return "".join(char if known(char) else f"(U+{ord(char):04X})" for char in text)


def _escape(text: str) -> str:
    return text.translate(str.maketrans(_ESCAPES))
