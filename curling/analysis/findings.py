"""The headlines of a run, as sentences that claim no more than their intervals allow."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from curling.analysis.effects import leads, switch_change
from curling.analysis.grid import (
    PARTS,
    TIERS,
    Entry,
    Grid,
    Player,
    Row,
    known_mean,
    layout_values,
    measure,
    row_of,
    table,
    weights,
)
from curling.analysis.scores import case_means, stated_and_true
from curling.game.rules import GROUPS, SWITCHES
from labkit.stats import Estimate

# A topic, whom it is about, its figure, and a sentence with places for {who}, {other}, {rate} and {figure}.
_Finding = tuple[str, list[Entry], Estimate, str]


def findings(results: pd.DataFrame, *, labels: Mapping[str | Player, str] | None = None) -> pd.DataFrame:
    """Say what a run found, as far as its cases and its intervals go.

    The findings are about the models, and about baselines only if there is no model. Models that had the same
    prompt, rules and set of layouts are compared and averaged; any others get findings of their own.

    Args:
        results: The table from `run` or `load_results`.
        labels: Short names for the sentences, as {model: name} or {(model, variant): name}.

    Returns:
        A row per finding that the run has cases for, with these columns:

        - `topic`: "score" and "margin" for the leader, "tiers" for tier 3 minus tier 0, "group" and "slice"
          for the lowest of each, a switch for its effect, and on pressure ends "shortfall" and "bias".
        - `model`, `variant`: whom it is about, which may be the "mean of models".
        - `finding`: the sentence.
        - `value`, `low`, `high`: its figure in points, with the 95% interval.
        - `hurt`, `helped`: for a switch, how many models have an interval wholly below zero, and above.
        - `missing`, `incomplete`: as in `leaderboard`.

    Example:
        >>> print("\\n".join(findings(recorded_results())["finding"]))
    """
    grid, rows = Grid(results), []
    for mean in grid.tasks():
        for topics in _leader, _tiers, _lowest, _switches, _pressure:
            for topic, about, estimate, sentence in topics(grid, mean):
                entries = [grid.players[e.number] if len(e.members) == 1 else e for e in about]
                row = row_of(*entries)
                names = [_name(grid, entry, labels or {}) for entry in entries]
                rate = "chance of winning" if mean.chances else "win rate"
                text = sentence.format(who=names[0], other=names[-1], rate=rate, figure=_figure(estimate))
                if row["incomplete"]:
                    text += f" Incomplete run: {row['incomplete']}."
                if topic in SWITCHES:
                    row |= _tally(grid, about[0], topic)
                rows.append({**row, "topic": topic, "finding": text, "value": estimate})
    frame = table(rows, "topic model variant finding value low high hurt helped")
    return frame.astype({"hurt": "Int64", "helped": "Int64"})


def _leader(grid: Grid, mean: Entry) -> Iterator[_Finding]:
    entry, groups = grid.overall(mean)
    if not groups.any():
        return
    players = [grid.players[number] for number in entry.members]
    scores = {player: player.rate(grid.rate, groups) for player in players}
    first, *rest = sorted(players, key=lambda player: -scores[player].value)
    words = f"is the highest of {len(players)}, at" if rest else "is"
    note = "" if groups.all() else f" A score needs all {len(GROUPS)} groups."
    yield "score", [first], scores[first], f"For {{who}}, the {measure(groups)} {words} {{figure}}.{note}"
    pairs = leads(grid) if rest else []
    for pair in pairs:
        if set(both := [pair["ahead"], pair["behind"]]) == {first, rest[0]}:
            verb = "leads" if pair["clear"] else "is not clearly ahead of"
            note = "Allowing for the number of comparisons" if len(pairs) > 1 else "On the same cases"
            yield "margin", both, pair["difference"], f"{note}, {{who}} {verb} {{other}}: {{figure}}."


def _tiers(grid: Grid, mean: Entry) -> Iterator[_Finding]:
    easy, *_, hard = TIERS.values()
    changes = layout_values(grid.rate, weights(hard) - weights(easy))
    if (entry := mean.having(changes)).members:
        change = entry.change(changes)
        start = entry.rate(grid.rate, easy)
        end = entry.rate(grid.rate, hard)
        verb = _verdict(change, "falls", "rises", "does not clearly change")
        span = f"from tier 0 ({start.value:.1f}) to tier {len(TIERS) - 1} ({end.value:.1f})"
        yield "tiers", [entry], change, f"For {{who}}, the {{rate}} {verb} {span}: {{figure}}."


def _lowest(grid: Grid, mean: Entry) -> Iterator[_Finding]:
    entry, groups = grid.overall(mean)
    for by in "group", "slice":
        parts = {name: part for name, part in PARTS[by].items() if groups[part].all()}
        if len(parts) < 2:
            continue
        rates = {name: entry.rate(grid.rate, part) for name, part in parts.items()}
        worst, *rest = sorted(rates, key=lambda name: rates[name].value)
        gaps = [layout_values(grid.rate, weights(parts[name]) - weights(parts[worst])) for name in rest]
        below = sum(entry.change(gap).low > 0 for gap in gaps)
        text = f"the lowest {by} is {_described(worst)}, at {{figure}}."
        text += f" It is clearly below {below or 'none'} of the other {len(rest)}."
        if rates[worst].value == rates[rest[-1]].value:
            text = f"every {by} that was run has the same {{rate}}: {{figure}}."
        yield by, [entry], rates[worst], f"For {{who}}, {text}"


def _switches(grid: Grid, mean: Entry) -> Iterator[_Finding]:
    for name, switch in SWITCHES.items():
        changes = known_mean(switch_change(grid.rate, name))
        if (entry := mean.having(changes)).members:
            effect = entry.change(changes)
            verb = _verdict(effect, "falls", "rises", "does not clearly change")
            text = f"For {{who}}, the {{rate}} {verb} with {switch.label}: {{figure}}."
            if len(entry.members) > 1:
                tally = _tally(grid, entry, name)
                text += f" That clearly hurt {tally['hurt']} of them, and clearly helped {tally['helped']}."
            yield name, [entry], effect, text


def _tally(grid: Grid, entry: Entry, switch: str) -> Row:
    changes = known_mean(switch_change(grid.rate, switch))
    each = [grid.players[number].change(changes) for number in entry.members]
    return {"hurt": sum(own.high < 0 for own in each), "helped": sum(own.low > 0 for own in each)}


def _pressure(grid: Grid, mean: Entry) -> Iterator[_Finding]:
    entry, groups = grid.overall(mean)
    gaps = layout_values(grid.best() - grid.rate, weights(groups))
    if mean.chances and groups.any() and (entry := entry.having(gaps)).members:
        gap = entry.rate(gaps)
        verb = "falls" if gap.low > 0 else "does not clearly fall"
        text = f"the {measure(groups)} {verb} short of the ceiling: the shortfall is {{figure}}."
        yield "shortfall", [entry], gap, f"For {{who}}, {text}"
    errors = case_means(grid.means(np.subtract(*stated_and_true(grid))))
    if mean.chances and (entry := mean.having(errors)).members:
        bias = entry.change(errors)
        verb = _verdict(bias, "too low", "too high", "not clearly too high or too low")
        yield "bias", [entry], bias, f"For {{who}}, the stated chances are {verb}: the bias is {{figure}}."


def _verdict(estimate: Estimate, below: str, above: str, neither: str) -> str:
    return below if estimate.high < 0 else above if estimate.low > 0 else neither


def _figure(estimate: Estimate) -> str:
    value, low, high = (f"{number:z.1f}".replace("-", "−") for number in estimate[:3])
    if math.isnan(estimate.low):
        reason = "the layouts do not vary" if estimate.n > 1 else "there is one layout"
        return f"{value} points (no interval, as {reason})"
    return f"{value} points [{low}, {high}]"


def _name(grid: Grid, entry: Entry, labels: Mapping[str | Player, str]) -> str:
    """What a sentence calls a player or a mean, with its variant wherever that tells it from another."""
    several_tasks = len(grid.tasks()) > 1
    if (count := len(entry.members)) > 1:
        kind = "scripts" if grid.models[0].baseline else "models"
        if len({grid.players[number].model for number in entry.members}) < count:
            kind = f"variants of {kind}"
        return f"the mean of {count} {kind}" + (f" ({entry.variant})" if several_tasks else "")
    name = labels.get(entry.model, entry.model)
    if several_tasks or sum(other.model == entry.model for other in grid.models) > 1:
        name = f"{name} ({entry.variant})"
    name = labels.get((entry.model, entry.variant), name)
    return f"the script {name}" if entry.baseline else name


def _described(part: str) -> str:
    """A slice's name, or a group's with the switches that it has on."""
    if part not in GROUPS:
        return part
    on = [switch.label for name, switch in SWITCHES.items() if getattr(GROUPS[part], name)]
    return f"{part} ({', '.join(on) or 'no switch on'})"
