"""`birdi baseline`: a run's results as a small file, to commit and to hold later runs against."""

import argparse
from pathlib import Path

from pytest_birdinteract.reports.comparison.baseline_file import baseline_text
from pytest_birdinteract.reports.output import write_chosen_file
from pytest_birdinteract.runs.store.writer import read_with_lock_state


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="the folder of a complete run")
    parser.add_argument(
        "--out", metavar="FILE", type=Path, required=True, help="the file to write, such as baseline.jsonl"
    )


def run(args: argparse.Namespace) -> int:
    log = read_with_lock_state(args.run)
    write_chosen_file(args.out, baseline_text(log), [log])
    return 0
