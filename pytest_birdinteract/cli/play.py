"""`birdi play SET TASK`"""

import argparse
import io
import math
import sys
from contextlib import suppress
from dataclasses import replace

from pytest_birdinteract.cli.arguments import (
    DATABASE_OPTIONS,
    MODEL_OPTIONS,
    add_options,
    add_set_argument,
    settings_from,
    show_progress,
)
from pytest_birdinteract.cli.console import Console
from pytest_birdinteract.reports.concluding import conclude
from pytest_birdinteract.reports.failure import failure_text
from pytest_birdinteract.reports.text import escape_controls
from pytest_birdinteract.runs.on_demand import OnDemandRun, WayIn
from pytest_birdinteract.runs.sitting import Sitting
from pytest_birdinteract.values.errors import HarnessError


def configure(parser: argparse.ArgumentParser) -> None:
    add_set_argument(parser)
    parser.add_argument("task", metavar="TASK", help="a task's id, such as roastery_1")
    add_options(parser, ("gold", "mode", "user", "patience", "grading", "prompts", "prompts-version"))
    parser.add_argument("--run-dir", metavar="DIR", help="keep the episode as a run (default: keep nothing)")
    add_options(parser, ("show-gold", "hide-gold", *MODEL_OPTIONS, *DATABASE_OPTIONS))


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    played = OnDemandRun(settings, WayIn("person", kept=bool(settings.run_dir)), [args.task])
    try:
        played.start(progress=show_progress)
        for warning in played.manifest.warnings:
            show_progress(escape_controls(f"Warning: {warning}"))
        return _play(played, Sitting(played, args.task, replace(settings, timeout=math.inf)))
    finally:
        conclude(played)


def _play(played: OnDemandRun, sitting: Sitting) -> int:
    try:
        # A fault of the harness has ended the episode, and its record tells the cause.
        with suppress(HarnessError):
            Console(sitting.episode).play()
    except BaseException:
        print()
        sitting.interrupt()
        raise
    finally:
        record = sitting.close()
    explanation = failure_text(sitting.seat.item, record, show_gold=played.show_gold)
    if record.status == "passed":
        explanation = f"Solved, reward {record.reward:g}.\n" + explanation.partition("\n")[2]
    print(f"\n{'=' * 40}\n{explanation}")
    return 1 if record.status == "error" else 0
