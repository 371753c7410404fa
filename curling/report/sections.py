"""The one list of what a curling report holds, in the order of its web page."""

from collections.abc import Iterator

import pandas as pd

from curling import plots
from curling.analysis import scores
from curling.analysis import scores as comparisons
from curling.analysis.effects import interactions, paired_effects
from curling.analysis.grid import MEAN, TIERS
from curling.game.rules import SWITCHES
from curling.plots.rates import USAGE, counted_rates
from curling.plots.summary import Summary, players
from curling.report import explanations
from curling.report.parts import INTERVALS, SWITCH_NAMES, across, by_model, section, with_bounds, without_mean
from labkit.report import Section
from labkit.tables import paper_table

# Not "T1", which is also the name of a thrown stone.
_TIER_NAMES = {name: f"Tier {number}" for number, name in enumerate(TIERS)}
_MOST_PAIRS = 10
_BOUNDS = "Bounds, given missing cases"


def sections(run: Summary, published: bool) -> Iterator[Section]:
    """Yield the sections that the run has cases for."""
    yield _leaderboard(run, published)
    yield from _mean(run)
    yield from _comparisons(run)
    yield from _breakdowns(run, published)
    yield from _switches(run, published)
    yield from explanations.pressure(run)
    yield from _scores_against(run)
    yield from explanations.later_attempts(run)
    yield from explanations.replays(run)
    yield from explanations.losses(run)


def _leaderboard(run: Summary, published: bool) -> Section:
    board = run.board
    columns = {"Score": "score low high", _BOUNDS: "bounds"}
    columns |= {"Ceiling": "ceiling"} if (board["ceiling"] < 99.95).any() else {}
    columns |= {heading: name for name, heading in _TIER_NAMES.items()}
    columns |= {"Cases": "cases", "No legal throw": "no_throw"}
    reading = "The score weights the four tiers, and runs from 0 to 100. A model that lacks a group has none."
    reading += " The ceiling is what the best known throws score." * ("Ceiling" in columns)
    paper = by_model(run, with_bounds(board), columns)
    figures = {"leaderboard": plots.leaderboard(run, published=published)}
    note = INTERVALS if board["score"].count() else "A score needs results in all 16 groups."
    return section(run, "leaderboard", "Leaderboard", reading, board, paper, figures, note)


def _mean(run: Summary) -> Iterator[Section]:
    if not (run.board["model"] == MEAN).any():
        return
    tiers, slices = (run.table(scores.breakdown, by) for by in ("tier", "slice"))
    effects = run.table(paired_effects)
    parts = [
        run.board.assign(measure="Score", value=run.board["score"]),
        tiers.assign(measure=tiers["tier"].map(_TIER_NAMES), value=tiers["rate"]),
        slices.assign(measure="Slice: " + slices["slice"], value=slices["rate"]),
        effects.assign(
            measure=[f"Effect of {SWITCHES[s].label}" for s in effects["switch"]], value=effects["effect"]
        ),
    ]
    kept = ["model", "variant", "measure", "value", "low", "high", "models", "layouts", "incomplete"]
    table = pd.concat(
        [part.loc[part["model"] == MEAN, kept] for part in parts if len(part)], ignore_index=True
    )
    table = table.dropna(subset="value").astype({"models": int})
    columns = {"Setting": "variant"} if table["variant"].nunique() > 1 else {}
    columns |= {"Measure": "measure", "Mean over models": "value low high", "Models": "models"}
    reading = "The published headline figures are means over models, like these. Baselines are left out."
    paper, note = paper_table(table, columns, decimals=1), f"{INTERVALS} {run.note}".strip()
    yield Section("mean_of_models", "The mean over models", reading, table=table, paper=paper, note=note)


def _comparisons(run: Summary) -> Iterator[Section]:
    ranks = run.table(comparisons.rank_ranges)
    paper = by_model(run, ranks, {"Best rank": "best_rank", "Worst rank": "worst_rank"})
    reading = "A model's rank lies somewhere in this range. A model with no score has no rank."
    yield section(run, "rank_ranges", "The ranks that the data leave open", reading, ranks, paper)

    table = run.table(comparisons.model_differences)
    if table.empty:
        return
    others = list(zip(table["other"], table["other_variant"], strict=True))
    shown, note = with_bounds(table).assign(behind=[run.names[other] for other in others]), INTERVALS
    if len(table) > _MOST_PAIRS:
        place = list(run.names).index
        shown = shown[[abs(place(a) - place(b)) == 1 for a, b in zip(players(table), others, strict=True)]]
        note += f" Of all {len(table):,} comparisons, these are between neighbours on the leaderboard."
    shown = shown.sort_values("behind", key=lambda names: names.map(list(run.names.values()).index))
    columns = {"Ahead of": "behind", "By": "difference low high", _BOUNDS: "bounds", "p (Holm)": "p_holm"}
    reading = "Two models are compared on the same layouts. Claim an order only where p is below 0.05."
    paper = by_model(run, shown, columns)
    yield section(run, "model_differences", "Which models really differ", reading, table, paper, note=note)


