"""The methods of a run in words: what a reader needs to redo it, and only what it really did."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from curling.analysis.grid import PLAYER, Player
from curling.analysis.methods import METHODS
from curling.analysis.scores import confidence
from curling.game.layouts import SHIPPED
from curling.game.rules import DEFAULT_RULES, GROUPS, TIER_WEIGHTS
from curling.harness.prompts import DEFAULT_TEMPLATE
from curling.plots.summary import FLAG, Summary, players
from curling.report.parts import without_mean
from labkit.models import BASELINE_PREFIX, digest
from labkit.runlog import package_versions
from labkit.tables import counted

_INPUTS = {
    "both": "the text and two pictures",
    "text": "the text and no pictures",
    "pictures": "two pictures, and the text without the stones' coordinates",
}
_NO_THROW = {
    "unreadable": "unreadable",
    "truncated": "truncated",
    "refused": "refused",
    "out_of_bounds": "out of bounds",
}
_CAVEATS = """Effect sizes belong to the layouts used, and nothing carries over to real ice or robots. The
design follows SKYLENAGE's Curling Competition Benchmark, but the layouts and physics differ, so results are
not comparable with its own."""


def methods(run: Summary, sections: Collection[str], facts: Mapping[Any, Any], published: bool) -> str:
    """Describe a run in paragraphs.

    Args:
        run: The run.
        sections: The names of the report's sections, which say which analyses were done.
        facts: The `attrs` of the results, with the prompts and package versions if the run folder had them.
        published: Whether the figures show the published results.

    Returns:
        Plain text, with a blank line between paragraphs.
    """
    rows = dict(list(run.results.groupby(PLAYER)))
    models = [_model(run, row, rows[row.model, row.variant]) for row in without_mean(run.board).itertuples()]
    versions = [f"Replies were collected with {_versions(used)}." for used in facts.get("versions", [])]
    closing = [_CAVEATS, "Its figures are shown for comparison in kind only." * published, *versions]
    closing.append(f"The analysis used {_versions(package_versions())}.")
    paragraphs = [_design(run), *models, _prompting(run, facts), _statistics(run, sections), closing]
    return "\n\n".join(" ".join(" ".join(sentences).split()) for sentences in paragraphs)


def prompts(run: Summary, facts: Mapping[Any, Any]) -> dict[str, str]:
    """Return the templates and system prompts that the kit does not ship, by their captions."""
    return {
        f"{kind} {digest(prompt[key])[:8]}:": prompt[key]
        for prompt in _prompts(run, facts).values()
        for key, kind in (("template", "Template"), ("system", "System prompt"))
        if prompt[key]
    }


def _design(run: Summary) -> Iterator[str]:
    first = run.first
    sets = []
    for name, rows in first.groupby("layout_set"):
        ids = sorted(rows["layout"].unique())
        sets.append(counted(len(ids), f"{name} layout".strip()) + f" ({', '.join(ids)})" * (len(ids) < 30))
    groups = [group for group in GROUPS if group in set(first["group"])]
    where = (
        "all 16 groups"
        if len(groups) == len(GROUPS)
        else f"{len(groups)} of its 16 groups ({_listed(groups)})"
    )
    often = "once" if (repeats := _repeats(run)) == 1 else f"up to {repeats} times"
    yield f"We ran the curling benchmark on {_listed(sets)}, in {where}, asking each case {often}."
    if set(SHIPPED) & set(first["layout_set"]):
        yield """The shipped layouts were generated, selected so that the perturbations matter and no fixed
        throw wins most of them, and checked by program only."""
    changed = [rules for rules in map(json.loads, sorted(first["rules"].unique())) if rules]
    usual = DEFAULT_RULES.model_dump(mode="json")
    told = [
        _listed(f"{name} = {value} in place of {usual[name]}" for name, value in rules.items())
        for rules in changed
    ]
    ways = ["with no change"] * ("{}" in set(first["rules"])) + [f"with {changes}" for changes in told]
    how = f", {' or '.join(ways)}" if told else ""
    yield f"An event-driven simulator scored each throw under the default rules{how}."
    positions = [json.loads(text) for text in first["position"].unique()]
    if (needs := sorted({position.get("needs", 1) for position in positions})) != [1]:
        span = f"{needs[0]} to {needs[-1]} points, by layout" if needs[1:] else f"{needs[0]} points"
        yield f"To win, red needed at least {span}."
    if run.chances:
        yield METHODS["chance"]
        errors = sorted({tuple(error) for position in positions if (error := position.get("release_error"))})
        sizes = ", or ".join(f"{x} m in x, {vx} m/s in vx and {vz} m/s in vz" for x, vx, vz in errors)
        yield f"The release error had standard deviations of {sizes}."
    if run.board["score"].count():
        yield f"""The score weights tiers 0 to 3 by {_listed(map(str, TIER_WEIGHTS))}. It is not the overall
        win rate, and the tiers are not calibrated difficulty."""


def _repeats(run: Summary) -> int:
    return int(run.first.groupby([*PLAYER, "layout", "group"]).size().max())


def _model(run: Summary, board: Any, rows: pd.DataFrame) -> Iterator[str]:
    def known(column: str) -> list[str]:
        return sorted(set(map(str, rows[column].dropna())))

    name = run.names[board.model, board.variant].removesuffix(FLAG)
    who = board.model + f' ("{name}" in the figures)' * (name != board.model)
    # The address of a server is of no use to a reader, and may be private.
    settings = re.sub(r"endpoint=[^ ]*?(?=, |$)", "a custom endpoint", board.variant)
    settings = re.sub(r"\bversion=(?!20\d{6})([0-9a-f]{8})\b", r"our own Python code (digest \1)", settings)
    if run.first["layout_set"].nunique() == 1:  # The first paragraph names it.
        settings = re.sub(r"(, )?\blayouts=[^,]*$", "", settings) or "default"
    yield f"{who} is a scripted baseline, not a language model. It" if board.baseline else who
    yield "ran with default settings." if settings == "default" else f"ran with {settings}."
    if served := known("served_by"):
        yield f"It was served as {_listed(served)}" + ", a mix of model versions" * (len(served) > 1) + "."
    if hosts := known("host"):
        yield f"It was hosted by {_listed(hosts)}."
    if days := sorted({time[:10] for time in known("time")}):
        yield f"Its replies date from {' to '.join(dict.fromkeys([days[0], days[-1]]))} (UTC)."
    first = rows[rows["attempt"] == 1]
    counts = first["status"].value_counts()
    unusable = [f"{counts[status]:,} {words}" for status, words in _NO_THROW.items() if status in counts]
    yield f"It answered {counted(board.cases, 'case')}, with {board.missing:,} missing."
    if unusable:
        yield f"Replies with no legal throw count as losses: {_listed(unusable)}."
    elif board.cases:
        yield "No reply was unreadable, truncated, refused or out of bounds."
    confidences = run.table(confidence).set_index(PLAYER)["unstated"] if run.chances else {}
    if unstated := confidences.get((board.model, board.variant), 0):
        yield f"It gave no usable p_win for {counted(unstated, 'throw')}."
    if (most := rows["attempt"].max()) > 1:
        arms = {"feedback": "told what its throw did", "control": "told only that it lost (the control)"}
        told = " and, separately, ".join(words for arm, words in arms.items() if arm in known("arm"))
        # The rows show how many throws were allowed only if some case used them all without winning.
        solved = (rows.loc[rows["attempt"] == most, "status"] == "win").all()
        limit = "until it won, which took at most {:.0f} throws" if solved else "up to {:.0f} throws in all"
        yield f"After a loss it was {told}, and threw again, {limit.format(most)}."
        yield "Only the first enters the score."


def _prompts(run: Summary, facts: Mapping[Any, Any]) -> dict[Player, dict[str, Any]]:
    """The prompt of each model that is in the results and reads one."""
    listed = {
        (prompt["model"], prompt["variant"]): prompt for prompt in json.loads(facts.get("prompts", "[]"))
    }
    return {key: listed[key] for key in run.names if key in listed and not key[0].startswith(BASELINE_PREFIX)}


def _prompting(run: Summary, facts: Mapping[Any, Any]) -> Iterator[str]:
    board, known = without_mean(run.board), _prompts(run, facts)
    readers: dict[str, list[str]] = {}
    for player in players(board[~board["baseline"]]):
        told = "the prompt is not recorded in these results"
        if prompt := known.get(player):
            template = f"the kit's default template (prompt.jinja, digest {digest(DEFAULT_TEMPLATE)[:8]})"
            if prompt["template"]:
                template = f"template {digest(prompt['template'])[:8]}, quoted below"
            told = f"the prompt was {_INPUTS[prompt['inputs']]}, from {template}"
            if prompt["system"]:
                told += f", after system prompt {digest(prompt['system'])[:8]}, quoted below"
        readers.setdefault(told, []).append(run.names[player].removesuffix(FLAG))
    for told, names in readers.items():
        yield f"For {'every model' if len(readers) == 1 and len(names) > 1 else _listed(names)}, {told}."


def _statistics(run: Summary, sections: Collection[str]) -> list[str]:
    tested = any(name in sections for name in ("paired_effects", "model_differences", "attempts"))
    replayed = "adaptation" in sections or "wall_timing" in sections
    used = {
        "repeats": _repeats(run) > 1,
        "rates": run.board["cases"].any(),
        "differences": tested or replayed or "confidence" in sections,
        "holm": tested,
        "ranks": "rank_ranges" in sections and "model_differences" in sections,
        "missing": run.board["missing"].any(),
        "mean": "mean_of_models" in sections,
        "interactions": "interactions" in sections,
        "confidence": "confidence" in sections and run.table(confidence)["bias"].count(),
        "attempts": "attempts" in sections,
        "adaptation": "adaptation" in sections,
        "wall_timing": "wall_timing" in sections,
        "draws": replayed and run.chances,
        "noise": "leaderboard_with_noise" in sections,
        "causes": "case" in sections,
    }
    return [METHODS[name] for name, done in used.items() if done]


def _versions(versions: Mapping[str, str]) -> str:
    return _listed(f"{name} {version}" for name, version in versions.items())


def _listed(items: Iterable[str]) -> str:
    *others, last = list(items) or [""]
    return f"{', '.join(others)} and {last}" if others else last
