"""One of the run browser's three throws, with all that the model wrote about it."""

import html
import math
from dataclasses import dataclass, field

import pandas as pd

from curling.game.layouts import Layout
from curling.game.physics import Outcome
from curling.game.rules import Config, Rules, Shot
from curling.harness.results import case_of
from curling.solver import best_known
from curling.widgets import throws

NO_THROW = {
    "unreadable": "No throw could be read from the reply",
    "truncated": "The reply was cut off",
    "refused": "The model refused",
    "out_of_bounds": "The throw was out of bounds",
    "provider_error": "No reply yet",
}


@dataclass(frozen=True)
class Replay:
    """A throw to show. With no `outcome`, `note` says why; otherwise it is the cause of a loss.

    `words` holds the throw and the model's own account of it, or its reply if it gave no account.
    `reply` and `thinking` are the whole texts.
    """

    title: str
    layout: Layout
    config: Config
    rules: Rules
    outcome: Outcome | None
    note: str
    words: str = ""
    reply: str = field(default="", repr=False)
    thinking: str = field(default="", repr=False)
    shot: Shot | None = None

    def as_html(self) -> str:
        """Return the texts under their headings, escaped so that they stay text."""
        texts = {
            "In brief": self.words.removesuffix(f"Reply: {self.reply}").strip(),
            "Reply": self.reply,
            "Thinking": self.thinking,
        }
        folds = "".join(
            f"<details open><summary>{name}</summary><div>{html.escape(text)}</div></details>"
            for name, text in texts.items()
            if text
        )
        silent = "<p>No thinking was recorded.</p>" if self.reply and not self.thinking else ""
        return f"<b>{html.escape(self.title)}</b>{folds}{silent}" if folds else ""


def replay_row(row: pd.Series, name: str) -> Replay:
    """Play a row of the results again, under a title that starts with `name`."""
    layout, config, rules, shot = case_of(row)
    given = Shot(row.x, row.vx, row.vz) if row[["x", "vx", "vz"]].notna().all() else None
    if row.status == "provider_error":
        shot = given  # A throw after which the stones never rest has this status too.
    outcome, note = throws.play(layout, config, shot, rules) if shot else (None, NO_THROW[row.status])
    texts = {column: text for column, text in row.items() if isinstance(text, str) and text.strip()}
    lines = [throws.numbers(given)] if given else []
    if pd.notna(stated := row.get("stated_chance", math.nan)):
        lines.append(f"Stated chance: {stated:.0%}")
    columns = ("strategy", "target", "reasoning", "error") + (
        () if shot and "reasoning" in texts else ("reply",)
    )
    lines += [f"{column.capitalize()}: {texts[column]}" for column in columns if column in texts]
    title = f"{name}, {config.group}" + (f", attempt {row.attempt}" if row.attempt > 1 else "")
    reply, thinking = texts.get("reply", ""), texts.get("thinking", "")
    return Replay(title, layout, config, rules, outcome, note, "\n".join(lines), reply, thinking, shot)


def replay_solver(case: Replay) -> Replay:
    """Play the best known throw of the same case."""
    layout, config, rules = case.layout, case.config, case.rules
    shot, chance = best_known(layout, config, rules)
    outcome, note = throws.play(layout, config, shot, rules) if shot else (None, throws.unsolved(chance))
    words = throws.numbers(shot) if shot else ""
    return Replay(f"The solver, {config.group}", layout, config, rules, outcome, note, words, shot=shot)
