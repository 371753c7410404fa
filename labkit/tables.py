"""Tables for people to read, and the short names that players have in tables and figures alike."""

import html
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from labkit.console import printable
from labkit.errors import InputError, check
from labkit.files import FORMULA_STARTS
from labkit.replies import storable

Labels = Mapping[Any, str]
Columns = Sequence[str] | Mapping[str, str]
FLAG = "†"
MEAN_PREFIX = "mean of "
# A date such as 20250514 is no hash.
_HASH = re.compile(r"(?!20\d{6}$)(?=.{8,}$)[0-9a-f]+")
_P_VALUE = re.compile(r"(\w+_)?p(_holm)?")
_NUMBERS = re.compile(r"([-−+\d.,\[\]† ]|< |(?<=\d)e|inf)*")
_UNSHOWN = ("model", "variant", "differences", "endpoint", "incomplete", "missing", "other_variant")
# Upper bounds on the widths of letters, in digits. Other capitals count as 1.6, and anything else as 1.12.
_WIDTHS = {
    "0123456789aceogsz/$–†": 1,
    ".,:;[]il!'| -fj": 0.68,
    "()rt": 0.8,
    "+<>=±×−≤≥&@%#mw": 1.68,
    "MW…—": 2.4,
}
_WIDTH = {char: width for chars, width in _WIDTHS.items() for char in chars}


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 case" and "1,200 cases"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[str]) -> str:
    """The items as in "a, b and c"."""
    *others, last = list(items) or [""]
    return f"{', '.join(others)} and {last}" if others else last


@lru_cache(maxsize=2**14)
def measured(text: str) -> float:
    """About how many digits wide the text is, and never much less."""
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return wide + sum(_WIDTH.get(char, 1.6 if char.isupper() else 1.12) for char in text)


def wrapped(text: str, width: float) -> list[str]:
    """Lines at most so many digits wide. Model names have no spaces, so they also break after / and -."""
    lines = [""]
    for word in re.findall(r"[^ /\-=]*.", text):
        for piece in [word] if measured(word.rstrip()) <= width else word:
            if lines[-1] and measured(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]


def player_names(table: pd.DataFrame, labels: Labels | None = None) -> dict[tuple[str, str], str]:
    """Name each model and variant by what sets it apart. Addresses and hashes are numbered."""
    labels = check(dict[Any, str], labels or {}, "labels")
    rows = table.reindex(columns=["model", "variant", "differences"]).drop_duplicates().astype(object)
    facts = {
        (model, variant): json.loads(differences) if differences else {"": variant}
        for model, variant, differences in sorted(rows.fillna("").to_numpy().tolist())
    }
    single = [player for player in facts if not player[0].startswith(MEAN_PREFIX)]

    def telling(model: str, variant: str) -> Iterator[str]:
        for key, value in facts[model, variant].items():
            # Every model has its own code and version, so those only tell its variants apart.
            alone = key in ("version", "player") or model.startswith(MEAN_PREFIX)
            peers = [peer for peer in facts if peer[0] == model] if alone else single
            values = list(dict.fromkeys(str(facts[peer].get(key)) for peer in peers))
            if len(values) > 1 and key != "endpoint" and value != "default":
                hashed = isinstance(value, str) and _HASH.fullmatch(value)
                yield f"{key} {values.index(value) + 1}" if hashed else f"{key}={value}".lstrip("=")

    told = {player: ", ".join(telling(*player)) for player in facts}
    names = {}
    for (model, variant), note in told.items():
        twins = [other for other in told if (other[0], told[other]) == (model, note)]
        if len({facts[twin].get("endpoint") for twin in twins}) == len(twins) > 1:
            note = f"{note}, endpoint {twins.index((model, variant)) + 1}".lstrip(", ")
        elif len(twins) > 1 and variant != "default":
            note = variant
        elif variant.startswith("published"):  # Another's figures must never pass for the user's own.
            note = "published"
        name = labels.get(model, model)
        names[model, variant] = labels.get((model, variant), f"{name} ({note})" if note else name)
    if len(set(names.values())) < len(names):
        twice = max(names.values(), key=list(names.values()).count)
        raise InputError(f"two models would both be labelled {twice!r}; give each its own label")
    return names


