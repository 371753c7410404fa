"""`curling run` and `curling report`."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import curling
from curling.game.rules import Rules
from curling.harness.prompts import Prompt
from labkit.console import DONE, INCOMPLETE, run_command
from labkit.errors import InputError, check
from labkit.files import read_json
from labkit.models import BASELINE_PREFIX, Model
from labkit.tables import to_text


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

    # A flag that is not given is not passed on, so each default stands in one place.
    run = commands.add_parser(
        "run", help="ask models for throws and print the leaderboard", argument_default=argparse.SUPPRESS
    )
    run.set_defaults(command=_run)
    add = run.add_argument
    add("--model", action="append", required=True, help="a litellm id or baseline/NAME; may be repeated")
    add("--out", required=True, metavar="DIR", help="the run folder; a rerun asks only for what it lacks")
    add("--api-base", metavar="URL", help="the endpoint, for a local or self-hosted server")
    add("--same-as", metavar="URL", help="the endpoint that this server had before, to keep its replies")
    add("--groups", metavar="G0,G6", help="only these groups")
    add("--layouts", metavar="SET", help="standard (default), hard, pressure, or a file")
    add("--only", metavar="L01,L02", help="only the layouts with these ids")
    add("--repeats", type=int, metavar="K", help="ask each case K times")
    add("--phases", type=int, metavar="N", help="ask each case with the oscillating wall at N phases")
    add("--attempts", type=int, metavar="K", help="after a loss, try again, up to K throws in all")
    add("--no-control", dest="control", action="store_false", help="try again only with feedback")
    add("--inputs", choices=["both", "text", "pictures"], help="what the model is given")
    add("--template", metavar="FILE", help="a Jinja template for the prompt")
    add("--system", metavar="TEXT", help="a system message to send before each case")
    add("--told", action="append", metavar="RULE=VALUE", help="misstate a rule; or a JSON file of them")
    add("--withhold", action="append", metavar="mass,friction", help="facts to give as unknown")
    add("--rules", metavar="FILE", help="JSON with the rules that differ from the defaults")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for every model named")
    add("--concurrency", type=int, metavar="N", help="requests in flight (default 8)")
    add("--timeout", type=float, metavar="SECONDS", help="the wait for progress (default 600)")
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
    add("--width", type=float, metavar="INCHES", help="fit figures and tables to a column of this width")
    return parser


def _run(options: argparse.Namespace) -> int:
    given = vars(options)

    def take(*names: str) -> dict[str, Any]:
        return {name: given.pop(name) for name in names if name in given}

    how = take("timeout", "same_as", "stream", "price")
    how["settings"] = _pairs("--set", given.pop("set"))
    models = [name if name.startswith(BASELINE_PREFIX) else Model(name, **how) for name in given.pop("model")]
    sent = take("inputs", "system")
    sent["withhold"] = ",".join(given.pop("withhold", [])) or ()
    told: dict[str, Any] = {}
    for text in given.pop("told", []):
        told |= _pairs("--told", [text]) if "=" in text else check(dict, read_json(text), text)
    sent["told"] = check(Rules, told, "--told")
    prompt = Prompt.from_file(given.pop("template"), **sent) if "template" in given else Prompt(**sent)
    if "rules" in given:
        given["rules"] = _rules(given["rules"])
    if "estimate" in take("command", "estimate"):
        print(to_text(curling.estimate_cost(models, prompt=prompt, **given)))
        return DONE
    _print_summary(results := curling.run(models, prompt=prompt, **given))
    return INCOMPLETE if results["win"].isna().any() else DONE


def _report(options: argparse.Namespace) -> int:
    first, *others = map(Path, options.results)
    if others and not options.out:
        raise InputError("give --out to say where the report of several folders or files goes")
    labels = {model: label for model, _, label in (text.rpartition("=") for text in options.label)}
    if not all([*labels, *labels.values()]):
        raise InputError("--label takes MODEL=SHORT, such as openai/gpt-5.5=GPT")
    results = curling.load_results(options.results, layouts=options.layouts, rules=_rules(options.rules))
    _print_summary(results)
    out = options.out or (first / "report" if first.is_dir() else first.with_name(f"{first.stem}-report"))
    out = curling.write_report(results, out, published=options.published, labels=labels, width=options.width)
    print(f"\nWrote {out}\nOpen {out / 'report.html'} to read it.")
    return DONE


def _pairs(flag: str, texts: list[str]) -> dict[str, Any]:
    """Each NAME=VALUE, with the value read as JSON where it is JSON."""
    pairs = {}
    for name, equals, value in (text.partition("=") for text in texts):
        if not (name and equals):
            raise InputError(f"{flag} takes NAME=VALUE")
        try:
            pairs[name] = json.loads(value)
        except ValueError:
            pairs[name] = value
        except RecursionError:
            raise InputError(f"{flag} {name}: the value is nested too deeply") from None
    return pairs


def _rules(path: str | None) -> Rules | None:
    return None if path is None else check(Rules, read_json(path), path)


def _print_summary(results: pd.DataFrame) -> None:
    board = curling.leaderboard(results)
    stated = curling.confidence(results)
    player = ["model", "variant"] if (board["variant"] != "default").any() else ["model"]
    partial = board["score"].isna().any()
    endless = int((results["win"].isna() & results["vz"].notna()).sum())
    # The columns to print, whether they apply, and what they mean.
    parts = [
        ("score low high", not partial, "low and high are a 95% interval over layouts."),
        ("measure rate rate_low rate_high", partial, "Limits are a 95% interval over layouts."),
        ("ceiling", (board["ceiling"] < 100 - 1e-9).any(), "ceiling is the score of the best known throws."),
        ("T0 T1 T2 T3 layouts cases missing", True, ""),
        ("if_lost if_won", board["missing"].any(), "if_lost and if_won allow for the missing cases."),
        ("no_throw", board["no_throw"].any(), ""),
        ("beat_best", board["beat_best"].any(), "beat_best counts throws better than the best known one."),
        ("cost", (board["cost"] > 0).any(), ""),
        ("", board["baseline"].any(), "baseline/ rows are scripts, not language models."),
        ("", results["win"].isna().sum() > endless, "A rerun asks for the replies that are missing."),
        ("", endless, f"{endless:,} throws never stop, so they have no result. A rerun cannot mend that."),
    ]

    def show(table: pd.DataFrame, columns: str) -> None:
        print(to_text(table[player + columns.split()].dropna(axis="columns", how="all"), 1), end="\n\n")

    show(board, " ".join(columns for columns, shown, _ in parts if shown))
    print(*(note for _, shown, note in parts if shown and note), sep="\n", end="\n\n")
    if partial and len(rates := curling.breakdown(results, "group").dropna(subset="rate")):
        show(rates, "group rate low high layouts")
    if len(stated):
        show(stated, "stated true bias low high error unstated")
        print("bias is the stated chance minus the true one, and error its mean size per throw, in points.")
        print("unstated counts the throws whose p_win was missing or not a probability. They were played.")
