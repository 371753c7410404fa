"""Write a report's tables, figures, methods and web page as files. The same input gives the same bytes."""

import atexit
import base64
import contextlib
import gc
import json
import re
import string
import tempfile
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from io import BytesIO
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jinja2
import matplotlib
import pandas as pd
from fontTools import subset
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from labkit import stats
from labkit.console import printable
from labkit.errors import InputError
from labkit.figures import CannotDrawError, Chart, Look
from labkit.files import StrPath, write_atomic
from labkit.models import BASELINE_PREFIX
from labkit.runlog import package_versions
from labkit.tables import PaperTable, listed, measured, player_names, to_csv, wrapped

Figures = Mapping[str, Callable[..., Axes]]  # By the name of their files.
_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 2}},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}
_SETTINGS: dict[Any, Any] = {
    "svg.hashsalt": "labkit",  # Fixed ids, so that the bytes repeat.
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3 fonts.
    "text.hinting": "no_hinting",  # Hinting is slow, and is for screens.
    "figure.constrained_layout.use": False,
    "figure.autolayout": False,
}
_COMMON = string.printable + "−–†→×…"
_HEIGHT = 510  # In points: a page of the article class, less a caption.
# A LaTeX table takes the first of these that fits: the type's size and the gap between columns, in points,
# the most digits in a line of text, and whether intervals stand under their values.
_FORMS = ((9, 10, 60, False), (8, 8, 30, False), (8, 6, 28, True), (7, 6, 24, True), (7, 6, 16, True))
_DIGIT = {9: 4.63, 8: 4.25, 7: 3.99}  # A digit's width in points, by the size of Computer Modern.
_ESCAPES = {char: "\\" + char for char in "&%$#_{}"} | {'"': "''", "–": "--", "—": "---", "’": "'"}
_ESCAPES |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_ESCAPES |= {"|": r"\textbar{}", "…": r"\dots{}", "†": r"\dag{}", "−": "$-$", "<": "$<$", ">": "$>$"}
_ESCAPES |= {"×": r"$\times$", "π": r"$\pi$", "≤": r"$\leq$", "≥": r"$\geq$", "±": r"$\pm$"}


class Section(NamedTuple):
    """One question that a report answers, as the page shows it."""

    name: str
    title: str
    reading: str
    table: str  # In HTML.
    pictures: list[tuple[str, float, str]]  # Each figure's name, width in inches, and PNG in base 64.


