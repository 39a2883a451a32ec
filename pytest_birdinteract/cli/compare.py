"""`birdi compare`: each later run against the first, task by task."""

import argparse
import sys
from pathlib import Path

from pytest_birdinteract.reports.comparison import compare, regressions
from pytest_birdinteract.reports.comparison_views import (
    comparison_json,
    comparison_lines,
    comparison_markdown,
)
from pytest_birdinteract.reports.html.pages import comparison_page
from pytest_birdinteract.reports.output import chosen_files, json_text, write_chosen_file
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.store.log import read_run

_FILES = {
    "html": comparison_page,
    "json": lambda comparisons: json_text(comparison_json(comparisons)),
    "markdown": comparison_markdown,
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="BASELINE", type=Path, help="the run to compare against")
    parser.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="the runs to compare with it")
    parser.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="exit 1 if a run is significantly worse than the baseline, or any run is incomplete",
    )
    for name in _FILES:
        parser.add_argument(
            f"--{name}", metavar="FILE", type=Path, help=f"also write the comparison as {name}"
        )


def run(args: argparse.Namespace) -> int:
    logs = [read_run(path) for path in (args.baseline, *args.runs)]
    comparisons = [compare(logs[0], log) for log in logs[1:]]
    files = chosen_files(args, _FILES)
    for name, path in files.items():
        write_chosen_file(path, _FILES[name](comparisons), logs)
    piped = Path("/dev/stdout") in files.values()
    print(*comparison_lines(comparisons), sep="\n", file=sys.stderr if piped else sys.stdout)
    failures = regressions(comparisons) if args.fail_on_regression else []
    for failure in failures:
        print(f"birdi compare: {one_line(failure)}.", file=sys.stderr)
    return 1 if failures else 0
