"""The `mathprobe` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from labkit.console import DONE, INCOMPLETE, run_command, say
from labkit.tables import printable, to_text
from mathprobe.analysis.agreement import accuracy, findings, score_errors
from mathprobe.harness.outcomes import REPLIED
from mathprobe.harness.pairs import RUN
from mathprobe.harness.results import load_results
from mathprobe.jev.upstream import estimate_config, run_config


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        argv: The words after `mathprobe`. The default is the process's own.

    Returns:
        The exit status: 0 when done, 1 if items are left to ask, 2 on an error and 130 if interrupted.
    """
    return run_command(_parser(), argv)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mathprobe", description="Choice against noul, on maths problems.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="fill the result files that a config names; run again to resume")
    run.add_argument("config", metavar="CONFIG.yaml")
    run.add_argument("--estimate", action="store_true", help="say what would be asked, and ask nothing")
    run.add_argument("--max-cost", type=float, metavar="DOLLARS", help="stop once this much is spent")
    run.set_defaults(command=_run)

    report = commands.add_parser("report", help="print the findings; write figures, tables and methods")
    report.add_argument(
        "results",
        nargs="+",
        type=Path,
        metavar="RESPONSES",
        help="run folders, result files or CSVs of pairs",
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
    if pairs["status"].isin(REPLIED).all():
        return DONE
    say("mathprobe: the run is incomplete. The same command asks for the rest.")
    return INCOMPLETE


def _report(arguments: argparse.Namespace) -> int:
    from mathprobe.report import write_report  # Here, so that a run does not wait for matplotlib.

    datasets, first = arguments.dataset, arguments.results[0]
    pairs = load_results(arguments.results, dataset=datasets[0] if len(datasets or ()) == 1 else datasets)
    _print_findings(pairs)
    out = write_report(
        pairs, arguments.out or (first / "report" if first.is_dir() else f"{first.stem}-report")
    )
    print(f"Figures, tables and methods are in {out}. Open report.html there to see them all.")
    return DONE


def _print_findings(pairs: pd.DataFrame) -> None:
    tables = [accuracy(pairs), score_errors(pairs)]
    for row in findings(pairs).to_dict("records"):
        print(printable(", ".join(row[name] for name in RUN if row[name] not in ("default", "plain"))))
        print(printable(row["summary"]))
        for table in tables:
            if len(own := table[(table[RUN] == [row[name] for name in RUN]).all(axis="columns")]):
                idle = [] if own["left_out"].any() else ["left_out", "if_wrong", "if_right"]
                print(to_text(own.drop(columns=[*RUN, *idle], errors="ignore")))
        print()


if __name__ == "__main__":
    sys.exit(main())
