"""The tables, names and styles of a run, each computed once however many figures and tables show it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import pandas as pd

from curling.analysis import scores
from curling.analysis.effects import paired_effects
from curling.analysis.grid import MEAN, PLAYER, Player, first_attempts
from labkit.figures import Labels, model_labels, model_styles

FLAG = "†"


class Summary:
    """A run as the figures and the report show it.

    Args:
        results: The results table.
        labels: Short names for the models, as for `labkit.figures.model_labels`.
        mean: Whether the scores, rates and effects include the mean over models.
    """

    def __init__(self, results: pd.DataFrame, labels: Labels | None = None, mean: bool = False) -> None:
        self.results, self.first = results, first_attempts(results)
        self.labels, self._mean = labels, mean
        self._tables: dict[tuple[Any, ...], pd.DataFrame] = {}

    @staticmethod
    def of(results: "Results", labels: Labels | None = None, mean: bool = False) -> "Summary":
        """Return the summary that a figure was given, or make one of the table that it was given."""
        return results if isinstance(results, Summary) else Summary(results, labels, mean)

    def table(self, analysis: Callable[..., pd.DataFrame], *arguments: Any) -> pd.DataFrame:
        """Return `analysis(results, *arguments)`, which is computed on the first call."""
        if (key := (analysis, *arguments)) not in self._tables:
            averaged = analysis in (scores.leaderboard, scores.breakdown, paired_effects)
            more = {"mean": True} if self._mean and averaged else {}
            self._tables[key] = analysis(self.first, *arguments, **more)
        return self._tables[key]

    @property
    def board(self) -> pd.DataFrame:
        """The leaderboard."""
        return self.table(scores.leaderboard)

    @cached_property
    def names(self) -> dict[Player, str]:
        """Each model's label, in the leaderboard's order. The label of an incomplete run is flagged."""
        is_mean = self.board["model"] == MEAN
        labels = pd.concat([model_labels(self.board[rows], self.labels) for rows in (~is_mean, is_mean)])
        flags = [FLAG if text else "" for text in self.board["incomplete"]]
        return dict(zip(players(self.board), labels.sort_index() + flags, strict=True))

    @cached_property
    def styles(self) -> dict[Player, dict[str, Any]]:
        """Each model's colour and marker. A mean is black."""
        styles = model_styles(player for player in self.names if player[0] != MEAN)
        for number, player in enumerate(player for player in self.names if player[0] == MEAN):
            marker = (4 + number, 0, 0)
            styles[player] = {"color": "black", "marker": marker, "markerfacecolor": "black"}
        return {player: style | {"markersize": 4, "markeredgewidth": 0.8} for player, style in styles.items()}

    @cached_property
    def note(self) -> str:
        """The footnote of an incomplete run, or "" if every case was answered."""
        short = self.board[(self.board["incomplete"] != "") & (self.board["model"] != MEAN)]
        counts = list(short.sort_values("cases")["incomplete"].unique())
        if len(counts) > 1:
            return f"{FLAG}Incomplete run: from {counts[0]} to {counts[-1]}."
        return f"{FLAG}Incomplete run: {counts[0]}." if counts else ""

    @cached_property
    def chances(self) -> bool:
        """Whether any case has a release error, so that its value is a chance and not a win or a loss."""
        return bool(self.first["uncertain"].any())

    @property
    def rate(self) -> str:
        """What a mean of the cases' values is called."""
        return "Chance of winning" if self.chances else "Win rate"

    def ranked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table's rows in the leaderboard's order, with each model's label in the column `name`."""
        place = {player: number for number, player in enumerate(self.names)}
        own = players(table)
        order = sorted(range(len(own)), key=lambda row: place[own[row]])
        return table.assign(name=[self.names[player] for player in own]).iloc[order].reset_index(drop=True)


Results: TypeAlias = pd.DataFrame | Summary


def players(table: pd.DataFrame) -> list[Player]:
    """Return each row's model and variant."""
    return list(zip(*(table[name].tolist() for name in PLAYER), strict=True))