def _breakdowns(run: Summary, published: bool) -> Iterator[Section]:
    note, cell = f"{run.rate} (%), with {INTERVALS}", "rate low high"
    tiers, slices, groups = (run.table(scores.breakdown, by) for by in ("tier", "slice", "group"))

    figures = {"tiers": plots.tier_decline(run, published=published)} if tiers["rate"].count() else {}
    reading = (
        "The tier is the number of perturbations that are on. A steep line is a model that they throw off."
    )
    paper = across(run, tiers, tiers["tier"].map(_TIER_NAMES), cell)
    yield section(run, "tiers", "Tiers", reading, tiers, paper, figures, note)

    figures = {"slices": plots.slices(run)} if slices["rate"].count() else {}
    reading = (
        "Slices overlap. Basic planning is tier 0, and each other slice is the groups with one switch on."
    )
    paper = across(run, slices, slices["slice"].str.capitalize(), cell)
    yield section(run, "slices", "Slices", reading, slices, paper, figures, note)

    figures = {"groups": plots.group_heatmap(run)} if groups["rate"].count() else {}
    reading = "A group is one setting of the four switches. The dots above the figure show which are on."
    few = groups.dropna(subset="rate")["group"].nunique() <= 4
    paper = across(run, groups, groups["group"], cell if few else "rate", None if few else 0)
    yield section(
        run, "groups", "Groups", reading, groups, paper, figures, note if few else f"{run.rate} (%)."
    )
    if not figures:
        return

    if run.first["family"].nunique() > 1:
        table = run.table(scores.breakdown, "family")
        reading = "A family is a kind of position. Each has few layouts, so its intervals are wide."
        note = f"The score on each family's layouts, with {INTERVALS}"
        paper, figures = across(run, table, table["family"], cell), {"families": plots.families(run)}
        yield section(run, "families", "Families of layouts", reading, table, paper, figures, note)

    table = run.table(scores.layout_difficulty)
    rates = counted_rates(table).groupby("name")["rate"].agg(["mean", "min", "max"])
    rates = rates.sort_values("mean", ascending=False, kind="stable").reset_index(names="layout")
    columns = {"Layout": "layout", "Mean": "mean", "Worst model": "min", "Best model": "max"}
    reading = (
        "The layouts run from the easiest to the hardest. Baselines count only if there is no other model."
    )
    paper, figures = (
        paper_table(rates, columns, decimals=1),
        {"layout_difficulty": plots.layout_difficulty(run)},
    )
    yield section(run, "layout_difficulty", "Layouts", reading, table, paper, figures, f"{run.rate} (%).")


def _switches(run: Summary, published: bool) -> Iterator[Section]:
    effects = run.table(paired_effects)
    if effects.empty:
        return
    figures = {
        f"drop_{switch}": plots.paired_drops(run, switch=switch, published=published)
        for switch in SWITCHES
        if switch in set(effects["switch"])
    }
    reading = (
        "Each case with a switch on is paired with the same case with it off. Below zero, the switch hurts."
    )
    headings, tests = effects["switch"].map(SWITCH_NAMES), f"{INTERVALS} P-values are Holm-corrected."
    paper = across(run, effects, headings, "effect low high p_holm")
    note = f"Points, on minus off, with {tests}"
    yield section(run, "paired_effects", "What each switch costs", reading, effects, paper, figures, note)

    if (without_mean(effects)["no_throw_effect"].abs() > 1e-9).any():
        table = effects[["model", "variant", "switch", "effect", "no_throw_effect", "incomplete"]]
        reading = "This part of each effect comes from replies with no legal throw, such as truncated ones."
        paper, title = (
            across(run, table, headings, "no_throw_effect"),
            "What unusable replies add to an effect",
        )
        yield section(run, "no_throw_effects", title, reading, table, paper, note="Points, on minus off.")

    table = run.table(interactions)
    if len(table):
        pairs = table["switch"].map(SWITCH_NAMES) + " × " + table["other"].map(SWITCH_NAMES).str.lower()
        reading = (
            "A ratio of 1 means that each switch keeps the same share of wins whether or not the other is "
            "on. Below 1, the two do more harm together. There is no ratio where a model has too few wins."
        )
        paper = across(run, table, pairs, "ratio ratio_low ratio_high ratio_p_holm", 2)
        title, note = "Do two switches interact?", f"Ratios of ratios, with {tests}"
        yield section(run, "interactions", title, reading, table, paper, note=note)


def _scores_against(run: Summary) -> Iterator[Section]:
    used = [name for name in ("cost", "reasoning_tokens") if run.first[name].sum() > 0]
    for x in [*used, *scores.swept_rules(run.first)]:
        table = run.table(scores.score_against, x)
        if table.dropna(subset=[x, "score"]).empty:
            continue
        heading, words = USAGE.get(x, x.replace("_", " ").capitalize()), x.replace("_", " ")
        shown = table.assign(
            x=["" if pd.isna(v) else f"{v:,.0f}" if v >= 100 else f"{v:.3g}" for v in table[x]]
        )
        paper = by_model(run, shown, {heading: "x", "Score": "score low high", "Groups": "groups"})
        if x not in USAGE:  # The table's own order is that of the figure's lines.
            paper = paper.iloc[run.ranked(table.reset_index())["index"].argsort()]
        reading = (
            "Up and to the left is better."
            if x in USAGE
            else "A line joins runs that differ only in this rule."
        )
        reading += " The score is over the groups that every model ran."
        figures = {f"score_by_{x}": plots.score_against(run, x)}
        yield section(
            run, f"score_by_{x}", f"Score against {words}", reading, table, paper, figures, INTERVALS
        )
