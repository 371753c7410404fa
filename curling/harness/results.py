"""The one table that all analysis reads, and how the rows of several runs are joined in it."""

import difflib
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, lru_cache
from itertools import count
from typing import Any

import pandas as pd

from curling.game.layouts import SHIPPED, Layout, load_layouts
from curling.game.physics import EndlessError, simulate, win_chance
from curling.game.rules import DEFAULT_RULES, GROUPS, SWITCHES, Config, Rules, Shot
from curling.harness.prompts import DEFAULT_TEMPLATE, KEYED_TEMPLATE, is_pressure_end, release_error_of
from curling.harness.replies import NOTES, NUMBERS, Reading
from curling.solver import best_known, first_win
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX, digest
from labkit.replies import Json, storable, warn_of_mixed_versions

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


def score_reading(position: str, config: Config, rules: str, reading: Reading, best: float | None) -> Json:
    """Work out the columns of a row that follow from its case and from what the reply said.

    Args:
        position: The layout, as JSON.
        config: The switches that are on.
        rules: The rules that differ from the defaults, as JSON.
        reading: What the reply said.
        best: The best known chance, if one was stored with the case.

    Returns:
        The columns. `win`, `status` and the points are those of the throw made exactly as it was named.
    """
    (layout, position), physics = layout_of(position, rules), rules_of(rules)
    if is_shipped(layout, physics) or (best is None and release_error_of(layout)):
        best = best_chance(layout, config, physics)
    row = {"layout": layout.id, "group": config.group, "tier": config.tier, **vars(config), **reading.notes}
    row |= {"position": position, "rules": rules, "best_chance": best, "error": reading.reason}
    row |= {"stated_chance": reading.stated_chance, **(asdict(reading.shot) if reading.shot else {})}
    if reading.status == "provider_error":
        return row | {"status": reading.status, "win": None}
    if reading.status or reading.shot is None:
        return row | {"status": reading.status, "win": False, "win_chance": 0.0}
    try:
        outcome = simulate(layout, config, reading.shot, rules=physics)
        chance = chance_of(layout, config, reading.shot, physics) if release_error_of(layout) else outcome.win
    except EndlessError as error:
        return row | {"status": "provider_error", "win": None, "error": str(error)}
    if is_pressure_end(layout) and reading.stated_chance is None and not reading.reason:
        cause = "is missing" if reading.p_win is None else f"is not a probability: {reading.p_win[:40]!r}"
        row["error"] = f"p_win {cause}"
    row |= {"status": "win" if outcome.win else "miss", "win": outcome.win, "win_chance": float(chance)}
    return row | {"red": outcome.red, "yellow": outcome.yellow}


@lru_cache(maxsize=2**14)
def chance_of(layout: Layout, config: Config, shot: Shot, rules: Rules) -> float:
    """One legal throw's chance of winning. It raises `EndlessError` if the throw has no result."""
    return float(win_chance(layout, config, [shot], rules=rules, threads=1)[0])


def best_chance(layout: Layout, config: Config, rules: Rules) -> float:
    """The best known chance of a case. Unless the case is a shipped one, this runs a search."""
    if release_error_of(layout):
        return best_known(layout, config, rules).chance
    return float(is_shipped(layout, rules) or first_win(layout, config, rules) is not None)


@lru_cache(maxsize=4096)
def is_shipped(layout: Layout, rules: Rules) -> bool:
    """Whether the shipped certificates hold for this layout under these rules."""
    return rules == DEFAULT_RULES and shipped_set({position_json(layout)}) is not None


@lru_cache(maxsize=64)
def rules_json(rules: Rules) -> str:
    """The rules as the `rules` column holds them: the fields that differ from the defaults."""
    usual = DEFAULT_RULES.model_dump()
    return json.dumps({name: value for name, value in rules.model_dump().items() if value != usual[name]})


@lru_cache(maxsize=64)
def rules_of(text: str) -> Rules:
    """The rules that a JSON text gives."""
    return Rules.model_validate(json.loads(text))


@lru_cache(maxsize=4096)
def layout_of(position: str, rules: str) -> tuple[Layout, str]:
    """The layout that a JSON text gives, and one copy of its text for all its rows to share."""
    layout = Layout.from_dict(json.loads(position), rules=rules_of(rules))
    return layout, position_json(layout)


STATUSES = ("win", "miss", "unreadable", "truncated", "refused", "out_of_bounds", "provider_error")
PLAYED = ("win", "miss")
CHANCES = ("win_chance", "stated_chance", "best_chance")
TOKENS = ("input_tokens", "output_tokens", "reasoning_tokens")
COLUMNS = (
    *("model", "variant", "layout", "group", "repeat", "attempt", "arm", *NUMBERS, "status", "win"),
    *("red", "yellow", "tier", *SWITCHES, "family", "layout_set", *NOTES, "reply", "error", "served_by"),
    *("time", "seconds", "input_tokens", "output_tokens", "cost", "position", "rules"),
    *(*CHANCES, "thinking", "reasoning_tokens", "host"),
)
_TYPES = {
    **dict.fromkeys((*NUMBERS, *CHANCES, "seconds", "cost"), "float64"),
    **dict.fromkeys(("red", "yellow", *TOKENS), "Int64"),
    "win": "boolean",
}
_CASE = ("model", "variant", "layout", "group", "position", "rules", "repeat")

# The rows of one case, by arm and attempt.
_Dialogue = dict[tuple[str, int], Json]


