"""Tables for people to read: in a paper, on a web page or in a terminal. `latex.py` sets them in LaTeX."""

import html
import itertools
import numbers
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

_P_VALUE = re.compile(r"(\w+_)?p(_holm)?")
_NUMBERS = re.compile(r"([-+\d.,\[\]%–† ]|[<>] |(?<=\d)e|inf| to |\(p [<=] [\d.]+\))*")


def paper_table(
    table: pd.DataFrame, columns: Mapping[str, str], *, decimals: int | None = None
) -> pd.DataFrame:
    """Choose and format the columns that a paper prints.

    Args:
        table: The full table.
        columns: For each heading, the name of a column, or three names with spaces between them: a value
            and the ends of its interval. A fourth name adds a p-value. A heading whose value is absent or
            empty throughout is left out.
        decimals: The decimals of every fraction. The default is one for the columns listed in
            `table.attrs["points"]` and three for the rest. P-values (`p`, `p_holm`, `..._p`) have three.

    Returns:
        A table of text with the same index, with cells such as "47.9 [38.1, 57.9]" and "< 0.001".

    Example:
        >>> paper_table(board, {"Model": "model", "Score": "score low high"})
    """
    shown = {}
    for heading, names in columns.items():
        name, *ends = [names] if names in table else names.split()
        if name not in table:
            continue
        places = _decimals(table, name) if decimals is None else decimals
        cells = [
            _p_value(value) if _P_VALUE.fullmatch(name) else _cell(value, places) for value in table[name]
        ]
        if ends:
            lows, highs = ([_cell(value, places) for value in table[end]] for end in ends[:2])
            cells = [
                f"{cell} [{low}, {high}]" if cell and low and high else cell
                for cell, low, high in zip(cells, lows, highs, strict=True)
            ]
        if ends[2:]:
            tests = (f" (p {'= ' * p[0].isdigit()}{p})" if p else "" for p in map(_p_value, table[ends[2]]))
            cells = [cell and cell + test for cell, test in zip(cells, tests, strict=True)]
        if any(cells):
            shown[printable(heading)] = cells
    return pd.DataFrame(shown, index=table.index)


def printable(text: object) -> str:
    """Return text on one line, with no control character that could steer a terminal."""
    return "".join(char if char.isprintable() else " " for char in str(text))


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 case" and "1,200 cases"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_text(table: pd.DataFrame, minus: str = "-") -> tuple[list[str], list[list[str]], list[bool]]:
    """Return a table's headings, its rows as text, and for each column whether it holds only numbers."""
    columns = [[_cell(value, _decimals(table, name)) for value in values] for name, values in table.items()]
    numeric = [all(map(_NUMBERS.fullmatch, column)) for column in columns]
    for column in itertools.compress(columns, numeric):
        column[:] = [re.sub(r"(?<!\w)-", minus, cell) for cell in column]
    return list(map(printable, table.columns)), [list(row) for row in zip(*columns, strict=True)], numeric


def to_text(table: pd.DataFrame) -> str:
    """Lay a table out for a terminal, with no control character from a name or a reply."""
    headings, rows, numeric = as_text(table)
    return _tabulate([headings, *rows], [], numeric, "plain")


def to_markdown(table: pd.DataFrame) -> str:
    """Write a table in Markdown, with its text escaped."""
    headings, rows, numeric = as_text(table)
    headings, *rows = ([escape_markdown(cell) for cell in row] for row in [headings, *rows])
    return _tabulate(rows, headings, numeric, "pipe") + "\n"


def to_html(table: pd.DataFrame) -> str:
    """Write a table in HTML, with its text escaped."""
    headings, rows, numeric = as_text(table, "−")
    rows = [
        [
            cell.replace(" (p", "<br>(p") if number else html.escape(cell)
            for cell, number in zip(row, numeric, strict=True)
        ]
        for row in rows
    ]
    markup = _tabulate(rows, list(map(html.escape, headings)), numeric, "unsafehtml")
    return markup.replace("< ", "&lt; ")


def escape_markdown(text: str) -> str:
    """Return text that Markdown shows as it is. An interval and "< 0.001" need no escapes, and get none."""
    return re.sub(r"[\\`*|$~]|(?<![^\W_])_|_(?![^\W_])|<(?! )|&(?=#?\w+;)|\](?=[(\[:])", r"\\\g<0>", text)


def _tabulate(rows: list[list[str]], headings: list[str], numeric: list[bool], form: str) -> str:
    from tabulate import tabulate  # Here, so that a command that prints no table does not wait for it.

    sides = ["right" if number else "left" for number in numeric] if rows else None
    return tabulate(rows, headings, form, colalign=sides, disable_numparse=True)


def _decimals(table: pd.DataFrame, name: object) -> int:
    return 1 if name in table.attrs.get("points", ()) else 3


def _p_value(value: Any) -> str:
    return "" if pd.isna(value) else "< 0.001" if value < 0.001 else f"{value:.3f}"


def _cell(value: Any, decimals: int) -> str:
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        text = f"{value:z.{decimals}f}"
        # A small cost or probability must not read as zero.
        return f"{value:.2g}" if decimals > 2 and abs(float(value)) > 1e-12 and not float(text) else text
    return printable(value)
