"""`birdi compare`: each later run against the first, task by task."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from pytest_birdinteract.reports.comparison.gates import losses, regressions, require_fit_baseline
from pytest_birdinteract.reports.comparison.pairing import compare, read_compared_run, run_names
from pytest_birdinteract.reports.comparison.views import (
    comparison_json,
    comparison_lines,
    comparison_markdown,
)
from pytest_birdinteract.reports.html.pages import comparison_page
from pytest_birdinteract.reports.output import chosen_files, json_text, write_chosen_file
from pytest_birdinteract.reports.text import one_line

_FILES = ("html", "json", "markdown")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="BASELINE", type=Path, help="a run's folder, or a baseline file")
    parser.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="the runs to compare with it")
    parser.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="exit 1 if a run is significantly worse than the baseline, or any run is incomplete",
    )
    parser.add_argument(
        "--fail-on-lost",
        action="store_true",
        help="exit 1 if tasks lost more than luck explains, or the run is incomplete",
    )
    for name in _FILES:
        parser.add_argument(
            f"--{name}", metavar="FILE", type=Path, help=f"also write the comparison as {name}"
        )


def run(args: argparse.Namespace) -> int:
    logs = [read_compared_run(path) for path in (args.baseline, *args.runs)]
    comparisons = [compare(logs[0], log) for log in logs[1:]]
    for log in logs[1:] if args.fail_on_lost else ():
        require_fit_baseline(logs[0], (*log.manifest.planned, *log.manifest.other_shards))
    builders: dict[str, Callable[[], str]] = {
        "html": lambda: comparison_page(comparisons),
        "json": lambda: json_text(comparison_json(comparisons)),
        "markdown": lambda: comparison_markdown(comparisons, gated=args.fail_on_lost),
    }
    files = chosen_files(args, _FILES)
    for name, path in files.items():
        write_chosen_file(path, builders[name](), logs)
    stream = sys.stderr if Path("/dev/stdout") in files.values() else sys.stdout
    print(*comparison_lines(comparisons, gated=args.fail_on_lost), sep="\n", file=stream, flush=True)
    failures = [f"{failure}." for failure in regressions(comparisons)] if args.fail_on_regression else []
    if args.fail_on_lost:
        named = zip(run_names(logs)[1:], comparisons, strict=True)
        failures += [f"{name}: {failure}" for name, each in named for failure in losses(each)]
    for failure in failures:
        print(f"birdi compare: {one_line(failure)}", file=sys.stderr)
    return 1 if failures else 0
