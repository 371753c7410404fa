"""The sections of a report that go behind the scores: pressure ends, later attempts, replays and losses."""

from collections.abc import Iterator

import pandas as pd

from curling import plots
from curling.analysis import diagnosis, scores
from curling.analysis import effects as replay
from curling.analysis.effects import paired_effects
from curling.analysis.grid import PLAYER
from curling.analysis.scores import confidence
from curling.game.rules import SWITCHES
from curling.plots.planning import unanswered_note
from curling.plots.summary import Summary
from curling.prediction.planning import wins_within
from curling.report.parts import INTERVALS, SWITCH_NAMES, across, by_model, section
from labkit.errors import InputError
from labkit.models import BASELINE_PREFIX
from labkit.report import Section

_MOST_THROWS = 20
_POINTS = f"Points, with {INTERVALS}"


def pressure(run: Summary) -> Iterator[Section]:
    """Yield the sections on cases with a release error."""
    if not run.chances:
        return
    table = run.table(confidence)
    columns = {"Stated": "stated", "True": "true", "Bias": "bias low high"}
    columns |= {"Absolute error": "error error_low error_high"}
    paper = by_model(run, table, columns)
    ranks = by_model(run, table, {"Rank correlation": "correlation correlation_low correlation_high"}, 2)
    paper = paper.assign(**ranks).assign(**by_model(run, table, {"No usable p_win": "unstated"}))
    reading = (
        "Bias is the stated chance minus the true one, so above zero is too sure. A high rank "
        "correlation means that a model knows which of its throws are safer. A throw with no usable p_win is "
        "counted and left out."
    )
    figures = {"confidence": plots.confidence(run)} if table["bias"].count() else {}
    yield section(run, "confidence", "Does it know its chances?", reading, table, paper, figures, _POINTS)

    if table["stated_change"].count():
        columns = {"Pairs": "worse_pairs", "Change in true chance": "true_change"}
        columns |= {"Change in stated chance": "stated_change stated_change_low stated_change_high"}
        reading = (
            "These are the pairs in which a switch made the throw worse. A model that notices says less."
        )
        title, paper = "Does confidence fall with the chance?", by_model(run, table, columns)
        yield section(run, "confidence_changes", title, reading, table, paper, note=_POINTS)

    effects = run.table(paired_effects).dropna(subset="best_effect")
    for switch, table in effects.groupby("switch", sort=False):
        name, columns = (
            f"drop_split_{switch}",
            {"Effect": "effect low high", "Best known throw": "best_effect"},
        )
        paper = by_model(run, table, columns | {"The model's own": "own_effect own_low own_high"})
        reading = "Part of an effect befalls the best known throw too. The rest is the model's own."
        title, figures = (
            f"The effect of {SWITCHES[str(switch)].label}, split",
            {name: plots.drop_split(run, switch=str(switch))},
        )
        yield section(run, name, title, reading, table, paper, figures, _POINTS)

    table = run.table(scores.beaten_certificates)
    if len(table):
        best = table.loc[(table["chance"] - table["best_chance"]).nlargest(_MOST_THROWS).index]
        columns = {"Layout": "layout", "Group": "group", "Its chance": "chance", "Best known": "best_chance"}
        reading = "These throws have a better chance than the best that the solver found for their case."
        note = f"The {_MOST_THROWS} largest gains, of {len(table):,}." * (len(table) > _MOST_THROWS)
        title, paper = "Throws that beat a certificate", by_model(run, best, columns)
        yield section(run, "beaten_certificates", title, reading, table, paper, note=note)


def later_attempts(run: Summary) -> Iterator[Section]:
    """Yield the section on second and later attempts, for the models that made some."""
    if not (later := run.results["attempt"] > 1).any():
        return
    tried = Summary(run.results.merge(run.results.loc[later, PLAYER].drop_duplicates()), run.labels)
    tried.names, tried.styles = run.names, run.styles
    try:
        table = wins_within(tried.results)
    except InputError as error:
        reading = f"The later attempts are in cases.csv, but have no summary. {error}"
        table = run.results[later].groupby(PLAYER, as_index=False).size().rename(columns={"size": "throws"})
        table = table.merge(run.board[[*PLAYER, "incomplete"]])
        paper = by_model(run, table, {"Later attempts": "throws"})
        yield section(run, "attempts", "Later attempts", reading, table, paper)
        return
    columns = {"Attempts": "attempts", "With feedback": "feedback feedback_low feedback_high"}
    columns |= {"Told only that it lost": "control control_low control_high", "Gain": "gain low high p_holm"}
    last = table[table["attempts"] == table.groupby(PLAYER)["attempts"].transform("max")]
    paper = by_model(run, table if len(table) <= 12 else last, columns)
    reading = (
        "The share of cases won within so many attempts. The gain is what feedback adds to trying again."
    )
    note = f"Cases won (%), with {INTERVALS} {unanswered_note(table)}".strip()
    figures = {"attempts": plots.attempt_curves(tried)}
    yield section(run, "attempts", "Later attempts", reading, table, paper, figures, note)