class Report:
    """Gathers the sections of a report, and writes its files.

    A study's `wording.toml` has the words of each section: its `title`, a `reading` that says how to read it,
    the paper table's `columns`, `headings`, `across` and `note`, and a `method` for the methods. Names in
    braces are filled in from `facts`.
    """

    def __init__(self, rows: pd.DataFrame, plots: ModuleType, facts: Mapping[str, Any], look: Look) -> None:
        # Mistakes in the options are refused before the slow work begins.
        Chart(rows.drop_duplicates(["model", "variant"]), **look)
        self.names = player_names(rows, look["labels"])
        known = {*self.names, *(model for model, _ in self.names), "mean of models"}
        for option, given in ("labels", look["labels"]), ("colors", look["colors"]):
            if unknown := [key for key in given or () if key not in known]:
                models = ", ".join(sorted(rows["model"].unique()))
                raise InputError(f"{option}: no model {unknown[0]!r} is in the results, only {models:.300}")
        self.look: Look = {**look, "labels": {**(look["labels"] or {}), **self.names}}
        self.plots, self.facts = plots, facts
        self.sections: dict[str, Section] = {}
        self.methods: list[str] = []  # Those of the sections so far.
        self._files: dict[str, str | bytes] = {}

    def add(self, key: str, table: pd.DataFrame, shown: pd.DataFrame, figures: Figures, **facts: Any) -> None:
        """Add a section, with `table` as its CSV and `shown` as its paper table. Empty parts are left out."""
        facts = {**self.facts, **facts}
        words = self.plots.WORDING["sections"][key]
        text = {part: words.get(part, "").format(**facts) for part in ("title", "reading", "note", "method")}
        name = _file_name(key.format(**facts))
        if len(table):
            self._files[f"tables/{name}.csv"] = to_csv(table)
        across = words.get("across")
        wanted = [column.format(**facts) for column in [*words.get("columns", []), *(across or [])[1:]]]
        columns = {column: words.get("headings", {}).get(column, "") for column in wanted if column in shown}
        html = ""
        if len(shown) and shown[list(columns)].count().any():
            paper = self.plots.table(shown, columns, labels=self.look["labels"], across=across)
            paper = PaperTable(paper.cells, _sentences([text["note"], facts.get("note", ""), paper.note]))
            markdown = f"{paper.laid_out('pipe', _markdown)}\n\n{_markdown(paper.note)}"
            self._files[f"tables/{name}.md"] = markdown.strip() + "\n"
            self._files[f"tables/{name}.tex"] = to_latex(paper, self.look["width"] or 5.5)
            html = paper._repr_html_()
        pictures = []
        for file, plot in figures.items():
            with contextlib.suppress(CannotDrawError), _no_collection():
                figure = plot(**self.look).figure.figure
                saved = _render(figure)
                for suffix, content in saved.items():
                    self._files[f"figures/{_file_name(file)}.{suffix}"] = content
                pictures.append((file, figure.get_figwidth(), base64.b64encode(saved["png"]).decode()))
        if html or pictures:
            self.sections[name] = Section(name, text["title"], text["reading"], html, pictures)
            self.methods.append(text["method"])

    def said(self, **applies: Any) -> list[str]:
        """Those sentences of the study's methods, or of the statistics', that apply."""
        sentences = stats.METHODS | self.plots.WORDING["methods"]
        return [sentences[name].format(**self.facts) for name, does in applies.items() if does]

    def write(
        self,
        out: StrPath,
        lead: Sequence[str],
        methods: Iterable[Iterable[str]],
        listings: Mapping[str, str],
        **page: Any,
    ) -> Path:
        """Write the files. The page opens on its `findings` and the first five `lead` sections."""
        paragraphs = list(filter(None, map(_sentences, methods)))
        quoted = {name: "\n".join(map(printable, text.splitlines())) for name, text in listings.items()}
        blocks = [f"{_markdown(name)}\n\n{textwrap.indent(text, '    ')}" for name, text in quoted.items()]
        files = self._files | {"methods.md": "\n\n".join([*map(_markdown, paragraphs), *blocks]) + "\n"}
        page |= self.plots.WORDING["page"] | {"methods": paragraphs, "listings": quoted}
        opened = [self.sections[name] for name in lead if name in self.sections][:5]
        source = Path(__file__).with_name("report.jinja").read_text("utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True)
        files["report.html"] = template.render(page, opened=opened, sections=self.sections.values())
        # What an earlier report wrote and this one does not would pass for current.
        listing = Path(out, ".files")
        for name in listing.read_text("utf-8").split() if listing.exists() else []:
            if name not in files and re.fullmatch(r"(tables|figures)/[\w-]+\.\w+", name):
                Path(out, name).unlink(missing_ok=True)
        for name, content in {**files, listing.name: "\n".join(files)}.items():
            write_atomic(Path(out, name), content)
        return Path(out)


def provenance(rows: pd.DataFrame) -> Iterator[str]:
    """What follows a player's name in the methods: its settings, who served it, and when."""
    rows = rows.reindex(columns=["model", "variant", "differences", "served_by", "host", "time"])
    model, variant, differences = rows.iloc[0, :3]
    settings = "" if variant == "default" else variant
    if pd.notna(differences) and (differing := json.loads(differences)):
        # A server's address is of no use to a reader, and may be private.
        words = {"endpoint": "a custom endpoint", "layouts": "the {1} layouts"}
        settings = ", ".join(words.get(key, "{}={}").format(key, value) for key, value in differing.items())
    if model.startswith(BASELINE_PREFIX):
        yield "is a scripted baseline, not a language model. It"
    yield f"ran with {settings or 'default settings'}."

    def known(column: str) -> list[str]:
        return sorted({name for cell in rows[column].dropna().unique() for name in str(cell).split(", ")})

    if served := known("served_by"):
        yield f"It was served as {listed(served)}{', a mix of model versions' if served[1:] else ''}."
    if hosts := known("host"):
        yield f"It was hosted by {listed(hosts)}."
    if days := sorted({time[:10] for time in known("time")}):
        yield f"Its replies date from {' to '.join(dict.fromkeys([days[0], days[-1]]))} (UTC)."


def software(collected: Iterable[Mapping[str, str]] = ()) -> list[str]:
    """The sentences on the package versions with which replies were `collected`, and on the present ones."""
    uses = [("Replies were collected with", versions) for versions in collected]
    uses.append(("The analysis used", package_versions()))
    return [f"{use} {listed(map(' '.join, versions.items()))}." for use, versions in uses]


def _sentences(sentences: Iterable[str]) -> str:
    return " ".join(printable(" ".join(sentences)).split())


def _file_name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)


