"""The `mathprobe` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from labkit.command import DONE, INCOMPLETE, run_command, say
from labkit.export import printable, to_text
from mathprobe.analysis.agreement import accuracy, findings
from mathprobe.analysis.grouping import RUN
from mathprobe.harness.results import load_results
from mathprobe.jev.upstream import estimate_config, run_config
from mathprobe.report import write_report


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    return run_command(_parser(), argv)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mathprobe", description="Choice against noul, on maths problems.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="fill the result files that a config names; run again to resume")
    run.add_argument("config", metavar="CONFIG.yaml")
    run.add_argument("--estimate", action="store_true", help="say what would be asked, and ask nothing")
    run.add_argument("--max-cost", type=float, metavar="DOLLARS", help="stop before spending more than this")
    run.set_defaults(command=_run)

    report = commands.add_parser("report", help="print the findings; write figures, tables and methods")
    report.add_argument(
        "results", nargs="+", type=Path, metavar="RESPONSES", help="result files or run folders"
    )
    report.add_argument(
        "--dataset", action="append", metavar="FILE", help="what they answer: once for all, or once for each"
    )
    report.add_argument(
        "--out", metavar="DIR", help="default: FOLDER/report, or ./NAME-report for NAME.jsonl"
    )
    report.set_defaults(command=_report)
    return parser


def _run(arguments: argparse.Namespace) -> int:
    if arguments.estimate:
        print(to_text(estimate_config(arguments.config)))
        return DONE
    pairs = run_config(arguments.config, max_cost=arguments.max_cost)
    _print_findings(pairs)
    if pairs["status"].isin(["answered", "unreadable"]).all():
        return DONE
    say("mathprobe", "the run is incomplete. The same command asks for the rest.")
    return INCOMPLETE


def _report(arguments: argparse.Namespace) -> int:
    datasets, first = arguments.dataset, arguments.results[0]
    pairs = load_results(arguments.results, dataset=datasets[0] if len(datasets or ()) == 1 else datasets)
    _print_findings(pairs)
    out = write_report(
        pairs, arguments.out or (first / "report" if first.is_dir() else f"{first.stem}-report")
    )
    print(f"Figures, tables and methods are in {out}")
    return DONE


def _print_findings(pairs: pd.DataFrame) -> None:
    rates = accuracy(pairs)
    for row in findings(pairs).to_dict("records"):
        print(printable(", ".join(row[name] for name in RUN if row[name] not in ("default", "plain"))))
        print(printable(row["summary"]))
        if len(own := rates[(rates[RUN] == [row[name] for name in RUN]).all(axis="columns")]):
            print(to_text(own.drop(columns=RUN)))
        print()


if __name__ == "__main__":
    sys.exit(main())