def named(table: pd.DataFrame, labels: Labels | None = None, *, also: Sequence[str] = ()) -> pd.DataFrame:
    """Add each row's name as `Model`, with those columns of `also` that vary, and a dagger if incomplete."""
    texts = table.reindex(columns=["model", "variant", "incomplete"]).astype(object)
    table = table.assign(**texts.fillna({"variant": "default", "incomplete": ""})).reset_index(drop=True)
    sides = {"Model": table}
    if "other_variant" in table:  # Each row compares two players, and has the differences of only one.
        others = {name[6:] or "model": table[name] for name in table if re.fullmatch(r"other(_\w+)?", name)}
        sides = {"Model": table.assign(differences=""), "other": table.assign(differences="", **others)}
    everyone = pd.concat(sides.values())
    names = player_names(everyone, labels)
    varied = [name for name in also if name in table and everyone[name].nunique() > 1]
    for column, side in sides.items():
        players = side[["model", "variant"]].itertuples(False)
        shown = pd.Series([names[player] for player in players], dtype=object)
        for name in varied:
            shown += ", " + side[name].str.replace("_", " ")
        table[column] = shown.astype(object)
    if len(sides) == 1:
        table["Model"] += np.where(table.groupby("Model")["incomplete"].transform("any"), FLAG, "")
    return table


def footnote(table: pd.DataFrame) -> str:
    """What the dagger means in the rows of a `named` table, or "" if they are all complete."""
    rows = table[~table["model"].str.startswith(MEAN_PREFIX)]
    rows = rows if rows["incomplete"].any() else table
    counts = sorted(set(rows["incomplete"]) - {""}, key=lambda text: (len(text), text))
    if "other_variant" in table and counts[1:]:  # Each note counts two runs, so the notes form no range.
        return f"{FLAG}One or both of the two runs are incomplete."
    span = f"from {counts[0]} to {counts[-1]}" if counts[1:] else "".join(counts)
    return span and f"{FLAG}Incomplete run: {span}."


@dataclass(frozen=True, repr=False)
class PaperTable:
    """A table as a paper prints it. A notebook shows it as HTML, and `print` as plain text.

    Attributes:
        cells: The text of each cell, under its heading.
        note: The line under the table.
    """

    cells: pd.DataFrame
    note: str = ""

    def grid(self, minus: str = "−") -> tuple[list[list[str]], list[bool]]:
        """The headings and the rows, and for each column whether it holds only numbers."""
        columns, numeric = [], []
        for heading, cells in self.cells.items():
            numeric.append(all(map(_NUMBERS.fullmatch, cells)))
            signed = [re.sub(r"(?<!\w)-", minus, cell) if numeric[-1] else cell for cell in cells]
            columns.append([printable(heading), *signed])
        return [list(row) for row in zip(*columns, strict=True)], numeric

    def laid_out(self, form: str, escape: Any = str, minus: str = "-") -> str:
        """The table in one of tabulate's formats, without its note."""
        from tabulate import tabulate  # Here, so that a command that prints no table does not wait for it.

        rows, numeric = self.grid(minus)
        sides = ["right" if number else "left" for number in numeric] if len(self.cells) else None
        rows = [list(map(escape, row)) for row in rows]
        headings = () if form == "plain" else "firstrow"
        return tabulate(rows, headings, form, colalign=sides, disable_numparse=True)

    def _repr_html_(self) -> str:
        table = self.laid_out("unsafehtml", html.escape, "−") + f"<small>{html.escape(self.note)}</small>"
        # The classes keep Jupyter from setting the text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'

    def __repr__(self) -> str:
        return f"{self.laid_out('plain')}\n{self.note}".strip("\n")


def own_columns(table: pd.DataFrame) -> list[str]:
    """The columns that a paper table can show by themselves: not the player's, nor the ends of intervals."""
    joined = {*_UNSHOWN, *(end for pair in _intervals(table).values() for end in pair)}
    return [name for name in table if name not in joined]


