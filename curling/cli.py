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
from curling.harness.prompts import Prompt
from labkit.console import DONE, INCOMPLETE, run_command
from labkit.errors import InputError, explain
from labkit.files import read_json
from labkit.models import BASELINE_PREFIX, Model
from labkit.report import to_text


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the `curling` command.

    Args:
        arguments: The words after `curling`. By default they are read from the command line.

    Returns:
        The exit status: 0 when done, 1 if cases are still missing, 2 on an error and 130 when interrupted.
    """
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
    add("--same-as", metavar="URL", help="the endpoint that this server had before, to keep its replies")
    add("--groups", metavar="G0,G6", help="only these groups")
    add("--layouts", default="standard", metavar="SET", help="standard (default), hard, pressure, or a file")
    add("--only", metavar="L01,L02", help="only the layouts with these ids")
    add("--repeats", type=int, default=1, metavar="K", help="ask each case K times")
    add("--attempts", type=int, default=1, metavar="K", help="after a loss, try again, up to K throws in all")
    add("--no-control", dest="control", action="store_false", help="try again only with feedback")
    add("--inputs", choices=["both", "text", "pictures"], default="both", help="what the model is given")
    add("--template", metavar="FILE", help="a Jinja template for the prompt")
    add("--system", metavar="TEXT", help="a system message to send before each case")
    add("--rules", metavar="FILE", help="JSON with the rules that differ from the defaults")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for every model named")
    add("--concurrency", type=int, default=8, metavar="N", help="requests in flight (default 8)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="the wait for one reply (default 600)")
    add("--no-stream", dest="stream", action="store_false", help="ask for each reply whole")
    add("--max-cost", type=float, metavar="DOLLARS", help="a cap on what this call spends")
    add("--price", type=float, nargs=2, metavar=("IN", "OUT"), help="dollars per million tokens")
    add("--estimate", action="store_true", help="print the cost estimate and ask nothing")

    report = commands.add_parser("report", help="write the figures, tables and methods of a run")
    report.set_defaults(command=_report)
    add = report.add_argument
    add("results", nargs="+", metavar="PATH", help="run folders, CSV or JSONL files, or Inspect logs")
    add("--out", metavar="DIR", help="where to write (default: PATH/report, or NAME-report beside a file)")
    add("--layouts", metavar="FILE", help="the layouts of a file, if they are not the shipped ones")
    add("--rules", metavar="FILE", help="the rules of a file, if they are not the defaults")
    add("--label", action="append", default=[], metavar="MODEL=SHORT", help="a model's name in figures")
    add("--published", action="store_true", help="show the published headline figures beside the run")
    return parser


def _run(options: argparse.Namespace) -> int:
    how: dict[str, Any] = {name: getattr(options, name) for name in ("timeout", "same_as", "stream")}
    how |= {"settings": dict(map(_setting, options.set)), "price": options.price and tuple(options.price)}
    models = [name if name.startswith(BASELINE_PREFIX) else Model(name, **how) for name in options.model]
    sent = {"inputs": options.inputs, "system": options.system}
    prompt = Prompt.from_file(options.template, **sent) if options.template else Prompt(**sent)
    # The estimate and the run take the same plan, so that no flag can reach only one of them.
    flags = ("out", "layouts", "only", "groups", "repeats", "attempts", "control", "api_base")
    plan = {name: getattr(options, name) for name in flags}
    plan |= {"prompt": prompt, "rules": _rules(options.rules) or DEFAULT_RULES}
    if options.estimate:
        print(to_text(curling.estimate_cost(models, **plan)))
        return DONE
    results = curling.run(models, concurrency=options.concurrency, max_cost=options.max_cost, **plan)
    _print_summary(results)
    return INCOMPLETE if results["win"].isna().any() else DONE


def _report(options: argparse.Namespace) -> int:
    first, *others = map(Path, options.results)
    if others and not options.out:
        raise InputError("give --out to say where the report of several folders or files goes")
    labels = dict(map(_label, options.label))
    results = curling.load_results(options.results, layouts=options.layouts, rules=_rules(options.rules))
    _print_summary(results)
    out = options.out or (first / "report" if first.is_dir() else first.with_name(f"{first.stem}-report"))
    out = curling.write_report(results, out, published=options.published, labels=labels)
    print(f"\nWrote {out}\nOpen {out / 'report.html'} to read it.")
    return DONE


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InputError("--set takes KEY=VALUE, such as reasoning_effort=high")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
    except RecursionError:
        raise InputError(f"--set {name}: the value is nested too deeply") from None


def _label(text: str) -> tuple[str, str]:
    model, _, label = text.rpartition("=")
    if not (model and label):
        raise InputError("--label takes MODEL=SHORT, such as openai/gpt-5.5=GPT")
    return model, label


def _rules(path: str | None) -> Rules | None:
    try:
        return None if path is None else Rules.model_validate(read_json(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None


def _print_summary(results: pd.DataFrame) -> None:
    board = curling.leaderboard(results)
    player = ["model", "variant"] if (board["variant"] != "default").any() else ["model"]
    wanted = {
        "score low high": True,
        "ceiling": (board["ceiling"] < 100 - 1e-9).any(),
        "T0 T1 T2 T3 layouts cases missing": True,
        "if_lost if_won": board["missing"].any(),
        "no_throw": board["no_throw"].any(),
        "beat_best": board["beat_best"].any(),
        "cost": (board["cost"] > 0).any(),
    }
    columns = [name for names, shown in wanted.items() if shown for name in names.split()]
    print(to_text(board[player + columns]), end="\n\n")
    endless = int((results["win"].isna() & results["vz"].notna()).sum())
    notes = {
        "low and high are a 95% interval over layouts.": True,
        "ceiling is the score of the best known throws.": "ceiling" in columns,
        "beat_best counts the throws that did better than the best known one.": "beat_best" in columns,
        "baseline/ rows are scripts, not language models.": board["baseline"].any(),
        "Missing cases are not losses: if_lost and if_won bound the score.": board["missing"].any(),
        "A rerun asks for the replies that are missing.": results["win"].isna().sum() > endless,
        f"{endless:,} throws have no result, as their stones never stop. A rerun cannot mend that.": endless,
        "A model that lacks a whole group has no overall score.": board["score"].isna().any(),
    }
    print(*(note for note, applies in notes.items() if applies), sep="\n")
    if board["score"].isna().any():
        unscored = board.loc[board["score"].isna(), ["model", "variant"]]
        rates = curling.breakdown(results, "group").dropna(subset="rate").merge(unscored)
        rates.attrs["points"] = ["rate", "low", "high"]
        if len(rates):
            print("\n" + to_text(rates[[*player, "group", "rate", "low", "high", "layouts"]]))
    _print_confidence(results, player)


def _print_confidence(results: pd.DataFrame, player: list[str]) -> None:
    if len(table := curling.confidence(results)):
        print("\n" + to_text(table[[*player, "stated", "true", "bias", "low", "high", "error", "unstated"]]))
        print("\nbias is the stated chance minus the true one, and error its mean size per throw, in points.")
        if table["unstated"].any():
            print(
                "unstated counts the throws whose p_win was missing or not a probability. They were played."
            )