def replays(run: Summary) -> Iterator[Section]:
    """Yield the sections that play the models' throws again under other conditions."""
    table = run.table(replay.adaptation)
    if len(table):
        reading = (
            "Each throw made with a switch off is replayed with it on. This is what a model won back from "
            "that replay, less what more careful throwing explains. Above zero, it adapted to the switch."
        )
        paper = across(run, table, table["switch"].map(SWITCH_NAMES), "specific specific_low specific_high")
        yield section(run, "adaptation", "Did the model adapt?", reading, table, paper, note=_POINTS)
    columns = {"Effect": "effect", "If ignored": "ignored ignored_low ignored_high"}
    columns |= {"Won back": "adapted adapted_low adapted_high"}
    columns |= {"Won back, beyond care": "specific specific_low specific_high"}
    for switch in filter(set(table["switch"]).__contains__, SWITCHES):
        name, rows = f"adaptation_{switch}", table[table["switch"] == switch]
        reading = "The effect is what ignoring the switch would have cost, plus what the model won back."
        title, figures = (
            f"Adapting to {SWITCHES[switch].label}",
            {name: plots.adaptation_split(run, switch=switch)},
        )
        yield section(run, name, title, reading, rows, by_model(run, rows, columns), figures, _POINTS)

    table = run.table(replay.wall_timing)
    if len(table):
        columns = {"True phase": "true_phase", "Other phases": "other_phases"}
        columns |= {
            "Timing": "timing timing_low timing_high",
            "Steering": "steering steering_low steering_high",
        }
        reading = (
            "Throws are replayed at other phases of the oscillating wall. Timing is what the true phase "
            "adds. Steering is what a model gains at any phase, by keeping out of the wall's reach."
        )
        paper = by_model(run, table, columns)
        yield section(run, "wall_timing", "Timing the oscillating wall", reading, table, paper, note=_POINTS)

    if not run.first["uncertain"].all():  # A pressure end's value already allows for an error.
        table = scores.leaderboard(replay.rescore_with_noise(run.first))
        shown = table.merge(run.board[[*PLAYER, "score"]].rename(columns={"score": "exact"}))
        paper = by_model(run, shown, {"Score": "exact", "Score with noise": "score low high"}, 1)
        reading = "Every throw is made again with small errors. A score that falls was resting on luck."
        title = "Were the wins robust?"
        yield section(run, "leaderboard_with_noise", title, reading, table, paper, note=INTERVALS)


def losses(run: Summary) -> Iterator[Section]:
    """Yield the causes of the losses, and one case as an example."""
    table, answered = run.table(diagnosis.loss_causes), run.first.dropna(subset="value")
    seen = table[table.groupby("cause")["rate"].transform("max") > 0]
    paper = across(run, seen if len(seen) else table, table["cause"].str.capitalize(), "rate")
    reading = "A switch is blamed only if the same throw wins with it off. A row sums to the model's losses."
    figures = {"failure_causes": plots.failure_causes(run)} if len(answered) else {}
    yield section(
        run, "loss_causes", "Why throws lost", reading, table, paper, figures, "% of answered cases."
    )
    if answered.empty:
        return

    ranked = run.ranked(answered).sort_values(
        "model", key=lambda names: names.str.startswith(BASELINE_PREFIX), kind="stable"
    )
    row = pd.concat([ranked[ranked["status"] == "miss"].head(1), ranked.head(1)]).head(1)
    case = [*PLAYER, "layout", "group", "repeat"]
    table = row[[*case, "x", "vx", "vz", "status", "cause"]].merge(run.board[[*PLAYER, "incomplete"]])
    columns = {
        "Layout": "layout",
        "Group": "group",
        "x": "x",
        "vx": "vx",
        "vz": "vz",
        "Cause of loss": "cause",
    }
    reading = (
        "The first lost throw of the best model that has one, with baselines last, or else its first throw. "
        "A dashed ring is where a stone began, a dot is a contact, and a cross is a removal."
    )
    figures = {"case": plots.case_paths(run, **row[case].iloc[0])}
    yield section(run, "case", "One case", reading, table, by_model(run, table, columns), figures)