def paper_table(
    table: pd.DataFrame,
    columns: Columns,
    headings: Mapping[str, str],
    decimals: Mapping[str, int],
    across: tuple[str, str] | None,
) -> PaperTable:
    """Format the columns of a table, after the `Model` if it is `named`. See `plots.table`."""
    ends = _intervals(table)
    if absent := [name for name in [*columns, *(across or ())] if name not in table]:
        raise InputError(f"the table has no column {absent[0]!r}; it has {', '.join(map(str, table)):.400}")
    if isinstance(columns, Mapping):
        headings = {**headings, **{name: text for name, text in columns.items() if text}}
    chosen = dict.fromkeys([*table.filter(["Model"]), *columns, *(across or ())])
    texts = {name: _column(table, name, ends.get(name), decimals.get(name)) for name in chosen}
    cells = pd.DataFrame(texts, table.index, dtype=object)
    if "other_variant" in table and "difference" in cells:  # The flag is that of either player.
        cells["difference"] += np.where(table["incomplete"] != "", FLAG, "")
    bracketed = [name for name in ends if name in cells and cells[name].str.contains("[", regex=False).any()]
    titles = {name: headings.get(name, str(name).replace("_", " ").capitalize()) for name in cells}
    if any(str(name).endswith("p_holm") for name in cells):
        titles |= {name: f"{titles[name]} [uncorrected 95% interval]" for name in bracketed}
    if across and len(cells):
        by, value = across
        keys, rest = cells.loc[:, :value].iloc[:, :-1], cells.loc[:, value:].iloc[:, 1:]
        spread = pd.DataFrame({part: cells[value].where(cells[by] == part) for part in cells[by].unique()})
        cells = pd.concat([keys, spread, rest], axis=1).drop(columns=by)
        keys = [name for name in keys if name != by]
        cells = cells.mask(cells == "").groupby(keys, sort=False, dropna=False, as_index=False).first()
    cells = cells.astype(object).fillna("")
    cells = cells.loc[:, (cells != "").any() | cells.empty].rename(columns=titles)
    notes = ["Brackets hold 95% intervals." if bracketed else "", footnote(table) if "Model" in table else ""]
    return PaperTable(cells.reset_index(drop=True), " ".join(filter(None, notes)))


def _intervals(table: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """The two ends of each column's interval. They follow it, and a bare `low` must not exceed it."""
    found = {}
    for value, low in zip(table.columns, map(str, table.columns[1:]), strict=False):
        if re.fullmatch(r"(\w+_)?low", low) and (high := low[:-3] + "high") in table:
            middle, least, most = (pd.to_numeric(table[name], errors="coerce") for name in (value, low, high))
            if low != "low" or not ((middle < least - 1e-6) | (middle > most + 1e-6)).any():
                found[value] = low, high
    return found


def _column(table: pd.DataFrame, name: str, ends: tuple[str, str] | None, places: int | None) -> list[str]:
    values = table[name]
    if _P_VALUE.fullmatch(str(name)):
        return ["" if pd.isna(p) else "< 0.001" if p < 0.001 else f"{p:.3f}" for p in values]
    if places is None and pd.api.types.is_float_dtype(values) and not ends:
        known = values.dropna()  # Counts and settings are printed as they are.
        places = next((n for n in range(7) if known.round(n).eq(known).all()), None)
    places = 3 if places is None else places
    cells = [_cell(value, places, small=not ends) for value in values]
    for row, (low, high) in enumerate(table[list(ends)].to_numpy() if ends else ()):
        if cells[row] and pd.notna(low) and pd.notna(high):
            cells[row] += f" [{low:z.{places}f}, {high:z.{places}f}]"
    return cells


def _cell(value: Any, places: int, *, small: bool) -> str:
    if pd.isna(value) is True:  # A list gives an array.
        return ""
    if isinstance(value, float | np.floating):
        text = f"{value:z.{places}f}"
        # A small cost or probability must not read as zero.
        is_lost = small and places > 2 and abs(float(value)) > 1e-9 and not float(text)
        return f"{value:.2g}" if is_lost else text
    return printable(value)


def to_text(table: pd.DataFrame, decimals: int = 3) -> str:
    """Lay a table out for a terminal as it is. A cost always has three decimals or more."""
    cells = {name: _column(table, name, None, 3 if name == "cost" else decimals) for name in table}
    return str(PaperTable(pd.DataFrame(cells)))


def to_csv(table: pd.DataFrame) -> str:
    """A table as CSV at full precision, with an apostrophe before text that a spreadsheet would run."""
    return "".join(csv_pieces(table))


def csv_pieces(table: pd.DataFrame) -> Iterator[str]:
    """Yield `to_csv` a thousand rows at a time, for tables too large to copy."""

    def guard(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        text = storable(cell, "\ufffd")
        return "'" + text if text.lstrip("' ").startswith(FORMULA_STARTS) else text

    yield "\ufeff"  # Excel needs the BOM to see UTF-8.
    for start in range(0, max(len(table), 1), 1000):
        piece = table.iloc[start : start + 1000].copy()
        for name in piece.select_dtypes(exclude=["number", "bool"]):
            piece[name] = pd.Series([guard(cell) for cell in piece[name].tolist()], piece.index, object)
        yield piece.rename(columns=guard).to_csv(index=False, header=not start, lineterminator="\r\n")
