"""Words for what sets one run apart from another: its template, its system prompt and its layouts."""

import difflib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import count

from curling.game.layouts import SHIPPED, Layout, load_layouts
from curling.harness.prompts import DEFAULT_TEMPLATE, KEYED_TEMPLATE
from labkit.models import digest
from labkit.replies import Json

_EXCERPT_LENGTH = 32
_CUSTOM = re.compile(r"custom( [0-9]+)?")


class PromptNames:
    """Names each template and system prompt that it meets. Two different texts never get the same name."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, str]] = {"template": {}, "system": {}}
        self._wordings: dict[str, list[str | None]] = {}

    def differences(self, case: Json, file_name: str | None) -> Json:
        """How the prompt of a planned case differs from the default, as parts of a variant's name."""
        parts = dict(case["prompt"])
        # If the default template is reworded for a case, the replies to its two wordings must stay apart.
        wording = parts.pop("text", None)
        wordings = self._wordings.setdefault(digest({**case, "prompt": parts}), [])
        if wording not in wordings:
            wordings.append(wording)
        template, system = parts["template"], parts.get("system")
        parts |= {
            "template": None if template == KEYED_TEMPLATE else self._name("template", template, file_name),
            "inputs": None if parts["inputs"] == "both" else parts["inputs"],
            "system": system and self._name("system", system, None),
            "wording": wordings.index(wording) + 1 if wording != wordings[0] else None,
        }
        return {name: value for name, value in parts.items() if value is not None}

    def _name(self, kind: str, text: str, file_name: str | None) -> str:
        names = self._names[kind]
        if text not in names:
            defaults = (KEYED_TEMPLATE, DEFAULT_TEMPLATE) if kind == "template" else ("",)
            nearest = min(defaults, key=lambda base: len(set(base.splitlines()) ^ set(text.splitlines())))
            name = file_name or _difference(text, nearest)
            if namesake := next((other for other, taken in names.items() if taken == name), None):
                name = f"{name} {_difference(text, namesake)}"
            names[text] = _free(name, names.values())
        return names[text]


def _difference(text: str, base: str) -> str:
    """A few words of `text`, from where it first differs from `base`."""
    lines, base_lines = ([line.strip() for line in t.splitlines() if line.strip()] for t in (text, base))
    known, kept = set(base_lines), set(lines)
    if added := next((line for line in lines if line not in known), None):
        before = difflib.get_close_matches(added[:1000], [line[:1000] for line in known - kept], 1)
        words, old = added.split(), "".join(before).split()
        same = next(n for n in count() if n == len(words) or words[n : n + 1] != old[n : n + 1])
        if same < len(words):
            return _excerpt(words[same:], after=bool(same))
        return f"without {_excerpt(old[same:], after=True)}" if old[same:] else "respaced"
    removed = next((line for line in base_lines if line not in kept), None)
    return f"without {_excerpt(removed.split(), after=False)}" if removed else "rearranged"


def _excerpt(words: list[str], *, after: bool) -> str:
    text = " ".join(words)
    if len(text) > _EXCERPT_LENGTH:
        text = text[: _EXCERPT_LENGTH + 1].rsplit(" ", 1)[0] + "..."
    return f'"{"..." * after}{text}"'


def _free(name: str, taken: Iterable[str]) -> str:
    """The name, with a number after it if it is taken."""
    taken = set(taken)
    return next(free for n in count(1) if (free := name if n == 1 else f"{name} {n}") not in taken)


@dataclass
class Batch:
    """Rows that were made on one set of layouts: those of one call of `run`, or a part of a file.

    Attributes:
        positions: The layouts, as `position_json` writes them.
        rows: The scored rows.
        source: What the layouts were picked from. Batches with the same source are parts of one set.
        name: The name that a file gives to the set, or "" if it gives none.
    """

    positions: set[str]
    rows: list[Json] = field(default_factory=list)
    source: str | None = None
    name: str = ""


def layout_set_names(batches: Sequence[Batch]) -> list[str]:
    """Name the layouts of each batch, so that unrelated sets, or two versions of a layout, are never pooled.

    Layouts that all come unchanged from a shipped set have its name. Others are "custom", "custom 2" and
    so on. Two batches are of one custom set if they share a layout or a source, and no id has two meanings.
    """
    names = [batch.name or shipped_set(batch.positions) or "custom" for batch in batches]
    sets: list[_CustomSet] = []
    for index, batch in enumerate(batches):
        if _CUSTOM.fullmatch(names[index]):
            layouts = {json.loads(position)["id"]: position for position in batch.positions}
            own = _CustomSet(layouts, {batch.source} - {None}, [index])
            for known in sorted(sets, key=lambda known: min(known.batches)):
                if own.absorb(known):
                    sets.remove(known)
            sets.append(own)
    taken: list[str] = []
    for own in sorted(sets, key=lambda own: min(own.batches)):
        wanted = names[min(own.batches)]
        taken.append(_free("custom", taken) if wanted in taken else wanted)
        for index in own.batches:
            names[index] = taken[-1]
    return names


@dataclass
class _CustomSet:
    layouts: dict[str, str]
    sources: set[str | None]
    batches: list[int]

    def absorb(self, other: "_CustomSet") -> bool:
        """Take in another set's layouts and batches if the two are parts of one set, and say whether."""
        shared = self.layouts.keys() & other.layouts.keys()
        related = bool(shared or self.sources & other.sources)
        if not related or any(self.layouts[name] != other.layouts[name] for name in shared):
            return False
        self.layouts |= other.layouts
        self.sources |= other.sources
        self.batches += other.batches
        return True


def shipped_set(positions: set[str]) -> str | None:
    """The name of the shipped set that holds all these layouts unchanged, if there is one."""
    return next((name for name in SHIPPED if positions <= _shipped_positions(name)), None)


def source_of(layouts: Iterable[Layout]) -> str:
    """A `Batch.source` for rows whose layouts were picked from these."""
    return digest(sorted(map(position_json, layouts)))


@lru_cache(maxsize=4096)
def position_json(layout: Layout) -> str:
    """A layout as the `position` column holds it."""
    return json.dumps(replace(layout, family=None).to_dict())


@cache
def _shipped_positions(name: str) -> frozenset[str]:
    return frozenset(map(position_json, load_layouts(name)))
