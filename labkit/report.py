"""Write a report's tables, figures, methods and web page as files. The same input gives the same bytes."""

import base64
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from labkit.files import FORMULA_STARTS, StrPath, write_atomic
from labkit.latex import to_latex
from labkit.tables import escape_markdown, to_html, to_markdown
from labkit.tables import printable as printable
from labkit.tables import to_text as to_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNWRITABLE = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Section:
    """One question that a report answers. A section with no rows and no figure is left out.

    Args:
        name: The name of the table's files, and of the section's anchor in `report.html`.
        title: The heading.
        reading: A sentence or two on how to read the table and figures.
        table: Every row and column, for the CSV.
        paper: What Markdown, LaTeX and HTML show, usually from `paper_table`. The default is `table`.
            If it has no rows, only the CSV is written.
        figures: The figures, by the name of their files.
        note: A line printed under the table in every format but CSV, such as that the run is incomplete.
    """

    name: str
    title: str
    reading: str
    _: KW_ONLY
    table: pd.DataFrame | None = None
    paper: pd.DataFrame | None = None
    figures: Mapping[str, "Figure"] = field(default_factory=dict)
    note: str = ""


def write_report(
    out: StrPath,
    sections: Iterable[Section],
    *,
    title: str,
    methods: str,
    warning: str = "",
    listings: Mapping[str, str] | None = None,
) -> Path:
    """Write `report.html`, `methods.md`, `tables/NAME.{csv,md,tex}` and `figures/NAME.{pdf,svg,png}`.

    Files that an earlier report wrote and this one does not are removed, since they would pass for current.

    Args:
        out: The folder to write to.
        sections: What the report holds, in order.
        title: The heading of the web page.
        methods: Plain text, with a blank line between paragraphs.
        warning: What a reader must know first. It stands at the top of the web page.
        listings: Texts to quote exactly after the methods, such as a prompt, by their captions.

    Returns:
        The folder.
    """
    from labkit import figures as rendering  # Here, since the runner imports this module and draws nothing.

    files: dict[str, str | bytes] = {}
    shown = []
    for section in sections:
        table, pictures = "", []
        if section.table is not None and len(section.table):
            paper = section.table if section.paper is None else section.paper
            note, stem = printable(section.note), f"tables/{section.name}"
            files[f"{stem}.csv"] = to_csv(section.table)
            if len(paper):
                files[f"{stem}.md"] = to_markdown(paper) + (f"\n{escape_markdown(note)}\n" if note else "")
                files[f"{stem}.tex"] = to_latex(paper, note=note)
                table = to_html(paper)
        for name, figure in section.figures.items():
            saved = rendering.render(figure)
            files |= {f"figures/{name}.{suffix}": content for suffix, content in saved.items()}
            pictures.append((name, figure.get_figwidth(), base64.b64encode(saved["png"]).decode()))
        if table or pictures:
            shown.append((section, table, pictures))
    paragraphs = [" ".join(printable(text).split()) for text in methods.split("\n\n") if text.strip()]
    quoted = {
        printable(name): "\n".join(map(printable, text.splitlines()))
        for name, text in (listings or {}).items()
    }
    blocks = [f"{escape_markdown(name)}\n\n{textwrap.indent(text, '    ')}" for name, text in quoted.items()]
    files["methods.md"] = "\n\n".join([*map(escape_markdown, paragraphs), *blocks]) + "\n"
    files["report.html"] = _page(
        title=title, warning=warning, sections=shown, methods=paragraphs, listings=quoted
    )
    return _replace(Path(out), files)


def to_csv(table: pd.DataFrame) -> str:
    """Write a table as CSV, at full precision.

    Text that a spreadsheet would run as a formula gets an apostrophe before it. NUL and lone surrogates,
    which CSV readers stop at, become U+FFFD.
    """
    return "".join(csv_pieces(table))


def csv_pieces(table: pd.DataFrame) -> Iterator[str]:
    """Yield `to_csv` a thousand rows at a time, for tables too large to copy."""

    def guard(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip("' ").startswith(FORMULA_STARTS) + _UNWRITABLE.sub("\ufffd", cell)

    yield "\ufeff"  # Excel needs the BOM to see UTF-8.
    for start in range(0, max(len(table), 1), 1000):
        piece = table.iloc[start : start + 1000].copy()
        for place, kind in enumerate(piece.dtypes):
            if not pd.api.types.is_numeric_dtype(kind):
                piece.isetitem(
                    place, pd.array([guard(cell) for cell in piece.iloc[:, place].tolist()], object)
                )
        yield piece.rename(columns=guard).to_csv(index=False, header=not start, lineterminator="\r\n")


def _page(**content: Any) -> str:
    import jinja2

    source = Path(__file__).with_name("report.jinja").read_text("utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True).render(content)


def _replace(out: Path, files: Mapping[str, str | bytes]) -> Path:
    listing = out / ".files"
    for name in listing.read_text().split() if listing.exists() else []:
        if name not in files and re.fullmatch(r"(tables|figures)/[\w-]+\.\w+", name):
            (out / name).unlink(missing_ok=True)
    for name, content in {**files, listing.name: "\n".join(files)}.items():
        write_atomic(out / name, content)
    return out
