"""`birdi report`: a run's summary in the terminal, or its reports in files."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from pytest_birdinteract.entry.cli.arguments import settings_from
from pytest_birdinteract.entry.cli.reading import read_for_a_reader
from pytest_birdinteract.reports.formats.json_report import build_report
from pytest_birdinteract.reports.formats.junit_xml import junit_report
from pytest_birdinteract.reports.formats.markdown import markdown_report
from pytest_birdinteract.reports.formats.terminal import summary_lines
from pytest_birdinteract.reports.notes import check_baseline
from pytest_birdinteract.reports.output import chosen_files, json_text, write_chosen_file
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.runs.store.log import RunLog, read_run

_FILES = {
    "html": "one self-contained page with charts and every episode",
    "json": "the run's report.json",
    "junit": "a JUnit file with a case for each planned item",
    "markdown": "the summary, for a CI job",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a run's folder, finished or not")
    for name, what in _FILES.items():
        parser.add_argument(f"--{name}", metavar="FILE", type=Path, help=f"write {what}")
    parser.add_argument(
        "--baseline", metavar="RUN", type=Path, help="a single-turn run, shown as a line in a patience sweep"
    )
    parser.add_argument(
        "--show-gold",
        action="store_true",
        help="put gold SQL, expected rows and the oracle's submissions in the HTML and JUnit",
    )


def run(args: argparse.Namespace) -> int:
    gates = settings_from(args, set=str(args.run))
    log = read_for_a_reader(args, with_gold=False)
    shown = read_for_a_reader(args, with_gold=True) if args.show_gold else log
    baseline = read_run(args.baseline) if args.baseline else None
    if baseline:
        check_baseline(log, baseline)
    builders: dict[str, Callable[[], str]] = {
        "html": lambda: _page(shown, baseline, args.show_gold),
        "json": lambda: json_text(build_report(log)),
        "junit": lambda: junit_report(shown, show_gold=args.show_gold),
        "markdown": lambda: markdown_report(log, baseline),
    }
    files = chosen_files(args, _FILES)
    for name, path in files.items():
        score_of = log if name == "json" else None
        write_chosen_file(path, builders[name](), filter(None, (log, baseline)), score_of=score_of)
    if not files:
        print(*summary_lines(log, baseline), sep="\n")
    failures = summary_of(log.as_ended).gate_failures(gates)
    for failure in failures:
        print(f"birdi report: {failure}", file=sys.stderr)
    return 1 if failures else 0


def _page(log: RunLog, baseline: RunLog | None, show_gold: bool) -> str:
    from pytest_birdinteract.reports.html.pages import run_page  # Only a page needs jinja2.

    return run_page(log, baseline, show_gold=show_gold)
