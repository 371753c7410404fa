"""The `mathprobe` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import mathprobe
from labkit.console import DONE, INCOMPLETE, printable, run_command, say
from labkit.tables import to_text
from mathprobe.harness import jev
from mathprobe.harness.pairs import REPLIED, RUN


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 when done, 1 if items are left, 2 on an error and 130 if interrupted."""
    parser = argparse.ArgumentParser(prog="mathprobe", description="Choice against noul, on maths problems.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="fill the result files that a config names; run again to resume")
    run.add_argument("config", metavar="CONFIG.yaml")
    run.add_argument("--estimate", action="store_true", help="say what would be asked, and ask nothing")
    run.add_argument("--max-cost", type=float, metavar="DOLLARS", help="stop once this much is spent")
    run.set_defaults(command=_run)

    report = commands.add_parser("report", help="print the findings; write figures, tables and methods")
    report.add_argument("results", nargs="+", type=Path, help="run folders, result files or CSVs")
    report.add_argument("--dataset", action="append", metavar="FILE", help="once for all, or once for each")
    report.add_argument("--out", metavar="DIR", help="default: FOLDER/report, or ./NAME-report for a file")
    report.add_argument("--width", type=float, metavar="INCHES", help="of the tables and figures")
    report.set_defaults(command=_report)
    return run_command(parser, argv)


def _run(arguments: argparse.Namespace) -> int:
    if arguments.estimate:
        print(to_text(jev.estimate_config(arguments.config)))
        return DONE
    pairs = jev.run_config(arguments.config, max_cost=arguments.max_cost)
    _print_findings(pairs)
    if pairs["status"].isin(REPLIED).all():
        return DONE
    say("mathprobe: the run is incomplete. Mend any fault above, and the same command asks for the rest.")
    return INCOMPLETE


def _report(arguments: argparse.Namespace) -> int:
    paths, datasets, first = arguments.results, arguments.dataset, arguments.results[0]
    pairs = mathprobe.load_results(paths, dataset=datasets[0] if len(datasets or ()) == 1 else datasets)
    _print_findings(pairs)
    out = arguments.out or (first / "report" if first.is_dir() else f"{first.stem}-report")
    mathprobe.write_report(pairs, out, width=arguments.width)
    print(f"Figures, tables and methods are in {out}. Open report.html there to see them all.")
    return DONE


def _print_findings(pairs: pd.DataFrame) -> None:
    for names, run in pairs.groupby(RUN):
        print(printable(", ".join(str(name) for name in names if name not in ("default", "plain"))))
        print(printable(mathprobe.findings(run)["summary"][0]))
        columns = ["scale", "measure", "value", "low", "high", "chance", "problems", "note"]
        for table in filter(len, [mathprobe.accuracy(run), mathprobe.score_errors(run)]):
            print(to_text(table.filter(columns)))
        print()


if __name__ == "__main__":
    sys.exit(main())