def as_results(batches: Sequence[Batch]) -> pd.DataFrame:
    """Join batches of scored rows in one table, in which each reply stands exactly once.

    A row brings either the `variant` that a file gave it, or `differences`: its variant but for the layouts.
    """
    askings: dict[tuple[Any, ...], list[_Dialogue]] = defaultdict(list)
    for batch, layout_set in zip(batches, layout_set_names(batches), strict=True):
        dialogues: dict[tuple[Any, ...], _Dialogue] = defaultdict(dict)
        for row in batch.rows:
            row = row | {"layout_set": layout_set, "variant": _variant(row, batch.name, layout_set)}
            dialogues[tuple(map(row.get, _CASE))][row["arm"], row["attempt"]] = row
        for case, dialogue in dialogues.items():
            _join(askings[case], dialogue)
    rows = list(_numbered(askings.values()))
    with pd.option_context("mode.string_storage", "python"):  # Arrow would copy each reply several times.
        table = pd.DataFrame([tuple(map(row.get, COLUMNS)) for row in rows], columns=COLUMNS).astype(_TYPES)
    if (unknown := table["best_chance"].isna()).any():  # A case that any row is sure to win can be won.
        sure = table.groupby(["position", "group", "rules"])["win_chance"].transform("max") == 1
        table.loc[unknown & sure, "best_chance"] = 1.0
    warn_of_mixed_versions(table, ["model", "variant"])
    order = table.groupby(["model", "variant"], sort=False).ngroup()
    table = table.iloc[order.argsort(kind="stable")].reset_index(drop=True)
    table.attrs["prompts"] = _prompts(rows)
    return table


def _prompts(rows: list[Json]) -> str:
    """The prompt of each model and variant from a run folder. It is JSON, as pandas deep-copies `attrs`."""
    prompts = {(row["model"], row["variant"]): row["prompt"] for row in rows if "prompt" in row}
    return json.dumps(
        [
            {"model": model, "variant": variant, "system": None, **prompt}
            | ({"template": None} if prompt["template"] == KEYED_TEMPLATE else {})
            for (model, variant), prompt in prompts.items()
        ]
    )


def _variant(row: Json, given_set: str, layout_set: str) -> str:
    if variant := row.get("variant"):
        if layout_set == given_set or not (given_set or layout_set.startswith("custom ")):
            return variant
        variant = re.sub(r"(, )?layouts=custom( [0-9]+)?$", "", variant) or "default"
    variant = variant or storable(row["differences"])
    if layout_set == "standard":
        return variant
    return f"layouts={layout_set}" if variant == "default" else f"{variant}, layouts={layout_set}"


def _join(known: list[_Dialogue], new: _Dialogue) -> None:
    """Add a dialogue to the earlier ones of its case, unless it is a copy of one or fills gaps in one."""
    for old in known:
        if all(_agree(old[step], new[step]) for step in old.keys() & new.keys()):
            for step, row in new.items():
                if step not in old or _knowledge(row) > _knowledge(old[step]):
                    old[step] = row
            return
    known.append(new)


def _knowledge(row: Json) -> tuple[bool, int]:
    return row["win"] is not None, sum(bool(row.get(name)) for name in ("time", "reply", "thinking"))


def _agree(first: Json, second: Json) -> bool:
    """Whether two rows of one case can stand for the same reply. A script's reply is the same every time."""
    if first["win"] is None or second["win"] is None:
        return True
    stamps = () if first["model"].startswith(BASELINE_PREFIX) else ("time", "seconds", "reply")
    # A file may leave a stamp out, and saving text in one changes its blank space.
    stamped = [(first[name], second[name]) for name in stamps if first.get(name) and second.get(name)]
    same_throw = all(first.get(name) == second.get(name) for name in ("status", *NUMBERS))
    return same_throw and all(a == b or str(a).split() == str(b).split() for a, b in stamped)


def _numbered(cases: Iterable[list[_Dialogue]]) -> Iterator[Json]:
    """Every row. Where a case was answered again in another folder or file, that is a further repeat."""
    repeats, again = defaultdict(set), []
    for dialogues in cases:
        head = next(iter(dialogues[0].values()))
        repeats[head["model"], head["variant"]].add(head["repeat"])
        yield from dialogues[0].values()
        again += list(enumerate(dialogues))[1:]
    for number, dialogue in again:
        for row in dialogue.values():
            used = repeats[row["model"], row["variant"]]
            yield row | {"repeat": row["repeat"] + number * (max(used) - min(used) + 1)}
    if again:
        warnings.warn(
            f"{len(again):,} cases have different replies from the same model and variant in more than one "
            "place. They are kept as further repeats. If the runs differ in a way that is not recorded, "
            "load them apart and use curling.compare_runs.",
            stacklevel=5,
        )


def case_of(row: Any) -> tuple[Layout, Config, Rules, Shot | None]:
    """A results row (a Series or a named tuple) as objects. The shot is None unless one was played."""
    shot = Shot(row.x, row.vx, row.vz) if row.status in PLAYED else None
    return layout_of(row.position, row.rules)[0], GROUPS[row.group], rules_of(row.rules), shot


def group_named(name: object, where: str) -> str:
    """The name of a group in its usual spelling. `where` names the place in the error for any other text."""
    if (group := str(name).strip().upper()) not in GROUPS:
        raise InputError(f"{where}: {name!r:.40} is not a group; they are G0 to G15")
    return group
