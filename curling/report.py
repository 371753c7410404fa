"""Every table and figure of a run as files, with the methods paragraph that goes with them."""

from pathlib import Path
from typing import Any

import pandas as pd

from curling import plots
from curling.analysis import comparisons, replay, scores
from curling.analysis.diagnosis import diagnose, loss_causes
from curling.analysis.effects import interactions, paired_effects
from curling.analysis.grid import PARTS, first_attempts
from curling.game.layouts import SHIPPED
from curling.game.rules import TIER_WEIGHTS
from curling.harness.loading import CSV_VERSION, load_results
from curling.sets.selection import SEED
from curling.sets.solver import NUDGE
from labkit import export
from labkit.files import StrPath, write_atomic
from labkit.runlog import package_versions

_SHIPPED_SETS = f"""The shipped layouts were generated from seed {SEED}, checked by program only, and reworked
so that each perturbation matters and no fixed throw wins most of them."""
_CAVEATS = """Effect sizes belong to the layouts used, tiers are not calibrated difficulty, the score is not
the overall win rate, and nothing carries over to real ice or robots. The design follows SKYLENAGE's Curling
Competition Benchmark, but the layouts and physics differ, so scores are not comparable with its own."""


def write_report(results: pd.DataFrame | StrPath, out: StrPath, *, published: bool = False) -> Path:
    """Write figures/, tables/, cases.csv (every row, diagnosed) and methods.md under `out`, and return it.

    `results` may also be a run folder or a CSV. With `published`, figures show the published headline
    numbers beside the run. A figure that the run has no cases for is left out.
    """
    results = results if isinstance(results, pd.DataFrame) else load_results(results)
    made_with = results.attrs.get("versions", [])
    results = diagnose(results)
    first = first_attempts(results)
    board, effects = scores.leaderboard(first), paired_effects(first)
    tables = {
        "leaderboard": board,
        **{f"{part}s": scores.breakdown(first, part) for part in PARTS},
        "paired_effects": effects,
        "interactions": interactions(first),
        "model_differences": comparisons.model_differences(first),
        "rank_ranges": comparisons.rank_ranges(first),
        "adaptation": replay.adaptation(first),
        "wall_timing": replay.wall_timing(first),
        "loss_causes": loss_causes(first),
        "leaderboard_with_noise": scores.leaderboard(replay.rescore_with_noise(first)),
    }
    axes: dict[str, Any] = {"leaderboard": plots.leaderboard(first, published=published)}
    if board["cases"].any():
        axes["groups"] = plots.group_heatmap(first)
        axes["failure_causes"] = plots.failure_causes(first)
        axes["layout_difficulty"] = plots.layout_difficulty(first)
        axes["case"] = plots.case_paths(first, **_example(first, board))
    if tables["tiers"]["rate"].count():
        axes["tiers"] = plots.tier_decline(first, published=published)
        axes["slices"] = plots.slices(first)
    for switch in effects["switch"].unique():
        axes[f"drop_{switch}"] = plots.paired_drops(first, switch=switch, published=published)
        axes[f"adaptation_{switch}"] = plots.adaptation_split(first, switch=switch)
    export.write_report(
        out,
        [export.Section(name, name, "", table=table) for name, table in tables.items()]
        + [export.Section(name, name, "", figures={name: ax.figure}) for name, ax in axes.items()],
        title="Curling report",
        methods=_methods(first, board, made_with, published),
    )
    cases = results.drop(columns="reply", errors="ignore").assign(schema_version=CSV_VERSION)
    write_atomic(Path(out) / "cases.csv", export.csv_pieces(cases))
    return Path(out)


def _example(first: pd.DataFrame, board: pd.DataFrame) -> dict[str, Any]:
    """The first lost throw of the best model that has one."""
    ranked = board[["model", "variant"]].merge(first)
    row = pd.concat([ranked[ranked["status"] == "miss"].head(1), ranked.head(1)]).iloc[0]
    return {name: row[name] for name in ("model", "variant", "layout", "group", "repeat")}


def _methods(
    first: pd.DataFrame, board: pd.DataFrame, made_with: list[dict[str, str]], published: bool
) -> str:
    def listed(versions: dict[str, str]) -> str:
        return ", ".join(f"{name} {version}" for name, version in versions.items())

    def described(row: Any) -> str:
        facts = [
            "a scripted baseline, not a language model" if row.baseline else "",
            "" if row.variant == "default" else row.variant,
            f"served as {row.served_by}" if row.served_by else "",
            "a mix of model versions" if " + " in row.served_by else "",
            f"{row.cases:,} cases",
            f"{row.missing:,} missing" if row.missing else "",
        ]
        return f"{row.model} ({'; '.join(filter(None, facts))})"

    sets = first.groupby("layout_set")["position"].nunique()
    layouts = " and ".join(f"{count} {name} layouts" for name, count in sets.items())
    repeats, dates = first["repeat"].nunique(), first["time"].dropna().astype(str).str[:10]
    changed = ", ".join(sorted(set(first["rules"]) - {"{}"}))
    x, vx, vz = NUDGE
    sentences = [
        f"We ran the curling benchmark on {layouts}, in {first['group'].nunique()} of its 16 groups,",
        f"asking each case {'once' if repeats == 1 else f'up to {repeats} times'}. First attempts count.",
        f"The models were {', '.join(map(described, board.itertuples()))}.",
        f"Replies date from {dates.min()} to {dates.max()} (UTC)." if len(dates) else "",
        f"The rules differed from the defaults in {changed}." if changed else "",
        f"""An event-driven simulator scored each throw. Replies with no legal throw
        ({board["no_throw"].sum():,}) count as losses. Cases with no reply ({board["missing"].sum():,}) are
        left out, and so are their twins in paired comparisons. The score weights the four tiers by
        {", ".join(map(str, TIER_WEIGHTS))}. Intervals are at 95% and take the layout as the unit, after
        averaging repeats: Wilson intervals on the effective sample size for rates, and t intervals with a
        small-sample allowance for paired differences. P-values are Holm-corrected within each table.
        Rescoring with execution noise used {replay.SAMPLES} Gaussian errors a throw (seed 0; standard
        deviations {x} m in x, {vx} m/s in vx and {vz} m/s in vz), and wall timing {replay.PHASES} other
        phases.""",
        _SHIPPED_SETS if set(SHIPPED) & set(sets.index) else "",
        _CAVEATS,
        "Its figures are shown for comparison in kind only." if published else "",
        *(f"Replies were collected with {listed(versions)}." for versions in made_with),
        f"The analysis used {listed(package_versions())}.",
    ]
    return " ".join(" ".join(sentences).split())
