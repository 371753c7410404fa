"""Tables, figures and a methods paragraph as files. The same input gives the same bytes."""

import io
import numbers
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from labkit.files import FORMULA_STARTS, StrPath, write_atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NO_DATES: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "−": "$-$",
    "–": "--",
    "×": r"$\times$",
    "±": r"$\pm$",
    "π": r"$\pi$",
}


def write_report(
    out: StrPath, *, tables: Mapping[str, pd.DataFrame], figures: Mapping[str, "Figure"], methods: str
) -> Path:
    """Write `tables/NAME.{csv,md,tex}`, `figures/NAME.{pdf,svg,png}` and `methods.md` under `out`.

    Files that an earlier report wrote there and this one does not are removed: they would pass for current.
    """
    import matplotlib

    files: dict[str, str | bytes] = {"methods.md": re.sub(r"([\\<\[`*$])", r"\\\1", methods.strip()) + "\n"}
    for name, table in tables.items():
        for suffix, render in (("csv", to_csv), ("md", to_markdown), ("tex", to_latex)):
            files[f"tables/{name}.{suffix}"] = render(table)
    # Fixed ids in SVG; TrueType in PDF, as journals refuse Type 3 fonts.
    with matplotlib.rc_context({"svg.hashsalt": "labkit", "pdf.fonttype": 42}):
        for name, figure in figures.items():
            for suffix, metadata in _NO_DATES.items():
                figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=300, metadata=metadata)
                files[f"figures/{name}.{suffix}"] = buffer.getvalue()
    out = Path(out)
    listing = out / ".files"
    for name in listing.read_text().split() if listing.exists() else []:
        if name not in files and re.fullmatch(r"(tables|figures)/[\w-]+\.\w+", name):
            (out / name).unlink(missing_ok=True)
    for name, content in {**files, listing.name: "\n".join(files)}.items():
        write_atomic(out / name, content)
    return out


def printable(text: object) -> str:
    """Text on one line, with no control character that could steer a terminal."""
    return "".join(char if char.isprintable() else " " for char in str(text))


def to_csv(table: pd.DataFrame) -> str:
    """Full precision. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    return "".join(csv_pieces(table))


def csv_pieces(table: pd.DataFrame) -> Iterator[str]:
    """`to_csv` a thousand rows at a time, for tables too large to copy."""

    def guard(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip("' ").startswith(FORMULA_STARTS) else cell

    yield "\ufeff"  # Excel needs the BOM to see UTF-8.
    for start in range(0, max(len(table), 1), 1000):
        guarded = table.iloc[start : start + 1000].astype(object).map(guard).rename(columns=guard)
        yield guarded.to_csv(index=False, header=not start, lineterminator="\r\n")


def to_markdown(table: pd.DataFrame) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", text).replace("&", "&amp;").replace("<", "&lt;")

    head, *rows = ([escape(cell) for cell in row] for row in _cells(table))
    rule = ["---:" if side == "r" else "---" for side in _alignment(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, rule, *rows])


def to_latex(table: pd.DataFrame) -> str:
    """A `tabular` that plain pdflatex compiles with no package. Other scripts appear as code points."""

    def escape(char: str) -> str:
        accented = "À" <= char <= "ÿ" and unicodedata.decomposition(char)
        return _LATEX.get(char) or (char if char.isascii() or accented else f"(U+{ord(char):04X})")

    head, *rows = (" & ".join("".join(map(escape, cell)) for cell in row) + r" \\" for row in _cells(table))
    begin = rf"\begin{{tabular}}{{{_alignment(table) or 'l'}}}"
    return "\n".join([begin, r"\hline", head, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def to_text(table: pd.DataFrame) -> str:
    """For a terminal, with no control character from a name or a reply."""
    rows = _cells(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if side == "r" else str.ljust for side in _alignment(table)]
    lines = (
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def _alignment(table: pd.DataFrame) -> str:
    return "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in table.dtypes)


def _cells(table: pd.DataFrame) -> list[list[str]]:
    """The header and the rows, to three decimals, or one in the columns named in `table.attrs["points"]`."""
    in_points = table.attrs.get("points", ())
    columns = [
        [_cell(name, 0), *(_cell(value, 1 if name in in_points else 3) for value in values)]
        for name, values in table.items()
    ]
    return [list(row) for row in zip(*columns, strict=True)] or [[]]


def _cell(value: Any, decimals: int) -> str:
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        text = f"{value:z.{decimals}f}"
        return f"{value:.2g}" if decimals > 1 and abs(float(value)) > 1e-12 and not float(text) else text
    return printable(value)
