"""The headlines of a run, as sentences that claim no more than their intervals allow."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from curling.analysis.effects import leads, switch_change
from curling.analysis.grid import (
    PARTS,
    TIERS,
    Array,
    Entry,
    Grid,
    Player,
    Row,
    change_of,
    head,
    known_mean,
    layout_values,
    measure,
    table,
    weights,
)
from curling.analysis.scores import case_means, stated_and_true
from curling.game.rules import GROUPS, SWITCHES
from labkit.stats import LEVEL, Estimate, holm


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
    names, labels = {}, labels or {}
    for player in grid.models:
        name = labels.get(player.model, player.model)
        if sum(other.model == player.model for other in grid.models) > 1:
            name = f"{name} ({player.variant})"
        name = labels.get((player.model, player.variant), name)
        names[player] = f"the script {name}" if player.baseline else name
    for mean in grid.tasks():
        task = _Task(grid, mean, names)
        rows += [
            *task.leader(),
            *task.tiers(),
            *task.lowest("group"),
            *task.lowest("slice"),
            *task.switches(),
        ]
        if mean.chances:
            rows += task.pressure()
    frame = table(rows, "topic model variant finding value low high hurt helped")
    return frame.astype({"hurt": "Int64", "helped": "Int64"})


@dataclass
class _Task:
    """The findings about the models that were asked the same."""

    grid: Grid
    mean: Entry
    names: dict[Entry, str]

    def leader(self) -> Iterator[Row]:
        entry, groups = self.grid.overall(self.mean)
        if not groups.any():
            return
        scores = {player: player.rate(self.grid.rate, weights(groups)) for player in self._players(entry)}
        first, *rest = sorted(scores, key=lambda player: -scores[player].value)
        words = f"the highest {measure(groups)} in this run:" if rest else f"a {measure(groups)} of"
        note = "" if groups.all() else f" A score needs all {len(GROUPS)} groups."
        yield _row(
            "score", scores[first], f"{self.names[first]} has {words} {_figure(scores[first])}.{note}", first
        )
        pairs = leads(self.grid, list(scores))
        for pair, p in zip(pairs, holm([pair["difference"].p for pair in pairs]), strict=True):
            ahead, behind, margin = pair["ahead"], pair["behind"], pair["difference"]
            if {ahead, behind} == {first, rest[0]}:
                verb = "leads" if p < 1 - LEVEL else "is not clearly ahead of"
                text = f"{self.names[ahead]} {verb} {self.names[behind]}, by {_figure(margin, ' points')}"
                if p >= 1 - LEVEL and margin.low > 0:
                    text += ", which does not stand after the correction for comparing every two models"
                yield _row("margin", margin, f"{text}.", ahead, behind)

    def tiers(self) -> Iterator[Row]:
        easy, *_, hard = (weights(tier) for tier in TIERS.values())
        changes = layout_values(self.grid.rate, hard - easy)
        if (entry := self.mean.having(changes)).members:
            change, start, end = entry.change(changes), *(entry.rate(self.grid.rate, w) for w in (easy, hard))
            verb = _verdict(change, "falls", "rises", "does not clearly change")
            span = f"from tier 0 ({start.value:.1f}) to tier {len(TIERS) - 1} ({end.value:.1f})"
            yield self._row(
                "tiers", change, entry, f"the {self._rate} {verb} {span}: {_figure(change, ' points')}."
            )

    def lowest(self, by: str) -> Iterator[Row]:
        entry, groups = self.grid.overall(self.mean)
        parts = {name: weights(part) for name, part in PARTS[by].items() if groups[part].all()}
        rates = {name: entry.rate(self.grid.rate, part) for name, part in parts.items()}
        if len(parts) < 2:
            return
        worst, *rest = sorted(rates, key=lambda name: rates[name].value)
        gaps = [entry.change(layout_values(self.grid.rate, parts[name] - parts[worst])) for name in rest]
        close = sum(not gap.low > 0 for gap in gaps)
        text = f"the lowest {by} in this run is {_described(worst)}, at {_figure(rates[worst])}. It is"
        text += (
            f" not clearly below {close} of the other {len(rest)}." if close else " clearly below the rest."
        )
        if rates[worst].value == rates[rest[-1]].value:
            text = f"every {by} that was run has the same {self._rate}: {_figure(rates[worst])}."
        yield self._row(by, rates[worst], entry, text)

    def switches(self) -> Iterator[Row]:
        for name, switch in SWITCHES.items():
            changes = known_mean(switch_change(self.grid.rate, name))
            if not (entry := self.mean.having(changes)).members:
                continue
            effect, each = entry.change(changes), [player.change(changes) for player in self._players(entry)]
            counts = {"hurt": sum(own.high < 0 for own in each), "helped": sum(own.low > 0 for own in each)}
            verb = _verdict(effect, "is lower", "is higher", "does not clearly change")
            text = f"the {self._rate} {verb} with {switch.label}: {_figure(effect, ' points')}."
            if len(each) > 1:
                text += " By their own intervals, that hurt {hurt} of them and helped {helped}.".format(
                    **counts
                )
            yield self._row(name, effect, entry, text) | counts

    def pressure(self) -> Iterator[Row]:
        entry, groups = self.grid.overall(self.mean)
        gaps = layout_values(self.grid.best() - self.grid.rate, weights(groups))
        if (entry := entry.having(gaps)).members:
            gap = entry.rate(gaps)
            verb = "falls short of" if gap.low > 0 else "is not clearly short of"
            text = f"the {measure(groups)} {verb} that of the best known throws: the shortfall is"
            yield self._row("shortfall", gap, entry, f"{text} {_figure(gap, ' points')}.")
        errors: Array = case_means(self.grid.means(np.subtract(*stated_and_true(self.grid))))
        if (entry := self.mean.having(errors)).members:
            bias = change_of(entry.pool(errors), chances=True)
            verb = _verdict(bias, "too low", "too high", "not clearly too high or too low")
            text = f"the stated chances are {verb}: stated minus true is {_figure(bias, ' points')}."
            yield self._row("bias", bias, entry, text)

    @property
    def _rate(self) -> str:
        return "chance of winning" if self.mean.chances else "win rate"

    def _players(self, entry: Entry) -> list[Entry]:
        return [self.grid.players[number] for number in entry.members]

    def _row(self, topic: str, estimate: Estimate, entry: Entry, text: str) -> Row:
        first, *others = self._players(entry)
        if not others:
            return _row(topic, estimate, f"For {self.names[first]}, {text}", first)
        who = f"{len(entry.members)} {'scripts' if first.baseline else 'models'}"
        if len(self.mean.members) < len(self.names):
            who += f" ({entry.variant})"
        return _row(topic, estimate, f"On average over {who}, {text}", entry)


def _row(topic: str, estimate: Estimate, text: str, *entries: Entry) -> Row:
    row = head(*entries)
    if entries[0].baseline:
        text = text[0].upper() + text[1:]
    if row["incomplete"]:
        text += f" Incomplete run: {row['incomplete']}."
    return {**row, "topic": topic, "finding": text, "value": estimate}


def _verdict(estimate: Estimate, below: str, above: str, neither: str) -> str:
    return below if estimate.high < 0 else above if estimate.low > 0 else neither


def _figure(estimate: Estimate, unit: str = "") -> str:
    value, low, high = (f"{number:z.1f}".replace("-", "−") for number in estimate[:3])
    if math.isnan(estimate.low):
        reason = "the layouts do not vary" if estimate.n > 1 else "there is one layout"
        return f"{value}{unit} (no interval, as {reason})"
    return f"{value}{unit} [{low}, {high}]"


def _described(part: str) -> str:
    """A slice's name, or a group's with the switches that it has on."""
    if part not in GROUPS:
        return part
    on = [switch.label for name, switch in SWITCHES.items() if getattr(GROUPS[part], name)]
    return f"{part} ({', '.join(on) or 'no switch on'})"
