"""`curling run` and `curling report`."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

import curling
from curling.game.rules import DEFAULT_RULES, Rules
from curling.harness.benchmark import as_layouts
from curling.harness.prompts import Prompt
from labkit.command import DONE, INCOMPLETE, run_command
from labkit.errors import InputError, explain
from labkit.export import to_text
from labkit.files import read_json
from labkit.models import BASELINE_PREFIX, Model


def main(arguments: Sequence[str] | None = None) -> int:
    """Exits with 0 when done, 1 if cases are still missing, 2 on an error and 130 when interrupted."""
    return run_command(_parser(), arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="curling", description="The curling benchmark for language models.")
    commands = parser.add_subparsers(required=True)

    run = commands.add_parser("run", help="ask models for throws and print the leaderboard")
    run.set_defaults(command=_run)
    add = run.add_argument
    add("--model", action="append", required=True, help="a litellm id or baseline/NAME; may be repeated")
    add("--out", required=True, metavar="DIR", help="the run folder; a rerun asks only for what it lacks")
    add("--api-base", metavar="URL", help="the endpoint, for a local or self-hosted server")
    add("--groups", metavar="G0,G6", help="only these groups")
    add("--layouts", default="standard", metavar="FILE", help="standard (the default), hard, or a file")
    add("--only", metavar="L01,L02", help="only the layouts with these ids")
    add("--repeats", type=int, default=1, metavar="K", help="ask each case K times")
    add("--attempts", type=int, default=1, metavar="K", help="after a loss, try again, up to K throws in all")
    add("--inputs", choices=["both", "text", "pictures"], default="both", help="what the model is given")
    add("--template", metavar="FILE", help="a Jinja template for the prompt")
    add("--rules", metavar="FILE", help="JSON with the rules that differ from the defaults")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for every model named")
    add("--concurrency", type=int, default=8, metavar="N", help="requests in flight (default 8)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="the wait for one reply (default 600)")
    add("--max-cost", type=float, metavar="DOLLARS", help="a cap on what this call spends")
    add("--price", type=float, nargs=2, metavar=("IN", "OUT"), help="dollars a million tokens, if unknown")
    add("--estimate", action="store_true", help="print the cost estimate and ask nothing")

    report = commands.add_parser("report", help="write the figures, tables and methods of a run")
    report.set_defaults(command=_report)
    add = report.add_argument
    add("results", metavar="DIR", help="a run folder, or a CSV of model, layout, group, x, vx, vz")
    add("--out", metavar="DIR", help="where to write (default: DIR/report, or NAME-report beside a CSV)")
    add("--layouts", metavar="FILE", help="the layouts of a CSV, if they are not the shipped ones")
    add("--rules", metavar="FILE", help="the rules of a CSV, if they are not the defaults")
    add("--published", action="store_true", help="show the published headline figures beside the run")
    return parser


def _run(options: argparse.Namespace) -> int:
    rules = _rules(options.rules) or DEFAULT_RULES
    layouts = as_layouts(options.layouts, rules)
    if options.only:
        wanted = {name.strip() for name in options.only.split(",")}
        if unknown := wanted - {layout.id for layout in layouts}:
            raise InputError(f"--only: {options.layouts} has no layout {min(unknown)!r}")
        layouts = [layout for layout in layouts if layout.id in wanted]
    how: dict[str, Any] = {"settings": dict(map(_setting, options.set)), "timeout": options.timeout}
    how["price"] = options.price and tuple(options.price)
    models = [name if name.startswith(BASELINE_PREFIX) else Model(name, **how) for name in options.model]
    template, inputs = options.template, options.inputs
    prompt = Prompt.from_file(template, inputs=inputs) if template else Prompt(inputs=inputs)
    plan = {name: getattr(options, name) for name in ("out", "groups", "repeats", "attempts", "api_base")}
    plan |= {"layouts": layouts, "prompt": prompt, "rules": rules}
    if options.estimate:
        print(to_text(curling.estimate_cost(models, **plan)))
        return DONE
    results = curling.run(models, concurrency=options.concurrency, max_cost=options.max_cost, **plan)
    _print_leaderboard(results)
    return INCOMPLETE if results["win"].isna().any() else DONE


def _report(options: argparse.Namespace) -> int:
    source = Path(options.results)
    results = curling.load_results(source, layouts=options.layouts, rules=_rules(options.rules))
    _print_leaderboard(results)
    out = options.out or (source / "report" if source.is_dir() else source.with_name(f"{source.stem}-report"))
    print(f"\nWrote {curling.write_report(results, out, published=options.published)}")
    return DONE


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InputError("--set takes KEY=VALUE, such as reasoning_effort=high")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _rules(path: str | None) -> Rules | None:
    try:
        return None if path is None else Rules.model_validate(read_json(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None


def _print_leaderboard(results: pd.DataFrame) -> None:
    board = curling.leaderboard(results)
    wanted = {
        "model variant": (board["variant"] != "default").any(),
        "model score low high T0 T1 T2 T3 layouts cases missing": True,
        "if_lost if_won": board["missing"].any(),
        "no_throw": board["no_throw"].any(),
        "cost": (board["cost"] > 0).any(),
    }
    columns = dict.fromkeys(name for names, shown in wanted.items() if shown for name in names.split())
    print(to_text(board[list(columns)]))
    print("\nlow and high are a 95% interval over layouts.")
    if board["baseline"].any():
        print("baseline/ rows are scripts, not language models.")
    if board["missing"].any():
        print("Missing cases are not losses: if_lost and if_won bound the score, and a rerun asks for them.")
    if board["score"].isna().any():
        print("A model that lacks a whole group has no overall score.")
        unscored = board.loc[board["score"].isna(), ["model", "variant"]]
        rates = curling.breakdown(results, "group").dropna(subset="rate").merge(unscored)
        rates.attrs["points"] = ["rate", "low", "high"]
        if len(rates):
            print("\n" + to_text(rates if "variant" in columns else rates.drop(columns="variant")))
