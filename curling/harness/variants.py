"""What sets one variant of a model apart from another: as data, as columns and in words."""

import difflib
import json
import re
import sys
from collections.abc import Collection, Sequence
from itertools import count
from typing import Any, NamedTuple

import pandas as pd

from curling.game.rules import DEFAULT_RULES
from curling.harness.prompts import DEFAULT_TEMPLATE
from labkit.models import variant_label, variant_labels
from labkit.replies import Json, storable

_RULES = DEFAULT_RULES.model_dump(mode="json")
# The differences that are about what was asked, and not about who was asked.
TASK = {*_RULES, *(f"told_{name}" for name in _RULES), "template", "inputs", "system", "withhold", "layouts"}
_UNSET = {**_RULES, "inputs": "both", "system": "none", "withhold": "none"}
_EXCERPT_LENGTH = 32


class Batch(NamedTuple):
    """Rows that were made on one set of layouts: those of one call of `run`, or a part of a file."""

    positions: set[str]
    rows: list[Json]
    source: str | None  # What the layouts were picked from. Batches that share it are of one set.
    name: str = ""  # The name that a file gives to the set.


def label(rows: list[Json]) -> None:
    """Add each row's prompt, rules and layouts to its `differences`, and write its `variant` from them."""
    names = _PromptNames()
    for row in rows:
        saved, given = row["differences"], row.get("variant")
        layouts, saved_set = row["layout_set"], row["saved_set"]
        task = names.differences(row.get("prompt_spec"), saved) | json.loads(row["rules"])
        cleared = dict.fromkeys(saved.keys() & _RULES)  # It may be scored under other rules than it was.
        differing = saved | cleared | task | {"layouts": None if layouts == "standard" else layouts}
        row["differences"] = {k: v for k, v in differing.items() if v is not None or k not in TASK}
        # A label that we wrote is written afresh. Any other is kept, but unrelated sets stay apart.
        if not given or given in (variant_label(saved), variant_label(saved | {"endpoint": None})):
            row["variant"] = None
        elif layouts != saved_set and (saved_set or layouts.startswith("custom ")):
            row["variant"] = f"{given.removesuffix(f', layouts={saved_set}')}, layouts={layouts}"
    ours = [row for row in rows if not row["variant"]]
    in_full = {(row["model"], variant_label(row["differences"])): row for row in ours}
    for row in rows:  # A table that was saved with labels alone joins the run that it came from.
        if same := in_full.get((row["model"], row["variant"])):
            row |= {"differences": same["differences"], "prompt_spec": same.get("prompt_spec")}
            ours.append(row)
    for row, text in zip(ours, variant_labels([(x["model"], x["differences"]) for x in ours]), strict=True):
        row["variant"] = text
    shared: dict[tuple[str, str], Json] = {}  # A label of the user's own must not pool different tasks.
    for row in rows:
        player, own = (row["model"], row["variant"]), row["differences"]
        shared[player] = {k: v for k, v in shared.setdefault(player, own).items() if own.get(k) == v}
    for row in rows:
        common, own = shared[row["model"], row["variant"]], row["differences"]
        if apart := {k: v for k, v in own.items() if k in TASK and k not in common}:
            row["variant"] += f", {variant_label(apart)}"
        row["differences"] = sys.intern(json.dumps(own))


def factors(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each thing in which any row differs from the defaults."""
    texts = table["differences"]
    variants = {text: json.loads(text) for text in texts.unique()}

    def value(name: str, differing: Json) -> Any:
        truth = name.removeprefix("told_") if name in TASK else name
        if truth != name and truth in str(differing.get("withhold")).split(","):
            return None
        return differing.get(name, differing.get(truth, _UNSET.get(truth)))

    columns = {}
    for name in {name: None for differing in variants.values() for name in differing if name != "layouts"}:
        values = {text: value(name, differing) for text, differing in variants.items()}
        if not all(type(x) in (int, float) or x is None for x in values.values()):
            values = {text: "default" if x is None else storable(str(x)) for text, x in values.items()}
        if name != "endpoint" or len(set(values.values()) - {"default"}) > 1:
            columns[f"setting_{name}" if name in table else name] = texts.map(pd.Series(values))
    return pd.DataFrame(columns, index=texts.index)


def set_names(wanted: list[str], batches: Sequence[Batch]) -> list[str]:
    """Name each batch's layouts. Two are of one set if they share a layout or a source, and agree on ids."""
    names, sources = list(wanted), [batch.source for batch in batches]
    sets: list[tuple[list[int], dict[str, str]]] = []  # The batches of each, and its layouts by id.
    for index in (n for n, name in enumerate(names) if re.fullmatch(r"custom( [0-9]+)?", name)):
        members = [index]
        layouts = {json.loads(text)["id"]: text for text in batches[index].positions}
        for others, known in sorted(sets):
            shared = layouts.keys() & known.keys()
            related = {sources[n] for n in members} & {sources[n] for n in others} - {None}
            if (shared or related) and all(layouts[name] == known[name] for name in shared):
                sets.remove((others, known))
                members, layouts = sorted(members + others), layouts | known
        sets.append((members, layouts))
    taken: list[str] = []
    for members, _ in sorted(sets):
        taken.append(_free("custom", taken) if names[members[0]] in taken else names[members[0]])
        for index in members:
            names[index] = taken[-1]
    return names


def hidden_facts(prompt: Json) -> Json:
    """What a prompt's `to_dict` misstates and withholds, under the names of those columns of the results."""
    told = {f"told_{name}": value for name, value in prompt.get("told", {}).items()}
    return told | {"withhold": ",".join(prompt.get("withhold", ())) or None}


class _PromptNames:
    """Names each template and system prompt that it meets. Two different texts never get the same name."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, str]] = {"template": {}, "system": {}}

    def differences(self, spec: str | None, given: Json) -> Json:
        """How a prompt differs from the default. `given` may suggest names for its texts."""
        if not spec:
            return {}
        prompt = json.loads(spec)
        template, system = (
            self._name(kind, prompt[kind], given.get(kind)) if kind in prompt else None
            for kind in self._names
        )
        sent = {"template": template, "inputs": prompt.get("inputs"), "system": system}
        return sent | hidden_facts(prompt)

    def _name(self, kind: str, text: str, given: str | None) -> str:
        names = self._names[kind]
        if text not in names:
            name = given or _difference(text, DEFAULT_TEMPLATE if kind == "template" else "")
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
    return f'"...{text}"' if after else f'"{text}"'


def _free(name: str, taken: Collection[str]) -> str:
    """The name, with a number after it if it is taken."""
    return next(free for n in count(1) if (free := name if n == 1 else f"{name} {n}") not in taken)
