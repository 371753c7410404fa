"""Write every table and figure of a run as files, with a web page and the methods that go with them."""

import contextlib
import json
import math
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import curling
from curling import plots
from curling.analysis import diagnosis
from curling.analysis.grid import FLIP, MEAN, PLAYER, first_attempts, valued
from curling.analysis.scores import factors
from curling.game.layouts import SHIPPED
from curling.game.physics import DRAWS
from curling.game.rules import DEFAULT_RULES, GROUPS, SWITCHES, TIER_WEIGHTS
from curling.harness.imports import CSV_VERSION
from curling.harness.prompts import DEFAULT_TEMPLATE
from curling.harness.results import PLAYED
from curling.solver import NUDGE
from labkit.errors import InputError
from labkit.figures import Colors, Look
from labkit.files import StrPath, write_atomic
from labkit.models import BASELINE_PREFIX, digest
from labkit.report import Figures, Report, provenance, software
from labkit.tables import Labels, counted, csv_pieces, footnote, listed, named

_LEAD = "leaderboard shortfall confidence attempts tiers adaptation_oscillating_wall paired_effects groups"
_SAMPLE = 160  # About how many throws the search for the shortfall's split takes.
_SAMPLED = "Choice and aim are estimated from a sample of the cases, drawn in proportion to the points lost."
_MOST_PAIRS, _MOST_THROWS = 10, 20


def write_report(
    results: pd.DataFrame | StrPath,
    out: StrPath,
    *,
    published: bool = False,
    labels: Labels | None = None,
    colors: Colors | None = None,
    width: float | None = None,
) -> Path:
    """Write `report.html`, `methods.md`, `figures/`, `tables/` and `cases.csv` (every row, diagnosed).

    The page opens on the findings and five figures. What the run has no cases for is left out. With two or
    more language models, the figures show their mean too. The same run and versions give the same bytes.

    Args:
        results: The results table, a run folder or a CSV of throws.
        out: The folder to write to.
        published: Show the published headline figures beside the run's.
        labels: Short names for the figures and paper tables, as {model: name} or {(model, variant): name}.
            The CSVs and the methods keep the full names.
        colors: Colours that matplotlib knows, by the same keys.
        width: The width in inches of every figure, and the most that a LaTeX table takes.

    Returns:
        The folder `out`.

    Example:
        >>> curling.write_report("runs/first", "runs/first/report", labels={"openai/gpt-5.5": "GPT 5.5"})
    """
    results = results if isinstance(results, pd.DataFrame) else curling.load_results(results)
    run = _Run(results, Look(labels=labels, colors=colors, width=width), published)
    _scores(run)
    _comparisons(run)
    _switches(run)
    if run.chances:
        _pressure(run)
    _variants(run)
    if run.wins:  # A pressure end already allows for an error.
        _noise(run)
    diagnosed = curling.diagnose(results)
    _losses(run, first_attempts(diagnosed))
    warning = footnote(named(run.board))
    if run.board["baseline"].any():
        warning += " Every baseline/ player is a script, not a language model."
    findings = list(curling.findings(run.first, labels=run.look["labels"])["finding"])
    methods = _methods(run, results.attrs.get("versions", []))
    run.write(out, _LEAD.split(), methods, _listings(run), warning=warning.strip(), findings=findings)
    cases = diagnosed.drop(columns=["reply", "thinking"], errors="ignore").assign(schema_version=CSV_VERSION)
    write_atomic(Path(out) / "cases.csv", csv_pieces(cases))
    return Path(out)


