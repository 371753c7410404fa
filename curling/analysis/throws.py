"""The throws of a results table, gathered by case so that they can be played again in batches."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from curling.analysis.groups import Array
from curling.game.layouts import Layout
from curling.game.physics import EndlessError
from curling.game.rules import Config, Rules
from curling.harness.results import PLAYED, case_of
from labkit.errors import InputError

Play = Callable[[Layout, Config, Rules, Array], Array]
_CASE, _SHOT = ["position", "rules", "group"], ["x", "vx", "vz"]


def check_replayable(results: pd.DataFrame) -> pd.DataFrame:
    """The results, if every row has what it takes to play it again and its value is what that gives."""
    if "exact_win" in results:
        raise InputError("this needs the exact results, not those from rescore_with_noise")
    if results.reindex(columns=["status", "position", "rules"]).isna().any(axis=None):
        raise InputError("this needs each row's throw and position; load them with curling.load_results")
    return results


class Throws:
    """The legal throws in some `valued` rows. A throw that several rows share is played once."""

    def __init__(self, rows: pd.DataFrame) -> None:
        answered = rows["value"].notna().to_numpy()
        self._unplayed = np.where(answered, 0.0, np.nan)
        self._played = rows["status"].isin(PLAYED).to_numpy() & answered
        played = rows.loc[self._played, [*_CASE, *_SHOT, "status"]]
        self._throw_of = played.groupby([*_CASE, *_SHOT], sort=False).ngroup().to_numpy()
        distinct = played.drop_duplicates([*_CASE, *_SHOT])
        self._shots = distinct[_SHOT].to_numpy(float)
        listed = list(distinct.itertuples())
        self._cases = [
            (case_of(listed[numbers[0]])[:3], numbers)
            for numbers in distinct.groupby(_CASE, sort=False, observed=True).indices.values()
        ]
        # Threads pay only where the simulator, which runs without the interpreter's lock, takes the time.
        self._long = bool(rows["uncertain"].any())

    def replay(self, play: Play, *, width: int = 0) -> Array:
        """Call `play` with the throws of each case, and return what it gives for each row.

        Args:
            play: Gives one number per throw, or with `width` a row of that many.
            width: How many numbers `play` gives per throw, if more than one.

        Returns:
            The numbers in the order of the rows. A reply with no legal throw has 0. A missing case has NaN,
            and so has a throw whose replay never ends.
        """
        found = np.full((len(self._shots), width or 1), np.nan)

        def fill(case: tuple[Layout, Config, Rules], numbers: np.ndarray) -> None:
            try:
                found[numbers] = play(*case, self._shots[numbers]).reshape(len(numbers), -1)
            except EndlessError:
                for alone in numbers[:, None] if len(numbers) > 1 else ():
                    fill(case, alone)

        with ThreadPoolExecutor(os.cpu_count() if self._long else 1) as pool:
            list(pool.map(lambda batch: fill(*batch), self._cases))
        values = np.repeat(self._unplayed[:, None], width or 1, axis=1)
        values[self._played] = found[self._throw_of]
        return values if width else values[:, 0]
