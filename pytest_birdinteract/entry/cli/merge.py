"""`birdi merge RUN... --out DIR`"""

import argparse
from pathlib import Path

from pytest_birdinteract.entry.cli.arguments import settings_from
from pytest_birdinteract.reports.concluding import write_report
from pytest_birdinteract.reports.formats.terminal import summary_lines
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.review.merge import merge_runs


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", type=Path, help="the folder of a shard")
    parser.add_argument(
        "--out", metavar="DIR", required=True, type=Path, help="a new folder for the whole run"
    )


def run(args: argparse.Namespace) -> int:
    gates = settings_from(args, set="merged")
    log = merge_runs(args.runs, args.out, gates.label)
    write_report(log)
    failures = summary_of(log).gate_failures(gates)
    print(*summary_lines(log), f"Run folder: {args.out}", *(f"Gate failed: {f}" for f in failures), sep="\n")
    return 1 if failures else 0