class _Run(Report):
    """A report, with the rows and the leaderboard that its sections share."""

    def __init__(self, results: pd.DataFrame, look: Look, published: bool) -> None:
        self.rows = valued(results)
        self.first = first_attempts(results)
        self.published = published
        # Whether any case is worth its chance, and whether any is worth 1 or 0.
        self.chances = self.first["uncertain"].any()
        self.wins = not self.first["uncertain"].all()
        facts = {"DRAWS": DRAWS, "NUDGE": NUDGE, "flip": 100 * FLIP}
        facts["weights"] = listed(map(str, TIER_WEIGHTS))
        facts["rate"] = "Chances of winning" if self.chances else "Win rates"
        super().__init__(self.first, plots, vars(diagnosis) | facts, look)
        self.mean = len({model for model, _ in self.names if not model.startswith(BASELINE_PREFIX)}) > 1
        self.board = curling.leaderboard(self.first, mean=self.mean)

    def ranked(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of single players, in the order of the leaderboard."""
        return _players(plots.ranked(table, self.board))

    def section(
        self, key: str, table: pd.DataFrame, figures: Figures | None = None, shown: Any = None, **more: Any
    ) -> None:
        """Add a section whose figures draw `table`. Its paper table is `shown`, or else `table` too."""
        rows = plots.ranked(table, self.board)
        drawn = {file: partial(plot, rows) for file, plot in (figures or {}).items()}
        self.add(key, _players(table), self.ranked(table) if shown is None else shown, drawn, **more)


def _players(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of single players. The mean over models has a table of its own."""
    return table[table["model"] != MEAN].drop(columns="models", errors="ignore")


def _scores(run: _Run) -> None:
    shown = _players(run.board).drop(columns=[] if (run.board["ceiling"] < 99.95).any() else "ceiling")
    figures: Figures = {"leaderboard": partial(plots.leaderboard, published=run.published)}
    run.section("leaderboard", run.board, figures, shown)

    breakdown = partial(curling.breakdown, run.first, mean=run.mean)
    tiers, slices, groups = breakdown("tier"), breakdown("slice"), breakdown("group")
    run.section("tiers", tiers, {"tiers": partial(plots.tier_decline, published=run.published)})
    run.section("slices", slices, {"slices": plots.slices})
    shown = run.ranked(groups).dropna(subset="rate")
    shown = shown.drop(columns=["low", "high"] if shown["group"].nunique() > 4 else [])
    run.section("groups", groups, {"groups": plots.group_heatmap}, shown)
    if run.first["family"].nunique() > 1:
        table = breakdown("family")
        shown = run.ranked(table).dropna(subset="rate")
        measure = shown["measure"].iloc[0] if shown["measure"].nunique() == 1 else "one that its row names,"
        run.section("families", table, {"families": plots.families}, shown, measure=measure)

    table = curling.layout_difficulty(run.first)
    rates = plots.counted_layouts(table)
    shown = rates.groupby("layout", as_index=False)["rate"].agg(rate="mean", if_lost="min", if_won="max")
    shown = shown.sort_values("rate", ascending=False, kind="stable")
    figures = {"layout_difficulty": plots.layout_difficulty}
    run.section("layout_difficulty", table, figures, shown, note=footnote(named(rates)))

    if run.mean:
        effects = curling.paired_effects(run.first, mean=True)
        names = [f"Effect of {SWITCHES[name].label}" for name in effects["switch"]]
        board = run.board.assign(low=run.board["rate_low"], high=run.board["rate_high"])
        parts = [
            board.assign(measure=board["measure"].str.capitalize(), value=board["rate"]),
            tiers.assign(measure=tiers["tier"].str.replace("T", "Tier "), value=tiers["rate"]),
            slices.assign(measure="Slice: " + slices["slice"], value=slices["rate"]),
            effects.assign(measure=names, value=effects["effect"]),
        ]
        kept = [*PLAYER, "measure", "value", "low", "high", "models", "layouts", "incomplete"]
        table = pd.concat([part.loc[part["model"] == MEAN, kept] for part in parts if len(part)])
        table = table.dropna(subset="value").astype({"models": int})
        run.add("mean_of_models", table, table.rename(columns={"measure": "of", "value": "effect"}), {})


def _comparisons(run: _Run) -> None:
    ranks = curling.rank_ranges(run.first)
    run.section("rank_ranges", ranks, shown=ranks.dropna(subset="best_rank"))

    table = curling.model_differences(run.first)
    # Baselines push no comparison between models out of the paper table.
    scripts = set(run.board.loc[run.board["baseline"], "model"])
    models = table[~table[["model", "other"]].isin(scripts).any(axis=1)]
    shown, board = (models, run.board[~run.board["baseline"]]) if len(models) else (table, run.board)
    note = "Comparisons with baselines are in the CSV." if len(shown) < len(table) else ""
    steps = plots.places(shown[["other", "other_variant"]], board) - plots.places(shown[PLAYER], board)
    shown = run.ranked(shown.assign(steps=steps).sort_values("steps"))
    if len(shown) > _MOST_PAIRS:
        note = f"Of {len(shown):,} comparisons, these are between neighbours on the leaderboard. {note}"
        shown = shown[shown["steps"].abs() == 1]
    run.section("model_differences", table, shown=shown, note=note)


def _switches(run: _Run) -> None:
    effects = curling.paired_effects(run.first, mean=run.mean)
    switches = sorted(set(effects["switch"]), key=["oscillating_wall", *SWITCHES].index)
    drops = partial(plots.paired_drops, published=run.published)
    run.section("paired_effects", effects, {f"drop_{name}": partial(drops, switch=name) for name in switches})
    if (effects["no_throw_effect"].abs() > 1e-9).any():
        table = effects[[*PLAYER, "switch", "effect", "no_throw_effect", "incomplete"]]
        run.section("no_throw_effects", table)
    table = curling.interactions(run.first)
    run.section("interactions", table, shown=run.ranked(table).dropna(subset="ratio"))

    def by_switch(name: str, table: pd.DataFrame, plot: Any) -> None:
        for switch in switches:
            rows = table[table["switch"] == switch]
            figures = {f"{name}_{switch}": partial(plot, switch=switch)}
            run.section(name + "_{switch}", rows, figures, switch=switch, label=SWITCHES[switch].label)

    table = curling.adaptation(run.first)
    run.section("adaptation", table)
    by_switch("adaptation", table, plots.adaptation_split)
    if run.chances:
        by_switch("drop_split", effects.dropna(subset="best_effect"), plots.drop_split)
    run.section("wall_timing", curling.wall_timing(run.first))


def _pressure(run: _Run) -> None:
    table = curling.shortfall(run.first, sample=_SAMPLE, progress=False)
    sampled = _SAMPLED if table["sampled"].any() else ""
    run.section("shortfall", table, {"shortfall": plots.shortfall}, sampled=sampled)
    table = curling.confidence(run.first)
    run.section("confidence", table, {"confidence": lambda _, **look: plots.confidence(run.first, **look)})
    if table["stated_change"].count():
        run.section("confidence_changes", table)
    table = curling.beaten_certificates(run.first)
    best = table.loc[(table["chance"] - table["best_chance"]).astype(float).nlargest(_MOST_THROWS).index]
    note = f"The {_MOST_THROWS} largest gains, of {len(table):,}." if len(best) < len(table) else ""
    run.section("beaten_certificates", table, shown=best, note=note)


def _variants(run: _Run) -> None:
    used = [name for name in ("cost", "reasoning_tokens") if run.first[name].sum() > 0]
    for x in [*used, *factors(run.first)]:
        with contextlib.suppress(InputError):  # The players may have no group in common.
            table = curling.score_against(run.first, x)
            figures = {f"score_by_{x}": partial(plots.score_against, x=x)}
            run.section("score_by_{x}", table, figures, table, x=x, words=x.replace("_", " "))
    if not len(later := run.rows[run.rows["attempt"] > 1]):
        return
    try:
        table = curling.wins_within(run.rows.merge(later[PLAYER].drop_duplicates()))
    except InputError as error:
        table = later.groupby(PLAYER).size().reset_index(name="later_attempts")
        note = f"The later attempts are in cases.csv, but have no summary. {error}"
        run.section("attempts", table.merge(run.board[[*PLAYER, "incomplete"]]), note=note)
    else:
        last = table[table["attempts"] == table.groupby(PLAYER)["attempts"].transform("max")]
        run.section("attempts", table, {"attempts": plots.attempt_curves}, last if len(table) > 12 else None)


def _noise(run: _Run) -> None:
    table = curling.leaderboard(curling.rescore_with_noise(run.first))
    shown = table.merge(run.board[[*PLAYER, "score"]].rename(columns={"score": "true"}))
    run.section("leaderboard_with_noise", table, shown=shown.dropna(subset="score"))


def _losses(run: _Run, diagnosed: pd.DataFrame) -> None:
    table = curling.loss_causes(diagnosed)
    seen = table[table.groupby("cause")["rate"].transform("max") > 0].drop(columns=["low", "high"])
    run.section("loss_causes", table, {"failure_causes": plots.failure_causes}, run.ranked(seen))

    rows = run.ranked(diagnosed.dropna(subset="value"))
    rows = rows.assign(script=rows["model"].str.startswith(BASELINE_PREFIX), other=rows["status"] != "miss")
    if len(row := rows.sort_values(["other", "script"], kind="stable").head(1)):
        case = [*PLAYER, "layout", "group", "repeat", "phase"]
        table = row[[*case, "x", "vx", "vz", "status", "cause"]].merge(run.board[[*PLAYER, "incomplete"]])
        run.add("case", table, table, {"case": partial(plots.case_paths, run.first, **row[case].iloc[0])})


def _methods(run: _Run, versions: list[dict[str, str]]) -> list[Iterable[str]]:
    """What a reader needs to redo the run, in paragraphs of sentences, and only what it really did."""
    rows, done = dict(list(run.rows.groupby(PLAYER))), run.sections.keys()
    models = [_model(run, row, rows[row.model, row.variant]) for row in _players(run.board).itertuples()]
    tested = done & {"paired_effects", "model_differences", "attempts"}
    replayed = done & {"adaptation", "wall_timing"}
    wins = "groups" in done and run.wins
    statistics = run.said(
        repeats=run.first["repeat"].nunique() > 1,
        cluster="groups" in done,
        means=run.chances or "leaderboard_with_noise" in done,
        rates=wins,
        differences=wins and (tested or replayed),
        holm=tested,
        baselines=tested and run.board["baseline"].nunique() > 1,
        ranks=done >= {"rank_ranges", "model_differences"},
        missing=run.board["missing"].any(),
    )
    statistics += run.methods
    statistics += run.said(padding=wins and "interactions" in done, draws=replayed and run.chances)
    closing = run.said(caveats=True, published=run.published) + software(versions)
    return [_design(run), *models, _prompting(run), statistics, closing]


def _design(run: _Run) -> Iterator[str]:
    first, sets = run.first, []
    for name, rows in first.groupby("layout_set"):
        ids = sorted(rows["layout"].unique())
        layouts = counted(len(ids), f"{name} layout".strip())
        sets.append(f"{layouts} ({', '.join(ids)})" if len(ids) < 30 else layouts)
    groups = sorted(first["group"].unique(), key=list(GROUPS).index)
    where = f"{len(groups)} of its 16 groups ({listed(groups)})" if len(groups) < 16 else "all 16 groups"
    often = "once" if (repeats := first["repeat"].nunique()) == 1 else f"up to {repeats} times"
    yield f"We ran the curling benchmark on {listed(sets)}, in {where}, asking each case {often}."
    cases = first.dropna(subset="phase").groupby([*PLAYER, "layout", "group"])["phase"]
    if (counts := cases.nunique()).max() > 1:
        phases = cases.get_group(counts.idxmax()).unique()
        is_even = np.allclose(np.diff(sorted(phases)), math.tau / len(phases))
        spacing = "evenly spaced phases" if is_even else "phases, which several runs left unevenly spaced"
        yield f"Cases with the oscillating wall are averaged over up to {len(phases)} {spacing}."
    yield from run.said(shipped=set(SHIPPED) & set(first["layout_set"]))
    usual = DEFAULT_RULES.model_dump(mode="json")
    ways = [
        listed(f"{name} = {value} in place of {usual[name]}" for name, value in rules.items()) or "no change"
        for rules in map(json.loads, sorted(first["rules"].unique()))
    ]
    how = "" if ways == ["no change"] else ", with " + " or with ".join(ways)
    yield f"An event-driven simulator scored each throw under the default rules{how}."
    positions = [json.loads(text) for text in first["position"].unique()]
    if (needs := sorted({position.get("needs", 1) for position in positions})) != [1]:
        span = f"{needs[0]} to {needs[-1]} points, by layout" if needs[1:] else f"{needs[0]} points"
        yield f"To win, red needed at least {span}."
    if run.chances:
        errors = sorted({tuple(error) for position in positions if (error := position.get("release_error"))})
        sizes = ", or ".join(f"{x} m in x, {vx} m/s in vx and {vz} m/s in vz" for x, vx, vz in errors)
        yield f"The release error had standard deviations of {sizes}."
    scores = run.board["score"]
    yield from run.said(chances=run.chances, score=scores.count(), partial=scores.isna().any())


def _model(run: _Run, board: Any, rows: pd.DataFrame) -> Iterator[str]:
    name = run.names[board.model, board.variant]
    yield board.model if name == board.model else f'{board.model} ("{name}" in the figures)'
    yield from provenance(rows)
    yield f"It answered {counted(board.cases, 'case')}, with {board.missing:,} missing."
    first = rows[rows["attempt"] == 1]
    counts = first["status"].value_counts().filter(["unreadable", "truncated", "refused", "out_of_bounds"])
    if unusable := [f"{count:,} {status.replace('_', ' ')}" for status, count in counts.items() if count]:
        yield f"Replies with no legal throw count as losses: {listed(unusable)}."
    elif board.cases:
        yield "No reply was unreadable, truncated, refused or out of bounds."
    if run.chances and (unstated := (first["status"].isin(PLAYED) & first["stated_chance"].isna()).sum()):
        yield f"It gave no usable p_win for {counted(unstated, 'throw')}."
    if (most := rows["attempt"].max()) > 1:
        arms = {"feedback": "told what its throw did", "control": "told only that it lost (the control)"}
        told = " and, separately, ".join(words for arm, words in arms.items() if arm in set(rows["arm"]))
        # The rows show how many throws were allowed only if some case used them all without winning.
        limit = f"up to {most:.0f} throws in all"
        if (rows.loc[rows["attempt"] == most, "status"] == "win").all():
            limit = f"until it won, which took at most {most:.0f} throws"
        yield f"After a loss it was {told}, and threw again, {limit}. Only the first enters the score."


def _prompts(run: _Run) -> Iterator[tuple[list[str], dict[str, Any] | None]]:
    """Each prompt that players read, or None if it is unknown, after their names."""
    rows = run.first.drop_duplicates([*PLAYER, "prompt_spec"])
    rows = rows[~rows["model"].str.startswith(BASELINE_PREFIX) | (rows["model"] == "baseline/literal")]
    for spec, readers in rows.groupby(rows["prompt_spec"].astype(object).fillna("null")):
        yield [run.names[player] for player in readers[PLAYER].itertuples(False, None)], json.loads(spec)


def _prompting(run: _Run) -> Iterator[str]:
    for names, prompt in _prompts(run):
        if prompt is None:
            yield f"For {listed(names)}, the prompt is not recorded in these results."
            continue
        template = f"the kit's default template (prompt.jinja, digest {digest(DEFAULT_TEMPLATE)[:8]})"
        if prompt.get("template"):
            template = f"template {digest(prompt['template'])[:8]}, quoted below"
        if prompt.get("system"):
            template += f", after system prompt {digest(prompt['system'])[:8]}, quoted below"
        inputs = plots.WORDING["inputs"][prompt.get("inputs", "both")]
        yield f"For {listed(names)}, the prompt was {inputs}, from {template}."
        if told := prompt.get("told"):
            stated = listed(f"{name} = {value}" for name, value in told.items())
            yield f"It stated {stated}, whatever was true."
        if withheld := prompt.get("withhold"):
            yield f"It withheld {listed(withheld)}."


def _listings(run: _Run) -> dict[str, str]:
    """The templates and system prompts that the kit does not ship, by their captions."""
    return {
        f"{kind} {digest(prompt[key])[:8]}:": prompt[key]
        for _, prompt in _prompts(run)
        for key, kind in (("template", "Template"), ("system", "System prompt"))
        if prompt and prompt.get(key)
    }