def _markdown(text: str) -> str:
    """Text that Markdown shows as it is. An interval and "< 0.001" need no escapes, and get none."""
    return re.sub(r"[\\`*|$~]|(?<![^\W_])_|_(?![^\W_])|<(?! )|&(?=#?\w+;)|\](?=[(\[:])", r"\\\g<0>", text)


def _render(figure: Figure) -> dict[str, bytes]:
    """A figure's file in each format, by suffix."""
    # A PDF embeds a small cut of a font several times faster than the whole, and that is most of its time.
    for text in figure.findobj(Text):
        if text.get_fontfamily() == ["sans-serif"] and set(text.get_text()) <= set(_COMMON):
            font = text.get_fontproperties()
            # findfont keeps its argument as the key of a cache, so it must not get one that then changes.
            if (whole := font_manager.findfont(font.copy())).endswith("DejaVuSans.ttf"):
                font.set_file(_cut(whole))
    saved = {}
    with matplotlib.rc_context(_SETTINGS):
        figure.set_dpi(300)
        if engine := figure.get_layout_engine():  # Left in place, it would have every format drawn twice.
            engine.execute(figure)
            figure.set_layout_engine(None)
        for suffix, options in _FORMATS.items():
            figure.savefig(buffer := BytesIO(), format=suffix, dpi=300, **options)
            saved[suffix] = buffer.getvalue()
    return saved


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """A figure makes so many objects that the garbage collector would go through all of Python's midway."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@cache
def _cut(font: str) -> str:
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    options = subset.Options(legacy_kern=True, glyph_names=True, hinting=False)
    options.drop_tables += ["FFTM", "MATH", "GSUB", "GPOS", "GDEF"]
    with subset.load_font(font, options) as loaded:
        cutter = subset.Subsetter(options)
        cutter.populate(text=_COMMON)
        cutter.subset(loaded)
        subset.save_font(loaded, f"{folder.name}/cut.ttf", options)
    return f"{folder.name}/cut.ttf"


def to_latex(paper: PaperTable, width: float) -> str:
    """A table for pdflatex that is at most so many inches wide. It needs no package, but uses booktabs."""
    rows, numeric = paper.grid()
    columns = [[_settable(cell) for cell in column] for column in zip(*rows, strict=True)]
    return "\\par\\medskip\n".join(_tabulars(columns, numeric, _settable(paper.note), 72 * width - 4))


def _tabulars(columns: list[list[str]], numeric: list[bool], note: str, room: float) -> list[str]:
    """Set columns that start with their headings, in as few tabulars as fit `room` points and a page."""
    for size, gap, most, stacked in _FORMS:
        blocks = [_lines(*column, most, stacked) for column in zip(columns, numeric, strict=True)]
        digits = sum(max(measured(line) for cell in block for line in cell) for block in blocks)
        if (used := digits * _DIGIT[size] + gap * (len(columns) - 1)) <= room:
            break
    names = [*numeric, True].index(True)
    if used > room and names > 2:  # The columns that name the rows become two, for each half to repeat.
        joined = [", ".join(row) for row in zip(*columns[1:names], strict=True)]
        return _tabulars([columns[0], joined, *columns[names:]], numeric[names - 2 :], note, room)
    if used > room and len(columns) > 2:
        names = min(names or 1, len(columns) - 2)
        middle = (names + len(columns)) // 2
        rest = columns[:names] + columns[middle:], numeric[:names] + numeric[middle:]
        return _tabulars(columns[:middle], numeric[:middle], note, room) + _tabulars(*rest, note, room)
    headings, *rows = zip(*blocks, strict=True)
    foot = wrapped(note, max(used, room / 2) / _DIGIT[size])
    sides = "".join("r" if number else "l" for number in numeric)
    pages: list[list[str]] = []
    left = 0.0
    for row in rows:
        if (height := 3 + (size + 2) * max(map(len, row))) > left:
            pages.append([])
            left = _HEIGHT - (size + 2) * (2 + len(foot) + max(map(len, headings)))
        pages[-1].append(" & ".join(map(_stack, row, sides)) + r" \\")
        left -= height
    start = "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")) + "%\n"
    start += rf"\fontsize{{{size}}}{{{size + 2}}}\selectfont\setlength{{\tabcolsep}}{{{gap // 2}pt}}\noindent"
    start += "\n" + rf"\begin{{tabular}}{{@{{}}{sides}@{{}}}}" + "\n\\toprule\n"
    start += " & ".join(_stack(lines, side, "b") for lines, side in zip(headings, sides, strict=True))
    end = rf"\multicolumn{{{len(sides)}}}{{@{{}}l@{{}}}}{{{_stack(foot, 'l')}}}" + "\n" if note else ""
    # Rows of several lines need parting.
    between = "\\noalign{\\smallskip}\n" if any(cell[1:] for row in rows for cell in row) else "\n"
    return [
        f"{{{start} \\\\\n\\midrule\n{between.join(page)}\n\\bottomrule\n{end}\\end{{tabular}}}}%\n"
        for page in pages
    ]


def _lines(column: list[str], numeric: bool, most: float, stacked: bool) -> list[list[str]]:
    """The lines of each cell of a column. The heading wraps to the width of the cells."""
    heading, *cells = column
    most = 60 if numeric else most
    body = [re.split(r" (?=\[)", cell) if numeric and stacked else wrapped(cell, most) for cell in cells]
    widest = max(measured(line) for cell in [*body, heading.split()] for line in cell)
    return [wrapped(heading, max(min(widest, most), 8)), *body]


def _stack(lines: list[str], side: str, align: str = "t") -> str:
    # After a row's end, LaTeX would take a bracket or a star as part of that command.
    texts = [re.sub(r"^[\[*]", r"{}\g<0>", line.translate(str.maketrans(_ESCAPES))) for line in lines]
    joined = r"\\".join(texts)
    return rf"\begin{{tabular}}[{align}]{{@{{}}{side}@{{}}}}{joined}\end{{tabular}}" if lines[1:] else joined


def _settable(text: str) -> str:
    """The text with the code point, such as (U+6A21), of each character that pdflatex cannot set."""

    def known(char: str) -> bool:
        is_accented = "À" <= char <= "ÿ" and bool(unicodedata.decomposition(char))
        return char.isascii() or char in _ESCAPES or is_accented

    return "".join(char if known(char) else f"(U+{ord(char):04X})" for char in text)
